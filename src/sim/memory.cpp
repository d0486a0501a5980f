#include "sim/memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/fault.h"

namespace tw::sim {
namespace {

constexpr std::string_view kCheckTheIndex = "; check the index, and guard it at the edges";
constexpr std::string_view kAlignTheAccess = "; start at a multiple of that, or move fewer bytes at once";

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

std::string global_place(const Extent& extent, const void* address) {
  return "global memory at " + extent.describe(address);
}

[[noreturn]] void out_of_regions(const Thread& thread, const void* address, int bytes) {
  const std::vector<Extent>& extents = thread.cluster->grid.extents;
  const auto nearest = std::ranges::min_element(extents, {}, [&](const Extent& extent) {
    const std::int64_t offset = extent.offset_of(address);
    return offset < 0 ? -static_cast<double>(offset) : static_cast<double>(offset - extent.region().bytes);
  });
  if (nearest == extents.end()) fault(thread, "out-of-bounds access: the launch has no tensors");
  const std::int64_t offset = nearest->offset_of(address), span = nearest->region().bytes;
  fault(thread, "out-of-bounds access to ", bytes, " bytes of ", global_place(*nearest, address),
        offset >= 0 && offset <= span - bytes ? ", which reaches into a gap that its strides leave"
                                              : support::concat(", which spans ", span, " bytes"),
        kCheckTheIndex);
}

/// Where extents overlap, a writable one.
const Extent& extent_of(const Thread& thread, const void* address, int bytes) {
  const Extent* found = nullptr;
  for (const Extent& extent : thread.cluster->grid.extents) {
    if (!extent.holds(address, bytes)) continue;
    if (extent.region().writable) return extent;
    found = &extent;
  }
  if (found == nullptr) out_of_regions(thread, address, bytes);
  return *found;
}

const Extent& writable_extent_of(const Thread& thread, const void* address, int bytes) {
  const Extent& extent = extent_of(thread, address, bytes);
  if (!extent.region().writable)
    fault(thread, "write to ", global_place(extent, address), ", which is read-only", kCheckTheIndex);
  return extent;
}

void check_width(const Thread& thread, int bytes) {
  if (bytes > kCellBytes || (bytes & (bytes - 1)) != 0)
    fault(thread, "no instruction moves ", bytes, " bytes");
}

void check_global_alignment(const Thread& thread, const void* address, int alignment) {
  check_width(thread, alignment);
  if ((number_of(address) & (alignment - 1)) != 0)
    fault(thread, "misaligned access to ", global_place(extent_of(thread, address, 1), address),
          ", which must be aligned to ", alignment, " bytes", kAlignTheAccess);
}

bool needs_proxy_fence(const Access& write, const Access& later) {
  return uses_async_proxy(later.op) && !uses_async_proxy(write.op);
}

void check_after_shared_write(const Thread& thread, const Block& block, int address, const Access& write,
                              const Access& access) {
  if (!thread.knows(write)) race(thread.cluster->grid, shared_place(block, address), write, access);
  if (!needs_proxy_fence(write, access)) return;
  const bool own_fence = write.agent == thread.id && write.time <= thread.fenced_time;
  if (!own_fence && !is_fenced_for(thread, write)) missing_proxy_fence(thread, block, address, write);
}

void check_after_global_write(const Thread& thread, const Extent& extent, const void* address,
                              const Access& write, const Access& access) {
  const Grid& grid = thread.cluster->grid;
  if (!thread.knows(write)) race(grid, global_place(extent, address), write, access);
  if (needs_proxy_fence(write, access))
    fault(grid,
          support::concat("the copy engine may not see an earlier store to ", global_place(extent, address),
                          "; the proxy fence covers only shared memory"),
          {write, access});
}

const Access* rival_in(const Cell& cell, const Thread& thread, const Access& access, bool is_write) {
  return cell.rival_of(access, is_write, [&](const Access& earlier) { return thread.knows(earlier); });
}

void note_read_in(const Thread& thread, const Extent& extent, const void* address, int bytes,
                  const Access& access) {
  Cell& cell = thread.cluster->grid.shadow.at(number_of(address));
  const Access read = access.covering(number_of(address), bytes);
  for (const Access& write : cell.writes)
    if ((write.bytes & read.bytes) != 0) check_after_global_write(thread, extent, address, write, read);
  if (const Access* rival = rival_in(cell, thread, read, false))
    race(thread.cluster->grid, global_place(extent, address), *rival, read);
  cell.record_read(read);
}

}  // namespace

void check_shared_range(const Thread& thread, int address, int bytes, int alignment) {
  const std::int64_t size = std::ssize(thread.block->shared), offset = std::int64_t{address} - kSharedBase;
  if (offset < 0 || offset + bytes > size)
    fault(thread, "out-of-bounds access to ", bytes, " bytes of ", shared_place(*thread.block, address),
          ", which has ", size, " bytes", kCheckTheIndex);
  if ((address & (alignment - 1)) != 0)
    fault(thread, "misaligned access to ", shared_place(*thread.block, address),
          ", which must be aligned to ", alignment, " bytes", kAlignTheAccess);
}

bool is_fenced_for(const Thread& thread, const Access& write) {
  return (*thread.known)[thread.cluster->fenced_agent(write.agent)] >= write.time ||
         (thread.fenced && (*thread.fenced)[write.agent] >= write.time);
}

void missing_proxy_fence(const Thread& thread, const Block& block, int address, const Access& write) {
  fault(thread.cluster->grid,
        support::concat("race on ", shared_place(block, address), ": a proxy fence is missing between these"),
        {write, thread.access()});
}

void check_written(const Thread& thread, int address, const Access& read) {
  Block& block = *thread.block;
  const int cell = address - address % kCellBytes;
  unsigned unwritten = read.bytes;
  for (const Access& write : block.cell(cell).writes)
    unwritten &= ~(write.bytes & ~block.lifetimes.forgotten(thread.index, cell, write.epoch));
  if (unwritten != 0) note_unwritten_read(thread, cell + std::countr_zero(unwritten), read);
}

void note_shared_read(const Thread& thread, int address, int bytes, const Access& access) {
  Cell& cell = thread.block->cell(address);
  const Access read = access.covering(address, bytes);
  for (const Access& write : cell.writes)
    if ((write.bytes & read.bytes) != 0)
      check_after_shared_write(thread, *thread.block, address, write, read);
  if (const Access* rival = rival_in(cell, thread, read, false))
    race(thread.cluster->grid, shared_place(*thread.block, address), *rival, read);
  cell.record_read(read);
}

void note_shared_write(const Thread& thread, Block& block, int address, int bytes, const Access& access,
                       const void* value) {
  Cell& cell = block.cell(address);
  Access write = access.covering(address, bytes);
  write.epoch = block.lifetimes.now();
  if (const Access* rival = rival_in(cell, thread, write, true))
    race(thread.cluster->grid, shared_place(block, address), *rival, write);
  for (const Access& earlier : cell.writes) {
    if ((earlier.bytes & write.bytes) == 0) continue;
    if (earlier.line == write.line && earlier.op == write.op && value != nullptr &&
        (write.op == Op::scatter_shared || std::memcmp(block.data(address), value, bytes) == 0))
      continue;
    check_after_shared_write(thread, block, address, earlier, write);
  }
  cell.record_write(write);
}

bool note_global_read(const Thread& thread, const void* address, int bytes, const Access& access) {
  const Extent& extent = extent_of(thread, address, bytes);
  if (extent.region().writable) note_read_in(thread, extent, address, bytes, access);
  return extent.region().writable;
}

void note_global_write(const Thread& thread, const void* address, int bytes, const Access& access,
                       const void* value) {
  const Extent& extent = writable_extent_of(thread, address, bytes);
  Grid& grid = thread.cluster->grid;
  Cell& cell = grid.shadow.at(number_of(address));
  const Access write = access.covering(number_of(address), bytes);
  if (const Access* rival = rival_in(cell, thread, write, true))
    race(grid, global_place(extent, address), *rival, write);
  for (const Access& earlier : cell.writes) {
    if ((earlier.bytes & write.bytes) == 0) continue;
    // Of a scatter's duplicates, one wins. Other stores must agree.
    if (earlier.line == write.line && earlier.op == write.op &&
        (write.op == Op::scatter_global || std::memcmp(address, value, bytes) == 0))
      continue;
    check_after_global_write(thread, extent, address, earlier, write);
  }
  cell.record_write(write);
}

void load_global(Thread& thread, void* to, const void* from, int bytes) {
  check_global_alignment(thread, from, bytes);
  note_global_read(thread, from, bytes, thread.access());
  count_access(thread, Transfer::global_read, number_of(from), bytes);
  std::memcpy(to, from, bytes);
}

void store_global(Thread& thread, void* to, const void* from, int bytes) {
  check_global_alignment(thread, to, bytes);
  note_global_write(thread, to, bytes, thread.access(), from);
  count_access(thread, Transfer::global_write, number_of(to), bytes);
  std::memcpy(to, from, bytes);
}

void load_shared(Thread& thread, void* to, int from, int bytes) {
  check_width(thread, bytes);
  check_shared_range(thread, from, bytes, bytes);
  note_shared_read(thread, from, bytes, thread.access());
  check_written(thread, from, thread.access().covering(from, bytes));
  count_access(thread, Transfer::shared_read, from, bytes);
  std::memcpy(to, thread.block->data(from), bytes);
}

void store_shared(Thread& thread, int to, const void* from, int bytes) {
  check_width(thread, bytes);
  check_shared_range(thread, to, bytes, bytes);
  note_shared_write(thread, *thread.block, to, bytes, thread.access(), from);
  count_access(thread, Transfer::shared_write, to, bytes);
  std::memcpy(thread.block->data(to), from, bytes);
}

void check_atomic(Thread& thread, const void* at, int bytes) {
  check_global_alignment(thread, at, bytes);
  note_read_in(thread, writable_extent_of(thread, at, bytes), at, bytes, thread.access());
  count_access(thread, Transfer::global_update, number_of(at), bytes);
}

void check_shared_atomic(Thread& thread, int at, int bytes) {
  check_shared_range(thread, at, bytes, bytes);
  note_shared_read(thread, at, bytes, thread.access());
  check_written(thread, at, thread.access().covering(at, bytes));
  count_access(thread, Transfer::shared_write, at, bytes);
}

void check_prefetch(const Thread& thread, const void* from, int bytes) { extent_of(thread, from, bytes); }

void copy_async(Thread& thread, int to, const void* from, int bytes, int present) {
  if (present < 0 || present > bytes) fault(thread, "a copy of ", bytes, " bytes cannot read ", present);
  const Access access = thread.access_in_flight();
  check_shared_range(thread, to, bytes, bytes);
  if (present > 0) {
    check_global_alignment(thread, from, bytes);
    note_global_read(thread, from, present, access);
    count_access(thread, Transfer::global_read, number_of(from), present);
  }
  note_shared_write(thread, *thread.block, to, bytes, access);
  count_access(thread, Transfer::shared_write, to, bytes);
  thread.copies.add({access.time, to, bytes, present, from});
}

void copy_wait(Thread& thread, int pending) {
  const Access end = thread.access();
  thread.copies.wait(pending, [&](const AsyncCopy& copy) {
    char* to = thread.block->data(copy.to);
    std::memset(to, 0, copy.bytes);
    thread.block->cell(copy.to).finish(copy.ticket, end);
    if (copy.present == 0) return;
    std::memcpy(to, copy.from, copy.present);
    if (extent_of(thread, copy.from, copy.present).region().writable)
      thread.cluster->grid.shadow.at(number_of(copy.from)).finish(copy.ticket, end);
  });
}

}  // namespace tw::sim
