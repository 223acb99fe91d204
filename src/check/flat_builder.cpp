#include "check/flat_builder.hpp"

namespace ricci {

using syntax::NodeId;

FlatBuilder::FlatBuilder(const syntax::Syntax& syntax, const std::vector<ArgumentType>& arguments, std::string_view cpp)
    : flat{syntax}, cpp_(scan_cpp(cpp)), on_host_{"inf", "nan", "pi"} {
  for (const ArgumentType& argument : arguments) {
    on_host_.insert(argument.name);
    if (!argument.rank) continue;
    ranks_[argument.name] = *argument.rank;
    on_host_.erase(argument.name);
  }
  for (const syntax::Function& function : flat.functions) functions_.emplace(function.name.text, &function);
  for_each_target(syntax.body, [&](NodeId target, NodeId /*value*/) { ++assignment_counts_[flat.name_of(target)]; });
}

NodeId FlatBuilder::add(decltype(syntax::Node::kind) kind, std::vector<NodeId> operands, Span span) {
  if (flat.nodes.size() > 10 * limits::nodes) refuse_expansion(limits::nodes, "nodes", span);
  return flat.nodes.add({std::move(kind), std::move(operands), span});
}

NodeId FlatBuilder::extent(const std::string& array, std::size_t axis, Span span) {
  return add(syntax::Shape{{array, span}}, {number(static_cast<std::int64_t>(axis), span)}, span);
}

NodeId FlatBuilder::renamed(NodeId id, Renames renames) {
  syntax::Node node = flat.nodes[id];
  const auto rename = [&](std::string& name) { name = renames.contains(name) ? renames[name] : name; };
  if (auto* const reference = std::get_if<syntax::Reference>(&node.kind)) rename(reference->name);
  if (auto* const shape = std::get_if<syntax::Shape>(&node.kind)) rename(shape->array.text);
  std::span<NodeId> inside = node.operands;
  if (auto* const reduction = std::get_if<syntax::Reduction>(&node.kind)) {
    if (reduction->has_argument) {
      inside.back() = renamed(inside.back(), renames);
      inside = inside.first(inside.size() - 1);
    }
    for (syntax::Binder& binder : reduction->binders) {
      binder = renamed(binder, renames);
      renames.erase(binder.name.text);
    }
  }
  for (NodeId& operand : inside) operand = renamed(operand, renames);
  return add(std::move(node.kind), std::move(node.operands), node.span);
}

syntax::Binder FlatBuilder::renamed(syntax::Binder binder, const Renames& renames) {
  for (std::size_t k = 0; binder.range && k < binder.range->bounds.size(); ++k)
    binder.range->bounds[k] = renamed(binder.range->bounds[k], renames);
  return binder;
}

bool FlatBuilder::any_under(NodeId id, const std::function<bool(NodeId, const std::vector<std::string>&)>& test) const {
  for (std::vector<std::pair<NodeId, std::vector<std::string>>> pending = {{id, {}}}; !pending.empty();) {
    auto [next, bound] = std::move(pending.back());
    pending.pop_back();
    if (test(next, bound)) return true;
    const syntax::Node& node = flat.nodes[next];
    const auto* const reduction = node.as<syntax::Reduction>();
    const std::size_t outside = reduction && reduction->has_argument ? 1 : 0;
    if (outside > 0) pending.emplace_back(node.operands.back(), bound);
    for (const syntax::Binder& binder : reduction ? reduction->binders : std::vector<syntax::Binder>{}) {
      for (const NodeId limit : binder.range.value_or(syntax::RangeCall{}).bounds) pending.emplace_back(limit, bound);
      bound.push_back(binder.name.text);
    }
    for (std::size_t k = 0; k + outside < node.operands.size(); ++k) pending.emplace_back(node.operands[k], bound);
  }
  return false;
}

std::optional<std::size_t> FlatBuilder::rank_of(const std::string& name) const {
  return ranks_.contains(name) ? std::optional(ranks_.at(name)) : std::nullopt;
}

bool FlatBuilder::has_index(NodeId id) const {
  return any_under(id, [&](NodeId part, const std::vector<std::string>& bound) {
    if (!flat.nodes[part].as<syntax::Reference>() || !flat.nodes[part].operands.empty()) return false;
    const std::string& name = flat.name_of(part);
    for (auto block = block_; block; block = flat.blocks[*block].parent) {
      if (const auto& binder = flat.blocks[*block].binder; binder && binder->name.text == name) return false;
    }
    return !contains(bound, name) && !is_taken(name);
  });
}

bool FlatBuilder::is_on_host(NodeId id) const {
  std::set<NodeId> measured;
  return !any_under(id, [&](NodeId part, const std::vector<std::string>& /*bound*/) {
    const syntax::Node& node = flat.nodes[part];
    if (const auto* call = node.as<syntax::Call>(); call && call->name == "len")
      measured.insert(node.operands.begin(), node.operands.end());
    return node.as<syntax::Reduction>() ||
           (node.as<syntax::Reference>() && !on_host_.contains(flat.name_of(part)) && !measured.contains(part));
  });
}

const syntax::Function* FlatBuilder::function_named(const std::string& name) const {
  return functions_.contains(name) ? functions_.at(name) : nullptr;
}

bool FlatBuilder::is_defined(const std::string& name) const {
  return function_named(name) || cpp_.mentioned.contains(name) ||
         any_of(flat.traced, [&](const syntax::Traced& traced) { return traced.name == name; });
}

void FlatBuilder::emit(FlatAssignment assignment) {
  prepare(assignment);
  const std::string name = flat.name_of(assignment.target);
  const std::size_t rank = flat.nodes[assignment.target].operands.size();
  const bool is_new = ranks_.emplace(name, rank).second;
  on_host_.erase(name);
  if (is_new && !block_ && rank == 0 && assignment_counts_[name] <= 1 && is_on_host(assignment.value))
    on_host_.insert(name);
  assignment.block = block_;
  flat.assignments.push_back(std::move(assignment));
}

std::size_t FlatBuilder::open(FlatBlock block) {
  block.parent = block_;
  int depth = 0;
  for (auto around = block_; around; around = flat.blocks[*around].parent) {
    if (++depth > 2 * limits::nesting) {
      refuse(ErrorKind::value, concat("the nesting of blocks is deeper than the limit of ", limits::nesting),
             {block.span}, "what follows a break, a continue or a return counts as nested");
    }
  }
  flat.blocks.push_back(std::move(block));
  return *(block_ = flat.blocks.size() - 1);
}

}  // namespace ricci
