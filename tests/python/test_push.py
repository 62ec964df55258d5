"""What a push leaves in the repo, and what it refuses."""

import json
import random
import shlex
import shutil
import subprocess
import sys
import warnings
import zipfile

import pyarrow.parquet as pq
import pytest
import reelset
import yaml
from pushing import (
    PART_SIZE,
    REPO,
    URL,
    assert_untouched,
    contents,
    hub_options,  # noqa: F401
    noise,
    own_hub_only,
    tree,
    with_options,
    writable_hub,  # noqa: F401
    write,
    write_links,
)
from support import CLIPS, ROOT, cli, make_video

A, B, C = noise(1), noise(2), noise(3)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def card(folder):
    _, front, prose = (folder / "README.md").read_text().split("---\n", 2)
    return yaml.safe_load(front), prose


def add_to_card(folder, keys="", prose=None):
    _, front, old = (folder / "README.md").read_text().split("---\n", 2)
    (folder / "README.md").write_text(f"---\n{keys}{front}---\n{old if prose is None else prose}")


def test_the_command_that_a_build_prints_publishes_its_files_as_they_are(hub, out):
    printed = cli("build", CLIPS, out, "--shard-size", "100kB").stdout.splitlines()[-1]
    program, *words = shlex.split(printed.removeprefix("Upload it:").replace("OWNER/NAME", REPO))
    done = cli(*words)
    assert program == "reelset" and f"Pushed to {hub.endpoint}/datasets/{REPO}:" in done.stdout
    assert done.stderr == "" and tree(hub.root / REPO) == tree(out)
    stats = hub.stats()
    assert stats["commits"] == 1 and not stats["token_reached_cdn"]
    assert stats["bytes_received"] == sum(map(len, tree(out / "data").values()))

    again = cli(*words).stdout
    assert "up to date" in again and again.splitlines()[1] == done.stdout.splitlines()[1]
    assert_untouched(hub)


@pytest.mark.parametrize("size", [PART_SIZE - 1, PART_SIZE, PART_SIZE + 1, 11 * PART_SIZE])
def test_a_file_of_any_number_of_parts_arrives(hub, out, size):
    content = noise(0, size)
    reelset.push(write(out, [content, content], share=True), REPO)
    assert contents() == [content, content]


READ_IN_DATASETS = """
import datasets
from support import read_codes
datasets.config.USE_PARQUET_EXPORT = False
for repo, revision in [("acme/set", None), ("acme/secret", "v/2")]:
    for streaming in (False, True):
        options = dict(revision=revision, streaming=streaming)
        for split, rows in datasets.load_dataset(repo, **options).items():
            frames = [row["video"][2].permute(1, 2, 0).numpy() for row in rows]
            print(split, *read_codes(frames))
"""


def test_datasets_and_reelset_decode_shared_videos(hub, out, tmp_path, monkeypatch):
    names = ["long take #1 (100%) [é].mp4", "b.mp4"]
    for number, name in enumerate(names):
        make_video(tmp_path / "src" / name, 4, first_code=10 * number)
    rows = [(names[0], "train"), (names[1], "train"), (names[0], "train"), (names[0], "test")]
    table = "".join(f"{name},{split}\n" for name, split in [("file_name", "split"), *rows])
    (tmp_path / "src/metadata.csv").write_text(table)
    reelset.build(tmp_path / "src", out, share=True, split_column="split")
    before = tree(out)
    assert f"files/{names[0]}" in before
    reelset.push(out, REPO)
    reelset.push(out, "acme/secret", private=True, revision="v/2")
    assert tree(out) == before

    report = reelset.verify(URL)
    assert report and (report.cells, report.unchecked) == (4, [])
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    command = [sys.executable, "-c", READ_IN_DATASETS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT / "tests/python")
    assert done.stdout.splitlines() == ["train 2 12 2", "test 2"] * 4, done.stderr


def test_verify_notices_a_linked_file_that_was_replaced_on_the_hub(hub, out, tmp_path):
    video = make_video(tmp_path / "a.mp4", 3).read_bytes()
    reelset.push(write(out, [video, video], share=True), REPO)
    [name] = tree(hub.root / REPO / "files")
    hub.put(f"{REPO}/files/{name}", make_video(tmp_path / "b.mp4", 4))
    assert "reelset.json" in str(reelset.verify(URL).bad[0])
    assert "reelset.json" in cli("cast", URL, tmp_path / "copy", status=1).stderr


