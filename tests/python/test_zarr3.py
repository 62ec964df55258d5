"""Zarr v3: what a read of shards costs, the options of a write, and stores that are wrong."""

import json
import os
import random
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import reelset
from arrays_support import RECORDS, assert_same
from support import cli
from test_zarr import RAMP, WAVE
from zarr3 import BIG, CRC32C, LITTLE, codec, sharding

MISSING = (2**64 - 1, 2**64 - 1)
SHARDED = {"zarr_format": 3, "chunks": (2, 17), "shards": 8}


def store(path, files=(), *, shape=(4,), chunks=(4,), **fields):
    """An array that is spelled by hand, with the files that are given by key."""
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": "uint8",
        "chunk_grid": codec("regular", chunk_shape=chunks),
        "chunk_key_encoding": codec("default", separator="."),
        "fill_value": 0,
        "codecs": [LITTLE],
    }
    path.mkdir(parents=True, exist_ok=True)
    (path / "zarr.json").write_text(json.dumps(metadata | fields))
    for key, content in dict(files).items():
        (path / key).write_bytes(content)
    return path


def index(*pairs):
    return b"".join(struct.pack("<QQ", *pair) for pair in pairs)


def metadata_of(path):
    return json.loads((path / "zarr.json").read_text())


def test_one_row_of_a_remote_shard_of_256_mb_moves_under_2_mb(hub):
    """The shard is a sparse file that holds its index and the chunk of that row."""
    chunk, size = np.random.default_rng(0).integers(0, 256, (256, 4096), "u1"), 1 << 20
    shape, codecs = (256 * 256, 4096), [sharding(chunk.shape, index_codecs=[LITTLE])]
    root = store(hub.root / "acme/arrays/a.zarr", shape=shape, chunks=shape, codecs=codecs)
    with open(root / "c.0.0", "wb") as shard:
        shard.seek(100 * size)
        shard.write(chunk.tobytes())
        shard.seek(256 * size)
        shard.write(index(*((number * size, size) for number in range(256))))
    row = reelset.load("hf://datasets/acme/arrays/a.zarr", rows=slice(25_607, 25_608))
    assert_same(row, chunk[7:8])
    assert size < hub.stats()["bytes_sent"] < 1.1 * size


def test_neighbouring_chunks_come_in_one_request(site, tmp_path):
    array = np.random.default_rng(0).integers(0, 256, (400, 10_000), "u1")
    reelset.save(tmp_path / "a.zarr", array, zarr_format=3, chunks=1, shards=400)
    for key in ("zarr.json", "c/0/0"):
        site.files[f"/a/{key}"] = (tmp_path / "a.zarr" / key).read_bytes()
    assert_same(reelset.load(f"{site.url}/a", rows=slice(50, 150)), array[50:150])
    assert [line[:2] for line in site.log].count(("GET", "/a/c/0/0")) == 2
    assert site.bytes_sent < 1_050_000


def test_groups_are_written_to_object_stores_and_can_be_served(s3, site):
    reelset.save("s3://data/zarr3/ours.zarr", {"obs/depth": RAMP, "wave": WAVE}, **SHARDED)
    files = s3.files("s3://data/zarr3/ours.zarr")
    site.files |= {f"/a/{key}": content for key, content in files.items()}
    for url in ("s3://data/zarr3/ours.zarr", f"{site.url}/a"):
        assert_same(reelset.load(url), {"obs/depth": RAMP, "wave": WAVE})
        assert_same(reelset.load(url, name="wave", rows=slice(7, 9)), WAVE[7:9])


def test_array_cells(tmp_path):
    feature = reelset.Array(dtype="int32", **SHARDED)
    reelset.write(tmp_path / "d", [{"a": RAMP}], features={"a": feature})
    dataset = reelset.open(tmp_path / "d")
    assert dataset.features["a"] == feature
    assert_same(dataset[0]["a"], RAMP)
    assert_same(reelset.load(dataset.open_file(0, "a"), rows=slice(3, 11)), RAMP[3:11])
    assert "zarr.json" in zipfile.ZipFile(dataset.open_file(0, "a")).namelist()
    assert cli("verify", tmp_path / "d").stdout.startswith("ok")


