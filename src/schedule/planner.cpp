#include "schedule/planner.hpp"

#include "check/writes.hpp"
#include "graph/contraction_axes.hpp"
#include "graph/inline_maps.hpp"
#include "graph/reductions.hpp"
#include "graph/row_sums.hpp"
#include "ir/memory.hpp"
#include "ir/uses.hpp"
#include "plan/scratch.hpp"
#include "schedule/pointwise/checks.hpp"
#include "schedule/pointwise/copies.hpp"
#include "schedule/pointwise/pointwise.hpp"
#include "schedule/recurrence/recurrence.hpp"
#include "schedule/scatter/scatter.hpp"

namespace ricci {
namespace {

class Planner {
 public:
  Planner(const Request& request, Forms& forms)
      : request_(request),
        program_(forms.program),
        builder_(request, forms.program),
        inlined_(request.tuning.plain == 0 ? inline_maps(forms, request.sizes, request.binding, request.tuning)
                                           : std::set<std::size_t>{}) {}

  Plan run() {
    place_arrays();
    read_aliases_first();
    const auto row_sums = find_row_sums(builder_, inlined_);
    for (std::size_t k = 0; k < program_.statements.size();) {
      const auto block = program_.statements[k].block;
      if (block) {
        plan_block(program_.blocks[*block]);
      } else if (row_sums.contains(k)) {
        builder_.row_sum = row_sums.at(k);
        plan_statement(k);
        if (const auto left = std::exchange(builder_.row_sum, std::nullopt)) plan_statement(*left);
      } else if (!any_of(row_sums, [k](const auto& pair) { return pair.second == k; })) {
        plan_statement(k);
      }
      k = block ? program_.blocks[*block].end : k + 1;
    }
    for (std::size_t k = 0; k < program_.results.size(); ++k) {
      const BufferId computed_in = builder_.buffers[program_.results[k]];
      if (out(k) && !is_in(computed_in, *out(k)))
        copy_buffer(builder_, computed_in, builder_.plan.results[k], "copy the result to out");
    }
    place_scratch(builder_.plan);
    return std::move(builder_.plan);
  }

 private:
  [[nodiscard]] const View& view(std::size_t argument) const {
    return std::get<View>(request_.arguments[argument].value);
  }
  [[nodiscard]] const View* out(std::size_t result) const {
    return request_.arguments.size() > program_.arguments.size() ? &view(program_.arguments.size() + result) : nullptr;
  }
  [[nodiscard]] const View* view_of(BufferId id) const {
    const Buffer& buffer = builder_.plan.buffers[id];
    return buffer.source == Buffer::Source::argument ? &view(buffer.position) : nullptr;
  }
  [[nodiscard]] bool is_in(BufferId buffer, const View& memory) const {
    return view_of(buffer) && is_same_view(*view_of(buffer), memory);
  }

  BufferId add_argument(std::size_t position) {
    const View& given = view(position);
    const auto misalignment = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(given.data) % 16);
    Buffer buffer{Buffer::Source::argument,
                  position,
                  given.type,
                  {shape_of(given).begin(), shape_of(given).end()},
                  {strides_of(given).begin(), strides_of(given).end()},
                  misalignment};
    for (std::size_t axis = 0; axis < buffer.shape.size(); ++axis) {
      if (buffer.shape[axis] <= 1) buffer.strides[axis] = 0;
    }
    return builder_.plan.buffers.add(std::move(buffer));
  }

  void place_arrays() {
    Plan& plan = builder_.plan;
    for (std::size_t k = 0; out(0) && k < program_.results.size(); ++k)
      plan.results.push_back(add_argument(program_.arguments.size() + k));
    for (const ArrayId id : program_.arrays.ids()) {
      const ArrayInfo& array = program_.arrays[id];
      const std::vector<std::int64_t>& shape = request_.binding.shapes[id];
      const auto result = static_cast<std::size_t>(std::find(program_.results.begin(), program_.results.end(), id) -
                                                   program_.results.begin());
      const bool returned = result < program_.results.size();
      if (array.argument) {
        builder_.buffers.add(add_argument(*array.argument));
      } else if (returned && !out(result)) {
        builder_.buffers.add(
            plan.buffers.add({Buffer::Source::result, result, array.type, shape, dense_strides(shape), 0}));
      } else if (returned && out(result)->type == array.type) {
        builder_.buffers.add(plan.results[result]);
      } else {
        builder_.buffers.add(
            builder_.add_scratch(array.type, program_.is_written(id) ? shape : std::vector<std::int64_t>{0}));
      }
    }
    for (std::size_t k = plan.results.size(); k < program_.results.size(); ++k)
      plan.results.push_back(builder_.buffers[program_.results[k]]);
  }