@pytest.mark.filterwarnings("ignore:the folder holds")
def test_links_at_any_depth_and_into_archives_become_urls(hub, out):
    (out / "own").mkdir(parents=True)
    (out / "own/a.mp4").write_bytes(A)
    (out / "own/pose.txt").write_text("text goes into Git itself")
    (out / "own/empty.mp4").touch()
    with zipfile.ZipFile(out / "own/v.zip", "w") as archive:
        archive.writestr("b.mp4", B)
    links = [f"{out}/own/a.mp4", f"zip://b.mp4::{out}/own/v.zip", None]
    links += [f"{out}/own/pose.txt", f"{out}/own/empty.mp4"]
    features = {"takes": reelset.List({"view": reelset.Video()})}
    rows = [{"takes": [{"view": link} for link in links], "n": 7}, {"takes": None, "n": 8}]
    reelset.write(out, rows, features=features, link=True, overwrite=True)
    reelset.push(out, REPO)

    first, second = pq.read_table(hub.root / REPO / "data").to_pylist()
    assert second == {"takes": None, "n": 8}
    assert [take["view"] and take["view"]["path"] for take in first["takes"]] == [
        link and link.replace(str(out), f"{URL}@main") for link in links
    ]
    assert tree(hub.root / REPO / "own") == tree(out / "own")
    hub.stats()
    assert reelset.push(out, REPO).changed == []
    assert_untouched(hub)


def test_an_old_commit_and_a_download_are_read_with_their_own_files(hub, out, tmp_path):
    first = reelset.push(write(out, [A, A], share=True), REPO)
    download = shutil.copytree(hub.root / REPO, tmp_path / "download")
    reelset.push(write(tmp_path / "new", [B, B], share=True), REPO)
    assert list(tree(download / "files")) == list(tree(hub.root / REPO / "files"))
    assert contents() == [B, B]
    assert contents(revision=first.commit) == contents(download) == [A, A]

    write(download, {"test": [C]})
    reelset.push(download, "acme/copy")
    assert contents("hf://datasets/acme/copy", split="train") == [A, A]
    shard = pq.read_table(next((hub.root / "acme/copy/data").glob("train-*")))
    assert shard["video"][0]["path"].as_py().startswith("hf://datasets/acme/copy@main/files/")


@pytest.mark.parametrize("name", ["set [1]", "a{0..1} b*"])
def test_a_folder_may_be_named_like_a_pattern(hub, tmp_path, name):
    reelset.push(write(tmp_path / name, [A, A], share=True), REPO)
    assert contents() == [A, A]


def test_bytes_that_no_reader_sees_are_not_published(hub, out):
    clean = tree(write(out, [A]))
    [shard] = (out / "data").iterdir()
    stored = shard.read_bytes()
    footer = len(stored) - 8 - int.from_bytes(stored[-8:-4], "little")
    shard.write_bytes(stored[:footer] + b"a removed column" * 4 + stored[footer:])
    manifest = json.loads(clean["reelset.json"])
    manifest["shards"][0].update(size=shard.stat().st_size, checksum="")
    (out / "reelset.json").write_text(json.dumps(manifest))
    reelset.push(out, REPO)
    assert tree(hub.root / REPO) == clean


