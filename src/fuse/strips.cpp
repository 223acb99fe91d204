#include "fuse/strips.hpp"

#include "graph/extents.hpp"
#include "graph/races.hpp"
#include "graph/steps.hpp"

namespace ricci {
namespace {

class StripCutter {
 public:
  StripCutter(PlanBuilder& builder, const Group& recurrence, bool is_blank)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.program.exprs),
        recurrence_(recurrence),
        writer_(recurrence.statements[0]),
        time_(recurrence.time.value()),
        box_(box_with_time(builder, writer_, time_).value()),
        is_blank_(is_blank) {}

  std::optional<Graph> run() {
    const std::vector<Row> rows = find_rows(program_, builder_.request.sizes, {&writer_}, time_.index);
    std::vector<Loop> serial = serial_loops(writer_, rows, {time_.index});
    if (serial.size() > 1 || (serial.size() == 1 && !find_columns(serial[0]))) return std::nullopt;
    const auto has_no_age = [&](ExprId id) { return is_of_table(id) && !steps_back(builder_, writer_, time_, id); };
    if (!is_blank_ && any_of(loads_of(program_, {&writer_, 1}), has_no_age)) return std::nullopt;
    const std::int64_t count = serial.empty() ? 1 : builder_.count(serial[0].index);
    const std::int64_t width = strip_width();
    if (ceil_div(count, width) > static_cast<std::int64_t>(budget::readers) || reach_ > width) return std::nullopt;
    Graph strips;
    for (first_ = 0; first_ < count; first_ += width) {
      width_ = std::min(width, count - first_);
      strips.push_back(strip(first_ + width_ < count));
    }
    return strips;
  }

 private:
  [[nodiscard]] bool is_of_table(ExprId load) const { return program_[load].as<Load>()->array == writer_.array; }

  /// Whether the writer's load is of an element that it has not written yet.
  [[nodiscard]] bool is_old(const Statement& writer, ExprId load) const {
    const auto back = steps_back(builder_, writer, time_, load);
    if (back != 0) return back && *back < 0;
    Sizes& sizes = builder_.request.sizes;
    return !axis_ || sizes.affine(program_[load].operands[*axis_]).value().constant ==
                         sizes.affine(writer.subscripts[*axis_]).value().constant;
  }

  /// A statement that keeps something of each column needs a store for each.
  [[nodiscard]] std::int64_t strip_width() const {
    std::int64_t width = builder_.tuning.strip_bytes / std::max(4, bytes_of(program_[writer_.value].type));
    std::int64_t by_column = 0;
    for (std::size_t k = 1; k < columns_.size(); ++k)
      by_column += axis_along(builder_, recurrence_.statements[k], columns_[k]) ? 1 : 0;
    const std::int64_t spare = std::int64_t{budget::step_stores} - reach_ - std::ssize(recurrence_.statements);
    if (by_column > 0) width = std::min(width, spare / by_column);
    return std::max<std::int64_t>(1, width);
  }

  /// Finds each statement's loop along the columns, and how many columns back the table is read.
  bool find_columns(const Loop& column) {
    Sizes& sizes = builder_.request.sizes;
    axis_ = axis_along(builder_, writer_, column.index);
    if (!axis_) return false;
    const Affine written = sizes.affine(writer_.subscripts[*axis_]).value();
    const std::int64_t coefficient = written.coefficients.at(column.index);
    steps_ = sizes.steps(column);
    direction_ = coefficient * steps_.step;
    for (const Statement& statement : recurrence_.statements) {
      std::set<IndexId> own;
      if (&statement == &writer_) own.insert(column.index);
      for (const ExprId id : loads_of(program_, {&statement, 1})) {
        if (!is_of_table(id)) continue;
        const auto read = sizes.affine(program_[id].operands[*axis_]);
        if (!read || read->coefficients.size() != 1 || read->coefficients.begin()->second != coefficient) return false;
        const std::int64_t back = (written.constant - read->constant) * direction_;
        if (back < 0) return false;
        reach_ = std::max(reach_, back);
        own.insert(read->coefficients.begin()->first);
      }
      if (own.size() != 1 || !contains(indices_of(statement.loops), *own.begin()) ||
          !run_alike(builder_, {*own.begin()}, {column.index}))
        return false;
      columns_.push_back(*own.begin());
    }
    return true;
  }

