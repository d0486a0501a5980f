#include "sim/launch.h"

#include <algorithm>
#include <cstdio>
#include <limits>

#include "sim/barriers.h"
#include "sim/cluster.h"
#include "sim/descriptor.h"
#include "sim/fault.h"
#include "sim/mbarrier.h"
#include "sim/memory.h"
#include "sim/mfma.h"
#include "sim/simdgroup.h"
#include "sim/tma.h"
#include "sim/warp.h"
#include "sim/wgmma.h"

namespace tw::sim {
namespace {

DType operand_dtype(tw_operand type) {
  static constexpr DType kTypes[] = {float16, bfloat16, float32, float8_e4m3fn, float8_e5m2, int8, uint8};
  return kTypes[static_cast<int>(type)];
}

/// Passes each instruction of the running thread to its model.
class Dispatcher final : public tw_models {
 public:
  explicit Dispatcher(Cluster& cluster) : cluster_(cluster) {}

  tw_progress* progress() override { return &cluster_.current->progress; }
  void pause() override { cluster_.pause(); }
  void use_register(int line, const void* at, int bytes) override {
    check_not_in_flight(at_line(Op::use_register, line), at, bytes);
  }

  int thread_index() override { return cluster_.current->index; }
  int block_index() override { return cluster_.current->block->index; }
  int shared_base() override { return kSharedBase; }
  int warp_index(int line) override {
    Thread& thread = begin(Op::warp_index, line);
    together(thread, warp_of(thread), [] {});
    return thread.index / thread.lanes;
  }

  void load_global(int line, void* to, const void* from, int bytes) override {
    sim::load_global(begin_using(Op::load_global, line, to, bytes), to, from, bytes);
  }
  void store_global(int line, void* to, const void* from, int bytes) override {
    sim::store_global(begin_reading(Op::store_global, line, from, bytes), to, from, bytes);
  }
  void scatter_global(int line, void* to, const void* from, int bytes) override {
    sim::store_global(begin_reading(Op::scatter_global, line, from, bytes), to, from, bytes);
  }
  void load_shared(int line, void* to, int from, int bytes) override {
    sim::load_shared(begin_using(Op::load_shared, line, to, bytes), to, from, bytes);
  }
  void store_shared(int line, int to, const void* from, int bytes) override {
    sim::store_shared(begin_reading(Op::store_shared, line, from, bytes), to, from, bytes);
  }
  void scatter_shared(int line, int to, const void* from, int bytes) override {
    sim::store_shared(begin_reading(Op::scatter_shared, line, from, bytes), to, from, bytes);
  }
  void forget_shared(int line, int address, int bytes) override {
    Thread& thread = begin(Op::forget_shared, line);
    check_shared_range(thread, address, bytes, 1);
    thread.block->lifetimes.begin(thread.index, line, address, bytes);
  }
  void* atomic(int line, void* at, int bytes) override {
    check_atomic(begin(Op::atomic, line), at, bytes);
    return at;
  }
  void* atomic_shared(int line, int at, int bytes) override {
    Thread& thread = begin(Op::atomic_shared, line);
    check_shared_atomic(thread, at, bytes);
    return thread.block->data(at);
  }
  void convert_pair(int line, float low, float high) override {
    const float pair[] = {low, high};
    begin_reading(Op::convert_pair, line, pair, sizeof pair);
  }

  void shuffle(int line, void* value, int bytes, int source) override {
    sim::shuffle(begin_reading(Op::shuffle, line, value, bytes), value, bytes, source);
  }
  void load_matrices(int line, void* to, int row, int count, bool transposed) override {
    sim::load_matrices(begin_using(Op::load_matrices, line, to, 4 * count), to, row, count, transposed);
  }
  void store_matrices(int line, int row, const void* from, bool transposed) override {
    sim::store_matrices(begin_using(Op::store_matrices, line, from, 16), row, from, transposed);
  }
  void mma(int line, void* acc, const void* a, const void* b, tw_operand type) override {
    sim::mma(begin_using(Op::mma, line, acc, 16), acc, a, b, operand_dtype(type));
  }
  void mfma(int line, void* acc, const void* a, const void* b, tw_operand type, int count) override {
    sim::mfma(begin(Op::mfma, line), acc, a, b, type, count);
  }
  void mfma_scaled(int line, float* acc, const void* a, const void* b, int scale_a, int scale_b) override {
    sim::mfma_scaled(begin(Op::mfma_scaled, line), acc, a, b, scale_a, scale_b);
  }
  void simdgroup_mma(int line, float* acc, const float* a, const float* b) override {
    sim::simdgroup_mma(begin(Op::simdgroup_mma, line), acc, a, b);
  }

