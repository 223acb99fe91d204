// Each broken invariant is an error that names the pass.

#include "check/check.hpp"
#include "harness.hpp"
#include "ir/substitute.hpp"
#include "ir/verify.hpp"
#include "plan/verify_plan.hpp"
#include "plan/verify_routine.hpp"
#include "syntax/syntax.hpp"

namespace {

using ricci::Block;
using ricci::BufferId;
using ricci::DType;
using ricci::ExprId;
using ricci::IndexId;
using ricci::Launch;
using ricci::Plan;
using ricci::Program;
using ricci::Reduce;

Program checked() {
  return ricci::check(ricci::syntax::parse("y[i] = sum[k in range(i)](x[k] * x[i]); y[i] = y[i] + x[i]"),
                      {{"x", DType::float32, 1}}, "");
}

ExprId sum_in(const Program& program) { return program.statements[0].value; }
IndexId loop_of(const Program& program, std::size_t statement) { return program.statements[statement].loops[0].index; }
IndexId bound_by(const Program& program, ExprId sum) { return program[sum].as<Reduce>()->indices[0]; }

/// Its blocks are the two loops and then the branch, each inside the one before.
Program nested() {
  return ricci::check(ricci::syntax::parse("s = 0\n"
                                           "for i in range(5):\n"
                                           "  while s < i:\n"
                                           "    if x[i] > 0:\n"
                                           "      s += 2\n"
                                           "    s += 1\n"
                                           "  x[i] = s"),
                      {{"x", DType::float32, 1}}, "");
}

Block& for_in(Program& program) { return program.blocks.at(0); }
Block& while_in(Program& program) { return program.blocks.at(1); }
Block& branch_in(Program& program) { return program.blocks.at(2); }

bool is_caught_in(Program program, std::string_view flaw, const std::function<void(Program&)>& pass) {
  verify(program, "check");
  pass(program);
  return throws(ErrorKind::internal, ricci::concat("after the pass test, ", flaw), [&] { verify(program, "test"); });
}

bool is_caught(std::string_view flaw, const std::function<void(Program&)>& pass) {
  return is_caught_in(checked(), flaw, pass);
}

using RowSchedule = ricci::kernel::serial_rows::CpuSchedule;

Launch recurrence(BufferId from, BufferId to) {
  Launch launch;
  launch.routine.skeleton = ricci::skeletons::SerialRows{};
  launch.tasks = 2;
  const auto schedule = ricci::arguments_of(RowSchedule{.head = 1, .grain = 4});
  launch.arguments.assign(schedule.begin(), schedule.end());
  for (const BufferId id : {from, to}) {
    launch.arguments.push_back(ricci::KernelArgument::address(id));
    launch.patterns.push_back({.buffer = id, .extents = {8, 8}, .strides = {8, 1}, .is_output = id == to});
  }
  return launch;
}

/// From buffer 0 to 1, and from there to 2.
Plan two_recurrences() {
  Plan plan;
  for (int k = 0; k < 3; ++k) plan.buffers.add({.type = DType::float32, .shape = {8, 8}, .strides = {8, 1}});
  plan.commands = {recurrence(BufferId{0}, BufferId{1}), recurrence(BufferId{1}, BufferId{2})};
  return plan;
}

Launch& second_in(Plan& plan) { return std::get<Launch>(plan.commands.at(1)); }

bool is_caught_in_merge(std::string_view flaw, const std::function<void(Plan&)>& spoil) {
  const std::map<BufferId, BufferId> homes{{BufferId{0}, BufferId{2}}, {BufferId{1}, BufferId{2}}};
  Plan plan = two_recurrences();
  verify_merges(plan, homes);
  spoil(plan);
  return throws(ErrorKind::internal, flaw, [&] { verify_merges(plan, homes); });
}

bool is_caught_in_pair(std::string_view flaw, const std::function<void(Plan&)>& spoil) {
  Plan plan = two_recurrences();
  std::get<Launch>(plan.commands[0]).interleaves = true;
  verify_interleaving(plan);
  spoil(plan);
  return throws(ErrorKind::internal, flaw, [&] { verify_interleaving(plan); });
}

}  // namespace

