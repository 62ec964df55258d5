"""A folder means one thing: `open` and `build` give the same rows, and tell of every other file."""

import json
import pickle
import re
import shutil

import pytest
import reelset
from support import SHARED, cli
from trees import (
    agreed,
    card_of,
    clip,
    config,
    files,
    info,
    opened,
    parquet,
    plant,
    rows_of,
    videos,
    with_warnings,
)

REPORTS = SHARED / "corpus/reports"


@pytest.fixture
def read(tmp_path):
    """Plants a tree, and gives its rows and notes."""

    def read(tree, source="", **options):
        return agreed(plant(tmp_path / "src", tree) / source, tmp_path / "out", **options)

    return read


@pytest.mark.parametrize(
    ("tree", "expected", "note"),
    [
        (files("Train/a.mp4", "VAL/b.mp4"), {"train": 1, "validation": 1}, ""),
        (
            files("train/a.mp4", "test/b.mp4", "hold out/c.mp4"),
            {"train": 1, "test": 1, "hold_out": 1},
            "",
        ),
        (
            files("train/a.mp4", "extra/b.mp4"),
            {"train": 1, "extra": 1},
            "splits of their own: extra",
        ),
        (files("test/a.mp4", "extra/b.mp4"), {"train": 1, "test": 1}, "put in train: extra/b.mp4"),
        (files(*(f"{name}/a.mp4" for name in ["train", *"abcde"])), {"train": 6}, "a class: train"),
        (files("driving test/a.mp4", "training dog/b.mp4"), {"train": 2}, ""),
        (files("test_videos/a.mp4", "videos/b.mp4"), {"train": 1, "test": 1}, "put in train"),
        (files("train_1.mp4", "test_1.mp4", "teaser.mp4"), {"train": 2, "test": 1}, "teaser.mp4"),
        (files("TrainSet/cat/a.mp4", "TestSet/cat/b.mp4"), {"train": 2}, "split's: TestSet;"),
        (files("ucf/a.mp4", "ucf_test/b.mp4"), {"train": 2}, "split's: ucf_test;"),
        (files("rowing/a.mp4", "baking/b.mp4", "driving_test/c.mp4"), {"train": 3}, ""),
        ({"Train.parquet": {"n": [1]}, "Test.parquet": {"n": [2]}}, {"train": 2}, "Test.parquet"),
        (
            files("train/a.mp4", "test/a.mp4", "holdout/a.mp4")
            | {
                f"{name}/metadata.csv": "file_name\na.mp4\n"
                for name in ("train", "test", "holdout")
            },
            {"train": 1, "test": 1, "holdout": 1},
            "",
        ),
        (files("eval/a.mp4", "test/b.mp4"), {"test": 2}, "eval and test both give the split test"),
        (files("test_seen/a.mp4", "test_unseen/b.mp4"), {"test": 2}, "seen and test_unseen both"),
        (files("train/a.mp4", "train_val/b.mp4"), {"train": 2}, "train and train_val both give"),
        (files("test_1/a.mp4", "test_videos_2/b.mp4"), {"test": 2}, ""),
        (files("a/val/a.mp4", "b/Validation/b.mp4"), {"validation": 2}, ""),
        (
            files("a.mp4", "b.mp4")
            | {"dev.csv": "file_name\na.mp4", "val.csv": "file_name\nb.mp4"},
            {"validation": 2},
            "dev.csv and val.csv both give",
        ),
        ({"train.tar": files("a.mp4", "b.mp4")} | files("test/c.mp4"), {"train": 2, "test": 1}, ""),
        (files("__id/a.mp4", "__MACOSX/b.mp4", "__pycache__/c.mp4"), {"train": 1}, ""),
        (
            {"Train.zip": files("a.mp4"), "TEST-01.tar": files("a.mp4"), "ood.tgz": files("a.mp4")},
            {"train": 1, "test": 1, "ood": 1},
            "",
        ),
        (
            {"train.zip": files("a.mp4"), "test.zip": files("b.mp4")}
            | {"metadata.csv": "file_name\na.mp4\nb.mp4\n"},
            {"train": 1, "test": 1},
            "",
        ),
        (
            files("clips/a.mp4", "clips/b.mp4")
            | {"train/metadata.csv": "file_name\n../clips/a.mp4\n"}
            | {"test/metadata.csv": "file_name\n../clips/b.mp4\n"},
            {"train": 1, "test": 1},
            "",
        ),
    ],
)
def test_names_give_splits(read, tree, expected, note):
    splits, notes = read(tree)
    assert {split: len(rows) for split, rows in splits.items()} == expected
    assert note in notes and bool(note) == bool(notes)


