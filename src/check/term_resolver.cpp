#include "check/term_resolver.hpp"

#include <limits>
#include <numbers>

namespace ricci {
namespace {

using syntax::Connective;
using syntax::NodeId;

Guarding in_branch(Guarding guarding) { return std::max(guarding, Guarding::branch); }

std::optional<double> constant_named(const std::string& name) {
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  return name == "pi" ? std::optional(std::numbers::pi) : std::nullopt;
}

[[noreturn]] void refuse_clash(const std::string& name, Span span, const std::string& alternative = {}) {
  refuse(ErrorKind::value, concat(name, " is used both as an index and as an array"), {span},
         concat("give the index or the array another name", alternative));
}

}  // namespace

TermResolver::TermResolver(const Flat& syntax, std::string_view cpp, Program& program, Resolved& resolved)
    : syntax_(syntax), cpp_(scan_cpp(cpp)), program_(program), resolved_(resolved) {
  for (const ArrayId id : program.arrays.ids()) arrays_[program.arrays[id].name] = id;
  for (std::size_t k = 0; k < program.arguments.size(); ++k) {
    if (!program.arguments[k].rank) scalars_[program.arguments[k].name] = k;
  }
  for (const syntax::Assignment& assignment : syntax.assignments)
    ++assignment_counts_[arrays_.at(syntax.name_of(assignment.target))];
  for (const syntax::Function& function : syntax.functions) {
    if (const auto [earlier, fresh] = functions_.emplace(function.name.text, &function); !fresh) {
      refuse(ErrorKind::value, concat(function.name.text, " is defined twice"),
             {earlier->second->name.span, function.name.span});
    }
    std::set<std::string> parameters;
    for (const syntax::Name& parameter : function.parameters) {
      if (!parameters.insert(parameter.text).second)
        refuse(ErrorKind::value, concat("two parameters are named ", parameter.text), {parameter.span});
    }
  }
}

void TermResolver::begin(ResolvedStatement& statement) {
  statement_ = &statement;
  frame_ = {};
}

void TermResolver::assigned(ArrayId array, std::optional<TermId> alias) { assigned_[array] = alias; }

std::optional<ArrayId> TermResolver::array_named(const std::string& name) const { return look_up(arrays_, name); }
std::optional<std::size_t> TermResolver::scalar_named(const std::string& name) const { return look_up(scalars_, name); }

IndexId TermResolver::new_index(const syntax::Name& name) {
  if (frame_.locals.size() >= limits::indices_in_scope) {
    refuse(ErrorKind::value,
           concat("the statement has more than the limit of ", limits::indices_in_scope, " indices in scope at once"),
           {name.span});
  }
  resolved_.ranges.add(std::nullopt);
  return program_.indices.add({name.text, {}, name.span, false});
}

std::optional<IndexId> TermResolver::block_index_named(const std::string& name) const {
  for (auto block = blocks_.rbegin(); block != blocks_.rend() && !block->second->is_function; ++block) {
    if (program_.indices[block->first].name == name) return block->first;
  }
  return std::nullopt;
}

IndexId TermResolver::bind(const syntax::Binder& binder) {
  const std::string& name = binder.name.text;
  if (array_named(name) || scalar_named(name) || block_index_named(name)) {
    refuse(ErrorKind::value, concat(name, " is already the name of an argument, an array or the block's index"),
           {binder.name.span}, "give this index another name");
  }
  const auto written =
      binder.range ? std::optional(range(*binder.range, binder.name.span, Guarding::none)) : std::nullopt;
  const IndexId index = new_index(binder.name);
  resolved_.ranges[index] = written;
  frame_.locals.emplace_back(name, index);
  return index;
}

IndexId TermResolver::enter_block(const FlatBlock& block) {
  const IndexId index = block.binder ? bind(*block.binder) : new_index({"", block.span});
  frame_ = {};
  program_.indices[index].steps_block = true;
  const auto literal = [&](std::int64_t value) { return add(Literal{value}, {}, block.span); };
  if (!block.binder)
    resolved_.ranges[index] = {literal(0), literal(block.is_branch || block.is_function ? 1 : endless), literal(1),
                               false, true};
  blocks_.emplace_back(index, &block);
  return index;
}

WrittenRange TermResolver::range(const syntax::RangeCall& call, Span span, Guarding guarding) {
  std::vector<TermId> bounds;
  if (call.bounds.size() == 1) bounds.push_back(add(Literal{std::int64_t{0}}, {}, span));
  for (const NodeId bound : call.bounds) bounds.push_back(resolve(bound, guarding));
  if (bounds.size() == 2) bounds.push_back(add(Literal{std::int64_t{1}}, {}, span));
  return {bounds[0], bounds[1], bounds[2], call.reversed, call.is_axis};
}

TermId TermResolver::resolve(NodeId id, Guarding guarding) {
  const syntax::Node& node = syntax_.nodes[id];
  return std::visit(
      Overloaded{[&](const syntax::Number& number) { return add(Literal{number.value}, {}, node.span); },
                 [&](const syntax::Reference& written) { return reference(node, written.name, guarding); },
                 [&](const syntax::Call& written) {
                   const auto own = syntax_.calls.find(id);
                   return own != syntax_.calls.end() ? body_call(node, own->second, guarding)
                                                     : call(node, written.name, guarding);
                 },
                 [&](const syntax::Shape& shape) {
                   if (node.operands.empty()) {
                     refuse(ErrorKind::value, "a shape is no number", {node.span},
                            concat("write ", shape.array.text,
                                   ".shape[0], or name each extent: n, m = ", shape.array.text, ".shape"));
                   }
                   const auto axis = integer_literal(node.operands[0]);
                   if (!axis)
                     refuse(ErrorKind::value, "the axis in .shape[...] must be an integer literal", {node.span});
                   return extent(shape.array, *axis, node.span);
                 },
                 [&](const syntax::Operation& written) { return operation(node, written.op, guarding); },
                 [&](const syntax::Comparison& chain) { return comparison(node, chain, guarding); },
                 [&](const syntax::Logic& written) { return logic(node, written.connective, guarding); },
                 [&](const syntax::Reduction& written) { return reduction(node, written, guarding); },
                 [&](const syntax::List&) -> TermId {
                   refuse(ErrorKind::value, "the rows of a table must have one length", {node.span});
                 }},
      node.kind);
}

TermId TermResolver::condition(NodeId id, Guarding guarding) {
  return add(term::Truth{}, {resolve(id, guarding)}, syntax_.nodes[id].span);
}

std::optional<std::int64_t> TermResolver::integer_literal(NodeId id) const {
  const syntax::Node& node = syntax_.nodes[id];
  const bool negated = node.is(Op::negate);
  const auto* const number = (negated ? syntax_.nodes[node.operands[0]] : node).as<syntax::Number>();
  const auto* const value = number ? std::get_if<std::int64_t>(&number->value) : nullptr;
  return value ? std::optional(negated ? -*value : *value) : std::nullopt;
}

std::optional<TermId> TermResolver::local(const std::string& name, Span span) {
  for (auto entry = frame_.locals.rbegin(); entry != frame_.locals.rend(); ++entry) {
    if (entry->first != name) continue;
    if (const auto* argument = std::get_if<TermId>(&entry->second)) {
      const Term& term = resolved_[*argument];
      const bool is_weak = term.operands.empty() && !term.data;
      return is_weak ? *argument : add(term::Parameter{}, {*argument}, term.span);
    }
    const IndexId index = std::get<IndexId>(entry->second);
    Span& first = program_.indices[index].span;
    if (!resolved_.ranges[index] && span.begin < first.begin) first = span;
    return add(IndexValue{index}, {}, span);
  }
  if (const auto index = frame_.function ? std::nullopt : block_index_named(name))
    return add(IndexValue{*index}, {}, span);
  const auto scalar = scalar_named(name);
  return scalar ? std::optional(add(HostScalar{*scalar}, {}, span)) : std::nullopt;
}

ArrayId TermResolver::readable_array(const std::string& name, Span span) {
  if (const auto scalar = local(name, span)) {
    if (!frame_.function && resolved_[*scalar].as<IndexValue>()) refuse_clash(name, span);
    refuse(ErrorKind::type, concat(name, " is a scalar, not an array"), {span},
           scalar_named(name) ? concat("pass an array, or write ", name, " alone")
                              : "a function takes scalars, and names the arrays that it reads");
  }
  const auto array = array_named(name);
  if (!array) refuse_missing(syntax_, program_, name, span);
  if (program_.arrays[*array].argument) return *array;
  if (!assigned_.contains(*array))
    refuse_missing(syntax_, program_, name, span, ", or assign it before this statement");
  if (frame_.function && !is_assigned_once(*array)) {
    refuse(ErrorKind::value, concat("a function cannot see ", name, ", which is assigned more than once"), {span},
           "pass its value to the function as a parameter");
  }
  return *array;
}

void TermResolver::refuse_array_as_index(const syntax::Node& subscript) const {
  for (const NodeId operand : subscript.as<syntax::Operation>() ? subscript.operands : std::vector<NodeId>{})
    refuse_array_as_index(syntax_.nodes[operand]);
  const auto* const bare = subscript.operands.empty() ? subscript.as<syntax::Reference>() : nullptr;
  if (!bare || any_of(frame_.locals, [&](const auto& entry) { return entry.first == bare->name; })) return;
  if (const auto array = array_named(bare->name); array && !program_.arrays[*array].shape.empty()) {
    const std::string name = written_name(bare->name);
    refuse_clash(name, subscript.span, concat("; to take positions from the array, subscript it: ", name, "[i]"));
  }
}

TermId TermResolver::reference(const syntax::Node& node, const std::string& name, Guarding guarding) {
  if (node.operands.empty()) {
    if (const auto value = local(name, node.span)) return *value;
    if (!array_named(name)) {
      if (const auto constant = constant_named(name)) return add(Literal{*constant}, {}, node.span);
      if (frame_.function)
        refuse_missing(syntax_, program_, name, node.span, ", or make it a parameter of the function");
      statement_->loops.push_back(new_index({name, node.span}));
      frame_.locals.insert(frame_.locals.begin(), {name, statement_->loops.back()});
      return add(IndexValue{statement_->loops.back()}, {}, node.span);
    }
  }
  const ArrayId array = readable_array(name, node.span);
  const auto alias = look_up(assigned_, array).value_or(std::nullopt);
  return alias && node.operands.empty() ? add(term::Alias{*alias}, {}, node.span)
                                        : element(node, array, guarding, false);
}

TermId TermResolver::element(const syntax::Node& node, ArrayId array, Guarding guarding, bool is_target) {
  const ArrayInfo& info = program_.arrays[array];
  if (node.operands.size() != info.shape.size()) {
    const std::string name = written_name(info.name);
    const bool is_short = !program_.is_python && !node.operands.empty() && node.operands.size() < info.shape.size();
    refuse(ErrorKind::value,
           concat(name, " has ", counted(info.shape.size(), "axis", "axes"), ", but ",
                  counted(node.operands.size(), "subscript", "subscripts")),
           {node.span},
           info.shape.empty()
               ? concat("write ", name, " alone",
                        name == info.name ? "" : "; a function takes scalars, and names the arrays that it reads")
               : concat("give each axis one subscript; there is no broadcasting by rank",
                        is_short ? concat("\nfor any leading axes, start with three dots: ", name, "[...,i]") : ""));
  }
  for (const NodeId subscript : node.operands) refuse_array_as_index(syntax_.nodes[subscript]);
  term::Element result{array, guarding, is_target, 0, reduction_depth_ > 0};
  std::vector<TermId> subscripts = arguments(node, guarding);
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    if (integer_literal(node.operands[axis]).value_or(0) >= 0) continue;
    const Span span = resolved_[subscripts[axis]].span;
    subscripts[axis] = add(Apply{Op::add}, {add(Extent{array, axis}, {}, span), subscripts[axis]}, span);
    if (program_.origin != 0)
      subscripts[axis] = add(Apply{Op::add}, {subscripts[axis], add(Literal{program_.origin}, {}, span)}, span);
    result.from_end |= 1U << axis;
  }
  statement_->elements.push_back(add(result, std::move(subscripts), node.span));
  return statement_->elements.back();
}

