"""Changes of columns, and appended rows, under kills, full disks and readers that do not wait."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading

import pyarrow as pa
import pytest
import reelset
from building import table, tree
from support import BINARY, cli

OLD = {"train": {"id": [0, 1]}, "test": {"id": [2]}}
NEW = {"train": {"id": [0, 1], "text": ["a", "b"]}, "test": {"id": [2], "text": ["c"]}}
JOURNAL = ".reelset-build/journal.json"
RENAMES = "?rename,?renameat,?renameat2"
UNLINKS = "?unlink,?unlinkat"
KILLED = (-9, 137)


@pytest.fixture
def old(tmp_path):
    """Three shards, each with a file of its own."""
    rows = [{"file": bytes([n]) * 20_000, "id": n} for n in range(3)]
    splits = {"train": rows[:2], "test": rows[2:]}
    reelset.write(tmp_path / "old", splits, features={"file": reelset.Video()}, shard_size=1)
    (tmp_path / "table.csv").write_text("id,text\n2,c\n0,a\n1,b\n")
    return tmp_path / "old"


def fresh(old, copy=shutil.copy2):
    out = old.with_name("out")
    shutil.rmtree(out, ignore_errors=True)
    return shutil.copytree(old, out, copy_function=copy)


def adding(out):
    return ["add-columns", out, out.with_name("table.csv"), "--on", "id"]


def read(folder):
    """The plain columns of each split, whose files must be whole."""
    found = {}
    for split in OLD:
        dataset = reelset.open(folder, split=split)
        found[split] = dataset.remove_columns("file")[:]
        for row, id in enumerate(found[split]["id"]):
            assert dataset.open_file(row, "file").read() == bytes([id]) * 20_000
    return found


def check_finished(out, expected):
    """Other readers agree, the checksums hold, and nothing is left over."""
    assert read(out) == expected and not list(out.rglob(".*"))
    for split, columns in expected.items():
        assert table(out, split).drop_columns("file").to_pydict() == columns
    reelset.write(out.with_name("checked"), reelset.open(out), overwrite=True)


def with_fault(command, calls, fault, count=1, path=None, **options):
    """Run a command that meets a fault at one of these system calls, on any file or on `path`."""
    tracer = ["strace", "-f", "-o", os.devnull, "-e", f"trace={calls}"]
    tracer += ["-e", f"inject={calls}:{fault}:when={count}", *(["-P", path] if path else [])]
    return subprocess.run([*tracer, *command], capture_output=True, text=True, **options)


# Each step ends in a sync, and a copy also in a rename.
@pytest.mark.parametrize(
    "copy, calls", [(shutil.copy2, "fsync"), (os.link, RENAMES)], ids=["in place", "copied"]
)
def test_a_kill_at_any_step_leaves_the_old_or_the_new_dataset(old, copy, calls):
    untouched, states = tree(old), set()
    for count in itertools.count(1):
        out = fresh(old, copy)
        if with_fault([BINARY, *adding(out)], calls, "signal=KILL", count).returncode == 0:
            break
        found, has_journal = read(out), (out / JOURNAL).exists()
        assert found in (OLD, NEW)
        states.add((found == NEW, has_journal))
        if found == OLD or has_journal:
            cli(*adding(out))
            check_finished(out, NEW)
    assert states >= {(False, False), (False, True)} and tree(old) == untouched
    assert len(states) == 4 or copy is os.link


def interrupted(old):
    """A dataset whose writer was killed when only its first shard had grown."""
    out = fresh(old)
    shard = min(out.glob("data/train-*"))
    assert with_fault([BINARY, *adding(out)], "fsync", "signal=KILL", path=shard).returncode
    return out, shard


def test_a_torn_tail_is_passed_over_and_then_written_again(old):
    out, shard = interrupted(old)
    os.truncate(shard, shard.stat().st_size - 100)
    with pytest.raises(pa.ArrowInvalid):
        table(out)
    opened = reelset.open(out)
    assert read(out) == OLD
    # A backup of hard links must keep what it has.
    backup = shutil.copytree(out, old.with_name("backup"), copy_function=os.link)
    before = tree(backup)
    with pytest.warns(UserWarning, match="copied"):
        reelset.write(out, [{"id": 3, "text": "d"}], split="extra", append=True)
    check_finished(out, NEW)
    assert tree(backup) == before and opened["id"] == [0, 1]


def test_another_command_does_not_inherit_the_right_to_replace(old):
    out, _ = interrupted(old)
    with pytest.raises(FileExistsError, match="has a value already"):
        reelset.add_columns(out, {"id": [7, 8]})
    check_finished(out, NEW)


def test_a_shard_that_was_replaced_meanwhile_is_not_written_to(old):
    out, _ = interrupted(old)
    other = next(out.glob("data/test-*"))
    content = other.read_bytes()
    other.write_bytes(content[::-1])
    assert "no longer the shard" in cli(*adding(out), status=1).stderr
    assert other.read_bytes() == content[::-1]
    other.write_bytes(content)
    cli(*adding(out))
    check_finished(out, NEW)


def test_a_disk_that_fills_at_any_write(old):
    untouched, undone = tree(old), 0
    for calls in ("write", "fsync"):
        for count in itertools.count(1):
            out = fresh(old)
            opened = reelset.open(out)
            done = with_fault([BINARY, *adding(out)], calls, "error=ENOSPC", count)
            if done.returncode == 0:
                break
            assert done.returncode == 1 and "No space left" in done.stderr
            found = read(out)
            assert found in (OLD, NEW) and opened["id"] == [0, 1]
            if "as they were" in done.stderr:
                undone += 1
                assert tree(out) == untouched
            if found == OLD or (out / JOURNAL).exists():
                cli(*adding(out))
                check_finished(out, NEW)
    assert undone >= 6


def test_a_write_that_is_cut_midway_is_undone_even_if_that_is_killed(old):
    size = next(old.glob("data/*")).stat().st_size + 300

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    limited = {"preexec_fn": limit, "restore_signals": False}
    out = fresh(old)
    assert "too large" in cli(*adding(out), status=1, **limited).stderr
    assert tree(out) == tree(old)
    for calls in ("ftruncate", UNLINKS):
        out = fresh(old)
        assert (
            with_fault([BINARY, *adding(out)], calls, "signal=KILL", **limited).returncode in KILLED
        )
        assert read(out) == OLD
        cli(*adding(out))
        check_finished(out, NEW)


CALLS = {
    "remove_columns(out, 'text')": OLD,
    "rename_column(out, 'text', 'note')": {
        split: {"id": columns["id"], "note": columns["text"]} for split, columns in NEW.items()
    },
    "write(out, [{'file': bytes([3]) * 20_000, 'id': 3}], append=True)": NEW
    | {"train": {"id": [0, 1, 3], "text": ["a", "b", None]}},
}


@pytest.mark.parametrize("call", CALLS, ids=["remove", "rename", "append"])
def test_the_same_call_finishes_a_killed_one(old, call):
    cli(*adding(old))
    script = f"import os, sys, reelset; out = sys.argv[1]; reelset.{call}"
    # Right after the marker is made, and right before it is removed.
    for calls, name in [("fsync", ""), (UNLINKS, ".reelset-unfinished")]:
        out = fresh(old)
        command = [sys.executable, "-c", script, out]
        assert with_fault(command, calls, "signal=KILL", path=out / name).returncode in KILLED
        assert (out / JOURNAL).exists()
        subprocess.run(command, check=True)
        check_finished(out, CALLS[call])


def test_readers_that_open_during_changes_see_one_whole_dataset(old):
    (old.parent / "table.csv").write_text("id,turn\n0,0\n1,0\n")
    cli(*adding(old))

    def change():
        for turn in range(1, 16):
            (old.parent / "table.csv").write_text(f"id,turn\n0,{turn}\n1,{turn}\n")
            cli(*adding(old), "--replace")

    writer, seen = threading.Thread(target=change), set()
    writer.start()
    while writer.is_alive():
        first, second = reelset.open(old)["turn"]
        assert first == second
        seen.add(first)
    assert len(seen) > 5 and reelset.open(old)["turn"] == [15, 15]
