// Sums of products that go to a BLAS.

#include "plan/pointwise.hpp"
#include "plan/sides.hpp"

namespace ricci {
namespace {

class ProductPlanner {
 public:
  ProductPlanner(Draft& draft, const Assignment& assignment, const Use& use)
      : draft_(draft), program_(draft.program), assignment_(assignment), use_(use), sum_(program_[use.expr]) {}

  bool suits_library() {
    const Reduce& reduce = *sum_.as<Reduce>();
    std::vector<IndexId> outputs = outputs_by_stride(assignment_);
    outputs.insert(outputs.end(), use_.within.begin(), use_.within.end());
    std::erase_if(outputs, [&](IndexId index) { return !contains(sum_.free, index); });
    if (reduce.reducer != Reducer::sum || !is_inexact(sum_.type) || !program_.exprs.is_true(sum_.operands[1]) ||
        !suits_skeleton(draft_, sum_, draft_.tuning.reduce_items) || !can_store(draft_, outputs) ||
        !is_harmless(draft_, use_.expr) || program_.exprs.reads(use_.expr, assignment_.statement.array))
      return false;
    const std::vector<ExprId> factors = factors_of(program_, sum_.operands[0]);
    const auto found = find_sides(draft_, factors, outputs, reduce.indices);
    if (!found) return false;
    sides_ = *found;
    std::array<std::vector<ExprId>, 2> own;
    for (const ExprId id : factors) own[depends_on(program_[id], sides_.columns) ? 1 : 0].push_back(id);
    operands_ = {product_of(program_.exprs, own[0]), product_of(program_.exprs, own[1])};

    const std::int64_t rows = count(sides_.rows);
    const std::int64_t columns = count(sides_.columns);
    const std::int64_t work =
        saturating_product(std::array{rows, columns, count(sides_.depth), draft_.is_gpu() ? count(sides_.batch) : 1});
    return std::min(rows, columns) >= draft_.tuning.reduce_items && work >= draft_.tuning.library_work &&
           std::max({rows, columns, count(sides_.depth), count(sides_.batch)}) >> 31 == 0 && can_lay_out(0) &&
           can_lay_out(1) && draft_.request.target.has_blas();
  }

  /// Returns whether the result has gone straight to the target.
  bool run() {
    const auto first = in_place(0);
    if (first) sides_.depth = by_stride(sides_.depth, first->offset);
    // Halves are multiplied as they are, and added in float32.
    const auto second = in_place(1);
    const auto type_of = [&](const Stored& stored) { return draft_.plan.buffers[stored.buffer].type; };
    const auto narrowest = [&](const std::optional<Stored>& stored, std::size_t matrix) {
      const auto* const load = program_[operands_[matrix]].as<Load>();
      return !stored ? sum_.type
             : load  ? program_.arrays[load->array].half.value_or(type_of(*stored))
                     : type_of(*stored);
    };
    const bool halves = draft_.is_gpu() && narrowest(first, 0) == narrowest(second, 1);
    const DType type = halves ? narrowest(first, 0) : sum_.type;
    std::array<Stored, 3> stored;
    for (std::size_t k = 0; k < 2; ++k) {
      const auto& given = k == 0 ? first : second;
      stored[k] = given && type_of(*given) == type && matrix_of(*given, k)
                      ? *given
                      : store_ahead(draft_, assignment_.statement, operands_[k], type, indices_of(k),
                                    assignment_.speculative || !use_.guards.empty());
    }
    const Expr& value = program_[assignment_.statement.value];
    const DType wanted = type_of(assignment_.target);
    const bool is_all = assignment_.statement.value == use_.expr ||
                        (value.as<Convert>() && value.as<Convert>()->to == wanted && value.operands[0] == use_.expr);
    const bool direct = is_all && (wanted == type || wanted == sum_.type) && matrix_of(assignment_.target, 2) &&
                        count(indices_of(2)) == iterations(draft_, assignment_.statement.loops);
    stored[2] = direct ? assignment_.target : add_storage(draft_, sum_.type, indices_of(2));
    add_step(stored);
    if (!direct) draft_.hoisted[use_.expr] = stored[2];
    return direct;
  }

 private:
  [[nodiscard]] std::int64_t count(const std::vector<IndexId>& indices) const {
    return fixed_count(draft_, indices).value();
  }

  /// The rows and the columns of A, B or C.
  [[nodiscard]] std::array<const std::vector<IndexId>*, 2> axes_of(std::size_t matrix) const {
    return {matrix == 1 ? &sides_.depth : &sides_.rows, matrix == 0 ? &sides_.depth : &sides_.columns};
  }

  [[nodiscard]] std::vector<IndexId> indices_of(std::size_t matrix) const {
    std::vector<IndexId> indices = sides_.batch;
    for (const auto* axis : axes_of(matrix)) indices.insert(indices.end(), axis->begin(), axis->end());
    return indices;
  }

