#include "api/code.hpp"

#include <future>
#include <mutex>
#include <set>
#include <thread>

#include "emit/emit.hpp"
#include "ir/interruption.hpp"
#include "runtime/cpu/compiler.hpp"
#include "runtime/cpu/processors.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/system.hpp"

namespace ricci {
namespace {

[[noreturn]] void report(const CompileFailure& failure, const Routine& routine, const std::string& source) {
  constexpr std::size_t longest_log = 4000;
  const std::string log = failure.log.substr(0, longest_log);
  if (routine.foreign.empty()) {
    throw InternalError(
        concat("a kernel does not compile; its source is saved as ", save_failed_source(source), "\n", log));
  }
  const std::string names = join(routine.foreign, " or ");
  if (failure.log.find(wrong_return_type) != std::string::npos) {
    refuse(ErrorKind::type, concat("the C++ function ", names, " ", wrong_return_type), {},
           concat("a call has the common type of its arguments; to give it another, cast it directly, as in float64(",
                  routine.foreign[0], "(v))\n", log));
  }
  refuse(ErrorKind::value, concat("the C++ source, or its call to ", names, ", does not compile"), {}, log);
}

/// Code is shared by all kernels, and never unloaded: a captured graph may still use it. `tables_mutex` guards it.
void*& loaded(const Launch& launch, Runtime& runtime) {
  static auto* const entries = new std::map<Runtime*, std::map<Routine, std::map<std::string_view, void*>>>;
  return (*entries)[&runtime][launch.routine][launch.entry];
}

template <class Compile>
auto compiled(const Launch& launch, DeviceKind device, Compile compile) {
  const std::string source = emit(launch.routine, launch.entry, device);
  try {
    return compile(source);
  } catch (const CompileFailure& failure) {
    report(failure, launch.routine, source);
  }
}

/// For each command, the launch that it is, if that is to be compiled before it runs.
std::vector<const Launch*> launches_in(std::span<const Command> commands, bool with_seldom) {
  std::vector<const Launch*> launches;
  std::size_t left_until = 0;
  for (const Command& command : commands) {
    const auto* const repeat = std::get_if<Repeat>(&command);
    if (repeat && repeat->is_seldom && !with_seldom)
      left_until = std::max(left_until, launches.size() + 1 + repeat->length);
    launches.push_back(launches.size() < left_until ? nullptr : std::get_if<Launch>(&command));
  }
  return launches;
}

/// One of each routine and entry.
std::vector<const Launch*> distinct(const std::vector<const Launch*>& launches) {
  const auto before = [](const Launch* a, const Launch* b) {
    return std::tie(a->entry, a->routine) < std::tie(b->entry, b->routine);
  };
  std::set<const Launch*, decltype(before)> seen;
  std::vector<const Launch*> kept;
  std::ranges::copy_if(launches, std::back_inserter(kept),
                       [&](const Launch* launch) { return launch && seen.insert(launch).second; });
  return kept;
}

std::vector<const Launch*> missing_from(Runtime& runtime, std::vector<const Launch*> launches) {
  const std::lock_guard lock(tables_mutex());
  std::erase_if(launches, [&](const Launch* launch) { return !launch || loaded(*launch, runtime) != nullptr; });
  return distinct(launches);
}

/// On as many threads as there are processors, this one among them.
void side_by_side(const std::vector<const Launch*>& launches, const std::function<void(const Launch&)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t k = next++; k < launches.size(); k = next++) work(*launches[k]);
    } catch (...) {
      next = launches.size();
      throw;
    }
  };
  Deputies deputies;
  std::vector<std::future<void>> others;
  for (std::int64_t k = 1; k < std::ssize(launches) && k < thread_count(); ++k) {
    // It is left to this thread if the system has no other.
    others.push_back(std::async(std::launch::async | std::launch::deferred, [&, starter = std::this_thread::get_id()] {
      if (std::this_thread::get_id() != starter) use_all_processors();
      deputies.run(take_turns);
    }));
  }
  try {
    take_turns();
    for (std::future<void>& other : others) {
      deputies.wait(
          [&](std::chrono::milliseconds time) { return other.wait_for(time) != std::future_status::timeout; });
      other.get();
    }
  } catch (...) {
    deputies.stop();
    throw;
  }
}

}  // namespace

std::vector<void*> entries_of(std::span<const Command> commands, Runtime& runtime) {
  const Target target = runtime.target();
  const std::vector<const Launch*> launches = launches_in(commands, target.is_gpu());
  side_by_side(missing_from(runtime, launches), [&](const Launch& launch) {
    const Entered entered(runtime);
    void* const module = compiled(launch, target.kind, [&](const std::string& source) { return runtime.load(source); });
    void* const entry = runtime.entry(module, concat("ricci_", launch.entry));
    const std::lock_guard lock(tables_mutex());
    loaded(launch, runtime) = entry;
  });
  const std::lock_guard lock(tables_mutex());
  std::vector<void*> entries;
  for (const Launch* const launch : launches) entries.push_back(launch ? loaded(*launch, runtime) : nullptr);
  return entries;
}

bool start_compiles(std::span<const Command> commands) {
  bool has_started = false;
  for (const Launch* const launch : missing_from(cpu_runtime(), launches_in(commands, false)))
    has_started = compiled(*launch, DeviceKind::cpu, start_cpu_compile) || has_started;
  return has_started;
}

void compile_ahead(std::span<const Command> commands, std::optional<int> capability) {
  side_by_side(distinct(launches_in(commands, true)), [&](const Launch& launch) {
    compiled(launch, capability ? DeviceKind::cuda : DeviceKind::cpu, [&](const std::string& source) {
      capability ? void(compile_cuda(source, *capability)) : void(load_cpu_library(source));
    });
  });
}

}  // namespace ricci
