#include "check/shapes.hpp"
#include "ir/substitute.hpp"

namespace ricci {
namespace {

/// A range for an index of the statement's target: that of an axis along which it reads with `??`, if any.
std::string likely_range(const Program& program, const Statement& statement, IndexId index) {
  std::string stop = "n";
  program.exprs.for_each_under(statement.value, [&](const Expr& expr) {
    const auto* const load = expr.as<Load>();
    for (std::size_t axis = 0; load && load->covered && load->array != statement.array && axis < expr.operands.size();
         ++axis) {
      if (contains(program[expr.operands[axis]].free, index)) stop = extent_text(program.arrays[load->array], axis);
    }
  });
  return concat(program.indices[index].name, " in ", axis_range(program.origin, stop));
}

/// For the array of the first of these axes.
[[noreturn]] void refuse_no_extent(const Program& program, const std::vector<std::pair<ArrayId, std::size_t>>& open) {
  const ArrayInfo& array = program.arrays[open[0].first];
  std::vector<std::string> ranges;
  for (const auto& [id, axis] : open) {
    for (const std::size_t k : id == open[0].first ? array.definers : std::vector<std::size_t>{}) {
      const Statement& statement = program.statements[k];
      const auto* const value = program[statement.subscripts[axis]].as<IndexValue>();
      if (!value) continue;
      ranges.push_back(likely_range(program, statement, value->index));
      break;
    }
  }
  const std::string name = written_name(array.name);
  refuse(ErrorKind::value, concat("nothing gives axis ", open[0].second, " of ", name, " an extent"), {array.span},
         concat(ranges.empty() ? concat("give it its shape first: ", name, " = zeros(...)")
                               : "end the statement with: for " + join(ranges, ", "),
                "\nor pass ", name, " as an argument"));
}

}  // namespace

void refuse_shape_from_data(const Program& program, const Statement& statement) {
  const std::string name = written_name(program.arrays[statement.array].name);
  refuse(ErrorKind::value, concat("the shape of ", name, " can use only host scalars and extents"), {statement.span},
         concat("first give it the largest shape that it needs, with ", name, " = zeros(...), and use a part of that"));
}

Shapes::Shapes(Program& program) : program_(program) {
  for (const ArrayInfo& array : program.arrays) {
    progress_.add(array.argument ? Progress::exists : Progress::unwritten);
    closed_.add(array.argument ? 1 : 0);
  }
}

void Shapes::close(ArrayId array) {
  progress_[array] = Progress::exists;
  closed_[array] = 1;
  for (auto& [id, axis] : axes_) {
    if (id.first == array) axis.shortened.reset();
  }
}

/// `d[t] = x[t+1] - x[t]; d[-1] = 0`
void Shapes::refuse_unclear_end(AxisId id) const {
  const Axis& axis = axes_.at(id);
  if (!axis.written_from_end || !axis.shortened) return;
  const std::string& name = program_.arrays[id.first].name;
  refuse(ErrorKind::value,
         concat("the end of ", name, " could be the last element that a shifted read fills, or one after it"),
         {*axis.written_from_end, *axis.shortened},
         concat("give ", name, " its whole shape first: ", name, " = zeros(...)"));
}

void Shapes::refuse_unclear_shape(const Access& access) const {
  refuse(ErrorKind::value, "the shape of a new array cannot follow from this subscript", {access.span},
         concat("fill the array in an earlier statement: ", written_name(program_.arrays[access.element.array].name),
                " = zeros(...)"));
}

void Shapes::record(const std::vector<Access>& target, const std::map<IndexId, FullRange>& full_ranges) {
  const Statement& statement = program_.statements.back();
  const ArrayId array = statement.array;
  const auto from_end = [](const Access& access) { return (access.element.from_end >> access.axis & 1) != 0; };
  for (const Access& access : target) {
    if (!from_end(access) || program_.arrays[array].argument) continue;
    Axis& axis = axes_[{array, access.axis}];
    if (closed_[array] == 0 || axis.resolved) axis.written_from_end = access.span;
    refuse_unclear_end({array, access.axis});
  }
  if (closed_[array] != 0) return;
  ArrayInfo& info = program_.arrays[array];
  info.definers.push_back(program_.statements.size() - 1);
  if (progress_[array] == Progress::exists) return;

  if (progress_[array] == Progress::unwritten && fills_from_zero(target, full_ranges)) {
    bool whole = true;
    for (const Access& access : target) {
      const IndexId index = program_[statement.subscripts[access.axis]].free[0];
      const ExprId stop = program_.indices[index].range.stop;
      const ExprId extent = reach(statement, access, full_ranges, true);
      whole = whole && extent == program_.exprs.apply(Op::max, stop, program_.exprs.integer(0));
      axes_[{array, access.axis}].reaches = {{extent, extent}};
      if (full_ranges.at(index).shifted || extent != reach(statement, access, full_ranges, false))
        axes_[{array, access.axis}].shortened = access.span;
      resolve({array, access.axis}, false);
    }
    progress_[array] = Progress::exists;
    closed_[array] = whole && !statement.block ? 1 : 0;
    return;
  }

  bool spans_every_axis = true;
  for (const Access& access : target) {
    Axis& axis = axes_[{array, access.axis}];
    const auto index = access.form ? access.form->whole(program_.exprs) : std::nullopt;
    if (index && full_ranges.contains(*index) && full_ranges.at(*index).shifted) axis.shortened = access.span;
    refuse_unclear_end({array, access.axis});
    axis.reaches.push_back({reach(statement, access, full_ranges, false), reach(statement, access, full_ranges, true)});
    spans_every_axis = spans_every_axis && any_of(program_[statement.subscripts[access.axis]].free, [&](IndexId index) {
                         return !full_ranges.contains(index) || !full_ranges.at(index).borrowed;
                       });
  }
  progress_[array] = std::max(progress_[array], spans_every_axis ? Progress::bulk : Progress::borders);
}

bool Shapes::fills_from_zero(const std::vector<Access>& target, const std::map<IndexId, FullRange>& full_ranges) const {
  const Exprs& exprs = program_.exprs;
  std::set<IndexId> seen;
  return all_of(target, [&](const Access& access) {
    const auto index = access.form ? access.form->whole(exprs) : std::nullopt;
    if (!index || !seen.insert(*index).second || !program_.is_fixed(*index) || full_ranges.at(*index).borrowed)
      return false;
    const Range& range = program_.indices[*index].range;
    return exprs.integer_of(range.start) == 0 && exprs.integer_of(range.step) == 1;
  });
}

ExprId Shapes::reach(const Statement& statement, const Access& access, const std::map<IndexId, FullRange>& full_ranges,
                     bool cut) {
  Exprs& exprs = program_.exprs;
  const ExprId zero = exprs.integer(0);
  const ExprId subscript = statement.subscripts[access.axis];
  if (!program_[subscript].formula) refuse_unclear_shape(access);
  const auto range_of_index = [&](IndexId index) {
    if (!full_ranges.contains(index)) return program_.indices[index].range;
    Range range = full_ranges.at(index).range;
    if (cut) range.stop = full_ranges.at(index).cut_stop.value_or(range.stop);
    return range;
  };
  const auto is_fixed = [&](IndexId index) {
    return exprs[range_of_index(index).start].uniform() && exprs[range_of_index(index).stop].uniform();
  };
  const std::vector<IndexId>& indices = program_[subscript].free;

  if (program_[subscript].as<IndexValue>() && is_fixed(indices[0])) {
    const Range range = range_of_index(indices[0]);
    if (range.start == zero && exprs.integer_of(range.step) == 1) return exprs.apply(Op::max, range.stop, zero);
  }
  if (access.form && exprs[access.form->offset].uniform() && all_of(access.form->coefficients, [&](const auto& entry) {
        return is_fixed(entry.first) && exprs[entry.second].uniform();
      })) {
    ExprId end = exprs.plus(access.form->offset, 1);
    ExprId runs = exprs.boolean(true);
    for (const auto& [index, coefficient] : access.form->coefficients) {
      end = exprs.apply(Op::add, end, extreme(exprs, Op::max, coefficient, range_of_index(index)));
      runs = exprs.both(runs, exprs.apply(Op::less, zero, exprs.count(range_of_index(index))));
    }
    return exprs.select(runs, exprs.apply(Op::max, end, zero), zero);
  }

  // The host runs the loops that it depends on, and those that their ranges do.
  std::vector<Loop> loops = loops_with_blocks(program_, statement);
  std::set<IndexId> needed(indices.begin(), indices.end());
  Reduce largest{Reducer::max, {}};
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    const bool counts = program_.indices[loop->index].steps_block && program_.is_fixed(loop->index) &&
                        !program_.is_endless(loop->index);
    if (!needed.contains(loop->index) && !counts) continue;
    for (const ExprId bound : {range_of_index(loop->index).start, range_of_index(loop->index).stop}) {
      if (!exprs[bound].formula) refuse_shape_from_data(program_, statement);
      needed.insert(exprs[bound].free.begin(), exprs[bound].free.end());
    }
    largest.indices.insert(largest.indices.begin(), loop->index);
  }
  if (largest.indices.empty()) return exprs.apply(Op::max, exprs.plus(subscript, 1), zero);
  std::vector<ExprId> operands = {exprs.plus(subscript, 1), exprs.boolean(true)};
  for (const IndexId index : largest.indices) {
    const Range range = range_of_index(index);
    operands.insert(operands.end(), {range.start, range.stop, range.step});
  }
  return Substitution(program_).rebind(exprs.make(std::move(largest), DType::int64, std::move(operands)));
}

