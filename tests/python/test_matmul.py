"""Kernels built around `@`."""

import fused_gate
import numpy as np
import pytest
from harness import (
    assert_close,
    assert_equal,
    assert_product,
    bfloat16,
    guarded,
    integers,
    normal,
    output,
    product_slack,
    sum_slack,
    wide,
)
from matmul import matmul
from ragged_matmul import ragged_matmul

import tilewright as tw

pytestmark = pytest.mark.sm80


def stored(rows, columns, dtype, transposed):
    return normal((columns, rows), dtype).T if transposed else normal((rows, columns), dtype)


@pytest.mark.parametrize("layouts", ["nn", "nt", "tn", "tt"])
def test_both_layouts_of_each_operand(device, layouts):
    a, b = stored(264, 200, bfloat16, layouts[0] == "t"), stored(200, 520, bfloat16, layouts[1] == "t")
    c = output((264, 520), bfloat16)
    device.run(matmul, a, b, c)
    assert_product(c, a, b)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 1, 1), (7, 127, 7), (127, 7, 127), (1, 264, 72), (1000, 1032, 520)]
)
def test_ragged_sizes(device, m, n, k):
    a, b, c = normal((m, k), bfloat16), normal((k, n), bfloat16), output((m, n), bfloat16)
    device.run(matmul, a, b, c)
    assert_product(c, a, b)


@pytest.mark.parametrize(
    ("dtype", "result", "tile"),
    [
        (np.float16, np.float32, (64, 64, 32)),
        (np.float16, np.float16, (192, 176, 128)),
        (bfloat16, np.float32, (16, 24, 16)),
        (np.float32, np.float32, (128, 256, 64)),
        (np.float32, np.float32, (5, 7, 3)),
    ],
)
def test_dtypes_and_tiles(device, dtype, result, tile):
    a, b, c = normal((200, 136), dtype), normal((136, 184), dtype), output((200, 184), result)
    device.run(matmul, a, b, c, *tile)
    assert_product(c, a, b)


