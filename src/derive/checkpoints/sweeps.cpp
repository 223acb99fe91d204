#include "derive/checkpoints/sweeps.hpp"

#include <utility>

#include "derive/checkpoints/parts.hpp"
#include "derive/fills.hpp"
#include "ir/dependence.hpp"

namespace ricci {
namespace {

/// The loop of a block of statements, or the one loop along which a statement's iterations depend on each other.
std::optional<Loop> serial_loop_of(ProgramBuilder& builder, const Item& item) {
  const Program& program = builder.program;
  std::optional<Loop> serial;
  if (const Control* const control = item.control()) {
    const bool is_nested = any_of(control->body, [](const Item& inner) { return inner.control(); });
    if (!is_nested && !control->condition) serial = {control->index};
  } else if (const Statement& statement = *item.statement(); !reads_elsewhere(program, statement).empty()) {
    const std::vector<IndexId> rows = independent_indices(program, statement, {}, &builder.sizes);
    const auto is_serial = [&](const Loop& loop) { return !contains(rows, loop.index); };
    const auto first = std::ranges::find_if(statement.loops, is_serial);
    if (first == statement.loops.end()) return std::nullopt;
    const std::vector<IndexId> inside = independent_indices(program, statement, {*first}, &builder.sizes);
    if (std::all_of(first + 1, statement.loops.end(),
                    [&](const Loop& loop) { return !is_serial(loop) || contains(inside, loop.index); }))
      serial = *first;
  }
  const bool is_dense = serial && program.is_fixed(serial->index) && std::abs(builder.sizes.steps(*serial).step) == 1;
  return is_dense ? serial : std::nullopt;
}

/// Puts each item before the sweeps, in them, or after them.
class SweepFinder {
 public:
  SweepFinder(ProgramBuilder& builder, const Items& items, std::int64_t steps, const SweepOptions& options)
      : builder_(builder), program_(builder.program), items_(items), options_(options), steps_(steps) {
    sweeps_.time = builder.add_index("t", builder.exprs.range_to(builder.exprs.given(steps)));
    std::set<ArrayId> needed;
    for (std::size_t k = items.size(); k-- > 0;) {
      loops_[k] = serial_loop_of(builder, items[k]);
      if (!is_reversal(k) && !intersect(arrays_written(item(k)), needed)) continue;
      feeds_reversal_.insert(k);
      needed.merge(arrays_read(program_, item(k)));
    }
  }

  std::optional<Sweeps> run() {
    for (std::size_t k = 0; k < items_.size(); ++k) place(k);
    if (!any_of(members_, [](const Member& one) { return one.is_reverse && one.part.is_serial; })) return std::nullopt;
    std::set<ArrayId> read_after = arrays_read(program_, sweeps_.after);
    read_after.insert(program_.results.begin(), program_.results.end());
    find_forward_sweep();
    keep_originals(read_after);
    drop_unread(read_after);
    for (Member& member : members_) (member.is_forward ? sweeps_.forward : sweeps_.reverse).push_back(member.part);
    return std::move(sweeps_);
  }

 private:
  struct Member {
    std::size_t position;
    SweepPart part;
    bool is_reverse;          ///< it needs what a step in reverse gives
    bool is_whole = true;     ///< it is all of its item
    bool is_forward = false;  ///< a forward step needs it
  };

  [[nodiscard]] std::span<const Item> item(std::size_t k) const { return {&items_[k], 1}; }
  [[nodiscard]] bool is_reversal(std::size_t k) const {
    const std::optional<Loop>& loop = loops_.at(k);
    return loop && program_.indices[loop->index].undoes;
  }
  static Items as_items(const SweepPart& part) { return {part.statements.begin(), part.statements.end()}; }

  void place(std::size_t k) {
    std::set<ArrayId> reads = arrays_read(program_, item(k));
    std::set<ArrayId> writes = arrays_written(item(k));
    const bool must_wait =
        intersect(reads, written_after_) || intersect(writes, touched_after_) || intersect(writes, touched_inside_);
    const bool is_reverse = intersect(reads, written_in_reverse_);
    if (!must_wait && add_member(k, is_reverse || is_reversal(k))) {
      touched_inside_.merge(reads);
    } else if (must_wait || is_reverse || (intersect(reads, written_inside_) && !feeds_reversal_.contains(k))) {
      add_after(items_[k]);
    } else {
      early_.push_back(k);
      if (const Statement* const statement = items_[k].statement()) maker_.offer_definition(*statement, k);
    }
  }

