"""ClipLoader's crops, flips and floats, against what each batch claims to show."""

import json

import numpy as np
import pytest
import reelset
import torch
from PIL import Image
from support import cli, ffmpeg, make_video, read_codes

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = [(160, 90), (72, 128), (96, 96)]
RESIZED = reelset.RandomResizedCrop()
RECIPES = {
    "stretch": {},
    "center": {"short_side": 60},
    "random": {"crop": "random"},
    "jitter": {"crop": "random", "short_side": (52, 80)},
    "three": {"crop": "three", "short_side": 56},
    "resized": {"crop": RESIZED},
}


def ramps(path, width, height):
    """Red grows to the right, green downwards and blue with time, so a pixel tells its place."""
    time, y, x = np.mgrid[:20, :height, :width]
    channels = [20 + 210 * x / width, 20 + 210 * y / height, 20 + 11 * time]
    frames = np.stack(channels, -1).round().astype(np.uint8)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-i", "-"]
    ffmpeg(*source, "-crf", 8, "-g", 8, "-pix_fmt", "yuv420p", path, input=frames.tobytes())
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ramps")
    files = [ramps(folder / f"{width}.mp4", width, height) for width, height in SIZES]
    ffmpeg("-i", files[0], "-c", "copy", "-metadata:s:v", "rotate=90", folder / "turned.mp4")
    rows = [{"video": path} for path in [*files, folder / "turned.mp4"]]
    reelset.write(folder / "dataset", rows, features={"video": reelset.Video()})
    return folder / "dataset"


@pytest.fixture(scope="module")
def dataset(folder):
    return reelset.open(folder)


def load(dataset, **options):
    """A whole epoch, as one batch."""
    options = {"frames": 3, "stride": 2, "size": (40, 48), "clips_per_video": 3} | options
    (batch,) = reelset.ClipLoader(dataset, batch_size=10_000, **options)
    return batch


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_clip_shows_the_frames_and_the_region_that_it_claims(dataset, recipe, interpolation):
    batch = load(dataset, flip=0.5, interpolation=interpolation, **RECIPES[recipe])
    assert batch.crops.shape == (len(batch), 4) and set(batch.flips.tolist()) == {False, True}
    resample = Image.Resampling[interpolation.upper()]
    for index, (top, left, height, width) in enumerate(batch.crops):
        frames = dataset[int(batch.rows[index])]["video"].get_batch(batch.frame_indices[index])
        box = left, top, min(left + width, frames.shape[2]), min(top + height, frames.shape[1])
        wanted = np.stack([Image.fromarray(f).resize((48, 40), resample, box) for f in frames])
        wanted = wanted[:, :, ::-1] if batch.flips[index] else wanted
        # A shift of one output pixel would give 2 levels or more in red or green.
        assert np.abs(batch.clips[index] - wanted.astype(float)).mean((0, 1, 2)).max() < 1.2


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_resized_crop_agrees_with_torchs_antialiased_steps(tmp_path, interpolation):
    options = "-c:v", "libx264", "-crf", 10, "-pix_fmt", "yuv444p"
    make_video(tmp_path / "bars.mp4", 12, *options, width=320, height=180)
    dataset = reelset.open(tmp_path)
    recipe = {"crop": RESIZED, "flip": 0.5, "mean": MEAN, "std": STD, "layout": "NTCHW"}
    batch = load(dataset, clips_per_video=12, interpolation=interpolation, output="torch", **recipe)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    for index, (top, left, height, width) in enumerate(batch.crops.int().tolist()):
        frames = torch.from_numpy(
            dataset[0]["video"].get_batch(batch.frame_indices[index].tolist())
        )
        crop = frames[:, top : top + height, left : left + width].permute(0, 3, 1, 2).float()
        wanted = torch.nn.functional.interpolate(crop, (40, 48), mode=interpolation, antialias=True)
        wanted = wanted.flip(-1) if batch.flips[index] else wanted
        gap = (batch.clips[index] * std + mean) * 255 - wanted.clamp(0, 255)
        assert gap.abs().mean() < 1


