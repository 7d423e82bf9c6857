"""Makes an assignment from a solved project and its ordinary pytest or unittest files."""

import ast
import math
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from autograder.authoring import TEMPLATES
from autograder.authoring.handout import NOT_A_FILE, handout_html
from autograder.authoring.leaks import leak_findings
from autograder.authoring.release import BUILT_FILES
from autograder.authoring.scaffold import title_of
from autograder.course.folder import HANDOUT_FILE
from autograder.course.validation import name_problem
from autograder.files import write_tree
from autograder.importing.draft import LIMITS, Choices, Draft, handout_of
from autograder.importing.hiding import marked_answers, names_the_file
from autograder.importing.local_imports import (
    LocalImports,
    imported_modules,
    imported_names,
    is_installed,
)
from autograder.importing.project import Project, matching
from autograder.importing.suite_files import SuiteFiles
from autograder.importing.suite_tasks import tasks_for
from autograder.importing.trial_run import SeenTest, TrialRun, trial_run
from autograder.model.assignment import ANY_PACKAGE, Assignment, Limits, names_test
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.source.statements import DEFINITIONS, FUNCTIONS, Names, compile_program

_GRADESCOPE = "gradescope_utils"
_SOUNDS_PRIVATE = re.compile(
    r"hidden|secret|private|solution|answer|expect|test|\.ipynb|\.zip", re.I
)
_PICTURE = re.compile(r"""!\[[^\]]*\]\(([^)\s]+)[^)]*\)|<img\b[^>]*?src=["']([^"']+)[^>]*>""")
_MOST_LISTED = 12


def draft_from_tests(name: str, project: Project, choices: Choices) -> Draft:
    return _Importer(project, choices).draft(name)


