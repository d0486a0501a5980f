// How the operations along the last axis deal rows to blocks. Each kernel holds whole rows; the compiler
// spreads those that are too wide for one block.
#pragma once

#include <functional>

#include "ops/operands.h"

namespace tw::ops {

/// The 16-bit elements that one access moves.
constexpr std::int64_t kVectorElements = 8;

/// The tile of one block, and its threads, or 0 to leave them to the compiler.
struct RowBlock {
  std::int64_t rows = 1, columns = 1, threads = 0;
  /// Nonzero if the rows are too few to hide each other's latency.
  std::int64_t is_small = 0;
  /// Nonzero for a width that is compiled in.
  std::int64_t width = 0;
  /// Nonzero for whole rows that all have more columns than this, which then need no tests.
  std::int64_t sure_columns = 0;
};

/// Whole rows of `x`, in a capacity that is a multiple of `unit`.
RowBlock whole_rows(const View& x, std::int64_t unit = 1);
/// The same in fewer capacities, for a kernel that holds much more than a row, or chooses its own threads.
RowBlock roomy_rows(const View& x, std::int64_t unit = 1);
/// Pieces of rows, for work that needs no more than `unit` neighbours together.
RowBlock row_pieces(const View& x, std::int64_t unit = 1);
/// The same for work on groups of `unit`, which has few instructions to spare.
RowBlock grouped_pieces(const View& x, std::int64_t unit);

/// The part of a tensor that a block works on.
struct RowPlace {
  std::vector<Span> rows;
  Span columns;
  std::int64_t sure_columns = 0;

  [[nodiscard]] Indices in(const Tensor& x) const;
  /// The same part of a tensor that has one element for every `factor` columns.
  [[nodiscard]] Indices in_coarser(const Tensor& x, std::int64_t factor) const;
  /// The same rows of a tensor that has one element for each.
  [[nodiscard]] Indices one_column() const { return indices_of(rows, {span(0, 1, 1)}); }
  /// In `float32` or wider.
  [[nodiscard]] Tile load(const Tensor& x) const { return x.load(in(x)).astype(accumulator(x.dtype())); }
  /// The same columns of a vector.
  [[nodiscard]] Tile load_columns(const Tensor& vector) const;
  void store(const Tensor& out, const Tile& values) const { out.store(in(out), values); }
  /// Tells the compiler that the sure columns lie in `x` too.
  void require_sure_columns(const Tensor& x, std::int64_t factor = 1) const;
};

using RowBody = std::function<void(const RowPlace&)>;

void for_whole_rows(const Tensor& x, const RowBlock& block, const RowBody& body);
void for_row_pieces(const Tensor& x, const RowBlock& block, const RowBody& body);

/// Checks that `x` has rows of floats that a tile can hold, and describes an array like it.
Result rows_like(std::string_view operation, std::string_view name, const View& x);
void check_shape(std::string_view operation, std::string_view name, const View& view, Dims shape,
                 std::string_view reason);
/// `like` with another last axis and dtype.
Result with_width(const View& like, std::int64_t width, DType dtype);
Array allocate(const Result& result, const View& beside);

/// `merge_leading_axes` for views that may be absent. The last must be there.
void merge_rows(std::initializer_list<std::optional<View>*> views);

}  // namespace tw::ops