  /// An input that shares memory with a target is copied, unless each element is read just before it is written.
  void read_aliases_first() {
    const Table<ArrayId, BufferId> placed = builder_.buffers;
    for (const ArrayId input : program_.arrays.ids()) {
      if (!program_.arrays[input].argument || program_.is_written(input)) continue;
      const View& memory = *view_of(placed[input]);
      bool needs_copy = false;
      for (const ArrayId target : program_.arrays.ids()) {
        if (!view_of(placed[target]) || !program_.is_written(target) || !overlap(memory, *view_of(placed[target])))
          continue;
        named_.insert(target);
        needs_copy = needs_copy || !is_in(placed[target], memory) || !updates_in_place(input, target);
      }
      for (std::size_t k = 0; out(0) && contains(program_.results, input) && k < program_.results.size(); ++k)
        needs_copy = needs_copy || overlap(memory, *out(k));
      if (needs_copy)
        builder_.buffers[input] =
            snapshot(builder_, placed[input], memory.type, "copy an input that shares memory with a target");
    }
  }

  [[nodiscard]] bool updates_in_place(ArrayId input, ArrayId target) const {
    const Statement& last = program_.statements.back();
    if (last.array != target || last.block || request_.forms.forms.back().independent.size() != last.loops.size() ||
        any_of(program_.statements, [&](const Statement& other) { return &other != &last && other.array == target; })) {
      return false;
    }
    return all_of(uses_in(program_, last), [&](const Use& use) {
      const Expr& expr = program_[use.expr];
      return !expr.as<Load>() || expr.as<Load>()->array != input || expr.operands == last.subscripts;
    });
  }

  /// Points an array at a copy in scratch memory. Returns where it was.
  BufferId divert(ArrayId array, DType type, std::string_view purpose) {
    const BufferId home = builder_.buffers[array];
    const auto& definers = program_.arrays[array].definers;
    const bool is_blank = !definers.empty() && definers.front() >= builder_.statement && !named_.contains(array);
    builder_.buffers[array] = is_blank ? builder_.add_scratch(type, builder_.plan.buffers[home].shape)
                                       : snapshot(builder_, home, type, purpose);
    return home;
  }

  void restore(ArrayId array, BufferId home) {
    copy_buffer(builder_, builder_.buffers[array], home, "copy the target back",
                is_half(program_.arrays[array].type) && program_.arrays[array].argument);
    builder_.buffers[array] = home;
  }

  void plan_block(const Block& block) {
    Region region;
    for (std::size_t k = block.first; k < block.end; ++k) {
      if (request_.binding.runs(program_, program_.statements[k])) region.push_back(&program_.statements[k]);
    }
    if (region.empty()) return;
    builder_.statement = builder_.position_of(*region[0]);
    builder_.hoisted.clear();
    const bool fast =
        request_.tuning.plain == 0 && region.size() <= static_cast<std::size_t>(request_.tuning.block_statements);
    const std::vector<Row> rows = fast ? find_rows(program_, request_.sizes, region) : std::vector<Row>{};
    if (const auto recurrence = fast ? recurrence_of(builder_, region, {block.index}, rows) : std::nullopt) {
      note_one_kernel(region);
      return plan_recurrence(builder_, region, *recurrence);
    }

    std::map<ArrayId, BufferId> homes;
    for (const Statement* statement : region) {
      if (is_half(program_.arrays[statement->array].type) && !homes.contains(statement->array))
        homes[statement->array] = divert(statement->array, DType::float32, "hold the target in float32");
    }
    if (fast && plan_cooperative_loop(builder_, region, {block.index}, rows)) {
      note_one_kernel(region);
    } else {
      builder_.plan.notes.emplace(builder_.statement, "each step of the block has launches of its own");
      builder_.begin_repeat({block.index, request_.sizes.steps(block.index)});
      for (const Statement* statement : region) plan_statement(builder_.position_of(*statement));
      builder_.end_repeat();
    }
    for (const auto& [array, home] : homes) restore(array, home);
    if (can_fail(builder_, region)) builder_.await_faults();
  }

  void note_one_kernel(const Region& region) {
    for (const Statement* statement : region)
      builder_.plan.notes.emplace(builder_.position_of(*statement), "the whole block is one kernel");
  }

