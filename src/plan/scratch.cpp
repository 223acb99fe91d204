#include "plan/scratch.hpp"

#include <map>

#include "plan/lifetimes.hpp"
#include "tuning/rounding.hpp"

namespace ricci {
namespace {

constexpr std::int64_t beyond_any_memory = std::int64_t{1} << 56;

struct Room {
  BufferId buffer;
  Lifetime life;
  std::int64_t bytes;
};

/// With the padding of its rows.
std::int64_t bytes_in(const Buffer& buffer) {
  constexpr std::int64_t alignment = 256;
  std::int64_t elements = saturating_product(buffer.shape);
  for (std::size_t axis = 0; elements > 0 && axis < buffer.shape.size(); ++axis)
    elements = std::max(elements, saturating_product(std::array{buffer.shape[axis], buffer.strides[axis]}));
  return round_up(std::min(elements, beyond_any_memory) * bytes_of(buffer.type), alignment);
}

}  // namespace

void place_scratch(Plan& plan) {
  std::vector<Room> rooms;
  for (const auto& [id, life] : lifetimes(plan)) {
    if (plan.buffers[id].source == Buffer::Source::scratch) rooms.push_back({id, life, bytes_in(plan.buffers[id])});
  }
  std::ranges::stable_sort(rooms, {}, [](const Room& room) { return room.life.first; });
  // Slabs are there to save memory, and the largest first leave the fewest gaps.
  const bool by_size = any_of(plan.commands, [](const Command& command) {
    const auto* const repeat = std::get_if<Repeat>(&command);
    return repeat && repeat->has_slabs;
  });
  if (by_size) std::ranges::stable_sort(rooms, std::greater{}, &Room::bytes);

  std::multimap<std::int64_t, Room> taken;  // by position
  for (const Room& room : rooms) {
    const auto has_ended = [&](const auto& other) { return other.second.life.last < room.life.first; };
    if (!by_size) std::erase_if(taken, has_ended);
    std::int64_t position = 0;
    for (const auto& other : taken) {
      if (has_ended(other) || other.second.life.first > room.life.last) continue;
      if (position + room.bytes <= other.first) break;
      position = std::max(position, std::min(other.first + other.second.bytes, beyond_any_memory));
    }
    plan.buffers[room.buffer].position = static_cast<std::size_t>(position);
    taken.emplace(position, room);
    plan.scratch_bytes = std::max(plan.scratch_bytes, std::min(position + room.bytes, beyond_any_memory));
  }
}

}  // namespace ricci
