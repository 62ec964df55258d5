"""Datasets handed back and forth with Hugging Face `datasets`."""

import datasets
import pyarrow as pa
import pytest
import reelset
import yaml
from support import CLIPS

FILES = sorted(CLIPS.glob("*/*.mp4"))
NAMES = ["no", "007", "1e3", "null", "a: b", "~", "2001-01-01", "0o7", "1_000", "1:30", "=", "é\n"]
FEATURES = datasets.Features(
    {
        "video": datasets.Video(),
        "views": datasets.List(datasets.Video()),
        "label": datasets.ClassLabel(names=NAMES),
        "about": {"sound": datasets.Audio(), "tags": datasets.List(datasets.Value("string"))},
        "grid": datasets.Array2D((2, 2), "int8"),
        "pair": datasets.List(datasets.Value("float32"), length=2),
    }
)


def embedded(file):
    return {"bytes": file.read_bytes(), "path": file.name}


def linked(file):
    return {"bytes": None, "path": str(file)}


def rows(link=linked):
    plain = {"about": {"sound": None, "tags": ["x"]}, "grid": [[1, 2], [3, 4]], "pair": [0.5, 1]}
    return [
        {
            "video": embedded(FILES[0]),
            "views": [embedded(FILES[1]), link(FILES[2])],
            "label": 1,
            **plain,
        },
        {"video": link(FILES[3]), "views": [], "label": 0, **plain},
        {"video": None, "views": None, "label": None, **plain},
    ]


def theirs():
    table = pa.Table.from_pylist(rows()).cast(FEATURES.arrow_schema)
    return datasets.Dataset(table, datasets.DatasetInfo(features=FEATURES))


def assert_same(dataset, expected):
    assert datasets.Features.from_dict(dataset.features.to_dict()) == FEATURES
    assert pa.table(dataset).to_pylist() == expected


def test_we_read_to_parquet(tmp_path):
    theirs().to_parquet(tmp_path / "a.parquet")
    dataset = reelset.open(tmp_path / "a.parquet")
    assert_same(dataset, rows())
    assert dataset.open_file(1, "video").read() == FILES[3].read_bytes()
    assert dataset.open_file(0, "views", item=1).read() == FILES[2].read_bytes()


def test_we_read_save_to_disk(tmp_path):
    theirs().save_to_disk(tmp_path / "one", num_shards=2)
    assert_same(reelset.open(tmp_path / "one"), rows(embedded))
    datasets.DatasetDict(a=theirs(), b=theirs().select([2, 0])).save_to_disk(tmp_path / "two")
    assert_same(reelset.open(tmp_path / "two", split="b"), rows(embedded)[::-2])
    (tmp_path / "one/data-00001-of-00002.arrow").unlink()
    with pytest.raises(reelset.NotFoundError, match=r"data-00001-of-00002\.arrow"):
        reelset.open(tmp_path / "one")


@pytest.mark.parametrize("source", ["rows", "dataset"])
def test_they_read_what_we_write(tmp_path, source):
    data = {"train": rows(), "test": rows()[:1]}
    if source == "dataset":
        data = datasets.DatasetDict(train=theirs(), test=theirs().select([0]))
    reelset.write(tmp_path / "out", data, features=FEATURES if source == "rows" else None)
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert loaded["train"].features == FEATURES
    assert loaded["train"].data.to_pylist() == rows(embedded)
    assert loaded["test"].num_rows == 1
    assert loaded["train"][0]["video"][0].shape[0] == 3
    assert_same(reelset.open(tmp_path / "out"), rows(embedded))


def test_they_follow_our_links_from_the_datasets_folder(tmp_path, monkeypatch):
    reelset.write(tmp_path / "out", rows(), features=FEATURES, link=True)
    monkeypatch.chdir(tmp_path / "out")
    loaded = datasets.load_dataset("../out", split="train", cache_dir=str(tmp_path / "cache"))
    assert loaded.data["video"][1]["path"].as_py().startswith("../")
    assert loaded[1]["video"][0].shape[0] == 3


def test_a_card_keeps_its_prose_and_other_keys(tmp_path):
    card = "---\nlicense: mit\nlanguage: ['no']\n---\n# Mine\n"
    (tmp_path / "README.md").write_text(card)
    reelset.write(tmp_path, [{"a": 1}], overwrite=True)
    _, keys, prose = (tmp_path / "README.md").read_text().split("---\n")
    assert prose == "# Mine\n"
    assert yaml.safe_load(keys).items() >= {"license": "mit", "language": ["no"]}.items()
