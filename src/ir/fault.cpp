#include "ir/fault.hpp"

namespace ricci {

Diagnostic describe(const Program& program, const Fault& fault) {
  return program.describe_in_whole ? program.describe_in_whole(fault)
                                   : describe(program, program.statements[fault.site.statement], fault);
}

Diagnostic describe(const Program& program, const Statement& statement, const Fault& fault) {
  const Expr* const expr = fault.site.expr ? &program[*fault.site.expr] : nullptr;
  auto position = fault.position;
  std::erase_if(position, [&](const auto& entry) { return program.indices[entry.first].name.empty(); });
  const std::string indices = join(position, ", ", [&](const auto& entry) {
    return concat(program.indices[entry.first].name, " = ", entry.second);
  });
  const std::string where = indices.empty() ? "" : " at " + indices;
  const Span span = expr != nullptr ? expr->span : statement.target_span;

  if (const auto* require = expr != nullptr ? expr->as<Require>() : nullptr) {
    if (require->requirement == Requirement::not_empty) {
      return {ErrorKind::value,
              concat("this reduction is over nothing", where, ", and so has no value"),
              {span},
              "give it one with ??, as in (max[j](...) ?? 0)"};
    }
    if (require->requirement == Requirement::step_not_zero)
      return {ErrorKind::value, concat("the step of this range is 0", where), {span}, {}};
    if (require->requirement == Requirement::fits) {
      return {ErrorKind::value,
              concat("this number does not fit in ", name_of(expr->type)),
              {span},
              "it takes the type of the array beside it: cast that array to a wider type first"};
    }
    return {ErrorKind::value,
            concat("an integer is raised to a negative power", where),
            {span},
            "make the base a float, as in 2.0 ** k or float32(x[i]) ** k"};
  }

  const ArrayId array = expr != nullptr ? expr->as<Load>()->array : statement.array;
  const std::string& name = program.arrays[array].name;
  const ExprId subscript = (expr != nullptr ? expr->operands : statement.subscripts)[fault.site.axis];
  const Expr& choice = program[subscript];
  const bool is_wrapped = program.is_python && choice.as<Select>() && program[choice.operands[0]].is(Op::less) &&
                          program[choice.operands[0]].operands[0] == choice.operands[2];
  const std::int64_t written = is_wrapped && fault.value < 0 ? fault.value - fault.extent : fault.value;
  ExprId shown = is_wrapped ? choice.operands[2] : subscript;
  while (program[shown].as<Convert>() && is_integer(program[program[shown].operands[0]].type))
    shown = program[shown].operands[0];
  const std::string value =
      program[shown].type == DType::uint64 ? concat(static_cast<std::uint64_t>(written)) : concat(written);
  const std::string text = to_string(program, shown);
  const bool is_read = expr != nullptr && !(array == statement.array && expr->operands == statement.subscripts);
  const bool is_filtered = !program.exprs.is_true(statement.filter);
  std::string fix =
      concat("to skip such positions, ", is_filtered ? "add to the filter: and" : "end the statement with: if",
             " 0 <= ", text, " < ", name, ".shape[", fault.site.axis, "]");
  if (is_read) fix = concat("to read a default there, write (", name, "[...] ?? 0)");
  if (fault.value < 0) fix += "\nonly a negative literal counts from the end";
  return {ErrorKind::index,
          concat("a subscript of ", name, " is out of bounds", where),
          {span},
          concat(text == value ? "it" : text, " is ", value, ", but axis ", fault.site.axis, " of ", name, " has ",
                 counted(fault.extent, "element", "elements"), program.is_python ? "" : "\n" + fix)};
}

}  // namespace ricci