  /// An element's place in what the first statement writes. Columns are counted in their order, from this strip's
  /// first.
  std::vector<ExprId> place_of(std::vector<ExprId> element) {
    for (std::size_t axis = 0; axis < element.size(); ++axis) {
      const std::int64_t start = axis != axis_    ? box_[axis].low
                                 : direction_ > 0 ? box_[axis].low + first_
                                                  : box_[axis].high - first_;
      element[axis] = axis == axis_ && direction_ < 0 ? exprs_.apply(Op::subtract, exprs_.given(start), element[axis])
                                                      : exprs_.apply(Op::subtract, element[axis], exprs_.given(start));
    }
    // With literals alone, each cell of a strip settles its own tests.
    if (const auto form = axis_ ? builder_.request.sizes.affine(element[*axis_]) : std::nullopt)
      element[*axis_] = exprs_.plus(exprs_.index(form->coefficients.begin()->first), form->constant);
    return element;
  }

  ArrayId add_array(std::int64_t columns) {
    std::vector<std::int64_t> shape;
    for (const Interval& written : box_) shape.push_back(written.high - written.low + 1);
    if (axis_) shape[*axis_] = columns;
    const BufferId buffer = builder_.add_scratch(program_.arrays[writer_.array].type, shape);
    // Rows go across the lanes.
    std::int64_t stride = 1;
    const auto time_axis = axis_along(builder_, writer_, time_.index);
    for (const bool is_row : {true, false}) {
      for (std::size_t axis = shape.size(); axis-- > 0;) {
        if ((axis != axis_ && axis != time_axis) == is_row)
          builder_.plan.buffers[buffer].strides[axis] = std::exchange(stride, stride * shape[axis]);
      }
    }
    return builder_.add_array(buffer);
  }

  /// What stands for a load of the table.
  ExprId cell(ExprId load, ArrayId own) {
    ProgramBuilder& terms = builder_.terms;
    const Expr& expr = program_[load];
    std::vector<ExprId> place = place_of(expr.operands);
    std::vector<ExprId> tests;
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const std::int64_t count = box_[axis].high - box_[axis].low + 1;
      if (axis != axis_ && count < terms.sizes.extent(writer_.array, axis))
        tests.push_back(terms.within(exprs_.range_to(exprs_.given(count)), place[axis]));
    }
    const ExprId outside = is_blank_ ? exprs_.literal(false, expr.type) : load;
    ExprId value = terms.load(own, place);
    if (axis_) {
      const ExprId is_own = exprs_.apply(Op::less_equal, exprs_.integer(0), place[*axis_]);
      place[*axis_] = exprs_.plus(place[*axis_], reach_);
      value = exprs_.select(terms.settled(is_own), value, edge_ ? terms.load(*edge_, place) : outside);
    }
    return exprs_.select(terms.all(tests), value, outside);
  }

  /// The statement, for some of this strip's columns.
  Statement in_columns(Statement statement, IndexId column, std::int64_t from, std::int64_t to) {
    const IndexId own =
        builder_.terms.add_index("column", {exprs_.integer(from), exprs_.integer(to), exprs_.integer(1)});
    const ExprId value =
        exprs_.apply(steps_.step > 0 ? Op::add : Op::subtract, exprs_.given(steps_.at(first_)), exprs_.index(own));
    for (Loop& loop : statement.loops) loop = loop.index == column ? Loop{own} : loop;
    builder_.terms.substitution({{column, value}}).change_parts(statement);
    return statement;
  }

