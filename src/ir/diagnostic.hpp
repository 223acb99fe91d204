#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/text.hpp"
#include "ricci/error.hpp"

#define RICCI_ASSERT(condition) \
  ((condition) ? void() : throw ::ricci::InternalError(::ricci::concat(#condition, " fails in ", __func__)))

namespace ricci {

/// Bytes of the source text.
struct Span {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  bool operator==(const Span&) const = default;
};

/// A user's mistake, as the passes throw it. The API joins it with the source text to make an `Error`.
struct Diagnostic {
  ErrorKind kind = ErrorKind::value;
  std::string headline;
  std::vector<Span> spans;
  std::string detail;  ///< the values and the fix
  Error::Fields fields{};
};

[[noreturn]] void refuse(ErrorKind kind, std::string headline, std::vector<Span> spans, std::string detail = {});
[[noreturn]] inline void refuse(Diagnostic diagnostic) { throw std::move(diagnostic); }

/// For a program that has more than `limit` of `what` once its functions are expanded.
[[noreturn]] void refuse_expansion(std::size_t limit, std::string_view what, Span span);
/// For a statement that has grown beyond `limits::nodes` since it was resolved.
[[noreturn]] void refuse_too_many_nodes(Span span);

/// The headline, the source lines with a caret under each span, and the detail.
[[nodiscard]] Error to_error(const Diagnostic& diagnostic, std::string_view source);

/// The text of `span` on one line, shortened if it is long.
[[nodiscard]] std::string quote(std::string_view source, Span span);

/// A name that belongs to one call or loop, such as `s in f 1`, as the text has it.
[[nodiscard]] inline std::string written_name(const std::string& name) { return name.substr(0, name.find(" in ")); }

/// The candidate that `name` is most likely a misspelling of, or an empty string.
[[nodiscard]] std::string nearest_name(std::string_view name, const std::vector<std::string>& candidates);

namespace limits {
inline constexpr std::size_t source_bytes = std::size_t{1} << 20;
inline constexpr int nesting = 200;
inline constexpr int nested_loops = 20;  ///< that are blocks, as in Python
inline constexpr std::size_t nodes = 100'000;
inline constexpr std::size_t arrays = 128;  ///< that have axes
inline constexpr std::size_t names = 4096;  ///< of arrays and single numbers, with those that control needs
inline constexpr std::size_t table_items = 4096;
inline constexpr std::size_t gradient_reductions = 256;  ///< inside one, once for each way to them
inline constexpr std::size_t indices_in_scope = 256;
}  // namespace limits

}  // namespace ricci
