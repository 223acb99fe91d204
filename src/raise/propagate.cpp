#include "raise/propagate.hpp"

#include <utility>

#include "ir/interruption.hpp"
#include "raise/simplify.hpp"

namespace ricci {
namespace {

/// How many nodes are evaluated, where each branch evaluates its own; or more than `budget::substituted_nodes`.
std::size_t evaluations(const Program& program, ExprId root) {
  Scopes<ExprId, bool> seen;
  std::size_t count = 0;
  const std::function<void(ExprId)> visit = [&](ExprId id) {
    const Expr& expr = program[id];
    if (expr.operands.empty() || seen.find(id) || ++count > budget::substituted_nodes) return;
    for (std::size_t k = 0; k < expr.operands.size(); ++k) {
      const std::size_t mark = seen.mark();
      visit(expr.operands[k]);
      if (expr.as<Select>() && k > 0) seen.leave(mark);
    }
    seen.remember(id, true);
  };
  visit(root);
  return count;
}

class Propagator {
 public:
  using Known = std::map<ArrayId, ExprId>;

  Propagator(TreeBuilder& builder, Known known, bool is_in_loop)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        known_(std::move(known)),
        is_in_loop_(is_in_loop) {}

  Items run(Items items) && {
    add(items);
    commit_all();
    return std::move(made_);
  }

 private:
  void add(Items& items) {
    std::map<ArrayId, std::size_t> readers;
    for (const Item& item : items) {
      for (const ArrayId array : arrays_read(program_, {&item, 1})) ++readers[array];
    }
    for (Item& item : items) {
      Interruptible::poll();
      for (const ArrayId array : arrays_read(program_, {&item, 1})) --readers[array];
      item.control() ? add(std::move(*item.control())) : add(*item.statement(), readers[item.statement()->array] > 1);
    }
  }

  Statement* pending(ArrayId array) {
    const auto found = std::ranges::find(pending_, array, &Statement::array);
    return found == pending_.end() ? nullptr : &*found;
  }

  /// `except` keeps its loads.
  Rewrite current_values(std::optional<ArrayId> except = std::nullopt) {
    return changing_loads(program_, [this, except](ExprId /*original*/, ExprId load) {
      const ArrayId array = program_[load].as<Load>()->array;
      if (array == except) return load;
      return pending(array) ? pending(array)->value : known_.contains(array) ? known_[array] : load;
    });
  }

  void commit_all() {
    commit([](const Statement& /*waiting*/) { return true; });
  }

  /// Emits those of the pending writes, after any others that read what they overwrite.
  void commit(const std::function<bool(const Statement&)>& is_due) {
    std::vector<Statement> due;
    const auto reads_one = [&](const Statement& reader, std::span<const Statement> writers) {
      if (writers.empty()) return false;
      const Arrays read = arrays_read(program_, reader.value);
      return any_of(writers, [&](const Statement& writer) {
        return writer.array != reader.array && read.contains(writer.array);
      });
    };
    for (bool grows = true; grows;) {
      const auto stays = [&](const Statement& one) { return !is_due(one) && !reads_one(one, due); };
      const auto rest = std::stable_partition(pending_.begin(), pending_.end(), stays);
      grows = rest != pending_.end();
      due.insert(due.end(), rest, pending_.end());
      pending_.erase(rest, pending_.end());
    }
    std::vector<Arrays> read;
    for (const Statement& statement : due) read.push_back(arrays_read(program_, statement.value));
    for (std::vector<bool> is_done(due.size()); contains(is_done, false);) {
      const auto is_free = [&](std::size_t k) {
        for (std::size_t other = 0; other < due.size(); ++other) {
          if (other != k && !is_done[other] && read[other].contains(due[k].array)) return false;
        }
        return true;
      };
      std::size_t next = 0;
      while (next < due.size() && (is_done[next] || !is_free(next))) ++next;
      if (next < due.size()) {
        if (due[next].value != builder_.old_value(due[next])) made_.emplace_back(due[next]);
        is_done[next] = true;
        continue;
      }
      for (next = 0; is_done[next] || read[next].empty();) ++next;
      due[next].value = builder_.hold(due[next], due[next].value, made_);
      read[next].clear();
    }
  }

  [[nodiscard]] bool is_cheap(ExprId value) const {
    return evaluations(program_, value) <= budget::cheap_nodes && !builder_.is_costly(value);
  }

