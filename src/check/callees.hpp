#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/diagnostic.hpp"
#include "ir/op.hpp"
#include "syntax/syntax.hpp"

namespace ricci {

[[nodiscard]] std::optional<Op> op_named(std::string_view name);

/// The identifiers in the user's C++, found without parsing it.
struct CppNames {
  std::set<std::string, std::less<>> mentioned;
  std::set<std::string, std::less<>> declared;  ///< as functions, outside all braces
};

[[nodiscard]] CppNames scan_cpp(std::string_view cpp);

void require_arity(std::string_view name, std::size_t arity, const syntax::Node& call);

/// Refuses a call to a name that is no function, suggesting the built-in or one of `defined` that was meant.
[[noreturn]] void refuse_unknown_function(const std::string& name, Span span, std::vector<std::string> defined);

}  // namespace ricci