@own_hub_only
@pytest.mark.parametrize("share", [False, True])
def test_removed_and_replaced_values_are_not_published(hub, out, tmp_path, monkeypatch, share):
    video = make_video(tmp_path / "a.mp4", 4).read_bytes()
    private = make_video(tmp_path / "private.mp4", 4, first_code=50).read_bytes()
    rows = [{"video": video, "raw": private, "who": "Private name"}] * 2
    features = {"video": reelset.Video(), "raw": reelset.Video()}
    reelset.write(out, rows, features=features, share=share)
    reelset.add_columns(out, {"caption": ["Private caption"] * 2})
    reelset.push(out, REPO)
    reelset.remove_columns(out, ["raw", "who"])
    reelset.add_columns(out, {"caption": ["one", "two"]}, replace=True)

    def secrets_in(folder):
        stored = b"".join(tree(folder).values())
        return [secret in stored for secret in (private, b"Private name", b"Private caption")]

    assert all(secrets_in(out)) and all(secrets_in(hub.root / REPO))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        reelset.push(out, REPO)
    assert ["are not pushed: files/" in str(one.message) for one in caught] == [True] * share
    assert not any(secrets_in(hub.root / REPO))
    report = reelset.verify(URL)
    assert report and (report.cells, report.unchecked) == (2, [])
    assert contents() == [video, video]

    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    done = subprocess.run([sys.executable, "-c", LIST_IN_DATASETS], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["video caption 4 one", "video caption 4 two"], done.stderr


LIST_IN_DATASETS = """
import datasets
datasets.config.USE_PARQUET_EXPORT = False
for row in datasets.load_dataset("acme/set", split="train"):
    print(*row, len(row["video"]), row["caption"])
"""


def test_files_are_not_published_once_no_link_is_left(hub, out):
    reelset.add_columns(write(out, [A, A], share=True), {"n": [1, 2]})
    reelset.remove_columns(out, ["video"])
    with pytest.warns(UserWarning, match="are not pushed: files/"):
        reelset.push(out, REPO)
    assert not any(A in data or b"files/" in data for data in tree(hub.root / REPO).values())
    assert reelset.verify(URL) and reelset.open(URL)["n"] == [1, 2]


def test_a_remote_dataset_is_pushed(hub, out):
    reelset.push(write(out, [A, A, B], share=True), REPO)
    reelset.push(URL, "acme/copy")
    shutil.rmtree(hub.root / REPO)
    assert contents("hf://datasets/acme/copy") == [A, A, B]


@pytest.mark.filterwarnings("ignore:the folder holds")
def test_a_rebuild_leaves_no_stale_file_and_deletes_no_other(hub, out, tmp_path):
    reelset.push(write(out, {"train": [A, A, B], "test": [C]}, share=True), REPO)
    theirs = ["LICENSE", "files/theirs.mp4", "data/notes.txt", "data/extra-00000.parquet"]
    for name in [*theirs, "data/train-00007-of-00009-5be1c0a67d2f9e03.parquet"]:
        hub.put(f"{REPO}/{name}", b"theirs")
    before = tree(hub.root / REPO)
    hub.stats()

    new = write(tmp_path / "new", [B])
    with pytest.warns(UserWarning, match='split "test" is no longer'):
        report = reelset.push(new, REPO)
    assert tree(hub.root / REPO) == tree(new) | dict.fromkeys(theirs, b"theirs")
    assert set(report.deleted) == set(before) - set(theirs) - set(tree(new))
    stats = hub.stats()
    # The shard has a new name, and content that the Hub has.
    assert (stats["commits"], stats["bytes_received"]) == (1, 0)
    assert contents() == [B]


@pytest.mark.filterwarnings("ignore:the split")
def test_any_series_of_pushes_leaves_just_the_last_dataset(hub, tmp_path):
    chance, arrived = random.Random(6), set()
    for step in range(8):
        names = chance.sample(["train", "test", "extra"], chance.randint(1, 3))
        splits = {name: chance.choices([A, B, C], k=chance.randint(1, 4)) for name in names}
        options = {"share": chance.random() < 0.6, "shard_size": chance.choice([1, 10_000])}
        folder = write(tmp_path / str(step), splits, **options)
        reelset.push(folder, REPO)

        pushed = tree(hub.root / REPO)
        assert pushed.keys() == tree(folder).keys()
        assert {name: contents(split=name) for name in names} == splits
        large = {content for name, content in pushed.items() if "/" in name}
        assert hub.stats()["bytes_received"] == sum(map(len, large - arrived))
        arrived |= large


def test_more_files_than_one_request_names_are_pushed(hub, out):
    files = [noise(seed, 20) for seed in range(260)] * 2
    reelset.push(write(out, files, share=True, shard_size="1MB"), REPO)
    assert tree(hub.root / REPO / "files") == tree(out / "files")


def test_the_repos_card_keeps_its_text_keys_and_configs(hub, out):
    other = {"config_name": "labels", "data_files": "labels/*.csv"}
    front = yaml.safe_dump({"license": "mit", "configs": [other]})
    hub.put(f"{REPO}/README.md", f"---\n{front}---\n# Ours\n\n---\nKept.\n".encode())
    add_to_card(write(out, [A, B]), "license: cc0-1.0\ntags: [video]\n", "Local text.\n")
    with pytest.warns(UserWarning) as warned:
        reelset.push(out, REPO)
    keys, prose = card(hub.root / REPO)
    assert (keys["license"], keys["tags"], prose) == ("mit", ["video"], "# Ours\n\n---\nKept.\n")
    assert other in keys["configs"] and contents() == [A, B]
    assert ['"license"' in str(one.message) for one in warned] == [True, False]


def test_a_card_that_is_up_to_date_is_not_written_again(hub, out):
    reelset.push(write(out, [A]), REPO)
    add_to_card(out, prose="Written later.\n")
    assert reelset.push(out, REPO).changed == ["README.md"]
    assert card(hub.root / REPO)[1] == "Written later.\n"
    add_to_card(hub.root / REPO, "# A comment.\nlicense:   mit\n")
    assert reelset.push(out, REPO).changed == []


def test_a_split_that_another_tool_pushed_stays(hub, out, tmp_path):
    shutil.copytree(write(tmp_path / "old", {"train": [A, B], "test": [C]}), hub.root / REPO)
    (hub.root / REPO / "reelset.json").unlink()
    reelset.push(write(out, [B]), REPO)
    assert reelset.push(out, REPO).changed == []
    assert contents(split="train") == [B]
    with pytest.warns(UserWarning, match="does not list"):
        assert contents(split="test") == [C]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("data/train-extra.parquet", b"theirs", "more rows: data/train-extra.parquet"),
        ("files/00001-v.mp4", b"theirs", "another file of this name"),
        ("files", b"theirs", "both a file and a folder"),
        (".huggingface.yaml", b"configs: []", "overrule"),
        ("README.md", b"---\nlicense: [\n---\n", "malformed"),
        ("reelset.json", b'{"version": 99}', "upgrade reelset"),
    ],
)
def test_what_is_in_the_way_in_the_repo_is_not_overwritten(hub, out, name, content, cause):
    hub.put(f"{REPO}/{name}", content)
    with pytest.raises(reelset.Error, match=cause):
        reelset.push(write(out, [A, A], share=True), REPO)
    assert_untouched(hub)


