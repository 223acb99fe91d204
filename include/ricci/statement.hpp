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

template <class... Extents>
Program Symbol::zeros(const Symbol& first, const Extents&... others) const {
  return zeros_of({first, others...});
}

/// `a, b = u, v`, from `a() = u` and `b() = v`: each value is read before any target is written. Whole arrays can
/// change places so. Throws if a part is an update such as `+=`, or has a clause; the result takes clauses for all.
[[nodiscard]] Statement side_by_side(const Statement& first, const Statement& second);
template <class... Others>
[[nodiscard]] Statement side_by_side(const Statement& first, const Statement& second, const Statement& third,
                                     const Others&... others) {
  return side_by_side(side_by_side(first, second), third, others...);
}

/// A `for` block, which runs its statements once for each step.
[[nodiscard]] Program block(const Indices& steps, const Program& body);
template <class... Parts>
[[nodiscard]] Program block(const Indices& steps, const Program& first, const Program& second, const Parts&... others) {
  return block(steps, program(first, second, others...));
}

/// A `while` block. Its condition is one value, which is computed anew before each step.
[[nodiscard]] Program while_(const Symbol& condition, const Program& body);
template <class... Parts>
[[nodiscard]] Program while_(const Symbol& condition, const Program& first, const Program& second,
                             const Parts&... others) {
  return while_(condition, program(first, second, others...));
}

/// What `if_` gives: an `if` block that has no `else` yet.
class Branch : public Program {
 public:
  template <class... Parts>
  [[nodiscard]] Branch else_if(const Symbol& condition, const Program& first, const Parts&... others) const {
    return Branch(followed_by(&condition, program(first, others...)));
  }
  template <class... Parts>
  [[nodiscard]] Program else_(const Program& first, const Parts&... others) const {
    return followed_by(nullptr, program(first, others...));
  }

 private:
  friend struct Access;
  explicit Branch(const Program& sides) : Program(sides) {}
  [[nodiscard]] Program followed_by(const Symbol* condition, const Program& body) const;
};

/// An `if` block. Its condition is one value; for a choice by element, see `where` and `Statement::when`.
[[nodiscard]] Branch if_(const Symbol& condition, const Program& body);
template <class... Parts>
[[nodiscard]] Branch if_(const Symbol& condition, const Program& first, const Program& second, const Parts&... others) {
  return if_(condition, program(first, second, others...));
}

/// Leaves the innermost `block` or `while_`.
[[nodiscard]] Program break_();
/// Goes on to its next step.
[[nodiscard]] Program continue_();

}  // namespace ricci::typed

namespace ricci {
using typed::break_;
using typed::continue_;
}  // namespace ricci
