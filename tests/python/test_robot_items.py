"""`reelset.lerobot.LeRobotDataset`, and the corpus of datasets that lerobot wrote and read."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import reelset
import torch
from reelset.lerobot import LeRobotDataset
from robots import (
    EPISODES_TABLE,
    HAND,
    TASKS,
    TOP,
    WRIST,
    action,
    change_column,
    code,
    make_robot,
    task,
)
from support import ROOT, SHARED, ffmpeg, read_codes

STEPS = {"action": [2, -1, 0, 0, 40], TOP: [-2, 0, 1], WRIST: [1], HAND: [0]}
OFFSETS = {column: [step / 10 for step in steps] for column, steps in STEPS.items()}


@pytest.fixture(scope="module", params=["v2.1", "v3.0"])
def robot(request, tmp_path_factory):
    return make_robot(tmp_path_factory.mktemp("robot") / "arm", request.param, images=[HAND])


def codes(pictures):
    pictures = pictures if pictures.dtype == torch.uint8 else (pictures * 255).round().byte()
    return read_codes(pictures.reshape(-1, *pictures.shape[-3:]).movedim(1, -1))


def check_item(robot, item, row):
    assert (item["index"].item(), item["task"]) == (row, task(row))
    for column, steps in STEPS.items():
        rows, is_pad = robot.window(row, steps)
        assert item[f"{column}_is_pad"].tolist() == is_pad
        if column == "action":
            assert item[column].tolist() == action(rows).tolist()
        else:
            assert codes(item[column]) == code(column, rows)


def test_windows_stay_in_their_episode_and_have_lerobots_types(robot):
    dataset = LeRobotDataset("acme/arm", robot, delta_timestamps=OFFSETS, video_backend="pyav")
    for row in np.random.default_rng(0).permutation(len(robot)):
        check_item(robot, dataset[row], row)
    item = dataset[-1]
    assert item["index"] == len(robot) - 1 and item["index"].shape == item["timestamp"].shape == ()
    shapes = [tuple(item[camera].shape) for camera in (TOP, WRIST, HAND)]
    assert shapes == [(3, 3, 32, 64), (3, 32, 64), (1, 3, 32, 64)]
    assert {item[name].dtype for name in (TOP, HAND, "action", "timestamp")} == {torch.float32}
    assert len(list(dataset)) == len(robot) and len(dataset[3:6]) == 3


def test_chosen_episodes_keep_their_order_and_their_indexes(robot):
    with pytest.warns(UserWarning, match=r"no episodes \[99\]"):
        dataset = LeRobotDataset("acme/arm", robot, [3, 1, 99], delta_timestamps=OFFSETS)
    rows = [*robot.rows(1), *robot.rows(3)]
    assert (dataset.episodes, dataset.num_episodes, dataset.num_frames) == ([3, 1], 2, len(rows))
    assert dataset.absolute_to_relative_idx == {row: place for place, row in enumerate(rows)}
    for item, row in zip(dataset.__getitems__(range(len(rows))), rows, strict=True):
        check_item(robot, item, row)
    assert dataset.hf_dataset.data.column("index").to_pylist() == rows
    long = LeRobotDataset("acme/arm", robot, episode_filter=lambda entry: entry["length"] > 8)
    assert long.episodes == [1, 3]


def test_meta_has_the_same_forms_for_every_version(robot):
    meta = LeRobotDataset("acme/arm", robot).meta
    assert (meta.fps, meta.total_frames, meta.total_episodes, meta.total_tasks) == (10, 29, 4, 3)
    assert (meta.video_keys, meta.image_keys, meta.depth_keys) == ([TOP, WRIST], [HAND], [])
    assert meta.episodes["dataset_to_index"] == [7, 19, 20, 29]
    assert meta.episodes[2]["tasks"] == [task(19)] and meta.shapes["action"] == (3,)
    assert meta.tasks.iloc[1].name == TASKS[1] and meta.get_task_index("7") == 2
    assert meta.info.robot_type == meta.info["robot_type"] == "arm"
    assert meta.stats["action"]["max"].tolist() == action(28).tolist()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_give_the_same_batches(robot, start):
    dataset = LeRobotDataset("acme/arm", robot, delta_timestamps=OFFSETS, return_uint8=True)
    check_item(robot, dataset[0], 0)
    loader = torch.utils.data.DataLoader(dataset, 8, num_workers=1, multiprocessing_context=start)
    for first, batch in zip(range(0, 29, 8), loader, strict=True):
        assert (batch[TOP].dtype, batch[HAND].dtype) == (torch.uint8, torch.float32)
        check_item(robot, {name: values[0] for name, values in batch.items()}, first)


def test_the_hub_gives_the_same_items_and_nothing_is_downloaded(robot, hub, tmp_path):
    shutil.copytree(robot.root, hub.root / "acme/arm/left")
    dataset = LeRobotDataset(
        "acme/arm", tmp_path / "none", [1], delta_timestamps=OFFSETS, subfolder="left"
    )
    for item, row in zip(pickle.loads(pickle.dumps(dataset)), robot.rows(1), strict=True):
        check_item(robot, item, row)
    assert not (tmp_path / "none").exists()


def test_a_copy_in_lerobots_home_goes_before_the_hub(robot, tmp_path, monkeypatch):
    shutil.copytree(robot.root, tmp_path / "acme/arm")
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    assert LeRobotDataset("acme/arm").root == tmp_path / "acme/arm"


def test_image_transforms_get_each_cameras_whole_window(robot):
    plain = LeRobotDataset("acme/arm", robot, delta_timestamps=OFFSETS)[9]
    dataset = LeRobotDataset(
        "acme/arm", robot, delta_timestamps=OFFSETS, image_transforms=lambda x: x.flip(0, -1)
    )
    for name, value in dataset[9].items():
        expected = plain[name].flip(0, -1) if name in (TOP, WRIST, HAND) else plain[name]
        assert np.array_equal(value, expected)
    dataset.clear_image_transforms()
    check_item(robot, dataset[9], 9)


def test_tolerance_s_covers_offsets_and_frames(tmp_path):
    robot = make_robot(tmp_path, videos=[TOP])
    change_column(robot.tables()[1], "timestamp", lambda times: [time - 0.03 for time in times])
    with pytest.raises(ValueError, match=r'"action".*0.11 s is no whole number of steps'):
        LeRobotDataset("acme/arm", robot, delta_timestamps={"action": [0.11]})
    with pytest.raises(reelset.Error, match=r"episode 3.*tolerance is 0.0001 s"):
        LeRobotDataset("acme/arm", robot)[22]
    dataset = LeRobotDataset("acme/arm", robot, delta_timestamps={TOP: [0.11]}, tolerance_s=0.04)
    assert codes(dataset[22][TOP]) == [code(TOP, 23)]
    with pytest.raises(reelset.Error, match="actions"):
        LeRobotDataset("acme/arm", robot, delta_timestamps={"actions": [0]})


def test_scrambled_bounds_change_no_padding(tmp_path):
    robot = make_robot(tmp_path, images=[HAND])
    for name in ("dataset_from_index", "dataset_to_index"):
        change_column(robot.root / EPISODES_TABLE, name, lambda rows: rows[::-1])
    with pytest.warns(UserWarning, match="episode_index"):
        dataset = LeRobotDataset("acme/arm", robot, delta_timestamps=OFFSETS)
    assert dataset.meta.episodes["dataset_from_index"] == [0, 7, 19, 20]
    for row, item in enumerate(dataset):
        check_item(robot, item, row)


def test_language_and_other_columns_that_do_not_stack(tmp_path):
    message = {"role": "user", "content": "Go", "timestamp": 0.5, "tool_calls": None}
    more = {
        "language_events": pa.array([[message] * (row % 3) for row in range(6)]),
        "note": pa.array(map(str, range(6))),
        "contacts": pa.array([[1.5] * row for row in range(6)]),
        "ticks": pa.array(range(6), pa.uint8()),
    }
    robot = make_robot(tmp_path, lengths=[1, 5], videos=(), more=more)
    dataset = LeRobotDataset("acme/arm", robot, delta_timestamps={"note": [0, 0.1]})
    assert dataset.meta.has_language_columns
    for row, (item, stored) in enumerate(zip(dataset, reelset.open(robot), strict=True)):
        assert item["language_events"] == stored["language_events"] == [message] * (row % 3)
        assert item["note"] == [str(at) for at in robot.window(row, [0, 1])[0]]
        assert item["contacts"].tolist() == [1.5] * row
        assert (item["ticks"].dtype, item["ticks"]) == (torch.int64, row)
    assert reelset.verify(robot)


def test_a_window_across_the_blocks_of_a_long_episode(tmp_path):
    robot = make_robot(tmp_path, lengths=[3, 9000], videos=())
    steps = [-5000, 1, 0, 4500, -1, 9000]
    dataset = LeRobotDataset("acme/arm", robot, delta_timestamps={"action": np.divide(steps, 10)})
    for row in (3, 4098, 4099, 8195, 9002):
        assert dataset[row]["action"].tolist() == action(robot.window(row, steps)[0]).tolist()


@pytest.mark.parametrize("use_log", [False, True])
def test_every_code_of_depth_gives_its_distance(tmp_path, use_log):
    robot = make_robot(tmp_path, lengths=[1], videos=[TOP])
    every_code = np.arange(4096, dtype="<u2").reshape(64, 64, 1)
    source = ("-f", "rawvideo", "-pix_fmt", "gray12le", "-s", "64x64", "-r", 10, "-i", "-")
    lossless = ("-c:v", "libx265", "-x265-params", "lossless=1:log-level=none")
    ffmpeg(*source, *lossless, robot.videos(TOP)[0], input=every_code.tobytes())
    scale = {"depth_min": 0.5, "depth_max": 8.0, "shift": 2.0, "use_log": use_log}
    details = {"is_depth_map": True} | {f"video.{key}": value for key, value in scale.items()}
    robot.change_info(lambda info: info["features"][TOP].update(info=details))
    share = every_code / 4095
    metres = 2.5 * 4**share - 2 if use_log else 0.5 + 7.5 * share

    millimetres = reelset.open(robot)[0][TOP]
    assert millimetres.dtype == np.uint16
    # Rounding, and a little for the arithmetic in 32 bits.
    np.testing.assert_allclose(millimetres, 1000 * metres, rtol=0, atol=0.51)
    item = LeRobotDataset("acme/arm", robot, image_transforms=torch.neg, return_uint8=True)[0]
    assert item[TOP].dtype == torch.float32 and np.array_equal(item[TOP][0], millimetres[..., 0])
    item = LeRobotDataset("acme/arm", robot, depth_output_unit="m")[0]
    np.testing.assert_allclose(item[TOP][0], metres[..., 0], rtol=1e-5)


def test_the_example_learns(tmp_path):
    command = [sys.executable, ROOT / "examples/train_robot.py", "acme/arm", make_robot(tmp_path)]
    losses = [float(line) for line in subprocess.check_output(command, text=True).split()]
    assert np.mean(losses[-5:]) < 0.7 * np.mean(losses[:5])


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
def test_the_corpus_reads_as_lerobot_read_it():
    command = [sys.executable, SHARED / "tools/score_lerobot.py", SHARED / "corpus/lerobot"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("13 of 13 datasets right\n"), done.stdout + done.stderr


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
def test_verify_fails_only_the_corpus_dataset_that_lacks_frames():
    corpus = SHARED / "corpus/lerobot"
    for entry in json.loads((corpus / "manifest.json").read_text())["datasets"]:
        errors = [str(error) for error in reelset.verify(corpus / entry["name"]).bad]
        assert len(errors) == bool(entry["unreadable"]), errors
        assert all("episode 1" in error and "video is too short" in error for error in errors)
