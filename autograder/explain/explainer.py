"""Has a sandbox repeat a failed check under watch, and adds what it saw to the failure.

Student code can forge a sandbox's replies, so a trace is used only if it matches the failure.
"""

import ast
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from autograder.explain.differences import NO_RETURN, WRONG_PARTS, describe_assertion
from autograder.explain.frame import MOST_COLUMNS, MOST_ROWS
from autograder.explain.outline import (
    Outline,
    is_empty_start,
    names_assigned,
    names_read,
    outline_of,
    returned_parts,
    variables,
)
from autograder.explain.replay import ENDLESS, MOST_LINKS, Trace, call_refused
from autograder.explain.watcher import Trusted, WatchOptions
from autograder.explain.words import family
from autograder.model.assignment import Task
from autograder.model.code import mention
from autograder.model.results import ChainLink, Detail, Note, Table, Verdict
from autograder.model.text import clipped, listed
from autograder.runner.failures import Failure
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import Session
from autograder.runner.values import shown

_MOST_REQUESTS = 30
_UNKNOWN = Trace("unknown")
_NOT_REPEATABLE = (
    "When the check was run again, it gave another result. So your code keeps something "
    "from one call to the next, or uses chance."
)


class Explainer:
    """Explains failures of visible checks. Its session must never have run a hidden check."""

    def __init__(
        self, session: Session, plan: LoadPlan, failures: Mapping[Task, Sequence[Failure]]
    ) -> None:
        """`failures` has an entry for every task whose visible checks have run, even if empty."""
        self._session = session
        self._plan = plan
        self._failures = failures

    @property
    def _outline(self) -> Outline:
        return outline_of(self._plan.program.code)

    def explain(self, failures: Sequence[Failure]) -> None:
        """Explain the first of one task's failures, by setting its `explained`."""
        first = failures[0]
        if not first.sent_requests:
            return
        if first.raised or first.endless:
            first.explained = self._crash_or_hang(first)
        elif first.verdict is Verdict.FAILED:
            first.explained = self._wrong_answer(first, failures)

    def _crash_or_hang(self, failure: Failure) -> Detail | None:
        _, trace = self._replay(failure)
        if trace.ending != (failure.raised or ENDLESS) or not trace.problem:
            return None
        stopped = failure.detail.problem.removesuffix(failure.advice) if failure.endless else ""
        text = self._outline.text
        detail = replace(
            failure.detail,
            problem=f"{stopped.strip()} {trace.problem}".strip(),
            line=trace.line,
            chain=tuple(ChainLink(name, n, clipped(text(n), 200)) for n, name in trace.chain if n),
            values=tuple(trace.values),
            tables=trace.tables,
        )
        if failure.endless:
            return _with_traps(detail, trace.traps)
        # Drop the note on an unused parameter, which has no line. It cannot explain a crash.
        return _with_traps(detail, [(line, words) for line, words in trace.traps if line])

    def _wrong_answer(self, failure: Failure, failures: Sequence[Failure]) -> Detail:
        """Say how the result differs, which traps the call met, and where the result was made."""
        detail = failure.detail
        said = detail.problem.partition("stopped with TypeError: ")[2].partition("\n")[0]
        refusal = call_refused("TypeError", said.rstrip("."), self._outline)
        if refusal.problem:
            return replace(detail, problem=refusal.problem, line=refusal.line, wrong_form=True)
        if described := describe_assertion(detail.problem, detail.returned):
            problem, parts, wrong_form = described
            detail = replace(detail, problem=problem, parts=parts, wrong_form=wrong_form)
        result, trace = self._replay(failure)
        # An ordinary test is replayed whole, so `result` is the test's, and not the student's.
        is_test = failure.sent_requests[-1].request.is_test
        # A test may be looking at what the function prints, and then printing is no trap.
        traps = trace.traps
        if is_test and NO_RETURN not in detail.problem:
            traps = [(line, words) for line, words in traps if not words.startswith("print")]
        detail = _with_traps(detail, traps)
        if trace.ending or not (detail.returned or is_test):
            return detail
        returned = returned_parts(self._outline.at.get(trace.line or 0))
        if len(returned) > 1 and detail.problem.startswith(WRONG_PARTS):
            detail = replace(detail, line=detail.line or trace.line)
        if is_test or _is_what_was_returned(result, detail):
            source = _source_of_part(detail, trace, self._outline)
            tables = detail.tables or self._smaller_run(detail, failures) or trace.tables
            return replace(detail, source_of_part=source, tables=tables)
        if len(failure.sent_requests) <= _MOST_REQUESTS and _ends_in_a_plain_call(failure):
            return replace(detail, problem=f"{detail.problem} {_NOT_REPEATABLE}".strip())
        return detail

    def _smaller_run(self, detail: Detail, failures: Sequence[Failure]) -> tuple[Table, ...]:
        """Return the loop table of another failing call, if its text is under half as long."""
        wrong = [each for each in failures if each.detail.returned and each.sent_requests]
        smaller = [each for each in wrong if 0 < 2 * len(each.detail.called) < len(detail.called)]
        for failure in sorted(smaller, key=lambda each: len(each.detail.called))[:2]:
            result, trace = self._replay(failure)
            other = failure.detail
            if _is_what_was_returned(result, other) and trace.tables and trace.tables[0].rows:
                call = other.called.replace("\n", "; ")
                instead = f" in place of {other.expected}" if other.expected else ""
                words = f"A smaller call also goes wrong: {call} returns {other.returned}{instead}."
                return (replace(trace.tables[0], caption=f"{words} {trace.tables[0].caption}"),)
        return ()

    def _replay(self, failure: Failure) -> tuple[Any, Trace]:
        """Repeat what the check did, and watch its calls. Returns the last result, and a trace."""
        exchanges, is_plain = failure.sent_requests, _ends_in_a_plain_call(failure)
        # Earlier calls may build up a state, so they are repeated too unless they are very many.
        if len(exchanges) > _MOST_REQUESTS:
            exchanges = exchanges[-1:] if is_plain else ()
        options = tuple(self._options(failure))
        new_handles: dict[Handle, Any] = {}
        result, trace = None, _UNKNOWN
        for number, (request, old_handle) in enumerate(exchanges, 1):
            target, *arguments = (
                new_handles.get(part, part) if isinstance(part, Handle) else part
                for part in (request.target, *request.arguments)
            )
            request = request._replace(target=target, arguments=arguments, first=number == 1)
            # Watch the last call. If objects are involved, earlier calls may be at fault too.
            matters = number == len(exchanges) or not (is_plain or failure.endless)
            is_watched = matters and request.operation == "call"
            if is_watched:
                request = request._replace(operation="replay", arguments=[options, *arguments])
            try:
                result = self._session.sandbox.perform(request).value
            except Interrupted:
                return None, _UNKNOWN
            if is_watched:
                result, latest = _read(result, self._outline)
                traps = list(dict.fromkeys([*trace.traps, *latest.traps]))
                trace = latest._replace(tables=latest.tables or trace.tables, traps=traps)
            if old_handle:
                new_handles[old_handle] = result
        return result, trace

    def _options(self, failure: Failure) -> WatchOptions:
        task = next(task for task, found in self._failures.items() if failure in found)
        others = [name for name in self._plan.assignment.functions if name not in task.functions]
        program = self._plan.program
        return WatchOptions(
            program.filename, program.code, self._trusted(), failure.endless, others
        )

    def _trusted(self) -> Trusted:
        """Find the functions that pass their checks, and what sorts of value they were given."""
        checked = {name for task in self._failures for name in task.functions}
        failed_tasks = [task for task, found in self._failures.items() if found]
        passing = checked - {name for task in failed_tasks for name in task.functions}
        seen: dict[str, dict[int, set[str]]] = {name: defaultdict(set) for name in passing}
        for call in self._session.calls:
            if call.label in passing:
                for position, argument in enumerate(call.arguments):
                    seen[call.label][position].add(family(argument))
        return {name: [*map(sorted, families.values())] for name, families in seen.items()}


