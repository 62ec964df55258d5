"""Sample `i` is the one that a player plays, in any range, at any rate, and beside the frames."""

import json
import random
import struct

import numpy as np
import pytest
import reelset
import soundfile
from reelset import AudioReader, VideoReader
from sounds import (
    AAC,
    FORMS,
    GAPLESS,
    ID3V1,
    LOSSLESS,
    ape_tag,
    encode,
    id3v2,
    make_sound,
    plain_decode,
    spans,
    tones,
)
from support import SHARED, ffmpeg, make_video


def assert_ranges_are_slices(reader, whole, tolerance=0):
    for start, stop in spans(len(reader), random.Random(0)):
        part = reader[start:stop]
        assert part.shape == whole[:, start:stop].shape
        assert np.abs(part - whole[:, start:stop]).max(initial=0) <= tolerance, (start, stop)


def lag(found, wanted):
    """By how many samples `found` is late."""
    size = 1 << (len(found) + len(wanted)).bit_length()
    cross = np.fft.irfft(np.fft.rfft(found, size) * np.fft.rfft(wanted, size).conj())
    return (int(cross.argmax()) + size // 2) % size - size // 2


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_its_samples_in_any_range(name, tmp_path):
    rate, channels, _ = FORMS[name]
    path, signal = make_sound(tmp_path, name), tones(rate, channels)
    reader = AudioReader(path)
    whole, plain = reader[:], plain_decode(path, channels)
    assert (reader.metadata.sample_rate, reader.metadata.channels) == (rate, channels)
    assert whole.dtype == np.float32 and whole.shape == (channels, len(reader))
    if name in LOSSLESS:
        assert whole.shape == signal.shape and np.abs(whole - signal).max() < 0.02
        # The program finds no samples in its own piped RF64.
        assert np.array_equal(whole, plain) or name == "piped_rf64.wav"
    elif name in GAPLESS:
        assert whole.shape == signal.shape
        # Opus's speech mode shifts the phase by a little.
        slack = 6 if name == "speech.opus" else 0
        for channel in {0, 1, 2, 4, 5} & set(range(channels)):
            assert abs(lag(whole[channel], signal[channel])) <= slack
        assert np.sqrt(np.mean((whole - signal) ** 2)) < (0.1 if slack else 0.05)
    else:
        # AC-3 is dithered, and the program draws other noise.
        assert (
            whole.shape == plain.shape
            and np.abs(whole - plain).max() <= 0.01 * ("ac3" in name) + 1e-6
        )
    is_opus = reader.metadata.codec == "opus"
    assert_ranges_are_slices(reader, whole, 0.002 if is_opus else 0)
    assert np.array_equal(AudioReader(path.read_bytes())[:], whole)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
def test_a_long_flac_of_uneven_rate_is_searched(subtype, tmp_path):
    noise = np.random.default_rng(0).uniform(-0.9, 0.9, (400_000, 2))
    noise[30_000:250_000] = 0
    soundfile.write(tmp_path / "a.flac", noise, 8000, subtype)
    whole = soundfile.read(tmp_path / "a.flac", dtype="float32")[0].T
    reader = AudioReader(tmp_path / "a.flac")
    assert np.array_equal(reader[:], whole)
    for start in range(0, 400_000, 8191):
        assert np.array_equal(reader[start : start + 50], whole[:, start : start + 50])


def test_flac_with_a_seek_table_a_picture_and_tags(tmp_path):
    data = make_sound(tmp_path, "s16.flac").read_bytes()
    table = b"\x03" + (36).to_bytes(3, "big") + struct.pack(">QQH", 0, 0, 4608) + b"\xff" * 18
    picture = b"\x06" + (len(data)).to_bytes(3, "big") + data
    dressed = id3v2(b"x" * 300) + data[:42] + table + picture + data[42:] + ID3V1
    assert np.array_equal(AudioReader(dressed)[:], AudioReader(data)[:])


@pytest.mark.parametrize("name", ["stereo.mp3", "piped.mp3", "adts.aac"])
def test_tags_around_frames_change_nothing(name, tmp_path):
    data = make_sound(tmp_path, name).read_bytes()
    whole = AudioReader(data)[:]
    # A picture may hold any bytes, even those of frames.
    cover = data[-4000:]
    lyrics = b"LYRICSBEGININD0000210" + b"000021LYRICS200"
    for dressed in [
        id3v2(cover) + id3v2(b"") + data + ID3V1,
        data + ape_tag(cover),
        data + ape_tag(cover, header=False) + lyrics + ID3V1,
        data + bytes(5000),
    ]:
        assert np.array_equal(AudioReader(dressed)[:], whole)


def test_an_mp3_that_begins_and_ends_within_a_frame_keeps_the_whole_ones(tmp_path):
    data = make_sound(tmp_path, "piped.mp3").read_bytes()
    whole, part = AudioReader(data)[:], AudioReader(data[1001:-20])[:]
    assert 0 < whole.shape[1] - part.shape[1] < 15 * 1152
    assert np.array_equal(part[:, -20000:], whole[:, -20000 - 1152 : -1152])


def test_a_wav_with_odd_chunks_and_sizes_that_were_never_filled_in(tmp_path):
    data = make_sound(tmp_path, "s16.wav").read_bytes()
    at, whole = data.index(b"data"), AudioReader(data)[:]
    head, samples = data[8:at] + b"note\3\0\0\0abc\0", data[at + 8 :]
    for riff_size, size in [(0, 0), (36, 0), (0x7FFFF024, 0x7FFFF000), (2**32 - 1, 2**32 - 1)]:
        riff, chunk = b"RIFF" + struct.pack("<I", riff_size), b"data" + struct.pack("<I", size)
        assert np.array_equal(AudioReader(riff + head + chunk + samples)[:], whole)
    assert np.array_equal(AudioReader(data + b"LIST\4\0\0\0INFO")[:], whole)


@pytest.mark.parametrize("codec", ["adpcm_ima_wav", "adpcm_ms"])
def test_adpcm_ends_where_its_fact_chunk_says(codec, tmp_path):
    data = encode(tmp_path / "a.wav", tones(8000, 2), 8000, f"-c:a {codec}").read_bytes()
    blocks, at = plain_decode(tmp_path / "a.wav", 2), data.index(b"fact") + 8
    stored, real = blocks.shape[1], tones(8000).shape[1]
    assert stored > real
    # A length outside the last block is a mistake of the program that wrote it.
    for stated, length in [(real, real), (0, stored), (real // 2, stored), (stored + 9, stored)]:
        found = AudioReader(data[:at] + struct.pack("<I", stated) + data[at + 4 :])[:]
        assert np.array_equal(found, blocks[:, :length])


@pytest.mark.parametrize("codec", ["adpcm_ima_wav", "adpcm_ms"])
@pytest.mark.parametrize("channels", [1, 2])
def test_adpcm_in_quicktime_is_listed_by_samples_and_read_by_blocks(codec, channels, tmp_path):
    sound = encode(tmp_path / "a.wav", tones(8000, channels), 8000)
    # Pictures split the sound into chunks.
    pictures = make_video(tmp_path / "a.mp4", 30)
    path = tmp_path / "a.mov"
    ffmpeg(
        "-i", pictures, "-i", sound, "-c:v", "copy", "-c:a", codec, "-movie_timescale", 8000, path
    )
    reader, whole = AudioReader(path), plain_decode(path, channels)
    assert np.array_equal(reader[:], whole)
    assert_ranges_are_slices(reader, whole)


def test_one_block_of_stereo_adpcm_from_libsndfile_is_whole(tmp_path):
    soundfile.write(tmp_path / "a.wav", tones(8000, 2)[:, :500].T, 8000, "IMA_ADPCM")
    assert len(AudioReader(tmp_path / "a.wav")) == soundfile.info(tmp_path / "a.wav").frames


@pytest.mark.parametrize("name", ["a.webm", "a.opus", "a.ts"])
def test_opus_from_a_lower_rate_loses_all_of_its_padding(name, tmp_path):
    reader = AudioReader(encode(tmp_path / name, tones(16000), 16000, "-c:a libopus"))
    assert reader[:].shape == tones(48000).shape
    assert abs(lag(reader[:][0], tones(48000)[0])) <= 3


def test_nothing_is_clipped_and_an_empty_file_is_empty(tmp_path):
    loud = tones(8000) * 9
    assert np.array_equal(
        AudioReader(encode(tmp_path / "a.wav", loud, 8000, "-c:a pcm_f32le"))[:], loud
    )
    soundfile.write(tmp_path / "empty.wav", np.zeros((0, 2)), 8000)
    assert AudioReader(tmp_path / "empty.wav", sample_rate=16000)[:].shape == (2, 0)


def test_apples_tag_marks_the_priming_as_an_edit_does(tmp_path):
    signal = tones(44100)
    data = encode(tmp_path / "a.m4a", signal, 44100, f"{AAC} -use_editlist 0").read_bytes()

    def box(kind, body):
        return struct.pack(">I", len(body) + 8) + kind + body

    text = b" 00000000 00000400 00000000 %016X" % signal.shape[1]
    tag = box(b"name", b"\0\0\0\0iTunSMPB") + box(b"data", b"\0\0\0\1\0\0\0\0" + text)
    moov, udta = data.index(b"moov") - 4, data.index(b"udta") - 4
    tags = box(b"udta", box(b"meta", bytes(4) + box(b"ilst", box(b"----", tag))))
    found = AudioReader(data[:moov] + box(b"moov", data[moov + 8 : udta] + tags))[:]
    assert found.shape == signal.shape and lag(found[0], signal[0]) == 0


def test_a_long_matroska_track_is_demuxed_again(tmp_path):
    signal = tones(96000, 2, 6)
    reader = AudioReader(encode(tmp_path / "a.mka", signal, 96000, "-c:a pcm_f32le"))
    assert_ranges_are_slices(reader, signal)


class TestConversion:
    @pytest.mark.parametrize(
        ("stored", "asked"), [(44100, 16000), (48000, 16000), (8000, 22050), (11025, 11000)]
    )
    def test_sample_k_lies_at_k_over_the_rate(self, stored, asked, tmp_path):
        path = encode(tmp_path / "a.wav", tones(stored, 2, 0.6)[:, :-7], stored, "-c:a pcm_f32le")
        reader = AudioReader(path, sample_rate=asked)
        assert len(reader) == -(-len(AudioReader(path)) * asked // stored)
        whole, wanted = reader[:], tones(asked, 2, 0.6)
        middle = slice(asked // 10, asked // 2)
        assert np.abs(whole[:, middle] - wanted[:, middle]).max() < 1e-5
        assert_ranges_are_slices(reader, whole)

    @pytest.mark.parametrize(("pitch", "level"), [(7000, 1), (8300, 0), (11000, 0)])
    def test_what_the_new_rate_cannot_hold_is_removed(self, pitch, level, tmp_path):
        tone = np.sin(2 * np.pi * pitch * np.arange(22050) / 44100)[None].astype(np.float32)
        path = encode(tmp_path / "a.wav", tone, 44100, "-c:a pcm_f32le")
        middle = AudioReader(path, sample_rate=16000)[2000:6000]
        assert np.sqrt(2 * np.mean(middle**2)) == pytest.approx(level, abs=1e-5)

    def test_other_channels_are_each_the_mean(self, tmp_path):
        path = make_sound(tmp_path, "six.wav")
        mean = AudioReader(path)[:].mean(axis=0)
        for channels in (1, 2):
            assert np.allclose(
                AudioReader(path, channels=channels)[:], [mean] * channels, atol=1e-7
            )
        mono = make_sound(tmp_path, "f32.wav")
        assert np.array_equal(AudioReader(mono, channels=2)[:], [*AudioReader(mono)[:]] * 2)


RATE = 48000
# Samples in a frame of the videos, which have 25 a second.
FRAME = 1920


def with_sound(folder, name, options, *, delay=0, seconds=2):
    """A video of two seconds, whose sound begins `delay` seconds after its frames."""
    pictures = make_video(folder / "pictures.mp4", 50, rate=25)
    sound = encode(folder / "sound.wav", tones(RATE, 1, seconds), RATE, "-c:a pcm_f32le")
    inputs = [
        "-itsoffset",
        max(-delay, 0),
        "-i",
        pictures,
        "-itsoffset",
        max(delay, 0),
        "-i",
        sound,
    ]
    ffmpeg(*inputs, "-c:v", "copy", *options.split(), folder / name)
    return folder / name


class TestWithFrames:
    @pytest.mark.parametrize(
        ("name", "options", "delay"),
        [
            ("a.mp4", AAC, 0),
            ("a.mp4", f"{AAC} -movie_timescale 48000", 0.4),
            ("a.mp4", f"{AAC} -movflags +frag_keyframe+empty_moov+delay_moov", 0),
            ("a.mov", "-c:a pcm_s16le", 0.2),
            ("a.mkv", "-c:a flac", -0.4),
            ("a.ts", "-c:a libopus", 0.4),
            ("a.ts", AAC, -0.4),
            ("a.ts", f"{AAC} -output_ts_offset 95441.4", 0),
            ("a.ts", f"{AAC} -output_ts_offset 95442.1", -0.4),
            ("a.ts", f"{AAC} -output_ts_offset 95442.1", 0.4),
        ],
    )
    def test_sample_0_lies_at_frame_0(self, name, options, delay, tmp_path):
        video = VideoReader(with_sound(tmp_path, name, options, delay=delay))
        reader, shift = video.audio(), round(delay * RATE)
        whole = reader[:]
        assert whole.shape == (1, 50 * FRAME)
        assert reader.metadata.start_time == video.metadata.start_time
        assert lag(whole[0], tones(RATE, 1, 2)[0]) == shift
        assert not whole[:, : max(shift - 1100, 0)].any()
        assert not whole[:, 50 * FRAME + shift + 1100 :].any()

        part = video.segment(0.6, 1.2).audio()
        assert np.array_equal(part[:], whole[:, 15 * FRAME : 30 * FRAME])
        assert len(video.segment(0.6, 1.2).audio(sample_rate=16000)) == 9600

    @pytest.mark.parametrize("options", ["", "-application lowdelay"])
    def test_matroskas_codec_delay_is_not_rounded(self, options, tmp_path):
        video = VideoReader(with_sound(tmp_path, "a.mkv", f"-c:a libopus {options}"))
        # The first block is at 0, and the delay is as long as the priming.
        assert AudioReader(tmp_path / "a.mkv").metadata.start_time == pytest.approx(0, abs=1e-9)
        # FFmpeg 5.1 writes the pictures late by the delay.
        late = round(video.metadata.start_time * RATE)
        assert lag(video.audio()[:][0], tones(RATE, 1, 2)[0]) == -late

    def test_joined_streams_keep_sound_and_frames_together(self, tmp_path):
        one = with_sound(tmp_path, "a.ts", AAC, seconds=1.5).read_bytes()
        whole, part = VideoReader(one + one).audio()[:], VideoReader(one).audio()[:]
        assert whole.shape == (1, 100 * FRAME)
        assert np.array_equal(whole[:, 51 * FRAME :], part[:, FRAME:])
        assert len(AudioReader(one + one)) == 2 * len(AudioReader(one))

    @pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
    def test_a_gap_is_silence_and_what_follows_keeps_its_time(self, name, tmp_path):
        gap = r"-af aselect=not(between(t\,0.5\,1))"
        whole = VideoReader(with_sound(tmp_path, name, f"{AAC} {gap}")).audio()[:][0]
        assert not whole[round(0.6 * RATE) : round(0.95 * RATE)].any()
        late = slice(round(1.2 * RATE), None)
        # Matroska rounds times to a millisecond.
        assert abs(lag(whole[late], tones(RATE, 1, 2)[0][late])) <= 48 * (name == "a.mkv")

    def test_the_default_track_is_read_unless_another_is_named(self, tmp_path):
        one = with_sound(tmp_path, "one.mkv", "-c:a flac")
        other = make_sound(tmp_path, "u8.wav")
        defaults = ["-disposition:a:0", "0", "-disposition:a:1", "default"]
        path = tmp_path / "two.mkv"
        ffmpeg("-i", one, "-i", other, "-map", 0, "-map", 1, "-c", "copy", *defaults, path)
        video = VideoReader(path)
        assert video.audio().metadata.stream == AudioReader(path).metadata.stream == 2
        assert video.audio(stream=1).metadata.sample_rate == RATE
        assert video.audio().metadata.sample_rate == 8000
        with pytest.raises(reelset.OutOfRangeError, match=r"choose from \[1, 2\]"):
            video.audio(stream=0)


RESAMPLED = "video_gap.ts", "VideoReader.audio(sample_rate=16000, channels=1)"


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
class TestCorpora:
    def test_the_scorer_has_every_file_right(self, monkeypatch):
        monkeypatch.syspath_prepend(SHARED / "tools")
        from score_sound import checks

        folder = SHARED / "corpus/sound"
        entries = json.loads((folder / "manifest.json").read_text())["files"]
        assert len(entries) >= 20
        for entry in entries:
            for name, faults in checks(reelset, str(folder / entry["file"]), entry, 0):
                # Resampling takes most of the time, and is the same for every codec.
                if "sample_rate" not in name or (entry["file"], name) == RESAMPLED:
                    assert list(faults) == [], (entry["file"], name)

    def test_the_burst_of_a_marked_frame_begins_with_it(self):
        folder = SHARED / "corpus/sound"
        entries = json.loads((folder / "manifest.json").read_text())["files"]
        marked = [entry for entry in entries if entry.get("video", {}).get("marked")]
        assert len(marked) >= 7
        for entry in marked:
            video = VideoReader(folder / entry["file"])
            (track,) = [track for track in entry["tracks"] if track["default"]]
            rate = track["sample_rate"]
            times = np.arange(round(0.02 * rate)) / rate
            burst = np.sin(np.pi * times / 0.02) ** 2 * np.sin(2 * np.pi * 3500 * times)
            for frame in entry["video"]["marked"]:
                clip = video.segment(video.timestamps[frame])
                assert np.array_equal(clip[0], video[frame])
                # A container that rounds its times leaves that much open.
                slack = max(1, track["video"]["slack"] * rate)
                assert abs(lag(clip.audio().get_range(0, 0.02)[0], burst)) <= slack, entry["file"]
