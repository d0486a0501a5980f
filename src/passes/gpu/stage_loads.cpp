#include "analysis/dependence.h"
#include "passes/cleanup.h"
#include "passes/gpu/copy_engine.h"
#include "passes/gpu/feeds.h"
#include "passes/gpu/gathers.h"
#include "passes/gpu/layout_inference.h"
#include "passes/gpu/read_once.h"
#include "passes/gpu/shared_memory.h"
#include "passes/gpu/surplus.h"

namespace tw::passes::gpu {
namespace {

using namespace ir;
using analysis::Access;
using mlir::Operation;
using mlir::Value;
namespace scf = mlir::scf;

/// Past these depths a ring hides no more latency. One outside loops only overlaps a persistent block's
/// tiles.
constexpr int kDeepestEngineRing = 8, kDeepestThreadRing = 4, kDeepestOuterRing = 2;

/// Small boxes leave less of a ragged tile outside its tensor, but each takes the producer's time.
constexpr int64_t kFewestBoxRows = 32;

/// Whether the engine's pace shows. A larger product waits for the matrix unit, and a flatter one for memory.
bool feels_edges(DotOp dot) {
  const llvm::ArrayRef<int64_t> shape = dot.getType().getShape();
  return std::min(shape[0], shape[1]) >= 64 && shape[0] * shape[1] <= int64_t{128} * 128;
}

/// A feed, and the places that fill its buffer: for the engine one for each run of rows, else one in all.
struct Copy : Feed {
  llvm::SmallVector<Access, 1> places = {};
};

/// Copies that share a channel.
struct Ring {
  llvm::SmallVector<Copy, 2> copies;
  bool engine = false;
  int stages = 1, deepest = 1;

  llvm::SmallVector<SharedType> buffers() {
    return llvm::map_to_vector(copies, [](const Copy& copy) { return copy.type; });
  }
  scf::ForOp loop() { return copies[0].load->getParentOfType<scf::ForOp>(); }
};

/// The last of the dots that follow `op` with no use of their results in between. They might as well wait for
/// their operands together.
Operation* end_of_run(Operation* op) {
  Operation* last = op;
  for (Operation* next = op->getNextNode(); next && llvm::isa<DotOp>(last); next = next->getNextNode()) {
    auto dot = llvm::dyn_cast<DotOp>(next);
    const auto is_product = [](Value value) { return static_cast<bool>(value.getDefiningOp<DotOp>()); };
    if (next->getNumRegions() != 0 ||
        (dot ? is_product(dot.getA()) : llvm::any_of(next->getOperands(), is_product)))
      break;
    if (dot) last = dot;
  }
  return last;
}

/// The first loop or branch after `op`. A channel that spanned one could wait on a producer that is stuck in
/// it.
Operation* next_control_flow(Operation* op) {
  while (op && !llvm::isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op)) op = op->getNextNode();
  return op;
}

/// Also removes the buffers that nothing reads any more, such as those of index tiles.
void remove_unread_buffers(GridOp grid) {
  llvm::SmallVector<Operation*> writes;
  do {
    remove_dead_code(grid, writes);
    writes.clear();
    grid.walk([&](WriteSharedOp write) {
      if (llvm::all_of(write.getBuffer().getUsers(), llvm::IsaPred<WriteSharedOp>)) writes.push_back(write);
    });
  } while (!writes.empty());
}

class LoadStager {
 public:
  LoadStager(GridOp grid, const Gpu& gpu) : grid_(grid), gpu_(gpu) {}

  void run() {
    llvm::MapVector<std::pair<Operation*, Operation*>, Ring> by_engine, by_threads;
    llvm::SmallVector<std::pair<Copy, llvm::StringRef>, 2> declined;
    for (const Feed feed : find_feeds(grid_)) {
      Copy copy{feed};
      const llvm::StringRef obstacle = obstacle_to_engine(copy);
      if (obstacle.empty()) {
        Ring& ring = by_engine[{end_of_run(copy.users().back()), next_control_flow(copy.load)}];
        ring.engine = true;
        ring.copies.push_back(copy);
      } else if (!feed.is_minor) {
        declined.emplace_back(copy, obstacle);
      }
    }
    for (auto& [copy, why_not_engine] : declined) {
      const llvm::StringRef obstacle = obstacle_to_threads(copy);
      if (obstacle.empty()) {
        by_threads[{copy.load->getParentOp(), nullptr}].copies.push_back(copy);
        if (gpu_.copy_engine)
          remark_on(copy.load) << " does not use the copy engine, because " << why_not_engine;
      } else if (copy.load->getParentOfType<scf::ForOp>() ||
                 (!by_engine.empty() && !copy.access().gathers())) {
        remark_on(copy.load) << " is not pipelined, because "
                             << (by_engine.empty() ? obstacle : why_not_engine);
      }
    }
    for (auto* rings : {&by_engine, &by_threads})
      for (auto& [key, ring] : *rings) rings_.push_back(std::move(ring));
    choose_depths();
    for (Ring& ring : rings_) build(ring);
    for (Ring& ring : rings_)
      for (Copy& copy : ring.copies) hand_over(copy);
    remove_unread_buffers(grid_);
  }

