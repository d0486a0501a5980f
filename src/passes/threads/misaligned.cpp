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

/// The steps of one load. Each vector has a slot of one more word than it needs, and then shifts into place.
class MisalignedRows::Load {
 public:
  Load(MisalignedRows& rows, Value fill)
      : rows_(rows),
        t_(rows.t_),
        place_(rows.place_),
        width_(rows.width_),
        chain_(rows.chain_),
        in_word_(std::max<int64_t>(4 / ir::element_bytes(fill.getType()), 1)),
        slot_(width_ + in_word_),
        vectors_(layout::count_of(place_.layout().registers) / width_),
        stretches_(vectors_ / chain_),
        words_(filled(vectors_ * slot_, fill, "words")),
        heads_(filled(stretches_ * in_word_, fill, "head")),
        tails_(filled(stretches_ * width_, fill, "tail")) {
    std::tie(before_, after_) = place_.margins(in_word_ - 1);
  }

  void into(Value values, llvm::function_ref<void()> meanwhile) {
    t_.each(vectors_, [&](Expr vector) { load_words(vector); });
    const Expr has_ends = meets_an_end();
    t_.when(has_ends, [&] { t_.each(stretches_, [&](Expr stretch) { load_ends(stretch); }); });
    meanwhile();
    t_.each(in_word_ > 1 ? stretches_ : 0, [&](Expr stretch) {
      t_.when(t_.negation(starts_inside(first_of(stretch))), [&] {
        rows_.copy(t_.at(words_, stretch * (chain_ * slot_)), t_.at(heads_, stretch * in_word_), in_word_);
      });
    });
    t_.each(vectors_, [&](Expr vector) { shift_words(vector, values); });
    t_.when(has_ends, [&] {
      t_.each(vectors_, [&](Expr vector) {
        const Expr r = vector * width_;
        t_.when(t_.negation(ends_inside(r)) & place_.has_left(r, t_.i32(1)),
                [&] { rows_.copy(t_.at(values, r), t_.at(tails_, vector / chain_ * width_), width_); });
      });
    });
  }

 private:
  Value filled(int64_t count, Value fill, llvm::StringRef name) {
    const Value array = array_of_words(t_, fill.getType(), count, name);
    t_.each(count / in_word_,
            [&](Expr word) { t_.call("fill_vector", {t_.at(array, word * in_word_), fill}, in_word_); });
    return array;
  }

  Expr first_of(Expr stretch) const { return stretch * (chain_ * width_); }
  Expr offset_in_word(Expr r) { return in_word_ == 1 ? t_.i32(0) : rows_.misalignment(r) % in_word_; }
  /// How much of the row the words of the vector at register `r` need.
  Expr reach(Expr r) { return max((t_.i32(in_word_) - offset_in_word(r)) % in_word_ - after_, 0) + width_; }
  Expr is_in_a_row(Expr r) { return place_.is_present(r, place_.inner()); }
  Expr ends_inside(Expr r) { return place_.has_left(r, reach(r)); }
  Expr starts_inside(Expr r) {
    return (offset_along(place_.layout().registers, r, place_.inner()) > 0) |
           (t_.thread_offset(place_.layout(), place_.inner()) + before_ >= offset_in_word(r));
  }

  /// Where warps do not share rows, each has ends anyway, and a branch would only hold up later loads.
  Expr meets_an_end() {
    const auto shares_rows = [&](const layout::Digit& digit) { return digit.moves_along(place_.inner()); };
    if (llvm::none_of(place_.layout().warps, shares_rows)) return t_.boolean(true);
    return t_.any(stretches_, [&](Expr stretch) {
      const Expr first = first_of(stretch);
      return t_.negation(starts_inside(first) & ends_inside(first + (chain_ - 1) * width_));
    });
  }

  void load_words(Expr vector) {
    const Expr r = vector * width_, present = is_in_a_row(r) & ends_inside(r), starts = starts_inside(r);
    t_.each(in_word_ == 1 ? width_ : slot_ / in_word_, [&](Expr word) {
      const Expr position = word * in_word_ - offset_in_word(r);
      t_.call("load_global_if",
              {t_.at(words_, vector * slot_ + word * in_word_), t_.at(place_.pointer(r), position),
               present & (position < width_) & (starts | (word > 0))},
              in_word_);
    });
  }

  /// The vector that the row's end cuts, and the word that its start cuts, go by elements. They have
  /// registers of their own, so that no load waits for another.
  void load_ends(Expr stretch) {
    const auto load = [&](Value to, Value from, Expr first, Expr end, Expr present, int64_t count) {
      t_.call("load_global_between", {to, from, first, t_.select(present, end, t_.i32(0)), t_.boolean(true)},
              count);
    };
    const int64_t step = width_ * rows_.team_;
    const Expr r = first_of(stretch), left = place_.left_in_row(r), last = (left - 1) & -step;
    const Expr is_cut = is_in_a_row(r) & (left > 0) & (last < chain_ * step) & (left - last < reach(r));
    load(t_.at(tails_, stretch * width_), t_.at(place_.pointer(r), last), t_.i32(0), left - last, is_cut,
         width_);
    if (in_word_ == 1) return;
    const Expr offset = offset_in_word(r);
    load(t_.at(heads_, stretch * in_word_), t_.at(place_.pointer(r), t_.i32(0) - offset), max(offset, 1),
         t_.i32(in_word_), is_in_a_row(r) & ends_inside(r) & t_.negation(starts_inside(r)), in_word_);
  }

  void shift_words(Expr vector, Value values) {
    const Expr r = vector * width_;
    t_.each(width_ / in_word_, [&](Expr word) {
      const Value own = t_.at(words_, vector * slot_ + word * in_word_);
      t_.call("shift_vector",
              {t_.at(values, r + word * in_word_), own, t_.at(own, t_.i32(in_word_)), offset_in_word(r)},
              in_word_);
    });
  }

  MisalignedRows& rows_;
  Thread& t_;
  Place& place_;
  const int64_t width_, chain_, in_word_, slot_, vectors_, stretches_;
  const Value words_, heads_, tails_;
  /// How many elements outside the row its words may cover.
  Expr before_, after_;
};

void MisalignedRows::load(Value values, Value fill, llvm::function_ref<void()> meanwhile) {
  Load(*this, fill).into(values, meanwhile);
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
