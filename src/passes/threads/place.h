// Where a thread's registers lie in a view, and which of them lie in it at all.
#pragma once

#include "passes/threads/lowering.h"

namespace tw::passes::threads {

class Place {
 public:
  Place(Lowering& l, analysis::Access access, Fragment layout, int64_t most_elements);

  /// The elements that one access moves, and whether the end of a row can cut them apart.
  int64_t width = 1;
  bool may_cut = false;
  /// If rows of global memory may start anywhere in a vector, the elements that one would hold; else 0.
  int64_t misaligned_width = 0;

  [[nodiscard]] const Fragment& layout() const { return layout_; }
  /// The axis along which memory is contiguous.
  [[nodiscard]] int inner() const { return inner_.value_or(0); }

  /// Has the toolchain hold the thread's first address. Under a cap on registers, it would work that out
  /// again in every branch that stores.
  void keep_origin();
  Value pointer(Expr r);
  /// Whether register `r` is valid and inside the view, or with `ignoring`, would be but for that axis.
  Expr is_present(Expr r, int ignoring = -1);
  /// Whether that holds of all the vector at register `r`.
  Expr is_whole(Expr r);
  /// The least and the most elements that a row of the tile has in the view.
  [[nodiscard]] analysis::Range row_lengths() const;
  /// How many elements are left in the row from register `r` on.
  Expr left_in_row(Expr r);
  /// Whether `count` elements or more are.
  Expr has_left(Expr r, Expr count);
  /// Whether the row ends inside the vector of `length` that starts `lead` elements before register `r`, or
  /// just before it. Unrolled, this is one comparison with a constant.
  Expr ends_within(Expr r, int64_t length, Expr lead);
  /// How many elements, up to `most`, may be read on each side of the valid part of a row, if only to be
  /// dropped.
  std::pair<Expr, Expr> margins(int64_t most);

  /// For each vector of the `count` registers from `first` on, at register `r`, calls `prepare(r)`, then
  /// `move(r, first, count, present)` for the whole vector or, where a row's end cuts it, for each element.
  void for_each_vector(Expr first, int64_t count, llvm::function_ref<void(Expr)> prepare,
                       llvm::function_ref<void(Expr, Expr, int64_t, Expr)> move);

 private:
  struct Span {
    Expr low, limit;
    /// Where the span starts in its axis, and how much of the axis lies from there on, up to a little more
    /// than the span's capacity.
    Expr start, room;
  };

  llvm::SmallVector<std::tuple<int, Value, Value, Value>> view_axes();
  Expr room_from(Value index, Expr start, Value size, int64_t capacity);
  /// Whether even the shortest row has `count` elements left, in every thread.
  Expr surely_has_left(Expr r, int64_t count);
  Expr is_inside(Value index, Expr value, Value size);
  void choose_width(int64_t most_elements);

  Lowering& l_;
  analysis::Access access_;
  Fragment layout_;
  std::optional<int> inner_;
  llvm::SmallVector<Span> ranges_;
  Expr scalars_inside_;
  Value origin_;
};

}  // namespace tw::passes::threads
