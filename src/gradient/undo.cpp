#include "gradient/undo.hpp"

#include "gradient/transpose.hpp"
#include "gradient/updates.hpp"
#include "ir/dependence.hpp"

namespace ricci {
namespace {

/// One statement, with its loads recalled, and the statements that undo it.
class Undoing {
 public:
  Undoing(ProgramBuilder& builder, History& history, std::size_t position)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        history_(history),
        position_(position),
        written_(history.forward()[position]),
        update_(update_to_undo(builder, written_)),
        statement_(written_) {
    builder.span = written_.span;
    for (const Use& use : uses_in(program_, written_)) uses_[use.expr].push_back(use);
    if (update_.fold) statement_.value = update_.fold->item;
    recalling()(statement_);
    loops_ = indices_of(statement_.loops);
    note_known_values();
  }

  /// Whether the target's gradient is also that of its old values.
  [[nodiscard]] bool passes_through() const { return update_.kind == UpdateKind::adds; }

  /// The gradient of each iteration's value, given the array that holds the target's.
  Flow seed(ArrayId gradient) {
    Flow seed{{}, {}, loops_, {statement_.filter}, {}};
    if (update_.kind == UpdateKind::recurs) gradient = through_later_iterations(gradient);
    if (update_.kind == UpdateKind::overwrites || update_.kind == UpdateKind::competes) seed.guard.push_back(wins());
    seed.value = builder_.load(gradient, statement_.subscripts);
    return seed;
  }

  /// The flows to the old values of these arrays.
  std::vector<Flow> flows(const Flow& seed, const std::set<ArrayId>& arrays) {
    builder_.span = written_.span;
    Activity active(exprs_, [&](const Load& load) { return history_.is_old(load) && arrays.contains(load.array); });
    return flows_under(builder_, statement_.value, seed, active, known_, false);
  }

  /// Zeroes the gradient of the elements that the statement replaces.
  void clear(ArrayId gradient) {
    Statement zero = each_iteration(gradient, builder_.number(0, program_.arrays[gradient].type));
    if (update_.kind == UpdateKind::competes)
      zero.filter = builder_.all({zero.filter, exprs_.apply(Op::less_equal, exprs_.integer(0), winner_)});
    builder_.emit(zero);
  }

  /// The same as a flow, for a gradient that must not change.
  Flow rest_of(ArrayId gradient) {
    Flow rest = flow_of(builder_, gradient);
    if (passes_through()) return rest;
    const auto replaced =
        update_.kind == UpdateKind::competes ? std::nullopt : is_written_by(builder_, written_, rest.subscripts, false);
    if (replaced) {
      rest.guard = {exprs_.apply(Op::invert, *replaced)};
      return rest;
    }
    const ArrayId copy = total_of(builder_, written_.array, {rest}, true);
    clear(copy);
    return flow_of(builder_, copy);
  }

  /// Keeps a value for each step of the block.
  ExprId kept(ExprId value) {
    const IndexId step = builder_.step().value();
    std::vector<IndexId> loops = loops_;
    std::erase_if(loops, [&](IndexId index) { return !contains(exprs_[value].free, index); });
    std::vector shape = {builder_.sizes.steps(step).count};
    std::vector subscripts = {builder_.position_of(step)};
    for (const IndexId index : loops) {
      shape.push_back(builder_.most_values(index));
      subscripts.push_back(builder_.position_of(index));
    }
    const ArrayId array =
        builder_.add_array("each grad " + program_.arrays[written_.array].name, exprs_[value].type, shape);
    builder_.emit(builder_.statement(array, subscripts, builder_.safe(value), loops));
    return builder_.load(array, subscripts);
  }

 private:
  Rewrite recalling() {
    return changing_loads(program_, [this](ExprId load, ExprId made) { return recall(load, exprs_[made].operands); });
  }

