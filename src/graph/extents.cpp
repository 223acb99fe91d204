#include "graph/extents.hpp"

#include "ir/uses.hpp"

namespace ricci {

std::int64_t iterations(const PlanBuilder& builder, const std::vector<Loop>& loops) {
  std::vector<std::int64_t> counts;
  for (const Loop& loop : loops) counts.push_back(builder.count(loop.index));
  return saturating_product(counts);
}

std::int64_t iterations(const PlanBuilder& builder, const std::vector<Row>& rows) {
  std::vector<Loop> loops;
  for (const Row& row : rows) loops.push_back({row[0]});
  return iterations(builder, loops);
}

bool has_plain_target(PlanBuilder& builder, const Statement& statement) {
  const std::vector<std::int64_t>& shape = builder.buffer_of(statement.array).shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!builder.request.sizes.always_within(statement.subscripts[axis], shape[axis])) return false;
  }
  return builder.program.are_fixed(statement.loops);
}

std::optional<std::int64_t> fixed_count(const PlanBuilder& builder, const std::vector<IndexId>& indices) {
  return builder.program.are_fixed(indices) ? std::optional(iterations(builder, loops_over(indices))) : std::nullopt;
}

bool run_alike(const PlanBuilder& builder, const std::vector<IndexId>& a, const std::vector<IndexId>& b) {
  return std::ranges::equal(a, b, [&](IndexId one, IndexId other) {
    return builder.program.is_fixed(one) && builder.program.is_fixed(other) &&
           builder.request.sizes.steps(one) == builder.request.sizes.steps(other);
  });
}

double work_of(const PlanBuilder& builder, const Statement& statement) {
  double items = 1;
  for (const Use& use : uses_in(builder.program, statement))
    items = std::max(items, static_cast<double>(fixed_count(builder, use.within).value_or(1)));
  return items * static_cast<double>(iterations(builder, statement.loops));
}

std::optional<double> mean_count(const PlanBuilder& builder, const Range& range) {
  Sizes& sizes = builder.request.sizes;
  const auto middle = [&](ExprId bound) -> std::optional<double> {
    const auto form = sizes.affine(bound);
    const auto values = form ? sizes.interval(*form) : std::nullopt;
    if (!values) return std::nullopt;
    return (static_cast<double>(values->low) + static_cast<double>(values->high)) / 2;
  };
  const auto start = middle(range.start);
  const auto stop = middle(range.stop);
  if (!start || !stop) return std::nullopt;
  return std::max(1.0, (*stop - *start) / static_cast<double>(sizes.integer(range.step)));
}

bool can_store(const PlanBuilder& builder, const std::vector<IndexId>& indices) {
  std::int64_t most = budget::stored_elements;
  for (const auto& shape : builder.request.binding.shapes) most = std::max(most, saturating_product(shape));
  const auto count = fixed_count(builder, indices);
  return count > 0 && *count <= most &&
         all_of(indices, [&](IndexId index) { return std::abs(builder.request.sizes.steps(index).step) == 1; });
}

}  // namespace ricci
