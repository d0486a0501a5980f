#include "passes/threads/streaming.h"

#include "passes/gpu/layout_inference.h"
#include "passes/threads/tiles.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using mlir::Operation;

/// A load of up to this many registers is better made all at once.
constexpr int64_t kMostUnstreamedWords = 16;

}  // namespace

int64_t words_loaded(LoadOp load) {
  const mlir::Type type = load.getType();
  return register_count(type) * (holds_pairs(type) ? element_bytes(type) : std::max(element_bytes(type), 4)) /
         4;
}

llvm::SmallVector<Operation*> path_to_store(LoadOp load) {
  mlir::Block* block = load->getBlock();
  if (!is_tile(load.getType()) || words_loaded(load) <= kMostUnstreamedWords ||
      analysis::Access(load, load.getType()).gathers() ||
      std::none_of(block->begin(), load->getIterator(), llvm::IsaPred<ReduceOp>) ||
      analysis::is_written_in(load.getView(), load->getParentOfType<GridOp>()))
    return {};
  llvm::SmallVector<Operation*> path;
  for (Value tile = load; tile.hasOneUse() && (*tile.user_begin())->getBlock() == block;) {
    Operation* user = path.emplace_back(*tile.user_begin());
    if (auto store = llvm::dyn_cast<StoreOp>(user)) return store.getValue() == tile ? path : decltype(path)();
    // Each register must come from the one with its number.
    if (!gpu::is_local(user) ||
        register_count(user->getResult(0).getType()) != register_count(load.getType()))
      break;
    tile = user->getResult(0);
  }
  return {};
}

}  // namespace tw::passes::threads
