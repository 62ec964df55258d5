"""Writes the data that `test_released.py` reads. It must be run with a build of release 1.

    PYTHONPATH=RELEASE/python REELSET=RELEASE/target/release/reelset \\
        python tests/python/pin_release.py FOLDER

RELEASE is a checkout of commit 5fd5710, and FOLDER must not exist. Data from any other build pins
nothing, so never replace `tests/data/release-1` to make a test pass.
"""

import bz2
import gzip
import io
import itertools
import json
import lzma
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from pathlib import Path
from unittest import mock

import conftest  # noqa: F401 (it keeps every client on loopback)
import imageio.v2 as imageio
import numcodecs
import numpy as np
import reelset
import released
from released import ARCHIVES, FRAMES, HEIGHT, VIDEOS, WIDTH, describe, open_dataset
from servers import Site, serve_hub, serve_s3
from support import BINARY, make_video

PARTS = {"start": "start", "end": "end"}
LOADERS = {
    "defaults": ("shards", {}),
    "in order": ("shards", {"shuffle": False, "window": "center", "stride": 3}),
    "several clips": ("shards", {"clips_per_video": 3, "stride": 2, "seed": 7}),
    "by shards": (
        "shards",
        {"shuffle": "shards", "shuffle_window": 4, "clips_per_video": 3, "frame_rate": 8},
    ),
    "by shards in ranks": (
        "shards",
        {"shuffle": "shards", "shuffle_window": 3, "clips_per_video": 3, "world_size": 2},
    ),
    "random crop": (
        "shards",
        {"size": [24, 24], "short_side": HEIGHT, "crop": "random", "clips_per_video": 2},
    ),
    **{
        f"ranks that {remainder}": (
            "shards",
            {"rank": 3, "world_size": 4, "remainder": remainder, "clips_per_video": 3, "stride": 1},
        )
        for remainder in ("pad", "drop", "keep")
    },
    "pairs": ("shards", {"pairs": [[row % 6, [row, 20 - row, 3]] for row in range(9)]}),
    "folder": ("folder", {"seed": 2**40, "drop_last": True}),
    "folder in parts": ("folder", {**PARTS, "stride": 3, "clips_per_video": 2}),
    "folder in parts, cropped": (
        "folder",
        {**PARTS, "size": [20, 40], "short_side": HEIGHT, "crop": "random", "world_size": 2},
    ),
    "view": ("view", {"start": "from", "stride": 2, "clips_per_video": 2}),
    "view by shards": ("view", {"shuffle": "shards", "shuffle_window": 2, "stride": 1}),
}


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def video(number):
    return Path(f"folder/{number}.mp4").read_bytes()


def archive(name, numbers):
    """The bytes of an archive of videos, of the kind that its name says."""
    file = io.BytesIO()
    if name.endswith(".zip"):
        method = zipfile.ZIP_STORED if name == "stored.zip" else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(file, "w") as members:
            for number in numbers:
                members.writestr(zipfile.ZipInfo(f"{number}.mp4"), video(number), method)
        return file.getvalue()
    with tarfile.open(fileobj=file, mode="w") as members:
        for number in numbers:
            member = tarfile.TarInfo(f"{number}.mp4")
            member.size = len(video(number))
            members.addfile(member, io.BytesIO(video(number)))
    compress = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    return compress.get(Path(name).suffix, numcodecs.Zstd().encode)(file.getvalue())


