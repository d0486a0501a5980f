#include "ir/thread_ops.h"

#include "passes/gpu/tile_threads.h"
#include "passes/gpu/tiling.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using mlir::Value;

/// Registers that a thread needs beside its accumulators, for addresses and operands.
constexpr int kWorkingRegisters = 24;
/// Up to this many accumulator registers a thread, more threads would only load the same operands more often.
constexpr int kComfortableAccumulator = 128;
/// Past this many, an epilogue has no room, and a second team had better take half of the columns.
constexpr int kCrowdedAccumulator = 192;

/// The most threads that a `tw.parallel` asks for by itself.
constexpr int64_t kLoopThreads = 256;

/// Gives a scalar atomic a tile of one element, so that its result reaches all threads the way any tile does.
void widen_scalar_atomic(AtomicOp atomic) {
  Maker m(atomic);
  const auto type = mlir::RankedTensorType::get({1}, atomic.getType());
  atomic.getValueMutable().assign(m.make<SplatOp>(type, atomic.getValue()));
  if (atomic.getExpected()) atomic.getExpectedMutable().assign(m.make<SplatOp>(type, atomic.getExpected()));
  atomic.getValidMutable().assign(m.i64(1).value);
  atomic.getResult().setType(type);
  if (atomic->use_empty()) return;
  m.setInsertionPointAfter(atomic);
  auto scalar = m.make<ExtractOp>(type.getElementType(), atomic);
  atomic.getResult().replaceAllUsesExcept(scalar, scalar);
}

int64_t accumulator_words(DotOp dot) {
  return dot.getType().getNumElements() * std::max(element_bytes(dot.getType()) / 4, 1);
}

/// The register words of the accumulators that are live together with that of `dot`.
int64_t live_words(DotOp dot) {
  int64_t words = accumulator_words(dot);
  auto loop = dot->getParentOfType<mlir::scf::ForOp>();
  if (!loop) return words;
  for (Value yielded : loop.getYieldedValues()) {
    auto last = yielded.getDefiningOp<DotOp>(), link = last;
    while (link && link != dot) link = link.getAcc().getDefiningOp<DotOp>();
    if (last && !link) words += accumulator_words(last);
  }
  return words;
}

const target::MmaRow* row_for(DotOp dot, const Gpu& gpu, std::optional<int> warps) {
  return best_row(product_of(dot, dtype_of(dot.getA().getType())), warps, gpu);
}

bool needs_partial_sums(DotOp dot, const target::MmaRow& row) {
  return row.trusted_depth != 0 && dot.getPrecision() != Precision::fast_ &&
         (constant_bits(dot.getAcc()) != 0U || shape_of(dot.getA().getType())[1] > row.trusted_depth);
}

/// `whole_rows` keeps each row within a warp, which saves trips through shared memory where rows are reduced
/// or feed another dot. Otherwise the squarest share loads the least.
std::optional<Tiling> choose_tiling(DotOp dot, const Gpu& gpu, int warps, bool whole_rows) {
  const target::MmaRow* row = row_for(dot, gpu, warps);
  if (!row) return std::nullopt;
  const auto a = shape_of(dot.getA().getType());
  Tiling tiling{row, a[0], dot.getType().getDimSize(1), a[1], 1, 1, warps / row->warps}, best = tiling;
  // Warps that share rows would each make the same left operand.
  whole_rows |= row->asynchronous || (turns_operands(gpu) && makes_left_operand(dot, gpu));
  const auto cost = [&](const Tiling& t) {
    const int64_t rows = t.m / t.along_m, columns = t.team_columns();
    return std::pair(rows * columns, whole_rows ? rows : rows + columns);
  };
  const int64_t unit = column_unit(*row);
  for (tiling.along_m = 1; tiling.along_m <= tiling.teams; ++tiling.along_m)
    for (tiling.along_n = 1; tiling.along_n <= tiling.teams; ++tiling.along_n)
      if (tiling.teams % (tiling.along_m * tiling.along_n) == 0 &&
          tiling.m % (tiling.along_m * row->m) == 0 && tiling.n % (tiling.along_n * unit) == 0 &&
          cost(tiling) < cost(best))
        best = tiling;
  return best;
}

class Planner {
 public:
  Planner(GridOp grid, const Gpu& gpu) : grid_(grid), gpu_(gpu), dots_(all_of_kind<DotOp>(grid)) {
    whole_rows_ = llvm::any_of(dots_, takes_a_product);
  }

