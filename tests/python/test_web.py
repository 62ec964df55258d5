"""Plain HTTP, from servers of every quality."""

import json
import os
import ssl
import subprocess

import pytest
import reelset
from support import CLIPS, cli
from urls import copy_npy, fetch, links, noise, npy, open_url, read_at

CONTENT = noise(3_000_000)
HABITS = ["", "no head", "no etag", "no version", "no ranges", "no length", "short ranges"]


@pytest.mark.parametrize("habit", [*HABITS, "stall once"])
def test_any_server_gives_the_right_bytes(site, monkeypatch, habit):
    monkeypatch.setenv("REELSET_TIMEOUT", "1")
    site.files["/a b.mp4"], site.redirects["/moved"], site.habits = CONTENT, "/a%20b.mp4", {habit}
    file = open_url(f"{site.url}/moved")
    for start, size in [(2_000_000, 500_000), (5, 10), (2_999_990, 10), (0, len(CONTENT))]:
        assert read_at(file, start, size) == CONTENT[start : start + size]
    # Where `Range` is ignored, one answer is dropped and the next is kept.
    assert site.bytes_sent <= len(CONTENT) * {"no ranges": 2, "stall once": 1.2}.get(habit, 1) + 1


@pytest.mark.parametrize("habit", ["", "no head", "no etag"])
@pytest.mark.parametrize("size", [len(CONTENT), 1000])
def test_a_changed_file_is_an_error_and_then_read_anew(site, habit, size):
    site.files["/a.mp4"], site.habits = CONTENT, {habit}
    file = open_url(f"{site.url}/a.mp4")
    assert file.read(10) == CONTENT[:10]
    site.files["/a.mp4"] = noise(size, 1)
    with pytest.raises(reelset.Error, match="changed"):
        read_at(file, 2_000_000, 10)
    assert fetch(f"{site.url}/a.mp4") == noise(size, 1)


def test_a_file_with_no_version_is_never_cached(site):
    site.habits = {"no version"}
    for seed in range(2):
        site.files["/a.mp4"] = noise(1000, seed)
        assert fetch(f"{site.url}/a.mp4") == noise(1000, seed)


def test_errors_hold_no_signature_or_password(site):
    site.redirects.update({"/loop": "/loop?secret", "/local": "file:///etc/passwd?secret"})
    url = site.url.replace("//", "//me:secret@")
    for path, words in [("missing", "404"), ("loop", "without end"), ("local", "other than HTTP")]:
        with pytest.raises(reelset.Error, match=f"{site.url}/{path}.*{words}") as caught:
            fetch(f"{url}/{path}?signature=secret")
        assert "secret" not in str(caught.value)
    with pytest.raises(reelset.NetworkError, match="cannot reach") as caught:
        fetch("http://127.0.0.1:9/a.mp4?signature=secret")
    assert "secret" not in str(caught.value)


def test_a_dataset_on_a_web_server(site, tmp_path):
    clip = sorted(CLIPS.rglob("*.mp4"))[0]
    reelset.write(tmp_path / "set", [{"video": clip}], features={"video": reelset.Video()})
    for path in (tmp_path / "set").rglob("*.*"):
        site.files[f"/{path.relative_to(tmp_path)}"] = path.read_bytes()
    site.files.update({"/links/a.parquet": links("../a b.mp4"), "/a b.mp4": clip.read_bytes()})
    for url in ("set/", "links/a.parquet"):
        assert reelset.open(f"{site.url}/{url}").open_file(0, "video").read() == clip.read_bytes()


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_the_other_stores_take_their_variables(site, monkeypatch, scheme):
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "AZURE", "SERVICE_"))]:
        monkeypatch.delenv(name)
    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
    variables = {
        "GOOGLE_BASE_URL": site.url,
        "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps({**account, "disable_oauth": True}),
        "AZURE_STORAGE_ENDPOINT": site.url,
        "AZURE_STORAGE_ACCOUNT_NAME": "account",
        "AZURE_STORAGE_SAS_TOKEN": "sig=secret",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    site.files["/bucket/a.mp4"] = CONTENT
    file = open_url(f"{scheme}://bucket/a.mp4")
    assert read_at(file, 1000, 10) == CONTENT[1000:1010]
    assert site.bytes_sent < 100_000
    site.habits = {"no ranges"}
    with pytest.raises(reelset.NetworkError) as caught:
        read_at(file, 2_000_000, 10)
    assert "secret" not in str(caught.value)


def test_https_checks_the_certificate(site, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    site.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site.tls.load_cert_chain(certificate, key)
    site.files["/a.npy"] = npy(1000)
    url = site.url.replace("http", "https") + "/a.npy"
    assert "certificate" in copy_npy(url, tmp_path, status=1)
    trusting = {**os.environ, "SSL_CERT_FILE": str(certificate)}
    assert copy_npy(url, tmp_path, env=trusting) == npy(1000)


@pytest.mark.parametrize("name", ["a.mp4", "a.parquet", "a.zip", "a.npy", "a.csv", "link.parquet"])
def test_no_command_shows_the_signature_of_a_bad_file(site, tmp_path, name):
    site.files[f"/{name}"] = site.files["/bad.mp4"] = noise(5000)
    site.files["/link.parquet"] = links(f"{site.url}/bad.mp4?signature=secret")
    commands = [["verify"], ["convert", "a.npz"], ["build", "out"]]
    commands += [["frames", "--indices", 0, "-o", "a.npy", "--row", row] for row in (0, 1)]
    for command, *options in commands:
        url = f"{site.url}/{name}?signature=secret"
        done = cli(command, url, *options, status=1, cwd=tmp_path)
        assert "secret" not in done.stdout + done.stderr, command
