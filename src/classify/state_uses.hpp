#pragma once

#include <bitset>
#include <unordered_map>

#include "ir/expr.hpp"

namespace ricci {

/// Which values of a recurrence's state expressions depend on.
class StateUses {
 public:
  using Set = std::bitset<256>;

  StateUses(const Exprs& exprs, const std::vector<ExprId>& state) : exprs_(exprs) {
    for (std::size_t k = 0; k < state.size(); ++k) known_[state[k]].set(k);
  }

  Set of(ExprId id) {
    if (exprs_[id].formula) return {};
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    Set all;
    for (const ExprId operand : exprs_[id].operands) all |= of(operand);
    return known_[id] = all;
  }

  bool any(ExprId id) { return of(id).any(); }

 private:
  const Exprs& exprs_;
  std::unordered_map<ExprId, Set> known_;
};

}  // namespace ricci
