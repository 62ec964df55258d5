"""A push through faults, signals and changes, and what becomes of the token."""

import concurrent.futures
import json
import os
import pty
import select
import signal
import subprocess
import sys
import urllib.request

import pytest
import reelset
from pushing import (
    PART_SIZE,
    REPO,
    TOKEN,
    assert_untouched,
    contents,
    hub_options,  # noqa: F401
    noise,
    own_hub_only,
    tree,
    wait_for,
    with_options,
    writable_hub,  # noqa: F401
    write,
)
from servers import running
from support import BINARY, cli

ROWS = [noise(1), noise(1), noise(2, 3 * PART_SIZE)]
ROUTES = ["/revision/", "/create", "/branch/", "/tree/", "/validate-yaml", "/preupload/"]
ROUTES += ["/batch", "/upload/", "/complete", "/verify", "/commit/"]


@pytest.fixture
def out(tmp_path):
    """A dataset with a linked file, shards that link to it, and a shard of several parts."""
    return write(tmp_path / "out", ROWS, share=True)


def peek(hub):
    """The Hub's counts, which go on."""
    with urllib.request.urlopen(f"{hub.endpoint}/_stats") as answer:
        return json.load(answer)


def has_asked(hub, route):
    return any(route in entry["path"] for entry in peek(hub)["log"])


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "503"},
        {"kind": "429", "seconds": 0},
        {"kind": "429", "seconds": 0, "remaining": 5, "reset": 9999},
        {"kind": "409"},
        {"kind": "cut"},
        {"kind": "latency"},
    ],
    ids=lambda fault: "-".join(map(str, fault.values())),
)
def test_a_fault_on_each_route_is_survived(hub, out, fault):
    # The Hub is busy only for those who write.
    routes = [route for route in ROUTES if fault["kind"] != "409" or route != "/tree/"]
    hub.faults(*({**fault, "on": "any", "match": route} for route in routes))
    report = reelset.push(out, REPO, revision="next")
    stats = hub.stats()
    assert (stats["faults_fired"], stats["commits"]) == (len(routes), 1)
    assert contents(revision=report.commit) == contents(revision="next") == ROWS
    assert set(report.changed) == set(tree(out)) and not stats["token_reached_cdn"]


@pytest.mark.parametrize("route", ["/upload/", "/complete"])
def test_an_expired_address_is_asked_for_again(hub, out, route):
    hub.faults({"kind": "expired", "on": "any", "match": route, "times": 5})
    reelset.push(out, REPO)
    assert hub.stats()["faults_fired"] == 5 and contents() == ROWS


def test_a_store_that_ignores_ranges_is_no_matter(hub, out):
    reelset.push(out, REPO)
    hub.faults({"kind": "ignore_range", "on": "any", "times": -1})
    assert reelset.push(out, REPO).changed == []


def test_a_store_that_stalls_is_tried_again(hub, out, monkeypatch):
    monkeypatch.setenv("REELSET_TIMEOUT", "0.2")
    hub.faults({"kind": "latency", "method": "PUT", "seconds": 600})
    reelset.push(out, REPO)
    assert contents() == ROWS


@with_options("--sha256-commits")
def test_commits_may_have_64_digits(hub, out):
    assert len(reelset.push(out, REPO).commit) == 64
    assert reelset.push(out, REPO).changed == [] and contents() == ROWS


@pytest.mark.parametrize(
    ("kind", "route"), [("503", "/upload/"), ("expired", "/upload/"), ("503", "/commit/")]
)
def test_a_push_that_gives_up_changes_nothing_and_shows_no_secret(hub, out, kind, route):
    hub.faults({"kind": kind, "on": "any", "match": route, "times": -1})
    done = cli("-v", "push", out, REPO, status=1, env={**os.environ, "REELSET_RETRIES": "1"})
    assert "the same command carries on" in done.stderr and tree(hub.root / REPO) == {}
    assert TOKEN not in done.stderr and "Signature" not in done.stderr
    hub.faults()
    hub.stats()
    cli("push", out, REPO)
    assert (hub.stats()["bytes_received"] == 0) == (route == "/commit/") and contents() == ROWS


