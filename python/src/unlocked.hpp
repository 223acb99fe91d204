#pragma once

#include <nanobind/nanobind.h>

#include <thread>

namespace ricci::python {

/// Takes the interpreter's lock back. Python ends a daemon thread by unwinding it, which a destructor cannot survive,
/// so at exit such a thread sleeps here for good.
inline void resume_python(PyThreadState* thread) noexcept {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

/// Lets go of the interpreter's lock. Whatever queues work on a stream, waits for one or frees a GPU's memory needs
/// this: it may block behind a callback on that stream, which may be Python.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { resume_python(thread_); }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace ricci::python
