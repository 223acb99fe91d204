#include "lower/assignment.hpp"
#include "graph/contraction_axes.hpp"

namespace ricci {

void add_store(Nest& nest, const Lowering& lowering, const Assignment& assignment) {
  nest.add_store(lowering.place_of(assignment.target.buffer, assignment.target.offset).value());
}

std::vector<IndexId> outputs_by_stride(const Assignment& assignment) {
  std::vector<IndexId> outputs;
  for (const Loop& loop : assignment.statement.loops) outputs.push_back(loop.index);
  return by_stride(std::move(outputs), assignment.target.offset);
}

Stored add_storage(PlanBuilder& builder, DType type, const std::vector<IndexId>& indices) {
  std::vector<std::int64_t> shape;
  for (const IndexId index : indices) shape.push_back(builder.count(index));
  Stored result{builder.add_scratch(type, shape), {}};
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Steps steps = builder.request.sizes.steps(indices[axis]);
    const std::int64_t stride = builder.plan.buffers[result.buffer].strides[axis] * steps.step;
    result.offset.coefficients[indices[axis]] = stride;
    add_wrapping(result.offset.constant, -stride, steps.start);
  }
  return result;
}

}  // namespace ricci
