"""Builds a Common Cartridge 1.3, which Canvas imports as a gradable assignment."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from autograder.course import Materials
from autograder.files import write_whole
from autograder.lms import publishing
from autograder.lms.publishing import LINKED, LINKED_FOLDER, LmsHandout, Resource, Xml
from autograder.model.assignment import Assignment
from autograder.model.results import points

FILE_TYPES = ("py", "ipynb", "zip")
"""What Canvas should let students hand in."""


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> Iterator[str]:
    assignment = materials.assignment
    path = folder / f"{assignment.name}.imscc"
    shown = with_canvas_policy(materials)
    write_whole(path, canvas_cartridge(shown.assignment, publishing.lms_handout(shown, web_page)))
    yield "In the Canvas course, open Settings, then Import Course Content."
    yield f'Choose "Common Cartridge 1.x Package", pick {path}, keep "All content" and import.'
    dates = "check the due date" if assignment.late else "set a due date"
    yield f'Under Assignments, open "{assignment.title}", {dates} and press Publish.'
    yield from late_policy_step(assignment)


def with_canvas_policy(materials: Materials) -> Materials:
    """Drop the parts of the late policy that Canvas cannot apply, so no handout promises them."""
    if (policy := materials.assignment.late) is None:
        return materials
    policy = replace(policy, grace_minutes=0, max_percent=100)
    return replace(materials, assignment=replace(materials.assignment, late=policy))


def late_policy_step(assignment: Assignment) -> list[str]:
    """Say how to make Canvas apply the policy that the assignment's page states."""
    if (policy := assignment.late) is None:
        return []
    return [
        "In the gradebook's settings, under Late Policies, have Canvas deduct "
        f"{policy.percent_per_day:g}% for each late day. The kit leaves that to Canvas, so that "
        "nobody pays twice. Canvas cannot apply `grace_minutes` or `max_percent`, so the "
        "assignment's page and the handout leave them out."
    ]


def canvas_cartridge(assignment: Assignment, page: LmsHandout) -> bytes:
    identifier = publishing.identifier(assignment, "assignment")
    release = {"@href": f"../{LINKED_FOLDER}/{page.downloads[0]}", "@role": "Learner"}
    description = page.html(lambda name: f"$IMS-CC-FILEBASE$/{LINKED}/{name}")
    document = {
        "@xmlns": "http://www.imsglobal.org/xsd/imscc_extensions/assignment",
        "@identifier": identifier,
        "title": assignment.title,
        "text": {"@texttype": "text/html", "#text": description},
        "instructor_text": {"@texttype": "text/plain"},
        "gradable": {"@points_possible": points(assignment.max_score), "#text": "true"},
        "attachments": {"attachment": release},
        "submission_formats": {"format": {"@type": "file"}},
        "extensions": {"assignment": _canvas_settings(assignment, identifier)},
    }
    xml = {"assignment/assignment.xml": publishing.xml_document("assignment", document)}
    resources = [Resource("assignment", xml, assignment.title, kind="assignment_xmlv1p0")]
    for name, content in page.files.items():
        resources.append(Resource(name, {f"{LINKED_FOLDER}/{name}": content}))
    return publishing.cartridge(assignment, "1.3", resources)


def _canvas_settings(assignment: Assignment, identifier: str) -> Xml:
    settings = {
        "@xmlns": "http://canvas.instructure.com/xsd/cccv1p0",
        "@identifier": identifier,
        "title": assignment.title,
        "points_possible": points(assignment.max_score),
        "grading_type": "points",
        "submission_types": "online_upload",
        "allowed_extensions": ",".join(FILE_TYPES),
        "workflow_state": "unpublished",
    }
    if late := assignment.late:
        # Canvas's late policy has no last date, but it takes no work once an assignment locks.
        for name, date in (("due_at", late.due), ("lock_at", late.closes_at)):
            if date:
                settings[name] = f"{date.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return settings
