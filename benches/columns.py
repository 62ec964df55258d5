"""Adding a caption to each row of a 2 GB dataset of videos: reelset beside Lance.

Each turn adds one more column. The bytes are those that the process hands to the system to write,
so reelset's include what it stages first. It needs Linux, and `pip install pylance`.

    python benches/columns.py [--gigabytes 2] [--cell-megabytes 1] [--folder DIR]
"""

import argparse
import os
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import lance
import pyarrow as pa
import reelset

GOAL_SECONDS = 1
GOAL_BYTES = 1_000_000
TURNS = 5
WORDS = "a the person dog ball runs throws slowly across kitchen street red small while camera pans"


def written_bytes():
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def cells(rows, size):
    noise = random.Random(0).randbytes(size - 8)
    return (row.to_bytes(8, "big") + noise for row in range(rows))


class Reelset:
    def __init__(self, folder, rows, size):
        self.folder = folder
        data = ({"video": cell, "id": row} for row, cell in enumerate(cells(rows, size)))
        reelset.write(folder, data, features={"video": reelset.Video()})

    def add(self, table):
        reelset.add_columns(self.folder, table)

    def read(self, name):
        return reelset.open(self.folder)[name]


class Lance:
    def __init__(self, folder, rows, size):
        self.folder = folder
        schema = pa.schema({"video": pa.large_binary(), "id": pa.int64()})
        data = enumerate(cells(rows, size))
        batches = (pa.record_batch([[cell], [row]], schema=schema) for row, cell in data)
        lance.write_dataset(pa.RecordBatchReader.from_batches(schema, batches), folder)

    def add(self, table):
        lance.dataset(self.folder).add_columns(table.to_reader())

    def read(self, name):
        return lance.dataset(self.folder).to_table([name])[name].to_pylist()


def measure(store, name, captions):
    """The seconds, the bytes written, and the bytes by which the folder grew."""
    table, size = pa.table({name: captions}), folder_bytes(store.folder)
    written, start = written_bytes(), time.perf_counter()
    store.add(table)
    seconds, written = time.perf_counter() - start, written_bytes() - written
    assert store.read(name) == captions
    return seconds, written, folder_bytes(store.folder) - size


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--cell-megabytes", type=float, default=1)
    parser.add_argument("--folder", type=Path, help="where to put the temporary datasets")
    options = parser.parse_args()
    size = int(options.cell_megabytes * 1e6)
    rows = int(options.gigabytes * 1e9 / size)
    chance, results = random.Random(1), {"reelset": [], "Lance": []}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        stores = {
            "reelset": Reelset(Path(folder, "reelset"), rows, size),
            "Lance": Lance(Path(folder, "lance"), rows, size),
        }
        os.sync()
        for turn in range(TURNS):
            captions = [" ".join(chance.choices(WORDS.split(), k=16)) for _ in range(rows)]
            for name, store in stores.items():
                results[name].append(measure(store, f"caption{turn}", captions))
    print(f"{rows} captions of {sum(map(len, captions)) / 1e3:.0f} kB; medians of {TURNS} turns")
    print("| library | ms | kB written | kB added |\n|---|---|---|---|")
    for name, turns in results.items():
        seconds, written, added = map(statistics.median, zip(*turns, strict=True))
        print(f"| {name} | {1000 * seconds:.0f} | {written / 1e3:.0f} | {added / 1e3:.0f} |")
    print(
        f"goal for each of reelset's turns: under {GOAL_SECONDS} s and {GOAL_BYTES} bytes written"
    )
    return int(any(turn[0] >= GOAL_SECONDS or turn[1] >= GOAL_BYTES for turn in results["reelset"]))


if __name__ == "__main__":
    sys.exit(main())
