#include "gradient/gradient_builder.hpp"

#include "ir/tree.hpp"

namespace ricci {

std::int64_t GradientBuilder::most_values(IndexId index) {
  const Range range = program.indices[index].range;
  const std::vector<Loop> steps = loops_over(exprs[exprs.count(range)].free);
  std::int64_t most = 0;
  sizes.for_each_iteration(steps, [&] {
    most = std::max(most, sizes.steps(range).count);
    return true;
  });
  return most;
}

void GradientBuilder::emit(Statement statement) {
  statement.block = block_;
  if (block_) written_in_block_.insert(statement.array);
  statements.push_back(std::move(statement));
}

void GradientBuilder::fill(ArrayId array, const std::function<ExprId(const std::vector<ExprId>&)>& value_at) {
  const std::vector<IndexId> indices = add_indices(array);
  const ExprId value = exprs.convert(value_at(values_of(indices)), computed(program.arrays[array].type));
  emit(statement(array, values_of(indices), value, indices));
}

std::optional<ExprId> GradientBuilder::store(ExprId value) {
  if (const auto known = stored_.find(value); known != stored_.end()) return known->second;
  const std::set<ArrayId> read = arrays_read(program, value);
  std::vector<IndexId> indices = exprs[value].free;
  const bool inside = block_ && intersect(read, written_in_block_);
  if (intersect(read, growing) || !program.are_fixed(indices) || (inside && !has_reduction(value)) ||
      indices.size() > max_rank)
    return std::nullopt;
  if (inside) std::erase(indices, step());
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> each_step;
  std::vector<ExprId> subscripts;
  for (const IndexId index : indices) {
    shape.push_back(sizes.steps(index).count);
    if (!program.indices[index].steps_block) each_step.push_back(shape.back());
    subscripts.push_back(position_of(index));
  }
  if (saturating_product(each_step) > largest_size()) return std::nullopt;

  const ArrayId array = add_array(concat("part ", program.arrays.size()), exprs[value].type, shape);
  Statement made = statement(array, subscripts, value, indices);
  if (block_ && !inside) {
    statements.insert(statements.begin() + static_cast<std::ptrdiff_t>(block_start_++), std::move(made));
  } else {
    emit(std::move(made));
  }
  if (!inside) stored_[value] = load(array, subscripts);
  return load(array, subscripts);
}

void GradientBuilder::open_block(IndexId index) {
  block_ = program.blocks.size();
  program.blocks.push_back({{index}});
  block_start_ = statements.size();
  written_in_block_.clear();
}

std::optional<IndexId> GradientBuilder::step() const {
  return block_ ? std::optional(program.blocks[*block_].index) : std::nullopt;
}

}  // namespace ricci
