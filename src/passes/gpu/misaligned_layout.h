#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::gpu {

bool is_global(mlir::Value view);

/// Whether the runs of `run` elements in an access to global memory are so poorly aligned that shifting whole
/// vectors beats cutting them up.
bool straddles_vectors(analysis::Access& access, int64_t run, analysis::Integers& integers);

/// Whether that holds of the longest runs that `load` could take.
bool is_misaligned(ir::LoadOp load, const Gpu& gpu, analysis::Integers& integers);

/// For an access to rows that may start anywhere in a vector, the layout that still lets it use vectors: each
/// team of lanes has one stretch of a row, at whose two ends alone a store goes by elements. A team is a
/// warp, or a part of one if there are rows for all the parts, which then spend the same instructions on
/// their ends.
std::optional<layout::Fragment> misaligned_layout(analysis::Access access, layout::Crew crew, const Gpu& gpu,
                                                  analysis::Integers& integers);

}  // namespace tw::passes::gpu