def test_a_branch_is_made_and_main_stays(hub, out, tmp_path):
    reelset.push(write(out, [A]), REPO)
    report = reelset.push(write(tmp_path / "new", [B, B], share=True), REPO, revision="next/one")
    assert report.url == f"{hub.endpoint}/datasets/{REPO}/tree/next%2Fone"
    assert (contents(), contents(revision="next/one")) == ([A], [B, B])


def test_private_means_private(hub, out):
    cli("push", write(out, [A]), REPO, "--private")
    reelset.push(write(out, [B], overwrite=True), REPO)
    assert contents() == [B]
    with pytest.raises(reelset.NotFoundError):
        contents(token=False)
    hub.put("acme/public/LICENSE", b"")
    hub.stats()
    with pytest.raises(reelset.DeniedError, match="is public"):
        reelset.push(out, "acme/public", private=True)
    assert_untouched(hub)


def test_open_datasets_and_views_are_pushed(hub, out):
    write(out, {"train": [A, A, B], "test": [C]}, share=True)
    train, test = reelset.open(out, split="train"), reelset.open(out, split="test")
    reelset.push(test, REPO)
    assert contents(split="test") == [C]
    with pytest.raises(reelset.AlreadyExistsError, match='delete the split "test"'):
        reelset.push(train.select([0]), REPO)
    reelset.push({"train": train.select([2, 1, 0]), "test": test}, REPO)
    assert contents(split="train") == [B, A, A]


def test_other_files_are_named_and_left_out(hub, out):
    pushed = tree(write(out, [A]))
    (out / "notes.txt").write_text("mine")
    (out / ".env").write_text("secret")
    with pytest.warns(UserWarning, match="not pushed: notes.txt$"):
        reelset.push(out, REPO)
    assert tree(hub.root / REPO) == pushed


def flip(path, content):
    """Changes one bit of `content`, where it lies in the file."""
    stored = path.read_bytes()
    assert content in stored
    path.write_bytes(stored.replace(content, bytes([content[0] ^ 1]) + content[1:], 1))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def lead_outside(path):
    path.symlink_to(path.rename(path.parents[2] / "outside"))


LINKED, PLAIN = "data/train-00000-of-00003.parquet", "data/train-00002-of-00003.parquet"
DAMAGES = {
    "cell": (lambda out: flip(out / PLAIN, B), "00002-of-00003.*damaged"),
    "link": (lambda out: flip(out / LINKED, b"PAR1"), "00000-of-00003.*damaged"),
    "file": (lambda out: flip(out / "files/00001-v.mp4", A), "00001-v.mp4.*damaged"),
    "cut": (lambda out: (out / PLAIN).write_bytes(b"PAR1"), "00002-of-00003"),
    "no shard": (lambda out: (out / PLAIN).unlink(), "missing"),
    "no file": (lambda out: (out / "files/00001-v.mp4").unlink(), "00001-v.mp4"),
    "no manifest": (lambda out: (out / "reelset.json").unlink(), "no reelset.json"),
    "manifest": (lambda out: (out / "reelset.json").write_text("{"), "reelset.json"),
    "unfinished": (lambda out: (out / ".reelset-unfinished").touch(), "unfinished"),
    "symbolic link": (lambda out: lead_outside(out / "files/00001-v.mp4"), "leads out"),
    "extra shard": (
        lambda out: shutil.copy(out / PLAIN, out / "data/train-more.parquet"),
        "does not list its shard",
    ),
    "hidden shard": (lambda out: edit(out / "README.md", "train-*", "train-00002*"), "00000"),
}


