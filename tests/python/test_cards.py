"""What a card's config says about rows and columns holds in every command."""

import datetime
import decimal
import json
import pickle
import random
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
import yaml
from building import paths, rows, tree
from support import cli
from trees import card, clip, config, files, plant

ROWS = {"id": [0, 1, 2, 3], "kind": ["cat", "dog", None, "cat"]}
CATS = "filters: [[kind, '==', cat]]"
DAY, HOUR = datetime.date(2024, 5, 1), datetime.timedelta(hours=1)
NOON = datetime.datetime(2024, 5, 1, 12)
ZONED = NOON.replace(tzinfo=datetime.timezone(2 * HOUR))

# The type of each column, the values that it holds, and others to compare them with.
COLUMNS = {
    "small": (pa.int8(), [-3, 0, 7], [1000, 0.5, 7.0]),
    "large": (pa.int64(), [2**53, 2**53 + 1, -(2**63)], [0]),
    "single": (pa.float32(), [0.1, 0.5, float("inf"), float("nan")], [1, 1e-30]),
    "double": (pa.float64(), [0.1, -2.0, float("nan")], [-2, float("-inf")]),
    "flag": (pa.bool_(), [True, False], []),
    "text": (pa.large_string(), ["", "no", "010", "é", "z"], ["2024-05-01", "Z"]),
    "choice": (pa.dictionary(pa.int8(), pa.string()), ["a", "b"], ["ab"]),
    "raw": (pa.binary(), ["a", "b"], ["c"]),
    "day": (pa.date32(), [DAY, DAY + 24 * HOUR], [datetime.date(9999, 12, 31)]),
    "time": (pa.timestamp("ms"), [NOON, NOON + HOUR / 7200], [NOON - HOUR]),
    "zoned": (pa.timestamp("us", "Asia/Tokyo"), [ZONED, ZONED + HOUR], [ZONED - HOUR]),
}


def ids(source, **options):
    return reelset.open(source, **options)["id"]


def add_keys(folder, *keys):
    """Add lines to the one config of a card that reelset wrote."""
    readme = folder / "README.md"
    head, prose = readme.read_text()[4:].split("\n---\n")
    keys = {**yaml.safe_load(head)["configs"][0], **yaml.safe_load("\n".join(keys))}
    readme.write_text(card(yaml.safe_dump({**yaml.safe_load(head), "configs": [keys]})) + prose)


@pytest.fixture
def stored(tmp_path):
    """Four rows with videos, in two shards."""
    table = pa.table({**ROWS, "video": [clip(f"{row}") for row in range(4)]})
    size = len(clip("0")) + 500
    reelset.write(tmp_path / "stored", table, features={"video": "video"}, shard_size=size)
    return tmp_path / "stored"


