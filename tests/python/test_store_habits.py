"""Stores that differ from the plainest S3: other regions, narrow policies, and missing features."""

import hashlib
import os
import re
import ssl
import subprocess

import pytest
import reelset
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from store_server import error_xml
from support import cli
from urls import copy_npy, fetch, links, npy

ROWS = [{"n": 1}, {"n": 2}]
DENIED = (403, error_xml("AccessDenied"))


def assert_written(store, url="s3://box/set"):
    assert list(reelset.open(url)) == ROWS
    assert not [key for key in store.objects if ".reelset-build" in key]


def is_signed_for(request, region):
    """Whether botocore comes to the same signature."""
    names, signature = re.search(
        r"Headers=(.*), Signature=(\w+)", request.headers["Authorization"]
    ).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    copy = AWSRequest(
        request.command, request.server.url + request.path, headers, params=request.query
    )
    copy.context["timestamp"] = headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials("test", "test"), "s3", region)
    expected = signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)
    return (
        signature == expected
        and headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
    )


@pytest.mark.parametrize(("status", "assumed"), [(301, None), (400, "us-west-2")])
def test_a_bucket_is_followed_to_its_region(store, monkeypatch, status, assumed):
    if assumed:
        monkeypatch.setenv("AWS_REGION", assumed)
    misdirected = []

    def habit(request):
        if "/eu-north-1/" not in request.headers["Authorization"]:
            misdirected.append(request.command)
            return status, error_xml("PermanentRedirect"), {"x-amz-bucket-region": "eu-north-1"}
        return not is_signed_for(request, "eu-north-1") and (
            403,
            error_xml("SignatureDoesNotMatch"),
        )

    store.habit = habit
    reelset.write("s3://box/set", ROWS)
    assert_written(store)
    assert len(misdirected) <= 2


@pytest.mark.parametrize("how", [501, 400, "variable"])
def test_a_store_need_not_have_conditional_puts(store, monkeypatch, how):
    monkeypatch.setenv("REELSET_RETRIES", "2")
    if how == "variable":
        monkeypatch.setenv("AWS_CONDITIONAL_PUT", "disabled")
    refused = []
    refusal = (how, error_xml("NotImplemented"))
    store.habit = lambda request: (
        request.headers["If-None-Match"] and (refused.append(1) or refusal)
    )
    reelset.write("s3://box/set", ROWS)
    assert_written(store)
    assert len(refused) == (how != "variable")


def test_without_conditional_puts_another_writers_journal_stays(store):
    def habit(request):
        if request.headers["If-None-Match"]:
            store.objects[request.key] = b"theirs"
            return (501,)

    store.habit = habit
    with pytest.raises(FileExistsError):
        reelset.write("s3://box/set", ROWS)
    assert b"theirs" in store.objects.values()


def test_a_put_that_was_stored_and_then_retried_is_not_another_writers(store, monkeypatch):
    monkeypatch.setenv("REELSET_RETRIES", "1")

    def habit(request):
        if request.headers["If-None-Match"] and request.key not in store.objects:
            store.objects[request.key] = request.body
            return (500,)

    store.habit = habit
    reelset.write("s3://box/set", ROWS)
    assert_written(store)


def test_a_store_need_not_have_bulk_deletes(store):
    store.habit = lambda request: "delete" in request.query and (501,)
    reelset.write("s3://box/set", ROWS)
    assert_written(store)


@pytest.mark.parametrize("scheme", ["s3", "az"])
@pytest.mark.parametrize("key", ["logs//x.txt", "/x.txt", "../x.txt", "x\x01.txt"])
def test_a_key_that_cannot_be_named_is_left_out_with_a_warning(store, scheme, key):
    store.objects |= {"set/a & b.parquet": links("a.mp4"), f"set/{key}": b"x"}
    for source in ("set", "set/*.parquet"):
        assert "a.mp4" in cli("head", f"{scheme}://box/{source}").stdout
    assert "is left out: set/" in cli("head", f"{scheme}://box/set").stderr


def test_a_dataset_opens_with_the_right_to_get_alone(store, tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"video")
    reelset.write(
        "s3://box/set", [{"video": tmp_path / "a.mp4"}], features={"video": reelset.Video()}
    )
    store.objects["plain/a.parquet"] = links("a.mp4")
    store.habit = lambda request: request.key not in store.objects and DENIED
    assert reelset.open("s3://box/set").open_file(0, "video").read() == b"video"
    assert len(reelset.open("s3://box/plain/a.parquet")) == 1
    for url in ("s3://box/plain", "s3://box/plain/*.parquet", "s3://box/missing.mp4"):
        with pytest.raises(PermissionError, match="s3:ListBucket"):
            reelset.open(url)


def test_a_folder_opens_with_the_right_to_list_only_that(store):
    store.objects["set/a.parquet"] = links("a.mp4")
    store.habit = lambda request: (
        not request.query.get("prefix", request.key).startswith("set/") and DENIED
    )
    assert len(reelset.open("s3://box/set")) == 1


def test_an_expired_session_is_named(store):
    store.habit = lambda request: (400, error_xml("ExpiredToken"))
    for read in (fetch, reelset.open):
        with pytest.raises(PermissionError, match="credentials have expired"):
            read("s3://box/a.mp4")


@pytest.mark.parametrize(("version", "warnings"), [("v1", 1), ("null", 0)])
def test_a_bucket_that_keeps_versions_is_warned_of(store, tmp_path, version, warnings):
    store.more_headers["x-amz-version-id"] = version
    reelset.write(tmp_path / "set", ROWS)
    assert (
        cli("cast", tmp_path / "set", "s3://box/set").stderr.count("keeps old versions") == warnings
    )


def test_aws_ca_bundle_is_trusted(store, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    store.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    store.tls.load_cert_chain(certificate, key)
    store.objects["a.npy"] = npy(100)
    env = os.environ | dict.fromkeys(
        ["AWS_ENDPOINT", "AWS_ENDPOINT_URL"], store.url.replace("http", "https")
    )
    copy_npy("s3://box/a.npy", tmp_path, env=env, status=1)
    env["AWS_CA_BUNDLE"] = str(certificate)
    assert copy_npy("s3://box/a.npy", tmp_path, env=env) == npy(100)
