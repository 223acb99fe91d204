#pragma once

#include <set>
#include <span>

#include "ir/substitute.hpp"
#include "ir/uses.hpp"

// A program's statements and blocks as a tree, which is the form in which control is analysed and changed.

namespace ricci {

struct Item;
using Items = std::vector<Item>;

struct Control : BlockHeader {
  Items body;
};

struct Item {
  std::variant<Statement, Control> node;

  Item(Statement statement) : node(std::move(statement)) {}
  Item(Control control) : node(std::move(control)) {}

  [[nodiscard]] Statement* statement() { return std::get_if<Statement>(&node); }
  [[nodiscard]] const Statement* statement() const { return std::get_if<Statement>(&node); }
  [[nodiscard]] Control* control() { return std::get_if<Control>(&node); }
  [[nodiscard]] const Control* control() const { return std::get_if<Control>(&node); }
};

/// Each statement's `origin` is its position in the program.
[[nodiscard]] Items tree_of(const Program& program);
/// The same with no versions: a load reads what is there when it is evaluated, so that it can be moved.
[[nodiscard]] Items tree_to_change(Program& program);
/// Makes these the program's statements and blocks, with indices and versions of their own. Drops empty blocks.
void set_tree(Program& program, Items items);

void for_each_statement(std::span<const Item> items, const std::function<void(const Statement&)>& visit);
void change_statements(std::span<Item> items, const std::function<void(Statement&)>& change);
[[nodiscard]] bool any_control(std::span<const Item> items, const std::function<bool(const Control&)>& test);
[[nodiscard]] bool has_blocks(std::span<const Item> items);
/// Whether any block among them, or inside those, is no branch.
[[nodiscard]] bool has_loop_blocks(std::span<const Item> items);

/// Gives indices that are bound around the items other values.
void substitute(Program& program, std::span<Item> items, const Values& values);
/// Passes their expressions, with the ranges of their blocks, through `rewrite`.
void rewrite(Program& program, std::span<Item> items, Rewrite& rewrite);

/// A read or a write of an element. A block reads its flag and what its range does.
struct Touch {
  ArrayId array{};
  std::vector<ExprId> subscripts;
  bool writes = false;
  Use use{};                             ///< for a write, only its guards
  const Statement* statement = nullptr;  ///< null for a block's
  std::vector<const Control*> around{};  ///< within the items, outermost first
  std::size_t item = 0;                  ///< the position of the one that has it
};

/// In the order of the text, with a statement's reads before its write.
[[nodiscard]] std::vector<Touch> touches_of(const Program& program, std::span<const Item> items);
/// The one is taken in the one iteration, and the other in the other, and they have the same element.
[[nodiscard]] Claim meet(Prover& prover, const Touch& one, const Touch& other);

[[nodiscard]] std::set<ArrayId> arrays_read(const Program& program, ExprId root);
[[nodiscard]] std::set<ArrayId> arrays_read(const Program& program, std::span<const Item> items);
[[nodiscard]] std::set<ArrayId> arrays_written(std::span<const Item> items);
[[nodiscard]] bool intersect(const std::set<ArrayId>& a, const std::set<ArrayId>& b);

/// Whether the second is the `else` of the first.
[[nodiscard]] bool are_alternatives(const Item& first, const Item& second);

}  // namespace ricci
