"""Joins the processes that torchrun started, if it did."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

_Result = TypeVar("_Result")

_PATIENCE = timedelta(hours=12)  # the others wait while the first one runs Spark


def launched_processes() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_first_process() -> bool:
    return launched_processes() == 1 or os.environ["RANK"] == "0"


def process_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def summed_over_processes(values: torch.Tensor) -> torch.Tensor:
    if distributed.is_initialized():
        distributed.all_reduce(values)
    return values


@contextmanager
def process_group() -> Iterator[None]:
    if launched_processes() == 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def by_first_process(work: Callable[[], _Result]) -> _Result:
    """Have the first process do the work. The others wait, and get a copy of its result."""
    if not distributed.is_initialized():
        return work()
    box: list[Any] = [work() if distributed.get_rank() == 0 else None]
    distributed.broadcast_object_list(box)
    return box[0]
