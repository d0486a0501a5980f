#include "analysis/dependence.h"
#include "passes/cleanup.h"
#include "passes/gpu/feeds.h"
#include "passes/gpu/layout_inference.h"
#include "passes/gpu/tiling.h"
#include "passes/gpu/trailing.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using mlir::Operation;
using mlir::Value;

template <typename Op>
Op only_user(Value channel) {
  return llvm::cast<Op>(*llvm::find_if(channel.getUsers(), llvm::IsaPred<Op>));
}

/// The loop
///     for i: fill(i); wait; use; release
/// becomes, with a lead of one less than the ring has slots,
///     for i < lead: fill(i)
///     for i: wait; barrier; fill(i + lead); use; release
/// where one barrier both publishes this iteration's slot and frees the last one's.
void prefetch_channel(ChannelOp channel, const Gpu& gpu, llvm::SmallVectorImpl<Operation*>& replaced) {
  auto acquire = only_user<AcquireOp>(channel);
  auto commit = only_user<CommitOp>(channel);
  auto wait = only_user<WaitOp>(channel);
  auto loop = llvm::cast<mlir::scf::ForOp>(acquire->getParentOp());

  llvm::SmallVector<Operation*> filling{acquire};
  llvm::SmallVector<Value> places;
  for (Operation* fill : acquire->getUsers()) {
    filling.push_back(fill);
    llvm::append_range(places, fill->getOperands().drop_back());
  }
  llvm::append_range(replaced, filling);
  replaced.push_back(commit);
  llvm::append_range(filling, analysis::steps_in(*loop.getBody(), places));
  llvm::sort(filling, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });

  Maker m(loop);
  m.loc = channel.getLoc();
  const auto fill = [&](Value from, Expr steps) {
    const Expr iteration = m(from) + steps * m(loop.getStep());
    m.when(iteration < m(loop.getUpperBound()), [&] {
      mlir::IRMapping mapping;
      mapping.map(loop.getInductionVar(), iteration.value);
      for (Operation* op : filling) m.clone(*op, mapping);
    });
    // Empty commits keep the count of those in flight the same in every iteration.
    m.make<CommitOp>(channel);
  };
  const Expr lead = m(loop.getStep()).like(channel.getStages() - 1);
  m.repeat(lead, [&](Expr steps) { fill(loop.getLowerBound(), steps); });

  wait->moveBefore(&loop.getBody()->front());
  m.setInsertionPointAfter(wait);
  m.make<BarrierOp>(/*fenced=*/llvm::any_of(wait->getUsers(), [&](Operation* user) {
    const auto tiling = Tiling::of(user, gpu);
    return tiling && tiling->row->asynchronous;
  }));
  const auto dots = loop.getOps<DotOp>();
  if (dots.empty() || !trails(*dots.begin(), gpu)) return fill(loop.getInductionVar(), lead);

  // The dot starts these copies. What was proved of a place holds only in iterations that run.
  const DotOp dot = *dots.begin();
  const Expr index = m(loop.getInductionVar()), later = index + lead * m(loop.getStep());
  const Expr exists = later < m(loop.getUpperBound());
  mlir::IRMapping mapping;
  mapping.map(index.value, m.select(exists, later, index).value);
  for (Operation* op : filling)
    if (auto copy = llvm::dyn_cast<FillOp>(m.clone(*op, mapping))) {
      copy.getOnlyIfMutable().assign(exists.value);
      copy->moveBefore(dot);
    }
  m.setInsertionPointAfter(dot);
  m.make<CommitOp>(channel);
}

/// Whether the place of `load` follows from the loop's index by arithmetic, and if `indirectly`, by loads.
bool can_start_early(LoadOp load, mlir::scf::ForOp loop, bool indirectly) {
  const auto is_constant = [&](LoadOp each) {
    return each && !analysis::is_written_in(each.getView(), loop->getParentOfType<GridOp>());
  };
  const analysis::Values sources = analysis::sources_of(llvm::to_vector(load->getOperands()));
  return is_constant(load) && sources.contains(loop.getInductionVar()) &&
         llvm::all_of(sources, [&](Value source) {
           Operation* op = source.getDefiningOp();
           if (!analysis::is_defined_in(source, loop) || source == loop.getInductionVar()) return true;
           if (indirectly && is_constant(source.getDefiningOp<LoadOp>())) return true;
           return op && op->getNumRegions() == 0 && mlir::isPure(op) && !llvm::isa<DotOp>(op);
         });
}

/// Beside a ring, a small load such as of scales or page numbers would be the only thing that a loop waits
/// for.
llvm::SmallVector<Value> loads_beside_ring(mlir::scf::ForOp loop) {
  llvm::SmallVector<Value> loads;
  for (LoadOp load : loop.getOps<LoadOp>())
    if ((!is_tile(load.getType()) ||
         layout::count_of(layout_of(load.getType()).registers) <= kMostEarlyRegisters) &&
        can_start_early(load, loop, /*indirectly=*/false))
      loads.push_back(load);
  return loads;
}

