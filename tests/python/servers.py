"""Servers on loopback: a stand-in for the Hub, a real S3 server, and a plain web server.

`conftest.py` makes the fixtures `hub`, `s3` and `site` known to every test.
"""

import contextlib
import email.utils
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

HUB_SCRIPT = Path(__file__).with_name("hub_uploads.py")
S3_KEY, S3_SECRET = "reelset-key", "reelset-secret"


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Hub:
    """A running `hub_server.py`, whose repo `ns/name` is the folder `root/ns/name`."""

    def __init__(self, root, endpoint):
        self.root, self.endpoint = Path(root), endpoint

    def put(self, name, content):
        """Write `ns/name/path` and return its URL."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else Path(content).read_bytes())
        return f"hf://datasets/{name}"

    def stats(self):
        """What was served since the last call."""
        with urllib.request.urlopen(f"{self.endpoint}/_stats?reset=1") as answer:
            return json.load(answer)

    def set_tokens(self, by_repo):
        urllib.request.urlopen(f"{self.endpoint}/_private", json.dumps(by_repo).encode()).close()

    def faults(self, *rules):
        urllib.request.urlopen(f"{self.endpoint}/_faults", json.dumps(rules).encode()).close()


@contextlib.contextmanager
def serve_hub(root, *options, script=HUB_SCRIPT):
    """Run the stand-in, with the options that `hub_uploads.py --help` lists."""
    command = [sys.executable, script, root, *options]
    with running(command, stdout=subprocess.PIPE) as process:
        yield Hub(root, json.loads(process.stdout.readline())["endpoint"])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty Hub and a cold cache. `acme/private`, `acme/gated` and any push need `hf_good`."""
    guarded = ["--private", "acme/private=hf_good", "--gated", "acme/gated=hf_good"]
    options = [
        *guarded,
        "--moved",
        "acme/old=acme/new",
        "--page-size",
        3,
        "--writer",
        "acme=hf_good",
    ]
    with serve_hub(tmp_path / "hub", *options) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
        monkeypatch.setenv("REELSET_CACHE_DIR", str(tmp_path / "cache"))
        yield server


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def seaweed_command(folder, port, spare_ports):
    credentials = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
    user = {"name": "tester", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    ports = "master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc"
    options = {
        **dict(zip([*ports.split(), "s3.port.grpc"], spare_ports, strict=True)),
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 200,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port": port,
        "s3.port.iceberg": 0,
    }
    return ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]


class S3:
    """A running S3 server. `client` is boto3's, and `variables` point reelset at it."""

    def __init__(self, port):
        import boto3
        import botocore.config

        endpoint = f"http://127.0.0.1:{port}"
        self.variables = {
            "AWS_ENDPOINT": endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": S3_KEY,
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_REGION": "us-east-1",
        }
        self.checks_signatures = bool(shutil.which("weed"))
        self.client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            region_name="us-east-1",
            aws_access_key_id=S3_KEY,
            aws_secret_access_key=S3_SECRET,
            config=botocore.config.Config(signature_version="s3v4", retries={"max_attempts": 0}),
        )

    def put(self, url, source):
        """Upload bytes, a file or a whole folder to `s3://bucket/key`, and return that URL."""
        if not isinstance(source, bytes) and Path(source).is_dir():
            for path in Path(source).iterdir():
                self.put(f"{url}/{path.name}", path)
            return url
        bucket, key = url.removeprefix("s3://").split("/", 1)
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
        self.client.put_object(Bucket=bucket, Key=key, Body=content)
        return url

    def files(self, url):
        """The content of everything under `s3://bucket/prefix`, by relative name."""
        bucket, prefix = f"{url}/".removeprefix("s3://").split("/", 1)
        listing = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        keys = [item["Key"] for item in listing if not item["Key"].endswith("/")]
        read = self.client.get_object
        return {key[len(prefix) :]: read(Bucket=bucket, Key=key)["Body"].read() for key in keys}


@contextlib.contextmanager
def serve_s3(folder):
    """Run SeaweedFS, or else moto, with the buckets `data` and `other`."""
    port, *spare_ports = free_ports(8)
    if shutil.which("weed"):
        command = seaweed_command(folder, port, spare_ports)
    else:
        assert shutil.which("moto_server"), "no S3 server: scripts/test installs one"
        command = ["moto_server", "--host", "127.0.0.1", "--port", port]
    own = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        open(folder / "log", "w") as log,
        running(command, stdout=log, stderr=log, cwd=folder, env=own) as process,
    ):
        server, deadline = S3(port), time.monotonic() + 120
        for bucket in ("data", "other"):
            while True:
                try:
                    with contextlib.suppress(server.client.exceptions.BucketAlreadyOwnedByYou):
                        server.client.create_bucket(Bucket=bucket)
                    server.put(f"s3://{bucket}/ready", b"yes")
                    break
                except Exception:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.3)
        yield server
    for own_port in (port, *spare_ports):
        for leftover in Path("/tmp").glob(f"seaweedfs-*-{own_port}.sock"):
            leftover.unlink()


_S3 = pytest.StashKey[S3]()


@pytest.fixture
def s3(request, tmp_path_factory, tmp_path, monkeypatch):
    """The S3 server, started once for all test modules, and a cold cache."""
    stash = request.config.stash
    if _S3 not in stash:
        stack = contextlib.ExitStack()
        request.config.add_cleanup(stack.close)
        stash[_S3] = stack.enter_context(serve_s3(tmp_path_factory.mktemp("s3")))
    for name, value in {**stash[_S3].variables, "REELSET_CACHE_DIR": tmp_path / "cache"}.items():
        monkeypatch.setenv(name, str(value))
    return stash[_S3]


class Site(ThreadingHTTPServer):
    """Serves `files` by path. `habits` holds ways to behave like the web's lesser servers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), SiteHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.redirects, self.habits, self.log = {}, {}, set(), []
        self.bytes_sent, self.tls = 0, None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, True) if self.tls else connection, address

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class SiteHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, headers, body=b""):
        habits = self.server.habits
        self.send_response(status)
        self.close_connection = "no length" in habits
        length = {} if "no length" in habits else {"Content-Length": len(body)}
        for name, value in {**headers, **length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.bytes_sent += len(body)
            if "stall once" in habits:
                habits.discard("stall once")
                self.wfile.write(body[: len(body) // 2])
                self.rfile.read(1)
            else:
                self.wfile.write(body)

    def do_GET(self):
        site, path = self.server, urllib.parse.unquote(self.path.split("?")[0])
        site.log.append((self.command, self.path, self.headers))
        if path in site.redirects:
            return self.answer(302, {"Location": site.redirects[path]})
        if path not in site.files:
            return self.answer(404, {})
        if self.command == "HEAD" and "no head" in site.habits:
            return self.answer(403, {})
        body = site.files[path]
        digest = hashlib.sha1(body).hexdigest()
        headers = {"Last-Modified": email.utils.formatdate(int(digest[:7], 16), usegmt=True)}
        if "no etag" not in site.habits:
            headers["ETag"] = f'"{digest}"'
        if "no version" in site.habits:
            headers = {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted or site.habits & {"no ranges", "no length"}:
            return self.answer(200, headers, body)
        start, end = int(wanted[1]), min(len(body), int(wanted[2]) + 1)
        if start >= end:
            return self.answer(416, {})
        end = min(end, start + 100_000) if "short ranges" in site.habits else end
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
        return self.answer(206, headers, body[start:end])

    do_HEAD = do_GET


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A plain web server in this process, and a cold cache."""
    monkeypatch.setenv("REELSET_CACHE_DIR", str(tmp_path / "cache"))
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
