#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace ricci {

enum class ErrorKind : std::uint8_t {
  value,        ///< the program, or the arguments' sizes or values
  type,         ///< the arguments' names, types or devices
  index,        ///< a subscript out of bounds
  environment,  ///< a compiler, library, device or memory that is missing or failed
  internal,     ///< a bug in ricci
};

/// Everything that ricci throws. The text shows the source line, the offending values and, where one is clear, a fix.
class Error : public std::runtime_error {
 public:
  using Fields = std::map<std::string, std::string, std::less<>>;

  Error(ErrorKind kind, const std::string& text) : std::runtime_error(text), kind_(kind) {}
  Error(ErrorKind kind, const std::string& text, Fields fields)
      : std::runtime_error(text), kind_(kind), fields_(std::make_shared<const Fields>(std::move(fields))) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// A part of the error, such as "array" or "line", or null if it has none of that name. docs/cpp.md lists them.
  [[nodiscard]] const char* field(std::string_view name) const noexcept {
    if (!fields_) return nullptr;
    const auto found = fields_->find(name);
    return found == fields_->end() ? nullptr : found->second.c_str();
  }

 private:
  ErrorKind kind_;
  std::shared_ptr<const Fields> fields_;
};

/// A broken invariant in ricci itself.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& text) : Error(ErrorKind::internal, "ricci has a bug: " + text) {}
};

}  // namespace ricci
