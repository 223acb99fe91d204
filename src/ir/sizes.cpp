#include "ir/sizes.hpp"

#include <limits>

#include "ir/arithmetic.hpp"
#include "ir/extremes.hpp"
#include "ir/interruption.hpp"

namespace ricci {
namespace {

constexpr std::int64_t int64_max = std::numeric_limits<std::int64_t>::max();

/// `total += a * b`, unless that overflows.
bool add_product(std::int64_t& total, std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(total, product, &total);
}

std::optional<Affine> add_scaled(Affine total, const Affine& term, std::int64_t factor) {
  bool exact = add_product(total.constant, term.constant, factor);
  for (const auto& [index, coefficient] : term.coefficients) {
    exact = exact && add_product(total.coefficients[index], coefficient, factor);
  }
  std::erase_if(total.coefficients, [](const auto& entry) { return entry.second == 0; });
  return exact ? std::optional(std::move(total)) : std::nullopt;
}

}  // namespace

Steps Steps::between(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step == 0 || (step > 0 ? start >= stop : start <= stop)) return {start, 1, 0};
  const auto magnitude = [step](std::uint64_t value) { return step > 0 ? value : -value; };
  const std::uint64_t count = (magnitude(static_cast<std::uint64_t>(stop) - start) - 1) / magnitude(step) + 1;
  return {start, count == 1 ? (step > 0 ? 1 : -1) : step,
          static_cast<std::int64_t>(std::min<std::uint64_t>(count, int64_max))};
}

Sizes::Sizes(const Program& program, std::span<const Argument> arguments)
    : program_(program), arguments_(arguments), indices_(program.indices.size()) {}

std::optional<Steps> Sizes::narrow(IndexId index, std::optional<Steps> steps) {
  const auto before = narrowed_.extract(index);
  if (steps) narrowed_[index] = *steps;
  return before ? std::optional(before.mapped()) : std::nullopt;
}

void Sizes::set(IndexId index, std::int64_t value) {
  while (indices_.size() < program_.indices.size()) indices_.add(0);
  indices_[index] = value;
  ++generation_;
}

Scalar Sizes::value(ExprId id) {
  const Expr& expr = program_[id];
  const auto position = static_cast<std::size_t>(id);
  if (position >= known_.size()) known_.resize(program_.exprs.size());
  const std::uint64_t generation = known_[position].generation;
  if (generation == 0 || (!expr.free.empty() && generation != generation_)) {
    const Scalar result = evaluate(expr);
    known_[position] = {result, generation_};
  }
  return known_[position].value;
}

Scalar Sizes::evaluate(const Expr& expr) {
  const auto& operands = expr.operands;
  const auto unknown = []() -> Scalar { throw InternalError("a size depends on data"); };
  return std::visit(
      Overloaded{
          [&](const Literal& literal) { return literal.value; },
          [&](const Given& given) { return Scalar(given.value); },
          [&](const HostScalar& scalar) {
            consulted_.insert(scalar.argument);
            return std::get<Scalar>(arguments_[scalar.argument].value);
          },
          [&](const Extent& of) { return Scalar(extent(of.array, of.axis)); },
          [&](const Length& length) {
            const Counted& counted = program_.lengths[length.number];
            if (!counted.value)
              refuse_length(counted,
                            "it is not known before the call, as torch.compile, Dask and JAX's jit and grad need");
            return Scalar(*counted.value);
          },
          [&](const IndexValue& of) { return Scalar(indices_[of.index]); },
          [&](const Apply& apply) {
            return compute(apply.op, program_[operands[0]].type, value(operands.front()), value(operands.back()));
          },
          [&](const Convert& conversion) { return convert(value(operands[0]), conversion.to); },
          [&](const Select&) { return value(operands[to_bool(value(operands[0])) ? 1 : 2]); },
          [&](const Sequence&) { return value(operands.back()); },
          [&](const Reduce& reduce) { return reduce.reducer == Reducer::max ? largest(expr) : unknown(); },
          [&](const Load&) { return unknown(); }, [&](const Require&) { return unknown(); },
          [&](const Across&) { return unknown(); }, [&](const Random&) { return unknown(); },
          [&](const Foreign&) { return unknown(); }},
      expr.node);
}

/// The span of a new array whose subscripts are not affine is the largest that they reach.
Scalar Sizes::largest(const Expr& reduce) {
  const auto& indices = reduce.as<Reduce>()->indices;
  const auto proved = greatest(program_, *this, reduce.operands[0], indices);
  std::int64_t best = std::max<std::int64_t>(proved.value_or(0), 0);
  if (!proved)
    for_each_iteration(loops_over(indices), [&] { return best = std::max(best, integer(reduce.operands[0])), true; });
  return best;
}

bool Sizes::for_each_iteration(std::span<const Loop> loops, const std::function<bool()>& visit) {
  if (loops.empty()) return visit();
  const Steps range = steps(loops[0]);
  for (std::int64_t k = 0; k < range.count; ++k) {
    set(loops[0].index, range.at(k));
    if (generation_ % 64 == 0) Interruptible::poll();
    if (!for_each_iteration(loops.subspan(1), visit)) return false;
  }
  return true;
}

