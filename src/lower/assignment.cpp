#include "lower/assignment.hpp"

namespace ricci {

std::vector<ExprId> Assignment::values(bool inner) const {
  std::vector<ExprId> found;
  for (const Statement& statement : statements) {
    if (shape.is_inner(statement) == inner) found.push_back(statement.value);
  }
  return found;
}

std::vector<Stored> Assignment::targets_at(bool inner) const {
  std::vector<Stored> found;
  for (std::size_t k = 0; k < statements.size(); ++k) {
    if (shape.is_inner(statements[k]) == inner) found.push_back(targets[k]);
  }
  return found;
}

std::vector<ExprId> Assignment::totals() const {
  std::vector<ExprId> found;
  for (const Pass& pass : shape.passes) found.push_back(pass.reduction);
  return found;
}

void add_stores(Nest& nest, const Lowering& lowering, const std::vector<Stored>& targets) {
  for (const Stored& target : targets) nest.add_store(lowering.place_of(target.buffer, target.offset).value());
}

}  // namespace ricci
