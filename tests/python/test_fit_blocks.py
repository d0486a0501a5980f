"""Tiles that are too large for a block are spread over several, and blocks that are too small are batched."""

import re

import numpy as np
import pytest
import softmax
from harness import assert_close, assert_equal, bfloat16, guarded, integers, normal, output, wide

import tilewright as tw


def built(kernel, *arrays, target="sm_90"):
    return kernel.compile(*(tw.meta(each.shape, each.dtype) for each in arrays), target=target)


@pytest.mark.sm80
@pytest.mark.parametrize("shape", [(2, 50257), (1100, 24)])
def test_softmax(device, shape):
    x, y = normal(shape, bfloat16, 3), output(shape, bfloat16)
    device.run(softmax.softmax, x, y)
    assert_close(y, softmax.reference(wide(x)), ulps=256)


def test_later_rows_are_prefetched_within_their_tensor(device):
    @tw.kernel
    def totals(x, y):
        for i in tw.grid(y.shape[0], tile=1):
            y[i] = x[i + 0, :].sum(axis=1)

    # The last blocks' rows lie outside `x`.
    x, y = integers((200, 8189), -9, 9), output(210, np.int32)
    device.run(totals, x, y)
    assert_equal(y, np.pad(x.sum(1), (0, 10)))
    lead = re.search(r"block \+ (\d+)[^}]*tw_prefetch_global", built(totals, x, y).source)
    assert int(lead[1]) < len(x)


@tw.kernel
def summed(x, y, fill: tw.Const):
    for i in tw.grid(x.shape[0], tile=1):
        row = x[i, :] + 1
        y[i, :] = row + (row if fill is None else row.filled(fill)).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("fill", "columns"), [(None, 5120), (2, 8192)])
def test_padding_is_dropped_unless_it_counts(device, fill, columns):
    for width in (5120, 4100, 5124):
        x, y = integers((2, width), -9, 9), output((2, width), np.int32)
        device.run(summed, x, y, fill)
        assert_equal(y, x + 1 + (x + 1).sum(1, keepdims=True) + (fill or 0) * (8192 - width))
    row = tw.meta((2, 5000), tw.int32)
    assert f"(1x{columns})" in summed.compile(row, row, fill, target="sm_90").explain()


@pytest.mark.parametrize("target", ["sm_90", "sm_80"])
def test_the_widest_rows_do_not_spill(target):
    x = tw.meta((64, 131072), tw.bfloat16)
    resources = built(softmax.softmax, x, x, target=target).resources
    assert (resources.cluster, resources.spill_bytes, resources.stack_bytes) == (
        8 if target == "sm_90" else 1,
        0,
        0,
    )


