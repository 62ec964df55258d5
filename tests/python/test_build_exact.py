"""A build never loses, doubles or changes data in silence."""

import ast
import json
import os
import subprocess
import tarfile
import threading
import zipfile

import pytest
import reelset
import xxhash
from building import SAMPLES, paths, put, rows, skipped, tree
from reelset import _reelset
from reelset._build import Settings, report_from
from support import BINARY, cli


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def rewrite(path, offset=-1):
    """Change one byte in place, and let a second pass for the file."""
    before = path.stat()
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    with open(path, "r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))


def run_tasks(planned, settings):
    for index in range(sum(planned.rounds())):
        _reelset.run_build_task(planned.task(index), settings)


def build_after(change, src, out, **options):
    """Plan a build, call `change`, and then write and publish."""
    settings = Settings(**options)
    planned = _reelset.PlannedBuild(src, out, settings)
    try:
        change()
        run_tasks(planned, settings)
        return report_from(planned.finish())
    finally:
        planned.close()


def manifest(folder):
    return json.loads((folder / "reelset.json").read_text())


def contents(folder, split="train", column="video"):
    cells = [row[column] for row in rows(folder, split)]
    return [cell["bytes"] or (folder / cell["path"]).read_bytes() for cell in cells]


def assert_files_are_checked(folder):
    files = {name: data for name, data in tree(folder).items() if name.startswith("files/")}
    assert files and manifest(folder)["file_checks"] == {
        name: {"size": len(data), "checksum": xxhash.xxh3_64_hexdigest(data)}
        for name, data in files.items()
    }


def write_videos(folder, videos, **options):
    cells = [{"video": {"bytes": data, "path": name}} for name, data in videos]
    reelset.write(folder, cells, features={"video": "video"}, **options)


WAYS = [{}, {"max_cell_size": 10}, {"preset": "train"}, {"link": True}, {"share": True}]


@pytest.mark.parametrize("options", WAYS)
@pytest.mark.parametrize("change", [rewrite, os.remove])
def test_a_file_that_changes_after_the_plan_is_an_error(src, out, options, change):
    put(src, "a.mp4", "b.mp4")
    with pytest.raises(reelset.Error, match=r"b\.mp4.*changed during the build"):
        build_after(lambda: change(src / "b.mp4"), src, out, on_error="skip", **options)
    assert not (out / "reelset.json").exists()
    assert reelset.build(src, out, **options).splits == {"train": len(os.listdir(src))}


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_an_archive_that_changes_after_the_plan_is_an_error(src, out, tmp_path, name):
    put(src, "a.mp4", "b.mp4")
    archive = tmp_path / name

    def pack():
        if name == "a.zip":
            with zipfile.ZipFile(archive, "w") as packed:
                for file in sorted(src.iterdir()):
                    packed.write(file, file.name)
        else:
            with tarfile.open(archive, "w:gz" if name.endswith("gz") else "w") as packed:
                packed.add(src, ".")

    def change():
        rewrite(src / "b.mp4")
        pack()
        os.utime(archive, (1, 1))

    pack()
    with pytest.raises(reelset.Error, match="changed during the build"):
        build_after(change, archive, out, on_error="skip")
    reelset.build(archive, out, on_error="skip")
    assert contents(out) == [(src / name).read_bytes() for name in ["a.mp4", "b.mp4"]]


@pytest.mark.parametrize("share", [False, True])
def test_a_shard_that_changes_after_the_plan_is_no_skipped_row(src, out, tmp_path, share):
    dataset = tmp_path / "dataset"
    reelset.build(put(src, "a.mp4", "b.mp4"), dataset)
    (shard,) = dataset.glob("data/*")
    with pytest.raises(reelset.Error, match="changed during the build"):
        build_after(lambda: rewrite(shard, 2000), dataset, out, on_error="skip", share=share)
    rewrite(shard, 2000)
    assert not reelset.build(dataset, out, on_error="skip", share=share).skipped
    assert contents(out) == contents(dataset)


@pytest.mark.parametrize("how", ["embed", "external", "write"])
def test_a_file_that_is_rewritten_during_its_copy_is_never_stored_mixed(src, out, how):
    size = 32 << 20
    head = SAMPLES[0].read_bytes() + (8 + size).to_bytes(4, "big") + b"free"
    src.mkdir()
    path = src / "a.mp4"
    path.write_bytes(head + bytes(size))
    stop = threading.Event()

    def keep_rewriting():
        # Every version has a first byte that is equal to its last, or one ahead of it.
        with open(path, "r+b", buffering=0) as file:
            count = 0
            while not stop.is_set():
                count += 1
                for offset in (len(head), len(head) + size - 8):
                    os.pwrite(file.fileno(), count.to_bytes(8, "big"), offset)

    writer = threading.Thread(target=keep_rewriting)
    writer.start()
    try:
        if how == "write":
            reelset.write(out, [{"video": str(path)}], features={"video": "video"})
        else:
            reelset.build(
                src, out, on_error="skip", max_cell_size=size if how == "external" else None
            )
    except reelset.Error as error:
        assert "changed" in str(error) and not (out / "reelset.json").exists()
    else:
        (stored,) = contents(out)
        first, last = (int.from_bytes(part[:8], "big") for part in (stored[-size:], stored[-8:]))
        assert first - last in (0, 1)
    finally:
        stop.set()
        writer.join()


def test_external_files_have_checks_through_an_append_and_a_relink(src, out, tmp_path):
    reelset.build(put(src, "a.mp4"), out, max_cell_size=10)
    old = (src / "a.mp4").read_bytes()
    rewrite(src / "a.mp4")
    reelset.build(src, out, max_cell_size=10, append=True)
    assert contents(out) == [old, (src / "a.mp4").read_bytes()]
    assert_files_are_checked(out)
    report = reelset.build(out, out, link=True, overwrite=True)
    assert not any("lead out" in note for note in report.notes)
    assert_files_are_checked(out)


def test_a_receipt_with_no_checksum_gets_one(src, out):
    reelset.build(put(src, "a.mp4"), out, max_cell_size=10, part=(0, 1))
    stripped = 0
    for path in out.glob(".reelset-build/*.json"):
        receipt = json.loads(path.read_text())
        stripped += bool(receipt.get("Stored", {}).pop("checksum", None))
        path.write_text(json.dumps(receipt))
    assert stripped == 1
    reelset.build(src, out, max_cell_size=10, finish=True)
    assert_files_are_checked(out)


def test_an_append_takes_no_name_that_old_rows_link_to(src, out):
    put(src, "__x/a.mp4")
    table = src / "rows.csv"
    table.write_text("file_name\n__x/a.mp4\n__x/a.mp4\n")
    old = (src / "__x/a.mp4").read_bytes()
    reelset.build(table, out)
    rewrite(src / "__x/a.mp4")
    reelset.build(table, out, append=True)
    assert contents(out) == [old] * 2 + [(src / "__x/a.mp4").read_bytes()] * 2


def test_share_stores_equal_content_once_and_no_other(src, out, tmp_path):
    one = (put(src, "a.mp4") / "a.mp4").read_bytes()
    # It has the same size, start and middle.
    other = one[:-1] + b"x"
    names = ["a.mp4", None, "a.mp4", "b.mp4", "a.mp4/" + "\0é" * 200]
    dataset = tmp_path / "dataset"
    write_videos(dataset, zip(names, [one, one, other, one, SAMPLES[1].read_bytes()], strict=True))
    write_videos(dataset, [("c.mp4", other)], split="test")
    reelset.build(src, dataset, link=True, append=True)

    report = reelset.build(dataset, out, share=True, allow=src)
    assert not any("wastes" in note for note in report.notes)
    assert len(tree(out / "files")) == 3
    for split in ("train", "test"):
        assert contents(out, split) == contents(dataset, split)
    assert_files_are_checked(out)
    cli("verify", out)

    cli("build", dataset, dataset, "--share", "--overwrite", "--allow", src)
    assert len(tree(dataset / "files")) == 3
    for split in ("train", "test"):
        assert contents(dataset, split) == contents(out, split)


def test_copies_get_a_note_with_the_waste(src, out, tmp_path):
    video = SAMPLES[0].read_bytes()
    video += (100_000 - len(video) % 100_000).to_bytes(4, "big") + b"free"
    video += bytes(-len(video) % 100_000)
    write_videos(src, [("a.mp4", video)] * 3 + [("b.mp4", video[:-1] + b"x")])
    (note,) = reelset.build(src, out).notes
    assert "2 files repeat" in note and f"{2 * len(video) // 1000}" in note and "--share" in note
    assert contents(out) == contents(src)
    reelset.build(src, tmp_path / "fast", share=True, preset="train")
    assert paths(tmp_path / "fast") == ["files/a.mp4"] * 3 + ["files/b.mp4"]


def test_share_gives_a_damaged_cell_no_fresh_checksum(src, out, tmp_path):
    dataset = tmp_path / "dataset"
    reelset.build(put(src, "a.mp4", "b.mp4"), dataset)
    rewrite(next(dataset.glob("data/*")), 2000)
    assert reelset.build(dataset, out, share=True, on_error="skip").splits == {"train": 1}
    assert "checksum" in skipped(out)["row 0 of train"]


def test_links_that_lead_out_get_a_note(src, out):
    notes = reelset.build(put(src, "a.mp4"), out, link=True).notes
    assert any("../src/a.mp4 lead out of the dataset" in note for note in notes)


@pytest.mark.parametrize("name", ["-x", "น้ำ", "e\u0301", "a'b\"c\\d $e", "a\nb\x1b\u202e"])
def test_the_printed_commands_name_the_folder(src, tmp_path, name):
    put(src, "a.mp4")
    done = subprocess.run(
        [BINARY, "build", "--", src, name], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    _, load, also, upload = done.stdout.splitlines()
    for line in (load.removeprefix("Load it:"), also):
        assert ast.parse(line.strip()).body[0].value.args[0].value == name
    script = "printf '%s\\0' " + upload.removeprefix("Upload it:")
    words = subprocess.check_output(["bash", "-c", script], cwd=tmp_path).decode().split("\0")
    assert not words[2].startswith("-") and (tmp_path / words[2]).samefile(tmp_path / name)


@pytest.fixture
def two_splits(src, out):
    """A dataset whose splits each link to a file, and the content of the one in `test`."""
    put(src, "train/a.mp4", "test/b.mp4")
    reelset.build(src, out, max_cell_size=10)
    return (src / "test/b.mp4").read_bytes()


@pytest.mark.parametrize("options", [[], ["--link"], ["--share"], ["--preset", "train"]])
def test_a_build_in_place_replaces_only_its_split(out, two_splits, options):
    done = cli("build", out, out, "--split", "train", "--overwrite", *options)
    assert "train has 1 row, test has 1 row" in done.stdout
    assert contents(out, "test") == [two_splits] and len(contents(out)) == 1
    assert_files_are_checked(out)
    cli("verify", out)


def test_an_unfinished_build_of_one_split_carries_on(out, two_splits):
    before = tree(out)
    options = {"split": "train", "overwrite": True, "max_cell_size": 10}
    planned = _reelset.PlannedBuild(out, out, Settings(**options))
    run_tasks(planned, Settings(**options))
    planned.close()
    assert before.items() < tree(out).items()
    assert reelset.build(out, out, **options).reused_shards == 1
    # The manifest lists the same files in another order.
    assert tree(out) | {"reelset.json": b""} == before | {"reelset.json": b""}
    assert_files_are_checked(out)


def test_a_new_file_takes_no_name_that_a_kept_split_links_to(out, two_splits, tmp_path):
    new = put(tmp_path / "new", "test/b.mp4")
    report = reelset.build(new, out, split="train", overwrite=True, max_cell_size=10)
    assert report.splits == {"train": 1, "test": 1}
    assert contents(out) == [(new / "test/b.mp4").read_bytes()] != [two_splits]
    assert contents(out, "test") == [two_splits]
    assert len(tree(out / "files")) == 2


def test_other_splits_with_other_columns_are_set_aside(out, two_splits):
    done = cli("build", out, out, "--split", "train", "--overwrite", "--details")
    assert "warning" in done.stderr and '"test"' in done.stderr
    assert contents(out / ".reelset-replaced/test", "test") == [two_splits]


def test_a_whole_overwrite_names_the_splits_that_it_drops(src, out, two_splits):
    with pytest.warns(Warning, match="test"):
        report = reelset.build(src / "train", out, overwrite=True)
    assert report.splits == {"train": 1}
    assert "the dataset no longer has these splits: test" in report.notes


def test_classes_past_a_limit_are_refused_before_any_shard(src, out):
    put(src, "a.mp4")
    lines = [f"a.mp4,speaker number {number}\n" for number in range(5000)]
    (src / "metadata.csv").write_text("file_name,speaker\n" + "".join(lines))
    limited = {**os.environ, "REELSET_MAX_HEADER_BYTES": "150000"}
    done = cli("build", src, out, "--column", "speaker=class", status=1, env=limited)
    assert "could not be opened" in done.stderr and not out.exists()
