// Shared and global memory: bounds, alignment and races.
#pragma once

#include "sim/machine.h"

namespace tw::sim {

/// Faults unless the bytes lie in the block's shared memory, at a multiple of `alignment`.
void check_shared_range(const Thread& thread, int address, int bytes, int alignment);

/// Whether a proxy fence stands between `write` and the thread, going by what it has from others.
bool is_fenced_for(const Thread& thread, const Access& write);
[[noreturn]] void missing_proxy_fence(const Thread& thread, const Block& block, int address,
                                      const Access& write);

/// Notes a fault if `read`, in the cell of `address`, meets bytes that their buffer has not been given.
void check_written(const Thread& thread, int address, const Access& read);

// These check one access within a cell against the shadow, and record it. They move no data. A write's
// `value`, where it is known, lets threads that hold copies of a result all store it.
void note_shared_read(const Thread& thread, int address, int bytes, const Access& access);
void note_shared_write(const Thread& thread, Block& block, int address, int bytes, const Access& access,
                       const void* value = nullptr);

// These also check bounds. The read returns whether it was recorded.
bool note_global_read(const Thread& thread, const void* address, int bytes, const Access& access);
void note_global_write(const Thread& thread, const void* address, int bytes, const Access& access,
                       const void* value);

void load_global(Thread& thread, void* to, const void* from, int bytes);
void store_global(Thread& thread, void* to, const void* from, int bytes);
void load_shared(Thread& thread, void* to, int from, int bytes);
void store_shared(Thread& thread, int to, const void* from, int bytes);
void check_atomic(Thread& thread, const void* at, int bytes);
void check_shared_atomic(Thread& thread, int at, int bytes);
/// A prefetch reads nothing, so it cannot race.
void check_prefetch(const Thread& thread, const void* from, int bytes);

void copy_async(Thread& thread, int to, const void* from, int bytes, int present);
void copy_wait(Thread& thread, int pending);

}  // namespace tw::sim
