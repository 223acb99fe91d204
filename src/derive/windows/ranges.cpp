#include "derive/windows/ranges.hpp"

#include "tuning/rounding.hpp"

#include <bit>

namespace ricci::windows {
namespace {

/// In `[0, count)`, as the prover can see.
Quantity clipped(Exprs& exprs, ExprId value, std::int64_t count) {
  return Quantity(exprs, value).apply(Op::min, exprs.given(count - 1)).apply(Op::max, exprs.integer(0));
}

WindowSummary chosen(Quantity condition, const WindowSummary& then, WindowSummary otherwise) {
  for (std::size_t k = 0; k < then.size(); ++k) otherwise[k] = condition.choose(then[k], otherwise[k]);
  return otherwise;
}

/// The joins from each block to one end of its run, at each level.
class RunTable {
 public:
  RunTable(SweepWriter& sweeps, const SummaryLine& totals, bool reaches_back)
      : sweeps_(sweeps),
        exprs_(sweeps.builder.exprs),
        totals_(totals),
        block_(totals.axes[totals.along]),
        blocks_(sweeps.builder.sizes.steps(block_).count),
        levels_(std::max<std::int64_t>(1, bits_for(blocks_))),
        level_(sweeps.builder.add_index(levels_)),
        reaches_back_(reaches_back) {
    std::vector<IndexId> axes = totals.axes;
    axes.insert(axes.begin(), level_);
    for (const ExprId total : totals.summary)
      elements_.push_back(sweeps.new_element(reaches_back ? "runs to" : "runs from", exprs_[total].type, axes));
    const WindowSummary lowest = sweeps.at(elements_, {{level_, exprs_.integer(0)}});
    for (std::size_t k = 0; k < lowest.size(); ++k)
      sweeps.add(sweeps.assignment(lowest[k], totals.summary[k], totals.axes));
  }

  [[nodiscard]] std::int64_t levels() const { return levels_; }

  [[nodiscard]] WindowSummary at(ExprId level, ExprId block) const {
    return sweeps_.at(elements_, {{level_, level}, {block_, clipped(exprs_, block, blocks_)}});
  }

  /// Adds the statements that make the level above a step of this block.
  void add_level(Control& steps) const {
    const Quantity level(exprs_, exprs_.index(steps.index));
    const Quantity run = Quantity(exprs_, exprs_.index(block_)).apply(Op::shift_right, level);
    const Quantity is_second = run.apply(Op::bit_and, run.like(true)).is_positive();
    const Quantity beside =
        reaches_back_ ? run.apply(Op::shift_left, level) - 1 : (run + 1).apply(Op::shift_left, level);
    const Quantity grows = reaches_back_ ? is_second : (!is_second) & (beside < exprs_.given(blocks_));
    const WindowSummary own = sweeps_.at(elements_, {{level_, level}});
    const WindowSummary next = chosen(grows, totals_.monoid.join(exprs_, own, at(level, beside)), own);
    const WindowSummary above = sweeps_.at(elements_, {{level_, level + 1}});
    for (std::size_t k = 0; k < next.size(); ++k)
      steps.body.emplace_back(sweeps_.assignment(above[k], next[k], totals_.axes));
  }

 private:
  SweepWriter& sweeps_;
  Exprs& exprs_;
  const SummaryLine& totals_;
  IndexId block_;
  std::int64_t blocks_;
  std::int64_t levels_;
  IndexId level_;
  bool reaches_back_;
  WindowSummary elements_;
};

}  // namespace

WindowSummary summary_of_range(SweepWriter& sweeps, SummaryLine line, const Slide& slide, std::int64_t block) {
  ProgramBuilder& builder = sweeps.builder;
  Exprs& exprs = builder.exprs;
  const ExprId size = exprs.integer(block);
  const std::int64_t blocks = builder.sizes.steps(slide.position).count / block;
  const IndexId number = builder.add_index(blocks);
  const IndexId step = builder.add_index(block);
  // What a dense sweep leaves unstored would be gathered from the items.
  line.monoid.is_dense = false;
  const ExprId position = Quantity(exprs, exprs.index(number)) * size + exprs.index(step);
  line.summary = sweeps.at(line.summary, {{std::exchange(line.axes[line.along], number), position}});
  SummaryLine totals = line;
  line.axes.insert(line.axes.begin() + static_cast<std::ptrdiff_t>(++line.along), step);
  const WindowSummary prefixes = sweeps.prefixes(line);
  const WindowSummary suffixes = sweeps.suffixes(line);
  totals.summary = sweeps.at(suffixes, {{step, exprs.integer(0)}});

  const RunTable from(sweeps, totals, false);
  const RunTable to(sweeps, totals, true);
  Control levels{{builder.add_index("level", exprs.range_to(exprs.given(from.levels() - 1)))}, {}};
  from.add_level(levels);
  to.add_level(levels);
  if (from.levels() > 1) sweeps.add(std::move(levels));

  const Quantity first = clipped(exprs, builder.safe(slide.first), blocks * block);
  const Quantity last = clipped(exprs, builder.safe(slide.last), blocks * block);
  const auto in_block = [&](const WindowSummary& summary, Quantity end) {
    return sweeps.at(summary, {{number, end.apply(Op::floor_divide, size)}, {step, end.apply(Op::modulo, size)}});
  };
  const Quantity low = first.apply(Op::floor_divide, size) + 1;
  const Quantity high = last.apply(Op::floor_divide, size) - 1;
  const ExprId level = clipped(exprs, low.apply(Op::bit_xor, high).apply(Op::top_bit), from.levels());
  WindowSummary all = line.monoid.join(exprs, in_block(suffixes, first), in_block(prefixes, last));
  all = chosen(low <= high, line.monoid.join(exprs, all, from.at(level, low)), all);
  return chosen(low < high, line.monoid.join(exprs, all, to.at(level, high)), all);
}

ExprId is_left_over(ProgramBuilder& builder, const Slide& slide, std::int64_t block) {
  Exprs& exprs = builder.exprs;
  const Quantity first(exprs, builder.safe(slide.first));
  const Quantity last(exprs, builder.safe(slide.last));
  const Quantity length(exprs, exprs.given(builder.sizes.steps(slide.position).count));
  return (first < first.like(false)) | (length <= last) |
         (last.apply(Op::floor_divide, exprs.integer(block)) <= first.apply(Op::floor_divide, exprs.integer(block)));
}

}  // namespace ricci::windows
