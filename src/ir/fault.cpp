#include "ir/fault.hpp"

#include <map>

#include "ir/origin.hpp"

namespace ricci {
namespace {

/// `text`, which shows this expression, with its names as the program's text has them.
std::string as_written(const Program& program, ExprId id, std::string text) {
  program.exprs.for_each_under(id, [&](const Expr& expr) {
    if (!expr.as<Load>() && !expr.as<IndexValue>()) return;
    const std::string& name = expr.as<Load>() ? program.arrays[expr.as<Load>()->array].name
                                              : program.indices[expr.as<IndexValue>()->index].name;
    if (const std::size_t added = expr.as<Load>() ? program.arrays[expr.as<Load>()->array].batch_axes : 0) {
      const std::string examples =
          join(std::vector(expr.operands.begin(), expr.operands.begin() + static_cast<std::ptrdiff_t>(added)), ", ",
               [&](ExprId subscript) { return position_text(program, subscript); });
      const bool has_more = added < expr.operands.size();
      replace_all(text, concat(name, "[", examples, has_more ? ", " : "]"), name + (has_more ? "[" : ""));
    }
    replace_all(text, name, written_name(name));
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
           const std::int64_t start = entry.second.start + program.origin;
           const std::int64_t margin = entry.second.margin - program.origin;
           const std::string past = program.origin != 0 && margin < 0 ? concat(" + ", -margin) : "";
           return concat(written_name(program.indices[entry.first].name), " in range(",
                         start > 0 ? concat(start, ", ") : "", entry.second.extent,
                         margin > 0 ? concat(" - ", margin) : past, ")");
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
                program.exprs.is_true(statement.filter) ? "end the statement with: if" : "add to the filter: and", " ",
                program.origin, " <= ", text, program.origin == 0 ? " < " : " <= ", name, ".shape[",
                written_axis(program, array, fault.site.axis), "]");
}

std::int64_t as_counted(const Program& program, std::int64_t position) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(position) + program.origin);
}

/// The values of the indices, as in "i = 1, j = 2".
std::string position_of(const Program& program, const Fault& fault) {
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
  return join(position, ", ", [&](const auto& entry) {
    return concat(written_name(program.indices[entry.first].name), " = ", as_counted(program, entry.second));
  });
}

/// `where` ends its headline.
Diagnostic unmet(const Expr& expr, const std::string& where) {
  const auto saying = [&](std::string headline, std::string detail = {}, ErrorKind kind = ErrorKind::value) {
    return Diagnostic{kind, std::move(headline), {expr.span}, std::move(detail)};
  };
  const Require& require = *expr.as<Require>();
  switch (require.requirement) {
    case Requirement::not_empty:
      return saying(concat("this reduction is over nothing", where, ", and so has no value"),
                    "give it one with ??, as in (max[j](...) ?? 0)");
    case Requirement::exponent_not_negative:
      return saying("an integer is raised to a negative power" + where,
                    "make the base a float, as in 2.0 ** k or float32(x[i]) ** k");
    case Requirement::fits:
      return saying(concat("this number does not fit in ", name_of(expr.type)),
                    "it takes the type of the array beside it: cast that array to a wider type first");
    case Requirement::step_not_zero: return saying("the step of this range is 0" + where);
    case Requirement::in_sequence:
      return saying("this sequence has no item at that position" + where,
                    "read fewer positions, or give a default with ??, as in (sort[j](...)[k] ?? 0)", ErrorKind::index);
    case Requirement::fraction: return saying("this quantile is not between 0 and 1" + where);
    case Requirement::counter:
      return saying("this index of a random number is negative, or not below 2**32" + where,
                    "a random number takes up to three indices, so give it the parts of this one");
    case Requirement::stated: break;
  }
  Diagnostic stated = saying("a requirement of this function fails" + where, concat("its code is ", require.code));
  stated.fields["code"] = concat(require.code);
  return stated;
}

/// Whether the checker has added the extent to a negative subscript. The user's own branch may look much the same.
bool counts_from_end(const Program& program, ExprId subscript) {
  const auto plain = unwrapped(program, subscript);
  if (!plain) return false;
  const auto own = addends_of(program.exprs, *plain).parts;
  const auto moved = addends_of(program.exprs, program[subscript].operands[1]).parts;
  return own.size() <= moved.size() && std::equal(own.begin(), own.end(), moved.begin());
}

/// Passes put other expressions and arrays of their own in place of a reduction or a call.
bool may_be_rewritten(const Program& program, ExprId id) {
  return program.exprs.any_under(id, [&](const Expr& part) {
    const auto* const load = part.as<Load>();
    return part.as<Reduce>() ||
           (load && written_name(program.arrays[load->array].name).find_first_of(" [") != std::string::npos);
  });
}

Diagnostic out_of_bounds(const Program& program, const Statement& statement, const Fault& fault,
                         const std::string& where) {
  const Expr* const expr = fault.site.expr ? &program[*fault.site.expr] : nullptr;
  const Span span = expr != nullptr ? expr->span : statement.target_span;
  const ArrayId array = expr != nullptr ? expr->as<Load>()->array : statement.array;
  const std::string name = written_name(program.arrays[array].name);
  const ExprId subscript = (expr != nullptr ? expr->operands : statement.subscripts)[fault.site.axis];
  const bool is_wrapped = counts_from_end(program, subscript);
  const std::int64_t written =
      is_wrapped && fault.value < 0 ? fault.value - fault.extent : as_counted(program, fault.value);
  const Addends sum = addends_of(program.exprs, subscript);
  const bool is_cast = sum.parts.size() == 1 && sum.parts[0].factor == 1 && sum.number == -program.origin &&
                       program[sum.parts[0].expr].as<Convert>();
  ExprId shown = is_wrapped ? program[subscript].operands[2] : is_cast ? sum.parts[0].expr : subscript;
  while (program[shown].as<Convert>() && is_integer(program[program[shown].operands[0]].type))
    shown = program[shown].operands[0];
  const std::string value =
      program[shown].type == DType::uint64 ? concat(static_cast<std::uint64_t>(written)) : concat(written);
  const bool is_quoted = !may_be_rewritten(program, shown);
  const std::string text =
      is_quoted ? as_written(program, shown, is_cast ? to_string(program, shown) : position_text(program, shown))
                : "...";
  std::string fix = remedy(program, statement, fault, array, text);
  if (fault.value < 0) fix += written < 0 ? "\nonly a negative literal counts from the end" : "\nsubscripts start at 1";
  return {ErrorKind::index,
          concat("a subscript of ", name, " is out of bounds", where),
          {span},
          concat(text == value || !is_quoted ? "it" : text, " is ", value, ", but axis ",
                 written_axis(program, array, fault.site.axis), " of ", name, " has ",
                 counted(fault.extent, "element", "elements"), program.is_python ? "" : "\n" + fix),
          {{"array", name},
           {"axis", concat(written_axis(program, array, fault.site.axis))},
           {"subscript", value},
           {"extent", concat(fault.extent)}}};
}

}  // namespace

Diagnostic describe(const Program& program, const Fault& fault) {
  return program.describe_in_whole ? program.describe_in_whole(program, fault)
                                   : describe(program, program.statements[fault.site.statement], fault);
}

Diagnostic describe(const Program& program, const Statement& statement, const Fault& fault) {
  const std::string position = position_of(program, fault);
  const std::string where = position.empty() ? "" : " at " + position;
  const bool is_required = fault.site.expr && program[*fault.site.expr].as<Require>();
  Diagnostic made =
      is_required ? unmet(program[*fault.site.expr], where) : out_of_bounds(program, statement, fault, where);
  made.fields["position"] = position;
  return made;
}

}  // namespace ricci
