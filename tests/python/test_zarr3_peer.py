"""Zarr v3 against zarr-python 3, in both directions. One process of it serves every case."""

import json
import math
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import reelset
import zarr
import zarr3
from arrays_support import REALS, assert_same, plain, random_array
from support import cli
from test_zarr import CHECKSUMS, COMPRESSORS, FILTERS, RAMP, WAVE
from zarr3 import BIG, CRC32C, LITTLE, codec, sharding

RECORD = np.dtype([("id", "<i4"), ("名", [("tag", "S3"), ("text", "<U2")]), ("at", "<M8[us]")])
DTYPES = [*REALS, "<c8", ">c16", "S5", "<U3", "V3", "<M8[15m]", ">m8[ns]", RECORD, str, bytes]
SEEDS = range(4 * len(DTYPES))
ZSTD = codec("zstd", level=1, checksum=True)
BYTE_CODECS = [
    ZSTD,
    CRC32C,
    codec("gzip", level=2),
    codec("blosc", cname="lz4", clevel=5, shuffle="shuffle", typesize=4, blocksize=0),
    codec("blosc", cname="zstd", clevel=1, shuffle="bitshuffle", typesize=2, blocksize=0),
    *(codec(f"numcodecs.{name}") for name in ("zlib", "lz4", "bz2", "crc32", "adler32")),
]
OUR_COMPRESSORS = [
    "default",
    None,
    "zstd",
    "gzip",
    "crc32c",
    "zlib",
    {"id": "blosc", "shuffle": -1},
]
THEIR_FILTERS = [
    (RAMP, codec("numcodecs.delta", dtype="<i4", astype="|i1")),
    (WAVE, codec("numcodecs.fixedscaleoffset", offset=280, scale=100, astype="<i2")),
    (WAVE, codec("numcodecs.quantize", digits=1)),
    (WAVE, codec("numcodecs.bitround", keepbits=9), codec("transpose", order=[1, 0])),
    (WAVE, codec("numcodecs.astype", encode_dtype="<f4")),
    (RAMP > 40, codec("numcodecs.packbits")),
]
# zarr-python 3 lacks categorize, and cannot read a quantize that narrows the type.
OUR_CODECS = [
    *((RAMP, {"compressor": compressor}) for compressor in COMPRESSORS),
    *((RAMP, {"filters": [checksum]}) for checksum in CHECKSUMS),
    *(
        (array, {"filters": filters})
        for array, *filters in FILTERS[: -len(CHECKSUMS)]
        if array.dtype.isnative and array.dtype.kind != "U" and "digits=2" not in repr(filters)
    ),
]
# The type, the fill value as we are given it, and the value that it stands for.
FILLS = [
    ("?", 1, True),
    ("<i8", -(2**63), -(2**63)),
    ("<u8", 2**64 - 1, 2**64 - 1),
    ("<f2", math.nan, math.nan),
    ("<f4", -math.inf, -math.inf),
    ("<f4", 0.1, 0.1),
    ("<f8", -0.0, -0.0),
    ("<f4", "0x3fc00000", 1.5),
    ("<c8", [1.5, "NaN"], complex(1.5, math.nan)),
    ("<c16", 2, 2),
    ("<U3", "猫", "猫"),
    ("S4", "YWI=", b"ab"),
    ("V2", [1, 2], np.void(b"\1\2")),
    ("<M8[s]", "NaT", np.datetime64("NaT", "s")),
    ("<m8[h]", 5, np.timedelta64(5, "h")),
    ([("a", "<i2"), ("b", "<f4")], {"a": 7, "b": 0.5}, (7, 0.5)),
]
ATTRIBUTES = {"": {"name": '猫 "a", {b\\', "seed": 2**70}, "obs": {"far": math.inf}, "obs/no": {}}
ARRAYS = {
    "actions": (WAVE, {"dimension_names": ["step", None], "attributes": {"unit": ["m", 1]}}),
    "obs/depth": (RAMP, {"chunks": (2, 17), "shards": (8, 17)}),
    "obs/deep/a": (np.array(3.5), {}),
    "obs/empty": (np.zeros((0, 3), "u1"), {}),
    "obs/z": (RAMP[0], {}),
    "other/b": (RAMP[1], {}),
}
VALUES = {name: ARRAYS[name][0] for name in sorted(ARRAYS)}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def seeded_array(seed):
    """An array, of which a random box holds zeros so that chunks are missing."""
    rng = np.random.default_rng(seed)
    dtype = DTYPES[seed % len(DTYPES)]
    is_variable = dtype is str or dtype is bytes
    shape = tuple(rng.integers(1, 7, rng.choice([0, 1, 2, 2, 3, 3, 3]) or is_variable * 1).tolist())
    if is_variable:
        words = ["", "a\0b", "猫🐈", "long" * 9]
        words = words if dtype is str else [word.encode() for word in words]
        array, zero = rng.choice(np.array(words, object), shape), dtype()
    else:
        array = random_array(rng, dtype, shape)
        zero = np.zeros((), array.dtype)[()]
    if shape:
        array[tuple(slice(rng.integers(0, length // 2 + 1), None) for length in shape)] = zero
    return rng, array, zero


def their_options(rng, array, zero):
    """Any list of codecs: shards within shards, with transposes and compressors at each level."""
    axes = array.ndim
    if array.dtype.hasobject:
        serializer = codec("vlen-utf8" if isinstance(zero, str) else "vlen-bytes")
    else:
        serializer = pick(rng, [LITTLE, BIG])

    def with_transpose(codecs, shape):
        if axes < 2 or rng.random() < 0.5:
            return codecs, shape
        order = rng.permutation(axes).tolist()
        return [codec("transpose", order=order), *codecs], [shape[i] for i in np.argsort(order)]

    compressors = [pick(rng, BYTE_CODECS) for _ in range(rng.integers(3))]
    shape = rng.integers(1, 4, axes).tolist()
    codecs, shape = with_transpose([serializer, *compressors], shape)
    for _ in range(rng.integers(3) if axes else 0):
        index = pick(rng, [[LITTLE], [LITTLE, CRC32C], [BIG, CRC32C]])
        codecs = [sharding(shape, codecs, index, pick(rng, ["start", "end"]))]
        # zarr-python checks the inner shape against the axes before the transpose.
        step = math.lcm(*shape)
        if rng.random() < 0.4 and step <= 4:
            shape = (step * rng.integers(1, 3, axes)).tolist()
            codecs, shape = with_transpose([*codecs, pick(rng, BYTE_CODECS)], shape)
        else:
            shape = (shape * rng.integers(1, 3, axes)).tolist()
    keys = (pick(rng, ["default", "v2"]), pick(rng, "./"))
    return {
        "chunks": tuple(shape),
        "codecs": codecs,
        "chunk_key_encoding": keys,
        "fill_value": zero,
    }


def our_options(rng, array):
    chunks = rng.integers(1, 5, array.ndim)
    options = {
        "chunks": chunks.tolist(),
        "shards": (chunks * rng.integers(1, 4, array.ndim)).tolist()[: rng.integers(4)],
        "compressor": pick(rng, OUR_COMPRESSORS),
        "order": pick(rng, "CF"),
        "dimension_separator": pick(rng, [".", "/", None]),
        "chunk_key_encoding": pick(rng, ["default", "v2", None]),
    }
    return options if rng.random() < 0.8 else {"shards": options["shards"]}


def half_filled(dtype, value):
    array = np.zeros(8, dtype)
    array[4:] = value
    return array


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    """The stores that each side wrote, and what zarr-python read from them."""
    folder, jobs = tmp_path_factory.mktemp("zarr3"), {}

    def theirs(key, array, **options):
        jobs[key] = ("write", folder / key, array, options)

    def ours(key, array, suffix=".zarr", **options):
        reelset.save(folder / f"{key}{suffix}", array, zarr_format=3, **options)
        jobs[key] = ("read", folder / f"{key}{suffix}")

    for seed in SEEDS:
        rng, array, zero = seeded_array(seed)
        theirs(f"theirs{seed}", array, **their_options(rng, array, zero))
        ours(f"ours{seed}", array, pick(rng, [".zarr", ".zip"]), **our_options(rng, array))
        if seed < len(DTYPES):
            theirs(f"defaults{seed}", array)
    for number, (array, *filters) in enumerate(THEIR_FILTERS):
        inner = [*filters, LITTLE, codec("numcodecs.lzma", preset=0), codec("numcodecs.fletcher32")]
        theirs(f"filter{number}", array, chunks=(14, 10), codecs=[sharding((7, 5), inner)])
    for number, (array, options) in enumerate(OUR_CODECS):
        ours(f"codec{number}", array, chunks=12, shards=24, **options)
    for number, (dtype, spelled, value) in enumerate(FILLS):
        array = half_filled(dtype, value)
        theirs(f"their-fill{number}", array, chunks=(2,), fill_value=array[-1])
        ours(f"our-fill{number}", array, chunks=2, fill_value=spelled)
    for key in ("listed", "consolidated"):
        jobs[key] = ("write_group", folder / key, ARRAYS, ATTRIBUTES, key == "consolidated")

    old = zarr.open_group(str(folder / "old.zarr"))
    for name, (array, _) in ARRAYS.items():
        old.array(name, array)
    for name, values in ATTRIBUTES.items():
        (old.require_group(name) if name else old).attrs.update(values)
    old["actions"].attrs["_ARRAY_DIMENSIONS"] = ["step", "joint"]
    for name in ("new.zarr", "new.zip"):
        cli("convert", folder / "old.zarr", folder / name, "--zarr-format", 3, "--shards", 6)
        for consolidated in (False, True):
            jobs[name, consolidated] = ("read_group", folder / name, consolidated)

    answers = zarr3.run(jobs)

    def read(key):
        assert not isinstance(answers[key], str), (answers[key], jobs[key])
        return answers[key]

    return SimpleNamespace(folder=folder, read=read)


def assert_reads(store, array, rng):
    assert_same(reelset.load(store), array)
    for _ in range(3 if array.ndim else 0):
        rows = slice(*sorted(rng.integers(0, len(array) + 1, 2)))
        assert_same(reelset.load(store, rows=rows), array[rows])


@pytest.mark.parametrize("seed", SEEDS)
def test_what_zarr_python_writes_is_read(seed, peer):
    rng, array, _ = seeded_array(seed)
    read_back = peer.read(f"theirs{seed}")
    # zarr-python writes some transposed chunks of strings in an order that it then misreads.
    assert_reads(peer.folder / f"theirs{seed}", read_back if array.dtype.hasobject else array, rng)
    if seed < len(DTYPES):
        assert_reads(peer.folder / f"defaults{seed}", peer.read(f"defaults{seed}"), rng)


@pytest.mark.parametrize("seed", SEEDS)
def test_zarr_python_reads_what_is_written(seed, peer):
    rng, array, _ = seeded_array(seed)
    assert_same(peer.read(f"ours{seed}"), array)
    assert_reads(next(peer.folder.glob(f"ours{seed}.*")), array, rng)


def test_the_seeds_reach_the_hard_cases(peer):
    texts = [(peer.folder / f"theirs{seed}/zarr.json").read_text() for seed in SEEDS]
    lists = [json.loads(text)["codecs"] for text in texts]
    assert sum(text.count("sharding_indexed") == 2 for text in texts) > 10
    assert sum('"start"' in text for text in texts) > 10
    names = {tuple(item["name"] for item in codecs[:2]) for codecs in lists}
    assert {("transpose", "sharding_indexed"), ("transpose", "bytes")} <= names
    for side in ("theirs", "ours"):
        files = [path for path in peer.folder.glob(f"{side}*/**/*") if path.is_file()]
        assert sum(b"\xff" * 16 in path.read_bytes() for path in files) > 10


@pytest.mark.parametrize("number", range(len(THEIR_FILTERS)))
def test_the_filters_of_numcodecs_are_read(number, peer):
    expected = peer.read(f"filter{number}")
    assert np.allclose(expected, THEIR_FILTERS[number][0], atol=0.3)
    assert_same(reelset.load(peer.folder / f"filter{number}"), expected)


@pytest.mark.parametrize("number", range(len(OUR_CODECS)))
def test_every_codec_gives_the_values_that_it_does_in_v2(number, peer, tmp_path):
    array, options = OUR_CODECS[number]
    reelset.save(tmp_path / "v2.zarr", array, chunks=12, **options)
    expected = reelset.load(tmp_path / "v2.zarr")
    assert_same(peer.read(f"codec{number}"), expected)
    assert_same(reelset.load(peer.folder / f"codec{number}.zarr"), expected)


@pytest.mark.parametrize("number", range(len(FILLS)))
def test_fill_values_both_ways(number, peer):
    dtype, _, value = FILLS[number]
    array = half_filled(dtype, value)
    theirs, ours = peer.folder / f"their-fill{number}", peer.folder / f"our-fill{number}.zarr"
    assert sorted(path.name for path in (ours / "c").iterdir()) == ["0", "1"]
    assert_same(peer.read(f"our-fill{number}"), array)
    peer.read(f"their-fill{number}")
    (theirs / "c/3").unlink(missing_ok=True)
    assert_same(reelset.load(theirs)[4:], array[4:])
    assert reelset.load(theirs).dtype == plain(array.dtype)


def check_group(source):
    file = reelset.ArrayFile(source)
    assert_same(dict(zip(file.names, file, strict=True)), VALUES)
    assert file.metadata[""]["name"] == ATTRIBUTES[""]["name"]
    assert file.metadata["actions"]["unit"] == ["m", 1]
    assert file.dimension_names("actions") == ("step", None)
    assert file.dimension_names("obs/z") == (None,)


def test_groups_are_read_from_everywhere(peer, hub, s3, site, tmp_path):
    root = peer.folder / "listed"
    shutil.copytree(root, hub.root / "acme/arrays/a.zarr")
    check_group(root)
    check_group(shutil.make_archive(tmp_path / "a", "zip", root))
    check_group(shutil.make_archive(tmp_path / "b", "zip", root.parent, root.name))
    check_group("hf://datasets/acme/arrays/a.zarr")
    check_group(s3.put("s3://data/zarr3/theirs.zarr", root))
    assert "obs/depth" in cli("info", root).stdout

    for name in ("listed", "consolidated"):
        files = [path for path in (peer.folder / name).rglob("*") if path.is_file()]
        site.files |= {f"/{path.relative_to(peer.folder)}": path.read_bytes() for path in files}
    check_group(f"{site.url}/consolidated")
    assert "obs/depth" in cli("info", f"{site.url}/consolidated").stdout
    assert_same(reelset.load(f"{site.url}/listed/obs/depth"), RAMP)
    with pytest.raises(reelset.UnsupportedError, match="cannot list"):
        reelset.load(f"{site.url}/listed")


@pytest.mark.parametrize("consolidated", [False, True])
@pytest.mark.parametrize("name", ["new.zarr", "new.zip"])
def test_a_v2_group_converts_to_v3(name, consolidated, peer):
    found = peer.read((name, consolidated))
    assert_same({name: found[name]["values"] for name in VALUES}, VALUES)
    assert [found[path]["attributes"] for path in ("", "obs")] == [
        ATTRIBUTES[""],
        ATTRIBUTES["obs"],
    ]
    assert found["actions"]["names"] == ("step", "joint")


def test_a_v3_group_converts_to_v2_and_to_other_formats(peer, tmp_path):
    assert cli("convert", peer.folder / "listed", tmp_path / "a.zarr").stderr == ""
    old = zarr.open_group(str(tmp_path / "a.zarr"), mode="r")
    assert_same({name: old[name][...] for name in VALUES}, VALUES)
    assert (dict(old.attrs), dict(old["obs"].attrs)) == (ATTRIBUTES[""], ATTRIBUTES["obs"])
    assert dict(old["actions"].attrs) == {"unit": ["m", 1], "_ARRAY_DIMENSIONS": ["step", None]}
    check_group(tmp_path / "a.zarr")

    cli("convert", peer.folder / "listed", tmp_path / "b.zarr", "--zarr-format", 3)
    check_group(tmp_path / "b.zarr")
    notes = cli("convert", peer.folder / "listed", tmp_path / "c.npz").stderr
    assert 'dropped the dimension names: "actions"' in notes and "dropped the attributes" in notes
