#include "split/split.hpp"

#include "classify/update.hpp"
#include "fuse/fuse.hpp"
#include "fuse/lift.hpp"
#include "ir/dependence.hpp"
#include "split/partials.hpp"
#include "split/summaries.hpp"
#include "split/windows.hpp"

namespace ricci::split {
namespace {

/// Of a block that runs a step at a time.
constexpr std::int64_t most_unrolled_statements = 4096;

class Splitter {
 public:
  Splitter(Split& made, Program& program, const std::variant<Chunks, Decisions>& guide, bool regroup, bool on_gpu)
      : made_(made),
        program_(program),
        sizes_(program, made.arguments),
        guide_(guide),
        regroup_(regroup),
        on_gpu_(on_gpu) {
    if (const auto* chunks = std::get_if<Chunks>(&guide)) cutter_.emplace(program, sizes_, *chunks);
  }

  /// Cuts its independent loops; and all the others of a fold, or else the outermost.
  void add_statement(const Statement& statement) {
    const std::vector<Row> rows = find_rows(program_, sizes_, {&statement});
    const std::vector<IndexId> independent = independent_indices(program_, statement, {}, &sizes_);
    const auto fold = regrouped_fold(statement);
    Step step = step_of({std::nullopt, {statement}});
    std::vector<Loop> serial;
    for (const Loop& loop : statement.loops) {
      if (!contains(independent, loop.index) && !is_row(rows, loop.index)) {
        serial.push_back(loop);
      } else {
        add_dimension(step, loop, true);
      }
    }
    for (std::size_t k = 0; k < serial.size() && (k == 0 || fold); ++k) add_dimension(step, serial[k], false);
    if (!cut_or_move(step, [&](const Statement& rest) { add_statement(rest); })) return;

    if (is_in_parts(step)) {
      if (fold) {
        combine_fold(builder_, step, *fold);
      } else if (!reads(program_, statement, statement.array)) {
        combine_last_writes(builder_, step);
      } else {
        scan_if_possible(builder_, step, rows, regroup_, on_gpu_);
      }
    }
    finish(std::move(step));
  }

  /// Cuts its rows and its time. If that is not enough, each statement of each of its steps is split by itself.
  void add_block(IndexId time, const std::vector<Statement>& statements) {
    Step step = step_of({Loop{time}, statements});
    Region region;
    for (const Statement& statement : statements) region.push_back(&statement);
    const std::vector<Row> rows = find_rows(program_, sizes_, region);
    for (const Row& row : rows) step.dimensions.push_back({row});
    add_dimension(step, {time}, false);

    const Steps steps = sizes_.steps(time);
    const bool may_unroll =
        steps.count <= most_unrolled_statements / std::ssize(statements) &&
        !any_of(statements, [&](const Statement& s) { return is_half(program_.arrays[s.array].type); });
    const std::string why_not =
        concat("a block runs a step at a time only if its steps have at most ", most_unrolled_statements,
               " statements in all, and no half type among their targets");
    if (const auto cut = decide(step, step.dimensions.size(), may_unroll, why_not)) {
      keep_dimensions(step, *cut);
      if (is_in_parts(step)) scan_if_possible(builder_, step, rows, regroup_, on_gpu_);
      return finish(std::move(step));
    }
    for (std::int64_t k = 0; k < steps.count; ++k) {
      for (const Statement& statement : statements) {
        add_unless_idle(at_time(statement, time, steps.at(k)));
      }
    }
  }

  void note_results() {
    for (const ArrayId array : cutter_ ? program_.results : std::vector<ArrayId>{})
      made_.result_edges.push_back(cutter_->edges_of(array));
  }

 private:
  void add_unless_idle(const Statement& statement) {
    if (all_of(statement.loops, [&](const Loop& loop) { return sizes_.steps(loop).count > 0; }))
      add_statement(statement);
  }

