#include "ir/sequences.hpp"

#include <set>

#include "ir/substitute.hpp"

namespace ricci {

std::vector<IndexId> rows_of(const Program& program, const Expr& read) {
  std::set<IndexId> rows;
  for (const ExprId part : std::span(read.operands).first(5))
    rows.insert(program[part].free.begin(), program[part].free.end());
  rows.erase(index_of(read));
  return {rows.begin(), rows.end()};
}

ExprId is_position(Exprs& exprs, ExprId position, ExprId length) {
  return exprs.both(exprs.apply(Op::less_equal, exprs.integer(0), position), exprs.apply(Op::less, position, length));
}

ExprId read_at(Program& program, const Expr& read, Reducer reducer, ExprId position) {
  return reduce_over(program, Reduce{reducer, {index_of(read)}}, read.operands[0], read.operands[1], read.span,
                     position);
}

std::set<std::size_t> lengths_in(const Program& program, ExprId root) {
  std::set<std::size_t> found;
  program.exprs.for_each_under(root, [&](const Expr& expr) {
    if (const auto* length = expr.as<Length>()) found.insert(length->number);
    const auto* const extent = expr.as<Extent>();
    if (extent && !program.arrays[extent->array].argument)
      found.merge(lengths_in(program, program.arrays[extent->array].shape[extent->axis]));
  });
  return found;
}

}  // namespace ricci
