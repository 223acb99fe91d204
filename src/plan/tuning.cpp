#include "plan/tuning.hpp"

#include <map>

#include "ir/mistake.hpp"

namespace ricci {

Tuning tuning_for(DeviceKind kind) {
  // A value with no benchmark beside it is a guess.
  Tuning tuning;
  tuning.reduce_items = 8;
  tuning.hoist_items = 256;
  tuning.bins_per_update = 4;
  if (kind == DeviceKind::cpu) {
    tuning.task_items = 1 << 16;
    tuning.strip_items = 512;
    tuning.step_width = 1 << 17;
    tuning.part_items = 1 << 16;
    tuning.scan_bytes = 1 << 16;
    tuning.scan_steps = 1024;
    tuning.chain_rows = 4;
    return tuning;
  }
  tuning.threads = 256;
  tuning.map_packs = 2;
  tuning.step_width = 32;
  tuning.reduce_packs = 4;
  tuning.member_packs = 8;
  tuning.part_items = 1 << 12;
  tuning.blocks_per_multiprocessor = 8;
  tuning.scatter_threads = 512;
  tuning.scatter_packs = 2;
  tuning.private_bytes = 96 << 10;
  tuning.replicated_bytes = 32 << 10;
  tuning.scan_threads = 256;
  tuning.scan_bytes = 240;
  tuning.scan_steps = 8;
  tuning.chain_rows = 1024;
  return tuning;
}

void Tuning::set(std::string_view name, std::int64_t value) {
#define RICCI_FIELD(field) \
  { #field, &Tuning::field }
  static const std::map<std::string_view, std::int64_t Tuning::*> fields = {RICCI_FIELD(plain),
                                                                            RICCI_FIELD(wide),
                                                                            RICCI_FIELD(threads),
                                                                            RICCI_FIELD(map_packs),
                                                                            RICCI_FIELD(task_items),
                                                                            RICCI_FIELD(strip_items),
                                                                            RICCI_FIELD(step_width),
                                                                            RICCI_FIELD(reduce_items),
                                                                            RICCI_FIELD(hoist_items),
                                                                            RICCI_FIELD(reduce_packs),
                                                                            RICCI_FIELD(member_packs),
                                                                            RICCI_FIELD(part_items),
                                                                            RICCI_FIELD(blocks_per_multiprocessor),
                                                                            RICCI_FIELD(scatter_threads),
                                                                            RICCI_FIELD(scatter_packs),
                                                                            RICCI_FIELD(private_bytes),
                                                                            RICCI_FIELD(replicated_bytes),
                                                                            RICCI_FIELD(bins_per_update),
                                                                            RICCI_FIELD(scan_threads),
                                                                            RICCI_FIELD(scan_bytes),
                                                                            RICCI_FIELD(scan_steps),
                                                                            RICCI_FIELD(chain_rows)};
#undef RICCI_FIELD
  if (!fields.contains(name)) throw Error(ErrorKind::value, concat("there is no tuning value ", name));
  this->*fields.at(name) = value;
}

}  // namespace ricci
