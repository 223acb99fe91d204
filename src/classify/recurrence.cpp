#include "classify/recurrence.hpp"

#include "classify/timeline.hpp"
#include "classify/unroll.hpp"
#include "ir/program_builder.hpp"
#include "ir/verify.hpp"
#include "tuning/tuning.hpp"

namespace ricci {
namespace {

/// Runs one step of the region on expressions.
class RecurrenceBuilder {
 public:
  RecurrenceBuilder(Program& program, Sizes& sizes, const Region& region, Recurrence recurrence,
                    std::vector<IndexId> fixed, std::int64_t room)
      : program_(program),
        exprs_(program.exprs),
        sizes_(sizes),
        region_(region),
        recurrence_(std::move(recurrence)),
        timeline_(program, sizes, recurrence_.time, std::move(fixed)),
        unroller_(
            program, sizes, [this](ExprId load) { return read(load); }, [room](ExprId /*reduction*/) { return room; }),
        most_held_(std::max(2 * budget::step_items, room + budget::step_items)) {}

  /// `indices` has the values of the loops before `depth`, and the names of the rows.
  bool add_iterations(const Statement& statement, Values indices, std::size_t depth, std::size_t room) {
    if (depth == statement.loops.size()) return add_iteration(statement, indices);
    const Loop& loop = statement.loops[depth];
    if (indices.contains(loop.index)) return add_iterations(statement, indices, depth + 1, room);
    if (!program_.is_fixed(loop.index)) return false;
    const Steps steps = sizes_.steps(loop);
    if (static_cast<std::size_t>(steps.count) > room) return false;
    for (std::int64_t k = 0; k < steps.count; ++k) {
      indices[loop.index] = exprs_.integer(steps.at(k));
      if (!add_iterations(statement, indices, depth + 1, room / steps.count)) return false;
    }
    return true;
  }

  std::optional<Recurrence> finish(const std::set<ArrayId>& kept, std::size_t most_stores, bool notes_faults) {
    Recurrence::Transition step;
    if (notes_faults) step.fails = exprs_.boolean(false);
    for (const Iteration& iteration : iterations_) {
      unroller_.start(iteration.indices);
      if (step.fails) step.fails = exprs_.apply(Op::bit_or, *step.fails, unroller_(failure_of(*iteration.statement)));
      step.values.push_back(run(iteration));
    }
    if (failed_ || unroller_.has_failed() || std::ssize(recurrence_.held) > most_held_) return std::nullopt;
    step.next.resize(recurrence_.held.size());
    for (const Write& write : writes_) {
      for (std::size_t k = 0; k < write.held.size(); ++k)
        step.next[write.held[k]] = k == 0 ? *write.value : recurrence_.held[write.held[k - 1]].load;
      if (!kept.contains(write.element.array)) continue;
      recurrence_.stores.push_back({write.element.array, write.element.subscripts, !timeline_.moves(write.element)});
      step.stored.push_back(*write.value);
    }
    const std::size_t once = std::ranges::count_if(recurrence_.stores, &Recurrence::Store::once);
    if (recurrence_.stores.size() - std::min(once, budget::step_stores) > most_stores) return std::nullopt;
    find_recent();
    recurrence_.edge = settled(step, 0);
    recurrence_.steady = settled(step, budget::most_lag);
    return std::move(recurrence_);
  }

 private:
  struct Write {
    Element element;
    std::optional<ExprId> value;    ///< so far in this step
    std::vector<std::size_t> held;  ///< what the step before wrote, then the step before that, and so on
  };
  struct Iteration {
    const Statement* statement;
    Values indices;
    std::size_t write;
  };
  struct Input {
    Element element;
    ExprId load;
  };

  bool add_iteration(const Statement& statement, const Values& indices) {
    if (!program_.are_formulas(statement.subscripts)) return false;
    unroller_.start(indices);
    std::vector<ExprId> subscripts;
    for (const ExprId subscript : statement.subscripts) subscripts.push_back(unroller_(subscript));
    const auto element = timeline_.element(statement.array, subscripts);
    if (!element || !timeline_.is_always_within(*element)) return false;
    std::size_t position = writes_.size();
    for (std::size_t k = 0; k < writes_.size(); ++k) {
      const auto relation = timeline_.relate(*element, writes_[k].element);
      if (relation.may_meet && relation.lag != 0) return false;
      if (relation.may_meet) position = k;
    }
    if (position == writes_.size()) writes_.push_back({*element, std::nullopt, {}});
    iterations_.push_back({&statement, indices, position});
    return true;
  }

