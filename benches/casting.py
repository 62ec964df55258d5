"""Casting and embedding a Video column, beside `datasets`.

    python benches/casting.py

Each time is the best of several runs, with the two libraries taking turns. "Copied" is how much of
the result's data lies outside the input's buffer. Exits 1 if a goal is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import reelset

OURS, THEIRS = reelset.Video(), datasets.Video()


def race(method, column, runs=7):
    """The best seconds for us and for them; `None` where they refuse the input."""
    best = [None, None]
    for _ in range(runs):
        for place, feature in enumerate([OURS, THEIRS]):
            start = time.perf_counter()
            try:
                getattr(feature, method)(column)
            except (TypeError, pa.ArrowException):
                if feature is OURS:
                    raise
                continue
            seconds = time.perf_counter() - start
            best[place] = min(seconds, best[place] or seconds)
    return best


def binary(size, kind, offset_type):
    data = pa.py_buffer(np.zeros(size, np.uint8))
    offsets = pa.py_buffer(np.linspace(0, size, 1001).astype(offset_type))
    return pa.Array.from_buffers(kind, 1000, [None, offsets, data])


def copied_bytes(column):
    source = column.buffers()[2]
    result = OURS.cast_storage(column)
    buffers = [chunk.field("bytes").buffers()[2] for chunk in getattr(result, "chunks", [result])]
    return sum(b.size for b in buffers if not 0 <= b.address - source.address < source.size)


def report(task, times, note=""):
    ours, theirs = times
    peer = "refused" if theirs is None else f"{theirs * 1e3:.2f} ms"
    ratio = "" if theirs is None else f"{theirs / ours:.1f}x"
    print(f"{task:<34}{ours * 1e3:>9.2f} ms{peer:>12}{ratio:>9}  {note}")


def main():
    print(f"{'':<34}{'reelset':>12}{'datasets':>12}")
    paths = pa.array([f"/data/clips/{row:07}.mp4" for row in range(1_000_000)])
    times = race("cast_storage", paths)
    report("cast 1,000,000 paths", times)
    met = times[0] <= times[1]
    report("the same, as large_string", race("cast_storage", paths.cast(pa.large_string())))

    for task, column in [
        ("cast 1 GB of binary", binary(10**9, pa.binary(), np.int32)),
        ("cast 1 GB of large_binary", binary(10**9, pa.large_binary(), np.int64)),
        ("cast 3 GB of large_binary", binary(3 * 10**9, pa.large_binary(), np.int64)),
    ]:
        copied = copied_bytes(column)
        report(task, race("cast_storage", column), f"{copied} bytes copied")
        met &= copied == 0

    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{row}.mp4") for row in range(500)]
        for file in files:
            file.write_bytes(bytes(500_000))
        links = OURS.cast_storage(pa.array(map(str, files)))
        report("embed 500 files of 500 kB", race("embed_storage", links, runs=3))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
