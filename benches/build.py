"""Time and peak memory of `reelset build` beside `cp` and `datasets`, and how they grow.

    python benches/build.py [--gigabytes 2] [--only speed|memory|scale|many] [--scratch FOLDER]
    python benches/build.py --only many --files 1000000 --shapes folders table

Every timing ends with `sync`, and starts with the source in the page cache.
"""

import argparse
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("REELSET", Path(__file__).resolve().parents[1] / "target/release/reelset")
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}

DATASETS = """
import sys, datasets
from datasets.table import embed_table_storage
source, out = sys.argv[1:]
datasets.disable_progress_bars()
rows = datasets.load_dataset("videofolder", data_dir=source, cache_dir=out + "/cache")["train"]
shards = 4  # As push_to_hub does: 500 MB each, embedded in memory, then written.
for index in range(shards):
    shard = rows.shard(shards, index).with_format("arrow")
    shard = shard.map(embed_table_storage, batched=True, batch_size=20, keep_in_memory=True)
    shard.to_parquet(f"{out}/{index}.parquet")
"""


def encode(path, size, seconds, bitrate):
    picture = f"testsrc2=size={size}:rate=30:duration={seconds},noise=alls=30:allf=t"
    options = ["-c:v", "libx264", "-preset", "veryfast", "-b:v", bitrate, "-pix_fmt", "yuv420p"]
    subprocess.run(
        ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", picture, *options, path], check=True
    )
    return path


def fill(folder, clip, count):
    for number in range(count):
        path = folder / f"class{number % 100:02}" / f"{number:06}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(clip, path)
    return folder


def measure(command, out):
    """Seconds until the output is on disk, and the peak resident memory in MB."""
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | OFFLINE)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    os.sync()
    seconds = time.perf_counter() - start
    assert process.returncode == 0, command
    shutil.rmtree(out)
    return seconds, usage.ru_maxrss / 1000


def speed(scratch, arguments):
    clip = encode(scratch / "clip.mp4", "340x256", 10, "1600k")
    count = round(arguments.gigabytes * 1e9 / clip.stat().st_size)
    source, out = fill(scratch / "clips", clip, count), scratch / "out"
    commands = {
        "cp": ["cp", "-r", "--reflink=never", source, out],
        "reelset": [BINARY, "build", source, out],
    }
    runs = [{name: measure(command, out) for name, command in commands.items()} for _ in range(3)]
    results = {name: sorted(run[name] for run in runs)[1] for name in commands}
    results["datasets"] = measure([sys.executable, "-c", DATASETS, source, out], out)
    print(f"{count} clips, {arguments.gigabytes} GB (median of 3; datasets once)")
    for name, (seconds, peak) in results.items():
        print(f"  {name:9}{seconds:7.2f} s {seconds / results['cp'][0]:6.2f} x cp {peak:7.0f} MB")
    _, peak = measure([BINARY, "build", source, out, "--shard-size", "1TB"], out)
    print(f"  reelset, all in one shard: {peak:.0f} MB")
    shutil.rmtree(source)


def memory(scratch, arguments):
    clip = encode(scratch / "short.mp4", "1280x720", 2, "40M")
    for gigabytes in (0.75 * arguments.gigabytes, 1.25 * arguments.gigabytes):
        video, loops = scratch / "long.mp4", round(gigabytes * 1e9 / clip.stat().st_size) - 1
        looped = ["-stream_loop", str(loops), "-i", clip, "-c", "copy", video]
        subprocess.run(["ffmpeg", "-v", "error", *looped], check=True)
        seconds, peak = measure([BINARY, "build", video, scratch / "out"], scratch / "out")
        print(f"one video of {video.stat().st_size / 1e9:.1f} GB: {seconds:.2f} s, {peak:.0f} MB")
        video.unlink()


