#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

namespace ricci::python {

/// A capsule with the function that XLA calls. It finds what to run by the call's one attribute, a key.
[[nodiscard]] nanobind::capsule xla_handler(bool gpu);

/// Keeps a kernel and its arguments, as numbers and stand-ins, for as long as the process lives.
/// XLA's operands are the memory of the arguments in `passed`; the kernel must read no other.
void add_xla_call(const std::string& key, nanobind::handle kernel, const nanobind::dict& arguments,
                  const std::vector<std::string>& passed);

}  // namespace ricci::python
