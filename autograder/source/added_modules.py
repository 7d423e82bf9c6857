"""Finds the modules that a student has added to a project, at home and under the grader alike."""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath

from autograder.model.assignment import Assignment

_IMPORT_LINE = re.compile(r"^[ \t]*(?:import|from) .*", re.MULTILINE)


def added_modules(
    assignment: Assignment,
    texts: Mapping[str, str],
    paths: Collection[str],
    read: Callable[[str], str],
) -> dict[str, str]:
    """Read each extra file of the student's that `texts` import, directly or indirectly.

    `texts` has the files that the assignment asks for, and `paths` lists the possible extra files.
    A file counts as imported if its name is a word on an import line.
    """
    listed = (*assignment.files, *assignment.data, *assignment.tests)
    taken = {PurePosixPath(path).stem for path in listed}
    taken |= {*sys.stdlib_module_names, *assignment.packages, "pytest", "conftest"}
    added: dict[str, str] = {}
    waiting = list(texts.values())
    while waiting:
        imported = set(re.findall(r"\w+", " ".join(_IMPORT_LINE.findall(waiting.pop())))) - taken
        for path in sorted(paths):
            *folders, name = path.removesuffix(".py").split("/")
            if name in imported and all(map(str.isidentifier, folders)) and path not in added:
                added[path] = read(path)
                waiting.append(added[path])
    return added
