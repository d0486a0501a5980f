// What a value is computed from.
#pragma once

#include "llvm/ADT/SetVector.h"
#include "mlir/IR/Operation.h"

namespace tw::analysis {

using Values = llvm::SetVector<mlir::Value>;

/// `roots` and every value that they follow from, through data and through the loops and branches that yield
/// them. Memory is not followed: a load depends on its place alone.
Values sources_of(llvm::ArrayRef<mlir::Value> roots);

/// The operations of `block` that `values` follow from, in order.
llvm::SmallVector<mlir::Operation*> steps_in(mlir::Block& block, llvm::ArrayRef<mlir::Value> values);

/// Whether `op` only computes scalars from scalars.
bool is_scalar_arithmetic(mlir::Operation* op);

/// Adds to `sources` what decides whether, and how often, `op` runs inside `scope`.
void add_control_of(mlir::Operation* op, mlir::Operation* scope, llvm::SmallVectorImpl<mlir::Value>& sources);

inline bool is_defined_in(mlir::Value value, mlir::Operation* scope) {
  return scope->isAncestor(value.getParentBlock()->getParentOp());
}

}  // namespace tw::analysis
