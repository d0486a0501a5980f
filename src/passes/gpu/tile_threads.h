// How many threads the tiles of a grid without products ask for.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::gpu {

/// The tile that `tile` only shifts or scales, or else itself.
mlir::Value before_shift_or_scale(mlir::Value tile);

/// The tile with the most elements; null if the grid has none.
mlir::Value largest_tile(GridOp grid);

/// The threads among which the grid's tiles leave registers for several blocks on a multiprocessor. It may be
/// more than a block can have.
int64_t threads_for_registers(GridOp grid);

/// A count near that one which a block can have, and which the largest tile fills with the least padding.
int threads_for_tiles(GridOp grid, const Gpu& gpu);

/// If so many threads would each hold so little that the grid gains from a cap on their registers, how many
/// of its blocks should share a multiprocessor; else 0.
int64_t lean_blocks(GridOp grid, int threads, const Gpu& gpu);

}  // namespace tw::passes::gpu
