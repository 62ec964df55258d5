"""What a frame of a remote video costs, by the server's own count."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from support import cli, ffmpeg, make_video, read_codes
from urls import CELL, archived, camera_like, noise, write_with_datasets

ROWS = 21


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """One video of 20 s and 5 MB, with its index at the start and at the end."""
    folder = tmp_path_factory.mktemp("clips")
    last = camera_like(folder / "last.mp4")
    ffmpeg("-i", last, "-c", "copy", "-movflags", "+faststart", folder / "first.mp4")
    assert 4_800_000 < last.stat().st_size < 5_400_000
    return [folder / "first.mp4", last]


def cold_frame(hub, url, clip, index, *options):
    """Check one frame against the local file's, and return what the server sent for it."""
    cli("cache", "clear")
    hub.stats()
    out = hub.root.parent / "frame.npy"
    cli("frames", url, *options, "--indices", index, "-o", out)
    assert np.array_equal(np.load(out), reelset.VideoReader(clip).get_batch([index]))
    return hub.stats()


def test_a_frame_of_our_shard(hub, clips):
    rows = ({"video": clips[row % 2], "label": row} for row in range(ROWS))
    reelset.write(hub.root / "acme/set", rows, features={"video": reelset.Video()})
    (shard,) = (hub.root / "acme/set/data").iterdir()
    assert shard.stat().st_size >= 100_000_000
    # The last frame before a key frame needs the most packets.
    for row, index in [(0, 0), (7, 329), (12, 329), (ROWS - 1, 599)]:
        stats = cold_frame(hub, "hf://datasets/acme/set", clips[row % 2], index, "--row", row)
        assert stats["bytes_sent"] < 500_000 and stats["cdn_requests"] <= 6


def test_a_frame_of_a_shard_that_datasets_wrote(hub, clips):
    shard = hub.root / "acme/set/data/train-00000-of-00001.parquet"
    write_with_datasets(shard, [clips[row % 2] for row in range(ROWS)])
    for row in (7, 12):
        stats = cold_frame(hub, "hf://datasets/acme/set", clips[row % 2], 329, "--row", row)
        assert stats["bytes_sent"] < 1_500_000


@pytest.mark.parametrize("flags", ["+faststart", "-faststart"])
def test_a_frame_of_a_long_mp4(hub, clips, tmp_path, flags):
    long = tmp_path / "long.mp4"
    ffmpeg("-stream_loop", 9, "-i", clips[0], "-c", "copy", "-movflags", flags, long)
    plain = hub.put("acme/set/long.mp4", long)
    zipped = hub.put("acme/set/long.zip", archived("zip", {"long.mp4": long.read_bytes()}))
    for url in (plain, f"zip://long.mp4::{zipped}"):
        stats = cold_frame(hub, url, long, 3329)
        assert stats["bytes_sent"] < 0.025 * long.stat().st_size


def test_a_batch_is_a_few_requests(hub, clips):
    reader = reelset.VideoReader(hub.put("acme/set/a.mp4", clips[0]))
    reader[0]
    for indices, most in [(range(60, 150, 3), 1), (range(200, 600, 100), 4)]:
        hub.stats()
        expected = reelset.VideoReader(clips[0]).get_batch(list(indices))
        assert np.array_equal(reader.get_batch(list(indices)), expected)
        assert 1 <= hub.stats()["requests"] <= most


def test_a_container_with_no_sample_table_is_fetched_once(hub, clips, tmp_path):
    ffmpeg("-i", clips[0], "-c", "copy", tmp_path / "a.mkv")
    url = hub.put("acme/set/a.mkv", tmp_path / "a.mkv")
    stats = cold_frame(hub, url, clips[0], 329)
    assert stats["bytes_sent"] <= (tmp_path / "a.mkv").stat().st_size
    assert stats["cdn_requests"] <= 16
    cli("frames", url, "--indices", 7, "-o", tmp_path / "again.npy")
    assert hub.stats()["bytes_sent"] == 0


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"use_dictionary": False, "compression": "zstd", "max_rows_per_page": 2},
        {"use_dictionary": False, "compression": "none", "max_rows_per_page": 3},
        {"use_dictionary": False, "max_rows_per_page": 1, "write_page_index": True},
    ],
    ids=str,
)
def test_any_other_shard_costs_a_chunk_and_a_pass_costs_the_file(hub, tmp_path, layout):
    files = [noise(400_000, row) for row in range(24)]
    cells = pa.array([{"bytes": file} for file in files], CELL)
    pq.write_table(pa.table({"video": cells}), tmp_path / "a.parquet", row_group_size=8, **layout)
    dataset = reelset.open(hub.put("acme/set/a.parquet", tmp_path / "a.parquet"))
    assert dataset.open_file(11, "video").read() == files[11]
    chunk = pq.read_metadata(tmp_path / "a.parquet").row_group(1).column(0).total_compressed_size
    first = hub.stats()["bytes_sent"]
    assert first < (400_000 if layout.get("write_page_index") else chunk) + 100_000
    assert [dataset.open_file(row, "video").read() for row in range(24)] == files
    assert first + hub.stats()["bytes_sent"] <= (tmp_path / "a.parquet").stat().st_size


def test_a_second_epoch_fetches_nothing(hub, tmp_path):
    videos = [make_video(tmp_path / f"{row}.mp4", first_code=100 * row) for row in range(4)]
    features = {"video": reelset.Video()}
    reelset.write(hub.root / "acme/shards", [{"video": path} for path in videos], features=features)
    for path in videos:
        hub.put(f"acme/loose/{path.name}", path)
    for url in ("hf://datasets/acme/shards", "hf://datasets/acme/loose"):
        loader = reelset.ClipLoader(reelset.open(url), frames=2, size=(64, 128), batch_size=2)
        for epoch in range(2):
            hub.stats()
            loader.set_epoch(epoch)
            codes = [code // 100 for batch in loader for code in read_codes(batch.clips[:, 0])]
            assert sorted(codes) == [0, 1, 2, 3]
        assert hub.stats()["requests"] == 0
