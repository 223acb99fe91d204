#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "ir/program.hpp"

namespace ricci {

enum class BufferId : std::uint32_t {};

/// A factor for the step of each `Repeat` around a command, outermost first.
using PerStep = std::array<std::int64_t, most_host_loops + 1>;

/// How to make eight bytes of a kernel's arguments: `base + value + per_step . steps`.
struct KernelArgument {
  enum class Base : std::uint8_t { zero, buffer, scalars, fault_record, fault_tag, call_number };
  Base base = Base::zero;
  std::uint32_t position = 0;  ///< of the buffer, or among the words of the host's scalars
  std::int64_t value = 0;
  PerStep per_step{};

  static KernelArgument constant(std::int64_t value) { return {Base::zero, 0, value}; }
  static KernelArgument address(BufferId buffer, std::int64_t bytes = 0) {
    return {Base::buffer, static_cast<std::uint32_t>(buffer), bytes};
  }
  [[nodiscard]] std::optional<BufferId> buffer() const {
    return base == Base::buffer ? std::optional(static_cast<BufferId>(position)) : std::nullopt;
  }
  bool operator==(const KernelArgument&) const = default;
};

namespace kernel {

/// On the host, the fields of a schedule say how to make their values.
struct Count : KernelArgument {
  Count(std::int64_t number = 0) : KernelArgument(constant(number)) {}
};
template <class T>
using Address = KernelArgument;

}  // namespace kernel

/// A schedule's fields, in order.
template <class Schedule>
[[nodiscard]] auto arguments_of(const Schedule& schedule) {
  return std::bit_cast<std::array<KernelArgument, sizeof(Schedule) / sizeof(KernelArgument)>>(schedule);
}

}  // namespace ricci

#include "kernels/common/schedules.hpp"
