#pragma once

#include "derive/sized_program.hpp"
#include "graph/steps.hpp"

namespace ricci {

// What a rewrite is at each stage, and the engines that run them. The rules themselves are in rewrite/table.cpp, and
// reach the planner in its `Request`. A rule returns none where it does not apply. Each engine verifies what a rule has
// made, under that rule's name.

/// What must hold of a call for a rule to be tried.
enum class Needs : std::uint8_t {
  nothing = 0,
  regroup = 1,  ///< the option, which lets floats round otherwise
  raised = 2,   ///< it is not for the interpreter, which runs loops as they were written
  speed = 4,    ///< nor for a test of plain loops, nor about to be split into pieces
  whole = 8,    ///< it is no such piece
  gpu = 16,
};

constexpr Needs operator|(Needs a, Needs b) { return static_cast<Needs>(static_cast<int>(a) | static_cast<int>(b)); }

template <class Made, class... Given>
struct RewriteRule {
  std::string_view name;
  Needs needs;
  std::optional<Made> (*apply)(Given...);
};

/// Statements that run once for each value of `time`. Only their `kept` targets must be stored.
struct SerialRegion {
  const Region& region;
  Loop time;
  const std::set<ArrayId>& kept;
};

/// What does the work of some steps, once their faults have been raised: recurrences that run one after another, a
/// plain loop whose bad reads give 0, or steps to be sorted by key.
struct OtherSteps {
  std::variant<std::vector<Recurrence>, Statement, KeyedSteps> work;
  std::string note;  ///< for `explain`
};

using ProgramRule = RewriteRule<Program, const SizedProgram&>;
using PlanRule = RewriteRule<Forms, const Request&>;
using TreeRule = RewriteRule<Graph, PlanBuilder&, const Items&>;
using StatementRule = RewriteRule<Statement, PlanBuilder&, const Statement&>;
using GraphRule = RewriteRule<Graph, PlanBuilder&, const Graph&, const Scope&>;
using RegionRule = RewriteRule<OtherSteps, PlanBuilder&, const SerialRegion&>;
using RecurrenceRule = RewriteRule<std::vector<Recurrence>, PlanBuilder&, const Recurrence&>;

/// The rules of each stage, in the order in which a call comes to them.
struct Rewrites {
  std::vector<ProgramRule> before_gradient;  ///< a raised program that is about to be differentiated
  std::vector<ProgramRule> program;          ///< a raised program, after its transforms
  std::vector<PlanRule> plan;                ///< the same once classified, for rules that compare plans
  std::vector<TreeRule> tree;                ///< a whole program's items, which a rule lifts in its own way
  std::vector<StatementRule> nest;           ///< a map or a reduction that cannot fail, as it is lifted
  std::vector<StatementRule> step;           ///< the same for a statement of a block with much work
  std::vector<GraphRule> lifted;             ///< the operations of a program, or of one step of a block
  std::vector<GraphRule> before_fusion;      ///< any operations, also those of steps that the fuser tries together
  std::vector<GraphRule> after_fusion;       ///< their groups
  std::vector<RegionRule> serial;            ///< a group that takes steps
  std::vector<RegionRule> no_recurrence;     ///< the same, if its state does not fit in registers
  std::vector<RecurrenceRule> no_algebra;    ///< a recurrence with few long rows, which no scan can take
};

// Each rule takes what the one before has made.

[[nodiscard]] std::optional<Program> rewrite(std::span<const ProgramRule> rules, const SizedProgram& given, Needs met);
[[nodiscard]] Statement rewrite(std::span<const StatementRule> rules, PlanBuilder& builder, Statement statement);
[[nodiscard]] Graph rewrite(std::span<const GraphRule> rules, PlanBuilder& builder, Graph graph, const Scope& scope);

// The first rule that applies gives the result.

[[nodiscard]] std::optional<Forms> rewrite(std::span<const PlanRule> rules, const Request& request, Needs met);
[[nodiscard]] std::optional<Graph> rewrite(std::span<const TreeRule> rules, PlanBuilder& builder, const Items& items);
[[nodiscard]] std::optional<OtherSteps> rewrite(std::span<const RegionRule> rules, PlanBuilder& builder,
                                                const SerialRegion& steps);
[[nodiscard]] std::optional<std::vector<Recurrence>> rewrite(std::span<const RecurrenceRule> rules,
                                                             PlanBuilder& builder, const Recurrence& whole);

}  // namespace ricci