  Group strip(bool is_followed) {
    const ArrayId own = add_array(width_);
    Group group = recurrence_;
    for (std::size_t k = 0; k < group.statements.size(); ++k) {
      Statement& statement = group.statements[k];
      if (axis_) statement = in_columns(statement, columns_[k], 0, width_);
      Rewrite cells = changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
        return !is_of_table(id) || (k == 0 && is_old(statement, id)) ? id : cell(id, own);
      });
      Statement changed = statement;
      cells(changed);
      statement = std::move(changed);
    }
    group.statements[0].array = own;
    group.statements[0].subscripts = place_of(group.statements[0].subscripts);
    if (!is_followed || reach_ == 0) return group;

    edge_ = add_array(reach_);
    Statement copy = in_columns(writer_, columns_[0], width_ - reach_, width_);
    copy.array = *edge_;
    copy.subscripts = place_of(copy.subscripts);
    copy.value = builder_.terms.load(own, copy.subscripts);
    copy.subscripts[*axis_] = exprs_.plus(copy.subscripts[*axis_], reach_ - width_);
    Substitution(program_, {{time_.index, exprs_.index(time_.index)}})(copy);
    group.statements.push_back(std::move(copy));
    group.kept.insert(*edge_);
    return group;
  }

  PlanBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Group& recurrence_;
  const Statement& writer_;
  Loop time_;
  std::vector<Interval> box_;
  bool is_blank_;

  std::optional<std::size_t> axis_;  ///< of the columns, if a step has a loop in order
  std::vector<IndexId> columns_;     ///< by statement
  Steps steps_;                      ///< of those
  std::int64_t direction_ = 1;       ///< in which they go along the axis
  std::int64_t reach_ = 0;

  std::int64_t first_ = 0;  ///< this strip's first column
  std::int64_t width_ = 0;
  std::optional<ArrayId> edge_;  ///< the last columns of the strip before
};

}  // namespace

std::optional<std::size_t> axis_along(const PlanBuilder& builder, const Statement& statement, IndexId index) {
  const auto uses_it = [&](ExprId id) { return contains(builder.program[id].free, index); };
  const auto found = std::ranges::find_if(statement.subscripts, uses_it);
  const auto form = found != statement.subscripts.end() ? builder.request.sizes.affine(*found) : std::nullopt;
  if (!form || !form->coefficients.contains(index) || std::ranges::count_if(statement.subscripts, uses_it) != 1)
    return std::nullopt;
  return found - statement.subscripts.begin();
}

std::optional<std::int64_t> steps_back(const PlanBuilder& builder, const Statement& writer, Loop time, ExprId load) {
  Sizes& sizes = builder.request.sizes;
  const std::size_t axis = axis_along(builder, writer, time.index).value();
  const Affine written = sizes.affine(writer.subscripts[axis]).value();
  const auto read = sizes.affine(builder.program[load].operands[axis]);
  if (!read || read->coefficients != written.coefficients || written.coefficients.size() != 1) return std::nullopt;
  const bool rises = (written.coefficients.at(time.index) > 0) == (sizes.steps(time).step > 0);
  return rises ? written.constant - read->constant : read->constant - written.constant;
}

std::optional<std::vector<Interval>> box_with_time(const PlanBuilder& builder, Statement statement, Loop time) {
  if (!contains(indices_of(statement.loops), time.index)) statement.loops.push_back(time);
  const auto box = box_of(builder, statement);
  std::int64_t count = 1;
  for (const Interval& axis : box.value_or(std::vector<Interval>{})) count *= axis.high - axis.low + 1;
  return box && count == fixed_count(builder, indices_of(statement.loops)) ? box : std::nullopt;
}

std::optional<Graph> in_strips(PlanBuilder& builder, const Group& recurrence, bool is_blank) {
  return StripCutter(builder, recurrence, is_blank).run();
}

}  // namespace ricci
