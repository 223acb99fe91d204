#pragma once

#include "plan/forms.hpp"
#include "plan/lowering.hpp"

// The parts of planning a statement whose iterations are independent.

namespace ricci {

/// A value for each point of the statement's loops, which are fixed, and where it goes.
struct Assignment {
  Statement statement;
  Stored target;
  bool speculative = false;  ///< see `Lowering`
  std::string_view purpose{};
};

void plan_assignment(Draft& draft, const Assignment& assignment);
void set_target(Nest& nest, const Lowering& lowering, const Assignment& assignment);
/// The indices of its loops, in order of the target's falling stride.
[[nodiscard]] std::vector<IndexId> outputs_by_stride(const Assignment& assignment);

/// Sums products in a cheaper order, and writes short reductions out item by item.
[[nodiscard]] Statement simplify(Draft& draft, Statement statement);

// Each returns whether it has planned the whole assignment. If not, it may have hoisted some reductions.

/// Matrix products that are worth a library call.
bool plan_products(Draft& draft, const Assignment& assignment);
/// Reductions over the same rows, and a map along them, as one kernel.
bool plan_rows(Draft& draft, const Assignment& assignment);
/// A reduction whose outputs share what it reads.
bool plan_tiles(Draft& draft, const Assignment& assignment, ExprId reduction);

/// If the map's tests of its indices have one answer away from its edges, lowers it with and without them.
bool lower_with_border(Draft& draft, Nest& nest, Lowering& lowering, const Statement& statement);

/// The product of their counts. None if a range is not fixed.
[[nodiscard]] std::optional<std::int64_t> fixed_count(const Draft& draft, const std::vector<IndexId>& indices);
/// Whether the reduction has at least `items`, and the call's options let it leave the plain loop.
[[nodiscard]] bool suits_tiles(const Draft& draft, const Expr& expr, std::int64_t items);
/// The same, and a skeleton may regroup it.
[[nodiscard]] bool suits_skeleton(const Draft& draft, const Expr& expr, std::int64_t items);
/// Whether a plain reducer must take the reduction's items in their order.
[[nodiscard]] bool needs_order(const Program& program, const Expr& reduction);
/// Whether it may run where a guard would have kept it from running.
[[nodiscard]] bool is_harmless(const Draft& draft, ExprId id);

/// What is stored ahead should not take much more memory than the program's own arrays.
[[nodiscard]] std::int64_t most_outputs(const Draft& draft);
[[nodiscard]] bool can_store(const Draft& draft, const std::vector<IndexId>& indices);
/// Dense scratch memory with an axis for each index.
Stored add_storage(Draft& draft, DType type, const std::vector<IndexId>& indices);
/// Plans a part of the statement's value into such memory.
Stored store_ahead(Draft& draft, const Statement& statement, ExprId id, DType type, const std::vector<IndexId>& indices,
                   bool speculative);

/// On a GPU, the reduction's one index, if it runs in fours along rows that data choose.
[[nodiscard]] std::optional<IndexId> index_of_gathered_rows(const Draft& draft, const Expr& reduction);

}  // namespace ricci
