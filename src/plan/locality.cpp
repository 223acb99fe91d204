#include "plan/locality.hpp"

#include <numeric>
#include <set>

#include "ir/memory.hpp"
#include "plan/lifetimes.hpp"
#include "plan/verify_plan.hpp"
#include "tuning/rounding.hpp"

namespace ricci {
namespace {

/// None if the launch may also reach the buffer in some other way.
std::optional<std::vector<AccessPattern>> patterns_of(const Launch& launch, BufferId buffer) {
  std::vector<AccessPattern> patterns = launch.patterns;
  std::erase_if(patterns, [&](const AccessPattern& pattern) { return pattern.buffer != buffer; });
  const auto pointers = std::ranges::count(launch.arguments, std::optional(buffer), &KernelArgument::buffer);
  return pointers == std::ssize(patterns) ? std::optional(patterns) : std::nullopt;
}

template <class Rename>
void rename_buffers(Command& command, Rename rename) {
  if (auto* const repeat = std::get_if<Repeat>(&command); repeat && repeat->condition)
    repeat->condition->buffer = rename(repeat->condition->buffer);
  if (auto* const clear = std::get_if<Clear>(&command)) clear->buffer = rename(clear->buffer);
  std::span<KernelArgument> words;
  if (auto* const multiply = std::get_if<Multiply>(&command)) words = multiply->arguments;
  if (auto* const launch = std::get_if<Launch>(&command)) {
    words = launch->arguments;
    for (AccessPattern& pattern : launch->patterns) pattern.buffer = rename(pattern.buffer);
  }
  for (KernelArgument& word : words) {
    if (const auto buffer = word.buffer()) word.position = static_cast<std::uint32_t>(rename(*buffer));
  }
}

bool is_in_place(const Plan& plan, const Launch& launch, const AccessPattern& input, const AccessPattern& output) {
  const auto is_alone = [&](const AccessPattern& pattern) {
    const auto all = patterns_of(launch, pattern.buffer);
    return all && all->size() == 1;
  };
  const Buffer& from = plan.buffers[input.buffer];
  const Buffer& to = plan.buffers[output.buffer];
  return !input.is_output && output.is_output && from.type == to.type && from.shape == to.shape &&
         from.strides == to.strides && input.offset == output.offset && input.strides == output.strides &&
         !contains(input.strides, 0) && is_alone(input) && is_alone(output);
}

bool may_write(const Launch& launch, BufferId buffer) {
  const auto stores = [](const Function& function) {
    return any_of(function.body,
                  [](const Instruction& one) { return one.code == Code::store || one.code == Code::add_to; });
  };
  return any_of(launch.patterns,
                [&](const AccessPattern& pattern) { return pattern.buffer == buffer && pattern.is_output; }) ||
         (!patterns_of(launch, buffer) && any_of(launch.routine.functions, stores));
}

/// Whether no two rows reach the same element. The patterns are of one buffer.
bool rows_lie_apart(const std::vector<AccessPattern>& patterns) {
  const AccessPattern& first = patterns.front();
  std::int64_t step = 0;
  std::int64_t lowest = first.offset;
  std::int64_t highest = first.offset;
  for (const AccessPattern& pattern : patterns) {
    if (rows_of(pattern.strides) != rows_of(first.strides) || pattern.per_step != first.per_step) return false;
    const std::int64_t last = pattern.offset + pattern.strides.back() * (pattern.extents.back() - 1);
    step = std::gcd(std::gcd(step, pattern.strides.back()), pattern.offset - first.offset);
    lowest = std::min({lowest, pattern.offset, last});
    highest = std::max({highest, pattern.offset, last});
  }
  if (std::ssize(first.extents) > max_rank) return false;
  View hull = dense_view(nullptr, DType::uint8, first.extents, {});
  std::ranges::copy(first.strides, hull.strides.begin());
  hull.extents[hull.rank - 1] = step == 0 ? 1 : (highest - lowest) / step + 1;
  hull.strides[hull.rank - 1] = step;
  return !overlaps_itself(hull);
}

bool can_interleave(const Launch& first, const Launch& second) {
  const auto is_recurrence = [](const Launch& launch) {
    const auto can_fail = [](const KernelArgument& word) { return word.base == KernelArgument::Base::fault_record; };
    return launch.routine.as<skeletons::SerialRows>() && !launch.patterns.empty() &&
           !any_of(launch.arguments, can_fail);
  };
  if (!is_recurrence(first) || !is_recurrence(second) || (first.tasks == 1 && second.tasks == 1) ||
      rows_of(first.patterns.front().extents) != rows_of(second.patterns.front().extents))
    return false;
  bool shares = false;
  for (const KernelArgument& word : first.arguments) {
    const auto buffer = word.buffer();
    if (!buffer || std::ranges::count(second.arguments, buffer, &KernelArgument::buffer) == 0) continue;
    shares = true;
    if (!may_write(first, *buffer) && !may_write(second, *buffer)) continue;
    auto patterns = patterns_of(first, *buffer);
    const auto later = patterns_of(second, *buffer);
    if (!patterns || !later) return false;
    patterns->insert(patterns->end(), later->begin(), later->end());
    if (!rows_lie_apart(*patterns)) return false;
  }
  return shares;
}

/// Gives both the same tasks, with no more rows than leave what the first writes in the cache.
void share_tasks(const Plan& plan, const Tuning& tuning, Launch& first, Launch& second) {
  using Schedule = kernel::serial_rows::CpuSchedule;
  const std::vector<std::int64_t>& extents = first.patterns.front().extents;
  std::int64_t step_bytes = 0;
  for (const AccessPattern& pattern : first.patterns)
    step_bytes += pattern.is_output ? bytes_of(plan.buffers[pattern.buffer].type) : 0;
  const std::int64_t fitting = tuning.interleaved_bytes / std::max<std::int64_t>(step_bytes, 1) / extents.back();
  const std::int64_t grain = std::min({first.schedule<Schedule>().grain.value, second.schedule<Schedule>().grain.value,
                                       std::max(tuning.interleaved_rows, round_up(fitting, kernel::widest_square))});
  first.tasks = second.tasks = ceil_div(saturating_product(rows_of(extents)), grain);
  for (Launch* const launch : {&first, &second})
    launch->reschedule(Schedule{.head = launch->schedule<Schedule>().head, .grain = grain});
}

}  // namespace

void merge_in_place(Plan& plan) {
  const auto lives = lifetimes(plan);
  std::map<BufferId, BufferId> homes;
  const auto home_of = [&](BufferId id) { return homes.contains(id) ? homes.at(id) : id; };
  for (std::size_t k = plan.commands.size(); k-- > 0;) {
    const auto* const launch = std::get_if<Launch>(&plan.commands[k]);
    if (!launch) continue;
    for (const AccessPattern& output : launch->patterns) {
      if (plan.buffers[output.buffer].source == Buffer::Source::argument || lives.at(output.buffer).first != k)
        continue;
      const auto input = std::ranges::find_if(launch->patterns, [&](const AccessPattern& pattern) {
        return plan.buffers[pattern.buffer].source == Buffer::Source::scratch && lives.at(pattern.buffer).last == k &&
               !homes.contains(pattern.buffer) && is_in_place(plan, *launch, pattern, output);
      });
      if (input != launch->patterns.end()) homes.emplace(input->buffer, home_of(output.buffer));
    }
  }
  verify_merges(plan, homes);
  for (Command& command : plan.commands) rename_buffers(command, home_of);
}

void interleave_recurrences(Plan& plan, const Tuning& tuning) {
  std::set<std::size_t> ends;  // of repeats
  for (std::size_t k = 0; k + 1 < plan.commands.size(); ++k) {
    if (const auto* const repeat = std::get_if<Repeat>(&plan.commands[k])) ends.insert(k + repeat->length);
    auto* const first = std::get_if<Launch>(&plan.commands[k]);
    auto* const second = std::get_if<Launch>(&plan.commands[k + 1]);
    if (!first || !second || ends.contains(k) || !can_interleave(*first, *second)) continue;
    share_tasks(plan, tuning, *first, *second);
    first->interleaves = true;
    ++k;
  }
  verify_interleaving(plan);
}

}  // namespace ricci
