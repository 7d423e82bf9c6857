"""Keeps `nbgrader export` from writing 0 for work that was handed in but has no mark.

A course's nbgrader_config.py runs this file from the private folder, so it needs only nbgrader.
"""

from pathlib import Path
from typing import Any

from nbgrader.apps.exportapp import ExportApp
from nbgrader.plugins import CsvExportPlugin

_PRIVATE = Path(__file__).parents[4]  # This is the course's autograder-private/.


class ExportWithoutFalseZeros(CsvExportPlugin):  # type: ignore[misc]
    """nbgrader's own export, with empty scores where the kit's assignments have no mark."""

    def export(self, gradebook: Any) -> None:
        super().export(gradebook)
        path = Path(self.to or "grades.csv")
        # nbgrader quotes no cell, and a student's name may hold a comma, so count from either end.
        rows = [line.split(",") for line in path.read_text().splitlines()]
        for row in rows:
            if self._has_no_mark(assignment=row[0], student=row[3]):
                self.log.warning("%s has no mark for %s yet.", row[3], row[0])
                row[-4:-1] = ["", "", ""]  # These are raw_score, late_submission_penalty and score.
        path.write_text("".join(",".join(row) + "\n" for row in rows))

    def _has_no_mark(self, assignment: str, student: str) -> bool:
        course = self.parent.coursedir
        submitted, marked = (
            Path(course.format_path(step, student, assignment)).is_dir()
            for step in (course.submitted_directory, course.autograded_directory)
        )
        return (_PRIVATE / assignment).is_dir() and submitted and not marked


# This changes only the default, so an exporter that the course's settings name is still used.
ExportApp.plugin_class.default_value = ExportWithoutFalseZeros
