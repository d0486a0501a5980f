// The state of `to_threads`, and the lowering of each kind of operation. Each builds where `t` stands.
#pragma once

#include "passes/gpu/tiling.h"
#include "passes/threads/load_batches.h"
#include "passes/threads/tiles.h"

namespace tw::passes::threads {

/// A buffer at a known address in shared memory.
struct Buffer {
  ir::SharedType type;
  Expr base;
  /// The row in whose lane order it holds its inner axis, if any; see passes/gpu/lane_order.h.
  const target::MmaRow* order = nullptr;
  /// If it holds only a window of a tile, where that starts and the tile's shape; see passes/gpu/windows.h.
  llvm::SmallVector<int64_t, 2> starts = {}, whole = {};

  /// The coordinates in the buffer of a tile's registers.
  [[nodiscard]] Fragment stored(const Fragment& layout) const;
  /// The byte offset of the element at these coordinates.
  [[nodiscard]] Expr offset(llvm::ArrayRef<Expr> coordinates) const;
  [[nodiscard]] Expr address(llvm::ArrayRef<Expr> coordinates) const { return base + offset(coordinates); }
  /// How many of a thread's registers one access can move.
  [[nodiscard]] int64_t vector_width(const Fragment& layout, const target::Gpu& gpu) const;
};

/// Where each side of a channel stands in its ring: arrays that hold a slot and the parity of its lap.
struct Cursors {
  Value acquire, wait, release;
};

/// The arrays of a deferred store: its tile, its corner, and how many of its boxes have left.
struct HeldStore {
  Value words, corner, sent;
};

struct Lowering {
  Lowering(ir::GridOp grid, const target::Gpu& gpu)
      : t(grid, gpu), tiles(t), batches(load_batches(grid, gpu)) {}

  /// The address that `allocate` gave to what `owner` keeps in shared memory.
  Expr address_of(mlir::Operation* owner) {
    return t.shared_base + owner->getAttrOfType<mlir::IntegerAttr>(gpu::kOffsetAttr).getInt();
  }

  /// The address of a pointer into shared memory; nothing for any other pointer.
  std::optional<Expr> shared_address(Value pointer);

  Thread t;
  Tiles tiles;
  const llvm::DenseMap<mlir::Operation*, LoadBatch> batches;
  /// Whether the code being lowered is one iteration's or thread's, rather than the block's.
  bool per_iteration = false;
  /// For a store, the loads that have been left to it; see streaming.h.
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<ir::LoadOp, 2>> streamed;
  /// The fills that have been left to the next dot; see passes/gpu/trailing.h.
  std::vector<std::function<void()>> held_copies;
  llvm::DenseMap<Value, Buffer> buffers;
  llvm::DenseMap<Value, Cursors> cursors;
  /// For a buffer being filled by the copy engine, the barrier that counts its bytes.
  llvm::DenseMap<Value, Expr> fill_barriers;
  /// By their staging buffer.
  llvm::DenseMap<Value, HeldStore> held_stores;
};

// iterations.cpp. The callback moves a region's operations to where `t` stands, and lowers them.
using LowerBody = llvm::function_ref<void(mlir::Block&)>;
void lower(Lowering& l, ir::ParallelOp op, LowerBody lower_body);
void lower(Lowering& l, ir::ThreadsOp op, LowerBody lower_body);

// views.cpp
void lower(Lowering& l, ir::LoadOp op);
void lower(Lowering& l, ir::StoreOp op);
void lower(Lowering& l, ir::AtomicOp op);

// fills.cpp
void lower(Lowering& l, ir::FillOp op);
void start_held_copies(Lowering& l);

// shared.cpp
void lower(Lowering& l, ir::SharedOp op);
void lower(Lowering& l, ir::WriteSharedOp op);
void lower(Lowering& l, ir::ReadSharedOp op);
void lower(Lowering& l, ir::ClearSharedOp op);

// combine.cpp
void lower(Lowering& l, ir::ReduceOp op);
void lower(Lowering& l, ir::ScanOp op);

// register_dot.cpp
/// For instructions that take both operands from registers.
void multiply_in_registers(Lowering& l, ir::DotOp op, const gpu::Tiling& tiling, Value acc);

// dot.cpp
void lower(Lowering& l, ir::DotOp op);
void lower(Lowering& l, ir::BeginOp op);
void lower(Lowering& l, ir::MmaOp op);
void lower(Lowering& l, ir::AwaitOp op);
void lower(Lowering& l, ir::TakeTurnOp op);
void lower(Lowering& l, ir::PassTurnOp op);
/// Gives the first team the turn, if the grid takes turns.
void start_turns(Lowering& l);

// channel.cpp
void lower(Lowering& l, ir::ChannelOp op);
void lower(Lowering& l, ir::AcquireOp op);
void lower(Lowering& l, ir::CommitOp op);
void lower(Lowering& l, ir::WaitOp op);
void lower(Lowering& l, ir::ReleaseOp op);
/// Keeps the producer, and so its block, alive until the other block has made its last release of `channel`.
void outlive_sharers(Lowering& l, ir::ChannelOp channel);

// boxes.cpp
void lower(Lowering& l, ir::LoadBoxesOp op);

void lower(Lowering& l, ir::StoreBoxesOp op);
void lower(Lowering& l, ir::SendBoxesOp op);

}  // namespace tw::passes::threads
