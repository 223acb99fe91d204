#include "syntax/token.hpp"

#include <array>
#include <charconv>

#include "ir/containers.hpp"
#include "syntax/characters.hpp"

namespace ricci {
namespace {

constexpr auto keywords =
    std::to_array<std::string_view>({"and", "def", "else", "for", "if", "in", "not", "or", "return"});

/// Longest first. Some are here only so that the parser can refuse them by name.
constexpr auto symbols = std::to_array<std::string_view>(
    {"**=", "//=", "<<=", ">>=", "...", "..", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=",
     "*=",  "/=",  "|=",  "&=",  "%=",  "^=", ":=", "??", "&&", "||", "+",  "-",  "*",  "/",  "%",  "&",
     "|",   "~",   "^",   "@",   "<",   ">",  "=",  "(",  ")",  "[",  "]",  ",",  ";",  ":",  "."});

bool is_digit(char c) { return c >= '0' && c <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) step();
    if (!open_.empty()) {
      refuse(ErrorKind::value, concat("this ", source_[open_.back().begin], " is never closed"), {open_.back()});
    }
    end_line();
    add(TokenKind::end, at_, "");
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] Span since(std::size_t begin) const {
    return {static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(at_)};
  }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0';
  }
  [[nodiscard]] bool at_line_start() const { return tokens_.empty() || tokens_.back().kind == TokenKind::newline; }

  [[nodiscard]] Character current() const {
    const auto character = decode_utf8(source_.substr(at_));
    if (!character) refuse(ErrorKind::value, "the program is not valid UTF-8", {since(at_)}, "save its text as UTF-8");
    return *character;
  }

  Token& add(TokenKind kind, std::size_t begin, std::string text) {
    tokens_.push_back({kind, std::move(text), since(begin), {}, at_line_start() ? indentation_ : ""});
    return tokens_.back();
  }

  void end_line() {
    if (!at_line_start() && open_.empty()) add(TokenKind::newline, at_, "");
    indentation_.clear();
  }

  void step() {
    const Character character = current();
    if (ends_line(character.code)) {
      end_line();
      at_ += character.bytes;
    } else if (is_blank(character.code) || is_invisible(character.code)) {
      if (is_blank(character.code) && at_line_start()) indentation_ += character.code == '\t' ? '\t' : ' ';
      at_ += character.bytes;
    } else if (character.code == '#') {
      skip_comment();
    } else if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) {
      number();
    } else if (starts_name(character.code)) {
      name();
    } else {
      symbol(character);
    }
  }

  /// A comment may be in any encoding.
  void skip_comment() {
    while (at_ < source_.size()) {
      const Character character = decode_utf8(source_.substr(at_)).value_or(Character{});
      if (ends_line(character.code)) return;
      at_ += character.bytes;
    }
  }

  void skip_name() {
    while (at_ < source_.size() && continues_name(current().code)) at_ += current().bytes;
  }

  void name() {
    const std::size_t begin = at_;
    skip_name();
    const std::string_view text = source_.substr(begin, at_ - begin);
    add(is_keyword(text) ? TokenKind::keyword : TokenKind::name, begin, canonical_name(text));
  }

  void number() {
    const std::size_t begin = at_;
    const int base = peek() != '0'                      ? 10
                     : peek(1) == 'x' || peek(1) == 'X' ? 16
                     : peek(1) == 'b'                   ? 2
                     : peek(1) == 'o'                   ? 8
                                                        : 10;
    skip_name();
    while (base == 10 && (peek() == '.' || ((peek() == '+' || peek() == '-') && (source_[at_ - 1] | 0x20) == 'e'))) {
      ++at_;
      skip_name();
    }
    const std::string text(source_.substr(begin, at_ - begin));
    std::string digits = text.substr(base == 10 ? 0 : 2);
    std::erase(digits, '_');
    const bool imaginary = base == 10 && (digits.back() | 0x20) == 'j';
    if (imaginary) digits.pop_back();

    const char* const end = digits.data() + digits.size();
    const bool is_real = base == 10 && (imaginary || digits.find_first_of(".eE") != std::string::npos);
    double real = 0;
    std::uint64_t integer = 0;
    const auto read =
        is_real ? std::from_chars(digits.data(), end, real) : std::from_chars(digits.data(), end, integer, base);
    if (read.ptr != end || read.ec == std::errc::invalid_argument) {
      refuse(ErrorKind::value, concat(quote(source_, since(begin)), " is not a number"), {since(begin)},
             "write a product with *, as in 2 * x, and a number with no suffix: it takes the type of the arrays beside "
             "it");
    }
    if (read.ec != std::errc{}) {
      refuse(ErrorKind::value, concat(quote(source_, since(begin)), " does not fit in 64 bits"), {since(begin)},
             is_real ? "write inf or 0.0" : "write it as a float, with a decimal point");
    }
    if (!is_real && base == 10 && integer != 0 && digits[0] == '0') {
      refuse(ErrorKind::value, "an integer cannot start with 0", {since(begin)},
             "drop the zero, or write 0o for octal");
    }
    Scalar& value = add(TokenKind::number, begin, text).number;
    if (is_real) {
      value = imaginary ? Scalar(std::complex<double>(0, real)) : Scalar(real);
    } else {
      value = std::in_range<std::int64_t>(integer) ? Scalar(static_cast<std::int64_t>(integer)) : Scalar(integer);
    }
  }

  void symbol(Character character) {
    const std::size_t begin = at_;
    const std::string_view rest = source_.substr(at_);
    const auto* found =
        std::find_if(symbols.begin(), symbols.end(), [&](std::string_view text) { return rest.starts_with(text); });
    if (found == symbols.end()) {
      const Stray stray = describe_stray(character.code, rest.substr(0, character.bytes));
      refuse(ErrorKind::value, concat("the character ", stray.name, " is not part of the language"), {since(begin)},
             stray.fix);
    }
    at_ += found->size();
    const Span span = add(TokenKind::symbol, begin, std::string(*found)).span;
    if (*found == "(" || *found == "[") open_.push_back(span);
    if (*found != ")" && *found != "]") return;
    if (open_.empty()) refuse(ErrorKind::value, concat("this ", *found, " closes nothing"), {span});
    if (source_[open_.back().begin] != (*found == ")" ? '(' : '[')) {
      refuse(ErrorKind::value, "these brackets do not match", {open_.back(), span});
    }
    open_.pop_back();
  }

  std::string_view source_;
  std::size_t at_ = 0;
  std::vector<Token> tokens_;
  std::vector<Span> open_;
  std::string indentation_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (source.size() > limits::source_bytes) {
    refuse(ErrorKind::value, concat("the source has ", source.size(), " bytes, more than the limit of 1 MiB"), {});
  }
  return Lexer(source).run();
}

bool is_keyword(std::string_view word) { return contains(keywords, word); }

std::string canonical_name(std::string_view name) {
  constexpr auto twins = std::to_array<std::pair<std::string_view, std::string_view>>({{"\u00B5", "μ"},
                                                                                       {"\u03F5", "ε"},
                                                                                       {"\u03D5", "φ"},
                                                                                       {"\u03D1", "θ"},
                                                                                       {"\u03F1", "ρ"},
                                                                                       {"\u2126", "\u03A9"},
                                                                                       {"\u2113", "l"}});
  std::string text(name);
  for (const auto& [from, to] : twins) replace_all(text, from, to);
  return text;
}

}  // namespace ricci
