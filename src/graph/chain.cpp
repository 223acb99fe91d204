#include "graph/chain.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "ir/bounds.hpp"

namespace ricci {

std::vector<ExprId> Chain::totals() const {
  std::vector<ExprId> all;
  if (peak) all.push_back(peak->total);
  for (const Sum& sum : sums) all.push_back(sum.total);
  return all;
}

std::vector<ExprId> Chain::items() const {
  std::vector<ExprId> all;
  if (peak) all.push_back(peak->item);
  for (const Sum& sum : sums) all.insert(all.end(), {sum.filter, sum.weight});
  return all;
}

bool is_product(const Program& program, const Chain& chain, const Chain::Score& score) {
  const std::array elements = {chain.matrices[score.left].element, chain.matrices[score.right].element};
  return program[score.item].is(Op::multiply) && std::ranges::is_permutation(program[score.item].operands, elements);
}

DType type_of(const PlanBuilder& builder, const Chain::Matrix& matrix) {
  return builder.buffer_of(builder.program[matrix.element].as<Load>()->array).type;
}

std::optional<Lines> lines_of(PlanBuilder& builder, const Chain& chain, const Chain::Matrix& matrix) {
  Exprs& exprs = builder.program.exprs;
  Sizes& sizes = builder.request.sizes;
  const Expr& load = exprs[matrix.element];
  if (!load.as<Load>()) return std::nullopt;
  const IndexId line = matrix.of_rows ? chain.row : chain.column;
  Lines lines{builder.buffers[load.as<Load>()->array], exprs.integer(0), 0};
  const Buffer& buffer = builder.plan.buffers[lines.buffer];
  // A GPU copies whole aligned packs.
  const std::int64_t pack = builder.is_gpu() ? hardware::pack_bytes / bytes_of(buffer.type) : 1;
  Affine offset;
  for (std::size_t axis = 0; axis < load.operands.size(); ++axis) {
    const ExprId subscript = load.operands[axis];
    const std::int64_t stride = buffer.strides[axis];
    const auto bounds = Bounds(builder.program, sizes).of(subscript);
    if (!exprs[subscript].formula || !bounds || bounds->low < 0 || bounds->high >= buffer.shape[axis])
      return std::nullopt;
    const auto form = sizes.affine(subscript);
    if (!form && (depends_on(exprs[subscript], {line, matrix.depth}) || stride % pack != 0)) return std::nullopt;
    for (const auto& [index, coefficient] : form.value_or(Affine{}).coefficients) {
      if (builder.count(index) > 1) offset.coefficients[index] += coefficient * stride;
    }
    offset.constant += form ? form->constant * stride : 0;
    const ExprId first =
        substitute(builder.program, subscript, {{line, exprs.integer(0)}, {matrix.depth, exprs.integer(0)}});
    lines.offset = exprs.apply(Op::add, lines.offset, exprs.apply(Op::multiply, first, exprs.given(stride)));
  }
  lines.stride = offset.coefficients[line];
  const bool is_dense = std::exchange(offset.coefficients[matrix.depth], 0) == 1;
  // What is laid out for it has zeros after each line.
  const bool ends_in_pack = builder.count(matrix.depth) % pack == 0 || builder.padded.contains(lines.buffer);
  const bool is_aligned = (!builder.is_gpu() || buffer.misalignment == 0) && offset.constant % pack == 0 &&
                          all_of(offset.coefficients, [&](const auto& entry) { return entry.second % pack == 0; });
  return is_dense && ends_in_pack && is_aligned ? std::optional(lines) : std::nullopt;
}

std::int64_t staged_bytes(const PlanBuilder& builder, const Chain& chain, std::int64_t rows, std::int64_t columns) {
  std::int64_t bytes = 2 * columns * builder.tuning.tile_side_bytes;
  for (const Chain::Matrix& matrix : chain.matrices) {
    const std::int64_t pitch =
        round_up(builder.count(matrix.depth), 16) * bytes_of(type_of(builder, matrix)) + hardware::pack_bytes;
    bytes += (matrix.of_rows ? rows : 2 * columns) * pitch;
  }
  return bytes;
}

Effects effects_of(const PlanBuilder& builder, const Chain& chain, std::span<const Statement> statements) {
  const Program& program = builder.program;
  const std::vector<ExprId> totals = chain.totals();
  std::vector<ExprId> roots = chain.items();
  for (const Chain::Matrix& matrix : chain.matrices) roots.push_back(matrix.element);
  Effects effects;
  for (const Statement& statement : statements) {
    roots.push_back(statement.value);
    effects.writes.insert(statement.array);
  }
  for (const ExprId root : roots) {
    program.exprs.for_each_under(root, [&](const Expr& expr) {
      if (expr.as<Load>()) effects.reads.insert(builder.memory_of(expr.as<Load>()->array));
    });
  }
  for (const ExprId total : totals) effects.reads.erase(program[total].as<Load>()->array);
  return effects;
}

void verify(PlanBuilder& builder, const Chain& chain, std::string_view pass) {
  const Program& program = builder.program;
  const auto require = [&](bool holds, std::string_view flaw) {
    if (!holds) throw InternalError(concat("after the pass ", pass, ", ", flaw));
  };
  for (const Chain::Matrix& matrix : chain.matrices)
    require(lines_of(builder, chain, matrix).has_value(), "a chain's matrix does not lie in lines");
  std::vector<IndexId> indices = chain.batch;
  indices.insert(indices.end(), {chain.row, chain.column});
  const std::vector<ExprId> totals = chain.totals();
  for (const ExprId item : chain.items()) {
    require(all_of(program[item].free,
                   [&](IndexId index) { return contains(indices, index) || program.indices[index].steps_block; }),
            "a chain's item has a foreign index");
    for (const ExprId id : reads_under(program, {item})) {
      require(!program[id].as<Reduce>() || !chain.is_paired(program[id]) || chain.is_score(id),
              "a chain has a sum for each pair that is no score");
      require(!contains(totals, id) || (chain.peak && id == chain.peak->total && item != chain.peak->item),
              "a chain reads a total that it has yet to find");
    }
  }
}

bool may_have_chains(PlanBuilder& builder, std::span<const Statement> statements) {
  const Tuning& tuning = builder.tuning;
  const auto is_large = [&](const Statement& statement) {
    return builder.terms.has_reduction(statement.value) &&
           work_of(builder, statement) >= static_cast<double>(tuning.chain_scores * tuning.chain_depth);
  };
  return builder.request.options.regroup && tuning.plain == 0 &&
         (!builder.is_gpu() || builder.request.target.has_tensor_cores()) && any_of(statements, is_large);
}

}  // namespace ricci
