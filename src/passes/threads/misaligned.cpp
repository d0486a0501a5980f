#include "passes/threads/misaligned.h"

#include "ir/thread_ops.h"

namespace tw::passes::threads {

Value array_of_words(Thread& t, mlir::Type element, int64_t count, llvm::StringRef name) {
  if (ir::element_bytes(element) >= 4) return t.array(element, count, name);
  const Value words = t.array(t.getI32Type(), llvm::divideCeil(count * ir::element_bytes(element), 4), name);
  return t.make<ir::PointerCastOp>(ir::PointerType::get(t.getContext(), element), words);
}

std::optional<MisalignedRows> MisalignedRows::of(Lowering& l, Place& place) {
  if (place.misaligned_width == 0) return std::nullopt;
  const layout::Digits& lanes = place.layout().lanes;
  constexpr int64_t kSmallestTeam = 4;
  const layout::Digit neighbours{std::max(lanes[0].extent, kSmallestTeam), place.inner(),
                                 place.misaligned_width};
  // Lanes that hold copies take no part in a store, and so would miss its shuffles.
  if (lanes[0] != neighbours || llvm::any_of(lanes, std::mem_fn(&layout::Digit::replicates)))
    return std::nullopt;
  return MisalignedRows(l, place);
}

MisalignedRows::MisalignedRows(Lowering& l, Place& place)
    : l_(l), t_(l.t), place_(place), width_(place.misaligned_width), team_(place.layout().lanes[0].extent) {
  const layout::Digits& registers = place.layout().registers;
  if (registers.size() > 1 && registers[1].axis == place.inner() && registers[1].step == width_ * team_)
    chain_ = registers[1].extent;
}

Expr MisalignedRows::misalignment(Expr r) {
  const int64_t stretch = width_ * chain_;
  // The mask only tells the range analysis.
  return t_.call_for(t_.getI32Type(), "misalignment", place_.pointer(r / stretch * stretch), width_) &
         (width_ - 1);
}

Expr MisalignedRows::lane_of(Expr member) {
  return team_ == t_.crew.lanes ? member : t_.lane / team_ * team_ + member;
}

void MisalignedRows::copy(Value to, Value from, int64_t count) {
  t_.call("shift_vector", {to, from, from, t_.i32(0)}, count);
}

void MisalignedRows::store(Value tile, Expr first, int64_t count) {
  const mlir::Type element = mlir::getElementTypeOrSelf(tile);
  if (!previous_) {
    if (t_.grid->hasAttr(ir::kLeanAttr)) place_.keep_origin();
    previous_ = array_of_words(t_, element, width_, "previous");
    t_.call("fill_vector", {previous_, t_.zero(element)}, width_);
  }
  t_.each(count / width_, [&](Expr vector) { store_vector(tile, first + vector * width_); });
}

void MisalignedRows::store_vector(Value tile, Expr r) {
  const mlir::Type element = mlir::getElementTypeOrSelf(tile);
  const Value own = array_of_words(t_, element, width_, "own"),
              before = array_of_words(t_, element, width_, "before");
  const Value aligned = array_of_words(t_, element, width_, "stored");
  const Expr member = t_.lane % team_;
  l_.tiles.write_part(own, tile, r, width_);
  t_.call("shuffle_either",
          {before, own, previous_, equal(member, team_ - 1), lane_of((t_.lane + (team_ - 1)) % team_)},
          width_);
  copy(previous_, own, width_);

  // The aligned vector starts from 1 to `width_` elements before the lane's own.
  const Expr kept = (t_.i32(width_) - misalignment(r)) % width_, borrowed = t_.i32(width_) - kept;
  const Expr link = r / width_ % chain_;
  const Expr is_inner = place_.is_present(r, place_.inner()) & (differ(link, 0) | differ(member, 0));
  // NVRTC splits a vector whose constant offset changes sign within it, as it would if `borrowed` were
  // subtracted.
  const Value start = t_.at(t_.at(place_.pointer(r), kept), t_.i32(-width_));
  t_.call("shift_vector", {aligned, before, own, kept}, width_);
  t_.when(is_inner & place_.has_left(r, kept), [&] { t_.call("store_global", {start, aligned}, width_); });
  t_.when(is_inner & place_.ends_within(r, width_, borrowed), [&] {
    t_.call("store_global_between", {start, aligned, t_.i32(0), place_.left_in_row(r) + borrowed}, width_);
  });
  t_.when(equal(link, 0), [&] { store_by_lanes(own, r, 0, t_.i32(0), kept); });
  t_.when(equal(link, chain_ - 1), [&] { store_by_lanes(own, r, team_ - 1, kept, t_.i32(width_)); });
}

void MisalignedRows::store_by_lanes(Value own, Expr r, int64_t owner, Expr first, Expr end) {
  const mlir::Type element = llvm::cast<ir::PointerType>(own.getType()).getElementType();
  const Value theirs = array_of_words(t_, element, width_, "theirs"),
              one = array_of_words(t_, element, width_, "one");
  t_.call("shuffle_either", {theirs, own, own, t_.boolean(false), lane_of(t_.i32(owner))}, width_);
  const Expr member = t_.lane % team_;
  t_.each(llvm::divideCeil(width_, team_), [&](Expr round) {
    const Expr n = member + round * team_, distance = (t_.i32(owner) - member) * width_ + n;
    t_.call("shift_vector", {one, theirs, theirs, n % width_}, width_);
    t_.when(
        (n >= first) & (n < end) & place_.is_present(r, place_.inner()) & place_.has_left(r, distance + 1),
        [&] {
          t_.call("store_global_between", {t_.at(place_.pointer(r), distance), one, t_.i32(0), t_.i32(1)},
                  width_);
        });
  });
}

}  // namespace tw::passes::threads
