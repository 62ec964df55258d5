"""`cast_storage` and `embed_storage`, beside those of `datasets`."""

import random
import resource
import zipfile

import datasets
import numpy as np
import polars
import pyarrow as pa
import pytest
import reelset
from support import ROOT, coded_frames, read_codes

VIDEO = reelset.Video()
STORAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
TEXT = [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int16(), pa.string())]
BINARY = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.dictionary(pa.int8(), pa.binary())]

# Each is the start of a row of the table in docs/features.md.
LAYOUTS = "Large, view and dictionary"
NEITHER = "A struct with neither"
PIXELS = "Nested lists of pixels"


def maybe(rng, value):
    return None if rng.random() < 0.25 else value


def random_part(rng, name, rows):
    if name == "path":
        values = [maybe(rng, "é/" * rng.randrange(9) + rng.choice("abc")) for _ in range(rows)]
        return pa.array(values, rng.choice(TEXT))
    values = [maybe(rng, rng.randbytes(rng.choice([0, 3, 40]))) for _ in range(rows)]
    return pa.array(values, rng.choice(BINARY))


def random_column(rng):
    """A column, the cells that it means (`None` to be refused), and how `datasets` may differ."""
    rows = rng.randrange(20)
    kind = rng.choice(["path", "bytes", "struct", "struct", "null", "number"])
    if kind == "null":
        return pa.nulls(rows), [None] * rows, None
    if kind == "number":
        return pa.array(range(rows), rng.choice([pa.int64(), pa.float32()])), None, None
    names = (
        rng.sample(["bytes", "path", "other"], rng.randint(1, 3)) if kind == "struct" else [kind]
    )
    parts = {name: random_part(rng, name, rows) for name in names}
    if kind == "struct":
        mask = pa.array([rng.random() < 0.25 for _ in range(rows)], pa.bool_())
        column = pa.StructArray.from_arrays(list(parts.values()), names, mask=mask)
        records = column.to_pylist()
    else:
        column = parts[kind]
        records = [None if value is None else {kind: value} for value in column.to_pylist()]
    if names == ["other"]:
        return column, None, NEITHER
    cells = [record and {key: record.get(key) for key in ("bytes", "path")} for record in records]
    is_plain = all(part.type in (pa.string(), pa.binary()) for part in parts.values())
    return column, cells, None if is_plain else LAYOUTS


def outcome(feature, column):
    try:
        cast = feature.cast_storage(column)
    except (reelset.InvalidError, TypeError, NotImplementedError):
        return None
    cast.validate(full=True)
    assert cast.type == STORAGE
    return cast.to_pylist()


def test_casting_equals_that_of_datasets_but_for_the_listed_differences():
    differences, equal = set(), 0
    for seed in range(1500):
        rng = random.Random(seed)
        column, cells, allowed = random_column(rng)
        start = rng.randint(0, len(column))
        rows = slice(start, rng.randint(start, len(column))) if seed % 2 else slice(None)
        column, cells = column[rows], cells if cells is None else cells[rows]
        assert outcome(VIDEO, column) == cells, seed
        chunked = pa.chunked_array([column[:2], column[2:2], column[2:]])
        assert outcome(VIDEO, chunked) == cells, seed
        if outcome(datasets.Video(), column) == cells:
            equal += 1
        else:
            assert allowed, seed
            differences.add(allowed)
    pixels = pa.array([coded_frames(1, width=16, height=16).tolist()])
    if outcome(VIDEO, pixels) and not outcome(datasets.Video(), pixels):
        differences.add(PIXELS)
    assert equal > 1000
    assert differences == {LAYOUTS, NEITHER, PIXELS}
    page = (ROOT / "docs" / "features.md").read_text()
    assert all(f"| {difference}" in page for difference in differences)


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary()])
def test_bytes_are_not_copied(kind):
    column = pa.array([b"a" * 100, None, b"b" * 100], kind)[1:]
    for given in [column, pa.StructArray.from_arrays([column], ["bytes"])]:
        data = VIDEO.cast_storage(given).field("bytes").buffers()[2]
        assert 0 <= data.address - column.buffers()[2].address <= 100