class _Importer:
    """Tries a project's tests, and sorts its files into those for students and those for staff."""

    def __init__(self, project: Project, choices: Choices) -> None:
        kept = tuple(path for path in project.tests if not names_test(choices.leave_out, path))
        dropped = [path for path in project.tests if path not in kept]
        self._project = project = replace(project, tests=kept, files=_with_gradescope(project))
        self._choices = choices
        if not kept:
            raise KitError("--leave-out leaves no tests, so nothing was written.")
        self._run = self._try(project.files, kept)
        ids = [test.id for test in self._run.tests]
        _require_matches("--hide", choices.hide, ids)
        _require_matches("--leave-out", choices.leave_out, [*ids, *dropped])
        self._hidden = {test.id for test in self._run.tests if self._is_hidden(test)}
        self._visible = [test_id for test_id in ids if test_id not in self._hidden]
        for test in self._run.tests:
            if names_test(choices.leave_out, test.id):
                test.excuse = "named by --leave-out"
        self._counted = [test for test in self._run.tests if not test.excuse]
        if not self._counted:
            raise KitError("pytest runs none of these tests: all are skipped or left out.")

        self._given = self._needs(project.files, project.answers)
        self._used = self._needs(project.files, [*kept, *self._run.read])
        others = [path for path in self._used.modules if path not in self._given.modules]
        others = [path for path in others if not path.startswith(f"{_GRADESCOPE}/")]
        self._suite = SuiteFiles({path: project.text(path) for path in (*kept, *others)})
        self._not_kept = {*BUILT_FILES, *self._run.overwritten}
        self._refuse_dialogues()
        for path in (*project.answers, *self._used.modules):
            if path in BUILT_FILES or path.removesuffix(".py").split("/")[0] == "autograder":
                raise KitError(f"{path} has a name that a release needs for itself. Rename it.")

    def _try(self, files: Mapping[str, bytes], tests: Sequence[str], what: str = "") -> TrialRun:
        project = self._project
        if any("pexpect" in imported_modules(project.tree(path)) for path in tests):
            raise _dialogue_error("A test that uses pexpect")
        run = trial_run(files, tests, project.answers, project.python_path) if tests else TrialRun()
        if run.errors:
            raise KitError(
                "\n  ".join([f"pytest cannot load your tests{what}:", *run.errors])
                + "\nMend that, install what is missing, or name the file with --leave-out."
            )
        return run

    def _is_hidden(self, test: SeenTest) -> bool:
        is_named = "hidden" in test.path.lower() or names_test(self._choices.hide, test.id)
        return is_named or test.marked_hidden

    def _needs(self, files: Mapping[str, bytes], paths: Iterable[str]) -> LocalImports:
        """These files, and all that their text imports or names. The answers are not among them."""
        project = self._project
        with tempfile.TemporaryDirectory() as folder:
            write_tree(Path(folder), files)
            needs = LocalImports([Path(folder)], project.answers, project.python_path)
            for path in paths:
                if path in project.answers:
                    needs.add([project.tree(path)], path)
                elif path.endswith(".py"):
                    needs.add_module(path)
                elif path in files:
                    needs.data[path] = files[path]
        return needs

    def _refuse_dialogues(self) -> None:
        """The sandbox gives a program all of its input at the start."""
        if not any(b"Popen" in code for code in self._used.modules.values()):
            return
        for test in self._counted:
            used = {name for part in self._suite.used_by([test.id]) for name in part.attributes}
            if {"Popen", "stdin", "stdout", "readline"} <= used:
                raise _dialogue_error(test.id)

    def _files_for_students(self) -> tuple[dict[str, bytes], set[str]]:
        """The files and packages that the answer and the visible tests use, less hidden tests."""
        project, files, run = self._project, dict(self._project.files), self._run
        tests = list(dict.fromkeys(test_id.partition("::")[0] for test_id in self._visible))
        if self._hidden:
            cut = self._suite.without(self._hidden, self._visible)
            files |= {path: text.encode() for path, text in cut.items()}
            run = self._try(files, tests, " once the hidden ones are taken out")
            if differing := sorted({test.id for test in run.tests} ^ set(self._visible)):
                raise KitError(
                    f"{differing[0]} shares its code with other tests, so the hidden ones cannot "
                    "be taken out. Give it a function of its own, or hide all that share the code."
                )
        needs = self._needs(files, [*project.answers, *tests, *run.read])
        public = {path: files[path] for path in needs.files if path not in self._not_kept}
        return public, needs.packages

    def draft(self, name: str) -> Draft:
        project = self._project
        public, packages = self._files_for_students()
        private = {
            path: project.files[path]
            for path in self._used.files
            if path not in self._not_kept and public.get(path) != project.files[path]
        }
        references, tested = marked_answers(project, self._used.modules, self._run)
        # A module with nothing to write, such as an __init__.py of imports, is simply given.
        public |= {path: project.files[path] for path in project.answers if path not in references}
        if not references:
            raise KitError("The answer holds no code that students would have to write.")
        reference = joined_files(references)[0]
        self._refuse_second_answers(public, tested & self._definitions())
        tasks = tasks_for(reference, tested, self._counted, self._uses(reference, tested))
        assignment = Assignment(
            name,
            title_of(name),
            tuple(tasks),
            limits=self._limits(),
            packages=self._packages(packages),
            files=tuple(references),
            tests=tuple(path for path in project.tests if path in public or path in private),
            left_out=tuple(test.id for test in self._run.tests if test.excuse),
            python_path=project.python_path,
        )
        if module := self._only_module(name, references):
            assignment = replace(assignment, files=(), module=module)
            references = {assignment.filename: reference}
        draft = Draft(
            assignment,
            {**public, HANDOUT_FILE: _handout(assignment, references.values())},
            {**private, **{path: text.encode() for path, text in references.items()}},
            _functions(test for test in self._counted if test.id not in self._hidden),
            _functions(test for test in self._counted if test.id in self._hidden),
            [*self._left_out_sentences(), *self._shared_table_sentences()],
        )
        return self._with_other_files(draft)

    def _definitions(self) -> set[str]:
        project = self._project
        return {name for path in project.answers for name in _written(project.text(path))}

    def _refuse_second_answers(self, public: Mapping[str, bytes], asked_for: set[str]) -> None:
        """Tests often compare with a solution of the instructor's, whose text may be different."""
        project = self._project
        allowed = {*project.tests, *matching(self._choices.give, project.files, "--give")}
        own = {PurePosixPath(path).stem for path in project.answers}
        for path in public.keys() & self._used.modules.keys() - allowed:
            # A module that imports the answer wraps it or builds on it.
            words = {w for name in imported_names(project.tree(path)) for w in name.split(".")}
            shared = sorted(_written(public[path].decode()) & asked_for - {"main"})
            if own.isdisjoint(words) and 2 * len(shared) > len(asked_for):
                raise KitError(
                    f"{path} looks like a solution, since it also defines {_listed(shared)} "
                    "Students would get it, so nothing was written. Put the expected values in "
                    "the tests that use it, or hide those tests with --hide. If students may "
                    f"have it, add --give {path}."
                )

    def _uses(self, reference: str, tested: Collection[str]) -> dict[str, set[str]]:
        """The answer's names that each test uses. A function counts only if it is really called."""
        functions = {n.name for n in ast.parse(reference).body if isinstance(n, FUNCTIONS)}
        uses = {}
        for test in self._counted:
            # A `try` around the imports mentions every name, whichever one this test wants.
            parts = [p for p in self._suite.used_by([test.id]) if not isinstance(p.node, ast.Try)]
            mentioned = {name for part in parts for name in part.names | part.attributes}
            called = {callee for caller, callee in test.calls if not caller}
            reached = {callee for _, callee in test.calls}
            if reached.intersection(tested):
                mentioned -= functions - reached
            uses[test.id] = (called | mentioned).intersection(tested)
        return uses

    def _limits(self) -> Limits:
        slowest = max(test.cpu_seconds for test in self._counted)
        seconds = min(600, max(LIMITS.cpu_seconds, math.ceil(4 * slowest)))
        return replace(LIMITS, cpu_seconds=seconds)

    def _packages(self, used_by_students: Collection[str]) -> tuple[str, ...]:
        """What is allowed, and then what the release's requirements.txt has to list."""
        allowed = self._choices.packages or [ANY_PACKAGE]
        used = sorted(set(used_by_students) - {"pytest", "_pytest"})
        return tuple(dict.fromkeys(["numpy", *allowed, *filter(is_installed, used)]))

    def _only_module(self, name: str, references: Mapping[str, str]) -> str:
        """The module's name, if students can write it as `NAME.py` or in a notebook."""
        path = next(iter(references))
        module = path.removesuffix(".py")
        if not self._project.is_one_module or name_problem(module):
            return ""
        if f"{name}.py" in self._used.modules:
            return ""
        # Tests that run or read the file need it under its own name.
        trees = [ast.parse(code) for code in self._used.modules.values()]
        if any(names_the_file(tree, path) for tree in trees):
            return ""
        return module if any(module in imported_modules(tree) for tree in trees) else ""

    def _with_other_files(self, draft: Draft) -> Draft:
        """Add the files that no test used but that a student well might, and list the rest."""
        project, files = self._project, self._project.files
        taken = {*draft.public, *draft.private, *project.answers, *project.tests, *self._not_kept}
        answers = set(project.answers)
        unused = [path for path in files if path not in taken]
        readme = (
            "" if project.is_one_module else files.get(HANDOUT_FILE, b"").decode(errors="replace")
        )
        kinds = {_kind_of(path) for path in (*draft.public, *project.answers) if "/" in path}
        # Among the files of hidden tests, an unused one may be a spare case or an expected result.
        kinds -= {_kind_of(path) for path in draft.private.keys() - draft.public.keys() - answers}
        materials = draft.materials

        def belongs(path: str) -> bool:
            is_related = _kind_of(path) in kinds or re.search(rf"\b{re.escape(path)}\b", readme)
            if not is_related or _SOUNDS_PRIVATE.search(path):
                return False
            return not leak_findings(materials, {path: files[path]})

        asked_for = matching(self._choices.give, files, "--give")
        extra = {path: files[path] for path in unused if path in asked_for or belongs(path)}
        public = {**draft.public, **extra}
        data = sorted(public.keys() - {HANDOUT_FILE, *draft.assignment.tests})
        omissions = list(draft.omissions)
        left = [path for path in unused if path not in extra and not path.startswith(_GRADESCOPE)]
        if left and not project.is_one_module:
            omissions.append(f"No test uses these files. To ship one, use --give: {_listed(left)}")
        assignment = replace(draft.assignment, data=tuple(data))
        draft = replace(draft, assignment=assignment, public=public, omissions=omissions)
        return _with_readme(draft, readme) if readme.strip() else draft

    def _shared_table_sentences(self) -> Iterator[str]:
        if tables := self._suite.shared_tables(self._hidden, self._visible):
            yield (
                f"Hidden tests take values from {_listed(tables)} Visible tests use that too, so "
                "students get all of it. If those values are secret, give them a name or a file "
                "of their own, and import again with --replace."
            )

    def _left_out_sentences(self) -> list[str]:
        excuses = dict.fromkeys(test.excuse for test in self._run.tests if test.excuse)
        return [
            f"Left out, as {excuse}: "
            + _listed([t.id for t in self._run.tests if t.excuse == excuse])
            for excuse in excuses
        ]


