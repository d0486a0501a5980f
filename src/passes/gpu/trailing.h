// After a loop's barrier, all warps would wait for their first operands together. So a dot from registers
// leaves the instructions of its last step to the next iteration, where they fill that gap:
//
//     barrier;  load 0;  multiply 0;  load 1;  multiply 1
//     barrier;  load 0;  multiply the last 1;  load 1;  start the ring's copies;  multiply 0
//
// The first iteration multiplies zeros, and the last step follows the loop.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::gpu {

/// Whether `dot` does that: it is its loop's only one, only accumulates, and has the registers.
bool trails(ir::DotOp dot, const Gpu& gpu);

}  // namespace tw::passes::gpu
