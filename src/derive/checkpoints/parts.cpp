#include "derive/checkpoints/parts.hpp"

#include "ir/contents.hpp"

namespace ricci {
namespace {

bool is_whole_sum(const Program& program, const Expr& expr) {
  return expr.as<Reduce>() && expr.as<Reduce>()->reducer == Reducer::sum && program.exprs.is_true(expr.operands[1]);
}

/// Two sums over the same ranges that are added become one.
ExprId with_sums_joined(ProgramBuilder& builder, ExprId value) {
  Program& program = builder.program;
  if (!program[value].is(Op::add)) return value;
  const Expr& a = program[with_sums_joined(builder, program[value].operands[0])];
  const Expr& b = program[with_sums_joined(builder, program[value].operands[1])];
  if (!is_whole_sum(program, a) || !is_whole_sum(program, b)) return value;
  const auto steps = [&](IndexId index) { return builder.sizes.steps(index); };
  const std::vector<IndexId>& indices = a.as<Reduce>()->indices;
  if (!std::ranges::equal(indices, b.as<Reduce>()->indices, {}, steps, steps)) return value;
  Values values;
  for (std::size_t k = 0; k < indices.size(); ++k) values[b.as<Reduce>()->indices[k]] = program.exprs.index(indices[k]);
  ExprId first = a.operands[0];
  // A sum has one product that is fused at most.
  if (program[first].is_fused())
    first = program.exprs.make(Apply{Op::multiply, Rounding::rounded}, a.type, program[first].operands);
  return make_reduce(program, {Reducer::sum, indices},
                     program.exprs.apply(Op::add, first, builder.substitute(b.operands[0], values)), program.always);
}

}  // namespace

PartMaker::PartMaker(ProgramBuilder& builder, const Items& items, Sweeps& sweeps, const SweepOptions& options)
    : builder_(builder),
      program_(builder.program),
      exprs_(builder.exprs),
      items_(items),
      sweeps_(sweeps),
      options_(options) {
  for_each_statement(items, [&](const Statement& statement) { ++writers_[statement.array]; });
}

void PartMaker::offer_definition(const Statement& statement, std::size_t position) {
  const std::set<ArrayId> inputs = arrays_read(program_, statement.value);
  const auto is_unfit = [&, nodes = std::size_t{0}](const Expr& expr) mutable {
    return expr.as<Reduce>() || expr.as<Foreign>() || ++nodes > budget::substituted_nodes;
  };
  if (writers_[statement.array] != 1 || !is_plain(statement) || !builder_.fills_target(statement) ||
      !table_loads(statement).empty() || intersect(inputs, arrays_written(std::span(items_).subspan(position))))
    return;
  Statement definition = statement;
  changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
    const Expr& load = program_[id];
    const auto known = definitions_.find(load.as<Load>()->array);
    const bool is_alike = known != definitions_.end() && !is_tabulated(known->second) &&
                          known->second.loops.size() + 1 >= statement.loops.size() &&
                          all_of(load.operands, [&](ExprId subscript) { return exprs_[subscript].formula; });
    return is_alike ? value_given(builder_, known->second, load) : id;
  })(definition);
  if (!exprs_.any_under(definition.value, is_unfit)) definitions_[statement.array] = definition;
}

bool PartMaker::is_tabulated(const Statement& definition) const {
  return options_.tabulates && exprs_.any_under(definition.value, is_call);
}

/// A load of a costly map's values at this step, as one of a table that the forward sweep fills.
ExprId PartMaker::from_table(ExprId id) {
  const Expr& load = program_[id];
  const ArrayId array = load.as<Load>()->array;
  const auto moves = [&](ExprId subscript) { return contains(exprs_[subscript].free, sweeps_.time); };
  if (!definitions_.contains(array) || !is_tabulated(definitions_[array]) ||
      std::ranges::count_if(load.operands, moves) != 1)
    return id;
  const auto axis = static_cast<std::size_t>(std::ranges::find_if(load.operands, moves) - load.operands.begin());
  const auto form = builder_.sizes.affine(load.operands[axis]);
  const std::vector<std::int64_t> shape = builder_.sizes.shape(array);
  if (!form || form->constant != 0 || form->coefficients != std::map<IndexId, std::int64_t>{{sweeps_.time, 1}} ||
      shape[axis] != builder_.sizes.steps(sweeps_.time).count)
    return id;
  if (!own_tables_.contains({array, axis}) || !sweeps_.tables.contains(own_tables_[{array, axis}])) {
    const ArrayInfo info = program_.arrays[array];
    const Statement& whole = definitions_[array];
    Statement step = at_step(whole, exprs_[whole.subscripts[axis]].free[0], moving(0, 1));
    own_tables_[{array, axis}] = step.array = options_.add_array(info.name, info.type, shape);
    sweeps_.tables[step.array] = {axis};
    lags_[step.array] = {};
    sweeps_.forward.push_back({{step}});
  }
  return exprs_.make(Load{own_tables_[{array, axis}], {}, load.as<Load>()->covered}, load.type, load.operands,
                     load.span);
}

