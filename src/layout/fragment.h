// Which register of which thread holds each element of a tile.
//
// A register number, a lane number and a warp number are each read as a mixed-radix number, lowest digit
// first. Every digit moves along one axis of the tile by a fixed step, and an element's coordinates are the
// sums of those moves. A 16x8 MMA accumulator, with digits written (extent, axis, step):
//
//   registers: (2, 1, 1) (2, 0, 8)            columns  0   1   2   3  ..  7
//   lanes:     (4, 1, 2) (8, 0, 1)            row 0   0.0 0.1 1.0 1.1 .. 3.1    lane.register
//                                             row 1   4.0 4.1 5.0 5.1 .. 7.1
//                                             row 8   0.2 0.3 1.2 1.3 .. 3.3
//
// A step of 0 replicates: lanes or warps that differ only in that digit hold the same elements. Registers
// never replicate. Along each axis the digits count every position once, and may run past the tile's end;
// such padding holds unspecified values that stores and reductions skip.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tw::layout {

struct Digit {
  std::int64_t extent = 1;
  int axis = 0;
  std::int64_t step = 0;

  [[nodiscard]] bool replicates() const { return step == 0; }
  [[nodiscard]] bool moves_along(int tile_axis) const { return step != 0 && axis == tile_axis; }
  bool operator==(const Digit&) const = default;
};

using Digits = std::vector<Digit>;

/// How many values a number with these digits takes.
std::int64_t count_of(const Digits& digits);
/// How far the digits of `number` move along `axis`.
std::int64_t offset_along(const Digits& digits, std::int64_t number, int axis);

struct Fragment {
  Digits registers, lanes, warps;

  bool operator==(const Fragment&) const = default;

  /// The one spelling of this layout: no digit of extent 1, and neighbours merged where they can be.
  [[nodiscard]] Fragment normalized() const;

  /// The positions covered along `axis`, padding included.
  [[nodiscard]] std::int64_t extent_along(int axis) const;
  /// How many of a thread's first registers are neighbours along `axis`.
  [[nodiscard]] std::int64_t run_along(int axis) const;
  /// Whether some element lives in more than one thread.
  [[nodiscard]] bool replicated() const;
  /// Whether, along `axis`, a thread holds one run, and runs follow each other by lane and then by warp.
  [[nodiscard]] bool ordered_along(int axis) const;

  /// The layout after reducing `axis` to one position, which is also that of a tile broadcast along it.
  [[nodiscard]] Fragment collapsed(int axis) const;
  /// The layout with each axis `a` renamed to `new_axes[a]`; axes renamed to -1 must be unused.
  [[nodiscard]] Fragment renamed(std::span<const int> new_axes) const;
};

/// The threads that share a tile.
struct Crew {
  int lanes = 32;
  int warps = 1;
};

/// Deals out runs of `run` elements along `order[0]`, to lanes and then to warps, moving to the next axis of
/// `order` when one is covered. Neighbouring lanes then touch neighbouring memory. At most `team` lanes
/// share `order[0]`.
Fragment striped(std::span<const std::int64_t> shape, std::span<const int> order, std::int64_t run, Crew crew,
                 int team = INT32_MAX);

/// A layout that is ordered along `axis`.
Fragment ordered(std::span<const std::int64_t> shape, int axis, Crew crew);

/// A layout of a matrix that gives each thread about as many rows as columns, which minimizes its loads in a
/// product without matrix instructions.
Fragment squarish(std::int64_t rows, std::int64_t columns, Crew crew);

}  // namespace tw::layout
