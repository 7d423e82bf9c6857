"""Runs an assignment's own modules against any code, in this process."""

import importlib
import sys
from contextlib import contextmanager

from matplotlib import pyplot

from autograder.course.variants import with_code
from autograder.files import write_tree
from autograder.model.assignment import read_assignment
from autograder.runner.failures import Failure
from autograder.runner.local import load
from autograder.runner.proxy import CURRENT
from autograder.student.work import read_work


class Bench:
    def __init__(self, materials, folder):
        self.materials, self.folder = materials, folder
        variants = materials.variants
        self.variants = {variant.name: variant for variant in (*variants.right, *variants.wrong)}
        self.named = [wrong for wrong in variants.wrong if wrong.mistake]
        self.handout = materials.public["README.md"].decode().replace("−", "-")

    def module(self, name):
        return importlib.import_module(name)

    def source(self, code=""):
        """The reference with this code, or with the variant of this name."""
        code = self.variants[code].code if code in self.variants else code
        return with_code(self.materials.reference, code)

    def names(self, code=""):
        exec(self.source(code), found := {})
        return found

    def student(self, code=""):
        (self.folder / self.materials.assignment.filename).write_text(self.source(code), "utf-8")
        return load(self.folder, read_work(read_assignment(self.folder), self.folder))

    def problem(self, student, task):
        """What the first failing visible check of `task` says, or None."""
        for check in vars(self.module("test_visible")).values():
            if any(mark.args == (task,) for mark in getattr(check, "pytestmark", ())):
                try:
                    with CURRENT.get().check():
                        check(student)
                except Failure as failure:
                    return failure.detail.problem
        return None

    def table(self, header):
        """The cells of the handout's table whose first line starts like this."""
        lines = self.handout[self.handout.index(header) :].partition("\n\n")[0].split("\n")
        return [line.strip("| ").split(" | ") for line in lines[2:]]


@contextmanager
def bench_for(materials, folder):
    files = {**materials.public, **materials.private}
    write_tree(folder, files)
    pyplot.switch_backend("agg")
    sys.path.insert(0, str(folder))
    try:
        yield Bench(materials, folder)
    finally:
        sys.path.remove(str(folder))
        pyplot.close("all")
        # Every assignment has modules of these same names.
        for name in files:
            sys.modules.pop(name.removesuffix(".py"), None)
