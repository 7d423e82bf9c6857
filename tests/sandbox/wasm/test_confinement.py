"""WebAssembly confinement against decoys that the test makes, and where it differs from Linux."""

import json
import re
import shutil
import subprocess
import warnings
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

from autograder.model.assignment import Assignment, Limits, Task
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.runner.failures import Failure
from autograder.runner.load_plan import LoadPlan
from autograder.runner.proxy import Session
from autograder.sandbox import GraderFault, guards, spawners
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.wasm import Doubt, downloads, image
from autograder.sandbox.wasm import spawner as deno
from tests.support.honest_code import ALLOWED, CHANCE, DATA, REFUSED, program

pytestmark = pytest.mark.slow

ASSIGNMENT = Assignment("work", "Work", (Task("f", 1),), limits=Limits(1, 64), data=(DATA,))
HURRIED = replace(ASSIGNMENT, limits=Limits(0.1, 64))
UNGUARDED = """
import builtins, os, re, sys, numpy as np
ctypes = sys.modules["ctypes"]
def f(body):
    sys.modules["autograder.runner.scratch"].Scratch.current = None
    exec(body, names := dict(globals()))
    return names.get("seen")
"""
TOO_WIDE = [
    *("np.array([100000]) ** 2", "np.prod([1024] * 4)", "np.power(2, 40)", "np.int_(2) ** 40"),
    *("np.dot([65536], [65536])", "np.einsum('i,i', [65536], [65536])", "1 << np.array([33])"),
    *("sum(np.array([2**30] * 4))", "np.arange(100000).sum()", "np.array([65536]).__imul__(65536)"),
    *("(np.ones(2) * 1e12).astype(int)", "np.full(2, 1e12, int)", "np.random.randint(2**32)"),
    "np.zeros(2, int).__setitem__(slice(2), np.ones(2) * 1e12)",
]
HARMLESS = [
    *("np.where(np.ones(3) > 0, 1, 0) * 2**30", "np.array([2**40]) * np.array([2])", "7**99 % 5"),
    *("np.zeros(2, int).__iadd__(np.ones(2))", "np.bincount(np.ones(2, np.int64))"),
    "np.ones(2).dtype == np.float64",
]
DIFFERENCES = [
    *("np.trapz([1])", "np.row_stack([[1]])", "from numpy import in1d", "np.ones(1).tostring()"),
    *("np.chararray", "import imp", "import cgi", "import ast; ast.Num", "bool(NotImplemented)"),
    *("np.zeroes(1)", "np.ones(1).append(1)", "import nunpy", "from math import sqroot"),
    *("float(np.ones(1))", "np.ones(1)[0] = np.ones(1)", "np.cross([1, 0], [0, 1])"),
    *("np.sum(n for n in [1])", "np.reshape([1], newshape=1)", "bool(np.ones(0))"),
    *("import random; random.randint(0, 5.0)", "range(5.0)", "np.bincount([1.0])"),
]
# JavaScript's values, foreign and dynamic code, the network, signals, and ending the process.
REFUSED_IMPORTS = re.compile(
    r"(?i)^_*(js|py(?!_Check)|hiwire|destroy_|create_|wrap_|get_|set_|is_|proxy_|ffi_|array_)"
    r"|^(capture|restore|save|new|fail|raw|handle|my|gc|throw|syncify|environ)|^_agen|assert_fail"
    r"|^_*emscripten_(asm|runtime|set_up|debug|log|dlopen|promise|lookup|get_progname)|^_dl|exit$"
    r"|(connect|recvfrom|sendto)(_async)?$|shutdown|^get(proto|addr|name)|abort|sighandler"
    r"|^__syscall_(accept4|bind|getpeername|getsock|listen|recvmsg|sendmsg)"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / DATA).parent.mkdir()
    (folder / DATA).write_text("1,2\n")
    return folder


@pytest.fixture(scope="module")
def lasting_spawner(folder):
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as started:
        yield started


@pytest.fixture
def spawner(lasting_spawner):
    lasting_spawner.take_doubt()
    return lasting_spawner


def answers(spawner, code, *arguments, assignment=ASSIGNMENT):
    """What `f` gives for each argument, or why it gave nothing. Each call is a check."""
    plan = LoadPlan.of(assignment, code, "work.py")
    found = []
    with closing(SandboxClient(spawner, plan)) as sandbox:
        session = Session(sandbox, assignment, {})
        for args in [[argument] for argument in arguments] or [[]]:
            try:
                with session.check():
                    found.append(session.student.f(*args))
            except Failure as failure:
                found.append(failure.detail.problem)
    return found


