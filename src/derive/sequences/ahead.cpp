#include "derive/sequences/ahead.hpp"

namespace ricci::sequences {

ExprId Scratch::at(const std::vector<ExprId>& more) const {
  std::vector<ExprId> subscripts;
  for (const IndexId row : rows) subscripts.push_back(builder->position_of(row));
  for (const ExprId subscript : more) subscripts.push_back(builder->exprs.convert(subscript, DType::int64));
  return builder->load(array, std::move(subscripts));
}

std::vector<IndexId> Ahead::axes_of(const std::vector<ExprId>& values, std::optional<IndexId> but) const {
  std::set<IndexId> left;
  for (const ExprId value : values) left.insert(exprs[value].free.begin(), exprs[value].free.end());
  std::erase_if(left, [&](IndexId index) { return given_.contains(index) || index == but; });
  std::vector<IndexId> axes;
  const auto take = [&](IndexId index) {
    if (left.erase(index) > 0) axes.push_back(index);
  };
  for (const IndexId index : std::set(left)) {
    if (builder.program.indices[index].steps_block) take(index);
  }
  for (const Loop& loop : reader_.loops) take(loop.index);
  axes.insert(axes.end(), left.begin(), left.end());
  return axes;
}

bool Ahead::has_room(const std::vector<IndexId>& axes, std::int64_t each) const {
  if (axes.size() + 3 > max_rank || !builder.program.are_fixed(axes)) return false;
  const std::int64_t points = builder.sizes.points(axes);
  return points > 0 && saturating_product(std::array{points, each}) / budget::expansion <=
                           std::max(builder.largest_size(), budget::stored_elements);
}

Scratch Ahead::scratch(std::string name, DType type, const std::vector<IndexId>& rows,
                       const std::vector<std::int64_t>& more) {
  std::vector<std::int64_t> shape = builder.sizes.counts(rows);
  shape.insert(shape.end(), more.begin(), more.end());
  return {&builder, builder.add_array(std::move(name), type, shape), rows};
}

Statement Ahead::assignment(ExprId element, ExprId value, const std::vector<IndexId>& loops,
                            std::optional<ExprId> filter) const {
  const Expr& load = exprs[element];
  Statement made = builder.statement(load.as<Load>()->array, load.operands, exprs.convert(value, load.type), loops);
  made.filter = filter.value_or(made.filter);
  made.origin = reader_.origin;
  made.turn = reader_.turn;
  made.is_safe = true;
  return made;
}

void Ahead::add(Item item) const {
  if (Statement* const statement = item.statement()) Substitution{builder.program}(*statement);
  add_(std::move(item));
}

Control Ahead::block(std::int64_t steps, Runner runner) {
  const IndexId index = builder.add_index(steps);
  builder.program.indices[index].steps_block = true;
  return {{.index = index, .runner = runner}, {}};
}

ExprId Ahead::store(std::string name, ExprId value, const std::vector<IndexId>& axes) {
  const ExprId element = scratch(std::move(name), exprs[value].type, axes).at();
  assign(element, value, axes);
  return element;
}

}  // namespace ricci::sequences
