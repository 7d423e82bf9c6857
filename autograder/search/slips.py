"""Searches for a slip: a small mistake that one edit undoes, or failing that, two edits."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice

from autograder.model.assignment import Assignment, Task
from autograder.model.code import mention, mentioned_lines
from autograder.model.results import Detail, TaskResult
from autograder.runner.judging import Check
from autograder.runner.messages import PerformAll
from autograder.runner.proxy import Session
from autograder.search.edits import Code, Edit, Patch, Splice, overlap
from autograder.search.ranking import Evidence, combined, ranked_edits
from autograder.search.tokens import repairs
from autograder.search.trials import Example, Trials
from autograder.source.statements import FUNCTIONS, first_line

_STEPS_FOR_ONE_EDIT = 400_000
_STEPS_FOR_PAIRS = 120_000
_MOST_CHARACTERS = 100_000
_COMMONEST, _COMMON, _FAR_FETCHED = 2, 3, 4
_LEAST_SHARE = 0.3
_RAREST_PARTIAL_MEND, _CLEAR_LEAD = 5.5, 1
_MOST_SEGMENTS = 3
_MOST_REPAIRS = 30
_MOST_EXAMPLES = 4
_FIRST_BATCH, _LARGEST_BATCH = 6, 64
_FIRST_EDITS, _SECOND_EDITS, _BLINDLY_PAIRED = 4, 150, 25


@dataclass(frozen=True)
class Slip:
    """Where a task's failure comes from, and the edit that shows it."""

    edit: Edit
    mends: bool
    """Whether all the checks that were tried pass with the edit."""
    single: bool = True
    """False if the task has another fault too."""

    lines: frozenset[int] = frozenset()
    """Every line that the edit changes."""

    def shown_in(self, result: TaskResult) -> TaskResult:
        """Send the student to this slip's line, unless the explanation has a better one."""
        example = result.example
        traps = example.detail.traps if example and example.detail else ()
        # A crash or a trap that points elsewhere is better evidence than a far-fetched edit.
        is_weak = self.edit.rarity > _FAR_FETCHED or not (self.mends or self.single)
        if result.line not in (None, self.edit.line) and is_weak:
            return result
        pointer = str(self.edit.aspect)
        if self.mends and example and example.detail:
            # An unused parameter, the one trap without a line, does no harm once the checks pass.
            traps = tuple(trap for trap in traps if trap.line)
            cleared = replace(example, detail=replace(example.detail, traps=traps))
            checks = tuple(cleared if check is example else check for check in result.checks)
            result = replace(result, checks=checks)
        # Of a pair, only the first edit is about the failure that the student is shown.
        edited = self.lines if self.single else {self.edit.line}
        for trap in traps:
            if edited & {trap.line, *mentioned_lines(trap.message)}:
                return replace(result, line=trap.line, pointer=pointer)
        # An edit on another line often just works round a trap.
        if any(trap.line for trap in traps) and self.single and self.edit.rarity > _COMMONEST:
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

    @property
    def foundations(self) -> Collection[Task]:
        """The tasks that this one builds on. Their functions are not edited, and must not break."""
        return self.assignment.foundations(self.task)

    def checks_of(self, tasks: Collection[Task]) -> list[Check]:
        names = {task.name for task in tasks}
        return [check for check in self.checks if check.task in names]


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
    ends = [
        (case.code.line_at(start), case.code.line_at(end)) for start, end, _ in slip.edit.splices
    ]
    lines = {line for first, last in ends for line in range(first, last + 1)}
    return replace(slip, lines=frozenset({slip.edit.line, *lines}))


class _QuietSession(Session):
    """Spares the work of describing failures that nobody will read."""

    def detail(self, problem: str, expected: str = "") -> Detail:
        return Detail(problem)


