"""The tables that recipes ship, through `build` and `open`, however they were saved."""

# ruff: noqa: F401, F811 (the fixture `read` is imported)

import datetime
import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import put, skipped
from support import cli
from table_forms import as_json_files, as_spreadsheets, as_text_files, delimited, read

TEMPLATE = "{youtube_id}_{time_start:06}_{time_end:06}.mp4"
KINETICS = [
    ["label", "youtube_id", "time_start", "time_end", "split"],
    ["making crêpes, café style", "-3B32lodo2M", "59", "69", "train"],
    ["air drumming", "007e45", "1200", "1210", "val"],
    ["playing ukulele", "_a-B", "0", "10", "train"],
]
KINETICS_FILES = [
    "-3B32lodo2M_000059_000069.mp4",
    "007e45_001200_001210.mp4",
    "_a-B_000000_000010.mp4",
]
LISTED = ["playing guitar/my café 1.mp4", "b.mp4", "c, d/e  f.mp4"]
CHAT = [
    {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": "How many cafés?"}]},
    {"role": "assistant", "content": "3"},
]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    names = [*KINETICS_FILES, *LISTED, "78687.webm", "12.mp4", "v1.2.mp4", "twice.mp4", "twice.mkv"]
    folder = put(tmp_path_factory.mktemp("videos"), *names)
    for sidecar in ("12.txt", "12.jpg", "12.left.mp4", "still.jpg"):
        (folder / sidecar).write_text("no video")
    return folder


@pytest.fixture
def save(tmp_path):
    def run(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return run


def lines_of(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_kinetics_however_it_was_saved(read, videos, save):
    text = delimited(KINETICS)
    files = as_spreadsheets(KINETICS, has_header=True) | {
        "floats": text.replace(",59,69", ",59.0,69.0"),
        "exponent": text.replace("1200", "1.2E+03"),
        "thousands": text.replace("1200", '"1,200"'),
        "thousands-points": delimited(KINETICS, ";").replace(";1200;", ";1.200;"),
        "full-width": text.replace("train", "\uff54rain"),
        "clock": text.replace(",59,69", ",00:00:59,00:01:09"),
        "capital-splits": text.replace("train", "Train").replace("val", "VAL"),
    }
    for way, content in files.items():
        found = read(save(content), "train", root=videos, file_name=TEMPLATE, split_column="split")
        assert found.files() == KINETICS_FILES[::2], way
        assert found["label"] == [KINETICS[1][0], KINETICS[3][0]], way
        assert found["youtube_id"] == ["-3B32lodo2M", "_a-B"], way
        assert ("detected as windows-1252" in found.notes) == (way == "windows-1252"), way
    found = read(save(text), "validation", root=videos, file_name=TEMPLATE, split_column="split")
    assert (found.files(), found["time_start"]) == (KINETICS_FILES[1:2], [1200])


def test_a_list_of_paths_and_labels_however_it_was_saved(read, videos, save):
    rows = [[name, str(label)] for label, name in enumerate(LISTED)]
    spaced = "".join(f"{name} {label}\n" for name, label in rows)
    files = {f"spaced {way}": content for way, content in as_text_files(spaced).items()}
    files |= as_spreadsheets(rows, has_header=False) | {
        "aligned": "".join(f"  {name:40}{label}\n" for name, label in rows),
        "quoted by pandas": delimited(rows, " "),
        "tab on one line": spaced.replace("b.mp4 ", "b.mp4\t"),
        "backslashes": spaced.replace("/", "\\"),
        "no extensions": spaced.replace(".mp4", ""),
        "with its header": "file_name label\n" + spaced,
    }
    for way, content in files.items():
        found = read(save(content, "list.txt"), root=videos, header="file_name,label")
        assert (found.files(), found["label"]) == (LISTED, [0, 1, 2]), way


@pytest.mark.parametrize(
    ("header", "text", "values", "said"),
    [
        ("file_name", "{0}\n{2}", {}, ""),
        ("x,file_name", "a {0}\nb {2}", {"x": ["a", "b"]}, ""),
        ("file_name,n,x", "{0} 30 1\n{2} 40 2", {"n": [30, 40], "x": [1, 2]}, ""),
        ("file_name,x", "{0} 1,2\n{2} 3,4,5", {"x": ["1,2", "3,4,5"]}, ""),
        ("file_name,x", "{0} 1\n{2}", {"x": [1, None]}, "line 2 has fewer values"),
        ("file_name,x", '{0} a "b"\n{2} c', {"x": ['a "b"', "c"]}, '"x" takes the rest'),
        ("file_name,x", "{0};0,5\n{2};1,5", {"x": [0.5, 1.5]}, "decimal mark"),
    ],
)
def test_the_words_of_a_line_find_their_columns(read, videos, save, header, text, values, said):
    found = read(save(text.format(*LISTED), "list"), root=videos, header=header.split(","))
    assert found.files() == LISTED[::2]
    assert {name: found[name] for name in found.dataset.features if name != "video"} == values
    assert said in found.notes


def test_something_something_however_it_was_saved(read, videos, save):
    records = [
        {"id": "78687", "label": "holding a café's cup", "placeholders": ["a café's cup"]},
        {"id": "12", "label": "nothing", "placeholders": []},
    ]
    files = as_json_files(records) | {"numbers": json.dumps(records).replace('"12"', "12")}
    for way, content in files.items():
        for options in ({"file_name": "{id}"}, {"column_types": {"id": "video"}}):
            found = read(save(content, "labels.json"), root=videos, **options)
            column = "video" if "file_name" in options else "id"
            assert found.files(column) == ["78687.webm", "12.mp4"], way
            assert found["placeholders"] == [["a café's cup"], []], way


def test_chats_however_they_were_saved(read, videos, save):
    records = [
        {"messages": CHAT[1:]},
        {"messages": CHAT, "video": "b.mp4"},
        {"messages": CHAT, "video": ["12", LISTED[0]]},
        {"messages": [], "video": None},
    ]
    for way, content in as_json_files(records).items():
        found = read(save(content, "chats.jsonl"), root=videos)
        assert found.files() == [None, ["b.mp4"], ["12.mp4", LISTED[0]], None], way
        assert found["messages"] == [record["messages"] for record in records], way
        assert "name no file have null in its place: 2 of 4" in found.notes, way


@pytest.mark.parametrize(
    ("records", "options", "expected"),
    [
        ([{"videos": ["b.mp4"]}, {"videos": []}], {}, {"videos": [["b.mp4"], []]}),
        (
            [{"videos": ["b.mp4"]}],
            {"column_types": {"videos": "video"}},
            {"videos": [["b.mp4"]]},
        ),
        (
            [{"video": ["b.mp4"]}, {"video": []}, {"video": ""}],
            {},
            {"video": ["b.mp4", None, None]},
        ),
        ([{"video": "b.mp4"}, {"video": float("nan")}], {}, {"video": ["b.mp4", None]}),
        (
            [{"video": "b.mp4"}, {"videos": ["12"]}],
            {},
            {"video": ["b.mp4", None], "videos": [None, ["12.mp4"]]},
        ),
    ],
)
def test_a_row_may_have_any_number_of_videos(read, videos, save, records, options, expected):
    found = read(save(lines_of(*records), "rows.jsonl"), root=videos, **options)
    assert {column: found.files(column) for column in found.dataset.features} == expected


def test_lists_in_one_table_make_lists_in_all(read, tmp_path):
    source = put(tmp_path, "train/a.mp4", "train/b.mp4", "test/c.mp4")
    (source / "train/metadata.csv").write_text("video\n\"['a.mp4', 'b.mp4']\"\n")
    (source / "test/metadata.jsonl").write_text(lines_of({"video": "c.mp4"}))
    assert read(source, "train").files() == [["train/a.mp4", "train/b.mp4"]]
    assert read(source, "test").files() == [["test/c.mp4"]]


def test_an_id_means_the_one_video_of_that_name(videos, save, tmp_path):
    table = save("file_name\n12\nv1.2\ntwice\nstill\nB\nv1\n")
    reelset.build(table, tmp_path / "out", root=videos, on_error="skip")
    names = reelset.open(tmp_path / "out").cast_column("video", reelset.Video(decode=False))
    assert [cell["path"] for cell in names["video"]] == ["12.mp4", "v1.2.mp4"]
    reasons = skipped(tmp_path / "out")
    assert list(reasons) == ["twice", "still", "B", "v1"]
    assert "twice.mkv or twice.mp4" in reasons["twice"]


@pytest.mark.parametrize(
    ("indent", "old", "new"),
    [
        (None, "", ""),
        (1, "\n", "\r\n"),
        (1, "\n]", ",\n]"),
        (1, "\n },", '\n }, // an odd ", a ] and a {'),
        (1, "\n },", "\n }, // one, two"),
    ],
)
def test_a_long_json_array_is_read_whole(tmp_path, indent, old, new):
    texts = [f'{n} é"}}, ],[ {{' * 60 + "\\" * (n % 3) for n in range(600)]
    records = [{"file_name": "a.mp4", "text": text, "list": [1, 2]} for text in texts]
    table = put(tmp_path, "a.mp4") / "table.json"
    table.write_bytes(json.dumps(records, indent=indent).replace(old, new).encode())
    assert table.stat().st_size > 1 << 19
    assert reelset.open(table)["text"] == texts
    table.write_text(json.dumps([*records, {"file_name": "gone.mp4"}], indent=indent))
    with pytest.raises(reelset.Error, match="record 601 of table"):
        reelset.build(table, tmp_path / "out")


def test_a_template_keeps_the_spelling_of_a_json_number_that_is_declared_as_text(read, tmp_path):
    source = put(tmp_path, "1.1.mp4", "1.10.mp4")
    (source / "metadata.jsonl").write_text('{"id": 1.10}\n{"id": 1.1}\n')
    found = read(source, file_name="{id}.mp4", column_types={"id": "text"})
    assert found.files() == ["1.10.mp4", "1.1.mp4"]


def test_templates(read, tmp_path):
    source = put(tmp_path, "{a}_01.50.mp4")
    table = {"video": ["a"], "start": [1.5], "n": pa.array([1], pa.int8())}
    pq.write_table(pa.table(table), source / "metadata.parquet")
    found = read(source, file_name="{{{video}}}_{start:05.2f}")
    assert (found.files(), list(found.dataset.features)) == (["{a}_01.50.mp4"], list(table))
    found = read(source, file_name="{{a}}_{n:02d}.50.mp4")
    assert found["video_original"] == ["a"] and "video_original" in found.notes


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("b.mp4 1", {}, "--header file_name,label"),
        ("b.mp4,1,2", {"header": "file_name,x"}, "line 1 has 3 values under 2 names"),
        ("b.mp4 1", {"header": "file_name"}, "line 1 has 2 values under 1 names"),
        ("b.mp4 1", {"header": "a,b"}, "no column is called file_name"),
        ("b.mp4 1", {"header": ""}, "--header names no column"),
        ("\n", {"header": "file_name"}, "the file is empty"),
        ("id\nb", {"file_name": "{name}"}, 'needs a column "name", and there is none .found "id"'),
        ("id\nb", {"file_name": "{id"}, "lone brace"),
        ("id\nb", {"file_name": "b.mp4"}, "names no column"),
        ("id\nb", {"file_name": "{id:>6}"}, 'the format ">6"'),
        ("id\nb", {"file_name": "{id:09999999999}"}, "the format"),
        ("file\nb", {"encoding": "klingon"}, "is not an encoding"),
        ("file\nb", {"split_column": "part"}, 'no column "part" to split by'),
        ("file,x\nb,a/b", {"split_column": "x"}, '"a/b" cannot name a split'),
        ("file,x\nb,0:00:01:12", {"column_types": {"x": "seconds"}}, "line 2 .* is not seconds"),
        ("file,x\nb,\"[{'a': 1}]\"", {"column_types": {"x": "json"}}, "line 2 .* is not json"),
    ],
)
def test_a_refusal_names_its_cause(read, videos, save, text, options, cause):
    with pytest.raises(reelset.Error, match=cause):
        read(save(text), root=videos, **options)


def test_a_row_that_gives_no_name_or_split_is_a_bad_row(videos, save, tmp_path):
    table = save("id,n,part\n12,0,a\n12,0.5,a\n,1,a\n12,0,\n")
    put(tmp_path, "12_0.mp4")
    options = {"file_name": "{id}_{n:d}", "split_column": "part", "on_error": "skip"}
    report = reelset.build(table, tmp_path / "out", **options)
    assert report.splits == {"a": 1}
    causes = ['"n" is "0.5"', '"id" is empty', "names no split"]
    assert all(cause in row.reason for cause, row in zip(causes, report.skipped, strict=True))
    with pytest.raises(reelset.Error, match="--root says where"):
        reelset.build(save("file_name\nb.mp4\n12.mp4"), tmp_path / "none")


def test_times_become_seconds(read, videos, save):
    times = ["00:01:02.5", '"0:01:02,500"', "01:02.5", "62.5", "0 days 00:01:02.5", "PT1M2.5S"]
    table = save("file_name,start\n" + "".join(f"b,{time}\n" for time in [*times, "", "1:02"]))
    found = read(table, root=videos, column_types={"start": "seconds"})
    assert found["start"] == [*[62.5] * len(times), None, 62.0]
    assert 'line 9 of table.csv has "1:02", read as minutes and seconds' in found.notes
    assert "--column start=seconds" in read(save("file,start\nb,00:00:01"), root=videos).notes

    typed = {"span": [datetime.timedelta(seconds=62.5)], "time": [datetime.time(0, 1, 2, 500000)]}
    pq.write_table(pa.table({"file_name": ["b"], **typed}), table.with_name("times.parquet"))
    types = dict.fromkeys(typed, "seconds")
    found = read(table.with_name("times.parquet"), root=videos, column_types=types)
    assert found["span"] == found["time"] == [62.5]


def test_a_column_splits_the_rows_only_when_it_is_named(read, tmp_path):
    values = ["train", "val", "validation", "eval", "test", "holdout"]
    source = put(tmp_path, *(f"{number}.mp4" for number in range(6)))
    (source / "metadata.csv").write_text(delimited([["file_name", "split"], *enumerate(values)]))
    found = read(source)
    assert len(found.dataset) == 6 and "--split-column split" in found.notes
    for types in ({}, {"split": "class"}):
        for split, numbers in dict(validation="12", eval="3", test="4", holdout="5").items():
            found = read(source, split, split_column="split", column_types=types)
            assert (found.files(), found.notes) == ([f"{number}.mp4" for number in numbers], "")


def test_sidecars_can_name_the_split(read, tmp_path):
    source = put(tmp_path, "a.mp4", "b.mp4")
    (source / "a.json").write_text('{"split": "train"}')
    (source / "b.json").write_text('{"split": "test"}')
    assert "--split-column split" in read(source).notes
    assert read(source, "test", split_column="split").files() == ["b.mp4"]


def test_an_appended_table_of_another_split_gets_a_note(videos, save, tmp_path):
    def build(name, *options, status=0):
        table = save("b.mp4 1", name)
        options = ("--root", videos, "--header", "file_name,label", *options)
        return cli("build", table, tmp_path / "out", *options, status=status).stderr

    assert "--split" not in build("train.csv") + build("train_2.csv", "--append")
    note = build("val.csv", "--append")
    assert "join train; --split validation" in note and "--split-column" in note
    assert "--split" not in build("val.csv", "--append", "--split", "validation")
    assert "not both" in build("val.csv", "--split=a", "--split-column=label", status=2)


def test_an_opened_table_pickles_with_its_options(videos, save, monkeypatch):
    table = save("b 1")
    monkeypatch.chdir(videos.parent)
    dataset = reelset.open(table, root=videos.name, header=["id", "n"], file_name="{id}")
    state = pickle.dumps(dataset)
    monkeypatch.chdir(table.parent)
    row = pickle.loads(state)[0]
    assert (row["id"], row["n"], len(row["video"])) == ("b", 1, len(dataset[0]["video"]))
