"""A dataset is somebody else's data: what its links may reach."""

import json

import pyarrow as pa
import pytest
import reelset
from support import CLIPS, cli
from urls import archived, links

SECRET = sorted(CLIPS.rglob("*.mp4"))[0].read_bytes()


@pytest.fixture
def private(tmp_path):
    folder = tmp_path / "private"
    folder.mkdir()
    (folder / "a.mp4").write_bytes(SECRET)
    (folder / "a.zip").write_bytes(archived("zip", {"a.mp4": SECRET}))
    return folder


def embed(source, out, *options, status=0):
    return cli("cast", source, out, "--column", "video=video", *options, status=status)


@pytest.mark.parametrize("home", ["hub", "site", "zip"])
def test_a_remote_dataset_cannot_name_a_local_file(hub, site, private, monkeypatch, home):
    monkeypatch.chdir(private)
    named = [private / "a.mp4", f"file://{private}/a.mp4", f"FILE://localhost{private}/a.mp4"]
    named += [f"{'../' * 20}{private}/a.mp4", f"simplecache::{private}/a.mp4"]
    named += [f"zip://a.mp4::{private}/a.zip", f"zip://a.mp4::file://{private}/a.zip"]
    relative = ["a.mp4", "./a.mp4", "file://a.mp4", "file:a.mp4", "~/a.mp4", "zip://a.mp4::a.zip"]
    site.files["/train.parquet"] = table = links(*named, *relative)
    zipped = archived("zip", {"train.parquet": table})
    url = {
        "hub": hub.put("acme/set/train.parquet", table),
        "site": f"{site.url}/train.parquet",
        "zip": "zip://train.parquet::" + hub.put("acme/set/all.zip", zipped),
    }[home]
    dataset = reelset.open(url, allow="/")
    undecoded = dataset.cast_column("video", reelset.Video(decode=False))
    for row in range(len(dataset)):
        with pytest.raises(PermissionError if row < len(named) else FileNotFoundError):
            dataset.open_file(row, "video").read()
        if row < len(named):
            with pytest.raises(PermissionError):
                undecoded[row]
            with pytest.raises(Exception, match=r"remote dataset|climbs out"):
                pa.table(dataset.select([row]))
        else:
            assert undecoded[row]["video"]["path"].split("::")[-1].startswith(("hf://", "http://"))


def test_a_remote_card_or_manifest_cannot_either(hub, private, tmp_path):
    (private / "train.parquet").write_bytes(links("a.mp4"))
    reelset.write(hub.root / "acme/set", [{"video": SECRET}], features={"video": reelset.Video()})
    manifest = json.loads((hub.root / "acme/set/reelset.json").read_text())
    for name in (f"{private}/train.parquet", f"{'../' * 20}{private}/train.parquet"):
        card = f"---\nconfigs:\n- config_name: default\n  data_files: {name}\n---\n"
        hub.put("acme/card/README.md", card.encode())
        assert cli("head", "hf://datasets/acme/card", status=1).stdout == ""
        manifest["shards"][0]["path"] = name
        hub.put("acme/set/reelset.json", json.dumps(manifest).encode())
        assert reelset.open("hf://datasets/acme/set").open_file(0, "video").read() == SECRET


@pytest.mark.parametrize("link", ["../private/a.mp4", "door/a.mp4", "zip://a.mp4::door/a.zip"])
def test_copying_from_outside_needs_the_flag_that_the_refusal_shows(private, tmp_path, link):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/door").symlink_to(private)
    source, out = tmp_path / "set/train.parquet", tmp_path / "out"
    source.write_bytes(links(link))
    assert reelset.open(source).open_file(0, "video").read() == SECRET
    assert f"--allow {private}" in embed(source, out, status=1).stderr
    assert f"--allow {private}" in cli("export", source, out, status=1).stderr
    embed(source, out, "--allow", private)
    assert reelset.open(out).open_file(0, "video").read() == SECRET


def test_copying_from_another_repo_needs_it_too(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_good")
    inside, outside = hub.put("acme/set/a.mp4", SECRET), hub.put("acme/private/a.mp4", SECRET)
    embed(hub.put("acme/set/own.parquet", links(inside, "a.mp4")), tmp_path / "own")
    source = hub.put("acme/set/other.parquet", links(outside))
    refusal = embed(source, tmp_path / "other", "--allow", "hf://datasets/acme/priv", status=1)
    assert "--allow hf://datasets/acme/private" in refusal.stderr
    embed(source, tmp_path / "other", "--allow", "hf://datasets/acme/private")


def test_the_hubs_cache_counts_as_inside_but_its_token_does_not(hub, tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download

    hub.put("acme/set/a.mp4", SECRET)
    hub.put("acme/set/good.parquet", links("a.mp4"))
    hub.put("acme/set/bad.parquet", links("../../../../token"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    options = {"repo_type": "dataset", "endpoint": hub.endpoint, "cache_dir": tmp_path / "home/hub"}
    snapshot = snapshot_download("acme/set", **options)
    (tmp_path / "home/token").write_text("hf_good")
    embed(f"{snapshot}/good.parquet", tmp_path / "good")
    assert "--allow" in embed(f"{snapshot}/bad.parquet", tmp_path / "bad", status=1).stderr


@pytest.mark.parametrize("links_before", ["simplecache::", "gzip://a::", "zip://a::filecache::"])
def test_an_unknown_chain_shows_no_secret(site, tmp_path, links_before):
    link = links_before + site.url.replace("//", "//me:hidden@") + "/a.mp4?signature=hidden"
    site.files["/train.parquet"] = links(link)
    (tmp_path / "train.parquet").write_bytes(links(link))
    for source in (f"{site.url}/train.parquet", tmp_path / "train.parquet"):
        for done in (cli("head", source, "--json"), cli("verify", source, status=1)):
            assert f"{site.url}/a.mp4" in done.stdout
            assert "hidden" not in done.stdout + done.stderr
