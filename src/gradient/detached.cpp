#include "gradient/detached.hpp"

#include "ir/substitute.hpp"
#include "ir/verify.hpp"

namespace ricci {

bool has_detach(const Program& program) {
  const auto has_one = [&](ExprId root) {
    return program.exprs.any_under(root, [](const Expr& expr) { return expr.is(Op::detach); });
  };
  return any_of(program.statements, [&](const Statement& one) { return any_of(parts_of(program, one), has_one); }) ||
         any_of(program.blocks, [&](const Block& block) {
           return has_one(program.indices[block.index].range.start) || has_one(program.indices[block.index].range.stop);
         });
}

Program drop_detach(Program program) {
  if (!has_detach(program)) return program;
  Rewrite drop(program, nullptr, [&](ExprId original, ExprId made) {
    return program[original].is(Op::detach) && program[made].is(Op::detach) ? program[made].operands[0] : made;
  });
  for (Statement& statement : program.statements) drop(statement);
  for (const Block& block : program.blocks) {
    Range& range = program.indices[block.index].range;
    range = {drop(range.start), drop(range.stop), range.step};
  }
  verify(program, "drop_detach");
  return program;
}

}  // namespace ricci
