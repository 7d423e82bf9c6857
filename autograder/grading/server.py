"""Works out a worker's answers: a submission's marking, or what the author's own code does."""

import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from autograder.course.variants import with_code
from autograder.files import write_whole
from autograder.grading.marker import mark_source
from autograder.grading.suite import Suite
from autograder.grading.versions import GradingContext
from autograder.intake.choose import choose_source
from autograder.model.assignment import Limits
from autograder.model.errors import DifferentWork, KitError, NeedsAttention
from autograder.model.marking import Marking
from autograder.model.results import Verdict
from autograder.runner.diagnosis import Signature, observe
from autograder.runner.judging import Check, CheckRunner, run_check, stops_task
from autograder.runner.load_plan import LoadPlan
from autograder.runner.local import InProcessClient, InProcessSandboxes
from autograder.runner.proxy import Session
from autograder.runner.watchdog import Watchdog
from autograder.sandbox import ON_LINUX
from autograder.sandbox.spawners import Spawner

# A variant that is this much slower than all of the reference's probes is taken never to end.
_HANG_FACTOR = 10
_LEAST_HANG_SECONDS = 0.1


class Server:
    """Answers the requests of `grading.workers.Worker`, with one collection of the checks."""

    def __init__(self, suite: Suite, data_folder: Path, spawner: Callable[[], Spawner]) -> None:
        self._suite = suite
        self._materials = suite.materials
        self._data_folder = data_folder
        self._spawner = spawner

    def prepare(self, kind: str) -> None:
        """Make what all requests of this kind share. This runs before the fork that answers."""
        if kind == "mark":
            _ = self._context, self._materials.digest

    def answer(self, kind: str, argument: Any) -> Any:
        if kind == "signatures":
            return [vars(one) for task in self._suite.probes for one in self._signatures(task)]
        if kind == "checks":
            return _checks_beside(self._suite, self._data_folder)
        if kind == "verdicts":
            return _direct_verdicts(self._suite, self._data_folder, *argument)
        return self._marking(*argument)

    @cached_property
    def _context(self) -> GradingContext:
        return GradingContext(self._suite, self._spawner(), self._signatures)

    def _signatures(self, task: str) -> list[Signature]:
        cache = self._materials.cache or self._data_folder.with_name("signatures")
        return _cached_signatures(self._suite, self._data_folder, cache, task)

    def _marking(self, contents: Mapping[str, bytes], accept: bool, search: bool) -> Marking:
        spawner, code = self._context.spawner, ""
        try:
            source = choose_source(contents, self._materials, accept)
            code = source.code
            marking = mark_source(self._context, source, search)
        except NeedsAttention as error:
            candidates = error.candidates if isinstance(error, DifferentWork) else {}
            confinement = spawner.confinement
            return Marking(problem=str(error), confinement=confinement, candidates=candidates)
        finally:
            doubt = spawner.take_doubt(code)
        assert marking.feedback is not None
        if doubt and not all(task.passed for task in marking.feedback.tasks):
            problem = f"WebAssembly cannot mark this code fairly: it {doubt}. {ON_LINUX}"
            return Marking(problem=problem, grader_fault=True, confinement=marking.confinement)
        return marking


def _session(suite: Suite, code: str, folder: Path, limits: Limits) -> Session:
    """Load the instructor's own `code` in this process, just as a student's machine would."""
    assignment = suite.assignment
    plan = LoadPlan.of(assignment, code, assignment.filename, suite.materials.reference_cells)
    tests, path = suite.files(hidden=True), folder / assignment.filename
    sandboxes = InProcessSandboxes(
        plan, tests, lambda it: InProcessClient(it, path, Watchdog(limits))
    )
    return Session(sandboxes, assignment, plan.program.parameters)


def _signatures(suite: Suite, folder: Path, task: str) -> list[Signature]:
    """Run each of a task's named mistakes on its probes, and return what each one does."""
    materials, limits, probes = suite.materials, suite.assignment.limits, suite.probes.get(task)
    if not probes:
        return []
    hints = {wrong.name: wrong.hint for wrong in materials.variants.wrong}
    reference = _session(suite, materials.reference, folder, limits)
    start = time.process_time()
    right = {name: observe(probe, reference) for name, probe in probes.items()}
    patience = max(_HANG_FACTOR * (time.process_time() - start), _LEAST_HANG_SECONDS)
    short = replace(limits, cpu_seconds=min(patience, limits.cpu_seconds))
    found = []
    for wrong in materials.variants.wrong:
        if wrong.task != task or not wrong.mistake:
            continue
        if unknown := set(wrong.judged_by) - set(probes):
            raise KitError(
                f"variants.toml: {wrong.name} is judged_by {min(unknown)}, which is no probe "
                f"of {task}. Use one of: {', '.join(probes)}."
            )
        session = _session(suite, with_code(materials.reference, wrong.code), folder, short)
        digests = {name: observe(probes[name], session) for name in wrong.judged_by or probes}
        # A mistake that the probes cannot tell from a right answer would be named for anybody.
        if not digests.items() <= right.items():
            hint, exact = hints[wrong.mistake], not wrong.judged_by
            found.append(Signature(task, wrong.mistake, hint, digests, exact))
    return found


def _cached_signatures(suite: Suite, folder: Path, cache: Path, task: str) -> list[Signature]:
    """Return a task's signatures from the `cache` folder, working them out if they are stale."""
    path, key = cache / f"{task}.json", [suite.materials.digest, sys.version, np.__version__]
    with suppress(OSError, ValueError):
        kept_key, entries = json.loads(path.read_bytes())
        if kept_key == key:
            return [Signature(**entry) for entry in entries]
    found = _signatures(suite, folder, task)
    with suppress(OSError):
        write_whole(path, json.dumps([key, list(map(vars, found))]))
    return found


def _direct_verdicts(
    suite: Suite, folder: Path, code: str, tasks: Sequence[str]
) -> list[list[Verdict | None]]:
    """Run these tasks' checks on `code`. None stands for a check that passed without calling it."""
    _list_checks_here(suite, folder)
    session = _session(suite, code, folder, suite.assignment.limits)
    tests = CheckRunner(suite.in_order, session)
    found: list[list[Verdict | None]] = []
    for name in tasks:
        task, verdicts = suite.assignment.task(name), list[Verdict | None]()
        calls = _session(suite, code, folder, suite.assignment.limits)
        for check in suite.checks[name]:
            if stops_task(task, check, verdicts.count(Verdict.OVER_LIMIT)):
                verdicts.append(Verdict.NOT_RUN)
            elif failure := run_check(check, calls) if check.item else tests.failure(check):
                verdicts.append(failure.verdict)
            else:
                verdicts.append(None if check.item and calls.is_untouched else Verdict.PASSED)
        found.append(verdicts)
    return found


def _checks_beside(suite: Suite, folder: Path) -> list[Check]:
    """List the checks. Each `student` check is run once, to see whether it passes a function."""
    _list_checks_here(suite, folder)
    session = _session(suite, suite.materials.reference, folder, suite.assignment.limits)
    for check in suite.in_order:
        if check.item:
            run_check(check, session)
    return [replace(check, item=None) for check in suite.in_order]


def _list_checks_here(suite: Suite, folder: Path) -> None:
    path, limits = folder / suite.assignment.filename, suite.assignment.limits
    suite.list_checks(lambda plan: InProcessClient(plan, path, Watchdog(limits)))
