"""The Hub: its URLs, revisions, tokens, refusals and faults."""

import os
import signal
import subprocess
import sys
import time

import pytest
import reelset
from servers import running, serve_hub
from support import cli
from urls import archived, fetch, links, noise, open_url, read_at

CONTENT = noise(300_000)


def tokens_sent(hub):
    stats = hub.stats()
    assert not stats["token_reached_cdn"]
    return {entry["token"] for entry in stats["log"] if entry["on"] == "hub"}


@pytest.mark.parametrize("name", ["a.mp4", "small.txt", "sub dir/50% #1+é?@x.mp4", "empty.mp4"])
def test_every_spelling_gives_the_file(hub, name):
    from huggingface_hub import hf_hub_url

    content = b"" if name == "empty.mp4" else CONTENT
    assert fetch(hub.put(f"acme/set/{name}", content)) == content
    assert fetch(f"hf://datasets/acme/set@main/{name}") == content
    for endpoint in (hub.endpoint, "https://huggingface.co"):
        assert (
            fetch(hf_hub_url("acme/set", name, repo_type="dataset", endpoint=endpoint)) == content
        )


def test_revisions_and_renamed_repos(hub):
    hub.put("acme/new/a.mp4", b"main")
    hub.put("acme/new/a.txt", b"text")
    hub.put("acme/new@refs%2Fconvert%2Fparquet/a.mp4", b"converted")
    hub.put("acme/new@my%2Fbranch/a.mp4", b"branch")
    assert fetch("hf://datasets/acme/new@refs/convert/parquet/a.mp4") == b"converted"
    assert fetch("hf://datasets/acme/new@my%2Fbranch/a.mp4") == b"branch"
    assert fetch("hf://datasets/acme/old/a.mp4") == b"main"
    assert fetch("hf://datasets/acme/old/a.txt") == b"text"


@pytest.mark.parametrize("kind", ["zip", "deflated", "tar", "tar.gz"])
def test_members_of_archives(hub, kind):
    inner = archived("zip", {"deep.mp4": b"deep"})
    members = {"a/clip.mp4": CONTENT, "b.mp4": noise(3_000_000), "inner.zip": inner}
    url = hub.put("acme/private/videos.bin", archived(kind, members))
    scheme, tokens = "tar" if "tar" in kind else "zip", {"acme/private": "hf_good"}
    assert fetch(f"{scheme}://a/clip.mp4::{url}", tokens) == CONTENT
    assert fetch(f"zip://deep.mp4::{scheme}://inner.zip::{url}", tokens) == b"deep"
    assert kind == "tar.gz" or hub.stats()["bytes_sent"] < 500_000
    with pytest.raises(FileNotFoundError, match="no such member"):
        fetch(f"{scheme}://c.mp4::{url}", tokens)


def test_a_listing_is_paged_and_asked_for_once(hub):
    for index in range(8):
        hub.put(f"acme/set/clips/{index}.mp4", noise(100, index))
    dataset = reelset.open("hf://datasets/acme/set")
    assert [dataset.open_file(row, "video").read() for row in range(len(dataset))] == [
        noise(100, index) for index in range(8)
    ]
    asked = [entry["path"] for entry in hub.stats()["log"] if entry["on"] == "hub"]
    assert [sum(part in path for path in asked) for part in ("/tree/", "/clips/")] == [3, 8]


def test_an_address_is_kept_until_it_expires(tmp_path, monkeypatch):
    with serve_hub(tmp_path, "--url-ttl", 3) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint)
        content = noise(2_000_000)
        file = open_url(hub.put("acme/set/a.mp4", content))
        for start in range(0, 1_000_000, 100_000):
            assert read_at(file, start, 10) == content[start : start + 10]
        stats = hub.stats()
        assert (stats["resolve_requests"], stats["cdn_requests"]) == (1, 10)
        assert stats["connections"] <= 5
        time.sleep(3.6)
        assert read_at(file, 1_500_000, 10) == content[1_500_000:1_500_010]
        assert hub.stats()["resolve_requests"] == 1