  void barrier(int line, int id, int threads) override {
    named_barrier(begin(Op::barrier, line), id, threads);
  }
  void barrier_arrive(int line, int id, int threads) override {
    named_barrier(begin(Op::barrier_arrive, line), id, threads, /*waits=*/false);
  }
  void warp_barrier(int line) override { sim::warp_barrier(begin(Op::warp_barrier, line)); }
  void cluster_barrier(int line) override { sim::cluster_barrier(begin(Op::cluster_barrier, line)); }
  void cluster_arrive(int line) override { sim::cluster_arrive(begin(Op::cluster_arrive, line)); }
  void cluster_wait(int line) override { sim::cluster_wait(begin(Op::cluster_wait, line)); }
  void send_shared(int line, int to, const void* from, int bytes, int barrier, int rank) override {
    sim::send_shared(begin_reading(Op::send_shared, line, from, bytes), to, from, bytes, barrier, rank);
  }
  void proxy_fence(int line) override { sim::proxy_fence(begin(Op::proxy_fence, line)); }
  void give_registers(int line, int left) override {
    sim::give_registers(begin(Op::give_registers, line), left);
  }
  void take_registers(int line, int total) override {
    sim::take_registers(begin(Op::take_registers, line), total);
  }

  void copy_async(int line, int to, const void* from, int bytes, int present) override {
    sim::copy_async(begin(Op::copy_async, line), to, from, bytes, present);
  }
  void copy_commit(int line) override { begin(Op::copy_commit, line).copies.commit(); }
  void copy_wait(int line, int pending) override { sim::copy_wait(begin(Op::copy_wait, line), pending); }

  void mbarrier_init(int line, int barrier, int arrivals) override {
    sim::mbarrier_init(begin(Op::mbarrier_init, line), barrier, arrivals);
  }
  void mbarrier_init_fence(int line) override {
    sim::mbarrier_init_fence(begin(Op::mbarrier_init_fence, line));
  }
  void mbarrier_expect(int line, int barrier, int bytes) override {
    Thread& thread = begin(Op::mbarrier_expect, line);
    sim::mbarrier_arrive(thread, *thread.block, barrier, bytes);
  }
  void mbarrier_arrive(int line, int barrier) override {
    Thread& thread = begin(Op::mbarrier_arrive, line);
    sim::mbarrier_arrive(thread, *thread.block, barrier, 0);
  }
  void mbarrier_arrive_at(int line, int barrier, int rank) override {
    Thread& thread = begin(Op::mbarrier_arrive_at, line);
    sim::mbarrier_arrive(thread, partner_block(thread, rank), barrier, 0);
  }
  void mbarrier_wait(int line, int barrier, int parity) override {
    sim::mbarrier_wait(begin(Op::mbarrier_wait, line), barrier, parity);
  }

  void prefetch_global(int line, const void* from, int bytes) override {
    check_prefetch(begin(Op::prefetch_global, line), from, bytes);
  }
  void tma_prefetch(int line) override { begin(Op::tma_prefetch, line); }
  void tma_load(int line, int to, const void* map, int barrier, int rank, const int* at,
                int blocks) override {
    sim::tma_load(begin(blocks == 0 ? Op::tma_load : Op::tma_load_multicast, line), to,
                  *static_cast<const TensorMap*>(map), barrier, std::span(at, rank), blocks);
  }
  void tma_store(int line, const void* map, int from, int rank, const int* at) override {
    sim::tma_store(begin(Op::tma_store, line), *static_cast<const TensorMap*>(map), from,
                   std::span(at, rank));
  }
  void tma_store_commit(int line) override { begin(Op::tma_store_commit, line).stores.commit(); }
  void tma_store_wait(int line, int pending) override {
    sim::tma_store_wait(begin(Op::tma_store_wait, line), pending);
  }

