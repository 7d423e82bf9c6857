"""What an `import` gives student code: an allowed package, a silent dummy, or an error."""

import builtins
import dis
import functools
import importlib
import sys
from collections.abc import Collection, Iterable, Iterator
from importlib.util import resolve_name
from types import FrameType
from typing import Any, NoReturn

from autograder.model.assignment import ANY_PACKAGE
from autograder.runner import refusals

IMPORT_RULE = "__import_rule__"
"""The global under which a module keeps the `ImportRule` that applies to it."""

_PLOTTING_PACKAGES = {"matplotlib", "mpl_toolkits", "seaborn", "plotly", "pylab"}
# The last three are what a released notebook's own check and plot cells import.
_NOTEBOOK_PACKAGES = {"IPython", "ipywidgets", "autograder", "plots", "explore"}
INERT_PACKAGES = _PLOTTING_PACKAGES | _NOTEBOOK_PACKAGES
"""These are replaced by dummies, unless the assignment allows them."""
UNAVAILABLE_MODULES = {
    *("tkinter", "turtle", "turtledemo", "idlelib", "curses", "readline", "ssl", "crypt", "nis"),
    *("test", "ensurepip", "lib2to3", "msilib", "msvcrt", "nt", "winreg", "winsound"),
}
"""The parts of the standard library that a sandbox lacks, and so the student's machine must too."""
_PLOTTING_NAMES = (
    *("figure", "subplot", "subplots", "plot", "scatter", "bar", "hist", "contour", "contourf"),
    *("imshow", "axhline", "axvline", "title", "xlabel", "ylabel", "xlim", "ylim", "axis", "grid"),
    *("legend", "text", "show", "pause", "draw", "savefig", "clf", "close", "tight_layout"),
)


_real_import = builtins.__import__


def _numpy() -> Any:
    # Importing an assignment needs this module, and should not wait for NumPy.
    return _real_import("numpy")


def _limits(*args: Any, **kwargs: Any) -> tuple[float, float]:
    return 0.0, 1.0


class Inert:
    """Takes the place of a plotting package: accepts anything and does nothing."""

    __all__: tuple[str, ...] = _PLOTTING_NAMES

    def _itself(self, *args: Any, **kwargs: Any) -> "Inert":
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
        # Students do arithmetic with `ax.get_xlim()`, so it has to give numbers.
        return _limits if name.endswith(("xlim", "ylim")) else self

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return _numpy().array(_limits())

    def __format__(self, specification: str) -> str:
        return ""

    def __iter__(self) -> Iterator["Inert"]:
        # `fig, (a, b, c) = plt.subplots(1, 3)` needs exactly as many items as it has names.
        frame = sys._getframe(1)
        operation, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        return iter([self] * (count if dis.opname[operation] == "UNPACK_SEQUENCE" else 2))

    def __len__(self) -> int:
        return 2

    def __float__(self) -> float:
        return 0.0


class Absent:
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
        # Without this, asking whether a name is set would call `__len__`.
        return True


_INERT = Inert()
NOTEBOOK_NAMES = {"display": _INERT, "get_ipython": _INERT}
"""What Jupyter defines for every notebook."""


class ImportRule:
    """Takes the place of `__import__` in the student's modules."""

    def __init__(
        self, packages: Collection[str], local_names: Collection[str], strict: bool = True
    ) -> None:
        """`local_names` are the assignment's own modules. Unless `strict`, nothing is refused."""
        self._packages = packages
        self._local_names = local_names
        self._strict = strict

    def for_instructor(self) -> "ImportRule":
        return ImportRule(self._packages, {*self._local_names, "autograder"}, strict=False)

    def allows_package(self, package: str) -> bool:
        """Whether this name, from outside the standard library, gets the installed package."""
        if package in self._local_names or package == "tqdm":
            return False
        if package in ("mpl_toolkits", "pylab"):
            package = "matplotlib"
        allows_any = ANY_PACKAGE in self._packages and package not in _NOTEBOOK_PACKAGES
        return allows_any or package in self._packages

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        package = name.partition(".")[0]
        if self._strict:
            refusals.refuse_test_modules([*name.split("."), *(fromlist or ())])
        if level == 0 and package not in self._local_names:
            if package in UNAVAILABLE_MODULES and self._strict:
                error = ModuleNotFoundError(f"{package} is not available to graded code")
                raise refusals.recorded(error)
            if not (package in sys.stdlib_module_names or self.allows_package(package)):
                if package == "pylab":
                    return _Pylab()
                if package == "tqdm":
                    return _Tqdm()
                if package in INERT_PACKAGES:
                    return _INERT
                if self._strict:
                    raise ModuleNotFoundError(
                        f"{package} is not available in this assignment, which allows the "
                        f"standard library and {', '.join(self._packages)}"
                    )
        module = _real_import(name, globals, locals, fromlist, level)
        if self._strict:
            whole = module.__name__ if level else name
            refusals.refuse_private_modules([whole, *(f"{whole}.{n}" for n in fromlist or ())])
        return module


def _rule_of(caller: FrameType | None) -> Any:
    # In WebAssembly, JavaScript can be the caller, and has no frame.
    return caller.f_globals.get(IMPORT_RULE) if caller else None


@functools.cache
def apply_import_rules() -> None:
    """From now on, a module's `IMPORT_RULE` also governs `importlib.import_module`."""
    usual = importlib.import_module

    @functools.wraps(usual)
    def import_module(name: str, package: str | None = None) -> Any:
        if rule := _rule_of(sys._getframe().f_back):
            return rule(resolve_name(name, package), fromlist=["__name__"])
        return usual(name, package)

    importlib.import_module = import_module


@functools.cache
def apply_import_rules_to_builtins() -> None:
    """From now on, `IMPORT_RULE` also governs a module that has the real builtins."""

    @functools.wraps(_real_import)
    def checked_import(*args: Any, **kwargs: Any) -> Any:
        return (_rule_of(sys._getframe().f_back) or _real_import)(*args, **kwargs)

    builtins.__import__ = checked_import


def private_builtins(rule: ImportRule) -> dict[str, Any]:
    """Return a module's own builtins. They serve where no test will patch the real ones."""

    def no_input(prompt: object = "") -> NoReturn:
        raise EOFError("input() has nothing to read")

    ours = {"__import__": rule, "input": no_input, "exit": sys.exit, "quit": sys.exit}
    return vars(builtins) | ours | NOTEBOOK_NAMES | {"help": _INERT}


class _Pylab(Inert):
    """A dummy for pylab, which offers both pyplot and NumPy. The NumPy half has to work."""

    def __init__(self) -> None:
        numpy = _numpy()
        # As in the real one, NumPy's max and round do not hide Python's.
        names = set(numpy.__all__) & set(vars(numpy)) - set(vars(builtins))
        vars(self).update({name: getattr(numpy, name) for name in names}, np=numpy)
        vars(self)["__all__"] = (*_PLOTTING_NAMES, "plt", *vars(self))


class _Progress(Inert):
    """A progress bar that shows nothing, and passes on what it counts."""

    def __init__(self, iterable: Iterable[Any] = (), *args: Any, **kwargs: Any) -> None:
        vars(self)["iterable"] = iterable

    def __iter__(self) -> Iterator[Any]:
        yield from self.iterable

    write = staticmethod(print)


class _Tqdm(Inert):
    __all__ = ("tqdm", "trange")
    tqdm = tqdm_notebook = _Progress

    def trange(self, *bounds: int, **kwargs: Any) -> _Progress:
        return _Progress(range(*bounds))
