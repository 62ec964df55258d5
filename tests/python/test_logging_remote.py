"""The log says why a request was repeated or a whole file was read, and holds no secret."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli
from urls import archived, fetch, noise, npy, open_url, read_at

TOKEN = "hf_good"
CONTENT = noise(5_000_000)
RETRIED = (
    r"acme/private@\w+/a\.npy: try 1 of 7 failed: http://127\.0\.0\.1:\d+ answered 503 Service "
    r"Unavailable; trying again in 0\.[12] s"
)


@pytest.fixture
def url(hub, monkeypatch):
    """A private file, whose first download fails."""
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.faults({"kind": "503"})
    return hub.put("acme/private/a.npy", npy(1_000_000))


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "reelset")
    return caplog


def command_log(url, folder, *options):
    return cli("convert", url, folder / "copy.npy", *options).stderr


def python_log(url, folder):
    code = "import sys, urls; urls.fetch(sys.argv[1])"
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    command, variables = [sys.executable, "-c", code, url], {**os.environ, "PYTHONPATH": path}
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_the_verbose_flag_explains_a_retry(url, tmp_path):
    assert re.search(RETRIED, command_log(url, tmp_path, "-v"))


@pytest.mark.parametrize("log_of", [command_log, python_log])
def test_the_variable_explains_a_retry(url, tmp_path, monkeypatch, log_of):
    monkeypatch.setenv("REELSET_LOG", "debug")
    assert re.search(RETRIED, log_of(url, tmp_path))


def test_pythons_logging_explains_a_retry(url, log):
    fetch(url)
    [record] = [record for record in log.records if re.search(RETRIED, record.message)]
    assert (record.name, record.levelname) == ("reelset.remote", "DEBUG")


@pytest.mark.parametrize("log_of", [command_log, python_log])
def test_nothing_is_logged_by_default(hub, url, tmp_path, log_of):
    assert not re.search("(?i)debug|503|again", log_of(url, tmp_path))
    assert hub.stats()["faults_fired"] == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"kind": "429", "on": "hub", "match": "a.mp4"}, r"429 .*again in 1\.[12] s"),
        ({"kind": "503", "times": 2}, r"try 2 of 7 failed: .* 503 "),
        ({"kind": "expired"}, "its signed address answered 403 Forbidden; asking the Hub"),
        ({"kind": "cut", "bytes": 100_000}, "cut short; resuming at once from byte 100000"),
        ({"kind": "ignore_range"}, "ignored the range; asking for it once more"),
        ({"kind": "ignore_range", "times": -1}, "ignores ranges, so the whole file of 5.0 MB"),
    ],
)
def test_each_fault_is_explained(hub, log, fault, said):
    url = hub.put("acme/set/a.mp4", CONTENT)
    hub.faults(fault)
    assert read_at(open_url(url), 0, 1_000_000) == CONTENT[:1_000_000]
    assert re.search(rf"hf://datasets/acme/set@\w+/a\.mp4: .*{said}", log.text)


def test_a_read_that_goes_well_logs_no_request(hub, log):
    assert fetch(hub.put("acme/set/a.mp4", CONTENT)) == CONTENT
    assert not [record for record in log.records if record.name == "reelset.remote"]


@pytest.mark.parametrize("log_of", [command_log, python_log])
def test_the_log_holds_no_token_and_no_signature(hub, url, tmp_path, monkeypatch, log_of):
    monkeypatch.setenv("REELSET_LOG", "trace")
    kinds = ["expired", "expired", "503", "cut"]
    faults = [{"kind": kind, "skip": turn} for turn, kind in enumerate(kinds)]
    hub.faults({"kind": "503", "on": "hub"}, *faults)
    text = log_of(url, tmp_path)
    assert hub.stats()["faults_fired"] == 5
    assert "signed address" in text and "does not work" in text and "answered 503" in text
    assert not re.search(f"{TOKEN}|Bearer|Signature|Expires", text)


def test_a_signed_url_is_logged_without_its_query(site, log):
    site.files["/a.tgz"] = archived("tar.gz", {"a.mp4": CONTENT})
    site.habits.add("no ranges")
    signed = site.url.replace("//", "//me:secret@") + "/a.tgz?signature=secret"
    assert fetch(f"tar://a.mp4::{signed}") == CONTENT
    assert f"{site.url}/a.tgz: the server ignores ranges" in log.text
    assert f"{site.url}/a.tgz: a tar that is compressed with Gzip" in log.text
    assert "secret" not in log.text


def test_a_stores_failed_request_is_logged_without_its_credentials(hub, log, monkeypatch):
    # The stand-in serves as a store that fails once, and then has no such bucket.
    hub.faults({"kind": "503", "on": "hub"})
    for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL"):
        monkeypatch.setenv(name, hub.endpoint)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "secret")
    with pytest.raises(FileNotFoundError):
        fetch("s3://data/a.mp4")
    assert f"HEAD {hub.endpoint}/data/a.mp4 failed: the store answered 503" in log.text
    assert "secret" not in log.text
