"""Builds a Moodle backup (.mbz) that restores as one finished Assignment.

The backup is of an activity, not a course, so no option in Moodle's restore can delete anything.
Every XML element here is needed: without it, Moodle fails, warns or silently loses something.
"""

import hashlib
import mimetypes
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from autograder.course import Materials
from autograder.files import write_whole, zipped
from autograder.lms.moodle import size_warning
from autograder.lms.publishing import LmsHandout, Xml, lms_handout, xml_document
from autograder.model.assignment import Assignment
from autograder.model.results import points
from autograder.model.text import clipped

# Moodle warns about a backup from a newer Moodle, so ours claims to be from an old version.
_VERSION = 2022112800
_RELEASE = "4.1"
_FOLDER = "activities/assign_1"
_CONTEXT_ID = 3  # Moodle's context ids here are 1 for the site, 2 the course, 3 the assignment.
_NULL = "$@NULL@$"  # A backup writes this for an empty database field.
_MAX_NAME = 255
_MAX_GRADE = 100
_CODE_ELEMENT = re.compile(r"(<code\b[^>]*>)(.*?)</code>", re.DOTALL)
_MAX_FILES = 20
_PLUGIN_SETTINGS = (
    ("assignsubmission", "file", "enabled", 1),
    ("assignsubmission", "file", "maxsubmissionsizebytes", 0),
    # Moodle knows neither .py nor .ipynb, and will not save a settings form that lists them.
    ("assignsubmission", "file", "filetypeslist", ""),
    ("assignfeedback", "comments", "enabled", 1),
    ("assignfeedback", "file", "enabled", 1),
    ("assignfeedback", "offline", "enabled", 1),
)
# This puts the assignment, visibly, in the top section of the course.
_MODULE = {
    "@id": 1,
    "@version": _VERSION,
    "modulename": "assign",
    "sectionid": 1,
    "sectionnumber": 0,
    "idnumber": "",
    "visible": 1,
    "groupingid": 0,
    "completionexpected": 0,
}
_EMPTY_FILES = {
    "groups.xml": "groups",
    "outcomes.xml": "outcomes_definition",
    "questions.xml": "question_categories",
    "roles.xml": "roles_definition",
    "scales.xml": "scales_definition",
    f"{_FOLDER}/roles.xml": "roles",
}


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> Iterator[str]:
    assignment = materials.assignment
    path = folder / f"{assignment.name}.mbz"
    # Moodle shows this date. With a fixed time of day, building twice gives the same file.
    today = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)
    write_whole(path, backup(assignment, lms_handout(materials, web_page, tex=True), today))
    yield f"In the Moodle course, open More, Course reuse, Restore, and upload {path}."
    smaller = "publish without --web, and share the page from `autograder web` another way"
    if warning := size_warning(path, smaller if web_page else "shrink the figures and data files"):
        yield warning
    yield (
        "Choose Restore, Continue, your course, and Continue. Change nothing on the next pages, "
        'and end with Perform restore. "Pending" means that it arrives in a minute or so.'
    )
    dates = "has its due date" if assignment.late else "has no due date yet"
    yield (
        f'"{assignment.title}" is then in the course\'s top section, where students can see it, '
        f"and {dates}. Restoring again would add a second one."
    )
    total = points(assignment.max_score)
    maximum = points(maximum_grade(assignment))
    if total != maximum:
        yield (
            f"Moodle takes only a whole maximum grade up to 100, so it is out of {maximum} there. "
            f"The kit scales the marks from {total} when it writes the upload."
        )


def maximum_grade(assignment: Assignment) -> int:
    """Return the assignment's points, or 100 where Moodle's form would refuse them."""
    total = assignment.max_score
    return int(total) if total in range(1, _MAX_GRADE + 1) else _MAX_GRADE


def backup(assignment: Assignment, page: LmsHandout, made_at: datetime) -> bytes:
    title = clipped(assignment.title, _MAX_NAME)
    files = [{"@id": n, **file} for n, file in enumerate(_file_records(page), 1)]
    file_ids = [{"id": file["@id"]} for file in files]
    documents = {
        "moodle_backup.xml": xml_document("moodle_backup", _backup_information(title, made_at)),
        "files.xml": xml_document("files", {"file": files}),
        f"{_FOLDER}/inforef.xml": xml_document("inforef", {"fileref": {"file": file_ids}}),
        f"{_FOLDER}/module.xml": xml_document("module", _MODULE),
        f"{_FOLDER}/assign.xml": xml_document("activity", _activity(assignment, title, page)),
        f"{_FOLDER}/grades.xml": xml_document("activity_gradebook", _grade_item(assignment, title)),
        **{path: xml_document(root, {}) for path, root in _EMPTY_FILES.items()},
    }
    for content in page.files.values():
        digest = _sha1(content)
        documents[f"files/{digest[:2]}/{digest}"] = content
    return zipped(documents)


