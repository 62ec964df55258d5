"""An `Array` column cast back to lists and tensors, which DuckDB and Polars query."""

import pickle

import datasets
import duckdb
import ml_dtypes
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from arrays_support import assert_same, every_array
from support import cli

VECTORS = np.random.default_rng(0).standard_normal((40, 16)).astype("f4")
LIST = pa.list_(pa.float32(), 16)


def stored(path, arrays, feature=None, **options):
    rows = [{"id": row, "e": array} for row, array in enumerate(arrays)]
    reelset.write(path, rows, features={"e": feature or reelset.Array()}, **options)
    return reelset.open(path)


def test_duckdb_and_polars_query_a_view_and_a_copy(tmp_path):
    view = stored(tmp_path / "set", VECTORS, shard_size=3000).cast_column("e", LIST)
    view = pickle.loads(pickle.dumps(view.shuffle(1)))
    cli("cast", tmp_path / "set", tmp_path / "copy", "--column", "e=list")
    assert pa.table(view).schema.field("e").type == LIST
    shards = f"{tmp_path}/copy/**/*.parquet"

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    database.register("view", pa.table(view))
    nearest = np.argsort(np.linalg.norm(VECTORS - VECTORS[7], axis=1))[:3].tolist()
    for table in ("view", f"read_parquet('{shards}')"):
        query = f"SELECT id FROM {table} ORDER BY array_distance(e::FLOAT[16], ?::FLOAT[16])"
        assert [id for (id,) in database.execute(query, [VECTORS[7].tolist()]).fetchmany(3)] == (
            nearest
        )
    for frame in (pl.DataFrame(view), pl.read_parquet(shards)):
        assert frame.schema["e"] == pl.Array(pl.Float32, 16)
        assert_same(frame.sort("id")["e"].to_numpy(), VECTORS)


def test_tensors_both_ways(tmp_path):
    grids = VECTORS.reshape(40, 2, 8)
    dataset = stored(tmp_path / "set", [np.asfortranarray(grid) for grid in grids])
    view = dataset.cast_column("e", pa.fixed_shape_tensor(pa.float32(), (2, 8)))
    cli("cast", tmp_path / "set", tmp_path / "copy", "--column", "e=tensor")
    copy = reelset.open(tmp_path / "copy")
    for tensors in (pickle.loads(pickle.dumps(view)), copy):
        assert_same(pa.table(tensors)["e"].combine_chunks().to_numpy_ndarray(), grids)
        assert_same(tensors.cast_column("e", reelset.Array())["e"], grids)
    assert_same(
        np.float32(dataset.cast_column("e", datasets.Array2D((2, 8), "float32"))["e"]), grids
    )
    with pytest.raises(ValueError, match=r"row 0.*shape is \(2, 8\), but the column's is \(8, 2\)"):
        dataset.cast_column("e", pa.fixed_shape_tensor(pa.float32(), (8, 2)))[0]
    assert (
        "only an Array"
        in cli("cast", tmp_path / "set", tmp_path / "other", "--column", "id=list", status=1).stderr
    )


def test_every_type_of_number_keeps_its_bits(tmp_path):
    dtypes = ["?", "i1", ">u2", "<i4", "<u8", "<f2", "<f4", ">f8"]
    arrays = every_array(3, dtypes, [(0,), (7,), (0, 3), (2, 0), (3, 1, 6)])
    features = dict.fromkeys(arrays, reelset.Array())
    reelset.write(tmp_path / "set", [dict.fromkeys(arrays), arrays], features=features)
    dataset = reelset.open(tmp_path / "set")
    for name, array in arrays.items():
        lists = pa.from_numpy_dtype(array.dtype.newbyteorder("="))
        for _ in array.shape:
            lists = pa.list_(lists)
        back = reelset.Array(shape=array.shape)
        null, value = dataset.cast_column(name, lists).cast_column(name, back)[name]
        assert null is None
        assert_same(value, array)


