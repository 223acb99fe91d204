#include "check/leading_axes.hpp"

#include <map>

#include "check/terms.hpp"

namespace ricci {
namespace {

using syntax::NodeId;

/// The number of axes of each argument and target. Without `leading`, those that depend on `...` have none.
class Ranks {
 public:
  Ranks(const syntax::Syntax& syntax, const syntax::Body& body, std::span<const ArgumentType> arguments,
        std::optional<std::size_t> leading)
      : syntax_(syntax), leading_(leading) {
    for (const ArgumentType& argument : arguments) ranks_[argument.name] = argument.rank.value_or(0);
    for_each_target(body, [&](NodeId target, NodeId value) { add(target, value); });
  }

  [[nodiscard]] bool has(const std::string& name) const { return ranks_.contains(name); }
  [[nodiscard]] std::optional<std::size_t> of(const std::string& name) const {
    return has(name) ? ranks_.at(name) : std::nullopt;
  }

 private:
  void add(NodeId target, NodeId value) {
    const syntax::Reference& array = *syntax_.nodes[target].as<syntax::Reference>();
    const std::size_t subscripts = syntax_.nodes[target].operands.size();
    if (array.has_ellipsis) {
      ranks_.emplace(array.name, leading_ ? std::optional(*leading_ + subscripts - 1) : std::nullopt);
    } else {
      ranks_.emplace(array.name, subscripts > 0 ? subscripts : of_whole(syntax_.nodes[value]));
    }
  }

  /// Of a value that is assigned to a name alone.
  [[nodiscard]] std::optional<std::size_t> of_whole(const syntax::Node& value) const {
    if (value.operands.empty()) return 0;
    const syntax::Node& first = syntax_.nodes[value.operands[0]];
    if (value.as<syntax::List>()) return 1 + (first.as<syntax::List>() ? of_whole(first).value_or(0) : 0);
    const auto* const call = value.as<syntax::Call>();
    if (call && call->name == "zeros_like" && first.as<syntax::Reference>())
      return of(first.as<syntax::Reference>()->name);
    if (!call || call->name != "zeros") return 0;
    const auto* const shape = first.operands.empty() ? first.as<syntax::Shape>() : nullptr;
    return shape ? of(shape->array.text) : value.operands.size();
  }

