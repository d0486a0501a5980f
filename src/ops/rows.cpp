// Softmax, its gradient, and the gate of a feed-forward layer.

#include "tilewright/ops/rows.h"

#include <array>
#include <cmath>

#include "ops/row_blocks.h"

namespace tw::ops {
namespace {

/// A kernel that takes approximate math only for 16-bit results, whose rounding hides its error.
class RoundedKernel {
 public:
  template <typename Body>
  RoundedKernel(const std::string& name, Body body, const std::vector<std::string>& names)
      : exact_(name, body, {.names = names}), fast_(name, body, {.fast_math = true, .names = names}) {}

  const Kernel& writing(const View& out) const { return bit_width(out.dtype()) == 16 ? fast_ : exact_; }

 private:
  Kernel exact_, fast_;
};

void softmax_body(Tensor x, Tensor out, Const<RowBlock> block) {
  for_whole_rows(x, block, [&](const RowPlace& place) {
    const Tile row = x.load(place.in(x), -INFINITY).astype(accumulator(x.dtype()));
    const Tile powers = exp(row - row.max(1, true));
    place.store(out, powers * (1 / powers.sum(1, true)));
  });
}

void softmax_backward_body(Tensor dy, Tensor y, Tensor dx, Const<RowBlock> block) {
  for_whole_rows(y, block, [&](const RowPlace& place) {
    const Tile gradient = place.load(dy), shares = place.load(y);
    place.store(dx, shares * (gradient - (gradient * shares).sum(1, true)));
  });
}

void silu_mul_body(Tensor gate, Tensor up, Tensor out, Const<RowBlock> block) {
  for_row_pieces(out, block, [&](const RowPlace& place) {
    const Tile g = place.load(gate), u = place.load(up);
    place.store(out, g / (1 + exp(-g)) * u);
  });
}

}  // namespace

Result softmax_result(const View& x) { return rows_like("softmax", "x", x); }

void softmax(const View& x, const View& out, Stream stream) {
  static const RoundedKernel kernel("softmax", softmax_body, {"x", "out", "block"});
  check_out("softmax", out, softmax_result(x));
  std::array views{x, out};
  merge_leading_axes(views, 1, 1);
  kernel.writing(out)({.stream = stream}, views[0], views[1], whole_rows(x));
}

Array softmax(const View& x, Stream stream) {
  Array out = allocate(softmax_result(x), x);
  softmax(x, out, stream);
  return out;
}

Result softmax_backward_result(const View& dy, const View& y) {
  Result result = rows_like("softmax_backward", "y", y);
  check_float("softmax_backward", "dy", dy);
  check_shape("softmax_backward", "dy", dy, y.shape(), "of 'y'");
  return result;
}

void softmax_backward(const View& dy, const View& y, const View& dx, Stream stream) {
  static const Kernel kernel("softmax_backward", softmax_backward_body,
                             {.names = {"dy", "y", "out", "block"}});
  check_out("softmax_backward", dx, softmax_backward_result(dy, y));
  std::array views{dy, y, dx};
  merge_leading_axes(views, 1, 1);
  kernel({.stream = stream}, views[0], views[1], views[2], whole_rows(y));
}

Array softmax_backward(const View& dy, const View& y, Stream stream) {
  Array dx = allocate(softmax_backward_result(dy, y), y);
  softmax_backward(dy, y, dx, stream);
  return dx;
}

Result silu_mul_result(const View& x) {
  check_rank("silu_mul", "x", x, 1);
  check_float("silu_mul", "x", x);
  if (x.shape(-1) % 2 != 0)
    reject("silu_mul", "'x' is ", to_string(x), ", but its last axis must have two halves of one size");
  return with_width(x, x.shape(-1) / 2, x.dtype());
}

void silu_mul(const View& x, const View& out, Stream stream) {
  static const RoundedKernel kernel("silu_mul", silu_mul_body, {"x", "x_up", "out", "block"});
  check_out("silu_mul", out, silu_mul_result(x));
  std::array views{x.slice(-1, 0, out.shape(-1)), x.slice(-1, out.shape(-1)), out};
  merge_leading_axes(views, 1, 1);
  kernel.writing(out)({.stream = stream}, views[0], views[1], views[2], row_pieces(out));
}

Array silu_mul(const View& x, Stream stream) {
  Array out = allocate(silu_mul_result(x), x);
  silu_mul(x, out, stream);
  return out;
}

}  // namespace tw::ops
