"""Writes small valid inputs for each fuzz target, made by the programs that users have."""

import gzip
import hashlib
import io
import json
import os
import sys
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests" / "python")]

import av  # noqa: E402
import msgpack  # noqa: E402
import msgpack_numpy  # noqa: E402
import numcodecs  # noqa: E402
import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402
import reelset  # noqa: E402
import safetensors.numpy  # noqa: E402
import zarr  # noqa: E402
import zarr3  # noqa: E402
from arrays_support import every_array, written  # noqa: E402
from layouts import SCHEMA, WRITERS, random_rows  # noqa: E402
from PIL import Image  # noqa: E402
from robots import EPISODES_TABLE, TOP, make_robot  # noqa: E402
from sounds import FORMS, make_sound  # noqa: E402
from support import coded_frames, make_video  # noqa: E402
from test_video_exact import ENCODINGS  # noqa: E402
from test_zarr import COMPRESSORS, FILTERS, RAMP  # noqa: E402
from test_zarr3_peer import SEEDS, seeded_array, their_options  # noqa: E402

Seeds = Iterator[tuple[str, bytes]]
BETWEEN = b"\n====\n"
SAMPLE = ROOT / "tests" / "data" / "format-1"
# In the order of the `bitstream` target.
CODECS = ["h264", "hevc", "av1", "vp8", "vp9", "mpeg2video", "mpeg4"]

LOCATIONS = """a/../b.mp4 file:///a%20b hf://datasets/a/b@refs/pr/1/x s3://bucket/a/b az://c/d
https://huggingface.co/datasets/a/b/resolve/main/x%20y?download=true http://u:p@[::1]:80/a#b
zip://a.mp4::tar://b.zip::gs://bucket/c.tar zip://a::https://example.invalid/b?c"""
CARD = """---
configs:
- {config_name: a, default: true, data_dir: data, data_files: ["*.parquet", "**/[a-t]*-?????-*"]}
- {config_name: b, data_files: {train: &all data/*, test: *all}}
dataset_info:
- config_name: a
  features:
  - {name: video, dtype: {video: {decode: false}}}
  - {name: x, sequence: [{name: y, dtype: {array2_d: {shape: [2, 3], dtype: float32}}}]}
  - {name: z, list: {dtype: "timestamp[us, tz=UTC]", length: 2}}
  - {name: w, large_list: "decimal128(5, 2)"}
---
"""
FEATURES = {
    "a": {"_type": "Sequence", "feature": {"b": {"_type": "Value", "dtype": "decimal128(5, 2)"}}},
    "c": [{"_type": "Array2D", "shape": [None, 3], "dtype": "timestamp[us, tz=UTC]"}],
    "d": {"_type": "List", "length": 2, "feature": {"_type": "ClassLabel", "num_classes": 3}},
    "e": {"_type": "Translation", "languages": ["de", "en"]},
    "f": {"_type": "Audio", "sampling_rate": 8000},
}
TABLES = [
    b'\x00file_name,label,score,day\na.mp4,"a, ""b""",1.5e3,2024-01-31\nb.mp4,007,,true\n',
    b"\x00\xef\xbb\xbfsep=;\r\nfile_name;n\r\na.mp4;1.234,5\r\n",
    b"\x01" + "file_name\tn\na.mp4\t-0\n".encode("utf-16"),
    b'\x02{"file_name":"a.mp4","a":[1,2.5],"b":{"c":null}}\n{"file_name":"a.mp4","b":{"c":"d"}}\n',
    b'\x02{"left_file_names":["a.mp4"],"b":{"file_name":"a.mp4"},"id":12345678901234567890123}\n',
]


def texts() -> Seeds:
    yield from (("location", text.encode()) for text in LOCATIONS.split())
    yield from (("table", table) for table in TABLES)
    yield "card", CARD.encode()
    yield "card", (SAMPLE / "README.md").read_bytes()
    yield "manifest", (SAMPLE / "reelset.json").read_bytes()
    yield "feature_json", json.dumps(FEATURES).encode()
    yield "feature_json", json.dumps(reelset.open(SAMPLE).features.to_dict()).encode()


