"""Any batch equals the same frames of FFmpeg's own start-to-end decode, bit for bit."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import reelset
from support import SHARED, ffmpeg, make_video, read_codes

X264 = "-c:v libx264 -preset veryfast"
X265 = "-c:v libx265 -preset veryfast -x265-params log-level=none"
VPX = "-deadline good -cpu-used 5 -auto-alt-ref 1 -lag-in-frames 16 -g 30"
ENCODINGS = {
    "pyramid.mp4": f"{X264} -g 25 -bf 5 -x264-params b-adapt=0",
    "open_gop.mp4": f"{X264} -x264-params keyint=16:min-keyint=16:open-gop=1:b-adapt=0:scenecut=0",
    "open_gop.ts": f"{X264} -x264-params keyint=14:min-keyint=14:open-gop=1:b-adapt=0:bframes=4",
    "intra_refresh.mkv": f"{X264} -x264-params keyint=20:intra-refresh=1",
    "baseline.mov": f"{X264} -profile:v baseline -g 10",
    "interlaced.mp4": f"{X264} -g 20 -flags +ildct+ilme",
    "slices.flv": f"{X264} -g 20 -slices 3",
    "444.mp4": f"{X264} -g 20 -pix_fmt yuv444p",
    "10_bits.mkv": f"{X264} -g 20 -pix_fmt yuv422p10le",
    "negative_offsets.mp4": f"{X264} -g 20 -movflags negative_cts_offsets",
    "fragments.mp4": f"{X264} -g 20 -movflags frag_keyframe+empty_moov",
    "h264.avi": f"{X264} -g 20",
    "raw.h264": f"{X264} -x264-params keyint=16:open-gop=1",
    "wrap.ts": f"{X264} -g 20 -output_ts_offset 95441",
    "hevc.mp4": f"{X265}:keyint=18:min-keyint=18:b-adapt=0",
    "hevc_layers.mp4": f"{X265}:keyint=32:temporal-layers=1:b-adapt=0:bframes=7:open-gop=0",
    "hevc_radl.mkv": f"{X265}:keyint=16:min-keyint=16:open-gop=0:radl=2:scenecut=0",
    "hevc.ts": f"{X265}:keyint=18",
    "raw.hevc": f"{X265}:keyint=18",
    "vp8.webm": f"-c:v libvpx {VPX}",
    "vp9.webm": f"-c:v libvpx-vp9 {VPX}",
    "vp9.mp4": f"-c:v libvpx-vp9 {VPX}",
    "vp9.ivf": f"-c:v libvpx-vp9 {VPX} -pix_fmt yuv440p",
    "aom.mkv": "-c:v libaom-av1 -cpu-used 8 -g 30",
    "svt.mp4": "-c:v libsvtav1 -preset 12 -g 33",
    "mpeg2.ts": "-c:v mpeg2video -bf 2 -g 12 -q:v 3",
    "mpeg2.mpg": "-c:v mpeg2video -bf 2 -g 12 -q:v 3",
    "mpeg1.mpg": "-c:v mpeg1video -g 12 -q:v 3",
    "raw.m2v": "-c:v mpeg2video -bf 2 -g 12 -q:v 3",
    "mpeg4.mp4": "-c:v mpeg4 -bf 2 -g 12 -q:v 3",
    "mpeg4.avi": "-c:v mpeg4 -g 12 -q:v 3",
    "raw.m4v": "-c:v mpeg4 -bf 2 -g 12 -q:v 3 -f m4v",
    "packed_xvid.avi": "-c:v libxvid -bf 2 -g 12 -q:v 3",
    "msmpeg4.avi": "-c:v msmpeg4v2 -g 12 -q:v 10",
    "wmv2.wmv": "-c:v wmv2 -g 12 -q:v 3",
    "theora.ogv": "-c:v libtheora -g 12 -q:v 8",
    "mjpeg.avi": "-c:v mjpeg -q:v 3 -pix_fmt yuvj422p",
    "mjpeg.mov": "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
    "raw.mjpeg": "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
    "prores.mov": "-c:v prores -pix_fmt yuv422p10le",
    "ffv1.mkv": "-c:v ffv1 -g 7 -pix_fmt bgr0",
    "ffv1.avi": "-c:v ffv1 -g 7 -pix_fmt yuv411p",
    "png.mov": "-c:v png -pix_fmt rgb24",
    "palette.gif": "-c:v gif -pix_fmt rgb8",
}
# Past a few megabytes packets are no longer kept, but demuxed again after a seek.
BALLAST = "-f lavfi -i anullsrc=r=192000:cl=7.1 -t 2.5 -c:a pcm_s32le"
LARGE = {
    "large.mkv": f"{BALLAST} {X264} -x264-params keyint=12:open-gop=1",
    "large.avi": f"{BALLAST} -c:v mpeg4 -bf 2 -g 12 -q:v 3",
    "large_fragments.mov": f"{BALLAST} {X264} -g 12 -movflags frag_keyframe+empty_moov",
    "large.ts": f"{X264} -g 12 -muxrate 40M",
    "large.h264": f"{X264} -g 12 -b:v 40M -maxrate 40M -bufsize 2M -x264-params nal-hrd=cbr",
}
FRAMES = 75


def plain_decode(path, **options):
    """Decoded by the `ffmpeg` program into lone pictures, which we only convert."""
    copy = path.with_name(path.name + ".nut")
    ffmpeg("-i", path, "-an", "-vf", "setpts=N/30/TB", "-vsync", "passthrough", "-enc_time_base",
           "1/30", "-c:v", "ffv1", "-g", 1, "-pix_fmt", stored_format(path), copy)  # fmt: skip
    return reelset.VideoReader(copy, **options)[:]


def stored_format(path):
    name = reelset.VideoReader(path).metadata.pixel_format
    return name.replace("yuvj", "yuv")


def check_random_batches(path, expected, seed):
    rng, count = random.Random(seed), len(expected)
    for threads in (1, 3):
        reader = reelset.VideoReader(path, threads=threads)
        assert len(reader) == count
        for _ in range(25):
            if rng.random() < 0.3:
                reader = reelset.VideoReader(path, threads=threads)
            start = rng.randrange(count)
            batch = rng.choice([
                [start],
                [rng.randrange(count) for _ in range(rng.randint(2, 9))],
                list(range(start, count, rng.randint(1, 5)))[: rng.randint(2, 20)],
            ])  # fmt: skip
            assert np.array_equal(reader.get_batch(batch), expected[batch]), (threads, batch)
        assert np.array_equal(np.stack(list(reader)), expected), threads


@pytest.mark.parametrize("name", [*ENCODINGS, *LARGE])
def test_any_batch_equals_a_plain_decode(name, tmp_path):
    path = make_video(tmp_path / name, FRAMES, *{**ENCODINGS, **LARGE}[name].split())
    assert name not in LARGE or path.stat().st_size > 8 << 20
    reader = reelset.VideoReader(path)
    # A full-range format has no twin in FFV1, and the pictures of MJPEG stand alone anyway.
    expected = reader[:] if "mjpeg" in name else plain_decode(path)
    # The Xvid wrapper never hands over the frames that it still holds at the end.
    count = len(expected) if "xvid" in name else FRAMES
    assert read_codes(expected) == list(range(count))
    check_random_batches(path, expected, name)
    rate = 25 if name == "raw.mjpeg" else 30
    slack = 0.011 if "gif" in name else 0.07 if "xvid" in name else 0.0011
    assert reader.timestamps == pytest.approx(np.arange(count) / rate, abs=slack)


@pytest.mark.parametrize("seed", range(12))
def test_random_h264_structures(seed, tmp_path):
    rng = random.Random(seed)
    structure = {
        "keyint": rng.choice([1, 2, 5, 17, 250]),
        "bframes": rng.choice([0, 1, 3, 8, 16]),
        "b-pyramid": rng.choice(["none", "strict", "normal"]),
        "b-adapt": rng.choice([0, 1]),
        "open-gop": rng.choice([0, 1]),
        "ref": rng.choice([1, 3, 8]),
        "weightp": rng.choice([0, 2]),
    }
    parameters = ":".join(f"{key}={value}" for key, value in structure.items())
    path = tmp_path / f"video.{rng.choice(['mp4', 'mkv', 'ts', 'h264'])}"
    make_video(path, FRAMES, *X264.split(), "-x264-params", parameters)
    check_random_batches(path, plain_decode(path), seed)


def remux(source, name, *options, before=()):
    ffmpeg(*before, "-i", source, "-c", "copy", *options, source.with_name(name))
    return source.with_name(name)


def assert_codes(path, codes):
    expected = reelset.VideoReader(path)[:]
    assert read_codes(expected) == list(codes)
    check_random_batches(path, expected, 0)


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_times_that_ignore_the_b_frames_do_not_decide_the_order(container, tmp_path):
    source = make_video(tmp_path / "a.mp4", 40)
    path = remux(source, f"b.{container}", "-bsf:v", "setts=pts=N*512:dts=N*512")
    assert_codes(path, range(40))


def test_repeated_timestamps_keep_every_frame(tmp_path):
    path = tmp_path / "a.mkv"
    make_video(path, 40, *X264.split(), "-bf", 0, "-g", 10, "-bsf:v", "setts=ts=floor(TS/100)*100")
    assert_codes(path, range(40))
    reader = reelset.VideoReader(path)
    assert reader.timestamps[:4].tolist() == [0, 0, 0, 0.1]
    assert read_codes(reader.get_at_seconds([0, 0.15])) == [2, 5]


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("structure", ["open-gop=1", "intra-refresh=1"])
def test_a_short_cut_that_starts_without_an_idr_picture(structure, container, tmp_path):
    parameters = f"keyint=12:min-keyint=12:scenecut=0:b-adapt=0:{structure}"
    source = make_video(tmp_path / "a.mp4", FRAMES, *X264.split(), "-x264-params", parameters)
    path = remux(source, f"b.{container}", "-t", 0.9, before=("-ss", 0.8))
    expected = plain_decode(path)
    assert len(expected) > 12 and len(reelset.VideoReader(path)) == len(expected)
    check_random_batches(path, expected, 0)


def test_joined_cuts_whose_times_overlap_read_the_same_in_any_order(tmp_path):
    source = make_video(tmp_path / "a.mp4", FRAMES, *ENCODINGS["mpeg4.mp4"].split())
    remux(source, "b.mp4", "-t", 0.9, before=("-ss", 0.5))
    (tmp_path / "list.txt").write_text("file b.mp4\nfile b.mp4\n")
    path = remux(tmp_path / "list.txt", "joined.mp4", before=("-f", "concat"))
    in_order = list(reelset.VideoReader(path))
    for index, frame in enumerate(in_order):
        assert np.array_equal(reelset.VideoReader(path)[index], frame), index


def test_the_last_frame_before_a_change_of_size_is_kept(tmp_path):
    parts = [
        make_video(
            tmp_path / f"{n}.ts",
            15,
            "-c:v",
            "mpeg2video",
            "-q:v",
            2,
            first_code=15 * n,
            width=width,
        )
        for n, width in enumerate([128, 192])
    ]
    reader = reelset.VideoReader(b"".join(part.read_bytes() for part in parts))
    assert read_codes(list(reader)) == list(range(30))


def test_an_edit_list_hides_frames_at_both_ends(tmp_path):
    path = remux(make_video(tmp_path / "a.mp4", 60), "b.mp4", before=("-ss", 0.5))
    data = bytearray(path.read_bytes())
    at = data.rindex(b"elst") + 12
    data[at : at + 4] = (1000).to_bytes(4, "big")
    path.write_bytes(data)
    assert_codes(path, range(15, 45))
    assert reelset.VideoReader(path).metadata.duration == pytest.approx(1)


@pytest.mark.parametrize("claim", ["some", "all"])
def test_false_key_frame_flags_cost_only_time(claim, tmp_path):
    path = make_video(tmp_path / "a.mp4", 40)
    expected, data = reelset.VideoReader(path)[:], bytearray(path.read_bytes())
    at = data.rindex(b"stss")
    if claim == "all":
        data[at : at + 4] = b"free"
    else:
        data[at + 16 : at + 24] = (7).to_bytes(4, "big") + (20).to_bytes(4, "big")
    path.write_bytes(data)
    check_random_batches(path, expected, 0)


def test_headers_that_come_only_once_or_change_serve_every_gop(tmp_path):
    parts = []
    for number, options in enumerate(["-crf 20", "-crf 35 -profile:v baseline"]):
        part = tmp_path / f"{number}.mp4"
        make_video(part, 30, *X264.split(), "-g", 10, *options.split(), first_code=30 * number)
        units = remux(part, f"{number}.h264").read_bytes().split(b"\0\0\1")[1:]
        first_slice = next(at for at, unit in enumerate(units) if unit[0] & 31 == 5)
        parts += [u for at, u in enumerate(units) if at < first_slice or u[0] & 31 not in (7, 8)]
    (tmp_path / "joined.h264").write_bytes(b"".join(b"\0\0\1" + unit for unit in parts))
    assert_codes(tmp_path / "joined.h264", range(60))


def test_joined_transport_streams_run_on(tmp_path):
    parts = [make_video(tmp_path / f"{n}.ts", 30, first_code=30 * n).read_bytes() for n in range(3)]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert_codes(tmp_path / "joined.ts", range(90))
    times = reelset.VideoReader(tmp_path / "joined.ts").timestamps
    assert times == pytest.approx(np.arange(90) / 30, abs=1e-4)


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_hidden_frames_are_not_counted(codec, tmp_path):
    for number in (1, 2):
        passes = ("-pass", number, "-passlogfile", tmp_path / "log", "-b:v", "60k")
        path = make_video(tmp_path / "a.webm", 60, "-c:v", codec, *VPX.split(), *passes)
    assert_codes(path, range(60))


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
class TestCorpora:
    def test_the_scorer_has_every_file_right(self):
        scorer = [sys.executable, SHARED / "tools/score_video.py", SHARED / "corpus/video"]
        done = subprocess.run([*scorer, "--decoder", "reelset"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    @pytest.mark.parametrize("stream", [0, 3])
    def test_real_footage_agrees_with_its_frame_tables(self, stream):
        path = SHARED / "corpus/public/nasa_13013.mp4"
        table = path.with_name(f"{path.name}.stream{stream}.all_frames_info.json")
        times = [float(frame["pts_time"]) for frame in json.loads(table.read_text())]
        assert reelset.VideoReader(path, stream=stream).timestamps == pytest.approx(times, abs=1e-6)
        assert reelset.VideoReader(path).metadata.stream == 3
