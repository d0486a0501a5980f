// Vector accesses to rows that may start anywhere in a vector, such as those of an odd width.
//
//   memory    |0 1 2 3|4 5 6 7|8 9 . .|    aligned vectors
//   lanes        |a a a a|b b b b|         a row that starts at 1
//
// Each lane stores an aligned vector, and trades what lies outside its own elements with the next lane. A
// team of lanes writes nothing outside its stretch of the row, whose two ends go an element to a lane. Loads
// need no trade, since the cache merges them: a lane takes the words that cover its elements, and only the
// row's ends go by elements: its last vector, or where its length is nearly known, its last word.
#pragma once

#include "passes/threads/place.h"

namespace tw::passes::threads {

/// An array of small elements that the toolchain keeps packed across branches.
Value array_of_words(Thread& t, mlir::Type element, int64_t count, llvm::StringRef name);

class MisalignedRows {
 public:
  /// Nothing unless the rows of `place` are misaligned, and teams of lanes hold neighbouring vectors.
  static std::optional<MisalignedRows> of(Lowering& l, Place& place);

  /// Calls `meanwhile` when the loads have started, before anything waits for them.
  void load(Value values, Value fill, llvm::function_ref<void()> meanwhile);
  /// Stores `count` registers of `tile` from `first` on, which is where the last call ended.
  void store(Value tile, Expr first, int64_t count);

 private:
  class Load;

  MisalignedRows(Lowering& l, Place& place);

  /// How many elements register `r` lies after the start of an aligned vector.
  Expr misalignment(Expr r);
  /// The lane of that member of the thread's team.
  Expr lane_of(Expr member);
  /// Copies `count` elements as whole words.
  void copy(Value to, Value from, int64_t count);
  void store_vector(Value tile, Expr r);
  /// Stores elements `first` up to `end` of the vector that member `owner` has in `own`, one to a lane.
  void store_by_lanes(Value own, Expr r, int64_t owner, Expr first, Expr end);

  Lowering& l_;
  Thread& t_;
  Place& place_;
  const int64_t width_;
  /// How many lanes share a stretch.
  const int64_t team_;
  /// How many vectors of each thread a stretch has.
  int64_t chain_ = 1;
  /// The last vector that the thread stored.
  Value previous_;
};

}  // namespace tw::passes::threads