  /// Commits the writes whose values must not move into the statement.
  void prepare_for(const Statement& statement) {
    Arrays repeated;
    for (const Use& use : pending_.empty() ? std::vector<Use>{} : uses_in(program_, statement)) {
      const Expr& expr = program_[use.expr];
      if (expr.as<Reduce>() || (expr.as<Load>() && !statement.loops.empty()))
        repeated.merge(arrays_read(program_, use.expr));
    }
    commit([&](const Statement& waiting) {
      return (repeated.contains(waiting.array) && !is_cheap(waiting.value)) ||
             (!statement.loops.empty() &&
              (waiting.array == statement.array || exprs_.reads(waiting.value, statement.array)));
    });
  }

  /// The statement in terms of what is in memory, and the conditions of its filter. None if it never runs.
  std::optional<std::pair<Statement, Guards>> updated(Statement statement) {
    // Each condition stays one, whatever its value is made of.
    Guards written = builder_.guards_of(std::exchange(statement.filter, program_.always));
    Rewrite current = current_values(statement.loops.empty() ? std::nullopt : std::optional(statement.array));
    Substitution twins(program_);
    for (Loop& loop : statement.loops) {
      const Range range = program_.indices[loop.index].range;
      const Range now{simplified(builder_, current(range.start)), simplified(builder_, current(range.stop)),
                      range.step};
      if (now != range || twins(now) != now) loop.index = twins.bind(loop.index, now);
      if (exprs_.is_false(builder_.is_not_empty(loop.index)) && &loop == statement.loops.data()) return std::nullopt;
    }
    Guards guards;
    const auto settle = [&](ExprId id) { return simplified(builder_, builder_.given(guards, twins(current(id)))); };
    for (const Guard& guard : written) {
      const ExprId condition = settle(guard.condition);
      const bool is_negated = program_[condition].is(Op::invert);
      if (const auto truth = decide(builder_, condition); !truth) {
        guards.push_back({is_negated ? builder_.negation(condition) : condition, guard.truth != is_negated});
      } else if (*truth != guard.truth) {
        if (guards.empty() && !program_.has_ragged_loop(statement)) return std::nullopt;
        guards.push_back({program_.always, false});
      }
    }
    statement.value = settle(statement.value);
    for (ExprId& subscript : statement.subscripts) subscript = settle(subscript);
    statement.filter = builder_.all_of(guards);
    drop_needless_wraps(builder_, statement);
    return std::pair(std::move(statement), std::move(guards));
  }

  /// `value` where the guards hold, and `old` elsewhere.
  ExprId under(std::span<const Guard> guards, ExprId value, ExprId old) {
    if (guards.empty()) return value;
    const auto [condition, truth] = guards[0];
    const ExprId chosen = under(guards.subspan(1), value, builder_.given(guards[0], old));
    const ExprId other = builder_.given(Guard{condition, !truth}, old);
    if (chosen == other && program_[chosen].as<Literal>()) return chosen;
    return truth ? exprs_.select(condition, chosen, other) : exprs_.select(condition, other, chosen);
  }

  void keep_faults(Statement statement) {
    if (!builder_.may_fail(statement)) return;
    statement.array = builder_.add_scalar("check", program_[statement.value].type);
    statement.subscripts.clear();
    statement.is_atomic = false;
    statement.value = exprs_.select(std::exchange(statement.filter, program_.always), statement.value,
                                    builder_.number(0, program_[statement.value].type));
    made_.emplace_back(std::move(statement));
  }

  void add(const Statement& written, bool has_several_readers) {
    prepare_for(written);
    auto made = updated(written);
    if (!made) return;
    const ArrayId array = written.array;
    if (builder_.is_scalar(array) && written.loops.empty() && !is_half(program_.arrays[array].type))
      return add_scalar(std::move(made->first), made->second, has_several_readers);

    const std::size_t before = made_.size();
    commit([&](const Statement& waiting) { return exprs_.reads(waiting.value, array); });
    if (intersect(arrays_written(std::span(made_).subspan(before)), arrays_read(program_, Items{made->first})))
      made = updated(written);
    known_.erase(array);
    if (made && !(is_in_loop_ && join(made->first, made->second))) made_.emplace_back(std::move(made->first));
  }

  void add_scalar(Statement statement, const Guards& guards, bool has_several_readers) {
    const ArrayId array = statement.array;
    const ExprId old = current_values()(builder_.old_value(statement));
    if (is_in_loop_) keep_faults(statement);
    statement.value = under(guards, statement.value, old);
    statement.filter = program_.always;
    const bool is_large = evaluations(program_, statement.value) > budget::substituted_nodes;
    known_.erase(array);
    if (program_[statement.value].formula && !is_large) known_[array] = statement.value;
    const bool is_due = !is_in_loop_ || is_large || (has_several_readers && builder_.has_reduction(statement.value));
    std::erase_if(pending_, [&](const Statement& waiting) { return waiting.array == array; });
    pending_.push_back(std::move(statement));
    if (is_due) commit([&](const Statement& waiting) { return waiting.array == array; });
  }

