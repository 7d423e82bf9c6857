"""Checks your work: python grade.py. For more: python grade.py --help"""

import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("This needs Python 3.11 or later, but this is Python " + sys.version.split()[0])
    from autograder.student.cli import main

    sys.exit(main(Path(__file__).parent, sys.argv[1:]))
