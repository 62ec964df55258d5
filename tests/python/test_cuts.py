"""A saved segment has exactly the segment's frames and sound, or is refused for a stated cause."""

import dataclasses
import json
import os
import signal

import av
import numpy as np
import pytest
import reelset
from cuts import check_cuts, frame_tables, random_spans, segment_of, torchcodec_of
from support import SHARED, CountingFile, ffmpeg, make_video, read_codes

FRAMES = 60
X264 = "-c:v libx264 -preset veryfast"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:scenecut=0"
OPEN_H264 = f"{X264} -x264-params keyint=16:min-keyint=16:open-gop=1:b-adapt=0:scenecut=0:bframes=4"
OPEN_HEVC = f"{X265}:keyint=14:min-keyint=14:b-adapt=0:bframes=3"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 16"
UNEVEN = "-vf setpts=(N+9*floor(N/7))/30/TB -vsync passthrough"
ENCODINGS = {
    "pyramid.mp4": f"{X264} -g 20 -bf 5 -x264-params b-adapt=0",
    "open_gop.mp4": OPEN_H264,
    "open_gop.ts": OPEN_H264,
    "open_gop.h264": OPEN_H264,
    "baseline.mov": f"{X264} -profile:v baseline -g 10",
    "uneven.mp4": f"{X264} -g 16 {UNEVEN}",
    "negative_offsets.mp4": f"{X264} -g 20 -movflags negative_cts_offsets",
    "fragments.mp4": f"{X264} -g 20 -movflags frag_keyframe+empty_moov",
    "intra_refresh.mkv": f"{X264} -x264-params keyint=20:intra-refresh=1",
    "h264.avi": f"{X264} -g 20",
    "hevc.mp4": OPEN_HEVC,
    "hevc.ts": OPEN_HEVC,
    "raw.hevc": OPEN_HEVC,
    "radl.mkv": f"{X265}:keyint=16:min-keyint=16:open-gop=0:radl=2",
    "uneven_vp9.webm": f"{VP9} {UNEVEN}",
    "av1.mkv": "-c:v libsvtav1 -preset 12 -g 17",
    "av1.ivf": "-c:v libsvtav1 -preset 12 -g 17",
    "mpeg2.ts": "-c:v mpeg2video -bf 2 -g 12 -q:v 3",
    "mpeg4.avi": "-c:v mpeg4 -bf 2 -g 12 -q:v 3",
    "mjpeg.avi": "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Three seconds of H.264 with a key frame every second."""
    options = f"{X264} -g 30 -sc_threshold 0".split()
    return make_video(tmp_path_factory.mktemp("cuts") / "plain.mp4", 90, *options)


def remux(source, path, *options, before=()):
    ffmpeg(*before, "-i", source, "-c", "copy", *options, path)
    return path


def saved(reader, path, **options):
    reader.save(path, **options)
    return reelset.VideoReader(path)


def packets_of(path):
    """Hidden ones too."""
    with av.open(path, options={"ignore_editlist": "1"}) as file:
        return [bytes(packet) for packet in file.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", ENCODINGS)
def test_random_cuts_have_exactly_their_frames(name, tmp_path):
    source = make_video(tmp_path / name, FRAMES, *ENCODINGS[name].split())
    reader = reelset.VideoReader(source)
    assert read_codes(reader[:]) == list(range(FRAMES))
    check_cuts(source, random_spans(reader, 6, name), tmp_path)


@pytest.mark.parametrize("options", [OPEN_H264, OPEN_HEVC], ids=["h264", "hevc"])
def test_cuts_around_the_key_frame_of_an_open_gop(options, tmp_path):
    source = make_video(tmp_path / "a.mp4", 70, *options.split())
    key = int(reelset.VideoReader(source).key_frames[2])
    starts = (key - 4, key - 1, key, key + 1)
    check_cuts(source, [(a, a + n) for a in starts for n in (1, 3, 30)], tmp_path)


def test_a_cut_of_a_cut(plain, tmp_path):
    reelset.VideoReader(plain).segment(0.4, 2.5).save(tmp_path / "once.mp4")
    check_cuts(tmp_path / "once.mp4", [(0, 5), (7, 40), (60, 63)], tmp_path)


def test_only_the_packets_that_the_frames_need_are_copied(plain, tmp_path):
    segment_of(reelset.VideoReader(plain), 40, 50).save(tmp_path / "a.mp4")
    copied, original = packets_of(tmp_path / "a.mp4"), packets_of(plain)
    assert 20 <= len(copied) <= 23
    # The key frame gets the encoder's banner, by which decoders work around its bugs.
    assert copied[0].endswith(original[30]) and copied[1:] == original[31 : 30 + len(copied)]


def test_frames_that_share_a_time_are_all_kept(tmp_path):
    options = f"{X264} -bf 0 -g 10 -bsf:v setts=ts=floor(TS/100)*100".split()
    segment = reelset.VideoReader(make_video(tmp_path / "a.mkv", 30, *options)).segment(0.1, 0.4)
    cut = saved(segment, tmp_path / "b.mp4")
    assert read_codes(cut[:]) == read_codes(torchcodec_of(tmp_path / "b.mp4")[:]) == [*range(3, 12)]
    assert cut.timestamps == pytest.approx(segment.timestamps, abs=3e-4)


def test_a_cut_too_long_for_fields_of_32_bits(tmp_path):
    options = f"{X264} -g 4 -bf 0 -video_track_timescale 1000000".split()
    source = make_video(tmp_path / "a.mp4", 12, *options, rate="1/300")
    check_cuts(source, [(1, 11)], tmp_path)


def test_a_false_key_frame_flag_is_not_believed(plain, tmp_path):
    data = bytearray(plain.read_bytes())
    at = data.rindex(b"stss") + 16
    data[at : at + 4] = (41).to_bytes(4, "big")
    cut = saved(segment_of(reelset.VideoReader(bytes(data)), 45, 55), tmp_path / "a.mp4")
    assert (
        read_codes(cut[:]) == read_codes(torchcodec_of(tmp_path / "a.mp4")[:]) == [*range(45, 55)]
    )


def test_hidden_vp9_frames_in_packets_of_their_own(tmp_path):
    two_passes = [
        "-c:v",
        "libvpx-vp9",
        "-cpu-used",
        4,
        "-auto-alt-ref",
        1,
        "-g",
        30,
        "-passlogfile",
        tmp_path / "log",
    ]
    for number in (1, 2):
        joined = make_video(tmp_path / "a.webm", FRAMES, *two_passes, "-pass", number)
    split = ["-bsf:v", "vp9_superframe_split,setts=pts=DTS", "-fflags", "-autobsf"]
    source = remux(joined, tmp_path / "b.webm", *split)
    assert len(packets_of(source)) > FRAMES
    check_cuts(source, [(3, 20), (25, 50)], tmp_path)


def joined_parts(tmp_path, *parts):
    """Transport streams of 20 frames each, one after another, from their options and widths."""
    files = []
    for number, (options, width) in enumerate(parts):
        path, first = tmp_path / f"{number}.ts", 20 * number
        files.append(make_video(path, 20, *options.split(), first_code=first, width=width))
    (tmp_path / "joined.ts").write_bytes(b"".join(file.read_bytes() for file in files))
    return tmp_path / "joined.ts"


def test_headers_that_change_serve_every_gop(tmp_path):
    parts = [(f"{X264} -g 10 -crf 20", 128), (f"{X264} -g 10 -crf 35 -coder 0", 128)]
    check_cuts(joined_parts(tmp_path, *parts), [(13, 36), (22, 39)], tmp_path)


def test_a_cut_after_a_change_of_size_needs_reencoding(tmp_path):
    reader = reelset.VideoReader(joined_parts(tmp_path, (X264, 128), (X264, 192)))
    assert np.array_equal(saved(segment_of(reader, 15, 25), tmp_path / "a.mp4")[:], reader[15:25])
    late = segment_of(reader, 25, 30)
    with pytest.raises(reelset.UnsupportedError, match=r"from 128x64 to 192x64.*reencode=True"):
        late.save(tmp_path / "b.mp4")
    cut = saved(late, tmp_path / "b.mp4", reencode=True)
    assert cut[:].shape == (5, 64, 128, 3) and read_codes(cut[:]) == [*range(25, 30)]


def test_damage_is_refused_only_where_the_frames_depend_on_it(plain, tmp_path):
    data, packet = bytearray(plain.read_bytes()), packets_of(plain)[30]
    at = data.index(packet) + len(packet) // 2
    data[at : at + 40] = bytes(40)
    reader = reelset.VideoReader(bytes(data))
    with pytest.raises(reelset.CorruptError, match="damaged"):
        reader.segment(1.2, 1.5).save(tmp_path / "a.mp4")
    assert not os.listdir(tmp_path)
    assert read_codes(saved(reader.segment(2.5), tmp_path / "a.mp4")[:]) == [*range(75, 90)]


def described(reader):
    """The metadata that a copy keeps."""
    others = ("duration", "start_time", "frame_rate", "container", "stream", "streams")
    return dataclasses.replace(reader.metadata, **dict.fromkeys(others))


HDR = "-colorspace bt2020nc -color_trc smpte2084 -color_primaries bt2020"
TAGS = {
    "turned.mp4": "-metadata:s:v rotate=90 -aspect 4:1",
    "tagged.mov": HDR,
    "matrix_alone.mkv": "-colorspace bt709 -color_range pc -aspect 3:2",
    "in_bitstream.ts": "-bsf:v h264_metadata=sample_aspect_ratio=4/3:matrix_coefficients=1",
}


@pytest.mark.parametrize("name", TAGS)
def test_rotation_colour_and_aspect_ratio_are_kept(plain, name, tmp_path):
    segment = reelset.VideoReader(remux(plain, tmp_path / name, *TAGS[name].split())).segment(
        1.2, 2
    )
    assert described(segment) != described(reelset.VideoReader(plain))
    cut = saved(segment, tmp_path / "cut.mp4")
    assert described(cut) == described(segment)
    assert np.array_equal(cut[:], segment[:])


def test_a_reader_is_saved_at_its_stored_size_with_its_own_stream(plain, tmp_path):
    other = make_video(tmp_path / "other.mp4", 30, first_code=500, width=64)
    ffmpeg("-i", plain, "-i", other, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "two.mkv")
    reader = reelset.VideoReader(tmp_path / "two.mkv", stream=1, size=8, pixel_format="gray8")
    for reencode in (False, True):
        cut = saved(reader.segment(0.5), tmp_path / "a.mp4", reencode=reencode)
        assert cut[:].shape == (15, 64, 64, 3) and read_codes(cut[:]) == [*range(515, 530)]
        assert len(cut.metadata.streams) == 1


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.webm", "vp8", f"-c:v libvpx -deadline realtime {UNEVEN} -s 127x63"),
        (
            "a.mov",
            "prores",
            f"-c:v prores -pix_fmt yuv422p10le {HDR} -vf setparams=colorspace=bt2020nc",
        ),
        ("a.gif", "gif", "-c:v gif -pix_fmt rgb8"),
    ],
)
def test_codecs_that_mp4_cannot_hold_need_reencoding(name, codec, options, tmp_path):
    reader = reelset.VideoReader(make_video(tmp_path / name, 24, *options.split()))
    segment = segment_of(reader, 5, 21)
    with pytest.raises(
        reelset.UnsupportedError, match=f"{name}: MP4 cannot hold {codec}.*reencode"
    ):
        segment.save(tmp_path / "cut.mp4")
    assert os.listdir(tmp_path) == [name]

    cut = saved(segment, tmp_path / "cut.mp4", reencode=True)
    assert (
        read_codes(cut[:]) == read_codes(torchcodec_of(tmp_path / "cut.mp4")[:]) == [*range(5, 21)]
    )
    assert len(packets_of(tmp_path / "cut.mp4")) == 16
    assert cut.timestamps == pytest.approx(segment.timestamps, abs=1e-6)
    assert cut.metadata.duration == pytest.approx(segment.metadata.duration, abs=1e-6)
    assert np.abs(cut[:].astype(int) - segment[:]).mean() < (10 if codec == "gif" else 8)
    if codec == "prores":
        kept = dataclasses.replace(described(segment), codec="h264", pixel_format="yuv420p10le")
        assert described(cut) == kept and kept.color_matrix == "bt2020nc"
        assert np.array_equal(saved(segment, tmp_path / "cut.mov")[:], segment[:])


