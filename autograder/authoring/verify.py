"""`autograder verify`: marks the reference, the stub and each variant, to find an author's faults.

A *finding* is a message about one fault. It names the place and the remedy.
"""

import ast
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from autograder.authoring.check_files import check_file_findings, reference_import_findings
from autograder.authoring.leaks import leak_findings
from autograder.authoring.mutants import Mutant, mutants
from autograder.authoring.release import release_files, work_files
from autograder.authoring.stub import Form, solution_mark_findings
from autograder.authoring.worked_examples import example_findings
from autograder.course import Course, Materials
from autograder.course.folder import PROBES_FILE
from autograder.course.variants import VARIANTS_FILE, Right, Wrong, with_code
from autograder.grading.workers import Worker, WorkerPool, cores, hints_file
from autograder.model.assignment import SPEC_FILE
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy, Feedback, StaffCheck
from autograder.model.results import TaskResult, Verdict, points
from autograder.model.text import counted
from autograder.source.statements import DEFINITIONS

# All of this code is the instructor's own, so it may run where nothing confines it.
_POLICY = ConfinementPolicy.OPTIONAL
# Follow-through repeats checks, so we run each task this many times to see that verdicts agree.
_RUNS = 2
_DETAILS = ("problem", "called", "returned", "expected", "printed")

Trial = Callable[[Worker], Iterable[str]]
"""A function that uses a worker to try one thing, such as the stub, and gives its findings."""


@dataclass(frozen=True)
class Verification:
    """What `verify` found wrong with one assignment."""

    findings: list[str]
    summary: str = ""
    """What was tried, in words, for the line that says OK."""
    remarks: Sequence[str] = ()
    """Warnings for the author, which do not make `verify` fail."""


def verify(
    course: Course, names: Sequence[str], with_mutants: bool = False
) -> Iterator[Verification]:
    """Yield a result for each of these assignments, in order."""
    for name in names:
        try:
            materials = course.materials(name)
            if findings := solution_mark_findings(materials):
                yield Verification(findings)
            else:
                yield _Verifier(materials, with_mutants).run()
        except KitError as error:
            yield Verification([str(error)])


def require_full_marks(materials: Materials) -> None:
    """Raise `KitError` if the reference fails a check, which no student could then pass."""
    with closing(Worker(materials, _POLICY)) as worker:
        worker.prove(f"{materials.assignment.name} is not ready for students")
        # This caches the hints, so that building the release need not start another worker.
        hints_file(materials, worker)


