#include "passes/gpu/tile_threads.h"

#include <map>
#include <numeric>

#include "passes/gpu/misaligned_layout.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using mlir::Operation;
using mlir::Value;

/// A thread's share of the largest tile: several vectors, so that many loads are in flight.
constexpr int64_t kElementsOfThread = 32;
/// Its share of all the tiles that wait for a reduction.
constexpr int64_t kHeldWordsOfThread = 64;
constexpr int64_t kUsualVector = 8;

int64_t elements_in(Value value) { return mlir::ShapedType::getNumElements(shape_of(value.getType())); }

/// A 16-bit row stays packed where registers are short, also if it is shifted or scaled.
int64_t held_bytes(Value tile) {
  auto widened = before_shift_or_scale(tile).getDefiningOp<ConvertOp>();
  const bool is_packed = widened && dtype_of(tile.getType()) == float32 &&
                         llvm::is_contained({float16, bfloat16}, dtype_of(widened.getInput().getType()));
  return element_bytes(is_packed ? widened.getInput().getType() : tile.getType());
}

/// The most register words that the grid keeps across one reduction or scan. Elsewhere a thread works through
/// its elements a few at a time.
int64_t held_words(GridOp grid) {
  // An operation comes after those inside it, so a use inside a loop lasts to that loop's end.
  llvm::DenseMap<Operation*, int64_t> time;
  std::map<int64_t, int64_t> words_at_pause;
  grid.walk([&](Operation* op) {
    const int64_t now = time.size();
    time[op] = now;
    if (llvm::isa<ReduceOp, ScanOp>(op)) words_at_pause[now] = 0;
  });
  const auto count = [&](Value tile, int64_t born) {
    if (!is_tile(tile.getType())) return;
    int64_t last = born;
    for (Operation* user : tile.getUsers())
      last = std::max(last, time[tile.getParentBlock()->findAncestorOpInBlock(*user)]);
    for (auto pause = words_at_pause.upper_bound(born); pause != words_at_pause.end() && pause->first < last;
         ++pause)
      pause->second += elements_in(tile) * held_bytes(tile) / 4;
  };
  grid.walk([&](Operation* op) {
    if (!llvm::isa<SplatOp, IotaOp, BroadcastOp>(op))
      for (const Value result : op->getResults()) count(result, time[op]);
    if (op == &op->getBlock()->front() && op != grid)
      for (const Value carried : op->getBlock()->getArguments()) count(carried, time[op] - 1);
  });
  int64_t most = 0;
  for (const auto& [pause, words] : words_at_pause) most = std::max(most, words);
  return most;
}

/// Whether a loop moves elements about in shared memory, as a sort does. Only more warps hide that latency.
bool permutes_in_a_loop(GridOp grid) {
  return llvm::any_of(all_of_kind<StoreOp>(grid), [](StoreOp store) {
    return store->getParentOfType<mlir::scf::ForOp>() &&
           analysis::Access(store, store.getValue().getType()).gathers() &&
           analysis::root_of(store.getView()).getDefiningOp<BlockMemoryOp>();
  });
}

/// The registers of all threads, padding and copies included, that a row-major tile takes.
int64_t covered_by(llvm::ArrayRef<int64_t> shape, layout::Crew crew) {
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const layout::Fragment layout =
      layout::striped(as_span(shape), order, std::gcd(shape.back(), kUsualVector), crew);
  return layout::count_of(layout.registers) * crew.lanes * crew.warps;
}

/// The words of a block's tiles that stay in registers, which are at least those of its largest in 16 bits.
/// The grid must have a tile.
int64_t resident_words(GridOp grid) {
  return std::max(held_words(grid), elements_in(largest_tile(grid)) / 2);
}

/// Whether the grid holds just 16 bits for each element of its largest tile, and has one misaligned load.
/// That takes so many instructions that its speed follows from how much of it a multiprocessor holds.
bool holds_one_shifted_tile(GridOp grid, const Gpu& gpu) {
  const Value largest = largest_tile(grid);
  // A few totals may wait beside it.
  if (!largest || resident_words(grid) > elements_in(largest) * 9 / 16) return false;
  analysis::Integers integers;
  return llvm::count_if(all_of_kind<LoadOp>(grid),
                        [&](LoadOp load) { return is_misaligned(load, gpu, integers); }) == 1;
}

