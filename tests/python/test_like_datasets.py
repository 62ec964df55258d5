"""Repos on the Hub's stand-in give the same splits, features and rows as in `load_dataset`.

The second list has the differences that are kept on purpose, each with both results.
"""

import re
import warnings

import pyarrow as pa
import pytest
import reelset
from servers import serve_hub
from trees import card, clip, config, files, name_of, plant

ROWS = {"id": [0, 1, 2, 3], "kind": ["cat", "dog", None, "cat"], "score": [0.5, None, 2.0, 3.5]}
KINDS = "{name: kind, dtype: {class_label: {names: [dog, cat]}}}"
FEATURES = f"[{{name: id, dtype: int32}}, {KINDS}, {{name: score, dtype: float32}}]"
TWO_SPLITS = "[{split: train, path: a.parquet}, {split: holdout, path: [b*, c.parquet]}]"
OLD_FEATURES = {
    "id": {"dtype": "int16", "id": None, "_type": "Value"},
    "kind": {"num_classes": 2, "names": ["dog", "cat"], "id": None, "_type": "ClassLabel"},
    "score": {"dtype": "float64", "id": None, "_type": "Value"},
}
CLASSES = files("cat/a.mp4", "cat/b.mp4", "dog/c.mp4")
CAPTIONED = {
    **files("cat/a.mp4", "cat/b.mp4", "dog/c.mp4"),
    "metadata.csv": "file_name,text,n\ncat/a.mp4,one,1\ncat/b.mp4,two,2\ndog/c.mp4,six,6\n",
}


def numbered(*names):
    return {name: {"id": [number]} for number, name in enumerate(names)}


def parquet(*keys):
    return {"a.parquet": ROWS, "README.md": config(*keys)}


def folder(tree, *keys):
    return {**tree, "README.md": config(*keys, files="'**'")}


def embedded():
    cells = [{"bytes": clip(name), "path": name} for name in ("a.mp4", "b.mp4")]
    features = "[{name: clip, dtype: video}, {name: id, dtype: int64}]"
    keys = (f"features: {features}", "filters: [[id, '>', 0]]")
    return {"a.parquet": {"clip": cells, "id": [0, 1]}, "README.md": config(*keys)}


