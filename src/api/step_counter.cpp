#include "api/step_counter.hpp"

#include <bit>

#include "ir/memory.hpp"
#include "tuning/rounding.hpp"
#include "reference/interpreter.hpp"

namespace ricci {
namespace {

/// Takes its memory from the runtime, and leaves interruptions to the call's own caller.
class CountingCaller final : public Caller {
 public:
  CountingCaller(Runtime& runtime, Stream stream, Caller& outer) : runtime_(runtime), stream_(stream), outer_(outer) {}

  [[nodiscard]] bool trusts_arrays() const override { return true; }
  Stream begin(Device /*device*/, Runtime& /*runtime*/) override { return stream_; }
  void* add_new_result(DType /*type*/, std::span<const std::int64_t> /*shape*/) override {
    return results.emplace_back(runtime_.allocate(sizeof(std::int64_t), stream_)).get();
  }
  void add_given_result(std::size_t /*argument*/) override { throw InternalError("a count is an argument"); }
  void* allocate_scratch(std::size_t bytes) override { return (scratch_ = runtime_.allocate(bytes, stream_)).get(); }
  void warn(const std::string& /*text*/) override {}
  void pause() override { outer_.pause(); }
  void resume() override { outer_.resume(); }
  void check_interruption() override { outer_.check_interruption(); }

  std::vector<std::shared_ptr<void>> results;

 private:
  Runtime& runtime_;
  Stream stream_;
  Caller& outer_;
  std::shared_ptr<void> scratch_;
};

}  // namespace

std::vector<std::int64_t> run_counter(const Executable& counter, std::span<const Argument> arguments, Runtime& runtime,
                                      Stream stream, Caller& caller) {
  if (runtime.is_capturing(stream)) {
    refuse(ErrorKind::value, "a graph cannot capture this gradient, as the host must first count the steps of a loop",
           {}, "give the loop a short range, and leave it with break");
  }
  CountingCaller counting(runtime, stream, caller);
  counter.run(arguments, {}, counting, stream);
  const Paused paused(caller);
  std::vector<std::int64_t> counts;
  for (const std::shared_ptr<void>& result : counting.results)
    runtime.copy(&counts.emplace_back(), result.get(), sizeof(std::int64_t), stream);
  return counts;
}

std::vector<std::int64_t> interpret_counter(const Program& counter, std::span<const Argument> arguments) {
  std::vector<std::int64_t> counts(counter.results.size());
  std::vector<View> results;
  for (std::int64_t& count : counts) results.push_back(dense_view(&count, DType::int64, {}, cpu()));
  interpret(
      counter, arguments, results, [&](const Fault& fault) { refuse(describe(counter, fault)); }, Interruptible::poll);
  return counts;
}

StepCounts with_counts(StepCounts loops, std::span<const std::int64_t> counts) {
  for (std::size_t k = 0; auto& loop : loops) {
    const std::int64_t count = std::max<std::int64_t>(counts[k++], 2);
    loop.second = round_up(
        count,
        std::max<std::int64_t>(1, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(count))) / 4));
  }
  return loops;
}

}  // namespace ricci
