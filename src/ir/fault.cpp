#include "ir/fault.hpp"

#include <map>

namespace ricci {
namespace {

/// The expression, with its names as the text has them.
std::string as_written(const Program& program, ExprId id) {
  std::string text = to_string(program, id);
  const auto replace = [&](const std::string& from, const std::string& to) {
    for (std::size_t at = 0; from != to && (at = text.find(from, at)) != std::string::npos;)
      text.replace(at, from.size(), to);
  };
  program.exprs.for_each_under(id, [&](const Expr& expr) {
    if (!expr.as<Load>() && !expr.as<IndexValue>()) return;
    const std::string& name = expr.as<Load>() ? program.arrays[expr.as<Load>()->array].name
                                              : program.indices[expr.as<IndexValue>()->index].name;
    if (const std::size_t added = expr.as<Load>() ? program.arrays[expr.as<Load>()->array].batch_axes : 0) {
      const std::string examples =
          join(std::vector(expr.operands.begin(), expr.operands.begin() + static_cast<std::ptrdiff_t>(added)), ", ",
               [&](ExprId subscript) { return to_string(program, subscript); });
      const bool has_more = added < expr.operands.size();
      replace(concat(name, "[", examples, has_more ? ", " : "]"), name + (has_more ? "[" : ""));
    }
    replace(name, written_name(name));
  });
  return text;
}

std::size_t written_axis(const Program& program, ArrayId array, std::size_t axis) {
  return axis - program.arrays[array].batch_axes;
}

/// The index and the number, if the subscript is their sum.
std::optional<std::pair<IndexId, std::int64_t>> as_shift(const Program& program, ExprId subscript) {
  constexpr std::int64_t most = 1 << 30;
  const Expr& expr = program[subscript];
  if (const auto* value = expr.as<IndexValue>()) return std::pair(value->index, std::int64_t{0});
  if (!expr.is(Op::add) && !expr.is(Op::subtract)) return std::nullopt;
  const bool number_leads = expr.is(Op::add) && program.exprs.integer_of(expr.operands[0]);
  const auto number = program.exprs.integer_of(expr.operands[number_leads ? 0 : 1]);
  if (!number || *number > most || *number < -most) return std::nullopt;
  auto shift = as_shift(program, expr.operands[number_leads ? 1 : 0]);
  if (shift) shift->second += expr.is(Op::add) ? *number : -*number;
  return shift;
}

/// The values of an index at which all its shifts are in bounds: from `start`, to `margin` before `extent`.
struct Interior {
  std::int64_t start = 0;
  std::int64_t margin = -endless;
  std::string extent;
};

/// For each loop around the statement whose index is shifted in a subscript that has no `??`.
std::map<IndexId, Interior> interiors_of(const Program& program, const Statement& statement) {
  std::map<IndexId, Interior> interiors;
  const auto add = [&](ArrayId array, const std::vector<ExprId>& subscripts) {
    for (std::size_t axis = program.arrays[array].batch_axes; axis < subscripts.size(); ++axis) {
      const auto shift = as_shift(program, subscripts[axis]);
      if (!shift) continue;
      const auto [index, offset] = *shift;
      const bool is_own = any_of(statement.loops, [index = index](Loop loop) { return loop.index == index; });
      if (!is_own && !program.indices[index].steps_block) continue;
      Interior& interior = interiors[index];
      interior.start = std::max(interior.start, -offset);
      if (offset > interior.margin)
        interior = {
            interior.start, offset,
            concat(written_name(program.arrays[array].name), ".shape[", written_axis(program, array, axis), "]")};
    }
  };
  for (const ExprId part : parts_of(program, statement)) {
    program.exprs.for_each_under(part, [&](const Expr& expr) {
      if (const auto* load = expr.as<Load>(); load && !load->covered) add(load->array, expr.operands);
    });
  }
  add(statement.array, statement.subscripts);
  std::erase_if(interiors, [](const auto& entry) { return entry.second.start == 0 && entry.second.margin <= 0; });
  return interiors;
}

/// How to keep a subscript that follows from indices in bounds, or nothing if that would leave a new array unwritten.
std::string narrowing(const Program& program, const Statement& statement, ExprId subscript, bool is_negative) {
  const ArrayInfo& target = program.arrays[statement.array];
  const bool has_values = target.argument || target.shape.empty() ||
                          std::ranges::count(program.statements, statement.array, &Statement::array) > 1;
  if (!program[subscript].formula || program[subscript].free.empty() || (is_negative && !has_values)) return {};
  const std::map<IndexId, Interior> interiors = interiors_of(program, statement);
  const auto shift = as_shift(program, subscript);
  const bool leaves_holes = !has_values && any_of(interiors, [](const auto& entry) { return entry.second.start > 0; });
  if (!shift || !interiors.contains(shift->first) || leaves_holes) {
    return concat("to leave such positions out, narrow the range of ",
                  join(program[subscript].free, " or ",
                       [&](IndexId index) { return written_name(program.indices[index].name); }));
  }
  return "to leave such positions out, narrow the range: for " + join(interiors, ", ", [&](const auto& entry) {
           const auto& [start, margin, extent] = entry.second;
           return concat(written_name(program.indices[entry.first].name), " in range(",
                         start > 0 ? concat(start, ", ") : "", extent, margin > 0 ? concat(" - ", margin) : "", ")");
         });
}

/// What to do about a subscript of `array` that is out of bounds, and is shown as `text`.
std::string remedy(const Program& program, const Statement& statement, const Fault& fault, ArrayId array,
                   const std::string& text) {
  const Expr* const read = fault.site.expr ? &program[*fault.site.expr] : nullptr;
  const ExprId subscript = (read != nullptr ? read->operands : statement.subscripts)[fault.site.axis];
  const std::string name = written_name(program.arrays[array].name);
  std::string narrow = narrowing(program, statement, subscript, fault.value < 0);
  const std::string first = narrow.empty() ? "" : narrow + "\n";
  if (read != nullptr && !(array == statement.array && read->operands == statement.subscripts)) {
    return concat(first, narrow.empty() ? "to read a default there" : "to compute there too, from a default",
                  ", write (", name, "[...] ?? 0)");
  }
  if (program[subscript].formula && fault.value >= 0) {
    if (program.arrays[array].argument) return concat(first, "to keep all that is written, pass a larger ", name);
    return concat("an earlier statement fixed the shape of ", name, "; give it its whole shape first: ", name,
                  " = zeros(...)");
  }
  if (!narrow.empty()) return narrow;
  return concat("to skip such positions, ",
                program.exprs.is_true(statement.filter) ? "end the statement with: if" : "add to the filter: and",
                " 0 <= ", text, " < ", name, ".shape[", written_axis(program, array, fault.site.axis), "]");
}

}  // namespace

Diagnostic describe(const Program& program, const Fault& fault) {
  return program.describe_in_whole ? program.describe_in_whole(program, fault)
                                   : describe(program, program.statements[fault.site.statement], fault);
}

Diagnostic describe(const Program& program, const Statement& statement, const Fault& fault) {
  const Expr* const expr = fault.site.expr ? &program[*fault.site.expr] : nullptr;
  auto position = fault.position;
  std::erase_if(position, [&](const auto& entry) {
    const Index& index = program.indices[entry.first];
    // The mean in a variance has a twin of its index.
    const auto hides_it = [&](const auto& other) {
      const Index& twin = program.indices[other.first];
      return expr && contains(expr->free, other.first) && twin.name == index.name && twin.span == index.span;
    };
    return index.name.empty() || (expr && !contains(expr->free, entry.first) && any_of(fault.position, hides_it));
  });
  const std::string indices = join(position, ", ", [&](const auto& entry) {
    return concat(written_name(program.indices[entry.first].name), " = ", entry.second);
  });
  const std::string where = indices.empty() ? "" : " at " + indices;
  const Span span = expr != nullptr ? expr->span : statement.target_span;

  if (const auto* require = expr != nullptr ? expr->as<Require>() : nullptr) {
    if (require->requirement == Requirement::not_empty) {
      return {ErrorKind::value,
              concat("this reduction is over nothing", where, ", and so has no value"),
              {span},
              "give it one with ??, as in (max[j](...) ?? 0)"};
    }
    if (require->requirement == Requirement::step_not_zero)
      return {ErrorKind::value, concat("the step of this range is 0", where), {span}, {}};
    if (require->requirement == Requirement::in_sequence) {
      return {ErrorKind::index,
              concat("this sequence has no item at that position", where),
              {span},
              "read fewer positions, or give a default with ??, as in (sort[j](...)[k] ?? 0)"};
    }
    if (require->requirement == Requirement::fraction)
      return {ErrorKind::value, concat("this quantile is not between 0 and 1", where), {span}, {}};
    if (require->requirement == Requirement::counter) {
      return {ErrorKind::value,
              concat("this index of a random number is negative, or not below 2**32", where),
              {span},
              "a random number takes up to three indices, so give it the parts of this one"};
    }
    if (require->requirement == Requirement::fits) {
      return {ErrorKind::value,
              concat("this number does not fit in ", name_of(expr->type)),
              {span},
              "it takes the type of the array beside it: cast that array to a wider type first"};
    }
    return {ErrorKind::value,
            concat("an integer is raised to a negative power", where),
            {span},
            "make the base a float, as in 2.0 ** k or float32(x[i]) ** k"};
  }

  const ArrayId array = expr != nullptr ? expr->as<Load>()->array : statement.array;
  const std::string name = written_name(program.arrays[array].name);
  const ExprId subscript = (expr != nullptr ? expr->operands : statement.subscripts)[fault.site.axis];
  const Expr& choice = program[subscript];
  const bool is_wrapped = program.is_python && choice.as<Select>() && program[choice.operands[0]].is(Op::less) &&
                          program[choice.operands[0]].operands[0] == choice.operands[2];
  const std::int64_t written = is_wrapped && fault.value < 0 ? fault.value - fault.extent : fault.value;
  ExprId shown = is_wrapped ? choice.operands[2] : subscript;
  while (program[shown].as<Convert>() && is_integer(program[program[shown].operands[0]].type))
    shown = program[shown].operands[0];
  const std::string value =
      program[shown].type == DType::uint64 ? concat(static_cast<std::uint64_t>(written)) : concat(written);
  const std::string text = as_written(program, shown);
  std::string fix = remedy(program, statement, fault, array, text);
  if (fault.value < 0) fix += "\nonly a negative literal counts from the end";
  return {
      ErrorKind::index,
      concat("a subscript of ", name, " is out of bounds", where),
      {span},
      concat(text == value ? "it" : text, " is ", value, ", but axis ", written_axis(program, array, fault.site.axis),
             " of ", name, " has ", counted(fault.extent, "element", "elements"), program.is_python ? "" : "\n" + fix)};
}

}  // namespace ricci
