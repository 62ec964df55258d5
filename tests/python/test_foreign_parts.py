"""What a write does to the parts of a dataset that it did not make, and to open readers."""

import os
import pickle
import shutil

import pytest
import reelset
from building import load, put, tree
from support import cli

TWO_SPLITS = {"train": [{"x": 0}, {"x": 1}], "test": [{"x": 2}]}


@pytest.fixture
def folder(tmp_path):
    reelset.write(tmp_path / "ds", TWO_SPLITS)
    return tmp_path / "ds"


def build_linked(tmp_path, salt):
    """A dataset whose two rows link to `files/a.mp4`, which differs with `salt`."""
    source = put(tmp_path / "src", "a.mp4")
    with (source / "a.mp4").open("ab") as file:
        file.write(b"\0\0\0\x09free" + salt)
    (source / "metadata.csv").write_text("file_name\na.mp4\na.mp4\n")
    reelset.build(source, tmp_path / "ds", overwrite=True)
    return tmp_path / "ds"


@pytest.mark.parametrize("command", ["cast", "build"])
def test_a_rewrite_in_place_does_not_double_an_unlisted_shard(folder, command):
    shutil.copy(next(folder.glob("data/train-*")), folder / "data/train-extra.parquet")
    before = tree(folder)
    assert "train-extra.parquet" in cli(command, folder, folder, "--overwrite", status=1).stderr
    assert {name: tree(folder)[name] for name in before} == before
    with pytest.warns(UserWarning, match="train-extra.parquet"):
        assert reelset.open(folder)["x"] == [0, 1, 0, 1]


def test_a_glob_that_mixes_listed_and_unlisted_shards_warns(folder):
    shutil.copy(next(folder.glob("data/train-*")), folder / "data/train-00001-of-00002.parquet")
    with pytest.warns(UserWarning, match="train-00001-of-00002.parquet"):
        assert len(reelset.open(folder / "data/train-*")) == 4


def test_a_split_that_only_the_card_lists_stays_or_is_named(folder):
    shutil.copy(next(folder.glob("data/test-*")), folder / "data/extra.parquet")
    card = (folder / "README.md").read_text()
    own = card[card.index("data_files:") :].splitlines()[1]
    indent = own[: own.index("-")]
    added = f"data_files:\n{indent}- split: extra\n{indent}  path: data/extra.parquet\n"
    (folder / "README.md").write_text(card.replace("data_files:\n", added))
    cli("cast", folder, folder, "--split", "train", "--overwrite")
    assert reelset.open(folder, split="extra")["x"] == [2]
    with pytest.warns(UserWarning, match=r'"extra".*data/extra\.parquet'):
        reelset.write(folder, {"train": [{"y": 0}], "test": [{"y": 1}]}, overwrite=True)
    assert (folder / "data/extra.parquet").exists()
    assert set(load(folder)) == {"train", "test"}


def test_class_names_that_cannot_be_stored_get_a_warning(folder):
    features = {"x": reelset.ClassLabel(["a", "b"])}
    with pytest.warns(UserWarning, match="without its class names"):
        reelset.write(folder, [{"x": 1}], features=features, overwrite=True)
    assert reelset.open(folder)["x"] == [1]


def test_splits_that_were_opened_first_can_be_rewritten_in_turn(folder):
    splits = {name: reelset.open(folder, split=name) for name in TWO_SPLITS}
    with pytest.warns(UserWarning, match="reelset-replaced"):
        reelset.write(folder, splits["train"].with_column("y", [5, 6]), overwrite=True)
    with pytest.raises(reelset.NotFoundError, match=r"moved it to .*\.reelset-replaced/test"):
        reelset.open(folder, split="test")
    reelset.write(folder, splits["test"].with_column("y", [7]), split="test", overwrite=True)
    assert reelset.open(folder, split="test")[0] == {"x": 2, "y": 7}
    assert not list(folder.glob(".*"))


def test_a_file_that_was_only_touched_still_reads(tmp_path):
    dataset = reelset.open(build_linked(tmp_path, b"1"))
    file = tmp_path / "ds/files/a.mp4"
    os.utime(file, (1, 1))
    assert dataset.open_file(0, "video").read() == file.read_bytes()
    file.write_bytes(file.read_bytes()[:-1] + b"2")
    with pytest.raises(reelset.CorruptError, match="open it again"):
        dataset.open_file(0, "video")


def test_a_pickle_does_not_pair_old_rows_with_new_files(tmp_path):
    folder = build_linked(tmp_path, b"1")
    pickled = pickle.dumps(reelset.open(folder).with_column("take", [1, 1]))
    cli("build", tmp_path / "src", folder, "--append", "--split", "test")
    assert pickle.loads(pickled)["take"] == [1, 1]
    build_linked(tmp_path, b"2")
    with pytest.raises(reelset.InvalidError, match="changed since the dataset was pickled"):
        pickle.loads(pickled)
