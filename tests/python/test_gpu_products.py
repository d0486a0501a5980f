"""What makes products fast on Hopper, in kernels unlike the library's: each path is taken, and is right.

The simulator has four cores, so that persistent blocks get several tiles each from these small grids.
"""

import re

import ml_dtypes
import numpy as np
import pytest
from fused_gate import fused_gate
from harness import assert_equal, guarded, integers, normal, output, wide
from matmul import matmul

import tilewright as tw

e4m3 = ml_dtypes.float8_e4m3fn
MATRIX = tw.meta((4096, 4096), tw.float16)


def small(*shape, dtype=np.float16):
    """Small integers, whose products and sums are exact."""
    return integers(shape, -2, 3, dtype)


def hopper(kernel, *arguments):
    """The source without the prelude's definitions, and the remarks."""
    built = kernel.compile(*arguments, target="sm_90")
    return built.source[built.source.rindex("_KERNEL(") :], " ".join(map(str, built.remarks))


def receivers(source):
    """The masks of the blocks that the first block of a cluster sends its loads to."""
    return set(
        map(int, re.findall(r"tw_tma_load_multicast<\d>\([^;]*?_map, \w+, (?:tw_shl\()?(\d+)", source))
    )


@pytest.mark.parametrize(("rows", "transposed"), [(16, False), (112, False), (112, True), (128, True)])
def test_swapped_operands_and_transposed_stores(device, rows, transposed):
    a, b = small(2 * rows + 8, 96), small(96, 232)
    c = output((232, len(a)), np.float16).T if transposed else output((len(a), 232), np.float16)
    device.run(matmul, a, b, c, rows, 128, 32)
    assert_equal(c, wide(a) @ wide(b))
    source, _ = hopper(matmul, a, b, c, rows, 128, 32)
    assert "tw_wgmma<" in source
    assert ("tw_tma_store<" in source) == (rows > 16)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(16, 64, 256), (64, 64, 128), (128, 256, 128)])
def test_fp8_products_are_summed_in_float32(device, rows, columns, depth):
    # The matrix unit would drop the ones beside the first step's large sum.
    a, b = (guarded(np.ones((size, 512)), e4m3) for size in (rows, columns))
    a[:, :128], b[:, :128], b[:, 256:] = 32, 32, small(columns, 256, dtype=e4m3)
    c = output((rows, columns))
    device.run(matmul, a, b.T, c, rows, columns, depth)
    assert_equal(c, wide(a) @ wide(b).T)
    assert "e4m3.e4m3" in matmul.compile(a, b.T, c, rows, columns, depth, target="sm_90").assembly


@pytest.mark.parametrize(("stored", "taken"), [(np.uint8, tw.int8), (np.int8, tw.uint8), (e4m3, tw.float32)])
def test_a_conversion_that_matters_is_kept(device, stored, taken):
    @tw.kernel
    def converted(a, b, c):
        for i, j in tw.grid(c.shape, tile=(64, 64)):
            k = tw.whole(64)
            c[i, j] = a[i, k].astype(taken) @ b[k, j].astype(taken)

    a, b = (integers((64, 64), -128, 128, np.int8).astype(stored) for _ in range(2))
    c = output((64, 64), np.float64)
    device.run(converted, a, b.T, c)
    assert_equal(c, wide(a.astype(str(taken))) @ wide(b.astype(str(taken))).T)


@tw.kernel
def uneven(a, b, c, steps, wanted, cluster: tw.Const = None):
    """Each column of tiles has its own depth, and only some tiles are stored."""
    for i, j in tw.grid(c.shape, tile=(128, 128), cluster=cluster):
        acc = tw.zeros((i, j), tw.float32)
        for step in range(steps[j.index]):
            k = tw.span(32 * step, 32, 32)
            acc += a[i, k] @ b[k, j]
        if wanted[i.index, j.index] != 0:
            c[i, j] = acc + wanted[i.index, j.index]


