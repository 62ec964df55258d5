"""`reelset.torchcodec` against the real torchcodec: each line runs through both."""

import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reelset
import reelset.torchcodec
import torch
import torchcodec
from stand_ins import VIDEOS, Raised, assert_same, compare, make_videos, run
from torchvision.transforms import v2

GRID = {
    "seconds_between_clip_starts": 0.3,
    "num_frames_per_clip": 5,
    "seconds_between_frames": 0.15,
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return make_videos(tmp_path_factory.mktemp("videos"))


def run_with(package, path, lines, **more):
    decoder = package.decoders.VideoDecoder(path)
    names = {
        **{name: getattr(package.samplers, name) for name in reelset.torchcodec.samplers.__all__},
        "package": package,
        "T": package.transforms,
        "D": package.decoders.VideoDecoder,
        "d": decoder,
        "n": len(decoder),
        "begin": decoder.metadata.begin_stream_seconds,
        "end": decoder.metadata.end_stream_seconds,
        "times": decoder.get_all_frames().pts_seconds,
        "path": str(path),
        "Path": Path,
        "torch": torch,
        "v2": v2,
        "GRID": GRID,
        "NEAR_END": {"sampling_range_end": -2},
    }
    torch.manual_seed(0)
    return run(lines, {**names, **more})


def check(path, script, **options):
    lines = script.strip().splitlines()
    results = [run_with(package, path, lines) for package in (reelset.torchcodec, torchcodec)]
    compare(lines, *results, **options)


READING = """
len(d), d.stream_index, bool(d.cpu_fallback), d.cpu_fallback.status_known
d.metadata
d._get_key_frame_indices()
d[0], d[7], d[-1], d[-n], d[np.int64(3)], d[2].stride()
d[:], d[3:11:4], d[-5:], d[-99:2], d[4:999], d[3:3], d[:2].stride()
list(d)
D(path, dimension_order="NHWC")[1:3], D(path, dimension_order="NHWC").get_frame_at(4)
D(path, output_dtype=torch.float32)[5], D(path, output_dtype="auto")[5]
d.get_frame_at(0), d.get_frame_at(-2), d.get_frame_at(torch.tensor(9)), tuple(d.get_frame_at(n - 1))
d.get_frames_at([9, 0, 9, -1, 4]), d.get_frames_at(range(3)), d.get_frames_at(np.array([2, 1]))
d.get_frames_at(indices=torch.tensor([5, 1], dtype=torch.int32))
d.get_frames_at(torch.tensor([1.7, 4.0])), d.get_frames_at(torch.tensor([]))
d.get_frames_in_range(start=2, stop=12, step=3), d.get_frames_in_range(-4, 999)
d.get_frames_in_range(5, 5)
d.get_frame_played_at(begin), d.get_frame_played_at(seconds=begin + 0.51)
d.get_frame_played_at(end - 1e-6)
d.get_frames_played_at(times), d.get_frames_played_at(times[1:] - 1e-7)
d.get_frames_played_at(seconds=[begin + 0.9, begin, begin + 0.45]), d.get_frames_played_at([])
d.get_frames_played_at(torch.linspace(begin, begin + 0.9, 7))
d.get_frames_played_in_range(start_seconds=begin + 0.11, stop_seconds=begin + 0.62)
d.get_frames_played_in_range(times[2].item(), times[11].item())
d.get_frames_played_in_range(begin + 0.25, begin + 0.25)
d.get_frames_played_in_range(begin + 0.1, end, fps=7)
d.get_frames_played_in_range(begin, begin + 0.25, 10), d.get_frames_played_in_range(begin, end, 0.1)
d.get_all_frames(), d.get_all_frames(fps=45)
d[n]  # fails
d[-n - 1]  # fails
d[::-1]  # fails
d[::0]  # fails
d[1.0]  # fails
d[[1, 2]]  # fails
d[torch.tensor(1)]  # fails
d.get_frame_at(n)  # fails
d.get_frame_at(1.0)  # fails
d.get_frames_at([0, n])  # fails
d.get_frames_at([1.5])  # fails
d.get_frames_at([True])  # fails
d.get_frames_in_range(5, 0, -1)  # fails
d.get_frame_played_at(end)  # fails
d.get_frame_played_at(begin - 1e-4)  # fails
d.get_frames_played_at([begin, end])  # fails
d.get_frames_played_at([begin - 1e-4])  # fails
d.get_frames_played_at([float("nan")])  # fails
d.get_frames_played_at(["soon"])  # fails
d.get_frames_played_in_range(begin + 0.5, begin + 0.2)  # fails
d.get_frames_played_in_range(begin - 0.1, end)  # fails
d.get_frames_played_in_range(begin, end + 0.001)  # fails
d.get_frames_played_in_range(end, end)  # fails
d.get_all_frames(fps=0)  # fails
"""


@pytest.mark.parametrize("name", VIDEOS)
def test_every_way_to_read(videos, name):
    check(videos / name, READING)


OPENING = """
D(Path(path))[3], D(Path(path).read_bytes())[3], D(io.BytesIO(Path(path).read_bytes()))[3]
D(Path(path).open("rb", buffering=0)).get_frames_at([8, 2])
D(torch.tensor(list(Path(path).read_bytes()), dtype=torch.uint8)).metadata
(file := open(path, "rb"), decoder := D(file), file.close()) and decoder.metadata
D(path).stream_index, D(path, stream_index=2).metadata, D(path, stream_index=2)[4]
D(path, num_ffmpeg_threads=0)[:], D(path, num_ffmpeg_threads=2, device="cpu")[:]
D(path, seek_mode="approximate", device=torch.device("cpu")).get_frames_at([0, 20])
D(path, stream_index=0)  # fails
D(path, stream_index=3)  # fails
D(path, seek_mode="fast")  # fails
D(path, dimension_order="CHW")  # fails
D(path, output_dtype=torch.float16)  # fails
D(path, num_ffmpeg_threads=None)  # fails
D(path + ".absent")  # fails
D(Path(path).with_name("junk.mp4"))  # fails
D(b"junk" * 100)  # fails
D(open(path))  # fails
D(7)  # fails
"""


def test_every_way_to_open(videos):
    check(videos / "streams.mp4", OPENING)


BATCHES = """
(batch := d.get_frames_at([3, 1, 4]))[1], batch[1:], batch[[2, 0]], list(batch), len(batch)
repr(d.get_frames_at([3, 1])), repr(d.get_frame_at(2))
package.Frame(d[0], 1, torch.tensor(0.5))
package.Frame(d[:2], 0, 1)  # fails
package.FrameBatch(d[:2], torch.zeros(3), torch.zeros(2))  # fails
package.FrameBatch(d[0][0], torch.zeros(()), torch.zeros(()))  # fails
"""


def test_frames_and_batches(videos):
    check(videos / "plain.mp4", BATCHES)


CROPS = """
D(path, transforms=[T.CenterCrop((31, 33))])[:2], D(path, transforms=[v2.CenterCrop((29, 35))])[0]
D(path, transforms=[T.RandomCrop((20, 30))], dimension_order="NHWC").get_frames_at([0, 9])
D(path, transforms=[v2.RandomCrop((50, 50)), T.CenterCrop((8, 8))])[3]
D(path, transforms=[T.CenterCrop((8, 8))]).metadata, D(path, transforms=[])[0]
D(path, transforms=[T.CenterCrop((99, 99))])  # fails
D(path, transforms=[T.RandomCrop((99, 99))])  # fails
D(path, transforms=[T.Resize((0, 8))])  # fails
D(path, transforms=[v2.Resize(8)])  # fails
T.Resize((8,))  # fails
"""
RESIZES = """
D(path, transforms=[T.Resize((32, 40))])[:3], D(path, transforms=[v2.Resize((128, 100))])[7]
D(path, transforms=[T.Resize((48, 72)), T.RandomCrop((40, 40))])[2:2]
D(path, transforms=[T.Resize((48, 72)), T.CenterCrop((40, 40))], output_dtype=torch.float32)[2]
D(path, transforms=[T.CenterCrop((60, 60)), T.Resize((32, 32))], dimension_order="NHWC")[:2]
"""
# The filters treat the outermost pixels differently as they shrink, so those are cut off.
SHARP_RESIZES = """
D(path, transforms=[T.Resize((128, 100))])[:]
D(path, transforms=[T.Resize((40, 56)), T.CenterCrop((38, 54))]).get_frames_at([29, *range(n), 7])
"""


def test_transforms(videos):
    check(videos / "plain.mp4", CROPS)
    check(videos / "turned90.mp4", CROPS)
    # The filters round in other places, which adds a level.
    check(videos / "smooth.mp4", RESIZES, levels=4)
    check(videos / "plain.mp4", SHARP_RESIZES, levels=4)


def test_video_of_ten_bits(videos):
    check(videos / "deep.mp4", "d.metadata\nD(path, output_dtype='auto')[:3]")


SAMPLING = """
clips_at_random_indices(d), clips_at_regular_indices(d)
clips_at_random_indices(d, num_clips=5, num_frames_per_clip=3, num_indices_between_frames=2)
clips_at_regular_indices(d, num_clips=7, num_frames_per_clip=2, sampling_range_start=-9)
clips_at_regular_indices(d, num_clips=4, num_frames_per_clip=40)
clips_at_regular_indices(d, num_clips=4, num_frames_per_clip=5, sampling_range_end=99)
clips_at_regular_indices(d, num_clips=3, num_frames_per_clip=7, **NEAR_END, policy="wrap")
clips_at_random_indices(d, sampling_range_start=3, sampling_range_end=9, policy="error")
clips_at_random_timestamps(d), clips_at_random_timestamps(d, num_clips=4, num_frames_per_clip=3)
clips_at_random_timestamps(d, num_clips=9, num_frames_per_clip=4, sampling_range_end=99)
clips_at_random_timestamps(d, num_clips=2, seconds_between_frames=0.2, num_frames_per_clip=3)
clips_at_regular_timestamps(d, seconds_between_clip_starts=0.1, num_frames_per_clip=3)
clips_at_regular_timestamps(d, seconds_between_clip_starts=0.2, sampling_range_start=begin + 0.3)
clips_at_regular_timestamps(d, **GRID, sampling_range_end=end)
clips_at_regular_timestamps(d, **GRID, sampling_range_end=end, policy="wrap")
clips_at_regular_timestamps(d, **GRID, sampling_range_end=end, policy="error")  # fails
clips_at_regular_indices(d, num_frames_per_clip=99, policy="error")  # fails
clips_at_regular_indices(d, policy="pad")  # fails
clips_at_regular_indices(d, num_clips=0)  # fails
clips_at_random_indices(d, num_frames_per_clip=0)  # fails
clips_at_random_indices(d, num_indices_between_frames=0)  # fails
clips_at_random_indices(d, sampling_range_start=n)  # fails
clips_at_random_indices(d, sampling_range_start=n - 1, num_frames_per_clip=2)  # fails
clips_at_random_indices(d, sampling_range_start=5, sampling_range_end=5)  # fails
clips_at_random_timestamps(d, num_clips=0)  # fails
clips_at_random_timestamps(d, seconds_between_frames=0)  # fails
clips_at_random_timestamps(d, num_frames_per_clip=99)  # fails
clips_at_random_timestamps(d, sampling_range_start=begin - 0.1)  # fails
clips_at_random_timestamps(d, sampling_range_start=end, sampling_range_end=end + 1)  # fails
clips_at_random_timestamps(d, sampling_range_end=begin)  # fails
clips_at_regular_timestamps(d, seconds_between_clip_starts=0)  # fails
"""


@pytest.mark.parametrize("name", ["plain.mp4", "late.mkv", "ntsc.mp4", "variable.mp4"])
def test_our_samplers_and_theirs_on_our_decoder(videos, name):
    check(videos / name, SAMPLING)
    lines, path = SAMPLING.strip().splitlines(), videos / name
    mixed = run_with(torchcodec, path, lines, d=reelset.torchcodec.VideoDecoder(path))
    compare(lines, mixed, run_with(torchcodec, path, lines))


def test_the_names_and_arguments_are_theirs():
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        return [(one.name, one.kind, one.default) for one in parameters]

    ours, theirs = reelset.torchcodec.VideoDecoder, torchcodec.decoders.VideoDecoder
    for name, method in inspect.getmembers(theirs, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            assert arguments(getattr(ours, name)) == arguments(method), name
    for name, sampler in inspect.getmembers(torchcodec.samplers, inspect.isfunction):
        assert arguments(getattr(reelset.torchcodec.samplers, name)) == arguments(sampler), name


def test_the_comparison_sees_a_difference(videos):
    frames = run(["d[3]", "d[4]"], {"d": reelset.torchcodec.VideoDecoder(videos / "plain.mp4")})
    for ours, theirs in [frames, (Raised("IndexError"), Raised("ValueError"))]:
        with pytest.raises(AssertionError):
            assert_same(ours, theirs, "")


def test_what_is_not_supported_is_refused_by_name(videos):
    for options, name in [
        ({"device": "cuda"}, "cuda"),
        ({"device": torch.device("cuda:1")}, "cuda:1"),
        ({"custom_frame_mappings": "{}"}, "custom_frame_mappings"),
        ({"transforms": [v2.Grayscale()]}, "Grayscale"),
        ({"transforms": [v2.Resize((8, 8), v2.InterpolationMode.BICUBIC)]}, "BICUBIC"),
        ({"transforms": [v2.Resize((8, 8), antialias=False)]}, "antialias"),
        ({"transforms": [v2.RandomCrop((8, 8), padding=2)]}, "padding"),
    ]:
        with pytest.raises(reelset.UnsupportedError, match=name) as refusal:
            reelset.torchcodec.VideoDecoder(videos / "plain.mp4", **options)
        assert isinstance(refusal.value, RuntimeError)
    with pytest.raises(reelset.UnsupportedError, match="AudioDecoder"):
        reelset.torchcodec.decoders.AudioDecoder(videos / "streams.mp4")


def test_what_torchcodec_cannot_do(videos):
    reader = reelset.VideoReader(videos / "late.mp4")
    decoder = reelset.torchcodec.VideoDecoder(reader, dimension_order="NHWC")
    assert decoder[5:2].shape == decoder.get_frames_at([]).data.shape == (0, 64, 96, 3)
    copy = pickle.loads(pickle.dumps(decoder))
    np.testing.assert_array_equal(copy.get_frame_played_at(2.0).data, reader.get_at_seconds(0.5))


def test_neither_peer_is_needed(videos):
    script = f"""
import sys
sys.modules["torchcodec"] = sys.modules["decord"] = sys.modules["torchvision"] = None
from reelset.decord import VideoReader
path = {str(videos / "plain.mp4")!r}
print(VideoReader(path)[0].shape, "torch" in sys.modules)
from reelset.torchcodec.decoders import VideoDecoder
from reelset.torchcodec.samplers import clips_at_random_timestamps
print(*clips_at_random_timestamps(VideoDecoder(path)).data.shape)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "(64, 96, 3) False\n1 1 3 64 96\n", done.stderr
