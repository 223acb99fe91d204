// Sums of products that go to a BLAS.

#include "graph/contraction_axes.hpp"
#include "graph/reductions.hpp"
#include "schedule/contraction/contraction.hpp"

namespace ricci {
namespace {

class ProductPlanner {
 public:
  ProductPlanner(PlanBuilder& builder, const Assignment& assignment, const Use& use)
      : builder_(builder), program_(builder.program), assignment_(assignment), use_(use), sum_(program_[use.expr]) {}

  bool suits_library() {
    const Reduce& reduce = *sum_.as<Reduce>();
    std::vector<IndexId> outputs = outputs_by_stride(assignment_);
    outputs.insert(outputs.end(), use_.within.begin(), use_.within.end());
    std::erase_if(outputs, [&](IndexId index) { return !contains(sum_.free, index); });
    if (reduce.reducer != Reducer::sum || !is_inexact(sum_.type) || !program_.exprs.is_true(sum_.operands[1]) ||
        !suits_skeleton(builder_, sum_, builder_.tuning.reduce_items) || !can_store(builder_, outputs) ||
        !is_harmless(builder_, use_.expr) || program_.exprs.reads(use_.expr, assignment_.statement.array))
      return false;
    const std::vector<ExprId> factors = factors_of(program_, sum_.operands[0]);
    const auto found = find_contraction_axes(builder_, factors, outputs, reduce.indices);
    if (!found) return false;
    axes_ = *found;
    std::array<std::vector<ExprId>, 2> own;
    for (const ExprId id : factors) own[depends_on(program_[id], axes_.columns) ? 1 : 0].push_back(id);
    operands_ = {product_of(program_.exprs, own[0]), product_of(program_.exprs, own[1])};

    const std::int64_t rows = count(axes_.rows);
    const std::int64_t columns = count(axes_.columns);
    const std::int64_t work =
        saturating_product(std::array{rows, columns, count(axes_.depth), builder_.is_gpu() ? count(axes_.batch) : 1});
    return std::min(rows, columns) >= builder_.tuning.reduce_items && work >= builder_.tuning.library_work &&
           std::max({rows, columns, count(axes_.depth), count(axes_.batch)}) >> 31 == 0 && can_lay_out(0) &&
           can_lay_out(1) && builder_.request.target.has_blas();
  }

  /// Returns whether the result has gone straight to the target.
  bool run(const Ahead& ahead) {
    const auto first = in_place(0);
    if (first) axes_.depth = by_stride(axes_.depth, first->offset);
    // Halves are multiplied as they are, and added in float32.
    const auto second = in_place(1);
    const auto type_of = [&](const Stored& stored) { return builder_.plan.buffers[stored.buffer].type; };
    const auto narrowest = [&](const std::optional<Stored>& stored, std::size_t matrix) {
      const auto* const load = program_[operands_[matrix]].as<Load>();
      return !stored ? sum_.type
             : load  ? program_.arrays[load->array].half.value_or(type_of(*stored))
                     : type_of(*stored);
    };
    const bool halves = builder_.is_gpu() && narrowest(first, 0) == narrowest(second, 1);
    const DType type = halves ? narrowest(first, 0) : sum_.type;
    std::array<Stored, 3> stored;
    for (std::size_t k = 0; k < 2; ++k) {
      const auto& given = k == 0 ? first : second;
      stored[k] = given && type_of(*given) == type && matrix_of(*given, k)
                      ? *given
                      : ahead.store(operands_[k], type, indices_of(k), assignment_.speculative || !use_.guards.empty());
    }
    const Expr& value = program_[assignment_.statement.value];
    const DType wanted = type_of(assignment_.target);
    const bool is_all = assignment_.statement.value == use_.expr ||
                        (value.as<Convert>() && value.as<Convert>()->to == wanted && value.operands[0] == use_.expr);
    const bool direct = is_all && (wanted == type || wanted == sum_.type) && matrix_of(assignment_.target, 2) &&
                        count(indices_of(2)) == iterations(builder_, assignment_.statement.loops);
    stored[2] = direct ? assignment_.target : add_storage(builder_, sum_.type, indices_of(2));
    add_step(stored);
    if (!direct) builder_.hoisted[use_.expr] = stored[2];
    return direct;
  }

 private:
  [[nodiscard]] std::int64_t count(const std::vector<IndexId>& indices) const {
    return fixed_count(builder_, indices).value();
  }

  /// The rows and the columns of A, B or C.
  [[nodiscard]] std::array<const std::vector<IndexId>*, 2> axes_of(std::size_t matrix) const {
    return {matrix == 1 ? &axes_.depth : &axes_.rows, matrix == 0 ? &axes_.depth : &axes_.columns};
  }

  [[nodiscard]] std::vector<IndexId> indices_of(std::size_t matrix) const {
    std::vector<IndexId> indices = axes_.batch;
    for (const auto* axis : axes_of(matrix)) indices.insert(indices.end(), axis->begin(), axis->end());
    return indices;
  }