class _Verifier:
    """Tries the reference, the stub, the release and each variant of one assignment."""

    def __init__(self, materials: Materials, with_mutants: bool) -> None:
        self._materials = materials
        self._assignment = materials.assignment
        self._variants = materials.variants
        self._variants_path = f"solutions/{self._assignment.name}/{VARIANTS_FILE}"
        self._folder = f"assignments/{self._assignment.name}"
        self._mutants = mutants(materials.reference_files) if with_mutants else []
        self._remarks: list[str] = []

    def run(self) -> Verification:
        """Run all the trials in parallel, and gather their findings in order."""
        materials = self._materials
        trials: list[Trial] = [self._try_reference, self._try_stub, self._try_release]
        trials += [self._try_ordinary_tests, self._try_reference_at_home]
        trials += [partial(self._try_right, variant) for variant in self._variants.right]
        trials += [partial(self._try_wrong, variant) for variant in self._variants.wrong]
        trials += [partial(self._try_mutant, mutant) for mutant in self._mutants]
        pool = WorkerPool(materials, _POLICY)

        def run_trial(trial: Trial) -> list[str]:
            with pool.borrow() as worker:
                return list(trial(worker))

        with closing(pool), ThreadPoolExecutor(cores()) as threads:
            try:
                results = threads.map(run_trial, trials)
                # The worked examples need no worker, so they run while the trials do.
                in_handout = example_findings(materials)
                of_reference = next(results)
                findings = [*check_file_findings(materials), *of_reference, *in_handout]
                # With a faulty reference, the other trials would only repeat its fault.
                if not of_reference:
                    findings += chain(*results)
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
                pool.dismiss()
        return Verification(findings, self._summary(), self._remarks)

    def _summary(self) -> str:
        right, wrong = self._variants.right, self._variants.wrong
        summary = "the reference, the stub, the handout, the release"
        if right or wrong:
            named = counted(len({each.mistake for each in wrong} - {None}), "named mistake")
            summary += f", {len(right)} right and {counted(len(wrong), 'wrong variant')}, {named}"
        if self._mutants:
            equivalent = len(self._variants.equivalent)
            summary += f", {len(self._mutants)} mutants ({equivalent} declared equivalent)"
        return summary

    def _mark(
        self, worker: Worker, changed: Mapping[str, str], place: str
    ) -> tuple[Feedback, Sequence[StaffCheck]]:
        """Mark the reference with `changed` files swapped in. Return feedback and failed checks."""
        files = {path: code.encode() for path, code in changed.items()}
        marking = worker.mark_unproven(self._materials.reference_submission | files)
        if marking.feedback is None:
            raise KitError(f"{place} could not be marked. {marking.problem}")
        return marking.feedback, marking.staff_checks

    def _files_changed_by(self, variant: Right | Wrong) -> dict[str, str]:
        """Apply a variant to the file of the reference that defines most of its names."""
        files, names = self._materials.reference_files, _defined_in(variant.code)
        if not files:
            raise KitError(
                f"{self._variants_path}: a variant changes a Python file, and this assignment has "
                "only a notebook. Remove the variants."
            )
        path = max(files, key=lambda path: len(names & _defined_in(files[path])))
        return {path: with_code(files[path], variant.code)}

    def _failure_finding(self, place: str, check: StaffCheck) -> str:
        remedy = "Correct the code or the check"
        if self._assignment.tests:
            remedy += f", or name the check under `left_out` in {SPEC_FILE}"
        return f"{place} fails “{check.title}”. {remedy}.{_details(check)}"

    def _try_reference(self, worker: Worker) -> Iterator[str]:
        """The reference has to load with no statement left out, and to pass every check."""
        feedback, failed = self._mark(worker, {}, self._materials.reference_path)
        for note in feedback.notes:
            said = f"{self._materials.reference_line(note.line or 1)}: {note.message}"
            # An imported reference often has a statement that we leave out, such as a demo.
            if self._assignment.tests and not failed:
                self._remarks.append(said)
            else:
                yield f"{said} Correct it, or remove it."
        yield from (
            self._failure_finding(self._materials.reference_path, check) for check in failed
        )

    def _try_reference_at_home(self, worker: Worker) -> Iterator[str]:
        if not self._assignment.tests:
            place = self._materials.reference_path
            feedback, _ = self._mark(worker, {}, place)
            yield from self._compare_at_home(worker, {}, place, feedback.tasks * _RUNS)

    def _try_release(self, worker: Worker) -> list[str]:
        # This caches the hints, so that building the release need not start another worker.
        hints_file(self._materials, worker)
        return leak_findings(self._materials, release_files(self._materials))

    def _try_ordinary_tests(self, worker: Worker) -> Iterator[str]:
        """Hidden tests must not import the reference, and visible tests must pass on their own."""
        materials = self._materials
        if not materials.hidden_checks:
            return
        ordinary = [check for check in worker.checks() if check.runs_in_sandbox]
        hidden_files = {check.id.partition("::")[0] for check in ordinary if check.hidden}
        yield from reference_import_findings(materials, hidden_files)
        if any(not check.hidden for check in ordinary):
            with closing(Worker(replace(materials, visible_only=True), _POLICY)) as alone:
                _, failed = self._mark(alone, {}, materials.reference_path)
            for check in failed:
                yield (
                    f"{self._folder}: the reference fails “{check.title}” when the hidden checks "
                    "are not there, as on a student's machine. Make it need nothing that they do "
                    f"or use.{_details(check)}"
                )

    def _try_right(self, variant: Right, worker: Worker) -> Iterator[str]:
        """A right variant has to pass every check, under the grader and at home."""
        place = f"{self._variants_path}: the right variant {variant.name}"
        files = self._files_changed_by(variant)
        feedback, failed = self._mark(worker, files, place)
        yield from (self._failure_finding(place, check) for check in failed)
        if not failed:
            yield from self._compare_at_home(worker, files, place, feedback.tasks * _RUNS)

    def _compare_at_home(
        self, worker: Worker, files: Mapping[str, str], place: str, graded: Sequence[TaskResult]
    ) -> Iterator[str]:
        """Run these tasks' checks as a student's own machine does, and compare the verdicts."""
        # Ordinary tests run under the same pytest at home, and are not required to be repeatable.
        if self._assignment.tests:
            return
        code, _ = joined_files({**self._materials.reference_files, **files})
        try:
            verdicts = worker.direct_verdicts(code, [task.task for task in graded])
        except ChildProcessError as error:
            yield f"{place} cannot be run as on a student's machine: {error}. Correct it."
            return
        checks = [check for task in graded for check in task.checks]
        pairs = zip(checks, chain(*verdicts), strict=True)
        # A verdict of None means that the check passed without calling the student's code.
        for check, verdict in dict.fromkeys(pairs):
            if check.passed != (verdict in (Verdict.PASSED, None)):
                yield (
                    f"{place}: “{check.title}” is {check.verdict} when graded, but {verdict} when "
                    "run directly, or a second time. Make the check build its inputs afresh, and "
                    "need no files, network or chance."
                )
                return
            # Say this once, for the reference, and not again for each variant.
            if verdict is None and not files:
                yield (
                    f"{self._folder}: “{check.title}” never uses the student's code, so it cannot "
                    "fail. Have it call their code, or remove it."
                )

    def _try_stub(self, worker: Worker) -> Iterator[str]:
        """The stub has to earn nothing or, with imported tests, less than everything."""
        stubs = work_files(self._materials, Form.STUB, in_course=True)
        place = f"{self._folder}/{next(iter(stubs)) if len(stubs) == 1 else ''}"
        feedback, _ = self._mark(worker, {p: stub.decode() for p, stub in stubs.items()}, place)
        earning = [task for task in feedback.tasks if task.score or task.passed]
        if not self._assignment.tests or all(task.passed for task in feedback.tasks):
            for task in earning:
                yield (
                    f"{place}: the untouched stub earns {points(task.score)} for {task.task}. "
                    "Make each of its checks call the student's code and test the result."
                )
        # An imported test that passes on the stub did so before the import too, so we only warn.
        elif earned := sum(task.score for task in earning):
            titles = "; ".join(c.title for task in earning for c in task.checks if c.passed)
            self._remarks.append(
                f"The untouched stub earns {points(earned)}, for: {titles}. "
                f"To stop that, name those tests under `left_out` in {SPEC_FILE}."
            )

    def _try_wrong(self, variant: Wrong, worker: Worker) -> Iterator[str]:
        """A wrong variant must lose just the tasks it declares, and get its own mistake's name."""
        place = f"{self._variants_path}: the wrong variant {variant.name}"
        files = self._files_changed_by(variant)
        feedback, _ = self._mark(worker, files, place)
        tasks = {task.task: task for task in feedback.tasks}
        lost = {name for name, task in tasks.items() if not task.passed}
        declared, own = {variant.task, *variant.also_loses}, tasks[variant.task]
        for task in sorted(declared - lost):
            yield f"{place} does not lose {task}. Add a check that catches it, or declare less."
        for task in sorted(lost - declared):
            yield (
                f"{place} also loses {task}. If that is fair, add it to also_loses. If not, say "
                f"in assignment.toml that {task} builds_on {variant.task}."
            )
        if not own.passed and own.mistake != variant.mistake:
            yield (
                f"{place} is diagnosed as {own.mistake or 'nothing'}, not "
                f"{variant.mistake or 'nothing'}. Add a probe of {variant.task} to {self._folder}/"
                f"{PROBES_FILE} on which it differs from the reference and from every other "
                "mistake, or make it a form of that mistake with same_as."
            )
        promised = {wrong.name: wrong.earns for wrong in self._variants.wrong}
        if variant.mistake and own.score < promised.get(variant.mistake, 0):
            yield (
                f"{place} does not get the points that it `earns`. That needs a hidden check of "
                f"{variant.task} that passes no function, and code that gives the same results "
                "each time."
            )
        yield from self._compare_at_home(worker, files, place, [own])

    def _try_mutant(self, mutant: Mutant, worker: Worker) -> Iterator[str]:
        """A mutant has to fail a check, or be declared equivalent with a reason."""
        place = f"solutions/{self._assignment.name}/{mutant.path}:{mutant.line}"
        _, failed = self._mark(worker, {mutant.path: mutant.code}, place)
        reasons = [each.reason for each in self._variants.equivalent if each.mutant == mutant.name]
        if not failed and not any(reason.strip(". ") for reason in reasons):
            yield (
                f"{place}: this change still earns full marks. Add a check that catches it or, "
                f"if it is a right answer too, put this in {VARIANTS_FILE} with your reason:\n"
                f"    [[equivalent]]\n    mutant = {json.dumps(mutant.name, ensure_ascii=False)}\n"
                '    reason = "..."'
            )


def _defined_in(code: str) -> set[str]:
    return {node.name for node in ast.parse(code).body if isinstance(node, DEFINITIONS)}


def _details(check: StaffCheck) -> str:
    """Write what was called, returned and expected, as indented lines."""
    rows = [(label, getattr(check.detail, label)) for label in _DETAILS]
    return "".join(f"\n    {label:<9} {text}" for label, text in rows if text)
