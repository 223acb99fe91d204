#include "plan/builder.hpp"

#include "ir/memory.hpp"
#include "ir/verify.hpp"
#include "plan/verify_routine.hpp"

namespace ricci {

std::optional<Affine> PlanBuilder::offset_of(BufferId buffer, const std::vector<ExprId>& subscripts) const {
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

void PlanBuilder::verify(const Statement& made, std::string_view pass) const {
  Statement placed = made;
  placed.block = program.statements[statement].block;
  ricci::verify(program, placed, pass, stepping ? std::optional(stepping->index) : std::nullopt);
}

BufferId PlanBuilder::add_scratch(DType type, std::vector<std::int64_t> shape) {
  std::vector<std::int64_t> strides = dense_strides(shape);
  return plan.buffers.add({Buffer::Source::scratch, 0, type, std::move(shape), std::move(strides), 0});
}

void PlanBuilder::align_rows(BufferId scratch) {
  constexpr std::int64_t alignment = 16;
  Buffer& buffer = plan.buffers[scratch];
  std::int64_t row = 0;
  for (std::size_t axis = 0; axis < buffer.shape.size(); ++axis) {
    if (buffer.strides[axis] == 1) row = std::max(row, buffer.shape[axis]);
  }
  if (tuning.padded_row == 0 || row < tuning.padded_row) return;
  const std::int64_t padded = round_up(row, alignment / bytes_of(buffer.type));
  for (std::int64_t& stride : buffer.strides) stride = stride < row ? stride : stride / row * padded;
}

ArrayId PlanBuilder::add_array(BufferId buffer) {
  buffers.add(buffer);
  return terms.add_array("scratch", plan.buffers[buffer].type, plan.buffers[buffer].shape);
}

Statement PlanBuilder::store_ahead(const Statement& reader, ExprId value, const std::vector<IndexId>& indices,
                                   DType type) {
  std::vector<std::int64_t> shape;
  std::vector<ExprId> subscripts;
  for (const IndexId index : indices) {
    shape.push_back(count(index));
    subscripts.push_back(terms.position_of(index));
  }
  Statement made = terms.statement(add_array(add_scratch(type, shape)), subscripts, value, indices);
  made.block = reader.block;
  made.origin = reader.origin;
  return made;
}

void PlanBuilder::note(std::size_t position, const std::string& text) {
  const auto [first, end] = plan.notes.equal_range(position);
  if (std::none_of(first, end, [&](const auto& known) { return known.second == text; }))
    plan.notes.emplace(position, text);
}

void PlanBuilder::add(Launch launch, std::string_view purpose) {
  Routine& routine = launch.routine;
  for (const auto& block : is_gpu() && routine.conditions.empty() ? around_ : decltype(around_){}) {
    const auto flag = std::get<Repeat>(plan.commands[block.first]).condition;
    if (!flag) continue;
    routine.conditions.emplace_back(std::ssize(routine.parameters), flag->truth);
    routine.parameters.push_back({DType::boolean, true});
    constexpr std::ptrdiff_t meter_and_gate = 3;
    launch.arguments.insert(launch.arguments.end() - meter_and_gate, KernelArgument::address(flag->buffer));
  }
  ricci::verify(routine);
  launch.statement = statement;
  launch.purpose = purpose;
  launch.arguments.back() = {};
  if (any_of(launch.arguments,
             [](const KernelArgument& word) { return word.base == KernelArgument::Base::fault_record; })) {
    plan.commands.emplace_back(std::move(launch));
  } else {
    add_ahead(std::move(launch));
  }
}

void PlanBuilder::add_ahead(Command command) {
  // So that a GPU has work while the host waits.
  const bool overtakes = is_gpu() && has_just_awaited() && !std::get<Await>(plan.commands.back()).is_interruptible;
  if (auto* const launch = std::get_if<Launch>(&command); launch && overtakes)
    launch->arguments.back().base = KernelArgument::Base::fault_record;
  plan.commands.insert(plan.commands.end() - (overtakes ? 1 : 0), std::move(command));
}

Launch& PlanBuilder::last_launch() {
  return std::get<Launch>(
      plan.commands[plan.commands.size() - (std::holds_alternative<Await>(plan.commands.back()) ? 2 : 1)]);
}

Launch& PlanBuilder::add_finish(std::int64_t tasks, std::string_view purpose, const Cost& cost) {
  Launch launch = last_launch();
  launch.entry = "finish";
  launch.tasks = tasks;
  launch.shared_bytes = 0;
  launch.cost = cost;
  add(std::move(launch), purpose);
  return last_launch();
}

bool PlanBuilder::defers_faults() const {
  if (request.deferred) return true;
  const std::size_t nest = program.statements[statement].turn.nest;
  for (std::size_t k = statement + 1;
       nest != 0 && k < program.statements.size() && program.statements[k].turn.nest == nest; ++k) {
    if (request.binding.can_fail[k]) return true;
  }
  return false;
}

bool PlanBuilder::has_just_awaited() const {
  return plan.commands.size() > closed_ && std::holds_alternative<Await>(plan.commands.back());
}

void PlanBuilder::await_faults() {
  if (waits_for_faults()) await_faults_now();
}

void PlanBuilder::await_faults_now() {
  if (request.deferred || plan.sites.empty() || has_just_awaited()) return;
  plan.commands.emplace_back(Mark{});
  plan.commands.emplace_back(Await{});
}

void PlanBuilder::await_interruptibly() {
  if (request.deferred || !is_gpu()) return;
  plan.commands.emplace_back(Mark{});
  plan.commands.emplace_back(Await{true});
}

std::size_t PlanBuilder::loops_around() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      around_, [&](const auto& block) { return std::get<Repeat>(plan.commands[block.first]).level.has_value(); }));
}