std::vector<const Expr*> PartMaker::table_loads(const Statement& statement) const {
  std::vector<const Expr*> loads;
  for (const ExprId part : parts_of(program_, statement)) {
    exprs_.for_each_under(part, [&](const Expr& expr) {
      if (expr.as<Load>() && sweeps_.tables.contains(expr.as<Load>()->array)) loads.push_back(&expr);
    });
  }
  return loads;
}

bool PartMaker::is_plain(const Statement& statement) const {
  const auto is_odd = [&](const Expr& expr) {
    const auto* const reduce = expr.as<Reduce>();
    return reduce && (reduce->is_shared || reduce->is_probe || !builder_.sizes.always_run(reduce->indices) ||
                      program_.is_in_order(*reduce));
  };
  return !options_.can_fail(statement) && builder_.sizes.always_run(indices_of(statement.loops)) &&
         !any_in(program_, statement, is_odd);
}

/// Whether it reads tables, and does about as much work as the largest has elements. A matrix product does far more.
bool PartMaker::is_near_tables(const Statement& statement) const {
  std::int64_t largest = 0;
  for (const auto& table : sweeps_.tables) largest = std::max(largest, builder_.sizes.element_count(table.first));
  return !table_loads(statement).empty() && is_plain(statement) &&
         all_of(uses_in(program_, statement), [&](const Use& use) {
           std::vector<IndexId> indices = indices_of(statement.loops);
           indices.insert(indices.end(), use.within.begin(), use.within.end());
           return builder_.sizes.points(indices) / budget::repeats <= largest;
         });
}

ExprId PartMaker::moving(std::int64_t first, std::int64_t pace) {
  const ExprId time = exprs_.index(sweeps_.time);
  return pace > 0 ? exprs_.apply(Op::add, time, exprs_.given(first))
                  : exprs_.apply(Op::subtract, exprs_.given(first), time);
}

std::optional<std::pair<IndexId, ExprId>> PartMaker::time_in(const Statement& statement) {
  const Expr& load = *table_loads(statement).at(0);
  const StepTable& table = sweeps_.tables.at(load.as<Load>()->array);
  const auto form = builder_.sizes.affine(load.operands[table.axis]);
  if (!form || form->coefficients.size() != 1) return std::nullopt;
  const auto [index, coefficient] = *form->coefficients.begin();
  Steps steps = builder_.sizes.steps(index);
  if (steps.count != builder_.sizes.steps(sweeps_.time).count || std::abs(steps.step) != 1) return std::nullopt;
  if (coefficient * steps.step != table.pace) steps = steps.reversed();
  return std::pair(index, moving(steps.start, steps.step));
}

Statement PartMaker::at_step(Statement statement, IndexId index, ExprId value) {
  const std::int64_t points =
      builder_.sizes.points(indices_of(statement.loops)) * (statement.block ? builder_.sizes.steps(index).count : 1);
  builder_.substitution({{index, value}}, Substitution::Renames::all)(statement);
  statement.block.reset();
  statement.must_not_collide = false;
  changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
    const Expr& load = program_[id];
    const ArrayId array = load.as<Load>()->array;
    const bool is_large = builder_.sizes.element_count(array) > points / (budget::repeats * budget::history_share);
    const bool is_inlined = definitions_.contains(array) && is_large && contains(load.free, sweeps_.time) &&
                            all_of(load.operands, [&](ExprId subscript) { return exprs_[subscript].formula; });
    if (!is_inlined) return id;
    if (const ExprId stored = from_table(id); stored != id) return stored;
    return changing_loads(program_, [&](ExprId /*original*/, ExprId part) { return from_table(part); })(
        value_given(builder_, definitions_[array], load));
  })(statement);
  return statement;
}

