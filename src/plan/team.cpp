// Serial steps with parallel work inside each, in one kernel: blocks, recurrences with reductions, and wavefronts.

#include <bit>

#include "ir/dependence.hpp"
#include "plan/forms.hpp"
#include "plan/lowering.hpp"

namespace ricci {
namespace {

/// As in kernels/common/team.hpp.
constexpr std::size_t most_phases = 8;
enum TurnPart : int { turn_step, turn_round, turn_member, turn_item };

struct Work {
  std::int64_t members = 1;
  std::int64_t items = 0;
};

/// What all teams share: an axis for each row, and the launch.
class Teams {
 public:
  Teams(Draft& draft, const std::vector<Row>& rows)
      : nest(draft.request, draft.plan), lowering(draft, nest), draft_(draft), rows_(rows) {
    for (const Row& row : rows) nest.add_axis(draft.count(row[0]), false);
  }

  /// For the `position`th statement of the region.
  void begin(Role role, std::size_t position, DType type = DType::int64, std::vector<ExprId> arguments = {}) {
    lowering.begin(role, type, std::move(arguments));
    nest.routine.functions.back().phase = static_cast<int>(position);
    for (std::size_t k = 0; k < rows_.size(); ++k) lowering.bind({rows_[k][position]}, nest.coordinate(k));
  }

  Reg turn(TurnPart part) { return nest.emit(Code::turn, DType::int64, {}, part); }

  void launch(std::int64_t steps, std::int64_t rounds, std::vector<Work> phases, std::string_view purpose) {
    nest.arrange(true);
    std::int64_t members = 1;
    double work = 1;
    for (const Work& phase : phases) {
      members = std::max(members, phase.members);
      work += static_cast<double>(phase.members) * static_cast<double>(phase.items + 1);
    }
    work *= static_cast<double>(steps) * static_cast<double>(rounds);
    std::int64_t grain = 1 + static_cast<std::int64_t>(static_cast<double>(draft_.tuning.task_items) / work);
    std::int64_t per_task = grain;
    if (draft_.is_gpu()) {
      const auto wanted = static_cast<std::uint64_t>(std::min(members, draft_.tuning.team_threads));
      grain = static_cast<std::int64_t>(std::bit_ceil(wanted));
      nest.routine.shape.threads = static_cast<int>(std::max<std::int64_t>(grain, 32));
      per_task = nest.routine.shape.threads / grain;
    } else if (members > 1) {
      nest.routine.shape.lanes = 2;
    }
    std::vector<Word> schedule = {Word::constant(grain), Word::constant(steps), Word::constant(rounds)};
    phases.resize(most_phases);
    for (const Work& phase : phases)
      schedule.insert(schedule.end(), {Word::constant(phase.members), Word::constant(phase.items)});
    draft_.add(nest.launch(Skeleton::team, std::move(schedule), ceil_div(nest.outer_count(), per_task)), purpose);
  }

  Nest nest;
  Lowering lowering;

