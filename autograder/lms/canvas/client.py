"""The calls that the kit makes to Canvas's API, and the parts of the replies that it reads."""

import mimetypes
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import requests
from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from autograder.lms.canvas.connection import (
    TOKEN_VARIABLE,
    Address,
    CanvasError,
    Transport,
    site_of,
    unreachable,
)
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points

R = TypeVar("R", bound="CanvasReply")

_ROW_PARTS = ["user", "submission_comments"]
_CLASS_DATES = {"override_assignment_dates": False}
_STUDENT_VIEW = "Test Student"
_LIST = TypeAdapter(list[object])
_CHUNK_BYTES = 2**16


class CanvasReply(BaseModel, frozen=True):
    """Any JSON object from Canvas. Fields that the kit does not name are ignored."""


class Identified(CanvasReply, frozen=True):
    """An object, such as a user or a group, of which the kit reads only the id."""

    id: int


class CanvasFile(Identified, frozen=True):
    """A file in the course, or on a comment."""

    locked: bool = False
    """Whether it is unpublished, as every new file is in a course that requires usage rights."""


class UploadPermit(CanvasReply, frozen=True):
    """Where to send a file, and the fields that must go with it."""

    upload_url: str
    upload_params: dict[str, str | int | None] = {}


class CanvasAssignment(CanvasReply, frozen=True):
    """An assignment, as Canvas has it."""

    id: int
    name: str
    description: str | None = None
    due_at: AwareDatetime | None = None
    """The due date for the class, whatever dates some students or sections have."""
    points_possible: float | None = None
    grading_type: str = "points"
    submission_types: list[str] = []
    published: bool = False
    post_manually: bool = False
    has_submitted_submissions: bool = False
    graded_submissions_exist: bool = False
    anonymize_students: bool = False
    moderated_grading: bool = False
    group_category_id: int | None = None
    grade_group_students_individually: bool = False

    @property
    def shares_marks(self) -> bool:
        """Whether Canvas passes one member's mark on to the whole group."""
        return self.group_category_id is not None and not self.grade_group_students_individually


class User(CanvasReply, frozen=True):
    """The student whose submission it is."""

    name: str = ""
    sis_user_id: str | None = None
    login_id: str | None = None


class Attachment(CanvasReply, frozen=True):
    """A file that was handed in, or attached to a comment."""

    id: int
    display_name: str = ""
    size: int | None = None
    url: str | None = None


class Comment(CanvasReply, frozen=True):
    """A comment on a submission, by anyone."""

    id: int
    author_id: int | None = None
    comment: str = ""
    attachments: list[Attachment] = []


class CanvasSubmission(CanvasReply, frozen=True):
    """A student's work and mark. Everyone has one, whether or not they handed work in."""

    user_id: int
    user: User = User()
    attempt: int | None = None
    attachments: list[Attachment] = []
    body: str | None = None
    excused: bool | None = None
    score: float | None = None
    entered_score: float | None = None
    points_deducted: float | None = None
    grader_id: int | None = None
    grade_matches_current_submission: bool | None = True
    submission_comments: list[Comment] = []

    @property
    def student(self) -> str:
        return str(self.user_id)

    @property
    def mark(self) -> float | None:
        """The mark as it was given, before Canvas's own late penalty."""
        if self.entered_score is not None:
            return round(self.entered_score, 2)
        return None if self.score is None else round(self.score + (self.points_deducted or 0), 2)

    @property
    def grade_cell(self) -> str:
        """The mark as Canvas's gradebook export writes it."""
        return "" if self.mark is None else points(self.mark)


