"""A release's `hints.json`: digests of what each named mistake does, and never its code."""

import json
from contextlib import closing

from autograder.course import Materials
from autograder.grading.client import Examiner


def hints_file(materials: Materials) -> bytes:
    with closing(Examiner(materials, allow_unconfined=True)) as examiner:
        return json.dumps(examiner.signatures(), indent=1).encode() + b"\n"
