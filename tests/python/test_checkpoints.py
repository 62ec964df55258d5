"""Parameter sets as mappings, nested state, sharded models, Flax's files and PyTorch's."""

import collections
import io
import json
import math
import pickle
import random
import warnings
from collections.abc import Mapping

import flax_state
import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
import safetensors.numpy
import safetensors.torch
import torch
from arrays_support import assert_same, written
from reelset import ParameterSet
from support import cli

FEATURE = reelset.Parameters()
W = np.arange(6, dtype="f4").reshape(2, 3)
INDEX = "model.safetensors.index.json"


def assert_equal_state(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        assert_equal_state(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_equal_state(*pair)
    elif isinstance(expected, torch.Tensor):
        assert got.dtype == expected.dtype and got.equal(expected)
    elif isinstance(expected, np.ndarray | np.generic):
        assert_same(got, expected)
    else:
        assert repr(got) == repr(expected)


def network():
    layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.3)
    return torch.nn.Sequential(*layers, torch.nn.Linear(4, 1))


def test_a_set_is_a_mapping_that_a_module_loads():
    source, target = network(), network()
    parameters = FEATURE.decode_example(FEATURE.encode_example(source))
    assert isinstance(parameters, Mapping) and parameters.keys() == list(source.state_dict())
    assert parameters != dict(parameters) and parameters == ParameterSet(parameters)
    assert collections.ChainMap(parameters, {"other": 1})["other"] == 1
    for use in (parameters.get, parameters.__getitem__):
        with pytest.raises(reelset.NotFoundError, match='no parameter "other"'):
            use("other")
    target.load_state_dict(parameters.state_dict(output="torch"))
    assert_equal_state(target.state_dict(), source.state_dict())
    assert_same(parameters.state_dict(), dict(parameters))
    with pytest.raises(TypeError, match="fixed"):
        parameters.update({"0.bias": np.zeros(4), "0.weight": W})
    assert parameters == ParameterSet(source)


def test_a_set_is_still_one_value(tmp_path):
    for parameters in (ParameterSet(), ParameterSet({"path": W, "bytes": W})):
        assert FEATURE.decode_example(FEATURE.encode_example(parameters)) == parameters
    parameters = ParameterSet([{"name": "w", "shape": [2], "learning_rate": 0.5}])
    assert ParameterSet.load(written(reelset.save, parameters)) == parameters
    with pytest.raises(TypeError, match="unless features= declares"):
        reelset.write(tmp_path / "set", [{"w": parameters}])
    with pytest.raises(TypeError, match="no torch module"):
        parameters.attach(parameters)


def through_a_cell(state):
    return FEATURE.decode_example(FEATURE.encode_example(state))


def test_numbers_and_lists_are_still_arrays_of_the_set(tmp_path):
    state = {"w": [[1, 2]], "step": 7, "ema": [W, W]}
    arrays = {name: np.array(value) for name, value in state.items()}
    parameters = through_a_cell(state)
    assert_same(dict(parameters), arrays)
    assert parameters == ParameterSet(arrays)
    assert_same(reelset.load(written(reelset.save, parameters)), arrays)
    assert reelset.Parameters(format="paddle").encode_example({"ema": [W[0], W[1]]})
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        reelset.save(tmp_path / "a.npz", parameters)
    assert not any("reelset.state" in str(note.message) for note in notes)
    parameters["step"] = 8
    assert parameters.state_dict()["step"] == 8
    weights = through_a_cell({"w": [[1, 2]]}).state_dict(output="torch")
    assert_equal_state(weights, {"w": torch.tensor([[1, 2]])})


def test_flat_state_comes_back_as_it_was(tmp_path):
    optimizer = torch.optim.SGD(network().parameters(), 0.1)
    one = torch.ones(2)
    for state in (
        torch.amp.GradScaler("cpu").state_dict(),
        torch.optim.lr_scheduler.StepLR(optimizer, 3).state_dict(),
        {"w": one, "step": 7, "betas": (0.9, 0.99), "best": np.float32(math.inf), "seen": []},
        {"ema": [one, one * 2], "losses": (one[0], one[1])},
        {"ema": [one, torch.tensor([2**60 + 1, 3])], "seeds": [2**60 + 1, 0.5]},
        {"w": one.bfloat16(), "arch": "resnet", "classes": ["a", "b"], "tag": b"\0"},
        {"path": "runs/7", "ema": [one]},
    ):
        reelset.save(tmp_path / "a.safetensors", ParameterSet(state))
        sets = [ParameterSet(state), ParameterSet.load(tmp_path / "a.safetensors")]
        for parameters in [*sets, through_a_cell(state), through_a_cell(sets[0])]:
            copy = pickle.loads(pickle.dumps(parameters))
            assert_equal_state(copy.state_dict(output="torch"), state)


@pytest.mark.parametrize(
    "kinds", [7, [], ["list"], ["plain"], ["list", "list", "plain"], ["list", "array"]]
)
def test_a_damaged_flat_layout_is_an_error_of_ours(kinds):
    metadata = {"reelset.state": json.dumps({"flat": {"w": kinds}})}
    file = safetensors.numpy.save({"w": np.empty((2**40, 0), "u1")}, metadata)
    with pytest.raises(reelset.CorruptError, match="layout"):
        ParameterSet.load(file).state_dict()


def test_a_set_within_state_comes_back_as_any_weights_do(monkeypatch):
    monkeypatch.setattr("reelset._tensors.importlib", None)
    reelset._tensors._named_dtype.cache_clear()
    weights = {"w": torch.ones(2).bfloat16(), "b": torch.ones(2)}
    inner = {"w": torch.ones(2), "random": W, "step": {7}}
    state = {"model": ParameterSet(weights), "inner": ParameterSet(inner), "random": torch.ones(1)}
    restored = through_a_cell(state).state_dict(output="torch")
    assert_equal_state(restored, {**state, "model": weights, "inner": inner})


def test_a_pair_may_hold_a_view_of_its_bytes():
    file = FEATURE.encode_example({"w": W})["bytes"]
    assert through_a_cell({"bytes": memoryview(file), "path": None}).names == ["w"]


def test_a_strict_attach_names_both_sides_and_changes_nothing():
    model = torch.nn.Linear(3, 2)
    before = ParameterSet(model)
    parameters = ParameterSet({"weight": W, "gain": W})
    with pytest.raises(ValueError, match="model lacks 'gain'; the parameters lack 'bias'"):
        parameters.attach(model, strict=True)
    parameters["weight"] = W + 1
    assert ParameterSet(model) == before
    assert ParameterSet({"weight": W, "bias": W[0, :2]}).attach(model, strict=True) == []
    assert model.weight.tolist() == W.tolist()


def odd_state():
    return {
        "path": "runs/7",
        "a/b": torch.ones(2),
        "a": {"b": torch.zeros(2), "c.d": torch.tensor(1.5).bfloat16(), "": {}},
        "keys": {0: torch.tensor(1), "0": torch.tensor(2), (1, "x"): None, None: [], 0.5: ()},
        "__metadata__": torch.arange(3),
        "numbers": [1, 1.0, -0.0, 0.1, 2**100, True, math.inf, -math.inf, math.nan, 1 - 2j],
        "others": ("猫\0\ud800", b"\xff", {3}, np.float64(0.1), np.int8(3), {"array": "a/b"}),
        "milestones": collections.Counter([3, 3, 8]),
        "model": network().state_dict(),
        "random": [random.getstate(), np.random.get_state(), torch.get_rng_state()],
        "generator": np.random.default_rng(1).bit_generator.state,
    }


def test_nested_state_comes_back_equal_from_plain_safetensors(tmp_path):
    state = odd_state()
    cell = FEATURE.encode_example(state)
    parameters = FEATURE.decode_example(cell)
    reelset.save(tmp_path / "a.safetensors", ParameterSet(state))
    cli("convert", tmp_path / "a.safetensors", tmp_path / "b.safetensors")
    copies = [pickle.loads(pickle.dumps(parameters)), ParameterSet.load(tmp_path / "b.safetensors")]
    for copy in [parameters, ParameterSet(parameters), *copies]:
        restored = copy.state_dict(output="torch")
        assert_equal_state(restored, state)
        assert restored["model"]._metadata == state["model"]._metadata and copy == parameters
    assert parameters != ParameterSet({**state, "path": "runs/8"})
    assert_equal_state(reelset.load(cell["bytes"], output="torch"), state)
    assert reelset.load(cell["bytes"], name="a/b").tolist() == [1, 1]

    theirs = safetensors.torch.load(cell["bytes"])
    assert sorted(theirs) == sorted(parameters)
    assert theirs["model/0.weight"].equal(state["model"]["0.weight"])
    with pytest.warns(UserWarning) as notes:
        written(reelset.save, ParameterSet({"a": {"w": W}, "step": 1}), format="npz")
    assert any("reelset.state" in str(note.message) for note in notes)


@pytest.mark.parametrize("state", [{"step": None}, {"name": "a", "w": W}, {1: W}])
def test_whatever_is_no_array_makes_state_nested(state):
    assert_equal_state(FEATURE.decode_example(FEATURE.encode_example(state)).state_dict(), state)


def test_what_cannot_be_kept_is_named():
    with pytest.raises(reelset.UnsupportedError, match="'args/1' is a dtype"):
        FEATURE.encode_example({"args": [None, torch.float32]})
    with pytest.raises(reelset.UnsupportedError, match="'args/layer' is a type"):
        FEATURE.encode_example({"args": {"layer": torch.nn.Linear}})
    for tensor in (torch.eye(2).to_sparse(), torch.empty(2, device="meta")):
        with pytest.raises((TypeError, NotImplementedError), match='array "state/0"'):
            FEATURE.encode_example({"state": {0: tensor}})
    for state in ([torch.ones(1)], (network().state_dict(), {})):
        with pytest.raises((TypeError, ValueError), match="list goes into a dict"):
            ParameterSet(state)
    with pytest.raises(reelset.UnsupportedError, match=r"save reelset\.ParameterSet"):
        written(reelset.save, {"w": W, "best": None}, format="safetensors")
    endless = {}
    endless["again"] = endless
    with pytest.raises(ValueError, match="holds itself"):
        FEATURE.encode_example(endless)
    with pytest.raises(ValueError, match="nested state is stored as safetensors"):
        reelset.Parameters(format="paddle").encode_example({"model": {"w": W}})


def test_a_damaged_layout_is_an_error_of_ours():
    state = {"a": {0: W, 1: (b"x", 1j, math.inf, {2})}, "b": collections.Counter("ab")}
    file = io.BytesIO(FEATURE.encode_example(state)["bytes"])
    layout = reelset.ArrayFile(file).metadata["reelset.state"]
    rng = random.Random(0)
    layouts = ["[" * 100_000, "7", '{"dict":[[0,{"array":"a/0"}],[1,{"array":"a/0"}]]}']
    for _ in range(500):
        start = rng.randrange(len(layout))
        middle = rng.choice(["", "0", "[]", "{}", "null", '"x"'])
        layouts.append(layout[:start] + middle + layout[start + rng.randrange(12) :])
    refused = []
    for text in layouts:
        try:
            ParameterSet.load(
                safetensors.numpy.save({"a/0": W}, {"reelset.state": text})
            ).state_dict()
        except reelset.Error:
            refused.append(text)
    assert refused[:3] == layouts[:3] and len(refused) > 300


def test_a_resumed_run_ends_with_the_same_weights(tmp_path):
    def begin(seed):
        torch.manual_seed(seed)
        model = network()
        optimizer = torch.optim.AdamW(model.parameters(), 0.05, amsgrad=True)
        schedulers = torch.optim.lr_scheduler
        parts = [schedulers.LinearLR(optimizer, 0.1), schedulers.MultiStepLR(optimizer, [3, 5])]
        scheduler = schedulers.SequentialLR(optimizer, parts, [2])
        return {"model": model, "optimizer": optimizer, "scheduler": scheduler}

    def train(run, steps):
        for _ in steps:
            run["optimizer"].zero_grad()
            run["model"](torch.randn(8, 3)).square().mean().backward()
            run["optimizer"].step()
            run["scheduler"].step()

    first = begin(0)
    train(first, range(4))
    row = {"state": {**first, "step": 4, "random": torch.get_rng_state()}}
    reelset.write(tmp_path / "runs", [row], features={"state": FEATURE})
    train(first, range(4, 10))

    second = begin(1)
    state = reelset.open(tmp_path / "runs", output="torch")[0]["state"].state_dict()
    for name, part in second.items():
        part.load_state_dict(state[name])
    torch.set_rng_state(state["random"])
    train(second, range(state["step"], 10))
    for name in first:
        assert_equal_state(second[name].state_dict(), first[name].state_dict())
    assert reelset.verify(tmp_path / "runs")


def sharded_model(folder):
    from huggingface_hub import save_torch_state_dict

    state = {f"layer{n}.weight": torch.full((600, 1000), float(n)) for n in range(3)}
    state["norm"] = torch.arange(4).bfloat16()
    folder.mkdir(parents=True)
    save_torch_state_dict(state, folder, max_shard_size="3MB")
    assert len(list(folder.glob("*.safetensors"))) == 3
    return state


def test_a_sharded_model_opens_as_one_set(tmp_path):
    folder = tmp_path / "model"
    state = sharded_model(folder)
    for source in (folder, folder / INDEX):
        assert_equal_state(ParameterSet.load(source).state_dict(output="torch"), state)
    assert "safetensors, 4 arrays" in cli("info", folder / INDEX).stdout
    (tmp_path / "whole").mkdir()
    cli("convert", folder, tmp_path / "whole/model.safetensors")
    assert_equal_state(reelset.load(tmp_path / "whole", output="torch"), state)
    with pytest.raises(ValueError, match="only the index"):
        FEATURE.encode_example(folder / INDEX)

    first, second, _ = sorted(folder.glob("*.safetensors"))
    assert "a shard of the source" in cli("convert", folder / INDEX, first, status=1).stderr
    second.replace(first)
    assert reelset.load(folder, name="norm", output="torch").equal(state["norm"])
    with pytest.raises(reelset.CorruptError, match=f"{first.name}.*layer0.weight.*lacks it"):
        reelset.load(folder, name="layer0.weight")
    with pytest.raises(FileNotFoundError, match=second.name):
        reelset.load(folder, name="layer1.weight")


def test_the_metadata_of_shards_is_kept_or_told_of(tmp_path):
    for name in "ab":
        metadata = {"format": "pt", "part": name} | ({"extra": "1"} if name == "b" else {})
        safetensors.numpy.save_file({name: W}, tmp_path / f"{name}.safetensors", metadata)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {n: f"{n}.safetensors" for n in "ab"}}))
    expected = {"format": "pt", "a.safetensors/part": "a"}
    expected |= {"b.safetensors/part": "b", "b.safetensors/extra": "1"}
    assert reelset.ArrayFile(tmp_path / INDEX).metadata == expected
    cli("convert", tmp_path / INDEX, tmp_path / "whole.safetensors")
    with safetensors.safe_open(tmp_path / "whole.safetensors", "numpy") as whole:
        assert whole.metadata() == expected
    told = cli("convert", tmp_path / INDEX, tmp_path / "whole.npz").stderr
    assert 'dropped the metadata: "format"' in told


