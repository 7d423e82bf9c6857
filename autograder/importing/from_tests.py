"""Makes an assignment from a solved project and its ordinary pytest or unittest files.

Students get the files that the answer and the visible tests use. Whatever else the tests use is
private. A file that nothing uses is left behind, except as `_with_unused_files` says.
"""

import ast
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from autograder.authoring.handout import NOT_A_FILE, handout_html
from autograder.authoring.leaks import leak_findings
from autograder.authoring.release import BUILT_FILES
from autograder.authoring.scaffold import title_of
from autograder.course.folder import HANDOUT_FILE
from autograder.course.validation import name_problem
from autograder.importing.draft import LIMITS, Draft, ImportOptions
from autograder.importing.project import (
    Project,
    imported_modules,
    imported_names,
    is_python,
    matching,
)
from autograder.importing.solution_marks import marked_answers, mentions_file
from autograder.importing.suite_files import SuiteFiles
from autograder.importing.suite_tasks import tasks_for
from autograder.importing.trial_run import CollectedTest, TrialRun, trial_run
from autograder.model.assignment import Assignment, matches_test
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.model.text import first_few
from autograder.source.statements import DEFINITIONS, compile_program

_SOUNDS_PRIVATE = re.compile(r"(?i)hidden|secret|private|solution|answer|expect|test|\.ipynb|\.zip")
_PICTURE = re.compile(r"""!\[[^\]]*\]\(([^)\s]+)[^)]*\)|<img\b[^>]*?src=["']([^"']+)[^>]*>""")
"""A picture in Markdown or in HTML. Its address is in group 1 or group 2."""
_DIALOGUE_REFUSAL = (
    "holds a dialogue with a running program, which is not supported. Give the program all its "
    "input at once, with subprocess.run(..., input=...), or use --leave-out."
)


def draft_from_tests(name: str, project: Project, options: ImportOptions) -> Draft:
    project, run = _run_with_options(project, options)
    counted = [test for test in run.tests if not test.why_left_out]
    used = project.needed_by([*project.answers, *project.tests, *run.read])
    modules = set(filter(is_python, used))
    # A module that the answer needs ships whole. Hidden tests are cut only from the other modules.
    suite_paths = modules.intersection(project.own_files) - project.needed_by(project.answers)
    suite = SuiteFiles({path: project.text(path) for path in suite_paths})
    _refuse_what_cannot_run(modules, suite, counted)
    references, tested = marked_answers(project, modules, run)
    if not references:
        raise KitError("The answer holds no code that students would have to write.")

    # Answers get stubs, the release builds some files itself, and the tests overwrite others.
    not_copied = {*references, *BUILT_FILES, *run.overwritten}
    for_students, shipped = _without_hidden_tests(project, suite, run)
    public = for_students.contents(shipped - not_copied)
    everything = project.contents(used - not_copied)
    private = {path: data for path, data in everything.items() if public.get(path) != data}
    asked_for = matching(options.give, project.files, "--give")
    _refuse_second_answers(project, (shipped & suite_paths).difference(asked_for), tested)

    reference = joined_files(references)[0]
    slowest = max(test.cpu_seconds for test in counted)
    cpu_seconds = min(600, max(LIMITS.cpu_seconds, math.ceil(4 * slowest)))
    assignment = Assignment(
        name=name,
        title=title_of(name),
        tasks=tuple(tasks_for(reference, tested, counted, suite)),
        limits=replace(LIMITS, cpu_seconds=cpu_seconds),
        packages=options.allowed_packages(for_students.packages_imported_by(shipped)),
        files=tuple(references),
        tests=project.tests,
        left_out=tuple(test.id for test in run.tests if test.why_left_out),
        python_path=project.python_path,
    )
    if module := _single_module_name(name, project, modules):
        assignment = replace(assignment, files=(), module=module)
        references = {assignment.filename: reference}
    draft = Draft(
        assignment,
        public=public,
        private=private | {path: text.encode() for path, text in references.items()},
        handout="\n\n".join(_handout_from_docstrings(assignment, references.values())),
        visible=_short_names(test for test in counted if not test.is_hidden),
        hidden=_short_names(test for test in counted if test.is_hidden),
        omissions=list(_left_out_sentences(run.tests)),
        shared=suite.shared(run.hidden_ids, run.visible_ids),
    )
    draft.refuse_faulty_marks()
    readme = ""
    if HANDOUT_FILE in project.files and not project.is_one_module:
        readme = project.text(HANDOUT_FILE)
    unused = [path for path in project.own_files if path not in used and path not in not_copied]
    draft = _with_unused_files(draft, project, unused, asked_for, readme)
    return _with_readme(draft, readme) if readme.strip() else draft


