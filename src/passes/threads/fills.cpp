// Asynchronous copies by a block's own threads.
#include "llvm/Support/SaveAndRestore.h"
#include "passes/threads/place.h"

namespace tw::passes::threads {

using namespace ir;

void lower(Lowering& l, FillOp op) {
  Thread& t = l.t;
  const Buffer buffer = l.buffers.at(op.getBuffer());
  const analysis::Access access(op, buffer.type);
  const auto* const gathered =
      llvm::find_if(access.indices, [](Value index) { return is_tile(index.getType()); });
  const Fragment layout =
      access.gathers() ? gpu::layout_of(*gathered) : gpu::coalesced_layout(access, t.crew, t.gpu, t.integers);
  const int64_t bytes = element_bytes(buffer.type);
  const auto place = std::make_shared<Place>(l, access, layout, t.gpu.max_vector_bytes / bytes);
  const auto start = [&t, place, buffer, bytes, only_if = op.getOnlyIf(), line = t.loc](Expr vector) {
    const llvm::SaveAndRestore own_line(t.loc, line);
    const llvm::ArrayRef<int64_t> shape = shape_of(buffer.type);
    const Expr r = vector * place->width;
    const Expr count = place->may_cut ? min(place->left_in_row(r), place->width) : t.i32(place->width);
    const Expr takes_part = t.is_first_holder(place->layout()) & t.is_real(place->layout(), shape, r);
    t.call("copy_async_if",
           {buffer.address(t.positions(place->layout(), r, shape.size())), place->pointer(r),
            t.select(place->is_present(r), count * bytes, t.i32(0)),
            only_if ? takes_part & t(only_if) : takes_part},
           place->width * bytes);
  };
  const int64_t vectors = layout::count_of(layout.registers) / place->width;
  if (op.getOnlyIf())
    l.held_copies.emplace_back([&t, vectors, start] { t.each(vectors, start); });
  else
    t.each(vectors, start);
}

void start_held_copies(Lowering& l) {
  for (const std::function<void()>& start : l.held_copies) start();
  l.held_copies.clear();
}

}  // namespace tw::passes::threads
