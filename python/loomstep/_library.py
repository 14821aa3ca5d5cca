"""The parts of include/loomstep.h that the package uses, and how to call them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any, TypeVar, Union

Result = TypeVar("Result")
PathLike = Union[str, "os.PathLike[str]"]

FIXED, PER_RECORD, PER_TOKEN = range(3)
SOFT_PLACEMENT, LOW_LATENCY, REPRODUCIBLE = 1, 2, 32
PRECISIONS = {None: 0, "fp32": 1, "fp16": 2, "bf16": 3}
REPORT_WARNINGS = 7
EXCEPTIONS: dict[int, type[Exception]] = {1: ValueError, 2: MemoryError, 4: OSError, 6: FloatingPointError}

OnProgress = CFUNCTYPE(c_int, c_void_p, c_void_p)
OnSample = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Error(ctypes.Structure):
    _fields_ = [("status", c_int), ("message", ctypes.c_char * 1020)]


class Port(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("kind", c_int), *fields(c_int32, "rows width vocabulary")]


class Tensor(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("data", c_void_p), *fields(c_int64, "rows columns")]


class Options(ctypes.Structure):
    """A struct may stop after the last field that is used here: the library takes the rest as zero."""

    def __init__(self, **values: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **values)


class ModelOptions(Options):
    _fields_ = [("struct_size", c_uint32), ("weights", c_int), ("seed", c_uint64), ("weights_path", c_char_p)]


class PlanOptions(Options):
    _fields_ = [
        *fields(c_uint32, "struct_size flags"),
        *fields(c_char_p, "devices placement topology kernel"),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
        ("memory_limit", c_uint64),
        ("precision", c_int),
        *fields(c_int32, "batch window unroll shards gpu_slices"),
    ]


class JobOptions(Options):
    _fields_ = [("struct_size", c_uint32), ("progress", OnProgress)]


class GenerateOptions(Options):
    _fields_ = [
        ("struct_size", c_uint32),
        *fields(c_int32, "count length top_k"),
        ("temperature", c_double),
        ("seed", c_uint64),
        *fields(c_char_p, "prompt hold"),
        ("on_sample", OnSample),
    ]


class ImportOptions(Options):
    _fields_ = [
        ("struct_size", c_uint32),
        *fields(c_char_p, "format tokenizer alphabet"),
        ("tensors", POINTER(Tensor)),
        ("tensor_count", c_size_t),
    ]


# The result, then the arguments. A function that returns a status takes an error last.
SIGNATURES: dict[str, list[Any]] = {
    "text_free": [None, c_void_p],
    "model_load": [c_int, c_char_p, POINTER(ModelOptions), c_void_p],
    "model_free": [None, c_void_p],
    "model_output": [POINTER(Port), c_void_p, c_size_t],
    "model_tokenize": [c_int, c_void_p, c_char_p, c_size_t, c_void_p, c_size_t, POINTER(c_size_t)],
    "plan_create": [c_int, c_void_p, POINTER(PlanOptions), c_void_p],
    "plan_free": [None, c_void_p],
    "plan_input": [POINTER(Port), c_void_p, c_size_t],
    "plan_output": [POINTER(Port), c_void_p, c_size_t],
    "plan_report": [c_int, c_void_p, c_int, c_void_p],
    "engine_create": [c_int, c_void_p, c_void_p, c_void_p],
    "engine_free": [None, c_void_p],
    "engine_run": [c_int, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p, POINTER(JobOptions)],
    "engine_generate": [c_int, c_void_p, POINTER(GenerateOptions), POINTER(JobOptions)],
    "import": [c_int, c_char_p, c_char_p, POINTER(ImportOptions), c_void_p],
}


@functools.cache
def library() -> ctypes.CDLL:
    path = os.environ.get("LOOMSTEP_LIBRARY") or Path(__file__).with_name("libloomstep.so")
    try:
        loaded = ctypes.CDLL(os.fspath(path))
    except OSError as error:
        raise ImportError(f"{error}; install with pip, or set LOOMSTEP_LIBRARY to a built libloomstep.so") from error
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, f"loomstep_{name}")
        function.restype = result
        function.argtypes = [*arguments, POINTER(Error)] if result is c_int else arguments
    return loaded


def call(name: str, *arguments: Any) -> None:
    """Calls loomstep_NAME without the GIL, and raises its error."""
    error = Error()
    status = getattr(library(), f"loomstep_{name}")(*arguments, error)
    if status:
        raise EXCEPTIONS.get(status, RuntimeError)(error.message.decode(errors="replace"))


def call_for_handle(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, ctypes.byref(handle))
    return handle


def call_for_text(name: str, *arguments: Any) -> str:
    text = call_for_handle(name, *arguments)
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        library().loomstep_text_free(text)


def ports(name: str, handle: c_void_p) -> list[Port]:
    found: list[Port] = []
    while port := getattr(library(), f"loomstep_{name}")(handle, len(found)):
        found.append(port.contents)
    return found


def c_text(value: PathLike | None) -> bytes | None:
    encoded = None if value is None else os.fsencode(value)
    if encoded and b"\0" in encoded:
        raise ValueError(f"{value!r} holds a NUL character")
    return encoded


def in_range(name: str, value: int | None, least: int = 1, bits: int = 31) -> int:
    """ctypes would wrap a large number round. None becomes 0, which the library reads as its default."""
    if value is not None and not least <= value < 2**bits:
        raise ValueError(f"{name} must be from {least} to {2**bits - 1}, not {value}")
    return value or 0


def interruptibly(work: Callable[[threading.Event], Result]) -> Result:
    """Runs `work` on another thread while this one waits, and sets its event if a signal's handler raises.

    On the main thread, KeyboardInterrupt would be raised inside a callback from C, where ctypes swallows it.
    """
    cancelled, finished = threading.Event(), threading.Event()
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work(cancelled))
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    worker = threading.Thread(target=run, name="loomstep")
    try:
        worker.start()
        # A signal that reaches another thread does not end this one's wait, so it looks up now and then.
        while not finished.wait(0.1):
            pass
    finally:
        cancelled.set()
        with contextlib.suppress(RuntimeError):  # it never started
            worker.join()
    if errors:
        raise errors.pop()
    return results[0]


def job_options(cancelled: threading.Event) -> JobOptions:
    return JobOptions(progress=OnProgress(lambda _context, _progress: cancelled.is_set()))
