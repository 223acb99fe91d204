// Expressions and statements as text, for messages and `explain`.

#include "ir/origin.hpp"
#include "ir/program.hpp"

namespace ricci {
namespace {

/// Prints shared subexpressions at each use, and so stops after a budget of nodes.
class Printer {
 public:
  explicit Printer(const Program& program) : program_(program) {}

  std::string show(ExprId id) { return is_shifted(id) ? sum(id, 0) : plain(id); }

  std::string position(ExprId id) { return program_.origin == 0 ? plain(id) : sum(id, program_.origin); }

  std::string plain(ExprId id) {
    if (budget_ == 0) return "...";
    --budget_;
    const Expr& expr = program_[id];
    const auto& operands = expr.operands;
    return std::visit(
        Overloaded{[&](const Literal& literal) { return to_string(literal.value); },
                   [&](const Given& given) { return concat(given.value); },
                   [&](const HostScalar& scalar) { return program_.arguments[scalar.argument].name; },
                   [&](const Extent& extent) {
                     return concat(program_.arrays[extent.array].name, ".shape[", extent.axis, "]");
                   },
                   [&](const Length&) { return std::string("the length"); },
                   [&](const IndexValue& value) { return program_.indices[value.index].name; },
                   [&](const Load& load) { return element(load.array, operands); },
                   [&](const Apply& apply) { return operation(apply.op, operands); },
                   [&](const Convert& convert) { return concat(name_of(convert.to), "(", show(operands[0]), ")"); },
                   [&](const Select&) { return concat("where(", list(operands), ")"); },
                   [&](const Reduce& reduce) {
                     const auto name = [&](IndexId index) { return program_.indices[index].name; };
                     return concat(name_of(reduce.reducer), "[", join(reduce.indices, ", ", name), "](",
                                   filtered(operands[0], operands[1]), ")",
                                   is_sequence(reduce.reducer) ? concat("[", position(operands.back()), "]") : "");
                   },
                   [&](const Require&) { return show(operands.back()); },
                   [&](const Sequence&) { return show(operands.back()); },
                   [&](const Across& across) {
                     return concat(name_of(across.reducer), "[", show(operands[1]), "](", show(operands[0]), ")");
                   },
                   [&](const Random&) { return concat("philox(", list(operands), ")"); },
                   [&](const Foreign& foreign) { return concat(foreign.name, "(", list(operands), ")"); }},
        expr.node);
  }

  std::string element(ArrayId array, const std::vector<ExprId>& subscripts) {
    const std::string all = join(subscripts, ", ", [&](ExprId id) { return position(id); });
    return program_.arrays[array].name + (subscripts.empty() ? "" : concat("[", all, "]"));
  }

  std::string filtered(ExprId value, ExprId filter) {
    const std::string text = show(value);
    return program_.exprs.is_true(filter) ? text : concat(text, " if ", show(filter));
  }

 private:
  /// Whether the text's own word for it has the origin added.
  [[nodiscard]] bool counts(ExprId id) const {
    const auto* const reduce = program_[id].as<Reduce>();
    return program_[id].as<IndexValue>() || (reduce && gives_index(reduce->reducer));
  }

  [[nodiscard]] bool is_shifted(ExprId id) const {
    return program_.origin != 0 && program_[id].type == DType::int64 &&
           any_of(addends_of(program_.exprs, id).parts, [&](const Addends::Part& part) { return counts(part.expr); });
  }

  /// `id + by`, in terms of the indices' values in the text.
  std::string sum(ExprId id, std::int64_t by) {
    const Addends all = addends_of(program_.exprs, id);
    auto number = static_cast<std::uint64_t>(all.number) + by;
    std::string text;
    const auto add = [&](std::int64_t factor, const std::string& word) {
      const std::string size = concat(factor).substr(factor < 0 ? 1 : 0);
      text += text.empty() ? (factor < 0 ? "-" : "") : factor < 0 ? " - " : " + ";
      text += word.empty() ? size : size == "1" ? word : concat(size, " * ", word);
    };
    for (const auto& [part, factor] : all.parts) {
      if (counts(part)) number -= static_cast<std::uint64_t>(factor) * program_.origin;
      add(factor, has_symbol(part) && part != id ? concat("(", plain(part), ")") : plain(part));
    }
    if (number != 0 || text.empty()) add(static_cast<std::int64_t>(number), "");
    return text;
  }

  [[nodiscard]] bool has_symbol(ExprId id) const {
    const auto* apply = program_[id].as<Apply>();
    return apply && !facts_of(apply->op).symbol.empty();
  }

  std::string list(const std::vector<ExprId>& ids) {
    return join(ids, ", ", [&](ExprId id) { return show(id); });
  }

  std::string operation(Op op, const std::vector<ExprId>& operands) {
    const std::string_view symbol = facts_of(op).symbol;
    if (symbol.empty()) return concat(spelling_of(op), "(", list(operands), ")");
    const auto operand = [&](ExprId id) {
      const std::string text = show(id);
      return (is_shifted(id) ? text.find(' ') != std::string::npos : has_symbol(id)) ? concat("(", text, ")") : text;
    };
    return operands.size() == 1 ? concat(symbol, operand(operands[0]))
                                : join(operands, concat(" ", symbol, " "), operand);
  }

  const Program& program_;
  int budget_ = 200;
};

}  // namespace

std::string to_string(const Program& program, ExprId id) { return Printer(program).show(id); }

std::string position_text(const Program& program, ExprId id) { return Printer(program).position(id); }

std::string axis_range(std::int64_t origin, std::string_view extent) {
  return origin == 0 ? concat("range(", extent, ")") : concat("range(1, ", extent, " + 1)");
}

std::string to_string(const Program& program, const Statement& statement) {
  Printer printer(program);
  const std::string target = printer.element(statement.array, statement.subscripts);
  return concat(target, " = ", printer.filtered(statement.value, statement.filter));
}

}  // namespace ricci
