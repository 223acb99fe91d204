// The branches that take the program's own steps, where products are doubtful. Each is one launch, as a GPU queues it
// whether or not it is taken.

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
  const ExprId table =
      out_.array("steps", out_.rows_and({out_.chunk, out_.place, out_.sides[keys], out_.sides[values]}), out_.state.type);
  out_.add_branch(flag, {out_.recurrence(table, {out_.place, out_.state.is_backward}, entering_,
                                         [&](ExprId before) { return out_.step_from(before); }),
                         out_.assign(result, out_.sum(out_.sides[side], query, table),
                                     out_.rows_and({out_.chunk, out_.place, out_.sides[opposite(side)]}))});
}

/// A thread keeps the history of one element over one chunk.
void ChunkedState::overlap_in_order(ChunkedState& adjoint, ExprId result, ExprId flag) {
  const ExprId now = out_.array("element", {}, out_.state.type);
  const ExprId history = out_.line("history", keys);
  const ExprId total = exprs_.apply(Op::add, result, exprs_.apply(Op::multiply, now, history));
  const Items column = {
      out_.assign(now, entering_, {}),
      out_.loop(out_.place, 1, {out_.assign(history, now, {}), out_.assign(now, out_.step_from(now), {})}),
      out_.assign(now, adjoint.entering_, {}),
      out_.loop(out_.place, -1, {out_.assign(now, adjoint.out_.step_from(now), {}), out_.assign(result, total, {})})};
  const Items row = {out_.loop(out_.place, 1, {out_.assign(result, out_.number(0), {})}),
                     out_.loop(out_.sides[values], 1, column)};
  out_.add_branch(flag, {out_.threads(out_.rows_and({out_.chunk, out_.sides[keys]}), row)});
}

}  // namespace ricci::matrix_states
