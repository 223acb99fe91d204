#pragma once

#include "syntax/syntax.hpp"
#include "syntax/token.hpp"

namespace ricci::syntax {

/// A cursor over the tokens, which parses expressions into `syntax`.
class ExpressionParser {
 public:
  explicit ExpressionParser(Syntax& syntax) : syntax_(syntax), tokens_(tokenize(syntax.source)) {}

  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  /// Whether the next token is this symbol, keyword or name.
  [[nodiscard]] bool at(std::string_view text) const { return peek().text == text; }
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Name name(std::string_view what);
  /// From `begin` to the end of the last token taken.
  [[nodiscard]] Span since(Span begin) const { return {begin.begin, tokens_[at_ - 1].span.end}; }
  /// Refuses the next token; where it is another language's syntax, with the form to use.
  [[noreturn]] void unexpected(std::string_view wanted) const;

  /// With `filter`, a closing `if` that has no `else` is allowed, and its condition goes there.
  NodeId expression(std::optional<NodeId>* filter = nullptr);
  /// A list, of expressions or of lists.
  NodeId table();
  /// An expression with no `if` outside parentheses.
  NodeId condition();
  NodeId primary();
  Binder binder();

 private:
  class Nested;

  NodeId add(decltype(Node::kind) kind, std::vector<NodeId> operands, Span begin);
  NodeId logic(Connective connective);
  NodeId negation();
  NodeId comparison();
  NodeId binary(int level);
  NodeId unary();
  NodeId named();
  NodeId reduction(Reducer reducer, Span begin);
  /// `...` may be the item at the position `ellipsis_at`.
  std::vector<NodeId> list(std::string_view closer, std::optional<std::size_t> ellipsis_at = std::nullopt);
  RangeCall range();
  [[nodiscard]] bool call_follows_brackets() const;
  void require_parentheses(NodeId operand, Span fallback) const;

  Syntax& syntax_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace ricci::syntax
