#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "ricci/view.hpp"

namespace ricci {

/// What a plan needs to know of a device.
struct Target {
  DeviceKind kind = DeviceKind::cpu;
  /// On a CPU, its threads. Only how work is shared out may depend on those, and never a result.
  std::int64_t multiprocessors = 1;
  std::int64_t shared_bytes = 0;  ///< that one block can have

  std::function<bool()> has_blas = [] { return false; };  ///< which opens it, so ask last

  [[nodiscard]] bool is_gpu() const { return kind == DeviceKind::cuda; }
};

/// An H200, for plans that are only explained.
[[nodiscard]] inline Target model_gpu() {
  return {DeviceKind::cuda, 132, 227 << 10, [] { return true; }};
}

// The name, the value on a CPU, and the value on a GPU. A value with no benchmark beside it is a guess.
// clang-format off
#define RICCI_TUNING(X) \
  X(plain, 0, 0)                       /* if not 0, every statement runs as its plain loop */ \
  X(wide, 0, 0)                        /* if not 0, offsets have 64 bits even where 32 would do */ \
  X(threads, 0, 256)                   /* in a block */ \
  X(small_threads, 0, 128)             /* in one that only streams: map/bias-gelu and reduce/softmax, H200 */ \
  X(map_items, 0, 4)                   /* for each thread, at least: the same */ \
  X(special_work, 1 << 14, 1 << 14)    /* items from which code for their sizes and layouts pays for its compile */ \
  X(transpose_height, 128, 16)             /* rows on a CPU, and stacks on a GPU: map/add-transposed */ \
  X(transpose_bytes, 128 << 10, 0)         /* that a task turns: the same */ \
  X(stack_packs, 0, 8)                 /* rows for each thread: map/stencil, H200 */ \
  X(stack_lanes, 0, 2)                 /* the same */ \
  X(task_items, 1 << 15, 0)            /* that a CPU task should have, to be worth handing to a thread */ \
  X(strip_items, 512, 0)               /* outputs that a CPU task advances side by side */ \
  X(step_width, 1 << 17, 32)           /* parallel iterations from which a launch for each outer step pays */ \
  X(reduce_items, 8, 8)                /* from which a reduction is more than a loop inside a map */ \
  X(unroll_items, 16, 16)              /* up to which an inner reduction is written out */ \
  X(window_items, 49, 49)              /* the same, for a sliding window */ \
  X(hoist_items, 256, 256)             /* from which a second reduction gets a kernel of its own */ \
  X(reduce_packs, 0, 4)                /* accesses in flight for each thread: reduce/h-of-Ax-large, H200 */ \
  X(reduce_bundle, 4, 0)               /* long rows that advance together: reduce/h-of-Ax-large */ \
  X(member_packs, 0, 8)                /* for each of the threads on one output: reduce/h-of-Ax-large, H200 */ \
  X(part_items, 1 << 16, 1 << 12)      /* the least in one part of a split reduction */ \
  X(blocks_per_multiprocessor, 0, 8) \
  X(row_items, 1 << 17, 1 << 15)       /* beyond which a few rows are split, though each pass then reads memory */ \
  X(row_thread_items, 0, 8)            /* of a row, for each thread: reduce/softmax, H200 */ \
  X(tile_columns, 16, 16)              /* from which a contraction is tiled */ \
  X(tile_items, 32, 8)                 /* a GPU thread's rows and columns, or a CPU task's groups of rows */ \
  X(tile_bytes, 32 << 10, 64)          /* staged at a time, by a CPU's panel or a GPU's thread: reduce/min-plus */ \
  X(tile_code, 0, 2048)                /* instructions in the unrolled loop over a chunk: the same, H200 */ \
  X(tile_part, 1024, 256)              /* the least in one part of a split contraction */ \
  X(library_work, 1 << 22, 1 << 24)    /* products from which a BLAS pays: in one matrix on a CPU, in all on a GPU */ \
  X(ragged_items, 0, 8)                /* for each of the threads on one ragged range: more/scatter/sparse, H200 */ \
  X(ragged_threads, 0, 64)             /* the same */ \
  X(ragged_guess, 64, 64)              /* the items of a range that varies, where nothing says more */ \
  X(scatter_threads, 0, 512) \
  X(scatter_packs, 0, 2)               /* scatter/bins-8, H200 */ \
  X(private_bytes, 1 << 20, 100 << 10) /* of bins that stay in a CPU's cache, or in a GPU's shared memory */ \
  X(table_bytes, 0, 64 << 10)          /* for hot bins, or for copies of few bins */ \
  X(table_period, 0, 8)                /* updates for each slot, between judgements of a table of hot bins */ \
  X(bins_per_update, 4, 4)             /* beyond which totals for every bin cost too much */ \
  X(exact_cells, 1 << 19, 1 << 19)     /* totals that cost little, however few the updates */ \
  X(sort_items, 1 << 12, 1 << 10)      /* updates in order from which sorting pays, and the least in a chunk */ \
  X(across_rows, 8, 8)                 /* neighbours in memory, from which a recurrence's lanes go across rows */ \
  X(serial_rows, 256, 1 << 15)          /* from which a scan gains nothing */ \
  X(serial_bytes, 0, 128)               /* that a thread of a chain stages at a time, at least */ \
  X(scan_steps, 1024, 192)             /* the shortest row that is scanned */ \
  X(scan_threads, 0, 256) \
  X(scan_bytes, 1 << 19, 272)          /* that a GPU thread stages, or that a CPU tile moves */ \
  X(scan_window, 0, 64)                /* the tiles that one look back covers: recur/biquad, H200 */ \
  X(scan_ahead_bytes, 0, 4 << 20)      /* how far ahead a tile prefetches: recur/discount-one-row, H200 */ \
  X(scan_rows, 0, 32)                  /* in a tile, where they are neighbours in memory */ \
  X(staged_run_bytes, 0, 192)          /* of a summary, beyond which stretches are long and not staged */ \
  X(team_threads, 0, 1024) \
  X(team_items, 1 << 17, 1 << 16)      /* in a step, for each row, beyond which launches for each step are faster */ \
  X(team_depth, 512, 512)              /* the most items that a few members should reduce in order */ \
  X(handful_threads, 0, 32)            /* up to which long work in order is worth a warning */ \
  X(warned_steps, 0, 1000000)          /* the same */ \
  X(wave_height, 64, 128)              /* of a wavefront's tile */ \
  X(wave_width, 256, 256)
// clang-format on

/// Tile sizes and thresholds. Tests change them, so that small inputs reach every path.
struct Tuning {
#define RICCI_FIELD(name, cpu, gpu) std::int64_t name = 0;
  RICCI_TUNING(RICCI_FIELD)
#undef RICCI_FIELD

  /// Throws for a name that is not a field.
  void set(std::string_view name, std::int64_t value);
};

[[nodiscard]] Tuning tuning_for(DeviceKind kind);

}  // namespace ricci
