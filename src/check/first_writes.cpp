#include "check/first_writes.hpp"

#include "ir/dependence.hpp"

namespace ricci {
namespace {

/// Elements that have been written for sure, at each value of the loops.
struct Write {
  std::vector<ExprId> subscripts;
  std::vector<Loop> loops;  ///< that are over
  std::vector<const Statement*> statements;
};

class WriteFinder {
 public:
  WriteFinder(const Program& program, Sizes& sizes, std::span<const Item> items, ArrayId array)
      : program_(program),
        sizes_(sizes),
        items_(items),
        array_(array),
        touches_(touches_of(program, items)),
        whole_(whole_box(sizes.shape(array))) {
    for (const Touch& touch : touches_) {
      for (const Control* control : touch.around) bound_.insert(control->index);
    }
    std::erase_if(touches_, [&](const Touch& touch) { return touch.array != array; });
  }

  FirstWrites run() {
    FirstWrites found;
    if (contains(sizes_.shape(array_), 0)) return found;
    std::vector<Write> writes;
    follow(items_, writes);
    std::erase_if(writes, [&](const Write& write) { return !box_of(write); });
    found.holes = holes_in(whole_, boxes_of(writes), FirstWrites::most_holes + 1);
    if (found.holes.size() > FirstWrites::most_holes) found.holes = {whole_};
    for (const Touch* read : open_) {
      const auto is_late = [&](const Touch& write) {
        return write.writes &&
               any_of(writes, [&](const Write& own) { return contains(own.statements, write.statement); }) &&
               may_come_first(*read, write);
      };
      if (!found.open_read) found.open_read = program_[read->use.expr].span;
      if (!found.early_read && any_of(touches_, is_late)) found.early_read = program_[read->use.expr].span;
    }
    return found;
  }

 private:
  std::optional<Cuboid> box_of(const Write& write) {
    const auto is_over = [&](IndexId index) { return contains(indices_of(write.loops), index); };
    return all_of(write.subscripts, [&](ExprId id) { return all_of(program_[id].free, is_over); })
               ? box_written(program_, sizes_, write.subscripts, write.loops)
               : std::nullopt;
  }

  std::vector<Cuboid> boxes_of(const std::vector<Write>& writes) {
    std::vector<Cuboid> boxes;
    for (const Write& write : writes) {
      if (auto box = box_of(write)) boxes.push_back(std::move(*box));
    }
    return boxes;
  }

  /// Whether they are the same elements, up to the names of their loops.
  bool are_alike(const Write& a, const Write& b) {
    const auto same_steps = [&](Loop one, Loop other) { return sizes_.steps(one.index) == sizes_.steps(other.index); };
    const auto same_subscript = [&](ExprId one, ExprId other) {
      auto form = sizes_.affine(one);
      const auto wanted = sizes_.affine(other);
      if (!form || !wanted) return one == other;
      for (std::size_t k = 0; k < a.loops.size(); ++k) {
        if (auto term = form->coefficients.extract(a.loops[k].index))
          form->coefficients[b.loops[k].index] = term.mapped();
      }
      return form->constant == wanted->constant && form->coefficients == wanted->coefficients;
    };
    return std::ranges::equal(a.loops, b.loops, same_steps) &&
           std::ranges::equal(a.subscripts, b.subscripts, same_subscript);
  }

  bool is_written(const std::vector<ExprId>& subscripts, const std::vector<Write>& writes) {
    if (any_of(writes, [&](const Write& write) { return write.loops.empty() && write.subscripts == subscripts; }))
      return true;
    Cuboid reach = whole_;
    for (std::size_t axis = 0; axis < reach.size(); ++axis) {
      const auto form = sizes_.affine(subscripts[axis]);
      const Interval side = (form ? sizes_.interval(*form) : std::nullopt).value_or(reach[axis]);
      reach[axis] = {std::max(side.low, reach[axis].low), std::min(side.high, reach[axis].high)};
    }
    return holes_in(reach, boxes_of(writes), 1).empty();
  }

  void note_reads(const Statement* statement, const Control* control, const std::vector<Write>& writes) {
    for (const Touch& touch : touches_) {
      const bool is_own = statement
                              ? touch.statement == statement
                              : !touch.statement && (touch.around.empty() ? nullptr : touch.around.back()) == control;
      if (is_own && !touch.writes && !is_written(touch.subscripts, writes)) open_.push_back(&touch);
    }
  }

