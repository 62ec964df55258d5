"""A stand-in on loopback for the parts of Azure and S3 that reelset uses, with their faults."""

import hashlib
import html
import re
import threading
import urllib.parse
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


def error_xml(code):
    return f"<Error><Code>{code}</Code><Message>sig=secret</Message></Error>".encode()


class Store(ThreadingHTTPServer):
    """One bucket, `box`. `fault` says how a shard's copy or an upload goes wrong.

    Before a faulty copy, an old object of the same size is put under the target's name.
    `refusal(method, query)` may give a status and a body with which to answer a request, and so
    may `habit(request)`, which sees all of it.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.copies, self.uploads, self.log = {}, {}, set(), []
        self.fault, self.refusal = None, lambda method, query: None
        self.is_waited_for, self.is_closing = threading.Event(), threading.Event()
        self.unfinished_deletes, self.listed, self.more_headers = [], [], {}
        self.habit, self.tls = lambda request: None, None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, True) if self.tls else connection, address

    def put(self, prefix, folder):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.objects[f"{prefix}/{path.relative_to(folder)}"] = path.read_bytes()

    def handle_error(self, request, client_address):
        if not self.is_closing.is_set():
            super().handle_error(request, client_address)

    def shards(self, folder):
        found = self.objects.items()
        return [data for key, data in found if key.startswith(folder) and data[:4] == b"PAR1"]

    def look_at_copy(self, key):
        """Azure's headers on the last copy to `key`. A pending one ends at the third look."""
        copy = self.copies[key]
        if copy["status"] == "pending":
            self.is_waited_for.set()
            copy["looks"] += self.fault != "stuck"
            if copy["looks"] >= 3 and self.fault == "fails":
                copy["status"] = "failed"
            elif copy["looks"] >= 3:
                copy["status"], self.objects[key] = "success", self.objects[copy["source"]]
        if self.fault == "unmarked":
            return {}
        marks = {"id": copy["id"], "status": copy["status"], "progress": f"{copy['looks']}/3"}
        return {f"x-ms-copy-{name}": value for name, value in marks.items()}

    def delete(self, key):
        for copy in self.copies.values():
            if copy["source"] == key and copy["status"] != "success":
                self.unfinished_deletes.append(key)
        self.objects.pop(key, None)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The stand-in as S3, Google Cloud Storage and Azure, with no retries and a cold cache."""
    with Store() as server:
        for name in (
            "AZURE_STORAGE_ENDPOINT",
            "AWS_ENDPOINT",
            "AWS_ENDPOINT_URL",
            "GOOGLE_BASE_URL",
        ):
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
        monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", "sig=secret")
        monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "secret")
        monkeypatch.setenv("REELSET_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("REELSET_RETRIES", "0")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.is_closing.set()
        server.shutdown()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        headers = {"Content-Length": len(body), **self.server.more_headers, **(headers or {})}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self):
        url = urllib.parse.urlsplit(self.path)
        self.key = urllib.parse.unquote(url.path).removeprefix("/box").lstrip("/")
        self.query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.log.append((self.command, self.key))
        if refusal := self.server.refusal(self.command, self.query) or self.server.habit(self):
            return self.answer(*refusal)
        methods = {"PUT": self.put, "POST": self.post, "DELETE": self.delete}
        methods.get(self.command, self.get)()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def get(self):
        store = self.server
        if not self.key:
            return self.listing()
        headers = store.look_at_copy(self.key) if self.key in store.copies else {}
        if self.key not in store.objects:
            return self.answer(404)
        content = store.objects[self.key]
        headers |= {"ETag": etag(content), "Last-Modified": DATE}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(content))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
            return self.answer(206, content[start:end], headers)
        self.answer(200, content, headers)

    def listing(self):
        azure = (
            "<Blob><Name>{0}</Name><Properties><Content-Length>{1}</Content-Length><Etag>{2}</Etag>"
            f"<Last-Modified>{DATE}</Last-Modified><Content-Type>a/b</Content-Type>"
            "</Properties></Blob>"
        )
        s3 = (
            "<Contents><Key>{0}</Key><Size>{1}</Size><ETag>{2}</ETag>"
            "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
        )
        is_azure = "comp" in self.query
        folder = (
            "<BlobPrefix><Name>{}</Name></BlobPrefix>"
            if is_azure
            else "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>"
        )
        prefix, found = self.query.get("prefix", ""), {}
        for key, content in sorted(self.server.objects.items()):
            if not key.startswith(prefix):
                continue
            first, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in self.query:
                found[prefix + first + slash] = folder.format(html.escape(prefix + first + slash))
            else:
                name = html.escape(key).replace("\x01", "&#x1;")
                found[key] = (azure if is_azure else s3).format(name, len(content), etag(content))
        self.server.listed.extend(found)
        items = "".join(found.values())
        items = f"<Blobs>{items}</Blobs>" if is_azure else items
        self.answer(200, f"<Result>{items}</Result>".encode())

    def put(self):
        if source := self.headers["x-ms-copy-source"] or self.headers["x-amz-copy-source"]:
            source = urllib.parse.unquote(urllib.parse.urlsplit(source).path).split("box/", 1)[1]
            fault = self.server.fault if self.key.endswith(".parquet") else None
            copy = self.copy_as_azure if self.headers["x-ms-copy-source"] else self.copy_as_s3
            return copy(source, fault)
        if self.headers["If-None-Match"] == "*" and self.key in self.server.objects:
            return self.answer(412, error_xml("PreconditionFailed"))
        if "partNumber" not in self.query:
            self.server.objects[self.key] = self.body
        self.answer(201, headers={"ETag": etag(self.body)})

    def copy_as_azure(self, source, fault):
        store, code = self.server, "PendingCopyOperation"
        if store.copies.get(self.key, {}).get("status") == "pending":
            return self.answer(409, error_xml(code), {"x-ms-error-code": code})
        content = store.objects[source]
        store.objects[self.key] = bytes(len(content)) if fault else content
        status, name = "pending" if fault else "success", uuid.uuid4().hex
        store.copies[self.key] = {"id": name, "status": status, "source": source, "looks": 0}
        headers = {"x-ms-copy-id": name, "x-ms-copy-status": status}
        self.answer(202, headers={**headers, "ETag": etag(store.objects[self.key])})

    def copy_as_s3(self, source, fault):
        content = self.server.objects[source]
        wrong = content[:-1] if fault == "short" else bytes(len(content))
        self.server.objects[self.key] = wrong if fault else content
        quoted = etag(wrong if fault == "short" else content).replace('"', "&quot;")
        result = f"<CopyObjectResult><ETag>{quoted}</ETag></CopyObjectResult>".encode()
        self.answer(200, {"error": error_xml("AccessDenied"), "blank": b" "}.get(fault, result))

    def post(self):
        store, text = self.server, self.body.decode()
        if "uploads" in self.query:
            store.uploads.add(self.key)
            return self.answer(200, b"<Result><UploadId>1</UploadId></Result>")
        if "uploadId" in self.query:
            # No upload in parts is ever completed.
            store.is_waited_for.set()
            if store.fault == "stuck":
                store.is_closing.wait()
            return self.answer(400, error_xml("InvalidPart"))
        store.delete(urllib.parse.unquote(re.search(r"DELETE /box/([^? ]*)", text)[1]))
        part = b"--b\r\nContent-ID: 0\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n\r\n--b--\r\n"
        self.answer(202, part, {"Content-Type": "multipart/mixed; boundary=b"})

    def delete(self):
        if "uploadId" in self.query:
            self.server.uploads.discard(self.key)
        else:
            self.server.delete(self.key)
        self.answer(204)
