#include "c/names.hpp"

#include <map>

namespace ricci {
namespace {

using Flags = std::map<std::string, std::uint64_t, std::less<>>;

void note_targets(const syntax::Syntax& syntax, const syntax::Body& body, Flags& flags) {
  for_each_target(
      body, [&](syntax::NodeId target, syntax::NodeId /*value*/) { flags[syntax.name_of(target)] |= RICCI_WRITTEN; });
}

}  // namespace

std::vector<ricci_name> names_in(const syntax::Syntax& syntax) {
  Flags flags;
  for (std::size_t k = 0; k < syntax.nodes.size(); ++k) {
    const syntax::Node& node = syntax.nodes[static_cast<syntax::NodeId>(k)];
    const auto* const reference = node.as<syntax::Reference>();
    if (!reference && !node.as<syntax::Shape>()) continue;
    const std::string& name = reference ? reference->name : node.as<syntax::Shape>()->array.text;
    const auto owns_it = [&](const syntax::Function& function) {
      if (k < function.first_node || k >= function.end_node) return false;
      Flags locals;
      note_targets(syntax, function.body, locals);
      return locals.contains(name) ||
             any_of(function.parameters, [&](const syntax::Name& parameter) { return parameter.text == name; });
    };
    if (!any_of(syntax.functions, owns_it)) flags[name] |= reference && node.operands.empty() ? 0 : RICCI_ARRAY;
  }
  note_targets(syntax, syntax.body, flags);

  std::vector<ricci_name> names;
  for (const syntax::Name& result : syntax.returns) {
    names.push_back({result.text.c_str(), flags[result.text] | RICCI_RETURNED});
    flags.erase(result.text);
  }
  for (const std::string& name : syntax.names) {
    if (flags.contains(name)) names.push_back({name.c_str(), flags[name]});
  }
  names.push_back({});
  return names;
}

}  // namespace ricci
