"""A project's files are found wherever they lie, and doubt is never settled by guessing."""

from dataclasses import replace

import pytest

from autograder.course import Materials
from autograder.course.variants import Variants
from autograder.intake.project import as_staff_chose
from autograder.model.assignment import Assignment, Task
from autograder.model.code import line_in_words
from autograder.model.errors import DifferentWork, NeedsAttention, OtherAssignment
from tests.support.intake import encoded, refusal, source_of, zip_of

DECK = "def shuffle(cards):\n    return cards[::-1]\n\n\ndef deal(cards):\n    return cards[0]\n"
SCORE = "def score(hand):\n    return sum(hand)\n"
OTHER_DECK = DECK.replace("[0]", "[-1]")
STUB = DECK.replace("return cards[::-1]", "raise NotImplementedError").replace(
    "return cards[0]", "raise NotImplementedError"
)


def project(files, given=()):
    tasks = (Task("shuffle", 1), Task("deal", 1), Task("score", 1))
    assignment = Assignment("cards", "Cards", tasks, files=tuple(files))
    public = {"README.md": b"", **dict.fromkeys(given, b"def helper(): pass")}
    return Materials(assignment, public, {p: t.encode() for p, t in files.items()}, Variants())


CARDS = project({"src/cards/deck.py": DECK, "src/cards/rules.py": SCORE}, ["tests/rules.py"])


def files_of(source):
    lines = source.text.split("\n")
    stops = [start.first_line - 1 for start in source.cells[1:]] + [len(lines)]
    return {
        start.path: "\n".join(lines[start.first_line - 1 : stop]).strip() + "\n"
        for start, stop in zip(source.cells, stops, strict=True)
    }


@pytest.mark.parametrize(
    "files",
    [
        {"src/cards/deck.py": DECK, "src/cards/rules.py": SCORE},
        {"deck.py": DECK, "rules.py": SCORE},
        {"Deck (1).PY": DECK, "rules-2.py.txt": SCORE},
        {"hw.zip": zip_of({"hw/a/src/cards/deck.py": DECK, "hw/a/src/cards/rules.py": SCORE})},
        {"my_deck.py": DECK, "rules.py": SCORE, "notes.py": "print(1)"},
        {"src/cards/deck.py": STUB, "deck.py": DECK, "rules.py": SCORE},
        {"src/cards/deck.py": STUB, "final.py": DECK, "rules.py": SCORE},
        {"src/cards/deck.py": DECK, "old/deck.py": OTHER_DECK, "rules.py": SCORE},
        {"deck.py": DECK, "deck (1).py": f"# Again.\n{DECK}", "rules.py": SCORE},
        {"deck.py": DECK, "deck.py~": OTHER_DECK, "rules.py": SCORE, "tests/rules.py": "x = 1"},
        {"deck.py": DECK.replace("\n", "\r\n").encode("utf-16"), "rules.py": f"\ufeff{SCORE}"},
    ],
)
def test_the_files_are_found_however_they_come(files):
    assert files_of(source_of(files, CARDS)) == CARDS.reference_files


def test_a_stub_with_a_place_for_a_written_answer_is_still_untouched():
    place = 'WHY = """\n{}\n"""\n'
    marked = place.format("### BEGIN SOLUTION\nBecause.\n### END SOLUTION")
    cards = project({"src/cards/deck.py": DECK + marked})
    files = {"src/cards/deck.py": STUB + place.format("YOUR ANSWER HERE"), "deck.py": OTHER_DECK}
    assert files_of(source_of(files, cards)) == {"src/cards/deck.py": OTHER_DECK}


def test_a_missing_file_is_named_and_the_rest_is_graded():
    source = source_of({"rules.py": SCORE}, CARDS)
    assert files_of(source) == {"src/cards/rules.py": SCORE}
    assert "src/cards/deck.py was not handed in" in source.notes[0].message


def test_a_missing_file_may_be_in_an_archive_that_cannot_be_opened():
    assert "may be in rest.rar" in refusal({"rules.py": SCORE, "rest.rar": b"Rar!\x1a"}, CARDS)


def test_a_submission_without_any_of_the_files_is_held():
    assert "Ask for src/cards/deck.py" in refusal({"essay.pdf": b"%PDF-1"}, CARDS)
    assert "None of the project's files was found" in refusal({"mine.py": "print(1)"}, CARDS)


def test_another_assignments_file_of_the_same_name_is_held_until_staff_accept_it():
    files = {"deck.py": "def build_ship(size):\n    return size\n"}
    refusal(files, CARDS, OtherAssignment)
    assert source_of(files, CARDS, accept=True).cells


def test_staff_choose_between_two_copies_by_naming_one_file():
    files = {"v1/deck.py": DECK, "v1/rules.py": "def score(hand): return 0"}
    files |= {"v2/deck.py": OTHER_DECK, "v2/rules.py": SCORE}
    assert "v1/deck.py, v2/deck.py" in refusal(files, CARDS, DifferentWork)
    chosen = as_staff_chose(
        {name: encoded(text) for name, text in files.items()}, "v2/deck.py", CARDS
    )
    assert list(files_of(source_of(chosen, CARDS)).values()) == [OTHER_DECK, SCORE]


def test_files_of_one_name_are_told_apart_by_folder_and_then_by_content():
    twins = project({"deck/core.py": DECK, "rules/core.py": SCORE})
    for files in (
        {"x/rules/core.py": SCORE, "x/deck/core.py": DECK},
        {"core.py": SCORE, "core-1.py": DECK},
    ):
        assert files_of(source_of(files, twins)) == twins.reference_files
    assert "could be any of" in refusal({"core.py": "x = 1"}, twins, NeedsAttention)


def test_modules_that_the_student_added_and_imports_come_too():
    files = {
        "hw/cards/deck.py": f"from . import tools\nimport random\n{DECK}",
        "hw/cards/tools.py": "from cards.more import x\n",
        "hw/cards/more.py": "x = 1\n",
        "hw/cards/unused.py": "y = 1\n",
        "hw/random.py": "z = 1\n",
    }
    paths = ["src/cards/deck.py", "src/cards/tools.py", "src/cards/more.py"]
    assert list(files_of(source_of(files, CARDS))) == paths


def test_a_syntax_error_costs_one_function_and_is_placed_in_its_file():
    source = source_of({"deck.py": DECK, "rules.py": SCORE.replace(":", "")}, CARDS)
    [note] = source.notes
    assert line_in_words(source.cells, note.line) == "line 1 of src/cards/rules.py"
    assert source.code.startswith(DECK)


def test_a_lone_script_may_have_any_name():
    script = project({"convert.py": "print(input())\n"})
    script = replace(script, assignment=replace(script.assignment, tasks=(Task("runs", 1),)))
    assert files_of(source_of({"ada.py": "print(2)\n"}, script)) == {"convert.py": "print(2)\n"}


def test_a_file_that_staff_chose_never_stops_the_class():
    files = {"deck.py": DECK.encode(), "rules.py": b"%PDF-1"}
    assert as_staff_chose(files, "deck.py", CARDS) == files
    assert "rules.py is a PDF" in refusal(files, CARDS)


def test_a_syntax_error_that_may_be_our_guess_at_the_encoding_is_held():
    broken = SCORE.replace("sum(hand)", "sum(hand) ± 1").encode("cp1252")
    assert "not UTF-8" in refusal({"deck.py": DECK, "rules.py": broken}, CARDS)