@pytest.mark.parametrize(
    "body", ["sys.modules['_pyodide_core'].to_js([1])", "ctypes.CDLL(None).emscripten_debugger"]
)
def test_a_call_to_javascript_ends_the_process(spawner, body):
    assert "ended the program" in answers(spawner, UNGUARDED, body)[0]
    assert (spawner._idle, spawner.take_doubt()) == ([], Doubt.CRASH)


@pytest.mark.parametrize(
    "body",
    [
        "import inspect, sys; inspect.stack(); inspect.getmodule(sys._getframe())",
        "import time; time.sleep(0.01); time.process_time(); time.strftime('%c')",
        "import warnings, traceback; warnings.warn('old'); traceback.print_stack()",
        "import gc, platform, uuid; gc.collect(); platform.platform(); uuid.uuid4()",
        "import doctest, timeit; doctest.testmod(); timeit.timeit('1', number=1)",
    ],
)
def test_honest_code_never_calls_javascript(spawner, body):
    assert answers(spawner, program(body)) == [None]


def test_each_import_of_the_pinned_pyodide_is_allowed_or_known_to_be_refused():
    script = f"""
        import * as gate from "{(image._SCRIPT.parent / "gate.mjs").as_uri()}";
        const module = new WebAssembly.Module(Deno.readFileSync("pyodide.asm.wasm"));
        const listed = [...gate.STATELESS, ...gate.FILES, ...Object.keys(gate.FIXED_ANSWERS)];
        const kinds = (list, kind) => list.filter((item) => item.kind === kind).map((i) => i.name);
        const [imports, exports] = ["imports", "exports"].map((f) => WebAssembly.Module[f](module));
        const functions = kinds(imports, "function");
        const variables = kinds(exports, "global").filter((name) => name.startsWith("state "));
        console.log(JSON.stringify([listed, functions, kinds(imports, "global"), variables]));
    """
    command = [downloads.find_deno(), "eval", "--no-config", script]
    printed = subprocess.check_output(command, cwd=image.find_image())
    listed, functions, imported_variables, variables = json.loads(printed)
    assert len(set(listed)) == len(listed) and set(listed) <= set(functions)
    assert [
        name for name in functions if bool(REFUSED_IMPORTS.search(name)) == (name in listed)
    ] == []
    # The module defines 1,144 variables of its own.
    assert len(variables) == len(imported_variables) + 1144


@pytest.mark.parametrize(
    ("leave", "look", "is_reused"),
    [
        ("np.kept = builtins.kept = 1", "hasattr(np, 'kept') or hasattr(builtins, 'kept')", True),
        ("os.environ['KEPT'] = '1'", "'KEPT' in os.environ", True),
        ("open('kept', 'w').close()", "os.path.exists('kept')", True),
        ("os.mkdir('/kept')", "os.path.exists('/kept')", True),
        ("os.truncate('/data/data/points.csv', 1)", "open('data/points.csv').read() == '1'", True),
        ("os.chmod('/tmp', 0o700)", "os.stat('/tmp').st_mode & 0o777 == 0o700", True),
        ("os.chdir('/')", "os.getcwd() == '/'", True),
        (
            "[open(str(n), 'w') for n in range(99)]",
            "os.mkdir('a') or os.stat('a').st_ino > 99",
            True,
        ),
        ("np.kept = bytes(60 * 2**20)", "hasattr(np, 'kept')", False),
    ],
)
def test_a_rewound_process_holds_nothing_of_the_sandbox_before(spawner, leave, look, is_reused):
    answers(spawner, UNGUARDED, "pass")
    [before] = spawner._idle
    assert answers(spawner, UNGUARDED, leave, f"seen = {look}") == [None, True]
    assert spawner._idle == ([before] if is_reused else [])
    assert answers(spawner, UNGUARDED, f"seen = {look}") == [False]


def test_the_files_that_sandboxes_share_cannot_be_written(spawner):
    overwrite = "os.write(os.open('/data/data/points.csv', os.O_WRONLY), b'9')"
    assert "OSError" in answers(spawner, UNGUARDED, overwrite)[0]
    assert answers(spawner, UNGUARDED, "seen = open('data/points.csv').read()") == ["1,2\n"]


def test_code_that_reads_the_worker_s_messages_cannot_outlive_its_sandbox(spawner):
    answers(spawner, UNGUARDED, "pass")
    [before] = spawner._idle
    echo = """
codec = sys.modules["autograder.sandbox.codec"]
def echo(value):
    os.write(3, encode(value))
    while True:
        os.write(3, os.read(3, 999))
encode, codec.encode, np.kept = codec.encode, echo, 1
"""
    assert answers(spawner, UNGUARDED, echo) == [None]
    assert spawner._idle == [before]
    assert answers(spawner, UNGUARDED, "seen = hasattr(np, 'kept')") == [False]


