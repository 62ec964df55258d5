"""From a video file to a vision-language model's inputs: reelset against torchcodec.

    vlm.py                 the 1280x720 footage of clips.py
    vlm.py --max-tokens N  at most N patches of 28x28 in a frame (default 768, the processor's own)

Both paths end in `Qwen2VLVideoProcessor`, and take two frames a second. The usual one gives it the
file's path, so it decodes with torchcodec and then resizes. Ours gives it `reader.sample()`. The
figure is CPU time on one thread, the best of several rounds in which the two take turns.

Exit status: 1 if the grids differ, or if the ratio is under --min.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import clips
import reelset
import reelset.transformers
import torch
from torchcodec.decoders import VideoDecoder
from transformers import Qwen2VLVideoProcessor

PATCH = 28 * 28


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", type=Path, nargs=1, help="footage of your own")
    parser.add_argument("--max-tokens", type=int, default=768)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--min", type=float, default=1.6)
    options = parser.parse_args()

    torch.set_num_threads(1)
    video = str(clips.build_video(clips.find_sources(options.source)[0], "H"))
    least, most = min(128, options.max_tokens // 2) * PATCH, options.max_tokens * PATCH
    size = {"shortest_edge": least, "longest_edge": most}
    processor = Qwen2VLVideoProcessor(size=size, cap_pixels_per_frame=False)

    def ours() -> Any:
        reader = reelset.VideoReader(video, interpolation="bicubic")
        clip = reader.sample(min_pixels=least, max_pixels=most)
        return processor(**reelset.transformers.inputs(clip))

    def by_path() -> Any:
        return processor(videos=[video], do_sample_frames=True, fps=2)

    indices = reelset.VideoReader(video).sample().frame_indices.tolist()

    def by_frames() -> Any:
        decoder = VideoDecoder(video, seek_mode="approximate", num_ffmpeg_threads=1)
        return processor(videos=[decoder.get_frames_at(indices).data])

    paths = {"reelset": ours, "torchcodec, by path": by_path, "torchcodec, one thread": by_frames}
    best, grids = dict.fromkeys(paths, float("inf")), {}
    for _ in range(options.rounds):
        for name, work in paths.items():
            start = time.process_time()
            grids[name] = work()["video_grid_thw"].tolist()
            best[name] = min(best[name], time.process_time() - start)
    for name, seconds in best.items():
        print(f"{name:24} {seconds * 1000:7.0f} ms   grid {grids[name]}")
    ratio = min(seconds for name, seconds in best.items() if name != "reelset") / best["reelset"]
    print(f"reelset is {ratio:.2f} times as fast as the faster of the two")
    return int(ratio < options.min or any(grid != grids["reelset"] for grid in grids.values()))


if __name__ == "__main__":
    sys.exit(main())
