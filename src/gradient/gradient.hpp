#pragma once

#include <set>

#include "ir/program.hpp"

namespace ricci {

/// What to differentiate a program for.
struct Derivation {
  std::vector<std::string> wanted;  ///< arguments, whose gradients are the new program's results
  std::size_t order = 1;            ///< 2 for the gradient of a gradient, and so on
  /// The arguments that the new program has beyond the old one's: "grad y" for each result or updated argument `y` that
  /// has a gradient, and "result y" for any whose value the caller has kept. From order 2 on, "grad2 y" and so on.
  std::vector<ArgumentType> added;
};

/// The order of the derivation that an argument with this name belongs to, or 0.
[[nodiscard]] std::size_t order_of_argument(std::string_view name);

/// The program that gives the gradients of the wanted arguments, for a call whose sizes `forward` accepts. It writes to
/// no argument, and computes again only what it needs. It holds for these sizes, and for these values of the host
/// scalars that it adds to `consulted`. `arguments` start with the forward program's and the added ones.
[[nodiscard]] Program differentiate(Program forward, const Derivation& derivation, std::span<const Argument> arguments,
                                    std::set<std::size_t>& consulted);

}  // namespace ricci
