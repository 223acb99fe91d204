#include "raise/tree_builder.hpp"

#include <utility>

#include "check/bind.hpp"
#include "ir/extremes.hpp"

namespace ricci {

std::int64_t TreeBuilder::width_of(const Statement& statement, bool with_reductions) {
  const auto product = [&](const std::vector<IndexId>& indices) {
    std::vector<std::int64_t> counts;
    for (const IndexId index : indices) {
      const Range& range = program.indices[index].range;
      counts.push_back(program.is_fixed(index) ? sizes.steps(index).count
                                               : most_count(program, sizes, range).value_or(1));
    }
    return saturating_product(counts);
  };
  std::int64_t items = 1;
  for (const Use& use : with_reductions ? uses_in(program, statement) : std::vector<Use>{})
    items = std::max(items, product(use.within));
  return saturating_product(std::array{items, product(indices_of(statement.loops))});
}

bool TreeBuilder::has_reduction_in(const Statement& statement) const {
  return any_of(parts_of(program, statement), [&](ExprId id) { return has_reduction(id); });
}

bool TreeBuilder::is_costly(ExprId value) const {
  return exprs.any_under(value, [](const Expr& expr) {
    return expr.as<Reduce>() || expr.as<Foreign>() || expr.as<Random>() || is_call(expr);
  });
}

bool TreeBuilder::writes_each_element(const Statement& statement) {
  const auto spans_axis = [&](const Loop& loop, std::int64_t extent) {
    return program.is_fixed(loop.index) && sizes.steps(loop.index) == Steps{0, 1, extent};
  };
  return exprs.is_true(statement.filter) && statement.subscripts == values_of(indices_of(statement.loops)) &&
         std::ranges::equal(statement.loops, sizes.shape(statement.array), spans_axis);
}

ArrayId TreeBuilder::add_scalar(std::string_view name, DType type) {
  return add_array(concat(name, " ", program.arrays.size()), type, {});
}

ExprId TreeBuilder::old_value(const Statement& statement) {
  return exprs.make(Load{statement.array, {}}, computed(program.arrays[statement.array].type), statement.subscripts,
                    statement.target_span);
}

std::optional<Fold> TreeBuilder::own_fold(const Statement& statement) {
  return exprs.reads(statement.value, statement.array) ? fold_of(program, statement, {old_value(statement)})
                                                       : std::nullopt;
}

Statement TreeBuilder::assignment(const Statement& like, ArrayId array, std::vector<ExprId> subscripts,
                                  ExprId value) const {
  return {.array = array,
          .subscripts = std::move(subscripts),
          .value = value,
          .filter = program.always,
          .span = like.span,
          .target_span = like.target_span,
          .turn = like.turn};
}

ExprId TreeBuilder::hold(const Statement& like, ExprId value, Items& items) {
  if (program[value].formula) return value;
  const ArrayId scalar = add_scalar("value", program[value].type);
  items.emplace_back(assignment(like, scalar, {}, value));
  return load(scalar, {});
}

Statement TreeBuilder::copy(const Statement& like, ArrayId to, std::vector<ExprId> to_prefix, ArrayId from,
                            std::vector<ExprId> from_prefix) {
  std::vector<Loop> loops;
  for (std::size_t axis = to_prefix.size(); axis < program.arrays[to].shape.size(); ++axis) {
    loops.push_back({add_index(sizes.extent(to, axis))});
    to_prefix.push_back(exprs.index(loops.back().index));
    from_prefix.push_back(to_prefix.back());
  }
  Statement made = assignment(like, to, std::move(to_prefix), load(from, std::move(from_prefix)));
  made.loops = std::move(loops);
  return made;
}

void TreeBuilder::reindex(Control& control, const Range& range, const std::function<ExprId(ExprId)>& value_of) {
  const IndexId old = std::exchange(control.index, program.add_twin(control.index, range, true));
  const ExprId value = exprs.index(control.index);
  ricci::substitute(program, control.body, {{old, value_of ? value_of(value) : value}});
}

Items TreeBuilder::branch(ExprId condition, Items body, Items otherwise) {
  if (body.empty() || exprs.is_true(condition)) return body;
  const Statement flag = assignment(first_statement(body), add_scalar("condition", DType::boolean), {}, condition);
  Items made{flag};
  for (const bool truth : {true, false}) {
    const IndexId once = program.indices.add({"", exprs.range_to(exprs.integer(1)), flag.span, true});
    if (Items& side = truth ? body : otherwise; !side.empty())
      made.emplace_back(Control{{once, Flag{flag.array, truth}, true}, std::move(side)});
  }
  return made;
}

void TreeBuilder::restrict(Statement& statement, ExprId condition) {
  if (exprs.is_true(condition)) return;
  // A range is evaluated before the filter.
  Rewrite bounds(program, [&](ExprId id) { return std::optional(program[id].formula ? id : only_if(condition, id)); });
  Substitution twins(program);
  for (Loop& loop : statement.loops) {
    const Range range = program.indices[loop.index].range;
    loop.index = twins.bind(loop.index, {bounds(range.start), bounds(range.stop), range.step});
  }
  twins.change_parts(statement);
  statement.filter = exprs.both(condition, statement.filter);
  statement.must_not_collide = false;
}

ExprId TreeBuilder::settled_count(const Range& range) {
  if (program[range.start].uniform() && program[range.stop].uniform()) return exprs.given(sizes.steps(range).count);
  if (sizes.integer(range.step) != 1) return exprs.count(range);
  return exprs.apply(Op::max, exprs.apply(Op::subtract, range.stop, range.start), exprs.integer(0));
}

ExprId TreeBuilder::is_not_empty(IndexId index) {
  if (program.is_fixed(index)) return exprs.boolean(sizes.steps(index).count > 0);
  return exprs.apply(Op::less, exprs.integer(0), count_of(index));
}

ExprId TreeBuilder::value_at(IndexId index, ExprId position) {
  const Range range = program.indices[index].range;
  return exprs.apply(Op::add, range.start, exprs.apply(Op::multiply, position, range.step));
}

ExprId TreeBuilder::negation(ExprId condition) {
  return program[condition].is(Op::invert) ? program[condition].operands[0] : exprs.apply(Op::invert, condition);
}

ExprId TreeBuilder::all_of(const Guards& guards) {
  ExprId result = program.always;
  for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard)
    result = exprs.both(guard->truth ? guard->condition : negation(guard->condition), result);
  return result;
}

