#include "lower/partials.hpp"

namespace ricci {

std::int64_t total_bytes(const Routine& routine) {
  return routine.reducer == "scaled_prod" && routine.item_type == DType::complex128 ? 32 : 16;
}

KernelArgument add_partials(PlanBuilder& builder, const Routine& routine, std::int64_t outputs, std::int64_t parts) {
  return parts > 1 ? KernelArgument::address(builder.add_scratch(DType::uint8, {outputs, parts, total_bytes(routine)}))
                   : KernelArgument{};
}

Cost cost_of_combining(const Routine& routine, std::int64_t outputs, std::int64_t parts) {
  const double totals = static_cast<double>(outputs) * static_cast<double>(parts);
  return {.bytes = totals * static_cast<double>(total_bytes(routine)), .operations = totals, .width = totals};
}

}  // namespace ricci
