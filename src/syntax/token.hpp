#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/scalar.hpp"

namespace ricci {

enum class TokenKind : std::uint8_t { name, keyword, number, symbol, newline, end };

struct Token {
  TokenKind kind = TokenKind::end;
  std::string text;
  Span span;
  Scalar number;
  std::string indentation;  ///< of its line, for the first token on a line
};

/// The tokens of `source`, closed by a newline and the end. Blank lines, and line ends inside brackets, give no token.
[[nodiscard]] std::vector<Token> tokenize(std::string_view source);

[[nodiscard]] bool is_keyword(std::string_view word);

/// One spelling for the letters that have two code points, such as the micro sign and mu. Python merges those in
/// keyword arguments, so a program's names must follow.
[[nodiscard]] std::string canonical_name(std::string_view name);

}  // namespace ricci
