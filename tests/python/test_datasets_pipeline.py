"""`reelset.datasets.Video` through the steps of `datasets`, on a first run and from its cache.

`scripts/test-release old_datasets` runs this file with the oldest version that we support.
"""

import json
import pickle
import subprocess
import sys

import datasets
import pyarrow.parquet as pq
import pytest
import reelset
import reelset.torchcodec
import torch
from reelset.datasets import Video
from stand_ins import assert_same, run
from support import make_video, read_codes


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [str(make_video(folder / f"{n}.mp4", 3, first_code=100 * n)) for n in range(4)]


@pytest.fixture
def plain(clips, tmp_path):
    """Memory-mapped, so that each step is cached."""
    rows = datasets.Dataset.from_dict({"video": clips, "n": [0, 1, 2, 3]})
    rows.cast_column("video", datasets.Video()).save_to_disk(str(tmp_path / "plain"))
    return datasets.load_from_disk(str(tmp_path / "plain"))


def code(video):
    assert isinstance(video, reelset.VideoReader)
    return read_codes(video[:1])[0] // 100


def codes(dataset):
    return [code(row["video"]) for row in dataset]


def count(row):
    return {"frames": len(row["video"])}


def beside(dataset):
    return datasets.concatenate_datasets(
        [dataset, datasets.Dataset.from_dict({"m": "abcd"})], axis=1
    )


def described(dataset):
    """Datasets with other descriptions are joined by another route."""
    other = dataset.select([0])
    other.info.description = "another"
    return datasets.concatenate_datasets([dataset, other])