bool PartMaker::add_tables(const std::vector<Statement>& statements, Lags lags) {
  const auto before = sweeps_.tables;
  const auto moves = [&](ExprId id) { return contains(exprs_[id].free, sweeps_.time); };
  const auto add = [&](const Statement& statement) {
    const auto subscript = std::ranges::find_if(statement.subscripts, moves);
    if (subscript == statement.subscripts.end()) return true;
    const auto form = builder_.sizes.affine(*subscript);
    if (!form || form->coefficients.size() != 1 || std::abs(form->coefficients.begin()->second) != 1 ||
        std::ranges::count_if(statement.subscripts, moves) > 1 || writers_[statement.array] > 1 ||
        !exprs_.is_true(statement.filter) || program_.arrays[statement.array].argument)
      return false;
    sweeps_.tables[statement.array] = {static_cast<std::size_t>(subscript - statement.subscripts.begin()),
                                       form->constant, form->coefficients.begin()->second};
    lags_[statement.array] = lags;
    return true;
  };
  const auto is_in_reach = [&](const Expr* load) {
    const auto lag = sweeps_.lag_of(builder_.sizes, *load);
    const auto [least, most] = lags_.at(load->as<Load>()->array);
    return lag && least <= *lag && *lag <= most && std::ranges::count_if(load->operands, moves) == 1;
  };
  const bool fits = all_of(statements, add) &&
                    all_of(statements, [&](const Statement& one) { return all_of(table_loads(one), is_in_reach); });
  if (!fits) sweeps_.tables = before;
  return fits;
}

std::optional<SweepPart> PartMaker::steps_of(const Item& item, Loop loop) {
  const bool undoes = program_.indices[loop.index].undoes;
  const Steps steps = undoes ? builder_.sizes.steps(loop).reversed() : builder_.sizes.steps(loop);
  SweepPart part{{}, true};
  bool fits = true;
  for_each_statement({&item, 1}, [&](const Statement& statement) {
    fits = fits && is_plain(statement) && !program_.arrays[statement.array].argument;
    if (fits) part.statements.push_back(at_step(statement, loop.index, moving(steps.start, steps.step)));
  });
  const Lags lags = undoes ? Lags{-budget::most_lag, 0} : Lags{0, budget::most_lag};
  return fits && add_tables(part.statements, lags) ? std::optional(part) : std::nullopt;
}

std::optional<SweepPart> PartMaker::map_of(const Statement& written, bool is_reverse) {
  if (!is_near_tables(written) || !builder_.fills_target(written) || reads(program_, written, written.array))
    return std::nullopt;
  const auto time = time_in(written);
  const auto sums_rows = [&](const Expr& expr) {
    return expr.as<Reduce>() &&
           any_of(expr.as<Reduce>()->indices, [&](IndexId index) { return options_.rows.contains(index); });
  };
  if (!time || !contains(indices_of(written.loops), time->first) || exprs_.any_under(written.value, sums_rows))
    return std::nullopt;
  const SweepPart part{{at_step(written, time->first, time->second)}};
  return add_tables(part.statements, {is_reverse ? -budget::most_lag : 0, 0}) ? std::optional(part) : std::nullopt;
}

std::optional<PartMaker::Sums> PartMaker::sums_of(const Statement& written) {
  if (!is_near_tables(written) || !exprs_.is_true(written.filter)) return std::nullopt;
  Statement reader = written;
  if (options_.sums_rows) reader.value = with_sums_joined(builder_, written.value);
  const Sweeps before = sweeps_;
  Sums made;
  std::map<ExprId, ExprId> totals;
  bool fits = true;
  offer_reductions(program_, reader, [&](const Use& use) {
    Statement own = reader;
    own.value = use.expr;
    own.subscripts.clear();
    if (!table_loads(own).empty() && !totals.contains(use.expr))
      fits = fits && use.guards.empty() && !reads(program_, own, reader.array) &&
             split_sum(reader, use.expr, made, totals);
    return true;
  });
  const bool is_written = totals.contains(reader.value) && exprs_[totals[reader.value]].as<Load>() &&
                          exprs_[totals[reader.value]].as<Load>()->array == reader.array;
  if (!is_written) replacing(program_, totals)(made.rest.emplace(reader));
  if (fits && !made.parts.empty()) return made;
  sweeps_ = before;
  return std::nullopt;
}

