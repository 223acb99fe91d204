#include "typed/print.hpp"

#include <map>

#include "ir/containers.hpp"
#include "ir/diagnostic.hpp"
#include "runtime/system.hpp"
#include "typed/sharing.hpp"

namespace ricci::typed {
namespace {

Level tighter(Level level) { return static_cast<Level>(static_cast<int>(level) + 1); }

/// The loosest that an operand may bind without parentheses.
Level level_for(const Node& node, std::size_t slot) {
  if (node.form == Form::prefix) return node.level;
  if (node.form != Form::infix) return Level::fallback;
  if (node.level == Level::fallback) return Level::sign;
  if (node.level == Level::power) return Level::atom;
  return slot == 0 && node.level != Level::comparison ? node.level : tighter(node.level);
}

std::string binder_text(const Binder& binder, const std::vector<std::string>& bounds) {
  if (bounds.empty()) return binder.name;
  const std::string range = concat("range(", join(bounds, ", "), ")");
  return concat(binder.name, " in ", binder.reversed ? concat("reversed(", range, ")") : range);
}

/// A node's text, given those of its operands, its binders, and its position or quantile.
std::string node_text(const Node& node, const std::vector<std::string>& operands, const std::string& binders,
                      const std::string& place = "...") {
  switch (node.form) {
    case Form::name:
    case Form::literal:
    case Form::extent: return node.text;
    case Form::element: return concat(node.text, "[", join(operands, ","), "]");
    case Form::call:
    case Form::zeros: return concat(node.text, "(", join(operands, ", "), ")");
    case Form::table: return concat("[", join(operands, ", "), "]");
    case Form::prefix: return node.text + operands[0];
    case Form::infix: return concat(operands[0], " ", node.text, " ", operands[1]);
    case Form::reduction: break;
  }
  return concat(node.text, "[", binders, "](", join(operands, " if "), node.options, node.quantile ? ", " + place : "",
                ")", node.position ? concat("[", place, "]") : "");
}

bool needs_parentheses(const Node& user, std::size_t slot) {
  const Level level = user.operands[slot]->level;
  return level < level_for(user, slot) || (user.level == Level::fallback && level == Level::power);
}

std::string sketch_to(const Node& node, int depth) {
  if (depth == 0 && !node.operands.empty()) return "...";
  std::vector<std::string> operands;
  for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
    const std::string text = sketch_to(*node.operands[slot], depth - 1);
    operands.push_back(needs_parentheses(node, slot) ? concat("(", text, ")") : text);
  }
  return node_text(node, operands, join(node.binders, ",", [](const Binder& binder) { return binder.name; }));
}

class Printer {
 public:
  std::string script(const Script& script) {
    std::vector<std::string> lines;
    for (const Line& line : script.lines) {
      const std::string text = std::visit([&](const auto& content) { return line_text(content); }, line.content);
      lines.push_back(std::string(2 * line.depth, ' ') + text);
    }
    if (!script.results.empty()) lines.push_back("return " + join(script.results, ", "));
    return functions_ + join(lines, "\n");
  }

 private:
  /// What holds for a part of an expression.
  struct Scope {
    const Parameters& known;
    bool repeats;
  };

  static std::string line_text(const Jump& jump) { return std::string(jump.word); }

  std::string line_text(const Header& header) {
    if (header.steps) return concat(header.word, " ", binders({*header.steps}), ":");
    return concat(header.word, header.condition ? " " + whole(*header.condition) : "", ":");
  }

  std::string line_text(const Assignment& assignment) {
    std::string text = join(assignment.targets, ", ", [&](const NodePointer& target) { return by_parts(*target); });
    text += concat(" ", assignment.symbol, " ");
    text += join(assignment.values, ", ", [&](const NodePointer& one) { return value(*one); });
    if (!assignment.loops.empty()) text += " for " + binders(assignment.loops);
    if (assignment.filter) text += " if " + whole(*assignment.filter);
    return assignment.in_order ? text + " in order" : text;
  }

  std::string value(const Node& node) {
    return node.form == Form::zeros || node.form == Form::table ? by_parts(node) : whole(node);
  }

  /// What cannot be a function's result, so that its operands share nothing.
  std::string by_parts(const Node& node) {
    std::vector<std::string> operands;
    for (const NodePointer& operand : node.operands) operands.push_back(value(*operand));
    return node_text(node, operands, {});
  }

  std::string binders(const std::vector<Binder>& list) {
    return join(list, ", ", [&](const Binder& binder) {
      std::vector<std::string> bounds;
      for (const NodePointer& bound : binder.bounds) bounds.push_back(whole(*bound));
      return binder_text(binder, bounds);
    });
  }

  std::string whole(const Node& node, const Parameters& known = {}) {
    return expression(node, {known, repeats_much(node, known)});
  }

