#include "passes/pipeline.h"

#include "ir/dialect.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/check.h"
#include "passes/gpu/block.h"
#include "passes/gpu/cut_depth.h"
#include "passes/gpu/fit_blocks.h"
#include "passes/passes.h"
#include "passes/reduce_across_blocks.h"

namespace tw::passes {
namespace {

enum class Runs : std::uint8_t { always, on_cpu, on_gpu };

struct Step {
  llvm::StringLiteral name;
  LogicalResult (*run)(FuncOp, const Target&);
  Runs runs;
};

template <LogicalResult (*Pass)(ir::GridOp, const target::Gpu&)>
LogicalResult on_each_grid(FuncOp kernel, const Target& target) {
  for (const ir::GridOp grid : gpu::all_of_kind<ir::GridOp>(kernel))
    if (target.gpu && mlir::failed(Pass(grid, *target.gpu))) return mlir::failure();
  return mlir::success();
}

constexpr Step kPipeline[] = {
    {"expand-layouts", expand_layouts, Runs::always},
    {"check", check, Runs::always},
    {"schedule", schedule, Runs::always},
    {"reduce-across-blocks", reduce_across_blocks, Runs::always},
    {"simplify", simplify, Runs::always},
    {"forward-copies", forward_copies, Runs::always},
    {"orient-dots", on_each_grid<gpu::orient_dots>, Runs::on_gpu},
    {"trim-tiles", on_each_grid<gpu::trim_tiles>, Runs::on_gpu},
    {"mask", mask, Runs::always},
    {"to-vector-loops", to_vector_loops, Runs::on_cpu},
    {"cut-depth", gpu::cut_depth, Runs::on_gpu},
    {"spread-tiles", gpu::spread_tiles, Runs::on_gpu},
    {"batch-blocks", on_each_grid<gpu::batch_blocks>, Runs::on_gpu},
    {"find-surplus", on_each_grid<gpu::find_surplus>, Runs::on_gpu},
    {"plan", on_each_grid<gpu::plan>, Runs::on_gpu},
    {"assign-layouts", on_each_grid<gpu::assign_layouts>, Runs::on_gpu},
    {"promote-copies", on_each_grid<gpu::promote_copies>, Runs::on_gpu},
    {"stage-stores", on_each_grid<gpu::stage_stores>, Runs::on_gpu},
    {"stage-loads", on_each_grid<gpu::stage_loads>, Runs::on_gpu},
    {"map-grid", on_each_grid<gpu::map_grid>, Runs::on_gpu},
    {"split-roles", on_each_grid<gpu::split_roles>, Runs::on_gpu},
    {"prefetch", on_each_grid<gpu::prefetch>, Runs::on_gpu},
    {"split-loops", on_each_grid<gpu::split_loops>, Runs::on_gpu},
    {"overlap", on_each_grid<gpu::overlap>, Runs::on_gpu},
    {"interleave", on_each_grid<gpu::interleave>, Runs::on_gpu},
    {"hide-epilogue", on_each_grid<gpu::hide_epilogue>, Runs::on_gpu},
    {"allocate", on_each_grid<gpu::allocate>, Runs::on_gpu},
    {"synchronize", on_each_grid<gpu::synchronize>, Runs::on_gpu},
    {"take-turns", on_each_grid<gpu::take_turns>, Runs::on_gpu},
    {"verify-order", on_each_grid<gpu::verify_order>, Runs::on_gpu},
    {"verify-channels", on_each_grid<gpu::verify_channels>, Runs::on_gpu},
    {"to-threads", on_each_grid<gpu::to_threads>, Runs::on_gpu},
    {"outline", outline, Runs::always},
};

const Target* target_of(mlir::ModuleOp module) {
  const auto name = module->getAttrOfType<mlir::StringAttr>(ir::kTargetAttr);
  const Target* found = name ? target::find(name.getValue()) : nullptr;
  if (!found) module.emitError() << "needs the name of a target as its attribute " << ir::kTargetAttr;
  return found;
}

bool applies(const Step& step, const Target& target) {
  return step.runs == Runs::always || (step.runs == Runs::on_gpu) == target.gpu.has_value();
}

/// The verifier speaks of operations that users never see, so its words are only a detail for their report.
LogicalResult verify_lowered(mlir::ModuleOp module) {
  std::optional<mlir::Diagnostic> first;
  {
    const mlir::ScopedDiagnosticHandler keep(module.getContext(), [&](mlir::Diagnostic& diagnostic) {
      if (!first) first.emplace(std::move(diagnostic));
    });
    if (mlir::succeeded(mlir::verify(module))) return mlir::success();
  }
  return mlir::emitError(first ? first->getLocation() : module.getLoc())
         << "the code made for this line is not valid; that is a fault in Tilewright, so please report it "
         << "with the kernel and this detail:\n"
         << (first ? first->str() : "none");
}

class StepPass : public mlir::PassWrapper<StepPass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StepPass)

  explicit StepPass(const Step& step) : step_(step), argument_(("tw-" + step.name).str()) {}

  llvm::StringRef getArgument() const override { return argument_; }
  llvm::StringRef getDescription() const override { return "Runs this step of Tilewright's pipeline"; }

  void runOnOperation() override {
    const Target* target = target_of(getOperation());
    if (!target) return signalPassFailure();
    if (!applies(step_, *target)) return;
    for (FuncOp kernel : llvm::to_vector(getOperation().getOps<FuncOp>()))
      if (mlir::failed(step_.run(kernel, *target))) return signalPassFailure();
  }

 private:
  Step step_;
  std::string argument_;
};

}  // namespace

LogicalResult lower(mlir::ModuleOp module, const Observer& observer, llvm::StringRef last) {
  const Target* target = target_of(module);
  if (!target) return mlir::failure();
  const FuncOp kernel = *module.getOps<FuncOp>().begin();
  for (const Step& step : kPipeline) {
    if (!applies(step, *target)) continue;
    if (mlir::failed(step.run(kernel, *target))) return mlir::failure();
    if (observer) observer(step.name, module);
    if (mlir::failed(verify_lowered(module))) return mlir::failure();
    if (step.name == last) break;
  }
  return mlir::success();
}

void register_passes() {
  for (const Step& step : kPipeline) mlir::registerPass([&step] { return std::make_unique<StepPass>(step); });
}

}  // namespace tw::passes
