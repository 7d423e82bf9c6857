"""The web page, as a student uses it. ALL_VARIANTS=1 compares the report of every variant."""

import base64
import functools
import gzip
import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from autograder.authoring.leaks import leak_findings
from autograder.authoring.release import release_files
from autograder.course.variants import with_code
from autograder.files import write_tree
from autograder.model.errors import KitError
from autograder.web import web_page
from tests.support.authoring import solved_file, stub
from tests.support.other_browsers import firefox, webkit
from tests.support.reports import COME_BACK, EARLY_STORAGE_IS_EMPTY, FILL_STORAGE, browser  # noqa: F401
from tests.support.web_student import visiting

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect

NAMES = ("perceptron", "mlp", "mcculloch_pitts")
TYPED = {
    "step": "return int(z >= 0)",
    "weighted_sum": "return sum(x * w) + b",
    "update": "e = lr * (t - predict(x, w, b))\nreturn w + e * x, b + e",
    # The editor indents after a colon, and \b is Backspace, which takes one level back.
    "train": "counts = []\nwhile len(counts) < max_epochs and 0 not in counts:\n"
    "counts.append(0)\nfor i in range(len(t)):\n"
    "counts[-1] += int(predict(X[i], w, b) != t[i])\nw, b = update(X[i], t[i], w, b, lr)\n"
    "\b\breturn w, b, counts",
}
SAID_IN_BOTH = ".cause, .code-line, .pointer, .check, .card > .facts dd, .score"
SLIP = "def step(z):\n    return 1 if z > 0 else 0"
DROP = """(code) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([code], "dropped.py"));
  const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
  document.querySelector(".cm-content").dispatchEvent(event);
}"""
HOSTILE = "<img src=x onerror=alert(1)></script><b>bold</b>"


def letters(text):
    return re.sub(r"[\s`:]", "", text).lower()


@pytest.fixture(scope="module")
def built(kit, tmp_path_factory):
    @functools.cache
    def build(name):
        path = tmp_path_factory.mktemp("web") / f"{name}.html"
        path.write_bytes(web_page(kit.materials(name)))
        return path

    return build


@pytest.fixture(scope="module")
def shared_page(browser, built):  # noqa: F811
    """One page for many tests, since Python is slow to start."""
    with visiting(browser, built("perceptron")) as student:
        yield student


@pytest.fixture
def student(shared_page):
    shared_page.page.set_viewport_size({"width": 1280, "height": 800})
    shared_page.page.keyboard.press("Escape")  # A test that failed may have left a dialog open.
    return shared_page


@pytest.fixture
def visit(browser):  # noqa: F811
    return functools.partial(visiting, browser)


@pytest.fixture
def right_but(perceptron):
    return lambda code="": with_code(solved_file(perceptron), code)


