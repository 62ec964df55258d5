"""Any container gives one frame of a remote file for a small part of its bytes."""

import logging
import random

import numpy as np
import pytest
import reelset
from containers import CONTAINERS, SEEKABLE, Videos, moved
from support import cli, ffmpeg

FEATURES = {"video": reelset.Video()}
MEGABYTE = 1_000_000


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return Videos(tmp_path_factory.mktemp("videos"), seconds=12)


def scanned(path):
    video = reelset.VideoReader(path)
    len(video)
    return video


def scans(caplog):
    return [line for line in caplog.messages if line.startswith("scanning")]


@pytest.mark.parametrize("name", SEEKABLE)
def test_a_frame_by_time_moves_little(hub, monkeypatch, videos, name):
    local, url = scanned(videos[name]), hub.put(f"acme/set/{name}", videos[name])
    assert videos[name].stat().st_size > 2 * MEGABYTE
    # The first frame, the last before a key frame, a key frame, and the last.
    for seconds in local.timestamps[[0, 209, 210, -1]]:
        frame, cost = moved(
            hub, monkeypatch, lambda at=seconds: reelset.VideoReader(url).get_at_seconds(at)
        )
        assert np.array_equal(frame, local.get_at_seconds(seconds))
        assert cost < 0.8 * MEGABYTE
    metadata, cost = moved(hub, monkeypatch, lambda: reelset.VideoReader(url).metadata)
    assert cost < 0.8 * MEGABYTE
    for fact in ("duration", "start_time", "frame_rate", "width", "codec", "streams"):
        assert getattr(metadata, fact) == getattr(local.metadata, fact), fact


@pytest.mark.parametrize("name", SEEKABLE)
def test_a_time_gives_the_same_frame_with_and_without_a_scan(hub, videos, caplog, name):
    local, url = scanned(videos[name]), hub.put(f"acme/set/{name}", videos[name])
    frames, rng = local[:], random.Random(name)
    caplog.set_level(logging.DEBUG, "reelset")
    remote = reelset.VideoReader(url)
    for index in [*range(55, 65), *rng.sample(range(len(local)), 12)]:
        assert np.array_equal(remote.get_at_seconds(local.timestamps[index]), frames[index])
    for _ in range(8):
        seconds, tolerance = rng.uniform(0, 11.9), rng.choice([None, 0.1])
        expected = local.get_at_seconds(seconds, tolerance=tolerance)
        assert np.array_equal(remote.get_at_seconds(seconds, tolerance=tolerance), expected)
    times = [11.5, 0.2, 3.4, 3.4, 8.0, 4.9]
    side_by_side = reelset.VideoReader(url, threads=3).get_at_seconds(times)
    assert np.array_equal(side_by_side, local.get_at_seconds(times))
    assert not scans(caplog)
    assert len(remote) == len(local) and scans(caplog)


def test_deep_and_uneven_b_frames_are_waited_for(hub, tmp_path):
    source = "testsrc2=s=160x96:r=30:d=6,noise=alls=40:allf=t,setpts=(N+0.4*sin(N))/30/TB"
    options = "-c:v libx264 -preset veryfast -qp 4 -x264-params bframes=16:b-adapt=0:keyint=50"
    timing = "-fps_mode passthrough -enc_time_base 1/1000"
    ffmpeg("-f", "lavfi", "-i", source, *options.split(), *timing.split(), tmp_path / "a.mkv")
    assert (tmp_path / "a.mkv").stat().st_size > 1.1 * MEGABYTE
    local, unscanned = scanned(tmp_path / "a.mkv"), reelset.VideoReader(tmp_path / "a.mkv")
    for seconds in local.timestamps[45:105] + 0.012:
        expected = local.get_at_seconds(seconds, tolerance=1)
        assert np.array_equal(unscanned.get_at_seconds(seconds, tolerance=1), expected)


