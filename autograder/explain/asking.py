"""Asks a sandbox for the story of a failed check, and believes only as much as fits the failure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from autograder.explain.outline import outline_of
from autograder.explain.passes import MOST_COLUMNS, MOST_ROWS
from autograder.explain.replay import ENDLESS, MOST_LINKS, MOST_VALUES, Account
from autograder.explain.watching import Trusted
from autograder.explain.words import family
from autograder.model.assignment import Task
from autograder.model.results import ChainLink, Detail, Table, Verdict
from autograder.model.text import clipped
from autograder.runner.failures import Failure
from autograder.runner.limits import Interrupted
from autograder.runner.load_plan import LoadPlan
from autograder.runner.messages import Exchange
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import Session
from autograder.runner.raised import is_line
from autograder.runner.values import shown

_MOST_REQUESTS = 30
_UNKNOWN = Account("unknown")
_UNSTEADY = (
    "When the check was run again, it gave another result. So your code keeps something "
    "from one call to the next, or uses chance."
)


class Explainer:
    """Explains failures of visible checks. Its session must have seen nothing else."""

    def __init__(
        self, session: Session, plan: LoadPlan, failures: Mapping[Task, Sequence[Failure]]
    ) -> None:
        """`failures` has every task whose visible checks have run."""
        self._session = session
        self._plan = plan
        failing = {name for task, found in failures.items() if found for name in task.functions}
        self._passing = {name for task in failures for name in task.functions} - failing

    def explain(self, failures: Sequence[Failure]) -> None:
        """Give the first of one task's failures all that watching it adds."""
        if (first := failures[0]).verdict is Verdict.FAILED:
            first.explained = self._wrong_answer(first, failures)
        elif first.raised or first.endless:
            first.explained = self._breakdown(first)

    def _breakdown(self, first: Failure) -> Detail | None:
        _, account = self._replay(first)
        if account.ending != (first.raised or ENDLESS) or not account.problem:
            return None
        outline = outline_of(self._plan.program.code)
        links = [(function, line) for function, line in account.chain if line in outline.at]
        stopped = first.detail.problem.removesuffix(first.advice).strip() if first.endless else ""
        return replace(
            first.detail,
            problem=f"{stopped} {account.problem}".strip(),
            line=account.line if account.line in outline.at else None,
            chain=tuple(ChainLink(name, n, clipped(outline.text(n), 200)) for name, n in links),
            values=account.values,
            tables=_tables(account),
        )

    def _wrong_answer(self, first: Failure, failures: Sequence[Failure]) -> Detail:
        detail = first.detail
        # Checks run from small to large, so another example has to be much smaller to be better.
        smaller = [
            other
            for other in failures
            if other.verdict is Verdict.FAILED
            and 0 < 2 * len(other.detail.called) < len(detail.called)
            and not detail.tables
        ]
        for failure in [*sorted(smaller, key=lambda other: len(other.detail.called))[:2], first]:
            if not failure.detail.returned:
                continue
            result, account = self._replay(failure)
            if account.ending:
                continue
            if clipped(shown(result), 600) != failure.detail.returned:
                whole = len(failure.exchanges) <= _MOST_REQUESTS
                if failure is first and whole and _calls_a_function(failure.exchanges):
                    return replace(detail, problem=f"{detail.problem} {_UNSTEADY}".strip())
            elif failure is first:
                return replace(detail, tables=(*detail.tables, *_tables(account)))
            elif (tables := _tables(account)) and tables[0].rows:
                caption = f"{_introduced(failure.detail)} {tables[0].caption}"
                return replace(detail, tables=(replace(tables[0], caption=caption),))
        return detail

    def _replay(self, failure: Failure) -> tuple[Any, Account]:
        """Repeat what the check did, and watch its calls. Gives the last result, and an account."""
        exchanges = _needed(failure.exchanges)
        setting = self._plan.filename, self._plan.program.code, self._trusted(), failure.endless
        renamed: dict[Handle, Any] = {}
        result, account = None, _UNKNOWN
        for index, (request, old) in enumerate(exchanges):
            target, *arguments = (
                renamed.get(part, part) if isinstance(part, Handle) else part
                for part in (request.target, *request.arguments)
            )
            last = index == len(exchanges) - 1
            # What an object holds may have been worked out by any call before.
            earlier = failure.verdict is Verdict.FAILED and not _calls_a_function(exchanges)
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
                account = latest._replace(table=latest.table or account.table)
            if old:
                renamed[old] = result
        return result, account

    def _trusted(self) -> Trusted:
        seen: dict[str, dict[int, set[str]]] = {}
        for call in self._session.calls:
            if call.label in self._passing:
                for position, argument in enumerate(call.arguments):
                    sort = "an object" if isinstance(argument, Handle) else family(argument)
                    seen.setdefault(call.label, {}).setdefault(position, set()).add(sort)
        return {name: [*map(sorted, seen.get(name, {}).values())] for name in self._passing}


def _needed(exchanges: Sequence[Exchange]) -> Sequence[Exchange]:
    """All of a check, since its calls may build up a state. Of a long one, at most the last."""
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


def _read(answer: Any) -> tuple[Any, Account]:
    """Check the sandbox's trace of a call, since student code can make it say anything."""
    match answer:
        case (result, (str(ending), str(problem), line, [*chain], values, table)):
            links = [(clipped(link[0], 80), link[1]) for link in chain if _is_link(link)]
            said = _texts(values, MOST_VALUES, 200)
            line = line if is_line(line) else None
            table = table if isinstance(table, tuple) else None
            return result, Account(
                ending, clipped(problem, 900), line, tuple(links[:MOST_LINKS]), said, table
            )
    return None, _UNKNOWN


def _is_link(link: Any) -> bool:
    return isinstance(link, tuple) and list(map(type, link)) == [str, int]


def _tables(account: Account) -> tuple[Table, ...]:
    match account.table:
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
