"""Loads that a loop makes one after another are under way together."""

import re

import numpy as np
import pytest
from harness import assert_equal, bfloat16, guarded, integers, output, wide

import tilewright as tw

ROWS, COLUMNS = 4, 1024


@tw.kernel
def mixed(x, y, out, loads: tw.Const, adjacent: tw.Const = True):
    for i, j in tw.grid(out.shape, tile=(ROWS, COLUMNS), threads=128):
        total = tw.zeros((i, j), tw.float32)
        for first in range(0, x.shape[0], loads):
            parts = []
            for n in tw.unroll(loads):
                part = x[first + n, i, j]
                parts = [*parts, part if adjacent else part.astype(tw.float32)]
            other = y.load((first, i, j + 8), fill=3)
            for n in tw.unroll(loads):
                total += parts[n].astype(tw.float32) * (n + 1)
            total -= other.astype(tw.float32)
        out[i, j] = total


@pytest.mark.parametrize("dtype", [bfloat16, np.int8])
@pytest.mark.parametrize("width", [1040, 1025, 1023, 5])
def test_each_load_of_a_batch_keeps_its_own_values(device, width, dtype):
    x, y = integers((5, 7, width), -40, 40, dtype), integers((5, 7, width), -9, 9, dtype)
    out = output((7, width))
    device.run(mixed, x, y, out, 2)
    others = np.pad(wide(y)[::2], [(0, 0), (0, 0), (0, 8)], constant_values=3)[..., 8:]
    assert_equal(out, wide(x)[::2].sum(0) + 2 * wide(x)[1::2].sum(0) - others.sum(0))


def steps_of_the_loop(width, *constants):
    """The kernel's steps in order: L for loads, | for what keeps their order, s for shifts into place."""
    x = tw.meta((64, 512, width), tw.bfloat16)
    source = mixed.compile(x, x, tw.meta((512, width), tw.float32), *constants, target="sm_90").source
    letters = {"load_global_if": "L", "keep_order": "|", "shift_vector": "s"}
    calls = re.findall(f"tw_({'|'.join(letters)})", source[source.index("void mixed") :])
    return re.sub(r"(.)\1+", r"\1", "".join(letters[call] for call in calls))


def test_nothing_waits_for_a_load_until_its_batch_has_started():
    assert steps_of_the_loop(2048, 2) == "L|"
    assert steps_of_the_loop(2049, 2) == "L|s"


def test_loads_stay_apart_if_one_is_used_first_or_all_would_not_fit():
    assert "|" not in steps_of_the_loop(2048, 2, False)
    assert "|" not in steps_of_the_loop(2048, 8)


@tw.kernel
def chased(table, x, out):
    for i in tw.grid(out.shape[0], tile=2048, threads=128):
        total = tw.zeros((i,), tw.int32)
        for step in range(table.shape[0]):
            places = table[step, i]
            total += x[places] + table[step, i + 1]
        out[i] = total


def test_a_load_through_loaded_indices_waits_for_them(device):
    table, x, out = (
        integers((3, 2100), 0, 50, np.int32),
        guarded(np.arange(50, dtype=np.int32) ** 2),
        output(2100, np.int32),
    )
    device.run(chased, table, x, out)
    assert_equal(out, x[table].sum(0) + np.pad(table[:, 1:], [(0, 0), (0, 1)]).sum(0))


def test_the_words_of_one_misaligned_load_start_together():
    @tw.kernel
    def totals(x, out):
        for i, j in tw.grid(out.shape, tile=(ROWS, COLUMNS), threads=128):
            total = tw.zeros((i, j), tw.float32)
            for step in range(x.shape[0]):
                total += x[step, i, j].astype(tw.float32)
            out[i, j] = total

    def is_batched(width):
        x, out = tw.meta((64, 512, width), tw.bfloat16), tw.meta((512, width), tw.float32)
        return "tw_keep_order" in totals.compile(x, out, target="sm_90").source

    assert is_batched(2049)
    assert not is_batched(2048)


@pytest.mark.parametrize(("tile", "threads"), [(24576, 512), (16384, 1024)])
def test_a_batch_leaves_room_for_what_the_loop_carries(tile, threads):
    @tw.kernel
    def products(x, y, out):
        for j in tw.grid(out.shape[0], tile=tile, threads=threads):
            total = tw.zeros((j,), tw.float32)
            for step in range(x.shape[0]):
                a, b = x[step, j], y[step, j]
                total += a.astype(tw.float32) * b.astype(tw.float32)
            out[j] = total

    x = tw.meta((64, 65537), tw.bfloat16)
    assert products.compile(x, x, tw.meta(65537, tw.float32), target="sm_90").resources.spill_bytes == 0


def test_moe_reduce_starts_eight_slots_at_once():
    y, weights = tw.meta((4096, 8, 2048), tw.bfloat16), tw.meta((4096, 8), tw.float32)
    (call,) = tw.rehearse(lambda: tw.ops.moe_reduce(y, weights), target="sm_90")
    source = call.compile().source
    before, _, after = source[source.index("void moe_reduce") :].partition("tw_keep_order")
    assert (before.count("tw_load_global_if<8>"), after.count("tw_load_global_if")) == (8, 0)