 private:
  /// Why a load cannot start before its place in the program, if it cannot.
  llvm::StringRef obstacle_to_running_ahead(LoadOp load, const analysis::Values& sources) {
    if (constant_bits(load.getFill()) != 0U) return "its fill is not zero";
    if (analysis::is_written_in(load.getView(), grid_)) return "the grid also writes its tensor";
    for (Value source : sources)
      if (auto index = source.getDefiningOp<LoadOp>();
          index && analysis::is_written_in(index.getView(), grid_))
        return "its place depends on what the grid writes";
    return {};
  }

  llvm::StringRef obstacle_to_engine(Copy& copy) {
    copy.places = {copy.access()};
    if (gpu_.copy_engine && copy.access().gathers()) copy.places = runs_of_rows(copy.load, integers_);
    if (copy.places.empty()) return "it gathers, and not in aligned runs of 8 rows or more";
    if (const llvm::StringRef why = engine_obstacle(copy.places[0], gpu_, integers_); !why.empty())
      return why;
    if (copy.access().contiguous_axis() != copy.type.getInner())
      return "the matrix instructions need operands of this type to be contiguous along the depth";
    if (!role_budget(threads_of(grid_), gpu_)) return "the grid's threads leave no room for a producer";
    if (copy.type.getSwizzle() == 0) return "its tile is not a multiple of 8 rows of 32 bytes";
    llvm::SmallVector<Value> place;
    for (const Access& run : copy.places) llvm::append_range(place, run.indices);
    analysis::add_control_of(copy.load, grid_, place);
    const analysis::Values sources = analysis::sources_of(place);
    if (llvm::any_of(sources, [](Value source) { return is_tile(source.getType()); }))
      return "its place depends on a tile";
    return obstacle_to_running_ahead(copy.load, sources);
  }

  llvm::StringRef obstacle_to_threads(Copy& copy) {
    auto loop = llvm::dyn_cast<scf::ForOp>(copy.load->getParentOp());
    if (!loop) return "it is not directly inside a loop";
    copy.places = {copy.access()};
    Access& access = copy.places[0];
    if (access.gathers() && !gathers_whole_rows(access))
      return "it gathers single elements, rather than rows";
    const layout::Fragment layout = coalesced_layout(access, crew_of(grid_, gpu_), gpu_, integers_);
    const int inner = copy.type.getInner();
    if (access.contiguous_axis() != inner) return "its rows are not contiguous";
    // Four bytes would do, but a launch tells the compiler only whether its tensors have 16.
    if (std::min(layout.run_along(inner), access.aligned_elements(integers_)) * access.element_bytes() < 4)
      return "its rows are not known to start at multiples of 16 bytes";
    for (Value& index : access.indices) index = remade_in_layout(index, layout, loop);
    if (llvm::is_contained(access.indices, Value())) return "its place depends on a tile";

    llvm::SmallVector<Value> place{access.view.getResult()};
    llvm::append_range(place, llvm::concat<Value>(access.indices, access.valid));
    analysis::Values sources = analysis::sources_of(place);
    sources.remove_if([&](Value source) {
      return !analysis::is_defined_in(source, loop) || source == loop.getInductionVar();
    });
    for (Value source : sources) {
      Operation* op = source.getDefiningOp();
      if (!op || op->getNumRegions() != 0)
        return "its place depends on what the loop carries, or on a branch";
      // Index tiles have loads of their own by now. The tile behind a scalar may itself be given a ring.
      if (llvm::isa<ExtractOp>(op) || (is_tile(source.getType()) && !is_local(op) && !llvm::isa<LoadOp>(op)))
        return "its place depends on a tile";
    }
    return obstacle_to_running_ahead(copy.load, sources);
  }

