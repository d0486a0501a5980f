#include "passes/gpu/copy_engine.h"

namespace tw::passes::gpu {
namespace {

/// The axes of the view as a map lists them.
std::vector<int> innermost_first(analysis::Access access) {
  return inner_first(access.view_axis(access.contiguous_axis().value_or(1)).value_or(0), access.axes.size());
}

}  // namespace

llvm::StringRef engine_obstacle(analysis::Access access, const Gpu& gpu, analysis::Integers& integers) {
  if (!gpu.copy_engine) return "this GPU has no copy engine";
  const target::CopyEngine& engine = *gpu.copy_engine;
  if (access.shape.size() != 2 || access.gathers() || !access.view_axis(0) || !access.view_axis(1))
    return "it is not indexed by two spans";
  if (access.view->getParentOfType<GridOp>()) return "its view is made inside the grid";
  if (std::ssize(access.axes) > engine.max_rank) return "its tensor has too many axes";
  const auto inner = access.contiguous_axis();
  if (!inner) return "neither span runs along an axis of stride 1";
  const int bytes = access.element_bytes(), unit = engine.alignment / bytes;
  if (integers.divisor(access.view.getBase()) < engine.alignment) return "its tensor is not 16-byte aligned";
  for (auto [axis, index, size, stride] :
       llvm::zip(access.axes, access.indices, access.view.getSizes(), access.view.getStrides())) {
    if (!integers.range(size).within(1, engine.max_size)) return "its tensor may be empty, or too large";
    if (axis == *inner) {
      if (integers.divisor(index) < unit) return "its start along the rows may not be a multiple of 16 bytes";
    } else if (integers.divisor(stride) < unit ||
               !integers.range(stride).within(1, engine.max_stride_bytes / bytes)) {
      return "a stride of its tensor is not a positive multiple of 16 bytes";
    }
  }
  return {};
}

llvm::SmallVector<mlir::Value> corner_of(ir::Maker& m, analysis::Access access,
                                         analysis::Integers& integers) {
  return llvm::map_to_vector(innermost_first(access), [&](int axis) -> mlir::Value {
    // Coordinates have 32 bits. Clamped, one that is far outside stays outside, and aligned.
    constexpr int64_t kFar = int64_t{3} << 29;
    const ir::Expr start = m(access.indices[axis]);
    return (integers.range(start).within(-kFar, kFar) ? start : min(max(start, -kFar), kFar)).to_i32();
  });
}

Boxes describe_boxes(ir::Maker& m, analysis::Access access, int64_t rows, int swizzle,
                     analysis::Integers& integers) {
  const int inner = access.contiguous_axis().value_or(1);
  Boxes boxes{{}, corner_of(m, access, integers)};
  llvm::SmallVector<mlir::Value> sizes, strides;
  llvm::SmallVector<int32_t> box;
  for (const int axis : innermost_first(access)) {
    const bool along_rows = access.axes[axis] == 1 - inner;
    if (along_rows) boxes.row_axis = static_cast<int>(box.size());
    if (!box.empty()) strides.push_back(access.view.getStrides()[axis]);
    box.push_back(box.empty()  ? swizzle / access.element_bytes()
                  : along_rows ? static_cast<int32_t>(rows)
                               : 1);
    sizes.push_back(access.view.getSizes()[axis]);
  }
  ir::Maker host(m.getInsertionPoint()->getParentOfType<GridOp>());
  host.loc = m.loc;
  boxes.map = host.make<ir::TensorMapOp>(ir::TensorMapType::get(m.getContext()), access.view.getBase(), sizes,
                                         strides, box, swizzle);
  return boxes;
}

bool can_clip_rows(analysis::Access access, const Gpu& gpu, analysis::Integers& integers) {
  const int rows = 1 - access.contiguous_axis().value_or(1);
  return !access.ends_at_edge(rows, integers) &&
         std::ssize(access.axes) + 2 <= gpu.copy_engine.value_or(target::CopyEngine()).max_rank &&
         integers.range(access.indices[access.view_axis(rows).value_or(0)]).min >= 0;
}

void clip_rows(ir::Maker& m, analysis::Access access, Boxes& boxes) {
  // The product of these two is 2^64.
  constexpr int64_t kWindow = int64_t{1} << 30, kLapBytes = int64_t{1} << 34;
  const int rows = 1 - access.contiguous_axis().value_or(1), axis = access.view_axis(rows).value_or(0);
  const mlir::Value size = access.view.getSizes()[axis], stride = access.view.getStrides()[axis];
  const ir::Expr start = min(m(access.indices[axis]), m(size)),
                 stop = min(start + m(access.valid[rows]), m(size));
  boxes.corner[boxes.row_axis] = (start - stop + kWindow).to_i32();
  boxes.corner.append({stop.to_i32(), m.i32(kWindow)});

  auto map = boxes.map.getDefiningOp<ir::TensorMapOp>();
  ir::Maker host(map);
  const int64_t lap = kLapBytes / access.element_bytes();
  const mlir::Value unbounded = host.i64(2 * kWindow - 65536);
  map.getSizesMutable()[boxes.row_axis].assign(host.i64(kWindow));
  map.getSizesMutable().append({unbounded, unbounded});
  map.getStridesMutable().append({stride, host.i64(lap) - host(stride) % lap});
  llvm::SmallVector<int32_t> box(map.getBox());
  box.append({1, 1});
  map.setBox(box);
}

}  // namespace tw::passes::gpu
