#include "fuse/blocks.hpp"

#include "fuse/fuse.hpp"
#include "fuse/lift.hpp"
#include "fuse/short_reductions.hpp"
#include "graph/chain.hpp"
#include "graph/cost.hpp"
#include "graph/definitions.hpp"
#include "graph/extents.hpp"
#include "graph/races.hpp"
#include "graph/rules.hpp"
#include "graph/steps.hpp"

namespace ricci {
namespace {

std::set<ArrayId> all_arrays_in(const PlanBuilder& builder, const Group& block) {
  Effects effects = effects_of(builder, block);
  effects.writes.merge(effects.reads);
  return effects.writes;
}

/// Appends the statements with another value for the block's index, but for those that then have no iteration.
void add_step(PlanBuilder& builder, const std::vector<Statement>& body, IndexId index, ExprId value,
              std::vector<Statement>& statements) {
  for (Statement statement : body) {
    builder.terms.substitution({{index, value}}, Substitution::Renames::all)(statement);
    if (fixed_count(builder, indices_of(statement.loops)) != 0) statements.push_back(std::move(statement));
  }
}

/// The arrays whose elements no step sees of an earlier one's writing: each step writes the same ones, and then reads.
std::set<ArrayId> transient_arrays(PlanBuilder& builder, const Group& block) {
  std::set<ArrayId> transient = effects_of(builder, block).writes;
  std::set<ArrayId> read;
  for (const Statement& statement : block.statements) {
    for (const ExprId id : loads_of(builder.program, {&statement, 1}))
      read.insert(builder.program[id].as<Load>()->array);
    if (read.contains(statement.array) || !box_of(builder, statement) ||
        !fixed_count(builder, indices_of(statement.loops)))
      transient.erase(statement.array);
  }
  return transient;
}

/// A map that writes most of its array, as one that writes all of it, and so can go to a second buffer.
Statement widened(PlanBuilder& builder, const Statement& statement) {
  const BufferId buffer = builder.buffers[statement.array];
  const DType type = builder.plan.buffers[buffer].type;
  const auto count = fixed_count(builder, indices_of(statement.loops));
  // Such a type's elements may not keep their bits when they are written back.
  if (is_half(type) || type == DType::boolean || !count || 2 * *count < builder.size(buffer) ||
      !is_definition(builder, statement) || builder.terms.has_reduction(statement.value) ||
      !std::holds_alternative<Pointwise>(form_of(builder, statement).kind))
    return statement;
  ProgramBuilder& terms = builder.terms;
  Statement whole = statement;
  whole.loops.clear();
  for (const IndexId index : terms.add_indices(statement.array)) whole.loops.push_back({index});
  whole.subscripts = terms.values_of(indices_of(whole.loops));
  whole.filter = builder.program.always;
  whole.value = value_at(builder, {&statement, 1}, terms.load(statement.array, whole.subscripts), {});
  return whole;
}

Scope scope_of_step(PlanBuilder& builder, const Group& block, const std::set<ArrayId>& transient, bool can_be_last) {
  Scope scope{effects_of(builder, block).writes, all_arrays_in(builder, block)};
  std::erase_if(scope.live, [&](ArrayId array) {
    return transient.contains(array) && !(can_be_last && block.kept.contains(array));
  });
  return scope;
}

class StepFuser {
 public:
  StepFuser(PlanBuilder& builder, const Group& block)
      : builder_(builder), block_(block), transient_(transient_arrays(builder, block)) {}

  FusedSteps run(std::int64_t most, bool is_last) {
    consider(block_.statements, 1, true);
    const auto is_large_map = [&](const Statement& statement) {
      return !builder_.terms.has_reduction(statement.value) &&
             iterations(builder_, statement.loops) >= builder_.tuning.special_work;
    };
    if (block_.can_fail() || !any_of(block_.statements, is_large_map)) return best_;
    std::vector<Statement> body = block_.statements;
    for (Statement& statement : body)
      statement = transient_.contains(statement.array) ? statement : widened(builder_, statement);
    const bool has_choice = any_of(block_.kept, [&](ArrayId array) { return transient_.contains(array); });
    for (std::int64_t steps = 1; steps <= most; ++steps) {
      // More steps at a time pay only where one step is one kernel.
      if (!consider(body, steps, is_last || !has_choice)) break;
    }
    return best_;
  }

