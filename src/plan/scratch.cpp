#include "plan/scratch.hpp"

#include <map>

#include "plan/lifetimes.hpp"
#include "tuning/rounding.hpp"

namespace ricci {

void place_scratch(Plan& plan) {
  constexpr std::int64_t alignment = 256;
  constexpr std::int64_t beyond_any_memory = std::int64_t{1} << 56;
  std::multimap<std::size_t, std::pair<BufferId, std::size_t>> by_start;
  for (const auto& [id, life] : lifetimes(plan)) {
    if (plan.buffers[id].source == Buffer::Source::scratch) by_start.emplace(life.first, std::pair(id, life.last));
  }

  std::multimap<std::int64_t, std::pair<std::int64_t, std::size_t>> taken;  // from, to, and until which step
  for (const auto& [first, entry] : by_start) {
    Buffer& buffer = plan.buffers[entry.first];
    std::int64_t elements = saturating_product(buffer.shape);
    // Its rows may be padded.
    for (std::size_t axis = 0; elements > 0 && axis < buffer.shape.size(); ++axis)
      elements = std::max(elements, saturating_product(std::array{buffer.shape[axis], buffer.strides[axis]}));
    const std::int64_t bytes = std::min(elements, beyond_any_memory) * bytes_of(buffer.type);
    std::erase_if(taken, [first = first](const auto& span) { return span.second.second < first; });
    std::int64_t position = 0;
    for (const auto& [from, rest] : taken) {
      if (position + bytes <= from) break;
      position = std::max(position, rest.first);
    }
    const std::int64_t end = std::min(position + ceil_div(bytes, alignment) * alignment, beyond_any_memory);
    buffer.position = static_cast<std::size_t>(position);
    taken.emplace(position, std::pair(end, entry.second));
    plan.scratch_bytes = std::max(plan.scratch_bytes, end);
  }
}

}  // namespace ricci
