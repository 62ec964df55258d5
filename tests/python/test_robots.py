"""LeRobot datasets as rows: every version, the ways in which they are damaged, and the commands."""

import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from robots import (
    EPISODES_TABLE,
    HAND,
    TASKS,
    TOP,
    WRIST,
    Robot,
    action,
    change_column,
    code,
    make_robot,
    task,
)
from support import CLIPS, cli, make_video, read_codes

VERSIONS = ("v2.0", "v2.1", "v3.0")

pytestmark = pytest.mark.filterwarnings("ignore:the episodes are taken", "ignore:.*no use for")


@pytest.fixture(scope="module")
def robots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robots")
    return {version: make_robot(folder / version, version, images=[HAND]) for version in VERSIONS}


@pytest.fixture
def copy_of(robots, tmp_path):
    def copy(version):
        robot = robots[version]
        return Robot(shutil.copytree(robot.root, tmp_path / version), robot.lengths, robot.fps)

    return copy


def check_rows(dataset, rows):
    assert len(dataset) == len(rows)
    for found, row in zip(dataset, rows, strict=True):
        assert (found["index"], found["task"]) == (row, task(row))
        assert found["action"] == action(row).tolist()
        for camera in (TOP, WRIST, HAND):
            assert read_codes([found[camera]]) == [code(camera, row)]


def messages(report):
    return [str(error) for error in report.bad]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_row_is_a_step_with_its_frames(robots, version):
    robot = robots[version]
    dataset = reelset.open(robot)
    check_rows(dataset, range(len(robot)))
    assert dataset.fps == 10 and dataset.tasks == dict(enumerate(TASKS))
    assert [(one.index, one.rows) for one in dataset.episodes] == [
        (episode, robot.rows(episode)) for episode in range(4)
    ]
    assert dataset.episodes[0].tasks == TASKS[:2]
    stats, actions = dataset.stats["action"], action(range(len(robot)))
    assert stats["count"].tolist() == [len(robot)]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(stats[name], getattr(actions, name)(axis=0), rtol=1e-6)
    assert reelset.verify(robot)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_stored_columns_come_first_as_the_tables_alone_give_them(robots, version):
    tables, whole = reelset.open(robots[version].root / "data"), reelset.open(robots[version])
    assert whole.column_names == [*tables.column_names, TOP, WRIST, "task"]
    assert pa.table(whole.select_columns(tables.column_names)) == pa.table(tables)
    assert whole.fingerprint == tables.fingerprint


def test_other_datasets_have_no_episodes(tmp_path):
    shutil.copytree(CLIPS, tmp_path / "clips")
    (tmp_path / "clips/meta").mkdir()
    (tmp_path / "clips/meta/info.json").write_text('{"author": "nobody"')
    dataset = reelset.open(tmp_path / "clips")
    assert len(dataset) == 6
    assert (dataset.fps, dataset.episodes, dataset.tasks, dataset.stats) == (None,) * 4


def test_views_pickle_and_are_written_with_their_frames(robots, tmp_path):
    old, new = reelset.open(robots["v2.1"]), reelset.open(robots["v3.0"])
    view = new.select([28, 7, 6, 19])
    assert view.fps == 10 and view.episodes is None
    assert len(new.select_columns(["index", TOP]).episodes) == 4
    joined = pickle.loads(pickle.dumps(reelset.concat([view, old.select(range(5, 9))])))
    rows = [28, 7, 6, 19, 5, 6, 7, 8]
    check_rows(joined, rows)
    reelset.write(tmp_path / "out", joined)
    check_rows(reelset.open(tmp_path / "out"), rows)


def test_a_camera_that_is_left_out_is_not_opened(copy_of):
    robot = copy_of("v2.1")
    for video in robot.videos(WRIST):
        video.unlink()
    dataset = reelset.open(robot)
    assert read_codes(dataset.select_columns([TOP])[:][TOP]) == code(TOP, range(len(robot)))
    with pytest.raises(reelset.Error, match=f'row 8, column "{WRIST}".*episode 1'):
        dataset[8]
    report = reelset.verify(robot)
    assert [error.column for error in report.bad] == [WRIST] * 4
    assert all(f"episode {at}" in text for at, text in enumerate(messages(report)))
    assert reelset.verify(dataset.select_columns(["index", TOP]))
    assert len(reelset.verify(dataset.select([8, 9])).bad) == 1


