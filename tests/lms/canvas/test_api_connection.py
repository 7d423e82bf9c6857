import logging

import pytest

from autograder.lms.canvas.api import Address, course_address
from autograder.model.errors import KitError
from tests.support.fake_canvas import TOKEN, Fault

PULL = ("canvas", "pull", "perceptron")


@pytest.fixture(autouse=True)
def one_student(canvas):
    canvas.add_assignment()
    canvas.enrol(11, "Ada Invented")
    canvas.hand_in(11, "x = 1")


@pytest.mark.parametrize(
    ("pasted", "address"),
    [
        ("https://lms.invalid/courses/7", Address("https://lms.invalid", 7)),
        (" LMS.invalid:443/courses/7/modules ", Address("https://lms.invalid", 7)),
        ("https://lms.invalid/courses/7/assignments/9?a=1", Address("https://lms.invalid", 7, 9)),
        ("http://[::1]:8/courses/7/", Address("http://[::1]:8", 7)),
    ],
)
def test_an_address_as_the_browser_shows_it(pasted, address):
    assert course_address(pasted) == address


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("", "Say which Canvas course"),
        ("http://lms.invalid/courses/7", "HTTPS only"),
        ("http://127.0.0.1.invalid/courses/7", "HTTPS only"),
        ("ftp://localhost/courses/7", "HTTPS only"),
        ("https://lms.invalid", "Say which Canvas course"),
        ("https://me:secret@lms.invalid/courses/7", "Say which Canvas course"),
        ("https://lms.invalid:port/courses/7", "Say which Canvas course"),
    ],
)
def test_other_addresses_are_refused(pasted, cause):
    with pytest.raises(KitError, match=cause):
        course_address(pasted)


def test_plain_http_never_leaves_this_machine_nor_enters_it():
    assert not Address("http://127.0.0.1:1", 7).allows("http://files.invalid/a")
    assert not Address("https://lms.invalid", 7).allows("http://127.0.0.1:1/a")
    assert Address("https://lms.invalid", 7).allows("https://files.invalid/a")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("CANVAS_URL", "", "Say which Canvas course"),
        ("CANVAS_TOKEN", "", "CANVAS_TOKEN is not set"),
        ("CANVAS_TOKEN", "half\nsecret", "character that no token has"),
    ],
)
def test_nothing_is_sent_without_both_settings(
    autograder, canvas, monkeypatch, variable, value, cause
):
    monkeypatch.setenv(variable, value)
    run = autograder(*PULL)
    assert (run.status, canvas.requests) == (2, [])
    assert cause in run.text and "secret" not in run.text


def test_the_token_goes_to_canvas_alone(autograder, canvas, course, caplog, monkeypatch):
    monkeypatch.setenv("http_proxy", canvas.store)
    monkeypatch.setenv("no_proxy", "")
    with caplog.at_level(logging.DEBUG):
        run = autograder(*PULL)
    assert run.status == 0
    sent = {(r.site, r.headers.get("Authorization")) for r in canvas.requests}
    assert sent == {(canvas.site, f"Bearer {TOKEN}"), (canvas.store, None)}
    assert caplog.text and TOKEN[-4:] not in run.text + caplog.text
    assert not any(TOKEN.encode() in p.read_bytes() for p in course.rglob("*") if p.is_file())


def test_a_next_page_on_another_host_is_not_followed(autograder, canvas):
    link = {"Link": f'<{canvas.store}/api/v1/more>; rel="next"'}
    canvas.faults.append(Fault("/submissions", (200, [], link)))
    assert "another host" in autograder(*PULL).text
    assert {request.site for request in canvas.requests} == {canvas.site}


@pytest.mark.parametrize(
    "reply", [(403, b"403 Forbidden (Rate Limit Exceeded)", {}), (429, b"", {})]
)
def test_throttling_is_waited_out_but_not_for_ever(autograder, canvas, waits, reply):
    canvas.faults.append(Fault("/submissions", reply, times=3))
    assert autograder(*PULL).status == 0
    assert waits == [1, 2, 4]
    canvas.faults.append(Fault("/submissions", reply, times=99))
    run = autograder(*PULL)
    assert run.status == 2 and "Run this again later" in run.text and sum(waits[3:]) == 123


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((403, b"user not authorized", {}), "may edit assignments"),
        ((401, f"no such token: {TOKEN}\x1b[2J".encode(), {}), "has not expired"),
        ((200, b"<html>Sign in</html>", {}), "sign-in page"),
        ((200, [{"id": "none"}], {}), "not what Canvas's API sends"),
    ],
)
def test_other_refusals_are_explained_and_not_retried(autograder, canvas, reply, cause):
    canvas.faults.append(Fault("GET", reply))
    run = autograder(*PULL)
    assert (run.status, len(canvas.requests)) == (2, 1)
    assert cause in run.text and TOKEN not in run.text and "\x1b" not in run.text


@pytest.mark.parametrize("reply", [None, (502, b"", {})])
def test_reading_is_retried(autograder, canvas, reply):
    canvas.faults.append(Fault("/submissions", reply, times=2))
    assert autograder(*PULL).status == 0
