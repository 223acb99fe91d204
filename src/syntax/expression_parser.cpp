#include "syntax/expression_parser.hpp"

#include <array>

#include "syntax/definitions.hpp"

namespace ricci::syntax {
namespace {

struct Infix {
  Op op;
  int level;
};

constexpr auto infixes = std::to_array<Infix>({{Op::bit_or, 0},
                                               {Op::bit_and, 1},
                                               {Op::shift_left, 2},
                                               {Op::shift_right, 2},
                                               {Op::add, 3},
                                               {Op::subtract, 3},
                                               {Op::multiply, 4},
                                               {Op::divide, 4},
                                               {Op::floor_divide, 4},
                                               {Op::modulo, 4}});

constexpr auto comparisons = std::to_array<std::string_view>({"<", "<=", ">", ">=", "==", "!="});

struct Foreignism {
  std::string_view token;
  std::string_view headline;
  std::string_view fix;
};

constexpr auto foreignisms = std::to_array<Foreignism>({
    {"^", "^ is a power to some and an exclusive or to others", "write a ** b or xor(a, b)"},
    {"^=", "^ is a power to some and an exclusive or to others", "write y[i] = y[i] ** b or y[i] = xor(y[i], b)"},
    {":=", ":= is not part of the language", "write =; the target is a new array unless you pass it"},
    {"@", "@ is not part of the language", "write the product with indices: C[i,j] = A[i,k] * B[k,j]"},
    {":", "slices are not part of the language", "give the axis an index: A[i,j] for A[i,:], and x[i+1] for x[1:]"},
    {"&&", "&& is not part of the language", "write and"},
    {"||", "|| is not part of the language", "write or"},
    {"**=", "**= is not an update", "write y[i] = y[i] ** b"},
    {"//=", "//= is not an update", "write y[i] = y[i] // b"},
    {"%=", "%= is not an update", "write y[i] = y[i] % b"},
    {"<<=", "<<= is not an update", "write y[i] = y[i] << b"},
    {">>=", ">>= is not an update", "write y[i] = y[i] >> b"},
    {"...", "... stands for leading axes, and so comes first in brackets, once and alone",
     "write x[...,i,j] or sum[...,i](x[...,i]), and give each later axis an index\n"
     "to make an array with those axes, fill it: h[...,k] = 0 for k in range(n)"},
    {"..", ".. is not part of the language", "for any leading axes, write three dots: x[...,d]"},
    {".", "only .shape can follow a name",
     "call functions without a module, as in exp(x[i]); for A.T, swap the subscripts"},
});

}  // namespace

class ExpressionParser::Nested {
 public:
  explicit Nested(ExpressionParser& parser) : depth_(parser.depth_) {
    if (depth_++ > limits::nesting) {
      refuse(ErrorKind::value, concat("the nesting is deeper than the limit of ", limits::nesting),
             {parser.peek().span}, "compute some of the parts in earlier statements");
    }
  }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

bool ExpressionParser::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(text);
}

Name ExpressionParser::name(std::string_view what) {
  if (peek().kind != TokenKind::name) unexpected(what);
  const Token& token = take();
  return {token.text, token.span};
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const Token& token = peek();
  for (const Foreignism& foreignism : foreignisms) {
    if (at(foreignism.token))
      refuse(ErrorKind::value, std::string(foreignism.headline), {token.span}, std::string(foreignism.fix));
  }
  std::string fix;
  const bool line_break = token.kind == TokenKind::newline || (at_ > 0 && tokens_[at_ - 1].kind == TokenKind::newline);
  if (line_break) fix = "to continue an expression on another line, put it in parentheses";
  if (at("=")) fix = "a statement has one target; compare with ==, and pass a function's arguments by position";
  if (!line_break && (token.kind == TokenKind::name || token.kind == TokenKind::number || at("("))) {
    fix = "write * for a product, and ; or a new line between statements";
  }
  const std::string found = token.text.empty() ? "the end of the line" : quote(syntax_.source, token.span);
  refuse(ErrorKind::value, concat("expected ", wanted, ", but found ", found), {token.span}, fix);
}

NodeId ExpressionParser::add(decltype(Node::kind) kind, std::vector<NodeId> operands, Span begin) {
  return syntax_.nodes.add({std::move(kind), std::move(operands), since(begin)});
}

NodeId ExpressionParser::expression(std::optional<NodeId>* filter) {
  const Nested nested(*this);
  const Span begin = peek().span;
  const NodeId value = condition();
  if (!accept("if")) return value;
  const NodeId test = condition();
  if (filter != nullptr && !at("else")) {
    *filter = test;
    return value;
  }
  if (!accept("else")) {
    refuse(ErrorKind::value, "this if has no else", {syntax_.nodes[test].span},
           "write a if condition else b; only a whole statement or the body of a reduction can be filtered");
  }
  return add(Logic{Connective::choice}, {test, value, expression(filter)}, begin);
}

NodeId ExpressionParser::table() {
  const Nested nested(*this);
  const Span begin = peek().span;
  if (!accept("[")) return expression();
  std::vector<NodeId> items;
  while (!accept("]")) {
    items.push_back(table());
    if (!at("]") && !accept(",")) unexpected("a comma or ]");
  }
  return add(List{}, std::move(items), begin);
}

NodeId ExpressionParser::condition() {
  const Span begin = peek().span;
  const NodeId value = logic(Connective::either);
  if (!at("??")) return value;
  const Span fallback = take().span;
  const Nested nested(*this);
  const NodeId otherwise = condition();
  require_parentheses(value, fallback);
  const Node& right = syntax_.nodes[otherwise];
  const auto is_number = [&](NodeId id) {
    const Node& node = syntax_.nodes[id];
    return (node.is(Op::negate) ? syntax_.nodes[node.operands[0]] : node).as<Number>() != nullptr;
  };
  const bool spells_number = right.is(Op::power) && all_of(right.operands, is_number);  // as in ?? 2.0**100
  if (!spells_number) require_parentheses(otherwise, fallback);
  return add(Logic{Connective::fallback}, {value, otherwise}, begin);
}

void ExpressionParser::require_parentheses(NodeId operand, Span fallback) const {
  const Node& node = syntax_.nodes[operand];
  const auto* logic = node.as<Logic>();
  const bool infix =
      node.as<Operation>() || node.as<Comparison>() || (logic && logic->connective != Connective::fallback);
  if (infix && node.operands.size() > 1 && !node.parenthesized) {
    refuse(ErrorKind::value, "?? needs parentheses beside another operator", {fallback},
           "write a + (b ?? c) to replace b alone, or (a + b) ?? c to replace the whole sum");
  }
}

NodeId ExpressionParser::logic(Connective connective) {
  const Span begin = peek().span;
  const bool either = connective == Connective::either;
  const auto operand = [&] { return either ? logic(Connective::both) : negation(); };
  NodeId value = operand();
  while (accept(either ? "or" : "and")) value = add(Logic{connective}, {value, operand()}, begin);
  return value;
}

NodeId ExpressionParser::negation() {
  const Span begin = peek().span;
  if (!accept("not")) return comparison();
  const Nested nested(*this);
  return add(Logic{Connective::negation}, {negation()}, begin);
}

NodeId ExpressionParser::comparison() {
  const Span begin = peek().span;
  std::vector<NodeId> operands = {binary(0)};
  Comparison chain;
  while (contains(comparisons, peek().text)) {
    chain.operators.push_back(take().text);
    operands.push_back(binary(0));
  }
  return operands.size() == 1 ? operands[0] : add(std::move(chain), std::move(operands), begin);
}

NodeId ExpressionParser::binary(int level) {
  const Span begin = peek().span;
  NodeId value = unary();
  for (;;) {
    const auto* infix = std::find_if(infixes.begin(), infixes.end(),
                                     [&](Infix candidate) { return at(facts_of(candidate.op).symbol); });
    if (infix == infixes.end() || infix->level < level) return value;
    take();
    value = add(Operation{infix->op}, {value, binary(infix->level + 1)}, begin);
  }
}

NodeId ExpressionParser::unary() {
  const Span begin = peek().span;
  if (at("-") || at("+") || at("~")) {
    const Nested nested(*this);
    const std::string symbol = take().text;
    const NodeId operand = unary();
    return symbol == "+" ? operand : add(Operation{symbol == "-" ? Op::negate : Op::invert}, {operand}, begin);
  }
  const NodeId base = primary();
  if (!accept("**")) return base;
  const Nested nested(*this);
  return add(Operation{Op::power}, {base, unary()}, begin);
}

NodeId ExpressionParser::primary() {
  const Span begin = peek().span;
  NodeId value{};
  if (peek().kind == TokenKind::number) {
    const Scalar number = take().number;
    value = add(Number{number}, {}, begin);
  } else if (accept("(")) {
    value = expression();
    if (at(",")) {
      refuse(ErrorKind::value, "tuples are not part of the language", {peek().span},
             "drop the parentheses, as in zeros(n, m), in return u, v, and in a, b = b, a");
    }
    expect(")");
    syntax_.nodes[value].span = since(begin);
    syntax_.nodes[value].parenthesized = true;
  } else {
    value = named();
  }
  if (at("[")) {
    refuse(ErrorKind::value, "only an array's name can be subscripted, and only once", {peek().span},
           "write A[i,j] for A[i][j]");
  }
  return value;
}

NodeId ExpressionParser::named() {
  if (at("["))
    refuse(ErrorKind::value, "a list is only a whole right side", {peek().span},
           "give it a name first, w = [1, 2], and read that: w[k]");
  const Name head = name("a value");
  if (head.text == "True" || head.text == "False") return add(Number{head.text == "True"}, {}, head.span);
  if (accept("(")) {
    const bool draws = head.text == "uniform" || head.text == "normal";
    return add(Call{head.text}, draws ? list(")", 1) : list(")"), head.span);
  }
  if (const auto reducer = reducer_named(head.text); reducer && call_follows_brackets())
    return reduction(*reducer, head.span);
  if (const auto hint = hint_to_define(head.text); hint && call_follows_brackets())
    refuse(ErrorKind::value, concat("there is no function ", head.text), {head.span}, *hint);
  syntax_.names.insert(head.text);
  if (at(".") && peek(1).text == "shape") {
    at_ += 2;
    if (!accept("[")) return add(Shape{head}, {}, head.span);
    const NodeId axis = expression();
    expect("]");
    return add(Shape{head}, {axis}, head.span);
  }
  if (!accept("[")) return add(Reference{head.text}, {}, head.span);
  const bool has_ellipsis = at(ellipsis);
  const NodeId element = add(Reference{head.text, has_ellipsis}, list("]", 0), head.span);
  if (at("(")) {
    refuse(ErrorKind::value, concat(head.text, " is not a reduction"), {head.span},
           "the reductions are sum, prod, min, max, mean, var, std, median, quantile, first, last, any, all, argmin, "
           "argmax, logsumexp and bisect, and the sequences sort, argsort and filter; write * for a product");
  }
  return element;
}

bool ExpressionParser::call_follows_brackets() const {
  if (!at("[")) return false;
  std::size_t ahead = 1;
  for (int open = 1; open > 0; ++ahead) open += peek(ahead).text == "[" ? 1 : peek(ahead).text == "]" ? -1 : 0;
  return peek(ahead).text == "(";
}

NodeId ExpressionParser::reduction(Reducer reducer, Span begin) {
  Reduction reduction{reducer, {}};
  expect("[");
  if (at(ellipsis) && (gives_index(reducer) || picks_item(reducer) || is_sequence(reducer))) {
    refuse(ErrorKind::value, concat(name_of(reducer), " takes one index, and ... may be any number"), {peek().span},
           concat("name the axis that it runs over: ", name_of(reducer), "[j](x[...,j])"));
  }
  do {
    const bool leads = reduction.binders.empty() && at(ellipsis);
    reduction.binders.push_back(leads ? Binder{{std::string(ellipsis), take().span}, std::nullopt} : binder());
  } while (accept(","));
  expect("]");
  expect("(");
  std::optional<NodeId> filter;
  std::vector<NodeId> operands = {expression(&filter)};
  if (filter) operands.push_back(*filter);
  if (measures_spread(reducer) && accept(",")) {
    if (peek().text != "ddof" || peek(1).text != "=") {
      refuse(ErrorKind::value, concat(name_of(reducer), " takes one value, and then only ddof"), {peek().span},
             concat("write ", name_of(reducer), "[j](x[j], ddof=1)"));
    }
    at_ += 2;
    operands.push_back(expression());
  } else if (is_sequence(reducer) && peek().text == ",") {
    refuse(ErrorKind::value, concat(name_of(reducer), " takes one value, and no options"), {peek().span},
           "for a descending order, write -sort[j](-x[j])[k] or argsort[j](-x[j])[k]");
  } else if (reducer == Reducer::quantile) {
    if (!accept(","))
      refuse(ErrorKind::value, "quantile takes a value and a fraction", {peek().span}, "write quantile[j](x[j], 0.9)");
    if (peek().text == "q" && peek(1).text == "=") at_ += 2;
    operands.push_back(expression());
  }
  expect(")");
  if (is_sequence(reducer)) {
    if (!accept("[")) {
      refuse(ErrorKind::value, concat(name_of(reducer), " gives a sequence, which is read at a position"),
             {since(begin)}, concat("write y[k] = ", quote(syntax_.source, since(begin)), "[k]"));
    }
    operands.push_back(expression());
    expect("]");
  }
  reduction.has_argument = operands.size() > (filter ? 2 : 1);
  return add(std::move(reduction), std::move(operands), begin);
}

std::vector<NodeId> ExpressionParser::list(std::string_view closer, std::optional<std::size_t> ellipsis_at) {
  std::vector<NodeId> items;
  while (!accept(closer)) {
    const bool leads = items.size() == ellipsis_at && at(ellipsis) && (peek(1).text == "," || peek(1).text == closer);
    items.push_back(leads ? add(Reference{std::string(ellipsis)}, {}, take().span) : expression());
    if (at("for")) {
      refuse(ErrorKind::value, "generator expressions are not part of the language", {peek().span},
             "write a reduction, as in sum[j](x[j]) or sum[j in range(n)](x[j])");
    }
    if (!at(closer) && !accept(",")) unexpected(concat("a comma or ", closer));
  }
  return items;
}

Binder ExpressionParser::binder() {
  Binder result{name("the name of an index"), std::nullopt};
  if (at("in") && peek(1).text != "order") {
    take();
    result.range = range();
  }
  return result;
}

RangeCall ExpressionParser::range() {
  const Span begin = peek().span;
  RangeCall call;
  call.reversed = accept("reversed");
  if (call.reversed) expect("(");
  if (!accept("range")) {
    refuse(ErrorKind::value, "an index runs over range(...) or reversed(range(...))", {peek().span},
           "for every element of x, write i in range(len(x))");
  }
  expect("(");
  call.bounds = list(")");
  if (call.bounds.empty() || call.bounds.size() > 3) {
    refuse(ErrorKind::value, "range takes one to three values", {begin},
           "write range(stop), range(start, stop) or range(start, stop, step)");
  }
  if (call.reversed) expect(")");
  return call;
}

}  // namespace ricci::syntax