def test_the_default_stays_v2_and_either_version_replaces_the_other(tmp_path):
    for version, key in [(None, ".zarray"), (3, "zarr.json"), (2, ".zarray")]:
        reelset.save(tmp_path / "a.zarr", RAMP, zarr_format=version, overwrite=True)
        assert {".zarray", "zarr.json"} & set(os.listdir(tmp_path / "a.zarr")) == {key}


@pytest.mark.parametrize("key", ["zarr.json", "c.0.0"])
def test_a_file_of_the_source_is_not_replaced(key, tmp_path):
    reelset.save(tmp_path / "a.zarr", RAMP, zarr_format=3, dimension_separator=".")
    cli("convert", tmp_path / "a.zarr", tmp_path / "a.zarr" / key, "--format", "npy", status=1)
    assert_same(reelset.load(tmp_path / "a.zarr"), RAMP)


@pytest.mark.parametrize(("rows", "chunk_rows"), [(1000, 250), (1009, 1009), (3, 3), (514, 257)])
def test_default_chunks_divide_the_shard(rows, chunk_rows, tmp_path):
    reelset.save(tmp_path / "a.zarr", np.ones((9, 1024), "f4"), zarr_format=3, shards=rows)
    metadata = metadata_of(tmp_path / "a.zarr")
    assert metadata["chunk_grid"]["configuration"]["chunk_shape"] == [rows, 1024]
    assert metadata["codecs"][0]["configuration"]["chunk_shape"] == [chunk_rows, 1024]


@pytest.mark.parametrize(("rows", "lengths"), [(2003, [2008, 251]), (2004, [2003, 2003])])
def test_a_shard_of_a_prime_length_grows_if_it_spans_the_array(rows, lengths, tmp_path):
    array = np.arange(rows * 1024, dtype="i4").reshape(rows, 1024)
    reelset.save(tmp_path / "a.zarr", array, zarr_format=3, shards=2003)
    metadata = metadata_of(tmp_path / "a.zarr")
    shapes = [part["configuration"] for part in (metadata["chunk_grid"], metadata["codecs"][0])]
    assert [shape["chunk_shape"][0] for shape in shapes] == lengths
    assert_same(reelset.load(tmp_path / "a.zarr"), array)


@pytest.mark.parametrize("version", [2, 3])
def test_axes_can_be_named(version, tmp_path):
    arrays = {"a": RAMP, "b": np.array(1)}
    reelset.save(tmp_path / "a.zarr", arrays, zarr_format=version, dimension_names=["step"])
    file = reelset.ArrayFile(tmp_path / "a.zarr")
    assert [file.dimension_names(name) for name in arrays] == [("step", None), ()]


def test_bfloat16_has_a_type(tmp_path):
    array = WAVE.astype(ml_dtypes.bfloat16)
    reelset.save(tmp_path / "a.zarr", array, **SHARDED)
    assert metadata_of(tmp_path / "a.zarr")["data_type"] == "bfloat16"
    assert reelset.load(tmp_path / "a.zarr").tobytes() == array.tobytes()