def test_a_keyword_in_a_class_leaves_it_a_class(read):
    classes = ["driving test", "juggling", "rowing", "training dog"]
    splits, notes = read(files(*(f"{name}/{name} 1.mp4" for name in classes)))
    assert ([row["label"] for row in splits.pop("train")], splits, notes) == (classes, {}, "")


@pytest.mark.parametrize("tables", [False, True])
def test_the_name_of_a_data_dir_is_no_split(read, tables):
    tree = files("eval/train/a.mp4", "eval/val/b.mp4")
    if tables:
        tree["eval/metadata.csv"] = "file_name\ntrain/a.mp4\nval/b.mp4\n"
    tree |= files("other/c.mp4") | {"README.md": config("data_dir: ./eval", files=None)}
    splits, notes = read(tree)
    assert notes == "the card's data_dir leaves out other/c.mp4"
    assert splits == {
        "train": [{"video": "eval/train/a.mp4"}],
        "validation": [{"video": "eval/val/b.mp4"}],
    }


@pytest.mark.parametrize("test", [files("test/b.mp4"), {"test.zip": files("b.mp4")}])
def test_a_split_that_has_no_table_keeps_its_videos(read, test):
    tree = {"train.csv": "file_name,n\na.mp4,1\n"}
    tree |= {"train.zip": files("a.mp4")} if "test.zip" in test else files("train/a.mp4")
    splits, notes = read(tree | test)
    assert {split: [row["n"] for row in rows] for split, rows in splits.items()} == {
        "train": [1],
        "test": [None],
    }
    assert notes == 'no table describes "test", so its rows have only a video'


def test_what_a_card_leaves_of_a_media_folder_is_told_on_the_hub_too(tmp_path, hub):
    tree = files("seen/a.mp4", "other/b.mp4") | {"seen/a.txt": "A caption"}
    plant(hub.root / "acme/picked", tree | {"README.md": card_of(train="seen/*.mp4")})
    _, notes = agreed("hf://datasets/acme/picked", tmp_path / "out")
    assert notes == "the card's patterns do not match other/b.mp4, seen/a.txt"


@pytest.mark.parametrize("teaser", ["teaser.mp4", "assets/teaser.mp4"])
def test_a_teaser_does_not_take_the_labels_of_the_splits(read, teaser):
    splits, notes = read(files("train/cat/a.mp4", "test/dog/b.mp4", "holdout/fox/c.mp4", teaser))
    labels = [row["label"] for rows in splits.values() for row in rows]
    assert sorted(labels, key=str) == [None, "cat", "dog", "fox"]
    assert f"null for the videos at another depth: {teaser}" in notes


@pytest.mark.parametrize("folder", ["", "clips/"])
def test_an_archive_beside_its_unpacked_files_is_told_of(read, folder):
    video = clip("a.mp4")
    splits, notes = read({"clips.zip": {"a.mp4": video}, f"{folder}a.mp4": video})
    assert len(splits["train"]) == 2 and "two rows each: clips.zip" in notes


def test_an_archive_that_cannot_be_read_in_place_is_named(tmp_path):
    plant(tmp_path, {"a.zip": {"b.zip": files("c.mp4")}, "d.7z": "", "e.tar.part-aa": ""})
    with pytest.raises(
        reelset.NotFoundError, match=r"unpack a.zip/b.zip, d.7z, e.tar.part-aa first"
    ):
        reelset.open(tmp_path)


def test_one_named_split_makes_train_a_class_again(tmp_path):
    source = plant(tmp_path / "src", files("train/a.mp4", "bus/b.mp4"))
    assert reelset.build(source, tmp_path / "out", split="train").notes == []
    assert [row["label"] for row in rows_of(reelset.open(tmp_path / "out"))] == ["bus", "train"]


def test_a_synonym_finds_a_split(tmp_path):
    source = plant(tmp_path, files("train/a.mp4", "validation/b.mp4"))
    dataset = pickle.loads(pickle.dumps(reelset.open(source, split="val")))
    assert rows_of(dataset) == [{"video": "validation/b.mp4"}]
    assert list(info(source, "--split", "dev")["splits"]) == ["validation"]
    with pytest.raises(reelset.NotFoundError, match='no split "eval"'):
        reelset.open(source, split="eval")


