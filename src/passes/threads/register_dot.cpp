// Dots by matrix instructions that take both operands from registers.
#include "passes/gpu/trailing.h"
#include "passes/gpu/windows.h"
#include "passes/threads/lowering.h"
#include "passes/threads/misaligned.h"
#include "passes/threads/reads.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using gpu::Tiling;

/// Loads `count` registers of `layout`, from `first` on, as 8x8 matrices; `row` is added along axis 0.
void load_matrices(Thread& t, const Buffer& buffer, const Fragment& layout, Value to, Expr first,
                   int64_t count, Expr row) {
  const int inner = buffer.type.getInner();
  const Expr own_matrix = t.lane / 8 % (count / 2) * 2;
  Expr place[2];
  for (const int axis : {0, 1})
    place[axis] = offset_along(layout.warps, t.warp, axis) +
                  offset_along(layout.registers, own_matrix, axis) + (axis == inner ? t.i32(0) : t.lane % 8) +
                  offset_along(layout.registers, first, axis);
  place[0] = place[0] + row;
  t.call("load_matrices", {to, buffer.address(place)}, count / 2, inner != layout.registers[0].axis);
}

/// One call of `row.callee` after another, for the depth of `row`.
void issue_chain(Thread& t, const target::MmaRow& row, Value acc, Value a, Value b,
                 llvm::ArrayRef<Value> scales) {
  for (int64_t link = 0; link < row.chain; ++link) {
    const auto share = [&](Value operand, const Fragment& layout) {
      return link == 0 ? operand
                       : t.at(operand, t.i32(link * layout::count_of(layout.registers) / row.chain));
    };
    llvm::SmallVector<Value> arguments{acc, share(a, row.a), share(b, row.b)};
    arguments.append(scales.begin(), scales.end());
    for (size_t pair = 1; row.swaps_operands && pair < arguments.size(); pair += 2)
      std::swap(arguments[pair], arguments[pair + 1]);
    t.call(row.callee, arguments);
  }
}

class RegisterDot {
 public:
  RegisterDot(Lowering& l, DotOp op, const Tiling& tiling, Value acc)
      : l_(l),
        t_(l.t),
        op_(op),
        tiling_(tiling),
        row_(*tiling.row),
        acc_(acc),
        element_(type_of(row_.operand, t_.getContext())),
        steps_(tiling.k / row_.k),
        pieces_(tiling.team_columns() / row_.n),
        a_size_(layout::count_of(row_.a.registers)),
        b_size_(layout::count_of(row_.b.registers)) {}

  void run_in_order() {
    const Value a_held = is_tile(op_.getA().getType()) ? l_.tiles.registers(op_.getA()) : Value();
    const std::pair<int64_t, int64_t> depth = gpu::depth_taken(op_);
    t_.each(depth.second / row_.k, [&](Expr turn) {
      const Expr step = turn + depth.first / row_.k;
      const Value b = t_.array(element_, pieces_ * b_size_, "b");
      load_b(b, step);
      t_.each(tiling_.strips(), [&](Expr strip) {
        const Value a =
            a_held ? t_.at(a_held, (strip * steps_ + step) * a_size_) : t_.array(element_, a_size_, "a");
        if (!a_held) load_a(a, strip, step);
        multiply(a, b, strip, step);
      });
    });
  }

  /// See passes/gpu/trailing.h. Even and odd steps each have their own registers.
  void run_trailing() {
    const int64_t all_a = tiling_.strips() * a_size_, size = all_a + pieces_ * b_size_;
    const mlir::OpBuilder::InsertionGuard guard(t_);
    mlir::Operation* loop = op_->getParentOp();
    t_.setInsertionPoint(loop);
    const Value both = array_of_words(t_, element_, 2 * size, "operands");
    t_.each(size / b_size_, [&](Expr n) {
      t_.call("fill_vector", {t_.at(both, n * b_size_ + size), t_.zero(element_)}, b_size_);
    });
    const auto a_of = [&](Expr step, Expr strip) { return t_.at(both, step % 2 * size + strip * a_size_); };
    const auto b_of = [&](Expr step) { return t_.at(both, step % 2 * size + all_a); };
    const auto multiply_all = [&](Expr step) {
      t_.each(tiling_.strips(), [&](Expr strip) { multiply(a_of(step, strip), b_of(step), strip, step); });
    };

    t_.setInsertionPoint(op_);
    t_.each(steps_, [&](Expr step) {
      load_b(b_of(step), step);
      t_.each(tiling_.strips(), [&](Expr strip) { load_a(a_of(step, strip), strip, step); });
      t_.when(equal(step, steps_ / 2), [&] { start_held_copies(l_); });
      multiply_all(step + 1);
    });
    t_.setInsertionPointAfter(loop);
    // After no iterations this adds zeros. A branch around it makes ptxas schedule the loop badly.
    multiply_all(t_.i32(1));
  }

 private:
  [[nodiscard]] bool loads_matrices() const { return t_.gpu.matrix_loads && bit_width(row_.operand) == 16; }

  void load_a(Value to, Expr strip, Expr step) {
    const Buffer rows = l_.buffers.lookup(op_.getA());
    if (loads_matrices())
      return load_matrices(t_, rows, tiling_.a(), to, (strip * steps_ + step) * a_size_, a_size_, t_.i32(0));
    read_part(t_, rows, rows.stored({row_.a.registers, row_.a.lanes, tiling_.a().warps}),
              {strip * (row_.m * tiling_.along_m), step * row_.k}, to);
  }

  void load_b(Value to, Expr step) {
    const Buffer& columns = l_.buffers.at(op_.getB());
    if (!loads_matrices())
      return read_part(t_, columns, columns.stored(tiling_.b()), {step * row_.k, t_.i32(0)}, to);
    const int64_t batch = pieces_ % 2 == 0 ? 2 * b_size_ : b_size_;
    t_.each(pieces_ * b_size_ / batch, [&](Expr n) {
      load_matrices(t_, columns, tiling_.b(), t_.at(to, n * batch), n * batch, batch, step * row_.k);
    });
  }

  void multiply(Value a, Value b, Expr strip, Expr step) {
    t_.each(pieces_, [&](Expr turn) {
      // Back and forth, so that each instruction shares an operand with the one before it.
      const Expr n = t_.select(equal(strip % 2, 0), turn, t_.i32(pieces_ - 1) - turn);
      llvm::SmallVector<Value, 2> scales;
      for (auto [side, tile] : llvm::enumerate(op_.getScales()))
        scales.push_back(l_.tiles.element(tile, (side == 0 ? strip : n) * steps_ + step));
      const Value sums = t_.at(acc_, (strip * pieces_ + n) * layout::count_of(row_.c.registers));
      issue_chain(t_, row_, sums, a, t_.at(b, n * b_size_), scales);
    });
  }

  Lowering& l_;
  Thread& t_;
  DotOp op_;
  const Tiling& tiling_;
  const target::MmaRow& row_;
  Value acc_;
  mlir::Type element_;
  /// The instructions along the depth and along a team's columns, and the elements that each takes of a
  /// thread.
  const int64_t steps_, pieces_, a_size_, b_size_;
};

}  // namespace

void multiply_in_registers(Lowering& l, DotOp op, const Tiling& tiling, Value acc) {
  RegisterDot dot(l, op, tiling, acc);
  if (gpu::trails(op, l.t.gpu))
    dot.run_trailing();
  else
    dot.run_in_order();
}

}  // namespace tw::passes::threads
