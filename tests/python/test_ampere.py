"""The targets that take sm_80's instructions."""

import re

import ml_dtypes
import numpy as np
import pytest
from harness import assert_equal, integers, output, wide
from matmul import matmul

import tilewright as tw

SHARED_KIB = {"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_100": 227, "sm_120": 99}


@tw.kernel
def product(a, b, c, bm: tw.Const = 32, bn: tw.Const = 48, bk: tw.Const = 64, precision: tw.Const = None):
    for i, j in tw.grid(c.shape, tile=(bm, bn)):
        acc = tw.zeros((i, j), c.dtype)
        for k in tw.tiles(a.shape[1], bk):
            acc += tw.dot(a[i, k], b[k, j], precision=precision)
        c[i, j] = acc


@pytest.mark.sm80
@pytest.mark.parametrize(
    ("dtype", "result", "precision", "form"),
    [
        (np.int8, np.int32, None, "k32.row.col.s32.s8"),
        (np.uint8, np.int32, None, "k32.row.col.s32.u8"),
        (np.float32, np.float32, "tf32", "k8.row.col.f32.tf32"),
        (ml_dtypes.float8_e4m3fn, np.float32, None, "k16.row.col.f32.f16"),
    ],
)
def test_every_type_reaches_the_tensor_cores(device, dtype, result, precision, form):
    most = 128 if result == np.int32 else 8
    a, b = (integers((rows, 144), -most, most, np.int8).astype(dtype) for rows in (41, 70))
    c = output((41, 70), result)
    device.run(product, a, b.T, c, precision=precision)
    assert_equal(c, wide(a) @ wide(b).T)
    if device.name == "sim80":
        assembly = product.compile(a, b.T, c, precision=precision, target="sm_80").assembly
        assert all(word in assembly for word in (f"mma.sync.aligned.m16n8{form}", "ldmatrix", "cp.async"))


@tw.kernel
def layered(a, b, c, depths):
    """Each row of tiles sums two products, of its own depths."""
    for i, j in tw.grid(c.shape, tile=(128, 128)):
        acc = tw.full((i, j), 1, tw.accumulator(a.dtype))
        for layer in range(2):
            for k in tw.tiles(depths[i.index, layer], 64, stages=3):
                acc += a[i, k] @ b[k, j]
        c[i, j] = acc


@pytest.mark.sm80
@pytest.mark.parametrize(("dtype", "result"), [(np.float16, np.float16), (np.int8, np.int32)])
def test_a_last_step_that_trails_into_the_next_iteration(device, dtype, result):
    depths = np.array([[0, 0], [256, 64], [0, 128]], np.int32)
    a, b = (integers((rows, 256), -2, 3, dtype) for rows in (300, 136))
    c = output((300, 136), result)
    device.run(layered, a, b.T, c, depths)
    times = (np.arange(256) < depths.repeat(128, 0)[:300, :, None]).sum(1)
    assert_equal(c, (wide(a) * times) @ wide(b).T + 1)


def test_a_large_product_keeps_its_ring_and_stores_whole_sectors():
    x = tw.meta((4096, 4096), tw.bfloat16)
    built = matmul.compile(x, x, x, target="sm_80")
    assert "3 stages" in built.explain() and "operands[" in built.source
    assert set(re.findall(r"st\.global\S*", built.assembly)) == {"st.global.v4.b32"}
    assert built.resources.spill_bytes == 0


@pytest.mark.parametrize("target", SHARED_KIB)
def test_a_large_tile_fits_each_chip(target):
    a, c = tw.meta((4096, 4096), tw.bfloat16), tw.meta((4096, 4096), tw.float32)
    resources = product.compile(a, a, c, 128, 256, 64, target=target).resources
    assert 2 * 48 * 1024 <= resources.shared_bytes <= SHARED_KIB[target] * 1024
    assert resources.spill_bytes == 0


def test_a_result_leaves_straight_from_registers_beside_a_large_buffer():
    @tw.kernel
    def beside(a, b, c, d):
        for i, j in tw.grid(c.shape, tile=(128, 128)):
            acc = tw.zeros((i, j), tw.float32)
            for k in tw.tiles(a.shape[1], 64):
                acc += a[i, k] @ b[k, j]
            kept, rows = tw.shared((384, 128), tw.float16), tw.span(384 * i.index, 384, 384)
            tw.copy(a[rows, j + 0], kept)
            c[i, j] = acc
            tw.copy(kept, d[rows, j + 0])

    x = tw.meta((4096, 4096), tw.float16)
    built = beside.compile(x, x, x, x, target="sm_86")
    assert "passes through in parts" not in built.explain() and "tw_store_global<2>" in built.source
