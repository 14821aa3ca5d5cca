"""Jobs that MPI's ranks share, on this machine."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from mpi_settings import MPI_ON_THIS_MACHINE
from subjects import Subject, assert_same_tensors, column

CPU = ["--devices", "cpu:0"]
RUN = ["--learning-rate", 0.01, "--holdout", 0.3, "--validate-every", 4]


class Ranks:
    def __init__(self, loomstep):
        self.loomstep = loomstep
        self.settings = []  # NAME=VALUE, in which {rank} is filled in

    def start(self, *commands):
        """Each command is one rank's."""
        words = []
        for rank, command in enumerate(commands):
            settings = [word for setting in self.settings for word in ("-x", setting.format(rank=rank))]
            words += [":", "-n", 1, *settings, self.loomstep.path, *command]
        return subprocess.Popen(
            ["mpirun", "--bind-to", "none", *map(str, words[1:])],
            cwd=self.loomstep.folder,
            env=self.loomstep.environment | MPI_ON_THIS_MACHINE,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *commands, status=0):
        process = self.start(*commands)
        out, err = process.communicate(timeout=120)
        assert process.returncode == status, err
        return subprocess.CompletedProcess(commands, status, out, err)


@pytest.fixture
def ranks(loomstep):
    if not shutil.which("mpirun") or b"MPI_Allreduce" not in loomstep.path.read_bytes():
        pytest.skip("this build has no MPI")
    return Ranks(loomstep)


def test_three_ranks_learn_what_one_does_and_resume_as_two(loomstep, ranks):
    subject = Subject(loomstep, "mlstm")
    alone = subject.train("--steps", 12, *RUN, *CPU)
    result = ranks(*[subject.words("--steps", 8, *RUN, *CPU, out="shared")] * 3)
    assert result.stderr.count("step 8, loss") == 1
    two_replicas = ["--devices", "cpu:0,cpu:1", "--replicas", 2]
    ranks(*[subject.words("--steps", 12, "--resume", *RUN, *each, out="shared") for each in (CPU, two_replicas)])
    shared = subject.metrics("shared")
    assert {line["exchange"] for line in shared} == {"mpi"}
    print(f"worst loss {np.abs(column(shared) / column(alone) - 1).max():.1e}")
    for key in ("loss", "validation_loss"):
        np.testing.assert_allclose(column(shared, key), column(alone, key), rtol=2e-5)
    assert_same_tensors(subject.tensors("shared"), subject.tensors(), 1e-4)


@pytest.mark.parametrize("exchange", ["nccl", "mpi"])
def test_two_ranks_on_one_gpu(gpu, loomstep, ranks, exchange):
    """NCCL refuses two ranks on one GPU, and MPI must step in, unless it takes them for two machines."""
    subject = Subject(loomstep, "mlstm")
    run = ["--steps", 8, *RUN, "--devices", "gpu:0"]
    alone = subject.train(*run)
    ranks.settings = ["NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1"]
    if exchange == "nccl":
        ranks.settings += ["NCCL_HOSTID=machine-{rank}"]
    ranks(*[subject.words(*run, out="shared")] * 2)
    shared = subject.metrics("shared")
    assert {line["exchange"] for line in shared} == {exchange}
    np.testing.assert_allclose(column(shared), column(alone), rtol=1e-4)
    assert_same_tensors(subject.tensors("shared"), subject.tensors(), 1e-3)


@pytest.mark.parametrize(
    ("settings", "options", "divided"),
    [
        (["CUDA_VISIBLE_DEVICES=90,91"], [], True),
        (["CUDA_VISIBLE_DEVICES=9{rank}"], [], False),
        (["CUDA_VISIBLE_DEVICES=9{rank}"], CPU, True),
        (["CUDA_VISIBLE_DEVICES=90", "SLURM_GPUS_PER_TASK=1", "SLURM_STEP_NUM_TASKS=2"], [], False),
        (["CUDA_VISIBLE_DEVICES=90", "SLURM_GPUS_PER_TASK=1"], [], True),
    ],
)
def test_ranks_divide_only_what_they_share(loomstep, ranks, root, settings, options, divided):
    """These cards do not exist, so the cores stand in: without --devices both are divided by the same numbers."""
    cores = len(os.sched_getaffinity(0))
    if cores < 2 or cores != os.cpu_count():
        pytest.skip("ranks divide the cores only when they have all of several")
    words = ["transform", "default", root / "models/sample.txt", "-o", "out.npy", *options, "--log-placement"]
    ranks.settings = settings
    assert ranks(words, words).stderr.count(f", {cores // 2 if divided else cores} thread") == 2


