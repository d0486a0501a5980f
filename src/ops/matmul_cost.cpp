// The constants are least-squares fits to about 6,000 timings of seeded shapes on H100s and H200s, with
// weights that were not in L2. Between the configs of one shape the error is about 7%.
#include "ops/matmul_cost.h"

#include <algorithm>
#include <cmath>

#include "llvm/Support/MathExtras.h"

namespace tw::ops {
namespace {

constexpr std::int64_t kTeamRows = 64, kTeamThreads = 128, kSharedBytes = std::int64_t{227} * 1024;
/// From this size on the compiler pairs blocks by itself.
constexpr std::int64_t kPairedTile = std::int64_t{128} * 128;
constexpr double kNever = 1e30;

/// A tile as the matrix units see it. One whose rows are no multiple of a team's runs as its transpose.
struct Turned {
  explicit Turned(const MatmulConfig& config)
      : swapped(config.m % kTeamRows != 0),
        height(swapped ? config.n : config.m),
        teams(height % (2 * kTeamRows) == 0 ? 2 : height / kTeamRows),
        registers(std::int64_t{config.m} * config.n / (kTeamThreads * std::max<std::int64_t>(teams, 1))) {}

  bool swapped;
  /// `registers` are one thread's of the accumulator.
  std::int64_t height, teams, registers;
};

/// fp8 needs registers for partial sums.
bool has_partial_sums(const MatmulProblem& p) {
  return scaled_depth(p) != 0 || (is_float(p.a) && bit_width(p.a) == 8 && p.precision != Precision::fast);
}

bool fits(const MatmulProblem& p, const MatmulConfig& tile) {
  const Turned turned(tile);
  if (turned.height % kTeamRows != 0) return false;
  const std::int64_t registers = turned.registers;
  if (has_partial_sums(p) && (turned.height > 3 * kTeamRows || registers > (turned.teams < 3 ? 96 : 64)))
    return false;
  // An operand that is not contiguous along the depth needs whole panels.
  if ((!p.a_depth_contiguous && tile.m % 64 != 0) || (!p.b_depth_contiguous && tile.n % 64 != 0))
    return false;
  // A tile must not straddle blocks of scales.
  if (scaled_depth(p) != 0 && (tile.m > 128 || 128 % tile.m != 0 || 128 % tile.n != 0)) return false;
  if (p.has_long_epilogue) return registers <= (turned.teams < 3 ? 128 : 64);
  return registers <= (turned.teams < 3 ? 160 : 96);
}

/// Limits that are reached together slow each other, so this is a little over the largest.
template <typename... Times>
double slowest(Times... times) {
  return std::sqrt(std::sqrt((... + (times * times * times * times))));
}

/// The rows of operands that a block gets from L2 in a step, when those that it shares come once. Neighbours
/// without a cluster still share some, since the hardware merges their requests.
double rows_from_l2(const MatmulConfig& c, std::int64_t down, std::int64_t across, bool streams_a) {
  // What comes from memory costs more than what stays in L2.
  constexpr double kStreamed = 1.39, kMerged = 0.5, kPaired = 0.52;
  const double a = c.m * (streams_a ? kStreamed : 1), b = c.n * kStreamed;
  if (c.split > 1 || c.cluster_m * c.cluster_n > 1) return a / c.cluster_n + b / c.cluster_m;
  const bool shares_b = c.n >= c.m ? down > 1 : across == 1;
  const bool is_paired = std::int64_t{c.m} * c.n >= kPairedTile && (c.n >= c.m ? down : across) > 1;
  return a + b - (down * across == 1 ? 0 : is_paired ? kPaired : kMerged) * (shares_b ? b : a);
}

/// The rows of the last tile's boxes that lie past `rows`. The compiler gives middling tiles small boxes.
double rows_outside(const MatmulConfig& c, std::int64_t rows) {
  constexpr int kFewestBoxRows = 32;
  int box = c.m;
  if (std::min(c.m, c.n) >= kTeamRows && std::int64_t{c.m} * c.n <= kPairedTile)
    for (box = kFewestBoxRows; c.m % box != 0;) box += 8;
  return static_cast<double>((box - rows % box) % box);
}

}  // namespace

bool has_estimates(const MatmulProblem& p) {
  const bool is_byte = bit_width(p.a) == 8 && p.a_depth_contiguous && p.b_depth_contiguous &&
                       (p.a == float8_e4m3fn || p.a == float8_e5m2 || is_integer(p.a));
  return p.target == "sm_90" && p.is_aligned && p.a == p.b && p.b_order == WeightOrder::plain &&
         std::min({p.batch, p.m, p.n, p.k}) > 0 &&
         (is_byte ? scaled_depth(p) % 128 == 0 : (p.a == float16 || p.a == bfloat16) && scaled_depth(p) == 0);
}

std::vector<MatmulConfig> staple_configs(const MatmulProblem& p) {
  const int depth = 128 / byte_width(p.a);
  std::vector<MatmulConfig> found;
  // The widest tile is the fastest, unless much of the last one would be empty.
  const auto covered = [&](int n) { return llvm::alignTo(p.n, n); };
  const int width = covered(256) * 100 > covered(192) * 108 ? 192 : 256;
  for (const MatmulConfig& tile : {MatmulConfig{128, width, depth}, MatmulConfig{192, 128, depth}})
    if (found.empty() && fits(p, tile)) found.push_back(tile);
  if (p.n >= 4096) found.push_back({128, has_partial_sums(p) ? 64 : 128, depth});
  return found;
}

std::vector<MatmulConfig> candidate_configs(const MatmulProblem& p) {
  constexpr std::pair<int, int> kClusters[] = {{2, 1}, {1, 4}, {2, 2}, {4, 1}, {2, 4}, {4, 2}};
  std::vector<MatmulConfig> found;
  for (int m = 16; m <= 256; m += 16)
    for (int n = 32; n <= 256; n += 16) {
      // A step moves 20 to 50 KB.
      const int step_bytes = m + n <= 96 ? 512 : m + n <= 160 ? 256 : 128;
      const MatmulConfig tile{m, n, (scaled_depth(p) != 0 ? 128 : step_bytes) / byte_width(p.a)};
      if (!fits(p, tile)) continue;
      found.push_back(tile);
      if (m <= 32 && n == 64) {
        const int depth = std::min(tile.k, 256 / byte_width(p.a));
        found.push_back(
            {m, n, depth, static_cast<int>(kSharedBytes / 2 / ((m + n) * depth * byte_width(p.a)))});
      }
      if (m > 32 && m * n <= 128 * 192)
        for (const auto& [down, across] : kClusters)
          found.push_back({.m = m, .n = n, .k = tile.k, .cluster_m = down, .cluster_n = across});
      if (!p.batch_invariant && n % 64 == 0 && (m % 32 == 0 || m == 16) && m * n <= 128 * 256)
        for (const int split : {2, 4, 8})
          found.push_back({.m = m, .n = n, .k = std::min(tile.k, 256 / byte_width(p.a)), .split = split});
    }
  return found;
}

double estimated_time(const MatmulProblem& p, std::int64_t rows, const MatmulConfig& c) {
  const Turned turned(c);
  const std::int64_t down = llvm::divideCeilSigned(rows, c.m), across = llvm::divideCeilSigned(p.n, c.n),
                     patch = std::int64_t{c.cluster_m} * c.cluster_n;
  const std::int64_t blocks = p.batch * llvm::divideCeilSigned(down, c.cluster_m) *
                              llvm::divideCeilSigned(across, c.cluster_n) * patch * c.split;
  // A cluster stays within one of the chip's regions, and these are of uneven sizes.
  const std::int64_t cores = patch * c.split <= 2 ? p.cores : std::max(p.cores * 10 / 11, 1);
  const auto waves = static_cast<double>(llvm::divideCeilSigned(blocks, cores));
  const double busy = static_cast<double>(blocks) / (waves * p.cores);
  const double active = static_cast<double>(std::min(blocks, cores)) / p.cores;
  const double bytes = byte_width(p.a), row_bytes = c.k * bytes, tile = c.m * c.n;
  const auto [m, n, k, batch] = std::tuple<double, double, double, double>(rows, p.n, p.k, p.batch);
  const auto padded_rows = static_cast<double>(down * c.m);

  // One step. A busy chip slows its clock, and few teams cannot cover each other's partial sums.
  const double summing = turned.teams == 1 ? 0.26 : turned.teams == 2 ? 0.04 : 0;
  const double gaps =
      (turned.swapped ? 0.02 : 0) + (turned.height == 256 ? 0.04 : 0) + (has_partial_sums(p) ? summing : 0);
  const double multiplying =
      tile * row_bytes / (has_partial_sums(p) ? 8e6 : 8.9e6) * (1 + 0.25 * busy) * (1 + gaps);
  // The copy engine is slow to make up the rows past a tensor's end.
  const double receiving = (c.m + c.n + 2 * rows_outside(c, rows) / c.cluster_n) * row_bytes / 182e3;
  const double fetching =
      rows_from_l2(c, down, across, m * k * bytes > 2e7) * row_bytes / 92e3 * (0.28 + 0.72 * active);
  const auto ring_bytes = static_cast<double>(kSharedBytes - turned.teams * 8192);
  const double stage_bytes = (c.m + c.n) * row_bytes,
               ahead = (c.stages != 0 ? c.stages : std::min(std::floor(ring_bytes / stage_bytes), 8.0)) - 1;
  const double step = slowest(multiplying, receiving, fetching, 0.9 / ahead);

  // A store hides under the next tile only if there are registers to hold it.
  const bool hides_store =
      !has_partial_sums(p) && byte_width(p.out) == 2 && turned.registers <= (turned.teams < 3 ? 128 : 80);
  const double tile_time =
      static_cast<double>(llvm::divideCeilSigned(llvm::divideCeilSigned(p.k, c.split), c.k)) * step + 0.6;
  const double between_tiles = (hides_store ? 0 : tile / 23e3) + (patch > 1 ? 2 + 0.08 * tile_time : 0);
  const double looping = waves * tile_time + (waves - 1) * between_tiles;

  // Small activations and results stay in L2. Memory runs at its full rate only with enough loads under way.
  const auto past_cache = [](double size) { return size > 1e7 ? size : 0; };
  const double traffic = batch * n * k * bytes + past_cache(batch * m * k * bytes) +
                         past_cache(batch * m * n * byte_width(p.out));
  const double under_way = active * p.cores * ahead * c.n * row_bytes / static_cast<double>(down);
  const double streaming = traffic / 3e6 * (1.13 - 0.13 / static_cast<double>(down)) *
                           (1 + 60e3 / under_way) * (1 + 0.26 * (padded_rows - m) / (padded_rows + c.n)) *
                           (c.m <= 64 && row_bytes <= 128 ? 1.04 : 1);

  // The next grid's blocks wait on the idle cores, so in a chain these may be crowded into a few regions,
  // each of which can draw only so much from memory.
  const bool is_crowded = waves == 1 && 2 * blocks > cores && c.stages == 0;
  const double drawing = is_crowded ? batch * n * k * bytes / static_cast<double>(blocks) / 31e3 : 0;

  const double adding = c.split == 1 ? 0
                                     : waves * tile / 5570 *
                                           (c.split == 2   ? 1
                                            : c.split == 4 ? 1.8
                                                           : 2.2);
  // A grid that leaves room for the next lets that one start early. Short rings do, but then blocks may
  // double up.
  if (c.stages != 0 && 3 * blocks > 2 * cores) return kNever;
  const double starting = c.m <= 32 && (c.stages != 0 || 2 * blocks <= cores) ? 0.8 : 1.77;
  return starting + stage_bytes / 340e3 + std::max(slowest(looping, streaming), drawing) + tile / 18e3 +
         adding;
}

}  // namespace tw::ops