def test_resized_crops_keep_their_bounds_and_fill_them(dataset):
    crop = reelset.RandomResizedCrop(scale=(0.2, 0.5), ratio=(0.5, 2))
    crops = load(dataset.select([2]), crop=crop, clips_per_video=400, frames=1, size=8).crops
    top, left, height, width = crops.T
    assert (crops == crops.round()).all() and crops.min() == 0
    assert (top + height).max() == (left + width).max() == 96
    area, ratio = height * width / 96**2, width / height
    assert 0.19 < area.min() < 0.22 and 0.48 < area.max() < 0.52
    assert 0.48 < ratio.min() < 0.56 and 1.8 < ratio.max() < 2.06
    assert abs(np.log(ratio).mean()) < 0.07

    never_fits = reelset.RandomResizedCrop(scale=(1, 1), ratio=(1, 1))
    assert load(dataset.select([0]), crop=never_fits).crops[0].tolist() == [0, 35, 90, 90]


def test_jitter_draws_every_short_side_of_its_range(dataset):
    options = {"short_side": (50, 54), "clips_per_video": 60, "frames": 1}
    crops = load(dataset.select([0]), crop="random", **options).crops
    assert set((40 * 90 / crops[:, 2]).round(2)) == {50, 51, 52, 53, 54}
    clips = load(dataset.select([0]), size=None, **options).clips
    assert {clip.shape[1] for clip in clips} == {50, 51, 52, 53, 54}


@pytest.mark.parametrize("shuffle", [False, True, "videos", "shards"])
def test_three_crops_follow_each_other_along_the_long_side(dataset, shuffle):
    options = {"frames": 2, "stride": 3, "size": 36, "crop": "three", "clips_per_video": 2}
    wanted = {
        0: [[0, 0, 90, 90], [0, 35, 90, 90], [0, 70, 90, 90]],
        1: [[0, 0, 72, 72], [28, 0, 72, 72], [56, 0, 72, 72]],
        2: [[0, 0, 96, 96]] * 3,
        3: [[0, 0, 90, 90], [35, 0, 90, 90], [70, 0, 90, 90]],
    }
    for rank in range(2):
        loader = reelset.ClipLoader(
            dataset, shuffle=shuffle, batch_size=5, rank=rank, world_size=2, **options
        )
        batches = list(loader)
        assert [len(batch) for batch in batches] == [5, 5, 2] and len(loader) == 3
        rows, frames, crops = (
            np.concatenate([getattr(batch, name) for batch in batches]).reshape(4, 3, -1)
            for name in ("rows", "frame_indices", "crops")
        )
        assert (rows == rows[:, :1]).all() and (frames == frames[:, :1]).all()
        assert crops.tolist() == [wanted[row] for row in rows[:, 0, 0]]


def test_padding_keeps_the_aspect_ratio_between_black_bars(dataset):
    batch = load(dataset, crop="pad", size=64, clips_per_video=1, shuffle=False)
    assert batch.crops[:2].tolist() == [[0, 0, 90, 160], [0, 0, 128, 72]]
    wide, tall = batch.clips[:2]
    assert not wide[:, :14].any() and not wide[:, 50:].any() and not tall[:, :, :14].any()
    stretched = load(dataset, size=(36, 64), clips_per_video=1, shuffle=False).clips[0]
    assert (wide[:, 14:50] == stretched).all()
    floats = load(dataset, crop="pad", size=64, mean=MEAN, std=STD, shuffle=False).clips
    assert floats[0, 0, 0, 0] == pytest.approx(-np.divide(MEAN, STD))


