#include "ir/program_builder.hpp"

namespace ricci {

ProgramBuilder::ProgramBuilder(Program& target, Sizes& known) : program(target), exprs(target.exprs), sizes(known) {
  for (const ArrayId id : program.arrays.ids()) largest_ = std::max(largest_, sizes.element_count(id));
}

ArrayId ProgramBuilder::add_array(std::string name, DType type, const std::vector<std::int64_t>& shape) {
  ArrayInfo info{std::move(name), type, std::nullopt, {}, {}, span};
  if (shape.size() > max_rank)
    refuse(ErrorKind::value, concat("this needs an array with more than ", max_rank, " axes"), {span});
  for (const std::int64_t extent : shape) info.shape.push_back(exprs.given(extent));
  return program.arrays.add(std::move(info));
}

IndexId ProgramBuilder::add_index(std::string name, const Range& range) {
  return program.indices.add({std::move(name), range, span, false});
}

IndexId ProgramBuilder::add_index(std::int64_t count) { return add_index("e", exprs.range_to(exprs.given(count))); }

std::vector<IndexId> ProgramBuilder::add_indices(ArrayId array) {
  std::vector<IndexId> indices;
  for (const std::int64_t extent : sizes.shape(array)) {
    indices.push_back(add_index(extent));
    program.indices[indices.back()].name += concat(indices.size() - 1);
  }
  return indices;
}

ExprId ProgramBuilder::load(ArrayId array, std::vector<ExprId> subscripts) {
  return exprs.make(Load{array, {}}, computed(program.arrays[array].type), std::move(subscripts), span);
}

std::vector<ExprId> ProgramBuilder::values_of(const std::vector<IndexId>& indices) {
  std::vector<ExprId> values;
  for (const IndexId index : indices) values.push_back(exprs.index(index));
  return values;
}

std::vector<ExprId> ProgramBuilder::conditions_in(ExprId filter) const {
  std::vector<ExprId> found;
  for (std::vector pending = {filter}; !pending.empty();) {
    const ExprId id = pending.back();
    const Expr& test = exprs[id];
    pending.pop_back();
    if (test.is(Op::bit_and) || (test.as<Select>() && exprs.is_false(test.operands[2]))) {
      pending.insert(pending.end(), {test.operands[1], test.operands[0]});
    } else {
      found.push_back(id);
    }
  }
  return found;
}

ExprId ProgramBuilder::all(const std::vector<ExprId>& conditions) {
  ExprId result = program.always;
  for (const ExprId condition : conditions) {
    if (exprs.is_false(condition)) return condition;
    if (condition != result) result = exprs.both(result, condition);
  }
  return result;
}

ExprId ProgramBuilder::within(const Range& range, ExprId value) {
  const Expr& expr = exprs[value];
  if (expr.as<IndexValue>() && program.is_fixed(expr.free[0]) && exprs[range.start].uniform() &&
      exprs[range.stop].uniform() && sizes.steps(expr.free[0]) == sizes.steps(range))
    return program.always;
  const std::int64_t step = sizes.integer(range.step);
  const auto test = [&](Op op, ExprId a, ExprId b) {
    return settled(step > 0 ? exprs.apply(op, a, b) : exprs.apply(op, b, a));
  };
  const ExprId offset = exprs.apply(Op::modulo, exprs.apply(Op::subtract, value, range.start), range.step);
  return all({test(Op::less_equal, range.start, value), test(Op::less, value, range.stop),
              std::abs(step) == 1 ? program.always : exprs.apply(Op::equal, offset, exprs.integer(0))});
}

ExprId ProgramBuilder::in_bounds(ArrayId array, std::size_t axis, ExprId subscript) {
  return within(exprs.range_to(exprs.given(sizes.extent(array, axis))), subscript);
}

ExprId ProgramBuilder::in_bounds(ArrayId array, const std::vector<ExprId>& subscripts) {
  std::vector<ExprId> tests;
  for (std::size_t axis = 0; axis < program.arrays[array].shape.size(); ++axis)
    tests.push_back(in_bounds(array, axis, subscripts[axis]));
  return all(tests);
}

Presence ProgramBuilder::presence() {
  const auto is_inside = [this](ArrayId array, std::size_t axis, ExprId subscript) {
    return in_bounds(array, axis, subscript);
  };
  return {program, is_inside, true};
}

ExprId ProgramBuilder::safe(ExprId root) {
  const auto guard = [&](ExprId original, ExprId made) {
    const Expr& expr = exprs[made];
    if (exprs[original].as<Load>()) return only_if(in_bounds(expr.as<Load>()->array, expr.operands), made);
    return expr.as<Require>() ? only_if(expr.operands[0], expr.operands[1]) : made;
  };
  return Rewrite(
      program, [&](ExprId id) { return exprs[id].formula ? std::optional(id) : std::nullopt; }, guard)(root);
}

ExprId ProgramBuilder::position_of(IndexId index) {
  const Range range = program.indices[index].range;
  // A range of one value has a step of 1, as far as anything else can tell.
  const std::int64_t step = program.is_fixed(index) ? sizes.steps(range).step : sizes.integer(range.step);
  if (step == -1) return exprs.apply(Op::subtract, range.start, exprs.index(index));
  const ExprId offset = exprs.apply(Op::subtract, exprs.index(index), range.start);
  return step == 1 ? offset : exprs.apply(Op::floor_divide, offset, range.step);
}

ExprId ProgramBuilder::iteration_number(const std::vector<Loop>& loops) {
  ExprId number = exprs.integer(0);
  for (const Loop& loop : loops) {
    const Steps steps = sizes.steps(loop);
    const ExprId distance = exprs.apply(Op::subtract, exprs.index(loop.index), exprs.given(steps.start));
    number = exprs.apply(Op::add, exprs.apply(Op::multiply, number, exprs.given(steps.count)),
                         exprs.apply(Op::floor_divide, distance, exprs.given(steps.step)));
  }
  return number;
}

Values ProgramBuilder::in_iteration(const std::vector<Loop>& loops, ExprId number) {
  Values values;
  number = exprs.convert(number, DType::int64);
  for (std::size_t k = loops.size(); k-- > 0;) {
    const Steps steps = sizes.steps(loops[k]);
    const ExprId position = k == 0 ? number : exprs.apply(Op::modulo, number, exprs.given(steps.count));
    number = exprs.apply(Op::floor_divide, number, exprs.given(steps.count));
    values[loops[k].index] =
        exprs.apply(Op::add, exprs.given(steps.start), exprs.apply(Op::multiply, position, exprs.given(steps.step)));
  }
  return values;
}

bool ProgramBuilder::has_reduction(ExprId root) const {
  return exprs.any_under(root, [](const Expr& expr) { return expr.as<Reduce>() != nullptr; });
}

bool ProgramBuilder::covers_target(const Statement& statement) const {
  std::vector<IndexId> left = indices_of(statement.loops);
  for (std::size_t axis = 0; axis < statement.subscripts.size(); ++axis) {
    const auto* const value = exprs[statement.subscripts[axis]].as<IndexValue>();
    if (!value || std::erase(left, value->index) == 0 || !program.is_fixed(value->index) ||
        sizes.steps(value->index) != Steps{0, 1, sizes.extent(statement.array, axis)})
      return false;
  }
  return exprs.is_true(statement.filter);
}

ExprId ProgramBuilder::settled(ExprId id) {
  const auto truth = sizes.settle(exprs[id]);
  return truth ? exprs.boolean(*truth) : id;
}

Substitution ProgramBuilder::substitution(Values values, Substitution::Renames renames) {
  return Substitution(
      program, std::move(values), [this](ExprId id) { return settled(id); }, renames);
}

std::vector<IndexId> ProgramBuilder::twins_of(const std::vector<IndexId>& indices, Values& values) {
  std::vector<IndexId> twins;
  for (const IndexId index : indices) {
    const Index info = program.indices[index];
    twins.push_back(add_index(info.name, substitution(values)(info.range)));
    program.indices[twins.back()].is_searched = info.is_searched;
    values[index] = exprs.index(twins.back());
  }
  return twins;
}

Statement ProgramBuilder::statement(ArrayId array, std::vector<ExprId> subscripts, ExprId value,
                                    const std::vector<IndexId>& loops) const {
  return {array,        {},   {},  std::move(subscripts), value, program.always, loops_over(loops), false,
          std::nullopt, span, span};
}

}  // namespace ricci
