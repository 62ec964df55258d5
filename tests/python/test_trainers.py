"""A loader and its batches as training code uses them. trainers.py has the trainers themselves."""

import copy
import dataclasses
import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings

import ml_dtypes
import numpy as np
import pytest
import reelset
import torch
from support import make_video
from torch.utils.data import DataLoader, IterableDataset

pytestmark = pytest.mark.filterwarnings("error:this state lacks")

ROWS = 11
SMALL = {"frames": 2, "size": 16, "batch_size": 2, "threads": 1}
FIELDS = ["rows", "clips", "frame_indices", "timestamps", "mask", "crops", "flips"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    video = make_video(folder / "video.mp4", 6)
    rows = []
    for row in range(ROWS):
        latent = torch.full((3,), row + 0.5, dtype=torch.bfloat16)
        plain = {"video": video, "label": 7 * row, "name": f"clip {row}", "mask": -row}
        arrays = {"latent": latent, "ragged": latent[: 1 + row % 2], "nested": [latent, latent]}
        rows.append(plain | arrays)
    features = {"video": reelset.Video(), "latent": reelset.Array(), "ragged": reelset.Array()}
    features["nested"] = reelset.List(reelset.Array())
    reelset.write(folder / "dataset", rows, features=features)
    return folder / "dataset"


@pytest.fixture(scope="module")
def new(folder):
    dataset = reelset.open(folder)
    return lambda **options: reelset.ClipLoader(dataset, **SMALL | options)


def order(batches):
    return [batch.rows.tolist() for batch in batches]


@pytest.fixture(scope="module")
def epochs(new):
    """The rows of each batch of each epoch."""
    loader, orders = new(), []
    for epoch in range(4):
        loader.set_epoch(epoch)
        orders.append(order(loader))
    assert len(set(map(str, orders))) == len(orders)
    return orders


def state_after(new, epoch, batches):
    loader = new()
    loader.set_epoch(epoch)
    for _ in zip(range(batches), loader, strict=False):
        pass
    return loader.state_dict()


def workers(loader, start_method="fork", **options):
    options |= {"num_workers": 2, "multiprocessing_context": start_method}
    return DataLoader(loader, batch_size=None, **options)


def test_a_batch_is_indexed_by_name_and_unpacks(new):
    batch = next(iter(new()))
    assert list(batch.keys()) == [*FIELDS, "label", "name", "columns.mask"]
    assert len(batch) == 2
    assert batch["clips"] is batch.clips and batch["columns"] is batch.columns
    assert batch["label"] is batch.columns["label"]
    assert batch["mask"] is batch.mask and batch["columns.mask"] is batch.columns["mask"]
    assert "label" in batch and "clips" in batch and "video" not in batch and 0 not in batch
    with pytest.raises(KeyError, match=r"no 'lable'; it has rows, .*label"):
        batch["lable"]
    with pytest.raises(TypeError, match="not iterable"):
        iter(batch)

    def step(clips, label, **others):
        return clips.shape[0], label.tolist()

    assert step(**batch) == (2, (7 * batch.rows).tolist())
    for named in (batch.as_dict(), dict(batch), dict(batch.items())):
        assert type(named) is dict and list(named) == list(batch.keys())
        assert all(value is batch[name] for name, value in named.items())


def test_a_batch_needs_only_the_first_releases_fields(new):
    batch = next(iter(new()))
    released = {name: getattr(batch, name) for name in [*FIELDS[:5], "columns"]}
    unpickled = reelset.Batch.__new__(reelset.Batch)
    vars(unpickled).update(released)
    for old in (reelset.Batch(**released), unpickled, pickle.loads(pickle.dumps(unpickled))):
        assert old.crops is None and "crops" not in old
        assert old.to("cpu").clips.shape == batch.clips.shape
    assert dataclasses.replace(batch, clips=None).rows is batch.rows


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_a_batch_moves_to_a_device(new, output):
    columns = ["label", "name", "ragged"]
    batch = next(iter(new(output=output, size=None, column=["video"], columns=columns)))
    moved = batch.to("meta", non_blocking=True)
    assert type(moved) is reelset.Batch and len(moved) == 2 and moved["name"] == batch["name"]
    tensors = [moved.rows, moved["label"], *moved.clips["video"], *moved["ragged"]]
    tensors += [moved[name]["video"] for name in FIELDS[2:]]
    assert all(tensor.is_meta for tensor in tensors)
    assert moved["ragged"][0].dtype == torch.bfloat16
    assert np.array_equal(batch.to(torch.device("cpu")).rows, batch.rows)
    for half in (batch.to(torch.float16), batch.to("cpu", torch.float16)):
        assert np.array_equal(half.clips["video"][0], batch.clips["video"][0])
        assert (half.clips["video"][0].dtype, half.rows.dtype) == (torch.float16, torch.int64)


@pytest.mark.parametrize("count", [0, 2])
def test_a_batch_passes_through_a_data_loader(new, epochs, count):
    loader = new(output="torch", columns=["latent", "name"])
    batches = list(DataLoader(loader, batch_size=None, num_workers=count))
    assert {type(batch) for batch in batches} == {reelset.Batch} and order(batches) == epochs[0]
    assert torch.equal(batches[0]["latent"], next(iter(loader))["latent"])
    options = {"batch_size": None, "num_workers": count, "collate_fn": reelset.Batch.as_dict}
    assert [named["rows"].tolist() for named in DataLoader(loader, **options)] == epochs[0]


def test_torch_pins_every_tensor_of_a_batch(new, monkeypatch):
    # Real pinning needs a GPU.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    batch = next(iter(new(output="torch")))
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert type(pinned) is reelset.Batch and pinned["name"] == batch["name"]
    assert all(pinned[name].is_meta for name in [*FIELDS, "label"])


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_persistent_workers_follow_the_epoch_and_a_state(new, epochs, start_method):
    loader = new()
    loader.load_state_dict(state_after(new, 1, 1))
    data = workers(loader, start_method, persistent_workers=True)
    assert order(data) == epochs[1][1:]
    assert order(data) == epochs[1]
    loader.set_epoch(2)
    assert loader.state_dict()["next_batch"] == 0
    next(iter(data))
    with pytest.warns(UserWarning, match="StatefulDataLoader"):
        loader.state_dict()
    loader.set_epoch(0)
    assert order(data) == epochs[0]
    loader.load_state_dict(state_after(new, 3, 3))
    loader.set_epoch(3)
    assert order(data) == epochs[3][3:]
    loader.set_epoch(3)
    assert order(data) == epochs[3]


def test_a_state_serves_one_pass_of_workers_that_start_anew(new, epochs):
    loader = new()
    loader.load_state_dict(state_after(new, 2, 3))
    assert order(workers(loader)) == epochs[2][3:]
    assert order(workers(loader)) == epochs[2]
    assert order(loader) == epochs[2]


def test_only_a_state_that_lacks_the_workers_progress_warns(new):
    loader = new()
    data = workers(loader)
    loader.state_dict()
    list(data)
    with pytest.warns(UserWarning, match="StatefulDataLoader") as caught:
        loader.state_dict()
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pickle.loads(pickle.dumps(loader)).state_dict()
        next(iter(DataLoader(loader, batch_size=None)))
        assert loader.state_dict()["next_batch"] == 1


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))]
)
def test_copies_of_a_loader_are_independent(new, epochs, duplicate):
    loader = new()
    loader.set_epoch(1)
    other = duplicate(loader)
    data = workers(other, persistent_workers=True)
    assert order(data) == epochs[1]
    loader.set_epoch(2)
    assert order(data) == epochs[1]
    other.set_epoch(3)
    assert order(data) == epochs[3]
    assert loader.state_dict()["epoch"] == 2 and order(loader) == epochs[2]


