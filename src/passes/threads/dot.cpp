#include "passes/gpu/shared_memory.h"
#include "passes/gpu/tiling.h"
#include "passes/gpu/windows.h"
#include "passes/threads/lowering.h"
#include "passes/threads/packed.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using gpu::Tiling;

/// With fewer steps the fences cost more than the overlap gains.
constexpr int kWidenedStretch = 4;

/// One step of the depth at a time, each thread multiplies its rows of `a` by its columns of `b`.
void multiply_and_add(Lowering& l, DotOp op, Value acc) {
  Thread& t = l.t;
  const Fragment& layout = gpu::layout_of(op.getResult());
  const mlir::Type sum = op.getType().getElementType();
  const std::pair<int64_t, int64_t> depth = gpu::depth_taken(op);
  t.repeat(t.i32(depth.second), [&](Expr turn) {
     const Expr k = turn + depth.first;
     Value lines[2];
     for (const int axis : {0, 1}) {
       const Buffer buffer = l.buffers.at(op->getOperand(axis));
       const Fragment line = layout.collapsed(1 - axis);
       const int64_t count = layout::count_of(line.registers), width = buffer.vector_width(line, t.gpu);
       const int64_t extent = op.getType().getDimSize(axis);
       lines[axis] = t.array(buffer.type.getTile().getElementType(), count, axis == 0 ? "a" : "b");
       t.each(count / width, [&](Expr vector) {
         Expr place[] = {k, k};
         place[axis] = t.position(line, vector * width, axis);
         if (line.extent_along(axis) > extent) place[axis] = min(place[axis], extent - width);
         t.call("load_shared", {t.at(lines[axis], vector * width), buffer.address(place)}, width);
       });
     }
     t.each(layout::count_of(layout.registers), [&](Expr r) {
       const auto factor = [&](int axis) {
         const auto varies = [&](const layout::Digit& digit) { return digit.axis == axis; };
         return t.convert(t.get(lines[axis], keeping_digits(layout.registers, r, varies)), sum);
       };
       const Expr a = factor(0), b = factor(1);
       t.set(acc, r, t.binary(Binary::add_, t.get(acc, r), t.binary(Binary::mul_, a, b)));
     });
   })->setAttr(kUnrollAttr, t.getI32IntegerAttr(t.gpu.multiply_add_unroll));
}

/// An operand that the matrix unit reads from shared memory. Its axis `outer` is the one that is not the
/// depth.
class Descriptor {
 public:
  Descriptor(Thread& t, Buffer buffer, int outer, const Tiling& tiling) : buffer_(buffer), outer_(outer) {
    const int64_t swizzle = buffer.type.getSwizzle(), panel = gpu::rows_of(buffer.type) * swizzle;
    const Expr team_start =
        offset_along(tiling.accumulator().warps, t.warp / tiling.row->warps * tiling.row->warps, outer);
    start_ =
        t.call_for(t.getI64Type(), "wgmma_descriptor", {(buffer.base + offset(team_start, t.i32(0))).value},
                   swizzle, transposed() ? panel : int64_t{16}, gpu::kSwizzleRows * swizzle);
  }

  [[nodiscard]] bool transposed() const { return buffer_.type.getInner() == outer_; }
  [[nodiscard]] Expr at(Expr outer, Expr depth) const {
    return start_ + (offset(outer, depth) / 16).to_i64();
  }

 private:
  /// Rows are multiples of eight here, where a swizzle changes nothing.
  [[nodiscard]] Expr offset(Expr outer, Expr depth) const {
    const int64_t swizzle = buffer_.type.getSwizzle();
    const Expr row = transposed() ? depth : outer,
               column = (transposed() ? outer : depth) * element_bytes(buffer_.type);
    return column / swizzle * (gpu::rows_of(buffer_.type) * swizzle) + row * swizzle + column % swizzle;
  }

  Buffer buffer_;
  int outer_;
  Expr start_;
};

