#include "passes/threads/tiles.h"

#include "passes/gpu/tile_threads.h"
#include "passes/threads/packed.h"
#include "passes/threads/runs.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using gpu::layout_of;
using mlir::Operation;

constexpr int kDeepestExpression = 24, kMostPositionTerms = 32;
/// A thread with more elements of a tile than this is short of registers.
constexpr int64_t kComfortableElements = 32;

bool costs_nothing(Operation* op) {
  return llvm::isa<SplatOp, IotaOp, BroadcastOp, ReshapeOp, TransposeOp>(op);
}

/// Whether an `i64` tile only adds and subtracts positions and scalars, few enough and small enough not to
/// wrap.
bool is_position(Value tile, analysis::Integers& integers, int& budget) {
  constexpr int64_t kLargest = INT64_MAX / kMostPositionTerms;
  Operation* op = tile.getDefiningOp();
  --budget;
  if (!op || budget < 0) return false;
  if (llvm::isa<IotaOp, SplatOp>(op)) return integers.range(tile).within(-kLargest, kLargest);
  auto sum = llvm::dyn_cast<BinaryOp>(op);
  return (sum ? sum.getKind() == Binary::add_ || sum.getKind() == Binary::sub_ : costs_nothing(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return is_position(operand, integers, budget); });
}

}  // namespace

Expr operand_register(Operation* op, Expr r) {
  if (auto slice = llvm::dyn_cast<SliceOp>(op)) {
    for (auto [start, step] : llvm::zip(slice.getStarts(), slice.getSteps())) r = r * step + start;
    return r;
  }
  auto broadcast = llvm::dyn_cast<BroadcastOp>(op);
  if (!broadcast) return r;
  return keeping_digits(layout_of(broadcast.getType()).registers, r, [&](const layout::Digit& digit) {
    return broadcast.getInput().getType().getDimSize(digit.axis) != 1;
  });
}

Tiles::Position Tiles::position(Value tile, Expr r) {
  Operation* op = tile.getDefiningOp();
  if (llvm::isa<SplatOp>(op)) return {t_(op->getOperand(0)), t_.i32(0)};
  if (auto iota = llvm::dyn_cast<IotaOp>(op))
    return {t_.i64(0), t_.position(layout_of(tile), r, static_cast<int>(iota.getAxis()))};
  const Position a = position(op->getOperand(0), operand_register(op, r));
  auto sum = llvm::dyn_cast<BinaryOp>(op);
  if (!sum) return a;
  const Position b = position(sum.getRhs(), r);
  return {t_.binary(sum.getKind(), a.common, b.common, true), t_.binary(sum.getKind(), a.own, b.own, true)};
}

bool Tiles::widens_packed(Operation* op) const {
  auto convert = llvm::dyn_cast<ConvertOp>(op);
  return convert && dtype_of(convert.getType()) == float32 &&
         arrays_.contains(before_renaming(convert.getInput())) &&
         llvm::is_contained({float16, bfloat16}, dtype_of(convert.getInput().getType())) &&
         holds_pairs(convert.getType());
}

/// A row of 16-bit numbers stays packed until each use, and so takes half the registers. That also holds for
/// the row shifted or scaled.
bool Tiles::is_better_repeated(Operation* op) const {
  if (register_count(op->getResult(0).getType()) <= kComfortableElements ||
      op->isUsedOutsideOfBlock(op->getBlock()) || op->getBlock()->getOps<ReduceOp>().empty())
    return false;
  Operation* row = gpu::before_shift_or_scale(op->getResult(0)).getDefiningOp();
  return (row == op || repeated_.contains(row)) && widens_packed(row);
}

void Tiles::define(Operation* local_op) {
  const Value tile = local_op->getResult(0);
  int depth = 1;
  for (Value operand : local_op->getOperands()) depth = std::max(depth, depths_.lookup(operand) + 1);
  Operation* user = tile.hasOneUse() ? *tile.user_begin() : nullptr;
  const bool computed_once = user && user->getBlock() == local_op->getBlock() && !costs_nothing(user);
  // Only whole tiles are made in runs, so such a result waits only for a loop, which takes it whole. A slice
  // never waits: it reads other registers than its own, which a loop may be overwriting.
  const bool can_wait =
      !llvm::isa<SliceOp>(local_op) &&
      (!RunCall::of(local_op) || llvm::isa_and_nonnull<mlir::scf::ForOp, mlir::scf::YieldOp>(user));
  int budget = kMostPositionTerms;
  const bool is_free = costs_nothing(local_op) ||
                       (dtype_of(tile.getType()) == int64 && is_position(tile, t_.integers, budget));
  if (is_better_repeated(local_op)) repeated_.insert(local_op);
  if (is_free || repeated_.contains(local_op) || postponed_.contains(local_op) ||
      (computed_once && can_wait && !is_packed(local_op) && depth < kDeepestExpression)) {
    depths_[tile] = depth;
    return;
  }
  bind(tile, registers(tile));
}

Expr Tiles::element(Value value, Expr r) {
  if (!is_tile(value.getType())) return t_(value);
  if (const Value array = arrays_.lookup(value)) return t_.get(array, r);
  return compute(value.getDefiningOp(), r);
}

