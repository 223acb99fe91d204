#include "derive/matrix_states/chunk_builder.hpp"

namespace ricci::matrix_states {

ChunkBuilder::ChunkBuilder(Output& output, const MatrixState& matrix_state)
    : builder(output.builder),
      exprs(builder.exprs),
      state(matrix_state),
      time(exprs[state.frame->element[state.frame->time_axis]].free[0]),
      chunk(state.frame->chunk),
      place(state.frame->place),
      source(state.frame->source),
      sides{exprs[state.frame->element[state.axes[keys]]].free[0],
            exprs[state.frame->element[state.axes[values]]].free[0]},
      direction(state.is_backward ? -1 : 1),
      output_(output) {
  for (const ExprId subscript : state.frame->element) {
    for (const IndexId index : exprs[subscript].free) {
      if (index != time && !contains(sides, index)) rows.push_back(index);
    }
  }
}

std::vector<IndexId> ChunkBuilder::rows_and(const std::vector<IndexId>& more) const {
  std::vector<IndexId> indices = rows;
  indices.insert(indices.end(), more.begin(), more.end());
  return indices;
}

ExprId ChunkBuilder::first_of(IndexId index, std::int64_t way) {
  return way > 0 ? exprs.integer(0) : exprs.plus(builder.program.indices[index].range.stop, -1);
}

ExprId ChunkBuilder::position() {
  const ExprId length = builder.program.indices[place].range.stop;
  return exprs.apply(Op::add, exprs.apply(Op::multiply, exprs.index(chunk), length), exprs.index(place));
}

ExprId ChunkBuilder::at_place(ExprId value, ExprId padding) {
  const ExprId is_step = builder.settled(exprs.apply(Op::less, position(), exprs.given(state.steps())));
  return exprs.select(is_step, with(value, time, position()), padding);
}

ExprId ChunkBuilder::step_from(ExprId before) {
  return at_place(changing_loads(builder.program,
                                 [&](ExprId /*original*/, ExprId id) {
                                   return exprs[id].as<Load>()->array == state.table ? before : id;
                                 })(state.step),
                  before);
}

ExprId ChunkBuilder::sum(IndexId index, ExprId a, ExprId b) {
  return reduce_over(builder.program, Reducer::sum, {index}, exprs.apply(Op::multiply, a, b), builder.program.always,
                     state.span);
}

ExprId ChunkBuilder::array(std::string_view name, const std::vector<IndexId>& indices, DType type) {
  const std::vector<std::int64_t> shape = builder.sizes.counts(indices);
  builder.span = state.span;
  return builder.load(builder.add_array(concat(name, " of ", builder.program.arrays[state.table].name), type, shape),
                      builder.values_of(indices));
}

ExprId ChunkBuilder::line(std::string_view name, Side side) {
  const IndexId step = builder.add_index(builder.sizes.steps(chunk).count * builder.sizes.steps(place).count);
  return with(array(name, rows_and({step, sides[side]}), state.type), step, position());
}

Statement ChunkBuilder::assign(ExprId element, ExprId value, const std::vector<IndexId>& loops) const {
  Statement made = builder.statement(exprs[element].as<Load>()->array, exprs[element].operands, value, loops);
  made.is_safe = made.is_injective = true;
  return made;
}

std::vector<IndexId> ChunkBuilder::loops_of(ExprId element) const {
  std::vector<IndexId> loops;
  for (const ExprId subscript : exprs[element].operands)
    loops.insert(loops.end(), exprs[subscript].free.begin(), exprs[subscript].free.end());
  return loops;
}

ExprId ChunkBuilder::fill(ExprId element, ExprId value) {
  add(assign(element, value, loops_of(element)));
  return element;
}

Statement ChunkBuilder::recurrence(ExprId element, Loop along, ExprId first,
                                   const std::function<ExprId(ExprId)>& later) {
  const std::int64_t way = along.backward ? -1 : 1;
  const ExprId now = exprs.index(along.index);
  const ExprId edge = first_of(along.index, way);
  const ExprId is_later = along.backward ? exprs.apply(Op::less, now, edge) : exprs.apply(Op::less, edge, now);
  Statement made =
      assign(element, later(exprs.select(is_later, shifted(element, along.index, -way), first)), loops_of(element));
  *std::ranges::find(made.loops, along.index, &Loop::index) = along;
  return made;
}

ExprId ChunkBuilder::matrix(std::string_view name, Side side, ExprId value, DType type) {
  const std::tuple key(sides[side], value, type);
  if (output_.matrices.contains(key)) return output_.matrices[key];
  // A subscript that is no index keeps the planner from ordering the axes as the inputs have them.
  const IndexId only = builder.add_index(1);
  std::vector<IndexId> indices = rows_and({chunk, place, sides[side]});
  indices.insert(indices.begin(), only);
  return output_.matrices[key] = fill(with(array(name, indices, type), only, exprs.integer(0)), value);
}

ExprId ChunkBuilder::extreme(Reducer reducer, ExprId value) {
  const ExprId size = exprs.apply(Op::abs, value);
  if (exprs[size].free.empty()) return size;
  if (reducer == Reducer::max && output_.peaks.contains(size)) return output_.peaks[size];
  std::vector<IndexId> indices = rows_and({chunk, place, sides[keys], sides[values]});
  std::erase_if(indices, [&](IndexId index) { return !contains(exprs[size].free, index); });
  const ExprId made = store(reducer == Reducer::max ? "peak" : "trough", {},
                            reduce_over(builder.program, reducer, indices, size, builder.program.always, state.span));
  if (reducer == Reducer::max) output_.peaks[size] = made;
  return made;
}

void ChunkBuilder::add_branch(ExprId flag, Items body) {
  add(Control{{builder.add_index(1), Flag{exprs[flag].as<Load>()->array}, true}, std::move(body)});
}

Item ChunkBuilder::loop(IndexId index, std::int64_t way, Items body, Runner runner) {
  const Index info = builder.program.indices[index];
  const IndexId own = builder.add_index(info.name, way > 0 ? info.range : exprs.reversed(info.range));
  substitute(builder.program, body, {{index, exprs.index(own)}});
  return Control{{own, std::nullopt, false, runner}, std::move(body)};
}

Item ChunkBuilder::threads(const std::vector<IndexId>& indices, Items body) {
  for (auto index = indices.rbegin(); index != indices.rend(); ++index)
    body = {loop(*index, 1, std::move(body), Runner::threads)};
  return body[0];
}

}  // namespace ricci::matrix_states
