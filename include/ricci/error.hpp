#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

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
  Error(ErrorKind kind, const std::string& text) : std::runtime_error(text), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

/// A broken invariant in ricci itself.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& text) : Error(ErrorKind::internal, "ricci has a bug: " + text) {}
};

}  // namespace ricci
