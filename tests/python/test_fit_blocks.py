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


@tw.kernel
def doubled(x, y, rows: tw.Const, columns: tw.Const):
    for i, j in tw.grid(x.shape, tile=(rows, columns)):
        y[i, j] = x[i, j] * 2 + x.load((i, j + 2), fill=1)


@pytest.mark.parametrize(
    ("dtype", "result", "tile"),
    [
        (bfloat16, bfloat16, (1, 4096)),
        (np.float32, np.int8, (4, 1024)),
        (np.int8, np.float32, (8, 512)),
        (bfloat16, bfloat16, (16, 256)),
        (np.int8, np.int8, (32, 128)),
    ],
)
def test_rows_at_every_misalignment(device, dtype, result, tile):
    for width in (4099, 4097, 4095, 1025, 257, 3):
        x, y = integers((17, width), -40, 40, dtype), output((17, width), result)
        device.run(doubled, x, y, *tile)
        assert_equal(y, 2 * wide(x) + np.pad(wide(x)[:, 2:], [(0, 0), (0, 2)], constant_values=1))
    if device.name == "sim90":
        built = doubled.compile(
            *(tw.meta((17, 4099), each) for each in (dtype, result)), *tile, target="sm_90"
        )
        assert "tw_shuffle_either<" in built.source
        if result == bfloat16:
            assert not re.search(r"st\.global\.[ub]32", built.assembly)


@tw.kernel
def totals_of_wide_rows(x, y, sums):
    assert x.shape[1] > 256
    assert y.shape[1] >= 256
    for i in tw.grid(x.shape[0], tile=16, threads=128):
        j = tw.span(0, x.shape[1], 320)
        rows = x[i, j] + 1
        y[i, j], sums[i] = rows, rows.sum(axis=1)


@pytest.mark.parametrize("dtype", [bfloat16, np.int8, np.float32])
def test_an_asserted_least_width_holds_for_every_end_of_a_row(device, dtype):
    for width in (*range(257, 267), 311, 319, 320):
        x, y, sums = integers((19, width), -40, 40, dtype), output((19, width - 1), dtype), output(19)
        device.run(totals_of_wide_rows, x, y, sums)
        assert_equal(y, wide(x)[:, :-1] + 1)
        assert_equal(sums, wide(x).sum(1) + width)
    with pytest.raises(tw.ArgumentError):
        device.run(totals_of_wide_rows, x[:, :256], y, sums)


def test_an_asserted_least_width_spares_the_code_for_earlier_ends():
    def comparisons(least):
        @tw.kernel
        def copy(x, y):
            assert x.shape[1] > least
            assert y.shape[1] > least
            for i in tw.grid(x.shape[0], tile=16, threads=128):
                y[i, tw.span(0, x.shape[1], 320)] = x[i, tw.span(0, x.shape[1], 320)]

        return built(copy, normal((16, 257), bfloat16), output((16, 257), bfloat16)).assembly.count("setp")

    assert comparisons(256) < 0.75 * comparisons(0)


def test_misaligned_rows_in_place_read_nothing_of_other_blocks(device):
    @tw.kernel
    def negated(x, y):
        for i, j in tw.grid(x.shape, tile=(1, 2048), threads=64):
            y[i, j] = -x[i, j]

    x = integers((8, 4101), -40, 40, bfloat16)
    expected = -wide(x)
    device.run(negated, x, x)
    assert_equal(x, expected)