TermId TermResolver::extent(const syntax::Name& array, std::int64_t axis, Span span) {
  const ArrayId id = readable_array(array.text, array.span);
  const auto rank = static_cast<std::int64_t>(program_.arrays[id].shape.size());
  if (axis >= rank || axis < -rank) {
    refuse(ErrorKind::value,
           concat(written_name(array.text), " has ", counted(rank, "axis", "axes"), ", and so no axis ", axis), {span});
  }
  return add(Extent{id, static_cast<std::size_t>(axis < 0 ? axis + rank : axis)}, {}, span);
}

std::vector<TermId> TermResolver::arguments(const syntax::Node& node, Guarding guarding) {
  std::vector<TermId> operands;
  for (const NodeId operand : node.operands) operands.push_back(resolve(operand, guarding));
  return operands;
}

TermId TermResolver::operation(const syntax::Node& node, Op op, Guarding guarding) {
  const std::vector<TermId> operands = arguments(node, guarding);
  const auto* const literal = resolved_[operands[0]].as<Literal>();
  if (op == Op::negate && literal && literal->value == Scalar(std::uint64_t{1} << 63)) {
    return add(Literal{std::numeric_limits<std::int64_t>::min()}, {}, node.span);
  }
  if (op == Op::power && !resolved_[operands[0]].data && integer_literal(node.operands[1]).value_or(0) < 0) {
    // As in Python, 10 ** -3 is a float.
    const auto exponent = static_cast<double>(integer_literal(node.operands[1]).value_or(0));
    return add(Apply{op}, {operands[0], add(Literal{exponent}, {}, node.span)}, node.span);
  }
  return add(Apply{op}, operands, node.span);
}

