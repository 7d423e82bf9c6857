"""Proves an assignment sound. Each finding names the place and the remedy."""

import ast
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from autograder.authoring.check_files import check_file_findings, reference_import_findings
from autograder.authoring.leaks import leak_findings
from autograder.authoring.mutants import Mutant, mutants
from autograder.authoring.release import release_files, work_files
from autograder.authoring.stub import Form, mark_findings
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
_DETAILS = ("problem", "called", "returned", "expected", "printed")

Trial = Callable[[Worker], Iterable[str]]
"""A function that tries one thing on a worker, and gives its findings."""


@dataclass(frozen=True)
class Verification:
    """What `verify` found wrong with one assignment."""

    findings: list[str]
    summary: str = ""
    """A list of what was tried, for the line that says OK."""
    remarks: Sequence[str] = ()
    """What the author should know, though it is no fault."""


def verify(
    course: Course, names: Sequence[str], with_mutants: bool = False
) -> Iterator[Verification]:
    """Yield a result for each of these assignments, in order."""
    for name in names:
        try:
            materials = course.materials(name)
            if findings := mark_findings(materials):
                yield Verification(findings)
            else:
                yield _Verifier(materials, with_mutants).run()
        except KitError as error:
            yield Verification([str(error)])


def require_full_marks(materials: Materials) -> None:
    """Raise `KitError` if the reference fails a check, which no student could then pass."""
    with closing(Worker(materials, _POLICY)) as worker:
        worker.prove(f"{materials.assignment.name} is not ready for students")
        hints_file(materials, worker)


@contextmanager
def _running(materials: Materials, trials: Sequence[Trial]) -> Iterator[Iterator[list[str]]]:
    """Run the trials on every core, and give their findings in order. Leaving ends the rest."""

    def run(trial: Trial) -> list[str]:
        with pool.borrow() as worker:
            return list(trial(worker))

    with closing(WorkerPool(materials, _POLICY)) as pool, ThreadPoolExecutor(cores()) as threads:
        try:
            yield threads.map(run, trials)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            pool.dismiss()


