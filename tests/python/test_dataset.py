"""`reelset.open`, `Dataset` and `reelset.write`."""

import datetime as dt
import decimal
import io
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import CLIPS

BARS = CLIPS / "pattern/bars.mp4"
UNDECODED = reelset.Video(decode=False)


def content(row):
    return row.to_bytes(2, "big") * (50 if row % 3 else 40_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("numbered")
    rows = ({"video": content(row), "id": row} for row in range(300))
    reelset.write(out, rows, features={"video": UNDECODED}, shard_size=100_000)
    return out


@pytest.fixture
def dataset(folder):
    return reelset.open(folder)


def test_rows_columns_and_slices(dataset):
    assert len(dataset) == 300 and dataset.column_names == ["video", "id"]
    assert dataset[-1] == {"video": {"bytes": content(299), "path": None}, "id": 299}
    assert dataset[np.int64(4)]["id"] == 4
    assert dataset["id"] == list(range(300))
    assert dataset[297:]["id"] == dataset[[297, -2, 299]]["id"] == [297, 298, 299]
    assert repr(dataset) == "Dataset(300 rows of {video: Video(decode=false), id: int64})"
    for row in (300, -301):
        with pytest.raises(IndexError, match=f"row {row} .* 300 rows"):
            dataset[row]
    with pytest.raises(reelset.NotFoundError, match="video"):
        dataset["absent"]


def derive(dataset):
    chosen = dataset.select(range(10, 20)).select([3, 3, -1, 0]).filter([True, None, True, True])
    joined = reelset.concat([chosen, dataset.select(slice(None, None, -200))])
    extended = joined.with_column("weight", np.arange(5, dtype="float32"))
    extended = extended.with_column("clip", pa.chunked_array([[str(BARS)] * 2, [None] * 3]))
    return extended.cast_column("clip", UNDECODED).select_columns(["clip", "id", "video", "weight"])


def test_derived_datasets(dataset):
    derived = derive(dataset)
    table = pa.table(derived)
    assert table["id"].to_pylist() == [13, 19, 10, 299, 99]
    assert [cell["bytes"] for cell in derived["video"]] == [content(i) for i in derived["id"]]
    assert table["weight"].type == pa.float32()
    assert derived["clip"] == [{"bytes": None, "path": str(BARS)}] * 2 + [None] * 3
    assert reelset.Features(table.schema) == derived.features
    assert len({dataset.fingerprint, derived.fingerprint, dataset.select([0]).fingerprint}) == 3
    assert len(dataset.select([])) == pa.table(dataset.select([])).num_rows == 0


def test_wrong_steps_are_refused(dataset):
    with pytest.raises(IndexError):
        dataset.select(range(301))
    with pytest.raises(TypeError, match="filter"):
        dataset.select([True])
    with pytest.raises(ValueError, match="mask has 1 rows"):
        dataset.filter([True])
    with pytest.raises(ValueError, match="column has 1 rows"):
        dataset.with_column("x", [1])
    with pytest.raises(ValueError, match=r'"id".*int64.*Video'):
        dataset.cast_column("id", reelset.Video())
    with pytest.raises(ValueError, match=r'"video".*missing'):
        reelset.concat([dataset, dataset.select_columns("id")])


def test_a_lazy_cast_names_the_row_that_fails(dataset):
    cast = dataset.cast_column("id", "int8")
    assert cast[127]["id"] == 127
    with pytest.raises(reelset.Error, match='row 128, column "id"'):
        cast["id"]


def test_a_pickle_holds_steps_and_no_rows(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder.parent)
    derived = derive(reelset.open(folder.name))
    pickled = pickle.dumps(derived)
    monkeypatch.chdir(tmp_path)
    restored = pickle.loads(pickled)
    assert len(pickled) < 5000
    assert pa.table(restored).equals(pa.table(derived), check_metadata=True)
    assert restored.fingerprint == derived.fingerprint


def test_a_pickle_refuses_other_data(tmp_path):
    reelset.write(tmp_path, [{"id": 1}])
    pickled = pickle.dumps(reelset.open(tmp_path))
    reelset.write(tmp_path, [{"id": 2}], overwrite=True)
    with pytest.raises(reelset.Error, match="changed since it was pickled"):
        pickle.loads(pickled)


def test_a_pickle_keeps_its_commit(hub):
    reelset.write(hub.root / "acme/pinned", [{"id": 1}])
    dataset = reelset.open("hf://datasets/acme/pinned", revision="main")
    location = dataset.__reduce__()[1][0]
    assert len(location.rstrip("/").partition("@")[2]) == 40
    assert pickle.loads(pickle.dumps(dataset.select([0])))[0] == {"id": 1}


WORKERS = """
import sys, torch, reelset
if __name__ == "__main__":
    dataset = reelset.open(sys.argv[1]).select(range(0, 300, 7))
    expected = list(dataset)
    for method in ("fork", "spawn"):
        options = {"num_workers": 1 + (method == "fork"), "multiprocessing_context": method}
        loader = torch.utils.data.DataLoader(dataset, batch_size=None, **options)
        assert list(loader) == expected, method
"""


def test_data_loader_workers_read_it(folder, tmp_path):
    (tmp_path / "train.py").write_text(WORKERS)
    subprocess.run([sys.executable, tmp_path / "train.py", folder], check=True, timeout=200)


def test_threads_share_it_within_a_bound_on_descriptors(dataset):
    before = len(os.listdir("/dev/fd"))
    order = np.random.default_rng(0).integers(300, size=2000).tolist()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda row: dataset.open_file(row).read() == content(row), order))
    assert len(os.listdir("/dev/fd")) - before <= 64


