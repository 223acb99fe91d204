#pragma once

#include <vector>

#include "api/engine.hpp"
#include "operand.hpp"
#include "runtime/runtime.hpp"
#include "unlocked.hpp"

namespace ricci::python {

/// Gives a `ricci.PerformanceWarning`.
void warn_of_slowness(const std::string& text);

/// One call: reads the keyword arguments, and lets the first array's library allocate.
class PythonCaller final : public Caller {
 public:
  /// `keywords` is a dictionary, or null.
  PythonCaller(const Engine& engine, nb::handle keywords);
  ~PythonCaller() override;

  [[nodiscard]] std::span<const Argument> arguments() const { return arguments_; }
  /// If this is valid, the arguments are not, and it is the Python function that makes the call instead.
  [[nodiscard]] nb::handle override_function() const { return override_; }
  /// After the engine's call.
  [[nodiscard]] nb::object finish(bool as_tuple);

  [[nodiscard]] bool trusts_arrays() const override { return sharing_ <= Sharing::pooled; }
  [[nodiscard]] bool is_weak(std::size_t argument) const override { return operands_[argument].is_weak; }
  [[nodiscard]] bool wants_determinism() const override;
  [[nodiscard]] bool is_interactive() const override { return true; }
  Stream begin(Device device, Runtime& runtime) override;
  void* add_new_result(DType type, std::span<const std::int64_t> shape) override;
  void add_given_result(std::size_t argument) override { results_.push_back(operands_[argument].array); }
  void* allocate_scratch(std::size_t bytes) override;
  void will_write(std::size_t argument) override;
  void warn(const std::string& text) override;
  void pause() override { thread_ = PyEval_SaveThread(); }
  void resume() override { resume_python(thread_); }
  void check_interruption() override;

 private:
  struct Lists {
    std::vector<Operand> operands;
    std::vector<Argument> arguments;
    std::vector<nb::object> results;
  };

  static Lists& spare_lists();
  void add(nb::handle name, nb::handle value);
  void take_numbers_beside_gpu_arrays();
  [[nodiscard]] const Operand* first() const;

  Lists lists_;
  std::vector<Operand>& operands_ = lists_.operands;
  std::vector<Argument>& arguments_ = lists_.arguments;
  std::vector<nb::object>& results_ = lists_.results;
  bool reads_directly_ = false;
  nb::object override_;
  Sharing sharing_ = Sharing::capturable;  ///< the least of any array's
  Device device_;
  Runtime* runtime_ = nullptr;
  Stream stream_ = nullptr;
  std::vector<Stream> other_streams_;
  std::optional<Scratch> own_scratch_;
  nb::object library_scratch_;
  PyThreadState* thread_ = nullptr;
};

}  // namespace ricci::python
