"""Cuts the handout and the reference into the parts of which a notebook is made."""

import ast
import re
from dataclasses import dataclass, replace

from autograder.authoring.handout import handout_as_written, handout_place, markdown
from autograder.course import Materials
from autograder.course.regions import answer_strings, last_line, regions
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.source.statements import Names, is_main_guard

_MARKER = re.compile(r"<!--\s*(?:(task|question)\s*:\s*(.*?)|(plots|explore))\s*-->", re.IGNORECASE)
_DRAWINGS = {"plots": "Plots", "explore": "Further experiments"}


@dataclass(frozen=True)
class Marker:
    """A comment in the handout that says where some of the notebook's cells go."""

    kind: str
    """task, question, plots or explore."""
    name: str = ""

    def __str__(self) -> str:
        return f"<!-- {self.kind}: {self.name} -->" if self.name else f"<!-- {self.kind} -->"


def outline(materials: Materials) -> list[str | Marker]:
    """Split the handout into sections, with every marker that the assignment needs exactly once."""
    headings = _headings(materials)
    parts = _written(materials, list(headings))
    order = list(headings)
    for rank, marker in enumerate(order):
        if marker not in parts:
            place = _place_before(order[rank:], parts)
            parts[place:place] = [f"## {headings[marker]}", marker]
    return parts


def _place_before(later: list[Marker], parts: list[str | Marker]) -> int:
    """A section whose marker is missing goes above the next one that is there, or last."""
    earlier = [i for i, part in enumerate(parts) if isinstance(part, Marker) and part not in later]
    start = max(earlier, default=-1) + 1
    place = next((i for i in range(start, len(parts)) if parts[i] in later), len(parts))
    has_heading = start < place < len(parts) and str(parts[place - 1]).startswith("##")
    return place - 1 if has_heading else place


def _headings(materials: Materials) -> dict[Marker, str]:
    assignment = materials.assignment
    return {
        **{Marker("task", task.name): task.title for task in assignment.tasks},
        **{Marker("question", q.name): "Written answer" for q in assignment.questions},
        **{Marker(k): title for k, title in _DRAWINGS.items() if f"{k}.py" in materials.public},
    }


def _written(materials: Materials, known: list[Marker]) -> list[str | Marker]:
    text = handout_as_written(materials)
    lines = text.split("\n")
    parts: list[str | Marker] = []
    done = 0
    for token in markdown(materials).parse(text):
        if token.map is None:
            continue
        start, end = token.map
        found = _MARKER.fullmatch(token.content.strip()) if token.type == "html_block" else None
        if found:
            marker = Marker((found[1] or found[3]).lower(), found[2] or "")
            if problem := _problem(marker, parts, known):
                raise KitError(f"{handout_place(materials)}:{start + 1}: {marker} {problem}")
            parts += ["\n".join(lines[done:start]), marker]
            done = end
        elif token.type == "heading_open" and token.level == 0:
            parts.append("\n".join(lines[done:start]))
            done = start
    parts.append("\n".join(lines[done:]))
    trimmed = [part.strip("\n") if isinstance(part, str) else part for part in parts]
    return [part for part in trimmed if str(part).strip()]


def _problem(marker: Marker, before: list[str | Marker], known: list[Marker]) -> str:
    if marker not in known:
        return f"marks nothing in this assignment. Use one of: {', '.join(map(str, known))}."
    if marker in before:
        return "appears twice. Remove one."
    later_tasks = [m for m in known[known.index(marker) :] if m.kind == "task" and m in before]
    if later_tasks:
        return f"comes after {later_tasks[0]}. Keep the tasks in the order of assignment.toml."
    return ""


@dataclass(frozen=True, order=True)
class Piece:
    """A top-level statement, with the blank lines and comments above it."""

    line: int
    text: str
    given: bool
    """Whether students get it as it is, with nothing to write."""
    binds: frozenset[str]
    reads: frozenset[str]


def pieces_by_task(source: str, assignment: Assignment) -> dict[str, list[Piece]]:
    """Give each piece of the reference to the first task whose code could need it."""
    pieces = _pieces(source, assignment)
    stubs = [piece for piece in pieces if piece.binds.intersection(assignment.functions)]
    dealt: dict[str, list[Piece]] = {}
    done: set[Piece] = set()
    for task in assignment.tasks:
        end = _checkpoint_line(pieces, task.name)
        waiting = []
        for piece in pieces:
            # What lies between two stubs goes with the first, and the top of the file with any.
            above = [stub for stub in stubs if stub.line <= piece.line]
            if end or not above or above[-1].binds.intersection(task.functions):
                waiting.append(piece)
        dealt[task.name] = []
        while waiting:
            piece = waiting.pop()
            if piece not in done and (end is None or piece.line <= end):
                done.add(piece)
                dealt[task.name].append(piece)
                waiting += [
                    other
                    for other in pieces
                    if other.binds & piece.reads and (other not in stubs or other.line < piece.line)
                ]
        dealt[task.name].sort()
    return dealt


def _checkpoint_line(pieces: list[Piece], task: str) -> int | None:
    """Find where a task ends in a reference that release 0.2 made from a notebook."""
    copies = (p.line for p in pieces if any(name.endswith(f"_at_{task}") for name in p.binds))
    return max(copies, default=None)


def _pieces(source: str, assignment: Assignment) -> list[Piece]:
    tree, lines, marked = ast.parse(source), source.split("\n"), regions(source)
    answers = answer_strings(tree, assignment).values()
    pieces: list[Piece] = []
    done = 0
    for node in tree.body:
        # A closing mark is a comment, so it lies just outside the statement's span.
        touching = [region for region in marked if region.touches(node)]
        end = max([done, last_line(node), *(region.end for region in touching)])
        names, text = Names(node), "\n".join(lines[done:end])
        binds, reads = frozenset(names.binds), frozenset(names.reads)
        # A notebook is always __main__, so it would run a script's demo on the unwritten stubs.
        script_only = is_main_guard(node)
        if pieces and node.lineno < done:
            # Several statements stand between one pair of marks.
            last = pieces.pop()
            pieces.append(replace(last, binds=last.binds | binds, reads=last.reads | reads))
        elif node not in answers and (touching or not script_only):
            pieces.append(Piece(node.lineno, text, not touching, binds, reads))
        done = end
    return pieces
