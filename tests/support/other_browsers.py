"""Runs a script on a page in Firefox or in WebKit, which is Safari's engine.

Playwright drives only its own builds of these, so we speak each one's WebDriver protocol, on
loopback. The script gets one argument, and then the function to call with its result.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

SECONDS = 240
CAPABILITIES = {"timeouts": {"script": 1000 * SECONDS, "pageLoad": 1000 * SECONDS}}
NO_NETWORK = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


def webkit(page, script, argument, home):
    port = _free_port()
    command = [_program("xvfb-run"), "-a", _program("WebKitWebDriver"), f"--port={port}"]
    with _started(command, port, home), closing(HTTPConnection("127.0.0.1", port)) as driver:

        def ask(path, body):
            driver.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            response = driver.getresponse()
            value = json.load(response)["value"]
            assert response.status == 200, value
            return value

        session = ask("/session", {"capabilities": {"alwaysMatch": CAPABILITIES}})["sessionId"]
        ask(f"/session/{session}/url", {"url": page.as_uri()})
        return ask(f"/session/{session}/execute/async", {"script": script, "args": [argument]})


def firefox(page, script, argument, home):
    port = _free_port()
    settings = (NO_NETWORK | {"marionette.port": port}).items()
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in settings]
    (home / "user.js").write_text("\n".join(lines))
    command = [_program("firefox-esr", "firefox"), "--headless", "--marionette", "--profile", home]
    with _started(command, port, home) as connection, connection.makefile("rb") as replies:

        def receive():
            length = b"".join(iter(lambda: replies.read(1) or b":", b":"))
            return json.loads(replies.read(int(length)))

        def ask(command, body):
            message = json.dumps([0, 1, f"WebDriver:{command}", body]).encode()
            connection.sendall(b"%d:%s" % (len(message), message))
            _, _, error, result = receive()
            assert error is None, error
            return result

        receive()
        ask("NewSession", CAPABILITIES)
        ask("Navigate", {"url": page.as_uri()})
        return ask("ExecuteAsyncScript", {"script": script, "args": [argument]})["value"]


def _program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"{names[0]} is not installed.")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def _started(command, port, home):
    """Starts a browser, yields a connection to its port, and ends all its processes."""
    process = subprocess.Popen(command, env=os.environ | {"HOME": str(home)}, process_group=0)
    try:
        for _ in range(5 * SECONDS):
            with socket.socket() as connection:
                if connection.connect_ex(("127.0.0.1", port)) == 0:
                    connection.settimeout(SECONDS + 10)
                    yield connection
                    return
            assert process.poll() is None, f"{command[0]} ended before it listened."
            time.sleep(0.2)
        pytest.fail(f"{command[0]} did not start.")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()
