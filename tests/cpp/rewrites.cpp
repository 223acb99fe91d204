// The engines run the rules that a call allows, and name one whose result is broken.

#include "api/engine.hpp"
#include "graph/rules.hpp"
#include "harness.hpp"
#include "plain_caller.hpp"
#include "schedule/planner.hpp"

namespace {

using namespace ricci;

void with_request(const std::function<void(const Request&)>& use) {
  const Array x = on(cpu(), Floats(100));
  const Argument argument("x", x);
  PlainCaller caller;
  Engine("y[i] = 2 * x[i]", {}).inspect({&argument, 1}, caller, use);
}

void plan_with(const Rewrites& rules) {
  with_request([&](const Request& given) {
    static_cast<void>(plan({given.forms, given.binding, given.sizes, given.arguments, given.options, false,
                            given.target, given.tuning, rules}));
  });
}

std::optional<Statement> drop_loops(PlanBuilder& /*builder*/, const Statement& statement) {
  Statement made = statement;
  made.loops.clear();
  return made;
}

std::optional<Graph> drop_first_loops(PlanBuilder& /*builder*/, const Graph& graph, const Scope& /*scope*/) {
  Graph made = graph;
  made[0].statements[0].loops.clear();
  return made;
}

std::optional<Program> drop_program_loops(const SizedProgram& given) {
  Program made = given.program;
  made.statements[0].loops.clear();
  return made;
}

bool is_named(const std::function<void()>& run) { return throws(ErrorKind::internal, "after the pass broken, ", run); }

HOST_TEST(a_broken_rewrite_is_named) {
  EXPECT(is_named([] { plan_with({.nest = {{"broken", Needs::speed, drop_loops}}}); }));
  const std::vector<GraphRule> broken = {{"broken", Needs::speed | Needs::regroup, drop_first_loops}};
  EXPECT(is_named([&] { plan_with({.lifted = broken}); }));
  EXPECT(is_named([&] { plan_with({.before_fusion = broken}); }));
  EXPECT(is_named([&] { plan_with({.after_fusion = broken}); }));
}

HOST_TEST(a_rewrite_runs_only_where_its_needs_are_met) {
  plan_with({.nest = {{"broken", Needs::speed | Needs::gpu, drop_loops}}});
  with_request([](const Request& request) {
    std::set<std::size_t> consulted;
    const SizedProgram given(request.forms.program, request.arguments, request.tuning, true, consulted);
    const std::vector<ProgramRule> rules = {{"broken", Needs::speed | Needs::regroup, drop_program_loops}};
    EXPECT(!rewrite(rules, given, Needs::speed | Needs::whole));
    EXPECT(is_named([&] { static_cast<void>(rewrite(rules, given, Needs::speed | Needs::regroup)); }));
  });
}

}  // namespace
