"""Chooses the file to grade, or says why that is for a person to settle."""

import ast
import re
from collections.abc import Mapping, Sequence

from autograder.course import Materials
from autograder.intake import kinds
from autograder.intake.checkpoints import lost_checkpoints
from autograder.intake.identity import foreign_sign, is_candidate
from autograder.intake.notebook import imported_source
from autograder.intake.parsed_file import (
    Allowance,
    ParsedFile,
    notes_on,
    parse_file,
    unreadable_kind,
)
from autograder.intake.project import project_source
from autograder.intake.syntax_errors import hold_newer_syntax
from autograder.intake.text import guessed_text, python_text
from autograder.model.assignment import Assignment
from autograder.model.code import Source
from autograder.model.errors import DifferentWork, NeedsAttention, OtherAssignment
from autograder.model.results import Note
from autograder.model.text import clipped
from autograder.source.statements import DEFINITIONS, Names, is_unwritten, needed_for

_CURLY = re.compile("[‘’“”–—\u00a0]")
_GAP = re.compile(r"^[^\S\n]*+raise\s+NotImplementedError\b.*\n?", re.MULTILINE)
_RETURN = re.compile(r"\breturn\b")


def choose_source(found: Mapping[str, bytes], materials: Materials, accept: bool = False) -> Source:
    """The one source that a submission is graded on. Raises `NeedsAttention` if there is doubt.

    With `accept`, staff have confirmed that the code is meant for this assignment.
    """
    assignment = materials.assignment
    if assignment.notebook:
        return imported_source(found, materials, accept)
    if assignment.files:
        return project_source(found, materials, accept)
    works, closed = _read(found, materials)
    functions = assignment.functions
    candidates = [work for work in works if is_candidate(work, materials)]
    if not candidates:
        raise _no_candidate(found, closed, assignment)
    if not accept:
        candidates = _meant_for(materials, candidates)
    edited = [work for work in candidates if _is_edited(work, functions)]
    if closed and not edited:
        raise NeedsAttention(
            f"{candidates[0].name} is the untouched stub, and the work may be in a file that "
            f"cannot be graded: {kinds.listed(closed)}. Ask for it as {assignment.filename}."
        )
    chosen = _only(_without_backups(edited), functions) if edited else candidates[0]
    hold_newer_syntax(chosen.name, chosen.text, chosen.valid.faults)
    answers, notes = _answers(chosen, _without_backups(works), assignment)
    notes = [*notes_on(chosen, assignment), *notes]
    try:
        lost = lost_checkpoints(chosen.text, materials)
    except NeedsAttention as error:
        raise NeedsAttention(f"{chosen.name} cannot be graded. {error}") from None
    text, code = chosen.text + lost, chosen.valid.code + lost
    return Source(chosen.name, text, code, tuple(notes), answers, chosen.starts, chosen.pictures)


def _read(found: Mapping[str, bytes], materials: Materials) -> tuple[list[ParsedFile], list[str]]:
    """Parse the code, most fitting name first, and describe each file that cannot be read."""

    def preference(name: str) -> tuple[bool, bool, int, str]:
        misnamed = kinds.basename(name) != materials.assignment.filename
        return kinds.is_backup(name), misnamed, len(name), name

    works: list[ParsedFile] = []
    closed: list[str] = []
    seen: set[bytes] = set()
    allowance = Allowance()
    for path in sorted(found, key=preference):
        name, content = clipped(path, kinds.NAME_LENGTH), found[path]
        if len(found) > 1 and kinds.is_beside_the_work(path):
            continue
        if kind := unreadable_kind(path, content):
            closed.append(f"{name} is {kind}")
        elif content and content not in seen and not kinds.kind_by_content(content):
            seen.add(content)
            try:
                if work := _read_file(name, content, materials, allowance):
                    works.append(work)
            except NeedsAttention as error:
                if not kinds.is_backup(path):
                    raise NeedsAttention(f"{name} cannot be graded. {error}") from None
                closed.append(f"{name} is a backup that cannot be read")
    return works, closed


def _read_file(
    name: str, content: bytes, materials: Materials, allowance: Allowance
) -> ParsedFile | None:
    if (text := python_text(content)) is not None:
        return parse_file(name, text, materials, allowance)
    work = parse_file(name, guessed_text(content), materials, allowance)
    # The error may lie in our guess at the encoding, and not in the student's code.
    if work and b"\0" not in content:
        for fault in work.valid.faults:
            if fault.name and not _CURLY.sub("", work.lines[fault.line - 1]).isascii():
                raise NeedsAttention(
                    f"It is not UTF-8 and has no `coding:` line that fits, so line {fault.line} "
                    "cannot be read with certainty. Ask for it saved as UTF-8."
                )
    return work


