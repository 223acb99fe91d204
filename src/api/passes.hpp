#pragma once

#include "api/transforms.hpp"
#include "check/bind.hpp"
#include "classify/classify.hpp"
#include "graph/rules.hpp"
#include "raise/raise.hpp"
#include "syntax/syntax.hpp"
#include "tuning/tuning.hpp"

// The passes before planning, in their order. Each verifies its result.

namespace ricci {

/// Those that need only the arguments' types.
[[nodiscard]] Forms run_typed_passes(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments,
                                     std::span<const Transform> transforms, const Options& options);

/// What a call brings to the passes that need its sizes.
struct SizedCall {
  std::span<const Argument> arguments;
  std::span<const Applied> transforms;
  bool is_trusted = false;  ///< of a derivative: see `Program`
  Options options;
  Tuning tuning;
  StepCounts& counts;      ///< for a gradient: see `raise_to_single_blocks`
  bool raises = true;      ///< false for the interpreter, which then runs the loops as they were written
  bool may_split = false;  ///< into pieces, which then take the rewrites that are for speed
  bool is_piece = false;   ///< of a program that has been through these passes

  [[nodiscard]] Needs needs_met() const;
};

/// Returns the program to plan, unless that is the same. Adds to `consulted` the host
/// scalars for whose values it holds.
[[nodiscard]] std::optional<Forms> run_sized_passes(const Program& typed, const SizedCall& call,
                                                    std::set<std::size_t>& consulted);

/// The program that counts the steps of the loops in `call.counts`, for the first gradient: the most in any example of
/// a batch. It takes the arguments that there are before that gradient, and is still to be raised.
[[nodiscard]] Program run_counter_passes(const Program& typed, const SizedCall& call, std::set<std::size_t>& consulted);

}  // namespace ricci
