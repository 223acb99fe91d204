#include "raise/single_blocks.hpp"

#include <utility>

#include "classify/update.hpp"
#include "ir/dependence.hpp"
#include "raise/branches.hpp"
#include "raise/place.hpp"

namespace ricci {
namespace {

/// Each step of the outer loop has a turn for each step of each inner one. A statement between two shares one of
/// theirs.
Control coalesced(TreeBuilder& builder, Control outer) {
  Exprs& exprs = builder.exprs;
  std::int64_t turns = 0;
  for (const Item& item : outer.body) turns += item.control() ? builder.sizes.steps(item.control()->index).count : 0;
  if (turns == 0) return outer;
  const IndexId old = outer.index;
  const std::int64_t steps = saturating_product(std::array{builder.sizes.steps(old).count, turns});
  builder.reindex(outer, exprs.range_to(exprs.given(steps)), [&](ExprId step) {
    return builder.value_at(old, exprs.apply(Op::floor_divide, step, exprs.given(turns)));
  });
  builder.program.indices[outer.index].name.clear();
  const ExprId turn = exprs.apply(Op::modulo, exprs.index(outer.index), exprs.given(turns));
  Items body;
  std::int64_t first = 0;
  for (Item& item : outer.body) {
    Control* const inner = item.control();
    const std::int64_t end = first + (inner ? builder.sizes.steps(inner->index).count : 0);
    Items own = inner ? std::move(inner->body) : Items{std::move(item)};
    if (inner)
      substitute(builder.program, own,
                 {{inner->index, builder.value_at(inner->index, exprs.apply(Op::subtract, turn, exprs.given(first)))}});
    const ExprId is_due = inner ? builder.within({exprs.given(first), exprs.given(end), exprs.integer(1)}, turn)
                                : exprs.apply(Op::equal, turn, exprs.given(std::min(first, turns - 1)));
    change_statements(own, [&](Statement& statement) { builder.restrict(statement, is_due); });
    append(body, std::move(own));
    first = end;
  }
  outer.body = std::move(body);
  return outer;
}

/// Whether a gradient can undo it only one iteration at a time.
bool needs_steps(TreeBuilder& builder, const Statement& statement) {
  Program& program = builder.program;
  if (!is_inexact(program.arrays[statement.array].type) || !program.are_fixed(statement.loops)) return false;
  const UpdateKind kind = classify_update(program, statement, &builder.sizes).kind;
  const auto is_affine = [&](ExprId id) { return builder.sizes.affine(id).has_value(); };
  const auto has_affine_subscripts = [&](const Use& use) { return all_of(program[use.expr].operands, is_affine); };
  return kind >= UpdateKind::multiplies && !(kind == UpdateKind::recurs && all_of(statement.subscripts, is_affine) &&
                                             all_of(reads_elsewhere(program, statement), has_affine_subscripts));
}

}  // namespace

Control with_steps(TreeBuilder& builder, Control loop, std::int64_t steps) {
  Exprs& exprs = builder.exprs;
  const IndexId old = loop.index;
  builder.reindex(loop, exprs.range_to(exprs.given(steps)), [&](ExprId step) { return builder.value_at(old, step); });
  Guards guards;
  if (loop.condition) guards.push_back({builder.load(loop.condition->array, {}), true});
  if (!builder.program.is_fixed(old))
    guards.push_back({exprs.apply(Op::less, exprs.index(loop.index), builder.count_of(old)), true});
  loop.condition.reset();
  loop.body = builder.branch(builder.all_of(guards), std::move(loop.body));
  return loop;
}

Items as_single_blocks(TreeBuilder& builder, Items items) {
  items = as_filters(builder, std::move(items), true);
  for (Item& item : items) {
    if (Control* const control = item.control()) {
      control->runner = Runner::host;
      control->body = as_single_blocks(builder, std::move(control->body));
      *control = coalesced(builder, std::move(*control));
      for (Item& inner : std::exchange(control->body, {})) {
        const bool is_stepped = needs_steps(builder, *inner.statement());
        append(control->body,
               is_stepped ? as_single_blocks(builder, as_blocks(builder, *inner.statement())) : Items{inner});
      }
      *control = coalesced(builder, std::move(*control));
    } else {
      Statement fixed = *item.statement();
      if (!is_ragged_scatter(builder, fixed) && fix_ranges(builder, fixed)) item = std::move(fixed);
    }
  }
  return items;
}

}  // namespace ricci
