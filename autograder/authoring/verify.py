"""Proves an assignment sound. Each finding names the place and the remedy."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from autograder.authoring.idle_checks import idle_findings, shared_state_findings
from autograder.authoring.leaks import leak_findings
from autograder.authoring.mutants import Mutant, mutants
from autograder.authoring.release import release_files
from autograder.authoring.stub import mark_findings, stub
from autograder.authoring.trials import TrialQueue, running
from autograder.authoring.worked_examples import example_findings
from autograder.course import Course, Materials
from autograder.course.folder import PROBES_FILE
from autograder.course.variants import VARIANTS_FILE, Right, Wrong, with_code
from autograder.grading.workers import Worker, hints_file
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy, Feedback, Marking
from autograder.model.results import Verdict, points


@dataclass(frozen=True)
class Verification:
    """What `verify` found wrong with one assignment."""

    findings: list[str]
    summary: str = ""
    """What was tried."""


def verify(
    course: Course, names: Sequence[str], with_mutants: bool = False
) -> Iterator[Verification]:
    """One for each name, in order. The later assignments are being tried meanwhile."""
    planned = [_plan(course, name, with_mutants) for name in names]
    with running([each.trials for each in planned if isinstance(each, _Verifier)]):
        for each in planned:
            yield each.outcome() if isinstance(each, _Verifier) else each


def _plan(course: Course, name: str, with_mutants: bool) -> "_Verifier | Verification":
    try:
        materials = course.materials(name)
    except KitError as error:
        return Verification([str(error)])
    if findings := mark_findings(materials):
        return Verification(findings)
    return _Verifier(materials, with_mutants)


def require_full_marks(materials: Materials) -> None:
    """Checks that the reference fails would have a whole class hunting a fault of the author's."""
    with closing(Worker(materials, ConfinementPolicy.OPTIONAL)) as worker:
        worker.prove(f"{materials.assignment.name} is not ready for students")
        hints_file(materials, worker)


class _Verifier:
    """Tries the reference, the stub, the release and each variant of one assignment."""

    def __init__(self, materials: Materials, with_mutants: bool) -> None:
        self._materials = materials
        self._assignment = materials.assignment
        self._reference = materials.reference_path
        self._variants = f"solutions/{self._assignment.name}/{VARIANTS_FILE}"
        self._public = f"assignments/{self._assignment.name}"
        self._untouching: list[str] = []
        """Findings about the reference's checks that need not stop the other trials."""
        self._mutants = mutants(materials.reference) if with_mutants else None
        self.trials = trials = TrialQueue(materials)
        self._of_reference = trials.add(self._the_reference)
        self._hints = trials.add(self._the_hints)
        self._of_stub = trials.add(self._the_stub)
        self._of_variants = [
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
                causes = [*idle_findings(materials), *shared_state_findings(materials)]
                return Verification([*causes, *findings, *example_findings(materials)])
            findings += example_findings(materials)
            findings += [*self._hints.result(), *self._of_stub.result()]
            findings += [*idle_findings(materials), *self._untouching]
            findings += leak_findings(materials, release_files(materials))
            findings += [finding for trial in self._of_variants for finding in trial.result()]
        except KitError as error:
            self.trials.stop()
            return Verification([str(error)])
        if self._mutants is not None:
            findings += self._stale_equivalents(self._mutants)
        return Verification(findings, self._summary())

    def _summary(self) -> str:
        variants = self._materials.variants
        named = len({wrong.mistake for wrong in variants.wrong} - {None})
        summary = (
            f"the reference, the stub, the handout, the release, {len(variants.right)} right and "
            f"{len(variants.wrong)} wrong variant{'s' * (len(variants.wrong) != 1)}, "
            f"{named} named mistake{'s' * (named != 1)}"
        )
        if self._mutants is not None:
            equivalent = len(variants.equivalent)
            summary += f", {len(self._mutants)} mutants ({equivalent} declared equivalent)"
        return summary

    def _the_hints(self, worker: Worker) -> Sequence[str]:
        """Works them out for the release, which would otherwise start a worker of its own."""
        hints_file(self._materials, worker)
        return ()

    def _marking(self, worker: Worker, code: str, place: str) -> tuple[Marking, Feedback]:
        marking = worker.mark_unproven({self._assignment.filename: code.encode()})
        if marking.feedback is None:
            raise KitError(f"{place} could not be marked. {marking.problem}")
        return marking, marking.feedback

    def _the_reference(self, worker: Worker) -> Iterator[str]:
        marking, feedback = self._marking(worker, self._materials.reference, self._reference)
        for note in feedback.notes:
            yield f"{self._reference}:{note.line}: {note.message} Mend it, or remove it."
        yield from self._full_marks(worker, self._materials.reference, self._reference, marking)

    def _right(self, variant: Right, worker: Worker) -> Iterator[str]:
        place = f"{self._variants}: the right variant {variant.name}"
        code = with_code(self._materials.reference, variant.code)
        yield from self._full_marks(worker, code, place, self._marking(worker, code, place)[0])

    def _full_marks(self, worker: Worker, code: str, place: str, marking: Marking) -> Iterator[str]:
        for check in marking.staff_checks:
            said = [
                (label, text) for label, text in vars(check.detail).items() if type(text) is str
            ]
            details = "".join(f"\n    {label:<9} {text}" for label, text in said if text)
            yield f"{place} fails “{check.title}”. Mend the code or the check.{details}"
        if marking.feedback and not marking.staff_checks:
            # Follow-through runs a check more than once, so each has to give the same verdict.
            tasks = [task.name for task in self._assignment.tasks] * 2
            yield from self._agreement(worker, code, place, marking.feedback, tasks)

    def _agreement(
        self, worker: Worker, code: str, place: str, feedback: Feedback, tasks: Sequence[str]
    ) -> Iterator[str]:
        graded = {task.task: task.checks for task in feedback.tasks}
        try:
            direct = worker.direct_verdicts(code, tasks)
        except ChildProcessError as error:
            yield f"{place} cannot be run as on a student's machine: {error}. Mend it."
            return
        for task, verdicts in dict(zip(tasks, direct, strict=True)).items():
            for check, verdict in zip(graded[task], verdicts, strict=True):
                if verdict is None and place == self._reference and check.passed:
                    self._untouching.append(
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
        place = f"{self._public}/{self._assignment.filename}"
        for task in self._marking(worker, stub(self._materials), place)[1].tasks:
            if task.score or task.passed:
                yield (
                    f"{place}: the untouched stub earns {points(task.score)} for {task.task}. "
                    "Make each of its checks call the student's code and test the result."
                )

    def _wrong(self, variant: Wrong, worker: Worker) -> Iterator[str]:
        place = f"{self._variants}: the wrong variant {variant.name}"
        code = with_code(self._materials.reference, variant.code)
        feedback = self._marking(worker, code, place)[1]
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
                f"{place} is not paid its price. That needs a hidden check of {variant.task} that "
                "passes no function, and code that gives the same results each time."
            )
        yield from self._agreement(worker, code, place, feedback, [variant.task])

    def _mutant(self, mutant: Mutant, worker: Worker) -> Iterator[str]:
        place = f"{self._reference}:{mutant.line}"
        alive = not self._marking(worker, mutant.code, place)[0].staff_checks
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
