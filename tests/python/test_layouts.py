"""Every layout that users hold opens, and what reelset writes opens in their tools."""

import base64
import contextlib
import json
import random
import shutil
import struct
import zipfile
import zlib

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from layouts import CELL, SCHEMA, WRITERS, random_rows
from support import CLIPS


def write_ids(path, ids, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": ids, **columns}), path)


def ids(source, **options):
    return reelset.open(source, **options)["id"]


@pytest.mark.parametrize("name", WRITERS)
def test_another_programs_file_gives_the_same_rows(tmp_path, name):
    rows = random_rows(name)
    WRITERS[name](pa.Table.from_pylist(rows, SCHEMA), tmp_path / name)
    dataset = reelset.open(tmp_path / name)
    order = random.Random(0).sample(range(len(rows)), len(rows))
    assert all(dataset[row] == rows[row] for row in order)
    assert pa.table(reelset.open(tmp_path)).to_pylist() == rows
    for row in order:
        if rows[row]["file"] and rows[row]["file"]["bytes"] is not None:
            assert dataset.open_file(row, "file").read() == rows[row]["file"]["bytes"]


@pytest.mark.parametrize(
    "name", ["pyarrow.parquet", "polars.parquet", "duckdb-v2.parquet", "delta-prefix.parquet"]
)
def test_many_small_rows_come_back_from_any_block(tmp_path, name):
    count = 150_000
    names = pa.array([f"{row * 7919:x}" for row in range(count)])
    cells = pa.StructArray.from_arrays([names.cast(pa.binary()), names], fields=list(CELL))
    table = pa.table({"id": range(count), "file": cells})
    WRITERS[name](table, tmp_path / name)
    dataset = reelset.open(tmp_path / name)
    for row in random.Random(1).sample(range(count), 200):
        assert dataset[row] == {"id": row, "file": cells[row].as_py()}
    assert pa.table(dataset).cast(table.schema).equals(table)


@pytest.mark.parametrize("first", ["id", "file", "files"])
def test_our_shards_open_in_other_tools(tmp_path, first):
    order = [first, *(name for name in SCHEMA.names if name != first)]
    table = pa.Table.from_pylist(random_rows(first, 60), SCHEMA).select(order)
    rows = table.to_pylist()
    reelset.write(tmp_path, table, link=True, shard_size="4MB")
    shards = sorted(tmp_path.glob("data/*"))
    assert len(shards) > 1
    assert shards[0].name == f"train-00000-of-{len(shards):05}.parquet"
    assert list(reelset.open(tmp_path)) == rows
    assert pq.read_table(shards).to_pylist() == rows
    assert polars.read_parquet(shards).to_dicts() == rows
    query = f"select * from '{tmp_path}/data/*.parquet' order by id"
    assert pa.table(duckdb.sql(query)).to_pylist() == rows


def test_the_footer_has_the_version_and_a_checksum_for_each_row(tmp_path):
    contents = [b"one", None, bytes(70_000)]
    reelset.write(
        tmp_path, [{"video": content} for content in contents], features={"video": "video"}
    )
    (shard,) = tmp_path.glob("data/*")
    metadata = pq.read_metadata(shard)
    stamp = json.loads(metadata.metadata[b"reelset"])
    assert stamp["version"] == 1
    sums = struct.unpack("<3I", base64.b64decode(stamp["crc32"]["video"]))
    assert list(sums) == [zlib.crc32(content or b"") for content in contents]
    chunk = metadata.row_group(0).column(0)
    assert (chunk.compression, chunk.has_dictionary_page) == ("UNCOMPRESSED", False)
    assert chunk.has_offset_index and not chunk.is_stats_set


def test_row_groups_stay_near_100_mb(tmp_path):
    def content(row):
        return bytes([row]) * 9_000_000

    rows = ({"id": row, "a": content(row), "b": content(99 - row)} for row in range(12))
    reelset.write(tmp_path, rows, features={"a": "video", "b": "video"})
    (shard,) = tmp_path.glob("data/*")
    file = pq.ParquetFile(shard)
    assert [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)] == [5, 5, 2]
    assert file.read_row_group(2)["b"][1]["bytes"].as_py() == content(88)
    assert reelset.open(tmp_path).open_file(7, "a").read() == content(7)
    batches = list(pa.RecordBatchReader.from_stream(reelset.open(tmp_path)))
    assert sum(map(len, batches)) == 12 and max(batch.nbytes for batch in batches) < 70e6
    shard.unlink()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["data/a-00000-of-00001", "data/b.c-00000-of-00001", "test"], {"a": [0], "b.c": [1]}),
        (["val/x", "my_train/y", "other/test"], {"train": [1], "validation": [0]}),
        (["x-dev1", "training", "contest"], {"train": [1], "validation": [0]}),
        (["b", "a", ".hidden", "__pycache__/c"], {"train": [1, 0]}),
    ],
)
def test_splits_come_from_file_names(tmp_path, names, expected):
    for number, name in enumerate(names):
        write_ids(tmp_path / f"{name}.parquet", [number])
    assert {split: ids(tmp_path, split=split) for split in expected} == expected
    with pytest.raises(reelset.NotFoundError, match="it has " + ", ".join(expected) + "$"):
        reelset.open(tmp_path, split="absent")


