"""The log says which files `open` and `build` took for what, and by default says nothing."""

import logging
import os
import subprocess
import sys
import tarfile

import pytest
import reelset
from building import SAMPLES, many, put
from support import cli

VIDEOS = ["test/a.mp4", *(f"train/{name}.mp4" for name in "bcdef")]
SPLITS = [
    'split "train" has 5 rows with 5 file names: train/b.mp4, train/c.mp4, train/d.mp4 and 2 more',
    'split "test" has 1 row with 1 file name: test/a.mp4',
]


@pytest.fixture
def folder(tmp_path):
    return put(tmp_path / "videos", *VIDEOS)


@pytest.fixture
def logged(caplog):
    """Gives the messages that the layout logger has had since the last call."""
    caplog.set_level(logging.DEBUG, logger="reelset")

    def take():
        records = [record for record in caplog.records if record.name == "reelset.layout"]
        assert all(record.levelno == logging.DEBUG for record in records)
        caplog.clear()
        return [record.getMessage() for record in records]

    return take


def of_media_folder(folder):
    why = "it has videos, and no shards or metadata tables"
    return [f"{folder} is read as a media folder, because {why}", *SPLITS]


def after(prefix, text):
    return [line.removeprefix(prefix) for line in text.splitlines() if line.startswith(prefix)]


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", f"import reelset, sys; {code}", *arguments]
    env = os.environ | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=60)


def test_nothing_is_logged_by_default(folder, tmp_path):
    assert cli("head", folder).stderr == ""
    assert cli("build", folder, tmp_path / "one").stderr == ""
    code = "reelset.open(sys.argv[1]); reelset.build(*sys.argv[1:])"
    assert python(code, folder, tmp_path / "two").stderr == ""


def test_the_flag_and_the_variable_turn_on_the_log_of_the_command(folder, tmp_path):
    by_flag = cli("head", folder, "-v")
    by_variable = cli("head", folder, env=os.environ | {"REELSET_LOG": "debug"})
    for done in (by_flag, by_variable):
        assert after("debug (layout): ", done.stderr) == of_media_folder(folder)
        assert done.stdout == cli("head", folder).stdout
    built = cli("build", folder, tmp_path / "out", "-v")
    assert after("debug (layout): ", built.stderr) == of_media_folder(folder)


def test_the_variable_turns_on_the_log_of_python(folder):
    done = python("reelset.open(sys.argv[1])", folder, REELSET_LOG="debug")
    assert after("DEBUG (reelset.layout): ", done.stderr) == of_media_folder(folder)


def test_a_mistyped_level_is_a_usage_error_of_the_command_and_a_warning_in_python(folder):
    refusal = 'REELSET_LOG is "debgu"; choose from error, warn, info, debug, trace and off'
    done = cli("head", folder, status=2, env=os.environ | {"REELSET_LOG": "debgu"})
    assert (done.stdout, done.stderr) == ("", f"error: {refusal}\n")
    done = python("print(len(reelset.open(sys.argv[1])))", folder, REELSET_LOG="debgu")
    assert done.stdout == "5\n" and refusal in done.stderr and "DEBUG" not in done.stderr


def test_metadata_tables_are_named(folder, tmp_path, logged):
    for split, names in (("train", "bcdef"), ("test", "a")):
        lines = ["file_name", *(f"{name}.mp4" for name in names)]
        (folder / split / "metadata.csv").write_text("\n".join(lines))
    layout = f"{folder} is read as metadata tables, because it has a table named metadata"
    tables = "the rows come from 2 metadata tables: test/metadata.csv, train/metadata.csv"
    reelset.open(folder)
    assert logged() == [layout, tables, *SPLITS]
    reelset.build(folder, tmp_path / "out")
    assert logged() == [layout, tables, *SPLITS]


def test_archives_are_named_and_a_split_is_logged_as_it_is_written(folder, tmp_path, logged):
    (tmp_path / "tars").mkdir()
    with tarfile.open(tmp_path / "tars/s.tar", "w") as archive:
        archive.add(folder / "test/a.mp4", "a.mp4")
    reelset.build(tmp_path / "tars", tmp_path / "out", split="extra")
    archives, _, split = logged()
    assert archives == "files are read from within 1 archive: s.tar"
    assert split == 'split "extra" has 1 row with 1 file name: s.tar/a.mp4'


def test_a_dataset_of_many_shards_is_logged_once(tmp_path, logged):
    dataset = tmp_path / "dataset"
    reelset.build(many(tmp_path / "videos", 12), dataset, shard_size=1)
    assert len(logged()) == 2
    shards = ", ".join(f"train-{index:05}-of-00012.parquet" for index in range(3))
    opened = [
        f"{dataset} is read as shards, because its card lists the files of each split",
        f'split "train" has 12 shards: {shards} and 9 more',
    ]
    reelset.open(dataset)
    assert logged() == opened
    assert reelset.build(dataset, tmp_path / "copy", shard_size=1).shards == 12
    assert logged() == opened


def test_a_signed_url_is_logged_without_its_query(site, tmp_path, logged):
    site.files["/a.mp4"] = SAMPLES[0].read_bytes()
    signed = f"{site.url}/a.mp4?signature=secret"
    (tmp_path / "table.csv").write_text(f"file_name\n{signed}\n")
    reelset.open(signed)
    reelset.build(tmp_path / "table.csv", tmp_path / "one")
    site.files["/a.parquet"] = next((tmp_path / "one/data").iterdir()).read_bytes()
    reelset.open(f"{site.url}/a.parquet?signature=secret")
    text = "\n".join(logged())
    assert text.count(f"{site.url}/a.mp4") == 3 and "1 shard: a.parquet" in text
    assert "secret" not in text