@pytest.mark.parametrize("link", ["b.mp4", "hf://datasets/acme/set@main/b.mp4"])
def test_a_push_cannot_mix_two_versions(hub, link):
    hub.put("acme/set/train.parquet", links(link))
    hub.put("acme/set/b.mp4", b"old")
    dataset = reelset.open("hf://datasets/acme/set")
    # The old commit lives on in a branch, as it would in a real history.
    (hub.root / "acme/set").rename(hub.root / "acme/set@before")
    hub.put("acme/set/train.parquet", links(link))
    hub.put("acme/set/b.mp4", b"new")
    assert dataset.open_file(0, "video").read() == b"old"
    assert reelset.open("hf://datasets/acme/set").open_file(0, "video").read() == b"new"
    before = reelset.open("hf://datasets/acme/set", revision="before")
    assert before.open_file(0, "video").read() == (b"old" if link == "b.mp4" else b"new")


def test_a_file_that_changes_is_an_error(hub):
    file = open_url(hub.put("acme/set/a.mp4", CONTENT))
    assert file.read(10) == CONTENT[:10]
    hub.put("acme/set/a.mp4", noise(len(CONTENT), 1))
    with pytest.raises(reelset.Error, match="changed"):
        read_at(file, 200_000, 10)


def test_tokens_are_found_in_order(hub, tmp_path, monkeypatch):
    url = hub.put("acme/private/a.mp4", b"secret")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_TOKEN_PATH", "")

    def in_file(name, token):
        (tmp_path / name).write_text(f" {token}\n")
        monkeypatch.setenv("HF_TOKEN_PATH", "" if name == "token" else str(tmp_path / name))

    places = [(in_file, "token"), (in_file, "elsewhere")]
    places += [(monkeypatch.setenv, "HUGGING_FACE_HUB_TOKEN"), (monkeypatch.setenv, "HF_TOKEN")]
    for put, name in places:
        put(name, "hf_good")
        assert fetch(url) == b"secret"
        put(name, "hf_wrong")
        with pytest.raises(FileNotFoundError, match="your token has no access"):
            fetch(url)
    assert fetch(url, {"acme/private": "hf_good"}) == b"secret"
    assert len(reelset.open("hf://datasets/acme/private", token="hf_good")) == 1
    assert tokens_sent(hub) == {True}


def test_true_and_false_as_tokens(hub, monkeypatch):
    url = hub.put("acme/set/a.mp4", b"open")
    with pytest.raises(PermissionError, match="no token is stored"):
        fetch(url, {"acme/set": True})
    monkeypatch.setenv("HF_TOKEN", "hf_good")
    for token, disabled, is_sent in [(False, "", False), (None, "Yes", False), (True, "1", True)]:
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", disabled)
        fetch(url, {"acme/set": token})
        assert tokens_sent(hub) == {is_sent}


