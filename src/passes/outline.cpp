#include "ir/launch_ops.h"
#include "ir/thread_ops.h"
#include "ir/value_ops.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/passes.h"
#include "support/text.h"

namespace tw::passes {
namespace {

/// What a reader would call a value of the launch function; empty if nothing comes to mind.
std::string parameter_name(mlir::Value value, FuncOp kernel) {
  if (auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
      argument && argument.getOwner() == &kernel.front())
    if (auto name = kernel.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ir::kNameAttr))
      return name.str();
  mlir::Operation* op = value.getDefiningOp();
  if (llvm::isa_and_present<ir::OffsetOp, ir::PointerCastOp, ir::ConvertOp>(op))
    if (std::string name = parameter_name(op->getOperand(0), kernel); !name.empty()) return name;
  if (auto map = llvm::dyn_cast_if_present<ir::TensorMapOp>(op)) {
    const std::string base = parameter_name(map.getBase(), kernel);
    return base.empty() ? "map" : base + "_map";
  }
  if (auto named = value.getLoc()->findInstanceOf<mlir::NameLoc>()) return named.getName().str();
  if (llvm::isa_and_present<ir::ScratchOp, ir::CoresOp>(op)) return op->getName().stripDialect().str();
  return "";
}

void copy_grid_attributes(ir::GridOp grid, FuncOp kernel, FuncOp function) {
  mlir::Builder builder(grid);
  if (grid.getThreads()) function->setAttr(ir::kThreadsAttr, grid.getThreadsAttr());
  function->setAttr(ir::kClusterAttr, builder.getI32IntegerAttr(grid.getCluster()));
  function->setAttr(ir::kSharedBytesAttr, builder.getI32IntegerAttr(grid.getSharedBytes()));
  for (const llvm::StringRef flag : {ir::kSoleBlockAttr, ir::kDependentAttr, ir::kLeanAttr})
    if (const mlir::Attribute value = grid->getAttr(flag)) function->setAttr(flag, value);
  if (kernel->hasAttr(ir::kFastMathAttr)) function->setAttr(ir::kFastMathAttr, builder.getUnitAttr());
}

FuncOp outline_grid(ir::GridOp grid, FuncOp kernel, const std::string& name, mlir::Operation* after) {
  llvm::SetVector<mlir::Value> used;
  mlir::getUsedValuesDefinedAbove(grid.getRegion(), used);
  // The kernel's own arguments come first, in their order, so that the signature reads like the user's.
  llvm::SmallVector<mlir::Value> parameters, constants;
  for (const mlir::Value argument : kernel.getArguments())
    if (used.remove(argument)) parameters.push_back(argument);
  for (const mlir::Value value : used)
    (value.getDefiningOp<ir::ConstantOp>() ? constants : parameters).push_back(value);

  mlir::OpBuilder builder(grid);
  ir::LaunchOp::create(builder, grid.getLoc(), name, grid.getExtents().front(), parameters);

  const mlir::Value block_index = grid.getBody()->getArgument(0);
  if (!block_index.use_empty()) parameters.push_back(block_index);
  builder.setInsertionPointAfter(after);
  auto function = FuncOp::create(builder, grid.getLoc(), name,
                                 builder.getFunctionType(mlir::ValueRange(parameters).getTypes(), {}));
  copy_grid_attributes(grid, kernel, function);
  mlir::Block* body = function.addEntryBlock();
  body->getOperations().splice(body->end(), grid.getBody()->getOperations());

  builder.setInsertionPointToStart(body);
  for (const mlir::Value constant : constants)
    mlir::replaceAllUsesInRegionWith(constant, builder.clone(*constant.getDefiningOp())->getResult(0),
                                     function.getBody());
  for (auto [value, argument] : llvm::zip(parameters, body->getArguments())) {
    mlir::replaceAllUsesInRegionWith(value, argument, function.getBody());
    const std::string text = value == block_index ? "block" : parameter_name(value, kernel);
    if (!text.empty())
      function.setArgAttr(argument.getArgNumber(), ir::kNameAttr, builder.getStringAttr(text));
  }
  builder.setInsertionPointToEnd(body);
  mlir::func::ReturnOp::create(builder, grid.getLoc());
  grid.erase();
  for (const mlir::Value constant : constants)
    if (constant.use_empty()) constant.getDefiningOp()->erase();
  return function;
}

}  // namespace

LogicalResult outline(FuncOp kernel, const Target& /*target*/) {
  llvm::SmallVector<ir::GridOp> grids;
  kernel.walk([&](ir::GridOp grid) { grids.push_back(grid); });
  const std::string stem = support::identifier_from(kernel.getName().str());
  mlir::Operation* last = kernel;
  int number = 0;
  for (ir::GridOp grid : grids) {
    if (grid.getExtents().size() != 1) return grid.emitOpError("must have one axis to be outlined");
    std::string name;
    do {
      name = support::concat(stem, "_", number++);
    } while (mlir::SymbolTable::lookupSymbolIn(kernel->getParentOp(), name));
    last = outline_grid(grid, kernel, name, last);
  }
  return mlir::success();
}

}  // namespace tw::passes
