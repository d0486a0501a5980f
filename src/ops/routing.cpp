#include "tilewright/ops/routing.h"

#include <array>

#include "ops/row_blocks.h"
#include "tilewright/language/sorting.h"

namespace tw::ops {
namespace {

/// The slots of a token that are loaded together.
constexpr std::int64_t kSlotsAtOnce = 8;

void route_body(Tensor logits, Tensor weights, Tensor ids, Const<std::int64_t> k, Const<bool> renormalize,
                Const<RowBlock> block) {
  for_whole_rows(logits, block, [&](const RowPlace& place) {
    // Logits order the experts as their shares do, without the ties that rounding would add.
    const Tile row = logits.load(place.in(logits));
    const Ranked best = topk(row, k);
    const DType working = accumulator(row.dtype());
    const Tile top = row.max(1, true).astype(working), powers = exp(best.values.astype(working) - top);
    const Tile total = (*renormalize ? powers : exp(row.astype(working) - top)).sum(1, true);
    const Indices chosen = indices_of(place.rows, {span(0, k, k)});
    weights.store(chosen, powers / total);
    ids.store(chosen, best.positions);
  });
}

void moe_reduce_body(Tensor y, std::optional<Tensor> weights, Tensor out, Const<std::int64_t> step,
                     Const<RowBlock> block) {
  for_row_pieces(out, block, [&](const RowPlace& place) {
    place.require_sure_columns(y);
    Tile total = zeros({place.rows.back(), place.columns}, accumulator(y.dtype()));
    // Slots past the last read as 0.
    for (const Scalar& first : range(0, y.shape(-2), step)) {
      std::vector<Tile> parts, shares;
      for (const std::int64_t offset : unroll(step)) {
        const Tile slot = first + offset;
        parts.push_back(y.load(indices_of(place.rows, {slot, place.columns})));
        if (weights) shares.push_back(weights->load(indices_of(place.rows, {slot, span(0, 1, 1)})));
      }
      for (const std::int64_t offset : unroll(step)) {
        const Tile part = parts[offset].astype(total.dtype());
        if (!weights) {
          total += part;
          continue;
        }
        const Tile weight = shares[offset].astype(total.dtype());
        total = where(weight == 0, total, total + weight * part);
      }
    }
    place.store(out, total);
  });
}

/// `view` with an axis of size 1 before its last `kept`.
View with_unit_axis(const View& view, int kept) {
  std::vector<std::int64_t> shape(view.shape().begin(), view.shape().end());
  shape.insert(shape.end() - kept, 1);
  return view.reshape(shape);
}

}  // namespace

Routed<Result> route_result(const View& logits, std::int64_t k) {
  rows_like("route", "logits", logits);
  if (k < 1 || k > logits.shape(-1))
    reject("route", "'k' is ", k, ", but must be between 1 and the ", logits.shape(-1),
           " experts of 'logits'");
  return {with_width(logits, k, float32), with_width(logits, k, int32)};
}

void route(const View& logits, std::int64_t k, const Routed<View>& out, const RouteOptions& options) {
  static const Kernel kernel("route", route_body,
                             {.names = {"logits", "out", "ids", "k", "renormalize", "block"}});
  const Routed<Result> result = route_result(logits, k);
  check_out("route", out.weights, result.weights);
  check_out("route", out.ids, result.ids);
  std::array views{out.weights, out.ids, logits};
  merge_leading_axes(views, 1, 1);
  kernel({.stream = options.stream}, views[2], views[0], views[1], k, options.renormalize,
         roomy_rows(logits));
}

Routed<Array> route(const View& logits, std::int64_t k, const RouteOptions& options) {
  const Routed<Result> result = route_result(logits, k);
  Routed<Array> out{allocate(result.weights, logits), allocate(result.ids, logits)};
  route(logits, k, {out.weights, out.ids}, options);
  return out;
}

Result moe_reduce_result(const View& y, const std::optional<View>& weights) {
  check_rank("moe_reduce", "y", y, 2);
  check_float("moe_reduce", "y", y);
  if (weights) {
    check_float("moe_reduce", "weights", *weights);
    check_shape("moe_reduce", "weights", *weights, y.shape().first(y.rank() - 1),
                "of 'y' without its last axis");
  }
  Result result = with_width(y, y.shape(-1), y.dtype());
  result.shape.erase(result.shape.end() - 2);
  return result;
}

void moe_reduce(const View& y, const std::optional<View>& weights, const View& out, Stream stream) {
  static const Kernel kernel("moe_reduce", moe_reduce_body,
                             {.names = {"y", "weights", "out", "step", "block"}});
  check_out("moe_reduce", out, moe_reduce_result(y, weights));
  std::array views{y, weights ? with_unit_axis(*weights, 0) : y, with_unit_axis(out, 1)};
  merge_leading_axes(views, 2, 1);
  // Misaligned rows move in vectors only where a thread has several, and those of one slot fill its
  // registers.
  const std::int64_t most = y.shape(-1) % kVectorElements == 0 ? kSlotsAtOnce : 1;
  const std::int64_t slots = std::max<std::int64_t>(y.shape(-2), 1), rounds = (slots - 1) / most + 1;
  const std::int64_t step = (slots - 1) / rounds + 1;
  RowBlock block = row_pieces(out);
  // Each slot is a load of its own, so a thread needs only one vector of the result.
  if (step > 2) block.threads = block.rows * block.columns / kVectorElements;
  kernel({.stream = stream}, views[0], weights ? std::optional(views[1]) : std::nullopt,
         views[2].select(-2, 0), step, block);
}

Array moe_reduce(const View& y, const std::optional<View>& weights, Stream stream) {
  Array out = allocate(moe_reduce_result(y, weights), y);
  moe_reduce(y, weights, out, stream);
  return out;
}

}  // namespace tw::ops
