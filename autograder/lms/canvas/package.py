"""Puts the assignment into Canvas: as a Common Cartridge 1.3 to import, or through the API."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any

from autograder.course import Materials
from autograder.files import write_whole
from autograder.gradebook.late import require_same_due_date
from autograder.lms import publishing
from autograder.lms.canvas.api import Canvas, CanvasAssignment, CanvasFile, CanvasNotFound
from autograder.lms.publishing import LINKED, LINKED_FOLDER, LmsHandout, Resource
from autograder.model.assignment import Assignment
from autograder.model.results import points

_FILE_TYPES = ["py", "ipynb", "zip"]
_TAKE_FILES = {"submission_types": ["online_upload"], "allowed_extensions": _FILE_TYPES}


def publish(materials: Materials, folder: Path, web_page: bytes = b"") -> Iterator[str]:
    assignment = materials.assignment
    path = folder / f"{assignment.name}.imscc"
    page = publishing.lms_handout(with_canvas_policy(materials), web_page)
    write_whole(path, canvas_cartridge(assignment, page))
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
    settings = {
        "@xmlns": "http://canvas.instructure.com/xsd/cccv1p0",
        "@identifier": identifier,
        "title": assignment.title,
        "points_possible": points(assignment.max_score),
        "grading_type": "points",
        "submission_types": "online_upload",
        "allowed_extensions": ",".join(_FILE_TYPES),
        "workflow_state": "unpublished",
        **_dates(assignment),
    }
    document = {
        "@xmlns": "http://www.imsglobal.org/xsd/imscc_extensions/assignment",
        "@identifier": identifier,
        "title": assignment.title,
        "text": {"@texttype": "text/html", "#text": description},
        "instructor_text": {"@texttype": "text/plain"},
        "gradable": {"@points_possible": points(assignment.max_score), "#text": "true"},
        "attachments": {"attachment": release},
        "submission_formats": {"format": {"@type": "file"}},
        "extensions": {"assignment": settings},
    }
    xml = {"assignment/assignment.xml": publishing.xml_document("assignment", document)}
    resources = [Resource("assignment", xml, assignment.title, kind="assignment_xmlv1p0")]
    for name, content in page.files.items():
        resources.append(Resource(name, {f"{LINKED_FOLDER}/{name}": content}))
    return publishing.cartridge(assignment, "1.3", resources)


def _dates(assignment: Assignment) -> dict[str, str]:
    """Return the late policy's dates as Canvas's fields. Canvas takes no work after `lock_at`."""
    late = assignment.late
    dates = {"due_at": late.due, "lock_at": late.closes_at} if late else {}
    return {key: f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for key, at in dates.items() if at}


class Publication:
    """Creates or updates the assignment through the API. Nothing changes there until `apply`."""

    def __init__(self, canvas: Canvas, materials: Materials, web_page: bytes, rights: str) -> None:
        """`rights` is the value of --usage-rights, to declare for any file that Canvas locks."""
        self._canvas = canvas
        self._usage_rights = rights
        self._page = publishing.lms_handout(materials, web_page)
        # This hash shows if Canvas is up to date. It goes in an HTML id, which Canvas never edits.
        content = self._page.template.encode() + b"".join(self._page.files.values())
        self._version = f"autograder-{hashlib.sha256(content).hexdigest()[:16]}"
        self._existing = canvas.find_assignment(materials.assignment)
        self._settings_to_send = _settings_to_send(materials.assignment, self._existing)
        self._files = self._files_in_canvas()
        self.folder = f"autograder/{materials.assignment.name}"

    @property
    def locked_files(self) -> list[int]:
        """The ids of the files that students cannot open."""
        return [file.id for file in self._files if file.locked]

    def changes(self) -> list[str]:
        """Say what `apply` would change, with a line for each change."""
        lines = []
        if not self._existing:
            lines.append("create the assignment")
        if not self._files:
            lines.append(f"upload {', '.join(self._page.files)} to Files, in {self.folder}/")
            lines.append("replace the description with the handout")
        if self._usage_rights and (self.locked_files or not self._files):
            lines.append(f"publish any locked file, with the usage rights {self._usage_rights}")
        for name, value in self._settings_to_send.items():
            lines.append(f"set {name.replace('_', ' ')} to {json.dumps(value, ensure_ascii=False)}")
        return lines

    def apply(self) -> CanvasAssignment:
        """Make the changes. The assignment is saved last, so it never links to a missing file."""
        canvas = self._canvas
        settings = dict(self._settings_to_send)
        if not self._files:
            settings["description"] = self._upload_page()
        if self._usage_rights and self.locked_files:
            fields = {"file_ids": self.locked_files, "publish": True}
            rights = {"use_justification": self._usage_rights}
            canvas.call(object, "PUT", "usage_rights", **fields, usage_rights=rights)
            self._files = [canvas.call(CanvasFile, "GET", f"files/{f.id}") for f in self._files]
        if self._existing is None:
            return canvas.call(CanvasAssignment, "POST", "assignments", assignment=settings)
        if not settings:
            return self._existing
        path = f"assignments/{self._existing.id}"
        return canvas.call(CanvasAssignment, "PUT", path, assignment=settings)

    def _upload_page(self) -> str:
        """Upload the page's files, and return the description that links to them."""
        canvas = self._canvas
        addresses = {}
        for name, content in self._page.files.items():
            file = canvas.upload(
                "files", name, content, parent_folder_path=self.folder, on_duplicate="overwrite"
            )
            self._files.append(file)
            action = "download" if name in self._page.downloads else "preview"
            addresses[name] = f"/courses/{canvas.address.course}/files/{file.id}/{action}"
        return f'<div id="{self._version}">\n{self._page.html(addresses.__getitem__)}</div>'

    def _files_in_canvas(self) -> list[CanvasFile]:
        """Return the page's files, or none if the page is out of date or a file is gone."""
        description = self._existing.description if self._existing else None
        if not description or self._version not in description:
            return []
        paths = re.findall(rf"/courses/{self._canvas.address.course}/(files/\d+)", description)
        try:
            return [self._canvas.call(CanvasFile, "GET", path) for path in sorted(set(paths))]
        except CanvasNotFound:
            return []


def _settings_to_send(assignment: Assignment, existing: CanvasAssignment | None) -> dict[str, Any]:
    """Return the settings to send. An existing assignment keeps its dates and its visibility."""
    total = points(assignment.max_score)
    if existing is None:
        new = {"name": assignment.title, "points_possible": total, "grading_type": "points"}
        return {**new, **_dates(assignment), **_TAKE_FILES, "published": False}
    require_same_due_date(assignment, existing.due_at, "Canvas")
    changed: dict[str, Any] = {}
    # Canvas does not rescale the marks that it has, so the points stay once anyone has a mark.
    if points(existing.points_possible or 0) != total and not existing.graded_submissions_exist:
        changed["points_possible"] = total
    if "online_upload" not in existing.submission_types and not existing.has_submitted_submissions:
        changed |= _TAKE_FILES
    return changed