  void add_after(const Item& later) {
    for (const ArrayId array : arrays_written({&later, 1})) touched_after_.insert(*written_after_.insert(array).first);
    touched_after_.merge(arrays_read(program_, {&later, 1}));
    sweeps_.after.push_back(later);
  }

  bool add_member(std::size_t k, bool is_reverse) {
    const auto add = [&](const SweepPart& part, bool is_whole) {
      members_.push_back({k, part, is_reverse, is_whole});
      for (const Statement& statement : part.statements) {
        touched_inside_.insert(*written_inside_.insert(statement.array).first);
        if (is_reverse) written_in_reverse_.insert(statement.array);
      }
    };
    // State has its last value only after the sweep.
    if (any_of(arrays_read(program_, item(k)),
               [&](ArrayId array) { return written_in_reverse_.contains(array) && !sweeps_.tables.contains(array); }))
      return false;
    std::optional<SweepPart> part;
    if (const auto loop = loops_[k]) {
      if (builder_.sizes.steps(*loop).count == steps_ && (is_reversal(k) || (options_.retraces && !is_reverse)))
        part = maker_.steps_of(items_[k], *loop);
    } else if (const Statement* const statement = items_[k].statement()) {
      part = maker_.map_of(*statement, is_reverse);
      if (auto split = part || feeds_reversal_.contains(k) ? std::nullopt : maker_.sums_of(*statement)) {
        for (const SweepPart& sum : split->parts) add(sum, false);
        starts_.insert(starts_.end(), split->starts.begin(), split->starts.end());
        if (split->rest) add_after(*split->rest);
        touched_after_.insert(*written_after_.insert(statement->array).first);
        return true;
      }
    }
    if (part) add(*part, true);
    return part.has_value();
  }

  void find_forward_sweep() {
    std::set<ArrayId> needed;
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      const Items own = as_items(member->part);
      member->is_forward = !member->is_reverse && (member->part.is_serial || intersect(arrays_written(own), needed));
      if (member->is_forward) needed.merge(arrays_read(program_, own));
    }
  }

  /// A member whose values are wanted outside the sweeps, and that the reverse one cannot give in time, also runs where
  /// it stood. It then has arrays of its own.
  void keep_originals(const std::set<ArrayId>& read_after) {
    std::set<ArrayId> needed;
    std::map<std::size_t, Items> before;
    for (const std::size_t k : early_) {
      needed.merge(arrays_read(program_, item(k)));
      before[k] = {items_[k]};
    }
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      const std::set<ArrayId> writes = arrays_written(item(member->position));
      const bool is_wanted = intersect(writes, needed) || (member->is_forward && intersect(writes, read_after));
      for (const ArrayId array : arrays_read(program_, item(member->position))) {
        if (!sweeps_.tables.contains(array) && !writes.contains(array)) needed.insert(array);
      }
      if (member->is_reverse || !member->is_whole || !is_wanted) continue;
      needed.merge(arrays_read(program_, item(member->position)));
      Items& own = before[member->position];
      for (const ArrayId array : writes) give_own_array(array, *member, own);
      own.push_back(items_[member->position]);
    }
    for (auto& entry : before) std::ranges::move(entry.second, std::back_inserter(sweeps_.before));
    sweeps_.before.insert(sweeps_.before.end(), starts_.begin(), starts_.end());
  }

