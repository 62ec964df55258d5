"""Curates a dataset for a generative model: `python curate.py [FOLDER_OF_VIDEOS]`.

It finds the shots of long videos, keeps those that move, cuts them out with no re-encoding, adds
captions and latents without rewriting the videos, and loads batches of one shape each. The
captioner and the autoencoder stand in for real models. With no folder, it makes its own videos.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import reelset
from numpy.typing import NDArray

CUT_LEVELS, MOTION_LEVELS = 30, 1  # Mean differences between frames, on the scale 0 to 255.
BUCKETS = [(17, 32, 64), (9, 32, 64), (17, 64, 32), (9, 64, 32)]
COLOURS = ("red", "green", "blue")


def make_videos(folder: Path) -> None:
    """A wide and a tall video, each with five shots of stripes. The third shot stands still."""
    folder.mkdir()
    for name, shape in {"wide": (64, 128), "tall": (128, 64)}.items():
        stripes = np.indices(shape).sum(axis=0) // 32 % 2 * 80 + 160
        with reelset.VideoWriter(folder / f"{name}.mp4", frame_rate=24) as writer:
            for shot, length in enumerate([30, 12, 20, 25, 14]):
                for time in range(length):
                    frame = np.zeros((*shape, 3), np.uint8)
                    frame[..., shot % 3] = np.roll(stripes, 0 if shot == 2 else 2 * time, axis=1)
                    writer.write(frame)


def find_shots(videos: reelset.Dataset) -> Iterator[dict[str, Any]]:
    """A row for each shot: the row of its video, its times, and how much it moves."""
    for row in range(len(videos)):
        video = reelset.VideoReader(videos.open_file(row), size=(32, 32))
        changes = [np.abs(a.astype(int) - b).mean() for a, b in itertools.pairwise(video)]
        cuts = [frame + 1 for frame, change in enumerate(changes) if change > CUT_LEVELS]
        times = [*video.timestamps, video.metadata.duration]
        for first, end in itertools.pairwise([0, *cuts, len(video)]):
            motion = float(np.mean(changes[first : end - 1] or [0]))
            yield {"source": row, "start": times[first], "end": times[end], "motion": motion}


def caption(video: reelset.VideoReader) -> str:
    return f"mostly {COLOURS[video[len(video) // 2].mean(axis=(0, 1)).argmax()]}"


def encode(clip: NDArray[np.float32]) -> NDArray[np.float16]:
    """Keeps every fourth frame and every eighth pixel, as (channels, frames, height, width)."""
    return clip[:, ::4, ::8, ::8].astype(np.float16)


def curate(source: Path, out: Path) -> None:
    videos = reelset.open(source)
    shots = [shot for shot in find_shots(videos) if shot["motion"] > MOTION_LEVELS]
    cuts = (
        shot | {"video": videos[shot["source"]]["video"].segment(shot["start"], shot["end"])}
        for shot in shots
    )
    rows = (row | {"id": number} for number, row in enumerate(cuts))
    reelset.write(out, rows, features={"video": reelset.Video()})

    dataset = reelset.open(out)
    reelset.add_columns(out, {"caption": map(caption, dataset["video"])})

    shapes: dict[str, Any] = {"buckets": BUCKETS, "stride": 1, "batch_size": 2}
    clips = reelset.ClipLoader(
        dataset, window="center", mean=0.5, std=0.5, layout="NCTHW", **shapes
    )
    latents = (
        {"id": number, "latent": encode(clip)}
        for batch in clips
        for number, clip in zip(batch["id"], batch.clips, strict=True)
    )
    reelset.add_columns(out, latents, on="id", features={"latent": reelset.Array()})

    for batch in reelset.ClipLoader(reelset.open(out), column=[], **shapes):
        print(batch["latent"].shape, batch["caption"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(scratch, "videos")
        if len(sys.argv) == 1:
            make_videos(folder)
        curate(folder, Path(scratch, "shots"))
