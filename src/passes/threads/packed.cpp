#include "passes/threads/packed.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using mlir::Operation;

constexpr int64_t kBytesInWord = 4;
constexpr int kDeepestShift = 8;

bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }

/// How many elements one call widens; 0 if there is none for these types.
int64_t widened_at_once(DType from, DType to) {
  const bool to_float = is_half(to) || to == float32;
  if (from == float4_e2m1fn) return to_float ? 2 * kBytesInWord : 0;
  const bool has_call = from == float8_e4m3fn || from == float8_e5m2 ? to_float
                        : from == float8_e8m0fnu ? to == bfloat16
                                                 : (from == int8 || from == uint8) && is_half(to);
  return has_call ? kBytesInWord : 0;
}

BinaryOp binary_of_kind(Value tile, Binary kind) {
  auto op = tile.getDefiningOp<BinaryOp>();
  return op && op.getKind() == kind ? op : BinaryOp();
}

/// The elements of `tile` at `position` of `axis`, if they are one constant. An axis of -1 means all
/// elements.
std::optional<Bits> constant_along(Value tile, int axis, Bits position, int depth = kDeepestShift) {
  if (const auto bits = constant_bits(tile)) return bits;
  Operation* op = tile.getDefiningOp();
  if (!op || depth == 0 || !is_tile(tile.getType())) return std::nullopt;
  const DType dtype = dtype_of(tile.getType());
  const auto operand = [&](int number, int its_axis) {
    return constant_along(op->getOperand(number), its_axis, position, depth - 1);
  };
  return llvm::TypeSwitch<Operation*, std::optional<Bits>>(op)
      .Case([&](IotaOp iota) {
        return std::cmp_equal(iota.getAxis(), axis) ? std::optional(position) : std::nullopt;
      })
      .Case([&](BroadcastOp broadcast) {
        return operand(0, axis >= 0 && broadcast.getInput().getType().getDimSize(axis) != 1 ? axis : -1);
      })
      .Case([&](ReshapeOp reshape) {
        const auto from = reshape.getInput().getType().getShape();
        const bool is_vector =
            axis >= 0 && reshape.getType().getDimSize(axis) == reshape.getType().getNumElements();
        const auto* own = is_vector ? llvm::find(from, reshape.getType().getNumElements()) : from.end();
        return operand(0, own == from.end() ? -1 : static_cast<int>(own - from.begin()));
      })
      .Case([&](ConvertOp conversion) {
        const auto input = operand(0, axis);
        return input ? std::optional(convert(dtype_of(conversion.getInput().getType()), dtype, *input))
                     : std::nullopt;
      })
      .Case([&](BinaryOp binary) {
        const auto lhs = operand(0, axis), rhs = operand(1, axis);
        return lhs && rhs ? std::optional(evaluate(binary.getKind(), dtype, *lhs, *rhs)) : std::nullopt;
      })
      .Default(std::optional<Bits>());
}

/// The tile whose register `2 r` holds the byte that registers `2 r` and `2 r + 1` of `codes` were cut from,
/// if any.
Value bytes_under(Value codes) {
  auto cast = before_renaming(codes).getDefiningOp<BitcastOp>();
  if (!cast) return {};
  Value shifted = before_renaming(cast.getInput());
  if (BinaryOp low = binary_of_kind(shifted, Binary::and_); low && constant_bits(low.getRhs()) == 0xFU)
    shifted = low.getLhs();
  BinaryOp shift = binary_of_kind(shifted, Binary::shr_);
  auto twice = shift ? shift.getLhs().getDefiningOp<BroadcastOp>() : nullptr;
  if (!twice || dtype_of(twice.getType()) != uint8) return {};
  const int axis = gpu::layout_of(shifted).registers[0].axis;
  const bool is_cut = gpu::layout_of(shifted).run_along(axis) == 2 && twice.getType().getDimSize(axis) == 2 &&
                      twice.getInput().getType().getDimSize(axis) == 1 &&
                      constant_along(shift.getRhs(), axis, 0) == 0U &&
                      constant_along(shift.getRhs(), axis, 1) == 4U;
  return is_cut ? twice : Value();
}

/// An array of `count` values.
Value gathered(Thread& t, int64_t count, llvm::function_ref<Expr(int64_t)> value) {
  llvm::SmallVector<Expr> values;
  for (int64_t n = 0; n < count; ++n) values.push_back(value(n));
  const Value array = t.array(values[0].value.getType(), count, "word");
  for (auto [n, each] : llvm::enumerate(values)) t.set(array, t.i32(static_cast<int64_t>(n)), each);
  return array;
}

