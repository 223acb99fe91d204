#include "ir/prover.hpp"

#include <cmath>

namespace ricci {
namespace {

const Linear zero = {};

/// Whether every value of the type is an int64.
bool is_expressible(DType type) { return is_integer(type) && type != DType::uint64; }

/// Whether it is one less than a power of two.
bool is_low_mask(const Linear& form) {
  return form.is_constant() && form.terms[0] >= 0 && form.terms[0] < std::int64_t{1} << 62 &&
         (form.terms[0] & (form.terms[0] + 1)) == 0;
}

}  // namespace

Linear Prover::value(IndexId index, Iteration iteration) {
  const Index& info = program_.indices[index];
  if (info.steps_block && !steps_differ_) iteration = Iteration::one;
  if (const auto known = indices_.find({index, iteration}); known != indices_.end()) return known->second;
  Linear result = indices_[{index, iteration}] = fresh();
  const Linear start = value(info.range.start, iteration);
  const Linear stop = value(info.range.stop, iteration);
  const Linear step = value(info.range.step, iteration);
  assume((below(zero, step) && at_most(start, result) && below(result, stop)) ||
         (below(step, zero) && at_most(result, start) && below(stop, result)));
  if (step.is_constant() && std::abs(step.terms[0]) > 1) assume(same(result, start + step.terms[0] * fresh()));
  return result;
}

Linear Prover::value(ExprId id, Iteration iteration) {
  const Expr& expr = program_[id];
  if (const auto* index = expr.as<IndexValue>()) return value(index->index, iteration);
  if (steps_differ_ ? expr.uniform() : program_.known_per_step(id)) iteration = Iteration::one;
  if (const auto known = values_.find({id, iteration}); known != values_.end()) return known->second;
  return values_[{id, iteration}] = express(id, iteration);
}

Linear Prover::express(ExprId id, Iteration iteration) {
  const Expr& expr = program_[id];
  if (!is_expressible(expr.type) || --budget_ < 0) return {{0}, true};
  if (const auto literal = program_.exprs.integer_of(id)) return 1 * Linear::constant(*literal);
  if (const auto* given = expr.as<Given>()) return 1 * Linear::constant(given->value);
  if (sizes_ != nullptr && expr.uniform()) return 1 * Linear::constant(sizes_->integer(id));
  if (expr.as<Sequence>() ||
      (expr.as<Convert>() && expr.type == DType::int64 && is_expressible(program_[expr.operands[0]].type))) {
    return value(expr.operands.back(), iteration);
  }
  if (const auto* extent = expr.as<Extent>(); extent && program_.arrays[extent->array].shape[extent->axis] != id) {
    return value(program_.arrays[extent->array].shape[extent->axis], iteration);
  }
  const bool arithmetic = expr.is(Op::add) || expr.is(Op::subtract) || expr.is(Op::multiply) || expr.is(Op::negate) ||
                          expr.is(Op::abs) || expr.is(Op::floor_divide) || expr.is(Op::shift_left);
  const bool may_wrap = arithmetic && (expr.type != DType::int64 || magnitude(id) > 0x1p62);
  if (expr.as<Apply>() && !may_wrap) return express_apply(expr, iteration);

  Linear result = opaque(expr.type);
  if (expr.as<Extent>() || expr.as<Length>()) assume(at_most(zero, result));
  if (const auto* reduce = expr.as<Reduce>(); reduce && !is_fold(reduce->reducer) && gives_index(reduce->reducer) &&
                                              program_.exprs.integer_of(range_of(expr, 0).step) == 1) {
    const Linear start = value(range_of(expr, 0).start, iteration);
    const Linear stop = value(range_of(expr, 0).stop, iteration);
    const Claim ends = reduce->reducer == Reducer::bisect ? at_most(result, stop) : below(result, stop);
    assume(same(result, start) || (below(start, result) && ends));
  }
  if (expr.as<Require>() && expr.as<Require>()->requirement == Requirement::in_sequence)
    assume(same(result, zero) || same(result, value(expr.operands[1], iteration)));
  if (expr.as<Select>()) {
    const Claim chosen = holds(expr.operands[0], true, iteration) && same(result, value(expr.operands[1], iteration));
    assume(chosen || (holds(expr.operands[0], false, iteration) && same(result, value(expr.operands[2], iteration))));
  }
  return result;
}

Linear Prover::express_apply(const Expr& expr, Iteration iteration) {
  const Op op = expr.as<Apply>()->op;
  const Linear a = value(expr.operands.front(), iteration);
  const Linear b = op == Op::abs ? -1 * a : value(expr.operands.back(), iteration);
  if (op == Op::add) return a + b;
  if (op == Op::subtract) return a - b;
  if (op == Op::negate) return -1 * a;
  if (op == Op::multiply && a.is_constant()) return a.terms[0] * b;
  if (op == Op::multiply && b.is_constant()) return b.terms[0] * a;

  const bool by_positive = b.is_constant() && b.terms[0] > 0;
  if (op == Op::floor_divide && by_positive) return quotient(a, b.terms[0]);
  const bool shifts = b.is_constant() && b.terms[0] >= 0 && b.terms[0] < 62;
  if (op == Op::shift_right && shifts) return quotient(a, std::int64_t{1} << b.terms[0]);
  if (op == Op::shift_left && shifts) return (std::int64_t{1} << b.terms[0]) * a;

  Linear result = opaque(expr.type);
  if (op == Op::min || op == Op::fmin) {
    assume(at_most(result, a) && at_most(result, b) && (at_most(a, result) || at_most(b, result)));
  } else if (op == Op::max || op == Op::fmax || op == Op::abs) {
    assume(at_most(a, result) && at_most(b, result) && (at_most(result, a) || at_most(result, b)));
  } else if (op == Op::modulo) {
    assume(at_most(b, zero) || (at_most(zero, result) && below(result, b)));
    if (by_positive) assume(same(a, result + b.terms[0] * quotient(a, b.terms[0])));
  } else if (op == Op::bit_and) {
    assume(below(b, zero) || (at_most(zero, result) && at_most(result, b)));
    for (const auto& [number, mask] : {std::tie(a, b), std::tie(b, a)}) {
      if (is_low_mask(mask)) assume(same(number, result + (mask.terms[0] + 1) * quotient(number, mask.terms[0] + 1)));
    }
  }
  return result;
}

/// One unknown serves `a // divisor` and `a % divisor`, and one `a // b // c` and `a // (b * c)`.
Linear Prover::quotient(const Linear& a, std::int64_t divisor) {
  const auto known = quotients_.find({a.terms, divisor});
  if (known != quotients_.end() && !a.overflowed) return known->second;
  const auto inner = std::find_if(quotients_.begin(), quotients_.end(),
                                  [&](const auto& entry) { return !a.overflowed && entry.second.terms == a.terms; });
  std::int64_t both = 0;
  const bool nests =
      inner != quotients_.end() && divisor > 1 && !__builtin_mul_overflow(inner->first.second, divisor, &both);
  Linear result = nests ? quotient({inner->first.first}, both) : fresh();
  assume(at_most(divisor * result, a) && below(a, divisor * (result + 1)));
  if (!a.overflowed) quotients_[{a.terms, divisor}] = result;
  return result;
}

Linear Prover::opaque(DType type) {
  Linear result = fresh();
  if (bytes_of(type) < 8) {
    assume(at_most(Linear::constant(to_int64(lowest(type))), result) &&
           at_most(result, Linear::constant(to_int64(highest(type)))));
  }
  return result;
}

/// A bound on the absolute value that an integer expression would have if nothing wrapped.
double Prover::magnitude(ExprId id) {
  const Expr& expr = program_[id];
  if (sizes_ == nullptr && expr.formula && !expr.as<Literal>()) return 0;
  if (!is_expressible(expr.type)) return 0x1p64;
  if (const auto literal = program_.exprs.integer_of(id)) return std::abs(static_cast<double>(*literal));
  if (expr.uniform()) return std::abs(static_cast<double>(sizes_->integer(id)));
  if (const auto known = magnitudes_.find(id); known != magnitudes_.end()) return known->second;
  double bound = std::ldexp(1.0, 8 * bytes_of(expr.type));
  if (const auto* index = expr.as<IndexValue>()) {
    const Range& range = program_.indices[index->index].range;
    bound = std::max(magnitude(range.start), magnitude(range.stop));
  } else if (expr.type == DType::int64 && !expr.operands.empty() && --budget_ >= 0) {
    const auto of = [&](std::size_t k) { return magnitude(expr.operands[k]); };
    const auto is_size = [&](ExprId mask) {
      return sizes_ != nullptr && program_[mask].uniform() && sizes_->integer(mask) >= 0;
    };
    if (expr.is(Op::add) || expr.is(Op::subtract)) bound = of(0) + of(1);
    if (expr.is(Op::multiply)) bound = std::min(of(0) * of(1), 0x1p64);
    if (expr.is(Op::shift_left)) bound = std::min(of(0) * std::exp2(std::min(of(1), 64.0)), 0x1p64);
    if (expr.is(Op::shift_right)) bound = of(0);
    if (expr.is(Op::bit_and) && is_size(expr.operands[1])) bound = of(1);
    if (expr.is(Op::min) || expr.is(Op::max)) bound = std::max(of(0), of(1));
    if (expr.is(Op::negate) || expr.is(Op::abs) || expr.is(Op::floor_divide) || expr.as<Convert>()) bound = of(0);
    if (expr.is(Op::modulo) || expr.as<Sequence>()) bound = magnitude(expr.operands.back());
    if (expr.as<Select>()) bound = std::max(of(1), of(2));
  }
  return magnitudes_[id] = bound;
}

Claim Prover::holds(ExprId id, bool truth, Iteration iteration) {
  const Expr& expr = program_[id];
  const auto& operands = expr.operands;
  if (expr.as<Literal>()) return program_.exprs.is_true(id) == truth ? Claim{} : Claim::never();
  if (sizes_ != nullptr && expr.uniform()) return to_bool(sizes_->value(id)) == truth ? Claim{} : Claim::never();
  if (--budget_ < 0 || operands.empty()) return {};
  const auto of = [&](std::size_t k, bool value) { return holds(operands[k], value, iteration); };
  if (expr.as<Sequence>()) return of(operands.size() - 1, truth);
  if (expr.as<Select>()) {
    const bool is_and = program_.exprs.is_false(operands[2]);
    if (is_and) return truth ? of(0, true) && of(1, true) : of(0, false) || of(1, false);
    if (program_.exprs.is_true(operands[1])) return truth ? of(0, true) || of(2, true) : of(0, false) && of(2, false);
    return (of(0, true) && of(1, truth)) || (of(0, false) && of(2, truth));
  }
  if (expr.is(Op::invert)) return of(0, !truth);
  if (expr.is(Op::bit_and) || expr.is(Op::bit_or)) {
    return expr.is(Op::bit_and) == truth ? of(0, truth) && of(1, truth) : of(0, truth) || of(1, truth);
  }
  if (!is_expressible(program_[operands[0]].type) || !(expr.as<Apply>() || expr.as<Convert>())) return {};
  const Linear a = value(operands[0], iteration);
  const Linear b = expr.as<Convert>() ? zero : value(operands.back(), iteration);
  if (expr.is(Op::less)) return truth ? below(a, b) : at_most(b, a);
  if (expr.is(Op::less_equal)) return truth ? at_most(a, b) : below(b, a);
  if (expr.is(Op::equal)) return truth ? same(a, b) : differs(a, b);
  if (expr.is(Op::not_equal) || expr.as<Convert>()) return truth ? differs(a, b) : same(a, b);
  return {};
}

}  // namespace ricci
