#include "passes/threads/place.h"

#include "passes/gpu/misaligned_layout.h"

namespace tw::passes::threads {

using namespace ir;
using analysis::Access;

namespace {

/// Whether `index` counts the blocks, or is the start of one of the tiles, that cover `size`.
bool starts_inside(Value index, Value size) {
  const auto binary = [](Value value, Binary kind) {
    auto op = value.getDefiningOp<BinaryOp>();
    return op && op.getKind() == kind ? op : BinaryOp();
  };
  if (auto block = index.getDefiningOp<BlockIndexOp>()) return block.getExtent() == size;
  BinaryOp start = binary(index, Binary::mul_);
  auto block = start ? start.getLhs().getDefiningOp<BlockIndexOp>() : nullptr;
  BinaryOp count = block ? binary(block.getExtent(), Binary::floor_div_) : nullptr;
  BinaryOp padded = count ? binary(count.getLhs(), Binary::add_) : nullptr;
  const auto tile = static_cast<int64_t>(padded ? constant_bits(start.getRhs()).value_or(0) : 0);
  return tile > 0 && padded.getLhs() == size && constant_bits(count.getRhs()) == static_cast<Bits>(tile) &&
         constant_bits(padded.getRhs()) == static_cast<Bits>(tile - 1);
}

}  // namespace

Place::Place(Lowering& l, Access access, Fragment layout, int64_t most_elements)
    : l_(l), access_(std::move(access)), layout_(std::move(layout)), inner_(access_.contiguous_axis()) {
  Thread& t = l.t;
  scalars_inside_ = t.boolean(true);
  Expr offset = t.i64(0);
  for (int axis = 0; axis < std::ssize(access_.shape); ++axis) {
    const bool implied = access_.ends_at_edge(axis, t.integers);
    ranges_.push_back({.low = t.i32(0),
                       .limit = implied ? t.i32(access_.shape[axis]) : t.narrowed(access_.valid[axis]),
                       .start = {},
                       .room = {}});
  }
  for (auto [axis, index, size, stride] : view_axes()) {
    if (is_tile(index.getType())) continue;
    // An index that is far outside stays so when clamped, and then nothing below overflows.
    constexpr int64_t kFar = int64_t{1} << 62, kNear = int64_t{1} << 31;
    const analysis::Range known = t.integers.range(index);
    const Expr start = known.within(-kFar / 2, kFar / 2) ? t(index) : min(max(t(index), -kFar), kFar);
    const Expr first = axis < 0 ? start : start + t.thread_offset(layout_, axis).to_i64();
    const bool safe = known.within(-kNear, kNear) && t.integers.range(stride).within(-kNear, kNear);
    offset = t.binary(Binary::add_, offset, t.binary(Binary::mul_, first, stride, safe));
    if (axis < 0) {
      scalars_inside_ = scalars_inside_ & is_inside(index, start, size);
      continue;
    }
    Span& span = ranges_[axis];
    const int64_t capacity = access_.shape[axis];
    if (capacity == 1 && starts_inside(index, size)) continue;
    span.start = start;
    span.room = room_from(index, start, size, capacity);
    span.limit = min(span.limit, span.room);
    if (known.min < 0) span.low = max(span.low, t.narrowed(max(min(t.i64(0) - start, capacity), 0)));
  }
  origin_ = t.at(access_.view.getBase(), offset);
  choose_width(most_elements);
}

Expr Place::room_from(Value index, Expr start, Value size, int64_t capacity) {
  Thread& t = l_.t;
  // A round bound keeps what is known of the result's divisors.
  constexpr int64_t kRound = 1024;
  const auto most = static_cast<int64_t>(llvm::alignTo(capacity + t.gpu.max_vector_bytes, kRound));
  const Expr room = t(size) - start;
  return t.narrowed(min(starts_inside(index, size) ? room : max(room, 0), most));
}

void Place::keep_origin() { origin_ = l_.t.call_for(origin_.getType(), "keep_address", origin_); }

Value Place::pointer(Expr r) {
  Thread& t = l_.t;
  Expr offset = t.i64(0);
  for (auto [axis, index, size, stride] : view_axes()) {
    if (axis >= 0) offset = offset + offset_along(layout_.registers, r, axis).to_i64() * t(stride);
    // An index that is outside may overflow here; its pointer is never used.
    if (is_tile(index.getType()))
      offset = t.binary(Binary::add_, offset, t.binary(Binary::mul_, l_.tiles.element(index, r), stride));
  }
  return t.at(origin_, offset);
}

Expr Place::is_present(Expr r, int ignoring) {
  Thread& t = l_.t;
  Expr present = scalars_inside_;
  for (auto [axis, range] : llvm::enumerate(ranges_)) {
    if (std::cmp_equal(axis, ignoring)) continue;
    present = present & t.is_below(layout_, r, static_cast<int>(axis), range.limit);
    if (constant_bits(range.low) != 0U)
      present = present & (t.position(layout_, r, static_cast<int>(axis)) >= range.low);
  }
  for (auto [axis, index, size, stride] : view_axes())
    if (is_tile(index.getType())) present = present & is_inside(index, l_.tiles.element(index, r), size);
  return present;
}

Expr Place::is_whole(Expr r) {
  const Expr low = ranges_[inner()].low;
  const Expr whole = is_present(r, inner()) & has_left(r, l_.t.i32(width));
  return constant_bits(low) == 0U ? whole : whole & (l_.t.position(layout_, r, inner()) >= low);
}

analysis::Range Place::row_lengths() const { return l_.t.integers.range(ranges_[inner()].limit); }

Expr Place::left_in_row(Expr r) { return ranges_[inner()].limit - l_.t.position(layout_, r, inner()); }

Expr Place::has_left(Expr r, Expr count) {
  return surely_has_left(r, l_.t.integers.range(count).max) |
         (offset_along(layout_.registers, r, inner()) <= left_in_row(l_.t.i32(0)) - count);
}

Expr Place::surely_has_left(Expr r, int64_t count) {
  return l_.t.is_below_in_all_threads(layout_, r, inner(), row_lengths().min - count + 1);
}

Expr Place::ends_within(Expr r, int64_t length, Expr lead) {
  return l_.t.negation(surely_has_left(r, length)) &
         equal((left_in_row(l_.t.i32(0)) + lead) & -length, offset_along(layout_.registers, r, inner()));
}

std::pair<Expr, Expr> Place::margins(int64_t most) {
  Thread& t = l_.t;
  const Span& span = ranges_[inner()];
  // Another block may be writing there, and scratch may hold nothing there yet.
  if (!span.room.value || analysis::root_of(access_.view).getDefiningOp() ||
      analysis::is_written_in(access_.view, t.grid))
    return {t.i32(0), t.i32(0)};
  return {t.narrowed(min(span.start, most)), min(span.room - span.limit, most)};
}

void Place::for_each_vector(Expr first, int64_t count, llvm::function_ref<void(Expr)> prepare,
                            llvm::function_ref<void(Expr, Expr, int64_t, Expr)> move) {
  Thread& t = l_.t;
  t.each(count / width, [&](Expr vector) {
    const Expr r = first + vector * width;
    prepare(r);
    if (!may_cut) return move(r, t.i32(0), width, is_present(r));
    move(r, t.i32(0), width, is_whole(r));
    t.when(is_present(r) & ends_within(r, width, t.i32(0)),
           [&] { t.each(width - 1, [&](Expr e) { move(r, e, 1, left_in_row(r) > e); }); });
  });
}

llvm::SmallVector<std::tuple<int, Value, Value, Value>> Place::view_axes() {
  return llvm::to_vector_of<std::tuple<int, Value, Value, Value>>(
      llvm::zip(access_.axes, access_.indices, access_.view.getSizes(), access_.view.getStrides()));
}

Expr Place::is_inside(Value index, Expr value, Value size) {
  const bool is_below = starts_inside(index, size) || l_.t.integers.difference(index, size).max < 0;
  const Expr below = is_below ? l_.t.boolean(true) : value < l_.t(size);
  return l_.t.integers.range(index).min >= 0 ? below : below & (value >= 0);
}

void Place::choose_width(int64_t most_elements) {
  if (!inner_) return;
  const int inner = *inner_;
  for (Value index : access_.indices) {
    auto repeated = index.getDefiningOp<BroadcastOp>();
    if (is_tile(index.getType()) && !(repeated && repeated.getInput().getType().getDimSize(inner) == 1))
      return;
  }
  analysis::Integers& integers = l_.t.integers;
  width = std::gcd(std::gcd(layout_.run_along(inner), access_.aligned_elements(integers)), most_elements);
  may_cut = integers.divisor(ranges_[inner].limit) < width;
  const int64_t run = std::gcd(layout_.run_along(inner), most_elements);
  if (gpu::straddles_vectors(access_, run, integers)) misaligned_width = run;
}

}  // namespace tw::passes::threads