Expr Tiles::compute(Operation* op, Expr r) {
  const mlir::Type type = op->getResult(0).getType(), scalar = mlir::getElementTypeOrSelf(type);
  const Fragment& layout = layout_of(type);
  if (auto iota = llvm::dyn_cast<IotaOp>(op))
    return t_.convert(t_.position(layout, r, static_cast<int>(iota.getAxis())), scalar);
  if (costs_nothing(op) || llvm::isa<SliceOp>(op)) return element(op->getOperand(0), operand_register(op, r));
  if (widens_packed(op))
    return t_.call_for(scalar, "widen_half",
                       {t_.at(arrays_.at(before_renaming(op->getOperand(0))), r / 2 * 2), r % 2},
                       repeated_.contains(op) ? era_ : 0);
  if (auto mask = llvm::dyn_cast<MaskOp>(op)) {
    // One comparison serves a run that the valid size cannot cut.
    const int axis = static_cast<int>(mask.getAxis());
    const int64_t run = std::gcd(layout.run_along(axis), t_.integers.divisor(mask.getValid()));
    const Expr valid = t_.is_below(layout, r / run * run, axis, t_.narrowed(mask.getValid()));
    return t_.select(valid, element(mask.getInput(), r), mask.getFill());
  }
  if (auto compare = llvm::dyn_cast<CompareOp>(op);
      compare && dtype_of(compare.getLhs().getType()) == int64) {
    // Positions are compared in 32 bits, once what the whole tile has in common is moved to one side.
    int budget = kMostPositionTerms;
    if (is_position(compare.getLhs(), t_.integers, budget) &&
        is_position(compare.getRhs(), t_.integers, budget)) {
      const Position a = position(compare.getLhs(), r), b = position(compare.getRhs(), r);
      constexpr int64_t kFar = int64_t{1} << 30;
      return t_.compare(compare.getKind(), a.own - b.own,
                        min(max(b.common - a.common, -kFar), kFar).to_i32());
    }
  }
  mlir::IRMapping scalars;
  for (Value operand : op->getOperands())
    if (!scalars.contains(operand)) scalars.map(operand, element(operand, r).value);
  Value result = t_.clone(*op, scalars)->getResult(0);
  result.setType(scalar);
  return t_(result);
}

Value Tiles::fresh(mlir::Type tile, llvm::StringRef name) {
  return t_.array(mlir::getElementTypeOrSelf(tile), register_count(tile), name);
}

void Tiles::write(Value array, Value tile) {
  if (!arrays_.contains(tile) && is_packed(tile.getDefiningOp()))
    return write_packed(t_, *this, array, tile.getDefiningOp());
  write_part(array, tile, t_.i32(0), register_count(tile.getType()));
}

void Tiles::write_part(Value array, Value tile, Expr first, int64_t count) {
  if (const Value from = t_.gpu.word_copies ? arrays_.lookup(tile) : Value()) {
    const int64_t bytes = element_bytes(tile.getType()),
                  width = std::gcd(count, t_.gpu.max_vector_bytes / bytes);
    if (bytes < 4 && width * bytes >= 4)
      return t_.each(count / width, [&](Expr vector) {
        t_.call("copy_words", {t_.at(array, vector * width), t_.at(from, first + vector * width)}, width);
      });
  }
  const auto runs =
      arrays_.contains(tile) || !is_tile(tile.getType()) ? std::nullopt : RunCall::of(tile.getDefiningOp());
  if (runs && count % runs->length == 0)
    return t_.each(count / runs->length, [&](Expr run) {
      runs->make(t_, *this, t_.at(array, run * runs->length), first + run * runs->length);
    });
  t_.each(count, [&](Expr r) { t_.set(array, r, element(tile, first + r)); });
}

Value Tiles::registers(Value tile) {
  if (const Value array = arrays_.lookup(tile)) return array;
  const Value array = fresh(tile.getType());
  write(array, tile);
  return array;
}

Value Tiles::take(mlir::OpOperand& use, llvm::StringRef name) {
  Value tile = use.get();
  const Value own = arrays_.lookup(tile);
  if (own && tile.hasOneUse() && tile.getParentBlock() == use.getOwner()->getBlock()) return own;
  const Value array = fresh(tile.getType(), name);
  write(array, tile);
  return array;
}

bool Tiles::reads(Value tile, Value array) const {
  if (const Value own = arrays_.lookup(tile)) return own == array;
  return is_tile(tile.getType()) && llvm::any_of(tile.getDefiningOp()->getOperands(),
                                                 [&](Value operand) { return reads(operand, array); });
}

void Tiles::assign(llvm::ArrayRef<std::pair<Value, Value>> arrays_and_tiles) {
  llvm::SmallVector<std::tuple<Value, Value, int64_t>> deferred;
  for (auto [position, pair] : llvm::enumerate(arrays_and_tiles)) {
    const Value array = pair.first, tile = pair.second;
    if (arrays_.lookup(tile) == array) continue;
    const bool still_read = llvm::any_of(arrays_and_tiles.drop_front(position + 1),
                                         [&](const auto& later) { return reads(later.second, array); });
    const Value destination = still_read ? fresh(tile.getType(), "next") : array;
    write(destination, tile);
    if (still_read) deferred.emplace_back(array, destination, register_count(tile.getType()));
  }
  for (const auto& copy : deferred)
    t_.each(std::get<2>(copy), [&](Expr r) { t_.set(std::get<0>(copy), r, t_.get(std::get<1>(copy), r)); });
}

}  // namespace tw::passes::threads
