#include "graph/rules.hpp"

#include "ir/verify.hpp"

namespace ricci {
namespace {

Needs needs_met(const PlanBuilder& builder) {
  Needs met = Needs::raised;
  if (builder.request.options.regroup) met = met | Needs::regroup;
  if (builder.tuning.plain == 0) met = met | Needs::speed;
  if (!builder.program.describe_in_whole) met = met | Needs::whole;
  return builder.is_gpu() ? met | Needs::gpu : met;
}

template <class Rule>
bool is_allowed(const Rule& rule, Needs met) {
  return (met | rule.needs) == met;
}

void verify_made(PlanBuilder& builder, const Statement& made, std::string_view rule) {
  const std::size_t current = std::exchange(builder.statement, made.origin);
  builder.verify(made, rule);
  builder.statement = current;
}

void verify_made(PlanBuilder& builder, const Graph& made, std::string_view rule) {
  for (const Group& group : made) verify(builder, group, rule);
}

Statement statement_of(PlanBuilder& builder, const Recurrence& recurrence) {
  return as_statement(builder.program, builder.program.statements[builder.statement], recurrence);
}

void verify_made(PlanBuilder& builder, const std::vector<Recurrence>& made, std::string_view rule) {
  for (const Recurrence& recurrence : made) builder.verify(statement_of(builder, recurrence), rule);
}

void verify_made(PlanBuilder& builder, const KeyedSteps& made, std::string_view rule) {
  Statement step = statement_of(builder, made.step);
  step.loops = made.loops;
  for (const IndexId row : made.step.rows) step.loops.push_back({row});
  builder.verify(step, rule);
}

void verify_made(PlanBuilder& builder, const OtherSteps& made, std::string_view rule) {
  std::visit([&](const auto& work) { verify_made(builder, work, rule); }, made.work);
}

template <class Rule, class Subject, class... More>
Subject apply_all(std::span<const Rule> rules, PlanBuilder& builder, Subject subject, const More&... more) {
  for (const Rule& rule : rules) {
    auto made = is_allowed(rule, needs_met(builder)) ? rule.apply(builder, subject, more...) : std::nullopt;
    if (!made) continue;
    verify_made(builder, *made, rule.name);
    subject = std::move(*made);
  }
  return subject;
}

template <class Made, class Subject>
std::optional<Made> apply_first(std::span<const RewriteRule<Made, PlanBuilder&, const Subject&>> rules,
                                PlanBuilder& builder, const Subject& subject) {
  for (const auto& rule : rules) {
    auto made = is_allowed(rule, needs_met(builder)) ? rule.apply(builder, subject) : std::nullopt;
    if (!made) continue;
    verify_made(builder, *made, rule.name);
    return made;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Program> rewrite(std::span<const ProgramRule> rules, const SizedProgram& given, Needs met) {
  std::optional<Program> last;
  std::optional<SizedProgram> current;
  for (const ProgramRule& rule : rules) {
    auto made = is_allowed(rule, met) ? rule.apply(current ? *current : given) : std::nullopt;
    if (!made) continue;
    verify(*made, rule.name);
    current.emplace(given.with(last.emplace(std::move(*made))));
  }
  return last;
}

Statement rewrite(std::span<const StatementRule> rules, PlanBuilder& builder, Statement statement) {
  return apply_all(rules, builder, std::move(statement));
}

Graph rewrite(std::span<const GraphRule> rules, PlanBuilder& builder, Graph graph, const Scope& scope) {
  return apply_all(rules, builder, std::move(graph), scope);
}

std::optional<Forms> rewrite(std::span<const PlanRule> rules, const Request& request, Needs met) {
  for (const PlanRule& rule : rules) {
    auto made = is_allowed(rule, met) ? rule.apply(request) : std::nullopt;
    if (!made) continue;
    verify(made->program, rule.name);
    return made;
  }
  return std::nullopt;
}

std::optional<Graph> rewrite(std::span<const TreeRule> rules, PlanBuilder& builder, const Items& items) {
  return apply_first(rules, builder, items);
}

std::optional<OtherSteps> rewrite(std::span<const RegionRule> rules, PlanBuilder& builder, const SerialRegion& steps) {
  return apply_first(rules, builder, steps);
}

std::optional<std::vector<Recurrence>> rewrite(std::span<const RecurrenceRule> rules, PlanBuilder& builder,
                                               const Recurrence& whole) {
  return apply_first(rules, builder, whole);
}

}  // namespace ricci