  bool fits() {
    llvm::SmallVector<Operation*> replaced;
    int64_t bytes = 0;
    for (Ring& ring : rings_) {
      bytes += llvm::alignTo(channel_bytes(ring.buffers(), ring.stages, ring.engine), kBufferAlignment);
      for (Copy& copy : ring.copies)
        if (copy.write) replaced.push_back(copy.write.getBuffer().getDefiningOp());
    }
    if (bytes + place_in_shared_memory(grid_, replaced).bytes <= gpu_.shared_bytes) return true;

    // Rings that threads fill end with their loops, and leave their place to an epilogue's buffers.
    int64_t later_bytes = 0;
    for (SharedOp buffer : grid_.getBody()->getOps<SharedOp>())
      if (llvm::all_of(rings_, [&](Ring& ring) {
            return !ring.engine &&
                   grid_.getBody()->findAncestorOpInBlock(*ring.loop())->isBeforeInBlock(buffer);
          })) {
        later_bytes += llvm::alignTo(bytes_owned_by(buffer), kBufferAlignment);
        replaced.push_back(buffer);
      }
    return std::max(bytes, later_bytes) + place_in_shared_memory(grid_, replaced).bytes <= gpu_.shared_bytes;
  }

  void choose_depths() {
    for (Ring& ring : rings_) {
      // Threads that fill their own ring need a second slot to get ahead.
      ring.stages = ring.engine ? 1 : 2;
      const int deepest = !ring.loop()  ? kDeepestOuterRing
                          : ring.engine ? kDeepestEngineRing
                                        : kDeepestThreadRing;
      ring.deepest = stages_asked(ring.loop()).value_or(deepest);
    }
    llvm::erase_if(rings_, [](const Ring& ring) { return ring.deepest < ring.stages; });
    while (!rings_.empty() && !fits()) {
      remark_on(rings_.back().copies.back().load) << " is not pipelined, because shared memory is full";
      rings_.back().copies.pop_back();
      if (rings_.back().copies.empty()) rings_.pop_back();
    }
    for (const bool in_loops : {true, false})
      for (bool grew = true; std::exchange(grew, false);)
        for (Ring& ring : rings_) {
          if (static_cast<bool>(ring.loop()) != in_loops || ring.stages == ring.deepest) continue;
          ++ring.stages;
          if (fits())
            grew = true;
          else
            ring.deepest = --ring.stages;
        }
  }

  void build(Ring& ring) {
    const auto earlier = [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); };
    llvm::SmallVector<Operation*> loads, users;
    for (Copy& copy : ring.copies) {
      loads.push_back(copy.load);
      llvm::append_range(users, copy.users());
    }
    const auto buffers = ring.buffers();
    const llvm::SmallVector<mlir::Type> types(buffers.begin(), buffers.end());

    Maker m(ring.engine ? &grid_.getBody()->front() : ring.loop());
    m.loc = loads[0]->getLoc();
    const Value channel =
        m.make<ChannelOp>(ChannelType::get(m.getContext(), buffers), ring.stages, ring.engine, Value());

    // The wait may come before the last fill here: the passes that follow move the fills ahead.
    m.setInsertionPoint(*llvm::max_element(loads, earlier));
    auto acquire = m.make<AcquireOp>(types, channel);
    for (auto [copy, buffer] : llvm::zip(ring.copies, acquire.getBuffers()))
      ring.engine ? fill_by_engine(m, copy, buffer) : fill_by_threads(m, copy, buffer);
    m.make<CommitOp>(channel);

    Operation* last = *llvm::max_element(users, earlier);
    m.setInsertionPoint(*llvm::min_element(users, earlier));
    auto wait = m.make<WaitOp>(types, channel);
    for (auto [copy, buffer] : llvm::zip(ring.copies, wait.getBuffers())) consume(copy, buffer);
    m.setInsertionPointAfter(last->hasTrait<mlir::OpTrait::IsTerminator>() ? last->getPrevNode() : last);
    m.make<ReleaseOp>(channel);
  }

  static void fill_by_threads(Maker& m, Copy& copy, Value buffer) {
    m.loc = copy.load.getLoc();
    Access& place = copy.places[0];
    m.make<FillOp>(place.view, place.indices, place.valid, place.axes, Value(), buffer)
        ->setDiscardableAttrs(copy.load->getDiscardableAttrDictionary());
  }

  /// Whether the producer can know `valid`, and it is the same throughout the load's loop.
  bool is_settled_before_loop(Copy& copy, Value valid) {
    auto loop = copy.load->getParentOfType<scf::ForOp>();
    const analysis::Values sources = analysis::sources_of(valid);
    return loop && !copy.access().gathers() && !analysis::is_defined_in(valid, loop) &&
           obstacle_to_running_ahead(copy.load, sources).empty() &&
           llvm::none_of(sources, [](Value source) { return is_tile(source.getType()); });
  }