  std::string expression(const Node& node, Scope scope, bool parenthesize = false) {
    if (++printed_ > limits::nodes) {
      throw Error(ErrorKind::value,
                  concat("the program has more than the limit of ", limits::nodes, " nodes once it is written out\n",
                         "  give what is reused across reductions or branches a statement of its own"));
    }
    if (const auto found = scope.known.find(&node); found != scope.known.end()) return found->second;
    if (scope.repeats) {
      const std::vector<Round> rounds = values_to_share(node, scope.known);
      if (!rounds.empty()) return share(node, rounds, scope.known);
    }
    const std::string bound = binders(node.binders);
    Parameters read;
    if (node.form == Form::element)
      std::copy_if(scope.known.begin(), scope.known.end(), std::inserter(read, read.end()),
                   [](const auto& entry) { return reads(*entry.first); });
    std::vector<std::string> operands;
    for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
      // Inside a reduction a name may be another index, so no value from outside is reused.
      const Node& operand = *node.operands[slot];
      operands.push_back(node.form == Form::reduction ? whole(operand)
                         : node.form == Form::element ? whole(operand, read)
                                                      : expression(operand, scope, needs_parentheses(node, slot)));
    }
    const NodePointer& place = node.position ? node.position : node.quantile;
    const std::string text = node_text(node, operands, bound, place ? whole(*place) : "");
    return parenthesize ? concat("(", text, ")") : text;
  }

  /// A call of the first of a chain of functions. Each passes the next the values of one round; the last gives `root`.
  std::string share(const Node& root, const std::vector<Round>& rounds, Parameters known) {
    if (rounds.size() > static_cast<std::size_t>(limits::nesting)) {
      throw Error(ErrorKind::value, concat("an expression reuses values in more than the limit of ", limits::nesting,
                                           " steps\n  write the loop as a block"));
    }
    std::vector<std::string> calls;
    std::vector<std::string> heads;
    for (const Round& round : rounds) {
      // Each x(i) in a loop is a node of its own, but one parameter serves them all.
      std::map<std::string, std::string> parameter_for;
      std::map<std::string, std::string> argument_for;
      const Parameters earlier = known;
      for (const SharedValue& value : round) {
        const std::string plain = whole(*value.node, earlier);
        const std::string text = value.guarded ? concat("where(True, ", plain, ", False)") : plain;
        if (!parameter_for.contains(text)) argument_for[parameter_for[text] = concat("_v", ++values_)] = text;
        known[value.node] = parameter_for[text];
      }

      // Names come first, so that the indices keep their order of appearance.
      std::vector<std::string> parameters = root.names;
      std::vector<std::string> arguments = root.names;
      for (const Node* const used : parameters_used(root, known)) {
        const std::string& parameter = known.at(used);
        if (contains(parameters, parameter)) continue;
        parameters.push_back(parameter);
        arguments.push_back(argument_for.contains(parameter) ? argument_for[parameter] : parameter);
      }
      const std::string name = concat("_f", ++function_count_);
      calls.push_back(concat(name, "(", join(arguments, ", "), ")"));
      heads.push_back(concat("def ", name, "(", join(parameters, ", "), ") = "));
    }
    calls.push_back(whole(root, known));
    for (std::size_t k = heads.size(); k-- > 0;) functions_ += concat(heads[k], calls[k + 1], "\n");
    return calls[0];
  }

  std::string functions_;
  std::size_t printed_ = 0;
  int values_ = 0;
  int function_count_ = 0;
};

int depth_of(const Script& script) {
  int depth = 0;
  const auto include = [&](const NodePointer& node) { depth = std::max(depth, node ? node->depth : 0); };
  const auto include_bounds = [&](const Binder& binder) {
    for (const NodePointer& bound : binder.bounds) include(bound);
  };
  const auto include_header = [&](const Header& header) {
    if (header.steps) include_bounds(*header.steps);
    include(header.condition);
  };
  const auto include_assignment = [&](const Assignment& assignment) {
    std::ranges::for_each(assignment.targets, include);
    std::ranges::for_each(assignment.values, include);
    std::ranges::for_each(assignment.loops, include_bounds);
    include(assignment.filter);
  };
  for (const Line& line : script.lines)
    std::visit(Overloaded{include_header, include_assignment, [](const Jump&) {}}, line.content);
  return depth;
}

}  // namespace

std::string print(const Script& script) {
  constexpr int shallow = 50;
  std::string text;
  const auto work = [&] { text = Printer().script(script); };
  depth_of(script) <= shallow ? work() : run_on_deep_stack(work);
  return text;
}

std::string sketch(const Node& node) { return sketch_to(node, 4); }

}  // namespace ricci::typed
