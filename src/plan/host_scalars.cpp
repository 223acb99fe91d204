#include "plan/host_scalars.hpp"

#include "ir/arithmetic.hpp"

namespace ricci {

std::uint32_t HostScalars::add(const Program& program, Sizes& sizes, ExprId id) {
  return add(program, sizes, id, is_integer(program[id].type));
}

std::uint32_t HostScalars::add(const Program& program, Sizes& sizes, ExprId id, bool takes_integers) {
  if (const auto known = positions_.find(id); known != positions_.end()) return known->second;
  const Expr& expr = program[id];
  Entry entry{expr.node, expr.type, {}};
  if (!is_inexact(expr.type) && !(takes_integers && (expr.as<HostScalar>() || !expr.operands.empty()))) {
    entry.node = Literal{sizes.value(id)};
  } else if (expr.as<Select>()) {
    return add(program, sizes, expr.operands[to_bool(sizes.value(expr.operands[0])) ? 1 : 2], takes_integers);
  } else {
    for (const ExprId operand : expr.operands)
      entry.operands.push_back(add(program, sizes, operand, takes_integers) / 2);
  }
  entries_.push_back(std::move(entry));
  return positions_[id] = 2 * (entries_.size() - 1);
}

void HostScalars::run(std::span<const Argument> arguments, std::vector<Scalar>& values,
                      std::vector<std::uint64_t>& words) const {
  values.clear();
  words.assign(2 * entries_.size(), 0);
  for (const Entry& entry : entries_) {
    if (const auto* literal = std::get_if<Literal>(&entry.node)) {
      values.push_back(literal->value);
    } else if (const auto* scalar = std::get_if<HostScalar>(&entry.node)) {
      values.push_back(std::get<Scalar>(arguments[scalar->argument].value));
    } else if (const auto* apply = std::get_if<Apply>(&entry.node)) {
      values.push_back(compute(apply->op, entries_[entry.operands[0]].type, values[entry.operands.front()],
                               values[entry.operands.back()]));
    } else {
      values.push_back(convert(values[entry.operands[0]], std::get<Convert>(entry.node).to));
    }
    write_element(&words[2 * (values.size() - 1)], entry.type, values.back());
  }
}

}  // namespace ricci
