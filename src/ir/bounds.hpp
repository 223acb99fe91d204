#pragma once

#include "ir/sizes.hpp"

namespace ricci {

/// The least and greatest values that integer expressions can have, from the ranges of their indices and the types of
/// what they read.
class Bounds {
 public:
  Bounds(const Program& program, Sizes& sizes) : program_(program), sizes_(sizes) {}

  /// None if it may be beyond 32 bits, or is no integer.
  std::optional<Interval> of(ExprId id);

 private:
  std::optional<Interval> find(ExprId id);

  const Program& program_;
  Sizes& sizes_;
  std::unordered_map<ExprId, std::optional<Interval>> known_;
};

}  // namespace ricci
