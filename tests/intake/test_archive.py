import io
import os
import stat
import tarfile
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograder.intake import archive, limits
from autograder.intake.archive import class_files, folder_files, read_submission, zip_entries
from autograder.intake.limits import MIB, ListingLimits
from autograder.model.errors import KitError, NeedsAttention
from tests.support.intake import RIGHT, handed_in, zip_of

PARTS = st.sampled_from(["a", "b c", "é", "work.py", "x.txt"])
ODD_PARTS = st.sampled_from(["..", ".", "", "C:", "a\\..", "__MACOSX", "r.pdf", "w.py~", "z.zip"])
TREES = st.dictionaries(
    st.lists(PARTS, min_size=1, max_size=3).map("/".join), st.text(min_size=1).map("#{}".format)
)
ODD_NAMES = st.lists(PARTS | ODD_PARTS, min_size=1, max_size=4).map("/".join).filter(bool)
METHODS = st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])


def zip_files(content):
    entries = zip_entries(io.BytesIO(content), limits.SUBMISSION, "w.zip")
    return [entry for entry in entries if not entry.is_folder]


def unpacked(content):
    return read_submission(handed_in({"w.zip": content}))


def refused(files):
    with pytest.raises(NeedsAttention) as caught:
        read_submission(handed_in(files))
    return str(caught.value)


@given(TREES, METHODS)
def test_a_zip_gives_back_what_was_put_in(tree, method):
    read = {file.name: file.read().decode() for file in zip_files(zip_of(tree, method))}
    assert read == tree


@given(st.lists(ODD_NAMES, max_size=5))
def test_no_name_leads_outside(names):
    for file in zip_files(zip_of([(name, "x") for name in names])):
        assert not {"", ".", ".."} & set(file.name.split("/"))
        assert "\\" not in file.name


@given(st.lists(st.tuples(ODD_NAMES, st.sampled_from(["x", "y", "%PDF-1", zip_of({"a": "z"})]))))
def test_reading_the_result_again_changes_nothing(entries):
    once = unpacked(zip_of(entries))
    assert read_submission(handed_in(once)) == once


@settings(max_examples=100)
@given(METHODS, st.lists(st.tuples(st.integers(4, 2000), st.integers(0, 255)), max_size=4))
def test_a_damaged_zip_is_refused_or_gives_true_content(method, damage):
    content = bytearray(zip_of({"a.py": "x = 1\n" * 5, "b/c.py": "y = 2\n" * 5}, method))
    for place, byte in damage:
        content[4 + place % (len(content) - 4)] = byte
    try:
        found = unpacked(bytes(content))
    except NeedsAttention:
        return
    assert set(found.values()) <= {b"x = 1\n" * 5, b"y = 2\n" * 5, b""}


def test_a_zip_cut_anywhere_is_refused():
    whole = zip_of({"a.py": RIGHT})
    for length in range(4, len(whole)):
        assert "damaged" in refused({"w.zip": whole[:length]})


def test_a_link_in_a_zip_is_not_followed():
    link = zipfile.ZipInfo("sums.py")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert "is a link" in refused({"w.zip": zip_of([(link, "../decoy.py")])})


@pytest.mark.skipif(os.name != "posix", reason="needs links and FIFOs")
def test_links_and_special_files_in_a_folder_are_not_opened(tmp_path):
    (decoy := tmp_path / "decoy").mkdir()
    (decoy / "secret.py").write_text("secret")
    (work := tmp_path / "work").mkdir()
    (work / "link.py").symlink_to(decoy / "secret.py")
    (work / "folder").symlink_to(decoy)
    (work / "swapped.py").write_text("x")
    os.mkfifo(work / "pipe.py")
    files = folder_files(work)
    (work / "swapped.py").unlink()
    (work / "swapped.py").symlink_to(decoy / "secret.py")
    assert [file.name for file in files] == ["folder/", "link.py", "pipe.py", "swapped.py"]
    for file in files:
        with pytest.raises(NeedsAttention):
            file.read()


