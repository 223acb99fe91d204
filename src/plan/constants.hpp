#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "ir/text.hpp"

namespace ricci {

/// Declares each value as a constant of a kernel's `Body`, under the next of the names, which commas separate.
/// A list ends with a spare 0, so that it may be empty.
template <class... Values>
[[nodiscard]] std::string declare_constants([[maybe_unused]] std::string_view names, Values... values) {
  std::string text;
  [[maybe_unused]] const auto declare = [&](auto value) {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 2));
    if constexpr (std::is_same_v<decltype(value), std::vector<int>>) {
      const auto item = [](int number) { return concat(number, ", "); };
      text += concat("  static constexpr int ", name, "[] = {", join(value, "", item), "0};\n");
    } else {
      text += concat("  static constexpr ", std::is_same_v<decltype(value), bool> ? "bool " : "int ", name, " = ",
                     value, ";\n");
    }
  };
  (declare(values), ...);
  return text;
}

}  // namespace ricci

/// Makes a struct part of a routine: it can be compared, and the kernel sees the fields listed, by their own names.
#define RICCI_CONSTANTS(Struct, ...)               \
  auto operator<=>(const Struct&) const = default; \
  [[nodiscard]] std::string constants() const { return declare_constants(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); }
