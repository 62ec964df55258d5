"""Reading sound for a model: reelset beside torchcodec, and beside soundfile with soxr.

    sound.py                  CPU time of each task
    sound.py --task 'short.*' only some of them
    sound.py --remote         the bytes that ten seconds of a remote one-hour file move

One sample opens a file, reads float32 sound at 16 kHz in one channel, and closes it, on one thread.
A `short` task reads a whole utterance from bytes, and a `window` task ten seconds of a ten-minute
file from its path. `clip.mp4` reads the sound of two seconds of a video from bytes. The readers
take turns, and each figure is the mean over samples of the median over rounds.

Exit status: 1 if reelset's sound differs from ffmpeg's, or if a goal is missed.
"""

import argparse
import fnmatch
import io
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import conftest  # noqa: F401  (keeps every client on loopback)
import numpy as np
import reelset
import soundfile
import soxr
from servers import serve_hub
from support import ffmpeg
from torchcodec import decoders

RATE = 16000
FILES = Path(tempfile.gettempdir()) / "reelset-sound-files"
MAX_REMOTE_BYTES = 3_000_000
PICTURES = "-f lavfi -i testsrc2=340x256:30:10 -c:v libx264 -preset veryfast -pix_fmt yuv420p"
QUICK_AAC = "-b:a 128k -aac_coder fast -aac_pns 0 -aac_tns 0 -aac_is 0"


@dataclass(frozen=True)
class Task:
    rate: int
    channels: int
    options: str
    seconds: int
    window: int | None
    goal: float
    """How many times as fast as the faster peer reelset should be."""


TASKS = {
    "short.wav": Task(22050, 1, "", 9, None, 1.8),
    "short.flac": Task(16000, 1, "-sample_fmt s16", 9, None, 1.2),
    "short.mp3": Task(48000, 1, "-b:a 64k", 9, None, 1.0),
    "short.opus": Task(48000, 1, "-c:a libopus -b:a 32k -application voip", 9, None, 1.1),
    "window.wav": Task(16000, 1, "", 600, 10, 1.5),
    "window.flac": Task(44100, 2, "-sample_fmt s16", 600, 10, 1.1),
    "window.mp3": Task(44100, 2, "-b:a 128k -compression_level 9", 600, 10, 1.5),
    "window.opus": Task(48000, 2, "-c:a libopus -b:a 96k -compression_level 0", 600, 10, 1.2),
    "window.m4a": Task(44100, 2, QUICK_AAC, 600, 10, 1.2),
    "clip.mp4": Task(44100, 2, f"{PICTURES} -b:a 128k -aac_pns 0", 10, 2, 2.0),
}


@dataclass(frozen=True)
class Sample:
    task: str
    source: str | bytes
    start: float
    end: float | None


def voice(rate: int, channels: int) -> np.ndarray:
    """Twenty seconds of a buzz whose pitch and loudness wander, over noise: (samples, channels)."""
    times = np.arange(20 * rate) / rate
    phase = 2 * np.pi * np.cumsum(160 + 50 * np.sin(5 * times) * np.sin(1.3 * times)) / rate
    buzz = sum(np.sin(k * phase) / k for k in range(1, 21)) * np.sin(11 * times).clip(0) / 8
    noise = np.random.default_rng(0).normal(0, 0.004, (len(times), channels))
    return (buzz[:, None] + noise).astype("<f4")


def build(name: str, task: Task) -> Path:
    path = FILES / name
    if not path.exists():
        FILES.mkdir(exist_ok=True)
        soundfile.write(FILES / "voice.wav", voice(task.rate, task.channels), task.rate)
        partial = path.with_stem("partial")
        source = ["-stream_loop", -1, "-i", FILES / "voice.wav"]
        ffmpeg(*source, *task.options.split(), "-t", task.seconds, partial)
        partial.rename(path)
    return path


def with_reelset(sample: Sample) -> np.ndarray:
    if sample.task == "clip.mp4":
        reader = reelset.VideoReader(sample.source).audio(sample_rate=RATE, channels=1)
    else:
        reader = reelset.AudioReader(sample.source, sample_rate=RATE, channels=1)
    return reader.get_range(sample.start, sample.end)


def with_torchcodec(sample: Sample) -> np.ndarray:
    if sample.task == "window.wav":
        # It is the quicker one, but cannot resample.
        decoder = decoders.WavDecoder(sample.source)
    else:
        decoder = decoders.AudioDecoder(sample.source, sample_rate=RATE, num_channels=1)
    return decoder.get_samples_played_in_range(sample.start, sample.end).data.numpy()


