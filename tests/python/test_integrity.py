"""What is read is what was written: leftover shards, damaged bytes, and files that are replaced."""

import json
import random
import shutil
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reelset
from building import SAMPLES, tree
from support import ROOT, cli

RELEASED = ROOT / "tests/data/release-1/shards"
ROWS = [{"a": np.full(100_000, row, np.uint8), "id": row} for row in range(6)]


def write(folder, rows=ROWS, **options):
    reelset.write(folder, rows, features={"a": "array"}, **options)
    return sorted(folder.glob("data/*"))


def flip(path, place, bit=1):
    content = bytearray(path.read_bytes())
    content[place] ^= bit
    path.write_bytes(content)


def edit_manifest(folder, change):
    manifest = json.loads((folder / "reelset.json").read_text())
    change(manifest)
    (folder / "reelset.json").write_text(json.dumps(manifest))


def put_on_hub(hub, folder):
    shutil.copytree(folder, hub.root / "acme/set")
    return "hf://datasets/acme/set"


@pytest.fixture(params=["disk", "hub", "s3"])
def publish(request, tmp_path):
    """Gives the location of a folder's copy on one kind of storage."""
    if request.param == "disk":
        return lambda folder: folder
    server = request.getfixturevalue(request.param)
    if request.param == "hub":
        return lambda folder: put_on_hub(server, folder)
    return lambda folder: server.put(f"s3://data/{tmp_path.name}", folder)


def test_shards_of_an_earlier_build_are_refused(tmp_path, publish):
    old = write(tmp_path / "repo", shard_size=350_000)
    write(tmp_path / "new")
    shutil.copytree(tmp_path / "new", tmp_path / "repo", dirs_exist_ok=True)
    source = publish(tmp_path / "repo")
    with pytest.raises(reelset.CorruptError, match="delete them") as refusal:
        reelset.open(source)
    assert len(old) == 2 and all(shard.name in str(refusal.value) for shard in old)
    assert "00000-of-00001" not in str(refusal.value)
    for command in (["info"], ["verify"], ["head"], ["cast", tmp_path / "out"]):
        assert old[0].name in cli(command[0], source, *command[1:], status=1).stderr


@pytest.mark.parametrize("name", ["train-00001.parquet", "train-00002-of-00003.parquet"])
def test_one_leftover_is_refused_and_spares_the_other_splits(tmp_path, name):
    (shard,) = write(tmp_path)
    write(tmp_path, ROWS[:2], split="test")
    shutil.copy(shard, tmp_path / "data" / name)
    with pytest.raises(reelset.CorruptError, match=name):
        reelset.open(tmp_path)
    assert reelset.open(tmp_path, split="test")["id"] == [0, 1]
    (tmp_path / "reelset.json").unlink()
    if "-of-" not in name:
        assert len(reelset.open(tmp_path)) == 12


@pytest.mark.parametrize(
    ("name", "card_rows"), [("train-extra.parquet", 6), ("train-00001.parquet", 8)]
)
def test_a_shard_that_was_added_on_purpose_is_read_with_a_warning(tmp_path, name, card_rows):
    (shard,) = write(tmp_path)
    pq.write_table(pq.read_table(shard).slice(4), tmp_path / "data" / name)
    card = tmp_path / "README.md"
    card.write_text(card.read_text().replace("num_examples: 6", f"num_examples: {card_rows}"))
    done = cli("verify", tmp_path)
    assert done.stdout.startswith("ok: 8 rows") and name in done.stdout
    assert done.stderr.count("warning: ") == 1 and name in done.stderr
    with pytest.warns(match=name):
        assert reelset.open(tmp_path)["id"] == [0, 1, 2, 3, 4, 5, 4, 5]


def test_shards_that_another_tool_rewrote_open_beside_the_old_manifest(tmp_path):
    (shard,) = write(tmp_path)
    table = pq.read_table(shard)
    pq.write_table(table.slice(1), shard)
    assert reelset.open(tmp_path)["id"] == [1, 2, 3, 4, 5]
    (error,) = reelset.verify(tmp_path).bad
    assert error.file == str(shard) and "its size is" in str(error)
    shard.unlink()
    for index in range(2):
        part = table.slice(3 * index, 2)
        pq.write_table(part, tmp_path / f"data/train-0000{index}-of-00002.parquet")
    with pytest.warns(match="does not list"):
        assert reelset.open(tmp_path)["id"] == [0, 1, 3, 4]


