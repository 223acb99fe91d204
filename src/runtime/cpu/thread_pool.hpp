#pragma once

#include <cstdint>

namespace ricci {

using TaskFunction = void (*)(const void* arguments, long long task);

/// Runs tasks `[0, count)` on the caller and the library's threads. Each thread starts on a share of its own, the same
/// in every call, so that it finds in its cache what it left there; then it helps the others. Chained tasks start in
/// order instead. While another call has the threads, the caller runs them all itself. A forked child gets new threads.
/// If the caller is interrupted, this throws once all the threads have left their tasks.
void run_tasks(TaskFunction function, const void* arguments, std::int64_t count, bool is_chained);

/// While one exists, its thread runs all its tasks itself: for a caller whose scheduler keeps the processors busy.
class Alone {
 public:
  Alone();
  ~Alone();
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;
};

/// Long tasks call this now and then. It throws, through the task, if the work has been interrupted.
void poll_task();

}  // namespace ricci
