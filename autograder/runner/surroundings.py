"""What student code finds around it: the packages that it may import, and silent graphics."""

import builtins
import dis
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NoReturn

INERT_PACKAGES = {"matplotlib", "mpl_toolkits", "seaborn", "plotly", "IPython", "ipywidgets"}
# What a notebook's own check and plot cells import.
INERT_PACKAGES |= {"autograder", "plots", "explore"}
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


def _numpy() -> Any:
    # Reading a submission needs this module, and should not wait for NumPy.
    return builtins.__import__("numpy")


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
        # A separating line is often worked out from the limits of its axes.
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
    """What a failed import or definition leaves. It raises the error only when it is used."""

    def __init__(self, message: str) -> None:
        self._message = message

    def _fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ImportError(self._message)

    __getattr__ = __call__ = __getitem__ = __iter__ = _fail


def student_builtins(packages: Collection[str], own_name: str) -> dict[str, Any]:
    inert = Inert()

    def allowed_import(
        name: str, outer: Any = None, inner: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        package = name.partition(".")[0]
        if package in INERT_PACKAGES:
            return inert
        if package == "pylab":
            return _Pylab()
        if package == "tqdm":
            return _Tqdm()
        if package in UNAVAILABLE_MODULES:
            raise ModuleNotFoundError(f"{package} is not available to graded code")
        if package in sys.stdlib_module_names or package in packages or package == own_name:
            return builtins.__import__(name, outer, inner, fromlist, level)
        raise ModuleNotFoundError(
            f"{package or 'that module'} is not available in this assignment, "
            f"which allows the standard library and {', '.join(packages)}"
        )

    def no_input(prompt: object = "") -> NoReturn:
        raise EOFError("input() has nothing to read")

    return vars(builtins) | {
        "__import__": allowed_import,
        "input": no_input,
        "exit": sys.exit,
        "quit": sys.exit,
        "display": inert,
        "get_ipython": inert,
        "help": inert,
    }


class _Pylab(Inert):
    """pylab is pyplot with NumPy poured in, and the NumPy half has to work."""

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
