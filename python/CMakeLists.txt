find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings})
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_compile_options(_core PRIVATE ${RICCI_WARNINGS})
target_compile_definitions(_core PRIVATE RICCI_VERSION="${PROJECT_VERSION}")
target_include_directories(_core PRIVATE ../src ..)
target_link_libraries(_core PRIVATE ricci::ricci)
install(TARGETS _core LIBRARY DESTINATION ricci COMPONENT python)

# The build tree holds the whole package, so that tests and examples can import it from there.
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ricci)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ricci/*.py ricci/*.pyi ricci/py.typed)
foreach(module IN LISTS modules)
  configure_file(${module} ${module} COPYONLY)
endforeach()
