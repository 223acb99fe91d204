#include "raise/branches.hpp"

#include "raise/liveness.hpp"
#include "raise/propagate.hpp"
#include "raise/write_out.hpp"

namespace ricci {

Items as_filters(TreeBuilder& builder, Items items, bool through_blocks) {
  Items made;
  for (Item& item : items) {
    Control* const control = item.control();
    if (!control || !control->is_branch || (!through_blocks && has_loop_blocks(control->body))) {
      made.push_back(std::move(item));
      continue;
    }
    const auto [flag, truth] = control->condition.value();
    const ExprId condition = builder.all_of({{builder.load(flag, {}), truth}});
    Items body = as_filters(builder, std::move(control->body), through_blocks);
    change_statements(body, [&](Statement& statement) { builder.restrict(statement, condition); });
    append(made, std::move(body));
  }
  return made;
}

void convert_branches(TreeBuilder& builder, Control& loop, const Arrays& live, bool through_blocks) {
  if (loop.body.empty()) return;
  // Under a filter, a local would seem to keep its value from the step before.
  const Arrays at_end = live_after_step(builder, loop, live);
  const Arrays at_start = live_before(builder, loop.body, at_end);
  Items body;
  for (const ArrayId array : arrays_written(loop.body)) {
    if (builder.is_scalar(array) && !at_start.contains(array))
      body.emplace_back(builder.assignment(first_statement(loop.body), array, {},
                                           builder.number(0, builder.program.arrays[array].type)));
  }
  append(body, as_filters(builder, std::move(loop.body), through_blocks));
  const auto substitute_in = [&](Items items) {
    loop.body = propagate(builder, std::move(items), true);
    remove_dead(builder, loop.body, live_after_step(builder, loop, live));
  };
  substitute_in(std::move(body));
  if (write_out_lone_totals(builder, loop.body, at_end)) substitute_in(loop.body);
}

}  // namespace ricci
