// One thread's view of its block: who it is, and where its registers lie in a tile.
#pragma once

#include "passes/gpu/block.h"

namespace tw::passes::threads {

using ir::Expr;
using layout::Fragment;
using mlir::Value;

/// How far the digits of `number` move along `axis`.
Expr offset_along(const layout::Digits& digits, Expr number, int axis);

/// `number` with only the digits that `keep` accepts.
Expr keeping_digits(const layout::Digits& digits, Expr number,
                    llvm::function_ref<bool(const layout::Digit&)> keep);

/// A Maker of code that each thread of a grid runs.
class Thread : public ir::Maker {
 public:
  /// Asks for the thread's identity at the top of `grid`.
  Thread(ir::GridOp grid, const target::Gpu& gpu);

  /// Calls a function of the prelude. Parameters are integers, booleans and types.
  template <typename... Parameters>
  void call(llvm::StringRef callee, mlir::ValueRange arguments = {}, Parameters... parameters) {
    make_call(mlir::Type(), callee, {parameter(parameters)...}, arguments, /*pure=*/false);
  }
  template <typename... Parameters>
  Expr call_for(mlir::Type result, llvm::StringRef callee, mlir::ValueRange arguments = {},
                Parameters... parameters) {
    return make_call(result, callee, {parameter(parameters)...}, arguments, /*pure=*/false);
  }

  Value array(mlir::Type element, int64_t count, llvm::StringRef name);
  Expr get(Value array, Value index);
  void set(Value array, Value index, Value value);
  Value at(Value pointer, Value count);
  /// A loop over `count` registers. It is unrolled, unless they are too many for a thread anyway.
  void each(int64_t count, llvm::function_ref<void(Expr)> body);
  /// Whether `test` holds anywhere in such a loop.
  Expr any(int64_t count, llvm::function_ref<Expr(Expr)> test);

  /// An `i64` that fits an `i32`, with its minima and maxima taken in 32 bits where their sides fit too.
  Expr narrowed(Value value, int depth = 4);

  Expr thread_offset(const Fragment& layout, int axis);
  /// Where register `r` lies along `axis`.
  Expr position(const Fragment& layout, Expr r, int axis);
  llvm::SmallVector<Expr> positions(const Fragment& layout, Expr r, size_t rank);
  /// Whether that position is below `limit`.
  Expr is_below(const Fragment& layout, Expr r, int axis, Expr limit);
  /// Whether it is below `limit` in every thread. Unrolled, this is a constant.
  Expr is_below_in_all_threads(const Fragment& layout, Expr r, int axis, int64_t limit);
  /// Whether register `r` holds an element of the tile rather than padding.
  Expr is_real(const Fragment& layout, llvm::ArrayRef<int64_t> shape, Expr r);
  /// Whether no thread before this one holds the same elements.
  /// With `lanes`, so many of the lanes that hold the same elements count as first.
  Expr is_first_holder(const Fragment& layout, int64_t lanes = 1);

  /// Runs what `body` builds in one lane of the warp, always the same.
  void in_one_lane(llvm::function_ref<void()> body) { when(call_for(getI1Type(), "elect"), body); }
  /// Waits for all the threads that hold tiles.
  void barrier();

  ir::GridOp grid;
  const target::Gpu& gpu;
  analysis::Integers integers;
  const layout::Crew crew;
  Expr index, lane, warp, block, shared_base;

 private:
  mlir::Attribute parameter(bool value) { return getBoolAttr(value); }
  mlir::Attribute parameter(int value) { return getI32IntegerAttr(value); }
  mlir::Attribute parameter(int64_t value) { return getI32IntegerAttr(static_cast<int32_t>(value)); }
  static mlir::Attribute parameter(mlir::Type type) { return mlir::TypeAttr::get(type); }
  Expr make_call(mlir::Type result, llvm::StringRef callee, llvm::ArrayRef<mlir::Attribute> parameters,
                 mlir::ValueRange arguments, bool pure);
};

}  // namespace tw::passes::threads
