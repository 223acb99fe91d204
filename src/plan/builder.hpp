#pragma once

#include <map>
#include <optional>

#include "ir/program_builder.hpp"
#include "plan/plan.hpp"
#include "tuning/rounding.hpp"

namespace ricci {

/// Where a value is, for every value of the indices that it depends on.
struct Stored {
  BufferId buffer{};
  Affine offset;
};

/// The index that the enclosing `Repeat` runs through.
struct Stepping {
  IndexId index{};
  Steps steps;
};

/// What is known of the subscripts and requirements of the statements being planned.
enum class Reads : std::uint8_t {
  as_written,   ///< each is proved, or else checked as it runs
  safe,         ///< none fails: they are proved, or a launch before has checked them
  speculative,  ///< any may, and then silently gives 0
};

/// For arrays that are not stored, the statement that gives all their elements.
using Definitions = std::map<ArrayId, Statement>;

/// A plan as it is being made.
class PlanBuilder {
 public:
  /// `own` is the request's program, to whose expressions planning adds.
  PlanBuilder(const Request& given, Program& own) : request(given), program(own), tuning(given.tuning) {}

  [[nodiscard]] bool is_gpu() const { return request.target.is_gpu(); }
  [[nodiscard]] std::int64_t count(IndexId index) const { return request.binding.count(program, request.sizes, index); }
  [[nodiscard]] std::int64_t size(BufferId buffer) const { return saturating_product(plan.buffers[buffer].shape); }
  /// Where the array is now, and how much that holds.
  [[nodiscard]] const Buffer& buffer_of(ArrayId array) const { return plan.buffers[buffers[array]]; }
  [[nodiscard]] std::int64_t size(ArrayId array) const { return size(buffers[array]); }
  [[nodiscard]] double bytes_in(ArrayId array) const {
    return static_cast<double>(size(array)) * bytes_of(buffer_of(array).type);
  }
  /// Whether the statement being planned has a site that is checked as it runs.
  [[nodiscard]] bool can_fail() const { return reads == Reads::as_written && request.binding.can_fail[statement]; }
  [[nodiscard]] ArrayId memory_of(ArrayId array) const { return aliases.contains(array) ? aliases.at(array) : array; }
  /// Whether a call that fails must leave it as the loop would.
  [[nodiscard]] bool is_visible(ArrayId array) const { return program.arrays[array].argument || named.contains(array); }

  /// The offset of an element that is always in bounds, if it is affine.
  [[nodiscard]] std::optional<Affine> offset_of(BufferId buffer, const std::vector<ExprId>& subscripts) const;
  [[nodiscard]] std::optional<Affine> offset_of(ArrayId array, const std::vector<ExprId>& subscripts) const {
    return offset_of(buffers[array], subscripts);
  }

  /// Of a statement that this pass has made of the one being planned.
  void verify(const Statement& made, std::string_view pass) const;

  /// Dense memory.
  BufferId add_scratch(DType type, std::vector<std::int64_t> shape);

  /// Pads the long rows of scratch that holds a matrix, as cuBLAS is several times slower on those that are not
  /// aligned.
  void align_rows(BufferId scratch);

  /// An array of the program that lives in the buffer.
  ArrayId add_array(BufferId buffer);
  /// A statement, ahead of `reader`, that stores a value for each value of these indices in dense scratch memory.
  Statement store_ahead(const Statement& reader, ExprId value, const std::vector<IndexId>& indices, DType type);
  /// For `explain`, once.
  void note(std::size_t position, const std::string& text);
  void add(Launch launch, std::string_view purpose);
  void clear(BufferId scratch) { add_ahead(Clear{scratch}); }
  /// Adds a second launch of the last one's routine and arguments. One that seldom has work has no cost.
  Launch& add_finish(std::int64_t tasks, std::string_view purpose, const Cost& cost = {});
  Launch& last_launch();
  /// Whether the call goes on after a fault of the statement being planned. If checks are not deferred, a later
  /// statement of the same loop may have an earlier one.
  [[nodiscard]] bool defers_faults() const;
  /// Raises the faults so far, unless they are deferred or the end of a block will.
  void await_faults();
  [[nodiscard]] bool waits_for_faults() const {
    return !defers_faults() && !stepping && around_.empty() && !plan.sites.empty();
  }
  /// The same, unless the whole call defers them.
  void await_faults_now();
  /// After a launch that may never end.
  void await_interruptibly();

  void begin_repeat(Stepping steps);
  void end_repeat();
  /// How many steps the repeat that is about to begin, or has just begun, has taken.
  [[nodiscard]] KernelArgument step_of_next_repeat() const;
  [[nodiscard]] std::size_t loops_around() const;
  /// Around commands that may have repeats of their own.
  void begin_block(const BlockHeader& header, std::optional<DeviceFlag> condition);
  void begin_branch(DeviceFlag flag) { begin_block({.index = terms.add_index(1), .is_branch = true}, flag); }
  void end_block();
  /// Commands that run only if the flag holds, and whose cost is not counted.
  void add_seldom(DeviceFlag flag, const std::function<void()>& add_commands);

  struct Stepped {
    std::size_t level;
    Steps steps;
  };
  /// If a repeat runs the index.
  [[nodiscard]] std::optional<Stepped> stepped(IndexId index) const;

  const Request& request;
  Program& program;
  const Tuning& tuning;
  ProgramBuilder terms{program, request.sizes};
  Plan plan;
  Table<ArrayId, BufferId> buffers;  ///< where each array is now
  std::size_t statement = 0;
  Reads reads = Reads::as_written;
  Definitions computed;
  std::set<std::size_t> stored;        ///< the statements whose values some launch stores
  std::set<ArrayId> named;             ///< targets that share memory with an array that was passed by name
  std::map<ArrayId, ArrayId> aliases;  ///< the inputs that are such a target, element for element
  std::set<BufferId> padded;           ///< matrices whose lines end in zeros, up to a whole pack
  std::optional<Stepping> stepping;

 private:
  /// Adds a command that records no fault, and so may run while the host has yet to learn of one.
  void add_ahead(Command command);

  [[nodiscard]] bool has_just_awaited() const;
  void close_repeat(std::size_t position);

  std::size_t repeat_ = 0;
  std::size_t closed_ = 0;  ///< the commands before this one may be in a repeat that has ended
  std::vector<std::pair<std::size_t, IndexId>> around_;  ///< the commands that begin blocks, and their indices
};

}  // namespace ricci
