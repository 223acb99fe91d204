#include "graph/races.hpp"

#include "graph/extents.hpp"
#include "graph/group.hpp"

namespace ricci {

Overlap overlap_of(Sizes& sizes, const std::vector<ExprId>& a, const std::vector<ExprId>& b) {
  Overlap overlap = Overlap::same;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    const auto one = sizes.affine(a[axis]);
    const auto other = sizes.affine(b[axis]);
    if (one && other && one->constant == other->constant && one->coefficients == other->coefficients) continue;
    const auto first = one ? sizes.interval(*one) : std::nullopt;
    const auto second = other ? sizes.interval(*other) : std::nullopt;
    if (first && second && (first->high < second->low || second->high < first->low)) return Overlap::apart;
    overlap = Overlap::unknown;
  }
  return overlap;
}

std::optional<std::set<ArrayId>> raced_arrays(PlanBuilder& builder, std::span<const Statement> nest) {
  const Program& program = builder.program;
  Sizes& sizes = builder.request.sizes;
  std::size_t depth = 0;
  std::map<ArrayId, std::vector<const Statement*>> writers;
  for (const Statement& statement : nest) {
    depth = std::max(depth, statement.loops.size());
    for (const Statement* other : writers[statement.array]) {
      if (overlap_of(sizes, other->subscripts, statement.subscripts) != Overlap::apart) return std::nullopt;
    }
    writers[statement.array].push_back(&statement);
  }
  std::set<ArrayId> raced;
  for (const ExprId id : loads_of(program, nest)) {
    const ArrayId array = builder.memory_of(program[id].as<Load>()->array);
    for (const Statement* writer : writers[array]) {
      const Overlap overlap = overlap_of(sizes, writer->subscripts, program[id].operands);
      // Several threads share the inner points of an outer one.
      if (overlap == Overlap::unknown || (overlap == Overlap::same && writer->loops.size() < depth))
        raced.insert(array);
    }
  }
  return raced;
}

std::optional<std::vector<Interval>> box_of(const PlanBuilder& builder, const Statement& statement) {
  Sizes& sizes = builder.request.sizes;
  const std::vector<IndexId> loops = indices_of(statement.loops);
  std::vector<Interval> box;
  std::set<IndexId> used;
  for (const ExprId subscript : statement.subscripts) {
    const auto form = sizes.affine(subscript);
    const auto reach = form ? sizes.interval(*form) : std::nullopt;
    if (!reach || form->coefficients.size() > 1) return std::nullopt;
    for (const auto& [index, coefficient] : form->coefficients) {
      if (!contains(loops, index) || !used.insert(index).second || std::abs(coefficient) != 1 ||
          std::abs(sizes.steps(index).step) != 1)
        return std::nullopt;
    }
    box.push_back(*reach);
  }
  return builder.program.exprs.is_true(statement.filter) ? std::optional(box) : std::nullopt;
}

bool writes_all(const PlanBuilder& builder, std::span<const Statement> nest, ArrayId array) {
  // No two of a nest's iterations write one element.
  std::int64_t count = 0;
  for (const Statement& statement : nest) count += statement.array == array ? iterations(builder, statement.loops) : 0;
  return count == builder.size(array);
}

bool overwrites(const PlanBuilder& builder, std::span<const Statement> nest, const Statement& earlier) {
  if (writes_all(builder, nest, earlier.array)) return true;
  const auto own = box_of(builder, earlier);
  const auto holds = [](const Interval& outer, const Interval& inner) {
    return outer.low <= inner.low && inner.high <= outer.high;
  };
  return own && any_of(nest, [&](const Statement& later) {
           const auto box = later.array == earlier.array ? box_of(builder, later) : std::nullopt;
           return box && std::ranges::equal(*box, *own, holds);
         });
}

}  // namespace ricci
