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
  std::vector<ExprId> within;   ///< the reductions around it, outermost first
  std::vector<IndexId> probed;  ///< their indices, from the first probe's on
};

[[nodiscard]] std::vector<Hazard> hazards_of(const PlanBuilder& builder, const Statement& statement);

/// The statement's loops, and then those of the reductions around the hazard, up to the first probe.
[[nodiscard]] std::vector<Loop> loops_around(const Program& program, const Statement& statement, const Hazard& hazard);

/// Those on whose indices it depends whether the hazards fail. All must stand inside the same reductions.
[[nodiscard]] std::vector<Loop> deciding_loops(const Program& program, const Statement& statement,
                                               std::span<const Hazard> hazards);

[[nodiscard]] bool can_fail(const PlanBuilder& builder, const Region& region);
/// Without its checks, such a range could be endless.
[[nodiscard]] bool has_varying_ranges(const Program& program, const Region& region, bool may_probe = false);
/// Whether the region's faults can be found before it runs: none depends on what it writes. With `may_probe`,
/// the caller will drop its probes once they are checked.
[[nodiscard]] bool has_early_faults(const PlanBuilder& builder, const Region& region, bool may_probe = false);

}  // namespace ricci
