#include "runtime/cpu/processors.hpp"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <thread>

#include "ir/containers.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

/// Wheels bring copies of their own, such as libgomp-a34b3233.so.1, and load them privately.
std::vector<std::string> openmp_runtimes() {
  std::vector<std::string> paths = loaded_libraries();
  std::erase_if(paths, [](const std::string& path) {
    const std::string name = std::filesystem::path(path).filename();
    return !name.starts_with("libgomp") && !name.starts_with("libomp") && !name.starts_with("libiomp");
  });
  return paths;
}

/// Where a runtime binds its threads, which is within what the process could use when that started.
std::vector<cpu_set_t> places_of(const std::string& runtime) {
  void* const library = dlopen(runtime.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return {};
  const std::shared_ptr<void> opened(library, dlclose);
  const auto count = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  std::vector<cpu_set_t> places(count != nullptr && size_of != nullptr && list != nullptr ? count() : 0);
  for (int place = 0; std::cmp_less(place, places.size()); ++place) {
    std::vector<int> processors(size_of(place));
    list(place, processors.data());
    for (const int processor : processors) CPU_SET(processor, &places[place]);
  }
  return places;
}

/// If OpenMP has bound this thread to one of its places, adds the others, and returns true.
bool add_other_places(cpu_set_t& processors) {
  // Asking a runtime starts it.
  constexpr std::array binding = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (all_of(binding, [](const char* name) { return environment(name).empty(); })) return false;
  for (const std::string& runtime : openmp_runtimes()) {
    const std::vector<cpu_set_t> places = places_of(runtime);
    if (!any_of(places, [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &processors); })) continue;
    for (const cpu_set_t& place : places) CPU_OR(&processors, &processors, &place);
    return true;
  }
  return false;
}

}  // namespace

std::int64_t thread_count() {
  if (const std::int64_t named = std::strtoll(environment("RICCI_THREADS").c_str(), nullptr, 10); named > 0)
    return std::min<std::int64_t>(named, 1024);
  std::int64_t count = std::thread::hardware_concurrency();
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    add_other_places(allowed);
    count = CPU_COUNT(&allowed);
  }
  std::istringstream limit(read_file("/sys/fs/cgroup/cpu.max")
                               .value_or(read_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").value_or("") +
                                         read_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us").value_or("")));
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (limit >> quota >> period && quota > 0 && period > 0) count = std::min(count, (quota + period - 1) / period);
  return std::max<std::int64_t>(count, 1);
}

bool multiplies_bfloat16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void use_all_processors() {
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0 && add_other_places(allowed))
    sched_setaffinity(0, sizeof allowed, &allowed);
}

void leave_processor(int processor) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace ricci