@pytest.mark.parametrize("name", ["mfra.mp4", "sidx.mp4", "h264.avi"])
def test_a_false_index_of_the_container_gives_no_false_frame(hub, videos, name):
    local, rng = scanned(videos[name]), random.Random(name)
    content = videos[name].read_bytes()
    start = content.rindex({"mfra.mp4": b"mfra", "sidx.mp4": b"sidx", "h264.avi": b"idx1"}[name])
    for attempt in range(6):
        changed = bytearray(content)
        for _ in range(3):
            changed[start + rng.randrange(40, 170)] ^= 1 << rng.randrange(8)
        remote = reelset.VideoReader(hub.put(f"acme/set{attempt}/{name}", bytes(changed)))
        # An AVI is timed by its index, so the file's own scan is the measure.
        truth = scanned(bytes(changed)) if name.endswith(".avi") else local
        for seconds in (1.5, 4.2, 9.9):
            assert np.array_equal(remote.get_at_seconds(seconds), truth.get_at_seconds(seconds))


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_frame_by_number_of_our_dataset_moves_little(hub, monkeypatch, videos, name):
    local = scanned(videos[name])
    reelset.write(hub.root / "acme/set", [{"video": videos[name]}], features=FEATURES)

    def cell():
        return reelset.open("hf://datasets/acme/set")[0]["video"]

    for index in (0, 209, 210, -1):
        frame, cost = moved(hub, monkeypatch, lambda index=index: cell()[index])
        assert np.array_equal(frame, local[index])
        assert cost < 0.8 * MEGABYTE
    video = cell()
    assert np.array_equal(video.timestamps, local.timestamps)
    assert np.array_equal(video.key_frames, local.key_frames)
    assert video.metadata == local.metadata
    indices = random.Random(name).choices(range(len(local)), k=12)
    side_by_side = reelset.VideoReader(video, threads=3)
    assert np.array_equal(side_by_side.get_batch(indices), local.get_batch(indices))


@pytest.mark.parametrize("name", ["cues.mkv", "a.ts", "bare.mp4"])
def test_a_loader_moves_little_and_shares_one_video_among_threads(hub, monkeypatch, videos, name):
    reelset.write(hub.root / "acme/set", [{"video": videos[name]}], features=FEATURES)
    local = scanned(videos[name])

    def load(**options):
        dataset = reelset.open("hf://datasets/acme/set")
        return list(reelset.ClipLoader(dataset, frames=1, spread="random", size=None, **options))

    first, cost = moved(hub, monkeypatch, lambda: load(batch_size=1))
    assert cost < 0.8 * MEGABYTE
    for batch in [*first, *load(batch_size=4, clips_per_video=8, threads=4)]:
        for clip, indices in zip(batch.clips, batch.frame_indices, strict=True):
            assert np.array_equal(clip, local.get_batch(indices))


@pytest.mark.parametrize("name", ["a.ts", "live.webm", "bare.mp4"])
def test_the_cache_keeps_the_index_of_a_scan(hub, videos, tmp_path, name):
    url, local = hub.put(f"acme/set/{name}", videos[name]), scanned(videos[name])

    def cost_of_a_frame():
        hub.stats()
        cli("frames", url, "--indices", 209, "-o", tmp_path / "frame.npy")
        assert np.array_equal(np.load(tmp_path / "frame.npy"), local.get_batch([209]))
        return hub.stats()["bytes_sent"]

    assert cost_of_a_frame() == videos[name].stat().st_size
    # The file's ranges are evicted, and its index stays.
    indexes = []
    for entry in (tmp_path / "cache").glob("*/*/*/*"):
        if entry.read_bytes().startswith(b"rsindex"):
            indexes.append(entry)
        else:
            entry.unlink()
    assert cost_of_a_frame() < 0.8 * MEGABYTE
    (index,) = indexes
    index.write_bytes(index.read_bytes()[:100] + bytes(index.stat().st_size - 100))
    assert cost_of_a_frame() > MEGABYTE


def test_the_frame_rate_of_uneven_fragments_is_not_guessed(hub, videos, tmp_path):
    uneven = "setts=pts=PTS+PTS*PTS/2000000:dts=DTS+DTS*DTS/2000000"
    options = ("-an", "-c", "copy", "-bsf:v", uneven, "-movflags", "frag_keyframe+empty_moov")
    ffmpeg("-i", videos.recording("h264"), *options, tmp_path / "a.mp4")
    remote = reelset.VideoReader(hub.put("acme/set/a.mp4", tmp_path / "a.mp4"))
    expected = reelset.VideoReader(tmp_path / "a.mp4").metadata.frame_rate
    assert expected < 29 and remote.metadata.frame_rate == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["cues.mkv", "mfra.mp4", "sidx.mp4", "h264.avi"])
def test_what_a_lenient_reader_has_scanned_is_not_served_to_a_strict_one(hub, videos, name):
    cut = videos[name].read_bytes()[:-500_000]
    url = hub.put(f"acme/set/{name}", cut)
    with pytest.warns(UserWarning, match="truncated"):
        remote, local = (reelset.VideoReader(source, strict=False) for source in (url, cut))
    assert len(remote) == len(local) < 360
    with pytest.raises(reelset.Error, match="truncated"):
        reelset.VideoReader(url)
