// A block that holds a large tile across a reduction has few registers left for what it loads afterwards,
// such as a norm's weights. Where such a load only feeds one store, the two take turns on a few vectors at a
// time.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::threads {

/// The 32-bit registers of a thread that a tile's load fills.
int64_t words_loaded(ir::LoadOp load);

/// The operations from `load` to the store that it can be postponed to, that one last; or none.
llvm::SmallVector<mlir::Operation*> path_to_store(ir::LoadOp load);

}  // namespace tw::passes::threads
