"""What each command prints and writes."""

import json
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

THREE_CPUS = ["--devices", "cpu:0,cpu:1,cpu:2"]
IN_TURN = [*THREE_CPUS, "--placement", "round-robin"]


@pytest.fixture
def sample(root):
    return root / "models" / "sample.txt"


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_towers_prints_the_sum_and_tensorflows_lines(loomstep):
    result = loomstep("run", "towers", *THREE_CPUS, "--soft-placement", "--log-placement")
    assert json.loads(result.stdout.split(":")[1]) == [[44, 56], [98, 128]]
    assert result.stderr.startswith("Device mapping:\n")
    assert "sum: (add_n): /job:localhost/replica:0/task:0/device:CPU:0\n" in result.stderr
    assert "'product1' was moved by soft placement: pinned to gpu:1" in result.stderr


def test_towers_on_two_gpu_slices(gpu, loomstep):
    result = loomstep("run", "towers", "--gpu-slices", 2, "--log-placement")
    assert json.loads(result.stdout.split(":")[1]) == [[44, 56], [98, 128]]
    assert "product1: (matmul): /job:localhost/replica:0/task:0/device:GPU:1\n" in result.stderr


def test_run_takes_and_writes_tensors(loomstep):
    (loomstep.folder / "m.yaml").write_text("""
format: 1
inputs: {x: {kind: sequence, width: 3}, y: {kind: record, width: 3}}
nodes: [{name: top, op: max, input: x}, {name: sum, op: add, inputs: [top, y]}, {name: bent, op: tanh, input: x}]
outputs: [sum, bent]
""")
    x, y = np.random.default_rng(0).normal(size=(4, 5, 3)), np.arange(12).reshape(4, 3)
    np.save(loomstep.folder / "x.npy", x)
    np.save(loomstep.folder / "y.npy", y)
    loomstep("run", "m.yaml", "--input", "x=x.npy", "--input=y=y.npy", "-o", "out.npz", "--devices", "/cpu:0")
    got = np.load(loomstep.folder / "out.npz")
    np.testing.assert_allclose(got["sum"], x.max(1) + y, atol=1e-5)
    np.testing.assert_allclose(got["bent"], np.tanh(x), atol=1e-6)
    assert "needs [records, 3]" in loomstep.refuses("run", "m.yaml", "--input", "x=x.npy", "--input", "y=x.npy")
    assert "--input y=FILE.npy" in loomstep.refuses("run", "m.yaml", "--input", "x=x.npy")
    x[2, 3, 1] = np.nan
    np.save(loomstep.folder / "x.npy", x)
    message = loomstep.refuses("run", "m.yaml", "--input", "x=x.npy", "--input", "y=y.npy")
    assert "x.npy: record 3, step 4 holds a NaN" in message


def test_dot_needs_no_weights_and_marks_devices_shapes_and_copies(loomstep):
    assert "cluster" not in loomstep("dot", "unirep-64").stdout
    placed = loomstep("dot", "unirep-64", *IN_TURN).stdout
    assert len(re.findall(r'subgraph "?cluster', placed)) == 3
    assert placed.count("copy, ") == 4 and "[records, time, 64]" in placed


def test_dot_draws_a_picture(loomstep):
    if not shutil.which("dot"):
        pytest.skip("Graphviz's dot is missing")
    loomstep("dot", "unirep-64", *IN_TURN, "-o", "graph.svg")
    picture = (loomstep.folder / "graph.svg").read_text()
    assert "<svg" in picture and "rnn/3" in picture


@pytest.mark.parametrize(("machine", "gpus"), [("8-gpus-nvlink", 8), ("4-gpus-pcie", 4)])
def test_a_described_machine_gets_a_replica_a_gpu(loomstep, root, machine, gpus):
    command = ["place", "lstm-stack", "--topology", root / "models" / "topologies" / f"{machine}.yaml", "--json"]
    assert json.loads(loomstep(*command).stdout)["strategy"] == f"{gpus} replicas of 1 device"
    copies = json.loads(loomstep(*command, "--placement", "round-robin").stdout)["copies"]
    assert any(copy["route"] == "through host" for copy in copies) == ("pcie" in machine)


def test_an_edited_plan_is_obeyed(loomstep, sample):
    loomstep("place", "default", *IN_TURN, "-o", "plan.yaml")
    plan = loomstep.folder / "plan.yaml"
    plan.write_text(plan.read_text().replace('"mean": "cpu:2"', '"mean": "cpu:5"'))
    lines = loomstep("transform", "default", sample, "-o", "out.npy", "--placement", plan, "--log-placement").stderr
    assert "mean: (mean): /job:localhost/replica:0/task:0/device:CPU:5" in lines


