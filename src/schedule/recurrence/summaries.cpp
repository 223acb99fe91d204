// Recurrences with many short rows: over the steps of each stretch, and then up a tree, over the members of each group.
// In the first stretch every probe starts from the row's own start, so its summary is a constant function.

#include "schedule/recurrence/summaries.hpp"

#include <bit>

#include "lower/step_lowering.hpp"
#include "schedule/recurrence/own_steps.hpp"
#include "schedule/recurrence/step_schedule.hpp"

namespace ricci {
namespace {

/// The least power of two that gives a tree no more levels than `most` does.
std::int64_t group_for(std::int64_t count, std::int64_t most) {
  const std::int64_t bits = std::max<std::int64_t>(bits_for(count), 1);
  return std::int64_t{1} << ceil_div(bits, ceil_div(bits, std::max<std::int64_t>(bits_for(most), 1)));
}

class Summaries {
 public:
  using Vector = Monoid::Vector;

  Summaries(PlanBuilder& builder, const Recurrence& recurrence, Monoid& monoid, std::int64_t count, std::int64_t length)
      : builder_(builder),
        recurrence_(recurrence),
        monoid_(monoid),
        steps_(builder.request.sizes.steps(recurrence.time)),
        count_(std::max<std::int64_t>(count - 1, 1)),
        length_(length),
        group_(group_for(count_, builder.tuning.summary_group / (builder.is_gpu() && !monoid.is_exact ? 2 : 1))) {
    for (const ExprId value : monoid.basis(exprs_.integer(0))) types_.push_back(exprs_[value].type);
  }

  /// The state that enters the stretch which starts at the recurrence's own time, unless that is the first.
  Vector entering() {
    const ExprId taken = exprs_.apply(Op::subtract, exprs_.index(recurrence_.time.index), exprs_.given(steps_.start));
    const ExprId stretch = exprs_.apply(Op::floor_divide, taken, exprs_.given(steps_.step * length_));
    return monoid_.finish(vector_before(stretch, summarise(), count_, 1));
  }

 private:
  /// The vector that enters one of `count` members of a level, whose summaries lie `spacing` apart and end there.
  Vector vector_before(ExprId member, const std::vector<RowArray>& summaries, std::int64_t count,
                       std::int64_t spacing) {
    const std::vector<RowArray> prefixes = compose_in_groups(summaries, count, spacing);
    const ExprId before = exprs_.apply(Op::max, exprs_.plus(member, -1), exprs_.integer(0));
    const Vector any = monoid_.basis(exprs_.integer(0));
    const ExprId group = exprs_.apply(Op::floor_divide, before, exprs_.given(group_));
    const Vector vector = count > group_ ? vector_before(group, prefixes, (count - 1) / group_, group_) : any;
    return choose(is_first(member), any, monoid_.apply(summary_at(prefixes, before), vector));
  }

  std::vector<RowArray> add_arrays(std::int64_t count) {
    const std::vector<std::int64_t> shape = {monoid_.probes, round_up(count, group_)};
    std::vector<RowArray> arrays;
    for (const DType type : types_) arrays.emplace_back(builder_, recurrence_.rows, type, shape);
    return arrays;
  }

  static Monoid::Summary summary_at(const std::vector<RowArray>& arrays, ExprId stretch) {
    return [&arrays, stretch](ExprId probe, std::size_t k) { return arrays[k].load({probe, stretch}); };
  }

  ExprId flattened(ExprId outer, std::int64_t count, ExprId inner) {
    return exprs_.apply(Op::add, exprs_.apply(Op::multiply, outer, exprs_.given(count)), inner);
  }

  Recurrence begin(std::int64_t steps) {
    Recurrence made;
    made.time = {builder_.terms.add_index(steps)};
    made.rows = recurrence_.rows;
    return made;
  }

  ExprId add_row(Recurrence& made, std::int64_t count) {
    return exprs_.index(made.rows.emplace_back(builder_.terms.add_index(count)));
  }

  /// With `shares`, a few are taken by one row, which computes once what they all need.
  Vector add_probes(Recurrence& made, bool shares = true) {
    if (monoid_.probes > 1 && (!shares || monoid_.probes * std::ssize(types_) > builder_.tuning.held_probe_values))
      return {add_row(made, monoid_.probes)};
    Vector probes;
    for (std::int64_t probe = 0; probe < monoid_.probes; ++probe) probes.push_back(exprs_.integer(probe));
    return probes;
  }

  Vector hold(Recurrence& made, const Vector& start) {
    Vector held;
    for (const ExprId value : start)
      held.push_back(
          made.held.emplace_back(Recurrence::Held{new_held(builder_, exprs_[value].type, made.rows), value}).load);
    return held;
  }

  void launch(Recurrence made, std::string_view purpose) {
    if (made.edge.next.empty()) made.edge = made.steady;
    for (auto* const step : {&made.edge, &made.steady}) step->values = exprs_.shared_first(step->next);
    drop_unused(exprs_, made);
    Nest nest(builder_.request, builder_.plan);
    const ScanConfig config = lower_recurrence(builder_, nest, made, nullptr, builder_.buffers);
    schedule_serial_rows(builder_, nest, config, made.head, purpose);
    builder_.last_launch().cost.is_brief = true;
  }

  /// The step as it is at a row's head.
  Vector take_edge(const Vector& vector) {
    const Vector state = monoid_.finish(vector);
    std::map<ExprId, ExprId> values;
    for (std::size_t k = 0; k < state.size(); ++k) values[recurrence_.held[k].load] = state[k];
    Rewrite step = replacing(builder_.program, std::move(values));
    Vector next;
    for (const ExprId id : recurrence_.edge.next) next.push_back(step(id));
    return monoid_.lift(next);
  }

