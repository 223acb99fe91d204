#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "ir/expr.hpp"

namespace ricci {

/// What a program is checked against: an argument's name and type, with no sizes.
struct ArgumentType {
  std::string name;
  DType type = DType::float64;
  std::optional<std::size_t> rank;  ///< none for a host scalar
  bool is_weak = false;             ///< an array with no axes that stands for a number
  bool operator==(const ArgumentType&) const = default;
};

struct ArrayInfo {
  std::string name;
  DType type = DType::float64;
  std::optional<std::size_t> argument;  ///< its position in the call, if it is passed by name
  /// For an array that the program defines, the size that each of its `Extent`s stands for.
  std::vector<ExprId> shape;
  /// The statements that must, between them, write all of an array that the program defines.
  std::vector<std::size_t> definers;
  Span span;
  std::optional<DType> half{};  ///< the type that the program gives it, if it is held wider
  std::size_t batch_axes = 0;   ///< how many of its first axes are a batch's, and so are not in the text
  bool is_slab = false;         ///< of a table, which several passes may compute: see derive/slabs/slabs.hpp
};

struct Index {
  std::string name;
  Range range{};
  Span span;
  bool steps_block = false;   ///< a scalar, as far as any one statement can tell
  bool is_in_order = false;   ///< its reduction must not be regrouped: see derive/tabulate.hpp
  std::size_t turn = 0;       ///< of the block that it comes from: see `WrittenOrder`
  bool is_searched = false;   ///< by halving, so that data decide which of its values it takes
  bool undoes = false;        ///< it takes the steps of a reverse sweep: see derive/checkpoints/sweeps.hpp
  bool counts_slabs = false;  ///< of a table, so that each step is a large one: see derive/slabs/slabs.hpp
};

struct Loop {
  IndexId index;
  bool backward = false;  ///< through the index's range from its end
};

[[nodiscard]] std::vector<IndexId> indices_of(const std::vector<Loop>& loops);
[[nodiscard]] std::vector<Loop> loops_over(const std::vector<IndexId>& indices);

/// Where a statement stood before its loops were raised, which decides the order of faults. Statements and blocks are
/// numbered together from 1, in the order of the text. Both are 0 in a program that is as it was written.
struct WrittenOrder {
  std::size_t nest = 0;  ///< of the outermost block around it, or else its own
  std::size_t own = 0;
};

/// `for loops: if filter: array[subscripts] = value`, exactly as that loop would run.
struct Statement {
  ArrayId array{};
  VersionId previous{};  ///< supplies the elements that this does not write
  VersionId result{};    ///< within the statement, a load of this sees the writes so far
  std::vector<ExprId> subscripts;
  ExprId value{};
  ExprId filter{};
  std::vector<Loop> loops;  ///< outermost first
  /// It is an error, found before anything runs, for its subscripts' formula to write an element twice.
  bool must_not_collide = false;
  std::optional<std::size_t> block;  ///< the innermost
  Span span;
  Span target_span;
  std::size_t origin = 0;  ///< once it is classified: its position, or that of the statement that it is made from
  WrittenOrder turn{};
  // What a pass knows of a statement that it has made, and no prover could find.
  bool is_safe = false;       ///< it cannot fail
  bool is_injective = false;  ///< no two iterations write one element
  bool is_atomic = false;     ///< it adds an item to its element, as other threads of its block may at the same time
};

/// An array that a block writes: `entering` is `initial` in the first step, and the last step's `leaving` after that.
struct Carried {
  ArrayId array;
  VersionId initial;
  VersionId entering;
  VersionId leaving;
};

/// A boolean with no axes, and the value that it is tested for.
struct Flag {
  ArrayId array{};
  bool truth = true;
  bool operator==(const Flag&) const = default;
};

/// Who takes a block's steps.
enum class Runner : std::uint8_t {
  host,    ///< its statements are planned as any are
  thread,  ///< one thread of a kernel, which holds the arrays with no axes in registers
  /// A thread for each step. Each has arrays with no axes of its own, and shares no element that is written, except by
  /// atomic statements.
  threads,
};

/// All of control: the steps are the values of the index, for as long as the condition holds before each. The range
/// cannot fail, and reads nothing that the block writes.
struct BlockHeader {
  IndexId index{};
  std::optional<Flag> condition{};
  bool is_branch = false;  ///< it has one step, or none. A loop's condition holds before its first
  Runner runner = Runner::host;
};

/// How many loops of the host may stand around a block of its own.
inline constexpr std::size_t most_host_loops = 3;
/// How many conditions may stand around one of its launches.
inline constexpr std::size_t most_host_conditions = 8;

/// The stop of a range that only a condition ends.
inline constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

/// Runs statements `[first, end)` at each step. It comes after the blocks around it.
struct Block : BlockHeader {
  std::size_t first = 0;
  std::size_t end = 0;
  std::vector<Carried> state{};
  std::optional<std::size_t> parent{};
};

/// Something that a call's sizes must satisfy; in a block, at every step.
struct Condition {
  ExprId holds;
  Diagnostic diagnostic;  ///< with `{}` in its detail for each of the values
  std::vector<ExprId> values;
};

/// The length of a sequence, which is the first extent of a new array.
struct Counted {
  ArrayId count{};  ///< a number, which a statement outside all blocks assigns before any needs the length
  Span span;
  std::string index;                    ///< that runs over it
  std::optional<std::int64_t> value{};  ///< once the call has waited for it
};

/// Shows how to give the array a fixed size.
[[noreturn]] void refuse_length(const Counted& length, std::string_view reason);

struct Fault;

/// A checked program: typed, with functions inlined, `??` turned into branches, and sizes still symbolic.
/// Each version of an array is assigned once, and is dead once the next is, so all can share one buffer.
struct Program {
  std::vector<ArgumentType> arguments;
  Exprs exprs;
  ExprId always = exprs.boolean(true);  ///< the filter of a statement that has none
  Table<ArrayId, ArrayInfo> arrays;
  Table<IndexId, Index, std::deque<Index>> indices;  ///< a reference to one outlives the adding of others
  std::vector<Statement> statements;
  std::vector<Block> blocks;
  std::vector<Condition> conditions;
  /// Of host scalars that change from call to call, and so must not decide a plan.
  std::vector<Condition> call_conditions;
  std::vector<Counted> lengths;  ///< in the order of their statements
  std::vector<ArrayId> results;
  std::int64_t origin = 0;  ///< what its text counts from, which only messages need: see origin.hpp
  bool returns_tuple = false;
  bool is_python = false;   ///< it was a Python function: see `syntax::Dialect`
  bool is_derived = false;  ///< by a pass, so that its statements are not those of the text
  /// Its faults are raised by another program, such as the one that it is the gradient of. Bad reads give 0.
  bool is_trusted = false;
  bool counts_steps = false;  ///< a call first runs the program that it is the gradient of, for the steps of its loops
  bool is_stretch = false;    ///< of a scan over chunks, whose summaries its recurrences must not drift from
  /// If it is a piece of a larger program: describes a fault in that one's terms.
  std::function<Diagnostic(const Program&, const Fault&)> describe_in_whole;
  std::size_t version_count = 0;

