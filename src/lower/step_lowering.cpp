#include "lower/step_lowering.hpp"

#include "graph/lanes.hpp"
#include "ir/arithmetic.hpp"
#include "lower/lowering.hpp"

namespace ricci {
namespace {

/// The largest parts of some steps that are costly, and the same all along a row.
std::set<ExprId> row_invariants(const PlanBuilder& builder, const Recurrence& recurrence) {
  const Program& program = builder.program;
  enum class Kind : std::uint8_t { varies, cheap, costly };
  std::map<ExprId, Kind> kinds;
  for (const Recurrence::Held& held : recurrence.held) kinds[held.load] = Kind::varies;
  std::set<ExprId> found;
  const std::function<Kind(ExprId)> kind_of = [&](ExprId id) {
    if (kinds.contains(id)) return kinds[id];
    const Expr& expr = program[id];
    if (expr.uniform() || expr.as<Reduce>()) return kinds[id] = expr.uniform() ? Kind::cheap : Kind::varies;
    bool varies = contains(expr.free, recurrence.time.index) || expr.as<Foreign>() || expr.as<Across>();
    bool is_costly = is_call(expr) || expr.is(Op::divide);
    for (const ExprId operand : expr.operands) {
      varies = kind_of(operand) == Kind::varies || varies;
      is_costly = is_costly || kinds[operand] == Kind::costly;
    }
    for (const ExprId operand : varies || expr.is_fused() ? expr.operands : std::vector<ExprId>{}) {
      if (kinds[operand] == Kind::costly && !program[operand].is_fused()) found.insert(operand);
    }
    return kinds[id] = varies ? Kind::varies : is_costly ? Kind::costly : Kind::cheap;
  };
  for (const ExprId value : recurrence.steady.values) kind_of(value);
  return found.size() <= budget::step_stores ? found : std::set<ExprId>{};
}

class StepLowering {
 public:
  StepLowering(PlanBuilder& builder, Nest& nest, const Recurrence& recurrence, const Table<ArrayId, BufferId>& targets,
               bool steered, const ReverseSweep* sweep = nullptr)
      : builder_(builder),
        program_(builder.program),
        nest_(nest),
        recurrence_(recurrence),
        sweep_(sweep),
        lowering_(builder, nest, true) {
    // The lanes of a row are neighbouring threads, and so are the rows that are summed.
    const int last = recurrence.lanes > 1 || sweep ? 2 : 0;
    for (const IndexId row : recurrence.rows) {
      const bool is_lane = recurrence.lanes > 1 && row == recurrence.rows.back();
      lowering_.add_axis({row}, false, is_lane ? last : sweep && sweep->summed_row == row ? 1 : 0);
    }
    lowering_.add_axis(recurrence.time, true, last);
    config.row_lanes = static_cast<int>(recurrence.lanes);
    config.steered = steered;
    for (const Recurrence::Held& held : recurrence.held) state_.push_back(held.load);
    for (const Recurrence::Recent& recent : recurrence.recent) state_.push_back(recent.load);
    std::ranges::copy(row_invariants(builder, with_retraced(recurrence.steady)), std::back_inserter(state_));
    first_retraced_ = state_.size();
    for (const Recurrence::Held& held : retraced()) state_.push_back(held.load);
    for (const ExprId id : state_) config.state.push_back(program_[id].type);
    config.order = static_cast<int>(recurrence.order());
    for (const Recurrence::Store& store : recurrence.stores) add_store(store, targets[store.array]);
  }

