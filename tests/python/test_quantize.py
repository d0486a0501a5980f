"""`quantize`, `dequantize`, and the norms that end in quantizing."""

import math

import ml_dtypes
import numpy as np
import pytest
from harness import assert_close, assert_equal, bfloat16, guarded, normal, wide

import tilewright as tw

E4M3, E5M2, FP4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn


def group_maxima(x, group):
    return np.maximum.reduceat(abs(x.astype(np.float32)), np.arange(0, x.shape[-1], group), -1)


def per_element(scale, group, width):
    return np.repeat(scale.astype(np.float32), group, -1)[..., :width]


def unpacked(q):
    return np.stack([q & 15, q >> 4], -1).reshape(*q.shape[:-1], -1).view(FP4)


@pytest.mark.parametrize(
    ("shape", "dtype", "group"),
    [
        ((3, 1), np.int8, None),
        ((2, 3, 1040), np.int8, None),
        ((2, 70001), E4M3, None),
        ((5, 2048), E4M3, 128),
        ((5, 21), E5M2, 7),
        ((5, 301), np.int8, 64),
        ((2041, 257), E4M3, 128),
        ((1023, 513), np.int8, None),
    ],
)
def test_codes_are_the_rounded_quotients(device, shape, dtype, group):
    x, size = normal(shape, bfloat16, 50), group or shape[-1]
    q, scale = device.run(tw.ops.quantize, x, dtype, group)
    largest = 127 if dtype is np.int8 else float(ml_dtypes.finfo(dtype).max)
    assert_equal(scale, group_maxima(x, size) / np.float32(largest))
    scales = per_element(scale, size, shape[-1])
    quotients = x.astype(np.float32) / scales
    assert_equal(q, (np.rint(quotients) if dtype is np.int8 else quotients).astype(dtype))
    assert_equal(device.run(tw.ops.dequantize, q, scale), q.astype(np.float32) * scales)


@pytest.mark.parametrize("shape", [(3, 1), (5, 77), (2, 2, 1056), (1650, 319), (1640, 321)])
def test_mxfp4(device, shape):
    x = guarded(normal(shape) * 2.0 ** np.linspace(-40, 40, shape[-1]).round(-1), bfloat16)
    q, scale = device.run(tw.ops.quantize, x, tw.float4_e2m1fn)
    assert (q.dtype, scale.dtype) == (np.uint8, ml_dtypes.float8_e8m0fnu)
    assert_equal(scale, 2 ** (np.floor(np.log2(wide(group_maxima(x, 32)))) - 2))
    width, scales = shape[-1], per_element(scale, 32, shape[-1])
    expected = np.clip(x.astype(np.float32) / scales, -6, 6).astype(FP4)
    assert_equal(unpacked(q)[..., :width], expected)
    restored = device.run(tw.ops.dequantize, q, scale, tw.bfloat16)
    assert_equal(restored[..., :width], wide(expected) * scales)
    assert_equal(restored[..., width:], 0)
    assert_equal(device.run(tw.ops.dequantize, q, scale.view(np.uint8), tw.bfloat16), restored)


def test_mxfp4_of_bfloat16_is_that_of_the_same_numbers_in_float32(device):
    every = np.arange(2**16).astype(np.uint16)
    # Neighbours in these orders are equally large, a few binades apart, and of any size.
    orders = [every, every * 37, np.random.default_rng(4).permutation(every)]
    x = np.concatenate(orders).view(bfloat16).reshape(-1, 256)
    narrow, exact = (
        device.run(tw.ops.quantize, guarded(x, each), tw.float4_e2m1fn) for each in (bfloat16, "f")
    )
    assert_equal(narrow[0], exact[0])
    assert_equal(narrow[1].view(np.uint8), exact[1].view(np.uint8))


def test_groups_of_128_fit_any_width():
    x = normal((3, 200)) * np.where(np.arange(200) < 128, 1, 100).astype(np.float32)
    q, scale = tw.ops.quantize(x, tw.int8, 128)
    assert_close(tw.ops.dequantize(q, scale), x, per_element(scale, 128, 200) * 0.501)
    with pytest.raises(tw.ArgumentError, match="'group' is 100"):
        tw.ops.quantize(x, tw.int8, 100)


def test_one_scale_for_a_tensor_or_a_vector_of_them_for_its_rows():
    q, scales = normal((3, 20), np.int8, 30), normal(3)
    assert_close(tw.ops.dequantize(q, scales), wide(q) * scales[:, None])
    assert_close(tw.ops.dequantize(q, scales[1, ...]), wide(q) * scales[1])


@pytest.mark.parametrize("dtype", [tw.int8, tw.float8_e4m3fn, tw.float4_e2m1fn])
def test_zero_and_unbounded_groups_harm_no_others(device, dtype):
    x = guarded(np.tile(normal((1, 32)), (2, 5)))
    x[:, :32], x[0, 40], x[1, 70], x[0, 96:128] = 0, math.nan, -math.inf, 1e-42
    q, scale = device.run(tw.ops.quantize, x, dtype, 32)
    strided = device.run(tw.ops.quantize, guarded(x.T).T, dtype, 32)
    assert_equal(strided[0], q)
    assert_equal(strided[1], scale)
    assert_equal(q[:, :16], 0)
    spoiled = np.array([[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]], bool)
    assert_equal(np.isfinite(wide(scale)) & (wide(scale) > 0), ~spoiled)
    expected = np.where(np.repeat(spoiled, 32, 1), math.nan, x)
    assert_close(device.run(tw.ops.dequantize, q, scale), expected, slack=abs(x[0, 128:]).max() / 4)


@pytest.mark.parametrize(
    ("norm", "dtype"),
    [(tw.ops.rms_norm, tw.float8_e4m3fn), (tw.ops.layer_norm, tw.int8), (tw.ops.rms_norm, tw.float4_e2m1fn)],
)
def test_fused_with_a_norm(device, norm, dtype):
    x, residual, weight = normal((5, 352)), normal((5, 352)), normal(352)
    q, scale, total = device.run(norm, x, weight, residual=residual, quantize=dtype)
    expected_q, expected_scale = tw.ops.quantize(norm(x + residual, weight), dtype)
    assert_equal(total, x + residual)
    assert_close(scale.astype(np.float32), wide(expected_scale), ulps=8)
    assert_equal(q, expected_q)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: tw.ops.quantize(x, tw.uint8), "dtype"),
        (lambda x: tw.ops.quantize(x, tw.int8, 0), "group"),
        (lambda x: tw.ops.quantize(x, tw.float4_e2m1fn, 16), "group"),
        # Four scales would be read as groups of 25.
        (lambda x: tw.ops.quantize(x, tw.int8, 32), "group"),
        (lambda x: tw.ops.dequantize(x, x), "q"),
        (lambda x: tw.ops.dequantize(x.astype(np.int8), x[:1, :2]), "scale"),
        (lambda x: tw.ops.dequantize(x.astype(np.int8), x[:, :9]), "scale"),
        (lambda x: tw.ops.dequantize(x.view(np.uint8), x[:, :25]), "scale"),
        (lambda x: tw.ops.dequantize(x.astype(np.int8), x, tw.int8), "dtype"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(tw.ArgumentError, match=f"'{name}'"):
        call(normal((2, 100)))