def _is_what_was_returned(result: Any, detail: Detail) -> bool:
    return clipped(shown(result), 600) == detail.returned


def _ends_in_a_plain_call(failure: Failure) -> bool:
    """Whether the check's last request is a call of a function, with no object in it."""
    last = failure.sent_requests[-1].request
    return isinstance(last.target, str) and Handle not in map(type, last.arguments)


def _with_traps(detail: Detail, traps: Sequence[tuple[int, str]]) -> Detail:
    """Add the traps. The student is sent to the first, unless a crash has given a line."""
    notes = tuple(Note(line or None, sentence) for line, sentence in traps)
    first_line = next((note.line for note in notes if note.line), None)
    return replace(detail, traps=notes, line=detail.line or first_line)


def _source_of_part(detail: Detail, trace: Trace, outline: Outline) -> str:
    """Say which lines made the first wrong part of a result, and from which numbers."""
    returning = outline.at.get(trace.line or 0)
    function = outline.function_of(returning) if returning else None
    if not (detail.parts and function and isinstance(returning, ast.Return)):
        return ""
    returned = [ast.unparse(part) for part in returned_parts(returning)]
    name = returned[0] if len(returned) == 1 else detail.parts[0][0].partition("[")[0]
    is_variable = name in returned and name.isidentifier() and WRONG_PARTS not in detail.problem
    filling = [each.lineno for each in outline.statements if _fills(each, name)]
    lines = [line for line in filling if function.lineno < line <= (function.end_lineno or 0)]
    ran = [mention(line) for line in lines if line in trace.ran]
    words = ""
    if is_variable and not lines and "came back unchanged" in detail.problem:
        words = f"No line of {function.name} gives `{name}` a new value."
    elif is_variable and 0 < len(ran) <= 3:
        words = f"`{name}` gets its value on {listed(ran)}. Work back from there."
    elif is_variable and len(lines) == 1:
        words = f"In this call, {mention(lines[0])} never ran, so it did not change `{name}`."
    elif len(function.body) > (2 if ast.get_docstring(function) else 1):
        words = f"This call returned on {mention(returning.lineno)}."
    if trace.values and not detail.wrong_form:
        words += f" At the end, {listed(trace.values[:4])}."
    assignments = [step for step in function.body if isinstance(step, ast.Assign)]
    own = [variable for step in assignments for variable in names_assigned(step.targets[0])]
    if unused := [variable for variable in own if variable not in ("_", *names_read(function))]:
        words += f" No line uses `{unused[0]}`."
    return words.strip()


