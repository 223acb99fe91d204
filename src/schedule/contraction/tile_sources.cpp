#include "schedule/contraction/tile_sources.hpp"

#include "graph/extents.hpp"

namespace ricci {
namespace {

constexpr std::int64_t narrow_limit = std::int64_t{1} << 30;

/// In `type`, where it may wrap on its way.
ExprId evaluated(Exprs& exprs, const Affine& form, DType type, const std::vector<IndexId>& depth) {
  const auto number = [&](std::int64_t value) { return exprs.convert(exprs.given(value), type); };
  std::array sums = {number(form.constant), number(0)};
  for (const auto& [index, coefficient] : form.coefficients) {
    ExprId& sum = sums[contains(depth, index) ? 1 : 0];
    const ExprId value = exprs.convert(exprs.index(index), type);
    sum = exprs.apply(Op::add, sum, exprs.apply(Op::multiply, value, number(coefficient)));
  }
  return exprs.apply(Op::add, sums[0], sums[1]);
}

/// Joins comparisons. All those of one affine form become a single one, in 32 bits.
class Conjunction {
 public:
  explicit Conjunction(PlanBuilder& builder) : builder_(builder) {}

  void add(ExprId test) {
    if (!narrows(test) && !contains(others_, test)) others_.push_back(test);
  }

  [[nodiscard]] ExprId value(const std::vector<IndexId>& depth) const {
    std::vector<ExprId> tests = others_;
    for (const auto& [coefficients, allowed] : intervals_) {
      const Interval all = sizes_.interval({0, coefficients}).value();
      if (allowed.low > allowed.high) return exprs_.boolean(false);
      if (allowed.low == all.low && allowed.high == all.high) continue;
      tests.push_back(exprs_.apply(Op::less_equal,
                                   evaluated(exprs_, {-allowed.low, coefficients}, DType::uint32, depth),
                                   exprs_.convert(exprs_.given(allowed.high - allowed.low), DType::uint32)));
    }
    ExprId all = exprs_.boolean(true);
    for (const ExprId test : tests) all = exprs_.is_true(all) ? test : exprs_.apply(Op::bit_and, all, test);
    return all;
  }

 private:
  bool narrows(ExprId test) {
    auto gap = gap_of(builder_, test);
    if (!gap) return false;
    const std::int64_t least = -gap->constant;
    const bool is_negated = gap->coefficients.begin()->second < 0;
    for (auto& term : gap->coefficients) add_wrapping(term.second, term.second, is_negated ? -2 : 0);
    Interval& allowed =
        intervals_.try_emplace(gap->coefficients, sizes_.interval({0, gap->coefficients}).value()).first->second;
    (is_negated ? allowed.high : allowed.low) =
        is_negated ? std::min(allowed.high, -least) : std::max(allowed.low, least);
    return true;
  }

