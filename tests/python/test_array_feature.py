"""The `Array` feature, and datasets that have `Array` and `Parameters` columns."""

import io
import pickle

import datasets
import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
import zarr
from arrays_support import REALS, assert_same, every_array, written
from reelset import Array
from servers import hub  # noqa: F401
from support import cli

GRID = np.arange(12, dtype="f4").reshape(3, 4)
CUBES = np.arange(48, dtype="i2").reshape(2, 2, 3, 4)


def cast(feature, column):
    return feature.decode_column(feature.cast_storage(column))


@pytest.mark.parametrize("format", [None, "npz", "msgpack", "zarr", "safetensors"])
def test_every_array_comes_back_whatever_the_format(format):
    for array in (every_array(1, REALS) if format == "safetensors" else every_array(1)).values():
        cell = Array(format=format).encode_example(array)
        assert_same(Array().decode_example(cell), array)
        assert reelset.ArrayFile(cell["bytes"]).format == (format or "npy")
        if array.ndim:
            assert_same(Array().decode_example(cell, rows=slice(1, 3)), array[1:3])


def test_what_npy_cannot_hold_goes_elsewhere():
    words = np.array(["a", "猫\0"], object)
    for value, format in [(GRID.astype(ml_dtypes.bfloat16), "safetensors"), (words, "zarr")]:
        cell = Array().encode_example(value)
        assert reelset.ArrayFile(cell["bytes"]).format == format
        assert_same(Array().decode_example(cell), value)
    assert Array().encode_example(words.astype("T")) == Array().encode_example(words.tolist())


def test_a_zarr_cell_has_the_chosen_codecs(tmp_path):
    feature = Array(compressor=None, filters=[{"id": "delta", "dtype": "<f4"}, "crc32"], chunks=2)
    assert eval(repr(feature)) == pickle.loads(pickle.dumps(feature)) == feature
    (tmp_path / "cell.zip").write_bytes(feature.encode_example(GRID)["bytes"])
    stored = zarr.open(str(tmp_path / "cell.zip"), mode="r")
    assert (stored.compressor, stored.chunks, len(stored.filters)) == (None, (2, 4), 2)
    assert_same(stored[...], GRID)


def test_the_declared_type_and_shape_are_checked():
    feature = Array(dtype=np.float32, shape=(None, 4))
    assert repr(feature) == "Array(dtype='float32', shape=(None, 4))"
    for value in [GRID, GRID.astype(">f4"), GRID.astype(int).tolist(), written(np.save, GRID)]:
        assert_same(feature.decode_example(feature.encode_example(value)), GRID)
    for value, words in [(GRID.T, "shape"), (GRID[0], "shape"), (GRID.astype("f8"), "float64")]:
        file = written(np.save, value)
        for use, given in [("encode", value), ("encode", file), ("decode", file)]:
            with pytest.raises(reelset.InvalidError, match=words):
                getattr(feature, f"{use}_example")(given)
    for value in [[1.5], [256], [-1], [[1], [2, 3]]]:
        with pytest.raises(reelset.InvalidError):
            Array(dtype="u1").encode_example(value)
    with pytest.raises(reelset.Error, match="holds 2 arrays"):
        Array().decode_example(written(np.savez, GRID, GRID))
    with pytest.raises(reelset.Error, match="decoding is off"):
        Array(decode=False).decode_example(written(np.save, GRID), rows=slice(1))


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.list_(pa.float32())),
        pa.large_list(pa.list_(pa.float32(), 4)),
        pa.list_(pa.list_view(pa.float32()), 3),
    ],
)
def test_nested_lists_cast(kind):
    column = pa.array([(GRID * 9).tolist(), None, GRID.tolist()], kind)
    null, array = cast(Array(), pa.chunked_array([column.slice(1, 1), column.slice(2)]))
    assert null is None
    assert_same(array, GRID)


def test_the_values_of_lists_keep_their_type():
    moments = np.array([1, 2], "M8[ms]")
    for array in [GRID[0] > 1, GRID[0].astype("f2"), moments, moments.astype("M8[D]")]:
        values = pa.array(np.concatenate([array[:1], array])).slice(1)
        assert_same(cast(Array(), pa.ListArray.from_arrays([0, len(array)], values))[0], array)
    assert cast(Array(), pa.array([["a", "猫"]]))[0].tolist() == ["a", "猫"]
    empty = cast(Array(dtype="f4", shape=(None, 2)), pa.array([[], [[1, 2]]]))[0]
    assert (empty.dtype, empty.shape) == ("f4", (0, 2))
    for rows, words in [([[[1]], [[1], [2, 3]]], "row 1.*ragged"), ([[1, None]], "null")]:
        with pytest.raises(reelset.InvalidError, match=words):
            Array().cast_storage(pa.array(rows))