def scale(scratch, _):
    clip, times = encode(scratch / "tiny.mp4", "32x32", 0.1, "20k"), []
    for count in (10_000, 100_000):
        source, out = fill(scratch / "tiny", clip, count), scratch / "out"
        runs = [measure([BINARY, "build", source, out], out) for _ in range(3)]
        times.append(statistics.median(seconds for seconds, _ in runs))
        print(f"{count} files: {times[-1]:.2f} s, {runs[0][1]:.0f} MB (median of 3)")
    print(f"10 times the files take {times[1] / times[0]:.1f} times as long")


def clip_names(count):
    """Names of 51 bytes in 400 classes, as Kinetics has them."""
    for number in range(count):
        video = f"{number * 2654435761 % 16**11:011x}"
        yield number, f"playing instrument{number % 400:03}/{video}_000010_000020.mp4"


def link_clips(folder, clip, count):
    for number, name in clip_names(count):
        # A file takes only so many hard links.
        if number % 50_000 == 0:
            original = shutil.copyfile(clip, folder.parent / f"{number}.mp4")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(original, folder / name)


def add_table(folder, count):
    with open(folder / "metadata.csv", "w") as table:
        table.write("file_name,label,start,score\n")
        for number, name in clip_names(count):
            table.write(f"{name},{name.split('/')[0]},{number % 300},{number % 997 / 1000}\n")


def add_json(folder, count, name):
    """The rows of `add_table`, one on each line, and in an array if the name ends in `.json`."""
    is_array = name.endswith(".json")
    with open(folder / name, "w") as table:
        for number, clip in clip_names(count):
            row = {"file_name": clip, "label": clip.split("/")[0], "start": number % 300}
            if is_array:
                table.write("," if number else "[")
            table.write(json.dumps(row | {"score": number % 997 / 1000}) + "\n")
        table.write("]" if is_array else "")
    return folder / name


def add_sidecars(folder, count):
    for number, name in clip_names(count):
        (folder / name).with_suffix(".txt").write_text(f"somebody plays tune number {number}")


def pack_tars(folder, clip, count):
    folder.mkdir()
    content = clip.read_bytes()
    for first in range(0, count, 10_000):
        with tarfile.open(folder / f"{first:08}.tar", "w") as tar:
            for number in range(first, min(count, first + 10_000)):
                for suffix, data in [("mp4", content), ("cls", b"%d" % (number % 400))]:
                    member = tarfile.TarInfo(f"{number:09}.{suffix}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def many(scratch, arguments):
    clip, count = encode(scratch / "tiny.mp4", "32x32", 0.1, "20k"), arguments.files
    out = scratch / "out"

    def run(shape, source, *options):
        if shape in arguments.shapes:
            seconds, peak = measure([BINARY, "build", source, out, *options], out)
            print(f"{count} files, {shape:11}{seconds:7.1f} s {peak:5.0f} MB", flush=True)

    if "tars" in arguments.shapes:
        pack_tars(scratch / "tars", clip, count)
        run("tars", scratch / "tars")
        shutil.rmtree(scratch / "tars")
    source = scratch / "clips"
    link_clips(source, clip, count)
    run("folders", source)
    run("link", source, "--link")
    add_table(source, count)
    run("table", source)
    run("table-link", source, "--link")
    (source / "metadata.csv").unlink()
    for shape in ("jsonl", "json"):
        if shape in arguments.shapes:
            table = add_json(source, count, f"metadata.{shape}")
            run(shape, table)
            table.unlink()
    if "sidecars" in arguments.shapes:
        add_sidecars(source, count)
        run("sidecars", source)


def main():
    parts = {part.__name__: part for part in (speed, memory, scale, many)}
    shapes = ["folders", "link", "table", "table-link", "jsonl", "json", "sidecars", "tars"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--files", type=int, default=100_000, help="how many, for `many`")
    parser.add_argument("--shapes", nargs="+", choices=shapes, default=shapes)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--scratch", help="a folder on the disk to measure")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
            parts[name](Path(scratch), arguments)


if __name__ == "__main__":
    main()
