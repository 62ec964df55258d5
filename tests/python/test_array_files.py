"""NPY, NPZ, msgpack and safetensors, against the libraries that define them."""

import io
import json
import pickle
import resource
import signal
import struct
import subprocess
import sys
import tarfile
import warnings
import zipfile

import imageio.v2 as imageio
import ml_dtypes
import msgpack
import msgpack_numpy
import numpy as np
import pytest
import reelset
import safetensors.numpy
from arrays_support import (
    DTYPES,
    REALS,
    RECORDS,
    assert_same,
    every_array,
    random_array,
    written,
)
from support import BINARY, SHARED, CountingFile, cli

GRID = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_are_read(version):
    for array in every_array(1).values():
        if version == (3, 0) or array.dtype != RECORDS[1]:
            got = reelset.load(written(np.lib.format.write_array, array, version))
            assert_same(got, array)
            assert (got.dtype, got.flags.f_contiguous) == (array.dtype, array.flags.f_contiguous)


def test_numpy_reads_our_npy():
    wide = np.zeros(2, [(f"field_{number}", "u1") for number in range(4000)])
    tagged = np.dtype([("a", np.dtype("u1", metadata={"enum": {}}))])
    assert reelset.load(written(reelset.save, np.ones(1, tagged)))["a"] == 1
    for array in [*every_array(2).values(), wide, GRID[::2, ::-1]]:
        file = written(reelset.save, array)
        assert (len(file) - array.nbytes) % 64 == 0
        assert_same(np.load(io.BytesIO(file), max_header_size=1 << 20), array)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("compress", [False, True])
def test_npz_both_ways(compress):
    arrays = {**every_array(3), "/odd//name.npy": GRID}
    save = np.savez_compressed if compress else np.savez
    assert_same(reelset.load(written(save, **arrays)), arrays)
    assert_same(dict(np.load(io.BytesIO(written(reelset.save, arrays, compress=compress)))), arrays)


def test_an_npz_is_a_sequence_of_images(tmp_path):
    images = [np.full((4, 5 + shade, 3), shade, "u1") for shade in range(12)]
    imageio.mimwrite(tmp_path / "theirs.npz", images)
    file = pickle.loads(pickle.dumps(reelset.ArrayFile(tmp_path / "theirs.npz")))
    assert [image[0, 0, 0] for image in file] == list(range(12))
    assert (len(file), file.shape(-1), file.dtype(0)) == (12, (4, 16, 3), "uint8")
    with pytest.raises(IndexError, match="12 arrays"):
        file[12]
    with pytest.raises(reelset.UnsupportedError, match="holds no metadata"):
        _ = file.metadata

    with reelset.NpzWriter(tmp_path / "ours.npz") as writer:
        for image in images[:3]:
            writer.append(image)
        assert not (tmp_path / "ours.npz").exists()
    for got, image in zip(imageio.mimread(tmp_path / "ours.npz"), images[:3], strict=True):
        assert_same(got, image)
    assert zipfile.ZipFile(tmp_path / "ours.npz").infolist()[0].compress_type == 8
    with pytest.raises(ValueError, match="closed"):
        writer.append(GRID)


def test_a_failed_npz_writer_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="duplicate"), reelset.NpzWriter(tmp_path / "a.npz") as out:
        out.append(GRID)
        out.append(GRID, name="arr_0")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["npz", "msgpack", "zarr", "safetensors", "paddle"])
def test_one_array_or_a_slice_is_read_without_the_rest(format):
    rng = np.random.default_rng(4)
    arrays = {name: rng.random((4000, 256), "f4") for name in "abc"}
    file = CountingFile(written(reelset.save, arrays, format=format))
    assert_same(reelset.load(file, name="b"), arrays["b"])
    assert file.count < 1.1 * arrays["b"].nbytes
    file.count = 0
    assert_same(reelset.load(file, name="c", rows=slice(100, 110)), arrays["c"][100:110])
    assert file.count < (1_200_000 if format == "zarr" else 120_000)


@pytest.mark.parametrize("order", ["C", "F"])
def test_slices_mean_what_they_do_in_numpy(order):
    array = np.asarray(np.arange(6000).reshape(1000, 3, 2), order=order)
    file = CountingFile(written(np.save, array))
    for rows in np.s_[5:9, -3:, :0, 990:2000, 9:2:-3, 4:20:5, 8:3]:
        assert_same(reelset.load(file, rows=rows), array[rows])
    assert file.count < array.nbytes / 4
    with pytest.raises(ValueError, match="scalar"):
        reelset.load(written(np.save, 1.0), rows=slice(1))


def unpack(file):
    return msgpack.unpackb(file, object_hook=msgpack_numpy.decode, strict_map_key=False)


