#include "gradient/history.hpp"

#include "ir/dependence.hpp"

namespace ricci {

std::pair<std::size_t, std::size_t> unit_of(const std::vector<Statement>& statements, std::size_t position) {
  const auto block = statements[position].block;
  std::pair unit(position, position + 1);
  while (block && unit.first > 0 && statements[unit.first - 1].block == block) --unit.first;
  while (block && unit.second < statements.size() && statements[unit.second].block == block) ++unit.second;
  return unit;
}

History::History(ProgramBuilder& builder, std::vector<Statement> forward, std::map<ArrayId, ArrayId> saved)
    : builder_(builder),
      program_(builder.program),
      forward_(std::move(forward)),
      saved_(std::move(saved)),
      before_(forward_.size()),
      after_(forward_.size()),
      first_version_(program_.version_count + 1) {
  for (const Statement& statement : forward_) {
    const ArrayInfo info = program_.arrays[statement.array];
    if (working_.contains(statement.array)) continue;
    working_[statement.array] =
        info.argument ? builder.add_array("new " + info.name, info.type, builder.sizes.shape(statement.array))
                      : statement.array;
  }
}

std::optional<std::size_t> History::next_write(ArrayId array, std::size_t from) const {
  for (std::size_t k = from; k < forward_.size(); ++k) {
    if (forward_[k].array == array) return k;
  }
  return std::nullopt;
}

bool History::has_values(ArrayId array, std::size_t position) const {
  const std::size_t end = forward_[position].block ? unit_of(forward_, position).second : position;
  return program_.arrays[array].argument || next_write(array, 0).value_or(end) < end;
}

/// What holds the array as it is before a statement that is in no block, or that starts one.
ArrayId History::array_at(ArrayId array, std::size_t position) {
  if (next_write(array, 0).value_or(position) >= position) return array;
  const auto next = next_write(array, position);
  if (!next) return saved_.contains(array) ? saved_[array] : working_[array];
  const std::size_t first = unit_of(forward_, *next).first;
  const std::pair key(first, array);
  if (!snapshots_.contains(key)) {
    const ArrayInfo info = program_.arrays[array];
    snapshots_[key] = builder_.add_array("old " + info.name, info.type, builder_.sizes.shape(array));
  }
  return snapshots_[key];
}

/// Whether nothing in the rest of a block's run writes what these uses read.
bool History::stays_until_end(std::size_t position, bool after, const std::vector<Use>& uses) {
  const auto [first, end] = unit_of(forward_, position);
  const Loop step{program_.blocks[forward_[position].block.value()].index};
  for (std::size_t k = first; k < end; ++k) {
    for (const Use& use : uses) {
      if (forward_[k].array != program_[use.expr].as<Load>()->array) continue;
      Prover prover(program_, &builder_.sizes);
      prover.let_steps_differ();
      Claim late = comes_later(prover, program_, step);
      if (k >= position + (after ? 1 : 0)) late = late || agree_on(prover, {step});
      if (prover.possible(late && feeds(prover, program_, forward_[k], use))) return false;
    }
  }
  return true;
}

/// Keeps, for each step, the whole of each axis along which the load moves within a step.
History::Source History::checkpoint(std::size_t position, bool after, const Expr& load) {
  const ArrayId array = load.as<Load>()->array;
  const IndexId step = program_.blocks[forward_[position].block.value()].index;
  Source source{{}, {}};
  std::vector<std::optional<ExprId>> fixed;
  for (const ExprId subscript : load.operands) {
    source.has_axis.push_back(any_of(program_[subscript].free, [&](IndexId index) { return index != step; }));
    fixed.push_back(source.has_axis.back() ? std::nullopt : std::optional(subscript));
  }
  // Statements between two writes to the array share a checkpoint, unless data chooses it.
  std::size_t time = position + (after ? 1 : 0);
  const bool is_formula = all_of(fixed, [&](auto id) { return !id || program_[*id].formula; });
  while (is_formula && time > unit_of(forward_, position).first && forward_[time - 1].array != array) --time;
  const std::tuple key(2 * time + (time == unit_of(forward_, position).first ? 1 : 0), array, fixed);
  if (!checkpoints_.contains(key)) {
    std::vector shape = {builder_.sizes.steps(step).count};
    std::vector target = {builder_.position_of(step)};
    std::vector<ExprId> element;
    std::vector<IndexId> loops;
    for (std::size_t axis = 0; axis < fixed.size(); ++axis) {
      if (!fixed[axis]) {
        shape.push_back(builder_.sizes.extent(array, axis));
        target.push_back(builder_.exprs.index(loops.emplace_back(builder_.add_index(shape.back()))));
      }
      element.push_back(fixed[axis].value_or(target.back()));
    }
    checkpoints_[key] = builder_.add_array("each " + program_.arrays[array].name, load.type, shape);
    Statement keep = builder_.statement(checkpoints_[key], target, builder_.safe(builder_.load(array, element)), loops);
    keep.block = forward_[position].block;
    (after ? after_ : before_)[position].push_back(on_own_arrays(keep, position));
  }
  source.array = checkpoints_[key];
  return source;
}

ExprId History::load_from(Source source, ArrayId array, std::vector<ExprId> operands) {
  const auto known = std::find(sources_.begin(), sources_.end(), source);
  const auto version = static_cast<VersionId>(first_version_ + (known - sources_.begin()));
  if (known == sources_.end()) sources_.push_back(std::move(source));
  return builder_.exprs.make(Load{array, version}, computed(program_.arrays[array].type), std::move(operands),
                             builder_.span);
}

ExprId History::recall(std::size_t position, bool after, const std::vector<Use>& uses, std::vector<ExprId> subscripts) {
  const Expr& load = program_[uses.at(0).expr];
  const ArrayId array = load.as<Load>()->array;
  const auto [first, end] = unit_of(forward_, position);
  const auto block = forward_[position].block;
  if (!block || next_write(array, first).value_or(end) >= end)
    return load_from({array_at(array, after ? end : first), {}}, array, std::move(subscripts));
  if (stays_until_end(position, after, uses))
    return load_from({array_at(array, end), {}}, array, std::move(subscripts));
  subscripts.push_back(builder_.position_of(program_.blocks[*block].index));
  Source source = checkpoint(position, after, load);
  source.has_axis.push_back(true);
  return load_from(std::move(source), array, std::move(subscripts));
}

ExprId History::recall_final(ArrayId array, std::vector<ExprId> subscripts) {
  return load_from({array_at(array, forward_.size()), {}}, array, std::move(subscripts));
}

ExprId History::as_old(ExprId recalled) {
  const Expr& expr = program_[recalled];
  Source source = sources_.at(static_cast<std::size_t>(expr.as<Load>()->version) - first_version_);
  source.is_old = true;
  return load_from(std::move(source), expr.as<Load>()->array, expr.operands);
}

bool History::is_old(const Load& load) const {
  return sources_.at(static_cast<std::size_t>(load.version) - first_version_).is_old;
}

ExprId History::resolve(ExprId load) {
  const Expr& expr = program_[load];
  const auto version = static_cast<std::size_t>(expr.as<Load>()->version);
  if (version < first_version_) return load;
  const Source& source = sources_.at(version - first_version_);
  std::vector<ExprId> subscripts = source.has_axis.empty() ? expr.operands : std::vector{expr.operands.back()};
  for (std::size_t axis = 0; axis + 1 < source.has_axis.size(); ++axis) {
    if (source.has_axis[axis]) subscripts.push_back(expr.operands[axis]);
  }
  return builder_.exprs.make(Load{source.array, {}}, expr.type, std::move(subscripts), expr.span);
}

/// Arguments are left alone, and a final value that was saved is not computed again.
Statement History::on_own_arrays(Statement statement, std::size_t position) {
  const auto [first, end] = unit_of(forward_, position);
  changing_loads(program_, [&, first = first, end = end](ExprId /*original*/, ExprId made) {
    const Expr& expr = program_[made];
    Load load = *expr.as<Load>();
    if (next_write(load.array, 0).value_or(end) >= end) return made;
    load.array = next_write(load.array, first) ? working_[load.array] : array_at(load.array, first);
    return builder_.exprs.make(load, expr.type, expr.operands, expr.span);
  })(statement);
  if (working_.contains(statement.array)) statement.array = working_[statement.array];
  return statement;
}

std::vector<Statement> History::statements() {
  std::vector<Statement> all;
  const auto copy = [&](ArrayId from, ArrayId to) {
    const std::vector<IndexId> indices = builder_.add_indices(from);
    all.push_back(
        builder_.statement(to, builder_.values_of(indices), builder_.load(from, builder_.values_of(indices)), indices));
  };
  for (const auto& [array, working] : working_) {
    if (array != working) copy(array, working);
  }
  for (std::size_t k = 0; k < forward_.size(); ++k) {
    for (const auto& [key, snapshot] : snapshots_) {
      if (key.first == k) copy(working_[key.second], snapshot);
    }
    append(all, before_[k]);
    all.push_back(on_own_arrays(forward_[k], k));
    append(all, after_[k]);
  }
  return all;
}

}  // namespace ricci
