#include "api/faults.hpp"

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "runtime/system.hpp"

namespace ricci {
namespace {

struct Deferred {
  std::vector<std::pair<std::shared_ptr<const Checked>, std::vector<FaultSite>>> tables;
  std::multimap<const Checked*, std::size_t> tags;
  std::vector<Runtime*> runtimes;
  std::optional<Error> waiting;
};

Deferred& deferred() {
  // A forked child has made none of its parent's calls, and cannot ask their devices.
  static Deferred* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] {
      std::erase_if(instance->runtimes, [](const Runtime* runtime) { return runtime->target().is_gpu(); });
      for (Runtime* const cpu : instance->runtimes)
        cpu->clear(cpu->deferred_record(), sizeof(kernel::FaultRecord), nullptr);
      instance->waiting.reset();
    });
    return new Deferred;
  }();
  return *instance;
}

}  // namespace

Fault decode(const kernel::FaultRecord& record, const std::vector<FaultSite>& sites) {
  const FaultSite& site = sites.at(record.site);
  Fault fault{site.site, {}, record.value, record.extent};
  for (const auto& [index, position, descending] : site.coordinates) {
    fault.position.emplace_back(index, descending ? ~record.order[position] : record.order[position]);
  }
  return fault;
}

std::int64_t register_deferred(Runtime& runtime, const std::shared_ptr<const Checked>& checked,
                               const std::vector<FaultSite>& sites) {
  Deferred& state = deferred();
  const std::lock_guard lock(tables_mutex());
  if (!contains(state.runtimes, &runtime)) state.runtimes.push_back(&runtime);
  for (auto [known, end] = state.tags.equal_range(checked.get()); known != end; ++known) {
    if (state.tables[known->second].second == sites) return static_cast<std::int64_t>(known->second);
  }
  state.tables.emplace_back(checked, sites);
  return static_cast<std::int64_t>(state.tags.emplace(checked.get(), state.tables.size() - 1)->second);
}

std::int64_t next_call_number() {
  static std::atomic<std::int64_t> calls = 0;
  return ++calls;
}

void defer(const Error& error) {
  const std::lock_guard lock(tables_mutex());
  if (!deferred().waiting) deferred().waiting = error;
}

void synchronize() {
  Deferred& state = deferred();
  std::unique_lock lock(tables_mutex());
  const std::vector<Runtime*> runtimes = state.runtimes;
  std::optional<Error> error = std::exchange(state.waiting, std::nullopt);
  lock.unlock();

  std::optional<kernel::FaultRecord> first;
  for (Runtime* const runtime : runtimes) {
    const auto record = runtime->take_deferred();
    if (record && (!first || record->order[0] < first->order[0])) first = record;
  }
  if (first && !error) {
    lock.lock();
    const auto& [checked, sites] = state.tables.at(first->tag);
    error = to_error(describe(checked->forms.program, decode(*first, sites)), checked->source);
  }
  if (error) throw Error(*error);
}

}  // namespace ricci
