"""Proves an assignment sound. Each finding names the place and the remedy."""

import ast
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from autograder.authoring.check_files import check_file_findings, reference_import_findings
from autograder.authoring.leaks import leak_findings
from autograder.authoring.mutants import Mutant, mutants
from autograder.authoring.release import release_files, stubs_in_course
from autograder.authoring.stub import mark_findings
from autograder.authoring.worked_examples import example_findings
from autograder.course import Course, Materials
from autograder.course.folder import PROBES_FILE
from autograder.course.variants import VARIANTS_FILE, Right, Wrong, with_code
from autograder.explain.words import counted
from autograder.grading.workers import Worker, cores, hints_file
from autograder.model.assignment import SPEC_FILE
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy, Feedback, Marking, StaffCheck
from autograder.model.results import Verdict, points
from autograder.source.statements import DEFINITIONS

Trial = Callable[[Worker], Iterable[str]]
"""Tries something on a worker, and gives its findings."""


@dataclass(frozen=True)
class Verification:
    """What `verify` found wrong with one assignment."""

    findings: list[str]
    summary: str = ""
    """What was tried."""
    remarks: Sequence[str] = ()
    """What the author should know, though it is no fault."""


def verify(
    course: Course, names: Sequence[str], with_mutants: bool = False
) -> Iterator[Verification]:
    """Yield a result for each name, in order. The later assignments are being tried meanwhile."""
    planned = [_plan(course, name, with_mutants) for name in names]
    queues = [each.trials for each in planned if isinstance(each, _Verifier)]
    with ThreadPoolExecutor(cores()) as threads:
        try:
            # A worker takes a second to start and serves one assignment. So each core takes an
            # assignment of its own, and joins in another's only when none is left.
            for queue in queues * cores():
                threads.submit(queue.work)
            for each in planned:
                yield each.outcome() if isinstance(each, _Verifier) else each
        finally:
            for queue in queues:
                queue.stop()


def _plan(course: Course, name: str, with_mutants: bool) -> "_Verifier | Verification":
    try:
        materials = course.materials(name)
    except KitError as error:
        return Verification([str(error)])
    if findings := mark_findings(materials):
        return Verification(findings)
    return _Verifier(materials, with_mutants)


def require_full_marks(materials: Materials) -> None:
    """Raise `KitError` if the reference fails a check, which no student could then pass."""
    with closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as worker:
        worker.prove(f"{materials.assignment.name} is not ready for students")
        hints_file(materials, worker)


class _TrialQueue:
    """One assignment's trials. Once a trial raises, those that have not begun never do."""

    def __init__(self, materials: Materials) -> None:
        self._materials = materials
        self._waiting: deque[tuple[Trial, Future[list[str]]]] = deque()
        self._workers: list[Worker] = []

    def add(self, trial: Trial) -> Future[list[str]]:
        findings = Future[list[str]]()
        self._waiting.append((trial, findings))
        return findings

    def work(self) -> None:
        """Run trials in their order until none is left. Several threads may do so at once."""
        # All of this code is the instructor's own, so it may run where nothing confines it.
        with closing(Worker(self._materials, ConfinementPolicy.OPTIONAL)) as worker:
            self._workers.append(worker)
            while True:
                try:
                    trial, findings = self._waiting.popleft()
                except IndexError:
                    return
                try:
                    findings.set_result(list(trial(worker)))
                except BaseException as error:
                    self._waiting.clear()
                    findings.set_exception(error)

    def stop(self) -> None:
        self._waiting.clear()
        for worker in self._workers:
            worker.dismiss()