@pytest.mark.parametrize(
    ("folder", "name", "options"),
    [
        ("", "{}.csv", {}),
        ("", "K400_{}.csv", {}),
        ("annotations/", "{}.csv", {}),
        ("", "{}.txt", {"header": "file_name,n"}),
    ],
)
def test_tables_that_are_named_after_splits_give_them(read, folder, name, options):
    tree = files("v/a.mp4", "v/b.mp4", "v/c.mp4", "v/d.mp4")
    for n, (split, video) in enumerate([("train", "a"), ("Val", "b"), ("test", "c")]):
        text = f"v/{video}.mp4 {n}\n" if options else f"file_name,n\nv/{video}.mp4,{n}\n"
        tree[folder + name.format(split)] = text
    splits, notes = read(tree, **options)
    assert splits == {
        "train": [{"video": "v/a.mp4", "n": 0}],
        "validation": [{"video": "v/b.mp4", "n": 1}],
        "test": [{"video": "v/c.mp4", "n": 2}],
    }
    assert notes == "no row names v/d.mp4"


@pytest.mark.parametrize("archive", ["", ".zip"])
def test_split_tables_may_name_the_files_in_their_splits_folder(read, archive):
    tree = {f"{split}.csv": "file_name,n\n0.mp4,1\n" for split in ("train", "validate")}
    for folder in ("train", "val"):
        tree |= {f"{folder}.zip": files("0.mp4")} if archive else files(f"{folder}/0.mp4")
    assert read(tree) == (
        {
            "train": [{"video": f"train{archive}/0.mp4", "n": 1}],
            "validation": [{"video": f"val{archive}/0.mp4", "n": 1}],
        },
        "",
    )


def test_a_splits_folder_may_have_other_words(read):
    tree = {f"k400_{split}_list.txt": "a/0.mp4 1\n" for split in ("train", "val")}
    tree |= files("videos_train/a/0.mp4", "videos_val/a/0.mp4")
    splits, notes = read(tree, header="file_name,n")
    expected = {"train": ["videos_train/a/0.mp4"], "validation": ["videos_val/a/0.mp4"]}
    assert (videos(splits), notes) == (expected, "")


@pytest.mark.parametrize(
    ("tables", "unused"),
    [
        ({"train": "a", "test": "b", "train_val": "ab"}, "train_val.csv"),
        ({"train_val": "a", "test": "b"}, ""),
        ({"train_test": "ab"}, "train_test.csv"),
        (
            {"fold1/train": "a", "fold1/test": "b", "fold2/train": "b", "fold2/test": "a"},
            "fold2/test.csv, fold2/train.csv",
        ),
        ({"a/test": "a", "b/train": "a", "b/test": "b"}, "a/test.csv"),
    ],
)
def test_tables_that_divide_the_videos_in_another_way_are_not_joined(read, tables, unused):
    paths = {"a": "train/a.mp4", "b": "test/b.mp4"}
    tree = files(*paths.values())
    for name, ids in tables.items():
        tree[f"{name}.csv"] = "\n".join(["file_name", *map(paths.get, ids)])
    splits, notes = read(tree)
    assert videos(splits) == {"train": ["train/a.mp4"], "test": ["test/b.mp4"]}
    assert notes == (unused and f"the dataset has no use for {unused}")


def test_folders_with_their_own_videos_and_split_tables_are_joined(read):
    tree = {}
    for folder in "abc":
        tree |= files(f"{folder}/0.mp4", f"{folder}/1.mp4")
        tree[f"{folder}/train.csv"] = "file_name\n0.mp4"
        tree[f"{folder}/test.csv"] = "file_name\n1.mp4"
    splits, notes = read(tree)
    assert videos(splits) == {
        "train": ["a/0.mp4", "b/0.mp4", "c/0.mp4"],
        "test": ["a/1.mp4", "b/1.mp4", "c/1.mp4"],
    }
    assert notes == ""


def test_split_tables_with_no_header_name_the_option(read):
    splits, notes = read(
        files("a.mp4", "b.mp4") | {"train.csv": "a.mp4 0\n", "val.csv": "b.mp4 1\n"}
    )
    assert list(splits) == ["train"] and "train.csv, val.csv" in notes and "--header" in notes


