"""Moodle."""

from autograder.lms.description import Lms, RosterFormat
from autograder.lms.moodle import download
from autograder.lms.moodle.upload import write_upload
from autograder.lms.moodle.worksheet import is_roster, read_roster

LMS = Lms(
    "moodle",
    "Moodle",
    download.own_files,
    download.bundles,
    RosterFormat("Moodle's grading worksheet", is_roster, read_roster, write_upload),
    has_serial_ids=True,
    gives_own_zeros=False,
    times_in_roster=True,
)
