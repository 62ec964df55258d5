"""The Video feature, and its use inside `datasets`."""

import io
import pickle
import subprocess
import sys

import datasets
import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
import reelset
import reelset.datasets
import torch
from support import coded_frames, ffmpeg, make_video, read_codes

VIDEO = reelset.Video()


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [make_video(folder / f"{row}.mp4", 5, first_code=100 * row) for row in range(3)]


def first_code(reader):
    return read_codes(reader[:1])[0]


def test_files_encode_as_in_datasets(clips, monkeypatch):
    monkeypatch.chdir(clips[0].parent)
    data = clips[0].read_bytes()
    for value in [
        "0.mp4",
        "hf://datasets/acme/kitchen/a.mp4",
        clips[0].relative_to(clips[0].parent),
        data,
        bytearray(data),
        {"path": "absent.mp4"},
        {"bytes": data},
        {"bytes": data, "path": "/absent.mp4"},
        {"bytes": data, "path": str(clips[0])},
    ]:
        assert VIDEO.encode_example(value) == datasets.Video().encode_example(value)
    assert VIDEO.encode_example(io.BytesIO(data)) == {"bytes": data, "path": None}


def test_a_pair_keeps_bytes_that_its_path_may_not_hold(clips, monkeypatch):
    monkeypatch.chdir(clips[0].parent)
    data = clips[0].read_bytes()
    for pair in [
        {"bytes": data, "path": "0.mp4"},
        {"bytes": data, "path": str(clips[1])},
        {"bytes": data[:-1] + bytes([data[-1] ^ 1]), "path": str(clips[0])},
    ]:
        assert VIDEO.encode_example(pair) == pair


@pytest.mark.parametrize("value", [None, {}, {"bytes": None, "path": None}, {"file": "a.mp4"}])
def test_a_pair_with_neither_is_an_error(value):
    with pytest.raises(reelset.InvalidError):
        VIDEO.encode_example(value)


def test_what_is_no_video_is_refused():
    with pytest.raises(TypeError, match="not int"):
        VIDEO.encode_example(7)
    for frames in [np.zeros((2, 8, 8, 3)), np.zeros((2, 8, 8, 5), np.uint8), [], [[[1], [2, 3]]]]:
        with pytest.raises(reelset.InvalidError):
            VIDEO.encode_example(frames)
    with pytest.raises(TypeError, match="frame_rat"):
        reelset.Video(frame_rat=3)


def test_decoding_takes_a_pair_or_a_path_and_bytes_win(clips):
    assert first_code(VIDEO.decode_example(str(clips[1]))) == 100
    assert first_code(VIDEO.decode_example({"bytes": None, "path": str(clips[1])})) == 100
    pair = {"bytes": clips[2].read_bytes(), "path": str(clips[1])}
    assert first_code(VIDEO.decode_example(pair)) == 200
    with pytest.raises(FileNotFoundError, match=r"absent\.mp4"):
        VIDEO.decode_example("absent.mp4")
    with pytest.raises(reelset.Error, match=r"Video\(decode=True\)"):
        reelset.Video(decode=False).decode_example(pair)


def test_a_reader_gives_back_the_cell_that_it_came_from(clips):
    data = clips[2].read_bytes()
    for cell in [
        {"bytes": None, "path": str(clips[0])},
        {"bytes": data, "path": None},
        {"bytes": data, "path": "cats/a.mp4"},
        {"bytes": data, "path": str(clips[0])},
    ]:
        reader = VIDEO.decode_example(cell)
        assert VIDEO.encode_example(reader) == cell
        assert VIDEO.encode_example(pickle.loads(pickle.dumps(reader))) == cell
    opened = reelset.VideoReader(clips[0])
    assert VIDEO.encode_example(opened) == {"bytes": None, "path": str(clips[0])}


def test_a_url_decodes_embeds_and_stays_a_link(clips, hub):
    hub.put("acme/clips/a.mp4", clips[1])
    cell = {"bytes": None, "path": "hf://datasets/acme/clips@main/a.mp4"}
    reader = VIDEO.decode_example(cell)
    assert first_code(reader) == 100
    assert VIDEO.encode_example(reader) == cell
    embedded = VIDEO.embed_storage(pa.array([cell["path"]]))
    assert embedded.to_pylist() == [{"bytes": clips[1].read_bytes(), "path": "a.mp4"}]


