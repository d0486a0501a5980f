// Tensor maps, the copies that use them, and mbarriers.

#include <bit>

#include "lang/launch.h"
#include "lang/memory.h"
#include "lang/threads/views.h"
#include "lang/typing.h"

namespace tw::lang {

struct TensorMapData {
  Value map;
  DType dtype = float32;
  std::vector<std::int64_t> box;
  std::int64_t swizzle = 0;
  /// For each axis of the map, innermost first: its place in `box`, or the index that is fixed.
  std::vector<std::variant<std::size_t, Value>> axes = {};
  Stamp stamp = {};
};

namespace {

constexpr std::int64_t kMaxArrivals = (1 << 20) - 1, kMaxExpectedBytes = (1 << 20) - 1, kMaxMbarriers = 1024;
/// Of a box in shared memory: its alignment, the unit that a swizzle moves, and the rows of its pattern.
constexpr std::int64_t kBoxAlignment = 128, kSwizzleUnit = 16, kSwizzledRows = 8;

const target::CopyEngine& expect_engine(Builder& b, std::string_view instruction) {
  expect_instruction(b, instruction, [](const target::Gpu& gpu) { return gpu.copy_engine.has_value(); });
  return *gpu_of(b).copy_engine;  // NOLINT(bugprone-unchecked-optional-access)
}

Value mbarrier_address(Builder& b, const Mbarrier& barrier) {
  const ViewData& view = ViewHandles::get(b, ViewHandles::words(barrier));
  if (const std::int64_t count = static_size(b, view.digits(), "an mbarrier"); count != 1)
    b.refuse("this is a row of ", count, " mbarriers: index it");
  expect_inside(b, view, view.origin, {}, "an mbarrier");
  return address_of(b, view, view.origin);
}

void check_box(Builder& b, const TensorData& tensor, const TensorMapData& map,
               const target::CopyEngine& engine) {
  if (tensor.on_chip || tensor.placement || tensor.dtype == float4_e2m1fn ||
      llvm::any_of(tensor.axes,
                   [&](const TensorAxis& axis) {
                     return axis.shift || axis.paging || !b.is_known_at_launch(axis.extent) ||
                            !b.is_known_at_launch(axis.stride);
                   }) ||
      !b.is_known_at_launch(tensor.base))
    b.refuse(
        "a tensor map is made at launch, of whole bytes in global memory: pass the whole tensor, and choose "
        "the part by the corner of each copy");
  if (map.box.empty() || map.box.size() != tensor.free_axes().size() ||
      std::ssize(tensor.axes) > engine.max_rank)
    b.refuse("a tensor map has 1 to ", engine.max_rank, " axes, and its box as many, but ", tensor.name,
             " has ", tensor.free_axes().size(), " and the box ", map.box.size());
  if (llvm::any_of(map.box, [&](std::int64_t extent) { return extent < 1 || extent > engine.max_box; }))
    b.refuse("the extents of a box are 1 to ", engine.max_box, ", not (", support::join(map.box), ")");
  const std::int64_t row = map.box.back() * byte_width(map.dtype);
  if (row % engine.alignment != 0)
    b.refuse("a row of this box has ", row, " bytes, which must be a multiple of ", engine.alignment);
  if (map.swizzle != 0 && (map.swizzle != row || !llvm::is_contained({32, 64, 128}, row)))
    b.refuse("a swizzle is 0, or else 32, 64 or 128 bytes and as wide as a row of the box, but this one is ",
             map.swizzle, " and the row ", row);
}

/// Checks at launch what the copy engine needs of the tensor, whose axes are listed innermost first.
void check_mapped_tensor(Builder& b, const TensorData& tensor, llvm::ArrayRef<TensorAxis> axes,
                         const target::CopyEngine& engine) {
  const std::string problem = "the copy engine cannot move " + tensor.name + ": ";
  const std::int64_t width = byte_width(tensor.dtype);
  const auto from_one_to = [&](Value value, std::int64_t most) {
    return is_between(b, b.sub(value, b.integer(1)), value, b.integer(most + 1));
  };
  for (const TensorAxis& axis : axes)
    check_at_launch(b, from_one_to(axis.extent, engine.max_size),
                    Report() << problem << "its sizes must be 1 to " << b.integer(engine.max_size)
                             << ", and one is " << axis.extent);
  check_at_launch(b, b.equal(axes[0].stride, b.integer(1)),
                  Report() << problem << "its last axis has the stride " << axes[0].stride
                           << ", so pass a contiguous copy, or map its transpose");
  for (const TensorAxis& axis : axes.drop_front())
    check_at_launch(b,
                    b.both(from_one_to(axis.stride, engine.max_stride_bytes / width),
                           b.equal(b.mod(axis.stride, b.integer(engine.alignment / width)), b.integer(0))),
                    Report() << problem << "a stride of " << axis.stride
                             << " elements is not a positive multiple of 16 bytes, so pass a padded copy");
  check_at_launch(b, b.constant(bool_, divisor_of(tensor.base) >= engine.alignment ? 1 : 0),
                  Report() << problem << "it is not known to start on 16 bytes, so pass an aligned copy");
}

Value box_address(Builder& b, const TensorMap& map, const LayoutView& given) {
  const TensorMapData& data = ViewHandles::data(map);
  b.check_visible(data.stamp, "this tensor map");
  const ViewData& view = ViewHandles::get(b, given);
  const layout::Layout wanted = map.layout();
  if (view.memory() != Memory::shared || view.tensor.dtype != data.dtype ||
      view.swizzle != wanted.swizzle() ||
      memory_layout(b, view, view.digits()) != coalesce(wanted.unswizzled()))
    b.refuse("the copy engine moves this map's box to and from ", name_of(data.dtype),
             " shared memory that has the layout ", wanted.str(), ": make the view with the map's .layout");
  const std::int64_t needed = std::max(kBoxAlignment, kSwizzledRows * data.swizzle);
  if (alignment_of(b, view, view.origin) < needed ||
      (view.swizzle && alignment_of(b, view, swizzle_origin(b, view)) < needed))
    b.refuse("this box must start on a multiple of ", needed,
             " bytes in shared memory: pad its buffer, and each stage of it, to that size");
  expect_inside(b, view, view.origin, view.digits(), "the copy engine");
  return address_of(b, view, view.origin);
}

void append_corner(Builder& b, llvm::SmallVector<Value>& arguments, const TensorMapData& map,
                   const std::vector<Operand>& corner) {
  if (corner.size() != map.box.size())
    b.refuse("this tensor map has ", map.box.size(), " axes, but the corner ", corner.size());
  const auto start = [&](std::size_t axis) { return as_integer(b, b.get(corner[axis]), "a box's corner"); };
  const std::int64_t unit = kSwizzleUnit / byte_width(map.dtype);
  if (const Value column = start(corner.size() - 1);
      divisor_of(column) < unit && divisor_of(b.settled(column)) < unit)
    b.refuse(
        "a box must start on a multiple of 16 bytes along its rows: write the corner's last index as a "
        "multiple of ",
        unit);
  // Coordinates have 32 bits. Clamped, one that is far outside stays outside, and aligned.
  constexpr std::int64_t kFar = std::int64_t{3} << 29;
  for (const auto& axis : map.axes) {
    const auto* fixed = std::get_if<Value>(&axis);
    const Value index = fixed != nullptr ? *fixed : start(std::get<std::size_t>(axis));
    arguments.push_back(b.convert(b.min(b.max(index, b.integer(-kFar)), b.integer(kFar)), int32));
  }
}

}  // namespace
}  // namespace tw::lang

