#include "rewrite/reverse_sweeps.hpp"

#include "classify/timeline.hpp"
#include "derive/checkpoints/sweeps.hpp"
#include "fuse/lift.hpp"
#include "graph/extents.hpp"
#include "graph/lanes.hpp"
#include "graph/reverse_sweep.hpp"
#include "graph/shape.hpp"
#include "graph/steps.hpp"

namespace ricci {
namespace {

/// These indices, and all that are tied to them by being the subscript of one axis of an array that the items write.
std::set<IndexId> indices_like(const Program& program, const Items& items, std::set<IndexId> indices) {
  const std::set<ArrayId> written = arrays_written(items);
  std::vector<std::pair<std::pair<ArrayId, std::size_t>, IndexId>> ties;
  for (const Touch& touch : touches_of(program, items)) {
    for (std::size_t axis = 0; written.contains(touch.array) && axis < touch.subscripts.size(); ++axis) {
      if (const auto* const value = program[touch.subscripts[axis]].as<IndexValue>())
        ties.push_back({{touch.array, axis}, value->index});
    }
  }
  std::set<std::pair<ArrayId, std::size_t>> axes;
  for (std::size_t known = 0; std::exchange(known, indices.size() + axes.size()) != indices.size() + axes.size();) {
    for (const auto& [axis, index] : ties) {
      if (!indices.contains(index) && !axes.contains(axis)) continue;
      indices.insert(index);
      axes.insert(axis);
    }
  }
  return indices;
}

template <class Visit>
void for_each_value(Recurrence::Transition& step, Visit visit) {
  for (auto* ids : {&step.values, &step.next, &step.stored}) std::ranges::for_each(*ids, visit);
}

/// Makes one recurrence of two sweeps.
class SweepJoiner {
 public:
  SweepJoiner(PlanBuilder& builder, const Sweeps& sweeps)
      : builder_(builder), program_(builder.program), sizes_(builder.request.sizes), sweeps_(sweeps) {}

  std::optional<ReverseSweep> run() {
    made_.row_sums = sweeps_.row_sums;
    made_.items = arrays_read(program_, Items(made_.row_sums.begin(), made_.row_sums.end()));
    const bool is_plain = sweeps_.forward.empty() && sweeps_.row_sums.empty();
    if (sweeps_.reverse.empty() || !(is_plain ? find_plain() : find_both())) return std::nullopt;
    for (auto* held : {&made_.reverse.held, &made_.forward.held}) {
      for (Recurrence::Held& one : *held) one.start = as_defined(one.start);
    }
    find_effects();
    return std::move(made_);
  }

 private:
  bool find_plain() {
    const std::vector<Statement> statements = statements_of(sweeps_.reverse);
    auto found = recurrence_of(builder_, region_of(statements), {sweeps_.time, true}, sweeps_.kept);
    auto* const recurrence = std::get_if<Recurrence>(&found);
    if (!recurrence || recurrence->edge.fails) return false;
    made_.reverse = std::move(*recurrence);
    // Its readers would otherwise have the whole device.
    return is_scan(builder_, made_.reverse) || fixed_count(builder_, made_.reverse.rows) >= builder_.tuning.full_rows;
  }

  bool find_both() {
    std::vector<Statement> all = statements_of(sweeps_.forward);
    const std::size_t split = all.size();
    std::ranges::move(statements_of(sweeps_.reverse), std::back_inserter(all));
    std::vector<Row> rows = find_rows(program_, sizes_, region_of(all), sweeps_.time);
    auto laned = with_lanes(builder_, region_of(all), sweeps_.time, rows, true);
    if (laned) all = laned->statements, rows = laned->rows;
    if (iterations(builder_, rows) < builder_.tuning.checkpoint_threads) return false;

    // Both have the first statement's names for the rows.
    const auto find = [&](std::size_t first, std::size_t end, bool is_reverse, const std::set<ArrayId>& kept) {
      std::vector<Statement> statements;
      for (std::size_t k = first; k < end; ++k) {
        Values names;
        for (const Row& row : rows) names[row[k]] = program_.exprs.index(row[0]);
        Substitution(program_, names)(statements.emplace_back(all[k]));
      }
      std::vector<Row> own;
      for (const Row& row : rows) own.emplace_back(end - first, row[0]);
      return find_recurrence(program_, sizes_, region_of(statements), {sweeps_.time, is_reverse}, own, kept,
                             {.most_stores = budget::swept_stores});
    };
    std::set<ArrayId> kept = sweeps_.kept;
    kept.insert(made_.items.begin(), made_.items.end());
    auto reverse = find(split, all.size(), true, kept);
    if (!reverse || rereads_tables(*reverse)) return false;
    made_.reverse = std::move(*reverse);
    made_.reverse.lanes = laned ? builder_.count(made_.reverse.rows.back()) : 1;
    std::set<ArrayId> histories;
    for (const Statement& statement : std::span(all).first(split)) {
      if (sweeps_.tables.contains(statement.array)) histories.insert(statement.array);
    }
    // The forward steps go the other way through the inputs that either would keep at hand.
    std::erase_if(made_.reverse.recent, [](const Recurrence::Recent& one) { return one.next != one.load; });
    if (split > 0) {
      const auto forward = find(0, split, false, histories);
      if (!forward || rereads_tables(*forward) || !retrace(*forward, histories)) return false;
    }
    settle_tail();
    return made_.row_sums.empty() || find_summed_row();
  }