def test_tensor_types_cast():
    for cubes in (CUBES, CUBES.transpose(0, 2, 1, 3)):
        column = pa.FixedShapeTensorArray.from_numpy_ndarray(cubes)
        assert_same(Array().decode_column(Array().cast_storage(column), stack=True), cubes)

    parts = pa.struct([("data", pa.list_(pa.int16())), ("shape", pa.list_(pa.int32(), 3))])
    column = pa.array([{"data": CUBES[1].ravel(), "shape": [2, 3, 4]}], parts)
    metadata = {
        "ARROW:extension:name": "arrow.variable_shape_tensor",
        "ARROW:extension:metadata": '{"permutation": [2, 0, 1]}',
    }

    class Variable:
        def __arrow_c_array__(self, requested_schema=None):
            field = pa.field("", parts, metadata=metadata)
            return field.__arrow_c_schema__(), column.__arrow_c_array__()[1]

    assert_same(cast(Array(), Variable())[0], CUBES[1].transpose(2, 0, 1))


def test_the_array_columns_of_datasets_cast(tmp_path):
    features = datasets.Features({"x": datasets.Array3D((None, 3, 4), "int16")})
    rows = [CUBES[0], CUBES[1, :1], CUBES[1, :0]]
    datasets.Dataset.from_dict({"x": rows}, features).to_parquet(tmp_path / "a.parquet")
    cli("cast", tmp_path / "a.parquet", tmp_path / "b", "--column", "x=array")
    for got, expected in zip(reelset.open(tmp_path / "b")["x"], rows, strict=True):
        assert_same(got, expected)


def test_a_column_decodes_at_once(tmp_path):
    np.save(tmp_path / "linked.npy", GRID)
    arrays = [GRID, GRID + 1, GRID.T, GRID.astype("i4"), GRID + 2]
    cells = [*({"bytes": written(np.save, array)} for array in arrays), None]
    cells += [{"path": str(tmp_path / "linked.npy")}, Array(format="zarr").encode_example(GRID)]
    decoded = Array().decode_column(pa.array(cells, Array().pa_type))
    assert decoded.pop(5) is None
    assert_same(dict(enumerate(decoded)), dict(enumerate([*arrays, GRID, GRID])))
    with pytest.raises(ValueError, match="cannot be stacked"):
        Array().decode_column(pa.array(cells[:3]), stack=True)
    with pytest.raises(reelset.CorruptError, match=r"row 2.*cut short"):
        whole = cells[0]["bytes"]
        Array().decode_column(pa.chunked_array([[whole], [whole, whole[:-1]]]))


def test_the_columns_survive_a_trip_through_datasets(tmp_path):
    features = {
        "actions": Array(dtype="float32", shape=(None, 4)),
        "depth": reelset.List(Array(compressor={"id": "zstd", "level": 3})),
        "weights": reelset.Parameters(),
    }
    row = {"actions": GRID, "depth": [CUBES], "weights": {"z": GRID, "a": CUBES}}
    reelset.write(tmp_path / "a", [row, dict.fromkeys(row)], features=features)
    table = pq.read_table(tmp_path / "a/data")
    assert_same(np.load(io.BytesIO(table["actions"][0]["bytes"].as_py())), GRID)
    described = cli("info", tmp_path / "a").stdout
    assert "float32 (3, 4)" in described and "int16 (2, 2, 3, 4)" in described

    loaded = datasets.load_dataset(str(tmp_path / "a"), split="train")
    loaded.map(lambda row: row).to_parquet(tmp_path / "b.parquet")
    back = reelset.open(tmp_path / "b.parquet")
    assert back.features == features and back[1]["actions"] is None
    assert_same(back[0]["actions"], GRID)
    assert_same(back[0]["depth"][0], CUBES)
    assert_same(dict(back[0]["weights"]), row["weights"])


def test_a_remote_cell_is_read_by_range(hub):  # noqa: F811
    large = np.random.default_rng(0).random((4000, 1000), "f4")
    row = {"x": large, "weights": {"large": large, "small": GRID}}
    features = {"x": Array(), "weights": reelset.Parameters()}
    reelset.write(hub.root / "acme/arrays", [row], features=features)
    dataset = reelset.open("hf://datasets/acme/arrays")
    assert_same(reelset.load(dataset.open_file(0, "x"), rows=slice(2000, 2004)), large[2000:2004])
    assert_same(dataset["weights"][0]["small"], GRID)
    assert hub.stats()["bytes_sent"] < large.nbytes / 8