  Vector choose(ExprId condition, const Vector& chosen, Vector other) {
    for (std::size_t k = 0; k < other.size(); ++k) other[k] = exprs_.select(condition, chosen[k], other[k]);
    return other;
  }

  /// What the last `steps` of each stretch make of each probe's start.
  std::vector<RowArray> advance(std::int64_t steps, const std::function<Vector(ExprId stretch, ExprId probe)>& start_of,
                                std::string_view purpose) {
    std::vector<RowArray> results = add_arrays(count_);
    Recurrence made = begin(steps);
    made.head = std::max<std::int64_t>(0, recurrence_.head - (length_ - steps));
    const ExprId stretch = add_row(made, count_);
    const ExprId step = exprs_.index(made.time.index);
    const ExprId time =
        flattened(flattened(stretch, length_, step), steps_.step, exprs_.given(steps_.at(length_ - steps)));
    Substitution at_time(builder_.program, {{recurrence_.time.index, time}});
    const ExprId is_head =
        exprs_.apply(Op::bit_and, is_first(stretch), exprs_.apply(Op::less, step, exprs_.integer(made.head)));
    for (const ExprId probe : add_probes(made)) {
      const Vector held = hold(made, start_of(stretch, probe));
      const Vector next = monoid_.advance(held);
      for (const ExprId id : next) made.steady.next.push_back(at_time(id));
      for (const ExprId id : made.head > 0 ? choose(is_head, take_edge(held), next) : next)
        made.edge.next.push_back(at_time(id));
      for (const RowArray& array : results) made.stores.push_back(array.store({probe, stretch}, true));
    }
    for (auto* const own : {&made.edge, &made.steady}) own->stored = own->next;
    for (const auto& [load, next] : recurrence_.recent) made.recent.push_back({at_time(load), at_time(next)});
    launch(std::move(made), purpose);
    return results;
  }

  ExprId is_first(ExprId stretch) { return exprs_.apply(Op::equal, stretch, exprs_.integer(0)); }

  std::vector<RowArray> summarise() {
    Vector start;
    Vector ones;
    for (const Recurrence::Held& held : recurrence_.held) {
      start.push_back(held.start);
      ones.push_back(exprs_.literal(true, exprs_[held.load].type));
    }
    const auto any_state = [&](ExprId /*stretch*/, ExprId /*probe*/) { return monoid_.lift(ones); };
    const std::vector<RowArray> warmed = monoid_.warms_up ? advance(std::min(length_, builder_.tuning.warm_up_steps),
                                                                    any_state, "warm a probe up before each stretch")
                                                          : std::vector<RowArray>{};
    const auto start_of = [&](ExprId stretch, ExprId probe) {
      Vector before;
      for (const RowArray& array : warmed)
        before.push_back(array.load({probe, exprs_.apply(Op::max, exprs_.plus(stretch, -1), exprs_.integer(0))}));
      return choose(is_first(stretch), monoid_.lift(start),
                    monoid_.warms_up ? monoid_.probe_from(before) : monoid_.basis(probe));
    };
    return advance(length_, start_of, "summarise each stretch");
  }

  /// For each member, the summary of its group up to its end. Those after the last member mean nothing.
  std::vector<RowArray> compose_in_groups(const std::vector<RowArray>& summaries, std::int64_t count,
                                          std::int64_t spacing) {
    std::vector<RowArray> prefixes = add_arrays(std::max(count, round_up((count - 1) / group_, group_) * group_));
    Recurrence made = begin(std::min(count, group_));
    const ExprId member = flattened(add_row(made, ceil_div(count, group_)), group_, exprs_.index(made.time.index));
    const ExprId place = flattened(member, spacing, exprs_.given(spacing - 1));
    for (const ExprId probe : add_probes(made, !builder_.is_gpu())) {
      append(made.steady.next, monoid_.apply(summary_at(summaries, place), hold(made, monoid_.basis(probe))));
      for (const RowArray& array : prefixes) made.stores.push_back(array.store({probe, member}, false));
    }
    made.steady.stored = made.steady.next;
    launch(std::move(made), "compose the summaries in groups");
    return prefixes;
  }

  PlanBuilder& builder_;
  Exprs& exprs_ = builder_.program.exprs;
  const Recurrence& recurrence_;
  Monoid& monoid_;
  Steps steps_;
  std::int64_t count_;  ///< of stretches that are summarised
  std::int64_t length_;
  std::int64_t group_;        ///< the members in one
  std::vector<DType> types_;  ///< of a vector's values
};

}  // namespace

void start_from_summaries(PlanBuilder& builder, Recurrence& recurrence, Monoid& monoid, std::int64_t count,
                          std::int64_t length) {
  Exprs& exprs = builder.program.exprs;
  const Monoid::Vector entering = Summaries(builder, recurrence, monoid, count, length).entering();
  const ExprId is_first = exprs.apply(Op::equal, exprs.index(recurrence.time.index),
                                      exprs.given(builder.request.sizes.steps(recurrence.time).start));
  for (std::size_t k = 0; k < entering.size(); ++k)
    recurrence.held[k].start = exprs.select(is_first, recurrence.held[k].start, entering[k]);
  std::vector<ExprId> first = exprs.shared_first(entering);
  first.push_back(recurrence.held[0].start);
  recurrence.held[0].start = exprs.make(Sequence{}, exprs[first.back()].type, first);
}

}  // namespace ricci
