"""What `pin_release.py` did with release 1, so that `test_released.py` can do the same again.

Cache keys, task ids and pickles hold absolute paths, modification times and ports. To make those
the same on every machine, everything runs in a copy of the data that is named through `HERE`, its
files get the time `MODIFIED`, and every server goes by the name `ENDPOINT`.
"""

import contextlib
import http.client
import os
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import reelset
from support import ROOT, cli, read_codes

DATA = ROOT / "tests/data/release-1"
HERE = "/proc/self/cwd"
MODIFIED = 1_700_000_000_123_456_789
ENDPOINT = "http://127.0.0.1:9"

# Frame i of video n shows the bar code 100 * n + i.
VIDEOS, FRAMES, HEIGHT, WIDTH = 6, 24, 32, 64
LUMA = np.array([0.299, 0.587, 0.114])
ARCHIVES = ["stored.zip", "deflated.zip", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.tar.zst"]


def set_times(folder):
    for path in Path(folder).rglob("*"):
        os.utime(path, ns=(MODIFIED, MODIFIED))


def video_number(video):
    """Which of the videos this is. Every frame must be the right one."""
    codes = read_codes(video[:])
    assert codes == list(range(codes[0], codes[0] + FRAMES)) and codes[0] % 100 == 0
    return codes[0] // 100


def video_numbers(dataset):
    return [video_number(video) for video in dataset["video"]]


def open_dataset(name):
    """The shards, the folder whose rows are parts of videos, or a view made by every method."""
    if name != "view":
        return reelset.open(f"{HERE}/{name}")
    shards = open_dataset("shards")
    parts = [
        shards.select([5, 0, 3]),
        shards.select(range(1, 3)),
        shards.filter([False, False, False, False, True, True]),
    ]
    view = reelset.concat(parts).select_columns(["video", "take"])
    view = view.with_column("from", [0.0, 0.25, 0.5, 0.0, 0.25, 0.5, 0.125])
    view = view.with_column("word", list("abcdefg"))
    return view.cast_column("take", "float32")


def crop_corner(clip, frames):
    """The top and left at which `clip` was cut from `frames`."""
    # By luma, since a crop may interpolate chroma in another way than a whole frame does.
    clip, frames = clip @ LUMA, frames @ LUMA
    windows = np.lib.stride_tricks.sliding_window_view(frames, clip.shape[1:], axis=(1, 2))
    errors = np.abs(windows - clip[:, None, None]).mean(axis=(0, 3, 4))
    assert errors.min() < 2
    return [int(place) for place in np.unravel_index(errors.argmin(), errors.shape)]


def describe(batch, dataset):
    """A batch as JSON that does not depend on how a version of FFmpeg rounds its pixels."""
    found = {
        "rows": batch.rows.tolist(),
        "frames": batch.frame_indices.tolist(),
        "mask": batch.mask.astype(int).tolist(),
        "columns": {name: np.asarray(values).tolist() for name, values in batch.columns.items()},
    }
    if batch.clips.shape[2:4] == (HEIGHT, WIDTH):
        return {**found, "codes": [read_codes(clip) for clip in batch.clips]}
    corners = []
    for clip, row, frames in zip(batch.clips, found["rows"], found["frames"], strict=True):
        corners.append(crop_corner(clip, dataset[row]["video"].get_batch(frames)))
    return {**found, "corners": corners}


def read_hub():
    """The videos at each kind of Hub location. Each kind leaves other notes in the cache."""
    shards = reelset.open("hf://datasets/acme/shards")
    branch = reelset.open("hf://datasets/acme/shards", revision="v2")
    folder = reelset.open("hf://datasets/acme/files/inner")
    file = reelset.VideoReader("hf://datasets/acme/file/3.mp4")
    return [*map(video_numbers, (shards, branch, folder)), video_number(file)]


# Builds of one row a shard that were killed before their last shard: arguments, and the videos.
UNFINISHED = {
    "embedded": ([f"{HERE}/pair"], [0, 1]),
    "linked": ([f"{HERE}/pair", "--link", "--details"], [0, 1]),
    "beside": ([f"{HERE}/pair", "--max-cell-size", 1], [0, 1]),
    "preset": ([f"{HERE}/pair", "--preset", "train", "--quality", 30], [0, 1]),
    "zip": ([f"{HERE}/pair.zip"], [0, 1]),
    "tar": ([f"{HERE}/pair.tar.gz"], [0, 1]),
    "dataset": ([f"{HERE}/shards", "--split", "test"], [4, 2]),
    # These links are read from the cache. Their ids hold its keys, and each archive's compression.
    "hub": ([f"{HERE}/links.csv", "--link"], [3, *[5] * len(ARCHIVES), 3]),
}

COLUMN_TYPES = {
    'say "é"': "text",
    "count": "int",
    "weight": "float",
    "seen": "bool",
    "kind": "class",
    "video": "video",
    "mask": "image",
    "pose": "array",
    "model": "parameters",
}
# Builds that were killed as they published. Between them they set all that a job's id holds.
PUBLISHING = {
    "plain": (["pair"], [0, 1]),
    "appended": (["shards", "--append", "--name", "default", "--split", "test"], [4, 2]),
    "replaced": (
        [
            *("pair", "--overwrite", "--shard-size", "1MB", "--max-cell-size", "2MB", "--details"),
            *("--preset", "train", "--short-side", 32, "--quality", 30, "--keep-audio"),
        ],
        [0, 1],
    ),
    "typed": (
        [
            *("typed", "--link", "--on-error", "skip", "--encoding", "windows-1252"),
            *(f"--column={name}={kind}" for name, kind in COLUMN_TYPES.items()),
        ],
        [2],
    ),
}


def unfinished_command(name):
    return ["build", *UNFINISHED[name][0], f"{HERE}/unfinished/{name}", "--shard-size", 1]


def publishing_command(name):
    source, *options = PUBLISHING[name][0]
    return ["build", source, f"publishing/{name}", *options]


class Proxy(ThreadingHTTPServer):
    """Lets a server on a free port go by the name `ENDPOINT`, and keeps each request's method."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.port_behind, self.methods = urllib.parse.urlsplit(upstream).port, []
        self.variables = {"HTTP_PROXY": f"http://127.0.0.1:{self.server_port}", "NO_PROXY": ""}


class ProxyHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.methods.append(self.command)
        url = urllib.parse.urlsplit(self.path)
        # The Hub redirects to its second port, which goes by its own name.
        port = self.server.port_behind if self.path.startswith(f"{ENDPOINT}/") else url.port
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            path = url._replace(scheme="", netloc="").geturl()
            connection.request(self.command, path, headers=dict(self.headers))
            answer = connection.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())

    do_HEAD = do_GET


@contextlib.contextmanager
def proxy_to(upstream):
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def read_through(upstream, url, out, **variables):
    """The video at `url`, and the methods of the requests that reading it took."""
    with proxy_to(upstream) as proxy:
        environment = {**os.environ, **variables, **proxy.variables}
        cli("frames", url, "--uniform", FRAMES, "-o", out, env=environment)
    return video_number(np.load(out)), proxy.methods


def read_site(site, out):
    site.files["/pinned/1.mp4"] = Path("folder/1.mp4").read_bytes()
    return read_through(site.url, f"{ENDPOINT}/pinned/1.mp4", out)


def read_s3(s3, out):
    url = s3.put("s3://data/pinned/4.mp4", "folder/4.mp4")
    names = dict.fromkeys(["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"], ENDPOINT)
    return read_through(s3.variables["AWS_ENDPOINT"], url, out, **{**s3.variables, **names})
