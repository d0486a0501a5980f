#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/quantizing.h"
#include "ops/scale_blocks.h"

namespace tw::ops {
namespace {

constexpr std::int64_t kMxGroup = 32;
constexpr int kFloatMantissa = 23, kFloatBias = 127, kNanExponent = 255;
/// The exponent of the largest 4-bit float, 6.
constexpr int kMxLargestExponent = 2;

/// The magnitude that a group's largest becomes; 0 for a dtype that takes no `float32` scale.
double largest_code(DType dtype) {
  switch (dtype) {
    case int8:
      return 127;
    case float8_e4m3fn:
      return 448;
    case float8_e4m3fnuz:
      return 240;
    case float8_e5m2:
    case float8_e5m2fnuz:
      return 57344;
    default:
      return 0;
  }
}

std::int64_t groups_in(std::int64_t width, std::int64_t group) {
  return width == 0 ? 0 : (width - 1) / group + 1;
}

/// The group that `count` scales stand for: the usual one if it fits, or an equal share, or else a power of
/// two.
std::optional<std::int64_t> implied_group(std::int64_t width, std::int64_t count) {
  if (width == 0 || count == 0) return width == count ? std::optional(1) : std::nullopt;
  if (ScaledAxis{width, count}.has_blocks_of(kUsualScaleBlock)) return kUsualScaleBlock;
  if (width % count == 0) return width / count;
  const auto group = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(width / count + 1)));
  return groups_in(width, group) == count ? std::optional(group) : std::nullopt;
}

std::int64_t checked_group(const View& x, DType dtype, std::optional<std::int64_t> given) {
  if (!given || (dtype == float4_e2m1fn && given == kMxGroup)) return default_group(dtype);
  if (dtype == float4_e2m1fn)
    reject("quantize", "'group' is ", *given, ", but MXFP4 has groups of 32: leave it out");
  if (*given < 1) reject("quantize", "'group' is ", *given, ", but must be 1 or more");
  const std::int64_t width = x.shape(-1);
  if (*given >= width) return 0;
  if (implied_group(width, groups_in(width, *given)) != given)
    reject("quantize", "'group' is ", *given, ", which the shape of the scales could not tell for rows of ",
           width, ": use groups of ", kUsualScaleBlock,
           ", or a power of two that divides the row, or pad the row");
  return *given;
}

Tile in_groups(const Tile& tile, std::int64_t group) {
  return tile.reshape({tile.capacities()[0], -1, group});
}
Tile in_rows(const Tile& tile) { return tile.reshape({tile.capacities()[0], -1}); }

/// The codes and the scales of numbers whose groups run along the last axis.
Quantized<Tile> scaled_codes(const Tile& x, DType dtype) {
  const Tile top = abs(x).max(-1, true);
  const Tile step = maximum(top / largest_code(dtype), std::numeric_limits<float>::min());
  const Tile scale = where(top == 0, 1, where(top < INFINITY, step, NAN));
  return {(dtype == int8 ? round(x / scale) : x / scale).astype(dtype), scale};
}

/// The scale of the OCP's Microscaling formats gives a group's largest number the largest exponent.
Quantized<Tile> microscaled_codes(const Tile& x) {
  const Tile top = abs(x.astype(float32)).max(-1, true), finite = top < INFINITY;
  const Tile exponent = maximum((bitcast(top, int32) >> kFloatMantissa) - kMxLargestExponent, 0);
  const Tile inverse = where(finite, bitcast((2 * kFloatBias - exponent) << kFloatMantissa, float32), NAN);
  return {bitcast((x * inverse.astype(x.dtype())).astype(float4_e2m1fn), uint8),
          bitcast(where(finite, exponent, kNanExponent).astype(uint8), float8_e8m0fnu)};
}

void quantize_body(Tensor x, Tensor q, Tensor scale, Const<std::int64_t> group, Const<RowBlock> block) {
  (group == 0 ? for_whole_rows : for_row_pieces)(
      x, block, [&](const RowPlace& place) { store_quantized(place, x.load(place.in(x)), group, q, scale); });
}