RATE = 48_000
SOUNDS = {
    "aac.mp4": "aac",
    "aac.mkv": "aac",
    "aac.ts": "aac",
    "aac.flv": "aac",
    "wrap.ts": "mp2 -output_ts_offset 95441",
    "mp3.mp4": "libmp3lame",
    "ac3.mkv": "ac3",
    "opus.mkv": "libopus",
    "vorbis.mkv": "libvorbis",
    "flac.mkv": "flac",
    "pcm.mov": "pcm_s16le",
    "pcm.mkv": "pcm_s24le",
}


def sweep(seconds):
    """A rising tone, of which no part is like another."""
    return 0.5 * np.sin(2 * np.pi * (200 * seconds + 150 * seconds**2))


def with_sound(video, path, codec, *, delay=0, seconds=3):
    samples = sweep(np.arange(int(seconds * RATE)) / RATE).astype("<f4").tobytes()
    sound = ["-itsoffset", delay, "-f", "f32le", "-ar", RATE, "-i", "-"]
    ffmpeg("-i", video, *sound, "-c:v", "copy", "-c:a", *codec.split(), path, input=samples)
    return path


def heard(path, stream=0):
    """When the sound begins after the first frame, and its samples."""
    with av.open(path) as file:
        frames = list(file.decode(audio=stream))
    mono = av.AudioResampler("flt", "mono")
    samples = [part.to_ndarray()[0] for frame in frames for part in mono.resample(frame)]
    return frames[0].time, np.concatenate(samples)


