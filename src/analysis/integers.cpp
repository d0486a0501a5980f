#include "analysis/integers.h"

#include "ir/block_ops.h"
#include "ir/launch_ops.h"
#include "ir/numbers.h"
#include "ir/parallel_ops.h"
#include "ir/tile_ops.h"
#include "ir/value_ops.h"
#include "llvm/Support/MathExtras.h"

namespace tw::analysis {
namespace {

using namespace ir;
using mlir::Value;
__extension__ using Wide = __int128;

// Above every alignment that matters, and small enough to square.
constexpr int64_t kLargestDivisor = int64_t{1} << 20;

/// Every value of an integer type. `uint64` does not fit a Range, and gets no facts at all.
Range range_of_type(mlir::Type type) {
  const DType dtype = dtype_of(type);
  const int bits = bit_width(dtype);
  if (dtype == bool_) return {0, 1};
  if (!is_integer(dtype) || bits == 64) return {};
  return is_signed_integer(dtype) ? Range{llvm::minIntN(bits), llvm::maxIntN(bits)}
                                  : Range{0, static_cast<int64_t>(llvm::maxUIntN(bits))};
}

bool has_range(mlir::Type type) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  return element.isInteger() && !element.isUnsignedInteger(64);
}

/// The hull of `corners`, unless it leaves `limits`, where the operation would wrap.
std::optional<Range> hull(std::initializer_list<Wide> corners, Range limits) {
  const auto [low, high] = std::minmax(corners);
  if (low < limits.min || high > limits.max) return std::nullopt;
  return Range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

std::optional<Range> range_of_binary(Binary kind, Range a, Range b, Range limits) {
  const Wide low = a.min, high = a.max;
  switch (kind) {
    case Binary::add_:
      return hull({low + b.min, high + b.max}, limits);
    case Binary::sub_:
      return hull({low - b.max, high - b.min}, limits);
    case Binary::mul_:
      return hull({low * b.min, low * b.max, high * b.min, high * b.max}, limits);
    case Binary::min_:
      return Range{std::min(a.min, b.min), std::min(a.max, b.max)};
    case Binary::max_:
      return Range{std::max(a.min, b.min), std::max(a.max, b.max)};
    case Binary::div_:
    case Binary::floor_div_:
      if (b.min < 0) return std::nullopt;
      return Range{a.min >= 0 ? (b.min == 0 ? 0 : a.min / b.max)
                              : llvm::divideFloorSigned(a.min, std::max<int64_t>(b.min, 1)),
                   a.max <= 0 ? 0 : a.max / std::max<int64_t>(b.min, 1)};
    case Binary::rem_:
    case Binary::mod_:
      if (b.min < 0 || (kind == Binary::rem_ && a.min < 0)) return std::nullopt;
      return Range{0, std::max<int64_t>(b.max - 1, 0)};
    case Binary::and_:
      if (a.min < 0 && b.min < 0) return std::nullopt;
      return Range{0, std::min(a.min < 0 ? INT64_MAX : a.max, b.min < 0 ? INT64_MAX : b.max)};
    default:
      return std::nullopt;
  }
}

std::optional<int64_t> argument_fact(Value value, llvm::StringRef name) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  auto function =
      argument ? llvm::dyn_cast_or_null<mlir::func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!function) return std::nullopt;
  auto fact = function.getArgAttrOfType<mlir::IntegerAttr>(argument.getArgNumber(), name);
  return fact ? std::optional(fact.getInt()) : std::nullopt;
}

int64_t power_of_two_in(uint64_t number) {
  return int64_t{1} << std::countr_zero(number | static_cast<uint64_t>(kLargestDivisor));
}

bool only_rearranges(mlir::Operation* op) {
  return llvm::isa_and_nonnull<SplatOp, BroadcastOp, ReshapeOp, TransposeOp, SliceOp, ExtractOp>(op);
}

}  // namespace

bool Linear::add(const Linear& other, int64_t factor) {
  const auto accumulate = [&](int64_t& sum, int64_t addend) {
    return !llvm::MulOverflow(addend, factor, addend) && !llvm::AddOverflow(sum, addend, sum);
  };
  for (auto [term, coefficient] : other.terms)
    if (!accumulate(terms[term], coefficient)) return false;
  terms.remove_if([](const auto& term) { return term.second == 0; });
  return accumulate(constant, other.constant);
}

