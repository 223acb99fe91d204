#include "schedule/pointwise/copies.hpp"
#include "schedule/pointwise/schedule.hpp"

namespace ricci {

void copy_buffer(PlanBuilder& builder, BufferId from, BufferId to, std::string_view purpose, bool keeps_nans) {
  const Buffer target = builder.plan.buffers[to];
  if (contains(target.shape, 0)) return;
  Nest nest(builder.request, builder.plan);
  for (const std::int64_t extent : target.shape) nest.add_axis(extent, false);
  const auto everywhere = [&](BufferId id) {
    Place place{id, 0, builder.plan.buffers[id].strides};
    for (std::size_t axis = 0; axis < target.shape.size(); ++axis)
      place.strides[axis] *= target.shape[axis] > 1 ? 1 : 0;
    return place;
  };
  nest.add_store(everywhere(to), keeps_nans);
  nest.begin(Role::value, computed(target.type));
  nest.emit(Code::result, computed(target.type),
            {nest.convert(nest.read(nest.add_access(everywhere(from))), computed(target.type))});
  schedule_map(builder, nest, purpose);
}

BufferId snapshot(PlanBuilder& builder, BufferId buffer, DType type, std::string_view purpose) {
  const BufferId scratch = builder.add_scratch(type, builder.plan.buffers[buffer].shape);
  copy_buffer(builder, buffer, scratch, purpose);
  return scratch;
}

}  // namespace ricci
