"""The calls that the kit makes to Canvas's API, and the parts of the replies that it reads."""

import mimetypes
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import sleep
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.text import clipped

T = TypeVar("T")
Progress = Callable[[str, int, int], object]  # It takes the stage, the number done and the total.

_COURSE_PATH = re.compile(r"/courses/([0-9]+)(?:/assignments/([0-9]+))?(?:/.*)?")
_SUBMISSION_PARTS = ["user", "submission_comments"]  # Canvas sends these only if asked.
_CHUNK_BYTES = 2**16
_TIMEOUT_SECONDS = 60
_SECONDS_BEFORE_RETRIES = (1, 2, 4, 8, 16, 32, 60)
_RETRIES_OF_A_READ = 2
_MOST_FAILURES_IN_A_ROW = 3
_CHECK_RIGHTS = (
    "Check the address, that CANVAS_TOKEN has not expired, and that you may edit assignments and "
    "grades in this course. Where groups share a mark, you also need the right to manage groups."
)


class CanvasError(KitError):
    """Canvas refused a request, or what it holds or sends cannot be used."""


class CanvasNotFound(CanvasError):
    """Canvas has nothing at that address."""


class CanvasUnavailable(CanvasError):
    """Canvas is down or rejects the token, so requests about other students will fail too."""


@dataclass(frozen=True)
class Address:
    """A course in Canvas, and perhaps one of its assignments."""

    site: str
    """The scheme, host and port. The API token is sent to no other site."""
    course: int
    assignment: int | None = None

    def of_assignment(self, assignment: int) -> str:
        return f"{self.site}/courses/{self.course}/assignments/{assignment}"

    def allows(self, url: str) -> bool:
        """Whether `url` may be requested: HTTPS on any host, and HTTP only on this machine.

        Other hosts are allowed because Canvas keeps files elsewhere. They never get the token.
        """
        is_local = _is_loopback(url) and _is_loopback(self.site)
        return url.startswith("https://") or (url.startswith("http://") and is_local)


class CanvasObject(BaseModel):
    """Any JSON object from Canvas that has an id. Fields that the kit does not name are ignored."""

    id: int


class CanvasFile(CanvasObject):
    """A file in the course, in a submission or on a comment."""

    display_name: str = ""
    size: int | None = None
    url: str | None = None
    locked: bool = False
    """Whether the file is unpublished. A course that requires usage rights locks each new file."""


class CanvasAssignment(CanvasObject):
    """An assignment, as Canvas has it."""

    name: str
    description: str | None = None
    due_at: AwareDatetime | None = None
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


class CanvasUser(BaseModel):
    """The student whose submission it is."""

    name: str = ""
    sis_user_id: str | None = None
    login_id: str | None = None


class CanvasComment(CanvasObject):
    """A comment on a submission, by anyone."""

    author_id: int | None = None
    comment: str = ""
    attachments: list[CanvasFile] = []


class CanvasSubmission(BaseModel):
    """A student's work and mark. Everyone has one, whether or not they handed work in."""

    user_id: int
    user: CanvasUser = CanvasUser()
    attempt: int | None = None
    attachments: list[CanvasFile] = []
    body: str | None = None
    excused: bool | None = None
    score: float | None = None
    entered_score: float | None = None
    points_deducted: float | None = None
    grader_id: int | None = None
    grade_matches_current_submission: bool | None = True
    submission_comments: list[CanvasComment] = []

    @property
    def mark(self) -> float | None:
        """The mark as it was given, before Canvas's own late penalty."""
        if self.entered_score is not None:
            return round(self.entered_score, 2)
        return None if self.score is None else round(self.score + (self.points_deducted or 0), 2)

    @property
    def grade_cell(self) -> str:
        """The mark as Canvas's gradebook export writes it."""
        if self.excused:
            return "EX"
        return "" if self.mark is None else points(self.mark)


class _UploadPermit(BaseModel):
    """Where to send a file, and the fields that must go with it."""

    upload_url: str
    upload_params: dict[str, str | int | None] = {}


class _Session(requests.Session):
    """A session that sends the token to Canvas's own host and to no other, even on a redirect."""

    def __init__(self, address: Address, token: str) -> None:
        super().__init__()
        self._address = address
        self._token = token

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        url = request.url or ""
        if not self._address.allows(url):
            raise CanvasError(f"Canvas pointed to {_site_of(url)}, which is not HTTPS. Not sent.")
        # A file upload is authorised by its `_UploadPermit`, and must never carry the token.
        is_upload = str(request.headers.get("Content-Type")).startswith("multipart/")
        request.headers.pop("Authorization", None)
        if _site_of(url) == self._address.site and not is_upload:
            request.headers["Authorization"] = f"Bearer {self._token}"
        if _is_loopback(url):
            options["proxies"] = {}  # A proxy would see the token, since HTTP does not hide it.
        return super().send(request, **options)

    def describe_error(self, response: requests.Response) -> str:
        """Say what Canvas answered, without the token, which an error may quote."""
        is_page = "html" in response.headers.get("Content-Type", "")
        text = "" if is_page else " ".join(response.text.replace(self._token, "[token]").split())
        return f"Canvas answered {response.status_code} ({clipped(text or response.reason, 200)})."


