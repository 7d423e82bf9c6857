"""Forwards to `proxy.py`."""

from autograder.runner.proxy import Call as Call
