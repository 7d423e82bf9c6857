"""The connection to Canvas's API: the course's address, the token, retries and errors.

Every request passes through `Transport`, redirects included, and only that adds the token.
"""

import ipaddress
import re
from dataclasses import dataclass
from time import sleep
from typing import Any
from urllib.parse import urlsplit

from requests import PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter
from requests.exceptions import SSLError

from autograder.model.errors import KitError
from autograder.model.text import clipped

_PATH = re.compile(r"/courses/([0-9]+)(?:/assignments/([0-9]+))?(?:/.*)?")
_USUAL_PORTS = {"https": 443, "http": 80}
_REMEDY = (
    "Open the course, or the assignment, in Canvas and copy the browser's address into --url or "
    "CANVAS_URL. It has the form https://HOST/courses/123."
)
TOKEN_VARIABLE = "CANVAS_TOKEN"
FAILURES_IN_A_ROW = 3
"""A command stops after this many students in a row fail with an error that `is_general`."""

_TIMEOUT_SECONDS = 60
_THROTTLED_WAITS = (1, 2, 4, 8, 16, 32, 60)
_FAULT_WAITS = (1, 3)
_ADVICE = {
    401: f"Check that {TOKEN_VARIABLE} has not expired, and is a teacher's in this course.",
    403: "Check that you may edit assignments and grades, and manage groups, in this course.",
    404: "Check the address, and that you teach this course.",
}
_AGAIN = "Run the same command again: it does nothing twice."


@dataclass(frozen=True)
class Address:
    """A course in Canvas, and perhaps one of its assignments."""

    site: str
    """Scheme, host and port: the only place that the token goes."""
    course: int
    assignment: int | None = None

    def of_assignment(self, assignment: int) -> str:
        return f"{self.site}/courses/{self.course}/assignments/{assignment}"

    def allows(self, url: str) -> bool:
        """Whether a request may go there: by HTTPS anywhere, and by HTTP only on this machine.

        Other hosts are allowed because Canvas keeps files elsewhere. They never get the token.
        """
        if url.startswith("https://"):
            return True
        return url.startswith("http://") and is_loopback(url) and is_loopback(self.site)


def course_address(url: str) -> Address:
    """Read a course's or an assignment's address, as the browser shows it."""
    # No message repeats the address, which may have been pasted with a token in it.
    if not (url := url.strip()):
        raise KitError(f"Say which Canvas course this is for. {_REMEDY}")
    url = url if "://" in url else f"https://{url}"
    try:
        parts, site = urlsplit(url), site_of(url)
    except ValueError:
        raise KitError(f"The course's address cannot be read. {_REMEDY}") from None
    if not (path := _PATH.fullmatch(parts.path)) or not parts.hostname or "@" in parts.netloc:
        raise KitError(f"That is not the address of a Canvas course. {_REMEDY}")
    address = Address(site, int(path[1]), int(path[2]) if path[2] else None)
    if not address.allows(site):
        raise KitError("The token is sent over HTTPS only. Start the address with https://.")
    return address


def site_of(url: str) -> str:
    """Return the scheme, host and port of an address."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = "" if parts.port in (None, _USUAL_PORTS.get(parts.scheme)) else f":{parts.port}"
    if ":" in host:
        host = f"[{host}]"  # An IPv6 address.
    return f"{parts.scheme}://{host}{port}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class CanvasError(KitError):
    """A request that failed or was refused."""

    def __init__(self, message: str, status: int | None = None, is_general: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.is_general = is_general
        """Whether a request about any other student would be likely to fail too."""

    @property
    def is_throttled(self) -> bool:
        return self.is_general and self.status in (403, 429)


class Transport(HTTPAdapter):
    """Adds the token and a timeout, waits out throttling, and turns refusals into errors."""

    def __init__(self, address: Address, token: str) -> None:
        super().__init__()
        self._address = address
        self._token = token

    def send(self, request: PreparedRequest, *arguments: Any, **options: Any) -> Response:
        url = request.url or ""
        if not self._address.allows(url):
            raise CanvasError(f"Canvas pointed to {site_of(url)}, which is not HTTPS. Not sent.")
        # An upload carries its own permit, and must have no token even on Canvas's own host.
        uploads = str(request.headers.get("Content-Type")).startswith("multipart/")
        request.headers.pop("Authorization", None)
        if site_of(url) == self._address.site and not uploads:
            request.headers["Authorization"] = f"Bearer {self._token}"
        options["timeout"] = _TIMEOUT_SECONDS
        if is_loopback(url):
            options["proxies"] = {}
        response = self._send_with_retries(request, options)
        if response.status_code >= 400:
            raise self._refusal(response)
        return response

    def _send_with_retries(self, request: PreparedRequest, options: dict[str, Any]) -> Response:
        """Send the request, and retry it if Canvas throttled it, or if it failed and only reads.

        A write that failed may have taken effect, so it is never repeated.
        """
        throttled = iter(_THROTTLED_WAITS)
        faults = iter(_FAULT_WAITS if request.method == "GET" else ())
        while True:
            try:
                response = super().send(request, **options)
            except RequestException as error:
                if isinstance(error, SSLError) or (wait := next(faults, None)) is None:
                    raise unreachable(site_of(request.url or ""), error) from None
            else:
                if _is_throttled(response):
                    wait = next(throttled, None)
                else:
                    wait = next(faults, None) if response.status_code >= 500 else None
                if wait is None:
                    return response
                response.close()
            sleep(wait)

    def _refusal(self, response: Response) -> CanvasError:
        status = response.status_code
        if _is_throttled(response):
            return CanvasError(
                f"Canvas keeps limiting requests. Wait a little. {_AGAIN}", status, is_general=True
            )
        is_page = "html" in response.headers.get("Content-Type", "")
        said = response.reason if is_page else " ".join(response.text.split())
        said = clipped(said.replace(self._token, "[token]"), 200)
        message = f"Canvas answered {status} ({said}). {_ADVICE.get(status, _AGAIN)}"
        return CanvasError(message, status, is_general=status == 401 or status >= 500)


def unreachable(site: str, error: RequestException) -> CanvasError:
    # The error's own text is left out: it may hold a file's address, which lets anyone read it.
    message = f"The connection to {site} failed ({type(error).__name__}). {_AGAIN}"
    if isinstance(error, SSLError):
        message = (
            f"No secure connection to {site} could be made. Check the address. If your campus has "
            "its own certificate authority, name its file in REQUESTS_CA_BUNDLE."
        )
    return CanvasError(message, is_general=True)


def _is_throttled(response: Response) -> bool:
    status = response.status_code
    return status == 429 or (status == 403 and "Rate Limit Exceeded" in response.text)
