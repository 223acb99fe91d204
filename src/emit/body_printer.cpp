#include "emit/body_printer.hpp"

#include <algorithm>

#include "emit/function_printer.hpp"
#include "ir/text.hpp"

namespace ricci {
namespace {

bool is_recurrence(const Routine& routine) {
  return routine.skeleton == Skeleton::scan || routine.skeleton == Skeleton::serial_rows;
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
  const ScatterConfig& binning = routine.binning;
  text += concat("  using Key = ", spelled(binning.key), ";\n  static constexpr bool keyed = ", binning.keyed,
                 ", exact = ", binning.exact, ", sums_rows = ", binning.sums_rows,
                 ";\n  static constexpr int bundle = ", shape.bundle, ", row_length = ", shape.row_length, ";\n");
  text += concat("  static constexpr bool stacked = ", shape.stacked, ", fills_rows = ", shape.fills_rows, ";\n");
  return text + "  using Point = Lanes<Index, rank>;\n";
}

std::string fields(const Routine& routine) {
  std::string text = concat("  ", name_of(routine.skeleton), "::Schedule schedule;\n  i64 extent[rank];\n");
  for (std::size_t k = 0; k < routine.parameters.size(); ++k) {
    const Parameter& parameter = routine.parameters[k];
    text += concat("  alignas(8) ", spelled(parameter.type), parameter.is_pointer ? "* p" : " p", k, ";\n");
  }
  return text + "  Meter meter;\n  Gate gate;\n";
}

std::string lane_step(const Routine& routine, const AffineAccess& access) {
  const Stride along = access.strides[routine.shape.lane_dim];
  return along.parameter ? "any_step" : concat(along.value);
}

/// A struct with lanes of each chosen access.
std::string packs(const Routine& routine, std::string_view name, bool AffineAccess::*chosen) {
  std::string text = concat("  template <int N>\n  struct ", name, " {\n");
  for (std::size_t k = 0; k < routine.accesses.size(); ++k) {
    const AffineAccess& access = routine.accesses[k];
    if (access.*chosen)
      text += concat("    Pack<", spelled(computed(routine.parameters[access.pointer].type)), ", N> s", k, ";\n");
  }
  return text + "  };\n";
}

std::string fetch_and_store(const Routine& routine) {
  const auto rest_of = [&](const AffineAccess& access) {
    return concat("<N, ", lane_step(routine, access), ", ", access.aligned, ">(", address_of(access), ", ",
                  spelled(access.strides[routine.shape.lane_dim]), ", count");
  };
  std::vector<std::string> loads;
  std::vector<std::string> moving_loads;
  std::string prefetches;
  for (std::size_t k = 0; k < routine.accesses.size(); ++k) {
    const AffineAccess& access = routine.accesses[k];
    if (!access.fetched) continue;
    loads.push_back(concat("read_lanes", rest_of(access), ")"));
    if (lane_step(routine, access) != "0" && !access.staged)
      prefetches += concat(" prefetch_line(", address_of(access), ");");
    moving_loads.push_back(lane_step(routine, access) == "0" ? concat("fixed.s", k)
                                                             : concat("{read(", address_of(access), ")}"));
  }
  if (routine.skeleton == Skeleton::transposed_map)
    prefetches += concat(" prefetch_line(", address_of(routine.accesses[routine.target]), ");");
  std::string text = concat(
      packs(routine, "Inputs", &AffineAccess::fetched),
      "  template <int N>\n  RICCI_FN Inputs<N> fetch(const Point& at, int count = N) const {\n    return {",
      join(loads, ",\n            "), "};\n  }\n",
      "  RICCI_FN Inputs<1> fetch_moving(const Point& at, const Inputs<1>& fixed) const {\n    return {",
      join(moving_loads, ", "), "};\n  }\n", "  RICCI_FN void prefetch(const Point& at) const {", prefetches, " }\n");
  if (routine.target < 0) return text;
  return concat(text, "  template <int N>\n",
                "  RICCI_FN void store(const Point& at, const Pack<Value, N>& values, int count = N) const {\n",
                routine.keeps_nans ? "    update_lanes" : "    write_lanes", rest_of(routine.accesses[routine.target]),
                ", values);\n  }\n");
}

std::string visitor(std::string_view name, const std::vector<std::string>& types) {
  return concat("  template <class Visit>\n  RICCI_FN static void ", name, "(Visit visit) {",
                join(types, "", [](const std::string& type) { return concat(" visit(", type, "{});"); }), " }\n");
}

/// A type for each access that the skeleton moves by itself.
std::string access_types(const Routine& routine) {
  std::string text;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> staged;
  for (std::size_t k = 0; k < routine.accesses.size(); ++k) {
    const AffineAccess& access = routine.accesses[k];
    if (is_recurrence(routine) ? !access.fetched && !access.output : !access.staged) continue;
    const std::string name = (access.output   ? outputs
                              : access.staged ? staged
                                              : inputs)
                                 .emplace_back(concat("Access", k));
    text += concat("  RICCI_FN auto* address", k, "(const Point& at) const { return ", address_of(access), "; }\n");
    text += concat("  RICCI_FN Index stride", k, "() const { return ", spelled(access.strides[routine.shape.lane_dim]),
                   "; }\n");
    text +=
        concat("  struct ", name, " {\n    using Element = ", spelled(routine.parameters[access.pointer].type), ";\n");
    text += concat("    static constexpr int step = ", lane_step(routine, access), ", plane = ", access.plane, ";\n");
    text += concat("    static constexpr bool aligned_across = ", access.aligned_across, ";\n");
    text += concat("    template <class Packs> RICCI_FN static auto& of(Packs& packs) { return packs.s", k, "; }\n");
    text += concat("    RICCI_FN static Element* address(const Body& body, const Point& at) { return body.address", k,
                   "(at); }\n");
    text += concat("    RICCI_FN static Index stride(const Body& body) { return body.stride", k, "(); }\n  };\n");
  }
  if (!is_recurrence(routine))
    return concat(text, visitor("each_staged", staged), packs(routine, "Staged", &AffineAccess::staged));
  return concat(text, visitor("each_input", inputs), visitor("each_output", outputs),
                packs(routine, "Outputs", &AffineAccess::output));
}

std::string state(const Routine& routine) {
  const ScanConfig& carrying = routine.carrying;
  std::string text = concat("  static constexpr int order = ", carrying.order, ", slot_bytes = ", carrying.slot_bytes,
                            ", run_bytes = ", carrying.run_bytes, ", status_bytes = ", carrying.status_bytes, ";\n",
                            "  static constexpr bool constant_scale = ", carrying.constant_scale,
                            ", guarded = ", carrying.guarded, ", steered = ", carrying.steered,
                            ", only_scales = ", carrying.only_scales, ";\n  template <int N>\n  struct State {\n");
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

std::string reducer_of(const Function& function) {
  return concat("reducers::", function.reducer, "<", spelled(function.type), ">");
}

std::string phases(const Routine& routine) {
  std::string text;
  std::vector<std::string> types;
  for (const Function& function : routine.functions) {
    const std::string type = concat("Phase<", function.phase, ">");
    const bool reduces = !function.reducer.empty() && function.role != Role::act;
    if (reduces)
      text += concat("  RICCI_FN static auto none(", type, ") { return ", reducer_of(function), "::none(); }\n");
    if (function.role == Role::act || (function.role == Role::pass && reduces)) types.push_back(type);
    if (function.role != Role::pass) continue;
    text += reduces ? concat("  RICCI_FN static auto& total_of(", type, ", Side0<1>& totals) { return totals.s",
                             function.phase, "[0]; }\n")
                    : concat("  using LastPhase = ", type, ";\n");
  }
  return text + visitor("each_phase", types);
}

std::string sides(const Routine& routine) {
  std::string text;
  for (std::size_t side = 0; side < routine.sides.size(); ++side) {
    std::string copies;
    text += concat("  template <int N>\n  struct Side", side, " {\n");
    for (std::size_t k = 0; k < routine.sides[side].size(); ++k) {
      text += concat("    Pack<", spelled(routine.sides[side][k]), ", N> s", k, ";\n");
      copies += concat(" s", k, "[to] = other.s", k, "[from];");
    }
    text += concat("    template <int M> RICCI_FN void copy(Slot to, const Side", side, "<M>& other, Slot from) {",
                   copies, " }\n  };\n");
  }
  return text;
}

std::string tiling(const Routine& routine) {
  const Tiling& tiling = routine.tiling;
  const auto pair = std::find_if(routine.functions.begin(), routine.functions.end(),
                                 [](const Function& function) { return function.role == Role::pair; });
  return concat("  using InnerItem = ", spelled(pair->type), ";\n  using Inner = ", reducer_of(*pair),
                ";\n  static constexpr int row_dim = ", tiling.row_dim, ", column_dim = ", tiling.column_dim,
                ", depth_dim = ", tiling.depth_dim, ", height = ", tiling.height, ", width = ", tiling.width,
                ", chunk = ", tiling.chunk, ";\n  static constexpr bool rows_along_depth = ", tiling.along_depth[0],
                ", columns_along_depth = ", tiling.along_depth[1], ", fixed_columns = ", tiling.fixed_columns,
                ", nested = ", tiling.nested, ", split = ", tiling.split, ";\n");
}

}  // namespace

std::string print_body(const Routine& routine) {
  std::string text = concat("struct Body {\n", constants(routine), fields(routine), fetch_and_store(routine));
  text += access_types(routine) + sides(routine);
  if (is_recurrence(routine)) text += state(routine);
  if (routine.skeleton == Skeleton::cooperative_loop || routine.skeleton == Skeleton::rows) text += phases(routine);
  if (routine.skeleton == Skeleton::tile) text += tiling(routine);
  for (const Function& function : routine.functions) text += print_function(routine, function);
  return text + "};\n";
}

}  // namespace ricci
