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
#include "plan/tuning.hpp"

namespace ricci {

enum class BufferId : std::uint32_t {};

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

/// How to make eight bytes of a kernel's arguments: `base + value + per_step * step`, where the step is that of the
/// enclosing `Repeat`.
struct KernelArgument {
  enum class Base : std::uint8_t { zero, buffer, scalars, fault_record, fault_tag, call_number };
  Base base = Base::zero;
  std::uint32_t position = 0;  ///< of the buffer, or among the scalars's words
  std::int64_t value = 0;
  std::int64_t per_step = 0;

  static KernelArgument constant(std::int64_t value) { return {Base::zero, 0, value, 0}; }
  static KernelArgument address(BufferId buffer) { return {Base::buffer, static_cast<std::uint32_t>(buffer), 0, 0}; }
};

/// What a launch does, as far as sizes tell.
struct Cost {
  double bytes = 0;       ///< of the elements that it reads and of those that it writes, each counted once
  double operations = 0;  ///< of arithmetic, on both sides of each branch
  double width = 1;       ///< how many threads it can keep busy
  double depth = 1;       ///< the steps that each of those takes in order
  bool is_guess = false;  ///< it has ranges that vary, which count as `Tuning::ragged_guess` items
};

struct Launch {
  Routine routine;
  std::string_view entry = "run";
  /// The schedule, the extents, the parameters, a `kernel::Meter`, and last a `kernel::Gate`.
  std::vector<KernelArgument> arguments;
  std::int64_t tasks = 1;  ///< blocks on a GPU
  std::int64_t shared_bytes = 0;
  std::size_t statement = 0;
  std::string_view purpose;
  Cost cost;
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
struct Await {};
/// Runs the next `length` commands `count` times.
struct Repeat {
  std::int64_t count;
  std::size_t length;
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

/// Why a statement's steps run in order.
struct Obstacle {
  std::string reason;
  std::string_view remedy{};
};

/// Everything that a call does, given its arguments' addresses and the scalars that only the scalars reads.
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
};

}  // namespace ricci
