"""Searches for a slip: a small mistake that one edit undoes, or failing that, two edits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice

from autograder.model.assignment import Assignment, Task
from autograder.model.code import mentioned_lines
from autograder.model.results import Detail, TaskResult
from autograder.runner.judging import Check
from autograder.runner.messages import PerformAll
from autograder.runner.proxy import Session
from autograder.search.edits import Code, Edit, Edits, Splice, combined, overlap
from autograder.search.patching import Patches
from autograder.search.ranking import Evidence, ranked_edits
from autograder.search.tokens import repairs
from autograder.search.trials import Example, Trials
from autograder.source.statements import FUNCTIONS

_STEPS_FOR_ONE_EDIT = 400_000
_STEPS_FOR_PAIRS = 120_000
_MOST_CHARACTERS = 100_000
_MOST_BROKEN_SEGMENTS = 3
_MOST_REPAIRS = 30
_MOST_EXAMPLES = 4
_FIRST_BATCH, _LARGEST_BATCH = 6, 64
_FIRST_EDITS, _SECOND_EDITS, _BLINDLY_PAIRED = 4, 150, 25
# The less sure the other evidence is, the lower the rarity that an edit may have.
_COMMONEST, _COMMON, _UNCOMMON, _RARE = 2, 3, 4, 5.5


@dataclass(frozen=True)
class Slip:
    """Where a task's failure comes from, and the edit that shows it."""

    edit: Edit
    mends: bool
    """Whether all the checks that were tried pass with the edit."""
    single: bool = True
    """False if the task has another fault too."""
    lines: frozenset[int] = frozenset()
    """The lines that the edit changes in order to get past the failure that is shown."""

    def shown_in(self, result: TaskResult) -> TaskResult:
        """Send the student to this slip's line, unless the explanation has a better one."""
        # A crash or a trap that points elsewhere is better evidence than a far-fetched edit.
        is_weak = self.edit.rarity > _UNCOMMON or not (self.mends or self.single)
        if is_weak and result.line not in (None, self.edit.line):
            return result
        example, pointer = result.example, str(self.edit.aspect)
        if not (example and example.detail):
            return replace(result, line=self.edit.line, pointer=pointer)
        traps = tuple(trap for trap in example.detail.traps if trap.line)
        if self.mends:
            # An unused parameter, the one trap without a line, does no harm once the checks pass.
            cleared = replace(example, detail=replace(example.detail, traps=traps))
            checks = tuple(cleared if check is example else check for check in result.checks)
            result = replace(result, checks=checks)
        for trap in traps:
            if self.lines & {trap.line, *mentioned_lines(trap.message)}:
                return replace(result, line=trap.line, pointer=pointer)
        # An edit on another line often just works round a trap.
        if traps and self.single and self.edit.rarity > _COMMONEST:
            return result
        return replace(result, line=self.edit.line, pointer=pointer)


@dataclass(frozen=True)
class Case:
    """One failed task to search."""

    assignment: Assignment
    task: Task
    code: Code
    """The file as it was loaded."""
    written: Code
    """The file as the student wrote it, line for line, with its syntax errors."""
    checks: Sequence[Check]
    """Every check that may be used, of any task."""
    hangs: bool
    """Whether the code ran out of time on these checks."""
    mended: tuple[Splice, ...] = ()
    """The edits that were found for the tasks that this one builds on."""


def find_slip(case: Case, perform_all: PerformAll, pairs: bool) -> Slip | None:
    """Search for a slip, and with `pairs` for two.

    `perform_all` speaks to a sandbox that has loaded `case.code`, and that has no other use.
    """
    if len(case.code.text) > _MOST_CHARACTERS:
        return None
    try:
        slip = _Search(case, perform_all).slip(pairs)
    except RecursionError:
        return None
    if slip is None:
        return None
    lines = {slip.edit.line}
    if slip.single:
        for start, end, _ in slip.edit.splices:
            lines.update(range(case.code.line_at(start), case.code.line_at(end) + 1))
    return replace(slip, lines=frozenset(lines))