class _Verifier:
    """Tries the reference, the stub, the release and each variant of one assignment."""

    def __init__(self, materials: Materials, with_mutants: bool) -> None:
        self._materials = materials
        self._assignment = materials.assignment
        self._variants = materials.variants
        self._variants_path = f"solutions/{self._assignment.name}/{VARIANTS_FILE}"
        self._public = f"assignments/{self._assignment.name}"
        self._mutants = mutants(materials.reference_files) if with_mutants else []
        self._remarks: list[str] = []

    def run(self) -> Verification:
        materials = self._materials
        trials: list[Trial] = [self._reference, self._stub, self._release, self._visible_checks]
        trials += [partial(self._right, variant) for variant in (None, *self._variants.right)]
        trials += [partial(self._wrong, variant) for variant in self._variants.wrong]
        trials += [partial(self._mutant, mutant) for mutant in self._mutants]
        with _running(materials, trials) as results:
            # The worked examples need no worker, so they run while the trials do.
            in_handout = example_findings(materials)
            of_reference = next(results)
            findings = [*check_file_findings(materials), *of_reference, *in_handout]
            # With a faulty reference, the other trials would only repeat its fault.
            if not of_reference:
                findings += chain(*results)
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
        """Mark the reference, with the `changed` files. Also returns the checks that it fails."""
        files = {path: code.encode() for path, code in changed.items()}
        marking = worker.mark_unproven(self._materials.reference_submission | files)
        if marking.feedback is None:
            raise KitError(f"{place} could not be marked. {marking.problem}")
        return marking.feedback, marking.staff_checks

    def _changed_by(self, variant: Right | Wrong) -> dict[str, str]:
        """Apply a variant to the file of the reference that defines most of its names."""
        files, names = self._materials.reference_files, _defined_in(variant.code)
        path = max(files, key=lambda path: len(names & _defined_in(files[path])))
        return {path: with_code(files[path], variant.code)}

    def _failing(self, place: str, check: StaffCheck) -> str:
        remedy = "Correct the code or the check"
        if self._assignment.tests:
            remedy += f", or name the check under `left_out` in {SPEC_FILE}"
        return f"{place} fails “{check.title}”. {remedy}.{_details(check)}"

    def _reference(self, worker: Worker) -> Iterator[str]:
        """The reference has to load whole, and to pass every check."""
        feedback, failed = self._mark(worker, {}, self._materials.reference_path)
        for note in feedback.notes:
            said = f"{self._materials.reference_line(note.line or 1)}: {note.message}"
            # An imported answer may well have a statement that is left out, such as a demo.
            if self._assignment.tests and not failed:
                self._remarks.append(said)
            else:
                yield f"{said} Correct it, or remove it."
        yield from (self._failing(self._materials.reference_path, check) for check in failed)

    def _release(self, worker: Worker) -> list[str]:
        # The release needs the hints, and would otherwise start a worker of its own for them.
        hints_file(self._materials, worker)
        return leak_findings(self._materials, release_files(self._materials))

    def _visible_checks(self, worker: Worker) -> Iterator[str]:
        """Check that hidden ordinary tests neither import the reference nor help visible ones."""
        materials = self._materials
        beside = [c for c in worker.checks() if c.beside] if materials.hidden_checks else []
        hidden_files = {check.id.partition("::")[0] for check in beside if check.hidden}
        yield from reference_import_findings(materials, hidden_files)
        if any(not check.hidden for check in beside):
            with closing(Worker(replace(materials, visible_only=True), _POLICY)) as alone:
                _, failed = self._mark(alone, {}, materials.reference_path)
            for check in failed:
                yield (
                    f"{self._public}: the reference fails “{check.title}” when the hidden checks "
                    "are not there, as on a student's machine. Make it need nothing that they do "
                    f"or use.{_details(check)}"
                )

    def _right(self, variant: Right | None, worker: Worker) -> Iterator[str]:
        """Try a right variant, or with None the reference itself, when graded and at home."""
        place, files = self._materials.reference_path, {}
        if variant:
            place = f"{self._variants_path}: the right variant {variant.name}"
            files = self._changed_by(variant)
        elif self._assignment.tests:
            return
        feedback, failed = self._mark(worker, files, place)
        yield from (self._failing(place, check) for check in failed)
        if not failed:
            # Follow-through runs a check more than once, so each has to give the same verdict.
            yield from self._at_home(worker, files, place, feedback.tasks * 2)

    def _at_home(
        self, worker: Worker, files: Mapping[str, str], place: str, graded: Sequence[TaskResult]
    ) -> Iterator[str]:
        """Run these tasks' checks as a student's own machine does, and compare the verdicts."""
        # Ordinary tests run under pytest in both places, and need not bear being run twice.
        if self._assignment.tests:
            return
        code = joined_files({**self._materials.reference_files, **files})[0]
        try:
            verdicts = worker.direct_verdicts(code, [task.task for task in graded])
        except ChildProcessError as error:
            yield f"{place} cannot be run as on a student's machine: {error}. Correct it."
            return
        checks = [check for task in graded for check in task.checks]
        # A verdict of None means that the check passed without calling the code.
        for check, verdict in dict.fromkeys(zip(checks, chain(*verdicts), strict=True)):
            if check.passed != (verdict in (Verdict.PASSED, None)):
                yield (
                    f"{place}: “{check.title}” is {check.verdict} when graded, but {verdict} when "
                    "run directly, or a second time. Make the check build its inputs afresh, and "
                    "need no files, network or chance."
                )
                return
            if verdict is None and not files:
                yield (
                    f"{self._public}: “{check.title}” never uses the student's code, so it cannot "
                    "fail. Have it call their code, or remove it."
                )

    def _stub(self, worker: Worker) -> Iterator[str]:
        """The stub has to earn nothing or, with imported tests, less than everything."""
        stubs = work_files(self._materials, Form.STUB, in_course=True)
        place = f"{self._public}/{next(iter(stubs)) if len(stubs) == 1 else ''}"
        tasks = self._mark(worker, {p: stub.decode() for p, stub in stubs.items()}, place)[0].tasks
        earning = [task for task in tasks if task.score or task.passed]
        if not self._assignment.tests or all(task.passed for task in tasks):
            for task in earning:
                yield (
                    f"{place}: the untouched stub earns {points(task.score)} for {task.task}. "
                    "Make each of its checks call the student's code and test the result."
                )
        # An imported test keeps the points that its own tool gives, even for untouched code.
        elif earned := sum(task.score for task in earning):
            titles = "; ".join(c.title for task in earning for c in task.checks if c.passed)
            self._remarks.append(
                f"The untouched stub earns {points(earned)}, for: {titles}. "
                f"To stop that, name those tests under `left_out` in {SPEC_FILE}."
            )

    def _wrong(self, variant: Wrong, worker: Worker) -> Iterator[str]:
        """A wrong variant has to lose what it declares, and to be recognised as itself."""
        place = f"{self._variants_path}: the wrong variant {variant.name}"
        files = self._changed_by(variant)
        tasks = {task.task: task for task in self._mark(worker, files, place)[0].tasks}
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
                f"{variant.mistake or 'nothing'}. Add a probe of {variant.task} to {self._public}/"
                f"{PROBES_FILE} on which it differs from the reference and from every other "
                "mistake, or make it a form of that mistake with same_as."
            )
        if any(own.score < w.earns for w in self._variants.wrong if w.name == variant.mistake):
            yield (
                f"{place} does not get the points that it `earns`. That needs a hidden check of "
                f"{variant.task} that passes no function, and code that gives the same results "
                "each time."
            )
        yield from self._at_home(worker, files, place, [own])

    def _mutant(self, mutant: Mutant, worker: Worker) -> Iterator[str]:
        place = f"solutions/{self._assignment.name}/{mutant.path}:{mutant.line}"
        _, failed = self._mark(worker, {mutant.path: mutant.code}, place)
        is_declared = any(each.mutant == mutant.name for each in self._variants.equivalent)
        if not failed and not is_declared:
            yield (
                f"{place}: this change still earns full marks. Add a check that catches it or, "
                f"if it is a right answer too, put this in {VARIANTS_FILE}:\n    [[equivalent]]\n"
                f'    mutant = {json.dumps(mutant.name, ensure_ascii=False)}\n    reason = "..."'
            )


def _defined_in(code: str) -> set[str]:
    return {node.name for node in ast.parse(code).body if isinstance(node, DEFINITIONS)}


def _details(check: StaffCheck) -> str:
    """Write what was called, returned and expected, as indented lines."""
    rows = [(label, getattr(check.detail, label)) for label in _DETAILS]
    return "".join(f"\n    {label:<9} {text}" for label, text in rows if text)