STEPS = {
    "map": (lambda d: d.map(count), [0, 1, 2, 3]),
    "map twice": (lambda d: d.map(count).map(lambda row: {"c": code(row["video"])}), [0, 1, 2, 3]),
    "map batches": (lambda d: d.map(lambda rows: rows, batched=True), [0, 1, 2, 3]),
    "map in workers": (lambda d: d.map(count, num_proc=2), [0, 1, 2, 3]),
    "map of splits": (lambda d: datasets.DatasetDict(a=d).map(count)["a"], [0, 1, 2, 3]),
    "filter": (lambda d: d.map(count).filter(lambda row: code(row["video"]) > 1), [2, 3]),
    "sort": (lambda d: d.sort("n", reverse=True).flatten_indices(), [3, 2, 1, 0]),
    "classes": (lambda d: d.class_encode_column("n"), [0, 1, 2, 3]),
    "new column": (lambda d: d.select([2, 0]).add_column("m", [5, 6]), [2, 0]),
    "join rows": (lambda d: datasets.concatenate_datasets([d.select([3]), d]), [3, 0, 1, 2, 3]),
    "join described": (described, [0, 1, 2, 3, 0]),
    "join columns": (beside, [0, 1, 2, 3]),
    "interleave": (lambda d: datasets.interleave_datasets([d.take(2), d.skip(2)]), [0, 2, 1, 3]),
    "pickle": (lambda d: pickle.loads(pickle.dumps(d.map(count))), [0, 1, 2, 3]),
    "format": (lambda d: d.map(count).with_format("torch"), [0, 1, 2, 3]),
    "stream": (lambda d: d.map(count).to_iterable_dataset(), [0, 1, 2, 3]),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_keeps_our_video_also_from_the_cache(plain, name):
    step, expected = STEPS[name]
    for _ in range(2):
        result = step(plain.cast_column("video", Video()))
        assert type(result.features["video"]) is Video
        assert codes(result) == expected


def test_the_second_map_is_the_cached_one_and_its_file_is_plain(plain, tmp_path):
    calls = tmp_path / "calls"

    def noted(row):
        with calls.open("a") as file:
            file.write("x")
        return count(row)

    for _ in range(2):
        mapped = plain.cast_column("video", Video()).map(noted)
        assert codes(mapped) == [0, 1, 2, 3]
    assert calls.read_text() == "xxxx"

    mapped.to_parquet(str(tmp_path / "out.parquet"))
    cached = datasets.Dataset.from_file(mapped.cache_files[0]["filename"])
    assert type(cached.features["video"]) is datasets.Video
    for schema in [cached.data.schema, pq.read_schema(tmp_path / "out.parquet")]:
        stored = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        assert stored["video"] == {"_type": "Video"}


def test_a_plain_video_stays_plain(plain):
    ours = plain.cast_column("video", Video())
    for _ in range(2):
        assert type(plain.map(lambda row: {"m": 1}).features["video"]) is datasets.Video
        asked = ours.map(lambda row: {"n": 1}, features=plain.features)
        assert type(asked.features["video"]) is datasets.Video
        replaced = ours.map(lambda row: {"video": len(row["video"])})
        assert replaced.features["video"] == datasets.Value("int64")
    assert codes(datasets.concatenate_datasets([plain, ours])) == [0, 1, 2, 3] * 2
    assert type(plain.features["video"]) is datasets.Video


def test_videos_in_lists_and_structs_last(clips, tmp_path):
    features = datasets.Features(takes=datasets.List({"video": Video()}))
    rows = [{"takes": [{"video": clips[2]}, {"video": clips[1]}]}]
    dataset = datasets.Dataset.from_list(rows, features=features)
    for _ in range(2):
        mapped = dataset.map(lambda row: {"n": 1}, cache_file_name=str(tmp_path / "cache.arrow"))
        assert codes(mapped[0]["takes"]) == [2, 1]


def test_features_that_are_given_to_a_source_last(clips, plain, tmp_path):
    features = datasets.Features(video=Video(), n=datasets.Value("int64"))
    file, cache = str(tmp_path / "rows.parquet"), str(tmp_path / "cache")
    plain.to_parquet(file)

    def rows():
        yield {"video": clips[3], "n": 0}

    for _ in range(2):
        assert codes(datasets.Dataset.from_generator(rows, features, cache)) == [3]
        loaded = datasets.Dataset.from_parquet(file, features=features, cache_dir=cache)
        assert codes(loaded) == [0, 1, 2, 3]
    cells = [{"bytes": None, "path": clips[1]}]
    assert codes(
        datasets.Dataset.from_dict({"n": [0]}).add_column("video", cells, feature=Video())
    ) == [1]


def test_workers_of_a_data_loader_get_our_reader(plain):
    mapped = [plain.cast_column("video", Video()).map(count) for _ in range(2)][-1]
    loader = torch.utils.data.DataLoader(mapped, batch_size=2, num_workers=2, collate_fn=codes)
    assert list(loader) == [[0, 1], [2, 3]]


@pytest.mark.parametrize("options", [{}, {"dimension_order": "NHWC", "num_ffmpeg_threads": 2}])
def test_the_torchcodec_api_changes_one_line_of_a_pipeline(plain, clips, options):
    def pipeline(dataset, feature):
        dataset = dataset.cast_column("video", feature)
        dataset = dataset.map(lambda row: {"seconds": row["video"].metadata.duration_seconds})
        dataset = dataset.filter(lambda row: row["video"].get_frame_at(1).pts_seconds > 0)
        return pickle.loads(pickle.dumps(dataset.with_format("torch")))

    lines = [
        "row['video'][0], row['video'].get_frames_in_range(0, 2), row['seconds']",
        "row['video'].metadata, row['video'].metadata.path",
    ]
    linked = datasets.Dataset.from_dict({"video": clips})
    for source in [plain, plain, linked]:
        ours = pipeline(source, Video(api="torchcodec", **options))
        theirs = pipeline(source, datasets.Video(**options))
        assert type(ours[2]["video"]) is reelset.torchcodec.VideoDecoder
        assert ours.data["video"] == theirs.data["video"]
        assert ours.features.to_dict() == theirs.features.to_dict()
        results = [run(lines, {"row": dataset[2]}) for dataset in (ours, theirs)]
        assert all(isinstance(result, tuple) for result in results[1])
        assert_same(*results, "")


def test_a_stream_gives_the_decoder_too(plain):
    stream = plain.to_iterable_dataset().cast_column("video", Video(api="torchcodec"))
    rows = list(stream.map(count).shuffle(seed=0).with_format("torch"))
    assert [row["video"][0].shape for row in rows] == [(3, 64, 128)] * 4


def test_importing_us_keeps_the_caches_of_other_pipelines():
    script = """
import datasets

def fingerprint():
    rows = datasets.Dataset.from_dict({"n": [1, 2]}).add_column("m", [3, 4])
    return datasets.concatenate_datasets([rows, rows.map(dict)])._fingerprint

before = fingerprint()
import reelset.datasets
print(fingerprint() == before)
"""
    assert python(script, text=True).stdout == "True\n"


def test_an_api_is_named_and_is_not_mixed_with_the_other(plain):
    assert "api='torchcodec'" in repr(Video(api="torchcodec"))
    parts = [plain.cast_column("video", Video(api=api)) for api in ("reelset", "torchcodec")]
    with pytest.raises(ValueError, match="api='torchcodec'"):
        datasets.concatenate_datasets(parts)
    with pytest.raises(reelset.InvalidError, match="pyav"):
        Video(api="pyav")
    with pytest.raises(reelset.UnsupportedError, match="cuda"):
        plain.cast_column("video", Video(api="torchcodec", device="cuda"))[0]


def python(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, **options)


def test_a_fresh_process_needs_only_the_pickle(plain):
    script = """
import pickle, sys
dataset = pickle.load(sys.stdin.buffer)
for _ in range(2):
    video = dataset.map(lambda row: {"frames": len(row["video"])})[0]["video"]
    print(type(video).__name__, video[0].shape)
"""
    done = python(script, input=pickle.dumps(plain.cast_column("video", Video())))
    assert done.stdout.decode() == "VideoReader (64, 128, 3)\n" * 2, done.stderr.decode()


def test_a_version_whose_hooks_have_moved_is_refused_and_left_alone():
    script = """
import datasets, datasets.formatting.torch_formatter as formats
before = datasets.Dataset.map
del formats.TorchFormatter._tensorize
try:
    import reelset.datasets
except ImportError as error:
    print(error, datasets.Dataset.map is before)
"""
    said = python(script, text=True).stdout
    assert f"does not work with datasets {datasets.__version__}" in said
    assert "TorchFormatter._tensorize" in said and said.endswith("True\n")
