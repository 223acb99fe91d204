#pragma once

#include <cstdint>
#include <string_view>

#include "ricci/view.hpp"

namespace ricci {

/// What a plan needs to know of a device. Never the number of CPU threads: results do not depend on it.
struct Target {
  DeviceKind kind = DeviceKind::cpu;
  std::int64_t multiprocessors = 1;
  std::int64_t shared_bytes = 0;  ///< that one block can have

  [[nodiscard]] bool is_gpu() const { return kind == DeviceKind::cuda; }
};

/// Tile sizes and thresholds. Tests change them, so that small inputs reach every path.
struct Tuning {
  std::int64_t plain = 0;  ///< if not 0, every statement runs as its plain loop
  std::int64_t wide = 0;   ///< if not 0, offsets have 64 bits even where 32 would do

  std::int64_t threads = 0;      ///< in a block
  std::int64_t map_packs = 0;    ///< accesses in flight, for each thread
  std::int64_t task_items = 0;   ///< that a CPU task should have, to be worth handing to a thread
  std::int64_t strip_items = 0;  ///< outputs that a CPU task advances side by side
  std::int64_t step_width = 0;   ///< parallel iterations from which a launch for each outer step pays

  std::int64_t reduce_items = 0;  ///< from which a reduction is more than a loop inside a map
  std::int64_t hoist_items = 0;   ///< from which a second reduction gets a kernel of its own
  std::int64_t reduce_packs = 0;  ///< accesses in flight, for each thread
  std::int64_t member_packs = 0;  ///< that each of the threads on one output should have
  std::int64_t part_items = 0;    ///< the least in one part of a split reduction
  std::int64_t blocks_per_multiprocessor = 0;

  std::int64_t scatter_threads = 0;
  std::int64_t scatter_packs = 0;
  std::int64_t private_bytes = 0;     ///< of shared memory for a block's own bins
  std::int64_t replicated_bytes = 0;  ///< up to which few bins are replicated
  std::int64_t bins_per_update = 0;   ///< beyond which updates go straight to the target

  std::int64_t scan_threads = 0;
  std::int64_t scan_bytes = 0;  ///< of inputs, for each thread of a GPU or each task of a CPU
  std::int64_t scan_steps = 0;  ///< the shortest row that is scanned
  std::int64_t chain_rows = 0;  ///< side by side in memory, from which a scan gains nothing

  /// Throws for a name that is not a field.
  void set(std::string_view name, std::int64_t value);
};

[[nodiscard]] Tuning tuning_for(DeviceKind kind);

}  // namespace ricci