  /// The load, at these subscripts.
  ExprId recall(ExprId id, const std::vector<ExprId>& operands) {
    const Expr& expr = exprs_[id];
    // The prover needs only the load; where it is used can only narrow what it reads.
    const std::vector<Use> uses = uses_.contains(id) ? uses_[id] : std::vector{Use{id, {}, {}}};
    const auto at = [&](bool after) { return history_.recall(position_, after, uses, operands); };
    if (update_.kind != UpdateKind::recurs || expr.as<Load>()->array != written_.array ||
        expr.operands == written_.subscripts)
      return history_.as_old(at(false));

    const bool is_overwritten = history_.has_values(written_.array, position_) && any_of(uses, [&](const Use& use) {
                                  Prover prover(program_, &builder_.sizes);
                                  const Claim late =
                                      comes_later(prover, program_, written_.loops) || agree_on(prover, written_.loops);
                                  return prover.possible(late && feeds(prover, program_, written_, use));
                                });
    const ExprId is_new = is_written_by(builder_, written_, operands, true).value();
    return exprs_.select(is_new, at(true), history_.as_old(at(!is_overwritten)));
  }

  /// The statement's own result, and reductions that would be computed again and again.
  void note_known_values() {
    const std::vector<Use> uses = uses_in(program_, statement_);
    for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
      const auto runs = [&](IndexId index) {
        return program_.is_fixed(index) && builder_.sizes.steps(index).count > 0;
      };
      if (!exprs_[use->expr].as<Reduce>() || !use->guards.empty() || !all_of(use->within, runs) ||
          !all_of(loops_, runs))
        continue;
      if (const auto stored = builder_.store(replacing(program_, known_)(use->expr))) known_[use->expr] = *stored;
    }
    const auto& forward = history_.forward();
    const bool is_last = std::none_of(forward.begin() + static_cast<std::ptrdiff_t>(position_) + 1, forward.end(),
                                      [&](const Statement& later) { return later.array == written_.array; });
    if (!is_last || written_.block || is_half(program_.arrays[written_.array].type) ||
        (update_.kind != UpdateKind::independent && update_.kind != UpdateKind::recurs))
      return;
    ExprId value = statement_.value;
    while (exprs_[value].as<Sequence>() || exprs_[value].as<Require>()) value = exprs_[value].operands.back();
    // What stands for a value may depend on no more indices than that does.
    const auto is_own = [&](IndexId index) { return contains(exprs_[value].free, index); };
    if (!all_of(statement_.subscripts, [&](ExprId id) { return all_of(exprs_[id].free, is_own); })) return;
    // Anything cheaper than a reduction is better computed again than makes its caller keep the result unchanged.
    if (update_.kind == UpdateKind::recurs || builder_.has_reduction(value))
      known_[value] = history_.recall_final(written_.array, statement_.subscripts);
  }

  /// The statement's loops, filter and subscripts, for another array.
  Statement each_iteration(ArrayId array, ExprId value) {
    Statement made = statement_;
    made.array = array;
    made.value = value;
    return made;
  }

  ArrayId like_target(const std::string& role, DType type) {
    return builder_.add_array(concat(role, " ", program_.arrays[written_.array].name), type,
                              builder_.sizes.shape(written_.array));
  }

