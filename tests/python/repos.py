"""Small repos, each given as a mapping from the names of its files to what they hold."""

import functools
import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support import make_video

# Stands for a video that ends with its own name, so that a row shows which file it has.
VIDEO = object()


@functools.cache
def tiny_clip():
    with tempfile.TemporaryDirectory() as folder:
        return make_video(Path(folder) / "a.mp4", 2, width=32, height=32).read_bytes()


def name_of(video):
    return video.rsplit(b"free", 1)[1].decode()


def card(yaml):
    return f"---\n{yaml}\n---\n"


def config(*keys, files="'*.parquet'"):
    """A card with one config, which has these lines."""
    lines = ["config_name: default", *([f"data_files: {files}"] if files else []), *keys]
    return card("configs:\n- " + "\n  ".join(lines))


def videos(*names):
    return dict.fromkeys(names, VIDEO)


def content_of(name, held):
    """Text is stored as it is, a mapping as the columns or members of its file, a list as lines."""
    if held is VIDEO:
        return tiny_clip() + (8 + len(name.encode())).to_bytes(4, "big") + b"free" + name.encode()
    if isinstance(held, str | bytes):
        return held.encode() if isinstance(held, str) else held
    if isinstance(held, list):
        return "".join(json.dumps(row) + "\n" for row in held).encode()
    if name.endswith(".json"):
        return json.dumps(held).encode()
    out = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(out, "w") as archive:
            for member in held:
                archive.writestr(member, content_of(member, held[member]))
    elif name.endswith(".tar"):
        with tarfile.open(fileobj=out, mode="w") as archive:
            for member in held:
                content, entry = content_of(member, held[member]), tarfile.TarInfo(member)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    elif name.endswith(".arrow"):
        with pa.ipc.new_stream(out, pa.table(held).schema) as writer:
            writer.write_table(pa.table(held))
    else:
        pq.write_table(pa.table(held), out)
    return out.getvalue()


def make_repo(folder, files):
    for name, held in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content_of(name, held))
    return Path(folder)
