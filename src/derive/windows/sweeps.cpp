#include "derive/windows/sweeps.hpp"

namespace ricci::windows {

ExprId SweepWriter::new_element(std::string name, DType type, const std::vector<IndexId>& axes) {
  const std::vector<std::int64_t> shape = builder.sizes.counts(axes);
  builder.span = like_->span;
  name = concat(name, " ", builder.program.arrays.size());
  return builder.load(builder.add_array(std::move(name), type, shape), builder.values_of(axes));
}

Statement SweepWriter::assignment(ExprId element, ExprId value, const std::vector<IndexId>& loops) const {
  const Expr& load = builder.exprs[element];
  Statement made = builder.statement(load.as<Load>()->array, load.operands, value, loops);
  made.span = made.target_span = like_->span;
  made.turn = like_->turn;
  return made;
}

WindowSummary SweepWriter::at(WindowSummary summary, const Values& values) {
  Substitution substitution(builder.program, values);
  for (ExprId& value : summary) value = substitution(value);
  return summary;
}

SummaryLine SweepWriter::line_of(const Window& window, const WindowItems& items, const std::vector<IndexId>& axes) {
  Exprs& exprs = builder.exprs;
  SummaryLine line{items.monoid, {}, {}, 0};
  Values values;
  for (const IndexId axis : axes) {
    const Steps steps = builder.sizes.steps(axis);
    if (axis == window.slides[0].position) line.along = line.axes.size();
    line.axes.push_back(
        builder.add_index(builder.program.indices[axis].name, exprs.range_to(exprs.given(steps.count))));
    const Quantity position(exprs, exprs.index(line.axes.back()));
    values[axis] = position * exprs.given(steps.step) + exprs.given(steps.start);
  }
  std::map<ExprId, ExprId> stored;
  const auto plain = [&](ExprId written) {
    const ExprId value = substitute(builder.program, written, values);
    const ExprId guarded = builder.safe(value);
    if (guarded == value && !builder.has_reduction(value)) return value;
    if (stored.contains(written)) return stored[written];
    const ExprId element = new_element("window items", exprs[value].type, line.axes);
    add(assignment(element, guarded, line.axes));
    return stored[written] = element;
  };
  const ExprId filter = plain(items.filter);
  std::vector<ExprId> own;
  for (const ExprId value : items.values) own.push_back(plain(value));
  line.summary = items.monoid.lift(exprs, own, filter);
  return line;
}

WindowSummary SweepWriter::sweep(const SummaryLine& line, bool is_backward, std::int64_t lead) {
  Exprs& exprs = builder.exprs;
  const IndexId time = line.axes[line.along];
  const Quantity now(exprs, exprs.index(time));
  const Quantity first(exprs, exprs.given(is_backward ? builder.sizes.steps(time).count - 1 : lead));
  const ExprId taken = (is_backward ? first - now : now - first) + 1;
  const auto known = line.monoid.foreseen(exprs, at(line.summary, {{time, first}}), taken);

  WindowSummary total;
  for (std::size_t k = 0; k < known.size(); ++k) {
    total.push_back(known[k]
                        ? known[k].value()
                        : new_element(is_backward ? "suffixes" : "prefixes", exprs[line.summary[k]].type, line.axes));
  }
  const WindowSummary next = line.monoid.join(exprs, at(total, {{time, now + (is_backward ? 1 : -1)}}), line.summary);
  const ExprId has_begun = builder.settled(is_backward ? now < first : first < now);
  for (std::size_t k = 0; k < known.size(); ++k) {
    if (known[k]) continue;
    Statement step = assignment(total[k], exprs.select(has_begun, next[k], line.summary[k]), line.axes);
    step.loops[line.along].backward = is_backward;
    add(std::move(step));
  }
  return total;
}

}  // namespace ricci::windows