@pytest.mark.parametrize("size", [(40, 48), None], ids=str)
@pytest.mark.parametrize("layout", ["NTHWC", "NTCHW", "NCTHW"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_floats_are_the_normalised_integers_in_any_layout(dataset, dtype, layout, size):
    options = {"flip": 0.5, "size": size, "output": "torch", "clips_per_video": 1}
    integers = load(dataset, **options).clips
    floats = load(dataset, mean=MEAN, std=STD, dtype=dtype, layout=layout, **options).clips
    for plain, clip in zip(integers, floats, strict=True):
        wanted = (plain / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
        wanted = wanted.permute(*("THWC".index(axis) for axis in layout[1:]))
        assert clip.is_contiguous()
        torch.testing.assert_close(clip, wanted.to(getattr(torch, dtype)))


def test_a_type_alone_scales_to_one_and_grey_takes_one_mean(dataset):
    assert load(dataset, dtype="float32").clips == pytest.approx(load(dataset).clips / 255)
    grey = load(dataset, pixel_format="gray16").clips / 65535
    normalised = load(dataset, pixel_format="gray16", mean=0.5, std=0.25).clips
    assert normalised == pytest.approx((grey - 0.5) / 0.25, abs=1e-5)


def test_new_choices_leave_the_frames_and_crops_of_a_seed_alone(dataset):
    plain = load(dataset, crop="random")
    flipped = load(dataset, crop="random", flip=1)
    assert flipped.flips.all() and not plain.flips.any()
    assert (flipped.crops == plain.crops).all()
    assert (flipped.clips == plain.clips[:, :, :, ::-1]).all()
    assert (load(dataset, crop=RESIZED).frame_indices == plain.frame_indices).all()


def test_cameras_share_their_crop_and_flip(tmp_path):
    path = make_video(tmp_path / "a.mp4", 12)
    features = {"top": reelset.Video(), "wrist": reelset.Video()}
    reelset.write(tmp_path / "out", [{"top": path, "wrist": path}], features=features)
    options = {"column": ["top", "wrist"], "flip": 0.5, "clips_per_video": 8, "shuffle": False}
    batch = load(reelset.open(tmp_path / "out"), crop=RESIZED, **options)
    for field in (batch.clips, batch.crops, batch.flips):
        assert (field["top"] == field["wrist"]).all()
    batch = load(reelset.open(tmp_path / "out"), size=(16, 64), **options)
    for clip, flip, frames in zip(
        batch.clips["wrist"], batch.flips["wrist"], batch.frame_indices["wrist"], strict=True
    ):
        assert read_codes(clip[:, :, ::-1] if flip else clip) == frames.tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"flip": 1.5}, "probability"),
        ({"flip": float("nan")}, "probability"),
        ({"mean": (123.7, 116.3, 103.5)}, "scale 0 to 1"),
        ({"mean": (0.5, 0.5)}, "2 values"),
        ({"mean": MEAN, "pixel_format": "gray8"}, "3 values"),
        ({"std": (1, 0, 1)}, "above 0"),
        ({"layout": "NCTHW", "channels_first": True}, "channels_first"),
        ({"layout": "NHWC"}, "NCTHW"),
        ({"interpolation": "lanczos"}, "bicubic"),
        ({"short_side": (320, 256)}, "lower bound first"),
        ({"short_side": (100, 320)}, "less than the size"),
        ({"crop": "pad", "short_side": 256}, "no short_side"),
        ({"crop": RESIZED, "size": None}, "needs a size"),
        ({"crop": reelset.RandomResizedCrop(scale=(1, 0.5))}, "lower first"),
        ({"crop": reelset.RandomResizedCrop(ratio=(0, 1))}, "above 0"),
        ({"crop": "keyframe"}, "crop cannot be"),
        ({"window": "three", "stride": 2}, "window is"),
        ({"window": "keyframe"}, "needs stride"),
        ({"spread": "random", "stride": 2}, "spread cannot"),
        ({"cache_size": "1GB"}, "need a cache"),
    ],
    ids=str,
)
def test_a_recipe_that_makes_no_sense_is_refused_at_once(dataset, options, cause):
    with pytest.raises(reelset.InvalidError, match=cause):
        reelset.ClipLoader(dataset, **options)


def test_the_bench_command_takes_the_recipe(folder):
    recipe = "--frames 2 --stride 2 --size 32x32 --clips-per-video 2 --shuffle videos --flip 0.5"
    recipe += (
        " --mean 0.4,0.5,0.6 --std 0.2 --dtype bfloat16 --layout NCTHW --interpolation bicubic"
    )
    for crop, clips in [("resized --scale 0.3,1", 8), ("three --short-side 32,40", 24)]:
        found = cli("bench", folder, *recipe.split(), "--crop", *crop.split(), "--json")
        assert json.loads(found.stdout)["clips"] == clips
    assert "--crop resized" in cli("bench", folder, "--scale", "0.3,1", status=1).stderr
    assert "probability" in cli("bench", folder, "--flip", 2, status=1).stderr
