#include "passes/gpu/surplus.h"

#include "analysis/dependence.h"
#include "ir/cluster_ops.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using mlir::Operation;
using mlir::Value;
namespace scf = mlir::scf;

constexpr llvm::StringLiteral kSurplusAttr = "tw.surplus";

/// Follows the positions from `valid` on, along one axis of a tile, to where they are dropped.
class SurplusTracker {
 public:
  SurplusTracker(Value valid, analysis::Integers& integers) : valid_(valid), integers_(integers) {}

  bool is_dropped(Value tile, int axis) {
    for (reach(tile, axis); !unfollowed_.empty();) {
      const auto [value, along] = unfollowed_.pop_back_val();
      for (mlir::OpOperand& use : value.getUses())
        if (!follow(use, along)) return false;
    }
    return true;
  }

 private:
  bool ends_before(Value size) { return size == valid_ || integers_.difference(size, valid_).max <= 0; }

  bool reach(Value tile, int axis) {
    if (reached_.insert({tile, axis}).second) unfollowed_.emplace_back(tile, axis);
    return true;
  }

  /// False if `use` may show them, or moves them to other positions.
  bool follow(mlir::OpOperand& use, int axis) {
    Operation* op = use.getOwner();
    const unsigned number = use.getOperandNumber();
    if (auto store = llvm::dyn_cast<StoreOp>(op))
      return &use == &store.getValueMutable() && ends_before(store.getValid()[axis]);
    if (auto mask = llvm::dyn_cast<MaskOp>(op))
      return (std::cmp_equal(mask.getAxis(), axis) && ends_before(mask.getValid())) || reach(mask, axis);
    if (auto dot = llvm::dyn_cast<DotOp>(op))
      return (&use == &dot.getAccMutable() || std::cmp_equal(number, axis)) && reach(dot, axis);
    if (auto turned = llvm::dyn_cast<TransposeOp>(op))
      return reach(turned, static_cast<int>(llvm::find(turned.getOrder(), axis) - turned.getOrder().begin()));
    if (auto sum = llvm::dyn_cast<AllReduceOp>(op)) {
      const Value part = op->getParentOfType<GridOp>().getBody()->getArgument(sum.getAxis());
      return !analysis::sources_of(valid_).contains(part) && reach(sum, axis);
    }
    if (llvm::isa<scf::YieldOp>(op)) {
      Operation* parent = op->getParentOp();
      auto loop = llvm::dyn_cast<scf::ForOp>(parent);
      if (analysis::is_defined_in(valid_, parent) || !(loop || llvm::isa<scf::IfOp>(parent))) return false;
      return reach(parent->getResult(number), axis) && (!loop || reach(loop.getRegionIterArg(number), axis));
    }
    return op->hasTrait<mlir::OpTrait::Elementwise>() && reach(op->getResult(0), axis);
  }

  Value valid_;
  analysis::Integers& integers_;
  llvm::DenseSet<std::pair<Value, int>> reached_;
  llvm::SmallVector<std::pair<Value, int>> unfollowed_;
};

}  // namespace

std::optional<int> surplus_axis(LoadOp load) {
  const auto axis = load->getAttrOfType<mlir::IntegerAttr>(kSurplusAttr);
  return axis ? std::optional(static_cast<int>(axis.getInt())) : std::nullopt;
}

LogicalResult find_surplus(GridOp grid, const Gpu& gpu) {
  if (!gpu.copy_engine || !contains<DotOp>(grid)) return mlir::success();
  analysis::Integers integers;
  for (LoadOp load : all_of_kind<LoadOp>(grid)) {
    const llvm::ArrayRef<int64_t> shape = shape_of(load.getType());
    if (shape.size() != 2 || !load->getParentOfType<scf::ForOp>()) continue;
    for (auto [axis, valid] : llvm::enumerate(load.getValid()))
      if (integers.range(valid).min < shape[axis] &&
          SurplusTracker(valid, integers).is_dropped(load, static_cast<int>(axis)))
        load->setAttr(kSurplusAttr, mlir::Builder(load).getI32IntegerAttr(static_cast<int32_t>(axis)));
  }
  return mlir::success();
}

}  // namespace tw::passes::gpu
