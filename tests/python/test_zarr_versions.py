"""Stores that pass between the versions of Zarr: xarray's labels, migrations and mixed trees."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import reelset
import zarr
import zarr3
from arrays_support import assert_same
from support import cli
from test_zarr import RAMP, edit

VERSIONS = [(source, target) for source in (2, 3) for target in (2, 3)]
# Each variable's axes, values and encoding. All have a zero, which must not read as missing.
VARIABLES = {
    "plain": (["x"], np.array([0, np.nan, 2], "f4"), {}),
    "marked": (["x"], np.array([0, np.nan, 2], "f4"), {"_FillValue": 1e20}),
    "packed": (
        ["x"],
        np.array([0, np.nan, 2]),
        {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9},
    ),
    "zero marks": (["x"], np.array([1, np.nan, 2]), {"dtype": "u1", "_FillValue": 0}),
    "complex": (["x"], np.array([0, np.nan, 2j]), {"_FillValue": 9 + 9j}),
    "zeros": (["x"], np.zeros(3, "i4"), {}),
    "flags": (["x"], np.array([True, False, True]), {}),
    "words": (["x"], np.array(["", "a", "猫"], object), {}),
    "time": (["x"], np.arange(3).astype("M8[s]"), {}),
    "scalar": ([], np.array(0), {}),
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """What xarray reads from its own stores, from conversions of them, and from a plain array."""
    folder = tmp_path_factory.mktemp("xarray")
    zarr3.run({n: ("write_xarray", folder / f"{n}.zarr", VARIABLES, n) for n in (2, 3)})
    for source, target in VERSIONS:
        paths = folder / f"{source}.zarr", folder / f"{source}{target}.zarr"
        cli("convert", *paths, "--zarr-format", target)
    reelset.save(folder / "unnamed.zarr", {"a": np.arange(3)})
    for target in (2, 3):
        unnamed = reelset.ArrayFile(folder / "unnamed.zarr")
        reelset.save(
            folder / f"named{target}.zarr", unnamed, zarr_format=target, dimension_names="x"
        )
    return zarr3.run({path.stem: ("read_xarray", path) for path in folder.iterdir()})


@pytest.mark.parametrize(("source", "target"), VERSIONS)
def test_xarray_reads_the_same_values_after_a_conversion(source, target, labelled):
    before, after = labelled[f"{source}"], labelled[f"{source}{target}"]
    assert isinstance(after, dict), after
    for name, (_, values, _) in VARIABLES.items():
        assert after[name].dtype == before[name].dtype, name
        np.testing.assert_array_equal(after[name].astype(values.dtype), values, name)


@pytest.mark.parametrize("version", [2, 3])
def test_naming_the_axes_does_not_make_zeros_missing(version, labelled):
    assert_same(labelled[f"named{version}"], {"a": np.arange(3)})


def test_an_array_with_no_fill_value_has_every_chunk(tmp_path):
    reelset.save(tmp_path / "a.zarr", np.zeros(4), chunks=2, dimension_names="x")
    stored = zarr.open(str(tmp_path / "a.zarr"), mode="r")
    assert (stored.fill_value, stored.nchunks_initialized) == (None, 2)
    reelset.save(tmp_path / "b.zarr", np.zeros(4), chunks=2, dimension_names="x", fill_value=0)
    stored = zarr.open(str(tmp_path / "b.zarr"), mode="r")
    assert (stored.fill_value, stored.nchunks_initialized) == (0, 0)


def test_a_migrated_store_is_read_as_version_3(tmp_path):
    zarr.open_group(str(tmp_path)).array("a", RAMP, chunks=5)
    answer = zarr3.run({0: ("migrate_and_append", tmp_path, "a", RAMP[:3])})[0]
    assert_same(answer, np.concatenate([RAMP, RAMP[:3]]))
    assert (tmp_path / "a/.zarray").exists()
    assert_same(reelset.load(tmp_path), {"a": answer})
    assert_same(reelset.load(tmp_path / "a"), answer)


@pytest.mark.parametrize(("outer", "inner"), [(2, 3), (3, 2)])
def test_a_group_shows_arrays_of_the_other_version(outer, inner, tmp_path):
    path = tmp_path / "a.zarr"
    reelset.save(path, {"a": RAMP}, zarr_format=outer)
    reelset.save(path / "b", RAMP[0], format="zarr", zarr_format=inner)
    zipped = shutil.make_archive(tmp_path / "a", "zip", path)
    cli("convert", zipped, zipped)
    for source in (path, zipped):
        assert_same(reelset.load(source), {"a": RAMP, "b": RAMP[0]})


def test_an_array_of_version_2_may_have_the_name_of_version_3s_metadata(tmp_path):
    reelset.save(tmp_path / "a.zarr", {"zarr.json": RAMP})
    assert_same(reelset.load(tmp_path / "a.zarr"), {"zarr.json": RAMP})


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "given", "spelled"),
    [
        ("f4", np.float32("nan"), "NaN"),
        ("f4", ml_dtypes.bfloat16(1.5), 1.5),
        ("f4", "1.5", 1.5),
        (">i4", np.int64(-1), -1),
        ("i4", "3", 3),
        ("i4", True, 1),
        ("?", np.True_, True),
        ("?", 1, True),
        ("c8", 2, [2.0, 0.0]),
        ("c8", complex(1, np.inf), [1.0, "Infinity"]),
        ("S2", b"ab", "YWI="),
        ("U2", 0, ""),
        ("M8[s]", np.datetime64("NaT", "s"), -(2**63)),
    ],
)
def test_a_fill_value_is_written_as_strict_readers_need_it(
    dtype, given, spelled, version, tmp_path
):
    reelset.save(tmp_path / "a.zarr", np.zeros(2, dtype), fill_value=given, zarr_format=version)
    text = (tmp_path / "a.zarr" / {2: ".zarray", 3: "zarr.json"}[version]).read_text()
    assert repr(json.loads(text)["fill_value"]) == repr(spelled)
    assert_same(reelset.load(tmp_path / "a.zarr"), np.zeros(2, dtype))


@pytest.mark.parametrize(("version", "name"), [(2, ".zarray"), (3, "zarr.json")])
def test_the_path_of_a_metadata_file_asks_for_its_folder(version, name, tmp_path):
    reelset.save(tmp_path / "a.zarr", RAMP, zarr_format=version)
    with pytest.raises(reelset.CorruptError, match=f"{name}.*give the folder around it"):
        reelset.load(tmp_path / "a.zarr" / name)


def test_a_date_as_a_fill_value_needs_the_arrays_unit(tmp_path):
    with pytest.raises(reelset.InvalidError, match="count of the array's time unit"):
        reelset.save(tmp_path / "a.zarr", np.zeros(2, "M8[s]"), fill_value=np.datetime64("2020"))


def test_a_bool_in_quotes_is_read_only_where_zarr_python_reads_what_it_says(tmp_path):
    zarr.create(2, dtype=bool, store=str(tmp_path))
    edit(tmp_path, fill_value="true")
    assert_same(reelset.load(tmp_path), zarr.open(str(tmp_path))[:])
    edit(tmp_path, fill_value="false")
    with pytest.raises(reelset.CorruptError, match='fill value "false"'):
        reelset.load(tmp_path)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_are_read_from_version_2_as_tensorstore_names_them(name, tmp_path):
    array = np.array([1, -2, 0.5, 0.5], getattr(ml_dtypes, name))
    zarr.array(array.view(f"u{array.itemsize}"), chunks=2, store=str(tmp_path / "a"))
    edit(tmp_path / "a", dtype=name, fill_value=0.5)
    (tmp_path / "a/1").unlink()
    found = reelset.load(tmp_path / "a")
    assert (found.dtype, found.tobytes()) == (array.dtype, array.tobytes())
    assert "--zarr-format 3" in cli("convert", tmp_path / "a", tmp_path / "b.zarr", status=1).stderr
