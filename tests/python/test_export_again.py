"""An export builds into the dataset that it came from, and can be killed and run again."""

import fcntl
import json
import os
import signal
import subprocess
from decimal import Decimal

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import SAMPLES, table, tree
from layouts import CELL
from support import BINARY, cli

NAN, INF = float("nan"), float("inf")
CLASSES = ["zebra", "007", "unused", "1.10", "true", "-1", " e\u0301"]
COLUMNS = {
    "float": pa.array([NAN, INF, -0.0]),
    "finite": pa.array([0.5, 1.0, 1e300]),
    "float32": pa.array([0.1, -INF, None], pa.float32()),
    "nested": pa.array([{"a": [NAN, 1.0]}, {"a": []}, None]),
    "digits": pa.array(["007", "1.10", "NaN"]),
    "spaces": pa.array([" e\u0301 ", "", "a\r\n\uf90a"]),
    "int8": pa.array([-128, None, 1], pa.int8()),
    "uint64": pa.array([2**64 - 1, 0, 2**53 + 1], pa.uint64()),
    "bytes": pa.array([b"\xff\0", b"", None]),
    "time": pa.array([1, 2**60, None], pa.timestamp("ns", "Europe/Berlin")),
    "far": pa.array([0, 2**62, None], pa.timestamp("ms")),
    "day": pa.array([0, -1, 20_000], pa.date32()),
    "hour": pa.array([0, 1, 2], pa.time64("us")),
    "span": pa.array([1, -5, None], pa.duration("us")),
    "price": pa.array([Decimal("1.10"), None, Decimal("-3")], pa.decimal128(20, 2)),
    "nothing": pa.array([None] * 3, pa.int32()),
    "empty": pa.array([[]] * 3, pa.list_(pa.float32())),
    "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int16(), 2)),
    "file_name": pa.array(["x", "y", "z"]),
    "file_name_original": pa.array([1, 2, 3]),
    "File Name ": pa.array([True, False, None]),
    "split": pa.array(["test", "val", "x"]),
    "label": pa.array([5, -1, None]),
    "labels": pa.array([[6, -1], [1, 3, 4], [0]]),
}


def videos(*names):
    content = SAMPLES[0].read_bytes()
    return pa.array([name and {"bytes": content, "path": name} for name in names], CELL)


def write(folder, splits, columns, **features):
    rows = pa.table(columns)
    declared = {**reelset.Features.from_arrow_schema(rows.schema), "video": "video", **features}
    reelset.write(folder, dict.fromkeys(splits, rows), features=declared)
    return folder


def plain(rows):
    """The plain columns in a form in which NaN equals NaN, and any time can be shown."""
    columns = {}
    for name in rows.drop("video").column_names:
        values = rows[name]
        is_time = pa.types.is_timestamp(values.type)
        columns[name] = repr((values.cast(pa.int64()) if is_time else values).to_pylist())
    return columns


def test_splits_types_and_values_come_back(tmp_path):
    splits = ["train", "holdout", "val", "dev", "train_extra", "test.hard"]
    columns = {"first": [1, 2, 3], "video": videos("test/a.mp4", "b.mp4", None), **COLUMNS}
    label = reelset.ClassLabel(CLASSES)
    write(tmp_path / "old", splits, columns, label=label, labels=reelset.List(label))
    assert "warning" not in cli("export", tmp_path / "old", tmp_path / "files").stderr
    assert "note" not in cli("build", tmp_path / "files", tmp_path / "new").stderr
    for split in splits:
        old, new = (table(tmp_path / name, split) for name in ("old", "new"))
        assert new.schema.equals(old.schema, check_metadata=True)
        assert plain(new) == plain(old)
        opened = pa.table(reelset.open(tmp_path / "files", split=split))
        assert plain(opened.drop(["label", "labels"])) == plain(old.drop(["label", "labels"]))
        assert opened["label"].to_pylist() == ["-1", None, None]


def test_a_map_comes_back(tmp_path):
    pairs = pa.array([[("a", NAN)], [], None], pa.map_(pa.string(), pa.float64()))
    write(tmp_path / "old", ["train"], {"video": videos("a.mp4", "b.mp4", "c.mp4"), "m": pairs})
    assert "warning" not in cli("export", tmp_path / "old", tmp_path / "files").stderr
    cli("build", tmp_path / "files", tmp_path / "new")
    assert plain(table(tmp_path / "new")) == plain(table(tmp_path / "old"))