TABLE = "file_name,n\nseen/a.mp4,1\nunseen/b.mp4,2\n"


@pytest.mark.parametrize(
    ("more", "patterns", "test_row"),
    [
        ({}, ("seen/*", "unseen/*"), {"label": "unseen"}),
        ({"metadata.csv": TABLE}, (["seen/*", "*.csv"], ["unseen/*", "*.csv"]), {"n": 2}),
        ({"seen/metadata.csv": "file_name,n\na.mp4,1\n"}, ("seen/*", "unseen/*"), {"n": None}),
        (
            {"a.csv": "file_name,n\nseen/a.mp4,1\n", "b.csv": "file_name,n\nunseen/b.mp4,2\n"},
            ("a.csv", "b.csv"),
            {"n": 2},
        ),
    ],
)
def test_a_cards_splits_hold_for_videos(read, more, patterns, test_row):
    tree = files("seen/a.mp4", "unseen/b.mp4", "other/c.mp4") | more
    splits, notes = read(tree | {"README.md": card_of(train=patterns[0], test=patterns[1])})
    assert videos(splits) == {"train": ["seen/a.mp4"], "test": ["unseen/b.mp4"]}
    assert splits["test"] == [{"video": "unseen/b.mp4"} | test_row]
    assert "the card's patterns do not match other/c.mp4" in notes


def test_a_card_may_pick_archives_and_one_file_twice(read):
    tree = {name: {"0.mp4": ..., "0.txt": name} for name in ("a.tar", "b.tar")}
    splits, _ = read(tree | {"README.md": card_of(full=["b.tar", "a.tar"], test="b.tar")})
    assert videos(splits) == {"test": ["b.tar/0.mp4"], "full": ["b.tar/0.mp4", "a.tar/0.mp4"]}
    assert splits["test"][0]["caption"] == "b.tar"


@pytest.mark.parametrize("written", ["{}", "videos/{}", "videos.zip/{}"])
def test_a_table_finds_its_files_in_an_archive(read, written):
    table = "\n".join(["file_name", *(written.format(name) for name in ("a.mp4", "b.mp4"))])
    tree = {"metadata.csv": table, "videos.zip": files("a.mp4", "b.mp4"), "teaser.mp4": ...}
    splits, notes = read(tree)
    assert videos(splits) == {"train": ["videos.zip/a.mp4", "videos.zip/b.mp4"]}
    assert notes == "no row names teaser.mp4"


@pytest.mark.parametrize("root", ["far", "far.zip", "src/lists/../../far"])
def test_a_root_says_where_the_files_are(tmp_path, read, root):
    plant(tmp_path, files("far/a.mp4", "far/b.mp4") | {"far.zip": files("a.mp4", "b.mp4")})
    tree = {"lists/train.csv": "file_name\na\n", "lists/val.csv": "file_name\nb.mp4\n"}
    splits, notes = read(tree, root=tmp_path / root)
    name = root.rpartition("/")[2]
    assert (videos(splits), notes) == (
        {"train": [f"{name}/a.mp4"], "validation": [f"{name}/b.mp4"]},
        "",
    )


def test_a_pickle_keeps_the_options_and_warns_no_more(tmp_path, monkeypatch):
    plant(tmp_path, files("v/a.mp4", "v/b.mp4", "v/c.mp4") | {"list.txt": "a 007 x\nb 1 y\n"})
    monkeypatch.chdir(tmp_path)
    options = {
        "header": "file_name,id,part",
        "split_column": "part",
        "column_types": {"id": "text"},
    }
    with pytest.warns(UserWarning, match="no row names c.mp4"):
        dataset = reelset.open("list.txt", split="x", root="v", **options)
    monkeypatch.chdir("/")
    with with_warnings("error"):
        assert rows_of(pickle.loads(pickle.dumps(dataset))) == [
            {"video": "v/a.mp4", "id": "007", "part": "x"}
        ]


@pytest.mark.parametrize("options", [{"root": "."}, {"header": "a"}, {"split_column": "id"}])
@pytest.mark.parametrize("tree", [files("a.mp4"), {"a.parquet": parquet(id=[1])}])
def test_an_option_that_could_do_nothing_is_refused(tmp_path, tree, options):
    if "header" in options and "a.parquet" in tree:
        options = {"column_types": {"id": "text"}}
    with pytest.raises(reelset.Error, match=r"needs a table|no column"):
        reelset.open(plant(tmp_path, tree), **options)


