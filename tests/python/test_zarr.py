"""Zarr v2 stores and codecs, against zarr and numcodecs."""

import json
import lzma
import os
import resource
import shutil

import numcodecs as nc
import numpy as np
import pytest
import reelset
import zarr
from arrays_support import DTYPES, RECORDS, assert_same, random_array
from servers import hub, s3, site  # noqa: F401
from support import cli

RAMP = (np.arange(23 * 17).reshape(23, 17) // 3 % 90).astype("<i4")
WAVE = 280 + 20 * np.sin(np.arange(391.0) / 7).reshape(23, 17)
RAW = [{"id": lzma.FILTER_DELTA, "dist": 4}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
COMPRESSORS = [
    *(nc.Blosc(name, 5, n % 4 - 1) for n, name in enumerate(nc.blosc.list_compressors())),
    nc.Zstd(3, checksum=True),
    nc.Zlib(1),
    nc.GZip(9),
    nc.BZ2(1),
    nc.LZ4(),
    nc.LZMA(preset=1),
    nc.LZMA(format=lzma.FORMAT_ALONE, preset=0),
    nc.LZMA(format=lzma.FORMAT_RAW, filters=RAW),
    nc.LZMA(check=lzma.CHECK_SHA256, preset=0),
]
CHECKSUMS = [nc.CRC32(), nc.CRC32(location="end"), nc.Adler32(), nc.CRC32C(), nc.Fletcher32()]
FILTERS = [
    (RAMP, nc.Delta("<i4", "i1")),
    (RAMP.astype(">i4"), nc.Delta(">i4", ">i2")),
    ((RAMP * 50).astype("u1"), nc.Delta("u1")),
    (WAVE.astype("f4"), nc.Delta("<f4")),
    (np.sin(RAMP * 7, dtype="f4") * RAMP.astype("f4"), nc.Delta("<f4", "<f8")),
    (WAVE, nc.FixedScaleOffset(280, 100, "<f8", "<i2"), nc.Delta("<i2")),
    (WAVE.astype("f4"), nc.FixedScaleOffset(255.1, 3.3, "<f4", "u1")),
    (WAVE.astype("f4"), nc.FixedScaleOffset(0.1, 7.7, "<f4")),
    (RAMP, nc.FixedScaleOffset(3, 0.5, "<i4", "i1")),
    (WAVE, nc.Quantize(2, "<f8", "<f4")),
    (WAVE.astype("f2"), nc.Quantize(-1, "<f2")),
    (WAVE, nc.BitRound(9), nc.Shuffle(8)),
    (-WAVE.astype("f2"), nc.BitRound(3)),
    (WAVE, nc.AsType("<f2", "<f8")),
    (RAMP, nc.AsType("u1", "<i4"), nc.Zlib(), nc.CRC32()),
    (RAMP > 40, nc.PackBits()),
    (np.array(["", "cat", "猫"])[RAMP % 3], nc.Categorize(["猫", "cat"], "<U3")),
    *((RAMP.astype("u1"), checksum) for checksum in CHECKSUMS),
]


def theirs(path, array, **options):
    zarr.save_array(str(path), array, **{"chunks": (7, 5), **options})
    return path


def read(path):
    return zarr.open(str(path), mode="r")[...]


def edit(path, **changes):
    metadata = json.loads((path / ".zarray").read_text())
    (path / ".zarray").write_text(json.dumps({**metadata, **changes}))


@pytest.mark.parametrize("compressor", COMPRESSORS, ids=repr)
def test_compressors_both_ways(compressor, tmp_path):
    assert_same(reelset.load(theirs(tmp_path / "a", RAMP, compressor=compressor)), RAMP)
    reelset.save(tmp_path / "b.zarr", RAMP, compressor=compressor, chunks=12)
    assert_same(read(tmp_path / "b.zarr"), RAMP)
    behind = theirs(tmp_path / "c", RAMP, compressor=compressor, filters=[nc.Shuffle(4)])
    assert_same(reelset.load(behind), RAMP)


@pytest.mark.parametrize("case", FILTERS, ids=lambda case: repr(case[1:]))
def test_filters_give_the_bytes_and_values_of_numcodecs(case, tmp_path):
    array, *filters = case
    options = {"filters": filters, "compressor": None, "chunks": array.shape}
    expected = read(theirs(tmp_path / "a", array, **options))
    assert_same(reelset.load(tmp_path / "a"), expected)
    reelset.save(tmp_path / "b.zarr", array, **options)
    assert_same(read(tmp_path / "b.zarr"), expected)
    if len(filters) < 3:
        assert (tmp_path / "a/0.0").read_bytes() == (tmp_path / "b.zarr/0.0").read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_any_grid_both_ways(seed, tmp_path):
    rng = np.random.default_rng(seed)
    for number, dtype in enumerate(DTYPES):
        shape = tuple(rng.integers(1, 7, rng.integers(0, 4)).tolist())
        array = random_array(rng, dtype, shape)
        options = {
            "chunks": rng.integers(2, 8, len(shape)).tolist(),
            "order": str(rng.choice(["C", "F"])),
            "dimension_separator": str(rng.choice([".", "/"])),
        }
        ours = tmp_path / f"{number}.{rng.choice(['zarr', 'zip'])}"
        reelset.save(ours, array, **options)
        assert_same(read(ours), array)
        # zarr 2 takes the padding of records for fields.
        source = ours if dtype is RECORDS[2] else theirs(tmp_path / str(number), array, **options)
        assert_same(reelset.load(source), array)
        if shape:
            rows = slice(*sorted(rng.integers(0, shape[0] + 1, 2)))
            assert_same(reelset.load(source, rows=rows), array[rows])


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *[("<f2", np.nan), (">f4", -np.inf), ("<f8", -0.0), ("<u8", 2**64 - 1), ("<i8", -(2**63))],
        *[("?", True), ("<c8", 1 - 2j), ("S4", b"a\xff"), (">U3", "é"), ("<M8[s]", "NaT")],
        (RECORDS[0], (1, b"ab", 5)),
    ],
)
def test_missing_chunks_are_the_fill_value(dtype, fill, tmp_path):
    stored = zarr.create((5, 3), chunks=2, dtype=dtype, fill_value=fill, store=str(tmp_path))
    stored[:2, :2] = np.zeros((2, 2), dtype)
    assert_same(reelset.load(tmp_path), stored[...])