  void add_step(Role role, const Recurrence::Transition& step) {
    begin(role);
    for (std::size_t k = 0; role == Role::step && k < prepared_.size(); ++k) lowering_.take_staged(prepared_[k], 0, k);
    for (std::size_t k = 0; role == Role::step && config.steered && k < recurrence_.order(); ++k)
      lowering_.steer(step.next[k], k);
    for (const ExprId value : step.values) lowering_.lower(value);
    std::vector<std::pair<std::size_t, Reg>> updates;
    for (std::size_t k = 0; k < step.next.size() + recurrence_.recent.size(); ++k) {
      const ExprId next = k < step.next.size() ? step.next[k] : recurrence_.recent[k - step.next.size()].next;
      if (next != state_[k]) updates.emplace_back(k, lowering_.lower(next));
    }
    for (std::size_t k = 0; k < stores_.size(); ++k) {
      const Reg value = lowering_.lower(step.stored[k]);
      if (stores_[k].access >= 0) {
        nest_.emit(Code::output, DType::boolean, {value}, stores_[k].access);
      } else if (role == Role::edge) {
        const Reg last = lowering_.given(builder_.request.sizes.steps(recurrence_.time).last());
        lowering_.branch(nest_.apply(Op::equal, lowering_.index_value(recurrence_.time.index), last),
                         [&] { lowering_.write(stores_[k].buffer, stores_[k].offset, value); });
      }
    }
    for (const auto& [k, value] : updates) hold(k, value);
  }

  void add_prepare() {
    prepared_ = common_to_lanes(builder_, recurrence_);
    if (prepared_.empty()) return;
    config.turns = static_cast<int>(std::min(recurrence_.lanes, builder_.tuning.lane_turns));
    add_side(prepared_, static_cast<double>(nest_.point_count()) / config.turns);
  }

  /// What a row's lanes share, with all that the forward steps take of it first; and those steps.
  void add_forward_steps() {
    const ReverseSweep::Retrace& forward = sweep_->forward;
    const auto common_in = [&](const Recurrence::Transition& step) {
      return recurrence_.lanes > 1 ? common_to_lanes(builder_, with_retraced(step)) : std::vector<ExprId>{};
    };
    const std::vector<ExprId> ahead = prepared_ = common_in({forward.steady.next, {}, {}});
    for (const ExprId id : common_in(recurrence_.steady)) {
      if (!contains(ahead, id)) prepared_.push_back(id);
    }
    const auto steps = static_cast<double>(nest_.point_count());
    add_side(prepared_, steps / config.row_lanes);
    add_side(ahead, steps / config.row_lanes);
    for (const bool is_edge : {false, true}) {
      begin(Role::advance, is_edge ? 1 : 0);
      nest_.note_calls(nest_.routine.functions.size() - 1, is_edge ? 0 : 2 * steps);
      for (std::size_t k = 0; !is_edge && k < ahead.size(); ++k) lowering_.take_staged(ahead[k], 0, k);
      const std::vector<Reg> next = lowering_.lower((is_edge ? forward.edge : forward.steady).next);
      for (std::size_t k = 0; k < next.size(); ++k) hold(first_retraced_ + k, next[k]);
    }
    for (const Function& function : std::span(nest_.routine.functions).subspan(1)) {
      for (const Instruction& instruction : function.body) {
        if (instruction.code == Code::access) nest_.routine.accesses[instruction.detail].advances = true;
      }
    }
  }

  /// The inputs that change with each step.
  void read_in_packs() {
    Statement step = as_statement(builder_.program, builder_.program.statements[builder_.statement], recurrence_);
    std::vector<ExprId> loads = loads_of(program_, {&step, 1});
    std::erase_if(loads, [&](ExprId id) { return contains(state_, id); });
    lowering_.read_in_packs(loads);
  }

  /// Each total's parts follow each other along the time.
  void add_totals(const std::vector<Stored>& parts) {
    for (std::size_t k = 0; k < parts.size(); ++k) {
      Place place = lowering_.place_of(parts[k].buffer, parts[k].offset).value();
      place.strides.back() = nest_.point_count() / builder_.count(recurrence_.time.index);
      const std::size_t held = recurrence_.order() + k;
      const Op op = recurrence_.totals[k].op;
      nest_.routine.sinks.totals.push_back({{op == Op::add ? "sum" : facts_of(op).name, program_[state_[held]].type},
                                            static_cast<std::int64_t>(held),
                                            nest_.add_access(place)});
    }
  }

