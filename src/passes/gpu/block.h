// What the GPU passes have settled about a block, and the attributes that carry it between them.
#pragma once

#include "analysis/access.h"
#include "ir/block_ops.h"
#include "ir/maker.h"
#include "ir/numbers.h"
#include "ir/parallel_ops.h"
#include "passes/gpu/passes.h"

namespace tw::passes::gpu {

/// On what takes shared memory, as an `i32`: its byte offset.
inline constexpr llvm::StringLiteral kOffsetAttr = "tw.offset";
/// On the `scf.for` in which a persistent block takes one block of the user's grid after another.
inline constexpr llvm::StringLiteral kBlockLoopAttr = "tw.block_loop";

/// The threads that hold tiles. A producer comes on top of them.
inline int threads_of(GridOp grid) { return static_cast<int>(grid.getThreads().value_or(0)); }
inline layout::Crew crew_of(GridOp grid, const Gpu& gpu) { return {gpu.lanes, threads_of(grid) / gpu.lanes}; }

inline const layout::Fragment& layout_of(mlir::Type type) {
  if (auto pending = llvm::dyn_cast<ir::PendingType>(type)) type = pending.getTile();
  return llvm::cast<ir::FragmentAttr>(llvm::cast<mlir::RankedTensorType>(type).getEncoding()).getLayout();
}
inline const layout::Fragment& layout_of(mlir::Value tile) { return layout_of(tile.getType()); }

inline mlir::RankedTensorType with_layout(mlir::Type tile, const layout::Fragment& layout) {
  return llvm::cast<mlir::RankedTensorType>(tile).cloneWithEncoding(
      ir::FragmentAttr::get(tile.getContext(), layout));
}

inline std::span<const int64_t> as_span(llvm::ArrayRef<int64_t> shape) {
  return {shape.data(), shape.size()};
}

/// The operations of one kind inside `scope`, inner ones first.
template <typename Op>
llvm::SmallVector<Op> all_of_kind(mlir::Operation* scope) {
  llvm::SmallVector<Op> found;
  scope->walk([&](Op op) { found.push_back(op); });
  return found;
}

template <typename... Ops>
bool contains(mlir::Operation* scope) {
  const auto stop_at_one = [](mlir::Operation* op) {
    return llvm::isa<Ops...>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return scope->walk(stop_at_one).wasInterrupted();
}

/// Whether something in `scope` writes memory that other threads can see, or prints.
bool writes_memory(mlir::Operation* scope);

/// The operations that use `memory`, also through views and addresses that are made from it.
llvm::SmallVector<mlir::Operation*> users_through_views(mlir::Value memory);

/// How the registers of a multiprocessor are shared out in a block with a producer.
struct RoleBudget {
  /// The threads that come with the producer: a whole group if it hands registers over, else a warp.
  int producer_threads = 0;
  /// Registers of each thread. `producer` is 0 where nothing is handed over.
  int producer = 0, consumer = 0;
};

/// Nothing, if this many consumers cannot have a producer.
std::optional<RoleBudget> role_budget(int consumers, const Gpu& gpu);

/// The axes of a tile from `inner` outwards.
std::vector<int> inner_first(int inner, size_t rank);

/// How many lanes should share a row of `access`, in runs of `run`: a part of a warp, where a whole one would
/// leave lanes idle and the other parts can take other rows.
int lanes_of_row(analysis::Access& access, int inner, int64_t run, int lanes);

/// A layout in which neighbouring lanes touch neighbouring memory, in vectors as wide as `access` allows.
layout::Fragment coalesced_layout(analysis::Access access, layout::Crew crew, const Gpu& gpu,
                                  analysis::Integers& integers);

}  // namespace tw::passes::gpu
