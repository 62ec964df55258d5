"""The shape in which a video is shown: its orientation, its container's crop and square pixels."""

import itertools
import struct

import numpy as np
import pytest
import reelset
from robots import TOP, make_robot
from support import cli, ffmpeg, linked_ffmpeg_version, make_video, read_codes

H264 = "-c:v libx264 -preset veryfast -g 6"
HEVC = "-c:v libx265 -x265-params keyint=6:open-gop=0:log-level=none"
WIDTH, HEIGHT = 128, 64


def video(path, options=H264, count=18):
    return make_video(path, count, *options.split())


def frames(path, **options):
    return reelset.VideoReader(path, **options)[:]


def assert_near(found, wanted):
    """Lossy copies of these videos are a few levels off, and a wrong geometry over 30."""
    assert found.shape == wanted.shape
    assert np.abs(found.astype(int) - wanted).mean() < 8


def assert_shown_everywhere(path, wanted, folder):
    """By a fresh reader, the metadata, a loader with and without a cache, cuts and the preset."""
    for frame in (0, 8, 17):
        assert (reelset.VideoReader(path)[frame] == wanted[frame]).all()
    reader = reelset.VideoReader(path)
    assert (reader.metadata.height, reader.metadata.width) == wanted.shape[1:3]
    options = {"frames": 18, "size": None}
    (batch,) = reelset.ClipLoader(reelset.open(path), **options)
    assert (batch.clips[0] == wanted).all()
    (batch,) = reelset.ClipLoader(reelset.open(path), cache=folder / "cache", **options)
    assert_near(batch.clips[0], wanted)
    segment = reader.segment(*reader.timestamps[[8, 15]])
    segment.save(folder / "copy.mp4")
    assert (frames(folder / "copy.mp4") == wanted[8:15]).all()
    segment.save(folder / "encoded.mp4", reencode=True)
    assert_near(frames(folder / "encoded.mp4"), wanted[8:15])
    reelset.build(path, folder / "set", preset="train", quality=10)
    assert_near(reelset.open(folder / "set")[0]["video"][:], wanted)


def with_orientation(path, codec, turns, flips=(False, False), key_frame=0):
    """States once, at a key frame, these flips and then anticlockwise quarter turns."""
    is_hevc = codec == HEVC
    raw = video(path.with_suffix(".hevc" if is_hevc else ".h264"), f"{codec} -bf 0")
    plain = frames(raw)
    fields = flips[0] << 22 | flips[1] << 21 | turns << 19 | (0b11000 if is_hevc else 0b01001)
    sei = (b"\x4e\x01" if is_hevc else b"\x06") + b"\x2f\x03" + fields.to_bytes(3) + b"\x80"
    units = raw.read_bytes().split(b"\0\0\1")
    is_key = [unit[0] in ((38, 40) if is_hevc else (0x65,)) for unit in units]
    units.insert(np.flatnonzero(is_key)[key_frame], sei)
    raw.write_bytes(b"\0\0\1".join(units))
    ffmpeg("-r", 30, "-i", raw, "-c", "copy", "-bsf:v", "setts=pts=DTS", path)
    return plain


@pytest.mark.parametrize("codec", [H264, HEVC], ids=["h264", "hevc"])
def test_each_orientation_is_the_one_that_ffmpeg_shows(tmp_path, codec):
    path = tmp_path / "a.mp4"
    for turns, flips in [*itertools.product(range(4), [(0, 0), (1, 0)]), (1, (0, 1))]:
        plain = with_orientation(path, codec, turns, flips)
        flipped = plain[:, :: -1 if flips[1] else 1, :: -1 if flips[0] else 1]
        wanted = np.rot90(flipped, turns, (1, 2))
        assert (frames(path) == wanted).all()
        first = ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
        assert_near(np.frombuffer(first, np.uint8).reshape(wanted[0].shape), wanted[0])