def _with_readme(draft: Draft, readme: str) -> Draft:
    """Make the project's README the handout, less its title and the pictures that do not ship."""

    def picture(found: re.Match[str]) -> str:
        address = (found[1] or found[2]).removeprefix("./")
        return found[0] if address in draft.public or NOT_A_FILE.match(address) else ""

    text = _PICTURE.sub(picture, re.sub(r"\A\ufeff?\s*# .*", "", readme)).strip()
    handout = handout_of(draft.assignment, [text])
    changed = replace(draft, public={**draft.public, HANDOUT_FILE: handout})
    try:
        handout_html(changed.materials)
    except KitError as error:
        omission = f"Your {HANDOUT_FILE} could not become the handout. {error}"
        return replace(draft, omissions=[*draft.omissions, omission])
    return changed


def _written(code: str) -> frozenset[str]:
    """The names of the functions and classes that are more than stubs."""
    return compile_program(code, "module").written


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more." if more > 0 else ".")


def _kind_of(path: str) -> tuple[PurePosixPath, str]:
    """Files of one kind, such as the CSV files in `data/`, are taken to belong together."""
    return PurePosixPath(path).parent, PurePosixPath(path).suffix


def _with_gradescope(project: Project) -> dict[str, bytes]:
    """The files, with our small version of gradescope_utils, so that nobody has to install it."""
    files = dict(project.files)
    code = (content for path, content in files.items() if path.endswith(".py"))
    if any(_GRADESCOPE.encode() in content for content in code):
        files.setdefault(f"{_GRADESCOPE}/__init__.py", b"")
        files.setdefault(f"{_GRADESCOPE}/autograder_utils/__init__.py", b"")
        for template in (TEMPLATES / _GRADESCOPE).glob("*.in"):
            files.setdefault(
                f"{_GRADESCOPE}/autograder_utils/{template.stem}", template.read_bytes()
            )
    return files


