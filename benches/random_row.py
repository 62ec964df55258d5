"""A random row's bytes from a 2 GB dataset: reelset beside pyarrow reading the row's group.

Each reader runs in a process of its own, on a warm page cache, and its bytes are checked.

    python benches/random_row.py [--gigabytes 2] [--cell-megabytes 1] [--folder DIR]
"""

import argparse
import bisect
import itertools
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOAL_RATIO = 30
GOAL_MEGABYTES = 100
SAMPLES = {"reelset": 2000, "pyarrow": 30}


def stamp(row):
    return row.to_bytes(8, "big")


def write(folder, rows, size):
    import reelset

    noise = random.Random(0).randbytes(size - 16)
    cells = ({"video": stamp(row) + noise + stamp(row), "id": row} for row in range(rows))
    reelset.write(folder, cells, features={"video": reelset.Video()})


def open_reelset(folder):
    import reelset

    dataset = reelset.open(folder)
    return lambda row: dataset.open_file(row, "video").read()


def open_pyarrow(folder):
    """Footers are read beforehand, and only the leaf that holds the bytes is asked for."""
    import pyarrow.parquet as pq

    files = [pq.ParquetFile(path) for path in sorted(folder.glob("data/*.parquet"))]
    groups = [(file, group) for file in files for group in range(file.num_row_groups)]
    counts = (file.metadata.row_group(group).num_rows for file, group in groups)
    starts = [0, *itertools.accumulate(counts)]

    def read(row):
        place = bisect.bisect(starts, row) - 1
        file, group = groups[place]
        column = file.read_row_group(group, columns=["video.bytes"])["video"]
        return column[row - starts[place]]["bytes"].as_py()

    return read


def peak_megabytes():
    """Linux's `ru_maxrss` includes the parent's peak, so its own figure is preferred."""
    status = Path("/proc/self/status")
    own = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    peak = int(own[1]) if own else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def measure(name, folder, rows, size):
    read = {"reelset": open_reelset, "pyarrow": open_pyarrow}[name](folder)
    seconds = []
    for row in random.Random(1).choices(range(rows), k=SAMPLES[name]):
        start = time.perf_counter()
        content = read(row)
        seconds.append(time.perf_counter() - start)
        assert (len(content), content[:8], content[-8:]) == (size, stamp(row), stamp(row))
    return {"ms": 1000 * statistics.median(seconds), "megabytes": peak_megabytes()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--cell-megabytes", type=float, default=1)
    parser.add_argument("--folder", type=Path, help="where to put the temporary dataset")
    parser.add_argument("--reader", choices=SAMPLES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    size = int(options.cell_megabytes * 1e6)
    rows = int(options.gigabytes * 1e9 / size)
    if options.reader:
        print(json.dumps(measure(options.reader, options.folder, rows, size)))
        return 0
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        start = time.perf_counter()
        write(folder, rows, size)
        seconds = time.perf_counter() - start
        print(
            f"wrote {rows} cells of {size} bytes in {seconds:.1f} s, in {peak_megabytes():.0f} MB"
        )
        command = [sys.executable, *sys.argv, "--folder", folder, "--reader"]
        results = {name: json.loads(subprocess.check_output([*command, name])) for name in SAMPLES}
    print("| reader | median ms a row | peak memory, MB |\n|---|---|---|")
    for name, result in results.items():
        print(f"| {name} | {result['ms']:.3f} | {result['megabytes']:.0f} |")
    ratio = results["pyarrow"]["ms"] / results["reelset"]["ms"]
    print(f"reelset is {ratio:.0f} times faster (goal: {GOAL_RATIO}, in under {GOAL_MEGABYTES} MB)")
    return int(ratio < GOAL_RATIO or results["reelset"]["megabytes"] >= GOAL_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