namespace tw {

Mbarrier mbarrier(std::int64_t arrivals, std::int64_t count, Here here) {
  lang::Builder& b = lang::Builder::at(here);
  b.expect_block_code("tw.mbarrier");
  if (b.iteration() != nullptr ||
      llvm::any_of(b.scopes().drop_front(b.host_depth() + 1), std::mem_fn(&lang::Scope::repeats)))
    b.refuse("an mbarrier is set up once for its block: move it before tw.threads, and out of any loop");
  lang::expect_engine(b, "mbarrier");
  if (arrivals < 1 || arrivals > lang::kMaxArrivals || count < 1 || count > lang::kMaxMbarriers)
    b.refuse("tw.mbarrier takes 1 to ", lang::kMaxArrivals, " arrivals and 1 to ", lang::kMaxMbarriers,
             " barriers, not ", arrivals, " and ", count);
  const LayoutView words(b.wrap(block_tensor(b, "row of mbarriers", uint64, count)), here);
  const lang::ViewData& view = lang::ViewHandles::data(words);
  const mlir::Value thread = b.get(front::open_threads(here)).value;
  branch(lang::Builder::at(here), b.equal(thread, b.integer(0)), [&] {
    unrolled(b, count, [&](mlir::Value n) {
      call(b, "mbarrier_init",
           {address_of(b, view, {n}), b.constant(int32, static_cast<ir::Bits>(arrivals))});
    });
    call(b, "mbarrier_init_fence");
  });
  front::close();
  return lang::ViewHandles::make(words);
}

Mbarrier Mbarrier::operator[](const Operand& index) const {
  return Mbarrier(words_.slice({index}, index.here()));
}

void Mbarrier::arrive(Here here) const {
  lang::Builder& b = lang::in_thread(here, "arriving on an mbarrier");
  call(b, "mbarrier_arrive", {lang::mbarrier_address(b, *this)});
}

void Mbarrier::expect(const Operand& bytes) const {
  lang::Builder& b = lang::in_thread(bytes.here(), "arriving on an mbarrier");
  const mlir::Value count = as_integer(b, b.get(bytes), "a count of bytes");
  if (b.facts(count).max < 0 || b.facts(count).min > lang::kMaxExpectedBytes)
    b.refuse("an mbarrier can expect 0 to ", lang::kMaxExpectedBytes, " bytes");
  call(b, "mbarrier_expect", {lang::mbarrier_address(b, *this), b.convert(count, int32)});
}

void Mbarrier::wait(const Operand& phase) const {
  lang::Builder& b = lang::in_thread(phase.here(), "waiting on an mbarrier");
  const mlir::Value parity = b.mod(as_integer(b, b.get(phase), "a phase"), b.integer(2));
  call(b, "mbarrier_wait", {lang::mbarrier_address(b, *this), b.convert(parity, int32)});
}

std::int64_t TensorMap::bytes() const {
  return mlir::ShapedType::getNumElements(data_->box) * byte_width(data_->dtype);
}

layout::Layout TensorMap::layout() const {
  std::vector<layout::IntTuple> strides;
  std::int64_t stride = mlir::ShapedType::getNumElements(data_->box);
  for (const std::int64_t extent : data_->box) strides.emplace_back(stride /= extent);
  layout::Layout rows(layout::IntTuple(std::vector<layout::IntTuple>(data_->box.begin(), data_->box.end())),
                      layout::IntTuple(strides));
  if (data_->swizzle == 0) return rows;
  const auto log2 = [](std::int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); };
  return composition(
      layout::Swizzle(log2(data_->swizzle / lang::kSwizzleUnit),
                      log2(lang::kSwizzleUnit / byte_width(data_->dtype)), log2(lang::kSwizzledRows)),
      rows);
}