  /// Takes an earlier write to the same element along, if that can wait.
  bool join(const Statement& statement, const Guards& guards) {
    const ExprId old = builder_.old_value(statement);
    const auto reads_another = [&](const Expr& expr) {
      return expr.as<Load>() && expr.as<Load>()->array == statement.array && &expr != &program_[old];
    };
    const auto is_plain = [&](const Statement& one) {
      return one.loops.empty() &&
             !any_of(parts_of(program_, one), [&](ExprId id) { return exprs_.any_under(id, reads_another); });
    };
    Arrays written;
    for (std::size_t k = made_.size(); is_plain(statement) && k-- > 0 && made_[k].statement();) {
      const Statement earlier = *made_[k].statement();
      const Arrays read = arrays_read(program_, {&made_[k], 1});
      if (earlier.array != statement.array) {
        if (read.contains(statement.array) || written.size() > budget::readers) return false;
        written.insert(earlier.array);
        continue;
      }
      if (earlier.subscripts != statement.subscripts || !is_plain(earlier) || intersect(read, written)) return false;
      const auto is_shaped = shaped_.find({earlier.value, earlier.filter});
      const ExprId before =
          is_shaped != shaped_.end() ? earlier.value : under(builder_.guards_of(earlier.filter), earlier.value, old);
      Rewrite forwarded = replacing(program_, {{old, before}});
      Guards own = guards;
      for (Guard& guard : own) guard.condition = forwarded(guard.condition);
      const ExprId value = builder_.given(own, forwarded(statement.value));
      Statement both = statement;
      both.value = simplified(builder_, under(own, value, before));
      both.filter = under(own, program_.always,
                          is_shaped != shaped_.end()
                              ? earlier.filter
                              : under(builder_.guards_of(earlier.filter), program_.always, exprs_.boolean(false)));
      if (evaluations(program_, both.value) > budget::substituted_nodes) return false;
      shaped_.emplace(both.value, both.filter);
      Items later(made_.begin() + static_cast<std::ptrdiff_t>(k) + 1, made_.end());
      made_.erase(made_.begin() + static_cast<std::ptrdiff_t>(k), made_.end());
      keep_faults(earlier);
      append(made_, std::move(later));
      made_.emplace_back(std::move(both));
      return true;
    }
    return false;
  }

  /// With the values that are about to be written, if it means the same all through the block.
  ExprId steady_bound(ExprId bound, const Control& control) {
    const ExprId value = simplified(builder_, current_values()(bound));
    Arrays written = arrays_written(control.body);
    for (const Statement& waiting : pending_) written.insert(waiting.array);
    const bool is_steady = program_[value].formula ||
                           (!pending_.empty() && is_cheap(value) && !intersect(arrays_read(program_, value), written) &&
                            !builder_.may_fail(builder_.assignment(pending_[0], pending_[0].array, {}, value)));
    return is_steady ? value : bound;
  }

  void add(Control control) {
    const Range range = program_.indices[control.index].range;
    const Range now{steady_bound(range.start, control), steady_bound(range.stop, control), range.step};
    commit_all();
    if (now != range) builder_.reindex(control, now);
    if (exprs_.is_false(builder_.is_not_empty(control.index))) return;
    const Arrays written = arrays_written(control.body);
    if (const auto flag = control.condition; flag && known_.contains(flag->array)) {
      const auto truth = decide(builder_, known_[flag->array]);
      if (truth == !flag->truth) return;
      if (truth && control.is_branch) return add(control.body);
      if (truth && !written.contains(flag->array) && !program_.is_endless(control.index)) control.condition.reset();
    }
    Known inside = known_;
    std::erase_if(known_, [&](const auto& entry) { return written.contains(entry.first); });
    if (!control.is_branch) inside = known_;
    if (control.condition) inside[control.condition->array] = exprs_.boolean(control.condition->truth);
    control.body =
        Propagator(builder_, std::move(inside), is_in_loop_ || !control.is_branch).run(std::move(control.body));
    if (!control.body.empty()) made_.emplace_back(std::move(control));
  }

  TreeBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  Known known_;  ///< the single numbers that are formulas
  bool is_in_loop_;
  std::vector<Statement> pending_;              ///< writes to single numbers, in terms of what is in memory
  std::set<std::pair<ExprId, ExprId>> shaped_;  ///< the values and filters of joined writes, which branch alike
  Items made_;
};

}  // namespace

Items propagate(TreeBuilder& builder, Items items, bool is_in_loop) {
  return Propagator(builder, {}, is_in_loop).run(std::move(items));
}

}  // namespace ricci
