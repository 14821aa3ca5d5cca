"""Pickles that PyTorch and NumPy wrote, read without either's unpickling code."""

import argparse
import collections
import io
import os
import pickle
import subprocess
import sys
import zipfile

import layouts
import numpy as np
import pytest
import torch
from loomstep import Model, import_weights
from loomstep._pickles import read_tensors
from tensor_files import load_safetensors

WRITERS = {
    "archive": torch.save,
    "legacy": lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
    "plain": lambda content, path: path.write_bytes(pickle.dumps(content)),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def save(content):
        WRITERS[request.param](content, tmp_path / "saved.pt")
        return tmp_path / "saved.pt"

    return save


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(256, 3)
        self.rnn = torch.nn.LSTM(3, 4, 2, bidirectional=True)
        self.out = torch.nn.utils.weight_norm(torch.nn.Linear(8, 2))

    def forward(self, text):
        hidden = self.rnn(self.embed(torch.tensor(list(text))))[1][0]
        return self.out(hidden[-2:].flatten()).softmax(0).detach().numpy()


def test_views_and_types(saved):
    base = torch.randn(6, 8)
    tensors = {"whole": base, "turned": base.T, "part": base[1:5:2, 3:], "parameter": torch.nn.Parameter(base[2])}
    tensors |= {str(kind): base.to(kind) for kind in (torch.float16, torch.bfloat16, torch.float64)}
    others = {"args": argparse.Namespace(rate=1), "step": torch.tensor([3]), "tags": {"a"}, "empty": torch.zeros(0)}
    others["complex"] = torch.ones(2, dtype=torch.complex64)
    got = read_tensors(saved({"nested": [collections.OrderedDict(tensors)], **others}))
    assert got.keys() == {f"nested.0.{name}" for name in tensors}
    for name, values in tensors.items():
        assert np.array_equal(got[f"nested.0.{name}"], values.detach().double()), name


@pytest.mark.parametrize("form", ["state", "checkpoint", "module", "memory", "nested"])
def test_a_pytorch_model(saved, form, assert_rows):
    torch.manual_seed(0)
    net = Tagger()
    forms = {"state": net.state_dict(), "checkpoint": {"epoch": 3, "model": net.state_dict()}, "module": net}
    net.out.weight = net.out.weight.detach()
    in_memory = {"memory": forms["state"], "nested": forms["checkpoint"]}
    source = in_memory[form] if form in in_memory else saved(forms[form])
    assert_rows(Model(source, "cpu:0").transform(["some text", "x"]), np.array([net(b"some text"), net(b"x")]))


def test_unused_tensors_give_a_warning():
    with pytest.warns(UserWarning, match="Not used by the model: conv.weight"):
        Model(Tagger().state_dict() | {"conv.weight": torch.ones(2, 2, 2)})


def test_nvidia_s_nested_dicts(saved, assert_rows):
    weights = layouts.random_mlstm(257, [5], 257)
    nested = {"encoder": {"encoder": {}, "rnn": {}}, "decoder": {}}
    for name, values in layouts.as_nvidia(weights, weight_norm=True).items():
        top, rest = name.split(".", 1)
        inner, key = (
            (nested[top][rest.split(".")[0]], rest.split(".", 1)[1]) if top == "encoder" else (nested[top], rest)
        )
        inner[key] = torch.tensor(values)
    want = layouts.run_mlstm(weights, [byte + 1 for byte in b"\n good "])["final_cell"]
    assert_rows(Model(saved(nested), "cpu:0").transform(["good"]), want[None])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_jax_unirep(tmp_path, protocol):
    weights = layouts.random_mlstm(26, [3, 3], 25)
    low, high = layouts.layers_of(weights)
    head = [np.asfortranarray(weights["dense.w"]), weights["dense.b"].astype(">f8")]
    (tmp_path / "tuned").mkdir()
    content = pickle.dumps([weights["embedding"], low, (), high, (), head, ()], protocol)
    (tmp_path / "tuned/model_weights.pkl").write_bytes(content)
    assert "jax-unirep layout" in import_weights("tuned", "out")
    got = load_safetensors(tmp_path / "out/weights.safetensors")
    assert got.keys() == weights.keys() and all(np.array_equal(got[name], weights[name]) for name in weights)


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_nothing_in_a_pickle_runs(saved, tmp_path):
    content = {"weight": torch.ones(2), "extra": MakesFolder(), "boxed": np.array([MakesFolder()])}
    assert list(read_tensors(saved(content))) == ["weight"]
    assert not (tmp_path / "made").exists()
    pickle.loads(pickle.dumps(content["extra"]))
    assert (tmp_path / "made").exists()


def test_truncated_files(saved):
    path = saved({"weight": torch.ones(40)})
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cannot read this pickle"):
            read_tensors(path)


def test_a_tensor_beyond_its_storage(tmp_path):
    whole = io.BytesIO()
    torch.save({"tail": torch.ones(40)[30:]}, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "cut.pt", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name)[: 39 * 4 if "/data/" in name else None])
    with pytest.raises(ValueError, match="outside its storage"):
        read_tensors(tmp_path / "cut.pt")


def test_the_command_needs_no_torch(tmp_path, monkeypatch, loomstep):
    def run(*words):
        return subprocess.run([sys.executable, "-m", "loomstep", "import", *words], capture_output=True, text=True)

    (tmp_path / "torch.py").write_text("raise SystemExit(9)")
    tape = layouts.as_tape(layouts.random_mlstm(26, [4], 25))
    torch.save({name: torch.tensor(values) for name, values in tape.items()}, tmp_path / "pytorch_model.bin")
    done = run("pytorch_model.bin", "-o", "out")
    assert done.returncode == 0 and "TAPE layout" in done.stderr
    assert loomstep("generate", "out", "--prompt", "MK", "--devices", "cpu:0").stdout.startswith("MK")
    refused = run("pytorch_model.bin", "-o", "other", "--tokenizer", "bpe")
    assert refused.returncode == 2 and "not 'bpe'" in refused.stderr and not (tmp_path / "other").exists()
