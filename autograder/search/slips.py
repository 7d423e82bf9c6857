"""Searches for a slip: a small mistake that one edit undoes, or failing that, two edits."""

from collections.abc import Collection, Iterator, Sequence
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
_MOST_LATER_EXAMPLES = 3
_FIRST_BATCH, _LARGEST_BATCH = 6, 64
# In the search for two edits: how many first edits are tried, and how many second ones for each.
_FIRST_EDITS, _SECOND_EDITS = 4, 150
_EDITS_PAIRED_BLINDLY = 25
_LEAST_SHARE_MENDED = 0.3
# Thresholds of rarity. An edit with weak evidence is believed only if it undoes a common slip.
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
        mends_only_a_part = not self.mends and not self.single
        is_weak = self.edit.rarity > _UNCOMMON or mends_only_a_part
        if is_weak and result.line not in (None, self.edit.line):
            return result
        example, pointer = result.example, str(self.edit.aspect)
        if not (example and example.detail):
            return replace(result, line=self.edit.line, pointer=pointer)
        traps = tuple(trap for trap in example.detail.traps if trap.line)
        if self.mends:
            # Drop the note on an unused parameter, which has no line: the mend passes anyway.
            trimmed = replace(example, detail=replace(example.detail, traps=traps))
            checks = tuple(trimmed if check is example else check for check in result.checks)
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
    """One failed task, and all that the search needs to know about it."""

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


