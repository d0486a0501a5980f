#include "passes/threads/runs.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tw::passes::threads {
namespace {

using namespace ir;

constexpr int64_t kBytesOfWord = 4, kLongestDivision = 8, kShortestDivision = 4;

std::optional<RunCall> narrowing(ConvertOp op) {
  const DType to = dtype_of(op.getType());
  const int64_t count = register_count(op.getType());
  if (dtype_of(op.getInput().getType()) != float32) return std::nullopt;
  if ((to == float16 || to == bfloat16) && count % 2 == 0) return RunCall{"convert_pair", 2, op.getInput()};
  if (to == float4_e2m1fn && count % (2 * kBytesOfWord) == 0)
    return RunCall{"narrow_nibbles", 2 * kBytesOfWord, op.getInput()};
  if (count % kBytesOfWord != 0) return std::nullopt;
  if (to == float8_e4m3fn) return RunCall{"convert_four", kBytesOfWord, op.getInput()};
  auto rounding = op.getInput().getDefiningOp<UnaryOp>();
  if (to == int8 && rounding && rounding.getKind() == Unary::round_ && rounding->getBlock() == op->getBlock())
    return RunCall{"round_four", kBytesOfWord, rounding.getInput()};
  return std::nullopt;
}

/// Whether all that becomes of `tile` is a type in which numbers below 2^-40 are zero.
bool is_only_coarsened(Value tile) {
  mlir::Operation* user = tile.hasOneUse() ? *tile.user_begin() : nullptr;
  if (auto rounding = llvm::dyn_cast_or_null<UnaryOp>(user))
    return rounding.getKind() == Unary::round_ && is_only_coarsened(rounding);
  auto conversion = llvm::dyn_cast_or_null<ConvertOp>(user);
  if (!conversion) return false;
  const DType to = dtype_of(conversion.getType());
  return is_integer(to) || to == float16 || (is_float(to) && bit_width(to) <= 8 && to != float8_e8m0fnu);
}

/// Quotients that share a divisor share its reciprocal.
std::optional<RunCall> division(BinaryOp op) {
  if (op.getKind() != Binary::div_ || dtype_of(op.getType()) != float32 || constant_bits(op.getRhs()) ||
      op->getParentOfType<mlir::func::FuncOp>()->hasAttr(kFastMathAttr))
    return std::nullopt;
  auto repeated = op.getRhs().getDefiningOp<BroadcastOp>();
  if (!repeated && !op.getRhs().getDefiningOp<SplatOp>()) return std::nullopt;
  int64_t sharing = 1;
  for (const layout::Digit& digit : gpu::layout_of(op.getType()).registers) {
    if (repeated && repeated.getInput().getType().getDimSize(digit.axis) != 1) break;
    sharing *= digit.extent;
  }
  const int64_t length = std::gcd(sharing, kLongestDivision);
  if (length < kShortestDivision) return std::nullopt;
  return RunCall{"divide_all", length, op.getLhs(), op.getRhs(), is_only_coarsened(op)};
}

}  // namespace

std::optional<RunCall> RunCall::of(mlir::Operation* op) {
  if (auto convert = llvm::dyn_cast<ConvertOp>(op)) return narrowing(convert);
  auto binary = llvm::dyn_cast<BinaryOp>(op);
  return binary ? division(binary) : std::nullopt;
}

void RunCall::make(Thread& t, Tiles& tiles, Value to, Expr first) const {
  if (common) {
    const Value values = t.array(t.getF32Type(), length, "run");
    tiles.write_part(values, input, first, length);
    return t.call(callee, {to, values, tiles.element(common, first)}, length, is_coarse);
  }
  llvm::SmallVector<Value> arguments{to};
  for (int64_t next = 0; next < length; ++next) arguments.push_back(tiles.element(input, first + next));
  t.call(callee, arguments);
}

}  // namespace tw::passes::threads
