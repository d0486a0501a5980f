#include "passes/threads/read_ahead.h"

#include "analysis/dependence.h"
#include "mlir/IR/Dominance.h"
#include "passes/gpu/misaligned_layout.h"
#include "passes/threads/place.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using analysis::Access;
using mlir::Operation;

/// Blocks with less are so many that those ahead have already started.
constexpr int64_t kShortestRowBytes = 6144;

int64_t bytes_loaded(LoadOp load) {
  return mlir::ShapedType::getNumElements(shape_of(load.getType())) * element_bytes(load.getType());
}

/// The arithmetic that leads from the block's number to the place of `load`; nothing if more than that does.
std::optional<llvm::SmallVector<Operation*>> steps_from_block(Thread& t, LoadOp load) {
  auto steps = analysis::steps_in(*load->getBlock(), llvm::to_vector(load->getOperands()));
  auto* const block = llvm::find(steps, t.block.value.getDefiningOp());
  if (block == steps.end()) return std::nullopt;
  steps.erase(steps.begin(), std::next(block));
  return llvm::all_of(steps, analysis::is_scalar_arithmetic) ? std::optional(steps) : std::nullopt;
}

/// Whether `load` takes one long row of a matrix. A vector is more likely a weight that all blocks share.
bool takes_a_long_row(LoadOp load) {
  if (!is_tile(load.getType()) || !gpu::is_global(load.getView())) return false;
  Access access(load, load.getType());
  const std::optional<int> inner = access.contiguous_axis();
  return inner && !access.gathers() && access.indices.size() > 1 && bytes_loaded(load) >= kShortestRowBytes &&
         bytes_loaded(load) == access.shape[*inner] * access.element_bytes();
}

void prefetch_row(Lowering& l, Access access) {
  const int inner = access.contiguous_axis().value_or(0);
  Place place(l, access, {{{access.shape[inner], inner, 1}}, {}, {}}, 1);
  const Expr first = l.t.i32(0);
  l.t.when(place.is_present(first),
           [&] { l.t.call("prefetch_global", {place.pointer(first), place.left_in_row(first)}); });
}

}  // namespace

void read_indices_ahead(Lowering& l, mlir::Block& producer) {
  Thread& t = l.t;
  static constexpr int64_t kMostIndices[] = {256};
  const mlir::DominanceInfo dominance;
  Operation* const wait = &*t.getInsertionPoint();
  llvm::DenseSet<Value> tables;
  producer.walk([&](LoadOp load) {
    Access row(load, load.getType());
    if (!row.shape.empty() || row.indices.empty() || !gpu::is_global(row.view)) return;
    llvm::SmallVector<int32_t> axes(row.axes);
    axes.back() = 0;
    row.axes = axes;
    row.shape = kMostIndices;
    row.valid = {t.i64(kMostIndices[0])};
    row.indices.back() = t.i64(0);
    const auto is_known = [&](Value value) { return dominance.properlyDominates(value, wait); };
    if (row.contiguous_axis() && is_known(row.view) && llvm::all_of(row.indices, is_known) &&
        tables.insert(row.view).second)
      prefetch_row(l, row);
  });
}

void read_ahead(Lowering& l, LoadOp last) {
  Thread& t = l.t;
  if (t.gpu.read_ahead_bytes == 0) return;
  llvm::SmallVector<std::pair<LoadOp, llvm::SmallVector<Operation*>>, 2> streams;
  int64_t bytes = 0;
  for (Operation& op : llvm::make_range(last->getBlock()->begin(), std::next(last->getIterator())))
    if (auto load = llvm::dyn_cast<LoadOp>(op); load && takes_a_long_row(load))
      if (auto steps = steps_from_block(t, load)) {
        streams.emplace_back(load, std::move(*steps));
        bytes += bytes_loaded(load);
      }
  if (streams.empty()) return;

  const int64_t cluster = t.grid.getCluster();
  const auto lead = static_cast<int64_t>(llvm::divideCeil(t.gpu.read_ahead_bytes, bytes * cluster)) * cluster;
  t.when(equal(t.index, 0) & (t.block < t(t.grid.getExtents()[0]).to_i32() - lead), [&] {
    mlir::IRMapping later;
    later.map(t.block.value, (t.block + lead).value);
    for (auto& [load, steps] : streams) {
      for (Operation* step : steps) t.clone(*step, later);
      auto theirs = llvm::cast<LoadOp>(t.clone(*load, later));
      prefetch_row(l, Access(theirs, theirs.getType()));
      theirs.erase();
    }
  });
}

}  // namespace tw::passes::threads