def test_a_remote_table_stays_in_a_local_root(tmp_path, hub):
    plant(tmp_path, files("root/a.mp4", "secret.mp4"))
    plant(
        hub.root / "acme/lists",
        {"a.csv": "file_name\na.mp4\n", "b.csv": "file_name\n../secret.mp4\n"},
    )
    assert (
        len(reelset.open("hf://datasets/acme/lists/a.csv", root=tmp_path / "root")[0]["video"]) == 2
    )
    with pytest.raises(reelset.DeniedError, match="outside the root"):
        reelset.open("hf://datasets/acme/lists/b.csv", root=tmp_path / "root")


def test_a_missing_file_and_a_bad_sidecar_keep_their_rows_with_a_warning(tmp_path):
    plant(tmp_path / "a", files("a.mp4") | {"metadata.csv": "file_name\na.mp4\ngone.mp4\n"})
    with pytest.warns(UserWarning, match="there is no gone.mp4"):
        assert len(reelset.open(tmp_path / "a")) == 2
    plant(
        tmp_path / "b",
        files("a.mp4", "b.mp4") | {"a.json": '{"n": 1}', "b.json": "{", "c.zip": "PK"},
    )
    found, notes = opened(tmp_path / "b", ["train"])
    assert [row["n"] for row in found["train"]] == [1, None]
    assert [note.split(":")[0] for note in notes] == ["passed over c.zip", "passed over b.json"]


def test_sidecars_of_yt_dlp_and_in_other_encodings(read):
    caption = "Кошка спит на подоконнике, пока за окном идёт снег."
    tree = {
        "a [x].mp4": ...,
        "a [x].info.json": '{"title": "A"}',
        "a [x].txt": caption.encode("cp1251"),
    }
    splits, notes = read(tree)
    assert splits["train"] == [{"video": "a [x].mp4", "title": "A", "caption": caption}]
    assert "windows-1251" in notes and "a [x].txt" in notes


@pytest.mark.parametrize(
    ("members", "columns", "count"),
    [
        ("0.base.mp4 0.pose.mp4 0.txt 1.base.mp4 1.txt 2.base.mp4 2.txt", "base pose caption", 3),
        ("0.mp4 1.mp4 2.mp4 2.depth.mp4 3.mp4", "video depth", 4),
        ("a_1.0.mp4 a_1.0.txt b_2.5.mp4 b_2.5.txt c_3.0.mp4 c_3.0.txt", "video caption", 3),
        ("a_1.0.l.mp4 a_1.0.r.mp4 a_1.0.txt a_1.5.l.mp4 a_1.5.r.mp4 a_1.5.txt", "l r caption", 2),
        ("v1.0.mp4 v1.5.mp4 v2.0.mp4 v2.5.mp4", "video", 4),
    ],
)
def test_cameras_are_told_from_dotted_names(read, members, columns, count):
    tar = {name: ... if name.endswith("mp4") else name for name in members.split()}
    splits, notes = read({"s.tar": tar}, "s.tar", webdataset=True)
    assert (" ".join(splits["train"][0]), len(splits["train"]), notes) == (columns, count, "")


def test_a_lone_archive_opens_with_a_row_for_each_video(tmp_path):
    tar = {"1.l.mp4": ..., "1.r.mp4": ..., "1.txt": "x", "0.l.mp4": ..., "0.r.mp4": ...}
    source = plant(tmp_path, {"s.tar": tar}) / "s.tar"
    found, notes = opened(source, ["train"])
    assert found["train"] == [{"video": f"s.tar/{name}"} for name in sorted(tar) if "mp4" in name]
    assert "webdataset=True" in notes[0]
    grouped = pickle.loads(pickle.dumps(reelset.open(source, webdataset=True)))
    assert grouped["caption"] == ["x", None]
    assert info(source, "--webdataset")["rows"] == 2


