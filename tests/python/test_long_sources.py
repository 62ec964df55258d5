"""Tables and archives too long to be read in one piece give the same rows as short ones."""

import csv
import io
import json
import random
import zipfile

import pytest
import reelset
from building import SAMPLES, put, rows
from support import cli

ROWS = 1500


def captions(line_ends):
    """About a megabyte of text, so that the file is cut in several places."""
    chance = random.Random(5)
    words = ["привет " * 9, "мир и кино", '"', ",", *line_ends]
    return ["да" + "".join(chance.choices(words, k=40)) + "нет" for _ in range(ROWS)]


def read(tmp_path, name, content, *options):
    (put(tmp_path / "in", "a.mp4") / name).write_bytes(content)
    cli("build", tmp_path / "in" / name, tmp_path / "out", "--link", *options)
    return [row["caption"] for row in rows(tmp_path / "out")]


def as_csv(texts, line_end="\n"):
    out = io.StringIO()
    writer = csv.writer(out, lineterminator=line_end, quoting=csv.QUOTE_ALL)
    writer.writerows([("file_name", "caption"), *(("a.mp4", text) for text in texts)])
    return out.getvalue()


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\r\n"), ("utf-16", "\n"), ("cp1251", "\r")]
)
def test_values_of_many_lines_survive_the_cuts(tmp_path, encoding, line_end):
    texts = captions(["\n", "\r\n", "\r"])
    content = as_csv(texts, line_end).encode(encoding)
    assert read(tmp_path, "a.csv", content, "--column", "caption=text") == texts


def test_an_encoding_may_show_only_at_the_end(tmp_path):
    texts = ["plain words " * 30 + "end"] * ROWS + ["Привет, это последняя строка таблицы"]
    assert read(tmp_path, "a.csv", as_csv(texts).encode("cp1251")) == texts


def test_a_long_list_with_no_header(tmp_path):
    texts = [f"{number} words, " * 40 + "end" for number in range(ROWS)]
    content = "".join(f"a.mp4 {text}\r\n" for text in texts).encode()
    assert read(tmp_path, "a.txt", content, "--header", "file_name,caption") == texts


@pytest.mark.parametrize("form", ["lines", "late comment", "late indent", "array"])
def test_long_json(tmp_path, form):
    texts = captions(["\n"])
    records = [{"file_name": "a.mp4", "caption": text} for text in texts]
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    if form == "late comment":
        lines[-1] += " // checked"
    elif form == "late indent":
        lines[500:] = [json.dumps(record, indent=1) for record in records[500:]]
    elif form == "array":
        lines = [json.dumps(records, indent=1)]
    assert read(tmp_path, "a.jsonl", "\n".join(lines).encode()) == texts


def test_errors_far_down_name_their_lines(tmp_path):
    source = put(tmp_path / "in", "a.mp4")
    table = as_csv(captions(["\n"]))
    last = table.count("\n") + 1
    record = json.dumps({"file_name": "a.mp4", "caption": "x" * 600}) + "\n"
    cases = [
        ("a.csv", table + 'a.mp4,"open\n', f"the quote on line {last} is never closed"),
        ("a.csv", table + "gone.mp4,x\n", f"line {last} of a.csv"),
        ("a.jsonl", record * ROWS + '{"file_name": "gone.mp4"}', f"line {ROWS + 1} of a.jsonl"),
        ("a.json", f'[\n{record},\n{{"file_name": "gone.mp4"}}]', "record 2 of a.json"),
        ("a.json", f"[{record}, 3, {record}]", "record 2 is not a JSON object"),
        ("a.jsonl", record * ROWS + "{oops}", f"at line {ROWS + 1} "),
    ]
    for name, text, expected in cases:
        (source / name).write_text(text)
        assert expected in cli("build", source / name, tmp_path / "out", status=1).stderr


def test_many_archives_keep_their_members_apart(tmp_path):
    source = tmp_path / "in"
    source.mkdir()
    clip = SAMPLES[0].read_bytes()
    for number in range(80):
        with zipfile.ZipFile(source / f"{number:02}.zip", "w") as archive:
            archive.writestr("a.mp4", clip)
            archive.writestr("a.txt", f"clip {number}")
    reelset.build(source, tmp_path / "out", shard_size=5 * len(clip))
    assert [row["caption"] for row in rows(tmp_path / "out")] == [f"clip {n}" for n in range(80)]
