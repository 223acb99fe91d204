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

/// Whether the region's faults can be found before it runs: none depends on what it writes.
bool has_early_faults(const Draft& draft, const Region& region) {
  const Program& program = draft.program;
  const auto is_early = [&](ExprId id) { return !reads_targets(program, region, id); };
  return all_of(region, [&](const Statement* statement) {
    return all_of(uses_in(program, *statement), [&](const Use& use) {
      const Expr& expr = program[use.expr];
      if (const auto* reduce = expr.as<Reduce>())
        return all_of(reduce->indices, [&](IndexId index) { return program.is_fixed(index); });
      const bool covered = expr.as<Load>() && expr.as<Load>()->covered;
      return covered || (all_of(expr.operands, is_early) &&
                         all_of(use.guards, [&](const Guard& guard) { return is_early(guard.condition); }));
    });
  });
}

void describe_algebra(Routine& routine, const Algebra& algebra, DType type, std::size_t order, bool gpu) {
  const bool linear = algebra.family == Algebra::Family::linear;
  const bool associative = algebra.family == Algebra::Family::associative;
  Carrying& carrying = routine.carrying;
  routine.value_type = routine.item_type = type;
  if (associative) routine.reducer = facts_of(algebra.op).name;
  carrying.algebra = linear ? "linear" : associative ? "associative" : "clamped";
  carrying.constant_scale = linear && algebra.is_constant;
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

class MachinePlanner {
 public:
  MachinePlanner(Draft& draft, const Region& region, const Machine& machine)
      : draft_(draft), region_(region), machine_(machine) {}

  void run() {
    if (region_.size() == 1) hoist();
    std::vector<ExprId> state;
    for (const Machine::Held& held : machine_.held) state.push_back(held.load);
    const auto found = find_algebra(draft_.program, state, machine_.steady.next, machine_.time.index);
    const auto* const algebra = std::get_if<Algebra>(&found);
    const std::string along = concat("along ", draft_.program.indices[machine_.time.index].name, ", ");
    note(algebra ? concat(along, "the step is ", to_string(*algebra, state.size()))
                 : concat(along, "the step has no algebra, because ", std::get<std::string>(found)));

    const Table<ArrayId, BufferId> targets = draft_.buffers;
    Nest chain(draft_.request, draft_.plan);
    lower_machine(draft_, chain, machine_, nullptr, targets);
    if (!algebra) return schedule_chain(draft_, chain, machine_.head);
    const DType type = draft_.program[state[0]].type;
    const bool exact =
        !is_inexact(type) || (algebra->family == Algebra::Family::associative && algebra->op != Op::logaddexp);
    Routine described = chain.routine;
    describe_algebra(described, *algebra, type, state.size(), draft_.is_gpu());
    if ((!exact && !draft_.request.options.regroup) || !scan_pays(draft_, chain, described.carrying.run_bytes))
      return schedule_chain(draft_, chain, machine_.head);

    // Should the scan have to be run again in order, the old values must still be there.
    for (const ArrayId array : described.carrying.guarded ? machine_.rereads : std::set<ArrayId>{}) {
      if (any_of(machine_.stores, [&](const Machine::Store& store) { return store.array == array; }))
        draft_.buffers[array] =
            draft_.snapshot(targets[array], draft_.plan.buffers[targets[array]].type, "keep the old values");
    }
    Nest scan(draft_.request, draft_.plan);
    lower_machine(draft_, scan, machine_, algebra, targets);
    draft_.buffers = targets;
    describe_algebra(scan.routine, *algebra, type, state.size(), draft_.is_gpu());
    schedule_scan(draft_, scan, machine_.head);
  }

 private:
  void note(const std::string& text) { draft_.plan.notes.emplace(draft_.statement, text); }

  void hoist() {
    Statement steps = *region_[0];
    const std::vector<ExprId>& values = machine_.edge.values;
    steps.value = draft_.program.exprs.make(Sequence{}, draft_.program[values.back()].type, values);
    steps.filter = draft_.program.always;
    steps.subscripts.clear();
    steps.loops = {machine_.time};
    for (const IndexId row : machine_.rows) steps.loops.push_back({row});
    if (!draft_.can_fail()) hoist_reductions(draft_, steps, std::nullopt, true);
  }

  Draft& draft_;
  const Region& region_;
  const Machine& machine_;
};

}  // namespace

std::optional<Machine> machine_of(Draft& draft, const Region& region, Loop time, const std::vector<Row>& rows) {
  if (can_fail(draft, region) && !has_early_faults(draft, region)) return std::nullopt;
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
  if (!machine.stores.empty()) MachinePlanner(draft, region, machine).run();
}

bool can_fail(const Draft& draft, const Region& region) {
  return any_of(region, [&](const Statement* statement) {
    return draft.request.binding.can_fail[draft.position_of(*statement)];
  });
}

}  // namespace ricci