def test_the_configs_in_shards_are_kept_or_told_of(tmp_path):
    configs = [{"name": "a", "shape": (2, 3), "initial_std": 0.5}, {"name": "b", "shape": (1,)}]
    whole = ParameterSet(configs, seed=0)
    for config in configs:
        shard = ParameterSet([config])
        shard[config["name"]] = whole[config["name"]]
        reelset.save(tmp_path / f"{config['name']}.safetensors", shard)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {n: f"{n}.safetensors" for n in "ab"}}))
    assert ParameterSet.load(tmp_path / INDEX) == whole
    for name in ("whole.safetensors", "whole.tar"):
        cli("convert", tmp_path / INDEX, tmp_path / name)
        assert ParameterSet.load(tmp_path / name).config("a")["initial_std"] == 0.5
    cli("convert", tmp_path / INDEX, tmp_path / "one.safetensors", "--only", "a")
    assert ParameterSet.load(tmp_path / "one.safetensors").config("arr_0")["initial_std"] == 0.5
    told = cli("convert", tmp_path / INDEX, tmp_path / "whole.npz").stderr
    assert 'dropped the configs of the parameters: "a", "b"' in told


def test_plain_state_with_a_path_goes_into_a_cell_as_a_set():
    state = {"path": "runs/7", "step": 3}
    assert FEATURE.encode_example(state) == {"bytes": None, "path": "runs/7"}
    assert through_a_cell(ParameterSet(state)).state_dict() == state


