#pragma once

#include "check/bind.hpp"
#include "ir/program_builder.hpp"
#include "ir/tree.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

/// A program with the sizes of one call.
class SizedProgram {
 public:
  SizedProgram(const Program& own, std::span<const Argument> given, const Tuning& thresholds, bool may_regroup,
               std::set<std::size_t>& scalars, std::optional<Binding> known = std::nullopt)
      : program(own),
        arguments(given),
        tuning(thresholds),
        regroups(may_regroup),
        consulted(scalars),
        binding_(std::move(known)) {}

  /// Another program in the same call.
  [[nodiscard]] SizedProgram with(const Program& other, std::optional<Binding> known = std::nullopt) const {
    return {other, arguments, tuning, regroups, consulted, std::move(known)};
  }
  /// The first use binds it, and so raises the errors that follow from the sizes.
  const Binding& binding() const;

  const Program& program;
  std::span<const Argument> arguments;
  const Tuning& tuning;
  bool regroups;
  std::set<std::size_t>& consulted;  ///< gains the host scalars for whose values a result holds

 private:
  mutable std::optional<Binding> binding_;
};

/// A copy to change. The host scalars that its sizes use count as consulted, even if nothing comes of it.
class ProgramCopy {
 public:
  explicit ProgramCopy(const SizedProgram& given)
      : program(given.program), sizes(program, given.arguments), consulted_(given.consulted) {}
  ProgramCopy(const ProgramCopy&) = delete;
  ProgramCopy& operator=(const ProgramCopy&) = delete;
  ~ProgramCopy() { consulted_.insert(sizes.consulted().begin(), sizes.consulted().end()); }

  /// The program with these for its statements and blocks, and without what `bind` has tested of the original.
  [[nodiscard]] Program finish(Items items);

  Program program;
  Sizes sizes;
  ProgramBuilder builder{program, sizes};

 private:
  std::set<std::size_t>& consulted_;
};

}  // namespace ricci
