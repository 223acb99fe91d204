#include "derive/matrix_states/chunked_state.hpp"

#include <cmath>

#include "derive/matrix_states/terms.hpp"

namespace ricci::matrix_states {
namespace {

// Powers of 2 that keep float32 in range.
constexpr double factor_limit = 32;    ///< of a key or a value, so that no state overflows
constexpr double product_limit = 100;  ///< either way, of a query, a key, a value and a rise, with room for their sums
constexpr double centre_limit = 60;    ///< so that a chunk's product of gates is a normal number
constexpr double divisor_limit = 6;    ///< of the bits that dividing by a gate may cost

}  // namespace

ChunkedState::ChunkedState(Output& output, const MatrixState& state)
    : out_(output, state),
      exprs_(out_.exprs),
      one_(out_.number(1)),
      gate_(out_.at_place(
          exprs_.select(exprs_.apply(Op::not_equal, exprs_.index(out_.time), exprs_.given(state.first_step())),
                        state.gate, one_),
          one_)),
      factors_{out_.at_place(state.factors[keys], out_.number(0)),
               out_.at_place(state.factors[values], out_.number(0))},
      prefix_(one_),
      suffix_(one_),
      total_(one_),
      rise_(one_),
      least_centre_(one_) {
  if (gate_ != one_) multiply_gates();
  scan_chunks();
  const ExprId is_tame = out_.builder.all({at_most(out_.extreme(Reducer::max, gate_), 0),
                                           at_most(out_.extreme(Reducer::max, factors_[keys]), factor_limit),
                                           at_most(out_.extreme(Reducer::max, factors_[values]), factor_limit),
                                           at_most(out_.extreme(Reducer::max, state.start), 2 * factor_limit)});
  is_doubtful_ = out_.store("doubt", {}, exprs_.apply(Op::invert, is_tame));
  scan_in_order();
}

bool ChunkedState::gates_each_key() const { return contains(exprs_[gate_].free, out_.sides[keys]); }

std::vector<IndexId> ChunkedState::gate_indices(const std::vector<IndexId>& middle) const {
  std::vector<IndexId> indices = out_.rows;
  std::erase_if(indices, [&](IndexId index) { return !contains(exprs_[gate_].free, index); });
  indices.insert(indices.end(), middle.begin(), middle.end());
  if (gates_each_key()) indices.push_back(out_.sides[keys]);
  return indices;
}

ExprId ChunkedState::at_most(ExprId value, double exponent) {
  return exprs_.apply(Op::less_equal, value, out_.number(std::exp2(exponent)));
}

ExprId ChunkedState::at_least(ExprId value, double exponent) {
  return exprs_.apply(Op::less_equal, out_.number(std::exp2(exponent)), value);
}

ExprId ChunkedState::by_time(ExprId line) {
  return substitute(out_.builder.program, line,
                    {{out_.chunk, exprs_.integer(0)}, {out_.place, exprs_.index(out_.time)}});
}

ExprId ChunkedState::value_matrix() { return out_.matrix("values", values, factors_[values], out_.factor_type()); }

void ChunkedState::multiply_gates() {
  const std::vector<IndexId> indices = gate_indices({out_.chunk, out_.place});
  const bool is_backward = out_.state.is_backward;
  prefix_ = out_.array("prefix", indices, out_.state.type);
  out_.add(out_.recurrence(prefix_, {out_.place, is_backward}, one_,
                           [&](ExprId before) { return times(exprs_, before, gate_); }));
  const ExprId last = out_.first_of(out_.place, -out_.direction);
  total_ = out_.with(prefix_, out_.place, last);

  suffix_ = out_.array("suffix", indices, out_.state.type);
  const ExprId next = exprs_.select(exprs_.apply(Op::not_equal, exprs_.index(out_.place), last),
                                    out_.shifted(gate_, out_.place, out_.direction), one_);
  out_.add(out_.recurrence(suffix_, {out_.place, !is_backward}, one_,
                           [&](ExprId after) { return times(exprs_, after, next); }));
}

void ChunkedState::scan_chunks() {
  const ExprId key = out_.matrix("late keys", keys, times(exprs_, factors_[keys], suffix_), out_.factor_type());
  const ExprId value = value_matrix();
  const std::vector<IndexId> indices = out_.rows_and({out_.chunk, out_.sides[keys], out_.sides[values]});
  const ExprId gain = out_.store("gains", indices, out_.sum(out_.place, key, value));

  entering_ = out_.array("chunks", indices, out_.state.type);
  const ExprId leaving = exprs_.apply(Op::add, times(exprs_, total_, entering_), gain);
  Statement scan = out_.recurrence(entering_, {out_.chunk, out_.state.is_backward}, one_, std::identity{});
  scan.value = exprs_.select(exprs_[scan.value].operands[0], out_.shifted(leaving, out_.chunk, -out_.direction),
                             out_.state.start);
  out_.add(scan);
  last_ = out_.store("last", out_.rows_and({out_.sides[keys], out_.sides[values]}),
                     out_.with(leaving, out_.chunk, out_.first_of(out_.chunk, -out_.direction)));
}

/// The square root of a chunk's decay lies halfway, so that factors move as little as they can either way.
void ChunkedState::centre() {
  ExprId middle = one_;
  if (gates_each_key()) {
    middle = out_.store("centres", gate_indices({out_.chunk}), exprs_.apply(Op::sqrt, exprs_.apply(Op::abs, total_)));
    least_centre_ = out_.extreme(Reducer::min, middle);
    rise_ = exprs_.apply(Op::divide, prefix_, middle);
  }
  centred_ = entering_;
  if (middle == one_ && out_.factor_type() == out_.state.type) return;
  const std::vector<IndexId> indices = out_.rows_and({out_.chunk, out_.sides[keys], out_.sides[values]});
  centred_ = out_.fill(out_.array("centred chunks", indices, out_.factor_type()), times(exprs_, entering_, middle));
}

/// From a source to a later place. It takes no quotient, and so serves any gate that all keys share.
ExprId ChunkedState::decay_between() {
  if (gate_ == one_ || gates_each_key()) return one_;
  const ExprId decay = out_.array("decays", gate_indices({out_.chunk, out_.place, out_.source}), out_.state.type);
  const ExprId is_source = exprs_.apply(Op::equal, exprs_.index(out_.place), exprs_.index(out_.source));
  out_.add(out_.recurrence(decay, {out_.place, out_.state.is_backward}, one_, [&](ExprId before) {
    return exprs_.select(is_source, one_, times(exprs_, before, gate_));
  }));
  return decay;
}

ExprId ChunkedState::read(Side side, ExprId query) {
  return by_time(reading(side, out_.at_place(query, out_.number(0))));
}

ExprId ChunkedState::reading(Side side, ExprId query) {
  if (const auto known = readings_.find({side, query}); known != readings_.end()) return known->second;
  if (!centred_) centre();
  const Side other = opposite(side);
  const ExprId place = exprs_.index(out_.place);
  const ExprId source = exprs_.index(out_.source);
  const ExprId key = rise_ == one_ ? factors_[keys] : exprs_.apply(Op::divide, factors_[keys], rise_);
  const ExprId asked =
      out_.matrix("queries", side, side == keys ? times(exprs_, query, rise_) : query, out_.factor_type());
  // A gate's gradient is a running difference of such readings, in which the errors of rounded ratios would add up.
  const DType inner_type = side == values && gates_each_key() ? out_.state.type : out_.factor_type();
  const std::array given = {out_.with(out_.matrix("keys", keys, key, inner_type), out_.place, source),
                            out_.with(value_matrix(), out_.place, source)};

  const std::vector<IndexId> pairs = out_.rows_and({out_.chunk, out_.place, out_.source});
  const ExprId score = out_.store("scores", pairs, out_.sum(out_.sides[side], asked, given[side]));
  // A step's own share is not rounded. It has no gate, and would drown the shares that have small ones.
  const ExprId own =
      out_.store("own scores", out_.rows_and({out_.chunk, out_.place}), out_.with(score, out_.source, place));
  const ExprId is_later =
      out_.state.is_backward ? exprs_.apply(Op::less, place, source) : exprs_.apply(Op::less, source, place);
  const ExprId decayed = out_.builder.only_if(is_later, times(exprs_, score, decay_between()));
  const ExprId weight = out_.fill(out_.array("weights", pairs, inner_type), decayed);

  const std::vector<IndexId> results = out_.rows_and({out_.chunk, out_.place, out_.sides[other]});
  const ExprId within = out_.store("inner shares", results, out_.sum(out_.source, weight, given[other]));
  const ExprId carried = out_.store("carried shares", results, out_.sum(out_.sides[side], asked, *centred_));
  ExprId earlier = exprs_.apply(Op::add, within, times(exprs_, carried, gates_each_key() ? one_ : prefix_));
  if (side == values) earlier = times(exprs_, earlier, rise_);
  const ExprId result =
      out_.fill(out_.line("readings", other), exprs_.apply(Op::add, earlier, times(exprs_, own, factors_[other])));
  read_in_order(result, side, query);
  return readings_[{side, query}] = result;
}

/// Whether a product of the factors, in any order and with a rise either way, could overflow or underflow.
ExprId ChunkedState::leaves_range(ExprId query) {
  ExprId least = least_centre_;
  ExprId most = exprs_.apply(Op::divide, one_, least_centre_);
  for (const ExprId factor : {query, factors_[keys], factors_[values]}) {
    const ExprId peak = out_.extreme(Reducer::max, factor);
    least = times(exprs_, least, exprs_.apply(Op::min, peak, one_));
    most = times(exprs_, most, exprs_.apply(Op::max, peak, one_));
  }
  const ExprId fits = out_.builder.all(
      {at_least(least_centre_, -centre_limit), at_least(least, -product_limit), at_most(most, product_limit)});
  return out_.store("doubt of a reading", {}, exprs_.either(is_doubtful_, exprs_.apply(Op::invert, fits)));
}

ExprId ChunkedState::overlap(ChunkedState& adjoint, bool is_scaled) {
  if (const auto known = overlaps_.find({&adjoint, is_scaled}); known != overlaps_.end()) return known->second;
  // The overlap times the gate differs from one step to the next by what the two states gain there.
  const ExprId change =
      exprs_.apply(Op::subtract, times(exprs_, adjoint.factors_[keys], reading(values, adjoint.factors_[values])),
                   times(exprs_, factors_[keys], adjoint.reading(values, factors_[values])));
  const ExprId is_inner = exprs_.apply(Op::less, exprs_.index(out_.chunk), out_.first_of(out_.chunk, -1));
  const ExprId leaving = exprs_.select(is_inner, out_.shifted(entering_, out_.chunk, 1), last_);
  const ExprId edge = out_.store("overlaps of chunks", out_.rows_and({out_.chunk, out_.sides[keys]}),
                                 times(exprs_, out_.with(adjoint.gate_, out_.place, out_.first_of(out_.place, -1)),
                                       out_.sum(out_.sides[values], adjoint.entering_, leaving)));
  const ExprId scaled =
      out_.array("gated overlaps", out_.rows_and({out_.chunk, out_.place, out_.sides[keys]}), out_.state.type);
  out_.add(out_.recurrence(scaled, {out_.place, true}, edge,
                           [&](ExprId after) { return exprs_.apply(Op::add, after, change); }));
  const ExprId result =
      out_.fill(out_.line("overlaps", keys), out_.builder.only_if(at_least(exprs_.apply(Op::abs, gate_), -centre_limit),
                                                                  exprs_.apply(Op::divide, scaled, gate_)));

  ExprId most = one_;
  for (const ChunkedState* both : {this, &adjoint}) {
    const ExprId gain = times(exprs_, out_.extreme(Reducer::max, both->factors_[keys]),
                              out_.extreme(Reducer::max, both->factors_[values]));
    most = times(exprs_, most, exprs_.apply(Op::add, gain, out_.extreme(Reducer::max, both->out_.state.start)));
  }
  ExprId fits = at_most(most, product_limit - centre_limit);
  if (!is_scaled) fits = exprs_.both(fits, at_least(out_.extreme(Reducer::min, gate_), -divisor_limit));
  const ExprId either = exprs_.either(is_doubtful_, adjoint.is_doubtful_);
  overlap_in_order(adjoint, result,
                   out_.store("doubt of overlaps", {}, exprs_.either(either, exprs_.apply(Op::invert, fits))));
  return overlaps_[{&adjoint, is_scaled}] = by_time(result);
}

}  // namespace ricci::matrix_states
