#include "steps.hpp"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "python_caller.hpp"
#include "split/piece.hpp"
#include "split/split.hpp"
#include "split/windows.hpp"

namespace ricci::python {
namespace {

using split::Box;
using ChunkEdges = std::pair<std::map<std::string, std::vector<split::Edges>>, std::int64_t>;

nb::tuple to_tuple(const Box& box) {
  nb::list stretches;
  for (const auto& [begin, end] : box) stretches.append(nb::make_tuple(begin, end));
  return nb::tuple(stretches);
}

class Split {
 public:
  Split(Engine& engine, const nb::dict& arguments, const std::variant<ChunkEdges, split::Decisions>& guide, bool on_gpu)
      : engine_(engine) {
    PythonCaller caller(engine, arguments);
    RICCI_ASSERT(!caller.override_function().is_valid());
    engine.inspect(caller.arguments(), caller, [&](const Request& request) {
      const auto* const chunks = std::get_if<ChunkEdges>(&guide);
      split_ = chunks != nullptr ? split::split(request, split::Chunks{chunks->first, chunks->second}, on_gpu)
                                 : split::split(request, std::get<split::Decisions>(guide), on_gpu);
    });
  }

  [[nodiscard]] const split::Decisions& decisions() const { return split_.decisions; }
  [[nodiscard]] std::vector<std::size_t> results() const { return numbers(split_.program->results); }

  [[nodiscard]] const std::vector<std::vector<split::Edges>>& result_edges() const { return split_.result_edges; }

  [[nodiscard]] nb::list arrays() const {
    Sizes sizes(*split_.program, split_.arguments);
    nb::list all;
    for (const ArrayId id : split_.program->arrays.ids()) {
      const ArrayInfo& array = split_.program->arrays[id];
      all.append(nb::make_tuple(array.name, name_of(array.type), nb::tuple(nb::cast(sizes.shape(id))),
                                array.argument.has_value()));
    }
    return all;
  }

  [[nodiscard]] nb::list steps() const {
    nb::list all;
    for (const split::Step& step : split_.steps) {
      nb::list ports;
      for (const split::Port& port : step.ports) {
        const auto target = step.port_of_target.find(port.array);
        const bool is_target = target != step.port_of_target.end() && target->second == nb::len(ports);
        ports.append(nb::make_tuple(static_cast<std::size_t>(port.array), name_of(port.type), is_target));
      }
      nb::dict ports_in;
      for (const auto& [role, used] : step.ports_in) ports_in[nb::int_(static_cast<int>(role))] = used;
      nb::dict starts;
      for (const auto& [array, value] : step.starts) starts[nb::int_(step.port_of_target.at(array))] = value;
      const auto ports_of = [&](const std::vector<ArrayId>& arrays) {
        nb::list found;
        for (const ArrayId array : arrays) found.append(step.port_of_target.at(array));
        return found;
      };
      all.append(nb::make_tuple(static_cast<int>(step.kind), ports, ports_in, step.joiner, starts, step.joins_old,
                                ports_of(step.state), ports_of(step.summary), step.is_exact, step.can_fail,
                                explain(step)));
    }
    return all;
  }

  [[nodiscard]] nb::list tasks(std::size_t position) const {
    const split::Step& step = split_.steps.at(position);
    Sizes sizes(*split_.program, split_.arguments);
    nb::list all;
    split::for_each_task(step.dimensions, [&](const Box& task) {
      split::Windows windows(*split_.program, sizes, step, task);
      nb::list held;
      nb::list written;
      for (const split::Port& port : step.ports) {
        held.append(to_tuple(windows.of(port)));
        written.append(port.writes.empty() ? nb::none()
                                           : nb::object(to_tuple(windows.around(port.array, port.writes))));
      }
      all.append(nb::make_tuple(to_tuple(task), held, written));
    });
    return all;
  }

  [[nodiscard]] Engine* piece(std::size_t position, int role,
                              const std::vector<std::pair<std::int64_t, std::int64_t>>& stretches) const {
    Box task;
    for (const auto& [begin, end] : stretches) task.push_back({begin, end});
    return new Engine(engine_, [&] {
      return make_piece(split_.program, split_.arguments, split_.steps.at(position), static_cast<split::Role>(role),
                        task);
    });
  }

 private:
  static std::vector<std::size_t> numbers(const std::vector<ArrayId>& arrays) {
    std::vector<std::size_t> all;
    for (const ArrayId id : arrays) all.push_back(static_cast<std::size_t>(id));
    return all;
  }

  [[nodiscard]] std::string explain(const split::Step& step) const {
    const Program& program = *split_.program;
    const std::string statements =
        join(step.own.statements, "; ", [&](const Statement& statement) { return to_string(program, statement); });
    if (step.dimensions.empty()) return statements + "\n  one task\n";
    const std::string cuts = join(step.dimensions, " and ", [&](const split::Dimension& dimension) {
      return concat(program.indices[dimension.indices[0]].name, " in ", std::ssize(dimension.edges) - 1);
    });
    return concat(statements, "\n  tasks cut ", cuts, "; ", step.description, "\n");
  }

  const Engine& engine_;
  split::Split split_;
};

}  // namespace

void define_steps(nb::module_& module) {
  nb::class_<Split>(module, "Split")
      .def(nb::init<Engine&, const nb::dict&, const std::variant<ChunkEdges, split::Decisions>&, bool>(),
           nb::keep_alive<1, 2>())
      .def("decisions", &Split::decisions)
      .def("arrays", &Split::arrays)
      .def("results", &Split::results)
      .def("result_edges", &Split::result_edges)
      .def("steps", &Split::steps)
      .def("tasks", &Split::tasks)
      .def("piece", &Split::piece, nb::rv_policy::take_ownership);
}

}  // namespace ricci::python
