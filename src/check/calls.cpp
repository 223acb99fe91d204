// Calls of functions: the program's own, traced ones, C++ and those that are built in.

#include "check/term_resolver.hpp"

namespace ricci {

TermId TermResolver::call(const syntax::Node& node, const std::string& name, Guarding guarding) {
  if (const auto result = internal_call(node, name, guarding)) return *result;
  const syntax::Function* const function = look_up(functions_, name).value_or(nullptr);
  for (const syntax::Traced& traced : syntax_.traced) {
    if (traced.name != name || traced.arity != node.operands.size()) continue;
    if (function || cpp_.declared.contains(name))
      refuse(ErrorKind::value, concat(name, " is defined twice"), {node.span},
             "remove it from functions, or rename it");
    return replay(node, traced, guarding);
  }
  const std::uint32_t visible_before = frame_.function ? frame_.function->name.span.begin : node.span.begin;
  if (function && function->name.span.begin < visible_before) return expand(node, *function, guarding);
  if (function) {
    refuse(ErrorKind::value,
           function == frame_.function ? "a function cannot call itself" : concat(name, " is defined after this use"),
           {node.span},
           function == frame_.function ? "write the repetition as a recurrence or a for block" : "move its def up");
  }
  if (!cpp_.declared.contains(name)) {
    if (const auto result = built_in(node, name, guarding)) return *result;
  }
  if (cpp_.mentioned.contains(name)) return add(term::CppCall{name}, arguments(node, guarding), node.span);
  if ((name == "uniform" || name == "normal") && !node.operands.empty() && node.operands.size() <= 4)
    return add(term::Draw{name == "normal"}, arguments(node, guarding), node.span);
  if (name == "detach") {
    require_arity(name, 1, node);
    const TermId value = resolve(node.operands[0], guarding);
    return resolved_[value].data ? add(Apply{Op::detach}, {value}, node.span) : value;
  }
  if (array_named(name) && !reducer_named(name)) {
    refuse(ErrorKind::value, concat(name, " is an array, not a function"), {node.span},
           concat("subscript it in square brackets: ", name, "[i]"));
  }
  std::vector<std::string> defined(cpp_.declared.begin(), cpp_.declared.end());
  for (const auto& entry : functions_) defined.push_back(entry.first);
  refuse_unknown_function(name, node.span, std::move(defined));
}

TermId TermResolver::body_call(const syntax::Node& node, const FlatCall& written, Guarding guarding) {
  term::BodyCall call{{}, arrays_.at(written.result)};
  for (const std::string& parameter : written.parameters) call.parameters.push_back(arrays_.at(parameter));
  resolved_.calls.push_back({resolved_.blocks[written.block].value().index, call.result});
  return add(std::move(call), arguments(node, guarding), node.span);
}

/// Of a function that no text can call.
std::optional<TermId> TermResolver::internal_call(const syntax::Node& node, const std::string& name,
                                                  Guarding guarding) {
  if (name == count_steps) return add(term::StepCount{}, arguments(node, guarding), node.span);
  if (name == cast_like || (program_.is_python && name == "like")) {
    const ArrayId array = readable_array(syntax_.name_of(node.operands[0]), node.span);
    return add(term::Cast{.like = array}, {resolve(node.operands[1], guarding)}, node.span);
  }
  if (program_.is_python && name == "strong") return add(term::Cast{}, arguments(node, guarding), node.span);
  if (program_.is_python && (name == "first_min" || name == "first_max")) {
    const std::vector<TermId> both = arguments(node, guarding);
    const TermId beats = add(Apply{Op::less}, name == "first_max" ? both : std::vector{both[1], both[0]}, node.span);
    return add(Select{}, {beats, both[1], both[0]}, node.span);
  }
  if (!program_.is_python || (name != "int" && name != "float" && name != "complex")) return std::nullopt;
  const DType type = name == "int" ? DType::int64 : name == "float" ? DType::float64 : DType::complex128;
  return add(term::Cast{.to = type, .is_weak = true}, arguments(node, guarding), node.span);
}

TermId TermResolver::expand(const syntax::Node& node, const syntax::Function& function, Guarding guarding) {
  require_arity(function.name.text, function.parameters.size(), node);
  std::vector<TermId> operands = arguments(node, guarding);
  if (++expansion_depth_ > limits::nesting) {
    refuse(ErrorKind::value, concat("the nesting of functions is deeper than the limit of ", limits::nesting),
           {node.span});
  }
  Frame inner{{}, &function};
  for (std::size_t k = 0; k < operands.size(); ++k) inner.locals.emplace_back(function.parameters[k].text, operands[k]);
  std::swap(frame_, inner);
  operands.push_back(resolve(function.value, guarding));
  std::swap(frame_, inner);
  --expansion_depth_;
  return add(term::Expansion{}, std::move(operands), node.span);
}

TermId TermResolver::replay(const syntax::Node& node, const syntax::Traced& function, Guarding guarding) {
  std::vector<TermId> operands = arguments(node, guarding);
  std::vector<TermId> values;
  for (const TermId operand : operands) values.push_back(add(term::Parameter{}, {operand}, resolved_[operand].span));
  for (const syntax::Traced::Operation& step : function.steps) {
    std::vector<TermId> parts;
    for (const std::size_t position : step.operands) parts.push_back(values.at(position));
    decltype(Term::node) made = Literal{step.number};
    if (step.operation == "where") {
      made = Select{};
      parts.at(0) = add(term::Truth{}, {parts.at(0)}, node.span);
    } else if (step.operation == "require") {
      made = Require{Requirement::stated, static_cast<std::int32_t>(to_int64(step.number))};
      parts.at(0) = add(term::Truth{}, {parts.at(0)}, node.span);
    } else if (const auto type = dtype_named(step.operation)) {
      made = term::Cast{*type};
    } else if (!step.operation.empty()) {
      made = Apply{op_with_name(step.operation).value()};
    }
    values.push_back(add(std::move(made), std::move(parts), node.span));
  }
  operands.push_back(values.at(function.result));
  return add(term::Expansion{}, std::move(operands), node.span);
}

std::optional<TermId> TermResolver::built_in(const syntax::Node& node, const std::string& name, Guarding guarding) {
  const auto op = op_named(name);
  const auto type = name == "int" ? DType::int64 : dtype_named(name);
  const bool variadic = op == Op::min || op == Op::max;
  if (!op && !type && name != "where" && name != "clip" && name != "len") return std::nullopt;
  if (variadic && node.operands.size() == 1) refuse_unknown_function(name, node.span, {});
  const std::size_t arity = op ? facts_of(*op).arity : type || name == "len" ? 1 : 3;
  if (!variadic || node.operands.size() < arity) require_arity(name, arity, node);
  if (name == "where") return logic(node, syntax::Connective::choice, guarding);
  if (name == "len") {
    const syntax::Node& operand = syntax_.nodes[node.operands[0]];
    if (!operand.as<syntax::Reference>() || !operand.operands.empty()) {
      refuse(ErrorKind::value, "len takes the name of an array", {operand.span},
             "write len(x), or x.shape[1] for another axis");
    }
    return extent({operand.as<syntax::Reference>()->name, operand.span}, 0, node.span);
  }
  const std::vector<TermId> operands = arguments(node, guarding);
  if (type) return add(term::Cast{*type}, operands, node.span);
  if (!op)
    return add(Apply{Op::min}, {add(Apply{Op::max}, {operands[0], operands[1]}, node.span), operands[2]}, node.span);
  if (arity == 1) return add(Apply{*op}, operands, node.span);
  TermId result = operands[0];
  for (std::size_t k = 1; k < operands.size(); ++k) result = add(Apply{*op}, {result, operands[k]}, node.span);
  return result;
}

}  // namespace ricci
