"""The picture on a student's page: the line that their `train` ends with on AND, OR and XOR.

It is built from strings, because importing matplotlib takes longer than grading a submission.
"""

import numpy as np

from autograder.student.failures import Failure

ROWS = [(0, 0), (0, 1), (1, 0), (1, 1)]
GATES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}

# One unit is about a pixel on a phone. Each panel shows the inputs from LOW to HIGH.
SIDE, GAP, TOP = 104, 8, 22
LOW, HIGH = -0.4, 1.4
CORNERS = [(LOW, LOW), (HIGH, LOW), (HIGH, HIGH), (LOW, HIGH)]
# These stand out on both a light and a dark page. Text takes the page's own colour.
BLUE, RED, GREY = "#3d84dc", "#e5483d", "#8a8f98"


def picture(student):
    results = {gate: trained(student, targets) for gate, targets in GATES.items()}
    if all(isinstance(result, str) for result in results.values()):
        return ""
    panels, sentences = [], []
    for index, (gate, result) in enumerate(results.items()):
        drawing, sentence = panel(gate, result)
        panels.append(f'<g transform="translate({1 + index * (SIDE + GAP)} {TOP})">{drawing}</g>')
        sentences.append(sentence)
    return (
        '<svg viewBox="0 0 330 216" role="img" font-size="12" fill="currentColor" '
        f'aria-label="Your perceptron after up to 20 epochs. {" ".join(sentences)}">'
        f"{''.join(panels)}{legend()}</svg>"
    )


def trained(student, targets):
    """Return the student's (w1, w2, b), or a few words on why there are none."""
    try:
        # The visible checks make these same calls, so one that hung there is not made again.
        result = student.train(np.array(ROWS, float), np.array(targets), np.zeros(2), 0.0, 0.25, 20)
    except Failure:
        return "train did not finish"
    try:
        w, b, _ = result
        w, b = np.asarray(w), np.asarray(b)
    except (TypeError, ValueError):
        return "no w and b returned"
    if w.shape != (2,) or b.shape != () or not {w.dtype.kind, b.dtype.kind} <= set("biuf"):
        return "w or b is unusable"
    weights = np.append(w, b).astype(float)
    if not np.isfinite(weights).all():
        return "w or b is not finite"
    # Scaling by a power of two moves no point across the line, and no sum can then overflow.
    return tuple(np.ldexp(weights, -np.frexp(np.abs(weights).max())[1]).tolist())


def panel(gate, result):
    """Return one gate's drawing, and the same in words."""
    if isinstance(result, str):
        background, wrong, captions = "", [], ["No line:", result]
        sentence = f"{gate}: no line, {result}."
    else:
        rows = zip(ROWS, GATES[gate], strict=True)
        wrong = [row for row, target in rows if (height(result, row) >= 0) != target]
        background, has_line = boundary(result)
        captions = [f"{4 - len(wrong)} of 4 right"]
        if not has_line:
            captions.append("no line in view" if any(result[:2]) else "no line: w is zero")
        elif gate == "XOR":
            captions.append("no line can get 4")
        sentence = f"{gate}: {', '.join(captions)}."
        if wrong:
            sentence += f" Wrong at {' and '.join(map(str, wrong))}."
    parts = [
        f'<text x="{SIDE / 2}" y="-7" text-anchor="middle" font-weight="bold">{gate}</text>',
        background,
        f'<rect width="{SIDE}" height="{SIDE}" fill="none" stroke="{GREY}"/>',
        *(marker(*place(row), target) for row, target in zip(ROWS, GATES[gate], strict=True)),
        *(ring(*place(row)) for row in wrong),
        *(
            f'<text x="{SIDE / 2}" y="{SIDE + 15 + 14 * index}" text-anchor="middle" '
            f'font-size="{12 - index * 1.5}">{caption}</text>'
            for index, caption in enumerate(captions)
        ),
    ]
    return "".join(parts), sentence


def boundary(weights):
    """Shade where the neuron fires and draw the edge of that. Also say if an edge is in view."""
    fires, edge = [], []
    for start, end in zip(CORNERS, CORNERS[1:] + CORNERS[:1], strict=True):
        here, there = height(weights, start), height(weights, end)
        if here >= 0:
            fires.append(start)
        if (here >= 0) != (there >= 0):
            share = here / (here - there)
            edge.append(tuple(a + share * (b - a) for a, b in zip(start, end, strict=True)))
            fires.append(edge[-1])
    drawing = f'<polygon points="{path(fires)}" fill="{BLUE}" opacity=".2"/>' if fires else ""
    if edge:
        drawing += f'<polyline points="{path(edge)}" stroke="{BLUE}" stroke-width="2"/>'
    return drawing, bool(edge)


def height(weights, point):
    return weights[0] * point[0] + weights[1] * point[1] + weights[2]


def place(point):
    x, y = (SIDE * (value - LOW) / (HIGH - LOW) for value in point)
    return round(x, 1), round(SIDE - y, 1)


def path(points):
    return " ".join(f"{x},{y}" for x, y in map(place, points))


def marker(x, y, target):
    if target:
        return f'<circle cx="{x}" cy="{y}" r="5"/>'
    return f'<path d="M{x} {y}m-4-4h8v8h-8z" fill="none" stroke="currentColor" stroke-width="1.5"/>'


def ring(x, y):
    return f'<circle cx="{x}" cy="{y}" r="10" fill="none" stroke="{RED}" stroke-width="2.5"/>'


def legend():
    return (
        f'{marker(10, 178, 1)}<text x="22" y="182">should be 1</text>'
        f'{marker(120, 178, 0)}<text x="132" y="182">should be 0</text>'
        f'{ring(236, 178)}<text x="252" y="182">wrong</text>'
        f'<rect x="4" y="197" width="12" height="12" fill="{BLUE}" fill-opacity=".2" '
        f'stroke="{BLUE}"/><text x="22" y="207">your weights give 1 here, and on the line</text>'
    )