def test_a_student_solves_it_by_keyboard_and_the_saved_file_earns_20(visit, built, kit, tmp_path):
    with visit(built("perceptron")) as student:
        page, keyboard = student.page, student.page.keyboard
        for task, answer in TYPED.items():
            assert f"{task} is not written yet" in student.check()
            assert page.inner_text(".marked").strip() == "raise NotImplementedError"
            page.focus("#report")
            keyboard.press("Tab")
            keyboard.press("Enter")
            keyboard.press("Shift+Home")
            for part in answer:
                keyboard.press("Backspace") if part == "\b" else keyboard.type(part)
        assert "Score: 20/20" in student.check()
        for key in ("Control+End", "ArrowUp", "ArrowUp", "Shift+End"):
            keyboard.press(key)
        keyboard.type("No line separates θ.")
        page.reload()
        page.wait_for_selector(".cm-content")
        saved = student.save()
        write_tree(tmp_path, {f"class/sam/{student.saved_as}": saved.read_bytes()})
    command = ["grade", "perceptron", tmp_path / "class", "--out", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "autograder", *command], cwd=kit.root, check=True)
    (result,) = json.loads((tmp_path / "out/results.json").read_text())["submissions"]
    assert result["score"] == 20
    assert "No line separates θ." in (tmp_path / "out/answers.html").read_text("utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_the_report_says_what_the_releases_does(visit, built, kit, name, tmp_path):
    materials = kit.materials(name)
    variants = [*materials.variants.right, *materials.variants.wrong]
    variants = variants[:: 1 if os.environ.get("ALL_VARIANTS") else 8]
    codes = {v.name: with_code(solved_file(materials), v.code) for v in variants}
    codes |= {"stub": stub(materials), "unreadable": solved_file(materials).replace("):", ")", 1)}
    write_tree(tmp_path, release_files(materials))
    with visit(built(name)) as student:
        for label, code in codes.items():
            (tmp_path / f"{name}.py").write_text(code, "utf-8")
            done = subprocess.run([sys.executable, "grade.py"], cwd=tmp_path, capture_output=True)
            student.check(code)
            parts = student.page.locator(f"#report :is({SAID_IN_BOTH})").all_text_contents()
            terminal = letters(done.stdout.decode())
            assert parts and [part for part in parts if letters(part) not in terminal] == [], label
            assert ("Line " in "".join(parts)) == bool(re.search(rb"line \d+:  ", done.stdout))
        student.write(solved_file(materials))
        student.page.click("#picture-tab")
        assert "4 of 4 right" in student.page.locator("#picture img:visible").get_attribute("alt")


@pytest.mark.parametrize("name", NAMES)
def test_it_is_small_and_its_decoded_contents_hold_nothing_private(built, kit, name):
    assert built(name).stat().st_size < 25_000_000
    html = built(name).read_text("utf-8")
    packed = re.findall(r'data-file="(.*?)">(.*?)<', html)
    files = {file: gzip.decompress(base64.b64decode(text)) for file, text in packed}
    modules = re.findall(r'"([^"]+)": "data:text/javascript;base64,(.*?)"', html)
    own = {module: base64.b64decode(text) for module, text in modules if "/" not in module}
    own |= {file: files[file] for file in ("release.zip", "playground.py")}
    own["page.html"] = re.sub(r"[\w+/=]{1000,}", "", html).encode()
    assert leak_findings(kit.materials(name), own) == []
    for software in ("pyodide", "numpy-", "pytest-", "jinja2-", "@codemirror/view"):
        assert f"==== {software}" in html.lower()
    # The bytecode comes from a run of the reference, which must leave no trace in it.
    assert not any(
        f"/release/{name}".encode() in files[f] for f in ("packages.zip", "python_stdlib.zip")
    )


def test_a_reference_that_fails_in_webassembly_is_refused(perceptron):
    check = b'\n@pytest.mark.task("step")\ndef test_wide(student):\n    """Wide."""\n'
    check += b"    expect(student.step(float(np.array([50_000]) @ np.array([50_000]))), 1)\n"
    public = {**perceptron.public, "test_visible.py": perceptron.public["test_visible.py"] + check}
    with pytest.raises(KitError, match=r"(?s)FAIL  step.*Wide.*integers have 32 bits"):
        web_page(replace(perceptron, public=public))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("while True: pass", "s of CPU time and was stopped"),
        ("while True:\n        try: z += 1\n        except: pass", "s of CPU time and was stopped"),
        ("return step(z)", "itself"),
        ("return sum(range(10**13))", "stuck in one operation"),
        ("a = []\n    while True: a.append(np.ones(10**6))", "memory"),
        ("np.random.seed = np.dot = 1", "What to fix first"),
    ],
)
def test_unruly_code_is_stopped_and_the_next_run_is_clean(student, right_but, body, said):
    assert said in student.check(right_but(f"def step(z):\n    {body}"))
    assert "Score: 20/20" in student.check(right_but())


def test_the_stop_button(student, right_but):
    student.write(right_but("def step(z): return sum(range(10**13))"))
    student.page.click("#run")
    student.page.click("#stop")
    student.page.wait_for_selector("#report:has-text('You stopped the run')")
    assert "Score: 20/20" in student.check(right_but())


def test_text_from_the_code_stays_text(student, right_but):
    page = student.page
    code = f"def step(z):\n    print({HOSTILE!r})\n    raise ValueError({HOSTILE!r})"
    assert HOSTILE in student.check(right_but(code))
    assert student.run_file(right_but(code) + "\nstep(1)").count(HOSTILE) >= 3
    # The file may be someone else's, and its code can send the page any report that it likes.
    forger = f"import in_browser\nin_browser.render = lambda *a, **k: {HOSTILE!r} + '<p>Forged'\n"
    assert student.run_file(f"{forger}1 / 0").endswith("Forged")
    assert page.locator("b, img[src=x]").count() == 0
    page.reload()
    student.write(right_but(code))
    page.click("#playground-tab")
    page.click("[name=step]")
    page.wait_for_selector(".said:has-text('<b>bold</b>')")
    assert page.locator("b, img[src=x]").count() == 0


