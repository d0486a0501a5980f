// Tiles as arrays of registers. A tile that one operation uses gets no array: its elements are computed
// inside that operation's loop.
#pragma once

#include "passes/threads/thread.h"

namespace tw::passes::threads {

inline int64_t register_count(mlir::Type tile) { return layout::count_of(gpu::layout_of(tile).registers); }

/// The register of its operand that gives register `r` of a local operation's result.
Expr operand_register(mlir::Operation* op, Expr r);

/// Whether neighbours in a tile's registers are neighbours along an axis, so that narrow ones share a word.
inline bool holds_pairs(mlir::Type tile) {
  const layout::Digits& digits = gpu::layout_of(tile).registers;
  return !digits.empty() && digits[0].step == 1 && digits[0].extent % 2 == 0;
}

class Tiles {
 public:
  explicit Tiles(Thread& thread) : t_(thread) {}

  /// Takes an operation that needs nothing from other threads.
  void define(mlir::Operation* local_op);
  /// Makes sure that such an operation, yet to come, is computed only where its result is used.
  void postpone(mlir::Operation* local_op) { postponed_.insert(local_op); }
  /// After a reduction, what is better repeated is computed anew.
  void begin_era() { ++era_; }
  void bind(Value tile, Value array) { arrays_[tile] = array; }

  /// Register `r` of a tile, or a scalar itself.
  Expr element(Value value, Expr r);
  /// Puts `count` registers of `tile`, from `first` on, in `array`.
  void write_part(Value array, Value tile, Expr first, int64_t count);
  /// An array for a tile of this type, with nothing in it.
  Value fresh(mlir::Type tile, llvm::StringRef name = "tile");
  /// The array that holds `tile`, which must not be changed.
  Value registers(Value tile);
  /// The same, but null if it has none yet.
  [[nodiscard]] Value array_of(Value tile) const { return arrays_.lookup(tile); }
  /// Whether `op` makes `float32` of an array that holds 16-bit floats in pairs.
  bool widens_packed(mlir::Operation* op) const;
  /// An array that holds the tile of `use` and may be changed: the tile's own, if it has no other use.
  Value take(mlir::OpOperand& use, llvm::StringRef name);
  /// Writes each tile to its array, as if all at once.
  void assign(llvm::ArrayRef<std::pair<Value, Value>> arrays_and_tiles);

 private:
  /// An element as an `i64` that all elements have in common, plus an `i32` of its own.
  struct Position {
    Expr common, own;
  };

  Position position(Value tile, Expr r);
  void write(Value array, Value tile);
  bool is_better_repeated(mlir::Operation* op) const;
  bool reads(Value tile, Value array) const;
  Expr compute(mlir::Operation* op, Expr r);

  Thread& t_;
  llvm::DenseMap<Value, Value> arrays_;
  llvm::DenseMap<Value, int> depths_;
  llvm::DenseSet<mlir::Operation*> postponed_, repeated_;
  int era_ = 0;
};

}  // namespace tw::passes::threads