std::optional<PlanBuilder::Stepped> PlanBuilder::stepped(IndexId index) const {
  if (stepping && stepping->index == index) return Stepped{loops_around(), stepping->steps};
  for (const auto& [position, own] : around_) {
    const auto level = std::get<Repeat>(plan.commands[position]).level;
    if (own == index && level) return Stepped{*level, request.sizes.steps(index)};
  }
  return std::nullopt;
}

void PlanBuilder::begin_repeat(Stepping steps) {
  stepping = steps;
  repeat_ = plan.commands.size();
  plan.commands.emplace_back(Repeat{steps.steps.count, 0, loops_around()});
}

KernelArgument PlanBuilder::step_of_next_repeat() const {
  KernelArgument step;
  step.per_step[loops_around()] = 1;
  return step;
}

void PlanBuilder::close_repeat(std::size_t position) {
  closed_ = plan.commands.size();
  std::get<Repeat>(plan.commands[position]).length = closed_ - position - 1;
}

void PlanBuilder::end_repeat() {
  close_repeat(repeat_);
  stepping.reset();
}

void PlanBuilder::begin_block(const BlockHeader& header, std::optional<DeviceFlag> condition) {
  Repeat repeat{count(header.index), 0, header.is_branch ? std::nullopt : std::optional(loops_around()), condition};
  repeat.has_slabs = program.indices[header.index].counts_slabs;
  around_.emplace_back(plan.commands.size(), header.index);
  plan.commands.emplace_back(repeat);
}

void PlanBuilder::add_seldom(DeviceFlag flag, const std::function<void()>& add_commands) {
  const std::size_t first = plan.commands.size();
  begin_branch(flag);
  std::get<Repeat>(plan.commands[first]).is_seldom = true;
  add_commands();
  end_block();
  for (Command& command : std::span(plan.commands).subspan(first)) {
    if (auto* const launch = std::get_if<Launch>(&command)) launch->cost = {};
  }
}

void PlanBuilder::end_block() {
  close_repeat(around_.back().first);
  around_.pop_back();
}

}  // namespace ricci