def test_a_model_from_transformers_attaches_with_its_tied_weights(hub):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_layer": 1, "n_embd": 8, "n_head": 1, "vocab_size": 50, "n_positions": 8}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    source, target = GPT2LMHeadModel(config), GPT2LMHeadModel(config)
    folder = hub.root / "acme/tiny-model"
    source.save_pretrained(folder, max_shard_size=1500)
    parameters = ParameterSet.load("hf://acme/tiny-model", token=False)
    assert "lm_head.weight" not in parameters
    assert parameters.attach(target, strict=True) == []
    assert_equal_state(target.state_dict(), source.state_dict())
    assert f"{len(parameters)} arrays" in cli("info", folder).stdout

    # Saving again without shards leaves their index behind.
    source.save_pretrained(folder)
    assert (folder / INDEX).exists() and len(list(folder.glob("*.safetensors"))) == 1
    assert_same(dict(sorted(reelset.load(folder).items())), dict(sorted(parameters.items())))


def test_the_folders_of_other_libraries(tmp_path):
    for name in ("diffusion_pytorch_model", "adapter_model"):
        (tmp_path / name).mkdir()
        safetensors.numpy.save_file({"w": W}, tmp_path / name / f"{name}.safetensors")
        assert_same(reelset.load(tmp_path / name), {"w": W})
    for shard in ("pytorch_model-00001-of-00001.bin", "pytorch_model.bin"):
        folder = tmp_path / shard.removesuffix(".bin")
        folder.mkdir()
        torch.save({"w": torch.ones(2)}, folder / shard)
        index = folder / "pytorch_model.bin.index.json"
        index.write_text(json.dumps({"weight_map": {"w": shard}}))
        for source in (folder, index):
            with pytest.raises(reelset.UnsupportedError, match=r"torch\.load"):
                ParameterSet.load(source)
            assert "torch.load" in cli("info", source, status=1).stderr


