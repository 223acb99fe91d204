# Writes OUTPUT, a C++ file that holds every header that kernels include, for the run-time compilers.
file(GLOB_RECURSE headers RELATIVE "${ROOT}" "${ROOT}/kernels/*.hpp" "${ROOT}/kernels/*.cuh"
     "${ROOT}/include/ricci/functions.hpp")
list(SORT headers)
set(text "#include \"emit/headers.hpp\"\n\nstd::span<const ricci::Header> ricci::kernel_headers() {\n  using namespace std::string_view_literals;  // counting the characters would exceed what Clang evaluates\n  static constexpr Header headers[] = {\n")
foreach(header IN LISTS headers)
  file(READ "${ROOT}/${header}" content)
  string(APPEND text "      {\"${header}\", R\"embedded(${content})embedded\"sv},\n")
endforeach()
file(WRITE "${OUTPUT}" "${text}  };\n  return headers;\n}\n")
