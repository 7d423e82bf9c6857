"""Has a sandbox repeat a failed check under watch, and adds what it saw to the failure.

Student code can make a sandbox say anything, so only a trace that fits the failure is believed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from autograder.explain.differences import NO_RETURN, WRONG_PARTS, describe_assertion
from autograder.explain.inspection import outline_of, returned_parts
from autograder.explain.replay import ENDLESS, MOST_LINKS, MOST_VALUES, Trace, call_refused
from autograder.explain.sources import source_of_part
from autograder.explain.trap_finder import MOST_TRAPS
from autograder.explain.watcher import MOST_COLUMNS, MOST_ROWS, Setting, Trusted
from autograder.explain.words import family
from autograder.model.assignment import Task
from autograder.model.results import ChainLink, Detail, Note, Table, Verdict
from autograder.model.text import clipped
from autograder.runner.failures import Failure
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Exchange, is_line
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import Session
from autograder.runner.values import shown

_MOST_REQUESTS = 30
_UNKNOWN = Trace("unknown")
_UNSTEADY = (
    "When the check was run again, it gave another result. So your code keeps something "
    "from one call to the next, or uses chance."
)


class Explainer:
    """Explains failures of visible checks. Its session must have seen nothing else."""

    def __init__(
        self, session: Session, plan: LoadPlan, failures: Mapping[Task, Sequence[Failure]]
    ) -> None:
        """`failures` has an entry for every task whose visible checks have run, even if empty."""
        self._session = session
        self._plan = plan
        self._failures = failures
        failing = {name for task, found in failures.items() if found for name in task.functions}
        self._passing = {name for task in failures for name in task.functions} - failing

    def explain(self, failures: Sequence[Failure]) -> None:
        """Explain the first of one task's failures, by setting its `explained`."""
        first = failures[0]
        if first.raised or first.endless:
            first.explained = self._crash_or_hang(first)
        elif first.verdict is Verdict.FAILED:
            first.explained = self._wrong_answer(first, failures)

    def _crash_or_hang(self, first: Failure) -> Detail | None:
        _, trace = self._replay(first)
        if trace.ending != (first.raised or ENDLESS) or not trace.problem:
            return None
        outline = outline_of(self._plan.program.code)
        links = [(function, line) for function, line in trace.chain if line in outline.at]
        stopped = first.detail.problem.removesuffix(first.advice).strip() if first.endless else ""
        detail = replace(
            first.detail,
            problem=f"{stopped} {trace.problem}".strip(),
            line=trace.line if trace.line in outline.at else None,
            chain=tuple(ChainLink(name, n, clipped(outline.text(n), 200)) for name, n in links),
            values=trace.values,
            tables=_tables(trace),
        )
        # A trap with no line is about an unused parameter, which explains no crash.
        return self._with_traps(detail, [trap for trap in trace.traps if trap[0] or first.endless])

    def _with_traps(self, detail: Detail, traps: Sequence[tuple[int | None, str]]) -> Detail:
        """Add the traps. The student is sent to the first, unless a crash has given a line."""
        lines = outline_of(self._plan.program.code).at
        notes = tuple(Note(line, said) for line, said in traps if line is None or line in lines)
        first_line = next((note.line for note in notes if note.line), None)
        return replace(detail, traps=notes, line=detail.line or first_line)

    def _wrong_answer(self, first: Failure, failures: Sequence[Failure]) -> Detail:
        if not first.exchanges:
            return first.detail
        said = first.detail.problem.partition("stopped with TypeError: ")[2].partition("\n")[0]
        refusal = call_refused("TypeError", said.rstrip("."), outline_of(self._plan.program.code))
        if refusal.problem:
            return replace(
                first.detail, problem=refusal.problem, line=refusal.line, wrong_form=True
            )
        result, trace = self._replay(first)
        # An ordinary test is repeated whole, so its result is not what the student's code returned.
        is_test = first.exchanges[-1].request.is_test
        detail = first.detail
        if described := describe_assertion(detail.problem, detail.returned):
            problem, parts, wrong_form = described
            detail = replace(detail, problem=problem, parts=parts, wrong_form=wrong_form)
        # A test may be looking at what the function prints, and then printing is no trap.
        wants_a_result = NO_RETURN in detail.problem or not is_test
        traps = [trap for trap in trace.traps if wants_a_result or not trap[1].startswith("print")]
        detail = self._with_traps(detail, traps)
        if trace.ending or not (detail.returned or is_test):
            return detail
        outline = outline_of(self._plan.program.code)
        lists_the_parts = len(returned_parts(outline.at.get(trace.line or 0))) > 1
        if lists_the_parts and detail.problem.startswith(WRONG_PARTS) and not detail.line:
            detail = replace(detail, line=trace.line)
        if not (is_test or _returned_again(result, first)):
            if len(first.exchanges) <= _MOST_REQUESTS and _calls_a_function(first.exchanges):
                return replace(detail, problem=f"{detail.problem} {_UNSTEADY}".strip())
            return detail
        detail = replace(detail, source_of_part=source_of_part(detail, trace, outline))
        smaller = () if is_test or detail.tables else self._smaller_run(detail, failures)
        return replace(detail, tables=detail.tables or smaller or _tables(trace))

    def _smaller_run(self, detail: Detail, failures: Sequence[Failure]) -> tuple[Table, ...]:
        """Tabulate another failing call, if one is under half as long when written out."""
        smaller = [
            other
            for other in failures
            if other.verdict is Verdict.FAILED and other.detail.returned
            if 0 < 2 * len(other.detail.called) < len(detail.called)
        ]
        for failure in sorted(smaller, key=lambda other: len(other.detail.called))[:2]:
            result, trace = self._replay(failure)
            tables = _tables(trace)
            if not trace.ending and _returned_again(result, failure) and tables and tables[0].rows:
                caption = f"{_introduced(failure.detail)} {tables[0].caption}"
                return (replace(tables[0], caption=caption),)
        return ()

    def _replay(self, failure: Failure) -> tuple[Any, Trace]:
        """Repeat what the check did, and watch its calls. Returns the last result, and a trace."""
        exchanges = _needed(failure.exchanges)
        setting = tuple(self._setting(failure))
        renamed: dict[Handle, Any] = {}
        result, trace = None, _UNKNOWN
        for index, (request, old) in enumerate(exchanges):
            target, *arguments = (
                renamed.get(part, part) if isinstance(part, Handle) else part
                for part in (request.target, *request.arguments)
            )
            last = index == len(exchanges) - 1
            # What an object holds may have been worked out by any call before.
            earlier = not (failure.endless or _calls_a_function(exchanges))
            watched = request.operation == "call" and (last or earlier)
            request = request._replace(target=target, arguments=arguments, first=not index)
            if watched:
                request = request._replace(operation="replay", arguments=[setting, *arguments])
            try:
                reply = self._session.sandbox.perform(request)
            except Interrupted:
                return None, _UNKNOWN
            result = reply.value
            if watched:
                result, latest = _read(reply.value)
                trace = latest._replace(
                    table=latest.table or trace.table,
                    traps=tuple(dict.fromkeys(trace.traps + latest.traps)),
                )
            if old:
                renamed[old] = result
        return result, trace

    def _setting(self, failure: Failure) -> Setting:
        own = {
            f for task, found in self._failures.items() if failure in found for f in task.functions
        }
        others = [name for name in self._plan.assignment.functions if name not in own]
        code = self._plan.program.code
        return Setting(self._plan.filename, code, self._trusted(), failure.endless, others)

    def _trusted(self) -> Trusted:
        seen: dict[str, dict[int, set[str]]] = {}
        for call in self._session.calls:
            if call.label in self._passing:
                for position, argument in enumerate(call.arguments):
                    sort = "an object" if isinstance(argument, Handle) else family(argument)
                    seen.setdefault(call.label, {}).setdefault(position, set()).add(sort)
        return {name: [*map(sorted, seen.get(name, {}).values())] for name in self._passing}


