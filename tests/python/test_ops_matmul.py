"""`tw.ops.matmul`: its dtypes, scales, epilogues and configs."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from harness import (
    assert_close,
    assert_equal,
    assert_product,
    bfloat16,
    integers,
    normal,
    output,
    product_slack,
    wide,
)

import tilewright as tw

e4m3, e5m2, e8m0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def operand(shape, dtype, transposed=False):
    stored = (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
    if np.dtype(dtype).kind in "iu":
        values = integers(stored, np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype)
    else:
        values = normal(stored, dtype)
    return values.swapaxes(-1, -2) if transposed else values


def scaled(values, scale, rows=None, columns=None):
    """The blocks divide the operand evenly, unless their sizes are given."""
    scale, (m, n) = np.atleast_2d(wide(scale)), values.shape[-2:]
    scale = scale.repeat(rows or m // scale.shape[-2], -2).repeat(columns or n // scale.shape[-1], -1)
    return wide(values) * scale[..., :m, :n]


def check(out, x, y, bias=0, activation=None, fp8=False):
    # Tensor cores keep 14 bits of a sum of fp8 products.
    slack = 1.2 * product_slack(x, y) + (2.0**-11 * abs(wide(x)) @ abs(wide(y)) if fp8 else 0)
    before = wide(x) @ wide(y) + wide(bias)
    assert_close(out, ACTIVATIONS[activation](before), slack + 2.0**-21 * (abs(before) + abs(wide(bias))))


@pytest.mark.parametrize(
    ("left", "right", "result", "layouts", "activation"),
    [
        (bfloat16, bfloat16, np.float32, "tn", "gelu"),
        (np.float16, np.float16, bfloat16, "nt", "silu"),
        (np.float32, np.float32, np.float16, "tt", "gelu_tanh"),
        (e4m3, e4m3, np.float16, "nn", "relu"),
        (e5m2, e4m3, np.float32, "nt", None),
        (bfloat16, e4m3, bfloat16, "nt", None),
        (np.float16, np.int8, np.float32, "nn", "relu"),
    ],
)
def test_dtypes_layouts_and_epilogues(device, left, right, result, layouts, activation):
    a, b = operand((48, 144), left, layouts[0] == "t"), operand((144, 80), right, layouts[1] == "t")
    bias, out = normal(80, result), output((48, 80), result)
    device.run(tw.ops.matmul, a, b, bias, activation, out=out)
    check(out, a, b, bias, activation, fp8=a.itemsize == 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integers_are_exact(device, dtype):
    a, b, bias = operand((33, 1056), dtype), operand((1056, 48), dtype, True), integers((33, 1), -99, 99)
    out = device.run(tw.ops.matmul, a, b, bias, "relu")
    assert out.dtype == np.int32
    assert_equal(out, np.maximum(a.astype(np.int64) @ b.astype(np.int64) + bias, 0))


@pytest.mark.sm80
@pytest.mark.parametrize(
    ("dtype", "shape_a", "shape_b", "config"),
    [
        (e4m3, (), (1,), None),
        (e4m3, (70, 1), (1, 256), None),
        (e4m3, (70, 3), (3, 2), {"m": 64, "n": 64, "split": 2}),
        (np.int8, (7, 1), (6, 8), None),
    ],
)
def test_scales(device, dtype, shape_a, shape_b, config):
    a, b = operand((70, 384), dtype), operand((384, 256), dtype, True)
    scale_a, scale_b = (
        np.array(np.exp2(normal(shape or 1, scale=3))).reshape(shape) for shape in (shape_a, shape_b)
    )
    out = device.run(tw.ops.matmul, a, b, scale_a=scale_a, scale_b=scale_b, config=config)
    assert out.dtype == bfloat16
    check(out, scaled(a, scale_a), scaled(b, scale_b), fp8=dtype == e4m3)


def test_a_scale_may_be_a_number(device):
    a, b = operand((5, 64), np.int8), operand((64, 16), np.int8, True)
    for scale in (0.25, 3):
        out = device.run(tw.ops.matmul, a, b, scale_a=scale, scale_b=-0.5)
        assert out.dtype == bfloat16
        check(out, wide(a) * scale, wide(b) * -0.5)


def test_a_last_block_may_be_partial(device):
    a, b = operand((5, 192), e4m3), operand((192, 272), e4m3, True)
    scale_a, scale_b = normal((2, 5)).T, normal((2, 3))
    with pytest.raises(tw.ArgumentError, match=r"'scale_a' .* may be of 96 or of 128 .*'scale_block'"):
        tw.ops.matmul(a, b, scale_a=scale_a)
    for block in (128, None):  # Three scales for 272 columns tell it too.
        out = device.run(tw.ops.matmul, a, b, None, None, scale_a, scale_b, tw.float32, scale_block=block)
        check(out, scaled(a, scale_a, 1, 128), scaled(b, scale_b, 128, 128), fp8=True)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "scale_shape", "bias_shape"),
    [
        ((2, 1, 9, 32), (3, 32, 24), (2, 1, 9, 1), (3, 1, 24)),
        ((3, 9, 32), (32, 24), (3, 9, 1), (24,)),
        ((3, 9, 32), (32, 24), (3, 1, 1), (9, 24)),
        ((3, 1, 32), (32, 24), (3, 1, 1), (3, 1, 24)),
    ],
)
def test_scales_and_biases_broadcast(device, a_shape, b_shape, scale_shape, bias_shape):
    a, b, scale, bias = (
        normal(a_shape, bfloat16),
        normal(b_shape, bfloat16),
        normal(scale_shape),
        normal(bias_shape),
    )
    out = device.run(tw.ops.matmul, a, b, bias, scale_a=scale, out_dtype=tw.float32)
    check(out, wide(a) * wide(scale), b, bias)


def four_bit_weights(k, n):
    """Bytes `[K / 2, N]`, their scales, and the weights that they stand for."""
    packed, scales = integers((n, k // 2), 0, 256, np.uint8), integers((n, k // 32), 100, 150, np.uint8)
    values = FP4[np.stack([packed & 15, packed >> 4], -1).reshape(n, k)] * np.exp2(scales - 127.0).repeat(
        32, 1
    )
    return packed.T, scales.T, values.T


@pytest.mark.sm80
@pytest.mark.parametrize(
    ("m", "dtype", "form"),
    [
        (5, bfloat16, "plain"),
        (16, bfloat16, "shuffled"),
        (150, bfloat16, "shuffled"),
        (16, np.float16, "shuffled"),
        (40, bfloat16, "rows"),
    ],
)
def test_four_bit_weights(device, m, dtype, form):
    a, (b, scales, values) = normal((m, 320), dtype), four_bit_weights(320, 144)
    if form == "rows":
        b, scales = np.ascontiguousarray(b), np.ascontiguousarray(scales).view(e8m0)

    def call(a, b, scales):
        weights = tw.ops.preshuffle(b, "sm_90") if form == "shuffled" else b
        return tw.ops.matmul(a, weights, scale_b=scales, out_dtype=tw.float32)

    check(device.run(call, a, b, scales), a, values)


@pytest.mark.amd
def test_four_bits_on_both_sides(device):
    (a, scale_a, x), (b, scale_b, y) = four_bit_weights(352, 40), four_bit_weights(352, 72)
    options = {"b_dtype": tw.float4_e2m1fn, "out_dtype": tw.float32}
    check(device.run(tw.ops.matmul, a.T, b, scale_a=scale_a.T, scale_b=scale_b, **options), x.T, y)


def test_four_bit_weights_packed_along_their_rows(device):
    a, b = normal((9, 32), bfloat16), integers((32, 24), 0, 256, np.uint8)
    out = device.run(tw.ops.matmul, a, b, b_dtype=tw.float4_e2m1fn)
    check(out, a, FP4[np.stack([b & 15, b >> 4], -1).reshape(32, 48)])


def test_a_tile_of_ones_own_takes_no_cluster_or_split_from_the_model():
    with tw.cache.collect("sm_90"):
        a, b = tw.meta((872, 9600), tw.bfloat16), tw.meta((1216, 9600), tw.bfloat16).T
        chosen, own = (tw.ops.matmul_config(a, b, config=config) for config in ({"k": 64}, {"n": 256}))
    assert chosen["cluster_m"] * chosen["cluster_n"] * chosen["split"] > 1
    assert own == chosen | {"n": 256, "stages": 0, "split": 1, "cluster_m": 1, "cluster_n": 1}


@pytest.mark.parametrize(
    "config", [{"split": 3, "k": 32}, {"m": 16, "n": 64, "swap": 1, "split": 12, "stages": 2}]
)
def test_a_config_is_followed(device, config):
    a, b, bias = normal((2, 20, 200), bfloat16), normal((2, 200, 72), bfloat16), normal(72)
    assert tw.ops.matmul_config(a, b, config=config).items() >= config.items()
    first, again = (
        device.run(tw.ops.matmul, a, b, bias, None, out_dtype=tw.float32, config=config) for _ in range(2)
    )
    check(first, a, b, bias)
    assert_equal(again, first)


def test_a_row_can_be_independent_of_its_batch(device):
    a, b = normal((260, 1024), bfloat16), normal((1024, 64), bfloat16)
    results = [
        device.run(tw.ops.matmul, rows, b, batch_invariant=True, out_dtype=tw.float32)
        for rows in (a, a[:1], a[:17], a.reshape(2, 130, 1024))
    ]
    for result in results[1:]:
        rows = result.reshape(-1, 64)
        assert_equal(rows, results[0][: len(rows)])


def test_an_empty_depth_leaves_the_bias(device):
    a, b, bias = normal((3, 8))[:, :0], normal((8, 5))[:0], normal(5)
    assert_equal(device.run(tw.ops.matmul, a, b, bias), bias)


def test_the_automatic_back_end_needs_no_vendor(device):
    a, b = normal((16, 32), bfloat16), normal((32, 64), bfloat16)
    assert_product(device.run(tw.ops.matmul, a, b, backend="auto"), a, b)


@pytest.mark.parametrize(
    ("keywords", "pattern"),
    [
        ({"bias": np.zeros(7)}, "'bias' .* does not broadcast"),
        ({"bias": np.zeros((2, 1, 8))}, "'bias' .* does not broadcast"),
        ({"activation": "swish"}, "'activation' .* \"silu\""),
        ({"scale_a": np.ones((9, 1))}, "'scale_a' has 9 rows"),
        ({"scale_b": np.ones((1, 8), np.uint8)}, "'scale_b' is uint8"),
        ({"scale_b": np.ones((2, 8)), "scale_block": 3}, "'scale_block' of 3"),
        ({"out_dtype": tw.int32}, "'out' cannot be int32"),
        ({"backend": "cudnn"}, "'backend' .* \"auto\""),
        ({"backend": "cublaslt"}, "not on a CUDA GPU"),
        ({"config": {"tile": 64}}, "'config' has no field 'tile'"),
        ({"config": {"split": 0}}, "split=0"),
        ({"config": (64, 64)}, "'config' is a tuple"),
        ({"b_order": "fragments"}, "preshuffle cannot have given"),
    ],
)
def test_bad_options_are_named(keywords, pattern):
    out = output((8, 8))
    with pytest.raises(tw.ArgumentError, match=pattern):
        tw.ops.matmul(normal((8, 8)), normal((8, 8)), out=out, **keywords)
    assert np.isnan(out).all()


@pytest.mark.parametrize(
    ("dtypes", "rows", "scale_a", "scale_b"),
    [
        ((tw.float8_e4m3fn, tw.float8_e4m3fn), 4096, 1, (1, 4096)),
        ((tw.float8_e4m3fn, tw.float8_e4m3fn), 4096, 32, (32, 32)),
        ((tw.bfloat16, tw.uint8), 2048, None, (128, 4096)),
    ],
)
def test_quantized_products_need_few_variants(dtypes, rows, scale_a, scale_b):
    b = tw.meta((4096, rows), dtypes[1]).T
    scales = tw.meta(scale_b, tw.float32 if scale_a else tw.uint8)
    with tw.cache.collect("sm_90") as needed:
        for m in [*range(1, 300), *range(300, 16385, 37)]:
            left = scale_a and tw.meta((m, scale_a), tw.float32)
            tw.ops.matmul(tw.meta((m, 4096), dtypes[0]), b, scale_a=left, scale_b=scales)
    assert len(needed.variants) <= 12


@pytest.mark.parametrize("m", [16, 8192])
def test_four_bit_weights_take_the_fast_paths(m):
    weights, scales = tw.meta((8192, 4096), tw.uint8).T, tw.meta((8192, 256), tw.uint8).T
    with tw.cache.collect("sm_90") as needed:
        tw.ops.matmul(tw.meta((m, 8192), tw.bfloat16), weights, scale_b=scales, b_order="fragments")
    built = needed.variants[0].compile()
    assert (built.resources.spill_bytes, built.resources.notes, built.remarks) == (0, [], [])
    for call in ("tw_load_shared<16>(", "tw_widen_nibbles(", "tw_multiply_pair(", "tw_wgmma_from_registers<"):
        assert call in built.source
    assert "tw_load_global_if<1>(" not in built.source


@pytest.mark.large
@pytest.mark.parametrize("result", [np.float16, bfloat16, np.float32])
def test_the_decode_grid(device, result):
    for n, k in itertools.product([1024, 2048, 4096], [1024, 2048, 3072]):
        b, bias = operand((k, n), bfloat16, True), normal(n, result)
        for m, given in itertools.product([1, 8, 16, 32, 64], [None, bias]):
            a, out = normal((m, k), bfloat16), output((m, n), result)
            device.run(tw.ops.matmul, a, b, given, out=out)
            check(out, a, b, 0 if given is None else bias)


@pytest.mark.large
def test_small_batches(device):
    for batch, m, n, k in itertools.product([1, 16], [48, 128], [64, 80], [64, 256]):
        a, b, out = (
            normal((batch, m, k), np.float16),
            normal((batch, k, n), np.float16),
            output((batch, m, n), np.float16),
        )
        device.run(tw.ops.matmul, a, b, out=out)
        assert_product(out, a, b)


@pytest.mark.large
@pytest.mark.parametrize(("m", "n", "k"), [(33, 1024, 2048), (5133, 5120, 8320)])
@pytest.mark.parametrize("dtype", [bfloat16, e4m3])
def test_ragged_rows(device, m, n, k, dtype):
    a, b, out = operand((m, k), dtype), operand((k, n), dtype, True), output((m, n), bfloat16)
    device.run(tw.ops.matmul, a, b, out=out)
    check(out, a, b, fp8=dtype == e4m3)
