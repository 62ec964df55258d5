"""Whole videos for vision-language models: `reader.sample`, the loader, and processors."""

import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import reelset
import reelset.transformers
from support import ROOT, ffmpeg, make_video, read_codes

QWEN = {"min_pixels": 128 * 28 * 28, "max_pixels": 768 * 28 * 28}
VIDEO, IMAGE = "<|video_pad|>", "<|image_pad|>"
WHOLE = {"frames": (4, 768), "frame_rate": 2, "size": None, "shuffle": False}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    made = {
        "long": make_video(folder / "long.mp4", 300),
        "ntsc": make_video(folder / "ntsc.mp4", 155, rate="30000/1001", width=192, height=108),
        "tall": make_video(folder / "tall.mkv", 90, width=98, height=210),
        "short": make_video(folder / "short.mp4", 3),
        "still": make_video(folder / "still.mp4", 1),
    }
    # Two seconds at 60 frames a second, then ten at 4.
    times = "setpts='if(lt(N,120),N/60,2+(N-120)/4)/TB'"
    options = (
        "-vf",
        f"settb=1/6000,{times}",
        "-fps_mode",
        "passthrough",
        "-enc_time_base",
        "1/6000",
    )
    made["variable"] = make_video(
        folder / "variable.mp4", 160, *options, "-c:v", "libx264", "-bf", 0
    )
    return made


def test_counts_frames_and_sizes_are_those_of_qwen_vl_utils(videos):
    from qwen_vl_utils import fetch_video

    draw = random.Random(21)
    for name in ["long", "ntsc", "tall", "short"] * 5:
        least = draw.choice([4, 16, 40]) * 28 * 28
        settings = {
            "min_frames": draw.choice([2, 4, 7]),
            "max_frames": draw.choice([8, 25, 768]),
            "min_pixels": least,
            "max_pixels": least * draw.choice([2, 3, 16]),
        }
        rate, total = draw.choice([0.5, 1, 2, 3.3, 8]), least * draw.choice([800, 5000])
        element = {"video": str(videos[name]), "fps": rate, "total_pixels": total, **settings}
        frames, facts = fetch_video(element, return_video_metadata=True)
        reader = reelset.VideoReader(videos[name], interpolation="bicubic")
        # It counts the pixels of a pair of frames once.
        clip = reader.sample(frame_rate=rate, total_pixels=2 * total, **settings)

        assert clip.frame_indices.tolist() == facts["frames_indices"], element
        expected = frames.permute(0, 2, 3, 1).numpy()
        assert clip.frames.shape == expected.shape, element
        assert np.abs(clip.frames - expected).mean() < 3
        assert read_codes(clip.frames) == facts["frames_indices"]
        assert np.array_equal(clip.timestamps, reader.timestamps[clip.frame_indices])


