"""Chooses the file to grade, or says why that is for a person to settle."""

import re
from collections.abc import Mapping, Sequence

from autograder.course import Materials
from autograder.intake import kinds
from autograder.intake.compare import essence, is_edited, is_stub_of
from autograder.intake.identity import foreign_sign, is_candidate
from autograder.intake.newer_syntax import hold_newer_syntax
from autograder.intake.originals import lost_checkpoints
from autograder.intake.project import project_source
from autograder.intake.text import guessed_text, python_text
from autograder.intake.work import Allowance, Work, notes_on, read_work
from autograder.model.assignment import Assignment
from autograder.model.code import Source
from autograder.model.errors import DifferentWork, NeedsAttention, OtherAssignment
from autograder.model.results import Note
from autograder.model.text import clipped

_CURLY = re.compile("[‘’“”–—\u00a0]")


def choose_source(found: Mapping[str, bytes], materials: Materials, accept: bool = False) -> Source:
    """The one source that a submission is graded on. Raises `NeedsAttention` if there is doubt.

    With `accept`, staff have confirmed that the code is meant for this assignment.
    """
    assignment = materials.assignment
    if assignment.files:
        return project_source(found, materials, accept)
    works, closed = _read(found, materials)
    functions = assignment.functions
    candidates = [work for work in works if is_candidate(work, materials)]
    if not candidates:
        raise _no_candidate(found, closed, assignment)
    if not accept:
        candidates = _meant_for(materials, candidates)
    edited = [work for work in candidates if is_edited(work, functions)]
    if closed and not edited:
        raise NeedsAttention(
            f"{candidates[0].name} is the untouched stub, and the work may be in a file that "
            f"cannot be graded: {kinds.listed(closed)}. Ask for it as {assignment.filename}."
        )
    chosen = _only(_without_backups(edited), functions) if edited else candidates[0]
    hold_newer_syntax(chosen.name, chosen.text, chosen.repair.faults)
    answers, notes = _answers(chosen, _without_backups(works), assignment)
    notes = [*notes_on(chosen, assignment), *notes]
    try:
        lost = lost_checkpoints(chosen.text, materials)
    except NeedsAttention as error:
        raise NeedsAttention(f"{chosen.name} cannot be graded. {error}") from None
    text, code = chosen.text + lost, chosen.repair.code + lost
    return Source(chosen.name, text, code, tuple(notes), answers, chosen.starts)


def _read(found: Mapping[str, bytes], materials: Materials) -> tuple[list[Work], list[str]]:
    """The code, most fitting name first, and words for each file that may hide some."""

    def preference(name: str) -> tuple[bool, bool, int, str]:
        misnamed = kinds.basename(name) != materials.assignment.filename
        return kinds.is_backup(name), misnamed, len(name), name

    works: list[Work] = []
    closed: list[str] = []
    seen: set[bytes] = set()
    allowance = Allowance()
    for path in sorted(found, key=preference):
        name, content = clipped(path, kinds.NAME_LENGTH), found[path]
        if len(found) > 1 and kinds.is_beside_the_work(path):
            continue
        if kind := _closed_kind(path, content):
            closed.append(f"{name} is {kind}")
        elif content and content not in seen and not kinds.kind_by_content(content):
            seen.add(content)
            try:
                works += filter(None, [_read_file(name, content, materials, allowance)])
            except NeedsAttention as error:
                if not kinds.is_backup(path):
                    raise NeedsAttention(f"{name} cannot be graded. {error}") from None
                closed.append(f"{name} is a backup that cannot be read")
    return works, closed


def _read_file(
    name: str, content: bytes, materials: Materials, allowance: Allowance
) -> Work | None:
    if (text := python_text(content)) is not None:
        return read_work(name, text, materials, allowance)
    work = read_work(name, guessed_text(content), materials, allowance)
    # The error may lie in our guess at the encoding, and not in the student's code.
    if work and b"\0" not in content:
        for fault in work.repair.faults:
            if fault.name and not _CURLY.sub("", work.lines[fault.line - 1]).isascii():
                raise NeedsAttention(
                    f"It is not UTF-8 and has no `coding:` line that fits, so line {fault.line} "
                    "cannot be read with certainty. Ask for it saved as UTF-8."
                )
    return work


