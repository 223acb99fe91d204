add_library(ricci_emulator SHARED emulator/machine.cpp emulator/fake_cublas.cpp emulator/fake_driver.cpp
                                  emulator/fake_nvrtc.cpp)
target_compile_features(ricci_emulator PRIVATE cxx_std_20)
# The fortified longjmp refuses to jump between stacks.
target_compile_options(ricci_emulator PRIVATE ${RICCI_WARNINGS} -U_FORTIFY_SOURCE -fcf-protection=none)
target_compile_definitions(ricci_emulator PRIVATE EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
                                                  EMULATOR_PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/emulator/prelude.hpp")
target_link_options(ricci_emulator PRIVATE -Wl,-Bsymbolic)
target_link_libraries(ricci_emulator PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(emulator/fake_nvrtc.cpp PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/emulator/prelude.hpp)

add_executable(test_interface cpp/interface.cpp cpp/adapters.cpp cpp/typed.cpp cpp/typed_random.cpp
                              cpp/rewrites.cpp cpp/sinks.cpp cpp/verifier.cpp)
target_include_directories(test_interface PRIVATE ../src ..)
# Optimising these tests would take longer than running them.
target_compile_options(test_interface PRIVATE ${RICCI_WARNINGS} -O0)
target_link_libraries(test_interface PRIVATE ricci::ricci)

if(RICCI_FUZZ)
  add_executable(fuzz_text fuzz/fuzz_text.cpp)
  target_include_directories(fuzz_text PRIVATE ../src ..)
  target_link_libraries(fuzz_text PRIVATE ricci::ricci -fsanitize=fuzzer)
endif()
