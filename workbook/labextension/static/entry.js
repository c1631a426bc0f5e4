// A JupyterLab extension that needs no build step. It changes how cells look, and nothing that is saved.
(() => {
  // JupyterLab has no colours for WGSL. Its keywords and types are close to Rust's.
  const LANGUAGES = { kernel: "text/x-c++src", cpp: "text/x-c++src", wgsl: "text/x-rustsrc" };
  const FORGOTTEN = /Cell magic `%%(kernel|cpp|wgsl|isolated)` not found|name '(wb|lesson)' is not defined/;
  const STYLE = `.workbook-forgotten .jp-OutputArea::after {
    content: "This kernel has not run the cells above. To resume, choose Run ▸ Run All Above Selected Cell, and run this cell again.";
    display: block; margin: 4px 0 4px 76px; padding: 6px 10px; border-left: 4px solid var(--jp-warn-color1);
    color: var(--jp-content-font-color1); font-size: var(--jp-content-font-size1);
  }`;
  const coloured = new WeakSet();

  function colour(cell, notebook) {
    const language = LANGUAGES[/^\s*%%(\w+)/.exec(cell.model.sharedModel.getSource())?.[1]];
    if (!language && !coloured.delete(cell)) return;
    if (language) coloured.add(cell);
    cell.model.mimeType = language ?? notebook.codeMimetype;
    const lineNumbers = Boolean(language) || notebook.editorConfig.code.lineNumbers;
    if (cell.editorConfig.lineNumbers !== lineNumbers) cell.updateEditorConfig({ lineNumbers });
  }

  function sayHowToResume(cell) {
    const first = cell.model.outputs.length && cell.model.outputs.get(0);
    const message = ["error", "stream"].includes(first.type) ? first.toJSON() : {};
    cell.toggleClass("workbook-forgotten", FORGOTTEN.test(`${message.evalue} ${message.text}`.slice(0, 500)));
  }

  function createNew({ content: notebook, context }) {
    const update = () => {
      for (const cell of notebook.widgets.filter((cell) => cell.model?.type === "code")) {
        colour(cell, notebook);
        sayHowToResume(cell);
      }
    };
    let waiting;
    const updateSoon = () => {
      clearTimeout(waiting);
      waiting = setTimeout(update, 50);
    };
    context.ready.then(update);
    context.model.contentChanged.connect(updateSoon);
    context.model.metadataChanged.connect(updateSoon); // a kernel that starts sets every cell's language
  }

  const plugin = {
    id: "overflow-workbook:cells",
    autoStart: true,
    activate(app) {
      document.head.append(Object.assign(document.createElement("style"), { textContent: STYLE }));
      app.docRegistry.addWidgetExtension("Notebook", { createNew });
    },
  };
  // What JupyterLab expects of a built extension.
  const module = { __esModule: true, default: plugin };
  (window._JUPYTERLAB ??= {})["overflow-workbook"] = { init() {}, get: async () => () => module };
})();
