"""A Canvas course on loopback, with its file store on a second port, and faults on request."""

import email
import itertools
import json
import re
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

TOKEN = "7~invented-token-Zq9X"
TEACHER = 1
PAGE_CAP = 3
COURSE = "/api/v1/courses/7"
ROWS = rf"{COURSE}/assignments/(\d+)/submissions"


@dataclass
class Request:
    site: str
    method: str
    path: str
    fields: dict
    headers: dict
    body: bytes

    def __getitem__(self, name):
        return self.fields.get(name, [None])[0]


@dataclass
class Fault:
    pattern: str
    """Searched for in `METHOD path`."""
    reply: object
    """A status, body and headers; None to hang up; or a function to call before going on."""
    times: int = 1
    after: bool = False
    """Whether the request takes effect first."""


@dataclass
class FakeCanvas:
    site: str = ""
    store: str = ""
    assignments: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    groups: dict = field(default_factory=dict)
    """Who is in each group now. A row's own `group` is the one that it was handed in by."""
    needs_usage_rights: bool = False
    faults: list = field(default_factory=list)
    upload_status: int = 302
    ids: object = field(default_factory=lambda: itertools.count(9001))

    def add_assignment(self, name="Perceptron", **settings):
        number = next(self.ids)
        usual = {"points_possible": 20, "published": True, "submission_types": ["online_upload"]}
        self.assignments[number] = {"id": number, "name": name, **usual, **settings}
        return self.assignments[number]

    def enrol(self, user, name, **state):
        self.rows[user] = {
            "user_id": user,
            "user": {"id": user, "name": name, "login_id": f"u{user}", "sis_user_id": None},
            "group": {"id": None},
            "workflow_state": "unsubmitted",
            "grade_matches_current_submission": True,
            "submission_comments": [],
            **dict.fromkeys(["attempt", "score", "entered_score", "excused", "grader_id"]),
            **state,
        }

    def hand_in(self, user, code, name="perceptron.py"):
        row = self.rows[user]
        row["attachments"] = [self.file_json(self.keep(name, code.encode()))]
        row["attempt"] = (row["attempt"] or 0) + 1
        row["workflow_state"] = "submitted"
        row["grade_matches_current_submission"] = row["score"] is None

    def give(self, user, mark, grader=TEACHER):
        row = self.rows[user]
        score = None if mark is None else mark - (row.get("points_deducted") or 0)
        row.update(entered_score=mark, score=score, grader_id=grader, excused=False)
        row.update(workflow_state="graded", grade_matches_current_submission=True)

    def comment(self, user, text, files, author=TEACHER):
        entry = {"id": next(self.ids), "author_id": author, "comment": text}
        self.rows[user]["submission_comments"].append(
            entry | {"attachments": [self.file_json(file) for file in files]}
        )

    def keep(self, name, content, place=""):
        self.files[number := next(self.ids)] = {"name": name, "content": content, "place": place}
        self.files[number]["locked"] = self.needs_usage_rights and place.startswith("autograder/")
        return number

    def file_json(self, number):
        file, url = self.files[number], f"{self.site}/files/{number}/download?verifier=key"
        return {
            "id": number,
            "display_name": file["name"],
            "size": len(file["content"]),
            "url": url,
            "locked": file["locked"],
        }

    @property
    def marks(self):
        return {u: r["entered_score"] for u, r in self.rows.items() if r["score"] is not None}

    @property
    def comment_counts(self):
        return {u: n for u, r in self.rows.items() if (n := len(r["submission_comments"]))}

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def respond(self, request):
        self.requests.append(request)
        line = f"{request.method} {request.path}"
        for fault in self.faults:
            if fault.times and re.search(fault.pattern, line):
                fault.times -= 1
                if callable(fault.reply):
                    fault.reply()
                    continue
                if fault.after:
                    self.route(request, line)
                return fault.reply
        return self.route(request, line)

    def route(self, request, line):
        is_open = request.path.startswith(("/upload", "/stored", "/files"))
        if not is_open and request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"errors": [{"message": "Invalid access token."}]}, {}
        routes = {
            f"GET {COURSE}/assignments": lambda r: self.page(r, self.assignments),
            f"POST {COURSE}/assignments": self.save_assignment,
            rf"GET {COURSE}/assignments/(\d+)": lambda r, n: (200, self.assignments[n], {}),
            rf"PUT {COURSE}/assignments/(\d+)": self.save_assignment,
            f"GET {ROWS}": lambda r, n: self.page(r, {u: self.shown(r, u) for u in self.rows}),
            rf"GET {ROWS}/(\d+)": lambda r, n, user: (200, self.shown(r, user), {}),
            rf"PUT {ROWS}/(\d+)": self.save_row,
            rf"POST {ROWS}/(\d+)/comments/files": lambda r, n, u: self.permit(r, f"comment {u}"),
            f"POST {COURSE}/files": lambda r: self.permit(r, r["parent_folder_path"]),
            f"PUT {COURSE}/usage_rights": self.save_usage_rights,
            "GET /api/v1/group_categories/3/groups": lambda r: self.ids_page(r, self.groups),
            r"GET /api/v1/groups/(\d+)/users": lambda r, n: self.ids_page(r, self.groups[n]),
            "POST /upload": self.receive,
            rf"GET (?:{COURSE}|/api/v1)/files/(\d+)": lambda r, n: (200, self.file_json(n), {}),
            r"GET /files/(\d+)/download": lambda r, n: (
                302,
                b"",
                {"Location": f"{self.store}/stored/{n}"},
            ),
            r"GET /stored/(\d+)": lambda r, n: (200, self.files[n]["content"], {}),
        }
        try:
            pattern = next(p for p in routes if re.fullmatch(p, line))
            return routes[pattern](request, *map(int, re.fullmatch(pattern, line).groups()))
        except (StopIteration, KeyError):
            return 404, {"errors": [{"message": "The specified resource does not exist."}]}, {}

    def page(self, request, entries):
        size, number = min(int(request["per_page"] or 10), PAGE_CAP), int(request["page"] or 1)
        query = urlencode(request.fields | {"page": [number + 1]}, doseq=True)
        link = {"link": f'<{self.site}{request.path}?{query}>; rel="next"'}
        shown = list(entries.values())[(number - 1) * size : number * size]
        return 200, shown, link if number * size < len(entries) else {}

    def ids_page(self, request, ids):
        return self.page(request, {number: {"id": number} for number in ids})

    def save_usage_rights(self, request):
        if request["usage_rights[use_justification]"] and request["publish"] == "true":
            for number in request.fields["file_ids[]"]:
                self.files[int(number)]["locked"] = False
        return 200, {}, {}

    def shown(self, request, user):
        unasked = {"user", "group", "submission_comments"} - {*request.fields.get("include[]", ())}
        return {key: value for key, value in self.rows[user].items() if key not in unasked}

    def save_assignment(self, request, number=None):
        saved = self.assignments[number] if number else self.add_assignment(published=False)
        for name, values in request.fields.items():
            key, is_list = re.fullmatch(r"assignment\[(\w+)\](\[\])?", name).groups()
            is_json = key in ("points_possible", "published")
            saved[key] = values if is_list else json.loads(values[0]) if is_json else values[0]
        return 200, saved, {}

    def save_row(self, request, number, user):
        files = [int(file) for file in request.fields.get("comment[file_ids][]", ())]
        if any(self.files[file]["place"] != f"comment {user}" for file in files):
            return 401, {"errors": [{"message": "user not authorized"}]}, {}
        if grade := request["submission[posted_grade]"]:
            if not re.fullmatch(r"\d+(\.\d+)?", grade):
                return 400, {"errors": [{"message": "not a number"}]}, {}
            groups = (
                self.groups.values() if self.assignments[number].get("group_category_id") else ()
            )
            for member in next((members for members in groups if user in members), [user]):
                if member == user or not self.rows[member]["excused"]:
                    self.give(member, float(grade))
        if request["comment[text_comment]"] or files:
            self.comment(user, request["comment[text_comment]"], files)
        return 200, self.shown(request, user), {}

    def permit(self, request, place):
        form = {"key": place, "filename": request["name"], "size": request["size"]}
        return 200, {"upload_url": f"{self.store}/upload", "upload_params": form}, {}

    def receive(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        form = {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in email.message_from_bytes(head + request.body).get_payload()
        }
        if list(form)[-1] != "file" or int(form["size"]) != len(form["file"]):
            return 400, b"bad upload", {}
        if "Authorization" in request.headers:
            return 400, b"only one kind of authorisation is allowed", {}
        number = self.keep(form["filename"].decode(), form["file"], form["key"].decode())
        return self.upload_status, b"", {"Location": f"{self.site}/api/v1/files/{number}"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_form = "urlencoded" in self.headers.get("Content-Type", "")
        fields = parse_qs(body.decode() if is_form else url.query)
        site = f"http://127.0.0.1:{self.server.server_port}"
        request = Request(site, self.command, url.path, fields, dict(self.headers), body)
        if (reply := self.server.canvas.respond(request)) is None:
            return
        status, content, headers = reply
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    canvas = FakeCanvas()
    with ExitStack() as stack:
        for role in ("site", "store"):
            server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
            server.canvas = canvas
            setattr(canvas, role, f"http://127.0.0.1:{server.server_port}")
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
        yield canvas
