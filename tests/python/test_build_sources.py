"""Every kind of source that `reelset build` takes, and the options that shape the dataset."""

import io
import json
import os
import resource
import shutil
import tarfile
import zipfile

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import SAMPLES, load, many, paths, put, rows, skipped, table, tree
from support import CLIPS, cli, ffmpeg, make_video, read_codes


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write_tar(path, members, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_zip(path, members, compression=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_datasets_decodes_what_was_built(out):
    done = cli("build", CLIPS, out, "--shard-size", "150kB")
    assert f'datasets.load_dataset("{out}")' in done.stdout
    assert f"reelset push {out} OWNER/NAME" in done.stdout
    assert {row["video"]["path"]: row["video"]["bytes"] for row in rows(out)} == tree(CLIPS)
    loaded = load(out)["train"]
    assert loaded.features["label"].names == ["fractal", "pattern"]
    assert list(loaded["label"]) == [0, 0, 0, 1, 1, 1]
    assert loaded[0]["video"][0].shape[0] == 3


def test_split_and_class_folders_agree_with_videofolder(src, out):
    put(src, "train/dog/a.mp4", "train/cat/b.MP4", "train/cat/c.mp4", "val/dog/d.mp4")
    cli("build", src, out)
    ours, theirs = load(out), load(src)
    assert list(ours) == list(theirs) == ["train", "validation"]
    for split in ours:
        assert ours[split].features == theirs[split].features
        assert list(ours[split]["label"]) == list(theirs[split]["label"])


def test_nothing_is_lost_in_silence(src, out):
    put(src, "a.mp4", "crash_test_1.mp4", "._a.mp4", "__MACOSX/a.mp4")
    shutil.copy(CLIPS / "fractal/valley.webm", src)
    for name in (".DS_Store", "Thumbs.db", "README.md", "song.wav"):
        (src / name).write_bytes(b"x")
    done = cli("build", src, out)
    assert paths(out) == ["a.mp4", "crash_test_1.mp4", "valley.webm"]
    assert done.stderr == "note: the dataset has no use for song.wav\n"


def test_the_output_may_lie_inside_the_source(src):
    put(src, "a.mp4", "b.mp4")
    for _ in range(2):
        cli("build", src, src / "out", "--overwrite", "--max-cell-size", "1kB")
        assert paths(src / "out") == ["files/a.mp4", "files/b.mp4"]


def test_several_columns_of_files(src, out):
    put(src, "l1.mp4", "l2.mp4", "r1.mp4", "x.mp4", "y.mp4")
    for number in (1, 2):
        np.save(src / f"{number}.npy", np.arange(3) * number)
        reelset.save(src / f"{number}.safetensors", {"w": np.full(2, number, np.float32)})
    ffmpeg("-i", SAMPLES[0], "-frames:v", 1, src / "1.png")
    keys = "left_file_name right_file_name pose_file_name still_file_name net_file_name"
    keys = [*keys.split(), "extra_file_names"]
    records = [
        ["l1.mp4", "r1.mp4", "1.npy", "1.png", "1.safetensors", ["x.mp4", "y.mp4"]],
        ["l2.mp4", None, "2.npy", "", "2.safetensors", []],
    ]
    lines = (json.dumps(dict(zip(keys, record, strict=True))) for record in records)
    (src / "metadata.jsonl").write_text("\n".join(lines))
    cli("build", src, out)
    dataset = reelset.open(out)
    kinds = [type(feature).__name__ for feature in dataset.features.values()]
    assert kinds == ["Video", "Video", "Array", "Image", "Parameters", "List"]
    assert dataset[1]["pose"].tolist() == [0, 2, 4]
    first, second = rows(out)
    assert [cell["bytes"] for cell in first["extra"]] == [tree(src)[n] for n in ("x.mp4", "y.mp4")]
    assert (second["right"], second["still"], second["extra"]) == (None, None, [])
    assert load(out)["train"].num_rows == 2


def test_each_split_may_have_its_own_table(src, out):
    put(src, "train/a.mp4", "test/b.mp4")
    (src / "train/metadata.csv").write_text("file_name,id,take\na.mp4,12,1\n")
    (src / "test/metadata.csv").write_text("file_name,id\nb.mp4,007\n")
    cli("build", src, out)
    both = rows(out) + rows(out, "test")
    assert [(row["id"], row["take"]) for row in both] == [("12", 1), ("007", None)]


def test_a_parquet_table_keeps_its_types(src, out):
    put(src, "a.mp4", "b.mp4")
    columns = {"score": pa.array([0.5, None], pa.float32()), "tags": [["x"], []]}
    pq.write_table(pa.table({"file_name": ["b.mp4", "a.mp4"], **columns}), src / "metadata.parquet")
    for number, source in enumerate([src, src / "metadata.parquet"]):
        cli("build", source, out / str(number))
        assert table(out / str(number)).drop(["video"]) == pa.table(columns)
        assert paths(out / str(number)) == ["b.mp4", "a.mp4"]


def test_a_table_given_directly_takes_paths_and_urls(tmp_path, out, hub):
    far = put(tmp_path / "far", "a.mp4", "b.mp4", "c.mp4")
    url = hub.put("acme/raw/c.mp4", far / "c.mp4")
    listing = tmp_path / "lists/labels.tsv"
    listing.parent.mkdir()
    listing.write_text(f"url\tn\n{far}/a.mp4\t1\n../far/b.mp4\t2\n{url}\t3\n{url}x\t4\n")
    cli("build", listing, out, "--on-error", "skip")
    assert {row["video"]["path"]: row["video"]["bytes"] for row in rows(out)} == tree(far)
    assert list(skipped(out)) == [f"{url}x"]
    assert str(tmp_path).encode() not in b"".join(tree(out).values())


def test_a_folders_table_may_not_reach_out_unasked(tmp_path, src, out):
    far = put(tmp_path / "far", "a.mp4")
    src.mkdir()
    (src / "metadata.csv").write_text("file_name\n../far/a.mp4\n")
    assert f"--allow {far}" in cli("build", src, out, status=1).stderr
    cli("build", src, out, "--allow", far)
    assert paths(out) == ["a.mp4"]


def test_sidecars_become_columns(src, out):
    put(src, "a.mp4", "b.v2.mp4", "c.mp4")
    (src / "a.txt").write_text("A cat.\r\n", encoding="utf-16")
    (src / "b.v2.mp4.txt").write_text("007")
    (src / "a.json").write_text('{"video": "id", "fps": 25, "tags": ["x"]}')
    cli("build", src, out)
    assert table(out).drop(["video"]).to_pydict() == {
        "json_video": ["id", None, None],
        "fps": [25, None, None],
        "tags": [["x"], None, None],
        "caption": ["A cat.", "007", None],
    }


@pytest.mark.parametrize("source", ["", "s-{00..01}.tar", "s-*.tar"])
def test_webdataset_tars(src, out, source):
    clip, expected = SAMPLES[0].read_bytes(), []
    for shard, keys in enumerate([("k9", "k1"), ("k5",)]):
        members = {}
        for key in keys:
            array = io.BytesIO()
            np.save(array, [shard])
            members |= {
                f"{key}.left.mp4": clip,
                f"{key}.right.mp4": clip,
                f"{key}.txt": key.encode(),
            }
            members |= {f"{key}.cls": b"3", f"{key}.npy": array.getvalue()}
            expected.append((f"{key}.right.mp4", key, 3, array.getvalue()))
        write_tar(src / f"s-{shard:02}.tar", members)
    cli("build", src / source, out)
    found = [(r["right"]["path"], r["caption"], r["label"], r["npy"]["bytes"]) for r in rows(out)]
    assert found == expected
    assert "s-02.tar" in cli("build", src / "s-{00..02}.tar", out / "2", status=1).stderr


def test_an_archive_gives_what_its_folder_gives(tmp_path, src):
    put(src, "train/dog/a.mp4", "train/cat/b.v1.mp4", "test/dog/c.mp4")
    for with_table in (False, True):
        if with_table:
            (src / "metadata.csv").write_text("file_name,n\ntrain/dog/a.mp4,1\ntest/dog/c.mp4,2\n")
        members = dict(sorted(tree(src).items()))
        write_zip(tmp_path / "zipped/all.zip", members)
        write_tar(tmp_path / "all.tar.gz", members, "w:gz")
        built = []
        for source in (src, "zipped/all.zip", "zipped", "all.tar.gz"):
            cli("build", tmp_path / source, tmp_path / "out", "--overwrite")
            built.append([rows(tmp_path / "out", split) for split in ("train", "test")])
        assert all(one == built[0] for one in built)


def test_a_table_may_name_the_members_of_an_archive_beside_it(src, out):
    write_zip(src / "videos.zip", {"clips/a.mp4": SAMPLES[0].read_bytes()})
    (src / "metadata.csv").write_text("file_name\nclips/a.mp4\n")
    cli("build", src, out)
    assert rows(out) == [{"video": {"bytes": SAMPLES[0].read_bytes(), "path": "clips/a.mp4"}}]
    shutil.copy(src / "videos.zip", src / "more.zip")
    assert "more than one archive" in cli("build", src, out, "--overwrite", status=1).stderr


def test_a_list_may_have_more_files_than_a_process_may_open(src, out):
    src.mkdir()
    names = [f"{number}.npy" for number in range(300)]
    for name in names:
        np.save(src / name, [1])
    (src / "metadata.csv").write_text(f'step_file_names\n"{names}"\n')
    cli("build", src, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert [cell["path"] for cell in rows(out)[0]["step"]] == names


def test_a_damaged_zip_member_can_be_skipped(tmp_path, src, out):
    write_zip(
        tmp_path / "all.zip",
        dict(sorted(tree(put(src, "a.mp4", "b.mp4")).items())),
        zipfile.ZIP_STORED,
    )
    content = bytearray((tmp_path / "all.zip").read_bytes())
    content[len(SAMPLES[0].read_bytes()) // 2] ^= 1
    (tmp_path / "all.zip").write_bytes(content)
    assert "CRC" in cli("build", tmp_path / "all.zip", out, status=1).stderr
    cli("build", tmp_path / "all.zip", out, "--on-error", "skip")
    assert paths(out) == ["b.mp4"]


def test_remote_sources_give_the_same_bytes(tmp_path, src, out, hub, s3):
    many(src, 4)
    cli("build", src, out)
    shutil.copytree(src, hub.root / "acme/raw")
    shutil.copytree(out, hub.root / "acme/built")
    write_tar(tmp_path / "s-0.tar", dict(sorted(tree(src).items())))
    hub.put("acme/tars/s-0.tar", tmp_path / "s-0.tar")
    sources = [f"hf://datasets/acme/{name}" for name in ("raw", "built", "tars/s-{0..0}.tar")]
    for source in [*sources, s3.put("s3://data/build-source", src)]:
        cli("build", source, tmp_path / "again", "--overwrite")
        assert tree(tmp_path / "again") == tree(out), source


def test_a_file_that_several_rows_name_is_stored_once(src, out, monkeypatch):
    make_video(src / "long/talk.mp4", 20)
    put(src, "short.mp4")
    lines = ["file_name,start", "long/talk.mp4,0", "short.mp4,0", "./long/talk.mp4,0.5"]
    (src / "metadata.csv").write_text("\n".join(lines))
    done = cli("build", src, out, "--shard-size", "1kB", "--details")
    assert "named by several rows" in done.stderr
    assert paths(out) == ["files/long/talk.mp4", "short.mp4", "files/long/talk.mp4"]
    assert tree(out)["files/long/talk.mp4"] == tree(src)["long/talk.mp4"]
    assert rows(out)[2]["video_frames"] == 20
    assert read_codes(reelset.open(out)[2]["video"].get_batch([7])) == [7]
    monkeypatch.chdir(out)
    assert len(load(out)["train"][0]["video"]) == 20


def test_a_video_too_big_for_a_cell_is_linked(src, out):
    put(src, "big.mp4", "small.mp4")
    with open(src / "big.mp4", "ab") as file:
        file.write((2**31).to_bytes(4, "big") + b"free")
        file.truncate(file.tell() - 8 + 2**31)
    try:
        done = cli("build", src, out)
        assert "too big for a Parquet cell" in done.stderr
        assert "only when it runs from the dataset's folder" in done.stderr
        assert paths(out) == ["files/big.mp4", "small.mp4"]
        assert (out / "files/big.mp4").stat().st_size == (src / "big.mp4").stat().st_size
        assert len(reelset.open(out)[0]["video"]) == len(reelset.VideoReader(SAMPLES[0]))
    finally:
        shutil.rmtree(out, ignore_errors=True)


def test_links_survive_a_move_and_can_be_embedded_later(tmp_path):
    before, after = tmp_path / "before", tmp_path / "deeper/after"
    put(before / "clips", "a.mp4")
    write_zip(before / "clips/more.zip", {"b.mp4": SAMPLES[1].read_bytes()})
    cli("build", "clips", "linked", "--link", cwd=before)
    assert paths(before / "linked") == ["../clips/a.mp4", "zip://b.mp4::../clips/more.zip"]
    os.renames(before, after)
    cli("verify", after / "linked")
    assert "--allow" in cli("build", after / "linked", tmp_path / "out", status=1).stderr
    cli("build", after / "linked", tmp_path / "out", "--allow", after / "clips")
    assert rows(tmp_path / "out")[1]["video"] == {"bytes": SAMPLES[1].read_bytes(), "path": "b.mp4"}
    cli("build", after / "linked", tmp_path / "relinked", "--link")
    assert paths(tmp_path / "relinked")[0] == "../deeper/after/clips/a.mp4"


def test_a_dataset_is_resharded_even_in_place(tmp_path, src, out):
    put(src, *(f"{split}/{n % 2}/{n}.mp4" for split in ("train", "test") for n in range(4)))
    cli("build", src, tmp_path / "direct")
    cli("build", src, out, "--shard-size", "1kB", "--max-cell-size", "60kB")
    assert any(name.startswith("files/") for name in tree(out))
    cli("build", out, out, "--overwrite", "--link")
    cli("verify", out)
    cli("build", out, out, "--overwrite")
    assert [row["video"]["bytes"] for row in rows(out, "test")] == [
        row["video"]["bytes"] for row in rows(tmp_path / "direct", "test")
    ]
    assert tree(out).keys() == tree(tmp_path / "direct").keys()


def test_a_damaged_cell_gets_no_fresh_checksum(tmp_path, src, out):
    cli("build", put(src, "a.mp4", "b.mp4"), out)
    shard = next(out.glob("data/*"))
    content = bytearray(shard.read_bytes())
    content[len(SAMPLES[0].read_bytes()) // 2] ^= 1
    shard.write_bytes(content)
    assert "row 0" in cli("build", out, tmp_path / "copy", status=1).stderr
    cli("build", out, tmp_path / "copy", "--on-error", "skip")
    assert paths(tmp_path / "copy") == ["b.mp4"]


def test_details_let_sql_filter(src, out):
    make_video(src / "a.mp4", 30)
    make_video(src / "b.webm", 10, "-c:v", "libvpx", width=64, height=32, rate=5)
    cli("build", src, out, "--details")
    query = f"select * exclude (video) from '{out}/data/*.parquet' where video_duration > 1.5"
    assert duckdb.sql(query).fetchall() == [(2.0, 10, 64, 32, "vp8", len(tree(src)["b.webm"]))]


def test_append_rewrites_only_the_card_and_the_manifest(tmp_path, src, out):
    cli("build", put(src, "cat/a.mp4", "dog/b.mp4"), out, "--details")
    (out / "README.md").write_text((out / "README.md").read_text() + "\nMy own words.\n")
    old = next(out.glob("data/*"))
    stamp = old.stat().st_ino, old.stat().st_mtime_ns
    cli("build", put(tmp_path / "dogs", "dog/c.mp4"), out, "--append")
    cli("build", put(tmp_path / "new", "ant/d.mp4", "cat/e.mp4"), out, "--append")
    cli("build", tmp_path / "dogs", out, "--append", "--split", "test")
    assert (old.stat().st_ino, old.stat().st_mtime_ns) == stamp
    assert "My own words." in (out / "README.md").read_text()
    loaded = load(out)
    assert loaded["train"].features["label"].names == ["cat", "dog", "ant"]
    assert (list(loaded["train"]["label"]), list(loaded["test"]["label"])) == ([0, 1, 1, 2, 0], [1])
    ours = reelset.open(out)
    assert [ours[row]["label"] for row in range(5)] == [0, 1, 1, 2, 0]
    assert ours[4]["video_frames"] == len(ours[4]["video"])


def test_appended_values_take_the_datasets_types_or_are_refused(src, out):
    put(src, "a.mp4")
    (src / "metadata.csv").write_text("file_name,id,score,n\na.mp4,007,0.5,1\n")
    cli("build", src, out)
    (src / "metadata.csv").write_text("score,file_name,id\n2,a.mp4,12\n")
    cli("build", src, out, "--append")
    expected = {"id": ["007", "12"], "score": [0.5, 2.0], "n": [1, None]}
    assert table(out).drop(["video"]).to_pydict() == expected
    before = tree(out)
    for text, column in [("file_name,n\na.mp4,1.5\n", "n"), ("file_name,new\na.mp4,1\n", "new")]:
        (src / "metadata.csv").write_text(text)
        assert f'"{column}": cannot append' in cli("build", src, out, "--append", status=1).stderr
    assert tree(out) == before


def test_the_train_preset(tmp_path, src, out):
    make_video(tmp_path / "silent.mp4", 40, width=256, height=128)
    src.mkdir()
    sound = ["-f", "lavfi", "-i", "sine=duration=1", "-c:v", "copy", "-c:a", "aac"]
    ffmpeg("-i", tmp_path / "silent.mp4", *sound, src / "a.mkv")
    preset = ["--preset", "train", "--short-side", 64, "--details"]
    note = cli("build", src, out, *preset).stderr
    assert "lossy" in note and "the sound" in note
    (row,) = rows(out)
    assert (row["video"]["path"], row["video_width"], row["video_height"]) == ("a.mp4", 128, 64)
    video, original = reelset.open(out)[0]["video"], reelset.VideoReader(src / "a.mkv")
    assert read_codes(video[:]) == list(range(40))
    assert np.allclose(video.timestamps, original.timestamps, atol=1e-6)
    cli("build", src, tmp_path / "loud", *preset, "--keep-audio", "--link")
    assert b"soun" in tree(tmp_path / "loud")["files/a.mp4"]
    assert b"soun" not in row["video"]["bytes"]
    cli("build", src, tmp_path / "plain", "--details")
    cli("build", tmp_path / "plain", tmp_path / "later", *preset[:-1], "--threads", 1)
    assert tree(tmp_path / "later") == tree(out)


def test_python_builds_the_same(tmp_path, src, out, caplog):
    many(src, 4)
    (src / "a/empty.mp4").touch()
    cli("build", src, tmp_path / "cli", "--shard-size", "100kB", "--on-error", "skip")
    report = reelset.build(src, out, shard_size="100kB", on_error="skip")
    assert tree(out) == tree(tmp_path / "cli")
    assert (report.splits, [one.file for one in report.skipped]) == ({"train": 4}, ["a/empty.mp4"])
    assert "skipped.jsonl" in caplog.text
    with pytest.raises(FileExistsError, match="overwrite"):
        reelset.build(src, out)
    with pytest.raises(ValueError, match="on_error"):
        reelset.build(src, out, on_error="ignore")


@pytest.mark.parametrize(
    "options", ["--quality 20", "--part 3/2", "--append --overwrite", "--column a=b", "--split a-b"]
)
def test_wrong_usage(out, options):
    cli("build", CLIPS, out, *options.split(), status=2)
    assert not out.exists()


def test_videos_beside_a_dataset_are_reported(src, out):
    cli("build", put(src, "a.mp4"), src, "--overwrite")
    done = cli("build", put(src, "new.mp4"), out)
    assert paths(out) == ["a.mp4"]
    assert "holds a dataset" in done.stderr and "new.mp4" in done.stderr


def test_a_video_that_costs_the_labels_is_named(src, out):
    done = cli("build", put(src, "cat/1.mp4", "dog/2.mp4", "intro.mp4"), out)
    assert table(out).column_names == ["video"]
    assert "another depth: intro.mp4" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--link"]])
def test_a_table_may_name_files_of_the_dataset_that_it_replaces(tmp_path, src, out, flags):
    put(src, "long.mp4", "b.mp4")
    (src / "metadata.csv").write_text("file_name\nlong.mp4\nlong.mp4\n")
    cli("build", src, out)
    (tmp_path / "new.csv").write_text("file_name\nout/files/long.mp4\nsrc/b.mp4\n")
    cli("build", tmp_path / "new.csv", out, "--overwrite", "--on-error", "skip", *flags)
    assert len(rows(out)) == 2
    assert reelset.open(out).open_file(0, "video").read() == (src / "long.mp4").read_bytes()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_name_that_a_zip_holds_twice_is_told_of(tmp_path, out):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for sample in SAMPLES[:2]:
            archive.write(sample, "a.mp4")
    assert "holds a.mp4 more than once" in reelset.build(tmp_path / "a.zip", out).notes[0]


def test_a_video_outside_the_split_folders_is_told_of(src, out):
    report = reelset.build(put(src, "train/a.mp4", "test/b.mp4", "c.mp4"), out)
    assert report.splits == {"train": 2, "test": 1}
    assert "outside any split's folder, and so put in train: c.mp4" in report.notes
