"""A real Ray cluster that stays on loopback, and the jobs that `test_ray.py` runs on it.

Run as a script, since Ray reads its settings on import. Left to itself Ray finds its address by a
socket towards a public DNS host, and asks cloud metadata services which machine it is on: from its
API server even with no dashboard and usage statistics off, and when it finds a TPU.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
os.environ.update(
    HOME=str(FOLDER),
    RAY_TMPDIR=sys.argv[2],
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this makes the node's address loopback.
    RAY_USAGE_STATS_ENABLED="0",
    RAY_enable_metrics_collection="0",
    RAY_DATA_DISABLE_PROGRESS_BARS="1",
)

import ray  # noqa: E402
import ray._private.accelerators  # noqa: E402
import ray._private.node  # noqa: E402
import reelset.ray  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402
from support import read_codes  # noqa: E402


def switch_off(owner, name, replacement):
    """Fails if a later Ray has moved the function, and so would start what it stands for."""
    getattr(owner, name)
    setattr(owner, name, replacement)


def start():
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    switch_off(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
    switch_off(ray._private.accelerators, "get_all_accelerator_resource_names", set)
    node = {"node_ip_address": "127.0.0.1", "include_log_monitor": False}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    head = {"num_cpus": 0, "include_dashboard": False, "no_monitor": True, "_system_config": quick}
    cluster = Cluster(initialize_head=True, head_node_args=node | head)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
    return cluster, [cluster.add_node(num_cpus=1, **node) for _ in range(2)]


def build_and_lose_a_worker(cluster, victim):
    out, written = FOLDER / "ray", []

    def kill():
        while len(list(out.glob(".reelset-build/*.json"))) < 12:
            time.sleep(0.002)
        cluster.remove_node(victim, allow_graceful=False)
        written.append(not (out / "reelset.json").exists())

    killer = threading.Thread(target=kill, daemon=True)
    killer.start()
    report = reelset.ray.build(FOLDER / "source", out, shard_size=1)
    killer.join(30)
    return {"shards": report.shards, "killed_midway": written == [True]}


def fail_on_a_bad_file():
    try:
        reelset.ray.build(FOLDER / "bad", FOLDER / "never")
    except reelset.Error as error:
        return {"type": type(error).__name__, "file": error.file}


def read():
    options = {"frames": 3, "size": (32, 64), "columns": ["label", "mask"], "rows_per_task": 2}
    dataset = reelset.open(FOLDER / "coded").with_column("mask", [10, 11, 12, 13, 14])
    clips = reelset.ray.read(dataset, on_error="skip", **options)
    rows = sorted(clips.take_all(), key=lambda row: row["row"])
    return [
        {
            "row": int(row["row"]),
            "label": int(row["label"]),
            "masks": [row["mask"].tolist(), int(row["mask_original"])],
            "shape": row["clip"].shape,
            "codes": read_codes(row["clip"]),
            "indices": row["frame_indices"].tolist(),
        }
        for row in rows
    ]


if __name__ == "__main__":
    cluster, workers = start()
    try:
        results = {"build": build_and_lose_a_worker(cluster, workers[0])}
        results |= {"error": fail_on_a_bad_file(), "read": read()}
        (FOLDER / "results.json").write_text(json.dumps(results))
    finally:
        ray.shutdown()
        cluster.shutdown()
