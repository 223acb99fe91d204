#include "gradient/gradient.hpp"

#include <charconv>

#include "check/writes.hpp"
#include "gradient/assemble.hpp"
#include "gradient/transpose.hpp"
#include "gradient/undo.hpp"
#include "gradient/updates.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

std::string to_string(const std::vector<std::int64_t>& shape) { return concat("(", join(shape, ", "), ")"); }

std::string prefix_of(std::string_view role, std::size_t order) {
  return concat(role, order > 1 ? concat(order) : "", " ");
}

class Differentiator {
 public:
  Differentiator(Program& program, const Derivation& derivation, std::span<const Argument> arguments)
      : program_(program), derivation_(derivation), sizes_(program, arguments), own_arrays_(program.arrays.size()) {}

  void run() {
    std::vector<ArrayId> wanted;
    for (const std::string& name : derivation_.wanted) wanted.push_back(wanted_array(name));
    for (const ArgumentType& argument : derivation_.added) add_argument(argument);
    if (gradients_.empty()) {
      const std::string name = prefix_of("grad", derivation_.order) + program_.arrays[program_.results[0]].name;
      refuse(ErrorKind::type, concat("the argument \"", name, "\" is missing"), {},
             "pass the gradient of at least one result");
    }

    std::vector<Statement> forward = program_.statements;
    std::erase_if(forward, [&](const Statement& statement) {
      return any_of(loops_with_blocks(program_, statement), [&](const Loop& loop) {
        return !program_.is_ragged(loop.index) && builder_.most_values(loop.index) == 0;
      });
    });
    const auto active = active_arrays(program_, forward, {wanted.begin(), wanted.end()});
    for (Statement& statement : forward) {
      if (active.back().contains(statement.array)) statement = with_simple_update(builder_, statement);
    }
    builder_.first_backward_block = program_.blocks.size();
    History history(builder_, forward, saved_);
    std::erase_if(gradients_, [&](const auto& entry) { return !active.back().contains(entry.first); });
    undo_all(builder_, history, active_arrays(program_, forward, {wanted.begin(), wanted.end()}), gradients_);

    program_.results.clear();
    for (const ArrayId array : wanted) program_.results.push_back(result_for(array));
    program_.returns_tuple = program_.is_derived = true;
    assemble(builder_, history, own_arrays_);
  }

  [[nodiscard]] const std::set<std::size_t>& consulted() const { return builder_.sizes.consulted(); }

 private:
  [[nodiscard]] ArrayId wanted_array(const std::string& name) const {
    std::vector<std::string> names;
    for (const ArrayId id : program_.arrays.ids()) {
      const ArrayInfo& array = program_.arrays[id];
      if (array.argument) names.push_back(array.name);
      if (!array.argument || array.name != name) continue;
      if (is_inexact(array.type)) return id;
      refuse(ErrorKind::type, concat(name, " is ", name_of(array.type), ", and so has no gradient"), {});
    }
    refuse(
        ErrorKind::type, concat(name, " is not an array that is passed to the program, and so has no gradient"), {},
        concat("those are: ", join(names, ", "), "\nto differentiate for a number, pass it as an array with no axes"));
  }

  void add_argument(const ArgumentType& argument) {
    const bool is_gradient = argument.name.starts_with("grad");
    const std::string name = argument.name.substr(argument.name.find(' ') + 1);
    const std::vector<ArrayId> all = program_.arrays.ids();
    auto output = std::find_if(all.begin(), all.end(), [&](ArrayId id) {
      return program_.arrays[id].name == name &&
             (contains(program_.results, id) || (program_.arrays[id].argument && program_.is_written(id)));
    });
    // Raising drops an update whose range is empty.
    const auto is_passed = [&](ArrayId id) { return program_.arrays[id].name == name && program_.arrays[id].argument; };
    if (output == all.end() && program_.is_derived) output = std::find_if(all.begin(), all.end(), is_passed);
    const std::string quoted = concat('"', argument.name, '"');
    if (output == all.end())
      refuse(ErrorKind::type, concat("the argument ", quoted, " is not used"), {}, concat(name, " is not a result"));
    if (!argument.rank) refuse(ErrorKind::type, concat(quoted, " must be an array"), {});
    const DType type = program_.arrays[*output].type;
    if (is_gradient ? !is_inexact(type) || kind_of(argument.type) > kind_of(type) : argument.type != type)
      refuse(ErrorKind::type,
             concat(name, " is ", name_of(type), ", so ", quoted, " cannot be ", name_of(argument.type)), {});

    ArrayInfo info{argument.name, argument.type, program_.arguments.size(), {}, {}, {}};
    for (std::size_t axis = 0; axis < *argument.rank; ++axis)
      info.shape.push_back(program_.exprs.make(Extent{static_cast<ArrayId>(all.size()), axis}, DType::int64));
    const ArrayId array = program_.arrays.add(std::move(info));
    program_.arguments.push_back(argument);
    if (builder_.sizes.shape(array) != builder_.sizes.shape(*output)) {
      refuse(ErrorKind::value,
             concat(quoted, " has the shape ", to_string(builder_.sizes.shape(array)), ", but ", name,
                    " has the shape ", to_string(builder_.sizes.shape(*output))),
             {});
    }
    if (!is_gradient) {
      saved_[*output] = array;
      return;
    }
    Flow& seed = gradients_[*output].emplace_back(flow_of(builder_, array));
    seed.value = program_.exprs.convert(seed.value, computed(type));
  }

  ArrayId result_for(ArrayId argument) {
    const ArrayInfo info = program_.arrays[argument];
    ArrayId total = total_of(builder_, argument, gradients_[argument], false);
    if (program_.arrays[total].argument || program_.arrays[total].type != info.type ||
        contains(program_.results, total)) {
      const ArrayId copy = builder_.add_array({}, info.type, builder_.sizes.shape(argument));
      builder_.fill(copy, [&](const std::vector<ExprId>& element) { return builder_.load(total, element); });
      total = copy;
    }
    program_.arrays[total].name = "grad " + info.name;
    return total;
  }

  Program& program_;
  const Derivation& derivation_;
  Sizes sizes_;
  ProgramBuilder builder_{program_, sizes_};
  std::size_t own_arrays_;
  Gradients gradients_;
  std::map<ArrayId, ArrayId> saved_;
};

}  // namespace

std::size_t order_of_argument(std::string_view name) {
  const std::size_t digits = name.find_first_of("123456789 ");
  if (digits == std::string_view::npos) return 0;
  std::size_t order = 1;
  std::from_chars(name.data() + digits, name.data() + name.size(), order);
  return name.starts_with(prefix_of("grad", order)) || name.starts_with(prefix_of("result", order)) ? order : 0;
}

Program differentiate(Program forward, const Derivation& derivation, std::span<const Argument> arguments,
                      std::set<std::size_t>& consulted) {
  Differentiator differentiator(forward, derivation, arguments);
  differentiator.run();
  verify(forward, "differentiate");
  consulted.insert(differentiator.consulted().begin(), differentiator.consulted().end());
  return forward;
}

}  // namespace ricci
