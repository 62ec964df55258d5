"""Each array reader beside its Python peer on 100 MB, and a column of small arrays.

    python benches/arrays.py [--zarr3]

Zarr v3 is measured last, in a process that has zarr-python 3; `--zarr3` measures only that.
tensorstore is timed beside it if it is installed. That part ends with the bytes that one row of a
shard of 256 MB moves from the Hub's stand-in, on loopback and with a cold cache.

Times are the best of several turns, with a warm page cache. Peak memory is measured in a fresh
process, on Linux. The exit status is 1 if a goal is missed.
"""

import importlib.util
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import conftest  # noqa: F401  (keeps every client on loopback)
import msgpack_numpy
import numcodecs
import numpy as np
import pyarrow as pa
import reelset
import safetensors.numpy
import zarr
import zarr3
from servers import serve_hub

SHAPE = (25_000, 1000)
CELLS = 100_000
MAX_MEMORY = 1.5
LEAST_COLUMN_GAIN = 30
LEAST_ZARR3_GAIN = 1.5
MAX_ROW_BYTES = 2_000_000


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

# zarr-python's defaults, which are zstd and chunks of its own choice, unless the name says more.
SHARDED = {"chunks": (250, 1000), "shards": (6250, 1000)}
BLOSC = {"compressors": zarr3.codec("blosc", cname="lz4", clevel=5, shuffle="shuffle", typesize=4)}
ZARR3_CASES = {
    "plain": {},
    "plain, blosc": BLOSC,
    "sharded": SHARDED,
    "sharded, blosc": SHARDED | BLOSC,
    "one shard, 40 kB": {"chunks": (100, 100), "shards": SHAPE},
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


def peak_memory(path):
    return int(subprocess.check_output([sys.executable, "-c", PEAK, path]))


def measure_file(path, write, read, array):
    write(path, array)
    assert np.array_equal(reelset.load(path, name="arr_0"), array)
    turns = 2 if "deflated" in path.name else 7
    ours, peer = race(turns, lambda: reelset.load(path), lambda: read(path))
    peak = peak_memory(path) / array.nbytes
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


def read_with_tensorstore(path):
    import tensorstore

    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    return tensorstore.open(spec).result().read().result()


def measure_zarr3(label, path, array):
    zarr.create_array(path, data=array, **ZARR3_CASES[label])
    readers = [reelset.load, read_zarr]
    if importlib.util.find_spec("tensorstore"):
        readers.append(read_with_tensorstore)
    assert all(np.array_equal(read(path), array) for read in readers)
    ours, peer, *others = race(7, *(lambda read=read: read(path) for read in readers))
    peak = peak_memory(path) / array.nbytes
    line = f"{label:20} {ours * 1e3:8.1f} {peer * 1e3:8.1f} {peer / ours:6.2f} {peak:12.2f}"
    print(line, *(f"  tensorstore {other * 1e3:.1f} ms" for other in others))
    return peer / ours >= LEAST_ZARR3_GAIN and peak < MAX_MEMORY


def measure_remote_row(folder):
    array = np.random.default_rng(0).integers(0, 256, (64_000, 4000), "u1")
    options = {"chunks": (250, 4000), "shards": array.shape}
    zarr.create_array(folder / "acme/arrays/a.zarr", data=array, **options)
    with serve_hub(folder) as hub:
        os.environ["HF_ENDPOINT"] = hub.endpoint
        row = reelset.load("hf://datasets/acme/arrays/a.zarr", rows=slice(40_007, 40_008))
        stats = hub.stats()
    assert np.array_equal(row, array[40_007:40_008])
    print(
        f"one row of a remote shard of 256 MB, with chunks of 1 MB: "
        f"{stats['bytes_sent'] / 1e6:.2f} MB in {stats['requests']} requests"
    )
    return stats["bytes_sent"] < MAX_ROW_BYTES


def measure_all_of_zarr3(array):
    print(f"Zarr v3, beside zarr-python {zarr.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        met = [measure_zarr3(label, Path(folder, label), array) for label in ZARR3_CASES]
        return all([*met, measure_remote_row(Path(folder, "hub"))])


def run_with_zarr3():
    sys.stdout.flush()
    return subprocess.call([sys.executable, __file__, "--zarr3"], env=zarr3.environment())


def main():
    only_zarr3 = "--zarr3" in sys.argv
    if only_zarr3 and zarr.__version__.startswith("2."):
        return run_with_zarr3()
    # A random walk in steps of 1/64, which compresses about as well as sensor readings do.
    steps = np.random.default_rng(0).integers(-8, 9, SHAPE, "i1")
    array = steps.cumsum(axis=1, dtype="f4") / 64
    print(
        f"{'100 MB of float32':20} {'ours ms':>8} {'peer ms':>8} {'gain':>6} {'peak / array':>12}"
    )
    if only_zarr3:
        return 0 if measure_all_of_zarr3(array) else 1
    met = []
    for name, (write, read) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            met.append(measure_file(Path(folder, name), write, read, array))
    met += [measure_column(width) for width in (16, 512)]
    met.append(run_with_zarr3() == 0)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
