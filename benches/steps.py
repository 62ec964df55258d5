"""Samples of a LeRobot dataset: StepLoader and the drop-in beside lerobot, in CPU milliseconds.

    python benches/steps.py --lerobot-python PYTHON [--rounds 3] [--samples 240]

PYTHON has `lerobot[dataset]==0.7.1`. The dataset is of v3.0, with two 640x480 cameras that are
encoded as lerobot does it, and 6,000 episodes of 375 steps in 100 files for each camera. All but
the task `many` use only the first file's episodes. Each measurement is a new process on one thread
with no workers, which is lerobot's cheapest set-up. The loaders take turns, and the median counts.
The last line is what a first batch moves from the Hub's stand-in.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ.update(HF_ENDPOINT="http://127.0.0.1:9", HF_HUB_DISABLE_TELEMETRY="1", SVT_LOG="1")

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from clips import find_sources

FPS, EPISODE, EPISODES_A_FILE, BATCH = 30, 375, 60, 8
CAMERAS = ("observation.images.top", "observation.images.wrist")
VECTORS = ("action", "observation.state")
# The number of files, the steps that each column is read at, and the size.
TASKS: dict[str, tuple[int, dict[str, range], Any]] = {
    "act": (1, {"action": range(100)}, None),
    "diffusion": (
        1,
        dict.fromkeys([*CAMERAS, VECTORS[1]], range(-1, 1)) | {"action": range(-1, 15)},
        None,
    ),
    "vla": (1, {"action": range(50)}, (224, 224)),
    "many": (100, {"action": range(100)}, None),
}
Batches = Iterator[Any]


def encode(footage: Path, video: Path) -> None:
    """One episode, repeated. The noise stands for a camera's."""
    take = video.with_name("take.mp4")
    ffmpeg = ["ffmpeg", "-nostdin", "-v", "error", "-y"]
    filters = f"setpts=N/{FPS}/TB,scale=640:480,setsar=1,noise=alls=7:allf=t,format=yuv420p"
    av1 = ["-c:v", "libsvtav1", "-g", "2", "-crf", "30", "-preset", "12"]
    length = ["-r", str(FPS), "-frames:v", str(EPISODE)]
    looped = ["-stream_loop", "-1", "-i", str(footage), "-an"]
    subprocess.run([*ffmpeg, *looped, "-vf", filters, *length, *av1, take], check=True)
    takes = video.with_name("takes.txt")
    takes.write_text(f"file {take.name}\n" * EPISODES_A_FILE)
    joined = ["-c", "copy", "-bsf:v", f"setts=ts=N/{FPS}/TB", "-movflags", "faststart"]
    subprocess.run([*ffmpeg, "-f", "concat", "-i", takes, *joined, video], check=True)


