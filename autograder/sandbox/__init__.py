"""Runs student code in a process of its own, confined, and talks to it in plain data.

In the worker, `guards` chooses how to confine, `spawners` starts each sandbox, and `remote` talks
to it. `child` runs inside the sandbox. On Linux, `launcher` forks and confines each sandbox.
"""

ON_LINUX = "Grade on Linux: on Windows use WSL2, and on macOS a container or a virtual machine."
"""The remedy for whatever WebAssembly cannot do."""


class GraderFault(BaseException):
    """The kit or the machine failed, not the student, so there is no mark.

    It is not an `Exception`, so that a check's `except Exception` cannot swallow it.
    """
