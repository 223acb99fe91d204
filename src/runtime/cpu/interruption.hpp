#pragma once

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

}  // namespace ricci
