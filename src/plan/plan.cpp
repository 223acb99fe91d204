#include "plan/plan.hpp"

#include "check/writes.hpp"
#include "ir/memory.hpp"
#include "ir/uses.hpp"
#include "plan/forms.hpp"
#include "plan/inline_maps.hpp"
#include "plan/pointwise.hpp"
#include "plan/row_sums.hpp"
#include "plan/scratch.hpp"
#include "plan/sides.hpp"

namespace ricci {
namespace {

constexpr std::size_t most_fused_statements = 64;

class Planner {
 public:
  Planner(const Request& request, Forms& forms)
      : request_(request),
        program_(forms.program),
        draft_(request, forms.program),
        inlined_(request.tuning.plain == 0 ? inline_maps(forms, request.sizes, request.binding, request.tuning)
                                           : std::set<std::size_t>{}) {}

  Plan run() {
    place_arrays();
    read_aliases_first();
    const auto row_sums = find_row_sums(draft_, inlined_);
    for (std::size_t k = 0; k < program_.statements.size();) {
      const auto block = program_.statements[k].block;
      if (block) {
        plan_block(program_.blocks[*block]);
      } else if (row_sums.contains(k)) {
        draft_.row_sum = row_sums.at(k);
        plan_statement(k);
        if (const auto left = std::exchange(draft_.row_sum, std::nullopt)) plan_statement(*left);
      } else if (!any_of(row_sums, [k](const auto& pair) { return pair.second == k; })) {
        plan_statement(k);
      }
      k = block ? program_.blocks[*block].end : k + 1;
    }
    for (std::size_t k = 0; k < program_.results.size(); ++k) {
      const BufferId computed_in = draft_.buffers[program_.results[k]];
      if (out(k) && !is_in(computed_in, *out(k)))
        draft_.copy(computed_in, draft_.plan.results[k], "copy the result to out");
    }
    place_scratch(draft_.plan);
    return std::move(draft_.plan);
  }

 private:
  [[nodiscard]] const View& view(std::size_t argument) const {
    return std::get<View>(request_.arguments[argument].value);
  }
  [[nodiscard]] const View* out(std::size_t result) const {
    return request_.arguments.size() > program_.arguments.size() ? &view(program_.arguments.size() + result) : nullptr;
  }
  [[nodiscard]] const View* view_of(BufferId id) const {
    const Buffer& buffer = draft_.plan.buffers[id];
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
    return draft_.plan.buffers.add(std::move(buffer));
  }

  void place_arrays() {
    Plan& plan = draft_.plan;
    for (std::size_t k = 0; out(0) && k < program_.results.size(); ++k)
      plan.results.push_back(add_argument(program_.arguments.size() + k));
    for (const ArrayId id : program_.arrays.ids()) {
      const ArrayInfo& array = program_.arrays[id];
      const std::vector<std::int64_t>& shape = request_.binding.shapes[id];
      const auto result = static_cast<std::size_t>(std::find(program_.results.begin(), program_.results.end(), id) -
                                                   program_.results.begin());
      const bool returned = result < program_.results.size();
      if (array.argument) {
        draft_.buffers.add(add_argument(*array.argument));
      } else if (returned && !out(result)) {
        draft_.buffers.add(
            plan.buffers.add({Buffer::Source::result, result, array.type, shape, dense_strides(shape), 0}));
      } else if (returned && out(result)->type == array.type) {
        draft_.buffers.add(plan.results[result]);
      } else {
        draft_.buffers.add(
            draft_.add_scratch(array.type, program_.is_written(id) ? shape : std::vector<std::int64_t>{0}));
      }
    }
    for (std::size_t k = plan.results.size(); k < program_.results.size(); ++k)
      plan.results.push_back(draft_.buffers[program_.results[k]]);
  }

  /// An input that shares memory with a target is copied, unless each element is read just before it is written.
  void read_aliases_first() {
    const Table<ArrayId, BufferId> placed = draft_.buffers;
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
        draft_.buffers[input] =
            draft_.snapshot(placed[input], memory.type, "copy an input that shares memory with a target");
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
    const BufferId home = draft_.buffers[array];
    const auto& definers = program_.arrays[array].definers;
    const bool is_blank = !definers.empty() && definers.front() >= draft_.statement && !named_.contains(array);
    draft_.buffers[array] =
        is_blank ? draft_.add_scratch(type, draft_.plan.buffers[home].shape) : draft_.snapshot(home, type, purpose);
    return home;
  }

  void restore(ArrayId array, BufferId home) {
    draft_.copy(draft_.buffers[array], home, "copy the target back",
                is_half(program_.arrays[array].type) && program_.arrays[array].argument);
    draft_.buffers[array] = home;
  }

