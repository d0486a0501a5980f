// Conversions of narrow types and 16-bit products, which take several of a thread's registers in one
// instruction.
#pragma once

#include "passes/threads/tiles.h"

namespace tw::passes::threads {

/// Skips the operations that leave every element in its register.
Value before_renaming(Value tile);

/// Whether the result of `op` is better computed whole, by `write_packed`, than element by element.
bool is_packed(mlir::Operation* op);
void write_packed(Thread& t, Tiles& tiles, Value array, mlir::Operation* op);

}  // namespace tw::passes::threads
