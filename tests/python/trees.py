"""Folders of videos, archives and tables for tests, and the rows that they open and build as.

A tree is a dict from names to contents. `...` is a video that is known by its name, a list gives
lines of JSON, and a dict gives the members of an archive, the columns of a shard or a JSON object.
"""

import contextlib
import functools
import io
import json
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import reelset
from support import cli, make_video

MARK = b"free" + b"clip:"


@functools.cache
def _tiny(extension):
    with tempfile.TemporaryDirectory() as folder:
        options = ("-pix_fmt", "rgb8") if extension == "gif" else ()
        path = make_video(Path(folder) / f"a.{extension}", 2, *options, width=32, height=16)
        return path.read_bytes()


def clip(name):
    """A playable video that ends with a box, which players pass over, that holds `name`."""
    if name.endswith(".gif"):
        return _tiny("gif")
    box = MARK + name.encode()
    return _tiny("mp4") + (4 + len(box)).to_bytes(4, "big") + box


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def files(*names):
    return dict.fromkeys(names, ...)


def card(yaml):
    return f"---\n{yaml}\n---\n"


def config(*keys, files="'*.parquet'"):
    """A card with one config, which has these lines."""
    lines = ["config_name: default", *([f"data_files: {files}"] if files else []), *keys]
    return card("configs:\n- " + "\n  ".join(lines))


def videos(splits):
    return {split: [row["video"] for row in rows] for split, rows in splits.items()}


def card_of(**splits):
    entries = [{"split": split, "path": path} for split, path in splits.items()]
    return config(files=json.dumps(entries))


def _is_archive(name):
    return name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))


def _content(name, content):
    if content is ...:
        return clip(name)
    if isinstance(content, list):
        return "".join(json.dumps(row) + "\n" for row in content).encode()
    if not isinstance(content, dict):
        return content.encode() if isinstance(content, str) else content
    if _is_archive(name):
        return _archive(name, content)
    if name.endswith(".json"):
        return json.dumps(content).encode()
    if not name.endswith(".arrow"):
        return parquet(**content)
    file, table = io.BytesIO(), pa.table(content)
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def _archive(name, content):
    members = {member: _content(f"{name}/{member}", inner) for member, inner in content.items()}
    file = io.BytesIO()
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(file, "w") as archive:
            for member, data in members.items():
                archive.writestr(member, data)
    else:
        with tarfile.open(fileobj=file, mode="w:gz" if name.endswith("gz") else "w") as archive:
            for member, data in members.items():
                header = tarfile.TarInfo(member)
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
    return file.getvalue()


def plant(folder, tree):
    for name, content in tree.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_content(name, content))
    return Path(folder)


def videos_in(tree, prefix=""):
    """The name of each video, with its archive as a folder."""
    for name, content in tree.items():
        if content is ...:
            yield prefix + name
        elif _is_archive(name) and isinstance(content, dict):
            yield from videos_in(content, f"{prefix}{name}/")


def rows_of(dataset):
    """Each row, with a video as the name that it was planted under and a class as its name."""
    columns = {}
    for name, feature in dataset.features.items():
        if isinstance(feature, reelset.Video):
            cells = enumerate(dataset[name])
            columns[name] = [
                None if cell is None else name_of(dataset.open_file(row, name).read())
                for row, cell in cells
            ]
        elif isinstance(feature, reelset.ClassLabel):
            columns[name] = [None if n is None else feature.names[n] for n in dataset[name]]
        else:
            columns[name] = dataset[name]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def name_of(video):
    return video.rpartition(MARK)[2].decode() if MARK in video else "a GIF"


@contextlib.contextmanager
def with_warnings(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        yield caught


def opened(source, splits, **options):
    """The rows of each split as `open` gives them, and its warnings."""
    found = {}
    for split in splits:
        with with_warnings("always") as caught:
            dataset = reelset.open(source, split=split, **options)
        found[split] = rows_of(dataset)
    return found, [str(warning.message) for warning in caught]


def agreed(source, out, **options):
    """The rows of each split and the notes, once `open` and `build` are seen to agree on them."""
    webdataset = options.pop("webdataset", False)
    report = reelset.build(source, out, **options)
    built, _ = opened(out, report.splits)
    found, notes = opened(source, report.splits, webdataset=webdataset, **options)
    assert found == built
    for split in report.splits:
        with with_warnings("ignore"):
            ours = reelset.open(source, split=split, webdataset=webdataset, **options)
        assert list(ours.features.items()) == list(reelset.open(out, split=split).features.items())
    # A build goes on to tell of what it has stored.
    assert notes == report.notes[: len(notes)]
    assert all(
        "OUT" in note or "lists what was left out" in note or "named by several" in note
        for note in report.notes[len(notes) :]
    ), report.notes
    try:
        with with_warnings("ignore"):
            reelset.open(source, split="absent", webdataset=webdataset, **options)
    except reelset.NotFoundError as error:
        assert sorted(str(error).rpartition("it has ")[2].split(", ")) == sorted(report.splits)
    return found, "\n".join(notes)


def info(source, *flags):
    return json.loads(cli("info", source, "--json", *flags).stdout)
