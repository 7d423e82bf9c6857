"""What a worker prepares once for a whole class."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from autograder.grading.rehearsal import Rehearsal, rehearse
from autograder.grading.stand_ins import StandIns
from autograder.grading.suite import Suite
from autograder.model.assignment import Assignment
from autograder.runner.diagnosis import Signature
from autograder.runner.judging import Check
from autograder.runner.load_plan import LoadPlan
from autograder.runner.proxy import Session
from autograder.sandbox.remote import SandboxClient
from autograder.sandbox.spawners import Spawner
from autograder.source.statements import SUBMISSION, compile_program


class GradingContext:
    """The checks, the way to start sandboxes, our functions, and what each named mistake does."""

    def __init__(
        self, suite: Suite, spawner: Spawner, signatures: Callable[[str], Sequence[Signature]]
    ) -> None:
        materials = suite.materials
        self.suite = suite
        self.assignment: Assignment = suite.assignment
        self.spawner = spawner
        self.signatures = signatures
        """Those of one task's named mistakes."""
        self.stand_ins = StandIns(materials)
        self.rehearsals: Mapping[Check, Rehearsal] = {}

    def rehearse(self) -> None:
        """Make the markings that follow quicker. It changes none of them."""
        plan = self.plan_for(self.suite.materials.reference)
        with closing(SandboxClient(self.spawner, plan)) as sandbox:
            sandbox.start()
            session = Session(sandbox, self.assignment, plan.program.parameters)
            self.rehearsals = rehearse(self.suite, session)

    def plan_for(self, code: str) -> LoadPlan:
        program = compile_program(code, SUBMISSION)
        return LoadPlan(self.assignment, program, SUBMISSION, self.stand_ins.given)
