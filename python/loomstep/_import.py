"""Hands other tools' weights to the library's importer, reading pickles on the way."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _library as c
from ._pickles import is_pickle, read_tensors

PICKLE_SUFFIXES = {".pkl", ".pt", ".pth", ".bin", ".ckpt"}
LIBRARY_SUFFIXES = {".npz", ".safetensors"}


def find_pickle(source: Path) -> Path | None:
    """The source itself, or the only weight file in it."""
    if source.is_dir():
        files = [path for path in source.iterdir() if not path.name.startswith(".")]
        found = [path for path in files if path.suffix.lower() in PICKLE_SUFFIXES]
        others = any(path.suffix.lower() in LIBRARY_SUFFIXES or path.name == "model.yaml" for path in files)
        if len(found) != 1 or others or sum(path.suffix == ".npy" for path in files) > 2:
            return None
        source = found[0]
    return source if source.is_file() and is_pickle(source) else None


def as_floats(values: Any) -> Any:
    """Takes PyTorch's tensors too, wherever they are. None for what cannot be a weight."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().float() if values.is_floating_point() else 0
    array = np.asarray(values)
    if array.dtype.kind != "f" or not array.ndim or not array.size:
        return None
    # No layout has a tensor of more axes. As a vector it is still listed among those that were not used.
    return np.ascontiguousarray(array if array.ndim <= 2 else array.ravel(), np.float32)


def flatten(nested: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def import_weights(
    source: c.PathLike | Mapping[str, Any],
    folder: c.PathLike,
    *,
    format: str | None = None,
    tokenizer: str | None = None,
    alphabet: c.PathLike | None = None,
) -> str:
    """`loomstep import`, also for pickles and for a state dict in memory. Returns what the command prints."""
    options = c.ImportOptions(format=c.c_text(format), tokenizer=c.c_text(tokenizer), alphabet=c.c_text(alphabet))
    tensors: Mapping[str, Any] | None = None
    if isinstance(source, Mapping):
        tensors, source = dict(flatten(source)), "the given tensors"
    elif pickle := find_pickle(Path(source)):
        tensors, source = read_tensors(pickle), pickle
    arrays = {name: array for name, values in (tensors or {}).items() if (array := as_floats(values)) is not None}
    if tensors is not None:
        if not arrays:
            raise ValueError(f"{os.fspath(source)}: no vectors or matrices of floats were found")
        described = [
            c.Tensor(name.encode(errors="replace"), array.ctypes.data, len(array) * (array.ndim - 1), array.shape[-1])
            for name, array in arrays.items()
        ]
        options.tensors, options.tensor_count = (c.Tensor * len(described))(*described), len(described)
    return c.call_for_text("import", c.c_text(source), c.c_text(folder), options)
