#include "plan/verify_plan.hpp"

#include <set>

#include "plan/lifetimes.hpp"

namespace ricci {
namespace {

void fail_on(std::string_view flaw, std::string_view pass) {
  if (!flaw.empty()) throw InternalError(concat("after the pass ", pass, ", ", flaw));
}

std::string_view flaw_in_move(const Buffer& buffer, const Buffer& home) {
  if (buffer.source != Buffer::Source::scratch || home.source == Buffer::Source::argument)
    return "a buffer that is not the plan's own is overwritten";
  if (buffer.type != home.type || buffer.shape != home.shape || buffer.strides != home.strides)
    return "buffers of two layouts share memory";
  return "";
}

bool hands_on(const Command& command, BufferId from, BufferId to) {
  const auto* const launch = std::get_if<Launch>(&command);
  if (!launch) return false;
  const auto only_pattern = [&](BufferId id) -> const AccessPattern* {
    const auto pattern = std::ranges::find(launch->patterns, id, &AccessPattern::buffer);
    const auto pointers = std::ranges::count(launch->arguments, std::optional(id), &KernelArgument::buffer);
    return pattern != launch->patterns.end() && pointers == 1 ? &*pattern : nullptr;
  };
  const AccessPattern* const input = only_pattern(from);
  const AccessPattern* const output = only_pattern(to);
  return input && output && !input->is_output && output->is_output && input->offset == output->offset &&
         input->strides == output->strides;
}

bool have_same_rows(const AccessPattern& one, const AccessPattern& other) {
  return rows_of(one.extents) == rows_of(other.extents) && rows_of(one.strides) == rows_of(other.strides);
}

std::string_view flaw_in_pair(const Launch& first, const Launch& second) {
  using Schedule = kernel::serial_rows::CpuSchedule;
  if (!first.routine.as<skeletons::SerialRows>() || !second.routine.as<skeletons::SerialRows>() || second.interleaves)
    return "interleaved launches are not a pair of recurrences";
  if (first.tasks != second.tasks || first.schedule<Schedule>().grain != second.schedule<Schedule>().grain)
    return "interleaved launches have different tasks";
  for (const AccessPattern& earlier : first.patterns) {
    for (const AccessPattern& later : second.patterns) {
      if (earlier.buffer == later.buffer && (earlier.is_output || later.is_output) && !have_same_rows(earlier, later))
        return "interleaved launches have different rows of a buffer that is written";
    }
  }
  return "";
}

}  // namespace

void verify_merges(const Plan& plan, const std::map<BufferId, BufferId>& homes) {
  if (homes.empty()) return;
  constexpr std::string_view pass = "merge_in_place";
  const auto lives = lifetimes(plan);
  std::map<BufferId, std::vector<BufferId>> sharers;
  for (const auto& [buffer, home] : homes) {
    fail_on(flaw_in_move(plan.buffers[buffer], plan.buffers[home]), pass);
    sharers[home].push_back(buffer);
  }
  for (auto& [home, chain] : sharers) {
    std::ranges::sort(chain, {}, [&](BufferId id) { return lives.at(id).last; });
    chain.push_back(home);
    for (std::size_t k = 0; k + 1 < chain.size(); ++k) {
      const std::size_t last = lives.at(chain[k]).last;
      if (last != lives.at(chain[k + 1]).first || !hands_on(plan.commands[last], chain[k], chain[k + 1]))
        fail_on("a buffer is overwritten while it may still be read", pass);
    }
  }
}

void verify_interleaving(const Plan& plan) {
  constexpr std::string_view pass = "interleave_recurrences";
  std::set<std::size_t> ends{plan.commands.size() - 1};  // of the plan, and of repeats
  for (std::size_t k = 0; k < plan.commands.size(); ++k) {
    if (const auto* const repeat = std::get_if<Repeat>(&plan.commands[k])) ends.insert(k + repeat->length);
    const auto* const first = std::get_if<Launch>(&plan.commands[k]);
    if (!first || !first->interleaves) continue;
    const auto* const second = ends.contains(k) ? nullptr : std::get_if<Launch>(&plan.commands[k + 1]);
    fail_on(second ? flaw_in_pair(*first, *second) : "an interleaved launch has no next in its repeat", pass);
  }
}

}  // namespace ricci