Integers::Integers(GridOp grid) {
  for (RequireOp check : grid->getParentOfType<mlir::func::FuncOp>().getOps<RequireOp>()) {
    auto compare = check.getCondition().getDefiningOp<CompareOp>();
    if (!compare || !compare.getLhs().getType().isSignlessInteger(64)) continue;
    const Comparison kind = compare.getKind();
    if (kind == Comparison::eq_ || kind == Comparison::ne_) continue;
    Value larger = compare.getLhs(), smaller = compare.getRhs();
    if (kind == Comparison::lt_ || kind == Comparison::le_) std::swap(larger, smaller);
    const Wide least =
        Wide{range(smaller).min} + (kind == Comparison::lt_ || kind == Comparison::gt_ ? 1 : 0);
    const Range known = range(larger);
    if (least > known.min && least <= known.max) ranges_[larger].min = static_cast<int64_t>(least);
  }
}

Range Integers::range(Value value) {
  if (auto known = ranges_.find(value); known != ranges_.end()) return known->second;
  const Range found = has_range(value.getType()) ? find_range(value) : Range{};
  return ranges_[value] = found;
}

Range Integers::find_range(Value value) {
  const Range limits = range_of_type(value.getType());
  if (const auto bits = constant_bits(value))
    return {static_cast<int64_t>(*bits), static_cast<int64_t>(*bits)};
  const auto below = [&](int64_t first, Value stop) {
    const int64_t end = range(stop).max;
    return Range{first, end > first ? end - 1 : first};
  };
  if (auto argument = llvm::dyn_cast<mlir::BlockArgument>(value)) {
    mlir::Operation* owner = argument.getOwner()->getParentOp();
    if (auto grid = llvm::dyn_cast<GridOp>(owner))
      return below(0, grid.getExtents()[argument.getArgNumber()]);
    if (auto loop = llvm::dyn_cast<ParallelOp>(owner);
        loop && argument.getArgNumber() < loop.getExtents().size())
      return below(0, loop.getExtents()[argument.getArgNumber()]);
    if (llvm::isa<ThreadsOp>(owner))
      return {0, owner->getParentOfType<GridOp>().getThreads().value_or(INT32_MAX) - 1};
    if (auto loop = llvm::dyn_cast<mlir::scf::ForOp>(owner); loop && value == loop.getInductionVar())
      return below(range(loop.getLowerBound()).min, loop.getUpperBound());
    return {argument_fact(value, kMinAttr).value_or(limits.min),
            argument_fact(value, kMaxAttr).value_or(limits.max)};
  }
  mlir::Operation* op = value.getDefiningOp();
  if (only_rearranges(op)) return range(op->getOperand(0));
  if (auto index = llvm::dyn_cast<BlockIndexOp>(op)) return below(0, index.getExtent());
  if (auto iota = llvm::dyn_cast<IotaOp>(op))
    return hull({0, iota.getType().getDimSize(iota.getAxis()) - 1}, limits).value_or(limits);
  if (auto binary = llvm::dyn_cast<BinaryOp>(op))
    return range_of_binary(binary.getKind(), range(binary.getLhs()), range(binary.getRhs()), limits)
        .value_or(limits);
  if (auto select = llvm::dyn_cast<SelectOp>(op)) {
    const Range a = range(select.getIfTrue()), b = range(select.getIfFalse());
    return {std::min(a.min, b.min), std::max(a.max, b.max)};
  }
  if (auto convert = llvm::dyn_cast<ConvertOp>(op); convert && has_range(convert.getInput().getType())) {
    const Range input = range(convert.getInput());
    return input.within(limits.min, limits.max) ? input : limits;
  }
  return llvm::isa<CoresOp>(op) ? Range{1, kLargestDivisor} : limits;
}

Range Integers::range(const Linear& form) {
  // A bound that leaves int64 is lost for good: saturating it would let a later term pull it back.
  std::optional<int64_t> low = form.constant, high = form.constant;
  const auto move = [](std::optional<int64_t>& bound, Wide step) {
    const auto moved = bound ? hull({*bound + step}, {}) : std::nullopt;
    bound = moved ? std::optional(moved->min) : std::nullopt;
  };
  for (auto [term, coefficient] : form.terms) {
    const Range bounds = range(term);
    const Wide a = Wide{coefficient} * bounds.min, b = Wide{coefficient} * bounds.max;
    move(low, std::min(a, b));
    move(high, std::max(a, b));
  }
  return {low.value_or(INT64_MIN), high.value_or(INT64_MAX)};
}

int64_t Integers::divisor(Value value) {
  if (auto known = divisors_.find(value); known != divisors_.end()) return known->second;
  const int64_t found = std::min(find_divisor(value), kLargestDivisor);
  return divisors_[value] = found;
}