  /// Whether an iteration's value is the one that its element keeps. Of equal extremes, that is the first.
  ExprId wins() {
    ExprId number = exprs_.integer(0);
    for (const Loop& loop : written_.loops) {
      const ExprId count = exprs_.given(builder_.most_values(loop.index));
      const ExprId position = builder_.position_of(loop.index);
      number = exprs_.apply(Op::add, exprs_.apply(Op::multiply, number, count),
                            loop.backward ? exprs_.apply(Op::subtract, count, position) : position);
    }
    const ArrayId winners = like_target("winner of", DType::int64);
    winner_ = builder_.load(winners, statement_.subscripts);
    if (update_.kind == UpdateKind::overwrites) {
      builder_.emit(each_iteration(winners, number));
      return exprs_.apply(Op::equal, winner_, number);
    }

    // A sum that is computed again need not have the same bits.
    ExprId item = statement_.value;
    if (builder_.has_reduction(item)) {
      std::vector<std::int64_t> shape;
      Statement each = statement_;
      each.subscripts.clear();
      for (const IndexId index : loops_) {
        shape.push_back(builder_.most_values(index));
        each.subscripts.push_back(builder_.position_of(index));
      }
      each.array = builder_.add_array("items", exprs_[item].type, shape);
      builder_.emit(each);
      item = builder_.load(each.array, each.subscripts);
    }
    const ArrayId extremes = like_target("extreme of", exprs_[item].type);
    const ExprId extreme = builder_.load(extremes, statement_.subscripts);
    const auto is_extreme = [&](ExprId value) {
      return exprs_.apply(Op::bit_or, exprs_.apply(Op::equal, value, extreme),
                          exprs_.apply(Op::bit_and, exprs_.apply(Op::isnan, value), exprs_.apply(Op::isnan, extreme)));
    };
    const ExprId old =
        recalling()(exprs_.make(Load{written_.array, written_.result}, exprs_[item].type, written_.subscripts));
    const ExprId never = exprs_.literal(highest(DType::int64), DType::int64);
    builder_.emit(each_iteration(extremes, old));
    builder_.emit(each_iteration(extremes, exprs_.apply(update_.fold.value().op, extreme, item)));
    builder_.emit(each_iteration(winners, exprs_.select(is_extreme(old), exprs_.integer(-1), never)));
    builder_.emit(
        each_iteration(winners, exprs_.apply(Op::min, winner_, exprs_.select(is_extreme(item), number, never))));
    return exprs_.apply(Op::equal, winner_, number);
  }