def test_only_chunks_with_the_bits_of_the_fill_value_are_left_out(tmp_path):
    array = np.array([0.0, 0.0, -0.0, 0.0, np.nan, np.nan])
    for name, fill, keys in [("a.zarr", None, ["1", "2"]), ("b.zarr", np.nan, ["0", "1"])]:
        reelset.save(tmp_path / name, array, chunks=2, fill_value=fill)
        assert sorted(os.listdir(tmp_path / name)) == [".zarray", *keys]
        assert_same(read(tmp_path / name), array)


def test_a_lossy_filter_reaches_chunks_of_the_fill_value(tmp_path):
    array, codec = np.zeros(5), nc.FixedScaleOffset(0.3, 1, "<f8", "<i2")
    reelset.save(tmp_path / "a.zarr", array, filters=[codec])
    assert_same(read(tmp_path / "a.zarr"), codec.decode(codec.encode(array)))


@pytest.mark.parametrize(
    ("array", "codec"),
    [
        (np.arange(300_000, dtype="<i4"), nc.Delta("<i4", "i1")),
        (np.ones(1_100_004, "u1"), nc.Shuffle(4)),
    ],
    ids=["delta", "shuffle"],
)
def test_default_chunks_are_no_cause_for_a_refusal(array, codec, tmp_path):
    reelset.save(tmp_path / "a.zarr", array, filters=[codec])
    assert_same(read(tmp_path / "a.zarr"), array)


def test_a_sparse_array_of_many_chunks_is_read_by_listing(tmp_path):
    stored = zarr.create((10_000, 1000), chunks=1, dtype="u1", store=str(tmp_path))
    stored[9_999, 7] = 3
    array = reelset.load(tmp_path)
    assert array[9_999, 7] == array.sum() == 3


@pytest.mark.parametrize(
    ("items", "codec"),
    [
        (["", "猫", "a\0"], nc.VLenUTF8()),
        ([b"", b"\xff", b"a\0"], nc.VLenBytes()),
        (["", "a", "b"], nc.Categorize(["b", "a"], object)),
    ],
)
def test_variable_strings_both_ways(items, codec, tmp_path):
    array = np.array(items, object)[RAMP % 3]
    assert_same(reelset.load(theirs(tmp_path / "a", array, object_codec=codec, order="F")), array)
    for name, filters in [("b.zarr", []), ("c.zarr", [codec])]:
        reelset.save(tmp_path / name, array, chunks=(7, 5), filters=filters)
        assert_same(read(tmp_path / name), array)
    edit(tmp_path / "a", filters=None)
    with pytest.raises(reelset.Error, match="needs an object codec"):
        reelset.load(tmp_path / "a")


def test_groups_keep_their_attributes_or_say_so(tmp_path):
    group = zarr.open_group(str(tmp_path / "a"))
    group.attrs["loss"] = float("nan")
    group.array("obs/depth", RAMP).attrs["unit"] = "mm"
    cli("convert", tmp_path / "a", tmp_path / "b.zarr.zip")
    assert zarr.open(str(tmp_path / "b.zarr.zip"), mode="r")["obs/depth"].attrs["unit"] == "mm"
    by_hand = shutil.make_archive(tmp_path / "c", "zip", tmp_path, "a")
    assert reelset.ArrayFile(by_hand).metadata == {"": {"loss": "NaN"}, "obs/depth": {"unit": "mm"}}
    assert "dropped the attributes" in cli("convert", tmp_path / "a", tmp_path / "d.npz").stderr


