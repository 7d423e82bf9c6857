"""Canvas.

`download`, `grades` and `package` work with the files that Canvas exports and imports. `publish`,
`pull` and `push` do the same jobs through its API, by way of `client` and `connection`.
"""

from autograder.lms.canvas import download
from autograder.lms.canvas.grades import is_roster, read_roster, write_upload
from autograder.lms.description import Lms, RosterFormat

LMS = Lms(
    "canvas",
    "Canvas",
    download.own_files,
    download.bundles,
    RosterFormat("Canvas's gradebook export", is_roster, read_roster, write_upload),
    has_serial_ids=True,
    deducts_lateness=True,
)
