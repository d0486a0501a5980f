#include "passes/cleanup.h"

#include "analysis/dependence.h"
#include "ir/numbers.h"
#include "ir/parallel_ops.h"
#include "ir/thread_ops.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

namespace tw::passes {
namespace {

using mlir::Operation;
using mlir::Value;
namespace scf = mlir::scf;

bool is_control_flow(Operation* op) { return llvm::isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op); }

/// The values that something with an effect needs.
analysis::Values needed_values(Operation* scope, llvm::ArrayRef<Operation*> unwanted,
                               llvm::DenseSet<Operation*>& kept) {
  const llvm::DenseSet<Operation*> ignored(unwanted.begin(), unwanted.end());
  llvm::SmallVector<Value> roots;
  scope->walk([&](Operation* op) {
    if (llvm::isa<mlir::func::ReturnOp>(op)) llvm::append_range(roots, op->getOperands());
    if (op == scope || op->getNumRegions() != 0 || op->hasTrait<mlir::OpTrait::IsTerminator>()) return;
    if (ignored.contains(op) || mlir::wouldOpBeTriviallyDead(op)) return;
    for (; op != scope && kept.insert(op).second; op = op->getParentOp()) {
      if (!is_control_flow(op)) llvm::append_range(roots, op->getOperands());
      if (llvm::isa<ir::ParallelOp>(op)) llvm::append_range(roots, op->getResults());
      analysis::add_control_of(op, op->getParentOp() == scope ? scope : op->getParentOp()->getParentOp(),
                               roots);
    }
  });
  return analysis::sources_of(roots);
}

void drop_unneeded_results(Operation* op, const analysis::Values& needed, mlir::IRRewriter& rewriter) {
  auto loop = llvm::dyn_cast<scf::ForOp>(op);
  llvm::BitVector unneeded(op->getNumResults());
  for (unsigned index = op->getNumResults(); index-- > 0;) {
    if (needed.contains(op->getResult(index)) || (loop && needed.contains(loop.getRegionIterArg(index))))
      continue;
    unneeded.set(index);
    op->getResult(index).dropAllUses();
    for (mlir::Region& region : op->getRegions()) region.front().getTerminator()->eraseOperand(index);
    if (!loop) continue;
    loop.getBody()->getArgument(index + 1).dropAllUses();
    loop.getBody()->eraseArgument(index + 1);
    loop.getInitArgsMutable().erase(index);
  }
  if (unneeded.any()) rewriter.eraseOpResults(op, unneeded);
}

}  // namespace

void remove_dead_code(Operation* scope, llvm::ArrayRef<Operation*> unwanted) {
  llvm::DenseSet<Operation*> kept;
  const analysis::Values needed = needed_values(scope, unwanted, kept);
  for (Value value : needed)
    if (Operation* op = value.getDefiningOp()) kept.insert(op);

  llvm::SmallVector<Operation*> dead, carriers;
  scope->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (op == scope || op->hasTrait<mlir::OpTrait::IsTerminator>()) return mlir::WalkResult::advance();
    if (!kept.contains(op)) {
      dead.push_back(op);
      return mlir::WalkResult::skip();
    }
    if (llvm::isa<scf::ForOp, scf::IfOp>(op)) carriers.push_back(op);
    // The region of a reduction, a scan or a loop over fragments is part of its meaning.
    const bool whole = !is_control_flow(op) && op->getNumResults() != 0;
    return whole ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  for (Operation* op : dead) op->dropAllDefinedValueUses();
  for (Operation* op : dead) op->erase();
  mlir::IRRewriter rewriter(scope->getContext());
  for (Operation* op : llvm::reverse(carriers)) drop_unneeded_results(op, needed, rewriter);
}

void merge_equal_values(Operation* scope) {
  mlir::IRRewriter rewriter(scope->getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, scope);
}

void hoist_scalars(Operation* scope) {
  llvm::SmallVector<Operation*> scalars;
  scope->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (op->getNumResults() == 1 && !llvm::isa<ir::CallOp>(op) && analysis::is_scalar_arithmetic(op))
      scalars.push_back(op);
  });
  for (Operation* op : scalars) {
    for (Operation* parent = op->getParentOp(); parent != scope; parent = op->getParentOp()) {
      if (llvm::any_of(op->getOperands(),
                       [&](Value value) { return analysis::is_defined_in(value, parent); }))
        break;
      op->moveBefore(parent);
    }
  }
}

bool inline_decided_branches(Operation* scope) {
  mlir::IRRewriter rewriter(scope->getContext());
  bool changed = false;
  scope->walk([&](scf::IfOp branch) {
    const auto condition = ir::constant_bits(branch.getCondition());
    if (!condition) return;
    mlir::Region& taken = *condition != 0 ? branch.getThenRegion() : branch.getElseRegion();
    if (!taken.empty()) {
      Operation* yield = taken.front().getTerminator();
      rewriter.inlineBlockBefore(&taken.front(), branch);
      branch.replaceAllUsesWith(yield->getOperands());
      yield->erase();
    }
    branch.erase();
    changed = true;
  });
  return changed;
}

}  // namespace tw::passes
