#include "api/transforms.hpp"

#include <algorithm>

#include "syntax/token.hpp"

namespace ricci {
namespace {

/// What a kernel takes and gives, as each transform changes that.
class Interface {
 public:
  Interface(const Program& program, std::vector<ArgumentType> added)
      : program_(program), arguments_(program.arguments), left_(std::move(added)) {
    for (const ArrayId id : program.results) outputs_.push_back(program.arrays[id].name);
    for (const ArrayId id : program.arrays.ids()) {
      const ArrayInfo& array = program.arrays[id];
      if (array.argument && program.is_written(id) && !contains(outputs_, array.name)) outputs_.push_back(array.name);
    }
  }

  Applied apply(std::span<const Transform> transforms, std::size_t position) {
    const Transform& transform = transforms[position];
    before_ = transforms.first(position);
    after_ = transforms.subspan(position + 1);
    Applied applied{transform.kind, arguments_.size()};
    if (transform.is_derivative()) {
      applied.derivation = derivation_for(transform);
    } else {
      for (const std::string& name : transform.names) applied.batched.push_back(batched_position(name));
    }
    return applied;
  }

  void finish() const {
    if (left_.empty()) return;
    refuse(ErrorKind::type, concat("the argument \"", left_[0].name, "\" is not used"), {},
           offered_.empty() ? "" : concat("beside the program's own, this kernel takes: ", join(offered_, ", ")));
  }

 private:
  using Role = AddedArgument::Role;

  Derivation derivation_for(const Transform& transform) {
    const bool is_gradient = transform.kind == Transform::Kind::gradient;
    const Role seed = is_gradient ? Role::gradient : Role::tangent;
    std::vector<std::string> arrays;
    for (const ArgumentType& argument : arguments_) {
      if (argument.rank) arrays.push_back(argument.name);
    }
    for (const std::string& name : is_gradient ? std::vector<std::string>{} : transform.names) {
      if (contains(outputs_, name)) continue;
      refuse(ErrorKind::type, concat(name, " is neither a result nor updated, and so has no tangent"), {},
             concat("those are: ", join(outputs_, ", ")));
    }

    Derivation derivation{transform.names, {}};
    const std::vector<std::string>& seeded = is_gradient ? outputs_ : arrays;
    take(seed, seeded, derivation);
    if (derivation.added.empty()) {
      finish();
      refuse(ErrorKind::type,
             concat("the argument \"", added_name(before_, seed, seeded.empty() ? "x" : seeded[0]), "\" is missing"),
             {}, is_gradient ? "pass the gradient of at least one result" : "pass the tangent of at least one array");
    }
    take(Role::result, outputs_, derivation);
    outputs_.clear();
    for (const std::string& name : transform.names) outputs_.push_back(derivative_name(seed, name));
    return derivation;
  }

  /// Those that are passed.
  void take(Role role, const std::vector<std::string>& arrays, Derivation& derivation) {
    for (const std::string& of : arrays) {
      const std::string name = added_name(before_, role, of);
      offered_.push_back(concat('"', name, '"'));
      const auto found = std::ranges::find(left_, name, &ArgumentType::name);
      if (found == left_.end()) continue;
      derivation.added.push_back({arguments_.emplace_back(type_before(after_, *found)), role, of});
      left_.erase(found);
    }
  }

  [[nodiscard]] std::size_t batched_position(const std::string& name) const {
    const auto position =
        static_cast<std::size_t>(std::ranges::find(arguments_, name, &ArgumentType::name) - arguments_.begin());
    if (position == arguments_.size())
      refuse(ErrorKind::type, concat(name, " is to have a batch axis, but is not passed"), {});
    if (position < program_.arguments.size() && !program_.lengths.empty())
      refuse_length(program_.lengths[0], "each example of a batch would have a length of its own");
    return position;
  }

  const Program& program_;
  std::vector<ArgumentType> arguments_;
  std::vector<std::string> outputs_;
  std::vector<ArgumentType> left_;
  std::vector<std::string> offered_;
  std::span<const Transform> before_;
  std::span<const Transform> after_;
};

}  // namespace

Transform checked_transform(Transform::Kind kind, const std::vector<std::string>& names) {
  constexpr std::array words = {"gradient", "tangent", "batch axis"};
  constexpr std::array things = {"argument to differentiate for", "result to differentiate", "argument to batch"};
  Transform transform{kind, {}};
  for (const std::string& name : names) {
    if (contains(transform.names, canonical_name(name))) {
      throw Error(ErrorKind::type,
                  concat("the ", words.at(static_cast<std::size_t>(kind)), " of ", name, " is asked for twice"));
    }
    transform.names.push_back(canonical_name(name));
  }
  if (names.empty())
    throw Error(ErrorKind::type, concat("name at least one ", things.at(static_cast<std::size_t>(kind))));
  return transform;
}

const Transform* last_derivative(std::span<const Transform> transforms) {
  const auto found = std::find_if(transforms.rbegin(), transforms.rend(), std::mem_fn(&Transform::is_derivative));
  return found == transforms.rend() ? nullptr : &*found;
}

std::string added_name(std::span<const Transform> before, AddedArgument::Role role, std::string_view of) {
  constexpr std::array words = {"grad", "tangent", "result"};
  const auto order = 1 + std::ranges::count_if(before, &Transform::is_derivative);
  return concat(words.at(static_cast<std::size_t>(role)), order > 1 ? concat(order) : "", " ", of);
}

ArgumentType type_before(std::span<const Transform> transforms, ArgumentType type) {
  for (const Transform& transform : transforms) {
    if (transform.is_derivative() || !contains(transform.names, type.name)) continue;
    if (!type.rank || *type.rank == 0)
      refuse(ErrorKind::type, concat(type.name, " is to have a batch axis, but has too few axes"), {});
    --*type.rank;
  }
  type.is_weak = type.is_weak && type.rank == 0;
  return type;
}

std::vector<Applied> apply_transforms(std::span<const Transform> transforms, const Program& program,
                                      std::vector<ArgumentType> added) {
  Interface interface(program, std::move(added));
  std::vector<Applied> applied;
  for (std::size_t k = 0; k < transforms.size(); ++k) applied.push_back(interface.apply(transforms, k));
  interface.finish();
  return applied;
}

std::vector<Argument> arguments_before(std::span<const Applied> later, std::span<const Argument> arguments) {
  std::vector<Argument> made(arguments.begin(), arguments.end());
  for (std::size_t k = later.size(); k-- > 0;) {
    const Applied& transform = later[k];
    std::optional<std::int64_t> examples;
    for (const std::size_t position : transform.batched) {
      View& view = std::get<View>(made[position].value);
      if (examples.value_or(view.extents[0]) != view.extents[0]) {
        refuse(ErrorKind::value, "the batch has two different lengths", {},
               concat(made[transform.batched[0]].name, " has ", counted(examples.value(), "example", "examples"),
                      ", but ", made[position].name, " has ", view.extents[0]));
      }
      examples = view.extents[0];
      std::shift_left(view.extents.begin(), view.extents.end(), 1);
      std::shift_left(view.strides.begin(), view.strides.end(), 1);
      --view.rank;
    }
  }
  return made;
}

std::size_t first_gradient(std::span<const Applied> transforms) {
  return std::ranges::find(transforms, Transform::Kind::gradient, &Applied::kind) - transforms.begin();
}

}  // namespace ricci
