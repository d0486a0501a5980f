// Copies by the copy engine.
#include "passes/gpu/shared_memory.h"
#include "passes/gpu/tiling.h"
#include "passes/threads/lowering.h"

namespace tw::passes::threads {
namespace {

using namespace ir;

/// Appends the coordinates of the box that lies `row` and `column` from `corner`.
llvm::SmallVector<Value> with_coordinates(llvm::SmallVector<Value> arguments, mlir::ValueRange corner,
                                          size_t row_axis, Expr row, Expr column) {
  for (auto [axis, start] : llvm::enumerate(corner))
    arguments.push_back(axis == 0          ? (*row.maker)(start) + column
                        : axis == row_axis ? (*row.maker)(start) + row
                                           : start);
  return arguments;
}

/// `arguments` start with the box's address, the map and the barrier.
void load_own_box(Thread& t, LoadBoxesOp op, llvm::SmallVector<Value> arguments, size_t rank) {
  if (op.getOnce()) arguments.insert(arguments.begin() + 3, op.getOnce());
  t.call(op.getOnce() ? "tma_load_hinted" : "tma_load", arguments, static_cast<int>(rank));
}

/// Fills a buffer whose rows come from `runs` places.
void load_runs(Lowering& l, LoadBoxesOp op, int64_t runs) {
  Thread& t = l.t;
  const Buffer buffer = l.buffers.at(op.getBuffer());
  const auto box = op.getMap().getDefiningOp<TensorMapOp>().getBox();
  const int64_t all_rows = gpu::rows_of(buffer.type), run_rows = all_rows / runs, rows = box[op.getRowAxis()];
  const int64_t swizzle = buffer.type.getSwizzle(),
                panels = gpu::bytes_of(buffer.type) / (all_rows * swizzle);
  for (int64_t run = 0; run < runs; ++run)
    t.each(run_rows / rows * panels, [&](Expr n) {
      const Expr row = n / panels * rows, panel = n % panels;
      const Expr to = buffer.base + (panel * all_rows + row + run * run_rows) * swizzle;
      load_own_box(t, op,
                   with_coordinates({to, op.getMap(), l.fill_barriers.at(op.getBuffer())},
                                    op.getCorner().slice(run * box.size(), box.size()), op.getRowAxis(), row,
                                    panel * box[0]),
                   box.size());
    });
}

/// The way of an accumulator through `staging`, in boxes of a warp's 16 rows.
class BoxSender {
 public:
  BoxSender(Lowering& l, StoreBoxesOp store)
      : t_(l.t),
        store_(store),
        map_(store.getMap().getDefiningOp<TensorMapOp>()),
        staging_(l.buffers.at(store.getStaging())),
        per_box_(map_.getBox()[store.getRowAxis()] * map_.getBox()[0] / l.t.crew.lanes) {}

  [[nodiscard]] int64_t count() { return register_count(store_.getValue().getType()) / per_box_; }

  void send(Expr n, Value values, llvm::ArrayRef<Value> corner) {
    Thread& t = t_;
    const Fragment& layout = gpu::layout_of(store_.getValue());
    const int inner = static_cast<int>(store_.getInner()), columns = layout.registers.front().axis;
    int64_t shape[2];
    shape[inner] = map_.getBox()[0];
    shape[1 - inner] = map_.getBox()[store_.getRowAxis()];
    const auto tile = mlir::RankedTensorType::get(shape, store_.getValue().getType().getElementType());
    const int64_t warp_bytes = gpu::bytes_of(staging_.type) / t.crew.warps;
    const int64_t places = per_box_ * t.crew.lanes * element_bytes(tile) < warp_bytes ? 2 : 1;
    const Buffer box{SharedType::get(t.getContext(), tile, inner, static_cast<int>(map_.getSwizzle())),
                     staging_.base + t.warp * warp_bytes + n % places * (warp_bytes / 2)};

    // The first box waits for all of an earlier store, whichever half that used last.
    t.when(equal(n, 0), [&] { t.in_one_lane([&] { t.call("tma_store_wait", {}, 0); }); });
    t.when(n >= places, [&] { t.in_one_lane([&] { t.call("tma_store_wait", {}, places - 1); }); });
    t.call("warp_barrier");
    t.each(per_box_ / 8, [&](Expr square) {
      Expr place[2];
      place[1 - columns] = t.lane / 8 % 2 * 8;
      place[columns] = square * 16 + t.lane / 16 * 8;
      place[1 - inner] = place[1 - inner] + t.lane % 8;
      t.call("store_matrices", {box.address(place), t.at(values, n * per_box_ + square * 8)},
             inner != columns);
    });
    t.call("proxy_fence");
    t.call("warp_barrier");
    t.in_one_lane([&] {
      const auto start = [&](int axis) {
        return offset_along(layout.warps, t.warp, axis) + offset_along(layout.registers, n * per_box_, axis);
      };
      t.call("tma_store",
             with_coordinates({map_, box.base}, corner, store_.getRowAxis(), start(1 - inner), start(inner)),
             static_cast<int>(corner.size()));
      t.call("tma_store_commit");
    });
  }