def small_shard(folder):
    rows = [
        {"text": f"a man opens {row}", "a": np.arange(row), "more": [np.ones(2), None]}
        for row in range(3)
    ]
    reelset.write(folder, rows, features={"a": "array", "more": ["array"]})
    (shard,) = folder.glob("data/*")
    return shard


def test_every_flipped_byte_of_a_shard_is_found(tmp_path):
    shard = small_shard(tmp_path)
    sound = shard.read_bytes()
    report = reelset.verify(tmp_path)
    assert report and report.unchecked == []
    footer = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    chance = random.Random(14)
    in_footer = chance.sample(range(footer, len(sound) - 8), 200)
    for place in [*range(footer), *in_footer, *range(len(sound) - 8, len(sound))]:
        flip(shard, place, 1 << chance.randrange(8))
        assert not reelset.verify(tmp_path, threads=1), place
        shard.write_bytes(sound)


def test_a_flipped_caption_names_its_shard(tmp_path, publish):
    shard = small_shard(tmp_path / "ds")
    flip(shard, shard.read_bytes().index(b"a man opens") + 3, 32)
    source = publish(tmp_path / "ds")
    assert reelset.open(source)[0]["text"] == "a mAn opens 0"
    done = cli("verify", source, "--json", status=1)
    assert done.stderr == "error: 1 file of the dataset is damaged\n"
    (bad,) = json.loads(done.stdout)["bad"]
    assert bad["file"].endswith(shard.name) and bad["row"] is None and "checksum" in bad["error"]
    assert not reelset.verify(f"{source}/data/{shard.name}")
    assert not reelset.verify(reelset.open(source).select([2]))


def test_a_sound_shard_of_another_build_is_not_the_listed_one(tmp_path):
    (ours,) = write(tmp_path / "ours", ROWS[:1])
    (other,) = write(tmp_path / "other", [{**ROWS[1], "id": 0}])
    assert ours.stat().st_size == other.stat().st_size
    shutil.copy(other, ours)
    assert [error.file for error in reelset.verify(tmp_path / "ours").bad] == [str(ours)]


def test_a_damaged_manifest_is_reported(tmp_path):
    write(tmp_path)
    flip(tmp_path / "reelset.json", 0)
    assert [error.file for error in reelset.verify(tmp_path).bad] == [f"{tmp_path}/reelset.json"]


def test_the_first_release_is_checked_as_far_as_it_can_be(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "old")
    report = reelset.verify(folder)
    assert report and report.unchecked
    assert all("page headers" in gap for gap in report.unchecked)
    assert json.loads(cli("verify", folder, "--json").stdout)["unchecked"] == report.unchecked
    assert f"not checked: {report.unchecked[0]}\n" in cli("verify", folder).stdout
    shard = min(folder.glob("data/train-*"))
    chunks = pq.read_metadata(shard).row_group(0).to_dict()["columns"]
    (take,) = [chunk for chunk in chunks if chunk["path_in_schema"] == "take"]
    start = take["dictionary_page_offset"] or take["data_page_offset"]
    for place in [*range(4), *range(start, start + take["total_compressed_size"])]:
        flip(shard, place)
        assert not reelset.verify(folder, split="train"), place
        flip(shard, place)


def test_foreign_shards_and_views_say_what_was_left_out(tmp_path):
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "foreign.parquet")
    report = reelset.verify(tmp_path / "foreign.parquet")
    assert report and "no checksum" in report.unchecked[0]
    write(tmp_path / "ds", shard_size=350_000)
    dataset = reelset.open(tmp_path / "ds")
    (gap,) = reelset.verify(dataset.select([4, 1, 4])).unchecked
    assert "leaves out 4 of the stored rows" in gap
    (gap,) = reelset.verify(dataset.select_columns(["id"])).unchecked
    assert "columns" in gap and gap.endswith(": a")
    shuffled = reelset.concat([dataset.select([5, 3, 1]), dataset.select([0, 2, 4])])
    assert reelset.verify(shuffled).unchecked == []
    flip(min(tmp_path.glob("ds/data/*")), 0)
    assert not reelset.verify(shuffled)


