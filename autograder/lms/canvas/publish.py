"""Creates or updates the assignment in Canvas, with its files."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autograder.course import Materials
from autograder.gradebook.late import require_same_due_date
from autograder.lms.canvas.client import CanvasAssignment, CanvasClient, CanvasFile, CanvasReply
from autograder.lms.canvas.connection import CanvasError
from autograder.lms.publishing import FILE_TYPES, LmsHandout, lms_handout
from autograder.model.assignment import Assignment
from autograder.model.results import points

_UPLOADS = "online_upload"


@dataclass(frozen=True)
class PublishPlan:
    """What publishing would change in Canvas."""

    assignment: Assignment
    existing: CanvasAssignment | None
    settings: dict[str, Any]
    page: LmsHandout | None
    """The page to upload. None if Canvas already has this version, with its files."""
    usage_rights: str
    """The value of --usage-rights, which is declared for any file that Canvas locks."""
    files: Sequence[CanvasFile] = ()
    """The page's files, if Canvas has them already."""

    @property
    def changes(self) -> Iterator[str]:
        """What would change, a line for each."""
        old, new = self.existing, self.settings
        if self.page:
            yield f"upload {', '.join(self.page.files)} to Files, in {folder_of(self.assignment)}/"
        if self.usage_rights and (self.page or any(file.locked for file in self.files)):
            yield f"publish any locked file, with the usage rights {self.usage_rights}"
        if old is None:
            due = f", due {new['due_at']}" if "due_at" in new else ""
            due += f", closing {new['lock_at']}" if "lock_at" in new else ""
            total = new["points_possible"]
            yield f'create the assignment "{new["name"]}", unpublished, for {total} points{due}'
            return
        if self.page:
            yield f'replace the description of "{old.name}" with the handout'
        if "points_possible" in new:
            before = points(old.points_possible or 0)
            yield f"change its points from {before} to {new['points_possible']}"
        if "submission_types" in new:
            yield f"have it take file uploads: {', '.join(FILE_TYPES)}"


def plan_publishing(
    client: CanvasClient, materials: Materials, web_page: bytes, usage_rights: str
) -> PublishPlan:
    """Work out what to change. An existing assignment keeps its dates and its visibility."""
    assignment, page = materials.assignment, lms_handout(materials, web_page)
    total = points(assignment.max_score)
    uploads = {"submission_types": [_UPLOADS], "allowed_extensions": list(FILE_TYPES)}
    settings: dict[str, Any] = {}
    if (old := client.activity(assignment)) is None:
        settings = {"name": assignment.title, "points_possible": total, "grading_type": "points"}
        if late := assignment.late:
            settings["due_at"] = late.due.isoformat()
            if late.closes_at:
                settings["lock_at"] = late.closes_at.isoformat()
        return PublishPlan(
            assignment, None, settings | uploads | {"published": False}, page, usage_rights
        )
    require_same_due_date(assignment, old.due_at, "Canvas")
    # Canvas does not rescale the marks that it has.
    if points(old.points_possible or 0) != total and not old.graded_submissions_exist:
        settings["points_possible"] = total
    if _UPLOADS not in old.submission_types and not old.has_submitted_submissions:
        settings |= uploads
    files = _linked_files(client, old, page)
    return PublishPlan(assignment, old, settings, None if files else page, usage_rights, files)


def apply_publishing(client: CanvasClient, plan: PublishPlan) -> tuple[CanvasAssignment, bool]:
    """Carry out the plan. Return the assignment, and whether students can open its files.

    The assignment is saved last, so that it never links to a file that is not there.
    """
    settings, files = dict(plan.settings), plan.files
    if page := plan.page:
        place = {"parent_folder_path": folder_of(plan.assignment), "on_duplicate": "overwrite"}
        new = {name: client.upload("files", name, page.files[name], **place) for name in page.files}

        def address_of(name: str) -> str:
            action = "download" if name in page.downloads else "preview"
            return f"/courses/{client.address.course}/files/{new[name].id}/{action}"

        settings["description"] = f'<div id="{_stamp(page)}">\n{page.html(address_of)}</div>'
        files = list(new.values())
    locked = [file.id for file in files if file.locked]
    if locked and plan.usage_rights:
        rights = {"use_justification": plan.usage_rights}
        client.call(
            CanvasReply, "PUT", "usage_rights", file_ids=locked, publish=True, usage_rights=rights
        )
        locked = [file for file in locked if client.call(CanvasFile, "GET", f"files/{file}").locked]
    if not (old := plan.existing):
        return client.call(CanvasAssignment, "POST", "assignments", assignment=settings), not locked
    if settings:
        old = client.call(CanvasAssignment, "PUT", f"assignments/{old.id}", assignment=settings)
    return old, not locked


def _linked_files(
    client: CanvasClient, activity: CanvasAssignment, page: LmsHandout
) -> list[CanvasFile]:
    """Return the page's files in Canvas, or none if the page is out of date or a file is gone."""
    description = activity.description or ""
    if _stamp(page) not in description:
        return []
    paths = set(re.findall(rf"/courses/{client.address.course}/(files/\d+)", description))
    try:
        return [client.call(CanvasFile, "GET", path) for path in sorted(paths)]
    except CanvasError as error:
        if error.status != 404:
            raise
        return []


def _stamp(page: LmsHandout) -> str:
    """Return an element id that stands for this version of the page.

    Canvas rewrites the HTML that it is given, but keeps ids.
    """
    digest = hashlib.sha256(page.template.encode() + b"".join(page.files.values()))
    return f"autograder-{digest.hexdigest()[:16]}"


def folder_of(assignment: Assignment) -> str:
    return f"autograder/{assignment.name}"
