#include "check/terms.hpp"

namespace ricci {

TermId Resolved::add(decltype(Term::node) node, std::vector<TermId> operands, Span span, const Program& program) {
  if (terms.size() >= limits::nodes) refuse_expansion(limits::nodes, "nodes", span);
  Term term{std::move(node), std::move(operands), span, {}, false};
  term.data = term.as<term::Element>() || term.as<term::CppCall>() || term.as<term::Reduction>() ||
              term.as<term::BodyCall>() || term.as<term::StepCount>() || term.as<term::Draw>() || term.as<Require>();
  if (const auto* value = term.as<IndexValue>(); value && !program.indices[value->index].steps_block)
    term.free = {value->index};

  std::vector<TermId> parts = term.operands;
  const auto* const reduction = term.as<term::Reduction>();
  for (const IndexId index : reduction ? reduction->indices : std::vector<IndexId>{}) {
    if (const auto& range = ranges[index]) parts.insert(parts.end(), {range->start, range->stop});
  }
  if (reduction && reduction->argument) parts.push_back(*reduction->argument);
  for (const TermId part : parts) {
    term.data = term.data || terms[part].data;
    for (const IndexId index : terms[part].free) {
      if (!contains(term.free, index) && !(reduction && contains(reduction->indices, index)))
        term.free.push_back(index);
    }
  }
  return terms.add(std::move(term));
}

void refuse_missing(const syntax::Syntax& syntax, const Program& program, const std::string& name, Span span,
                    const std::string& alternative) {
  if (const std::string local = written_name(name); local != name) {
    refuse(ErrorKind::value, concat(local, " has no value yet"), {span},
           concat("a name that a function assigns is its own, so give it a value there first: ", local, " = 0, or ",
                  local, " = zeros(...)"));
  }
  std::vector<std::string> unused;
  std::vector<std::string> known;
  for (const ArgumentType& argument : program.arguments) {
    (syntax.names.contains(argument.name) ? known : unused).push_back(argument.name);
  }
  for (const ArrayInfo& array : program.arrays) {
    if (syntax.names.contains(array.name)) known.push_back(array.name);
  }
  std::string fix = concat("pass ", name, "=...", alternative);
  if (!unused.empty()) {
    const std::string nearest = nearest_name(name, unused);
    fix += concat("\nthe argument ", nearest.empty() ? unused[0] : nearest, " is not used: did you mean it as ", name,
                  "?");
  } else if (const std::string nearest = nearest_name(name, known); !nearest.empty() && name.size() > 1) {
    fix += concat("\ndid you mean ", nearest, "?");
  }
  refuse(ErrorKind::type, concat("the argument ", name, " is missing"), {span}, fix);
}

}  // namespace ricci
