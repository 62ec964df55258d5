"""A store's faults lose no shard, leave no parts behind, and each raise their own error."""

import signal
import subprocess

import pytest
import reelset
from servers import running
from store_server import error_xml
from support import BINARY, cli, make_video
from urls import fetch, noise, open_url, read_at

STAGED, PUBLISHED = "set/.reelset-build/", "set/data/"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "a.mp4"
    make_video(path)
    return path


def assert_published(store, url, clip):
    assert reelset.open(url).open_file(0, "video").read() == clip.read_bytes()
    assert not store.shards(STAGED) and not store.unfinished_deletes


def stop_while_waiting(store, stop, *arguments):
    """Runs the command until it waits for the store, and returns its status after the signal."""
    with running([BINARY, *arguments], stderr=subprocess.DEVNULL) as process:
        assert store.is_waited_for.wait(60)
        process.send_signal(stop)
        return process.wait(30)


@pytest.mark.parametrize(("scheme", "fault"), [("s3", None), ("az", None), ("az", "slow")])
def test_a_copy_that_the_store_vouches_for_is_not_read_back(store, clip, scheme, fault):
    store.fault = fault
    cli("build", clip.parent, f"{scheme}://box/set")
    assert not [key for method, key in store.log if method == "GET" and key.startswith(PUBLISHED)]
    assert_published(store, f"{scheme}://box/set", clip)


def test_a_pending_copy_with_no_status_is_compared_until_it_arrives(store, clip):
    store.fault = "unmarked"
    cli("build", clip.parent, "az://box/set")
    assert_published(store, "az://box/set", clip)


@pytest.mark.parametrize(
    ("scheme", "fault", "why"),
    [
        ("az", "fails", "failed;"),
        ("az", "stuck", "made no progress for 2 s"),
        ("s3", "error", "failed with AccessDenied"),
        ("s3", "blank", "differs"),
        ("s3", "stale", "differs"),
        ("s3", "short", "differs"),
    ],
)
def test_a_failed_copy_keeps_the_staged_shard(store, clip, monkeypatch, scheme, fault, why):
    monkeypatch.setenv("REELSET_TIMEOUT", "2")
    url, store.fault = f"{scheme}://box/set", fault
    message = cli("build", clip.parent, url, status=1).stderr
    assert why in message and "secret" not in message
    [shard] = store.shards(STAGED)
    store.fault = None
    cli("build", clip.parent, url)
    assert store.shards(PUBLISHED) == [shard]
    assert_published(store, url, clip)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_copy_that_was_pending_at_a_stop_is_made_again(store, clip, monkeypatch, stop, status):
    monkeypatch.setenv("REELSET_TIMEOUT", "100")
    store.fault = "stuck"
    assert stop_while_waiting(store, stop, "build", clip.parent, "az://box/set") == status
    assert len(store.shards(STAGED)) == 1
    store.fault = "slow"
    cli("build", clip.parent, "az://box/set")
    assert_published(store, "az://box/set", clip)


@pytest.mark.parametrize("fault", ["stuck", None])
def test_an_upload_that_ends_in_its_last_request_is_aborted(store, tmp_path, fault):
    reelset.write(tmp_path / "set", [{"noise": noise(9_000_000)}])
    store.fault = fault
    if fault:
        stop_while_waiting(store, signal.SIGINT, "cast", tmp_path / "set", "s3://box/set")
    else:
        cli("cast", tmp_path / "set", "s3://box/set", status=1)
    assert store.is_waited_for.is_set() and not store.uploads


@pytest.mark.parametrize(
    ("scheme", "status", "code", "error", "why"),
    [
        ("s3", 404, "NoSuchBucket", FileNotFoundError, "no such bucket"),
        ("s3", 404, "NoSuchKey", FileNotFoundError, "no such file"),
        ("s3", 401, "Unauthorized", PermissionError, "refused access"),
        ("s3", 403, "AccessDenied", PermissionError, "refused access"),
        ("az", 403, "AuthenticationFailed", PermissionError, "refused access"),
        ("s3", 503, "SlowDown", reelset.NetworkError, "SlowDown"),
        # The words of other failures decide nothing.
        ("s3", 500, "NoSuchBucket", reelset.NetworkError, "500"),
    ],
)
def test_a_refused_listing_is_told_by_its_status(store, scheme, status, code, error, why):
    store.refusal = lambda method, query: method == "GET" and (status, error_xml(code))
    with pytest.raises(error, match=why) as caught:
        reelset.open(f"{scheme}://box/set")
    assert "secret" not in str(caught.value)


def test_a_missing_container_is_told_by_its_header(store):
    store.refusal = lambda method, query: (404, b"", {"x-ms-error-code": "ContainerNotFound"})
    with pytest.raises(FileNotFoundError, match="no such bucket"):
        reelset.open("az://box/set")


@pytest.mark.parametrize("name", ["NoSuchBucket", "latest/api/token"])
def test_a_files_name_does_not_decide_its_error(store, name):
    store.refusal = lambda method, query: (503,)
    with pytest.raises(reelset.NetworkError, match="503"):
        fetch(f"s3://box/{name}")


def test_a_range_past_the_end_means_that_the_file_changed(store):
    store.objects["a.mp4"] = noise(1_000_000)
    file = open_url("s3://box/a.mp4")
    store.refusal = lambda method, query: (416,)
    with pytest.raises(reelset.Error, match="changed"):
        read_at(file, 900_000, 10)


def test_a_failed_precondition_means_that_the_file_is_there(store):
    store.refusal = lambda method, query: method == "PUT" and (412,)
    with pytest.raises(FileExistsError):
        reelset.write("s3://box/set", [{"n": 1}])


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (403, PermissionError, "no credentials"),
        (404, PermissionError, "no credentials"),
        (503, reelset.NetworkError, "503"),
    ],
)
def test_the_metadata_service_has_no_credentials_or_is_down(
    store, monkeypatch, status, error, cause
):
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", store.url)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    store.refusal = lambda method, query: (status,)
    with pytest.raises(error, match=cause):
        fetch("s3://box/a.mp4")
    assert set(store.log) == {("PUT", "latest/api/token")}