  /// A statement from `move_out`.
  void add_reduction(const Statement& statement) {
    if (!program_[statement.value].as<Reduce>()) return add_statement(statement);
    if (is_float_product(program_[statement.value])) {
      for (const Statement& part : as_updates(builder_, statement)) add_unless_idle(part);
      return;
    }
    Step step = step_of({std::nullopt, {statement}});
    for (const Loop& loop : statement.loops) add_dimension(step, loop, true);
    for (const IndexId index : program_[statement.value].as<Reduce>()->indices) add_dimension(step, {index}, false);
    if (!cut_or_move(
            step, [&](const Statement& rest) { add_reduction(rest); }, statement.value))
      return;
    if (is_in_parts(step)) combine_reduction(builder_, step);
    finish(std::move(step));
  }

  Step step_of(Nest own) {
    builder_.span = own.statements[0].span;
    Step step;
    step.own = std::move(own);
    step.description = "all run in parallel";
    return step;
  }

  void add_dimension(Step& step, const Loop& loop, bool is_independent) {
    if (program_.is_fixed(loop.index) && sizes_.steps(loop).count > 1)
      step.dimensions.push_back({{loop.index}, loop.backward, is_independent});
  }

  [[nodiscard]] static bool is_in_parts(const Step& step) {
    return !step.dimensions.empty() && !step.dimensions.back().is_independent;
  }

  [[nodiscard]] std::optional<Op> regrouped_fold(const Statement& statement) {
    std::vector<ExprId> old;
    for (const Use& use : uses_in(program_, statement)) {
      const auto* const load = program_[use.expr].as<Load>();
      if (load && load->array == statement.array) old.push_back(use.expr);
    }
    const auto fold = fold_of(program_, statement, old);
    if (!fold) return std::nullopt;
    const DType type = program_[old[0]].type;
    // Part of a product could overflow where the whole does not.
    if (!may_regroup(fold->op, type, regroup_) || (fold->op == Op::multiply && is_inexact(type))) return std::nullopt;
    return fold->op;
  }

  /// Cuts a step of one statement. If a reduction other than `own` has to be cut, it becomes a step by itself instead,
  /// `again` gets what is left, and this returns false. So it does if reductions need fixed ranges to be cut.
  bool cut_or_move(Step& step, const std::function<void(const Statement&)>& again, std::optional<ExprId> own = {}) {
    Statement statement = step.own.statements[0];
    const std::size_t tentative = step.dimensions.size();
    std::vector<ExprId> reductions;
    for (const ExprId id : movable_reductions(builder_, statement, regroup_)) {
      if (id == own) continue;
      for (const IndexId index : program_[id].as<Reduce>()->indices) {
        if (!any_of(step.dimensions, [&](const Dimension& known) { return known.indices[0] == index; }))
          add_dimension(step, {index}, true);
      }
      reductions.resize(step.dimensions.size() - tentative, id);
    }
    const Statement squared = own ? statement : with_fixed_ranges(builder_, statement);
    const auto decided =
        decide(step, tentative, squared.value != statement.value || squared.filter != statement.filter);
    if (!decided) return again(squared), false;
    const std::vector<std::size_t>& cut = *decided;
    const auto first = std::lower_bound(cut.begin(), cut.end(), tentative);
    if (first == cut.end()) return keep_dimensions(step, cut), true;
    const Statement moved = move_out(builder_, statement, reductions[*first - tentative]);
    if (all_of(moved.loops, [&](const Loop& loop) { return sizes_.steps(loop).count > 0; })) add_reduction(moved);
    again(statement);
    return false;
  }

