import posixpath
import re
from dataclasses import replace
from datetime import datetime

import pytest
from lxml import etree, html

from autograder.authoring.leaks import leak_findings
from autograder.authoring.release import release_zip
from autograder.files import unzipped
from autograder.lms import publishing
from autograder.lms.canvas.package import canvas_cartridge
from autograder.lms.publishing import lms_handout
from autograder.model.assignment import LatePolicy
from autograder.model.errors import KitError
from tests.support.lms import with_handout

pytestmark = pytest.mark.usefixtures("built_once")


@pytest.fixture
def published(autograder, course):
    def build(lms):
        run = autograder("publish", "perceptron", "--lms", lms)
        assert run.status == 0 and f"build/{lms}/perceptron.imscc" in run.text
        return (course / "build" / lms / "perceptron.imscc").read_bytes()

    return build


@pytest.mark.parametrize(
    ("lms", "version"),
    [("canvas", "1.3.0"), ("blackboard", "1.1.0"), ("brightspace", "1.1.0")],
)
def test_a_cartridge_is_whole_public_and_repeatable(published, perceptron, release, lms, version):
    content = published(lms)
    files = unzipped(content)
    assert published(lms) == content
    assert leak_findings(perceptron, files) == []
    assert release in files.values()

    manifest = etree.fromstring(files.pop("imsmanifest.xml"))
    assert manifest.findtext("{*}metadata/{*}schemaversion") == version
    assert {file.get("href") for file in manifest.iter("{*}file")} == set(files)
    identifiers = manifest.xpath("//@identifier")
    assert len(set(identifiers)) == len(identifiers)
    resources = {resource.get("identifier") for resource in manifest.iter("{*}resource")}
    assert set() < set(manifest.xpath("//@identifierref")) <= resources


def test_canvas_gets_a_gradable_assignment(perceptron):
    late = LatePolicy(datetime.fromisoformat("2027-03-04T23:59-05:00"), 10)
    late = replace(late, last_date=datetime(2027, 3, 11, 23, 59))
    assignment = replace(perceptron.assignment, title="<Nets> & ]]> é", late=late)
    files = unzipped(canvas_cartridge(assignment, lms_handout(perceptron)))
    resource = etree.fromstring(files["imsmanifest.xml"]).find(".//*[@type='assignment_xmlv1p0']")
    document = etree.fromstring(files[resource.get("href")])
    assert document.findtext("{*}title") == assignment.title
    assert document.find("{*}gradable").get("points_possible") == "20"
    assert document.find(".//{*}format").get("type") == "file"
    assert document.findtext(".//{*}due_at") == "2027-03-05T04:59:00Z"
    assert document.findtext(".//{*}lock_at") == "2027-03-12T04:59:00Z"
    assert document.findtext(".//{*}workflow_state") == "unpublished"
    attached = f"{resource.get('href')}/../{document.find('.//{*}attachment').get('href')}"
    assert posixpath.normpath(attached) in files

    page = html.fromstring(document.findtext("{*}text"))
    assert page.xpath("//math") and len(page.xpath("//img")) == 2
    for address in page.xpath("//@src | //@href[not(starts-with(., '#'))]"):
        assert address.replace("$IMS-CC-FILEBASE$", "web_resources") in files or "://" in address


def test_a_content_cartridge_holds_only_a_page_and_its_files(published):
    files = unzipped(published("blackboard"))
    manifest, page = files["imsmanifest.xml"], files["web_resources/perceptron-handout.html"]
    assert b'xmlns="http://www.imsglobal.org/xsd/imsccv1p1/imscp_v1p1"' in manifest[:1024]
    assert set(etree.fromstring(manifest).xpath("//@type")) == {"webcontent"}
    assert page.isascii()
    assert not re.search(rb'<style|"data:|FILEBASE', page)
    for address in html.fromstring(page).xpath("//@src | (//@href)[1]"):
        assert f"web_resources/{address}" in files and page.count(address.encode()) == 1


def test_the_content_cartridge_passes_the_schema(kit, published):
    schema = kit.root.parent / "shared/lms/cc11-schema/ccv1p1_imscp_v1p2_v1p0.xsd"
    if not schema.is_file():
        pytest.skip("The Common Cartridge 1.1 schema is not here.")
    files = unzipped(published("brightspace"))
    etree.XMLSchema(etree.parse(schema)).assertValid(etree.fromstring(files["imsmanifest.xml"]))


