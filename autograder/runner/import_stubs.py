"""What an `import` gives student code: an allowed package, a silent dummy, or an error."""

import builtins
import dis
import functools
import importlib
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import resolve_name
from types import ModuleType
from typing import Any, NoReturn

from autograder.model.assignment import ANY_PACKAGE
from autograder.runner import refusals
from autograder.runner.scratch import Scratch

IMPORT_RULE = "__import_rule__"
"""The global under which a module keeps the `ImportRule` that applies to it."""

_PLOTTING_PACKAGES = {"matplotlib", "mpl_toolkits", "seaborn", "plotly"}
# The last three are imported by the check and plot cells of the notebook that students get.
_NOTEBOOK_PACKAGES = {"IPython", "ipywidgets", "autograder", "plots", "explore"}
# A sandbox lacks these parts of the standard library, so the student's machine refuses them too.
_UNAVAILABLE_MODULES = {
    *("tkinter", "turtle", "turtledemo", "idlelib", "curses", "readline", "ssl", "crypt", "nis"),
    *("test", "ensurepip", "lib2to3", "msilib", "msvcrt", "nt", "winreg", "winsound"),
}
# `from matplotlib.pyplot import *` gives these names.
_PLOTTING_NAMES = (
    *("figure", "subplot", "subplots", "plot", "scatter", "bar", "hist", "contour", "contourf"),
    *("imshow", "axhline", "axvline", "title", "xlabel", "ylabel", "xlim", "ylim", "axis", "grid"),
    *("legend", "text", "show", "pause", "draw", "savefig", "clf", "close", "tight_layout"),
)
_real_import = builtins.__import__


@dataclass(frozen=True)
class ImportRule:
    """Takes the place of `__import__` in the student's modules."""

    packages: Collection[str]
    local_names: Collection[str]
    """The names of the assignment's own modules."""
    is_strict: bool = True
    """False for the instructor's helpers, which get the dummies but are refused nothing."""

    def allows_package(self, module: str) -> bool:
        """Whether this module is part of an installed package that the assignment allows."""
        package = module.partition(".")[0]
        # tqdm is always replaced, because it starts a thread.
        if package in self.local_names or package == "tqdm":
            return False
        if package in ("mpl_toolkits", "pylab"):
            package = "matplotlib"
        allows_any = ANY_PACKAGE in self.packages and package not in _NOTEBOOK_PACKAGES
        return allows_any or package in self.packages

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        package = name.partition(".")[0]
        is_local = level > 0 or package in self.local_names
        is_allowed = is_local or package in sys.stdlib_module_names or self.allows_package(package)
        dummy = None if is_allowed else _dummy_for(package)
        if dummy is not None:
            return dummy
        if not self.is_strict:
            return _real_import(name, globals, locals, fromlist, level)
        refusals.refuse_test_modules([*name.split("."), *(fromlist or ())])
        if package in _UNAVAILABLE_MODULES and not is_local:
            error = ModuleNotFoundError(f"{package} is not available to graded code")
            raise refusals.recorded(error)
        if not is_allowed:
            raise ModuleNotFoundError(
                f"{package} is not available in this assignment, which allows the "
                f"standard library and {', '.join(self.packages)}"
            )
        module = _real_import(name, globals, locals, fromlist, level)
        full_name = module.__name__ if level else name
        submodules = [f"{full_name}.{part}" for part in fromlist or ()]
        refusals.refuse_private_modules([full_name, *submodules])
        return module


@functools.cache
def apply_import_rules() -> None:
    """From now on, each module's `IMPORT_RULE` governs its imports, `import_module` included."""
    real_import_module = importlib.import_module

    def callers_rule() -> Any:
        # In WebAssembly, JavaScript can be the caller, and has no frame.
        caller = sys._getframe(1).f_back
        return caller.f_globals.get(IMPORT_RULE) if caller else None

    def checked_import(*args: Any, **kwargs: Any) -> Any:
        do_import = callers_rule() or _real_import
        return do_import(*args, **kwargs)

    def import_module(name: str, package: str | None = None) -> Any:
        if rule := callers_rule():
            # With a `fromlist`, importing `a.b` returns `a.b` and not `a`.
            return rule(resolve_name(name, package), fromlist=["__name__"])
        return real_import_module(name, package)

    builtins.__import__, importlib.import_module = checked_import, import_module