def test_one_tensor_of_a_remote_model_comes_by_range(hub):
    state = sharded_model(hub.root / "acme/private")
    url = "hf://datasets/acme/private"
    assert reelset.load(f"{url}/{INDEX}", name="norm", output="torch", token="hf_good").equal(
        state["norm"]
    )
    stats = hub.stats()
    assert stats["bytes_sent"] < 500_000
    assert not any("00001-of" in entry["path"] for entry in stats["log"])
    parameters = ParameterSet.load(url, token="hf_good")
    assert parameters.names == list(state) and hub.stats()["bytes_sent"] < 1_500_000
    assert_same(parameters["layer1.weight"], state["layer1.weight"])


@pytest.mark.parametrize(
    "name",
    ["../outside", "{}/outside", "file://{}/outside", "http://127.0.0.1:9/a", "a::{}/outside", ""],
)
def test_a_shard_cannot_lie_outside_the_folder(name, hub, tmp_path):
    for folder in (tmp_path, hub.root / "acme/model"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "outside").write_bytes(safetensors.numpy.save({"w": W}))
    index = json.dumps({"weight_map": {"w": name.format(tmp_path)}}).encode()
    url = hub.put(f"acme/model/inner/{INDEX}", index)
    for source in (url, hub.root / "acme/model/inner"):
        with pytest.raises(reelset.DeniedError, match="no file in the index's folder"):
            reelset.load(source)


