"""Draws the picture on a student's page, by calling the assignment's picture.py.

A picture makes the same calls as the visible checks, such as a whole training run. Making them
again costs a sixth of the time to mark `mlp`, so their replies are recorded and used again.
"""

from contextlib import suppress

from autograder.grading.versions import Versions
from autograder.model.results import Detail, Verdict
from autograder.runner.failures import Failure
from autograder.runner.messages import Reply, Request, fingerprint
from autograder.runner.plain_data import Handle
from autograder.runner.proxy import Call, NotPlain, Sandbox

_MAX_PICTURE_CHARACTERS = 60_000
_MAX_RECORDED_BYTES = 2**20


class Picture:
    """One submission's picture. Create it before the visible checks run, and call `draw` after."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions
        self._session = versions.submitted.session
        self._recorder = _RecordingSandbox(self._session.sandbox)
        if versions.suite.picture:
            self._session.sandbox = self._recorder

    def draw(self) -> str:
        """Return the SVG, or "" if there is none. This also stops the recording of replies."""
        draw, session = self._versions.suite.picture, self._session
        if not draw:
            return ""
        has_hung = any(run.met_a_limit for run in self._versions.submitted_runs.values())
        known_to_return = set()
        if has_hung:
            known_to_return = {call.key for call in session.calls} - set(session.hung_calls)

        def refuse_if_it_may_hang(call: Call) -> Failure | None:
            if has_hung and call.key not in known_to_return:
                return Failure(Verdict.NOT_RUN, Detail("This call might never end."))
            return None

        svg = ""
        self._recorder.is_replaying = True
        # If the student's results cannot be drawn, leave the picture out and go on marking.
        with session.check(refuse_if_it_may_hang), suppress(Failure, NotPlain, Exception):
            svg = str(draw(session.student))
        session.sandbox = self._recorder.sandbox
        return svg if len(svg) <= _MAX_PICTURE_CHARACTERS else ""


class _RecordingSandbox:
    """Passes requests on to a sandbox, and records its replies until `is_replaying` is set."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.is_replaying = False
        self._replies: dict[bytes, Reply] = {}
        self._limits_have_started = False

    def perform(self, request: Request) -> Reply:
        key = fingerprint(request._replace(first=False))
        if not self.is_replaying:
            reply = self.sandbox.perform(request)
            # Do not record calls that involve a student's object (a `Handle`), as it may change.
            exchange = key + fingerprint(reply)
            if len(exchange) < _MAX_RECORDED_BYTES and Handle.__name__.encode() not in exchange:
                self._replies[key] = reply
            return reply
        if key in self._replies:
            return self._replies[key]
        # The picture's limits start with the first of its requests that reaches the sandbox.
        request = request._replace(first=not self._limits_have_started)
        self._limits_have_started = True
        return self.sandbox.perform(request)
