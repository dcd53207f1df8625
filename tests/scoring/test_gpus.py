"""Only the mapping from Spark's address to torch's index. No GPU is involved."""

import os
from unittest import mock

import pytest

from pipeline.errors import InputError
from pipeline.scoring.gpus import claim_gpu


@pytest.fixture(autouse=True)
def bare_environment():
    with mock.patch.dict(os.environ, clear=True):
        yield


@pytest.mark.parametrize(
    ("visible", "address", "index", "visible_after"),
    [
        (None, "3", 3, None),
        ("3", "3", 0, "3"),
        ("6, 4", "4", 1, "6, 4"),
        ("1,0", "0", 1, "1,0"),
        ("6,7", "1", 1, "6,7"),
        ("GPU-a,GPU-b", "GPU-b", 1, "GPU-a,GPU-b"),
        (None, "GPU-b", 0, "GPU-b"),
        (None, "MIG-b", 0, "MIG-b"),
        ("MIG-a,MIG-b", "MIG-b", 0, "MIG-b"),
    ],
)
def test_an_address_becomes_its_place_among_the_visible_devices(visible, address, index, visible_after):
    if visible:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    assert claim_gpu(address) == claim_gpu(address) == index
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible_after


def test_numbers_are_those_of_nvidia_smi():
    claim_gpu("1")
    assert os.environ["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"


@pytest.mark.parametrize(("visible", "address"), [("2,3", "5"), ("", "0"), ("MIG-a", "MIG-b")])
def test_a_gpu_that_the_worker_cannot_see_is_not_swapped_for_another(visible, address):
    os.environ["CUDA_VISIBLE_DEVICES"] = visible
    with pytest.raises(InputError, match=f"Spark assigned the GPU {address}"):
        claim_gpu(address)
