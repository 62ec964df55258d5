"""Small LeRobot datasets of each version, in which every value tells its own row.

A picture shows the bar code `code(camera, row)`, and `action` holds `action(row)`. In v3.0 a table
has two episodes, and each camera changes file at its own episodes.
"""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from support import coded_frames, make_video

TOP, WRIST, HAND = (f"observation.images.{name}" for name in ("top", "wrist", "hand"))
CAMERAS = (TOP, WRIST, HAND)
HEIGHT, WIDTH = 32, 64
TASKS = ("Stack the block", "把杯子放下", "7")
EPISODES_TABLE = "meta/episodes/chunk-000/file-000.parquet"
CHUNKS_SIZE = 2


def code(camera, rows):
    return (4096 * CAMERAS.index(camera) + np.asarray(rows)).tolist()


def action(rows):
    return np.float32(np.asarray(rows)[..., None] + [0, 0.25, 0.5])


def task(row):
    """It changes within episodes."""
    return TASKS[row // 5 % len(TASKS)]


@dataclass
class Robot:
    root: Path
    lengths: tuple
    fps: float

    def __fspath__(self):
        return str(self.root)

    __str__ = __fspath__

    def __len__(self):
        return sum(self.lengths)

    def rows(self, episode):
        start = sum(self.lengths[:episode])
        return range(start, start + self.lengths[episode])

    def episode_at(self, row):
        return int(np.searchsorted(np.cumsum(self.lengths), row, side="right"))

    def window(self, row, steps):
        """The rows at these numbers of steps from `row`, and which of them are padding."""
        own = self.rows(self.episode_at(row))
        wanted = [row + step for step in steps]
        return [min(max(at, own[0]), own[-1]) for at in wanted], [at not in own for at in wanted]

    def tables(self):
        return sorted(self.root.glob("data/*/*.parquet"))

    def videos(self, camera):
        return sorted(path for path in self.root.rglob("*.mp4") if camera in path.parts)

    def change_info(self, change):
        """`change` alters the contents of `meta/info.json` in place."""
        info = json.loads((self.root / "meta/info.json").read_text())
        change(info)
        (self.root / "meta/info.json").write_text(json.dumps(info))


def change_column(path, name, change):
    """Replace a column of a Parquet file by `change` of its list of values."""
    table = pq.read_table(path)
    values = pa.array(change(table[name].to_pylist()), table[name].type)
    pq.write_table(table.set_column(table.column_names.index(name), name, values), path)


def make_robot(
    root,
    version="v3.0",
    *,
    lengths=(7, 12, 1, 9),
    fps=10,
    videos=(TOP, WRIST),
    images=(),
    more=None,
):
    """`more` has further columns by name, as Arrow arrays with a value for each row."""
    robot = Robot(Path(root), tuple(lengths), fps)
    (robot.root / "meta").mkdir(parents=True)
    steps = _steps(robot, images, more or {})
    features = {
        name: {"dtype": _dtype(steps[name].type), "shape": [1], "names": None}
        for name in steps.column_names
    }
    for name in ("action", "observation.state"):
        features[name] = {"dtype": "float32", "shape": [3], "names": ["x", "y", "z"]}
    for camera in (*videos, *images):
        features[camera] = {
            "dtype": "video" if camera in videos else "image",
            "shape": [HEIGHT, WIDTH, 3],
            "names": ["height", "width", "channels"],
        }
    info = {"codebase_version": version, "robot_type": "arm", "fps": fps, "features": features}
    info |= {"total_episodes": len(lengths), "total_frames": len(robot), "total_tasks": len(TASKS)}
    info["chunks_size"] = CHUNKS_SIZE
    (_write_v3 if version == "v3.0" else _write_v2)(robot, info, steps, videos)
    (robot.root / "meta/info.json").write_text(json.dumps(info))
    if version == "v2.1":
        episodes = range(len(lengths))
        lines = [{"episode_index": at, "stats": _stats(robot.rows(at))} for at in episodes]
        _write_lines(robot.root / "meta/episodes_stats.jsonl", lines)
    else:
        (robot.root / "meta/stats.json").write_text(json.dumps(_stats(range(len(robot)))))
    return robot


def _dtype(data_type):
    if pa.types.is_nested(data_type):
        return "language"
    return {"float": "float32", "double": "float64"}.get(str(data_type), str(data_type))


def _steps(robot, images, more):
    rows = np.arange(len(robot))
    within = np.concatenate([np.arange(length) for length in robot.lengths])
    columns = {
        "action": pa.FixedSizeListArray.from_arrays(action(rows).ravel(), 3),
        "observation.state": pa.FixedSizeListArray.from_arrays(-action(rows).ravel(), 3),
        **{camera: [_image_cell(code(camera, row)) for row in rows] for camera in images},
        **more,
        "timestamp": np.float32(within / robot.fps),
        "frame_index": within,
        "episode_index": np.repeat(np.arange(len(robot.lengths)), robot.lengths),
        "index": rows,
        "task_index": [TASKS.index(task(row)) for row in rows],
    }
    declared = {"info": {"features": {camera: {"_type": "Image"} for camera in images}}}
    return pa.table(columns, metadata={"huggingface": json.dumps(declared)})


def _image_cell(number):
    file = io.BytesIO()
    (frame,) = coded_frames(1, first_code=number, width=WIDTH, height=HEIGHT)
    Image.fromarray(frame).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": None}


def _stats(rows):
    measures = {name: getattr(np, name) for name in ("min", "max", "mean", "std")}
    stats = {}
    for column, values in (("action", action(rows)), ("observation.state", -action(rows))):
        stats[column] = {name: of(values, axis=0).tolist() for name, of in measures.items()}
        stats[column]["count"] = [len(rows)]
    return stats


def _entry(robot, episode):
    rows = robot.rows(episode)
    tasks = list(dict.fromkeys(map(task, rows)))
    return {"episode_index": episode, "tasks": tasks, "length": len(rows)}


def _write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def _write_table(robot, name, steps, episodes):
    (robot.root / name).parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(robot.root / name, steps.schema) as writer:
        for rows in map(robot.rows, episodes):
            writer.write_table(steps.slice(rows.start, len(rows)))


def _write_video(robot, name, camera, episodes):
    count = sum(robot.lengths[episode] for episode in episodes)
    first = code(camera, robot.rows(episodes[0]).start)
    options = ("-c:v", "libx264", "-preset", "veryfast", "-g", 4)
    size = {"width": WIDTH, "height": HEIGHT}
    make_video(robot.root / name, count, *options, first_code=first, rate=robot.fps, **size)


def _write_v2(robot, info, steps, videos):
    info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    info["video_path"] = (
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    )
    episodes = range(len(robot.lengths))
    for episode in episodes:
        place = {"episode_chunk": episode // CHUNKS_SIZE, "episode_index": episode}
        _write_table(robot, info["data_path"].format(**place), steps, [episode])
        for camera in videos:
            name = info["video_path"].format(video_key=camera, **place)
            _write_video(robot, name, camera, [episode])
    _write_lines(robot.root / "meta/episodes.jsonl", [_entry(robot, at) for at in episodes])
    tasks = [{"task_index": index, "task": text} for index, text in enumerate(TASKS)]
    _write_lines(robot.root / "meta/tasks.jsonl", tasks)


def _files(robot, episodes_a_file):
    """The place of each file, and its episodes."""
    episodes = range(len(robot.lengths))
    for file, first in enumerate(episodes[::episodes_a_file]):
        place = {"chunk_index": file // CHUNKS_SIZE, "file_index": file % CHUNKS_SIZE}
        yield place, episodes[first : first + episodes_a_file]


def _write_v3(robot, info, steps, videos):
    info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    entries = [_entry(robot, episode) for episode in range(len(robot.lengths))]
    for place, episodes in _files(robot, 2):
        _write_table(robot, info["data_path"].format(**place), steps, episodes)
        for episode in episodes:
            rows = robot.rows(episode)
            entries[episode] |= {f"data/{key}": number for key, number in place.items()}
            entries[episode] |= {"dataset_from_index": rows.start, "dataset_to_index": rows.stop}
    for camera in videos:
        for place, episodes in _files(robot, 3 + CAMERAS.index(camera)):
            name = info["video_path"].format(video_key=camera, **place)
            _write_video(robot, name, camera, episodes)
            first = robot.rows(episodes[0]).start
            for episode in episodes:
                rows = robot.rows(episode)
                span = {"from_timestamp": (rows.start - first) / robot.fps}
                span["to_timestamp"] = (rows.stop - first) / robot.fps
                entries[episode] |= {
                    f"videos/{camera}/{key}": at for key, at in (place | span).items()
                }
    (robot.root / EPISODES_TABLE).parent.mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(entries), robot.root / EPISODES_TABLE)
    tasks = pa.table({"task_index": range(len(TASKS)), "task": TASKS})
    pq.write_table(tasks, robot.root / "meta/tasks.parquet")
