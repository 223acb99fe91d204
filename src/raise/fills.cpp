#include "raise/fills.hpp"

#include "check/first_writes.hpp"
#include "raise/simplify.hpp"

namespace ricci {
namespace {

bool is_fill(TreeBuilder& builder, const Statement& statement) {
  const Program& program = builder.program;
  return !program.arrays[statement.array].argument && builder.writes_each_element(statement) &&
         !reads(program, statement, statement.array) && !builder.has_reduction_in(statement) &&
         !builder.may_fail(statement);
}

/// If the first item to use the array updates each element once, gives it the fill's number for the old value.
void forward(TreeBuilder& builder, const Statement& fill, std::span<Item> rest) {
  Program& program = builder.program;
  const auto first = std::ranges::find_if(rest, [&](const Item& item) {
    return arrays_written({&item, 1}).contains(fill.array) || arrays_read(program, {&item, 1}).contains(fill.array);
  });
  Statement* const update = first->statement();
  if (!update || update->array != fill.array || !program[fill.value].as<Literal>() ||
      is_half(program.arrays[fill.array].type) || !builder.writes_each_element(*update) ||
      program[fill.value].type != program[builder.old_value(*update)].type)
    return;
  update->value = simplified(builder, replacing(program, {{builder.old_value(*update), fill.value}})(update->value));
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
    if (!fill || !arrays_written(rest).contains(fill->array) || !is_fill(builder, *fill)) {
      made.push_back(items[k]);
      continue;
    }
    forward(builder, *fill, rest);
    const FirstWrites writes = first_writes(builder.program, builder.sizes, rest, fill->array);
    if (writes.early_read ||
        (writes.holes.size() > 1 && builder.sizes.element_count(fill->array) < builder.tuning.launch_bytes)) {
      made.push_back(items[k]);
      continue;
    }
    for (const Cuboid& hole : writes.holes) made.emplace_back(within(builder, *fill, hole));
  }
  return made;
}

}  // namespace ricci
