#include "derive/sequences/line.hpp"

#include "check/bind.hpp"
#include "ir/extremes.hpp"

namespace ricci::sequences {
namespace {

class LineFinder {
 public:
  LineFinder(ProgramBuilder& builder, const Tuning& tuning, const Expr& read)
      : builder_(builder), program_(builder.program), exprs_(builder.exprs), tuning_(tuning), read_(read) {}

  std::optional<Laid> run(bool may_slide) {
    const auto span = builder_.sizes.affine(exprs_.apply(Op::subtract, range_.stop, range_.start));
    const bool is_fixed = span && span->coefficients.empty();
    const auto most =
        is_fixed ? Steps::between(0, span->constant, step_).count : most_count(program_, builder_.sizes, range_);
    auto slid = may_slide && step_ == 1 ? as_stretch(most) : std::nullopt;
    if (slid && slid->stretch.value().widest >= tuning_.sliding_items && shares_enough(*slid)) return slid;
    if (is_fixed) return from_start(*most, true);
    const std::optional<Interval> axis = step_ == 1 ? axis_along() : std::nullopt;
    const std::int64_t length = axis ? axis->high - axis->low + 1 : endless;
    const double room = 8.0 * static_cast<double>(std::max(builder_.largest_size(), tuning_.slab_items));
    const bool is_formula = exprs_[range_.start].formula && exprs_[range_.stop].formula;
    if (most && *most <= length && (is_formula || rows() * static_cast<double>(*most) <= room))
      return from_start(*most, false);
    if (!axis || rows() * static_cast<double>(length) > room) return slid;
    Laid whole = along(*axis, {});
    const ExprId value = exprs_.apply(Op::add, whole.first, exprs_.index(whole.line.index));
    whole.line.filter = exprs_.both(builder_.within(range_, value), whole.line.filter);
    return whole;
  }

 private:
  [[nodiscard]] double points(const std::vector<IndexId>& indices) const {
    double product = 1;
    for (const IndexId index : indices)
      product *=
          static_cast<double>(program_.is_fixed(index) ? builder_.sizes.steps(index).count : tuning_.ragged_guess);
    return product;
  }
  [[nodiscard]] double rows() const { return points(rows_of(program_, read_)); }

  /// Whether sorting each range by itself would take each item many times.
  bool shares_enough(const Laid& slid) {
    const Line& line = slid.line;
    const double items = points(
        exprs_[exprs_.make(Sequence{}, DType::boolean, {line.item, exprs_.index(line.index), line.filter})].free);
    return rows() * static_cast<double>(slid.stretch.value().widest) > 8 * items;
  }

  Line new_line(std::int64_t count) {
    const IndexId index = builder_.add_index(count);
    program_.indices[index].name = program_.indices[index_].name;
    return {index, count, {}, {}, read_.span};
  }

  Laid from_start(std::int64_t count, bool is_exact) {
    Laid laid{new_line(count), range_.start, range_.step, std::nullopt, is_exact};
    const ExprId place = exprs_.index(laid.line.index);
    Substitution at(program_,
                    {{index_, exprs_.apply(Op::add, range_.start, exprs_.apply(Op::multiply, place, range_.step))}});
    laid.line.item = at(read_.operands[0]);
    laid.line.filter = at(read_.operands[1]);
    if (!is_exact)
      laid.line.filter = exprs_.both(exprs_.apply(Op::less, place, exprs_.count(range_)), laid.line.filter);
    return laid;
  }

  /// The line of `index + shift` over these values. Its items no longer have the indices of `shift`, where that
  /// cancels.
  Laid along(Interval values, const Affine& shift) {
    Laid laid{new_line(values.high - values.low + 1),
              exprs_.apply(Op::subtract, exprs_.given(values.low), spelled(shift)), exprs_.integer(1)};
    const IndexId place = laid.line.index;
    const auto tidied = [&](ExprId id) {
      const auto form = contains(exprs_[id].free, place) ? builder_.sizes.affine(id) : std::nullopt;
      return form ? spelled(*form) : id;
    };
    Substitution at(program_, {{index_, exprs_.apply(Op::add, laid.first, exprs_.index(place))}}, tidied);
    laid.line.item = at(read_.operands[0]);
    laid.line.filter = at(read_.operands[1]);
    return laid;
  }