def test_flax_arrays_decode_when_asked_for(tmp_path):
    path, state = flax_state.FILE, flax_state.STATE
    assert path.read_bytes().count(b"__msgpack_chunked_array__") == 2
    assert_equal_state(reelset.load(path, flax=True), state)
    assert reelset.load(path)["params"]["quantized"].code == 1
    part = reelset.load(path, flax=True, name="params/embedding", rows=slice(2, 4))
    assert_same(part, state["params"]["embedding"][2:4])
    file = pickle.loads(pickle.dumps(reelset.ArrayFile(path, flax=True, output="torch")))
    assert file["params/table"].dtype == torch.bfloat16
    assert ParameterSet.load(path, flax=True).shape("params/Dense_0/kernel") == (3, 4)
    assert "float8_e4m3fn (3, 4)" in cli("info", path, "--flax").stdout
    cli("convert", path, tmp_path / "a.npy", "--flax", "--only", "params/embedding")
    assert_same(np.load(tmp_path / "a.npy"), state["params"]["embedding"])


def test_a_flax_file_is_no_empty_set_in_silence():
    assert through_a_cell(flax_state.FILE) == ParameterSet.load(flax_state.FILE, flax=True)
    with pytest.warns(UserWarning, match="flax=True"):
        assert not ParameterSet.load(flax_state.FILE)


