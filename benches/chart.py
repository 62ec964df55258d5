"""Draws docs/speed.svg from the table of decoding times in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
TASKS = {
    "K.uniform": "8 frames over a 256p clip",
    "K.clip": "16 frames at stride 4",
    "K.one": "One frame",
    "K.full": "Every frame",
    "H.uniform": "8 frames over a 720p clip",
    "L.pair": "Two frames, with short GOPs",
}
# Each decoder's column in the table, and its colour.
DECODERS = {
    "reelset": (1, "#d1495b"),
    "PyAV": (5, "#30638e"),
    "torchcodec": (3, "#6e9fc4"),
    "decord": (4, "#b4c7d6"),
}
FONT = "sans-serif"
LEFT, WIDEST, BAR = 210, 400, 12


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 13) -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def main() -> None:
    table = (DOCS / "performance.md").read_text()
    parts = [
        text(
            16, 24, "CPU time for one sample, opening included; each task on its own scale", size=14
        )
    ]
    for place, (name, (_, colour)) in enumerate(DECODERS.items()):
        parts += [bar(LEFT + 105 * place, 38, BAR, colour), text(LEFT + 105 * place + 17, 48, name)]
    y = 66
    for task, label in TASKS.items():
        cells = re.findall(rf"^\| ({re.escape(task)} \|.*)", table, re.MULTILINE)[0].split("|")
        times = {colour: float(cells[column]) for column, colour in DECODERS.values()}
        parts.append(text(LEFT - 10, y + 2 * BAR + 4, label, "end"))
        for colour, time in times.items():
            width = WIDEST * time / max(times.values())
            parts += [
                bar(LEFT, y, width, colour),
                text(LEFT + width + 5, y + 9, f"{time:g} ms", size=10),
            ]
            y += BAR
        y += BAR
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y}" font-family="{FONT}">'
    background = '<rect width="100%" height="100%" fill="white"/>'
    (DOCS / "speed.svg").write_text("\n".join([head, background, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