def _run_with_options(project: Project, options: ImportOptions) -> tuple[Project, TrialRun]:
    """Run the tests, and note which of them `--hide` and `--leave-out` name."""
    dropped = [path for path in project.tests if matches_test(options.leave_out, path)]
    project = replace(project, tests=tuple(path for path in project.tests if path not in dropped))
    for path in project.tests:
        if "pexpect" in imported_modules(project.tree(path)):
            raise KitError(f"{path} {_DIALOGUE_REFUSAL}")
    run = trial_run(project)
    names = [*dropped, *(test.id for test in run.tests)]
    for option, patterns in {"--hide": options.hide, "--leave-out": options.leave_out}.items():
        for pattern in patterns:
            if not any(matches_test([pattern], name) for name in names):
                raise KitError(
                    f"{option} {pattern} matches no test, so nothing was written. Name a test, its "
                    f"class or its file: {first_few(_short_names(run.tests), 3)}. A * is any text."
                )
    for test in run.tests:
        test.is_hidden |= matches_test(options.hide, test.id)
        if matches_test(options.leave_out, test.id):
            test.why_left_out = "named by --leave-out"
    if all(test.why_left_out for test in run.tests):
        raise KitError("pytest runs none of these tests: all are skipped or left out.")
    return project, run


def _refuse_what_cannot_run(
    modules: Iterable[str], suite: SuiteFiles, tests: Iterable[CollectedTest]
) -> None:
    for path in modules:
        if path in BUILT_FILES or path.removesuffix(".py").split("/")[0] == "autograder":
            raise KitError(f"{path} has a name that a release needs for itself. Rename it.")
    for test in tests:
        # A test that uses all of these writes to a running program, and reads its replies.
        used = {name for part in suite.used_by([test.id]) for name in part.attributes}
        if {"Popen", "stdin", "stdout", "readline"} <= used:
            raise KitError(f"{test.id} {_DIALOGUE_REFUSAL}")


def _without_hidden_tests(
    project: Project, suite: SuiteFiles, run: TrialRun
) -> tuple[Project, set[str]]:
    """Cut the hidden tests out. Returns the project that is left, and the files that it uses."""
    hidden, visible = run.hidden_ids, run.visible_ids
    if hidden:
        paths = tuple(dict.fromkeys(test.path for test in run.tests if not test.is_hidden))
        project = replace(project, tests=paths, edited=suite.without(hidden, visible))
        run = trial_run(project, "your tests once the hidden ones are taken out")
        if differing := {test.id for test in run.tests} ^ set(visible):
            raise KitError(
                f"{min(differing)} shares its code with other tests, so the hidden ones cannot "
                "be taken out. Give it a function of its own, or hide all that share the code."
            )
    return project, project.needed_by([*project.answers, *project.tests, *run.read])


def _refuse_second_answers(project: Project, shipped: Collection[str], tested: set[str]) -> None:
    """Refuse to ship a module that defines most of what students write, as a model answer does."""

    def written_in(path: str) -> set[str]:
        return tested & compile_program(project.text(path), path).written

    wanted = set().union(*map(written_in, project.answers))
    answer_modules = {PurePosixPath(path).stem for path in project.answers}
    for path in sorted(set(shipped).difference(project.tests)):
        words = {word for name in imported_names(project.tree(path)) for word in name.split(".")}
        copied = sorted(written_in(path) & wanted - {"main"})
        # A module that imports the answer only wraps it or builds on it, so it is no solution.
        if answer_modules.isdisjoint(words) and 2 * len(copied) > len(wanted):
            raise KitError(
                f"{path} looks like a solution, since it also defines {first_few(copied)}. "
                "Students would get it, so nothing was written. Put the expected values in the "
                "tests that use it, or hide those with --hide. "
                f"If students may have it, add --give {path}."
            )


def _single_module_name(name: str, project: Project, modules: set[str]) -> str:
    """Return the name by which tests import a one-file answer, or "" to keep it as a project.

    Given that name, students can hand in `NAME.py` or a notebook, and tests can still import it.
    """
    path = project.answers[0]
    module, others = path.removesuffix(".py"), modules - {path}
    if not project.is_one_module or name_problem(module) or f"{name}.py" in others:
        return ""
    trees = [project.tree(other) for other in others]
    # Tests that run or read the file need it under its own name.
    if any(mentions_file(tree, path) for tree in trees):
        return ""
    return module if any(module in imported_modules(tree) for tree in trees) else ""


