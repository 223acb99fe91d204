#include "ir/diagnostic.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

#include "ir/containers.hpp"

namespace ricci {
namespace {

constexpr std::string_view translation_mark = "# made by ricci.jit\n";

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// One line of source, or a window on a long one, above its carets.
std::string show_line(std::string_view source, std::size_t start, const std::vector<std::size_t>& carets) {
  constexpr std::size_t window = 100;
  const std::size_t line_end = std::min(source.find_first_of("\r\n", start), source.size());
  const std::size_t first = *std::min_element(carets.begin(), carets.end());
  std::size_t from = std::min(source.find_first_not_of(" \t", start), first);
  const bool cut_before = first - from > window;
  if (cut_before) from = first - window / 2;
  while (from < first && continues_character(source[from])) ++from;
  const std::size_t to = std::min(line_end, first + 2 * window);

  std::string text = cut_before ? "  ... " : "  ";
  std::string marks(text.size(), ' ');
  for (std::size_t at = from; at < to;) {
    const auto character = decode_utf8(source.substr(at));
    const std::size_t bytes = character ? character->bytes : 1;
    const bool control = bytes == 1 && std::iscntrl(static_cast<unsigned char>(source[at])) != 0;
    text += !character ? "?" : control ? " " : source.substr(at, bytes);
    marks += contains(carets, at) ? '^' : ' ';
    at += bytes;
  }
  if (first >= to) marks += '^';
  marks.erase(marks.find_last_not_of(' ') + 1);
  return concat("\n", text, to < line_end ? " ..." : "", "\n", marks);
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto fold = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 0; i < a.size(); ++i) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (fold(a[i]) == fold(b[j]) ? 0 : 1)});
      diagonal = row[j + 1];
      row[j + 1] = best;
    }
  }
  return row.back();
}

}  // namespace

void refuse(ErrorKind kind, std::string headline, std::vector<Span> spans, std::string detail) {
  throw Diagnostic{kind, std::move(headline), std::move(spans), std::move(detail)};
}

void refuse_expansion(std::size_t limit, std::string_view what, Span span) {
  refuse(ErrorKind::value,
         concat("the program has more than the limit of ", limit, " ", what, " once its functions are expanded"),
         {span});
}

void refuse_too_many_nodes(Span span) {
  refuse(ErrorKind::value,
         concat("the statement has more than the limit of ", limits::nodes, " nodes once its branches are expanded"),
         {span}, "compute some of its parts in earlier statements");
}

Error to_error(const Diagnostic& diagnostic, std::string_view source) {
  std::map<std::size_t, std::vector<std::size_t>> carets_by_line;
  for (const Span span : diagnostic.spans) {
    const std::size_t at = std::min<std::size_t>(span.begin, source.size());
    carets_by_line[at == 0 ? 0 : source.find_last_of("\r\n", at - 1) + 1].push_back(at);
  }
  std::string text = diagnostic.headline;
  Error::Fields fields = diagnostic.fields;
  fields["headline"] = diagnostic.headline;
  fields["detail"] = diagnostic.detail;
  const bool several_lines = source.find('\n') < source.find_last_not_of(" \t\r\n");
  // Each line of a Python function's text ends with a comment that says where it comes from.
  const bool is_translated = source.starts_with(translation_mark);
  if (is_translated && !carets_by_line.empty()) {
    const std::size_t comment = std::min(source.find("  # ", carets_by_line.rbegin()->first), source.size() - 4) + 4;
    text += concat(" (", source.substr(comment, source.find('\n', comment) - comment), ")");
  } else if (!carets_by_line.empty()) {
    const std::string_view before = source.substr(0, carets_by_line.rbegin()->first);
    fields["line"] = concat(1 + std::count(before.begin(), before.end(), '\n'));
    if (several_lines) text += concat(" (line ", fields["line"], ")");
  }
  for (const auto& [start, carets] : carets_by_line)
    text += show_line(source.substr(0, is_translated ? source.find("  # ", start) : source.size()), start, carets);
  if (!diagnostic.detail.empty()) text += "\n  ";
  for (const char c : diagnostic.detail) text += c == '\n' ? std::string("\n  ") : std::string(1, c);
  return {diagnostic.kind, text, std::move(fields)};
}

std::string quote(std::string_view source, Span span) {
  constexpr std::size_t longest = 160;
  std::string text;
  for (const char c : source.substr(span.begin, span.end - span.begin)) {
    if (text.size() >= longest && !continues_character(c)) return text + " ...";
    const bool blank = std::isspace(static_cast<unsigned char>(c)) != 0;
    if (!blank || !text.ends_with(' ')) text += blank ? ' ' : c;
  }
  return text;
}

std::string nearest_name(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr std::size_t longest = 64;
  std::string nearest;
  std::size_t best = 2 + name.size() / 3;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(name.substr(0, longest), std::string_view(candidate).substr(0, longest));
    if (distance < best && candidate != name) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace ricci
