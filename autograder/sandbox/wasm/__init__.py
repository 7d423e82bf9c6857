"""Confinement for any system: Python in WebAssembly, inside a Deno process with no permissions.

In the worker, `image` takes a snapshot of Python's memory, and `spawner` starts sandboxes from it.
In Deno, `sandbox.mjs` starts Python and *rewinds* it to a clean state after each sandbox. `inside`
serves requests, and `differences` notes where Linux might have given another answer.
"""

from enum import StrEnum

USUAL_SLOWDOWN = 12
"""Plain Python and small arrays take at most this many times longer than they do on Linux."""
SLOWDOWN = 20
"""A sandbox gets this many times the CPU limit, which leaves room for slow NumPy operations."""
SETTINGS_FILE = "/settings.pickle"


class Doubt(StrEnum):
    """Why marks that were lost in WebAssembly might not have been lost on Linux.

    Each value completes the sentence "WebAssembly cannot mark this code fairly: it ...".
    """

    OVERFLOW = "needs integers of more than 32 bits, which NumPy does not default to there"
    SLOW = "ran out of time in NumPy operations that are far slower there"
    TIMED = "was too slow for a test's own timeout, and all code is slower there"
    CRASH = "made Python itself fail there"
    MISSING = "uses something that your own Python or NumPy has, and the one there lacks"
    MACHINE = "depends on the size of a number, or on floating-point errors, which differ there"
