"""Builds the assignment's page for any LMS, and Common Cartridges: zips that most LMSs import.

An LMS removes style sheets from a page, and may remove images in `data:` addresses. So styles are
inline, and figures are separate files. Moodle's editor breaks MathML, so Moodle gets TeX.
"""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from markdown_it.token import Token

from autograder.authoring import handout
from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.release import HANDOUT_PAGE, release_zip
from autograder.course import Materials
from autograder.files import write_whole, zipped
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.model.text import printable

Xml = Mapping[str, object]
"""Describes an XML element: `{"@id": 1, "a": ["x", "y"]}` has an attribute and two children `a`."""

_LINK_OR_IMAGE = re.compile(
    r"""(?P<start><(?P<tag>img|a)\b[^>]*?)\s(?:src|href)=(["'])(?P<address>.*?)\3""", re.IGNORECASE
)
_URL_OR_ANCHOR = re.compile(r"[a-z]+:|//|#", re.IGNORECASE)
_FILE_PLACEHOLDER = re.compile(r'(?<=="){file:([^"]+)}(?=")')
_TITLE = re.compile(r"\A<h1\b.*?</h1>\n", re.DOTALL)
_INLINE_STYLES = {
    "<img ": '<img style="max-width: 100%; background: #fff" ',
    "<table>": '<table border="1" cellpadding="6" style="border-collapse:collapse; margin:1em 0">',
}
# Moodle rewrites a linked file's address wherever that text occurs, even in a sentence. With a
# folder in the address, a mere mention of the file's name is left alone.
LINKED = "linked"
LINKED_FOLDER = f"web_resources/{LINKED}"
_HTML_DOCUMENT = """<!doctype html>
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
    """The page's HTML, with `{file:NAME}` for each file's address. Its first line says what to
    download, what to hand in and by when, and the handout follows."""
    files: Mapping[str, bytes]
    """The files' contents, by a plain name that needs no escaping."""
    downloads: Sequence[str]
    """The names of the files that are not figures. The release is first."""

    def html(self, address_of: Callable[[str], str]) -> str:
        """Return the page's body in ASCII, given the address at which each file will be."""
        body = _FILE_PLACEHOLDER.sub(lambda file: html.escape(address_of(file[1])), self.template)
        return body.encode("ascii", "xmlcharrefreplace").decode()


@dataclass(frozen=True)
class Resource:
    """One thing in a Common Cartridge, such as a page or a download."""

    name: str
    files: dict[str, bytes]
    """The contents of its files, by their paths in the cartridge. The main file is first."""
    title: str = ""
    """Only a resource with a title is listed in the course's contents."""
    kind: str = "webcontent"


def lms_handout(materials: Materials, web_page: bytes = b"", *, tex: bool = False) -> LmsHandout:
    """Build the page and its files, with formulas in TeX if `tex`, and otherwise in MathML.

    Raise `KitError` if the page or the files would give away an answer or a hidden check.
    """
    assignment = materials.assignment
    release = f"{assignment.name}.zip"
    files = {release: release_zip(materials)}
    in_browser = ""
    if web_page:
        # The web page is a download, since an LMS blocks the scripts of a page that it shows.
        name = f"{assignment.name}.html"
        files[name] = web_page
        in_browser = (
            f'Or, with nothing to install, download <a download href="{{file:{name}}}">{name}</a> '
            "and open it in your browser. "
        )

    downloads = tuple(files)
    figures: dict[str, str] = {}

    def relinked(link: re.Match[str]) -> str:
        """Rewrite the address in an `<a>` or `<img>` tag, and add any figure to `files`."""
        address = html.unescape(link["address"])
        if link["tag"].lower() == "a":
            # Drop a link to another file of the release, since that file is not in the LMS.
            return link[0] if _URL_OR_ANCHOR.match(address) else link["start"]
        if (figure := handout.figure_name(materials, address)) is None:
            return link[0]
        suffix = PurePosixPath(figure).suffix.lower()
        name = figures.setdefault(figure, f"{assignment.name}-figure-{len(figures) + 1}{suffix}")
        files[name] = materials.public[figure]
        return f'{link["start"]} src="{{file:{name}}}"'

    body = _LINK_OR_IMAGE.sub(relinked, _handout_html(materials, tex))
    for plain, styled in _INLINE_STYLES.items():
        body = body.replace(plain, styled)
    late = f"<p>{html.escape(handout.late_policy(assignment))}</p>" if assignment.late else ""
    template = (
        f'<p><strong>Start here: download <a href="{{file:{release}}}">{release}</a> and unzip '
        f"it.</strong> It holds the work to do, the checks, and this text as {HANDOUT_PAGE}. "
        f"{in_browser}The work is marked out of {points(assignment.max_score)}.</p>"
        f"<p>{html.escape(handout.hand_in_sentence(assignment))}</p>{late}\n{body}"
    )
    refuse_leaks(materials, {"The handout as a page.html": template.encode()}, "LMS page")
    return LmsHandout(template, files, downloads)