SAME = {
    "shard names": numbered("data/a-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"),
    "split folders": numbered("train/a.parquet", "val/b.parquet", "my_test/c.parquet"),
    "split file names": numbered("x-train.parquet", "dev1.parquet", "contest.parquet"),
    "a shard in two splits": numbered("train/test/a.parquet", "train/b.parquet"),
    "a name with two splits": numbered("train_test.parquet", "train_2.parquet"),
    "other extensions": numbered("a.parquet.gzip", "b.geoparquet", "c.gpq", "d.snappy.parquet"),
    "hidden shards": numbered("a.parquet", ".b.parquet", ".git/c.parquet", "__pycache__/d.parquet"),
    "arrow files": {"train.arrow": ROWS, "test.arrow": ROWS},
    "a shard lacks a column": {"a.parquet": ROWS, "b.parquet": {"id": [9]}},
    "other widths": {
        "a.parquet": {"id": pa.array([1], pa.int32()), "at": [{"x": 1.5, "y": 2}]},
        "b.parquet": {"id": [2], "at": [{"x": 3}]},
    },
    "listed splits": {
        **numbered("a.parquet", "b1.parquet", "b2.parquet", "c.parquet", "d.parquet"),
        "README.md": config(files=TWO_SPLITS),
    },
    "braces and brackets": {
        **numbered("a{1}x.parquet", "a1x.parquet", "b1.parquet", "bx.parquet", "c[.parquet"),
        "README.md": config(files="['a{1}*', 'b[0-9]*', 'c[*']"),
    },
    "special folders by name": {
        **numbered("a/__x/0.parquet", "a/.y/1.parquet", "a/__pycache__/2.parquet", "a/z/3.parquet"),
        "README.md": config(files="['*/__x/*', '*/.y/*', '*/__pycache__/*']"),
    },
    "default yes": {
        **numbered("en/a.parquet", "no/train.parquet", "no/test.parquet"),
        "README.md": card(
            "configs:\n- {config_name: en, data_dir: en}\n"
            "- {config_name: nb, data_dir: 'no', default: yes}"
        ),
    },
    "the one described config": {
        **numbered("a/a.parquet", "b/b.parquet"),
        "README.md": card(
            "configs: [{config_name: a, data_dir: a}, {config_name: b, data_dir: b}]\n"
            "dataset_info: {config_name: b, features: [{name: id, dtype: int8}]}"
        ),
    },
    "declared features": {
        "a.parquet": ROWS,
        "README.md": card(
            f"dataset_info: {{features: [{KINDS}, {{name: later, dtype: string}},"
            " {name: score, dtype: float32}, {name: id, dtype: string}]}"
        ),
    },
    "one filter": parquet("filters: [[kind, '==', cat]]"),
    "filters that all hold": parquet("filters: [[id, '>=', 1], [kind, not in, [dog]]]"),
    "filters of which one holds": parquet("filters: [[[score, '<', 1]], [[kind, '!=', cat]]]"),
    "columns": parquet("columns: [score, id]"),
    "a filter on a dropped column": parquet("columns: [id]", "filters: [[kind, in, [dog, null]]]"),
    "features": parquet(f"features: {FEATURES}"),
    "a filter before the features": parquet(f"features: {FEATURES}", "filters: [[kind, '=', dog]]"),
    "columns of the features": parquet(f"features: {FEATURES}", "columns: [kind, id]"),
    "remarks": parquet("description: Pets", "version: 1.0.0", "batch_size: 2", "license: mit"),
    "embedded videos": embedded,
    "a bad file": {**parquet("on_bad_files: skip"), "b.parquet": "not a table"},
    "config file": {
        **numbered("a.parquet", "b1.parquet", "c.parquet"),
        "README.md": config("filters: [[id, '==', 0]]"),
        ".huggingface.yaml": f"configs: [{{config_name: default, data_files: {TWO_SPLITS}}}]",
    },
    "features in the config file": {
        **parquet(),
        ".huggingface.yaml": f"dataset_info: {{features: {FEATURES}}}",
    },
    "old infos": {"a.parquet": ROWS, "dataset_infos.json": {"me--a": {"features": OLD_FEATURES}}},
    "a card over old infos": {
        "a.parquet": ROWS,
        "README.md": card(f"dataset_info: {{features: {FEATURES}}}"),
        "dataset_infos.json": {"default": {"features": OLD_FEATURES}},
    },
    "loose videos": files("a.mp4", "b.mp4"),
    "classes": CLASSES,
    "splits and classes": files("train/cat/a.mp4", "train/dog/b.mp4", "test/dog/c.mp4"),
    "splits in video names": files("train_1.mp4", "train_2.mp4", "val-1.mp4"),
    "a table": CAPTIONED,
    "a table in each split": {
        **files("train/a.mp4", "test/b.mp4"),
        "train/metadata.jsonl": [{"file_name": "a.mp4", "tags": ["x", "y"]}],
        "test/metadata.jsonl": [{"file_name": "b.mp4", "tags": ["z"]}],
    },
    "a card's splits of videos": {
        **files("one/cat/a.mp4", "one/dog/b.mp4", "two/dog/c.mp4"),
        "README.md": config(files="[{split: train, path: one/**}, {split: test, path: two/**}]"),
    },
    "drop labels": folder(CLASSES, "drop_labels: true"),
    "keep one label": folder(files("cat/a.mp4", "cat/b.mp4"), "drop_labels: no"),
    "drop metadata": folder(CAPTIONED, "drop_metadata: true"),
    "a table of another name": folder(
        {**files("a.mp4", "b.mp4"), "index.csv": "file_name,n\nb.mp4,1\n"},
        "metadata_filenames: [index.csv]",
    ),
    "a filter on classes": folder(CLASSES, "filters: [[label, '==', dog]]"),
    "a filter on a table": folder(CAPTIONED, "filters: [[n, '>', 1], [text, '!=', six]]"),
    "a filter on file names": folder(
        {
            **files("clips/a.mp4", "clips/b.mp4"),
            "clips/metadata.csv": "file_name,n\na.mp4,1\nb.mp4,2\n",
        },
        "filters: [[file_name, in, [b.mp4]]]",
    ),
    "features of classes": folder(
        CLASSES,
        "features: [{name: video, dtype: video},"
        " {name: label, dtype: {class_label: {names: [fox, dog, cat]}}}]",
    ),
    "features of a table": folder(
        {**files("a.mp4"), "metadata.csv": "file_name,code,kind,n\na.mp4,1.50,cat,1\n"},
        f"features: [{KINDS}, {{name: video, dtype: video}}, {{name: code, dtype: string}}]",
    ),
    "zips": {"train.zip": files("a.mp4", "b.mp4"), "test.zip": files("c.mp4")},
    "a table in a zip": {"clips.zip": CAPTIONED},
    "zips and a teaser": {"b.zip": files("b.mp4"), "c.zip": files("c.mp4"), "a_teaser.mp4": ...},
    "split names and classes": files("cat/train_1.mp4", "dog/train_2.mp4", "dog/test_1.mp4"),
    "a data_dir with a keyword": {
        **files("eval/train/x/a.mp4", "eval/val/x/b.mp4"),
        "README.md": config("data_dir: eval", files=None),
    },
    "videos and a stray table": {**files("a.mp4", "b.mp4", "c.mp4"), "notes.parquet": ROWS},
    "shards and a stray video": {**numbered("a.parquet", "b.parquet"), "demo.mp4": ...},
}

