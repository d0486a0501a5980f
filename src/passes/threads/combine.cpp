// Reductions and scans: first within a thread, then across lanes by shuffles, then across warps through
// shared memory.
#include "passes/gpu/shared_memory.h"
#include "passes/threads/misaligned.h"
#include "passes/threads/packed.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using layout::Digit;

/// One scalar for each input of the operation.
using Tuple = llvm::SmallVector<Value>;

/// What reductions and scans share. A "total" is what a thread has combined for one position of the other
/// axes.
class Combining {
 public:
  Combining(Lowering& l, mlir::Operation* op, int axis)
      : l(l),
        t(l.t),
        op(op),
        axis(axis),
        layout(gpu::layout_of(op->getOperand(0))),
        others(layout.collapsed(axis)),
        total_count(layout::count_of(others.registers)),
        totals(arrays(total_count, "total")) {}

  Tuple arrays(int64_t count, llvm::StringRef name) {
    return llvm::map_to_vector(op->getResultTypes(), [&](mlir::Type type) {
      return t.array(mlir::getElementTypeOrSelf(type), count, name);
    });
  }
  static Tuple map(mlir::ValueRange values, llvm::function_ref<Value(Value)> function) {
    return llvm::map_to_vector(values, function);
  }
  Tuple get(const Tuple& arrays, Expr index) {
    return map(arrays, [&](Value array) { return t.get(array, index); });
  }
  void set(const Tuple& arrays, Expr index, mlir::ValueRange values) {
    for (auto [array, value] : llvm::zip(arrays, values)) t.set(array, index, value);
  }
  Tuple select(Expr condition, mlir::ValueRange if_true, mlir::ValueRange if_false) {
    Tuple chosen;
    for (auto [a, b] : llvm::zip(if_true, if_false)) chosen.push_back(t.select(condition, a, b));
    return chosen;
  }
  Tuple inputs(Expr r) {
    return map(op->getOperands().take_front(op->getNumResults()),
               [&](Value tile) { return l.tiles.element(tile, r); });
  }
  Tuple shuffle(llvm::StringRef kind, const Tuple& values, Expr lane) {
    return map(values, [&](Value value) { return t.call_for(value.getType(), kind, {value, lane}); });
  }

  Tuple combine(const Tuple& earlier, const Tuple& later) {
    mlir::Block& body = op->getRegion(0).front();
    mlir::IRMapping mapping;
    mapping.map(body.getArguments(), llvm::to_vector(llvm::concat<const Value>(earlier, later)));
    for (mlir::Operation& step : body.without_terminator()) t.clone(step, mapping);
    return map(body.getTerminator()->getOperands(),
               [&](Value value) { return mapping.lookupOrDefault(value); });
  }

  Expr total_of(Expr r) {
    return keeping_digits(layout.registers, r, [&](const Digit& digit) { return !digit.moves_along(axis); });
  }
  /// The rank of `number` among the registers, lanes or warps that differ only along the axis.
  Expr rank_along(const layout::Digits& digits, Expr number) {
    if (digits.empty()) return t.i32(0);
    return keeping_digits(digits, number, [&](const Digit& digit) { return digit.moves_along(axis); });
  }

  /// Publishes the totals of the lanes with `holds_total`, then calls `use(n, table)` with arrays of every
  /// warp's total `n`.
  void exchange(Expr holds_total, llvm::function_ref<void(Expr, const Tuple&, int64_t)> use) {
    const llvm::SmallVector<SharedType> tables = gpu::exchange_buffers(op);
    if (tables.empty()) return;
    const llvm::SmallVector<int64_t> offsets = gpu::slot_offsets(tables);
    const int64_t warps = shape_of(tables[0])[1];
    const auto address = [&](size_t input, Expr n, Expr warp) {
      Expr row = t.i32(0);
      for (int other = 0; other < std::ssize(shape_of(op->getOperand(0).getType())); ++other)
        if (other != axis) row = row * others.extent_along(other) + t.position(others, n, other);
      return Buffer{tables[input], l.address_of(op) + offsets[input]}.address({row, warp});
    };
    t.when(holds_total & t.is_first_holder(layout), [&] {
      t.each(total_count, [&](Expr n) {
        for (size_t input = 0; input < totals.size(); ++input)
          t.call("store_shared",
                 {address(input, n, rank_along(layout.warps, t.warp)), t.at(totals[input], n)}, 1);
      });
    });
    t.barrier();
    t.each(total_count, [&](Expr n) {
      const Tuple table = arrays(warps, "partial");
      for (size_t input = 0; input < totals.size(); ++input) {
        const int64_t width = std::gcd<int64_t>(warps, t.gpu.max_vector_bytes / element_bytes(tables[input]));
        t.each(warps / width, [&](Expr vector) {
          t.call("load_shared", {t.at(table[input], vector * width), address(input, n, vector * width)},
                 width);
        });
      }
      use(n, table, warps);
    });
  }