def test_a_card_has_configs_and_splits(tmp_path):
    for number, name in enumerate(["en/one", "en/two", "fr/train", "fr/test", "x/y/z"]):
        write_ids(tmp_path / f"{name}.parquet", [number])
    card = """---
configs:
- config_name: en
  data_files:
  - {split: small, path: en/two.parquet}
  - {split: large, path: [./en/t*, "en/*"]}
- config_name: fr
  data_dir: fr
  default: true
- config_name: 2024
  data_files: "x/**/*.parquet"
dataset_info:
- config_name: fr
  features:
  - name: id
    dtype: {class_label: {names: {'0': a, '1': b, '2': 'no', '3': '007'}}}
---
"""
    (tmp_path / "README.md").write_text("\ufeff" + card.replace("\n", "\r\n"))
    assert (ids(tmp_path), ids(tmp_path, split="test"), ids(tmp_path, name="2024")) == (
        [2],
        [3],
        [4],
    )
    assert reelset.open(tmp_path).features["id"].names == ["a", "b", "no", "007"]
    assert ids(tmp_path, name="en", split="large") == [1, 0]
    with pytest.raises(reelset.InvalidError, match=r"choose a split.*small, large"):
        reelset.open(tmp_path, name="en")
    with pytest.raises(reelset.NotFoundError, match="en, fr, 2024"):
        reelset.open(tmp_path, name="de")


def test_globs_pick_files(tmp_path, monkeypatch):
    for number, name in enumerate(["a/train-00000-of-00009", "a/test-0", "b/c/test-1", "[x]"]):
        write_ids(tmp_path / f"{name}.parquet", [number])
    assert ids(tmp_path / "a/*.parquet") == [1, 0]
    assert ids(tmp_path / "**/test-*", split="test") == [1, 2]
    assert ids(tmp_path / "[x].parquet") == [3]
    monkeypatch.chdir(tmp_path)
    assert ids("?/tr*") == [0]
    with pytest.raises(reelset.NotFoundError, match="no file matches"):
        reelset.open("*.arrow")


def test_shards_may_differ_in_spelling_only(tmp_path):
    write_ids(tmp_path / "a.parquet", [0], text=pa.nulls(1))
    write_ids(tmp_path / "b.parquet", [1], text=["x"])
    polars.DataFrame({"text": ["y"], "id": [2]}).write_parquet(tmp_path / "c.parquet")
    write_ids(tmp_path / "d.parquet", [3], text=pa.array(["z"]).dictionary_encode())
    assert pa.table(reelset.open(tmp_path)).to_pydict() == {
        "id": [0, 1, 2, 3],
        "text": [None, "x", "y", "z"],
    }
    write_ids(tmp_path / "e.parquet", [4], text=[1.5])
    with pytest.raises(reelset.Error, match=r'e\.parquet, column "text".*float64 here.*b\.parquet'):
        reelset.open(tmp_path)


def test_cells_whose_half_is_always_null(tmp_path):
    bars = CLIPS / "pattern/bars.mp4"
    cells = {"links": {"bytes": None, "path": str(bars)}, "embedded": {"path": None, "bytes": b"x"}}
    pq.write_table(pa.Table.from_pylist([cells, {}]), tmp_path / "a.parquet")
    dataset = reelset.open(tmp_path)
    assert list(dataset) == [cells, {"links": None, "embedded": None}]
    assert dataset.open_file(0).read() == bars.read_bytes()


def test_a_feature_unknown_to_us_survives_a_copy(tmp_path):
    declared = {"info": {"features": {"id": {"_type": "Novel", "level": 2}}}}
    table = pa.table({"id": [1]}, metadata={"huggingface": json.dumps(declared)})
    reelset.write(tmp_path, table)
    assert reelset.open(tmp_path).features.to_dict() == declared["info"]["features"]
    assert ids(tmp_path) == [1]


