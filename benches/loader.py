"""Clips a second from one Parquet dataset: ClipLoader beside datasets + torchcodec + DataLoader.

The dataset holds 200 rows of the Kinetics-like clips of clips.py, three different ones in turn.
Neither side keeps anything about a video between rows. Rounds alternate, and the median counts.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

os.environ.update(HF_ENDPOINT="http://127.0.0.1:9", HF_HUB_DISABLE_TELEMETRY="1")

import clips
import datasets
import reelset
import torch
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize

SIZE, BATCH = (224, 224), 8
TASKS = {"8 spread": {"frames": 8}, "16 at stride 4": {"frames": 16, "stride": 4}}


class Peer(torch.utils.data.Dataset):
    """Mapped rows, no scan on opening, one FFmpeg thread a worker, resizing in the decoder."""

    def __init__(self, folder: Path, cache: Path, frames: int, stride: int | None = None) -> None:
        rows = datasets.load_dataset(str(folder), split="train", cache_dir=str(cache))
        self.rows = rows.cast_column("video", datasets.Video(decode=False))
        self.frames, self.stride = frames, stride

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self.rows[index]
        options = {"seek_mode": "approximate", "num_ffmpeg_threads": 1, "dimension_order": "NHWC"}
        decoder = VideoDecoder(row["video"]["bytes"], transforms=[Resize(SIZE)], **options)
        if self.stride is None:
            wanted = [i * (len(decoder) - 1) // (self.frames - 1) for i in range(self.frames)]
        else:
            start = int(torch.randint(len(decoder) - (self.frames - 1) * self.stride, ()))
            wanted = list(range(start, start + self.frames * self.stride, self.stride))
        return decoder.get_frames_at(wanted).data, row["label"]


def rate(batches: Iterable[Any], count: Callable[[Any], int]) -> float:
    start = time.perf_counter()
    return sum(map(count, batches)) / (time.perf_counter() - start)


def compare(folder: Path, cache: Path, task: dict[str, int], rounds: int) -> dict[str, float]:
    cores = len(os.sched_getaffinity(0))
    workers = {"num_workers": cores, "persistent_workers": True, "batch_size": BATCH}
    peer = torch.utils.data.DataLoader(Peer(folder, cache, **task), shuffle=True, **workers)
    next(iter(peer))
    ours = {
        name: reelset.ClipLoader(reelset.open(folder), threads=threads, open_videos=1, **task)
        for name, threads in (("reelset", cores), ("1 thread", 1))
    }
    rates: dict[str, list[float]] = {name: [] for name in ("peer", *ours)}
    for epoch in range(rounds):
        rates["peer"].append(rate(peer, lambda batch: len(batch[1])))
        for name, loader in ours.items():
            loader.set_epoch(epoch)
            rates[name].append(rate(loader, len))
    return {name: statistics.median(values) for name, values in rates.items()}


def psnr(original: Path, copy: Path) -> float:
    command = [
        "ffmpeg",
        "-nostdin",
        "-i",
        copy,
        "-i",
        original,
        "-lavfi",
        "psnr",
        "-f",
        "null",
        "-",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"average:([\d.]+)", log)[-1])


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def write_dataset(folder: Path, videos: list[Path], rows: int) -> None:
    cells = ({"video": videos[row % len(videos)], "label": row % 10} for row in range(rows))
    reelset.write(folder, cells, features={"video": reelset.Video()})


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, action="append", help="footage to build from")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    datasets.disable_progress_bars()

    originals = [clips.build_video(source, "K") for source in clips.find_sources(args.source)]
    write_dataset(scratch / "few", originals, len(originals))
    reelset.build(scratch / "few", scratch / "few-preset", preset="train")
    copies = [scratch / f"{row}.mp4" for row in range(len(originals))]
    for row, copy in enumerate(copies):
        with copy.open("wb") as file:
            shutil.copyfileobj(reelset.open(scratch / "few-preset").open_file(row, "video"), file)
    sizes = [sum(path.stat().st_size for path in paths) for paths in (copies, originals)]
    decibels = ", ".join(f"{psnr(*pair):.1f}" for pair in zip(originals, copies, strict=True))
    print(f"preset: {sizes[0] / sizes[1]:.2f} times the size; PSNR {decibels} dB")

    print("files     task                peer  reelset  1 thread  ours/peer  on originals")
    baseline: dict[str, float] = {}
    for files, videos in (("original", originals), ("preset", copies)):
        write_dataset(scratch / files, videos, args.rows)
        for name, task in TASKS.items():
            peer, ours, single = compare(
                scratch / files, scratch / "cache", task, args.rounds
            ).values()
            ratios = f"{ours / peer:>10.2f}x{ours / baseline.setdefault(name, peer):>10.2f}x"
            print(
                f"{files:<10}{name:<16}{peer:>8.1f}{ours:>9.1f}{single:>10.1f}{ratios}", flush=True
            )

    loader, memory = reelset.ClipLoader(reelset.open(scratch / "preset")), []
    for epoch in range(10):
        loader.set_epoch(epoch)
        rate(loader, len)
        memory.append(f"{resident_megabytes():.0f}")
    print(f"resident MB after each of ten epochs, torch included: {' '.join(memory)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
