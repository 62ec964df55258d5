"""A glob picks the same files in every kind of location, and lists no deeper than it goes."""

import json
import pickle

import pytest
import reelset
from support import cli, make_video
from urls import archived, links

NAMES = ["a.mp4", "b [1].mp4", "x/c.mp4", "x/deep/d.mp4", "y/e.mp4"]
PICKS = {
    "*.mp4": ["a.mp4", "b [1].mp4"],
    "?.mp4": ["a.mp4"],
    "*/[c-e].mp4": ["x/c.mp4", "y/e.mp4"],
    "x/**/*.mp4": ["x/c.mp4", "x/deep/d.mp4"],
    "{x/c,y/e}.mp4": ["x/c.mp4", "y/e.mp4"],
    "b [1].mp4": ["b [1].mp4"],
}
PLACES = ["local", "file", "hf", "hub page", "s3", "gs", "az", "zip", "tar.gz", "remote zip"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    top = tmp_path_factory.mktemp("globs")
    clip = make_video(top / "clip.mp4", 2).read_bytes()
    # A box that players pass over makes each file its own.
    return {
        name: clip + (8 + len(name)).to_bytes(4, "big") + b"free" + name.encode() for name in NAMES
    }


@pytest.fixture(params=PLACES)
def place(request, files, tmp_path):
    """Where `files` lie, with `@@` for a name or pattern."""
    kind, members = request.param, {f"top/{name}": content for name, content in files.items()}
    if kind in ("zip", "tar.gz"):
        (tmp_path / "set.bin").write_bytes(archived(kind, members))
        return f"{kind[:3]}://top/@@::{tmp_path}/set.bin"
    if kind in ("s3", "gs", "az", "remote zip"):
        request.getfixturevalue("store").objects |= members | {"a.zip": archived("zip", members)}
        return "zip://top/@@::s3://box/a.zip" if kind == "remote zip" else f"{kind}://box/top/@@"
    top = tmp_path / "hub/acme/set"
    for name, content in members.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
    if kind in ("local", "file"):
        return f"{'file://' * (kind == 'file')}{top}/top/@@"
    page = f"{request.getfixturevalue('hub').endpoint}/datasets/acme/set/resolve/main"
    return f"{'hf://datasets/acme/set' if kind == 'hf' else page}/top/@@"


def contents(dataset):
    return [dataset.open_file(row, "video").read() for row in range(len(dataset))]


def test_a_glob_picks_the_same_files_everywhere(place, files, tmp_path):
    for pattern, names in PICKS.items():
        source = place.replace(
            "@@", pattern.replace("?", "%3F") if "/resolve/" in place else pattern
        )
        dataset = reelset.open(source)
        assert contents(dataset) == [files[name] for name in names], pattern
        assert contents(pickle.loads(pickle.dumps(dataset))) == contents(dataset), pattern
    with pytest.raises(FileNotFoundError, match="no file matches"):
        reelset.open(place.replace("@@", "*.mkv"))

    source = place.replace("@@", "*/*.mp4")
    cli("build", source, tmp_path / "out")
    assert contents(reelset.open(tmp_path / "out")) == [files["x/c.mp4"], files["y/e.mp4"]]
    assert json.loads(cli("info", source, "--json").stdout)["splits"]["train"]["rows"] == 2
    cli("verify", source)
    cli("frames", source, "--row", 1, "--indices", 0, "-o", tmp_path / "a.npy")


def test_a_glob_picks_shards_in_an_archive(tmp_path):
    members = {"a.parquet": links("a.mp4"), "b.parquet": links("b.mp4", "c.mp4"), "c.parquet": b""}
    (tmp_path / "a.zip").write_bytes(archived("zip", members))
    assert len(reelset.open(f"zip://[ab].parquet::{tmp_path}/a.zip")) == 3


@pytest.mark.parametrize("scheme", ["s3", "az"])
def test_a_glob_lists_a_store_only_as_deep_as_it_goes(store, files, scheme):
    store.objects |= files | {"x/": b""}
    assert len(reelset.open(f"{scheme}://box/*/*.mp4")) == 2
    assert "x/deep/" in store.listed and "x/deep/d.mp4" not in store.listed
    assert not [key for method, key in store.log if method == "HEAD" and key.endswith(".mp4")]


def test_many_folders_are_listed_in_one_go(store, files):
    store.objects |= {f"{number}/a.mp4": files["a.mp4"] for number in range(40)}
    assert len(reelset.open("s3://box/*/*.mp4")) == 40
    assert store.log.count(("GET", "")) == 2


def test_a_glob_follows_links_only_as_deep_as_it_goes(tmp_path, files):
    (tmp_path / "real/deep").mkdir(parents=True)
    (tmp_path / "top").mkdir()
    (tmp_path / "top/link").symlink_to(tmp_path / "real")
    for name in ("real/a.mp4", "real/deep/b.mp4", "real/deep/c.mp4"):
        (tmp_path / name).write_bytes(files["a.mp4"])
    assert [len(reelset.open(f"{tmp_path}/top/{glob}")) for glob in ("*/*", "*/*/*")] == [1, 2]


def test_plain_http_says_that_it_cannot_list(site, files):
    site.files["/a*.mp4"] = files["a.mp4"]
    assert contents(reelset.open(f"{site.url}/a*.mp4")) == [files["a.mp4"]]
    with pytest.raises(FileNotFoundError, match=r"plain HTTP cannot list.*braces"):
        reelset.open(f"{site.url}/*.mp4")
    assert "plain HTTP cannot list" in cli("info", f"{site.url}/*.mp4", status=1).stderr


def test_a_chain_names_one_archive(tmp_path):
    with pytest.raises(FileNotFoundError, match="a chain names one archive"):
        reelset.open(f"zip://*.mp4::{tmp_path}/*.zip")