def _description(page: LmsHandout) -> str:
    """Return the page with the handout collapsed, so that "Add submission" stays in sight."""
    opening, handout = page.html(lambda name: f"@@PLUGINFILE@@/{name}").split("\n", 1)
    summary = '<summary class="mb-3"><strong>Read the handout</strong></summary>'
    return _CODE_ELEMENT.sub(_with_nolink, f"{opening}\n<details>\n{summary}\n{handout}</details>")


def _with_nolink(code: re.Match[str]) -> str:
    """Keep Moodle from making a link of an activity's name in code, or a smiley of `(y)`."""
    # Moodle ends `nolink` at the first `</span>`, so the spans that colour the code have to go.
    text = re.sub("</?span[^>]*>", "", code[2])
    return f'{code[1]}<span class="nolink">{text}</span></code>'


def _backup_information(title: str, made_at: datetime) -> Xml:
    """Describe the backup as a whole: where it claims to come from, and what it holds."""
    activity = {"moduleid": 1, "sectionid": 1, "modulename": "assign", "title": title}
    root = {"level": "root"}
    in_activity = {"level": "activity", "activity": "assign_1"}
    settings = [
        {**root, "name": "activities", "value": 1},
        {**root, "name": "users", "value": 0},
        {**in_activity, "name": "assign_1_included", "value": 1},
        {**in_activity, "name": "assign_1_userinfo", "value": 0},
    ]
    detail = {"@backup_id": "autograder", "type": "activity", "format": "moodle2", "mode": 10}
    return {
        "information": {
            "moodle_version": _VERSION,
            "moodle_release": _RELEASE,
            "backup_version": _VERSION,
            "backup_release": _RELEASE,
            "backup_date": _unix_time(made_at),
            "mnet_remoteusers": 0,
            "original_wwwroot": "https://autograder.invalid",
            "original_site_identifier_hash": "autograder",
            "original_course_id": 1,
            "original_course_fullname": title,
            "original_course_shortname": title,
            "original_course_startdate": 0,  # With a real date, a restore may shift the due date.
            "original_course_contextid": 2,
            "original_system_contextid": 1,
            "details": {"detail": detail},
            "contents": {"activities": {"activity": {**activity, "directory": _FOLDER}}},
            "settings": {"setting": settings},
        }
    }


def _activity(assignment: Assignment, title: str, page: LmsHandout) -> Xml:
    # A project may come as separate files. Otherwise allow one, so it is clear which to grade.
    most_files = _MAX_FILES if assignment.files else 1
    plugins = [*_PLUGIN_SETTINGS, ("assignsubmission", "file", "maxfilesubmissions", most_files)]
    settings = [
        {"@id": number, "subtype": subtype, "plugin": plugin, "name": name, "value": value}
        for number, (subtype, plugin, name, value) in enumerate(plugins, 1)
    ]
    late = assignment.late
    assign = {
        "@id": 1,
        "name": title,
        "intro": _description(page),
        "introformat": 1,
        "alwaysshowdescription": 1,
        "allowsubmissionsfromdate": 0,
        "duedate": _unix_time(late.due if late else None),
        "cutoffdate": _unix_time(late.closes_at if late else None),
        "grade": maximum_grade(assignment),
        "teamsubmission": 0,
        "blindmarking": 0,
        "plugin_configs": {"plugin_config": settings},
    }
    return {
        "@id": 1,
        "@moduleid": 1,
        "@modulename": "assign",
        "@contextid": _CONTEXT_ID,
        "assign": assign,
    }


def _grade_item(assignment: Assignment, title: str) -> Xml:
    item = {
        "@id": 1,
        "itemname": title,
        "itemtype": "mod",
        "itemmodule": "assign",
        "itemnumber": 0,
        "idnumber": "",
        "gradetype": 1,
        "grademax": maximum_grade(assignment),
        "grademin": 0,
        "sortorder": 1,
        **dict.fromkeys(("categoryid", "scaleid", "outcomeid"), _NULL),
    }
    return {"grade_items": {"grade_item": item}}


def _file_records(page: LmsHandout) -> Iterator[Xml]:
    """List the files that the description links to, and the downloads once more as attachments."""
    places = [
        *(("intro", name) for name in page.files),
        *(("introattachment", name) for name in page.downloads),
    ]
    for area, name in places:
        yield {
            "contenthash": _sha1(page.files[name]),
            "contextid": _CONTEXT_ID,
            "component": "mod_assign",
            "filearea": area,
            "itemid": 0,
            "filepath": "/",
            "filename": name,
            "filesize": len(page.files[name]),
            # On Windows, `mimetypes.guess_type` reads the registry. A new `MimeTypes` does not.
            "mimetype": mimetypes.MimeTypes().guess_type(name)[0],
            "sortorder": 0,
            **dict.fromkeys(("timecreated", "timemodified"), _NULL),  # Moodle puts in its own time.
            **dict.fromkeys(("userid", "source", "author", "license"), _NULL),
        }


def _unix_time(moment: datetime | None) -> int:
    return int(moment.timestamp()) if moment else 0


def _sha1(content: bytes) -> str:
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()