def test_a_python_codec_is_used(tmp_path):
    @reelset.register_codec
    class Invert:
        codec_id = "test-invert"
        encode = decode = staticmethod(lambda buffer: ~buffer.view("u1"))
        get_config = staticmethod(lambda: {"id": "test-invert"})
        from_config = classmethod(lambda cls, config: cls())

    reelset.save(tmp_path / "a.zarr", RAMP, filters=[Invert()], **SHARDED)
    assert "numcodecs.test-invert" in (tmp_path / "a.zarr/zarr.json").read_text()
    assert_same(reelset.load(tmp_path / "a.zarr"), RAMP)
    by_name = store(tmp_path / "b", {"c.0": b"\xff\xfe\xfd\xfc"}, codecs=[LITTLE, "test-invert"])
    assert reelset.load(by_name).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (RAMP, {"zarr_format": 4}, "2 or 3"),
        (RAMP, {"zarr_format": None, "shards": 4}, "zarr_format=3"),
        (RAMP, {"shards": 5, "chunks": 2}, "no whole number of chunks"),
        (RAMP, {"shards": 0}, "1 or more"),
        (RAMP, {"shards": 2**40, "chunks": 1}, "index.*limit"),
        (RAMP, {"chunk_key_encoding": "v1"}, "default or v2"),
        (RAMP, {"fill_value": 2**40}, "fill value"),
        (RAMP, {"filters": ["zlib", {"id": "delta", "dtype": "<i4"}]}, "cannot follow"),
        (WAVE, {"filters": [{"id": "delta", "dtype": "<i4"}]}, "the data's type"),
        (RAMP, {"filters": [{"id": "delta", "dtype": "<i4", "astype": ">i2"}]}, ">i2"),
        (np.array(["a"]), {"filters": [{"id": "categorize", "labels": [], "dtype": "U1"}]}, "v2"),
        (np.zeros(2, RECORDS[1]), {}, '"pose", which has a shape'),
        ({"zarr.json": RAMP}, {}, "keeps the name"),
    ],
)
def test_a_write_that_cannot_be_right_is_refused(value, options, words, tmp_path):
    with pytest.raises(reelset.Error, match=words):
        reelset.save(tmp_path / "a.zarr", value, **{"zarr_format": 3, **options})
    assert not os.listdir(tmp_path)


STRUCT = codec("struct", fields=[{"name": name, "data_type": "int16"} for name in "ab"])


@pytest.mark.parametrize(
    ("data_type", "fill", "element"),
    [
        ("float32", "0x7fc00123", "2301c07f"),
        ("float16", "0x3fc00000", "003e"),
        ("float64", "-Infinity", "000000000000f0ff"),
        ("bfloat16", "0x7fc1", "c17f"),
        ("complex64", ["0xffc00001", 1], "0100c0ff0000803f"),
        ("int16", "-2", "feff"),
        ("r16", [1, 2], "0102"),
        (STRUCT, {"b": 2, "a": 1}, "01000200"),
    ],
)
def test_fill_values_keep_their_bits(data_type, fill, element, tmp_path):
    array = reelset.load(store(tmp_path / "a", data_type=data_type, fill_value=fill))
    assert array.tobytes().hex() == element * 4
    reelset.save(tmp_path / "b.zarr", array, zarr_format=3, fill_value=fill)
    assert os.listdir(tmp_path / "b.zarr") == ["zarr.json"]
    assert reelset.load(tmp_path / "b.zarr").tobytes() == array.tobytes()


