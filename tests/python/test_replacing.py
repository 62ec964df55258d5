"""A write or a cast removes only what it names, stores a shared file once, and survives a kill."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid

import datasets
import pyarrow.parquet
import pytest
import reelset
from support import BINARY, cli

VIDEO = {"video": reelset.Video()}
A, B, C, D = (bytes([letter]) * 70_000 for letter in b"abcd")
SPLITS = {"train": [A, A, C], "validation": [B, A, B], "test": [B, D]}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=["disk", "store"])
def out(request, tmp_path):
    if request.param == "disk":
        return str(tmp_path / "ds")
    request.getfixturevalue("s3")
    return f"s3://data/{uuid.uuid4().hex}"


@pytest.fixture
def names(request):
    """Lists the files of a folder on disk or in the store."""

    def listing(folder):
        if not str(folder).startswith("s3://"):
            paths = [f"{top}/{name}" for top, _, files in os.walk(folder) for name in files]
            return sorted(os.path.relpath(path, folder) for path in paths)
        prefix = folder.removeprefix("s3://data/") + "/"
        listed = request.getfixturevalue("s3").client.list_objects_v2(Bucket="data", Prefix=prefix)
        return sorted(item["Key"].removeprefix(prefix) for item in listed["Contents"])

    return listing


def rows(files, **more):
    return [{"video": {"bytes": file, "path": "clip.mp4"}, **more} for file in files]


def write_shared(out, **options):
    splits = {split: rows(files) for split, files in SPLITS.items()}
    reelset.write(out, splits, features=VIDEO, share=True, **options)


def read(src, split=None):
    dataset = reelset.open(src, split=split)
    return [dataset.open_file(row, "video").read() for row in range(len(dataset))]


def with_caption(dataset):
    return dataset.with_column("caption", ["new"] * len(dataset))


def hidden(folder):
    return [name for name in os.listdir(folder) if name.startswith(".")]


def test_a_cast_of_one_split_keeps_the_others_and_their_files(out, names):
    write_shared(out)
    assert "warning" not in cli("cast", out, out, "--split=test", "--overwrite").stderr
    assert {split: read(out, split) for split in SPLITS} == SPLITS
    cli("cast", out, out, "--split=validation", "--overwrite")
    assert {split: read(out, split) for split in SPLITS} == SPLITS
    # Only train still links to a file.
    assert [name for name in names(out) if name.startswith("files/")] == ["files/00001-clip.mp4"]


def test_a_whole_cast_names_the_splits_that_it_drops(tmp_path):
    write_shared(tmp_path / "ds")
    reelset.write(tmp_path / "src", rows([D]), features=VIDEO)
    said = cli("cast", tmp_path / "src", tmp_path / "ds", "--overwrite").stderr
    assert '["validation", "test"]' in said and "were removed" in said
    assert sorted(os.listdir(tmp_path / "ds")) == ["README.md", "data", "reelset.json"]


@pytest.mark.parametrize("link", [False, True])
def test_splits_with_other_columns_are_set_aside_and_come_back(out, names, link):
    write_shared(out)
    options = {"share": True, "link": link, "overwrite": True}
    with pytest.warns(UserWarning, match=r'\["validation", "test"\].*\.reelset-replaced/test'):
        reelset.write(out, with_caption(reelset.open(out)), **options)
    assert read(out) == SPLITS["train"]
    for split in ("validation", "test"):
        copy = f"{out}/.reelset-replaced/{split}"
        assert read(copy) == SPLITS[split]
        reelset.write(out, with_caption(reelset.open(copy)), split=split, **options)
    assert {split: read(out, split) for split in SPLITS} == SPLITS
    assert not [name for name in names(out) if name.startswith(".")]


def test_other_readers_pass_over_what_is_set_aside(tmp_path):
    out = tmp_path / "ds"
    reelset.write(out, {"train": [{"x": 1}], "test": [{"x": 2}]})
    with pytest.warns(UserWarning, match="test"):
        reelset.write(out, [{"x": 1, "y": 0}], overwrite=True)
    assert list(datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")) == ["train"]
    assert reelset.open(out / ".reelset-replaced/test")["x"] == [2]
    reelset.write(out, [{"x": 2, "y": 0}], split="test")
    assert hidden(out) == []


def test_a_cast_to_another_type_sets_the_other_splits_aside(tmp_path):
    reelset.write(tmp_path, {"train": [{"video": A}], "test": [{"video": B}]})
    done = cli("cast", tmp_path, tmp_path, "--split=train", "--column=video=video", "--overwrite")
    assert ".reelset-replaced/test" in done.stderr
    assert reelset.open(tmp_path / ".reelset-replaced/test")["video"] == [B]


def test_a_link_to_a_file_that_was_set_aside_brings_it_back(tmp_path):
    reelset.write(tmp_path, {"train": rows([A]), "test": rows([B, B])}, features=VIDEO, share=True)
    (file,) = (tmp_path / "files").iterdir()
    with pytest.warns(UserWarning, match="test"):
        reelset.write(tmp_path, rows([A], n=1), features=VIDEO, overwrite=True)
    reelset.write(tmp_path, [{"video": file, "n": 2}], features=VIDEO, split="test", link=True)
    assert read(tmp_path, "test") == [B]
    assert hidden(tmp_path) == []


def test_outward_links_warn_and_still_work_once_set_aside(tmp_path):
    out = tmp_path / "ds"
    out.mkdir()
    (tmp_path / "a.mp4").write_bytes(A)
    (out / "mine.mp4").write_bytes(B)
    linked = [{"video": path} for path in (tmp_path / "a.mp4", out / "mine.mp4")]
    with pytest.warns(UserWarning, match="1 of the links lead out.*share=True") as caught:
        reelset.write(out, linked, features=VIDEO, split="test", link=True, overwrite=True)
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="test"):
        reelset.write(out, [{"x": 1}], overwrite=True)
    assert read(out / ".reelset-replaced/test") == [A, B]
    assert (out / "mine.mp4").read_bytes() == B


@pytest.mark.parametrize("shard_size", [1, "500MB"])
def test_shared_files_are_stored_once_and_others_stay_embedded(tmp_path, shard_size):
    write_shared(tmp_path, shard_size=shard_size)
    assert {split: read(tmp_path, split) for split in SPLITS} == SPLITS
    assert sorted(file.read_bytes() for file in (tmp_path / "files").iterdir()) == [A, B]
    cells = pyarrow.parquet.read_table(tmp_path / "data")["video"].to_pylist()
    assert sorted(cell["bytes"] for cell in cells if cell["bytes"]) == [C, D]

    reelset.write(tmp_path, rows([A, C[1:], C[1:]]), features=VIDEO, split="more", share=True)
    manifest = json.loads((tmp_path / "reelset.json").read_text())
    sizes = [manifest["file_checks"][name]["size"] for name in manifest["files"]]
    assert sorted(sizes) == [69_999, 70_000, 70_000]
    assert read(tmp_path, "more") == [A, C[1:], C[1:]]
    assert {split: read(tmp_path, split) for split in SPLITS} == SPLITS


def test_sharing_sees_each_content_of_one_path_and_the_items_of_a_list(tmp_path):
    path = tmp_path / "clip.mp4"
    contents = [bytes([number % 2]) * 2**20 for number in range(4)]

    def generate():
        for content in contents:
            path.write_bytes(content)
            yield {"video": path}

    reelset.write(tmp_path / "ds", generate(), features=VIDEO, share=True)
    assert read(tmp_path / "ds") == contents
    lists = {"videos": [reelset.Video(decode=False)]}
    reelset.write(tmp_path / "lists", [{"videos": [A, B, A]}], features=lists, share=True)
    cells = reelset.open(tmp_path / "lists")[0]["videos"]
    assert [cell["bytes"] for cell in cells] == [None, B, None]


def test_sharing_tells_apart_files_that_are_unpacked_with_one_size_and_time(tmp_path):
    path = tmp_path / "clip.mp4"
    # The first one fills the sample that types are inferred from, which is held in memory.
    contents = [bytes(2**25)] + [bytes([number]) * 2**20 for number in range(1, 6)]

    def generate():
        for number, content in enumerate(contents):
            path.write_bytes(content)
            os.utime(path, (1, 1))
            if number == 2:
                time.sleep(2.1)  # Only a file that has rested is remembered.
            yield {"video": path}

    reelset.write(tmp_path / "ds", generate(), features=VIDEO, share=True)
    assert [content[0] for content in read(tmp_path / "ds")] == list(range(6))


def test_repeats_are_embedded_with_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="wastes 140000 bytes.*share=True") as caught:
        reelset.write(tmp_path / "ds", rows([A, B, A, A]), features=VIDEO)
    assert len(caught) == 1 and not (tmp_path / "ds/files").exists()
    assert "warning" not in cli("cast", tmp_path / "ds", tmp_path / "once", "--share").stderr
    assert read(tmp_path / "once") == [A, B, A, A]
    assert "wastes 140000 bytes" in cli("cast", tmp_path / "once", tmp_path / "again").stderr


def test_a_damaged_file_is_not_copied(tmp_path):
    write_shared(tmp_path / "ds")
    (tmp_path / "ds/files/00001-clip.mp4").write_bytes(A[1:] + b"!")
    said = cli("cast", tmp_path / "ds", tmp_path / "out", "--share", status=1).stderr
    assert "00001-clip.mp4" in said and "checksum" in said
    assert not (tmp_path / "out").exists()


def test_a_damaged_plain_column_is_not_copied(tmp_path):
    reelset.write(tmp_path / "ds", [{"text": "a quick brown fox"}])
    (shard,) = (tmp_path / "ds/data").iterdir()
    shard.write_bytes(shard.read_bytes().replace(b"quick", b"quack", 1))
    assert "checksum" in cli("cast", tmp_path / "ds", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("link", [False, True])
def test_splits_that_were_read_beforehand_can_be_rewritten_in_turn(tmp_path, link):
    write_shared(tmp_path)
    opened = {split: reelset.open(tmp_path, split=split) for split in SPLITS}
    assert [len(dataset["video"]) for dataset in opened.values()] == [3, 3, 2]
    with pytest.warns(UserWarning, match="other columns"):
        for split, dataset in opened.items():
            options = {"split": split, "link": link, "share": True, "overwrite": True}
            reelset.write(tmp_path, with_caption(dataset), **options)
    assert {split: read(tmp_path, split) for split in SPLITS} == SPLITS
    assert hidden(tmp_path) == []


def test_columns_that_could_not_be_opened_are_refused_first(tmp_path):
    label = "reelset.ClassLabel([str(number) for number in range(5000)])"
    script = f"import reelset; reelset.write('ds', [], features={{'label': {label}}})"
    limited = {**os.environ, "REELSET_MAX_HEADER_BYTES": "20000"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, env=limited, capture_output=True, text=True)
    assert "could not be opened" in done.stderr and "REELSET_MAX_HEADER_BYTES" in done.stderr
    assert not (tmp_path / "ds").exists()


def kills(command, prepare, calls):
    """Yields after killing `command` at each of these calls in turn, from a fresh start."""
    for call in calls:
        for count in range(1, 100):
            prepare()
            tracer = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={count}"]
            status = subprocess.run([*tracer, *command], capture_output=True).returncode
            if status == 0:
                break
            assert status == -9
            yield


@pytest.mark.parametrize("flags", [[], ["--split=train", "--column=x=array"]])
def test_a_cast_in_place_that_is_killed_is_finished_by_the_same_command(tmp_path, flags):
    start, out = tmp_path / "start", tmp_path / "ds"
    splits = {split: rows(files, x=None) for split, files in SPLITS.items()}
    reelset.write(start, splits, features={**VIDEO, "x": pyarrow.binary()}, share=True)

    def prepare():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)

    arguments = ["cast", out, out, "--overwrite", "--share", *flags]
    is_set_aside = len(flags) == 2
    count = 0
    for _ in kills([BINARY, *arguments], prepare, ["rename", "renameat", "rmdir"]):
        count += 1
        cli(*arguments)
        for split, files in SPLITS.items():
            moved = is_set_aside and split != "train"
            assert read(out / ".reelset-replaced" / split if moved else out, split) == files
        assert hidden(out) == [".reelset-replaced"] * is_set_aside
    assert count > 10


@pytest.mark.parametrize("through", ["cast", "write"])
def test_a_killed_copy_to_a_new_folder_needs_no_overwrite(tmp_path, through):
    src, out = tmp_path / "src", tmp_path / "ds"
    write_shared(src)
    script = f"import reelset; reelset.write({str(out)!r}, reelset.open({str(src)!r}), share=True)"
    command = [sys.executable, "-c", script]
    if through == "cast":
        command = [BINARY, "cast", src, out, "--share"]
    count = 0
    for _ in kills(command, lambda: shutil.rmtree(out, ignore_errors=True), ["rename"]):
        count += 1
        subprocess.run(command, check=True, capture_output=True)
        assert read(out) == SPLITS["train"]
        assert hidden(out) == []
    assert count >= 4
    assert subprocess.run(command, capture_output=True).returncode == 1


def test_a_replay_that_fails_keeps_the_files_of_its_journal(tmp_path):
    reelset.write(tmp_path, [{"x": 1}])
    reelset.write(tmp_path, [{"x": 2}], split="test")
    # A file where the replay needs a folder stops it with "already exists".
    (tmp_path / ".reelset-replaced").mkdir()
    (tmp_path / ".reelset-replaced/test").write_text("in the way")
    with pytest.raises(OSError):
        reelset.write(tmp_path, [{"y": 3}], overwrite=True)
    (tmp_path / ".reelset-replaced/test").unlink()
    reelset.write(tmp_path, [{"y": 4}], split="more")
    assert reelset.open(tmp_path)["y"] == [3]
    assert reelset.open(tmp_path / ".reelset-replaced/test")["x"] == [2]
