"""Reading from and writing to a real S3 server."""

import os
import subprocess
import sys
import uuid

import pytest
import reelset
from support import cli
from urls import archived, copy_npy, fetch, links, noise, npy, open_url, read_at

CONTENT = noise(5_000_000)
VIDEO = {"video": reelset.Video()}


@pytest.fixture
def top(s3):
    return f"s3://data/{uuid.uuid4().hex}"


def test_objects_members_and_presigned_urls(s3, top):
    url = s3.put(f"{top}/a b+%é.mp4", CONTENT)
    assert read_at(open_url(url), 4_000_000, 100) == CONTENT[4_000_000:4_000_100]
    assert fetch(url) == CONTENT
    assert fetch(s3.put(f"{top}/empty.mp4", b"")) == b""
    assert fetch("zip://a::" + s3.put(f"{top}/a.zip", archived("zip", {"a": CONTENT}))) == CONTENT
    object_ = {"Bucket": "data", "Key": url.removeprefix("s3://data/")}
    assert fetch(s3.client.generate_presigned_url("get_object", object_)) == CONTENT


def test_a_prefix_is_a_folder(s3, top):
    for name in ("set/cat/a.mp4", "set/dog/b.mp4", "set-other/c.mp4"):
        s3.put(f"{top}/{name}", name.encode())
    s3.put(f"{top}/set/cat/", b"")
    dataset = reelset.open(f"{top}/set")
    read = [dataset.open_file(row, "video").read() for row in range(len(dataset))]
    assert read == [b"set/cat/a.mp4", b"set/dog/b.mp4"]


def test_refusals_say_why(s3, top, monkeypatch):
    for url in (f"{top}/missing", "s3://missing/set"):
        with pytest.raises(FileNotFoundError, match="no such"):
            reelset.open(url)
    url = s3.put(f"{top}/a.mp4", b"a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "false" if s3.checks_signatures else "true")
    with pytest.raises(PermissionError, match="check the credentials"):
        fetch(url)


@pytest.mark.parametrize("size", [len(CONTENT), 1000])
def test_a_changed_object_is_an_error_and_then_read_anew(s3, top, size):
    url = s3.put(f"{top}/a.mp4", CONTENT)
    file = open_url(url)
    assert file.read(10) == CONTENT[:10]
    s3.put(url, noise(size, 1))
    with pytest.raises(reelset.Error, match="changed"):
        read_at(file, 4_000_000, 10)
    assert fetch(url) == noise(size, 1)


def test_a_reader_outlasts_a_new_column_but_not_another_shard(s3, top):
    rows = [{"video": noise(300_000, seed)} for seed in range(4)]
    reelset.write(top, rows, features=VIDEO)

    def elsewhere(code):
        """A writer in this process would put the shard in the reader's cache."""
        script = f"import reelset; top = {top!r}; {code}"
        subprocess.run(
            [sys.executable, "-c", script], env=os.environ | {"REELSET_CACHE_SIZE": "0"}, check=True
        )

    dataset = reelset.open(top)
    begun = dataset.open_file(0, "video")
    assert begun.read(10) == rows[0]["video"][:10]
    for row, name in enumerate(["first", "second"], 1):
        elsewhere(f"reelset.add_columns(top, dict({name}=[1, 2, 3, 4]))")
        assert dataset.open_file(row, "video").read() == rows[row]["video"]
    assert read_at(begun, 0, -1) == rows[0]["video"]
    elsewhere("reelset.write(top, reelset.open(top).select([3, 2, 1, 0] * 2), overwrite=True)")
    with pytest.raises(reelset.Error, match="changed"):
        dataset.open_file(3, "video").read()


def test_objects_are_cached_on_disk(s3, top, tmp_path):
    assert copy_npy(s3.put(f"{top}/a.npy", npy(1_000_000)), tmp_path) == npy(1_000_000)
    assert "1.0 MB of" in cli("cache").stdout


def test_writing_gives_the_same_files_as_on_disk(s3, top, tmp_path):
    rows = [{"video": noise(9_000_000, seed)} for seed in range(3)]
    for out in (top, tmp_path / "set"):
        reelset.write(out, rows, features=VIDEO)
    local = (tmp_path / "set").rglob("*.*")
    assert s3.files(top) == {str(p.relative_to(tmp_path / "set")): p.read_bytes() for p in local}
    assert reelset.open(top).open_file(2, "video").read() == rows[2]["video"]


def test_a_failed_write_leaves_no_object_and_no_parts(s3, top):
    def rows():
        yield from ({"video": noise(9_000_000, seed)} for seed in range(2))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        reelset.write(top, rows(), features=VIDEO)
    assert s3.files(top) == {}
    uploads = s3.client.list_multipart_uploads(Bucket="data").get("Uploads", [])
    assert not [upload for upload in uploads if upload["Key"].startswith(top.split("/")[-1])]


def test_credentials_serve_only_the_datasets_own_bucket(s3, hub, top, tmp_path):
    own, other = s3.put(f"{top}-beside/a.mp4", b"own"), s3.put("s3://other/a.mp4", b"other")
    table = links(own, other, f"zip://a::{other}")
    dataset = reelset.open(s3.put(f"{top}/train.parquet", table))
    assert dataset.open_file(0, "video").read() == b"own"
    on_hub = reelset.open(hub.put("acme/set/train.parquet", table))
    for source, row in [(dataset, 1), (dataset, 2), (on_hub, 0)]:
        with pytest.raises(PermissionError, match=r"another bucket.*--allow s3://"):
            source.open_file(row, "video")
    assert reelset.open(top, allow="s3://other").open_file(1, "video").read() == b"other"
    (tmp_path / "train.parquet").write_bytes(table)
    assert reelset.open(tmp_path / "train.parquet").open_file(1, "video").read() == b"other"