def test_only_a_store_is_replaced_and_only_when_asked(tmp_path):
    reelset.save(tmp_path / "a.zarr", {"old": RAMP})
    with pytest.raises(FileExistsError, match="overwrite"):
        reelset.save(tmp_path / "a.zarr", WAVE)
    with pytest.raises(ValueError, match="labels"):
        labels = nc.Categorize(["a"], "<U1")
        reelset.save(tmp_path / "a.zarr", np.array(["b"]), filters=[labels], overwrite=True)
    cli("convert", tmp_path / "a.zarr", tmp_path / "a.zarr", "--chunks", 4, "--overwrite")
    assert_same(reelset.load(tmp_path / "a.zarr"), {"old": RAMP})
    assert os.listdir(tmp_path) == ["a.zarr"]
    with pytest.raises(FileExistsError, match="not a Zarr store"):
        reelset.save(tmp_path, WAVE, format="zarr", overwrite=True)


@pytest.mark.parametrize(
    ("array", "codec", "words"),
    [
        (RAMP * 9, nc.Delta("<i4", "i1"), "does not fit"),
        (np.array([1, np.nan, 2]), nc.Delta("<f8"), "would not come back"),
        (WAVE, nc.FixedScaleOffset(280, 100, "<f8", "u1"), "does not fit"),
        (np.array([np.nan]), nc.FixedScaleOffset(0, 1, "<f8", "<i4"), "does not fit"),
        (RAMP - 1, nc.AsType("u1", "<i4"), "does not fit"),
        (RAMP, nc.Quantize(1, "<f4"), "data's type is int32"),
        (RAMP, nc.PackBits(), "bools"),
        (RAMP, nc.VLenUTF8(), "object dtype"),
        (RAMP, {"id": "zlib", "levle": 1}, "levle"),
        (RAMP, {"id": "blosc", "cname": "snappy"}, "snappy"),
        (RAMP, nc.LZMA(filters=RAW), "raw format"),
        (RAMP, nc.Pickle(), "pickle"),
    ],
)
def test_a_filter_that_would_destroy_values_is_refused(array, codec, words, tmp_path):
    with pytest.raises(reelset.Error, match=words):
        reelset.save(tmp_path / "a.zarr", array, filters=[codec])
    assert not os.listdir(tmp_path)


def test_the_padding_of_edge_chunks_does_not_count(tmp_path):
    scaled = nc.FixedScaleOffset(260, 5, "<f8", "u1")
    reelset.save(tmp_path / "a.zarr", WAVE, filters=[scaled], chunks=(7, 5))
    assert np.abs(read(tmp_path / "a.zarr") - WAVE).max() <= 0.1
    climb = np.array([0, 100, 200, 100, 200], "<i4")
    reelset.save(tmp_path / "b.zarr", climb, filters=[nc.Delta("<i4", "i1")], chunks=3)
    assert_same(read(tmp_path / "b.zarr"), climb)


@pytest.mark.parametrize("codec", [None, *COMPRESSORS, *CHECKSUMS], ids=repr)
def test_a_bad_chunk_is_an_error_that_names_it(codec, tmp_path):
    store = theirs(tmp_path, RAMP, compressor=codec)
    chunk, rng = (store / "1.1").read_bytes(), np.random.default_rng(0)
    encode = codec.encode if codec else bytes
    sizes = [bytes(encode(np.zeros(size, "u1"))) for size in (8, 1 << 20)]
    for bad in [b"", chunk[:3], chunk[: len(chunk) // 2], chunk[:-1], *sizes]:
        (store / "1.1").write_bytes(bad)
        with pytest.raises(reelset.CorruptError, match=r"chunk 1\.1.*(cut short|size|checksum)"):
            reelset.load(store)
    for place in rng.integers(len(chunk), size=20):
        (store / "1.1").write_bytes(chunk[:place] + bytes([chunk[place] ^ 4]) + chunk[place + 1 :])
        try:
            loaded = reelset.load(store)
        except reelset.CorruptError as error:
            assert codec is not None and "chunk 1.1" in str(error)
        else:
            # With no checksum, a damaged chunk may still decode. It then holds what zarr reads.
            assert codec not in CHECKSUMS
            assert_same(loaded, read(store))
    (store / "1.1").write_bytes(chunk)
    assert_same(reelset.load(store), RAMP)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"zarr_format": 3}, "v3"),
        ({"compressor": {"id": "squeezy"}}, "squeezy"),
        ({"dtype": "|O", "filters": [{"id": "pickle"}]}, "pickle"),
        ({"shape": [2**30, 2**20]}, "limit"),
        ({"chunks": [2**30, 2**20]}, "limit"),
        ({"shape": [2**64, 1]}, "overflow"),
        ({"chunks": [0, 5]}, "chunks"),
        ({"chunks": [5]}, "chunks"),
        ({"fill_value": 2**40}, "fill value"),
        ({"fill_value": str(2**40)}, "fill value"),
        ({"fill_value": "1.5"}, "fill value"),
    ],
)
def test_bad_metadata_is_refused(changes, words, tmp_path):
    edit(theirs(tmp_path, RAMP), **changes)
    with pytest.raises(reelset.Error, match=words):
        reelset.load(tmp_path)


