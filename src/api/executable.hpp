#pragma once

#include "api/caller.hpp"
#include "api/faults.hpp"

namespace ricci {

/// A plan whose kernels are loaded.
class Executable {
 public:
  /// Compiles the routines that this runtime has not seen.
  Executable(Plan plan, Runtime& runtime, const std::shared_ptr<const Checked>& checked, bool deferred);

  [[nodiscard]] bool waits() const { return waits_; }

  /// `positions` says where each argument stands in the caller's own order.
  void run(std::span<const Argument> arguments, std::span<const std::size_t> positions, Caller& caller,
           Stream stream) const;

 private:
  struct Frame;

  void run_commands(std::size_t first, std::size_t end, Frame& frame) const;
  void run_repeat(std::size_t position, Frame& frame) const;
  void raise_faults(Frame& frame) const;
  bool conditions_hold(Frame& frame) const;

  Plan plan_;
  Runtime& runtime_;
  std::shared_ptr<const Checked> checked_;
  std::vector<void*> entries_;       ///< for each command
  std::optional<std::int64_t> tag_;  ///< if its faults are deferred
  bool waits_ = false;
  bool is_brief_ = true;
  bool has_conditions_ = false;  ///< that a GPU's launches test
  bool needs_host_ = false;      ///< to see one, so that no graph can hold it
};

}  // namespace ricci