def assert_sweeps(path, start, seconds, stream=0):
    """The file has `seconds` of sound, whose time 0 is `start` of the sweep to within 1.5 ms."""
    begins, samples = heard(path, stream)
    # A decoder gives the last packet whole, and Vorbis begins with a whole one.
    assert max(0, -start) - 0.03 <= begins <= max(0, -start) + 0.03
    assert -0.002 < begins + len(samples) / RATE - seconds < 0.1
    times = start + begins + np.arange(len(samples)) / RATE
    inside = (times > 0.03) & (times < start + seconds - 0.03)
    lags = np.arange(-72, 73) / RATE
    errors = [np.std((samples - sweep(times + lag))[inside]) for lag in lags]
    assert min(errors) < 0.07, (path, start)


@pytest.mark.parametrize("name", SOUNDS)
def test_the_sound_covers_the_same_span_in_step(plain, name, tmp_path):
    source = with_sound(plain, tmp_path / name, SOUNDS[name])
    reader = reelset.VideoReader(source)
    # FFmpeg 5.1 writes the pictures late by the delay of Opus.
    late = reader.metadata.start_time if name == "opus.mkv" else 0
    for first, stop in [(0, 20), (10, 47), (52, 88)]:
        cut = saved(segment_of(reader, first, stop), tmp_path / "cut.mp4")
        assert read_codes(cut[:]) == [*range(first, stop)]
        assert_sweeps(tmp_path / "cut.mp4", late + first / 30, (stop - first) / 30)


