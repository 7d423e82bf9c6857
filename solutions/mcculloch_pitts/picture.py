"""The picture on a student's page: each gate's sums on a number line, beside its threshold.

It is built from strings, because importing matplotlib takes longer than grading a submission.
"""

from examples import TARGETS, as_float, network_for, rows_of

from autograder.student.failures import Failure

# One unit is about a pixel on a phone.
LEFT, WIDTH, LANE, ACROSS, DOWN = 34, 122, 17, 168, 118
# These stand out on both a light and a dark page. Text takes the page's own colour.
BLUE, RED, GREY = "#3d84dc", "#e5483d", "#8a8f98"


def picture(student):
    networks = {gate: usable(student, gate) for gate in TARGETS}
    if not any(networks.values()):
        return ""
    drawings, sentences = zip(*(panel(*item) for item in networks.items()), strict=True)
    cells = "".join(
        f'<g transform="translate({1 + index % 2 * ACROSS} {20 + index // 2 * DOWN})">{cell}</g>'
        for index, cell in enumerate([*drawings, legend()])
    )
    return (
        f'<svg viewBox="0 0 330 {3 * DOWN - 8}" role="img" font-size="11" fill="currentColor" '
        f'aria-label="The sums of your gates. {" ".join(sentences)}">{cells}</svg>'
    )


def usable(student, gate):
    try:
        return network_for(student, gate)
    except Failure:
        return None


def panel(gate, network):
    """Return one gate's drawing, and the same in words."""
    if network is None:
        return heading(gate, "no usable weights") + frame(4), f"{gate}: no usable weights."
    rows, threshold = rows_of(network, gate), as_float(network["y"].threshold)
    sums = [as_float(row.total) for row in rows]
    low, high = min(*sums, threshold), max(*sums, threshold)

    def place(value):
        share = (value - low) / (high - low) if high > low else 0.5
        return round(LEFT + WIDTH * (0.14 + 0.72 * share), 1)

    line, height = place(threshold), LANE * len(rows)
    score = f"{sum(row.right for row in rows)} of {len(rows)} right"
    drawing = [
        heading("XOR, at y" if gate == "XOR" else gate, score),
        f'<path d="M{line} 0H{LEFT + WIDTH}v{height}H{line}z" fill="{BLUE}" opacity=".2"/>',
        f'<path d="M{line} 0v{height}" stroke="{BLUE}" stroke-width="2"/>',
        frame(len(rows)),
        f'<text x="{LEFT + WIDTH / 2}" y="{height + 13}" text-anchor="middle">'
        f"threshold {threshold:.4g}</text>",
    ]
    for lane, (row, total) in enumerate(zip(rows, sums, strict=True)):
        x, y = place(total), LANE * (lane + 0.5)
        side, anchor = (-11, "end") if x > LEFT + WIDTH / 2 else (11, "start")
        drawing += [
            f'<text x="{LEFT - 4}" y="{y + 4}" text-anchor="end">{spelt(row.x)}</text>',
            marker(x, y, row.target) + ("" if row.right else ring(x, y)),
            f'<text x="{x + side:.1f}" y="{y + 4}" text-anchor="{anchor}">{total:.4g}</text>',
        ]
    wrong = " and ".join(f"({spelt(row.x)})" for row in rows if not row.right)
    return "".join(drawing), f"{gate}: {score}." + (f" Wrong at {wrong}." if wrong else "")


def spelt(x):
    return ", ".join(map(str, x))


def heading(name, remark):
    return f'<text x="4" y="-6"><tspan font-weight="bold">{name}:</tspan> {remark}</text>'


def frame(lanes):
    return f'<rect x="{LEFT}" width="{WIDTH}" height="{LANE * lanes}" fill="none" stroke="{GREY}"/>'


def marker(x, y, target):
    if target:
        return f'<circle cx="{x}" cy="{y}" r="4"/>'
    return f'<path d="M{x} {y}m-3-3h6v6h-6z" fill="none" stroke="currentColor" stroke-width="1.5"/>'


def ring(x, y):
    return f'<circle cx="{x}" cy="{y}" r="7.5" fill="none" stroke="{RED}" stroke-width="2"/>'


def legend():
    shade = f'<path d="M10 53h12v12H10z" fill="{BLUE}" fill-opacity=".2" stroke="{BLUE}"/>'
    keys = [
        (marker(16, 8, 1), "sum that should fire"),
        (marker(16, 25, 0), "sum that should not"),
        (ring(16, 42), "wrong"),
        (shade, "fires, on the line too"),
    ]
    return "".join(
        f'{symbol}<text x="30" y="{12 + LANE * lane}">{words}</text>'
        for lane, (symbol, words) in enumerate(keys)
    )