  ExprId spelled(const Affine& form) {
    ExprId sum = exprs_.given(form.constant);
    for (const auto& [index, factor] : form.coefficients)
      sum = exprs_.apply(Op::add, sum, exprs_.apply(Op::multiply, exprs_.given(factor), exprs_.index(index)));
    return sum;
  }

  /// Calls `visit(use, axis, form)` for each affine subscript that has the index, with a factor of 1 or -1.
  void for_each_subscript(const std::function<void(const Use&, std::size_t, const Affine&)>& visit) {
    Statement items = builder_.statement({}, {}, read_.operands[0], {});
    items.filter = read_.operands[1];
    for (const Use& use : uses_in(program_, items)) {
      const Expr& expr = exprs_[use.expr];
      for (std::size_t axis = 0; expr.as<Load>() && use.within.empty() && axis < expr.operands.size(); ++axis) {
        const auto form = builder_.sizes.affine(expr.operands[axis]);
        if (form && form->coefficients.contains(index_) && std::abs(form->coefficients.at(index_)) == 1)
          visit(use, axis, *form);
      }
    }
  }

  /// The values of the index beyond which every item fails.
  std::optional<Interval> axis_along() {
    std::optional<Interval> found;
    for_each_subscript([&](const Use& use, std::size_t axis, const Affine& form) {
      const Load& load = *exprs_[use.expr].as<Load>();
      if (!use.guards.empty() || load.covered || form.coefficients.size() > 1 || std::abs(form.constant) >> 56 != 0)
        return;
      const std::int64_t last = builder_.sizes.extent(load.array, axis) - 1;
      const Interval own = form.coefficients.at(index_) > 0 ? Interval{-form.constant, last - form.constant}
                                                            : Interval{form.constant - last, form.constant};
      found = {std::max(found.value_or(own).low, own.low), std::min(found.value_or(own).high, own.high)};
    });
    if (found) found->high = std::max(found->high, found->low - 1);
    return found;
  }

