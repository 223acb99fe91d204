#include "gradient/derivation.hpp"

namespace ricci {

std::string derivative_name(AddedArgument::Role role, std::string_view of) {
  return concat(role == AddedArgument::Role::gradient ? "grad " : "tangent ", of);
}

ArrayId argument_named(const Program& program, const std::string& name) {
  std::vector<std::string> names;
  for (const ArrayId id : program.arrays.ids()) {
    if (!program.arrays[id].argument) continue;
    if (names.emplace_back(program.arrays[id].name) == name) return id;
  }
  refuse(ErrorKind::type, concat(name, " is not an array that is passed to the program, and so has no gradient"), {},
         concat("those are: ", join(names, ", "), "\nto differentiate for a number, pass it as an array with no axes"));
}

ArrayId output_named(const Program& program, const std::string& name) {
  const auto result =
      std::ranges::find_if(program.results, [&](ArrayId id) { return program.arrays[id].name == name; });
  return result != program.results.end() ? *result : argument_named(program, name);
}

ArrayId add_argument(ProgramBuilder& builder, const AddedArgument& argument, ArrayId of) {
  Program& program = builder.program;
  const ArgumentType& given = argument.type;
  const std::string quoted = concat('"', given.name, '"');
  if (!given.rank) refuse(ErrorKind::type, concat(quoted, " must be an array"), {});
  const DType type = program.arrays[of].type;
  if (argument.role == AddedArgument::Role::result ? given.type != type
                                                   : !is_inexact(type) || kind_of(given.type) > kind_of(type)) {
    refuse(ErrorKind::type,
           concat(argument.of, " is ", name_of(type), ", so ", quoted, " cannot be ", name_of(given.type)), {});
  }

  ArrayInfo info{given.name, given.type, program.arguments.size(), {}, {}, {}};
  for (std::size_t axis = 0; axis < *given.rank; ++axis)
    info.shape.push_back(program.exprs.make(Extent{static_cast<ArrayId>(program.arrays.size()), axis}, DType::int64));
  const ArrayId array = program.arrays.add(std::move(info));
  program.arguments.push_back(given);
  if (builder.sizes.shape(array) != builder.sizes.shape(of)) {
    refuse(ErrorKind::value,
           concat(quoted, " has the shape (", join(builder.sizes.shape(array), ", "), "), but ", argument.of,
                  " has the shape (", join(builder.sizes.shape(of), ", "), ")"),
           {});
  }
  return array;
}

}  // namespace ricci
