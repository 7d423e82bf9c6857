import subprocess
import sys
from functools import partial

import nbformat
import pytest
from nbclient import NotebookClient
from nbgrader.utils import compute_checksum

from autograder.authoring.notebook import notebook_file
from autograder.authoring.release import release_files
from autograder.authoring.stub import Form
from autograder.files import write_tree, zipped
from autograder.grading.pool import Job, mark_all
from autograder.model.errors import KitError
from autograder.model.marking import ConfinementPolicy
from autograder.model.submission import HandedInFile
from tests.support.authoring import solved_file, with_public


def read(content):
    return nbformat.reads(content.decode(), as_version=4)


def by_id(notebook):
    return {cell.id: cell for cell in notebook.cells if not cell.id.startswith("text-")}


def text_of(cell):
    return "".join(o.get("text", "") + "".join(o.get("traceback", "")) for o in cell.outputs)


@pytest.fixture(autouse=True)
def private_jupyter(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))


def test_the_release_has_a_stub_and_a_check_for_each_task(perceptron, release):
    notebook = read(release["perceptron.ipynb"])
    nbformat.validate(notebook)
    cells = by_id(notebook)
    assert list(cells) == [
        *("given-step", "code-step", "check-step"),
        *("code-weighted_sum", "given-weighted_sum", "check-weighted_sum"),
        *("code-update", "check-update", "code-train", "check-train", "check-gates", "check-xor"),
        *("prompt-why_xor", "answer-why_xor", "plots", "explore"),
    ]
    for task in perceptron.assignment.tasks:
        check = cells[f"check-{task.name}"]
        assert check.metadata.nbgrader.points == task.points
        assert check.metadata.nbgrader.checksum == compute_checksum(check)
        assert check.metadata.editable is False
    for name in perceptron.assignment.functions:
        assert cells[f"code-{name}"].source in release["perceptron.py"].decode()
    answer = cells["answer-why_xor"]
    assert (answer.source, answer.metadata.nbgrader.grade_id) == ("YOUR ANSWER HERE", "why_xor")
    assert sum(cell.source.count("](data:image/png;base64,") for cell in notebook.cells) == 2


def test_any_assignment_is_dealt_out_in_an_order_that_runs(scaler):
    cells = by_id(read(notebook_file(scaler, Form.MARKED)))
    assert list(cells) == [
        *("given-summary", "code-summary", "given-summary-2", "check-summary"),
        *("code-fit", "given-fit", "check-fit", "check-real_data", "prompt-why", "answer-why"),
    ]
    assert cells["code-summary"].source.count("### END SOLUTION") == 2
    assert cells["given-summary-2"].source.startswith("# Given, and needed from the first task")
    assert cells["answer-why"].metadata.nbgrader.points == 1
    assert not any("__main__" in cell.source for cell in cells.values())


def test_a_broken_figure_is_named(scaler):
    broken = with_public(
        with_public(scaler, "figures/a.svg", "<s"), "README.md", "![](figures/a.svg)"
    )
    with pytest.raises(KitError, match=r"assignments/scaler/figures/a\.svg cannot be drawn"):
        notebook_file(broken, Form.STUB)


@pytest.mark.slow
def test_the_solution_runs_from_top_to_bottom(perceptron, solution, tmp_path):
    write_tree(tmp_path, solution)
    (tmp_path / "perceptron.py").unlink()
    notebook = read(solution["perceptron.ipynb"])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    cells = by_id(notebook)
    for task in perceptron.assignment.tasks:
        assert f"PASS  {task.name} " in text_of(cells[f"check-{task.name}"])
    assert not any("note " in text_of(cell) for cell in notebook.cells if "outputs" in cell)
    for name in ("plots", "explore"):
        assert ["image/png" in output.data for output in cells[name].outputs] == [True, True]


def test_the_same_answers_earn_the_same_mark_in_either_form(perceptron, solution):
    wrong = {
        name: solution[name].replace(b"z >= 0", b"z > 0")
        for name in ("perceptron.py", "perceptron.ipynb")
    }
    jobs = [Job(name, (HandedInFile(name, partial(wrong.get, name)),)) for name in wrong]
    markings = dict(mark_all(perceptron, jobs, workers=1, confinement=ConfinementPolicy.OPTIONAL))
    for name in wrong:
        feedback = markings[name].feedback
        assert (feedback.score, feedback.tasks[0].mistake) == (18, "strict_threshold")
        assert feedback.answers["why_xor"].startswith("A perceptron answers 1")
        assert feedback.notes == ()


@pytest.mark.slow
def test_checks_follow_the_kernel(scaler, no_hints, tmp_path):
    files = release_files(scaler)
    (tmp_path / "scaler.zip").write_bytes(zipped({f"scaler/{n}": c for n, c in files.items()}))
    cells = by_id(read(files["scaler.ipynb"]))
    check, right = cells["check-summary"].source, solved_file(scaler).partition("if __name__")[0]
    steps = [
        # As in Colab, where the notebook and the zip are uploaded side by side.
        ("import zipfile\nzipfile.ZipFile('scaler.zip').extractall()\n%cd scaler", ""),
        (check, "centre is not defined yet. Run the cells above"),
        ("with open('runs.txt', 'a') as file:\n    file.write('once')", ""),
        ("import no_such_package", "ModuleNotFoundError"),
        (f"%%time\n{right}", ""),
        ("def scrap(:", "SyntaxError"),
        (cells["check-real_data"].source, "PASS  real_data"),
        ("\n\ndef centre(values):\n    return valeus", ""),
        (check, "centre raised NameError on line 4 of cell [8]"),
        ("def centre(values):\n    while True:\n        pass", ""),
        (check, "used more than 0.3 s of CPU time"),
        ("def centre(:", "SyntaxError"),
        (check, "Python could not read centre in cell [12]"),
        (cells["code-summary"].source, ""),
        (check, "centre is not written yet"),
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c, _ in steps])
    NotebookClient(
        notebook, allow_errors=True, resources={"metadata": {"path": tmp_path}}
    ).execute()
    for cell, (code, expected) in zip(notebook.cells, steps, strict=True):
        assert expected in text_of(cell)
        if code == check:
            assert (cell.outputs[-1].ename, len(cell.outputs[-1].traceback)) == ("NotYet", 1)
        assert "note " not in text_of(cell)
    assert (tmp_path / "scaler/runs.txt").read_text() == "once"


def test_building_a_notebook_imports_no_part_of_jupyter():
    code = "import sys, autograder.authoring.release; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    packages = {name.partition(".")[0] for name in loaded.split()}
    assert not packages & {"nbgrader", "nbconvert", "nbformat"}