def test_the_first_sample_is_that_of_the_source(plain, tmp_path):
    source = with_sound(plain, tmp_path / "a.mp4", "aac -aac_pns 0")
    for reencode in (False, True):
        reelset.VideoReader(source).segment(1.1, 2).save(tmp_path / "b.mp4", reencode=reencode)
        whole, cut = (
            np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), "<f4")
            for path in (source, tmp_path / "b.mp4")
        )
        assert 0 <= len(cut) - 0.9 * RATE < 1024
        assert cut == pytest.approx(whole[52_800 : 52_800 + len(cut)], abs=1e-5)


def test_sound_that_begins_late_and_ends_early(plain, tmp_path):
    source = with_sound(plain, tmp_path / "a.mkv", "flac", delay=1, seconds=1)
    reader = reelset.VideoReader(source)
    reader.segment(0.5, 2.8).save(tmp_path / "b.mp4")
    assert_sweeps(tmp_path / "b.mp4", -0.5, 1.5)
    for silent in (reader.segment(0, 0.5), reader.segment(2.5)):
        assert len(saved(silent, tmp_path / "b.mp4").metadata.streams) == 1


def test_sound_follows_a_clock_that_starts_over(plain, tmp_path):
    part = with_sound(plain, tmp_path / "a.ts", "mp2").read_bytes()
    reader = reelset.VideoReader(part * 3)
    segment_of(reader, 90 + 40, 90 + 70).save(tmp_path / "b.mp4")
    assert_sweeps(tmp_path / "b.mp4", 40 / 30, 1)
    segment_of(reader, 75, 90 + 30).save(tmp_path / "b.mp4")
    assert len(heard(tmp_path / "b.mp4")[1]) / RATE == pytest.approx(1.5, abs=0.05)


