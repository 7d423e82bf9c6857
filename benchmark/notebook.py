"""An invented nbgrader notebook on pandas, and a class that has answered it."""

import random

from autograder.authoring.notebook import (
    Json,
    code_cell,
    nbgrader_metadata,
    notebook_bytes,
    text_cell,
)

NOTEBOOK = "ferries.ipynb"
_SETUP = 'import pandas as pd\n\ntrips = pd.read_csv("trips.csv")\ntrips.head()'
_EXERCISES = [
    # A name, the right answer, a wrong one, a visible test and a hidden test. Each is worth 2.
    (
        "clean",
        "trips = trips.dropna()",
        "trips = trips.fillna(0)",
        "assert len(trips) == 270",
        "assert trips.riders.min() >= 10",
    ),
    (
        "takings",
        'trips = trips.assign(takings=trips["riders"] * trips["fare"])',
        'trips = trips.assign(takings=trips["riders"] + trips["fare"])',
        "assert trips.takings.iloc[0] == 34",
        "assert (trips.takings / trips.riders == trips.fare).all()",
    ),
    (
        "by_route",
        'by_route = trips.groupby("route")["riders"].mean()',
        'by_route = trips.groupby("route")["riders"].sum()',
        "assert len(by_route) == 4 and by_route.max() < 100",
        "assert by_route['north'] == trips.riders[trips.route == 'north'].mean()",
    ),
    (
        "busy",
        'def busy(table, least):\n    return table[table["riders"] >= least]',
        'def busy(table, least):\n    return table[table["riders"] > least]',
        "assert len(busy(pd.DataFrame({'riders': [1, 5, 9]}), 5)) == 2",
        "assert len(busy(trips, 10)) == len(trips)",
    ),
    (
        "share",
        "def share(column):\n    return column.value_counts() / len(column)",
        "def share(column):\n    return column.value_counts() * len(column)",
        "assert share(pd.Series(list('aab')))['a'] == 2 / 3",
        "assert abs(share(trips.route).sum() - 1) < 1e-9",
    ),
]


def _notebook(answers: list[str], with_hidden: bool) -> bytes:
    cells: list[Json] = [code_cell(_SETUP, "setup", nbgrader_metadata("setup"))]
    for answer, (name, _, _, tests, hidden) in zip(answers, _EXERCISES, strict=True):
        if with_hidden:
            tests += f"\n### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS"
        cells += [
            text_cell(f"## Work out `{name}`", f"text-{name}"),
            code_cell(answer, f"code-{name}", nbgrader_metadata(f"code-{name}", solution=True)),
            code_cell("trips.describe()", f"look-{name}"),
            code_cell(tests, name, nbgrader_metadata(name, points=2)),
        ]
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernel}
    return notebook_bytes(
        {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    )


def source_files() -> dict[str, bytes]:
    """The source notebook and its data, by file name."""
    routes = ("north", "east", "south", "west")
    rows = [
        f"{routes[n % 4]},{10 + n * 7 % 60 if n % 10 else ''},{1 + n % 3}\n" for n in range(300)
    ]
    notebook = _notebook([right for _, right, *_ in _EXERCISES], with_hidden=True)
    return {NOTEBOOK: notebook, "trips.csv": "".join(["route,riders,fare\n", *rows]).encode()}


def sample_class(size: int) -> list[tuple[str, bytes, float]]:
    """Each student's id, notebook and right mark. Two in five have one wrong answer."""
    chance = random.Random(0)
    students = []
    for number in range(size):
        wrong = chance.randrange(len(_EXERCISES)) if number % 5 >= 3 else None
        answers = [row[2] if index == wrong else row[1] for index, row in enumerate(_EXERCISES)]
        # No two files are alike, so that no marking can be used twice.
        answers[-1] += f"\n\nstudent_number = {number}"
        score = 2 * len(_EXERCISES) - (0 if wrong is None else 2)
        students.append(
            (f"student{number:03}", _notebook(answers, with_hidden=False), float(score))
        )
    return students
