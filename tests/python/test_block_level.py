"""Shared memory, copies, tw.parallel and the elements of tiles. Few kernels, each with many checks."""

import numpy as np
import pytest
from block_gemm import gemm
from chunked_scan import chunked_scan
from chunked_scan import reference as scan_reference
from conv2d import conv2d
from conv2d import reference as conv_reference
from harness import (
    assert_close,
    assert_equal,
    assert_product,
    guarded,
    integers,
    normal,
    output,
    refused,
)

import tilewright as tw


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
def test_gemm_at_a_ragged_size(device, dtype):
    # Small integers, whose products and sums are exact in every dtype.
    a, b, c = integers((21, 38), -4, 5, dtype), integers((38, 19), -4, 5, dtype), output((21, 19), dtype)
    device.run(gemm, a, b, c)
    assert_equal(c, a.astype(np.int64) @ b.astype(np.int64))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.unsimulated
def test_gemm_at_a_size_too_large_to_simulate(device, dtype):
    a, b = (integers((1024, 1024), -2, 3, dtype) for _ in range(2))
    c = output((1024, 1024), dtype)
    device.run(gemm, a, b, c)
    assert_equal(c, a.astype(np.float64) @ b.astype(np.float64))


def test_conv2d(device):
    x, w, y = normal((1, 9, 10, 5)), normal((2, 3, 5, 17)), output((1, 9, 10, 17))
    device.run(conv2d, x, w, y)
    assert_close(y, conv_reference(x, w), slack=1e-4)


def test_chunked_scan(device):
    decay, x, h = guarded(1 - abs(normal((2, 300))) / 50), normal((2, 300)), output((2, 300))
    device.run(chunked_scan, decay, x, h, runs=32, length=4)
    assert_close(h, scan_reference(decay, x), slack=1e-4)


def test_a_parallel_loop_outside_any_grid(device):
    @tw.kernel
    def naive(a, b, c):
        for i, j in tw.parallel(*c.shape):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]

    a, b, c = normal((9, 7)), normal((7, 11)), output((9, 11))
    device.run(naive, a, b, c)
    assert_product(c, a, b)
    ir = naive.specialize(a, b, c, target="cpu").ir
    assert 'names = ["i", "j"]' in ir and 'tw.loop = "k"' in ir
    with pytest.raises(tw.ArgumentError, match="must agree"):
        device.run(naive, a, b[:6], c)


def test_program_order_is_the_meaning(device):
    @tw.kernel
    def reverse(x, y, n):
        for _ in tw.grid(1, threads=64):
            slots = tw.shared(48, tw.int32)
            for t in tw.parallel(64):
                if t < 48:
                    slots[t] = x[t]
            for t in tw.parallel(48):
                y[0, t] = slots[47 - t]
            for _ in range(n):  # Each step overwrites what the one before has read, in both memories.
                for t in tw.parallel(48):
                    slots[t] = y[0, (t + 1) % 48]
                for t in tw.parallel(48):
                    y[0, t] = slots[(t + 40) % 48] + 1
            slots[:] = 0
            for t in tw.parallel(n * 30):
                tw.atomic_add(slots, t % 48, 1)
            tw.copy(slots, y[1, :])

    x, y = integers(48, 0, 1000), output((2, 48), np.int32)
    device.run(reverse, x, y, 3)
    assert_equal(y, [np.roll(x[::-1], -3 * 41) + 3, np.bincount(np.arange(90) % 48)])


@tw.kernel
def staged(a, b, c, sums, depth, stages: tw.Const):
    for i, j in tw.grid(c.shape, tile=(64, 32)):
        a_s, b_s = tw.shared((i, 32), a.dtype), tw.shared((32, j), b.dtype)
        by_element = tw.shared((i, 32), a.dtype)
        acc, total, firsts = tw.zeros((64, 32)), tw.zeros(64), tw.zeros(64)
        for k in tw.tiles(depth, 32, stages=stages):
            tw.copy(a[i, k], a_s)
            tw.copy(b[k, j], b_s)
            acc += a_s @ b_s
            total += a_s[:, :].sum(axis=1)
            tw.copy(a[i, k + 0], by_element)
            for x in tw.parallel(64):
                firsts[x] += by_element[x, 0]
        c[i, j] = acc
        if j.index == 0:
            sums[i, 0], sums[i, 1] = total, firsts


