#pragma once

#include <map>
#include <optional>

#include "plan/plan.hpp"
#include "plan/rounding.hpp"

namespace ricci {

/// Where a value is, for every value of the indices that it depends on.
struct Stored {
  BufferId buffer{};
  Affine offset;
};

/// The index that the enclosing `Repeat` runs through.
struct Stepping {
  IndexId index{};
  Steps steps;
};

/// A plan as it is being made.
class PlanBuilder {
 public:
  /// `own` is the request's program, to whose expressions planning adds.
  PlanBuilder(const Request& given, Program& own) : request(given), program(own), tuning(given.tuning) {}

  [[nodiscard]] std::size_t position_of(const Statement& one) const { return &one - program.statements.data(); }

  [[nodiscard]] bool is_gpu() const { return request.target.is_gpu(); }
  [[nodiscard]] std::int64_t count(IndexId index) const { return request.binding.count(program, request.sizes, index); }
  [[nodiscard]] std::int64_t size(BufferId buffer) const { return saturating_product(plan.buffers[buffer].shape); }
  /// Whether the statement being planned has a site that is checked as it runs.
  [[nodiscard]] bool can_fail() const { return request.binding.can_fail[statement] && !is_checked; }

  /// The offset of an element that is always in bounds, if it is affine.
  [[nodiscard]] std::optional<Affine> offset_of(BufferId buffer, const std::vector<ExprId>& subscripts) const;

  /// Of a statement that this pass has made of the one being planned.
  void verify(const Statement& made, std::string_view pass) const;

  /// Dense memory.
  BufferId add_scratch(DType type, std::vector<std::int64_t> shape);

  void add(Launch launch, std::string_view purpose);
  void clear(BufferId scratch) { add_ahead(Clear{scratch}); }
  /// Adds a second launch of the last one's routine and arguments. One that seldom has work has no cost.
  Launch& add_finish(std::int64_t tasks, std::string_view purpose, const Cost& cost = {});
  Launch& last_launch();
  /// Raises the faults so far, unless they are deferred or the end of a block will.
  void await_faults();
  [[nodiscard]] bool waits_for_faults() const { return !request.deferred && !stepping && !plan.sites.empty(); }

  void begin_repeat(Stepping steps);
  void end_repeat();

  const Request& request;
  Program& program;
  const Tuning& tuning;
  Plan plan;
  Table<ArrayId, BufferId> buffers;  ///< where each array is now
  std::size_t statement = 0;
  bool is_checked = false;  ///< its faults are raised before any launch that is still to be planned can run
  /// A statement for the scatter being planned to take along, if it can. See row_sums.hpp.
  std::optional<std::size_t> row_sum;
  std::optional<Stepping> stepping;
  std::map<ExprId, Stored> hoisted;  ///< the reductions that launches of their own have computed

 private:
  /// Adds a step that records no fault, and so may run while the host has yet to learn of one.
  void add_ahead(Command step);

  std::size_t repeat_ = 0;
};

}  // namespace ricci
