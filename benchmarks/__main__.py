import importlib
import os
import platform
import sys

from truesize.engine import device

SECTIONS = ("engine", "gpu", "lessons", "checker", "triton", "browser", "classroom", "release")

print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
print(f"Kernels run on the {device.current_device().name}: {device.current_device().reason}.")
for section in sys.argv[1:] or SECTIONS:
    if section not in SECTIONS:
        sys.exit(f"Choose from {', '.join(SECTIONS)}.")
    print(f"\n{section}", flush=True)
    importlib.import_module(f"benchmarks.{section}").main()
