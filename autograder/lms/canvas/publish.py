"""Creates or updates the assignment in Canvas, with its files."""

import hashlib
import json
import re
from contextlib import suppress
from typing import Any

from autograder.course import Materials
from autograder.gradebook.late import require_same_due_date
from autograder.lms.canvas.api import Canvas, CanvasAssignment, CanvasError, CanvasFile
from autograder.lms.canvas.package import FILE_TYPES
from autograder.lms.publishing import lms_handout
from autograder.model.assignment import Assignment
from autograder.model.results import points

_FILE_UPLOADS = {"submission_types": ["online_upload"], "allowed_extensions": list(FILE_TYPES)}


class Publication:
    """Compares our assignment with the one in Canvas. Nothing changes there until `apply`."""

    def __init__(self, canvas: Canvas, materials: Materials, web_page: bytes, rights: str) -> None:
        """`rights` is the value of --usage-rights, to declare for any file that Canvas locks."""
        self._canvas = canvas
        self._rights = rights
        self._page = lms_handout(materials, web_page)
        # Canvas rewrites the HTML that it is given, but keeps ids. So an id marks this version.
        content = self._page.template.encode() + b"".join(self._page.files.values())
        self._version = f"autograder-{hashlib.sha256(content).hexdigest()[:16]}"
        self._existing = canvas.find_assignment(materials.assignment)
        self._settings = _settings(materials.assignment, self._existing)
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
        if self._rights and (self.locked_files or not self._files):
            lines.append(f"publish any locked file, with the usage rights {self._rights}")
        for name, value in self._settings.items():
            lines.append(f"set {name.replace('_', ' ')} to {json.dumps(value, ensure_ascii=False)}")
        return lines

    def apply(self) -> CanvasAssignment:
        """Save the assignment last, so that it never links to a file that is not there."""
        canvas = self._canvas
        settings = dict(self._settings)
        if not self._files:
            settings["description"] = self._upload_page()
        if self._rights and self.locked_files:
            fields = {"file_ids": self.locked_files, "publish": True}
            rights = {"use_justification": self._rights}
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
        description = (self._existing and self._existing.description) or ""
        paths = re.findall(rf"/courses/{self._canvas.address.course}/(files/\d+)", description)
        if self._version in description:
            with suppress(CanvasError):
                return [self._canvas.call(CanvasFile, "GET", path) for path in sorted(set(paths))]
        return []


def _settings(ours: Assignment, theirs: CanvasAssignment | None) -> dict[str, Any]:
    """Return the settings to send. An existing assignment keeps its dates and its visibility."""
    total = points(ours.max_score)
    if theirs is None:
        new: dict[str, Any] = {"name": ours.title, "points_possible": total}
        if ours.late:
            new["due_at"] = ours.late.due.isoformat()
        if ours.late and ours.late.closes_at:
            new["lock_at"] = ours.late.closes_at.isoformat()
        return new | _FILE_UPLOADS | {"grading_type": "points", "published": False}
    require_same_due_date(ours, theirs.due_at, "Canvas")
    changed: dict[str, Any] = {}
    # Canvas does not rescale the marks that it has.
    if points(theirs.points_possible or 0) != total and not theirs.graded_submissions_exist:
        changed["points_possible"] = total
    if "online_upload" not in theirs.submission_types and not theirs.has_submitted_submissions:
        changed |= _FILE_UPLOADS
    return changed