SAMPLES = {"1.mp4": ..., "1.txt": "one", "2.mp4": ..., "2.txt": "two"}

# Each has the repo, what `datasets` gives or the class of its error, and what we give.
DIFFERENT = {
    "a WebDataset has our columns": (
        {"train-0.tar": SAMPLES, "test-0.tar": {"3.mp4": ..., "3.txt": "six"}},
        {"train": "mp4 txt: 1.mp4 one, 2.mp4 two", "test": "mp4 txt: 3.mp4 six"},
        {"train": "video caption: 1.mp4 one, 2.mp4 two", "test": "video caption: 3.mp4 six"},
    ),
    "a WebDataset and a stray GIF": (
        {"a.tar": SAMPLES, "b.tar": {"3.mp4": ..., "3.txt": "six"}, "assets/demo.gif": "GIF89a"},
        {"train": "mp4 txt: 1.mp4 one, 2.mp4 two, 3.mp4 six"},
        {"train": "video caption: 1.mp4 one, 2.mp4 two, 3.mp4 six"},
    ),
    "keywords count in any letter case": (
        files("Train/a.mp4", "Test/b.mp4"),
        {"train": "video label: Test/b.mp4 0, Train/a.mp4 1"},
        {"train": "video: Train/a.mp4", "test": "video: Test/b.mp4"},
    ),
    "a folder beside train is a split": (
        files("train/a.mp4", "holdout/b.mp4"),
        {"train": "video: train/a.mp4"},
        {"train": "video: train/a.mp4", "holdout": "video: holdout/b.mp4"},
    ),
    "a phrase is a class": (
        files("cooking/a.mp4", "driving test/b.mp4"),
        {"test": "video: driving test/b.mp4"},
        {"train": "video label: cooking/a.mp4 0, driving test/b.mp4 1"},
    ),
    "folders that start with two underscores count": (
        files("a/a.mp4", "__b/b.mp4"),
        {"train": "video: a/a.mp4"},
        {"train": "video label: __b/b.mp4 0, a/a.mp4 1"},
    ),
    "the videos in zips are in the order of names": (
        {"a.zip": files("a.mp4"), "b.zip": files("b.mp4"), "teaser.mp4": ...},
        {"train": "video: teaser.mp4, a.zip/a.mp4, b.zip/b.mp4"},
        {"train": "video: a.zip/a.mp4, b.zip/b.mp4, teaser.mp4"},
    ),
    "the folders in a zip are classes on the Hub too": (
        {"clips.zip": files("cat/a.mp4", "dog/b.mp4")},
        "DatasetGenerationError",
        {"train": "video label: clips.zip/cat/a.mp4 0, clips.zip/dog/b.mp4 1"},
    ),
    "a teaser is a row with no label": (
        files("train/cat/a.mp4", "train/dog/b.mp4", "x.mp4"),
        {"train": "video label: train/cat/a.mp4 0, train/dog/b.mp4 1"},
        {"train": "video label: train/cat/a.mp4 0, train/dog/b.mp4 1, x.mp4 None"},
    ),
    "the folders of splits are no classes": (
        files("train/a.mp4", "test/b.mp4"),
        {"train": "video label: train/a.mp4 None", "test": "video label: test/b.mp4 0"},
        {"train": "video: train/a.mp4", "test": "video: test/b.mp4"},
    ),
    "eval and test are in the order of names": (
        numbered("eval.parquet", "test.parquet"),
        {"test": "id: 1, 0"},
        {"test": "id: 0, 1"},
    ),
    "sidecars are columns": (
        SAMPLES,
        {"train": "text: one, two"},
        {"train": "video caption: 1.mp4 one, 2.mp4 two"},
    ),
    "a file that two patterns match is read once": (
        {**numbered("a.parquet"), "README.md": config(files="[a.parquet, 'a*']")},
        {"train": "id: 0, 0"},
        {"train": "id: 0"},
    ),
    "columns hold for videos too": (
        folder(CAPTIONED, "columns: [n]"),
        {"train": "video text n: cat/a.mp4 one 1, cat/b.mp4 two 2, dog/c.mp4 six 6"},
        {"train": "n: 1, 2, 6"},
    ),
    "filters hold for Arrow files too": (
        folder(numbered("a.arrow", "b.arrow"), "filters: [[id, '==', 1]]"),
        {"train": "id: 0, 1"},
        {"train": "id: 1"},
    ),
    "an unknown key is refused": (
        folder(numbered("a.parquet"), "skip_rows: 1"),
        {"train": "id: 0"},
        "UnsupportedError",
    ),
    "numbers do not become text": (
        {"a.parquet": {"id": ["x"]}, "b.parquet": {"id": [1]}},
        {"train": "id: x, 1"},
        "InvalidError",
    ),
    "a stored column that the card lacks stays": (
        {
            "a.parquet": {"id": [0], "n": [1]},
            "README.md": card("dataset_info: {features: [{name: id, dtype: int64}]}"),
        },
        "DatasetGenerationError",
        {"train": "id n: 0 1"},
    ),
}


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    """One server, at which both libraries point. `datasets` read its address when imported."""
    import datasets
    import huggingface_hub

    scratch = tmp_path_factory.mktemp("like-datasets")
    with serve_hub(scratch / "hub") as hub, pytest.MonkeyPatch.context() as patch:
        before = huggingface_hub.constants.ENDPOINT
        for settings in (huggingface_hub.constants, datasets.config):
            for name, value in vars(settings).items():
                if isinstance(value, str) and value.startswith(before):
                    patch.setattr(settings, name, hub.endpoint + value.removeprefix(before))
        patch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
        patch.setenv("HF_ENDPOINT", hub.endpoint)
        patch.setenv("REELSET_CACHE_DIR", str(scratch / "cache"))
        yield hub