 private:
  /// Returns whether those steps are one nest.
  bool consider(const std::vector<Statement>& body, std::int64_t steps, bool can_be_last) {
    const IndexId index = block_.time.value().index;
    Exprs& exprs = builder_.program.exprs;
    std::vector<Statement> statements = body;
    for (std::int64_t k = 1; k < steps; ++k)
      add_step(builder_, body, index, exprs.plus(exprs.index(index), k * builder_.request.sizes.steps(index).step),
               statements);
    Scope scope = scope_of_step(builder_, block_, transient_, can_be_last);
    scope.may_swap = !block_.can_fail();
    const auto reads = block_.can_fail() ? std::nullopt : std::optional(block_.reads);
    Graph graph = fuse(builder_, lift(builder_, statements, reads), scope);
    double cost = 0;
    for (const Group& group : graph)
      cost += (estimate(builder_, group).cost + static_cast<double>(builder_.tuning.launch_bytes)) /
              static_cast<double>(steps);
    const bool is_one = graph.size() == 1 && graph[0].kind == Group::Kind::nest;
    if (!cost_ || cost < (1 - budget::least_gain) * *cost_) {
      best_ = {std::move(graph), steps, can_be_last};
      cost_ = cost;
    }
    return is_one;
  }

  PlanBuilder& builder_;
  const Group& block_;
  std::set<ArrayId> transient_;
  FusedSteps best_;
  std::optional<double> cost_;  ///< of each of its steps
};

}  // namespace

std::optional<Group> as_one_nest(PlanBuilder& builder, const Group& block) {
  const Tuning& tuning = builder.tuning;
  const IndexId index = block.time.value().index;
  const Steps steps = builder.request.sizes.steps(index);
  const Region region = region_of(block.statements);
  if (block.can_fail() || steps.count > tuning.tuple_items ||
      steps.count * std::ssize(region) > tuning.block_statements)
    return std::nullopt;
  const std::int64_t rows = iterations(builder, find_rows(builder.program, builder.request.sizes, region));
  const auto is_short = [&](const Statement& statement) {
    const BufferId buffer = builder.buffers[statement.array];
    return !is_half(builder.plan.buffers[buffer].type) && builder.size(buffer) / tuning.tuple_stores <= rows &&
           !builder.program.has_ragged_loop(statement);
  };
  if (rows < tuning.tuple_points || !all_of(block.statements, is_short) ||
      std::holds_alternative<Recurrence>(recurrence_of(builder, region, {index}, block.kept)))
    return std::nullopt;

  std::vector<Statement> statements;
  for (std::int64_t k = 0; k < steps.count; ++k)
    add_step(builder, block.statements, index, builder.program.exprs.integer(steps.at(k)), statements);
  Graph operations = lift(builder, statements, block.reads);
  for (Group& operation : operations) {
    if (operation.kind == Group::Kind::nest) write_out_short_reductions(builder, operation.statements, true);
  }
  Graph graph = fuse(builder, std::move(operations), {block.kept, all_arrays_in(builder, block)});
  if (graph.size() != 1 || graph[0].kind != Group::Kind::nest) return std::nullopt;
  graph[0].kept = block.kept;
  return std::move(graph[0]);
}

std::optional<Graph> step_with_chains(PlanBuilder& builder, const Group& block) {
  if (block.can_fail() || !may_have_chains(builder, block.statements)) return std::nullopt;
  const std::set<ArrayId> transient = transient_arrays(builder, block);
  Scope scope = scope_of_step(builder, block, transient, true);
  std::erase_if(scope.filled, [&](ArrayId array) { return transient.contains(array) && !builder.is_visible(array); });
  Graph operations =
      rewrite(builder.request.rewrites.lifted, builder, lift(builder, block.statements, block.reads), scope);
  if (!any_of(operations, [](const Group& operation) { return operation.chain != nullptr; })) return std::nullopt;
  return fuse(builder, std::move(operations), scope);
}

FusedSteps fuse_steps(PlanBuilder& builder, const Group& block, std::int64_t most, bool is_last) {
  return StepFuser(builder, block).run(most, is_last);
}

}  // namespace ricci