def test_random_filters_keep_the_rows_that_pyarrow_keeps(tmp_path):
    rng = random.Random(16)
    columns = {
        name: pa.array(rng.choices([*held, None], k=60), kind)
        for name, (kind, held, _) in COLUMNS.items()
    }
    table = pa.table({"id": range(60), **columns})
    pq.write_table(table[:25], tmp_path / "a.parquet", row_group_size=10)
    pq.write_table(table[25:], tmp_path / "b.parquet")

    def condition():
        name = rng.choice(list(COLUMNS))
        _, held, others = COLUMNS[name]
        operator = rng.choice(["=", "==", "!=", "<", "<=", ">", ">=", "in", "not in"])
        if "in" in operator:
            return [
                name,
                operator,
                [rng.choice(held), *rng.sample([*held, None], rng.randrange(3))],
            ]
        return [name, operator, rng.choice([*held, *others, None])]

    sizes = set()
    for _ in range(300):
        filters = [
            [condition() for _ in range(rng.randint(1, 2))] for _ in range(rng.randint(1, 3))
        ]
        filters = filters[0] if rng.random() < 0.5 else filters
        text = card(yaml.safe_dump({"configs": [{"filters": filters}]}))
        (tmp_path / "README.md").write_text(text)
        expected = table.filter(pq.filters_to_expression(filters))["id"].to_pylist()
        assert ids(tmp_path) == expected, filters
        sizes.add(len(expected))
    assert len(sizes) > 30


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("[text, '==', no]", [0]),
        ("[text, in, !!set {'010', x}]", [1]),
        ("[n, '==', 010]", [0]),
        ("[n, '>=', 1_000]", [1]),
        ("[n, in, ['8']]", [0]),
        ("[n, in, []]", []),
        ("[flag, '==', off]", [1]),
        ("[price, '<=', 0.1]", [0]),
        ("[time, '>', 2024-05-01]", [0, 1]),
        ("[nothing, not in, [1]]", [0, 1]),
        ("[nothing, '!=', 1]", []),
    ],
)
def test_a_value_is_read_as_its_columns_type(tmp_path, condition, expected):
    table = {"id": [0, 1], "text": ["no", "010"], "n": [8, 1000], "flag": [True, False]}
    prices = [decimal.Decimal("0.10"), decimal.Decimal("0.11")]
    table |= {"price": prices, "time": [NOON, NOON], "nothing": [None, None]}
    plant(tmp_path, {"a.parquet": table, "README.md": config(f"filters: [{condition}]")})
    assert ids(tmp_path) == expected


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("sep: ';'", r'README\.md: the config "default": "sep": reelset does not know'),
        ("filters: id > 1", r'README\.md: .*"filters": it must be a list of \[column'),
        ("filters: [id, '>', 1]", "it must be a list of"),
        ("filters: [[]]", "it must be a list of"),
        ("filters: [[id, like, 1]]", '"like" is not an operator'),
        ("filters: [[kind, in, cat]]", "take a list"),
        ("filters: [[age, '>', 1]]", 'test "age", and there is no such column'),
        ("filters: [[id, '>', one]]", r'column "id".*"one" cannot be compared .* int64'),
        ("filters: [[kind, '>', 1]]", "1 cannot be compared"),
        ("filters: [[tags, '==', 1]]", r'column "tags".*cannot be compared'),
        ("columns: [id, age]", 'columns have "age"'),
        ("columns: []", '"columns": it must be a list of names'),
        ("features: 3", '"features"'),
        ("features: [{name: tags, dtype: int8}]", "the card does not fit"),
        ("drop_labels: perhaps", '"drop_labels": it must be true or false'),
    ],
)
def test_a_key_that_cannot_be_obeyed_is_named(tmp_path, key, message):
    plant(tmp_path, {"a.parquet": {**ROWS, "tags": [[1]] * 4}, "README.md": config(key)})
    with pytest.raises(reelset.Error, match=message):
        reelset.open(tmp_path)


def test_another_configs_keys_do_not_matter(tmp_path):
    configs = (
        "configs: [{config_name: default, my_notes: x, sep: null}, {config_name: csv, sep: x}]"
    )
    plant(tmp_path, {"a.parquet": ROWS, "README.md": card(configs)})
    assert ids(tmp_path) == [0, 1, 2, 3]


@pytest.mark.parametrize("name", [".huggingface.yaml", "dataset_infos.json"])
def test_a_malformed_older_file_is_named(tmp_path, name):
    plant(tmp_path, {"a.parquet": ROWS, name: "[1"})
    with pytest.raises(reelset.CorruptError, match=re.escape(name)):
        reelset.open(tmp_path)


def test_a_web_server_need_not_know_the_older_videos(stored, site):
    site.files = {f"/{name}": content for name, content in tree(stored).items()}
    site.files["/.huggingface.yaml"] = b"<!DOCTYPE html><title>Not: found: here</title>"
    assert ids(f"{site.url}/") == [0, 1, 2, 3]