  void add_starts() {
    lowering_.begin(Role::enter);
    for (std::size_t k = 0; k < recurrence_.order(); ++k) hold(k, lowering_.lower(recurrence_.held[k].start));
    for (std::size_t k = first_retraced_; const Recurrence::Held& held : retraced())
      hold(k++, lowering_.lower(held.start));
    lowering_.begin(Role::recall);
    for (std::size_t k = recurrence_.order(); const Recurrence::Total& total : recurrence_.totals) {
      const DType type = program_[state_[k]].type;
      hold(k++, nest_.literal(neutral(total.op, type), type));
    }
    for (std::size_t k = recurrence_.held.size(); k < first_retraced_; ++k) hold(k, lowering_.lower(state_[k]));
  }

  void add_compose(const Algebra& algebra) {
    algebra_ = &algebra;
    begin(Role::compose);
    for (const ExprId value : recurrence_.steady.values) prepare(value);
    std::vector<Reg> next;
    for (std::size_t k = 0; k < recurrence_.order(); ++k) next.push_back(abstract(recurrence_.steady.next[k]));
    for (std::size_t k = 0; k < next.size(); ++k) emit_abstract(Code::hold, {next[k]}, k);
  }

  ScanConfig config;

 private:
  struct Output {
    BufferId buffer;
    Affine offset;
    std::int64_t access;  ///< or -1
  };

  [[nodiscard]] std::span<const Recurrence::Held> retraced() const {
    return sweep_ ? sweep_->forward.held : std::span<const Recurrence::Held>{};
  }

  /// The recurrence with this steady step, in which the forward steps' values are state too.
  [[nodiscard]] Recurrence with_retraced(Recurrence::Transition step) const {
    Recurrence both = recurrence_;
    both.steady = std::move(step);
    std::ranges::copy(retraced(), std::back_inserter(both.held));
    return both;
  }

  void add_store(const Recurrence::Store& store, BufferId buffer) {
    if (!sweep_ || !sweep_->items.contains(store.array)) {
      const Affine offset = lowering_.offset_of(buffer, store.subscripts).value();
      const std::int64_t access = store.once ? -1 : nest_.add_store(lowering_.place_of(buffer, offset).value());
      stores_.push_back({buffer, offset, access});
      return;
    }
    // The skeleton puts a part, and a step of its launch, in the place of two subscripts.
    Place place{buffer, 0, {}};
    for (std::size_t axis = 0; axis < store.subscripts.size(); ++axis) {
      const Place own =
          lowering_.place_of(buffer, builder_.request.sizes.affine(store.subscripts[axis]).value()).value();
      const std::int64_t stride = builder_.plan.buffers[buffer].strides[axis];
      place.offset += stride * own.offset;
      place.strides.resize(own.strides.size());
      for (std::size_t k = 0; k < own.strides.size(); ++k) place.strides[k] += stride * own.strides[k];
    }
    const std::int64_t access = nest_.add_store(place);
    stores_.push_back({buffer, {}, access});
    nest_.routine.accesses.back().summed = true;
  }

  void add_side(const std::vector<ExprId>& values, double calls) {
    begin(Role::prepare, nest_.routine.sides.size());
    nest_.note_calls(nest_.routine.functions.size() - 1, calls);
    nest_.routine.sides.emplace_back();
    lowering_.output_side(values);
  }

  /// With the state at hand. For `compose`, its held values are an algebra's numbers.
  void begin(Role role, std::size_t phase = 0) {
    lowering_.begin_phase(role, phase);
    for (std::size_t k = 0; k < state_.size(); ++k) {
      lowering_.give(state_[k], nest_.emit(Code::held, program_[state_[k]].type, {}, static_cast<std::int64_t>(k)));
      nest_.last().abstract = role == Role::compose && k < recurrence_.order();
    }
  }

  void hold(std::size_t k, Reg value) { nest_.emit(Code::hold, DType::boolean, {value}, static_cast<std::int64_t>(k)); }

  Reg emit_abstract(Code code, std::vector<Reg> operands = {}, std::size_t detail = 0) {
    const Reg reg = nest_.emit(code, DType::boolean, std::move(operands), static_cast<std::int64_t>(detail));
    nest_.last().abstract = true;
    return reg;
  }

