#include "derive/sequences/simplify.hpp"

#include "derive/sequences/line.hpp"
#include "derive/windows/fixed_width.hpp"

namespace ricci::sequences {
namespace {

bool always_holds(const Exprs& exprs, const Expr& expr) {
  if (expr.as<Reduce>()) return expr.as<Reduce>()->reducer == Reducer::all && exprs.is_true(expr.operands[0]);
  return expr.as<Select>() && exprs.is_true(expr.operands[1]) && exprs.is_true(expr.operands[2]);
}

/// Of a read or a count.
ExprId without_band(ProgramBuilder& builder, ExprId id) {
  Exprs& exprs = builder.exprs;
  const Expr& expr = exprs[id];
  const auto band = windows::over_its_band(builder, id);
  if (!band ||
      !cannot_fail(builder, as_fold(builder.program, index_of(expr), expr.operands[1], builder.program.always, {})))
    return id;
  const bool is_width = !is_read(expr) && exprs.is_true(exprs[*band].operands[1]);
  return is_width ? exprs.count(range_of(exprs[*band], 0)) : *band;
}

ExprId simplest_read(ProgramBuilder& builder, ExprId id) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  const Expr& read = exprs[id];
  const ExprId position = read.operands.back();
  if (read.as<Reduce>()->reducer == Reducer::filter && exprs.is_true(read.operands[1]) && cannot_fail(builder, id)) {
    const Range range = range_of(read, 0);
    const ExprId place = exprs.apply(Op::add, range.start, exprs.apply(Op::multiply, position, range.step));
    return builder.only_if(builder.within(range, place),
                           substitute(program, read.operands[0], {{index_of(read), place}}));
  }
  const ExprId item = before_widening(exprs, read.operands[0]);
  if (item == read.operands[0]) return id;
  const ExprId narrow = make_reduce(program, *read.as<Reduce>(), item, read.operands[1], read.span, position);
  return exprs.convert(Substitution(program).rebind(narrow), read.type);
}

}  // namespace

void simplify(ProgramBuilder& builder, Statement& statement) {
  Program& program = builder.program;
  Exprs& exprs = builder.exprs;
  Rewrite(program, nullptr, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = exprs[id];
    if (expr.as<Select>() && exprs[expr.operands[0]].uniform() && exprs.any_under(id, is_read))
      return expr.operands[to_bool(builder.sizes.value(expr.operands[0])) ? 1 : 2];
    if (expr.type == DType::boolean && always_holds(exprs, expr) && cannot_fail_in_place(builder, id))
      return program.always;
    if (expr.formula) return builder.settled(id);
    if (is_count(program, expr)) return without_band(builder, id);
    return is_read(expr) ? simplest_read(builder, without_band(builder, id)) : id;
  })(statement);
}

}  // namespace ricci::sequences
