# Defines ricci::ricci, the static C++ library, and ricci::c, the shared library of the C interface.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/ricci-targets.cmake)
