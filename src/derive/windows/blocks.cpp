#include "derive/windows/blocks.hpp"

namespace ricci::windows {
namespace {

IndexId counter(ProgramBuilder& builder, std::string name, std::int64_t count) {
  return builder.add_index(std::move(name), builder.exprs.range_to(builder.exprs.given(count)));
}

/// The number of the block in which the last window starts.
std::int64_t last_block(const Slide& slide) { return (slide.starts / slide.dilation - 1) / slide.width; }

/// With no count of blocks, the last one.
BlockRange blocks_of(ProgramBuilder& builder, const Slide& slide, std::optional<std::int64_t> blocks) {
  Exprs& exprs = builder.exprs;
  BlockRange range{{}, blocks ? 1U : 0U, exprs.given(last_block(slide)), {}};
  if (blocks) range.block = exprs.index(range.loops.emplace_back(counter(builder, "block", *blocks)));
  const std::int64_t steps = blocks ? slide.width : slide.starts / slide.dilation - last_block(slide) * slide.width;
  const Quantity step(exprs, exprs.index(range.loops.emplace_back(counter(builder, "step", steps))));
  Quantity start = Quantity(exprs, range.block) * exprs.given(slide.width) + step;
  if (slide.dilation > 1) {
    const ExprId phase = exprs.index(range.loops.emplace_back(counter(builder, "phase", slide.dilation)));
    start = start * exprs.given(slide.dilation) + phase;
  }
  range.start = start;
  return range;
}

std::vector<IndexId> with_loops(const SummaryLine& line, const BlockRange& range) {
  std::vector<IndexId> axes = line.axes;
  axes.insert(axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(line.along)), range.loops.begin(),
              range.loops.end());
  return axes;
}

}  // namespace

std::vector<BlockRange> block_ranges(ProgramBuilder& builder, const Slide& slide) {
  std::vector<BlockRange> ranges;
  if (last_block(slide) > 0) ranges.push_back(blocks_of(builder, slide, last_block(slide)));
  ranges.push_back(blocks_of(builder, slide, std::nullopt));
  return ranges;
}

BlockedLine::BlockedLine(SweepWriter& sweeps, SummaryLine line, const Slide& slide)
    : line_(std::move(line)),
      slide_(slide),
      all_(blocks_of(sweeps.builder, slide, last_block(slide) + 1)),
      suffixes_(sweeps.suffixes(cut(sweeps, all_, all_.start))) {}

SummaryLine BlockedLine::cut(SweepWriter& sweeps, const BlockRange& range, ExprId position) const {
  return {line_.monoid, sweeps.at(line_.summary, {{line_.axes[line_.along], position}}), with_loops(line_, range),
          line_.along + range.along};
}

WindowSummary BlockedLine::windows(SweepWriter& sweeps, const BlockRange& range) const {
  Exprs& exprs = sweeps.builder.exprs;
  const IndexId time = range.loops[range.along];
  const Quantity step(exprs, exprs.index(time));
  Values here = {{all_.loops[0], range.block}, {all_.loops[1], step}};
  if (slide_.dilation > 1) here[all_.loops[2]] = exprs.index(range.loops.back());
  WindowSummary whole = sweeps.at(suffixes_, here);
  if (sweeps.builder.sizes.steps(time).count == 1) return whole;

  // Whole blocks read the next block as it is aligned, and so one item ahead. After the last, there is no such item.
  const std::int64_t lead = range.along == 0 ? 1 : 0;
  const ExprId position = Quantity(exprs, range.start) + exprs.given((slide_.width - lead) * slide_.dilation);
  const WindowSummary prefixes = sweeps.prefixes(cut(sweeps, range, position), lead);
  const WindowSummary both = line_.monoid.join(exprs, whole, sweeps.at(prefixes, {{time, step + (lead - 1)}}));
  for (std::size_t k = 0; k < whole.size(); ++k) whole[k] = step.is_positive().choose(both[k], whole[k]);
  return whole;
}

SummaryLine table_for(SweepWriter& sweeps, const SummaryLine& line, const Slide& slide) {
  Exprs& exprs = sweeps.builder.exprs;
  SummaryLine table = line;
  table.axes[line.along] = counter(sweeps.builder, "start", slide.starts);
  const auto known = line.monoid.foreseen(exprs, line.summary, exprs.given(slide.width));
  for (std::size_t k = 0; k < known.size(); ++k) {
    const bool is_uniform = known[k] && exprs[known[k].value()].uniform();
    table.summary[k] =
        is_uniform ? known[k].value() : sweeps.new_element("windows", exprs[line.summary[k]].type, table.axes);
  }
  return table;
}

void fill_table(SweepWriter& sweeps, const SummaryLine& table, const SummaryLine& line, const Slide& slide) {
  const BlockedLine blocked(sweeps, line, slide);
  for (const BlockRange& range : block_ranges(sweeps.builder, slide)) {
    const WindowSummary values = blocked.windows(sweeps, range);
    const WindowSummary elements = sweeps.at(table.summary, {{table.axes[table.along], range.start}});
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (sweeps.builder.exprs[elements[k]].as<Load>())
        sweeps.add(sweeps.assignment(elements[k], values[k], with_loops(line, range)));
    }
  }
}

}  // namespace ricci::windows