def test_the_fields_of_a_record_follow_the_byte_order_of_the_codec(tmp_path):
    fields = {"data_type": STRUCT, "codecs": [BIG], "fill_value": {"a": 0, "b": 0}}
    assert (
        reelset.load(store(tmp_path, {"c.0": b"\0\1\0\2" * 4}, **fields)).tolist() == [(1, 2)] * 4
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"zarr_format": 4}, "zarr_format 4"),
        ({"node_type": "table"}, "node_type"),
        ({"data_type": "int4"}, 'data type "int4" is unknown'),
        ({"data_type": "<i4"}, "unknown"),
        ({"data_type": codec("fixed_length_utf32", length_bytes=5)}, "length_bytes"),
        ({"data_type": codec("raw_bytes", length_bytes=2**40)}, "limit"),
        ({"data_type": "string"}, "cannot store the type string"),
        ({"chunk_grid": codec("rectilinear")}, 'chunk grid "rectilinear" is unknown'),
        ({"chunk_key_encoding": codec("fanout")}, 'encoding "fanout" is unknown'),
        ({"chunk_key_encoding": codec("default", separator="-")}, "separator"),
        ({"storage_transformers": [codec("concat")]}, 'transformer "concat" is unknown'),
        ({"offset": {"by": 3}}, 'extension "offset"'),
        ({"dimension_names": ["a", "b"]}, "dimension_names"),
        ({"fill_value": 256}, "fill value"),
        ({"data_type": "float32", "fill_value": "0x7fc"}, "fill value"),
        ({"codecs": [LITTLE, codec("squeezy")]}, 'codec "squeezy" is unknown'),
        ({"codecs": [codec("packbits")]}, 'codec "packbits" is unknown'),
        ({"codecs": [codec("numcodecs.zfpy")]}, 'codec "numcodecs.zfpy" is unknown'),
        ({"codecs": [codec("numcodecs.pickle")]}, "never run"),
        ({"codecs": []}, "into bytes"),
        ({"codecs": [LITTLE, LITTLE]}, "out of place"),
        ({"codecs": [CRC32C, LITTLE]}, "out of place"),
        ({"codecs": [codec("bytes", endian="middle")]}, "endian"),
        ({"codecs": [codec("transpose", order=[1]), LITTLE]}, "order"),
        ({"codecs": [codec("numcodecs.delta", dtype="u1"), sharding([2])]}, "only inside"),
        ({"codecs": [sharding([3])]}, "chunk_shape"),
        ({"codecs": [sharding([0])]}, "chunk_shape"),
        ({"codecs": [sharding([2, 2])]}, "chunk_shape"),
        ({"codecs": [sharding([2], index_codecs=[LITTLE, "gzip"])]}, "index_codecs"),
        ({"codecs": [sharding([2], index_location="middle")]}, "index_location"),
        ({"codecs": [sharding([1])], "chunks": [2**40]}, "index.*limit"),
        ({"codecs": [sharding([1])], "chunks": [2**62]}, "overflow"),
        ({"chunks": [2**40]}, "limit"),
        ({"chunks": [0]}, "chunk_shape"),
        ({"chunks": [2, 2]}, "chunk_shape"),
        ({"shape": [2**40]}, "limit"),
        ({"shape": [2**64]}, "overflow"),
    ],
)
def test_bad_metadata_is_refused_by_name_and_hides_no_other_array(fields, words, tmp_path):
    reelset.save(tmp_path / "a.zarr", {"good": RAMP}, zarr_format=3)
    with pytest.raises(reelset.Error, match=words):
        reelset.load(store(tmp_path / "a.zarr/bad", **fields))
    with pytest.raises(reelset.Error, match=f'"bad".*{words}'):
        reelset.load(tmp_path / "a.zarr", name="bad")
    assert_same(reelset.load(tmp_path / "a.zarr", name="good"), RAMP)


def test_an_extension_that_need_not_be_understood_is_passed_over(tmp_path):
    assert reelset.load(store(tmp_path / "a", note={"must_understand": False})).tolist() == [0] * 4
    (tmp_path / "zarr.json").write_text('{"zarr_format": 3, "node_type": "group", "links": {}}')
    with pytest.raises(reelset.UnsupportedError, match='extension "links"'):
        reelset.load(tmp_path)


def test_consolidated_metadata_cannot_lead_out_of_the_store(site, tmp_path):
    nodes = {"../b": metadata_of(store(tmp_path))}
    root = {"zarr_format": 3, "node_type": "group", "consolidated_metadata": {"metadata": nodes}}
    site.files["/a/zarr.json"] = json.dumps(root).encode()
    with pytest.raises(reelset.Error, match="cannot be a path"):
        reelset.load(f"{site.url}/a")


def test_chunks_may_lie_in_any_order_and_share_their_bytes(tmp_path):
    shard = b"cd..ab" + index((4, 2), MISSING, (0, 2), (4, 2))
    codecs = [sharding([2], index_codecs=[LITTLE])]
    store(tmp_path, {"c.0": shard}, shape=[8], chunks=[8], codecs=codecs, fill_value=ord("-"))
    assert reelset.load(tmp_path).tobytes() == b"ab--cdab"


