"""What a worker prepares once for a whole class."""

from collections.abc import Callable, Sequence

from autograder.grading.stand_ins import StandIns
from autograder.grading.suite import Suite
from autograder.model.assignment import Assignment
from autograder.runner.diagnosis import Signature
from autograder.runner.load_plan import LoadPlan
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

    def plan_for(self, code: str) -> LoadPlan:
        program = compile_program(code, SUBMISSION)
        return LoadPlan(self.assignment, program, SUBMISSION, self.stand_ins.given)
