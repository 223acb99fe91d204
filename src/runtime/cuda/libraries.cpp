#include "runtime/cuda/libraries.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "ir/containers.hpp"
#include "ir/diagnostic.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/runtime.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

namespace fs = std::filesystem;

constexpr int oldest_major = 12;
constexpr int newest_known_major = 13;
#ifdef __x86_64__
constexpr std::string_view target_folder = "targets/x86_64-linux/lib";
#else
constexpr std::string_view target_folder = "targets/sbsa-linux/lib";
#endif

/// For <prefix>/bin/program, or a link to it.
fs::path prefix_of(const fs::path& program) {
  std::error_code ignored;
  return fs::canonical(program, ignored).parent_path().parent_path();
}

/// A conda environment need not be activated: its Python, or a program that is installed in it, runs all the same.
std::vector<fs::path> conda_prefixes(const std::vector<fs::path>& packages) {
  std::vector<fs::path> prefixes;
  for (const fs::path& folder : packages) {
    if (folder.filename() == "site-packages") prefixes.push_back(folder.parent_path().parent_path().parent_path());
  }
  prefixes.insert(prefixes.end(), {prefix_of("/proc/self/exe"), environment("CONDA_PREFIX")});
  return prefixes;
}

std::vector<fs::path> toolkits(int major) {
  return {environment("CUDA_HOME"), environment("CUDA_PATH"),          prefix_of(find_program("nvcc").value_or("")),
          "/usr/local/cuda",        concat("/usr/local/cuda-", major), "/opt/cuda"};
}

struct Candidate {
  fs::path path;
  bool only_if_loaded = false;
};

std::vector<Candidate> candidates(const NvidiaLibrary& library, int newest_major) {
  if (const std::string named = environment(library.variable); !named.empty()) return {{named}};
  const std::vector<fs::path> packages = package_directories();

  std::vector<Candidate> found;
  const auto file = [&](int major) { return concat("lib", library.stem, ".so.", major); };
  const auto add = [&](const fs::path& folder, int major) {
    const fs::path path = folder / file(major);
    if (access(path.c_str(), F_OK) == 0 && !any_of(found, [&](const Candidate& known) { return known.path == path; }))
      found.push_back({path});
  };
  const auto add_under = [&](const std::vector<fs::path>& roots, int major) {
    for (const fs::path& root : roots) {
      if (root.empty()) continue;
      for (const fs::path& folder : {root / "lib64", root / "lib", root / target_folder}) add(folder, major);
    }
  };
  std::vector<int> majors;
  for (int major = newest_major; major >= oldest_major; --major) majors.push_back(major);
  std::string old_folder(library.package);
  std::replace(old_folder.begin(), old_folder.end(), '-', '_');

  // A second copy would be bound to the first one's companions, such as cuBLASLt, whatever their version.
  for (const int major : majors) found.push_back({file(major), true});
  for (const fs::path& folder : packages) {
    for (const int major : majors)
      add(folder / "nvidia" / (major == 12 ? old_folder : concat("cu", major)) / "lib", major);
  }
  for (const fs::path& prefix : conda_prefixes(packages)) {
    for (const int major : majors) add_under({prefix}, major);
  }
  for (const int major : majors) {
    found.push_back({file(major)});
    add_under(toolkits(major), major);
  }
  return found;
}

/// CUDA 13 dropped the GPUs before Turing. With no GPU, kernels are being compiled for another machine.
int newest_major_for(int capability) {
  const int major = cuda_device_count() > 0 ? cuda_driver::version() / 1000 : newest_known_major;
  return capability < 75 ? std::min(major, 12) : major;
}

}  // namespace

std::string objection_to(int major, int capability) {
  const int newest = newest_major_for(capability);
  if (major >= oldest_major && major <= newest) return "";
  if (major < oldest_major) return concat("it is from CUDA ", major, ", but ricci needs ", oldest_major, " or later");
  return concat("it is from CUDA ", major, ", but this driver and GPU need ", newest, " or earlier");
}

void open_nvidia_library(const NvidiaLibrary& library, int capability, const std::function<std::string(void*)>& take) {
  const int major = newest_major_for(capability);
  const bool is_named = !environment(library.variable).empty();
  std::string reasons;
  std::vector<void*> refused;
  for (const auto& [path, only_if_loaded] : candidates(library, major)) {
    void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | (only_if_loaded ? RTLD_NOLOAD : 0));
    if (handle == nullptr) {
      const char* const reason = dlerror();
      if (reason != nullptr && (is_named || path.has_parent_path())) reasons += concat("\n  ", reason);
    } else if (!contains(refused, handle)) {
      const std::string reason = take(handle);
      if (reason.empty()) return;
      refused.push_back(handle);
      reasons += concat("\n  ", path.string(), ": ", reason);
    }
  }
  const int wanted = std::clamp(major, oldest_major, newest_known_major);
  const std::string wheel = wanted == 12 ? concat("nvidia-", library.package, "-cu12")
                                         : concat("'nvidia-", library.package, "==", wanted, ".*'");
  throw Error(
      ErrorKind::environment,
      concat(reasons.empty() ? "no " : "no usable ", library.title, " was found",
             is_named ? concat(" at ", library.variable) : "", reasons, "\n  install it with: pip install ", wheel,
             "\n  or: conda install -c conda-forge ", library.conda_package, " cuda-version=", wanted,
             "\n  or install the CUDA toolkit, or set ", library.variable, " to the path of lib", library.stem, ".so"));
}

}  // namespace ricci
