"""Draws comparisons as SVG: a pair of bars for each figure, on a linear scale of its own."""

from __future__ import annotations

from xml.sax.saxutils import escape

from figures import Comparison, Row

# The chart has no background, so each colour is a middle tone that shows on both white and black.
INK, HEDDLE, HADOOP = "#737d88", "#2b7fe0", "#969ea8"
WIDTH, MARGIN = 760, 8
BARS_LEFT, LONGEST_BAR, BAR_HEIGHT = 200, 350, 13
HEADING_HEIGHT, ROW_HEIGHT = 32, 42


def draw(comparisons: list[Comparison]) -> str:
    hadoop = " and ".join(sorted({comparison.hadoop_name for comparison in comparisons}))
    cores = " and ".join(sorted({str(comparison.cores) for comparison in comparisons}))
    parts = [
        f"<title>{escape(f'The ResourceManagers of Heddle and {hadoop} under the same loads')}</title>",
        bar(MARGIN, 8, BAR_HEIGHT, HEDDLE),
        text(MARGIN + 19, 19, "Heddle"),
        bar(MARGIN + 90, 8, BAR_HEIGHT, HADOOP),
        text(MARGIN + 109, 19, hadoop),
        text(WIDTH - MARGIN, 19, f"CPU cores, shared with the load generator: {cores}", 'text-anchor="end"'),
    ]
    top = 32
    for comparison in comparisons:
        parts += heading(comparison, top)
        top += HEADING_HEIGHT
        for row in comparison.rows():
            parts += pair(row, top)
            top += ROW_HEIGHT
    frame = f'width="{WIDTH}" height="{top}" viewBox="0 0 {WIDTH} {top}"'
    font = f'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {frame} {font}>', *parts, "</svg>\n"])


def heading(comparison: Comparison, top: int) -> list[str]:
    return [
        f'<path d="M{MARGIN} {top}.5H{WIDTH - MARGIN}" stroke="{INK}" stroke-opacity="0.35"/>',
        text(MARGIN, top + 21, comparison.load, 'font-size="15" font-weight="700"'),
        text(BARS_LEFT, top + 21, comparison.size()),
    ]


def pair(row: Row, top: int) -> list[str]:
    direction = "higher is better" if row.figure.more_is_better else "lower is better"
    emphasis = f'text-anchor="end" font-size="15" font-weight="700" fill="{HEDDLE}"'
    parts = [
        text(MARGIN, top + 11, row.figure.title),
        text(MARGIN, top + 27, direction, 'font-size="11"'),
        text(WIDTH - MARGIN, top + 20, row.verdict(), emphasis),
    ]
    largest = max(row.heddle or 0, row.hadoop or 0)
    for y, value, colour in [(top, row.heddle, HEDDLE), (top + BAR_HEIGHT + 3, row.hadoop, HADOOP)]:
        # A bar too short to see would look like a missing one.
        length = max(1.5, LONGEST_BAR * value / largest) if value else 0
        parts += [bar(BARS_LEFT, y, length, colour), text(BARS_LEFT + length + 6, y + 11, row.amount(value))]
    return parts


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2" fill="{colour}"/>'


def text(x: float, y: float, words: str, style: str = "") -> str:
    attributes = f'x="{x:.0f}" y="{y:.0f}" {style}'.strip()
    return f"<text {attributes}>{escape(words)}</text>"
