#include <array>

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
    while (in_.peek().kind != TokenKind::end) line();
    if (syntax_.assignments.empty()) {
      refuse(ErrorKind::value, "the program has no statement", {}, "write one such as C[k] = A[k] * B[k]");
    }
  }

 private:
  /// The rest of the current line, and any block that it opens.
  void line() {
    const std::string indentation = in_.peek().indentation;
    do {
      if (in_.peek().kind == TokenKind::newline) break;
      if (!syntax_.returns.empty()) refuse(ErrorKind::value, "return must come last", {in_.peek().span});
      if (block_ && (in_.at("for") || in_.at("def") || in_.at("return"))) {
        refuse(ErrorKind::value,
               in_.at("for") ? "blocks do not nest" : concat(in_.peek().text, " cannot be in a block"),
               {in_.peek().span},
               in_.at("for") ? "give the inner loop to the statement: y[t,j] = ... for j in range(n)"
                             : "move it out of the block");
      }
      if (in_.at("for")) return block(indentation);
      statement();
    } while (in_.accept(";"));
    if (in_.peek().kind != TokenKind::newline) in_.unexpected("the end of the statement");
    in_.take();
  }

  void statement() {
    if (in_.accept("def")) return function();
    if (in_.accept("return")) return returns();
    if (in_.at("if") || in_.at("else") || (in_.at("while") && in_.peek(1).kind == TokenKind::name)) {
      refuse(ErrorKind::value, concat("a statement cannot start with ", in_.peek().text), {in_.peek().span},
             "write y[i] = a if condition else b, or skip iterations with y[i] = a if condition");
    }
    if (!in_.at(";")) assignment();
  }

  void block(const std::string& outer) {
    const Span begin = in_.take().span;
    syntax_.blocks.push_back(ranged_binder());
    if (!in_.accept(":")) {
      refuse(ErrorKind::value, "a block has one index, and a colon after its range", {in_.peek().span},
             "write for t in range(n): and indent its statements; a statement's own for goes on the statement's line");
    }
    block_ = syntax_.blocks.size() - 1;
    const std::size_t before = syntax_.assignments.size();
    if (in_.peek().kind != TokenKind::newline) {
      line();
      if (deeper_than(outer)) {
        refuse(ErrorKind::value, "it is unclear whether this line is in the block", {in_.peek().span},
               "put all of the block's statements below its for, or all on that line");
      }
    } else {
      in_.take();
      indented_lines(outer);
    }
    if (syntax_.assignments.size() == before)
      refuse(ErrorKind::value, "the block is empty", {begin}, "indent its statements");
    block_.reset();
  }

  void indented_lines(const std::string& outer) {
    const std::string first = in_.peek().indentation;
    while (deeper_than(outer)) {
      if (is_deeper(first, in_.peek().indentation) == true) {
        refuse(ErrorKind::value, "it is unclear whether this line is in the block", {in_.peek().span},
               "line it up with the block's other statements, or with the for");
      }
      line();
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

  void function() {
    Function function{in_.name("the function's name"), {}, {}};
    in_.expect("(");
    while (!in_.accept(")")) {
      function.parameters.push_back(in_.name("a parameter's name"));
      if (!in_.at(")")) in_.expect(",");
    }
    if (!in_.accept("=")) {
      refuse(ErrorKind::value, "a function is one expression, after =", {in_.peek().span}, "write def h(u, v) = u * v");
    }
    function.body = in_.expression();
    syntax_.functions.push_back(std::move(function));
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

  void assignment() {
    const Span begin = in_.peek().span;
    Assignment assignment;
    assignment.block = block_;
    if (in_.peek().kind != TokenKind::name) in_.unexpected("a statement");
    assignment.target = in_.primary();
    if (!syntax_.nodes[assignment.target].as<Reference>()) {
      refuse(ErrorKind::value, "a target is a name, or a name with subscripts in square brackets", {begin},
             "write y[i] = ..., or define a function with def h(u) = ...");
    }
    for (const Op op : updates) {
      if (in_.at(concat(facts_of(op).symbol, "="))) assignment.update = op;
    }
    if (!assignment.update && !in_.at("=")) in_.unexpected("= or an update such as +=");
    in_.take();
    assignment.value = in_.expression(&assignment.filter);
    if (in_.accept("for")) {
      do {
        assignment.loops.push_back(ranged_binder());
      } while (in_.accept(",") || in_.accept("for"));
    }
    if (!assignment.filter && in_.accept("if")) assignment.filter = in_.condition();
    assignment.in_order = in_.accept("in");
    if (assignment.in_order) in_.expect("order");
    assignment.span = in_.since(begin);
    syntax_.assignments.push_back(std::move(assignment));
  }

  Syntax& syntax_;
  ExpressionParser in_;
  std::optional<std::size_t> block_;
};

}  // namespace

Syntax parse(std::string_view source) {
  Syntax syntax;
  syntax.source = source;
  StatementParser(syntax).run();
  return syntax;
}

}  // namespace ricci::syntax
