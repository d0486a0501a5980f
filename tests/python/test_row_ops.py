"""Softmax, the norms and their gradients, the gate, routing and the sum over experts."""

import math
import re

import numpy as np
import pytest
from harness import assert_close, assert_equal, bfloat16, guarded, normal, output, sum_slack, wide

import tilewright as tw

ROWS = [((3, 1), np.float32), ((7,), np.float64), ((2, 3, 1032), bfloat16), ((2, 70001), np.float16)]


def softmax(x):
    powers = np.exp(wide(x) - wide(x).max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def standardized(x, eps, centred):
    x = wide(x) - centred * wide(x).mean(-1, keepdims=True)
    factor = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
    return x * factor, factor


@pytest.mark.parametrize(("shape", "dtype"), ROWS)
def test_softmax(device, shape, dtype):
    x, out = normal(shape, dtype, 3), output(shape, dtype)
    x[..., 1 : shape[-1] * 2 // 3] = -math.inf
    device.run(tw.ops.softmax, x, out=out)
    assert_close(out, softmax(x), ulps=32 + math.sqrt(shape[-1]))


@pytest.mark.parametrize(("shape", "dtype"), ROWS)
def test_rms_norm(device, shape, dtype):
    x, weight, out = normal(shape, dtype), normal(shape[-1], dtype), output(shape, dtype)
    device.run(tw.ops.rms_norm, x, weight, 0.25, out=out)
    assert_close(out, standardized(x, 0.25, False)[0] * wide(weight), ulps=8 + math.sqrt(shape[-1]))


@pytest.mark.parametrize("width", [3, 17, 768, 32768])
def test_layer_norm_far_from_zero(device, width):
    x, weight, bias = guarded(normal((5, width)) + 10), normal(width), normal(width, bfloat16)
    out = device.run(tw.ops.layer_norm, x, weight, bias)
    assert_close(out, standardized(x, 1e-5, True)[0] * weight + wide(bias), slack=5e-5)


@pytest.mark.large
@pytest.mark.parametrize("width", [100, 256, 513, 1280, 4093, 5120, 8192, 28672, 50257, 131072, 262144])
def test_many_rows(device, width):
    shape = (2**21 // width + 1, width)
    x, weight, ulps = normal(shape, bfloat16), normal(width, bfloat16), 32 + math.sqrt(width)
    assert_close(device.run(tw.ops.softmax, x), softmax(x), ulps=ulps)
    for norm, centred in [(tw.ops.rms_norm, False), (tw.ops.layer_norm, True)]:
        expected = standardized(x, 1e-3, centred)[0] * wide(weight)
        assert_close(device.run(norm, x, weight, eps=1e-3), expected, slack=1e-6, ulps=ulps)


@pytest.mark.parametrize("width", [257, 1023, 2049])
def test_many_short_rows_of_an_odd_width(device, width):
    rows = 2**19 // width + 1
    x, weight, bias = normal((rows, width), bfloat16), normal(width, bfloat16), normal(width, bfloat16)
    assert_close(device.run(tw.ops.softmax, x), softmax(x), ulps=64)
    expected = standardized(x, 1e-5, True)[0] * wide(weight) + wide(bias)
    assert_close(device.run(tw.ops.layer_norm, x, weight, bias), expected, slack=1e-5)
    y = normal((rows, 2, width), bfloat16)
    assert_close(device.run(tw.ops.moe_reduce, y), wide(y).sum(1))


@pytest.mark.parametrize(("width", "dtype"), [(639, tw.float16), (16383, tw.bfloat16), (131071, tw.bfloat16)])
def test_rows_of_an_odd_width_do_not_spill(width, dtype):
    x, weight = tw.meta((4096, width), dtype), tw.meta(width, dtype)

    def calls():
        tw.ops.layer_norm(x, weight, weight, residual=x)
        tw.ops.quantize(x, tw.int8)

    assert [each.compile().resources.spill_bytes for each in tw.rehearse(calls, target="sm_90")] == [0, 0]


@pytest.mark.parametrize("width", [32769, 65537])
def test_layer_norm_of_long_odd_rows_stays_under_its_cap_on_registers(width):
    x, weight = tw.meta((4096, width), tw.bfloat16), tw.meta(width, tw.bfloat16)
    (call,) = tw.rehearse(lambda: tw.ops.layer_norm(x, weight, weight), target="sm_90")
    assert call.compile().resources.registers <= 80


@pytest.mark.parametrize("dtype", [tw.float8_e4m3fn, tw.int8])
def test_long_odd_rows_of_bytes_are_stored_as_global_memory(dtype):
    (call,) = tw.rehearse(lambda: tw.ops.quantize(tw.meta((5341, 50257), tw.bfloat16), dtype), target="sm_90")
    assert not re.search(r"\bst\.(?!global|shared|async|local)", call.compile().assembly)


def test_any_strides_and_in_place(device):
    x = normal((6, 40, 5)).transpose(2, 0, 1)[::2, ::-1]
    weight = normal(80)[::2]
    expected = standardized(softmax(x), 1e-5, True)[0] * weight
    device.run(tw.ops.softmax, x, out=x)
    device.run(tw.ops.layer_norm, x, weight, out=x)
    assert_close(x, expected, slack=1e-5)


@pytest.mark.parametrize(("norm", "dtype"), [(tw.ops.rms_norm, bfloat16), (tw.ops.layer_norm, np.float32)])
def test_the_residual_is_added_first(device, norm, dtype):
    x, residual, weight = normal((9, 200), bfloat16), normal((9, 200), dtype), normal(200)
    total = (x.astype(np.float32) + residual.astype(np.float32)).astype(dtype)
    device.run(lambda x, r, w: norm(x, w, eps=0.1, residual=r, out=(x, r)), x, residual, weight)
    assert_equal(residual, total)
    assert_close(x, standardized(total, 0.1, norm is tw.ops.layer_norm)[0] * weight, slack=1e-6)


@pytest.mark.parametrize(("shape", "dtype"), [((2,), np.float64), ((3, 2, 2 * 1100), bfloat16)])
def test_silu_mul(device, shape, dtype):
    x = normal(shape, dtype, 30)
    gate, up = np.split(wide(x), 2, -1)
    assert_close(device.run(tw.ops.silu_mul, x), gate / (1 + np.exp(-gate)) * up, slack=1e-30, ulps=200)


def test_softmax_backward(device):
    y, dy = guarded(softmax(normal((5, 300))), np.float32), normal((5, 300))
    expected = wide(y) * (dy - (wide(y) * dy).sum(-1, keepdims=True))
    assert_close(device.run(tw.ops.softmax_backward, dy, y), expected, slack=1e-7)


@pytest.mark.parametrize(
    ("centred", "shape", "dtype"),
    [(False, (333, 200), bfloat16), (True, (2, 9, 33), np.float32), (True, (5, 20000), np.float32)],
)
def test_norm_gradients(device, centred, shape, dtype):
    x, dy, weight = normal(shape, dtype), normal(shape, dtype), normal(shape[-1])
    op = tw.ops.layer_norm_backward if centred else tw.ops.rms_norm_backward
    dx, *sums = device.run(op, dy, x, weight, 0.01)
    (unit, factor), scaled = standardized(x, 0.01, centred), wide(dy) * weight
    along = unit * (scaled * unit).mean(-1, keepdims=True) + centred * scaled.mean(-1, keepdims=True)
    assert_close(dx, (scaled - along) * factor, slack=1e-5)
    assert len(sums) == 1 + centred
    for actual, terms in zip(sums, [wide(dy) * unit, wide(dy)], strict=False):
        assert_close(actual, terms.reshape(-1, shape[-1]).sum(0), slack=1e-4)


def test_no_rows_have_zero_gradients(device):
    x, outs = normal((4, 8))[:0], (output((4, 8))[:0], output(8))
    device.run(lambda x, w, *out: tw.ops.rms_norm_backward(x, x, w, out=out), x, normal(8), *outs)
    assert_equal(outs[1], 0)


@pytest.mark.parametrize(
    ("tokens", "experts", "k", "dtype", "renormalize"),
    [(1, 8, 1, np.float32, False), (129, 128, 8, bfloat16, True), (33, 17, 9, np.float32, False)],
)
def test_route(device, tokens, experts, k, dtype, renormalize):
    logits = normal((tokens, experts), dtype)
    weights, ids = device.run(tw.ops.route, logits, k, renormalize)
    assert_equal(ids, np.argsort(-wide(logits), kind="stable")[:, :k])
    shares = np.take_along_axis(softmax(logits), ids, 1)
    assert_close(weights, shares / shares.sum(1, keepdims=True) if renormalize else shares, ulps=16)


def test_a_row_of_nan_is_routed_to_distinct_experts(device):
    logits = normal((3, 128))
    logits[1], logits[2] = math.nan, -math.inf
    weights, ids = device.run(tw.ops.route, logits, 8)
    assert_equal(ids[1:], np.arange(8))
    assert np.isfinite(weights[0]).all()


@pytest.mark.parametrize(
    ("shape", "weighted"),
    [((5, 8, 520), True), ((1987, 3, 264), True), ((2, 3, 11, 7), True), ((4, 2, 64), False)],
)
def test_moe_reduce(device, shape, weighted):
    y, weights = normal(shape, bfloat16), normal(shape[:-1]) if weighted else None
    terms = wide(y) * (weights[..., None] if weighted else 1)
    if weighted:
        weights[..., 1], y[..., 1, :], terms[..., 1, :] = 0, math.nan, 0
    out = device.run(tw.ops.moe_reduce, y, weights)
    assert_close(out, terms.sum(-2), sum_slack(abs(terms).sum(-2), shape[-2]))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x, out: tw.ops.layer_norm(x, x[0], x[0, :3], out=out), "bias"),
        (lambda x, out: tw.ops.layer_norm(x, x[0], eps=math.nan, out=out), "eps"),
        (lambda x, out: tw.ops.rms_norm(x, x[0], residual=x[:3], out=(out, x)), "residual"),
        (lambda x, out: tw.ops.rms_norm(x, x[0], residual=x, out=out), "out"),
        (lambda x, out: tw.ops.rms_norm(x, x[0], quantize=tw.float16), "quantize"),
        (lambda x, out: tw.ops.rms_norm_backward(x[:3], x, x[0]), "dy"),
        (lambda x, out: tw.ops.softmax(tw.meta((2**22 + 1,), tw.float32)), "x"),
        (lambda x, out: tw.ops.silu_mul(x[:, :7], out=out[:, :3]), "x"),
        (lambda x, out: tw.ops.route(x, 9), "k"),
        (lambda x, out: tw.ops.moe_reduce(x, x, out=out[0]), "weights"),
    ],
)
def test_bad_arguments_are_named(call, name):
    out = output((8, 8))
    with pytest.raises(tw.ArgumentError, match=f"'{name}'"):
        call(normal((8, 8)), out)
    assert np.isnan(out).all()
