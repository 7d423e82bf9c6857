"""What publishing shares between LMSs: the assignment's page, and Common Cartridge packages.

An LMS cleans the HTML that it is given. Style sheets go, and so may images held in `data:`
addresses, so figures travel as files. Moodle's editor breaks MathML, but its pages typeset TeX.
"""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from markdown_it.token import Token

from autograder.authoring.handout import figure_name, handout_as_written, markdown
from autograder.authoring.instructions import Medium, hand_in, late_policy, with_instructions
from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.release import HANDOUT_PAGE, release_zip
from autograder.course import Materials
from autograder.files import write_whole, zipped
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.model.text import printable

Xml = Mapping[str, object]
"""An XML element: children by tag, attributes by `@name`, text by `#text`. A list repeats a tag."""

FILE_TYPES = ("py", "ipynb", "zip")
"""What the LMS should let students hand in."""

_ADDRESS = re.compile(r"""(<(img|a)\b[^>]*?)\s(?:src|href)=(["'])(.*?)\3""", re.IGNORECASE)
_NEEDS_NO_FILE = re.compile(r"[a-z]+:|//|#", re.IGNORECASE)
_OUR_FILE = re.compile(r'(?<=="){file:([^"]+)}(?=")')
_TITLE = re.compile(r"\A<h1\b.*?</h1>\n", re.DOTALL)
_STYLES = {
    "<img ": '<img style="max-width: 100%; background: #fff" ',
    "<table>": '<table border="1" cellpadding="6" style="border-collapse:collapse; margin:1em 0">',
}
MANIFEST = "imsmanifest.xml"
_WEB = "web_resources"
# Moodle rewrites a linked file's address wherever that text occurs, even in prose. So linked files
# lie in a folder, whose name the prose does not use.
LINKED = "linked"
_DOCUMENT = """<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><title>{title}</title></head>
<body>
{body}</body>
</html>
"""


@dataclass(frozen=True)
class LmsHandout:
    """The text of an assignment in an LMS, and the files that it links to."""

    template: str
    """HTML with `{file:NAME}` for each file's address. The handout follows the first line, which
    says what to download, what to hand in and by when."""
    files: Mapping[str, bytes]
    """The files' contents, by a plain name that needs no escaping."""
    downloads: Sequence[str]
    """The names of the files that are not figures. The release is first."""

    def html(self, address_of: Callable[[str], str]) -> str:
        """Return the page's body in ASCII, given the address at which each file will be."""
        body = _OUR_FILE.sub(lambda file: html.escape(address_of(file[1])), self.template)
        return body.encode("ascii", "xmlcharrefreplace").decode()


def lms_handout(materials: Materials, web_page: bytes = b"", *, tex: bool = False) -> LmsHandout:
    """Build the page and its files, with formulas in TeX if `tex`, and otherwise in MathML.

    Raise `KitError` if they hold anything private.
    """
    assignment = materials.assignment
    release = f"{assignment.name}.zip"
    files = {release: release_zip(materials)}
    in_browser = ""
    if web_page:
        # As a download, since an LMS blocks the scripts of a page that it shows itself.
        name = f"{assignment.name}.html"
        files[name] = web_page
        in_browser = (
            f'Or, with nothing to install, download <a download href="{{file:{name}}}">{name}</a> '
            "and open it in your browser. "
        )
    downloads = tuple(files)
    figures: dict[str, str] = {}

    def relinked(link: re.Match[str]) -> str:
        tag, address = link[2].lower(), html.unescape(link[4])
        if tag == "a":
            # A link to another file of the release leads nowhere from here.
            return link[0] if _NEEDS_NO_FILE.match(address) else link[1]
        if (figure := figure_name(materials, address)) is None:
            return link[0]
        suffix = PurePosixPath(figure).suffix.lower()
        name = figures.setdefault(figure, f"{assignment.name}-figure-{len(figures) + 1}{suffix}")
        files[name] = materials.public[figure]
        return f'{link[1]} src="{{file:{name}}}"'

    body = _ADDRESS.sub(relinked, _TITLE.sub("", _rendered(materials, tex)))
    for plain, styled in _STYLES.items():
        body = body.replace(plain, styled)
    late = f"<p>{html.escape(late_policy(assignment))}</p>" if assignment.late else ""
    template = (
        f'<p><strong>Start here: download <a href="{{file:{release}}}">{release}</a> and unzip '
        f"it.</strong> It holds the work to do, the checks, and this text as {HANDOUT_PAGE}. "
        f"{in_browser}The work is marked out of {points(assignment.max_score)}.</p>"
        f"<p>{html.escape(hand_in(assignment))}</p>{late}\n{body}"
    )
    refuse_leaks(materials, {"The handout as a page.html": template.encode()}, "LMS page")
    return LmsHandout(template, files, downloads)


def _rendered(materials: Materials, tex: bool) -> str:
    parser = markdown(materials)
    if tex:
        parser.add_render_rule("math_inline", _as_tex(r"\({}\)"))
        for rule in ("math_block", "math_block_label"):
            parser.add_render_rule(rule, _as_tex("<p>\\[{}\\]</p>\n"))
    text = with_instructions(handout_as_written(materials), materials, Medium.RELEASE)
    return str(parser.render(text))