@own_hub_only
@pytest.mark.filterwarnings("ignore:shards that", "ignore:the folder holds")
@pytest.mark.parametrize(("damage", "cause"), DAMAGES.values(), ids=DAMAGES)
def test_a_dataset_that_is_not_whole_is_refused(hub, out, damage, cause):
    damage(write(out, [A, A, B], share=True))
    with pytest.raises(reelset.Error, match=cause):
        reelset.push(out, REPO)
    assert not (hub.root / REPO).exists()


@own_hub_only
@pytest.mark.parametrize("rule", ["filters: [[n, '>', 1]]", "columns: [n]"])
def test_what_the_card_hides_is_not_published(hub, out, rule):
    reelset.write(out, [{"n": 1, "name": "hidden"}, {"n": 2, "name": "shown"}])
    edit(out / "README.md", "- config_name: default\n", f"- config_name: default\n  {rule}\n")
    with pytest.raises(reelset.InvalidError, match=r"hides (rows|columns)"):
        reelset.push(out, REPO)


def test_a_dataset_of_the_first_release_is_checked_and_pushed(hub, out):
    shutil.copytree(ROOT / "tests/data/format-1", out)
    reelset.push(out, REPO)
    assert tree(hub.root / REPO / "data") == tree(out / "data") and reelset.verify(URL)
    flip(next((out / "data").iterdir()), b"ftyp")
    with pytest.raises(reelset.CorruptError, match="row 0"):
        reelset.push(out, REPO)


@own_hub_only
@pytest.mark.parametrize(
    ("link", "cause"),
    [
        ("{out}/../a.mp4", "leads out"),
        ("zip://a.mp4::{out}/../a.zip", "leads out"),
        ("hf://datasets/acme/else/a.mp4", "leads out"),
        ("{out}/.env", "no row can link"),
        ("{out}/files/.cache/a.mp4", 'part ".cache"'),
    ],
)
def test_a_link_that_cannot_be_published_is_refused_with_its_row(hub, out, link, cause):
    (out / "files/.cache").mkdir(parents=True)
    for name in ["good.mp4", "../a.mp4", "../a.zip", ".env", "files/.cache/a.mp4"]:
        (out / name).write_bytes(A)
    write_links(out, [out / "good.mp4", link.format(out=out)])
    with pytest.raises(reelset.Error, match=cause) as refusal:
        reelset.push(out, REPO)
    assert (refusal.value.row, refusal.value.column) == (1, "video")
    assert hub.stats()["requests"] == 0


@own_hub_only
def test_a_folder_past_the_hubs_limit_is_refused_first(hub, out):
    (out / "files").mkdir(parents=True)
    links = [out / f"files/{number}.mp4" for number in range(10_001)]
    for link in links:
        link.touch()
    write_links(out, links)
    with pytest.raises(reelset.LimitError, match="files/ would have 10001 entries"):
        reelset.push(out, REPO)
    assert not (hub.root / REPO).exists()


@own_hub_only
def test_what_the_hub_would_refuse_or_ignore_is_not_sent(hub, out):
    hub.put(f"{REPO}/.gitignore", b"reelset.json\n")
    with pytest.raises(reelset.InvalidError, match=r"reelset\.json: the repo's \.gitignore"):
        reelset.push(write(out, [A]), REPO)
    add_to_card(out, "license: unheard-of\n")
    with pytest.raises(reelset.InvalidError, match='"license" is not one that is known'):
        reelset.push(out, REPO)
    assert_untouched(hub)


@own_hub_only
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *[({"repo_id": name}, "OWNER/NAME") for name in ("set", "a/b/c", "acme/a--b", URL)],
        ({"revision": "0" * 40}, "goes to a branch"),
        ({"token": False}, "needs a token"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_request(hub, out, arguments, cause):
    with pytest.raises(reelset.Error, match=cause):
        reelset.push(write(out, [A]), **{"repo_id": REPO, **arguments})
    assert hub.stats()["requests"] == 0


@own_hub_only
@with_options("--moved", "acme/old=acme/set")
def test_a_renamed_repo_is_followed(hub, out):
    hub.put(f"{REPO}/LICENSE", b"")
    reelset.push(write(out, [A, A], share=True), "acme/old")
    assert contents() == [A, A]