  /// Each of these raises the statement's faults itself.
  bool plan_with_own_checks(const Statement& statement, const Form& form, bool protect) {
    if (const auto* scatter = std::get_if<Scatter>(&form.kind))
      return plan_scatter(builder_, statement, *scatter, protect);
    if (std::holds_alternative<Pointwise>(form.kind)) return false;
    const std::vector<Row> rows = find_rows(program_, request_.sizes, {&statement});
    const std::vector<Loop> serial = serial_loops(statement, rows, form.independent);
    const auto recurrence = serial.empty() ? std::nullopt : recurrence_of(builder_, {&statement}, serial[0], rows);
    if (recurrence) plan_recurrence(builder_, {&statement}, *recurrence);
    return recurrence.has_value();
  }

  void plan_statement(std::size_t position) {
    const Statement& statement = program_.statements[position];
    if (inlined_.contains(position)) builder_.plan.notes.emplace(position, "not stored: computed where it is read");
    if (!request_.binding.runs(program_, statement) || inlined_.contains(position)) return;
    const Form& form = request_.forms.forms[position];
    builder_.statement = position;
    builder_.hoisted.clear();
    if (program_.has_ragged_loop(statement)) return plan_ragged_scatter(builder_, statement, form);

    // A statement that fails must leave an array that was passed by name as it was.
    bool protect = builder_.can_fail() && !request_.deferred && !statement.block &&
                   (program_.arrays[statement.array].argument || named_.contains(statement.array));
    const bool fast = request_.tuning.plain == 0;
    if (fast && plan_with_own_checks(statement, form, protect)) return;
    const auto* const pointwise = std::get_if<Pointwise>(&form.kind);
    // The checks of a contraction, or of gathered rows, are few beside the work, and its fast kernels make none.
    const bool rarely_checks = fast && pointwise && builder_.can_fail() && !request_.deferred && !statement.block &&
                               has_few_checks_for_its_work(pointwise->statement);
    const bool checks_first = (rarely_checks || (protect && !reduces(statement) &&
                                                 2 * builder_.size(builder_.buffers[statement.array]) >
                                                     iterations(builder_, statement.loops))) &&
                              has_early_faults(builder_, {&statement});
    if (checks_first) {
      check_first(builder_, statement);
      protect = false;
      builder_.is_checked = rarely_checks;
    }

    const DType type = builder_.plan.buffers[builder_.buffers[statement.array]].type;
    std::optional<BufferId> home;
    if (protect) home = divert(statement.array, computed(type), "stage the target, in case the statement fails");
    if (!fast || !pointwise || !plan_pointwise(builder_, pointwise->statement)) {
      const bool rereads =
          form.independent.size() < statement.loops.size() && reads(program_, statement, statement.array);
      if (!home && is_half(type) && rereads)
        home = divert(statement.array, DType::float32, "hold the target in float32");
      plan_plain_loop(builder_, statement, form.independent);
    }
    if (builder_.can_fail() && !checks_first) builder_.await_faults();
    if (home) restore(statement.array, *home);
    builder_.is_checked = false;
  }

  [[nodiscard]] bool has_few_checks_for_its_work(const Statement& statement) const {
    return any_of(uses_in(program_, statement), [&](const Use& use) {
      const Expr& expr = program_[use.expr];
      if (!expr.as<Reduce>() || (!is_contraction(program_, expr) && !index_of_gathered_rows(builder_, expr)))
        return false;
      std::vector<std::int64_t> counts;
      for (const auto* indices : {&expr.free, &expr.as<Reduce>()->indices}) {
        for (const IndexId index : *indices) counts.push_back(builder_.count(index));
      }
      return saturating_product(counts) >= request_.tuning.early_check_work * request_.tuning.special_work;
    });
  }

  [[nodiscard]] bool reduces(const Statement& statement) const {
    return any_of(uses_in(program_, statement),
                  [&](const Use& use) { return program_[use.expr].as<Reduce>() != nullptr; });
  }

  const Request& request_;
  const Program& program_;
  PlanBuilder builder_;
  std::set<std::size_t> inlined_;
  std::set<ArrayId> named_;  ///< targets that share memory with an array that was passed by name
};

}  // namespace

Plan plan(const Request& request) {
  Forms forms = request.forms;
  Sizes sizes(forms.program, request.arguments);
  const Request own{forms,           request.binding,  sizes,          request.arguments,
                    request.options, request.deferred, request.target, request.tuning};
  Plan result = Planner(own, forms).run();
  result.consulted = request.sizes.consulted();
  result.consulted.insert(sizes.consulted().begin(), sizes.consulted().end());
  return result;
}

}  // namespace ricci
