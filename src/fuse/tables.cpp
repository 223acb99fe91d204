#include "fuse/tables.hpp"

#include "fuse/strips.hpp"
#include "graph/extents.hpp"
#include "graph/reductions.hpp"
#include "graph/shape.hpp"
#include "ir/uses.hpp"

namespace ricci {
namespace {

/// Turns each of the reader's uses of the table into a statement that takes the recurrence's steps.
class TableReader {
 public:
  TableReader(PlanBuilder& builder, const Statement& writer, Loop time, std::size_t time_axis)
      : builder_(builder), program_(builder.program), writer_(writer), time_(time), time_axis_(time_axis) {}

  /// Returns whether no use is left.
  bool take_over(Group& reader) {
    std::map<ExprId, ExprId> loads;
    for (const Statement& statement : reader.statements) {
      offer_reductions(program_, statement, [&](const Use& use) {
        if (loads.contains(use.expr)) return true;
        const bool is_safe = use.within.empty() && (use.guards.empty() || is_harmless(builder_, use.expr));
        const auto total = is_safe ? as_total(use.expr, statement) : std::nullopt;
        if (total) loads[use.expr] = *total;
        is_speculative = is_speculative || (total && !use.guards.empty());
        return total.has_value();
      });
    }
    Rewrite totals = replacing(program_, loads);
    Rewrite lasts = changing_loads(program_, [&](ExprId /*original*/, ExprId id) { return as_last_step(id); });
    for (Statement& statement : reader.statements) totals(statement);
    const auto is_last_step = [&](ExprId id) { return !is_of_table(id) || reads_last_step(id); };
    if (!all_of(loads_of(program_, reader.statements), is_last_step)) return false;
    for (Statement& statement : reader.statements) lasts(statement);
    return true;
  }

  std::vector<Statement> starts;  ///< of the totals
  std::vector<Statement> steps;   ///< in terms of the recurrence's time
  bool is_speculative = false;

 private:
  [[nodiscard]] bool is_of_table(ExprId load) const { return program_[load].as<Load>()->array == writer_.array; }

  /// The index that runs along the table's steps, as the recurrence's time does.
  std::optional<IndexId> time_in(const Statement& statement) {
    Sizes& sizes = builder_.request.sizes;
    for (const ExprId id : loads_of(program_, {&statement, 1})) {
      const auto form = is_of_table(id) ? sizes.affine(program_[id].operands[time_axis_]) : std::nullopt;
      if (form && form->coefficients.size() == 1 &&
          run_alike(builder_, {form->coefficients.begin()->first}, {time_.index}))
        return form->coefficients.begin()->first;
    }
    return std::nullopt;
  }

  std::optional<ExprId> as_total(ExprId id, const Statement& reader) {
    const Expr& expr = program_[id];
    const Reduce& reduce = *expr.as<Reduce>();
    std::vector<IndexId> outputs = indices_of(reader.loops);
    std::erase_if(outputs, [&](IndexId index) { return !contains(expr.free, index); });
    Statement step = reader;
    step.value = id;
    step.subscripts.clear();
    const auto time = time_in(step);
    if (!time || !suits_skeleton(builder_, expr, 1) || !can_store(builder_, outputs) ||
        !contains(std::array{Reducer::sum, Reducer::min, Reducer::max, Reducer::any, Reducer::all}, reduce.reducer) ||
        (!contains(outputs, *time) && !contains(reduce.indices, *time)))
      return std::nullopt;

    // A sum over the steps is taken in order, where single precision would soon stop counting.
    const bool is_long_sum = reduce.reducer == Reducer::sum && contains(reduce.indices, *time);
    const DType type = is_long_sum && is_inexact(expr.type) ? promote(expr.type, DType::float64) : expr.type;
    Statement& start = starts.emplace_back(
        builder_.store_ahead(reader, program_.exprs.literal(start_of(reduce, type), type), outputs, type));
    const ExprId total = builder_.terms.load(start.array, start.subscripts);
    step = start;
    for (const IndexId index : reduce.indices) step.loops.push_back({index});
    step.filter = expr.operands[1];
    step.value =
        program_.exprs.apply(operation_of(reduce.reducer), total, program_.exprs.convert(expr.operands[0], type));
    Substitution(program_, {{*time, program_.exprs.index(time_.index)}}, nullptr, Substitution::Renames::all)(step);
    steps.push_back(std::move(step));
    Substitution{program_}(start);
    return program_.exprs.convert(total, expr.type);
  }

  bool reads_last_step(ExprId load) {
    Sizes& sizes = builder_.request.sizes;
    const auto read = sizes.affine(program_[load].operands[time_axis_]);
    const Affine written = sizes.affine(writer_.subscripts[time_axis_]).value();
    return read && read->coefficients.empty() &&
           read->constant == written.constant + written.coefficients.at(time_.index) * sizes.steps(time_).last();
  }