void dequantize_body(Tensor q, Tensor scale, Tensor out, Const<std::int64_t> group, Const<RowBlock> block) {
  for_row_pieces(out, block, [&](const RowPlace& place) {
    const DType working = accumulator(out.dtype());
    if (group == 0) {
      const Tile factor = scale.load(place.one_column()).astype(working);
      return place.store(out, q.load(place.in(q)).astype(working) * factor);
    }
    const bool is_packed = q.dtype() == uint8;
    Tile codes = q.load(place.in_coarser(q, is_packed ? 2 : 1));
    if (is_packed) codes = bitcast(in_rows(codes(all, all, none) >> arange(0, 8, 4, uint8)), float4_e2m1fn);
    const Tile factors = scale.load(place.in_coarser(scale, group)).astype(working);
    place.store(out, in_rows(in_groups(codes.astype(working), group) * factors(all, all, none)));
  });
}

/// The arguments of `dequantize` in the form that `quantize` gives.
Quantized<View> in_usual_form(View q, View scale) {
  check_rank("dequantize", "q", q, 1);
  if (q.dtype() == float4_e2m1fn) q = q.view(uint8);
  // As in `matmul`, plain bytes beside 4-bit codes are exponents.
  if (q.dtype() == uint8 && scale.dtype() == uint8) scale = scale.view(float8_e8m0fnu);
  const std::vector<std::int64_t> one_a_row = with_width(q, 1, float32).shape;
  // With as many scales as columns, NumPy would give each column its own.
  if (scale.size() == 1)
    scale = scale.reshape({1}).broadcast_to(one_a_row);
  else if (std::ranges::equal(scale.shape(), q.shape().first(q.rank() - 1)) && scale.shape(-1) != q.shape(-1))
    scale = scale.reshape(one_a_row);
  return {q, scale};
}

/// The size of the groups that `scale` has for `q`, or 0 for whole rows.
std::int64_t group_of_scales(const View& q, const View& scale) {
  const bool is_packed = q.dtype() == uint8;
  if (!is_packed && largest_code(q.dtype()) == 0)
    reject("dequantize", "'q' is ", name_of(q.dtype()),
           ", but must be int8, an 8-bit float, or uint8 for MXFP4");
  if (is_packed ? scale.dtype() != float8_e8m0fnu : !is_float(scale.dtype()))
    reject("dequantize", "'scale' is ", name_of(scale.dtype()), ", but must be ",
           is_packed ? "float8_e8m0fnu, since uint8 codes are MXFP4: view it as that" : "a float");
  check_rank("dequantize", "scale", scale, 1);
  const std::int64_t count = is_packed ? groups_in(q.shape(-1), kMxGroup / 2) : scale.shape(-1);
  check_shape("dequantize", "scale", scale, with_width(q, count, float32).shape, "to match 'q'");
  if (is_packed) return kMxGroup;
  if (count == 1) return 0;
  const std::optional<std::int64_t> group = implied_group(q.shape(-1), count);
  if (!group || *group > kMaxTileElements)
    reject("dequantize", "'scale' is ", to_string(scale), ", but rows of ", q.shape(-1),
           " cannot be cut into ", count, " groups that are equal or a power of two, and at most ",
           kMaxTileElements, " long");
  return *group;
}

}  // namespace

std::int64_t default_group(DType dtype) { return dtype == float4_e2m1fn ? kMxGroup : 0; }

Quantized<Result> quantized_like(std::string_view operation, std::string_view name, const View& x,
                                 DType dtype, std::int64_t group) {
  const std::int64_t width = x.shape(-1), count = groups_in(width, group == 0 ? width : group);
  if (dtype == float4_e2m1fn)
    return {with_width(x, groups_in(width, 2), uint8), with_width(x, count, float8_e8m0fnu)};
  if (largest_code(dtype) == 0)
    reject(operation, "'", name, "' is ", name_of(dtype),
           ", but must be int8, a signed 8-bit float or float4_e2m1fn");
  return {with_width(x, width, dtype), with_width(x, count, float32)};
}

