"""StepLoader: windows of steps, several datasets, and the order that suits remote data."""

import json
import pickle
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
import torch
from robots import HAND, HEIGHT, TOP, WIDTH, WRIST, action, code, make_robot, task
from support import ROOT, make_video, read_codes
from torch.utils.data import DataLoader

STATE = "observation.state"
WINDOWS = {"action": [0, 1, 2, 9], TOP: [-2, 0, 0], HAND: [1], "task": [0, 5]}


@pytest.fixture(scope="module")
def robots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robots")
    return {
        "v3.0": make_robot(folder / "v3", images=[HAND]),
        "v2.1": make_robot(folder / "v2", "v2.1", lengths=(6, 4, 5), fps=20, images=[HAND]),
    }


@pytest.fixture(scope="module")
def robot(robots):
    return robots["v3.0"]


def seconds(windows, fps):
    return {name: [step / fps for step in steps] for name, steps in windows.items()}


def new(robot, **options):
    options = {"offsets": seconds(WINDOWS, robot.fps), "batch_size": 4} | options
    return reelset.StepLoader(reelset.open(robot), **options)


def indices(batches):
    return [int(index) for batch in batches for index in batch["index"]]


def check_sample(robot, batch, at, windows):
    row = int(batch["index"][at])
    for name in ("action", TOP, WRIST, HAND, "task"):
        rows, is_pad = robot.window(row, windows.get(name, [0]))
        value = batch[name][at] if name in windows else [batch[name][at]]
        if name == "action":
            assert np.array_equal(value, action(rows))
        elif name == "task":
            assert value == [task(own) for own in rows]
        else:
            assert read_codes(value) == code(name, rows)
        if name in windows:
            assert batch[f"{name}_is_pad"][at].tolist() == is_pad
    assert batch["episode_index"][at] == robot.episode_at(row)


def same(first, second):
    return all(
        a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
        for a, b in zip(first, second, strict=True)
    )


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
@pytest.mark.parametrize("shuffle", [False, True, "episodes"])
def test_each_step_comes_once_with_its_windows(robots, version, shuffle):
    robot = robots[version]
    batches = list(new(robot, shuffle=shuffle, threads=3))
    assert sorted(indices(batches)) == list(range(len(robot)))
    assert (indices(batches) == sorted(indices(batches))) == (shuffle is False)
    for batch in batches:
        for at in range(len(batch["index"])):
            check_sample(robot, batch, at, WINDOWS)
    first = batches[0]
    assert isinstance(first, dict) and "dataset_index" not in first
    assert first[TOP].shape == (4, 3, HEIGHT, WIDTH, 3) and first[WRIST].shape[1:] == (32, 64, 3)
    assert (first[STATE].shape, first[STATE].dtype) == ((4, 3), np.float32)
    assert same(new(robot, shuffle=shuffle, threads=1), batches)


def test_episodes_views_and_last_steps_choose_the_steps(robot):
    kept = [*robot.rows(0)[:-2], *robot.rows(3)[:-2]]
    loader = new(robot, episodes=[3, 2, 0], drop_last_steps=2, shuffle=False)
    assert indices(loader) == kept and len(loader) == 3
    view = reelset.open(robot).select([20, 3, 4, 6, 8])
    loader = reelset.StepLoader(view, offsets={"action": [0.1]}, drop_last_steps=1, shuffle=False)
    (batch,) = loader
    assert indices([batch]) == [20, 3, 4, 8]
    assert np.array_equal(batch["action"][:, 0], action([21, 4, 5, 9]))


def test_a_camera_that_is_not_asked_for_is_never_opened(tmp_path):
    robot = make_robot(tmp_path / "robot")
    for video in robot.videos(WRIST):
        video.unlink()
    loader = reelset.StepLoader(reelset.open(robot), columns=[TOP], offsets={"action": [0]})
    batches = list(loader)
    assert set(batches[0]) == {TOP, "action", "action_is_pad", "index", "episode_index"}
    assert len(indices(batches)) == len(robot)


@pytest.mark.parametrize("layout", ["NTHWC", "NTCHW", "NCTHW"])
def test_videos_and_images_are_cropped_and_normalised_alike(robot, layout):
    plain = next(iter(new(robot, shuffle=False)))
    options = {"size": (32, 32), "crop": "random", "mean": 0.5, "std": 0.25, "layout": layout}
    batch = next(iter(new(robot, shuffle=False, output="torch", **options)))
    assert isinstance(batch["action"], torch.Tensor) and batch.to("meta")[TOP].is_meta
    for camera in (TOP, WRIST, HAND):
        axes = layout if camera in WINDOWS else layout.replace("T", "")
        pixels = batch[camera].permute(*(axes.index(axis) for axis in "NTHWC" if axis in axes))
        for at, (_, left, _, width) in enumerate(batch[f"{camera}_crop"].int().tolist()):
            expected = (plain[camera][at][..., left : left + width, :] / 255 - 0.5) / 0.25
            assert np.abs(pixels[at].numpy() - expected).mean() < 0.08
    padded = next(iter(new(robot, size=64, crop="pad")))[HAND]
    assert not padded[:, :, :16].any() and padded[:, :, 16:48].any()