def test_a_frame_is_the_nearest_and_not_the_one_on_screen(copy_of):
    robot = copy_of("v3.0")
    change_column(robot.tables()[0], "timestamp", lambda times: [t - 0.00005 for t in times])
    check_rows(reelset.open(robot), range(len(robot)))


def test_a_step_beyond_the_tolerance_names_its_episode_and_camera(copy_of):
    robot = copy_of("v3.0")
    late = lambda times: [time + 0.02 * (row in (9, 11)) for row, time in enumerate(times)]  # noqa: E731
    change_column(robot.tables()[0], "timestamp", late)
    dataset = reelset.open(robot)
    check_rows(dataset.select([8, 10]), [8, 10])
    with pytest.raises(reelset.Error, match=f"{TOP}.*episode 1.*nearest is 0.020000 s away"):
        dataset[9]
    done = cli("verify", robot, status=1)
    for camera, line in zip((TOP, WRIST), done.stdout.splitlines()[:2], strict=True):
        assert camera in line and "episode 1" in line and "2 of its 12 steps" in line
    assert "ok: 29 rows" in cli("verify", robot, "--tolerance", 0.03).stdout
    assert reelset.verify(robot, tolerance=0.03) and not reelset.verify(robot, tolerance=0.01)


@pytest.mark.parametrize(
    "row, time, cause", [(6, 0.7, "to_timestamp"), (6, 0.9, "to_timestamp"), (7, -0.1, "from_")]
)
def test_a_time_outside_its_episode_never_gives_a_neighbours_frame(copy_of, row, time, cause):
    robot = copy_of("v3.0")
    change_column(robot.tables()[0], "timestamp", lambda old: [*old[:row], time, *old[row + 1 :]])
    with pytest.raises(reelset.Error, match=cause):
        reelset.open(robot)[row]


def test_episodes_at_the_same_place_of_a_video_fail_verify(copy_of):
    robot = copy_of("v3.0")
    change_column(
        robot.root / EPISODES_TABLE, f"videos/{WRIST}/from_timestamp", lambda _: [0, 0.7, 1.9, 1.9]
    )
    (message,) = messages(reelset.verify(robot))
    assert WRIST in message and "episode 3: it starts at 1.9000 s" in message


@pytest.mark.parametrize("name", ["data/chunk-000/file-001.parquet", EPISODES_TABLE])
def test_a_table_with_no_footer_is_named_with_the_cause(copy_of, name):
    robot = copy_of("v3.0")
    content = (robot.root / name).read_bytes()
    (robot.root / name).write_bytes(content[: -8 - int.from_bytes(content[-8:-4], "little")])
    with pytest.raises(reelset.Error, match=f"{name}.*footer is missing.*recording"):
        reelset.open(robot)
    assert name in cli("verify", robot, status=1).stderr


def test_scrambled_bounds_give_way_to_the_episode_of_each_step(copy_of):
    robot = copy_of("v3.0")
    for name in ("dataset_from_index", "dataset_to_index"):
        change_column(robot.root / EPISODES_TABLE, name, lambda rows: [*rows[1::-1], *rows[2:]])
    with pytest.warns(UserWarning, match="disagrees with it for 2"):
        dataset = reelset.open(robot)
    assert [episode.rows for episode in dataset.episodes] == [*map(robot.rows, range(4))]
    check_rows(dataset, range(len(robot)))
    first, second = messages(reelset.verify(robot))
    assert "episode 0: dataset_from_index" in first and "episode 1" in second


@pytest.mark.parametrize("boundary", [6, 8])
def test_bounds_that_add_up_and_are_wrong_fail_when_they_are_used(copy_of, boundary):
    robot = copy_of("v3.0")
    table = robot.root / EPISODES_TABLE
    change_column(table, "length", lambda _: [boundary, 19 - boundary, 1, 9])
    change_column(table, "dataset_from_index", lambda _: [0, boundary, 19, 20])
    change_column(table, "dataset_to_index", lambda _: [boundary, 19, 20, 29])
    dataset = reelset.open(robot)
    for row in (0, 12):
        with pytest.raises(reelset.Error, match=r"but row [67] is of episode"):
            dataset[row]
    check_rows(dataset.select([25]), [25])
    assert f"length is given as {boundary}, and it has 7" in messages(reelset.verify(robot))[0]


