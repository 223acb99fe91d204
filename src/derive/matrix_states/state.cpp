#include "derive/matrix_states/state.hpp"

#include "derive/fills.hpp"
#include "ir/contents.hpp"

#include <numeric>

namespace ricci::matrix_states {
namespace {

/// Takes a step apart, for one choice of the sides.
class StepReader {
 public:
  StepReader(ProgramBuilder& builder, MatrixState state)
      : builder_(builder), exprs_(builder.exprs), state_(std::move(state)), time_(index_at(state_.frame->time_axis)) {}

  std::optional<MatrixState> run() {
    const auto terms = terms_of(builder_, state_.step, [&](ExprId id) { return has(id, keys) && has(id, values); });
    if (!terms || !all_of(*terms, [&](const Term& term) { return add(term); }) || carried_ != 1 || products_ != 1)
      return std::nullopt;
    state_.gate = sum_of(builder_, gates_, state_.type);
    state_.start =
        canonical(builder_, sum_of(builder_, starts_, state_.type), {{time_, exprs_.given(state_.first_step())}});
    return has(state_.gate, values) ? std::nullopt : std::optional(state_);
  }

 private:
  [[nodiscard]] IndexId index_at(std::size_t axis) const { return exprs_[state_.frame->element[axis]].free[0]; }
  [[nodiscard]] bool has(ExprId id, Side side) const { return contains(exprs_[id].free, index_at(state_.axes[side])); }

  bool add(Term term) {
    const auto is_carried = [&](ExprId id) { return exprs_.reads(id, state_.table); };
    if (any_of(term.guards, is_carried)) return false;
    const auto at_first = guards_during(builder_, term.guards, time_, {state_.first_step(), 1, 1});
    const auto later = guards_during(builder_, term.guards, time_, {state_.is_backward ? 0 : 1, 1, state_.steps() - 1});
    if (const auto carried = std::ranges::find_if(term.factors, is_carried); carried != term.factors.end()) {
      const bool is_load = exprs_[*carried].as<Load>() != nullptr;
      term.factors.erase(carried);
      if (!is_load || at_first || !later || any_of(term.factors, is_carried)) return false;
      state_.gate_term = {*later, term.factors};
      gates_.push_back(value_of(builder_, state_.gate_term, state_.type));
      ++carried_;
      return true;
    }
    if (!later || contains(term.factors, builder_.number(0, state_.type))) {
      if (at_first) starts_.push_back(value_of(builder_, {*at_first, term.factors}, state_.type));
      // A gate times the 0 of a reset may be NaN.
      if (later) gates_.push_back(value_of(builder_, {*later, term.factors}, state_.type));
      return true;
    }
    Term key{term.guards, {}};
    std::vector<ExprId> value;
    for (const ExprId id : term.factors) (has(id, values) ? value : key.factors).push_back(id);
    state_.factors = {value_of(builder_, key, state_.type), builder_.safe(product_of(builder_, value, state_.type))};
    ++products_;
    return has(state_.factors[keys], keys) && has(state_.factors[values], values) &&
           !has(state_.factors[keys], values) && !has(state_.factors[values], keys);
  }

  ProgramBuilder& builder_;
  Exprs& exprs_;
  MatrixState state_;
  IndexId time_;
  std::vector<ExprId> gates_;
  std::vector<ExprId> starts_;
  int carried_ = 0;
  int products_ = 0;
};

/// The axis along which all reads of the target take the step before, and that axis's loop.
std::optional<std::pair<std::size_t, Loop>> time_of(ProgramBuilder& builder, const Statement& statement) {
  std::set<std::vector<ExprId>> elements;
  builder.exprs.for_each_under(canonical(builder, statement.value, {}), [&](const Expr& expr) {
    if (expr.as<Load>() && expr.as<Load>()->array == statement.array) elements.insert(expr.operands);
  });
  for (std::size_t axis = 0; elements.size() == 1 && axis < statement.subscripts.size(); ++axis) {
    std::vector<ExprId> before = statement.subscripts;
    const Loop loop = *std::ranges::find(statement.loops, builder.exprs[before[axis]].free[0], &Loop::index);
    before[axis] = builder.exprs.plus(before[axis], loop.backward ? 1 : -1);
    if (elements.contains(before)) return std::pair(axis, loop);
  }
  return std::nullopt;
}

}  // namespace

std::optional<MatrixState> StateFinder::find(const Statement& statement) {
  const ArrayInfo& info = builder_.program.arrays[statement.array];
  const std::vector<std::int64_t> shape = builder_.sizes.shape(statement.array);
  if ((info.type != DType::float32 && info.type != DType::float64) || info.argument ||
      !may_hold_states(shape, tuning_) || !builder_.fills_target(statement) ||
      !is_straight_line(builder_.exprs, statement.value))
    return std::nullopt;
  const auto time = time_of(builder_, statement);
  const std::int64_t steps = time ? shape[time->first] : 0;
  if (steps < tuning_.matrix_chunk ||
      (steps < tuning_.matrix_steps && saturating_product(shape) < tuning_.matrix_states))
    return std::nullopt;

  MatrixState state{statement.array, statement.span, info.type, &frame_for(shape, time->first), time->second.backward};
  state.step = canonical(builder_, statement.value, iteration_at(builder_.exprs, statement, state.frame->element));
  const auto may_be_side = [&](std::size_t axis) { return axis != time->first && shape[axis] >= tuning_.matrix_keys; };
  for (std::size_t second = shape.size(); second-- > 0;) {
    for (std::size_t first = second; first-- > 0;) {
      if (!may_be_side(first) || !may_be_side(second)) continue;
      for (const auto axes : {std::array{first, second}, std::array{second, first}}) {
        state.axes = axes;
        if (auto found = StepReader(builder_, state).run()) return found;
      }
    }
  }
  return std::nullopt;
}

const Frame& StateFinder::frame_for(const std::vector<std::int64_t>& shape, std::size_t time_axis) {
  const auto [known, is_new] = frames_.try_emplace({shape, time_axis}, Frame{shape, {}, time_axis});
  Frame& frame = known->second;
  if (!is_new) return frame;
  Exprs& exprs = builder_.exprs;
  const auto add = [&](std::string name, ExprId count) {
    return builder_.add_index(std::move(name), exprs.range_to(count));
  };
  for (const std::int64_t extent : shape) {
    const std::string name = concat("e", frame.element.size());
    frame.element.push_back(extent == 1 ? exprs.integer(0) : exprs.index(add(name, exprs.given(extent))));
  }
  frame.chunk = add("chunk", exprs.given((shape[time_axis] - 1) / tuning_.matrix_chunk + 1));
  frame.place = add("t", exprs.integer(tuning_.matrix_chunk));
  frame.source = add("s", exprs.integer(tuning_.matrix_chunk));
  frame.tape = std::gcd(tuning_.matrix_chunk, tuning_.matrix_tape);
  return frame;
}

bool may_hold_states(std::vector<std::int64_t> shape, const Tuning& tuning) {
  std::ranges::sort(shape, std::greater{});
  return shape.size() >= 3 && shape.size() + 1 < max_rank && shape[0] >= tuning.matrix_chunk &&
         shape[2] >= std::min(tuning.matrix_keys, tuning.matrix_chunk) &&
         (shape[0] >= tuning.matrix_steps || saturating_product(shape) >= tuning.matrix_states);
}

}  // namespace ricci::matrix_states