def test_every_command_sees_the_configs_rows(stored, tmp_path):
    whole = reelset.open(stored)
    add_keys(stored, "columns: [video, id]")
    narrow = reelset.open(stored)
    add_keys(stored, CATS)
    dataset = reelset.open(stored)
    assert (dataset["id"], list(dataset.features)) == ([0, 3], ["id", "video"])
    assert dataset.open_file(1).read() == clip("3")
    assert pickle.loads(pickle.dumps(dataset))["id"] == [0, 3]
    assert len({whole.fingerprint, narrow.fingerprint, dataset.fingerprint}) == 3
    with pytest.raises(reelset.Error, match="changed since it was pickled"):
        pickle.loads(pickle.dumps(narrow))

    split = json.loads(cli("info", stored, "--json").stdout)["splits"]["train"]
    assert (split["rows"], split["shards"]) == (2, len(list(stored.glob("data/*"))))
    report = reelset.verify(dataset)
    assert (report.rows, report.bad) == (2, [])
    assert "leaves out 2 of the stored rows" in report.unchecked[0]
    for command in ("build", "cast"):
        cli(command, stored, tmp_path / command)
        assert [(row["id"], len(row)) for row in rows(tmp_path / command)] == [(0, 2), (3, 2)]


def test_a_loader_does_not_resume_on_other_rows(stored):
    def loader():
        return reelset.ClipLoader(reelset.open(stored), frames=1, batch_size=1)

    add_keys(stored, CATS)
    state = loader().state_dict()
    loader().load_state_dict(state)
    add_keys(stored, "filters: [[id, '<', 2]]")
    with pytest.raises(reelset.Error, match="dataset"):
        loader().load_state_dict(state)


def test_a_filter_fetches_no_video(hub):
    noise = random.Random(0).randbytes
    data = [{"id": row, "video": noise(1_000_000)} for row in range(12)]
    folder = hub.root / "acme/large"
    reelset.write(folder, data, features={"video": "video"}, shard_size="5MB")
    add_keys(folder, "filters: [[id, in, [2, 11]]]")
    dataset = reelset.open("hf://datasets/acme/large")
    assert dataset["id"] == [2, 11]
    assert hub.stats()["bytes_sent"] < 1_000_000
    assert pickle.loads(pickle.dumps(dataset)).open_file(1).read() == data[11]["video"]


@pytest.mark.parametrize("key", [CATS, "columns: [id]", "features: [{name: id, dtype: int8}]"])
def test_no_write_deletes_what_the_card_hides(stored, key):
    add_keys(stored, key)
    before, named = tree(stored), f'has "{key.split(":")[0]}"'
    for command in ("cast", "build"):
        assert named in cli(command, stored, stored, "--overwrite", status=1).stderr
    plain_rows = [{"id": row} for row in ids(stored)]
    for options in ({"overwrite": True}, {"split": "test"}):
        with pytest.raises(reelset.Error, match=named):
            reelset.write(stored, plain_rows, **options)
    assert tree(stored) == before


def test_a_filtered_config_does_not_replace_its_own_source(stored):
    readme = stored / "README.md"
    other = f"configs:\n- {{config_name: cats, data_files: data/*, {CATS}}}\n"
    readme.write_text(readme.read_text().replace("configs:\n", other))
    before = tree(stored)
    for command in ("cast", "build"):
        refusal = cli(command, stored, stored, "--name", "cats", "--overwrite", status=1)
        assert "hides stored rows" in refusal.stderr
    with pytest.raises(reelset.Error, match="hides stored rows"):
        reelset.write(stored, reelset.open(stored, name="cats").select([0]), overwrite=True)
    assert tree(stored) == before
    cli("cast", stored, stored, "--overwrite")
    assert (ids(stored), ids(stored, name="cats")) == ([0, 1, 2, 3], [0, 3])


def test_no_write_is_overruled_by_the_config_file(stored):
    (stored / ".huggingface.yaml").write_text("configs: [{data_files: data/train-00000*}]")
    assert "would overrule" in cli("cast", stored, stored, "--overwrite", status=1).stderr
    (stored / ".huggingface.yaml").write_text("license: mit")
    cli("cast", stored, stored, "--overwrite")


