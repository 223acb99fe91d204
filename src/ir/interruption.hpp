#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

namespace ricci {

/// While it lives, long CPU work that this thread has started calls `check` now and then, on this thread. What `check`
/// throws ends that work.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> check);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// Makes this thread's check, if one is due. Takes a few nanoseconds otherwise.
  static void poll();

 private:
  std::function<void()> check_;
  std::int64_t due_ms_ = 0;
  Interruptible* outer_;
};

/// Waits for work on other threads. If this thread is interrupted meanwhile, that work is too, once it polls.
class Deputies {
 public:
  /// For the other threads to call.
  void run(const std::function<void()>& work) const;
  /// `is_done` waits for at most that long. What interrupts this thread is thrown once the work has ended.
  void wait(const std::function<bool(std::chrono::milliseconds)>& is_done);
  void stop() { is_stopped_ = true; }

 private:
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace ricci
