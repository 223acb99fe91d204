#include "lower/partials.hpp"

namespace ricci {

KernelArgument add_partials(PlanBuilder& builder, const Routine& routine, std::int64_t outputs, std::int64_t parts) {
  return parts > 1
             ? KernelArgument::address(builder.add_scratch(DType::uint8, {outputs, parts, routine.sinks.total_bytes()}))
             : KernelArgument{};
}

Cost cost_of_combining(const Routine& routine, std::int64_t outputs, std::int64_t parts) {
  const double totals = static_cast<double>(outputs) * static_cast<double>(parts);
  return {.bytes = totals * static_cast<double>(routine.sinks.total_bytes()), .operations = totals, .width = totals};
}

}  // namespace ricci
