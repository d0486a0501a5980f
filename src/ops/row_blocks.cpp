#include "ops/row_blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace tw::ops {
namespace {

/// Enough loads in flight to hide their latency, in a block small enough that several share a multiprocessor.
constexpr std::int64_t kRowBlockElements = 4096;
/// Work of up to this size cannot fill a GPU, and ends soonest with one vector for each thread.
constexpr std::int64_t kSmallWork = std::int64_t{1} << 19;
constexpr std::int64_t kSmallBlockElements = 1024, kMostRowThreads = 1024;
constexpr std::int64_t kWarpElements = 32 * kVectorElements, kWideRow = 16384;
/// Few threads, each with more elements, spend less on finding their place in short or misaligned rows.
constexpr std::int64_t kFewThreads = 64;
constexpr std::int64_t kUsualTeam = 8, kWidestFittedPiece = 5120;

std::int64_t rounded_up_to(std::int64_t count, std::int64_t unit) { return (count + unit - 1) / unit * unit; }

bool has_only_small_factors(std::int64_t number) {
  for (const std::int64_t prime : {2, 3, 5, 7})
    while (number % prime == 0) number /= prime;
  return number == 1;
}

/// Four capacities to each doubling keep both the variants and the idle lanes few. Wide rows of an odd width
/// have no instructions to spare, and get all that blocks, warps and vectors can share out evenly.
std::int64_t capacity_for(std::int64_t width) {
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(width)));
  if (power <= kWarpElements) return std::max(power, kMinWholeCapacity);
  if (width <= kWideRow || width % kVectorElements == 0)
    return rounded_up_to(width, std::max(power / 8, kWarpElements));
  const std::int64_t step = std::max(std::min(power / 32, 8 * kWarpElements), power / 128);
  std::int64_t capacity = rounded_up_to(width, step);
  while (!has_only_small_factors(capacity)) capacity += step;
  return capacity;
}

/// The size of as few equal pieces of at most `most` as cover `width`. Misaligned rows move in vectors only
/// where a warp has several in a row, so they cannot take narrow pieces.
std::int64_t even_piece(std::int64_t width, std::int64_t most) {
  const std::int64_t pieces = rounded_up_to(width, most) / most;
  return pieces <= 1 ? most : capacity_for(rounded_up_to(width, pieces) / pieces);
}

RowBlock block_of(const View& x, std::int64_t columns) {
  const bool is_small = x.size() <= kSmallWork;
  const auto fitting =
      static_cast<std::uint64_t>((is_small ? kSmallBlockElements : kRowBlockElements) / columns);
  const auto rows = std::max<std::int64_t>(static_cast<std::int64_t>(std::bit_floor(fitting)), 1);
  const std::int64_t threads = (rows * columns + kVectorElements - 1) / kVectorElements;
  if (!is_small || threads > kMostRowThreads) return {rows, columns};
  return {.rows = rows, .columns = columns, .threads = threads, .is_small = 1};
}

/// Whether a GPU would be slower on `x` than its memory, for idle lanes or for tests of where the rows end.
/// Wider elements leave twice the time for those.
bool has_awkward_rows(const View& x) {
  const std::int64_t width = x.shape(-1);
  const bool fills_capacity = width % kVectorElements == 0 && capacity_for(width) <= width + width / 16;
  return x.size() > kSmallWork && !fills_capacity && width > kUsualTeam * kVectorElements &&
         width <= kWideRow && byte_width(x.dtype()) == 2 && chip_of(x.device()).target != "cpu";
}

struct Teams {
  std::int64_t smallest = kUsualTeam, most_vectors = 10;
  /// A small team leaves part of a sector at each end of an access, and pays as if it had this many lanes.
  /// Measured, teams of 16 beat those of 8 at six vectors, and from eight on.
  std::int64_t lanes_paid = 11;
};

/// Gives each awkward row, whole, to the team of threads that spends the fewest instructions on it.
std::optional<RowBlock> fitted_rows(const View& x, std::int64_t unit, Teams teams = {}) {
  constexpr std::int64_t kVectorsOfOverhead = 2, kWarp = 32, kLargestTeam = 512;
  if (!has_awkward_rows(x) || !std::has_single_bit(static_cast<std::uint64_t>(unit))) return std::nullopt;
  const std::int64_t width = x.shape(-1), largest_team = std::min(width / kVectorElements, kLargestTeam);
  std::optional<RowBlock> best;
  std::int64_t least_work = INT64_MAX;
  for (std::int64_t team = teams.smallest; team <= largest_team; team += std::min(team, kWarp)) {
    const std::int64_t step = std::lcm(team * kVectorElements, unit), columns = rounded_up_to(width, step);
    const std::int64_t vectors = columns / (team * kVectorElements),
                       work = std::max(team, teams.lanes_paid) * vectors + team * kVectorsOfOverhead;
    if (vectors > teams.most_vectors || work >= least_work) continue;
    least_work = work;
    const std::int64_t rows = std::max<std::int64_t>(kFewThreads / team, 1);
    best = {.rows = rows, .columns = columns, .threads = rows * team, .sure_columns = columns - step};
  }
  return best;
}

RowBlock even_pieces(const View& x, std::int64_t unit) {
  const std::int64_t width = x.shape(-1);
  std::int64_t columns =
      std::min(capacity_for(width), x.size() <= kSmallWork ? kSmallBlockElements : kRowBlockElements);
  if (width % kVectorElements != 0) return block_of(x, rounded_up_to(even_piece(width, columns), unit));
  // Narrower pieces of more rows leave less of the last piece empty.
  while (columns % (2 * kWarpElements) == 0 && rounded_up_to(width, columns) > width + width / 16)
    columns /= 2;
  return block_of(x, rounded_up_to(columns, unit));
}