def _with_unused_files(
    draft: Draft, project: Project, unused: Sequence[str], asked_for: Sequence[str], readme: str
) -> Draft:
    """Ship the unused files that `--give` or the README names, or that are like a shipped file.

    If `data/a.csv` ships, then so does `data/b.csv`. The other files are listed as omissions.
    """
    kinds = {_folder_and_suffix(path) for path in (*draft.public, *project.answers) if "/" in path}
    # Among the files of hidden tests, an unused one may be a spare case or an expected result.
    private_only = draft.private.keys() - draft.public.keys() - set(project.answers)
    kinds -= set(map(_folder_and_suffix, private_only))
    materials = draft.materials

    def belongs(path: str) -> bool:
        is_in_readme = re.search(rf"\b{re.escape(path)}\b", readme)
        if not (is_in_readme or _folder_and_suffix(path) in kinds) or _SOUNDS_PRIVATE.search(path):
            return False
        return not leak_findings(materials, project.contents([path]))

    added = [path for path in unused if path in asked_for or belongs(path)]
    public = {**draft.public, **project.contents(added)}
    omissions = list(draft.omissions)
    left = [path for path in unused if path not in added]
    if left and not project.is_one_module:
        omissions.append(
            f"No test uses these files. To ship one, use --give: {first_few(left, 12)}."
        )
    data = tuple(sorted(public.keys() - set(project.tests)))
    assignment = replace(draft.assignment, data=data)
    return replace(draft, assignment=assignment, public=public, omissions=omissions)


def _folder_and_suffix(path: str) -> tuple[PurePosixPath, str]:
    return PurePosixPath(path).parent, PurePosixPath(path).suffix


def _with_readme(draft: Draft, readme: str) -> Draft:
    """Make the project's README the handout, less its title and the pictures that do not ship."""

    def picture_if_shipped(found: re.Match[str]) -> str:
        address = (found[1] or found[2]).removeprefix("./")
        return found[0] if address in draft.public or NOT_A_FILE.match(address) else ""

    untitled = re.sub(r"\A\s*# .*", "", readme)
    changed = replace(draft, handout=_PICTURE.sub(picture_if_shipped, untitled).strip())
    try:
        handout_html(changed.materials)
    except KitError as error:
        omission = f"Your {HANDOUT_FILE} could not become the handout. {error}"
        return replace(draft, omissions=[*draft.omissions, omission])
    return changed


def _handout_from_docstrings(assignment: Assignment, references: Iterable[str]) -> Iterator[str]:
    trees = [ast.parse(text) for text in references]
    definitions = {n.name: n for tree in trees for n in tree.body if isinstance(n, DEFINITIONS)}
    if about := _summary(ast.get_docstring(trees[0])):
        yield f"## What it is about\n\n{about}"
    for task in assignment.tasks:
        yield f"## {task.title}"
        for name in task.functions:
            if name in definitions:
                yield f"Write `{name}`. {_summary(ast.get_docstring(definitions[name]))}".strip()
            else:
                yield f"Make the tests of `{name}` pass."
        if not assignment.files:
            yield f"<!-- task: {task.name} -->"


def _summary(docstring: str | None) -> str:
    """Return a docstring's first paragraph, with the characters that Markdown reads escaped."""
    # The paragraph ends at a blank line, an example, or a field such as `:param`.
    first = re.split(r"\n\s*(?:\n|>>>|:)", f"\n{docstring or ''}")[0]
    return re.sub(r"([*_<$#\\\[])", r"\\\1", " ".join(first.split()))


def _left_out_sentences(tests: Sequence[CollectedTest]) -> Iterator[str]:
    for reason in dict.fromkeys(test.why_left_out for test in tests if test.why_left_out):
        names = [test.id for test in tests if test.why_left_out == reason]
        yield f"Left out, as {reason}: {first_few(names, 12)}."


def _short_names(tests: Iterable[CollectedTest]) -> list[str]:
    """Shorten the tests' ids: `test_calc.py::test_add[1-2]` becomes `test_add`."""
    whole_ids = dict.fromkeys(test.id.partition("[")[0] for test in tests)
    return [test_id.partition("::")[2] for test_id in whole_ids]
