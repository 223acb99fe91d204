#pragma once

// The statements of the typed form: `ricci::Kernel(z(i) = h(sum(j, A(i, j) * x(j))))`.

#include <memory>
#include <string_view>
#include <vector>

#include "ricci/symbol.hpp"

namespace ricci::typed {

struct Script;

/// Statements, in order. It converts to its source text, which lasts as long as it does, and which `Kernel` takes.
class Program {
 public:
  explicit Program(const std::vector<Program>& parts);

  /// The same statements, closed by `return names`.
  template <class... Names>
  [[nodiscard]] Program returning(const Symbol& first, const Names&... others) const {
    return with_results({first, others...});
  }

  operator std::string_view() const;

 private:
  friend struct Access;
  explicit Program(std::shared_ptr<const Script> script);
  [[nodiscard]] Program with_results(const std::vector<Symbol>& names) const;

  std::shared_ptr<const Script> script_;
};

/// What `target(subscripts) = value` gives. It does nothing until it is made into a `Kernel`.
class Statement : public Program {
 public:
  /// Adds to its `for` clause.
  [[nodiscard]] Statement over(const Indices& ranges) const;
  /// Adds to its `if` clause, which skips iterations.
  [[nodiscard]] Statement when(const Symbol& condition) const;
  [[nodiscard]] Statement in_order() const;

 private:
  friend struct Access;
  explicit Statement(const Program& single) : Program(single) {}
};

template <class... Parts>
[[nodiscard]] Program program(const Program& first, const Parts&... others) {
  return Program(std::vector<Program>{first, others...});
}

/// A `for` block, which runs its statements once for each step.
[[nodiscard]] Program block(const Indices& steps, const Program& body);
template <class... Parts>
[[nodiscard]] Program block(const Indices& steps, const Program& first, const Program& second, const Parts&... others) {
  return block(steps, program(first, second, others...));
}

}  // namespace ricci::typed
