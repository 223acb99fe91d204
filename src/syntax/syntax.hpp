#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/op.hpp"
#include "ir/scalar.hpp"
#include "ir/table.hpp"

namespace ricci::syntax {

enum class NodeId : std::uint32_t {};

struct Name {
  std::string text;
  Span span;
};

struct RangeCall {
  std::vector<NodeId> bounds;  ///< one to three, as Python's `range` takes them
  bool reversed = false;
  bool is_axis = false;  ///< its one bound is an extent, and it starts at the origin. No text has such a range
};

/// `i`, or `i in range(...)`.
struct Binder {
  Name name;
  std::optional<RangeCall> range;
};

struct Number {
  Scalar value;
};
/// The name of the `Reference` or the `Binder` that stands for any leading axes. It is first among subscripts or a
/// reduction's indices, or follows the seed of a random number.
inline constexpr std::string_view ellipsis = "...";

/// A bare name, or with operands `name[subscripts]`.
struct Reference {
  std::string name;
  bool has_ellipsis = false;  ///< as it was written, even once that is expanded
};
struct Call {
  std::string name;
  std::optional<std::size_t> result{};  ///< which of several it stands for, once they are unpacked
};
/// `name.shape[operand]`, or with no operand all the extents.
struct Shape {
  Name array;
};
struct Operation {
  Op op;
};
/// `a < b <= c`: one operator between each two operands.
struct Comparison {
  std::vector<std::string> operators;
};
enum class Connective : std::uint8_t { both, either, negation, fallback, choice };
/// `a and b`, `a or b`, `not a`, `a ?? b`, and `a if c else b` with operands c, a, b.
struct Logic {
  Connective connective;
};
/// Operands: the body, then the filter and the argument if it has those.
struct Reduction {
  Reducer reducer;
  std::vector<Binder> binders;
  bool has_argument = false;  ///< `ddof`, a quantile or a sequence's position, which does not see the binders
};

/// `[a, b, c]`, as the value of a constant table or as one of its rows.
struct List {};

struct Node {
  std::variant<Number, Reference, Call, Shape, Operation, Comparison, Logic, Reduction, List> kind;
  std::vector<NodeId> operands;
  Span span;  ///< with any parentheses around it
  bool parenthesized = false;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&kind);
  }
  [[nodiscard]] bool is(Op op) const { return as<Operation>() != nullptr && as<Operation>()->op == op; }
};

struct Assignment {
  NodeId target{};  ///< a `Reference`
  std::optional<Op> update;
  NodeId value{};
  std::vector<Binder> loops;
  std::optional<NodeId> filter;
  bool in_order = false;
  Span span;
};

/// `a, b = b, a + b`. One value may be a shape, or a call with several results.
struct Unpacking {
  std::vector<NodeId> targets;
  std::vector<NodeId> values;
  Assignment rest;  ///< its clauses and its span
};

struct Item;
using Body = std::vector<Item>;

/// A `for`, or with no binder a `while True`. Any other `while` starts with a branch that breaks.
struct Loop {
  std::optional<Binder> binder;
  Body body;
};
struct Branch {
  NodeId condition{};
  Body then;
  Body otherwise;
};
/// What a `return` leaves: the body of a function.
struct Scope {
  Body body;
};
struct Jump {
  enum class Kind : std::uint8_t { breaks, continues, returns };
  Kind kind = Kind::breaks;
  std::vector<NodeId> values;
};

struct Item {
  std::variant<Assignment, Unpacking, Loop, Branch, Scope, Jump> kind;
  Span span;  ///< of its first line

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&kind);
  }
};

struct Function {
  Name name;
  std::vector<Name> parameters;
  NodeId value{};  ///< if it has no body
  Body body{};
  std::size_t results = 1;
  std::size_t first_node = 0;  ///< of those that its text has
  std::size_t end_node = 0;
};

/// A function that came as its operations rather than as text, so that no name of the program means anything in it.
struct Traced {
  struct Operation {
    std::string operation;              ///< an `Op`, a type, "where", "require", or nothing for a number
    std::vector<std::size_t> operands;  ///< positions among the parameters, which the earlier steps follow
    Scalar number;                      ///< or a requirement's code
  };
  std::string name;
  std::size_t arity = 0;
  std::vector<Operation> steps;
  std::size_t result = 0;
};

/// The text that `ricci.jit` makes of a function has Python's meaning where that is not the language's: see
/// docs/architecture.md.
enum class Dialect : std::uint8_t { text, python };

/// A program as it was written.
struct Syntax {
  std::string source;
  Dialect dialect = Dialect::text;
  bool is_strict = true;    ///< it is refused if a `??` does nothing, which in generated text is no mistake
  std::int64_t origin = 0;  ///< the first position of every axis
  Table<NodeId, Node, std::deque<Node>> nodes;  ///< a reference to one outlives the adding of others
  Body body;
  std::vector<Function> functions;
  std::vector<Traced> traced;
  std::vector<Name> returns;  ///< with no `return`, the last target
  bool returns_tuple = false;
  std::set<std::string, std::less<>> names;  ///< all that could refer to an argument

  [[nodiscard]] const std::string& name_of(NodeId reference) const { return nodes[reference].as<Reference>()->name; }
};

/// Visits each target in the order of the text, with its value. Several may have one, as a shape or a call.
void for_each_target(const Body& body, const std::function<void(NodeId target, NodeId value)>& visit);

/// Refuses text that is not a program, whatever its arguments.
[[nodiscard]] Syntax parse(std::string_view source, Dialect dialect = Dialect::text);

}  // namespace ricci::syntax