  [[nodiscard]] bool rereads_tables(const Recurrence& recurrence) const {
    return any_of(recurrence.rereads, [&](ArrayId array) { return sweeps_.tables.contains(array); });
  }

  /// Has the reverse steps compute what they read of the histories from the state that enters the forward step.
  bool retrace(const Recurrence& forward, const std::set<ArrayId>& histories) {
    Recurrence& reverse = made_.reverse;
    const Timeline timeline(program_, sizes_, forward.time, forward.rows);
    bool is_whole = true;
    const auto take_over = [&](Recurrence::Transition& step, const Recurrence::Transition& ahead) {
      std::set<ExprId> needed;
      Rewrite retraced = changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
        const ArrayId array = program_[id].as<Load>()->array;
        if (!histories.contains(array)) return id;
        const auto element = timeline.element(array, program_[id].operands);
        const auto is_it = [&](ArrayId other, const std::vector<ExprId>& subscripts) {
          return element && timeline.relate(*element, timeline.element(other, subscripts).value()).lag == 0;
        };
        for (std::size_t k = 0; k < forward.stores.size(); ++k) {
          if (is_it(forward.stores[k].array, forward.stores[k].subscripts))
            return *needed.insert(ahead.stored[k]).first;
        }
        for (const Recurrence::Held& held : forward.held) {
          if (is_it(program_[held.load].as<Load>()->array, program_[held.load].operands)) return held.load;
        }
        is_whole = false;
        return id;
      });
      for_each_value(step, [&](ExprId& id) { id = retraced(id); });
      // First, as all of a row's lanes must reach their totals.
      step.values.insert(step.values.begin(), needed.begin(), needed.end());
    };
    take_over(reverse.edge, forward.edge);
    take_over(reverse.steady, forward.steady);
    for (const Recurrence::Recent& recent : forward.recent) {
      const auto is_it = [&](const Recurrence::Recent& known) { return known.load == recent.load; };
      if (recent.next == recent.load && !any_of(reverse.recent, is_it)) reverse.recent.push_back(recent);
    }
    made_.forward = {forward.held, forward.edge, forward.steady};
    made_.tail = std::max(made_.tail, forward.head);
    return is_whole && std::ssize(forward.held) <= 2 * budget::step_items;
  }

  /// Drops the tests that only tell the first forward steps apart.
  void settle_tail() {
    const Steps steps = sizes_.steps(sweeps_.time);
    if (made_.tail >= steps.count) return;
    sizes_.narrow(sweeps_.time, Steps{made_.tail, 1, steps.count - made_.tail});
    Rewrite settled(
        program_, [&](ExprId id) { return program_[id].as<Load>() ? std::optional(id) : std::nullopt; },
        [&](ExprId /*original*/, ExprId id) { return builder_.terms.settled(id); });
    for_each_value(made_.reverse.steady, [&](ExprId& id) { id = settled(id); });
    sizes_.narrow(sweeps_.time, std::nullopt);
  }