class _Search:
    def __init__(self, case: Case, perform_all: PerformAll) -> None:
        self._case = case
        self._checks = case.checks_of([case.task])
        functions = {node.name: () for node in case.code.tree.body if isinstance(node, FUNCTIONS)}
        new_session = partial(_QuietSession, assignment=case.assignment, parameters=functions)
        self._trials = Trials(perform_all, new_session, _STEPS_FOR_ONE_EDIT)
        self._progress: list[tuple[Edit, Example]] = []
        """Edits that get past the first failure, and where each fails."""
        self._closer: list[tuple[Edit, float]] = []
        """Edits that put right some of the wrong parts of the first failure, and what share."""

    def slip(self, pairs: bool) -> Slip | None:
        case, unedited = self._case, self._patches(())
        example = self._trials.failure(unedited, self._checks)
        # A long check that the code really finishes is of no use here.
        while example and example.endless and not case.hangs and self._trials.steps_left > 0:
            self._checks.remove(example.check)
            example = self._trials.failure(unedited, self._checks)
        if example is None:
            return None
        self._trials.study(example, unedited)
        is_unreadable = example.error is not None and "SyntaxError" in example.error.kinds
        segments = sorted(_broken_segments(case), key=example.ran.isdisjoint)
        for segment in segments[:_MOST_SEGMENTS]:
            found = list(islice(_repairs(case, segment), _MOST_REPAIRS))
            if edit := self._first_passing(found, example):
                return Slip(edit, mends=True)
            if is_unreadable and example.error and example.error.line in segment:
                return Slip(found[0], mends=False) if found else None
        cleared = {name for task in case.foundations for name in task.functions}
        cleared -= set(case.task.functions)
        evidence = Evidence(example.ran, example.crash_line, cleared)
        edits = ranked_edits(case.code, evidence)
        if edit := self._first_passing(edits, example):
            return Slip(edit, mends=True)
        if not pairs:
            return None
        first_of_several = _clear_winner(self._partial_mends(example))
        if edit := self._pair(edits, example, evidence):
            return Slip(edit, mends=True, single=False)
        if first_of_several and self._is_convincing(first_of_several, example):
            return Slip(first_of_several, mends=False, single=False)
        return None

    def _partial_mends(self, example: Example) -> list[tuple[Edit, float]]:
        """Return the edits that mend a part of what is wrong, each with a measure of how much."""
        # Passing one more check can be luck, unless it ends a crash on the edit's own line.
        further = [
            (edit, float(later.passed))
            for edit, later in self._progress
            if later.passed > example.passed + (0 if edit.line == example.crash_line else 1)
        ]
        return further or list(self._closer)

    def _is_convincing(self, edit: Edit, example: Example) -> bool:
        """A rare edit can hit a right value by luck, so it must mend a part in every check."""
        if edit.rarity <= _COMMON:
            return True
        self._trials.steps_left = _STEPS_FOR_PAIRS
        patches = self._patches(edit.splices)
        failures = filter(None, (self._trials.failure(patches, [check]) for check in self._checks))
        still_wrong = {part for failure in failures for part in failure.wrong_parts}
        return bool(example.wrong_parts - still_wrong)

    def _pair(self, edits: list[Edit], example: Example, evidence: Evidence) -> Edit | None:
        """Follow each edit that got past the first failure with a second, then try likely pairs."""
        self._trials.steps_left = _STEPS_FOR_PAIRS
        furthest = sorted(self._progress, key=lambda step: step[0].rarity - step[1].passed)
        for first, later in furthest[:_FIRST_EDITS]:
            self._trials.study(later, self._patches(first.splices))
            ran = {*evidence.ran, *later.ran}
            seconds = ranked_edits(
                self._case.code,
                replace(evidence, ran=ran, crashed=later.crash_line),
            )
            # The student is shown the failure that `first` gets past, so the line is its line.
            both = [
                _both(first, second)._replace(line=first.line, aspect=first.aspect)
                for second in seconds[:_SECOND_EDITS]
            ]
            if edit := self._first_passing(both, later):
                return edit
        blind = [_both(*pair) for pair in combinations(edits[:_BLINDLY_PAIRED], 2)]
        return self._first_passing(sorted(blind), example)

    def _first_passing(self, edits: Sequence[Edit], example: Example) -> Edit | None:
        """Return the first edit that passes every check. Most fall to one repeated call."""
        examples, trials = [example], self._trials
        usable = (edit for edit in edits if not overlap([*self._case.mended, *edit.splices]))
        size = _FIRST_BATCH
        while trials.steps_left > 0 and (batch := list(islice(usable, size))):
            size = min(2 * size, _LARGEST_BATCH)
            left = [(edit, self._patches(edit.splices)) for edit in batch]
            screened = 0
            while left and trials.steps_left > 0:
                if screened < len(examples):
                    verdicts = trials.screen(examples[screened], [p for _, p in left])
                    judged = list(zip(left, verdicts, strict=True))
                    left = [each for each, share in judged if share == 1]
                    if not screened:
                        self._closer += [
                            (e, share) for (e, _), share in judged if _LEAST_SHARE < share < 1
                        ]
                    screened += 1
                    continue
                edit = left.pop(0)[0]
                patches = self._patches(edit.splices)
                checks = [*self._checks, *self._others(edit)]
                if (failure := trials.failure(patches, checks)) is None:
                    return edit
                self._progress.append((edit, failure))
                if len(examples) < _MOST_EXAMPLES:
                    # What catches one wrong edit tends to catch those like it.
                    trials.study(failure, patches)
                    examples.append(failure)
        return None

    def _patches(self, splices: Sequence[Splice]) -> list[Patch]:
        return self._case.code.patches([*self._case.mended, *splices])

    def _others(self, edit: Edit) -> Sequence[Check]:
        """Return the earlier tasks' checks, unless the edit is inside this task's own functions."""
        case = self._case
        own = [n for n in case.code.tree.body if getattr(n, "name", "") in case.task.functions]
        spans = list(map(case.code.span, own))
        inside = all(any(a <= s.start <= b + 1 for a, b in spans) for s in edit.splices)
        return () if inside else case.checks_of(case.foundations)


