"""Tiles of a large tensor that only one block reads are the first to leave L2."""

import re

import pytest

import tilewright as tw


@tw.kernel
def product(a, b, c, passes: tw.Const):
    rows, _, depth, columns = (tw.static(each) for each in (*a.shape, *b.shape))
    for i, j in tw.grid((rows, columns), tile=(64, 64)):
        total = tw.zeros((i, j), tw.float32)
        for _pass in range(passes) if passes > 1 else tw.unroll(1):
            for k in tw.tiles(depth, 64):
                total += a[i, k] @ b[k, j]
        c[i, j] = total


def hinted_tensors(source):
    return set(re.findall(r"tw_tma_load_hinted<\d>\([^;]*? (\w+)_map,", source))


@pytest.mark.parametrize(
    ("rows", "columns", "passes", "expected"),
    [
        (32, 4096, 1, {"b"}),
        (4096, 64, 1, {"a"}),
        (65, 4096, 1, set()),
        (32, 2048, 1, set()),
        (32, 4096, 3, set()),
    ],
)
def test_only_a_large_tensor_with_one_reader_is_hinted(rows, columns, passes, expected):
    a, b, c = (tw.meta(each, tw.bfloat16) for each in [(rows, 4096), (4096, columns), (rows, columns)])
    source = product.compile(a, b, c, passes, target="sm_90").source
    assert "tw_tma_load" in source
    assert hinted_tensors(source) == expected


def test_the_weights_of_groups_are_kept():
    x, weights = tw.meta((4096, 2048), tw.bfloat16), tw.meta((64, 2048, 1536), tw.bfloat16)
    (call,) = tw.rehearse(lambda: tw.ops.grouped_matmul(x, weights, tw.meta(65, tw.int32)), target="sm_90")
    source = call.compile().source
    assert "tw_tma_load" in source
    assert not hinted_tensors(source)
