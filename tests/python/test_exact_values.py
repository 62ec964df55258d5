"""A value is stored as it was given, or refused with its row and column."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import cli

BIG = 2**53 + 1
NOON = dt.datetime(2020, 1, 1, 12)


def write(folder, values, data_type=None):
    features = data_type and {"x": data_type}
    reelset.write(folder, [{"x": value} for value in values], features=features)
    return reelset.open(folder)


def open_array(folder, array, **options):
    pq.write_table(pa.table({"x": array}), folder / "a.parquet", **options)
    return reelset.open(folder / "a.parquet")


def refused(row):
    return pytest.raises(reelset.Error, match=f'row {row}, column "x"')


@pytest.mark.parametrize(
    ("values", "row"),
    [
        ([BIG, 0.5], 0),
        ([0.5, -BIG], 1),
        ([0.5, 2**64 - 1], 1),
        ([0.5, 2**63 - 1], 1),
        ([0.5, np.int64(BIG)], 1),
        ([[1], [2, 0.5, BIG]], 1),
        ([[0.5], np.array([1, 2, BIG])], 1),
        ([{"a": [0.5]}, None, {"a": [BIG]}], 2),
        ([0.5] * 3000 + [BIG], 3000),
        ([1, 2**64], 1),
        ([dt.timedelta(), dt.timedelta.max], 1),
        ([None, dt.datetime.min.replace(tzinfo=dt.timezone(dt.timedelta(hours=1)))], 1),
        ([None, dt.time(1, tzinfo=dt.timezone(dt.timedelta(hours=1)))], 1),
        ([None, np.datetime64("12000-01-01")], 1),
        ([None, np.datetime64(2**62, "s")], 1),
        ([None, np.array([2**62], "m8[D]")], 1),
        ([None, np.datetime64(1, "ps")], 1),
        ([np.datetime64(1, "ns"), dt.datetime(3000, 1, 1)], 1),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_value_that_its_inferred_type_would_change(values, row, tmp_path):
    with refused(row):
        write(tmp_path / "out", values)
    with refused(row):
        write(tmp_path / "base", range(len(values))).with_column("x", values)


@pytest.mark.parametrize(
    ("data_type", "fits", "misfit"),
    [
        (pa.float64(), 2**60, BIG),
        (pa.float32(), 2**24, 2**24 + 1),
        (pa.float16(), 2048, 2049),
        (pa.float32(), float("inf"), 1e300),
        (pa.list_(pa.float32()), [1, 2], [1, 2, 2**24 + 1]),
        (pa.decimal128(20, 2), BIG, 10**18),
        (pa.decimal128(20, 2), Decimal("1.500"), Decimal("1.005")),
        (pa.decimal128(20, 2), 0.25, 0.125),
        (pa.timestamp("ns"), NOON, dt.datetime(3000, 1, 1)),
        (pa.timestamp("ms"), NOON, NOON.replace(microsecond=1)),
        (pa.list_(pa.timestamp("ms")), [NOON], [NOON, NOON, NOON.replace(microsecond=1)]),
        (pa.duration("ns"), dt.timedelta(1), dt.timedelta(200_000)),
        (pa.struct({"a": pa.duration("s")}), {"a": dt.timedelta(1)}, {"a": dt.timedelta(0, 0.5)}),
        (pa.time32("ms"), dt.time(1), dt.time(1, microsecond=1)),
        (pa.time64("us"), dt.time(1), 86_400 * 10**6),
        (pa.date32(), NOON.date(), NOON),
        (pa.date32(), NOON.date(), "2020-01-01T12:00:00"),
        (pa.timestamp("ms"), NOON, "2020-01-01T12:00:00.0001"),
    ],
    ids=str,
)
def test_a_value_that_its_declared_type_would_change(data_type, fits, misfit, tmp_path):
    assert write(tmp_path / "good", [fits], data_type)["x"] == [fits]
    with refused(1):
        write(tmp_path / "bad", [fits, misfit], data_type)


@pytest.mark.parametrize(
    ("array", "data_type", "first"),
    [
        (pa.array([1, BIG]), pa.float64(), 1.0),
        (pa.array([1, BIG]).dictionary_encode(), pa.float64(), 1.0),
        (pa.array(["1", str(BIG)]), pa.float64(), 1.0),
        (pa.array([1.0, 1e300]), pa.float32(), 1.0),
        (pa.array([1, 300]), pa.int8(), 1),
        (pa.array([1.0, 1.5]), pa.duration("s"), dt.timedelta(0, 1)),
        (pa.array([Decimal("1.0"), Decimal("1.5")]), pa.int64(), 1),
        (pa.array([Decimal("1.10"), Decimal("1.15")]), pa.decimal128(5, 1), Decimal("1.1")),
        (pa.array([0.1, 0.15]), pa.decimal128(5, 1), Decimal("0.1")),
        (pa.array([NOON, dt.datetime(3000, 1, 1)]), pa.timestamp("ns"), NOON),
        (pa.array([NOON.replace(hour=0), NOON]), pa.date64(), NOON.date()),
        (pa.array([NOON.date(), dt.date.max]), pa.timestamp("ns"), NOON.replace(hour=0)),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_a_cast_that_would_change_a_value(array, data_type, first, tmp_path):
    dataset = open_array(tmp_path, array).cast_column("x", data_type)
    assert dataset[0]["x"] == first
    with refused(1):
        dataset["x"]
    with refused(1):
        reelset.write(tmp_path / "out", pa.table({"x": array}), features={"x": data_type})


def test_nanoseconds_missing_times_and_masks_are_kept(tmp_path):
    times = [np.datetime64("2020-03"), pd.Timestamp(1001), np.datetime64("NaT", "s"), pd.NaT]
    stored = pa.table(write(tmp_path / "times", times))["x"]
    assert stored.cast(pa.int64()).to_pylist() == [1583020800 * 10**9, 1001, None, None]
    spans = pa.table(write(tmp_path / "spans", [pd.Timedelta(-1), np.timedelta64(1, "h")]))["x"]
    assert spans.cast(pa.int64()).to_pylist() == [-1, 3600 * 10**9]
    whole = pa.table(write(tmp_path / "whole", np.array([1000], "M8[ns]")))
    assert whole.schema.types == [pa.timestamp("us")]
    assert write(tmp_path / "masked", [np.ma.array([1, 2], mask=[0, 1])])["x"] == [[1, None]]


@pytest.mark.parametrize(
    "data_type", [pa.timestamp("ms"), pa.duration("s"), pa.time64("us")], ids=str
)
def test_a_time_that_python_cannot_hold(data_type, tmp_path):
    dataset = open_array(tmp_path, pa.array([0, 2**62]).view(data_type))
    assert dataset[0]["x"] is not None
    with refused(1):
        dataset[1]
    # What has no spelling as a time is exported as its count.
    cli("export", tmp_path / "a.parquet", tmp_path / "out")
    assert str(2**62) in (tmp_path / "out/metadata.jsonl").read_text().splitlines()[1]


def test_an_int96_time_does_not_wrap_around(tmp_path):
    times = pa.array([[NOON], None, [NOON, dt.datetime(9999, 12, 31)], [NOON]])
    dataset = open_array(tmp_path, times, use_deprecated_int96_timestamps=True, store_schema=False)
    assert dataset[[0, 1, 3]]["x"] == [[NOON], None, [NOON]]
    with refused(2):
        dataset["x"]


def test_a_row_index_does_not_wrap_around(tmp_path):
    with pytest.raises(IndexError):
        write(tmp_path, [1, 2]).select([2**64 - 1])
