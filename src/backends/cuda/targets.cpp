#include "backends/cuda/targets.h"

namespace tw::backends::cuda {
namespace {

/// mma.sync.m16n8, 32 bytes deep, as the PTX manual draws its fragments.
target::MmaRow warp_row(DType operand) {
  const int in_word = 4 / byte_width(operand);
  const layout::Fragment a{
      {{in_word, 1, 1}, {2, 0, 8}, {2, 1, 4 * in_word}}, {{4, 1, in_word}, {8, 0, 1}}, {}};
  const layout::Fragment b{{{in_word, 0, 1}, {2, 0, 4 * in_word}}, {{4, 0, in_word}, {8, 1, 1}}, {}};
  return {.callee = "mma",
          .operand = operand,
          .accumulator = is_integer(operand) ? int32 : float32,
          .m = 16,
          .n = 8,
          .k = 8 * in_word,
          .max_n = 8,
          .transposes = bit_width(operand) == 16,
          .rounds_operands = operand == float32,
          .a = a.normalized(),
          .b = b.normalized(),
          .c = {{{2, 1, 1}, {2, 0, 8}}, {{4, 1, 2}, {8, 0, 1}}, {}}};
}

/// wgmma.m64nN: four warps stacked, each with mma.sync's fragments.
target::MmaRow warpgroup_row(DType operand) {
  target::MmaRow row = warp_row(operand);
  row.callee = "wgmma";
  row.m = 64;
  row.max_n = 256;
  row.warps = 4;
  row.asynchronous = true;
  row.trusted_depth = is_float(operand) && bit_width(operand) == 8 ? 128 : 0;
  row.a.warps = row.c.warps = {{4, 0, 16}};
  row.b = {};
  if (is_integer(operand)) {
    // Past 32 columns, only multiples of 16 exist.
    row.n = 16;
    row.c.registers.push_back({2, 1, 8});
  }
  return row;
}

target::Gpu ampere(int shared_kib) {
  return {.registers = 65536,
          .max_thread_registers = 255,
          .shared_bytes = shared_kib * 1024,
          .asynchronous_copies = true,
          .matrix_loads = true,
          .pair_maxima = true,
          .named_barriers = true,
          .inline_instructions = true,
          .copy_engine = std::nullopt,
          .mma_rows = {warp_row(float16), warp_row(bfloat16), warp_row(int8), warp_row(uint8),
                       warp_row(float32)}};
}

target::Gpu blackwell(int shared_kib) {
  target::Gpu gpu = ampere(shared_kib);
  gpu.ring_registers = 72;
  return gpu;
}

target::Gpu hopper() {
  target::Gpu gpu = ampere(227);
  gpu.max_cluster = 8;
  gpu.register_handover = gpu.matrix_stores = gpu.cluster_memory = gpu.dependent_launch = true;
  gpu.read_ahead_bytes = 6 << 20;
  gpu.copy_engine = {.max_rank = 5,
                     .max_box = 256,
                     .alignment = 16,
                     .max_size = std::int64_t{1} << 30,  // Leaves 32-bit coordinates room past the end.
                     .max_stride_bytes = (std::int64_t{1} << 40) - 1,
                     .uncached_bytes = 32 << 20};
  std::vector<target::MmaRow> rows;
  for (const DType operand : {float16, bfloat16, float8_e4m3fn, float8_e5m2, int8, uint8, float32})
    rows.push_back(warpgroup_row(operand));
  gpu.mma_rows.insert(gpu.mma_rows.begin(), rows.begin(), rows.end());
  return gpu;
}

}  // namespace

std::vector<target::Target> targets() {
  return {{"sm_80", ampere(163)}, {"sm_86", ampere(99)},      {"sm_89", ampere(99)},
          {"sm_90", hopper()},    {"sm_100", blackwell(227)}, {"sm_120", blackwell(99)}};
}

}  // namespace tw::backends::cuda
