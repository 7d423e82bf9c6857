"""The picture on a student's page: the boundary and the loss that their `train` ends with.

It is built from strings, because importing matplotlib takes longer than grading a submission.
"""

import numpy as np
from examples import RING, XOR, drawable, trained
from oracle import layers

from autograder.student.failures import Failure

# Each lesson, and the part of the plane that shows it. The visible checks make these same calls,
# so one that hung there is not made again.
LESSONS = {"XOR": (XOR, (-0.4, 1.4)), "Ring": (RING, (-2.4, 2.4))}
# One unit is about a pixel on a phone.
SIDE, CHART_LEFT, CHART_WIDTH, DOWN, MOST_POINTS = 130, 170, 154, 176, 80
# These stand out on both a light and a dark page. Text takes the page's own colour.
BLUE, RED, GREY = "#3d84dc", "#e5483d", "#8a8f98"


def picture(student):
    results = {name: usable(student, lesson) for name, (lesson, _) in LESSONS.items()}
    if not any(results.values()):
        return ""
    # A run that has blown up is still drawn, and overflows on the way.
    with np.errstate(all="ignore"):
        drawings, sentences = zip(*(band(*item) for item in results.items()), strict=True)
    bands = "".join(
        f'<g transform="translate(1 {20 + index * DOWN})">{drawing}</g>'
        for index, drawing in enumerate([*drawings, legend()])
    )
    return (
        f'<svg viewBox="0 0 330 {2 * DOWN + 44}" role="img" font-size="12" fill="currentColor" '
        f'aria-label="Your network after training. {" ".join(sentences)}">{bands}</svg>'
    )


def usable(student, lesson):
    try:
        return trained(student, lesson)
    except Failure:
        return None


def band(name, result):
    """Return one lesson's drawing, and the same in words."""
    lesson, view = LESSONS[name]
    if result is None:
        said, wrong, drawing = "train gave nothing to draw", [False] * len(lesson.t), ""
    else:
        network, losses = result
        wrong = (layers(lesson.X, network)[1] >= 0) != lesson.t
        said = f"{np.sum(~wrong)} of {len(wrong)} right after {lesson.epochs} epochs"
        drawing = shade(network, view) + chart(drawable(losses))
    drawing += f'<text y="-7"><tspan font-weight="bold">{name}:</tspan> {said}</text>'
    drawing += f'<rect width="{SIDE}" height="{SIDE}" fill="none" stroke="{GREY}"/>'
    places = SIDE * (lesson.X - view[0]) / (view[1] - view[0])
    for (across, up), target, is_wrong in zip(places, lesson.t, wrong, strict=True):
        x, y = f"{across:.1f}", f"{SIDE - up:.1f}"
        drawing += marker(x, y, target) + (ring(x, y) if is_wrong else "")
    return drawing, f"{name}: {said}."


def shade(network, view):
    """Where the output is 0.5 or more, as strips one unit high."""
    steps = view[0] + (view[1] - view[0]) * (np.arange(SIDE) + 0.5) / SIDE
    plane = np.stack(np.meshgrid(steps, steps[::-1]), axis=-1).reshape(-1, 2)
    fires = (layers(plane, network)[1] >= 0).reshape(SIDE, SIDE)
    rows, edges = np.nonzero(np.diff(fires, prepend=False, append=False))
    strips = zip(rows[::2], edges[::2], edges[1::2], strict=True)
    outline = "".join(f"M{left} {row}H{right}v1H{left}z" for row, left, right in strips)
    return f'<path d="{outline}" fill="{BLUE}" opacity=".25"/>'


def chart(losses):
    if not len(losses):
        return ""
    epochs = np.unique(np.linspace(0, len(losses) - 1, MOST_POINTS).astype(int))
    top = max(losses.max(), 1e-3)
    across = CHART_LEFT + CHART_WIDTH * epochs / max(len(losses) - 1, 1)
    down = SIDE * (1 - np.clip(losses[epochs] / top, 0, 1))
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))
    return (
        f'<path d="M{CHART_LEFT} 0v{SIDE}h{CHART_WIDTH}" fill="none" stroke="{GREY}"/>'
        f'<polyline points="{points}" fill="none" stroke="{BLUE}" stroke-width="2"/>'
        f'<g font-size="10.5" text-anchor="end"><text x="{CHART_LEFT - 4}" y="9">{top:.3g}</text>'
        f'<text x="{CHART_LEFT - 4}" y="{SIDE}">0</text>'
        f'<text x="{CHART_LEFT + CHART_WIDTH}" y="{SIDE + 13}">'
        f"loss: {losses[-1]:.3g} at epoch {len(losses)}</text></g>"
    )


def marker(x, y, target):
    if target:
        return f'<circle cx="{x}" cy="{y}" r="3.5"/>'
    return f'<path d="M{x} {y}m-3-3h6v6h-6z" fill="none" stroke="currentColor" stroke-width="1.3"/>'


def ring(x, y):
    return f'<circle cx="{x}" cy="{y}" r="7" fill="none" stroke="{RED}" stroke-width="2"/>'


def legend():
    return (
        f'{marker(10, -12, 1)}<text x="22" y="-8">should be 1</text>'
        f'{marker(120, -12, 0)}<text x="132" y="-8">should be 0</text>'
        f'{ring(236, -12)}<text x="250" y="-8">wrong</text>'
        f'<rect x="4" y="4" width="12" height="12" fill="{BLUE}" opacity=".25"/>'
        '<text x="22" y="14">your weights give 0.5 or more here</text>'
    )
