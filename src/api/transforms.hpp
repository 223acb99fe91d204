#pragma once

#include <span>

#include "gradient/derivation.hpp"

// A kernel is a program and a list of transforms. Each transform takes the arguments and outputs that those before it
// leave, by name, and this file says what it makes of them. passes.cpp has the pass for each.

namespace ricci {

struct Transform {
  enum class Kind : std::uint8_t {
    gradient,  ///< its results are the gradients of the arguments that it names
    tangent,   ///< its results are the tangents of the outputs that it names
    batch,     ///< the arguments that it names have a new first axis, and so have the outputs
  };

  Kind kind;
  std::vector<std::string> names;

  /// Then the kernel has other results than before, and writes to no argument.
  [[nodiscard]] bool is_derivative() const { return kind != Kind::batch; }
};

/// With its names as programs spell them. Refuses none, or one twice.
[[nodiscard]] Transform checked_transform(Transform::Kind kind, const std::vector<std::string>& names);

/// The last of them that is a derivative, or null.
[[nodiscard]] const Transform* last_derivative(std::span<const Transform> transforms);

/// The name by which a derivative that follows `before` takes an array: "grad y", "tangent x" or "result y". The second
/// derivative has "grad2 y", and so on.
[[nodiscard]] std::string added_name(std::span<const Transform> before, AddedArgument::Role role, std::string_view of);

/// Whether a transform, and not the program, would take an argument of this name.
[[nodiscard]] inline bool is_added_name(std::string_view name) { return name.find(' ') != std::string_view::npos; }

/// An argument's type without the axes that these transforms add to it.
[[nodiscard]] ArgumentType type_before(std::span<const Transform> transforms, ArgumentType type);

/// A transform, for one list of arguments. Those are in order: the program's own, and then each transform's.
struct Applied {
  Transform::Kind kind;
  std::size_t first_argument = 0;      ///< how many there are before it
  Derivation derivation{};             ///< for a derivative
  std::vector<std::size_t> batched{};  ///< for a batch: the positions of its arguments
};

/// Gives each of the arguments that are `added` to the transform that takes it, or refuses it.
[[nodiscard]] std::vector<Applied> apply_transforms(std::span<const Transform> transforms, const Program& program,
                                                    std::vector<ArgumentType> added);

/// The arguments as one example of each batch among `later` has them. Refuses a batch whose axes differ in length.
[[nodiscard]] std::vector<Argument> arguments_before(std::span<const Applied> later,
                                                     std::span<const Argument> arguments);

/// The position of the first gradient, or their number.
[[nodiscard]] std::size_t first_gradient(std::span<const Applied> transforms);

}  // namespace ricci
