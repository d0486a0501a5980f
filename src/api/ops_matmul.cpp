#include <algorithm>
#include <utility>

#include "support/text.h"
#include "tilewright/ops/declarations.h"
#include "tilewright/ops/matmul.h"

namespace tw::api {
namespace {

using ops::MatmulConfig;

/// Each list is in the order of its enum.
constexpr std::array<std::string_view, 5> kActivationNames{"none", "relu", "gelu", "gelu_tanh", "silu"};
constexpr std::array<std::string_view, 3> kBackendNames{"native", "cublaslt", "auto"};
constexpr std::array<std::string_view, 3> kPrecisionNames{"exact", "tf32", "fast"};
constexpr std::array<std::string_view, 3> kWeightOrderNames{"plain", "fragments", "waves"};

constexpr std::pair<std::string_view, int MatmulConfig::*> kConfigFields[] = {
    {"m", &MatmulConfig::m},
    {"n", &MatmulConfig::n},
    {"k", &MatmulConfig::k},
    {"stages", &MatmulConfig::stages},
    {"split", &MatmulConfig::split},
    {"swap", &MatmulConfig::swap},
    {"cluster_m", &MatmulConfig::cluster_m},
    {"cluster_n", &MatmulConfig::cluster_n}};

template <typename Enum>
Enum choice_named(std::string_view parameter, std::string_view name,
                  std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string reason = "is \"" + std::string(name) + "\"; pass one of";
  for (const std::string_view each : names)
    reason += (each == names[0] ? " \"" : ", \"") + std::string(each) + '"';
  refuse_argument(parameter, reason);
}

template <typename Enum>
Enum choice_of(const OpCall& call, std::string_view parameter, std::span<const std::string_view> names) {
  return call.has(parameter) ? choice_named<Enum>(parameter, call.text(parameter), names) : Enum{};
}

void update_config(MatmulConfig& config, const Settings& given) {
  // What the model chose beside its own tile may be very slow beside another.
  if (std::ranges::any_of(given, [](const auto& each) { return each.first == "m" || each.first == "n"; }))
    config = {.m = config.m, .n = config.n, .k = config.k, .swap = config.swap};
  for (const auto& [name, value] : given) {
    const auto* field =
        std::ranges::find(kConfigFields, std::string_view(name), [](const auto& each) { return each.first; });
    if (field == std::end(kConfigFields))
      refuse_argument("config", "has no field '" + name + "'; see tw.ops.MatmulConfig");
    if (!std::in_range<int>(value))
      refuse_argument("config", support::concat("has ", name, "=", value, "; pass a small integer"));
    config.*field->second = static_cast<int>(value);
  }
}

View weights_of(const OpCall& call) {
  const View& b = call.tensor("b");
  if (!call.has("b_dtype")) return b;
  if (byte_width(call.dtype("b_dtype")) != byte_width(b.dtype()))
    refuse_argument("b_dtype", "is " + std::string(name_of(call.dtype("b_dtype"))) +
                                   ", which is not as wide as 'b', " + to_string(b));
  return b.view(call.dtype("b_dtype"));
}

ops::MatmulOptions matmul_options(const OpCall& call) {
  ops::MatmulOptions options{
      .bias = call.optional_tensor("bias"),
      .activation = choice_of<ops::Activation>(call, "activation", kActivationNames),
      .scale_a = call.optional_tensor("scale_a"),
      .scale_b = call.optional_tensor("scale_b"),
      .out_dtype = call.has("out_dtype") ? call.dtype("out_dtype") : call.dtype_of_out(),
      .backend = choice_of<ops::MatmulBackend>(call, "backend", kBackendNames),
      .batch_invariant = call.flag("batch_invariant"),
      .precision = choice_of<Precision>(call, "precision", kPrecisionNames),
      .scale_block = call.optional_integer("scale_block"),
      .b_order = choice_of<ops::WeightOrder>(call, "b_order", kWeightOrderNames),
      .stream = call.stream()};
  if ((!options.scale_a && call.has("scale_a")) || (!options.scale_b && call.has("scale_b")))
    options.factor = call.number_or("scale_a", 1) * call.number_or("scale_b", 1);
  if (call.has("config")) {
    MatmulConfig config = ops::matmul_config(call.tensor("a"), weights_of(call), options);
    update_config(config, call.settings("config"));
    options.config = config;
  }
  return options;
}

const std::vector<OpParameter> kMatmulParameters{arg::tensor("a"),
                                                 arg::tensor("b"),
                                                 arg::optional_tensor("bias"),
                                                 arg::optional_text("activation"),
                                                 arg::optional_tensor_or_real("scale_a"),
                                                 arg::optional_tensor_or_real("scale_b"),
                                                 arg::optional_dtype("out_dtype"),
                                                 arg::text("backend", "native"),
                                                 arg::flag("batch_invariant"),
                                                 arg::optional_settings("config"),
                                                 arg::kKeywordOnly,
                                                 arg::optional_text("precision"),
                                                 arg::optional_integer("scale_block"),
                                                 arg::optional_text("b_order"),
                                                 arg::optional_dtype("b_dtype")};

const Op kMatmul(
    "matmul",
    "`activation(a @ b + bias)` for `[..., M, K]` by `[..., K, N]`. The leading axes broadcast. A scale has "
    "a value for each "
    "block of its operand. 4-bit weights are bytes `[..., K / 2, N]`, and `b` may come from `preshuffle`.",
    kMatmulParameters,
    [](const OpCall& call) -> Results {
      return {ops::matmul_result(call.tensor("a"), weights_of(call), matmul_options(call))};
    },
    [](const OpCall& call) {
      ops::matmul(call.tensor("a"), weights_of(call), call.out(), matmul_options(call));
    });

/// Only ever described, which reads the arguments as `matmul` does. The shape holds the config's fields.
const Op kMatmulConfig(
    "matmul_config", "", kMatmulParameters,
    [](const OpCall& call) -> Results {
      const MatmulConfig config =
          ops::matmul_config(call.tensor("a"), weights_of(call), matmul_options(call));
      ops::Result fields;
      for (const auto& field : kConfigFields) fields.shape.push_back(config.*field.second);
      return {fields};
    },
    [](const OpCall& /*call*/) {});

ops::PreshuffleOptions preshuffle_options(const OpCall& call) {
  return {call.optional_text("target").value_or(""), call.optional_dtype("dtype"), call.stream()};
}

const Op kPreshuffle(
    "preshuffle", "The `data` of `tw.ops.preshuffle`.",
    {arg::tensor("b"), arg::optional_text("target"), arg::optional_dtype("dtype")},
    [](const OpCall& call) -> Results {
      return {ops::preshuffle_result(call.tensor("b"), preshuffle_options(call))};
    },
    [](const OpCall& call) { ops::preshuffle(call.tensor("b"), call.out(), preshuffle_options(call)); });

}  // namespace

std::vector<std::string_view> matmul_config_fields() {
  std::vector<std::string_view> names;
  for (const auto& field : kConfigFields) names.push_back(field.first);
  return names;
}

std::string_view weight_order_name(ops::WeightOrder order) {
  return kWeightOrderNames.at(static_cast<int>(order));
}

ops::WeightOrder weight_order_named(std::string_view name) {
  return choice_named<ops::WeightOrder>("order", name, kWeightOrderNames);
}

}  // namespace tw::api
