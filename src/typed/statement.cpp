// Assignments, and programs made of them.

#include "ir/diagnostic.hpp"
#include "typed/print.hpp"

namespace ricci::typed {
namespace {

Statement assign(const Symbol& target, const char* symbol, const Symbol& value) {
  const NodePointer& node = Access::node(target);
  if (node->form != Form::name && node->form != Form::element) {
    throw Error(ErrorKind::value,
                concat(sketch(*node), " cannot be assigned\n", "  a target is y(i), or total() for a single number"));
  }
  return Access::statement({.target = node, .symbol = symbol, .value = Access::node(value)});
}

Assignment assignment_of(const Statement& statement) { return Access::script(statement).sections[0].assignments[0]; }

const std::vector<Section>& sections_of(const Program& part) {
  const Script& script = Access::script(part);
  if (!script.results.empty())
    throw Error(ErrorKind::value, "a part of a program has results of its own\n  call returning once, on the whole");
  return script.sections;
}

Program joined(const std::vector<Program>& parts) {
  Script script;
  for (const Program& part : parts) {
    for (const Section& section : sections_of(part)) script.sections.push_back(section);
  }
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

Program Access::program(Script script) {
  script.text = print(script);
  return Program(std::make_shared<const Script>(std::move(script)));
}

Statement Access::statement(Assignment assignment) {
  Script script;
  script.sections.push_back({std::nullopt, {std::move(assignment)}});
  return Statement(program(std::move(script)));
}

Program::Program(std::shared_ptr<const Script> script) : script_(std::move(script)) {}
Program::Program(const std::vector<Program>& parts) : Program(joined(parts)) {}
Program::operator std::string_view() const { return script_->text; }

Program Program::with_results(const std::vector<Symbol>& names) const {
  Script script{.sections = sections_of(*this)};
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

Program block(const Indices& steps, const Program& body) {
  const std::vector<Binder> binders = Access::binders(steps);
  if (binders.size() != 1) throw Error(ErrorKind::value, "a block has one index\n  give the others to its statements");
  Section whole{binders[0], {}};
  for (const Section& section : sections_of(body)) {
    if (section.steps)
      throw Error(ErrorKind::value, "blocks do not nest\n  give the inner loop to the statement, with over");
    whole.assignments.insert(whole.assignments.end(), section.assignments.begin(), section.assignments.end());
  }
  return Access::program({.sections = {std::move(whole)}});
}

}  // namespace ricci::typed
