"""Features, scores and samples."""

from __future__ import annotations

import ctypes
import functools
import os
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _library as c
from ._engines import Engine, Engines
from ._import import import_weights

Floats = NDArray[np.float32]
Texts = Iterable[str | bytes]

SAMPLING_BATCHES = (8, 128, 1024)


def is_model(source: c.PathLike) -> bool:
    """Anything that does not exist may be a bundled model's name."""
    path = Path(source)
    return path.suffix.lower() in (".yaml", ".yml", ".json") or (path / "model.yaml").is_file() or not path.exists()


def load(source: c.PathLike | Mapping[str, Any], weights: c.PathLike | None, reading: dict[str, Any]) -> Engines:
    if not isinstance(source, Mapping) and is_model(source):
        if any(reading.values()):
            raise ValueError(f"{source} is no file of another tool's weights; a model has its own tokenizer")
        return Engines(source, weights)
    # The weights are mapped, so they outlive their file.
    with tempfile.TemporaryDirectory() as folder:
        for line in import_weights(source, folder, **reading).splitlines():
            if line.startswith("Not used"):
                warnings.warn(line, stacklevel=3)
        return Engines(folder, weights)


def encode(texts: Texts) -> list[bytes]:
    if isinstance(texts, (str, bytes)):
        raise TypeError("give a list of texts, not one text")
    if isinstance(texts, Mapping):
        raise TypeError("give the texts themselves, such as the values of this dict")
    if getattr(texts, "ndim", 1) != 1:
        raise TypeError("give one column of texts, not a table")
    encoded = []
    for index, text in enumerate(texts):
        if not isinstance(text, (str, bytes)):
            raise TypeError(f"texts[{index}] is {text!r:.40}, not a string")
        try:
            encoded.append(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
        except UnicodeError as error:
            raise ValueError(f"texts[{index}]: {error}") from None
    return encoded


def tokenize(
    model: ctypes.c_void_p, texts: list[bytes], cancelled: threading.Event
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """All the ids, and where each text's start."""
    function, count, error = c.library().loomstep_model_tokenize, ctypes.c_size_t(), c.Error()
    ids = np.empty(sum(map(len, texts)) + 4 * len(texts), np.int32)
    address, offsets = ids.ctypes.data, [0]
    for index, text in enumerate(texts):
        while not cancelled.is_set():
            room = ids.size - offsets[-1]
            if status := function(model, text, len(text), address + ids.itemsize * offsets[-1], room, count, error):
                raise c.EXCEPTIONS[status](f"texts[{index}]: {error.message.decode(errors='replace')}")
            if count.value <= room:
                offsets.append(offsets[-1] + count.value)
                break
            ids = np.concatenate([ids, np.empty(ids.size + count.value, np.int32)])
            address = ids.ctypes.data
    if cancelled.is_set():
        raise InterruptedError
    return ids, np.array(offsets, np.int64)


def run(engine: Engine, ids: NDArray[np.int32], offsets: NDArray[np.int64], cancelled: threading.Event) -> list[Any]:
    inputs, outputs = c.ports("plan_input", engine.plan), c.ports("plan_output", engine.plan)
    if [port.name for port in inputs] != [b"tokens"] or any(port.kind == c.FIXED for port in outputs):
        raise ValueError("these outputs do not come from the model's tokens alone")
    records = len(offsets) - 1
    arrays = [np.empty((offsets[-1] if p.kind == c.PER_TOKEN else records, p.width), np.float32) for p in outputs]
    sources = (ctypes.c_void_p * 1)(ids.ctypes.data)
    targets = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    c.call("engine_run", engine.handle, records, offsets.ctypes.data, sources, targets, c.job_options(cancelled))
    return [
        [array[offsets[i] : offsets[i + 1]] for i in range(records)] if port.kind == c.PER_TOKEN else array
        for port, array in zip(outputs, arrays, strict=False)
    ]


class Model:
    """A model on some devices. Threads may share it; their calls take turns.

    `path` is a bundled model's name, a YAML file, a folder with a model.yaml, or anything that `import_weights` reads.
    The other arguments are the command line's options of the same names; `memory_limit` is in bytes.
    """

    def __init__(
        self,
        path: c.PathLike | Mapping[str, Any] = "default",
        devices: str | Sequence[str] | None = None,
        *,
        weights: c.PathLike | None = None,
        tokenizer: str | None = None,
        alphabet: c.PathLike | None = None,
        precision: str | None = None,
        placement: c.PathLike | None = None,
        batch: int | None = None,
        unroll: int | None = None,
        shards: int | None = None,
        gpu_slices: int | None = None,
        memory_limit: int | None = None,
        reproducible: bool = False,
        window: int | None = None,
        soft_placement: bool = False,
    ) -> None:
        if precision not in c.PRECISIONS:
            raise ValueError(f"precision must be 'fp32', 'fp16' or 'bf16', not {precision!r}")
        counts = {"batch": batch, "window": window, "unroll": unroll, "shards": shards, "gpu_slices": gpu_slices}
        reading = {"tokenizer": tokenizer, "alphabet": alphabet}
        self._settings: dict[str, Any] = {
            "devices": c.c_text(devices if devices is None or isinstance(devices, str) else ",".join(devices)),
            "placement": c.c_text(placement),
            "precision": c.PRECISIONS[precision],
            "memory_limit": c.in_range("memory_limit", memory_limit, bits=64),
            "flags": (c.REPRODUCIBLE if reproducible else 0) | (c.SOFT_PLACEMENT if soft_placement else 0),
            **{name: c.in_range(name, value) for name, value in counts.items()},
        }
        self._engines = load(path, weights, reading)
        self._finalizer = weakref.finalize(self, self._engines.close)
        self._finalizer.atexit = False  # a daemon thread may still be using it
        self.outputs: tuple[str, ...] = tuple(p.name.decode() for p in c.ports("model_output", self._engines.model))

        def anchored(value: Any) -> Any:
            return os.path.abspath(value) if isinstance(value, (str, os.PathLike)) and os.path.exists(value) else value

        self._again = functools.partial(
            Model,
            anchored(path),
            devices,
            weights=anchored(weights),
            tokenizer=tokenizer,
            alphabet=anchored(alphabet),
            precision=precision,
            placement=anchored(placement),
            memory_limit=memory_limit,
            reproducible=reproducible,
            soft_placement=soft_placement,
            **counts,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives back the devices' memory now, rather than when the model is collected."""
        self._finalizer()

    def _run(self, purpose: str, texts: Texts, outputs: Sequence[str]) -> list[Any]:
        encoded = encode(texts)

        def work(cancelled: threading.Event) -> list[Any]:
            with self._engines.use(purpose, {**self._settings, "outputs": tuple(outputs)}) as engine:
                return run(engine, *tokenize(self._engines.model, encoded, cancelled), cancelled)

        return c.interruptibly(work)

    @overload
    def transform(self, texts: Texts, output: None = None) -> Floats: ...
    @overload
    def transform(self, texts: Texts, output: str) -> Any: ...
    @overload
    def transform(self, texts: Texts, output: list[str] | tuple[str, ...]) -> dict[str, Any]: ...

    def transform(self, texts: Texts, output: str | Sequence[str] | None = None) -> Any:
        """A float32 array with a row for each text, of the model's first output or the one that is named.

        Several names give a dict. A node with a value at every token gives a list with an array for each text.
        """
        if output is None or isinstance(output, str):
            return self._run("transform", texts, [self.outputs[0] if output is None else output])[0]
        return dict(zip(output, self._run("transform", texts, output), strict=False))

    @overload
    def score(self, texts: Texts, per_token: Literal[False] = False) -> Floats: ...
    @overload
    def score(self, texts: Texts, per_token: Literal[True]) -> tuple[Floats, list[Floats]]: ...

    def score(self, texts: Texts, per_token: bool = False) -> Any:
        """Each text's negative log-likelihood in nats; with `per_token`, also that of each token after the first."""
        totals, *each = self._run("score", texts, ["nll", "nll.each"] if per_token else ["nll"])
        return (totals[:, 0], [values[1:, 0] for values in each[0]]) if per_token else totals[:, 0]

    def generate(
        self,
        prompt: str = "",
        count: int = 1,
        *,
        length: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int = 0,
        hold: str | Mapping[str | int, float] | None = None,
    ) -> list[str]:
        """Samples that start with `prompt`. `hold` is like {2388: 1.0} or "rnn.c:2388=1"."""
        if not isinstance(prompt, str):
            raise TypeError("the prompt must be one string")
        if not temperature > 0:
            raise ValueError(f"temperature must be above 0, not {temperature}; top_k=1 takes the likeliest token")
        if isinstance(hold, Mapping):
            hold = ",".join(f"{unit}={float(value)}" for unit, value in hold.items())
        samples: list[bytes] = []

        def keep(_context: int, text: int, size: int) -> int:
            samples.append(ctypes.string_at(text, size))
            return 0

        options = c.GenerateOptions(
            count=c.in_range("count", count),
            length=c.in_range("length", length),
            top_k=c.in_range("top_k", top_k),
            temperature=temperature,
            seed=c.in_range("seed", seed, least=0, bits=64),
            prompt=c.c_text(prompt),
            hold=c.c_text(hold or None),
            on_sample=c.OnSample(keep),
        )
        settings = {**self._settings, "outputs": ("logits",), "window": 1}
        settings["flags"] |= c.LOW_LATENCY | c.REPRODUCIBLE
        # Similar counts get the same batch, and so reuse one engine.
        fitting = next((batch for batch in SAMPLING_BATCHES if batch >= count), SAMPLING_BATCHES[-1])
        settings["batch"] = settings["batch"] or fitting

        def work(cancelled: threading.Event) -> None:
            with self._engines.use("generate", settings) as engine:
                c.call("engine_generate", engine.handle, options, c.job_options(cancelled))

        c.interruptibly(work)
        return [sample.decode(errors="replace") for sample in samples]
