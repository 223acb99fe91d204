#include "lower/step_lowering.hpp"

#include "graph/group.hpp"
#include "graph/lanes.hpp"
#include "ir/arithmetic.hpp"
#include "lower/lowering.hpp"

namespace ricci {
namespace {

class StepLowering {
 public:
  StepLowering(PlanBuilder& builder, Nest& nest, const Recurrence& recurrence, const Table<ArrayId, BufferId>& targets,
               bool steered)
      : builder_(builder),
        program_(builder.program),
        nest_(nest),
        recurrence_(recurrence),
        lowering_(builder, nest, true) {
    // The lanes of a row are neighbouring threads.
    const int last = recurrence.lanes > 1 ? 1 : 0;
    for (const IndexId row : recurrence.rows)
      lowering_.add_axis({row}, false, row == recurrence.rows.back() ? last : 0);
    lowering_.add_axis(recurrence.time, true, last);
    config.row_lanes = static_cast<int>(recurrence.lanes);
    config.steered = steered;
    for (const Recurrence::Held& held : recurrence.held) state_.push_back(held.load);
    for (const Recurrence::Recent& recent : recurrence.recent) state_.push_back(recent.load);
    for (const ExprId id : state_) config.state.push_back(program_[id].type);
    config.order = static_cast<int>(recurrence.order());
    for (const Recurrence::Store& store : recurrence.stores) {
      const BufferId buffer = targets[store.array];
      const Affine offset = lowering_.offset_of(buffer, store.subscripts).value();
      stores_.push_back({buffer, offset, store.once ? -1 : nest.add_store(lowering_.place_of(buffer, offset).value())});
    }
  }

  void add_step(Role role, const Recurrence::Transition& step) {
    begin(role, 0);
    for (std::size_t k = 0; role == Role::step && k < prepared_.size(); ++k) lowering_.take_staged(prepared_[k], 0, k);
    for (std::size_t k = 0; role == Role::step && config.steered && k < recurrence_.order(); ++k)
      lowering_.steer(step.next[k], k);
    for (const ExprId value : step.values) lowering_.lower(value);
    std::vector<std::pair<std::size_t, Reg>> updates;
    for (std::size_t k = 0; k < state_.size(); ++k) {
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
    begin(Role::prepare, 0);
    nest_.note_calls(0, static_cast<double>(nest_.point_count()) / config.turns);
    std::vector<DType>& side = nest_.routine.sides.emplace_back();
    for (const ExprId id : prepared_) {
      nest_.emit(Code::output, DType::boolean, {lowering_.lower(id)}, std::ssize(side));
      side.push_back(program_[id].type);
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
    lowering_.begin(Role::recall);
    for (std::size_t k = recurrence_.order(); const Recurrence::Total& total : recurrence_.totals) {
      const DType type = program_[state_[k]].type;
      hold(k++, nest_.literal(neutral(total.op, type), type));
    }
    for (std::size_t k = recurrence_.held.size(); k < state_.size(); ++k) hold(k, lowering_.lower(state_[k]));
  }

  void add_compose(const Algebra& algebra) {
    algebra_ = &algebra;
    begin(Role::compose, recurrence_.order());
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

  /// The first `abstract_count` values of the state are an algebra's numbers.
  void begin(Role role, std::size_t abstract_count) {
    lowering_.begin(role);
    for (std::size_t k = 0; k < state_.size(); ++k) {
      lowering_.give(state_[k], nest_.emit(Code::held, program_[state_[k]].type, {}, static_cast<std::int64_t>(k)));
      nest_.last().abstract = k < abstract_count;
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
  Lowering lowering_;
  const Algebra* algebra_ = nullptr;
  std::vector<ExprId> state_;
  std::vector<ExprId> prepared_;
  std::vector<Output> stores_;
};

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
  nest.arrange(true);
  if (recurrence.lanes > 1) {
    nest.routine.traversal.lane_dim = nest.routine.traversal.outer_rank - 1;
    return lowering.config;
  }
  if (!nest.lanes_are_inner() && nest.lane_extent() < builder.tuning.across_rows) nest.put_lanes_on_inner();
  return lowering.config;
}

}  // namespace ricci
