#include "api/survey.hpp"

#include "runtime/cpu/compiler.hpp"

namespace ricci {

std::vector<Finding> survey() {
  return {{"C++ compiler", cpu_compiler().has_value(), cpu_compiler().value_or("install g++ or clang++").string()}};
}

}  // namespace ricci