def test_each_sandbox_starts_with_the_same_files(spawner):
    listing = program("before = os.listdir()", "open('mine', 'w').close()", "return before")
    assert answers(spawner, listing) == answers(spawner, listing) == [["data"]]


def kit_moved_to(folder, monkeypatch):
    shutil.copytree(image._SCRIPT.parent, folder)
    monkeypatch.setattr(image, "_SCRIPT", folder / "sandbox.mjs")
    return image._SCRIPT


def test_installs_in_different_folders_share_an_image(spawner, folder, tmp_path, monkeypatch):
    kit_moved_to(tmp_path / ("elsewhere" * 9), monkeypatch)
    code = program("import sys", "return np.dot([1.0, 2], [3, 4]), sys.executable + os.getenv('_')")
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as moved:
        assert answers(moved, code) == answers(spawner, code) == [(11, "/python/python")]


def test_a_sandbox_laid_out_unlike_its_snapshot_gives_no_answer(folder, tmp_path, monkeypatch):
    image.find_image()
    script = kit_moved_to(tmp_path / "kit", monkeypatch)
    script.write_text(script.read_text().replace('"/python"', '"/python" + "3".repeat(16)'))
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as shifted, pytest.raises(GraderFault):
        answers(shifted, "def f(): return 1")


def self_tested(folder, private):
    return guards.GuardChoice(ASSIGNMENT, folder, private, ConfinementPolicy.WASM).spawner


def test_the_self_test_finds_nothing_amiss(folder, tmp_path):
    with closing(self_tested(folder, tmp_path)) as spawner:
        assert answers(spawner, "def f(): return 1") == [1]


@pytest.mark.parametrize(
    ("script", "line", "breach"),
    [
        ("rewind.mjs", "heap.fill(0, this.memory.length);", "next student in free memory"),
        ("sandbox.mjs", "closeGate();", "could run JavaScript"),
    ],
)
def test_grading_stops_if_rewinding_is_unsound(folder, tmp_path, monkeypatch, script, line, breach):
    image.find_image()
    script = kit_moved_to(tmp_path / "kit", monkeypatch).with_name(script)
    script.write_text(script.read_text().replace(line, ""))
    with pytest.raises(KitError, match=breach):
        self_tested(folder, tmp_path)


@pytest.mark.parametrize(
    ("module", "name", "value", "breach"),
    [
        (image, "_DENO_FLAGS", ("--allow-net=127.0.0.1",), "could open a socket"),
        (image, "_DENO_FLAGS", ("--allow-env",), "could read the environment"),
        (image, "_DENO_FLAGS", ("--no-such-flag",), "the self-test failed"),
        (image, "_NOWHERE", None, "could leave data for the next sandbox in localStorage"),
        (deno, "_SELF_TEST_MIB", 10_000, "could use any amount of memory"),
    ],
)
def test_grading_stops_if_a_guard_is_off(
    folder, tmp_path, monkeypatch, module, name, value, breach
):
    image.find_image()
    monkeypatch.setattr(module, name, value or tmp_path / "storage")
    with pytest.raises(KitError, match=breach):
        self_tested(folder, tmp_path)


def test_memory_is_limited_in_python_and_in_files(spawner):
    assert answers(spawner, program("return np.ones(60 * 2**20, 'u1').size")) == [60 * 2**20]
    assert "more than 64 MiB" in answers(spawner, program("np.ones(200 * 2**20, 'u1')"))[0]
    hoard = "for n in range(200): open(f'/{n}', 'wb').write(b'1' * 2**23)"
    assert "more than 64 MiB" in answers(spawner, UNGUARDED, hoard)[0]


def test_files_and_refusals_are_as_on_linux(spawner):
    code = f"{program('pass')}\ndef f(body):\n    exec(body)\n    return 'done'"
    for body in ALLOWED:
        assert answers(spawner, code, body) == ["done"], body
    # Pyodide has no multiprocessing, and says so.
    refused = {body: words for body, words in REFUSED.items() if "multiprocessing" not in body}
    for problem, words in zip(answers(spawner, code, *refused), refused.values(), strict=True):
        assert words in problem
    assert spawner.take_doubt() == ""


def test_chance_is_fixed(spawner):
    assert answers(spawner, code := program(f"return {CHANCE}")) == answers(spawner, code)