  long long wgmma_descriptor(int line, int address, int swizzle, int leading, int stride) override {
    return static_cast<long long>(
        encode_descriptor(begin(Op::wgmma_descriptor, line), address, swizzle, leading, stride));
  }
  void wgmma_fence(int line) override { sim::wgmma_fence(begin(Op::wgmma_fence, line)); }
  void wgmma(int line, void* acc, int n, tw_operand type, const void* registers, long long a,
             bool transpose_a, long long b, bool transpose_b, bool accumulate) override {
    sim::wgmma(begin(registers == nullptr ? Op::wgmma : Op::wgmma_from_registers, line),
               {acc, n, operand_dtype(type), registers, static_cast<std::uint64_t>(a),
                static_cast<std::uint64_t>(b), transpose_a, transpose_b, accumulate});
  }
  void wgmma_commit(int line) override { sim::wgmma_commit(begin(Op::wgmma_commit, line)); }
  void wgmma_wait(int line, int pending) override { sim::wgmma_wait(begin(Op::wgmma_wait, line), pending); }

 private:
  Thread& at_line(Op op, int line) {
    Thread& thread = *cluster_.current;
    thread.op = op;
    thread.line = line;
    return thread;
  }

  Thread& begin(Op op, int line) {
    Thread& thread = at_line(op, line);
    Grid& grid = cluster_.grid;
    const Instruction& kind = instruction(op);
    if (kind.set != InstructionSet::any && !grid.chip.runs(kind.set))
      fault(thread, grid.chip.name, " lacks this instruction; it needs ",
            std::ranges::find(kChips, kind.set, &Chip::instructions)->name);
    const int team = kind.threads == kWarpThreads ? thread.lanes : kind.threads;
    if ((thread.index & (team - 1)) == 0) ++grid.counts[static_cast<int>(op)];
    return thread;
  }

  Thread& begin_using(Op op, int line, const void* registers, int bytes) {
    Thread& thread = begin(op, line);
    check_not_in_flight(thread, registers, bytes);
    return thread;
  }

  Thread& begin_reading(Op op, int line, const void* registers, int bytes) {
    Thread& thread = begin_using(op, line, registers, bytes);
    check_not_poisoned(thread, registers, bytes);
    return thread;
  }

  Cluster& cluster_;
};

void check_launch(const Grid& grid) {
  const Kernel& kernel = grid.kernel;
  const Launch& launch = grid.launch;
  const auto refuse = [&](const auto&... pieces) { fault(grid, support::concat(pieces...), {}); };
  if (kernel.threads < 1 || kernel.threads > 1024)
    refuse("a block has 1 to 1024 threads, not ", kernel.threads);
  if (kernel.cluster < 1 || kernel.cluster > (grid.chip.runs(InstructionSet::hopper) ? kLargestCluster : 1))
    refuse("the simulated ", grid.chip.name, " has no clusters of ", kernel.cluster, " blocks");
  if (launch.blocks < 1 || launch.blocks > std::numeric_limits<int>::max())
    refuse("a grid has 1 to 2^31 - 1 blocks, not ", launch.blocks);
  if (launch.blocks % kernel.cluster != 0)
    refuse(launch.blocks, " blocks do not divide into clusters of ", kernel.cluster);
  if (launch.shared_bytes < 0 || launch.shared_bytes > grid.chip.shared_bytes)
    refuse("a block asks for ", launch.shared_bytes, " bytes of shared memory, and ", grid.chip.name, " has ",
           grid.chip.shared_bytes);
}

}  // namespace

void run(const Chip& chip, const Kernel& kernel, const Launch& launch, Observed& observed) {
  Grid grid{chip, kernel, launch, std::vector<Extent>(launch.regions.begin(), launch.regions.end())};
  check_launch(grid);
  for (int index = 0; index < launch.blocks / kernel.cluster; ++index) {
    Cluster cluster(grid, index);
    Dispatcher models(cluster);
    cluster.run(models);
  }
  std::fflush(stdout);  // What the kernel printed.
  for (auto& [line, traffic] : grid.traffic) {
    const emit::UserLine place = kernel.place_of(line);
    traffic.file = place.file;
    traffic.line = place.line;
    observed.report.add(traffic);
  }
  Counts& counts = observed.counts;
  ++counts["launches"];
  counts["blocks"] += launch.blocks;
  for (std::size_t op = 0; op < kInstructions.size(); ++op)
    if (grid.counts[op] > 0) counts[std::string(kInstructions[op].name)] += grid.counts[op];
}

}  // namespace tw::sim
