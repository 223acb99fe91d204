#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "check/bind.hpp"
#include "classify/classify.hpp"
#include "plan/host_scalars.hpp"
#include "plan/matrix_product.hpp"
#include "plan/routine.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

struct Buffer {
  enum class Source : std::uint8_t { argument, result, scratch };
  Source source = Source::scratch;
  std::size_t position = 0;  ///< among the arguments or the results, or in bytes within the scratch memory
  DType type = DType::uint8;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::int64_t misalignment = 0;  ///< its address modulo 16

  /// Whether each row starts a run of aligned packs of four elements.
  [[nodiscard]] bool is_in_fours() const {
    return misalignment == 0 && strides.back() == 1 &&
           std::all_of(strides.begin(), strides.end() - 1, [](std::int64_t stride) { return stride % 4 == 0; });
  }
};

/// Why steps run in order.
struct Obstacle {
  std::string reason;
  std::string_view remedy{};
};

[[nodiscard]] inline Obstacle kept_in_order() {
  return {"regroup=False keeps its float operations in order", "leave that option out"};
}

/// Of a block's steps. `array` is one that they both read and write, if there is any.
[[nodiscard]] inline Obstacle steps_in_order(std::string_view array) {
  if (array.empty()) return {"its steps may write the same element", "give each step elements of its own"};
  return {concat("each step reads ", array, ", which the steps also write"),
          "a state of a few values for each row can be a scan; a larger one needs many rows, or wide steps"};
}

/// What a launch does, as far as sizes tell.
struct Cost {
  double bytes = 0;       ///< at most: of the distinct elements of each read and write, up to all that an array has
  double operations = 0;  ///< of arithmetic, on both sides of each branch
  double width = 1;       ///< how many threads it can keep busy
  double depth = 1;       ///< the steps that each of those takes in order; a loop under a branch counts once
  bool is_guess = false;  ///< data decide some of its ranges, which are taken to share out the axes that they run along
  bool is_brief = false;  ///< its steps are those of a stretch or of a group, and so are few beside a row's
  double loop_depth = 1;  ///< the factor of `depth` that is loops inside the body
  std::optional<Obstacle> loop_obstacle{};
};

/// The element that an access has at each point of a launch. All in elements, by dimension.
struct AccessPattern {
  BufferId buffer{};
  std::int64_t offset = 0;
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> strides;
  PerStep per_step{};
  bool is_output = false;  ///< it is written after the point's inputs have been read
};

/// The extents or strides of a recurrence's pattern, without time.
[[nodiscard]] inline std::vector<std::int64_t> rows_of(const std::vector<std::int64_t>& dims) {
  return {dims.begin(), dims.end() - 1};
}

struct Launch {
  Routine routine;
  std::string_view entry = "run";
  /// The schedule, the extents, the parameters, a `kernel::Meter`, and last a `kernel::Gate`.
  std::vector<KernelArgument> arguments;
  std::int64_t tasks = 1;  ///< blocks on a GPU
  std::int64_t shared_bytes = 0;
  bool is_chained = false;              ///< a CPU's task waits for the one before it
  bool interleaves = false;             ///< each of a CPU's tasks goes straight on to the same task of the next launch
  std::vector<AccessPattern> patterns;  ///< of a CPU's skeleton that takes each point once
  std::size_t statement = 0;
  std::string_view purpose;
  Cost cost;

  template <class Schedule>
  [[nodiscard]] Schedule schedule() const {
    auto words = arguments_of(Schedule{});
    std::copy_n(arguments.begin(), words.size(), words.begin());
    return std::bit_cast<Schedule>(words);
  }

  /// For a second launch of one routine.
  template <class Schedule>
  void reschedule(const Schedule& schedule) {
    const auto words = arguments_of(schedule);
    std::copy(words.begin(), words.end(), arguments.begin());
  }
};

/// A call to the device's BLAS.
struct Multiply {
  MatrixProduct product;
  std::array<KernelArgument, 4> arguments;  ///< its `ProductMemory`
  std::size_t statement = 0;
};

/// Zeroes a scratch buffer.
struct Clear {
  BufferId buffer;
};
/// The work before this is what the next `Await` waits for.
struct Mark {};
/// Raises the first fault so far.
struct Await {
  bool is_interruptible = false;  ///< a GPU's work may never end
};
/// A boolean in memory, and the truth that is wanted.
struct DeviceFlag {
  BufferId buffer{};
  bool truth = true;
};
/// Runs the next `length` commands `count` times, or until the condition fails. A GPU's launches test that themselves,
/// so the host may queue more steps than there are.
struct Repeat {
  std::int64_t count = 0;
  std::size_t length = 0;
  std::optional<std::size_t> level{};  ///< of its steps in a `PerStep`; none for a branch
  std::optional<DeviceFlag> condition{};
  bool is_seldom = false;  ///< so a CPU compiles its launches only once it comes to them
  bool has_slabs = false;  ///< so no step reads what another has left in a buffer that only this repeat uses
};
using Command = std::variant<Launch, Multiply, Clear, Mark, Await, Repeat>;

/// How to read a fault that a kernel has recorded.
struct FaultSite {
  struct Coordinate {
    IndexId index;
    std::size_t position;  ///< in the fault's order
    bool descending;       ///< then the order holds its complement
    bool operator==(const Coordinate&) const = default;
  };
  Site site;
  std::vector<Coordinate> coordinates;
  bool operator==(const FaultSite&) const = default;
};

/// Everything that a call does, given its arguments' addresses and the values that only `scalars` reads.
struct Plan {
  Table<BufferId, Buffer> buffers;
  std::vector<BufferId> results;
  std::int64_t scratch_bytes = 0;
  HostScalars scalars;
  std::vector<Command> commands;
  std::vector<FaultSite> sites;
  std::multimap<std::size_t, std::string> notes;  ///< for `explain`, by statement
  std::map<std::size_t, Obstacle> obstacles;      ///< the same, where its form does not say
  std::set<std::size_t> consulted;                ///< the host scalars whose values it depends on
};

struct Rewrites;

struct Request {
  const Forms& forms;
  const Binding& binding;
  Sizes& sizes;
  /// The program's arguments, then any `out` for each result.
  std::span<const Argument> arguments;
  const Options& options;
  bool deferred = false;
  Target target;
  Tuning tuning;
  const Rewrites& rewrites;

  /// For another program in the same call.
  [[nodiscard]] Request with(const Forms& other, const Binding& bound, Sizes& its_sizes) const {
    return {other, bound, its_sizes, arguments, options, deferred, target, tuning, rewrites};
  }
};

}  // namespace ricci
