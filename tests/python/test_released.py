"""What release 1 left on users' disks still works: states, caches, unfinished builds and pickles.

`pin_release.py` wrote the data. A failure here means that a key, an id or a random draw changed.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import reelset
import released
from building import tree
from released import DATA, MODIFIED, PUBLISHING, UNFINISHED, describe, open_dataset, video_numbers
from support import cli

STATES = json.loads((DATA / "states.json").read_text())


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    """Work in a copy of the data, with its cache and no Hub."""
    folder = shutil.copytree(DATA, tmp_path / "release")
    released.set_times(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HF_ENDPOINT", released.ENDPOINT)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("REELSET_CACHE_DIR", str(folder / "cache"))


@pytest.mark.parametrize("name", STATES)
def test_a_saved_state_gives_the_batches_that_followed_it(name):
    case = STATES[name]
    dataset = open_dataset(case["dataset"])
    loader = reelset.ClipLoader(dataset, **case["options"])
    loader.load_state_dict(case["state"])
    assert case["batches"]
    assert [describe(batch, dataset) for batch in loader] == case["batches"]
    loader.set_epoch(loader.epoch + 1)
    assert describe(next(iter(loader)), dataset) == case["next epoch"]


def test_the_hub_is_read_offline_from_the_cache():
    assert released.read_hub() == [[0, 1, 2, 3, 4, 5], [0, 1], [2], 3]


@pytest.mark.parametrize(
    ("server", "read", "video"), [("site", released.read_site, 1), ("s3", released.read_s3, 4)]
)
def test_a_cached_file_is_not_fetched_again(server, read, video, request, monkeypatch, tmp_path):
    # These have no offline mode: the server is asked for the version, and for no byte.
    server = request.getfixturevalue(server)
    # Each endpoint is part of an object's key, and the cache was filled without this one.
    monkeypatch.delenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    found, methods = read(server, tmp_path / "cold.npy")
    assert found == video and "GET" in methods
    monkeypatch.setenv("REELSET_CACHE_DIR", str(tmp_path / "release/cache"))
    found, methods = read(server, tmp_path / "warm.npy")
    assert found == video and set(methods) == {"HEAD"}


def untouched(folder):
    """The content of the files that nothing wrote since the copy was made."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.read_bytes() for path in files if path.stat().st_mtime_ns == MODIFIED)


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_build_keeps_its_staged_shards(name):
    out, videos = Path("unfinished", name), UNFINISHED[name][1]
    receipts = out.glob(".reelset-build/[0-9a-f]*.json")
    staged = sorted(receipt.with_suffix("").read_bytes() for receipt in receipts)
    done = cli(*released.unfinished_command(name))
    assert f"({len(videos) - 1} written earlier)" in done.stdout
    assert untouched(out) == staged
    assert video_numbers(reelset.open(out)) == videos
    cli("verify", out)


@pytest.mark.parametrize("name", PUBLISHING)
def test_a_build_killed_as_it_published_is_completed_and_not_run_again(name):
    out, videos = Path("publishing", name), PUBLISHING[name][1]
    journal = json.loads((out / ".reelset-build/journal.json").read_text())
    done = cli(*released.publishing_command(name))
    # Under another job id, the journal would be replayed and the command then run anew.
    assert "interrupted in its last step" in done.stderr
    assert set(tree(out)) == {move["target"] for move in journal["moves"]}
    assert untouched(out) == sorted(tree(out).values())
    assert video_numbers(reelset.open(out)) == videos
    cli("verify", out)


def unpickled(name):
    return pickle.loads(Path(f"pickles/{name}.pickle").read_bytes())


PICKLED = {
    "shards": {"video": [0, 1, 2, 3, 4, 5], "take": [10, 11, 12, 13, 14, 15]},
    "split": {"video": [4, 2], "take": [14, 12]},
    "folder": {
        "video": [0, 1, 2, 3, 4, 5, 0, 1, 2],
        "start": [0, 0.25, 0.5] * 3,
        "end": [0.25, 0.75, 0.75, 0.5, 0.5, 1, 0.25, 0.75, 0.75],
    },
    "view": {
        "video": [5, 0, 3, 1, 2, 4, 5],
        "take": [15, 10, 13, 11, 12, 14, 15],
        "from": [0, 0.25, 0.5, 0, 0.25, 0.5, 0.125],
        "word": list("abcdefg"),
    },
    "hub": {"video": [1, 0], "caption": ["second", "first"]},
}


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickled_dataset_opens(name):
    dataset = unpickled(name)
    assert {**dataset[:], "video": video_numbers(dataset)} == PICKLED[name]
    if name == "view":
        assert isinstance(dataset[0]["take"], float)


def test_a_pickled_loader_carries_on():
    dataset = open_dataset("view")
    assert [describe(batch, dataset) for batch in unpickled("loader")] == STATES["view"]["batches"]