Loop<std::vector<Span>> row_grid(const Tensor& x, const RowBlock& block, std::vector<TileSize> tiles) {
  const std::vector<Scalar> shape = x.shape();
  tiles.insert(tiles.begin(), x.rank() - 2, none);
  std::vector<Operand> extents(shape.begin(), shape.begin() + std::ssize(tiles));
  return grid_of(std::move(extents), std::move(tiles),
                 {.threads = block.threads != 0 ? std::optional<int>(block.threads) : std::nullopt});
}

}  // namespace

RowBlock whole_rows(const View& x, std::int64_t unit) {
  return fitted_rows(x, unit).value_or(roomy_rows(x, unit));
}

RowBlock roomy_rows(const View& x, std::int64_t unit) {
  RowBlock block = block_of(x, rounded_up_to(capacity_for(x.shape(-1)), unit));
  // Wide rows have the fewest instructions to spare, and those that fill their capacity need no masks.
  if (block.columns > kWideRow && block.columns == x.shape(-1)) block.width = block.columns;
  return block;
}

RowBlock row_pieces(const View& x, std::int64_t unit) {
  // Pieces of a wider row waste little, and leave more registers. These kernels hold several tiles, so a
  // thread takes fewer vectors of each.
  const std::optional<RowBlock> fitted =
      x.shape(-1) <= kWidestFittedPiece ? fitted_rows(x, unit, {.most_vectors = 8}) : std::nullopt;
  return fitted.value_or(even_pieces(x, unit));
}

RowBlock grouped_pieces(const View& x, std::int64_t unit) {
  // The smallest team still reads two whole sectors at a time, and idle lanes cost more here than sectors.
  constexpr Teams kTeams{.smallest = kUsualTeam / 2, .lanes_paid = 0};
  if (const std::optional<RowBlock> fitted = fitted_rows(x, unit, kTeams)) return *fitted;
  RowBlock block = even_pieces(x, unit);
  if (block.columns > kRowBlockElements / 2 && x.shape(-1) % kVectorElements != 0)
    block = block_of(x, rounded_up_to(even_piece(x.shape(-1), kRowBlockElements / 2), unit));
  if (block.rows > 1 && block.threads == 0) block.threads = kFewThreads;
  return block;
}

void RowPlace::require_sure_columns(const Tensor& x, std::int64_t factor) const {
  if (sure_columns != 0)
    require(x.shape(-1) > sure_columns / factor, {"the rows are too short for their block"});
}

Tile RowPlace::load_columns(const Tensor& vector) const {
  require_sure_columns(vector);
  return vector.load({columns});
}

Indices RowPlace::in(const Tensor& x) const {
  require_sure_columns(x);
  return indices_of(rows, {columns});
}

Indices RowPlace::in_coarser(const Tensor& x, std::int64_t factor) const {
  require_sure_columns(x, factor);
  // The tensor's own edge cuts this span.
  const std::int64_t capacity = columns.capacity() / factor;
  return indices_of(rows, {span(columns.index() * capacity, capacity, capacity)});
}

void for_whole_rows(const Tensor& x, const RowBlock& block, const RowBody& body) {
  for (const std::vector<Span>& rows : row_grid(x, block, {block.rows}))
    body({rows, block.width != 0 ? whole(static_(x.shape(-1))) : span(0, x.shape(-1), block.columns),
          block.sure_columns});
}

void for_row_pieces(const Tensor& x, const RowBlock& block, const RowBody& body) {
  // Only a span that starts at a known place can have sure columns.
  if (block.sure_columns != 0) return for_whole_rows(x, block, body);
  for (const std::vector<Span>& place : row_grid(x, block, {block.rows, block.columns}))
    body({{place.begin(), place.end() - 1}, place.back()});
}

Result rows_like(std::string_view operation, std::string_view name, const View& x) {
  check_rank(operation, name, x, 1);
  check_float(operation, name, x);
  if (x.shape(-1) > kMaxTileElements)
    reject(operation, "'", name, "' is ", to_string(x), ", but a row can have at most ", kMaxTileElements,
           " elements");
  return with_width(x, x.shape(-1), x.dtype());
}

void check_shape(std::string_view operation, std::string_view name, const View& view, Dims shape,
                 std::string_view reason) {
  if (!std::ranges::equal(view.shape(), shape))
    reject(operation, "'", name, "' is ", to_string(view), ", but must have the shape [",
           support::join(shape), "] ", reason);
}

Result with_width(const View& like, std::int64_t width, DType dtype) {
  Result result{{like.shape().begin(), like.shape().end()}, dtype};
  result.shape.back() = width;
  return result;
}

Array allocate(const Result& result, const View& beside) {
  return {result.shape, result.dtype, beside.device()};
}

void merge_rows(std::initializer_list<std::optional<View>*> views) {
  constexpr std::size_t kMostViews = 6;
  std::array<View, kMostViews> present;
  std::size_t count = 0;
  for (const std::optional<View>* view : views)
    if (*view) present.at(count++) = **view;
  merge_leading_axes(std::span(present).first(count), 1, 1);
  count = 0;
  for (std::optional<View>* view : views)
    if (*view) *view = present.at(count++);
}

}  // namespace tw::ops
