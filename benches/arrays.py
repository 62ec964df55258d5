"""Each array reader beside its Python peer on 100 MB, and a column of small arrays.

    python benches/arrays.py

Times are the best of several turns, with a warm page cache. Peak memory is measured in a fresh
process, on Linux. The exit status is 1 if a goal is missed.
"""

import io
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import msgpack_numpy
import numcodecs
import numpy as np
import pyarrow as pa
import reelset
import safetensors.numpy
import zarr

SHAPE = (25_000, 1000)
CELLS = 100_000
MAX_MEMORY = 1.5
LEAST_COLUMN_GAIN = 30


def zarr_with(**codecs):
    return lambda path, array: zarr.save_array(str(path), array, **codecs)


def read_zarr(path):
    return zarr.open(str(path), mode="r")[...]


def read_paddle(path):
    with tarfile.open(path) as tar:
        return np.frombuffer(tar.extractfile("arr_0").read(), "f4", offset=16).reshape(SHAPE)


FORMATS = {
    "plain.npy": (np.save, np.load),
    "stored.npz": (np.savez, lambda path: np.load(path)["arr_0"]),
    "deflated.npz": (np.savez_compressed, lambda path: np.load(path)["arr_0"]),
    "plain.safetensors": (
        lambda path, array: safetensors.numpy.save_file({"arr_0": array}, path),
        lambda path: safetensors.numpy.load_file(path)["arr_0"],
    ),
    "plain.msgpack": (
        lambda path, array: path.write_bytes(msgpack_numpy.packb(array)),
        lambda path: msgpack_numpy.unpackb(path.read_bytes()),
    ),
    "blosc.zarr": (zarr_with(), read_zarr),
    "zstd.zarr": (zarr_with(compressor=numcodecs.Zstd()), read_zarr),
    "delta.zarr": (zarr_with(filters=[numcodecs.Delta("<i4")]), read_zarr),
    "paddle.tar": (reelset.save, read_paddle),
}

PEAK = """
import re, sys, numpy, reelset
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
reelset.load(sys.argv[1], name="arr_0")
print((peak() - before) * 1024)
"""


def race(turns, *runners):
    """The best time of each, taking turns so that a busy machine slows them alike."""
    best = [float("inf")] * len(runners)
    for _ in range(turns):
        for index, run in enumerate(runners):
            start = time.perf_counter()
            result = run()
            best[index] = min(best[index], time.perf_counter() - start)
            del result
    return best


def measure_file(path, write, read, array):
    write(path, array)
    assert np.array_equal(reelset.load(path, name="arr_0"), array)
    turns = 2 if "deflated" in path.name else 7
    ours, peer = race(turns, lambda: reelset.load(path), lambda: read(path))
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, path])) / array.nbytes
    label = re.sub(r"(.*)\.(.*)", r"\2, \1", path.name)
    print(f"{label:20} {ours * 1e3:8.1f} {peer * 1e3:8.1f} {peer / ours:6.2f} {peak:12.2f}")
    # Both make one copy of a plain NPY, so they can only tie.
    return ours <= peer * (1.1 if path.suffix == ".npy" else 1) and peak < MAX_MEMORY


def measure_column(width):
    arrays = np.random.default_rng(0).random((CELLS, width), "f4")
    feature = reelset.Array()
    column = feature.cast_storage(pa.FixedSizeListArray.from_arrays(arrays.ravel(), width))
    cells = column.field("bytes").to_pylist()
    assert np.array_equal(feature.decode_column(column, stack=True), arrays)
    (peer,) = race(1, lambda: [np.load(io.BytesIO(cell)) for cell in cells])
    listed, stacked = race(
        5, lambda: feature.decode_column(column), lambda: feature.decode_column(column, stack=True)
    )
    print(
        f"{CELLS} cells of {width} floats: numpy.load {peer:.2f} s, "
        f"a list {listed * 1e3:.0f} ms ({peer / listed:.0f} times), "
        f"stacked {stacked * 1e3:.0f} ms ({peer / stacked:.0f} times)"
    )
    return peer / max(listed, stacked) >= LEAST_COLUMN_GAIN


def main():
    # A random walk in steps of 1/64, which compresses about as well as sensor readings do.
    steps = np.random.default_rng(0).integers(-8, 9, SHAPE, "i1")
    array = steps.cumsum(axis=1, dtype="f4") / 64
    print(
        f"{'100 MB of float32':20} {'ours ms':>8} {'peer ms':>8} {'gain':>6} {'peak / array':>12}"
    )
    met = []
    for name, (write, read) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            met.append(measure_file(Path(folder, name), write, read, array))
    met += [measure_column(width) for width in (16, 512)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
