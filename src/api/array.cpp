#include "api/arguments.hpp"
#include "api/faults.hpp"
#include "ir/memory.hpp"
#include "ir/sizes.hpp"

namespace ricci {

View view(void* data, DType type, const std::vector<Count>& extents, const std::vector<Count>& strides, Device device) {
  if (extents.size() > max_rank)
    throw Error(ErrorKind::value, concat("a view has ", extents.size(), " axes, more than the limit of ", max_rank));
  if (!strides.empty() && strides.size() != extents.size()) {
    throw Error(ErrorKind::value, concat("a view has ", counted(extents.size(), "extent", "extents"), ", but ",
                                         counted(strides.size(), "stride", "strides")));
  }
  View result{data, type, static_cast<int>(extents.size()), {}, {}, device, true};
  std::uint64_t dense = 1;
  for (std::size_t axis = extents.size(); axis-- > 0; dense *= extents[axis].value) {
    result.extents[axis] = extents[axis].value;
    result.strides[axis] = strides.empty() ? static_cast<std::int64_t>(dense) : strides[axis].value;
  }
  return result;
}

std::int64_t Array::size() const { return saturating_product(shape_of(view_)); }

Array copy(const View& source, Device device, Stream stream) {
  Array made;
  reporting("", [&] {
    const Argument argument("the source of the copy", source);
    Runtime& from = runtime_for(device_of({&argument, 1}), {&argument, 1}, false);
    if (!is_empty(source) &&
        !is_same_view(source, dense_view(source.data, source.type, shape_of(source), source.device))) {
      refuse(ErrorKind::value, "only a dense row-major array can be copied", {},
             "make one with a kernel such as B[i,j] = A[i,j]");
    }
    Runtime& to = runtime_for(device, {}, false);
    Runtime& mover = device.kind == DeviceKind::cuda ? to : from;
    const Entered entered(mover);
    const std::size_t bytes = saturating_product(shape_of(source)) * bytes_of(source.type);
    const std::shared_ptr<void> memory = to.allocate(bytes, stream);
    if (bytes > 0) mover.copy(memory.get(), source.data, bytes, stream);
    made = Array(dense_view(memory.get(), source.type, shape_of(source), device), memory);
  });
  return made;
}

}  // namespace ricci
