"""`import --format` writes what the other tools read."""

import layouts
import numpy as np
import pytest
from tensor_files import load_safetensors, save_safetensors


def read_folder(folder):
    return {path.name.removesuffix(".npy"): np.load(path) for path in folder.iterdir()}


def assert_same(got, want):
    assert sorted(got) == sorted(want)
    for name, values in want.items():
        assert got[name].dtype == np.float32 and np.array_equal(got[name], values), name


@pytest.mark.parametrize(
    ("layout", "arrange", "shape"),
    [
        ("openai", layouts.as_openai, (256, [6], 256)),
        ("unirep", layouts.as_unirep, (26, [6], 25)),
        ("unirep", layouts.as_unirep, (26, [3] * 4, 0)),
    ],
)
@pytest.mark.parametrize("source", ["model", "model/model.yaml", "given.safetensors"])
def test_folders(loomstep, tmp_path, layout, arrange, shape, source):
    model = layouts.random_mlstm(*shape)
    save_safetensors(tmp_path / "given.safetensors", model)
    loomstep("import", "given.safetensors", "-o", "model")
    loomstep("import", source, "--format", layout, "-o", "theirs")
    assert_same(read_folder(tmp_path / "theirs"), arrange(model))


@pytest.mark.parametrize("smaller", [(26, [3] * 2, 25), (26, [3], 25), (26, [3] * 3, 0)])
def test_what_is_left_of_another_model_is_refused(loomstep, tmp_path, smaller):
    save_safetensors(tmp_path / "first.safetensors", layouts.random_mlstm(26, [3] * 3, 25))
    save_safetensors(tmp_path / "second.safetensors", layouts.random_mlstm(*smaller))
    for _ in range(2):
        loomstep("import", "first.safetensors", "--format", "unirep", "-o", "theirs")
    first = read_folder(tmp_path / "theirs")
    assert "of another model" in loomstep.refuses("import", "second.safetensors", "--format", "unirep", "-o", "theirs")
    assert_same(read_folder(tmp_path / "theirs"), first)


def test_a_trained_folder_is_pointed_to_its_best_model(loomstep, tmp_path):
    (tmp_path / "trained").mkdir()
    for name in ("checkpoint", "model"):
        (tmp_path / f"trained/{name}.safetensors").touch()
    assert "such as trained/model.safetensors" in loomstep.refuses("import", "trained", "-o", "again")


def test_bundled_model_as_npz(loomstep, root, tmp_path):
    loomstep("import", "default", "--format", "npz", "-o", "theirs")
    want = load_safetensors(root / "models/default.safetensors")
    assert_same(dict(np.load(tmp_path / "theirs/model_weights.npz")), want)


def test_other_gate_order_without_gains(loomstep, tmp_path, assert_rows):
    model = layouts.random_mlstm(256, [6], 256)
    (layer,) = layouts.layers_of(model)
    plain = {f"w{name}": layouts.normalised(layer, name) for name in ("x", "h", "mx", "mh")} | {"b": layer["b"]}
    for part in ("wx", "wh", "b"):
        i, f, o, g = np.split(plain[part], 4, axis=-1)
        plain[part] = np.concatenate([g, i, f, o], axis=-1)
    ends = {"table": model["embedding"], "out": model["dense.w"].T}
    save_safetensors(tmp_path / "own.safetensors", {f"cell.{part}": values for part, values in plain.items()} | ends)
    (tmp_path / "own.yaml").write_text("""
        format: 1
        weights: own.safetensors
        tokenizer: bytes
        nodes:
          - {name: e, op: embedding, input: tokens, weight: table}
          - {name: r, op: mlstm, input: e, units: 6, weights: cell, gates: gifo}
          - {name: logits, op: linear, input: r, weight: out, transposed: true}
        outputs: [r.h]""")
    loomstep("import", "own.yaml", "--format", "npz", "-o", "theirs")
    got = layouts.run_mlstm(dict(np.load(tmp_path / "theirs/model_weights.npz")), b"hello")
    assert_rows(got["logits"], layouts.run_mlstm(model, b"hello")["logits"] - model["dense.b"])


def test_what_a_layout_cannot_hold(loomstep, tmp_path):
    assert "has 2 layers" in loomstep.refuses("import", "default", "--format", "openai", "-o", "out")
    assert "openai, unirep or npz" in loomstep.refuses("import", "default", "--format", "onnx", "-o", "out")
    assert "no mLSTM layer" in loomstep.refuses("import", "towers", "--format", "npz", "-o", "out")
    shapes = {"embed.weight": (256, 2), "weight_ih_l0": (9, 2), "weight_hh_l0": (9, 3)}
    np.savez(tmp_path / "gru.npz", **{name: np.ones(shape) for name, shape in shapes.items()})
    assert "the gru node 'rnn'" in loomstep.refuses("import", "gru.npz", "--format", "npz", "-o", "out")
    assert "expects 26" in loomstep("import", "default", "--format", "unirep", "-o", "out").stderr
