#pragma once

#include <optional>
#include <span>
#include <string>

#include "ir/interruption.hpp"
#include "ricci/view.hpp"

namespace ricci {

class Runtime;

/// What a call needs from whoever makes it. The C++ and the Python interfaces each have one.
class Caller {
 public:
  Caller() = default;
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  virtual ~Caller() = default;

  /// Whether device arrays are known to be valid and in the primary context.
  [[nodiscard]] virtual bool trusts_arrays() const = 0;
  /// Whether an array with no axes stands for a number, and so takes the type beside it.
  [[nodiscard]] virtual bool is_weak(std::size_t /*argument*/) const { return false; }
  /// Whether this call must be deterministic, whatever the kernel's options say.
  [[nodiscard]] virtual bool wants_determinism() const { return false; }
  /// Whether a tiny first call may leave the wait for the compiler to the second.
  [[nodiscard]] virtual bool is_interactive() const { return false; }
  /// Called once, before any of the below.
  virtual Stream begin(Device device, Runtime& runtime) = 0;

  /// The next result is a new array. Returns its dense memory, aligned to 16 bytes on a GPU.
  virtual void* add_new_result(DType type, std::span<const std::int64_t> shape) = 0;
  /// The next result is the argument at this position.
  virtual void add_given_result(std::size_t argument) = 0;
  /// Memory that must last until the work queued on the stream is done.
  virtual void* allocate_scratch(std::size_t bytes) = 0;
  virtual void will_write(std::size_t /*argument*/) {}
  /// That the call is going to be far slower than it might be.
  virtual void warn(const std::string& text) = 0;

  /// Between these, the call may take long, and makes no other use of the caller than `check_interruption`.
  virtual void pause() {}
  virtual void resume() {}
  /// Called now and then during long work on the CPU, which ends if this throws.
  virtual void check_interruption() {}
};

class Paused {
 public:
  explicit Paused(Caller& caller, bool needed = true) : caller_(needed ? &caller : nullptr) {
    if (!needed) return;
    interruptible_.emplace([&caller] { caller.check_interruption(); });
    caller.pause();
  }
  Paused(const Paused&) = delete;
  Paused& operator=(const Paused&) = delete;
  ~Paused() {
    if (caller_ != nullptr) caller_->resume();
  }

 private:
  Caller* caller_;
  std::optional<Interruptible> interruptible_;
};

}  // namespace ricci
