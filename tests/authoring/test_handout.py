import re

import pytest

from autograder.authoring.handout import handout_html
from autograder.authoring.notebook import CellPlace, outline
from autograder.model.errors import KitError
from tests.support.authoring import with_public

SUMMARY, FIT, REAL = (CellPlace("task", name) for name in ("summary", "fit", "real_data"))


def page(materials, text):
    return handout_html(with_public(materials, "README.md", text))


def test_the_perceptrons_page_needs_no_network_or_script(release):
    html = release["handout.html"].decode()
    assert re.findall(r'src="([^,"]*)', html) == ["data:image/svg+xml;base64"] * 2
    assert not re.search(r"<script|<link|@import|url\(|\$", html)
    assert html.count('display="block"') == 6
    links = re.findall(r'href="#(.*?)"', html)
    assert links
    assert links == re.findall(r'<h2 id="(.*?)"', html)


def test_formulas_become_mathml_and_prices_stay_prose(scaler):
    html = page(scaler, "It costs $5 or $6, if $a < b$. `$HOME`")
    assert "It costs $5 or $6, if " in html
    assert html.count("<math") == 1
    assert "<code>$HOME</code>" in html


def test_the_title_and_points_come_from_the_assignment(scaler):
    html = handout_html(scaler)
    assert "<title>Scaling &lt;data&gt;</title>" in html
    assert "5.5 points: summary&nbsp;1.5, fit&nbsp;2, real_data&nbsp;1, why&nbsp;1." in html


@pytest.mark.parametrize(
    "image",
    ["![](figures/a%20b.PNG)", "![](<./figures/a b.PNG>)", "<img width=9 src='figures/a b.PNG'>"],
)
def test_a_figure_is_inlined_however_it_is_named(scaler, image):
    html = page(with_public(scaler, "figures/a b.PNG", b"png"), image)
    assert 'src="data:image/png;base64,cG5n"' in html


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("![](figures/gone.svg)", "shows figures/gone.svg, which students would not get"),
        ("![](../../solutions/scaler/answer.png)", "which students would not get"),
        ("$x^$", r"the formula x\^ cannot be read"),
        ("café".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_fault_in_the_handout_is_named(scaler, text, said):
    with pytest.raises(KitError, match=rf"assignments/scaler/README.md.*{said}"):
        page(scaler, text)


def test_a_handout_saved_on_windows_gives_the_same(scaler):
    text = b"\xef\xbb\xbf" + scaler.public["README.md"].replace(b"\n", b"\r\n")
    saved = with_public(scaler, "README.md", text)
    assert (handout_html(saved), outline(saved)) == (handout_html(scaler), outline(scaler))


def test_missing_markers_get_sections_and_examples_of_markers_are_prose(scaler):
    fenced = "```\n<!-- task: summary -->\n```"
    text = f"# A\n{fenced}\n## B\nText\n<!--Task:fit-->\nMore\n## End"
    parts = outline(with_public(scaler, "README.md", text))
    assert parts == [
        *(f"# A\n{fenced}", "## summary", SUMMARY, "## B\nText", FIT, "More", "## End"),
        *("## Real heights", REAL, "## Written answer", CellPlace("question", "why")),
    ]


@pytest.mark.parametrize("second", ["task: fitt", "plots", "task: fit", "task: summary"])
def test_a_faulty_marker_is_named(scaler, second):
    said = "is unknown, repeated or out of order.*: <!-- task: summary -->, <!-- task: fit -->"
    text = f"<!-- task: fit -->\n\n<!-- {second} -->\n"
    with pytest.raises(KitError, match=f"README.md:3: <!-- {second} --> {said}"):
        outline(with_public(scaler, "README.md", text))
