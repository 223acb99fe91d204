#include "api/executable.hpp"

#include <bit>
#include <utility>

#include "api/code.hpp"

namespace ricci {
namespace {

/// Of a loop with a condition, all of which a graph holds.
constexpr std::int64_t most_captured_steps = 1 << 12;

/// Whether a CPU is sure to finish it at once.
bool is_brief(const Launch& launch) {
  const auto polls = [](const Instruction& instruction) {
    return instruction.code == Code::repeat && static_cast<Polling>(instruction.detail) != Polling::none;
  };
  return launch.tasks == 1 && launch.routine.as<skeletons::Map>() &&
         !any_of(launch.routine.functions, [&](const Function& function) { return any_of(function.body, polls); });
}

}  // namespace

/// What one call's commands need. Its vectors are the thread's own, so that a warm call allocates nothing.
struct Executable::Frame {
  std::vector<char*> buffers;
  std::vector<Scalar> scalar_values;
  std::vector<std::uint64_t> scalars;
  std::vector<std::uint64_t> words;
  std::unique_ptr<Watch> watch;
  void* record = nullptr;
  std::int64_t call_number = 0;
  Stream stream = nullptr;
  PerStep steps{};
  std::size_t levels = 0;
  std::vector<DeviceFlag> conditions;  ///< of the repeats that are running
  bool is_captured = false;
};

Executable::Executable(Plan plan, Runtime& runtime, const std::shared_ptr<const Checked>& checked, bool deferred)
    : plan_(std::move(plan)), runtime_(runtime), checked_(checked) {
  constexpr std::size_t most_gpu_words = 32764 / 8;
  const bool gpu = runtime.target().is_gpu();
  for (Command& command : plan_.commands) {
    auto* const launch = std::get_if<Launch>(&command);
    if (launch && gpu && launch->arguments.size() > most_gpu_words) {
      refuse(ErrorKind::value, "this statement needs more arguments than a GPU kernel can take",
             {checked->forms.program.statements[launch->statement].span},
             "compute some of its parts in earlier statements");
    }
    if (std::holds_alternative<Multiply>(command)) runtime.prepare_blas();
    const auto* const repeat = std::get_if<Repeat>(&command);
    if (gpu && repeat && repeat->condition) {
      has_conditions_ = true;
      const auto body = std::span(&command + 1, repeat->length);
      needs_host_ = needs_host_ || repeat->count > most_captured_steps ||
                    any_of(body, [](const Command& inner) { return std::holds_alternative<Multiply>(inner); });
    }
    waits_ = waits_ || std::holds_alternative<Await>(command);
    is_brief_ = is_brief_ && !waits_ && !std::holds_alternative<Repeat>(command) &&
                !std::holds_alternative<Multiply>(command) && (!launch || is_brief(*launch));
  }
  // A GPU's launch blocks while its queue is full, and what empties that may need the caller.
  is_brief_ = is_brief_ && !gpu;
  entries_ = entries_of(plan_.commands, runtime);
  for (std::size_t k = 0; k < entries_.size(); ++k) {
    if (entries_[k] != nullptr) std::get<Launch>(plan_.commands[k]).routine.functions = {};
  }
  if (deferred && !plan_.sites.empty()) tag_ = register_deferred(runtime, checked, plan_.sites);
}

void Executable::run(std::span<const Argument> arguments, std::span<const std::size_t> positions, Caller& caller,
                     Stream stream) const {
  // Taken rather than borrowed: an allocator may run code that makes a call of its own.
  thread_local Frame spare;
  Frame frame = std::move(spare);
  frame.stream = stream;
  frame.is_captured = has_conditions_ && runtime_.is_capturing(stream);
  if (frame.is_captured && needs_host_) {
    refuse(ErrorKind::value, "a graph cannot capture this call, as the host must see a condition of its blocks", {},
           concat("give each while a bound, as in for step in range(", most_captured_steps,
                  "): with a break, and keep large matrix products out of blocks that have conditions"));
  }
  frame.buffers.assign(plan_.buffers.size(), nullptr);
  for (const BufferId id : plan_.results) {
    const Buffer& buffer = plan_.buffers[id];
    if (buffer.source == Buffer::Source::argument) {
      caller.add_given_result(positions[buffer.position]);
    } else {
      frame.buffers[static_cast<std::size_t>(id)] =
          static_cast<char*>(caller.add_new_result(buffer.type, buffer.shape));
    }
  }
  char* const scratch =
      plan_.scratch_bytes > 0 ? static_cast<char*>(caller.allocate_scratch(plan_.scratch_bytes)) : nullptr;
  for (std::size_t k = 0; k < plan_.buffers.size(); ++k) {
    const Buffer& buffer = plan_.buffers[static_cast<BufferId>(k)];
    if (buffer.source == Buffer::Source::argument)
      frame.buffers[k] = static_cast<char*>(std::get<View>(arguments[buffer.position].value).data);
    if (buffer.source == Buffer::Source::scratch) frame.buffers[k] = scratch + buffer.position;
  }
  plan_.scalars.run(arguments, frame.scalar_values, frame.scalars);

  frame.call_number = plan_.sites.empty() && !waits_ ? 0 : next_call_number();

  const Paused paused(caller, !is_brief_);
  if ((waits_ || !plan_.sites.empty()) && !tag_) frame.watch = runtime_.borrow_watch(stream);
  frame.record = tag_ ? runtime_.deferred_record() : frame.watch ? frame.watch->record() : nullptr;
  run_commands(0, plan_.commands.size(), frame);
  if (frame.watch) runtime_.return_watch(std::move(frame.watch));
  spare = std::move(frame);
}

void Executable::raise_faults(Frame& frame) const {
  const auto record = frame.watch->take(frame.stream);
  if (!record) return;
  runtime_.return_watch(std::move(frame.watch));
  refuse(describe(checked_->forms.program, decode(*record, plan_.sites)));
}

/// Waits for the work so far. What follows a fault is not to be trusted, and so raises that first.
bool Executable::conditions_hold(Frame& frame) const {
  if (frame.watch) {
    frame.watch->mark(frame.stream);
    raise_faults(frame);
  }
  return all_of(frame.conditions, [&](const DeviceFlag& flag) {
    char value = 0;
    runtime_.copy(&value, frame.buffers[static_cast<std::size_t>(flag.buffer)], 1, frame.stream);
    return (value != 0) == flag.truth;
  });
}

void Executable::run_repeat(std::size_t position, Frame& frame) const {
  const Repeat& repeat = std::get<Repeat>(plan_.commands[position]);
  const bool is_gpu = has_conditions_;
  // A CPU tests only its innermost condition, as a step may change the flag of its loop.
  const std::vector<DeviceFlag> outer = is_gpu ? frame.conditions : std::exchange(frame.conditions, {});
  if (repeat.condition) frame.conditions.push_back(*repeat.condition);
  const std::size_t levels = std::exchange(frame.levels, repeat.level ? *repeat.level + 1 : frame.levels);
  // A GPU's steps are queued in batches that grow, so that waiting and steps that do nothing both cost little.
  std::int64_t next_test = is_gpu ? 4 : 0;
  for (std::int64_t step = 0; step < repeat.count; ++step) {
    if (repeat.condition && step == next_test && !frame.is_captured) {
      if (!conditions_hold(frame)) break;
      next_test += is_gpu ? std::clamp<std::int64_t>(step / 4, 4, 64) : 1;
    }
    if (repeat.level) frame.steps[*repeat.level] = step;
    run_commands(position + 1, position + 1 + repeat.length, frame);
    Interruptible::poll();
  }
  frame.levels = levels;
  frame.conditions = outer;
}

void Executable::run_commands(std::size_t first, std::size_t end, Frame& frame) const {
  const auto base_of = [&](const KernelArgument& word) -> std::uint64_t {
    switch (word.base) {
      case KernelArgument::Base::zero: break;
      case KernelArgument::Base::buffer: return reinterpret_cast<std::uintptr_t>(frame.buffers[word.position]);
      case KernelArgument::Base::scalars: return frame.scalars[word.position];
      case KernelArgument::Base::fault_record: return reinterpret_cast<std::uintptr_t>(frame.record);
      case KernelArgument::Base::fault_tag: return tag_.value_or(0);
      case KernelArgument::Base::call_number: return frame.call_number;
    }
    return 0;
  };
  const auto entry_of = [&](std::size_t k) {
    return entries_[k] != nullptr ? entries_[k] : entries_of({&plan_.commands[k], 1}, runtime_)[0];
  };
  const auto value_of = [&](const KernelArgument& word) {
    std::uint64_t value = base_of(word) + word.value;
    for (std::size_t level = 0; level < frame.levels; ++level)
      value += static_cast<std::uint64_t>(word.per_step[level]) * frame.steps[level];
    return value;
  };
  for (std::size_t k = first; k < end; ++k) {
    std::visit(
        Overloaded{[&](const Launch& launch) {
                     frame.words.clear();
                     for (const KernelArgument& word : launch.arguments) frame.words.push_back(value_of(word));
                     Grid grid{launch.tasks, launch.routine.traversal.threads, launch.shared_bytes, launch.is_chained};
                     void* const entry = entry_of(k);
                     if (launch.interleaves) {
                       grid.next_entry = entry_of(++k);
                       grid.next_arguments = frame.words.size();
                       for (const KernelArgument& word : std::get<Launch>(plan_.commands[k]).arguments)
                         frame.words.push_back(value_of(word));
                     }
                     runtime_.launch(entry, frame.words, grid, frame.stream);
                   },
                   [&](const Multiply& multiply) {
                     if (has_conditions_ && !frame.conditions.empty() && !conditions_hold(frame)) return;
                     ProductMemory memory{};
                     std::transform(multiply.arguments.begin(), multiply.arguments.end(), memory.begin(),
                                    [&](const KernelArgument& word) { return std::bit_cast<void*>(value_of(word)); });
                     runtime_.multiply(multiply.product, memory, frame.stream);
                   },
                   [&](const Clear& clear) {
                     const Buffer& buffer = plan_.buffers[clear.buffer];
                     runtime_.clear(frame.buffers[static_cast<std::size_t>(clear.buffer)],
                                    saturating_product(buffer.shape) * bytes_of(buffer.type), frame.stream);
                   },
                   [&](const Mark&) { frame.watch->mark(frame.stream); },
                   [&](const Await& await) {
                     if (await.is_interruptible) frame.watch->wait_interruptibly();
                     raise_faults(frame);
                   },
                   [&](const Repeat& repeat) {
                     run_repeat(k, frame);
                     k += repeat.length;
                   }},
        plan_.commands[k]);
  }
}

}  // namespace ricci
