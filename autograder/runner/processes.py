"""Starts a module of the kit in a new Python process, which talks over its standard streams."""

import os
import sys
from pathlib import Path
from typing import BinaryIO

# The garbage collector would only slow the imports down, so it is off until `main` enables it.
_BOOT = (
    "import gc, importlib, sys; gc.disable(); sys.path.insert(0, sys.argv[1]); "
    "importlib.import_module(sys.argv[2]).main()"
)


def python_command(module: str, *options: str, python: str = sys.executable) -> list[str]:
    """Return a command that calls `module.main()`, importing the kit from this same folder.

    `options` are Python's own, such as `-S`. `main` has to call `gc.enable()`.
    """
    kit_folder = Path(__file__).parents[2]
    return [python, "-P", "-X", "utf8", *options, "-c", _BOOT, str(kit_folder), module]


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return private copies of standard input and output, and put the null device in their place.

    After this, `print()` cannot corrupt the messages that we send, nor `input()` read one of ours.
    On Windows, a thread that waited on descriptor 0 itself would also stop SciPy from loading.
    """
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, 0)
    os.dup2(null_device, 1)
    os.close(null_device)
    return reader, writer
