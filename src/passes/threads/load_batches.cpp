#include "passes/threads/load_batches.h"

#include "analysis/dependence.h"
#include "passes/gpu/misaligned_layout.h"
#include "passes/threads/streaming.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using mlir::Operation;

/// Nothing is scheduled across the end of a batch, so it must add this much to its largest aligned load. A
/// misaligned one is many small loads, and so can be a batch by itself.
constexpr int64_t kFewestAddedWords = 8;
/// Misaligned rows move in vectors only where a thread has two.
constexpr int64_t kFewestShiftedWords = 8;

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

/// Misaligned rows also take a word for each vector, and registers for their ends and their address.
int64_t words_while_shifting(int64_t words) {
  constexpr int64_t kWordsOfVector = 4, kWordsOfEnds = 12;
  return words + words / kWordsOfVector + kWordsOfEnds;
}

int64_t carried_words(mlir::scf::ForOp loop) {
  int64_t words = 0;
  for (const mlir::Type type : loop.getResultTypes())
    if (is_tile(type)) words += register_count(type) * std::max(element_bytes(type), 4) / 4;
  return words;
}

}  // namespace

llvm::DenseMap<Operation*, LoadBatch> load_batches(GridOp grid, const target::Gpu& gpu) {
  llvm::DenseMap<Operation*, LoadBatch> batches;
  // A product's loop has a schedule of its own.
  if (gpu::contains<DotOp, MmaOp>(grid)) return batches;
  const int64_t registers = std::min(gpu.registers / gpu::threads_of(grid), gpu.max_thread_registers);
  analysis::Integers integers;
  grid.walk([&](mlir::scf::ForOp loop) {
    const int64_t most_words = (registers - carried_words(loop)) / 2;
    for (const LoadBatch& run : runs_in(*loop.getBody())) {
      int64_t words = 0, largest_aligned = 0;
      for (const LoadOp load : run) {
        const int64_t own = std::max<int64_t>(words_loaded(load), 1);
        const bool is_shifted = own >= kFewestShiftedWords && gpu::is_misaligned(load, gpu, integers);
        words += is_shifted ? words_while_shifting(own) : own;
        if (!is_shifted) largest_aligned = std::max(largest_aligned, own);
      }
      if (words - largest_aligned < kFewestAddedWords || words > most_words) continue;
      for (const LoadOp load : run) batches[load] = run;
    }
  });
  return batches;
}

}  // namespace tw::passes::threads
