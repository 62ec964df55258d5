"""Metadata tables give their values exactly or say otherwise, and have limits."""

import json
import os

import pyarrow as pa
import pytest
import reelset
from building import put, rows, table
from support import cli


@pytest.fixture
def build(tmp_path):
    def run(text, *options, name="metadata.csv", status=0, **settings):
        source = put(tmp_path / "in", "a.mp4")
        for old in source.glob("metadata.*"):
            old.unlink()
        (source / name).write_bytes(text.encode())
        return cli("build", source, tmp_path / "out", *options, status=status, **settings).stderr

    return run


def column(tmp_path, name):
    return table(tmp_path / "out")[name].to_pylist()


def lines(records):
    return "\n".join(json.dumps({"file_name": "a.mp4", **record}) for record in records)


@pytest.mark.parametrize(("name", "separator"), [("metadata.csv", ","), ("metadata.tsv", "\t")])
def test_declared_text_is_stored_as_written(build, tmp_path, name, separator):
    written = ['" a "', " b ", "\uf90a e\u0301", "NA", '""', "", " ", '"x\r\ny\rz\nw"', "1.10"]
    records = [("File Name", "Other", "My Text")] + [("a.mp4", one, one) for one in written]
    text = "\r\n".join(map(separator.join, records))
    build(text, "--column", "my_text=text", name=name)
    exact = [" a ", " b ", "\uf90a e\u0301", "NA", "", None, " ", "x\r\ny\rz\nw", "1.10"]
    tidy = ["a", "b", "\u91d1 é", "NA", None, None, None, "x\ny\nz\nw", "1.10"]
    assert (column(tmp_path, "my_text"), column(tmp_path, "other")) == (exact, tidy)
    build(text.replace("NA", "n/a"), "--append", "--column", "my_text=text", name=name)
    assert column(tmp_path, "my_text") == exact + ["n/a" if v == "NA" else v for v in exact]
    assert column(tmp_path, "other") == tidy + ["n/a" if v == "NA" else v for v in tidy]


def test_declared_text_keeps_its_spelling_in_json(build, tmp_path):
    written = ["1.10", "1E3", "-0", "true", "NaN", '[1.50, {"v": 2.0}]', "1" * 30]
    values = [*written, "null", '" e\\u0301 "']
    text = "\n".join(f'{{"file_name": "a.mp4", "n": {{"v": 1}}, "v": {one}}}' for one in values)
    build(text, "--column", "v=text", name="metadata.jsonl")
    assert column(tmp_path, "v") == [*written, None, " e\u0301 "]
    assert column(tmp_path, "n") == [{"v": 1}] * len(values)
    build(
        '[{"file_name": "a.mp4", "v": 2.50}]', "--append", "--column=v=text", name="metadata.jsonl"
    )
    assert column(tmp_path, "v")[-1] == "2.50"