def arrays() -> Seeds:
    for array in every_array(0, shapes=[(), (3, 2)]).values():
        yield "npy", written(np.save, array)
        if array.dtype.kind in "Mm" or array.dtype.names:
            continue
        document = {"a": [array, 1.5, {"b": None}], "c": msgpack.ExtType(3, b"d")}
        yield "msgpack", msgpack.packb(document, default=msgpack_numpy.encode)
    pair = {"w": np.ones((2, 3), "f4"), "b": np.arange(3, dtype="f4")}
    yield "array_file", safetensors.numpy.save(pair, {"key": "value"})
    index = b'{"weight_map": {"w": "a.safetensors", "b": "a.safetensors"}}'
    yield "sharded", index + b"\n====\n" + safetensors.numpy.save(pair)
    yield "flax", (ROOT / "tests/data/flax/state.msgpack").read_bytes()
    for save in (np.savez, np.savez_compressed):
        yield "array_file", written(save, **pair)
    for format in ("zarr", "safetensors"):
        yield "array_file", written(reelset.save, reelset.ParameterSet(pair), format=format)
    paddle = written(reelset.save, pair, format="paddle")
    yield from (("array_file", file) for file in (paddle.rstrip(b"\0"), gzip.compress(paddle)))
    with tarfile.open(fileobj=io.BytesIO(paddle)) as tar:
        names = ["w.protobuf", "w", "b.protobuf", "b"]
        yield "paddle", BETWEEN.join(tar.extractfile(name).read() for name in names)


def stores() -> Seeds:
    cases = [(RAMP, {"compressor": compressor}) for compressor in COMPRESSORS]
    cases += [(array, {"filters": filters}) for array, *filters in FILTERS]
    cases += [(array, {"order": "F"}) for array in every_array(0, shapes=[(5, 4)]).values()]
    for codec, value in ((numcodecs.VLenUTF8(), "猫"), (numcodecs.VLenBytes(), b"a")):
        cases.append((np.full((5, 4), value, object), {"object_codec": codec}))
    for array, options in cases:
        store: dict[str, bytes] = {}
        if array.dtype.isalignedstruct:
            continue
        zarr.array(array, store=store, chunks=(8, 16), **{"compressor": None, **options})
        metadata = json.dumps(json.loads(store[".zarray"]), separators=(",", ":")).encode()
        yield "zarr", BETWEEN.join([metadata, bytes(store["0.0"]), b'{"a":NaN}'])


def stores_of_v3(scratch: Path) -> Seeds:
    jobs: dict[Path, tuple[object, ...]] = {}
    for seed in SEEDS:
        rng, array, zero = seeded_array(seed)
        options = their_options(rng, array, zero) | {"attributes": {"a": np.nan}}
        if array.ndim < 3:
            options["chunk_key_encoding"] = ("default", "/")
            jobs[scratch / f"zarr3-{seed}"] = (array, options)
    # In the order of the `zarr_shard` target.
    plain = [zarr3.LITTLE]
    for choice in range(12):
        location = "start" if choice & 1 else "end"
        codecs = [plain, [*plain, zarr3.codec("zstd")], [zarr3.codec("vlen-utf8")]][choice >> 2]
        for shape in [(1, 2), (2, 2)] if choice & 2 else [(2, 2)]:
            codecs = [zarr3.sharding(shape, codecs, plain, location)]
        array = RAMP[:3, :4].astype("u1") if choice < 8 else np.full((3, 4), "猫", object)
        jobs[scratch / f"shard-{choice}"] = (array, {"chunks": (4, 4), "codecs": codecs})
    for path in zarr3.run({path: ("write", path, *job) for path, job in jobs.items()}):
        chunk = min((file for file in path.rglob("[c0]") if file.is_file()), default=None)
        stored = chunk.read_bytes() if chunk else b""
        if path.name.startswith("shard"):
            yield "zarr_shard", bytes([int(path.name.split("-")[1])]) + stored
        metadata = json.dumps(json.loads((path / "zarr.json").read_text()), separators=(",", ":"))
        yield "zarr3", BETWEEN.join([metadata.encode(), stored])


