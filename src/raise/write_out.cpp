#include "raise/write_out.hpp"

#include "raise/propagate.hpp"

namespace ricci {
namespace {

/// Appends the items' statements to `made`.
bool write_out(TreeBuilder& builder, const Items& items, Items& made) {
  for (const Item& item : items) {
    const Control* const control = item.control();
    if (!control) {
      made.push_back(item);
      if (std::ssize(made) > builder.tuning.block_statements) return false;
      continue;
    }
    if (control->condition || !builder.program.is_fixed(control->index)) return false;
    const Steps steps = builder.sizes.steps(control->index);
    bool fits = steps.count <= budget::step_items;
    // An error names its step.
    for_each_statement(control->body, [&](const Statement& one) { fits = fits && !builder.may_fail(one); });
    for (std::int64_t k = 0; fits && k < steps.count; ++k) {
      Items step = control->body;
      substitute(builder.program, step, {{control->index, builder.exprs.integer(steps.at(k))}});
      fits = write_out(builder, step, made);
    }
    if (!fits) return false;
  }
  return true;
}

}  // namespace

bool write_out_inner_loops(TreeBuilder& builder, Control& loop) {
  Items made;
  if (loop.condition || loop.runner == Runner::threads || !builder.program.is_fixed(loop.index) ||
      builder.sizes.steps(loop.index).count < builder.tuning.stretched_steps || !has_blocks(loop.body) ||
      !write_out(builder, loop.body, made))
    return false;
  loop.body = propagate(builder, std::move(made), false);
  return true;
}

}  // namespace ricci
