#include <array>
#include <utility>

#include "syntax/expression_parser.hpp"

namespace ricci::syntax {
namespace {

constexpr std::array updates = {Op::add, Op::subtract, Op::multiply, Op::divide, Op::bit_or, Op::bit_and};

/// Whether `inner` is deeper than `outer`, whatever the width of a tab; none if that depends on the width.
std::optional<bool> is_deeper(const std::string& inner, const std::string& outer) {
  const auto width = [](const std::string& blanks, std::size_t tab) {
    std::size_t columns = 0;
    for (const char blank : blanks) columns += blank == '\t' ? tab - columns % tab : 1;
    return columns;
  };
  const bool deeper = width(inner, 4) > width(outer, 4);
  return deeper == (width(inner, 8) > width(outer, 8)) ? std::optional(deeper) : std::nullopt;
}

class StatementParser {
 public:
  explicit StatementParser(Syntax& syntax) : syntax_(syntax), in_(syntax) {}

  void run() {
    while (in_.peek().kind != TokenKind::end) line(syntax_.body);
    if (!last_target_) {
      refuse(ErrorKind::value, "the program has no statement", {}, "write one such as C[k] = A[k] * B[k]");
    }
    if (syntax_.returns.empty()) syntax_.returns.push_back({syntax_.name_of(*last_target_), {}});
  }

 private:
  /// What stands around the line being parsed.
  struct Context {
    int depth = 0;
    bool is_in_loop = false;
    bool is_in_scope = false;
    Function* function = nullptr;
  };

  [[nodiscard]] bool at_statement_end(std::size_t ahead = 0) const {
    return in_.peek(ahead).kind == TokenKind::newline || in_.peek(ahead).text == ";";
  }

  /// Whether the line starts with a word that is also a legal name, and has a colon, which no assignment has.
  [[nodiscard]] bool at_header(std::string_view word) const {
    for (std::size_t ahead = 1; in_.at(word) && !at_statement_end(ahead); ++ahead) {
      if (in_.peek(ahead).text == ":") return true;
    }
    const TokenKind next = in_.peek(1).kind;
    return in_.at(word) && (next == TokenKind::name || next == TokenKind::number || in_.peek(1).text == "not" ||
                            in_.peek(1).text == "(");
  }

  /// The rest of the current line, and any block that it opens.
  void line(Body& body) {
    const std::string indentation = in_.peek().indentation;
    do {
      if (in_.peek().kind == TokenKind::newline) break;
      if (!syntax_.returns.empty()) refuse(ErrorKind::value, "return must come last", {in_.peek().span});
      if (syntax_.dialect == Dialect::python && in_.at("def")) return body.push_back(scope(indentation));
      if (context_.depth > 0 && (in_.at("def") || (in_.at("return") && !context_.is_in_scope))) {
        refuse(ErrorKind::value, concat(in_.peek().text, " cannot be in a block"), {in_.peek().span},
               in_.at("def") ? "move it out of the block" : "move it out of the block, and leave a loop with break");
      }
      if (in_.at("for") || at_header("while")) return body.push_back(loop(indentation));
      if (in_.at("if")) return body.push_back(branch(indentation));
      if (!in_.accept("def")) {
        statement(body);
      } else if (function(indentation)) {
        return;
      }
    } while (in_.accept(";"));
    if (in_.peek().kind != TokenKind::newline) in_.unexpected("the end of the statement");
    in_.take();
  }

  void statement(Body& body) {
    const Span begin = in_.peek().span;
    if (in_.accept("return")) return context_.is_in_scope ? body.push_back(return_jump(begin)) : returns();
    if (in_.at("else") || at_header("elif")) {
      refuse(ErrorKind::value, concat("this ", in_.peek().text, " has no if"), {begin},
             "line it up with its if; a loop takes no else");
    }
    if ((in_.at("break") || in_.at("continue")) && in_.peek(1).text == "if") {
      refuse(ErrorKind::value, concat(in_.peek().text, " takes no filter"), {begin},
             concat("write if condition: ", in_.peek().text));
    }
    if ((in_.at("break") || in_.at("continue")) && at_statement_end(1)) {
      if (!context_.is_in_loop) refuse(ErrorKind::value, concat(in_.peek().text, " is not in a loop"), {begin});
      return body.push_back({Jump{in_.take().text == "break" ? Jump::Kind::breaks : Jump::Kind::continues, {}}, begin});
    }
    if (in_.at("pass") && at_statement_end(1)) return static_cast<void>(in_.take());
    if (!in_.at(";")) body.push_back(assignment());
  }

