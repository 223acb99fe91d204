#include "raise/place.hpp"

#include <utility>

#include "classify/update.hpp"
#include "ir/dependence.hpp"
#include "ir/extremes.hpp"
#include "raise/jam.hpp"

namespace ricci {
namespace {

/// The most items that a launch for one of them could have.
std::int64_t widest(TreeBuilder& builder, std::span<const Item> items) {
  std::int64_t most = 1;
  for (const Item& item : items) {
    const Control* const control = item.control();
    if (!control) {
      most = std::max(most, builder.width_of(*item.statement(), true));
      continue;
    }
    const bool is_leaf = !control->condition && !has_blocks(control->body);
    const bool is_shared_out =
        builder.program.is_fixed(control->index) && (is_leaf || control->runner == Runner::threads);
    most = std::max(most, saturating_product(std::array{is_shared_out ? builder.sizes.steps(control->index).count : 1,
                                                        widest(builder, control->body)}));
  }
  return most;
}

/// Whether a value has not reached the range's stop.
ExprId is_before_stop(TreeBuilder& builder, const Range& range, ExprId value) {
  const bool rises = builder.sizes.integer(range.step) > 0;
  return builder.exprs.apply(Op::less, rises ? value : range.stop, rises ? range.stop : value);
}

/// A fixed range that takes the place of a formula's: the range, what its index stands for, and where it has a step.
struct Cover {
  Range range;
  std::function<ExprId(ExprId)> value;
  std::function<ExprId(ExprId)> has_step;
  std::string name;
};

std::optional<Cover> cover_of(TreeBuilder& builder, IndexId index) {
  Exprs& exprs = builder.exprs;
  const Index info = builder.program.indices[index];
  const auto most =
      builder.program.has_formula_range(index) ? most_count(builder.program, builder.sizes, info.range) : std::nullopt;
  if (!most) return std::nullopt;
  const std::int64_t step = builder.sizes.integer(info.range.step);
  const auto hull = bounds_of(builder.program, builder.sizes, exprs.index(index));
  if (hull && std::abs(step) == 1 && hull->high - hull->low < 2 * *most) {
    const Range range{exprs.given(step > 0 ? hull->low : hull->high),
                      exprs.given(step > 0 ? hull->high + 1 : hull->low - 1), info.range.step};
    return Cover{range, [](ExprId value) { return value; },
                 [&builder, info](ExprId value) { return builder.within(info.range, value); }, info.name};
  }
  const std::string offset = concat(info.name, " - (", to_string(builder.program, info.range.start), ")");
  return Cover{exprs.range_to(exprs.given(*most)),
               [&builder, index](ExprId position) { return builder.value_at(index, position); },
               [&builder, info, index](ExprId position) {
                 return builder.settled(is_before_stop(builder, info.range, builder.value_at(index, position)));
               },
               step == 1 ? offset : concat("(", offset, ") / ", step)};
}

class Placer {
 public:
  explicit Placer(TreeBuilder& builder) : builder_(builder), program_(builder.program) {}

  /// What the host runs around some items.
  struct Depth {
    std::size_t loops = 0;
    std::size_t conditions = 0;
    std::optional<IndexId> only_block{};  ///< if that is all, and has a fixed range
  };

  Items run(Items items, Depth depth) {
    Items made;
    for (Item& item : items)
      append(made, item.control() ? place(std::move(*item.control()), depth) : place(*item.statement(), depth));
    return made;
  }

 private:
  [[nodiscard]] bool is_known_per_step(const Statement& statement, Depth depth) const {
    return all_of(statement.loops, [&](const Loop& loop) {
      const Range& range = program_.indices[loop.index].range;
      return program_.has_formula_range(loop.index) && all_of(std::array{range.start, range.stop}, [&](ExprId bound) {
               return all_of(program_[bound].free, [&](IndexId index) { return index == depth.only_block; });
             });
    });
  }

  /// Later passes ask without the sizes, which `y[i * n + j]` needs.
  Statement noting_distinct_targets(Statement statement) {
    if (program_.are_formulas(statement.subscripts) &&
        any_of(statement.subscripts, [&](ExprId id) { return program_[id].free.size() > 1; })) {
      statement.must_not_collide =
          independent_indices(program_, statement, {}, &builder_.sizes).size() == statement.loops.size();
    }
    return statement;
  }

