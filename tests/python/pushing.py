"""What the tests of `push` share: a Hub that can be written to, and datasets to send there."""

import random
import time

import pytest
import reelset
from servers import HUB_SCRIPT, serve_hub
from support import SHARED

TOKEN = "hf_made_up_for_tests"
REPO, URL = "acme/set", "hf://datasets/acme/set"
PART_SIZE = 100_000

NEEDS_SHARED = pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
SCRIPTS = [
    pytest.param(HUB_SCRIPT, id="own"),
    pytest.param(SHARED / "tools/hub_server.py", id="shared", marks=NEEDS_SHARED),
]
own_hub_only = pytest.mark.parametrize("hub", [HUB_SCRIPT], ids=["own"], indirect=True)


def with_options(*options):
    """Marks a test whose Hub takes more options."""
    return pytest.mark.parametrize("hub_options", [options], ids=[""])


@pytest.fixture
def hub_options():
    return ()


@pytest.fixture(name="hub", params=SCRIPTS)
def writable_hub(request, hub_options, tmp_path, monkeypatch):
    """Each stand-in, with the token that may write to `acme` as the stored one."""
    writers = ["--writer", f"acme={TOKEN}", "--writer", "other=hf_other"]
    options = [*writers, "--part-size", PART_SIZE, "--page-size", 4, *hub_options]
    (tmp_path / "hub").mkdir()
    with serve_hub(tmp_path / "hub", *options, script=request.param) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("REELSET_CACHE_DIR", str(tmp_path / "cache"))
        yield server


def noise(seed, size=1000):
    return random.Random(seed).randbytes(size)


def write(folder, splits, *, shard_size=1, **options):
    """A dataset whose rows hold these contents, by default each in a shard of its own."""
    splits = splits if isinstance(splits, dict) else {"train": splits}
    rows = {
        split: [{"video": {"bytes": content, "path": "v.mp4"}} for content in contents]
        for split, contents in splits.items()
    }
    features = {"video": reelset.Video()}
    reelset.write(folder, rows, features=features, shard_size=shard_size, **options)
    return folder


def write_links(folder, links):
    """A dataset whose rows link to these files, as they are spelled."""
    rows = [{"video": str(link)} for link in links]
    reelset.write(folder, rows, features={"video": reelset.Video()}, link=True, overwrite=True)
    return folder


def contents(source=URL, **options):
    dataset = reelset.open(source, **options)
    return [dataset.open_file(row, "video").read() for row in range(len(dataset))]


def tree(folder):
    """The content of each file but for the Hub's own."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".gitattributes")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_untouched(hub):
    stats = hub.stats()
    assert (stats["bytes_received"], stats["commits"]) == (0, 0)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
