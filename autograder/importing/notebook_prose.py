"""The words of an imported notebook: its handout, and its questions with their model answers."""

import base64
import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from autograder.authoring.handout import NOT_A_FILE
from autograder.course.folder import FIGURE_SUFFIXES, HANDOUT_FILE
from autograder.importing.draft import handout_of
from autograder.importing.source_cells import SourceCell
from autograder.intake.notebook import Role
from autograder.model.assignment import Assignment, Question

_IMAGE = re.compile(
    r"""!\[[^\]]*\]\(<?([^)\s>]+)[^)]*\)|<img\b[^>]*?\ssrc=["']?([^"'\s>]+)[^>]*>"""
)
_PROMPT_CHARACTERS = 500


def question_of(cell: SourceCell, cells: Sequence[SourceCell]) -> Question:
    """Its prompt is the last words that students read before they answer."""
    above = [c.part(for_students=True) for c in cells[: cell.number] if not c.is_code]
    paragraphs = [p for text in above for p in re.split(r"\n\s*\n", _IMAGE.sub("", text))]
    worded = [p for p in paragraphs if re.search(r"\w", p)]
    # "Your answer:" and the like only follow the question.
    prompt = next((p for p in reversed(worded[-3:]) if len(p.split()) > 4), None)
    prompt = prompt or next(reversed(worded), cell.label)
    prompt = textwrap.shorten(re.sub(r"(?m)^(#+ |---+$)", "", prompt), _PROMPT_CHARACTERS)
    return Question(cell.name, prompt, cell.points or 0, code=cell.is_code)


def model_answer(question: Question, cell: SourceCell, cells: Sequence[SourceCell]) -> str:
    """The question's top-level string in the reference."""
    answer = cell.part(for_students=False)
    if cell.role is Role.TEST:
        above = [c.part(for_students=False) for c in cells[: cell.number] if c.role is Role.ANSWER]
        answer = "\n".join([*above[-1:], "\n# Its test was:", cell.part(for_students=True), answer])
    answer = answer.strip("\n") or "There is no model answer."
    quotes = "'''" if question.code or '"""' in answer else '"""'
    lines = [
        *(f"# {line}" for line in textwrap.wrap(question.prompt, 98)),
        f"# Put your {'code' if question.code else 'answer'} between the triple quotes.",
        f"{question.variable} = r{quotes}",
        "### BEGIN SOLUTION",
        answer.replace(quotes, f" {quotes[0]} " * 3),
        "### END SOLUTION",
        quotes,
    ]
    return "\n".join(lines) + "\n"


class NotebookHandout:
    """The notebook's prose as a handout, with its pictures."""

    def __init__(self, assignment: Assignment, cells: Sequence[SourceCell], folder: Path) -> None:
        self.files: dict[str, bytes] = {}
        self.omissions: list[str] = []
        self._folder = folder
        markers = {t.name: f"<!-- task: {t.name} -->" for t in assignment.tasks}
        markers |= {q.name: f"<!-- question: {q.name} -->" for q in assignment.questions}
        parts = ["## The exercises"]
        for cell in cells:
            parts += [] if cell.is_code else [self._with_figures(cell)]
            parts += [markers.get(cell.name, "")] if cell.points is not None else []
        self.files[HANDOUT_FILE] = handout_of(assignment, parts)

    def _with_figures(self, cell: SourceCell) -> str:
        def moved(image: re.Match[str]) -> str:
            address = image[1] or image[2]
            if NOT_A_FILE.match(address):
                return image[0]
            name = unquote(address.removeprefix("attachment:"))
            content = self._picture(cell, name)
            if content is None or Path(name).suffix.lower() not in FIGURE_SUFFIXES:
                self.omissions.append(f"The picture {name} is missing, or is not SVG, PNG or JPEG.")
                return ""
            figure = f"figures/{cell.number}-" + re.sub(r"[^\w.-]", "_", name)
            self.files[figure] = content
            return image[0].replace(f"({address}", f"({figure}") if image[1] else f"![]({figure})"

        return _IMAGE.sub(moved, cell.part(for_students=True))

    def _picture(self, cell: SourceCell, name: str) -> bytes | None:
        for kind, data in cell.attachments.get(name, {}).items():
            return (
                data.encode()
                if data.lstrip().startswith("<") and "svg" in kind
                else base64.b64decode(data)
            )
        path = self._folder / name
        return path.read_bytes() if os.path.isfile(path) else None  # noqa: PTH113