def test_a_stored_stream_index_is_honoured(clips, tmp_path):
    both = tmp_path / "both.mkv"
    ffmpeg("-i", clips[0], "-i", clips[1], "-map", 0, "-map", 1, "-c", "copy", both)
    for index in [0, 1]:
        feature = reelset.Features(video=datasets.Video(stream_index=index))["video"]
        assert first_code(feature.decode_example(both)) == 100 * index


def test_frames_in_any_form_become_a_video_that_others_open():
    frames = coded_frames(4, width=65, height=33)
    images = [PIL.Image.fromarray(frame) for frame in frames]
    lossless = pickle.loads(pickle.dumps(reelset.Video(lossless=True)))
    for given in [
        frames,
        frames.tolist(),
        list(frames),
        images,
        torch.tensor(frames),
        iter(frames),
    ]:
        decoded = VIDEO.decode_example(lossless.encode_example(given))
        np.testing.assert_array_equal(decoded[:], frames)

    theirs = datasets.Video().decode_example(reelset.Video(frame_rate=5).encode_example(frames))
    assert theirs.metadata.average_fps == 5
    assert read_codes(theirs[:].permute(0, 2, 3, 1)) == [0, 1, 2, 3]


def test_the_codec_and_key_frames_are_chosen_by_the_feature():
    frames = coded_frames(9)
    cell = reelset.Video(codec="vp9", key_frame_interval=4).encode_example(frames)
    reader = VIDEO.decode_example(cell)
    assert (reader.metadata.codec, reader.key_frames.tolist()) == ("vp9", [0, 4, 8])
    with pytest.raises(reelset.Error, match="ffv1"):
        reelset.Video(codec="unheard-of").encode_example(frames)


def test_depth_frames_keep_their_16_bits():
    depth = np.random.default_rng(0).integers(0, 1 << 16, (3, 9, 11, 1), np.uint16)
    cell = reelset.Video(lossless=True).encode_example(depth)
    decoded = reelset.VideoReader(cell["bytes"], pixel_format="gray16")[:]
    np.testing.assert_array_equal(decoded, depth)


@pytest.fixture
def pipeline(clips):
    dataset = datasets.Dataset.from_dict({"video": [*map(str, clips), None]})
    return dataset.cast_column("video", reelset.datasets.Video())


def codes(dataset):
    videos = [row["video"] for row in dataset]
    assert all(isinstance(video, reelset.VideoReader | None) for video in videos)
    return [first_code(video) for video in videos if video is not None]


def test_one_line_gives_a_pipeline_our_reader(pipeline):
    def count(row):
        return {"frames": len(row["video"] or [])}

    mapped = pipeline.map(count)
    assert mapped["frames"] == [5, 5, 5, 0]
    plain = pipeline.cast_column("video", datasets.Video())
    for dataset in [
        pipeline,
        mapped,
        pipeline.map(lambda rows: {"video": rows["video"]}, batched=True),
        pipeline.filter(lambda row: row["video"] is not None),
        pickle.loads(pickle.dumps(pipeline)),
        pipeline.with_format("torch"),
        pipeline.with_format("numpy"),
        plain.cast_column("video", reelset.datasets.Video()),
        plain.to_iterable_dataset().cast_column("video", reelset.datasets.Video()).map(count),
    ]:
        assert codes(dataset) == [0, 100, 200]
    assert len(datasets.concatenate_datasets([pipeline, plain])) == 8


def test_a_pipeline_can_make_videos_of_frames():
    features = datasets.Features(video=reelset.datasets.Video())
    rows = [{"video": coded_frames(2, first_code=7)}]
    assert codes(datasets.Dataset.from_list(rows, features=features)) == [7]


def test_what_a_pipeline_saves_opens_without_reelset(pipeline, clips, tmp_path):
    pipeline.save_to_disk(tmp_path / "saved")
    script = f"""
import sys
sys.modules["reelset"] = None
import datasets
saved = datasets.load_from_disk({str(tmp_path / "saved")!r})
assert type(saved.features["video"]) is datasets.Video
sys.stdout.buffer.write(saved.data["video"][1]["bytes"].as_py())
"""
    done = subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE)
    assert done.stdout == clips[1].read_bytes()