TensorMap tensor_map(const Tensor& tensor, const std::vector<std::int64_t>& box, std::int64_t swizzle,
                     Here here) {
  lang::Builder& b = lang::Builder::at(here);
  const target::CopyEngine& engine = lang::expect_engine(b, "the copy engine (TMA)");
  const lang::TensorData& data = b.get(tensor);
  lang::TensorMapData map{{}, data.dtype, box, swizzle};
  lang::check_box(b, data, map, engine);

  std::vector<lang::TensorAxis> axes;
  for (auto [number, axis] : llvm::enumerate(llvm::reverse(llvm::to_vector(data.free_axes())))) {
    axes.push_back(data.axes[axis]);
    map.axes.emplace_back(box.size() - 1 - number);
  }
  llvm::copy_if(data.axes, std::back_inserter(axes), [](const lang::TensorAxis& axis) { return axis.fixed; });
  // The instructions that generated code has start at two axes.
  if (axes.size() == 1)
    axes.push_back({b.integer(1), b.integer(engine.alignment), b.integer(1), nullptr, b.integer(0)});
  for (const lang::TensorAxis& axis : llvm::drop_begin(axes, box.size())) map.axes.emplace_back(axis.fixed);
  lang::check_mapped_tensor(b, data, axes, engine);

  llvm::SmallVector<std::int32_t> extents(box.rbegin(), box.rend());
  extents.resize(axes.size(), 1);
  map.map = b.pure<ir::TensorMapOp>(
      ir::TensorMapType::get(b.context()), data.base,
      llvm::map_to_vector(axes, std::mem_fn(&lang::TensorAxis::extent)),
      llvm::map_to_vector(llvm::drop_begin(axes), std::mem_fn(&lang::TensorAxis::stride)), extents,
      static_cast<std::uint32_t>(swizzle));
  map.stamp = b.stamp();
  return lang::ViewHandles::make(std::make_shared<const lang::TensorMapData>(std::move(map)));
}

