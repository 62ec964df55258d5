"""Bad files get a clear error; damaged ones fail only the frames that depend on the damage."""

import json
import random
import subprocess

import numpy as np
import pytest
import reelset
from support import cli, ffmpeg, make_video, read_codes

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (POINTER, "Git LFS pointer"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html></html>", "HTML page"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n", "playlist"),
        (b"ffconcat version 1.0\nfile other.mp4\n", "playlist"),
        (b"just some words\n", "text, not a video"),
        (random.Random(0).randbytes(5000), "not a video"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_video_is_named(content, words, tmp_path):
    (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(reelset.Error, match=f"clip.mp4: .*{words}"):
        reelset.VideoReader(tmp_path / "clip.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.wav", "a.mp3", "a.ts"])
def test_sound_without_a_picture(name, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / name)
    with pytest.raises(reelset.Error, match="no video stream, only audio"):
        reelset.VideoReader(tmp_path / name)


@pytest.mark.parametrize(
    "form", ["a.mp4", "a.mp4 -movflags faststart", "a.mp4 -movflags empty_moov", "a.mkv", "a.avi"]
)
def test_a_cut_file_says_so(form, tmp_path):
    name, *options = form.split()
    data = make_video(tmp_path / name, 60, "-c:v", "libx264", *options).read_bytes()
    with pytest.raises(reelset.CorruptError, match="truncated"):
        reelset.VideoReader(data[: len(data) * 2 // 3])


def packets(path):
    command = ["ffprobe", "-v", "error", "-show_packets", "-of", "json", path]
    return json.loads(subprocess.check_output(command))["packets"]


def readable(reader, expected):
    """The frames that can be read, each of which must be right."""
    good = []
    for index in range(len(reader)):
        try:
            frame = reader[index]
        except reelset.CorruptError as error:
            assert f"frame {index} cannot be decoded" in str(error)
        else:
            assert np.array_equal(frame, expected[index]), index
            good.append(index)
    return good


CODECS = {
    "h264": "-c:v libx264 -g 20 -sc_threshold 0",
    "hevc": "-c:v libx265 -x265-params log-level=none:keyint=20:open-gop=0:scenecut=0",
    "mpeg4": "-c:v mpeg4 -g 20 -q:v 2 -sc_threshold 1000000000",
    "vp9": "-c:v libvpx-vp9 -g 20 -cpu-used 5",
    "av1": "-c:v libaom-av1 -g 20 -keyint_min 20 -cpu-used 8",
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("part", ["whole", "middle"])
def test_a_blanked_packet_fails_its_gop_and_no_other(codec, part, threads, tmp_path, capfd):
    path = make_video(tmp_path / "a.mp4", 60, *CODECS[codec].split())
    expected, data = reelset.VideoReader(path)[:], bytearray(path.read_bytes())
    key = [packet for packet in packets(path) if "K" in packet["flags"]][1]
    start, size = int(key["pos"]), int(key["size"])
    # Zeros are valid in the middle of a VP9 or AV1 frame, so they go unnoticed there.
    if part == "middle" and codec not in ("vp9", "av1"):
        start, size = start + size // 2, size // 4
    data[start : start + size] = bytes(size)
    capfd.readouterr()
    reader = reelset.VideoReader(data, threads=threads)
    assert readable(reader, expected) == [*range(20), *range(40, 60)]
    assert np.array_equal(reader.get_batch([50, 3]), expected[[50, 3]])
    assert capfd.readouterr().err == ""


def test_damage_to_a_picture_that_nothing_refers_to_fails_it_alone(tmp_path):
    structure = ("-x264-params", "bframes=2:b-adapt=0:b-pyramid=none")
    path = make_video(tmp_path / "a.mp4", 30, "-c:v", "libx264", "-crf", 10, *structure)
    expected, data = reelset.VideoReader(path)[:], bytearray(path.read_bytes())
    b_frame = packets(path)[5]
    start, size = int(b_frame["pos"]), int(b_frame["size"])
    data[start + 16 : start + size] = b"\xff" * (size - 16)
    assert readable(reelset.VideoReader(data), expected) == [i for i in range(30) if i != 4]


def test_a_large_file_is_described_though_its_first_packets_give_no_picture(tmp_path):
    (tmp_path / "padding").write_bytes(bytes(1 << 20))
    padded = ("-attach", tmp_path / "padding", "-metadata:s:t", "mimetype=application/x-padding")
    path = make_video(tmp_path / "a.mkv", 100, *CODECS["vp9"].split(), *padded)
    data = bytearray(path.read_bytes())
    for packet in packets(path)[:60]:
        # A block's own header takes four bytes.
        start, size = int(packet["pos"]) + 4, int(packet["size"])
        data[start + 8 : start + size] = b"\xff" * (size - 8)
    reader = reelset.VideoReader(data)
    assert (reader.metadata.width, reader.metadata.height) == (128, 64)
    assert read_codes(reader[60:]) == list(range(60, 100))


@pytest.mark.parametrize("into_packet", [0, 200])
@pytest.mark.parametrize("form", ["mkv h264", "ts h264", "ts mpeg2", "avi mpeg4"])
def test_frames_after_a_lost_stretch_keep_their_numbers(form, into_packet, tmp_path):
    container, codec = form.split()
    path = tmp_path / f"a.{container}"
    options = CODECS.get(codec, "-c:v mpeg2video -g 20 -bf 2 -q:v 2 -sc_threshold 1000000000")
    make_video(path, 200, *options.split(), "-cluster_time_limit", 600)
    expected, data = reelset.VideoReader(path)[:], bytearray(path.read_bytes())
    start, end = (int(packets(path)[number]["pos"]) + into_packet for number in (86, 93))
    data[start:end] = bytes(end - start)
    reader = reelset.VideoReader(data)
    good = readable(reader, expected)
    assert len(reader) == 200
    assert {*range(80), *range(125, 200)} <= set(good) and 95 not in good


@pytest.mark.parametrize(
    "form",
    [
        *(f"a.mp4 {options}" for options in CODECS.values()),
        "a.mkv -c:v libx264 -g 10",
        "a.ts -c:v mpeg2video -bf 2",
        "a.avi -c:v mjpeg -pix_fmt yuvj420p",
        "a.webm -c:v libvpx",
        "a.h264 -c:v libx264 -g 10",
        "a.gif -pix_fmt rgb8",
    ],
)
def test_flipped_and_cut_bytes_give_frames_or_an_error(form, tmp_path, capfd):
    name, *options = form.split()
    path = make_video(tmp_path / name, 24, *options, width=64, height=48)
    original, expected = path.read_bytes(), reelset.VideoReader(path)[:]
    assert read_codes(expected) == list(range(24))
    stored = packets(path)
    capfd.readouterr()
    rng, outcomes = random.Random(form), set()
    for _ in range(60):
        data = bytearray(original)
        for _ in range(rng.choice([1, 3, 20])):
            # The ends hold the headers and the index.
            at = rng.choice([rng.randrange(len(data)), rng.randrange(-700, 700)])
            data[at % len(data)] = rng.choice([0, 255, rng.randrange(256)])
        try:
            cut = rng.choice([None, None, rng.randrange(len(data))])
            reader = reelset.VideoReader(data[:cut], size=(16, 16), threads=rng.choice([1, 2]))
            assert reader.metadata.width > 0 and len(reader.timestamps) == len(reader)
            assert reader.get_batch([-1, 0, len(reader) // 2]).shape == (3, 16, 16, 3)
            outcomes.add("frames")
        except reelset.Error:
            outcomes.add("error")
    assert outcomes == {"frames", "error"}

    # A flipped byte that still parses may change what is decoded from there on, but nothing before.
    right = 0
    for _ in range(30):
        data, number = bytearray(original), rng.randrange(8, 24)
        data[int(stored[number]["pos"]) + rng.randrange(int(stored[number]["size"]))] ^= 0xFF
        # These codecs store no frame more than 4 places after its place in the video.
        before = number - 4
        try:
            frames = reelset.VideoReader(data, threads=rng.choice([1, 2]))[:before]
        except reelset.CorruptError as error:
            assert "damaged" in str(error) or "truncated" in str(error)
        except reelset.UnsupportedError:
            # A bare stream has no signature, so damage can make it pass for another format.
            assert name == "a.h264"
        else:
            assert np.array_equal(frames, expected[:before]), number
            right += 1
    assert right >= 20
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("limit", ["FRAME_PIXELS", "VIDEO_FRAMES", "BATCH_BYTES", "HEADER_BYTES"])
def test_a_limit_names_its_setting(limit, tmp_path, monkeypatch):
    path = make_video(tmp_path / "a.mp4")
    monkeypatch.setenv(f"REELSET_MAX_{limit}", "20")
    done = cli("frames", path, "--uniform", 2, "-o", tmp_path / "a.npy", status=1)
    assert f"REELSET_MAX_{limit}" in done.stderr


def test_a_mistyped_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("REELSET_MAX_INFLATED_BYTES", "1e9")
    done = cli("info", make_video(tmp_path / "a.mp4", 2), status=2)
    assert 'REELSET_MAX_INFLATED_BYTES: "1e9" is not a size' in done.stderr
    monkeypatch.delenv("REELSET_MAX_INFLATED_BYTES")
    monkeypatch.setenv("REELSET_MAX_FRAME_PIXELS", "100x50")
    assert "limit of 5000" in cli("info", tmp_path / "a.mp4", status=1).stderr