  /// A sliding window would be copied many times over. Tiles read it where it is.
  [[nodiscard]] bool can_lay_out(std::size_t matrix) const {
    const std::vector<IndexId> indices = indices_of(matrix);
    return can_store(draft_, indices) && !program_.exprs.any_under(operands_[matrix], [&](const Expr& expr) {
      return expr.as<Load>() && any_of(expr.operands, [&](ExprId id) {
               return std::count_if(indices.begin(), indices.end(),
                                    [&](IndexId index) { return contains(program_[id].free, index); }) > 1;
             });
    });
  }

  std::optional<Stored> in_place(std::size_t matrix) {
    const Expr& operand = program_[operands_[matrix]];
    if (draft_.hoisted.contains(operands_[matrix])) return draft_.hoisted[operands_[matrix]];
    if (!operand.as<Load>()) return std::nullopt;
    const BufferId buffer = draft_.buffers[operand.as<Load>()->array];
    const auto offset = draft_.offset_of(buffer, operand.operands);
    return offset ? std::optional(Stored{buffer, *offset}) : std::nullopt;
  }

  /// The stride of the indices as one axis, if they are one.
  [[nodiscard]] std::optional<std::int64_t> stride_of(const Stored& stored, const std::vector<IndexId>& indices) const {
    std::optional<std::int64_t> stride;
    for (const IndexId index : indices) {
      const Steps steps = draft_.request.sizes.steps(index);
      if (steps.count == 1) continue;
      const auto found = stored.offset.coefficients.find(index);
      const std::int64_t own = found == stored.offset.coefficients.end() ? 0 : found->second * steps.step;
      if (own <= 0 || (stride && *stride != own * steps.count)) return std::nullopt;
      stride = own;
    }
    return stride.value_or(0);
  }

  [[nodiscard]] std::optional<MatrixProduct::Matrix> matrix_of(const Stored& stored, std::size_t matrix) const {
    const Buffer& buffer = draft_.plan.buffers[stored.buffer];
    // cuBLAS refuses complex numbers that are aligned only to their parts.
    if (draft_.is_gpu() && buffer.misalignment % bytes_of(buffer.type) != 0) return std::nullopt;
    const auto [rows, columns] = axes_of(matrix);
    const auto down = stride_of(stored, *rows);
    const auto across = stride_of(stored, *columns);
    const auto batch = stride_of(stored, sides_.batch);
    if (!down || !across || !batch) return std::nullopt;
    const bool transposed = across != 1;
    const std::int64_t leading = transposed ? *across : *down;
    if ((transposed && down != 1) || leading < count(transposed ? *rows : *columns) || leading >> 31 != 0)
      return std::nullopt;
    return MatrixProduct::Matrix{buffer.type, transposed, leading, *batch};
  }

  [[nodiscard]] Word first_element(const Stored& stored) const {
    const std::int64_t bytes = bytes_of(draft_.plan.buffers[stored.buffer].type);
    Word word = Word::address(stored.buffer);
    word.value = stored.offset.constant;
    for (const auto& [index, coefficient] : stored.offset.coefficients) {
      const bool stepped = draft_.stepping && draft_.stepping->index == index;
      const Steps steps = stepped ? draft_.stepping->steps : draft_.request.sizes.steps(index);
      add_wrapping(word.value, coefficient, steps.start);
      if (stepped && steps.count > 1) word.per_step = coefficient * steps.step * bytes;
    }
    word.value *= bytes;
    return word;
  }

  void add_step(const std::array<Stored, 3>& stored) {
    Multiply step{{{},
                   count(sides_.rows),
                   count(sides_.columns),
                   count(sides_.depth),
                   count(sides_.batch),
                   draft_.request.options.tf32},
                  {},
                  draft_.statement};
    MatrixProduct& product = step.product;
    for (std::size_t k = 0; k < stored.size(); ++k) {
      product.matrices[k] = matrix_of(stored[k], k).value();
      step.words[k] = first_element(stored[k]);
    }
    if (product.matrices[2].transposed) {
      for (MatrixProduct::Matrix& matrix : product.matrices) matrix.transposed = !matrix.transposed;
      std::swap(product.matrices[0], product.matrices[1]);
      std::swap(step.words[0], step.words[1]);
      std::swap(product.rows, product.columns);
    }
    if (draft_.is_gpu())
      step.words[3] = Word::address(draft_.add_scratch(DType::uint8, {MatrixProduct::gpu_workspace_bytes}));
    draft_.plan.steps.emplace_back(step);
  }

  Draft& draft_;
  Program& program_;
  const Assignment& assignment_;
  const Use& use_;
  const Expr& sum_;
  Sides sides_;
  std::array<ExprId, 2> operands_{};
};

}  // namespace

bool plan_products(Draft& draft, const Assignment& assignment) {
  if (draft.request.options.deterministic) return false;
  bool is_planned = false;
  offer_reductions(draft.program, assignment.statement, [&](const Use& use) {
    if (is_planned || draft.hoisted.contains(use.expr)) return true;
    ProductPlanner planner(draft, assignment, use);
    if (!planner.suits_library()) return false;
    is_planned = planner.run();
    return true;
  });
  return is_planned;
}

}  // namespace ricci
