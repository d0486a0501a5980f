#include "passes/gpu/shared_memory.h"
#include "passes/gpu/tiling.h"
#include "passes/threads/lowering.h"

namespace tw::passes::threads {
namespace {

using namespace ir;

/// A channel's part of shared memory.
class RingMemory {
 public:
  RingMemory(Lowering& l, Value channel)
      : op(channel.getDefiningOp<ChannelOp>()), l_(l), stages_(op.getStages()) {}

  Expr full_barrier(Expr slot) {
    return l_.address_of(op) + stages_ * gpu::slot_bytes(op.getType().getBuffers()) +
           slot * gpu::kMbarrierBytes;
  }
  Expr empty_barrier(Expr slot) { return full_barrier(slot + stages_); }

  void bind(mlir::ValueRange buffers, Expr slot) {
    const auto offsets = gpu::slot_offsets(op.getType().getBuffers());
    const Expr start = l_.address_of(op) + slot * offsets.back();
    for (auto [buffer, type, offset] : llvm::zip(buffers, op.getType().getBuffers(), offsets))
      l_.buffers[buffer] = {type, start + offset};
  }

  /// The slot that `cursor` stands at and the parity of its lap; the cursor moves on.
  std::pair<Expr, Expr> step(Value cursor) {
    Thread& t = l_.t;
    const Expr slot = stages_ == 1 ? t.i32(0) : t.get(cursor, t.i32(0)), parity = t.get(cursor, t.i32(1));
    const Expr wraps = equal(slot, stages_ - 1);
    t.set(cursor, t.i32(0), t.select(wraps, t.i32(0), slot + 1));
    t.set(cursor, t.i32(1), t.select(wraps, parity ^ 1, parity));
    return {slot, parity};
  }

  /// The warps that release a slot with one arrival. A product brings its team together and reads for all of
  /// it. A warp that reads for itself, or may meet no product between its wait and its release, speaks for
  /// itself.
  int warps_per_arrival() {
    int warps = 1;
    for (mlir::Operation* wait : llvm::make_filter_range(op->getUsers(), llvm::IsaPred<WaitOp>)) {
      const auto always_runs = [&](mlir::Operation* reader) {
        return llvm::isa<MmaOp>(reader) && reader->getBlock() == wait->getBlock();
      };
      const auto product = llvm::find_if(wait->getUsers(), always_runs);
      if (product == wait->user_end() || !llvm::all_of(wait->getUsers(), llvm::IsaPred<MmaOp, ClearSharedOp>))
        return 1;
      warps = gpu::Tiling::of(*product, l_.t.gpu).value_or(gpu::Tiling()).row->warps;
    }
    return warps;
  }

  ChannelOp op;

 private:
  Lowering& l_;
  int64_t stages_;
};

/// The last tile of an odd count is alone in its pair of persistent blocks, and then releases for both.
Expr has_partner(Thread& t, mlir::Operation* step) {
  auto loop = step->getParentOfType<mlir::scf::ForOp>();
  while (loop && !loop->hasAttr(gpu::kBlockLoopAttr)) loop = loop->getParentOfType<mlir::scf::ForOp>();
  return loop ? (t(loop.getInductionVar()) ^ 1) < t(loop.getUpperBound()) : t.boolean(true);
}

}  // namespace

void lower(Lowering& l, ChannelOp op) {
  Thread& t = l.t;
  const auto cursor = [&](llvm::StringRef name) {
    const Value array = t.array(t.getI32Type(), 2, name);
    for (const int field : {0, 1}) t.set(array, t.i32(field), t.i32(0));
    return array;
  };
  l.cursors[op] = {cursor("acquiring"), cursor("waiting"), op.getEngine() ? cursor("releasing") : Value()};
  if (!op.getEngine()) return;
  RingMemory ring(l, op);
  const Expr arrivals =
      (op.getSharers() ? t(op.getSharers()) : t.i32(1)) * (t.crew.warps / ring.warps_per_arrival());
  t.when(equal(t.index, 0), [&] {
    t.each(op.getStages(), [&](Expr slot) {
      t.call("mbarrier_init", {ring.full_barrier(slot), t.i32(1)});
      t.call("mbarrier_init", {ring.empty_barrier(slot), arrivals});
    });
  });
}

void lower(Lowering& l, AcquireOp op) {
  RingMemory ring(l, op.getChannel());
  const auto [slot, parity] = ring.step(l.cursors.at(op.getChannel()).acquire);
  ring.bind(op.getBuffers(), slot);
  if (!ring.op.getEngine()) return;
  const Expr full = ring.full_barrier(slot);
  int64_t bytes = 0;
  for (Value buffer : op.getBuffers()) {
    bytes += gpu::bytes_of(llvm::cast<SharedType>(buffer.getType()));
    l.fill_barriers[buffer] = full;
  }
  // A new barrier counts as having finished the lap before the first, so that lap does not wait.
  l.t.call("mbarrier_wait", {ring.empty_barrier(slot), parity ^ 1});
  l.t.call("mbarrier_expect", {full, l.t.i32(bytes)});
}

void outlive_sharers(Lowering& l, ChannelOp channel) {
  if (!channel.getSharers()) return;
  RingMemory ring(l, channel);
  l.t.each(channel.getStages(), [&](Expr /*slot*/) {
    const auto [slot, parity] = ring.step(l.cursors.at(channel).acquire);
    l.t.call("mbarrier_wait", {ring.empty_barrier(slot), parity ^ 1});
  });
}

void lower(Lowering& l, CommitOp op) {
  if (RingMemory(l, op.getChannel()).op.getEngine()) return;
  start_held_copies(l);
  l.t.call("copy_commit");
}

void lower(Lowering& l, WaitOp op) {
  RingMemory ring(l, op.getChannel());
  const auto [slot, parity] = ring.step(l.cursors.at(op.getChannel()).wait);
  ring.bind(op.getBuffers(), slot);
  if (ring.op.getEngine()) return l.t.call("mbarrier_wait", {ring.full_barrier(slot), parity});
  // All slots but one are on their way, and this is the oldest.
  l.t.call("copy_wait", {}, static_cast<int>(ring.op.getStages()) - 2);
}

void lower(Lowering& l, ReleaseOp op) {
  Thread& t = l.t;
  RingMemory ring(l, op.getChannel());
  if (!ring.op.getEngine()) return;
  const Expr barrier = ring.empty_barrier(ring.step(l.cursors.at(op.getChannel()).release).first);
  const int warps = ring.warps_per_arrival();
  if (warps == 1) t.call("warp_barrier");
  const Expr member = t.index % (int64_t{warps} * t.crew.lanes);
  if (!ring.op.getSharers())
    return t.when(equal(member, 0), [&] { t.call("mbarrier_arrive", barrier.value); });
  t.when(member < t(ring.op.getSharers()), [&] {
    const Expr receiver = t.block + t.select(has_partner(t, op), member, t.i32(0));
    t.call("mbarrier_arrive_at", {barrier, receiver % t.grid.getCluster()});
  });
}

}  // namespace tw::passes::threads
