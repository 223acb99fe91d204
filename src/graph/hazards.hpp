#pragma once

#include "classify/region.hpp"
#include "ir/uses.hpp"
#include "plan/builder.hpp"

namespace ricci {

/// Something that a statement checks as it runs, with all that decides whether it fails.
struct Hazard {
  std::optional<ExprId> expr;  ///< none for the target
  std::vector<ExprId> causes;
  std::vector<Guard> guards;
};

[[nodiscard]] std::vector<Hazard> hazards_of(const PlanBuilder& builder, const Statement& statement,
                                             std::size_t position);

[[nodiscard]] bool can_fail(const PlanBuilder& builder, const Region& region);
/// Whether the region's faults can be found before it runs: none depends on what it writes.
[[nodiscard]] bool has_early_faults(const PlanBuilder& builder, const Region& region);

}  // namespace ricci
