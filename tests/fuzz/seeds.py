"""seeds.py FOLDER writes FOLDER/TARGET/*: small, valid inputs, each after the letter that names its parser."""

import gzip
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "oracle"))

import layouts  # noqa: E402
from tensor_files import save_safetensors  # noqa: E402

# Syntax that coverage cannot lead to, because the libraries that read it are not instrumented.
WORDS = r"""&a *a !!str --- ? | >- \e \n \u0085 \u202e \ud800 \0 \\ \" null true NaN 1e308 1e38 1e-6 -1 16777216
2147483647 9223372036854775807 subgraph strict node edge graph -> -- /* */ // <b> + %1 &#x &amp;""".split()  # noqa: SIM905

PLAIN_OPS = """format: 1
name: "plain ops"
inputs: {x: {kind: record, width: 2}, m: {kind: fixed, rows: 2, width: 2}, s: {kind: sequence, width: 2}}
nodes:
  - {name: c, op: constant, value: [&row [1, -2.5e0], *row]}
  - name: p
    op: matmul
    inputs: [x, c]
    device: /device:GPU:7
  - {name: q, op: mul, inputs: [m, c]}
  - {name: a, op: add, inputs: [p, l]}
  - {name: l, op: last, input: t}
  - {name: t, op: tanh, input: s}
  - {name: u, op: max, input: s}
  - {name: o, op: log_softmax, input: a}
  - {name: all, op: add_n, inputs: [o, u, x]}
outputs: [all, q]
"""
LAYERS = """format: 1
tokenizer: {clean: openai, prefix: "\\n ", stop: 10}
nodes:
  - {name: e, op: embedding, input: tokens, weight: e, width: 2}
  - {name: r, op: mlstm, input: e, units: 2, layers: 2, weights: r}
  - {name: b, op: lstm, input: r, units: 2, weights: b, direction: reverse}
outputs: {h: b.h}
"""
CUT_PLAN = """format: 1
replicas:
  - {batch: 2, window: 2, shards: 2, device: "gpu:0", nodes: {"rnn@s1": "gpu:1", mean: cpu}}
  - {window: 4, unroll: 2, device: /cpu:0}
"""
CHECKPOINT = (
    '{"format": 1, "step": 1, "loss": 0.5, "best_step": 0, "best_loss": 0.0, "metrics_bytes": 10, "drawn": 2, '
    '"learnt": 8, "unwritten_metrics": {"step": 1}}\n'
)
TASKS = [
    'digraph { a [Weight="1,9"]; b [Weight="9,2.5"]; a -> b [Weight=3] }',
    'strict digraph g {\r\n node [Weight="1, 2e0"] // note\n edge [Weight=1] a:p -> {b "c\\"" + "d"} /* e */ }',
    '# 1 "x"\ndigraph { subgraph s { node [Weight="3,4"]; a, <b<i>> } -> c; c [Weight=0, label="\\N"] }',
]
TABLES = [
    ("ci", "", 'id,text\r\n1,"a ""b""\r\nc"\r\n2,5" nail\r\n'),
    ("c", "csv", "# note\nsep=;\n\nid; Text; é\n1; a; b\n\n2; c; d;;\n"),
    ("ti", "", 'id\ttext\n1\t"Fine," she said\n2\t"open\n3\tend\n4\t"two\nlines"\n'),
    ("v", "tsv", "mutant\nK3A\n\nWT\n"),
    ("", "plain-tsv", '"title\nid\ttext\n1\t"a"\n2\t"b\n'),
]
OTHER_RECORDS = [
    ("", "", "\ufeffone\r\n\ntwo é 😀\rthree"),
    ("r", "", "; note\n>a first\nMK V\n;x\n\nAC*\n>\n>b\r\nM"),
    ("i", "", '{"id": 1.5, "text": "a\\u0000\\ud83d\\ude00"}\n\n{"ID": 12345678901234567890, "Text": "", "x": [NaN]}'),
    ("", "jsonl", '"bare"\n{"text": "b"}'),
]


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def stored(*paths):
    return [(ROOT / path).read_bytes() for path in paths]


def short_log():
    lines = stored("tests/released/log-1.jsonl")[0].splitlines()
    run = b'{"type": "run", "records": 2, "computed_tokens": 9, "predicted_seconds": 1, "measured_seconds": 2}'
    return b"\n".join([*{json.loads(line)["type"]: line for line in lines}.values(), run])


def safetensors():
    with tempfile.NamedTemporaryFile() as file:
        save_safetensors(
            file.name, {"a": np.ones((2, 1), "f2"), "b": np.ones(0, "i8"), "c": np.ones(1, "?")}, {"k": ""}
        )
        return file.read()