VIEWS = {
    "misaligned": lambda rows, columns: normal((rows, columns + 8), bfloat16)[:, 1 : columns + 1],
    "odd_rows": lambda rows, columns: normal((rows, columns + 1), bfloat16)[:, :columns],
    "every_other": lambda rows, columns: normal((2 * rows, 2 * columns), bfloat16)[::2, ::2],
    "backwards": lambda rows, columns: normal((rows, columns), bfloat16)[::-1, ::-1],
    "repeated_row": lambda rows, columns: np.broadcast_to(normal((1, columns), bfloat16), (rows, columns)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_that_no_copy_engine_takes(device, view):
    a, b, c = VIEWS[view](72, 88), VIEWS[view](88, 104), output((104, 72)).T
    device.run(matmul, a, b, c, bm=64, bn=64, bk=32)
    assert_product(c, a, b)


def test_one_aligned_and_one_misaligned_operand(device):
    a, b, c = normal((136, 136), bfloat16), VIEWS["misaligned"](136, 264), output((136, 265), bfloat16)[:, 1:]
    device.run(matmul, a, b, c)
    assert_product(c, a, b)


def test_no_depth_gives_zeros_and_no_rows_give_nothing(device):
    a, b, c = normal((128, 64), bfloat16), normal((64, 128), bfloat16), output((128, 128), bfloat16)
    device.run(matmul, a[:0], b, c[:0])
    assert np.isnan(wide(c)).all()
    device.run(matmul, a[:, :0], b[:0], c)
    assert_equal(c, 0)


def test_float32_is_true_float32(device):
    c = output((32, 32))
    device.run(
        matmul,
        guarded(np.eye(32), np.float32),
        guarded(np.full((32, 32), 1 + 2**-12), np.float32),
        c,
        32,
        32,
        32,
    )
    assert_equal(c, 1.000244140625)


@tw.kernel
def product_and_row_sums(a, b, c, sums, depth, stages: tw.Const):
    for i, j in tw.grid(c.shape, tile=(128, 64)):
        acc, total = tw.zeros((i, j), tw.float32), tw.zeros((i,), tw.float32)
        for k in tw.tiles(depth, 64, stages=stages):
            rows = a[i, k]
            acc += rows @ b[k, j]
            total += rows.sum(axis=1)
        c[i, j] = acc
        sums[i] = total


@pytest.mark.parametrize("stages", range(5))
def test_stages_never_change_a_result(device, stages):
    # Sums of small integers are exact in any order.
    a, b = integers((700, 384), -4, 5, np.float16), integers((384, 64), -4, 5, np.float16)
    for depth in (0, 64, 128, 384, 100):
        c, sums = output((700, 64)), output(700)
        device.run(product_and_row_sums, a, b, c, sums, depth, stages)
        assert_equal(c, wide(a[:, :depth]) @ wide(b[:depth]))
        assert_equal(sums, wide(a[:, :depth]).sum(axis=1))


@pytest.mark.parametrize(("m", "n", "k"), [(264, 392, 200), (7, 127, 33)])
def test_fused_gate(device, m, n, k):
    a, w1, w2 = normal((m, k), bfloat16), normal((k, n), bfloat16, 0.2), normal((k, n), bfloat16, 0.2)
    out = output((m, n), bfloat16)
    device.run(fused_gate.fused_gate, a, w1, w2, out)
    gate, up = wide(a) @ wide(w1), wide(a) @ wide(w2)
    slack = 1.1 * product_slack(a, w1) * abs(up) + product_slack(a, w2) * abs(
        gate
    )  # silu's slope is under 1.1.
    assert_close(out, fused_gate.reference(*wide(a, w1, w2)), slack, ulps=16)


@pytest.mark.parametrize("transposed", [False, True])
def test_spans_and_trip_counts_loaded_from_memory(device, transposed):
    work = [(0, 128, 136), (129, 2, 64), (132, 0, 8), (133, 65, 77), (200, 100, 0), (301, 19, 1)]
    a, b, c = (
        output((320, 200), bfloat16),
        stored(200, 264, bfloat16, transposed),
        output((320, 264), bfloat16),
    )
    b[136:] = np.nan
    expected, slack = np.full(c.shape, np.nan), np.zeros(c.shape)
    for start, size, depth in work:
        rows = slice(start, start + size)
        a[rows, :depth] = normal((size, depth), bfloat16)
        expected[rows] = wide(a[rows, :depth]) @ wide(b[:depth])
        slack[rows] = product_slack(a[rows, :depth], b[:depth])
    device.run(ragged_matmul, a, b, c, guarded(work, np.int32))
    assert_close(c, expected, slack)


def test_batches_bias_and_a_second_product(device):
    @tw.kernel
    def two_layers(x, w1, bias, w2, out):
        hidden, width = tw.whole(tw.static(w1.shape[1])), tw.whole(tw.static(w2.shape[1]))
        for batch, i in tw.grid(x.shape[:2], tile=(None, 64)):
            acc = tw.zeros((i, hidden), tw.float32)
            for k in tw.tiles(x.shape[2], 32, reverse=True):
                acc = tw.dot(x[batch, i, k], w1[k, hidden], acc)
            out[batch, i, width] = tw.maximum(acc + bias[hidden], 0).astype(tw.float16) @ w2[hidden, width]

    x, w1, bias, w2 = (integers(shape, -3, 4, np.float16) for shape in [(3, 70, 72), (72, 48), 48, (48, 40)])
    out = output((3, 70, 40))
    device.run(two_layers, x, w1, bias, w2, out)
    assert_equal(out, np.maximum(wide(x) @ wide(w1) + wide(bias), 0) @ wide(w2))


def test_only_the_valid_depth_counts(device):
    @tw.kernel
    def transformed(a, b, c):
        for i, j in tw.grid(c.shape, tile=(64, 64)):
            acc = tw.zeros((i, j), tw.float32)
            for k in tw.tiles(a.shape[1], 32):
                acc += (1 / a[i, k]) @ (b[k, j] + 1)  # Past the edge, these are infinity and 1.
            c[i, j] = acc

    a, b = guarded(2.0 ** integers((70, 40), -2, 3), np.float16), integers((40, 72), -4, 5, np.float16)
    c = output((70, 72))
    device.run(transformed, a, b, c)
    assert_equal(c, (1 / wide(a)) @ (wide(b) + 1))


def test_other_operand_types(device):
    @tw.kernel
    def products(a, b, whole_numbers, doubles, tf32, vector):
        for _ in tw.grid(1):
            x, y = a[:, :], b[:, :]
            whole_numbers[:, :] = (x * 8).astype(tw.int32) @ (y * 8).astype(tw.int32)
            doubles[:, :] = x.astype(tw.float64) @ y.astype(tw.float64)
            tf32[:, :] = tw.dot(x, y, precision="tf32")
            vector[:] = x @ b[:, 0]

    a, b = normal((20, 24)), normal((24, 28))
    results = output((20, 28), np.int32), output((20, 28), np.float64), output((20, 28)), output(20)
    device.run(products, a, b, *results)
    magnitude = abs(wide(a)) @ abs(wide(b))
    assert_equal(results[0], (a * 8).astype(np.int32) @ (b * 8).astype(np.int32))
    assert_close(results[1], wide(a) @ wide(b), 24 * 2.0**-52 * magnitude)
    assert_close(results[2], wide(a) @ wide(b), 2.0**-9 * magnitude + sum_slack(magnitude, 24))
    assert_product(results[3], a, b[:, 0])


def test_a_tall_product_of_few_columns_leaves_no_wide_tile_mostly_empty():
    a, b = tw.meta((10807, 12992), tw.bfloat16), tw.meta((576, 12992), tw.bfloat16).T
    with tw.simulate("sm_90"):
        assert 576 % tw.ops.matmul_config(a, b)["n"] == 0
