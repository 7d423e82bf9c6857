"""Shows whether marking a submission has left anything behind in the checks' own modules.

Ordinary tests keep state: a module-level array that student code alters, say, or a generator. A
process in which that state has moved, or cannot be seen in full, must not mark anyone else.
"""

import io
import pickle
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

# Objects from these packages put all that they hold into their pickles.
_TRANSPARENT = ("builtins", "numpy", "random", "_cython", "_pytest.mark")


class _Opaque(Exception):
    pass


class CheckState:
    def __init__(self, folder: Path) -> None:
        # A helper counts even before a check has imported it.
        self._names = {
            path.relative_to(folder).parts[0].removesuffix(".py") for path in folder.rglob("*.py")
        }
        self._at_first = self._snapshot()

    def is_untouched(self) -> bool:
        return self._at_first is not None and self._snapshot() == self._at_first

    def _snapshot(self) -> bytes | None:
        own = [name for name in sys.modules if name.partition(".")[0] in self._names]
        contents = [
            {key: value for key, value in vars(sys.modules[name]).items() if key[:2] != "__"}
            for name in own
        ]
        buffer = io.BytesIO()
        pickler = _Revealing(buffer)
        pickler.own = set(own)
        try:
            pickler.dump(contents)
        except Exception:
            return None
        return buffer.getvalue()


class _Revealing(pickle.Pickler):
    """Also writes out what pickle would refer to by name, or else refuses."""

    own: set[str]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return str, (value.__name__,)
        if isinstance(value, FunctionType):
            if value.__module__ not in self.own and not value.__closure__:
                return NotImplemented
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return list, ([value.__defaults__, value.__kwdefaults__, vars(value), cells],)
        if isinstance(value, type):
            if value.__module__ not in self.own:
                return NotImplemented
        elif type(value).__module__.startswith(_TRANSPARENT):
            return NotImplemented
        raise _Opaque