  /// Rows that a whole loop has no use for need not be fetched, and as zeros they cost the matrix unit less
  /// power.
  bool is_worth_clipping(Copy& copy) {
    return is_settled_before_loop(copy, copy.access().valid[1 - copy.type.getInner()]) &&
           can_clip_rows(copy.access(), gpu_, integers_);
  }

  /// The valid size along `axis`, if boxes past it may hold anything. The engine takes several times as long
  /// to make up a row outside its tensor as to fetch one.
  Value needed_along(Maker& m, Copy& copy, int axis) {
    const Value valid = copy.access().valid[axis];
    return surplus_axis(copy.load) == axis && is_settled_before_loop(copy, valid) ? m(valid).to_i32().value
                                                                                  : Value();
  }

  void fill_by_engine(Maker& m, Copy& copy, Value buffer) {
    m.loc = copy.load.getLoc();
    const int inner = copy.type.getInner();
    const bool clips = is_worth_clipping(copy);
    const Value needed_rows = clips ? Value() : needed_along(m, copy, 1 - inner);
    const int64_t rows = rows_of(copy.type) / std::ssize(copy.places);
    const target::CopyEngine engine = gpu_.copy_engine.value_or(target::CopyEngine());
    int64_t box_rows = std::min<int64_t>(rows, engine.max_box);
    while (rows % box_rows != 0) box_rows -= kSwizzleRows;
    if (needed_rows && llvm::all_of(all_of_kind<DotOp>(grid_), feels_edges))
      for (int64_t fewer = box_rows; fewer >= kFewestBoxRows; fewer -= kSwizzleRows)
        if (rows % fewer == 0) box_rows = fewer;
    Boxes boxes = describe_boxes(m, copy.places[0], box_rows, copy.type.getSwizzle(), integers_);
    if (clips) clip_rows(m, copy.places[0], boxes);
    for (const Access& run : llvm::drop_begin(copy.places))
      llvm::append_range(boxes.corner, corner_of(m, run, integers_));
    m.make<LoadBoxesOp>(boxes.map, boxes.corner, Value(), needed_rows, needed_along(m, copy, inner),
                        is_read_once(copy.places[0], engine), boxes.row_axis, buffer);
  }

  void consume(Copy& copy, Value buffer) {
    Maker m(copy.users().front());
    m.loc = copy.load.getLoc();
    if (MaskOp mask = copy.mask) {
      m.when(m(mask.getValid()) < mask.getType().getDimSize(mask.getAxis()), [&] {
        m.make<ClearSharedOp>(buffer, mask.getValid(), mask.getAxis());
        m.make<BarrierOp>(/*fenced=*/gpu_.copy_engine.has_value());
      });
    }
    slots_[copy.load] = {buffer, m.make<ReadSharedOp>(copy.load.getType(), buffer, nullptr, nullptr)};
  }

  /// Until all rings are built, the old operations still tell who uses what.
  void hand_over(Copy& copy) {
    const auto [buffer, tile] = slots_.at(copy.load);
    if (copy.write) {
      Value written = copy.write.getBuffer();
      copy.write.erase();
      written.replaceAllUsesWith(buffer);
    }
    if (copy.mask) copy.mask.replaceAllUsesWith(tile);
    copy.load.getResult().replaceAllUsesExcept(tile, copy.mask);
  }

  GridOp grid_;
  const Gpu& gpu_;
  analysis::Integers integers_;
  std::vector<Ring> rings_;
  /// For each load, its buffer and the tile that is read from that.
  llvm::DenseMap<Operation*, std::pair<Value, Value>> slots_;
};

/// Without rings, `prefetch` starts loads early. A gather can only do so if it has index tiles of its own.
void free_gathers_from_shared_memory(GridOp grid) {
  for (Feed feed : find_feeds(grid)) {
    auto loop = llvm::dyn_cast<scf::ForOp>(feed.load->getParentOp());
    if (!loop || !gathers_whole_rows(feed.access())) continue;
    for (mlir::OpOperand& index : feed.load.getIndicesMutable())
      if (const Value own = remade_in_layout(index.get(), layout_of(feed.load.getType()), loop))
        index.set(own);
  }
  remove_unread_buffers(grid);
}

}  // namespace

LogicalResult stage_loads(GridOp grid, const Gpu& gpu) {
  // At the thread level the asynchronous units are the user's.
  if (contains<ThreadsOp>(grid)) return mlir::success();
  if (gpu.asynchronous_copies)
    LoadStager(grid, gpu).run();
  else
    free_gathers_from_shared_memory(grid);
  return mlir::success();
}

}  // namespace tw::passes::gpu
