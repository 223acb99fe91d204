#include "derive/table.hpp"

#include "derive/probes.hpp"
#include "ir/contents.hpp"
#include "ir/extremes.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

Tables::Tables(ProgramBuilder& builder, const Binding& binding)
    : builder_(builder), program_(builder.program), exprs_(builder.exprs) {
  for (const Statement& statement : program_.statements) {
    const bool fails = binding.can_fail[states_.size()];
    states_.push_back(!binding.runs(program_, statement) ? State::idle : fails ? State::can_fail : State::runs);
  }
}

std::vector<Occurrence> Tables::occurrences() const {
  std::vector<Occurrence> found;
  for (std::size_t k = 0; k < states_.size(); ++k) {
    if (states_[k] == State::idle) continue;
    offer_reductions(program_, program_.statements[k], [&](const Use& use) {
      const Reduce& reduce = *program_[use.expr].as<Reduce>();
      if (!reduce.is_probe && !reduce.is_shared && is_fold(reduce.reducer)) found.push_back({k, use});
      return reduce.is_probe;
    });
  }
  return found;
}

bool Tables::reads_block(const Statement& statement, ExprId id) const {
  return any_of(program_.statements, [&](const Statement& other) {
    return other.block == statement.block && exprs_.reads(id, other.array);
  });
}

std::optional<Tables::Layout> Tables::lay_out(ExprId reduction, const std::vector<Occurrence>& readers) {
  const Statement& first = program_.statements[readers[0].statement];
  const auto is_controlled = [&](const Occurrence& reader) {
    return is_in_tree(program_, program_.statements[reader.statement]);
  };
  if (exprs_.reads(reduction, first.array) || any_of(readers, is_controlled)) return std::nullopt;
  Layout layout{readers[0].statement, first.block, {}};
  if (first.block && !reads_block(first, reduction)) layout = {program_.blocks[*first.block].first, std::nullopt, {}};

  for (const Occurrence& reader : readers) {
    if (layout.block && program_.statements[reader.statement].block != layout.block) return std::nullopt;
    for (const auto& [index, value] : reader.values) {
      if (layout.block && program_.indices[index].steps_block) {
        if (value != exprs_.index(index)) return std::nullopt;
        continue;
      }
      const bool is_searched =
          any_of(exprs_[value].free, [&](IndexId own) { return program_.indices[own].is_searched; });
      const auto bounds =
          exprs_[value].formula && !is_searched ? bounds_of(program_, builder_.sizes, value) : std::nullopt;
      if (!bounds) return std::nullopt;
      Interval& axis = layout.axes.emplace(index, *bounds).first->second;
      axis = {std::min(axis.low, bounds->low), std::max(axis.high, bounds->high)};
    }
  }
  if (!any_of(readers, [&](const Occurrence& reader) { return can_fail(reader.statement); })) clip(layout, reduction);
  return layout.axes.size() <= max_rank ? std::optional(layout) : std::nullopt;
}

/// Leaves out the elements whose reduction is sure to read out of bounds.
void Tables::clip(Layout& layout, ExprId reduction) {
  for (const Use& use : uses_in(program_, builder_.statement({}, {}, reduction, {}))) {
    const Expr& expr = exprs_[use.expr];
    if (!expr.as<Load>() || expr.as<Load>()->covered || !use.guards.empty() || !builder_.sizes.always_run(use.within))
      continue;
    for (std::size_t k = 0; k < expr.operands.size(); ++k) {
      const auto* const value = exprs_[expr.operands[k]].as<IndexValue>();
      if (!value || !layout.axes.contains(value->index)) continue;
      Interval& axis = layout.axes[value->index];
      const Interval inside{std::max<std::int64_t>(axis.low, 0),
                            std::min(axis.high, builder_.sizes.extent(expr.as<Load>()->array, k) - 1)};
      if (inside.low <= inside.high) axis = inside;
    }
  }
}

/// A table of all pairs is better not stored, unless each of them is much work.
bool Tables::pays(const Layout& layout, ExprId reduction, const std::vector<Occurrence>& readers) {
  const auto points = [&](const std::vector<IndexId>& indices, double if_ragged) {
    double product = 1;
    for (const IndexId index : indices)
      product *= program_.is_fixed(index) ? static_cast<double>(builder_.sizes.steps(index).count) : if_ragged;
    return product;
  };
  double size = 1;
  for (const auto& [index, axis] : layout.axes) size *= static_cast<double>(axis.high - axis.low + 1);
  double needed = 0;
  for (const Occurrence& reader : readers) needed += points(exprs_[reader.use.expr].free, size);

  const bool is_long = points(exprs_[reduction].as<Reduce>()->indices, budget::table_work) >= budget::table_work;
  const double room = std::max(static_cast<double>(builder_.largest_size()),
                               is_long || readers.size() == 1 ? double{budget::stored_elements} : 0);
  return size <= 4 * needed && size <= room;
}

/// Whether the reader itself evaluates every element of the table.
bool Tables::needs_all(const Layout& layout, const Occurrence& reader) {
  std::vector<IndexId> around = indices_of(program_.statements[reader.statement].loops);
  around.insert(around.end(), reader.use.within.begin(), reader.use.within.end());
  std::set<ExprId> seen;
  return reader.use.guards.empty() && builder_.sizes.always_run(around) && all_of(layout.axes, [&](const auto& axis) {
           const ExprId value = reader.values.at(axis.first);
           return exprs_[value].as<IndexValue>() && seen.insert(value).second &&
                  builder_.sizes.steps(exprs_[value].free[0]).count == axis.second.high - axis.second.low + 1;
         });
}