 private:
  Draft& draft_;
  const std::vector<Row>& rows_;
};

/// A statement within one step of a team.
struct Phase {
  std::size_t position;
  Statement statement;
  std::vector<Loop> members;
  std::optional<ExprId> reduction;  ///< that the skeleton runs
  Work work;
};

/// Whether neighbouring members read neighbouring elements in a reduction's body.
bool suits_members(Draft& draft, ExprId reduction, IndexId member) {
  return !draft.program.exprs.any_under(draft.program[reduction].operands[0], [&](const Expr& part) {
    for (std::size_t axis = 0; part.as<Load>() && axis < part.operands.size(); ++axis) {
      const std::int64_t stride = draft.plan.buffers[draft.buffers[part.as<Load>()->array]].strides[axis];
      if (std::abs(stride) > 1 && contains(draft.program[part.operands[axis]].free, member)) return true;
    }
    return false;
  });
}

std::optional<Phase> phase_of(Draft& draft, const Statement& written, Loop time, const std::vector<Row>& rows) {
  const Program& program = draft.program;
  Phase phase{draft.position_of(written), written, {}, std::nullopt, {}};
  const Form& form = draft.request.forms.forms[phase.position];
  std::vector<IndexId> independent = form.independent;
  if (const auto* pointwise = std::get_if<Pointwise>(&form.kind)) {
    if (draft.request.options.regroup) phase.statement = pointwise->statement;
  } else if (!written.block) {
    independent = independent_indices(program, written, {time}, &draft.request.sizes);
  }
  for (const Loop& loop : phase.statement.loops) {
    if (loop.index == time.index || is_row(rows, loop.index)) continue;
    if (!contains(independent, loop.index)) return std::nullopt;
    phase.members.push_back(loop);
  }
  phase.work.members = iterations(draft, phase.members);
  return phase;
}

/// Finds a phase's own reduction, and returns roughly how many iterations each member has.
double weigh(Draft& draft, Phase& phase) {
  const Program& program = draft.program;
  double items = 1;
  for (const Use& use : uses_in(program, phase.statement)) {
    const auto* const reduce = program[use.expr].as<Reduce>();
    if (!reduce) continue;
    double count = 1;
    for (const auto* indices : {&use.within, &reduce->indices}) {
      constexpr std::int64_t ragged = 64;
      for (const IndexId index : *indices)
        count *= static_cast<double>(program.is_fixed(index) ? draft.count(index) : ragged);
    }
    items += count;
    const IndexId index = reduce->indices[0];
    const bool fixed = all_of(phase.members, [&](const Loop& loop) { return program.is_fixed(loop.index); });
    if (fixed && use.within.empty() && reduce->indices.size() == 1 && program.is_fixed(index) &&
        !phase.members.empty() &&
        (use.guards.empty() && (draft.is_gpu() || suits_members(draft, use.expr, phase.members.back().index)))) {
      phase.reduction = use.expr;
      phase.work.items = draft.count(index);
    }
  }
  return items;
}

/// Runs `body` with the members' indices set, if the member exists in this step.
void with_member(Draft& draft, Teams& teams, const Phase& phase, Loop time, const std::function<void()>& body) {
  Nest& nest = teams.nest;
  Lowering& lowering = teams.lowering;
  lowering.bind(time, teams.turn(turn_step));
  Reg rest = teams.turn(turn_member);
  std::optional<Reg> exists;
  for (std::size_t k = phase.members.size(); k-- > 0;) {
    Reg position = rest;
    if (k > 0) {
      const Reg count = lowering.given(draft.count(phase.members[k].index));
      rest = nest.apply(Op::floor_divide, position, count);
      position = nest.apply(Op::subtract, position, nest.apply(Op::multiply, rest, count));
    }
    if (const auto inside = lowering.bind({phase.members[k].index}, position))
      exists = exists ? nest.apply(Op::bit_and, *exists, *inside) : *inside;
  }
  return exists ? lowering.branch(*exists, body) : body();
}

/// The least skew for which no iteration depends on one with a greater `inner + skew * outer`, counting in steps.
std::optional<std::int64_t> find_skew(Draft& draft, const Statement& statement, const Loop& outer, const Loop& inner) {
  const Program& program = draft.program;
  Sizes& sizes = draft.request.sizes;
  if (std::abs(sizes.steps(outer).step) != 1 || std::abs(sizes.steps(inner).step) != 1) return std::nullopt;
  const std::vector<Use> reads = reads_elsewhere(program, statement);
  for (std::int64_t skew = 0; skew <= 2; ++skew) {
    const auto crosses = [&](const auto& touch) {
      Prover prover(program, &sizes);
      const auto later = [&](const Loop& loop) {
        return sizes.steps(loop).step * (prover.value(loop.index, Iteration::other) - prover.value(loop.index));
      };
      const Linear ahead = later(inner) + skew * later(outer);
      const Claim crossed =
          (below(later(outer), {}) && below({}, ahead)) || (below({}, later(outer)) && below(ahead, {}));
      return prover.possible(crossed && touch(prover));
    };
    const auto is_fed = [&](const Use& read) {
      return crosses([&](Prover& prover) { return feeds(prover, program, statement, read); });
    };
    if (!any_of(reads, is_fed) &&
        !crosses([&](Prover& prover) { return writes(prover, statement, statement.subscripts); }))
      return skew;
  }
  return std::nullopt;
}

}  // namespace

bool plan_team(Draft& draft, const Region& region, Loop time, const std::vector<Row>& rows) {
  if (region.size() > most_phases || !draft.program.is_fixed(time.index)) return false;
  std::vector<Phase> phases;
  double work = 0;
  for (const Statement* statement : region) {
    auto phase = phase_of(draft, *statement, time, rows);
    if (!phase || phase->work.members >= std::int64_t{1} << 30) return false;
    const double items = weigh(draft, *phase);
    const double threads = static_cast<double>(phase->work.members) * static_cast<double>(iterations(draft, rows));
    if (items > static_cast<double>(draft.tuning.team_depth) && items > threads && statement->block) return false;
    work += items * static_cast<double>(phase->work.members);
    phases.push_back(std::move(*phase));
  }
  const Tuning& tuning = draft.tuning;
  if (work > static_cast<double>(tuning.team_items) * static_cast<double>(iterations(draft, rows))) return false;

  const std::size_t first = draft.statement;
  Teams teams(draft, rows);
  std::vector<Work> works;
  for (const Phase& phase : phases) {
    draft.statement = phase.position;
    std::vector<ExprId> totals;
    if (phase.reduction) {
      const Expr& expr = draft.program[*phase.reduction];
      teams.begin(Role::items, works.size(), draft.program[expr.operands[0]].type);
      teams.nest.routine.functions.back().reducer = name_of(expr.as<Reduce>()->reducer);
      with_member(draft, teams, phase, time, [&] {
        teams.lowering.bind({expr.as<Reduce>()->indices[0]}, teams.turn(turn_item));
        teams.lowering.deliver(*phase.reduction);
      });
      totals.push_back(*phase.reduction);
    }
    teams.begin(Role::act, works.size(), DType::int64, totals);
    with_member(draft, teams, phase, time, [&] { teams.lowering.iterate(phase.statement); });
    works.push_back(phase.work);
  }
  draft.statement = first;
  teams.launch(draft.count(time.index), 1, works, "");
  return true;
}

bool plan_wavefront(Draft& draft, const Statement& statement, const Loop& outer, const Loop& inner,
                    const std::vector<Row>& rows) {
  if (draft.stepping || !draft.program.is_fixed(outer.index) || !draft.program.is_fixed(inner.index)) return false;
  const Tuning& tuning = draft.tuning;
  const std::int64_t height = draft.count(outer.index);
  const std::int64_t band = std::min(height, tuning.wave_height);
  const std::int64_t bands = ceil_div(height, band);
  // With few teams, tiles on one diagonal run in parallel too, and each diagonal is a launch.
  const bool tiled = bands > 2 && iterations(draft, rows) < draft.request.target.multiprocessors &&
                     draft.count(inner.index) > 2 * tuning.wave_width;
  const auto skew = tiled || draft.is_gpu() ? find_skew(draft, statement, outer, inner) : std::nullopt;
  if (!skew) return false;
  const std::int64_t skewed = draft.count(inner.index) + *skew * (height - 1);
  const std::int64_t width = tiled ? tuning.wave_width : skewed;

  Teams teams(draft, rows);
  Nest& nest = teams.nest;
  Lowering& lowering = teams.lowering;
  const std::size_t band_axis = nest.add_axis(tiled ? bands : 1, false);
  teams.begin(Role::act, 0);
  // A GPU's members take a row of the tile each, and a round is a diagonal. A CPU takes the tile row by row.
  const Reg own_band = tiled ? nest.coordinate(band_axis) : teams.turn(turn_step);
  const Reg down = teams.turn(draft.is_gpu() ? turn_member : turn_step);
  const Reg i = lowering.linear(down, own_band, band);
  Reg j = draft.is_gpu() ? nest.apply(Op::subtract, teams.turn(turn_round), down) : teams.turn(turn_round);
  const auto within = [&](Reg value, std::int64_t limit) {
    return nest.emit(Code::within, DType::boolean, {value, lowering.given(limit)});
  };
  Reg exists = nest.apply(Op::bit_and, within(j, width), within(i, height));
  if (tiled) {
    const Reg diagonal = nest.parameter(nest.add_parameter({}, {Word::Base::zero, 0, 0, 1}));
    j = lowering.linear(j, nest.apply(Op::subtract, diagonal, own_band), width);
  }
  j = lowering.linear(j, i, -*skew);
  exists = nest.apply(Op::bit_and, exists, within(j, draft.count(inner.index)));
  lowering.branch(exists, [&] {
    lowering.bind(outer, i);
    lowering.bind(inner, j);
    lowering.iterate(statement);
  });

  const std::size_t repeat = draft.plan.steps.size();
  if (tiled) draft.plan.steps.emplace_back(Repeat{bands + ceil_div(skewed, width) - 1, 0});
  draft.is_gpu() ? teams.launch(tiled ? 1 : bands, width + band - 1, {{band, 0}}, "by wavefronts")
                 : teams.launch(band, width, {{1, 0}}, "by wavefronts of tiles");
  if (tiled) std::get<Repeat>(draft.plan.steps[repeat]).length = 1;
  return true;
}

}  // namespace ricci
