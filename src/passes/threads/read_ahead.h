// Prefetches into L2, for times when memory would be idle.
#pragma once

#include "passes/threads/lowering.h"

namespace tw::passes::threads {

/// A producer that reads its places from tables misses the cache once for each before it can load anything.
/// So while it waits for earlier grids, which is where `l.t` stands, it has the start of its row of each
/// fetched.
void read_indices_ahead(Lowering& l, mlir::Block& producer);

/// A block that holds its tile through a reduction has no loads under way meanwhile, and registers limit how
/// many other blocks have. So after `last`, the last load before that, it has the tiles fetched of a block
/// that starts a little later.
void read_ahead(Lowering& l, ir::LoadOp last);

}  // namespace tw::passes::threads