def test_folders_and_archives_of_videos_open(tmp_path):
    folder = shutil.copytree(CLIPS, tmp_path / "clips")
    shutil.copy(folder / "pattern/bars.mp4", folder / "pattern/crash_test_1 a::b%20#?.MP4")
    (folder / "pattern/._bars.mp4").write_bytes(b"litter")
    with zipfile.ZipFile(tmp_path / "clips.zip", "w") as archive:
        for file in folder.glob("*/*"):
            archive.write(file, file.relative_to(folder))
    for source in (folder, tmp_path / "clips.zip"):
        dataset = reelset.open(source)
        assert dataset.features["label"].names == ["fractal", "pattern"]
        assert dataset["label"] == [0, 0, 0, 1, 1, 1, 1]
        assert dataset.open_file(2).read() == (CLIPS / "fractal/valley.webm").read_bytes()
        assert dataset.open_file(5).read() == dataset.open_file(3).read()
    (folder / "metadata.csv").write_text("file_name,code\npattern/bars.mp4,007\n")
    dataset = reelset.open(folder)
    assert dataset["code"] == ["007"]
    assert dataset.open_file(0).read() == (CLIPS / "pattern/bars.mp4").read_bytes()


def test_a_card_sorts_plain_videos(tmp_path):
    shutil.copytree(CLIPS, tmp_path, dirs_exist_ok=True)
    splits = "[{split: a, path: '*/*.mp4'}, {split: b, path: ['*/*.mkv']}]"
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n- data_files: {splits}\n---\n")
    assert reelset.open(tmp_path, split="a")["label"] == [0, 0, 1, 1]
    assert reelset.open(tmp_path, split="b")["label"] == [1]


@pytest.fixture
def stored(tmp_path):
    """Six rows in three shards."""
    rows = [{"video": bytes([row]) * 100_000, "id": row} for row in range(6)]
    reelset.write(tmp_path, rows, features={"video": "video"}, shard_size=250_000)
    return sorted(tmp_path.glob("data/*"))


def test_the_manifest_spares_footers_and_gives_way_to_them(tmp_path, stored):
    stored[0].write_bytes(bytes(stored[0].stat().st_size))
    dataset = reelset.open(tmp_path)
    assert (len(dataset), dataset[5]["id"]) == (6, 5)
    with pytest.raises(
        reelset.CorruptError, match=r'00000-of-00003\.parquet, row 1, column "video"'
    ):
        dataset[1]
    pq.write_table(pq.read_table(stored[2]).slice(1), stored[0])
    assert ids(tmp_path) == [5, 2, 3, 4, 5]
    (tmp_path / "reelset.json").write_text("{")
    (tmp_path / "README.md").unlink()
    assert ids(tmp_path) == [5, 2, 3, 4, 5]


def test_a_replaced_shard_is_not_mixed_in(tmp_path, stored):
    dataset = reelset.open(tmp_path)
    rows = [{"video": bytes([9]) * 100_000, "id": row} for row in range(6)]
    reelset.write(tmp_path, rows, features={"video": "video"}, shard_size=250_000, overwrite=True)
    with pytest.raises(reelset.Error, match="changed since the dataset was opened"):
        dataset.open_file(3)


@pytest.mark.parametrize("manifest", [True, False])
def test_a_missing_shard_is_named(tmp_path, stored, manifest):
    stored[1].unlink()
    if not manifest:
        (tmp_path / "reelset.json").unlink()
    with pytest.raises(reelset.NotFoundError, match=r"train-00001-of-00003\.parquet: .*missing"):
        reelset.open(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-100], "cut short"),
        (lambda content: b"", "is empty"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda content: b"<!DOCTYPE html><html></html>", "web page"),
        (lambda content: content[:-9] + b"\xff\xff\xff\x7fPAR1", "damaged"),
    ],
)
def test_a_bad_shard_is_named(tmp_path, stored, change, message):
    stored[1].write_bytes(change(stored[1].read_bytes()))
    with pytest.raises(reelset.CorruptError, match=rf"train-00001-of-00003\.parquet: .*{message}"):
        reelset.open(tmp_path)


def test_newer_formats_and_unfinished_builds_are_refused(tmp_path, stored):
    stored[0].write_bytes(stored[0].read_bytes().replace(b'"version":1', b'"version":2'))
    with pytest.raises(reelset.UnsupportedError, match="format version 2"):
        reelset.open(stored[0])
    (tmp_path / "reelset.json").write_text('{"version": 3, "shards": "elsewhere"}')
    with pytest.raises(reelset.UnsupportedError, match=r"reelset\.json: .*format version 3"):
        reelset.open(tmp_path)
    (tmp_path / ".reelset-unfinished").touch()
    for source in (tmp_path, stored[1], tmp_path / "data/*"):
        with pytest.raises(reelset.Error, match="unfinished"):
            reelset.open(source)


@pytest.mark.parametrize(
    "yaml",
    [
        "configs: [",
        "- a list",
        "configs: [{data_files: [{split: train}]}]",
        "configs: [{data_files: ../*.parquet}]",
        "configs: [{data_files: '[.parquet'}]",
        "dataset_info: {features: 7}",
    ],
)
def test_a_malformed_card_is_named(tmp_path, yaml):
    write_ids(tmp_path / "a.parquet", [0])
    (tmp_path / "README.md").write_text(f"---\n{yaml}\n---\n")
    with pytest.raises(reelset.Error, match=r"README\.md: [^\n]*$"):
        reelset.open(tmp_path)


