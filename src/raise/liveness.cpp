#include "raise/liveness.hpp"

#include "check/boxes.hpp"

namespace ricci {
namespace {

bool replaces_all(TreeBuilder& builder, const Statement& statement) {
  const Program& program = builder.program;
  if (!program.exprs.is_true(statement.filter)) return false;
  if (statement.loops.empty()) return statement.subscripts.empty();
  const std::vector<IndexId> own = indices_of(statement.loops);
  const auto is_own = [&](ExprId id) {
    return all_of(program[id].free, [&](IndexId index) { return contains(own, index); });
  };
  if (!all_of(own, [&](IndexId index) { return program.exprs.is_true(builder.is_not_empty(index)); }) ||
      !all_of(statement.subscripts, is_own))
    return false;
  const auto box = box_written(program, builder.sizes, statement.subscripts, statement.loops);
  return box && holes_in(whole_box(builder.sizes.shape(statement.array)), {*box}, 1).empty();
}

Arrays read_by_header(const Program& program, const BlockHeader& header) {
  const Item empty = Control{header, {}};
  return arrays_read(program, {&empty, 1});
}

class Remover {
 public:
  Remover(TreeBuilder& builder, const Items& items, const Arrays& after)
      : builder_(builder), program_(builder.program), needed_(after) {
    while (add_needed(items, {})) {
    }
  }

  void run(Items& items, Arrays live) {
    for (std::size_t k = items.size(); k-- > 0;) {
      Control* const control = items[k].control();
      if (k > 0 && are_alternatives(items[k - 1], items[k])) {
        for (const std::size_t side : {k - 1, k}) run(items[side].control()->body, live);
        live = live_before(builder_, std::span(items).subspan(--k, 2), std::move(live));
        continue;
      }
      if (control) run(control->body, live_after_step(builder_, *control, live));
      if (control ? is_idle(*control) : is_dead(items, k, live)) {
        items.erase(items.begin() + static_cast<std::ptrdiff_t>(k));
      } else {
        live = live_before(builder_, {&items[k], 1}, std::move(live));
      }
    }
    std::erase_if(items, [](const Item& item) { return item.control() && is_idle(*item.control()); });
  }

 private:
  static bool is_idle(const Control& control) { return control.body.empty(); }

  /// What only feeds itself, as an unused count does, is not needed. Returns whether it has found more.
  bool add_needed(const Items& items, const Arrays& deciding) {
    const std::size_t before = needed_.size();
    for (auto item = items.rbegin(); item != items.rend(); ++item) {
      if (const Control* const control = item->control()) {
        Arrays inside = read_by_header(program_, *control);
        inside.insert(deciding.begin(), deciding.end());
        add_needed(control->body, inside);
      } else if (const Statement* statement = item->statement();
                 !counted_.contains(statement) && (needed_.contains(statement->array) || may_fail(*statement))) {
        counted_.insert(statement);
        needed_.merge(arrays_read(program_, {&*item, 1}));
        needed_.insert(deciding.begin(), deciding.end());
      }
    }
    return needed_.size() > before;
  }

  bool may_fail(const Statement& statement) {
    const auto [known, is_new] = fails_.try_emplace(&statement);
    if (is_new) known->second = builder_.may_fail(statement);
    return known->second;
  }

  bool is_dead(const Items& items, std::size_t position, const Arrays& live) {
    const Statement& statement = *items[position].statement();
    if (live.contains(statement.array) && needed_.contains(statement.array)) return false;
    return all_of(builder_.hazards_in(statement), [&](const Use& hazard) {
      return statement.loops.empty() && (is_met(items, position, hazard, 1) || is_met(items, position, hazard, -1));
    });
  }

  std::set<std::pair<ExprId, bool>> conditions_of(const Guards& guards) {
    std::set<std::pair<ExprId, bool>> conditions;
    for (const Guard& guard : guards) {
      for (const Guard& part : builder_.guards_of(guard.truth ? guard.condition : builder_.negation(guard.condition)))
        conditions.emplace(part.condition, part.truth);
    }
    return conditions;
  }

  /// Whether a statement in this direction evaluates the same, wherever this one does.
  bool is_met(const Items& items, std::size_t position, const Use& hazard, std::ptrdiff_t direction) {
    const auto conditions = conditions_of(hazard.guards);
    Arrays causes;
    for (const ExprId operand : program_[hazard.expr].operands) causes.merge(arrays_read(program_, operand));
    for (const auto& [condition, truth] : conditions) causes.merge(arrays_read(program_, condition));
    const auto meets_it = [&](const Use& use) {
      return use.expr == hazard.expr && use.within == hazard.within &&
             std::ranges::includes(conditions, conditions_of(use.guards));
    };
    for (std::size_t last = position, k = last + direction; k < items.size() && items[k].statement();
         last = k, k += direction) {
      const Statement& other = *items[k].statement();
      if (causes.contains(items[std::min(k, last)].statement()->array)) return false;
      if (all_of(other.loops, [&](Loop loop) { return program_.exprs.is_true(builder_.is_not_empty(loop.index)); }) &&
          any_of(builder_.hazards_in(other), meets_it))
        return true;
    }
    return false;
  }

  TreeBuilder& builder_;
  const Program& program_;
  Arrays needed_;
  std::set<const Statement*> counted_;
  std::map<const Statement*, bool> fails_;
};

}  // namespace

Arrays live_before(TreeBuilder& builder, std::span<const Item> items, Arrays after) {
  for (std::size_t k = items.size(); k-- > 0;) {
    const Control* const control = items[k].control();
    if (!control) {
      if (replaces_all(builder, *items[k].statement())) after.erase(items[k].statement()->array);
      after.merge(arrays_read(builder.program, {&items[k], 1}));
      continue;
    }
    Arrays inside = live_before(builder, control->body, after);
    if (k > 0 && are_alternatives(items[k - 1], items[k])) {
      after = live_before(builder, items[--k].control()->body, std::move(after));
    } else if (!control->is_branch && builder.exprs.is_true(builder.is_not_empty(control->index))) {
      after.clear();
    }
    after.merge(inside);
    after.merge(read_by_header(builder.program, *control));
  }
  return after;
}

Arrays live_after_step(TreeBuilder& builder, const Control& control, Arrays after) {
  if (control.is_branch) return after;
  after.merge(live_before(builder, control.body, {}));
  if (control.condition) after.insert(control.condition->array);
  return after;
}

void remove_dead(TreeBuilder& builder, Items& items, const Arrays& after) {
  Remover(builder, items, after).run(items, after);
}

}  // namespace ricci