/// The instructions that make one step of the depth of an asynchronous product.
class Instructions {
 public:
  Instructions(Lowering& l, MmaOp op, const Tiling& tiling)
      : count(tiling.strips() * tiling.team_columns() / tiling.instruction_columns()),
        registers(register_count(op.getType()) / count),
        stretch(tiling.k / tiling.row->k),
        t_(l.t),
        tiling_(tiling),
        b_(l.t, l.buffers.at(op.getB()), 1, tiling) {
    if (is_tile(op.getA().getType())) {
      a_held_ = l.tiles.registers(op.getA());
      mlir::Operation* source = op.getA().getDefiningOp();
      if (source && is_packed(source) && tiling.strips() == 1 && tiling.partial_columns == 0)
        stretch = std::gcd<int64_t>(stretch, kWidenedStretch);
      pin(t_.i32(0));
    } else {
      a_.emplace(t_, l.buffers.at(op.getA()), 0, tiling);
    }
  }

  /// Has the registers of `a` for one stretch computed by now.
  void pin(Expr number) {
    const int64_t size = stretch * tiling_.strips() * layout::count_of(tiling_.row->a.registers);
    t_.call("pin", t_.at(a_held_, number * size), size);
  }

  void issue(Expr n, Expr step, Value into, Expr accumulate) {
    const target::MmaRow& row = *tiling_.row;
    const mlir::Type element = type_of(row.operand, t_.getContext());
    const int64_t columns = tiling_.instruction_columns(), pieces = count / tiling_.strips();
    const Expr strip = n / pieces, b = b_.at(n % pieces * columns, step * row.k);
    if (a_)
      return t_.call(row.callee,
                     {into, a_->at(strip * (row.m * tiling_.along_m), step * row.k), b, accumulate}, columns,
                     element, a_->transposed(), b_.transposed());
    const Expr first = (strip * (tiling_.k / row.k) + step) * layout::count_of(row.a.registers);
    t_.call(row.callee + "_from_registers", {into, t_.at(a_held_, first), b, accumulate}, columns, element,
            b_.transposed());
  }

  /// How many there are, and the accumulator's registers that each updates.
  const int64_t count, registers;
  /// The steps of the depth that start together. Those of one stretch run while `a` is widened for the next.
  int64_t stretch;

 private:
  Thread& t_;
  Tiling tiling_;
  Descriptor b_;
  std::optional<Descriptor> a_;
  Value a_held_;
};

void add_partial_sums(Thread& t, Instructions& instructions, const Tiling& tiling, Value acc,
                      Expr overwrites) {
  const int64_t all_steps = tiling.k / tiling.row->k;
  int64_t steps = tiling.row->trusted_depth / tiling.row->k;
  while (all_steps % steps != 0) --steps;
  const mlir::Type sum = type_of(tiling.row->accumulator, t.getContext());
  t.each(all_steps / steps, [&](Expr stretch) {
    t.each(instructions.count, [&](Expr n) {
      const Value partial = t.array(sum, instructions.registers, "partial");
      t.call("wgmma_fence");
      t.each(steps, [&](Expr step) { instructions.issue(n, stretch * steps + step, partial, step > 0); });
      t.call("wgmma_commit");
      t.call("wgmma_wait", {}, 0);
      t.call("pin", partial, instructions.registers);
      const Value totals = t.at(acc, n * instructions.registers);
      t.each(instructions.registers, [&](Expr r) {
        const Expr total = t.select(overwrites & equal(stretch, 0), t.zero(sum), t.get(totals, r));
        t.set(totals, r, t.binary(Binary::add_, total, t.get(partial, r)));
      });
      // Otherwise the additions drift below the next instructions, which then need more registers.
      t.call("pin", totals, instructions.registers);
    });
  });
}

/// Whether the sum that `begin` starts is carried by a loop, and then stored with no arithmetic.
bool is_only_stored(BeginOp begin) {
  auto loop = llvm::dyn_cast<mlir::scf::ForOp>(*begin->user_begin());
  if (!loop) return false;
  Value sum = loop.getTiedLoopResult(&*begin->use_begin());
  while (sum.hasOneUse() && llvm::isa<AwaitOp, TransposeOp, ConvertOp>(*sum.user_begin()))
    sum = sum.user_begin()->getResult(0);
  return llvm::all_of(sum.getUsers(), llvm::IsaPred<StoreOp, StoreBoxesOp>);
}

