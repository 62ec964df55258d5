"""`reelset.ray` on a real cluster of two workers, one of which is killed."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from building import many, put, tree
from support import cli, make_video


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    names = sorted(tree(many(folder / "source", 150)))
    (folder / "source/metadata.csv").write_text("\n".join(["file_name", *names, *names[:3]]))
    (put(folder / "bad", "a.mp4") / "b.mp4").touch()
    for row in range(5):
        make_video(folder / f"clips/{row}/a.mp4", 9, first_code=100 * row)
    cli("build", folder / "clips", folder / "coded", "--link")
    (folder / "clips/3/a.mp4").write_text("no longer a video")

    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as short:
        command = [sys.executable, Path(__file__).with_name("ray_cluster.py"), folder, short]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                assert process.wait(400) == 0
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return folder


@pytest.fixture
def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_cluster_gives_the_shards_of_one_process(folder, results):
    cli("build", folder / "source", folder / "alone", "--shard-size", 1)
    assert results["build"] == {"shards": 153, "killed_midway": True}
    assert tree(folder / "ray") == tree(folder / "alone")


def test_a_workers_error_keeps_its_type_and_file(folder, results):
    assert results["error"] == {"type": "CorruptError", "file": str(folder / "bad/b.mp4")}
    assert not (folder / "never").exists()


def test_each_good_row_is_read_once_with_its_own_frames(results):
    assert [(row["row"], row["label"]) for row in results["read"]] == [(n, n) for n in (0, 1, 2, 4)]
    for row in results["read"]:
        assert row["shape"] == [3, 32, 64, 3] and row["masks"] == [[True] * 3, 10 + row["row"]]
        assert row["codes"] == [100 * row["row"] + index for index in row["indices"]]
