"""Stopping, resuming, and what a run leaves behind."""

import signal
import subprocess
import time

import numpy as np
import pytest
from subjects import Subject, assert_same_tensors, column, head, node

CPU = ["--devices", "cpu:0"]
VALIDATED = ["--holdout", 0.3, "--validate-every", 5, "--learning-rate", 0.01]


def assert_identical(subject, out):
    for key in ("step", "loss", "validation_loss"):
        assert list(column(subject.metrics(out), key)) == list(column(subject.metrics(), key))
    assert_same_tensors(subject.tensors(out), subject.tensors())


@pytest.mark.parametrize("averaging", ["", "--sync-every 4", "--sync-every 4 --elastic 0.9"])
def test_a_longer_run_goes_on_from_a_shorter(loomstep, devices, averaging):
    subject = Subject(loomstep, "mlstm")
    run = [*VALIDATED, *devices(2), "--replicas", 2, *averaging.split()]
    subject.train("--steps", 14, *run)
    subject.train("--steps", 5, *run, out="parts")
    subject.train("--steps", 14, "--resume", *run, out="parts")
    assert_identical(subject, "parts")


def test_resuming_on_other_devices(loomstep, devices):
    subject = Subject(loomstep, "gru")
    whole = subject.train("--steps", 9, *CPU)
    subject.train("--steps", 3, *devices(3), "--replicas", 3, out="parts")
    parts = subject.train("--steps", 9, "--resume", *devices(2), "--placement", "round-robin", out="parts")
    np.testing.assert_allclose(column(parts), column(whole), rtol=1e-5)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_broken_run_resumes(loomstep, blow):
    subject = Subject(loomstep, "mlstm")
    run = [*VALIDATED, "--devices", "cpu:0,cpu:1", "--replicas", 2, "--checkpoint-every", 7]
    process = loomstep.start(*subject.words("--steps", 10**9, *run, out="parts"), stderr=subprocess.PIPE, text=True)
    while not (loomstep.folder / "parts/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(blow)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == (1 if blow == signal.SIGINT else -blow)
    assert ("add --resume to go on from step" in message) == (blow == signal.SIGINT)
    steps = len(subject.metrics("parts")) + 6
    assert "has not finished; add --resume" in loomstep.refuses(*subject.words(*run, out="parts"))
    subject.train("--steps", steps, "--resume", *run, out="parts")
    subject.train("--steps", steps, *run)
    assert_identical(subject, "parts")


def test_resuming_refuses_another_job(loomstep):
    subject = Subject(loomstep, "lstm")
    subject.train("--steps", 2, *CPU)
    for options, what in {
        "--batch 5": "--batch",
        "--seed 1": "the seed",
        "--random-weights 1": "the model",
        "--freeze embed": "the choice of weights to train",
        "--holdout 0.5": "the data",
        "--optimizer sgd": "--optimizer",
    }.items():
        assert f"because {what} has changed" in loomstep.refuses(*subject.words("--resume", *CPU, *options.split()))
    checkpoint = loomstep.folder / "out/checkpoint.safetensors"
    whole = checkpoint.read_bytes()
    for broken, why in {
        whole[:-9]: "checkpoint.safetensors",
        whole.replace(b'"format": 1', b'"format": 2'): "needs a newer Loomstep",
        whole.replace(b"value/out.b", b"value/out.c"): "'value/out.b' is missing",
    }.items():
        checkpoint.write_bytes(broken)
        assert why in loomstep.refuses(*subject.words("--resume", *CPU))
    assert len(subject.metrics()) == 2


def scored(loomstep, model):
    """The mean nll of a token."""
    rows = np.loadtxt(loomstep("score", model, "data.csv", *CPU).stdout.splitlines()[1:])
    return rows[:, 2].sum() / rows[:, 1].sum()


def test_validation_is_the_score_of_the_model_that_is_kept(loomstep):
    subject = Subject(loomstep, "mlstm")
    run = ["--validation", "data.csv", "--devices", "cpu:0,cpu:1", "--replicas", 2, "--learning-rate", 0.02]
    for options in ([], ["--sync-every", 4], ["--sync-every", 2, "--elastic", 0.9]):
        kept = column(subject.train("--steps", 11, *run, *options), "validation_loss")
        assert scored(loomstep, "out") == pytest.approx(kept.min(), rel=1e-5)
        assert kept.min() < scored(loomstep, "model.yaml")


def test_patience_stops_at_the_best_model(loomstep):
    subject = Subject(loomstep, "lstm")
    run = [*VALIDATED, "--devices", "cpu:0,cpu:1", "--replicas", 2]
    metrics = subject.train("--steps", 10**6, "--patience", 3, *run)
    best = 5 * (1 + column(metrics, "validation_loss").argmin())
    assert len(metrics) == best + 15
    subject.train("--steps", best, *run, out="best")
    assert_same_tensors(subject.tensors(), subject.tensors("best"))


def test_the_best_model_and_its_checkpoint_go_together(loomstep):
    subject = Subject(loomstep, "lstm")
    run = [*VALIDATED, *CPU, "--patience", 3]
    process = loomstep.start(*subject.words("--steps", 10**9, *VALIDATED, *CPU))
    while (
        not (loomstep.folder / "out/model.yaml").exists()
        or (loomstep.folder / "out/metrics.jsonl").read_text().count("\n") < 300
    ):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    best = subject.tensors()
    (loomstep.folder / "out/model.safetensors").unlink()
    subject.train("--steps", 1, "--resume", *run)
    assert_same_tensors(subject.tensors(), best)
    subject.train("--steps", 10**6, "--resume", *run)
    assert_same_tensors(subject.tensors(), best)
    (loomstep.folder / "out/model.safetensors").unlink()
    assert "the best model so far, is gone" in loomstep.refuses(*subject.words("--resume", *run))


def test_weights_too_large_for_float16_are_not_lost(loomstep):
    subject = Subject(loomstep, "lstm")
    run = ["--steps", 2, "--optimizer", "sgd", "--learning-rate", 1e7, *CPU]
    assert "too large for float16" in loomstep(*subject.words(*run, "--dtype", "float16"), status=2).stderr
    assert len(subject.train(*run, "--resume")) == 2 and np.abs(subject.tensors()["out.b"]).max() > 65504


def test_the_rate_falls_from_its_peak_after_the_warmup(loomstep):
    subject = Subject(loomstep, "regression", count=8)
    metrics = subject.train(
        "--batch", 1, "--epochs", 1, "--warmup", 4, "--schedule", "linear", "--learning-rate", 0.04, *CPU
    )
    np.testing.assert_allclose(100 * column(metrics, "learning_rate"), [1, 2, 3, 4, 4, 3, 2, 1])


def test_each_epoch_takes_every_record_once_in_a_new_order(loomstep):
    subject = Subject(loomstep, "regression")
    lengths = range(1, 14)
    (loomstep.folder / "data.csv").write_text("text,label\n" + "".join(f"{'a' * (n - 1)},0\n" for n in lengths))
    orders = [column(subject.train("--batch", 1, "--epochs", 2, "--seed", seed, *CPU), "tokens") for seed in (1, 1, 2)]
    assert list(orders[0]) == list(orders[1])
    epochs = [tuple(epoch) for order in orders[1:] for epoch in order.reshape(2, -1)]
    assert all(sorted(epoch) == list(lengths) for epoch in epochs) and len({*epochs, tuple(lengths)}) == 5


def test_an_epoch_ends_with_the_longest_record(loomstep):
    subject = Subject(loomstep, "lstm")
    metrics = subject.train(*CPU)
    assert column(metrics, "tokens").sum() == sum(map(len, subject.records)) and metrics[-1]["epoch"] == 1


def test_a_new_head_on_frozen_layers(loomstep):
    subject = Subject(loomstep, "mlstm")
    subject.rewrite_model([*subject.graph.nodes, node("mean", "mean", "high"), head("mean", 3)])
    run = ["--label-column", "label", "--window", 16, "--steps", 3, "--freeze", "embed,l?w", *CPU]
    message = loomstep.refuses(*subject.words(*run))
    assert "no tensor 'head.w'" in message and "--init NODE" in message
    log = loomstep(*subject.words(*run, "--init", "head", "--log-placement")).stderr
    assert "high@back" in log and "low@back" not in log
    changed = {
        name for name, values in subject.tensors().items() if not np.array_equal(values, subject.start.get(name))
    }
    assert changed == {"head.w", "head.b", *(name for name in subject.start if name.startswith("high."))}
    loomstep("transform", "out", "data.csv", "-o", "predictions.npy", *CPU)
    assert np.load(loomstep.folder / "predictions.npy").shape == (len(subject.records), 3)


def test_from_scratch(loomstep):
    subject = Subject(loomstep, "gru")
    subject.rewrite_model(subject.graph.nodes, weights=None)
    firsts = [
        subject.train("--steps", 1, "--no-shuffle", "--seed", seed, "--dtype", "float16", *CPU)[0]["loss"]
        for seed in (1, 1, 2)
    ]
    assert firsts[0] == firsts[1] != firsts[2]
    assert {values.dtype for values in subject.tensors().values()} == {np.dtype("float16")}
    assert scored(loomstep, "out") > 0


def test_a_run_that_fails_at_once_leaves_the_earlier_one_whole(loomstep):
    subject = Subject(loomstep, "regression")

    def files():
        return {path.name: path.read_bytes() for path in (loomstep.folder / "out").iterdir()}

    subject.train("--steps", 3, *CPU)
    earlier = files()
    subject.save(subject.start | {"head.b": np.float32([3e38])})
    assert "of step 1 is not finite" in loomstep(*subject.words(*CPU), status=1).stderr
    assert files() == earlier
    subject.save(subject.start)
    assert list(column(subject.train("--steps", 2, *CPU), "step")) == [1, 2]


def test_a_loss_that_is_not_finite_leaves_the_last_checkpoint(loomstep):
    subject = Subject(loomstep, "regression")
    run = ["--optimizer", "sgd", "--clip", "inf", "--checkpoint-every", 1, "--devices", "cpu:0,cpu:1", "--replicas", 2]
    message = loomstep(*subject.words("--steps", 500, "--learning-rate", 1000, *run), status=1).stderr
    good = len(subject.metrics())
    assert f"of step {good + 1} is not finite" in message
    assert all(np.isfinite(values).all() for values in subject.tensors(file="checkpoint").values())
    assert f'"step": {good},' in subject.tensors(file="checkpoint")["run"].tobytes().decode()
