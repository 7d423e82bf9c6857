"""The Python side of a sandbox in WebAssembly. Its files, the scratch folder too, are in memory."""

import gc
import os
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from autograder.runner.scratch import Scratch
from autograder.sandbox import child, codec
from autograder.sandbox.wasm import SETTINGS_FILE, SLOWDOWN, USUAL_SLOWDOWN, Doubt, differences

_WORKER_DESCRIPTOR = 3
"""The file descriptor through which sandbox.mjs carries messages to and from the worker."""
_WHOLE_PACKAGES = ("numpy", "autograder", "_pytest", "pluggy", "packaging")
# The rest of the standard library can still be imported, but is compiled anew in each sandbox.
_COMMON_MODULES = (
    *("pytest", "unittest.mock", "argparse", "csv", "datetime", "decimal", "doctest", "heapq"),
    *("getpass", "pprint", "queue", "runpy", "string", "timeit", "tomllib", "uuid"),
    "_ast_unparse",  # `ast.unparse` imports this when first called, which takes 30 ms.
)
_SKIPPED_MODULES = ("numpy.f2py", "numpy.distutils", "numpy._pyinstaller", "numpy.conftest")


def prepare() -> None:
    """Import all that a sandbox may need, since the packages' files are gone after the snapshot."""
    child.import_if_present(_COMMON_MODULES)
    for name in _WHOLE_PACKAGES:
        _import_all(name)
    child.prepare(["numpy"], {}, runs_tests=True)
    # Without this, `subprocess` would raise its own error before the kit's usual refusal.
    vars(subprocess)["_can_fork_exec"] = True
    differences.watch()
    gc.collect()
    gc.freeze()


def _import_all(name: str) -> None:
    child.import_if_present([name])
    for module in pkgutil.iter_modules(getattr(sys.modules.get(name), "__path__", []), f"{name}."):
        if not module.name.startswith(_SKIPPED_MODULES):
            _import_all(module.name)


def hide_javascript() -> None:
    """Remove the modules that wrap JavaScript objects, before gate.mjs blocks all JavaScript.

    `inspect` and pytest examine every module, and touching one of these would then end the process.
    """
    sys.meta_path[:] = [hook for hook in sys.meta_path if type(hook).__name__ != "JsFinder"]
    for name, module in list(sys.modules.items()):
        if type(module).__module__ == "pyodide.ffi":
            del sys.modules[name]


def main() -> NoReturn:
    """Run as one sandbox. sandbox.mjs calls this afresh after each rewind."""
    settings, differences.State.native = pickle.loads(Path(SETTINGS_FILE).read_bytes())
    cpu_seconds = settings.assignment.limits.cpu_seconds
    differences.State.spare_seconds = (SLOWDOWN - USUAL_SLOWDOWN) * cpu_seconds
    real_exit, encode = os._exit, codec.encode

    def exit_now(status: int) -> NoReturn:
        # `child.serve` exits with 1 on an error in the kit, which Linux might not have raised.
        if status == 1 and isinstance(sys.exception(), Exception):
            differences.note(Doubt.CRASH)
        real_exit(status)

    os._exit = exit_now
    codec.encode = lambda value: encode(differences.as_on_linux(value))
    scratch = Scratch.create(Path(settings.data_folder), settings.assignment.data)
    reader = os.fdopen(_WORKER_DESCRIPTOR, "rb")
    writer = os.fdopen(_WORKER_DESCRIPTOR, "wb", closefd=False)
    child.serve(reader, writer, settings, str(scratch.folder))