@pytest.mark.parametrize(
    ("codec", "extension"), [(H264, "mp4"), (H264, "ts"), (HEVC, "mkv"), (HEVC, "mp4")]
)
def test_an_orientation_that_is_stated_once_holds_everywhere(tmp_path, codec, extension):
    path = tmp_path / f"a.{extension}"
    wanted = np.rot90(with_orientation(path, codec, 1), 1, (1, 2))
    assert reelset.VideoReader(path).metadata.rotation == 270
    assert_shown_everywhere(path, wanted, tmp_path)


def test_a_long_matroska_file_is_turned_when_it_is_read_by_time(tmp_path):
    plain = with_orientation(tmp_path / "a.mkv", H264, 3)
    (tmp_path / "padding").write_bytes(bytes(2 << 20))
    padding = ["-attach", tmp_path / "padding", "-metadata:s:t", "mimetype=text/plain"]
    ffmpeg("-i", tmp_path / "a.mkv", *padding, "-c", "copy", tmp_path / "long.mkv")
    frame = reelset.VideoReader(tmp_path / "long.mkv").get_at_seconds(14.5 / 30)
    assert (frame == np.rot90(plain[14], 3)).all()


def test_the_containers_orientation_wins(tmp_path):
    plain = with_orientation(tmp_path / "a.mp4", H264, 1)
    ffmpeg(
        "-i", tmp_path / "a.mp4", "-c", "copy", "-metadata:s:v", "rotate=180", tmp_path / "b.mp4"
    )
    assert (frames(tmp_path / "b.mp4") == plain[:, ::-1, ::-1]).all()


def test_a_later_orientation_turns_neither_the_video_nor_a_cut(tmp_path):
    plain = with_orientation(tmp_path / "a.mp4", H264, 2, key_frame=1)
    reader = reelset.VideoReader(tmp_path / "a.mp4")
    assert (reader[7] == plain[7]).all() and (reader[:] == plain).all()
    with pytest.raises(reelset.UnsupportedError, match="reencode=True"):
        reader.segment(0.25, 0.4).save(tmp_path / "cut.mp4")


def with_clap(path, fields, display=None):
    """Adds a `clap` box to an MP4 that ends with its index, and has one track."""
    data = bytearray(path.read_bytes())
    clap = struct.pack(">I4s8i", 40, b"clap", *fields)
    at = data.rindex(b"moov")
    if display:
        struct.pack_into(
            ">2I", data, data.index(b"tkhd", at) + 80, *(side << 16 for side in display)
        )
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(name, at)
        data[at - 4 : at] = (int.from_bytes(data[at - 4 : at]) + len(clap)).to_bytes(4)
    data[at + 82 : at + 82] = clap
    path.write_bytes(data)


def element(name, body):
    return bytes.fromhex(name) + (1 << 56 | len(body)).to_bytes(8) + body


def children(data):
    while data:
        name_bytes = 9 - data[0].bit_length()
        size_bytes = 9 - data[name_bytes].bit_length()
        start = name_bytes + size_bytes
        end = start + int.from_bytes(data[name_bytes:start]) % (1 << 7 * size_bytes)
        yield data[:name_bytes].hex(), data[start:end]
        data = data[end:]


def with_pixel_crop(path, margins, stored=(WIDTH, HEIGHT), tracks_last=False):
    """Gives a Matroska file's last track these margins: left, top, right and bottom."""
    names = ["b0", "ba", "54cc", "54bb", "54dd", "54aa"]
    values = zip(names, (*stored, *margins), strict=True)
    crop = element("e0", b"".join(element(name, value.to_bytes(2)) for name, value in values))
    (_, header), (_, segment) = children(path.read_bytes())
    parts = list(children(segment))
    *others, (_, entry) = [part for part in children(dict(parts)["1654ae6b"]) if part[0] == "ae"]
    entry = b"".join(crop if part[0] == "e0" else element(*part) for part in children(entry))
    tracks = element("1654ae6b", b"".join(element(*part) for part in [*others, ("ae", entry)]))
    info = element("1549a966", dict(parts)["1549a966"]) + element("ec", bytes(5000))
    clusters = b"".join(element(*part) for part in parts if part[0] == "1f43b675")

    def seek_head(position):
        seek = element("53ab", tracks[:4]) + element("53ac", position.to_bytes(8))
        return element("114d9b74", element("4dbb", seek))

    body = info + tracks + clusters
    if tracks_last:
        body = seek_head(len(seek_head(0) + info + clusters)) + info + clusters + tracks
    path.write_bytes(element("1a45dfa3", header) + element("18538067", body))


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_a_containers_crop_holds_everywhere(tmp_path, extension):
    path = video(tmp_path / f"a.{extension}")
    wanted = frames(path)[:, 4:52, 24:120]
    if extension == "mp4":
        with_clap(path, [96, 1, 48, 1, 8, 1, -8, 2], display=(96, 48))
    else:
        with_pixel_crop(path, [24, 4, 8, 12])
    assert frames(path, square_pixels=True).shape == wanted.shape
    assert_shown_everywhere(path, wanted, tmp_path)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le", "bgr0"])
