#include "ir/cluster_ops.h"
#include "passes/gpu/cut_axes.h"
#include "passes/gpu/fit_blocks.h"
#include "passes/gpu/narrowing.h"
#include "passes/gpu/tile_threads.h"
#include "passes/reduce_across_blocks.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using mlir::Operation;
using mlir::Value;
namespace scf = mlir::scf;

/// A block with more threads than this shares its multiprocessor with at most one other, so that memory idles
/// while they compute.
constexpr int64_t kMostUnspreadThreads = 512;
constexpr int64_t kThreadsOfPart = 256;
/// Parts start at multiples of this, which keeps their vectors aligned.
constexpr int64_t kPartUnit = 16;

class Spreader {
 public:
  Spreader(GridOp grid, const CutAxes& cut, int64_t parts)
      : grid_(grid), cut_(cut), parts_(parts), grid_axis_(grid.getExtents().size()), m_(grid) {}

  void run() {
    grid_.getExtentsMutable().append(m_.i64(parts_).value);
    part_ = m_(grid_.getBody()->addArgument(m_.getI64Type(), grid_.getLoc()));
    if (auto names = grid_->getAttrOfType<mlir::ArrayAttr>("names")) {
      llvm::SmallVector<mlir::Attribute> longer(names.getValue());
      longer.push_back(m_.getStringAttr("part"));
      grid_->setAttr("names", m_.getArrayAttr(longer));
    }
    llvm::SmallVector<std::pair<Operation*, std::optional<int>>> ops;
    grid_.walk([&](Operation* op) {
      if (llvm::isa<StoreOp>(op)) ops.emplace_back(op, cut_.of(llvm::cast<StoreOp>(op).getValue()));
      if (llvm::isa<MaskOp, ReduceOp>(op)) ops.emplace_back(op, cut_.of(op->getOperand(0)));
      if (llvm::isa<LoadOp, AtomicOp, IotaOp>(op)) ops.emplace_back(op, cut_.of(op->getResult(0)));
    });
    for (auto [tile, axis] : cut_.axes)
      tile.setType(with_extent(tile.getType(), axis, shape_of(tile.getType())[axis] / parts_));
    for (const auto& [op, axis] : ops) {
      m_.setInsertionPoint(op);
      m_.loc = op->getLoc();
      if (axis)
        narrow(op, *axis);
      else if (llvm::isa<StoreOp, AtomicOp>(op))
        m_.when(equal(part_, 0), [&] { op->moveBefore(m_.getInsertionBlock(), m_.getInsertionPoint()); });
    }
  }

 private:
  void narrow(Operation* op, int axis) {
    if (!llvm::isa<IotaOp, ReduceOp>(op)) return narrow_to_part(m_, op, axis, part_);
    if (op->getAttrOfType<mlir::IntegerAttr>("axis").getInt() != axis) return;

    const auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
    m_.setInsertionPointAfter(op);
    llvm::SmallVector<Value> results;
    if (auto iota = llvm::dyn_cast<IotaOp>(op))
      results.push_back(positions_in_part(m_, iota, part_));
    else
      results = across_parts(llvm::cast<ReduceOp>(op));
    for (mlir::OpOperand* use : uses)
      use->set(results[llvm::cast<mlir::OpResult>(use->get()).getResultNumber()]);
  }

  Value all_reduce(Binary kind, Value tile) { return m_.make<AllReduceOp>(kind, tile, grid_axis_); }

  llvm::SmallVector<Value> across_parts(ReduceOp reduce) {
    mlir::Block& body = reduce.getCombiner().front();
    auto only = llvm::dyn_cast<BinaryOp>(body.front());
    if (only && reduce.getCommutative() && reduce.getNumResults() == 1 && body.getOperations().size() == 2 &&
        element_bytes(only.getType()) >= 4 &&
        llvm::is_contained({Binary::add_, Binary::min_, Binary::max_}, only.getKind()))
      return {all_reduce(only.getKind(), reduce.getResult(0))};
    const llvm::SmallVector<Value> totals = llvm::map_to_vector(reduce.getResults(), [&](Value total) {
      return side_by_side(total, static_cast<int>(reduce.getAxis()));
    });
    auto again = llvm::cast<ReduceOp>(m_.clone(*reduce));
    again.getInputsMutable().assign(totals);
    return again.getResults();
  }