def _meant_for(materials: Materials, candidates: list[ParsedFile]) -> list[ParsedFile]:
    """Another assignment's file is passed over only beside real work for this one."""
    assignment = materials.assignment
    signs = [(work, foreign_sign(work, materials)) for work in candidates]
    own = [work for work, sign in signs if not sign]
    if len(own) == len(signs) or any(_is_edited(work, assignment.functions) for work in own):
        return own
    work, sign = next(pair for pair in signs if pair[1])
    raise OtherAssignment(
        f"{work.name} does not look like work on {assignment.name}: {clipped(sign, 400)}. "
        "Ask for the right file or, to mark this one, put its attempt's number under `attempt` in "
        "adjustments.csv."
    )


def _without_backups(works: list[ParsedFile]) -> list[ParsedFile]:
    return [work for work in works if not kinds.is_backup(work.name)] or works


def _only(edited: list[ParsedFile], functions: Sequence[str]) -> ParsedFile:
    """Take the one piece of work that these files hold. Copies and stubs of it do not count."""
    first, *others = edited
    if not others:
        return first
    distinct: dict[str, ParsedFile] = {}
    for work in edited:
        distinct.setdefault(repr(sorted(_essence(work, functions).items())), work)
    versions = list(distinct.values())
    if len(versions) == 2:
        stubs = [_is_stub_of(one, other, functions) for one, other in (versions, versions[::-1])]
        if stubs.count(True) == 1:
            return versions[stubs.index(False)]
    if len(versions) > 1:
        raise DifferentWork(
            f"These files hold different work: {kinds.listed(work.name for work in versions)}. "
            "Ask which one counts, and put its name under `file` in adjustments.csv.",
            {work.name: work.text for work in versions},
        )
    return first


def _answers(
    chosen: ParsedFile, works: Sequence[ParsedFile], assignment: Assignment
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
                    if words and work is not chosen:
                        elsewhere.append(work.name)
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


def _is_edited(work: ParsedFile, functions: Sequence[str]) -> bool:
    nodes = [work.definitions[name] for name in functions if name in work.definitions]
    return not all(_is_blank(node, work) for node in nodes)


def _is_blank(node: ast.stmt, work: ParsedFile) -> bool:
    if typed := work.broken.get(node.lineno):
        # Changing only its white space can break a stub.
        return bool(_GAP.match(typed.rpartition("\n")[2])) and not _RETURN.search(typed)
    if isinstance(node, ast.FunctionDef):
        return is_unwritten(node) or all(map(_does_nothing, node.body))
    if isinstance(node, ast.Assign):
        return ast.unparse(node.value) in ("...", "None")
    return is_unwritten(node)


def _is_stub_of(stub: ParsedFile, filled: ParsedFile, functions: Sequence[str]) -> bool:
    """Whether `filled` is `stub` with its gaps filled in.

    This recognises a stub that comes with some code, such as a class whose `__init__` is given.
    """
    for name in functions:
        if name not in stub.definitions or name not in filled.definitions:
            return False
        pieces = _GAP.split(_spelt(stub.definitions[name], stub) + "\n")
        if len(pieces) == 1:
            return False
        whole, position = _spelt(filled.definitions[name], filled) + "\n", 0
        for piece in pieces:
            if (position := whole.find(piece, position)) < 0:
                return False
            position += len(piece)
    return True


def _essence(work: ParsedFile, functions: Sequence[str]) -> dict[str, list[str]]:
    """The tasks' functions and all that they use, without comments, docstrings, layout or demos."""
    body = work.valid.tree.body
    nodes = [n for n in body if not isinstance(n, DEFINITIONS) or work.definitions[n.name] is n]
    names = [Names(node) for node in nodes]
    for found in names:
        # A function that sets a global provides it, and a demo that mentions one changes nothing.
        found.binds |= found.globals
        found.changes -= set(functions) - found.alters
    spellings: dict[str, list[str]] = {}
    for index in sorted(needed_for([*functions, "*"], names)):
        key = " ".join(sorted(names[index].binds or names[index].changes))
        # A duplicated cell says nothing new.
        text = _spelt(nodes[index], work)
        if spellings.setdefault(key, [])[-1:] != [text]:
            spellings[key].append(text)
    return spellings


def _spelt(node: ast.stmt, work: ParsedFile) -> str:
    """Write a statement in a standard layout, without its comments and docstrings."""
    if typed := work.broken.get(node.lineno):
        return typed
    # The tree is never run, so it can lose its docstrings.
    for part in ast.walk(node):
        if isinstance(part, DEFINITIONS):
            part.body = [s for s in part.body if not _does_nothing(s)] or [ast.Pass()]
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):  # Long chains, huge numbers and some f-strings.
        return "\n".join(work.lines[node.lineno - 1 : node.end_lineno])


def _does_nothing(node: ast.stmt) -> bool:
    constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return constant or isinstance(node, ast.Pass)
