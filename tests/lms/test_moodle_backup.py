"""The backup has what a running Moodle 4.5 needed of it, and avoids what that refused."""

import hashlib
import io
import random
import re
import zipfile
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from lxml import etree, html

from autograder.authoring.leaks import leak_findings
from autograder.files import unzipped
from autograder.lms.moodle.package import backup, publish
from autograder.lms.publishing import lms_handout
from autograder.model.assignment import LatePolicy, Task
from autograder.model.errors import KitError
from tests.support.lms import with_handout

pytestmark = pytest.mark.usefixtures("built_once")
FOLDER = "activities/assign_1"


def files_of(materials, **changes):
    assignment = replace(materials.assignment, **changes)
    return unzipped(backup(assignment, lms_handout(materials, tex=True), datetime.now(UTC)))


def assign_of(files):
    return etree.fromstring(files[f"{FOLDER}/assign.xml"]).find("assign")


def test_publish_writes_a_backup_with_nothing_private(autograder, course, perceptron, release):
    run = autograder("publish", "perceptron", "--lms", "Moodle")
    assert run.status == 0 and "build/moodle/perceptron.mbz" in run.text
    (path,) = (course / "build/moodle").iterdir()
    files = unzipped(path.read_bytes())
    # Stored files have no suffix, and the search for leaks opens only what is named as a zip.
    named = {
        f"{name}.zip" if zipfile.is_zipfile(io.BytesIO(c)) else name: c for name, c in files.items()
    }
    assert release in files.values() and leak_findings(perceptron, named) == []
    start = files["moodle_backup.xml"][:200].decode()
    assert start.startswith('<?xml version="1.0" encoding="UTF-8"?>') and "<information>" in start
    assert etree.fromstring(files["moodle_backup.xml"]).findtext(".//detail/type") == "activity"


def test_a_handout_that_gives_the_answer_away_writes_no_backup(perceptron, tmp_path):
    with pytest.raises(KitError, match="gives away the answer"):
        list(publish(with_handout(perceptron, f"```\n{perceptron.reference}\n```"), tmp_path))
    assert not list(tmp_path.iterdir())


def test_the_assignment_is_finished(perceptron):
    due, last = map(datetime.fromisoformat, ["2027-03-04T23:59-05:00", "2027-03-11T23:59"])
    title = "<Nets> & ]]> é"
    assign = assign_of(files_of(perceptron, title=title, late=LatePolicy(due, 10, last_date=last)))
    facts = [assign.findtext(tag) for tag in ("name", "grade", "duedate", "cutoffdate")]
    assert facts == [title, "20", "1804222740", "1804827540"]
    settings = {tuple(row.xpath("*/text()")) for row in assign.iter("plugin_config")}
    assert settings >= {
        ("assignsubmission", "file", "enabled", "1"),
        ("assignsubmission", "file", "maxfilesubmissions", "1"),
        ("assignsubmission", "file", "filetypeslist"),
        *(("assignfeedback", kind, "enabled", "1") for kind in ("comments", "file", "offline")),
    }
    assert assign_of(files_of(perceptron)).findtext("duedate") == "0"


@pytest.mark.parametrize(("ours", "theirs"), [(100, "100"), (7.0, "7"), (7.5, "100"), (150, "100")])
def test_the_maximum_is_one_that_moodle_takes(perceptron, tmp_path, ours, theirs):
    assignment = replace(perceptron.assignment, tasks=(Task("step", ours),))
    steps = " ".join(publish(replace(perceptron, assignment=assignment), tmp_path))
    files = unzipped((tmp_path / "perceptron.mbz").read_bytes())
    assert assign_of(files).findtext("grade") == theirs
    assert etree.fromstring(files[f"{FOLDER}/grades.xml"]).findtext(".//grademax") == theirs
    assert ("scales the marks" in steps) == (ours != int(theirs))


def test_every_file_is_where_the_restore_looks_for_it(perceptron, release):
    files = files_of(perceptron)
    assign, listed = assign_of(files), etree.fromstring(files["files.xml"])
    assert listed.xpath("file/@id") == etree.fromstring(files[f"{FOLDER}/inforef.xml"]).xpath(
        "//id/text()"
    )
    stored = {}
    for file in listed:
        digest = file.findtext("contenthash")
        content = files[f"files/{digest[:2]}/{digest}"]
        assert hashlib.sha1(content).hexdigest() == digest
        assert file.findtext("contextid") == assign.getparent().get("contextid")
        stored[file.findtext("filearea"), file.findtext("filename")] = content
    assert stored["introattachment", "perceptron.zip"] == release
    addresses = html.fromstring(assign.findtext("intro")).xpath("//@src | //@href")
    linked = {("intro", a.removeprefix("@@PLUGINFILE@@/")) for a in addresses if "@@" in a}
    assert len(linked) >= 3 and linked <= set(stored)


def test_the_handout_is_folded_away_with_its_formulas_and_code_as_written(perceptron):
    handout = "# T\n\nIf $z<0$, `step(y)`.\n\n```python\nif z < 0:\n    pass\n```\n"
    page = html.fromstring(assign_of(files_of(with_handout(perceptron, handout))).findtext("intro"))
    assert r"If \(z<0\), step(y)." in page.xpath("string(//details)")
    assert page.xpath("//details//code/span[@class='nolink']/text()") == [
        "step(y)",
        "if z < 0:\n    pass\n",
    ]
    assert page.xpath("//a[not(ancestor::details)]/text()")[0] == "perceptron.zip"


def test_no_element_is_missing_that_an_accepted_backup_had(kit, perceptron):
    sample = kit.root.parent / "shared/lms/moodle/assignment-minimal-accepted.mbz"
    if not sample.is_file():
        pytest.skip("The backup that Moodle accepted is not here.")

    def elements(files):
        return {
            (name, *(a.tag for a in element.iterancestors()), element.tag, *sorted(element.keys()))
            for name in files
            if name.endswith(".xml")
            for element in etree.fromstring(files[name]).iter()
        }

    assert elements(unzipped(sample.read_bytes())) <= elements(files_of(perceptron))


def test_a_backup_past_the_usual_limit_is_named_with_its_size(perceptron, tmp_path):
    assert "2 MB" not in " ".join(publish(perceptron, tmp_path))
    steps = " ".join(publish(perceptron, tmp_path, random.Random(0).randbytes(3 * 2**20)))
    assert re.search(r"perceptron.mbz is 3\.\d MB.*publish without --web", steps)
