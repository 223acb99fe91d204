#include "gradient/updates.hpp"

#include "gradient/transpose.hpp"
#include "ir/dependence.hpp"

namespace ricci {
namespace {

/// The statement in a new block, whose steps are the iterations of these loops.
Statement in_block(GradientBuilder& builder, Statement statement, const std::vector<Loop>& outer) {
  const IndexId step = builder.add_index(builder.sizes.iteration_count(outer));
  builder.program.indices[step].steps_block = true;
  builder.substitution(builder.in_iteration(outer, builder.exprs.index(step)))(statement);
  statement.block = builder.program.blocks.size();
  builder.program.blocks.push_back({{step}});
  return statement;
}

}  // namespace

Statement with_simple_update(GradientBuilder& builder, const Statement& written) {
  Statement statement = written;
  if (update_to_undo(builder, written).kind == UpdateKind::in_order) {
    if (written.block) {
      refuse(
          ErrorKind::value, "this statement cannot be differentiated inside a block", {written.span},
          "its iterations depend on each other through data, or through repeated updates that are not +=, min or max\n"
          "give each of those iterations a step of the block");
    }
    const std::vector<IndexId> independent = independent_indices(builder.program, written, {}, &builder.sizes);
    std::vector<Loop> outer;
    for (const Loop& loop : written.loops) {
      if (contains(independent, loop.index)) continue;
      outer.push_back(loop);
      statement = in_block(builder, written, outer);
      if (update_to_undo(builder, statement).kind != UpdateKind::in_order) break;
    }
    if (update_to_undo(builder, statement).kind == UpdateKind::in_order)
      statement = in_block(builder, written, written.loops);
  }
  if (!builder.exprs[statement.filter].formula && update_to_undo(builder, statement).kind == UpdateKind::recurs) {
    statement.value =
        builder.exprs.select(statement.filter, statement.value, builder.load(statement.array, statement.subscripts));
    statement.filter = builder.in_bounds(statement.array, statement.subscripts);
  }
  return statement;
}

Update update_to_undo(GradientBuilder& builder, const Statement& statement) {
  Program& program = builder.program;
  Update update = classify_update(program, statement, &builder.sizes);
  if (update.kind == UpdateKind::independent) {
    const auto fold = fold_of(program, statement, update.old);
    return fold && fold->op == Op::add ? Update{.kind = UpdateKind::adds, .fold = fold} : update;
  }
  if (update.kind < UpdateKind::multiplies) return update;
  const auto is_affine = [&](ExprId id) { return builder.sizes.affine(id).has_value(); };
  Statement unfiltered = statement;
  unfiltered.filter = program.always;
  const bool recurs = all_of(statement.subscripts, is_affine) &&
                      is_written_by(builder, unfiltered, statement.subscripts, false) &&
                      all_of(reads_elsewhere(program, statement),
                             [&](const Use& use) { return all_of(program[use.expr].operands, is_affine); });
  return {.kind = recurs ? UpdateKind::recurs : UpdateKind::in_order};
}

bool is_whole_update(GradientBuilder& builder, const Statement& statement) {
  const UpdateKind kind = update_to_undo(builder, statement).kind;
  return builder.covers_target(statement) && (kind == UpdateKind::independent || kind == UpdateKind::adds);
}

std::optional<ExprId> is_written_by(GradientBuilder& builder, const Statement& statement,
                                    const std::vector<ExprId>& element, bool before) {
  Exprs& exprs = builder.exprs;
  if (!exprs[statement.filter].formula || !builder.program.are_formulas(statement.subscripts)) return std::nullopt;
  Values writer;
  Flow writes{{}, {}, builder.twins_of(indices_of(statement.loops), writer), {}, exprs.boolean(!before)};
  for (const ExprId subscript : statement.subscripts)
    writes.subscripts.push_back(builder.substitute(subscript, writer));
  writes.guard = {builder.substitute(statement.filter, writer)};
  for (auto loop = statement.loops.rbegin(); before && loop != statement.loops.rend(); ++loop) {
    const bool rises = (builder.sizes.integer(builder.program.indices[loop->index].range.step) > 0) != loop->backward;
    const ExprId then = writer[loop->index];
    const ExprId now = exprs.index(loop->index);
    writes.value = exprs.either(exprs.apply(Op::less, rises ? then : now, rises ? now : then),
                                builder.all({exprs.apply(Op::equal, then, now), writes.value}));
  }
  writes = reaching(builder, std::move(writes), element);
  writes.guard.push_back(writes.value);
  return writes.indices.empty() ? std::optional(builder.all(writes.guard)) : std::nullopt;
}

}  // namespace ricci