  void plan_block(const Block& block) {
    Region region;
    for (std::size_t k = block.first; k < block.end; ++k) {
      if (request_.binding.runs(program_, program_.statements[k])) region.push_back(&program_.statements[k]);
    }
    if (region.empty()) return;
    draft_.statement = draft_.position_of(*region[0]);
    draft_.hoisted.clear();
    const bool fast = request_.tuning.plain == 0 && region.size() <= most_fused_statements;
    const std::vector<Row> rows = fast ? find_rows(program_, request_.sizes, region) : std::vector<Row>{};
    if (const auto machine = fast ? machine_of(draft_, region, {block.index}, rows) : std::nullopt) {
      note_one_kernel(region);
      return plan_machine(draft_, region, *machine);
    }

    std::map<ArrayId, BufferId> homes;
    for (const Statement* statement : region) {
      if (is_half(program_.arrays[statement->array].type) && !homes.contains(statement->array))
        homes[statement->array] = divert(statement->array, DType::float32, "hold the target in float32");
    }
    if (fast && plan_team(draft_, region, {block.index}, rows)) {
      note_one_kernel(region);
    } else {
      draft_.plan.notes.emplace(draft_.statement, "each step of the block has launches of its own");
      draft_.begin_repeat({block.index, request_.sizes.steps(block.index)});
      for (const Statement* statement : region) plan_statement(draft_.position_of(*statement));
      draft_.end_repeat();
    }
    for (const auto& [array, home] : homes) restore(array, home);
    if (can_fail(draft_, region)) draft_.await_faults();
  }

  void note_one_kernel(const Region& region) {
    for (const Statement* statement : region)
      draft_.plan.notes.emplace(draft_.position_of(*statement), "the whole block is one kernel");
  }

  /// Each of these raises the statement's faults itself.
  bool plan_with_own_checks(const Statement& statement, const Form& form, bool protect) {
    if (const auto* scatter = std::get_if<Scatter>(&form.kind))
      return plan_scatter(draft_, statement, *scatter, protect);
    if (std::holds_alternative<Pointwise>(form.kind)) return false;
    const std::vector<Row> rows = find_rows(program_, request_.sizes, {&statement});
    const std::vector<Loop> serial = serial_loops(statement, rows, form.independent);
    const auto machine = serial.empty() ? std::nullopt : machine_of(draft_, {&statement}, serial[0], rows);
    if (machine) plan_machine(draft_, {&statement}, *machine);
    return machine.has_value();
  }

  void plan_statement(std::size_t position) {
    const Statement& statement = program_.statements[position];
    if (inlined_.contains(position)) draft_.plan.notes.emplace(position, "not stored: computed where it is read");
    if (!request_.binding.runs(program_, statement) || inlined_.contains(position)) return;
    const Form& form = request_.forms.forms[position];
    draft_.statement = position;
    draft_.hoisted.clear();
    if (program_.has_ragged_loop(statement)) return plan_ragged_scatter(draft_, statement, form);

    // A statement that fails must leave an array that was passed by name as it was.
    bool protect = draft_.can_fail() && !request_.deferred && !statement.block &&
                   (program_.arrays[statement.array].argument || named_.contains(statement.array));
    const bool fast = request_.tuning.plain == 0;
    if (fast && plan_with_own_checks(statement, form, protect)) return;
    const auto* const pointwise = std::get_if<Pointwise>(&form.kind);
    // The checks of a contraction, or of gathered rows, are few beside the work, and its fast kernels make none.
    const bool rarely_checks = fast && pointwise && draft_.can_fail() && !request_.deferred && !statement.block &&
                               has_few_checks_for_its_work(pointwise->statement);
    const bool checks_first =
        (rarely_checks || (protect && !reduces(statement) &&
                           2 * draft_.size(draft_.buffers[statement.array]) > iterations(draft_, statement.loops))) &&
        has_early_faults(draft_, {&statement});
    if (checks_first) {
      check_first(draft_, statement);
      protect = false;
      draft_.is_checked = rarely_checks;
    }

    const DType type = draft_.plan.buffers[draft_.buffers[statement.array]].type;
    std::optional<BufferId> home;
    if (protect) home = divert(statement.array, computed(type), "stage the target, in case the statement fails");
    if (!fast || !pointwise || !plan_pointwise(draft_, pointwise->statement)) {
      const bool rereads =
          form.independent.size() < statement.loops.size() && reads(program_, statement, statement.array);
      if (!home && is_half(type) && rereads)
        home = divert(statement.array, DType::float32, "hold the target in float32");
      plan_plain_loop(draft_, statement, form.independent);
    }
    if (draft_.can_fail() && !checks_first) draft_.await_faults();
    if (home) restore(statement.array, *home);
    draft_.is_checked = false;
  }

  [[nodiscard]] bool has_few_checks_for_its_work(const Statement& statement) const {
    return any_of(uses_in(program_, statement), [&](const Use& use) {
      const Expr& expr = program_[use.expr];
      if (!expr.as<Reduce>() || (!is_contraction(program_, expr) && !index_of_gathered_rows(draft_, expr)))
        return false;
      std::vector<std::int64_t> counts;
      for (const auto* indices : {&expr.free, &expr.as<Reduce>()->indices}) {
        for (const IndexId index : *indices) counts.push_back(draft_.count(index));
      }
      return saturating_product(counts) >= 16 * request_.tuning.special_work;
    });
  }

  [[nodiscard]] bool reduces(const Statement& statement) const {
    return any_of(uses_in(program_, statement),
                  [&](const Use& use) { return program_[use.expr].as<Reduce>() != nullptr; });
  }

  const Request& request_;
  const Program& program_;
  Draft draft_;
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