void tma_load(const TensorMap& map, const std::vector<Operand>& corner, const LayoutView& destination,
              const Mbarrier& barrier, Here here) {
  lang::Builder& b = lang::in_thread(here, "tw.tma_load");
  const lang::TensorMapData& data = lang::ViewHandles::data(map);
  llvm::SmallVector<mlir::Value> arguments{lang::box_address(b, map, destination), data.map,
                                           lang::mbarrier_address(b, barrier)};
  lang::append_corner(b, arguments, data, corner);
  call(b, "tma_load", arguments, {std::int64_t{std::ssize(data.axes)}});
}

void tma_store(const TensorMap& map, const std::vector<Operand>& corner, const LayoutView& source,
               Here here) {
  lang::Builder& b = lang::in_thread(here, "tw.tma_store");
  const lang::TensorMapData& data = lang::ViewHandles::data(map);
  const mlir::Value row = data.map.getDefiningOp<ir::TensorMapOp>().getSizes()[0];
  const std::int64_t piece =
      lang::expect_engine(b, "the copy engine (TMA)").alignment / byte_width(data.dtype);
  lang::check_at_launch(b, b.equal(b.mod(row, b.integer(piece)), b.integer(0)),
                        lang::Report()
                            << "the copy engine writes whole 16-byte pieces, so it would overrun rows of "
                            << row << " elements: pad the rows, or store them from the threads");
  llvm::SmallVector<mlir::Value> arguments{data.map, lang::box_address(b, map, source)};
  lang::append_corner(b, arguments, data, corner);
  lang::mark_writes(call(b, "tma_store", arguments, {std::int64_t{std::ssize(data.axes)}}), {0});
  call(b, "tma_store_commit");
}

void tma_store_wait(std::int64_t pending, Here here) {
  lang::Builder& b = lang::in_thread(here, "tw.tma_store_wait");
  lang::expect_engine(b, "the copy engine (TMA)");
  call(b, "tma_store_wait", {}, {pending_groups(b, pending)});
}

void proxy_fence(Here here) {
  lang::Builder& b = lang::in_thread(here, "tw.proxy_fence");
  lang::expect_engine(b, "the proxy fence");
  call(b, "proxy_fence");
}

}  // namespace tw