def test_a_bad_video_leaves_its_row_readable(tmp_path):
    rows = [{"video": BARS, "id": 0}, {"video": b"<html>", "id": 1}]
    reelset.write(tmp_path, rows, features={"video": "video"})
    good, bad = reelset.open(tmp_path)
    assert np.array_equal(good["video"][9], reelset.VideoReader(BARS)[9]) and bad["id"] == 1
    with pytest.raises(reelset.Error, match=r'\.parquet, row 1, column "video"'):
        len(bad["video"])


def test_a_cell_is_a_file_for_other_decoders(tmp_path):
    reelset.write(tmp_path, [{"video": BARS}, {"video": None}], features={"video": "video"})
    dataset = reelset.open(tmp_path)
    with dataset.open_file(0, "video") as file:
        assert file.seek(-4, io.SEEK_END) == BARS.stat().st_size - 4
        assert (file.read(9), file.read(), file.seek(0)) == (BARS.read_bytes()[-4:], b"", 0)
        with av.open(file) as ours, av.open(BARS) as original:
            assert len(list(ours.decode(video=0))) == original.streams.video[0].frames
    with pytest.raises(ValueError, match=r"row 1.*null"):
        dataset.open_file(1)


def test_python_values_come_back(tmp_path):
    row = {
        "flag": True,
        "large": 2**63,
        "raw": b"\0",
        "nested": {"tags": ["a", None], "none": None},
        "moment": dt.datetime(1960, 1, 2, 3, 4, 5, 6),
        "aware": dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        "day": dt.date(2024, 2, 29),
        "time": dt.time(1, 2, 3),
        "span": dt.timedelta(days=-1, microseconds=1),
        "price": decimal.Decimal("1.10"),
    }
    more = {"grid": np.eye(2, dtype=">f4"), "small": np.int8(3), "where": Path("a"), "kind": "b"}
    features = {
        "price": pa.decimal128(5, 2),
        "kind": reelset.ClassLabel(["a", "b"]),
        "mixed": "float32",
    }
    rows = [{**row, **more, "widened": 1}, {"widened": 0.5, "mixed": 2}]
    reelset.write(tmp_path, rows, features=features)
    first, second = reelset.open(tmp_path)
    assert first == {
        **row,
        "grid": [[1, 0], [0, 1]],
        "small": 3,
        "where": "a",
        "kind": 1,
        "widened": 1.0,
        "mixed": None,
    }
    assert {name for name, value in second.items() if value is not None} == {"widened", "mixed"}
    table = pq.read_table(tmp_path / "data")
    assert table.to_pylist() == [first, second]
    assert table["grid"].type.value_type.value_type == pa.float32()


