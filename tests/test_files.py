import errno
from pathlib import Path
from types import SimpleNamespace

import pytest

from autograder import files
from autograder.files import command_line, error_message, replacing, write_whole


def test_two_writers_in_one_folder_each_get_their_own_file(tmp_path):
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "b") as second:
        first.write(b"first")
        second.write(b"second")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a": "first", "b": "second"}


def test_a_full_disk_is_named_with_the_file_and_the_remedy(tmp_path):
    with pytest.raises(OSError) as raised, replacing(tmp_path / "grades.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert f"{tmp_path / 'grades.csv'}: the disk is full. Free some" in error_message(raised.value)
    assert not list(tmp_path.iterdir())


def test_a_file_that_a_spreadsheet_holds_open_is_named_and_kept(tmp_path, monkeypatch):
    def refuse(partial, path):
        raise PermissionError(errno.EACCES, "Access is denied", str(partial), 5, str(path))

    write_whole(tmp_path / "grades.csv", "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError) as raised:
        write_whole(tmp_path / "grades.csv", "new")
    assert "grades.csv: permission was denied. If it is open in" in error_message(raised.value)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("system", "line"), [("nt", 'grade "a b"'), ("posix", "grade 'a b'")])
def test_a_command_is_quoted_for_the_system_s_own_shell(monkeypatch, system, line):
    monkeypatch.setattr(files, "os", SimpleNamespace(name=system))
    assert command_line("grade", "a b") == line