def with_soundfile(sample: Sample) -> np.ndarray:
    source = io.BytesIO(sample.source) if isinstance(sample.source, bytes) else sample.source
    with soundfile.SoundFile(source) as file:
        rate, count = file.samplerate, -1
        if sample.end is not None:
            file.seek(round(sample.start * rate))
            count = round((sample.end - sample.start) * rate)
        data = file.read(count, "float32")
    mono = data if data.ndim == 1 else (data[:, 0] + data[:, 1]) / np.float32(2)
    return (mono if rate == RATE else soxr.resample(mono, rate, RATE))[None]


def is_right(path: Path, sample: Sample) -> bool:
    """Whether reelset's samples are those of a decode from the top of the file."""
    mix = "aformat=fltp,pan=mono|c0<c0+c1" if TASKS[sample.task].channels == 2 else "aformat=fltp"
    until = [] if sample.end is None else ["-t", sample.end + 1]
    raw = ffmpeg("-i", path, "-af", f"{mix},aresample={RATE}", *until, "-f", "f32le", "-")
    found = with_reelset(sample)[0]
    wanted = np.frombuffer(raw, "<f4")[round(sample.start * RATE) :][: len(found)]
    # The resamplers differ near 8 kHz. A shift by one sample would give four times this.
    return bool(np.linalg.norm(found - wanted) < 0.04 * np.linalg.norm(wanted))


def milliseconds(read: Callable[[Sample], np.ndarray], sample: Sample) -> float:
    began = time.process_time()
    for _ in range(3):
        read(sample)
    return (time.process_time() - began) * 1000 / 3


def compare(name: str, rounds: int) -> bool:
    task = TASKS[name]
    path, rng = build(name, task), random.Random(name)
    source = str(path) if name.startswith("window") else path.read_bytes()
    samples = [Sample(name, source, 0, None)]
    if task.window:
        starts = [round(rng.uniform(0, task.seconds - task.window), 2) for _ in range(4)]
        samples = [Sample(name, source, start, start + task.window) for start in sorted(starts)]
    readers = [with_reelset, with_torchcodec]
    if path.suffix not in (".m4a", ".mp4"):
        readers.append(with_soundfile)

    times = {(read, sample): [] for sample in samples for read in readers}
    for _ in range(rounds):
        for (read, sample), taken in times.items():
            taken.append(milliseconds(read, sample))
    ours, *peers = [
        statistics.fmean(statistics.median(times[read, sample]) for sample in samples)
        for read in readers
    ]
    ratio, right = min(peers) / ours, is_right(path, samples[0])
    verdict = "WRONG SOUND" if not right else "missed" if ratio < task.goal else ""
    figures = "".join(f"{figure:12.2f}" for figure in (ours, *peers))
    print(f"{name:12}{figures:36}{ratio:8.2f}{task.goal:6.1f}  {verdict}", flush=True)
    return not verdict


def remote() -> bool:
    kinds = {"hour.wav": "", "hour.flac": "-sample_fmt s16", "hour.m4a": QUICK_AAC}
    met = True
    with tempfile.TemporaryDirectory() as scratch, serve_hub(Path(scratch) / "hub") as hub:
        os.environ.update(HF_ENDPOINT=hub.endpoint, REELSET_CACHE_DIR=f"{scratch}/cache")
        (hub.root / "acme/hours").mkdir(parents=True)
        for name, options in kinds.items():
            path = hub.root / "acme/hours" / name
            build(name, Task(44100, 2, options, 3600, 10, 0)).rename(path)
            hub.stats()
            found = reelset.AudioReader(f"hf://datasets/acme/hours/{name}").get_range(2345, 2355)
            stats = hub.stats()
            met &= np.array_equal(found, reelset.AudioReader(path).get_range(2345, 2355))
            met &= stats["bytes_sent"] < MAX_REMOTE_BYTES
            moved, size = stats["bytes_sent"] / 1e6, path.stat().st_size / 1e6
            print(f"{name:10} {moved:.2f} of {size:.0f} MB in {stats['cdn_requests']} requests")
            path.unlink()
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="*")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--remote", action="store_true")
    options = parser.parse_args()
    if options.remote:
        return int(not remote())
    print(f"{'CPU ms':12}{'reelset':>12}{'torchcodec':>12}{'soundfile':>12}{'ratio':>8}{'goal':>6}")
    results = [compare(name, options.rounds) for name in fnmatch.filter(TASKS, options.task)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