  /// Evaluates what later branches may share, if the next state is made from it.
  void prepare(ExprId id) {
    const Expr& expr = program_[id];
    if (algebra_->terms.contains(id) || (algebra_->passes.contains(id) && !expr.as<Load>())) {
      abstract(id);
    } else if (algebra_->depends.contains(id) && !algebra_->has_state(id)) {
      lowering_.lower(id);
    }
  }

  Reg abstract(ExprId id) {
    if (!algebra_->has_state(id))
      return emit_abstract(Code::move, {lowering_.lower(id)}, static_cast<std::size_t>(Move::constant));
    if (const auto known = lowering_.known(id)) return *known;
    return lowering_.give(id, algebra_->terms.contains(id) ? term(algebra_->terms.at(id)) : pass_on(program_[id]));
  }

  Reg term(const Algebra::Term& term) {
    std::vector<Reg> operands = {abstract(term.of)};
    if (term.move == Move::same) return operands[0];
    if (term.with) operands.push_back(term.move == Move::plus ? abstract(*term.with) : lowering_.lower(*term.with));
    return emit_abstract(Code::move, std::move(operands), static_cast<std::size_t>(term.move));
  }

  Reg pass_on(const Expr& expr) {
    if (expr.as<Sequence>()) {
      for (const ExprId operand : expr.operands) prepare(operand);
      return abstract(expr.operands.back());
    }
    const Reg condition = lowering_.lower(expr.operands[0]);
    const Reg result = emit_abstract(Code::variable);
    const auto take = [&](std::size_t k) {
      return [&, k] { emit_abstract(Code::assign, {result, abstract(expr.operands[k])}); };
    };
    lowering_.branch(condition, take(1), take(2));
    return result;
  }

  PlanBuilder& builder_;
  const Program& program_;
  Nest& nest_;
  const Recurrence& recurrence_;
  const ReverseSweep* sweep_;
  Lowering lowering_;
  const Algebra* algebra_ = nullptr;
  std::vector<ExprId> state_;  ///< held values, recent inputs, invariants, and a forward sweep's values
  std::size_t first_retraced_ = 0;
  std::vector<ExprId> prepared_;
  std::vector<Output> stores_;
};

void arrange(const PlanBuilder& builder, Nest& nest, const Recurrence& recurrence) {
  nest.arrange(true);
  if (recurrence.lanes > 1) {
    nest.routine.traversal.lane_dim = nest.routine.traversal.outer_rank - 1;
  } else if (!nest.lanes_are_inner() && nest.lane_extent() < builder.tuning.across_rows) {
    nest.put_lanes_on_inner();
  }
}

}  // namespace

ScanConfig lower_recurrence(PlanBuilder& builder, Nest& nest, const Recurrence& recurrence, const Algebra* algebra,
                            const Table<ArrayId, BufferId>& targets, const StepChoices& choices) {
  StepLowering lowering(builder, nest, recurrence, targets, choices.steered);
  if (choices.reads_packs) lowering.read_in_packs();
  if (recurrence.lanes > 1) lowering.add_prepare();
  lowering.add_step(Role::step, recurrence.steady);
  lowering.add_step(Role::edge, recurrence.edge);
  if (algebra) lowering.add_compose(*algebra);
  lowering.add_starts();
  lowering.add_totals(choices.parts);
  arrange(builder, nest, recurrence);
  return lowering.config;
}

ScanConfig lower_reverse_sweep(PlanBuilder& builder, Nest& nest, const ReverseSweep& sweep) {
  StepLowering lowering(builder, nest, sweep.reverse, builder.buffers, false, &sweep);
  lowering.read_in_packs();
  lowering.add_forward_steps();
  lowering.add_step(Role::step, sweep.reverse.steady);
  lowering.add_step(Role::edge, sweep.reverse.edge);
  lowering.add_starts();
  arrange(builder, nest, sweep.reverse);
  return lowering.config;
}

}  // namespace ricci