@tw.kernel
def summarize(x, labels, best, picked, last, pairs):
    """Has a tuple's and an ordered reduction, positions, a reshape, a slice, and stores that are not cut."""
    for i in tw.grid(x.shape[0]):
        row = x[i, :]
        best[i] = row.argmax()
        picked[i] = tw.where(tw.whole(x.shape[1]).indices == labels[i], row, 0).sum() + x[i, labels[i]]
        last[i] = tw.reduce(row, 0, lambda a, b: tw.where(b > 90, b, a), 0)
        sums = row.filled(0).reshape(-1, 4).sum(axis=1)
        pairs[i, tw.span(0, pairs.shape[1], sums.shape[0] // 2)] = sums[::2] - sums[1::2]


@pytest.mark.sm80
@pytest.mark.parametrize(("rows", "width"), [(2, 40008), (1031, 56)])
def test_every_kind_of_operation(device, rows, width):
    x, labels = integers((rows, width), -99, 99), integers(rows, 0, width)
    x[:, 3], x[0, -2:] = 95, 120
    outs = [output(rows, np.int32) for _ in range(3)] + [output((rows, width // 8), np.int32)]
    device.run(summarize, x, labels, *outs)
    sums = x.reshape(rows, -1, 4).sum(2)
    assert_equal(outs[0], x.argmax(1))
    assert_equal(outs[1], 2 * x[np.arange(rows), labels])
    assert_equal(outs[2], [row[row > 90][-1] for row in x])
    assert_equal(outs[3], sums[:, ::2] - sums[:, 1::2])
    if device.name == "sim90":
        resources = built(summarize, x, labels, *outs).resources
        assert resources.cluster == 8 if rows == 2 else resources.threads == 128


@tw.kernel
def running(x, y):
    for i in tw.grid(x.shape[0]):
        y[i, :] = x[i, :].cumsum(0)


@tw.kernel
def through_memory(x, y):
    for i in tw.grid(x.shape[0]):
        y[i, :] = x[i, :]
        x[i, :] = y[i, ::-1]


def test_what_needs_the_whole_row_stays_in_one_block(device):
    x, y = integers((1, 20000), -9, 9), output((1, 20000), np.int32)
    expected = x[:, ::-1].copy()
    device.run(through_memory, x, y)
    assert_equal(x, expected)
    device.run(running, x, y)
    assert_equal(y, x.cumsum(1))


def test_a_remark_says_what_prevents_spreading():
    x = tw.meta((4, 65536), tw.int32)
    assert "this scan keeps them from being spread" in str(built(running, x, x).remarks)


@tw.kernel
def divided(x, divisors, y):
    for i in tw.grid(x.shape[0], tile=8):
        y[i, :] = x[i, :] / divisors[i][:, None]


@pytest.mark.parametrize("result", [np.float32, np.float16])
def test_a_shared_divisor_gives_exact_quotients(device, result):
    random = np.random.default_rng(2)
    x = random.integers(0, 2**32, (256, 512), np.uint32).view(np.float32)
    x[:192] = random.standard_normal((192, 512)) * 2.0 ** random.integers(-70, 70, (192, 1))
    x[::3, ::5], x[1::3, ::7], x[5, 9] = 0, -0.0, np.inf
    divisors = (random.uniform(1, 2, 256) * 2.0 ** random.integers(-45, 45, 256)).astype(np.float32)
    divisors[:6] = 0, np.inf, -3, 1e-42, 2 - 2**-23, 3
    y = output(x.shape, result)
    device.run(divided, guarded(x), guarded(divisors), y)
    with np.errstate(all="ignore"):
        expected = (x / divisors[:, None]).astype(result)
        assert_equal(y, expected)
    assert_equal(np.signbit(y) & (y == y), np.signbit(expected) & (y == y))


@pytest.mark.parametrize(("width", "threads"), [(32769, 128), (73729, 256), (98303, 192), (114689, 160)])
def test_wide_odd_rows_keep_four_blocks_on_a_multiprocessor(width, threads):
    x, weight = tw.meta((64, width), tw.bfloat16), tw.meta((width,), tw.bfloat16)
    (call,) = tw.rehearse(lambda: tw.ops.layer_norm(x, weight, weight), target="sm_90")
    resources = call.compile().resources
    assert (resources.threads, resources.spill_bytes) == (threads, 0)
    assert 4 * threads * resources.registers <= 2**16


@pytest.mark.parametrize("width", [204799, 255999])
def test_rows_in_groups_fill_their_cluster(width):
    x, weight = tw.meta((64, width), tw.bfloat16), tw.meta((width,), tw.bfloat16)
    (call,) = tw.rehearse(lambda: tw.ops.rms_norm(x, weight, quantize=tw.float4_e2m1fn), target="sm_90")
    assert call.compile().resources.cluster == 8


@tw.kernel
def group_maxima(x, most, columns: tw.Const):
    for i, j in tw.grid(x.shape, tile=(4, columns), threads=128):
        groups = x[i, j].filled(-99).reshape(4, -1, 32).max(axis=2)
        most[i, tw.span(j.index * (columns // 32), columns // 32, columns // 32)] = groups


@pytest.mark.parametrize("columns", [1024, 1792, 4096])
def test_lanes_that_hold_the_same_totals_share_their_stores(device, columns):
    x, most = integers((7, 4256), -90, 90, bfloat16), output((7, 133), np.int8)
    device.run(group_maxima, x, most, columns)
    assert_equal(most, wide(x).reshape(7, -1, 32).max(2))
    if device.name == "sim90":
        ptx = group_maxima.compile(
            *(tw.meta(each.shape, each.dtype) for each in (x, most)), columns, target="sm_90"
        ).assembly
        assert ptx.count("st.global") == -(-columns // 1024)