def test_links_and_formulas_of_any_handout(perceptron):
    handout = (
        "# T\n\n[stub](perceptron.py) [web](https://docs.invalid) $a<b$ `<img src='x'>`\n\n"
        "![a](./figures/gates.svg) <img alt=b src='figures/gates.svg'>\n"
    )
    page = lms_handout(with_handout(perceptron, handout), tex=True)
    body = html.fromstring(page.html(str.upper))
    assert body.xpath("//@href") == ["PERCEPTRON.ZIP", "https://docs.invalid"]
    assert body.xpath("//@src") == ["PERCEPTRON-FIGURE-1.SVG"] * 2
    assert r"\(a<b\) <img src='x'>" in body.text_content()


def test_a_handout_that_gives_the_answer_away_is_refused(perceptron):
    with pytest.raises(KitError, match="gives away the answer"):
        lms_handout(with_handout(perceptron, f"```python\n{perceptron.reference}\n```"))


def test_blackboard_is_told_ultras_steps_first_and_the_settings_to_enter(autograder):
    text = autograder("publish", "perceptron", "--lms", "Blackboard").text
    assert "Maximum points 20" in text and text.index("Ultra") < text.index("Original")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Say which LMS"),
        (["--lms", ""], "Say which LMS"),
        (["--lms", "sakai"], "cannot publish to sakai"),
        (["--lms", "canvas", "--course", "there"], "names an nbgrader course"),
    ],
)
def test_a_wrong_choice_is_explained(autograder, course, options, cause):
    run = autograder("publish", "perceptron", *options)
    assert run.status == 2 and cause in run.text and not (course / "build").exists()


@pytest.mark.parametrize("lms", ["canvas", "moodle", "blackboard", "brightspace"])
def test_the_web_page_goes_along_as_a_download(autograder, course, built_once, monkeypatch, lms):
    monkeypatch.setattr("autograder.web.web_page", lambda materials, course: b"<p>The page")
    assert autograder("publish", "perceptron", "--lms", lms, "--web").status == 0
    (package,) = (course / "build" / lms).iterdir()
    files = unzipped(package.read_bytes()).values()
    assert b"<p>The page" in files
    assert any(b"a download href" in file and b"/perceptron.html" in file for file in files)


@pytest.mark.parametrize("lms", ["canvas", "moodle", "blackboard", "brightspace", "gradescope"])
def test_students_can_read_the_late_policy(autograder, course, lms):
    with (course / "assignments/perceptron/assignment.toml").open("a") as spec:
        spec.write("\n[late]\ndue = 2027-03-04T12:00:00Z\npercent_per_day = 10\n")
    run = autograder("publish", "perceptron", "--lms", lms)
    files = [unzipped(path.read_bytes()) for path in (course / "build" / lms).iterdir()]
    cost = "each day or part of a day costs 10% of the full mark (2 of 20 points)"
    assert any(cost.encode() in content for package in files for content in package.values())
    assert (cost in run.text) == (lms in ("blackboard", "brightspace"))


@pytest.mark.parametrize(("lms", "is_promised"), [("canvas", False), ("moodle", True)])
def test_no_handout_promises_what_canvas_cannot_apply(
    autograder, course, monkeypatch, lms, is_promised
):
    monkeypatch.setattr(publishing, "release_zip", release_zip)  # Not the one built beforehand.
    with (course / "assignments/perceptron/assignment.toml").open("a") as spec:
        spec.write("\n[late]\ndue = 2027-03-04T12:00:00Z\npercent_per_day = 10\n")
        spec.write("grace_minutes = 15\nmax_percent = 30\n")
    run = autograder("publish", "perceptron", "--lms", lms)
    (package,) = (course / "build" / lms).iterdir()
    files = list(unzipped(package.read_bytes()).values())
    (release,) = (content for content in files if content.startswith(b"PK"))
    handout = unzipped(release)["perceptron/handout.html"]
    for text in (b"".join(files), handout):
        assert b"costs 10%" in text
        assert (b"15 minutes late" in text) == (b"up to 30% in all" in text) == is_promised
    assert ("leave them out" in run.text) != is_promised
