# A user's project. It takes ricci from CHECKOUT if that is set, and otherwise finds an installed one.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES C CXX)

if(CHECKOUT)
  add_subdirectory(${CHECKOUT} ricci)
else()
  find_package(ricci 99 QUIET)
  if(ricci_FOUND)
    message(FATAL_ERROR "the version file accepts any version")
  endif()
  find_package(ricci 0.1 REQUIRED)
endif()
option(BUILD_TESTING "Build the consumer's own tests" ON)

add_executable(from_cpp main.cpp)
target_link_libraries(from_cpp PRIVATE ricci::ricci)
add_executable(from_c main.c)
target_link_libraries(from_c PRIVATE ricci::c)
