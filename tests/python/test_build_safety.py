"""Builds that are killed, starved of room, run twice at once or in parts."""

import contextlib
import json
import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
import reelset
from building import SAMPLES, many, paths, put, skipped, tree
from support import BINARY, cli, ffmpeg

SMALL = ("--shard-size", "300kB")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A table whose rows fill about 15 shards, and share some files."""
    folder = many(tmp_path_factory.mktemp("source"), 80)
    names = sorted(tree(folder))
    lines = [f"{name},{number}" for number, name in enumerate(names + names[::20])]
    (folder / "metadata.csv").write_text("\n".join(["file_name,n", *lines]))
    return folder


@pytest.fixture(scope="module")
def unbroken(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    cli("build", source, folder, *SMALL, "--threads", 1)
    return tree(folder)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@contextlib.contextmanager
def started(*arguments):
    command = [BINARY, "build", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def receipts(out):
    return len(list(out.glob(".reelset-build/*.json")))


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.0005)


def visible(folder):
    return {name: content for name, content in tree(folder).items() if not name.startswith(".")}


def check_whole_or_refused(out, *wholes):
    """Whether the build is over. Until it is, nothing may pass for a dataset but a whole one."""
    try:
        reelset.open(out)
    except reelset.Error:
        return False
    assert visible(out) in wholes
    return visible(out) == wholes[0] and not (out / ".reelset-build/journal.json").exists()


@pytest.mark.parametrize("overwrite", [False, True])
def test_killed_at_random_moments(source, unbroken, tmp_path, overwrite):
    chance = random.Random(7)
    cli("build", source, tmp_path / "old", "--shard-size", "1MB", "--details")
    old, kills = tree(tmp_path / "old"), 0
    for attempt in range(6):
        out = tmp_path / str(attempt)
        if overwrite:
            shutil.copytree(tmp_path / "old", out)
        command = [source, out, *SMALL, *["--overwrite"] * overwrite]
        for _ in range(3):
            goal = chance.randrange(22)
            with started(*command) as process:
                wait_for(lambda: out.exists() and receipts(out) >= goal, process)  # noqa: B023
                time.sleep(chance.random() * 0.01)
            kills += process.returncode == -signal.SIGKILL
            if check_whole_or_refused(out, unbroken, old):
                break
        else:
            cli("build", *command)
        assert visible(out) == unbroken
    assert kills >= 6


@pytest.mark.parametrize("mode", ["--link", "--overwrite", "--append"])
def test_killed_at_each_step_of_publishing(tmp_path, mode):
    source = put(tmp_path / "src", "a.mp4", "b.mp4")
    command = [source, tmp_path / "out", "--shard-size", 1, "--threads", 1, mode]

    def reset():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        if mode != "--link":
            shutil.copytree(tmp_path / "old", tmp_path / "out")

    cli("build", source, tmp_path / "old", "--max-cell-size", 1)
    old = tree(tmp_path / "old")
    reset()
    cli("build", *command)
    new, interrupted = tree(tmp_path / "out"), 0
    for call in ("?rename", "?renameat", "?renameat2", "?unlink", "?unlinkat"):
        for count in range(1, 100):
            reset()
            tracer = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={count}"]
            done = subprocess.run(
                [*tracer, BINARY, "build", *map(str, command)], capture_output=True
            )
            if done.returncode == 0:
                break
            interrupted += (tmp_path / "out/.reelset-build/journal.json").exists()
            if not check_whole_or_refused(tmp_path / "out", new, old):
                cli("build", *command)
                assert tree(tmp_path / "out") == new
    assert interrupted >= 7


def test_ctrl_c_keeps_the_finished_shards(source, unbroken, out):
    with started(source, out, *SMALL, "--threads", 1) as process:
        wait_for(lambda: receipts(out) >= 6, process)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert not visible(out)
    assert "unfinished" in cli("info", out, status=1).stderr
    assert "written earlier" in cli("build", source, out, *SMALL).stdout
    assert tree(out) == unbroken


def test_a_file_size_limit(source, unbroken, out):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    options = {"status": 1, "preexec_fn": limit, "restore_signals": False}
    assert "too large" in cli("build", source, out, *SMALL, "--on-error=skip", **options).stderr
    assert not visible(out)
    cli("build", source, out, *SMALL)
    assert tree(out) == unbroken


def test_a_disk_that_fills_at_any_write(source, unbroken, tmp_path):
    chance = random.Random(3)
    for attempt in range(5):
        out = tmp_path / str(attempt)
        # Each write to a file ends in a sync, and a full disk may fail either.
        call = chance.choice(["fsync", "write"])
        fault = f"inject={call}:error=ENOSPC:when={chance.randrange(3, 70)}"
        command = [BINARY, "build", source, out, *SMALL, "--threads=1", "--on-error=skip"]
        done = subprocess.run(
            ["strace", "-o", os.devnull, "-e", fault, *command], capture_output=True
        )
        assert done.returncode == 1 and b"No space left" in done.stderr
        assert not check_whole_or_refused(out, unbroken)
        cli(*command[1:])
        assert tree(out) == unbroken


def test_changed_inputs_are_noticed_and_the_rest_is_kept(tmp_path, out):
    source = many(tmp_path / "src", 12)
    (source / "b/9999.mp4").write_bytes(b"<html>Not found</html>")
    command = ["build", source, out, "--shard-size", 1]
    message = cli(*command, status=1).stderr
    assert "9999.mp4" in message and "--on-error skip" in message
    (source / "b/9999.mp4").unlink()
    first = source / "a/0000.mp4"
    first.write_bytes(first.read_bytes()[:-1] + b"!")
    done = cli(*command)
    assert "(11 written earlier)" in done.stdout and "changed" in done.stderr
    cli("build", source, tmp_path / "fresh", "--shard-size", 1)
    assert tree(out) == tree(tmp_path / "fresh")


def test_each_broken_video_is_listed_with_its_cause(tmp_path, out):
    source = put(tmp_path / "src", "good.mp4")
    (source / "empty.mp4").touch()
    (source / "cut.mp4").write_bytes(SAMPLES[0].read_bytes()[:-9000])
    (source / "lfs.mp4").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    (source / "page.mp4").write_text("<!DOCTYPE html><html></html>")
    (source / "dangling.mp4").symlink_to("nowhere")
    ffmpeg("-f", "lavfi", "-i", "sine=duration=0.2", source / "sound.mp4")
    cli("build", source, out, status=1)
    assert not out.exists()
    cli("build", source, out, "--on-error", "skip", "--shard-size", 1)
    assert paths(out) == ["good.mp4"] and "data/train-00000-of-00001.parquet" in tree(out)
    reasons = skipped(out)
    assert len(set(reasons.values())) == 6 and "LFS" in reasons["lfs.mp4"]
    assert str(tmp_path) not in str(reasons)
    (source / "good.mp4").unlink()
    before = tree(out)
    assert (
        "every row" in cli("build", source, out, "--on-error=skip", "--overwrite", status=1).stderr
    )
    assert tree(out) == before


def test_overwrite_deletes_only_what_reelset_wrote(source, tmp_path, out):
    cli("build", source, out, *SMALL)
    own = {"notes.txt": b"a", "data/mine.csv": b"b", "files/a.mp4": b"c", "skipped.jsonl": b"d"}
    for name, content in own.items():
        (out / name).write_bytes(content)
    (tmp_path / "precious").write_text("e")
    manifest = json.loads((out / "reelset.json").read_text())
    (out / "away").symlink_to(tmp_path)
    manifest["files"] += ["../precious", str(tmp_path / "precious"), "away/precious"]
    (out / "reelset.json").write_text(json.dumps(manifest))
    before = tree(out)
    small = put(tmp_path / "small", "a.mp4")
    assert "--overwrite" in cli("build", small, out, status=1).stderr
    assert tree(out) == before
    (small / "empty.mp4").touch()
    cli("build", small, out, "--overwrite", "--max-cell-size", 1, "--on-error", "skip")
    assert own.items() <= tree(out).items() and (tmp_path / "precious").exists()
    assert len(tree(out)) == len(own) + 5
    cli("verify", out)


def test_a_dataset_of_another_writer_is_never_replaced(source, out):
    (out / "data").mkdir(parents=True)
    (out / "data/train-00000-of-00001.parquet").write_text("theirs")
    assert "did not write" in cli("build", source, out, "--overwrite", status=1).stderr
    assert list(tree(out)) == ["data/train-00000-of-00001.parquet"]


def test_a_file_where_a_folder_must_go_costs_nothing(tmp_path, out):
    cli("build", put(tmp_path / "src", "a.mp4"), out)
    (out / "files").write_text("mine")
    before = tree(out)
    done = cli("build", tmp_path / "src", out, "--overwrite", "--max-cell-size", 1, status=1)
    assert "files is in the way" in done.stderr and visible(out) == before


def test_a_second_build_is_turned_away(source, unbroken, out):
    with started(source, out, *SMALL, "--threads", 1) as first:
        wait_for(lambda: receipts(out) >= 1, first)
        first.send_signal(signal.SIGSTOP)
        for options in (["--overwrite", "--link"], ["--part", "0/2"]):
            assert "another build" in cli("build", source, out, *options, status=1).stderr
        first.send_signal(signal.SIGCONT)
        assert first.wait() == 0
    assert tree(out) == unbroken


@pytest.mark.parametrize("first", [0, 1])
def test_parts_and_a_finishing_step(source, unbroken, out, first):
    with contextlib.ExitStack() as stack:
        parts = [f"--part={first + number}/3" for number in range(3)]
        running = [stack.enter_context(started(source, out, *SMALL, part)) for part in parts[:2]]
        assert [process.wait() for process in running] == [0, 0]
    assert "are not written" in cli("build", source, out, *SMALL, "--finish", status=1).stderr
    assert not visible(out)
    cli("build", source, out, *SMALL, parts[2])
    cli("build", source, out, *SMALL, "--finish")
    assert tree(out) == unbroken


def test_an_object_store(source, unbroken, tmp_path, s3):
    url = "s3://data/built"
    cli("build", source, url, *SMALL, "--part", "0/2")
    assert "unfinished" in cli("info", url, status=1).stderr
    assert "written earlier" in cli("build", source, url, *SMALL).stdout
    assert s3.files(url) == unbroken
    cli("build", source, url, status=1)
    assert "local file" in cli("build", source, url, "--overwrite", "--link", status=1).stderr

    # One shard of 20 MB takes several parts to upload.
    large = put(tmp_path / "large", "a.mp4")
    with open(large / "a.mp4", "ab") as file:
        file.write((20_000_008).to_bytes(4, "big") + b"free" + os.urandom(20_000_000))
    s3.put(f"{url}/notes.txt", b"mine")
    for place in (url, tmp_path / "local"):
        cli("build", large, place, "--overwrite")
        cli("build", large, place, "--append", "--split", "test")
    assert s3.files(url) == tree(tmp_path / "local") | {"notes.txt": b"mine"}


def test_two_builds_into_one_store_leave_one_whole_dataset(source, unbroken, tmp_path, s3):
    cli("build", source, tmp_path / "other", "--details")
    url = "s3://data/contested"
    with started(source, url, *SMALL) as one, started(source, url, "--details") as other:
        assert 0 in (one.wait(), other.wait())
    found = {name: content for name, content in s3.files(url).items() if name[0] != "."}
    assert found in (unbroken, tree(tmp_path / "other"))
    cli("verify", url)


def test_progress_on_a_terminal(source, out):
    ours, theirs = pty.openpty()
    command = [BINARY, "build", source, out, *SMALL]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert all(word in shown for word in (b"of 80 files", b"MB", b"B/s", b" left"))
