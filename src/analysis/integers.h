// What can be proved of integers: bounds, divisors and linear relations. A tile's facts hold for every
// element.
#pragma once

#include <cstdint>

#include "ir/launch_ops.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/MapVector.h"
#include "mlir/IR/Value.h"

namespace tw::analysis {

struct Range {
  int64_t min = INT64_MIN, max = INT64_MAX;

  [[nodiscard]] bool within(int64_t low, int64_t high) const { return min >= low && max <= high; }
};

/// `constant` plus a multiple of each term. Terms are the values that are not themselves sums or multiples.
struct Linear {
  int64_t constant = 0;
  llvm::SmallMapVector<mlir::Value, int64_t, 4> terms;

  /// Adds `factor * other`; false, and meaningless, if a coefficient overflows.
  bool add(const Linear& other, int64_t factor);
};

/// Answers are remembered, so an instance must not outlive the values that it was asked about.
class Integers {
 public:
  Integers() = default;
  /// For the code of `grid`, which also knows the lower bounds that its launch has checked.
  explicit Integers(ir::GridOp grid);

  Range range(mlir::Value value);
  Range range(const Linear& form);
  /// A power of two that divides an integer, or a pointer's address in bytes.
  int64_t divisor(mlir::Value value);

  /// An `i64` as a linear form, equal to it as a mathematical integer: a step that may wrap stays a term.
  /// Tiles are read through splats, so the terms of a tile are scalars and other tiles.
  Linear linear(mlir::Value value);
  /// The bounds of `a - b`, which are tighter than those of each where terms cancel.
  Range difference(mlir::Value a, mlir::Value b);

  /// Whether a span at `start` has `valid >= min(capacity, size - start)`: it is cut short only where an axis
  /// of that size ends.
  bool ends_at_edge(mlir::Value start, mlir::Value valid, int64_t capacity, mlir::Value size);

 private:
  Range find_range(mlir::Value value);
  int64_t find_divisor(mlir::Value value);
  Linear find_linear(mlir::Value value);

  llvm::DenseMap<mlir::Value, Range> ranges_;
  llvm::DenseMap<mlir::Value, int64_t> divisors_;
  llvm::DenseMap<mlir::Value, Linear> forms_;
};

}  // namespace tw::analysis