/// Without asynchronous copies, a tile waits in registers for its turn. These are the loads that would have
/// had a ring, as far as registers allow.
llvm::SmallVector<Value> loads_in_place_of_ring(mlir::scf::ForOp loop, llvm::ArrayRef<Feed> feeds,
                                                const Gpu& gpu) {
  // A thread has no more than this for the tiles that a loop carries, beside operands and addresses.
  const int threads = threads_of(loop->getParentOfType<GridOp>());
  int64_t spare = std::min(gpu.max_thread_registers, gpu.registers / threads) * 3 / 4;
  for (Value carried : loop.getRegionIterArgs())
    if (is_tile(carried.getType())) spare -= register_words(carried.getType());
  llvm::SmallVector<Value> loads;
  for (Feed feed : feeds) {
    if (feed.load->getParentOp() != loop || stages_asked(loop) == 1) continue;
    const int64_t words = register_words(feed.load.getType());
    if (!can_start_early(feed.load, loop, /*indirectly=*/true)) {
      remark_on(feed.load) << " is not pipelined, because the grid writes its tensor, or its place does not "
                              "follow from the loop's index alone";
    } else if (words > spare) {
      remark_on(feed.load) << " is not pipelined, because its tile has no registers to wait in";
    } else {
      spare -= words;
      loads.push_back(feed.load);
      feed.load->setAttr(kEarlyAttr, mlir::UnitAttr::get(loop.getContext()));
    }
  }
  return loads;
}

/// Where the next iteration's `load` should start. A tile that only passes through to shared memory has left
/// its registers by the next dot, so the next one can take them.
Operation* place_to_reload(Value load, mlir::scf::ForOp loop) {
  Operation* const top = &loop.getBody()->front();
  Operation* last = top;
  llvm::SetVector<Operation*> users(load.user_begin(), load.user_end());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation* user = users[next];
    if (user->getBlock() != loop.getBody() || !(is_local(user) || llvm::isa<WriteSharedOp>(user))) return top;
    if (last->isBeforeInBlock(user)) last = user;
    users.insert_range(user->getUsers());
  }
  while (last && !llvm::isa<DotOp>(last)) last = last->getNextNode();
  return last ? last : top;
}

/// Each iteration makes the next one's `loads`, at its top or else as `late` as still hides them.
void load_one_iteration_early(mlir::scf::ForOp loop, llvm::ArrayRef<Value> loads, bool late) {
  if (loads.empty()) return;
  const llvm::SmallVector<Operation*> steps = analysis::steps_in(*loop.getBody(), loads);
  const auto places = llvm::map_to_vector(loads, [&](Value load) { return place_to_reload(load, loop); });
  Operation* const top = &loop.getBody()->front();
  Maker m(loop);
  const auto load_for = [&](Value iteration) {
    mlir::IRMapping mapping;
    mapping.map(loop.getInductionVar(), iteration);
    for (Operation* op : steps) m.clone(*op, mapping);
    return llvm::map_to_vector(loads, [&](Value load) { return mapping.lookup(load); });
  };

  // What was proved of a place holds only in iterations that run.
  auto first =
      m.make<mlir::scf::IfOp>(mlir::ValueRange(loads).getTypes(),
                              m(loop.getLowerBound()) < m(loop.getUpperBound()), /*withElseRegion=*/true);
  m.setInsertionPointToEnd(first.thenBlock());
  m.make<mlir::scf::YieldOp>(load_for(loop.getLowerBound()));
  m.setInsertionPointToEnd(first.elseBlock());
  m.make<mlir::scf::YieldOp>(llvm::map_to_vector(loads, [&](Value load) { return m.zero(load.getType()); }));

  m.setInsertionPointToStart(loop.getBody());
  const Expr index = m(loop.getInductionVar()), next = index + m(loop.getStep());
  const llvm::SmallVector<Value> later = load_for(m.select(next < m(loop.getUpperBound()), next, index));
  for (auto [load, place] : llvm::zip(later, places))
    if (late && place != top && load.use_empty()) load.getDefiningOp()->moveBefore(place);
  mlir::IRRewriter rewriter(loop.getContext());
  const auto yield_later = [&](mlir::OpBuilder&, mlir::Location,
                               llvm::ArrayRef<mlir::BlockArgument> carried) {
    for (auto [load, early] : llvm::zip(loads, carried)) Value(load).replaceAllUsesWith(early);
    return llvm::to_vector_of<Value>(later);
  };
  std::ignore = loop.replaceWithAdditionalYields(rewriter, first.getResults(), false, yield_later);
}

}  // namespace

LogicalResult prefetch(GridOp grid, const Gpu& gpu) {
  for (ChannelOp channel : all_of_kind<ChannelOp>(grid)) {
    if (channel.getEngine()) continue;
    llvm::SmallVector<Operation*> replaced;
    prefetch_channel(channel, gpu, replaced);
    remove_dead_code(grid, replaced);
  }
  for (mlir::scf::ForOp loop : all_of_kind<mlir::scf::ForOp>(grid))
    if (!loop->hasAttr(kBlockLoopAttr) &&
        llvm::any_of(*loop.getBody(), [](Operation& op) { return llvm::isa<WaitOp, AcquireOp>(op); }))
      load_one_iteration_early(loop, loads_beside_ring(loop), /*late=*/false);
  if (!gpu.asynchronous_copies && !contains<ThreadsOp>(grid)) {
    const llvm::SmallVector<Feed> feeds = find_feeds(grid);
    for (mlir::scf::ForOp loop : all_of_kind<mlir::scf::ForOp>(grid))
      load_one_iteration_early(loop, loads_in_place_of_ring(loop, feeds, gpu), /*late=*/true);
  }
  remove_dead_code(grid);
  return mlir::success();
}

}  // namespace tw::passes::gpu
