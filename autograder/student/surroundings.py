"""What student code finds around it: the packages that it may import, and harmless plotting."""

import builtins
import dis
import sys
from collections.abc import Collection, Iterator
from typing import Any, NoReturn

_INERT_PACKAGES = {"matplotlib", "mpl_toolkits", "seaborn", "plotly", "IPython", "ipywidgets"}
# What a notebook's own check and plot cells import.
_INERT_PACKAGES |= {"autograder", "plots", "explore"}
_PLOTTING_NAMES = (
    *("figure", "subplot", "subplots", "plot", "scatter", "bar", "hist", "contour", "contourf"),
    *("imshow", "axhline", "axvline", "title", "xlabel", "ylabel", "xlim", "ylim", "axis", "grid"),
    *("legend", "text", "show", "pause", "draw", "savefig", "clf", "close", "tight_layout"),
)


class Inert:
    """Stands in for a plotting package: accepts anything and does nothing."""

    __all__: tuple[str, ...] = _PLOTTING_NAMES

    def _itself(self, *args: Any, **kwargs: Any) -> "Inert":
        return self

    def _nothing(self, *args: Any) -> None:
        return None

    __call__ = __getitem__ = __enter__ = __neg__ = _itself
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _itself
    __truediv__ = __rtruediv__ = _itself
    __setitem__ = __setattr__ = __exit__ = _nothing

    def __getattr__(self, name: str) -> "Inert":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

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
    """Stands in for a failed import, and raises its error only when it is used."""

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
        if package in _INERT_PACKAGES:
            return inert
        if package == "pylab":
            return _Pylab()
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

    __all__ = (*_PLOTTING_NAMES, "np", "array", "dot", "zeros", "ones", "where", "linspace")

    def __getattr__(self, name: str) -> Any:
        numpy = builtins.__import__("numpy")
        return numpy if name == "np" else getattr(numpy, name, None) or super().__getattr__(name)