class _QuietSession(Session):
    """Spares the work of describing failures that nobody will read."""

    def detail(self, problem: str, expected: str = "") -> Detail:
        return Detail(problem)


class _Search:
    def __init__(self, case: Case, perform_all: PerformAll) -> None:
        self._case = case
        self._checks = self._checks_of([case.task])
        self._foundations = case.assignment.foundations(case.task)
        """The tasks that this one builds on. Their functions are not edited, and must not break."""
        functions = {node.name: () for node in case.code.tree.body if isinstance(node, FUNCTIONS)}
        new_session = partial(_QuietSession, assignment=case.assignment, parameters=functions)
        self._trials = Trials(perform_all, new_session, _STEPS_FOR_ONE_EDIT)
        self._got_further: list[tuple[Edit, Example]] = []
        """The edits that get past the first failure, and where each then fails."""
        self._got_closer: list[tuple[Edit, float]] = []
        """The edits that put right some wrong parts of the first failure, and what share."""

    def slip(self, pairs: bool) -> Slip | None:
        if (example := self._first_failure()) is None:
            return None
        if slip := self._syntax_slip(example):
            return slip
        cleared = {name for task in self._foundations for name in task.functions}
        evidence = Evidence(example.ran, example.crash_line, cleared - {*self._case.task.functions})
        edits = ranked_edits(self._case.code, evidence)
        if edit := self._first_passing(edits, example):
            return Slip(edit, mends=True)
        if not pairs:
            return None
        furthest = self._furthest(example)
        if edit := self._pair(edits, example, evidence):
            return Slip(edit, mends=True, single=False)
        if furthest and self._is_convincing(furthest, example):
            return Slip(furthest, mends=False, single=False)
        return None

    def _first_failure(self) -> Example | None:
        unedited = self._patches(())
        example = self._trials.failure(unedited, self._checks)
        # A long check that the code really finishes is of no use here.
        while example and example.endless and not self._case.hangs and self._trials.steps_left > 0:
            self._checks.remove(example.check)
            example = self._trials.failure(unedited, self._checks)
        if example:
            self._trials.prepare_to_screen(example, unedited)
        return example

    def _syntax_slip(self, example: Example) -> Slip | None:
        """Repair a syntax error. If it is what stops the check, its line is given in any case."""
        loaded, written = self._case.code.lines, self._case.written.lines
        segments = self._case.code.segments
        broken = [s for s in segments if loaded[s[0] - 1 : s[-1]] != written[s[0] - 1 : s[-1]]]
        is_unreadable = example.error is not None and "SyntaxError" in example.error.kinds
        for segment in sorted(broken, key=example.ran.isdisjoint)[:_MOST_BROKEN_SEGMENTS]:
            found = list(islice(_repairs(self._case, segment), _MOST_REPAIRS))
            if edit := self._first_passing(found, example):
                return Slip(edit, mends=True)
            if found and is_unreadable and example.crash_line in segment:
                return Slip(found[0], mends=False)
        return None

    def _first_passing(self, edits: Sequence[Edit], example: Example) -> Edit | None:
        """Return the first edit that passes every check."""
        examples, trials = [example], self._trials
        usable = (edit for edit in edits if not overlap([*self._case.mended, *edit.splices]))
        size = _FIRST_BATCH
        while trials.steps_left > 0 and (batch := list(islice(usable, size))):
            size = min(2 * size, _LARGEST_BATCH)
            for each in examples:
                batch = self._screened(batch, each, note_closer=each is example)
            while batch and trials.steps_left > 0:
                edit, *batch = batch
                patches = self._patches(edit.splices)
                if (failure := trials.failure(patches, self._checks_after(edit))) is None:
                    return edit
                self._got_further.append((edit, failure))
                if len(examples) < _MOST_EXAMPLES:
                    # What catches one wrong edit tends to catch those like it.
                    trials.prepare_to_screen(failure, patches)
                    examples.append(failure)
                    batch = self._screened(batch, failure, note_closer=False)
        return None

    def _screened(self, edits: list[Edit], example: Example, note_closer: bool) -> list[Edit]:
        """Keep the edits that get past the example's failure."""
        scores = self._trials.screen(example, [self._patches(edit.splices) for edit in edits])
        scored = list(zip(edits, scores, strict=False))
        if note_closer:
            self._got_closer += [(edit, score) for edit, score in scored if 0.3 < score < 1]
        return [edit for edit, score in scored if score == 1]

    def _pair(self, edits: list[Edit], example: Example, evidence: Evidence) -> Edit | None:
        """Follow each edit that got past the first failure with a second, then try likely pairs."""
        self._trials.steps_left = _STEPS_FOR_PAIRS
        promising = sorted(self._got_further, key=lambda each: each[0].rarity - each[1].passed)
        for first, later in promising[:_FIRST_EDITS]:
            self._trials.prepare_to_screen(later, self._patches(first.splices))
            more = Evidence({*evidence.ran, *later.ran}, later.crash_line, evidence.cleared)
            seconds = ranked_edits(self._case.code, more)[:_SECOND_EDITS]
            if edit := self._first_passing([_both(first, second) for second in seconds], later):
                # The student is shown the failure that `first` gets past, so its line is given.
                return edit._replace(line=first.line, aspect=first.aspect)
        blind = [_both(*pair) for pair in combinations(edits[:_BLINDLY_PAIRED], 2)]
        return self._first_passing(sorted(blind), example)

    def _furthest(self, example: Example) -> Edit | None:
        """Choose the commonest edit that mends most, unless one on another line does as well."""
        # Passing one more check can be luck, unless it ends a crash on the edit's own line.
        further = [
            (edit, float(later.passed))
            for edit, later in self._got_further
            if later.passed > example.passed + (0 if edit.line == example.crash_line else 1)
        ]
        if not (scored := further or self._got_closer):
            return None
        top_score = max(score for _, score in scored)
        best, *others = sorted(edit for edit, score in scored if score == top_score)
        has_rival = any(e.line != best.line and e.rarity < best.rarity + 1 for e in others)
        return None if has_rival or best.rarity > _RARE else best

    def _is_convincing(self, edit: Edit, example: Example) -> bool:
        """A rare edit can hit a right value by luck, so it must mend a part in every check."""
        if edit.rarity <= _COMMON:
            return True
        self._trials.steps_left = _STEPS_FOR_PAIRS
        patches = self._patches(edit.splices)
        failures = filter(None, (self._trials.failure(patches, [check]) for check in self._checks))
        still_wrong = {part for failure in failures for part in failure.wrong_parts}
        return bool(example.wrong_parts - still_wrong)

    def _patches(self, splices: Sequence[Splice]) -> Patches:
        return self._case.code.patches([*self._case.mended, *splices])

    def _checks_of(self, tasks: Collection[Task]) -> list[Check]:
        names = {task.name for task in tasks}
        return [check for check in self._case.checks if check.task in names]

    def _checks_after(self, edit: Edit) -> list[Check]:
        """An edit outside the task's own functions must also pass the earlier tasks' checks."""
        code, functions = self._case.code, self._case.task.functions
        own = {node.lineno for node in code.tree.body if getattr(node, "name", "") in functions}
        if all(first in own for first, _, _ in code.patches(edit.splices)):
            return self._checks
        return [*self._checks, *self._checks_of(self._foundations)]


def _both(first: Edit, second: Edit) -> Edit:
    return combined([first, second], first.rarity + second.rarity)


def _repairs(case: Case, segment: range) -> Edits:
    """Yield each repair of these lines, as an edit that replaces what was loaded for them."""
    lines = case.written.lines[segment.start - 1 : segment.stop - 1]
    part = Code("\n" * (segment.start - 1) + "\n".join(lines) + "\n")
    start, end = case.code.offset(segment.start), case.code.offset(segment.stop)
    for edit in repairs(part.text, segment.start):
        text = part.spliced(edit.splices, segment.start - 1)
        yield edit._replace(splices=(Splice(start, end, text),), account=part.changes(edit))
