#include "raise/fills.hpp"

#include "check/first_writes.hpp"

namespace ricci {
namespace {

bool is_fill(TreeBuilder& builder, const Statement& statement) {
  const Program& program = builder.program;
  const std::vector<std::int64_t> shape = builder.sizes.shape(statement.array);
  const auto spans_axis = [&](const Loop& loop, std::int64_t extent) {
    return program.is_fixed(loop.index) && builder.sizes.steps(loop.index) == Steps{0, 1, extent};
  };
  return !program.arrays[statement.array].argument && program.exprs.is_true(statement.filter) &&
         statement.subscripts == builder.values_of(indices_of(statement.loops)) &&
         std::ranges::equal(statement.loops, shape, spans_axis) && !reads(program, statement, statement.array) &&
         !builder.has_reduction_in(statement) && !builder.may_fail(statement);
}

Statement within(TreeBuilder& builder, Statement fill, const Cuboid& box) {
  Exprs& exprs = builder.exprs;
  Substitution part(builder.program);
  for (std::size_t axis = 0; axis < box.size(); ++axis)
    fill.loops[axis].index = part.bind(fill.loops[axis].index,
                                       {exprs.given(box[axis].low), exprs.given(box[axis].high + 1), exprs.integer(1)});
  part.change_parts(fill);
  return fill;
}

}  // namespace

Items trim_fills(TreeBuilder& builder, Items items) {
  Items made;
  for (std::size_t k = 0; k < items.size(); ++k) {
    const Statement* const fill = items[k].statement();
    const auto rest = std::span(items).subspan(k + 1);
    const bool is_candidate = fill && arrays_written(rest).contains(fill->array) && is_fill(builder, *fill);
    const auto writes =
        is_candidate ? std::optional(first_writes(builder.program, builder.sizes, rest, fill->array)) : std::nullopt;
    if (!writes || writes->early_read ||
        (writes->holes.size() > 1 && builder.size_of(fill->array) < builder.tuning.launch_bytes)) {
      made.push_back(items[k]);
      continue;
    }
    for (const Cuboid& hole : writes->holes) made.emplace_back(within(builder, *fill, hole));
  }
  return made;
}

}  // namespace ricci
