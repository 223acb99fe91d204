// Recurrences and blocks whose state fits in registers.

#include "plan/forms.hpp"
#include "plan/step_lowering.hpp"

namespace ricci {
namespace {

/// The region's targets that anything else can see.
std::set<ArrayId> arrays_to_store(const Draft& draft, const Region& region) {
  const Program& program = draft.program;
  std::set<ArrayId> kept;
  for (const Statement* statement : region) {
    const ArrayId array = statement->array;
    bool seen = draft.stepping || program.arrays[array].argument || contains(program.results, array);
    for (auto k = draft.position_of(*region.back()) + 1; !seen && k < program.statements.size(); ++k)
      seen = reads(program, program.statements[k], array);
    if (seen) kept.insert(array);
  }
  return kept;
}

void describe_algebra(Routine& routine, const Algebra& algebra, DType type, std::size_t order, bool gpu) {
  const bool linear = algebra.family == Algebra::Family::linear;
  const bool associative = algebra.family == Algebra::Family::associative;
  Carrying& carrying = routine.carrying;
  routine.value_type = routine.item_type = type;
  if (associative) routine.reducer = facts_of(algebra.op).name;
  carrying.algebra = linear ? "linear" : associative ? "associative" : "clamped";
  carrying.constant_scale = linear && algebra.is_constant;
  carrying.only_scales = linear && algebra.only_scales;
  carrying.guarded = linear ? is_inexact(type) && !algebra.only_adds : !associative || algebra.converts;

  const std::int64_t wide = !is_inexact(type)                             ? 8
                            : type == DType::float64 && !carrying.guarded ? 8
                                                                          : 2 * bytes_of(type);
  const auto count = static_cast<std::int64_t>(order);
  const std::int64_t words = linear ? count * (count + 1) * wide / 8 + ceil_div(count, 2) : associative ? 2 : 4;
  carrying.run_bytes = static_cast<int>(8 * words);
  carrying.status_bytes = static_cast<int>(gpu ? 16 * ceil_div(words + ceil_div(words, 31), 2)
                                               : 64 * ceil_div(8 + count * std::max<std::int64_t>(wide, 8), 64));
}

}  // namespace

void schedule_machine(Draft& draft, const Machine& machine, std::string_view purpose) {
  std::vector<ExprId> state;
  for (const Machine::Held& held : machine.held) state.push_back(held.load);
  const auto found = find_algebra(draft.program, state, machine.steady.next, machine.time.index);
  const auto* const algebra = std::get_if<Algebra>(&found);
  if (purpose.empty()) {
    const std::string step =
        algebra ? "is " + to_string(*algebra, state.size()) : "has no algebra, because " + std::get<std::string>(found);
    draft.plan.notes.emplace(draft.statement,
                             concat("along ", draft.program.indices[machine.time.index].name, ", the step ", step));
  }

  const Table<ArrayId, BufferId> targets = draft.buffers;
  Nest chain(draft.request, draft.plan);
  lower_machine(draft, chain, machine, nullptr, targets);
  const auto in_order = [&](Obstacle obstacle) {
    if (!machine.held.empty()) draft.plan.obstacles.emplace(draft.statement, std::move(obstacle));
    schedule_chain(draft, chain, machine.head, purpose);
  };
  if (!algebra) {
    return in_order({"its step has no algebra",
                     "a step that is linear in its state, a clamped sum or an operator such as max is a scan; any "
                     "other needs many rows"});
  }
  const DType type = draft.program[state[0]].type;
  const bool exact =
      !is_inexact(type) || (algebra->family == Algebra::Family::associative && algebra->op != Op::logaddexp);
  Routine described;
  describe_algebra(described, *algebra, type, state.size(), draft.is_gpu());
  if (!exact && !draft.request.options.regroup)
    return in_order({"regroup=False keeps its float operations in order", "leave that option out"});
  // A half's own rounding hides where stretches meet, and a float64 has no cheap wider type.
  const auto shows_it = [&](const Machine::Store& store) { return !is_half(draft.program.arrays[store.array].type); };
  const bool steers = !exact && component_of(type) == DType::float32 && any_of(machine.stores, shows_it);
  const bool scans = scan_pays(draft, chain, described.carrying.run_bytes);
  if (!scans && !(steers && draft.program.is_stretch)) return in_order({"a scan would not pay at these sizes"});

  // The old values must still be there for a run again in order, and for a first tile that the last one overtakes.
  for (const ArrayId array : machine.rereads) {
    const auto loses_them = [&](const Machine::Store& store) {
      return store.array == array && (described.carrying.guarded || (store.once && draft.is_gpu()));
    };
    if (scans && any_of(machine.stores, loses_them))
      draft.buffers[array] =
          draft.snapshot(targets[array], draft.plan.buffers[targets[array]].type, "keep the old values");
  }
  Nest nest(draft.request, draft.plan);
  nest.routine.carrying.steered = steers;
  lower_machine(draft, nest, machine, algebra, targets);
  draft.buffers = targets;
  describe_algebra(nest.routine, *algebra, type, state.size(), draft.is_gpu());
  (scans ? schedule_scan : schedule_chain)(draft, nest, machine.head, purpose);
}

std::optional<Machine> machine_of(Draft& draft, const Region& region, Loop time, const std::vector<Row>& rows) {
  if (!has_early_faults(draft, region)) return std::nullopt;
  const auto outer = draft.stepping ? std::optional(draft.stepping->index) : std::nullopt;
  auto machine =
      find_machine(draft.program, draft.request.sizes, region, time, rows, arrays_to_store(draft, region), outer);
  // A block's long reductions are parallel work, which a few rows cannot do without.
  const auto reduces = [&](ExprId id) {
    return draft.program.exprs.any_under(id, [](const Expr& expr) { return expr.as<Reduce>() != nullptr; });
  };
  const bool starves = machine && draft.program.indices[time.index].steps_block &&
                       iterations(draft, rows) < draft.tuning.chain_rows && any_of(machine->edge.values, reduces);
  return starves ? std::nullopt : machine;
}

void plan_machine(Draft& draft, const Region& region, const Machine& machine) {
  const std::size_t first = draft.statement;
  if (can_fail(draft, region)) {
    for (const Statement* statement : region) {
      draft.statement = draft.position_of(*statement);
      Statement whole = *statement;
      if (statement->block && !draft.stepping) whole.loops.insert(whole.loops.begin(), machine.time);
      if (draft.can_fail()) plan_checks(draft, whole);
    }
    draft.await_faults();
  }
  draft.statement = first;
  if (machine.stores.empty()) return;
  if (region.size() == 1 && !draft.can_fail())
    hoist_reductions(draft, as_statement(draft.program, *region[0], machine), {}, true);
  schedule_machine(draft, machine);
}

}  // namespace ricci