TermId TermResolver::comparison(const syntax::Node& node, const syntax::Comparison& chain, Guarding guarding) {
  TermId left = resolve(node.operands[0], guarding);
  std::optional<TermId> result;
  for (std::size_t k = 0; k < chain.operators.size(); ++k) {
    const std::string& symbol = chain.operators[k];
    const TermId right = resolve(node.operands[k + 1], k == 0 ? guarding : in_branch(guarding));
    const Op op = symbol == "=="       ? Op::equal
                  : symbol == "!="     ? Op::not_equal
                  : symbol.size() == 1 ? Op::less
                                       : Op::less_equal;
    const TermId test =
        add(Apply{op}, symbol[0] == '>' ? std::vector{right, left} : std::vector{left, right}, node.span);
    result = result ? add(Select{}, {*result, test, add(Literal{false}, {}, node.span)}, node.span) : test;
    left = right;
  }
  return result.value_or(left);
}

TermId TermResolver::logic(const syntax::Node& node, Connective connective, Guarding guarding) {
  const auto& operands = node.operands;
  const Guarding branch = in_branch(guarding);
  if (connective == Connective::fallback) {
    return add(term::Fallback{}, {resolve(operands[0], Guarding::fallback), resolve(operands[1], branch)}, node.span);
  }
  const TermId test = condition(operands[0], guarding);
  if (connective == Connective::negation) return add(Apply{Op::invert}, {test}, node.span);
  if (connective == Connective::choice)
    return add(Select{}, {test, resolve(operands[1], branch), resolve(operands[2], branch)}, node.span);
  const bool either = connective == Connective::either;
  const TermId second = condition(operands[1], branch);
  const TermId settled = add(Literal{either}, {}, node.span);
  return add(Select{}, {test, either ? settled : second, either ? second : settled}, node.span);
}