  Lowering& l;
  Thread& t;
  mlir::Operation* op;
  const int axis;
  const Fragment layout, others;
  const int64_t total_count;
  const Tuple totals;
};

bool combines_only_by(ReduceOp op, Binary kind) {
  mlir::Block& body = op.getCombiner().front();
  auto step = body.getTerminator()->getOperand(0).getDefiningOp<BinaryOp>();
  return op.getNumResults() == 1 && step && step.getKind() == kind &&
         llvm::all_of(body.getArguments(),
                      [&](Value side) { return llvm::is_contained(step->getOperands(), side); });
}

/// Whether `op` only adds 32-bit numbers, and all the lanes of a warp lie along its axis.
bool sums_whole_warps(ReduceOp op, const Combining& c) {
  return combines_only_by(op, Binary::add_) && element_bytes(op.getType(0)) == 4 &&
         llvm::all_of(c.layout.lanes, [&](const Digit& digit) { return digit.moves_along(c.axis); });
}

/// The mask of a reduction's input, if it may end inside a long run. Nearly all runs are whole, and a branch
/// for each is cheaper than a select for each element.
MaskOp mask_within_runs(Lowering& l, ReduceOp op, int64_t run) {
  constexpr int64_t kLongRun = 8;
  auto mask = op.getInputs()[0].getDefiningOp<MaskOp>();
  const bool pays = mask && op.getInputs().size() == 1 && !l.tiles.array_of(mask) &&
                    mask.getAxis() == op.getAxis() && run >= kLongRun &&
                    l.t.integers.divisor(mask.getValid()) % run != 0;
  return pays ? mask : MaskOp();
}

/// If `op` is the maximum of widened 16-bit floats or of their sizes, takes each thread's two at a time.
bool takes_maxima_in_pairs(ReduceOp op, Combining& c) {
  Thread& t = c.t;
  Value input = op.getInputs()[0];
  const int64_t count = register_count(input.getType());
  if (!t.gpu.pair_maxima || !combines_only_by(op, Binary::max_) || c.layout.run_along(c.axis) % 2 != 0 ||
      count < 4 * c.total_count || c.layout.extent_along(c.axis) != shape_of(input.getType())[c.axis])
    return false;
  auto size = input.getDefiningOp<UnaryOp>();
  if (size && size.getKind() != Unary::abs_) return false;
  auto widened = before_renaming(size ? size.getInput() : input).getDefiningOp<ConvertOp>();
  if (!widened || !c.l.tiles.widens_packed(widened)) return false;

  const Value halves = c.l.tiles.array_of(before_renaming(widened.getInput()));
  const mlir::Type half = mlir::getElementTypeOrSelf(widened.getInput());
  const Value pairs = array_of_words(t, half, 2 * c.total_count, "most");
  t.each(count / 2, [&](Expr pair) {
    const Expr r = pair * 2;
    const Value into = t.at(pairs, c.total_of(r) * 2), from = t.at(halves, r);
    t.when(
        equal(c.rank_along(c.layout.registers, r), 0),
        [&] { t.call("shift_vector", {into, from, from, t.i32(0)}, 2); },
        [&] { t.call("max_pair", {into, from}, static_cast<bool>(size)); });
  });
  t.each(2 * c.total_count, [&](Expr n) {
    Value wide = t.call_for(t.getF32Type(), "widen_half", {t.at(pairs, n / 2 * 2), n % 2}, 0);
    if (size) wide = t.make<UnaryOp>(Unary::abs_, wide);
    c.set(c.totals, n / 2, c.combine(c.get(c.totals, n / 2), {wide}));
  });
  return true;
}

}  // namespace

