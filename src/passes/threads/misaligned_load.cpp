#include "passes/threads/misaligned.h"

namespace tw::passes::threads {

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
        tails_(filled(stretches_ * (ends_by_words() ? in_word_ : width_), fill, "tail")) {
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
    t_.each(ends_by_words() && in_word_ > 1 ? vectors_ : 0, [&](Expr vector) { place_last_word(vector); });
    t_.each(vectors_, [&](Expr vector) { shift_words(vector, values); });
    if (ends_by_words()) return;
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

  [[nodiscard]] bool warps_share_rows() const {
    return llvm::any_of(place_.layout().warps,
                        [&](const layout::Digit& digit) { return digit.moves_along(place_.inner()); });
  }

  /// Whether the end of a row cuts off only a word, and not a whole vector. That takes a test of each word in
  /// which it may lie, and so pays where those are few.
  [[nodiscard]] bool ends_by_words() const {
    const analysis::Range length = place_.row_lengths();
    return !warps_share_rows() && length.min >= in_word_ &&
           length.max - length.min < 2 * width_ * rows_.team_;
  }

  /// Where warps do not share rows, each has ends anyway, and a branch would only hold up later loads.
  Expr meets_an_end() {
    if (!warps_share_rows()) return t_.boolean(true);
    return t_.any(stretches_, [&](Expr stretch) {
      const Expr first = first_of(stretch);
      return t_.negation(starts_inside(first) & ends_inside(first + (chain_ - 1) * width_));
    });
  }

  [[nodiscard]] int64_t words_of_vector() const { return in_word_ == 1 ? width_ : slot_ / in_word_; }
  Value word_of(Expr vector, int64_t word) { return t_.at(words_, vector * slot_ + word * in_word_); }
  /// Where a word of the vector at register `r` starts, counted from that register.
  Expr start_of(Expr r, int64_t word) { return t_.i32(word * in_word_) - offset_in_word(r); }

  void load_words(Expr vector) {
    const Expr r = vector * width_, in_a_row = is_in_a_row(r), is_whole = ends_inside(r);
    for (int64_t word = 0; word < words_of_vector(); ++word) {
      const Expr start = start_of(r, word);
      Expr present = in_a_row & (ends_by_words() ? place_.has_left(r, start + in_word_) : is_whole);
      if (word == 0) present = present & starts_inside(r);
      t_.call("load_global_if",
              {word_of(vector, word), t_.at(place_.pointer(r), start), present & (start < width_)}, in_word_);
    }
  }

  void load_elements(Value to, Value from, Expr first, Expr end, Expr present, int64_t count) {
    t_.call("load_global_between", {to, from, first, t_.select(present, end, t_.i32(0)), t_.boolean(true)},
            count);
  }

  /// What the row's ends cut goes by elements. It has registers of its own, so that no load waits for
  /// another.
  void load_ends(Expr stretch) {
    if (!ends_by_words()) load_last_vector(stretch);
    if (in_word_ == 1) return;
    if (ends_by_words()) load_last_word(stretch);
    const Expr r = first_of(stretch), offset = offset_in_word(r);
    const Expr is_cut = is_in_a_row(r) & t_.negation(starts_inside(r));
    load_elements(t_.at(heads_, stretch * in_word_), t_.at(place_.pointer(r), start_of(r, 0)), max(offset, 1),
                  t_.i32(in_word_), ends_by_words() ? is_cut : is_cut & ends_inside(r), in_word_);
  }

  void load_last_vector(Expr stretch) {
    const int64_t step = width_ * rows_.team_;
    const Expr r = first_of(stretch), left = place_.left_in_row(r), last = (left - 1) & -step;
    const Expr is_cut = is_in_a_row(r) & (left > 0) & (last < chain_ * step) & (left - last < reach(r));
    load_elements(t_.at(tails_, stretch * width_), t_.at(place_.pointer(r), last), t_.i32(0), left - last,
                  is_cut, width_);
  }

  /// All the lanes of a team load the same elements, which costs no more than for one.
  void load_last_word(Expr stretch) {
    const Expr r = first_of(stretch), left = place_.left_in_row(r);
    const Expr count = (left + offset_in_word(r)) & (in_word_ - 1);
    load_elements(t_.at(tails_, stretch * in_word_), t_.at(place_.pointer(r), left - count), t_.i32(0), count,
                  is_in_a_row(r), in_word_);
  }

  void place_last_word(Expr vector) {
    const Expr r = vector * width_;
    for (int64_t word = 0; word < words_of_vector(); ++word) {
      const Expr start = start_of(r, word);
      t_.when(t_.negation(place_.has_left(r, start + in_word_)) & place_.has_left(r, start + 1), [&] {
        rows_.copy(word_of(vector, word), t_.at(tails_, vector / chain_ * in_word_), in_word_);
      });
    }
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

}  // namespace tw::passes::threads