def test_opening_a_file_asks_before_it_replaces_unsaved_work(student, perceptron):
    page = student.page
    student.write("mine = 1")
    for name, content, said in [
        ("a.ipynb", b"{}", "takes a .py file"),
        ("a.py", "é = 1".encode("utf-16"), "not UTF-8"),
        ("a.py", b"#" * 2_000_000, "over 1 MB"),
    ]:
        student.open(name, content)
        page.wait_for_selector(f"#notice:has-text('{said}')")
    student.open("mlp.py", b"def forward(): ...")
    assert "does not look like work on Perceptron" in page.inner_text("#replace[open]")
    page.click("text=Cancel")
    assert page.inner_text(".cm-content") == "mine = 1"
    theirs = stub(perceptron) + "é = 2\n"
    student.open("a.py", f"\ufeff{theirs}".replace("\n", "\r\n").encode())
    assert "unsaved work" in page.inner_text("#replace[open]")
    page.click("text=Replace it")
    page.wait_for_selector("#notice:has-text('Opened a.py')")
    assert student.code == theirs


def test_a_dropped_file_is_opened(student, right_but):
    student.write("#")
    student.save()
    student.page.evaluate(DROP, right_but())
    student.page.wait_for_selector("#notice:has-text('Opened dropped.py')")
    assert student.code == right_but()


def test_each_save_has_a_name_of_its_own_and_an_old_one_is_never_offered(student):
    page = student.page
    student.write("first = 1")
    student.save()
    first = student.saved_as
    student.write("second = 2")
    assert first not in page.inner_text("body") and "Save again" in page.inner_text("#saved")
    with page.expect_download() as download:
        page.dispatch_event("body", "keydown", {"key": "S", "ctrlKey": True})  # With Caps Lock.
    second = download.value.suggested_filename
    assert re.fullmatch(r"perceptron_[\d_-]+\.py", second) and second > first
    assert f"Hand in {second}" in page.inner_text("#notice")


def test_work_can_be_had_back_after_starting_again(student, right_but, perceptron):
    page = student.page
    student.check(right_but())
    page.click("#picture-tab")
    page.wait_for_selector("#picture img")
    student.save()  # The page cannot tell this from a download that was blocked.
    page.click("#more")
    page.click("#reset")
    page.wait_for_selector("#picture:not(.stale)")
    assert not page.is_visible("#picture img") and "20/20" not in page.inner_text("#report")
    page.reload()
    page.wait_for_selector(".cm-content")
    assert student.code == stub(perceptron)
    page.click("#more")
    page.locator("#earlier button").first.click()
    assert student.code == right_but()


def test_nothing_about_replaced_work_stays_or_arrives_late(student, right_but):
    page = student.page
    assert "old work" in student.run_file(right_but() + "print('old work')")
    page.evaluate("for (const id of ['run', 'reset']) document.getElementById(id).click()")
    page.wait_for_selector("#report[aria-busy=false]")
    assert page.inner_text("#report") == "Press Run checks to see what to do next."
    assert "old work" not in page.text_content("#output-panel")


def test_holding_the_keys_down_saves_once(student):
    student.write("#")
    student.save()
    student.page.dispatch_event("body", "keydown", {"key": "s", "ctrlKey": True, "repeat": True})
    assert student.page.inner_text("#saved") == f"Saved as {student.saved_as}"


def test_another_course_has_its_own_draft_and_an_older_pages_is_taken_up(visit, built, right_but):
    page_file = built("perceptron")
    other = page_file.with_name("other.html")
    text, count = re.subn(rb'"course": "\w+"', b'"course": "other"', page_file.read_bytes())
    other.write_bytes(text)
    with visit(page_file) as student:
        page = student.page
        student.write(right_but())
        page.goto(other.as_uri())
        page.wait_for_selector("#notice:has-text('work from another page')")
        assert count == 1 and "raise NotImplementedError" in student.code
        older = "code => { localStorage.clear(); localStorage['autograder:perceptron'] = code; }"
        page.evaluate(older, right_but(SLIP))
        page.add_init_script(EARLY_STORAGE_IS_EMPTY)
        page.reload()
        page.wait_for_selector(".cm-content")
        assert student.code == right_but(SLIP)


def test_the_student_runs_their_own_file(student, right_but):
    page = student.page
    experiment = "\nif __name__ == '__main__':\n    print(step(-2), step(0))\n"
    assert student.run_file(right_but() + experiment) == "0 1 perceptron.py ran to its end."
    assert "printed nothing" in student.run_file(right_but())
    assert "no other package" in student.run_file("import matplotlib")

    said = student.run_file(
        "print('before')\ndef half(n):\n    return n / 0\nhalf(int(input('n? ')))"
    )
    assert "EOFError" in said and "in_browser" not in said
    page.fill("#input", "4")
    assert "before n? 4 Traceback" in student.run_file()
    assert page.inner_text(".marked").strip() == "return n / 0"

    student.write("while True: print('on and on')")
    page.click("#run-file")
    page.wait_for_selector("#output:has-text('too much to show')")
    assert "Score: 20/20" in student.check(right_but())


