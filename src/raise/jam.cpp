#include "raise/jam.hpp"

namespace ricci {
namespace {

/// Whether it is a few operations on single numbers, none of them slow.
bool is_short(TreeBuilder& builder, const Items& items) {
  std::size_t nodes = 0;
  bool is_plain = !has_loop_blocks(items);
  for_each_statement(items, [&](const Statement& statement) {
    is_plain = is_plain && statement.loops.empty() && builder.is_scalar(statement.array) &&
               !builder.is_costly(statement.value);
    builder.exprs.for_each_under(statement.value, [&](const Expr& /*node*/) { ++nodes; });
  });
  return is_plain && nodes <= budget::jammed_nodes;
}

}  // namespace

void jam(TreeBuilder& builder, Control& loop) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  const std::int64_t lanes = builder.tuning.jammed_steps;
  if (lanes < 2 || loop.runner != Runner::threads || !program.is_fixed(loop.index)) return;
  if (loop.body.size() == 1 && loop.body[0].control()) return jam(builder, *loop.body[0].control());
  const auto is_inner = [](const Item& item) { return item.control() && !item.control()->is_branch; };
  const auto position = static_cast<std::size_t>(std::ranges::find_if(loop.body, is_inner) - loop.body.begin());
  const std::int64_t count = builder.sizes.steps(loop.index).count;
  if (position == loop.body.size() || count < lanes * lanes) return;
  const Control& inner = *loop.body[position].control();
  bool suits =
      inner.condition && inner.condition->truth && program.is_fixed(inner.index) && is_short(builder, inner.body);
  for_each_statement(loop.body, [&](const Statement& statement) { suits = suits && !builder.may_fail(statement); });
  if (!suits) return;

  const Statement like = first_statement(loop.body);
  const IndexId group = program.add_twin(loop.index, exprs.range_to(exprs.given((count - 1) / lanes + 1)), true);
  const ArrayId goes_on = builder.add_scalar("go on", DType::boolean);
  Items before;
  Items steps;
  Items after;
  ExprId any_goes_on = exprs.boolean(false);
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    std::map<ArrayId, ArrayId> locals;
    for (const ArrayId array : arrays_written(loop.body)) {
      if (builder.is_scalar(array))
        locals[array] = builder.add_scalar(program.arrays[array].name, program.arrays[array].type);
    }
    const ExprId step = exprs.plus(exprs.apply(Op::multiply, exprs.index(group), exprs.integer(lanes)), lane);
    // A lane past the end does nothing, but its subscripts are still known to be in bounds.
    const ExprId last = exprs.given(count - 1);
    const bool is_whole = count % lanes == 0;
    const ExprId exists = is_whole ? program.always : exprs.apply(Op::less_equal, step, last);
    Items own = loop.body;
    rename(builder, own, locals);
    substitute(program, own,
               {{loop.index, builder.value_at(loop.index, is_whole ? step : exprs.apply(Op::min, step, last))}});
    Control& own_loop = *own[position].control();
    substitute(program, own_loop.body, {{own_loop.index, exprs.index(inner.index)}});
    const ArrayId flag = own_loop.condition.value().array;
    const auto split = own.begin() + static_cast<std::ptrdiff_t>(position);
    before.emplace_back(builder.assignment(like, flag, {}, exprs.boolean(false)));
    append(before, builder.branch(exists, {own.begin(), split}));
    append(steps, builder.branch(builder.load(flag, {}), std::move(own_loop.body)));
    append(after, builder.branch(exists, {split + 1, own.end()}));
    any_goes_on = exprs.apply(Op::bit_or, any_goes_on, builder.load(flag, {}));
  }
  steps.emplace_back(builder.assignment(like, goes_on, {}, any_goes_on));
  before.emplace_back(builder.assignment(like, goes_on, {}, any_goes_on));
  before.emplace_back(Control{{inner.index, Flag{goes_on}}, std::move(steps)});
  append(before, std::move(after));
  loop.index = group;
  loop.body = std::move(before);
}

}  // namespace ricci
