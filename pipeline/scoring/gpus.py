"""From the address that Spark gives a GPU to the number that torch knows it by."""

import os

from pipeline.errors import InputError

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def claim_gpu(address: str) -> int:
    """torch's number for the GPU. It may have to choose what CUDA sees, so call it before CUDA is first used.

    An address is the host's number for a GPU, or the UUID of a GPU or of a MIG instance. torch counts from 0 among the
    devices that the process sees.
    """
    if _VISIBLE not in os.environ and not address.isdecimal():
        os.environ[_VISIBLE] = address
    if address.isdecimal():
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi counts. CUDA puts the fastest first
    if _VISIBLE not in os.environ:
        return int(address)
    visible = [device.strip() for device in os.environ[_VISIBLE].split(",") if device.strip()]
    if address in visible:
        if not address.startswith("MIG-"):
            return visible.index(address)
        os.environ[_VISIBLE] = address  # a process can use only one instance
        return 0
    if address.isdecimal() and int(address) < len(visible):  # the discovery script counted the visible ones
        return int(address)
    raise InputError(
        f'Spark assigned the GPU {address}, but this worker has {_VISIBLE}="{os.environ[_VISIBLE]}". Make the '
        "discovery script name GPUs as that variable does. If it gives UUIDs, give each executor one GPU, or set "
        "spark.python.worker.reuse to false."
    )