  PlanBuilder& builder_;
  Exprs& exprs_ = builder_.program.exprs;
  Sizes& sizes_ = builder_.request.sizes;
  std::map<std::map<IndexId, std::int64_t>, Interval> intervals_;  ///< by a form's coefficients
  std::vector<ExprId> others_;
};

}  // namespace

std::optional<Affine> gap_of(const PlanBuilder& builder, ExprId comparison) {
  const Expr& test = builder.program[comparison];
  Sizes& sizes = builder.request.sizes;
  const auto is_narrow = [&](const Affine& form) {
    const auto range = sizes.interval(form);
    return range && range->low > -narrow_limit && range->high < narrow_limit;
  };
  if ((!test.is(Op::less) && !test.is(Op::less_equal)) || builder.program[test.operands[0]].type != DType::int64)
    return std::nullopt;
  const auto left = sizes.affine(test.operands[0]);
  auto gap = sizes.affine(test.operands[1]);
  if (!left || !gap || !is_narrow(*left) || !is_narrow(*gap)) return std::nullopt;
  add_wrapping(gap->constant, left->constant, -1);
  add_wrapping(gap->constant, test.is(Op::less) ? 1 : 0, -1);
  for (const auto& [index, coefficient] : left->coefficients) add_wrapping(gap->coefficients[index], coefficient, -1);
  std::erase_if(gap->coefficients, [](const auto& term) { return term.second == 0; });
  return !gap->coefficients.empty() && is_narrow({0, gap->coefficients}) ? gap : std::nullopt;
}

std::optional<TileSource> TileSource::of(PlanBuilder& builder, const MatrixFactor& factor) {
  const Program& program = builder.program;
  std::vector<ExprId> guards;
  std::vector<ExprId> loads = reads_under(program, {under_guards(builder, factor.value, guards)});
  std::erase_if(loads, [&](ExprId id) {
    const auto* const load = program[id].as<Load>();
    return !load || builder.computed.contains(load->array) || kind_of(program[id].type) == Kind::complex ||
           builder.size(load->array) == 0;
  });
  const auto largest =
      std::ranges::max_element(loads, {}, [&](ExprId id) { return fixed_count(builder, program[id].free); });
  return largest == loads.end() ? std::nullopt : std::optional(TileSource(builder, *largest, factor));
}

TileSource::TileSource(PlanBuilder& builder, ExprId load, const MatrixFactor& factor)
    : builder_(&builder),
      load_(load),
      buffer_(builder.buffers[builder.program[load].as<Load>()->array]),
      run_length_(builder.is_gpu() ? hardware::pack_bytes / bytes_of(factor.type) : 1),
      is_bare_(under_guards(builder, factor.value, guards_) == load) {
  for (std::size_t axis = 0; axis < subscripts().size(); ++axis) {
    const auto form = builder.request.sizes.affine(subscripts()[axis]);
    if (!form) {
      other_axes_.push_back(axis);
      continue;
    }
    add_wrapping(offset_.constant, form->constant, memory().strides[axis]);
    for (const auto& [index, coefficient] : form->coefficients)
      add_wrapping(offset_.coefficients[index], coefficient, memory().strides[axis]);
  }
}

std::int64_t TileSource::stride(IndexId index) const {
  std::int64_t total = 0;
  if (offset_.coefficients.contains(index))
    add_wrapping(total, offset_.coefficients.at(index), builder_->request.sizes.steps(index).step);
  for (const std::size_t axis : other_axes_)
    add_wrapping(total, memory().strides[axis], contains(builder_->program[subscripts()[axis]].free, index) ? 1 : 0);
  return total;
}

bool TileSource::has_runs(IndexId index) const {
  for (std::size_t axis = 0; axis < subscripts().size(); ++axis) {
    const ExprId subscript = subscripts()[axis];
    if (contains(builder_->program[subscript].free, index) &&
        !builder_->request.sizes.always_within(subscript, memory().shape[axis]))
      return false;
  }
  return true;
}

bool TileSource::has_packs(IndexId index, bool at_best) const {
  const std::int64_t bytes = bytes_of(memory().type);
  const std::int64_t width = std::min(hardware::pack_bytes / bytes, run_length_);
  std::int64_t start = offset_.constant;
  for (const auto& [other, coefficient] : offset_.coefficients) {
    if (other == index) {
      add_wrapping(start, coefficient, builder_->request.sizes.steps(index).start);
    } else if (coefficient % width != 0) {
      return false;
    }
  }
  return has_runs(index) && stride(index) == 1 && start % width == 0 &&
         (at_best || memory().misalignment % (width * bytes) == 0) &&
         all_of(other_axes_, [&](std::size_t axis) { return memory().strides[axis] % width == 0; });
}

bool TileSource::is_factor(IndexId index) const {
  return is_bare_ && !any_of(guards_, [&](ExprId id) { return contains(builder_->program[id].free, index); });
}

ExprId TileSource::presence(IndexId run, const std::vector<IndexId>& depth) const {
  Exprs& exprs = builder_->program.exprs;
  Conjunction all(*builder_);
  for (const ExprId guard : guards_) {
    if (!contains(exprs[guard].free, run)) all.add(guard);
  }
  for (std::size_t axis = 0; axis < subscripts().size(); ++axis) {
    const ExprId subscript = subscripts()[axis];
    if (builder_->request.sizes.always_within(subscript, memory().shape[axis])) continue;
    all.add(exprs.apply(Op::less_equal, exprs.integer(0), subscript));
    all.add(exprs.apply(Op::less, subscript, exprs.given(memory().shape[axis])));
  }
  return all.value(depth);
}

std::array<ExprId, 3> TileSource::address(IndexId run, const std::vector<IndexId>& depth) const {
  Exprs& exprs = builder_->program.exprs;
  double reach = 0;
  for (std::size_t axis = 0; axis < subscripts().size(); ++axis)
    reach += static_cast<double>(memory().shape[axis]) * std::abs(static_cast<double>(memory().strides[axis]));
  const DType type = reach < narrow_limit && builder_->tuning.wide == 0 ? DType::int32 : DType::int64;
  const auto number = [&](std::int64_t value) { return exprs.convert(exprs.given(value), type); };
  ExprId offset = evaluated(exprs, offset_, type, depth);
  for (const std::size_t axis : other_axes_) {
    const ExprId term =
        exprs.apply(Op::multiply, exprs.convert(subscripts()[axis], type), number(memory().strides[axis]));
    offset = exprs.apply(Op::add, offset, term);
  }
  return {offset, presence(run, depth), number(stride(run))};
}

}  // namespace ricci
