"""`AudioReader` as a Python object, on remote files, and on files that are bad."""

import contextlib
import copy
import io
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import reelset
import soundfile
from reelset import AudioReader, VideoReader
from sounds import AAC, FORMS, encode, make_sound, tones
from support import CountingFile, ffmpeg, make_video


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    return make_sound(tmp_path_factory.mktemp("song"), "stereo.mp3")


@pytest.fixture(scope="module")
def talkie(song):
    pictures = make_video(song.with_name("silent.mp4"))
    ffmpeg("-i", pictures, "-i", song, "-c:v", "copy", song.with_name("talkie.mp4"))
    return song.with_name("talkie.mp4")


class TestReader:
    def test_every_kind_of_source_gives_the_same(self, song, site):
        data, whole = song.read_bytes(), AudioReader(song)[:]
        site.files["/song.mp3"] = data
        mono = AudioReader(song, channels=1)
        url = f"{site.url}/song.mp3"
        for source in [str(song), data, bytearray(data), io.BytesIO(data), url, mono]:
            assert np.array_equal(AudioReader(source)[:], whole)

    def test_slices_and_times_follow_pythons_rules(self, song):
        reader = AudioReader(song)
        whole = reader[:]
        for part in [slice(-300, None), slice(9, 3), slice(50_000, 10**9), slice(None, -1)]:
            assert np.array_equal(reader[part], whole[:, part])
        for start, end in [(0.1, 0.2), (0.005, 0.015), (1, 99), (99, 100), (0.5, 0.4)]:
            wanted = whole[:, round(start * 44100) : round(end * 44100)]
            assert np.array_equal(reader.get_range(start, end), wanted)
        assert np.array_equal(reader.get_range(1), whole[:, 44100:])

    def test_wrong_calls_say_what_is_wrong(self, song):
        reader = AudioReader(song)
        with pytest.raises(TypeError, match="slice of samples"):
            reader[3]
        with pytest.raises(reelset.InvalidError, match="sample_rate"):
            reader[::2]
        for start in (-1, float("nan")):
            with pytest.raises(reelset.OutOfRangeError, match="count from 0"):
                reader.get_range(start, 1)
        for name, value in [("sample_rate", 0), ("sample_rate", -1), ("channels", 0)]:
            with pytest.raises(reelset.InvalidError, match=name):
                AudioReader(song, **{name: value})
        with pytest.raises(reelset.OutOfRangeError, match=r"choose from \[0\]"):
            AudioReader(song, stream=1)

    def test_metadata_has_the_output_and_the_source(self, song):
        reader = AudioReader(song, sample_rate=16000, channels=1)
        assert reader.metadata == reelset.AudioMetadata(
            sample_rate=16000,
            channels=1,
            duration=1.24,
            start_time=0,
            source_sample_rate=44100,
            source_channels=2,
            codec="mp3",
            container="mp3",
            stream=0,
            streams=reader.metadata.streams,
        )
        assert [stream.kind for stream in reader.metadata.streams] == ["audio"]
        assert "stereo.mp3" in repr(reader) and "1.24 s at 16000 Hz" in repr(reader)

    def test_torch_output_passes_from_a_video_to_its_sound(self, talkie):
        import torch

        sound = VideoReader(talkie, output="torch").audio()[:100]
        assert torch.equal(sound, torch.from_numpy(AudioReader(VideoReader(talkie))[:100]))

    def test_a_pickle_keeps_the_options_and_the_segment(self, song, talkie):
        readers = [
            AudioReader(song, sample_rate=8000),
            AudioReader(song.read_bytes(), channels=1),
            VideoReader(talkie).segment(0.3, 0.6).audio(channels=1),
        ]
        for reader in readers:
            for again in (pickle.loads(pickle.dumps(reader)), copy.deepcopy(reader)):
                assert again.metadata == reader.metadata
                assert np.array_equal(again[:2000], reader[:2000])
        assert len(pickle.dumps(readers[0])) < 1000

    def test_closing_lets_go_of_the_file(self, song):
        before = len(os.listdir("/dev/fd"))
        with AudioReader(song) as reader:
            assert len(os.listdir("/dev/fd")) == before + 1
        assert len(os.listdir("/dev/fd")) == before
        with pytest.raises(ValueError, match="closed"):
            reader[:]
        reader.close()

    def test_no_read_depends_on_history_threads_or_a_fork(self, talkie):
        # FFmpeg's AAC has bands of noise, which a decoder draws from a running seed.
        reader = VideoReader(talkie).audio()
        starts = range(0, 40_000, 2500)
        alone = [VideoReader(talkie).audio()[start : start + 3000] for start in starts]
        with ThreadPoolExecutor(4) as threads:
            assert np.array_equal([*threads.map(lambda at: reader[at : at + 3000], starts)], alone)

        def check():
            sys.exit(not np.array_equal(reader[5000:8000], alone[2]))

        child = multiprocessing.get_context("fork").Process(target=check)
        child.start()
        child.join(30)
        assert child.exitcode == 0

    def test_a_silent_video_has_no_sound(self, talkie):
        silent = talkie.with_name("silent.mp4")
        assert VideoReader(silent).audio() is None
        for source in (silent, VideoReader(silent)):
            with pytest.raises(reelset.UnsupportedError, match="has no sound"):
                AudioReader(source)