int64_t Integers::find_divisor(Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (auto pointer = llvm::dyn_cast<PointerType>(value.getType())) {
    const int64_t bytes = element_bytes(pointer.getElementType());
    if (auto moved = llvm::dyn_cast_or_null<OffsetOp>(op))
      return std::min(divisor(moved.getBase()), divisor(moved.getCount()) * bytes);
    if (auto cast = llvm::dyn_cast_or_null<PointerCastOp>(op)) return divisor(cast.getBase());
    if (auto memory = llvm::dyn_cast_or_null<BlockMemoryOp>(op); memory && memory.getCount() * bytes >= 128)
      return static_cast<int64_t>(std::bit_floor(std::min<uint64_t>(memory.getCount() * bytes, 1024)));
    if (llvm::isa_and_nonnull<BlockMemoryOp, PointerIntoOp>(op)) return 16;
    return llvm::isa_and_nonnull<ScratchOp>(op) ? 256 : argument_fact(value, kDivisorAttr).value_or(bytes);
  }
  if (const auto bits = constant_bits(value)) return power_of_two_in(*bits);
  if (auto loop = mlir::scf::getForInductionVarOwner(value))
    return std::min(divisor(loop.getLowerBound()), divisor(loop.getStep()));
  if (!op) return power_of_two_in(argument_fact(value, kDivisorAttr).value_or(1));
  if (only_rearranges(op)) return divisor(op->getOperand(0));
  if (auto select = llvm::dyn_cast<SelectOp>(op))
    return std::min(divisor(select.getIfTrue()), divisor(select.getIfFalse()));
  if (auto convert = llvm::dyn_cast<ConvertOp>(op))
    return is_integer(dtype_of(convert.getInput().getType())) && is_integer(dtype_of(convert.getType()))
               ? divisor(convert.getInput())
               : 1;
  auto binary = llvm::dyn_cast<BinaryOp>(op);
  if (!binary) return 1;
  const int64_t a = divisor(binary.getLhs()), b = divisor(binary.getRhs());
  switch (binary.getKind()) {
    case Binary::mul_:
      return a * b;
    case Binary::and_:
      return std::max(a, b);
    case Binary::shl_:
      return a;
    case Binary::div_:
    case Binary::floor_div_:
      return constant_bits(binary.getRhs()) == static_cast<Bits>(b) ? std::max<int64_t>(a / b, 1) : 1;
    case Binary::shr_:
      return 1;
    default:
      return std::min(a, b);
  }
}

Linear Integers::linear(Value value) {
  if (auto known = forms_.find(value); known != forms_.end()) return known->second;
  Linear found = find_linear(value);
  return forms_[value] = std::move(found);
}

Linear Integers::find_linear(Value value) {
  Linear itself, sum;
  itself.terms[value] = 1;
  if (!mlir::getElementTypeOrSelf(value).isSignlessInteger(64)) return itself;
  if (const auto bits = constant_bits(value)) return {static_cast<int64_t>(*bits), {}};
  if (auto splat = value.getDefiningOp<SplatOp>()) return linear(splat.getInput());
  auto binary = value.getDefiningOp<BinaryOp>();
  if (!binary || !range_of_binary(binary.getKind(), range(binary.getLhs()), range(binary.getRhs()), {}))
    return itself;
  const Linear a = linear(binary.getLhs()), b = linear(binary.getRhs());
  const Binary kind = binary.getKind();
  if (kind == Binary::add_ || kind == Binary::sub_)
    return sum.add(a, 1) && sum.add(b, kind == Binary::add_ ? 1 : -1) ? sum : itself;
  if (kind == Binary::mul_ && b.terms.empty()) return sum.add(a, b.constant) ? sum : itself;
  if (kind == Binary::mul_ && a.terms.empty()) return sum.add(b, a.constant) ? sum : itself;
  return itself;
}

Range Integers::difference(Value a, Value b) {
  Linear form = linear(a);
  return has_range(a.getType()) && form.add(linear(b), -1) ? range(form) : Range{};
}

bool Integers::ends_at_edge(Value start, Value valid, int64_t capacity, Value size) {
  if (range(valid).min >= capacity) return true;
  Linear past_edge = linear(valid);
  if (past_edge.add(linear(start), 1) && past_edge.add(linear(size), -1) && range(past_edge).min >= 0)
    return true;
  auto binary = valid.getDefiningOp<BinaryOp>();
  const auto holds = [&](Value side) { return ends_at_edge(start, side, capacity, size); };
  if (binary && binary.getKind() == Binary::min_) return holds(binary.getLhs()) && holds(binary.getRhs());
  if (binary && binary.getKind() == Binary::max_) return holds(binary.getLhs()) || holds(binary.getRhs());
  return false;
}

}  // namespace tw::analysis