void store_quantized(const RowPlace& place, const Tile& values, std::int64_t group, const Tensor& q,
                     const Tensor& scale) {
  if (group == 0) {
    // A load has already filled with zeros, which spares the maximum a mask.
    const Quantized<Tile> row = scaled_codes(values.astype(float32).filled(0), q.dtype());
    place.store(q, row.q);
    return scale.store(place.one_column(), row.scale);
  }
  const bool is_packed = q.dtype() == uint8;
  // A power of two scales `bfloat16` as exactly as `float32`, and two at a time.
  const DType working = is_packed && values.dtype() == bfloat16 ? bfloat16 : float32;
  const Tile groups = in_groups(values.astype(working).filled(0), group);
  const Quantized<Tile> result = is_packed ? microscaled_codes(groups) : scaled_codes(groups, q.dtype());
  const Tile codes = in_rows(result.q);
  q.store(
      place.in_coarser(q, is_packed ? 2 : 1),
      is_packed ? codes(all, Slice{0, std::nullopt, 2}) | codes(all, Slice{1, std::nullopt, 2}) << 4 : codes);
  scale.store(place.in_coarser(scale, group), in_rows(result.scale));
}

Quantized<Result> quantize_result(const View& x, DType dtype, const QuantizeOptions& options) {
  rows_like("quantize", "x", x);
  return quantized_like("quantize", "dtype", x, dtype, checked_group(x, dtype, options.group));
}

void quantize(const View& x, DType dtype, const Quantized<View>& out, const QuantizeOptions& options) {
  static const Kernel kernel("quantize", quantize_body, {.names = {"x", "out", "scale", "group", "block"}});
  const Quantized<Result> result = quantize_result(x, dtype, options);
  check_out("quantize", out.q, result.q);
  check_out("quantize", out.scale, result.scale);
  const std::int64_t group = checked_group(x, dtype, options.group);
  std::array views{out.scale, out.q, x};
  merge_leading_axes(views, 1, 1);
  const RowBlock block = group == 0 ? whole_rows(x) : grouped_pieces(x, group);
  kernel({.stream = options.stream}, views[2], views[1], views[0], group, block);
}

Quantized<Array> quantize(const View& x, DType dtype, const QuantizeOptions& options) {
  const Quantized<Result> result = quantize_result(x, dtype, options);
  Quantized<Array> out{allocate(result.q, x), allocate(result.scale, x)};
  quantize(x, dtype, {out.q, out.scale}, options);
  return out;
}

Result dequantize_result(const View& q, const View& scale, DType dtype) {
  const Quantized<View> given = in_usual_form(q, scale);
  group_of_scales(given.q, given.scale);
  if (!is_float(dtype) || bit_width(dtype) < 16)
    reject("dequantize", "the 'dtype' of 'out' is ", name_of(dtype),
           ", but must be float16, bfloat16, float32 or float64");
  return with_width(q, q.shape(-1) * (given.q.dtype() == uint8 ? 2 : 1), dtype);
}

void dequantize(const View& q, const View& scale, const View& out, Stream stream) {
  static const Kernel kernel("dequantize", dequantize_body,
                             {.names = {"q", "scale", "out", "group", "block"}});
  check_out("dequantize", out, dequantize_result(q, scale, out.dtype()));
  const Quantized<View> given = in_usual_form(q, scale);
  const std::int64_t group = group_of_scales(given.q, given.scale);
  std::array views{given.q, given.scale, out};
  merge_leading_axes(views, 1, 1);
  kernel({.stream = stream}, views[0], views[1], views[2], group,
         row_pieces(out, std::max<std::int64_t>(group, 1)));
}

Array dequantize(const View& q, const View& scale, DType dtype, Stream stream) {
  Array out = allocate(dequantize_result(q, scale, dtype), q);
  dequantize(q, scale, out, stream);
  return out;
}

}  // namespace tw::ops