class Canvas:
    """One course in Canvas. The paths that its methods take are relative to that course."""

    def __init__(self, address: Address, session: _Session) -> None:
        self.address = address
        self._session = session
        self._api = f"{address.site}/api/v1"
        self._course = f"{self._api}/courses/{address.course}"

    def call(self, reply_type: type[T], method: str, path: str, /, **fields: Any) -> T:
        """Send one request with these fields, and read the reply as a `reply_type`."""
        form = {"params" if method == "GET" else "data": list(_form_fields(fields))}
        return _read_reply(reply_type, self._send(method, f"{self._course}/{path}", **form))

    def find_assignment(self, assignment: Assignment) -> CanvasAssignment | None:
        """Find Canvas's assignment by the id in the address, or else by its title or name."""
        # Ask for the due date of the whole class, and not one that only some students have.
        fields = {"override_assignment_dates": False}
        if self.address.assignment:
            path = f"assignments/{self.address.assignment}"
            return self.call(CanvasAssignment, "GET", path, **fields)
        names = (assignment.name.casefold(), assignment.title.strip().casefold())
        listed = self._list(list[CanvasAssignment], f"{self._course}/assignments", **fields)
        found = {other.id: other for other in listed if other.name.strip().casefold() in names}
        if len(found) > 1:
            raise KitError(
                f'Several assignments in Canvas are called "{assignment.title}". Give --url the '
                f"address of the right one: {', '.join(map(self.address.of_assignment, found))}"
            )
        return next(iter(found.values()), None)

    def submissions(self, assignment: CanvasAssignment) -> dict[str, CanvasSubmission]:
        """Return every student's submission, by Canvas's user id."""
        url = f"{self._course}/assignments/{assignment.id}/submissions"
        rows = self._list(list[CanvasSubmission], url, include=_SUBMISSION_PARTS)
        return {str(row.user_id): row for row in rows if row.user.name != "Test Student"}

    def submission(self, path: str) -> CanvasSubmission:
        return self.call(CanvasSubmission, "GET", path, include=_SUBMISSION_PARTS)

    def groups_sharing_a_mark(self, assignment: CanvasAssignment) -> Iterator[list[str]]:
        """Yield each group's user ids, if Canvas gives one member's mark to the whole group."""
        if assignment.group_category_id is None or assignment.grade_group_students_individually:
            return
        url = f"{self._api}/group_categories/{assignment.group_category_id}/groups"
        for group in self._list(list[CanvasObject], url):
            users = self._list(list[CanvasObject], f"{self._api}/groups/{group.id}/users")
            yield [str(user.id) for user in users]

    def upload(self, path: str, name: str, content: bytes, **fields: Any) -> CanvasFile:
        """Upload a file in Canvas's three steps: ask for a permit, send the file, and confirm."""
        mime_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        fields |= {"name": name, "size": len(content), "content_type": mime_type}
        permit = self.call(_UploadPermit, "POST", path, **fields)
        form = {key: value for key, value in permit.upload_params.items() if key != "file"}
        files = {"file": (name, content, mime_type)}
        response = self._send("POST", permit.upload_url, data=form, files=files)
        if response.status_code == 201 and "Location" in response.headers:
            response = self._send("GET", response.headers["Location"])
        return _read_reply(CanvasFile, response)

    def download(self, file: CanvasFile) -> bytes:
        """Fetch a file, and stop reading if it is longer than Canvas said it would be."""
        content = bytearray()
        if file.url and file.size is not None:
            try:
                with self._send("GET", file.url, stream=True) as response:
                    for chunk in response.iter_content(_CHUNK_BYTES):
                        content += chunk
                        if len(content) > file.size:
                            break
            except requests.RequestException:
                raise CanvasUnavailable("The connection broke off. Run this again.") from None
        # An error page can come with status 200, and must not be marked as the student's file.
        if len(content) != file.size:
            raise CanvasError("Canvas did not send the whole file. It may have been deleted.")
        return bytes(content)

    def _list(self, reply_type: type[list[T]], url: str, **fields: Any) -> Iterator[T]:
        """Yield the entries of a list, over all of its pages."""
        query = list(_form_fields(fields | {"per_page": 100}))
        while url:
            if _site_of(url) != self.address.site:
                raise CanvasError(
                    "Canvas's reply continues on another host. Give --url the address that the "
                    "browser shows once you are in the course."
                )
            response = self._send("GET", url, params=query)
            yield from _read_reply(reply_type, response)
            url = response.links.get("next", {}).get("url", "")
            query = []

    def _send(self, method: str, url: str, **content: Any) -> requests.Response:
        """Send a request. Retry if Canvas's rate limit refuses it, or if it is a GET that fails.

        A POST or PUT that failed may have taken effect, so it is never repeated.
        """
        waits = list(_SECONDS_BEFORE_RETRIES)
        retries = _RETRIES_OF_A_READ if method == "GET" else 0
        while True:
            try:
                response = self._session.request(method, url, timeout=_TIMEOUT_SECONDS, **content)
            except requests.RequestException as error:
                # The error's own text may hold a file's address, which lets anyone read the file.
                failure = (
                    f"The connection to {_site_of(url)} failed ({type(error).__name__}). Check the "
                    "address and, if your campus has its own certificate authority, name its file "
                    "in REQUESTS_CA_BUNDLE."
                )
                retries -= 1
            else:
                status = response.status_code
                if status < 400:
                    return response
                failure = self._session.describe_error(response)
                if status >= 500:
                    retries -= 1
                elif status != 429 and "Rate Limit Exceeded" not in response.text:
                    error_types = {401: CanvasUnavailable, 404: CanvasNotFound}
                    raise error_types.get(status, CanvasError)(f"{failure} {_CHECK_RIGHTS}")
            if retries < 0 or not waits:
                raise CanvasUnavailable(f"{failure} Run this again later: it does nothing twice.")
            sleep(waits.pop(0))


