"""The stand-in of `hub_server.py`, with the routes by which a repo is written to.

    python3 hub_uploads.py ROOT --writer OWNER=TOKEN [--part-size BYTES] ...

A commit changes the repo's folder, and leaves the folder's last state beside it as the revision
`NAME@COMMIT`. Large files wait in memory until a commit names them. They are put to the second
port, which refuses a token as an object store does. `/_stats` also counts `commits`, `lfs_objects`
and the `bytes_received` on that port. The fault `cut` loses an answer after its work is done.

A card is refused if it holds `license: unheard-of`, and a path that `.gitignore` spells out is
ignored. With `--verify-elsewhere`, the address that confirms an upload lies on the second port.
"""

import argparse
import base64
import collections
import hashlib
import json
import re
import shutil
import threading
import time
from pathlib import Path
from urllib.parse import quote, unquote

import hub_server
from hub_server import CDN_SUFFIXES, Refusal

REPO = r"([^/]+/[^/]+)"
POST_ROUTES = {
    "/api/repos/create": "create_repo",
    "/api/validate-yaml": "check_card",
    rf"/api/datasets/{REPO}/branch/([^/]+)": "create_branch",
    rf"/api/datasets/{REPO}/preupload/([^/]+)": "choose_modes",
    rf"/api/datasets/{REPO}/commit/([^/]+)": "commit",
    rf"/datasets/{REPO}\.git/info/lfs/objects/batch": "give_addresses",
    rf"/lfs/{REPO}/(\w+)/complete": "join_parts",
    rf"/lfs/{REPO}/verify": "confirm",
}
MAX_BATCH = 256


def needs_lfs(path, size):
    return Path(path).suffix.lower() in CDN_SUFFIXES or size >= 10_000_000


def etag_of(content):
    return f'"{hashlib.sha1(content).hexdigest()}"'


class WritableHub(hub_server.Hub):
    def __init__(self, args):
        self.tokens = dict(writer.split("=", 1) for writer in args.writer)
        self.objects = collections.defaultdict(dict)  # repo -> SHA-256 -> content
        self.parts = collections.defaultdict(dict)  # (repo, SHA-256) -> number -> content
        self.committing = threading.RLock()
        super().__init__(args)

    def reset(self):
        super().reset()
        self.counts.update(commits=0, lfs_objects=0, bytes_received=0)

    def add(self, counter, amount=1):
        with self.lock:
            self.counts[counter] += amount

    def snapshot(self, folder):
        with self.committing:
            return super().snapshot(folder)

    def describe(self, disk):
        # A commit may have replaced the copy by which this content was first known.
        file = super().describe(disk)
        self.blobs[file.sha256] = file
        return file

    def address(self, origin, path):
        expires = round(time.time() + self.args.url_ttl)
        return f"{origin}{path}?Expires={expires}&Signature={self.sign(path, expires)}"