  /// The totals of all parts along `axis`. Each adds its own bits to the others' zeros.
  Value side_by_side(Value total, int axis) {
    const mlir::Type type = with_extent(total.getType(), axis, parts_);
    const mlir::Type words = with_element(type, m_.getIntegerType(8 * std::max(element_bytes(type), 4)));
    const auto recast = [&](Value tile, mlir::Type to) -> Value {
      return is_float(dtype_of(type)) ? Value(m_.make<BitcastOp>(to, tile)) : m_.convert(tile, to);
    };
    const Value own = m_.make<SplatOp>(words, m_.convert(part_, mlir::getElementTypeOrSelf(words)));
    const Value placed = m_.select(m_.compare(Comparison::eq_, m_.make<IotaOp>(words, axis), own),
                                   recast(m_.make<BroadcastOp>(type, total), words), m_.zero(words));
    return recast(all_reduce(Binary::add_, placed), type);
  }

  GridOp grid_;
  const CutAxes& cut_;
  const int64_t parts_;
  const uint32_t grid_axis_;
  Maker m_;
  Expr part_;
};

/// The number of parts that divides `extent` and comes nearest to blocks of the best size, within one cluster
/// if the parts then fit their registers at all. `elements` lie along the cut axis and those inside it.
int64_t choose_parts(int64_t extent, int64_t elements, int64_t threads, const Gpu& gpu) {
  const bool fits_cluster = gpu.cluster_memory && threads <= int64_t{gpu.max_cluster} * gpu.max_threads;
  const int64_t wanted = llvm::divideCeil(threads, kThreadsOfPart);
  const int64_t most = fits_cluster ? std::min<int64_t>(wanted, gpu.max_cluster) : wanted;
  for (const int64_t unit : {kPartUnit * kPartUnit, kPartUnit, int64_t{1}})
    for (int64_t parts = most; 2 * parts > most && parts > 1; --parts)
      if (extent % parts == 0 && elements % (parts * unit) == 0) return parts;
  return 1;
}

bool spread(GridOp grid, const Gpu& gpu) {
  const int64_t threads = threads_for_registers(grid);
  // Without clusters each reduction costs another pass over memory, which only spilling outweighs.
  if (threads <= (gpu.cluster_memory ? kMostUnspreadThreads : gpu.max_threads) || !can_be_fitted(grid))
    return false;
  const Value tile = largest_tile(grid);
  const llvm::ArrayRef<int64_t> shape = shape_of(tile.getType());
  const auto axis = static_cast<int>(llvm::max_element(shape) - shape.begin());
  const CutAxes cut(grid, tile, axis);
  const int64_t elements = mlir::ShapedType::getNumElements(shape.drop_front(axis));
  const int64_t parts = cut.obstacle != nullptr ? 1 : choose_parts(cut.common_extent, elements, threads, gpu);
  if (parts > 1) Spreader(grid, cut, parts).run();
  if (parts == 1 && threads > gpu.max_threads)
    mlir::emitRemark(cut.obstacle != nullptr ? cut.obstacle->getLoc() : tile.getLoc())
        << "these tiles are too large for one block's registers, and "
        << (cut.obstacle != nullptr ? cut.reason : "a capacity with no small divisor")
        << " keeps them from being spread over several; loop over them with tw.tiles";
  return parts > 1;
}

}  // namespace

bool can_be_fitted(GridOp grid) {
  return !grid.getThreads() &&
         !contains<DotOp, ParallelOp, ThreadsOp, BlockMemoryOp, AllReduceOp, PrintOp, scf::WhileOp>(grid);
}

LogicalResult spread_tiles(FuncOp kernel, const Target& target) {
  bool changed = false;
  for (const GridOp grid : all_of_kind<GridOp>(kernel)) changed |= target.gpu && spread(grid, *target.gpu);
  if (!changed) return mlir::success();
  return mlir::failure(mlir::failed(simplify(kernel, target)) ||
                       mlir::failed(reduce_across_blocks(kernel, target)) ||
                       mlir::failed(simplify(kernel, target)));
}

}  // namespace tw::passes::gpu