def test_a_commit_by_somebody_else_is_built_on(hub, out):
    hub.faults({"kind": "latency", "on": "hub", "match": "/commit/", "seconds": 1.5})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pushing = pool.submit(reelset.push, out, REPO)
        wait_for(lambda: has_asked(hub, "/commit/"))
        hub.put(f"{REPO}/README.md", b"Written meanwhile.\n")
        pushing.result()
    pushed = tree(hub.root / REPO)
    assert pushed["README.md"].endswith(b"---\nWritten meanwhile.\n") and contents() == ROWS
    large = {content for name, content in pushed.items() if "/" in name}
    assert hub.stats()["bytes_received"] == sum(map(len, large))


@own_hub_only
@pytest.mark.parametrize("name", ["files/00001-v.mp4", "data/train-00000-of-00003.parquet"])
def test_a_file_that_changes_during_the_push_stops_it(hub, out, name):
    hub.faults({"kind": "latency", "on": "hub", "match": "/batch", "seconds": 1})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pushing = pool.submit(reelset.push, out, REPO)
        wait_for(lambda: has_asked(hub, "/batch"))
        (out / name).write_bytes((out / name).read_bytes()[::-1])
        with pytest.raises(reelset.CorruptError, match=name):
            pushing.result()
    assert hub.stats()["commits"] == 0


PUSH_IN_PYTHON = """
import signal, sys, reelset
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    reelset.push(*sys.argv[1:])
except KeyboardInterrupt:
    sys.exit(77)
"""


@pytest.mark.parametrize(
    ("program", "number", "status"),
    [
        ([BINARY, "push"], signal.SIGKILL, -signal.SIGKILL),
        ([BINARY, "push"], signal.SIGTERM, 130),
        ([sys.executable, "-c", PUSH_IN_PYTHON], signal.SIGINT, 77),
    ],
    ids=["kill", "terminate", "python"],
)
def test_a_push_that_is_stopped_resumes(hub, tmp_path, program, number, status):
    reelset.push(write(tmp_path / "old", ROWS[:1]), REPO)
    rows = [noise(seed) for seed in range(10, 20)]
    out = write(tmp_path / "new", rows)
    hub.stats()
    hub.faults({"kind": "latency", "method": "PUT", "skip": 6, "times": -1, "seconds": 600})
    with running([*program, out, REPO]) as process:
        wait_for(lambda: peek(hub)["lfs_objects"] == 6)
        process.send_signal(number)
        assert process.wait(30) == status
    assert contents() == ROWS[:1]

    hub.faults()
    reelset.push(out, REPO)
    stats = hub.stats()
    assert stats["bytes_received"] == sum(map(len, tree(out / "data").values()))
    assert stats["commits"] == 1 and tree(hub.root / REPO) == tree(out)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("token", ["hf_other", "hf_unknown"])
def test_a_token_that_may_not_write_is_refused(hub, out, token, exists):
    if exists:
        hub.put(f"{REPO}/LICENSE", b"")
    with pytest.raises(reelset.DeniedError, match=REPO) as refusal:
        reelset.push(out, REPO, token=token)
    assert token not in str(refusal.value)
    assert_untouched(hub)


@own_hub_only
@with_options("--verify-elsewhere")
def test_the_token_follows_no_address_to_another_origin(hub, out):
    reelset.push(out, REPO)
    stats = hub.stats()
    assert ("cdn", "POST") in {(entry["on"], entry["method"]) for entry in stats["log"]}
    assert not stats["token_reached_cdn"]


@own_hub_only
def test_nothing_is_sent_offline(hub, out, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in cli("push", out, REPO, status=1).stderr
    assert hub.stats()["requests"] == 0


@own_hub_only
def test_a_terminal_shows_the_progress(hub, out):
    hub.faults({"kind": "latency", "method": "PUT", "seconds": 0.6})
    screen, terminal = pty.openpty()
    variables = {**os.environ, "TERM": "xterm"}
    command = [BINARY, "push", out, REPO]
    with running(command, stderr=terminal, stdout=subprocess.DEVNULL, env=variables) as process:
        shown = b""
        while b"sending" not in shown and process.poll() is None:
            if select.select([screen], [], [], 0.1)[0]:
                shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"sending" in shown
