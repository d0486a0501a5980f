#include "passes/gpu/trailing.h"

#include "passes/gpu/tiling.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;

/// With a smaller accumulator, a block waits for memory instead.
constexpr int64_t kSmallestSum = 64;

bool only_accumulates(DotOp dot, mlir::scf::ForOp loop) {
  auto carried = llvm::dyn_cast<mlir::BlockArgument>(dot.getAcc());
  return carried && carried.getOwner() == loop.getBody() && carried.hasOneUse() && dot->hasOneUse() &&
         &*dot->use_begin() == loop.getTiedLoopYieldedValue(carried);
}

/// Whether both operands come from one ring, which nothing else reads.
bool has_its_own_ring(DotOp dot) {
  auto wait = dot.getA().getDefiningOp<WaitOp>();
  return wait && dot.getB().getDefiningOp() == wait && dot.getScales().empty() &&
         llvm::all_of(wait->getUsers(), llvm::IsaPred<DotOp, ClearSharedOp>);
}

bool has_registers(mlir::scf::ForOp loop, const Tiling& tiling, const Gpu& gpu) {
  const int64_t operands =
      layout::count_of(tiling.row->a.registers) * tiling.strips() + layout::count_of(tiling.b().registers);
  int64_t words = gpu.ring_registers + 2 * operands * byte_width(tiling.row->operand) / 4;
  for (const mlir::Type type : loop.getResultTypes()) words += is_tile(type) ? register_words(type) : 0;
  const int threads = threads_of(loop->getParentOfType<GridOp>());
  return words <= std::min(gpu.max_thread_registers, gpu.registers / threads);
}

}  // namespace

bool trails(DotOp dot, const Gpu& gpu) {
  auto loop = llvm::dyn_cast<mlir::scf::ForOp>(dot->getParentOp());
  const auto tiling = Tiling::of(dot, gpu);
  return loop && tiling && !tiling->row->asynchronous && tiling->k / tiling->row->k % 2 == 0 &&
         register_words(dot.getType()) >= kSmallestSum && all_of_kind<DotOp>(loop).size() == 1 &&
         only_accumulates(dot, loop) && has_its_own_ring(dot) && has_registers(loop, *tiling, gpu);
}

}  // namespace tw::passes::gpu
