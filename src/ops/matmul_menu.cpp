#include "ops/matmul_menu.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>

#include "ops/matmul_cost.h"

namespace tw::ops {
namespace {

constexpr std::size_t kMostVariants = 12, kMostMenus = 4096;
/// They lie closest where a product is a wave or two, so that a tile suits only a short range.
constexpr auto kSampleRows = std::to_array<std::int64_t>(
    {1,    8,    16,   32,   48,   64,   80,   96,   112,  128,   140,  152,  166,  180,
     196,  214,  234,  256,  278,  302,  330,  360,  392,  428,   466,  508,  554,  604,
     658,  718,  782,  852,  930,  1012, 1104, 1202, 1312, 1430,  1558, 1698, 1850, 2018,
     2200, 2396, 2612, 2848, 3104, 4096, 5120, 6144, 8192, 12288, 16384});
/// Decoding is most of what an engine runs, and has few of the samples.
constexpr std::int64_t kMostDecodedRows = 64;
constexpr float kDecodingWeight = 2;
/// A second launch must promise more than the estimates' noise.
constexpr double kWorthALaunch = 0.993;

/// For each sample, a high power of the time over the best time, so that a menu avoids bad cases first.
using Regrets = std::array<float, kSampleRows.size()>;

std::vector<Regrets> regrets_of(const MatmulProblem& problem, const std::vector<MatmulConfig>& configs) {
  std::vector<Regrets> all(configs.size());
  for (std::size_t sample = 0; sample < kSampleRows.size(); ++sample) {
    float best = std::numeric_limits<float>::max();
    for (std::size_t index = 0; index < configs.size(); ++index) {
      all[index][sample] = static_cast<float>(estimated_time(problem, kSampleRows[sample], configs[index]));
      best = std::min(best, all[index][sample]);
    }
    for (Regrets& each : all) {
      const float ratio = std::min(each[sample] / best, 100.0F), square = ratio * ratio;
      each[sample] = square * square * square * square * square *
                     (kSampleRows[sample] <= kMostDecodedRows ? kDecodingWeight : 1);
    }
  }
  return all;
}

/// Fills the places greedily, and then reconsiders each beside the others.
std::vector<MatmulConfig> make_menu(const MatmulProblem& problem) {
  const std::vector<MatmulConfig> configs = candidate_configs(problem);
  const std::vector<Regrets> regrets = regrets_of(problem, configs);
  // With a bias or scales, a single row may be a variant of its own.
  const std::size_t size = kMostVariants - (problem.has_bias || problem.scale_a ? 1 : 0);
  std::vector<std::size_t> chosen;
  for (const MatmulConfig& staple : staple_configs(problem))
    chosen.push_back(std::ranges::find(configs, staple) - configs.begin());
  const auto staples = std::ssize(chosen);
  for (std::size_t round = 0; round < 2 * (size - staples); ++round) {
    if (chosen.size() == size) chosen.erase(chosen.begin() + staples);
    Regrets others;
    others.fill(std::numeric_limits<float>::max());
    for (const std::size_t index : chosen)
      std::ranges::transform(others, regrets[index], others.begin(),
                             [](float a, float b) { return std::min(a, b); });
    std::pair<float, std::size_t> best{std::numeric_limits<float>::infinity(), 0};
    for (std::size_t index = 0; index < configs.size(); ++index) {
      float total = 0;
      for (std::size_t sample = 0; sample < others.size(); ++sample)
        total += std::min(others[sample], regrets[index][sample]);
      best = std::min(best, {total, index});
    }
    chosen.push_back(best.second);
  }
  std::vector<MatmulConfig> menu(chosen.size());
  std::ranges::transform(chosen, menu.begin(), [&](std::size_t index) { return configs[index]; });
  return menu;
}

struct Timed {
  double time = std::numeric_limits<double>::infinity();
  MatmulConfig config;
};

Timed fastest(const MatmulProblem& problem, std::int64_t rows, const std::vector<MatmulConfig>& menu) {
  Timed best;
  for (const MatmulConfig& config : menu)
    if (const double time = estimated_time(problem, rows, config); time < best.time) best = {time, config};
  return best;
}

/// A last wave that is nearly empty takes almost as long as a full one, so its rows may be better off in a
/// launch of smaller tiles.
MatmulPlan best_plan(const MatmulProblem& p, const std::vector<MatmulConfig>& menu) {
  const Timed whole = fastest(p, p.m, menu);
  MatmulPlan plan{whole.config};
  if (!p.can_cut_rows) return plan;
  double to_beat = whole.time * kWorthALaunch;
  // Large clusters are slow to find room while the first launch drains.
  std::vector<MatmulConfig> nimble = menu;
  std::erase_if(nimble, [](const MatmulConfig& c) { return c.cluster_m * c.cluster_n * c.split > 2; });
  for (const MatmulConfig& first : nimble) {
    const std::int64_t across = (p.n + first.n - 1) / first.n;
    const std::int64_t down = (p.m - 1) / first.m * across / p.cores * p.cores / across;
    // An even count lets blocks pair up.
    for (const std::int64_t rows : {down * first.m, down / 2 * 2 * first.m}) {
      if (rows == 0 || p.m - rows == 1) continue;
      const Timed rest = fastest(p, p.m - rows, nimble);
      if (const double time = estimated_time(p, rows, first) + rest.time; time < to_beat)
        std::tie(to_beat, plan) = std::pair(time, MatmulPlan{first, rows, rest.config});
    }
  }
  return plan;
}

}  // namespace

MatmulPlan plan_from_menu(const MatmulProblem& problem) {
  struct Known {
    std::vector<MatmulConfig> menu;
    std::tuple<std::int64_t, std::int64_t, bool> last_rows;
    MatmulPlan last_plan;
  };
  MatmulProblem family = problem;
  family.batch = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(problem.batch)));
  const std::tuple key(family.n, family.k, family.batch, family.a, family.out, family.a_depth_contiguous,
                       family.b_depth_contiguous, scaled_depth(family) != 0, family.precision,
                       family.has_bias || family.scale_a, family.has_long_epilogue, family.batch_invariant,
                       family.cores);
  thread_local std::map<std::remove_const_t<decltype(key)>, Known> menus;
  if (menus.size() == kMostMenus) menus.clear();
  Known& known = menus[key];
  if (known.menu.empty()) known.menu = make_menu(family);
  if (const std::tuple rows(problem.m, problem.batch, problem.can_cut_rows); rows != known.last_rows)
    std::tie(known.last_rows, known.last_plan) = std::pair(rows, best_plan(problem, known.menu));
  return known.last_plan;
}

}  // namespace tw::ops