def test_arrow_types_without_a_feature_survive(tmp_path):
    table = pa.table(
        {
            "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
            "zoned": pa.array([7000], pa.timestamp("ns", "Asia/Tokyo")),
            "seconds": pa.array([7], pa.timestamp("s")),
            "fixed": pa.array([b"ab"], pa.binary(2)),
            "half": pa.array(np.array([0.5], "float16")),
        }
    )
    reelset.write(tmp_path, table)
    assert list(reelset.open(tmp_path)) == table.to_pylist()
    assert pa.table(reelset.open(tmp_path)).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": 1.5}, 'row 1, column "id".*1.5'),
        ({"id": 300}, 'row 1, column "id".*300'),
        ({"id": object()}, 'row 1, column "id".*object'),
        ({"label": "dog"}, 'row 1, column "label".*dog'),
        ({"video": "absent.mp4"}, 'row 1, column "video".*absent.mp4'),
        ({"video": {"bytes": None, "path": None}}, 'row 1, column "video".*neither'),
        ([1], "row 1 must map"),
    ],
)
def test_a_bad_row_leaves_nothing(tmp_path, bad, message):
    features = {"id": "int8", "label": reelset.ClassLabel(["cat"]), "video": "video"}
    with pytest.raises((reelset.Error, TypeError), match=message):
        reelset.write(tmp_path / "out", [{"id": 0, "video": BARS}, bad], features=features)
    assert list(tmp_path.iterdir()) == []