def _returned_again(result: Any, failure: Failure) -> bool:
    return clipped(shown(result), 600) == failure.detail.returned


def _needed(exchanges: Sequence[Exchange]) -> Sequence[Exchange]:
    """Choose the calls to repeat: all, as they may build up a state, or of very many the last."""
    if len(exchanges) <= _MOST_REQUESTS:
        return exchanges
    return exchanges[-1:] if _calls_a_function(exchanges) else ()


def _calls_a_function(exchanges: Sequence[Exchange]) -> bool:
    """Whether the last request is a plain call, with no object in it."""
    last = exchanges[-1].request
    return isinstance(last.target, str) and not any(isinstance(a, Handle) for a in last.arguments)


def _introduced(detail: Detail) -> str:
    instead = f" in place of {detail.expected}" if detail.expected else ""
    call = "; ".join(detail.called.split("\n"))
    return f"A smaller call also goes wrong: {call} returns {detail.returned}{instead}."


def _read(answer: Any) -> tuple[Any, Trace]:
    """Check the sandbox's trace of a call, since student code can make it say anything."""
    match answer:
        case (result, (str(ending), str(problem), line, [*chain], values, table, [*traps], [*ran])):
            links = [(clipped(link[0], 80), link[1]) for link in chain if _is_link(link)]
            said = _texts(values, MOST_VALUES, 200)
            line = line if is_line(line) else None
            found = [(t[0], clipped(t[1], 400)) for t in traps[:MOST_TRAPS] if _is_trap(t)]
            table = table if isinstance(table, tuple) else None
            return result, Trace(
                ending,
                clipped(problem, 900),
                line,
                tuple(links[:MOST_LINKS]),
                said,
                table,
                tuple(found),
                tuple(filter(is_line, ran)),
            )
    return None, _UNKNOWN


def _is_trap(trap: Any) -> bool:
    match trap:
        case (line, str()):
            return line is None or is_line(line)
    return False


def _is_link(link: Any) -> bool:
    return isinstance(link, tuple) and list(map(type, link)) == [str, int]


def _tables(trace: Trace) -> tuple[Table, ...]:
    match trace.table:
        case (str(caption), [*columns], [*rows]):
            heads = _texts(columns, MOST_COLUMNS + 1, 60)
            cells = [_texts(row, len(heads), 60) for row in rows[: MOST_ROWS + 2]]
            whole = tuple(row for row in cells if row and len(row) == len(heads))
            return (Table(clipped(caption, 300), heads, whole),)
    return ()


def _texts(items: Any, most: int, length: int) -> tuple[str, ...]:
    listed = items[:most] if isinstance(items, list | tuple) else ()
    texts = (item.replace("\n", " ") for item in listed if isinstance(item, str))
    return tuple(clipped(text, length) for text in texts)
