// What the passes know of a target: capabilities and budgets, never its name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layout/fragment.h"
#include "tilewright/dtype.h"

namespace tw::target {

/// One family of matrix instructions.
struct MmaRow {
  /// The prelude function that issues it.
  std::string callee;
  DType operand = float16, accumulator = float32;
  /// The shape of one instruction. `n` may be any multiple of itself up to `max_n`.
  int m = 0, n = 0, k = 0, max_n = 0;
  /// The warps that issue it together.
  int warps = 1;
  /// An asynchronous instruction reads shared memory itself, and may take `a` from registers. Otherwise
  /// both operands pass through registers.
  bool asynchronous = false;
  /// Whether an operand in shared memory may be contiguous along M or N, rather than along the depth.
  bool transposes = true;
  /// Whether it rounds its operands to tf32.
  bool rounds_operands = false;
  /// Nonzero if it accumulates with fewer bits than `accumulator`: the depth of a partial sum that is
  /// trusted.
  int trusted_depth = 0;
  /// The layouts of one instruction's operands, for the smallest `n`.
  layout::Fragment a, b, c;
  /// What its maker calls it, if not by the callee's name and the shape.
  std::string name = {};
  /// The calls that make up the depth `k`. Each takes the next share of the registers of `a` and of `b`.
  int chain = 1;
  /// Whether the callee takes `b` before `a`. It then makes the transposed product, which `c` allows for.
  bool swaps_operands = false;
  /// Nonzero if a byte of an operand holds two 4-bit floats, and `k` counts bytes. So many bytes along the
  /// depth then share a `float8_e8m0fnu` scale, of which each lane holds one for `a` and one for `b`.
  int scaled_bytes = 0;
};

/// An engine that moves boxes between global and shared memory.
struct CopyEngine {
  int max_rank = 0, max_box = 0, alignment = 0;
  std::int64_t max_size = 0, max_stride_bytes = 0;
  /// A tensor of this size will have left the cache before another launch reads it.
  std::int64_t uncached_bytes = 0;
};

struct Gpu {
  int lanes = 32, max_threads = 1024;
  /// 32-bit registers of one multiprocessor, and the most that one thread can have.
  int registers = 0, max_thread_registers = 0;
  /// The most that one block can have.
  int shared_bytes = 0;
  int max_vector_bytes = 16, max_cluster = 1;
  /// Whether threads can copy vectors from global to shared memory without waiting.
  bool asynchronous_copies = false;
  /// The registers that the toolchain takes for the addresses of a loop that fills and reads such a ring.
  int ring_registers = 56;
  /// Whether warps can hand registers to other warps of their block.
  bool register_handover = false;
  /// Whether a warp can load, or store, 8x8 matrices of 16-bit elements in shared memory.
  bool matrix_loads = false, matrix_stores = false;
  /// Whether a block can reach the shared memory of the others in its cluster.
  bool cluster_memory = false;
  /// Whether a grid can start before the one ahead of it has finished, and wait for it later.
  bool dependent_launch = false;
  /// Whether one instruction sums a 32-bit number over all the lanes of a warp.
  bool warp_sums = false;
  /// Whether one instruction takes the maxima of two pairs of 16-bit floats.
  bool pair_maxima = false;
  /// How far ahead of their use rows are best prefetched into the cache; 0 where they cannot be.
  int read_ahead_bytes = 0;
  /// Whether some of a block's warps can meet at a barrier without the others.
  bool named_barriers = false;
  /// Whether its toolchain takes a kernel's inline instructions, which are PTX. Otherwise their fallbacks
  /// run.
  bool inline_instructions = false;
  /// Whether arrays of small elements are copied with `copy_words`, because the toolchain would otherwise
  /// give each element a register.
  bool word_copies = false;
  /// How far a loop of multiply-adds is unrolled. Asked for more than 1, some toolchains unroll it whole.
  int multiply_add_unroll = 4;
  std::optional<CopyEngine> copy_engine;
  /// Best first.
  std::vector<MmaRow> mma_rows;
};

struct Target {
  std::string name;
  /// Absent for the CPU.
  std::optional<Gpu> gpu;
};

/// Makes a target known by its name. Back ends call this once, before any compile.
void add(Target target);
const Target* find(std::string_view name);
std::vector<std::string> names();

}  // namespace tw::target
