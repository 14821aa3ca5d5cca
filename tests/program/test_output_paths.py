"""No output replaces an input, another output, or what a redirected stream already holds."""

import shutil

import pytest

TRANSFORM = "transform model sample.txt --devices cpu:0"
PLAN = "format: 1\nreplicas: [{device: 'cpu:0'}]\n"


@pytest.fixture
def files(loomstep, root):
    folder = loomstep.folder
    (folder / "model").mkdir()
    shutil.copy(root / "models/default.yaml", folder / "model/model.yaml")
    shutil.copy(root / "models/default.safetensors", folder / "model")
    shutil.copy(root / "models/sample.txt", folder)
    shutil.copy(root / "models/topologies/4-gpus-pcie.yaml", folder / "machine.yaml")
    (folder / "plan.yaml").write_text(PLAN)
    (folder / "link").symlink_to("model/../out.npy")
    return folder


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (f"{TRANSFORM} -o model/default.safetensors", "is an input"),
        (f"{TRANSFORM} -o out.npy --trace model/default.safetensors", "is an input"),
        (f"{TRANSFORM} -o out.npy --placement plan.yaml --placement-log plan.yaml", "is an input"),
        ("dot model -o model/model.yaml", "is an input"),
        ("place model --topology machine.yaml -o machine.yaml", "is an input"),
        ("run towers --input x=sample.txt --trace sample.txt", "is an input"),
        (f"{TRANSFORM} -o out.npy --placement-log ./out.npy", "written twice"),
        (f"{TRANSFORM} -o out.npy --trace link", "written twice"),
        (f"{TRANSFORM} -o out.npy --trace log --placement-log log", "written twice"),
        ("train model sample.txt -o new --placement-log new/metrics.jsonl", "written twice"),
    ],
)
def test_a_clash_is_refused(loomstep, files, command, why):
    before = {path: path.read_bytes() for path in files.rglob("*") if path.is_file()}
    assert why in loomstep.refuses(*command.split())
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_plan_may_be_saved_over_itself(loomstep, files):
    loomstep("place", "model", "--topology", "machine.yaml", "-o", "plan.yaml")
    saved = (files / "plan.yaml").read_text()
    loomstep("place", "model", "--topology", "machine.yaml", "--placement", "plan.yaml", "-o", "plan.yaml")
    assert (files / "plan.yaml").read_text() == saved != PLAN


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_redirected_stream_keeps_what_it_holds(loomstep, stream):
    log = loomstep.folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        assert loomstep.start("dot", "towers", "-o", f"/dev/{stream}", **{stream: file}).wait() == 0
    assert log.read_text().startswith("earlier\ndigraph")


def test_a_descriptor_is_written_in_place(loomstep):
    with (loomstep.folder / "handed").open("w+") as file:
        process = loomstep.start("dot", "towers", "-o", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
        assert process.wait() == 0 and file.read().startswith("digraph")


def test_a_descriptor_that_appends_keeps_what_it_holds(loomstep):
    log = loomstep.folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        assert loomstep.start("dot", "towers", "-o", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()]).wait() == 0
    assert log.read_text().startswith("earlier\ndigraph")


def test_standard_input_is_an_input(loomstep, files):
    (files / "in.tsv").write_text("some text\n")
    with (files / "in.tsv").open() as file:
        assert loomstep.start("score", "model", "-", "-o", "in.tsv", stdin=file).wait() == 2
    assert (files / "in.tsv").read_text() == "some text\n"


def test_a_link_stays_and_its_file_outlasts_a_failure(loomstep, files):
    (files / "out.npy").write_text("earlier")
    loomstep.refuses("transform", "model", "absent.txt", "-o", "other.npy", "--trace", "link")
    assert (files / "out.npy").read_text() == "earlier"
    (files / "out.npy").chmod(0o600)
    loomstep("dot", "towers", "-o", "link")
    assert (files / "out.npy").stat().st_mode & 0o777 == 0o600
    assert (files / "link").is_symlink() and (files / "out.npy").read_text().startswith("digraph")