TermId TermResolver::reduction(const syntax::Node& node, const syntax::Reduction& written, Guarding guarding) {
  const bool filtered = node.operands.size() == (written.has_argument ? 3 : 2);
  if (written.reducer == Reducer::bisect && filtered) {
    refuse(ErrorKind::value, "bisect takes no filter", {syntax_.nodes[node.operands[1]].span},
           "narrow its range, or filter the items in an earlier statement");
  }
  if ((gives_index(written.reducer) || picks_item(written.reducer) || is_sequence(written.reducer)) &&
      written.binders.size() > 1) {
    refuse(ErrorKind::value, concat(name_of(written.reducer), " takes one index"), {written.binders[1].name.span},
           "find each index in its own statement, or run one index over the flattened positions");
  }
  term::Reduction result{written.reducer, {}, guarding};
  ++reduction_depth_;
  for (const syntax::Binder& binder : written.binders) {
    if (any_of(result.indices, [&](IndexId index) { return program_.indices[index].name == binder.name.text; })) {
      refuse(ErrorKind::value, concat(binder.name.text, " is listed twice"), {binder.name.span});
    }
    const auto bounds = binder.range ? std::optional(range(*binder.range, binder.name.span, guarding)) : std::nullopt;
    result.indices.push_back(bind({binder.name, std::nullopt}));
    resolved_.ranges[result.indices.back()] = bounds;
    program_.indices[result.indices.back()].is_searched = written.reducer == Reducer::bisect;
    statement_->reduced.push_back(result.indices.back());
  }
  std::vector<TermId> operands = {resolve(node.operands[0], filtered ? in_branch(guarding) : guarding)};
  if (filtered) operands.push_back(condition(node.operands[1], guarding));
  --reduction_depth_;
  frame_.locals.resize(frame_.locals.size() - result.indices.size());
  if (written.has_argument) {
    if (is_sequence(written.reducer)) refuse_array_as_index(syntax_.nodes[node.operands.back()]);
    const TermId argument = result.argument.emplace(resolve(node.operands.back(), guarding));
    if (measures_spread(written.reducer) && !resolved_[argument].on_host())
      refuse(ErrorKind::value, "ddof can use only host scalars and extents", {resolved_[argument].span});
    result.from_end = is_sequence(written.reducer) && integer_literal(node.operands.back()).value_or(0) < 0;
  }
  const TermId made = add(std::move(result), std::move(operands), node.span);
  if (is_sequence(written.reducer)) statement_->sequences.push_back(made);
  return made;
}

}  // namespace ricci