def test_a_saved_replicas_batch_depends_on_its_own_devices(loomstep, root):
    (loomstep.folder / "plan.yaml").write_text('{format: 1, replicas: [{device: "gpu:0"}, {device: "cpu:0"}]}')
    machine = ["--topology", root / "models" / "topologies" / "4-gpus-pcie.yaml", "--devices", "gpu:0,cpu:0"]
    plan = json.loads(loomstep("place", "default", *machine, "--placement", "plan.yaml", "--json").stdout)
    assert [replica["batch"] for replica in plan["replicas"]] == [8192, 288]


def test_a_task_graph(loomstep):
    (loomstep.folder / "t.dot").write_text(
        "digraph { a [Weight=1]; b [Weight=4]; c [Weight=4]; a -> b [Weight=1]; a -> c [Weight=2] }"
    )
    result = json.loads(loomstep("place", "t.dot", "--device-count", 2, "--json").stdout)
    assert result["makespan"] == 6
    assert {task["name"]: task["start"] for task in result["tasks"]} == {"a": 0, "b": 2, "c": 1}
    assert "--device-count is needed" in loomstep.refuses("place", "t.dot")
    (loomstep.folder / "t.dot").write_text('digraph { a [Weight="5,2,7"] }')
    assert json.loads(loomstep("place", "t.dot", "--json").stdout)["makespan"] == 2


def test_the_log_explains_every_node_and_does_not_grow(loomstep, sample):
    (loomstep.folder / "long.txt").write_bytes(sample.read_bytes() * 3)
    options = ["-o", "out.npy", "--batch", 4, "--no-prefix-sharing", "--placement-log"]
    loomstep("transform", "default", sample, *IN_TURN, *options, "a.jsonl")
    loomstep("transform", "default", "long.txt", *IN_TURN, *options, "b.jsonl")
    short, long = (read_log(loomstep.folder / name) for name in ("a.jsonl", "b.jsonl"))
    assert len(short) == len(long) and long[-1]["tokens"] == 3 * short[-1]["tokens"]
    nodes = [record for record in short if record["type"] == "node"]
    assert [node["device"] for node in nodes] == ["cpu:0", "cpu:1", "cpu:2"]
    for node in nodes:
        assert node["reason"] == "round-robin" and node["runner_up"] != node["device"]
        assert node["predicted_seconds"] > 0 and node["measured_seconds"] > 0

    assert "Bottleneck: cpu:" in loomstep("inspect", "a.jsonl").stdout
    filtered = loomstep("inspect", "a.jsonl", "--node", "*/1").stdout
    assert "rnn/1" in filtered and "rnn/0" not in filtered
    loomstep("place", "default", "--devices", "cpu:0", "--placement-log", "c.jsonl")
    assert re.search(r"rnn/1.*cpu:1.*cpu:0", loomstep("inspect", "a.jsonl", "c.jsonl").stdout)


def test_the_trace_orders_each_copy_after_its_node(loomstep, sample):
    loomstep("transform", "default", sample, "-o", "out.npy", *IN_TURN, "--trace", "trace.json")
    events = json.loads((loomstep.folder / "trace.json").read_text())["traceEvents"]
    spans = {(event["cat"], event["args"]["window"]): event for event in events if event["name"] == "rnn/0"}
    assert len(spans) > 4
    for window in range(len(spans) // 2):
        made = spans["compute", window]
        assert made["ts"] + made["dur"] <= spans["copy", window]["ts"]


def test_short_memory_cuts_the_batch_and_says_so(loomstep, sample):
    result = loomstep("transform", "default", sample, "-o", "out.npy", "--devices", "cpu:0", "--memory-limit", "6M")
    assert int(re.search(r"memory is short, so the batch on cpu:0 is (\d+)", result.stderr)[1]) > 1


def test_likely_mistakes_get_a_warning(loomstep, root, sample):
    (loomstep.folder / "m.yaml").write_text(
        (root / "models/default.yaml").read_text().replace(", weight_norm: true", "")
    )
    words = [sample, "--weights", root / "models/default.safetensors", "--devices", "cpu:0"]
    assert "m.yaml:8: node 'rnn/0': its weights have gains" in loomstep("score", "m.yaml", *words).stderr
    assert "warning" not in loomstep("score", "default", *words).stderr
    labels = ["place", "default", "--train", "--label-column", "label", "--devices", "cpu:0"]
    assert "node 'mean': each of its units is taken for a class" in loomstep(*labels).stderr


def test_ctrl_c_ends_a_job_that_waits_for_input(loomstep):
    process = loomstep.start(
        "transform", "default", "-", "-o", "out.npy", *IN_TURN, stdin=subprocess.PIPE, stderr=subprocess.PIPE
    )
    while not any(loomstep.folder.iterdir()):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    assert b"interrupted" in process.communicate()[1]
    assert not (loomstep.folder / "out.npy").exists()


def test_devices_and_help(loomstep):
    assert "cpu:0" in loomstep("devices").stdout
    assert "--placement-log FILE" in loomstep("transform", "--help").stdout
    assert re.fullmatch(r"loomstep \d+\.\d+\.\d+\n", loomstep("--version").stdout)
