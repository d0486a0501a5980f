#pragma once

#include "ir/dialect.h"

#define GET_OP_CLASSES
#include "ir/thread_ops.h.inc"

namespace tw::ir {

/// On a grid, then on its function, as a unit attribute: it waits for earlier grids itself, so it may start
/// early.
inline constexpr llvm::StringLiteral kDependentAttr = "tw.dependent";

/// Likewise: the toolchain should spare registers, so that this many blocks share a multiprocessor.
inline constexpr llvm::StringLiteral kLeanAttr = "tw.lean";

/// On a traced `tw.call` or `tw.asm`, as an `i32` array: the operands through which it writes global memory.
/// It may read through any other pointer or tensor map.
inline constexpr llvm::StringLiteral kWritesAttr = "tw.writes";

}  // namespace tw::ir
