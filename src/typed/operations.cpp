// Operators, functions and reductions of symbols, and the refusals where C++ invites another reading.

#include <set>

#include "ir/containers.hpp"
#include "ir/diagnostic.hpp"
#include "ir/dtype.hpp"
#include "typed/print.hpp"

namespace ricci::typed {
namespace {

Symbol operation(Form form, std::string_view text, Level level, std::initializer_list<Symbol> operands,
                 std::optional<std::int64_t> integer = std::nullopt) {
  Node node{.form = form, .text = std::string(text), .level = level, .integer = integer};
  for (const Symbol& operand : operands) node.operands.push_back(Access::node(operand));
  return Access::symbol(std::move(node));
}

Symbol call(std::string_view name, std::initializer_list<Symbol> operands) {
  return operation(Form::call, name, Level::atom, operands);
}

Symbol infix(const Symbol& a, std::string_view symbol, Level level, const Symbol& b) {
  return operation(Form::infix, symbol, level, {a, b});
}

/// None if it does not fit.
std::optional<std::int64_t> exact(std::int64_t a, std::string_view symbol, std::int64_t b) {
  std::int64_t result = 1;
  bool overflows = false;
  if (symbol == "**") {
    // Past 64 factors, only the exponent's parity can matter.
    for (std::int64_t k = std::min(b, 64 + b % 2); k > 0; --k) overflows |= __builtin_mul_overflow(result, a, &result);
  } else {
    overflows = symbol == "+"   ? __builtin_add_overflow(a, b, &result)
                : symbol == "-" ? __builtin_sub_overflow(a, b, &result)
                                : __builtin_mul_overflow(a, b, &result);
  }
  return overflows ? std::nullopt : std::optional(result);
}

/// In generic code, `T f = 1; f *= k` is meant as float arithmetic, so integer literals must not wrap.
Symbol arithmetic(const Symbol& a, std::string_view symbol, Level level, const Symbol& b) {
  const auto left = Access::node(a)->integer;
  const auto right = Access::node(b)->integer;
  if (!left || !right || (symbol == "**" && *right < 0)) return infix(a, symbol, level, b);
  const auto value = exact(*left, symbol, *right);
  if (!value) {
    throw Error(ErrorKind::value, concat(*left, " ", symbol, " ", *right, " does not fit in a 64-bit integer\n",
                                         "  start from a float literal, as in T(1.0)"));
  }
  return operation(Form::infix, symbol, level, {a, b}, value);
}

Symbol comparison(const Symbol& a, std::string_view symbol, const Symbol& b) {
  const int compared = (Access::node(a)->level == Level::comparison) + (Access::node(b)->level == Level::comparison);
  Symbol result = infix(a, symbol, Level::comparison, b);
  if (compared == 0 || (compared == 2 && (symbol == "==" || symbol == "!="))) return result;
  throw Error(ErrorKind::value,
              concat("comparisons do not chain in C++, which reads this as ", sketch(*Access::node(result)),
                     "\n  write a < b && b < c; or, to compare a comparison's result, cast<bool>(a < b)"));
}

bool has_in_subscript(const Node& root, const std::string& name) {
  std::set<const Node*> seen;
  for (std::vector<const Node*> pending = {&root}; !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (!contains(node.names, name) || !seen.insert(&node).second) continue;
    if (node.form == Form::element) return true;
    for (const NodePointer& operand : node.operands) pending.push_back(operand.get());
  }
  return false;
}

Symbol extreme(std::string_view name, const Symbol& a, const Symbol& b) {
  const Node& first = *Access::node(a);
  if (first.form != Form::name || !has_in_subscript(*Access::node(b), first.text)) return call(name, {a, b});
  const std::string second = sketch(*Access::node(b));
  throw Error(ErrorKind::value,
              concat(name, "(", first.text, ", ", second, ") could be a reduction, or a choice of two",
                     "\n  for the reduction, write ", name, "_over(", first.text, ", ...)",
                     "\n  for the choice, write ", name, "(..., ", first.text, ")"));
}

Symbol reduction(const Indices& indices, std::vector<NodePointer> operands, std::string_view name,
                 std::string_view options = {}) {
  return Access::symbol({.form = Form::reduction,
                         .text = std::string(name),
                         .operands = std::move(operands),
                         .binders = Access::binders(indices),
                         .options = std::string(options)});
}

Symbol read(const Symbol& sequence, const Symbol& place) {
  Node node = *Access::node(sequence);
  (node.text == "quantile" ? node.quantile : node.position) = Access::node(place);
  return Access::symbol(std::move(node));
}

Symbol draw(std::string_view name, const Symbol& seed, std::initializer_list<Symbol> indices) {
  Node node{.form = Form::call, .text = std::string(name), .operands = {Access::node(seed)}};
  for (const Symbol& index : indices) node.operands.push_back(Access::node(index));
  return Access::symbol(std::move(node));
}

}  // namespace

#define RICCI_OF_1(name) \
  const Symbol name(const Symbol& a) { return call(#name, {a}); }
#define RICCI_OF_2(name) \
  const Symbol name(const Symbol& a, const Symbol& b) { return call(#name, {a, b}); }
#define RICCI_DEFINE(name, arity, ...) RICCI_OF_##arity(name)
RICCI_TYPED_FUNCTIONS(RICCI_DEFINE)
#undef RICCI_DEFINE
#undef RICCI_OF_1
#undef RICCI_OF_2

const Symbol operator+(const Symbol& a) { return a; }
const Symbol operator-(const Symbol& a) {
  const auto integer = Access::node(a)->integer;
  return operation(Form::prefix, "-", Level::sign, {a}, integer ? exact(0, "-", *integer) : std::nullopt);
}
const Symbol operator~(const Symbol& a) { return operation(Form::prefix, "~", Level::sign, {a}); }
const Symbol operator!(const Symbol& a) { return operation(Form::prefix, "not ", Level::negation, {a}); }

const Symbol operator+(const Symbol& a, const Symbol& b) { return arithmetic(a, "+", Level::sum, b); }
const Symbol operator-(const Symbol& a, const Symbol& b) { return arithmetic(a, "-", Level::sum, b); }
const Symbol operator*(const Symbol& a, const Symbol& b) { return arithmetic(a, "*", Level::product, b); }
const Symbol operator/(const Symbol& a, const Symbol& b) { return infix(a, "/", Level::product, b); }
const Symbol operator&(const Symbol& a, const Symbol& b) { return infix(a, "&", Level::bit_and, b); }
const Symbol operator|(const Symbol& a, const Symbol& b) { return infix(a, "|", Level::bit_or, b); }
const Symbol operator<<(const Symbol& a, const Symbol& b) { return infix(a, "<<", Level::shift, b); }
const Symbol operator>>(const Symbol& a, const Symbol& b) { return infix(a, ">>", Level::shift, b); }
const Symbol operator==(const Symbol& a, const Symbol& b) { return comparison(a, "==", b); }
const Symbol operator!=(const Symbol& a, const Symbol& b) { return comparison(a, "!=", b); }
const Symbol operator<(const Symbol& a, const Symbol& b) { return comparison(a, "<", b); }
const Symbol operator<=(const Symbol& a, const Symbol& b) { return comparison(a, "<=", b); }
const Symbol operator>(const Symbol& a, const Symbol& b) { return comparison(a, ">", b); }
const Symbol operator>=(const Symbol& a, const Symbol& b) { return comparison(a, ">=", b); }
const Symbol operator&&(const Symbol& a, const Symbol& b) { return infix(a, "and", Level::both, b); }
const Symbol operator||(const Symbol& a, const Symbol& b) { return infix(a, "or", Level::either, b); }

const Symbol min(const Symbol& a, const Symbol& b) { return extreme("min", a, b); }
const Symbol max(const Symbol& a, const Symbol& b) { return extreme("max", a, b); }
const Symbol pow(const Symbol& a, const Symbol& b) { return arithmetic(a, "**", Level::power, b); }
const Symbol floor_div(const Symbol& a, const Symbol& b) { return infix(a, "//", Level::product, b); }
const Symbol mod(const Symbol& a, const Symbol& b) { return infix(a, "%", Level::product, b); }
const Symbol bit_xor(const Symbol& a, const Symbol& b) { return call("xor", {a, b}); }
const Symbol rint(const Symbol& a) { return call("round", {a}); }
const Symbol fabs(const Symbol& a) { return abs(a); }

const Symbol where(const Symbol& condition, const Symbol& a, const Symbol& b) {
  return call("where", {condition, a, b});
}
const Symbol clip(const Symbol& value, const Symbol& low, const Symbol& high) {
  return call("clip", {value, low, high});
}
const Symbol clamp(const Symbol& value, const Symbol& low, const Symbol& high) { return clip(value, low, high); }

const Symbol cast(const Symbol& value, DType type) {
  if (static_cast<int>(type) >= dtype_count) throw Error(ErrorKind::type, "a cast has an unknown element type");
  return call(name_of(type), {value});
}

const Symbol Symbol::value_or(const Symbol& otherwise) const { return infix(*this, "??", Level::fallback, otherwise); }
const Symbol Symbol::detach() const { return call("detach", {*this}); }

#define RICCI_REDUCTION(name, ...)                                                      \
  const Symbol name(const Indices& indices, const Symbol& body) {                       \
    return reduction(indices, {Access::node(body)}, __VA_ARGS__);                       \
  }                                                                                     \
  const Symbol name(const Indices& indices, const Symbol& body, const Symbol& filter) { \
    return reduction(indices, {Access::node(body), Access::node(filter)}, __VA_ARGS__); \
  }
RICCI_REDUCTION(sum, "sum")
RICCI_REDUCTION(prod, "prod")
RICCI_REDUCTION(min_over, "min")
RICCI_REDUCTION(max_over, "max")
RICCI_REDUCTION(mean, "mean")
RICCI_REDUCTION(any, "any")
RICCI_REDUCTION(all, "all")
RICCI_REDUCTION(argmin, "argmin")
RICCI_REDUCTION(argmax, "argmax")
RICCI_REDUCTION(logsumexp, "logsumexp")
RICCI_REDUCTION(variance, "var")
RICCI_REDUCTION(standard_deviation, "std")
RICCI_REDUCTION(sample_variance, "var", ", ddof=1")
RICCI_REDUCTION(sample_standard_deviation, "std", ", ddof=1")
RICCI_REDUCTION(first_of, "first")
RICCI_REDUCTION(last_of, "last")
RICCI_REDUCTION(median, "median")
#undef RICCI_REDUCTION

#define RICCI_READ(name, ...)                                                                                \
  const Symbol name(const Indices& indices, const Symbol& item, const Symbol& place) {                       \
    return read(reduction(indices, {Access::node(item)}, __VA_ARGS__), place);                               \
  }                                                                                                          \
  const Symbol name(const Indices& indices, const Symbol& item, const Symbol& filter, const Symbol& place) { \
    return read(reduction(indices, {Access::node(item), Access::node(filter)}, __VA_ARGS__), place);         \
  }
RICCI_READ(sort_at, "sort")
RICCI_READ(argsort_at, "argsort")
RICCI_READ(filter_at, "filter")
RICCI_READ(quantile, "quantile")
#undef RICCI_READ

const Symbol bisect(const Indices& index, const Symbol& test) {
  return reduction(index, {Access::node(test)}, "bisect");
}
const Symbol random_uniform(const Symbol& seed, std::initializer_list<Symbol> indices) {
  return draw("uniform", seed, indices);
}
const Symbol random_normal(const Symbol& seed, std::initializer_list<Symbol> indices) {
  return draw("normal", seed, indices);
}

}  // namespace ricci::typed