std::int64_t Sizes::extent(ArrayId array, std::size_t axis) {
  const ArrayInfo& info = program_.arrays[array];
  return info.argument ? std::get<View>(arguments_[*info.argument].value).extents[axis] : integer(info.shape[axis]);
}

std::vector<std::int64_t> Sizes::shape(ArrayId array) {
  std::vector<std::int64_t> extents(program_.arrays[array].shape.size());
  for (std::size_t axis = 0; axis < extents.size(); ++axis) extents[axis] = extent(array, axis);
  return extents;
}

std::int64_t Sizes::element_count(ArrayId array) { return saturating_product(shape(array)); }

std::int64_t Sizes::iteration_count(const std::vector<Loop>& loops) {
  std::vector<std::int64_t> counts;
  for (const Loop& loop : loops) counts.push_back(steps(loop).count);
  return saturating_product(counts);
}

std::optional<Affine> Sizes::affine(ExprId id) {
  const Expr& expr = program_[id];
  if (!expr.formula || expr.type != DType::int64) return std::nullopt;
  if (expr.free.empty()) return Affine{integer(id), {}};
  if (const auto* value = expr.as<IndexValue>()) return Affine{0, {{value->index, 1}}};
  if (const auto known = affine_.find(id); known != affine_.end()) return known->second;
  return affine_[id] = find_affine(expr);
}

std::optional<Affine> Sizes::find_affine(const Expr& expr) {
  if (expr.as<Sequence>()) return affine(expr.operands.back());
  if (!expr.is(Op::add) && !expr.is(Op::subtract) && !expr.is(Op::multiply) && !expr.is(Op::negate))
    return std::nullopt;
  const auto a = affine(expr.operands.front());
  const auto b = affine(expr.operands.back());
  if (!a || !b) return std::nullopt;
  if (expr.is(Op::negate)) return add_scaled({}, *a, -1);
  if (!expr.is(Op::multiply)) return add_scaled(*a, *b, expr.is(Op::add) ? 1 : -1);
  if (a->coefficients.empty()) return add_scaled({}, *b, a->constant);
  return b->coefficients.empty() ? add_scaled({}, *a, b->constant) : std::nullopt;
}

std::optional<Interval> Sizes::interval(const Affine& form) {
  Interval bounds{form.constant, form.constant};
  for (const auto& [index, coefficient] : form.coefficients) {
    if (!program_.is_fixed(index)) return std::nullopt;
    const Steps range = steps(index);
    const bool rises = (coefficient > 0) == (range.step > 0);
    if (range.count == 0 || !add_product(rises ? bounds.low : bounds.high, coefficient, range.start) ||
        !add_product(rises ? bounds.high : bounds.low, coefficient, range.last())) {
      return std::nullopt;
    }
  }
  return bounds;
}

std::optional<bool> Sizes::settle(const Expr& comparison) {
  const bool tests_equality = comparison.is(Op::equal) || comparison.is(Op::not_equal);
  if (!tests_equality && !comparison.is(Op::less) && !comparison.is(Op::less_equal)) return std::nullopt;
  Affine difference;  // the right side less the left
  bool may_wrap = false;
  for (const std::int64_t side : {0, 1}) {
    const ExprId operand = comparison.operands[side];
    const auto form = affine(operand);
    if (!form || !add_product(difference.constant, 2 * side - 1, form->constant)) return std::nullopt;
    may_wrap = may_wrap || !interval(*form);
    for (const auto& [index, coefficient] : form->coefficients) {
      if (!add_product(difference.coefficients[index], 2 * side - 1, coefficient)) return std::nullopt;
    }
  }
  std::erase_if(difference.coefficients, [](const auto& term) { return term.second == 0; });
  const auto gap = interval(difference);
  if (!gap) return std::nullopt;
  if (tests_equality) {
    const bool is_settled = gap->low > 0 || gap->high < 0 || gap->low == gap->high;
    return is_settled ? std::optional(comparison.is(Op::equal) == (gap->low == 0)) : std::nullopt;
  }
  // Sides that wrap keep their distance, but not their order.
  if (may_wrap && (gap->low != 0 || gap->high != 0)) return std::nullopt;
  const std::int64_t least = comparison.is(Op::less) ? 1 : 0;
  return gap->low >= least || gap->high < least ? std::optional(gap->low >= least) : std::nullopt;
}

bool Sizes::always_within(ExprId subscript, std::int64_t extent) {
  const auto form = affine(subscript);
  const auto bounds = form ? interval(*form) : std::nullopt;
  return bounds && bounds->low >= 0 && bounds->high < extent;
}

std::int64_t saturating_product(std::span<const std::int64_t> factors) {
  std::int64_t product = 1;
  for (const std::int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product)) product = int64_max;
  }
  return product;
}

std::vector<std::int64_t> Sizes::counts(const std::vector<IndexId>& indices) {
  std::vector<std::int64_t> found;
  for (const IndexId index : indices) found.push_back(steps(index).count);
  return found;
}

}  // namespace ricci