def test_a_backslash_in_the_written_answer_stops_nothing(student, right_but):
    code = right_but().replace('WHY_XOR = """', 'WHY_XOR = """\\xor is \\Not linear')
    assert "Score: 20/20" in student.check(code)
    assert student.run_file(f"{code}\nprint(step(1))").startswith("1")


@pytest.mark.parametrize("fault", ["slip", "endless"])
def test_the_tasks_the_cause_and_the_marked_line_are_in_view(student, right_but, fault):
    page = student.page
    page.set_viewport_size({"width": 1280, "height": 800})
    endless = right_but().replace("for _ in range(max_epochs):", "while True:")
    student.check(right_but(SLIP) if fault == "slip" else endless)
    assert page.inner_text(".marked").strip() in ("return 1 if z > 0 else 0", "while True:")
    for part in (".strip", "#report .cause", "#report .code-line", ".marked"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=0.95)


def test_a_link_follows_its_line(student, right_but):
    page = student.page
    student.check(right_but(SLIP))
    number = int(page.inner_text("#report .code-line span").split()[1])
    page.focus(".cm-content")
    page.keyboard.press("Control+Home")
    page.keyboard.type("\n\n")
    assert page.inner_text("#report .code-line span") == f"Line {number + 2}"
    page.click("#report .code-line")
    page.keyboard.type("  # here")
    assert "else 0  # here" in student.code


@pytest.mark.parametrize(("width", "height"), [(360, 640), (740, 340)])
def test_on_a_phone(student, right_but, width, height):
    page = student.page
    page.set_viewport_size({"width": width, "height": height})
    page.click("#views [value=code]")
    assert page.locator("#editor").bounding_box()["height"] > 0.7 * height
    student.check(right_but(SLIP))
    expect(page.locator("#report .cause").first).to_be_in_viewport()
    page.click("#report .code-line")
    expect(page.locator(".marked")).to_be_in_viewport()
    page.click("#views [value=lesson]")
    page.click("#playground-tab")
    for part in (".plane", "[name=play]"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.95)


@pytest.mark.parametrize("other_browser", [webkit, firefox])
def test_it_checks_and_runs_in_other_browsers(built, right_but, other_browser, tmp_path):
    script = f"""
        const [code, done] = arguments, find = (selector) => document.querySelector(selector);
        const until = async (selector) => {{
          while (!find(selector)) await new Promise((resolve) => setTimeout(resolve, 100));
          return find(selector).textContent;
        }};
        (async () => {{
          await until("[data-python=ready], [data-python=failed]");
          ({DROP})(code);
          await until("#notice span");
          find("#run").click();
          const report = await until("#report[aria-busy=false]");
          find("#run-file").click();
          return [report, await until("#output-panel[aria-busy=false] #output")];
        }})().then(done, (error) => done([String(error), ""]));
    """
    code = right_but(SLIP) + "\nprint(step(2), np.ones(2) @ np.ones(2))\n"
    report, output = other_browser(built("perceptron"), script, code, tmp_path)
    assert "What to fix first: step" in report and "return 1 if z > 0 else 0" in report
    assert output == "1 2.0\n"


def test_the_line_moves_by_the_students_own_update(student, right_but):
    page = student.page
    page.click("#playground-tab")
    student.write(right_but())
    page.select_option("[name=gate]", "OR")
    page.select_option("[name=start]", "zeros")
    page.click("[name=play]")
    page.wait_for_selector(".said:has-text('it has learned the gate')")
    assert page.locator(".epochs li").all_inner_texts() == ["2", "2", "1", "0"]

    page.select_option("[name=gate]", "XOR")
    page.click("[name=play]")
    page.wait_for_selector(".said:has-text('It will never settle')")
    page.click("[name=play]")

    student.write(right_but("def update(x, t, w, b, lr): return w + lr, 1.5"))
    assert "never settle" not in page.inner_text(".said")
    page.select_option("[name=lr]", "0.5")
    page.click("[name=step]")
    page.wait_for_selector(".said:has-text('w = (0.5, 0.5), b = 1.5')")


