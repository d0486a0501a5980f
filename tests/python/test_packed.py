"""Conversions and products that a GPU does several at a time, on every code."""

import ml_dtypes
import numpy as np
import pytest
from harness import assert_equal, bfloat16, guarded, integers, output

import tilewright as tw

BYTES = [np.int8, np.uint8, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu]


@tw.kernel
def widen(codes, halves, brains, singles, dtypes: tw.Const):
    for i in tw.grid(halves.shape[1], tile=1024, threads=128):
        for row in tw.unroll(len(dtypes)):
            narrow = codes.view(dtypes[row])[i + 0]
            halves[row, i], brains[row, i], singles[row, i] = narrow, narrow, narrow


def assert_same(actual, expected):
    assert_equal(actual, expected)
    numbers = ~np.isnan(expected.astype(np.float32))
    assert_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def test_every_narrow_code_widens(device):
    codes = np.stack([np.roll(np.arange(256), 85 * n + 1) for n in range(4)], 1).astype(np.uint8).ravel()
    nibbles = np.stack([codes & 15, codes >> 4], 1).ravel()[:1024].view(ml_dtypes.float4_e2m1fn)
    dtypes = (*(tw.meta((), each).dtype for each in BYTES), tw.float4_e2m1fn)
    results = [output((6, 1024), each) for each in (np.float16, bfloat16, np.float32)]
    device.run(widen, codes, *results, dtypes)
    exact = np.stack([each.astype(np.float64) for each in [*map(codes.view, BYTES), nibbles]])
    with np.errstate(over="ignore"):
        for result in results:
            assert_same(result, exact.astype(result.dtype))
    source = widen.compile(codes, *results, dtypes, target="sm_90").source
    assert "tw_widen_nibbles(" in source
    assert "tw_widen_bytes(" in source


@tw.kernel
def multiply(x, y, z):
    for i, j in tw.grid(z.shape, tile=(8, 256)):
        z[i, j] = x[i, j] * y[i][:, None]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_halves_multiply_with_one_rounding(device, dtype):
    x, y = (integers(shape, 0, 2**16, np.uint16).view(dtype) for shape in [(256, 256), 256])
    z = output(x.shape, dtype)
    device.run(multiply, x, y, z)
    with np.errstate(all="ignore"):
        assert_same(z, (x.astype(np.float32) * y.astype(np.float32)[:, None]).astype(dtype))
    assert "tw_multiply_pair(" in multiply.compile(x, y, z, target="sm_90").source


@pytest.mark.sm80
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_maxima_of_halves(device, dtype):
    @tw.kernel
    def maxima(x, most, largest):
        for i in tw.grid(x.shape[0], tile=64, threads=32):
            rows = x[i, tw.whole(tw.static(x.shape[1]))].astype(tw.float32)
            most[i], largest[i] = rows.max(axis=1), abs(rows).max(axis=1)

    codes = np.arange(2**16, dtype=np.uint16)
    x = np.concatenate([codes, codes * np.uint16(40503)]).view(dtype).reshape(-1, 8)
    most, largest = output(len(x)), output(len(x))
    device.run(maxima, x, most, largest)
    assert_equal(most, x.astype(np.float32).max(1))
    assert_same(largest, abs(x.astype(np.float32)).max(1))
    assert maxima.compile(x, most, largest, target="sm_90").source.count(" tw_max_pair<") == 2


def test_nibbles_narrow_as_single_numbers_do(device):
    @tw.kernel
    def narrow(x, codes, tile: tw.Const):
        for i in tw.grid(x.shape[0], tile=tile, threads=32):
            codes[i] = tw.bitcast(x[i].astype(tw.float4_e2m1fn), tw.uint8)

    ties = np.arange(0, 8, 0.25, dtype=np.float32)
    sizes = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 9), [np.inf, np.nan]], dtype="f")
    x = np.resize(np.stack([sizes, -sizes, sizes[::-1]], 1), 1024)
    together, alone = output(1024, np.uint8), output(1024, np.uint8)
    device.run(narrow, x, together, 256)
    device.run(narrow, x, alone, 32)
    assert_equal(together, alone)
    numbers = ~np.isnan(x)
    assert_equal(together[numbers], x[numbers].clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8))
    assert " tw_narrow_nibbles(tile" in narrow.compile(x, together, 256, target="sm_90").source


def test_every_bfloat16_narrows_to_the_nibble_that_its_float32_does(device):
    @tw.kernel
    def narrow(x, direct, widened):
        for i in tw.grid(x.shape[0], tile=2048, threads=128):
            direct[i] = tw.bitcast(x[i].astype(tw.float4_e2m1fn), tw.uint8)
            widened[i] = tw.bitcast((x[i].astype(tw.float32) * 1.0).astype(tw.float4_e2m1fn), tw.uint8)

    x = np.random.default_rng(3).permutation(2**16).astype(np.uint16).view(bfloat16)
    direct, widened = output(x.shape, np.uint8), output(x.shape, np.uint8)
    device.run(narrow, guarded(x), direct, widened)
    assert_equal(direct, widened)
    numbers = ~np.isnan(x.astype(np.float32))
    expected = x[numbers].astype(np.float32).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    assert_equal(direct[numbers], expected.view(np.uint8))
    assert " tw_narrow_halves(tile" in narrow.compile(x, direct, widened, target="sm_90").source