class CanvasClient:
    """One course in Canvas. The paths that its methods take are relative to that course."""

    def __init__(self, address: Address, session: requests.Session) -> None:
        self.address = address
        self._session = session
        self._api = f"{address.site}/api/v1"
        self._course = f"{self._api}/courses/{address.course}"

    def call(self, kind: type[R], method: str, path: str, /, **fields: Any) -> R:
        """Send one request with these fields, and read the reply as a `kind`."""
        form: dict[str, Any] = {"params" if method == "GET" else "data": list(_flattened(fields))}
        with self._canvas_errors():
            response = self._session.request(method, f"{self._course}/{path}", **form)
            return kind.model_validate_json(response.content)

    def activity(self, assignment: Assignment) -> CanvasAssignment | None:
        """Find the assignment that the address names, or else the one with our title or name."""
        if self.address.assignment:
            return self.call(
                CanvasAssignment, "GET", f"assignments/{self.address.assignment}", **_CLASS_DATES
            )
        names = {assignment.name.casefold(), assignment.title.strip().casefold()}
        everything = self._listed(CanvasAssignment, f"{self._course}/assignments", **_CLASS_DATES)
        found = {a.id: a for a in everything if a.name.strip().casefold() in names}
        if len(found) > 1:
            raise KitError(
                f'Several assignments in Canvas are called "{assignment.title}". Give --url the '
                f"address of the right one: {', '.join(map(self.address.of_assignment, found))}"
            )
        return next(iter(found.values()), None)

    def rows(self, activity: CanvasAssignment) -> dict[str, CanvasSubmission]:
        """Return every student's submission, by Canvas's user id."""
        rows = self._listed(
            CanvasSubmission,
            f"{self._course}/assignments/{activity.id}/submissions",
            include=_ROW_PARTS,
        )
        return {row.student: row for row in rows if row.user.name != _STUDENT_VIEW}

    def row(self, activity: CanvasAssignment, student: str) -> CanvasSubmission:
        return self.call(CanvasSubmission, "GET", row_path(activity, student), include=_ROW_PARTS)

    def groups(self, activity: CanvasAssignment) -> list[set[str]]:
        """Return who is in each group now. A submission names only the group at the time."""
        url = f"{self._api}/group_categories/{activity.group_category_id}/groups"
        try:
            lists = [
                list(self._listed(Identified, f"{self._api}/groups/{group.id}/users"))
                for group in self._listed(Identified, url)
            ]
        except CanvasError as error:
            if error.status not in (401, 403) or error.is_throttled:
                raise
            raise KitError(
                f"Canvas answered {error.status} when asked who is in each group. The members "
                "share a mark, so nothing was posted. That list needs the right to manage groups "
                "in this course: ask for it, or use the token of a teacher who has it."
            ) from None
        return [{str(user.id) for user in users} for users in lists]

    def upload(self, path: str, name: str, content: bytes, **fields: Any) -> CanvasFile:
        """Upload a file in Canvas's three steps: ask for a permit, send the file, and confirm."""
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        permit = self.call(
            UploadPermit, "POST", path, name=name, size=len(content), content_type=kind, **fields
        )
        form = {key: value for key, value in permit.upload_params.items() if key != "file"}
        with self._canvas_errors():
            response = self._session.post(
                permit.upload_url, data=form, files={"file": (name, content, kind)}
            )
            if response.status_code == 201 and "Location" in response.headers:
                response = self._session.get(response.headers["Location"])
            return CanvasFile.model_validate_json(response.content.removeprefix(b"while(1);"))

    def download(self, attachment: Attachment) -> bytes:
        if not attachment.url or attachment.size is None:
            raise CanvasError("Canvas does not offer the file. It may have been deleted.")
        content = bytearray()
        with self._canvas_errors(), self._session.get(attachment.url, stream=True) as response:
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                if len(content) > attachment.size:
                    break
        # An error page can come with status 200, and must not be marked as the student's file.
        if len(content) != attachment.size:
            raise CanvasError("What arrived is not of the size that Canvas gives for the file.")
        return bytes(content)

    def _listed(self, kind: type[R], url: str, **fields: Any) -> Iterator[R]:
        """Yield the entries of a list, over all of its pages."""
        query = list(_flattened(fields | {"per_page": 100}))
        while url:
            if site_of(url) != self.address.site:
                raise CanvasError(
                    "Canvas's reply continues on another host. Give --url the address that the "
                    "browser shows once you are in the course."
                )
            with self._canvas_errors():
                response = self._session.get(url, params=query)
                entries = [kind.model_validate(e) for e in _LIST.validate_json(response.content)]
            yield from entries
            url, query = response.links.get("next", {}).get("url", ""), []

    @contextmanager
    def _canvas_errors(self) -> Iterator[None]:
        """Turn a broken connection, or a reply that is not Canvas's, into a `CanvasError`."""
        try:
            yield
        except ValidationError:
            raise CanvasError(
                f"The reply from {self.address.site} is not what Canvas's API sends. Check the "
                "address, and that no sign-in page of your network is in the way."
            ) from None
        except requests.RequestException as error:
            raise unreachable(self.address.site, error) from None


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Spell nested fields as Canvas's forms do: `comment[file_ids][]`."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _flattened(part, f"{name}[{key}]" if name else key)
    elif isinstance(value, list):
        for part in value:
            yield from _flattened(part, f"{name}[]")
    else:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def row_path(activity: CanvasAssignment, student: str) -> str:
    return f"assignments/{activity.id}/submissions/{student}"


@contextmanager
def connect(address: Address) -> Iterator[CanvasClient]:
    """Open a session with the token from the environment."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]+", token):
        cause = "has a space or another character that no token has" if token else "is not set"
        raise KitError(
            f"{TOKEN_VARIABLE} {cause}. In Canvas, open Account, Settings, New Access Token, and "
            "put the token in that environment variable."
        )
    with requests.Session() as session:
        transport = Transport(address, token)
        for scheme in ("https://", "http://"):
            session.mount(scheme, transport)
        yield CanvasClient(address, session)