def _as_tex(frame: str) -> Callable[..., str]:
    def render(renderer: object, tokens: Sequence[Token], place: int, *rest: Any) -> str:
        return frame.format(html.escape(tokens[place].content.strip()))

    return render


def settings_step(heading: str, assignment: Assignment, settings: dict[str, str]) -> str:
    """Return a step with the table of settings that an instructor types into an LMS."""
    if assignment.late:
        settings = settings | {"Due date": f"{assignment.late.due:%Y-%m-%d %H:%M %Z}"}
    width = max(map(len, settings))
    return "\n".join([heading, *(f"  {name:<{width}}  {text}" for name, text in settings.items())])


def publish_handout(
    materials: Materials, folder: Path, web_page: bytes
) -> tuple[Path, dict[str, str]]:
    """Write a cartridge for an LMS in which the instructor creates the assignment by hand.

    Return its path, and the settings that such an assignment needs in any LMS.
    """
    assignment = materials.assignment
    path = folder / f"{assignment.name}.imscc"
    write_whole(path, content_cartridge(assignment, lms_handout(materials, web_page)))
    return path, {"Instructions": f"{hand_in(assignment)} {late_policy(assignment)}".strip()}


def content_cartridge(assignment: Assignment, page: LmsHandout) -> bytes:
    """Pack the handout and the release as a Common Cartridge 1.1, which has no assignments."""
    identifier = identifier_of(assignment, "handout")
    path = f"{_WEB}/{assignment.name}-handout.html"
    body = page.html(lambda name: f"{LINKED}/{name}")
    document = _DOCUMENT.format(title=html.escape(assignment.title), body=body)
    figures = [packed_path(name) for name in page.files if name != page.downloads[0]]
    resources = [
        resource(identifier, "webcontent", path, *figures),
        web_resource(assignment, page.downloads[0]),
    ]
    items = [
        (identifier, f"{assignment.title}: handout"),
        (identifier_of(assignment, page.downloads[0]), f"{assignment.title}: files to download"),
    ]
    manifest = manifest_xml(assignment, "1.1", items, resources)
    return pack(page, {MANIFEST: manifest, path: document.encode()})


def manifest_xml(
    assignment: Assignment,
    version: str,
    items: Sequence[tuple[str, str]],
    resources: list[Xml],
) -> bytes:
    """Build imsmanifest.xml. Each of `items` is a resource's identifier and a title for it."""
    profile = f"imsccv{version.replace('.', 'p')}"
    entries = [
        {"@identifier": f"{target}.item", "@identifierref": target, "title": title}
        for target, title in items
    ]
    unit = {
        "@identifier": identifier_of(assignment, "unit"),
        "title": assignment.title,
        "item": entries,
    }
    organization = {
        "@identifier": "organization",
        "@structure": "rooted-hierarchy",
        "item": {"@identifier": "root", "item": unit},
    }
    manifest = {
        "@xmlns": f"http://www.imsglobal.org/xsd/{profile}/imscp_v1p1",
        "@xmlns:lom": f"http://ltsc.ieee.org/xsd/{profile}/LOM/manifest",
        "@identifier": identifier_of(assignment, "cartridge"),
        "metadata": {
            "schema": "IMS Common Cartridge",
            "schemaversion": f"{version}.0",
            "lom:lom": {"lom:general": {"lom:title": {"lom:string": assignment.title}}},
        },
        "organizations": {"organization": organization},
        "resources": {"resource": resources},
    }
    return xml_document("manifest", manifest)


def web_resource(assignment: Assignment, name: str) -> Xml:
    return resource(identifier_of(assignment, name), "webcontent", packed_path(name))


def resource(identifier: str, kind: str, *paths: str) -> Xml:
    files = [{"@href": path} for path in paths]
    return {"@identifier": identifier, "@type": kind, "@href": paths[0], "file": files}


def identifier_of(assignment: Assignment, part: str) -> str:
    """Return an id that no other assignment has. Canvas merges items that have the same id."""
    return f"autograder-{assignment.name}-{part}"


def packed_path(name: str) -> str:
    return f"{_WEB}/{LINKED}/{name}"


def xml_document(tag: str, content: Xml) -> bytes:
    root = Element(tag)
    _fill(root, content)
    indent(root)
    # Moodle does not recognise a declaration in single quotes, which ElementTree would write.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'.encode()


def _fill(element: Element, content: object) -> None:
    """Add to `element` what `content` describes, which is either an `Xml` or just the text."""
    parts = content if isinstance(content, Mapping) else {"#text": content}
    for key, value in parts.items():
        if key == "#text":
            element.text = printable(str(value))
        elif key.startswith("@"):
            element.set(key[1:], str(value))
        else:
            for item in value if isinstance(value, list) else [value]:
                _fill(SubElement(element, key), item)


def pack(page: LmsHandout, documents: dict[str, bytes]) -> bytes:
    """Zip a cartridge's documents together with the page's files."""
    return zipped(documents | {packed_path(name): content for name, content in page.files.items()})
