"""Random sequences of commands on one folder, beside a simple model of what it should hold.

The model is a dict of splits, each a list of rows. An operation gives the call to make and the
model that should follow, or `None` if it should be refused. Every source reuses the same few file
names with new content, so that a file which replaces another under `files/` shows. To cover a new
way of writing, add a function to `OPERATIONS`.
"""

import json
import os
import random
import subprocess
from dataclasses import dataclass, field, replace

import pyarrow.parquet as pq
import pytest
import reelset
from building import tree
from support import BINARY, cli, make_video

SPLITS = ["train", "test", "holdout"]
SET_ASIDE = ".reelset-replaced"
STEPS = 18


@dataclass(frozen=True)
class Model:
    splits: dict = field(default_factory=dict)
    set_aside: dict = field(default_factory=dict)
    """The splits that a write of other columns has moved to the hidden folder."""

    @property
    def has_notes(self):
        return any("note" in rows[0] for rows in self.splits.values())

    def with_each_row(self, change):
        return replace(
            self, splits={name: [*map(change, rows)] for name, rows in self.splits.items()}
        )

    def with_split(self, name, rows):
        splits, set_aside = self.splits, self.set_aside
        if ("note" in rows[0]) != self.has_notes:
            splits, set_aside = {}, set_aside | splits
        set_aside = {split: old for split, old in set_aside.items() if split != name}
        return Model(splits | {name: rows}, set_aside)