def test_every_stream_of_sound_is_kept(plain, tmp_path):
    first = with_sound(plain, tmp_path / "a.mp4", "aac")
    second = with_sound(plain, tmp_path / "b.mp4", "alac", delay=0.25)
    maps = ["-map", "0:a", "-map", "0:v", "-map", "1:a"]
    ffmpeg("-i", first, "-i", second, *maps, "-c", "copy", tmp_path / "c.mp4")
    reelset.VideoReader(tmp_path / "c.mp4").segment(1, 2).save(tmp_path / "d.mp4")
    assert_sweeps(tmp_path / "d.mp4", 1, 1, stream=0)
    assert_sweeps(tmp_path / "d.mp4", 0.75, 1, stream=1)


def test_sound_that_mp4_cannot_hold_is_left_out_only_if_asked(plain, tmp_path):
    vp9 = make_video(tmp_path / "vp9.webm", 30, *VP9.split())
    for video, codec in [(plain, "wmav2"), (vp9, "pcm_s16le")]:
        segment = reelset.VideoReader(with_sound(video, tmp_path / "a.mkv", codec)).segment(0.5, 1)
        try:
            segment.save(tmp_path / "b.mp4")
        except reelset.UnsupportedError as error:
            assert codec in str(error) and "keep_audio=False" in str(error)
        else:
            # FFmpeg 6.1 and later put uncompressed sound in an MP4.
            assert codec == "pcm_s16le"
            assert_sweeps(tmp_path / "b.mp4", 0.5, 0.5)
        cut = saved(segment, tmp_path / "b.mp4", keep_audio=False)
        assert len(cut) == 15 and len(cut.metadata.streams) == 1


