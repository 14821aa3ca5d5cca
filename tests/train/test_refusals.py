"""Bad data and bad options are refused before anything is learnt or written."""

import numpy as np
import pytest
from subjects import Subject, column

CPU = ["--devices", "cpu:0"]


@pytest.mark.parametrize(
    ("model", "label", "why"),
    [
        ("every op", "3", "the label '3' is not a class from 0 to 2"),
        ("every op", "-1", "the label '-1' is not a class"),
        ("every op", "0.5", "the label '0.5' is not a class"),
        ("every op", "1x", "the label '1x' is not a class"),
        ("yes or no", "", "it has no label"),
        ("regression", "nan", "the label 'nan' is not a finite number"),
        ("regression", '"1,5"', "the label '1,5' is not a finite number"),
    ],
)
def test_a_bad_label_is_named_with_its_line(loomstep, model, label, why):
    subject = Subject(loomstep, model)
    (loomstep.folder / "data.csv").write_text(f"text,label\nab,1\n\nabc,{label}\n,0.0\n,\n")
    assert f"data.csv:4: record 2: {why}" in loomstep.refuses(*subject.words(*CPU))
    result = loomstep(*subject.words(*CPU, "--on-error", "skip"))
    assert f"skipped data.csv:4: record 2: {why}" in result.stderr and "2 records, 4 tokens" in result.stderr


def test_classes_by_name(loomstep):
    subject = Subject(loomstep, "every op")
    numbered = subject.train(*CPU)
    names = ["bad", "so so", "good"]
    rows = [line.split(",") for line in (loomstep.folder / "data.csv").read_text().splitlines()[1:]]
    (loomstep.folder / "data.csv").write_text("Label;Text\n" + "".join(f"{names[int(n)]};{text}\n" for text, n in rows))
    np.testing.assert_array_equal(column(subject.train(*CPU, "--classes", "bad, so so, good")), column(numbered))
    assert "is none of the classes a,b,c" in loomstep.refuses(*subject.words(*CPU, "--classes", "a,b,c"))
    assert "has a name twice" in loomstep.refuses(*subject.words(*CPU, "--classes", "bad,good, bad"))


@pytest.mark.parametrize(
    ("model", "options", "why"),
    [
        ("lstm", "--replicas 2", "2 replicas need as many devices"),
        ("lstm", "--replicas 7", "a batch of 6 cannot be divided among 7"),
        ("lstm", "--freeze rmm", "matches 'rmm'; did you mean 'rnn'?"),
        ("lstm", "--init logit", "matches 'logit'; did you mean 'logits'?"),
        ("lstm", "--freeze *", "no weight that is free to learn"),
        ("tied", "--freeze embed", "it shares 'embedding' with 'logits'"),
        ("lstm", "--patience 2", "need --validation FILE or --holdout"),
        ("lstm", "--holdout 1", "--holdout must be at least 0 and below 1"),
        ("lstm", "--holdout 1e-9", "takes none of its 23 records"),
        ("lstm", "--validation absent.csv", "absent.csv"),
        ("lstm", "--optimizer adamw", "did you mean 'adam'?"),
        ("lstm", "--learning-rate inf", "--learning-rate must be"),
        ("lstm", "--shards 2", "cannot be unrolled or sharded"),
        ("lstm", "--output rnn", "needs a node with the op nll"),
        ("lstm", "--label-column label --output rnn", "labels need a row a record"),
        ("lstm", "--label-column label", "training cannot pass through nll"),
        ("lstm", "-o .", "is an input of this run"),
        ("lstm", "-o absent/out", "absent/out: cannot create"),
        ("every op", "--label-column lable", "with --label-column"),
        ("every op", "--loss regression", "one number a record, not 3"),
        ("every op", "--classes a,b", "--classes names 2, but the model tells 3 apart"),
        ("every op", "--window 8", "a label needs them all in one window of 8"),
    ],
)
def test_bad_options(loomstep, model, options, why):
    assert why in loomstep.refuses(*Subject(loomstep, model).words(*CPU, *options.split()))


def test_bad_tokens(loomstep):
    subject = Subject(loomstep, "lstm")
    for text, why in {
        "text\nab\na-b\n": "data.csv:3: record 2 ('2'): token 2 has the id 0",
        "text\n": "no record is left",
    }.items():
        (loomstep.folder / "data.csv").write_text(text)
        assert why in loomstep.refuses(*subject.words(*CPU))


def test_a_reversed_layer_cannot_learn_next_tokens(loomstep):
    subject = Subject(loomstep, "lstm")
    subject.rewrite_model(
        [{**node, "direction": "reverse"} if node["op"] == "lstm" else node for node in subject.graph.nodes]
    )
    assert "a reversed layer sees the next token" in loomstep.refuses(*subject.words(*CPU))


def test_zero_turns_an_option_off(loomstep):
    subject = Subject(loomstep, "lstm")
    zeros = ["--weight-decay", 0, "--warmup", 0, "--holdout", 0]
    sgd = ["--steps", 4, "--optimizer", "sgd", *CPU]
    np.testing.assert_array_equal(column(subject.train(*sgd, *zeros, "--momentum", 0)), column(subject.train(*sgd)))
    adam = [column(subject.train("--steps", 4, *CPU, "--momentum", beta)) for beta in (0, 1e-20, 0.9)]
    assert np.array_equal(adam[0], adam[1]) and not np.array_equal(adam[0], adam[2])
