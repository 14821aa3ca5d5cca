"""Bad input gets exit status 2, a message with the place and the cause, and no output file."""

import shutil

import pytest


@pytest.fixture
def files(loomstep, root):
    for name in ("default.yaml", "default.safetensors", "sample.txt"):
        shutil.copy(root / "models" / name, loomstep.folder)
    return loomstep.folder


def refusal(loomstep, *options, model="default.yaml", source="sample.txt"):
    return loomstep.refuses(
        "transform", model, source, "-o", "out.npy", "--placement-log", "log.jsonl", "--devices", "cpu:0", *options
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("input: rnn}", "input: rnn", ["default.yaml:"]),
        ("input: embed,", "input: mean,", ["default.yaml:8", "cycle"]),
        ("op: mlstm", "op: mlsmt", ["default.yaml:8", "did you mean 'mlstm'"]),
        ("weight_norm:", "weightnorm:", ["default.yaml:8", "did you mean 'weight_norm'"]),
        ("gates: ifog", "direction: backward", ["default.yaml:8", "unknown direction 'backward'"]),
        ("weight: embedding", "weight: embeding", ["default.yaml:7", "no tensor 'embeding'", "'embedding'"]),
        ("units: 256, layers", "units: 255, layers", ["default.yaml:8", "[64, 1024]", "[64, 1020]"]),
        ("format: 1", "format: 2", ["default.yaml:2", "newer"]),
        ("op: mean,", 'op: mean, device: "gpu:7",', ["default.yaml:9", "gpu:7", "--soft-placement"]),
        ("weights: default.", "weights: absent.", ["absent.safetensors", "does not exist"]),
    ],
)
def test_a_broken_model(loomstep, files, old, new, words):
    model = files / "default.yaml"
    model.write_text(model.read_text().replace(old, new))
    message = refusal(loomstep)
    assert all(word in message for word in words), message


def test_a_missing_tensor_waits_for_an_output_that_needs_it(loomstep, files):
    model = files / "default.yaml"
    model.write_text(model.read_text().replace("dense.w", "head.w"))
    assert "default.yaml:10: node 'logits': no tensor 'head.w'" in refusal(loomstep, "--output", "nll")
    loomstep("transform", model, "sample.txt", "-o", "out.npy")


def test_a_truncated_weight_file(loomstep, files):
    weights = files / "default.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000])
    message = refusal(loomstep)
    assert "default.safetensors" in message and "truncated" in message


def test_a_residue_outside_the_alphabet(loomstep, files):
    (files / "in.fa").write_text(">good\nMKV\n>bad\nMKV\nAC1D\n")
    message = refusal(loomstep, "--random-weights", 1, model="unirep-64", source="in.fa")
    assert "in.fa:5" in message and "bad" in message and "'1'" in message


def test_a_gap_has_features_but_no_score(loomstep, files):
    (files / "in.fa").write_text(">good\nMKV\n>gapped\nMK-V\n")
    words = ["unirep-64", "in.fa", "--devices", "cpu:0"]
    why = "in.fa:4: record 2 ('gapped'): token 3 has the id 0, but the model predicts only 1 to 25"
    assert why in loomstep.refuses("score", *words, "--check")
    assert why in loomstep.refuses("score", *words, "--random-weights", 1)
    result = loomstep("score", *words, "--random-weights", 1, "--on-error", "skip")
    assert why in result.stderr and [line.split()[0] for line in result.stdout.splitlines()] == ["id", "good"]
    assert why in loomstep.refuses("transform", *words, "--output", "nll", "--check")
    assert "2 records" in loomstep("transform", *words, "--check").stdout
    loomstep("transform", *words, "--random-weights", 1, "-o", "out.npz")


def test_names_that_a_format_cannot_honour(loomstep, files):
    model = files / "default.yaml"
    model.write_text(model.read_text().replace("mean_hidden:", "__metadata__:"))
    assert "keeps '__metadata__'" in loomstep.refuses("transform", model, "sample.txt", "-o", "out.safetensors")
    assert "not compressed" in loomstep.refuses("generate", model, "-o", "out.fa.gz")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--devices", "gpu:63"], "gpu:63 is not available"),
        (["--devices", "tpu:0"], "tpu:0"),
        (["--memory-limit", "1MiB"], "cpu:0 is short of"),
        (["--memory-limit", "much"], "--memory-limit needs a size"),
        (["--batch", "0"], "--batch needs a whole number"),
        (["--precision", "fp8"], "fp32, fp16 or bf16"),
        (["--placment", "cost"], "did you mean '--placement'"),
        (["--placement", "fastest"], "'fastest'"),
        (["--output", "mean_hiden"], "did you mean 'mean_hidden'"),
        (["--json"], "'transform' does not take --json"),
        (["--trace", "nowhere/trace.json"], "nowhere/trace.json"),
        (["--trace", "sample.txt"], "sample.txt is an input"),
        (["--batch"], "--batch needs a value"),
        (["extra"], "too many arguments"),
    ],
)
def test_a_bad_option(loomstep, files, options, words):
    assert words in refusal(loomstep, *options)


def test_bad_names(loomstep, files):
    assert "did you mean 'unirep-64'" in refusal(loomstep, model="unirep64")
    assert "absent.txt" in refusal(loomstep, source="absent.txt")
    assert "did you mean 'transform'" in loomstep.refuses("transfrom")
    assert "sample.txt:1" in loomstep.refuses("inspect", "sample.txt")


def test_a_failed_job_keeps_the_earlier_output(loomstep, files):
    (files / "out.npy").write_text("earlier")
    refusal(loomstep, source="absent.txt")
    assert (files / "out.npy").read_text() == "earlier"
