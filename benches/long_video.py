"""Time, bytes and memory for one frame of a one-hour video, and a sparse batch by threads."""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clips
import reelset


class CountingFile(io.FileIO):
    count = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.count += len(data)
        return data


def peak_megabytes() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def one_frame(path: Path, access: str) -> None:
    before, start = peak_megabytes(), time.perf_counter()
    reader = reelset.VideoReader(file := CountingFile(path))
    frame = reader.get_at_seconds(2001.0) if access == "time" else reader[60030]
    figures = f"{1000 * (time.perf_counter() - start):.0f} ms, {file.count / 1e6:.1f} MB read"
    name = f"{path.suffix[1:]} of {path.stat().st_size / 1e6:.0f} MB, {frame.shape} by {access}"
    print(f"{name}: {figures}, {peak_megabytes() - before:.0f} MB more memory")


def sparse_batch(path: Path, threads: int) -> float:
    reader = reelset.VideoReader(path, size=(224, 224), threads=threads)
    start = time.perf_counter()
    reader.get_batch(range(100, len(reader), len(reader) // 64 + 7))
    return time.perf_counter() - start


def main(folder: Path) -> None:
    part = clips.build_video(clips.find_sources(None)[0], "K")
    for path in (folder / "hour.mp4", folder / "hour.mkv"):
        loop = ["ffmpeg", "-nostdin", "-v", "error", "-stream_loop", "359", "-i", part]
        subprocess.run([*loop, "-c", "copy", path], check=True)
        for access in ("time", "number"):
            subprocess.run([sys.executable, __file__, path, access], check=True)
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        seconds = statistics.median(sparse_batch(folder / "hour.mp4", threads) for _ in range(3))
        print(f"64 frames spread over the MP4, {threads} thread(s): {seconds:.2f} s")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        one_frame(Path(sys.argv[1]), sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