@pytest.mark.parametrize(
    "column", [["v/a.mp4"] * 2, ["a.mp4", "b.mp4"], ["b", "c"], [["v/a.mp4"], ["v/b.mp4"]]]
)
def test_a_parquet_table_that_names_the_videos_is_the_dataset(tmp_path, column):
    plant(tmp_path, files("v/a.mp4", "v/b.mp4", "v/c.mp4") | {"t.parquet": parquet(clip=column)})
    found, notes = opened(tmp_path, ["train"])
    assert found["train"] == [{"clip": value} for value in column]
    assert len(notes) == 1 and "holds a dataset" in notes[0]
    named = str(column)
    assert all(
        (f"v/{n}.mp4" in notes[0]) != (f"{n}.mp4" in named or f"'{n}'" in named) for n in "abc"
    )


@pytest.mark.parametrize("table", ["captions.parquet", "train.parquet"])
def test_a_build_stores_the_videos_that_a_table_names_in_some_other_column(tmp_path, table):
    source = plant(tmp_path / "src", files("a.mp4", "b.mp4") | {table: parquet(clip=["a", "b"])})
    notes = " ".join(reelset.build(source, tmp_path / "out").notes)
    assert f"{table} names the videos, but is not joined" in notes and "--column NAME=" in notes
    assert rows_of(reelset.open(tmp_path / "out")) == [{"video": "a.mp4"}, {"video": "b.mp4"}]
    reelset.build(source, tmp_path / "whole", column_types={"clip": "video"})
    assert rows_of(reelset.open(tmp_path / "whole")) == [{"clip": "a.mp4"}, {"clip": "b.mp4"}]


@pytest.mark.parametrize("more", [{}, {"url": ["http://127.0.0.1:9/a.mp4"]}])
def test_a_build_reads_tars_and_not_their_parquet_indexes(tmp_path, more):
    tree = {}
    for n in "01":
        tree[f"0000{n}.tar"] = {f"000{n}.mp4": ..., f"000{n}.txt": f"Clip {n}"}
        tree[f"0000{n}.parquet"] = parquet(key=[f"000{n}"], **more)
    report = reelset.build(plant(tmp_path / "src", tree), tmp_path / "out")
    assert report.notes == ["the dataset has no use for 00000.parquet, 00001.parquet"]
    assert rows_of(reelset.open(tmp_path / "out")) == [
        {"video": f"0000{n}.tar/000{n}.mp4", "caption": f"Clip {n}"} for n in "01"
    ]


def test_a_build_stores_the_videos_that_a_parquet_table_names(tmp_path):
    tables = {
        f"{split}.parquet": parquet(file_name=[f"{n}.mp4"])
        for n, split in enumerate(["train", "val"])
    }
    source = plant(tmp_path / "src", files("0.mp4", "1.mp4") | tables)
    assert reelset.open(source, split="val")["file_name"] == ["1.mp4"]
    assert reelset.build(source, tmp_path / "out").splits == {"train": 1, "validation": 1}
    assert rows_of(reelset.open(tmp_path / "out", split="val")) == [{"video": "1.mp4"}]


@pytest.mark.parametrize(
    "stray", [files("teaser.mp4"), files("a.gif", "b.gif"), {"code.zip": {"a.py": ""}}]
)
def test_a_stray_does_not_hide_shards(read, stray):
    splits, notes = read({"a.parquet": parquet(id=[1, 2])} | stray)
    assert splits == {"train": [{"id": 1}, {"id": 2}]} and all(name in notes for name in stray)


def test_shards_in_no_split_or_in_two_are_told_of(read):
    names = ["Train/a", "Train/test/b", "holdout/c"]
    splits, notes = read({f"{name}.parquet": parquet(id=[n]) for n, name in enumerate(names)})
    assert splits == {"train": [{"id": 0}, {"id": 1}], "test": [{"id": 1}]}
    assert "has the rows of Train/test/b.parquet" in notes and "holdout/c.parquet" in notes


def test_an_earlier_output_in_the_source_is_no_part_of_it(tmp_path, read):
    source = plant(tmp_path / "src", files("a.mp4", "b.mp4"))
    reelset.build(source, source / "built", max_cell_size=1)
    splits, notes = read({})
    assert videos(splits) == {"train": ["a.mp4", "b.mp4"]} and "built/" in notes


