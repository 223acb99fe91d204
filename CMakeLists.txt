cmake_minimum_required(VERSION 3.24)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(ricci VERSION ${version} LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  # In any other project, this name is that project's own.
  option(BUILD_TESTING "Build the tests" ON)
endif()
option(RICCI_INSTALL "Install the C++ and C libraries, unless this builds a wheel" ${PROJECT_IS_TOP_LEVEL})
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

file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS kernels/*.hpp kernels/*.cuh include/ricci/functions.hpp)
add_custom_command(
  OUTPUT kernel_headers.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${PROJECT_BINARY_DIR}/kernel_headers.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_headers} cmake/embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB c_sources CONFIGURE_DEPENDS src/c/*.cpp)
list(REMOVE_ITEM sources ${c_sources})
add_library(ricci STATIC ${sources} ${PROJECT_BINARY_DIR}/kernel_headers.cpp)
add_library(ricci::ricci ALIAS ricci)
target_compile_features(ricci PUBLIC cxx_std_20 INTERFACE cuda_std_20)
target_compile_options(ricci PRIVATE ${RICCI_WARNINGS} -ffp-contract=off)
target_include_directories(ricci PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src .)
target_link_libraries(ricci PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ricci PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# With CMAKE_UNITY_BUILD, each folder is one translation unit.
set_target_properties(ricci PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

add_library(ricci_c SHARED ${c_sources})
add_library(ricci::c ALIAS ricci_c)
target_compile_options(ricci_c PRIVATE ${RICCI_WARNINGS})
target_compile_definitions(ricci_c PRIVATE RICCI_VERSION="${PROJECT_VERSION}")
target_include_directories(ricci_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(ricci_c PRIVATE ricci)
# Its threads and fork handlers outlive a dlclose, so its code must too.
target_link_options(ricci_c PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/c/exports.map LINKER:-z,nodelete)
set_target_properties(ricci_c PROPERTIES EXPORT_NAME c VERSION ${PROJECT_VERSION} SOVERSION 0 UNITY_BUILD OFF
                                         LINK_DEPENDS ${PROJECT_SOURCE_DIR}/src/c/exports.map)

if(RICCI_INSTALL AND NOT SKBUILD)
  include(cmake/install.cmake)
elseif(SKBUILD OR NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(ricci_c PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
if(RICCI_PYTHON)
  add_subdirectory(python)
endif()
if(RICCI_EXAMPLES)
  add_executable(five_jobs examples/five_jobs.cpp)
  target_compile_options(five_jobs PRIVATE ${RICCI_WARNINGS})
  target_link_libraries(five_jobs PRIVATE ricci::ricci)
endif()
if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tests)
endif()
