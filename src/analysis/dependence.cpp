#include "analysis/dependence.h"

#include "ir/dialect.h"
#include "mlir/Transforms/RegionUtils.h"

namespace tw::analysis {
namespace {

using mlir::Value;
namespace scf = mlir::scf;

void add_own_control(mlir::Operation* op, llvm::SmallVectorImpl<Value>& sources) {
  if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) {
    sources.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  } else if (auto branch = llvm::dyn_cast<scf::IfOp>(op)) {
    sources.push_back(branch.getCondition());
  } else if (auto open_loop = llvm::dyn_cast<scf::WhileOp>(op)) {
    // Its carried values are not told apart.
    llvm::append_range(sources, open_loop.getInits());
    llvm::append_range(sources, open_loop.getConditionOp()->getOperands());
    llvm::append_range(sources, open_loop.getYieldOp()->getOperands());
  }
}

void add_direct_sources(Value value, llvm::SmallVectorImpl<Value>& sources) {
  auto result = llvm::dyn_cast<mlir::OpResult>(value);
  mlir::Operation* op = result ? result.getOwner() : value.getParentBlock()->getParentOp();
  add_own_control(op, sources);
  if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) {
    if (value == loop.getInductionVar()) return;
    const unsigned index =
        result ? result.getResultNumber() : llvm::cast<mlir::BlockArgument>(value).getArgNumber() - 1;
    sources.append({loop.getInitArgs()[index], loop.getYieldedValues()[index]});
  } else if (auto branch = llvm::dyn_cast<scf::IfOp>(op)) {
    sources.append({branch.thenYield().getOperand(result.getResultNumber()),
                    branch.elseYield().getOperand(result.getResultNumber())});
  } else if (result && !llvm::isa<scf::WhileOp>(op)) {
    llvm::append_range(sources, op->getOperands());
    mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                      [&](mlir::OpOperand* use) { sources.push_back(use->get()); });
  }
}

}  // namespace

Values sources_of(llvm::ArrayRef<Value> roots) {
  Values found(roots.begin(), roots.end());
  for (size_t next = 0; next < found.size(); ++next) {
    llvm::SmallVector<Value> direct;
    add_direct_sources(found[next], direct);
    found.insert_range(direct);
  }
  return found;
}

llvm::SmallVector<mlir::Operation*> steps_in(mlir::Block& block, llvm::ArrayRef<Value> values) {
  const Values sources = sources_of(values);
  llvm::SmallVector<mlir::Operation*> steps;
  for (mlir::Operation& op : block)
    if (llvm::any_of(op.getResults(), [&](Value result) { return sources.contains(result); }))
      steps.push_back(&op);
  return steps;
}

bool is_scalar_arithmetic(mlir::Operation* op) {
  return op->getNumRegions() == 0 && mlir::isPure(op) && llvm::none_of(op->getOperandTypes(), ir::is_tile) &&
         llvm::none_of(op->getResultTypes(), ir::is_tile);
}

void add_control_of(mlir::Operation* op, mlir::Operation* scope, llvm::SmallVectorImpl<Value>& sources) {
  for (op = op->getParentOp(); op != scope; op = op->getParentOp()) add_own_control(op, sources);
}

}  // namespace tw::analysis