def snapshot(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_splits_are_added_and_replaced_only_when_asked(tmp_path):
    reelset.write(tmp_path, [{"id": 1}])
    reelset.write(tmp_path, [{"id": 2}], split="test")
    (tmp_path / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)

    def interrupted():
        yield from ({"id": row} for row in range(2000))
        raise KeyboardInterrupt

    with pytest.raises(FileExistsError, match="overwrite"):
        reelset.write(tmp_path, [{"id": 3}])
    with pytest.raises(FileExistsError, match="another dataset"):
        reelset.write(tmp_path, [{"other": 3}], split="validation")
    with pytest.raises(ValueError, match="cannot name a split"):
        reelset.write(tmp_path, [{"id": 3}], split="../x")
    with pytest.raises(KeyboardInterrupt):
        reelset.write(tmp_path, interrupted(), overwrite=True, shard_size=100)
    assert snapshot(tmp_path) == before
    reelset.write(tmp_path, reelset.open(tmp_path).select([0, 0]), overwrite=True)
    assert (reelset.open(tmp_path)["id"], reelset.open(tmp_path, split="test")["id"]) == (
        [1, 1],
        [2],
    )
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_object_store_takes_a_dataset(s3):
    out = "s3://data/written-by-rows"
    with pytest.raises(ValueError, match="cannot link to a local file"):
        reelset.write(out, [{"video": BARS}], features={"video": "video"}, link=True)
    for split in ("train", "test"):
        reelset.write(out, [{"video": BARS}], features={"video": "video"}, split=split)
    assert len(s3.files(out)) == 4
    assert reelset.open(out, split="test").open_file(0).read() == BARS.read_bytes()


def test_a_split_may_be_empty(tmp_path):
    reelset.write(tmp_path, [], features={"video": "video"})
    assert len(reelset.open(tmp_path)) == pq.read_table(tmp_path / "data").num_rows == 0


def test_the_same_rows_give_the_same_bytes(dataset, folder, tmp_path):
    reelset.write(tmp_path / "copy", dataset, shard_size=100_000)
    reelset.write(tmp_path / "arrow", pa.table(dataset), shard_size=100_000)
    assert snapshot(tmp_path / "copy") == snapshot(tmp_path / "arrow") == snapshot(folder)


def test_a_generator_may_reuse_its_file(tmp_path):
    def rows():
        for row in range(3):
            (tmp_path / "clip.mp4").write_bytes(content(row))
            yield {"video": tmp_path / "clip.mp4", "id": row, "note": None if row == 0 else "x"}

    reelset.write(tmp_path / "out", rows(), features={"video": UNDECODED})
    cells = reelset.open(tmp_path / "out")["video"]
    assert cells == [{"bytes": content(row), "path": "clip.mp4"} for row in range(3)]


def test_links_move_with_the_folder_and_are_copied_only_if_allowed(tmp_path):
    clips = shutil.copytree(CLIPS / "pattern", tmp_path / "old/clips")
    rows = [{"video": clips / "bars.mp4"}, {"video": clips / "counter.mp4"}]
    reelset.write(tmp_path / "old/set", rows, features={"video": UNDECODED}, link=True)
    new = (tmp_path / "old").rename(tmp_path / "new")
    dataset = reelset.open(new / "set")
    assert Path(pa.table(dataset)["video"][0]["path"].as_py()).samefile(new / "clips/bars.mp4")
    with pytest.raises(PermissionError, match="--allow"):
        reelset.write(tmp_path / "copy", dataset)
    reelset.write(tmp_path / "copy", dataset, allow=new / "clips")
    assert reelset.open(tmp_path / "copy")[0]["video"] == {
        "bytes": BARS.read_bytes(),
        "path": "bars.mp4",
    }
    (new / "clips/bars.mp4").unlink()
    with pytest.raises(FileNotFoundError, match=r'\.parquet, row 0, column "video", .*bars\.mp4'):
        dataset.open_file(0)
    (shard,) = new.glob("set/data/*")
    assert reelset.open(shard).open_file(1).read() == (new / "clips/counter.mp4").read_bytes()


def test_a_reader_of_the_callers_own_file_needs_no_allow(tmp_path):
    video = reelset.Video()
    readers = [reelset.VideoReader(BARS), video.decode_example(str(BARS))]
    reelset.write(tmp_path, [{"video": one} for one in readers], features={"video": video})
    cell = {"bytes": BARS.read_bytes(), "path": BARS.name}
    assert pa.table(reelset.open(tmp_path))["video"].to_pylist() == [cell, cell]


@pytest.mark.parametrize("wrap", [list, pa.Table.from_pylist])
def test_a_misspelt_column_is_pointed_out(tmp_path, wrap):
    with pytest.warns(UserWarning, match=r'"video".*"clip"'):
        reelset.write(tmp_path, wrap([{"clip": str(BARS)}]), features={"video": "video"})


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("label", [None, 0])
def test_a_new_split_leaves_the_types_of_the_old_ones(tmp_path, label, overwrite):
    features = {"label": reelset.ClassLabel(["cat", "dog"])}
    reelset.write(tmp_path, [{"label": "dog"}], features=features)
    reelset.write(tmp_path, [{"label": label}], split="test", overwrite=overwrite)
    for split, expected in (("train", 1), ("test", label)):
        dataset = reelset.open(tmp_path, split=split)
        assert (dict(dataset.features), dataset["label"]) == (features, [expected])


def test_overwriting_a_damaged_split_leaves_the_others(tmp_path):
    reelset.write(tmp_path, {"train": [{"n": 1}], "test": [{"n": 2}]})
    next(tmp_path.glob("data/train-*")).unlink()
    reelset.write(tmp_path, [{"n": 3}], overwrite=True)
    assert [reelset.open(tmp_path, split=split)["n"] for split in ("train", "test")] == [[3], [2]]


def test_a_damaged_column_can_be_replaced_and_written(tmp_path):
    reelset.write(tmp_path / "a", [{"video": b"first"}], features={"video": UNDECODED})
    shard = next(tmp_path.glob("a/data/*"))
    shard.write_bytes(shard.read_bytes().replace(b"first", b"f1rst"))
    damaged = reelset.open(tmp_path / "a")
    with pytest.raises(reelset.CorruptError, match="checksum"):
        reelset.write(tmp_path / "b", damaged)
    mended = damaged.with_column("video", [b"second"]).cast_column("video", UNDECODED)
    reelset.write(tmp_path / "b", mended)
    assert reelset.open(tmp_path / "b")[0]["video"]["bytes"] == b"second"


def test_the_fingerprint_follows_added_numbers():
    dataset = reelset.open(CLIPS)
    starts = [[0.5] * 6, [0.5] * 6, [0.5] * 5 + [1.0]]
    first, same, other = (dataset.with_column("start", one).fingerprint for one in starts)
    assert first == same != other


def test_arguments_that_would_be_ignored_are_refused(tmp_path):
    for function in (reelset.preview, reelset.verify):
        with pytest.raises(reelset.InvalidError, match="open already"):
            function(reelset.open(CLIPS), split="test")
    with pytest.raises(reelset.InvalidError, match="shard size"):
        reelset.write(tmp_path, [{"n": 1}], shard_size=0)
    with pytest.raises(TypeError, match="give columns as an Arrow table"):
        reelset.write(tmp_path, {"n": [1, 2]})


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_new_split_must_be_known_to_fit_the_old_ones(tmp_path, overwrite):
    reelset.write(tmp_path, [{"label": 1}], features={"label": reelset.ClassLabel(["a", "b"])})
    with pytest.raises(reelset.Error, match="7"):
        reelset.write(tmp_path, pa.table({"label": [7]}), split="test", overwrite=overwrite)
    next(tmp_path.glob("data/*")).unlink()
    before = snapshot(tmp_path)
    with pytest.raises(reelset.Error, match="train"):
        reelset.write(tmp_path, [{"text": "a"}], split="test", overwrite=overwrite)
    assert snapshot(tmp_path) == before
    reelset.write(tmp_path, [{"label": 7}], overwrite=True)
    assert reelset.open(tmp_path)["label"] == [7]
