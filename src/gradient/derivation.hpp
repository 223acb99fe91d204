#pragma once

#include "ir/program_builder.hpp"

// What both modes of differentiation are asked for, and how they find it in a program. A program's *outputs* are its
// results and the arguments that it updates.

namespace ricci {

/// An array that a derivative takes beyond the program's own arguments.
struct AddedArgument {
  enum class Role : std::uint8_t {
    gradient,  ///< of an output
    tangent,   ///< of an argument
    result,    ///< the value of an output, which the caller has kept
  };

  ArgumentType type;
  Role role;
  std::string of;
};

struct Derivation {
  /// The arguments whose gradients, or the outputs whose tangents, are the new program's results.
  std::vector<std::string> wanted;
  std::vector<AddedArgument> added;
};

/// The name of the result that has the gradient or the tangent of `of`.
[[nodiscard]] std::string derivative_name(AddedArgument::Role role, std::string_view of);

/// Refuses a name that is no array argument.
[[nodiscard]] ArrayId argument_named(const Program& program, const std::string& name);
[[nodiscard]] ArrayId output_named(const Program& program, const std::string& name);

/// Makes it the program's next argument, once its type and shape are found to suit the array that it is of.
ArrayId add_argument(ProgramBuilder& builder, const AddedArgument& argument, ArrayId of);

}  // namespace ricci