@pytest.mark.parametrize("stages", [0, 1, 2, 4])
def test_stages_never_change_a_result(device, stages):
    if device.name == "cpu" and stages:
        pytest.skip("the CPU has no stages")
    a, b = integers((70, 64), -4, 5, np.float16), integers((64, 32), -4, 5, np.float16)
    for depth in (0, 16, 48):
        c, sums = output((70, 32)), output((70, 2))
        device.run(staged, a, b, c, sums, depth, stages)
        assert_equal(c, a[:, :depth].astype(np.float64) @ b[:depth])
        assert_equal(sums.T, [a[:, :depth].sum(axis=1), a[:, 0] * (depth > 0) + a[:, 32] * (depth > 32)])


def test_a_product_of_buffers_is_pipelined_like_one_of_tiles():
    x, y = tw.meta((256, 256), tw.float16), tw.meta((256, 256), tw.float32)
    source = staged.specialize(x, x, y, y, 256, 3, target="sm_90").compile().source
    assert "tw_tma_load_hinted<" in source and "tw_wgmma" in source


def test_copies_between_all_three_places(device):
    @tw.kernel
    def copies(x, y):
        for _ in tw.grid(1):
            s, fragment = tw.shared((8, 24), tw.float32), tw.ones((8, 24), tw.int32)
            s[:, :] = 7
            tw.copy(x[tw.span(1, 3, 8), tw.span(0, 5, 24)], s, width=4)  # Spans that end inside `x`.
            tw.copy(s, y[0])
            tw.copy(x, fragment)  # Whole axes only have to fit.
            tw.copy(fragment, y[1, :, :])
            tw.copy(s[1, :], dst=fragment[7, :])
            tw.copy(fragment + 1, s)
            tw.copy(s[0:4, :], s[4:8, :])
            tw.copy(s, fragment)
            y[2, :, :] = fragment
            tw.copy(x[2, :], y[3, 0, 0:24])

    x, y = integers((6, 20), 1, 99, np.float16), output((4, 8, 24))
    device.run(copies, x, y)
    assert_equal(y[0], np.pad(x[1:4, :5], [(0, 5), (0, 19)]))
    assert_equal(y[1], np.pad(x, [(0, 2), (0, 4)]))
    assert_equal(y[2], np.tile(y[1, :4] + 1, (2, 1)))
    assert_equal(y[3, 0], y[1, 2])
    device.run(copies, x[:1], y)
    assert_equal(y[1], np.pad(x[:1], [(0, 7), (0, 4)]))
    with pytest.raises(tw.ArgumentError, match=r"x.shape\[0\] is 9, but .* has 8"):
        device.run(copies, normal((9, 20), np.float16), y)


def test_layouts_never_change_a_result(device):
    layouts = (
        "(8,16):(17,1)",
        "(8,16):(1,8)",
        "((2,4),(4,4)):((4,32),(1,8))",
        "Sw<2,2,2> o (8,16):(16,1)",
    )

    @tw.kernel
    def laid_out(x, y):
        for _ in tw.grid(1):
            for n, text in enumerate(layouts):
                s = tw.shared((8, 16), tw.int32, layout=tw.layout.Layout.parse(text))
                tw.copy(x, s)
                for i, j in tw.parallel(8, 16):
                    s.T[j, i] += i
                    s[i, j + 16] = -1  # Outside the buffer.
                y[n, 0:8, :] = s[:, :]
                y[n, 8, :] = s[2:5][1, tw.span(-3, 16, 16)]

    x, y = integers((8, 16), 0, 1000), output((len(layouts), 9, 16), np.int32)
    device.run(laid_out, x, y)
    expected = x + np.arange(8)[:, None]
    assert_equal(y, np.vstack([expected, np.pad(expected[3, :13], (3, 0))]))


