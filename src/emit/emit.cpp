#include "emit/emit.hpp"

#include <set>

#include "emit/function_printer.hpp"
#include "emit/headers.hpp"
#include "ir/mistake.hpp"
#include "ir/table.hpp"

namespace ricci {
namespace {

/// Appends an embedded header, with those that it includes in their places, each once.
void include(std::string& source, std::string_view path, std::set<std::string_view>& included) {
  constexpr std::string_view directive = "#include \"";
  const auto headers = kernel_headers();
  const auto header =
      std::find_if(headers.begin(), headers.end(), [&](const Header& candidate) { return candidate.path == path; });
  RICCI_ASSERT(header != headers.end());
  if (!included.insert(header->path).second) return;
  for (std::string_view rest = header->text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n') + 1);
    rest.remove_prefix(line.size());
    if (line.starts_with(directive)) {
      include(source, line.substr(directive.size(), line.rfind('"') - directive.size()), included);
    } else if (!line.starts_with("#pragma once")) {
      source += line;
    }
  }
}

template <class Test>
bool any_instruction(const Routine& routine, Test test) {
  return any_of(routine.functions, [&](const Function& function) { return any_of(function.body, test); });
}

/// The skeleton's own entry points call it with the body.
std::string entry_points(const Routine& routine, DeviceKind device) {
  std::string text;
  for (const std::string_view entry : {"run", "finish"}) {
    if (entry == "finish" && routine.skeleton != Skeleton::reduce && !routine.shape.guarded) continue;
    const std::string call = concat("ricci::kernel::", name_of(routine.skeleton), "::", entry);
    if (device == DeviceKind::cpu) {
      text += concat("extern \"C\" RICCI_EXPORT void ricci_", entry, "(const void* body, long long task) {\n  ", call,
                     "(ricci::kernel::from_bytes<ricci::kernel::Body>(body), task);\n}\n");
    } else {
      text += concat("RICCI_KERNEL(ricci_", entry, ", ", routine.shape.threads, ", ", call, ")\n");
    }
  }
  return text;
}

std::string constants(const Routine& routine) {
  const Shape& shape = routine.shape;
  std::string text = concat(
      "  using Index = ", shape.narrow ? "i32" : "i64", ";\n  using Value = ", spelled(routine.value_type),
      ";\n  using Item = ", spelled(routine.item_type), ";\n  using Total = ", spelled(routine.total_type), ";\n");
  if (routine.skeleton == Skeleton::reduce)
    text += concat("  using Reducer = reducers::", name_of(routine.reducer), "<Item>;\n");
  text += concat("  static constexpr int outer_rank = ", shape.outer_rank,
                 ", rank = ", shape.outer_rank + shape.inner_rank, ", lane_dim = ", shape.lane_dim,
                 ", lanes = ", shape.lanes, ", packs = ", shape.packs, ", threads = ", shape.threads, ";\n");
  text += concat("  static constexpr bool private_bins = ", shape.private_bins,
                 ", constant_scale = ", shape.constant_scale, ", guarded = ", shape.guarded, ";\n");
  return text + "  using Point = Lanes<Index, rank>;\n";
}

std::string fields(const Routine& routine) {
  std::string text = concat("  ", name_of(routine.skeleton), "::Schedule schedule;\n  i64 extent[rank];\n");
  for (std::size_t k = 0; k < routine.parameters.size(); ++k) {
    const Parameter& parameter = routine.parameters[k];
    text += concat("  alignas(8) ", spelled(parameter.type), parameter.is_pointer ? "* p" : " p", k, ";\n");
  }
  return text;
}

std::string sweep_access(const Routine& routine) {
  const auto access = [&](const Sweep& sweep) {
    const Stride along = sweep.strides[routine.shape.lane_dim];
    return concat("<N, ", along.parameter ? "any_step" : concat(along.value), ", ", sweep.aligned, ">(",
                  address_of(sweep), ", ", spelled(along), ", count");
  };
  std::string members;
  std::string each;
  std::vector<std::string> loads;
  for (std::size_t k = 0; k < routine.sweeps.size(); ++k) {
    const Sweep& sweep = routine.sweeps[k];
    if (!sweep.fetched) continue;
    members += concat("    Pack<", spelled(computed(routine.parameters[sweep.pointer].type)), ", N> s", k, ";\n");
    each += concat(" visit(&Inputs::s", k, ");");
    loads.push_back(concat("read_lanes", access(sweep), ")"));
  }
  std::string text =
      concat("  template <int N>\n  struct Inputs {\n", members,
             "    template <class Visit>\n    RICCI_FN static void each(Visit visit) {", each, " }\n  };\n",
             "  template <int N>\n  RICCI_FN Inputs<N> fetch(const Point& at, int count = N) const {\n    return {",
             join(loads, ",\n            "), "};\n  }\n");
  if (routine.target < 0) return text;
  return concat(text,
                "  template <int N>\n  RICCI_FN void store(const Point& at, const Pack<Value, N>& values, int count = "
                "N) const {\n    write_lanes",
                access(routine.sweeps[routine.target]), ", values);\n  }\n");
}

/// The user's C++, and for each function that is called, an object that can say which arguments it takes.
/// The names are identifiers from that source.
std::string foreign_functions(const Routine& routine) {
  std::string text = concat("#line 1 \"cpp\"\n", routine.cpp, "\n\n#line 1 \"ricci\"\n");
  for (std::size_t k = 0; k < routine.foreign.size(); ++k)
    text += concat("RICCI_FOREIGN(RicciForeign", k, ", ", routine.foreign[k], ")\n");
  return text;
}

}  // namespace

std::string emit(const Routine& routine, DeviceKind device) {
  std::string source;
  std::set<std::string_view> included;
  const auto is_complex = [](const auto& typed) { return kind_of(typed.type) == Kind::complex; };
  const bool cpu = device == DeviceKind::cpu;
  include(source, cpu ? "kernels/cpu/platform.hpp" : "kernels/cuda/platform.cuh", included);
  include(source, "kernels/common/arithmetic.hpp", included);
  if (any_of(routine.parameters, is_complex) || any_instruction(routine, is_complex))
    include(source, "kernels/common/complex.hpp", included);
  if (any_instruction(routine, [](const Instruction& instruction) { return instruction.code == Code::fault; }))
    include(source, "kernels/common/fault.hpp", included);
  include(source, "kernels/common/reducers.hpp", included);
  include(source, concat(cpu ? "kernels/cpu/" : "kernels/cuda/", name_of(routine.skeleton), cpu ? ".hpp" : ".cuh"),
          included);
  if (!routine.foreign.empty()) {
    include(source, "kernels/common/foreign.hpp", included);
    source += foreign_functions(routine);
  }
  source +=
      concat("namespace ricci::kernel {\nstruct Body {\n", constants(routine), fields(routine), sweep_access(routine));
  for (const Function& function : routine.functions) source += print_function(routine, function);
  return concat(source, "};\n}\n", entry_points(routine, device));
}

}  // namespace ricci