  Items place(Statement statement, Depth depth) {
    if (is_known_per_step(statement, depth)) return {noting_distinct_targets(std::move(statement))};
    if (is_ragged_scatter(builder_, statement)) return {statement};
    if (Statement fixed = statement; fix_ranges(builder_, fixed)) return {noting_distinct_targets(std::move(fixed))};
    const std::vector<IndexId> independent = independent_indices(program_, statement, {}, &builder_.sizes);
    const std::vector<Loop> loops = statement.loops;
    Items blocks = as_blocks(builder_, std::move(statement));
    Control* control = blocks.back().control();
    for (std::size_t k = 0; control && k < loops.size() && contains(independent, loops[k].index); ++k) {
      control->runner = Runner::threads;
      control = control->body.back().control();
    }
    blocks.back() = in_threads(std::move(*blocks.back().control()));
    return blocks;
  }

  /// Only blocks that are all of one another, from the outermost on, have a thread for each step.
  Control in_threads(Control control, bool may_share_out = true) {
    const bool is_shared_out = may_share_out && control.runner == Runner::threads && program_.is_fixed(control.index);
    control.runner = is_shared_out ? Runner::threads : Runner::thread;
    for (Item& item : control.body) {
      if (item.control()) item = in_threads(std::move(*item.control()), is_shared_out && control.body.size() == 1);
    }
    return control;
  }

  std::int64_t side_by_side(const Control& control) {
    if (control.runner != Runner::threads || !program_.is_fixed(control.index)) return 1;
    const Control* const inner = control.body.size() == 1 ? control.body[0].control() : nullptr;
    return saturating_product(std::array{builder_.sizes.steps(control.index).count, inner ? side_by_side(*inner) : 1});
  }

  /// The steps that the range lacks do nothing.
  bool fix_range(Control& control) {
    if (program_.is_fixed(control.index)) return true;
    const auto cover = cover_of(builder_, control.index);
    if (!cover) return false;
    builder_.reindex(control, cover->range, cover->value);
    program_.indices[control.index].name = cover->name;
    control.body = builder_.branch(cover->has_step(builder_.exprs.index(control.index)), std::move(control.body));
    return true;
  }

  /// A range from data, as a `while` with a counter.
  Items count_on_device(Control control) {
    Exprs& exprs = builder_.exprs;
    const Statement like = first_statement(control.body);
    const Index info = program_.indices[control.index];
    const ArrayId counter = builder_.add_scalar(info.name, DType::int64);
    const ArrayId goes_on = builder_.add_scalar("go on", DType::boolean);
    const ExprId value = builder_.load(counter, {});
    ExprId has_step = is_before_stop(builder_, info.range, value);
    if (control.condition) has_step = exprs.both(builder_.load(control.condition->array, {}), has_step);
    builder_.reindex(control, exprs.range_to(exprs.integer(endless)), [&](ExprId /*step*/) { return value; });
    program_.indices[control.index].name.clear();
    control.body.emplace_back(builder_.assignment(like, counter, {}, exprs.apply(Op::add, value, info.range.step)));
    control.body.emplace_back(builder_.assignment(like, goes_on, {}, has_step));
    control.condition = Flag{goes_on};
    return {builder_.assignment(like, counter, {}, info.range.start), builder_.assignment(like, goes_on, {}, has_step),
            std::move(control)};
  }