def test_a_token_reaches_no_other_origin_and_no_file(hub, site, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_good")
    site.files["/a.mp4"] = CONTENT
    hub.put("acme/private/train.parquet", links(f"{site.url}/a.mp4"))
    dataset = reelset.open("hf://datasets/acme/private")
    assert dataset.open_file(0, "video").read() == CONTENT
    assert tokens_sent(hub) == {True}
    assert not any("Authorization" in headers for *_, headers in site.log)
    # A Hub that sends the client elsewhere, and is not followed there by the token.
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    path = "/datasets/acme/private/resolve/main/train.parquet"
    site.redirects[path] = hub.endpoint + path
    with pytest.raises(FileNotFoundError):
        fetch("hf://datasets/acme/private/train.parquet")
    assert tokens_sent(hub) == {False}
    for path in (tmp_path / "cache").rglob("*"):
        stored = str(path).encode() + (path.read_bytes() if path.is_file() else b"")
        assert b"hf_good" not in stored and b"Signature=" not in stored


@pytest.mark.parametrize(
    ("path", "token", "kind", "words"),
    [
        ("acme/private", None, FileNotFoundError, "or is private; if so, run `hf auth login`"),
        ("acme/nothing", "hf_wrong", FileNotFoundError, "does not exist"),
        ("acme/gated", None, PermissionError, "is gated; ask for access"),
        ("acme/gated", "hf_wrong", PermissionError, "is gated, and your token has no access"),
        ("acme/set@v9", None, FileNotFoundError, 'no revision "v9"'),
        ("acme/set/b.mp4", None, FileNotFoundError, "no such file"),
    ],
)
def test_refusals_say_why(hub, path, token, kind, words):
    for repo in ("private", "gated", "set"):
        # The same content is in the cache, which must not stand in for access.
        fetch(hub.put(f"acme/{repo}/a.mp4", b"a"), {f"acme/{repo}": "hf_good"})
    with pytest.raises(kind, match=words) as caught:
        reelset.open(f"hf://datasets/{path}", token=token).open_file(0, "video").read()
    assert "hf_wrong" not in str(caught.value) and "unfinished" not in str(caught.value)


FAULTS = [
    {"kind": "429", "seconds": 0},
    {"kind": "429", "seconds": 0, "on": "hub"},
    {"kind": "503"},
    {"kind": "503", "on": "hub"},
    {"kind": "expired"},
    {"kind": "cut"},
    {"kind": "cut", "bytes": 0},
    {"kind": "cut", "on": "hub", "method": "GET"},
    {"kind": "latency", "seconds": 30},
    {"kind": "latency", "seconds": 30, "on": "hub"},
]


@pytest.mark.parametrize("fault", [*FAULTS, {"kind": "ignore_range"}], ids=str)
def test_a_fault_is_survived(hub, monkeypatch, fault):
    monkeypatch.setenv("REELSET_TIMEOUT", "1")
    content = noise(5_000_000)
    hub.put("acme/set/a.mp4", content)
    hub.faults({**fault, "times": 2})
    file = reelset.open("hf://datasets/acme/set").open_file(0, "video")
    assert read_at(file, 3_000_000, 1_000_000) == content[3_000_000:4_000_000]
    assert read_at(file, 0, -1) == content
    assert hub.stats()["faults_fired"] >= 1


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_lasting_fault_ends_in_an_error(hub, monkeypatch, fault):
    monkeypatch.setenv("REELSET_TIMEOUT", "0.5" if fault["kind"] == "latency" else "10")
    monkeypatch.setenv("REELSET_RETRIES", "1")
    hub.put("acme/set/a.mp4", noise(20_000))
    hub.faults({**fault, "times": -1})
    with pytest.raises(reelset.NetworkError, match=r"acme/set.*gave up after try 2") as caught:
        reelset.open("hf://datasets/acme/set").open_file(0, "video").read()
    assert "Signature" not in str(caught.value)
    assert hub.stats()["faults_fired"] <= 4


def test_429_is_waited_out(hub):
    url = hub.put("acme/set/a.mp4", CONTENT)
    hub.faults({"kind": "429", "on": "hub", "seconds": 1})
    began = time.monotonic()
    assert fetch(url) == CONTENT
    assert time.monotonic() - began >= 1
    hub.faults({"kind": "429", "on": "hub", "seconds": 9000})
    with pytest.raises(reelset.NetworkError, match="try again in 9000 s"):
        fetch(url)


def test_a_cut_body_resumes_where_it_ended(hub):
    url = hub.put("acme/set/a.mp4", CONTENT)
    hub.faults({"kind": "cut", "bytes": 70_000, "times": -1})
    assert fetch(url) == CONTENT
    assert hub.stats()["bytes_sent"] == len(CONTENT)


def test_reading_to_the_end_takes_few_requests(hub):
    content = noise(20_000_000)
    file = open_url(hub.put("acme/set/a.mp4", content))
    assert b"".join(iter(lambda: file.read(32_768), b"")) == content
    stats = hub.stats()
    assert stats["cdn_requests"] < 30
    assert stats["bytes_sent"] < len(content) + 2000


def test_ctrl_c_ends_a_wait(hub):
    url = hub.put("acme/set/a.mp4", CONTENT)
    hub.faults({"kind": "429", "seconds": 200})
    command = [sys.executable, "-c", f"import reelset; reelset.VideoReader({url!r})[0]"]
    with running(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not hub.stats()["faults_fired"]:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")


def test_commits_may_have_64_digits(tmp_path, monkeypatch):
    with serve_hub(tmp_path, "--sha256-commits") as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint)
        hub.put("acme/set/a.mp4", CONTENT)
        assert reelset.open("hf://datasets/acme/set").open_file(0, "video").read() == CONTENT


def test_a_window_with_requests_left_is_not_waited_for(hub):
    url = hub.put("acme/set/a.mp4", CONTENT)
    hub.faults({"kind": "429", "on": "hub", "seconds": 0, "remaining": 900, "reset": 9000})
    assert fetch(url) == CONTENT
    assert hub.stats()["faults_fired"] == 1


def test_an_open_file_takes_up_a_renewed_token(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    (tmp_path / "token").write_text("hf_good")
    file = open_url(hub.put("acme/private/a.mp4", CONTENT))
    assert file.read(10) == CONTENT[:10]
    hub.set_tokens({"acme/private": "hf_renewed"})
    hub.faults({"kind": "expired"})
    with pytest.raises(reelset.NetworkError, match="your token has no access"):
        read_at(file, 200_000, 10)
    (tmp_path / "token").write_text("hf_renewed")
    assert read_at(file, 200_000, 10) == CONTENT[200_000:200_010]


@pytest.mark.parametrize("home", ["$SCRATCH/hf$UNSET", "${SCRATCH}/hf$UNSET"])
def test_variables_in_hf_home_are_expanded(hub, tmp_path, monkeypatch, home):
    (tmp_path / "hf$UNSET").mkdir()
    (tmp_path / "hf$UNSET/token").write_text("hf_good")
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    monkeypatch.setenv("HF_HOME", home)
    assert fetch(hub.put("acme/private/a.mp4", b"secret")) == b"secret"


def test_a_listing_may_be_slower_than_the_time_out(hub, monkeypatch):
    monkeypatch.setenv("REELSET_TIMEOUT", "1")
    hub.put("acme/set/a.mp4", CONTENT)
    hub.faults({"kind": "latency", "seconds": 1.2, "on": "hub", "match": "/tree/", "times": -1})
    assert len(reelset.open("hf://datasets/acme/set")) == 1


@pytest.mark.parametrize("habits", [["no_length"], ["no_length", "ignore_range"]])
def test_a_proxy_may_drop_the_length(hub, habits):
    reelset.write(hub.root / "acme/set", [{"n": 7}])
    hub.faults(*({"kind": kind, "on": "hub", "times": -1} for kind in habits))
    assert reelset.open("hf://datasets/acme/set")[0] == {"n": 7}


def test_a_mirror_that_links_to_the_hub_is_asked_for_every_page(tmp_path):
    options = ["--private", "acme/set=hf_good", "--page-size", 1]
    with serve_hub(tmp_path, *options, "--link-origin", "https://huggingface.co") as hub:
        for name in "abc":
            hub.put(f"acme/set/{name}.parquet", links("a.mp4"))
        # A request that did follow the link would end at this proxy.
        own = {
            "HF_ENDPOINT": hub.endpoint,
            "HF_TOKEN": "hf_good",
            "HTTPS_PROXY": "http://127.0.0.1:9",
        }
        others = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        shown = cli("head", "hf://datasets/acme/set", env=others | own).stdout
        assert tokens_sent(hub) == {True}
    assert shown.count("a.mp4") == 3


@pytest.mark.parametrize(
    ("pattern", "videos", "listings"),
    [("train.parquet", "", 0), ("train.parquet", "clips/", 0), ("*.parquet", "clips/", 1)],
)
def test_a_cards_pattern_lists_no_more_than_it_needs(hub, pattern, videos, listings):
    for index in range(12):
        hub.put(f"acme/set/{videos}{index}.mp4", noise(100, index))
    hub.put("acme/set/train.parquet", links(f"{videos}7.mp4"))
    card = f"---\nconfigs: [{{config_name: default, data_files: '{pattern}'}}]\n---\n"
    hub.put("acme/set/README.md", card.encode())
    assert reelset.open("hf://datasets/acme/set").open_file(0, "video").read() == noise(100, 7)
    assert sum("/tree/" in entry["path"] for entry in hub.stats()["log"]) == listings