  void follow(const Statement& statement, std::vector<Write>& writes) {
    if (any_of(statement.loops,
               [&](Loop loop) { return program_.is_fixed(loop.index) && !sizes_.always_runs(loop.index); }))
      return;
    note_reads(&statement, nullptr, writes);
    if (statement.array == array_ && program_.exprs.is_true(statement.filter) &&
        program_.are_formulas(statement.subscripts) && sizes_.always_run(indices_of(statement.loops)) &&
        !is_written(statement.subscripts, writes))
      writes.push_back({statement.subscripts, statement.loops, {&statement}});
  }

  /// Those that each of its steps adds.
  std::vector<Write> added_by(const Control& control, std::vector<Write> writes) {
    const auto before = std::ssize(writes);
    if (program_.is_fixed(control.index) && !sizes_.always_runs(control.index)) return {};
    follow(control.body, writes, &control);
    return {writes.begin() + before, writes.end()};
  }

  void follow(std::span<const Item> items, std::vector<Write>& writes, const Control* around = nullptr) {
    for (std::size_t k = 0; k < items.size(); ++k) {
      const Control* const control = items[k].control();
      if (!control) {
        follow(*items[k].statement(), writes);
        continue;
      }
      const Range& range = program_.indices[control->index].range;
      if (program_.exprs.reads(range.start, array_) || program_.exprs.reads(range.stop, array_))
        note_reads(nullptr, around, writes);
      if (control->condition && control->condition->array == array_) note_reads(nullptr, control, writes);
      std::vector<Write> added = added_by(*control, writes);
      if (control->is_branch) {
        if (k + 1 < items.size() && are_alternatives(items[k], items[k + 1]))
          add_common(std::move(added), added_by(*items[++k].control(), writes), writes);
        continue;
      }
      for (Write& write : sizes_.always_runs(control->index) ? std::span(added) : std::span<Write>{}) {
        const bool moves =
            any_of(write.subscripts, [&](ExprId id) { return contains(program_[id].free, control->index); });
        if (moves) write.loops.insert(write.loops.begin(), {control->index});
        if (!moves || !control->condition) writes.push_back(std::move(write));
      }
    }
  }

  void add_common(std::vector<Write> then, const std::vector<Write>& otherwise, std::vector<Write>& writes) {
    for (Write& write : then) {
      const auto box = box_of(write);
      const bool is_covered = box && holes_in(*box, boxes_of(otherwise), 1).empty();
      const std::size_t own = write.statements.size();
      for (const Write& other : otherwise) {
        if (is_covered || are_alike(write, other)) append(write.statements, other.statements);
      }
      if (write.statements.size() > own) writes.push_back(std::move(write));
    }
  }

  /// Whether the read may be of an element that the write has yet to reach, or is about to.
  bool may_come_first(const Touch& read, const Touch& write) {
    std::vector<Loop> shared;
    for (std::size_t k = 0; k < std::min(read.around.size(), write.around.size()) && read.around[k] == write.around[k];
         ++k)
      shared.push_back({read.around[k]->index});
    const std::size_t depth = shared.size();
    const bool are_apart = depth < std::min(read.around.size(), write.around.size()) && read.around[depth]->is_branch &&
                           write.around[depth]->is_branch &&
                           read.around[depth]->condition.value().array == write.around[depth]->condition.value().array;
    if (read.statement == write.statement) append(shared, write.statement->loops);
    Prover prover(program_, &sizes_);
    prover.let_steps_differ();
    Claim late = comes_later(prover, program_, shared);
    if (&read < &write && !are_apart) late = std::move(late) || agree_on(prover, shared);
    return prover.possible(late && agree_on(prover, outer_loops({&read, &write})) && meet(prover, read, write));
  }

  /// The blocks around the items, as far as these depend on them.
  std::vector<Loop> outer_loops(std::array<const Touch*, 2> touches) {
    std::vector<Loop> loops;
    for (const Touch* touch : touches) {
      for (const ExprId subscript : touch->subscripts) {
        for (const IndexId index : program_[subscript].free) {
          if (program_.indices[index].steps_block && !bound_.contains(index)) loops.push_back({index});
        }
      }
    }
    return loops;
  }

  const Program& program_;
  Sizes& sizes_;
  std::span<const Item> items_;
  ArrayId array_;
  std::vector<Touch> touches_;
  Cuboid whole_;
  std::set<IndexId> bound_;
  std::vector<const Touch*> open_;
};

}  // namespace

FirstWrites first_writes(const Program& program, Sizes& sizes, std::span<const Item> items, ArrayId array) {
  return WriteFinder(program, sizes, items, array).run();
}

}  // namespace ricci
