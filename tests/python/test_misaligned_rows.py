"""Rows that start anywhere in a vector are still moved in vectors."""

import re

import numpy as np
import pytest
from harness import assert_equal, bfloat16, integers, output, wide

import tilewright as tw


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

        return copy.compile(*[tw.meta((16, 257), tw.bfloat16)] * 2, target="sm_90").assembly.count("setp")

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


@tw.kernel
def inner_part(x, y, first: tw.Const, size: tw.Const):
    assert x.shape[1] > first + 256
    for i in tw.grid(x.shape[0], tile=16, threads=128):
        y[i, tw.span(0, 320, 320)] = x.load((i, tw.span(first, size, 320)), fill=7).filled(7)


@pytest.mark.parametrize("dtype", [bfloat16, np.int8, np.float32])
@pytest.mark.parametrize(("first", "size"), [(0, 320), (0, 259), (3, 262)])
def test_nothing_past_the_end_of_a_span_or_its_row_is_kept(device, first, size, dtype):
    for width in (261, 262, 263, 264, 265, 331):
        x, y = integers((19, width), 10, 90, dtype), output((19, 320), dtype)
        device.run(inner_part, x, y, first, size)
        kept = wide(x)[:, first : first + size]
        assert_equal(y, np.pad(kept, [(0, 0), (0, 320 - kept.shape[1])], constant_values=7))
