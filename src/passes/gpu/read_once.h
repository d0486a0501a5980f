// A large tensor that streams through L2 pushes out all else: small operands, tables, and the code and tensor
// maps of the launches that follow. Lines that nobody will read again should leave first.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::gpu {

/// A condition, worked out at launch, that the tensor of `access` is too large to stay in the cache, and that
/// each of its tiles has one reader. Null where that cannot hold. It is a guess, on which no result depends.
mlir::Value is_read_once(analysis::Access access, const target::CopyEngine& engine);

}  // namespace tw::passes::gpu
