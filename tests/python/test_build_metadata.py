"""Metadata files as people, Windows and spreadsheets save them."""

import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import put, rows, skipped, table, tree
from support import cli

NAMES = ["clips/café.mp4", "clips/b.mp4", "c.mp4"]
CLEAN = """file_name,id,caption,country,start_time,count,ok
clips/café.mp4,007,"Crème, ""fresh""\",NA,0.5,1200,true
clips/b.mp4,12,Two,DE,1234.25,3,false
c.mp4,100,,FR,-2.75,-4,true
"""
VALUES = {
    "id": ["007", "12", "100"],
    "caption": ['Crème, "fresh"', "Two", None],
    "country": ["NA", "DE", "FR"],
    "start_time": [0.5, 1234.25, -2.75],
    "count": [1200, 3, -4],
    "ok": [True, False, True],
}
HEADER, BODY = CLEAN.split("\n", 1)
RECORDS = [
    {"file_name": name, **{key: values[row] for key, values in VALUES.items()}}
    for row, name in enumerate(NAMES)
]
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)


def separated(separator):
    return CLEAN.replace(", ", "\0").replace(",", separator).replace("\0", ", ")


SAME = {
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16-unmarked.tsv": separated("\t").encode("utf-16-be"),
    "windows-1252.csv": CLEAN.encode("cp1252"),
    "crlf.CSV": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r").rstrip(),
    "semicolons.csv": "sep=;\n" + separated(";"),
    "decimal-comma.csv": separated(";")
    .replace("0.5", "0,5")
    .replace("1234.", "1.234,")
    .replace("2.75", "2,75")
    .replace("1200", "1.200"),
    "spaces.csv": separated(" , "),
    "upper-header.csv": f"{HEADER.upper()}\n{BODY}",
    "header-words.csv": f"{HEADER.replace('_', ' ').title()}\n{BODY}",
    "empty-rows.csv": "\n" + CLEAN.replace("\n", ",\n,,,,,,,\n  \n"),
    "title.csv": f'Labels, "final"\nFile name:,labels.xlsx\n\n{CLEAN}',
    "fence.csv": f"```csv\n{CLEAN}```\n",
    "backslashes.csv": CLEAN.replace("clips/", ".\\clips\\").replace("\nc.mp4", "\n./c.mp4"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "extension-case.csv": CLEAN.replace(".mp4", ".MP4"),
    "numbers.csv": CLEAN.replace("1200", "1.2E+03").replace("-", "\u2212").replace("true", "TRUE"),
    "thousands.csv": CLEAN.replace("1234.25", '"1,234.25"').replace("1200", '"1,200"'),
    "clean.jsonl": LINES,
    "bom-crlf.jsonl": (LINES.replace("\n", "\r\n \r\n")).encode("utf-8-sig"),
    "array.jsonl": json.dumps(RECORDS, indent=2),
    "loose.jsonl": "// labels\n" + LINES.replace("}", ",}"),
}


@pytest.fixture
def build(tmp_path):
    """Build the clips of `NAMES` with a metadata file of this content."""

    def run(content, *options, name="metadata.csv", status=0):
        path = put(tmp_path / "src", *NAMES) / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = cli("build", path.parent, tmp_path / "out", "--overwrite", *options, status=status)
        path.unlink()
        return done.stderr

    return run


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_same_dataset(build, tmp_path, name):
    assert build(CLEAN) == ""
    clean = tree(tmp_path / "out")
    assert table(tmp_path / "out").drop(["video"]).to_pydict() == VALUES
    build(SAME[name], name="metadata." + name.split(".")[1])
    assert tree(tmp_path / "out") == clean


def test_names_from_macos_match_and_are_stored_composed(tmp_path):
    source = put(tmp_path / "src", unicodedata.normalize("NFD", "é.MP4"))
    (source / "metadata.csv").write_text("file_name\né.mp4\n")
    cli("build", source, tmp_path / "out")
    assert rows(tmp_path / "out")[0]["video"]["path"] == "é.MP4"


@pytest.mark.parametrize(
    ("values", "expected", "said"),
    [
        (["1", "n/a", "3"], [1, None, 3], 'line 3 of metadata.csv has "n/a", read as null'),
        (["1", "about 2", "3"], ["1", "about 2", "3"], '"about 2" among numbers'),
        (['"1,200"', "2", "3"], ["1,200", "2", "3"], "--column x=float"),
        (["1.0", "2.0", "3.0"], [1.0, 2.0, 3.0], "--column x=int"),
        (["01/02/2024"] * 3, ["01/02/2024"] * 3, "dates stay text"),
        (["NA", "None", "nan"], ["NA", "None", "nan"], ""),
        (["1", "2", "9" * 20], ["1", "2", "9" * 20], ""),
        (["12e4", "31e7", "5e10"], ["12e4", "31e7", "5e10"], ""),
        (['"Hi" she said', '5" disk', '"a\nb"'], ['"Hi" she said', '5" disk', "a\nb"], ""),
    ],
)
def test_a_doubt_is_named_and_nothing_is_lost(build, tmp_path, values, expected, said):
    lines = [f"{name},{value}" for name, value in zip(NAMES, values, strict=True)]
    message = build("\n".join(["file_name,x", *lines]))
    found = table(tmp_path / "out")["x"].to_pylist()
    assert [(type(value), value) for value in found] == [(type(value), value) for value in expected]
    assert said in message if said else message == ""


def test_json_values_keep_their_shape(build, tmp_path):
    lines = [
        '{"file_name": "c.mp4", "box": {"x": 1}, "v": NaN, "mixed": 1, "say": "NaN // no"}',
        '{"file_name": "clips/b.mp4", "box": {"y": [0.5]}, "v": 2, "mixed": "a"}',
    ]
    assert "no one type" in build("\n".join(lines), name="metadata.jsonl")
    found = table(tmp_path / "out").to_pydict()
    assert found["box"] == [{"x": 1, "y": None}, {"x": None, "y": [0.5]}]
    assert (str(found["v"]), found["mixed"]) == ("[nan, 2.0]", ["1", "a"])
    assert found["say"] == ["NaN // no", None]


def test_json_ids_beyond_64_bits_keep_their_digits(build, tmp_path):
    line = '{"file_name": "c.mp4", "id": 123456789012345678901234, "x": 0.12345678901234567890123}'
    build(line, name="metadata.jsonl")
    found = table(tmp_path / "out").to_pydict()
    assert (found["id"], found["x"]) == (["123456789012345678901234"], [0.12345678901234568])


def test_the_user_settles_types_and_the_encoding(build, tmp_path):
    text = "clip,id,n,kind\nc.mp4,1,2.0,собака\nclips/b.mp4,2,3.0,кошка\n".encode("cp1251")
    assert "--column NAME=video" in build(text, status=1)
    types = ["--column=clip=video", "--column=id=text", "--column=n=int", "--column=kind=class"]
    build(text, "--encoding", "windows-1251", *types)
    expected = {"id": ["1", "2"], "n": [2, 3], "kind": [1, 0]}
    assert table(tmp_path / "out").drop(["clip"]).to_pydict() == expected
    assert "кошка" in (tmp_path / "out/README.md").read_text()
    assert '"DE", which is not int' in build(CLEAN, "--column=country=int", status=1)
    assert '"nope"' in build(CLEAN, "--column=nope=int", status=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (HEADER, "no rows"),
        ("name,label\nc.mp4,1", 'no column is called file_name (found "name", "label")'),
        ("file_name,a\nc.mp4,one, two", "line 2 has 3 values under 2 names"),
        ('file_name,a\nc.mp4,"one\nclips/b.mp4,"two"', "the quote on line 2 is never closed"),
        ("file_name,a,a\nc.mp4,1,2", 'would both be column "a"'),
        ("file_name,a\n,total", "the row names no file (line 2 of metadata.csv)"),
        ("file_name\nC:\\clips\\c.mp4", "Windows drive"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_refusal_names_its_cause(build, tmp_path, content, cause):
    message = build(content, status=1)
    assert cause in message and message.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_rows_with_no_file_and_files_with_no_row_are_reported(build, tmp_path):
    text = "file_name,n\ngone.mp4,1\nc.mp4,2\nclips/b.mp4,3\nTotal,six\n"
    message = build(text, status=1)
    assert "gone.mp4: there is no such file (line 2 of metadata.csv); 1 more row" in message
    assert "clips/café.mp4: no row names this file" in build(text, "--on-error", "skip")
    assert list(skipped(tmp_path / "out")) == ["gone.mp4", "Total", "clips/café.mp4"]
    assert table(tmp_path / "out")["n"].to_pylist() == [2, 3]


def test_appended_classes_go_by_their_names(tmp_path):
    for names, options in ((["cat", "dog"], {}), (["emu", "dog"], {"append": True})):
        source = put(tmp_path / names[0], f"{names[0]}.mp4", "b.mp4")
        features = reelset.Features(file_name="string", label=reelset.ClassLabel(names))
        columns = {"file_name": [f"{names[0]}.mp4", "b.mp4"], "label": [0, 1]}
        pq.write_table(pa.table(columns, features.arrow_schema), source / "metadata.parquet")
        reelset.build(source, tmp_path / "out", **options)
    dataset = reelset.open(tmp_path / "out")
    assert dataset.features["label"].int2str(dataset["label"]) == ["cat", "dog", "emu", "dog"]


def test_keys_that_are_data_are_refused(build):
    lines = (json.dumps({"file_name": "c.mp4", f"id{n}": 1}) for n in range(10_001))
    assert "10000 different keys" in build("\n".join(lines), name="metadata.jsonl", status=1)


def test_what_is_nested_very_deep_stays_json(build, tmp_path):
    build('{"file_name": "c.mp4", "x": ' + "[" * 70 + "1" + "]" * 70 + "}", name="metadata.jsonl")
    assert rows(tmp_path / "out")[0]["x"] == json.loads(
        "[" * 24 + json.dumps("[" * 46 + "1" + "]" * 46) + "]" * 24
    )