def test_a_binding_total_gives_the_sizes_of_qwen_vl_utils_at_half(videos):
    from qwen_vl_utils import fetch_video

    for total in (40_000, 70_000, 123_456):
        element = {"video": str(videos["ntsc"]), "min_pixels": 784, "total_pixels": total // 2}
        count, _, height, width = fetch_video(element).shape
        clip = reelset.VideoReader(videos["ntsc"]).sample(min_pixels=784, total_pixels=total)
        assert clip.frames.shape == (count, height, width, 3)
        assert total / 3 < count * height * width <= total


def test_the_manuals_budgets_are_the_defaults_of_qwen_vl_utils():
    from qwen_vl_utils import vision_process as qwen

    tokens = [qwen.VIDEO_MIN_TOKEN_NUM, qwen.VIDEO_MAX_TOKEN_NUM, 2 * 0.9 * qwen.MODEL_SEQ_LEN]
    line = '"min_pixels": {} * 28 * 28, "max_pixels": {} * 28 * 28, "total_pixels": {:_.0f} * 28'
    assert line.format(*tokens) in (ROOT / "docs/moving.md").read_text()


def test_a_long_video_gets_the_frames_of_torch_linspace(tmp_path):
    import torch

    path = tmp_path / "long.mp4"
    source = ("-f", "lavfi", "-i", "color=s=16x16:r=30", "-frames:v", 20_007)
    ffmpeg(*source, "-c:v", "mpeg4", "-g", 4, path)
    reader = reelset.VideoReader(path)
    for count in (752, 768):
        expected = torch.linspace(0, 20_006, count).round().long().tolist()
        assert expected != np.linspace(0, 20_006, count).round().tolist()
        assert reader.sample(max_frames=count).frame_indices.tolist() == expected


def test_a_variable_rate_is_spread_in_time(videos):
    reader = reelset.VideoReader(videos["variable"])
    clip = reader.sample()
    assert len(clip) == 22 and clip.frame_indices[[0, -1]].tolist() == [0, 159]
    behind = np.linspace(0, clip.timestamps[-1], 22) - clip.timestamps
    assert behind.min() > -0.002 and behind.max() < 0.26
    assert read_codes(clip.frames) == clip.frame_indices.tolist()
    assert np.array_equal(clip.timestamps, reader.timestamps[clip.frame_indices])


def test_short_videos_segments_and_the_readers_own_options(videos):
    assert reelset.VideoReader(videos["still"]).sample().frame_indices.tolist() == [0, 0]
    reader = reelset.VideoReader(videos["long"], short_side=32, pixel_format="gray16")
    clip = reader.segment(5, 8).sample(size_multiple=8, frame_multiple=5)
    assert clip.frames.shape == (5, 32, 64, 1) and clip.frames.dtype == np.uint16
    assert clip.frame_indices.tolist() == [0, 22, 44, 67, 89]
    assert read_codes(clip.frames) == [150, 172, 194, 217, 239]
    assert np.array_equal(pickle.loads(pickle.dumps(clip)).frames, clip.frames)
    # Frames cannot shrink further, so there are fewer.
    few = reelset.VideoReader(videos["long"], output="torch").sample(total_pixels=7 * 28 * 28)
    assert tuple(few.frames.size()) == (6, 28, 28, 3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frame_rate": 0}, "frame_rate"),
        ({"frame_rate": float("nan")}, "frame_rate"),
        ({"min_frames": 9, "max_frames": 9}, "multiple"),
        ({"frame_multiple": 0}, "frame_multiple"),
        ({"size_multiple": -1}, "size_multiple"),
        ({"max_pixels": 700}, "smallest frame"),
        ({"total_pixels": 3000}, "smallest frame"),
        ({"min_pixels": 9000, "max_pixels": 8000}, "more than max_pixels"),
        ({"min_pixels": -1}, "min_pixels"),
        ({"min_pixels": 1e30}, "limit"),
    ],
)
def test_impossible_settings_are_refused(videos, settings, cause):
    with pytest.raises(reelset.Error, match=cause):
        reelset.VideoReader(videos["long"]).sample(**settings)