  /// A sliding window would be copied many times over. Tiles read it where it is.
  [[nodiscard]] bool can_lay_out(std::size_t matrix) const {
    const std::vector<IndexId> indices = indices_of(matrix);
    return can_store(builder_, indices) && !program_.exprs.any_under(operands_[matrix], [&](const Expr& expr) {
      return expr.as<Load>() && any_of(expr.operands, [&](ExprId id) {
               return std::count_if(indices.begin(), indices.end(),
                                    [&](IndexId index) { return contains(program_[id].free, index); }) > 1;
             });
    });
  }

  std::optional<Stored> in_place(std::size_t matrix) {
    const Expr& operand = program_[operands_[matrix]];
    if (builder_.hoisted.contains(operands_[matrix])) return builder_.hoisted[operands_[matrix]];
    if (!operand.as<Load>()) return std::nullopt;
    const BufferId buffer = builder_.buffers[operand.as<Load>()->array];
    const auto offset = builder_.offset_of(buffer, operand.operands);
    return offset ? std::optional(Stored{buffer, *offset}) : std::nullopt;
  }

  /// The stride of the indices as one axis, if they are one.
  [[nodiscard]] std::optional<std::int64_t> stride_of(const Stored& stored, const std::vector<IndexId>& indices) const {
    std::optional<std::int64_t> stride;
    for (const IndexId index : indices) {
      const Steps steps = builder_.request.sizes.steps(index);
      if (steps.count == 1) continue;
      const auto found = stored.offset.coefficients.find(index);
      const std::int64_t own = found == stored.offset.coefficients.end() ? 0 : found->second * steps.step;
      if (own <= 0 || (stride && *stride != own * steps.count)) return std::nullopt;
      stride = own;
    }
    return stride.value_or(0);
  }

  [[nodiscard]] std::optional<MatrixProduct::Matrix> matrix_of(const Stored& stored, std::size_t matrix) const {
    const Buffer& buffer = builder_.plan.buffers[stored.buffer];
    // cuBLAS refuses complex numbers that are aligned only to their parts.
    if (builder_.is_gpu() && buffer.misalignment % bytes_of(buffer.type) != 0) return std::nullopt;
    const auto [rows, columns] = axes_of(matrix);
    const auto down = stride_of(stored, *rows);
    const auto across = stride_of(stored, *columns);
    const auto batch = stride_of(stored, axes_.batch);
    if (!down || !across || !batch) return std::nullopt;
    const bool transposed = across != 1;
    const std::int64_t leading = transposed ? *across : *down;
    if ((transposed && down != 1) || leading < count(transposed ? *rows : *columns) || leading >> 31 != 0)
      return std::nullopt;
    return MatrixProduct::Matrix{buffer.type, transposed, leading, *batch};
  }

  [[nodiscard]] KernelArgument first_element(const Stored& stored) const {
    const std::int64_t bytes = bytes_of(builder_.plan.buffers[stored.buffer].type);
    KernelArgument word = KernelArgument::address(stored.buffer);
    word.value = stored.offset.constant;
    for (const auto& [index, coefficient] : stored.offset.coefficients) {
      const bool stepped = builder_.stepping && builder_.stepping->index == index;
      const Steps steps = stepped ? builder_.stepping->steps : builder_.request.sizes.steps(index);
      add_wrapping(word.value, coefficient, steps.start);
      if (stepped && steps.count > 1) word.per_step = coefficient * steps.step * bytes;
    }
    word.value *= bytes;
    return word;
  }

  void add_step(const std::array<Stored, 3>& stored) {
    Multiply step{{{},
                   count(axes_.rows),
                   count(axes_.columns),
                   count(axes_.depth),
                   count(axes_.batch),
                   builder_.request.options.tf32},
                  {},
                  builder_.statement};
    MatrixProduct& product = step.product;
    for (std::size_t k = 0; k < stored.size(); ++k) {
      product.matrices[k] = matrix_of(stored[k], k).value();
      step.arguments[k] = first_element(stored[k]);
    }
    if (product.matrices[2].transposed) {
      for (MatrixProduct::Matrix& matrix : product.matrices) matrix.transposed = !matrix.transposed;
      std::swap(product.matrices[0], product.matrices[1]);
      std::swap(step.arguments[0], step.arguments[1]);
      std::swap(product.rows, product.columns);
    }
    if (builder_.is_gpu())
      step.arguments[3] =
          KernelArgument::address(builder_.add_scratch(DType::uint8, {MatrixProduct::gpu_workspace_bytes}));
    builder_.plan.commands.emplace_back(step);
  }

  PlanBuilder& builder_;
  Program& program_;
  const Assignment& assignment_;
  const Use& use_;
  const Expr& sum_;
  ContractionAxes axes_;
  std::array<ExprId, 2> operands_{};
};

}  // namespace

bool plan_products(PlanBuilder& builder, const Assignment& assignment, const Ahead& ahead) {
  if (builder.request.options.deterministic) return false;
  bool is_planned = false;
  offer_reductions(builder.program, assignment.statement, [&](const Use& use) {
    if (is_planned || builder.hoisted.contains(use.expr)) return true;
    ProductPlanner planner(builder, assignment, use);
    if (!planner.suits_library()) return false;
    is_planned = planner.run(ahead);
    return true;
  });
  return is_planned;
}

}  // namespace ricci
