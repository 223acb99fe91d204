#include "monoid/monoid.hpp"

namespace ricci {

std::unique_ptr<Monoid> find_monoid(Program& program, Sizes& sizes, const Recurrence& recurrence,
                                    const MonoidOptions& options) {
  if (recurrence.held.empty()) return nullptr;
  if (auto native = find_native(program, recurrence);
      native && (native->is_exact || options.regroups) && native->probes <= options.most_probes)
    return native;
  if (auto table = find_table(program, sizes, recurrence, options.most_probes)) return table;
  const DType type = program[recurrence.held[0].load].type;
  const auto order = static_cast<std::int64_t>(recurrence.order());
  if (order > budget::step_items || !all_of(recurrence.state(), [&](ExprId id) { return program[id].type == type; }) ||
      (is_inexact(type) && !options.regroups))
    return nullptr;
  auto matrix =
      kind_of(type) == Kind::real && order <= options.most_probes ? find_projective(program, recurrence) : nullptr;
  if (!matrix && (kind_of(type) == Kind::real || is_integer(type)))
    matrix = find_semiring(program, recurrence, options);
  return matrix && matrix->probes <= options.most_probes && (options.may_amplify || !matrix->may_amplify)
             ? std::move(matrix)
             : nullptr;
}

}  // namespace ricci
