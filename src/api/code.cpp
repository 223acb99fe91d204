#include "api/code.hpp"

#include <future>
#include <mutex>
#include <thread>

#include "emit/emit.hpp"
#include "ir/interruption.hpp"
#include "runtime/cpu/processors.hpp"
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

void* load(const Launch& launch, Runtime& runtime) {
  const std::string source = emit(launch.routine, launch.entry, runtime.target().kind);
  const Entered entered(runtime);
  try {
    return runtime.entry(runtime.load(source), concat("ricci_", launch.entry));
  } catch (const CompileFailure& failure) {
    report(failure, launch.routine, source);
  }
}

}  // namespace

std::vector<void*> entries_of(std::span<const Command> steps, Runtime& runtime) {
  std::vector<void**> slots;
  std::vector<std::pair<const Launch*, void**>> missing;
  std::size_t left_until = 0;
  std::unique_lock lock(tables_mutex());
  for (const Command& step : steps) {
    const auto* const repeat = std::get_if<Repeat>(&step);
    if (repeat && repeat->is_seldom && !runtime.target().is_gpu())
      left_until = std::max(left_until, slots.size() + 1 + repeat->length);
    const auto* const launch = slots.size() < left_until ? nullptr : std::get_if<Launch>(&step);
    void** const slot = launch ? &loaded(*launch, runtime) : nullptr;
    if (launch && *slot == nullptr && !contains(slots, slot)) missing.emplace_back(launch, slot);
    slots.push_back(slot);
  }
  const std::size_t at_once = missing.size() > 1 ? static_cast<std::size_t>(thread_count()) : 1;
  for (std::size_t first = 0; first < missing.size(); first += at_once) {
    lock.unlock();
    // The first is this thread's own, as is any for which the system has no thread.
    Deputies deputies;
    std::vector<void*> made(std::min(at_once, missing.size() - first));
    std::vector<std::future<void>> compiles;
    for (std::size_t k = 1; k < made.size(); ++k) {
      compiles.push_back(
          std::async(std::launch::async | std::launch::deferred, [&, k, starter = std::this_thread::get_id()] {
            if (std::this_thread::get_id() != starter) use_all_processors();
            deputies.run([&] { made[k] = load(*missing[first + k].first, runtime); });
          }));
    }
    try {
      made[0] = load(*missing[first].first, runtime);
    } catch (...) {
      deputies.stop();
      throw;
    }
    for (std::future<void>& compile : compiles) {
      deputies.wait(
          [&](std::chrono::milliseconds time) { return compile.wait_for(time) != std::future_status::timeout; });
      compile.get();
    }
    lock.lock();
    for (std::size_t k = 0; k < made.size(); ++k) *missing[first + k].second = made[k];
  }
  std::vector<void*> entries;
  for (void** const slot : slots) entries.push_back(slot != nullptr ? *slot : nullptr);
  return entries;
}

}  // namespace ricci
