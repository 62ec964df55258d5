"""The cache on disk, as new processes see it."""

import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import reelset
from support import BINARY, cli
from urls import copy_npy, fetch, links, noise, npy


def cache_size():
    return json.loads(cli("cache", "--json").stdout)["size"]


def pieces(tmp_path):
    return [path for path in (tmp_path / "cache").glob("*/*/*/*") if path.is_file()]


def test_content_is_fetched_once_under_any_name(hub, tmp_path):
    content = npy(5_000_000)
    assert copy_npy(hub.put("acme/set/a.npy", content), tmp_path) == content
    assert hub.stats()["bytes_sent"] == len(content)
    assert copy_npy(hub.put("acme/fork/b.npy", content), tmp_path) == content
    assert hub.stats()["bytes_sent"] == 0
    assert copy_npy(hub.put("acme/set/a.npy", npy(5_000_000, 1)), tmp_path) == npy(5_000_000, 1)


def test_the_command_shows_and_clears_only_its_own(hub, tmp_path):
    assert cache_size() == 0
    url = hub.put("acme/set/a.npy", npy(1_000_000))
    copy_npy(url, tmp_path)
    (tmp_path / "cache/mine.txt").write_text("kept")
    shown = cli("cache").stdout
    assert str(tmp_path / "cache") in shown and "1.0 MB of 10.0 GB" in shown
    cli("cache", "clear")
    assert cache_size() == 0 and not pieces(tmp_path)
    assert (tmp_path / "cache/mine.txt").exists()
    hub.stats()
    copy_npy(url, tmp_path)
    assert hub.stats()["bytes_sent"] > 1_000_000


def test_the_least_recently_used_is_evicted(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("REELSET_CACHE_SIZE", "3.5MB")
    urls = [hub.put(f"acme/set/{index}.npy", npy(1_000_000, index)) for index in range(4)]
    for index in (0, 1, 2, 0, 3):
        copy_npy(urls[index], tmp_path)
        assert cache_size() <= 3_500_000
    for index, is_kept in [(0, True), (3, True), (1, False)]:
        hub.stats()
        assert copy_npy(urls[index], tmp_path) == npy(1_000_000, index)
        assert (hub.stats()["bytes_sent"] == 0) == is_kept


@pytest.mark.parametrize("damage", ["flip", "cut", "swap"])
def test_damage_is_fetched_again(hub, tmp_path, damage):
    content = npy(5_000_000)
    url = hub.put("acme/set/a.npy", content)
    copy_npy(url, tmp_path)
    stored = {path: path.read_bytes() for path in pieces(tmp_path)}
    for (path, old), other in zip(stored.items(), reversed(stored.values()), strict=True):
        ruined = {"flip": old[:99] + bytes([old[99] ^ 1]) + old[100:], "cut": b"", "swap": other}
        path.write_bytes(ruined[damage])
    hub.stats()
    assert copy_npy(url, tmp_path) == content
    assert hub.stats()["bytes_sent"] > 0


@pytest.mark.parametrize("setting", ["REELSET_CACHE_SIZE=0", "REELSET_CACHE_DIR=/dev/null/cache"])
def test_reading_needs_no_cache(hub, tmp_path, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    content = npy(5_000_000)
    assert copy_npy(hub.put("acme/set/a.npy", content), tmp_path) == content
    assert not (tmp_path / "cache").exists()


def test_processes_share_it_and_may_be_killed(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("REELSET_CACHE_SIZE", "12MB")
    contents = [npy(9_000_000, seed) for seed in range(3)]
    urls = [hub.put(f"acme/set/{index}.npy", content) for index, content in enumerate(contents)]

    def work(seed):
        chance = random.Random(seed)
        index = chance.randrange(3)
        with subprocess.Popen([BINARY, "convert", urls[index], tmp_path / f"{seed}.npy"]) as doomed:
            time.sleep(chance.uniform(0, 0.3))
            doomed.kill()
        if seed % 5 == 0:
            cli("cache", "clear")
        return copy_npy(urls[index], tmp_path) == contents[index]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(12)))
    assert 0 < cache_size() <= 12_000_000


def test_offline_serves_what_was_read_and_asks_nothing(hub, tmp_path, monkeypatch):
    seen, unseen = (hub.put(f"acme/set/{seed}.npy", npy(100_000, seed)) for seed in range(2))
    hub.put("acme/set/data/train.parquet", links(seen))
    copy_npy(seen, tmp_path)
    head = cli("head", "hf://datasets/acme/set").stdout
    hub.stats()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert copy_npy(seen, tmp_path) == npy(100_000, 0)
    assert cli("head", "hf://datasets/acme/set").stdout == head
    for url in (unseen, "hf://datasets/acme/other/a.npy"):
        assert "HF_HUB_OFFLINE" in copy_npy(url, tmp_path, status=1)
    assert hub.stats()["requests"] == 0


def test_threads_share_one_request_for_each_byte(hub):
    content = noise(6_000_000)
    url = hub.put("acme/set/a.mp4", content)
    hub.faults({"kind": "latency", "times": -1})
    with ThreadPoolExecutor(6) as pool:
        assert all(read == content for read in pool.map(fetch, [url] * 6))
    assert hub.stats()["bytes_sent"] == len(content)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_on(hub):
    content = noise(3_000_000)
    hub.put("acme/set/a.mp4", content)
    file = reelset.open("hf://datasets/acme/set").open_file(0, "video")
    assert file.read(10) == content[:10]
    child = os.fork()
    if child == 0:
        try:
            os._exit(int(file.read() != content[10:]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    hub.stats()
    assert file.read() == content[10:]
    assert hub.stats()["bytes_sent"] == 0