def test_msgpack_both_ways():
    arrays = every_array(5)
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    assert_same(unpack(written(reelset.save, arrays, format="msgpack")), arrays)
    # msgpack-numpy cannot pack these itself.
    theirs = {n: a for n, a in packed.items() if a.dtype.kind not in "mM" and a.dtype != RECORDS[0]}
    assert_same(reelset.load(msgpack.packb(theirs, default=msgpack_numpy.encode)), theirs)


def test_other_msgpack_values_pass_through(tmp_path):
    others = {
        7: [None, True, -(2**63), 2**64 - 1, 0.1, "é", b"\xff", msgpack.ExtType(5, b"abc"), []],
        "near": [
            {"nd": True, "data": "x"},
            {"nd": "yes", "type": "<f4", "shape": [1], "data": b"1234"},
            {"nd": True, "type": "cat", "shape": [1], "data": "x"},
            {b"nd": True, b"type": "<f4", b"data": b"1234"},
            {"complex": True, "data": "very"},
        ],
        "numbers": [np.int16(-3), np.bool_(True), 1j, complex(-0.0, 1e-7), complex("nan-infj")],
    }
    (tmp_path / "in").write_bytes(msgpack.packb(others, default=msgpack_numpy.encode))
    cli("convert", tmp_path / "in", tmp_path / "out.msgpack")
    ours = written(reelset.save, others, format="msgpack")
    expected = repr(others).replace("ExtType", "Extension")
    assert repr(reelset.load(ours)) == repr(reelset.load(tmp_path / "out.msgpack")) == expected
    del others["near"]
    assert repr(unpack(written(reelset.save, others, format="msgpack"))) == repr(others)


def test_old_msgpack_layouts_are_read():
    old = {"nd": True, "type": "<f4", "shape": [3, 4], "data": GRID.tobytes()}
    assert_same(reelset.load(msgpack.packb([old], use_bin_type=False))[0], GRID)


def test_safetensors_both_ways(tmp_path):
    arrays = every_array(6, [*REALS, "<c8"])
    reelset.save(tmp_path / "a.safetensors", arrays)
    theirs = safetensors.numpy.load_file(tmp_path / "a.safetensors")
    assert_same({name: theirs[name] for name in arrays}, arrays)
    assert_same(reelset.load(tmp_path / "a.safetensors"), arrays)

    safetensors.numpy.save_file(theirs, tmp_path / "b", metadata={"by": "me"})
    cli("convert", tmp_path / "b", tmp_path / "c.safetensors")
    file = reelset.ArrayFile(tmp_path / "c.safetensors")
    assert_same({name: file[name] for name in arrays}, arrays)
    assert file.metadata == {"by": "me"}
    assert "dropped the metadata" in cli("convert", tmp_path / "b", tmp_path / "d.npz").stderr


def test_any_array_goes_in_and_writable_ones_come_out():
    import torch

    class OnlyDlpack:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    class OnlyInterface:
        __array_interface__ = GRID.__array_interface__

    class OnDevice:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, dl_device=None, **_):
            assert dl_device == (1, 0)
            return GRID.__dlpack__()

    strided = torch.tensor(GRID.T.repeat(2, 0), requires_grad=True)[::2].T
    for value in [strided, OnlyDlpack(strided.detach()), OnlyInterface(), OnDevice()]:
        assert_same(reelset.load(written(reelset.save, value)), GRID)

    halves = strided.detach().bfloat16()
    for value in [halves, OnlyDlpack(halves), GRID.astype(ml_dtypes.bfloat16)]:
        file = written(reelset.save, value, format="safetensors")
        assert reelset.load(file).dtype == ml_dtypes.bfloat16
        assert reelset.load(file, output="torch").equal(halves)

    backwards = reelset.load(written(np.save, GRID), rows=np.s_[::-2], output="torch")
    assert_same(backwards, GRID[::-2])
    assert list(reelset.load(written(reelset.save, torch.nn.Linear(1, 1)))) == ["weight", "bias"]

    file = written(np.save, np.zeros(10_000))
    array = reelset.load(file)
    array[:] = 1
    assert not array.flags.owndata and not reelset.load(file).any()


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def shaped(shape, data=b"", descr="'<f4'"):
    return npy(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}", data)


def tensors(data, *entries):
    fields = ("dtype", "shape", "data_offsets")
    pairs = (f'"{name}":{json.dumps(dict(zip(fields, e, strict=True)))}' for name, *e in entries)
    header = f"{{{','.join(pairs)}}}".encode()
    return struct.pack("<Q", len(header)) + header + data


def zipped(*members):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Duplicate name")
            for name, content in members:
                archive.writestr(name, content)

    return written(write)


