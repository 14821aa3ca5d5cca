"""Which of a PyTorch checkpoint's tensors become the embedding, the layers and the head."""

import numpy as np
import pytest
import torch
from tensor_files import load_safetensors, save_safetensors
from torch.nn import LSTM, Embedding, Linear


def state(prefix="", **modules):
    return {prefix + name: values.numpy() for name, values in torch.nn.ModuleDict(modules).state_dict().items()}


@pytest.fixture
def convert(loomstep, tmp_path):
    """Gives the summary, and the tensors that the model reads."""

    def run(tensors):
        np.savez(tmp_path / "given.npz", **tensors)
        summary = loomstep("import", "given.npz", "-o", "out").stderr
        return summary, load_safetensors(tmp_path / "out/weights.safetensors")

    return run


def test_a_head_without_a_bias_is_not_the_embedding(convert):
    given = state(head=Linear(4, 9, bias=False), wte=Embedding(9, 4), rnn=LSTM(4, 4))
    summary, got = convert(given)
    assert "The embedding is 'wte.weight'.\nThe head is 'head.weight'." in summary
    assert np.array_equal(got["embedding"], given["wte.weight"])
    assert np.array_equal(got["dense.w"], given["head.weight"].T)


@pytest.mark.parametrize("classes", [1, 4])
def test_nor_when_there_is_no_embedding(convert, classes):
    given = state(lstm=LSTM(4, 4), fc=Linear(4, classes, bias=False))
    _, got = convert(given)
    assert "embedding" not in got and np.array_equal(got["dense.w"], given["fc.weight"].T)


def test_a_tied_table_may_be_saved_under_the_heads_name(convert):
    given = state(rnn=LSTM(4, 4), lm_head=Linear(4, 9, bias=False))
    assert np.array_equal(convert(given)[1]["embedding"], given["lm_head.weight"])


def test_an_input_projection_is_no_head(convert):
    summary, got = convert(state(input_proj=Linear(4, 4), rnn=LSTM(4, 4)))
    assert "dense.w" not in got and "Not used by the model: input_proj.weight" in summary


@pytest.mark.parametrize("raw", ["rnns.0.weight_hh_l0_raw", "rnns.0.module.weight_hh_l0_raw"])
@pytest.mark.parametrize("keeps_masked", [False, True])
def test_weight_dropout(convert, raw, keeps_masked):
    given = state(encoder=Embedding(9, 4), decoder=Linear(4, 9)) | state("rnns.0.", module=LSTM(4, 4))
    given["encoder_dp.emb.weight"] = given["encoder.weight"]
    given[raw] = given.pop("rnns.0.module.weight_hh_l0")
    if keeps_masked:
        given["rnns.0.module.weight_hh_l0"] = given[raw] * 2 * (given[raw] > 0)
    summary, got = convert(given)
    assert np.array_equal(got["lstm.weight_hh_l0"], given[raw])
    assert "next-token head" in summary and "Not used" not in summary


@pytest.mark.parametrize("prefixes", [("model.", "ema."), ("", "ema.module."), ("state.", "best_state.", "swa.")])
def test_only_the_first_copy_of_a_model_is_taken(convert, prefixes):
    given = {}
    for prefix in prefixes:
        given |= state(prefix, emb=Embedding(9, 4), rnn=LSTM(4, 4), fc=Linear(4, 2))
    summary, got = convert(given)
    assert "9 x 4, lstm 1 x 4, linear 2 on" in summary
    assert all(f"another copy of the model, under '{prefix}'" in summary for prefix in prefixes[1:])
    assert np.array_equal(got["lstm.weight_hh_l0"], given[f"{prefixes[0]}rnn.weight_hh_l0"])


def test_blocks_that_are_alike_are_no_copies(convert):
    given = state(emb=Embedding(9, 4))
    for block in ("blocks.0.", "blocks.1."):
        given |= state(block, rnn=LSTM(4, 4), gate=Linear(4, 4))
    assert "lstm 1 x 4, lstm 1 x 4" in convert(given)[0]


def test_a_decoder_is_no_copy_of_its_encoder(convert):
    given = state("encoder.", emb=Embedding(9, 4), rnn=LSTM(4, 4))
    given |= state("decoder.", emb=Embedding(9, 4), rnn=LSTM(4, 4), out=Linear(4, 9))
    assert "copy" not in convert(given)[0]


def test_weights_given_as_the_model_point_to_import(loomstep, tmp_path):
    save_safetensors(tmp_path / "net.safetensors", state(rnn=LSTM(4, 4)))
    assert "`loomstep import` makes one" in loomstep.refuses("place", "net.safetensors")