def publish(hub, title, tree):
    repo = "acme/" + re.sub(r"\W+", "-", title.lower())
    plant(hub.root / repo, tree() if callable(tree) else tree)
    return repo


def theirs(repo):
    """The features and rows of each split. A video is given by the name that its file ends with."""
    import datasets
    from datasets.utils.file_utils import xopen

    splits = {}
    for split, dataset in datasets.load_dataset(repo).items():
        # These two name the sample and the tar in a cache, which says nothing of the data.
        dataset = dataset.remove_columns(list({"__key__", "__url__"} & set(dataset.features)))
        rows = dataset.data.to_pylist()
        for column, feature in dataset.features.items():
            for row in rows if isinstance(feature, datasets.Video) else []:
                cell = row[column]
                row[column] = name_of(cell["bytes"] or xopen(cell["path"], "rb").read())
        # Whether a CSV's text is a `large_string` depends on the version of pandas.
        features = dataset.features.copy()
        for column, feature in features.items():
            if feature == datasets.Value("large_string"):
                features[column] = datasets.Value("string")
        splits[str(split)] = (list(features.items()), rows)
    return splits


def ours(repo):
    import datasets

    url, splits = f"hf://datasets/{repo}", {}
    with pytest.raises(reelset.Error) as refusal:
        reelset.open(url, split="absent")
    if "; it has " not in str(refusal.value):
        raise refusal.value
    for split in str(refusal.value).split("; it has ")[1].split(", "):
        dataset = reelset.open(url, split=split)
        features = datasets.Features.from_dict(dataset.features.to_dict())
        rows = pa.table(dataset).to_pylist()
        for column, feature in features.items():
            for index, row in enumerate(rows if isinstance(feature, datasets.Video) else []):
                row[column] = name_of(dataset.open_file(index, column).read())
        splits[split] = (list(features.items()), rows)
    return splits


def in_short(load, repo):
    try:
        splits = load(repo)
    except Exception as error:
        return type(error).__name__
    return {
        split: " ".join(name for name, _ in features)
        + ": "
        + ", ".join(" ".join(str(v).rpartition(".tar/")[2] for v in row.values()) for row in rows)
        for split, (features, rows) in splits.items()
    }


@pytest.fixture(autouse=True)
def no_notes():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("title", SAME)
def test_both_read_the_same(shared_hub, title):
    repo = publish(shared_hub, title, SAME[title])
    expected = theirs(repo)
    assert all(rows for _, rows in expected.values())
    assert list(ours(repo).items()) == list(expected.items())


@pytest.mark.parametrize("title", DIFFERENT)
def test_a_difference_on_purpose(shared_hub, title):
    tree, in_datasets, in_reelset = DIFFERENT[title]
    repo = publish(shared_hub, title, tree)
    assert in_short(theirs, repo) == in_datasets
    assert in_short(ours, repo) == in_reelset


def test_a_dataset_with_an_empty_split_loads_in_both(shared_hub):
    reelset.write(shared_hub.root / "acme/empty", {"train": [{"id": 1}], "test": []})
    assert in_short(theirs, "acme/empty") == {"train": "id: 1"}
    assert in_short(ours, "acme/empty") == {"train": "id: 1", "test": "id: "}
