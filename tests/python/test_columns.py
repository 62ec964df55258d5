"""Columns that are added to a stored dataset, removed or renamed, and rows that are appended."""

import contextlib
import json
import pickle
import re
import shutil
import subprocess
import sys
import uuid

import datasets
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import load, paths, put, table, tree
from support import CLIPS, ROOT, cli

FILES = sorted(CLIPS.glob("*/*"))
VIDEO = {"video": reelset.Video()}
CAPTIONS = [f"caption {n}" for n in range(4)]
LOADING = {"size": 16, "frames": 2, "batch_size": 1, "seed": 3}


def make(folder):
    """Four rows in several shards, and two rows of another split."""
    rows = [{"video": file, "id": number} for number, file in enumerate(FILES)]
    reelset.write(folder, {"train": rows[:4], "test": rows[4:]}, features=VIDEO, shard_size="200kB")
    return folder


@pytest.fixture
def stored(tmp_path):
    return make(tmp_path / "stored")


def column(folder, name):
    """A column's values in the train split and then in the test split."""
    return [
        value for split in ("train", "test") for value in reelset.open(folder, split=split)[name]
    ]


def videos(dataset, name="video"):
    return [dataset.open_file(row, name).read() for row in range(len(dataset))]


def test_a_column_is_appended_and_the_old_bytes_stay(stored):
    before, inodes = tree(stored / "data"), [path.stat().st_ino for path in stored.glob("data/*")]
    reelset.add_columns(stored, {"caption": CAPTIONS})
    after = tree(stored / "data")
    assert len(after) > 2 and [path.stat().st_ino for path in stored.glob("data/*")] == inodes
    for name, content in before.items():
        assert after[name].startswith(content) and len(after[name]) < len(content) + 3000
    assert column(stored, "caption") == [*CAPTIONS, None, None]
    assert videos(reelset.open(stored)) == [file.read_bytes() for file in FILES[:4]]
    assert json.loads((stored / "reelset.json").read_text())["version"] == 1
    assert not list(stored.rglob(".*"))
    cli("verify", stored)


@pytest.mark.parametrize("form", ["dict", "generators", "arrow", "rows", "dataset", "datasets"])
@pytest.mark.parametrize("on", [None, "id"])
def test_each_form_of_data(stored, tmp_path, form, on):
    order = [2, 0, 3, 1] if on else range(4)
    rows = [
        {"latent": np.full((n + 1, 2), n, np.float16), "kind": "ab"[n % 2], "x": n / 2}
        for n in order
    ]
    if on:
        rows = [row | {"id": n} for row, n in zip(rows, order, strict=True)]
    features = {"latent": reelset.Array(), "kind": reelset.ClassLabel(["a", "b"])}
    reelset.write(tmp_path / "other", rows, features=features)
    other = reelset.open(tmp_path / "other")
    data, declared = {
        "dict": lambda: ({name: [row[name] for row in rows] for name in rows[0]}, features),
        "generators": lambda: (
            {name: iter([row[name] for row in rows]) for name in rows[0]},
            features,
        ),
        "arrow": lambda: (pa.table(other), None),
        "rows": lambda: (iter(rows), features),
        "dataset": lambda: (other, None),
        "datasets": lambda: (datasets.Dataset(pa.table(other).replace_schema_metadata()), features),
    }[form]()
    reelset.add_columns(stored, data, features=declared, on=on, split="train")
    dataset = reelset.open(stored)
    assert dataset.column_names == ["video", "id", "latent", "kind", "x"]
    assert (dataset["kind"], dataset["x"]) == ([0, 1, 0, 1], [0, 0.5, 1, 1.5])
    assert dataset.features["kind"] == features["kind"]
    for n, latent in enumerate(dataset["latent"]):
        assert latent.dtype == np.float16 and latent.tolist() == [[n, n]] * (n + 1)
    assert reelset.open(stored, split="test")["latent"] == [None, None]
    assert reelset.verify(stored)