  /// A block's threads are neighbours along one row. It must be summed in each table, and its inputs must lie close.
  bool find_summed_row() {
    const Recurrence& reverse = made_.reverse;
    const std::vector<Statement> step = {as_statement(program_, made_.row_sums[0], reverse)};
    const auto lines_along = [&](IndexId row) {
      double lines = 0;
      for (const ExprId id : loads_of(program_, step)) {
        const double stride = stride_along(builder_, program_[id].as<Load>()->array, program_[id].operands, row);
        if (contains(program_[id].free, sweeps_.time) && !sweeps_.tables.contains(program_[id].as<Load>()->array))
          lines += std::min<double>(stride, hardware::line_bytes);
      }
      return lines;
    };
    const auto is_summed_in = [&](const Statement& sum, IndexId row) {
      const Expr& total = program_[sum.value];
      const Expr& item = program_[total.operands[0]];
      const auto own = std::ranges::find(reverse.stores, item.as<Load>()->array, &Recurrence::Store::array);
      const auto axis = std::ranges::find(own->subscripts, program_.exprs.index(row)) - own->subscripts.begin();
      return axis < std::ssize(item.operands) &&
             contains(builder_.terms.values_of(total.as<Reduce>()->indices), item.operands[axis]);
    };
    const auto rows = std::span(reverse.rows).first(reverse.rows.size() - (reverse.lanes > 1 ? 1 : 0));
    for (const IndexId row : rows) {
      const auto is_denser = [&](IndexId other) {
        return builder_.count(other) > 1 && lines_along(other) < lines_along(row);
      };
      if (builder_.count(row) > 1 && 2 * builder_.count(row) * reverse.lanes >= hardware::warp_size &&
          !any_of(rows, is_denser) &&
          all_of(made_.row_sums, [&](const Statement& sum) { return is_summed_in(sum, row); }))
        made_.summed_row = row;
    }
    return made_.summed_row.has_value();
  }

  /// State that a map has just given its first values needs no launch for those.
  ExprId as_defined(ExprId start) {
    const auto* const load = program_[start].as<Load>();
    std::set<ArrayId> written_since = arrays_written(sweeps_.after);
    for (const auto* parts : {&sweeps_.forward, &sweeps_.reverse}) {
      for (const Statement& statement : statements_of(*parts)) written_since.insert(statement.array);
    }
    for (auto item = sweeps_.before.rbegin(); load && item != sweeps_.before.rend(); ++item) {
      std::set<ArrayId> writes = arrays_written({&*item, 1});
      const bool is_last_write = writes.contains(load->array);
      written_since.merge(writes);
      if (!is_last_write) continue;
      const Statement* const fill = item->statement();
      const bool is_plain = fill && builder_.terms.fills_target(*fill) && !builder_.terms.has_reduction(fill->value) &&
                            !builder_.request.binding.can_fail[fill->origin] && is_all_held(load->array) &&
                            !intersect(arrays_read(program_, fill->value), written_since);
      if (is_plain) made_.overwritten.insert(load->array);
      return is_plain ? value_given(builder_.terms, *fill, program_[start]) : start;
    }
    return start;
  }

  [[nodiscard]] bool is_all_held(ArrayId array) const {
    const auto is_of_it = [&](const Recurrence::Held& held) { return program_[held.load].as<Load>()->array == array; };
    const std::int64_t held =
        std::ranges::count_if(made_.reverse.held, is_of_it) + std::ranges::count_if(made_.forward.held, is_of_it);
    return !sweeps_.tables.contains(array) && held * points_of(builder_, made_.reverse.rows) == builder_.size(array);
  }

  void find_effects() {
    std::set<ExprId> held;
    std::vector<ExprId> values;
    for (const auto* own : {&made_.reverse.held, &made_.forward.held}) {
      for (const Recurrence::Held& one : *own) held.insert(one.load), values.push_back(one.start);
    }
    for (auto* step : {&made_.reverse.edge, &made_.forward.edge})
      for_each_value(*step, [&](ExprId id) { values.push_back(id); });
    Statement all = sweeps_.reverse[0].statements[0];
    all.value = program_.exprs.make(Sequence{}, program_[values.back()].type, values);
    for (const ExprId id : loads_of(program_, {&all, 1})) {
      if (!held.contains(id)) made_.effects.reads.insert(builder_.memory_of(program_[id].as<Load>()->array));
    }
    made_.effects.writes = sweeps_.kept;
    for (const Statement& sum : made_.row_sums) made_.effects.writes.insert(sum.array);
  }

  PlanBuilder& builder_;
  Program& program_;
  Sizes& sizes_;
  const Sweeps& sweeps_;
  ReverseSweep made_;
};

struct SweepChoice {
  Sweeps sweeps;
  ReverseSweep sweep;
  /// The bytes of tables that are stored, though no result; and then the sums across rows in each step.
  std::pair<double, std::size_t> cost;
};

/// Whether a GPU's threads would each walk along a cache line of their own, as they do for an input that may be out of
/// bounds. That costs more than reading a table again.
bool walks_unstaged(PlanBuilder& builder, const Recurrence& recurrence) {
  const Program& program = builder.program;
  const auto walks = [&](const Expr& expr) {
    const auto* const load = expr.as<Load>();
    const auto is_it = [&](const auto& one) { return &program[one.load] == &expr; };
    return load && !any_of(recurrence.held, is_it) && !any_of(recurrence.recent, is_it) &&
           !builder.offset_of(load->array, expr.operands) && contains(expr.free, recurrence.time.index) &&
           stride_along(builder, load->array, expr.operands, recurrence.time.index) < hardware::pack_bytes;
  };
  return builder.is_gpu() &&
         any_of(recurrence.steady.values, [&](ExprId id) { return program.exprs.any_under(id, walks); });
}

