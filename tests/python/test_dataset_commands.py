"""`reelset info`, `head`, `cast` and `export`."""

import json

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from layouts import CELL
from support import CLIPS, cli

BARS = CLIPS / "pattern/bars.mp4"
COUNTER = CLIPS / "pattern/counter.mp4"


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    out = tmp_path_factory.mktemp("kitchen")
    rows = [
        {"video": BARS, "label": "soup", "note": "a\x1b[2J\u202e"},
        {"video": COUNTER, "label": "bread", "note": None},
    ]
    features = {"video": "video", "label": reelset.ClassLabel(["bread", "soup"])}
    reelset.write(out, {"train": rows, "test": rows[1:]}, features=features)
    return out


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_info_describes_a_dataset(kitchen):
    info = json.loads(cli("info", kitchen, "--json").stdout)
    assert {name: split["rows"] for name, split in info["splits"].items()} == {
        "train": 2,
        "test": 1,
    }
    assert info["splits"]["test"]["size"] == next(kitchen.glob("data/test-*")).stat().st_size
    assert info["features"]["video"] == {"_type": "Video"}
    lines = [line.split() for line in cli("info", kitchen).stdout.splitlines()]
    assert lines[1][:3] == ["train", "2", "1"] and lines[-2][-2:] == ["bread,", "soup"]
    assert "absent" in cli("info", kitchen / "absent", status=1).stderr


def test_info_describes_a_video():
    info = json.loads(cli("info", BARS, "--json").stdout)
    assert (info["codec"], info["streams"][0]["kind"]) == ("h264", "video")
    assert info["frames"] == len(reelset.VideoReader(BARS))
    assert "h264" in cli("info", BARS).stdout


def test_info_describes_array_files_and_columns(tmp_path):
    actions = np.zeros((3, 7), "float32")
    np.savez(tmp_path / "a.npz", actions=actions)
    assert "float32" in cli("info", tmp_path / "a.npz").stdout
    reelset.write(tmp_path / "set", [{"a": None}, {"a": actions}], features={"a": reelset.Array()})
    (column,) = json.loads(cli("info", tmp_path / "set", "--json").stdout)["columns"]
    assert column["arrays"][0]["shape"] == [3, 7]


def test_head_prints_rows_and_no_control_characters(kitchen):
    printed = cli("head", kitchen, "-n", 1, "--json").stdout
    cell = {"path": "bars.mp4", "size": BARS.stat().st_size}
    assert json_lines(printed) == [{"video": cell, "label": 1, "note": "a\x1b[2J\u202e"}]
    table = cli("head", kitchen).stdout
    assert "soup" in table and len(table.splitlines()) == 3
    assert all(line.isprintable() for line in (printed + table).split("\n"))
    assert "train, test" in cli("head", kitchen, "--split", "dev", status=1).stderr


def test_cast_embeds_paths_within_the_trust_rules(tmp_path):
    source = tmp_path / "source/a.parquet"
    source.parent.mkdir()
    columns = {"clip": [str(BARS), None], "views": [[b"x", b"y"], None], "id": [1, 2]}
    pq.write_table(pa.table(columns), source)
    out, casts = tmp_path / "out", ["--column", "clip=video", "--column", "views=image"]
    assert f"--allow {BARS.parent}" in cli("cast", source, out, *casts, status=1).stderr
    assert "int64" in cli("cast", source, out, "--column", "id=video", status=1).stderr
    cli("cast", source, out, "--column", "clip=sound", status=2)
    assert not out.exists()
    cli("cast", source, out, *casts, "--allow", CLIPS)
    loaded = datasets.load_dataset(str(out), split="train", cache_dir=str(tmp_path / "cache"))
    assert loaded.features["clip"] == datasets.Video()
    assert loaded.features["views"] == datasets.List(datasets.Image())
    assert loaded.data["clip"].to_pylist() == [
        {"bytes": BARS.read_bytes(), "path": "bars.mp4"},
        None,
    ]
    assert "--overwrite" in cli("cast", source, out, *casts, "--link", status=1).stderr
    cli("cast", source, out, *casts, "--link", "--overwrite")
    assert pq.read_table(out / "data")["clip"][0]["bytes"].as_py() is None
    assert reelset.open(out).open_file(0).read() == BARS.read_bytes()


@pytest.mark.parametrize("command", ["cast", "export"])
def test_damaged_bytes_are_not_passed_on(tmp_path, command):
    reelset.write(
        tmp_path / "set", [{"video": b"sound"}, {"video": b"12345"}], features={"video": "video"}
    )
    (shard,) = tmp_path.glob("set/data/*")
    shard.write_bytes(shard.read_bytes().replace(b"12345", b"12346"))
    failed = cli(command, tmp_path / "set", tmp_path / "out", status=1)
    assert 'row 1, column "video"' in failed.stderr and "checksum" in failed.stderr
    assert not (tmp_path / "out").exists()


def test_export_gives_a_folder_that_loads_again(kitchen, tmp_path):
    out = tmp_path / "files"
    cli("export", kitchen, out)
    assert (out / "train/bars.mp4").read_bytes() == BARS.read_bytes()
    expected = [{"file_name": "counter.mp4", "label": "bread", "note": None}]
    assert json_lines((out / "test/metadata.jsonl").read_text()) == expected
    assert reelset.open(out)["label"] == ["soup", "bread"]
    assert "not empty" in cli("export", kitchen, out, status=1).stderr
    cli("export", kitchen, tmp_path / "train", "--split", "train")
    options = {"data_dir": str(tmp_path / "train"), "cache_dir": str(tmp_path / "cache")}
    assert datasets.load_dataset("videofolder", split="train", **options)["label"][:] == [
        "soup",
        "bread",
    ]


def test_export_and_build_give_the_same_rows(kitchen, tmp_path):
    cli("export", kitchen, tmp_path / "files")
    cli("build", tmp_path / "files", tmp_path / "again", "--column", "label=class")
    for split in ("train", "test"):
        old, new = (pa.table(reelset.open(at, split=split)) for at in (kitchen, tmp_path / "again"))
        assert new.drop("video").to_pylist() == old.drop("video").to_pylist()
        assert new.flatten()["video.bytes"] == old.flatten()["video.bytes"]


def test_export_stays_in_its_folder_and_loses_no_file(tmp_path):
    paths = ["../up.mp4", str(tmp_path / "abs.mp4"), "a/../../b.mp4", "..", "c.mp4", "C.mp4"]
    paths += ["c.mp4/d.mp4", "metadata.jsonl", ".hidden.mp4", "é" * 400, "n\0l.mp4", "", None]
    cells = [{"bytes": b"%d" % number, "path": path} for number, path in enumerate(paths)]
    pq.write_table(pa.table({"video": pa.array(cells, CELL)}), tmp_path / "a.parquet")
    out = tmp_path / "deep/out"
    cli("export", tmp_path / "a.parquet", out)
    names = [row["file_name"] for row in json_lines((out / "metadata.jsonl").read_text())]
    assert [(out / name).read_bytes() for name in names] == [cell["bytes"] for cell in cells]
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {tmp_path / "a.parquet", out / "metadata.jsonl", *(out / n for n in names)}


def test_export_writes_a_shared_link_once_if_allowed(tmp_path):
    rows = [{"video": BARS, "start": second} for second in (0, 1)]
    reelset.write(tmp_path / "set", rows, features={"video": "video"}, link=True)
    assert "--allow" in cli("export", tmp_path / "set", tmp_path / "out", status=1).stderr
    cli("export", tmp_path / "set", tmp_path / "out", "--allow", CLIPS)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "bars.mp4",
        "metadata.jsonl",
    ]