OBJECTS = np.array([{}], object)
PACKED = {b"nd": True, b"type": "<f4", b"shape": [1]}
BAD = {
    "objects in npy": (written(np.save, OBJECTS), "pickle"),
    "objects in a record": (shaped((1,), descr="[('a', '|O')]"), "pickle"),
    "objects in npz": (written(np.savez, OBJECTS), "pickle"),
    "objects in msgpack": (msgpack.packb(OBJECTS, default=msgpack_numpy.encode), "pickle"),
    "a pickle": (pickle.dumps(GRID), "pickle"),
    "a torch checkpoint": (zipped(("a/data.pkl", b"")), "pickle"),
    "an overflow": (shaped((2**40, 2**40)), "overflow"),
    "an overflow beside 0": (shaped((0, 2**40, 2**40)), "overflow"),
    "a negative length": (shaped((-1,)), "shape"),
    "endless nothing": (shaped((2**60,), descr="'|S0'"), "limit"),
    "surplus npy": (shaped((1,), bytes(8)), "too long"),
    "deep records": (shaped((), descr="[('a', " * 999), "depth"),
    "code": (npy("{'descr': open('x')}"), "malformed"),
    "long double": (shaped((1,), bytes(16), "'<f16'"), "<f16"),
    "a flipped header": (written(np.savez, GRID).replace(b"descr", b"dascr"), "checksum"),
    "one name twice": (zipped(("a.npy", shaped((0,))), ("a", shaped((0,)))), "duplicate"),
    "one member twice": (zipped(*[("a.npy", shaped((0,)))] * 2), "duplicate"),
    "surplus msgpack": (msgpack.packb({**PACKED, b"data": bytes(8)}), "too long"),
    "deep msgpack": (b"\x91" * 100_000, "depth"),
    "a long list": (b"\xdd\xff\xff\xff\xff\1", "cut short"),
    "an overlap": (tensors(b"12", ("a", "U8", [2], [0, 2]), ("b", "U8", [1], [1, 2])), "overlap"),
    "a gap": (tensors(b"12", ("a", "U8", [1], [1, 2])), "gap"),
    "a tensor twice": (tensors(b"", *[("a", "U8", [0], [0, 0])] * 2), "duplicate"),
    "6-bit floats": (tensors(b"123", ("a", "F6_E2M3", [4], [0, 3])), "F6_E2M3"),
    "an endless header": (struct.pack("<Q", 2**63) + b'{"a"', "exceeds"),
    "a cut length like a map's": (struct.pack("<Q", 0x88)[:4], "cut short"),
    "an endless length like a map's": (struct.pack("<Q", 2**40 + 0x81) + b'{"a"', "exceeds"),
    "a header of words": (struct.pack("<Q", 5) + b"hello", "not valid JSON"),
    "a pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "text": (b"just some words", "format is unknown"),
}


def test_folders_in_an_npz_are_no_duplicates():
    file = zipped(("d/", b""), ("d/a.npy", written(np.save, GRID)))
    assert_same(reelset.load(file), {"d/a": GRID})


@pytest.mark.parametrize("length", [0x80, 0x280])
def test_a_safetensors_header_may_start_with_spaces(length):
    header = json.dumps({"a": {"dtype": "F32", "shape": [3, 4], "data_offsets": [0, 48]}})
    file = struct.pack("<Q", length) + header.center(length).encode() + GRID.tobytes()
    assert_same(reelset.load(file), safetensors.numpy.load(file))


@pytest.mark.parametrize("case", BAD)
def test_bad_files_get_one_line_and_leave_nothing(case, tmp_path):
    content, words = BAD[case]
    (tmp_path / "bad").write_bytes(content)
    message = cli("convert", "bad", "out.npz", status=1, cwd=tmp_path).stderr
    assert words in message and "bad" in message and message.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


def contents(loaded):
    """The bytes of each array. Damage can rename one, or turn it into a plain msgpack map."""
    values = loaded.values() if isinstance(loaded, dict) else [loaded]
    return [value.tobytes() if isinstance(value, np.ndarray) else value for value in values]


@pytest.mark.parametrize("format", ["npy", "npz", "msgpack", "zarr", "safetensors", "paddle"])
def test_a_cut_is_noticed_and_damage_is_no_crash(format):
    rng = np.random.default_rng(7)
    dtype = "f4" if format in ("safetensors", "paddle") else DTYPES[-2]
    array = random_array(rng, dtype, (6, 5))
    file = written(reelset.save, array, format=format)
    assert contents(reelset.load(file)) == [array.tobytes()]
    # Paddle itself leaves off the end of its tars.
    for length in range(1536 if format == "paddle" else len(file)):
        with pytest.raises(reelset.CorruptError, match=r"cut short|end of"):
            reelset.load(file[:length])
    # Zips have checksums. The other formats give the values that the file now holds.
    has_checksums = format in ("npz", "zarr")
    start = None if has_checksums else file.index(array.tobytes())
    outcomes = set()
    for _ in range(1000):
        damaged, place = bytearray(file), rng.integers(len(file))
        damaged[place] = rng.integers(256)
        try:
            loaded = reelset.load(damaged)
        except (reelset.CorruptError, reelset.UnsupportedError):
            assert has_checksums or not start <= place < start + array.nbytes
            outcomes.add("error")
        else:
            expected = array.tobytes() if has_checksums else damaged[start : start + array.nbytes]
            assert expected in contents(loaded), place
            outcomes.add("values")
    assert outcomes == {"values", "error"}