def test_a_rewritten_card_means_the_same_to_pyyaml(tmp_path):
    others = "viewer: no\nlanguage: [no, 'no']\nmade: 2024-05-01\nn: [010, '010', 1_000, 1e3, .5]\n"
    configs = "configs:\n- {config_name: default, default: yes, description: Mine}"
    plant(tmp_path, {"README.md": card(others + configs)})
    reelset.write(tmp_path, [{"id": 1}], overwrite=True)
    written = yaml.safe_load((tmp_path / "README.md").read_text().split("---\n")[1])
    assert written.items() >= yaml.safe_load(others).items()
    assert written["configs"][0].items() >= yaml.safe_load(configs)["configs"][0].items()


def test_an_empty_split_outlives_other_writes(tmp_path):
    reelset.write(tmp_path, {"train": [{"id": 1}], "validation": []})
    reelset.write(tmp_path, [{"id": 2}], split="test")
    splits = json.loads(cli("info", tmp_path, "--json").stdout)["splits"]
    counts = [(name, split["rows"]) for name, split in splits.items()]
    assert counts == [("train", 1), ("validation", 0), ("test", 1)]


def test_shards_that_differ_are_named(tmp_path):
    narrow = pa.array([0], pa.int8())
    plant(tmp_path, {"a.parquet": {"id": narrow, "n": [1]}, "b.parquet": {"id": narrow}})
    with pytest.warns(UserWarning, match=r'b\.parquet lacks the column "n"'):
        assert list(reelset.open(tmp_path)) == [{"id": 0, "n": 1}, {"id": 0, "n": None}]
    plant(tmp_path, {"b.parquet": {"id": [1, 300], "n": [2, 3]}})
    with pytest.warns(UserWarning, match=r'b\.parquet, column "id".*int64 here, and int8'):
        dataset = reelset.open(tmp_path)
    assert dataset[1]["id"] == 1
    with pytest.raises(reelset.Error, match=r'b\.parquet, row 2, column "id".*300'):
        dataset[2]
    plant(tmp_path, {"b.parquet": {"id": ["x"], "n": [2]}, "README.md": config("columns: [n]")})
    assert reelset.open(tmp_path)["n"] == [1, 2]


def test_a_build_of_videos_obeys_the_card(tmp_path):
    table = "file_name,kind,n\na.mp4,cat,1\nb.mp4,fox,2\nc.mp4,dog,3\n"
    kinds = "{name: kind, dtype: {class_label: {names: [dog, cat]}}}"
    keys = ("filters: [[n, '!=', 2]]", f"features: [{kinds}, {{name: video, dtype: video}}]")
    names = {**files("a.mp4", "c.mp4"), "b.mp4": "damaged", "metadata.csv": table}
    source = plant(tmp_path / "in", {**names, "README.md": config(*keys, files=None)})
    assert "filters leave out 1 of 3 rows" in cli("build", source, tmp_path / "out").stderr
    with pytest.warns(UserWarning, match="the card"):
        opened = reelset.open(source)
    for dataset in (opened, reelset.open(tmp_path / "out")):
        assert (list(dataset.features), dataset["kind"]) == (["kind", "video"], [1, 0])
        assert dataset.open_file(1).read() == clip("c.mp4")
    assert pickle.loads(pickle.dumps(opened))["kind"] == [1, 0]


@pytest.mark.parametrize("folder", ["[DATA]", "a [2024-01]/{b,c}", "x[", "what?"])
def test_a_pattern_may_lie_in_a_folder_with_brackets(tmp_path, monkeypatch, folder):
    plant(tmp_path / folder, {**files("cat/a [x1].mp4", "dog/b.mp4"), "t/a.parquet": ROWS})
    shutil.copytree(tmp_path / folder, tmp_path / "D")
    monkeypatch.chdir(tmp_path)
    cli("build", f"{folder}/*/*.mp4", "out")
    assert paths("out") == ["cat/a [x1].mp4", "dog/b.mp4"]
    assert len(reelset.open(f"{folder}/*/* [x1].mp4")) == 1
    monkeypatch.chdir(folder)
    assert pickle.loads(pickle.dumps(reelset.open("t/*.parquet")))["id"] == [0, 1, 2, 3]