def test_one_damaged_page_leaves_the_other_rows(tmp_path):
    rows = [{"file": {"bytes": bytes([row]) * 200_000, "path": None}} for row in range(1, 5)]
    path = tmp_path / "a.parquet"
    table = pa.Table.from_pylist(rows, pa.schema([("file", CELL)]))
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, path, write_page_index=True, max_rows_per_page=2, **options)
    length = struct.pack("<I", 200_000)
    path.write_bytes(path.read_bytes().replace(length + b"\3", b"\xff\xff\xff\xff\3"))
    dataset = reelset.open(path)
    assert [dataset[0], dataset[1]] == rows[:2]
    with pytest.raises(reelset.CorruptError, match=r'a\.parquet, row 2, column "file"'):
        dataset["file"]


@pytest.mark.parametrize(
    "name",
    ["ours", "pyarrow.parquet", "plain-v2.parquet", "delta.parquet", "file.arrow", "stream.arrow"],
)
def test_damage_gives_rows_or_an_error(tmp_path, capfd, name):
    table = pa.Table.from_pylist(random_rows(2, 8, [0, 9, 40]), SCHEMA)
    path = tmp_path / name
    if name == "ours":
        reelset.write(path, table, link=True)
        (path,) = path.glob("data/*")
    else:
        WRITERS[name](table, path)
    sound, rng, refused = path.read_bytes(), random.Random(3), 0
    for _ in range(400):
        content = bytearray(sound)
        content[rng.randrange(len(content))] = rng.randrange(256)
        path.unlink()
        path.write_bytes(content if rng.random() < 0.9 else content[: rng.randrange(len(content))])
        refused += 1
        with contextlib.suppress(reelset.Error):
            reelset.open(path)[:20]
            refused -= 1
    assert 0 < refused < 400
    assert "panicked" not in capfd.readouterr().err


def test_a_decoder_that_gives_up_prints_nothing(tmp_path, capfd):
    path = tmp_path / "ids.parquet"
    pq.write_table(pa.table({"id": list(range(200))}), path, compression="none")
    chunk = pq.read_metadata(path).row_group(0).column(0)
    end = chunk.dictionary_page_offset + chunk.total_compressed_size
    content = bytearray(path.read_bytes())
    # The page ends with a run's header and 200 indices; now that header's number never ends.
    content[end - 201 : end] = b"\xff" * 201
    path.write_bytes(content)
    with pytest.raises(reelset.CorruptError, match=r'ids\.parquet, row 0, column "id"'):
        reelset.open(path)[0]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["parquet", "mp4"])
def test_a_file_that_the_card_lists_must_be_there(tmp_path, kind):
    write_ids(tmp_path / "a.parquet", [1])
    shutil.copy(CLIPS / "pattern/bars.mp4", tmp_path / "a.mp4")
    (tmp_path / "README.md").write_text(f"""---
configs:
- data_files:
  - {{split: train, path: [a.{kind}, b.{kind}]}}
  - {{split: test, path: [a.{kind}, more/*]}}
---
""")
    with pytest.raises(reelset.NotFoundError, match=rf"b\.{kind}: this file is missing"):
        reelset.open(tmp_path)
    assert len(reelset.open(tmp_path, split="test")) == 1


@pytest.mark.parametrize("name", ["a.parquet", "metadata.parquet"])
@pytest.mark.parametrize("encoding", [None, "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_a_false_count_in_a_page_allocates_nothing(tmp_path, encoding, name):
    table = pa.table({"file_name": ["a.mp4"] * 3, "x": ["a" * 9] * 3 if encoding else [7, 8, 9]})
    options = {"use_dictionary": False, "column_encoding": {"x": encoding}} if encoding else {}
    pq.write_table(table, tmp_path / name, compression="none", **options)
    content = (tmp_path / name).read_bytes()
    if encoding:
        at = content.rindex(b"\x80\x01\x04\x03") + 3
        content = content[:at] + b"\xff" * 5 + b"\x7f\0" + content[at + 7 :]
    else:
        # The dictionary's header grows by four bytes, which its values give up.
        header = b"\x15\x04\x15\x30\x15\x30\x4c\x15\x06"
        start, rest = content.split(header)
        header = header.replace(b"\x30", b"\x28")[:-1] + b"\xfe\xff\xff\xff\x0f"
        content = start + header + rest[:9] + rest[13:]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(reelset.CorruptError, match="a page does not match its header"):
        reelset.open(tmp_path)[0]