/// Each team has a barrier, at which it waits and the team before it arrives.
class Turns {
 public:
  explicit Turns(Thread& t) : t_(t), warps_(t.gpu.mma_rows.front().warps), teams_(t.crew.warps / warps_) {}

  Expr is_last() { return equal(team(), teams_ - 1); }
  void take() { t_.call("barrier", {team() + kFirstBarrier, threads()}); }
  void pass() { t_.call("barrier_arrive", {(team() + 1) % teams_ + kFirstBarrier, threads()}); }

 private:
  /// After the block's and the consumers'.
  static constexpr int kFirstBarrier = 2;

  Expr team() { return t_.warp / warps_; }
  Expr threads() { return t_.i32(2 * warps_ * t_.crew.lanes); }

  Thread& t_;
  int64_t warps_, teams_;
};

}  // namespace

void lower(Lowering& l, DotOp op) {
  const Value acc = l.tiles.take(op.getAccMutable(), "acc");
  if (const auto tiling = Tiling::of(op, l.t.gpu))
    multiply_in_registers(l, op, *tiling, acc);
  else
    multiply_and_add(l, op, acc);
  l.tiles.bind(op, acc);
}

void lower(Lowering& l, BeginOp op) {
  const mlir::Type tile = op.getType().getTile();
  if (op.getInitial()) {
    const Value acc = l.tiles.take(op->getOpOperand(0), "acc");
    l.t.call("pin", acc, register_count(tile));
    return l.tiles.bind(op, acc);
  }
  // The toolchain clears new registers that a loop may read, but not ones that an earlier tile left behind.
  // Those stay taken to the tile's end, so its epilogue must need no others.
  const mlir::OpBuilder::InsertionGuard guard(l.t);
  if (mlir::Operation* parent = op->getParentOp(); parent->hasAttr(gpu::kBlockLoopAttr) && is_only_stored(op))
    l.t.setInsertionPoint(parent);
  l.tiles.bind(op, l.tiles.fresh(tile, "acc"));
}

void lower(Lowering& l, MmaOp op) {
  Thread& t = l.t;
  const Tiling tiling = Tiling::of(op, t.gpu).value_or(Tiling());
  const Value acc = l.tiles.registers(op.getAcc());
  l.tiles.bind(op, acc);
  auto begin = op.getAcc().getDefiningOp<BeginOp>();
  const Expr overwrites =
      op.getOverwrites() ? t(op.getOverwrites()) : t.boolean(begin && !begin.getInitial());
  Instructions instructions(l, op, tiling);
  if (tiling.partial_columns != 0) return add_partial_sums(t, instructions, tiling, acc, overwrites);

  for (int64_t first = 0; first < tiling.k / tiling.row->k; first += instructions.stretch) {
    if (first > 0) instructions.pin(t.i32(first / instructions.stretch));
    t.call("wgmma_fence");
    t.each(instructions.stretch, [&](Expr step) {
      const Expr accumulate = (step + first > 0) | t.negation(overwrites);
      t.each(instructions.count, [&](Expr n) {
        instructions.issue(n, step + first, t.at(acc, n * instructions.registers), accumulate);
      });
    });
  }
  t.call("wgmma_commit");
}

void lower(Lowering& l, AwaitOp op) {
  const Value acc = l.tiles.registers(op.getInput());
  // The work that was put under the product must stay there.
  mlir::Operation* last = op.getInput().getDefiningOp();
  if (op.getKeep() == 0 && last && op->getPrevNode() != last && !llvm::isa<AwaitOp>(op->getPrevNode()))
    l.t.call("keep_order");
  l.t.call("wgmma_wait", {}, static_cast<int>(op.getKeep()));
  l.t.call("pin", acc, register_count(op.getType()));
  l.tiles.bind(op, acc);
}

void lower(Lowering& l, TakeTurnOp /*op*/) { Turns(l.t).take(); }
void lower(Lowering& l, PassTurnOp /*op*/) { Turns(l.t).pass(); }

void start_turns(Lowering& l) {
  if (!gpu::contains<TakeTurnOp>(l.t.grid)) return;
  Turns turns(l.t);
  l.t.when(turns.is_last(), [&] { turns.pass(); });
}

}  // namespace tw::passes::threads
