// To save registers, an assembler starts a load only when the one before it has been used, and a loop then
// pays memory's latency for each. Loads that a loop's body makes one after another are therefore started
// together.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::threads {

using LoadBatch = llvm::SmallVector<ir::LoadOp>;

/// For each load that is part of a batch, that batch, in the program's order.
llvm::DenseMap<mlir::Operation*, LoadBatch> load_batches(ir::GridOp grid, const target::Gpu& gpu);

}  // namespace tw::passes::threads