@pytest.mark.parametrize("order", [[2, 1, 0], [1, 2, 0]])
def test_an_index_may_be_transposed(order, tmp_path):
    pairs = np.array([[(3 * row + column, 1) for column in range(3)] for row in range(2)], "<u8")
    codecs = [sharding([1, 1], index_codecs=[codec("transpose", order=order), LITTLE])]
    files = {"c.0.0": b"abcdef" + pairs.transpose(order).tobytes()}
    store(tmp_path, files, shape=[2, 3], chunks=[2, 3], codecs=codecs)
    assert reelset.load(tmp_path).tobytes() == b"abcdef"


def test_a_sparse_array_of_many_shards_is_read_by_listing(tmp_path):
    files = {"c.70000": b"ab" + index(MISSING, (0, 2)), "c.01": b"", "d.1": b""}
    codecs = [sharding([2], index_codecs=[LITTLE])]
    array = reelset.load(store(tmp_path, files, shape=[400_000], codecs=codecs))
    assert np.flatnonzero(array).tolist() == [280_002, 280_003]


@pytest.mark.parametrize(
    ("shard", "words"),
    [
        (b"", "cut short"),
        (b"abcd" + index((0, 2), (3, 2)), r"chunk \(1,\).*outside its data"),
        (b"abcd" + index((0, 2), (2**64 - 2, 4)), "outside its data"),
        (b"abcd" + index((0, 2), (2, 2**64 - 1)), "outside its data"),
        (b"abcd" + index((0, 2), (2, 1)), r"chunk \(1,\).*cut short"),
        (b"abcd" + index((0, 3), (2, 2)), r"chunk \(0,\).*exceeds"),
    ],
)
def test_a_bad_index_is_an_error_that_names_the_shard(shard, words, tmp_path):
    store(tmp_path, {"c.0": shard}, codecs=[sharding([2], index_codecs=[LITTLE])])
    with pytest.raises(reelset.CorruptError, match=f"shard c.0.*{words}"):
        reelset.load(tmp_path)


def test_an_index_cannot_ask_for_endless_work_or_memory(tmp_path):
    codecs = [sharding([1, 2**30], [LITTLE, "zstd"], [LITTLE])]
    files = {"c.0.0": b"x" + index(*[(0, 1)] * 1000)}
    store(tmp_path, files, shape=[1000, 1], chunks=[1000, 2**30], codecs=codecs)
    with pytest.raises(reelset.Error, match=r"share their bytes.*limit"):
        reelset.load(tmp_path)

    store(tmp_path, codecs=[sharding([4], index_codecs=[LITTLE], index_location="start")])
    (tmp_path / "c.0").write_bytes(index((16, 4 << 30)))
    os.truncate(tmp_path / "c.0", 8 << 30)
    with pytest.raises(reelset.CorruptError, match="exceeds"):
        reelset.load(tmp_path)


def test_no_damage_to_a_checked_shard_goes_unseen(tmp_path):
    reelset.save(tmp_path / "a.zarr", RAMP, compressor="crc32c", **SHARDED)
    path, rng = tmp_path / "a.zarr/c/1/0", random.Random(0)
    whole = path.read_bytes()
    for at in rng.sample(range(len(whole)), 60):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(reelset.CorruptError, match="shard c/1/0"):
                reelset.load(tmp_path / "a.zarr")
    assert_same(reelset.load(tmp_path / "a.zarr", rows=slice(8)), RAMP[:8])


@pytest.mark.parametrize("rows", [10, 3000])
def test_the_checksum_of_a_zipped_shard_is_checked(rows, tmp_path):
    path = tmp_path / "a.zip"
    reelset.save(path, np.ones((rows, 1000), "u1"), zarr_format=3, shards=rows, compressor=None)
    path.write_bytes(path.read_bytes().replace(b"\1" * 100, b"\2" * 100, 1))
    with pytest.raises(reelset.CorruptError, match="checksum"):
        reelset.load(path)
