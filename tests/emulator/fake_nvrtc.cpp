// The part of NVRTC that ricci uses. It builds kernels with the host's compiler, for the emulator. If
// RICCI_EMULATOR_NVRTC names a real NVRTC, that must accept each kernel too.

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "machine.hpp"

namespace {

namespace fs = std::filesystem;

constexpr int rejected_source = 6;
constexpr std::array capabilities = {70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120};  // those of NVRTC 12.8

struct Program {
  std::string source;
  std::vector<const char*> header_texts;
  std::vector<const char*> header_names;
  std::string log;
  std::string image;  ///< its size, then a shared library
};

std::string contents(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

fs::path make_folder() {
  std::string pattern = fs::temp_directory_path() / "ricci-emulator-XXXXXX";
  return mkdtemp(pattern.data());
}

bool real_nvrtc_accepts(Program& program, int count, const char* const* flags) {
  const char* const path = std::getenv("RICCI_EMULATOR_NVRTC");
  if (path == nullptr || *path == '\0') return true;
  static void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  const auto call = [](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...);
  };
  void* handle = nullptr;
  call("nvrtcCreateProgram", &handle, program.source.c_str(), "kernel.cu",
       static_cast<int>(program.header_names.size()), program.header_texts.data(), program.header_names.data());
  const int status = call("nvrtcCompileProgram", handle, count, flags);
  std::size_t size = 0;
  call("nvrtcGetProgramLogSize", handle, &size);
  program.log.resize(size);
  call("nvrtcGetProgramLog", handle, program.log.data());
  call("nvrtcDestroyProgram", &handle);
  return status == 0;
}

/// RICCI_EMULATOR_MUTATION is "old=>new": a fault to plant, to show that the tests can find one.
std::string mutated(std::string source) {
  const char* const setting = std::getenv("RICCI_EMULATOR_MUTATION");
  const std::string mutation = setting == nullptr ? "" : setting;
  const std::size_t arrow = mutation.find("=>");
  const std::size_t at = arrow == std::string::npos ? arrow : source.find(mutation.substr(0, arrow));
  return at == std::string::npos ? source : source.replace(at, arrow, mutation.substr(arrow + 2));
}

bool host_compiler_accepts(Program& program) {
  const fs::path folder = make_folder();
  std::ofstream(folder / "kernel.cpp") << contents(EMULATOR_PRELUDE) << mutated(program.source);
  for (const char* header : {"cuda.h", "cuda_runtime.h"}) std::ofstream(folder / header) << "\n";
  std::vector<std::string> command = {EMULATOR_COMPILER,
                                      "-std=c++20",
                                      "-O0",
                                      "-ffp-contract=off",
                                      "-fsanitize=alignment",
                                      "-fsanitize-undefined-trap-on-error",
                                      "-fPIC",
                                      "-shared",
                                      "-nodefaultlibs",  // this library has loaded them, and linking is the quicker
                                      "-pipe",
                                      "-w",
                                      "-I",
                                      folder,
                                      folder / "kernel.cpp",
                                      "-o",
                                      folder / "kernel.so",
                                      "-lgcc"};
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::string log = folder / "log";
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), 0101, 0600);
  pid_t child = 0;
  int status = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);
  program.log = contents(log);
  const std::string library = contents(folder / "kernel.so");
  const std::size_t size = library.size();
  program.image = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  fs::remove_all(folder);
  return status == 0;
}

}  // namespace

extern "C" {

void* emulated_open(const void* image) {
  // A real NVRTC's cubin starts as any ELF file does.
  if (std::memcmp(image, "\177ELF", 4) == 0) return nullptr;
  // Kernels call back into this library.
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(emulated_open), &self);
  dlopen(self.dli_fname, RTLD_NOW | RTLD_GLOBAL);
  std::streamsize size = 0;
  std::memcpy(&size, image, sizeof size);
  const fs::path folder = make_folder();
  std::ofstream(folder / "kernel.so", std::ios::binary).write(static_cast<const char*>(image) + sizeof size, size);
  void* const library = dlopen((folder / "kernel.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  fs::remove_all(folder);
  return library;
}

int nvrtcVersion(int* major, int* minor) {
  return *major = emulator::setting("RICCI_EMULATOR_LIBRARIES", 12), *minor = 0, 0;
}
int nvrtcGetNumSupportedArchs(int* count) { return *count = capabilities.size(), 0; }
int nvrtcGetSupportedArchs(int* known) { return std::copy(capabilities.begin(), capabilities.end(), known), 0; }

int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/, int count, const char* const* texts,
                       const char* const* names) {
  return *program = new Program{source, {texts, texts + count}, {names, names + count}, {}, {}}, 0;
}

int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }

int nvrtcCompileProgram(Program* program, int count, const char* const* flags) {
  return real_nvrtc_accepts(*program, count, flags) && host_compiler_accepts(*program) ? 0 : rejected_source;
}

int nvrtcGetProgramLogSize(Program* program, std::size_t* size) { return *size = program->log.size(), 0; }
int nvrtcGetProgramLog(Program* program, char* log) { return program->log.copy(log, program->log.size()), 0; }
int nvrtcGetCUBINSize(Program* program, std::size_t* size) { return *size = program->image.size(), 0; }
int nvrtcGetCUBIN(Program* program, char* image) { return program->image.copy(image, program->image.size()), 0; }
int nvrtcGetPTXSize(Program* /*program*/, std::size_t* /*size*/) { return 1; }
int nvrtcGetPTX(Program* /*program*/, char* /*image*/) { return 1; }
}