def _handout_html(materials: Materials, tex: bool) -> str:
    """Return the handout as HTML, without its title, which the LMS shows itself."""
    parser = handout.markdown_parser(materials)
    if tex:
        for rule in ("math_inline", "math_block", "math_block_label"):
            parser.add_render_rule(rule, _as_tex)
    written = handout.handout_as_written(materials)
    text = handout.with_instructions(written, materials, handout.Medium.RELEASE)
    return _TITLE.sub("", parser.render(text))


def _as_tex(renderer: object, tokens: Sequence[Token], place: int, *rest: object) -> str:
    """Render a formula as TeX. markdown-it calls this, with these arguments."""
    formula = html.escape(tokens[place].content.strip())
    return rf"\({formula}\)" if tokens[place].type == "math_inline" else f"<p>\\[{formula}\\]</p>\n"


def instructions(assignment: Assignment) -> str:
    """Say what to hand in and by when, for an assignment that the instructor creates by hand."""
    return f"{handout.hand_in_sentence(assignment)} {handout.late_policy(assignment)}".strip()


def settings_step(action: str, assignment: Assignment, settings: dict[str, str]) -> str:
    """Return a step with the table of settings that an instructor types into an LMS."""
    if assignment.late:
        settings = settings | {"Due date": f"{assignment.late.due:%Y-%m-%d %H:%M %Z}"}
    width = max(map(len, settings))
    table = [f"  {name:<{width}}  {text}" for name, text in settings.items()]
    return "\n".join([f"{action} with these settings:", *table])


def write_handout_cartridge(materials: Materials, folder: Path, web_page: bytes) -> Path:
    """Pack the handout and the release as a Common Cartridge 1.1, which has no assignments."""
    assignment = materials.assignment
    page = lms_handout(materials, web_page)
    body = page.html(lambda name: f"{LINKED}/{name}")
    document = _HTML_DOCUMENT.format(title=html.escape(assignment.title), body=body)
    files = {f"{LINKED_FOLDER}/{name}": content for name, content in page.files.items()}
    release = f"{LINKED_FOLDER}/{page.downloads[0]}"
    downloads = {release: files.pop(release)}
    page_files = {f"web_resources/{assignment.name}-handout.html": document.encode(), **files}
    resources = [
        Resource("handout", page_files, f"{assignment.title}: handout"),
        Resource(page.downloads[0], downloads, f"{assignment.title}: files to download"),
    ]
    path = folder / f"{assignment.name}.imscc"
    write_whole(path, cartridge(assignment, "1.1", resources))
    return path


def cartridge(assignment: Assignment, version: str, resources: Sequence[Resource]) -> bytes:
    """Zip the resources' files with the imsmanifest.xml that describes them."""
    listed, items = [], []
    files: dict[str, bytes] = {}
    for resource in resources:
        target = identifier(assignment, resource.name)
        paths = list(resource.files)
        entry = {"@identifier": target, "@type": resource.kind, "@href": paths[0]}
        listed.append({**entry, "file": [{"@href": path} for path in paths]})
        if resource.title:
            item = {"@identifier": f"{target}.item", "@identifierref": target}
            items.append({**item, "title": resource.title})
        files |= resource.files
    unit = {"@identifier": identifier(assignment, "unit"), "title": assignment.title, "item": items}
    organization = {
        "@identifier": "organization",
        "@structure": "rooted-hierarchy",
        "item": {"@identifier": "root", "item": unit},
    }
    profile = f"imsccv{version.replace('.', 'p')}"
    manifest = {
        "@xmlns": f"http://www.imsglobal.org/xsd/{profile}/imscp_v1p1",
        "@xmlns:lom": f"http://ltsc.ieee.org/xsd/{profile}/LOM/manifest",
        "@identifier": identifier(assignment, "cartridge"),
        "metadata": {
            "schema": "IMS Common Cartridge",
            "schemaversion": f"{version}.0",
            "lom:lom": {"lom:general": {"lom:title": {"lom:string": assignment.title}}},
        },
        "organizations": {"organization": organization},
        "resources": {"resource": listed},
    }
    return zipped(files | {"imsmanifest.xml": xml_document("manifest", manifest)})


def identifier(assignment: Assignment, part: str) -> str:
    """Return an id that no other assignment has. Canvas merges items that have the same id."""
    return f"autograder-{assignment.name}-{part}"


def xml_document(tag: str, content: Xml) -> bytes:
    root = Element(tag)
    _fill(root, content)
    indent(root)
    # Moodle does not recognise a declaration in single quotes, which ElementTree would write.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'.encode()


def _fill(element: Element, content: object) -> None:
    """Give `element` its content, which is an `Xml` or just the element's text."""
    parts = content if isinstance(content, Mapping) else {"#text": content}
    for key, value in parts.items():
        if key == "#text":
            element.text = printable(str(value))
        elif key.startswith("@"):
            element.set(key[1:], str(value))
        else:
            children = value if isinstance(value, list) else [value]
            for child in children:
                _fill(SubElement(element, key), child)
