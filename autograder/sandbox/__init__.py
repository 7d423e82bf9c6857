"""Runs student code in a process of its own, confined, and talks to it in plain data."""

ON_LINUX = "Grade on Linux: on Windows use WSL2, and on macOS a container or a virtual machine."
"""The remedy for whatever WebAssembly cannot do."""
