"""A GPU that cannot run the kernels says why, once, and gets the same sums from plain torch."""

import warnings
from types import SimpleNamespace

import pytest
import torch

from segacil_ext.head import projection
from segacil_ext.ops import devices, fallback, reference, trial
from tests.cuda.targets import RunnerKernels
from tests.support import rows, same

GPU = torch.device("cuda", 0)


@pytest.mark.parametrize(("count", "size", "width"), [(0, 3, 5), (1, 1, 1), (150, 33, 100)])
def test_plain_torch_equals_the_reference(monkeypatch, precision, count, size, width):
    def strict(left, right, int_mm=torch._int_mm):
        """The limits that torch has on a GPU, and not on the CPU."""
        assert len(left) > 16
        assert right.shape[0] % 8 == right.shape[1] % 8 == 0
        assert (left.stride(1), right.stride(0)) == (1, 1)
        return int_mm(left, right)

    monkeypatch.setattr(torch, "_int_mm", strict)
    monkeypatch.setattr(fallback, "_BAND", 64)
    if precision == "int8":
        monkeypatch.setattr(fallback, "_ROWS", 64)
    (features, labels), matrix = rows(count, size), projection.draw(size, width, precision, 0)
    weight = torch.randint(-99, 99, (width, 4)).double()

    def results(backend):
        totals = [torch.ones(width, n, dtype=projection.sum_dtype(matrix)) for n in (width, 4)]
        backend.accumulate(features, labels, matrix, *totals)
        return *totals, backend.expand(features, matrix), backend.score(features, matrix, weight)

    assert same(results(fallback), results(reference))


@pytest.fixture
def machine(monkeypatch, runner):
    """One pretended GPU. Its kernels run on the runner, and its trials on the CPU."""
    gpu = SimpleNamespace(major=8, minor=6, multi_processor_count=2, kernels=RunnerKernels(runner))
    first_mismatch = trial.first_mismatch
    monkeypatch.setattr(trial, "LARGE", trial.Size(40, 9, 20, 15))  # the runner would take minutes
    monkeypatch.delenv("SEGACIL_CUDA", raising=False)
    monkeypatch.setattr(
        trial, "first_mismatch", lambda b, _: first_mismatch(b, torch.device("cpu"))
    )
    for name, value in (("_choices", {}), ("_warned", set()), ("_module", lambda: runner)):
        monkeypatch.setattr(devices, name, value)
    monkeypatch.setattr(devices, "Kernels", lambda *_: gpu.kernels)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Pretended")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    return gpu


def raising(error):
    def fail(*_):
        raise error

    return fail


def assert_falls_back(cause, to=fallback):
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert [devices.backend(GPU), devices.backend(GPU)] == [to, to]
    assert len(caught) == 1
    description = devices.describe_devices()["cuda:0 (Pretended)"]
    assert description.startswith("plain torch: ")
    assert cause in description


def test_kernels_that_pass_are_used_in_silence_and_tried_once(machine):
    state = torch.get_rng_state()
    with warnings.catch_warnings(), torch.inference_mode(), torch.autocast("cpu"):
        warnings.simplefilter("error")
        assert devices.backend(GPU) is machine.kernels
    assert torch.equal(torch.get_rng_state(), state)
    machine.kernels.accumulate = raising(AssertionError("a second trial"))
    assert devices.describe_devices()["cuda:0 (Pretended)"] == "CUDA kernels"


@pytest.mark.parametrize(
    ("method", "output", "name"),
    [
        ("accumulate", 3, "int8 Gram matrix"),
        ("accumulate", 4, "int8 cross-correlation"),
        ("add_product", 2, "Woodbury product"),
        ("downdate", 1, "Woodbury downdate"),
    ],
)
def test_one_wrong_sum_is_enough(machine, method, output, name):
    right = getattr(machine.kernels, method)

    def wrong(*arguments):
        right(*arguments)
        arguments[output][-1, -1] += 1

    setattr(machine.kernels, method, wrong)
    assert_falls_back(f"the CUDA kernels got the {name} wrong")


def test_an_old_gpu(machine):
    machine.major, machine.minor = 7, 5
    assert_falls_back("need compute capability 8.0, and this GPU has 7.5")


def test_an_old_driver(machine):
    machine.kernels.accumulate = raising(RuntimeError("cudaErrorInsufficientDriver: too old"))
    assert_falls_back("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ModuleNotFoundError(), "built without CUDA"),
        (ImportError("other sources"), "other sources"),
    ],
)
def test_a_build_without_kernels_or_with_stale_ones(machine, monkeypatch, error, cause):
    monkeypatch.setattr(devices, "_module", raising(error))
    assert_falls_back(cause)
    assert devices.build_info()["cuda"] is None


def test_a_gpu_without_int8_products_takes_the_reference(machine, monkeypatch):
    monkeypatch.setenv("SEGACIL_CUDA", "0")
    monkeypatch.setattr(torch, "_int_mm", raising(RuntimeError("not supported")))
    assert_falls_back("SEGACIL_CUDA is 0; and torch's int8 products could not run", reference)


def test_a_full_gpu_is_tried_again(machine):
    machine.kernels.accumulate = raising(torch.OutOfMemoryError("out of memory"))
    assert devices.describe_devices()["cuda:0"] == "not usable now: out of memory"
    del machine.kernels.accumulate
    assert devices.backend(GPU) is machine.kernels