class World:
    """The folder under test, and a maker of sources for it."""

    def __init__(self, scratch, clip, seed):
        self.scratch, self.clip, self.chance = scratch, clip, random.Random(seed)
        self.folder = scratch / "dataset"
        self.model = Model()
        self.count = 0

    def number(self):
        self.count += 1
        return self.count

    def source(self, has_notes):
        """A folder with a table, in which rows may share a video, and the rows that it gives."""
        folder = self.scratch / f"source-{self.number()}"
        folder.mkdir()
        rows, lines = [], []
        for _ in range(self.chance.randint(1, 4)):
            video = folder / self.chance.choice(["a.mp4", "b.mp4"])
            if not video.exists():
                # An MP4 may end with a `free` box, which players pass over.
                video.write_bytes(self.clip + b"\0\0\0\x0cfree" + self.number().to_bytes(4, "big"))
            values = {"id": self.number()} | ({"note": f"n{self.count}"} if has_notes else {})
            rows.append({"video": video.read_bytes(), **values})
            lines.append({"file_name": video.name, **values})
        (folder / "metadata.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        return folder, rows, lines

    def some_columns(self):
        """Whether new rows have notes: mostly as the dataset does."""
        return self.model.has_notes != (self.chance.random() < 0.25)

    def shard_options(self):
        return ["--shard-size", self.chance.choice(["1", "5kB", "1MB"])]


def write(world):
    split, overwrite = world.chance.choice(SPLITS), world.chance.random() < 0.7
    has_notes, share = world.some_columns(), world.chance.random() < 0.5
    source, rows, lines = world.source(has_notes)
    data = [{"video": source / line.pop("file_name"), **line} for line in lines]
    options = {"split": split, "overwrite": overwrite, "share": share}

    def call():
        reelset.write(world.folder, data, features={"video": reelset.Video()}, **options)

    model = world.model
    is_in_the_way = split in model.splits or (model.splits and has_notes != model.has_notes)
    return call, None if is_in_the_way and not overwrite else model.with_split(split, rows)


def build(world):
    source, rows, _ = world.source(world.some_columns())
    command = ["build", source, world.folder, *world.shard_options()]
    if world.chance.random() < 0.5:
        return command, None if world.model.splits else Model({"train": rows})
    return [*command, "--overwrite"], whole(world.model, {"train": rows})


def overwrite_split(world):
    split = world.chance.choice(SPLITS)
    source, rows, _ = world.source(world.some_columns())
    command = ["build", source, world.folder, "--split", split, "--overwrite"]
    return [*command, *world.shard_options()], world.model.with_split(split, rows)


def append(world):
    split, model = world.chance.choice(SPLITS), world.model
    has_notes = model.has_notes or world.some_columns()
    source, rows, _ = world.source(has_notes)
    command = ["build", source, world.folder, "--split", split, "--append"]
    if has_notes != model.has_notes:
        return command, None
    return command, replace(
        model, splits=model.splits | {split: model.splits.get(split, []) + rows}
    )


def rewrite_in_place(world):
    command = [world.chance.choice(["build", "cast"]), world.folder, world.folder]
    command += world.shard_options()
    expected = whole(world.model, world.model.splits)
    if world.chance.random() < 0.6:
        split = world.chance.choice(list(world.model.splits))
        command += ["--split", split]
        expected = world.model.with_split(split, world.model.splits[split])
    if world.chance.random() < 0.4:
        command.append("--share")
    if world.chance.random() < 0.2:
        return command, None
    return [*command, "--overwrite"], expected


def export_and_build(world):
    exported = world.scratch / f"export-{world.number()}"
    command = ["export", world.folder, exported]
    if world.chance.random() < 0.5 or kill(command, world.chance):
        cli(*command)
    assert not [path for path in exported.rglob(".*") if path.name.endswith(".partial")]
    return ["build", exported, world.folder, "--overwrite"], whole(world.model, world.model.splits)


def append_rows(world):
    split, model = world.chance.choice(SPLITS), world.model
    has_notes = world.some_columns()
    source, rows, lines = world.source(has_notes)
    data = [{"video": source / line.pop("file_name"), **line} for line in lines]
    options = {"split": split, "append": True, "share": world.chance.random() < 0.5}

    def call():
        reelset.write(world.folder, data, **options)

    if has_notes and not model.has_notes:
        return call, None
    if model.has_notes:
        rows = [{"note": None} | row for row in rows]
    return call, replace(model, splits=model.splits | {split: model.splits.get(split, []) + rows})


def add_notes(world):
    """Some rows of each split are given notes, which are joined on their ids."""
    model, replaces = world.model, world.chance.random() < 0.7
    rows = [row for split in model.splits.values() for row in split]
    chosen = world.chance.sample(rows, world.chance.randint(1, len(rows)))
    notes = {row["id"]: f"added {world.number()}" for row in chosen}
    table = world.scratch / f"notes-{world.number()}.csv"
    table.write_text("id,note\n" + "".join(f"{id},{note}\n" for id, note in notes.items()))
    command = ["add-columns", world.folder, table, "--on", "id", *["--replace"] * replaces]
    if not replaces and any(row.get("note") for row in chosen):
        return command, None
    return command, model.with_each_row(
        lambda row: row | {"note": notes.get(row["id"], row.get("note"))}
    )


def remove_notes(world):
    def call():
        reelset.remove_columns(world.folder, "note")

    if not world.model.has_notes:
        return call, None
    return call, world.model.with_each_row(lambda row: {"video": row["video"], "id": row["id"]})


def swap_ids(world):
    """The ids are put aside under another name, written anew for each split, and then removed."""
    step = 1000 * world.number()

    def call():
        reelset.rename_column(world.folder, "id", "old")
        for split in world.model.splits:
            ids = [id + step for id in reelset.open(world.folder, split=split)["old"]]
            reelset.add_columns(world.folder, {"id": ids}, split=split)
        reelset.remove_columns(world.folder, ["old"])

    return call, world.model.with_each_row(lambda row: row | {"id": row["id"] + step})


def whole(model, splits):
    """The model after all of the dataset was replaced."""
    kept = {split: rows for split, rows in model.set_aside.items() if split not in splits}
    return Model(splits, kept)


FIRST_OPERATIONS = [write, build, overwrite_split]
OPERATIONS = [write, write, build, overwrite_split, append, export_and_build]
OPERATIONS += [rewrite_in_place, rewrite_in_place]
OPERATIONS += [append_rows, add_notes, add_notes, remove_notes, swap_ids]


def kill(command, chance):
    """Run a command, and kill it at one of its renames or removals. False if it ended before."""
    calls = chance.choice(["?rename,?renameat,?renameat2", "?unlink,?unlinkat"])
    fault = f"inject={calls}:signal=KILL:when={chance.randint(1, 7)}"
    tracer = ["strace", "-f", "-o", os.devnull, "-e", fault]
    done = subprocess.run([*tracer, BINARY, *map(str, command)], capture_output=True, text=True)
    assert done.returncode in (0, -9, 137), done.stderr
    return done.returncode != 0


def read(folder):
    """Every split's rows, with each video as its bytes."""
    if not (folder / "README.md").exists():
        return {}
    shards = json.loads((folder / "reelset.json").read_text())["shards"]
    splits = {}
    for split in dict.fromkeys(shard["split"] for shard in shards):
        dataset = reelset.open(folder, split=split)
        plain = [name for name in dataset.features if name != "video"]
        splits[split] = [
            {"video": dataset.open_file(row, "video").read(), **dataset.select_columns(plain)[row]}
            for row in range(len(dataset))
        ]
    return splits


def check(folder, model):
    assert read(folder) == model.splits
    hidden = {path.name for path in folder.glob(".*")}
    assert hidden == ({SET_ASIDE} if model.set_aside else set())
    assert {path.name: read(path) for path in folder.glob(f"{SET_ASIDE}/*")} == {
        split: {split: rows} for split, rows in model.set_aside.items()
    }
    # Other readers go by the files that are there, and not by the manifest.
    for split in SPLITS:
        shards = sorted(folder.glob(f"data/{split}-*"))
        ids = [id for shard in shards for id in pq.read_table(shard)["id"].to_pylist()]
        assert ids == [row["id"] for row in model.splits.get(split, [])]


def run_killed(world, command, expected):
    """A killed command leaves the old dataset, the new one or a refusal, and can be run again."""
    if not kill(command, world.chance):
        return
    try:
        reelset.open(world.folder, split=next(iter(world.model.splits), "train"))
        found = read(world.folder)
    except reelset.Error as error:
        found = None
        assert "unfinished" in str(error) or not world.model.splits or "no split" in str(error)
    assert found in (None, world.model.splits, expected.splits)
    assert found or command[0] != "add-columns"
    if found == expected.splits != world.model.splits and "--overwrite" not in command:
        # It was killed while it tidied up. Running it again would be a second build.
        split = next(name for name in expected.splits if name not in expected.set_aside)
        command = ["cast", world.folder, world.folder, "--split", split, "--overwrite"]
    cli(*command)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_video(
        tmp_path_factory.mktemp("clip") / "a.mp4", 3, width=32, height=32
    ).read_bytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 12))))
def test_every_split_equals_the_model_after_each_step(tmp_path, clip, seed):
    world = World(tmp_path, clip, seed)
    for step in range(STEPS):
        operation = world.chance.choice(OPERATIONS if step else FIRST_OPERATIONS)
        action, expected = operation(world)
        print(step, operation.__name__, action, "is refused" if expected is None else "")
        if expected is None:
            before = tree(world.folder)
            if callable(action):
                with pytest.raises(reelset.Error):
                    action()
            else:
                cli(*action, status=1)
            assert tree(world.folder) == before
            continue
        if callable(action):
            action()
        elif world.chance.random() < 0.4:
            run_killed(world, action, expected)
        else:
            cli(*action)
        world.model = expected
        check(world.folder, expected)
    assert reelset.verify(world.folder)