void lower(Lowering& l, ReduceOp op) {
  Thread& t = l.t;
  Combining c(l, op, static_cast<int>(op.getAxis()));
  const int64_t extent = shape_of(op.getInputs()[0].getType())[c.axis];

  t.each(c.total_count, [&](Expr n) { c.set(c.totals, n, op.getIdentities()); });
  const auto add = [&](Expr r, const Tuple& values) {
    const Expr n = c.total_of(r), real = t.is_below(c.layout, r, c.axis, t.i32(extent));
    c.set(c.totals, n, c.combine(c.get(c.totals, n), c.select(real, values, op.getIdentities())));
  };
  const int64_t count = layout::count_of(c.layout.registers), run = c.layout.run_along(c.axis);
  if (MaskOp mask = mask_within_runs(l, op, run)) {
    t.each(count / run, [&](Expr vector) {
      const auto add_run = [&](Value tile) {
        t.each(run, [&](Expr e) { add(vector * run + e, {l.tiles.element(tile, vector * run + e)}); });
      };
      t.when(
          t.is_below(c.layout, vector * run + (run - 1), c.axis, t.narrowed(mask.getValid())),
          [&] { add_run(mask.getInput()); }, [&] { add_run(mask); });
    });
  } else if (!takes_maxima_in_pairs(op, c)) {
    t.each(count, [&](Expr r) { add(r, c.inputs(r)); });
  }

  const bool at_once = t.gpu.warp_sums && sums_whole_warps(op, c);
  if (at_once)
    t.each(c.total_count, [&](Expr n) {
      const Value own = t.get(c.totals[0], n);
      t.set(c.totals[0], n, t.call_for(own.getType(), "warp_sum", own));
    });
  int64_t weight = 1;
  for (const Digit& digit : c.layout.lanes) {
    for (int64_t bit = weight; !at_once && digit.moves_along(c.axis) && bit < weight * digit.extent; bit *= 2)
      t.each(c.total_count, [&](Expr n) {
        const Tuple own = c.get(c.totals, n), other = c.shuffle("shuffle_xor", own, t.i32(bit));
        const Expr is_earlier = op.getCommutative() ? t.boolean(true) : equal(t.lane & bit, 0);
        c.set(c.totals, n, c.combine(c.select(is_earlier, own, other), c.select(is_earlier, other, own)));
      });
    weight *= digit.extent;
  }

  c.exchange(equal(c.rank_along(c.layout.lanes, t.lane), 0), [&](Expr n, const Tuple& table, int64_t warps) {
    c.set(c.totals, n, c.get(table, t.i32(0)));
    t.each(warps - 1,
           [&](Expr w) { c.set(c.totals, n, c.combine(c.get(c.totals, n), c.get(table, w + 1))); });
  });
  for (auto [result, array] : llvm::zip(op.getResults(), c.totals)) l.tiles.bind(result, array);
  l.tiles.begin_era();
}

void lower(Lowering& l, ScanOp op) {
  Thread& t = l.t;
  Combining c(l, op, static_cast<int>(op.getAxis()));
  const int64_t count = layout::count_of(c.layout.registers);
  const Tuple results = c.arrays(count, "scanned"), before = c.arrays(c.total_count, "before");
  const auto prepend_before = [&](Expr has_earlier) {
    t.when(has_earlier, [&] {
      t.each(count,
             [&](Expr r) { c.set(results, r, c.combine(c.get(before, c.total_of(r)), c.get(results, r))); });
    });
  };

  t.each(count, [&](Expr r) {
    const Expr n = c.total_of(r);
    const Tuple next = c.inputs(r);
    t.when(
        equal(c.rank_along(c.layout.registers, r), 0), [&] { c.set(c.totals, n, next); },
        [&] { c.set(c.totals, n, c.combine(c.get(c.totals, n), next)); });
    c.set(results, r, c.get(c.totals, n));
  });

  // The layout is ordered, so at most one digit of the lanes moves along the axis.
  int64_t stride = 1, lanes = 1;
  for (const Digit& digit : c.layout.lanes) {
    if (digit.moves_along(c.axis)) lanes = digit.extent;
    if (lanes == 1) stride *= digit.extent;
  }
  const Expr rank = c.rank_along(c.layout.lanes, t.lane);
  const auto from_earlier_lane = [&](Expr n, int64_t distance) {
    return c.shuffle("shuffle", c.get(c.totals, n), max(t.lane - distance * stride, 0));
  };
  if (lanes > 1) {
    t.each(c.total_count, [&](Expr n) {
      for (int64_t distance = 1; distance < lanes; distance *= 2) {
        const Tuple own = c.get(c.totals, n);
        c.set(c.totals, n, c.select(rank >= distance, c.combine(from_earlier_lane(n, distance), own), own));
      }
      c.set(before, n, from_earlier_lane(n, 1));
    });
    prepend_before(rank > 0);
  }

  const Expr warp_rank = c.rank_along(c.layout.warps, t.warp);
  c.exchange(equal(rank, lanes - 1), [&](Expr n, const Tuple& table, int64_t warps) {
    c.set(before, n, c.get(table, t.i32(0)));
    t.each(warps - 2, [&](Expr w) {
      t.when(w + 1 < warp_rank, [&] { c.set(before, n, c.combine(c.get(before, n), c.get(table, w + 1))); });
    });
  });
  prepend_before(warp_rank > 0);
  for (auto [result, array] : llvm::zip(op.getResults(), results)) l.tiles.bind(result, array);
}

}  // namespace tw::passes::threads