@pytest.mark.parametrize(("down", "cluster"), [(2, None), (3, None), (3, (2, 1))])
def test_deferred_stores_past_empty_loops_and_skipped_tiles(device, down, cluster):
    steps = guarded([3, 0, 1, 0, 2, 1], np.int32)
    wanted = guarded(np.resize([1, 2, 0, 3, 0], (down, len(steps))), np.int32)
    a, b = small(128 * down - 8, 96), small(96, 128 * len(steps) - 8)
    c = output((len(a), b.shape[1]), np.float16)
    device.run(uneven, a, b, c, steps, wanted, cluster)
    is_summed = np.arange(96)[:, None] < 32 * steps.repeat(128)[:-8]
    shift = np.kron(np.where(wanted, wanted, np.nan), np.ones((128, 128)))[:-8, :-8]
    assert_equal(c, wide(a) @ (wide(b) * is_summed) + shift)
    source, remarks = hopper(uneven, a, b, c, steps, wanted, cluster)
    assert (receivers(source), "tw_to_words" in source, remarks) == ({3}, cluster is None, "")


@pytest.mark.parametrize(("batch", "down", "across"), [(1, 1, 1), (1, 1, 5), (1, 3, 3), (3, 3, 1)])
def test_pairs_of_persistent_blocks_in_odd_grids(device, batch, down, across):
    a, b = small(batch, 128 * down - 8, 64), small(batch, 64, 128 * across)
    c = output((batch, a.shape[1], b.shape[2]), np.float16)
    device.run(batched, a, b, c, None, 128)
    assert_equal(c, wide(a) @ wide(b))
    assert receivers(hopper(batched, a, b, c, None, 128)[0]) == {3}


@tw.kernel
def batched(a, b, c, cluster: tw.Const, size: tw.Const = 64, adds: tw.Const = False):
    for n, i, j in tw.grid(c.shape, tile=(None, size, size), cluster=cluster):
        acc = c[n, i, j].astype(tw.float32) if adds else tw.zeros((i, j), tw.float32)
        for k in tw.tiles(a.shape[2], 32, stages=2):
            acc += a[n, i, k] @ b[n, k, j]
        c[n, i, j] = acc


@pytest.mark.parametrize(
    ("cluster", "adds", "dtype", "masks", "remark"),
    [
        ((1, 2, 2), False, np.float16, {3, 5}, ""),
        ((1, 3, 1), False, np.float32, {7}, ""),
        ((1, 2, 1), True, np.float16, set(), "reads what it writes"),
        ((2, 1, 1), False, np.float16, set(), "do not all load the same"),
        ((1, 4, 4), False, np.float16, set(), "clusters are smaller"),
    ],
)
def test_a_cluster_hangs_over_the_edge_or_says_why_not(device, cluster, adds, dtype, masks, remark):
    a, b, c = small(2, 56, 96), small(2, 96, 136), small(2, 56, 136, dtype=dtype)
    expected = wide(a) @ wide(b) + adds * wide(c)
    device.run(batched, a, b, c, cluster, 64, adds)
    assert_equal(c, expected)
    source, remarks = hopper(batched, a, b, c, cluster, 64, adds)
    assert receivers(source) == masks
    assert remark in remarks if remark else not remarks


@tw.kernel
def ragged(a, b, c, use: tw.Const):
    for i, j in tw.grid((a.shape[0], b.shape[1]), tile=(128, 128)):
        acc = tw.zeros((128, 128), tw.float32) if use == "filled" else tw.zeros((i, j), tw.float32)
        for k in tw.tiles(a.shape[1], 64):
            acc += a[i, k].filled(0) @ b[k, j].filled(0) if use == "filled" else a[i, k] @ b[k, j]
        if use == "filled":
            c[tw.span(i.start, 128, 128), tw.span(j.start, 128, 128)] = acc
        else:
            c[i + 0, j + 0] = acc if use == "stored" else acc - acc.sum(axis=0, keepdims=True)


@pytest.mark.parametrize("by_rows", [True, False])
@pytest.mark.parametrize(("use", "moved"), [("stored", 2), ("filled", 0), ("summed", 1)])
def test_boxes_past_the_edge_come_from_inside_unless_their_zeros_show(device, use, moved, by_rows):
    a, b = small(130, 128), small(128, 136) if by_rows else small(136, 128).T
    c = guarded(np.full((256, 256), 9), np.float32)
    expected = np.zeros_like(c) if use == "filled" else c.copy()
    expected[:130, :136] = wide(a) @ wide(b)
    for rows in (slice(0, 128), slice(128, 130)) if use == "summed" else ():
        expected[rows, :136] -= expected[rows, :136].sum(0)
    device.run(ragged, a, b, c, use)
    assert_equal(c, expected)
    maps = re.findall(r"tw_tma_load\w*<2>\([^;]*? (\w+_map),[^;]* : 0", hopper(ragged, a, b, c, use)[0])
    assert len(set(maps)) == moved


