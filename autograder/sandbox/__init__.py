"""Runs student code in a process of its own, confined, and talks to it in plain data."""

import subprocess

ON_LINUX = "Grade on Linux: on Windows use WSL2, and on macOS a container or a virtual machine."
"""The remedy for whatever WebAssembly cannot do."""
DEAF_TO_CTRL_C: int = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
"""`creationflags` for our own processes. Windows would otherwise send them the user's Ctrl-C."""
