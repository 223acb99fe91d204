// What a nest's launch moves and computes.

#include <cmath>
#include <set>

#include "lower/nest.hpp"

namespace ricci {
namespace {

double operations_in(const std::vector<Instruction>& body, const Instruction& instruction) {
  const auto is_zero = [&](Reg reg) {
    const Instruction& operand = body[static_cast<std::size_t>(reg)];
    return operand.code == Code::literal && operand.type == DType::int64 && operand.bits[0] == 0;
  };
  if (instruction.code == Code::apply && instruction.detail == static_cast<int>(Op::add) &&
      any_of(instruction.operands, is_zero))
    return 0;
  if (instruction.code == Code::deliver) return static_cast<double>(instruction.operands.size());
  if (instruction.code == Code::fused) return 2;
  constexpr std::array single = {Code::apply,  Code::foreign, Code::move,  Code::accumulate,
                                 Code::add_to, Code::combine, Code::across};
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

/// A function's body, or a branch or a loop in it.
struct Repetition {
  double runs = 1;   ///< in one call
  double steps = 1;  ///< in order, since the last branch
  bool is_guarded = false;
  std::optional<Obstacle> obstacle;  ///< of the outermost of those loops
};

}  // namespace

double Nest::distinct_elements(const Place& place) const {
  double points = 1;
  double span = 1;
  for (const Axis& dim : dims_) {
    const auto step = static_cast<double>(std::abs(stride(place, dim)));
    points *= step != 0 ? static_cast<double>(dim.count) : 1;
    span += step * static_cast<double>(dim.count - 1);
  }
  return std::min(points, span) * bytes_of(type_at(place)) / bytes_of(plan_.buffers[place.buffer].type);
}

double Nest::calls_of(std::size_t function) const {
  if (calls_.contains(function)) return calls_.at(function);
  const auto outputs = static_cast<double>(outer_count());
  const Role role = routine.functions[function].role;
  if (role == Role::border) return 0;
  const bool is_once =
      contains(std::array{Role::edge, Role::enter, Role::recall, Role::finish, Role::derive, Role::conclude}, role);
  return is_once ? outputs : outputs * static_cast<double>(inner_count());
}

Cost Nest::estimate(std::span<const KernelArgument> schedule) const {
  const auto inner = static_cast<double>(inner_count());
  const double in_order = facts_of(routine.skeleton).is_in_order ? inner : 1;
  Cost cost{.width = static_cast<double>(outer_count()) * inner / in_order, .depth = in_order};
  Traffic traffic(plan_);
  std::vector<BufferId> pointed_at;  // by parameter
  for (auto argument = arguments_.begin(); const Parameter& parameter : routine.parameters) {
    pointed_at.push_back(static_cast<BufferId>(argument->position));
    argument += !parameter.is_pointer && parameter.type == DType::complex128 ? 2 : 1;
  }
  std::set<std::int64_t> read_accesses;
  for (std::size_t k = 0; k < routine.functions.size(); ++k) {
    const double calls = calls_of(k);
    std::vector<Repetition> scopes(1);
    const std::vector<Instruction>& body = routine.functions[k].body;
    for (std::size_t position = 0; position < body.size(); ++position) {
      const Instruction& instruction = body[position];
      const Code code = instruction.code;
      const auto noted = notes_.find({k, static_cast<Reg>(position)});
      const Note note = noted == notes_.end() ? Note{} : noted->second;
      Repetition scope = scopes.back();
      cost.operations += calls * scope.runs * operations_in(body, instruction);
      if (code == Code::access) read_accesses.insert(instruction.detail);
      if (code == Code::combine) traffic.add(places_[instruction.detail].buffer, false);
      if (contains(std::array{Code::load, Code::load_lane, Code::load_pair, Code::store, Code::add_to}, code)) {
        traffic.add(pointed_at[instruction.detail], code == Code::store || code == Code::add_to,
                    std::min(calls * scope.runs, note.count.value_or(HUGE_VAL)));
      }
      if (code == Code::end) scopes.pop_back();
      if (code == Code::branch) scopes.push_back({scope.runs, 1, true, std::nullopt});
      if (code != Code::repeat) continue;
      const double count = note.count.value_or(static_cast<double>(request_.tuning.ragged_guess));
      const bool is_guess = note.is_guess || !note.count;
      cost.is_guess = cost.is_guess || is_guess;
      constexpr double most = 0x1p63;  // guesses multiply, and must stay finite
      scope.runs = std::min(scope.runs * count, most);
      // Such a loop is often a fallback, which other data would need.
      scope.steps = std::min(scope.steps * (is_guess && scope.is_guarded ? 1 : count), most);
      if (!scope.obstacle) scope.obstacle = note.obstacle;
      scopes.push_back(scope);
      if (const double depth = scope.steps * (scope.is_guarded ? 1 : in_order); depth > cost.depth) {
        cost.depth = depth;
        cost.loop_depth = scope.steps;
        cost.loop_obstacle = scope.obstacle;
      }
    }
  }
  for (std::int64_t k = 0; std::cmp_less(k, places_.size()); ++k) {
    if (read_accesses.contains(k)) traffic.add(places_[k].buffer, false, distinct_elements(places_[k]));
    if (routine.accesses[k].output) traffic.add(places_[k].buffer, true, distinct_elements(places_[k]));
  }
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