def pictures(scratch: Path) -> Seeds:
    image = Image.fromarray(coded_frames(1, width=16, height=8)[0])
    for format in ("png", "jpeg", "webp", "gif", "tiff", "bmp"):
        for mode in ("RGB", "L") if format == "jpeg" else ("RGBA", "P", "1"):
            yield "image", written(image.convert(mode).save, format)
    for flags in ("frag_every_frame+empty_moov", "frag_every_frame+dash+global_sidx"):
        options = ("-c:v", "libx264", "-movflags", flags)
        yield "mp4", make_video(scratch / "parts.mp4", 6, *options, width=64).read_bytes()
    for name, options in ENCODINGS.items():
        path = make_video(scratch / name, 6, *options.split(), width=64, height=64)
        yield "video", path.read_bytes()
        yield "video_index", b"\x00\x20\x01" + BETWEEN + path.read_bytes()
        if path.suffix in (".mp4", ".mov"):
            yield "mp4", path.read_bytes()
        with av.open(path) as file:
            codec = file.streams.video[0].codec_context
            if codec.codec.canonical_name in CODECS:
                packets = [bytes(packet)[:900] for packet in file.demux(video=0)]
                choice = bytes([CODECS.index(codec.codec.canonical_name)])
                yield "bitstream", choice + BETWEEN.join([codec.extradata or b"", *packets])


def sounds(scratch: Path) -> Seeds:
    for name in FORMS:
        data = make_sound(scratch, name, seconds=0.12).read_bytes()
        yield from (("sound", data), ("sound_files", data))


def shards(scratch: Path) -> Seeds:
    table = pa.Table.from_pylist(random_rows(0, 5, [0, 3, 40]), SCHEMA)
    for name, write in WRITERS.items():
        write(table, scratch / name)
        yield "parquet" if name.endswith(".parquet") else "ipc", (scratch / name).read_bytes()
    metadata = pa.table({"file_name": ["a.mp4"], "scores": [[0.5, None]], "label": [1]})
    yield "table", b"\x03" + written(lambda file: pq.write_table(metadata, file))
    # Values that are large enough to be found by their lengths.
    large = pa.table({"file": [{"bytes": bytes(40_000), "path": "a"}] * 2}, pa.schema([SCHEMA[1]]))
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    yield "parquet", written(lambda file: pq.write_table(large, file, **plain))
    reelset.write(scratch / "ours", table, link=True)
    for folder in (scratch / "ours", SAMPLE):
        yield "parquet", next(folder.glob("data/*")).read_bytes()


def robots(scratch: Path) -> Seeds:
    # In the order of the `lerobot` target.
    v2 = ["meta/episodes.jsonl", "meta/tasks.jsonl", "meta/episodes_stats.jsonl"]
    v3 = [EPISODES_TABLE, "meta/tasks.parquet", "meta/stats.json"]
    for choice, (version, names) in enumerate([("v2.1", v2), ("v3.0", v3)]):
        for videos in [(), (TOP,)]:
            root = scratch / f"robot-{version}-{len(videos)}"
            tables = make_robot(root, version, lengths=(3, 4), videos=videos).tables()
            files = [root / "meta/info.json", *(root / name for name in names), *tables]
            yield "lerobot", bytes([choice]) + BETWEEN.join(file.read_bytes() for file in files)


def main(out: Path) -> None:
    os.environ["SVT_LOG"] = "1"
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        files = [make(Path(scratch)) for make in (stores_of_v3, pictures, sounds, shards, robots)]
        for seeds in (texts(), arrays(), stores(), *files):
            for target, seed in seeds:
                (out / target).mkdir(parents=True, exist_ok=True)
                (out / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
