#include "runtime/cuda/libraries.hpp"

#include <mutex>

#include "ir/text.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/runtime.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

std::mutex packages_mutex;

std::vector<fs::path>& package_directories() {
  static std::vector<fs::path> directories;
  return directories;
}

}  // namespace

void add_package_directory(std::string path) {
  const std::lock_guard lock(packages_mutex);
  package_directories().emplace_back(std::move(path));
}

int driver_major_version() {
  int version = 0;
  cuda_driver::check(cuda_driver::driver().cuDriverGetVersion(&version), "give its version");
  return version / 1000;
}

std::vector<fs::path> library_candidates(std::string_view name, std::string_view folder, const char* variable) {
  if (const std::string named = environment(variable); !named.empty()) return {named};
  std::vector<fs::path> paths;
  const std::lock_guard lock(packages_mutex);
  for (int major = driver_major_version(); major >= 12; --major) {
    const std::string file = concat("lib", name, ".so.", major);
    for (const fs::path& packages : package_directories())
      paths.push_back(packages / "nvidia" / (major == 12 ? std::string(folder) : concat("cu", major)) / "lib" / file);
    paths.emplace_back(file);
    for (const std::string& root : {environment("CONDA_PREFIX"), environment("CUDA_HOME"), environment("CUDA_PATH"),
                                    std::string("/usr/local/cuda")}) {
      if (!root.empty()) paths.insert(paths.end(), {fs::path(root) / "lib64" / file, fs::path(root) / "lib" / file});
    }
  }
  return paths;
}

}  // namespace ricci
