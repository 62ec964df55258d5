"""The types of safetensors that NumPy lacks, and arrays of types that nobody knows."""

import json
import struct
import subprocess
import sys
import warnings

import ml_dtypes
import msgpack
import msgpack_numpy
import numpy as np
import pytest
import reelset
import safetensors.torch
import torch
import zarr
from arrays_support import assert_same, written
from support import CLIPS, SHARED, cli

FLOAT8 = [f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")]
CODES = np.arange(256, dtype=np.uint8)
GOOD = np.arange(3, dtype="f4")


def cast(values, dtype, output="numpy"):
    parameters = reelset.ParameterSet([{"name": "x", "shape": values.shape, "dtype": dtype}])
    parameters["x"] = values
    return parameters.get("x", output=output)


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.view(torch.uint8).tolist()


def safetensors_file(**entries):
    header, data = {}, b""
    for name, (dtype, shape, content) in entries.items():
        offsets = [len(data), len(data := data + content)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.parametrize("name", [*FLOAT8, "float4_e2m1fn_x2"])
def test_every_code_passes_to_and_from_safetensors(name):
    tensor = torch.tensor(CODES).reshape(16, 16).view(getattr(torch, name))
    theirs = safetensors.torch.save({"w": tensor})
    assert bits(reelset.load(theirs, output="torch")["w"]) == bits(tensor)
    assert bits(reelset.load(theirs, rows=slice(3, 5), output="torch")) == bits(tensor[3:5])
    assert written(reelset.save, {"w": tensor}, format="safetensors") == theirs
    feature = reelset.Array(dtype=name)
    assert bits(feature.decode_example(feature.encode_example(tensor), output="torch")) == bits(
        tensor
    )
    with pytest.raises(reelset.UnsupportedError, match=f"no type for {name}"):
        written(reelset.save, tensor, format="npy")
    with pytest.raises(reelset.UnsupportedError, match=f"no type for {name}"):
        written(reelset.save, tensor, format="zarr")
    if name in FLOAT8:
        array = CODES.reshape(16, 16).view(getattr(ml_dtypes, name))
        assert reelset.load(theirs)["w"].dtype == array.dtype
        assert written(reelset.save, {"w": array}, format="safetensors") == theirs
        store = written(reelset.save, tensor, zarr_format=3)
        assert bits(reelset.load(store, output="torch")) == bits(tensor)
    else:
        with pytest.raises(reelset.UnsupportedError, match=f"no type for {name}"):
            written(reelset.save, tensor, zarr_format=3)
        with pytest.raises(reelset.UnsupportedError, match='output="torch"'):
            reelset.load(theirs)


@pytest.mark.parametrize("name", FLOAT8)
def test_casts_are_those_of_ml_dtypes_and_torch(name):
    dtype = getattr(ml_dtypes, name)
    values = CODES.view(dtype).astype("f4")
    widened = cast(CODES.view(dtype), "float32")
    np.testing.assert_array_equal(widened, values)
    is_number = ~np.isnan(values)
    assert widened[is_number].tobytes() == values[is_number].tobytes()

    steps = np.unique(values[np.isfinite(values)])
    ties = (steps[1:].astype("f8") / 2 + steps[:-1].astype("f8") / 2).astype("f4")
    halves = np.arange(2**16, dtype="u2").view("f2").astype("f4")
    noise = np.frombuffer(np.random.default_rng(0).bytes(80_000), "f4")
    near_ties = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    inputs = np.concatenate([steps, ties, *near_ties, halves, noise])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        expected = inputs.astype(dtype)
    np.testing.assert_array_equal(cast(inputs, name).view("u1"), expected.view("u1"))

    # Out of range, torch has results of its own.
    in_range = torch.tensor(inputs[(inputs >= steps[0]) & (inputs <= steps[-1])])
    assert bits(cast(in_range, name, "torch")) == bits(in_range.to(getattr(torch, name)))


def test_a_double_is_rounded_once():
    assert cast(np.array([1.0625 + 2**-40, 1.0625]), "float8_e4m3fn").tolist() == [1.125, 1]


def test_a_list_must_fit_the_declared_type():
    feature = reelset.Array(dtype=torch.float8_e4m3fn)
    assert feature.decode_example(feature.encode_example([0.5, 448])).tolist() == [0.5, 448]
    with pytest.raises(ValueError, match="does not fit"):
        feature.encode_example([500.0])


def with_unknown_type(format, path):
    """Write `good` between two arrays that cannot be read. Gives the type that is unknown."""
    if format == "safetensors":
        good = ("F32", [3], GOOD.tobytes())
        path.write_bytes(
            safetensors_file(a=("F6_E3M2", [4], b"123"), good=good, z=("F4", [2, 1], b"1"))
        )
        return "F6_E3M2"
    odd = np.ones(2, np.longdouble)
    arrays = {"a": odd, "good": GOOD, "z": np.array([{}], object)}
    if format == "npz":
        path.write_bytes(written(np.savez, **arrays))
    elif format == "msgpack":
        path.write_bytes(msgpack.packb(arrays, default=msgpack_numpy.encode))
    else:
        group = zarr.open_group(path, mode="w")
        for name, array in {**arrays, "z": odd}.items():
            group[name] = array
    return "<f16"


@pytest.mark.parametrize("format", ["safetensors", "npz", "msgpack", "zarr"])
def test_an_unknown_type_hides_no_other_array(format, tmp_path):
    path = tmp_path / f"mixed.{format}"
    unknown = with_unknown_type(format, path)
    first, good, last = json.loads(cli("info", path, "--json").stdout)["arrays"]
    assert good == {"name": "good", "dtype": "float32", "shape": [3]}
    assert (first["name"], last["name"]) == ("a", "z") and unknown in first["error"]
    assert "float32 (3,)" in cli("info", path).stdout
    assert_same(reelset.load(path, name="good"), GOOD)
    parameters = reelset.ParameterSet.load(path)
    assert parameters.names == ["a", "good", "z"]
    assert_same(parameters["good"], GOOD)
    for use in (parameters.get, parameters.shape, lambda _: reelset.load(path)):
        with pytest.raises(reelset.UnsupportedError, match=unknown):
            use("a")
    assert unknown in cli("convert", path, tmp_path / "out.npz", status=1).stderr


def test_verify_finds_damage_behind_an_unknown_type(tmp_path):
    large = np.arange(50_000, dtype="f4")
    whole = written(np.savez, a=np.ones(2, np.longdouble), large=large)
    damaged = whole.replace(large[-2:].tobytes(), bytes(8))
    rows = [{"w": whole}, {"w": damaged}]
    reelset.write(tmp_path / "set", rows, features={"w": reelset.Parameters()})
    done = cli("verify", tmp_path / "set", status=1)
    lines = (done.stdout + done.stderr).splitlines()
    assert any("row 0" in line and "<f16" in line for line in lines)
    assert any("row 1" in line and "checksum" in line for line in lines)
    assert "float32 (50000,)" in cli("info", tmp_path / "set").stdout


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are absent")
def test_the_reported_file():
    path = SHARED / "corpus/reports/fp8_beside.safetensors"
    arrays = json.loads(cli("info", path, "--json").stdout)["arrays"]
    assert sorted(array["name"] for array in arrays) == ["scale", "weight"]
    weight = safetensors.torch.load_file(path)["weight"]
    assert bits(reelset.load(path, name="weight", output="torch")) == bits(weight)


ONLY_TORCH = """
import pickle, sys
sys.modules["ml_dtypes"] = None
import numpy as np, reelset, torch
from torch.utils.data import DataLoader

def row(n):
    z = torch.full((2,), float(n))
    return {
        "video": sys.argv[1], "n": n, "half": z.bfloat16(), "eight": z.to(torch.float8_e5m2),
        "many": [z.to(torch.float8_e4m3fn), None], "big": z.numpy().astype(">f4"),
        "words": np.array(["a"]), "image": np.full((4, 4, 3), n, np.uint8),
        "w": {"model": {"z": z.bfloat16()}, "step": n},
    }

def check(got, n):
    expected = row(n)
    for name in ("half", "eight"):
        assert got[name].dtype == expected[name].dtype and got[name].tolist() == [n, n]
    assert got["many"][0].dtype == torch.float8_e4m3fn and got["many"][1] is None
    assert got["big"].dtype == torch.float32 and got["big"].tolist() == [n, n]
    assert got["image"].dtype == torch.uint8 and got["image"].shape == (4, 4, 3)
    assert got["w"]["model/z"].dtype == torch.bfloat16
    state = got["w"].state_dict()
    assert state["step"] == got["n"] == n and state["model"]["z"].equal(expected["half"])

array = reelset.Array()
features = dict.fromkeys(["half", "eight", "big", "words"], array)
features.update(many=[array], video=reelset.Video(), image=reelset.Image(), w=reelset.Parameters())
reelset.write("set", map(row, range(4)), features=features)
rows = reelset.open("set", output="torch")
check(rows[1], 1)
assert rows[1]["words"].tolist() == ["a"] and len(rows[1]["video"]) > 0
assert rows["half"][2].dtype == rows[1:3]["half"][0].dtype == torch.bfloat16
view = reelset.concat([rows.select([3]), rows.filter([True, False, True, False])])
view = pickle.loads(pickle.dumps(view.remove_columns(["video", "words"])))
for source in (view, DataLoader(view, batch_size=None, num_workers=1)):
    for got, n in zip(source, [3, 0, 2], strict=True):
        check(got, n)
batch = next(iter(DataLoader(view.select_columns(["half", "w"]), batch_size=2, num_workers=1)))
assert batch["half"].tolist() == batch["w"]["model/z"].tolist() == [[3, 3], [0, 0]]
batch = next(iter(reelset.ClipLoader(rows, frames=1, size=16, columns=["eight"], output="torch")))
assert batch["eight"].dtype == torch.float8_e5m2
try:
    reelset.open("set")["eight"]
except reelset.UnsupportedError as error:
    assert "float8_e5m2; install ml_dtypes" in str(error)
else:
    raise AssertionError("NumPy needs ml_dtypes")
"""


def test_torch_gets_every_column_with_no_other_package(tmp_path):
    command = [sys.executable, "-c", ONLY_TORCH, min(CLIPS.rglob("*.mp4"))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_unknown_output_is_refused_at_once():
    with pytest.raises(ValueError, match="not 'pandas'"):
        reelset.open(CLIPS, output="pandas")