def test_a_state_resumes_on_other_ranks_and_in_workers(robot):
    draw = random.Random(0)
    for shuffle in (False, True, "episodes"):
        options = {"shuffle": shuffle, "shuffle_window": 2, "batch_size": 3, "remainder": "keep"}
        ranks = [new(robot, rank=rank, world_size=2, **options) for rank in range(2)]
        steps, seen = draw.randint(1, 3), []
        for loader in ranks:
            loader.set_epoch(5)
            batches = iter(loader)
            seen += indices(next(batches) for _ in range(steps))
        state = json.loads(json.dumps(ranks[0].state_dict()))
        for rank in range(3):
            loader = new(robot, rank=rank, world_size=3, **options)
            loader.load_state_dict(state)
            seen += indices(pickle.loads(pickle.dumps(loader)))
        assert sorted(seen) == list(range(len(robot)))
    with pytest.raises(reelset.InvalidError, match="other data"):
        new(robot, episodes=[0, 1, 3], world_size=2, **options).load_state_dict(state)
    loader = new(robot)
    batches = list(DataLoader(loader, batch_size=None, num_workers=2))
    assert type(batches[0]) is reelset.StepBatch and same(batches, loader)


def test_a_window_of_episodes_keeps_to_few_files(tmp_path):
    robot = make_robot(tmp_path / "robot", lengths=[4] * 12, videos=[TOP])
    loader = reelset.StepLoader(reelset.open(robot), shuffle="episodes", shuffle_window=3)
    orders = set()
    for epoch in range(4):
        loader.set_epoch(epoch)
        order = indices(loader)
        # Three episodes share a file.
        assert all(len({row // 12 for row in order[at : at + 12]}) == 1 for at in range(0, 48, 12))
        orders.add(tuple(row // 12 for row in order[::12]))
    assert len(orders) > 1


def test_datasets_of_other_versions_and_rates_mix(robots):
    datasets = [reelset.open(robot) for robot in robots.values()]
    windows = {"action": [0, 2], TOP: [-1]}
    loader = reelset.StepLoader(datasets, offsets=seconds(windows, 10), episodes=[[1], None])
    found = []
    for batch in loader:
        for at, number in enumerate(batch["dataset_index"]):
            own = {name: [step * (1 + number) for step in steps] for name, steps in windows.items()}
            check_sample(list(robots.values())[number], batch, at, own)
            found.append((number, batch["index"][at]))
    assert sorted(found) == [(0, row) for row in range(7, 19)] + [(1, row) for row in range(15)]


@pytest.mark.parametrize("shuffle", [True, "episodes"])
def test_weights_are_each_datasets_share(robots, shuffle):
    datasets = [reelset.open(robot) for robot in robots.values()]
    loader = reelset.StepLoader(datasets, columns=[], weights=[1, 3], shuffle=shuffle)
    counts = Counter()
    for epoch in range(40):
        loader.set_epoch(epoch)
        steps = [pair for b in loader for pair in zip(b["dataset_index"], b["index"], strict=True)]
        assert Counter(number for number, _ in steps) == {0: 11, 1: 33}
        counts.update(steps)
    assert len(counts) == 29 + 15


def test_columns_that_disagree_are_named(tmp_path):
    def make(name, videos, **more):
        return reelset.open(make_robot(tmp_path / name, lengths=[2], videos=videos, more=more))

    first = make("a", [TOP], force=pa.array([[1.0], [2.0]]), grip=np.float32([1, 2]), tool=[1, 2])
    second = make("b", [], force=pa.array([[1.0, 2.0]] * 2), grip=[0.1, 0.2], tool=["a", "b"])
    with pytest.raises(reelset.InvalidError) as raised:
        reelset.StepLoader([first, second])
    message = str(raised.value)
    assert f'"{TOP}" is not in dataset 1' in message and "grip" not in message
    assert '"force" has floats of shape (1,) in dataset 0, but floats of shape (2,)' in message
    assert '"tool" has integers' in message
    (batch,) = reelset.StepLoader([first, second], columns="grip", shuffle=False)
    assert batch["grip"].tolist() == [1, 2, 0.1, 0.2]


def test_pictures_of_another_size_are_never_stretched_unasked(tmp_path):
    robot = make_robot(tmp_path / "robot", "v2.1", lengths=[3, 3], videos=[TOP])
    make_video(robot.videos(TOP)[1], 3, first_code=3, rate=robot.fps)
    robot.change_info(lambda info: info["features"][TOP].update(shape=[WIDTH, HEIGHT, 3]))
    dataset = reelset.open(robot)
    assert next(iter(reelset.StepLoader(dataset, episodes=[0])))[TOP].shape == (3, HEIGHT, WIDTH, 3)
    with pytest.raises(reelset.InvalidError, match=r"episode 1.*128x64.*give the loader a size"):
        list(reelset.StepLoader(dataset))
    (batch,) = reelset.StepLoader(dataset, size=(HEIGHT, WIDTH), shuffle=False)
    assert read_codes(batch[TOP]) == list(range(6))


def test_records_and_gaps_come_as_values(tmp_path):
    said = [[{"role": "user", "content": f"step {row}"}] * (row % 2) for row in range(4)]
    more = {"language_events": pa.array(said), "force": pa.array([[1, 2], [3, 4], None, [5, 6]])}
    robot = make_robot(tmp_path / "robot", lengths=[2, 2], videos=[], more=more)
    (batch,) = reelset.StepLoader(reelset.open(robot), shuffle=False)
    assert batch["language_events"] == said and batch["force"] == [[1, 2], [3, 4], None, [5, 6]]


def test_a_step_with_no_frame_raises_or_is_replaced(tmp_path):
    robot = make_robot(tmp_path / "robot", "v2.1", lengths=[3, 5], videos=[TOP])
    make_video(robot.videos(TOP)[1], 3, first_code=3, rate=robot.fps, width=WIDTH, height=HEIGHT)
    dataset = reelset.open(robot)
    with pytest.raises(reelset.Error, match=r"images\.top.*episode 1.*too short"):
        list(reelset.StepLoader(dataset))
    loader = reelset.StepLoader(dataset, episodes=[1], on_error="skip")
    with pytest.warns(UserWarning, match="skipped 2 bad rows"):
        (batch,) = loader
    assert loader.skipped == [6, 7] and read_codes(batch[TOP]) == indices([batch])
    assert len(batch["index"]) == 5


def test_the_tolerance_decides_for_drifting_times(tmp_path):
    robot = make_robot(tmp_path / "robot", lengths=[4], videos=[TOP])
    table = pq.read_table(robot.tables()[0])
    late = pa.array(table["timestamp"].to_numpy() + np.float32([0, 0.004, -0.004, 0]))
    table = table.set_column(table.column_names.index("timestamp"), "timestamp", late)
    pq.write_table(table, robot.tables()[0])
    with pytest.raises(reelset.Error, match=r"the tolerance is 0\.0001"):
        list(reelset.StepLoader(reelset.open(robot)))
    (batch,) = reelset.StepLoader(reelset.open(robot), tolerance=0.005, shuffle=False)
    assert read_codes(batch[TOP]) == [0, 1, 2, 3]


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_the_hub_gives_the_same_batches(hub, version):
    robot = make_robot(hub.root / "acme/arm", version, images=[HAND])
    options = {"offsets": seconds(WINDOWS, robot.fps), "shuffle": "episodes", "shuffle_window": 2}
    remote = reelset.StepLoader(reelset.open("hf://datasets/acme/arm"), **options)
    assert same(remote, reelset.StepLoader(reelset.open(robot), **options))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"offsets": {"action": [0.04]}}, "no whole number of steps"),
        ({"offsets": {"action": []}}, "empty"),
        ({"offsets": {"actions": [0]}}, "actions"),
        ({"columns": ["nothing"]}, "nothing"),
        ({"episodes": [9]}, "no episode 9"),
        ({"episodes": [[0]]}, "a list of numbers"),
        ({"episodes": [-1]}, "episodes cannot be"),
        ({"tolerance": -1}, "tolerance"),
        ({"weights": [1, 2]}, "2 weights for 1 datasets"),
        ({"weights": "index"}, "one number for each dataset"),
        ({"shuffle": "videos"}, "shuffle is"),
        ({"shuffle_window": 0}, "at least 1 episode"),
        ({"crop": "three", "size": 8}, "takes no three crops"),
        ({"crop": "pad"}, "needs a size"),
    ],
)
def test_mistakes_are_refused(robot, options, words):
    with pytest.raises(reelset.Error, match=words):
        new(robot, **options)


def test_other_data_is_refused(robot):
    with pytest.raises(reelset.InvalidError, match="not a LeRobot dataset"):
        reelset.StepLoader(reelset.open(robot.videos(TOP)[0].parent))
    with pytest.raises(reelset.InvalidError, match="at least one dataset"):
        reelset.StepLoader([])
    with pytest.raises(TypeError, match="not str"):
        reelset.StepLoader(str(robot))


def test_the_example_learns(robots):
    command = [sys.executable, ROOT / "examples/train_steps.py", *robots.values()]
    lines = subprocess.check_output(command, text=True).splitlines()
    losses = [float(line.split()[-1]) for line in lines]
    assert sum(losses[-10:]) < sum(losses[:10]) / 3
