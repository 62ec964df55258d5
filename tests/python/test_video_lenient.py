"""`strict=False`: the frames of cut and damaged files, and the list of those that are affected."""

import pickle
import random

import numpy as np
import pytest
import reelset
from support import SHARED, cli, linked_ffmpeg, linked_ffmpeg_version, make_video, read_codes
from test_video_damage import CODECS, packets, readable

pytestmark = pytest.mark.filterwarnings("ignore:.*(truncated|concealed|has lost):UserWarning")

X264 = "-c:v libx264 -preset veryfast -g 20 -x264-params b-adapt=0"
CUT = {
    "a.mp4": f"{X264} -movflags faststart",
    "hevc.mov": f"{CODECS['hevc']} -preset ultrafast -movflags faststart",
    "fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "a.mkv": X264,
    "hevc.mkv": f"{CODECS['hevc']} -preset ultrafast",
    "mpeg4.mkv": "-c:v mpeg4 -bf 2 -q:v 3",
    "a.webm": CODECS["vp9"],
    "a.avi": X264,
    "mpeg4.avi": "-c:v mpeg4 -bf 2 -q:v 3",
    "mjpeg.avi": "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
}


@pytest.mark.parametrize("name", CUT)
def test_a_cut_file_gives_the_frames_that_are_whole(name, tmp_path):
    path = make_video(tmp_path / name, 50, *CUT[name].split())
    data, expected, stored = path.read_bytes(), reelset.VideoReader(path)[:], packets(path)
    for count in range(14, 30):
        packet = stored[count]
        cut = data[: int(packet["pos"]) + int(packet["size"]) // 2]
        with pytest.raises(reelset.CorruptError, match=r"truncated.*strict=False"):
            reelset.VideoReader(cut)
        with pytest.warns(UserWarning, match="is truncated"):
            reader = reelset.VideoReader(cut, strict=False)
        # Up to two whole pictures are shown after one that is missing.
        assert count - 2 <= len(reader) <= count
        assert np.array_equal(reader[:], expected[: len(reader)]), count
        assert np.array_equal(reelset.VideoReader(cut, strict=False)[-1], expected[len(reader) - 1])
        assert reader.damaged == []
        assert reader.metadata.duration == pytest.approx(len(reader) / 30, abs=0.07)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
@pytest.mark.parametrize("codec", ["mpeg4 -bf 2", "mpeg2video -bf 3"])
def test_a_cut_among_the_first_b_frames_moves_no_frame_up(codec, name, tmp_path):
    options = f"-c:v {codec} -q:v 3 -movflags frag_keyframe+empty_moov"
    path = make_video(tmp_path / name, 12, *options.split())
    for count, packet in list(enumerate(packets(path)))[1:8]:
        cut = path.read_bytes()[: int(packet["pos"]) + int(packet["size"]) // 2]
        codes = read_codes(reelset.VideoReader(cut, strict=False)[:])
        assert codes in (list(range(count)), list(range(count - 1))), count


def test_a_cut_flv_ends_before_the_packet_that_is_not_whole(tmp_path):
    path = make_video(tmp_path / "a.flv", 30, *X264.split(), "-crf", 1)
    for count, packet in list(enumerate(packets(path)))[8:16]:
        cut = path.read_bytes()[: int(packet["pos"]) + 16 + int(packet["size"]) // 2]
        with pytest.warns(UserWarning, match="is truncated"):
            reader = reelset.VideoReader(cut, strict=False)
        assert count - 2 <= len(reader) <= count
        assert read_codes(reader[:]) == list(range(len(reader))) and reader.damaged == []


def test_a_file_that_is_cut_within_the_header_of_a_fragment(tmp_path):
    data = make_video(tmp_path / "a.mp4", 50, *CUT["fragments.mp4"].split()).read_bytes()
    reader = reelset.VideoReader(data[: data.rindex(b"trun") + 30], strict=False)
    assert read_codes(reader[:]) == list(range(40))


@pytest.mark.parametrize(
    ("name", "index"),
    [("a.avi", b"idx1"), ("mpeg4.avi", b"idx1"), ("a.mkv", b"\x1c\x53\xbb\x6b"),
     ("mpeg4.mkv", b"\x1c\x53\xbb\x6b"), ("a.mp4", b"udta")],
)  # fmt: skip
@pytest.mark.parametrize("into_index", [0, 18])
def test_a_file_that_lacks_only_its_index_gives_all_frames(name, index, into_index, tmp_path):
    options = X264 if name == "a.mp4" else CUT[name]
    data = make_video(tmp_path / name, 51, *options.split()).read_bytes()
    reader = reelset.VideoReader(data[: data.rindex(index) + into_index], strict=False)
    assert read_codes(reader[:]) == list(range(51)) and reader.damaged == []


def test_an_mp4_with_no_index_or_no_frame_is_still_refused(tmp_path):
    data = make_video(tmp_path / "a.mp4", 20).read_bytes()
    with pytest.raises(reelset.CorruptError, match="truncated") as refusal:
        reelset.VideoReader(data[: len(data) // 2], strict=False)
    assert "strict" not in str(refusal.value)
    data = make_video(tmp_path / "b.mp4", 20, *CUT["a.mp4"].split()).read_bytes()
    with pytest.raises(reelset.CorruptError, match="before its first frame"):
        reelset.VideoReader(data[: data.index(b"mdat") + 50], strict=False)


def spoilt(path, number, how):
    data, packet = bytearray(path.read_bytes()), packets(path)[number]
    start, size = int(packet["pos"]), int(packet["size"])
    if how == "middle":
        start, size = start + size // 2, size // 4
    data[start : start + size] = bytes(size)
    return bytes(data)


def check_lenient_reads(data, expected):
    """The frames in order, once all reads agree on them and on which are damaged."""
    refused = sorted({*range(len(expected))} - {*readable(reelset.VideoReader(data), expected)})
    reader = reelset.VideoReader(data, strict=False)
    frames = np.stack(list(reader))
    assert reader.damaged == refused != []
    assert np.array_equal(np.delete(frames, refused, 0), np.delete(expected, refused, 0))
    rng = random.Random(0)
    for threads in (1, 3):
        reader = reelset.VideoReader(data, strict=False, threads=threads)
        for _ in range(10):
            batch = [rng.choice(refused), *rng.sample(range(len(frames)), rng.choice([0, 1, 7]))]
            fresh = reelset.VideoReader(data, strict=False, threads=threads)
            assert np.array_equal(fresh.get_batch(batch), frames[batch]), batch
            assert batch[0] in fresh.damaged and {*fresh.damaged} <= {*refused}
            assert np.array_equal(reader.get_batch(batch), frames[batch]), batch
        assert np.array_equal(reader[:], frames) and reader.damaged == refused
    return frames


@pytest.mark.parametrize("number", [0, 20, 21])
@pytest.mark.parametrize(
    ("codec", "how"),
    [*((codec, "whole") for codec in CODECS), ("h264", "middle"), ("hevc", "middle")],
)
def test_damaged_frames_are_the_same_in_any_order_and_are_listed(codec, how, number, tmp_path):
    path = make_video(tmp_path / "a.mp4", 60, *CODECS[codec].split(), "-crf", 10)
    data, whole = spoilt(path, number, how), reelset.VideoReader(path)[:]
    if (codec, number) == ("mpeg4", 0) and linked_ffmpeg_version() == 6:
        # That decoder gives no picture at all after such a start.
        reader = reelset.VideoReader(data, strict=False)
        with pytest.raises(reelset.CorruptError, match="frame 0 cannot be decoded"):
            reader[0]
        assert np.array_equal(reader[20:], whole[20:])
    else:
        check_lenient_reads(data, whole)


@pytest.mark.parametrize("codec", ["h264", "mpeg4"])
def test_damage_is_concealed_as_ffmpeg_conceals_it(codec, tmp_path):
    path = make_video(tmp_path / "a.mp4", 60, *CODECS[codec].split())
    data = bytearray(path.read_bytes())
    key = packets(path)[20]
    middle = int(key["pos"]) + int(key["size"]) // 2
    data[middle : middle + 40] = bytes(40)
    (tmp_path / "b.mp4").write_bytes(data)
    linked_ffmpeg("-threads", 1, "-i", tmp_path / "b.mp4", "-c:v", "ffv1", tmp_path / "c.mkv")
    with pytest.raises(reelset.CorruptError, match=r"frame 25 cannot be decoded.*strict=False"):
        reelset.VideoReader(data)[25]
    reader = reelset.VideoReader(data, strict=False)
    with pytest.warns(UserWarning, match=r"is damaged.*concealed"):
        assert np.array_equal(reader[:], reelset.VideoReader(tmp_path / "c.mkv")[:])
    assert reader.damaged == list(range(20, 40))
    assert reader.segment(1, 2).damaged == list(range(10))


@pytest.mark.parametrize("container", ["mkv", "ts", "avi"])
def test_lost_frames_repeat_the_one_before_and_are_listed_on_opening(container, tmp_path):
    options = CODECS["mpeg4" if container == "avi" else "h264"]
    path = make_video(
        tmp_path / f"a.{container}", 140, *options.split(), "-cluster_time_limit", 600
    )
    data = bytearray(path.read_bytes())
    start, end = (int(packets(path)[number]["pos"]) for number in (66, 73))
    data[start:end] = bytes(end - start)
    with pytest.warns(UserWarning, match="has lost"):
        assert 70 in reelset.VideoReader(data, strict=False).damaged
    frames = check_lenient_reads(data, reelset.VideoReader(path)[:])
    assert np.array_equal(frames[70], frames[69])


@pytest.mark.parametrize("b_frames", [0, 2])
def test_frames_keep_their_indices_past_a_loss_in_an_avi_with_timing_messages(b_frames, tmp_path):
    options = "-c:v libx264 -preset ultrafast -g 10 -b:v 1M -maxrate 1M -bufsize 1M"
    options += f" -x264-params nal-hrd=cbr:bframes={b_frames}"
    path = make_video(tmp_path / "a.avi", 60, *options.split())
    data = bytearray(path.read_bytes())
    start, end = (int(packets(path)[number]["pos"]) + 50 for number in (25, 28))
    data[start:end] = bytes(end - start)
    assert read_codes(reelset.VideoReader(data)[30:]) == list(range(30, 60))


def test_a_slice_is_taken_anew_if_decoding_changes_the_length(tmp_path):
    path = make_video(tmp_path / "a.avi", 30, *CUT["mpeg4.avi"].split())
    data, start = bytearray(path.read_bytes()), int(packets(path)[21]["pos"])
    # The picture's header now says that it is not coded.
    data[start + 4 : start + 8] = bytes(4)
    reader = reelset.VideoReader(data, strict=False)
    assert len(reader) == 30
    assert len(reader[:]) == len(reader) == 29


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A sound video, two that are cut and one that is damaged."""
    folder = tmp_path_factory.mktemp("videos")
    for name in ("a.mp4", "a.mkv"):
        data = make_video(folder / name, 60, *CUT[name].split()).read_bytes()
        (folder / f"cut.{name}").write_bytes(data[: len(data) * 2 // 3])
    (folder / "a.mkv").unlink()
    (folder / "damaged.mp4").write_bytes(spoilt(folder / "a.mp4", 20, "middle"))
    return folder


def test_the_option_reaches_pickles_features_loaders_and_commands(folder, tmp_path):
    for name in ("cut.a.mp4", "cut.a.mkv", "damaged.mp4"):
        reader = reelset.VideoReader(folder / name, strict=False)
        assert np.array_equal(pickle.loads(pickle.dumps(reader))[:], reader[:])
        out = tmp_path / "frames.npy"
        assert (
            "--no-strict"
            in cli("frames", folder / name, "--indices", 25, "-o", out, status=1).stderr
        )
        assert (
            "warning"
            in cli("frames", folder / name, "--indices", 25, "-o", out, "--no-strict").stderr
        )
        assert np.array_equal(np.load(out)[0], reader[25])

    rows = [{"video": path} for path in sorted(folder.iterdir())]
    reelset.write(tmp_path / "strict", rows, features={"video": reelset.Video()})
    reelset.write(tmp_path / "lenient", rows, features={"video": reelset.Video(strict=False)})
    strict, lenient = reelset.open(tmp_path / "strict"), reelset.open(tmp_path / "lenient")
    assert read_codes(lenient[1]["video"][:25]) == list(range(25))
    options = {"frames": 26, "stride": 1, "window": "center", "size": (64, 128), "batch_size": 4}
    with pytest.raises(reelset.CorruptError, match="strict=False"):
        list(reelset.ClipLoader(strict, **options))
    for loader in (
        reelset.ClipLoader(strict, strict=False, shuffle=False, **options),
        reelset.ClipLoader(strict, strict=False, shuffle=False, cache=tmp_path / "c", **options),
        reelset.ClipLoader(lenient, shuffle=False, **options),
    ):
        with pytest.warns(UserWarning, match="concealed"):
            (batch,) = loader
        codes = np.array([read_codes(clip) for clip in batch.clips])
        assert np.array_equal(codes[:3], batch.frame_indices[:3]) and codes[3, 0] == 17
    report = cli("verify", tmp_path / "lenient", status=1)
    assert "20 frames are damaged, from frame 20 on" in report.stdout + report.stderr


@pytest.mark.parametrize(
    "options", [{}, {"share": True}, {"link": True}, {"preset": "train"}], ids=str
)
def test_a_lenient_build_keeps_cut_videos_and_counts_them(options, folder, tmp_path):
    with pytest.raises(reelset.CorruptError, match="strict=False"):
        reelset.build(folder, tmp_path / "strict", **options)
    report = reelset.build(folder, tmp_path / "set", strict=False, details=True, **options)
    # Only a preset decodes, and so finds the damage inside a picture.
    count = 3 if "preset" in options else 2
    assert sum(f"{count} videos are truncated or damaged" in note for note in report.notes) == 1
    dataset = reelset.open(tmp_path / "set", allow=folder)
    assert dataset.features["video"].strict == ("preset" in options)
    for row, path in zip(dataset, sorted(folder.iterdir()), strict=True):
        assert (
            row["video_frames"]
            == len(row["video"][:])
            == len(reelset.VideoReader(path, strict=False))
        )
        assert read_codes(row["video"][:20]) == list(range(20))


def test_the_command_builds_leniently_and_cuts_segments_of_a_cut_video(folder, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.mkv").write_bytes((folder / "cut.a.mkv").read_bytes())
    (tmp_path / "src/metadata.csv").write_text("file_name,a,b\na.mkv,0,0.5\na.mkv,0.5,0.9\n")
    for name, cut in [("whole", []), ("cut", ["--cut"])]:
        arguments = ["build", tmp_path / "src", tmp_path / name, "--start", "a", "--end", "b", *cut]
        assert "--no-strict" in cli(*arguments, status=1).stderr
        assert "1 video is truncated or damaged" in cli(*arguments, "--no-strict").stderr
        cli("verify", tmp_path / name)
    assert read_codes(reelset.open(tmp_path / "cut")[1]["video"][:]) == list(range(15, 27))


def test_a_segment_of_a_cut_file_can_be_saved(folder, tmp_path):
    reelset.VideoReader(folder / "cut.a.mkv", strict=False).segment(0.2, 0.9).save(
        tmp_path / "a.mp4"
    )
    assert read_codes(reelset.VideoReader(tmp_path / "a.mp4")[:]) == list(range(6, 27))


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
def test_the_cut_file_of_the_corpus():
    reader = reelset.VideoReader(SHARED / "corpus/video/bad_truncated_with_moov.mp4", strict=False)
    codes = (reader[:][:, 10, 8::16, 0] > 127) @ (1 << np.arange(12)[::-1])
    assert 53 <= len(reader) <= 55 and codes.tolist() == list(range(2900, 2900 + len(reader)))
