"""Answers a worker's requests, each in a fork, so that nothing passes from student to student."""

import gc
import importlib
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

from autograder.grading import direct
from autograder.grading.context import GradingContext
from autograder.grading.forks import in_a_fork
from autograder.grading.marker import mark_source
from autograder.grading.suite import Suite
from autograder.intake.choose import choose_source
from autograder.model.errors import DifferentWork, KitError, NeedsAttention
from autograder.model.marking import Marking
from autograder.runner.diagnosis import Signature
from autograder.sandbox import ON_LINUX
from autograder.sandbox.spawners import GraderFault, Spawner
from autograder.search.edits import Code
from autograder.search.ranking import Evidence, ranked_edits

# macOS's own NumPy can crash after a fork, and Windows has none.
FORKS = sys.platform == "linux"
# It takes as long as about ten markings, so it does not pay for a few.
MARKINGS_BEFORE_REHEARSAL = 10

Request = tuple[str, Any]


class Server:
    """The far end of one `Worker`. `work` is the folder with the assignment's data."""

    def __init__(
        self,
        work: Path,
        spawner: Callable[[], Spawner],
        requests: BinaryIO,
        send: Callable[[Any], None],
    ) -> None:
        self._work = work
        self._spawner = spawner
        self._requests = requests
        self._send = send

    def serve(self, suite: Suite) -> None:
        self._suite, self._materials, marked = suite, suite.materials, 0
        # The process starts with the collector off, since imports leave it nothing to find.
        gc.freeze()
        gc.enable()
        while request := self._next_request():
            if request[0] == "mark":
                # Made here, where it outlives each fork.
                context = self._context
                if FORKS and (marked := marked + 1) == MARKINGS_BEFORE_REHEARSAL:
                    self._warm_up()
                if FORKS:
                    context.spawner.start_ahead()
            if not FORKS:
                self._answer(*request)
                return
            if (imported := in_a_fork(partial(self._answer, *request))) is None:
                return
            # What one fork had to import, the next will. The checks' own modules may keep state.
            for name in imported:
                if name.partition(".")[0] in ("numpy", "autograder", *sys.stdlib_module_names):
                    with suppress(Exception):
                        importlib.import_module(name)

    def _warm_up(self) -> None:
        """Do once, for every fork, the work that involves neither a student nor a check's state."""
        context, materials = self._context, self._materials
        context.rehearse()
        context.stand_ins.prepare(materials.assignment)
        with suppress(NeedsAttention):
            choose_source(
                {materials.assignment.filename: materials.reference.encode()}, materials, False
            )
        ranked_edits(Code(materials.reference), Evidence(range(len(materials.reference)), None, ()))
        gc.freeze()

    def _next_request(self) -> Request | None:
        try:
            request: Request = pickle.load(self._requests)
        except EOFError:
            return None
        return request

    def _answer(self, kind: str, argument: Any) -> list[str]:
        """Returns the modules that were imported for it."""
        known = set(sys.modules)
        reply: Any
        try:
            if kind == "signatures":
                reply = [vars(one) for task in self._suite.probes for one in self._signatures(task)]
            elif kind == "verdicts":
                reply = direct.verdicts(self._suite, self._work, *argument)
            else:
                reply = self._marking(*argument)
        except KitError as error:
            reply = error
        except (GraderFault, Exception) as error:
            reply = ChildProcessError(str(error) if isinstance(error, GraderFault) else repr(error))
        self._send(reply)
        return [name for name in sys.modules if name not in known]

    def _signatures(self, task: str) -> list[Signature]:
        cache = self._materials.cache or self._work.with_name("signatures")
        return direct.kept_signatures(self._suite, self._work, cache, task)

    @cached_property
    def _context(self) -> GradingContext:
        context = GradingContext(self._suite, self._spawner(), self._signatures)
        # Each fork would work this out again.
        _ = self._materials.digest
        gc.freeze()
        return context

    def _marking(self, contents: Mapping[str, bytes], accept: bool, search: bool) -> Marking:
        try:
            source = choose_source(contents, self._materials, accept)
            marking = mark_source(self._context, source, search)
        except NeedsAttention as error:
            candidates = error.candidates if isinstance(error, DifferentWork) else {}
            confinement = self._context.spawner.confinement
            return Marking(problem=str(error), confinement=confinement, candidates=candidates)
        assert marking.feedback is not None
        doubt = self._context.spawner.doubt()
        if doubt and not all(task.passed for task in marking.feedback.tasks):
            problem = f"WebAssembly cannot mark this code fairly: it {doubt}. {ON_LINUX}"
            return Marking(problem=problem, grader_fault=True, confinement=marking.confinement)
        return marking
