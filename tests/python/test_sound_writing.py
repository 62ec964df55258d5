"""Sound that is written, or kept by the preset, is in step with the frames to the sample."""

import av
import numpy as np
import pytest
import reelset
from building import rows
from support import SHARED, cli, coded_frames, ffmpeg, linked_ffmpeg_version, make_video, read_codes

FRAMES = coded_frames(15)
KEEP = ("--preset", "train", "--keep-audio")


def sweep(seconds, rate=48000, channels=1):
    """Tones that rise, so that no stretch comes twice and no two channels are alike."""
    time = np.arange(round(seconds * rate)) / rate
    pitches = 300 + 170 * np.arange(channels)[:, None]
    return (0.4 * np.sin(2 * np.pi * time * (pitches + 700 * time))).astype(np.float32)


def shift_of(found, wanted):
    """The shift of at most 200 samples at which the first channels agree best."""
    middle = wanted[0, 1000:-1000]
    errors = [
        np.abs(found[0, start : start + len(middle)] - middle).mean() for start in range(800, 1201)
    ]
    return int(np.argmin(errors)) - 200


def written(path, sound, rate, frames=FRAMES, **options):
    with reelset.VideoWriter(path, sample_rate=rate, **options) as writer:
        writer.write_audio(sound)
        for frame in frames:
            writer.write(frame)
    return path


@pytest.mark.parametrize(
    ("name", "rate", "channels", "options", "codec", "tolerance"),
    [
        ("a.mp4", 44100, 2, {}, "aac", 0.005),
        ("a.mp4", 8000, 1, {"codec": "mpeg4"}, "aac", 0.02),
        ("a.mov", 48000, 3, {}, "aac", 0.005),
        ("a.mp4", 48000, 5, {}, "aac", 0.005),
        ("a.mov", 22051, 2, {"lossless": True}, "pcm_s16le", 2**-16),
        ("a.mkv", 22051, 6, {}, "flac", 2**-24),
        ("a.webm", 48000, 2, {}, "opus", 0.05),
    ],
)
def test_written_sound_starts_with_the_first_frame(
    name, rate, channels, options, codec, tolerance, tmp_path
):
    sound = sweep(0.5, rate, channels)
    path = written(tmp_path / name, sound, rate, **options)

    video = reelset.VideoReader(path)
    assert read_codes(video[:]) == list(range(15)) and video.metadata.start_time == 0
    own = reelset.AudioReader(path)
    assert (own.metadata.codec, own.metadata.sample_rate) == (codec, rate)
    assert own[:].shape == sound.shape
    assert np.abs(own[:] - sound).mean(axis=1).max() <= tolerance
    assert shift_of(video.audio()[:], sound) == 0
    with av.open(str(path)) as file:
        planar = av.AudioResampler("fltp")
        parts = [part for frame in file.decode(audio=0) for part in planar.resample(frame)]
    assert shift_of(np.hstack([part.to_ndarray() for part in parts]), sound) == 0


def stated_padding(path):
    """The samples in the only `DiscardPadding` of a Matroska file, which counts nanoseconds."""
    rest = path.read_bytes().rpartition(b"\x75\xa2")[2]
    return round(int.from_bytes(rest[1 : 1 + (rest[0] & 15)]) * 48000 / 1e9)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm"])
@pytest.mark.parametrize("samples", [1, 119, 1024, 5000, 30001])
def test_sound_of_any_length_keeps_it(name, samples, tmp_path):
    path = written(tmp_path / name, sweep(1)[:, :samples], 48000, FRAMES[:3])
    if name == "a.webm" and samples < 120 and linked_ffmpeg_version() >= 8:
        # Its demuxer drops the mark of the padding from a track's first packet.
        assert stated_padding(path) + samples == len(reelset.AudioReader(path))
    else:
        assert len(reelset.AudioReader(path)) == samples
    assert len(reelset.VideoReader(path)) == 3