def _closed_kind(name: str, content: bytes) -> str:
    """Words for a file that a student may have meant as their work, but that holds no code."""
    kind = kinds.kind_by_content(content) or ("" if content else kinds.kind_by_name(name))
    if kinds.is_archive(kind) or kinds.is_document(kind) or kinds.suffix(name) == "pyc":
        return kind
    if not kinds.is_named_as_work(name):
        return ""
    if kinds.suffix(name) == "zip" and (not content or b"\0" in content):
        return "a zip that is damaged or empty"
    emptied = not content and kinds.basename(name) != "__init__.py"
    return kind or ("empty, or is not text" if emptied else "")


def _meant_for(materials: Materials, candidates: list[Work]) -> list[Work]:
    """Another assignment's file is passed over only beside real work for this one."""
    assignment = materials.assignment
    signs = [(work, foreign_sign(work, materials)) for work in candidates]
    own = [work for work, sign in signs if not sign]
    if len(own) == len(signs) or any(is_edited(work, assignment.functions) for work in own):
        return own
    work, sign = next(pair for pair in signs if pair[1])
    raise OtherAssignment(
        f"{work.name} does not look like work on {assignment.name}: {clipped(sign, 400)}. "
        "Ask for the right file or, to mark this one, put its attempt's number under `attempt` in "
        "adjustments.csv."
    )


def _without_backups(works: list[Work]) -> list[Work]:
    return [work for work in works if not kinds.is_backup(work.name)] or works


def _only(edited: list[Work], functions: Sequence[str]) -> Work:
    first, *others = edited
    if not others:
        return first
    distinct: dict[str, Work] = {}
    for work in edited:
        distinct.setdefault(repr(sorted(essence(work, functions).items())), work)
    rivals = list(distinct.values())
    if len(rivals) == 2:
        stubs = [is_stub_of(one, other, functions) for one, other in (rivals, rivals[::-1])]
        if stubs.count(True) == 1:
            return rivals[stubs.index(False)]
    if len(rivals) > 1:
        raise DifferentWork(
            f"These files hold different work: {kinds.listed(work.name for work in rivals)}. "
            "Ask which one counts, and put its name under `file` in adjustments.csv.",
            {work.name: work.text for work in rivals},
        )
    return first


def _answers(
    chosen: Work, works: Sequence[Work], assignment: Assignment
) -> tuple[dict[str, str], list[Note]]:
    """Every different answer is kept, since a person reads them."""
    answers: dict[str, str] = {}
    notes: list[Note] = []
    for question in assignment.questions:
        found: dict[str, str] = {}
        elsewhere: list[str] = []
        for work in (chosen, *works):
            for answer in work.answers[question.name]:
                if (words := " ".join(answer.split())) not in found:
                    found[words] = answer
                    elsewhere += [] if work is chosen or not words else [work.name]
        if found:
            answers[question.name] = "\n\n".join(filter(None, found.values()))
        if elsewhere:
            places = kinds.listed(dict.fromkeys(elsewhere))
            notes.append(Note(None, f"Your answer to {question.name} in {places} was kept too."))
    return answers, notes


def _no_candidate(
    found: Mapping[str, bytes], closed: Sequence[str], assignment: Assignment
) -> NeedsAttention:
    remedy = f"Ask for {assignment.filename} or {assignment.name}.ipynb"
    if not found:
        return NeedsAttention(f"The submission holds no files. {remedy}.")
    if closed:
        return NeedsAttention(f"There is no code to grade: {kinds.listed(closed)}. {remedy}.")
    names = (clipped(name, kinds.NAME_LENGTH) for name in found)
    described = (f"{n} ({kind})" if (kind := kinds.kind_by_name(n)) else n for n in names)
    has_code = any(kinds.suffix(name) in ("py", "ipynb") for name in found)
    return (OtherAssignment if has_code else NeedsAttention)(
        f"No file defines any of {', '.join(assignment.functions)} as a top-level function or "
        f"class. Handed in: {kinds.listed(described)}. {remedy}, with those names kept."
    )