void widen_nibbles(Thread& t, Tiles& tiles, Value array, Value codes) {
  const Value bytes = bytes_under(codes);
  const mlir::Type byte = type_of(uint8, t.getContext());
  const auto byte_at = [&](Expr r) {
    if (bytes) return tiles.element(bytes, r);
    const auto code = [&](Expr at) { return t(t.make<BitcastOp>(byte, tiles.element(codes, at))); };
    return code(r) | t.binary(Binary::shl_, code(r + 1), t.constant(byte, 4));
  };
  t.each(register_count(codes.getType()) / (2 * kBytesInWord), [&](Expr word) {
    const Expr first = word * (2 * kBytesInWord);
    t.call("widen_nibbles", {t.at(array, first),
                             gathered(t, kBytesInWord, [&](int64_t n) { return byte_at(first + 2 * n); })});
  });
}

void widen_bytes(Thread& t, Tiles& tiles, Value array, Value narrow) {
  // Words that lie in an array are passed whole: the toolchain does not always see that gathering them is
  // free.
  const Value held = tiles.array_of(before_renaming(narrow));

  t.each(register_count(narrow.getType()) / kBytesInWord, [&](Expr word) {
    const Expr first = word * kBytesInWord;
    if (held) return t.call("widen_bytes", {t.at(array, first), t.at(held, first)});
    t.call("widen_bytes", {t.at(array, first), gathered(t, kBytesInWord, [&](int64_t n) {
                             return tiles.element(narrow, first + n);
                           })});
  });
}

/// Whether each element of a float32 tile is one of a tile of `half`, widened.
bool holds_halves(Value tile, DType half) {
  tile = before_renaming(tile);
  if (auto broadcast = tile.getDefiningOp<BroadcastOp>()) return holds_halves(broadcast.getInput(), half);
  auto widened = tile.getDefiningOp<ConvertOp>();
  return widened && dtype_of(widened.getInput().getType()) == half;
}

Expr half_at(Tiles& tiles, Value tile, Expr r) {
  Operation* op = before_renaming(tile).getDefiningOp();
  if (llvm::isa<ConvertOp>(op)) return tiles.element(op->getOperand(0), r);
  return half_at(tiles, op->getOperand(0), operand_register(op, r));
}

/// float32 holds the product of two 16-bit floats exactly, so rounding it is multiplying them as they are.
BinaryOp product_of_halves(ConvertOp narrowing) {
  const DType half = dtype_of(narrowing.getType());
  BinaryOp product = binary_of_kind(narrowing.getInput(), Binary::mul_);
  const bool is_one = product && is_half(half) && dtype_of(product.getType()) == float32 &&
                      product->hasOneUse() && holds_halves(product.getLhs(), half) &&
                      holds_halves(product.getRhs(), half);
  return is_one ? product : BinaryOp();
}

bool narrows_halves(ConvertOp op) {
  return dtype_of(op.getType()) == float4_e2m1fn && dtype_of(op.getInput().getType()) == bfloat16;
}

}  // namespace

Value before_renaming(Value tile) {
  while (llvm::isa_and_nonnull<ReshapeOp, TransposeOp>(tile.getDefiningOp()))
    tile = tile.getDefiningOp()->getOperand(0);
  return tile;
}

bool is_packed(Operation* op) {
  auto conversion = llvm::dyn_cast<ConvertOp>(op);
  if (!conversion) return false;
  if (narrows_halves(conversion)) return register_count(conversion.getType()) % (2 * kBytesInWord) == 0;
  const int64_t at_once =
      product_of_halves(conversion)
          ? 2
          : widened_at_once(dtype_of(conversion.getInput().getType()), dtype_of(conversion.getType()));
  return at_once != 0 && register_count(conversion.getType()) % at_once == 0;
}

void write_packed(Thread& t, Tiles& tiles, Value array, Operation* op) {
  const Value input = op->getOperand(0);
  if (dtype_of(input.getType()) == float4_e2m1fn) return widen_nibbles(t, tiles, array, input);
  if (narrows_halves(llvm::cast<ConvertOp>(op))) {
    const Value halves = tiles.registers(before_renaming(input));
    return t.each(register_count(input.getType()) / (2 * kBytesInWord), [&](Expr word) {
      const Expr first = word * (2 * kBytesInWord);
      t.call("narrow_halves", {t.at(array, first), t.at(halves, first)});
    });
  }
  BinaryOp product = product_of_halves(llvm::cast<ConvertOp>(op));
  if (!product) return widen_bytes(t, tiles, array, input);
  t.each(register_count(input.getType()) / 2, [&](Expr pair) {
    const auto halves = [&](Value factor) {
      return gathered(t, 2, [&](int64_t n) { return half_at(tiles, factor, pair * 2 + n); });
    };
    t.call("multiply_pair", {t.at(array, pair * 2), halves(product.getLhs()), halves(product.getRhs())});
  });
}

}  // namespace tw::passes::threads