  /// The dimensions to cut. If none would do, it refuses, unless `may_fail`.
  std::optional<std::vector<std::size_t>> decide(Step& step, std::size_t tentative, bool may_fail,
                                                 const std::string& remark = {}) {
    if (!cutter_) return made_.decisions.emplace_back(std::get<Decisions>(guide_).at(made_.decisions.size()));
    Step trial = step;
    trial.scripts[Role::run] = {step.own};
    add_ports(program_, sizes_, trial);
    if (auto diagnostic = cutter_->cut(trial, tentative)) {
      if (!remark.empty()) diagnostic->detail += "\n" + remark;
      if (!may_fail) refuse(std::move(*diagnostic));
      return made_.decisions.emplace_back();
    }
    step.dimensions = std::move(trial.dimensions);
    std::vector<std::size_t> cut;
    for (std::size_t k = 0; k < step.dimensions.size(); ++k) {
      if (step.dimensions[k].edges.size() > 2) cut.push_back(k);
    }
    return made_.decisions.emplace_back(std::move(cut));
  }

  static void keep_dimensions(Step& step, const std::vector<std::size_t>& positions) {
    const std::vector<Dimension> all = std::exchange(step.dimensions, {});
    for (const std::size_t position : positions) step.dimensions.push_back(all.at(position));
  }

  void finish(Step step) {
    step.scripts.emplace(Role::run, Script{step.own});
    add_ports(program_, sizes_, step);
    if (cutter_) cutter_->note(step);
    made_.steps.push_back(std::move(step));
  }

  /// A block's statement in one of its steps. A loop with one value keeps the time in its errors.
  Statement at_time(Statement statement, IndexId time, std::int64_t value) {
    Exprs& exprs = program_.exprs;
    builder_.substitution({{time, exprs.given(value)}})(statement);
    statement.block.reset();
    const Range once{exprs.given(value), exprs.given(value + 1), exprs.integer(1)};
    statement.loops.insert(statement.loops.begin(), {builder_.add_index(program_.indices[time].name, once)});
    return statement;
  }

  Split& made_;
  Program& program_;
  Sizes sizes_;
  ProgramBuilder builder_{program_, sizes_};
  const std::variant<Chunks, Decisions>& guide_;
  bool regroup_;
  bool on_gpu_;
  std::optional<Cutter> cutter_;
};

/// The statements and blocks that are left once values are computed where they are read. Every process must find the
/// same, whatever its processor and the layout of its chunks.
Graph without_needless_arrays(const Request& request, Forms& forms) {
  Sizes sizes(forms.program, request.arguments);
  Request own = request.with(forms, request.binding, sizes);
  own.deferred = false;
  own.target = {};
  own.tuning.tuple_items = 0;
  PlanBuilder builder(own, forms.program);
  for (const ArrayId array : forms.program.arrays.ids())
    builder.buffers.add(builder.add_scratch(forms.program.arrays[array].type, request.binding.shapes[array]));
  Scope scope = whole_call(builder);
  scope.keeps_apart = true;
  return fuse(builder, lift_items(builder, tree_of(forms.program), true), scope);
}

}  // namespace

Split split(const Request& request, const std::variant<Chunks, Decisions>& guide, bool on_gpu) {
  Forms forms = request.forms;
  for (const Statement& statement : forms.program.statements) {
    if (is_in_tree(forms.program, statement) || forms.program.has_ragged_loop(statement)) {
      refuse(ErrorKind::value, "Dask cannot cut this into tasks, as data decide its steps or its blocks nest",
             {statement.span},
             "if chunks are independent, call the kernel on each with map_blocks; or compute the arrays first");
    }
  }
  const Graph graph = without_needless_arrays(request, forms);
  const auto program = std::make_shared<Program>(std::move(forms.program));
  Split made{program, {request.arguments.begin(), request.arguments.end()}, {}, {}};
  for (Argument& argument : made.arguments) argument.name = {};

  Splitter splitter(made, *program, guide, request.options.regroup, on_gpu);
  for (const Group& group : graph) {
    const std::size_t first = made.steps.size();
    group.kind == Group::Kind::block ? splitter.add_block(group.time.value().index, group.statements)
                                     : splitter.add_statement(group.statements[0]);
    for (Step& step : std::span(made.steps).subspan(first)) step.can_fail = group.can_fail();
  }
  splitter.note_results();
  return made;
}

}  // namespace ricci::split
