"""`tone_map`: HLG and PQ as SDR. The HDR videos come from FFmpeg's `zscale`."""

import itertools

import numpy as np
import PIL.Image
import pytest
import reelset
from support import cli, ffmpeg, make_video

PQ, HLG = "smpte2084", "arib-std-b67"
COLOURS = np.uint8([*itertools.product([0, 64, 191, 255], repeat=3)]).reshape(8, 8, 3)
PATCH = 16
FROM_SDR = "format=gbrp,zscale=tin=bt709:pin=bt709:min=gbr:rin=pc"
# White is rolled off by 14 levels, and rounding shows in the dark channel of a bright colour.
TOLERANCE = 25
CODECS = {
    "mkv": "-c:v ffv1",
    "mp4": "-c:v libx265 -x265-params lossless=1:log-level=none",
    "ts": "-c:v libx264 -qp 1",
    "webm": "-c:v libvpx-vp9 -lossless 1",
}


def encode(path, frame, source_format, filters, transfer, primaries="bt2020", levels="tv"):
    height, width = frame.shape[-2:] if source_format == "gbrpf32le" else frame.shape[:2]
    source = f"-f rawvideo -pix_fmt {source_format} -s {width}x{height} -i -"
    to_hdr = (
        f"{filters}:t={transfer}:p={primaries}:m=bt2020nc:r={levels}:npl=203,format=yuv420p10le"
    )
    tags = f"-color_trc {transfer} -color_primaries {primaries} -colorspace bt2020nc"
    options = f"{source} -vf {to_hdr} {tags} -color_range {levels} {CODECS[path.suffix[1:]]}"
    ffmpeg(*options.split(), path, input=frame.tobytes() * 3)
    return path


def patches(path, transfer, primaries="bt2020"):
    frame = COLOURS.repeat(PATCH, 0).repeat(PATCH, 1)
    return encode(path, frame, "rgb24", FROM_SDR, transfer, primaries)