  /// The recurrence in the other direction: each element gathers from the later iterations that read it.
  ArrayId through_later_iterations(ArrayId gradient) {
    const ArrayId total = like_target("whole grad", computed(program_.arrays[written_.array].type));
    builder_.growing.insert(total);
    Activity active(exprs_, [&](const Load& load) { return !history_.is_old(load); });
    const Flow seed{{}, {}, loops_, {statement_.filter}, builder_.load(total, statement_.subscripts)};
    const std::vector<Flow> later = flows_under(builder_, statement_.value, seed, active, known_, true);

    Values twins;
    Statement back = builder_.statement(total, {}, {}, builder_.twins_of(loops_, twins));
    for (const ExprId subscript : statement_.subscripts)
      back.subscripts.push_back(builder_.substitute(subscript, twins));
    back.filter = builder_.substitute(statement_.filter, twins);
    back.value = builder_.load(gradient, back.subscripts);
    for (const Flow& flow : later)
      back.value = exprs_.apply(Op::add, back.value, received_by(builder_, flow, back.subscripts));
    const std::vector<IndexId> independent = independent_indices(program_, written_, {}, &builder_.sizes);
    for (std::size_t k = 0; k < loops_.size(); ++k)
      back.loops[k].backward = !written_.loops[k].backward && !contains(independent, loops_[k]);
    builder_.emit(back);
    builder_.growing.erase(total);
    return total;
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  History& history_;
  std::size_t position_;
  const Statement& written_;
  Update update_;
  Statement statement_;  ///< for a fold, its value is the item
  std::vector<IndexId> loops_;
  std::map<ExprId, std::vector<Use>> uses_;
  std::map<ExprId, ExprId> known_;
  ExprId winner_{};  ///< the number of the iteration whose value an element keeps, or -1 for its old value
};

void undo_statement(ProgramBuilder& builder, History& history, std::size_t position, const std::set<ArrayId>& active,
                    Gradients& gradients) {
  const ArrayId target = history.forward()[position].array;
  const std::vector<Flow> parts = std::exchange(gradients[target], {});
  if (parts.empty()) return;
  Undoing undoing(builder, history, position);
  const ArrayId gradient = total_of(builder, target, parts, false);
  const Flow seed = undoing.seed(gradient);
  if (active.contains(target)) gradients[target] = {undoing.rest_of(gradient)};
  for (Flow& flow : undoing.flows(seed, active)) gradients[flow.source.array].push_back(std::move(flow));
}

/// The steps, backwards, pass on only the gradients of the block's own targets. Each keeps its statements' seeds, so
/// that what flows to other arrays is found afterwards, for all steps at once.
void undo_block(ProgramBuilder& builder, History& history, std::size_t first, std::size_t end,
                const std::set<ArrayId>& active, Gradients& gradients) {
  const std::vector<Statement>& forward = history.forward();
  std::set<ArrayId> carried;
  std::set<ArrayId> others = active;
  for (std::size_t k = first; k < end; ++k) {
    if (others.erase(forward[k].array) != 0) carried.insert(forward[k].array);
  }
  if (all_of(carried, [&](ArrayId array) { return gradients[array].empty(); })) return;
  std::map<ArrayId, ArrayId> state;
  for (const ArrayId array : carried) state[array] = total_of(builder, array, gradients[array], true);

  const IndexId step = builder.program.blocks[forward[first].block.value()].index;
  std::deque<std::pair<Undoing, Flow>> undone;
  builder.open_block(step);
  for (std::size_t k = end; k-- > first;) {
    if (!carried.contains(forward[k].array)) continue;
    auto& [undoing, seed] = undone.emplace_back(Undoing(builder, history, k), Flow{});
    seed = undoing.seed(state[forward[k].array]);
    seed.value = undoing.kept(seed.value);
    if (seed.guard.size() > 1) seed.guard[1] = undoing.kept(seed.guard[1]);
    if (!undoing.passes_through()) undoing.clear(state[forward[k].array]);
    for (const Flow& flow : undoing.flows(seed, carried)) add_flow(builder, state[flow.source.array], flow);
  }
  builder.close_block();

  for (const auto& [array, gradient] : state) gradients[array] = {flow_of(builder, gradient)};
  for (auto& [undoing, seed] : undone) {
    seed.indices.insert(seed.indices.begin(), step);
    for (Flow& flow : undoing.flows(seed, others)) gradients[flow.source.array].push_back(std::move(flow));
  }
}

}  // namespace

std::vector<std::set<ArrayId>> active_arrays(const Program& program, const std::vector<Statement>& statements,
                                             std::set<ArrayId> wanted) {
  std::vector<std::set<ArrayId>> active;
  for (std::size_t first = 0, end = 1; first < statements.size(); first = end++) {
    const auto block = statements[first].block;
    while (block && end < statements.size() && statements[end].block == block) ++end;
    const std::set<ArrayId> before = wanted;
    for (std::size_t known = wanted.size() + 1; std::exchange(known, wanted.size()) != wanted.size();) {
      for (std::size_t k = first; k < end; ++k) {
        Activity changes(program.exprs, [&](const Load& load) { return wanted.contains(load.array); });
        if (changes(statements[k].value)) wanted.insert(statements[k].array);
      }
    }
    active.resize(end, block ? wanted : before);
  }
  active.push_back(std::move(wanted));
  return active;
}

void undo_all(ProgramBuilder& builder, History& history, const std::vector<std::set<ArrayId>>& active,
              Gradients& gradients) {
  const std::vector<Statement>& forward = history.forward();
  for (std::size_t end = forward.size(), first = end; end > 0; end = first) {
    for (--first; first > 0 && forward[first].block && forward[first - 1].block == forward[first].block;) --first;
    builder.span = forward[first].span;
    if (forward[first].block) {
      undo_block(builder, history, first, end, active[first], gradients);
    } else {
      undo_statement(builder, history, first, active[first], gradients);
    }
  }
}

}  // namespace ricci
