#include "api/arguments.hpp"

#include "ir/memory.hpp"

namespace ricci {
namespace {

std::string to_string(Device device) {
  return device.kind == DeviceKind::cpu ? "the CPU" : concat("cuda:", device.ordinal);
}
std::string to_string(std::span<const std::int64_t> shape) { return concat("(", join(shape, ", "), ")"); }

void check_view(std::string_view name, const View& view) {
  const auto fail = [&](std::string_view what) { refuse(ErrorKind::value, concat(name, what), {}); };
  if (view.rank < 0 || view.rank > max_rank)
    fail(concat(" has ", view.rank, " axes, more than the limit of ", max_rank));
  if (static_cast<int>(view.type) >= dtype_count) fail(" has an unknown element type");
  double reach = 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.extents[axis] < 0) fail(" has a negative extent");
    reach += std::abs(static_cast<double>(view.strides[axis])) * static_cast<double>(view.extents[axis] - 1);
  }
  if (is_empty(view)) return;
  if (reach > 0x1p52) fail(" has strides that reach beyond any memory");
  if (view.data == nullptr) fail(" has elements, but no memory");
  if (reinterpret_cast<std::uintptr_t>(view.data) % bytes_of(component_of(view.type)) != 0)
    fail(" is not aligned to its element type; pass a copy");
}

/// Where the program first assigns to an argument.
std::vector<Span> assignment_to(const Program& program, std::size_t argument) {
  for (const Statement& statement : program.statements) {
    if (program.arrays[statement.array].argument == argument) return {statement.target_span};
  }
  return {};
}

}  // namespace

const View* view_in(const Argument& argument) { return std::get_if<View>(&argument.value); }

Device device_of(std::span<const Argument> arguments) {
  const Argument* first = nullptr;
  for (const Argument& argument : arguments) {
    const View* const view = view_in(argument);
    if (view == nullptr) continue;
    check_view(argument.name, *view);
    if (first == nullptr) first = &argument;
    if (view->device == view_in(*first)->device) continue;
    refuse(ErrorKind::type, "the arrays are on different devices", {},
           concat(first->name, " is on ", to_string(view_in(*first)->device), ", but ", argument.name, " is on ",
                  to_string(view->device), "\nmove one of them; a single number can be passed as a host scalar"));
  }
  return first != nullptr ? view_in(*first)->device : cpu();
}

Runtime& runtime_for(Device device, std::span<const Argument> arguments, bool trusted) {
  if (device.kind == DeviceKind::cpu) return cpu_runtime();
  if (trusted) return cuda_runtime(device.ordinal);
  Runtime* found = nullptr;
  for (const Argument& argument : arguments) {
    const View* const view = view_in(argument);
    Runtime* const owner = view != nullptr && !is_empty(*view) ? cuda_runtime_owning(*view, argument.name) : nullptr;
    if (owner != nullptr && found != nullptr && owner != found) {
      refuse(ErrorKind::type, concat(argument.name, " belongs to another CUDA context than the arrays before it"), {},
             "allocate them all in one context");
    }
    if (owner != nullptr) found = owner;
  }
  return found != nullptr ? *found : current_cuda_runtime(device.ordinal);
}

std::vector<std::size_t> written_arguments(const Program& program, std::size_t out_count) {
  std::vector<std::size_t> written;
  for (const ArrayId id : program.arrays.ids()) {
    if (const auto argument = program.arrays[id].argument; argument && program.is_written(id))
      written.push_back(*argument);
  }
  for (std::size_t k = 0; k < out_count; ++k) written.push_back(program.arguments.size() + k);
  return written;
}

void check_targets(const Program& program, std::span<const Argument> arguments,
                   const Table<ArrayId, std::vector<std::int64_t>>& shapes) {
  const std::size_t named = program.arguments.size();
  const std::span<const Argument> outs = arguments.subspan(named);
  if (!outs.empty() && outs.size() != program.results.size()) {
    refuse(
        ErrorKind::type,
        concat("the program has ", counted(program.results.size(), "result", "results"), ", but out has ", outs.size()),
        {});
  }
  for (std::size_t k = 0; k < outs.size(); ++k) {
    const View* const out = view_in(outs[k]);
    const ArrayInfo& result = program.arrays[program.results[k]];
    const std::vector<std::int64_t>& shape = shapes[program.results[k]];
    if (out == nullptr) refuse(ErrorKind::type, "out must be an array", {});
    if (!std::equal(shape.begin(), shape.end(), shape_of(*out).begin(), shape_of(*out).end())) {
      refuse(ErrorKind::value,
             concat("out has the shape ", to_string(shape_of(*out)), ", but ", result.name, " has the shape ",
                    to_string(shape)),
             {});
    }
    if (kind_of(result.type) > kind_of(out->type)) {
      refuse(ErrorKind::type,
             concat(result.name, " is ", name_of(result.type), ", which cannot be stored in an out of ",
                    name_of(out->type)),
             {}, "pass an array that can hold it, or cast in the program");
    }
  }

  const std::vector<std::size_t> written = written_arguments(program, outs.size());
  for (const std::size_t position : written) {
    const std::string_view name = arguments[position].name;
    const View& view = *view_in(arguments[position]);
    if (!view.writable)
      refuse(ErrorKind::value, concat(name, " is written, but is read-only"), assignment_to(program, position),
             "pass an array that can be written, or update a copy that the program makes");
    if (overlaps_itself(view)) {
      refuse(ErrorKind::value, concat(name, " is written, but some of its elements share memory"),
             assignment_to(program, position), "pass a copy, not a broadcast or overlapping view");
    }
    for (std::size_t other = 0; program.is_python && other < named; ++other) {
      const View* const own = view_in(arguments[other]);
      if (other == position || own == nullptr || !overlap(view, *own)) continue;
      refuse(ErrorKind::value, concat(name, " is written, and shares memory with ", arguments[other].name),
             assignment_to(program, position), "pass a copy of one");
    }
    for (const std::size_t other : written) {
      if (other >= position || !overlap(view, *view_in(arguments[other]))) continue;
      const bool is_own_out = position >= named && program.arrays[program.results[position - named]].argument == other;
      if (is_own_out && is_same_view(view, *view_in(arguments[other]))) continue;
      refuse(ErrorKind::value, concat(arguments[other].name, " and ", name, " are both written, and share memory"),
             assignment_to(program, other), "give each target memory of its own");
    }
  }
}

}  // namespace ricci
