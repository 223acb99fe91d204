#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/prover.hpp"

namespace ricci {

/// What has been computed in the branches and loops that enclose a point of the program.
template <class Key, class T>
class Scopes {
 public:
  [[nodiscard]] std::optional<T> find(const Key& key) const { return look_up(entries_, key); }
  T remember(const Key& key, T value) {
    if (entries_.emplace(key, value).second) order_.push_back(key);
    return value;
  }
  void forget_if(const std::function<bool(const Key&)>& test) {
    std::erase_if(entries_, [&](const auto& entry) { return test(entry.first); });
  }
  [[nodiscard]] std::size_t mark() const { return order_.size(); }
  /// Forgets all that was remembered since `mark`.
  void leave(std::size_t mark) {
    for (; order_.size() > mark; order_.pop_back()) entries_.erase(order_.back());
  }

 private:
  std::unordered_map<Key, T> entries_;
  std::vector<Key> order_;
};

struct Guard {
  ExprId condition;
  bool truth;
};

/// A place where a statement evaluates a load, a requirement or a reduction.
struct Use {
  ExprId expr;
  std::vector<Guard> guards;
  std::vector<IndexId> within;  ///< the indices of the reductions around it
};

/// In the order of evaluation. A node that an enclosing scope has evaluated is not evaluated again.
/// Refuses a statement whose branches would repeat more nodes than the limit.
[[nodiscard]] std::vector<Use> uses_in(const Program& program, const Statement& statement);

/// Offers `take` each use of a reduction, in that order, except those inside a reduction that it has taken.
void offer_reductions(const Program& program, const Statement& statement, const std::function<bool(const Use&)>& take);

/// What is known wherever `use` is reached.
[[nodiscard]] Claim reached(Prover& prover, const Use& use, Iteration iteration = Iteration::one);

}  // namespace ricci
