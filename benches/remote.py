"""Bytes, requests and time to the first frame of a remote shard, beside `datasets` streaming.

    python benches/remote.py [--latency 0.03] [--runs 3] [--repeats 10]

The Hub's stand-in runs on loopback and delays every answer. Each figure is from a new process
with a cold cache, and leaves out Python's imports. Loopback has no limit on bandwidth, which
favours the reader that moves more.

The second table has one recording in each container: a frame by time from the plain file, and by
number from a dataset that reelset built. `--repeats` makes the recording that many times 20 s long.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import conftest  # noqa: F401  (keeps every client on loopback)
import reelset
from containers import Videos
from servers import serve_hub
from support import cli, ffmpeg
from urls import camera_like, write_with_datasets

ROWS, ROW, FRAME = 21, 7, 329
CONTAINERS = {
    "Matroska": "cues.mkv",
    "WebM": "cues.webm",
    "Fragmented MP4 with `sidx`": "sidx.mp4",
    "Fragmented MP4 with `mfra`": "mfra.mp4",
    "AVI": "mpeg4.avi",
    "Fragmented MP4 with no index": "bare.mp4",
    "Live WebM": "live.webm",
    "MPEG-TS": "a.ts",
    "MPEG-PS": "a.mpg",
    "FLV": "a.flv",
    "Raw H.264": "a.h264",
}


def with_reelset():
    def read(repo):
        url = f"hf://datasets/{repo}"
        video = reelset.VideoReader(url) if "." in repo else reelset.open(url)[ROW]["video"]
        return video[FRAME]

    return read


def with_datasets():
    import datasets
    import torchcodec.decoders  # noqa: F401  (so that its import is not timed)

    datasets.config.USE_PARQUET_EXPORT = False

    def read(repo):
        rows = datasets.load_dataset(repo, split="train", streaming=True)
        return next(iter(rows.skip(ROW)))["video"][FRAME].permute(1, 2, 0).numpy()

    return read


READERS = {"reelset": with_reelset, "datasets": with_datasets}


def child(reader, repo, endpoint):
    os.environ["HF_ENDPOINT"] = endpoint
    read = READERS[reader]()
    began = time.perf_counter()
    frame = read(repo)
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "crc": zlib.crc32(frame.tobytes())}), flush=True)
    os._exit(0)


def measure(hub, reader, repo, runs):
    results = []
    for _ in range(runs):
        hub.stats()
        command = [sys.executable, __file__, "--child", reader, repo, hub.endpoint]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
        results.append({**json.loads(done.stdout), **hub.stats()})
    names = ("bytes_sent", "requests", "cdn_requests", "seconds", "crc")
    return {name: statistics.median_low(result[name] for result in results) for name in names}


def make_repos(root):
    clip = camera_like(root / "clip.mp4", "640x360")
    rows = ({"video": clip, "label": row} for row in range(ROWS))
    reelset.write(root / "acme/ours", rows, features={"video": reelset.Video()})
    write_with_datasets(root / "acme/theirs/data/train-00000-of-00001.parquet", [clip] * ROWS)
    (root / "acme/plain").mkdir()
    for name, flags in [("first", "+faststart"), ("last", "-faststart")]:
        out = root / f"acme/plain/{name}.mp4"
        ffmpeg("-stream_loop", 9, "-i", clip, "-c", "copy", "-movflags", flags, out)
    return zlib.crc32(reelset.VideoReader(clip)[FRAME].tobytes())


def cost_of(hub, read, expected):
    """The bytes and requests that `read` takes with a cold cache."""
    os.environ["REELSET_CACHE_DIR"] = tempfile.mkdtemp(dir=hub.root)
    hub.stats()
    assert (read() == expected).all(), "not the local file's frame"
    stats = hub.stats()
    return f"{stats['bytes_sent'] / 1e6:.2f} MB in {stats['requests']}"


def measure_container(hub, title, path):
    repo = f"acme/{path.name.replace('.', '-')}"
    url = hub.put(f"{repo}-plain/{path.name}", path)
    cli("build", hub.root / f"{repo}-plain", hub.root / repo)
    local = reelset.VideoReader(path)
    # The last frame before a key frame needs the most packets.
    frame = local.key_frames[local.key_frames > len(local) // 2 + 100][0] - 1
    seconds, expected = local.timestamps[frame], local[frame]
    by_time = cost_of(hub, lambda: reelset.VideoReader(url).get_at_seconds(seconds), expected)
    dataset = f"hf://datasets/{repo}"
    by_number = cost_of(hub, lambda: reelset.open(dataset)[0]["video"][frame], expected)
    print(f"| {title} | {path.stat().st_size / 1e6:.0f} MB | {by_time} | {by_number} |", flush=True)


def compare_containers(repeats):
    with tempfile.TemporaryDirectory() as folder, serve_hub(Path(folder, "hub")) as hub:
        os.environ["HF_ENDPOINT"] = hub.endpoint
        videos = Videos(folder, seconds=20, size="320x180", repeats=repeats)
        print("\n| Container | Size | By time, plain file | By number, dataset |")
        print("|---|---|---|---|")
        for title, name in CONTAINERS.items():
            measure_container(hub, title, videos[name])


def compare_readers(options):
    cases = [
        ("shard by reelset", "acme/ours", READERS),
        ("shard by datasets", "acme/theirs", READERS),
        ("MP4, index first", "acme/plain/first.mp4", ["reelset"]),
        ("MP4, index last", "acme/plain/last.mp4", ["reelset"]),
    ]
    with tempfile.TemporaryDirectory() as folder, serve_hub(folder) as hub:
        expected = make_repos(hub.root)
        print("| Source | Size | Reader | Moved | Requests | To the CDN | First frame |")
        print("|---|---|---|---|---|---|---|")
        for title, repo, readers in cases:
            path = hub.root / repo
            size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
            # The server hashes a repo when it is first asked for it.
            measure(hub, "reelset", repo, 1)
            hub.faults({"kind": "latency", "on": "any", "seconds": options.latency, "times": -1})
            for reader in readers:
                got = measure(hub, reader, repo, options.runs)
                assert reader != "reelset" or got["crc"] == expected, "not the local file's frame"
                print(
                    f"| {title} | {size / 1e6:.0f} MB | {reader} | {got['bytes_sent'] / 1e6:.2f} MB"
                    f" | {got['requests']} | {got['cdn_requests']} | {got['seconds']:.2f} s |",
                    flush=True,
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.03, help="seconds added to each answer")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--containers", action="store_true", help="only the second table")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(*options.child)
    if not options.containers:
        compare_readers(options)
    compare_containers(options.repeats)


if __name__ == "__main__":
    main()
