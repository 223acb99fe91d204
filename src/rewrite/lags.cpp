#include "rewrite/lags.hpp"

#include <numeric>

#include "graph/extents.hpp"
#include "graph/hazards.hpp"

namespace ricci {
namespace {

/// How far apart the steps are that share an element of a target.
struct Lags {
  std::int64_t period = 0;  ///< divides all of them
  std::int64_t least = endless;
  std::int64_t most = 0;
  std::set<ExprId> rings;    ///< subscripts such as `t % period`
  std::int64_t phase = 0;    ///< their value in the first step
  std::set<ArrayId> others;  ///< the targets that any two steps may share

  void add(std::int64_t lag) {
    if (lag == 0) return;
    period = std::gcd(period, lag);
    least = std::min(least, lag);
    most = std::max(most, lag);
  }
};

class LagFinder {
 public:
  LagFinder(PlanBuilder& builder, Loop time) : program_(builder.program), sizes_(builder.request.sizes), time_(time) {}

  Lags find(const Region& region) {
    std::map<ArrayId, Accesses> writes;
    for (const Statement* statement : region) writes[statement->array].push_back(statement->subscripts);
    std::map<ArrayId, Accesses> accesses = writes;
    for (const Statement* statement : region) {
      for (const Use& use : uses_in(program_, *statement)) {
        const auto* const load = program_[use.expr].as<Load>();
        if (load && is_written_in(region, load->array)) accesses[load->array].push_back(program_[use.expr].operands);
      }
    }
    for (const auto& [array, all] : accesses) {
      bool is_known = false;
      for (std::size_t axis = 0; axis < all[0].size() && !is_known; ++axis) {
        is_known = add_shifts(along(writes[array], axis), along(all, axis)) || add_ring(along(all, axis));
      }
      if (!is_known) lags_.others.insert(array);
    }
    return lags_;
  }

 private:
  using Accesses = std::vector<std::vector<ExprId>>;

  static std::set<ExprId> along(const Accesses& accesses, std::size_t axis) {
    std::set<ExprId> subscripts;
    for (const std::vector<ExprId>& one : accesses) subscripts.insert(one[axis]);
    return subscripts;
  }

  /// Its value in the first step, and what each step adds.
  std::optional<std::pair<std::int64_t, std::int64_t>> course_of(ExprId subscript) {
    const auto form = sizes_.affine(subscript);
    if (!form || form->coefficients.size() != 1 || !form->coefficients.contains(time_.index)) return std::nullopt;
    const auto reach = sizes_.interval(*form);
    if (!reach || std::max(reach->high, -1 - reach->low) >> 56 != 0) return std::nullopt;
    const Steps steps = sizes_.steps(time_);
    const std::int64_t factor = form->coefficients.at(time_.index);
    return std::pair(form->constant + factor * steps.start, factor * steps.step);
  }

  bool add_shifts(const std::set<ExprId>& written, const std::set<ExprId>& all) {
    std::vector<std::int64_t> lags;
    for (const ExprId write : written) {
      for (const ExprId access : all) {
        const auto one = course_of(write);
        const auto other = course_of(access);
        if (!one || !other || one->second != other->second || one->second == 0) return false;
        if (const std::int64_t gap = one->first - other->first; gap % one->second == 0)
          lags.push_back(gap / one->second);
      }
    }
    for (const std::int64_t lag : lags) lags_.add(std::abs(lag));
    return true;
  }

  bool add_ring(const std::set<ExprId>& subscripts) {
    const Expr& ring = program_[*subscripts.begin()];
    if (subscripts.size() > 1 || !ring.is(Op::modulo) || !program_[ring.operands[1]].uniform()) return false;
    const auto course = course_of(ring.operands[0]);
    const std::int64_t length = course ? sizes_.integer(ring.operands[1]) : 0;
    if (length <= 0 || course->second != 1) return false;
    const std::int64_t phase = (course->first % length + length) % length;
    if (!lags_.rings.empty() && phase != lags_.phase) return false;
    lags_.phase = phase;
    lags_.rings.insert(*subscripts.begin());
    lags_.add(length);
    return true;
  }