def test_a_remote_byte_is_fetched_about_once(tmp_path, site):
    chance = np.random.default_rng(0)
    rows = [{"a": chance.integers(0, 256, 300_000, np.uint8), "id": row} for row in range(12)]
    write(tmp_path / "ds", rows, shard_size=1_500_000)
    site.files = {f"/ds/{name}": content for name, content in tree(tmp_path / "ds").items()}
    assert reelset.verify(f"{site.url}/ds/")
    assert 3_600_000 < site.bytes_sent < 1.05 * sum(map(len, site.files.values()))


def build_linked(tmp_path, out, ending, *options):
    """Two rows that name `files/a.mp4`, which ends with a box that players pass over."""
    source = tmp_path / "source"
    source.mkdir(exist_ok=True)
    content = SAMPLES[0].read_bytes() + (8 + len(ending)).to_bytes(4, "big") + b"free" + ending
    (source / "a.mp4").write_bytes(content)
    (source / "metadata.csv").write_text("file_name,start,end\na.mp4,0,0.2\na.mp4,0.2,0.4\n")
    cli("build", source, out, "--max-cell-size", "1kB", *options)
    return content


def test_a_linked_file_is_compared_with_its_record(tmp_path):
    import xxhash

    out = tmp_path / "ds"
    content = build_linked(tmp_path, out, b"one")
    edit_manifest(out, lambda manifest: manifest.pop("file_checks", None))
    report = reelset.verify(out)
    assert report and report.unchecked[0].endswith("files/a.mp4")

    record = {"size": len(content), "checksum": xxhash.xxh3_64_hexdigest(content)}
    edit_manifest(out, lambda manifest: manifest.update(file_checks={"files/a.mp4": record}))
    report = reelset.verify(out)
    assert report and report.unchecked == []
    for other, why in [(content[:-1] + b"!", "checksum"), (SAMPLES[1].read_bytes(), "size")]:
        (out / "files/a.mp4").write_bytes(other)
        bad = reelset.verify(out).bad
        assert [(error.row, error.column) for error in bad] == [(0, "video"), (1, "video")]
        assert all(why in str(error) and error.file.endswith("files/a.mp4") for error in bad)


@pytest.mark.parametrize("inside", ["", "/data/*.parquet"])
@pytest.mark.parametrize("storage", ["disk", "first release", "s3"])
def test_an_open_dataset_never_reads_a_new_file(request, tmp_path, storage, inside):
    out = tmp_path / "ds"
    if storage == "s3":
        request.getfixturevalue("s3")
        out = f"s3://data/{tmp_path.name}"
    build_linked(tmp_path, out, b"one")
    if storage == "first release":
        edit_manifest(out, lambda manifest: manifest.pop("file_checks", None))
    dataset = reelset.open(f"{out}{inside}")
    row = dataset[0]
    new = build_linked(tmp_path, out, b"two", "--overwrite")
    reads = [lambda: dataset.open_file(1).read(), lambda: row["video"][0]]
    if storage != "s3":
        reads.append(lambda: dataset.cast_column("video", reelset.Video(decode=False))[0])
    for read in reads:
        with pytest.raises(reelset.CorruptError, match="open it again"):
            read()
    assert reelset.open(out).open_file(1).read() == new


def test_an_append_and_another_split_leave_an_open_dataset_alone(tmp_path):
    out = tmp_path / "ds"
    old = build_linked(tmp_path, out, b"one")
    dataset = reelset.open(out)
    build_linked(tmp_path, out, b"two", "--append")
    reelset.write(out, dataset.select([0]), split="test")
    assert dataset.open_file(1).read() == old
    with warnings.catch_warnings(action="error"):
        assert len(reelset.open(out)) == 4


def test_links_into_another_repo_share_one_commit(tmp_path, hub):
    for name in "ab":
        hub.put(f"acme/clips/{name}.mp4", name.encode())
    links = [{"bytes": None, "path": f"hf://datasets/acme/clips/{name}.mp4"} for name in "ab"]
    pq.write_table(pa.table({"video": links}), tmp_path / "links.parquet")
    dataset = reelset.open(tmp_path / "links.parquet")
    assert dataset.open_file(0, "video").read() == b"a"
    hub.stats()
    assert dataset.open_file(1, "video").read() == b"b"
    assert not [entry for entry in hub.stats()["log"] if "main" in entry["path"]]