def test_a_dataset_that_was_downloaded_in_part_has_the_episodes_that_are_there(copy_of):
    robot = copy_of("v3.0")
    robot.tables()[0].unlink()
    dataset = reelset.open(robot)
    assert [episode.index for episode in dataset.episodes] == [2, 3]
    check_rows(dataset, range(19, 29))
    assert "episode 0: it is listed, and no table" in messages(reelset.verify(robot))[0]


def test_v2_opens_without_its_lists_as_it_always_has(copy_of):
    robot = copy_of("v2.1")
    for path in robot.root.glob("meta/*.jsonl"):
        path.unlink()
    dataset = reelset.open(robot)
    assert "task" not in dataset.column_names and dataset.stats == {}
    assert read_codes(dataset[TOP]) == code(TOP, range(len(robot)))


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_an_empty_info_file_is_named(copy_of, version):
    robot = copy_of(version)
    (robot.root / "meta/info.json").write_bytes(b"")
    with pytest.raises(reelset.Error, match=r"info\.json: the file is empty"):
        reelset.open(robot)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_cameras_are_pictures_whatever_the_tables_say_of_them(copy_of, tmp_path, version):
    robot = copy_of(version)
    for path in robot.tables():
        table = pq.read_table(path).replace_schema_metadata()
        places = pa.array([{"path": "video.mp4", "timestamp": 0.0}] * len(table))
        pq.write_table(table.append_column(TOP, places), path)
    dataset = reelset.open(robot)
    check_rows(dataset, range(len(robot)))
    assert reelset.verify(dataset)
    reelset.write(tmp_path / "written", dataset)
    cli("build", robot, tmp_path / "built")
    for name in ("written", "built"):
        check_rows(reelset.open(tmp_path / name), range(len(robot)))
    cli("build", robot, tmp_path / "episodes", "--episodes")
    episode = reelset.open(tmp_path / "episodes")[1]
    for camera in (TOP, HAND):
        assert read_codes(episode[camera][:]) == code(camera, robot.rows(1))


@pytest.mark.parametrize("time", [0.1, 0.0])
def test_time_that_does_not_advance_fails_verify(copy_of, time):
    robot = copy_of("v3.0")
    change_column(robot.tables()[0], "timestamp", lambda old: [*old[:9], time, *old[10:]])
    (message,) = messages(reelset.verify(robot))
    assert "row 9" in message and "episode 1: its time does not advance" in message


def test_steps_at_another_rate_than_the_declared_one_fail_verify(copy_of):
    robot = copy_of("v3.0")
    robot.change_info(lambda info: info.update(fps=30))
    found = messages(reelset.verify(robot))
    assert len(found) == 3 and "0.1000 s apart, and meta/info.json gives 30" in found[0]


def test_a_video_of_another_size_fails_verify(copy_of):
    robot = copy_of("v2.1")
    video = robot.videos(TOP)[1]
    video.unlink()
    make_video(video, 12, "-c:v", "libx264", rate=10, width=128, height=64)
    (message,) = messages(reelset.verify(robot))
    assert TOP in message and "episode 1: its frames are 128x64" in message


@pytest.mark.filterwarnings("ignore:.*lacks the column")
def test_steps_that_lack_their_numbers_fail_verify(copy_of):
    robot = copy_of("v2.1")
    table = pq.read_table(robot.tables()[1])
    pq.write_table(table.drop_columns("action"), robot.tables()[1])
    (message,) = messages(reelset.verify(robot))
    assert '"action"' in message and "episode 1: its steps have gaps" in message
    assert reelset.verify(reelset.open(robot).remove_columns(["action"]))


