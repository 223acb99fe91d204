#include "raise/privates.hpp"

#include "check/first_writes.hpp"
#include "classify/update.hpp"
#include "ir/arithmetic.hpp"
#include "ir/extremes.hpp"
#include "raise/liveness.hpp"

namespace ricci {

Arrays privates_of(TreeBuilder& builder, const Control& loop, const Surroundings& around) {
  const Arrays exposed = live_before(builder, loop.body, {});
  const Arrays kept = live_before(builder, loop.body, around.live);
  Arrays privates = arrays_written(loop.body);
  std::erase_if(privates, [&](ArrayId array) {
    if (static_cast<std::size_t>(array) >= around.first_made) return false;
    if (builder.is_scalar(array)) return kept.contains(array);
    bool moves = false;
    for_each_statement(loop.body, [&](const Statement& statement) {
      moves = moves || (statement.array == array && any_of(statement.subscripts, [&](ExprId id) {
                          return contains(builder.program[id].free, loop.index);
                        }));
    });
    if (moves) return true;
    const FirstWrites writes = first_writes(builder.program, builder.sizes, loop.body, array);
    return (exposed.contains(array) && !writes.ignores_old_values()) ||
           (around.live.contains(array) && !writes.holes.empty());
  });
  return privates;
}

std::size_t take_totals_apart(TreeBuilder& builder, Control& loop, Totals which) {
  Program& program = builder.program;
  std::map<ArrayId, std::set<std::optional<Op>>> operations;
  Arrays chosen;
  for (const Touch& touch : touches_of(program, loop.body)) {
    if (!builder.is_scalar(touch.array)) continue;
    const bool is_own = touch.statement && touch.statement->array == touch.array;
    const auto fold = is_own ? builder.own_fold(*touch.statement) : std::nullopt;
    operations[touch.array].insert(fold ? std::optional(fold->op) : std::nullopt);
    if (which == Totals::all || !touch.around.empty()) chosen.insert(touch.array);
  }
  std::size_t count = 0;
  for (const ArrayId array : chosen) {
    const auto op = operations[array].size() == 1 ? *operations[array].begin() : std::nullopt;
    const DType type = computed(program.arrays[array].type);
    if (!op || !builder.may_reorder(*op, type)) continue;
    const ArrayId part = builder.add_scalar(program.arrays[array].name, type);
    rename(builder, loop.body, {{array, part}});
    const Statement like = first_statement(loop.body);
    loop.body.insert(loop.body.begin(),
                     builder.assignment(like, part, {}, program.exprs.literal(neutral(*op, type), type)));
    loop.body.emplace_back(
        builder.assignment(like, array, {}, program.exprs.apply(*op, builder.load(array, {}), builder.load(part, {}))));
    ++count;
  }
  return count;
}

std::optional<std::int64_t> Expansion::steps_for(TreeBuilder& builder, ArrayId array, IndexId loop) {
  const Program& program = builder.program;
  if (!program.has_formula_range(loop) || program.arrays[array].shape.size() == max_rank) return std::nullopt;
  const auto steps = program.is_fixed(loop) ? builder.sizes.steps(loop).count
                                            : most_count(program, builder.sizes, program.indices[loop].range);
  return steps && builder.can_afford(saturating_product(std::array{*steps, builder.sizes.element_count(array)}))
             ? steps
             : std::nullopt;
}

Expansion::Expansion(TreeBuilder& builder, ArrayId array, IndexId loop)
    : builder_(builder), array_(array), loop_(loop), position_(builder.position_of(loop)) {
  std::vector<std::int64_t> shape = builder.sizes.shape(array);
  shape.insert(shape.begin(), std::max<std::int64_t>(1, steps_for(builder, array, loop).value()));
  const ArrayInfo info = builder.program.arrays[array];
  expanded_ = builder.add_array(info.name, computed(info.type), shape);
}

ExprId Expansion::own_element(std::vector<ExprId> subscripts) const {
  subscripts.insert(subscripts.begin(), position_);
  return builder_.load(expanded_, std::move(subscripts));
}

namespace {

/// Passes each load of the array to `change`, with a function that makes the same load at a step of `expanded`.
void change_loads(TreeBuilder& builder, std::span<Item> items, ArrayId array, ArrayId expanded,
                  const std::function<ExprId(ExprId, const std::function<ExprId(ExprId)>&)>& change) {
  Rewrite changed = changing_loads(builder.program, [&](ExprId /*original*/, ExprId id) {
    const Expr& load = builder.program[id];
    if (load.as<Load>()->array != array) return id;
    return change(id, [&](ExprId step) {
      std::vector<ExprId> subscripts = load.operands;
      subscripts.insert(subscripts.begin(), step);
      return builder.exprs.make(Load{expanded, {}, load.as<Load>()->covered}, load.type, std::move(subscripts),
                                load.span);
    });
  });
  rewrite(builder.program, items, changed);
}

}  // namespace

void Expansion::replace_in(std::span<Item> items) const {
  change_loads(builder_, items, array_, expanded_, [&](ExprId /*load*/, const auto& at) { return at(position_); });
  write_in(items);
}

void Expansion::write_in(std::span<Item> items) const {
  change_statements(items, [&](Statement& statement) {
    if (statement.array != array_) return;
    statement.array = expanded_;
    statement.subscripts.insert(statement.subscripts.begin(), position_);
  });
}

void Expansion::read_earlier_in(std::span<Item> items, ArrayId first) const {
  Exprs& exprs = builder_.exprs;
  change_loads(builder_, items, array_, expanded_, [&](ExprId load, const auto& at) {
    const Expr& expr = exprs[load];
    const ExprId start = exprs.make(Load{first, {}, expr.as<Load>()->covered}, expr.type, expr.operands, expr.span);
    return exprs.select(exprs.apply(Op::less, exprs.integer(0), position_), at(exprs.plus(position_, -1)), start);
  });
}

Statement Expansion::copy_in(const Statement& like) const {
  return builder_.copy(like, array_, {}, expanded_, {position_});
}

Statement Expansion::copy_out(const Statement& like) const {
  return builder_.copy(like, expanded_, {position_}, array_, {});
}

Statement Expansion::restore(const Statement& like) const {
  Statement last = builder_.copy(like, array_, {}, expanded_, {builder_.exprs.plus(builder_.count_of(loop_), -1)});
  last.filter = builder_.is_not_empty(loop_);
  return last;
}

}  // namespace ricci