/// For the blocks of a cluster, the warps that share the largest tile evenly and make the most of resident
/// warps times resident words; 0 if none do.
int lean_warps(GridOp grid, const Gpu& gpu) {
  constexpr int kFewestWarps = 4, kMostWarps = 8;
  // With so much on a multiprocessor, memory stays busy while some blocks wait for their clusters.
  constexpr int64_t kEnoughWords = 24576;
  const Value largest = largest_tile(grid);
  int best = 0;
  int64_t most = 0;
  for (int warps = kFewestWarps; warps <= kMostWarps; ++warps) {
    const int64_t blocks = lean_blocks(grid, warps * gpu.lanes, gpu);
    const int64_t merit = blocks * warps * std::min(blocks * resident_words(grid), kEnoughWords);
    if (merit <= most || covered_by(shape_of(largest.getType()), {gpu.lanes, warps}) != elements_in(largest))
      continue;
    best = warps;
    most = merit;
  }
  return best;
}

}  // namespace

Value before_shift_or_scale(Value tile) {
  auto binary = tile.getDefiningOp<BinaryOp>();
  const bool only_moves = binary &&
                          llvm::is_contained({Binary::add_, Binary::sub_, Binary::mul_}, binary.getKind()) &&
                          llvm::isa_and_nonnull<BroadcastOp, SplatOp>(binary.getRhs().getDefiningOp());
  return only_moves ? binary.getLhs() : tile;
}

Value largest_tile(GridOp grid) {
  Value largest;
  grid.walk([&](Operation* op) {
    for (const Value result : op->getResults())
      if (is_tile(result.getType()) && (!largest || elements_in(result) > elements_in(largest)))
        largest = result;
  });
  return largest;
}

int64_t threads_for_registers(GridOp grid) {
  // The blocks of a cluster wait for each other, so more of their tiles must fit on a multiprocessor.
  const int64_t each = kElementsOfThread * (grid.getCluster() > 1 ? 2 : 1);
  const Value largest = largest_tile(grid);
  return largest ? std::max(elements_in(largest) / each, held_words(grid) / kHeldWordsOfThread) : 0;
}

int64_t lean_blocks(GridOp grid, int threads, const Gpu& gpu) {
  struct Cap {
    int64_t held_words, registers;
  };
  // Only the blocks of a cluster wait long enough to miss a neighbour on their multiprocessor.
  const Value largest = grid.getCluster() > 1 ? largest_tile(grid) : Value();
  const int64_t share = largest ? elements_in(largest) / threads : 0;
  if (share < kElementsOfThread) return 0;
  // Each of a multiprocessor's schedulers has its own part of the registers.
  constexpr int64_t kSchedulers = 4;
  // Other grids need more registers beside their tiles, and lose less without a cap.
  static constexpr Cap kTight[] = {{20, 64}, {28, 72}, {36, 80}, {48, 96}}, kLoose[] = {{20, 64}, {32, 80}};
  for (const Cap cap : holds_one_shifted_tile(grid, gpu) ? llvm::ArrayRef<Cap>(kTight) : kLoose)
    if (resident_words(grid) <= cap.held_words * threads)
      return gpu.registers / (kSchedulers * gpu.lanes * cap.registers) * kSchedulers * gpu.lanes / threads;
  return 0;
}

int threads_for_tiles(GridOp grid, const Gpu& gpu) {
  const Value largest = largest_tile(grid);
  if (!largest) return gpu.lanes;
  if (grid.getCluster() > 1 && holds_one_shifted_tile(grid, gpu))
    if (const int warps = lean_warps(grid, gpu)) return warps * gpu.lanes;
  // Small tiles get one short vector for each thread.
  const int64_t wanted = std::max({threads_for_registers(grid),
                                   std::min<int64_t>(elements_in(largest) / 4, 4 * int64_t{gpu.lanes}),
                                   permutes_in_a_loop(grid) ? elements_in(largest) / kUsualVector : 0});
  const int most = gpu.max_threads / gpu.lanes;
  const int fewest = static_cast<int>(std::clamp<int64_t>(llvm::divideCeil(wanted, gpu.lanes), 1, most));
  const auto covered = [&](int warps) { return covered_by(shape_of(largest.getType()), {gpu.lanes, warps}); };
  int best = std::min(static_cast<int>(llvm::PowerOf2Ceil(fewest)), most);
  for (int warps = fewest; warps < 2 * fewest && warps <= most; ++warps)
    if (wanted >= 4 * int64_t{gpu.lanes} && covered(warps) < covered(best)) best = warps;
  return best * gpu.lanes;
}

}  // namespace tw::passes::gpu
