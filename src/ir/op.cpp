#include "ir/op.hpp"

#include <array>

namespace ricci {
namespace {

#define RICCI_PRIMITIVE(name, arity, rule, takes_complex, symbol) \
  OpFacts{#name, arity, Rule::rule, takes_complex, symbol},
#define RICCI_FUNCTION(name, arity, in_kernels, numpy_name, of_reals, of_complex, slope) \
  OpFacts{#name, arity, Rule::floating, std::string_view(#of_complex) != "none", "", numpy_name},
constexpr std::array ops = {RICCI_PRIMITIVES(RICCI_PRIMITIVE) RICCI_FUNCTIONS(RICCI_FUNCTION)
                                RICCI_INTERNAL_OPS(RICCI_PRIMITIVE)};
#undef RICCI_PRIMITIVE
#undef RICCI_FUNCTION

constexpr auto reducers = std::to_array<std::string_view>(
    {"sum",  "prod",    "min",    "max",  "any", "all", "argmin", "argmax", "logsumexp", "bisect",
     "sort", "argsort", "filter", "mean", "var", "std", "first",  "last",   "median",    "quantile"});

}  // namespace

const OpFacts& facts_of(Op op) { return ops[static_cast<std::size_t>(op)]; }

std::optional<Op> op_with_name(std::string_view name) {
  for (std::size_t k = 0; k < ops.size(); ++k) {
    if (ops[k].name == name) return static_cast<Op>(k);
  }
  return std::nullopt;
}

std::string_view spelling_of(Op op) {
  if (op == Op::bit_xor) return "xor";  // a keyword of C++, and so not the operation's own name
  return facts_of(op).symbol.empty() ? facts_of(op).name : facts_of(op).symbol;
}

DType result_of(Op op, DType operands) {
  const Rule rule = facts_of(op).rule;
  if (rule == Rule::bits) return bytes_of(operands) == 8 ? DType::uint64 : DType::uint32;
  return rule == Rule::predicate ? DType::boolean : rule == Rule::component ? component_of(operands) : operands;
}

const std::vector<Op>& named_ops() {
  static const std::vector<Op> named = [] {
    std::vector<Op> found;
    for (std::size_t k = 0; k < static_cast<std::size_t>(Op::bits); ++k) {
      if (ops[k].symbol.empty()) found.push_back(static_cast<Op>(k));
    }
    return found;
  }();
  return named;
}

std::string_view name_of(Reducer reducer) { return reducers[static_cast<std::size_t>(reducer)]; }

Op operation_of(Reducer reducer) {
  switch (reducer) {
    case Reducer::prod: return Op::multiply;
    case Reducer::min:
    case Reducer::argmin: return Op::min;
    case Reducer::max:
    case Reducer::argmax: return Op::max;
    case Reducer::any: return Op::bit_or;
    case Reducer::all: return Op::bit_and;
    case Reducer::logsumexp: return Op::logaddexp;
    default: return Op::add;
  }
}

std::optional<Reducer> reducer_named(std::string_view name) {
  for (std::size_t k = 0; k < reducers.size(); ++k) {
    if (reducers[k] == name) return static_cast<Reducer>(k);
  }
  return std::nullopt;
}

}  // namespace ricci
