#include "llvm/ADT/TypeSwitch.h"
#include "passes/cleanup.h"
#include "passes/gpu/lane_order.h"
#include "passes/gpu/layout_inference.h"
#include "passes/gpu/misaligned_layout.h"
#include "passes/gpu/shared_memory.h"
#include "passes/gpu/tiling.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using layout::Fragment;
using mlir::Operation;
using mlir::Value;
namespace scf = mlir::scf;

/// The most shared memory worth spending so that a store is coalesced.
constexpr int64_t kMostTransposedBytes = int64_t{32} * 1024;

/// Applies the inferred layouts, and brings each operand into the layout that its user needs.
class LayoutAssigner {
 public:
  LayoutAssigner(GridOp grid, const Gpu& gpu) : grid_(grid), gpu_(gpu), inference_(grid, gpu) {}

  void run() {
    llvm::SmallVector<Operation*> ops;
    grid_.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
      if (op->getNumResults() == 1 && inference_.is_recomputable(op->getResult(0))) return;
      ops.push_back(op);
      for (Value result : op->getResults()) label(result);
      for (mlir::Region& region : op->getRegions())
        for (Value argument : region.getArguments()) label(argument);
    });
    for (Operation* op : ops) satisfy(op);
    merge_equal_values(grid_);
    remove_dead_code(grid_);
  }

 private:
  void label(Value value) {
    if (is_tile(value.getType())) value.setType(with_layout(value.getType(), inference_.layout(value)));
  }

  void satisfy(Operation* op) {
    if (is_local(op)) return convert_operands(op, operand_layout(op, layout_of(op->getResult(0))));
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](DotOp dot) { satisfy_dot(dot); })
        .Case<ReduceOp, ScanOp>(
            [&](auto combining) { satisfy_combining(op, static_cast<int>(combining.getAxis())); })
        .Case<ReshapeOp, SliceOp, ConcatOp>([&](auto) { rearrange_in_shared(op); })
        .Case([&](scf::ForOp loop) { match(loop.getInitArgsMutable(), loop.getResults()); })
        .Case([](scf::IfOp) {})  // its yields bring each result into its layout
        .Case([&](scf::WhileOp loop) { match(loop.getInitsMutable(), loop.getBeforeArguments()); })
        .Case([&](scf::ConditionOp test) { match(test.getArgsMutable(), op->getParentOp()->getResults()); })
        .Case([&](scf::YieldOp yield) {
          auto loop = llvm::dyn_cast<scf::WhileOp>(op->getParentOp());
          match(yield.getResultsMutable(), loop ? mlir::ValueRange(loop.getBeforeArguments())
                                                : mlir::ValueRange(op->getParentOp()->getResults()));
        })
        .Default([&](Operation*) { satisfy_any_layout(op); });
  }

  void match(mlir::MutableOperandRange operands, mlir::ValueRange receivers) {
    for (auto [operand, receiver] : llvm::zip(operands, receivers))
      if (is_tile(receiver.getType()))
        operand.set(in_layout(operand.get(), layout_of(receiver), operand.getOwner()));
  }

  void convert_operands(Operation* op, const Fragment& layout) {
    for (mlir::OpOperand& operand : op->getOpOperands())
      if (is_tile(operand.get().getType())) operand.set(in_layout(operand.get(), layout, op));
  }

  /// The layout that the tiles of `op` have, or if it has only recomputable ones, one that suits it.
  std::optional<Fragment> present_layout(Operation* op, mlir::ValueRange values) {
    Value tile;
    for (Value value : values) {
      if (!is_tile(value.getType())) continue;
      if (!inference_.is_recomputable(value)) return layout_of(value);
      tile = value;
    }
    if (!tile) return std::nullopt;
    return inference_.default_layout(shape_of(tile.getType()), analysis::access_of(op));
  }

  /// Accesses, prints and extracts work in any layout, so long as their tiles agree.
  void satisfy_any_layout(Operation* op) {
    auto layout =
        present_layout(op, llvm::to_vector(llvm::concat<Value>(op->getResults(), op->getOperands())));
    if (!layout) return;
    if (auto store = llvm::dyn_cast<StoreOp>(op);
        store && (scatters_across_rows(store, *layout) || splits_sectors(store, *layout)))
      layout = inference_.default_layout(shape_of(store.getValue().getType()), analysis::access_of(op));
    convert_operands(op, *layout);
    // Of the holders of an element, only the first may write memory; the others learn its results.
    if (layout->replicated() && writes_memory(op))
      for (Value result : op->getResults()) change_result(result, *layout, /*always=*/true);
  }

  static bool scatters_across_rows(StoreOp store, const Fragment& layout) {
    analysis::Access access(store, store.getValue().getType());
    const auto inner = access.contiguous_axis();
    return inner && access.shape[*inner] >= 8 &&
           mlir::ShapedType::getNumElements(access.shape) * access.element_bytes() <= kMostTransposedBytes &&
           llvm::none_of(layout.lanes,
                         [&](const layout::Digit& digit) { return digit.moves_along(*inner); }) &&
           llvm::any_of(layout.lanes, [](const layout::Digit& digit) { return !digit.replicates(); });
  }

  /// Whether a large accumulator would leave in pieces that memory must merge. The copy engine has its own
  /// way.
  bool splits_sectors(StoreOp store, const Fragment& layout) {
    constexpr int64_t kSectorBytes = 32, kSmallestBytes = 16384;
    analysis::Access access(store, store.getValue().getType());
    const auto inner = access.contiguous_axis();
    const int64_t bytes = mlir::ShapedType::getNumElements(access.shape) * access.element_bytes();
    if (!inner || gpu_.copy_engine || !gpu_.asynchronous_copies || !is_global(store.getView()) ||
        store->getParentOfType<scf::ForOp>() || bytes < kSmallestBytes || !contains<DotOp>(grid_))
      return false;
    int64_t needed = bytes;
    grid_.walk([&](BlockMemoryOp memory) { needed += bytes_owned_by(memory); });
    if (needed > gpu_.shared_bytes * 2 / 3) return false;
    analysis::Integers integers;
    int64_t run = layout.run_along(*inner);
    for (const layout::Digit& digit : layout.lanes)
      if (digit.moves_along(*inner) && digit.step == run) run *= digit.extent;
    return run * access.element_bytes() < kSectorBytes &&
           access.aligned_elements(integers) * access.element_bytes() >= gpu_.max_vector_bytes;
  }

  void satisfy_combining(Operation* op, int axis) {
    auto reduce = llvm::dyn_cast<ReduceOp>(op);
    Fragment layout = present_layout(op, op->getOperands()).value_or(Fragment());
    if (!reduce) layout = layout_of(op->getResult(0));
    if (!(reduce && reduce.getCommutative()) && !layout.ordered_along(axis))
      layout = layout::ordered(as_span(shape_of(op->getOperand(0).getType())), axis, crew_of(grid_, gpu_));
    convert_operands(op, layout);
    for (Value result : op->getResults()) change_result(result, reduce ? layout.collapsed(axis) : layout);
  }

  void satisfy_dot(DotOp dot) {
    const auto tiling = Tiling::of(dot, gpu_);
    const Fragment layout = tiling ? tiling->accumulator() : layout_of(dot.getResult());
    dot.getAccMutable().set(in_layout(dot.getAcc(), layout, dot));
    const Value a = dot.getA();
    if (tiling && (inference_.is_recomputable(a) || (layout_of(a) == tiling->a() && !load_behind(a))))
      dot.getAMutable().set(in_layout(a, tiling->a(), dot));
    else
      dot.getAMutable().set(operand_buffer(a, 0, tiling));
    dot.getBMutable().set(operand_buffer(dot.getB(), 1, tiling));
    for (auto [side, scales] : llvm::enumerate(dot.getScalesMutable()))
      scales.set(in_layout(scales.get(), tiling.value_or(Tiling()).scales(static_cast<int>(side)), dot));
    change_result(dot.getResult(), layout);
  }

  static LoadOp load_behind(Value tile) {
    auto mask = tile.getDefiningOp<MaskOp>();
    return (mask ? mask.getInput() : tile).getDefiningOp<LoadOp>();
  }

  /// Puts an operand in shared memory where it is made, so that a loop does not do it again.
  Value operand_buffer(Value tile, int outer_axis, const std::optional<Tiling>& tiling) {
    tile = with_some_layout(tile);
    int inner = inner_axis(tile);
    if (auto load = load_behind(tile))
      inner = analysis::Access(load, load.getType()).contiguous_axis().value_or(inner);
    if (tiling && !tiling->row->transposes) inner = 1 - outer_axis;
    // Each instruction must start at a panel.
    int64_t piece = 0;
    if (tiling && tiling->row->asynchronous && inner == outer_axis)
      piece = outer_axis == 0 ? tiling->row->m : tiling->instruction_columns();
    const SharedType type = swizzled_buffer(tile.getType(), inner, piece);
    mlir::IntegerAttr order;
    if (tiling && has_lane_order(*tiling->row, gpu_) && to_lane_order(layout_of(tile), inner, *tiling->row))
      order =
          mlir::Builder(grid_).getI32IntegerAttr(static_cast<int32_t>(tiling->row - gpu_.mma_rows.data()));
    Value& buffer = operand_buffers_[{tile, type, order}];
    if (buffer) return buffer;
    Maker m(grid_);
    m.setInsertionPointAfterValue(tile);
    m.loc = tile.getLoc();
    buffer = to_shared(m, tile, type);
    if (order) buffer.getDefiningOp()->setAttr(kLaneOrderAttr, order);
    return buffer;
  }

  void rearrange_in_shared(Operation* op) {
    Maker m(op);
    const auto type = llvm::cast<mlir::RankedTensorType>(op->getResult(0).getType());
    const auto read = [&](Value tile, llvm::ArrayRef<int64_t> starts,
                          llvm::ArrayRef<int64_t> steps) -> Value {
      const int last = static_cast<int>(shape_of(tile.getType()).size()) - 1;
      const Value buffer = to_shared(m, with_some_layout(tile), swizzled_buffer(tile.getType(), last));
      const auto list = [&](llvm::ArrayRef<int64_t> v) {
        return v.empty() ? nullptr : m.getDenseI64ArrayAttr(v);
      };
      return m.make<ReadSharedOp>(type, buffer, list(starts), list(steps));
    };
    Value result;
    if (auto slice = llvm::dyn_cast<SliceOp>(op)) {
      result = read(slice.getInput(), slice.getStarts(), slice.getSteps());
    } else if (auto concat = llvm::dyn_cast<ConcatOp>(op)) {
      llvm::SmallVector<int64_t> starts(type.getRank(), 0), steps(type.getRank(), 1);
      const int64_t seam = concat.getFirst().getType().getDimSize(concat.getAxis());
      const Value first = read(concat.getFirst(), starts, steps);
      starts[concat.getAxis()] = -seam;
      const Value second = read(concat.getSecond(), starts, steps);
      const mlir::Type positions = with_element(type, m.getI32Type());
      const Expr position = m(m.make<IotaOp>(positions, concat.getAxis()));
      result = m.select(position < m(m.make<SplatOp>(positions, m.i32(seam))), first, second);
    } else {
      result = read(op->getOperand(0), {}, {});
    }
    op->getResult(0).replaceAllUsesWith(result);
  }

  Value with_some_layout(Value tile) {
    if (!inference_.is_recomputable(tile)) return tile;
    return in_layout(tile, inference_.default_layout(shape_of(tile.getType()), std::nullopt), nullptr);
  }

  Value in_layout(Value tile, const Fragment& layout, Operation* user) {
    if (inference_.is_recomputable(tile)) {
      Operation* source = tile.getDefiningOp();
      Operation* copy = Maker(source).clone(*source);
      copy->getResult(0).setType(with_layout(tile.getType(), layout));
      convert_operands(copy, operand_layout(copy, layout));
      return copy->getResult(0);
    }
    if (layout_of(tile) == layout) return tile;
    Maker m(user);
    return moved(m, tile, layout);
  }

  /// Makes `result` come out in `layout`, and gives its users the layout that they were promised.
  static void change_result(Value result, const Fragment& layout, bool always = false) {
    const Fragment promised = layout_of(result);
    result.setType(with_layout(result.getType(), layout));
    if ((promised == layout && !always) || result.use_empty()) return;
    const auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Maker m(result.getDefiningOp());
    m.setInsertionPointAfterValue(result);
    const Value replacement = moved(m, result, promised);
    for (mlir::OpOperand* use : uses) use->set(replacement);
  }

  static Value moved(Maker& m, Value tile, const Fragment& layout) {
    const Value buffer = to_shared(m, tile, swizzled_buffer(tile.getType(), inner_axis(tile)));
    return m.make<ReadSharedOp>(with_layout(tile.getType(), layout), buffer, nullptr, nullptr);
  }

  static Value to_shared(Maker& m, Value tile, SharedType type) {
    const Value buffer = m.make<SharedOp>(type);
    m.make<WriteSharedOp>(tile, buffer);
    return buffer;
  }

  /// The axis along which the first lanes are neighbours.
  static int inner_axis(Value tile) {
    const layout::Digits& lanes = layout_of(tile).lanes;
    return lanes[0].replicates() ? static_cast<int>(shape_of(tile.getType()).size()) - 1 : lanes[0].axis;
  }

  GridOp grid_;
  const Gpu& gpu_;
  LayoutInference inference_;
  llvm::DenseMap<std::tuple<Value, mlir::Type, mlir::Attribute>, Value> operand_buffers_;
};

}  // namespace

LogicalResult assign_layouts(GridOp grid, const Gpu& gpu) {
  LayoutAssigner(grid, gpu).run();
  return mlir::success();
}

}  // namespace tw::passes::gpu