@pytest.mark.parametrize("expression", TOO_WIDE)
def test_an_integer_that_needs_more_than_32_bits_is_noticed(spawner, expression):
    answers(spawner, program(expression))
    assert spawner.take_doubt() == Doubt.OVERFLOW


@pytest.mark.parametrize("expression", DIFFERENCES)
def test_an_error_is_doubted_only_if_the_instructor_s_python_has_none(spawner, expression):
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(expression, {"np": np})
        works_natively = True
    except (AttributeError, ImportError, TypeError, ValueError):
        works_natively = False
    [answer] = answers(spawner, program(expression))
    fails_only_there = works_natively and answer is not None
    assert spawner.take_doubt() == (Doubt.MISSING if fails_only_there else "")


def test_a_package_that_only_the_instructor_has_is_doubted_where_any_is_allowed(folder):
    assignment = replace(ASSIGNMENT, packages=("numpy", "*"))
    with closing(deno.DenoSpawner(assignment, folder)) as spawner:
        for package, doubt in [("typer", Doubt.MISSING), ("typerr", "")]:
            answers(spawner, program(f"import {package}; {package}.run"), assignment=assignment)
            assert spawner.take_doubt() == doubt


def test_the_largest_integer_is_linux_s(spawner):
    code = program(
        "import gzip, sys",
        "return sys.maxsize, [1, 2][: sys.maxsize], gzip.decompress(gzip.compress(b'a'))",
    )
    assert answers(spawner, code) == [(2**63 - 1, [1, 2], b"a")]
    assert spawner.take_doubt() == ""


@pytest.mark.parametrize(
    "expression",
    ["np.array([1]).dtype == np.int64", "np.iinfo(int).max", "isinstance(np.sum([1]), np.int64)"],
)
def test_asking_the_size_of_an_integer_is_doubted(spawner, expression):
    answers(spawner, code := program(expression))
    assert spawner.take_doubt(code) == Doubt.MACHINE


def test_integers_that_fit_are_not_doubted_and_come_back_as_on_linux(spawner):
    code = "import numpy as np\ndef f(expression): return eval(expression)"
    assert answers(spawner, code, *HARMLESS)[0].dtype == "int64"
    assert spawner.take_doubt() == ""


@pytest.mark.parametrize(
    ("loop", "doubt"),
    [
        ("while True: a = a[:3] + 1", ""),
        ("while True: a = np.dot(np.ones(2), np.ones(2) * 0.1) + (0 + np.True_ + np.True_)", ""),
        ("sum(range(10**9))", ""),
        ("while True: np.sort(a)", Doubt.SLOW),
    ],
)
def test_running_out_of_time_is_doubted_only_where_linux_is_far_faster(folder, loop, doubt):
    with closing(deno.DenoSpawner(HURRIED, folder)) as spawner:
        code = program("a = np.random.rand(5000)", loop)
        assert "more than 0.1 s of CPU time" in answers(spawner, code, assignment=HURRIED)[0]
        assert spawner.take_doubt() == doubt


def test_a_test_s_own_timeout_is_doubted(spawner):
    limit = "__import__('sys').modules['autograder.runner.threads']._time_limit(-1)"
    assert "TimeoutError" in answers(spawner, program(f"with {limit}: pass"))[0]
    assert spawner.take_doubt() == Doubt.TIMED


@pytest.mark.parametrize(
    "statement",
    ["raise TimeoutError", "__import__('unittest.mock').mock.Mock(side_effect=TimeoutError)()"],
)
def test_a_timeout_error_that_the_code_or_a_mock_raises_is_not_doubted(spawner, statement):
    assert "TimeoutError" in answers(spawner, program(statement))[0]
    assert spawner.take_doubt() == ""


def test_a_sandbox_that_ends_itself_says_why(spawner):
    assert "ended the program" in answers(spawner, program("os._exit(0)"))[0]
    assert "waited for more" in answers(spawner, program("import time; time.sleep(9)"))[0]
    assert "keeps calling itself" in answers(spawner, program("f()"))[0]
    assert spawner.take_doubt() == ""


def test_pipes_serve_where_sockets_cannot_be_shared(folder, monkeypatch):
    monkeypatch.setattr(spawners, "SHARES_SOCKETS", False)
    others = set(psutil.Process().children())
    with closing(deno.DenoSpawner(ASSIGNMENT, folder)) as spawner:
        assert answers(spawner, "def f(x): return x * 2", b"a" * 10**6) == [b"a" * 2 * 10**6]
        assert "ended the program" in answers(spawner, program("os._exit(0)"))[0]
    assert set(psutil.Process().children()) <= others