def checkpoints():
    one, two = layouts.random_mlstm(257, [1], 257, width=2), layouts.random_mlstm(26, [1, 2], 25, width=2)
    for tensors in (layouts.as_openai(one), layouts.as_unirep(two), two, layouts.as_tape(one)):
        yield "\n".join(" ".join([name, *map(str, values.shape)]) for name, values in tensors.items())
    yield "encoder.weight 257 2\ndecoder.weight 257 1\ndecoder.bias 257\n" + "\n".join(
        "rnn.rnns.0." + part for part in ("w_ih 4 2", "w_hh 4 1", "w_mih 1 2", "w_mhh 1 1", "b_ih 4", "b_hh 4")
    )
    yield "emb.weight 5 2\na.weight_ih_l0 4 2\na.weight_hh_l0 4 1\nb.weight_ih_l0 3 1\nb.weight_hh_l0 3 1\nf.weight 2 1"
    yield "weight_ih_l0 3 2\nweight_hh_l0 3 1\nweight_ih_l0_reverse 3 2\nweight_hh_l0_reverse 3 1\nspare 1"
    yield "embedding 5 2\ncell_0/basic_lstm_cell/kernel 3 4\ncell_0/basic_lstm_cell/bias 4\nsoftmax_w 1 5"
    yield "lstm.0.wx 2 4\nlstm.0.wh 1 4\nlstm.0.b 4"


def record_files():
    files = [(letters, form, text.encode()) for letters, form, text in TABLES + OTHER_RECORDS]
    files += [("c", "", "id,text\n1,é😀\n".encode(encoding)) for encoding in ("utf-16", "utf-16-be", "utf-32")]
    files += [
        ("r", "", gzip.compress(b">a\nMK", mtime=0) + gzip.compress(b"V\n>b\n", mtime=0) + bytes(2)),
        ("", "", saved(np.save, np.array([[1, 2], [3, -1]], ">i2"))),
        ("", "npy", saved(np.save, np.asfortranarray([[1, 2], [3, 4]]))),
        ("fw", "", saved(np.save, np.array([[[1, 2], [np.nan, np.nan]]], "f2"))),
    ]
    return [f"{letters}\n{form}\n".encode() + content for letters, form, content in files]


def seeds():
    arrays = [np.ones((2, 2), "f4"), np.asfortranarray(np.ones((2, 1, 2), ">i2")), np.float64(1)]
    return {
        "models": {"m": [PLAIN_OPS, LAYERS, *stored("tests/released/model-1.yaml", "models/towers.yaml")]},
        "plans": {"t": stored("tests/released/topology-1.yaml"), "p": [CUT_PLAN], "l": [short_log()]},
        "tasks": {"2": TASKS, "l": TASKS[:1]},
        "tensors": {
            "s": [safetensors()],
            "y": [saved(np.save, array) for array in arrays],
            "z": [saved(save, a=arrays[0], ids=np.array(["x"])) for save in (np.savez, np.savez_compressed)],
            "l": checkpoints(),
            "a": ['"a\\"é"', '["<pad>", "😀", ""]', '{"a": 2, "[UNK]": 0}'.encode("utf-16")],
        },
        "records": {"r": record_files()},
        "training": {
            "l": ["\n\ntext,label\nab,1\nb, 0.0\n", "no, so é\ne[a-m]*,emb?d\ntext;label\nab;no\nb;so é\n"],
            "c": [CHECKPOINT.encode() + np.array([4, 5, 0, 0], "<i8").tobytes()],
        },
        "options": {
            "c": ["x\n--memory-limit=1.5GiB\n--batch\n3\n--precision\nbf16\n--seed=1\n--output=a\n--scan\n--\n-x"],
            "d": ["gpu:0, /job:localhost/replica:0/task:0/device:CPU:12,cuda:1"],
            "u": ["0-9, 12,99"],
            "h": ["rnn.c:129=1, top.h:0=-2.5e1,1=0"],
            "v": ["MKVD*@0\nK1A:SD3N", "mk vd\np.[Lys2Ala;Asp4=]", "MK\nWT"],
            "t": ["c\n\n\n\n \n a&amp;b\n&#x1F600; ", "rs\nMKXé\nZ\nX\nM\nmk z\u00a0é*", "c\nab&\n\n\n\na&amp;"],
            "e": ["&nGt; &notit; &#128; &#xD800 &#99999999999; &"],
            "r": ['{"format": 1, "job": {"the model": "m", "the input": "0", "--scan": false}}\n' + "x" * 40],
        },
    }


def main(folder):
    for target, parsers in seeds().items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for letter, inputs in parsers.items():
            for number, content in enumerate(inputs):
                encoded = content.encode() if isinstance(content, str) else content
                (folder / target / f"{letter}{number}").write_bytes(letter.encode() + encoded)
    quoted = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in quoted))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