def test_a_forked_rank_leads_its_own_workers(new, epochs):
    loader = new()
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def rank():
        data = workers(loader, persistent_workers=True)
        theirs.send(order(data))
        theirs.recv()
        unmoved = order(data), order(loader)
        loader.set_epoch(1)
        theirs.send((*unmoved, order(data)))

    process = context.Process(target=rank)
    process.start()
    theirs.close()
    first = ours.recv()
    loader.set_epoch(2)
    ours.send(None)
    later = ours.recv()
    process.join()
    assert (first, *later) == (epochs[0], epochs[0], epochs[0], epochs[1])
    assert loader.state_dict()["epoch"] == 2


def test_an_epoch_that_a_worker_sets_itself_wins(new, epochs):
    class Counting(IterableDataset):
        passes = 0

        def __iter__(self):
            self.passes += 1
            loader.set_epoch(self.passes)
            return iter(loader)

    loader = new()
    data = workers(Counting(), persistent_workers=True)
    assert order(data) == epochs[1]
    loader.set_epoch(0)
    assert order(data) == epochs[2]


def test_workers_leave_no_shared_memory(new):
    def held():
        gc.collect()
        with open("/proc/self/maps") as maps:
            shared = [line for line in maps if line.split()[1].endswith("s")]
        return sum("/dev/zero" in line or "/pym-" in line for line in shared)

    before = held()
    loader = new()
    process = multiprocessing.get_context("spawn").Process(target=len, args=(loader,))
    process.start()
    process.join()
    assert process.exitcode == 0 and held() == before + 2
    assert not [name for name in os.listdir("/dev/shm") if f"-{os.getpid()}-" in name]
    del loader, process
    assert held() == before


def test_lightnings_hook_sets_the_epoch_of_an_iterator_that_has_given_nothing(new, epochs):
    loader = new()
    unread = iter(loader)
    loader.batch_sampler.sampler.set_epoch(1)
    loader.set_epoch(1)
    assert next(unread).rows.tolist() == epochs[1][0]
    assert loader.state_dict() == state_after(new, 1, 1)
    loader.batch_sampler.sampler.set_epoch(2)
    assert order(unread) == epochs[1][1:]
    # `set_epoch` itself leaves every iterator as it is.
    unread = iter(loader)
    loader.set_epoch(3)
    assert order(unread) == epochs[2]


