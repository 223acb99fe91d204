#include "derive/sums.hpp"

#include "classify/classify.hpp"

namespace ricci {

bool may_be_sum(const Program& program, const Statement& statement) {
  return any_of(statement.loops, [&](const Loop& loop) {
    return !any_of(statement.subscripts, [&](ExprId id) { return contains(program[id].free, loop.index); });
  });
}

std::optional<Program> with_sums(const SizedProgram& given) {
  const Program& program = given.program;
  if (!any_of(program.statements, [&](const Statement& statement) { return may_be_sum(program, statement); }))
    return std::nullopt;
  ProgramCopy copy(given);
  Program& made = copy.program;
  for (Statement& statement : made.statements) {
    if (!may_be_sum(made, statement) || may_need_filter(made, copy.sizes, statement)) continue;
    const Form form = classify(made, statement);
    if (const auto* const sum = std::get_if<Pointwise>(&form.kind)) statement = sum->statement;
  }
  return std::move(made);
}

}  // namespace ricci
