"""Shuffling, splitting, renaming, declared columns, joins of unlike datasets, and checksums."""

import collections
import pickle
import random
import zlib

import numpy as np
import pyarrow as pa
import pytest
import reelset
from support import CLIPS

FILES = sorted(CLIPS.glob("*/*"))
VIDEO = {"video": reelset.Video()}
pytestmark = pytest.mark.filterwarnings("ignore:.*repeat a file")


def write(folder, rows, **options):
    reelset.write(folder, rows, **options)
    return reelset.open(folder)


def columns(dataset):
    """What a view holds, which its pickle and its Arrow stream must hold too."""
    found = dataset[:]
    again = pickle.loads(pickle.dumps(dataset))
    assert (again[:], again.features) == (found, dataset.features)
    assert pa.table(dataset).to_pydict() == found
    return found


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    rows = [{"n": n, "source": f"s{n % 23}" if n % 50 else None} for n in range(200)]
    return write(tmp_path_factory.mktemp("numbers"), rows, shard_size=1000)


def test_a_shuffle_is_a_permutation_that_its_seed_fixes(numbers):
    order = columns(numbers.shuffle(7))["n"]
    assert sorted(order) == numbers["n"] != order
    assert order == numbers.shuffle(seed=7)["n"] != numbers.shuffle(8)["n"]
    assert numbers.select(range(8)).shuffle(1)["n"] == [4, 1, 7, 5, 3, 0, 6, 2]
    assert len(numbers.select([]).shuffle()) == 0
    three = numbers.select(range(3))
    counts = collections.Counter(tuple(three.shuffle(seed)["n"]) for seed in range(1200))
    assert len(counts) == 6 and min(counts.values()) > 150


@pytest.mark.parametrize("size, count", [(0.1, 20), (0.001, 1), (0.999, 199), (np.int64(7), 7)])
def test_a_split_has_its_size_and_keeps_the_order(numbers, size, count):
    sides = numbers.train_test_split(size, seed=3)
    train, test = columns(sides["train"])["n"], columns(sides["test"])["n"]
    assert len(test) == count and sorted(train + test) == numbers["n"]
    assert (train, test) == (sorted(train), sorted(test))
    assert test == numbers.train_test_split(size, seed=3)["test"]["n"]
    assert test != numbers.train_test_split(size, seed=4)["test"]["n"]


def test_a_group_stays_on_one_side(numbers):
    for seed in range(20):
        train, test = numbers.train_test_split(0.25, seed=seed, by="source").values()
        assert not set(train["source"]) & set(test["source"])
        assert len(train) + len(test) == 200 and abs(len(test) - 50) <= 4
    # Each group is far larger than the wanted size, and still neither side is empty.
    halves = numbers.with_column("half", [n < 150 for n in range(200)])
    assert len(halves.train_test_split(1, by="half")["test"]) == 50
    assert len(halves.train_test_split(199, by="half")["train"]) in (50, 150)


@pytest.mark.parametrize("options", [{}, {"share": True}], ids=["embedded", "shared"])
def test_rows_of_one_video_stay_on_one_side(tmp_path, options):
    rows = [{"video": FILES[n % 6], "file": n % 6} for n in range(18)]
    dataset = write(tmp_path / "shots", rows, features=VIDEO, **options)
    sides = dataset.train_test_split(1 / 3, by="video")
    assert len(sides["test"]) == 6 and not set(sides["train"]["file"]) & set(sides["test"]["file"])
    reelset.write(tmp_path / "split", sides, share=True)
    assert reelset.open(tmp_path / "split", split="test")["file"] == sides["test"]["file"]


def test_a_split_that_cannot_be_made_is_refused(numbers):
    for size in [0, 0.0, 1.0, 200, -1, float("nan")]:
        with pytest.raises(reelset.InvalidError, match="from 1 to 199 rows"):
            numbers.train_test_split(size)
    with pytest.raises(reelset.InvalidError, match=r'"same".*the same value'):
        numbers.with_column("same", [1] * 200).train_test_split(0.5, by="same")
    with pytest.raises(reelset.NotFoundError, match="no column"):
        numbers.train_test_split(0.5, by="absent")


@pytest.mark.parametrize("seed", range(10))
def test_chains_of_renames_and_removals_follow_a_dict(numbers, seed):
    chance = random.Random(seed)
    view = numbers.select(range(0, 200, 25))
    model = view[:]
    for turn in range(40):
        old, new = chance.choice(list(model)), chance.choice(["n", "source", "a", "b"])
        step = chance.randrange(6)
        if step < 2 and new not in model:
            view = view.rename_column(old, new)
            model = {new if name == old else name: rows for name, rows in model.items()}
        elif step == 2 and len(model) > 1:
            view = view.remove_columns(old)
            del model[old]
        elif step == 3:
            model[new] = list(range(turn, turn + 8))
            view = view.with_column(new, model[new])
        elif step == 4:
            view = view.cast_column(old, pa.string())
            model[old] = [value if value is None else str(value) for value in model[old]]
        elif step == 5:
            view = reelset.concat([view.select(range(3, 8)), view.select([0, 1, 2])])
            model = {name: rows[3:] + rows[:3] for name, rows in model.items()}
        assert list(view[:].items()) == list(model.items())
    assert columns(view) == model