HOST_TEST(verifier_finds_broken_programs) {
  EXPECT(is_caught("the index k has two binders", [](Program& program) {
    const ricci::Expr& sum = program[sum_in(program)];
    const ExprId other =
        program.exprs.make(Reduce{ricci::Reducer::max, {bound_by(program, sum_in(program))}}, sum.type, sum.operands);
    program.statements[0].value = program.exprs.apply(ricci::Op::add, sum_in(program), other);
  }));
  EXPECT(is_caught("the index i has two binders",
                   [](Program& program) { program.statements[1].loops = program.statements[0].loops; }));
  EXPECT(is_caught("it cannot have its origin", [](Program& program) { program.origin = 2; }));
  EXPECT(is_caught("types do not agree", [](Program& program) {
    ExprId& value = program.statements[1].value;
    const ExprId holds = program.exprs.apply(ricci::Op::isnan, value);
    value = program.exprs.make(ricci::Require{ricci::Requirement::fits, 7}, DType::float32, {holds, value});
  }));
  EXPECT(is_caught("the index k is unbound",
                   [](Program& program) { program.statements[0].value = program[sum_in(program)].operands[0]; }));
  EXPECT(is_caught("a reduction's bounds are not its index's range", [](Program& program) {
    program.indices[bound_by(program, sum_in(program))].range.stop = program.exprs.integer(3);
  }));
  EXPECT(is_caught("types do not agree", [](Program& program) {
    program.statements[0].value =
        program.exprs.make(ricci::Sequence{}, DType::float32,
                           {program.exprs.integer(2), program.exprs.make(ricci::Given{2}, DType::float32)});
  }));
  EXPECT(is_caught("it replaces a version that does not reach it",
                   [](Program& program) { program.statements[1].previous = program.statements[0].previous; }));
}

HOST_TEST(verifier_finds_broken_nesting) {
  EXPECT(is_caught_in(nested(), "it lies outside its block", [](Program& program) { ++while_in(program).first; }));
  EXPECT(is_caught_in(nested(), "its block does not carry its target", [](Program& program) {
    const ricci::ArrayId innermost = program.statements[branch_in(program).first].array;
    std::erase_if(for_in(program).state, [&](const ricci::Carried& carried) { return carried.array == innermost; });
  }));
  EXPECT(is_caught_in(nested(), "its block does not leave the last version of an array", [](Program& program) {
    for (ricci::Carried& carried : while_in(program).state) carried.leaving = carried.entering;
  }));
  EXPECT(is_caught_in(nested(), "the index i has two binders",
                      [](Program& program) { while_in(program).index = for_in(program).index; }));
  EXPECT(is_caught_in(nested(), "the index i is unbound", [](Program& program) {
    program.indices[for_in(program).index].range.stop = program.exprs.index(for_in(program).index);
  }));
  EXPECT(is_caught_in(nested(), "the index i is unbound", [](Program& program) { while_in(program).parent.reset(); }));
  EXPECT(is_caught_in(nested(), "its block writes what its range reads", [](Program& program) {
    const ricci::Statement& count = program.statements[0];
    program.indices[for_in(program).index].range.stop =
        program.exprs.make(ricci::Load{count.array, count.result}, DType::int64);
  }));
}

HOST_TEST(verifier_finds_broken_conditions) {
  EXPECT(is_caught_in(nested(), "its block's condition is no flag",
                      [](Program& program) { branch_in(program).condition = {program.statements[0].array}; }));
  EXPECT(is_caught_in(nested(), "its block lacks a condition",
                      [](Program& program) { branch_in(program).condition.reset(); }));
  EXPECT(is_caught_in(nested(), "its block lacks a condition",
                      [](Program& program) { while_in(program).condition.reset(); }));
  EXPECT(is_caught_in(nested(), "threads share a condition",
                      [](Program& program) { while_in(program).runner = ricci::Runner::threads; }));
}