def fragments(xp, parallel, x, y, n):
    """Runs as NumPy and in a kernel."""

    def add_row(tile, row):
        for i, j in parallel(6, 10):
            tile[i, j] += row[j]

    given = x[0:6, 0:10].copy()
    own = xp.zeros((6, 10), np.int32)
    alias = own
    for k in range(n):
        add_row(own, given[k, :].copy())
        for i, j in parallel(6, 10):
            step = 0
            while step < i:
                if (j + step) % 3 == 0:
                    own[i, j] += given[i, j] * given[step, k]
                    break
                step += 1
    y[0, 0:6, 0:10] = alias

    shifted = given.copy()
    for i in parallel(6):
        for j in range(1, 10):
            shifted[i, j] += shifted[i, j - 1]
    for i, j in parallel(6, 10):  # The own element, also under another name.
        shifted[i, j] *= 2
        shifted[i, (j + 10 * n) % 10] += 1
        shifted[i, j] *= 3
    pair = [shifted, given * 2]
    for _ in range(n):
        for i, j in parallel(6, 10):
            pair[0][i, j], pair[1][i, j] = pair[1][i, j], pair[0][i, j] + 1
    y[1, 0:6, 0:10] = shifted + 1000 * pair[1]

    carried = given + 1
    for k in range(n):
        carried[k, -1] = k
        carried[5, 2:8:2] = given[k, 0:3]
        carried = carried * 2
        if k == 1:
            carried[0, :] += 1
    for i in parallel(6):
        for j in parallel(10):
            y[2, i, j] = carried[i, j] + carried[n, n]


def test_elements_of_tiles_behave_as_in_numpy(device):
    @tw.kernel
    def kernel(x, y, n):
        for _ in tw.grid(1):
            fragments(tw, tw.parallel, x[:, :].filled(0), y, n)

    def serial(*extents):
        return np.ndindex(*extents) if len(extents) > 1 else range(*extents)

    x, y = integers((6, 10), -9, 10), output((3, 6, 10), np.int32)
    expected = np.zeros_like(y)
    fragments(np, serial, x, expected, 3)
    device.run(kernel, x, y, 3)
    assert_equal(y, expected)


def test_own_elements_stay_in_registers():
    x = tw.meta((64, 64), tw.float32)
    assert gemm.specialize(x, x, x, target="sm_90").ir.count("tw.block_memory") == 2


def test_positions_that_are_not_valid_read_zero(device):
    @tw.kernel
    def ragged(x, y, k):
        for _ in tw.grid(1):
            t = x[tw.span(0, k, 8)] + 1
            y[0, 0:5] = tw.zeros(5)
            y[0, 0], y[0, 1], y[0, 2], y[0, 3], y[0, 4] = t[2], t[3], t[k], t[k - 9], t[k - 1]
            y[1, :] = t[7 - tw.arange(8)]
            for i in tw.parallel(8):
                y[2, i] = t[i]
                t[i] += 10
            y[0, 5], y[0, 6], y[0, 7] = t.sum(), t.valid(0), t[5]
            for once in range(1):
                y[0, 7] += tw.ones(8)[once - 1]

    x, y = guarded(np.arange(1, 9), np.float32), output((3, 8))
    device.run(ragged, x, y, 3)
    assert_equal(y, [[4, 0, 0, 0, 4, 39, 3, 0], [0, 0, 0, 0, 0, 4, 3, 2], [2, 3, 4, 0, 0, 0, 0, 0]])


def test_sizes_need_not_agree_where_the_arguments_rule_a_branch_out():
    @tw.kernel
    def maybe(x, extra, use):
        for i in tw.grid(x.shape[0]):
            if x[i] > 0 and use and i % 2 == 0:
                x[i] += extra[i]

    x = np.ones(4, np.float32)
    maybe(x, np.ones(2, np.float32), False)
    maybe(x, np.ones(4, np.float32), True)
    assert_equal(x, [2, 1, 2, 1])
    with pytest.raises(tw.ArgumentError, match="must agree"):
        maybe(x, np.ones(2, np.float32), True)


def test_too_much_shared_memory():
    @tw.kernel
    def greedy(x):
        for _ in tw.grid(1):  # here
            s = tw.shared((512, 512), tw.float32)  # here
            s[x[0], 0] = 1
            x[1] = s[x[2], 0]

    with refused(r"shared memory"):
        greedy.compile(tw.meta((4,), tw.int32), target="sm_90")