  /// Its target is always in bounds.
  ExprId failure_of(const Statement& statement) {
    if (!failures_.contains(&statement)) {
      ProgramBuilder terms(program_, sizes_);
      const ExprId nothing = exprs_.literal(false, exprs_[statement.value].type);
      failures_[&statement] =
          exprs_.apply(Op::invert, terms.presence().of(exprs_.select(statement.filter, statement.value, nothing)));
    }
    return failures_[&statement];
  }

  ExprId run(const Iteration& iteration) {
    Write& write = writes_[iteration.write];
    const ExprId passes = unroller_(iteration.statement->filter);
    const ExprId value = unroller_(iteration.statement->value);
    return *(write.value = exprs_.is_true(passes) ? value : exprs_.select(passes, value, read(load_of(write.element))));
  }

  ExprId load_of(const Element& element, VersionId version = {}) {
    return exprs_.make(Load{element.array, version, true}, computed(program_.arrays[element.array].type),
                       element.subscripts);
  }

  ExprId read(ExprId load) {
    const ArrayId array = exprs_[load].as<Load>()->array;
    const auto element = timeline_.element(array, exprs_[load].operands);
    if (!element) return is_written_in(region_, array) ? read_any(load) : load;
    for (Write& write : writes_) {
      const auto [may_meet, lag] = timeline_.relate(*element, write.element);
      if (!may_meet) continue;
      failed_ = failed_ || !lag || *lag < 0 || *lag > budget::most_lag;
      if (failed_) return load;
      if (lag == 0 && write.value) return *write.value;
      if (lag == 0) recurrence_.rereads.insert(array);
      return lag == 0 && timeline_.moves(*element) ? load_of(write.element)
                                                   : held(write, std::max<std::size_t>(*lag, 1));
    }
    return input(*element);
  }

  /// Where data choose along a short axis, it is a choice between all the elements.
  ExprId read_any(ExprId load) {
    const Expr& expr = exprs_[load];
    const auto by_data = [&](ExprId subscript) { return !exprs_[subscript].formula; };
    const auto axis = static_cast<std::size_t>(std::ranges::find_if(expr.operands, by_data) - expr.operands.begin());
    const std::int64_t count =
        std::ranges::count_if(expr.operands, by_data) == 1 ? sizes_.extent(expr.as<Load>()->array, axis) : 0;
    failed_ = failed_ || count == 0 || count > budget::step_items;
    ExprId chosen = exprs_.literal(false, expr.type);
    for (std::int64_t k = 0; k < count && !failed_; ++k) {
      std::vector<ExprId> subscripts = expr.operands;
      subscripts[axis] = exprs_.integer(k);
      const ExprId element = read(exprs_.make(expr.node, expr.type, std::move(subscripts)));
      chosen = exprs_.select(exprs_.apply(Op::equal, expr.operands[axis], exprs_.integer(k)), element, chosen);
    }
    return chosen;
  }

  ExprId held(Write& write, std::size_t lag) {
    while (write.held.size() < lag) {
      const Element element = timeline_.earlier(write.element, static_cast<std::int64_t>(write.held.size()) + 1);
      const ExprId load = load_of(element, program_.new_version());
      const auto start = timeline_.at_start(element);
      write.held.push_back(recurrence_.held.size());
      recurrence_.held.push_back({load, start ? load_of(*start) : exprs_.literal(false, exprs_[load].type)});
    }
    return recurrence_.held[write.held[lag - 1]].load;
  }

  /// One load for each element that the region does not write, however it is spelled.
  ExprId input(const Element& element) {
    for (const Input& known : inputs_) {
      if (timeline_.relate(element, known.element).lag == 0) return known.load;
    }
    return inputs_.emplace_back(Input{element, load_of(element)}).load;
  }