def test_bad_flax_arrays():
    def array(shape, dtype, data):
        return msgpack.ExtType(1, msgpack.packb((shape, dtype, data)))

    good = array([1], "uint8", b"\7")
    mixed = msgpack.packb({"odd": array([1], "int4", b"\1"), "good": good})
    assert reelset.load(mixed, flax=True, name="good").tolist() == [7]
    with pytest.raises(reelset.UnsupportedError, match="int4"):
        reelset.load(mixed, flax=True)
    chunked = {"__msgpack_chunked_array__": True, "shape": {"0": 2**40}, "chunks": {"0": good}}
    for value in (
        array([2], "uint8", b"\7"),
        msgpack.ExtType(1, b"\xc0"),
        chunked,
        {**chunked, "shape": {"0": 1}, "chunks": {"1": good}},
    ):
        with pytest.raises(reelset.CorruptError):
            reelset.load(msgpack.packb({"w": value}), flax=True)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize(
    "state",
    [torch.ones(2), {"model": {"w": torch.ones(2)}, "step": 7}, {"w": torch.ones(2), "arch": "a"}],
)
def test_a_pt_file_is_refused_with_lines_that_convert_it(is_zip, state, tmp_path):
    path = tmp_path / "last.ckpt"
    torch.save(state, path, _use_new_zipfile_serialization=is_zip)
    for feature in (FEATURE, reelset.Array()):
        for value in (path, path.read_bytes(), "hf://datasets/acme/set/last.pt"):
            with pytest.raises(reelset.UnsupportedError, match=r"row 0.*torch\.load"):
                reelset.write(tmp_path / "set", [{"w": value}], features={"w": feature})
    assert "torch.load" in cli("info", path, status=1).stderr
    pq.write_table(pa.table({"w": [path.name]}), tmp_path / "table.parquet")
    arguments = tmp_path / "table.parquet", tmp_path / "set", "--column", "w=parameters"
    assert "torch.load" in cli("cast", *arguments, status=1).stderr

    with pytest.raises(reelset.UnsupportedError) as refusal:
        reelset.load(path)
    # torch reads its old layout only for those who say that they trust the file.
    assert ("weights_only=False" in str(refusal.value)) != is_zip
    lines = str(refusal.value).split("in Python: ")[1]
    lines = lines.replace("weights_only=True", f"weights_only={is_zip}")
    exec(lines, {"torch": torch, "reelset": reelset})
    converted = tmp_path / "last.safetensors"
    if isinstance(state, dict):
        assert_equal_state(ParameterSet.load(converted).state_dict(output="torch"), state)
    else:
        assert_equal_state(reelset.load(converted, output="torch"), state)


def test_the_old_layout_is_known_in_a_newer_pickle():
    options = {"_use_new_zipfile_serialization": False, "pickle_protocol": 4}
    file = written(lambda out: torch.save(torch.ones(2), out, **options))
    with pytest.raises(reelset.UnsupportedError, match=r"torch\.load"):
        FEATURE.encode_example(file)


def test_build_stores_a_pt_file_as_it_is(tmp_path):
    (tmp_path / "source").mkdir()
    torch.save(torch.ones(2), tmp_path / "source/a.pt")
    (tmp_path / "source/metadata.csv").write_text("latent_file_name\na.pt\n")
    cli("build", tmp_path / "source", tmp_path / "set")
    stored = reelset.open(tmp_path / "set").open_file(0, "latent").read()
    assert stored == (tmp_path / "source/a.pt").read_bytes()
