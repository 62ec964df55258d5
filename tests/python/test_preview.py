"""`reelset preview`, `reelset.preview`, and drawing in notebooks."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest
import reelset
from support import cli, make_video, read_codes

MARKUP = '<script>alert("x")</script><img src=x> &amp; $1$ </td>'
GAP = 4


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = dict(attributes)["src"].removeprefix("data:image/jpeg;base64,")
            self.pictures.append(np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(data)))))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preview")
    clips = [make_video(folder / f"{row}.mp4", 31, first_code=100 * row) for row in range(3)]
    videos = [clips[0], {"bytes": b"<html>", "path": "<b>.mp4"}, clips[1], None, clips[2]]
    rows = [
        {"video": video, "label": 0, "action": np.ones((5, 7), np.float32), MARKUP: MARKUP + "\x1b"}
        for video in videos
    ]
    features = {"video": "video", "label": reelset.ClassLabel(["<i>pour"]), "action": "array"}
    reelset.write(folder / "out", rows, features=features)
    return folder


def tiles(png, height, width):
    sheet = np.asarray(PIL.Image.open(png))[GAP:, GAP:]
    grid = sheet.reshape(-1, height + GAP, sheet.shape[1] // (width + GAP), width + GAP, 3)
    return grid.transpose(0, 2, 1, 3, 4)[:, :, :height, :width]


def test_the_page_has_thumbnails_columns_arrays_and_errors(folder, tmp_path):
    done = cli("preview", folder / "out", "-o", tmp_path / "page.html")
    assert 'row 1, column "video"' in done.stderr
    page = Page((tmp_path / "page.html").read_text())
    assert read_codes(page.pictures) == [c + i for c in (0, 100, 200) for i in (0, 10, 20, 30)]
    text = "\n".join(page.texts)
    for expected in ["5 of 5 rows, with 1 error", "31 frames", "float32 (5, 7)", "HTML", "null"]:
        assert expected in text


def test_a_datasets_text_stays_text(folder):
    dataset = reelset.open(folder / "out")
    for html in [reelset.preview(dataset).to_html(), dataset._repr_html_()]:
        page = Page(html)
        assert not page.tags & {"script", "b", "i"}
        assert {MARKUP, MARKUP + "\\u{1b}", "<i>pour (0)", "<b>.mp4"} <= set(page.texts)


def test_the_sheet_has_a_strip_for_each_row(folder, tmp_path):
    cli("preview", folder / "out", "--frames", 2, "--height", 64, "-o", tmp_path / "sheet.png")
    first, bad, second, third = tiles(tmp_path / "sheet.png", 64, 128)
    assert [read_codes(strip) for strip in (first, second, third)] == [
        [0, 30],
        [100, 130],
        [200, 230],
    ]
    red, green, _ = bad[0].mean(axis=(0, 1))
    assert red > 3 * green
    corner = ["".join(" #"[int(dot == 255)] for dot in line) for line in bad[0][-6:-1, 1:4, 0]]
    assert corner == [" # ", "## ", " # ", " # ", "###"]

    spread = reelset.preview(folder / "out", rows=3, spread=True, frames=1, height=64)
    assert read_codes(tiles(io.BytesIO(spread.to_png()), 64, 128)[0]) == [15, 115, 215]


def test_a_single_video_and_a_reader_draw_their_frames(folder, tmp_path):
    cli("preview", folder / "1.mp4", "--height", 64, "-o", tmp_path / "sheet.PNG")
    grid = tiles(tmp_path / "sheet.PNG", 64, 128)
    assert read_codes(grid.reshape(16, 64, 128, 3)) == [*range(100, 131, 2)]

    reader = reelset.VideoReader(folder / "1.mp4", pixel_format="gray16", size=(9, 9))
    codes = read_codes(Page(reader.segment(0.5, 1.0)._repr_html_()).pictures)
    assert (codes[0], codes[-1]) == (115, 129)


def test_what_cannot_be_drawn_is_refused_and_leaves_no_file(folder, tmp_path):
    assert (
        ".png or .html" in cli("preview", folder / "out", "-o", tmp_path / "a.pdf", status=2).stderr
    )
    (tmp_path / "empty.mp4").touch()
    assert (
        "empty" in cli("preview", tmp_path / "empty.mp4", "-o", tmp_path / "a.png", status=1).stderr
    )
    reelset.write(tmp_path / "text", [{"caption": "a"}])
    assert (
        "no videos" in cli("preview", tmp_path / "text", "-o", tmp_path / "a.png", status=1).stderr
    )
    assert not list(tmp_path.glob("a.*"))