def centres(frame):
    step = len(frame) // len(COLOURS)
    return frame[step // 2 :: step, step // 2 :: step].astype(int)


def error(frame):
    return np.abs(centres(frame) - COLOURS).max()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hdr")
    patches(folder / "hlg.mp4", HLG)
    patches(folder / "pq.ts", PQ)
    make_video(folder / "sdr.mp4", 3, width=128, height=128)
    return folder


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("extension", CODECS)
def test_sdr_patches_come_back(tmp_path, transfer, extension):
    path = patches(tmp_path / f"a.{extension}", transfer)
    assert error(reelset.VideoReader(path)[1]) > 60
    for size in (None, 64):
        reader = reelset.VideoReader(path, tone_map=True, size=size)
        assert error(reader[1]) <= TOLERANCE
    assert reader.metadata.color_transfer == transfer
    notes = reelset.build(tmp_path, tmp_path / "set").notes
    assert [note for note in notes if note.startswith("1 video has HDR")]


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("levels", ["tv", "pc"])
def test_the_faint_channel_of_a_saturated_colour_comes_back(tmp_path, transfer, levels):
    steps = [0, 8, 16, 24, 32, 40, 48, 64, 96, 128, 160, 191, 220, 235, 245, 255]
    colours = np.uint8([*itertools.product(steps, repeat=3)]).reshape(64, 64, 3)
    frame = colours.repeat(8, 0).repeat(8, 1)
    path = encode(tmp_path / "a.mkv", frame, "rgb24", FROM_SDR, transfer, levels=levels)
    mapped = reelset.VideoReader(path, tone_map=True)[0][4::8, 4::8]
    assert np.abs(mapped.astype(int) - colours).max() <= TOLERANCE


@pytest.mark.parametrize("primaries", ["bt709", "smpte432"])
def test_other_primaries_are_followed(tmp_path, primaries):
    path = patches(tmp_path / "a.mkv", PQ, primaries)
    assert error(reelset.VideoReader(path, tone_map=True)[0]) <= TOLERANCE


def test_highlights_are_rolled_off_and_the_rest_is_kept(tmp_path):
    nits = np.float32([0, 1, 20, 100, 203, 400, 1000, 4000])
    light = np.tile((nits / 203).repeat(PATCH), (3, PATCH, 1))
    linear = "zscale=tin=linear:pin=bt2020:min=gbr:rin=pc"
    path = encode(tmp_path / "a.mkv", light, "gbrpf32le", linear, PQ)
    frame = reelset.VideoReader(path, tone_map=True, pixel_format="rgb48")[0]
    levels = frame[0, PATCH // 2 :: PATCH, 1] / 257
    assert levels[:4] == pytest.approx(255 * (nits[:4] / 203) ** (1 / 2.4), abs=1)
    assert levels[4:7] == pytest.approx([241, 250, 253], abs=1)
    assert (np.diff(levels) > 0).all() and levels[-1] < 255


def test_every_format_and_layout_has_the_same_colours(folder):
    def read(**options):
        return reelset.VideoReader(folder / "hlg.mp4", tone_map=True, size=(50, 70), **options)[0]

    rgb = read()
    assert np.abs(read(pixel_format="rgb48") / 257 - rgb).max() <= 0.51
    luma = rgb @ [0.2126, 0.7152, 0.0722]
    assert np.abs(read(pixel_format="gray8")[..., 0] - luma).max() <= 0.51
    assert np.abs(read(pixel_format="gray16")[..., 0] / 257 - luma).max() <= 0.51
    dataset = reelset.open(folder / "hlg.mp4")
    options = {"frames": 1, "size": (50, 70), "layout": "NCTHW", "dtype": "float32", "flip": 1}
    (batch,) = reelset.ClipLoader(dataset, tone_map=True, **options)
    assert np.allclose(255 * batch.clips[0, :, 0].transpose(1, 2, 0), rgb[:, ::-1], atol=0.01)


@pytest.mark.parametrize("extension", ["ts", "webm"])
def test_sdr_is_untouched_even_by_a_decoder_that_has_just_read_hdr(tmp_path, extension):
    patches(tmp_path / f"0.{extension}", PQ)
    options = f"{CODECS[extension]} -pix_fmt yuv420p10le"
    if extension == "webm":
        options += " -colorspace bt2020nc"
    sdr = make_video(tmp_path / f"1.{extension}", 3, *options.split(), width=128, height=128)
    plain = reelset.VideoReader(sdr)[:]
    assert (reelset.VideoReader(sdr, tone_map=True)[:] == plain).all()
    options = {"frames": 3, "size": 128, "shuffle": False, "threads": 1}
    (batch,) = reelset.ClipLoader(reelset.open(tmp_path), tone_map=True, **options)
    assert error(batch.clips[0, 0]) <= TOLERANCE
    assert (batch.clips[1] == plain).all()


def test_the_cache_keeps_mapped_and_plain_copies_apart(folder, tmp_path):
    dataset = reelset.open(folder / "hlg.mp4")
    for tone_map in (False, True, False, True):
        (batch,) = reelset.ClipLoader(dataset, size=128, cache=tmp_path, tone_map=tone_map)
        assert (error(batch.clips[0, 0]) <= TOLERANCE) == tone_map


def test_a_column_that_declares_it_is_mapped_everywhere(folder, tmp_path):
    rows = [{"video": str(folder / "pq.ts")}]
    reelset.write(tmp_path / "set", rows, features={"video": reelset.Video(tone_map=True)})
    dataset = reelset.open(tmp_path / "set")
    mapped = reelset.VideoReader(folder / "pq.ts", tone_map=True)[0]
    assert (dataset[0]["video"][0] == mapped).all()
    assert (next(iter(reelset.ClipLoader(dataset, size=128))).clips[0, 0] == mapped).all()
    for source in ([tmp_path / "set"], [folder / "pq.ts", "--tone-map"]):
        cli("frames", *source, "--indices", 0, "-o", tmp_path / "frames.npy")
        assert (np.load(tmp_path / "frames.npy")[0] == mapped).all()


def test_a_preview_is_mapped(folder, tmp_path):
    cli("preview", folder / "hlg.mp4", "--height", 128, "-o", tmp_path / "a.png")
    sheet = np.asarray(PIL.Image.open(tmp_path / "a.png"))[..., :3]
    mapped = centres(reelset.VideoReader(folder / "hlg.mp4", tone_map=True)[0])
    assert (sheet == mapped[6, 0]).all(-1).any()


def test_the_preset_writes_sdr_and_a_build_counts_what_is_left(folder, tmp_path):
    def build(name, **options):
        notes = reelset.build(folder, tmp_path / name, **options).notes
        videos = [row["video"] for row in reelset.open(tmp_path / name)]
        return videos, [note for note in notes if "tone_map=True" in note]

    (hlg, _, plain), (note,) = build("plain", preset="train", quality=5)
    assert note.startswith("2 videos have HDR") and hlg.metadata.color_transfer == HLG
    (hlg, pq, sdr), notes = build("mapped", preset="train", quality=5, tone_map=True)
    assert not notes and (sdr[:] == plain[:]).all() and sdr.metadata == plain.metadata
    for video in (hlg, pq):
        facts = video.metadata
        assert {facts.color_transfer, facts.color_primaries, facts.color_matrix} == {"bt709"}
        assert error(video[0]) <= TOLERANCE
    with pytest.raises(reelset.InvalidError, match="need preset"):
        build("refused", tone_map=True)