class _Verifier:
    """Tries the reference, the stub, the release and each variant of one assignment."""

    def __init__(self, materials: Materials, with_mutants: bool) -> None:
        self._materials = materials
        self._assignment = materials.assignment
        self._reference = materials.reference_path
        self._variants = f"solutions/{self._assignment.name}/{VARIANTS_FILE}"
        self._public = f"assignments/{self._assignment.name}"
        self._idle: list[str] = []
        """Findings about checks that never use the student's code. They stop no other trial."""
        self._remarks: list[str] = []
        self._mutants = mutants(materials.reference_files) if with_mutants else None
        self.trials = trials = _TrialQueue(materials)
        self._of_reference = trials.add(self._the_reference)
        self._hints = trials.add(self._the_hints)
        self._of_stub = trials.add(self._the_stub)
        self._of_others = [
            trials.add(self._the_visible_set),
            *(trials.add(partial(self._right, variant)) for variant in materials.variants.right),
            *(trials.add(partial(self._wrong, variant)) for variant in materials.variants.wrong),
            *(trials.add(partial(self._mutant, mutant)) for mutant in self._mutants or ()),
        ]

    def outcome(self) -> Verification:
        """Waits for the trials, and meanwhile does what needs no worker."""
        materials = self._materials
        try:
            if findings := self._of_reference.result():
                self.trials.stop()
                causes = check_file_findings(materials)
                return Verification([*causes, *findings, *example_findings(materials)])
            findings += example_findings(materials)
            findings += [*self._hints.result(), *self._of_stub.result()]
            findings += [*check_file_findings(materials), *self._idle]
            findings += leak_findings(materials, release_files(materials))
            findings += [finding for trial in self._of_others for finding in trial.result()]
        except KitError as error:
            self.trials.stop()
            return Verification([str(error)])
        if self._mutants is not None:
            findings += self._stale_equivalents(self._mutants)
        return Verification(findings, self._summary(), self._remarks)

    def _summary(self) -> str:
        variants = self._materials.variants
        named = len({wrong.mistake for wrong in variants.wrong} - {None})
        summary = "the reference, the stub, the handout, the release"
        if variants.right or variants.wrong:
            wrong = counted(len(variants.wrong), "wrong variant")
            mistakes = counted(named, "named mistake")
            summary += f", {len(variants.right)} right and {wrong}, {mistakes}"
        if self._mutants is not None:
            equivalent = len(variants.equivalent)
            summary += f", {len(self._mutants)} mutants ({equivalent} declared equivalent)"
        return summary

    def _the_hints(self, worker: Worker) -> Sequence[str]:
        """Work the hints out for the release, which would otherwise start a worker of its own."""
        hints_file(self._materials, worker)
        return ()

    def _marking(
        self, worker: Worker, changed: Mapping[str, str], place: str
    ) -> tuple[Marking, Feedback]:
        """Mark the reference, with the `changed` files in place of its own."""
        files = {path: code.encode() for path, code in changed.items()}
        marking = worker.mark_unproven(self._materials.reference_submission | files)
        if marking.feedback is None:
            raise KitError(f"{place} could not be marked. {marking.problem}")
        return marking, marking.feedback

    def _variant_files(self, variant: Right | Wrong) -> dict[str, str]:
        """The file of the reference that the variant changes, as it is once changed."""
        files = self._materials.reference_files
        names = _defined_in(variant.code)
        path = max(files, key=lambda path: len(names & _defined_in(files[path])))
        return {path: with_code(files[path], variant.code)}

    def _the_reference(self, worker: Worker) -> Iterator[str]:
        marking, feedback = self._marking(worker, {}, self._reference)
        for note in feedback.notes:
            place = self._materials.reference_line(note.line or 1)
            # A statement that is dropped, such as a demo, may well be in an imported answer.
            if self._assignment.tests and not marking.staff_checks:
                self._remarks.append(f"{place}: {note.message}")
            else:
                yield f"{place}: {note.message} Correct it, or remove it."
        yield from self._full_marks(worker, {}, self._reference, marking)

    def _the_visible_set(self, worker: Worker) -> Iterator[str]:
        """Tests that run beside student code share their state and files with it and each other."""
        materials = self._materials
        if not materials.hidden_checks:
            return
        beside = [check for check in worker.checks() if check.beside]
        hidden_files = {check.id.partition("::")[0] for check in beside if check.hidden}
        yield from reference_import_findings(materials, hidden_files)
        if all(check.hidden for check in beside):
            return
        visible = replace(materials, visible_only=True)
        with closing(Worker(visible, ConfinementPolicy.OPTIONAL)) as alone:
            marking = self._marking(alone, {}, self._reference)[0]
        for check in marking.staff_checks:
            yield (
                f"{self._public}: the reference fails “{check.title}” when the hidden checks are "
                "not there, as on a student's machine. Make it need nothing that they do or use."
                + _details(check)
            )

    def _right(self, variant: Right, worker: Worker) -> Iterator[str]:
        place = f"{self._variants}: the right variant {variant.name}"
        files = self._variant_files(variant)
        yield from self._full_marks(worker, files, place, self._marking(worker, files, place)[0])

    def _full_marks(
        self, worker: Worker, files: Mapping[str, str], place: str, marking: Marking
    ) -> Iterator[str]:
        remedy = "Correct the code or the check"
        if self._assignment.tests:
            remedy += f", or name the check under `left_out` in {SPEC_FILE}"
        for check in marking.staff_checks:
            yield f"{place} fails “{check.title}”. {remedy}.{_details(check)}"
        if marking.feedback and not marking.staff_checks:
            # Follow-through runs a check more than once, so each has to give the same verdict.
            tasks = [task.name for task in self._assignment.tasks] * 2
            yield from self._agreement(worker, files, place, marking.feedback, tasks)

    def _agreement(
        self,
        worker: Worker,
        files: Mapping[str, str],
        place: str,
        feedback: Feedback,
        tasks: Sequence[str],
    ) -> Iterator[str]:
        """Run the checks as a student's own machine does, and compare with the grader."""
        # Ordinary tests run under pytest in both places, and need not bear being run twice.
        if self._assignment.tests:
            return
        graded = {task.task: task.checks for task in feedback.tasks}
        code = joined_files({**self._materials.reference_files, **files})[0]
        try:
            direct = worker.direct_verdicts(code, tasks)
        except ChildProcessError as error:
            yield f"{place} cannot be run as on a student's machine: {error}. Correct it."
            return
        for task, verdicts in dict(zip(tasks, direct, strict=True)).items():
            for check, verdict in zip(graded[task], verdicts, strict=True):
                if verdict is None and place == self._reference and check.passed:
                    self._idle.append(
                        f"{self._public}: “{check.title}” never uses the student's code, so it "
                        "cannot fail. Have it call their code, or remove it."
                    )
        for task, verdicts in zip(tasks, direct, strict=True):
            for check, verdict in zip(graded[task], verdicts, strict=True):
                if check.passed != (verdict in (Verdict.PASSED, None)):
                    yield (
                        f"{place}: “{check.title}” is {check.verdict} when graded, but {verdict} "
                        "when run directly, or a second time. Make the check build its inputs "
                        "afresh, and need no files, network or chance."
                    )
                    return

    def _the_stub(self, worker: Worker) -> Iterator[str]:
        stubs = {path: code.decode() for path, code in stubs_in_course(self._materials).items()}
        place = f"{self._public}/{next(iter(stubs)) if len(stubs) == 1 else ''}"
        tasks = self._marking(worker, stubs, place)[1].tasks
        # An imported test keeps the points that its own tool gives, even for untouched code.
        if self._assignment.tests and not all(task.passed for task in tasks):
            if earned := sum(task.score for task in tasks):
                titles = "; ".join(c.title for task in tasks for c in task.checks if c.passed)
                self._remarks.append(
                    f"The untouched stub earns {points(round(earned, 2))}, for: {titles}. "
                    f"To stop that, name those tests under `left_out` in {SPEC_FILE}."
                )
            return
        for task in tasks:
            if task.score or task.passed:
                yield (
                    f"{place}: the untouched stub earns {points(task.score)} for {task.task}. "
                    "Make each of its checks call the student's code and test the result."
                )

    def _wrong(self, variant: Wrong, worker: Worker) -> Iterator[str]:
        place = f"{self._variants}: the wrong variant {variant.name}"
        files = self._variant_files(variant)
        feedback = self._marking(worker, files, place)[1]
        lost = {task.task: task.mistake for task in feedback.tasks if not task.passed}
        declared = {variant.task, *variant.also_loses}
        for task in sorted(declared - lost.keys()):
            yield f"{place} does not lose {task}. Add a check that catches it, or declare less."
        for task in sorted(lost.keys() - declared):
            yield (
                f"{place} also loses {task}. If that is fair, add it to also_loses. If not, say "
                f"in assignment.toml that {task} builds_on {variant.task}."
            )
        if variant.task in lost and (named := lost[variant.task]) != variant.mistake:
            yield (
                f"{place} is diagnosed as {named or 'nothing'}, not {variant.mistake or 'nothing'}"
                f". Add a probe of {variant.task} to {self._public}/{PROBES_FILE} on which it "
                f"differs from {named or 'the reference and from every other mistake'}, or make "
                "it a form of that mistake with same_as."
            )
        earns = max(
            w.earns
            for w in self._materials.variants.wrong
            if w.name in (variant.name, variant.mistake)
        )
        if any(task.score < earns for task in feedback.tasks if task.task == variant.task):
            yield (
                f"{place} does not get the points that it `earns`. That needs a hidden check of "
                f"{variant.task} that passes no function, and code that gives the same results "
                "each time."
            )
        yield from self._agreement(worker, files, place, feedback, [variant.task])

    def _mutant(self, mutant: Mutant, worker: Worker) -> Iterator[str]:
        place = f"solutions/{self._assignment.name}/{mutant.path}:{mutant.line}"
        alive = not self._marking(worker, {mutant.path: mutant.code}, place)[0].staff_checks
        declared = any(e.mutant == mutant.name for e in self._materials.variants.equivalent)
        if alive and not declared:
            yield (
                f"{place}: this change still earns full marks. Add a check that catches it or, "
                f"if it is a right answer too, put this in {VARIANTS_FILE}:\n    [[equivalent]]\n"
                f'    mutant = {json.dumps(mutant.name, ensure_ascii=False)}\n    reason = "..."'
            )
        elif declared and not alive:
            yield f"{self._variants}: a check catches “{mutant.name}”. Remove its [[equivalent]]."

    def _stale_equivalents(self, changes: Sequence[Mutant]) -> Iterator[str]:
        names = {mutant.name for mutant in changes}
        for equivalent in self._materials.variants.equivalent:
            if equivalent.mutant not in names:
                yield f"{self._variants}: there is no mutant “{equivalent.mutant}”. Remove it."
            elif not any(map(str.isalpha, equivalent.reason)):
                yield f"{self._variants}: “{equivalent.mutant}” has no reason. Say why it is right."


def _defined_in(code: str) -> set[str]:
    return {node.name for node in ast.parse(code).body if isinstance(node, DEFINITIONS)}


def _details(check: StaffCheck) -> str:
    """What was called, returned and expected, as indented lines."""
    fields = vars(check.detail).items()
    return "".join(
        f"\n    {label:<9} {text}" for label, text in fields if text and type(text) is str
    )
