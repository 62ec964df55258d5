"""`reelset verify` and `reelset.verify`."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import cli, ffmpeg, make_video


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_video(tmp_path_factory.mktemp("clip") / "a.mp4", 40).read_bytes()


def places(report):
    return [(error.split, error.row, error.column) for error in report.bad]


def test_a_sound_dataset_passes_with_every_kind_of_cell(clip, tmp_path):
    features = {"video": "video", "masks": ["image"], "action": "array", "weights": "parameters"}
    row = {
        "video": clip,
        "masks": [np.zeros((4, 4), np.uint8), None],
        "action": np.arange(3),
        "weights": {"w": np.ones(2, np.float32)},
        "sound": {"array": [0.5], "sampling_rate": 8000},
        "paper": b"%PDF",
    }
    more = reelset.Features.from_dict({"sound": {"_type": "Audio"}, "paper": {"_type": "Pdf"}})
    reelset.write(tmp_path / "out", [row, dict.fromkeys(row)], features=features | more)
    assert reelset.verify(tmp_path / "out") == reelset.VerifyReport(
        rows=2, cells=6, undecoded=1, bad=[]
    )
    assert cli("verify", tmp_path / "out").stdout.startswith("ok: 2 rows, 6 files (1 only read")


def test_each_bad_cell_is_listed_whatever_the_thread_count(clip, tmp_path):
    image = reelset.Image().encode_example(np.zeros((9, 9), np.uint8))["bytes"]
    array = reelset.Array().encode_example(np.arange(99))["bytes"]
    good = {"video": clip, "masks": [image], "action": array}
    rows = [dict(good) for _ in range(40)]
    rows[1]["video"] = clip[: len(clip) // 2]
    rows[2].update(video=b"", masks=[image, image[:40]])
    rows[39]["action"] = array[:-8]
    features = {"video": reelset.Video(decode=False), "masks": ["image"], "action": "array"}
    reelset.write(tmp_path / "out", rows, features=features)

    expected = [(1, "video"), (2, "video"), (2, "masks"), (39, "action")]
    for threads in [1, 3]:
        report = reelset.verify(reelset.open(tmp_path / "out"), threads=threads)
        assert not report
        assert places(report) == [(None, *place) for place in expected]
    done = cli("verify", tmp_path / "out", status=1)
    assert done.stderr == "error: 3 of 40 rows are bad\n"
    assert len(done.stdout.splitlines()) == 4
    assert 'row 2, column "masks": at [1]: ' in done.stdout
    listed = json.loads(cli("verify", tmp_path / "out", "--json", status=1).stdout)
    assert [(bad["row"], bad["column"]) for bad in listed["bad"]] == expected


def test_a_flipped_bit_that_still_decodes_is_found_by_its_checksum(tmp_path):
    arrays = [np.full(100_000, row + 1, np.uint8) for row in range(3)]
    reelset.write(tmp_path / "out", [{"a": a} for a in arrays], features={"a": "array"})
    (shard,) = (tmp_path / "out" / "data").iterdir()
    data = bytearray(shard.read_bytes())
    data[data.index(arrays[1].tobytes()) + 500] ^= 1
    shard.write_bytes(data)
    assert reelset.open(tmp_path / "out")[1]["a"][500] == 3
    report = reelset.verify(tmp_path / "out")
    assert places(report) == [("train", 1, "a")]
    assert "checksum" in str(report.bad[0])


def test_bare_structs_links_and_all_splits_are_checked(clip, tmp_path):
    (tmp_path / "here.mp4").write_bytes(clip)
    middle = len(clip) // 2
    damaged = clip[:middle] + bytes(3000) + clip[middle + 3000 :]
    for split, cells in {
        "train": [(clip, None), (damaged, "a\x1b[2J.mp4")],
        "test": [(None, "gone.mp4"), (None, "here.mp4"), (clip, None)],
    }.items():
        column = [{"bytes": data, "path": path} for data, path in cells]
        pq.write_table(pa.table({"clip": column}), tmp_path / f"{split}.parquet")
    assert places(reelset.verify(tmp_path)) == [("train", 1, "clip"), ("test", 0, "clip")]
    assert places(reelset.verify(tmp_path, split="test")) == [("test", 0, "clip")]
    assert "a\\u{1b}[2J.mp4" in cli("verify", tmp_path, status=1).stdout


def test_the_stream_that_is_checked_is_the_stored_one(clip, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip)
    ffmpeg("-i", tmp_path / "a.mp4", "-map", 0, "-map", 0, "-c", "copy", tmp_path / "two.mkv")
    rows = [{"video": tmp_path / name} for name in ["two.mkv", "a.mp4"]]
    reelset.write(tmp_path / "out", rows, features={"video": reelset.Video(stream_index=1)})
    assert places(reelset.verify(tmp_path / "out")) == [("train", 1, "video")]


def test_an_error_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "a\x1b[2J.mp4").write_bytes(b"")
    (error,) = reelset.verify(tmp_path).bad
    assert "a\\u{1b}[2J.mp4" in str(error) and error.file.endswith("a\x1b[2J.mp4")