Guards TreeBuilder::guards_of(ExprId filter) {
  Guards guards;
  while (!exprs.is_true(filter)) {
    const Expr& expr = program[filter];
    const bool goes_on = expr.as<Select>() && exprs.is_false(expr.operands[2]);
    const ExprId first = goes_on ? expr.operands[0] : filter;
    const bool truth = !program[first].is(Op::invert);
    guards.push_back({truth ? first : negation(first), truth});
    filter = goes_on ? expr.operands[1] : program.always;
  }
  return guards;
}

ExprId TreeBuilder::given(std::span<const Guard> guards, ExprId value) {
  std::map<ExprId, bool> truths;
  for (const Guard& guard : guards) {
    if (!program[guard.condition].as<Literal>()) truths.emplace(guard.condition, guard.truth);
  }
  if (truths.empty()) return value;
  const auto settled = [&](ExprId id) { return truths.contains(id) ? exprs.boolean(truths[id]) : id; };
  // What is older than a condition cannot hold it.
  const auto before = [&](ExprId id) {
    return id < truths.begin()->first || truths.contains(id) ? std::optional(settled(id)) : std::nullopt;
  };
  return Rewrite(program, before, [&](ExprId /*original*/, ExprId made) { return settled(made); })(value);
}

std::vector<Use> TreeBuilder::hazards_in(const Statement& statement) {
  std::vector<Use> uses = uses_in(program, statement);
  uses.push_back({old_value(statement), {{statement.filter, true}}, {}});
  std::erase_if(uses, [&](const Use& use) {
    const Expr& expr = program[use.expr];
    const auto* const load = expr.as<Load>();
    return load ? load->covered || !ricci::may_fail(program, sizes, {load->array, expr.operands, false, use})
                : !expr.as<Require>();
  });
  return uses;
}

const Statement& first_statement(std::span<const Item> items) {
  const auto found = std::ranges::find_if(items, [](const Item& item) { return !arrays_written({&item, 1}).empty(); });
  RICCI_ASSERT(found != items.end());
  return found->control() ? first_statement(found->control()->body) : *found->statement();
}

void rename(TreeBuilder& builder, std::span<Item> items, const std::map<ArrayId, ArrayId>& arrays) {
  const auto renamed = [&](ArrayId array) { return arrays.contains(array) ? arrays.at(array) : array; };
  Rewrite loads = changing_loads(builder.program, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = builder.program[id];
    return builder.exprs.make(Load{renamed(expr.as<Load>()->array), {}, expr.as<Load>()->covered}, expr.type,
                              expr.operands, expr.span);
  });
  rewrite(builder.program, items, loads);
  change_statements(items, [&](Statement& statement) { statement.array = renamed(statement.array); });
  const std::function<void(std::span<Item>)> rename_flags = [&](std::span<Item> body) {
    for (Item& item : body) {
      Control* const control = item.control();
      if (control && control->condition) control->condition->array = renamed(control->condition->array);
      if (control) rename_flags(control->body);
    }
  };
  rename_flags(items);
}

}  // namespace ricci