def test_other_tools_read_the_result_here_and_from_the_hub(stored, hub):
    reelset.add_columns(
        stored, {"caption": CAPTIONS, "tags": [["a"], [], None, ["b", "c"]], "old": [1] * 4}
    )
    reelset.add_columns(stored, {"id": [10, 11, 12, 13]}, replace=True)
    reelset.add_columns(stored, {"copy": FILES[2:]}, features={"copy": reelset.Video()})
    reelset.remove_columns(stored, "old")
    reelset.rename_column(stored, "video", "clip")
    cell = lambda file: {"bytes": file.read_bytes(), "path": file.name}  # noqa: E731
    expected = [
        {
            "clip": cell(FILES[n]),
            "caption": CAPTIONS[n],
            "tags": tags,
            "id": 10 + n,
            "copy": cell(FILES[n + 2]),
        }
        for n, tags in enumerate([["a"], [], None, ["b", "c"]])
    ]
    shutil.copytree(stored, hub.root / "me/grown")
    pattern = f"{stored}/data/train-*.parquet"
    urls = [
        f"{hub.endpoint}/datasets/me/grown/resolve/main/data/{path.name}"
        for path in sorted(stored.glob("data/train-*"))
    ]
    assert table(stored).to_pylist() == expected
    assert pl.read_parquet(pattern).to_dicts() == expected
    assert pl.read_parquet(urls).to_dicts() == expected
    assert duckdb.sql(f"from '{pattern}'").to_arrow_table().to_pylist() == expected
    assert duckdb.sql(f"select id from '{pattern}' where caption = 'caption 2'").fetchall() == [
        (12,)
    ]
    assert pa.table(reelset.open("hf://datasets/me/grown")).to_pylist() == expected
    assert reelset.verify("hf://datasets/me/grown")
    local = load(stored)
    assert isinstance(local["train"].features["clip"], datasets.Video)
    assert local["train"].data.to_pylist() == expected
    assert local["test"].select_columns(["id", "caption"])[0] == {"id": 4, "caption": None}

    (stored.parent / "expected").write_bytes(pickle.dumps(expected))
    script = """
import datetime, pickle, sys, datasets, duckdb, fsspec, pyarrow.parquet as pq
from huggingface_hub import HfFileSystem
expected = pickle.load(open(sys.argv[1], "rb"))
assert datasets.load_dataset("me/grown", split="train").data.to_pylist() == expected
streamed = datasets.load_dataset("me/grown", split="train", streaming=True)
assert list(streamed.decode(False)) == expected
hub = HfFileSystem()
shards = sorted(hub.glob("datasets/me/grown/data/train-*"))
assert pq.read_table(shards, filesystem=hub).to_pylist() == expected
# DuckDB would download its own extension for hf:// and http://.
class Hub(fsspec.AbstractFileSystem):
    protocol = "standin"
    def info(self, path): return hub.info(self._strip_protocol(path))
    def _open(self, path, mode, **options): return hub.open(path, mode)
    def modified(self, path): return datetime.datetime(2020, 1, 1)
duckdb.register_filesystem(Hub())
urls = [f"standin://{shard}" for shard in shards]
assert duckdb.read_parquet(urls).to_arrow_table().to_pylist() == expected
"""
    # These libraries read the Hub's address when they are imported.
    done = subprocess.run(
        [sys.executable, "-c", script, stored.parent / "expected"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_new_chunks_follow_the_old_row_groups(tmp_path):
    big = ({"blob": bytes([n]) * 9_000_000, "n": n} for n in range(8))
    reelset.write(tmp_path, {"train": big, "empty": []})
    shard = next(tmp_path.glob("data/train-*"))
    assert pq.ParquetFile(shard).num_row_groups == 3
    arrays = [np.full(30_000 * (n % 3), n, np.int32) for n in range(8)]
    lists = [[array] * (n % 2) for n, array in enumerate(arrays)]
    features = {"z": reelset.Array(), "zs": reelset.List(reelset.Array())}
    reelset.add_columns(tmp_path, {"z": arrays, "m": np.arange(8), "zs": lists}, features=features)
    reelset.add_columns(tmp_path, {"blob": [b"x"] * 8}, replace=True)
    dataset = reelset.open(tmp_path)
    for n in range(8):
        assert np.array_equal(dataset[n]["z"], arrays[n]) and np.array_equal(
            dataset[n]["zs"], lists[n]
        )
    assert dataset.column_names == ["n", "z", "m", "zs", "blob"]
    assert reelset.open(tmp_path, split="empty").features == dataset.features
    expected = pa.table(dataset).to_pylist()
    assert pq.read_table(shard).to_pylist() == pl.read_parquet(shard).to_dicts() == expected
    assert duckdb.sql(f"from '{shard}'").to_arrow_table().to_pylist() == expected
    footer = pq.read_metadata(shard)
    for group in map(footer.row_group, range(3)):
        starts = [group.column(leaf).data_page_offset for leaf in range(group.num_columns)]
        assert starts == sorted(starts) and group.column(0).statistics.has_min_max
    assert reelset.verify(tmp_path)
    cli("cast", tmp_path, tmp_path, "--overwrite")
    assert shard.stat().st_size < 3_000_000 and pq.read_table(shard).to_pylist() == expected


def test_a_join_goes_through_all_splits_and_tells_what_found_no_partner(stored):
    reelset.add_columns(stored, {"id": range(6), "source": [*"aabbc", None]}, on="id")
    rows = [{"source": name, "note": name.upper()} for name in "cza"]
    with pytest.warns(UserWarning) as caught:
        reelset.add_columns(stored, rows, on="source")
    assert column(stored, "note") == ["A", "A", None, None, "C", None]
    texts = " ".join(str(warning.message) for warning in caught)
    assert "1 of the given rows are left out" in texts and "3 of the dataset's rows" in texts


@pytest.mark.filterwarnings("ignore:.*key that was not given")
def test_nulls_are_filled_and_values_are_replaced_only_on_request(stored):
    features = {"z": reelset.Array()}
    reelset.add_columns(stored, {"z": np.arange(4)[:, None]}, features=features)
    train = tree(stored / "data")
    reelset.add_columns(stored, {"z": np.array([[4], [5]])}, split="test")
    assert all(train[path.name] == path.read_bytes() for path in stored.glob("data/train-*"))
    with pytest.raises(FileExistsError, match=r'row 1, column "z".*replace=True'):
        reelset.add_columns(stored, [{"id": 1, "z": np.array([9])}], on="id")
    reelset.add_columns(stored, [{"id": 1, "z": np.array([9])}], on="id", replace=True)
    assert np.concatenate(column(stored, "z")).tolist() == [0, 9, 2, 3, 4, 5]

    with pytest.raises(reelset.InvalidError, match='row 0, column "id"'):
        reelset.add_columns(stored, {"id": [0.5] * 4}, replace=True)
    reelset.add_columns(stored, {"id": [0.5] * 4}, features={"id": pa.float32()}, replace=True)
    assert column(stored, "id") == [0.5] * 4 + [4.0, 5.0]
    assert np.concatenate(column(stored, "z")).tolist() == [0, 9, 2, 3, 4, 5]
    assert reelset.verify(stored)


def failing():
    yield {"x": 1}
    raise KeyError("the user's own")


REFUSALS = {
    "too few": (lambda to: reelset.add_columns(to, {"x": [1]}), '1 rows were given.*"train" has 4'),
    "too many": (lambda to: reelset.add_columns(to, {"x": range(9)}), "more than 4 rows"),
    "ragged": (lambda to: reelset.add_columns(to, {"x": range(4), "y": [1]}), '"y" has 1 values'),
    "nothing": (lambda to: reelset.add_columns(to, {}), "no column to add"),
    "text": (lambda to: reelset.add_columns(to, {"x": "abcd"}), "a value for each row"),
    "no split": (lambda to: reelset.add_columns(to, {"x": [1]}, split="dev"), 'no split "dev"'),
    "no key": (
        lambda to: reelset.add_columns(to, {"x": [1]}, on="id"),
        'in the data.*no column "id"',
    ),
    "unknown key": (
        lambda to: reelset.add_columns(to, {"x": [1], "k": [1]}, on="k"),
        'no column "k"',
    ),
    "key twice": (
        lambda to: reelset.add_columns(to, {"x": [1, 2], "id": [3, 3]}, on="id"),
        "row 1.*row 0 has the same key",
    ),
    "null key": (
        lambda to: reelset.add_columns(to, {"x": [1], "id": [None]}, on="id"),
        "key is null",
    ),
    "no match": (
        lambda to: reelset.add_columns(to, {"x": [1], "id": [99]}, on="id"),
        "none of the 1",
    ),
    "other type": (
        lambda to: reelset.add_columns(to, {"id": [*"abcd"]}, features={"id": pa.string()}),
        "replace=True",
    ),
    "misspelt": (
        lambda to: reelset.add_columns(to, {"x": range(4)}, features={"y": pa.int8()}),
        'no column "y"',
    ),
    "missing file": (
        lambda to: reelset.add_columns(
            to, {"v": [*FILES[:3], "gone.mp4"]}, features={"v": reelset.Video()}
        ),
        'row 3, column "v"',
    ),
    "generator": (lambda to: reelset.add_columns(to, failing()), "the user's own"),
    "remove all": (lambda to: reelset.remove_columns(to, ["id", "video"]), "at least one column"),
    "remove unknown": (lambda to: reelset.remove_columns(to, ["id", "x"]), 'no column "x"'),
    "rename onto": (lambda to: reelset.rename_column(to, "id", "video"), '"video" already'),
    "not ours": (lambda to: reelset.add_columns(to / "data", {"x": [1]}), "reelset cast"),
    "not there": (lambda to: reelset.remove_columns(to / "absent", "x"), "no dataset here"),
    "append a column": (
        lambda to: reelset.write(to, [{"id": 7}, {"x": 1}], append=True),
        'row 1.*no column "x"',
    ),
    "append a table": (
        lambda to: reelset.write(to, pa.table({"x": [1]}), append=True),
        "add_columns first",
    ),
    "append images": (
        lambda to: reelset.write(to, [{}], features={"video": reelset.Image()}, append=True),
        "Image here",
    ),
    "append over": (
        lambda to: reelset.write(to, [{"id": 7}], append=True, overwrite=True),
        "not both",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_changes_nothing(stored, name):
    call, message = REFUSALS[name]
    before, names = tree(stored), set(stored.rglob("*"))
    with pytest.raises((reelset.Error, TypeError, KeyError), match=message):
        call(stored)
    assert tree(stored) == before and set(stored.rglob("*")) == names


def change_columns(folder):
    reelset.add_columns(folder, {"caption": CAPTIONS})
    reelset.add_columns(folder, {"id": [9] * 4}, replace=True)
    reelset.rename_column(folder, "caption", "text")


@pytest.mark.parametrize("read_first", [False, True])
def test_open_datasets_and_pickles_go_on_as_they_were(stored, tmp_path, read_first):
    dataset, by_pattern = reelset.open(stored), reelset.open(f"{stored}/data/train-*")
    view = reelset.concat([dataset.shuffle(1), dataset.select([0])])
    ids = reelset.open(stored).shuffle(1)["id"] + [0]
    if read_first:
        assert view["id"] == ids
    pickled = pickle.dumps(view)
    change_columns(stored)
    for old in [view, pickle.loads(pickled), pickle.loads(pickle.dumps(pickle.loads(pickled)))]:
        assert (old.features, old["id"]) == (view.features, ids)
        assert videos(old) == [FILES[n].read_bytes() for n in ids]
    assert by_pattern["id"] == [0, 1, 2, 3] and reelset.verify(dataset)
    reelset.write(tmp_path / "copy", dataset)
    assert reelset.open(tmp_path / "copy")["id"] == [0, 1, 2, 3]
    assert reelset.open(stored).fingerprint != dataset.fingerprint
    cli("cast", stored, stored, "--overwrite")
    with pytest.raises(reelset.InvalidError, match="changed since it was pickled"):
        pickle.loads(pickled)


def test_a_loader_goes_on_and_its_state_still_loads(stored):
    def rest(batches):
        return [(batch.rows.tolist(), np.asarray(batch.clips).tobytes()) for batch in batches]

    whole = rest(reelset.ClipLoader(reelset.open(stored).select([3, 1, 0]), **LOADING))
    loader = reelset.ClipLoader(reelset.open(stored).select([3, 1, 0]), **LOADING)
    batches = iter(loader)
    next(batches)
    state, pickled = loader.state_dict(), pickle.dumps(loader)
    change_columns(stored)
    assert rest(batches) == whole[1:] and rest(pickle.loads(pickled)) == whole
    resumed = reelset.ClipLoader(reelset.open(stored).select([3, 1, 0]), **LOADING)
    resumed.load_state_dict(state)
    assert rest(resumed) == whole[1:]
    with pytest.raises(reelset.InvalidError, match="other data"):
        reelset.ClipLoader(reelset.open(stored).select([3, 1, 2]), **LOADING).load_state_dict(state)


def test_a_dataset_of_the_first_release_grows(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/release-1/shards", tmp_path / "shards")
    old = reelset.open(folder)
    reelset.add_columns(folder, {"number": range(len(old))})
    assert reelset.open(folder)["number"] == list(range(len(old)))
    assert videos(reelset.open(folder)) == videos(old)
    cli("verify", folder)

    typed = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "typed")
    before = table(typed)
    for name in before.column_names:
        reelset.rename_column(typed, name, name.upper())
    assert table(typed).rename_columns(before.column_names).to_pylist() == before.to_pylist()
    cli("verify", typed)


def test_a_flipped_byte_in_any_part_of_a_grown_shard_is_found(tmp_path):
    arrays = {"a": reelset.Array(), "b": reelset.Array()}
    reelset.write(tmp_path, [{"a": np.arange(3), "n": 1}], features={"a": arrays["a"]})
    reelset.add_columns(tmp_path, {"b": [np.arange(2)], "m": [2]}, features={"b": arrays["b"]})
    reelset.remove_columns(tmp_path, "n")
    shard = next(tmp_path.glob("data/*"))
    sound = shard.read_bytes()
    assert reelset.verify(tmp_path)
    seals = [found.end() for found in re.finditer(rb"reelset[1+]", sound)]
    fields = [end - back for end in seals for back in range(1, 41, 8)]
    assert len(seals) == 3
    for offset in [*fields, *range(0, len(sound), 31)]:
        shard.write_bytes(sound[:offset] + bytes([sound[offset] ^ 1]) + sound[offset + 1 :])
        with contextlib.suppress(reelset.Error):
            assert not reelset.verify(tmp_path), offset


@pytest.mark.parametrize("kind", ["symbolic", "hard", "read-only"])
def test_a_shard_that_is_not_the_datasets_alone_is_copied(stored, tmp_path, kind):
    shard, other = next(stored.glob("data/test-*")), tmp_path / "other"
    content, old = shard.read_bytes(), reelset.open(stored, split="test")
    if kind == "symbolic":
        shard.symlink_to(shard.rename(other))
    elif kind == "hard":
        other.hardlink_to(shard)
    else:
        shard.chmod(0o444)
    with (
        shard.open("rb") as original,
        pytest.warns(UserWarning, match=r"1 of the shards .* copied"),
    ):
        reelset.add_columns(stored, {"caption": ["a", "b"]}, split="test")
        assert original.read() == content
    assert column(stored, "caption") == [None] * 4 + ["a", "b"] and old["id"] == [4, 5]
    assert reelset.verify(stored)


def test_shards_that_may_be_anothers_or_were_replaced_are_left_alone(stored, tmp_path):
    linked = shutil.copytree(stored, tmp_path / "linked", ignore=shutil.ignore_patterns("data"))
    (linked / "data").symlink_to(stored / "data")
    before = tree(stored)
    with pytest.raises(PermissionError, match="folder that is a link"):
        reelset.add_columns(linked, {"caption": CAPTIONS})
    assert tree(stored) == before
    shard = next(stored.glob("data/test-*"))
    pq.write_table(pq.read_table(shard), shard)
    with pytest.raises(reelset.InvalidError, match='"test" is not made of the shards'):
        reelset.add_columns(stored, {"caption": CAPTIONS})


def test_in_an_object_store_the_shards_are_copied(s3):
    url = make(f"s3://data/{uuid.uuid4().hex}")
    before, pickled = s3.files(url), pickle.dumps(reelset.open(url))
    with pytest.warns(UserWarning, match="object store cannot append"):
        reelset.add_columns(url, {"caption": CAPTIONS})
    after = s3.files(url)
    assert after.keys() == before.keys() and column(url, "caption") == [*CAPTIONS, None, None]
    assert all(after[name].startswith(before[name]) for name in before if name.startswith("data/"))
    assert pickle.loads(pickled)[3].keys() == {"video", "id"} and reelset.verify(url)
    reelset.write(url, [{"id": 6, "caption": "new"}], split="test", append=True)
    assert column(url, "caption")[4:] == [None, None, "new"]


def test_the_command_takes_tables_as_people_save_them(tmp_path):
    out, tables = tmp_path / "out", tmp_path / "tables"
    cli("build", put(tmp_path / "src", "a/1.mp4", "a/2.mp4", "b/1.mp4"), out)
    assert paths(out) == ["a/1.mp4", "a/2.mp4", "b/1.mp4"]
    tables.mkdir()

    def add(name, text, *options, status=0):
        (tables / name).write_text(text, encoding="utf-8-sig" if name.endswith("csv") else None)
        return cli("add-columns", out, tables / name, *options, status=status).stderr

    assert "3 rows" in add("order.csv", 'code\n007\n12\n"a;b;c, d"\n')
    add("keyed.csv", "score;code\n1,5;12\n2,5;007\n", "--on", "code")
    add(
        "files.jsonl", '{"file_name": "b/1.mp4", "path": "p", "tags": ["x"]}\n', "--on", "file_name"
    )
    assert "give more of the path" in add(
        "short.csv", "file_name,y\n1.mp4,1\n", "--on=file_name", status=1
    )
    np.save(tables / "z.npy", np.arange(3))
    np.save(tmp_path / "outside.npy", np.arange(3))
    typed = ["--on=code", "--column=z=array", "--column=kind=class"]
    assert "--allow" in add("typed.csv", "code,z,kind\n12,../outside.npy,k\n", *typed, status=1)
    add("typed.csv", "code,z,kind\n12,z.npy,k\n", *typed)
    pq.write_table(pa.table({"small": pa.array([1, 2, 3], pa.int8())}), tables / "t.parquet")
    cli("add-columns", out, tables / "t.parquet")
    reelset.write(
        tables / "set",
        reelset.open(out).select([2, 0]).select_columns("video").with_column("w", [2, 0]),
    )
    cli("add-columns", out, tables / "set", "--on", "video")

    dataset = reelset.open(out)
    assert dataset.remove_columns(["video", "label", "z"])[:] == {
        "code": ["007", "12", "a;b;c, d"],
        "score": [2.5, 1.5, None],
        "path": [None, None, "p"],
        "tags": [None, None, ["x"]],
        "kind": [None, 0, None],
        "small": [1, 2, 3],
        "w": [0, None, 2],
    }
    assert dataset[1]["z"].tolist() == [0, 1, 2]

    cli("build", put(tmp_path / "more", "c/1.mp4"), out, "--append")
    reelset.add_columns(out, {"last": range(4)})
    assert load(out)["train"].select_columns(["label", "code", "last"])[3] == {
        "label": 2,
        "code": None,
        "last": 3,
    }
    cli("verify", out)


def test_rows_are_appended_in_the_datasets_types(stored, tmp_path):
    kinds = reelset.ClassLabel(["a", "b"])
    reelset.add_columns(stored, {"kind": [*"abab"]}, features={"kind": kinds})
    before, old = tree(stored / "data"), reelset.open(stored)
    reelset.write(stored, [{"video": FILES[4], "id": 6, "kind": "b"}, {"id": 7}], append=True)
    reelset.write(stored, pa.table({"id": pa.array([8], pa.int8()), "kind": ["a"]}), append=True)
    more = {"kind": reelset.ClassLabel(["a", "b", "c"])}
    reelset.write(
        stored, {"train": [], "test": [{"id": 9, "kind": "c"}]}, features=more, append=True
    )
    swapped = {"kind": reelset.ClassLabel(["c", "a"])}
    with pytest.raises(reelset.InvalidError, match="other numbers"):
        reelset.write(stored, [{"kind": 0}], features=swapped, append=True)
    reelset.write(tmp_path / "new", [{"id": 10, "kind": "c"}], features=swapped, append=True)
    reelset.write(stored, reelset.open(tmp_path / "new"), append=True)

    assert before.items() < tree(stored / "data").items() and old["id"] == [0, 1, 2, 3]
    assert column(stored, "id") == [0, 1, 2, 3, 6, 7, 8, 10, 4, 5, 9]
    assert column(stored, "kind") == [0, 1, 0, 1, 1, None, 0, 2, None, None, 2]
    assert reelset.open(stored).open_file(4).read() == FILES[4].read_bytes()
    theirs = load(stored)["train"]
    assert (
        theirs.features["kind"].names == ["a", "b", "c"]
        and list(theirs["id"]) == reelset.open(stored)["id"]
    )
    assert reelset.verify(stored)


def test_rows_take_the_place_of_an_empty_shard(tmp_path):
    reelset.write(tmp_path, {"train": [{"x": 1}], "test": []})
    reelset.write(tmp_path, {"test": [{"x": 2}], "extra": [{"x": 3}]}, append=True)
    assert {split: list(rows["x"]) for split, rows in load(tmp_path).items()} == {
        "train": [1],
        "test": [2],
        "extra": [3],
    }