/// Each row keeps a total of its own over the steps; or else its items at each step go to a table for `row_sums`.
bool PartMaker::split_sum(const Statement& reader, ExprId sum, Sums& made, std::map<ExprId, ExprId>& totals) {
  const Expr& expr = exprs_[sum];
  const Reduce& reduce = *expr.as<Reduce>();
  const auto like_reader = [&](ArrayId array, std::vector<ExprId> subscripts, ExprId value,
                               const std::vector<IndexId>& loops) {
    Statement statement = builder_.statement(array, std::move(subscripts), value, loops);
    statement.origin = reader.origin;
    statement.span = statement.target_span = reader.span;
    return statement;
  };
  const auto time = time_in(like_reader(reader.array, {}, sum, {}));
  if (!time || reduce.reducer != Reducer::sum || !is_inexact(expr.type)) return false;
  const auto [step, value] = *time;
  std::vector<IndexId> rows;
  std::vector<IndexId> inner;
  for (const IndexId index : reduce.indices) {
    if (index != step) (options_.rows.contains(index) ? rows : inner).push_back(index);
  }
  std::vector<IndexId> outputs = indices_of(reader.loops);
  std::erase_if(outputs, [&](IndexId index) { return !contains(expr.free, index); });
  const bool is_total = contains(reduce.indices, step);
  if (!is_total && (!options_.sums_rows || rows.empty() || !contains(outputs, step))) return false;

  std::vector<IndexId> loops = outputs;
  if (!is_total) std::erase(loops, step);
  loops.insert(loops.end(), rows.begin(), rows.end());
  if (loops.size() >= max_rank) return false;
  const auto positions = [&](const std::vector<IndexId>& indices) {
    std::vector<ExprId> subscripts;
    for (const IndexId index : indices) subscripts.push_back(builder_.position_of(index));
    return subscripts;
  };
  std::vector<ExprId> element = positions(loops);
  std::vector<std::int64_t> shape = builder_.sizes.counts(loops);
  ExprId item = inner.empty() ? builder_.only_if(expr.operands[1], expr.operands[0])
                              : make_reduce(program_, {Reducer::sum, inner}, expr.operands[0], expr.operands[1]);
  const auto over_rows = [&](ExprId load) {
    return rows.empty() ? load : reduce_over(program_, Reducer::sum, rows, load, program_.always);
  };
  const std::string name = program_.arrays[reader.array].name;
  loops.push_back(step);
  if (is_total) {
    // Steps are taken in order, where single precision would soon stop counting.
    const DType wide = promote(expr.type, DType::float64);
    const ArrayId array = options_.add_array("sums of " + name, wide, shape);
    const ExprId total = builder_.load(array, element);
    made.starts.push_back(like_reader(array, element, builder_.number(0, wide), {loops.begin(), loops.end() - 1}));
    Substitution{program_}(made.starts.back());
    item = exprs_.apply(Op::add, total, exprs_.convert(item, wide));
    made.parts.push_back({{at_step(like_reader(array, element, item, loops), step, value)}});
    totals[sum] = exprs_.convert(over_rows(total), expr.type);
    return add_tables(made.parts.back().statements, {});
  }

  shape.insert(shape.begin(), builder_.sizes.steps(step).count);
  element.insert(element.begin(), moving(shape[0] - 1, -1));
  const ArrayId items = options_.add_array("items of " + name, expr.type, shape);
  made.parts.push_back({{at_step(like_reader(items, element, item, loops), step, value)}});
  const bool is_all = sum == reader.value && builder_.fills_target(reader) && outputs.size() == reader.loops.size() &&
                      writers_[reader.array] == 1;
  const ArrayId total =
      is_all ? reader.array : options_.add_array("sums of " + name, expr.type, builder_.sizes.counts(outputs));
  const std::vector<ExprId> target = is_all ? reader.subscripts : positions(outputs);
  sweeps_.row_sums.push_back(
      at_step(like_reader(total, target, over_rows(builder_.load(items, element)), outputs), step, value));
  totals[sum] = builder_.load(total, target);
  return add_tables(made.parts.back().statements, {});
}

}  // namespace ricci
