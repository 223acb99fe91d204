#include "emit/body_printer.hpp"

#include "emit/function_printer.hpp"
#include "ir/text.hpp"

namespace ricci {
namespace {

bool is_recurrence(const Routine& routine) {
  return routine.skeleton == Skeleton::scan || routine.skeleton == Skeleton::chain;
}

std::string constants(const Routine& routine) {
  const Shape& shape = routine.shape;
  std::string text = concat(
      "  using Index = ", shape.narrow ? "i32" : "i64", ";\n  using Value = ", spelled(routine.value_type),
      ";\n  using Item = ", spelled(routine.item_type), ";\n  using Total = ", spelled(routine.total_type), ";\n");
  if (!routine.reducer.empty())
    text += concat("  template <class T>\n  using Fold = reducers::", routine.reducer,
                   "<T>;\n  using Reducer = Fold<Item>;\n");
  text += concat("  static constexpr int outer_rank = ", shape.outer_rank,
                 ", rank = ", shape.outer_rank + shape.inner_rank, ", lane_dim = ", shape.lane_dim,
                 ", lanes = ", shape.lanes, ", packs = ", shape.packs, ", threads = ", shape.threads, ";\n");
  const Binning& binning = routine.binning;
  text += concat("  using Key = ", spelled(binning.key), ";\n  static constexpr bool keyed = ", binning.keyed,
                 ", exact = ", binning.exact, ";\n  static constexpr int bundle = ", shape.bundle, ";\n");
  return text + "  using Point = Lanes<Index, rank>;\n";
}

std::string fields(const Routine& routine) {
  std::string text = concat("  ", name_of(routine.skeleton), "::Schedule schedule;\n  i64 extent[rank];\n");
  for (std::size_t k = 0; k < routine.parameters.size(); ++k) {
    const Parameter& parameter = routine.parameters[k];
    text += concat("  alignas(8) ", spelled(parameter.type), parameter.is_pointer ? "* p" : " p", k, ";\n");
  }
  return text + "  Gate gate;\n";
}

std::string lane_step(const Routine& routine, const Sweep& sweep) {
  const Stride along = sweep.strides[routine.shape.lane_dim];
  return along.parameter ? "any_step" : concat(along.value);
}

/// A struct with lanes of each chosen sweep.
std::string packs(const Routine& routine, std::string_view name, bool Sweep::*chosen) {
  std::string text = concat("  template <int N>\n  struct ", name, " {\n");
  for (std::size_t k = 0; k < routine.sweeps.size(); ++k) {
    const Sweep& sweep = routine.sweeps[k];
    if (sweep.*chosen)
      text += concat("    Pack<", spelled(computed(routine.parameters[sweep.pointer].type)), ", N> s", k, ";\n");
  }
  return text + "  };\n";
}

std::string sweep_access(const Routine& routine) {
  const auto access = [&](const Sweep& sweep) {
    return concat("<N, ", lane_step(routine, sweep), ", ", sweep.aligned, ">(", address_of(sweep), ", ",
                  spelled(sweep.strides[routine.shape.lane_dim]), ", count");
  };
  std::vector<std::string> loads;
  std::vector<std::string> moving_loads;
  std::string prefetches;
  for (std::size_t k = 0; k < routine.sweeps.size(); ++k) {
    const Sweep& sweep = routine.sweeps[k];
    if (!sweep.fetched) continue;
    loads.push_back(concat("read_lanes", access(sweep), ")"));
    if (lane_step(routine, sweep) != "0") prefetches += concat(" prefetch_line(", address_of(sweep), ");");
    moving_loads.push_back(lane_step(routine, sweep) == "0" ? concat("fixed.s", k)
                                                            : concat("{read(", address_of(sweep), ")}"));
  }
  std::string text = concat(
      packs(routine, "Inputs", &Sweep::fetched),
      "  template <int N>\n  RICCI_FN Inputs<N> fetch(const Point& at, int count = N) const {\n    return {",
      join(loads, ",\n            "), "};\n  }\n",
      "  RICCI_FN Inputs<1> fetch_moving(const Point& at, const Inputs<1>& fixed) const {\n    return {",
      join(moving_loads, ", "), "};\n  }\n", "  RICCI_FN void prefetch(const Point& at) const {", prefetches, " }\n");
  if (routine.target < 0) return text;
  return concat(text, "  template <int N>\n",
                "  RICCI_FN void store(const Point& at, const Pack<Value, N>& values, int count = N) const {\n",
                "    write_lanes", access(routine.sweeps[routine.target]), ", values);\n  }\n");
}

std::string visitor(std::string_view name, const std::vector<std::string>& types) {
  return concat("  template <class Visit>\n  RICCI_FN static void ", name, "(Visit visit) {",
                join(types, "", [](const std::string& type) { return concat(" visit(", type, "{});"); }), " }\n");
}

/// A type for each sweep that a recurrence's skeleton moves.
std::string sweep_types(const Routine& routine) {
  std::string text;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (std::size_t k = 0; k < routine.sweeps.size(); ++k) {
    const Sweep& sweep = routine.sweeps[k];
    if (!sweep.fetched && !sweep.output) continue;
    const std::string name = (sweep.output ? outputs : inputs).emplace_back(concat("Sweep", k));
    text += concat("  RICCI_FN auto* address", k, "(const Point& at) const { return ", address_of(sweep), "; }\n");
    text += concat("  RICCI_FN Index stride", k, "() const { return ", spelled(sweep.strides[routine.shape.lane_dim]),
                   "; }\n");
    text +=
        concat("  struct ", name, " {\n    using Element = ", spelled(routine.parameters[sweep.pointer].type), ";\n");
    text += concat("    static constexpr int step = ", lane_step(routine, sweep), ", plane = ", sweep.plane, ";\n");
    text += concat("    template <class Packs> RICCI_FN static auto& of(Packs& packs) { return packs.s", k, "; }\n");
    text += concat("    RICCI_FN static Element* address(const Body& body, const Point& at) { return body.address", k,
                   "(at); }\n");
    text += concat("    RICCI_FN static Index stride(const Body& body) { return body.stride", k, "(); }\n  };\n");
  }
  return concat(text, visitor("each_input", inputs), visitor("each_output", outputs),
                packs(routine, "Outputs", &Sweep::output));
}

std::string state(const Routine& routine) {
  const Carrying& carrying = routine.carrying;
  std::string text = concat("  static constexpr int order = ", carrying.order, ", slot_bytes = ", carrying.slot_bytes,
                            ", run_bytes = ", carrying.run_bytes, ", status_bytes = ", carrying.status_bytes, ";\n",
                            "  static constexpr bool constant_scale = ", carrying.constant_scale,
                            ", guarded = ", carrying.guarded, ";\n  template <int N>\n  struct State {\n");
  for (std::size_t k = 0; k < carrying.state.size(); ++k)
    text += concat("    Lanes<", spelled(carrying.state[k]), ", N> m", k, ";\n");
  if (carrying.algebra.empty()) return text + "  };\n";
  std::string get;
  std::string set;
  for (int k = 0; k < carrying.order; ++k) {
    get += concat("m", k, "[slot], ");
    set += concat("m", k, "[slot] = held[", k, "]; ");
  }
  return concat(text, "    RICCI_FN Lanes<Value, order> get(int slot) const { return {", get, "}; }\n",
                "    RICCI_FN void set(int slot, const Lanes<Value, order>& held) { ", set, "}\n  };\n",
                "  using Algebra = algebras::", carrying.algebra, "<Body>;\n");
}

std::string phases(const Routine& routine) {
  std::string text;
  std::vector<std::string> types;
  for (const Function& function : routine.functions) {
    const std::string type = concat("team::Phase<", function.phase, ">");
    if (function.role == Role::act) {
      types.push_back(type);
    } else {
      text += concat("  RICCI_FN static auto none(", type, ") { return reducers::", function.reducer, "<",
                     spelled(function.type), ">::none(); }\n");
    }
  }
  return text + visitor("each_phase", types);
}

}  // namespace

std::string print_body(const Routine& routine) {
  std::string text = concat("struct Body {\n", constants(routine), fields(routine), sweep_access(routine));
  if (is_recurrence(routine)) text += sweep_types(routine) + state(routine);
  if (routine.skeleton == Skeleton::team) text += phases(routine);
  for (const Function& function : routine.functions) text += print_function(routine, function);
  return text + "};\n";
}

}  // namespace ricci
