#include "passes/gpu/misaligned_layout.h"

namespace tw::passes::gpu {
namespace {

int64_t longest_run(analysis::Access& access, const Gpu& gpu) {
  constexpr int kLongestRun = 8;
  return std::min(gpu.max_vector_bytes / access.element_bytes(), kLongestRun);
}

}  // namespace

bool is_global(mlir::Value view) {
  mlir::Operation* memory = analysis::root_of(view).getDefiningOp();
  return memory == nullptr || llvm::isa<ir::ScratchOp>(memory);
}

bool straddles_vectors(analysis::Access& access, int64_t run, analysis::Integers& integers) {
  const std::optional<int> inner = access.contiguous_axis(),
                           along = inner ? access.view_axis(*inner) : std::nullopt;
  return along && llvm::isa<ir::LoadOp, ir::StoreOp>(access.op) && !access.gathers() &&
         !access.op->hasAttr(ir::kWidthAttr) && is_global(access.view) &&
         2 * access.aligned_elements(integers) < run && integers.range(access.indices[*along]).min >= 0;
}

bool is_misaligned(ir::LoadOp load, const Gpu& gpu, analysis::Integers& integers) {
  analysis::Access access(load, load.getType());
  return straddles_vectors(access, longest_run(access, gpu), integers);
}

std::optional<layout::Fragment> misaligned_layout(analysis::Access access, layout::Crew crew, const Gpu& gpu,
                                                  analysis::Integers& integers) {
  constexpr int kUsualTeam = 8;
  const std::optional<int> inner = access.contiguous_axis();
  const int64_t run = longest_run(access, gpu);
  if (!inner || !straddles_vectors(access, run, integers)) return std::nullopt;
  const int64_t columns = access.shape[*inner],
                rows = mlir::ShapedType::getNumElements(access.shape) / columns;
  int team = lanes_of_row(access, *inner, run, crew.lanes);
  while (team > kUsualTeam && rows * (team / 2) >= int64_t{crew.lanes} * crew.warps) team /= 2;
  const int64_t stretch = run * team;
  if (columns % stretch != 0 || rows * columns < run * crew.lanes * crew.warps) return std::nullopt;
  layout::Fragment layout =
      layout::striped(as_span(access.shape), inner_first(*inner, access.shape.size()), run, crew, team);
  // With one vector for each thread, a stretch would be little but its ends.
  if (layout.registers.size() < 2 || !layout.registers[1].moves_along(*inner)) return std::nullopt;
  layout.registers[1].step = stretch;
  for (layout::Digit& digit : layout.warps)
    if (digit.moves_along(*inner)) digit.step *= layout.registers[1].extent;
  return layout;
}

}  // namespace tw::passes::gpu
