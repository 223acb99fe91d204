#include "graph/library_product.hpp"

#include "derive/hold_wider.hpp"
#include "graph/extents.hpp"
#include "graph/matrix_factors.hpp"
#include "graph/reductions.hpp"

namespace ricci {
namespace {

/// A sliding window would be copied many times over. Tiles read it where it is.
bool can_lay_out(const PlanBuilder& builder, const LibraryProduct& product, std::size_t matrix) {
  const Program& program = builder.program;
  const std::vector<IndexId> indices = product.indices_of(matrix);
  const auto slides = [&](ExprId subscript) {
    return std::ranges::count_if(indices, [&](IndexId index) { return contains(program[subscript].free, index); }) > 1;
  };
  return can_store(builder, indices) && !program.exprs.any_under(product.operands[matrix], [&](const Expr& expr) {
    return expr.as<Load>() && any_of(expr.operands, slides);
  });
}

/// The narrowest type that the program gives a factor.
DType own_type(const PlanBuilder& builder, const Expr& factor) {
  if (const auto* const conversion = factor.as<Convert>()) return conversion->to;
  const auto* const load = factor.as<Load>();
  if (!load) return factor.type;
  return builder.program.arrays[load->array].half.value_or(builder.buffer_of(load->array).type);
}

bool has_factor_of(const PlanBuilder& builder, const LibraryProduct& product, DType half) {
  return any_of(product.operands, [&](ExprId id) { return own_type(builder, builder.program[id]) == half; });
}

/// Whether the factors may be rounded to the precision of this half type.
bool may_round(const PlanBuilder& builder, const LibraryProduct& product, std::size_t origin, DType half) {
  const Program& program = builder.program;
  return builder.is_gpu() && program[product.sum].type == DType::float32 && has_factor_of(builder, product, half) &&
         ends_in_half(program, program.statements[origin].array);
}

}  // namespace

std::vector<IndexId> LibraryProduct::indices_of(std::size_t matrix) const {
  std::vector<IndexId> indices = axes.batch;
  for (const auto* axis : axes_of(matrix)) indices.insert(indices.end(), axis->begin(), axis->end());
  return indices;
}

std::optional<LibraryProduct> find_library_product(PlanBuilder& builder, ExprId reduction,
                                                   std::vector<IndexId> outputs) {
  Program& program = builder.program;
  const Expr& sum = program[reduction];
  const Reduce& reduce = *sum.as<Reduce>();
  std::erase_if(outputs, [&](IndexId index) { return !contains(sum.free, index); });
  if (builder.request.options.deterministic || reduce.reducer != Reducer::sum || !is_inexact(sum.type) ||
      outputs.size() < 2 || !program.exprs.is_true(sum.operands[1]) ||
      !suits_skeleton(builder, sum, builder.tuning.reduce_items) || !can_store(builder, outputs) ||
      !is_harmless(builder, reduction))
    return std::nullopt;
  const std::vector<ExprId> factors = factors_of(program, sum.operands[0]);
  const auto axes = find_contraction_axes(builder, factors, outputs, reduce.indices);
  if (!axes) return std::nullopt;

  std::array<std::vector<ExprId>, 2> own;
  for (const ExprId id : factors) own[depends_on(program[id], axes->columns) ? 1 : 0].push_back(id);
  const LibraryProduct product{
      reduction, *axes, {product_of(program.exprs, own[0]), product_of(program.exprs, own[1])}};
  const auto count = [&](const std::vector<IndexId>& indices) { return points_of(builder, indices); };
  const std::int64_t rows = count(axes->rows);
  const std::int64_t columns = count(axes->columns);
  const std::int64_t work =
      saturating_product(std::array{rows, columns, count(axes->depth), builder.is_gpu() ? count(axes->batch) : 1});
  const bool pays = std::min(rows, columns) >= builder.tuning.reduce_items && work >= builder.tuning.library_work &&
                    std::max({rows, columns, count(axes->depth), count(axes->batch)}) >> 31 == 0 &&
                    can_lay_out(builder, product, 0) && can_lay_out(builder, product, 1) &&
                    !is_faster_in_tiles(builder, reduction, *axes) && builder.request.target.has_blas();
  return pays ? std::optional(product) : std::nullopt;
}

std::optional<LibraryProduct> find_whole_product(PlanBuilder& builder, const Statement& statement,
                                                 const std::vector<IndexId>& outputs) {
  const Program& program = builder.program;
  const Expr& value = program[statement.value];
  const auto is_target = [&](ExprId id) {
    const auto* const load = program[id].as<Load>();
    return load && load->array == statement.array && program[id].operands == statement.subscripts;
  };
  const bool accumulates =
      value.is(Op::add) && any_of(value.operands, is_target) && builder.buffer_of(statement.array).type == value.type;
  const ExprId sum = accumulates           ? value.operands[is_target(value.operands[0]) ? 1 : 0]
                     : value.as<Convert>() ? value.operands[0]
                                           : statement.value;
  const auto is_spanned = [&](const Loop& loop) {
    return contains(program[sum].free, loop.index) || builder.count(loop.index) == 1;
  };
  Statement without_target = statement;
  without_target.value = sum;
  if (!program[sum].as<Reduce>() || !all_of(statement.loops, is_spanned) ||
      reads(program, without_target, statement.array))
    return std::nullopt;
  auto product = find_library_product(builder, sum, outputs);
  if (product) product->accumulates = accumulates;
  return product;
}

std::optional<LibraryProduct> find_masked_product(PlanBuilder& builder, ExprId reduction,
                                                  const std::vector<IndexId>& outputs) {
  Program& program = builder.program;
  const Expr& sum = program[reduction];
  const ExprId filter = sum.operands[1];
  if (program.exprs.is_true(filter) || kind_of(sum.type) != Kind::real || !is_fold(sum.as<Reduce>()->reducer) ||
      !is_harmless(builder, reduction))
    return std::nullopt;
  const auto sum_of = [&](ExprId item) { return make_reduce(program, *sum.as<Reduce>(), item, program.always); };
  const auto unmasked = find_library_product(builder, sum_of(sum.operands[0]), outputs);
  for (std::size_t k = 0; unmasked && k < 2; ++k) {
    const ExprId other = unmasked->operands[1 - k];
    const ExprId masked = builder.terms.only_if(filter, unmasked->operands[k]);
    // Tiles need no memory for a factor that is not yet a whole matrix.
    const auto is_matrix = [&](ExprId id) {
      return all_of(unmasked->indices_of(k),
                    [&](IndexId index) { return contains(program[id].free, index) || builder.count(index) == 1; });
    };
    if (!depends_on(program[filter], k == 0 ? unmasked->axes.columns : unmasked->axes.rows) &&
        any_of(reads_under(program, {masked}), is_matrix) && builder.terms.safe(other) == other)
      return find_library_product(builder, sum_of(program.exprs.apply(Op::multiply, masked, other)), outputs);
  }
  return std::nullopt;
}

DType factor_type(const PlanBuilder& builder, const LibraryProduct& product, std::size_t origin) {
  const Program& program = builder.program;
  const DType whole = program[product.sum].type;
  if (!builder.is_gpu() || whole != DType::float32) return whole;
  const DType first = own_type(builder, program[product.operands[0]]);
  const auto is_exact = [&](ExprId id) {
    const auto* const load = program[id].as<Load>();
    return own_type(builder, program[id]) == first && !(load && program.arrays[load->array].half);
  };
  if (all_of(product.operands, is_exact)) return first;
  return may_round(builder, product, origin, DType::bfloat16) ? DType::bfloat16 : whole;
}

bool takes_tf32(const PlanBuilder& builder, const LibraryProduct& product, std::size_t origin) {
  return (builder.is_gpu() && builder.request.options.tf32) || may_round(builder, product, origin, DType::float16);
}

}  // namespace ricci