  LogicalResult run() {
    const int threads = grid_.getThreads() ? threads_of(grid_) : choose_threads();
    if (threads < 1 || threads > gpu_.max_threads)
      return mlir::emitError(grid_.getLoc())
             << "threads=" << threads << " is more than a block can have here; "
             << "use at most " << gpu_.max_threads << ", or leave it out";
    // Tiles are held by whole warps, and no result depends on how many.
    const int warps = static_cast<int>(llvm::divideCeil(threads, gpu_.lanes));
    if (const int64_t blocks = !grid_.getThreads() && dots_.empty() ? lean_blocks(grid_, threads, gpu_) : 0)
      grid_->setAttr(kLeanAttr, mlir::Builder(grid_).getI64IntegerAttr(blocks));
    grid_.setThreads(warps * gpu_.lanes);
    for (DotOp dot : dots_) {
      if (registers_needed(dot, warps) > registers_free(warps)) {
        if (share_of(dot, warps) > registers_free(warps) || !dot.getScales().empty())
          return refuse(dot, warps);
        mlir::emitRemark(dot.getLoc()) << "matrix instructions cannot share this tile out among "
                                       << warps * gpu_.lanes << " threads, so it runs as plain multiply-adds";
      } else if (auto tiling = choose_tiling(dot, gpu_, warps, whole_rows_)) {
        if (needs_partial_sums(dot, *tiling->row))
          tiling->partial_columns = room_for_partial_sums(dot, *tiling->row, warps);
        tiling->attach_to(dot, gpu_);
      } else {
        mlir::emitRemark(dot.getLoc()) << "no matrix instruction takes this product's types and tile sizes, "
                                          "so it runs as plain multiply-adds";
      }
    }
    return mlir::success();
  }

 private:
  [[nodiscard]] int registers_free(int warps) const {
    const int threads = warps * gpu_.lanes;
    const auto roles = role_budget(threads, gpu_);
    return (roles ? roles->consumer : std::min(gpu_.max_thread_registers, gpu_.registers / threads)) -
           kWorkingRegisters;
  }

  [[nodiscard]] int64_t registers_needed(DotOp dot, int warps) const {
    const auto tiling = choose_tiling(dot, gpu_, warps, whole_rows_);
    return share_of(dot, tiling ? tiling->along_m * tiling->along_n * tiling->row->warps : warps);
  }

  /// In columns. The registers that are kept for other work hold the narrowest instruction's.
  [[nodiscard]] int64_t room_for_partial_sums(DotOp dot, const target::MmaRow& row, int warps) const {
    const int64_t spare = registers_free(warps) - registers_needed(dot, warps), unit = column_unit(row);
    return std::max(spare / layout::count_of(row.c.registers) * row.n / unit * unit, unit);
  }

  [[nodiscard]] int64_t share_of(DotOp dot, int64_t warps) const {
    return llvm::divideCeil(live_words(dot), warps * gpu_.lanes);
  }

  LogicalResult refuse(DotOp dot, int warps) const {
    return mlir::emitError(dot.getLoc())
           << "the accumulator cannot fit in registers: this " << dot.getType().getDimSize(0) << "x"
           << dot.getType().getDimSize(1) << " " << std::string(name_of(dtype_of(dot.getType()))) << " tile"
           << (live_words(dot) > accumulator_words(dot) ? ", with the others that its loop carries," : "")
           << " needs " << share_of(dot, warps) << " in each of " << warps * gpu_.lanes
           << " threads, and at most " << registers_free(warps) << " are free; use smaller tiles";
  }

  int choose_threads() {
    if (!dots_.empty()) return warps_for_dots() * gpu_.lanes;
    int64_t iterations = 1;
    grid_.walk([&](ParallelOp loop) {
      int64_t count = 1;
      for (Value extent : loop.getExtents())
        count = std::min<int64_t>(
            count * std::min<Bits>(constant_bits(extent).value_or(kLoopThreads), kLoopThreads), kLoopThreads);
      iterations = std::max(iterations, count);
    });
    return std::max(threads_for_tiles(grid_, gpu_), static_cast<int>(llvm::PowerOf2Ceil(iterations)));
  }

  int warps_for_dots() {
    DotOp largest = *llvm::max_element(dots_, [](DotOp a, DotOp b) { return live_words(a) < live_words(b); });
    const target::MmaRow* row = row_for(largest, gpu_, std::nullopt);
    const int64_t rows = largest.getType().getDimSize(0);
    int preferred =
        live_words(largest) > int64_t{4} * gpu_.lanes * kComfortableAccumulator / (row ? 1 : 2) ? 8 : 4;
    // Two teams or more keep an asynchronous unit busy while one of them does other work.
    if (row && row->asynchronous) {
      const int64_t strips = rows / row->m;
      preferred = row->warps * (strips % 2 == 0 ? 2 : strips == 3 ? 3 : 1);
      if (const int64_t alone = registers_needed(largest, row->warps);
          preferred == row->warps && alone > kCrowdedAccumulator &&
          registers_needed(largest, 2 * preferred) < alone)
        preferred *= 2;
    } else if (row && whole_rows_ && rows % (8 * int64_t{row->m}) == 0) {
      preferred = 8;
    }
    // The last are for tiles that only such a count divides.
    for (const int warps : {preferred, 8, 12, 16, 10, 11, 13, 14, 17})
      if (warps * gpu_.lanes <= gpu_.max_threads && llvm::all_of(dots_, [&](DotOp dot) {
            return registers_needed(dot, warps) <= registers_free(warps);
          }))
        return warps;
    return 8;
  }

  GridOp grid_;
  const Gpu& gpu_;
  llvm::SmallVector<DotOp> dots_;
  bool whole_rows_ = false;
};

}  // namespace

LogicalResult plan(GridOp grid, const Gpu& gpu) {
  for (AtomicOp atomic : all_of_kind<AtomicOp>(grid))
    if (!is_tile(atomic.getType()) && !is_per_iteration(atomic)) widen_scalar_atomic(atomic);
  return Planner(grid, gpu).run();
}

}  // namespace tw::passes::gpu