  Item loop(const std::string& outer) {
    const Span begin = in_.peek().span;
    Context inside = context_;
    inside.is_in_loop = true;
    if (in_.take().text == "for") {
      Binder binder = ranged_binder();
      if (!in_.at(":")) {
        refuse(
            ErrorKind::value, "a block has one index, and a colon after its range", {in_.peek().span},
            "write for t in range(n): and indent its statements; a statement's own for goes on the statement's line");
      }
      const Span span = in_.since(begin);
      return {Loop{std::move(binder), block(outer, begin, inside)}, span};
    }
    const NodeId condition = header_condition();
    const Span span = in_.since(begin);
    Body body = block(outer, begin, inside);
    const auto* const number = syntax_.nodes[condition].as<Number>();
    if (number && to_bool(number->value)) return {Loop{std::nullopt, std::move(body)}, span};
    const Item test{Branch{condition, std::move(body), {{Jump{}, span}}}, span};
    return {Loop{std::nullopt, {test}}, span};
  }

  Item branch(const std::string& outer) {
    const Span begin = in_.take().span;
    Branch made{header_condition(), {}, {}};
    const Span span = in_.since(begin);
    made.then = block(outer, begin, context_);
    if ((!in_.at("else") && !at_header("elif")) || is_deeper(outer, in_.peek().indentation) != false)
      return {std::move(made), span};
    if (in_.at("else")) {
      if (in_.peek(1).text == "if") refuse(ErrorKind::value, "else has no condition", {in_.peek(1).span}, "write elif");
      made.otherwise = block(outer, in_.take().span, context_);
    } else {
      const Context outside = enter(context_, begin);
      made.otherwise.push_back(branch(outer));
      context_ = outside;
    }
    return {std::move(made), span};
  }

  /// `def:`, which only a Python function's text has.
  Item scope(const std::string& outer) {
    const Span begin = in_.take().span;
    return {Scope{block(outer, begin, {context_.depth, false, true})}, begin};
  }

  NodeId header_condition() {
    const NodeId condition = in_.expression();
    if (in_.at("=")) refuse(ErrorKind::value, "a condition cannot assign", {in_.peek().span}, "compare with ==");
    if (!in_.at(":")) {
      refuse(ErrorKind::value, "a block has a colon after its condition", {in_.peek().span},
             "end the line with : and indent the block; a statement's own if goes on its line, as in y[i] = a if c");
    }
    return condition;
  }

  /// Returns the context that it has left.
  Context enter(Context inside, Span header) {
    if (++inside.depth > limits::nesting)
      refuse(ErrorKind::value, concat("the nesting of blocks is deeper than the limit of ", limits::nesting), {header});
    return std::exchange(context_, inside);
  }

  /// A colon, and the statements under it.
  Body block(const std::string& outer, Span header, Context inside) {
    in_.expect(":");
    const Context outside = enter(inside, header);
    Body body;
    if (in_.peek().kind != TokenKind::newline) {
      if (in_.at("for") || in_.at("if") || at_header("while"))
        refuse(ErrorKind::value, "a block inside another starts a line of its own", {in_.peek().span}, "indent it");
      line(body);
      if (deeper_than(outer)) {
        refuse(ErrorKind::value, "it is unclear whether this line is in the block", {in_.peek().span},
               "put all of the block's statements below its first line, or all on that line");
      }
    } else {
      in_.take();
      if (!deeper_than(outer)) refuse(ErrorKind::value, "the block is empty", {header}, "indent its statements");
      indented_lines(outer, body);
    }
    context_ = outside;
    return body;
  }

  void indented_lines(const std::string& outer, Body& body) {
    const std::string first = in_.peek().indentation;
    while (deeper_than(outer)) {
      if (is_deeper(first, in_.peek().indentation) == true) {
        refuse(ErrorKind::value, "it is unclear whether this line is in the block", {in_.peek().span},
               "line it up with the block's other statements, or with its first line");
      }
      line(body);
    }
  }

  [[nodiscard]] bool deeper_than(const std::string& outer) const {
    if (in_.peek().kind == TokenKind::end) return false;
    const auto deeper = is_deeper(in_.peek().indentation, outer);
    if (!deeper) {
      refuse(ErrorKind::value, "whether this line is in the block depends on the width of a tab", {in_.peek().span},
             "indent with spaces alone, or with tabs alone");
    }
    return *deeper;
  }

  Binder ranged_binder() {
    Binder binder = in_.binder();
    if (!binder.range) {
      refuse(ErrorKind::value, concat(binder.name.text, " needs a range"), {binder.name.span},
             "write for i in range(n), j in range(m)");
    }
    return binder;
  }