def find_slip(case: Case, perform_all: PerformAll, try_two_edits: bool) -> Slip | None:
    """Search for one edit that mends the task or, with `try_two_edits`, for two together.

    `perform_all` sends requests to a sandbox that has loaded `case.code`. Nothing else may use it.
    """
    if len(case.code.text) > _MOST_CHARACTERS:
        return None
    try:
        slip = _Search(case, perform_all).slip(try_two_edits)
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
    """A session that does not describe failures in full, since nobody reads those of edits."""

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
        """The edits that get past the first failure, each with the failure that it meets next."""
        self._got_closer: list[tuple[Edit, float]] = []
        """The edits that put right only some parts of the first wrong result, and their scores."""

    def slip(self, try_two_edits: bool) -> Slip | None:
        if (example := self._first_failure()) is None:
            return None
        if slip := self._syntax_slip(example):
            return slip
        earlier = {name for task in self._foundations for name in task.functions}
        evidence = Evidence(example.ran, example.crash_line, earlier - {*self._case.task.functions})
        edits = ranked_edits(self._case.code, evidence)
        if edit := self._first_passing(edits, example):
            return Slip(edit, mends=True)
        if not try_two_edits:
            return None
        # This has to be chosen before the pairs add to `_got_further`.
        furthest = self._furthest(example)
        if edit := self._pair(edits, example, evidence):
            return Slip(edit, mends=True, single=False)
        if furthest and self._is_convincing(furthest, example):
            return Slip(furthest, mends=False, single=False)
        return None

    def _first_failure(self) -> Example | None:
        """Return the first check that the unedited code fails."""
        unedited = self._patches(())
        example = self._trials.failure(unedited, self._checks)
        # A check may run out of steps here although the code passes it in time. Leave it out.
        while example and example.endless and not self._case.hangs and self._trials.steps_left > 0:
            self._checks.remove(example.check)
            example = self._trials.failure(unedited, self._checks)
        if example:
            self._trials.prepare_to_screen(example, unedited)
        return example

    def _syntax_slip(self, example: Example) -> Slip | None:
        """Repair a syntax error. If it stopped the check, report it even if other faults remain."""
        is_unreadable = example.error is not None and "SyntaxError" in example.error.kinds
        # The segments that the example ran are sorted first.
        broken = sorted(_broken_segments(self._case), key=example.ran.isdisjoint)
        for segment in broken[:_MOST_BROKEN_SEGMENTS]:
            found = list(islice(_repairs(self._case, segment), _MOST_REPAIRS))
            if edit := self._first_passing(found, example):
                return Slip(edit, mends=True)
            if found and is_unreadable and example.crash_line in segment:
                return Slip(found[0], mends=False)
        return None

    def _first_passing(self, edits: Sequence[Edit], example: Example) -> Edit | None:
        """Return the first edit that passes every check."""
        trials = self._trials
        later_examples: list[Example] = []
        usable = (edit for edit in edits if not overlap([*self._case.mended, *edit.splices]))
        size = _FIRST_BATCH
        while trials.steps_left > 0 and (batch := list(islice(usable, size))):
            size = min(2 * size, _LARGEST_BATCH)
            batch = self._screened(batch, example, note_closer=True)
            for later in later_examples:
                batch = self._screened(batch, later, note_closer=False)
            while batch and trials.steps_left > 0:
                edit, *batch = batch
                patches = self._patches(edit.splices)
                failure = trials.failure(patches, self._checks_after(edit))
                if failure is None:
                    return edit
                self._got_further.append((edit, failure))
                if len(later_examples) < _MOST_LATER_EXAMPLES:
                    # A check that rejects one wrong edit often rejects similar edits, so reuse it.
                    trials.prepare_to_screen(failure, patches)
                    later_examples.append(failure)
                    batch = self._screened(batch, failure, note_closer=False)
        return None

    def _screened(self, edits: list[Edit], example: Example, note_closer: bool) -> list[Edit]:
        """Keep the edits that get past the example's failure."""
        scores = self._trials.screen(example, [self._patches(edit.splices) for edit in edits])
        kept = []
        for edit, score in zip(edits, scores, strict=False):
            if score == 1:
                kept.append(edit)
            elif note_closer and score > _LEAST_SHARE_MENDED:
                self._got_closer.append((edit, score))
        return kept

    def _pair(self, edits: list[Edit], example: Example, evidence: Evidence) -> Edit | None:
        """Follow each edit that got past the first failure with a second, then try likely pairs."""
        self._trials.steps_left = _STEPS_FOR_PAIRS

        def rank(progress: tuple[Edit, Example]) -> float:
            edit, next_failure = progress
            return edit.rarity - next_failure.passed

        promising = sorted(self._got_further, key=rank)
        for first, later in promising[:_FIRST_EDITS]:
            self._trials.prepare_to_screen(later, self._patches(first.splices))
            more = Evidence({*evidence.ran, *later.ran}, later.crash_line, evidence.passing)
            seconds = ranked_edits(self._case.code, more)[:_SECOND_EDITS]
            if edit := self._first_passing([_both(first, second) for second in seconds], later):
                # The student is shown the failure that `first` gets past, so its line is given.
                return edit._replace(line=first.line, aspect=first.aspect)
        blind = [_both(*pair) for pair in combinations(edits[:_EDITS_PAIRED_BLINDLY], 2)]
        return self._first_passing(sorted(blind), example)

    def _furthest(self, example: Example) -> Edit | None:
        """Choose the likeliest of the edits that mend most. None if another line is as likely."""
        further = []
        for edit, later in self._got_further:
            # Passing one more check can be luck, unless it ends a crash on the edit's own line.
            checks_needed = 1 if edit.line == example.crash_line else 2
            if later.passed >= example.passed + checks_needed:
                further.append((edit, float(later.passed)))
        scored = further or self._got_closer
        if not scored:
            return None
        top_score = max(score for _, score in scored)
        best, *others = sorted(edit for edit, score in scored if score == top_score)
        as_likely = [other for other in others if other.rarity < best.rarity + 1]
        if best.rarity > _RARE or any(other.line != best.line for other in as_likely):
            return None
        return best

    def _is_convincing(self, edit: Edit, example: Example) -> bool:
        """Whether an edit is common, or else makes some wrong part right in every check."""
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
        """Return the checks for an edit. If it is in a helper, earlier tasks' checks count too."""
        code, functions = self._case.code, self._case.task.functions
        own = {node.lineno for node in code.tree.body if getattr(node, "name", "") in functions}
        if all(first in own for first, _, _ in code.patches(edit.splices)):
            return self._checks
        return [*self._checks, *self._checks_of(self._foundations)]


def _both(first: Edit, second: Edit) -> Edit:
    return combined([first, second], first.rarity + second.rarity)


def _broken_segments(case: Case) -> Iterator[range]:
    """Yield the segments that were not loaded as they are written, because of a syntax error."""
    for segment in case.code.segments:
        lines = slice(segment.start - 1, segment.stop - 1)
        if case.code.lines[lines] != case.written.lines[lines]:
            yield segment


def _repairs(case: Case, segment: range) -> Edits:
    """Yield each repair of these lines, as an edit that replaces what was loaded for them."""
    lines = case.written.lines[segment.start - 1 : segment.stop - 1]
    # Blank lines in front keep the numbers of the lines.
    part = Code("\n" * (segment.start - 1) + "\n".join(lines) + "\n")
    start, end = case.code.offset(segment.start), case.code.offset(segment.stop)
    for edit in repairs(part.text, segment.start):
        text = part.spliced(edit.splices, segment.start - 1)
        yield edit._replace(splices=(Splice(start, end, text),), description=part.changes(edit))
