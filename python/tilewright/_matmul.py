"""What comes with `tw.ops.matmul`: its configs, and weights that are reordered for it."""

from __future__ import annotations

import functools
import sys
from os import PathLike
from typing import Any, NamedTuple, TypedDict

from tilewright import _compilers, _core, _frameworks
from tilewright._core import DType


class MatmulConfig(TypedDict, total=False):
    """How the native kernel cuts a product up.

    Fields that are left out keep the cost model's choice, but a new `m` or `n` drops its stages, split and
    cluster.
    """

    #: A block's tile of the result, and the depth of one step.
    m: int
    n: int
    k: int
    #: How many steps ahead loads may run; 0 leaves it to the compiler.
    stages: int
    #: The blocks that share the depth of one tile.
    split: int
    #: Computes the transposed product, which lets registers feed `b` to the matrix unit.
    swap: int
    #: Neighbouring tiles, down and across, whose blocks share their loads. Not with `split`.
    cluster_m: int
    cluster_n: int


def matmul_config(*arguments: Any, **keywords: Any) -> dict[str, int]:
    """The `config` that `matmul` would use with these arguments, which may be meta tensors."""
    ((values, _, _),) = _core.ops["matmul_config"]._results(arguments, keywords)
    return dict(zip(_core.matmul_config_fields, values, strict=True))


class Preshuffled(NamedTuple):
    """Weights in the order that `matmul` reads fastest on `target`. Every target can read every order."""

    #: Has the shape of the weights, with each column contiguous. 4-bit floats are uint8.
    data: Any
    #: "plain", "fragments" or "waves".
    order: str
    dtype: DType
    target: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    def to(self, device: str) -> Preshuffled:
        """A copy on `device`, in Tilewright's own memory."""
        return Preshuffled(*_core.preshuffled_to(self, str(device)))

    def save(self, path: str | PathLike[str]) -> None:
        """Replaces the file only once all of it is written."""
        _core.preshuffled_save(self, path)

    @staticmethod
    def load(path: str | PathLike[str], device: str = "cpu") -> Preshuffled:
        """Raises `ArgumentError` if the file is damaged, of another kind, or of a later version."""
        return Preshuffled(*_core.preshuffled_load(path, str(device)))


@functools.cache
def _show_to_jax() -> None:
    """JAX would take every field of a tuple for an array."""
    sys.modules["jax"].tree_util.register_pytree_node(
        Preshuffled, lambda weights: (weights[:1], weights[1:]), lambda rest, data: Preshuffled(*data, *rest)
    )


def preshuffle(
    b: Any, target: str | None = None, dtype: Any = None, *, out: Any = None, stream: Any = None
) -> Preshuffled:
    """Reorders the weights `[..., K, N]` once, for `target`: by default that of their device.

    uint8 weights are taken for pairs of 4-bit floats, unless `dtype` is uint8.
    """
    if isinstance(b, Preshuffled):
        raise _core.ArgumentError("preshuffle: 'b' is preshuffled already; pass the weights themselves")
    data = _core.ops["preshuffle"](b, target, dtype, out=out, stream=stream)
    if _compilers.is_compiling():
        from tilewright._torch.dynamo import preshuffled_fields

        return Preshuffled(data, *preshuffled_fields(b, target, dtype))
    if _frameworks.protocol_of(type(data)) is _frameworks.Protocol.IMMUTABLE_DLPACK:
        _show_to_jax()
    return Preshuffled(*_core.preshuffled_fields(data, b, target, dtype))