def write_dataset(root: Path, video: Path, files: int) -> None:
    def place(name: str) -> Path:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    episode = np.arange(files * EPISODES_A_FILE)
    index = np.arange(len(episode) * EPISODE)
    joints = np.float32(np.sin(index[:, None] * np.linspace(0.01, 0.06, 6))).ravel()
    columns = dict.fromkeys(VECTORS, pa.FixedSizeListArray.from_arrays(joints, 6))
    columns |= {"timestamp": np.float32(index % EPISODE / FPS), "frame_index": index % EPISODE}
    columns |= {"episode_index": index // EPISODE, "index": index, "task_index": 0 * index}
    steps, table_rows = pa.table(columns), 2400 * EPISODE
    for file, start in enumerate(range(0, len(index), table_rows)):
        path = place(f"data/chunk-000/file-{file:03}.parquet")
        pq.write_table(steps.slice(start, table_rows), path, row_group_size=EPISODE)

    listed = {
        "episode_index": episode,
        "tasks": [["Pick"]] * len(episode),
        "length": 0 * episode + EPISODE,
    }
    listed |= {"dataset_from_index": episode * EPISODE, "dataset_to_index": (episode + 1) * EPISODE}
    listed |= {"data/chunk_index": 0 * episode, "data/file_index": episode * EPISODE // table_rows}
    begins = episode % EPISODES_A_FILE * EPISODE / FPS
    for camera in CAMERAS:
        span = {"chunk_index": 0 * episode, "file_index": episode // EPISODES_A_FILE}
        span |= {"from_timestamp": begins, "to_timestamp": begins + EPISODE / FPS}
        listed |= {f"videos/{camera}/{name}": values for name, values in span.items()}
        for file in range(files):
            os.link(video, place(f"videos/{camera}/chunk-000/file-{file:03}.mp4"))
    pq.write_table(pa.table(listed), place("meta/episodes/chunk-000/file-000.parquet"))
    tasks = pa.table({"task_index": [0], "task": ["Pick"]}).to_pandas().set_index("task")
    tasks.to_parquet(place("meta/tasks.parquet"))

    features = {name: {"dtype": "float32", "shape": [6], "names": None} for name in VECTORS}
    for name in columns.keys() - VECTORS:
        features[name] = {"dtype": str(columns[name].dtype), "shape": [1], "names": None}
    for name in CAMERAS:
        features[name] = {
            "dtype": "video",
            "shape": [480, 640, 3],
            "names": ["height", "width", "channels"],
        }
    info = {"codebase_version": "v3.0", "fps": FPS, "features": features, "chunks_size": 1000}
    info |= {"total_episodes": len(episode), "total_frames": len(index), "total_tasks": 1}
    info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    place("meta/info.json").write_text(json.dumps(info))


def import_loader(name: str) -> Callable[[str, dict[str, list[float]], Any], Batches]:
    """A function from a dataset's root, the offsets and the size to shuffled batches."""
    if name == "StepLoader":
        import reelset

        return lambda root, offsets, size: iter(
            reelset.StepLoader(reelset.open(root), offsets=offsets, size=size, threads=1)
        )
    import torch
    from torchvision.transforms.v2 import Resize

    if name == "lerobot":
        import torchcodec.decoders  # noqa: F401  (so that its import is not timed)
        from lerobot.datasets.lerobot_dataset import LeRobotDataset
    else:
        from reelset.lerobot import LeRobotDataset
    torch.set_num_threads(1)

    def batches(root: str, offsets: dict[str, list[float]], size: Any) -> Batches:
        options = {"image_transforms": size and Resize(size), "video_backend": "torchcodec"}
        dataset = LeRobotDataset(
            "bench/arm", root=root, delta_timestamps=offsets, return_uint8=True, **options
        )
        order = random.Random(0).sample(range(len(dataset)), 10_000)
        return iter(torch.utils.data.DataLoader(dataset, BATCH, sampler=order))

    return batches


def measure(loader: str, root: str, task: str, samples: str) -> None:
    """Prints the seconds to the first batch, a later sample's milliseconds, and the megabytes."""
    _, steps, size = TASKS[task]
    offsets = {name: [step / FPS for step in window] for name, window in steps.items()}
    make = import_loader(loader)
    began = time.process_time()
    batches = make(root, offsets, size)
    next(batches)
    first = time.process_time() - began
    # This fills the caches of open files.
    for _ in itertools.islice(batches, 40 if task == "many" else 4):
        pass
    began = time.process_time()
    given = sum(len(batch["index"]) for batch in itertools.islice(batches, int(samples) // BATCH))
    each = 1000 * (time.process_time() - began) / given
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps([first, each, int(status["RssAnon"].split()[0]) / 1024]))


def first_remote_batch(root: Path, scratch: Path) -> str:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))
    import conftest  # noqa: F401  (keeps every client on loopback)
    import reelset
    from servers import serve_hub

    (scratch / "hub/bench").mkdir(parents=True)
    root.rename(scratch / "hub/bench/arm")
    with serve_hub(scratch / "hub") as hub:
        os.environ.update(HF_ENDPOINT=hub.endpoint, HF_HUB_OFFLINE="0")
        dataset = reelset.open("hf://datasets/bench/arm")
        list(itertools.islice(reelset.StepLoader(dataset, columns=VECTORS, shuffle="episodes"), 1))
        tables = hub.stats()["bytes_sent"]
        list(itertools.islice(reelset.StepLoader(dataset, shuffle="episodes"), 1))
        return (
            f"{tables / 1e6:.2f} MB of tables, then {hub.stats()['bytes_sent'] / 1e6:.2f} MB more"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lerobot-python", required=True)
    parser.add_argument("--source", type=Path, action="append", help="the footage")
    parser.add_argument("--task", action="append", choices=TASKS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--samples", type=int, default=240)
    options = parser.parse_args()
    pythons = {
        "lerobot": options.lerobot_python,
        "drop-in": sys.executable,
        "StepLoader": sys.executable,
    }
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        encode(find_sources(options.source)[0], scratch / "camera.mp4")
        for files in (1, 100):
            write_dataset(scratch / str(files), scratch / "camera.mp4", files)
        frame_bytes = (scratch / "camera.mp4").stat().st_size / EPISODE / EPISODES_A_FILE
        print(f"A frame has {frame_bytes / 1000:.1f} kB.")
        # lerobot copies the tables here in its first round.
        variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": f"{scratch}/arrow"}
        print(f"{'task':<10}{'loader':<11}{'ms':>7}{'ratio':>7}{'first s':>9}{'MB':>6}")
        for task in options.task or TASKS:
            results: dict[str, list[list[float]]] = {loader: [] for loader in pythons}
            for _, (loader, python) in itertools.product(range(options.rounds), pythons.items()):
                job = [loader, scratch / str(TASKS[task][0]), task, str(options.samples)]
                output = subprocess.check_output(
                    [python, __file__, "--measure", *job], env=variables
                )
                results[loader].append(json.loads(output.splitlines()[-1]))
            peer = statistics.median(each for _, each, _ in results["lerobot"])
            for loader, rounds in results.items():
                first, each, size = np.median(rounds, axis=0)
                print(
                    f"{task:<10}{loader:<11}{each:7.2f}{peer / each:7.2f}{first:9.2f}{size:6.0f}",
                    flush=True,
                )
        print("The first remote batch:", first_remote_batch(scratch / "1", scratch))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(*sys.argv[2:])
    else:
        main()
