// Sums of products that go to a BLAS.

#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "schedule/contraction/contraction.hpp"

namespace ricci {
namespace {

class ProductPlanner {
 public:
  ProductPlanner(PlanBuilder& builder, const Assignment& assignment)
      : builder_(builder),
        program_(builder.program),
        assignment_(assignment),
        product_(assignment.shape.product.value()),
        sum_(program_[product_.sum]) {}

  void run(const PlanPart& plan_part) {
    const auto first = in_place(0);
    if (first) axes_.depth = by_stride(axes_.depth, first->offset);
    const auto second = in_place(1);
    const auto type_of = [&](const Stored& stored) { return builder_.plan.buffers[stored.buffer].type; };
    const DType type = factor_type(builder_, product_, assignment_.statements[0].origin);
    std::array<Stored, 3> stored;
    for (std::size_t k = 0; k < 2; ++k) {
      const auto& given = k == 0 ? first : second;
      if (given && type_of(*given) == type && matrix_of(*given, k)) {
        stored[k] = *given;
        continue;
      }
      const Statement part = dense_matrix(k, type, product_.operands[k]);
      plan_part(part, "lay a factor out as a matrix");
      stored[k] = where(part);
    }

    const Stored& target = assignment_.targets[0];
    const Expr& value = program_[assignment_.statements[0].value];
    const bool is_all = !value.as<Convert>() || value.as<Convert>()->to == type_of(target);
    // A block's steps may go to two buffers in turn.
    const bool has_total = !product_.accumulates || target.buffer == builder_.buffers[assignment_.statements[0].array];
    if (is_all && has_total && (type_of(target) == type || type_of(target) == sum_.type) && matrix_of(target, 2)) {
      stored[2] = target;
      return add_step(stored, product_.accumulates);
    }
    const Statement result = dense_matrix(2, sum_.type, product_.sum);
    stored[2] = where(result);
    add_step(stored, false);
    Statement rest = assignment_.statements[0];
    replacing(program_, {{product_.sum, builder_.terms.load(result.array, result.subscripts)}})(rest);
    plan_part(rest, assignment_.purpose);
  }

 private:
  [[nodiscard]] std::int64_t count(const std::vector<IndexId>& indices) const { return points_of(builder_, indices); }

  /// A statement that gives a matrix in scratch memory its elements.
  Statement dense_matrix(std::size_t matrix, DType type, ExprId element) {
    Statement made = builder_.store_ahead(assignment_.statements[0], element, product_.indices_of(matrix), type);
    builder_.verify(made, "products");
    return made;
  }

  [[nodiscard]] Stored where(const Statement& statement) const {
    const BufferId buffer = builder_.buffers[statement.array];
    return {buffer, builder_.offset_of(buffer, statement.subscripts).value()};
  }

  std::optional<Stored> in_place(std::size_t matrix) {
    const Expr& operand = program_[product_.operands[matrix]];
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
    const auto [rows, columns] = product_.axes_of(matrix);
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
      const auto stepped = builder_.stepped(index);
      const Steps steps = stepped ? stepped->steps : builder_.request.sizes.steps(index);
      add_wrapping(word.value, coefficient, steps.start);
      if (stepped && steps.count > 1) word.per_step[stepped->level] = coefficient * steps.step * bytes;
    }
    word.value *= bytes;
    return word;
  }

  void add_step(const std::array<Stored, 3>& stored, bool accumulates) {
    Multiply step{{{},
                   count(axes_.rows),
                   count(axes_.columns),
                   count(axes_.depth),
                   count(axes_.batch),
                   takes_tf32(builder_, product_, assignment_.statements[0].origin),
                   accumulates},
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
  LibraryProduct product_;
  const Expr& sum_;
  ContractionAxes& axes_ = product_.axes;
};

}  // namespace

void plan_product(PlanBuilder& builder, const Assignment& assignment, const PlanPart& plan_part) {
  ProductPlanner(builder, assignment).run(plan_part);
}

}  // namespace ricci