def test_the_order_and_the_pieces_do_not_change_the_file(tmp_path):
    sound = sweep(0.5, 16000, 2)
    pieces = np.split(sound, np.sort(np.random.default_rng(0).integers(0, 8000, 14)), axis=1)
    with reelset.VideoWriter(tmp_path / "b.mp4", sample_rate=16000) as writer:
        for frame, piece in zip(FRAMES, pieces, strict=True):
            writer.write(frame)
            writer.write_audio(piece)
    assert (tmp_path / "b.mp4").read_bytes() == written(
        tmp_path / "a.mp4", sound, 16000
    ).read_bytes()


def test_integers_are_scaled_and_kept_by_a_lossless_file(tmp_path):
    sound = np.random.default_rng(0).integers(-32768, 32768, 3000, np.int16)
    path = written(tmp_path / "a.mkv", sound, 8000, lossless=True)
    assert (reelset.AudioReader(path)[:] * 32768 == sound).all()


def test_a_writer_that_gets_no_samples_writes_a_silent_video(tmp_path):
    path = written(tmp_path / "a.mp4", np.zeros((2, 0)), 8000)
    assert reelset.VideoReader(path).audio() is None


def test_bad_sound_is_refused_and_the_video_goes_on(tmp_path):
    for name, rate in ("a.mp4", 12345), ("a.webm", 44100), ("a.mkv", 0):
        with pytest.raises(reelset.Error, match=f"not {rate}"):
            reelset.VideoWriter(tmp_path / name, sample_rate=rate)
    with pytest.raises(reelset.Error, match="sample_rate="):
        reelset.VideoWriter(tmp_path / "a.mp4").write_audio([0.0])
    assert not list(tmp_path.iterdir())

    with reelset.VideoWriter(tmp_path / "a.mkv", sample_rate=8000) as writer:
        writer.write_audio(np.zeros((2, 100)))
        for sound, why in [
            (np.zeros((100, 2)), r"\(channels, samples\)"),
            (np.zeros(100), "the first had 2"),
            (np.full((2, 100), np.nan), "NaN"),
            (["a"], "floats"),
        ]:
            with pytest.raises(reelset.Error, match=why):
                writer.write_audio(sound)
        writer.write(FRAMES[0])
    assert len(reelset.AudioReader(tmp_path / "a.mkv")) == 100


def with_tracks(path, *codecs, options=(), delay=0, seconds=2):
    """A video of two seconds, with a track of its own pitch for each codec."""
    path.parent.mkdir(exist_ok=True)
    inputs = ["-i", make_video(path.parent.parent / "silent.mp4", 60, width=32, height=16)]
    outputs = ["-map", 0, "-c:v", "copy"]
    for track, codec in enumerate(codecs):
        tone = f"aevalsrc=0.4*sin(2*PI*t*({300 + 200 * track}+700*t)):s=48000:d={seconds}"
        inputs += ["-itsoffset", delay, "-f", "lavfi", "-i", tone]
        outputs += ["-map", track + 1, f"-c:a:{track}", codec]
    ffmpeg(*inputs, *outputs, "-aac_pns", 0, *options, path)
    return path


def kept(source):
    out = source.parent.parent / "out"
    cli("build", source.parent, out, *KEEP, "--short-side", 16)
    return reelset.VideoReader(rows(out)[0]["video"]["bytes"])


def sound_streams(video):
    return [stream for stream in video.metadata.streams if stream.kind == "audio"]


def assert_same_sound(copy, original, tolerance=1e-4):
    streams = zip(sound_streams(copy), sound_streams(original), strict=True)
    for new, old in [(None, None), *((new.index, old.index) for new, old in streams)]:
        found, wanted = copy.audio(stream=new)[:], original.audio(stream=old)[:]
        assert found.shape == wanted.shape and np.abs(wanted).max() > 0.1
        assert np.abs(found - wanted).max() <= tolerance


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_the_preset_keeps_every_track_and_the_default(name, tmp_path):
    default = ("-disposition:a:0", 0, "-disposition:a:1", "default")
    source = with_tracks(tmp_path / "in" / name, "aac", "ac3", "alac", options=default)
    copy = kept(source)
    found = [(stream.codec, stream.default) for stream in sound_streams(copy)]
    assert found == [("aac", False), ("ac3", True), ("alac", False)]
    assert_same_sound(copy, reelset.VideoReader(source))