def untouched_binary(*sizes):
    """Cells of zeros that cost no memory for as long as nothing copies them."""
    offsets = np.cumsum([0, *sizes], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.zeros(offsets[-1], np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers)


def test_a_column_of_over_2_gib_is_split():
    column = untouched_binary(*[800 << 20] * 5, 7)
    cast = VIDEO.cast_storage(column)
    assert [len(chunk) for chunk in cast.chunks] == [2, 2, 2]
    assert cast[5].as_py() == {"bytes": bytes(7), "path": None}

    lists = pa.ListArray.from_arrays([0, 2, 3, 3, 6], column)
    nested = pa.StructArray.from_arrays([lists, pa.array("abcd")], ["videos", "name"])
    feature = reelset.List({"videos": [VIDEO], "name": "string"})
    cast = feature.cast_storage(pa.ListArray.from_arrays([0, 1, 2, 3, 4], nested))
    assert cast.num_chunks > 1
    assert [(len(row[0]["videos"]), row[0]["name"].as_py()) for row in cast] == [
        *zip([2, 1, 0, 3], "abcd", strict=True)
    ]


def test_a_cell_of_over_2_gib_is_refused_by_row():
    with pytest.raises(reelset.LimitError, match=r"row 1: .*link it"):
        VIDEO.cast_storage(untouched_binary(5, 2 << 30))


@pytest.mark.parametrize("column", [pa.array([1.5]), pa.array([], pa.int8()), pa.array([[1]])])
def test_a_refusal_names_the_column_and_both_types(column):
    named = polars.Series("clip", column)
    with pytest.raises(reelset.InvalidError, match=r'column "clip": .*(float64|int\d+).* to Video'):
        VIDEO.cast_storage(named)


def test_other_arrow_libraries_come_in_and_go_out():
    cast = VIDEO.cast_storage(polars.Series("clip", ["a.mp4", None]))
    assert not isinstance(cast, pa.ChunkedArray)
    assert polars.Series(cast).to_list() == [{"bytes": None, "path": "a.mp4"}, None]


def test_nested_lists_of_pixels_become_videos():
    frames = coded_frames(3, width=32, height=16)
    column = pa.array([frames[:1].tolist(), None, frames.tolist()])[1:]
    lossless = reelset.Video(lossless=True)
    null, cell = lossless.cast_storage(column).to_pylist()
    assert null is None
    np.testing.assert_array_equal(VIDEO.decode_example(cell)[:], frames)

    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack([coded_frames(4)] * 2))
    assert read_codes(VIDEO.decode_example(VIDEO.cast_storage(tensors)[0].as_py())[:]) == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("frames", "message"),
    [([[[1, 2], [3]]], "ragged"), ([[[1, None]]], "null"), ([[[256]]], "between 0 and 255")],
)
def test_bad_pixels_name_their_row(frames, message):
    column = pa.chunked_array([pa.array([None], pa.array([frames]).type), pa.array([frames])])
    with pytest.raises(reelset.InvalidError, match=f"row 1: .*{message}"):
        VIDEO.cast_storage(column)


def test_embedding_equals_that_of_datasets(tmp_path):
    rng = random.Random(0)
    cells = []
    for row in range(300):
        path = tmp_path / f"{row} é.mp4"
        path.write_bytes(rng.randbytes(rng.choice([0, 10, 50_000])))
        pairs = [(None, str(path)), (b"own", str(path)), (b"own", None), (b"", "a/b.mp4")]
        cells.append(maybe(rng, dict(zip(("bytes", "path"), rng.choice(pairs), strict=True))))
    for column in [pa.array(cells, STORAGE)[7:], pa.array([{"bytes": b"x", "path": "/a/b"}])]:
        assert VIDEO.embed_storage(column).equals(datasets.Video().embed_storage(column))