def test_info_says_what_was_understood(tmp_path):
    strays = [f"notes/{n:02}.csv" for n in range(25)]
    tree = files("Train/a.mp4", "assets/demo.gif") | {"val.zip": files("b.mp4"), "README.md": ""}
    source = plant(tmp_path, tree | dict.fromkeys(strays, "x"))
    layout = info(source)["layout"]
    assert layout["kind"] == "a media folder"
    assert layout["splits"] == {"train": "the name of Train", "validation": "the name of val.zip"}
    assert layout["unused"] == ["assets/demo.gif", *strays]
    done = cli("info", source)
    assert done.stderr == "" and "  validation: the name of val.zip\n" in done.stdout
    assert "in no row:\n" + "".join(f"  {name}\n" for name in layout["unused"]) in done.stdout


def test_info_takes_a_table(tmp_path):
    plant(
        tmp_path, files("a.mp4") | {"t.csv": "path,id\na.mp4,1\n", "t.json": '[{"video": "a.mp4"}]'}
    )
    assert info(tmp_path / "t.csv", "--column", "id=text")["columns"][1]["type"] == "string"
    assert info(tmp_path / "t.json")["layout"]["kind"] == "a metadata table"


def test_sidecars_on_a_server_are_read_with_their_rows(hub):
    tree = files(*(f"{n:03}.mp4" for n in range(150)))
    tree |= {f"{n:03}.txt": f"caption {n}" for n in range(1, 150)}
    plant(hub.root / "acme/captions", tree)
    plant(
        hub.root / "acme/fields", tree | {f"{n:03}.json": json.dumps({"n": n}) for n in range(150)}
    )
    plant(hub.root / "acme/fields", {"077.json": '{"n": "many", "more": 1}'})
    hub.stats()
    with with_warnings("error"):
        dataset = reelset.open("hf://datasets/acme/captions")
    assert set(re.findall(r"\d+\.txt", str(hub.stats()["log"]))) == {"001.txt"}
    assert dataset.select([149, 0])["caption"] == ["caption 149", None]
    with pytest.warns(UserWarning, match="read with their rows"):
        dataset = reelset.open("hf://datasets/acme/fields")
    assert dataset.column_names == ["video", "n", "caption"] and dataset[148]["n"] == 148
    with pytest.warns(UserWarning, match="077.mp4 do not fit .* lacks more, n"):
        assert (dataset[77]["n"], dataset[77]["caption"]) == (None, "caption 77")


def test_an_archive_on_a_server_stays_closed_where_no_row_needs_it(hub):
    table = {"metadata.csv": "file_name\na.mp4\n", "a.mp4": ...}
    shard = {"t.parquet": parquet(video=["b.mp4"])}
    for name, tree in [("table", table), ("shard", shard)]:
        plant(hub.root / f"acme/closed-{name}", tree | {"backup.tar": files("b.mp4", "c.mp4")})
        hub.stats()
        with pytest.warns(UserWarning, match=r"backup\.tar"):
            assert len(reelset.open(f"hf://datasets/acme/closed-{name}")) == 1
        log = str(hub.stats()["log"])
        assert f"closed-{name}" in log and "backup" not in log


def reported_cases():
    cases = json.loads((REPORTS / "cases.json").read_text()) if REPORTS.exists() else []
    return [pytest.param(case, id=case["name"]) for case in cases if "splits" in case]


@pytest.mark.skipif(not REPORTS.exists(), reason="the corpora are absent")
@pytest.mark.parametrize("case", reported_cases())
def test_reported_layouts(tmp_path, case):
    source = REPORTS / case["name"]
    if "rename" in case:
        shutil.copytree(source, tmp_path / case["rename"])
        source = tmp_path / case["input"]
    assert list(reelset.build(source, tmp_path / "out").splits) == list(case["splits"])
    for place in (source, tmp_path / "out"):
        for split, expected in case["splits"].items():
            dataset = reelset.open(place, split=split, webdataset=True)
            found = [{name: shown(dataset, row, name) for name in expected[0]} for row in dataset]
            assert sorted(found, key=str) == sorted(expected, key=str)


def shown(dataset, row, name):
    """A value as `cases.json` has it: a video as the code of its first frame, a class by name."""
    feature, value = dataset.features[name], row[name]
    if isinstance(feature, reelset.ClassLabel):
        return feature.names[value]
    if not isinstance(feature, reelset.Video) or value is None:
        return value
    frame = value[0]
    height, width = frame.shape[:2]
    bars = frame[height // 8, width // 24 :: width // 12, 0] > 127
    return sum(int(bar) << place for place, bar in enumerate(bars[::-1]))
