#include "passes/threads/thread.h"

#include "ir/thread_ops.h"

namespace tw::passes::threads {
namespace {

/// Calls `visit` with each digit and its value in `number`.
void for_each_digit(const layout::Digits& digits, Expr number,
                    llvm::function_ref<bool(const layout::Digit&)> wanted,
                    llvm::function_ref<void(const layout::Digit&, Expr)> visit) {
  int64_t weight = 1;
  for (const layout::Digit& digit : digits) {
    if (wanted(digit))
      visit(digit, &digit == &digits.back() ? number / weight : number / weight % digit.extent);
    weight *= digit.extent;
  }
}

}  // namespace

Expr offset_along(const layout::Digits& digits, Expr number, int axis) {
  Expr offset = number.like(0);
  for_each_digit(
      digits, number, [&](const layout::Digit& digit) { return digit.moves_along(axis); },
      [&](const layout::Digit& digit, Expr value) { offset = offset + value * digit.step; });
  return offset;
}

Expr keeping_digits(const layout::Digits& digits, Expr number,
                    llvm::function_ref<bool(const layout::Digit&)> keep) {
  if (llvm::all_of(digits, keep)) return number;
  Expr kept = number.like(0);
  int64_t weight = 1;
  for_each_digit(digits, number, keep, [&](const layout::Digit& digit, Expr value) {
    kept = kept + value * weight;
    weight *= digit.extent;
  });
  return kept;
}

Thread::Thread(ir::GridOp grid, const target::Gpu& gpu)
    : Maker(grid), grid(grid), gpu(gpu), integers(grid), crew(gpu::crew_of(grid, gpu)) {
  setInsertionPointToStart(grid.getBody());
  const auto named = [&](Expr value, llvm::StringRef name) {
    value.value.setLoc(mlir::NameLoc::get(getStringAttr(name), loc));
    return value;
  };
  const auto ask = [&](llvm::StringRef callee) {
    return make_call(getI32Type(), callee, {}, {}, /*pure=*/true);
  };
  index = named(ask("thread_index"), "thread");
  lane = named(index % gpu.lanes, "lane");
  // Asking costs a shuffle, which only the uniform operands of asynchronous instructions repay.
  const bool uniform = gpu::contains<ir::MmaOp, ir::RolesOp>(grid);
  warp = named(uniform ? call_for(getI32Type(), "warp_index") : index / gpu.lanes, "warp");
  shared_base = named(ask("shared_base"), "shared");
  block = named(ask("block_index"), "block");
  grid.getBody()->getArgument(0).replaceAllUsesWith(block.to_i64());
}

Expr Thread::make_call(mlir::Type result, llvm::StringRef callee, llvm::ArrayRef<mlir::Attribute> parameters,
                       mlir::ValueRange arguments, bool pure) {
  return (*this)(make<ir::CallOp>(result, callee, getArrayAttr(parameters), arguments, pure).getResult());
}

Value Thread::array(mlir::Type element, int64_t count, llvm::StringRef name) {
  return ir::ArrayOp::create(*this, mlir::NameLoc::get(getStringAttr(name), loc),
                             ir::PointerType::get(getContext(), element), count);
}

Expr Thread::get(Value array, Value index) {
  return (*this)(
      make<ir::GetOp>(llvm::cast<ir::PointerType>(array.getType()).getElementType(), array, index));
}

void Thread::set(Value array, Value index, Value value) { make<ir::SetOp>(array, index, value); }

Value Thread::at(Value pointer, Value count) {
  return ir::constant_bits(count) == 0U ? pointer : make<ir::OffsetOp>(pointer.getType(), pointer, count);
}

void Thread::each(int64_t count, llvm::function_ref<void(Expr)> body) {
  if (count == 1) return body(i32(0));
  if (count < 1) return;
  const mlir::scf::ForOp loop = repeat(i32(count), body);
  if (count <= gpu.max_thread_registers + 1) loop->setAttr(ir::kUnrollAttr, getI32IntegerAttr(0));
}

Expr Thread::any(int64_t count, llvm::function_ref<Expr(Expr)> test) {
  if (count == 1) return test(i32(0));
  const Value found = array(getI1Type(), 1, "found");
  set(found, i32(0), boolean(false));
  each(count, [&](Expr n) {
    const Expr holds = test(n);
    set(found, i32(0), get(found, i32(0)) | holds);
  });
  return get(found, i32(0));
}

Expr Thread::narrowed(Value value, int depth) {
  auto op = value.getDefiningOp<ir::BinaryOp>();
  const auto fits = [&](Value side) { return integers.range(side).within(INT32_MIN, INT32_MAX); };
  if (!op || depth == 0 || (op.getKind() != ir::Binary::min_ && op.getKind() != ir::Binary::max_) ||
      !llvm::all_of(op->getOperands(), fits))
    return (*this)(value).to_i32();
  const Expr lhs = narrowed(op.getLhs(), depth - 1), rhs = narrowed(op.getRhs(), depth - 1);
  return binary(op.getKind(), lhs, rhs);
}

Expr Thread::thread_offset(const Fragment& layout, int axis) {
  return offset_along(layout.lanes, lane, axis) + offset_along(layout.warps, warp, axis);
}

Expr Thread::position(const Fragment& layout, Expr r, int axis) {
  return thread_offset(layout, axis) + offset_along(layout.registers, r, axis);
}

llvm::SmallVector<Expr> Thread::positions(const Fragment& layout, Expr r, size_t rank) {
  return llvm::map_to_vector(llvm::seq(static_cast<int>(rank)),
                             [&](int axis) { return position(layout, r, axis); });
}

Expr Thread::is_below(const Fragment& layout, Expr r, int axis, Expr limit) {
  const int64_t least = integers.range(limit).min;
  if (least >= layout.extent_along(axis)) return boolean(true);
  // Unrolled, this compares constants with one value.
  return is_below_in_all_threads(layout, r, axis, least) |
         (offset_along(layout.registers, r, axis) < limit - thread_offset(layout, axis));
}

Expr Thread::is_below_in_all_threads(const Fragment& layout, Expr r, int axis, int64_t limit) {
  int64_t room = limit;
  for (const layout::Digits* digits : {&layout.lanes, &layout.warps})
    room -= layout::offset_along(*digits, layout::count_of(*digits) - 1, axis);
  return room > 0 ? offset_along(layout.registers, r, axis) < room : boolean(false);
}

Expr Thread::is_real(const Fragment& layout, llvm::ArrayRef<int64_t> shape, Expr r) {
  Expr real = boolean(true);
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    real = real & is_below(layout, r, axis, i32(shape[axis]));
  return real;
}

Expr Thread::is_first_holder(const Fragment& layout, int64_t lanes) {
  const auto copy_number = [](const layout::Digits& digits, Expr number) {
    return digits.empty() ? number.like(0) : keeping_digits(digits, number, [](const layout::Digit& digit) {
      return digit.replicates();
    });
  };
  const Expr copy = copy_number(layout.lanes, lane);
  return (lanes == 1 ? equal(copy, 0) : copy < lanes) & equal(copy_number(layout.warps, warp), 0);
}

void Thread::barrier() {
  if (crew.warps == 1) return call("warp_barrier");
  // Barrier 0 is the whole block's, which may include a producer.
  call("barrier", {i32(1), i32(int64_t{crew.lanes} * crew.warps)});
}

}  // namespace tw::passes::threads
