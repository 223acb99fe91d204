// Which axes of two groups are the same.

#include "fuse/join.hpp"
#include "graph/extents.hpp"

namespace ricci {
namespace {

/// An array, an axis and a coefficient.
using AxisUse = std::tuple<ArrayId, std::size_t, std::int64_t>;

/// Where each of these indices is a subscript's only one: in the targets first.
std::vector<std::pair<AxisUse, IndexId>> axis_uses(const PlanBuilder& builder, const Group& group,
                                                   const std::vector<IndexId>& indices) {
  std::vector<std::pair<AxisUse, IndexId>> uses;
  const auto add = [&](ArrayId array, const std::vector<ExprId>& subscripts) {
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
      const auto form = builder.request.sizes.affine(subscripts[axis]);
      if (!form || form->coefficients.size() != 1) continue;
      const auto [index, coefficient] = *form->coefficients.begin();
      const std::pair<AxisUse, IndexId> use = {{array, axis, coefficient}, index};
      if (contains(indices, index) && !contains(uses, use)) uses.push_back(use);
    }
  };
  for (const Statement& statement : group.statements) add(statement.array, statement.subscripts);
  for (const ExprId id : loads_of(builder.program, group.statements))
    add(builder.program[id].as<Load>()->array, builder.program[id].operands);
  return uses;
}

std::vector<IndexId> loops_in(const Group& group) {
  std::vector<IndexId> loops;
  if (group.time) loops.push_back(group.time->index);
  for (const Statement& statement : group.statements) {
    for (const Loop& loop : statement.loops) {
      if (!contains(loops, loop.index)) loops.push_back(loop.index);
    }
  }
  return loops;
}

}  // namespace

std::map<IndexId, IndexId> match_loops(const PlanBuilder& builder, const Group& earlier, const Group& later,
                                       const std::vector<IndexId>& others) {
  const std::vector<IndexId> own = loops_in(earlier);
  const std::vector<IndexId> loops = loops_in(later);
  std::map<IndexId, IndexId> matched;
  std::set<IndexId> taken;
  const auto offer = [&](IndexId a, IndexId b) {
    if (!matched.contains(a) && !taken.contains(b) && run_alike(builder, {a}, {b})) matched[a] = *taken.insert(b).first;
  };
  const auto uses = axis_uses(builder, earlier, own);
  for (const auto* const indices : {&loops, &others}) {
    const auto theirs = axis_uses(builder, later, *indices);
    for (const auto& [place, a] : uses) {
      for (const auto& [other, b] : theirs) {
        if (place == other) offer(a, b);
      }
    }
  }
  for (const IndexId a : own) {
    for (const IndexId b : loops) offer(a, b);
  }
  return matched;
}

}  // namespace ricci
