#include "layout/fragment.h"

#include <algorithm>
#include <bit>

namespace tw::layout {
namespace {

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

Digits normalized_digits(const Digits& digits) {
  Digits merged;
  for (Digit digit : digits) {
    if (digit.extent == 1) continue;
    if (digit.replicates()) digit.axis = 0;
    if (!merged.empty() && merged.back().axis == digit.axis &&
        merged.back().step * merged.back().extent == digit.step)
      merged.back().extent *= digit.extent;
    else
      merged.push_back(digit);
  }
  return merged;
}

/// Builds a layout digit by digit, each one stepping over what its axis has covered so far.
class Dealer {
 public:
  Dealer(std::span<const std::int64_t> shape, Crew crew)
      : shape_(shape), covered_(shape.size(), 1), lanes_left_(crew.lanes), warps_left_(crew.warps) {}

  [[nodiscard]] std::int64_t left(int axis) const { return divide_up(shape_[axis], covered_[axis]); }

  void to_registers(int axis, std::int64_t extent) { deal(fragment_.registers, axis, extent); }

  void to_lanes(int axis, std::int64_t most = INT32_MAX) {
    const std::int64_t enough =
        static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(left(axis))));
    const std::int64_t extent = std::min({lanes_left_, most, enough});
    lanes_left_ /= extent;
    deal(fragment_.lanes, axis, extent);
  }

  /// Takes the fewest warps that cover the axis, among the counts that divide those left.
  void to_warps(int axis, std::int64_t most = INT32_MAX) {
    std::int64_t extent = std::min({left(axis), most, warps_left_});
    while (warps_left_ % extent != 0) ++extent;
    warps_left_ /= extent;
    deal(fragment_.warps, axis, extent);
  }

  /// Registers take what is left of each axis, and idle threads copy the others.
  Fragment finish(std::span<const int> order) {
    for (const int axis : order) to_registers(axis, left(axis));
    fragment_.lanes.push_back({lanes_left_, 0, 0});
    fragment_.warps.push_back({warps_left_, 0, 0});
    return fragment_.normalized();
  }

 private:
  void deal(Digits& digits, int axis, std::int64_t extent) {
    digits.push_back({extent, axis, covered_[axis]});
    covered_[axis] *= extent;
  }

  std::span<const std::int64_t> shape_;
  std::vector<std::int64_t> covered_;
  std::int64_t lanes_left_, warps_left_;
  Fragment fragment_;
};

}  // namespace

std::int64_t count_of(const Digits& digits) {
  std::int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.extent;
  return count;
}

std::int64_t offset_along(const Digits& digits, std::int64_t number, int axis) {
  std::int64_t offset = 0;
  for (const Digit& digit : digits) {
    if (digit.moves_along(axis)) offset += number % digit.extent * digit.step;
    number /= digit.extent;
  }
  return offset;
}

Fragment Fragment::normalized() const {
  return {normalized_digits(registers), normalized_digits(lanes), normalized_digits(warps)};
}

std::int64_t Fragment::extent_along(int axis) const {
  std::int64_t extent = 1;
  for (const Digits* digits : {&registers, &lanes, &warps})
    for (const Digit& digit : *digits)
      if (digit.moves_along(axis)) extent *= digit.extent;
  return extent;
}

std::int64_t Fragment::run_along(int axis) const {
  return !registers.empty() && registers[0].axis == axis && registers[0].step == 1 ? registers[0].extent : 1;
}

bool Fragment::replicated() const {
  return std::ranges::any_of(lanes, &Digit::replicates) || std::ranges::any_of(warps, &Digit::replicates);
}

bool Fragment::ordered_along(int axis) const {
  std::int64_t covered = 1;
  for (const Digits* digits : {&registers, &lanes, &warps}) {
    if (std::ranges::count_if(*digits, [&](const Digit& digit) { return digit.moves_along(axis); }) > 1)
      return false;
    for (const Digit& digit : *digits) {
      if (!digit.moves_along(axis)) continue;
      if (digit.step != covered) return false;
      covered *= digit.extent;
    }
  }
  return true;
}

Fragment Fragment::collapsed(int axis) const {
  Fragment result = *this;
  std::erase_if(result.registers, [&](const Digit& digit) { return digit.moves_along(axis); });
  for (Digits* digits : {&result.lanes, &result.warps})
    for (Digit& digit : *digits)
      if (digit.moves_along(axis)) digit.step = 0;
  return result.normalized();
}

Fragment Fragment::renamed(std::span<const int> new_axes) const {
  Fragment result = *this;
  for (Digits* digits : {&result.registers, &result.lanes, &result.warps})
    for (Digit& digit : *digits)
      if (!digit.replicates()) digit.axis = new_axes[digit.axis];
  return result;
}

Fragment striped(std::span<const std::int64_t> shape, std::span<const int> order, std::int64_t run, Crew crew,
                 int team) {
  Dealer dealer(shape, crew);
  dealer.to_registers(order[0], run);
  dealer.to_lanes(order[0], team);
  for (const int axis : order.subspan(1)) dealer.to_lanes(axis);
  // Warps go to the outer axes first, so that a reduction along the inner one stays inside a warp if it can.
  for (const int axis : order.subspan(1)) dealer.to_warps(axis);
  dealer.to_warps(order[0]);
  return dealer.finish(order);
}

Fragment ordered(std::span<const std::int64_t> shape, int axis, Crew crew) {
  std::vector<int> order{axis};
  for (int other = static_cast<int>(shape.size()); other-- > 0;)
    if (other != axis) order.push_back(other);
  // Deal one element to each thread to learn how many share the axis, then give each its whole run.
  Fragment fragment = striped(shape, order, 1, crew);
  std::erase_if(fragment.registers, [&](const Digit& digit) { return digit.moves_along(axis); });
  const std::int64_t run = divide_up(shape[axis], fragment.extent_along(axis));
  for (Digits* digits : {&fragment.lanes, &fragment.warps})
    for (Digit& digit : *digits)
      if (digit.moves_along(axis)) digit.step *= run;
  fragment.registers.insert(fragment.registers.begin(), {run, axis, 1});
  return fragment.normalized();
}

Fragment squarish(std::int64_t rows, std::int64_t columns, Crew crew) {
  const std::int64_t shape[] = {rows, columns};
  const std::int64_t each = divide_up(rows * columns, std::int64_t{crew.lanes} * crew.warps);
  Dealer dealer(shape, crew);
  dealer.to_registers(1, each >= 16 && columns % 4 == 0 ? 4 : 1);
  dealer.to_lanes(1, 16);
  dealer.to_lanes(0);
  dealer.to_lanes(1);
  dealer.to_warps(0);
  dealer.to_warps(1);
  const int order[] = {1, 0};
  return dealer.finish(order);
}

}  // namespace tw::layout