@pytest.mark.parametrize(
    ("name", "options"), [("a.wav", ""), ("a.flac", "-sample_fmt s16"), ("a.m4a", "-c:a alac")]
)
def test_a_range_of_a_remote_file_moves_little_more_than_itself(name, options, tmp_path, hub):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 3_000_000)).astype(np.float32)
    path = encode(tmp_path / name, noise, 44100, options)
    url = hub.put(f"acme/set/{name}", path)
    hub.stats()
    assert np.array_equal(AudioReader(url).get_range(40, 41), AudioReader(path).get_range(40, 41))
    assert hub.stats()["bytes_sent"] < 700_000 < path.stat().st_size / 10


def test_metadata_and_length_read_nothing_more(tmp_path):
    file = CountingFile(make_sound(tmp_path, "s16.wav").read_bytes())
    reader = AudioReader(file)
    assert len(reader) and reader.metadata and file.count < 10_000


def read_all(data):
    return AudioReader(data)[:]


def assert_changes_are_noticed(data, offsets):
    """With any one of these bytes changed, the file is refused or keeps its length."""
    length = len(AudioReader(data))
    for offset in offsets:
        for bits in (0x01, 0x10, 0xFF):
            damaged = bytearray(data)
            damaged[offset] ^= bits
            with contextlib.suppress(reelset.CorruptError, reelset.UnsupportedError):
                assert len(AudioReader(damaged)) == length, (offset, bits)


def packet_offsets(path):
    with av.open(str(path)) as file:
        return [packet.pos for packet in file.demux() if packet.size]


class TestOneChangedByte:
    @pytest.mark.parametrize("channels", [1, 2])
    @pytest.mark.parametrize("writer", ["ffmpeg", "lame"])
    def test_in_an_mp3_with_a_tag(self, writer, channels, tmp_path):
        path, samples = tmp_path / "a.mp3", tones(44100, channels, 0.2)
        if writer == "lame":
            soundfile.write(path, samples.T, 44100)
        else:
            encode(path, samples, 44100, "-id3v2_version 0")
        assert len(AudioReader(path)) == samples.shape[1]
        headers = [offset + byte for offset in packet_offsets(path) for byte in range(4)]
        assert_changes_are_noticed(path.read_bytes(), [*range(192), *headers])

    @pytest.mark.parametrize("name", ["piped.mp3", "adts.aac"])
    def test_in_frames_between_the_first_and_the_last(self, name, tmp_path):
        path = make_sound(tmp_path, name, seconds=0.2)
        inner = packet_offsets(path)[1:-1]
        assert_changes_are_noticed(
            path.read_bytes(), [offset + byte for offset in inner for byte in range(6)]
        )

    @pytest.mark.parametrize("options", [AAC, "-c:a libmp3lame"])
    def test_in_the_tags_of_flv(self, options, tmp_path):
        path = encode(tmp_path / "a.flv", tones(44100, 1, 0.2), 44100, options)
        data, tags = path.read_bytes(), packet_offsets(path)
        # The size of the tag before, and then this one's size, time, stream and format.
        fields = [*range(-4, 0), *range(1, 12)]
        assert_changes_are_noticed(data, [tag + field for tag in tags[1:-1:3] for field in fields])
        assert_changes_are_noticed(data, range(len(data) - 4, len(data)))
        for tag in tags[0], tags[3], tags[-1]:
            with pytest.raises(reelset.CorruptError, match="damaged"):
                AudioReader(data[:tag] + b"\x18" + data[tag + 1 :])

    @pytest.mark.parametrize("packet", [0, 4])
    def test_a_time_that_the_next_packet_takes_back_is_no_gap(self, packet, tmp_path):
        path = make_sound(tmp_path, "aac.flv", seconds=0.2)
        data = bytearray(path.read_bytes())
        data[packet_offsets(path)[packet] + 5] += 1
        assert np.array_equal(read_all(data), read_all(path))
        assert AudioReader(data).metadata.start_time == pytest.approx(0, abs=0.001)


