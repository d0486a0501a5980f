// The gradients of the norms. A fixed number of blocks take rows in turn and each sums its share of the
// weight's gradient; a second grid adds those shares in order, so no atomic makes a run differ from the last.

#include <algorithm>
#include <array>

#include "ops/norms.h"
#include "tilewright/ops/rows.h"

namespace tw::ops {
namespace {

/// Wider rows leave a block no registers for its share, so a grid of its own reads them again for that.
constexpr std::int64_t kMostFusedBytes = 32768, kRereadColumns = 2048, kRereadRows = 2;
constexpr std::int64_t kElementsPerCore = 8192, kMostBlocksPerCore = 4;
constexpr std::int64_t kShareRows = 64, kShareColumns = 32;
/// Of each tile. Staged loads need no more threads to hide their latency, and fewer meet sooner.
constexpr std::int64_t kBytesOfThread = 64;
constexpr int kGradientStages = 3;

void add_shares(const Tensor& shares, const Tensor& total) {
  for (const Span& columns : grid(total.shape(0), kShareColumns)) {
    Tile sums = zeros({kShareRows, kShareColumns}, shares.dtype());
    for (const Span& rows : tiles(shares.shape(0), kShareRows))
      sums += shares.load({rows, columns}).filled(0);
    total.store({columns}, sums.sum(0));
  }
}

class NormBackward {
 public:
  NormBackward(Tensor dy, Tensor x, Tensor weight, Tensor dx, const Scalar& eps, bool centred)
      : dy_(std::move(dy)),
        x_(std::move(x)),
        weight_(std::move(weight)),
        dx_(std::move(dx)),
        eps_(eps),
        centred_(centred) {}

  /// The rows of `x` in their normal form, and their gradient.
  struct Terms {
    Tile unit, upstream;
  };

  /// Writes the gradient of whole rows.
  [[nodiscard]] std::pair<Standardized, Tile> write_dx(const RowPlace& place, const Tile& gain) const {
    const Scalar width = x_.shape(-1);
    const Tile rows = place.load(x_), upstream = place.load(dy_).astype(rows.dtype());
    const Standardized unit(rows, width, eps_, centred_);
    const Tile scaled = upstream * gain.astype(rows.dtype()), share = 1.0 / width;
    const Tile along = scaled - unit.values * ((scaled * unit.values).sum(1, true) * share);
    place.store(dx_, (centred_ ? along - scaled.sum(1, true) * share : along) * unit.factor);
    return {unit, upstream};
  }

  /// Adds up the terms of all rows, which blocks of this shape take in turn.
  void sum_terms(const RowBlock& block, const Tensor& dweight, const std::optional<Tensor>& dbias,
                 const std::function<Terms(const RowPlace&, const Tile& gain)>& terms_of) const {
    const std::vector<Scalar> shape = x_.shape();
    const Scalar rows = x_.shape(-2), width = x_.shape(-1);
    std::vector<Operand> extents(shape.begin(), shape.end() - 2);
    Tile runs = 1;
    for (const Operand& extent : extents) runs = runs * extent;
    const std::int64_t per_core =
        std::clamp<std::int64_t>(kElementsPerCore / (block.rows * block.columns), 1, kMostBlocksPerCore);
    const Tile pieces = ceil_div(width, block.columns), turns = ceil_div(rows, block.rows);
    const Tile shares = minimum(turns, maximum(floor_div(target::cores() * per_core, runs * pieces), 1));
    const Tile rows_each = ceil_div(turns, maximum(shares, 1)) * block.rows;
    const DType working = accumulator(x_.dtype());
    const Tensor weight_shares = scratch({runs * shares, width}, working);
    const Tensor bias_shares = scratch({dbias ? runs * shares : Tile(0), width}, working);

    extents.insert(extents.end(), {shares, width});
    std::vector<TileSize> tile(extents.size(), none);
    tile.back() = block.columns;
    const auto threads = static_cast<int>(block.rows * block.columns * byte_width(working) / kBytesOfThread);
    for (const std::vector<Span>& at : grid_of(extents, tile, {.threads = threads})) {
      const Span &share = at.end()[-2], &columns = at.back();
      Tile weight_sums = zeros({block.rows, block.columns}, working), bias_sums = weight_sums;
      const Tile first = share * rows_each, gain = weight_.load({columns});
      for (const Span& some : tiles(minimum(first + rows_each, rows), block.rows,
                                    {.start = {first}, .stages = kGradientStages})) {
        std::vector<Span> place(at.begin(), at.end() - 2);
        place.push_back(some);
        const Terms terms = terms_of({place, columns}, gain);
        weight_sums += (terms.upstream * terms.unit).filled(0);
        if (dbias) bias_sums += terms.upstream.filled(0);
      }
      Tile number = 0;
      for (std::size_t axis = 0; axis + 1 < at.size(); ++axis)
        number = number * extents[axis] + Scalar(at[axis]);
      weight_shares.store({number, columns}, weight_sums.sum(0));
      if (dbias) bias_shares.store({number, columns}, bias_sums.sum(0));
    }
    add_shares(weight_shares, dweight);
    if (dbias) add_shares(bias_shares, *dbias);
  }

