#include "api/counters.hpp"

#include <bit>
#include <deque>

#include "ir/memory.hpp"
#include "reference/interpreter.hpp"
#include "tuning/rounding.hpp"

namespace ricci {
namespace {

/// Holds the results in scratch of the runtime's, and leaves the rest to the call's own caller.
class Holder final : public Caller {
 public:
  struct Result {
    std::optional<std::size_t> argument{};
    DType type{};
    std::vector<std::int64_t> shape{};
    void* memory = nullptr;
  };

  Holder(Runtime& runtime, Stream stream, Caller& outer) : runtime_(runtime), stream_(stream), outer_(outer) {}

  [[nodiscard]] bool trusts_arrays() const override { return true; }
  Stream begin(Device /*device*/, Runtime& /*runtime*/) override { return stream_; }
  void* add_new_result(DType type, std::span<const std::int64_t> shape) override {
    void* const memory = allocate_scratch(std::max<std::size_t>(saturating_product(shape) * bytes_of(type), 1));
    results.push_back({std::nullopt, type, {shape.begin(), shape.end()}, memory});
    return memory;
  }
  void add_given_result(std::size_t argument) override { results.push_back({argument}); }
  void* allocate_scratch(std::size_t bytes) override {
    return scratch_.emplace_back(runtime_, bytes, stream_).memory();
  }
  void warn(const std::string& /*text*/) override {}
  void pause() override { outer_.pause(); }
  void resume() override { outer_.resume(); }
  void check_interruption() override { outer_.check_interruption(); }

  /// Waits for the results from this one on, which are counts.
  [[nodiscard]] std::vector<std::int64_t> counts(std::size_t first) const {
    const Paused paused(outer_);
    std::vector<std::int64_t> found(results.size() - first);
    for (std::size_t k = 0; k < found.size(); ++k)
      runtime_.copy(&found[k], results[first + k].memory, sizeof(std::int64_t), stream_);
    return found;
  }

  std::vector<Result> results;

 private:
  Runtime& runtime_;
  Stream stream_;
  Caller& outer_;
  std::deque<Scratch> scratch_;
};

}  // namespace

std::vector<std::int64_t> run_counter(const Executable& counter, std::span<const Argument> arguments, Runtime& runtime,
                                      Stream stream, Caller& caller) {
  if (runtime.is_capturing(stream)) {
    refuse(ErrorKind::value, "a graph cannot capture this gradient, as the host must first count the steps of a loop",
           {}, "give the loop a short range, and leave it with break");
  }
  Holder holder(runtime, stream, caller);
  counter.run(arguments, {}, holder, stream);
  return holder.counts(0);
}

void run_and_trim(const Executable& roomy, std::span<const std::optional<std::size_t>> lengths,
                  std::span<const Argument> arguments, std::span<const std::size_t> positions, Runtime& runtime,
                  Stream stream, Caller& caller) {
  Holder holder(runtime, stream, caller);
  roomy.run(arguments, positions, holder, stream);
  const std::vector<std::int64_t> counts = holder.counts(lengths.size());
  for (std::size_t k = 0; k < lengths.size(); ++k) {
    Holder::Result& result = holder.results[k];
    if (result.argument) {
      caller.add_given_result(*result.argument);
      continue;
    }
    if (const auto length = lengths[k]) result.shape[0] = counts[*length];
    void* const memory = caller.add_new_result(result.type, result.shape);
    const Paused paused(caller);
    if (const std::int64_t bytes = saturating_product(result.shape) * bytes_of(result.type); bytes > 0)
      runtime.queue_copy(memory, result.memory, bytes, stream);
  }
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
    loop.second = round_up(count, std::max<std::int64_t>(1, floor_power(count) / 4));
  }
  return loops;
}

}  // namespace ricci