@pytest.mark.parametrize(("world_size", "epoch", "warns"), [(2, 0, 1), (2, 1, 0), (1, 0, 0)])
def test_lightnings_hook_warns_of_more_ranks_within_an_epoch(
    new, recwarn, world_size, epoch, warns
):
    loader = new(world_size=world_size)
    loader.load_state_dict(state_after(new, 0, 1))
    batches = iter(loader)
    loader.batch_sampler.sampler.set_epoch(epoch)
    assert order(batches)
    assert sum("add ranks at the end" in str(one.message) for one in recwarn) == warns


WITHOUT_ML_DTYPES = """
import sys
sys.modules["ml_dtypes"] = None
import pytest, reelset, torch

def first(**options):
    return next(iter(reelset.ClipLoader(reelset.open(sys.argv[1]), size=16, **options)))

columns = ["latent", "ragged", "nested"]
batch = first(output="torch", dtype=torch.bfloat16, columns=columns)
assert batch.clips.dtype == torch.bfloat16
assert torch.equal(batch.clips, first(output="torch", dtype="float32").clips.bfloat16())
for index, row in enumerate(batch.rows.tolist()):
    for array in (batch["latent"][index], batch["ragged"][index], *batch["nested"][index]):
        assert array.dtype == torch.bfloat16 and set(array.tolist()) == {row + 0.5}
for options in ({"dtype": "bfloat16"}, {"columns": columns}):
    with pytest.raises(reelset.UnsupportedError, match="install ml_dtypes"):
        first(**options)
"""


def test_bfloat16_needs_only_torch(folder):
    subprocess.run([sys.executable, "-c", WITHOUT_ML_DTYPES, folder], check=True, timeout=300)


def test_bfloat16_for_numpy_is_that_of_ml_dtypes(new):
    batch = next(iter(new(dtype="bfloat16", columns="latent")))
    assert batch.clips.dtype == batch["latent"].dtype == ml_dtypes.bfloat16
    assert batch["latent"][:, 0].tolist() == (batch.rows + 0.5).tolist()
    assert np.abs(batch.clips.astype("f4") - next(iter(new())).clips / 255).max() < 0.01


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("size", [16, None])
def test_float_pixels_are_lent(new, dtype, size):
    clip = next(iter(new(dtype=dtype, size=size))).clips[0]
    assert clip.dtype.name == dtype and clip.shape[::3] == (2, 3)
    assert clip.flags.writeable and clip.flags.c_contiguous and clip.flags.aligned
    while isinstance(clip, np.ndarray):
        clip = clip.base
    assert type(clip).__name__ == "Memory"


def test_each_spelling_of_an_argument_gives_the_same_batch(new):
    def clips(**options):
        batch = next(iter(pickle.loads(pickle.dumps(new(**options)))))
        return batch.rows.tolist(), batch.clips.dtype, batch.clips.tobytes()

    weights = list(range(ROWS))
    for plain, *others in [
        [{"mean": [0.5] * 3, "dtype": "float32"}, {"mean": 0.5}, {"mean": np.full((3, 1, 1), 0.5)}],
        [{"std": (1, 2, 4)}, {"std": torch.tensor([1, 2, 4], dtype=torch.bfloat16)}],
        [{"dtype": "float16"}, {"dtype": np.float16}, {"dtype": torch.half}],
        [{"dtype": "bfloat16"}, {"dtype": ml_dtypes.bfloat16}, {"dtype": torch.bfloat16}],
        [{}, {"dtype": "uint8"}, {"dtype": torch.uint8}],
        [{"weights": weights}, {"weights": torch.tensor(weights)}, {"weights": range(ROWS)}],
        [{"short_side": (20, 30), "crop": "random"}, {"short_side": [20, 30], "crop": "random"}],
        [
            {"crop": reelset.RandomResizedCrop()},
            {"crop": reelset.RandomResizedCrop(scale=[0.08, 1])},
        ],
    ]:
        assert all(clips(**other) == clips(**plain) for other in others)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": "float64"}, "dtype is 'float32', .* not 'float64'"),
        ({"dtype": "uint16"}, "or 'uint8', not 'uint16'"),
        ({"dtype": "uint8", "mean": 0.5}, "mean and std give floats"),
        ({"mean": "grey"}, "mean must hold numbers"),
        ({"weights": np.ones((ROWS, 2))}, "weights must have one axis"),
        ({"shuffle": "rows"}, "shuffle is True, False"),
    ],
)
def test_an_argument_of_the_wrong_form_is_refused(new, options, words):
    with pytest.raises(reelset.InvalidError, match=words):
        new(**options)
