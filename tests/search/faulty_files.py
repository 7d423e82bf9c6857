r"""A corpus of faulty submissions, with the lines at fault. The files are model-labelled.

In `corpus/NAME.txt`, `=== style` opens a right answer. Each `--- name: outcome` below it opens a
faulty file, with one `old -> new` edit of that answer on each line, where `\n` is a line break.
The lines at fault are those that the edits change, and any that hold the text after `also`.
`outcome` is the least that the kit must find for the first failed task: `line`, `named` (a named
mistake, without a line), `nothing` or `wrong line`.

To read the reports as a student gets them: python -m tests.search.faulty_files [PART OF A NAME]
"""

import sys
from contextlib import closing
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from autograder.course import Course, Materials
from autograder.course.validation import valid_assignment
from autograder.course.variants import Variants
from autograder.grading.workers import Worker
from autograder.model.code import Source
from autograder.model.marking import ConfinementPolicy
from autograder.student.report import Terminal, report_of

FOLDER = Path(__file__).parent / "corpus"
ASSIGNMENTS = ("perceptron", "mlp", "mcculloch_pitts", "library")
LIBRARY_FUNCTIONS = ("word_counts", "median", "without_negatives", "variance", "count_vowels")


@dataclass(frozen=True)
class FaultyFile:
    name: str
    outcome: str
    code: str
    lines_at_fault: frozenset[int]


def right_answer(assignment):
    """The first right answer in an assignment's corpus."""
    return (FOLDER / f"{assignment}.txt").read_text().partition("\n")[2].partition("--- ")[0]


def faulty_files(assignment):
    for section in (FOLDER / f"{assignment}.txt").read_text().split("=== ")[1:]:
        right, *cases = section.partition("\n")[2].split("--- ")
        for case in cases:
            heading, *edits = case.splitlines()
            code = right
            also = [edit.removeprefix("also ") for edit in edits if edit.startswith("also ")]
            for edit in edits[: len(edits) - len(also)]:
                old, _, new = edit.replace("\\n", "\n").partition(" ->")
                assert code.count(old) == 1, f"{heading}: {old!r} must occur once"
                code = code.replace(old, new.removeprefix(" "))
            name, _, outcome = heading.partition(": ")
            lines = enumerate(code.split("\n"), 1)
            more = {number for number, line in lines if any(text in line for text in also)}
            yield FaultyFile(name, outcome, code, _changed_lines(right, code) | more)


def _changed_lines(right, faulty):
    """Where a line was only removed, the lines on both sides of the gap count."""
    changes = SequenceMatcher(None, right.split("\n"), faulty.split("\n"), False).get_opcodes()
    lines = set()
    for kind, _, _, start, end in changes:
        if kind != "equal":
            lines.update(range(start + 1, end + 1) or (start, start + 1))
    return frozenset(lines)


def materials_for(assignment):
    if assignment != "library":
        return Course(Path(__file__).parents[2]).materials(assignment)
    # An assignment of plain Python and ordinary tests, with no hints and no named mistakes.
    spec = 'name = "library"\ntitle = "Library"\nhidden_checks = false\n'
    for name in (*LIBRARY_FUNCTIONS, "Shelf"):
        spec += f'[[tasks]]\nname = "{name}"\npoints = 1\nchecks = ["test_{name.lower()}*"]\n'
    checks = (FOLDER / "library_checks.txt").read_bytes()
    public = {"assignment.toml": spec.encode(), "test_visible.py": checks}
    private = {"library.py": right_answer("library").encode()}
    return Materials(valid_assignment("library", spec.encode()), public, private, Variants())


def reports(assignment, wanted="", step=1):
    """Yield each faulty file of an assignment, or one in every `step`, and the report on it."""
    with closing(Worker(materials_for(assignment), ConfinementPolicy.OPTIONAL)) as worker:
        for file in list(faulty_files(assignment))[::step]:
            if wanted in f"{assignment}/{file.name}: {file.outcome}.":
                marking = worker.mark({f"{assignment}.py": file.code.encode()})
                feedback = marking.feedback
                assert feedback, marking.problem
                source = Source(feedback.filename, feedback.text, "")
                # The files leave later tasks unwritten, and are judged on the first that fails.
                yield file, report_of(source, feedback.tasks, feedback.notes)


def outcome_of(file, report):
    """As in the corpus, or `wrong line` if the student is sent to a line that is not at fault."""
    if report.advice is None:
        return "passes"
    lines = [finding.line.number for finding in report.advice.findings if finding.line]
    if lines:
        return "line" if file.lines_at_fault.issuperset(lines) else "wrong line"
    return "named" if report.focus.mistake else "nothing"


if __name__ == "__main__":
    for assignment in ASSIGNMENTS:
        for file, report in reports(assignment, "".join(sys.argv[1:])):
            print(f"--- {assignment}/{file.name}: {outcome_of(file, report)}")
            print(Terminal().next_part(report).partition("\n\n")[2])
