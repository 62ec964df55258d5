"""`Json` values read back as they were, on every way through reelset and to and from `datasets`."""

import json
import math
import pickle
import random

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import load, put
from support import cli

# Several of the strings are JSON themselves.
CONTENTS = [
    "yes",
    "3",
    [{"type": "video"}, {"type": "text", "text": "Cafe\u0301?\r\n"}],
    '{"a": 1}',
    {"n": 1.0, "none": None, "deep": [[], {}]},
    "null",
    "",
    None,
    2**63,
    True,
]
CHATS = [[{"role": "user", "content": content}] for content in CONTENTS]
ROWS = [{"messages": chat, "answer": chat[0]["content"]} for chat in CHATS]


def check(dataset, rows=ROWS):
    """`repr` tells 1 from 1.0 and `True`."""
    for column in ("messages", "answer"):
        assert repr(list(dataset[column])) == repr([row[column] for row in rows])


def write_table(folder, rows):
    put(folder, *(f"{number}.mp4" for number in range(len(rows))))
    lines = [json.dumps({"file_name": f"{number}.mp4", **row}) for number, row in enumerate(rows)]
    (folder / "metadata.jsonl").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("chats"), ROWS)


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("built") / "out"
    assert reelset.build(source, out).notes == []
    return out


def test_a_table_gives_json_where_its_values_are_mixed(source, built):
    for dataset in (reelset.open(source), reelset.open(built)):
        assert dataset.features["answer"] == reelset.Json() == datasets.Json()
        message = {"role": reelset.Value("string"), "content": reelset.Json()}
        assert dataset.features["messages"] == reelset.List(message)
        check(dataset)
        assert [row["messages"] for row in dataset] == CHATS
    lines = cli("head", built, "--json").stdout.splitlines()
    assert [json.loads(line)["messages"] for line in lines] == CHATS


def test_empty_objects_come_back_as_objects(tmp_path):
    row = {"subtitles": {}, "call": {"name": "stop", "arguments": {}}}
    source = put(tmp_path / "src", "a.mp4")
    (source / "a.info.json").write_text(json.dumps(row))
    assert reelset.build(source, tmp_path / "out").notes == []
    for dataset in (reelset.open(source), reelset.open(tmp_path / "out")):
        assert dataset.select_columns(list(row))[0] == row


def test_views_and_pickles_keep_the_values(built):
    dataset = reelset.open(built)
    check(dataset.select([2, 1]), [ROWS[2], ROWS[1]])
    check(reelset.concat([dataset, dataset]), ROWS * 2)
    bare = dataset.select_columns(["video"])
    added = bare.with_column("messages", CHATS).with_column("answer", CONTENTS)
    assert added.features == dataset.features
    check(pickle.loads(pickle.dumps(added)))
    assert dataset.cast_column("answer", reelset.Json(decode=False))[0]["answer"] == '"yes"'


def test_the_loader_gives_the_values(built):
    options = {"frames": 1, "size": 16, "shuffle": False, "columns": ["messages", "answer"]}
    loader = reelset.ClipLoader(reelset.open(built), batch_size=len(ROWS), **options)
    check(next(iter(loader)).columns)


def test_copies_keep_the_values(built, tmp_path):
    dataset = reelset.open(built)
    plain = dataset.select_columns(["messages", "answer"])
    reelset.write(tmp_path / "dataset", dataset)
    reelset.write(tmp_path / "arrow", pa.table(plain))
    reelset.write(tmp_path / "rows", list(plain))
    reelset.write(tmp_path / "declared", list(plain), features=plain.features)
    cli("cast", built, tmp_path / "cast")
    cli("export", built, tmp_path / "export")
    reelset.build(tmp_path / "export", tmp_path / "from_export")
    reelset.build(built, tmp_path / "rebuilt")
    for copy in tmp_path.iterdir():
        check(reelset.open(copy))


