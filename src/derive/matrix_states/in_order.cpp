// The branches that take the program's own steps, where products are doubtful. Each has few launches, as a GPU queues
// those whether or not it is taken.

#include "derive/matrix_states/chunked_state.hpp"

namespace ricci::matrix_states {

void ChunkedState::scan_in_order() {
  const ExprId now = out_.array("element", {}, out_.state.type);
  const Item steps = out_.loop(out_.place, out_.direction, {out_.assign(now, out_.step_from(now), {})});
  const Items row = {out_.assign(now, out_.number(0), {}),
                     out_.loop(out_.chunk, out_.direction, {out_.assign(entering_, now, {}), steps}),
                     out_.assign(last_, now, {})};
  out_.add_branch(is_doubtful_, {out_.threads(out_.rows_and({out_.sides[keys], out_.sides[values]}), row)});
}

/// The chunks still run side by side, each from the state that enters it.
void ChunkedState::read_in_order(ExprId result, Side side, ExprId query) {
  const ExprId flag = leaves_range(query);
  const std::vector<IndexId> indices = out_.rows_and({out_.chunk, out_.sides[keys], out_.sides[values]});
  const ExprId now = out_.array("step", indices, out_.state.type);
  const Items step = {out_.assign(now, out_.step_from(now), indices),
                      out_.assign(result, out_.sum(out_.sides[side], query, now),
                                  out_.rows_and({out_.chunk, out_.sides[opposite(side)]}))};
  out_.add_branch(flag,
                  {out_.assign(now, entering_, indices), out_.loop(out_.place, out_.direction, step, Runner::host)});
}

/// A thread takes one element at a time through one chunk. It leaves a checkpoint before each stretch, and on its way
/// back holds that stretch's states. A stretch stores only at its end, so that its loads are in flight together.
void ChunkedState::overlap_in_order(ChunkedState& adjoint, ExprId result, ExprId flag) {
  const DType type = out_.state.type;
  const std::int64_t length = out_.state.frame->tape;
  const IndexId stretch = out_.builder.add_index(out_.builder.sizes.steps(out_.place).count / length);
  const ExprId checkpoint = out_.array("checkpoints", out_.rows_and({out_.chunk, stretch, out_.sides[keys]}), type);
  const ExprId now = out_.array("element", {}, type);
  const ExprId back = adjoint.out_.array("element", {}, type);
  const auto at = [&](std::int64_t k, ExprId value) {
    return out_.with(value, out_.place,
                     exprs_.plus(exprs_.apply(Op::multiply, exprs_.index(stretch), exprs_.integer(length)), k));
  };

  Items ahead = {out_.assign(checkpoint, now, {})};
  Items again;
  std::vector<ExprId> tape;
  for (std::int64_t k = 0; k < length; ++k) {
    ahead.emplace_back(out_.assign(now, at(k, out_.step_from(now)), {}));
    const ExprId before = k == 0 ? checkpoint : at(k - 1, out_.step_from(tape.back()));
    again.emplace_back(out_.assign(tape.emplace_back(out_.array("tape", {}, type)), before, {}));
  }
  for (std::int64_t k = length; k-- > 0;) {
    again.emplace_back(out_.assign(back, at(k, adjoint.out_.step_from(back)), {}));
    again.emplace_back(
        out_.assign(tape[k], exprs_.apply(Op::add, at(k, result), exprs_.apply(Op::multiply, back, tape[k])), {}));
  }
  for (std::int64_t k = 0; k < length; ++k) again.emplace_back(out_.assign(at(k, result), tape[k], {}));

  const Items column = {out_.assign(now, entering_, {}), out_.loop(stretch, 1, ahead),
                        out_.assign(back, adjoint.entering_, {}), out_.loop(stretch, -1, again)};
  const Items row = {out_.loop(out_.place, 1, {out_.assign(result, out_.number(0), {})}),
                     out_.loop(out_.sides[values], 1, column)};
  out_.add_branch(flag, {out_.threads(out_.rows_and({out_.chunk, out_.sides[keys]}), row)});
}

}  // namespace ricci::matrix_states
