"""No output replaces a file that the same call reads, unless nothing is lost or it is told to."""

import os
import shutil
import uuid
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import CLIPS, cli

BARS = CLIPS / "pattern" / "bars.mp4"
ARRAYS = {"x": np.linspace(0, 1, 50), "y": np.arange(7)}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(folder, *arguments, status=1):
    before = contents(folder)
    message = cli(*arguments, status=status).stderr
    assert "the output would replace" in message and "--overwrite" in message
    assert contents(folder) == before


@pytest.fixture
def linked(tmp_path):
    """The dataset `ds`, whose `train` links to in/a.mp4 and in/b.mp4, and `test` to in/c.mp4."""
    (tmp_path / "in").mkdir()
    (tmp_path / "ds").mkdir()
    for split, names in {"train": "ab", "test": "c"}.items():
        paths = [str(shutil.copy(BARS, tmp_path / "in" / f"{name}.mp4")) for name in names]
        cells = pa.array(
            [{"bytes": None, "path": path} for path in paths],
            pa.struct({"bytes": pa.binary(), "path": pa.string()}),
        )
        pq.write_table(pa.table({"video": cells}), tmp_path / "ds" / f"{split}.parquet")
    (tmp_path / "ds" / "README.md").write_text("# A card\n")


@pytest.mark.parametrize("out", ["in/a.mp4", "./ds/../in/b.mp4", "in/c.mp4"])
def test_frames_keeps_every_linked_video(tmp_path, linked, out):
    refused(tmp_path, "frames", "ds", "--uniform", 2, "-o", out)
    cli("frames", "ds", "--uniform", 2, "-o", out, "--overwrite")
    assert len(reelset.VideoReader(out)) == 2


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("file", ["in/a.mp4", "ds/train.parquet", "ds/README.md"])
def test_another_name_of_an_input_is_refused(tmp_path, linked, link, file):
    link(file, "out.png")
    refused(tmp_path, "frames", "ds", "--uniform", 2, "-o", "out.png")
    refused(tmp_path, "preview", "ds", "-o", "out.png")


def test_frames_keeps_a_named_video_a_folder_and_a_column_of_paths(tmp_path, linked):
    refused(tmp_path, "frames", "in/a.mp4", "--uniform", 2, "-o", "./in/a.mp4", status=2)
    refused(tmp_path, "frames", "in", "--uniform", 2, "-o", "in/b.mp4")
    pq.write_table(pa.table({"file": ["in/a.mp4"]}), "paths.parquet")
    refused(tmp_path, "frames", "paths.parquet", "--column=file", "--uniform=2", "-o", "in/a.mp4")


def test_an_earlier_output_is_replaced_even_in_the_datasets_folder(linked):
    for count in (2, 3):
        cli("frames", "ds", "--uniform", count, "-o", "ds/frames.npy")
        cli("preview", "ds", "-n", count - 1, "-o", "ds/page.html")
    assert len(np.load("ds/frames.npy")) == 3


def test_a_preview_keeps_a_linked_image(tmp_path):
    image = tmp_path / "a.png"
    image.write_bytes(reelset.Image().encode_example(np.zeros((9, 9, 3), np.uint8))["bytes"])
    cells = pa.array(
        [{"bytes": None, "path": "a.png"}], pa.struct({"bytes": pa.binary(), "path": pa.string()})
    )
    pq.write_table(pa.table({"image": cells}), "t.parquet")
    refused(tmp_path, "preview", "t.parquet", "-o", "a.png")
    preview = reelset.preview(reelset.open("t.parquet").select([0]))
    with pytest.raises(reelset.Error, match="would replace"):
        preview.save(image)
    preview.save(image, overwrite=True)
    assert image.read_bytes() == preview.to_png()


@pytest.mark.parametrize(
    "out", ["a.npz", "sub/../a.npz", "soft.npz", "hard.npz", "file://{}/a.npz"]
)
def test_convert_keeps_the_arrays_that_it_does_not_pick(tmp_path, out):
    np.savez("a.npz", **ARRAYS)
    os.mkdir("sub")
    os.symlink("a.npz", "soft.npz")
    os.link("a.npz", "hard.npz")
    refused(tmp_path, "convert", "a.npz", out.format(tmp_path), "--only", "x")


def test_convert_refuses_every_kind_of_loss_in_place(tmp_path):
    np.savez("a.npz", **ARRAYS)
    refused(tmp_path, "convert", "a.npz", "a.npz", "--format", "paddle")
    refused(tmp_path, "convert", "zip://x.npy::a.npz", "a.npz")

    reelset.save("x.zarr.zip", ARRAYS["x"])
    rounding = '{"id": "quantize", "digits": 1, "dtype": "<f8"}'
    refused(tmp_path, "convert", "x.zarr.zip", "x.zarr.zip", "--filter", rounding)
    cli("convert", "x.zarr.zip", "x.zarr.zip", "--chunks", 5)
    with zipfile.ZipFile("x.zarr.zip", "a") as archive:
        archive.writestr("notes.txt", "by hand")
    refused(tmp_path, "convert", "x.zarr.zip", "x.zarr.zip")

    reelset.save("a.zarr", ARRAYS)
    refused(tmp_path, "convert", "a.zarr", "a.zarr/y/0", "--format", "npz")


def test_convert_in_place_works_if_nothing_is_lost_or_it_is_asked_for():
    np.savez("a.npz", **ARRAYS)
    np.savez("other.npz", z=1)
    cli("convert", "a.npz", "a.npz", "--compress")
    np.testing.assert_equal(dict(np.load("a.npz")), ARRAYS)
    for arguments in (["other.npz"], ["a.npz", "--overwrite"]):
        cli("convert", "a.npz", *arguments, "--only", "y")
        np.testing.assert_equal(dict(np.load(arguments[0])), {"arr_0": ARRAYS["y"]})


def test_save_keeps_the_source_of_an_array_file(tmp_path):
    reelset.save("a.msgpack", {"x": ARRAYS["x"], "title": "kept"})
    file = reelset.ArrayFile("a.msgpack")
    with pytest.raises(reelset.Error, match=r"would replace the source.*title"):
        reelset.save(tmp_path / "a.msgpack", file, format="npz")
    reelset.save("a.msgpack", file)
    assert reelset.load("a.msgpack")["title"] == "kept"
    with pytest.warns(UserWarning, match="title"):
        reelset.save("a.msgpack", file, format="npz", overwrite=True)


def test_convert_keeps_its_source_on_an_object_store(s3):
    url = f"s3://data/{uuid.uuid4().hex}/a.npz"
    reelset.save(url, ARRAYS)
    assert "would replace" in cli("convert", url, url, "--only", "x", status=1).stderr
    cli("convert", url, url, "--compress")
    np.testing.assert_equal(reelset.load(url), ARRAYS)
