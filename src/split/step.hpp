#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.hpp"

// A program on arrays that are held in chunks runs as a list of steps. A step is a statement or a block whose loops are
// cut into tasks. A task runs a piece: the same statements as a program of their own, on a window of each array.

namespace ricci::split {

/// `[begin, end)`.
struct Stretch {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  [[nodiscard]] std::int64_t size() const { return end - begin; }
};
/// A stretch of each axis of an array, or of each dimension of a step.
using Box = std::vector<Stretch>;
/// Where stretches meet, in order, from 0 to the whole length.
using Edges = std::vector<std::int64_t>;

/// Loops with one range, which are cut together. Its positions count from their first iteration.
struct Dimension {
  std::vector<IndexId> indices;
  bool backward = false;
  bool is_independent = true;  ///< its stretches share no element that is written
  Edges edges{};
};

/// Statements, which may be inside one more loop.
struct Nest {
  std::optional<Loop> block;
  std::vector<Statement> statements;
};
using Script = std::vector<Nest>;

/// Which of a step's scripts a task runs.
enum class Role : std::uint8_t {
  run,        ///< the statements; in a scan, those of the first stretch, which then saves its state
  resume,     ///< the same, starting from a saved state
  summarise,  ///< what a stretch does to any state
  carry,      ///< changes the state as a summary says
};

/// One window of an array.
struct Port {
  ArrayId array{};
  DType type = DType::float64;
  std::vector<std::vector<ExprId>> accesses{};
  std::vector<std::vector<ExprId>> writes{};  ///< by the step's own statements
};

struct Step {
  enum class Kind : std::uint8_t {
    /// Tasks run as if one after another, each on what those before it wrote.
    in_order,
    /// Each task's targets begin as `starts`. The joiner takes the earlier results as `a0, a1, ...` and the later as
    /// `b0, b1, ...`, flattened, and returns their total.
    combined,
    /// The last dimension is time. Summaries give each task a guess of the state that enters it, which counts only if
    /// it meets the state that leaves the task before.
    scanned,
  };

  Kind kind = Kind::in_order;
  Nest own;
  std::vector<Dimension> dimensions;
  std::map<Role, Script> scripts;
  std::string joiner;       ///< a program's text
  std::string description;  ///< for `explain`
  bool can_fail = false;

  std::vector<std::pair<ArrayId, Scalar>> starts;
  bool joins_old = false;  ///< the targets' old values are the earliest result

  std::vector<ArrayId> state;
  std::vector<ArrayId> summary;
  bool is_exact = false;  ///< a guess must meet bit for bit
  /// These have one value: the first time in a task, and the time after its last.
  std::optional<std::pair<IndexId, IndexId>> ends;

  std::vector<Port> ports;
  std::map<ExprId, std::size_t> port_of_load;
  std::map<ArrayId, std::size_t> port_of_target;
  std::map<Role, std::vector<std::size_t>> ports_in;
};

}  // namespace ricci::split