@pytest.fixture(scope="module")
def chats(videos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    lists = [["long"], None, ["variable", "tall", "still"], [], ["ntsc", "long"]]
    rows = []
    for number, names in enumerate(lists):
        paths = names and [str(videos[name]) for name in names]
        rows.append({"videos": paths, "video": paths[0] if paths else None, "text": str(number)})
    reelset.write(folder, rows, features={"videos": [reelset.Video()], "video": reelset.Video()})
    return reelset.open(folder)


def assert_is_sample(batch, place, reader, **settings):
    found = [batch.clips, batch.frame_indices, batch.timestamps]
    for index in place:
        found = [field[index] for field in found]
    clip = reader.sample(**settings)
    for value, expected in zip(
        found, [clip.frames, clip.frame_indices, clip.timestamps], strict=True
    ):
        assert np.array_equal(value, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("budgets", [{}, {"total_pixels": 60_000.5, "size_multiple": 16}, QWEN])
def test_a_loader_gives_each_row_its_list(chats, budgets, threads):
    loader = reelset.ClipLoader(
        chats, column="videos", batch_size=2, threads=threads, **WHOLE, **budgets
    )
    counts = []
    for batch in loader:
        for index, row in enumerate(batch.rows):
            counts.append(len(batch.clips[index]))
            for item, reader in enumerate(chats[row]["videos"] or []):
                assert_is_sample(batch, (index, item), reader, **budgets)
                assert batch.mask[index][item].all()
    assert counts == [1, 0, 3, 0, 2]


def test_one_video_for_each_row_and_nulls(chats):
    (batch,) = reelset.ClipLoader(chats, column="video", max_pixels=4000, **WHOLE)
    assert batch.clips[1] == batch.timestamps[3] == [] and batch["text"] == list("01234")
    for row in (0, 2, 4):
        assert_is_sample(batch, (row,), chats[row]["video"], max_pixels=4000)
    with pytest.raises(reelset.Error, match="null"):
        list(reelset.ClipLoader(chats, column="video"))


def test_lists_take_the_other_recipes(chats, tmp_path):
    recipe = {"frames": 4, "stride": 2, "size": (32, 64), "layout": "NCTHW", "output": "torch"}
    for more in ({}, {"clips_per_video": 2}, {"cache": tmp_path}):
        loader = reelset.ClipLoader(
            chats, column="videos", shuffle=False, batch_size=10, **recipe, **more
        )
        (batch,) = loader
        for clips, indices, row in zip(batch.clips, batch.frame_indices, batch.rows, strict=True):
            assert len(clips) == [1, 0, 3, 0, 2][row]
            for clip, frames in zip(clips, indices, strict=True):
                assert read_codes(clip.permute(1, 2, 3, 0).numpy()) == frames.tolist()
        assert batch.mask[-1][0].tolist() == [True] * 4


def test_segments_cameras_and_resuming_with_a_range(videos, tmp_path):
    path = str(videos["long"])
    rows = [{"a": path, "b": path, "start": float(second)} for second in range(6)]
    reelset.write(tmp_path, rows, features={"a": reelset.Video(), "b": reelset.Video()})
    dataset = reelset.open(tmp_path)
    recipe = WHOLE | {"column": ["a", "b"], "start": "start", "batch_size": 2}
    loader = reelset.ClipLoader(dataset, **recipe)
    batches = iter(loader)
    next(batches)
    resumed = reelset.ClipLoader(dataset, **recipe)
    resumed.load_state_dict(loader.state_dict())
    batch = next(iter(pickle.loads(pickle.dumps(resumed))))
    assert batch.rows.tolist() == [2, 3]
    expected = reelset.VideoReader(path).segment(3).sample().frame_indices + 90
    assert read_codes(batch.clips["a"][1]) == read_codes(batch.clips["b"][1]) == expected.tolist()
    with pytest.raises(reelset.InvalidError, match="max_pixels"):
        reelset.ClipLoader(dataset, max_pixels=5000, **recipe).load_state_dict(loader.state_dict())


def test_a_bad_item_is_named_or_its_row_is_replaced(videos, tmp_path):
    good = {"bytes": videos["short"].read_bytes(), "path": "good.mp4"}
    lists = [[good], [good, {"bytes": b"no video", "path": "bad.mp4"}], [good, None], []]
    reelset.write(
        tmp_path, [{"videos": own} for own in lists], features={"videos": [reelset.Video()]}
    )
    dataset = reelset.open(tmp_path)
    with pytest.raises(reelset.Error, match="item 1 of the list") as caught:
        list(reelset.ClipLoader(dataset, **WHOLE))
    assert caught.value.row == 1
    loader = reelset.ClipLoader(dataset, on_error="skip", **WHOLE)
    with pytest.warns(UserWarning):
        (batch,) = loader
    assert loader.skipped == [1, 2]
    assert [len(clips) for clips in batch.clips] == [len(lists[row]) for row in batch.rows]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_pixels": 5000}, "size=None"),
        ({"frames": (4, 8), "stride": 2}, "no stride"),
        ({"frames": (8, 4)}, "from 8 to 4"),
        ({"frames": (1, 2, 3)}, "frames cannot be"),
        ({"frame_multiple": 2}, "range of frames"),
        ({"column": ["videos", "video"]}, "other cameras"),
        ({"pairs": [(0, [1])]}, "no pairs"),
    ],
)
def test_options_that_contradict_are_refused(chats, options, cause):
    with pytest.raises(reelset.InvalidError, match=cause):
        reelset.ClipLoader(chats, **{"column": "videos"} | options)


@pytest.fixture(scope="module")
def processor():
    from transformers import Qwen2VLVideoProcessor

    return Qwen2VLVideoProcessor(cap_pixels_per_frame=False)


def test_a_processor_gives_the_grid_and_rate_of_its_usual_path(videos, processor):
    for name in ("long", "ntsc", "tall"):
        path = str(videos[name])
        usual = processor(videos=[path], do_sample_frames=True, fps=2, return_metadata=True)
        clip = reelset.VideoReader(path).sample(**QWEN)
        ours = processor(**reelset.transformers.inputs([clip]), return_metadata=True)
        assert ours["video_grid_thw"].tolist() == usual["video_grid_thw"].tolist()
        (facts,), (usual_facts,) = ours["video_metadata"], usual["video_metadata"]
        assert facts.sampled_fps == pytest.approx(usual_facts.sampled_fps, rel=1e-3)
        assert facts.timestamps == pytest.approx(clip.timestamps, abs=1e-3)


