#include "plan/draft.hpp"

#include "ir/memory.hpp"
#include "ir/verify.hpp"
#include "plan/verify_routine.hpp"

namespace ricci {

std::optional<Affine> Draft::offset_of(BufferId buffer, const std::vector<ExprId>& subscripts) const {
  const Buffer& info = plan.buffers[buffer];
  Affine offset;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    if (!request.sizes.always_within(subscripts[axis], info.shape[axis])) return std::nullopt;
    const Affine form = request.sizes.affine(subscripts[axis]).value();
    add_wrapping(offset.constant, form.constant, info.strides[axis]);
    for (const auto& [index, coefficient] : form.coefficients)
      add_wrapping(offset.coefficients[index], coefficient, info.strides[axis]);
  }
  return offset;
}

void Draft::verify(const Statement& made, std::string_view pass) const {
  Statement placed = made;
  placed.block = program.statements[statement].block;
  ricci::verify(program, placed, pass, stepping ? std::optional(stepping->index) : std::nullopt);
}

BufferId Draft::add_scratch(DType type, std::vector<std::int64_t> shape) {
  std::vector<std::int64_t> strides = dense_strides(shape);
  return plan.buffers.add({Buffer::Source::scratch, 0, type, std::move(shape), std::move(strides), 0});
}

void Draft::add(Launch launch, std::string_view purpose) {
  ricci::verify(launch.routine);
  launch.statement = statement;
  launch.purpose = purpose;
  launch.words.back() = {};
  if (any_of(launch.words, [](const Word& word) { return word.base == Word::Base::fault_record; })) {
    plan.steps.emplace_back(std::move(launch));
  } else {
    add_ahead(std::move(launch));
  }
}

void Draft::add_ahead(Step step) {
  // So that a GPU has work while the host waits.
  const bool overtakes = is_gpu() && !plan.steps.empty() && std::holds_alternative<Await>(plan.steps.back());
  if (auto* const launch = std::get_if<Launch>(&step); launch && overtakes)
    launch->words.back().base = Word::Base::fault_record;
  plan.steps.insert(plan.steps.end() - (overtakes ? 1 : 0), std::move(step));
}

Launch& Draft::last_launch() {
  return std::get<Launch>(plan.steps[plan.steps.size() - (std::holds_alternative<Await>(plan.steps.back()) ? 2 : 1)]);
}

Launch& Draft::add_finish(std::int64_t tasks, std::string_view purpose, const Cost& cost) {
  Launch launch = last_launch();
  launch.entry = "finish";
  launch.tasks = tasks;
  launch.shared_bytes = 0;
  launch.cost = cost;
  add(std::move(launch), purpose);
  return last_launch();
}

void Draft::copy(BufferId from, BufferId to, std::string_view purpose, bool keeps_nans) {
  const Buffer target = plan.buffers[to];
  if (contains(target.shape, 0)) return;
  Nest nest(request, plan);
  for (const std::int64_t extent : target.shape) nest.add_axis(extent, false);
  const auto everywhere = [&](BufferId id) {
    Place place{id, 0, plan.buffers[id].strides, 0};
    for (std::size_t axis = 0; axis < target.shape.size(); ++axis)
      place.strides[axis] *= target.shape[axis] > 1 ? 1 : 0;
    return place;
  };
  nest.set_target(everywhere(to));
  nest.routine.keeps_nans = keeps_nans;
  nest.begin(Role::value, computed(target.type));
  nest.emit(Code::result, computed(target.type),
            {nest.convert(nest.read(nest.add_sweep(everywhere(from))), computed(target.type))});
  schedule_map(*this, nest, purpose);
}

BufferId Draft::snapshot(BufferId buffer, DType type, std::string_view purpose) {
  const BufferId scratch = add_scratch(type, plan.buffers[buffer].shape);
  copy(buffer, scratch, purpose);
  return scratch;
}

void Draft::await_faults() {
  if (!waits_for_faults() || std::holds_alternative<Await>(plan.steps.back())) return;
  plan.steps.emplace_back(Mark{});
  plan.steps.emplace_back(Await{});
}

void Draft::begin_repeat(Stepping steps) {
  stepping = steps;
  repeat_ = plan.steps.size();
  plan.steps.emplace_back(Repeat{steps.steps.count, 0});
}

void Draft::end_repeat() {
  std::get<Repeat>(plan.steps[repeat_]).length = plan.steps.size() - repeat_ - 1;
  stepping.reset();
}

}  // namespace ricci
