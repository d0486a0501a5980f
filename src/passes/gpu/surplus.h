// The rows of a dot's operand past their valid size usually reach only results that are dropped. Nobody can
// then tell what was loaded there.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::gpu {

/// The axis of a load past whose valid size any values will do, as `find_surplus` has proved.
std::optional<int> surplus_axis(ir::LoadOp load);

}  // namespace tw::passes::gpu
