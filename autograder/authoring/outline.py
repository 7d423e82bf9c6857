"""Cuts the handout and the reference into the parts of which a notebook is made."""

import re
from dataclasses import dataclass, replace

from autograder.authoring.handout import handout_as_written, handout_place, markdown
from autograder.course import Materials
from autograder.course.regions import answer_strings, last_line, regions
from autograder.model.errors import KitError
from autograder.source.statements import Names, is_main_guard

_MARKER = re.compile(r"<!--\s*(?:(task|question)\s*:\s*(.*?)|(plots|explore))\s*-->", re.IGNORECASE)
_DRAWINGS = {"plots": "Plots", "explore": "Further experiments"}


@dataclass(frozen=True)
class Marker:
    """A comment in the handout that says where some of the notebook's cells go."""

    kind: str
    """It is `task`, `question`, `plots` or `explore`."""
    name: str = ""

    def __str__(self) -> str:
        return f"<!-- {self.kind}: {self.name} -->" if self.name else f"<!-- {self.kind} -->"


def outline(materials: Materials) -> list[str | Marker]:
    """Split the handout into sections, with every marker that the assignment needs exactly once."""
    assignment = materials.assignment
    headings = {Marker("task", task.name): task.title for task in assignment.tasks}
    headings |= {Marker("question", q.name): "Written answer" for q in assignment.questions}
    headings |= {
        Marker(k): title for k, title in _DRAWINGS.items() if f"{k}.py" in materials.public
    }
    order = list(headings)
    parts = _as_written(materials, order)
    for rank, marker in enumerate(order):
        if marker not in parts:
            # Its new section goes below the earlier markers, and just above the next one's text.
            start = max((parts.index(earlier) + 1 for earlier in order[:rank]), default=0)
            place = next((i for i in range(start, len(parts)) if parts[i] in order), len(parts))
            if start < place < len(parts) and str(parts[place - 1]).startswith("##"):
                place -= 1
            parts[place:place] = [f"## {headings[marker]}", marker]
    return parts


def _as_written(materials: Materials, known: list[Marker]) -> list[str | Marker]:
    """Cut the handout at each heading and each marker."""
    text = handout_as_written(materials)
    lines = text.split("\n")
    parts: list[str | Marker] = []
    allowed, done = list(known), 0
    for token in markdown(materials).parse(text):
        if token.map is None:
            continue
        start, end = token.map
        found = _MARKER.fullmatch(token.content.strip()) if token.type == "html_block" else None
        if found:
            marker = Marker((found[1] or found[3]).lower(), found[2] or "")
            if marker not in allowed:
                raise KitError(
                    f"{handout_place(materials)}:{start + 1}: {marker} is unknown, repeated or out "
                    f"of order. Use each of these at most once: {', '.join(map(str, known))}."
                )
            # Tasks have to keep their order, so a task's marker rules out those before it.
            first = 0 if marker.kind == "task" else allowed.index(marker)
            del allowed[first : allowed.index(marker) + 1]
            parts += ["\n".join(lines[done:start]), marker]
            done = end
        elif token.type == "heading_open" and token.level == 0:
            parts.append("\n".join(lines[done:start]))
            done = start
    parts.append("\n".join(lines[done:]))
    trimmed = [part.strip("\n") if isinstance(part, str) else part for part in parts]
    return [part for part in trimmed if str(part).strip()]


@dataclass(frozen=True, order=True)
class Piece:
    """A top-level statement of the reference, with the blank lines and comments above it."""

    start: int
    stop: int
    """`lines[start:stop]` is its text."""
    is_given: bool
    """Whether students get it as it is, with nothing to write."""
    binds: frozenset[str]
    reads: frozenset[str]


def pieces_by_task(materials: Materials) -> dict[str, list[Piece]]:
    """Give each piece of the reference to the first task whose code could need it."""
    assignment, pieces = materials.assignment, _pieces(materials)
    stubs = [piece for piece in pieces if piece.binds.intersection(assignment.functions)]
    left = set(pieces)
    dealt: dict[str, list[Piece]] = {}
    for task in assignment.tasks:
        # Release 0.2 imported a notebook as one file, in which `x_at_TASK = x` ends each task.
        ends = [p for p in pieces if any(name.endswith(f"_at_{task.name}") for name in p.binds)]
        waiting = []
        for piece in pieces:
            # What lies between two stubs goes with the first, and the top of the file with any.
            above = [stub for stub in stubs if stub <= piece]
            if ends or not above or above[-1].binds.intersection(task.functions):
                waiting.append(piece)
        taken = []
        while waiting:
            piece = waiting.pop()
            if piece in left and (not ends or piece <= ends[-1]):
                left.remove(piece)
                taken.append(piece)
                needed = [other for other in pieces if other.binds & piece.reads]
                waiting += [other for other in needed if other not in stubs or other < piece]
        dealt[task.name] = sorted(taken)
    return dealt


def _pieces(materials: Materials) -> list[Piece]:
    marked = regions(materials.reference)
    answers = answer_strings(materials.tree, materials.assignment).values()
    pieces: list[Piece] = []
    done = 0
    for node in materials.tree.body:
        # A closing mark is a comment, so it lies just outside the statement's own lines.
        touching = [region for region in marked if region.touches(node)]
        stop = max([done, last_line(node), *(region.end for region in touching)])
        names = Names(node)
        binds, reads = frozenset(names.binds), frozenset(names.reads)
        if pieces and node.lineno < done:
            # Several statements stand between one pair of marks.
            last = pieces.pop()
            pieces.append(replace(last, binds=last.binds | binds, reads=last.reads | reads))
        # A notebook is always __main__, so it would run a script's demo on the unwritten stubs.
        elif node not in answers and (touching or not is_main_guard(node)):
            pieces.append(Piece(done, stop, not touching, binds, reads))
        done = stop
    return pieces