  Items place(Control control, Depth depth) {
    if (control.runner == Runner::thread) return {in_threads(std::move(control))};
    const bool is_leaf = !has_blocks(control.body);
    const bool is_simple = is_leaf && !control.condition && program_.is_fixed(control.index);
    const bool is_in_order = control.runner != Runner::threads;
    const bool fits = depth.loops < most_host_loops && depth.conditions + 2 <= most_host_conditions;
    const Control* innermost = &control;
    while (side_by_side(*innermost) > 1 && innermost->body.size() == 1 && innermost->body[0].control() &&
           innermost->body[0].control()->runner == Runner::threads)
      innermost = innermost->body[0].control();
    const bool is_outermost_branch = control.is_branch && depth.loops == 0 && widest(builder_, control.body) > 1;
    const bool pays = is_outermost_branch || is_worth_launches(builder_, innermost->body, side_by_side(control));
    if (!(is_simple && is_in_order) && !(fits && builder_.tuning.plain == 0 && pays)) {
      if (!is_in_order) fix_range(control);
      jam(builder_, control);
      return {in_threads(std::move(control))};
    }

    control.runner = Runner::host;
    Items made = fix_range(control) ? Items{std::move(control)} : count_on_device(std::move(control));
    Control& own = *made.back().control();
    const bool is_alone = is_simple && depth.loops + depth.conditions == 0;
    const Items body = std::move(own.body);
    own.body = run(body, {depth.loops + (own.is_branch ? 0 : 1), depth.conditions + (own.condition ? 1 : 0),
                          is_alone ? std::optional(own.index) : std::nullopt});
    if (!is_simple || !has_blocks(own.body)) return made;
    // One of its statements has become blocks.
    own.body = body;
    if (!fits || !is_worth_launches(builder_, body, 1)) return {in_threads(std::move(own))};
    own.body = run(body, {depth.loops + 1, depth.conditions});
    return made;
  }

  TreeBuilder& builder_;
  Program& program_;
};

}  // namespace

bool is_worth_launches(TreeBuilder& builder, std::span<const Item> items, std::int64_t side_by_side) {
  return widest(builder, items) / builder.tuning.host_items >= side_by_side;
}

Items as_blocks(TreeBuilder& builder, Statement statement) {
  if (statement.loops.empty()) return {statement};
  const Loop loop = statement.loops[0];
  statement.loops.erase(statement.loops.begin());
  statement.must_not_collide = false;
  Items made;
  Range range = builder.program.indices[loop.index].range;
  range.start = builder.hold(statement, range.start, made);
  range.stop = builder.hold(statement, range.stop, made);
  const IndexId index =
      builder.program.add_twin(loop.index, loop.backward ? builder.exprs.reversed(range) : range, true);
  Substitution(builder.program, {{loop.index, builder.exprs.index(index)}})(statement);
  made.emplace_back(Control{{index}, as_blocks(builder, std::move(statement))});
  return made;
}

bool fix_ranges(TreeBuilder& builder, Statement& statement) {
  Program& program = builder.program;
  Guards guards;
  for (std::size_t k = 0; k < statement.loops.size(); ++k) {
    const Loop loop = statement.loops[k];
    if (program.is_fixed(loop.index)) continue;
    const auto cover = cover_of(builder, loop.index);
    if (!cover) return false;
    const IndexId index = program.add_twin(loop.index, cover->range, false);
    program.indices[index].name = cover->name;
    guards.push_back({cover->has_step(program.exprs.index(index)), true});
    Substitution inside(program, {{loop.index, cover->value(program.exprs.index(index))}});
    statement.loops[k].index = index;
    for (Loop& inner : std::span(statement.loops).subspan(k + 1))
      inner.index = inside.bind(inner.index, program.indices[inner.index].range);
    inside.change_parts(statement);
    statement.must_not_collide = false;
  }
  statement.filter = program.exprs.both(builder.all_of(guards), statement.filter);
  return true;
}

bool is_ragged_scatter(TreeBuilder& builder, const Statement& statement) {
  Program& program = builder.program;
  const auto is_fixed = [&](const Loop& loop) { return program.is_fixed(loop.index); };
  const auto by_data = [&](const Loop& loop) { return !program.has_formula_range(loop.index); };
  return !statement.loops.empty() && is_fixed(statement.loops[0]) && any_of(statement.loops, by_data) &&
         all_of(statement.loops,
                [&](const Loop& loop) { return !loop.backward && (is_fixed(loop) || by_data(loop)); }) &&
         !is_half(program.arrays[statement.array].type) &&
         (builder.regroups || !is_inexact(program[statement.value].type)) &&
         classify_update(program, statement).kind == UpdateKind::adds;
}

Items place(TreeBuilder& builder, Items items) { return Placer(builder).run(std::move(items), {}); }

}  // namespace ricci