 private:
  Thread& t_;
  StoreBoxesOp store_;
  TensorMapOp map_;
  Buffer staging_;
  int64_t per_box_;
};

StoreBoxesOp store_through(Value staging) {
  return llvm::cast<StoreBoxesOp>(*llvm::find_if(staging.getUsers(), llvm::IsaPred<StoreBoxesOp>));
}

/// The registers in which the deferred store through `staging` waits, declared beside that buffer.
HeldStore held_store(Lowering& l, Value staging) {
  HeldStore& held = l.held_stores[staging];
  if (held.words) return held;
  Thread& t = l.t;
  const mlir::OpBuilder::InsertionGuard guard(t);
  t.setInsertionPointAfterValue(staging);
  StoreBoxesOp store = store_through(staging);
  held = {t.array(t.getI32Type(), gpu::register_words(store.getValue().getType()), "held"),
          t.array(t.getI32Type(), std::ssize(store.getCorner()), "corner"),
          t.array(t.getI32Type(), 1, "sent")};
  t.set(held.sent, t.i32(0), t.i32(BoxSender(l, store).count()));
  return held;
}

}  // namespace

void lower(Lowering& l, LoadBoxesOp op) {
  Thread& t = l.t;
  const Buffer buffer = l.buffers.at(op.getBuffer());
  const auto box = op.getMap().getDefiningOp<TensorMapOp>().getBox();
  const int64_t rows = box[op.getRowAxis()], box_bytes = rows * buffer.type.getSwizzle();
  const int64_t count = gpu::bytes_of(buffer.type) / box_bytes, per_panel = gpu::rows_of(buffer.type) / rows;
  if (const int64_t runs = std::ssize(op.getCorner()) / std::ssize(box); runs > 1)
    return load_runs(l, op, runs);
  const auto load = [&](Expr first, int64_t step, Value receivers) {
    t.each(llvm::divideCeil(count, step), [&](Expr turn) {
      const Expr n = first + turn * step, row = n % per_panel * rows, column = n / per_panel * box[0];
      llvm::SmallVector<Value> arguments{buffer.base + n * box_bytes, op.getMap(),
                                         l.fill_barriers.at(op.getBuffer())};
      if (receivers) arguments.push_back(receivers);
      const size_t corner = arguments.size();
      arguments = with_coordinates(arguments, op.getCorner(), op.getRowAxis(), row, column);
      // A box that is not needed comes from the start of its axis, which is more likely inside the tensor.
      const auto keep_inside = [&](Value& coordinate, Expr offset, Value needed) {
        if (needed) coordinate = t.select(offset < max(t(needed), 1), coordinate, t.i32(0));
      };
      if (per_panel > 1) keep_inside(arguments[corner + op.getRowAxis()], row, op.getNeededRows());
      if (count > per_panel) keep_inside(arguments[corner], column, op.getNeededColumns());
      t.when(count % step == 0 ? t.boolean(true) : n < count, [&] {
        if (!receivers) return load_own_box(t, op, arguments, box.size());
        t.call("tma_load_multicast", arguments, static_cast<int>(box.size()));
      });
    });
  };
  const auto load_all = [&] { load(t.i32(0), 1, Value()); };
  if (op.getMulticast() == 1) return load_all();
  const auto load_share = [&] {
    const int64_t group = op.getMulticast(), spacing = op.getSpacing(), cluster = t.grid.getCluster();
    const Expr rank = t.block % cluster, position = rank / spacing % group;
    int receivers = 0;
    for (int64_t member = 0; member < group; ++member) receivers |= 1 << (member * spacing);
    const Expr first_member = group == cluster ? t.i32(0) : rank - position * spacing;
    load(position, group, t.binary(Binary::shl_, t.i32(receivers), first_member));
  };
  t.when(op.getAlone() ? t(op.getAlone()) : t.boolean(false), load_all, load_share);
}

void lower(Lowering& l, StoreBoxesOp op) {
  Thread& t = l.t;
  const Value values = l.tiles.registers(op.getValue());
  const llvm::SmallVector<Value> corner(op.getCorner());
  if (!op.getDeferred()) {
    BoxSender sender(l, op);
    return t.each(sender.count(), [&](Expr n) { sender.send(n, values, corner); });
  }
  const HeldStore held = held_store(l, op.getStaging());
  t.call("to_words", {held.words, values}, gpu::register_words(op.getValue().getType()));
  for (auto [axis, start] : llvm::enumerate(corner))
    t.set(held.corner, t.i32(static_cast<int64_t>(axis)), start);
  t.set(held.sent, t.i32(0), t.i32(0));
}

void lower(Lowering& l, SendBoxesOp op) {
  Thread& t = l.t;
  const HeldStore held = held_store(l, op.getStaging());
  StoreBoxesOp store = store_through(op.getStaging());
  BoxSender sender(l, store);
  const Expr sent = t.get(held.sent, t.i32(0));
  t.when(sent < sender.count(), [&] {
    const auto corner = llvm::map_to_vector(llvm::seq(std::ssize(store.getCorner())), [&](int64_t axis) {
      return t.get(held.corner, t.i32(axis)).value;
    });
    const mlir::Type tile = store.getValue().getType();
    const Value values = l.tiles.fresh(tile);
    t.call("from_words", {values, held.words}, gpu::register_words(tile));
    // Registers have no run-time index, so each box has its own branch.
    t.each(sender.count(), [&](Expr n) {
      t.when(op.getAll() ? sent <= n : equal(sent, n), [&] { sender.send(n, values, corner); });
    });
    t.set(held.sent, t.i32(0), op.getAll() ? t.i32(sender.count()) : sent + 1);
  });
}

}  // namespace tw::passes::threads