@pytest.mark.parametrize("reencode", [False, True])
def test_the_file_is_the_same_each_time_and_begins_with_its_index(plain, reencode, tmp_path):
    source = with_sound(plain, tmp_path / "a.mp4", "aac")
    (tmp_path / "b.mp4").write_text("an older file")
    reelset.VideoReader(source).segment(0.5, 2).save(tmp_path / "b.mp4", reencode=reencode)
    again = reelset.VideoReader(source.read_bytes(), threads=2).segment(0.5, 2)
    again.save(str(tmp_path / "c.mp4"), reencode=reencode)
    data = (tmp_path / "b.mp4").read_bytes()
    assert data == (tmp_path / "c.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert sorted(os.listdir(tmp_path)) == ["a.mp4", "b.mp4", "c.mp4"]


def test_the_file_that_is_read_is_never_replaced(plain, tmp_path, monkeypatch):
    source = tmp_path / "a.mp4"
    source.write_bytes(plain.read_bytes())
    (tmp_path / "link.mp4").symlink_to(source)
    monkeypatch.chdir(tmp_path)
    with source.open("rb") as file:
        for opened in ("a.mp4", "link.mp4", file):
            with pytest.raises(FileExistsError, match="would replace the video"):
                reelset.VideoReader(opened).segment(1, 2).save(source)
    assert source.read_bytes() == plain.read_bytes()
    assert len(saved(reelset.VideoReader("a.mp4"), "b.MP4")) == 90


def test_an_output_that_cannot_be_written_is_named(plain, tmp_path):
    reader = reelset.VideoReader(plain)
    with pytest.raises(reelset.InvalidError, match=r"a\.mkv: .* must end in \.mp4 or \.mov"):
        reader.save(tmp_path / "a.mkv")
    with pytest.raises(FileNotFoundError, match=r"absent/a\.mp4"):
        reader.save(tmp_path / "absent/a.mp4")


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """Five minutes with sound, in some 8 MB."""
    folder = tmp_path_factory.mktemp("long")
    lossless = make_video(folder / "a.mp4", 90, *f"{X264} -g 30 -qp 0".split(), height=128)
    part = with_sound(lossless, folder / "b.mp4", "aac")
    yield remux(part, folder / "long.mp4", before=("-stream_loop", 99))
    (folder / "long.mp4").unlink()


class InterruptingFile(CountingFile):
    """Presses Ctrl-C once `limit` bytes have been read."""

    limit = float("inf")

    def read(self, size=-1):
        if self.count > self.limit:
            self.limit = float("inf")
            signal.raise_signal(signal.SIGINT)
        return super().read(size)


@pytest.mark.parametrize("reencode", [False, True])
def test_ctrl_c_leaves_the_older_file(long_video, reencode, tmp_path):
    reader = reelset.VideoReader(file := InterruptingFile(long_video.read_bytes()))
    (tmp_path / "a.mp4").write_text("older")
    file.limit = file.count + 200_000
    with pytest.raises(KeyboardInterrupt):
        reader.save(tmp_path / "a.mp4", reencode=reencode)
    assert os.listdir(tmp_path) == ["a.mp4"] and (tmp_path / "a.mp4").read_text() == "older"
    assert len(saved(reader.segment(0, 1), tmp_path / "a.mp4")) == 30


def test_a_remote_mp4_is_fetched_only_around_the_cut(long_video, site, tmp_path):
    site.files["/long.mp4"] = long_video.read_bytes()
    reelset.VideoReader(f"{site.url}/long.mp4").segment(200.5, 202).save(tmp_path / "a.mp4")
    assert site.bytes_sent < 0.1 * long_video.stat().st_size
    reelset.VideoReader(long_video).segment(200.5, 202).save(tmp_path / "b.mp4")
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()


def test_a_segment_is_stored_in_a_cell_as_its_cut(plain, tmp_path):
    reader = reelset.VideoReader(with_sound(plain, tmp_path / "a.mp4", "aac"))
    reader.segment(0.5, 1.5).save(tmp_path / "b.mp4")
    cell = reelset.Video().encode_example(reader.segment(0.5, 1.5))
    assert cell == {"bytes": (tmp_path / "b.mp4").read_bytes(), "path": None}

    rows = ({"video": reader.segment(start, start + 0.5)} for start in (0.2, 1.9))
    reelset.write(tmp_path / "shots", rows, features={"video": reelset.Video()})
    shots = [row["video"] for row in reelset.open(tmp_path / "shots")]
    assert [read_codes(shot[:]) for shot in shots] == [[*range(6, 21)], [*range(57, 72)]]
    assert read_codes(saved(shots[1].segment(0.1), tmp_path / "c.mp4")[:]) == [*range(60, 72)]
    assert_sweeps(tmp_path / "c.mp4", 2, 0.4)


def corpus_names():
    if not SHARED.exists():
        return []
    files = json.loads((SHARED / "corpus/video/manifest.json").read_text())["files"]
    return [
        file["file"] for file in files if file["file"].startswith(("h264", "hevc", "vp9", "av1"))
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
@pytest.mark.parametrize("name", corpus_names())
def test_random_cuts_of_the_corpus(name, tmp_path):
    source = SHARED / "corpus/video" / name
    reader = reelset.VideoReader(source)
    spans = random_spans(reader, 4, name)
    if "size_change" not in name:
        check_cuts(source, spans, tmp_path)
        return
    # Each reader resizes the later frames in its own way, so each is compared with itself.
    ((_, checksums),) = frame_tables([source], tmp_path)
    for start, stop in [(3, 30), (35, 50), *spans]:
        segment = segment_of(reader, start, stop)
        if start >= 40:
            with pytest.raises(reelset.UnsupportedError, match="the size changes"):
                segment.save(tmp_path / "a.mp4")
            continue
        assert np.array_equal(saved(segment, tmp_path / "a.mp4")[:], segment[:])
        assert frame_tables([tmp_path / "a.mp4"], tmp_path)[0][1] == checksums[start:stop]
        assert len(torchcodec_of(tmp_path / "a.mp4")) == stop - start