@functools.cache
def hook_source_loader() -> None:
    """From now on, a file listed in `Scratch.loaders` is imported by the function listed with it.

    Unlike a finder on `sys.meta_path`, this also covers `spec_from_file_location`.
    """
    usual: Callable[..., None] = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        loaders = Scratch.current.loaders if Scratch.current else {}
        if load := loaders.get(os.path.abspath(loader.path)):  # noqa: PTH100
            load(module)
        else:
            usual(loader, module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment,method-assign]


def private_builtins(rule: ImportRule) -> dict[str, Any]:
    """Return builtins that import through `rule`, and whose `input` and `help` never wait."""

    def no_input(prompt: object = "") -> NoReturn:
        raise EOFError("input() has nothing to read")

    replaced = {"input": no_input, "exit": sys.exit, "quit": sys.exit, "help": Dummy()}
    # The rule goes in the builtins too, because code that is given to `exec` may have new globals.
    return vars(builtins) | replaced | {"__import__": rule}


class Unavailable:
    """Stands for a failed import or definition, and raises the error only when it is used."""

    def __init__(self, message: str, refused: bool = False) -> None:
        self._message = message
        self._refused = refused

    def _fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        error = ImportError(self._message)
        raise refusals.recorded(error) if self._refused else error

    def __getattr__(self, name: str) -> NoReturn:
        # pytest and `inspect` probe every global for attributes such as `__test__`.
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        self._fail()

    __call__ = __getitem__ = __iter__ = __len__ = __float__ = __index__ = __neg__ = _fail
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _fail
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _fail

    def __bool__(self) -> bool:
        # Without this, `if value:` would call `__len__`, and fail.
        return True


class Dummy:
    """Takes the place of a plotting package. It accepts anything, and does nothing."""

    __all__: tuple[str, ...] = _PLOTTING_NAMES

    def _itself(self, *args: Any, **kwargs: Any) -> "Dummy":
        return self

    def _nothing(self, *args: Any) -> None:
        return None

    __call__ = __getitem__ = __enter__ = __neg__ = _itself
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _itself
    __truediv__ = __rtruediv__ = _itself
    __setitem__ = __setattr__ = __exit__ = _nothing

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name.endswith(("xlim", "ylim")):
            # Students do arithmetic with `ax.get_xlim()`, so it has to give numbers.
            return lambda *args, **kwargs: (0.0, 1.0)
        return self

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return _real_import("numpy").array([0.0, 1.0])

    def __format__(self, specification: str) -> str:
        return ""

    def __iter__(self) -> Iterator[Any]:
        # `fig, (a, b, c) = plt.subplots(1, 3)` needs exactly as many items as it has names.
        frame = sys._getframe(1)
        operation, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        return iter([self] * (count if dis.opname[operation] == "UNPACK_SEQUENCE" else 2))

    def __len__(self) -> int:
        return 2

    def __float__(self) -> float:
        return 0.0


def _dummy_for(package: str) -> Dummy | None:
    """Return what replaces a package that only draws things, or None for any other package."""
    dummy = Dummy()
    if package == "tqdm":
        vars(dummy).update(tqdm=_ProgressBar, tqdm_notebook=_ProgressBar)
        vars(dummy)["trange"] = lambda *bounds, **options: _ProgressBar(range(*bounds))
        vars(dummy)["__all__"] = ("tqdm", "trange")
    elif package == "pylab":
        # pylab offers NumPy's names too, except those that would hide Python's own.
        numpy = _real_import("numpy")
        names = set(numpy.__all__) & set(vars(numpy)) - set(vars(builtins))
        vars(dummy).update({name: getattr(numpy, name) for name in names}, np=numpy)
        vars(dummy)["__all__"] = (*_PLOTTING_NAMES, *names, "np", "plt")
    elif package not in _PLOTTING_PACKAGES | _NOTEBOOK_PACKAGES:
        return None
    return dummy


class _ProgressBar(Dummy):
    """A progress bar that shows nothing, and passes on the items that it counts."""

    def __init__(self, iterable: Iterable[Any] = (), *args: Any, **kwargs: Any) -> None:
        vars(self)["iterable"] = iterable

    def __iter__(self) -> Iterator[Any]:
        yield from self.iterable

    write = staticmethod(print)