def test_declared_text_keeps_its_spelling_in_sidecars(build, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.cls").write_text("007\n")
    build('{"v": 1.10}', "--column=v=text", "--column=label=text", name="a.json")
    assert (column(tmp_path, "v"), column(tmp_path, "label")) == (["1.10"], ["007"])


@pytest.mark.parametrize(
    ("values", "stored", "example"),
    [
        (["1.1", "1.10"], [1.1, 1.1], '"1.10"'),
        (["+4912345", "12"], [4912345, 12], '"+4912345"'),
        (["01.5", "2.5"], [1.5, 2.5], '"01.5"'),
        (["1.50", "2.25", "1.50"], [1.5, 2.25, 1.5], None),
        (["0", "-3", "10"], [0, -3, 10], None),
    ],
)
def test_a_spelling_that_a_number_loses_gets_a_note(build, tmp_path, values, stored, example):
    message = build("file_name,v\n" + "".join(f"a.mp4,{value}\n" for value in values))
    assert column(tmp_path, "v") == stored
    assert ("--column v=text" in message) == (example is not None)
    assert example is None or example in message


@pytest.mark.parametrize("large", [str(2**53 + 1), f"{2**53 + 1}.0", str(-(10**20) - 1)])
def test_a_large_integer_among_floats_is_not_rounded(build, tmp_path, large):
    text = f"file_name,v\na.mp4,0.5\na.mp4,{large}\n"
    assert large in build(text, "--column=v=float", status=1)
    assert large in build(text)
    assert column(tmp_path, "v") == ["0.5", large]


def test_a_large_integer_among_json_floats_is_not_rounded(build, tmp_path):
    assert "text" in build(lines([{"v": 0.5}, {"v": 2**53 + 1}]), name="metadata.jsonl")
    assert column(tmp_path, "v") == ["0.5", str(2**53 + 1)]


@pytest.mark.parametrize("count", [100, 400, 1001])
def test_sparse_nested_keys_stay_json_text(build, tmp_path, count):
    boxes = [{f"t{row}": {str(key): [row, 1] for key in range(30)}} for row in range(count)]
    assert "JSON text" in build(lines({"boxes": one} for one in boxes), name="metadata.jsonl")
    assert list(map(json.loads, column(tmp_path, "boxes"))) == boxes


def test_columns_that_most_rows_lack_count_as_sparse(build, tmp_path):
    track = {str(key): [1, 2] for key in range(24)}
    records = lines({f"t{row}": track} for row in range(100))
    assert "JSON text" in build(records, name="metadata.jsonl")
    assert column(tmp_path, "t0")[0] == track == json.loads(column(tmp_path, "t99")[99])


def test_the_nested_keys_of_all_columns_share_one_limit(build, tmp_path):
    value = {"a": {"x": 1, "y": 2, "z": 3}, "b": [{"x": 1, "y": 2, "z": 3}]}
    env = {**os.environ, "REELSET_MAX_TABLE_COLUMNS": "10"}
    message = build(lines([{"p": value, "q": value}]), name="metadata.jsonl", env=env)
    assert "REELSET_MAX_TABLE_COLUMNS" in message
    (row,) = rows(tmp_path / "out")
    assert row["p"] == json.loads(row["q"]) == value


def wide_csv(count):
    return "file_name" + "".join(f",c{n}" for n in range(count)) + "\na.mp4" + ",1" * count


def test_a_table_may_have_ten_thousand_columns_and_no_more(build, tmp_path):
    wide = {f"c{n}": 1 for n in range(10_001)}
    limit = "REELSET_MAX_TABLE_COLUMNS"
    assert limit in build(json.dumps({**wide, "more": 1}), name="a.json", status=1)
    (tmp_path / "in/a.json").unlink()
    assert limit in build(lines([wide]), name="metadata.jsonl", status=1)
    assert limit in build(wide_csv(10_001), status=1)
    build(wide_csv(10_000))
    assert len(reelset.open(tmp_path / "out").features) == 10_001


def test_many_classes_open_again(tmp_path):
    names = ["007", "1.10", "true", "no", "1_0", *(f"c{n}" for n in range(200_000))]
    reelset.write(tmp_path, [{"label": "c199999"}], features={"label": reelset.ClassLabel(names)})
    dataset = reelset.open(tmp_path)
    assert list(dataset.features["label"].names) == names
    assert dataset["label"] == [len(names) - 1]


def test_too_many_classes_are_refused_before_the_write(build, tmp_path):
    env = {**os.environ, "REELSET_MAX_CLASS_NAMES": "2"}
    text = "file_name,v\na.mp4,x\na.mp4,y\na.mp4,z\n"
    assert "REELSET_MAX_CLASS_NAMES" in build(text, "--column=v=class", status=1, env=env)
    assert not list(tmp_path.glob("out/**/*"))


@pytest.mark.parametrize("seed", ["x", "x" * 100_000], ids=["nodes", "text"])
def test_a_card_of_aliases_is_refused(tmp_path, seed):
    reelset.write(tmp_path, pa.table({"n": [1]}))
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(10)]
    (tmp_path / "README.md").write_text("\n".join(["---", f"a0: &a0 {seed}", *levels, "---\n"]))
    assert "card is malformed" in cli("info", tmp_path, status=1).stderr


def test_only_known_folders_with_underscores_are_litter(tmp_path):
    names = ["cat/a.mp4", "__background__/a.mp4", "__MACOSX/a.mp4", "__pycache__/a.mp4"]
    cli("build", put(tmp_path / "in", *names), tmp_path / "out")
    assert reelset.open(tmp_path / "out").features["label"].names == ["__background__", "cat"]
