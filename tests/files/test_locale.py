"""An embedding program's locale changes nothing. Turkish has decimal commas, and its I is not the capital of i."""

import shutil
import subprocess

import pytest
from tiny_models import Tiny


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR"]
    if not shutil.which("localedef") or subprocess.run(command).returncode:
        pytest.skip("localedef cannot make a Turkish locale")
    return {"LOCPATH": str(folder), "LC_ALL": "tr_TR"}


@pytest.fixture
def localized(loomstep, turkish):
    def run(*words):
        command = [loomstep.path.parent / "tests/driver_localized", *words]
        return subprocess.check_output(command, cwd=loomstep.folder, env=loomstep.environment | turkish, text=True)

    return run


def test_variants_and_tables(loomstep, localized):
    tiny = Tiny(loomstep, "protein")
    tiny.write("in.txt", "p.ILE2HIS\n")
    tiny.run("in.txt", "-o", "plain.csv", "--wild-type", "MIK")
    localized("tiny.yaml", "in.txt", "turkish.csv", "MIK")
    assert (tiny.folder / "turkish.csv").read_text() == (tiny.folder / "plain.csv").read_text()


def test_numbers_in_models_and_results(loomstep, localized):
    model = "format: 1\nnodes: [{name: a, op: constant, value: [1.5, 2.25]}]\noutputs: [a]"
    (loomstep.folder / "a.yaml").write_text(model)
    assert "2.25" in localized("a.yaml")
