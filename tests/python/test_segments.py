"""A dataset that is built with `--start` and `--end` shows its segments to every command."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import load, paths, rows, skipped, tree
from support import cli, ffmpeg, make_video, read_codes
from test_cuts import assert_sweeps, packets_of, with_sound
from test_preview import Page

# A row's file and times, and the bar codes of its frames.
SHOTS = [
    ("a.mp4", 0.2, 0.7, range(6, 21)),
    ("a.mp4", 1.5, 2.0, range(45, 60)),
    ("a.mp4", 2.5, None, range(75, 90)),
    ("b.mkv", None, 0.5, range(1000, 1015)),
    ("c.mp4", 0.5, 9.0, range(2015, 2030)),
    ("b.mkv", 0.3, 0.8, range(1009, 1024)),
]
CODES = [[*shot[3]] for shot in SHOTS]
TIMES = {"start": "from", "end": "to"}
FLAGS = ["--start", "from", "--end", "to"]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    silent = make_video(tmp_path_factory.mktemp("silent") / "a.mp4", 90)
    with_sound(silent, folder / "a.mp4", "aac")
    make_video(folder / "b.mkv", 30, first_code=1000)
    make_video(folder / "c.mp4", 30, first_code=2000)
    return folder


def write_table(path, shots):
    lines = [",".join("" if x is None else str(x) for x in shot[:3]) for shot in shots]
    path.write_text("\n".join(["file_name,from,to", *lines, ""]))
    return path


@pytest.fixture
def table(videos, tmp_path):
    return write_table(shutil.copytree(videos, tmp_path / "source") / "shots.csv", SHOTS)


@pytest.fixture
def recorded(table, tmp_path):
    cli("build", table, tmp_path / "recorded", *FLAGS)
    return tmp_path / "recorded"


def loaded(dataset, **options):
    """The bar codes of 15 frames that the loader spreads over each row."""
    if not isinstance(dataset, reelset.Dataset):
        dataset = reelset.open(dataset)
    options = {"frames": 15, "size": None, "batch_size": 1, "shuffle": False, **options}
    return [read_codes(batch.clips[0]) for batch in reelset.ClipLoader(dataset, **options)]


def stored(folder, column="video"):
    return [read_codes(video[:]) for video in reelset.open(folder)[column]]


def test_the_loader_takes_the_recorded_segments_unless_it_is_given_others(recorded):
    dataset = reelset.open(recorded)
    video = dataset.features["video"]
    assert video == reelset.Video(**TIMES) and (video.start, video.end) == ("from", "to")
    assert loaded(dataset) == CODES
    assert len(dataset[0]["video"]) == 90
    late = dataset.select([0]).with_column("late", [2.5])
    assert loaded(late, start="late") == [[*range(75, 90)]]
    assert json.loads(cli("bench", recorded, "--frames", 4, "--json").stdout)["clips"] == 6


def test_other_readers_pass_over_the_record(recorded, monkeypatch):
    import datasets

    monkeypatch.chdir(recorded)
    theirs = load(recorded)["train"]
    assert theirs.features["video"] == datasets.Video()
    assert theirs.column_names == ["video", "from", "to"]
    assert len(theirs[1]["video"]) == 90 and theirs[1]["from"] == 1.5
    assert json.loads((recorded / "reelset.json").read_text())["version"] == 1


def test_the_record_is_in_the_card_and_in_the_shards(recorded):
    card = recorded / "README.md"
    options = "dtype:\n      video:\n        start: from\n        end: to\n"
    assert options in card.read_text()
    card.unlink()
    assert loaded(recorded) == CODES


def test_frames_and_preview_show_the_segment(recorded, tmp_path):
    for which, codes in [
        (["--uniform", 3], [45, 52, 59]),
        (["--indices", "0,-1"], [45, 59]),
        (["--seconds", 0.1], [48]),
    ]:
        cli("frames", recorded, "--row", 1, *which, "-o", tmp_path / "a.npy")
        assert read_codes(np.load(tmp_path / "a.npy")) == codes
    refusal = cli("frames", recorded, "--indices", 15, "-o", tmp_path / "a.npy", status=1)
    assert "15 frames" in refusal.stderr

    cli("preview", recorded, "--frames", 2, "-o", tmp_path / "a.html")
    pictures = Page((tmp_path / "a.html").read_text()).pictures
    assert read_codes(pictures) == [code for codes in CODES for code in (codes[0], codes[-1])]


def test_verify_checks_each_segment_and_no_other_frames(videos, tmp_path):
    data, packet = bytearray((videos / "a.mp4").read_bytes()), packets_of(videos / "a.mp4")[36]
    at = data.index(packet) + len(packet) // 2
    data[at : at + 40] = bytes(40)
    (tmp_path / "a.mp4").write_bytes(data)
    times = [(0, 0.5), (1.3, 1.5), (50, 60), (2, 1), (2.5, 60)]
    shots = [{"video": str(tmp_path / "a.mp4"), "from": a, "to": b} for a, b in times]
    for link in (False, True):
        out = tmp_path / str(link)
        reelset.write(out, shots, features={"video": reelset.Video(**TIMES)}, link=link)
        bad = reelset.verify(reelset.open(out)).bad
        assert [error.row for error in bad] == [1, 2, 3]
        assert "damaged" in str(bad[0]) and "50 s is outside the video" in str(bad[1])


@pytest.mark.parametrize(
    "options", [{}, {"link": True}, {"cut": True}, {"preset": "train"}], ids=str
)
def test_a_segment_outside_its_video_is_a_bad_row(table, options, tmp_path):
    write_table(table, [SHOTS[0], ("a.mp4", 50, 60), ("c.mp4", 0.7, 0.2), SHOTS[1]])
    with pytest.raises(reelset.OutOfRangeError, match=r"a.mp4.*from 50 to 60 s.*lasts 3.000 s"):
        reelset.build(table, tmp_path / "out", threads=1, **TIMES, **options)
    reelset.build(table, tmp_path / "out", on_error="skip", **TIMES, **options)
    assert loaded(tmp_path / "out") == CODES[:2]
    assert "must end after it starts" in skipped(tmp_path / "out")["c.mp4"]


@pytest.mark.parametrize(
    "options", [{}, {"cut": True}, {"preset": "train", "share": True}], ids=str
)
def test_details_describe_the_segment(table, options, tmp_path):
    reelset.build(table, tmp_path / "out", details=True, **TIMES, **options)
    dataset = reelset.open(tmp_path / "out")
    assert list(dataset["video_frames"]) == [15] * 6
    assert list(dataset["video_duration"]) == pytest.approx([0.5] * 6, abs=2e-3)
    assert loaded(dataset) == CODES


def test_details_of_whole_videos_do_not_go_stale(table, tmp_path):
    reelset.build(table, tmp_path / "whole", details=True)
    reelset.build(tmp_path / "whole", tmp_path / "out", **TIMES)
    assert [row["video_frames"] for row in rows(tmp_path / "out")] == [15] * 6


def test_cut_embeds_each_segment_as_a_file(table, recorded, tmp_path):
    cli("build", table, tmp_path / "cut", *FLAGS, "--cut")
    assert stored(tmp_path / "cut") == loaded(tmp_path / "cut") == CODES
    assert reelset.open(tmp_path / "cut").features["video"] == reelset.Video()
    assert not (tmp_path / "cut/files").exists()
    assert paths(tmp_path / "cut")[2:4] == ["a_000075-000090.mp4", "b_000000-000015.mp4"]
    theirs = load(tmp_path / "cut")["train"]
    assert [read_codes(row["video"][:].permute(0, 2, 3, 1)) for row in theirs] == CODES

    reelset.VideoReader(table.parent / "a.mp4").segment(1.5, 2).save(tmp_path / "a.mp4")
    row = rows(tmp_path / "cut")[1]
    assert row["video"]["bytes"] == (tmp_path / "a.mp4").read_bytes() and row["from"] == 1.5

    # A recorded dataset needs no times, and the threads change nothing.
    for threads in (1, 3):
        reelset.build(recorded, tmp_path / str(threads), cut=True, threads=threads)
    assert stored(tmp_path / "1") == CODES and tree(tmp_path / "1") == tree(tmp_path / "3")


def test_cuts_fill_shards_by_their_own_size_and_parts_agree(table, tmp_path):
    write_table(table, [("a.mp4", start / 10, (start + 1) / 10) for start in range(30)])
    options = {"cut": True, "shard_size": (table.parent / "a.mp4").stat().st_size // 2, **TIMES}
    assert 2 <= reelset.build(table, tmp_path / "whole", **options).shards <= 3
    for part in range(2):
        reelset.build(table, tmp_path / "parts", part=(part, 2), **options)
    reelset.build(table, tmp_path / "parts", finish=True, **options)
    assert tree(tmp_path / "parts") == tree(tmp_path / "whole")

    # Tasks that are sent to other machines, as Ray sends them.
    settings = reelset._build.Settings(**options)
    build = reelset._reelset.PlannedBuild(table, tmp_path / "sent", settings)
    for index in range(sum(build.rounds())):
        reelset._reelset.run_build_task(build.task(index), settings)
    build.finish()
    assert tree(tmp_path / "sent") == tree(tmp_path / "whole")


def test_a_preset_encodes_only_the_segments(table, recorded, tmp_path):
    report = reelset.build(
        recorded, tmp_path / "out", preset="train", short_side=32, keep_audio=True
    )
    assert any("file of its own" in note for note in report.notes)
    assert stored(tmp_path / "out") == loaded(tmp_path / "out") == CODES
    (tmp_path / "a.mp4").write_bytes(rows(tmp_path / "out")[1]["video"]["bytes"])
    assert len(packets_of(tmp_path / "a.mp4")) == 15
    assert reelset.VideoReader(tmp_path / "a.mp4").metadata.height == 32
    assert_sweeps(tmp_path / "a.mp4", 1.5, 0.5)

    reelset.build(table, tmp_path / "silent", preset="train", **TIMES)
    assert len(reelset.open(tmp_path / "silent")[1]["video"].metadata.streams) == 1


def test_each_camera_is_cut_from_its_own_stream(videos, tmp_path):
    both = ["-i", videos / "b.mkv", "-i", videos / "c.mp4", "-map", 0, "-map", 1, "-c", "copy"]
    ffmpeg(*both, tmp_path / "two.mkv")
    features = {name: reelset.Video(stream_index=n) for n, name in enumerate(["left", "right"])}
    row = {"left": str(tmp_path / "two.mkv"), "right": str(tmp_path / "two.mkv"), "from": 0.5}
    reelset.write(tmp_path / "plain", [row], features=features, share=True)
    reelset.build(tmp_path / "plain", tmp_path / "recorded", start="from")
    reelset.build(tmp_path / "recorded", tmp_path / "cut", cut=True)
    cli("export", tmp_path / "recorded", tmp_path / "files")
    for folder in (tmp_path / "cut", tmp_path / "files"):
        assert stored(folder, "left") == [[*range(1015, 1030)]]
        assert stored(folder, "right") == [[*range(2015, 2030)]]


def test_export_writes_cuts_or_whole_videos_that_build_gives_back(table, tmp_path):
    write_table(table, [*SHOTS, SHOTS[0]])
    reelset.build(table, tmp_path / "recorded", **TIMES)
    assert "6 files" in cli("export", tmp_path / "recorded", tmp_path / "cuts").stderr
    assert "3 files" in cli("export", tmp_path / "recorded", tmp_path / "whole", "--whole").stderr
    lines = (tmp_path / "cuts/metadata.jsonl").read_text().splitlines()
    files = [tmp_path / "cuts" / json.loads(line)["file_name"] for line in lines]
    assert [read_codes(reelset.VideoReader(file)[:]) for file in files] == [*CODES, CODES[0]]
    assert_sweeps(files[1], 1.5, 0.5)
    for name in ("cuts", "whole"):
        reelset.build(tmp_path / name, tmp_path / f"{name}-again")
        assert loaded(tmp_path / f"{name}-again") == loaded(tmp_path / name) == [*CODES, CODES[0]]


def test_a_video_that_cannot_be_cut_names_the_way_out(table, tmp_path):
    make_video(table.parent / "d.webm", 30, "-c:v", "libvpx", "-deadline", "realtime")
    write_table(table, [("d.webm", 0.5, 1)])
    refusal = cli("build", table, tmp_path / "out", *FLAGS, "--cut", status=1).stderr
    assert "d.webm" in refusal and "vp8" in refusal and "--preset train" in refusal
    cli("build", table, tmp_path / "out", *FLAGS, "--cut", "--preset", "train")
    assert stored(tmp_path / "out") == [[*range(15, 30)]]
    cli("build", table, tmp_path / "recorded", *FLAGS)
    assert "--whole" in cli("export", tmp_path / "recorded", tmp_path / "files", status=1).stderr
    assert not (tmp_path / "files").exists()


def test_the_record_survives_views_writing_and_casting(recorded, tmp_path):
    dataset = reelset.open(recorded)
    view = reelset.concat([dataset.select([4, 1]), dataset.filter([True] + [False] * 5)])
    view = view.with_column("n", [1, 2, 3]).cast_column("from", "float32")
    view = view.cast_column("video", reelset.Video(decode=False))
    view = view.rename_column("to", "until").rename_column("video", "v").rename_column("v", "video")
    expected = [CODES[4], CODES[1], CODES[0]]
    assert loaded(view.cast_column("video", reelset.Video())) == expected

    reelset.write(tmp_path / "written", view, features={"video": reelset.Video()})
    cli("cast", tmp_path / "written", tmp_path / "cast", "--column", "video=video", "--share")
    cli("build", tmp_path / "cast", tmp_path / "built")
    for name in ("written", "cast", "built"):
        assert loaded(tmp_path / name) == expected


def test_segments_never_become_whole_videos_in_silence(recorded, table, tmp_path):
    dataset = reelset.open(recorded)
    bare = dataset.select_columns(["video"])
    for use in (loaded, lambda view: reelset.write(tmp_path / "out", view)):
        with pytest.raises(reelset.InvalidError, match=r'"from", which is missing.*Video\(\)'):
            use(bare)
    assert not reelset.verify(bare).bad
    assert loaded(bare.cast_column("video", reelset.Video()), frames=2)[0] == [0, 89]

    reelset.build(table, tmp_path / "cut", cut=True, **TIMES)
    for step in (1, -1):
        cuts = reelset.open(tmp_path / "cut")
        for unify in (False, True):
            with pytest.raises(reelset.InvalidError, match="segments with times in"):
                reelset.concat([dataset, cuts][::step], unify=unify)
        parts = [dataset, cuts.remove_columns(["from", "to"])]
        assert loaded(reelset.concat(parts[::step], unify=True)) == CODES * 2


def test_appended_rows_follow_the_record(recorded, table, tmp_path):
    write_table(table, [("a.mp4", "0:00:01", "0:00:01.5")])
    cli("build", table, recorded, "--append")
    cli("build", table, recorded, "--append", *FLAGS, "--preset", "train")
    assert loaded(recorded) == CODES + [[*range(30, 45)]] * 2

    cli("build", table, tmp_path / "cut", *FLAGS, "--cut")
    cli("build", table, tmp_path / "cut", *FLAGS, "--cut", "--append")
    assert stored(tmp_path / "cut") == [[*range(30, 45)]] * 2
    for out, flags in [
        (recorded, [*FLAGS, "--cut"]),
        (recorded, ["--start", "to", "--end", "from"]),
        (tmp_path / "cut", FLAGS),
    ]:
        assert "cannot append" in cli("build", table, out, "--append", *flags, status=1).stderr


def test_the_record_survives_changes_in_place(recorded):
    reelset.write(recorded, reelset.open(recorded).select([1]), append=True)
    reelset.add_columns(recorded, {"n": list(range(7))})
    reelset.rename_column(recorded, "to", "until")
    with pytest.raises(reelset.InvalidError, match='"from", which is missing'):
        reelset.remove_columns(recorded, ["from"])
    assert loaded(recorded) == [*CODES, CODES[1]]


def test_a_segment_is_not_cut_a_second_time_by_the_record(recorded, videos, tmp_path):
    shot = reelset.VideoReader(videos / "a.mp4").segment(0.2, 2.0)
    rows = [{"video": shot, "from": 0.2, "to": 2.0}]
    for store in [
        lambda: reelset.write(recorded, rows, append=True),
        lambda: reelset.write(recorded, rows, append=True, features={"video": reelset.Video()}),
        lambda: reelset.write(tmp_path / "new", rows, features={"video": reelset.Video(**TIMES)}),
        lambda: reelset.add_columns(recorded, {"video": [shot] * 6}, replace=True),
    ]:
        with pytest.raises(reelset.InvalidError, match="a second time"):
            store()
    assert loaded(recorded) == CODES


def test_new_videos_of_a_plain_type_end_the_record_with_a_warning(recorded):
    dataset = reelset.open(recorded)
    shots = [row["video"].segment(row["from"] or 0, row["to"]) for row in dataset.select([0, 1])]
    with pytest.warns(UserWarning, match="no longer records segments"):
        features = {"video": reelset.Video()}
        reelset.add_columns(recorded, {"video": shots * 3}, features=features, replace=True)
    assert loaded(recorded) == stored(recorded) == CODES[:2] * 3


def test_times_are_numbers_or_clocks(table, tmp_path):
    write_table(table, [("a.mp4", "00:00:01.500", "0:02"), ("a.mp4", "0:00:02.5", None)])
    reelset.build(table, tmp_path / "clocks", **TIMES)
    assert loaded(tmp_path / "clocks") == CODES[1:3]

    columns = {"file_name": ["a.mp4"], "from": pa.array([2], pa.uint8()), "to": [None]}
    pq.write_table(pa.table(columns), table.with_name("metadata.parquet"))
    reelset.build(table.with_name("metadata.parquet"), tmp_path / "ints", cut=True, **TIMES)
    assert stored(tmp_path / "ints") == [[*range(60, 90)]]


def test_options_that_cannot_work_are_refused(table, tmp_path):
    for flags, status, message in [
        (["--start", "begin"], 1, 'no column "begin"'),
        (["--start", "video"], 1, "not seconds as numbers"),
        (["--cut"], 1, "--start and --end"),
        (["--start", "to", "--end", "to"], 2, "same column"),
        ([*FLAGS, "--cut", "--link"], 2, "--link"),
    ]:
        assert message in cli("build", table, tmp_path / "out", *flags, status=status).stderr
    write_table(table, [("a.mp4", "soon", 1)])
    assert "soon" in cli("build", table, tmp_path / "out", *FLAGS, status=1).stderr
