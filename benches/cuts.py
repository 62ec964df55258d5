"""Cutting shots out of a long video: reelset's exact copies against `ffmpeg` re-encoding them.

    cuts.py                   100 shots of 340x256 footage with sound
    cuts.py --workload H      the same at 1280x720
    cuts.py --container mkv   from a Matroska file

The video is five minutes of the footage of clips.py, and is split at seeded random frames. reelset
opens it once, and `ffmpeg -ss ... -preset veryfast` runs once for each shot, on one thread, copying
the sound. The figure is CPU time (user + sys). What `ffmpeg` takes just to start is measured too,
and the ratio is also given without it. Every saved shot is compared with the source's frames.

Exit status: 1 if a shot is wrong, or if the ratio without start-up is under --min.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import clips
import numpy as np
import reelset

SECONDS = 300


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def cpu_seconds(work: Callable[[], None]) -> float:
    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    work()
    return used() - before


def megabytes(folder: Path, pattern: str) -> float:
    return sum(path.stat().st_size for path in folder.glob(pattern)) / 1e6


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workload", choices=["K", "H"], default="K")
    parser.add_argument("--container", choices=["mp4", "mkv", "ts"], default="mp4")
    parser.add_argument("--source", type=Path, nargs=1, help="footage of your own")
    parser.add_argument("--shots", type=int, default=100)
    parser.add_argument("--min", type=float, default=20)
    options = parser.parse_args()

    part = clips.build_video(clips.find_sources(options.source)[0], options.workload)
    video = folder / f"long.{options.container}"
    ffmpeg("-stream_loop", -1, "-i", part, "-t", SECONDS, "-c", "copy", video)
    source = reelset.VideoReader(video, size=(64, 64))
    frames = sorted(random.Random(0).sample(range(len(source)), options.shots + 1))
    shots = list(pairwise(source.timestamps[frames].tolist()))

    def copy() -> None:
        reader = reelset.VideoReader(video)
        for number, (start, end) in enumerate(shots):
            reader.segment(start, end).save(folder / f"copied-{number}.mp4")

    def encode() -> None:
        for number, (start, end) in enumerate(shots):
            span = ["-threads", 1, "-ss", start, "-t", end - start, "-i", video]
            codecs = ["-c:v", "libx264", "-preset", "veryfast", "-threads", 1, "-c:a", "copy"]
            ffmpeg(*span, *codecs, folder / f"encoded-{number}.mp4")

    def start_only() -> None:
        for _ in shots:
            subprocess.run(["ffmpeg", "-version"], check=True, stdout=subprocess.DEVNULL)

    ours, theirs, start_up = cpu_seconds(copy), cpu_seconds(encode), cpu_seconds(start_only)
    wrong = 0
    for number, (first, stop) in enumerate(pairwise(frames)):
        shot = reelset.VideoReader(folder / f"copied-{number}.mp4", size=(64, 64))
        wrong += not np.array_equal(shot[:], source[first:stop])

    ratio = (theirs - start_up) / ours
    print(
        f"{len(shots)} shots of {video.name}, {os.path.getsize(video) / 1e6:.0f} MB; {wrong} wrong"
    )
    print(f"reelset  {ours:7.2f} s of CPU, {megabytes(folder, 'copied-*'):.0f} MB")
    print(f"ffmpeg   {theirs:7.2f} s of CPU, {megabytes(folder, 'encoded-*'):.0f} MB")
    print(f"{theirs / ours:.0f} times faster; {ratio:.0f} without {start_up:.1f} s of start-up")
    return int(wrong > 0 or ratio < options.min)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
