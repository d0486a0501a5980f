#include "passes/gpu/read_once.h"

#include "analysis/dependence.h"
#include "passes/gpu/device_limit.h"

namespace tw::passes::gpu {

mlir::Value is_read_once(analysis::Access access, const target::CopyEngine& engine) {
  auto grid = access.op->getParentOfType<GridOp>();
  // Neighbours along a limited axis, as in a group, often load the same without showing it.
  if (device_limit_of(grid).branch) return {};
  const analysis::Values sources = analysis::sources_of(access.indices);
  for (mlir::Operation* around = access.op->getParentOp(); around != grid; around = around->getParentOp()) {
    auto loop = llvm::dyn_cast<mlir::scf::ForOp>(around);
    if (loop ? !sources.contains(loop.getInductionVar()) : llvm::isa<mlir::scf::WhileOp>(around)) return {};
  }

  ir::Maker host(grid);
  const int64_t enough = engine.uncached_bytes / access.element_bytes();
  ir::Expr elements = host.i64(1);
  for (const mlir::Value size : access.view.getSizes()) elements = min(elements * host(size), enough);
  ir::Expr holds = elements >= enough;
  for (auto [index, extent] : llvm::zip(grid.getBody()->getArguments(), grid.getExtents()))
    if (!sources.contains(index)) holds = holds & (host(extent) <= 1);
  return ir::constant_bits(holds) == 0U ? mlir::Value() : holds.value;
}

}  // namespace tw::passes::gpu