@pytest.mark.parametrize(
    "total", ["b + x[0] * w[0] + x[1] * w[1]", "x[0] * w[0] + x[1] * w[1] + b"]
)
def test_right_code_is_not_blamed_for_the_order_of_its_sum(student, right_but, total):
    page = student.page
    student.write(right_but(f"def weighted_sum(x, w, b): return {total}"))
    page.click("#playground-tab")
    page.select_option("[name=gate]", "AND")
    for slider, value in {"w1": "0.1", "w2": "0.35", "b": "-0.45"}.items():
        page.fill(f"[name={slider}]", value)
    page.click("[name=play]")
    page.wait_for_selector(".said:has-text('Epoch 1, row (1, 1)')")
    assert "it has learned the gate" in page.inner_text(".said")


def test_the_weights_and_the_bias_can_be_dragged_and_keyed(student):
    page = student.page
    page.click("#playground-tab")
    box = page.locator(".plane").bounding_box()

    def go_to(x1, x2):
        across, down = (x1 + 0.8) / 2.6, (1.8 - x2) / 2.6
        page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])

    def drag_to(x1, x2):
        page.mouse.down()
        go_to(x1, x2)
        page.mouse.up()

    page.select_option("[name=gate]", "AND")
    page.select_option("[name=start]", "zeros")
    go_to(0, 0)
    drag_to(1, 1)
    go_to(0.5, -0.5)
    drag_to(0.75, 0.75)
    assert page.get_attribute(".plane", "aria-label") == "w = (1, 1), b = −1.5. Wrong rows: none."
    page.press("[name=b]", "ArrowRight")
    assert "b = −1.45" in page.get_attribute(".plane", "aria-label")


def test_tab_reaches_every_control_and_escape_leaves_the_editor(student):
    page, reached = student.page, set()
    student.write("x = 1")
    page.click("#handout-tab")
    page.keyboard.press("ArrowRight")
    for _ in range(40):
        page.keyboard.press("Escape")
        page.keyboard.press("Tab")
        reached.add(page.evaluate("(e => e.id || e.name || e.ariaLabel)(document.activeElement)"))
    assert {
        "run",
        "run-file",
        "open",
        "save",
        "more",
        "gate",
        "w1",
        "step",
        "Your code",
        "report",
    } <= reached
    assert page.inner_text(".cm-content") == "x = 1"


@pytest.mark.parametrize("width", [390, 768, 1024, 1280])
def test_nothing_is_cut_off(student, width):
    student.page.set_viewport_size({"width": width, "height": 900})
    too_wide = "e => e.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)"
    student.page.dispatch_event("#views [value=lesson]", "click")
    for tab in student.page.locator("#tabs [role=tab]").all():
        tab.click()
        parts = student.page.locator("html, [role=tabpanel], #report, main :is(table, .math.block)")
        assert parts.evaluate_all(too_wide) == []


def test_a_second_tab_follows_and_never_puts_older_work_back(student):
    page, typed = student.page, "abcdefghij" * 8
    student.write("#")
    with page.context.new_page() as other:
        other.goto(page.url)
        page.keyboard.type(typed)
        other.wait_for_selector(f".cm-content:has-text('#{typed}')")
    assert page.inner_text(".cm-content") == f"#{typed}"


def test_a_tab_that_was_away_follows_too_unless_its_own_work_is_not_stored(student):
    page = student.page

    def change_elsewhere(old, new):
        change = """([old, now]) => {
          const key = Object.keys(localStorage).find((key) => key.startsWith("autograder:"));
          localStorage[key] = localStorage[key].replaceAll(old, now);
          return key;
        }"""
        return page.evaluate(change, [old, new])

    student.write("# draft 1")
    change_elsewhere("draft 1", "draft 2")
    page.evaluate(COME_BACK)
    assert page.inner_text(".cm-content") == "# draft 2"

    page.evaluate(FILL_STORAGE)
    student.write("# draft 3, for which there is no room")
    key = change_elsewhere("draft 2", "draft 4")
    page.evaluate(
        """(key) => {
          dispatchEvent(new StorageEvent("storage", { key, newValue: localStorage[key] }));
          delete localStorage.filler;
        }""",
        key,
    )
    assert page.is_visible("#not-kept") and "draft 3" in page.inner_text(".cm-content")


def test_in_a_frame_with_no_storage_it_says_so_and_still_checks(visit, built):
    frame = built("perceptron").with_name("frame.html")
    frame.write_text('<iframe sandbox="allow-scripts" src="perceptron.html" width=999 height=700>')
    with visit(frame) as student:
        inside = student.page.frames[1]
        assert "will not keep your work" in inside.locator("#not-kept:visible").inner_text()
        inside.click("#run")
        inside.wait_for_selector("#report:has-text('Score: 0/20')")
