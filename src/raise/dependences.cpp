#include "raise/dependences.hpp"

#include "classify/update.hpp"
#include "ir/dependence.hpp"
#include "ir/interruption.hpp"
#include "raise/folds.hpp"

namespace ricci {

Dependences::Dependences(TreeBuilder& builder, const Control& loop, const Surroundings& around, const Arrays& privates)
    : builder_(builder),
      loop_(loop),
      around_(around),
      touches_(touches_of(builder.program, loop.body)),
      before_(loop.body.size(), std::vector<bool>(loop.body.size())),
      carried_(before_) {
  for (const ArrayId array : arrays_written(loop.body)) {
    std::vector<const Touch*> own;
    std::vector<const Touch*> writes;
    for (const Touch& touch : touches_) {
      if (touch.array == array) own.push_back(&touch);
      if (touch.array == array && touch.writes) writes.push_back(&touch);
    }
    const bool is_private = privates.contains(array);
    if (!is_private && writes.size() == 1 && writes[0]->around.empty() &&
        has_steady_target(builder.program, *writes[0]->statement, loop.index))
      states_[array] = writes[0]->item;
    const bool commute = !is_private && writes.size() > 1 && folds_commute(array);
    for (const Touch* first : own) {
      for (const Touch* second : first->writes ? own : writes) {
        if (!commute) {
          add_edges(*first, *second, is_private);
        } else if (!carried_[first->item][second->item]) {
          carried_[first->item][second->item] = may_follow(*first, *second, When::later_step);
        }
      }
    }
  }
}

void Dependences::add_edges(const Touch& first, const Touch& second, bool is_private) {
  const std::size_t from = first.item;
  const std::size_t to = second.item;
  // A reader of a state comes after all of its steps, and reads the value that it had.
  const bool is_kept = states_.contains(first.array) && !first.writes && from != to;
  if (!is_private && !(carried_[from][to] && (before_[from][to] || is_kept)) &&
      may_follow(first, second, When::later_step)) {
    carried_[from][to] = true;
    before_[from][to] = before_[from][to] || !is_kept;
  }
  if (is_kept) before_[to][from] = true;
  if (from < to && !is_kept && !before_[from][to])
    before_[from][to] = is_private || may_follow(first, second, When::same_step);
}

bool Dependences::may_follow(const Touch& first, const Touch& second, When when) const {
  if (first.subscripts.empty()) return true;
  Interruptible::poll();
  const Program& program = builder_.program;
  for (std::size_t axis = 0; when == When::later_step && around_.segments && axis < first.subscripts.size(); ++axis) {
    if (around_.segments->holds(program, first.subscripts[axis]) &&
        around_.segments->holds(program, second.subscripts[axis]))
      return false;
  }
  Prover prover(program, &builder_.sizes);
  prover.let_steps_differ();
  const Loop own{loop_.index};
  const Claim steps = when == When::same_step ? agree_on(prover, {own}) : comes_later(prover, program, own);
  return prover.possible(steps && meet(prover, first, second) && agree_on(prover, around_.outer));
}

/// Whether statements only fold items into the array, by one operation that takes them in any order.
bool Dependences::folds_commute(ArrayId array) const {
  std::set<Op> operations;
  for (const Touch& touch : touches_) {
    if (touch.array != array) continue;
    if (!touch.around.empty() || !touch.statement || touch.statement->array != array) return false;
    if (!touch.writes) continue;
    const auto fold = builder_.own_fold(*touch.statement);
    if (!fold) return false;
    operations.insert(fold->op);
  }
  const DType type = builder_.program.arrays[array].type;
  return operations.size() == 1 && builder_.may_reorder(*operations.begin(), type) && !is_half(type);
}

bool Dependences::sees_old_values(const Touch& read) const {
  return !any_of(touches_, [&](const Touch& write) {
    if (!write.writes || write.array != read.array) return false;
    const bool may_be_earlier = write.item < read.item ||
                                (write.item == read.item && (!write.around.empty() || !write.statement->loops.empty()));
    return may_follow(write, read, When::later_step) || (may_be_earlier && may_follow(write, read, When::same_step));
  });
}

bool Dependences::reads_ahead(const Touch& read) const {
  const auto overwrites = [&](const Touch& write) {
    return write.writes && write.array == read.array && write.item <= read.item &&
           may_follow(read, write, When::later_step);
  };
  return !read.writes && !read.subscripts.empty() && any_of(touches_, overwrites) && sees_old_values(read);
}

bool Dependences::is_carried(const Group& group) const {
  return any_of(group,
                [&](std::size_t from) { return any_of(group, [&](std::size_t to) { return carried_[from][to]; }); });
}

Dependences::Group Dependences::between(std::size_t one, std::size_t other) const {
  const auto reached = [&](bool forwards) {
    std::set<std::size_t> found = {one, other};
    for (Group pending = {one, other}; !pending.empty();) {
      const std::size_t from = pending.back();
      pending.pop_back();
      for (std::size_t to = 0; to < before_.size(); ++to) {
        if ((forwards ? before_[from][to] : before_[to][from]) && found.insert(to).second) pending.push_back(to);
      }
    }
    return found;
  };
  Group group;
  std::ranges::set_intersection(reached(true), reached(false), std::back_inserter(group));
  return group;
}

std::vector<Dependences::Group> Dependences::groups() const {
  const std::size_t count = before_.size();
  std::vector<std::vector<bool>> reaches = before_;
  for (std::size_t via = 0; via < count; ++via) {
    for (std::vector<bool>& row : reaches) {
      for (std::size_t to = 0; row[via] && to < count; ++to) row[to] = row[to] || reaches[via][to];
    }
  }
  std::vector<Group> groups;
  for (std::vector<bool> is_placed(count); contains(is_placed, false);) {
    const auto is_ready = [&](std::size_t item) {
      for (std::size_t other = 0; other < count; ++other) {
        if (!is_placed[other] && reaches[other][item] && !reaches[item][other]) return false;
      }
      return !is_placed[item];
    };
    std::size_t first = 0;
    while (!is_ready(first)) ++first;
    Group& group = groups.emplace_back();
    for (std::size_t item = 0; item < count; ++item) {
      if (item == first || (reaches[first][item] && reaches[item][first])) group.push_back(item);
    }
    for (const std::size_t item : group) is_placed[item] = true;
  }
  return groups;
}

}  // namespace ricci
