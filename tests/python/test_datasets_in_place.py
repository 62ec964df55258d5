"""`reelset.open` and `ClipLoader` on a dataset of `datasets` or an Arrow table."""

import datetime
import gc
import mmap
import pickle
import random
import subprocess
import sys

import datasets
import numpy as np
import polars
import pyarrow as pa
import pytest
import reelset
import reelset.datasets
import torch
from support import make_video, read_codes

ROWS = 6
FEATURES = datasets.Features(
    video=datasets.Video(), n=datasets.Value("int64"), label=datasets.ClassLabel(names=["a", "b"])
)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [make_video(folder / f"{n}.mp4", 4, first_code=100 * n) for n in range(ROWS)]


def rows_of(clips):
    cells = [{"bytes": clip.read_bytes(), "path": None} for clip in clips]
    return {"video": cells, "n": list(range(ROWS)), "label": [n % 2 for n in range(ROWS)]}


@pytest.fixture
def in_memory(clips):
    return datasets.Dataset.from_dict(rows_of(clips), features=FEATURES)


@pytest.fixture
def mapped(in_memory, tmp_path):
    in_memory.save_to_disk(str(tmp_path / "saved"), num_shards=2)
    return datasets.load_from_disk(str(tmp_path / "saved"))


def codes(dataset):
    return [read_codes(row["video"][:1])[0] // 100 for row in dataset]


def loaded(loader):
    return [read_codes(clip)[0] // 100 for batch in loader for clip in batch.clips]


def twice(n):
    return {"twice": 2 * n}


def random_step(dataset, rng):
    count = len(dataset)
    steps = [
        lambda: dataset.shuffle(seed=rng.randrange(99)),
        lambda: dataset.select(rng.choices(range(count), k=count + 1)),
        lambda: dataset.select(range(count // 3, count)),
        lambda: dataset.filter(lambda _, row: row != 1, with_indices=True, input_columns="n"),
        lambda: dataset.map(twice, input_columns="n"),
        lambda: datasets.concatenate_datasets([dataset.select([count - 1]), dataset]),
    ]
    return rng.choice(steps)()


@pytest.mark.parametrize("kind", ["in_memory", "mapped"])
def test_any_pipeline_keeps_its_rows_and_their_order(request, kind):
    for seed in range(8):
        rng, theirs = random.Random(seed), request.getfixturevalue(kind)
        for _ in range(4):
            theirs = random_step(theirs, rng)
        for ours in [reelset.open(theirs), pickle.loads(pickle.dumps(reelset.open(theirs)))]:
            assert ours.features == reelset.Features(theirs.features)
            assert codes(ours) == ours["n"] == list(theirs["n"])
            assert all(ours[name] == list(theirs[name]) for name in theirs.column_names[1:])


def test_a_dataset_with_no_rows_left(mapped):
    ours = reelset.open(mapped.filter(lambda n: False, input_columns="n"))
    assert len(ours) == 0 and ours.column_names == ["video", "n", "label"]


def test_links_nulls_lists_and_other_features(clips):
    features = datasets.Features(
        video=reelset.datasets.Video(api="torchcodec"),
        takes=datasets.List(datasets.Video()),
        grid=datasets.Array2D((1, 2), "int32"),
        day=datasets.Value("date32"),
    )
    day = datetime.date(2020, 1, 2)
    rows = [
        {"video": None, "takes": [], "grid": [[1, 2]], "day": None},
        {"video": str(clips[3]), "takes": [str(clips[1])], "grid": [[3, 4]], "day": day},
    ]
    ours = reelset.open(datasets.Dataset.from_list(rows, features=features).with_format("torch"))
    assert ours[0] == rows[0]
    assert codes([ours[1], {"video": ours[1]["takes"][0]}]) == [3, 1]
    assert (ours[1]["grid"], ours[1]["day"]) == ([[3, 4]], day)


def test_tables_of_any_library(clips, in_memory, tmp_path):
    table = in_memory.data.table
    assert codes(reelset.open(table.slice(2, 3))) == [2, 3, 4]
    assert codes(reelset.open(table.to_batches()[0].slice(4))) == [4, 5]
    assert reelset.open(table).features == reelset.Features(FEATURES)
    wide = pa.struct({"path": pa.large_string(), "bytes": pa.large_binary()})
    cells = pa.array(rows_of(clips)["video"], wide)
    assert codes(
        reelset.open(table.set_column(0, "video", cells)).cast_column("video", "video")
    ) == [*range(ROWS)]
    for bare in [pa.table(rows_of(clips)), polars.from_arrow(table)]:
        assert loaded(reelset.ClipLoader(bare, frames=1, shuffle=False, size=None)) == [
            *range(ROWS)
        ]

    links = pa.table({"video": ["4.mp4"]})
    rooted = reelset.open(links, root=clips[0].parent).cast_column("video", reelset.Video())
    assert codes(pickle.loads(pickle.dumps(rooted))) == [4]
    reelset.write(tmp_path / "out", reelset.open(in_memory.select([5, 0])))
    assert codes(reelset.open(tmp_path / "out")) == [5, 0]


def test_a_table_s_memory_is_shared_and_kept_alive(clips):
    """What is written into the table's buffer shows in the dataset."""
    first, second = (clip.read_bytes().ljust(20_000, b"\0") for clip in clips[:2])
    memory = mmap.mmap(-1, len(first))
    memory[:] = first
    offsets = pa.py_buffer(np.array([0, len(first)], np.int32))
    data = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(memory)])
    cells = pa.StructArray.from_arrays([data, pa.nulls(1, pa.string())], ["bytes", "path"])
    schema = datasets.Features(video=datasets.Video()).arrow_schema
    table = pa.table([cells], schema=schema)
    opened = [reelset.open(table), reelset.open(datasets.Dataset(table).select([0, 0]))]
    del data, cells, table
    gc.collect()
    assert [codes(dataset) for dataset in opened] == [[0], [0, 0]]
    memory[:] = second
    assert [codes(dataset) for dataset in opened] == [[1], [1, 1]]


def test_mapped_videos_are_neither_read_nor_pickled(clips, tmp_path):
    padding = 16 << 20
    cells = [{"bytes": clip.read_bytes() + bytes(padding), "path": None} for clip in clips]
    rows = datasets.Dataset.from_dict({**rows_of(clips), "video": cells}, features=FEATURES)
    rows.save_to_disk(str(tmp_path / "large"))
    script = f"""
import datasets, pickle, re, reelset

def allocated():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10

theirs = datasets.load_from_disk({str(tmp_path / "large")!r}).shuffle(seed=0)
before = allocated()
pickled = pickle.dumps(reelset.ClipLoader(theirs, frames=1))
ours = pickle.loads(pickle.dumps(reelset.open(theirs)))
readers = ours["video"]
print(sum(map(len, readers)), len(pickled), allocated() - before)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    frames, pickled, growth = map(int, done.stdout.split())
    assert frames == 4 * ROWS and pickled < 20_000 and growth < padding


def test_a_loader_takes_a_dataset_also_in_workers(mapped):
    theirs = mapped.select([4, 1, 5, 0]).map(twice, input_columns="n").select([3, 2, 1])
    options = {"frames": 2, "size": (64, 128), "batch_size": 1, "shuffle": False}
    loader = reelset.ClipLoader(theirs, **options)
    assert loaded(loader) == [0, 5, 1]
    assert [int(batch["twice"][0]) for batch in loader] == [0, 10, 2]
    loader = pickle.loads(pickle.dumps(reelset.ClipLoader(theirs, **options)))
    assert loaded(torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)) == [0, 5, 1]
    for shuffle in [True, "shards"]:
        shuffled = reelset.ClipLoader(theirs, **{**options, "shuffle": shuffle})
        assert sorted(loaded(shuffled)) == [0, 1, 5]


def test_a_state_fits_the_same_rows_wherever_they_lie(in_memory, mapped):
    def loader(dataset):
        return reelset.ClipLoader(dataset, frames=1, size=(64, 128), batch_size=1)

    first = loader(in_memory)
    next(iter(first))
    resumed = loader(mapped)
    resumed.load_state_dict(first.state_dict())
    assert loaded(resumed) == loaded(loader(mapped))[1:]
    reordered = mapped.select([1, 0, 2, 3, 4, 5])
    for other in [reordered, reordered.select_columns("video").flatten_indices()]:
        with pytest.raises(reelset.InvalidError):
            loader(other).load_state_dict(first.state_dict())


def test_splits(in_memory):
    splits = datasets.DatasetDict(test=in_memory.select([1]), train=in_memory.select([2]))
    assert codes(reelset.open(splits)) == [2]
    assert codes(reelset.open(splits, split="test")) == [1]
    with pytest.raises(reelset.NotFoundError, match="it has test, train"):
        reelset.open(splits, split="dev")
    splits["dev"] = splits.pop("train")
    with pytest.raises(reelset.InvalidError, match="split=; it has test, dev"):
        reelset.open(splits)
    del splits["dev"]
    assert codes(reelset.open(splits)) == [1]


def test_what_cannot_be_opened_is_refused_by_name(in_memory):
    stream = in_memory.to_iterable_dataset()
    for source, cause in [
        (stream, "an IterableDataset has"),
        (datasets.IterableDatasetDict(train=stream), "IterableDatasetDict"),
        (in_memory.data.table.to_reader(), "RecordBatchReader is a stream"),
        (in_memory.with_transform(dict), "transform"),
    ]:
        for use in [reelset.open, reelset.ClipLoader]:
            with pytest.raises(reelset.UnsupportedError, match=cause):
                use(source)
    for options in [{"split": "train"}, {"revision": "main"}, {"webdataset": True}]:
        with pytest.raises(reelset.InvalidError):
            reelset.open(in_memory, **options)


def test_an_error_names_the_row_and_the_column(clips):
    rows = rows_of(clips)
    rows["video"][4]["bytes"] = b"junk" * 99
    theirs = datasets.Dataset.from_dict(rows, features=FEATURES).select([0, 4])
    with pytest.raises(reelset.CorruptError) as failure:
        reelset.open(theirs)[1]["video"][0]
    assert (failure.value.row, failure.value.column) == (1, "video")