def test_a_chunk_that_is_far_too_large_is_not_read(tmp_path):
    os.truncate(theirs(tmp_path, RAMP) / "0.0", 8 << 30)
    with pytest.raises(reelset.CorruptError, match="exceeds"):
        reelset.load(tmp_path)


@pytest.mark.parametrize(
    ("dtype", "fill"), [("<i2", "0"), ("<i2", "-7"), ("<u8", str(2**64 - 1)), (">f4", "1.5e3")]
)
def test_a_fill_value_in_quotes_reads_as_in_zarr(dtype, fill, tmp_path):
    edit(theirs(tmp_path, RAMP.astype(dtype)), fill_value=fill)
    (tmp_path / "0.0").unlink()
    assert_same(reelset.load(tmp_path), read(tmp_path))


def test_a_failed_allocation_is_an_error(tmp_path):
    def restrict():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    edit(theirs(tmp_path / "a", RAMP), shape=[2**21, 2**10])
    done = cli("convert", tmp_path / "a", tmp_path / "b.npy", status=1, preexec_fn=restrict)
    assert "not enough memory" in done.stderr


def test_a_python_codec_can_be_registered(tmp_path):
    class Offset(nc.abc.Codec):
        codec_id = "test-offset"

        def __init__(self, by):
            self.by = by

        def encode(self, buf):
            assert buf.dtype == RAMP.dtype
            return (buf + 1 // self.by).tobytes()

        def decode(self, buf, out=None):
            return np.frombuffer(buf, "<i4") - 1 // self.by

    nc.register_codec(reelset.register_codec(Offset))
    large = np.tile(RAMP, (400, 1))
    reelset.save(tmp_path / "a.zarr", large, filters=[Offset(1)], chunks=1000)
    assert_same(read(tmp_path / "a.zarr"), large)
    assert_same(reelset.load(tmp_path / "a.zarr"), large)
    with pytest.raises(reelset.Error, match="test-offset: ZeroDivisionError"):
        reelset.save(tmp_path / "b.zarr", RAMP, filters=[Offset(0)])

    with pytest.raises(reelset.Error, match=r"lacks decode$"):
        reelset.register_codec(type("Half", (nc.abc.Codec,), {"codec_id": "x", "encode": len}))
    with pytest.raises(reelset.Error, match="pickle"):
        reelset.register_codec(nc.Pickle)


def test_remote_stores_are_read(hub, site, tmp_path):  # noqa: F811
    root = hub.root / "acme/arrays/a.zarr"
    zarr.open_group(str(root)).array("obs/depth", RAMP, chunks=(7, 5))
    (root / "obs/depth/0.0").unlink()
    expected = {"obs/depth": read(root / "obs/depth")}
    assert_same(reelset.load("hf://datasets/acme/arrays/a.zarr"), expected)

    def publish():
        files = filter(os.path.isfile, root.rglob("*"))
        site.files.update({f"/a.zarr/{f.relative_to(root)}": f.read_bytes() for f in files})

    publish()
    assert_same(reelset.load(f"{site.url}/a.zarr/obs/depth"), expected["obs/depth"])
    with pytest.raises(reelset.UnsupportedError, match="cannot list"):
        reelset.load(f"{site.url}/a.zarr")
    zarr.consolidate_metadata(str(root))
    publish()
    assert_same(reelset.load(f"{site.url}/a.zarr"), expected)


def test_an_object_store_is_written_and_read(s3):  # noqa: F811
    for url, options in [("s3://data/arrays/a.zarr", {"chunks": 4}), ("s3://data/arrays.npz", {})]:
        reelset.save(url, {"obs/depth": RAMP}, **options)
        assert_same(reelset.load(url), {"obs/depth": RAMP})
    with pytest.raises(FileExistsError):
        reelset.save("s3://data/arrays/a.zarr", RAMP)


def test_a_file_url_is_overwritten_as_a_path_is(tmp_path):
    for array in (RAMP, WAVE):
        reelset.save((tmp_path / "a.zarr").as_uri(), array, overwrite=True)
    assert_same(read(tmp_path / "a.zarr"), WAVE)
