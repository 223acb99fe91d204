#include "signature.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <map>

namespace ricci::python {
namespace {

namespace nb = nanobind;

/// Lists the steps that compute sizes from the arguments' extents and integers. Any other step is "unknown".
class Formulas {
 public:
  explicit Formulas(const Program& program) : program_(program) {}

  /// The position of the step that has this value.
  std::size_t add(ExprId id, int depth = 0) {
    if (const auto known = positions_.find(id); known != positions_.end()) return known->second;
    const Expr& expr = program_[id];
    const auto* const extent = expr.as<Extent>();
    if (extent && !program_.arrays[extent->array].argument)
      return add(program_.arrays[extent->array].shape[extent->axis], depth + 1);
    const nb::tuple made = step(id, depth);
    steps.append(made);
    return positions_[id] = nb::len(steps) - 1;
  }

  nb::list steps;

 private:
  nb::tuple step(ExprId id, int depth) {
    const Expr& expr = program_[id];
    if (depth > limits::nesting || (expr.type != DType::int64 && expr.type != DType::boolean))
      return nb::make_tuple("unknown");
    if (const auto value = program_.exprs.integer_of(id)) return nb::make_tuple("integer", *value);
    if (const auto* extent = expr.as<Extent>())
      return nb::make_tuple("extent", program_.arrays[extent->array].name, extent->axis);
    if (const auto* scalar = expr.as<HostScalar>())
      return nb::make_tuple("scalar", program_.arguments[scalar->argument].name);
    if (!expr.as<Apply>() && !expr.as<Select>()) return nb::make_tuple("unknown");
    nb::list parts;
    parts.append(expr.as<Select>() ? "select" : facts_of(expr.as<Apply>()->op).name);
    for (const ExprId operand : expr.operands) parts.append(add(operand, depth + 1));
    return nb::tuple(parts);
  }

  const Program& program_;
  std::map<ExprId, std::size_t> positions_;
};

}  // namespace

nb::tuple signature_of(const Program& program) {
  Formulas formulas(program);
  nb::list results;
  for (const ArrayId id : program.results) {
    const ArrayInfo& array = program.arrays[id];
    nb::list shape;
    for (const ExprId extent : array.shape) shape.append(formulas.add(extent));
    results.append(nb::make_tuple(array.name, name_of(array.type), shape, !array.argument));
  }
  nb::list written;
  for (const ArrayId id : program.arrays.ids()) {
    if (program.arrays[id].argument && program.is_written(id)) written.append(program.arrays[id].name);
  }
  nb::list equal;
  for (const Condition& condition : program.conditions) {
    const Expr& holds = program[condition.holds];
    if (holds.is(Op::equal))
      equal.append(nb::make_tuple(formulas.add(holds.operands[0]), formulas.add(holds.operands[1])));
  }
  std::size_t rank = 0;
  for (const ArrayInfo& array : program.arrays) rank = std::max(rank, array.shape.size());
  return nb::make_tuple(results, written, equal, formulas.steps, !program.lengths.empty(), rank);
}

}  // namespace ricci::python