def test_encrypted_and_unusual_zips_say_so():
    content = bytearray(zip_of({"a.py": RIGHT}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    assert "without a password" in refused({"w.zip": bytes(content)})
    assert "unusual method" in refused({"w.zip": zip_of({"a.py": RIGHT}, zipfile.ZIP_BZIP2)})


def test_names_from_macos_are_utf8_though_unmarked():
    content = zip_of({"ZoXX.py": "x"}).replace(b"XX", "ë".encode())
    assert [file.name for file in zip_files(content)] == ["Zoë.py"]


@pytest.fixture(scope="module")
def bomb():
    return zip_of({"a.py": bytes(limits.FILE_BYTES + 1)})


@pytest.mark.parametrize("honest", [True, False])
def test_a_bomb_is_refused_without_being_unpacked(bomb, honest):
    if not honest:
        bomb = bomb.replace((limits.FILE_BYTES + 1).to_bytes(4, "little"), b"\x10\0\0\0")
    tracemalloc.start()
    try:
        message = refused({"w.zip": bomb})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ("limit of 64 MiB" if honest else "damaged") in message
    assert peak < 2 * MIB


def test_a_huge_file_beside_the_work_is_passed_over(bomb):
    files = {"w.zip": bomb.replace(b"a.py", b"film"), "a.py": "x"}
    assert read_submission(handed_in(files)) == {"a.py": b"x", "w.zip/film": b""}


def test_nesting():
    content, name = b"x = 1", "a.py"
    for _ in range(limits.ZIP_NESTING):
        content, name = zip_of({name: content}), "z.zip"
    assert list(read_submission(handed_in({name: content})).values()) == [b"x = 1"]
    assert "4 levels" in refused({name: zip_of({name: content})})


def test_bytes_count_even_when_they_are_not_kept(monkeypatch):
    monkeypatch.setattr(limits, "SUBMISSION_BYTES", 2 * MIB)
    files = {f"{n}.py": b"%PDF-" + bytes(MIB) for n in range(2)}
    assert "2 MiB of files" in refused({"w.zip": zip_of(files)})


def test_counts_of_files_and_entries(monkeypatch):
    small = ListingLimits(files=3, zip_entries=6, index_bytes=MIB)
    monkeypatch.setattr(archive, "SUBMISSION", small)
    assert len(unpacked(zip_of({"a": "", "b": "", ".venv/d": ""}))) == 2
    assert "3 files" in refused({"w.zip": zip_of(dict.fromkeys("abcd", ""))})
    crowded = zip_of({f".venv/{n}": "" for n in range(7)})
    with pytest.raises(NeedsAttention, match="6 entries"):
        list(zip_entries(io.BytesIO(crowded), small, "w.zip"))
    junk = zip_of({f".venv/{n}": "" for n in range(4)})
    assert "6 entries" in refused({"a.zip": junk, "b.zip": junk})


def test_a_class_is_the_same_as_a_folder_or_a_zip(tmp_path):
    tree = {"ada/sums.py": "a", "bo.py": "b", "cy/.DS_Store": "c", "__MACOSX/bo.py": "d"}
    for name, content in tree.items():
        (tmp_path / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "class" / name).write_text(content)
    (tmp_path / "class.zip").write_bytes(zip_of(tree))
    for path in (tmp_path / "class", tmp_path / "class.zip"):
        read = {file.name: file.read() for file in class_files(path)}
        assert read == {"ada/sums.py": b"a", "bo.py": b"b", "cy/": b""}


def test_one_damaged_file_spoils_no_other_of_the_class(tmp_path):
    content = zip_of({"a.py": "first", "b.py": "second"}, zipfile.ZIP_STORED)
    (tmp_path / "class.zip").write_bytes(content.replace(b"first", b"fir5t"))
    first, second = class_files(tmp_path / "class.zip")
    assert second.read() == b"second"
    with pytest.raises(NeedsAttention, match=r"a\.py in class\.zip is damaged"):
        first.read()


def test_a_download_that_cannot_be_read_stops_the_command(tmp_path):
    with pytest.raises(KitError, match="no file or folder"):
        class_files(tmp_path / "absent")
    (tmp_path / "class.zip").write_bytes(b"PK\x03\x04cut")
    with pytest.raises(KitError, match="damaged zip"):
        class_files(tmp_path / "class.zip")


@pytest.mark.parametrize(("suffix", "mode"), [("tar.gz", "gz"), ("tgz", "gz"), ("tar", "")])
def test_a_class_as_a_tar_is_the_same_class(tmp_path, suffix, mode):
    for folder in ("ada", "zoë", "nothing"):
        (tmp_path / "class" / folder).mkdir(parents=True)
    (tmp_path / "class/ada/sums.py").write_text(RIGHT)
    (tmp_path / "class/zoë/sums.py").symlink_to("../ada/sums.py")
    with tarfile.open(path := tmp_path / f"class.{suffix}", f"w:{mode}") as tar:
        tar.add(tmp_path / "class", ".")
    ada, nothing, zoe = class_files(path)
    assert [ada.name, nothing.name, zoe.name] == ["ada/sums.py", "nothing/", "zoë/sums.py"]
    assert (ada.read().decode(), ada.is_folder, nothing.is_folder) == (RIGHT, False, True)
    with pytest.raises(NeedsAttention, match="is a link"):
        zoe.read()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(KitError, match="damaged, or was cut short"):
        class_files(path)