def test_rows_after_the_sample_are_spelled_as_those_within_it(tmp_path):
    reelset.write(tmp_path, iter(ROWS * 101))
    check(reelset.open(tmp_path), ROWS * 101)


def test_appended_strings_stay_strings(source, tmp_path):
    reelset.build(source, tmp_path / "out")
    reelset.build(write_table(tmp_path / "more", ROWS[:2]), tmp_path / "out", append=True)
    check(reelset.open(tmp_path / "out"), ROWS + ROWS[:2])


def test_datasets_reads_ours_and_we_read_its(built, tmp_path):
    theirs = load(built)["train"].remove_columns("video")
    assert theirs.features["answer"] == theirs.features["messages"].feature["content"]
    assert theirs.features["answer"] == datasets.Json()
    check(theirs)

    rows = [ROWS[0], ROWS[2], ROWS[4]]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    theirs = datasets.Dataset.from_json(str(tmp_path / "rows.jsonl"), cache_dir=tmp_path / "cache")
    theirs.to_parquet(tmp_path / "theirs.parquet")
    theirs.save_to_disk(tmp_path / "saved")
    reelset.write(tmp_path / "written", theirs)
    for name in ("theirs.parquet", "saved", "written"):
        check(reelset.open(tmp_path / name), rows)
    check(load(tmp_path / "written")["train"], rows)


def test_a_column_can_be_declared_or_cast_as_json(tmp_path):
    items = [[{"type": "video"}, {"type": "text", "text": "Why?"}], [math.inf]]
    source = write_table(tmp_path / "src", [{"x": item} for item in items])
    reelset.build(source, tmp_path / "out", column_types={"x": "json"})
    assert list(reelset.open(tmp_path / "out")["x"]) == items

    columns = {"text": ["yes", "[1]", None], "nested": [[{"a": "1", "b": 2.0}], [None], None]}
    pq.write_table(pa.table(columns), tmp_path / "plain.parquet")
    types = ["--column=text=json", "--column=nested=json"]
    cli("cast", tmp_path / "plain.parquet", tmp_path / "cast", *types)
    cast = reelset.open(tmp_path / "cast")
    assert repr([list(cast[name]) for name in columns]) == repr(
        [["yes", [1], None], columns["nested"]]
    )


def test_what_is_no_json_is_refused_with_its_place(tmp_path):
    with pytest.raises(reelset.InvalidError, match=r'row 1, column "x".*bytes has no form in JSON'):
        reelset.write(tmp_path / "out", [{"x": "a"}, {"x": [b"\0"]}])
    pq.write_table(pa.table({"x": pa.array(["1", "{"], pa.json_())}), tmp_path / "bad.parquet")
    with pytest.raises(reelset.Error, match=r"row 1.*not valid JSON"):
        reelset.open(tmp_path / "bad.parquet")[1]


def test_random_values_come_back_from_a_table_and_from_rows(tmp_path):
    rng = random.Random(16)

    def value(depth):
        kind = rng.randrange(5 if depth else 3)
        if kind == 0:
            return rng.choice([None, False, 0, -(2**63), 1e-7, 1e22, -0.0, math.nan, -math.inf])
        if kind == 1:
            return rng.uniform(-1, 1) * 10 ** rng.randrange(-30, 30)
        if kind == 2:
            return "".join(rng.choices(['"', "\\", "\0", "NaN", "//", ",]", "1", "é", "😀"], k=3))
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return items if kind == 3 else {f"{rng.random():.1f}": item for item in items}

    values = ["text", [], *(value(3) for _ in range(300))]
    put(tmp_path / "src", "a.mp4")
    lines = [json.dumps({"file_name": "a.mp4", "x": x}) for x in values]
    (tmp_path / "src/metadata.jsonl").write_text("\n".join(lines))
    reelset.write(tmp_path / "rows", [{"x": x} for x in values])
    for name in ("src", "rows"):
        assert repr(list(reelset.open(tmp_path / name)["x"])) == repr(values)
