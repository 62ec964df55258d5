"""Encoding: frames one by one, and the preset for training."""

import av
import numpy as np
import pytest
import reelset
from support import cli, coded_frames, ffmpeg, make_video, read_codes


def write(path, frames, **options):
    with reelset.VideoWriter(path, **options) as writer:
        for frame in frames:
            writer.write(frame)
    return path


@pytest.mark.parametrize("size", [(64, 128), (65, 129)])
@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "vp8", "av1", "mpeg4", "mjpeg"])
def test_each_codec_gives_its_frames_back_here_and_in_pyav(codec, size, tmp_path, capfd):
    frames = coded_frames(14, height=size[0], width=size[1])
    path = tmp_path / ("a.webm" if codec == "vp8" else "a.mp4")
    write(path, frames, codec=codec, frame_rate=30000 / 1001, key_frame_interval=6)
    reader = reelset.VideoReader(path)
    assert read_codes(reader[:]) == list(range(14))
    assert np.abs(np.float64(reader[:]) - frames).mean() < 6
    assert (reader.metadata.codec, reader.metadata.color_matrix is None) == (codec, False)
    assert reader.timestamps == pytest.approx(np.arange(14) * 1001 / 30000, abs=6e-4)
    assert np.diff([*reader.key_frames, 14]).max() <= 6
    assert capfd.readouterr().err == ""
    with av.open(path) as container:
        theirs = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert read_codes(theirs) == list(range(14))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(4, 33, 47, 3), (4, 33, 47, 1), (1, 1, 1, 3), (2, 400, 3, 1)])
def test_lossless_keeps_every_bit(dtype, shape, tmp_path):
    frames = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    path = write(tmp_path / "a.mkv", frames, lossless=True)
    name = {(1, 3): "rgb24", (1, 1): "gray8", (2, 3): "rgb48", (2, 1): "gray16"}
    reader = reelset.VideoReader(path, pixel_format=name[frames.itemsize, shape[3]])
    assert np.array_equal(reader[:], frames)


def test_quality_trades_size_and_the_index_comes_first(tmp_path):
    files = [
        write(tmp_path / f"{q}.mp4", coded_frames(20), quality=q).read_bytes() for q in (10, 40)
    ]
    assert len(files[0]) > 1.3 * len(files[1])
    assert files[0].index(b"moov") < files[0].index(b"mdat")


def test_a_failed_writer_leaves_nothing(tmp_path):
    with pytest.raises(reelset.InvalidError, match=r"frame 1 is uint8 \(64, 64, 3\)"):
        write(tmp_path / "a.mp4", [coded_frames(1)[0], coded_frames(1, width=64)[0]])
    with pytest.raises(reelset.InvalidError, match="at least one frame"):
        write(tmp_path / "a.mp4", [])
    with pytest.raises(
        reelset.UnsupportedError, match=r"no encoder for \"h999\".*h264 \(libx264\)"
    ):
        reelset.VideoWriter(tmp_path / "a.mp4", codec="h999")
    assert not list(tmp_path.iterdir())


def test_the_train_preset_keeps_frames_and_times(tmp_path):
    source = tmp_path / "source"
    uneven = ("-vf", "settb=1/1000,setpts=N*33+mod(N\\,3)*9", "-vsync", "passthrough")
    uneven += ("-enc_time_base", "1/1000", "-pix_fmt", "yuv444p")
    make_video(source / "a.mkv", 18, *uneven, width=385, height=289)
    make_video(source / "b.avi", 40, "-c:v", "mpeg4", "-bf", 2, "-q:v", 2, rate="30000/1001")
    make_video(source / "c.mp4", 1)
    ffmpeg(
        "-i",
        make_video(tmp_path / "d.mp4"),
        "-c",
        "copy",
        "-metadata:s:v",
        "rotate=90",
        source / "d.mp4",
    )
    for name in ("one", "two"):
        done = cli("build", source, tmp_path / name, "--preset", "train")
    assert "lossy" in done.stderr
    shards = [next((tmp_path / name / "data").iterdir()).read_bytes() for name in ("one", "two")]
    assert shards[0] == shards[1]
    dataset = reelset.open(tmp_path / "one")
    for row, path in enumerate(sorted(source.iterdir())):
        new = dataset[row]["video"]
        old = reelset.VideoReader(path, size=new[0].shape[:2])
        assert new.timestamps == pytest.approx(old.timestamps, abs=1e-6)
        assert np.abs(np.float64(new[:]) - old[:]).mean() < 6
        assert new.key_frames.tolist() == list(range(0, len(old), 16))
    assert dataset[0]["video"][0].shape == (256, 342, 3)


@pytest.mark.parametrize("form", ["a.mp4 aac", "a.ts aac", "a.mkv libopus", "a.avi pcm_s16le"])
def test_the_train_preset_keeps_sound_when_asked(form, tmp_path):
    name, codec = form.split()
    sound = ("-f", "lavfi", "-i", "sine=d=2:r=48000", "-c:a", codec, "-c:v", "libx264")
    make_video(tmp_path / "source" / name, 60, *sound)
    cli("build", tmp_path / "source", tmp_path / "mute", "--preset", "train")
    assert len(reelset.open(tmp_path / "mute")[0]["video"].metadata.streams) == 1
    cli("build", tmp_path / "source", tmp_path / "loud", "--preset", "train", "--keep-audio")
    dataset = reelset.open(tmp_path / "loud")
    assert read_codes(dataset[0]["video"][:]) == list(range(60))
    with av.open(dataset.open_file(0, "video")) as container:
        samples = sum(frame.samples for frame in container.decode(audio=0))
    assert samples == pytest.approx(96000, abs=3000)


def test_the_train_preset_refuses_sound_that_damage_cuts_short(tmp_path):
    sound = ("-f", "lavfi", "-i", "sine=d=8:r=48000", "-c:a", "pcm_s16le", "-c:v", "libx264")
    # With no stated length, the pictures alone cannot tell that anything is missing.
    path = make_video(tmp_path / "source/a.mkv", 30, *sound, "-live", 1)
    content = path.read_bytes()
    half = len(content) // 2
    path.write_bytes(content[:half] + bytes(len(content) - half))
    keep = ("--preset", "train", "--keep-audio")
    assert "sound is damaged" in cli("build", path.parent, tmp_path / "out", *keep, status=1).stderr
