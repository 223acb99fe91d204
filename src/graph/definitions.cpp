#include "graph/definitions.hpp"

#include "graph/races.hpp"
#include "ir/contents.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

/// The loop that an axis's subscript can be solved for.
std::optional<IndexId> loop_of_axis(const PlanBuilder& builder, const Statement& statement, std::size_t axis) {
  const auto form = builder.request.sizes.affine(statement.subscripts[axis]);
  if (!form || form->coefficients.size() != 1) return std::nullopt;
  const auto [index, coefficient] = *form->coefficients.begin();
  const bool is_own = contains(indices_of(statement.loops), index) && builder.program.is_fixed(index);
  return is_own && std::abs(coefficient) == 1 ? std::optional(index) : std::nullopt;
}

/// Whether the definition writes the element, and if so, what.
std::pair<ExprId, ExprId> solve(PlanBuilder& builder, const Statement& definition, const std::vector<ExprId>& element,
                                bool may_leave) {
  ProgramBuilder& terms = builder.terms;
  Exprs& exprs = terms.exprs;
  Values values;
  std::vector<ExprId> tests;
  std::vector<std::size_t> unsolved;
  for (std::size_t axis = 0; axis < element.size(); ++axis) {
    const auto index = loop_of_axis(builder, definition, axis);
    if (!index || values.contains(*index)) {
      unsolved.push_back(axis);
      continue;
    }
    const Affine form = terms.sizes.affine(definition.subscripts[axis]).value();
    // Any other index there cancels, as in (i + j) - i.
    Values zeros;
    for (const IndexId free : exprs[definition.subscripts[axis]].free) zeros[free] = exprs.integer(0);
    const ExprId base = substitute(terms.program, definition.subscripts[axis], zeros);
    values[*index] = form.coefficients.at(*index) > 0 ? exprs.apply(Op::subtract, element[axis], base)
                                                      : exprs.apply(Op::subtract, base, element[axis]);
    if (may_leave || builder.count(*index) < terms.sizes.extent(definition.array, axis))
      tests.push_back(terms.within(terms.program.indices[*index].range, values[*index]));
  }
  // A reduction stays the same node where its indices do.
  std::erase_if(values, [&](const auto& entry) { return entry.second == exprs.index(entry.first); });
  Substitution at = terms.substitution(std::move(values));
  for (const std::size_t axis : unsolved)
    tests.push_back(terms.settled(exprs.apply(Op::equal, element[axis], at(definition.subscripts[axis]))));
  tests.push_back(at(definition.filter));
  return {terms.all(tests), at(definition.value)};
}

/// A value that several branches read is evaluated ahead of them. Otherwise each would have its own copy, and a chain
/// of such statements would double at each link.
void evaluate_ahead(PlanBuilder& builder, Statement& reader, ArrayId array) {
  const Program& program = builder.program;
  std::map<ExprId, int> counts;
  for (const Use& use : uses_in(program, reader)) {
    const auto* const load = program[use.expr].as<Load>();
    if (load && load->array == array && use.within.empty()) ++counts[use.expr];
  }
  std::vector<ExprId> operands;
  for (const auto& [id, count] : counts) {
    if (count > 1 && builder.offset_of(array, program[id].operands)) operands.push_back(id);
  }
  operands.push_back(reader.value);
  reader.value = builder.program.exprs.make(Sequence{}, program[reader.value].type, operands);
}

}  // namespace

bool is_definition(const PlanBuilder& builder, const Statement& statement) {
  std::set<IndexId> solved;
  for (std::size_t axis = 0; axis < statement.subscripts.size(); ++axis) {
    if (!builder.program[statement.subscripts[axis]].formula) return false;
    if (const auto index = loop_of_axis(builder, statement, axis)) solved.insert(*index);
  }
  return solved.size() == statement.loops.size();
}

ExprId value_at(PlanBuilder& builder, std::span<const Statement> definitions, ExprId load, Surroundings around) {
  Exprs& exprs = builder.program.exprs;
  const Expr& expr = exprs[load];
  const ArrayId array = expr.as<Load>()->array;
  const DType stored = builder.buffer_of(array).type;
  const bool is_whole = all_of(definitions, [&](const Statement& one) { return exprs.is_true(one.filter); }) &&
                        writes_all(builder, definitions, array);
  const bool may_leave = around.may_leave && !expr.as<Load>()->covered;
  std::optional<ExprId> result;
  if (!is_whole || may_leave) result = is_whole || around.is_blank ? exprs.literal(false, expr.type) : load;
  for (const Statement& definition : definitions) {
    if (overlap_of(builder.request.sizes, definition.subscripts, expr.operands) == Overlap::apart) continue;
    const auto [writes, value] = solve(builder, definition, expr.operands, may_leave);
    const ExprId rounded = exprs.convert(value, stored);
    result = result ? exprs.select(writes, rounded, *result) : rounded;
  }
  return result.value_or(exprs.literal(false, expr.type));
}

void forward(PlanBuilder& builder, std::span<const Statement> definitions, std::span<Statement> readers,
             Surroundings around) {
  Program& program = builder.program;
  const ArrayId array = definitions[0].array;
  const bool is_pure =
      !any_of(definitions, [&](const Statement& definition) { return has_foreign(program.exprs, definition.value); });
  Rewrite rewrite = changing_loads(program, [&](ExprId /*original*/, ExprId id) {
    return program[id].as<Load>()->array == array ? value_at(builder, definitions, id, around) : id;
  });
  for (Statement& reader : readers) {
    if (!reads(program, reader, array)) continue;
    // Its subscripts were data, so nothing has refused a collision.
    if (any_of(reader.subscripts, [&](ExprId id) { return program.exprs.reads(id, array); }))
      reader.must_not_collide = false;
    if (is_pure) evaluate_ahead(builder, reader, array);
    rewrite(reader);
  }
}

}  // namespace ricci
