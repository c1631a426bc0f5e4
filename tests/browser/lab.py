"""JupyterLab, started by `workbook lab`, in headless Chromium at a projector's size."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

from playwright.sync_api import sync_playwright

SCREEN = {"width": 1280, "height": 720}
TIMEOUT_MS = 60_000
PANEL = "jupyterapp.shell.currentWidget"
QUIET = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
}


@contextlib.contextmanager
def jupyterlab(home):
    """A function that opens a notebook. The notebooks are fresh copies in home/class."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, token = f"http://127.0.0.1:{port}", secrets.token_hex()
    for plugin, settings in QUIET.items():
        path = home / "config/lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    options = ["--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", f"--port={port}"]
    options += ["--LabApp.extension_manager=readonly"]
    places = {"JUPYTER_CONFIG_DIR": str(home / "config"), "JUPYTER_DATA_DIR": str(home / "data")}
    with open(home / "server.log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "workbook", "lab", home / "class", *options],
            env={**os.environ, **places, "JUPYTER_TOKEN": token},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not _answers(address):
            assert server.poll() is None and time.monotonic() < deadline, (home / "server.log").read_text()
            time.sleep(0.2)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
            )

            @contextlib.contextmanager
            def open_notebook(name):
                with browser.new_page(viewport=SCREEN) as page:
                    page.set_default_timeout(TIMEOUT_MS)
                    page.goto(f"{address}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={token}")
                    tab = Tab(page)
                    yield tab
                    page.evaluate(f"{PANEL}.sessionContext.shutdown()")

            yield open_notebook
    finally:
        server.terminate()
        server.wait()


def _answers(address):
    with contextlib.suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/api", timeout=5)


class Tab:
    def __init__(self, page):
        self.page = page
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_function(
            f"window.{PANEL.replace('.', '?.')}?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def run_all(self):
        self.page.evaluate(f"{PANEL}.content.widgets.forEach(cell => cell.model.clearExecution?.())")
        self.page.get_by_role("menuitem", name="Run", exact=True).click()
        self.page.locator('.lm-Menu-item[data-command="runmenu:run-all"]').click()
        code = f"{PANEL}.content.widgets.map(cell => cell.model).filter(model => model.type == 'code')"
        errors = f"{code}.flatMap(model => model.outputs.toJSON()).filter(out => out.output_type == 'error')"
        self.page.wait_for_function(f"{code}.every(model => model.executionCount) || {errors}.length")
        assert self.page.evaluate(errors) == []
        self.wait_until_idle()

    def cell(self, name):
        """Scroll to the cell with this id, and make it the active one."""
        self.page.evaluate(
            f"""async name => {{
                const notebook = {PANEL}.content, index = notebook.widgets.findIndex(c => c.model.id == name);
                notebook.deselectAll();
                notebook.activeCellIndex = index;
                await notebook.scrollToItem(index, 'start');
                notebook.widgets[index].node.dataset.name = name;
            }}""",
            name,
        )
        return self.page.locator(f'.jp-Cell[data-name="{name}"]')

    def step_through(self, name):
        """Run a cell as a reader does who comes down the page: at the foot of the screen, by Shift+Enter."""
        cell = self.cell(name)
        self.command("notebook:clear-cell-output")
        cell.evaluate("node => node.scrollIntoView({block: 'end'})")
        cell.locator(".cm-content").click()
        self.page.keyboard.press("Shift+Enter")
        cell.locator("img.widget-image").wait_for()
        self.wait_until_idle()
        return cell

    def type_and_run(self, name, text):
        self.cell(name).locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+A")
        self.page.keyboard.insert_text(text)
        self.page.keyboard.press("ControlOrMeta+Enter")