HOST_TEST(substitution_captures_nothing) {
  Program program = checked();
  const IndexId k = bound_by(program, sum_in(program));
  const ExprId moved = substitute(program, sum_in(program), {{loop_of(program, 0), program.exprs.index(k)}});
  EXPECT(bound_by(program, moved) != k);
  EXPECT(program[moved].free == std::vector{k});
  EXPECT(program.indices[bound_by(program, moved)].range.stop == program.exprs.index(k));
  EXPECT(substitute(program, sum_in(program), {{k, program.exprs.integer(0)}}) == sum_in(program));
}

HOST_TEST(verifier_finds_a_register_outside_its_branch) {
  using ricci::Code;
  ricci::Routine routine;
  routine.functions.emplace_back().body = {{Code::literal, DType::boolean, {}},
                                           {Code::branch, DType::boolean, {ricci::Reg{0}}},
                                           {Code::literal, DType::int64, {}},
                                           {Code::end, DType::boolean, {}},
                                           {Code::result, DType::int64, {ricci::Reg{2}}}};
  EXPECT(throws(ErrorKind::internal, "a register is used where it is not defined", [&] { verify(routine); }));
}

HOST_TEST(verifier_finds_a_poll_of_no_record) {
  ricci::Routine routine;
  routine.functions.emplace_back().body = {{ricci::Code::is_stopped, DType::boolean, {}}};
  EXPECT(throws(ErrorKind::internal, "names something that its routine lacks", [&] { verify(routine); }));
  routine.parameters.emplace_back();
  verify(routine);
}

HOST_TEST(verifier_finds_broken_merges) {
  EXPECT(is_caught_in_merge("not the plan's own",
                            [](Plan& plan) { plan.buffers[BufferId{0}].source = ricci::Buffer::Source::argument; }));
  EXPECT(is_caught_in_merge("two layouts", [](Plan& plan) { plan.buffers[BufferId{1}].type = DType::float64; }));
  const std::string_view too_soon = "after the pass merge_in_place, a buffer is overwritten while it may still be read";
  EXPECT(is_caught_in_merge(too_soon, [](Plan& plan) { second_in(plan).patterns[0].strides = {1, 8}; }));
  EXPECT(is_caught_in_merge(
      too_soon, [](Plan& plan) { second_in(plan).arguments.push_back(ricci::KernelArgument::address(BufferId{1})); }));
  EXPECT(is_caught_in_merge(too_soon,
                            [](Plan& plan) { plan.commands.emplace_back(recurrence(BufferId{0}, BufferId{2})); }));
  EXPECT(is_caught_in_merge(too_soon, [](Plan& plan) {
    plan.commands.insert(plan.commands.begin(), ricci::Repeat{.count = 2, .length = 2});
  }));
}

HOST_TEST(verifier_finds_broken_interleaving) {
  EXPECT(is_caught_in_pair("after the pass interleave_recurrences, an interleaved launch has no next",
                           [](Plan& plan) { plan.commands.pop_back(); }));
  EXPECT(is_caught_in_pair("no next in its repeat", [](Plan& plan) {
    plan.commands.insert(plan.commands.begin(), ricci::Repeat{.count = 2, .length = 1});
  }));
  EXPECT(is_caught_in_pair("not a pair", [](Plan& plan) { second_in(plan).interleaves = true; }));
  EXPECT(is_caught_in_pair("different tasks",
                           [](Plan& plan) { second_in(plan).reschedule(RowSchedule{.head = 1, .grain = 5}); }));
  EXPECT(is_caught_in_pair("different rows", [](Plan& plan) { second_in(plan).patterns[0].strides = {1, 8}; }));
}
