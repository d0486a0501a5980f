#include "passes/gpu/block.h"

namespace tw::passes::gpu {

bool writes_memory(mlir::Operation* scope) {
  bool writes = false;
  scope->walk([&](mlir::Operation* op) {
    writes |= llvm::isa<ir::PrintOp>(op) ||
              (llvm::isa<ir::StoreOp, ir::AtomicOp>(op) &&
               !analysis::root_of(op->getOperand(0)).getDefiningOp<ir::ThreadMemoryOp>());
  });
  return writes;
}

llvm::SmallVector<mlir::Operation*> users_through_views(mlir::Value memory) {
  llvm::SetVector<mlir::Operation*> users(memory.user_begin(), memory.user_end());
  for (size_t next = 0; next < users.size(); ++next) {
    mlir::Operation* user = users[next];
    if (mlir::isPure(user) && llvm::none_of(user->getResultTypes(), ir::is_tile))
      users.insert_range(user->getUsers());
  }
  return users.takeVector();
}

std::optional<RoleBudget> role_budget(int consumers, const Gpu& gpu) {
  // Registers change hands between groups of four warps, eight at a time.
  const int group = 4 * gpu.lanes;
  const auto round_down = [](int registers) { return registers / 8 * 8; };
  if (!gpu.copy_engine || consumers > 4 * group) return std::nullopt;
  if (consumers <= group) return RoleBudget{gpu.lanes, 0, gpu.max_thread_registers};
  if (consumers % group != 0 || !gpu.register_handover) return std::nullopt;
  const int threads = consumers + group, producer = consumers <= 2 * group ? 40 : 32;
  const int pool = round_down(gpu.registers / threads) * threads;
  return RoleBudget{group, producer, round_down((pool - producer * group) / consumers)};
}

std::vector<int> inner_first(int inner, size_t rank) {
  std::vector<int> order{inner};
  for (int axis = static_cast<int>(rank); axis-- > 0;)
    if (axis != inner) order.push_back(axis);
  return order;
}

int lanes_of_row(analysis::Access& access, int inner, int64_t run, int lanes) {
  constexpr int64_t kFewestBytes = 64;
  const int64_t columns = access.shape[inner],
                rows = mlir::ShapedType::getNumElements(access.shape) / columns;
  const int team = std::gcd(static_cast<int>(columns / run), lanes);
  return team * run * access.element_bytes() >= kFewestBytes && rows % (lanes / team) == 0 ? team : lanes;
}

layout::Fragment coalesced_layout(analysis::Access access, layout::Crew crew, const Gpu& gpu,
                                  analysis::Integers& integers) {
  const int rank = static_cast<int>(access.shape.size());
  const int inner = access.contiguous_axis().value_or(rank - 1);
  const int64_t each = mlir::ShapedType::getNumElements(access.shape) / (int64_t{crew.lanes} * crew.warps);
  int64_t run =
      std::min<int64_t>(access.aligned_elements(integers), gpu.max_vector_bytes / access.element_bytes());
  while (run > 1 && (run > each || access.shape[inner] % run != 0)) run /= 2;
  // The operands of dots keep whole rows, which their way through shared memory is built for.
  const bool has_dots = contains<ir::DotOp, ir::MmaOp>(access.op->getParentOfType<ir::GridOp>());
  return layout::striped(as_span(access.shape), inner_first(inner, rank), run, crew,
                         has_dots ? crew.lanes : lanes_of_row(access, inner, run, crew.lanes));
}

}  // namespace tw::passes::gpu
