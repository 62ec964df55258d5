"""Building an ordinary dataset from a LeRobot one, by step or by episode."""

import json
import shutil

import datasets
import numpy as np
import pytest
import reelset
from robots import HAND, TOP, WRIST, action, change_column, code, make_robot, task
from support import CLIPS, SHARED, cli, make_video, read_codes


@pytest.fixture(scope="module", params=["v2.1", "v3.0"])
def robot(request, tmp_path_factory):
    return make_robot(tmp_path_factory.mktemp("robot") / "arm", request.param, images=[HAND])


def check_episodes(robot, built, numbers):
    assert built["episode_index"] == numbers
    for episode, rows in zip(built, map(robot.rows, numbers), strict=True):
        assert episode["action"].dtype == np.float32
        assert episode["action"].tolist() == action(rows).tolist()
        assert episode["index"].tolist() == list(rows)
        assert (episode["task"], episode["fps"]) == ([*map(task, rows)], robot.fps)
        for camera in (TOP, WRIST, HAND):
            assert read_codes(episode[camera][:]) == code(camera, rows)


def test_an_episodes_row_has_exactly_its_steps(robot, tmp_path):
    cli("build", robot, tmp_path / "out", "--episodes", "--shard-size", "20kB")
    built, steps = reelset.open(tmp_path / "out"), reelset.open(robot)
    check_episodes(robot, built, [0, 1, 2, 3])
    assert np.array_equal(built[1][TOP][:], steps.select(robot.rows(1))[TOP])
    assert len(list((tmp_path / "out/data").iterdir())) > 1
    assert reelset.verify(tmp_path / "out")
    batch = next(iter(reelset.ClipLoader(built, column=TOP, frames=1, batch_size=4)))
    for clip, episode, (step,) in zip(batch.clips, batch.rows, batch.frame_indices, strict=True):
        assert read_codes(clip) == [code(TOP, robot.rows(episode)[step])]


def test_steps_keep_their_cameras(robot, tmp_path):
    report = reelset.build(robot, tmp_path / "out")
    assert any("--episodes keeps the videos" in note for note in report.notes)
    built, steps = reelset.open(tmp_path / "out"), reelset.open(robot)
    assert built.features == steps.features
    np.testing.assert_equal(built[:], steps[:])
    loaded = datasets.load_dataset(str(tmp_path / "out"), split="train")
    assert np.array_equal(loaded[20][WRIST], steps[20][WRIST])


def test_parts_from_the_hub_give_the_same_episodes(robot, hub, tmp_path):
    shutil.copytree(robot.root, hub.root / "acme/arm")
    for step in ({"part": (0, 2)}, {"part": (1, 2)}, {"finish": True}):
        reelset.build(
            "hf://datasets/acme/arm", tmp_path / "out", episodes=True, shard_size=1, **step
        )
    check_episodes(robot, reelset.open(tmp_path / "out"), [0, 1, 2, 3])


def test_a_step_with_no_frame_is_a_bad_row(tmp_path):
    robot = make_robot(tmp_path / "arm", images=[HAND])
    change_column(robot.tables()[0], "timestamp", lambda times: [*times[:-1], 1.15])
    error = cli("build", robot, tmp_path / "none", "--episodes", status=1).stderr
    assert "episode 1" in error and TOP in error and "--on-error skip" in error
    cli("build", robot, tmp_path / "episodes", "--episodes", "--on-error", "skip")
    check_episodes(robot, reelset.open(tmp_path / "episodes"), [0, 2, 3])
    cli("build", robot, tmp_path / "steps", "--on-error", "skip")
    assert reelset.open(tmp_path / "steps")["index"] == [*range(18), *range(19, 29)]


def test_a_part_is_not_kept_once_a_video_has_changed(tmp_path):
    robot = make_robot(tmp_path / "arm", "v2.1", videos=[TOP])
    reelset.build(robot, tmp_path / "out", episodes=True, shard_size=1, part=(0, 2))
    make_video(robot.videos(TOP)[0], 7, first_code=900, rate=10)
    reelset.build(robot, tmp_path / "out", episodes=True, shard_size=1)
    assert read_codes(reelset.open(tmp_path / "out")[0][TOP][:]) == list(range(900, 907))


def test_a_build_never_writes_into_the_robots_own_folder(tmp_path):
    robot = make_robot(tmp_path / "arm", videos=[TOP])
    before = sorted(robot.root.rglob("*"))
    cli("build", robot, robot, "--episodes", "--overwrite", status=1)
    with pytest.raises(reelset.Error, match="LeRobot"):
        reelset.write(robot, reelset.open(robot).select([0]), overwrite=True)
    assert sorted(robot.root.rglob("*")) == before


def test_only_a_lerobot_dataset_has_episodes(tmp_path):
    reelset.build(CLIPS, tmp_path / "clips")
    for source in (CLIPS, tmp_path / "clips"):
        with pytest.raises(ValueError, match="needs a LeRobot dataset"):
            reelset.build(source, tmp_path / "out", episodes=True)


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
def test_the_corpus_has_the_same_frames_by_episode_as_by_step(tmp_path):
    corpus = SHARED / "corpus/lerobot"
    for entry in json.loads((corpus / "manifest.json").read_text())["datasets"]:
        if entry["unreadable"]:
            continue
        steps = reelset.open(corpus / entry["name"])
        reelset.build(corpus / entry["name"], tmp_path / entry["name"], episodes=True)
        for episode, row in zip(
            steps.episodes, reelset.open(tmp_path / entry["name"]), strict=True
        ):
            ends = steps[[episode.rows[0], episode.rows[-1]]]
            assert row["action"][[0, -1]].tolist() == ends["action"]
            for name, camera in entry["cameras"].items():
                frames = row[name]
                assert len(frames) == len(episode.rows)
                if camera["depth"]:
                    codes = reelset.VideoReader(frames, pixel_format="gray16")[:] >> 4
                    frames = row[f"{name}.millimetres"][codes]
                assert np.array_equal([frames[0], frames[-1]], ends[name]), entry["name"]
