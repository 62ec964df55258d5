"""The reader's calls: indices, times, sizes, colours, sources."""

import io
import multiprocessing
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reelset
from support import CLIPS, CountingFile, cli, coded_frames, ffmpeg, make_video, read_codes


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_video(tmp_path_factory.mktemp("video") / "video.mp4", 60)


def psnr(a, b):
    return 10 * np.log10(255**2 / max(np.mean((np.float64(a) - np.float64(b)) ** 2), 1e-9))


def test_indices_slices_and_cursors(path):
    reader = reelset.VideoReader(path)
    assert reader[3].shape == (64, 128, 3)
    assert read_codes([reader[3], reader[-1], reader[np.int8(7)]]) == [3, 59, 7]
    assert read_codes(reader[10:50:9]) == [10, 19, 28, 37, 46]
    assert read_codes(reader[5::-2]) == [5, 3, 1]
    assert read_codes(reader.get_batch(np.array([0, 9, 9, -2]))) == [0, 9, 9, 58]
    assert reader.get_batch([]).shape == reader[70:].shape == (0, 64, 128, 3)
    assert read_codes([next(reader), reader[30], next(reader), next(iter(reader))]) == [0, 30, 1, 0]
    assert reader.key_frames.tolist() == [0, 12, 24, 36, 48]
    for index in (60, -61, 2**70):
        with pytest.raises(
            IndexError, match=rf"video.mp4: frame {index} is out of range"
        ) as caught:
            reader[index]
        assert isinstance(caught.value, reelset.Error)
    with pytest.raises(TypeError):
        reader.get_batch([1.5])


def test_frames_by_time(path):
    reader = reelset.VideoReader(path)
    assert read_codes(reader.get_at_seconds(np.float32(reader.timestamps))) == list(range(60))
    assert read_codes(reader.get_at_seconds([0.0989, 0.0991, 0.13, 1.999])) == [2, 3, 3, 59]
    assert read_codes(reader.get_at_seconds([0.13, 0.11], tolerance=0.011)) == [4, 3]
    assert reader.get_at_seconds(1).shape == (64, 128, 3)
    for seconds, tolerance in [(-0.1, None), (2, None), (float("nan"), None), (0.115, 0.01)]:
        with pytest.raises(reelset.OutOfRangeError):
            reader.get_at_seconds([seconds], tolerance=tolerance)


def test_segments(path):
    part = reelset.VideoReader(path).segment(0.5, 1.0)
    assert read_codes(list(part)) == list(range(15, 30))
    assert (part.timestamps[0], part.key_frames.tolist()) == (0, [9])
    assert (part.metadata.start_time, part.metadata.duration) == (0.5, 0.5)
    assert read_codes(part.segment(0.41)[:]) == [27, 28, 29]
    assert read_codes(pickle.loads(pickle.dumps(part))[:]) == list(range(15, 30))
    for start, end in [(0.6, None), (0.2, 0.1), (0, 5)]:
        with pytest.raises(reelset.Error):
            part.segment(start, end)


def test_every_kind_of_source_gives_the_same_frames_and_pickles(path):
    data, expected = path.read_bytes(), reelset.VideoReader(path, size=(20, 30))[::7]
    with path.open("rb") as file:
        for source in (str(path), data, bytearray(data), memoryview(data), io.BytesIO(data), file):
            reader = reelset.VideoReader(source, size=(20, 30))
            assert np.array_equal(reader[::7], expected)
            assert np.array_equal(pickle.loads(pickle.dumps(reader))[::7], expected)
    assert reelset.VideoReader(reelset.VideoReader(data), size=8)[0].shape == (8, 8, 3)


def test_metadata(tmp_path):
    tags = "-colorspace bt2020nc -color_trc smpte2084 -color_primaries bt2020 -pix_fmt yuv420p10le"
    sound = "-f lavfi -i sine -shortest -map 1 -map 0 -vf setsar=4/3"
    path = make_video(tmp_path / "a.mkv", 30, *sound.split(), *tags.split(), rate="30000/1001")
    facts = reelset.VideoReader(path).metadata
    assert (facts.width, facts.height, facts.codec, facts.stream) == (128, 64, "h264", 1)
    assert facts.frame_rate == pytest.approx(30000 / 1001)
    assert facts.duration == pytest.approx(1.001, abs=0.002)
    assert (facts.pixel_format, facts.color_transfer) == ("yuv420p10le", "smpte2084")
    assert facts.sample_aspect_ratio == pytest.approx(4 / 3)
    assert [stream.kind for stream in facts.streams] == ["audio", "video"]
    with pytest.raises(reelset.Error, match=r"stream 0 is not a video stream; choose from \[1\]"):
        reelset.VideoReader(path, stream=0)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_display_matrix_is_applied(path, turns, mirrored):
    a, b, c, d = [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)][turns]
    a, b = (-a, -b) if mirrored else (a, b)
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    stored = reelset.VideoReader(path)[5]
    expected = np.rot90(stored[:, ::-1] if mirrored else stored, -turns)
    reader = reelset.VideoReader(data)
    assert np.array_equal(reader[5], expected)
    assert (reader.metadata.rotation, reader.metadata.mirrored) == (90 * turns, mirrored)
    assert reelset.VideoReader(data, size=(30, 20))[5].shape == (30, 20, 3)
    stored = reelset.VideoReader(path, short_side=32, size=32)[5]
    expected = np.rot90(stored[:, ::-1] if mirrored else stored, -turns)
    assert np.array_equal(reelset.VideoReader(data, short_side=32, size=32)[5], expected)