  /// The input furthest ahead of this one that is always in bounds, and by how many steps.
  std::pair<Element, std::int64_t> lead_of(const Element& element) {
    std::pair<Element, std::int64_t> lead = {element, 0};
    for (const Input& other : inputs_) {
      const auto lag = timeline_.relate(element, other.element).lag;
      if (lag > lead.second && lag <= budget::most_lag && timeline_.is_always_within(other.element))
        lead = {other.element, *lag};
    }
    for (std::int64_t lag = 1; lag <= budget::most_lag && !timeline_.is_always_within(lead.first); ++lag) {
      const Element ahead = timeline_.earlier(element, -lag);
      if (timeline_.is_always_within(ahead)) lead = {ahead, lag};
    }
    return lead;
  }

  void find_recent() {
    const auto remember = [&](ExprId load, ExprId next) {
      const auto is_it = [&](const Recurrence::Recent& recent) { return recent.load == load; };
      if (recurrence_.recent.size() < budget::recent_inputs && !any_of(recurrence_.recent, is_it))
        recurrence_.recent.push_back({load, next});
    };
    for (const Input& known : std::vector(inputs_)) {
      if (!timeline_.moves(known.element)) {
        remember(known.load, known.load);
        continue;
      }
      const auto [lead, lag] = lead_of(known.element);
      for (std::int64_t k = 1; k <= lag; ++k)
        remember(input(timeline_.earlier(lead, k)), input(timeline_.earlier(lead, k - 1)));
    }
  }

  Recurrence::Transition settled(Recurrence::Transition step, std::int64_t latest) {
    const auto settle = [&](ExprId id) -> std::optional<ExprId> {
      if ((exprs_[id].as<Load>() && program_.are_formulas(exprs_[id].operands)) || exprs_[id].as<Reduce>()) return id;
      const auto truth = timeline_.settle(exprs_[id], latest);
      if (!truth) return std::nullopt;
      recurrence_.head = std::max(recurrence_.head, truth->second);
      return exprs_.boolean(truth->first);
    };
    Rewrite rewrite(program_, settle);
    for (auto* ids : {&step.values, &step.next, &step.stored}) {
      for (ExprId& id : *ids) id = rewrite(id);
    }
    if (step.fails) step.fails = rewrite(*step.fails);
    return step;
  }

  Program& program_;
  Exprs& exprs_;
  Sizes& sizes_;
  const Region& region_;
  Recurrence recurrence_;
  Timeline timeline_;
  Unroller unroller_;
  std::int64_t most_held_;
  std::vector<Write> writes_;
  std::vector<Iteration> iterations_;
  std::vector<Input> inputs_;
  std::map<const Statement*, ExprId> failures_;
  bool failed_ = false;
};

}  // namespace

std::optional<Recurrence> find_recurrence(Program& program, Sizes& sizes, const Region& region, Loop time,
                                          const std::vector<Row>& rows, const std::set<ArrayId>& kept,
                                          const RecurrenceOptions& options) {
  if (!program.is_fixed(time.index)) return std::nullopt;
  const auto [outer, room, most_stores, notes_faults] = options;
  Recurrence recurrence;
  recurrence.time = time;
  for (const Row& row : rows) recurrence.rows.push_back(row[0]);
  std::vector<IndexId> fixed = recurrence.rows;
  if (outer) fixed.push_back(*outer);
  for (const std::size_t block : blocks_around(program, *region[0])) {
    if (program.blocks[block].index != time.index) fixed.push_back(program.blocks[block].index);
  }

  RecurrenceBuilder builder(program, sizes, region, std::move(recurrence), fixed, room);
  for (std::size_t k = 0; k < region.size(); ++k) {
    Values indices = {{time.index, program.exprs.index(time.index)}};
    if (outer) indices[*outer] = program.exprs.index(*outer);
    for (const Row& row : rows) indices[row[k]] = program.exprs.index(row[0]);
    if (!builder.add_iterations(*region[k], indices, 0, room)) return std::nullopt;
  }
  auto made = builder.finish(kept, most_stores, notes_faults);
  if (made) verify(program, as_statement(program, *region[0], *made), "find_recurrence", outer);
  return made;
}

Statement as_statement(Program& program, Statement like, const Recurrence& recurrence) {
  std::vector<ExprId> values = recurrence.edge.values;
  append(values, recurrence.steady.values);
  like.value = program.exprs.make(Sequence{}, program[values.back()].type, values);
  like.filter = program.always;
  like.subscripts.clear();
  like.loops = {recurrence.time};
  append(like.loops, loops_over(recurrence.rows));
  return like;
}

}  // namespace ricci