 private:
  Tensor dy_, x_, weight_, dx_;
  Scalar eps_;
  bool centred_;
};

void norm_backward_body(Tensor dy, Tensor x, Tensor weight, Tensor dx, Tensor dweight,
                        std::optional<Tensor> dbias, Scalar eps, Const<RowBlock> block) {
  const NormBackward norm(dy, x, weight, dx, eps, dbias.has_value());
  if (block->columns * byte_width(accumulator(x.dtype())) <= kMostFusedBytes)
    return norm.sum_terms(block, dweight, dbias,
                          [&](const RowPlace& place, const Tile& gain) -> NormBackward::Terms {
                            const auto [unit, upstream] = norm.write_dx(place, gain);
                            return {unit.values, upstream};
                          });

  const std::vector<Scalar> shape = x.shape();
  std::vector<Operand> one_a_row(shape.begin(), shape.end());
  one_a_row.back() = 1;
  const Tensor means = scratch(one_a_row, accumulator(x.dtype())),
               factors = scratch(one_a_row, means.dtype());
  for_whole_rows(x, block, [&](const RowPlace& place) {
    const Standardized unit = norm.write_dx(place, place.load_columns(weight)).first;
    means.store(place.one_column(), unit.mean);
    factors.store(place.one_column(), unit.factor);
  });
  norm.sum_terms({kRereadRows, kRereadColumns}, dweight, dbias,
                 [&](const RowPlace& place, const Tile& /*gain*/) -> NormBackward::Terms {
                   return {
                       (place.load(x) - means.load(place.one_column())) * factors.load(place.one_column()),
                       place.load(dy)};
                 });
}

NormGradients<Result> gradients_result(Norm norm, const View& dy, const View& x, const View& weight) {
  Result dx = rows_like(norm.name, "x", x);
  check_float(norm.name, "dy", dy);
  check_shape(norm.name, "dy", dy, x.shape(), "of 'x'");
  check_per_column(norm.name, "weight", weight, x);
  const Result dweight = with_width(weight, x.shape(-1), weight.dtype());
  return {std::move(dx), dweight, norm.centred ? std::optional(dweight) : std::nullopt};
}

void run_gradients(Norm norm, const View& dy, const View& x, const View& weight,
                   const NormGradients<View>& out, double eps, Stream stream) {
  static const Kernel kernel("norm_backward", norm_backward_body,
                             {.names = {"dy", "x", "weight", "out", "dweight", "dbias", "eps", "block"}});
  const NormGradients<Result> result = gradients_result(norm, dy, x, weight);
  check_eps(norm.name, eps);
  check_out(norm.name, out.x, result.x);
  check_out(norm.name, out.weight, result.weight);
  check_optional_out(norm.name, "the gradient of the bias", out.bias, result.bias);
  std::array views{dy, out.x, x};
  merge_leading_axes(views, 1, 1);
  kernel({.stream = stream}, views[0], views[2], weight, views[1], out.weight, out.bias, eps, roomy_rows(x));
}

NormGradients<Array> new_gradients(Norm norm, const View& dy, const View& x, const View& weight, double eps,
                                   Stream stream) {
  const NormGradients<Result> result = gradients_result(norm, dy, x, weight);
  NormGradients<Array> out{allocate(result.x, x), allocate(result.weight, x)};
  if (result.bias) out.bias = allocate(*result.bias, x);
  run_gradients(norm, dy, x, weight, {out.x, out.weight, out.bias}, eps, stream);
  return out;
}

constexpr Norm kRmsGradients{"rms_norm_backward", false}, kLayerGradients{"layer_norm_backward", true};

}  // namespace

NormGradients<Result> rms_norm_backward_result(const View& dy, const View& x, const View& weight) {
  return gradients_result(kRmsGradients, dy, x, weight);
}

void rms_norm_backward(const View& dy, const View& x, const View& weight, const NormGradients<View>& out,
                       double eps, Stream stream) {
  run_gradients(kRmsGradients, dy, x, weight, out, eps, stream);
}

NormGradients<Array> rms_norm_backward(const View& dy, const View& x, const View& weight, double eps,
                                       Stream stream) {
  return new_gradients(kRmsGradients, dy, x, weight, eps, stream);
}

NormGradients<Result> layer_norm_backward_result(const View& dy, const View& x, const View& weight) {
  return gradients_result(kLayerGradients, dy, x, weight);
}

void layer_norm_backward(const View& dy, const View& x, const View& weight, const NormGradients<View>& out,
                         double eps, Stream stream) {
  run_gradients(kLayerGradients, dy, x, weight, out, eps, stream);
}

NormGradients<Array> layer_norm_backward(const View& dy, const View& x, const View& weight, double eps,
                                         Stream stream) {
  return new_gradients(kLayerGradients, dy, x, weight, eps, stream);
}

}  // namespace tw::ops
