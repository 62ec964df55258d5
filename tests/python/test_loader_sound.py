"""Sound in `ClipLoader`: beside clips, and alone."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
import reelset
import soundfile
from support import SHARED, ffmpeg, make_video

RATE = 16000
SMALL = {"size": 32, "shuffle": False}
CORPUS = SHARED / "corpus" / "sound"


def ramp(count):
    """Sound in which each sample says its own number."""
    return ((np.arange(count) % 30000 + 1) / 32768).astype(np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name, seconds in [("long", 3), ("short", 0.25)]:
        soundfile.write(folder / f"{name}.wav", ramp(int(seconds * RATE)), RATE, "PCM_16")
    make_video(folder / "silent.mp4", 90)
    make_video(folder / "brief.mp4", 10)
    for out, video, codec in [
        ("exact.mov", "silent", "pcm_s16le"),
        ("exact.mkv", "silent", "flac"),
        ("brief.mov", "brief", "pcm_s16le"),
    ]:
        inputs = ("-i", folder / f"{video}.mp4", "-i", folder / "long.wav")
        ffmpeg(*inputs, "-c:v", "copy", "-c:a", codec, folder / out)
    noise = ("-f", "lavfi", "-i", "anoisesrc=d=3:r=44100:seed=1", "-ac", 2, "-b:a", "32k")
    ffmpeg("-i", folder / "silent.mp4", *noise, "-c:v", "copy", folder / "noise.mp4")
    return folder


def dataset_of(folder, files, **columns):
    features = {"video": reelset.Video(), "audio": reelset.Audio()}
    features = {name: feature for name, feature in features.items() if name in columns}
    for name in features:
        columns[name] = [file and str(files / file) for file in columns[name]]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    reelset.write(folder / "dataset", rows, features=features)
    return reelset.open(folder / "dataset")


def assert_is_ramp(batch, index, start, real):
    expected = np.zeros(batch.audio.shape[2], np.float32)
    expected[:real] = ramp(start + real)[start:]
    assert np.array_equal(batch.audio[index, 0], expected)
    assert np.array_equal(batch.audio_mask[index], expected > 0)
    assert batch.audio_starts[index] == start / RATE


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ({"frames": 4, "frame_rate": 8}, 8000),
        ({"frames": 5, "stride": 3}, 8000),
        ({"frames": 5, "stride": 3, "cache": True}, 8000),
        ({"frames": 2, "stride": 1, "audio_seconds": 0.5}, 8000),
    ],
)
def test_the_sound_of_a_window_begins_with_its_first_frame(files, tmp_path, options, samples):
    dataset = dataset_of(
        tmp_path, files, video=["exact.mov", "exact.mkv", "silent.mp4", "brief.mov"]
    )
    if "cache" in options:
        options = options | {"cache": tmp_path / "cache"}
    loader = reelset.ClipLoader(dataset, audio=True, clips_per_video=4, **SMALL, **options)
    for batch in loader:
        assert batch.audio.shape == (8, 1, samples) and batch.audio.dtype == np.float32
        for index, row in enumerate(batch.rows):
            start = round(batch.timestamps[index, 0] * RATE)
            end = [3 * RATE, 3 * RATE, 0, round(RATE / 3)][row]
            assert_is_ramp(batch, index, start, max(0, min(samples, end - start)))


def test_spread_clips_are_padded_to_the_longest_and_keep_to_their_segments(files, tmp_path):
    times = {"a": [0.0, 1.0, None], "b": [0.5, 2.0, None]}
    dataset = dataset_of(tmp_path, files, video=["exact.mov", "exact.mov", None], **times)
    options = {"audio": True, "start": "a", "end": "b", **SMALL}
    for frames, rows in [(4, [0, 1]), ((2, 8), [0, 1, 2])]:
        (batch,) = reelset.ClipLoader(dataset.select(rows), frames=frames, **options)
        assert batch.audio.shape == (len(rows), 1, RATE)
        assert_is_ramp(batch, 0, 0, RATE // 2)
        assert_is_ramp(batch, 1, RATE, RATE)
    assert not batch.audio_mask[2].any()
    (batch,) = reelset.ClipLoader(dataset.select([0]), audio_seconds=2, **options)
    assert batch.audio.shape == (1, 1, 2 * RATE)
    assert_is_ramp(batch, 0, 0, RATE // 2)


def test_batches_depend_on_neither_threads_nor_history(files, tmp_path):
    dataset = dataset_of(tmp_path, files, video=["noise.mp4"] * 3)
    options = {"audio": True, "channels": 2, "sample_rate": 22050, "frames": 2, "frame_rate": 10}
    options |= {"size": 16, "clips_per_video": 6, "batch_size": 3, "shuffle": "videos"}
    batches = list(reelset.ClipLoader(dataset, threads=1, **options))
    loader = reelset.ClipLoader(dataset, threads=4, open_videos=1, **options)
    next(iter(loader))
    resumed = reelset.ClipLoader(dataset, threads=3, **options)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    for batch, again in zip(batches[1:], pickle.loads(pickle.dumps(resumed)), strict=True):
        assert np.array_equal(batch.audio, again.audio)
        sound = reelset.VideoReader(files / "noise.mp4").audio(sample_rate=22050, channels=2)
        start, real = round(batch.timestamps[0, 0] * 22050), batch.audio_mask[0].sum()
        assert real > 2000 and np.array_equal(batch.audio[0, :, :real], sound[start : start + real])
    with pytest.raises(reelset.InvalidError, match="audio"):
        reelset.ClipLoader(dataset, **options | {"channels": 1}).load_state_dict(
            loader.state_dict()
        )


@pytest.mark.parametrize(
    "options",
    [
        {"audio": True, "audio_seconds": 0.5},
        {"column": "audio", "frames": 4, "frame_rate": 8},
        {"column": [], "audio": "audio", "audio_seconds": 0.5},
    ],
)
def test_windows_of_sound_alone(files, tmp_path, options):
    dataset = dataset_of(tmp_path, files, audio=["long.wav", "short.wav", None], label=[5, 6, 7])
    loader = reelset.ClipLoader(dataset, shuffle=False, **options)
    starts = set()
    for epoch in range(4):
        loader.set_epoch(epoch)
        (batch,) = loader
        assert batch["audio"].shape == (3, 1, 8000) and batch["label"].tolist() == [5, 6, 7]
        starts.add(start := round(batch.audio_starts[0] * RATE))
        for index, stretch in enumerate([(start, 8000), (0, 4000), (0, 0)]):
            assert_is_ramp(batch, index, *stretch)
    assert len(starts) == 4 and "audio (3, 1, 8000)" in repr(batch)

    loader = reelset.ClipLoader(
        dataset, shuffle=False, window="center", clips_per_video=3, **options
    )
    assert next(iter(loader)).audio_starts[:3].tolist() == [0, 1.25, 2.5]


def test_segments_and_whole_files_of_sound_alone(files, tmp_path):
    dataset = dataset_of(tmp_path, files, audio=["long.wav"] * 3, a=[1, 2.5, 4], b=[1.25, None, 5])
    (batch,) = reelset.ClipLoader(dataset.select([0]), audio=True, output="torch")
    assert batch.audio.size() == (1, 1, 3 * RATE) and batch.clips is None
    options = {"audio": True, "start": "a", "end": "b", "shuffle": False}
    (batch,) = reelset.ClipLoader(dataset.select([0, 1]), **options)
    assert_is_ramp(batch, 0, RATE, 4000)
    assert_is_ramp(batch, 1, 40000, 8000)
    with pytest.raises(reelset.Error, match=r'row 2.*"audio".*no sound from 4 to 5 s'):
        list(reelset.ClipLoader(dataset, **options))


def test_sound_from_another_column_and_from_videos_that_are_not_decoded(files, tmp_path):
    dataset = dataset_of(
        tmp_path, files, video=["silent.mp4", "exact.mkv"], audio=["long.wav", None]
    )
    window = {"frames": 2, "frame_rate": 4, **SMALL}
    (batch,) = reelset.ClipLoader(dataset, audio="audio", **window)
    assert_is_ramp(batch, 0, round(batch.timestamps[0, 0] * RATE), 8000)
    assert not batch.audio_mask[1].any()
    (batch,) = reelset.ClipLoader(dataset, column=[], audio="video", **window)
    assert_is_ramp(batch, 1, round(batch.audio_starts[1] * RATE), 8000)
    assert not batch.audio_mask[0].any()


def test_bad_sound_makes_its_row_bad(files, tmp_path):
    (files / "cut.wav").write_bytes((files / "long.wav").read_bytes()[:9000])
    dataset = dataset_of(tmp_path, files, video=["silent.mp4"] * 2, audio=["long.wav", "cut.wav"])
    with pytest.raises(reelset.Error, match=r'row 1.*"audio"'):
        list(reelset.ClipLoader(dataset, audio="audio", **SMALL))
    with pytest.warns(UserWarning, match="skipped"):
        (batch,) = reelset.ClipLoader(dataset, column="audio", on_error="skip")
    assert batch.rows.tolist() == [0, 0]
    (batch,) = reelset.ClipLoader(dataset, audio="audio", strict=False, **SMALL)
    assert batch.audio_mask.any(1).tolist() == [True, False]


def test_a_loader_without_sound_is_as_before(files, tmp_path):
    reelset.write(
        tmp_path,
        [{"video": str(files / "exact.mov"), "audio": "a bell"}],
        features={"video": reelset.Video()},
    )
    loader = reelset.ClipLoader(reelset.open(tmp_path), **SMALL)
    (batch,) = loader
    assert batch.audio is None and batch["audio"] == ["a bell"] and "audio_mask" not in batch
    assert "audio" not in loader.state_dict()["settings"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sample_rate": 0}, "sample_rate"),
        ({"channels": 0}, "channels"),
        ({"audio_seconds": -1}, "audio_seconds"),
        ({"audio_seconds": 1e12}, "limit"),
        ({"audio": "nothing"}, "nothing"),
        ({"column": "audio", "pairs": [(0, [1])]}, "need a video column"),
    ],
)
def test_impossible_options_are_refused(files, tmp_path, options, cause):
    dataset = dataset_of(tmp_path, files, video=["exact.mov"], audio=["long.wav"])
    with pytest.raises(reelset.Error, match=cause):
        list(reelset.ClipLoader(dataset, **{"audio": True} | options))


@pytest.mark.skipif(not SHARED.exists(), reason="the corpora are not here")
def test_sound_and_frames_agree_within_a_sample_on_the_marked_frames(monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "tools")
    from score_sound import signal
    from score_video import read_code

    entries = json.loads((CORPUS / "manifest.json").read_text())["files"]
    checked = 0
    for entry in [entry for entry in entries if entry.get("video") and entry["tracks"]]:
        (track,) = [track for track in entry["tracks"] if track["default"]] or entry["tracks"]
        video, rate, channels = entry["video"], track["sample_rate"], track["channels"]
        table = pa.table({"video": [str(CORPUS / entry["file"])]})
        loader = reelset.ClipLoader(
            table,
            column="video",
            pairs=[(0, [frame]) for frame in video["marked"]],
            size=None,
            batch_size=1,
            audio=True,
            sample_rate=rate,
            channels=channels,
            audio_seconds=0.02,
        )
        for batch in loader:
            frame = read_code(batch.clips[0][0]) - video["first_code"]
            assert frame in video["marked"]
            sound = batch.audio[0]
            times = (
                track["video"]["origin"] + frame / video["fps"] + np.arange(sound.shape[1]) / rate
            )
            errors = {
                shift: np.square(
                    signal(times + shift / rate, channels, **track["signal"]) - sound
                ).sum()
                for shift in range(-60, 61)
            }
            # A container that rounds its times leaves that much open.
            slack = max(1, track["video"]["slack"] * rate)
            assert abs(min(errors, key=errors.get)) <= slack, (entry["file"], frame)
            checked += 1
    assert checked > 20
