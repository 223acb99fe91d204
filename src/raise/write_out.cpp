#include "raise/write_out.hpp"

#include "classify/unroll.hpp"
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

bool write_out_lone_totals(TreeBuilder& builder, Items& body, const Arrays& live) {
  Program& program = builder.program;
  bool has_changed = false;
  for (Item& item : body) {
    Statement* const total = item.statement();
    const auto reads_it = [&](const Item& other) { return arrays_read(program, {&other, 1}).contains(total->array); };
    if (!total || !builder.is_scalar(total->array) || live.contains(total->array) ||
        !builder.has_reduction(total->value) || builder.width_of(*total, true) >= builder.tuning.reduce_items ||
        std::ranges::count_if(body, reads_it) != 1 || builder.may_fail(*total))
      continue;
    Unroller unroller(
        program, builder.sizes, [](ExprId load) { return load; },
        [&](ExprId /*reduction*/) { return builder.tuning.reduce_items; });
    const ExprId value = unroller(total->value);
    if (unroller.has_failed() || builder.has_reduction(value)) continue;
    total->value = value;
    has_changed = true;
  }
  return has_changed;
}

}  // namespace ricci
