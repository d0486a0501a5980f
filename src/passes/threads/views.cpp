// Loads, stores and atomics through views, of global memory, of a block's and of a thread's.
#include "ir/thread_ops.h"
#include "llvm/Support/SaveAndRestore.h"
#include "passes/gpu/misaligned_layout.h"
#include "passes/threads/misaligned.h"
#include "passes/threads/read_ahead.h"
#include "passes/threads/reads.h"
#include "passes/threads/streaming.h"

namespace tw::passes::threads {
namespace {

using namespace ir;
using analysis::Access;

/// A block's scalar is one element that every thread holds, and an iteration's is that thread's alone.
Fragment layout_or_scalar(Lowering& l, mlir::Type moved) {
  if (is_tile(moved)) return gpu::layout_of(moved);
  return l.per_iteration ? Fragment()
                         : Fragment{{}, {{l.t.crew.lanes, 0, 0}}, {{l.t.crew.warps, 0, 0}}}.normalized();
}

bool is_in_registers(Value pointer) { return analysis::root_of(pointer).getDefiningOp<ArrayOp>(); }

void read(Lowering& l, Value to, Value from, int64_t count, Expr present) {
  Thread& t = l.t;
  if (const auto address = l.shared_address(from))
    t.when(present, [&] { t.call("load_shared", {to, *address}, count); });
  else if (is_in_registers(from))
    t.when(present, [&] { t.set(to, t.i32(0), t.get(from, t.i32(0))); });
  else
    t.call("load_global_if", {to, from, present}, count);
}

void write(Lowering& l, Value to, Value from, int64_t count, bool scatters) {
  Thread& t = l.t;
  if (const auto address = l.shared_address(to))
    t.call(scatters ? "scatter_shared" : "store_shared", {*address, from}, count);
  else if (is_in_registers(to))
    t.set(to, t.i32(0), t.get(from, t.i32(0)));
  else
    t.call(scatters ? "scatter_global" : "store_global", {to, from}, count);
}

int64_t widest_vector(Thread& t, mlir::Type moved) { return t.gpu.max_vector_bytes / element_bytes(moved); }

void load_part(Lowering& l, LoadOp op, Place& place, Value values, Expr first, int64_t registers) {
  Thread& t = l.t;
  if (place.may_cut && gpu::is_global(op.getView())) {
    const int64_t vectors = registers / place.width;
    const auto is_cut = [&](Expr vector) {
      return place.ends_within(first + vector * place.width, place.width, t.i32(0));
    };
    // All whole vectors go first, so that none waits for the elements of a row's end.
    t.each(vectors, [&](Expr vector) {
      const Expr r = first + vector * place.width;
      t.call("fill_vector", {t.at(values, r), op.getFill()}, place.width);
      t.call("load_global_if", {t.at(values, r), place.pointer(r), place.is_whole(r)}, place.width);
    });
    t.when(t.any(vectors, is_cut), [&] {
      t.each(vectors, [&](Expr vector) {
        const Expr r = first + vector * place.width;
        t.call("load_global_between",
               {t.at(values, r), place.pointer(r), t.i32(0), place.left_in_row(r),
                place.is_present(r) & is_cut(vector)},
               place.width);
      });
    });
    return;
  }
  place.for_each_vector(
      first, registers,
      [&](Expr r) { t.each(place.width, [&](Expr e) { t.set(values, r + e, op.getFill()); }); },
      [&](Expr r, Expr e, int64_t count, Expr present) {
        read(l, t.at(values, r + e), t.at(place.pointer(r), e), count, present);
      });
}

void store_part(Lowering& l, StoreOp op, Place& place, Expr first, int64_t registers) {
  Thread& t = l.t;
  const bool scatters = Access(op, op.getValue().getType()).gathers();
  Value vector;
  place.for_each_vector(
      first, registers,
      [&](Expr r) {
        vector = t.array(mlir::getElementTypeOrSelf(op.getValue()), place.width, "stored");
        l.tiles.write_part(vector, op.getValue(), r, place.width);
      },
      [&](Expr r, Expr e, int64_t count, Expr present) {
        t.when(present, [&] { write(l, t.at(place.pointer(r), e), t.at(vector, e), count, scatters); });
      });
}

/// Neighbouring lanes that hold copies of many lone elements, as after a reduction, each store some of them.
/// L2 merges a store of a few bytes no faster than a whole line. Returns false for any other store.
bool store_among_holders(Lowering& l, StoreOp op, const Fragment& layout) {
  constexpr int64_t kFewestRegisters = 4, kMostRegisters = 16;
  Thread& t = l.t;
  const int64_t registers = layout::count_of(layout.registers);
  if (registers < kFewestRegisters || registers > kMostRegisters || !layout.lanes[0].replicates() ||
      !gpu::is_global(op.getView()) || l.streamed.contains(op))
    return false;
  Access access(op, op.getValue().getType());
  const std::optional<int> inner = access.contiguous_axis();
  if (access.gathers() || !inner || layout.run_along(*inner) > 1) return false;

  const int64_t copies = layout.lanes[0].extent;
  t.when(t.is_first_holder(layout, copies), [&] {
    Place place(l, access, layout, 1);
    const Expr copy = t.lane % copies;
    for (int64_t first = 0; first < registers; first += copies) {
      const int64_t count = std::min(copies, registers - first);
      Expr value = l.tiles.element(op.getValue(), t.i32(first));
      for (int64_t other = 1; other < count; ++other)
        value = t.select(equal(copy, other), l.tiles.element(op.getValue(), t.i32(first + other)), value);
      const Value own = t.array(value.value.getType(), 1, "stored");
      t.set(own, t.i32(0), value);
      const Expr r = min(copy, count - 1) + first;
      t.when((copy < count) & place.is_present(r), [&] { write(l, place.pointer(r), own, 1, false); });
    }
  });
  return true;
}

/// Stores a few vectors at a time, with the loads that were left to the store one step ahead.
void store_streaming(Lowering& l, StoreOp op, llvm::ArrayRef<LoadOp> loads, int64_t step,
                     llvm::function_ref<void(Expr, int64_t)> store) {
  Thread& t = l.t;
  const int64_t registers = register_count(op.getValue().getType());
  std::vector<Place> sources;
  for (LoadOp load : loads)
    sources.emplace_back(l, Access(load, load.getType()), gpu::layout_of(load.getType()),
                         widest_vector(t, load.getType()));
  for (int64_t first = -step; first < registers; first += step) {
    for (auto [load, source] : llvm::zip(loads, sources))
      if (first + step < registers)
        load_part(l, load, source, l.tiles.registers(LoadOp(load)), t.i32(first + step),
                  std::min(step, registers - first - step));
    if (first >= 0) store(t.i32(first), std::min(step, registers - first));
  }
}

/// Whether `op` is the last load before the grid's first reduction or store. To save registers, the assembler
/// would start some of those loads only once others have arrived.
bool ends_first_loads(LoadOp op) {
  auto grid = llvm::dyn_cast<GridOp>(op->getParentOp());
  if (!grid || gpu::contains<DotOp, MmaOp>(grid)) return false;
  const auto first = llvm::find_if(*grid.getBody(), llvm::IsaPred<ReduceOp, StoreOp>);
  return first != grid.getBody()->end() && op->isBeforeInBlock(&*first) && gpu::contains<ReduceOp>(grid) &&
         std::none_of(std::next(op->getIterator()), first, llvm::IsaPred<LoadOp>);
}

Expr apply_atomic(Thread& t, Atomic kind, Expr old, Expr value) {
  constexpr Binary kOperators[] = {Binary::add_, Binary::min_, Binary::max_,
                                   Binary::and_, Binary::or_,  Binary::xor_};
  if (kind == Atomic::exchange_) return value;
  const mlir::Type type = old.value.getType();
  const mlir::Type wide = type.isFloat() && element_bytes(type) < 4 ? t.getF32Type() : type;
  return t.convert(t.binary(kOperators[static_cast<int>(kind)], t.convert(old, wide), t.convert(value, wide)),
                   type);
}

Expr compare_exchange(Lowering& l, Value pointer, Expr expected, Expr value) {
  Thread& t = l.t;
  const mlir::Type type = value.value.getType();
  if (const auto address = l.shared_address(pointer))
    return t.call_for(type, "compare_exchange_shared", {*address, expected, value});
  return t.call_for(type, "compare_exchange", {pointer, expected, value});
}

/// Retries an exchange until it finds the value that it assumed. The first assumption is zero.
Value atomic_by_exchange(Lowering& l, Atomic kind, Value pointer, Expr value) {
  Thread& t = l.t;
  const mlir::Type type = value.value.getType();
  const auto bits = [&](Value number) -> Expr {
    if (!type.isFloat()) return t(number);
    return t(t.make<BitcastOp>(t.getIntegerType(8 * element_bytes(type), /*isSigned=*/false), number));
  };
  auto loop = t.make<mlir::scf::WhileOp>(mlir::TypeRange(type), mlir::ValueRange(t.zero(type)));
  const mlir::OpBuilder::InsertionGuard guard(t);
  const Expr assumed = t(t.createBlock(&loop.getBefore(), {}, type, t.loc)->getArgument(0));
  const Expr seen = compare_exchange(l, pointer, assumed, apply_atomic(t, kind, assumed, value));
  t.make<mlir::scf::ConditionOp>(differ(bits(seen), bits(assumed)), seen.value);
  t.make<mlir::scf::YieldOp>(t.createBlock(&loop.getAfter(), {}, type, t.loc)->getArguments());
  return loop.getResult(0);
}

/// Calls `meanwhile` between starting the load and the first wait for it.
void load_around(Lowering& l, LoadOp op, llvm::function_ref<void()> meanwhile) {
  Thread& t = l.t;
  const llvm::SaveAndRestore place_in_source(t.loc, op.getLoc());
  const Fragment wanted = layout_or_scalar(l, op.getType());
  Access access(op, op.getType());
  const auto inner = access.contiguous_axis();
  const bool is_ragged = inner && gpu::is_global(op.getView()) &&
                         t.integers.divisor(access.valid[*inner]) < wanted.run_along(*inner);
  const int64_t count = layout::count_of(wanted.registers);
  const Value values = is_ragged ? array_of_words(t, op.getFill().getType(), count, "loaded")
                                 : t.array(op.getFill().getType(), count, "loaded");
  if (const auto path = path_to_store(op); !path.empty()) {
    for (mlir::Operation* step : path) l.tiles.postpone(step);
    l.streamed[path.back()].push_back(op);
    l.tiles.bind(op, values);
    return meanwhile();
  }
  const Fragment layout =
      is_tile(op.getType()) && !access.gathers() ? with_runs_first(wanted, access.contiguous_axis()) : wanted;
  Place place(l, access, layout, widest_vector(t, op.getType()));
  if (auto misaligned = MisalignedRows::of(l, place)) {
    misaligned->load(values, op.getFill(), meanwhile);
  } else {
    load_part(l, op, place, values, t.i32(0), layout::count_of(layout.registers));
    meanwhile();
  }
  if (ends_first_loads(op)) {
    read_ahead(l, op);
    t.call("keep_order");
  }
  if (is_tile(op.getType())) return l.tiles.bind(op, renumbered(t, values, layout, wanted));
  op.replaceAllUsesWith(t.get(values, t.i32(0)).value);
}

void load_together(Lowering& l, llvm::ArrayRef<LoadOp> batch) {
  if (batch.empty()) return l.t.call("keep_order");
  load_around(l, batch.front(), [&] { load_together(l, batch.drop_front()); });
}

}  // namespace

void lower(Lowering& l, LoadOp op) {
  const auto batch = l.batches.find(op);
  if (batch == l.batches.end()) return load_around(l, op, [] {});
  // Only at the last load are all their places known.
  if (batch->second.back() == op) load_together(l, batch->second);
}

void lower(Lowering& l, StoreOp op) {
  Thread& t = l.t;
  const mlir::Type type = op.getValue().getType();
  const Fragment layout = layout_or_scalar(l, type);
  if (store_among_holders(l, op, layout)) return;
  t.when(t.is_first_holder(layout), [&] {
    Place place(l, Access(op, type), layout, widest_vector(t, type));
    std::optional<MisalignedRows> misaligned = MisalignedRows::of(l, place);
    const auto store = [&](Expr first, int64_t count) {
      if (misaligned) return misaligned->store(op.getValue(), first, count);
      store_part(l, op, place, first, count);
    };
    if (!l.streamed.contains(op)) return store(t.i32(0), layout::count_of(layout.registers));
    // A step has whole vectors, even of bytes. Shifting leaves registers for only one.
    const int64_t step = misaligned ? std::gcd(layout.run_along(place.inner()), t.gpu.max_vector_bytes)
                                    : t.gpu.max_vector_bytes;
    store_streaming(l, op, l.streamed[op], step, store);
  });
}

void lower(Lowering& l, AtomicOp op) {
  Thread& t = l.t;
  const Fragment layout = layout_or_scalar(l, op.getType());
  const mlir::Type type = mlir::getElementTypeOrSelf(op.getType());
  const bool native = element_bytes(type) >= 4 && (type.isInteger() || op.getKind() == Atomic::add_);
  const Value old = t.array(type, layout::count_of(layout.registers), "old");
  t.when(t.is_first_holder(layout), [&] {
    Place place(l, Access(op, op.getType()), layout, 1);
    const auto perform = [&](Expr r) -> Value {
      const Value pointer = place.pointer(r);
      const Expr value = l.tiles.element(op.getValue(), r);
      if (op.getExpected()) return compare_exchange(l, pointer, l.tiles.element(op.getExpected(), r), value);
      if (!native) return atomic_by_exchange(l, op.getKind(), pointer, value);
      const int kind = static_cast<int>(op.getKind());
      if (const auto address = l.shared_address(pointer))
        return t.call_for(type, "atomic_shared", {*address, value}, kind);
      return t.call_for(type, "atomic", {pointer, value}, kind);
    };
    t.each(layout::count_of(layout.registers), [&](Expr r) {
      t.set(old, r, t.zero(type));
      t.when(place.is_present(r), [&] { t.set(old, r, perform(r)); });
    });
  });
  if (is_tile(op.getType())) return l.tiles.bind(op, old);
  op.replaceAllUsesWith(t.get(old, t.i32(0)).value);
}

}  // namespace tw::passes::threads
