// Between a persistent block's last product for one tile and its first for the next, the matrix unit is idle.
// Two moves shorten that. What does not need the accumulator runs under the last products:
//
//     i, j = place(block);  for k: ...;  acc = await;  bias = load
//     for k: ...;  i, j = place(block);  bias = load;  acc = await
//
// And the finished tile, which is half as large as the accumulator, stays in registers and leaves a box at a
// time under the next tile's products.
#include "analysis/dependence.h"

#include "passes/gpu/tiling.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using mlir::Operation;
using mlir::Value;
namespace scf = mlir::scf;

/// Registers that a loop of asynchronous products needs beside its tiles.
constexpr int64_t kLoopRegisters = 32;
/// With fewer registers of accumulators, a block waits for memory and its products hide nothing.
constexpr int64_t kSmallestAccumulator = 48;

class EpilogueHider {
 public:
  EpilogueHider(scf::ForOp loop, int registers) : loop_(loop), grid_(loop->getParentOfType<GridOp>()) {
    for (const Value result : loop.getResults())
      if (llvm::isa<PendingType>(result.getType()) || is_tile(result.getType()))
        carried_ += register_words(result.getType());
    free_ = registers - kLoopRegisters - carried_;
  }

  void run(AwaitOp await) {
    if (carried_ < kSmallestAccumulator) return;
    sink_scalars();
    raise_loads(await);
    defer_store();
  }

 private:
  static bool computes_numbers(Operation* op) {
    return op->getNumResults() == 1 && op->getNumRegions() == 0 && mlir::isPure(op) &&
           op->getResult(0).getType().isIntOrFloat();
  }

  bool follows(Operation* op, Operation* mark) const {
    op = loop_->getBlock()->findAncestorOpInBlock(*op);
    return op && mark->isBeforeInBlock(op);
  }

  void sink_scalars() {
    for (Operation *op = loop_->getPrevNode(), *earlier = nullptr; op; op = earlier) {
      earlier = op->getPrevNode();
      if (computes_numbers(op) &&
          llvm::all_of(op->getUsers(), [&](Operation* user) { return follows(user, loop_); }))
        op->moveAfter(loop_);
    }
  }

  void raise_loads(AwaitOp await) {
    int64_t room = free_;
    for (Operation *op = await->getNextNode(), *later = nullptr; op; op = later) {
      later = op->getNextNode();
      auto load = llvm::dyn_cast<LoadOp>(op);
      const bool is_ready = llvm::none_of(op->getOperands(), [&](Value operand) {
        return operand == await || (operand.getDefiningOp() && follows(operand.getDefiningOp(), await));
      });
      if (!is_ready || !(load ? !analysis::is_written_in(load.getView(), grid_) : computes_numbers(op)))
        continue;
      const int64_t words = load && is_tile(load.getType()) ? register_words(load.getType()) : 0;
      if (words > room) continue;
      room -= words;
      op->moveBefore(await);
    }
  }

  void defer_store() {
    const auto stores = all_of_kind<StoreBoxesOp>(grid_);
    if (stores.size() != 1) return;
    StoreBoxesOp store = stores[0];
    // The held tile lives through all that the next block does before its store.
    const bool loop_is_all = llvm::all_of(all_of_kind<MmaOp>(grid_), [&](MmaOp mma) {
      return loop_->isAncestor(mma) && !is_tile(mma.getA().getType());
    });
    if (!loop_is_all || !follows(store, loop_) || register_words(store.getValue().getType()) > free_) return;
    store.setDeferred(true);
    Maker m(store);
    m.setInsertionPoint(loop_.getBody()->getTerminator());
    m.make<SendBoxesOp>(store.getStaging(), /*all=*/false);
    m.setInsertionPointAfter(loop_);
    m.make<SendBoxesOp>(store.getStaging(), /*all=*/true);
    m.setInsertionPointAfter(loop_->getParentOp());
    m.make<SendBoxesOp>(store.getStaging(), /*all=*/true);
  }

  scf::ForOp loop_;
  GridOp grid_;
  int64_t carried_ = 0, free_ = 0;
};

}  // namespace

LogicalResult hide_epilogue(GridOp grid, const Gpu& gpu) {
  const auto budget = role_budget(threads_of(grid), gpu);
  if (!budget || !contains<RolesOp>(grid)) return mlir::success();
  for (scf::ForOp loop : all_of_kind<scf::ForOp>(grid)) {
    auto await = llvm::dyn_cast_or_null<AwaitOp>(loop->getNextNode());
    if (await && await.getInput().getDefiningOp() == loop && loop->getParentOp()->hasAttr(kBlockLoopAttr))
      EpilogueHider(loop, budget->consumer).run(await);
  }
  return mlir::success();
}

}  // namespace tw::passes::gpu