  void give_own_array(ArrayId array, Member& writer, Items& copies) {
    const ArrayInfo info = program_.arrays[array];
    const ArrayId own = options_.add_array(info.name, info.type, builder_.sizes.shape(array));
    const bool is_table = sweeps_.tables.contains(array);
    if (is_table) sweeps_.tables[own] = sweeps_.tables[array];
    Rewrite renamed = changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
      const Expr& load = program_[id];
      return load.as<Load>()->array != array
                 ? id
                 : builder_.exprs.make(Load{own, {}, load.as<Load>()->covered}, load.type, load.operands, load.span);
    });
    for (Member& member : is_table ? std::span(members_) : std::span(&writer, 1)) {
      for (Statement& statement : member.part.statements) {
        renamed(statement);
        if (statement.array == array) statement.array = own;
      }
    }
    if (is_table || !arrays_written(std::span(items_).first(writer.position)).contains(array)) return;
    const std::vector<IndexId> indices = builder_.add_indices(array);
    const std::vector<ExprId> element = builder_.values_of(indices);
    Statement copy = builder_.statement(own, element, builder_.load(array, element), indices);
    copy.origin = writer.part.statements[0].origin;
    copies.emplace_back(std::move(copy));
  }

  void drop_unread(const std::set<ArrayId>& read_after) {
    std::set<ArrayId> needed = arrays_read(program_, Items(sweeps_.row_sums.begin(), sweeps_.row_sums.end()));
    for (const Member& member : members_) {
      for (const Statement& statement : member.part.statements) {
        if (read_after.contains(statement.array)) needed.insert(*sweeps_.kept.insert(statement.array).first);
      }
    }
    for (auto member = members_.rbegin(); member != members_.rend(); ++member)
      keep_needed(program_, member->part.statements, needed);
    std::erase_if(members_, [](const Member& member) { return member.part.statements.empty(); });
  }

  ProgramBuilder& builder_;
  Program& program_;
  const Items& items_;
  const SweepOptions& options_;
  std::int64_t steps_;
  Sweeps sweeps_;
  PartMaker maker_{builder_, items_, sweeps_, options_};
  std::map<std::size_t, std::optional<Loop>> loops_;
  std::set<std::size_t> feeds_reversal_;
  std::vector<std::size_t> early_;
  std::vector<Member> members_;
  std::vector<Statement> starts_;  ///< of totals
  std::set<ArrayId> written_inside_;
  std::set<ArrayId> touched_inside_;
  std::set<ArrayId> written_in_reverse_;
  std::set<ArrayId> written_after_;
  std::set<ArrayId> touched_after_;
};

}  // namespace

std::optional<std::int64_t> Sweeps::lag_of(Sizes& sizes, const Expr& load) const {
  const StepTable& table = tables.at(load.as<Load>()->array);
  const auto form = sizes.affine(load.operands[table.axis]);
  if (!form || form->coefficients != std::map<IndexId, std::int64_t>{{time, table.pace}}) return std::nullopt;
  return (table.first - form->constant) * table.pace;
}

std::optional<std::pair<const Item*, Loop>> last_reversal(ProgramBuilder& builder, const Items& items,
                                                          const Tuning& tuning) {
  const auto undoes = [&](const Loop& loop) { return builder.program.indices[loop.index].undoes; };
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    if (item->control() ? !undoes({item->control()->index}) : !any_of(item->statement()->loops, undoes)) continue;
    const auto loop = serial_loop_of(builder, *item);
    if (loop && undoes(*loop) && builder.sizes.steps(*loop).count >= tuning.swept_steps)
      return std::pair(&*item, *loop);
  }
  return std::nullopt;
}

std::optional<Sweeps> find_sweeps(ProgramBuilder& builder, const Items& items, const Tuning& tuning,
                                  const SweepOptions& options) {
  const auto last = last_reversal(builder, items, tuning);
  return last ? SweepFinder(builder, items, builder.sizes.steps(last->second).count, options).run() : std::nullopt;
}

std::vector<Statement> statements_of(std::span<const SweepPart> parts) {
  std::vector<Statement> all;
  for (const SweepPart& part : parts) all.insert(all.end(), part.statements.begin(), part.statements.end());
  return all;
}

void keep_needed(const Program& program, std::vector<Statement>& step, std::set<ArrayId>& needed) {
  // A step may read what any of its statements wrote in the step before.
  for (std::size_t known = needed.size() + 1; std::exchange(known, needed.size()) != needed.size();) {
    for (const Statement& statement : step) {
      if (needed.contains(statement.array)) needed.merge(arrays_read(program, Items{statement}));
    }
  }
  std::erase_if(step, [&](const Statement& statement) { return !needed.contains(statement.array); });
}

ExprId value_given(ProgramBuilder& builder, const Statement& definition, const Expr& load) {
  const Values values = iteration_at(builder.exprs, definition, load.operands);
  return builder.exprs.convert(builder.substitute(definition.value, values),
                               builder.program.arrays[definition.array].type);
}

}  // namespace ricci
