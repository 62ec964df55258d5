"""Helpers for the tests of `reelset build`."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support import CLIPS

SAMPLES = sorted(CLIPS.rglob("*.mp4"))


def put(folder, *names):
    """Write a different playable clip under each name, and return the folder."""
    for number, name in enumerate(names):
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # An MP4 may end with a `free` box, which players pass over.
        box = (8 + len(name.encode())).to_bytes(4, "big") + b"free" + name.encode()
        path.write_bytes(SAMPLES[number % len(SAMPLES)].read_bytes() + box)
    return Path(folder)


def many(folder, count):
    return put(folder, *(f"{'ab'[number % 2]}/{number:04}.mp4" for number in range(count)))


def tree(folder):
    """The content of every file under a folder, hidden ones too, by relative name."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def table(folder, split="train"):
    shards = sorted(Path(folder).glob(f"data/{split}-*"))
    return pa.concat_tables(pq.read_table(shard) for shard in shards)


def rows(folder, split="train"):
    return table(folder, split).to_pylist()


def paths(folder, split="train", column="video"):
    return [row[column]["path"] for row in rows(folder, split)]


def skipped(folder):
    lines = (Path(folder) / "skipped.jsonl").read_text().splitlines()
    return {entry["file"]: entry["reason"] for entry in map(json.loads, lines)}


def load(folder):
    """The dataset as `datasets` sees it, with nothing left over from another of the same name."""
    import datasets

    cache = Path(folder).parent / "datasets-cache"
    shutil.rmtree(cache, ignore_errors=True)
    return datasets.load_dataset(str(folder), cache_dir=str(cache), keep_in_memory=True)