class WritingHandler(hub_server.Handler):
    do_PUT = hub_server.Handler.serve

    def hub_route(self, path):
        for pattern, name in POST_ROUTES.items():
            if self.command == "POST" and (match := re.fullmatch(pattern, path)):
                arguments = [unquote(group) for group in match.groups()]
                if arguments and (new := self.hub.args.moved.get(arguments[0])):
                    return self.send_body(307, {"Location": self.path.replace(arguments[0], new)})
                return getattr(self, name)(*arguments)
        return super().hub_route(path)

    def cdn_route(self, path):
        if self.command == "POST":
            return self.send_json({})
        if self.command != "PUT":
            return super().cdn_route(path)
        self.hub.add("bytes_received", len(self.body))
        if "Authorization" in self.headers or not self.body:
            raise Refusal(400, "A store takes no token, and needs a Content-Length")
        self.require_signature(path)
        repo, oid, number = re.fullmatch(rf"/upload/{REPO}/(\w+)/(\d+)", path).groups()
        if int(number):
            self.hub.parts[repo, oid][int(number)] = self.body
        else:
            self.keep(repo, oid, self.body)
        return self.send_body(200, {"ETag": etag_of(self.body)})

    def require_signature(self, path):
        expires = self.query["Expires"]
        if self.query["Signature"] != self.hub.sign(path, expires) or time.time() > int(expires):
            raise Refusal(403, "This address has expired")

    def require_writer(self, repo):
        sent = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if sent not in self.hub.tokens.values():
            raise Refusal(401, "Invalid credentials in Authorization header")
        if self.hub.tokens.get(repo.split("/")[0]) != sent:
            raise Refusal(403, "You may not write here")

    def branch_folder(self, repo, branch):
        self.open_repo(repo, branch, reading=False)
        self.require_writer(repo)
        return self.hub.revisions(repo)[branch]

    def keep(self, repo, oid, content):
        if hashlib.sha256(content).hexdigest() != oid:
            raise Refusal(400, "The content has another hash")
        self.hub.objects[repo][oid] = content
        self.hub.add("lfs_objects")

    def create_repo(self):
        request = json.loads(self.body)
        repo = f"{request['organization']}/{request['name']}"
        self.require_writer(repo)
        assert request["type"] == "dataset"
        if self.hub.revisions(repo):
            raise Refusal(409, "You already created this dataset repo")
        if request.get("visibility") == "private":
            self.hub.args.private[repo] = self.hub.tokens[request["organization"]]
        (self.hub.args.root / repo).mkdir(parents=True)
        (self.hub.args.root / repo / ".gitattributes").write_text("*.parquet filter=lfs\n")
        self.send_json({"url": f"{self.hub.endpoint}/datasets/{repo}"})

    def create_branch(self, repo, branch):
        main = self.branch_folder(repo, "main")
        if branch in self.hub.revisions(repo):
            raise Refusal(409, "Reference already exists")
        shutil.copytree(main, f"{main}@{quote(branch, safe='')}")
        self.send_json({})

    def check_card(self):
        is_bad = "license: unheard-of" in json.loads(self.body)["content"]
        errors = [{"message": '"license" is not one that is known'}] if is_bad else []
        self.send_json({"errors": errors, "warnings": []}, 400 if is_bad else 200)

    def choose_modes(self, repo, branch):
        rules = self.branch_folder(repo, branch) / ".gitignore"
        ignored = rules.read_text().splitlines() if rules.exists() else []
        files = json.loads(self.body)["files"]
        assert len(files) <= MAX_BATCH
        for file in files:
            assert len(base64.b64decode(file["sample"])) == min(file["size"], 512)
            file["uploadMode"] = "lfs" if needs_lfs(file["path"], file["size"]) else "regular"
            file["shouldIgnore"] = file["path"] in ignored
        self.send_json({"files": files})

    def give_addresses(self, repo):
        hub, request = self.hub, json.loads(self.body)
        self.branch_folder(repo, request["ref"]["name"])
        assert len(request["objects"]) <= MAX_BATCH
        for item in request["objects"]:
            oid, starts = item["oid"], range(0, item["size"], hub.args.part_size)
            if oid in hub.objects[repo]:
                continue
            upload = {"href": hub.address(hub.cdn, f"/upload/{repo}/{oid}/0")}
            if len(starts) > 1:
                # New addresses are a new upload, which has none of the earlier parts.
                hub.parts.pop((repo, oid), None)
                header = {"chunk_size": str(hub.args.part_size)}
                for number in range(len(starts), 0, -1):
                    header[str(number)] = hub.address(hub.cdn, f"/upload/{repo}/{oid}/{number}")
                href = hub.address(hub.endpoint, f"/lfs/{repo}/{oid}/complete")
                upload = {"href": href, "header": header}
            origin = hub.cdn if hub.args.verify_elsewhere else hub.endpoint
            item["actions"] = {"upload": upload, "verify": {"href": f"{origin}/lfs/{repo}/verify"}}
        self.send_json({"objects": request["objects"][::-1]})

    def join_parts(self, repo, oid):
        self.require_signature(f"/lfs/{repo}/{oid}/complete")
        if (repo, oid) not in self.hub.parts:
            raise Refusal(404, "No such upload")
        parts, listed = self.hub.parts.pop((repo, oid)), json.loads(self.body)["parts"]
        if listed != [{"partNumber": n, "etag": etag_of(parts[n])} for n in sorted(parts)]:
            raise Refusal(400, "These are not the parts that were put")
        self.keep(repo, oid, b"".join(parts[number] for number in sorted(parts)))
        self.send_json({})

    def confirm(self, repo):
        self.require_writer(repo)
        if json.loads(self.body)["oid"] not in self.hub.objects[repo]:
            raise Refusal(404, "This object has not arrived")
        self.send_json({})

    def commit(self, repo, branch):
        folder = self.branch_folder(repo, branch)
        header, *lines = map(json.loads, self.body.splitlines())
        with self.hub.committing:
            parent, before = self.hub.snapshot(folder)
            if header["value"].get("parentCommit", parent) != parent:
                raise Refusal(412, "A commit has happened since")
            changes = {line["value"]["path"]: self.content_of(repo, line, before) for line in lines}
            shutil.copytree(folder, f"{self.hub.args.root / repo}@{parent}", dirs_exist_ok=True)
            for path, content in changes.items():
                (folder / path).unlink(missing_ok=True)
                if content is not None:
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(content)
            commit, _ = self.hub.snapshot(folder)
        self.hub.add("commits")
        url = f"{self.hub.endpoint}/datasets/{repo}/commit/{commit}"
        self.send_json({"commitOid": commit, "commitUrl": url})

    def content_of(self, repo, line, before):
        """What a line of a commit leaves at its path. That is `None` for a deletion."""
        key, value = line["key"], line["value"]
        if key == "deletedFile" and value["path"] in before:
            return None
        if key == "lfsFile" and value["oid"] in self.hub.objects[repo]:
            return self.hub.objects[repo][value["oid"]]
        if key == "file":
            content = base64.b64decode(value["content"], validate=True)
            if not content or not needs_lfs(value["path"], len(content)):
                return content
        raise Refusal(400, f"Cannot apply this {key}")


if __name__ == "__main__":
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument("--writer", action="append", default=[], metavar="OWNER=TOKEN")
    options.add_argument("--part-size", type=int, default=5 << 20)
    options.add_argument("--verify-elsewhere", action="store_true")
    hub_server.main(WritableHub, WritingHandler, [options])
