// The part of lowering that moves neighbouring elements of a tuple in one access of a GPU.

#include "lower/lowering.hpp"

namespace ricci {
namespace {

/// Its bits are the pack's.
DType carrier_of(std::int64_t bytes) {
  return bytes == 16 ? DType::complex128 : bytes == 8 ? DType::uint64 : DType::uint32;
}

bool is_aligned(const Buffer& buffer, const Place& place, std::int64_t width) {
  const auto is_whole = [&](std::int64_t elements) { return elements % width == 0; };
  const std::int64_t bytes = bytes_of(buffer.type);
  return (buffer.misalignment + place.offset * bytes) % (width * bytes) == 0 && all_of(place.strides, is_whole) &&
         all_of(place.per_step, is_whole) && any_of(place.strides, [](std::int64_t stride) { return stride != 0; });
}

}  // namespace

std::vector<Lowering::Pack> Lowering::packs_among(const std::vector<std::optional<Place>>& places) const {
  std::map<std::tuple<BufferId, std::vector<std::int64_t>, PerStep>, std::map<std::int64_t, std::size_t>> runs;
  for (std::size_t k = 0; builder_.is_gpu() && k < places.size(); ++k) {
    if (const auto& place = places[k]) runs[{place->buffer, place->strides, place->per_step}].emplace(place->offset, k);
  }
  std::vector<Pack> packs;
  for (auto& [key, run] : runs) {
    const Buffer& buffer = builder_.plan.buffers[std::get<BufferId>(key)];
    for (std::int64_t bytes = hardware::pack_bytes; bytes >= 4 && bytes > bytes_of(buffer.type); bytes /= 2) {
      const std::int64_t width = bytes / bytes_of(buffer.type);
      for (auto first = run.begin(); first != run.end();) {
        const auto end = run.lower_bound(first->first + width);
        Pack pack{places[first->second].value(), {}};
        if (std::distance(first, end) < width || !is_aligned(buffer, pack.place, width)) {
          ++first;
          continue;
        }
        pack.place.carrier = carrier_of(bytes);
        for (; first != end; first = run.erase(first)) pack.members.push_back(first->second);
        packs.push_back(std::move(pack));
      }
    }
  }
  return packs;
}

void Lowering::read_in_packs(const std::vector<ExprId>& loads) {
  std::vector<std::optional<Place>> places;
  for (const ExprId id : loads) {
    const ArrayId array = program_[id].as<Load>()->array;
    const BufferId buffer = builder_.buffers[array];
    const auto offset = builder_.computed.contains(array) ? std::nullopt : offset_of(buffer, program_[id].operands);
    places.push_back(offset ? place_of(buffer, *offset) : std::nullopt);
  }
  for (const Pack& pack : packs_among(places)) {
    if (nest_.access_count() >= budget::fetched_accesses + nest_.routine.sinks.stores.size()) return;
    const std::int64_t access = nest_.add_access(pack.place);
    for (std::size_t k = 0; k < pack.members.size(); ++k) parts_[loads[pack.members[k]]] = {access, k};
  }
}

Reg Lowering::read_part(ExprId load) {
  const auto [access, part] = parts_.at(load);
  const DType stored = builder_.buffer_of(program_[load].as<Load>()->array).type;
  const Reg value = nest_.emit(Code::unpack, computed(stored), {nest_.read(access)}, static_cast<std::int64_t>(part));
  nest_.last().bits[0] = static_cast<std::uint64_t>(stored);
  return value;
}

void Lowering::store_in_packs(const std::vector<Stored>& targets) {
  std::vector<std::optional<Place>> places;
  for (const Stored& target : targets) places.push_back(place_of(target.buffer, target.offset));
  stores_ = packs_among(places);
  for (const Pack& pack : stores_) {
    for (const std::size_t member : pack.members) places[member].reset();
  }
  for (std::size_t k = 0; k < places.size(); ++k) {
    if (places[k]) stores_.push_back({*places[k], {k}});
  }
  for (const Pack& pack : stores_) nest_.add_store(pack.place);
}

std::vector<Reg> Lowering::as_stores(const std::vector<Reg>& values) {
  std::vector<Reg> packed;
  for (const auto& [place, members] : stores_) {
    std::vector<Reg> own;
    for (const std::size_t member : members) own.push_back(values[member]);
    const DType stored = builder_.plan.buffers[place.buffer].type;
    packed.push_back(place.carrier ? nest_.emit(Code::pack, *place.carrier, own, static_cast<int>(stored)) : own[0]);
  }
  return stores_.empty() ? values : packed;
}

}  // namespace ricci