def test_the_export_loads_as_a_videofolder(tmp_path):
    columns = {"video": videos("a.mp4", "b.mp4", "c.mp4"), **COLUMNS}
    label = reelset.ClassLabel(CLASSES)
    write(tmp_path / "old", ["train", "test"], columns, label=label, labels=reelset.List(label))
    cli("export", tmp_path / "old", tmp_path / "files")
    options = {"data_dir": str(tmp_path / "files"), "cache_dir": str(tmp_path / "cache")}
    loaded = datasets.load_dataset("videofolder", **options)
    assert loaded.num_rows == {"train": 3, "test": 3}
    assert loaded["test"]["float"][:] == ["NaN", "inf", "-0.0"]
    assert loaded["test"]["finite"][:] == [0.5, 1.0, 1e300]


def test_the_names_of_files_make_no_splits(tmp_path):
    write(tmp_path / "old", ["train"], {"video": videos("val/a.mp4", "test/b.mp4")})
    cli("export", tmp_path / "old", tmp_path / "files")
    assert len(reelset.open(tmp_path / "files", split="train")) == 2


def test_an_edited_export_keeps_what_still_fits(tmp_path):
    columns = {"video": videos("a.mp4"), "n": pa.array([1], pa.int8()), "label": [0]}
    write(tmp_path / "old", ["holdout", "dev"], columns, label=reelset.ClassLabel(["a"]))
    cli("export", tmp_path / "old", tmp_path / "files")
    (tmp_path / "files/dev").rename(tmp_path / "files/test")
    row = {"file_name": "a.mp4", "n": 2, "label": "b", "more": 1.5}
    (tmp_path / "files/holdout/metadata.jsonl").write_text(json.dumps(row))
    assert '"b" does not fit' in cli("build", tmp_path / "files", tmp_path / "new").stderr
    new = table(tmp_path / "new", "holdout").drop("video")
    assert new.to_pylist() == [{"n": 2, "label": "b", "more": 1.5}]
    assert new["n"].type == pa.int8() and len(table(tmp_path / "new", "test")) == 1


def test_what_cannot_come_back_gets_a_warning(tmp_path):
    inner = pa.StructArray.from_arrays([videos("b.mp4")], ["clip"])
    pq.write_table(pa.table({"video": videos("a.mp4"), "inner": inner}), tmp_path / "a.parquet")
    message = cli("export", tmp_path / "a.parquet", tmp_path / "files").stderr
    assert 'warning: column "inner"' in message


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    rows = [{"video": b"%d" % number} for number in range(3000)]
    folder = tmp_path_factory.mktemp("large")
    reelset.write(folder / "set", rows, features={"video": "video"})
    cli("export", folder / "set", folder / "whole")
    return folder / "set", tree(folder / "whole")


def kill_export(source, out, sign, how=signal.SIGKILL):
    """Kills an export while `sign` is in its folder. It tries again if it came too late."""
    for attempt in range(20):
        folder = out / str(attempt)
        with subprocess.Popen([BINARY, "export", source, folder]) as process:
            while process.poll() is None and not (folder / sign).exists():
                pass
            process.send_signal(how)
        if process.returncode != 0 and (how != signal.SIGKILL or any(folder.glob(".*"))):
            return folder
    raise AssertionError("every export ended before it was killed")


@pytest.mark.parametrize(
    ("sign", "how"),
    [
        (".reelset-export", signal.SIGKILL),
        (".reelset-export", signal.SIGTERM),
        ("001500.bin", signal.SIGKILL),
    ],
)
def test_a_killed_export_is_finished_by_the_same_command(large, tmp_path, sign, how):
    source, whole = large
    out = kill_export(source, tmp_path, sign, how)
    cli("export", source, out)
    assert tree(out) == whole and not list(out.glob(".*"))


def test_only_the_killed_exports_own_files_are_removed(large, tmp_path):
    source, _ = large
    out = kill_export(source, tmp_path, "001500.bin")
    other = write(tmp_path / "other", ["train"], {"video": videos("a.mp4")})
    assert "not empty" in cli("export", other, out, status=1).stderr
    (out / "001500.bin").write_bytes(b"the user's")
    before = tree(out)
    assert "001500.bin" in cli("export", source, out, status=1).stderr
    assert tree(out) == before


def test_a_running_export_is_left_alone(large, tmp_path):
    (tmp_path / ".reelset-export").mkdir()
    held = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    assert "another export" in cli("export", large[0], tmp_path, status=1).stderr
    os.close(held)
    assert (tmp_path / ".reelset-export").exists()