  /// From a copy of the table's last step, wherever the recurrence writes that.
  ExprId as_last_step(ExprId load) {
    if (!is_of_table(load)) return load;
    ProgramBuilder& terms = builder_.terms;
    const auto without_time = [&](auto items) {
      items.erase(items.begin() + static_cast<std::ptrdiff_t>(time_axis_));
      return items;
    };
    if (!last_) {
      const Buffer table = builder_.buffer_of(writer_.array);
      last_ = builder_.add_array(builder_.add_scratch(table.type, without_time(table.shape)));
      Statement copy = writer_;
      copy.array = *last_;
      copy.subscripts = without_time(writer_.subscripts);
      copy.value = terms.load(writer_.array, writer_.subscripts);
      Substitution(program_, {{time_.index, program_.exprs.index(time_.index)}})(copy);
      steps.push_back(std::move(copy));
    }
    const std::vector<ExprId> element = without_time(program_[load].operands);
    std::vector<ExprId> tests;
    for (std::size_t axis = 0; const Interval written : without_time(box_)) {
      const std::int64_t count = written.high - written.low + 1;
      if (count < terms.sizes.extent(*last_, axis)) {
        tests.push_back(
            terms.within({terms.exprs.given(written.low), terms.exprs.given(written.high + 1), terms.exprs.integer(1)},
                         element[axis]));
      }
      ++axis;
    }
    return terms.exprs.select(
        terms.all(tests),
        terms.exprs.make(Load{*last_, {}, program_[load].as<Load>()->covered}, program_[load].type, element), load);
  }

  PlanBuilder& builder_;
  Program& program_;
  const Statement& writer_;
  Loop time_;
  std::size_t time_axis_;
  std::vector<Interval> box_ = box_with_time(builder_, writer_, time_).value();
  std::optional<ArrayId> last_;
};

/// With its reduction gone, a row's total may no longer fit in one kernel with the row. Takes such statements out of
/// the reader, as operations that run before it.
std::optional<Graph> take_outer_statements(PlanBuilder& builder, Group& reader) {
  Graph taken;
  if (shape_of(builder, reader.statements)) return taken;
  const std::size_t depth = together(builder.program, reader.statements).loops.size();
  const Effects effects = effects_of(builder, reader);
  for (const Statement& statement : std::exchange(reader.statements, {})) {
    if (statement.loops.size() == depth) {
      reader.statements.push_back(statement);
    } else if (effects.reads.contains(builder.memory_of(statement.array))) {
      return std::nullopt;
    } else {
      taken.push_back(
          {.kind = Group::Kind::nest, .statements = {statement}, .reads = reader.reads, .origin = statement.origin});
    }
  }
  return taken;
}

}  // namespace

std::optional<Folded> fold_into(PlanBuilder& builder, const Group& recurrence, ArrayId table, const Group& reader,
                                TableUse use) {
  const Loop time = recurrence.time.value();
  const auto writes_it = [&](const Statement& statement) { return statement.array == table; };
  const Statement& writer = *std::ranges::find_if(recurrence.statements, writes_it);
  const auto time_axis = axis_along(builder, writer, time.index);
  if (recurrence.can_fail() || reader.kind != Group::Kind::nest || !time_axis ||
      std::ranges::count_if(recurrence.statements, writes_it) > 1 || !box_with_time(builder, writer, time) ||
      is_half(builder.program.arrays[table].type) || builder.size(table) < builder.tuning.special_work)
    return std::nullopt;

  Folded made{{}, reader};
  TableReader uses(builder, writer, time, *time_axis);
  if (!uses.take_over(made.reader) || uses.steps.empty()) return std::nullopt;
  if (use.only_last_step ? !uses.starts.empty() || effects_of(builder, made.reader).reads.contains(table)
                         : use.is_needed && uses.starts.empty())
    return std::nullopt;
  for (const Statement& start : uses.starts)
    made.operations.push_back(
        {.kind = Group::Kind::nest, .statements = {start}, .origin = reader.origin, .purpose = "start a total"});

  // The steps may read nothing that the recurrence has yet to write.
  const std::set<ArrayId> targets = effects_of(builder, recurrence).writes;
  if (any_of(loads_of(builder.program, uses.steps), [&](ExprId id) {
        const ArrayId array = builder.program[id].as<Load>()->array;
        return array == table ? steps_back(builder, writer, time, id).value_or(-1) < 0 : targets.contains(array);
      }))
    return std::nullopt;
  Group both = recurrence;
  both.kind = Group::Kind::recurrence;
  both.reads = uses.is_speculative ? Reads::speculative : weaker(recurrence.reads, reader.reads);
  if (!use.is_needed) both.kept.erase(table);
  for (const Statement& step : uses.steps) {
    both.statements.push_back(step);
    both.kept.insert(step.array);
  }
  const auto strips =
      recurrence.statements.size() == 1 && !use.is_needed ? in_strips(builder, both, use.is_blank) : Graph{both};
  const auto outer = take_outer_statements(builder, made.reader);
  if (!strips || !outer) return std::nullopt;
  made.operations.insert(made.operations.end(), strips->begin(), strips->end());
  made.operations.insert(made.operations.end(), outer->begin(), outer->end());
  return made;
}

}  // namespace ricci
