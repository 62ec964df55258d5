"""What the tests of tables share: reading one through `build` or `open`, and ways to save it."""

import csv
import io
import json
import logging
import tempfile
import unicodedata
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
import reelset


@dataclass
class Read:
    """The dataset of one split, and everything that was said about it."""

    dataset: reelset.Dataset
    notes: str

    def __getitem__(self, column):
        return list(self.dataset[column])

    def files(self, column="video"):
        """The name under which `put` wrote each file, which is in the file's last bytes."""
        is_list = isinstance(self.dataset.features[column], reelset.List)
        undecoded = reelset.Video(decode=False)
        cells = self.dataset.cast_column(column, [undecoded] if is_list else undecoded)[column]
        return [name_in(cell) for cell in cells]


def name_in(cell):
    if cell is None or isinstance(cell, list):
        return cell and [name_in(item) for item in cell]
    content = cell["bytes"] or Path(cell["path"]).read_bytes()
    return content.rsplit(b"free", 1)[1].decode()


@pytest.fixture(params=["build", "open"])
def read(request, tmp_path_factory, caplog):
    """Read a source in one of the two ways, which must agree."""
    outputs = tmp_path_factory.mktemp("built")

    def run(source, split=None, **options):
        if request.param == "build":
            out = Path(tempfile.mkdtemp(dir=outputs)) / "out"
            notes = reelset.build(source, out, **options).notes
            return Read(reelset.open(out, split=split), "\n".join(notes))
        caplog.clear()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            dataset = reelset.open(source, split=split, **options)
        notes = [str(warning.message) for warning in caught]
        notes += [note.getMessage() for note in caplog.records if note.levelno >= logging.WARNING]
        return Read(dataset, "\n".join(notes))

    run.way = request.param
    return run


def delimited(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_text_files(text):
    """The ways in which editors and systems save any text, by name."""
    return {
        "plain": text.encode(),
        "bom": text.encode("utf-8-sig"),
        "utf-16": text.encode("utf-16"),
        "utf-16-be": ("\ufeff" + text).encode("utf-16-be"),
        "utf-16-unmarked": text.encode("utf-16-le"),
        "windows-1252": text.encode("cp1252"),
        "crlf": text.replace("\n", "\r\n").encode(),
        "cr": text.replace("\n", "\r").encode(),
        "no-last-line-end": text.rstrip().encode(),
        "blank-lines": ("\n" + text.replace("\n", "\n  \n") + "\n\n").encode(),
        "spaces-at-line-ends": text.replace("\n", "  \n").encode(),
        "fenced": f"```\n{text}```\n".encode(),
    }


def as_spreadsheets(rows, has_header):
    """The ways in which spreadsheets and scripts save rows of text, by name."""
    padded = [[*row, "", ""] for row in rows]
    texts = {
        "semicolons": delimited(rows, ";"),
        "sep-line": "sep=;\n" + delimited(rows, ";"),
        "tabs": delimited(rows, "\t"),
        "bars": delimited(rows, "|"),
        "all-quoted": delimited(rows, quoting=csv.QUOTE_ALL),
        "space-after-comma": delimited(rows, "\1", csv.QUOTE_ALL).replace("\1", ", "),
        "padded": delimited(padded) + ",,,\n",
        "decomposed": unicodedata.normalize("NFD", delimited(rows)),
    }
    if has_header:
        header, *body = rows
        words = [name.replace("_", " ").title() for name in header]
        texts |= {
            "title": "Annotations\nExported:,today\n\n" + delimited(rows),
            "upper-header": delimited([[name.upper() for name in header], *body]),
            "header-words": delimited([words, *body]),
            "spaced-header": delimited([[f" {name} " for name in header], *body]),
            "columns-reversed": delimited([row[::-1] for row in rows]),
        }
    return as_text_files(delimited(rows)) | {name: text.encode() for name, text in texts.items()}


def as_json_files(records):
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    texts = {
        "array": json.dumps(records),
        "indented": json.dumps(records, indent=4),
        "sorted-keys": json.dumps(records, sort_keys=True, separators=(",", ":")),
        "comments": "// rows\n" + lines,
        "trailing-commas": "[\n" + lines.replace("}\n", ",},\n") + "]",
    }
    return as_text_files(lines) | {name: text.encode() for name, text in texts.items()}
