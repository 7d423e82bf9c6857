"""Gradescope: its export, and the autograder that runs inside it."""

from autograder.lms.description import Lms, RosterFormat
from autograder.lms.gradescope import export

LMS = Lms(
    "gradescope",
    "Gradescope",
    export.own_files,
    export.bundles,
    RosterFormat(
        "Gradescope's scores",
        export.is_roster,
        export.read_roster,
        export.write_upload,
        imports_grades=False,
    ),
    has_own_ids=False,
)