def test_a_crop_at_any_pixel_is_a_slice_of_the_whole(tmp_path, pixel_format):
    source = video(tmp_path / "a.mkv", f"-c:v ffv1 -pix_fmt {pixel_format}", 2)
    whole, path = frames(source), tmp_path / "cropped.mkv"
    for seed in range(12):
        left, top, right, bottom = margins = np.random.default_rng(seed).integers(0, 4, 4).tolist()
        path.write_bytes(source.read_bytes())
        with_pixel_crop(path, margins, tracks_last=seed % 2)
        wanted = whole[:, top : HEIGHT - bottom, left : WIDTH - right]
        assert (frames(path) == wanted).all()
        assert read_codes(frames(path, size=(40, 96))) == [0, 1]


def test_a_crop_comes_before_the_rotation_and_belongs_to_its_track(tmp_path):
    path = video(tmp_path / "a.mp4")
    whole = frames(path)
    ffmpeg("-i", path, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    with_clap(tmp_path / "turned.mp4", [100, 1, 60, 1, -14, 1, 2, 1])
    assert (frames(tmp_path / "turned.mp4") == np.rot90(whole[:, 4:, :100], 1, (1, 2))).all()

    ffmpeg("-i", path, "-map", 0, "-map", 0, "-c", "copy", tmp_path / "two.mkv")
    with_pixel_crop(tmp_path / "two.mkv", [0, 0, 28, 0])
    assert (frames(tmp_path / "two.mkv", stream=0) == whole).all()
    assert (frames(tmp_path / "two.mkv", stream=1) == whole[:, :, :100]).all()


def test_a_crop_that_is_made_already_or_cannot_be_does_nothing(tmp_path):
    path = video(tmp_path / "a.mkv")
    whole = frames(path)
    with_pixel_crop(path, [0, 0, 0, 16], (WIDTH, 80))
    assert (frames(path) == whole).all()
    with_pixel_crop(path, [100, 0, 100, 0], (WIDTH, HEIGHT))
    if linked_ffmpeg_version() < 7:
        assert (frames(path) == whole).all()
    else:
        with pytest.raises(reelset.CorruptError, match="the matroska header is damaged"):
            frames(path)
    for fields in ([200, 1, 48, 1, 0, 1, 0, 1], [96, 0, 48, 1, 0, 0, 0, 1], [9, 1] * 3 + [-99, 1]):
        with_clap(path := video(tmp_path / "a.mp4"), fields)
        try:
            assert (frames(path) == whole).all()
        except reelset.CorruptError as error:
            # That version refuses a file whose aperture is impossible.
            assert linked_ffmpeg_version() == 7 and "the mov header is damaged" in str(error)


ANAMORPHIC = {
    "container.mp4": f"{H264} -vf setsar=3/2",
    "container.webm": "-c:v libvpx-vp9 -vf setsar=3/2",
    "bitstream.mp4": f"{H264} -bsf:v h264_metadata=sample_aspect_ratio=3/2",
    "bitstream.ts": f"{H264} -vf setsar=3/2",
    "hevc.mp4": f"{HEVC}:sar=15",
    "hevc.ts": f"{HEVC} -vf setsar=3/2",
    "mpeg4.avi": "-c:v mpeg4 -vf setsar=3/2",
}


@pytest.mark.parametrize("name", ANAMORPHIC)
def test_square_pixels_stretch_the_width(tmp_path, name):
    path = video(tmp_path / name, ANAMORPHIC[name], 3)
    assert frames(path).shape == (3, HEIGHT, WIDTH, 3)
    reader = reelset.VideoReader(path, square_pixels=True)
    assert np.array_equal(reader[:], frames(path, size=(64, 192)))
    assert (reader.metadata.width, reader.metadata.sample_aspect_ratio) == (192, 1.5)
    notes = reelset.build(tmp_path, tmp_path / "set").notes
    assert [note for note in notes if note.startswith("1 video has pixels that are not square")]


def test_square_pixels_come_before_rotation_scaling_and_cropping(tmp_path):
    stored = video(tmp_path / "stored.mp4", f"{H264} -vf setsar=32/47", 3)
    assert frames(stored, square_pixels=True).shape == (3, 64, 87, 3)
    (tmp_path / "in").mkdir()
    path = tmp_path / "in" / "turned.mp4"
    ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", "rotate=90", path)
    wanted = frames(path, size=(87, 64))
    assert np.array_equal(frames(path, square_pixels=True), wanted)
    assert frames(path, square_pixels=True, short_side=32).shape == (3, 44, 32, 3)
    centre = frames(path, square_pixels=True, short_side=64, size=63)
    assert np.abs(centre.astype(int) - wanted[:, 12:75, :63]).max() <= 3

    reelset.build(tmp_path / "in", tmp_path / "set", details=True)
    dataset = reelset.open(tmp_path / "set")
    options = {"frames": 3, "size": 63, "short_side": 64, "square_pixels": True}
    (batch,) = reelset.ClipLoader(dataset, **options)
    assert (batch.clips[0] == centre).all() and batch.crops.tolist() == [[12, 0, 63, 63]]
    (cached,) = reelset.ClipLoader(dataset, cache=tmp_path / "cache", **options)
    assert_near(cached.clips[0], centre)
    assert (cached.crops == batch.crops).all()
    for square_pixels, shape in [(False, (3, 64, 32)), (True, (3, 44, 32))]:
        buckets = [(3, 64, 32), (3, 44, 32)]
        (batch,) = reelset.ClipLoader(dataset, buckets=buckets, square_pixels=square_pixels)
        assert batch.clips.shape[1:4] == shape

    done = cli("build", tmp_path / "in", tmp_path / "fast", "--preset", "train", "--square-pixels")
    assert "not square" not in done.stdout + done.stderr
    encoded = reelset.open(tmp_path / "fast")[0]["video"]
    assert encoded.metadata.sample_aspect_ratio == 1
    assert_near(encoded[:], frames(path, size=(86, 64)))
    reelset.VideoReader(path, square_pixels=True).save(tmp_path / "saved.mp4", reencode=True)
    assert_near(frames(tmp_path / "saved.mp4"), frames(path))


def test_a_loader_of_steps_gives_square_pixels(tmp_path):
    root = make_robot(tmp_path, lengths=(3,), videos=(TOP,)).root
    (path,) = root.rglob("*.mp4")
    make_video(path, 3, *f"{H264} -vf setsar=2".split(), width=64, height=32, rate=10)
    for square_pixels, width in [(False, 64), (True, 128)]:
        (batch,) = reelset.StepLoader(
            reelset.open(root), square_pixels=square_pixels, shuffle=False
        )
        assert np.array_equal(batch[TOP], frames(path, size=(32, width)))


def test_a_build_counts_a_shared_video_once_and_passes_over_a_slight_stretch(tmp_path):
    video(tmp_path / "in" / "wide.mp4", f"{H264} -vf setsar=2", 3)
    video(tmp_path / "in" / "slight.mp4", f"{H264} -vf setsar=255/254:max=1000", 3)
    (tmp_path / "in" / "metadata.csv").write_text("file_name\nwide.mp4\nslight.mp4\nwide.mp4\n")
    notes = reelset.build(tmp_path / "in", tmp_path / "set", shard_size=1).notes
    (note,) = [note for note in notes if "square_pixels=True" in note]
    assert note.startswith("1 video has")
