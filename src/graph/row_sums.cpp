#include "graph/row_sums.hpp"
#include "ir/substitute.hpp"

namespace ricci {
namespace {

/// The statement's loops, and then its reduction's.
std::vector<IndexId> indices_in(const Program& program, const Statement& statement) {
  std::vector<IndexId> indices;
  for (const Loop& loop : statement.loops) indices.push_back(loop.index);
  if (const auto* reduce = program[statement.value].as<Reduce>())
    indices.insert(indices.end(), reduce->indices.begin(), reduce->indices.end());
  return indices;
}

/// The plan owns such an array, so where it lies changes neither the bits nor what other arrays hold.
bool is_in_own_memory(const PlanBuilder& builder, const Statement& statement) {
  return builder.plan.buffers[builder.buffers[statement.array]].source != Buffer::Source::argument;
}

bool is_plain(const PlanBuilder& builder, std::size_t position) {
  const Statement& statement = builder.program.statements[position];
  return !statement.block && !builder.request.binding.can_fail[position] && is_in_own_memory(builder, statement) &&
         builder.request.binding.runs(builder.program, statement) &&
         builder.program.arrays[statement.array].type == DType::float32;
}

bool sums_rows_of(const PlanBuilder& builder, const Statement& sum, const Statement& scatter) {
  const Program& program = builder.program;
  const Expr& value = program[sum.value];
  const auto is_reduction = [](const Expr& expr) { return expr.as<Reduce>() != nullptr; };
  if (!value.as<Reduce>() || value.as<Reduce>()->reducer != Reducer::sum || value.as<Reduce>()->indices.size() > 1 ||
      program.is_in_order(*value.as<Reduce>()) || value.type != DType::float32 || !program.exprs.is_true(sum.filter) ||
      !program.exprs.is_true(value.operands[1]) || program.exprs.any_under(value.operands[0], is_reduction) ||
      reads(program, sum, sum.array) || !builder.offset_of(builder.buffers[sum.array], sum.subscripts))
    return false;
  const std::vector<IndexId> own = indices_in(program, sum);
  const std::vector<IndexId> other = indices_in(program, scatter);
  const auto are_alike = [&](IndexId a, IndexId b) {
    return program.is_fixed(a) && program.is_fixed(b) &&
           builder.request.sizes.steps(a) == builder.request.sizes.steps(b);
  };
  if (!std::equal(own.begin(), own.end(), other.begin(), other.end(), are_alike)) return false;
  const Expr& along = program[scatter.subscripts.back()];
  return is_part_of_warp(builder.count(own.back())) && along.as<IndexValue>() && along.free[0] == other.back();
}

bool may_move(const Program& program, std::size_t from, std::size_t to) {
  const Statement& moved = program.statements[from];
  for (std::size_t k = std::min(from, to); k <= std::max(from, to); ++k) {
    const Statement& passed = program.statements[k];
    if (k != from &&
        (passed.array == moved.array || reads(program, passed, moved.array) || reads(program, moved, passed.array)))
      return false;
  }
  return true;
}

}  // namespace

std::map<std::size_t, std::size_t> find_row_sums(const PlanBuilder& builder, const std::set<std::size_t>& skipped) {
  const std::vector<Form>& forms = builder.request.forms.forms;
  std::map<std::size_t, std::size_t> found;
  std::size_t settled = 0;
  for (std::size_t k = 0; builder.is_gpu() && k < forms.size(); ++k) {
    if (!std::holds_alternative<Scatter>(forms[k].kind) || !is_plain(builder, k)) continue;
    // Sums move only over statements that stay where they are.
    const std::size_t first = std::max(k - std::min(k, budget::sibling_distance), settled);
    for (std::size_t other = first; k >= settled && other < std::min(k + budget::sibling_distance, forms.size());
         ++other) {
      if (!skipped.contains(other) && std::holds_alternative<Pointwise>(forms[other].kind) &&
          is_plain(builder, other) &&
          sums_rows_of(builder, builder.program.statements[other], builder.program.statements[k]) &&
          may_move(builder.program, other, k)) {
        found[k] = other;
        settled = std::max(k, other) + 1;
      }
    }
  }
  return found;
}

RowSum in_terms_of(Program& program, const Statement& sum, const Statement& scatter) {
  const std::vector<IndexId> own = indices_in(program, sum);
  Values values;
  for (std::size_t k = 0; k < own.size(); ++k) values[own[k]] = program.exprs.index(scatter.loops[k].index);
  Substitution renamed(program, std::move(values));
  RowSum result{renamed(program[sum.value].operands[0]), {}};
  for (const ExprId subscript : sum.subscripts) result.subscripts.push_back(renamed(subscript));
  return result;
}

}  // namespace ricci
