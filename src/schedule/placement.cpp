#include "schedule/placement.hpp"

#include <numeric>

#include "graph/group.hpp"
#include "graph/shape.hpp"
#include "ir/memory.hpp"
#include "ir/uses.hpp"
#include "schedule/pointwise/copies.hpp"

namespace ricci {
namespace {

class Placer {
 public:
  explicit Placer(PlanBuilder& builder) : request_(builder.request), program_(builder.program), builder_(builder) {}

  void place_arrays() {
    Plan& plan = builder_.plan;
    for (std::size_t k = 0; out(0) && k < program_.results.size(); ++k)
      plan.results.push_back(add_argument(program_.arguments.size() + k));
    std::vector<ArrayId> hidden;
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
        hidden.push_back(id);
      }
    }
    for (const Statement& statement : program_.statements) {
      if (std::erase(hidden, statement.array) == 0) continue;
      follow_inputs(statement);
      if (program_.arrays[statement.array].is_slab) builder_.align_rows(builder_.buffers[statement.array]);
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
        builder_.named.insert(target);
        builder_.aliases[input] = target;
        needs_copy = needs_copy || !is_in(placed[target], memory) || !updates_in_place(input, target);
      }
      for (std::size_t k = 0; out(0) && contains(program_.results, input) && k < program_.results.size(); ++k)
        needs_copy = needs_copy || overlap(memory, *out(k));
      if (!needs_copy) continue;
      builder_.aliases.erase(input);
      builder_.buffers[input] =
          snapshot(builder_, placed[input], memory.type, "copy an input that shares memory with a target");
    }
  }

  void deliver_results() {
    for (std::size_t k = 0; k < program_.results.size(); ++k) {
      const BufferId computed_in = builder_.buffers[program_.results[k]];
      if (out(k) && !is_in(computed_in, *out(k)))
        copy_buffer(builder_, computed_in, builder_.plan.results[k], "copy the result to out");
    }
  }

 private:
  /// Orders the axes of a statement's target in memory as they are in the inputs that have them all, if those agree.
  void follow_inputs(const Statement& statement) {
    const auto is_index = [&](ExprId id) { return program_[id].as<IndexValue>() != nullptr; };
    if (statement.subscripts.size() < 2 || !all_of(statement.subscripts, is_index)) return;
    std::set<std::vector<std::size_t>> orders;
    for (const ExprId id : loads_of(program_, {&statement, 1})) {
      std::vector<double> strides;
      for (const ExprId subscript : statement.subscripts)
        strides.push_back(
            stride_along(builder_, program_[id].as<Load>()->array, program_[id].operands, program_[subscript].free[0]));
      if (contains(strides, 0) || program_[id].as<Load>()->array == statement.array) continue;
      std::vector<std::size_t> axes(strides.size());
      std::iota(axes.begin(), axes.end(), 0);
      std::ranges::stable_sort(axes, std::greater{}, [&](std::size_t axis) { return strides[axis]; });
      orders.insert(axes);
    }
    if (orders.size() != 1) return;
    Buffer& buffer = builder_.plan.buffers[builder_.buffers[statement.array]];
    std::vector<std::int64_t> extents;
    for (const std::size_t axis : *orders.begin()) extents.push_back(buffer.shape[axis]);
    for (std::size_t k = 0; const std::int64_t stride : dense_strides(extents))
      buffer.strides[(*orders.begin())[k++]] = stride;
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

  const Request& request_;
  const Program& program_;
  PlanBuilder& builder_;
};

}  // namespace

void place_arrays(PlanBuilder& builder) {
  Placer placer(builder);
  placer.place_arrays();
  placer.read_aliases_first();
}

void deliver_results(PlanBuilder& builder) { Placer(builder).deliver_results(); }

BufferId divert(PlanBuilder& builder, ArrayId array, DType type, std::string_view purpose) {
  const BufferId home = builder.buffers[array];
  const auto& definers = builder.program.arrays[array].definers;
  const bool is_blank = !definers.empty() && definers.front() >= builder.statement && !builder.named.contains(array);
  builder.buffers[array] =
      is_blank ? builder.add_scratch(type, builder.plan.buffers[home].shape) : snapshot(builder, home, type, purpose);
  return home;
}

void restore(PlanBuilder& builder, ArrayId array, BufferId home) {
  const ArrayInfo& info = builder.program.arrays[array];
  copy_buffer(builder, builder.buffers[array], home, "copy the target back", is_half(info.type) && info.argument);
  builder.buffers[array] = home;
}

}  // namespace ricci
