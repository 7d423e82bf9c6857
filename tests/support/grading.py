import sys
from dataclasses import replace

import pytest

from autograder.sandbox.child import SandboxSettings
from autograder.sandbox.readable import import_path
from autograder.sandbox.spawners import LinuxSpawner

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines student code")


def with_limit(materials, cpu_seconds):
    """A shorter limit, so that tests of endless loops end sooner."""
    limits = replace(materials.assignment.limits, cpu_seconds=cpu_seconds)
    return replace(materials, assignment=replace(materials.assignment, limits=limits))


def sandbox_settings(assignment, data_folder):
    return SandboxSettings(assignment, str(data_folder), import_path(assignment.packages))


def linux_spawner(assignment, confinement, data_folder, private):
    return LinuxSpawner(sandbox_settings(assignment, data_folder), confinement, private)


def lost(marking):
    """The named mistake, or None, of each task that was not earned."""
    assert marking.feedback, marking.problem
    return {task.task: task.mistake for task in marking.feedback.tasks if not task.passed}


def task(marking, name):
    return next(result for result in marking.feedback.tasks if result.task == name)
