"""The README's chart, in SVG: a bar for each family's speed over its best peers'."""

from xml.etree import ElementTree

from runs import Row, by_group, summarize

WIDTH, LEFT, LONGEST_BAR, TOP, PITCH = 920, 320, 330, 12, 30

# The sweep looks for cliffs, and the others' peers are plain loops and launches, not libraries.
UNCHARTED = {"sweep", "latency", "array"}


def add(
    parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: float | str
) -> ElementTree.Element:
    element = ElementTree.SubElement(
        parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    )
    element.text = text
    return element


def render_chart(rows: list[Row]) -> str:
    bars = [
        (f"{name}, {summary.rows} rows", summary)
        for name, group in by_group(rows).items()
        if group[0].family not in UNCHARTED and (summary := summarize(group))
    ]
    scale = LONGEST_BAR / max([1.0, *(summary.mean for _, summary in bars)])
    bottom = TOP + PITCH * len(bars)
    size = {"width": str(WIDTH), "height": str(bottom + 32)}
    font = {"font-family": "sans-serif", "font-size": "14"}
    svg = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg"} | size | font)
    ElementTree.SubElement(svg, "rect", size, fill="white")

    for index, (label, summary) in enumerate(bars):
        y = TOP + PITCH * index
        add(svg, "text", label, x=LEFT - 8, y=y + 16, text_anchor="end")
        bar = add(svg, "rect", x=LEFT, y=y, width=round(scale * summary.mean), height=22, fill="#3b7dd8")
        add(bar, "title", f"Best peers: {', '.join(summary.peers)}. Worst row: {summary.worst_case}")
        figures = f"{summary.mean:.2f} (median {summary.median:.2f}, worst {summary.worst:.2f})"
        add(svg, "text", figures, x=LEFT + round(scale * max(summary.mean, 1)) + 8, y=y + 16)

    parity = LEFT + round(scale)
    add(svg, "path", d=f"M{parity} {TOP // 2}V{bottom}", stroke="black", stroke_dasharray="4 3")
    add(svg, "text", "the best peer's speed", x=parity, y=bottom + 18, text_anchor="middle")
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
