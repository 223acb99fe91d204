#include "ir/interruption.hpp"

#include <ctime>
#include <utility>

namespace ricci {
namespace {

thread_local Interruptible* innermost = nullptr;

std::int64_t coarse_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

}  // namespace

Interruptible::Interruptible(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

Interruptible::~Interruptible() { innermost = outer_; }

void Interruptible::poll() {
  // A check from Python may wait 5 ms for the interpreter's lock.
  constexpr std::int64_t period_ms = 100;
  Interruptible* const self = innermost;
  if (self == nullptr) return;
  const std::int64_t now = coarse_ms();
  if (now < self->due_ms_) return;
  if (std::exchange(self->due_ms_, now + period_ms) != 0) self->check_();
}

void Deputies::run(const std::function<void()>& work) const {
  struct Stopped {};
  const Interruptible interruptible([this] {
    if (is_stopped_) throw Stopped{};
  });
  work();
}

void Deputies::wait(const std::function<bool(std::chrono::milliseconds)>& is_done) {
  constexpr std::chrono::milliseconds patience(20);
  try {
    while (!is_done(patience)) Interruptible::poll();
  } catch (...) {
    stop();
    while (!is_done(patience)) {
    }
    throw;
  }
}

}  // namespace ricci
