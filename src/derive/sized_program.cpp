#include "derive/sized_program.hpp"

namespace ricci {

const Binding& SizedProgram::binding() const {
  if (binding_) return *binding_;
  Sizes sizes(program, arguments);
  const Binding& made = binding_.emplace(bind(program, sizes));
  consulted.insert(sizes.consulted().begin(), sizes.consulted().end());
  return made;
}

Program ProgramCopy::finish(Items items) {
  set_tree(program, std::move(items));
  for (ArrayInfo& array : program.arrays) array.definers.clear();
  program.conditions.clear();
  program.is_derived = true;
  return std::move(program);
}

}  // namespace ricci
