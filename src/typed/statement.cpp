// Assignments, and the blocks and programs made of them.

#include "ir/diagnostic.hpp"
#include "ir/sizes.hpp"
#include "typed/print.hpp"

namespace ricci::typed {
namespace {

Statement assign(const Symbol& target, const char* symbol, const Symbol& value) {
  const NodePointer& node = Access::node(target);
  if (node->form != Form::name && node->form != Form::element) {
    throw Error(ErrorKind::value,
                concat(sketch(*node), " cannot be assigned\n", "  a target is y(i), or total() for a single number"));
  }
  return Access::statement({.targets = {node}, .symbol = symbol, .values = {Access::node(value)}});
}

Program assign_whole(const Symbol& array, Node value) {
  return assign(Symbol(name_in(array, "an array")), "=", Access::symbol(std::move(value)));
}

/// The items of a table with these extents, as its rows.
std::vector<NodePointer> in_rows(std::vector<NodePointer> items, const std::vector<Count>& extents) {
  std::vector<std::int64_t> shape;
  for (const Count extent : extents) shape.push_back(extent.value);
  if (items.empty()) throw Error(ErrorKind::value, "a table has no items");
  if (shape.empty()) return items;
  if (std::ranges::min(shape) < 1 || saturating_product(shape) != std::ssize(items)) {
    throw Error(ErrorKind::value, concat("a table of ", counted(items.size(), "item", "items"),
                                         " cannot have the extents {", join(shape, ", "), "}"));
  }
  for (; shape.size() > 1; shape.pop_back()) {
    std::vector<NodePointer> rows;
    for (auto first = items.begin(); first != items.end(); first += shape.back())
      rows.push_back(make_node({.form = Form::table, .operands = {first, first + shape.back()}}));
    items = std::move(rows);
  }
  return items;
}

Assignment assignment_of(const Statement& statement) {
  return std::get<Assignment>(Access::script(statement).lines[0].content);
}

const std::vector<Line>& lines_of(const Program& part) {
  const Script& script = Access::script(part);
  if (!script.results.empty())
    throw Error(ErrorKind::value, "a part of a program has results of its own\n  call returning once, on the whole");
  return script.lines;
}

Program joined(const std::vector<Program>& parts) {
  Script script;
  for (const Program& part : parts) {
    for (const Line& line : lines_of(part)) script.lines.push_back(line);
  }
  return Access::program(std::move(script));
}

Program headed(Header header, const Program& body) {
  Script script{.lines = {{std::move(header)}}};
  for (const Line& line : lines_of(body)) script.lines.push_back({line.content, line.depth + 1});
  return Access::program(std::move(script));
}

}  // namespace

// NOLINTBEGIN(bugprone-unhandled-self-assignment): a shared pointer may be assigned to itself.
Symbol& Symbol::operator=(const Symbol& value) & {
  node_ = value.node_;
  declares_ = false;
  return *this;
}

const Symbol& Symbol::operator=(const Symbol& value) const& {
  if (declares_) {
    throw Error(ErrorKind::value,
                concat("the symbol ", node_->text, " is const\n  for a statement, write ", node_->text,
                       "() = ...; to a function that changes its parameter, pass a copy"));
  }
  node_ = value.node_;
  return *this;
}

Statement Symbol::operator=(const Symbol& value) const&& { return assign(*this, "=", value); }
// NOLINTEND(bugprone-unhandled-self-assignment)

#define RICCI_UPDATE(update, op)                                                                       \
  Symbol& Symbol::operator update(const Symbol& value)& { return *this = *this op value; }             \
  const Symbol& Symbol::operator update(const Symbol& value) const& { return *this = *this op value; } \
  Statement Symbol::operator update(const Symbol& value) const&& { return assign(*this, #update, value); }
RICCI_UPDATE(+=, +)
RICCI_UPDATE(-=, -)
RICCI_UPDATE(*=, *)
RICCI_UPDATE(/=, /)
RICCI_UPDATE(|=, |)
RICCI_UPDATE(&=, &)
#undef RICCI_UPDATE

Program Symbol::zeros_of(std::initializer_list<Symbol> extents) const {
  Node value{.form = Form::zeros, .text = "zeros"};
  for (const Symbol& extent : extents) value.operands.push_back(extent.node_);
  return assign_whole(*this, std::move(value));
}

Program Symbol::zeros_like(const Symbol& array) const {
  const Symbol model(name_in(array, "an array"));
  return assign_whole(*this, {.form = Form::zeros, .text = "zeros_like", .operands = {model.node_}});
}

Program Symbol::table(const std::vector<Symbol>& items, const std::vector<Count>& extents) const {
  std::vector<NodePointer> nodes;
  for (const Symbol& item : items) nodes.push_back(item.node_);
  return assign_whole(*this, {.form = Form::table, .operands = in_rows(std::move(nodes), extents)});
}

Program Access::program(Script script) {
  script.text = print(script);
  return Program(std::make_shared<const Script>(std::move(script)));
}

Statement Access::statement(Assignment assignment) { return Statement(program({.lines = {{std::move(assignment)}}})); }

Program::Program(std::shared_ptr<const Script> script) : script_(std::move(script)) {}
Program::Program(const std::vector<Program>& parts) : Program(joined(parts)) {}
Program::operator std::string_view() const { return script_->text; }

Program Program::with_results(const std::vector<Symbol>& names) const {
  Script script{.lines = lines_of(*this)};
  for (const Symbol& name : names) script.results.push_back(name_in(name, "a result"));
  return Access::program(std::move(script));
}

Statement Statement::over(const Indices& ranges) const {
  Assignment assignment = assignment_of(*this);
  for (Binder& binder : Access::binders(ranges)) assignment.loops.push_back(std::move(binder));
  return Access::statement(std::move(assignment));
}

Statement Statement::when(const Symbol& condition) const {
  Assignment assignment = assignment_of(*this);
  assignment.filter = Access::node(assignment.filter ? Access::symbol(*assignment.filter) && condition : condition);
  return Access::statement(std::move(assignment));
}

Statement Statement::in_order() const {
  Assignment assignment = assignment_of(*this);
  assignment.in_order = true;
  return Access::statement(std::move(assignment));
}

Statement side_by_side(const Statement& first, const Statement& second) {
  Assignment both{.symbol = "="};
  for (const Statement& statement : {first, second}) {
    const Assignment part = assignment_of(statement);
    if (part.symbol != "=") {
      throw Error(ErrorKind::value, concat("an update with ", part.symbol, " cannot stand side by side with another\n",
                                           "  write it with =, as in a() = a + b"));
    }
    if (!part.loops.empty() || part.filter || part.in_order) {
      throw Error(ErrorKind::value,
                  "assignments that stand side by side share their clauses\n"
                  "  call over, when and in_order on the whole");
    }
    both.targets.insert(both.targets.end(), part.targets.begin(), part.targets.end());
    both.values.insert(both.values.end(), part.values.begin(), part.values.end());
  }
  return Access::statement(std::move(both));
}

Program block(const Indices& steps, const Program& body) {
  const std::vector<Binder> binders = Access::binders(steps);
  if (binders.size() != 1)
    throw Error(ErrorKind::value, "a block has one index\n  give the others to blocks inside it, or to its statements");
  return headed({.word = "for", .steps = binders[0]}, body);
}

Program while_(const Symbol& condition, const Program& body) {
  return headed({.word = "while", .condition = Access::node(condition)}, body);
}

Branch if_(const Symbol& condition, const Program& body) {
  return Access::branch(headed({.word = "if", .condition = Access::node(condition)}, body));
}

Program Branch::followed_by(const Symbol* condition, const Program& body) const {
  const Header header = condition ? Header{.word = "elif", .condition = Access::node(*condition)} : Header{"else"};
  return joined({*this, headed(header, body)});
}

Program break_() { return Access::program({.lines = {{Jump{"break"}}}}); }
Program continue_() { return Access::program({.lines = {{Jump{"continue"}}}}); }

}  // namespace ricci::typed
