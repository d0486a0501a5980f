// A block that holds its tile through a reduction has no loads under way meanwhile, and registers limit how
// many other blocks have. So each block also has the cache fetch the tile of one that starts a little later.
#pragma once

#include "passes/threads/lowering.h"

namespace tw::passes::threads {

/// Prefetches for the grid's loads up to `last`, which a reduction follows.
void read_ahead(Lowering& l, ir::LoadOp last);

}  // namespace tw::passes::threads
