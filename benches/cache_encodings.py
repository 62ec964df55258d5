"""Compare the encodings that ClipLoader's cache could have, on the K workload of clips.py.

The `ffmpeg` program encodes each video from raw frames, on one thread. The figures are means over
the videos, and times are CPU milliseconds.

    encode   one video, including the start of the program
    size     the bytes over the source's
    PSNR     in RGB against the source
    clip     video_cache.py's recipe, read from the encoded files
"""

import argparse
import math
import resource
import statistics
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import reelset
from clips import build_video, find_sources
from video_cache import milliseconds

X264 = "-c:v libx264 -tune fastdecode -x264-params scenecut=0:b-adapt=0:b-pyramid=none"
MPEG = "-g 33 -bf 7 -flags +cgop -sc_threshold 1000000000 -bidir_refine 0"
ENCODINGS = {
    "MPEG-2, as the cache has it": f"-c:v mpeg2video -q:v 4 {MPEG}",
    "MPEG-4 part 2": f"-c:v mpeg4 -q:v 4 {MPEG}",
    "H.264, as --preset train": f"{X264}:keyint=16:bframes=7 -preset faster",
    "H.264 superfast, open GOP 16": f"{X264}:keyint=16:bframes=7:open-gop=1 -preset superfast",
    "H.264 superfast, open GOP 32": f"{X264}:keyint=32:bframes=3:open-gop=1 -preset superfast",
    "H.264 superfast, all intra": f"{X264}:keyint=1 -preset superfast",
    "Raw 4:2:0": "-c:v rawvideo",
}


def ffmpeg(source: Path, options: str, target: Path) -> float:
    """Returns the CPU milliseconds that it took."""
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", str(source), "-an", "-threads", "1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, *options.split(), str(target)], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def squared_error(source: Path, copy: Path) -> float:
    """Over frames at a stride that meets every kind of picture."""
    readers = [reelset.VideoReader(path) for path in (source, copy)]
    frames = [reader.get_batch(list(range(0, len(reader), 7))) for reader in readers]
    return float(np.square(np.subtract(*frames, dtype="f4")).mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--source", type=Path, action="append", help="footage (repeatable)")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".* repeat a file")
    sources = [build_video(source, "K") for source in find_sources(args.source)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        raws = [folder / f"{number}.y4m" for number in range(len(sources))]
        for source, raw in zip(sources, raws, strict=True):
            ffmpeg(source, "", raw)
        print(f"{'':30}  encode    size    PSNR    clip")
        for number, (name, options) in enumerate(ENCODINGS.items()):
            suffix = "avi" if "rawvideo" in options else "mp4"
            copies = [raw.with_suffix(f".{suffix}") for raw in raws]
            encode = statistics.fmean(map(ffmpeg, raws, [options] * len(raws), copies))
            stored, given = (sum(f.stat().st_size for f in files) for files in (copies, sources))
            error = statistics.fmean(map(squared_error, sources, copies))
            psnr = 10 * math.log10(255**2 / error) if error else math.inf
            rows = [{"video": copy} for copy in copies * 4]
            reelset.write(folder / str(number), rows, features={"video": reelset.Video()})
            dataset = reelset.open(folder / str(number))
            clip = statistics.median(milliseconds(dataset, epoch) for epoch in range(args.rounds))
            print(f"{name:30}{encode:8.0f}{stored / given:8.2f}{psnr:8.1f}{clip:8.1f}", flush=True)


if __name__ == "__main__":
    main()
