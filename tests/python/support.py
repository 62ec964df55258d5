"""Helpers for tests: the binary, the corpora, and videos that show their own frame numbers."""

import io
import os
import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CLIPS = ROOT / "data" / "clips"
BINARY = Path(os.environ.get("REELSET", ROOT / "target" / "release" / "reelset"))
BITS = 16


def cli(*arguments, status=0, **options):
    """Run the binary and check its exit status."""
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, f"exit {done.returncode}: {done.stderr}"
    return done


def linked_ffmpeg(*arguments):
    """The program of the FFmpeg under test, for what its decoders do differently by version."""
    return ffmpeg(*arguments, program=os.environ.get("LINKED_FFMPEG", "ffmpeg"))


def linked_ffmpeg_version():
    return int(re.search(rb"version n?(\d+)", linked_ffmpeg("-version"))[1])


def ffmpeg(*arguments, program="ffmpeg", **options):
    command = [program, "-v", "error", "-y", *map(str, arguments)]
    options = options or {"stdin": subprocess.DEVNULL}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def coded_frames(count, *, first_code=0, width=128, height=64):
    """RGB frames: a bar code of `first_code + index` in the top half, over a moving texture."""
    frames = np.empty((count, height, width, 3), np.uint8)
    y, x = np.mgrid[:height, :width]
    for index, frame in enumerate(frames):
        for channel, period in enumerate((7, 11, 17)):
            frame[..., channel] = 128 + 90 * np.sin((x + 2 * index) / period + y / 9)
        bits = (first_code + index) >> (BITS - 1 - np.arange(width) * BITS // width) & 1
        frame[: height // 2] = (bits * 255)[:, None]
    return frames


def make_video(path, count=30, *options, first_code=0, width=128, height=64, rate=30):
    """Encode `coded_frames` with the `ffmpeg` program; H.264 unless `options` say otherwise."""
    frames = coded_frames(count, first_code=first_code, width=width, height=height)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", rate]
    options = options or ("-c:v", "libx264", "-preset", "veryfast", "-g", 12)
    if "-pix_fmt" not in options:
        options = (*options, "-pix_fmt", "yuv420p")
    ffmpeg(*source, "-i", "-", "-threads", 1, *options, path, input=frames.tobytes())
    return Path(path)


def read_codes(frames):
    """The bar code of each frame of an (N, H, W, C) array, at any size."""
    frames = np.asarray(frames)
    height, width = frames.shape[1:3]
    bars = frames[:, height // 4, (2 * np.arange(BITS) + 1) * width // (2 * BITS), 0]
    bits = bars > np.iinfo(frames.dtype).max // 2
    return (bits @ (1 << np.arange(BITS)[::-1])).tolist()


class CountingFile(io.BytesIO):
    """Counts the bytes that are read from it."""

    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data