@contextmanager
def connect(url: str) -> Iterator[Canvas]:
    """Open the course at this address, with the token from the environment."""
    address = course_address(url)
    token = os.environ.get("CANVAS_TOKEN", "").strip()
    if not re.fullmatch("[!-~]+", token):  # A token is printable ASCII, without spaces.
        cause = "has a space or another character that no token has" if token else "is not set"
        raise KitError(
            f"CANVAS_TOKEN {cause}. In Canvas, open Account, Settings, New Access Token, and put "
            "the token in that environment variable."
        )
    with _Session(address, token) as session:
        yield Canvas(address, session)


def try_each(
    students: Collection[str], action: Callable[[str], object], stage: str, progress: Progress
) -> Iterator[tuple[str, str]]:
    """Call `action` for each student, and yield (student, cause) for each call that fails.

    Once Canvas has been unavailable for three students in a row, raise `CanvasUnavailable`.
    """
    failures_in_a_row = 0
    for done, student in enumerate(students, 1):
        try:
            action(student)
            failures_in_a_row = 0
        except CanvasError as error:
            yield student, str(error)
            if isinstance(error, CanvasUnavailable):
                failures_in_a_row += 1
            if failures_in_a_row == _MOST_FAILURES_IN_A_ROW:
                raise
        progress(stage, done, len(students))


def course_address(url: str) -> Address:
    """Read a course's or an assignment's address, as the browser shows it."""
    url = url.strip() if "://" in url else f"https://{url.strip()}"
    try:
        parts = urlsplit(url)
        site = _site_of(url)
        path = _COURSE_PATH.fullmatch(parts.path)
    except ValueError:
        path = None
    # No message repeats the address, which may have been pasted with a token in it.
    if not path or not parts.hostname or "@" in parts.netloc:
        raise KitError(
            "Say which Canvas course this is for. Open the course, or the assignment, in Canvas "
            "and copy the browser's address into --url or CANVAS_URL. It has the form "
            "https://HOST/courses/123."
        )
    address = Address(site, int(path[1]), int(path[2]) if path[2] else None)
    if not address.allows(site):
        raise KitError("The token is sent over HTTPS only. Start the address with https://.")
    return address


def _read_reply(reply_type: type[T], response: requests.Response) -> T:
    """Read the JSON. Canvas may put `while(1);` before it, so that no browser runs it."""
    try:
        return TypeAdapter(reply_type).validate_json(response.content.removeprefix(b"while(1);"))
    except ValidationError:
        raise CanvasError(
            f"The reply from {_site_of(response.url)} is not what Canvas's API sends. Check the "
            "address, and that no sign-in page of your network is in the way."
        ) from None


def _form_fields(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Flatten nested fields: `{"a": {"b": [1]}}` gives the pair `("a[b][]", "1")`."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _form_fields(part, f"{name}[{key}]" if name else key)
    elif isinstance(value, list):
        for part in value:
            yield from _form_fields(part, f"{name}[]")
    else:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _site_of(url: str) -> str:
    """Return the scheme, host and port of an address, without the port that HTTPS implies."""
    parts = urlsplit(url)
    host = parts.netloc.lower()
    if parts.port == 443 and parts.scheme == "https":
        host = host.removesuffix(":443")
    return f"{parts.scheme}://{host}"


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
