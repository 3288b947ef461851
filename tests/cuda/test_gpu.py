"""What only a GPU can show: streams, waiting, moves between devices, and the full size."""

import threading
import warnings

import pytest
import torch

import segacil_ext as sx
from segacil_ext import ops
from segacil_ext.encoders.dinov2 import DinoV2
from segacil_ext.encoders.running import encode
from segacil_ext.encoders.spec import EncoderSpec
from segacil_ext.head import projection, ridge
from segacil_ext.ops import blocks, devices, fallback, reference, trial
from tests.support import fitted, relative_error, rows, same, sums


def on_cpu(head):
    return [tensor.cpu() for tensor in sums(head)]


def waits_of(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def dinov2(precision, size=64):
    """A random one, which needs neither transformers nor a download."""
    sizes = {"hidden_size": size, "num_attention_heads": max(2, size // 64), "num_hidden_layers": 2}
    sizes |= {"mlp_ratio": 4, "image_size": 70, "patch_size": 14, "layer_norm_eps": 1e-6}
    encoder = DinoV2(EncoderSpec("dinov2", "small", sizes, size, precision)).requires_grad_(False)
    for parameter in encoder.parameters():
        parameter.normal_(std=0.2)
    return encoder


def test_the_full_size_equals_the_reference(gpu, precision):
    features, labels = (tensor.to(gpu) for tensor in rows(70_000, 256, 21))
    matrix = projection.draw(256, 8192, precision, 0).to(gpu)
    dtype = projection.sum_dtype(matrix)
    got, wanted = (
        [torch.zeros(8192, size, dtype=dtype, device=gpu) for size in (8192, 21)] for _ in range(2)
    )
    ops.accumulate(features, labels, matrix, *got)
    reference.accumulate(features, labels, matrix, *wanted)
    for result, truth in zip(got, wanted, strict=True):
        slack = 0 if precision == "int8" else 1e-13
        assert relative_error(result.double(), truth.double()) <= slack


def test_scores_at_the_full_size_equal_the_reference(gpu, loop):
    features, matrix = rows(70_000, 256)[0].to(gpu), projection.draw(256, 8192, "int8", 0).to(gpu)
    weight = ridge.snap(torch.randn(8192, 21, dtype=torch.float64)).to(gpu)
    assert torch.equal(*(who.score(features, matrix, weight) for who in (ops, reference)))


def test_kernels_wait_their_turn_on_the_current_stream(gpu):
    features, matrix = rows(500)[0], projection.draw(12, 70, "int8", 0)
    source, late, moved = features.to(gpu), torch.zeros(500, 12, device=gpu), matrix.to(gpu)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would read the zeros
        late.copy_(source)
        levels = ops.expand(late, moved).cpu()
    assert torch.equal(levels, reference.expand(features, matrix))


def test_a_new_thread_on_the_last_gpu(gpu):
    last, batch = torch.device("cuda", torch.cuda.device_count() - 1), rows(300)
    head = sx.AnalyticHead(12, 70).to(last)
    thread = threading.Thread(target=sx.fit_step, args=(head, *batch))
    thread.start()
    thread.join()
    assert same(on_cpu(head), sums(fitted(batch)))
    assert torch.cuda.current_device() == gpu.index


def test_more_panels_do_not_wait_more(gpu, monkeypatch, precision, method):
    monkeypatch.setattr(blocks, "_GPU_PANEL_BYTES", 1)

    def waits(count):
        head = sx.AnalyticHead(12, 70, precision=precision).to(gpu)
        batch = [tensor.to(gpu) for tensor in rows(count)]
        return waits_of(lambda: sx.fit_step(head, *batch, method=method))

    waits(200)
    assert 0 < waits(200) == waits(2000)


@pytest.mark.parametrize(("count", "borrowed"), [(100, False), (3000, True)])
def test_a_cpu_head_borrows_the_features_gpu_for_a_large_step(gpu, monkeypatch, count, borrowed):
    kernels, calls, batch = devices.backend(gpu), [], rows(count)
    accumulate = kernels.accumulate
    monkeypatch.setattr(kernels, "accumulate", lambda *given: calls.append(accumulate(*given)))
    head = fitted([tensor.to(gpu) for tensor in batch])
    assert bool(calls) == borrowed
    assert same(sums(head), sums(fitted(batch)))


def test_a_gpu_head_takes_batches_from_a_reused_pinned_buffer(gpu):
    stream, buffer = [rows(500, seed=seed) for seed in range(4)], torch.empty(500, 12).pin_memory()
    head = sx.AnalyticHead(12, 70).to(gpu)
    sx.fit_step(head, ((buffer.copy_(features), labels) for features, labels in stream))
    assert same(on_cpu(head), sums(fitted(*stream)))


def test_the_fallback_is_right_here_too(gpu):
    assert trial.first_mismatch(fallback, gpu) is None


@pytest.mark.parametrize("size", [64, 384])
def test_the_int8_encoder_gives_the_cpus_bits(gpu, size):
    encoder = dinov2("int8", size)
    images = list(torch.randint(256, (2, 3, 140, 182), dtype=torch.uint8))
    expected = encode(encoder, images)
    assert same((features.cpu() for features in encode(encoder.to(gpu), images)), expected)


@pytest.mark.parametrize("size", [64, 384, 768])
@pytest.mark.parametrize("shape", [(140, 182), (378, 504), (560, 560)])
def test_bfloat16_features_do_not_depend_on_their_batch(gpu, size, shape):
    """`forget` relies on this. DINOv2-S has 384 features and B has 768; a whole tile is 560²."""
    encoder, images = dinov2("bfloat16", size).to(gpu), list(torch.rand(20, 3, *shape))
    assert same(encode(encoder, images), (encode(encoder, [image])[0] for image in images))


def test_more_images_in_a_group_do_not_wait_more(gpu):
    model = sx.Segmenter(dinov2("bfloat16"), sx.AnalyticHead(64, 128), ["background", "a"]).to(gpu)

    def waits(count):
        images = torch.randint(256, (count, 3, 28, 42), dtype=torch.uint8)
        return waits_of(lambda: sx.fit_step(model, images, images[:, 0] // 128))

    waits(2), waits(2)
    assert 0 < waits(2) == waits(40)


def test_a_pixel_model_learns_the_cpus_sums_and_predicts_alike(gpu):
    images = torch.randint(256, (2, 3, 9, 60), dtype=torch.uint8)
    images = images.repeat_interleave(10, 2).repeat_interleave(10, 3)
    models = [sx.Segmenter(None, None, ["background", "a"], features="pixels") for _ in range(2)]
    for model in (models[0], models[1].to(gpu)):
        sx.fit_step(model, images, images[:, 0] // 128)
    assert torch.equal(models[1].head.gram.cpu(), models[0].head.gram)
    assert (models[1].predict(images[0]) == models[0].predict(images[0])).float().mean() > 0.99


@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_an_image_is_forgotten_exactly_whichever_device_held_it(gpu, features):
    """The images are resized, and come back alone and from the other device."""
    images = torch.randint(256, (5, 3, 150, 201), dtype=torch.uint8)
    masks, encoder = images[:, 0] // 128, dinov2("bfloat16", 384)
    model, truth = (
        sx.Segmenter(encoder, None, ["background", "a"], features=features, min_pixels=least).to(
            gpu
        )
        for least in [400**2 if features == "cells" else None] * 2
    )
    sx.fit_step(model, images.to(gpu), masks.to(gpu))
    sx.fit_step(truth, images[:4], masks[:4])
    model.forget(images[4])
    assert same(sums(model.head), sums(truth.head))