  VersionId new_version() { return static_cast<VersionId>(version_count++); }
  /// A new index like this one, but for its range.
  IndexId add_twin(IndexId index, const Range& range, bool steps_block);
  [[nodiscard]] const Expr& operator[](ExprId id) const { return exprs[id]; }

  [[nodiscard]] bool are_formulas(const std::vector<ExprId>& ids) const {
    return all_of(ids, [&](ExprId id) { return exprs[id].formula; });
  }
  /// Whether the host knows `id` once it knows which step of a block is running.
  [[nodiscard]] bool known_per_step(ExprId id) const {
    return exprs[id].formula && all_of(exprs[id].free, [&](IndexId index) { return indices[index].steps_block; });
  }
  /// Whether the index has one range for the whole call.
  [[nodiscard]] bool is_fixed(IndexId index) const {
    return !indices[index].is_searched && exprs[indices[index].range.start].uniform() &&
           exprs[indices[index].range.stop].uniform();
  }
  [[nodiscard]] bool are_fixed(const std::vector<IndexId>& all) const {
    return all_of(all, [&](IndexId index) { return is_fixed(index); });
  }
  [[nodiscard]] bool are_fixed(const std::vector<Loop>& loops) const { return are_fixed(indices_of(loops)); }
  /// Whether its range depends on data, or on any index but a block's.
  [[nodiscard]] bool is_ragged(IndexId index) const {
    return indices[index].is_searched || !known_per_step(indices[index].range.start) ||
           !known_per_step(indices[index].range.stop);
  }
  [[nodiscard]] bool has_ragged_loop(const Statement& statement) const {
    return any_of(statement.loops, [&](const Loop& loop) { return is_ragged(loop.index); });
  }
  [[nodiscard]] bool has_formula_range(IndexId index) const {
    return exprs[indices[index].range.start].formula && exprs[indices[index].range.stop].formula;
  }
  [[nodiscard]] bool is_endless(IndexId index) const { return exprs.integer_of(indices[index].range.stop) == endless; }
  [[nodiscard]] bool is_in_order(const Reduce& reduce) const { return indices[reduce.indices[0]].is_in_order; }
  [[nodiscard]] bool is_written(ArrayId array) const {
    return any_of(statements, [array](const Statement& statement) { return statement.array == array; });
  }
};

/// The positions of the blocks around a statement, outermost first.
[[nodiscard]] std::vector<std::size_t> blocks_around(const Program& program, const Statement& statement);
/// The statement's loops, inside those of the blocks around it.
[[nodiscard]] std::vector<Loop> loops_with_blocks(const Program& program, const Statement& statement);
/// Whether the outermost block around it is any more than a fixed range of steps over statements.
[[nodiscard]] bool is_in_tree(const Program& program, const Statement& statement);
[[nodiscard]] bool has_trees(const Program& program);

/// All that a statement evaluates: its loops' bounds, its filter, its value and its subscripts.
[[nodiscard]] std::vector<ExprId> parts_of(const Program& program, const Statement& statement);
[[nodiscard]] bool reads(const Program& program, const Statement& statement, ArrayId array);

/// What a Python function's subscript of the form `k + n if k < 0 else k` has as `k`.
[[nodiscard]] std::optional<ExprId> unwrapped(const Program& program, ExprId subscript);

/// A reduction over the indices' ranges. Nothing else may bind them: see `reduce_over`.
ExprId make_reduce(Program& program, Reduce reduce, ExprId body, ExprId filter, Span span = {},
                   std::optional<ExprId> position = std::nullopt);

[[nodiscard]] std::string to_string(const Program& program, ExprId id);
[[nodiscard]] std::string to_string(const Program& program, const Statement& statement);
/// A subscript or a bound, as the text counts.
[[nodiscard]] std::string position_text(const Program& program, ExprId id);
/// The `range(...)` that runs over an axis of this extent, for a hint.
[[nodiscard]] std::string axis_range(std::int64_t origin, std::string_view extent);

}  // namespace ricci
