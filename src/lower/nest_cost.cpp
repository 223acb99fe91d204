// What a nest's launch moves and computes.

#include <cmath>
#include <set>

#include "lower/nest.hpp"

namespace ricci {
namespace {

double operations_in(const Instruction& instruction) {
  if (instruction.code == Code::deliver) return static_cast<double>(instruction.operands.size());
  if (instruction.code == Code::fused) return 2;
  constexpr std::array single = {Code::apply, Code::foreign, Code::move, Code::accumulate, Code::add_to, Code::combine};
  return contains(single, instruction.code) ? 1 : 0;
}

/// Counts the elements that are read and written, up to all that each buffer has.
class Traffic {
 public:
  explicit Traffic(const Plan& plan) : plan_(plan) {}

  void add(BufferId buffer, bool writes, double elements = HUGE_VAL) { elements_[{buffer, writes}] += elements; }

  [[nodiscard]] double bytes() const {
    double total = 0;
    for (const auto& [access, elements] : elements_) {
      const Buffer& buffer = plan_.buffers[access.first];
      total += std::min(elements, static_cast<double>(saturating_product(buffer.shape))) * bytes_of(buffer.type);
    }
    return total;
  }

 private:
  const Plan& plan_;
  std::map<std::pair<BufferId, bool>, double> elements_;
};

}  // namespace

double Nest::calls_of(std::size_t function) const {
  if (calls_.contains(function)) return calls_.at(function);
  const auto outputs = static_cast<double>(outer_count());
  const Role role = routine.functions[function].role;
  if (role == Role::border) return 0;
  const bool is_once = contains(std::array{Role::edge, Role::enter, Role::recall, Role::finish, Role::derive}, role);
  return is_once ? outputs : outputs * static_cast<double>(inner_count());
}

Cost Nest::estimate(std::span<const KernelArgument> schedule) const {
  Cost cost;
  Traffic traffic(plan_);
  std::vector<BufferId> pointed_at;  // by parameter
  for (auto argument = arguments_.begin(); const Parameter& parameter : routine.parameters) {
    pointed_at.push_back(static_cast<BufferId>(argument->position));
    argument += !parameter.is_pointer && parameter.type == DType::complex128 ? 2 : 1;
  }
  std::set<std::int64_t> read_accesses;
  for (std::size_t k = 0; k < routine.functions.size(); ++k) {
    const double calls = calls_of(k);
    std::vector<double> runs = {1};  // of each scope that is open, in one call
    const std::vector<Instruction>& body = routine.functions[k].body;
    for (std::size_t position = 0; position < body.size(); ++position) {
      const Instruction& instruction = body[position];
      const Code code = instruction.code;
      cost.operations += calls * runs.back() * operations_in(instruction);
      if (code == Code::access) read_accesses.insert(instruction.detail);
      if (code == Code::combine) traffic.add(places_[instruction.detail].buffer, false);
      if (code == Code::load || code == Code::load_lane || code == Code::store || code == Code::add_to)
        traffic.add(pointed_at[instruction.detail], code == Code::store || code == Code::add_to, calls * runs.back());
      if (code == Code::branch) runs.push_back(runs.back());
      if (code == Code::end) runs.pop_back();
      if (code != Code::repeat) continue;
      const auto count = loops_.find({k, static_cast<Reg>(position)});
      cost.is_guess = cost.is_guess || count == loops_.end();
      runs.push_back(runs.back() *
                     (count == loops_.end() ? static_cast<double>(request_.tuning.ragged_guess) : count->second));
      cost.depth = std::max(cost.depth, runs.back());
    }
  }
  for (std::int64_t k = 0; std::cmp_less(k, places_.size()); ++k) {
    double elements = 1;
    for (const Axis& dim : dims_) elements *= stride(places_[k], dim) != 0 ? static_cast<double>(dim.count) : 1;
    if (read_accesses.contains(k)) traffic.add(places_[k].buffer, false, elements);
    if (routine.accesses[k].output) traffic.add(places_[k].buffer, true, elements);
  }
  cost.width = static_cast<double>(outer_count());
  (facts_of(routine.skeleton).is_in_order ? cost.depth : cost.width) *= static_cast<double>(inner_count());
  // A scatter reaches no more bins than it has updates.
  for (const KernelArgument& argument : schedule) {
    if (argument.base == KernelArgument::Base::buffer)
      traffic.add(static_cast<BufferId>(argument.position), true,
                  !routine.sinks.scatters.empty() ? cost.width : HUGE_VAL);
  }
  cost.bytes = traffic.bytes();
  return cost;
}

}  // namespace ricci
