#include "gradient/manner.hpp"

#include "gradient/transpose.hpp"
#include "ir/dependence.hpp"

namespace ricci {
namespace {

/// The statement in a new block, whose steps are the iterations of these loops.
Statement in_block(Workbench& bench, Statement statement, const std::vector<Loop>& outer) {
  Exprs& exprs = bench.exprs;
  std::vector<std::int64_t> counts;
  for (const Loop& loop : outer) counts.push_back(bench.sizes.steps(loop).count);
  const IndexId step = bench.add_index(saturating_product(counts));
  bench.program.indices[step].steps_block = true;
  Values values;
  ExprId rest = exprs.index(step);
  for (std::size_t k = outer.size(); k-- > 0;) {
    const Steps steps = bench.sizes.steps(outer[k]);
    const ExprId position = k == 0 ? rest : exprs.apply(Op::modulo, rest, exprs.given(steps.count));
    values[outer[k].index] =
        exprs.apply(Op::add, exprs.given(steps.start), exprs.apply(Op::multiply, position, exprs.given(steps.step)));
    rest = exprs.apply(Op::floor_divide, rest, exprs.given(steps.count));
  }
  bench.substitution(values)(statement);
  statement.block = bench.program.blocks.size();
  bench.program.blocks.push_back({step, 0, 0, {}});
  return statement;
}

}  // namespace

Statement with_simple_manner(Workbench& bench, const Statement& written) {
  Statement statement = written;
  if (manner_of(bench, written).kind == Manner::Kind::in_order) {
    if (written.block) {
      refuse(
          ErrorKind::value, "this statement cannot be differentiated inside a block", {written.span},
          "its iterations depend on each other through data, or through repeated updates that are not +=, min or max\n"
          "give each of those iterations a step of the block");
    }
    const std::vector<IndexId> independent = independent_indices(bench.program, written, {}, &bench.sizes);
    std::vector<Loop> outer;
    for (const Loop& loop : written.loops) {
      if (contains(independent, loop.index)) continue;
      outer.push_back(loop);
      statement = in_block(bench, written, outer);
      if (manner_of(bench, statement).kind != Manner::Kind::in_order) break;
    }
    if (manner_of(bench, statement).kind == Manner::Kind::in_order) statement = in_block(bench, written, written.loops);
  }
  if (!bench.exprs[statement.filter].formula && manner_of(bench, statement).kind == Manner::Kind::recurs) {
    statement.value =
        bench.exprs.select(statement.filter, statement.value, bench.load(statement.array, statement.subscripts));
    statement.filter = bench.in_bounds(statement.array, statement.subscripts);
  }
  return statement;
}

Manner manner_of(Workbench& bench, const Statement& statement) {
  using Kind = Manner::Kind;
  Program& program = bench.program;
  const std::vector<Use> elsewhere = reads_elsewhere(program, statement);
  std::vector<ExprId> own;
  for (const Use& use : uses_in(program, statement)) {
    const Expr& expr = program[use.expr];
    if (expr.as<Load>() && expr.as<Load>()->array == statement.array && expr.operands == statement.subscripts)
      own.push_back(use.expr);
  }
  const bool may_fold = elsewhere.empty() && !own.empty() && !program.exprs.reads(statement.filter, statement.array);
  const auto fold = may_fold ? find_fold(program.exprs, statement.value, own) : std::nullopt;
  if (fold && fold->op == Op::add) return {Kind::adds, fold};
  if (independent_indices(program, statement, {}, &bench.sizes).size() == statement.loops.size()) return {Kind::apart};
  if (elsewhere.empty() && own.empty()) return {Kind::overwrites};
  if (fold && fold->op != Op::multiply) return {Kind::competes, fold};

  const auto is_affine = [&](ExprId id) { return bench.sizes.affine(id).has_value(); };
  Statement unfiltered = statement;
  unfiltered.filter = program.always;
  const bool recurs = all_of(statement.subscripts, is_affine) &&
                      is_written_by(bench, unfiltered, statement.subscripts, false) &&
                      all_of(elsewhere, [&](const Use& use) { return all_of(program[use.expr].operands, is_affine); });
  return {recurs ? Kind::recurs : Kind::in_order};
}

std::optional<ExprId> is_written_by(Workbench& bench, const Statement& statement, const std::vector<ExprId>& element,
                                    bool before) {
  Exprs& exprs = bench.exprs;
  if (!exprs[statement.filter].formula || !all_of(statement.subscripts, [&](ExprId id) { return exprs[id].formula; }))
    return std::nullopt;
  Values writer;
  Flow writes{{}, {}, bench.twins_of(indices_of(statement.loops), writer), {}, exprs.boolean(!before)};
  for (const ExprId subscript : statement.subscripts) writes.subscripts.push_back(bench.substitute(subscript, writer));
  writes.guard = {bench.substitute(statement.filter, writer)};
  for (auto loop = statement.loops.rbegin(); before && loop != statement.loops.rend(); ++loop) {
    const bool rises = (bench.sizes.integer(bench.program.indices[loop->index].range.step) > 0) != loop->backward;
    const ExprId then = writer[loop->index];
    const ExprId now = exprs.index(loop->index);
    writes.value = exprs.either(exprs.apply(Op::less, rises ? then : now, rises ? now : then),
                                bench.all({exprs.apply(Op::equal, then, now), writes.value}));
  }
  writes = reaching(bench, std::move(writes), element);
  writes.guard.push_back(writes.value);
  return writes.indices.empty() ? std::optional(bench.all(writes.guard)) : std::nullopt;
}

}  // namespace ricci