def test_small_floats_widen_and_free_axes_stay_free(tmp_path):
    arrays = [VECTORS[:rows].astype(ml_dtypes.bfloat16) for rows in (1, 3)]
    stored(tmp_path / "set", [None, *arrays], reelset.Array(shape=(None, 16)))
    cli("cast", tmp_path / "set", tmp_path / "copy", "--column", "e=list")
    copy = reelset.open(tmp_path / "copy")
    assert pa.table(copy).schema.field("e").type == pa.list_(LIST)
    assert copy["e"] == [None, *(array.astype("f4").tolist() for array in arrays)]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (np.ones(15, "f4"), "15 items instead of 16"),
        (np.ones((4, 4), "f4"), r"shape is \(4, 4\)"),
        (np.full(16, 0.1), "0.1 would change as float32"),
        (np.full(16, 2**24 + 1), "16777217 would change"),
        (np.ones(16, "c8"), "complex64 cannot be cast"),
    ],
)
def test_a_row_that_would_change_is_named(bad, words, tmp_path):
    view = stored(tmp_path / "set", [VECTORS[0], np.full(16, 0.5), bad]).cast_column("e", LIST)
    assert view[1]["e"] == [0.5] * 16
    for read in (lambda: view[2], lambda: view["e"], lambda: reelset.write(tmp_path / "a", view)):
        with pytest.raises(ValueError, match=words) as error:
            read()
        assert (error.value.row, error.value.column) == (2, "e")
    assert (
        "row 2"
        in cli("cast", tmp_path / "set", tmp_path / "b", "--column", "e=list", status=1).stderr
    )


def test_numbers_become_neither_bools_nor_text(tmp_path):
    arrays = [np.array([0, 1]), np.array([0, 2]), np.array([1, np.nan]), np.array(["007"])]
    dataset = stored(tmp_path / "set", arrays)
    flags = dataset.cast_column("e", pa.list_(pa.bool_()))
    assert flags[0]["e"] == [False, True]
    for row in (1, 2):
        with pytest.raises(ValueError, match="would change as bool"):
            flags[row]
    texts = dataset.cast_column("e", pa.list_(pa.string()))
    assert texts[3]["e"] == ["007"]
    for view, row in ((texts, 0), (dataset.cast_column("e", pa.list_(pa.int32())), 3)):
        with pytest.raises(ValueError, match="is not cast to lists of"):
            view[row]
    stored(tmp_path / "numbers", [np.float32(1)])
    done = cli("cast", tmp_path / "numbers", tmp_path / "copy", "--column", "e=list", status=1)
    assert "no axes" in done.stderr


def test_duckdb_and_polars_see_nulls_and_ragged_rows(tmp_path):
    arrays = [None, VECTORS[0], VECTORS[1, :3], VECTORS[2, :0]]
    expected = [None, *(array.tolist() for array in arrays[1:])]
    view = stored(tmp_path / "set", arrays).cast_column("e", pa.list_(pa.float32()))
    reelset.write(tmp_path / "copy", view)
    shards = f"{tmp_path}/copy/**/*.parquet"
    assert pl.DataFrame(view)["e"].to_list() == pl.read_parquet(shards)["e"].to_list() == expected
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    assert [e for (e,) in database.sql(f"SELECT e FROM '{shards}'").fetchall()] == expected


def test_arrays_are_written_as_fixed_shape_tensors(tmp_path):
    grids = VECTORS.reshape(40, 2, 8)
    tensor = pa.fixed_shape_tensor(pa.float32(), (2, 8))
    dataset = stored(tmp_path / "set", [np.asfortranarray(grids[0]), VECTORS[1]], tensor)
    assert_same(pa.table(dataset)["e"].combine_chunks().to_numpy_ndarray(), grids[:2])
    with pytest.raises(ValueError, match=r"row 0.*\(8, 2\), but the column's is \(2, 8\)"):
        stored(tmp_path / "other", [grids[0].T], tensor)


def test_links_open_in_their_own_dataset_and_no_further(tmp_path):
    parts = []
    for row, link in enumerate(["e.npy", "e.npy", "../0/e.npy"]):
        folder = tmp_path / str(row)
        folder.mkdir()
        np.save(folder / "e.npy", VECTORS[row])
        pq.write_table(pa.table({"e": [link]}), folder / "train.parquet")
        parts.append(reelset.open(folder / "train.parquet").cast_column("e", reelset.Array()))
    view = reelset.concat(parts).cast_column("e", LIST)
    assert view[:2]["e"] == VECTORS[:2].tolist()
    with pytest.raises(reelset.DeniedError, match="allow"):
        view[2]


def test_a_damaged_cell_does_not_become_a_sound_list(tmp_path):
    large = np.random.default_rng(1).standard_normal((2, 50_000)).astype("f4")
    stored(tmp_path / "set", large)
    (shard,) = (tmp_path / "set").rglob("*.parquet")
    content = shard.read_bytes()
    assert large[1, -4:].tobytes() in content
    shard.write_bytes(content.replace(large[1, -4:].tobytes(), bytes(16)))
    done = cli("cast", tmp_path / "set", tmp_path / "copy", "--column", "e=list", status=1)
    assert "checksum" in done.stderr