def test_a_wrong_size_in_the_container_is_not_believed(path):
    data = bytearray(path.read_bytes())
    struct.pack_into(">2H", data, data.rindex(b"avc1") + 28, 320, 240)
    for options in ({}, {"short_side": 40}, {"short_side": 40, "size": 32}):
        lied_about, plain = (reelset.VideoReader(source, **options) for source in (data, path))
        assert np.array_equal(lied_about[30], plain[30])


@pytest.mark.parametrize("matrix", ["bt470bg", "bt709", "bt2020nc", "smpte240m", "fcc"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("stored", ["yuv444p", "yuv444p12le"])
def test_colours_come_back_for_each_matrix_and_range(matrix, levels, stored, tmp_path):
    name = {"bt470bg": "bt601", "bt2020nc": "bt2020"}.get(matrix, matrix)
    scale = f"scale=out_color_matrix={name}:out_range={levels}:flags=accurate_rnd+full_chroma_inp"
    tags = f"-colorspace {matrix} -color_range {levels} -pix_fmt {stored}"
    path = make_video(tmp_path / "a.mkv", 1, "-c:v", "ffv1", "-vf", scale, *tags.split())
    source = np.float64(coded_frames(1))
    assert np.abs(reelset.VideoReader(path)[:] - source).max() <= 2
    assert np.abs(reelset.VideoReader(path, pixel_format="rgb48")[:] / 257 - source).max() <= 2.5


@pytest.mark.parametrize("stored", ["rgb24", "bgra", "rgb48be", "yuyv422", "nv12", "pal8", "gray"])
def test_packed_and_palette_formats_match_ffmpeg(stored, tmp_path):
    path = make_video(tmp_path / "a.nut", 3, "-c:v", "rawvideo", "-pix_fmt", stored)
    theirs = np.frombuffer(ffmpeg("-i", path, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"), np.uint8)
    assert psnr(reelset.VideoReader(path)[:].ravel(), theirs) > 37


def test_grey_is_luma_over_the_whole_range(path):
    rgb = reelset.VideoReader(path)[0] @ [0.299, 0.587, 0.114]
    narrow = reelset.VideoReader(path, pixel_format="gray8")[0]
    wide = reelset.VideoReader(path, pixel_format="gray16")[0]
    assert (narrow.shape, narrow.dtype, wide.dtype) == ((64, 128, 1), np.uint8, np.uint16)
    assert psnr(narrow[..., 0], rgb) > 45 and psnr(wide[..., 0] / 257, rgb) > 45


def triangle(source, target):
    """The float reference: a triangle filter as wide as the step between output pixels."""
    scale = source / target
    distance = np.abs(np.arange(source) + 0.5 - (np.arange(target)[:, None] + 0.5) * scale)
    weights = np.maximum(0, 1 - distance / max(scale, 1))
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("size", [(224, 224), (101, 77), (31, 300), (5, 3)])
@pytest.mark.parametrize("stored", ["yuv420p", "yuv420p10le", "gbrp"])
def test_downscaling_is_the_antialiased_triangle_filter(size, stored, tmp_path):
    source = "mandelbrot=s=641x363:start_scale=0.3,hue=s=0.4,noise=c0s=30,eq=contrast=0.7"
    path = tmp_path / "a.mkv"
    ffmpeg("-f", "lavfi", "-i", source, "-frames", 1, "-c:v", "ffv1", "-pix_fmt", stored, path)
    whole = np.float64(reelset.VideoReader(path)[0])
    down, across = triangle(whole.shape[0], size[0]), triangle(whole.shape[1], size[1])
    expected = np.einsum("ay,yxc,bx->abc", down, whole, across, optimize=True)
    assert psnr(reelset.VideoReader(path, size=size)[0], expected) > 45


@pytest.mark.parametrize("stored", ["gbrp", "gbrp10le", "yuv420p"])
def test_each_interpolation_is_torchs_antialiased_one(stored, tmp_path):
    import torch

    source = "mandelbrot=s=321x183:start_scale=0.3,hue=s=0.2,noise=c0s=60,eq=contrast=0.5"
    path = tmp_path / "a.mkv"
    ffmpeg("-f", "lavfi", "-i", source, "-frames", 1, "-c:v", "ffv1", "-pix_fmt", stored, path)
    whole = torch.from_numpy(reelset.VideoReader(path)[:]).permute(0, 3, 1, 2).double()
    for size in [(112, 112), (32, 56), (200, 400)]:
        for mode in ("bilinear", "bicubic"):
            theirs = torch.nn.functional.interpolate(whole, size, mode=mode, antialias=True)
            theirs = theirs[0].permute(1, 2, 0).clamp(0, 255).numpy()
            scores = {
                name: psnr(reelset.VideoReader(path, size=size, interpolation=name)[0], theirs)
                for name in ("bilinear", "bicubic")
            }
            assert scores[mode] > (46 if stored == "yuv420p" else 54), (size, mode)
            assert max(scores, key=scores.get) == mode


@pytest.mark.parametrize(
    ("options", "scaled", "corner"),
    [
        ({"short_side": 33}, (33, 66), (0, 0)),
        ({"short_side": 100}, (100, 200), (0, 0)),
        ({"short_side": 48, "size": (40, 41)}, (48, 96), (4, 27)),
        ({"short_side": 10, "size": (20, 80)}, (40, 80), (10, 0)),
    ],
)
def test_a_short_side_scales_and_a_size_then_cuts_the_middle(path, options, scaled, corner):
    (top, left), (height, width) = corner, options.get("size", scaled)
    whole = reelset.VideoReader(path, size=scaled)[7]
    frame = reelset.VideoReader(path, **options)[7]
    assert frame.shape == (height, width, 3)
    assert psnr(frame, whole[top : top + height, left : left + width]) > 55


def test_resizing_holds_for_every_way_of_reading(path, tmp_path):
    options = {"short_side": 48, "size": 40, "interpolation": "bicubic"}
    reader = reelset.VideoReader(path, **options)
    expected = reader[15:30]
    assert not np.array_equal(reelset.VideoReader(path, short_side=48, size=40)[15:30], expected)
    part = reader.segment(0.5, 1.0)
    for frames in (
        list(part),
        pickle.loads(pickle.dumps(part))[:],
        reader.get_at_seconds(reader.timestamps[15:30]),
        reelset.VideoReader(reelset.VideoReader(path), threads=2, **options)[15:30],
    ):
        assert np.array_equal(frames, expected)
    assert reelset.VideoReader(reader)[0].shape == (64, 128, 3)

    # A long Matroska file is read by time without its index.
    ffmpeg(
        "-stream_loop", 2**21 // path.stat().st_size, "-i", path, "-c", "copy", tmp_path / "a.mkv"
    )
    long = reelset.VideoReader(tmp_path / "a.mkv", **options)
    assert np.array_equal(long.get_at_seconds([4.5, 0.5]), expected[[0, 0]])


def test_bad_resizing_is_refused(path):
    for source in (path, reelset.VideoReader(path)):
        for options, message in [
            ({"short_side": 0}, "short_side must be at least 1"),
            ({"short_side": -3}, "short_side cannot be -3"),
            ({"interpolation": "nearest"}, "choose from bilinear, bicubic"),
        ]:
            with pytest.raises(reelset.InvalidError, match=message):
                reelset.VideoReader(source, **options)
    with pytest.raises(reelset.Error, match="pixels in a frame"):
        reelset.VideoReader(path, short_side=2**32 - 1)[0]
    for interpolation in ("bilinear", "bicubic"):
        for pixel_format in ("rgb24", "gray16"):
            options = {"interpolation": interpolation, "pixel_format": pixel_format}
            speck = reelset.VideoReader(path, short_side=2**32 - 1, size=2, **options)[0]
            assert (speck == speck[0, 0]).all()


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_one_frame_of_a_long_video_reads_little_of_it(container, tmp_path):
    part = make_video(tmp_path / "part.mp4", 60, "-c:v", "libx264", "-g", 20, "-crf", 10)
    ffmpeg("-stream_loop", 299, "-i", part, "-c", "copy", tmp_path / f"long.{container}")
    file = CountingFile((tmp_path / f"long.{container}").read_bytes())
    reader = reelset.VideoReader(file)
    times = [401.5, 0.0, 401.57, 599.99, 77.2]
    by_time = reader.get_at_seconds(times)
    assert read_codes(by_time) == [45, 0, 47, 59, 36]
    assert reader.metadata.duration == pytest.approx(600, abs=0.002)
    assert file.count < len(file.getvalue()) / 8
    assert len(reader) == 18000
    assert np.array_equal(reader.get_at_seconds(times), by_time)


def test_a_buffer_is_not_reused_while_a_view_lives(path):
    reader = reelset.VideoReader(path)
    view = reader[0:4][1:3]
    for start in range(10, 50, 4):
        reader[start : start + 4]
    assert read_codes(view) == [1, 2]


def test_torch_output_and_dlpack_share_memory(path):
    import torch

    frames = reelset.VideoReader(path)[:2]
    assert torch.from_dlpack(frames).data_ptr() == frames.ctypes.data
    assert torch.equal(reelset.VideoReader(path, output="torch")[:2], torch.from_numpy(frames))


def test_threads_may_share_a_reader(path):
    reader = reelset.VideoReader(io.BytesIO(path.read_bytes()))
    with ThreadPoolExecutor(4) as pool:
        assert read_codes(list(pool.map(reader.__getitem__, range(60)))) == list(range(60))


def test_a_reader_with_decoder_threads_survives_a_fork(path):
    reader = reelset.VideoReader(path, threads=3)
    reader[0:5]
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(read_codes(reader[5:9])), daemon=True)
    child.start()
    assert results.get(timeout=30) == [5, 6, 7, 8]
    child.join()


def test_the_frames_command(path, tmp_path):
    cli("build", CLIPS, tmp_path / "dataset")
    cli(
        "frames",
        tmp_path / "dataset",
        "--row",
        3,
        "--indices",
        "0,9,9,-1",
        "-o",
        tmp_path / "a.npy",
    )
    expected = reelset.VideoReader(CLIPS / "pattern/bars.mp4").get_batch([0, 9, 9, 71])
    assert np.array_equal(np.load(tmp_path / "a.npy"), expected)
    cli("frames", path, "--uniform", 4, "--size", "96x32", "-o", tmp_path / "a.npy")
    assert np.load(tmp_path / "a.npy").shape == (4, 32, 96, 3)
    assert read_codes(np.load(tmp_path / "a.npy")) == [0, 19, 39, 59]
    cli("frames", path, "--seconds", "1.5,0.2", "-o", tmp_path / "a.mp4")
    assert read_codes(reelset.VideoReader(tmp_path / "a.mp4")[:]) == [45, 6]
    cli("frames", path, "--uniform", 8, "-o", tmp_path / "a.png")
    assert reelset.Image().decode_example(tmp_path / "a.png").shape == (140, 532, 3)

    done = cli("frames", tmp_path / "dataset", "--indices", 72, "-o", tmp_path / "b.npy", status=1)
    assert 'row 0, column "video"' in done.stderr and "frame 72 is out of range" in done.stderr
    cli("frames", path, "--indices", 0, "-o", tmp_path / "b.gif", status=2)
    assert not list(tmp_path.glob("b.*"))


def test_a_mask_is_not_taken_for_frames_0_and_1(path):
    with pytest.raises(TypeError, match="mask"):
        reelset.VideoReader(path)[np.arange(60) > 30]


def test_a_source_needs_only_read_and_seek_and_may_be_interrupted(path):
    class Bare:
        def __init__(self, read=None):
            file = io.BytesIO(path.read_bytes())
            self.read, self.seek = read or file.read, file.seek

    def interrupt(size):
        raise KeyboardInterrupt

    assert read_codes(reelset.VideoReader(Bare())[5:7]) == [5, 6]
    with pytest.raises(KeyboardInterrupt):
        reelset.VideoReader(Bare(interrupt))


def test_readers_made_from_a_cell_still_name_its_row():
    cell = reelset.open(CLIPS)[4]["video"]
    for reader in (cell.segment(0.5), reelset.VideoReader(cell, size=(8, 8))):
        with pytest.raises(reelset.OutOfRangeError, match='row 4, column "video"'):
            reader[999]


def test_colour_tags_with_no_meaning_count_as_absent(tmp_path):
    tags = "matrix_coefficients=200:colour_primaries=15:transfer_characteristics=99"
    plain = reelset.VideoReader(make_video(tmp_path / "a.ts", 3, "-c:v", "mpeg2video"))
    ffmpeg(
        "-i", tmp_path / "a.ts", "-c", "copy", "-bsf:v", f"mpeg2_metadata={tags}", tmp_path / "b.ts"
    )
    tagged = reelset.VideoReader(tmp_path / "b.ts")
    assert tagged.metadata.color_matrix is None and np.array_equal(tagged[:], plain[:])
