"""Where the real headers are: clang's, NVIDIA's and PyTorch's."""

import functools
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from truesize.check.instrument.flags import Flags
from truesize.engine.cuda.wheels import in_package
from truesize.errors import InputError

OURS = (Path(__file__).parent / "include").resolve()
INSTALL = 'In the workbook\'s folder, run: pip install ".[cuda-headers]"'
# A folder with one of these is a library's, even if it comes after -I.
LIBRARY_MARKS = ("cuda_runtime.h", "cub/cub.cuh", "ATen/ATen.h", "torch/all.h", "Python.h")


class NotInstalled(InputError):
    pass


class Headers:
    def __init__(self, flags: Flags) -> None:
        if sys.platform != "linux":
            raise NotInstalled(
                "Launchers and NVIDIA's own headers need Linux. Use --grid, --block and --args."
            )
        given = [Path(folder) for folder in flags.values("-I", "-isystem")]
        self.clang = _first(in_package("clang_tidy", "data/lib/clang/*/include"), "__clang_cuda_math.h")
        with_conda = Path(sys.prefix, "include")
        self.torch = _first([*given, *in_package("torch", "include"), with_conda], "ATen/ATen.h")
        cuda = _cuda_folders(given)
        if not self.clang or not all(_first(cuda, name) for name in ("cuda_runtime.h", "crt/host_config.h")):
            raise NotInstalled(f"This needs CUDA's own headers, which are an extra. {INSTALL}")
        libraries = [folder for folder in given if any((folder / mark).exists() for mark in LIBRARY_MARKS)]
        self.user_folders = [folder for folder in flags.values("-I") if Path(folder) not in libraries]
        self.system_folders = [*cuda, *(folder / "cccl" for folder in cuda), *libraries]
        self.system_folders += map(Path, flags.values("-isystem"))
        if self.torch:
            self.system_folders += [self.torch, self.torch / "torch/csrc/api/include"]
        self.system_folders.append(Path(sysconfig.get_path("include")))

    def cuda_version(self) -> str:
        """Such as "13.0"."""
        folder = _first(self.system_folders, "cuda_runtime_api.h")
        text = (folder / "cuda_runtime_api.h").read_text(errors="replace") if folder else ""
        found = re.search(r"define\s+CUDART_VERSION\s+(\d+)", text)
        return f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}" if found else "of an unknown version"

    def arguments(self, is_cuda: bool) -> list[str]:
        assert self.clang
        wrappers = [self.clang / "cuda_wrappers"] if is_cuda else []
        return [
            f"-resource-dir={self.clang.parent}",
            *(f"-isystem{folder}" for folder in (*wrappers, *self.system_folders, OURS)),
            f"-idirafter{OURS / 'fallback'}",
        ]

    def users_own(self, paths: Iterable[str]) -> list[str]:
        """The deepest folder decides, since a project may lie inside a system folder, or hold one."""
        system = [
            "/usr/include",
            "/usr/lib/gcc",
            "/usr/local/include",
            self.clang,
            OURS,
            *self.system_folders,
        ]
        owners = {os.path.realpath(folder) + "/": False for folder in system if folder}
        owners = {os.path.realpath(folder) + "/": True for folder in self.user_folders} | owners | {"/": True}
        deepest_first = sorted(owners, key=len, reverse=True)

        @functools.cache
        def is_users(folder: str) -> bool:
            owner = next(filter(f"{os.path.realpath(folder)}/".startswith, deepest_first))
            return owners[owner] and "/include/c++/" not in folder

        return [path for path in paths if is_users(path.rpartition("/")[0])]


def _cuda_folders(given: list[Path]) -> list[Path]:
    """A toolkit that the user names comes first. One that is only found fills the gaps of NVIDIA's wheels."""
    named = [Path(home, "include") for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    named += [folder for folder in given if (folder / "cuda_runtime.h").exists()]
    wheels = [*in_package("nvidia", "cu13/include"), *in_package("nvidia", "*/include")]
    found = [Path("/usr/local/cuda/include")]
    if nvcc := shutil.which("nvcc"):
        found.insert(0, Path(nvcc).resolve().parents[1] / "include")
    folders = dict.fromkeys([*named, *wheels, *found])
    return [folder for folder in folders if folder.is_dir() and folder != Path("/usr/include")]


def _first(folders: Iterable[Path], header: str) -> Path | None:
    return next((folder for folder in folders if (folder / header).exists()), None)