def test_a_processor_gets_true_times_and_untouched_frames(videos, processor):
    clip = reelset.VideoReader(videos["variable"]).sample()
    plain = {"do_normalize": False, "do_rescale": False, "return_metadata": True}
    out = processor(**reelset.transformers.inputs(clip), **plain)
    (facts,) = out["video_metadata"]
    assert facts.timestamps == pytest.approx(clip.timestamps, abs=1e-3)
    assert facts.sampled_fps == pytest.approx(22 / 11.8, rel=0.01)
    assert out["video_grid_thw"].tolist() == [[11, 56 // 14, 140 // 14]]
    assert np.array_equal(
        np.sort(out["pixel_values_videos"].numpy(), None), np.sort(clip.frames, None)
    )


@pytest.mark.parametrize("form", [{}, {"output": "torch", "channels_first": True}])
def test_a_batch_and_its_lists_are_inputs(chats, processor, form):
    inputs = reelset.transformers.inputs
    (batch,) = reelset.ClipLoader(chats, column="videos", **WHOLE, **form)
    clips = [[reader.sample() for reader in row["videos"] or []] for row in chats]
    expected = processor(**inputs(clips))
    for given in (batch, batch.clips, pickle.loads(pickle.dumps(batch)).to("cpu").clips):
        assert inputs(given)["video_metadata"] == inputs(clips)["video_metadata"]
        assert processor(**inputs(given))["pixel_values_videos"].equal(
            expected["pixel_values_videos"]
        )
    assert len(inputs(batch.clips[2])["videos"]) == 3 and inputs(batch.clips[1]) == {}

    (stacked,) = reelset.ClipLoader(chats.select([0, 4]), column="video", size=56, **form)
    assert processor(**inputs(stacked))["video_grid_thw"].tolist() == [[4, 4, 4]] * 2


def whole_processor(model, video_processor):
    import tokenizers
    import transformers

    letters = tokenizers.models.BPE({chr(code): code - 32 for code in range(32, 127)}, [])
    words = tokenizers.Tokenizer(letters)
    words.add_special_tokens(["<|vision_start|>", "<|vision_end|>", VIDEO, IMAGE])
    words.decoder = tokenizers.decoders.Fuse()
    return getattr(transformers, f"{model}Processor")(
        image_processor=transformers.Qwen2VLImageProcessor(),
        tokenizer=transformers.PreTrainedTokenizerFast(tokenizer_object=words),
        video_processor=getattr(transformers, video_processor)(cap_pixels_per_frame=False),
    )


def test_images_beside_a_video_are_still_resized(videos):
    processor = whole_processor("Qwen2_5_VL", "Qwen2VLVideoProcessor")
    images = [np.zeros((77, 101, 3), np.uint8)]
    clip = reelset.VideoReader(videos["long"]).sample()
    inputs = reelset.transformers.inputs(clip, processor=processor)
    out = processor(text=[VIDEO + IMAGE], images=images, **inputs)
    assert out["image_grid_thw"].tolist() == [[1, 6, 8]]
    assert out["video_grid_thw"].tolist() == [[10, 4, 10]]
    assert out["second_per_grid_ts"] == pytest.approx([1])


def test_qwen3_reads_true_times_and_needs_its_own_multiple(videos):
    processor = whole_processor("Qwen3VL", "Qwen3VLVideoProcessor")
    reader = reelset.VideoReader(videos["variable"])
    for given in (processor, processor.video_processor):
        with pytest.raises(reelset.InvalidError, match="size_multiple=32"):
            reelset.transformers.inputs(reader.sample(), processor=given)
    clip = reader.sample(size_multiple=32)
    out = processor(text=[VIDEO], **reelset.transformers.inputs(clip, processor=processor))
    times = re.findall(r"<([\d.]+) seconds>", processor.decode(out["input_ids"][0]))
    pairs = clip.timestamps.reshape(-1, 2).mean(axis=1)
    assert list(map(float, times)) == pytest.approx(pairs, abs=0.051)


def test_what_a_processor_would_misread_is_refused(chats):
    rows = chats.select([0])
    for given in (rows[0]["video"], [rows[0]["video"][:2]], "clip.mp4"):
        with pytest.raises(TypeError, match="times"):
            reelset.transformers.inputs(given)
    for options, cause in [({"dtype": "float32"}, "uint8"), ({"layout": "NCTHW"}, "layout")]:
        with pytest.raises(reelset.InvalidError, match=cause):
            reelset.transformers.inputs(list(reelset.ClipLoader(rows, column="video", **options)))


def test_the_example_learns():
    losses = subprocess.check_output([sys.executable, ROOT / "examples/train_vlm.py"], text=True)
    first, *_, last = (float(line.split()[-1]) for line in losses.splitlines() if "loss" in line)
    assert last < first / 4


def test_clips_of_numpy_and_torch_go_into_one_call(videos, processor):
    def pixels(*outputs):
        readers = [reelset.VideoReader(videos["ntsc"], output=output) for output in outputs]
        clips = [reader.sample(max_frames=4) for reader in readers]
        return processor(**reelset.transformers.inputs(clips))["pixel_values_videos"]

    assert pixels("numpy", "torch").equal(pixels("numpy", "numpy"))
