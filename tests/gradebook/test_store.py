import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from autograder.gradebook.database import FORMAT_VERSION, GRADEBOOK_FILE
from autograder.gradebook.migration import open_gradebook
from autograder.gradebook.standings import attempts_to_mark, standings
from autograder.model.errors import KitError
from autograder.model.marking import Confinement, ConfinementPolicy, Marking
from autograder.model.standing import Status
from autograder.model.submission import HandedInFile, Origin, Submission
from tests.support.gradebook import DUE, RULES, SUMS, graded, import_batch, marking, work


def opened(folder):
    return open_gradebook(folder, SUMS, RULES.checks)


def mark_again(book, student, marking):
    record = book.records[student]
    record.save_marking(record.attempts[0], marking)


def test_only_what_was_committed_is_kept(tmp_path):
    with opened(tmp_path) as book:
        before = graded(book, work("ada", "17.5", name="Ada Ünal", submitted_at=DUE))
        book.commit()
        import_batch(book, [work("bo")])
    with opened(tmp_path) as book:
        (ada,) = standings(book)
        assert repr(ada) == repr(before["ada"])
        assert book.marking_of(ada) == marking("17.5")


def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    path = tmp_path / GRADEBOOK_FILE
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(KitError, match=r"newer version.*Upgrade"), opened(tmp_path):
        pass
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"not a database " * 100,
        lambda content: bytes(len(content)),
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b'"score":17.5', b'"score":11.5'),
        lambda content: content.replace(b'"submissions"', b'"submissions\xff'),
        lambda content: content.replace(b"summaryada", b"summaryadb"),
        lambda content: content.replace(b"TABLE entries", b"TABLE entr\xffes"),
        lambda content: content[:63] + b"\1" + content[64:],
    ],
)
def test_a_damaged_file_is_named_and_left_as_it_is(tmp_path, damage):
    with opened(tmp_path) as book:
        graded(book, work("ada", "17.5"))
        book.commit()
    path = tmp_path / GRADEBOOK_FILE
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(KitError, match="is damaged"), opened(tmp_path):
        pass
    assert path.read_bytes() == damaged
    assert {path.name for path in tmp_path.iterdir()} <= {GRADEBOOK_FILE, ".lock"}


def test_a_second_run_is_shut_out(book, tmp_path):
    with pytest.raises(KitError, match="Another run"), opened(tmp_path):
        pass


def test_text_that_utf8_cannot_hold_is_kept(tmp_path):
    odd = "caf\udce9\0"
    files = (HandedInFile(f"{odd}.py", b"20".strip),)
    with opened(tmp_path) as book:
        graded(book, Submission(odd, odd, files, origin=Origin((odd,))))
        (student,) = book.records
        mark_again(book, student, marking(f"20 {odd}"))
        book.commit()
    with opened(tmp_path) as book:
        (standing,) = standings(book)
        assert (standing.name, standing.origin) == (odd, Origin((odd,)))
        assert book.marking_of(standing) == marking(f"20 {odd}")


def test_a_fault_of_the_grader_is_no_mark_and_is_tried_again(book):
    graded(book, work("ada"))
    rules = replace(RULES, checks="new checks")
    rules.apply_to(book)
    mark_again(book, "ada", Marking(problem="Disk full.", grader_fault=True))
    (ada,) = standings(book)
    assert (ada.status, ada.score, ada.reason) == (Status.NEEDS_ATTENTION, None, "Disk full.")
    assert graded(book, rules=rules)["ada"].score == 20


def test_a_marking_made_without_guards_serves_only_a_run_that_allows_it(book):
    graded(book, work("ada"))
    mark_again(book, "ada", marking("20", Confinement.NONE))
    assert list(attempts_to_mark(book, ConfinementPolicy.OPTIONAL)) == []
    assert [record.student for record, _ in attempts_to_mark(book, ConfinementPolicy.REQUIRED)] == [
        "ada"
    ]
