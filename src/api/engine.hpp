#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "api/caller.hpp"
#include "api/transforms.hpp"
#include "raise/raise.hpp"
#include "ricci/kernel.hpp"
#include "syntax/syntax.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

struct Checked;
struct Explanation;
struct Forms;
struct Plan;
struct Program;
struct Request;

/// Settings for tests and benchmarks, which are no part of the public interface.
struct Overrides {
  bool interpret = false;  ///< loops as they were written, or with a tuning, as they are raised
  std::map<std::string, std::int64_t> tuning;
};

/// What a program has beyond its text.
struct Additions {
  std::vector<syntax::Traced> traced;
  std::vector<Transform> transforms;  ///< in the order in which they apply
  bool is_trusted = false;            ///< see `Program`
  syntax::Dialect dialect = syntax::Dialect::text;
  bool is_strict = true;  ///< see `syntax::Syntax`
};

struct AbsentGpu {
  int capability = 0;  ///< 90 for 9.0
  std::int64_t multiprocessors = 0;
};

/// What a call would give.
struct ResultType {
  DType type;
  int rank;
  std::array<std::int64_t, max_rank> extents{};  ///< all -1 in a program that has a length from data
  std::optional<std::size_t> argument{};         ///< its position in the call, if it is passed by name
};

/// A parsed program and all that has been made from it: where the passes meet.
class Engine {
 public:
  using Use = std::function<void(const Request&)>;

  Engine(std::string_view source, Options options, Overrides overrides = {}, Additions additions = {});
  /// For a piece of the program of `whole`. It takes the piece's arguments in their order, and returns nothing.
  Engine(const Engine& whole, const std::function<Program()>& make_piece);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  void call(std::span<const Argument> arguments, Caller& caller);
  /// For another `device` than the arrays', a GPU is taken to be an H200, and need not be there.
  [[nodiscard]] Explanation explain(std::span<const Argument> arguments, Caller& caller,
                                    std::optional<DeviceKind> device = std::nullopt);
  /// See `ricci::listing`.
  [[nodiscard]] std::string listing(std::span<const Argument> arguments, Caller& caller,
                                    std::optional<DeviceKind> device);
  /// Fills the disk cache with the call's kernels, for a GPU that need not be there or else for the CPU. Returns false
  /// if the call goes on to others, which data decide.
  bool compile(std::span<const Argument> arguments, Caller& caller, const std::optional<AbsentGpu>& gpu);
  /// A new engine, with one more transform.
  [[nodiscard]] std::shared_ptr<Engine> transformed(Transform::Kind kind, const std::vector<std::string>& names) const;
  /// The program that these arguments' types make of the text, before any transform.
  [[nodiscard]] std::shared_ptr<const Checked> checked_for(std::span<const Argument> arguments, Caller& caller);
  /// Raises what follows from the arguments' sizes, and shows `use` the call, with the caller paused. Reads no array.
  void inspect(std::span<const Argument> arguments, Caller& caller, const Use& use);

  /// Reads no array, and compiles nothing. The answer is kept, as a plan is.
  [[nodiscard]] std::vector<ResultType> results(std::span<const Argument> arguments, Caller& caller);

  /// The names of the arrays whose elements the call would read, and of the host scalars that have decided this.
  [[nodiscard]] std::pair<std::vector<std::string>, std::vector<std::string>> reads(std::span<const Argument> arguments,
                                                                                    Caller& caller);

  [[nodiscard]] const syntax::Syntax& syntax() const { return *syntax_; }
  [[nodiscard]] const std::string& source() const;
  [[nodiscard]] bool returns_tuple() const;
  [[nodiscard]] std::size_t result_count() const;
  [[nodiscard]] const Additions& additions() const { return additions_; }
  /// Whether a fault that is found as a call runs is raised by that call.
  [[nodiscard]] bool raises_faults() const { return options_.check == Check::now && !additions_.is_trusted; }
  /// Whether "out" names the memory for results, rather than an array of the program.
  [[nodiscard]] bool takes_out() const { return takes_out_; }

 private:
  struct Typed;
  struct Stage;
  struct Ready;
  struct Call;

  template <class Work>
  void with_call(std::span<const Argument> arguments, Caller& caller, Work work);
  Typed& typed_for(std::span<const Argument> arguments, Caller& caller);
  /// Null if the call is to be interpreted, while the compiler runs.
  std::shared_ptr<const Ready> ready_for(const Call& call, bool deferred, const StepCounts& counts = {});
  std::shared_ptr<const Ready> make_ready(const Call& call, bool deferred, StepCounts counts,
                                          std::set<std::size_t>& consulted);
  [[nodiscard]] Stage stage_of(const Call& call, bool may_trim = true) const;
  [[nodiscard]] Program counter_for(const Stage& stage, StepCounts loops, const Request& request,
                                    std::set<std::size_t>& consulted) const;
  [[nodiscard]] std::pair<std::shared_ptr<const Checked>, Plan> plan_counter(const Stage& stage,
                                                                             const StepCounts& loops,
                                                                             const Request& request,
                                                                             std::set<std::size_t>& consulted) const;
  /// Returns the program that the request is for. Adds the loops whose steps must be counted to `counts`.
  std::shared_ptr<const Checked> with_request(const Call& call, const Stage& stage, bool deferred, StepCounts& counts,
                                              const Use& use, const std::optional<Target>& elsewhere = std::nullopt,
                                              bool may_split = false) const;
  void inspect(const Call& call, const Use& use) const;
  [[nodiscard]] std::shared_ptr<const Checked> checked_as(Forms forms) const;
  void run_interpreter(Call call, bool fuses) const;

  std::shared_ptr<const syntax::Syntax> syntax_;
  std::shared_ptr<const Checked> piece_;
  bool takes_out_ = true;
  Options options_;
  Overrides overrides_;
  Additions additions_;
  std::atomic<bool> has_warned_ = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Typed>> typed_;
};

/// For an interface that needs more of a `Kernel` than C++ programs do.
struct KernelAccess {
  [[nodiscard]] static Engine& engine_of(const Kernel& kernel) { return *kernel.engine_; }
  [[nodiscard]] static Kernel kernel_of(std::shared_ptr<Engine> engine) { return Kernel(std::move(engine)); }
};

}  // namespace ricci