std::vector<Shapes::AxisId> Shapes::waits_for(ExprId size) const {
  std::vector<AxisId> waiting;
  program_.exprs.for_each_under(size, [&](const Expr& expr) {
    const auto* const extent = expr.as<Extent>();
    if (!extent || program_.arrays[extent->array].argument) return;
    const auto axis = axes_.find({extent->array, extent->axis});
    if (axis == axes_.end() || !axis->second.resolved) waiting.emplace_back(extent->array, extent->axis);
  });
  return waiting;
}

bool Shapes::is_on_cycle(AxisId id) const {
  std::set<AxisId> seen;
  for (std::vector<AxisId> pending = {id}; !pending.empty();) {
    const Axis& axis = axes_.at(pending.back());
    pending.pop_back();
    for (const Reach& candidate : axis.reaches) {
      for (const AxisId& next : waits_for(axis.written_from_end ? candidate.whole : candidate.cut)) {
        if (seen.insert(next).second) pending.push_back(next);
      }
    }
  }
  return seen.contains(id);
}

/// A statement whose reach depends on the shape, as `y[-1]` does, only uses that shape.
bool Shapes::resolve(AxisId id, bool break_cycle) {
  Axis& axis = axes_.at(id);
  std::optional<ExprId> extent;
  for (const Reach& candidate : axis.reaches) {
    const ExprId size = axis.written_from_end ? candidate.whole : candidate.cut;
    const std::vector<AxisId> waiting = waits_for(size);
    if (waiting.empty()) extent = extent ? program_.exprs.apply(Op::max, *extent, size) : size;
    if (!waiting.empty() && !break_cycle && !contains(waiting, id)) return false;
  }
  if (!extent) return false;
  program_.arrays[id.first].shape[id.second] = *extent;
  return axis.resolved = true;
}

void Shapes::finish() {
  std::vector<AxisId> open;
  for (const auto& [id, axis] : axes_) {
    if (!axis.resolved) open.push_back(id);
  }
  while (!open.empty()) {
    if (std::erase_if(open, [&](AxisId id) { return resolve(id, false); }) > 0) continue;
    const auto broken =
        std::find_if(open.begin(), open.end(), [&](AxisId id) { return is_on_cycle(id) && resolve(id, true); });
    if (broken == open.end()) refuse_no_extent(program_, open);
    open.erase(broken);
  }
}

}  // namespace ricci
