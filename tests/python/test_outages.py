"""A warm cache outlives an outage of the Hub, and a loader waits for any server to come back."""

import pickle
import signal
import subprocess
import sys
import threading
import time

import pytest
import reelset
from robots import make_robot
from servers import running, serve_hub
from support import cli, make_video, read_codes
from torch.utils.data import DataLoader

URL = "hf://datasets/acme/set"
DOWN = {"kind": "503", "on": "any", "times": -1}
ONE_BATCH = {"frames": 2, "size": None, "shuffle": False, "batch_size": 3, "on_error": "skip"}

pytestmark = pytest.mark.filterwarnings("ignore:waiting up to|the Hub is down")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three videos, in a shard each."""
    top = tmp_path_factory.mktemp("outages")
    for row in range(3):
        make_video(top / f"clips/{row}.mp4", 4, first_code=100 * row)
    cli("build", top / "clips", top / "set", "--shard-size", 1)
    return top / "set"


@pytest.fixture
def repo(hub, folder, monkeypatch):
    monkeypatch.setenv("REELSET_RETRIES", "0")
    for file in folder.rglob("*.*"):
        hub.put(f"acme/set/{file.relative_to(folder)}", file)
    return hub


def first_codes(batches):
    return [read_codes(clip)[0] for batch in batches for clip in batch.clips]


def frame(url, out, row=1, **options):
    done = cli("frames", url, "--row", row, "--indices", 2, "-o", out / "a.npy", **options)
    return done.stderr, not done.returncode and (out / "a.npy").read_bytes()


def commit(hub):
    paths = [entry["path"] for entry in hub.stats()["log"] if "/tree/" in entry["path"]]
    return paths[0].split("/")[6]


@pytest.mark.parametrize("path", ["", "/data/*.parquet", "/data/train-00001-of-00003.parquet"])
def test_a_warm_cache_outlives_an_outage_and_says_so(repo, tmp_path, path):
    row = 0 if "of" in path else 1
    said, expected = frame(URL + path, tmp_path, row)
    assert "cache" not in said
    repo.faults(DOWN)
    said, found = frame(URL + path, tmp_path, row)
    assert found == expected
    assert said.count("the Hub is down, so acme/set is read from the cache") == 1


def test_a_warm_cache_outlives_a_hub_that_cannot_be_reached(folder, tmp_path, monkeypatch):
    with serve_hub(tmp_path, "--repo", f"acme/set={folder}") as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint)
        _, expected = frame(URL, tmp_path)
    said, found = frame(URL, tmp_path)
    assert found == expected and "cannot reach" in said


def test_what_is_not_cached_fails_in_an_outage(repo, tmp_path):
    frame(URL, tmp_path)
    repo.faults(DOWN)
    assert "503" in frame(URL, tmp_path, row=2, status=1)[0].splitlines()[-1]


def test_a_cached_commit_costs_no_request(repo, tmp_path):
    dataset = reelset.open(URL)
    dataset[1]["video"][2]
    url = f"{URL}@{commit(repo)}"
    script = "import pickle, sys; pickle.load(sys.stdin.buffer)[1]['video'][2]"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(dataset), check=True)
    assert "cache" not in frame(url, tmp_path)[0]
    assert repo.stats()["requests"] == 0


@pytest.mark.parametrize("name", ["private", "gated"])
def test_a_cached_commit_does_not_stand_in_for_access(hub, name):
    hub.put(f"acme/{name}/a.mp4", b"secret")
    assert reelset.open(f"hf://datasets/acme/{name}", token="hf_good").open_file(0, "video").read()
    url = f"hf://datasets/acme/{name}@{commit(hub)}"
    with pytest.raises(OSError, match="your token has no access"):
        reelset.open(url, token="hf_wrong").open_file(0, "video").read()


def test_a_loader_waits_five_minutes_by_default(repo, monkeypatch):
    monkeypatch.delenv("REELSET_RETRIES")
    loader = reelset.ClipLoader(reelset.open(URL).select([2]), **ONE_BATCH)
    # That is one failure more than the retries cover.
    repo.faults({"kind": "429", "seconds": 0, "match": "00002-of", "times": 7})
    with pytest.warns(UserWarning, match="waiting up to 300 s for the server to come back"):
        assert first_codes(loader) == [200]


@pytest.mark.parametrize(
    ("options", "why"), [({}, "gave up after try 1"), ({"max_outage": 0.3}, "lasted over 0.3 s")]
)
def test_the_wait_can_be_shortened_and_no_row_is_skipped(repo, options, why):
    loader = reelset.ClipLoader(reelset.open(URL), **ONE_BATCH, **options)
    repo.faults(DOWN)
    with pytest.raises(reelset.NetworkError, match=why):
        list(loader)
    assert not loader.skipped
    with pytest.raises(ValueError, match="max_outage"):
        reelset.ClipLoader(reelset.open(URL), max_outage=-1)


def fail_for_a_while(store, requests=4):
    left = iter(range(requests))
    store.habit = lambda request: next(left, None) is not None and (503,)
    return left


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_loader_rides_out_an_outage_of_a_store(store, folder, start):
    store.put("set", folder)
    loader = reelset.ClipLoader(reelset.open("s3://box/set"), max_outage=60, **ONE_BATCH)
    left = fail_for_a_while(store, 2)
    if start:
        loader = DataLoader(loader, batch_size=None, num_workers=1, multiprocessing_context=start)
    assert first_codes(loader) == [0, 100, 200]
    assert not list(left)


def test_a_loader_of_steps_rides_out_an_outage(store, tmp_path):
    store.put("robot", make_robot(tmp_path / "robot", lengths=(3, 2)).root)
    dataset = reelset.open("s3://box/robot")
    loader = reelset.StepLoader(dataset, max_outage=60, shuffle=False, on_error="skip")
    left = fail_for_a_while(store)
    assert [batch["index"].tolist() for batch in loader] == [[0, 1, 2, 3, 4]]
    assert not list(left) and not loader.skipped


def test_expired_credentials_are_no_bad_row(store, folder):
    store.put("set", folder)
    loader = reelset.ClipLoader(reelset.open("s3://box/set"), **ONE_BATCH)
    expired = (400, b"<Error><Code>ExpiredToken</Code></Error>")
    store.habit = lambda request: "00002-of" in request.key and expired
    with pytest.raises(PermissionError, match="expired"):
        list(loader)


def test_a_loader_that_is_dropped_stops_asking(store, folder):
    store.put("set", folder)
    loader = reelset.ClipLoader(reelset.open("s3://box/set"), max_outage=600, **ONE_BATCH)
    asked = threading.Event()
    store.habit = lambda request: asked.set() or (503,)
    batches = iter(loader)
    assert asked.wait(60)
    del batches, loader
    time.sleep(0.5)
    asked.clear()
    assert not asked.wait(1.5)
    # A call delivers the warning of the wait, which would otherwise reach the next test.
    reelset.open(folder)


def test_ctrl_c_ends_a_loaders_wait(repo):
    script = f"""
import reelset
loader = reelset.ClipLoader(reelset.open({URL!r}), max_outage=600)
print(flush=True)
input()
list(loader)
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with running([sys.executable, "-c", script], text=True, **pipes) as process:
        process.stdout.readline()
        repo.faults(DOWN)
        print(file=process.stdin, flush=True)
        # The warning comes during the wait, and not after it.
        assert "waiting up to 600 s" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