def test_lost_tasks_and_damaged_statistics_fail_verify(copy_of):
    robot = copy_of("v3.0")
    (robot.root / "meta/tasks.parquet").unlink()
    (robot.root / "meta/stats.json").write_text('{"action": {"me')
    tasks, stats = messages(reelset.verify(robot))
    assert "no step has a task" in tasks and "stats.json: this is not valid JSON" in stats


def test_an_unknown_task_is_an_error(copy_of):
    robot = copy_of("v3.0")
    pq.write_table(pa.table({"task_index": [0], "task": ["a"]}), robot.root / "meta/tasks.parquet")
    with pytest.raises(reelset.Error, match=r"row 5.*no task 1"):
        reelset.open(robot)[5]
    assert "no task 1" in messages(reelset.verify(robot))[0]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"storage_format": "lance"}, 'storage_format is "lance"'),
        ({"codebase_version": "v4.0"}, "v4.0 cannot be read"),
        ({"fps": 0}, "fps is 0"),
        ({"video_path": None}, "video_path is null"),
        ({"video_path": "{camera}.mp4"}, "names no files"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(copy_of, change, message):
    robot = copy_of("v3.0")
    robot.change_info(lambda info: info.update(change))
    with pytest.raises(reelset.Error, match=f"info.json.*{message}"):
        reelset.open(robot)


def test_a_video_path_cannot_lead_out_of_the_dataset(copy_of, tmp_path):
    robot = copy_of("v3.0")
    shutil.copy(robot.videos(TOP)[0], tmp_path / "0.mp4")
    robot.change_info(lambda info: info.update(video_path="../{file_index}.mp4"))
    with pytest.raises(PermissionError, match="leads out"):
        reelset.open(robot)[0]


def test_frames_from_outside_the_dataset_are_read_but_copied_only_if_allowed(copy_of, tmp_path):
    robot = copy_of("v3.0")
    (robot.root / "videos").rename(tmp_path / "elsewhere")
    (robot.root / "videos").symlink_to(tmp_path / "elsewhere")
    check_rows(reelset.open(robot).select([3]), [3])
    with pytest.raises(PermissionError, match="allow"):
        reelset.write(tmp_path / "out", reelset.open(robot))
    reelset.write(tmp_path / "out", reelset.open(robot, allow=tmp_path / "elsewhere"))


def test_files_as_editors_save_them(copy_of):
    robot = copy_of("v2.0")
    for name in ("info.json", "episodes.jsonl", "tasks.jsonl"):
        path = robot.root / "meta" / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    (robot.root / "meta/stats.json").write_text('{"action": {"std": [NaN, -Infinity]}}')
    (robot.root / "data/chunk-000/._episode_000000.parquet").write_bytes(b"\0\5\x16\7")
    dataset = reelset.open(robot)
    check_rows(dataset, range(len(robot)))
    np.testing.assert_equal(dataset.stats["action"]["std"], [np.nan, -np.inf])


def test_an_archive_of_a_dataset(robots, tmp_path):
    archive = shutil.make_archive(tmp_path / "robot", "zip", robots["v3.0"].root)
    check_rows(pickle.loads(pickle.dumps(reelset.open(archive))), range(29))


def test_a_folder_around_datasets_says_where_they_are(robots, copy_of, tmp_path):
    copy_of("v2.1")
    with pytest.warns(UserWarning) as caught:
        assert len(reelset.open(tmp_path)) == 29
    assert any("LeRobot dataset" in str(warning.message) for warning in caught)
    archive = shutil.make_archive(tmp_path / "all", "zip", robots["v3.0"].root.parent)
    with pytest.raises(reelset.Error, match=r"its own path: v2\.0, v2\.1, v3\.0"):
        reelset.open(archive)
    check_rows(reelset.open(f"zip://v3.0::{archive}"), range(29))


def test_info_head_and_preview(robots, tmp_path):
    robot = robots["v3.0"]
    assert "LeRobot v3.0: 4 episodes and 3 tasks, at 10 fps" in cli("info", robot).stdout
    info = json.loads(cli("info", robot, "--json").stdout)
    assert info["rows"] == 29 and info["lerobot"]["episodes"] == 4
    assert info["lerobot"]["cameras"][1] == {
        "name": TOP,
        "kind": "video",
        "width": 64,
        "height": 32,
    }
    last = json.loads(cli("head", robot, "-n", 9, "--json").stdout.splitlines()[-1])
    assert (last["task"], last[TOP]["path"]) == (task(8), "top-episode-000001-step-000001.png")
    cli("preview", robot, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") >= 3 and TASKS[0] in page


@pytest.mark.parametrize("camera", [WRIST, HAND])
def test_frames_count_from_a_row_to_the_end_of_its_episode(robots, tmp_path, camera):
    def frames(*options, **expected):
        command = ("frames", robots["v3.0"], "--column", camera, "-o", tmp_path / "a.npy")
        return cli(*command, *options, **expected).stderr or np.load(tmp_path / "a.npy")

    assert read_codes(frames("--row", 9, "--indices", "0,2,-1")) == code(camera, [9, 11, 18])
    assert read_codes(frames("--episode", 3, "--seconds", "0.19")) == code(camera, [22])
    sheet = frames("--episode", 1, "--uniform", 2, "--size", "128x16")
    assert sheet.shape == (2, 16, 128, 3) and read_codes(sheet) == code(camera, [7, 18])
    assert "episode 0 has 7 steps" in frames("--indices", 7, status=1)
    assert "no episode 4" in frames("--episode", 4, "--indices", 0, status=1)


def test_frames_never_replaces_a_video_of_the_dataset(copy_of):
    robot = copy_of("v3.0")
    command = ("frames", robot, "--uniform", 2, "-o", robot.videos(WRIST)[0])
    assert "choose a camera" in cli(*command, status=1).stderr
    assert "a file of the dataset" in cli(*command, "--column", TOP, status=1).stderr


def requested(hub):
    return [entry["path"] for entry in hub.stats()["log"]]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_the_hub_is_asked_only_for_what_a_step_needs(robots, hub, version):
    shutil.copytree(robots[version].root, hub.root / "acme/arm")
    dataset = reelset.open("hf://datasets/acme/arm")
    assert read_codes(dataset.select_columns([TOP])[[25]][TOP]) == [code(TOP, 25)]
    paths = requested(hub)
    listed = {path.split("/tree/")[1][41:] for path in paths if "/tree/" in path}
    assert listed == (set() if version == "v2.1" else {"data", "meta/episodes"})
    assert len({path.split("/videos/")[1] for path in paths if path.endswith(".mp4")}) == 1
    assert not any("episode_000001" in path or "stats" in path for path in paths)
    check_rows(pickle.loads(pickle.dumps(dataset)), range(29))
    assert reelset.verify(dataset)


def test_a_remote_table_that_is_not_as_long_as_its_episode_is_an_error(copy_of, hub):
    robot = copy_of("v2.1")
    pq.write_table(pq.read_table(robot.tables()[1]).slice(1), robot.tables()[1])
    shutil.copytree(robot.root, hub.root / "acme/arm")
    with pytest.raises(reelset.Error, match=r"episode_000001.*has 11 rows.*episodes.jsonl says 12"):
        reelset.open("hf://datasets/acme/arm")[8]


def test_the_tag_of_the_newest_version_goes_before_main(hub, monkeypatch):
    def add(revision, version, length):
        make_robot(hub.root / f"acme/arm{revision}", version, lengths=[length], videos=())

    url = "hf://datasets/acme/arm"
    add("", "v2.1", 1)
    add("@v2.0", "v2.0", 2)
    assert len(reelset.open(url)) == 1
    add("@v2.1", "v2.1", 3)
    assert len(reelset.open(url)) == 3
    add("@v3.0", "v3.0", 4)
    assert len(pickle.loads(pickle.dumps(reelset.open(url)))) == 4
    assert len(reelset.open(url, revision="main")) == len(reelset.open(f"{url}@main")) == 1
    assert len(reelset.open(url, revision="v2.0")) == 2
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert len(reelset.open(url)) == 4


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_web_server_that_lists_nothing(robots, site, version):
    root = robots[version].root
    for path in filter(lambda path: path.is_file(), root.rglob("*")):
        site.files[f"/arm/{path.relative_to(root)}"] = path.read_bytes()
    check_rows(reelset.open(f"{site.url}/arm/"), range(29))
