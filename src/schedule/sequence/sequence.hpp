#pragma once

#include "graph/reading.hpp"
#include "lower/lowering.hpp"

namespace ricci {

/// Plans statements that have shared reads or a shared search. Returns false, having planned nothing, if a pass since
/// has left them in no form that a skeleton takes.
bool plan_sequence(PlanBuilder& builder, std::span<const Statement> statements);

/// The nest of a sequence's launch: its rows, and one inner axis.
class SequenceNest {
 public:
  /// Without `has_items`, the inner axis is only a count.
  SequenceNest(PlanBuilder& builder, const Reading& reading, bool has_items = true);

  /// Adds `Body::take`. Returns how many outputs a row has, unless they are streamed.
  std::int64_t add_take();

  Nest nest;

 private:
  void take_output(const Statement& statement, std::int64_t outputs);
  void take_item(const Statement& statement);

  PlanBuilder& builder_;
  const Reading& reading_;
  Lowering lowering_;
};

// For the methods of these names. Those that stream leave each row's length in `lengths`, if it has a filter.
void plan_top_k(PlanBuilder& builder, const Reading& reading);
void plan_network(PlanBuilder& builder, const Reading& reading);
void plan_filter(PlanBuilder& builder, const Reading& reading, BufferId lengths);
/// Only the low `bits` of the keys tell them apart.
void plan_radix_sort(PlanBuilder& builder, const Reading& reading, std::optional<BufferId> lengths, int bits);
bool plan_search(PlanBuilder& builder, const Statement& statement, ExprId search);

}  // namespace ricci
