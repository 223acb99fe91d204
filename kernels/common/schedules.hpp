#pragma once

// Each skeleton's `Schedule`: how a launch shares out its work, which the kernel learns only as it runs. The planner
// fills these and the skeletons read them. Every field has eight bytes. Whoever includes this first defines `Count`
// and `Address`: see types.hpp, and src/plan/kernel_argument.hpp.

namespace ricci::kernel {

/// The outer points in each of a CPU's tasks.
struct Grain {
  Count grain;
};

namespace map {

/// A warp covers this many packs of each stack, where several stacks go together.
inline constexpr int run_packs = 8;

struct GpuSchedule {
  Count count;      ///< of packs, or of stacks
  Count row_packs;  ///< or runs of packs
  Count bands;      ///< of `Body::band_stacks` stacks, in the dimension before the last
  Count shift;      ///< how far before a row's start its first pack is, so that packs are aligned
};

}  // namespace map

namespace transposed_map {

struct Schedule {
  Count down;  ///< how many tiles there are
  Count across;
};

}  // namespace transposed_map

namespace loop {

struct GpuSchedule {
  Count outputs;
};

}  // namespace loop

namespace check {

struct GpuSchedule {
  Count packs;
};

}  // namespace check

namespace reduce {

struct CpuSchedule {
  Count grain;  ///< outputs in a task
  Count parts;
  Count part_items;
  Address<void> partials;  ///< by part, then by output
};

struct GpuSchedule {
  Count group;  ///< the threads on one output: a power of two
  Count parts;
  Count part_packs;
  Address<void> partials;  ///< by output, then by part
};

}  // namespace reduce

namespace rows {

/// The longest row of which a CPU keeps a pass's items.
inline constexpr int kept_items = 4096;

struct GpuSchedule {
  Count packs;  ///< in a row
  Count parts;  ///< of the sums across rows, which take the rows in turn
};

}  // namespace rows

namespace tile {

// After tensor cores: the room at the end of a row of totals, and the threads that merge the parts of one output.
inline constexpr int totals_padding = 8;
inline constexpr int finish_lanes = 4;

struct Schedule {
  Count grain;  ///< the outputs in a CPU task of `finish`
  Count parts;
  Count part_length;
  Count height;  ///< of a CPU's tile
  Count down;    ///< how many tiles there are
  Count across;
  Address<void> partials;
};

}  // namespace tile

namespace chain {

inline constexpr int most_matrices = 6;
inline constexpr int most_factors = 4;  ///< that a row's results share; they follow its sums and its peak

/// How a sum of products is taken. Those from `halves` on use a GPU's tensor cores.
enum Method : int {
  by_items,  ///< its items are no plain products, and `Body::take` gives them
  scalar,
  halves,
  tf32,
  split,    ///< each float32 as the sum of two tf32
  swapped,  ///< the same, where the rows' factor is the second
};

/// The phases of `Body::take`, `Body::stage` and `Body::weigh`: see chain.hpp.
enum Taken : int { addresses, overlap, conclusion, factors, first_item };
enum Staged : int { row_side, column_side };
enum Weighed : int { peaks, weights, unmasked = 2 };

struct Schedule {
  Count down;  ///< the tiles of rows in a batch
  Count batches;
  Count together;        ///< the batches whose blocks take turns
  Address<bool> doubts;  ///< for each tile of rows
  Address<const void> matrices[most_matrices];
  Count strides[most_matrices];  ///< between their lines
};

}  // namespace chain

namespace ragged {

/// An entry of the queue has this much before its total, and is whole cache lines.
inline constexpr int entry_header_bytes = 32;
inline constexpr int entry_alignment = 64;

struct Schedule {
  Count share;        ///< the threads on one output of a GPU, or the outputs in a task of a CPU
  Count short_items;  ///< beyond which a GPU gives an output a whole warp
  Count chunk_items;  ///< at least
  Count capacity;
  Count finishers;                     ///< that share the queue
  Address<unsigned long long> queued;  ///< zeroed
  Address<void> entries;
};

}  // namespace ragged

namespace totals {

struct Layout {
  Count bins;
  Count width;       ///< of an exact sum's planes
  Count reciprocal;  ///< 65536 / width, rounded up
  Count planes;      ///< in each part
};

}  // namespace totals

namespace scatter {

struct CpuSchedule {
  totals::Layout layout;
  Address<void> totals;  ///< by task, then by copy
  Count grain;
};

struct TableLayout {
  Address<void> totals;
  Count slots;      ///< in all copies; with keys, a power of two
  Count copy_bits;  ///< neighbouring threads use different copies
};

struct GpuSchedule {
  totals::Layout layout;
  TableLayout table;
  Count packs;
  Count period;  ///< in tiles: how often a table with keys is judged
};

}  // namespace scatter

namespace owned {

struct Schedule {
  Count tasks;
};

}  // namespace owned

/// Of `top_k` and `sort_rows`.
struct RowsInOrder {
  Count grain;    ///< rows in a CPU's task
  Count outputs;  ///< of each row
};

namespace filter {

struct Schedule {
  Count grain;                         ///< tiles in a CPU's task
  Count tiles;                         ///< in a row
  Address<unsigned long long> status;  ///< zeros: one for each tile, and one more
  Address<long long> lengths;          ///< of the rows' sequences
};

}  // namespace filter

namespace radix_sort {

struct Schedule {
  Count tiles;  ///< in a row
  Count tile_items;
  Count pass;
  Count copies;                ///< of a GPU block's counts, a power of two
  Count row_bins;              ///< from a row's counts to the next one's, on a GPU
  Address<void> counts;        ///< on a CPU by tile and digit; on a GPU by row, pass and digit, from this pass on
  Address<void> status;        ///< on a GPU, zeros: one for each digit of each tile, and of one more
  Address<long long> lengths;  ///< of the rows' sequences, if they are filtered
  Address<void> keys;
  Address<void> origins;
  Address<void> sorted_keys;
  Address<void> sorted_origins;
};

}  // namespace radix_sort

namespace search {

struct Schedule {
  Count grain;  ///< queries in a task
  Count items;  ///< of the table
};

}  // namespace search

/// What a GPU's block covers of a recurrence.
struct Tiling {
  Count rows;
  Count row_bits;      ///< a block has 2 to this power of rows
  Count stretch_bits;  ///< and of stretches in each
  Count packs;         ///< in a stretch
  Count head;          ///< the steps at the start of a row that need `Body::edge`, as does its last
};

/// A CPU turns squares of lanes and steps in its registers. Their side divides this, whatever its vectors are.
inline constexpr int widest_square = 16;

namespace serial_rows {

struct CpuSchedule {
  Count head;
  Count grain;  ///< rows in a task
};

struct GpuSchedule {
  Tiling tiling;
};

}  // namespace serial_rows

namespace reverse_sweep {

struct Schedule {
  Tiling tiling;
  Count tail;   ///< the steps at the end of a row that need `Body::edge`, in either direction
  Count team;   ///< threads whose items are summed; or with no sums, all
  Count parts;  ///< blocks in a team
  Count first_stretch;
  Count end_stretch;
  Address<void> checkpoints;
  Address<void> states;  ///< that one launch leaves for the next
};

}  // namespace reverse_sweep

namespace scan {

/// Where a CPU's tiles start: at least `head`, and a whole number of cache lines.
inline constexpr int lead = 16;

struct CpuSchedule {
  Count head;
  Count grain;                         ///< tiles in a task: one, or whole rows; for `finish`, rows
  Address<unsigned long long> unsafe;  ///< zeroed
  Address<void> handoffs;              ///< zeroed: one for each tile if `grain` is 1, or if a tile may be doubted
  Count tile_steps;                    ///< a whole number of squares
  Count tiles_per_row;
};

struct alignas(16) Header {
  unsigned tickets;
  unsigned unsafe;
};

struct GpuSchedule {
  Tiling tiling;
  Address<Header> header;  ///< zeroed, and followed by the statuses: by row, then by tile
  Address<bool> doubts;    ///< zeroed: the same, for tiles whose replay does not agree
  Count groups;            ///< of rows; tiles are numbered across them first, and then along time
  Count tiles_per_row;
  Count window;  ///< the tiles that one look back covers
  Count parts;   ///< of a row, that have totals of their own
  Count ahead;   ///< the tile this many later is fetched into the cache
};

}  // namespace scan

namespace stretches {

/// A stretch is a multiple of this many steps, and so of whole packs and squares.
inline constexpr int unit = 16;
inline constexpr int most_rounds = 8;

/// What a GPU's blocks have found in a row.
struct Look {
  int doubted;  ///< the first such stretch
  int blocks;   ///< that have looked
};

/// A row's first `covered` steps are cut into spans, and each span into stretches.
struct Schedule {
  Count head;
  Count count;  ///< of stretches in a row
  Count length;
  Count span;  ///< the stretches that one lane takes
  Count span_steps;
  Count covered;
  Count round;  ///< from 0
  Count reach;  ///< steps of a GPU's first warm-up, and then stretches; on a CPU, the stretches that a round may try
  Address<void> records;        ///< by row, then by stretch
  Address<const void> earlier;  ///< those of the round before, on a GPU
  Address<bool> unsettled;      ///< for each round, whether it has found that stretches do not meet
  Address<bool> has_failed;
  Address<bool> amplifies;  ///< by row
  Address<Look> looks;      ///< by row
};

}  // namespace stretches

namespace cooperative_loop {

inline constexpr int most_phases = 8;
/// A team with a thread for each member can keep a value from each of this many rounds.
inline constexpr int remembered_rounds = 4;

struct Work {
  Count members;
  Count items;
};

struct Schedule {
  Count grain;  ///< the teams in a CPU task, or the threads in a GPU team
  Count steps;
  Count rounds;
  Work phases[most_phases];
};

}  // namespace cooperative_loop

}  // namespace ricci::kernel
