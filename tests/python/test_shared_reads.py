"""Reads repeat no work on archives, and wait for no lock of another process."""

import fcntl
import gzip
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import reelset
from urls import archived, fetch, links, noise, open_url, read_at


@pytest.fixture
def inflations(caplog):
    caplog.set_level(logging.DEBUG, "reelset")
    return lambda: caplog.text.count("inflated whole")


def linked_archives(folder, kind, contents):
    """A dataset whose rows link to one member each, of one archive each."""
    paths = [folder / f"{row}.{kind}" for row in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(archived(kind, {"a.mp4": content}))
    (folder / "links.parquet").write_bytes(links(*[f"tar://a.mp4::{path}" for path in paths]))
    return reelset.open(folder / "links.parquet")


def read_rows(dataset):
    return [dataset.open_file(row, "video").read() for row in range(len(dataset))]


def bytes_read():
    """By this process, from any file."""
    return int(Path("/proc/self/io").read_text().split()[1])


def test_many_tars_are_listed_once(tmp_path):
    contents = [noise(100, row) for row in range(600)]
    dataset = linked_archives(tmp_path, "tar", contents)
    costs = []
    for _ in range(2):
        before = bytes_read()
        assert read_rows(dataset) == contents
        costs.append(bytes_read() - before)
    # A listing reads at least one header of 512 bytes.
    assert costs[0] > 600 * 512 > costs[1]


@pytest.mark.parametrize("kinds", ["tar", "zip", "tar.gz", "tar tar.gz"])
def test_an_archive_that_is_replaced_with_the_same_size_and_time_is_listed_again(kinds, tmp_path):
    """As `cp -p` or `tar x` leaves it, or a new file that gets the inode of a deleted one."""
    *inner, outer = kinds.split()
    path = tmp_path / f"shard.{outer}"
    link = "tar://a.mp4::tar://inner.tar" if inner else f"{outer[:3]}://a.mp4"
    (tmp_path / "links.parquet").write_bytes(links(f"{link}::{path}"))
    for members in ({"a.mp4": b"1", "b.mp4": b"2"}, {"b.mp4": b"3", "a.mp4": b"4"}):
        wanted = members["a.mp4"]
        if inner:
            # Only in a large compressed tar does a member have an identity.
            members = {"inner.tar": archived("tar", members), "filler": bytes(17 << 20)}
        content = archived(outer.removesuffix(".gz"), members)
        # Without compression, both have one size.
        path.write_bytes(gzip.compress(content, 0) if outer == "tar.gz" else content)
        os.utime(path, (1, 1))
        assert read_rows(reelset.open(tmp_path / "links.parquet")) == [wanted]
        time.sleep(0.02)  # A tick of the file system's clock.


def test_many_compressed_tars_are_inflated_once_with_few_descriptors(tmp_path, inflations):
    contents = [noise(100, row) for row in range(600)]
    dataset = linked_archives(tmp_path, "tar.gz", contents)
    descriptors = len(os.listdir("/dev/fd"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_rows, [dataset] * 4)) == [contents] * 4
    assert read_rows(dataset) == contents
    assert inflations() == 600
    assert len(os.listdir("/dev/fd")) <= descriptors + 8


def test_large_compressed_tars_are_inflated_once(tmp_path, inflations):
    dataset = linked_archives(
        tmp_path, "tar.gz", [bytes(140_000_000) + end for end in (b"a", b"b")]
    )

    def last_byte(row):
        return read_at(dataset.open_file(row, "video"), 140_000_000, 1)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last_byte, [0, 1] * 6)) == [b"a", b"b"] * 6
    assert inflations() == 2


def test_a_damaged_tar_spoils_none_of_its_neighbours(tmp_path):
    contents = [noise(3_000_000, row) for row in range(3)]
    dataset = linked_archives(tmp_path, "tar.gz", contents)
    os.truncate(tmp_path / "1.tar.gz", 2_500_000)
    for _ in range(2):
        assert dataset.open_file(0, "video").read() == contents[0]
        with pytest.raises(reelset.Error, match="cut short"):
            dataset.open_file(1, "video")
        assert dataset.open_file(2, "video").read() == contents[2]


def test_a_small_compressed_tar_needs_no_temporary_folder(tmp_path, monkeypatch, inflations):
    dataset = linked_archives(tmp_path, "tar.gz", [b"a", b"b"])
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    assert read_rows(dataset) == read_rows(dataset) == [b"a", b"b"]
    assert inflations() == 2


def succeeds_in_a_child(work):
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(int(not work()))
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_reads_a_tar_that_its_parent_is_inflating(site, monkeypatch):
    monkeypatch.setenv("REELSET_TIMEOUT", "1")
    content = noise(300_000)
    site.files["/a.tgz"] = archived("tar.gz", {"a.mp4": content})
    site.habits.add("stall once")
    url = f"tar://a.mp4::{site.url}/a.tgz"
    parent = threading.Thread(target=fetch, args=[url])
    parent.start()
    while "stall once" in site.habits and parent.is_alive():
        time.sleep(0.01)
    assert succeeds_in_a_child(lambda: fetch(url) == content)
    parent.join()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["zip", "deflated"])
def test_a_child_reads_on_in_a_zip_member(tmp_path, kind):
    content = noise(3_000_000)
    (tmp_path / "a.zip").write_bytes(archived(kind, {"a.mp4": content}))
    file = open_url(f"zip://a.mp4::{tmp_path}/a.zip")
    assert file.read(10) == content[:10]
    assert succeeds_in_a_child(lambda: file.read() == content[10:])
    assert file.read() == content[10:]


def test_what_is_read_while_the_cache_is_locked_is_stored_afterwards(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("REELSET_CACHE_SIZE", "200kB")
    fetch(hub.put("acme/set/first.mp4", b"first"))
    [usage] = (tmp_path / "cache").glob("*/usage")
    contents = [noise(30_000, seed) for seed in range(12)]
    urls = [hub.put(f"acme/set/{seed}.mp4", content) for seed, content in enumerate(contents)]

    def stored():
        return [Path(top, name) for top, _, names in os.walk(usage.parent) for name in names]

    before = stored()
    with usage.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert [fetch(url) for url in urls] == contents
        assert stored() == before

    # A new process has only the disk, and needs the last entry that was put off.
    script = "import sys, urls; sys.stdout.buffer.write(urls.fetch(sys.argv[1]))"
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for _ in range(10):
        command = [sys.executable, "-c", script, urls[-1]]
        done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True)
        if done.returncode == 0:
            break
    assert done.stdout == contents[-1]
    assert sum(path.stat().st_size for path in stored()) <= 200_000