def write_sources():
    encoding = ["-c:v", "libx264", "-crf", 32, "-g", 12, "-bsf:v", "filter_units=remove_types=6"]
    for number in range(VIDEOS):
        shape = {"width": WIDTH, "height": HEIGHT, "rate": 24}
        make_video(f"folder/{number}.mp4", FRAMES, *encoding, first_code=100 * number, **shape)
    lines = [f"{row % 6}.mp4,{row % 3 / 4},{row % 3 / 4 + 0.25 + row % 2 / 4}" for row in range(9)]
    put("folder/metadata.csv", "\n".join(["file_name,start,end", *lines, ""]).encode())

    def rows(numbers):
        return [{"video": video(number), "take": 10 + number} for number in numbers]

    features = {"video": reelset.Video()}
    splits = {"train": rows(range(VIDEOS)), "test": rows([4, 2])}
    reelset.write("shards", splits, features=features, shard_size=len(video(0)) * 3 // 2)

    for number in range(2):
        put(f"pair/{number}.mp4", video(number))
    put("pair/metadata.csv", b"file_name,caption\n0.mp4,first\n1.mp4,second\n")
    for name in ("pair.zip", "pair.tar.gz"):
        put(name, archive(name, range(2)))

    put("typed/2.mp4", video(2))
    imageio.imwrite("typed/mask.png", np.zeros((2, 2), np.uint8))
    np.save("typed/pose.npy", np.arange(3.0))
    reelset.save("typed/model.safetensors", {"w": np.ones(2, np.float32)})
    header = ",".join('"{}"'.format(name.replace('"', '""')) for name in released.COLUMN_TYPES)
    table = f"{header}\n007,1,2,true,cat,2.mp4,mask.png,pose.npy,model.safetensors\n"
    put("typed/metadata.csv", table.encode("windows-1252"))

    plain = "hf://datasets/acme/file/3.mp4"
    members = [
        f"{'zip' if name.endswith('.zip') else 'tar'}://5.mp4::hf://datasets/acme/files/{name}"
        for name in ARCHIVES
    ]
    put("links.csv", "\n".join(["file_name", plain, *members, plain, ""]).encode())


def write_states():
    """Each loader's state after one batch, the rest of that epoch, and a batch of the next."""
    lines = []
    for epoch, (name, (source, options)) in enumerate(LOADERS.items()):
        options = {"size": [HEIGHT, WIDTH], "batch_size": 2, **options}
        if "pairs" not in options:
            options["frames"] = 4
        dataset = open_dataset(source)
        loader = reelset.ClipLoader(dataset, **options)
        loader.set_epoch(epoch)
        batches = iter(loader)
        next(batches)
        case = {"dataset": source, "options": options, "state": loader.state_dict()}
        case["batches"] = [describe(batch, dataset) for batch in batches]
        loader.set_epoch(epoch + 1)
        case["next epoch"] = describe(next(iter(loader)), dataset)
        lines.append(f"{json.dumps(name)}: {json.dumps(case)}")
    Path("states.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_cache(scratch):
    root = scratch / "hub/acme"
    shutil.copytree("shards", root / "shards")
    shutil.copytree("pair", root / "shards@v2")
    put(root / "file/3.mp4", video(3))
    put(root / "files/inner/2.mp4", video(2))
    for name in ARCHIVES:
        put(root / "files" / name, archive(name, [5]))
    with (
        serve_hub(root.parent) as hub,
        released.proxy_to(hub.endpoint) as proxy,
        mock.patch.dict(os.environ, proxy.variables),
    ):
        released.read_hub()
        for link in Path("links.csv").read_text().split()[1:]:
            released.video_number(reelset.VideoReader(link))
    with Site() as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        released.read_site(site, scratch / "site.npy")
        site.shutdown()
    with serve_s3(scratch) as s3:
        released.read_s3(s3, scratch / "s3.npy")


def write_pickles():
    datasets = {name: open_dataset(name) for name in ("shards", "folder", "view")}
    datasets["split"] = reelset.open(f"{released.HERE}/shards", split="test")
    datasets["hub"] = reelset.open("hf://datasets/acme/shards", revision="v2").select([1, 0])
    for name, dataset in datasets.items():
        put(f"pickles/{name}.pickle", pickle.dumps(dataset))
    case = json.loads(Path("states.json").read_text())["view"]
    loader = reelset.ClipLoader(datasets["view"], **case["options"])
    loader.load_state_dict(case["state"])
    put("pickles/loader.pickle", pickle.dumps(loader))


def kill_when(is_far_enough, command, out):
    """Run a build again and again, killing it one rename later each time."""
    build = [BINARY, *map(str, command), "--threads", "1"]
    for call in ("?rename", "?renameat", "?renameat2"):
        for count in itertools.count(1):
            shutil.rmtree(out, ignore_errors=True)
            tracer = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={count}"]
            done = subprocess.run([*tracer, *build], capture_output=True, text=True)
            if done.returncode == 0:
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            if is_far_enough():
                return
    raise AssertionError(f"no kill left {out} as it is wanted")


def write_unfinished(name, shards):
    out = Path("unfinished", name)

    def lacks_one_shard():
        receipts = out.glob(".reelset-build/[0-9a-f]*.json")
        return sum("shard" in json.loads(path.read_text()) for path in receipts) == shards - 1

    kill_when(lacks_one_shard, released.unfinished_command(name), out)


def write_publishing(name):
    out = Path("publishing", name)
    kill_when((out / "README.md").exists, released.publishing_command(name), out)


def main():
    (folder,) = map(Path, sys.argv[1:])
    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ.update(HF_ENDPOINT=released.ENDPOINT, REELSET_CACHE_DIR=os.path.abspath("cache"))
    put(".gitattributes", b"* -text\n")
    write_sources()
    released.set_times(".")
    write_states()
    with tempfile.TemporaryDirectory() as scratch:
        write_cache(Path(scratch))
    os.environ["HF_HUB_OFFLINE"] = "1"
    write_pickles()
    for name, (_, videos) in released.UNFINISHED.items():
        write_unfinished(name, len(videos))
    for name in released.PUBLISHING:
        write_publishing(name)


if __name__ == "__main__":
    main()