def test_embedding_holds_few_files_open(tmp_path):
    contents = [f"file {row}".encode() * 50 for row in range(400)]
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for row, content in enumerate(contents):
            archive.writestr(f"in/{row}.mp4", content)
            (tmp_path / f"{row}.mp4").write_bytes(content)
    cells = [{"bytes": content, "path": f"{row}.mp4"} for row, content in enumerate(contents)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        for link in [f"{tmp_path}/{{}}.mp4", f"zip://in/{{}}.mp4::{tmp_path}/all.zip"]:
            links = pa.array(link.format(row) for row in range(len(cells)))
            assert VIDEO.embed_storage(links).to_pylist() == cells
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_missing_link_names_its_row_and_file(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"a")
    here, gone = str(tmp_path / "a.mp4"), str(tmp_path / "gone.mp4")
    with pytest.raises(FileNotFoundError, match=r"row 100, .*gone\.mp4"):
        VIDEO.embed_storage(pa.array([here] * 100 + [gone]))
    with pytest.raises(FileNotFoundError, match=r"row 2, .*gone\.mp4"):
        reelset.List(VIDEO).embed_storage(pa.array([[here] * 3, [], [gone]]))


def test_what_lies_under_a_null_is_not_opened(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"a")
    paths = pa.array(["gone.mp4", str(tmp_path / "a.mp4")])
    mask = pa.array([True, False])
    cell = {"bytes": b"a", "path": "a.mp4"}
    for length in [-1, 1]:
        lists = pa.ListArray.from_arrays([0, 1, 2], paths, mask=mask)
        assert reelset.List(VIDEO, length=length).embed_storage(lists).to_pylist() == [None, [cell]]
    structs = pa.StructArray.from_arrays([paths], ["v"], mask=mask)
    embedded = reelset.List({"v": VIDEO}).embed_storage(pa.ListArray.from_arrays([0, 2], structs))
    assert embedded.to_pylist() == [[None, {"v": cell}]]


def test_plain_values_and_labels_cast_without_loss():
    label = reelset.ClassLabel(["no", "yes"])
    assert label.cast_storage(pa.array(["yes", None, "0"])).to_pylist() == [1, None, 0]
    assert reelset.Value("int8").cast_storage(pa.array([2.0])).to_pylist() == [2]
    for feature, values in [
        (label, ["maybe"]),
        (label, [2]),
        (reelset.Value("int8"), [1.5]),
        (reelset.Value("int8"), [300]),
        (reelset.Value("string"), [[1]]),
        (reelset.List("int8", length=2), [[1]]),
        (reelset.List({"a": "int8"}), [[{"a": 1, "b": 2}]]),
    ]:
        with pytest.raises(reelset.InvalidError):
            feature.cast_storage(pa.array(values))


@pytest.mark.parametrize(
    ("values", "to", "fits"),
    [
        (pa.array([1, 2**53]), "float64", True),
        (pa.array([1, 2**53 + 1]), "float64", False),
        (pa.array([1, 2**63 - 1]), "float32", False),
        (pa.array([-0.0, None]), "int8", True),
        (pa.array([1.0, 1.5], pa.float32()), "int8", False),
        (pa.array([0.1, 0.2]), "float32", True),
        (pa.array([0, 10**9], pa.timestamp("ns")), "timestamp[s]", True),
        (pa.array([0, 10**9 + 1], pa.timestamp("ns")), "timestamp[s]", False),
        (pa.array([0, 1], pa.timestamp("ns", "+09:00")), "timestamp[s]", False),
        (pa.array([0, 10**9], pa.timestamp("ns", "+09:00")), "timestamp[s]", True),
    ],
)
def test_a_cast_changes_no_value_but_to_round_floats(values, to, fits):
    if fits:
        assert reelset.Value(to).cast_storage(values) == values.cast(reelset.Value(to).pa_type)
    else:
        with pytest.raises(reelset.InvalidError, match="row 1"):
            reelset.Value(to).cast_storage(values)