@pytest.mark.parametrize("before_wrap", [1.45, 2.0, 3.0])
def test_the_preset_keeps_the_sound_across_a_wrap_of_the_clock(before_wrap, tmp_path):
    offset = ("-output_ts_offset", 2**33 / 90000 - before_wrap)
    source = with_tracks(tmp_path / "in/a.ts", "mp2", "aac", options=offset)
    assert_same_sound(kept(source), reelset.VideoReader(source))


@pytest.mark.parametrize(
    ("name", "codec", "delay", "seconds"),
    [
        ("a.mkv", "libopus", 0, 1.3),
        ("a.mkv", "libvorbis", 0, 1.3),
        ("a.mkv", "flac", 0.333, 1),
        ("a.mkv", "pcm_s16le", 0, 3),
        ("a.ts", "libopus", 0, 1.3),
        ("a.ts", "libopus", 0.3, 1.3),
        ("a.mp4", "aac", 0.5, 0.7),
        ("a.mp4", "libmp3lame", 0, 3),
    ],
)
def test_the_preset_keeps_sound_that_is_late_short_or_long(name, codec, delay, seconds, tmp_path):
    source = with_tracks(tmp_path / "in" / name, codec, delay=delay, seconds=seconds)
    copy = kept(source)
    assert_same_sound(copy, reelset.VideoReader(source))
    whole = rows(tmp_path / "out")[0]["video"]["bytes"]
    own = reelset.AudioReader(source)
    lead = max(reelset.VideoReader(source).metadata.start_time - own.metadata.start_time, 0)
    assert len(reelset.AudioReader(whole)) == len(own) - round(lead * 48000)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mkv", "libopus", ""),
        ("a.mkv", "libopus", "-frame_duration 2.5"),
        ("a.mkv", "aac", "-ar 44100"),
        ("a.mkv", "flac", "-ar 44100"),
        ("a.mkv", "flac", r"-af aselect=not(between(t\,0.8\,1))"),
        ("a.mkv", "libmp3lame", ""),
        ("a.mkv", "libvorbis", ""),
        ("a.flv", "aac", ""),
        ("a.avi", "libmp3lame", ""),
        ("a.ts", "libopus", ""),
        ("a.ts", "libopus", f"-output_ts_offset {2**33 / 90000 - 2}"),
        ("a.ts", "aac", "-ar 44100"),
    ],
)
def test_a_cut_has_the_samples_of_its_segment(name, codec, options, tmp_path):
    source = with_tracks(tmp_path / "in" / name, codec, options=options.split(), seconds=1.5)
    video = reelset.VideoReader(source)
    # A cut of Vorbis is silent until its first whole packet.
    first = 2048 if codec == "libvorbis" else 0
    for start, end in (0, 0.5), (0.3, 0.8), (0.7, 1.2), (0.9, 1.3), (1.1, 1.9):
        segment = video.segment(start, end)
        segment.save(tmp_path / "cut.mp4")
        found, wanted = reelset.VideoReader(tmp_path / "cut.mp4").audio()[:], segment.audio()[:]
        assert found.shape == wanted.shape and np.abs(wanted).max() > 0.1
        assert np.abs(found - wanted)[:, first:].max() <= (1e-3 if codec == "libopus" else 1e-5)
    assert_same_sound(kept(source), video)


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are absent")
@pytest.mark.parametrize(
    "source", sorted(SHARED.glob("corpus/sound/video_*")), ids=lambda path: path.name
)
def test_the_preset_keeps_the_sound_of_the_corpus(source, tmp_path):
    link = tmp_path / "in" / source.name
    link.parent.mkdir()
    link.write_bytes(source.read_bytes())
    copy, original = kept(link), reelset.VideoReader(source)
    if original.audio() is None:
        assert copy.audio() is None
    else:
        assert_same_sound(copy, original, tolerance=1e-3)
