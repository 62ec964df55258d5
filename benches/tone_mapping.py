"""What `tone_map=True` adds to the cost of a 224-pixel clip.

    tone_mapping.py                 10-bit HEVC as HLG and as PQ, at 340x256 and 1280x720
    tone_mapping.py --workload K    only the smaller

The footage is that of clips.py, taken to HDR by FFmpeg's `zscale`. A loader on one thread takes
windows of 16 frames, scales them to a short side of 256 and crops them to 224 pixels. The figure is
the least CPU time of several epochs, which take turns with and without the option.

Exit status: 1 if the option changes nothing, or adds more than --max.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clips
import numpy as np
import reelset

TRANSFERS = {"HLG": "arib-std-b67", "PQ": "smpte2084"}
CLIPS = 16


def to_hdr(source: Path, transfer: str, out: Path) -> None:
    sdr = "tin=bt709:pin=bt709:min=smpte170m:rin=tv"
    hdr = f"t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    options = f"-an -frames:v 120 -vf zscale={sdr}:{hdr},format=yuv420p10le"
    options += " -c:v libx265 -preset veryfast -crf 23 -x265-params keyint=30:log-level=none"
    options += f" -color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    command = ["ffmpeg", "-nostdin", "-v", "error", "-i", str(source), *options.split(), str(out)]
    subprocess.run(command, check=True)


def epoch(video: Path, stride: int, tone_map: bool) -> tuple[float, np.ndarray]:
    """The milliseconds of CPU for each clip, and the last batch."""
    loader = reelset.ClipLoader(
        reelset.open(video),
        frames=16,
        stride=stride,
        short_side=256,
        clips_per_video=CLIPS,
        threads=1,
        tone_map=tone_map,
    )
    start = time.process_time()
    *_, last = loader
    return 1000 * (time.process_time() - start) / CLIPS, last.clips


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workload", choices=["K", "H"], nargs="+", default=["K", "H"])
    parser.add_argument("--source", type=Path, nargs=1, help="footage of your own")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--max", type=float, default=0.25)
    options = parser.parse_args()

    status = 0
    print("workload  transfer  stride  plain ms  mapped ms  added")
    for workload in options.workload:
        source = clips.build_video(clips.find_sources(options.source)[0], workload)
        for name, transfer in TRANSFERS.items():
            video = folder / f"{workload}-{name}.mp4"
            to_hdr(source, transfer, video)
            for stride in (1, 4):
                plain, mapped = np.inf, np.inf
                for _ in range(options.epochs):
                    cost, before = epoch(video, stride, tone_map=False)
                    plain = min(plain, cost)
                    cost, after = epoch(video, stride, tone_map=True)
                    mapped = min(mapped, cost)
                added = mapped / plain - 1
                print(
                    f"{workload:8}  {name:8}  {stride:6}  {plain:8.2f}  {mapped:9.2f}  {added:5.0%}"
                )
                if added > options.max or np.array_equal(before, after):
                    status = 1
    return status


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