def _fills(statement: ast.stmt, name: str) -> bool:
    """Whether a statement puts something in `name`. Starting it at 0 or `[]` does not count."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) | ast.Assign(targets=targets):
            named = [variables(target)[:1] for target in targets]
            return [name] in named and not is_empty_start(statement.value)
        case ast.AugAssign(target=target) | ast.Expr(value=ast.Call(func=target)):
            return variables(target)[:1] == [name]
    return False


def _read(answer: Any, outline: Outline) -> tuple[Any, Trace]:
    """Validate the sandbox's answer to a replay, and shorten any part that is too long."""
    lines = {0, *outline.at}
    try:
        result, (ending, problem, line, chain, values, tables, traps, ran) = answer
        return result, Trace(
            str(ending),
            clipped(str(problem), 900),
            int(line) if line in outline.at else None,
            [(int(n), clipped(str(name), 80)) for n, name in chain[:MOST_LINKS] if n in lines],
            _texts(values[:8], 200),
            tuple(_read_table(*fields) for fields in tables[:1]),
            [(int(n), clipped(str(sentence), 400)) for n, sentence in traps[:6] if n in lines],
            [n for n in ran if n in lines],
        )
    except (TypeError, ValueError, LookupError):
        return None, _UNKNOWN


def _read_table(caption: Any, columns: Any, rows: Any) -> Table:
    heads = _texts(columns[: MOST_COLUMNS + 1], 60)
    whole = [_texts(row, 60) for row in rows[: MOST_ROWS + 2] if len(row) == len(heads)]
    return Table(clipped(str(caption), 300), heads, tuple(whole))


def _texts(items: Any, length: int) -> tuple[str, ...]:
    return tuple(clipped(str(item).replace("\n", " "), length) for item in items)
