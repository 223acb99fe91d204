#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "ricci/array.hpp"
#include "ricci/view.hpp"

namespace ricci {

/// A host scalar. It is weak: it takes the type of the arrays beside it.
using Scalar = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

/// A named array or host scalar. The name is not copied.
struct Argument {
  Argument(std::string_view label, const View& array) : name(label), value(array) {}
  Argument(std::string_view label, const Array& array) : name(label), value(array.view()) {}
  Argument(std::string_view label, std::complex<double> scalar) : name(label), value(Scalar(scalar)) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(std::string_view label, T scalar) : name(label), value(Scalar(false)) {
    if constexpr (std::is_same_v<T, bool>) {
      value = Scalar(scalar);
    } else if constexpr (std::is_floating_point_v<T>) {
      value = Scalar(static_cast<double>(scalar));
    } else if (std::is_unsigned_v<T> && static_cast<std::int64_t>(scalar) < 0) {
      value = Scalar(static_cast<std::uint64_t>(scalar));
    } else {
      value = Scalar(static_cast<std::int64_t>(scalar));
    }
  }

  std::string_view name;
  std::variant<View, Scalar> value;
};

/// When a subscript from data that is out of bounds is reported.
enum class Check : std::uint8_t {
  now,       ///< by the call, which on a GPU waits for the kernel
  deferred,  ///< by `synchronize()`; meanwhile bad reads give 0 and bad writes are skipped
};

struct Options {
  bool deterministic = false;  ///< the same bits on every run, even where data makes float updates collide
  bool regroup = true;         ///< false keeps the loop's own operations, in its own order
  Check check = Check::now;
  std::string cpp{};  ///< C++ source whose functions the program may call, on either device
  bool tf32 = false;  ///< lets a GPU round the factors of a float32 matrix product to 11 bits
  int origin = 0;     ///< 1 makes every axis count from 1, as in Julia and Fortran
};

class Engine;
struct KernelAccess;

/// A program, compiled on first use for each combination of argument types, layouts and device.
/// It may be called from many threads at once. Copies share the compiled code.
class Kernel {
 public:
  /// Throws if `source` does not parse.
  explicit Kernel(std::string_view source, const Options& options = {});

  /// Runs the program on its arrays' device and returns its one result. A result that was passed, by its own name or as
  /// "out", comes back as a view of the caller's memory. GPU work is queued on `stream`.
  Array operator()(std::span<const Argument> arguments, Stream stream = nullptr) const;
  Array operator()(std::initializer_list<Argument> arguments, Stream stream = nullptr) const {
    return (*this)(std::span(arguments.begin(), arguments.size()), stream);
  }

  /// The same, for a program that returns any number of results. Pass "out" once for each, or not at all.
  std::vector<Array> run(std::span<const Argument> arguments, Stream stream = nullptr) const;
  std::vector<Array> run(std::initializer_list<Argument> arguments, Stream stream = nullptr) const {
    return run(std::span(arguments.begin(), arguments.size()), stream);
  }

  /// Types, ranges, what would run in parallel, and why the rest would not. The text is for people, and may change.
  [[nodiscard]] std::string explain(std::span<const Argument> arguments) const;
  [[nodiscard]] std::string explain(std::initializer_list<Argument> arguments) const {
    return explain(std::span(arguments.begin(), arguments.size()));
  }

  /// The kernel whose results are the gradients of these array arguments. It takes this one's arguments, which it only
  /// reads, and the gradient of each result or updated argument `y` that has one, as "grad y". If `y` itself is still
  /// there, passing it as "result y" saves computing it again.
  [[nodiscard]] Kernel gradient(const std::vector<std::string>& wanted) const;

  /// The kernel whose results are the tangents of these results or updated arguments: forward mode. It takes this one's
  /// arguments, which it only reads, and the tangent of each array `x` that has one, as "tangent x". It may take
  /// "result y" too.
  [[nodiscard]] Kernel tangent(const std::vector<std::string>& wanted) const;

  /// The kernel that does this one's work for each example of a batch, in one call. These arguments, which must include
  /// all that are updated, have a new first axis, and so have the results. The examples share the other arguments.
  [[nodiscard]] Kernel batch(const std::vector<std::string>& batched) const;

 private:
  friend KernelAccess;

  explicit Kernel(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {}

  std::shared_ptr<Engine> engine_;
};

/// Waits for the devices that have run deferred checks, then throws the first error that those have found.
void synchronize();

}  // namespace ricci
