cmake_minimum_required(VERSION 3.24)
project(ricci VERSION 0.1.0 LANGUAGES CXX)

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RICCI_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(RICCI_PYTHON "Build the Python module" OFF)
option(RICCI_FUZZ "Build the fuzzer, and all else with its sanitizers" OFF)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()
# Kernels are compiled at run time, so the library's own code gains nothing from -O3.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_EXTENSIONS OFF)
set(RICCI_WARNINGS -Wall -Wextra -Wno-missing-field-initializers)

if(RICCI_FUZZ)
  add_compile_options(-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)

file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS kernels/*.hpp kernels/*.cuh)
add_custom_command(
  OUTPUT kernel_headers.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${PROJECT_BINARY_DIR}/kernel_headers.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_headers} cmake/embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(ricci STATIC ${sources} ${PROJECT_BINARY_DIR}/kernel_headers.cpp)
add_library(ricci::ricci ALIAS ricci)
target_compile_features(ricci PUBLIC cxx_std_20)
target_compile_options(ricci PRIVATE ${RICCI_WARNINGS} -ffp-contract=off)
target_include_directories(ricci PUBLIC include PRIVATE src .)
target_link_libraries(ricci PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ricci PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# With CMAKE_UNITY_BUILD, each folder is one translation unit.
set_target_properties(ricci PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

if(RICCI_PYTHON)
  add_subdirectory(python)
endif()
if(RICCI_EXAMPLES)
  add_executable(five_jobs examples/five_jobs.cpp)
  target_compile_options(five_jobs PRIVATE ${RICCI_WARNINGS})
  target_link_libraries(five_jobs PRIVATE ricci::ricci)
endif()
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