  std::optional<Laid> as_stretch(std::optional<std::int64_t> most) {
    Affine shift;
    const auto note = [&](const Affine& form) {
      for (const auto& [index, factor] : form.coefficients) {
        if (index != index_) shift.coefficients.emplace(index, factor * form.coefficients.at(index_));
      }
    };
    bool has_axis = false;
    for_each_subscript(
        [&](const Use& /*use*/, std::size_t /*axis*/, const Affine& form) { note(form), has_axis = true; });
    // As where a subscript is clipped, or wraps.
    if (!has_axis) {
      exprs_.for_each_under(read_.operands[0], [&](const Expr& expr) {
        for (const ExprId operand : expr.operands) {
          const auto form = contains(exprs_[operand].free, index_) ? builder_.sizes.affine(operand) : std::nullopt;
          if (form && form->coefficients.contains(index_) && std::abs(form->coefficients.at(index_)) == 1) note(*form);
        }
      });
    }
    const ExprId begin = exprs_.apply(Op::add, range_.start, spelled(shift));
    const ExprId end = exprs_.apply(Op::add, range_.stop, spelled(shift));
    std::optional<Interval> values = shift.coefficients.empty() ? axis_along() : std::nullopt;
    if (exprs_[begin].formula && exprs_[end].formula) {
      const auto begins = bounds_of(program_, builder_.sizes, begin);
      const auto ends = bounds_of(program_, builder_.sizes, end);
      if (begins && ends) values = {begins->low, ends->high - 1};
    }
    if (!values || values->high < values->low || (values->high - values->low) >> 30 != 0) return std::nullopt;
    Laid laid = along(*values, shift);
    const auto is_in_items = [&](IndexId index) {
      return contains(exprs_[laid.line.item].free, index) || contains(exprs_[laid.line.filter].free, index);
    };
    if (all_of(exprs_[begin].free, is_in_items) && all_of(exprs_[end].free, is_in_items)) return std::nullopt;
    const auto place_of = [&](ExprId bound) {
      const ExprId inside = exprs_.apply(Op::min, exprs_.apply(Op::max, bound, exprs_.given(values->low)),
                                         exprs_.given(values->high + 1));
      return exprs_.apply(Op::subtract, inside, exprs_.given(values->low));
    };
    laid.stretch = {place_of(begin), exprs_.apply(Op::max, place_of(begin), place_of(end)),
                    std::min(most.value_or(endless), laid.line.count)};
    return laid;
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Tuning& tuning_;
  const Expr& read_;
  IndexId index_ = index_of(read_);
  Range range_ = range_of(read_, 0);
  std::int64_t step_ = builder_.sizes.integer(range_.step);
};

bool is_proved(ProgramBuilder& builder, ExprId root, bool trusts_covered) {
  const Program& program = builder.program;
  return !any_of(uses_in(program, builder.statement({}, {}, root, {})), [&](const Use& use) {
    const Expr& expr = program[use.expr];
    if (const auto* load = expr.as<Load>())
      return !(load->covered && trusts_covered) &&
             may_fail(program, builder.sizes, {load->array, expr.operands, false, use});
    Prover prover(program, &builder.sizes);
    return expr.as<Require>() && prover.possible(prover.holds(expr.operands[0], false) && reached(prover, use));
  });
}

}  // namespace

ExprId Line::read(Program& program, Reducer reducer, ExprId position, bool is_shared) const {
  const Reduce reduce{.reducer = reducer, .indices = {index}, .is_shared = is_shared};
  return Substitution(program).rebind(make_reduce(program, reduce, item, filter, span, position));
}

ExprId Line::length(Program& program, bool is_shared) const {
  if (program.exprs.is_true(filter)) return program.exprs.given(count);
  const Reduce reduce{.reducer = Reducer::sum, .indices = {index}, .is_shared = is_shared};
  return Substitution(program).rebind(make_reduce(program, reduce, program.exprs.integer(1), filter));
}

ExprId Laid::result_of(Exprs& exprs, ExprId read, ExprId found) const {
  if (exprs[read].as<Reduce>()->reducer != Reducer::argsort) return found;
  return exprs.apply(Op::add, first, exprs.apply(Op::multiply, exprs.convert(found, DType::int64), step));
}

std::optional<Laid> lay_out(ProgramBuilder& builder, const Tuning& tuning, const Expr& read, bool may_slide) {
  return LineFinder(builder, tuning, read).run(may_slide);
}

ExprId before_widening(const Exprs& exprs, ExprId value) {
  const Expr& expr = exprs[value];
  if (!expr.as<Convert>()) return value;
  const DType from = exprs[expr.operands[0]].type;
  const bool is_exact = expr.type == DType::int64 ? is_integer(from) && bytes_of(from) < 8
                                                  : expr.type == DType::float64 && from == DType::float32;
  return is_exact ? expr.operands[0] : value;
}

ExprId as_fold(Program& program, IndexId index, ExprId item, ExprId filter, Span span) {
  return reduce_over(program, program[item].type == DType::boolean ? Reducer::any : Reducer::sum, {index}, item, filter,
                     span);
}

bool cannot_fail(ProgramBuilder& builder, ExprId root) { return is_proved(builder, root, false); }
bool cannot_fail_in_place(ProgramBuilder& builder, ExprId root) { return is_proved(builder, root, true); }

}  // namespace ricci::sequences