  const Program& program_;
  Sizes& sizes_;
  Loop time_;
  Lags lags_;
};

/// The statement in the step that is at `place` within turn number `turn`.
Statement in_turns(PlanBuilder& builder, Statement statement, Loop time, const Lags& lags, IndexId turn,
                   IndexId place) {
  Exprs& exprs = builder.program.exprs;
  const Steps steps = builder.request.sizes.steps(time);
  const auto term = [&](IndexId index, std::int64_t factor) {
    return exprs.apply(Op::multiply, exprs.index(index), exprs.given(factor));
  };
  const ExprId taken = exprs.apply(Op::add, term(turn, steps.step * lags.period), term(place, steps.step));
  Substitution at(builder.program, {{time.index, exprs.apply(Op::add, taken, exprs.given(steps.at(-lags.phase)))}});
  for (const ExprId ring : lags.rings) at.know(ring, exprs.index(place));
  at.change_parts(statement);
  std::erase_if(statement.loops, [&](const Loop& loop) { return loop.index == time.index; });
  return statement;
}

IndexId add_range(PlanBuilder& builder, const std::string& name, std::int64_t begin, std::int64_t end) {
  Exprs& exprs = builder.program.exprs;
  return builder.terms.add_index(name, {exprs.given(begin), exprs.given(end), exprs.integer(1)});
}

/// One for each run of places that have the same turns. None if any is no recurrence.
std::vector<Recurrence> as_rows(PlanBuilder& builder, const Region& region, Loop time, std::vector<Row> rows,
                                const std::set<ArrayId>& kept, const Lags& lags) {
  const std::string name = builder.program.indices[time.index].name;
  const std::int64_t end = lags.phase + builder.count(time.index);
  const std::set<std::int64_t> edges = {0, lags.phase, end % lags.period, lags.period};
  std::vector<Recurrence> found;
  rows.emplace_back();
  for (auto edge = edges.begin(); *edge < lags.period; ++edge) {
    const IndexId turn = add_range(builder, name, *edge < lags.phase ? 1 : 0, ceil_div(end - *edge, lags.period));
    const IndexId place = add_range(builder, name, *edge, *std::next(edge));
    rows.back().assign(region.size(), place);
    std::vector<Statement> statements;
    for (const Statement* statement : region)
      statements.push_back(in_turns(builder, *statement, time, lags, turn, place));
    auto own = find_recurrence(builder.program, builder.request.sizes, region_of(statements), {turn}, rows, kept);
    const auto is_shared = [&](const Recurrence::Held& held) {
      return lags.others.contains(builder.program[held.load].as<Load>()->array);
    };
    if (!own || any_of(own->held, is_shared)) return {};
    found.push_back(std::move(*own));
  }
  return found;
}

/// Steps that are nearer to each other than the least lag are independent.
Statement as_turns(PlanBuilder& builder, const Statement& statement, Loop time, Lags lags) {
  Exprs& exprs = builder.program.exprs;
  const std::int64_t steps = builder.count(time.index);
  lags.period = lags.least;
  const IndexId turn = builder.terms.add_index(ceil_div(steps, lags.period));
  const IndexId place = builder.terms.add_index(lags.period);
  Statement made = in_turns(builder, statement, time, lags, turn, place);
  made.loops.insert(made.loops.begin(), {{turn}, {place}});
  made.filter = exprs.both(exprs.apply(Op::less, builder.terms.iteration_number({{turn}, {place}}), exprs.given(steps)),
                           made.filter);
  return made;
}

}  // namespace

std::optional<OtherSteps> split_long_lags(PlanBuilder& builder, const SerialRegion& steps) {
  const Region& region = steps.region;
  const Loop time = steps.time;
  const Tuning& tuning = builder.tuning;
  if (!builder.program.is_fixed(time.index) || builder.stepping || builder.program.is_stretch) return std::nullopt;
  const Lags lags = LagFinder(builder, time).find(region);
  if (std::cmp_less_equal(lags.most, Algebra::most_order) || builder.count(time.index) < 2 * lags.period ||
      any_of(lags.others, [&](ArrayId array) { return steps.kept.contains(array); }) ||
      !has_early_faults(builder, region))
    return std::nullopt;
  const std::vector<Row> rows = find_rows(builder.program, builder.request.sizes, region, time.index);
  if (lags.most <= budget::most_lag && lags.rings.empty() && iterations(builder, rows) > tuning.stretched_rows)
    return std::nullopt;
  const auto has_period = [&](ExprId ring) {
    return builder.request.sizes.integer(builder.program[ring].operands[1]) == lags.period;
  };
  if (lags.period >= tuning.lagged_rows && all_of(lags.rings, has_period)) {
    if (auto recurrences = as_rows(builder, region, time, rows, steps.kept, lags); !recurrences.empty())
      return OtherSteps{std::move(recurrences), concat("steps that are ", lags.period, " apart make a row")};
  }
  const Statement& first = *region[0];
  const bool takes_turns = builder.is_gpu() && region.size() == 1 && first.loops.size() == rows.size() + 1 &&
                           !builder.program.indices[time.index].steps_block && lags.rings.empty() &&
                           lags.others.empty() && lags.least > budget::most_lag &&
                           iterations(builder, rows) < tuning.serial_rows &&
                           !is_half(builder.program.arrays[first.array].type);
  if (!takes_turns) return std::nullopt;
  return OtherSteps{as_turns(builder, first, time, lags),
                    concat("each ", lags.least, " steps in a row are independent")};
}

}  // namespace ricci
