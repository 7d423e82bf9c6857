"""Helpers for an assignment's picture.py. They write SVG, since matplotlib is slow to import.

A picture is 330 units wide, and one unit is about a pixel on a phone.
"""

from html import escape

WIDTH = 330
# These colours stand out on both a light and a dark page. Text takes the page's own colour.
BLUE, RED, GREY = "#3d84dc", "#e5483d", "#8a8f98"
SHADE = f'fill="{BLUE}" fill-opacity=".22"'
_LINE_HEIGHT = 19


def svg(description: str, height: float, drawing: str) -> str:
    """Return a whole picture. `description` says the same in words, for a screen reader."""
    return (
        f'<svg viewBox="0 0 {WIDTH} {height:g}" role="img" font-size="11" fill="currentColor" '
        f'aria-label="{escape(description)}">{drawing}</svg>'
    )


def at(x: float, y: float, drawing: str) -> str:
    """Move a drawing right by `x` and down by `y`."""
    return f'<g transform="translate({x:g} {y:g})">{drawing}</g>'


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def panel(name: str, remark: str, width: float, height: float, drawing: str = "") -> str:
    """Draw a frame from (0, 0) around `drawing`, with a heading above it."""
    return (
        f'<text y="-6"><tspan font-weight="bold">{escape(name)}</tspan> {escape(remark)}</text>'
        f'{drawing}<rect width="{width:g}" height="{height:g}" fill="none" stroke="{GREY}"/>'
    )


def point(x: float, y: float, target: int, wrong: bool = False) -> str:
    """Draw a dot if `target` is 1 or a square if it is 0, with a ring around it if `wrong`."""
    if target:
        mark = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4"/>'
    else:
        outline = f"M{x:.1f} {y:.1f}m-3-3h6v6h-6z"
        mark = f'<path d="{outline}" fill="none" stroke="currentColor" stroke-width="1.5"/>'
    return mark + (_ring(x, y) if wrong else "")


def key(ringed: str, shaded: str) -> str:
    """Draw a legend for `point` and `SHADE`. The arguments label the ring and the shading."""
    rows = [
        (point(8, -4, 1), "should be 1"),
        (point(8, -4, 0), "should be 0"),
        (_ring(8, -4), ringed),
        (f'<rect x="2" y="-10" width="12" height="12" {SHADE} stroke="{BLUE}"/>', shaded),
    ]
    return "".join(
        at(0, _LINE_HEIGHT * line, symbol + text(22, 0, words))
        for line, (symbol, words) in enumerate(rows)
    )


def _ring(x: float, y: float) -> str:
    return (
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="7.5" fill="none" stroke="{RED}" stroke-width="2"/>'
    )