class TestBadFiles:
    @pytest.mark.parametrize(
        "name",
        [
            "s16.wav",
            "rf64.wav",
            "adpcm.wav",
            "s16.flac",
            "piped.flac",
            "stereo.mp3",
            "aac.m4a",
            "aac_fragments.m4a",
            "opus.ogg",
            "vorbis.ogg",
            "flac.mka",
            "s16.aiff",
            "s24.caf",
        ],
    )
    def test_a_file_that_is_cut_short_is_refused(self, name, tmp_path):
        path = make_sound(tmp_path, name)
        data = path.read_bytes()
        path.write_bytes(data[: len(data) * 2 // 3])
        with pytest.raises(reelset.CorruptError, match=f"{name}.*(truncated|damaged)"):
            read_all(path)

    def test_a_flac_that_is_cut_between_frames_is_refused(self, tmp_path):
        data = make_sound(tmp_path, "s16.flac").read_bytes()
        sync = data[data.index(b"\xff\xf8", 8000) :][:3]
        with pytest.raises(reelset.CorruptError, match="header promises 54684"):
            AudioReader(data[: data.rindex(sync)])

    @pytest.mark.parametrize(
        "name",
        [
            "s16.flac",
            "flac.ogg",
            "opus.ogg",
            "vorbis.ogg",
            "stereo.mp3",
            "piped.mp3",
            "adts.aac",
            "bare.ac3",
        ],
    )
    def test_damage_in_the_middle_is_an_error(self, name, tmp_path):
        data = bytearray(make_sound(tmp_path, name).read_bytes())
        at = len(data) * 2 // 3
        data[at : at + 900] = bytes(900)
        with pytest.raises(reelset.CorruptError, match="damaged"):
            read_all(data)

    def test_a_flac_gives_the_ranges_that_its_damage_does_not_touch(self, tmp_path):
        data = bytearray(make_sound(tmp_path, "s16.flac").read_bytes())
        start = AudioReader(data)[:5000]
        data[len(data) * 2 // 3] ^= 1
        assert np.array_equal(AudioReader(data)[:5000], start)
        with pytest.raises(reelset.CorruptError, match=r"damaged near 0\.\d+ s"):
            read_all(data)

    def test_a_chain_of_ogg_streams_is_refused(self, tmp_path):
        data = make_sound(tmp_path, "opus.ogg").read_bytes()
        with pytest.raises(reelset.UnsupportedError, match="chain"):
            AudioReader(data + data)

    @pytest.mark.parametrize(("name", "options"), [("a.mp3", ""), ("a.aac", AAC), ("a.ts", AAC)])
    @pytest.mark.parametrize(("rate", "channels"), [(32000, 1), (48000, 2)])
    def test_a_change_of_rate_or_channels_is_refused(self, name, options, rate, channels, tmp_path):
        first = encode(tmp_path / name, tones(48000), 48000, options).read_bytes()
        second = encode(tmp_path / name, tones(rate, channels), rate, options).read_bytes()
        with pytest.raises(reelset.UnsupportedError, match=r"changes its rate .* near 1\.\d+ s"):
            AudioReader(first + second)

    def test_other_things_are_called_by_their_names(self, tmp_path):
        windows_media = encode(tmp_path / "a.wma", tones(44100), 44100).read_bytes()
        apple = encode(tmp_path / "a.mov", tones(8000), 8000, "-c:a adpcm_ima_qt").read_bytes()
        for data, words in [
            (apple, "adpcm_ima_qt cannot be read exactly"),
            (b"", "empty"),
            (b"<!DOCTYPE html><html>", "HTML page"),
            (b"#EXTM3U\na.mp3\n", "playlist"),
            (b"RIFF\0\0\0\0WAVE", "WAV header"),
            (b"fLaC\0\0", "FLAC header"),
            (windows_media, "wmav2 cannot be read exactly"),
        ]:
            with pytest.raises(reelset.Error, match=words):
                AudioReader(data)

    @pytest.mark.parametrize(
        ("variable", "name"),
        [("BATCH_BYTES", "s16.wav"), ("HEADER_BYTES", "aac.m4a")]
        + [("VIDEO_FRAMES", name) for name in ("stereo.mp3", "aac.m4a", "opus.ogg", "aac.ts")],
    )
    def test_limits_apply(self, variable, name, tmp_path):
        code = "import reelset, sys; reelset.AudioReader(sys.argv[1])[:]"
        command = [sys.executable, "-c", code, make_sound(tmp_path, name)]
        variables = {**os.environ, f"REELSET_MAX_{variable}": "20"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert "LimitError" in done.stderr and f"REELSET_MAX_{variable}" in done.stderr

    @pytest.mark.parametrize("name", list(FORMS)[::3])
    def test_random_damage_gives_samples_or_an_error_about_the_file(self, name, tmp_path):
        data, rng = make_sound(tmp_path, name, seconds=0.3).read_bytes(), random.Random(name)
        for _ in range(40):
            damaged = bytearray(data)
            for _ in range(3):
                at = rng.choice([rng.randrange(len(data)), rng.randrange(-700, 200)])
                damaged[at] = rng.choice([0, 255, rng.randrange(256)])
            try:
                reader = AudioReader(damaged)
                assert reader[-2000:].shape[1] == min(len(reader), 2000)
                reader[:2000]
            except (reelset.CorruptError, reelset.UnsupportedError, reelset.LimitError) as error:
                assert "bug" not in str(error)
