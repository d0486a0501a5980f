// The passes that take one grid from tiles to the code of a GPU thread, in their order.
#pragma once

#include "ir/launch_ops.h"
#include "target/target.h"

namespace tw::passes::gpu {

using ir::GridOp;
using mlir::LogicalResult;
using target::Gpu;

/// Swaps and narrows the operands of dots where that lets a better instruction do them. It runs before
/// `mask`.
LogicalResult orient_dots(GridOp grid, const Gpu& gpu);

/// Marks the loads of a loop whose positions past a valid size are never seen.
LogicalResult find_surplus(GridOp grid, const Gpu& gpu);

/// Settles the block's threads, and the instruction and share of the warps for each dot.
LogicalResult plan(GridOp grid, const Gpu& gpu);

/// Gives every tile a layout. What must move between threads, dots' operands too, goes through shared
/// buffers.
LogicalResult assign_layouts(GridOp grid, const Gpu& gpu);

/// Makes a buffer of a block's memory that a loop overwrites whole and then only reads, so that it can be
/// staged.
LogicalResult promote_copies(GridOp grid, const Gpu& gpu);

/// Sends accumulators out through the copy engine.
LogicalResult stage_stores(GridOp grid, const Gpu& gpu);

/// Turns loads that only end up in shared memory into channels, as deep as that memory allows.
LogicalResult stage_loads(GridOp grid, const Gpu& gpu);

/// Makes the grid one-dimensional, choosing the order of its blocks, persistence and multicast.
LogicalResult map_grid(GridOp grid, const Gpu& gpu);

/// Gives the filling of the copy engine's channels to a thread of its own.
LogicalResult split_roles(GridOp grid, const Gpu& gpu);

/// Moves the filling of the other channels some iterations ahead of their use.
LogicalResult prefetch(GridOp grid, const Gpu& gpu);

/// Splits a loop of dots in two, so that its first iterations run without the masks that they do not need.
LogicalResult split_loops(GridOp grid, const Gpu& gpu);

/// Makes asynchronous dots explicit, and keeps those that only accumulate running across iterations.
LogicalResult overlap(GridOp grid, const Gpu& gpu);

/// In a loop of two dots with other work between them, runs the second under the next iteration's work.
LogicalResult interleave(GridOp grid, const Gpu& gpu);

/// Moves what follows a loop of products under its last ones, and its store under the next tile's.
LogicalResult hide_epilogue(GridOp grid, const Gpu& gpu);

/// Places everything in shared memory, reusing the space of what is dead.
LogicalResult allocate(GridOp grid, const Gpu& gpu);

/// Places the barriers that make program order hold between the threads of a block.
LogicalResult synchronize(GridOp grid, const Gpu& gpu);

/// Has the teams of an interleaved loop start their products in turn.
LogicalResult take_turns(GridOp grid, const Gpu& gpu);

/// Fails, as a fault in the compiler, if some path lacks a barrier or a fence between two uses of one memory.
LogicalResult verify_order(GridOp grid, const Gpu& gpu);

/// Fails likewise if on some path a channel's waits and releases, or its acquires and commits, do not pair
/// up.
LogicalResult verify_channels(GridOp grid, const Gpu& gpu);

/// Replaces tiles by arrays of registers, and their operations by loops and instructions.
LogicalResult to_threads(GridOp grid, const Gpu& gpu);

}  // namespace tw::passes::gpu
