#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ricci/statement.hpp"

namespace ricci::typed {

using NodePointer = std::shared_ptr<const Node>;

/// How tightly an expression's text binds, loosest first.
enum class Level : std::uint8_t {
  fallback,
  either,
  both,
  negation,
  comparison,
  bit_or,
  bit_and,
  shift,
  sum,
  product,
  sign,
  power,
  atom
};

/// `name`, or `name in range(bounds)`.
struct Binder {
  std::string name;
  std::vector<NodePointer> bounds;
  bool reversed = false;
};

enum class Form : std::uint8_t {
  name,
  literal,
  extent,     ///< `text` is all of `x.shape[k]`
  element,    ///< `text[operands]`
  call,       ///< `text(operands)`
  prefix,     ///< `text operand`
  infix,      ///< `operand text operand`
  reduction,  ///< `text[binders](body if filter)`
  zeros,      ///< `text(operands)`, which is a whole array
  table,      ///< `[operands]`, which is a whole array or one of its rows
};

/// An immutable expression. It means what it would if it were written out as a tree.
struct Node {
  Form form = Form::name;
  std::string text;
  Level level = Level::atom;
  std::vector<NodePointer> operands;
  std::vector<Binder> binders;
  std::string options;   ///< of a reduction, as they follow its body
  NodePointer position;  ///< at which a sequence is read
  NodePointer quantile;
  std::optional<std::int64_t> integer;  ///< its value, if it is arithmetic on integer literals

  // `make_node` fills these in.
  std::vector<std::string> names;  ///< the bare names that it does not bind, in order of appearance
  int depth = 1;
};

/// Throws if the node is too deep to print or to free without overflowing a small stack.
[[nodiscard]] NodePointer make_node(Node node);

struct Assignment {
  std::vector<NodePointer> targets;
  std::string symbol;               ///< `=`, `+=` and so on
  std::vector<NodePointer> values;  ///< one for each target
  std::vector<Binder> loops;
  NodePointer filter;
  bool in_order = false;
};

/// The first line of a block.
struct Header {
  std::string_view word;
  std::optional<Binder> steps{};
  NodePointer condition{};
};

struct Jump {
  std::string_view word;
};

struct Line {
  std::variant<Assignment, Header, Jump> content;
  std::size_t depth = 0;  ///< how many blocks stand around it
};

struct Script {
  std::vector<Line> lines;
  std::vector<std::string> results;
  std::string text;
};

/// The library's way into the public classes.
struct Access {
  static const NodePointer& node(const Symbol& symbol) { return symbol.node_; }
  static Symbol symbol(Node node) { return Symbol(make_node(std::move(node))); }

  static Indices ranged(const Symbol& index, std::vector<Symbol> bounds);
  static std::vector<Binder> binders(const Indices& indices);

  static const Script& script(const Program& program) { return *program.script_; }
  /// Prints the script's text.
  static Program program(Script script);
  static Statement statement(Assignment assignment);
  static Branch branch(const Program& sides) { return Branch(sides); }
};

/// The text of `symbol`. Throws, saying that `role` must be a name, if it is anything else.
[[nodiscard]] const std::string& name_in(const Symbol& symbol, std::string_view role);

}  // namespace ricci::typed
