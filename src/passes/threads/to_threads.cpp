#include "ir/thread_ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"
#include "passes/cleanup.h"

#include "passes/gpu/layout_inference.h"
#include "passes/gpu/shared_memory.h"
#include "passes/threads/all_reduce.h"
#include "passes/threads/read_ahead.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using gpu::contains;
using mlir::Operation;
namespace scf = mlir::scf;

/// Builds each operation's replacement in front of it. The old ones, and the tiles that control flow carried,
/// are dead at the end.
class Walker {
 public:
  Walker(GridOp grid, const target::Gpu& gpu) : l_(grid, gpu), t_(l_.t) {}

  void run() {
    GridOp grid = t_.grid;
    open_exchanges(l_);
    if (!contains<RolesOp>(grid)) wait_before_memory(*grid.getBody(), t_.getInsertionPoint());
    lower_all({t_.getInsertionPoint(), grid.getBody()->end()});
    for (scf::WhileOp loop : gpu::all_of_kind<scf::WhileOp>(grid)) drop_tiles(loop);
    grid.walk([](BlockIndexOp index) { index.replaceAllUsesWith(index.getInput()); });
    remove_dead_code(grid, replaced_);
    merge_equal_values(grid);
  }

 private:
  void lower_all(llvm::iterator_range<mlir::Block::iterator> ops) {
    const mlir::OpBuilder::InsertionGuard guard(t_);
    const llvm::SaveAndRestore place(t_.loc);
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(ops))) {
      t_.setInsertionPoint(op);
      t_.loc = op->getLoc();
      if (gpu::is_local(op))
        l_.tiles.define(op);
      else if (lower_own(op))
        replaced_.push_back(op);
      else
        lower_control_flow(op);
    }
  }

  void move_and_lower(mlir::Block& body) {
    const auto ops = body.without_terminator();
    if (ops.empty()) return;
    t_.getInsertionBlock()->getOperations().splice(t_.getInsertionPoint(), body.getOperations(), ops.begin(),
                                                   ops.end());
    lower_all({ops.begin(), t_.getInsertionPoint()});
  }

  bool lower_own(Operation* op) {
    bool known = true;
    llvm::TypeSwitch<Operation*>(op)
        .Case<LoadOp, StoreOp, AtomicOp, FillOp, SharedOp, WriteSharedOp, ReadSharedOp, ClearSharedOp,
              ReduceOp, ScanOp, AllReduceOp, DotOp, BeginOp, MmaOp, AwaitOp, ChannelOp, AcquireOp, CommitOp,
              WaitOp, ReleaseOp, LoadBoxesOp, StoreBoxesOp, SendBoxesOp, TakeTurnOp, PassTurnOp>(
            [&](auto known_op) { lower(l_, known_op); })
        .Case<ParallelOp, ThreadsOp>([&](auto region) {
          const llvm::SaveAndRestore inside(l_.per_iteration, true);
          lower(l_, region, [&](mlir::Block& body) { move_and_lower(body); });
        })
        .Case([&](BlockMemoryOp) {
          if (const int64_t bytes = gpu::bytes_owned_by(op))
            t_.call("forget_shared", {l_.address_of(op), t_.i32(bytes)});
        })
        .Case([&](ThreadMemoryOp memory) {
          memory.replaceAllUsesWith(t_.array(memory.getType().getElementType(),
                                             static_cast<int64_t>(memory.getCount()), "registers"));
        })
        .Case([&](SharedAddressOp address) {
          address.replaceAllUsesWith(l_.shared_address(address.getPointer()).value_or(Expr()).value);
        })
        .Case([&](ExtractOp only) {
          only.replaceAllUsesWith(l_.tiles.element(only.getInput(), t_.i32(0)).value);
        })
        .Case([&](DrainOp drain) { t_.call("wgmma_wait", {}, static_cast<int>(drain.getKeep())); })
        .Case([&](FinishStoresOp) { t_.in_one_lane([&] { t_.call("tma_store_wait", {}, 0); }); })
        .Case([&](BarrierOp barrier) {
          if (barrier.getFenced()) t_.call("proxy_fence");
          t_.barrier();
        })
        .Case([&](PrintOp print) { lower_print(print); })
        .Case([&](RolesOp roles) { lower_roles(roles); })
        .Default([&](Operation*) { known = false; });
    return known;
  }

  void lower_print(PrintOp op) {
    const auto print = [&](Expr r) {
      const auto values = llvm::map_to_vector(
          op.getValues(), [&](Value value) -> Value { return l_.tiles.element(value, r); });
      t_.make<PrintOp>(op.getPieces(), values, mlir::ValueRange());
    };
    if (op.getValid().empty())
      return t_.when(l_.per_iteration ? t_.boolean(true) : equal(t_.index, 0), [&] { print(t_.i32(0)); });
    const Fragment& layout = gpu::layout_of(op.getValues()[0]);
    t_.each(layout::count_of(layout.registers), [&](Expr r) {
      Expr shown = t_.is_first_holder(layout);
      for (auto [axis, valid] : llvm::enumerate(op.getValid()))
        shown = shown & t_.is_below(layout, r, static_cast<int>(axis), t_(valid).to_i32());
      t_.when(shown, [&] { print(r); });
    });
  }

  /// The grid may have started early. From here on it may touch global memory, and the next may start early.
  void wait_for_earlier_grids() {
    if (!t_.gpu.dependent_launch) return;
    t_.call("wait_for_earlier_grids");
    t_.grid->setAttr(kDependentAttr, t_.getUnitAttr());
  }

  /// The toolchain would move the divisions that find a block's place to their first use, past the wait.
  void finish_arithmetic(mlir::Block& body, Operation& next) {
    const auto is_later = [&](Operation* user) {
      return !body.findAncestorOpInBlock(*user)->isBeforeInBlock(&next);
    };
    llvm::SmallVector<Value> needed;
    for (Operation& op : llvm::make_range(body.begin(), next.getIterator()))
      for (const Value result : op.getResults())
        if ((result.getType().isInteger(32) || result.getType().isInteger(64)) && !constant_bits(result) &&
            llvm::any_of(result.getUsers(), is_later))
          needed.push_back(result);
    for (const Value value : needed) t_.call("have_ready", value);
    t_.call("keep_order");
  }

  /// Waits for earlier grids after the arithmetic that `body` starts with.
  void wait_before_memory(mlir::Block& body, mlir::Block::iterator next) {
    while (next != body.end() && mlir::isPure(&*next) && !next->hasTrait<mlir::OpTrait::IsTerminator>())
      ++next;
    if (next != body.end() && next->hasAttr(gpu::kBlockLoopAttr) && llvm::isa<RolesOp>(body.getParentOp())) {
      mlir::Block& inner = next->getRegion(0).front();
      return wait_before_memory(inner, inner.begin());
    }
    const mlir::OpBuilder::InsertionGuard guard(t_);
    t_.setInsertionPoint(&body, next);
    if (t_.gpu.dependent_launch && next != body.end() && next->getParentOfType<RolesOp>()) {
      read_indices_ahead(l_, body);
      finish_arithmetic(body, *next);
    }
    wait_for_earlier_grids();
  }

  void lower_roles(RolesOp roles) {
    GridOp grid = t_.grid;
    const int consumers = gpu::threads_of(grid);
    const gpu::RoleBudget budget = gpu::role_budget(consumers, t_.gpu).value_or(gpu::RoleBudget());
    const int threads = consumers + budget.producer_threads;
    const bool exchanges = contains<AllReduceOp>(grid), clustered = grid.getCluster() > 1 && !exchanges;

    llvm::SetVector<Value> maps;
    roles.walk([&](Operation* op) {
      if (llvm::isa<LoadBoxesOp, StoreBoxesOp>(op)) maps.insert(op->getOperand(0));
    });
    t_.when(equal(t_.index, consumers), [&] {
      for (Value map : maps) t_.call("tma_prefetch", map);
    });
    t_.when(equal(t_.index, 0), [&] { t_.call("mbarrier_init_fence"); });
    t_.call("warp_barrier");
    if (clustered) {
      // The blocks only need each other's mbarriers, which spares them the fence of a full barrier.
      t_.call("cluster_arrive");
      t_.call("cluster_wait");
    } else {
      t_.call("barrier", {t_.i32(0), t_.i32(threads)});
    }
    mlir::Block& producer = roles.getProducer().front();
    wait_before_memory(producer, producer.begin());
    t_.when(
        t_.warp >= t_.crew.warps,
        [&] {
          if (budget.producer != 0) t_.call("give_registers", {}, budget.producer);
          t_.when(equal(t_.warp, t_.crew.warps), [&] {
            t_.in_one_lane([&] {
              move_and_lower(producer);
              for (const ChannelOp channel : grid.getBody()->getOps<ChannelOp>())
                outlive_sharers(l_, channel);
            });
          });
          if (exchanges) t_.call("cluster_wait");
        },
        [&] {
          if (budget.producer != 0) t_.call("take_registers", {}, budget.consumer);
          start_turns(l_);
          wait_for_earlier_grids();
          move_and_lower(roles.getConsumer().front());
        });
    grid.setThreads(threads);
    grid->setAttr(kSoleBlockAttr, t_.getUnitAttr());
  }

  void lower_control_flow(Operation* op) {
    if (op->hasTrait<mlir::OpTrait::IsTerminator>()) return pass_on(op);
    if (auto loop = llvm::dyn_cast<scf::ForOp>(op)) {
      // Unrolling these would only make the toolchain slower and the registers tighter.
      if (contains<DotOp, MmaOp, LoadBoxesOp, FillOp>(loop))
        loop->setAttr(kUnrollAttr, t_.getI32IntegerAttr(1));
      carry(loop.getInitArgsMutable(), loop.getRegionIterArgs());
      for (auto [carried, result] : llvm::zip(loop.getRegionIterArgs(), loop.getResults()))
        share_array(result, carried);
    } else if (llvm::isa<scf::IfOp, scf::WhileOp>(op)) {
      for (Value result : op->getResults())
        if (is_tile(result.getType())) l_.tiles.bind(result, l_.tiles.fresh(result.getType()));
    }
    if (auto loop = llvm::dyn_cast<scf::WhileOp>(op)) {
      carry(loop.getInitsMutable(), loop.getBeforeArguments());
      for (auto [carried, result] : llvm::zip(loop.getAfterArguments(), loop.getResults()))
        share_array(carried, result);
    }
    for (mlir::Region& region : op->getRegions())
      if (!region.empty()) lower_all(region.front());
  }

  static bool has_array(Value value) {
    return llvm::isa<mlir::RankedTensorType, PendingType>(value.getType());
  }

  void share_array(Value tile, Value with) {
    if (has_array(tile)) l_.tiles.bind(tile, l_.tiles.registers(with));
  }

  void carry(mlir::MutableOperandRange initial, mlir::ValueRange carried) {
    for (auto [use, tile] : llvm::zip(initial, carried))
      if (has_array(tile)) l_.tiles.bind(tile, l_.tiles.take(use, "carried"));
  }

  void pass_on(Operation* terminator) {
    auto test = llvm::dyn_cast<scf::ConditionOp>(terminator);
    auto open_loop = llvm::dyn_cast<scf::WhileOp>(terminator->getParentOp());
    const mlir::ValueRange receivers = open_loop && !test
                                           ? mlir::ValueRange(open_loop.getBeforeArguments())
                                           : mlir::ValueRange(terminator->getParentOp()->getResults());
    llvm::SmallVector<std::pair<Value, Value>> moves;
    for (auto [receiver, tile] : llvm::zip(receivers, terminator->getOperands().take_back(receivers.size())))
      if (has_array(tile)) moves.emplace_back(l_.tiles.registers(receiver), tile);
    l_.tiles.assign(moves);
  }

  /// Dead code removal does not tell apart what a `while` carries.
  static void drop_tiles(scf::WhileOp loop) {
    llvm::BitVector results(loop.getNumResults());
    for (unsigned index = loop.getNumResults(); index-- > 0;) {
      if (!is_tile(loop.getResult(index).getType())) continue;
      results.set(index);
      loop.getResult(index).dropAllUses();
      loop.getAfterArguments()[index].dropAllUses();
      loop.getAfterBody()->eraseArgument(index);
      loop.getConditionOp()->eraseOperand(index + 1);
    }
    for (unsigned index = loop.getNumOperands(); index-- > 0;) {
      if (!is_tile(loop.getBeforeArguments()[index].getType())) continue;
      loop.getBeforeArguments()[index].dropAllUses();
      loop.getBeforeBody()->eraseArgument(index);
      loop.getYieldOp()->eraseOperand(index);
      loop->eraseOperand(index);
    }
    if (results.any()) mlir::IRRewriter(loop.getContext()).eraseOpResults(loop, results);
  }

  Lowering l_;
  Thread& t_;
  llvm::SmallVector<Operation*> replaced_;
};

}  // namespace
}  // namespace tw::passes::threads

namespace tw::passes::gpu {

LogicalResult to_threads(GridOp grid, const Gpu& gpu) {
  threads::Walker(grid, gpu).run();
  return mlir::success();
}

}  // namespace tw::passes::gpu
