#include "syntax/characters.hpp"

#include <array>
#include <cstdio>

#include "ir/containers.hpp"
#include "ir/text.hpp"

namespace ricci {
namespace {

struct Codes {
  char32_t first;
  char32_t last;
};

/// The blocks of Unicode that hold letters: a superset of the letters, without the punctuation that looks like ASCII.
constexpr auto letters = std::to_array<Codes>({{'A', 'Z'},
                                               {'a', 'z'},
                                               {'_', '_'},
                                               {0xB5, 0xB5},
                                               {0xC0, 0xD6},
                                               {0xD8, 0xF6},
                                               {0xF8, 0x2AF},
                                               {0x386, 0x386},
                                               {0x388, 0x3F5},
                                               {0x400, 0x167F},
                                               {0x1681, 0x1FBC},
                                               {0x2102, 0x2102},
                                               {0x210A, 0x2113},
                                               {0x2126, 0x2126},
                                               {0x3041, 0xD7FB},
                                               {0x1D400, 0x1D7CB},
                                               {0x20000, 0x323AF}});

struct Lookalike {
  std::u32string_view codes;
  std::string_view name;
  std::string_view fix;
};

constexpr auto lookalikes = std::to_array<Lookalike>({
    {U"−", "a typographic minus sign", "write -"},
    {U"‐‑‒–—―", "a dash", "write -"},
    {U"×·⋅∗∙•", "a multiplication sign", "write *"},
    {U"÷∕⁄", "a division sign", "write /"},
    {U"≤⩽", "a less-or-equal sign", "write <="},
    {U"≥⩾", "a greater-or-equal sign", "write >="},
    {U"≠", "a not-equal sign", "write !="},
    {U"←", "an arrow", "write ="},
    {U"¹²³⁰⁴⁵⁶⁷⁸⁹", "a superscript", "write a power with **, as in x[i]**2"},
    {U"₀₁₂₃₄₅₆₇₈₉", "a subscript digit", "write a plain digit in a name, or a subscript in brackets"},
    {U"∑", "a summation sign", "write sum[j](...)"},
    {U"∏", "a product sign", "write prod[j](...)"},
    {U"√", "a root sign", "write sqrt(...)"},
    {U"∞", "an infinity sign", "write inf"},
    {U"⁇", "a double question mark in one character", "write ? twice"},
    {U"‘’“”„'\"`′", "a quotation mark",
     "the language has no strings and no transpose: remove it, or swap the subscripts, as in A[j,i]"},
    {U"…", "an ellipsis in one character", "write three dots: x[...,d]"},
    {U"{}", "a brace", "group with ( ) and subscript with [ ]"},
    {U"!", "an exclamation mark", "write not"},
    {U"?", "a question mark", "write a if condition else b, or a ?? b for a read that may be out of bounds"},
    {U"\\", "a backslash", "to continue a line, put the expression in parentheses"},
});

}  // namespace

bool starts_name(char32_t code) {
  return any_of(letters, [code](Codes block) { return block.first <= code && code <= block.last; });
}

bool continues_name(char32_t code) {
  const bool combining = code >= 0x300 && code <= 0x36F;
  return (code >= '0' && code <= '9') || combining || starts_name(code);
}

bool is_blank(char32_t code) {
  return (code >= 0x2000 && code <= 0x200A) || contains(std::u32string_view(U" \t\f\v\u00A0\u202F\u205F\u3000"), code);
}

bool is_invisible(char32_t code) { return contains(std::u32string_view(U"\uFEFF\u200B\u2060"), code); }

bool ends_line(char32_t code) { return contains(std::u32string_view(U"\n\r\u0085\u2028\u2029"), code); }

Stray describe_stray(char32_t code, std::string_view text) {
  std::array<char, 16> number{};
  std::snprintf(number.data(), number.size(), "U+%04X", static_cast<unsigned>(code));
  const std::string shown = code < 0x20 || code == 0x7F ? number.data() : concat(text, " (", number.data(), ")");
  for (const Lookalike& lookalike : lookalikes) {
    if (contains(lookalike.codes, code)) return {concat(shown, ", ", lookalike.name, ","), std::string(lookalike.fix)};
  }
  if (code >= 0xFF01 && code <= 0xFF5E)
    return {shown + ", a full-width form,", concat("write ", static_cast<char>(code - 0xFEE0))};
  if (code == 0) return {shown, "the text may be UTF-16: save it as UTF-8"};
  return {shown, "remove it"};
}

}  // namespace ricci
