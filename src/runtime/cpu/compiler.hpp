#pragma once

#include <string>

namespace ricci {

/// Compiles `source` for this processor, through the disk cache, and opens it. Returns a handle for `dlsym`.
[[nodiscard]] void* load_cpu_library(const std::string& source);

/// Starts the compiler on `source`, and does not wait. `load_cpu_library` takes its work over, and reports any failure;
/// or else the process stores the library as it exits. Returns false if there is nothing to do, or no processor is
/// free.
[[nodiscard]] bool start_cpu_compile(const std::string& source);

/// The compiler's path and version, from a library that it builds now. Throws, saying what to do, if it cannot.
[[nodiscard]] std::string describe_cpu_compiler();

}  // namespace ricci
