"""FORWARD."""

import sys

from autograder.runner import limits
from autograder.runner.limits import Watchdog as Watchdog

sys.modules[__name__] = limits