std::optional<SweepChoice> choice_of(PlanBuilder& builder, const Items& items, const SweepOptions& options) {
  const Program& program = builder.program;
  auto sweeps = find_sweeps(builder.terms, items, builder.tuning, options);
  auto sweep = sweeps ? SweepJoiner(builder, *sweeps).run() : std::nullopt;
  if (!sweep) return std::nullopt;

  double stored = 0;
  double saved = 0;
  std::set<ArrayId> read;
  for (const SweepPart& part : sweeps->reverse) {
    if (!part.is_serial) read.merge(arrays_read(program, Items(part.statements.begin(), part.statements.end())));
  }
  for (const Statement& statement : statements_of(sweeps->reverse)) {
    const ArrayId array = statement.array;
    if (!sweeps->tables.contains(array) || sweep->items.contains(array)) continue;
    if (sweeps->kept.contains(array) && !contains(program.results, array)) {
      stored += builder.bytes_in(array);
    } else if (!sweeps->kept.contains(array) || (read.contains(array) && !walks_unstaged(builder, sweep->reverse))) {
      saved += builder.bytes_in(array);
    }
  }
  for (const ArrayId array : sweep->effects.reads) {
    if (!program.arrays[array].argument) stored += builder.bytes_in(array) / budget::repeats;
  }
  // The fuser does no worse where the sweep's own history is needed after it.
  if (stored >= saved) return std::nullopt;
  const std::size_t sums = std::ranges::count_if(
      sweep->reverse.stores, [&](const Recurrence::Store& store) { return sweep->items.contains(store.array); });
  return SweepChoice{std::move(*sweeps), std::move(*sweep), {stored, sums}};
}

/// Any one of the reverse steps' rows may instead be part of their state, so that sums along it stay in a thread or a
/// warp.
std::optional<SweepChoice> best_choice(PlanBuilder& builder, const Items& items, const std::vector<Row>& rows,
                                       bool retraces) {
  SweepOptions options{
      .can_fail = [&](const Statement& statement) { return builder.request.binding.can_fail[statement.origin]; },
      .add_array =
          [&](const std::string& /*name*/, DType type, const std::vector<std::int64_t>& shape) {
            return builder.add_array(builder.add_scratch(type, shape));
          },
      .retraces = retraces,
      .sums_rows = retraces};
  std::optional<SweepChoice> best;
  for (std::size_t demoted = rows.size() + 1;
       demoted-- > 0 && (!best || best->cost > std::pair(0.0, std::size_t{0}));) {
    if (demoted < rows.size() && builder.count(rows[demoted][0]) > hardware::warp_size * budget::step_items) continue;
    std::set<IndexId> kept;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      if (k != demoted) kept.insert(rows[k].begin(), rows[k].end());
    }
    options.rows = indices_like(builder.program, items, std::move(kept));
    if (auto choice = choice_of(builder, items, options); choice && (!best || choice->cost < best->cost))
      best = std::move(choice);
  }
  return best;
}

}  // namespace

std::optional<Graph> join_reverse_sweep(PlanBuilder& builder, const Items& items) {
  if (!builder.aliases.empty() || contains(builder.request.binding.can_fail, true)) return std::nullopt;
  const auto last = last_reversal(builder.terms, items, builder.tuning);
  if (!last) return std::nullopt;
  Region region;
  for_each_statement({last->first, 1}, [&](const Statement& statement) { region.push_back(&statement); });
  builder.reads = Reads::safe;
  builder.statement = region[0]->origin;
  const std::vector<Row> rows = find_rows(builder.program, builder.request.sizes, region, last->second.index);
  auto choice = builder.is_gpu() ? best_choice(builder, items, rows, true) : std::nullopt;
  if (!choice) choice = best_choice(builder, items, rows, false);
  if (!choice) return std::nullopt;

  const Sweeps& sweeps = choice->sweeps;
  Graph graph = lift_items(builder, sweeps.before);
  Group& group = graph.emplace_back(Group{.kind = Group::Kind::sweep,
                                          .statements = statements_of(sweeps.forward),
                                          .reads = Reads::speculative,
                                          .origin = region[0]->origin,
                                          .time = Loop{sweeps.time},
                                          .sweep = std::make_shared<ReverseSweep>(std::move(choice->sweep))});
  std::ranges::move(statements_of(sweeps.reverse), std::back_inserter(group.statements));
  std::ranges::move(lift_items(builder, sweeps.after), std::back_inserter(graph));
  return graph;
}

}  // namespace ricci
