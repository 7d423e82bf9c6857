"""Runs student code in a process of its own, confined, and talks to it in plain data.

In the worker, `guards` chooses one of the `spawners`, and `remote` talks to each sandbox that it
starts. `child` is the sandbox's own end. On Linux the `launcher` forks and confines that.
"""

ON_LINUX = "Grade on Linux: on Windows use WSL2, and on macOS a container or a virtual machine."
"""The remedy for whatever WebAssembly cannot do."""


class GraderFault(BaseException):
    """The kit or the machine failed, not the student, so there is no mark.

    It is not an `Exception`, so that a check's `except Exception` cannot swallow it.
    """