def test_elastic_ranks_are_elastic_replicas(loomstep, ranks):
    subject = Subject(loomstep, "gru")
    run = ["--sync-every", 3, "--elastic", 0.5]
    replicas = ["--devices", "cpu:0,cpu:1", "--replicas", 2]
    subject.train("--steps", 10, *run, *replicas)
    ranks(*[subject.words("--steps", 5, *run, *CPU, out="shared")] * 2)
    subject.train("--steps", 10, "--resume", *run, *replicas, out="shared")
    assert_same_tensors(subject.tensors("shared"), subject.tensors(), 1e-5)


def test_ranks_leave_one_ordered_output(loomstep, ranks, root, assert_rows):
    words = ["default", root / "models/sample.txt", *CPU]
    outputs = ["--output", "mean_hidden", "--output", "logits"]
    loomstep("transform", *words, *outputs, "-o", "alone.npz")
    result = ranks(*[["transform", *words, *outputs, "-o", "shared.npz"]] * 3)
    assert result.stderr.count("12 records") == 1
    assert sorted(path.name for path in loomstep.folder.iterdir()) == ["alone.npz", "shared.npz"]
    alone, shared = (np.load(loomstep.folder / name) for name in ("alone.npz", "shared.npz"))
    assert list(shared["ids"]) == list(alone["ids"])
    for name in outputs[1::2]:
        assert_rows(shared[name], alone[name])
    tables = [run.stdout.splitlines()[1:] for run in (ranks(*[["score", *words]] * 2), loomstep("score", *words))]
    np.testing.assert_allclose(*map(np.loadtxt, tables), rtol=1e-5)


def test_a_fault_that_all_meet_is_told_once_and_leaves_nothing(loomstep, ranks):
    Subject(loomstep, "lstm")
    (loomstep.folder / "data.csv").write_text("text\nab\nabz\n")
    before = set(loomstep.folder.iterdir())
    for command in (["train", "-o", "out"], ["transform", "-o", "out.npy"]):
        message = ranks(*[[*command, "model.yaml", "data.csv", *CPU]] * 2, status=2).stderr
        assert message.count("data.csv:3: record 2") == 1 and set(loomstep.folder.iterdir()) == before


def test_a_fault_of_one_rank_ends_all(loomstep, ranks):
    subject = Subject(loomstep, "lstm")
    message = ranks(subject.words(*CPU), subject.words(*CPU, "--weights", "absent"), status=2).stderr
    assert "rank 1: absent" in message
    assert (
        "ranks 0 and 1 differ in the seed"
        in ranks(subject.words(*CPU), subject.words(*CPU, "--seed", 1), status=2).stderr
    )


def test_ranks_refuse_what_would_put_them_out_of_step(loomstep, ranks):
    subject = Subject(loomstep, "lstm")
    assert "differ in the length" in ranks(*(subject.words(*CPU, "--steps", n) for n in (4, 6)), status=2).stderr
    os.mkfifo(loomstep.folder / "pipe")
    assert "must be a regular file" in ranks(*[subject.words(*CPU, "--validation", "pipe")] * 2, status=2).stderr


def test_patience_ends_all(loomstep, ranks):
    subject = Subject(loomstep, "lstm")
    ranks(*[subject.words("--steps", 10**6, "--patience", 2, *RUN, *CPU)] * 3)
    assert len(subject.metrics()) == 4 * (column(subject.metrics(), "validation_loss").argmin() + 3)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("victim", "blow"), [("rank", signal.SIGKILL), ("rank", signal.SIGINT), ("mpirun", signal.SIGINT)]
)
def test_a_signal_ends_all(loomstep, ranks, victim, blow):
    subject = Subject(loomstep, "lstm")
    process = ranks.start(*[subject.words("--steps", 10**9, *CPU)] * 3)
    metrics = loomstep.folder / "out/metrics.jsonl"
    while not metrics.exists() or not metrics.stat().st_size:
        assert process.poll() is None
        time.sleep(0.01)
    workers = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=True).stdout.split()
    start = time.monotonic()
    os.kill(process.pid if victim == "mpirun" else int(workers[-1]), blow)
    message = process.communicate(timeout=120)[1]
    while any(is_running(int(pid)) for pid in workers):
        assert time.monotonic() - start < 60
        time.sleep(0.01)
    print(f"ended after {time.monotonic() - start:.2f} s")
    assert len(workers) == 3 and process.returncode != 0
    if (victim, blow) == ("rank", signal.SIGINT):
        assert f"go on from step {len(subject.metrics())}" in message


def test_a_plain_run_does_not_start_mpi(loomstep, ranks, root):
    loomstep.environment["OMPI_MCA_pml"] = "no such layer"
    loomstep("score", "default", root / "models/sample.txt", *CPU)
    loomstep.environment["LOOMSTEP_MPI"] = "1"
    assert loomstep.start("score", "default", root / "models/sample.txt", stderr=subprocess.DEVNULL).wait() != 0
