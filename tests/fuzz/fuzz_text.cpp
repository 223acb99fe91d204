// Any text must give a program or a user's error: no crash, no broken invariant, and no hang.

#include <array>

#include "api/passes.hpp"
#include "emit/emit.hpp"
#include "rewrite/table.hpp"
#include "schedule/planner.hpp"
#include "syntax/syntax.hpp"

namespace ricci {
namespace {

/// A name's first letter decides what it is, so that mutations reach every kind of argument. Others are not passed.
std::optional<Argument> argument_named(std::string_view name) {
  const auto array = [&](DType type, const std::vector<Count>& extents) {
    const auto address = static_cast<std::uintptr_t>(name.back()) << 20;
    return Argument(name, view(reinterpret_cast<void*>(address), type, extents, {}, cpu()));
  };
  if (name.size() > 1 && name != "ptr" && name != "col" && name != "val") return std::nullopt;
  switch (name[0]) {
    case 'x':
    case 'r':
    case 'v': return array(DType::float32, {300});
    case 'a':
    case 'p': return array(DType::int32, {300});
    case 'c': return array(DType::int64, {300});
    case 'u': return array(DType::float16, {3});
    case 'w': return array(DType::complex64, {0});
    case 'q': return array(DType::boolean, {300});
    case 'A':
    case 'X': return array(DType::float64, {300, 300});
    case 'B': return array(DType::uint8, {3, 300});
    case 'Q':
    case 'K': return array(DType::bfloat16, {300, 32});
    case 'U': return array(DType::float32, {300, 32});
    case 'Z': return array(DType::float32, {2, 300, 32});
    case 'g': return Argument(name, 0.5);
    case 'n':
    case 'm': return Argument(name, 5);
    default: return std::nullopt;
  }
}

/// Transforms, and the one argument that they add.
struct Derivative {
  std::vector<Transform> transforms;
  std::string name;
  View array;
};

void* const nowhere = reinterpret_cast<void*>(1 << 30);

/// The tangent of the first result, for a batch of three tangents of `x`.
Derivative tangents_of(const Program& program) {
  return {
      {{Transform::Kind::tangent, {program.arrays[program.results[0]].name}}, {Transform::Kind::batch, {"tangent x"}}},
      "tangent x",
      view(nowhere, DType::float32, {3, 300}, {}, cpu())};
}

/// The gradient of the first argument, from that of the first result.
Derivative gradient_of(const Program& program, std::span<const Argument> arguments) {
  Sizes sizes(program, arguments);
  const ArrayInfo& result = program.arrays[program.results[0]];
  const Binding binding = bind(program, sizes);
  const auto& shape = binding.shapes[program.results[0]];
  return {{{Transform::Kind::gradient, {std::string(arguments[0].name)}}},
          "grad " + result.name,
          view(nowhere, result.type, std::vector<Count>(shape.begin(), shape.end()), {}, cpu())};
}

/// The text's length chooses among the origins and transforms.
void compile(std::string_view text) {
  syntax::Syntax parsed = syntax::parse(text);
  parsed.origin = text.size() % 3 == 0 ? 1 : 0;
  std::vector<Argument> arguments;
  std::vector<ArgumentType> types;
  for (const std::string& name : parsed.names) {
    const auto argument = argument_named(name);
    if (!argument) continue;
    arguments.push_back(*argument);
    const auto* const array = std::get_if<View>(&argument->value);
    types.push_back(array ? ArgumentType{name, array->type, array->rank}
                          : ArgumentType{name, dtype_of(std::get<Scalar>(argument->value)), std::nullopt});
  }
  Forms forms = run_typed_passes(parsed, types, {}, {});
  std::vector<Applied> applied;
  Derivative derivative;
  if (text.size() % 4 < 2 && parsed.names.contains("x") && forms.program.lengths.empty()) {
    derivative = text.size() % 4 == 0 ? tangents_of(forms.program) : gradient_of(forms.program, arguments);
    const auto& [transforms, name, array] = derivative;
    forms = run_typed_passes(parsed, types, transforms, {});
    applied = apply_transforms(transforms, forms.program, {{name, array.type, array.rank}});
    arguments.emplace_back(name, array);
  }
  std::set<std::size_t> consulted;
  StepCounts counts;
  const SizedCall call{
      .arguments = arguments, .transforms = applied, .tuning = tuning_for(DeviceKind::cpu), .counts = counts};
  if (auto made = run_sized_passes(forms.program, call, consulted)) forms = std::move(*made);
  Sizes sizes(forms.program, arguments);
  const Binding binding = bind(forms.program, sizes);
  for (const auto& shape : binding.shapes) {
    if (saturating_product(shape) > std::int64_t{1} << 40) return;  // a call refuses what no memory holds
  }
  for (const Target& target : {Target{}, model_gpu()}) {
    Tuning tuning = tuning_for(target.kind);
    tuning.scan_steps = tuning.sort_items = tuning.chain_scores = 100;
    for (const Command& command :
         plan({forms, binding, sizes, arguments, {}, false, target, tuning, rewrites()}).commands) {
      if (const auto* const launch = std::get_if<Launch>(&command))
        static_cast<void>(emit_without_headers(launch->routine, launch->entry, target.kind));
    }
  }
}

}  // namespace
}  // namespace ricci

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    ricci::compile({data, size});
  } catch (const ricci::Diagnostic& diagnostic) {
    static_cast<void>(ricci::to_error(diagnostic, {data, size}));
  }
  return 0;
}