  /// Returns whether it has a body, which has taken its lines.
  bool function(const std::string& outer) {
    Function function{in_.name("the function's name"), {}};
    in_.expect("(");
    while (!in_.accept(")")) {
      function.parameters.push_back(in_.name("a parameter's name"));
      if (!in_.at(")")) in_.expect(",");
    }
    const bool has_body = in_.at(":");
    function.first_node = syntax_.nodes.size();
    if (has_body) {
      function.results = 0;
      function.body = block(outer, function.name.span, {0, false, true, &function});
    } else if (in_.accept("=")) {
      function.value = in_.expression();
    } else {
      refuse(ErrorKind::value, "a function is one expression after =, or a block after a colon", {in_.peek().span},
             "write def h(u, v) = u * v");
    }
    if (function.results == 0)
      refuse(ErrorKind::value, concat(function.name.text, " returns nothing"), {function.name.span},
             "end it with return");
    function.end_node = syntax_.nodes.size();
    syntax_.functions.push_back(std::move(function));
    return has_body;
  }

  Item return_jump(Span begin) {
    Jump jump{Jump::Kind::returns, {}};
    if (Function* const function = context_.function) {
      do {
        jump.values.push_back(in_.expression());
      } while (in_.accept(","));
      if (function->results != 0 && function->results != jump.values.size()) {
        refuse(ErrorKind::value,
               concat("an earlier return of ", function->name.text, " has ",
                      counted(function->results, "value", "values")),
               {in_.since(begin)});
      }
      function->results = jump.values.size();
    }
    return {std::move(jump), in_.since(begin)};
  }

  void returns() {
    const bool parenthesized = in_.accept("(");
    do {
      syntax_.returns.push_back(in_.name("the name of an array"));
      syntax_.names.insert(syntax_.returns.back().text);
      syntax_.returns_tuple = syntax_.returns_tuple || in_.at(",");
    } while (in_.accept(",") && in_.peek().kind == TokenKind::name);
    if (parenthesized) in_.expect(")");
    if (in_.peek().kind != TokenKind::newline && !in_.at(";")) {
      refuse(ErrorKind::value, "return takes only names", {in_.peek().span},
             "assign the value to a name first, and return that");
    }
  }

  NodeId target() {
    const Span begin = in_.peek().span;
    if (in_.peek().kind != TokenKind::name) in_.unexpected("a statement");
    const NodeId node = in_.primary();
    if (!syntax_.nodes[node].as<Reference>()) {
      refuse(ErrorKind::value, "a target is a name, or a name with subscripts in square brackets", {begin},
             "write y[i] = ..., or define a function with def h(u) = ...");
    }
    if (!context_.function) last_target_ = node;
    return node;
  }

  Item assignment() {
    const Span begin = in_.peek().span;
    Unpacking all{{target()}, {}, {}};
    Assignment& assignment = all.rest;
    const bool unpacks = in_.at(",");
    while (in_.accept(",") && !in_.at("=")) all.targets.push_back(target());
    if (all.targets.size() > limits::names)
      refuse(ErrorKind::value, concat("the statement has more than the limit of ", limits::names, " targets"), {begin});
    for (const Op op : updates) {
      if (!unpacks && in_.at(concat(facts_of(op).symbol, "="))) assignment.update = op;
    }
    if (!assignment.update && !in_.at("=")) in_.unexpected(unpacks ? "=" : "= or an update such as +=");
    in_.take();
    do {
      all.values.push_back(in_.at("[") ? in_.table() : in_.expression(&assignment.filter));
    } while (unpacks && !assignment.filter && in_.accept(","));
    if (in_.accept("for")) {
      do {
        assignment.loops.push_back(ranged_binder());
      } while (in_.accept(",") || in_.accept("for"));
    }
    if (!assignment.filter && in_.accept("if")) assignment.filter = in_.condition();
    assignment.in_order = in_.accept("in");
    if (assignment.in_order) in_.expect("order");
    assignment.span = in_.since(begin);
    const Span span = assignment.span;
    if (unpacks && all.targets.size() == 1 && !syntax_.nodes[all.values[0]].as<Shape>())
      refuse(ErrorKind::value, "there is a comma after the only target", {span}, "remove it");
    if (unpacks) return {std::move(all), span};
    assignment.target = all.targets[0];
    assignment.value = all.values[0];
    return {std::move(assignment), span};
  }

  Syntax& syntax_;
  ExpressionParser in_;
  Context context_;
  std::optional<NodeId> last_target_;
};

}  // namespace

Syntax parse(std::string_view source, Dialect dialect) {
  Syntax syntax;
  syntax.source = source;
  syntax.dialect = dialect;
  StatementParser(syntax).run();
  return syntax;
}

}  // namespace ricci::syntax
