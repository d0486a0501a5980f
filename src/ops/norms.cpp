// RMS and layer norms, which differ only in whether a row is centred first.

#include "ops/norms.h"

#include "ops/quantizing.h"
#include "tilewright/ops/rows.h"

namespace tw::ops {
namespace {

void norm_body(Tensor x, Tensor weight, std::optional<Tensor> bias, std::optional<Tensor> residual,
               Tensor out, std::optional<Tensor> scale, std::optional<Tensor> sum, Scalar eps,
               Const<bool> centred, Const<RowBlock> block) {
  for_whole_rows(x, block, [&](const RowPlace& place) {
    Tile row = place.load(x);
    if (residual && sum) row = (row + place.load(*residual)).astype(sum->dtype());
    Tile gain, shift;
    const auto load_weights = [&] {
      gain = place.load_columns(weight);
      if (bias) shift = place.load_columns(*bias);
    };
    // With few rows, their latency would show; with many, the registers that they would wait in matter more.
    if (block->is_small != 0) load_weights();
    if (sum) place.store(*sum, row);
    row = row.astype(accumulator(row.dtype()));
    row = Standardized(row, x.shape(-1), eps, centred).values;
    if (block->is_small == 0) load_weights();
    row = bias ? row * gain + shift : row * gain;
    if (scale)
      store_quantized(place, row, out.dtype() == uint8 ? default_group(float4_e2m1fn) : 0, out, *scale);
    else
      place.store(out, row);
  });
}

Normalized<Result> norm_result(Norm norm, const View& x, const View& weight,
                               const LayerNormOptions& options) {
  Normalized<Result> result{rows_like(norm.name, "x", x)};
  check_per_column(norm.name, "weight", weight, x);
  if (options.bias) check_per_column(norm.name, "bias", *options.bias, x);
  check_eps(norm.name, options.eps);
  if (const std::optional<View>& residual = options.residual) {
    check_float(norm.name, "residual", *residual);
    check_shape(norm.name, "residual", *residual, x.shape(), "of 'x'");
    result.sum = with_width(x, x.shape(-1), common_dtype(x.dtype(), residual->dtype()).value_or(float32));
  }
  if (const std::optional<DType> dtype = options.quantize) {
    Quantized<Result> quantized = quantized_like(norm.name, "quantize", x, *dtype, default_group(*dtype));
    result.out = std::move(quantized.q);
    result.scale = std::move(quantized.scale);
  }
  return result;
}

void run_norm(const Kernel& kernel, Norm norm, const View& x, const View& weight, const Normalized<View>& out,
              const LayerNormOptions& options) {
  const Normalized<Result> result = norm_result(norm, x, weight, options);
  check_out(norm.name, out.out, result.out);
  check_optional_out(norm.name, "the scales", out.scale, result.scale);
  check_optional_out(norm.name, "the sum", out.sum, result.sum);
  std::optional<View> input = x, residual = options.residual, output = out.out, scale = out.scale,
                      sum = out.sum;
  merge_rows({&residual, &output, &scale, &sum, &input});
  const std::int64_t group = options.quantize ? default_group(*options.quantize) : 0;
  kernel({.stream = options.stream}, input, weight, options.bias, residual, output, scale, sum, options.eps,
         norm.centred, whole_rows(x, std::max<std::int64_t>(group, 1)));
}

Kernel norm_kernel(Norm norm) {
  return {std::string(norm.name),
          norm_body,
          {.names = {"x", "weight", "bias", "residual", "out", "scale", "sum", "eps", "centred", "block"}}};
}

Normalized<Array> allocate_all(const Normalized<Result>& result, const View& x) {
  Normalized<Array> out{allocate(result.out, x)};
  if (result.scale) out.scale = allocate(*result.scale, x);
  if (result.sum) out.sum = allocate(*result.sum, x);
  return out;
}

constexpr Norm kRmsNorm{"rms_norm", false}, kLayerNorm{"layer_norm", true};

LayerNormOptions without_bias(const RmsNormOptions& options) {
  return {std::nullopt, options.eps, options.residual, options.quantize, options.stream};
}

}  // namespace

Standardized::Standardized(const Tile& rows, const Scalar& width, const Scalar& eps, bool centred) {
  const Tile share = 1.0 / width;
  mean = centred ? rows.sum(1, true) / width : Tile(0);
  const Tile deviations = centred ? rows - mean : rows;
  factor = rsqrt((deviations * deviations).sum(1, true) * share + eps);
  values = deviations * factor;
}

void check_per_column(std::string_view operation, std::string_view name, const View& view, const View& x) {
  check_float(operation, name, view);
  check_shape(operation, name, view, {x.shape(-1)}, "of a row of 'x'");
}

void check_eps(std::string_view operation, double eps) {
  if (!(eps >= 0)) reject(operation, "'eps' is ", eps, ", but must be 0 or more");
}

void check_optional_out(std::string_view operation, std::string_view what, const std::optional<View>& out,
                        const std::optional<Result>& result) {
  if (out.has_value() != result.has_value())
    reject(operation, "'out' has ", out ? "a" : "no", " tensor for ", what, ", which this call ",
           out ? "does not give" : "gives");
  if (out && result) check_out(operation, *out, *result);
}

Normalized<Result> rms_norm_result(const View& x, const View& weight, const RmsNormOptions& options) {
  return norm_result(kRmsNorm, x, weight, without_bias(options));
}

void rms_norm(const View& x, const View& weight, const Normalized<View>& out, const RmsNormOptions& options) {
  static const Kernel kernel = norm_kernel(kRmsNorm);
  run_norm(kernel, kRmsNorm, x, weight, out, without_bias(options));
}

Normalized<Array> rms_norm(const View& x, const View& weight, const RmsNormOptions& options) {
  Normalized<Array> out = allocate_all(rms_norm_result(x, weight, options), x);
  rms_norm(x, weight, Normalized<View>{out.out, out.scale, out.sum}, options);
  return out;
}

Normalized<Result> layer_norm_result(const View& x, const View& weight, const LayerNormOptions& options) {
  return norm_result(kLayerNorm, x, weight, options);
}

void layer_norm(const View& x, const View& weight, const Normalized<View>& out,
                const LayerNormOptions& options) {
  static const Kernel kernel = norm_kernel(kLayerNorm);
  run_norm(kernel, kLayerNorm, x, weight, out, options);
}

Normalized<Array> layer_norm(const View& x, const View& weight, const LayerNormOptions& options) {
  Normalized<Array> out = allocate_all(layer_norm_result(x, weight, options), x);
  layer_norm(x, weight, Normalized<View>{out.out, out.scale, out.sum}, options);
  return out;
}

}  // namespace tw::ops
