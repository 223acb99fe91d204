// Any text must give a program or a user's error: no crash, no broken invariant, and no hang.

#include <array>

#include "api/passes.hpp"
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
    case 'g': return Argument(name, 0.5);
    case 'n':
    case 'm': return Argument(name, 5);
    default: return std::nullopt;
  }
}

/// The tangent of the first result, for a batch of three tangents of `x`.
std::vector<Transform> transforms_for(const Program& program) {
  return {{Transform::Kind::tangent, {program.arrays[program.results[0]].name}},
          {Transform::Kind::batch, {"tangent x"}}};
}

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
  if (text.size() % 4 == 0 && parsed.names.contains("x")) {
    const std::vector<Transform> transforms = transforms_for(forms.program);
    forms = run_typed_passes(parsed, types, transforms, {});
    applied = apply_transforms(transforms, forms.program, {{"tangent x", DType::float32, 2}});
    arguments.emplace_back("tangent x", view(reinterpret_cast<void*>(1 << 30), DType::float32, {3, 300}, {}, cpu()));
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
  for (const Target& target : {Target{}, Target{DeviceKind::cuda, 132, 227 << 10}}) {
    Tuning tuning = tuning_for(target.kind);
    tuning.scan_steps = tuning.sort_items = 100;
    static_cast<void>(plan({forms, binding, sizes, arguments, {}, false, target, tuning, rewrites()}));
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