Statement Tables::table_of(std::string name, ExprId value, const Layout& layout) {
  Values values;
  std::vector<IndexId> loops;
  for (const auto& [index, axis] : layout.axes) {
    loops.push_back(builder_.add_index(axis.high - axis.low + 1));
    program_.indices[loops.back()].name = program_.indices[index].name;
    values[index] = exprs_.apply(Op::add, exprs_.index(loops.back()), exprs_.given(axis.low));
  }
  Statement table = builder_.statement(
      {}, builder_.values_of(loops), Substitution(program_, values, nullptr, Substitution::Renames::all)(value), loops);
  table.must_not_collide = true;
  table.block = layout.block;
  give_array(table, std::move(name));
  return table;
}

void Tables::give_array(Statement& table, std::string name) {
  std::vector<std::int64_t> shape;
  for (const Loop& loop : table.loops) shape.push_back(builder_.sizes.steps(loop).count);
  table.array = builder_.add_array(std::move(name), exprs_[table.value].type, shape);
  table.previous = program_.new_version();
  table.result = program_.new_version();
}

ExprId Tables::read(const Statement& table, const Layout& layout, const Values& values) {
  std::vector<ExprId> subscripts;
  for (const auto& [index, axis] : layout.axes)
    subscripts.push_back(exprs_.apply(Op::subtract, values.at(index), exprs_.given(axis.low)));
  return exprs_.make(Load{table.array, table.result}, exprs_[table.value].type, std::move(subscripts), table.span);
}

void Tables::insert(std::size_t position, Statement table) {
  for (ArrayInfo& array : program_.arrays) {
    for (std::size_t& definer : array.definers) definer += definer >= position ? 1 : 0;
  }
  for (std::size_t k = 0; k < program_.blocks.size(); ++k) {
    Block& block = program_.blocks[k];
    block.first += table.block != k && block.first >= position ? 1 : 0;
    block.end += block.end > position ? 1 : 0;
  }
  if (table.block)
    program_.blocks[*table.block].state.push_back({table.array, program_.new_version(), table.previous, table.result});
  program_.statements.insert(program_.statements.begin() + static_cast<std::ptrdiff_t>(position), std::move(table));
  states_.insert(states_.begin() + static_cast<std::ptrdiff_t>(position), State::runs);
}

bool Tables::add(ExprId reduction, const std::vector<Occurrence>& readers) {
  const auto layout = lay_out(reduction, readers);
  if (!layout || !pays(*layout, reduction, readers)) return false;
  builder_.span =
      exprs_[reduction].span == Span{} ? program_.statements[readers[0].statement].span : exprs_[reduction].span;

  // Where the first reader evaluates all of it and cannot fail, neither can the table.
  const auto may_fail = [&](const Occurrence& reader) { return can_fail(reader.statement); };
  const bool is_needed = needs_all(*layout, readers[0]);
  const bool speculates = !is_needed || may_fail(readers[0]);
  const auto finite = speculates ? with_finite_ranges(builder_, reduction) : reduction;
  // The user's C++ must not see what a branch would have kept from it.
  if (!finite || (!is_needed && has_foreign(exprs_, reduction))) return false;

  Statement table = table_of(to_string(program_, reduction), *finite, *layout);
  std::optional<Statement> bad_items;
  if (speculates && any_of(readers, may_fail)) {
    if (const auto item = first_bad_item(builder_, exprs_[table.value])) {
      bad_items = table;
      bad_items->value = builder_.safe(*item);
      builder_.substitution({}, Substitution::Renames::all)(*bad_items);
      give_array(*bad_items, concat("the first bad item of ", program_.arrays[table.array].name));
    }
  }
  // A trusted program's bad reads give 0 anyway, but `bind` refuses those that the sizes alone decide.
  const auto may_overrun = [&](const Expr& expr) {
    for (std::size_t axis = 0; expr.as<Load>() && axis < expr.operands.size(); ++axis) {
      const ExprId subscript = expr.operands[axis];
      if (exprs_[subscript].formula &&
          !builder_.sizes.always_within(subscript, builder_.sizes.extent(expr.as<Load>()->array, axis)))
        return true;
    }
    return false;
  };
  if (speculates && (!program_.is_trusted || exprs_.any_under(table.value, may_overrun)))
    table.value = builder_.safe(table.value);

  std::map<std::size_t, std::map<ExprId, ExprId>> replacements;
  for (const Occurrence& reader : readers) {
    const Expr& expr = exprs_[reader.use.expr];
    std::vector parts = {read(table, *layout, reader.values)};
    if (bad_items && may_fail(reader))
      parts.insert(parts.begin(), at_item(builder_, expr, read(*bad_items, *layout, reader.values)));
    replacements[reader.statement].emplace(reader.use.expr, exprs_.make(Sequence{}, expr.type, std::move(parts)));
  }
  for (auto& [position, own] : replacements) replacing(program_, std::move(own))(program_.statements[position]);
  insert(layout->position, std::move(table));
  if (bad_items) insert(layout->position, std::move(*bad_items));
  ++count_;
  return true;
}

}  // namespace ricci
