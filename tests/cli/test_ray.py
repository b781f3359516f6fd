"""A real cluster of two nodes on this machine's loopback. One of them claims to have a GPU."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from evenhand.parallel import private_environment

pytestmark = pytest.mark.slow

pytest.importorskip("ray")

CLUSTER = """
import sys
from ray.cluster_utils import Cluster
sizes = {"num_cpus": 1, "object_store_memory": 10**8}
cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False, **sizes})
cluster.add_node(num_gpus=1, **sizes)
cluster.wait_for_nodes()
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
# The first worker to be asked kills itself, and each that answers waits for the other node.
FRAGILE_MODEL = """
import os, pathlib, signal, sys, time
def score(texts):
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized() and ray.get_runtime_context().get_task_id():
        if not os.path.exists("killed"):
            pathlib.Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        pathlib.Path("node-" + ray.get_runtime_context().get_node_id()).touch()
        for _ in range(300):
            if len(list(pathlib.Path().glob("node-*"))) < 2:
                time.sleep(0.1)
    return [len(text) % 10 / 10 for text in texts]
"""
# Its score is the number of GPUs that its task holds.
NETWORK = """
import ray
from evenhand.devices import wanted_device
def score(texts):
    wanted_device("{}")
    return [float(len(ray.get_gpu_ids()))] * len(texts)
"""


@pytest.fixture(scope="module")
def on_cluster():
    """Runs a command on the cluster, in a process of its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with private_environment() as private:
        environment = os.environ | private
        with subprocess.Popen([sys.executable, "-c", CLUSTER], env=environment, **pipes) as cluster:
            address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
            assert address.startswith("127.0.0.1:")
            yield lambda *arguments: finished(*arguments, "--ray", address, env=environment)


def finished(*arguments, env=None):
    command = [sys.executable, "-m", "evenhand", *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


@pytest.fixture
def parts(evenhand, forum_file):
    Path("parts").mkdir()
    Path("fragile.py").write_text(FRAGILE_MODEL)
    for at, part in enumerate(pl.read_csv(forum_file).iter_slices(300)):
        part.write_parquet(f"parts/{at}.parquet")


@pytest.mark.parametrize(
    "command",
    [
        "audit parts --group community --model python:fragile:score --json",
        "predict python:fragile:score parts --out",
    ],
)
def test_results_equal_the_local_ones_though_a_worker_is_killed(
    evenhand, parts, on_cluster, command
):
    local = evenhand(*command.split(), "local.json")
    remote = on_cluster(*command.split(), "remote.json")
    assert remote.stdout == local.out, remote.stderr
    here, there = (json.loads(Path(f"{name}.json").read_text()) for name in ("local", "remote"))
    for each in (here, there) if isinstance(here, dict) else ():
        del each["provenance"]["versions"]
    assert there == here
    assert Path("killed").exists()
    assert len(list(Path().glob("node-*"))) == 2


def test_a_comparison_equals_the_local_one(evenhand, parts, on_cluster):
    options = "--group=community --method=reweigh --runs=2"
    command = ["compare", "parts", *options.split(), "--out"]
    evenhand(*command, "local", "--jobs", 1)
    assert on_cluster(*command, "remote").returncode == 0
    local, remote = (pl.read_csv(f"{name}/results.csv") for name in ("local", "remote"))
    assert remote.drop("seconds").equals(local.drop("seconds"))


@pytest.mark.parametrize(("device", "gpus"), [("auto", 1), ("cpu", 0)])
def test_a_task_gets_a_gpu_if_its_network_would_use_one(evenhand, on_cluster, device, gpus):
    Path("parts").mkdir()
    for at in range(2):
        pl.DataFrame({"text": [f"row {at}"]}).write_parquet(f"parts/{at}.parquet")
    Path(f"on_{device}.py").write_text(NETWORK.format(device))
    ended = on_cluster("predict", f"python:on_{device}:score", "parts", "--out", "scored.csv")
    assert ended.returncode == 0, ended.stderr
    scored = pl.read_csv("scored.csv").select("text", "score").rows()
    assert scored == [("row 0", gpus), ("row 1", gpus)]


def test_a_workers_bad_input_is_one_clear_line(parts, on_cluster):
    Path("parts/9.parquet").write_bytes(b"PAR1 cut short")
    ended = on_cluster("audit", "parts", "--label=label", "--pred=label")
    assert ended.returncode == 2
    assert ended.stderr.splitlines()[-1].startswith("Error: parts/9.parquet is a damaged")
    assert "Traceback" not in ended.stderr


def test_local_starts_ray_here(evenhand, parts):
    command = ["audit", "parts", "--group", "community", "--label=label", "--pred=label"]
    assert finished(*command, "--ray", "local").stdout == evenhand(*command).out


def test_an_address_where_nothing_answers_is_refused_at_once(evenhand, parts):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        failed = evenhand(
            "audit", "parts", "--label=label", "--pred=label", "--ray", address, status=2
        )
    assert f'Cannot use Ray at "{address}"' in failed.err
