#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "typed/node.hpp"

namespace ricci::typed {

/// The nodes that a function's parameters stand for, and those parameters' names.
using Parameters = std::unordered_map<const Node*, std::string>;

struct SharedValue {
  const Node* node = nullptr;
  /// The expression always computes it, but only ever inside a branch, so its reads must not narrow a range.
  bool guarded = false;
};

/// Values that can be computed together. Each uses only those of earlier rounds.
using Round = std::vector<SharedValue>;

/// Whether it is a value whose type does not depend on where it stands. Integer arithmetic is widened in a subscript,
/// but a function's argument is not, so a subscript may use no other parameters than these.
[[nodiscard]] bool reads(const Node& node);

/// Whether writing `root` out as a tree could repeat much. If not, neither could any part outside its reductions.
[[nodiscard]] bool repeats_much(const Node& root, const Parameters& known);

/// The values to compute ahead of `root`, so that its operands do not repeat each other; none if they hardly do. They
/// include its reads, which a function might not be able to see. Nothing leaves a reduction, or a branch that may not
/// be taken, so the meaning stays that of the tree.
[[nodiscard]] std::vector<Round> values_to_share(const Node& root, const Parameters& known);

/// The nodes of `known` that the text of `root` would name, in a fixed order.
[[nodiscard]] std::vector<const Node*> parameters_used(const Node& root, const Parameters& known);

}  // namespace ricci::typed
