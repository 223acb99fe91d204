#pragma once

#include <memory>
#include <variant>

#include "plan/plan.hpp"
#include "split/cuts.hpp"

namespace ricci::split {

/// For each question that splitting has asked: the positions of the dimensions that were cut, or none if no cuts would
/// do. Small, and enough for a worker to find the same steps without knowing the chunks.
using Decisions = std::vector<std::optional<std::vector<std::size_t>>>;

struct Split {
  std::shared_ptr<const Program> program;  ///< with the arrays and expressions that the steps need added
  std::vector<Argument> arguments;         ///< for their sizes
  std::vector<Step> steps;                 ///< with edges only if the chunks were given
  Decisions decisions;
  std::vector<std::vector<Edges>> result_edges{};  ///< at which tasks write each result, if the chunks were given
};

/// Refuses a program that would need too much of an array on one worker.
[[nodiscard]] Split split(const Request& request, const std::variant<Chunks, Decisions>& guide, bool on_gpu);

}  // namespace ricci::split
