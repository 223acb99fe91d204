#include "derive/windows/fixed_width.hpp"

#include "ir/extremes.hpp"

namespace ricci::windows {
namespace {

/// The operands of a `min` or a `max`, also where that is spelled as a branch; or else the bound itself.
std::vector<ExprId> limits_in(Exprs& exprs, ExprId bound, Op extreme, int depth = 0) {
  constexpr int deepest = 4;
  const Expr& expr = exprs[bound];
  const auto& parts = expr.operands;
  if (expr.uniform() || depth == deepest) return {bound};
  if ((expr.is(Op::add) || expr.is(Op::subtract)) && exprs[parts[1]].uniform()) {
    std::vector<ExprId> limits = limits_in(exprs, parts[0], extreme, depth + 1);
    for (ExprId& limit : limits) limit = exprs.apply(expr.as<Apply>()->op, limit, parts[1]);
    return limits;
  }
  const auto chooses = [&] {
    const Expr& test = exprs[parts[0]];
    const std::vector rising = extreme == Op::min ? std::vector{parts[1], parts[2]} : std::vector{parts[2], parts[1]};
    return (test.is(Op::less) || test.is(Op::less_equal)) && test.operands == rising;
  };
  if (!expr.is(extreme) && !(expr.as<Select>() && chooses())) return {bound};
  std::vector<ExprId> limits = limits_in(exprs, parts[parts.size() - 2], extreme, depth + 1);
  for (const ExprId limit : limits_in(exprs, parts.back(), extreme, depth + 1)) limits.push_back(limit);
  return limits;
}

/// A range that holds another, and has a fixed count.
struct Frame {
  ExprId start;
  std::int64_t count;
};

std::optional<Frame> frame_of(ProgramBuilder& builder, const Range& range) {
  const std::int64_t step = builder.sizes.integer(range.step);
  const std::vector<ExprId> starts = limits_in(builder.exprs, range.start, step > 0 ? Op::max : Op::min);
  // A clipped start moves which values a longer step takes.
  if (starts.size() > 1 && std::abs(step) != 1) return std::nullopt;
  std::optional<Frame> narrowest;
  for (const ExprId start : starts) {
    for (const ExprId stop : limits_in(builder.exprs, range.stop, step > 0 ? Op::min : Op::max)) {
      const auto from = small_affine(builder.sizes, start);
      const auto to = small_affine(builder.sizes, stop);
      if (!from || !to) return std::nullopt;
      if (from->coefficients.empty() || from->coefficients != to->coefficients) continue;
      const std::int64_t count = Steps::between(from->constant, to->constant, step).count;
      if (!narrowest || count < narrowest->count) narrowest = {start, count};
    }
  }
  const auto most = narrowest ? most_count(builder.program, builder.sizes, range) : std::nullopt;
  return most && narrowest->count > 0 && narrowest->count <= 2 * *most ? narrowest : std::nullopt;
}

/// Narrows a range to where a comparison holds, if that bounds its index by others.
bool narrow(ProgramBuilder& builder, IndexId index, Range& range, const Expr& test) {
  Exprs& exprs = builder.exprs;
  if ((!test.is(Op::less) && !test.is(Op::less_equal)) || exprs[test.operands[0]].type != DType::int64) return false;
  const Expr& left = exprs[test.operands[0]];
  std::vector<ExprId> lows = {test.operands[0]};
  if (left.is(Op::abs)) lows = {left.operands[0], exprs.apply(Op::negate, left.operands[0])};
  Range made = range;
  for (const ExprId low : lows) {
    // It holds where this is negative.
    auto form = small_affine(builder.sizes,
                             exprs.plus(exprs.apply(Op::subtract, low, test.operands[1]), test.is(Op::less) ? 0 : -1));
    if (!form || !small_affine(builder.sizes, low) || form->coefficients.size() < 2 ||
        !form->coefficients.contains(index))
      return false;
    const std::int64_t factor = form->coefficients.extract(index).mapped();
    const ExprId rest = expression_of(exprs, *form);
    if (factor == 1) made.stop = exprs.apply(Op::min, made.stop, exprs.apply(Op::negate, rest));
    if (factor == -1) made.start = exprs.apply(Op::max, made.start, exprs.plus(rest, 1));
    if (std::abs(factor) != 1) return false;
  }
  range = made;
  return true;
}

}  // namespace

std::optional<ExprId> over_its_band(ProgramBuilder& builder, ExprId reduction) {
  Exprs& exprs = builder.exprs;
  const Expr& expr = exprs[reduction];
  Reduce reduce = *expr.as<Reduce>();
  const IndexId index = reduce.indices[0];
  if (reduce.indices.size() > 1 || !builder.program.is_fixed(index) ||
      builder.sizes.integer(builder.program.indices[index].range.step) != 1)
    return std::nullopt;
  Index twin = builder.program.indices[index];
  std::vector<ExprId> rest = builder.conditions_in(expr.operands[1]);
  if (std::erase_if(rest, [&](ExprId test) { return narrow(builder, index, twin.range, exprs[test]); }) == 0)
    return std::nullopt;
  const Values values = {{index, exprs.index(reduce.indices[0] = builder.program.indices.add(std::move(twin)))}};
  return make_reduce(builder.program, reduce, builder.substitute(expr.operands[0], values),
                     builder.substitute(builder.all(rest), values), expr.span,
                     is_sequence(reduce.reducer) ? std::optional(expr.operands.back()) : std::nullopt);
}

std::optional<ExprId> within_its_band(ProgramBuilder& builder, ExprId reduction) {
  const Reduce& reduce = *builder.exprs[reduction].as<Reduce>();
  const auto band = gives_index(reduce.reducer) ? std::nullopt : over_its_band(builder, reduction);
  const auto frame = band ? frame_of(builder, range_of(builder.exprs[*band], 0)) : std::nullopt;
  if (!band || !frame || 2 * frame->count > builder.sizes.steps(reduce.indices[0]).count) return std::nullopt;
  return with_fixed_widths(builder, *band);
}

std::optional<ExprId> with_fixed_widths(ProgramBuilder& builder, ExprId reduction) {
  Exprs& exprs = builder.exprs;
  const Expr& expr = exprs[reduction];
  Reduce reduce = *expr.as<Reduce>();
  if (builder.program.are_fixed(reduce.indices)) return reduction;

  Values values;
  std::vector<ExprId> tests;
  for (IndexId& index : reduce.indices) {
    const Index written = builder.program.indices[index];
    const Range range = builder.substitution(values)(written.range);
    const auto frame = builder.program.is_fixed(index) ? std::nullopt : frame_of(builder, range);
    if (!frame && !builder.program.is_fixed(index)) return std::nullopt;
    Index twin = written;
    if (frame) twin.range = exprs.range_to(exprs.given(frame->count));
    ExprId& value = values[index];
    value = exprs.index(index = builder.program.indices.add(std::move(twin)));
    if (!frame) continue;
    value = exprs.apply(Op::add, frame->start, exprs.apply(Op::multiply, value, range.step));
    const bool rises = builder.sizes.integer(range.step) > 0;
    const auto add_test = [&](Op op, ExprId earlier, ExprId later) {
      tests.push_back(builder.settled(rises ? exprs.apply(op, earlier, later) : exprs.apply(op, later, earlier)));
    };
    for (const ExprId start : limits_in(exprs, range.start, rises ? Op::max : Op::min))
      add_test(Op::less_equal, start, value);
    for (const ExprId stop : limits_in(exprs, range.stop, rises ? Op::min : Op::max)) add_test(Op::less, value, stop);
  }
  tests.push_back(builder.substitute(expr.operands[1], values));
  const ExprId made =
      make_reduce(builder.program, reduce, builder.substitute(expr.operands[0], values), builder.all(tests), expr.span);
  if (!gives_index(reduce.reducer)) return made;
  return builder.substitute(values.begin()->second, {{reduce.indices[0], made}});
}

ExprId expression_of(Exprs& exprs, const Affine& form) {
  ExprId sum = exprs.given(form.constant);
  for (const auto& [index, coefficient] : form.coefficients)
    sum = exprs.apply(Op::add, exprs.apply(Op::multiply, exprs.index(index), exprs.given(coefficient)), sum);
  return sum;
}

std::optional<Affine> small_affine(Sizes& sizes, ExprId id) {
  const auto is_small = [](std::int64_t value, int bits) { return value >> bits == 0 || value >> bits == -1; };
  auto form = sizes.affine(id);
  if (!form || !is_small(form->constant, 48) ||
      !all_of(form->coefficients, [&](const auto& term) { return is_small(term.second, 24); }))
    return std::nullopt;
  return form;
}

}  // namespace ricci::windows