  const syntax::Syntax& syntax_;
  std::optional<std::size_t> leading_;
  std::map<std::string, std::optional<std::size_t>> ranks_;
};

/// `array[..., subscripts]`.
struct LedElement {
  syntax::Name array;
  std::size_t subscripts = 0;
};

/// In the order of the text, but with the arguments' first.
std::vector<LedElement> led_elements(const syntax::Syntax& syntax, const Program& program) {
  std::vector<LedElement> elements;
  for (const syntax::Node& node : syntax.nodes) {
    if (const auto* array = node.as<syntax::Reference>(); array && array->has_ellipsis)
      elements.push_back({{array->name, node.span}, node.operands.size() - 1});
  }
  std::stable_partition(elements.begin(), elements.end(), [&](const LedElement& element) {
    return any_of(program.arguments, [&](const ArgumentType& argument) { return argument.name == element.array.text; });
  });
  return elements;
}

void refuse_led_locals(const syntax::Syntax& syntax, const syntax::Function& function) {
  const Ranks locals(syntax, function.body, {}, std::nullopt);
  for (std::size_t position = function.first_node; position < function.end_node; ++position) {
    const syntax::Node& node = syntax.nodes[static_cast<NodeId>(position)];
    const auto* const array = node.as<syntax::Reference>();
    const auto is_it = [&](const syntax::Name& parameter) { return parameter.text == array->name; };
    if (!array || !array->has_ellipsis || (!locals.has(array->name) && !any_of(function.parameters, is_it))) continue;
    refuse(ErrorKind::value,
           concat(array->name, " belongs to the function ", function.name.text, ", and so has no leading axes"),
           {node.span},
           "a function takes scalars, and runs at one position in ..., where it may read the program's arrays");
  }
}

std::size_t count_leading(const LedElement& element, std::size_t rank) {
  if (rank < element.subscripts) {
    refuse(ErrorKind::value,
           concat(element.array.text, " has ", counted(rank, "axis", "axes"), ", but ",
                  counted(element.subscripts, "subscript", "subscripts"), " after ..."),
           {element.array.span});
  }
  return rank - element.subscripts;
}

std::optional<Span> first_ellipsis(const syntax::Syntax& syntax) {
  for (const syntax::Node& node : syntax.nodes) {
    if (const auto* name = node.as<syntax::Reference>(); name && name->name == syntax::ellipsis) return node.span;
    if (const auto* all = node.as<syntax::Reduction>(); all && all->binders[0].name.text == syntax::ellipsis)
      return all->binders[0].name.span;
  }
  return std::nullopt;
}

}  // namespace

std::optional<LeadingAxes> find_leading_axes(const syntax::Syntax& syntax, const Program& program) {
  const std::optional<Span> first = first_ellipsis(syntax);
  if (!first) return std::nullopt;
  for (const syntax::Function& function : syntax.functions) refuse_led_locals(syntax, function);
  const std::vector<LedElement> elements = led_elements(syntax, program);
  const Ranks given(syntax, syntax.body, program.arguments, std::nullopt);
  LeadingAxes leading;
  std::set<std::string> seen;
  for (const LedElement& element : elements) {
    const auto& [name, span] = element.array;
    if (!given.has(name)) refuse_missing(syntax, program, name, span);
    const auto rank = given.of(name);
    if (!rank || !seen.insert(name).second) continue;
    if (leading.sources.empty()) leading.count = count_leading(element, *rank);
    leading.sources.push_back(element.array);
  }
  if (leading.sources.empty()) {
    refuse(ErrorKind::value, "nothing says how many axes ... stands for", {*first},
           "subscript an argument with it, as in x[...,d], or give each axis an index");
  }

  const Ranks all(syntax, syntax.body, program.arguments, leading.count);
  for (const LedElement& element : elements) {
    const auto rank = all.of(element.array.text);
    if (!rank || count_leading(element, *rank) == leading.count) continue;
    const syntax::Name& source = leading.sources[0];
    refuse(
        ErrorKind::value,
        concat("... stands for ", counted(leading.count, "axis", "axes"), " in ", quote(syntax.source, source.span),
               ", but for ", *rank - element.subscripts, " in ", quote(syntax.source, element.array.span)),
        {source.span, element.array.span},
        concat(element.array.text, " has ", counted(*rank, "axis", "axes"),
               ", and ... is the same throughout a program\nto broadcast an array, leave ... out of its subscripts"));
  }
  return leading;
}

void require_same_extents(const LeadingAxes& leading, Program& program) {
  const auto extent = [&](const syntax::Name& array, std::size_t axis) {
    const auto found = std::ranges::find(program.arrays, array.text, &ArrayInfo::name);
    // A statement that no path reaches makes no array.
    return found != program.arrays.end() && axis < found->shape.size() ? std::optional(found->shape[axis])
                                                                       : std::nullopt;
  };
  const syntax::Name& first = leading.sources[0];
  for (const syntax::Name& other : std::span(leading.sources).subspan(1)) {
    for (std::size_t axis = 0; axis < leading.count; ++axis) {
      const auto wanted = extent(first, axis);
      const auto found = extent(other, axis);
      if (!wanted || !found) continue;
      program.conditions.push_back(
          {program.exprs.apply(Op::equal, *wanted, *found),
           {ErrorKind::value,
            concat("the leading axes of ", first.text, " and ", other.text, " have different extents"),
            {first.span, other.span},
            concat("axis ", axis, " of ", first.text, " has extent {}, but axis ", axis, " of ", other.text,
                   " has extent {}\n... is the same throughout a program; to broadcast an array, leave it out")},
           {*wanted, *found}});
    }
  }
}

}  // namespace ricci
