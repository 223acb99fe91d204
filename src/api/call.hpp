#pragma once

#include "api/arguments.hpp"
#include "api/engine.hpp"
#include "api/executable.hpp"
#include "runtime/system.hpp"

namespace ricci {

// What the parts of `Engine` share.

/// The passes recurse as deep as expressions nest, which for a small program is not deep.
inline void with_stack_for(std::size_t nodes, const std::function<void()>& work) {
  constexpr std::size_t shallow = 300;
  return nodes <= shallow ? work() : run_on_deep_stack(work);
}

/// For one list of argument names, types and ranks.
struct Engine::Typed {
  std::vector<ArgumentType> given;     ///< in the caller's order and spelling
  std::vector<std::size_t> positions;  ///< in `given`, of the program's arguments and then of each out
  std::shared_ptr<const Checked> checked;
  std::vector<Applied> transforms;
  std::set<std::size_t> shaping;  ///< the host scalars whose values any plan has used
  std::vector<std::size_t> written;
  /// By all else that a plan depends on: see `signature`.
  std::map<std::vector<std::int64_t>, std::shared_ptr<const Ready>> ready;
  std::map<std::vector<std::int64_t>, std::vector<ResultType>> results;  ///< by the same

  /// Before either map gets an entry that depends on these host scalars.
  void make_room(const std::set<std::size_t>& consulted);
  [[nodiscard]] bool matches(std::span<const Argument> arguments, const Caller& caller) const;
  void signature(const Call& call, bool deferred, const StepCounts& counts, std::vector<std::int64_t>& key) const;
};

struct Engine::Call {
  Typed& typed;
  std::span<const Argument> arguments;  ///< in the program's order
  Caller& caller;
  Device device;
  Runtime& runtime;
  bool deterministic;
  std::vector<std::int64_t> lengths{};  ///< from data, as far as they have been counted
};

/// What a call runs next, given the lengths from data that it has found so far.
struct Engine::Stage {
  std::shared_ptr<const Checked> checked;
  std::span<const Argument> arguments;
  std::span<const Applied> transforms;
  bool counts_length = false;                       ///< and does no more
  std::vector<std::optional<std::size_t>> trims{};  ///< if it has room for all items: see `Roomy`
  std::set<std::size_t> consulted{};
};

struct Engine::Ready {
  Executable executable;
  StepCounts loops{};  ///< if there are any, it only counts their steps
  bool counts_length = false;
  std::vector<std::optional<std::size_t>> trims{};
};

template <class Work>
void Engine::with_call(std::span<const Argument> arguments, Caller& caller, Work work) {
  reporting(source(), [&] {
    const Device device = device_of(arguments);
    Typed& typed = typed_for(arguments, caller);
    // Taken rather than borrowed: an allocator may run code that makes a call of its own.
    thread_local std::vector<Argument> spare;
    std::vector<Argument> reordered = std::move(spare);
    reordered.clear();
    if (!std::is_sorted(typed.positions.begin(), typed.positions.end())) {
      for (const std::size_t position : typed.positions) reordered.push_back(arguments[position]);
    }
    if (const Program& program = typed.checked->forms.program; !program.call_conditions.empty()) {
      const std::span<const Argument> ordered = reordered.empty() ? arguments : reordered;
      test_call_conditions(program, typed.transforms.empty() ? ordered : arguments_before(typed.transforms, ordered));
    }
    Runtime& runtime = runtime_for(device, arguments, caller.trusts_arrays());
    const Entered entered(runtime);
    work(Call{typed, reordered.empty() ? arguments : reordered, caller, device, runtime,
              options_.deterministic || caller.wants_determinism()});
    spare = std::move(reordered);
  });
}

}  // namespace ricci
