#include "c/traced.hpp"

#include "c/pointers.hpp"
#include "check/callees.hpp"
#include "syntax/token.hpp"

namespace ricci {
namespace {

/// The operation as the checker names it, and its number of operands.
std::optional<std::pair<std::string, int>> operation_named(const std::string& name) {
  if (name == "where") return std::pair(name, 3);
  if (name == "require") return std::pair(name, 2);
  if (dtype_named(name)) return std::pair(name, 1);
  const std::optional<Op> op = op_named(name) ? op_named(name) : op_with_name(name);
  if (!op || *op >= Op::bits) return std::nullopt;
  return std::pair(std::string(facts_of(*op).name), facts_of(*op).arity);
}

/// `known` values come before it.
syntax::Traced::Operation to_step(const ricci_step& step, std::int64_t known, const std::string& place) {
  const auto fail = [&](const std::string& what) { throw Error(ErrorKind::value, concat(place, " ", what)); };
  if (step.operation == nullptr) {
    if (step.number == nullptr || step.number_type < RICCI_BOOL || step.number_type > RICCI_COMPLEX128)
      fail("has no operation, and so needs a number and its type");
    return {{}, {}, read_element(step.number, static_cast<DType>(step.number_type - 1))};
  }
  const auto operation = operation_named(step.operation);
  if (!operation) fail(concat("has the unknown operation ", step.operation));
  const auto& [name, arity] = operation.value();
  if (step.operand_count != arity) fail(concat("has ", step.operand_count, " operands, but ", name, " takes ", arity));
  syntax::Traced::Operation made{name, {}, std::int64_t{step.code}};
  for (const std::int32_t operand : std::span(step.operands, arity)) {
    if (operand < 0 || operand >= known) fail("has an operand that is neither a parameter nor an earlier step");
    made.operands.push_back(operand);
  }
  return made;
}

}  // namespace

std::vector<syntax::Traced> to_traced(std::span<const ricci_function> functions) {
  std::vector<syntax::Traced> all;
  for (const ricci_function& function : functions) {
    require(function.name, "a function's name");
    syntax::Traced made{canonical_name(function.name), static_cast<std::size_t>(function.parameter_count)};
    const std::int64_t values = std::int64_t{function.parameter_count} + function.step_count;
    if (function.parameter_count < 0 || function.step_count < 0 || function.result < 0 || function.result >= values)
      throw Error(ErrorKind::value, concat("the result of ", made.name, " is neither a parameter nor a step"));
    if (any_of(all, [&](const syntax::Traced& other) { return other.name == made.name && other.arity == made.arity; }))
      throw Error(ErrorKind::value, concat(made.name, " is defined twice"));
    for (const ricci_step& step : items(function.steps, function.step_count, "a function's list of steps")) {
      made.steps.push_back(to_step(step, function.parameter_count + std::ssize(made.steps),
                                   concat("step ", made.steps.size(), " of ", made.name)));
    }
    made.result = function.result;
    all.push_back(std::move(made));
  }
  return all;
}

}  // namespace ricci