def _clear_winner(scored: Sequence[tuple[Edit, float]]) -> Edit | None:
    """Choose the commonest edit with the best score, unless one on another line does as well."""
    top = max((score for _, score in scored), default=0)
    best = sorted(edit for edit, score in scored if score == top)
    if not best or best[0].rarity > _RAREST_PARTIAL_MEND:
        return None
    rivals = [edit for edit in best if edit.line != best[0].line]
    return None if any(edit.rarity < best[0].rarity + _CLEAR_LEAD for edit in rivals) else best[0]


def _both(first: Edit, second: Edit) -> Edit:
    return combined([first, second], first.rarity + second.rarity)


def _broken_segments(case: Case) -> list[range]:
    """Return the lines of each top-level statement with a syntax error in or just below it."""
    loaded, written = case.code.lines, case.written.lines
    starts = sorted({1, *map(first_line, case.code.tree.body)})
    ends = [*starts[1:], len(loaded) + 1]
    return [
        range(first, end)
        for first, end in zip(starts, ends, strict=True)
        if loaded[first - 1 : end - 1] != written[first - 1 : end - 1]
    ]


def _repairs(case: Case, segment: range) -> Iterator[Edit]:
    """Yield each repair of these lines, as an edit that replaces what was loaded for them."""
    lines = case.written.lines[segment.start - 1 : segment.stop - 1]
    part = Code("\n" * (segment.start - 1) + "\n".join(lines) + "\n")
    start, end = case.code.offset(segment.start), case.code.offset(segment.stop)
    for edit in repairs(part.text, segment.start):
        text = part.spliced(edit.splices, segment.start - 1)
        (_, account), *more = part.changes(edit)
        account += "".join(f"; {mention(line)}: {change}" for line, change in more)
        yield edit._replace(splices=(Splice(start, end, text),), account=account)
