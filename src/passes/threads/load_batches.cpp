#include "passes/threads/load_batches.h"

#include "analysis/dependence.h"
#include "passes/gpu/misaligned_layout.h"
#include "passes/threads/streaming.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using mlir::Operation;

/// Nothing is scheduled across the end of a batch, so it must add this much to its largest load. Each word
/// of misaligned rows is a load of its own.
constexpr int64_t kFewestAddedWords = 8;

bool can_join_a_batch(LoadOp load) {
  return is_tile(load.getType()) && gpu::is_global(load.getView()) &&
         llvm::none_of(load->getOperandTypes(), is_tile) && path_to_store(load).empty();
}

/// The runs of loads that have only the arithmetic of their places between them, so that none uses another.
llvm::SmallVector<LoadBatch> runs_in(mlir::Block& body) {
  llvm::SmallVector<LoadBatch> runs(1);
  for (Operation& op : body) {
    auto load = llvm::dyn_cast<LoadOp>(op);
    if (load && can_join_a_batch(load))
      runs.back().push_back(load);
    else if (!runs.back().empty() && !analysis::is_scalar_arithmetic(&op))
      runs.emplace_back();
  }
  return runs;
}

}  // namespace

llvm::DenseMap<Operation*, LoadBatch> load_batches(GridOp grid, const target::Gpu& gpu) {
  llvm::DenseMap<Operation*, LoadBatch> batches;
  // A product's loop has a schedule of its own.
  if (gpu::contains<DotOp, MmaOp>(grid)) return batches;
  const int64_t most_words = std::min(gpu.registers / gpu::threads_of(grid), gpu.max_thread_registers) / 2;
  analysis::Integers integers;
  grid.walk([&](mlir::scf::ForOp loop) {
    for (const LoadBatch& run : runs_in(*loop.getBody())) {
      int64_t words = 0, largest = 0;
      for (const LoadOp load : run) {
        const int64_t own = std::max<int64_t>(words_loaded(load), 1);
        words += own;
        if (!gpu::is_misaligned(load, gpu, integers)) largest = std::max(largest, own);
      }
      if (words - largest < kFewestAddedWords || words > most_words) continue;
      for (const LoadOp load : run) batches[load] = run;
    }
  });
  return batches;
}

}  // namespace tw::passes::threads