def test_a_renamed_video_is_loaded_checked_and_written(tmp_path):
    dataset = write(tmp_path / "a", [{"video": file, "n": 1} for file in FILES], features=VIDEO)
    view = dataset.rename_column("video", "clip")
    assert view.checksums("clip") == dataset.checksums("video")
    assert next(iter(reelset.ClipLoader(view, size=16, frames=2, batch_size=2))).rows is not None
    assert write(tmp_path / "b", view).open_file(3, "clip").read() == FILES[3].read_bytes()
    with pytest.raises(reelset.InvalidError, match='a column "n" already'):
        view.rename_column("clip", "n")
    with pytest.raises(reelset.NotFoundError, match='no column "video"'):
        view.remove_columns(["n", "video"])

    shard = next(tmp_path.glob("a/data/*"))
    content = bytearray(shard.read_bytes())
    content[2000] ^= 1
    shard.write_bytes(content)
    with pytest.raises(reelset.CorruptError, match=r'"clip".*checksum'):
        reelset.write(tmp_path / "c", reelset.open(tmp_path / "a").rename_column("video", "clip"))


def test_a_declared_column_takes_what_write_takes(numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(CLIPS)
    latents = np.random.default_rng(0).normal(size=(3, 2, 4)).astype(np.float16)
    view = numbers.select(range(3))
    view = view.with_column("stacked", latents, feature=reelset.Array())
    view = view.with_column("ragged", [latents[0], None, latents], feature=reelset.Array())
    view = view.with_column("video", ["pattern/bars.mp4", None, FILES[0]], feature=reelset.Video())
    view = view.with_column("kind", ["b", "a", 1], feature=reelset.ClassLabel(["a", "b"]))
    view = view.with_column("arrow", pa.array(["b", None, "a"]), feature=view.features["kind"])
    view = view.with_column("small", np.arange(3), feature=pa.int8())
    for dataset in [view, pickle.loads(pickle.dumps(view)), write(tmp_path, view)]:
        assert dataset.features == view.features and dataset.features["ragged"] == reelset.Array()
        assert np.array_equal(dataset["stacked"], latents) and dataset[1]["ragged"] is None
        assert dataset[2]["ragged"].dtype == np.float16
        assert dataset.open_file(0).read() == (CLIPS / "pattern/bars.mp4").read_bytes()
        assert (dataset["kind"], dataset["arrow"]) == ([1, 0, 1], [1, None, 0])
    assert len(numbers.select([]).with_column("z", [], feature=reelset.Array())["z"]) == 0
    for values, feature in [(["a", "a", "c"], view.features["kind"]), ([1, 2, 300], pa.int8())]:
        with pytest.raises(reelset.InvalidError, match='row 2, column "bad"'):
            view.with_column("bad", values, feature=feature)


def test_unify_fills_columns_widens_numbers_and_matches_classes(tmp_path):
    def part(name, rows, classes):
        label = reelset.ClassLabel(classes)
        return write(tmp_path / name, rows, features={"label": label, "tags": reelset.List(label)})

    one = part("one", [{"label": "dog", "tags": ["cat"], "x": 1, "at": {"a": 1}}], ["cat", "dog"])
    rows = [
        {"label": "dog", "tags": ["eel", "dog"], "x": 0.5, "at": {"b": "u"}, "note": "new"},
        {"label": -1, "tags": None},
    ]
    two = part("two", rows, ["dog", "eel"])
    with pytest.raises(reelset.InvalidError, match="disagree"):
        reelset.concat([one, two])
    joined = reelset.concat([one, two], unify=True)
    assert joined.features["label"].names == ["cat", "dog", "eel"]
    assert columns(joined) == {
        "label": [1, 1, -1],
        "tags": [[0], [2, 1], None],
        "x": [1.0, 0.5, None],
        "at": [{"a": 1, "b": None}, {"a": None, "b": "u"}, None],
        "note": [None, "new", None],
    }
    assert write(tmp_path / "joined", joined)[:] == joined[:]
    for values in [["text"], [0]]:
        with pytest.raises(reelset.InvalidError, match=r'"label".*dataset 1.*cast one'):
            reelset.concat([one, one.with_column("label", values)], unify=True)

    videos = write(tmp_path / "videos", [{"video": FILES[0]}], features=VIDEO)
    mixed = write(tmp_path / "mixed", reelset.concat([one, videos], unify=True))
    assert mixed[0]["video"] is None and mixed.open_file(1).read() == FILES[0].read_bytes()


def test_checksums_come_from_the_records_and_compare_across_kinds_of_cell(tmp_path):
    crcs = [(f.stat().st_size, f"crc32:{zlib.crc32(f.read_bytes()):08x}") for f in FILES]
    rows = [{"video": file} for file in [*FILES, None]]
    embedded = write(tmp_path / "embedded", rows, features=VIDEO)
    shared = write(tmp_path / "shared", rows[:2] * 2, features=VIDEO, share=True)
    assert embedded.checksums("video") == [*crcs, None]
    assert reelset.open(CLIPS).checksums("video") == crcs
    linked = shared.checksums("video")
    assert linked[:2] == linked[2:] and linked[0] != linked[1] and linked[0][1].startswith("xxh3:")
    both = reelset.concat([embedded.select([0]), shared]).checksums("video")
    assert both == [crcs[0], crcs[0], linked[1], crcs[0], linked[1]]

    # Damage to the files changes nothing, so they are not read.
    for path in [*tmp_path.glob("embedded/data/*"), *tmp_path.glob("shared/files/*")]:
        content = bytearray(path.read_bytes())
        content[2000] ^= 1
        path.write_bytes(content)
    assert reelset.open(tmp_path / "embedded").checksums("video") == [*crcs, None]
    assert reelset.open(tmp_path / "shared").checksums("video") == linked
    with pytest.raises(reelset.InvalidError, match="only a column of files"):
        reelset.open(CLIPS).checksums("label")
