"""`ParameterSet`, Paddle's tar and the `Parameters` feature."""

import gzip
import io
import pickle
import struct
import tarfile

import numpy as np
import pytest
import reelset
import safetensors.torch
import torch
from arrays_support import assert_same, written
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from reelset import ParameterSet
from support import CountingFile, cli

W = np.arange(6, dtype="f4").reshape(2, 3)


def paddle_config_class():
    """A part of Paddle's message, with a field that reelset does not know."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="config.proto")
    message = file.message_type.add(name="ParameterConfig")
    for number, name, kind in [
        (1, "name", field.TYPE_STRING),
        (2, "size", field.TYPE_UINT64),
        (3, "learning_rate", field.TYPE_DOUBLE),
        (9, "dims", field.TYPE_UINT64),
        (10, "device", field.TYPE_INT32),
        (12, "initial_smart", field.TYPE_BOOL),
        (20, "update_hooks", field.TYPE_BYTES),
        (99, "newer", field.TYPE_FLOAT),
    ]:
        label = field.LABEL_REPEATED if number in (9, 20) else field.LABEL_OPTIONAL
        message.field.add(name=name, number=number, type=kind, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ParameterConfig"))


Config = paddle_config_class()
VALUES = struct.pack("<IIQ", 0, 4, 6) + W.tobytes()
RICH = {"learning_rate": 0.5, "device": -1, "update_hooks": [b"\n\1a", b""], "newer": 2.5}
MEMBERS = [
    ("z/w", VALUES),
    ("z/w.protobuf", Config(name="z/w", size=6, dims=[2, 3], **RICH).SerializeToString()),
    ("b", VALUES),
    ("b.protobuf", Config(name="b", size=6).SerializeToString()),
]


def paddle_tar(members):
    """Never closed, as Paddle leaves it."""
    file = io.BytesIO()
    tar = tarfile.TarFile(fileobj=file, mode="w")
    for name, content in members:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


def test_paddle_configs_survive_a_trip_through_safetensors(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(paddle_tar(MEMBERS)))
    assert_same(reelset.load(tmp_path / "a"), {"z/w": W, "b": W.reshape(1, 6)})
    assert not cli("convert", tmp_path / "a", tmp_path / "b.safetensors").stderr
    assert not cli("convert", tmp_path / "b.safetensors", tmp_path / "c.tar.gz").stderr
    with tarfile.open(tmp_path / "c.tar.gz", "r:gz") as tar:
        assert [(member.name, tar.extractfile(member).read()) for member in tar] == MEMBERS
    assert ParameterSet.load(tmp_path / "a").config("z/w")["learning_rate"] == 0.5
    assert "dropped the configs" in cli("convert", tmp_path / "a", tmp_path / "d.npz").stderr
    picked = cli("convert", tmp_path / "a", tmp_path / "f.npy", "--only", "b")
    assert "dropped the configs" in picked.stderr
    with pytest.warns(UserWarning, match="float32"):
        reelset.save(tmp_path / "e.tar", {"w": W.astype("i8")})


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (paddle_tar(MEMBERS[:3]), '"b.protobuf" is missing'),
        (paddle_tar(MEMBERS[1:]), '"z/w" is missing'),
        (paddle_tar(MEMBERS * 2), "duplicate"),
        (paddle_tar([("b", b"\1" + VALUES[1:]), MEMBERS[3]]), "format version 1"),
        (paddle_tar([("b", struct.pack("<IIQ", 0, 8, 3) + W.tobytes()), MEMBERS[3]]), "value size"),
        (paddle_tar([("b", struct.pack("<IIQ", 0, 4, 5) + bytes(20)), MEMBERS[3]]), "disagrees"),
        (paddle_tar([("b", VALUES[:-4]), MEMBERS[3]]), "cut short"),
        (paddle_tar([MEMBERS[2], ("b.protobuf", b"\n\5b")]), "protobuf"),
        (gzip.compress(paddle_tar(MEMBERS))[:-8] + bytes(8), "checksum"),
        (VALUES[:-1], "cut short"),
        (paddle_tar(MEMBERS[2:])[:300], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_paddle_file_is_refused(file, words):
    with pytest.raises(reelset.Error, match=words):
        reelset.load(file)


@pytest.mark.parametrize("name", ["._w", "w.protobuf"])
def test_a_parameter_with_an_odd_name_is_read(name):
    config = Config(name=name, size=6, dims=[2, 3]).SerializeToString()
    from_macos = ("._b", b"\0\5\x16\7" + bytes(22))
    file = paddle_tar([from_macos, (name, VALUES), (f"{name}.protobuf", config)])
    assert_same(reelset.load(file), {name: W})


def test_a_single_parameter_both_ways():
    parameters = ParameterSet([{"name": "w", "shape": (2, 3)}])
    parameters.deserialize("w", VALUES)
    assert_same(parameters["w"], W)
    assert parameters.serialize("w") == VALUES


def test_configs_decide_the_initial_values():
    configs = [
        {"name": "normal", "shape": [100, 100], "initial_mean": 3, "initial_std": 2},
        {"name": "uniform", "size": 10_000, "initial_strategy": 1, "dtype": np.float64},
        Config(name="smart", size=10_000, dims=[400, 25], initial_smart=True),
        {"name": "steps", "shape": [], "dtype": torch.int64},
    ]
    normal, uniform, smart, steps = ParameterSet(configs, seed=1).values()
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.1)
    assert (uniform.min(), uniform.max()) == pytest.approx((-0.01, 0.01), abs=1e-4)
    assert smart.std() == pytest.approx(1 / 20, rel=0.05)
    assert (normal.dtype, uniform.dtype, uniform.shape, steps) == ("f4", "f8", (1, 10_000), 0)
    assert ParameterSet(configs) == ParameterSet(configs) != ParameterSet(configs, seed=1)

    message = configs[2].SerializeToString()
    model_config = b"\n\2nn\x1a" + bytes([len(message)]) + message
    assert_same(ParameterSet(model_config, seed=1)["smart"], smart)


def test_names_shapes_and_types_are_fixed():
    parameters = ParameterSet({"w": W, "count": np.int16(1)})
    parameters["w"] = W.astype("i8") + 1
    parameters["w"][:] = 0
    assert_same(dict(parameters), {"w": W + 1, "count": np.int16(1)})
    assert (len(parameters), "w" in parameters, "x" in parameters) == (2, True, False)
    assert parameters.shape("w") == (2, 3)
    with pytest.raises(ValueError, match=r"shape is \(2, 3\), but the value's is \(3, 2\)"):
        parameters["w"] = W.T
    for use in (parameters.get, parameters.shape, lambda name: parameters.set(name, W)):
        with pytest.raises(LookupError, match='no parameter "x"'):
            use("x")
    with pytest.raises(ValueError, match="duplicate"):
        ParameterSet([{"name": "w", "size": 1}] * 2)
    with pytest.raises(ValueError, match="no option"):
        ParameterSet([{"name": "w", "size": 1, "learning_rat": 1}])


def test_torch_modules_follow_the_set():
    parameters = ParameterSet({"0.weight": W, "1.running_mean": W[0, :2], "extra": W})
    first = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    second = torch.nn.Sequential(torch.nn.Linear(3, 2)).bfloat16()
    assert parameters.attach(first) == ["extra"]
    assert parameters.attach(second) == ["1.running_mean", "extra"]
    assert first[1].running_mean.tolist() == [0, 1] and second[0].weight.tolist() == W.tolist()

    first[0].weight.data += 1
    assert_same(parameters["0.weight"], W + 1)
    copy = pickle.loads(pickle.dumps(parameters))
    parameters["0.weight"] = -W
    assert first[0].weight.tolist() == second[0].weight.tolist() == (-W).tolist()
    assert_same(copy["0.weight"], W + 1)

    with pytest.raises(ValueError, match="in the model"):
        parameters.attach(torch.nn.Sequential(torch.nn.Linear(2, 2)))


def test_set_reaches_every_model_or_none():
    class Model(dict):
        is_broken = False
        read = dict.get

        def shape(self, name):
            return self[name].shape if name in self else None

        def write(self, name, value):
            if self.is_broken:
                raise OSError("the device is gone")
            self[name] = value

    parameters, sound, broken = ParameterSet({"w": W}), Model(w=W * 0), Model(w=W * 0)
    assert parameters.attach(sound) == parameters.attach(broken) == []
    broken.is_broken = True
    with pytest.raises(reelset.Error, match="the device is gone"):
        parameters["w"] = W + 1
    for holder in (parameters, sound, broken):
        assert_same(holder["w"], W)


def test_a_cell_is_safetensors_in_order():
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).bfloat16()
    feature = pickle.loads(pickle.dumps(reelset.Parameters()))
    cell = feature.encode_example(module)
    decoded, state = feature.decode_example(cell), module.state_dict()
    assert decoded.names == list(state)
    assert pickle.loads(pickle.dumps(decoded)) == decoded == ParameterSet(module)
    for name, tensor in safetensors.torch.load(cell["bytes"]).items():
        assert tensor.equal(state[name]) and decoded.get(name, output="torch").equal(tensor)

    cell = reelset.Parameters(format="paddle", compress=True).encode_example({"w": W})
    with tarfile.open(fileobj=io.BytesIO(cell["bytes"]), mode="r:gz") as tar:
        assert tar.getnames() == ["w", "w.protobuf"]
    assert_same(feature.decode_example(cell)["w"], W)


def test_one_tensor_is_read_by_its_range():
    file = CountingFile(written(reelset.save, ParameterSet({"big": np.ones(10**6), "w": W})))
    assert_same(ParameterSet.load(file)["w"], W)
    assert file.count < 2000