@pytest.mark.parametrize(
    ("value", "name", "words"),
    [
        ({"a": GRID, "b": GRID}, "x.npy", "not 2"),
        ({"w": GRID}, "x.npy", 'name "w" would be lost'),
        ({"w": GRID.astype(ml_dtypes.bfloat16)}, "x.npz", "bf16"),
        ({"w": GRID.astype(ml_dtypes.bfloat16)}, "x.zarr", "bf16"),
        ({"w": GRID.astype("c16")}, "x.safetensors", "complex128"),
        ({"__metadata__": GRID}, "x.safetensors", "name"),
        ({"w": np.float32(1)}, "x.tar", "scalar"),
        ({"w": GRID.astype("c8")}, "x.tar", "complex64"),
        ({"../w": GRID}, "x.tar", "name"),
        ({"../w": GRID}, "x.zarr", "name"),
        ({"a": GRID, "a/b": GRID}, "x.zarr", "an array and a group"),
        ({"a/b": GRID, "a": {"b": GRID}}, "x.npz", "duplicate"),
        ({"w": [b"ends\0"]}, "x.npz", "NUL"),
        ({"w": OBJECTS}, "x.zarr", "pickled"),
        (np.ma.masked_greater(GRID, 3), "x.npy", "mask"),
        (GRID, "x.bin", "tells no format"),
    ],
)
def test_a_loss_is_refused(value, name, words, tmp_path):
    with pytest.raises(reelset.Error, match=words):
        reelset.save(tmp_path / name, value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["b.npz", "b.zarr", "b.zarr.zip", "b.tar.gz", "b.safetensors"])
def test_a_full_disk_leaves_nothing(name, tmp_path):
    def restrict():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    np.save(tmp_path / "a.npy", np.random.default_rng(0).random(100_000, "f4"))
    done = cli("convert", "a.npy", name, status=1, cwd=tmp_path, preexec_fn=restrict)
    assert done.stderr.startswith(f"error: {name}: ") and done.stderr.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


def test_convert_picks_an_array_and_info_lists_them(tmp_path):
    np.savez(tmp_path / "a.npz", state=GRID, done=np.zeros(3, bool))
    cli("convert", tmp_path / "a.npz", tmp_path / "b.npy", "--only", "state")
    assert_same(np.load(tmp_path / "b.npy"), GRID)
    cli("convert", tmp_path / "a.npz", tmp_path / "c.zarr")
    for name in ("a.npz", "c.zarr"):
        assert "state  float32 (3, 4)" in cli("info", tmp_path / name).stdout
    cli("convert", tmp_path / "a.npz", tmp_path / "d.txt", status=2)
    cli("convert", tmp_path / "a.npz", tmp_path / "d.npz", "--compressor", "null", status=1)


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
@pytest.mark.parametrize("argument", [SHARED / "corpus" / "arrays", "--write"])
def test_the_corpus_scores_in_full(argument, monkeypatch):
    monkeypatch.setenv("REELSET", str(BINARY))
    command = [sys.executable, SHARED / "tools" / "score_arrays.py", argument]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_names_and_headers_count_against_their_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("REELSET_MAX_HEADER_BYTES", "100kB")
    (tmp_path / "long-key").write_bytes(msgpack.packb({"k" * 10_000: [0] * 100}))
    with tarfile.open(tmp_path / "long-name", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("n" * 200_000))
    for name in ("long-key", "long-name"):
        done = cli("convert", tmp_path / name, tmp_path / "a.npz", status=1)
        assert "REELSET_MAX_HEADER_BYTES" in done.stderr


def test_a_file_objects_name_implies_gzip(tmp_path):
    with open(tmp_path / "a.tar.gz", "wb") as file:
        reelset.save(file, {"w": GRID})
    with tarfile.open(tmp_path / "a.tar.gz", "r:gz") as tar:
        assert sorted(tar.getnames()) == ["w", "w.protobuf"]


def test_a_pickled_file_opens_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", GRID)
    pickled = pickle.dumps(reelset.ArrayFile("a.npy"))
    monkeypatch.chdir("/")
    assert_same(pickle.loads(pickled).get(), GRID)


def test_an_npz_takes_no_name_that_reading_would_pass_over(tmp_path):
    with pytest.raises(reelset.InvalidError, match="macOS"):
        reelset.save(tmp_path / "a.npz", {"__MACOSX/a": GRID})