def test_slots_are_freed_late_in_a_loop_that_scales_each_product(device):
    @tw.kernel
    def scaled(a, b, c, scales, depths):
        for i, j in tw.grid(c.shape, tile=(64, 64)):
            acc = tw.zeros((i, j), tw.float32)
            for k in tw.tiles(depths[j.index], 32, stages=4):
                acc += (a[i, k] @ b[k, j]) * scales[k.index]
            c[i, j] = acc

    a, b, c, scales = small(128, 192), small(192, 320), output((128, 320)), small(6, dtype=np.float32)
    depths = guarded([192, 0, 32, 160, 0], np.int32)
    device.run(scaled, a, b, c, scales, depths)
    assert_equal(c, wide(a) * scales.repeat(32) @ (wide(b) * (np.arange(192)[:, None] < depths.repeat(64))))
    after_product = hopper(scaled, a, b, c, scales, depths)[0].partition("tw_wgmma_commit")[2]
    assert after_product.index("tw_mbarrier_arrive") < after_product.index("tw_wgmma_wait")


@pytest.mark.parametrize("rows", [128, 192])
def test_teams_take_turns_in_loops_of_any_length(device, rows):
    @tw.kernel
    def two_layers(x, up, down, out, widths):
        for i in tw.grid(out.shape[0], tile=rows):
            d = tw.whole(64)
            inputs, acc = x[i, d], tw.zeros((i, d), tw.float32)
            for j in tw.tiles(widths[i.index], 32):
                acc += tw.maximum(inputs @ up[d, j], 0).astype(tw.float16) @ down[j, d]
            out[i, d] = acc

    widths = guarded([96, 0, 32, 64, 64, 96], np.int32)
    x, up, down, out = small(6 * rows, 64), small(64, 96), small(96, 64), output((6 * rows, 64))
    device.run(two_layers, x, up, down, out, widths)
    hidden = np.maximum(wide(x) @ wide(up), 0) * (np.arange(96) < widths.repeat(rows)[:, None])
    assert_equal(out, hidden @ wide(down))
    assert "tw_barrier_arrive" in hopper(two_layers, x, up, down, out, widths)[0]


def test_two_swapped_accumulators_get_enough_warps():
    built = fused_gate.compile(*[MATRIX] * 4, 224, 64, 64, target="sm_90")
    assert "wgmma" in built.assembly
    assert built.resources.spill_bytes == 0


@pytest.mark.parametrize("cluster", [None, (2, 1)])
def test_each_role_waits_for_earlier_grids_before_it_touches_memory(cluster):
    steps, wanted = tw.meta(32, tw.int32), tw.meta((32, 32), tw.int32)
    source, _ = hopper(uneven, MATRIX, MATRIX, MATRIX, steps, wanted, cluster)
    start, producer, consumer = re.split(r"tw_(?:give|take)_registers", source)
    access = r"tw_(?!prefetch)\w+_global|tw_tma_(?:load|store)|\b(?:steps|wanted)\["
    assert not re.search(access, start)
    for role in (producer, consumer):
        assert role.index("tw_wait_for_earlier_grids") < re.search(access, role).start()
    assert producer.index("tw_prefetch_global(steps") < producer.index("tw_wait_for_earlier_grids")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float16, e4m3])
def test_a_row_keeps_its_bits_through_every_tile_of_the_menu(device, dtype):
    a, b = normal((4360, 2048), dtype), normal((2048, 2048), dtype).T
    bias, scales = normal(2048), normal((len(a), 1))

    def product(rows):
        options = {"scale_a": scales[:rows], "out_dtype": tw.float32, "batch_invariant": True}
        return device.run(tw.ops.matmul, a[:rows], b, bias, **options)

    whole = product(len(a))
    for rows in (1, 16, 33, 100, 400, 900, 2184):
        assert_equal(product(rows), whole[:rows])


def test_a_producer_finds_its_place_before_it_waits_for_earlier_grids():
    a, b = tw.meta((1, 3072), tw.bfloat16), tw.meta((1024, 3072), tw.bfloat16).T
    (call,) = tw.rehearse(lambda: tw.ops.matmul(a, b), target="sm_90")
    before_loading = call.compile().assembly.partition("cp.async.bulk.tensor")[0]
    early, _, late = before_loading.rpartition("griddepcontrol.wait")
    assert "div.u32" in early
    assert "div.u32" not in late