def _require_matches(option: str, patterns: Iterable[str], test_ids: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(names_test([pattern], test_id) for test_id in test_ids):
            example = test_ids[0].partition("[")[0].rpartition("::")[2] if test_ids else "test_it"
            raise KitError(
                f"{option} {pattern} matches no test, so nothing was written. Name a test, its "
                f"class or its file, as in {example}. A * stands for any text."
            )


def _dialogue_error(test: str) -> KitError:
    return KitError(
        f"{test} holds a dialogue with a running program, which is not supported. Give the program "
        "all its input at once, with subprocess.run(..., input=...), or use --leave-out."
    )


def _functions(tests: Iterable[SeenTest]) -> list[str]:
    """The tests' names without their files, and without the cases of a parametrized one."""
    whole_ids = dict.fromkeys(test.id.partition("[")[0] for test in tests)
    return [test_id.partition("::")[2] for test_id in whole_ids]


def _handout(assignment: Assignment, references: Iterable[str]) -> bytes:
    trees = [ast.parse(text) for text in references]
    nodes = {n.name: n for tree in trees for n in tree.body if isinstance(n, DEFINITIONS)}
    parts = []
    for task in assignment.tasks:
        parts.append(f"## {task.title}")
        parts += _what_to_write(task.functions, nodes, trees)
        if not assignment.files:
            parts.append(f"<!-- task: {task.name} -->")
    return handout_of(assignment, [part.strip() for part in parts], _summary(trees[0]))


def _what_to_write(
    names: Iterable[str], definitions: Mapping[str, ast.stmt], trees: Iterable[ast.Module]
) -> Iterator[str]:
    values = {name for tree in trees for node in tree.body for name in Names(node).binds}
    for name in names:
        if name in definitions:
            yield f"Write `{name}`. {_summary(definitions[name])}"
        else:
            yield f"Set `{name}`." if name in values else "Make these tests pass."


def _summary(node: ast.AST) -> str:
    """The docstring's first paragraph, as plain text in Markdown. The stub has the rest."""
    assert isinstance(node, (ast.Module, *DEFINITIONS))
    first = re.split(r"\n\s*(?:\n|>>>|:)", f"\n{ast.get_docstring(node) or ''}")[0]
    return re.sub(r"([*_<$#\\\[])", r"\\\1", " ".join(first.split()))
