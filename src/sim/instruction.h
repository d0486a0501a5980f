// The kinds of instruction that the simulator tells apart.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tw::sim {

/// NVIDIA's. Models that serve any chip ask `Thread::lanes`.
inline constexpr int kWarpThreads = 32, kWarpgroupWarps = 4, kWarpgroupThreads = 128;
inline constexpr int kMostLanes = 64;

/// Hopper also runs Ampere's instructions, and CDNA 4 those of CDNA 3.
enum class InstructionSet : std::uint8_t { any, ampere, hopper, cdna3, cdna4, apple };

// X(name, the threads that issue one together, the set that has it, what messages call it). 32 threads stand
// for a warp of any width.
#define TW_SIM_INSTRUCTIONS(X)                                                  \
  X(loop, 1, any, "a loop")                                                     \
  X(use_register, 1, any, "a use of a register")                                \
  X(warp_index, 32, any, "a step that needs the whole warp")                    \
  X(load_global, 1, any, "a load from global memory")                           \
  X(store_global, 1, any, "a store to global memory")                           \
  X(scatter_global, 1, any, "a scatter to global memory")                       \
  X(load_shared, 1, any, "a load from shared memory")                           \
  X(store_shared, 1, any, "a store to shared memory")                           \
  X(scatter_shared, 1, any, "a scatter to shared memory")                       \
  X(forget_shared, 1, any, "a new shared buffer")                               \
  X(atomic, 1, any, "an atomic update of global memory")                        \
  X(atomic_shared, 1, any, "an atomic update of shared memory")                 \
  X(convert_pair, 1, any, "a conversion")                                       \
  X(shuffle, 32, any, "a shuffle")                                              \
  X(load_matrices, 32, ampere, "a matrix load (ldmatrix)")                      \
  X(store_matrices, 32, hopper, "a matrix store (stmatrix)")                    \
  X(mma, 32, ampere, "a matrix product (mma)")                                  \
  X(mfma, 32, cdna3, "a matrix product (MFMA)")                                 \
  X(mfma_scaled, 32, cdna4, "a scaled matrix product (MFMA)")                   \
  X(simdgroup_mma, 32, apple, "a matrix product (SIMD-group)")                  \
  X(barrier, 32, any, "a barrier")                                              \
  X(barrier_arrive, 32, ampere, "an arrival on a barrier")                      \
  X(warp_barrier, 32, any, "a warp's barrier")                                  \
  X(cluster_barrier, 32, hopper, "a cluster's barrier")                         \
  X(cluster_arrive, 32, hopper, "an arrival at a cluster's barrier")            \
  X(cluster_wait, 32, hopper, "a wait at a cluster's barrier")                  \
  X(send_shared, 1, hopper, "a store to a block of the cluster (st.async)")     \
  X(proxy_fence, 1, hopper, "a proxy fence")                                    \
  X(give_registers, 128, hopper, "a handover of registers")                     \
  X(take_registers, 128, hopper, "a request for registers")                     \
  X(copy_async, 1, ampere, "an asynchronous copy")                              \
  X(copy_commit, 1, ampere, "a commit of asynchronous copies")                  \
  X(copy_wait, 1, ampere, "a wait for asynchronous copies")                     \
  X(mbarrier_init, 1, ampere, "an mbarrier's initialization")                   \
  X(mbarrier_init_fence, 1, hopper, "a fence for new mbarriers")                \
  X(mbarrier_expect, 1, hopper, "an arrival on an mbarrier that expects bytes") \
  X(mbarrier_arrive, 1, ampere, "an arrival on an mbarrier")                    \
  X(mbarrier_arrive_at, 1, hopper, "an arrival on an mbarrier of the cluster")  \
  X(mbarrier_wait, 1, hopper, "a wait on an mbarrier")                          \
  X(prefetch_global, 1, hopper, "a prefetch")                                   \
  X(tma_prefetch, 1, hopper, "a TMA prefetch")                                  \
  X(tma_load, 1, hopper, "a TMA load")                                          \
  X(tma_load_multicast, 1, hopper, "a TMA load for several blocks")             \
  X(tma_store, 1, hopper, "a TMA store")                                        \
  X(tma_store_commit, 1, hopper, "a commit of TMA stores")                      \
  X(tma_store_wait, 1, hopper, "a wait for TMA stores")                         \
  X(wgmma_descriptor, 128, hopper, "a wgmma's descriptor")                      \
  X(wgmma_fence, 128, hopper, "a wgmma fence")                                  \
  X(wgmma, 128, hopper, "a matrix product (wgmma)")                             \
  X(wgmma_from_registers, 128, hopper, "a matrix product (wgmma)")              \
  X(wgmma_commit, 128, hopper, "a wgmma commit")                                \
  X(wgmma_wait, 128, hopper, "a wgmma wait")

enum class Op : std::uint8_t {
#define TW_SIM_ENUMERATOR(name, threads, set, words) name,
  TW_SIM_INSTRUCTIONS(TW_SIM_ENUMERATOR)
#undef TW_SIM_ENUMERATOR
};

struct Instruction {
  std::string_view name;
  int threads;
  InstructionSet set;
  std::string_view words;
};

inline constexpr std::array kInstructions = {
#define TW_SIM_ROW(name, threads, set, words) Instruction{#name, threads, InstructionSet::set, words},
    TW_SIM_INSTRUCTIONS(TW_SIM_ROW)
#undef TW_SIM_ROW
};

constexpr const Instruction& instruction(Op op) { return kInstructions[static_cast<int>(op)]; }

constexpr bool is_atomic(Op op) { return op == Op::atomic || op == Op::atomic_shared; }
constexpr bool is_wgmma(Op op) { return op == Op::wgmma || op == Op::wgmma_from_registers; }
constexpr bool is_tma_load(Op op) { return op == Op::tma_load || op == Op::tma_load_multicast; }

/// The copy engine and wgmma reach memory by a path of their own, which the PTX manual calls the async proxy.
constexpr bool uses_async_proxy(Op op) { return is_wgmma(op) || is_tma_load(op) || op == Op::tma_store; }

}  // namespace tw::sim
