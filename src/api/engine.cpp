#include "api/engine.hpp"

#include <atomic>
#include <limits>

#include "api/arguments.hpp"
#include "api/code.hpp"
#include "api/counters.hpp"
#include "api/executable.hpp"
#include "api/explain.hpp"
#include "api/passes.hpp"
#include "api/tiny_calls.hpp"
#include "derive/lengths.hpp"
#include "ir/memory.hpp"
#include "reference/interpreter.hpp"
#include "rewrite/table.hpp"
#include "runtime/cpu/compiler.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/cpu/toolchain.hpp"
#include "runtime/system.hpp"
#include "schedule/planner.hpp"
#include "syntax/token.hpp"

namespace ricci {
namespace {

/// The passes recurse as deep as expressions nest, which for a small program is not deep.
void with_stack_for(std::size_t nodes, const std::function<void()>& work) {
  constexpr std::size_t shallow = 300;
  return nodes <= shallow ? work() : run_on_deep_stack(work);
}

template <class Work>
void reporting(std::string_view source, Work work) {
  try {
    work();
  } catch (const Diagnostic& diagnostic) {
    throw to_error(diagnostic, source);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::environment, "out of memory");
  } catch (const std::logic_error& error) {
    throw InternalError(error.what());
  } catch (const std::bad_optional_access& error) {
    throw InternalError(error.what());
  }
}

ArgumentType type_of(std::span<const Argument> arguments, std::size_t position, const Caller& caller) {
  const View* const view = view_in(arguments[position]);
  if (view == nullptr) return {{}, dtype_of(std::get<Scalar>(arguments[position].value)), std::nullopt};
  return {{}, view->type, view->rank, caller.is_weak(position)};
}

/// None if it is the arrays' own.
std::optional<Target> target_for(std::optional<DeviceKind> device, Device own) {
  if (!device || device == own.kind) return std::nullopt;
  return device == DeviceKind::cpu ? cpu_runtime().target() : model_gpu();
}

}  // namespace

/// What a call runs next, given the lengths from data that it has found so far.
struct Engine::Stage {
  std::shared_ptr<const Checked> checked;
  std::span<const Argument> arguments;
  std::span<const Applied> transforms;
  bool counts_length = false;                       ///< and does no more
  std::vector<std::optional<std::size_t>> trims{};  ///< if it has room for all items: see `Roomy`
  std::set<std::size_t> consulted{};
};

struct Engine::Ready {
  Executable executable;
  StepCounts loops{};  ///< if there are any, it only counts their steps
  bool counts_length = false;
  std::vector<std::optional<std::size_t>> trims{};
};

struct Engine::Call {
  Typed& typed;
  std::span<const Argument> arguments;  ///< in the program's order
  Caller& caller;
  Device device;
  Runtime& runtime;
  bool deterministic;
  std::vector<std::int64_t> lengths{};  ///< from data, as far as they have been counted
};

/// For one list of argument names, types and ranks.
struct Engine::Typed {
  std::vector<ArgumentType> given;     ///< in the caller's order and spelling
  std::vector<std::size_t> positions;  ///< in `given`, of the program's arguments and then of each out
  std::shared_ptr<const Checked> checked;
  std::vector<Applied> transforms;
  std::set<std::size_t> shaping;  ///< the host scalars whose values any plan has used
  std::vector<std::size_t> written;
  /// By all else that a plan depends on: see `signature`.
  std::map<std::vector<std::int64_t>, std::shared_ptr<const Ready>> ready;
  std::map<std::vector<std::int64_t>, std::vector<ResultType>> results;  ///< by the same

  /// Before either map gets an entry that depends on these host scalars.
  void make_room(const std::set<std::size_t>& consulted) {
    // Planning again is cheap, and compiled code is kept elsewhere.
    constexpr std::size_t most_plans = 256;
    const std::size_t before = shaping.size();
    shaping.insert(consulted.begin(), consulted.end());
    if (ready.size() == most_plans || shaping.size() > before) ready.clear();
    if (results.size() == most_plans || shaping.size() > before) results.clear();
  }

  [[nodiscard]] bool matches(std::span<const Argument> arguments, const Caller& caller) const {
    if (given.size() != arguments.size()) return false;
    for (std::size_t k = 0; k < given.size(); ++k) {
      const ArgumentType type = type_of(arguments, k, caller);
      if (given[k].type != type.type || given[k].rank != type.rank || given[k].is_weak != type.is_weak ||
          given[k].name != arguments[k].name)
        return false;
    }
    return true;
  }

  void signature(const Call& call, bool deferred, const StepCounts& counts, std::vector<std::int64_t>& key) const {
    const std::span<const Argument> arguments = call.arguments;
    key = {reinterpret_cast<std::intptr_t>(&call.runtime), deferred ? 1 : 0, call.deterministic ? 1 : 0};
    key.push_back(std::ssize(call.lengths));
    key.insert(key.end(), call.lengths.begin(), call.lengths.end());
    for (const auto& loop : counts) key.push_back(loop.second);
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      const View* const view = view_in(arguments[k]);
      if (view == nullptr) {
        const auto bits = bits_of(std::get<Scalar>(arguments[k].value));
        if (shaping.contains(k)) key.insert(key.end(), bits.begin(), bits.end());
        continue;
      }
      const auto address = reinterpret_cast<std::intptr_t>(view->data);
      key.push_back(2 * (address % 16) + (view->writable ? 1 : 0));
      key.insert(key.end(), shape_of(*view).begin(), shape_of(*view).end());
      key.insert(key.end(), strides_of(*view).begin(), strides_of(*view).end());
      for (const std::size_t other : written) {
        const View* const target = view_in(arguments[other]);
        const bool meets = other != k && target != nullptr && footprint_of(*target).meets(footprint_of(*view));
        key.push_back(meets ? 2 * (address - reinterpret_cast<std::intptr_t>(target->data)) + 1 : 0);
      }
    }
  }
};

Engine::Engine(std::string_view source, Options options, Overrides overrides, Additions additions)
    : options_(std::move(options)), overrides_(std::move(overrides)), additions_(std::move(additions)) {
  if (options_.origin != 0 && options_.origin != 1)
    throw Error(ErrorKind::value, concat("origin is 0 or 1, not ", options_.origin));
  if (options_.origin != 0 && additions_.dialect == syntax::Dialect::python)
    throw Error(ErrorKind::value, "jit takes no origin, as a Python function counts from 0");
  reporting(source, [&] {
    auto parsed = std::make_unique<syntax::Syntax>(syntax::parse(source, additions_.dialect));
    parsed->traced = additions_.traced;
    parsed->is_strict = additions_.is_strict;
    parsed->origin = options_.origin;
    syntax_ = std::move(parsed);
  });
  takes_out_ = !syntax_->names.contains("out");
}

Engine::Engine(const Engine& whole, const std::function<Program()>& make_piece)
    : syntax_(whole.syntax_), options_(whole.options_), overrides_(whole.overrides_) {
  options_.check = Check::now;
  reporting(source(), [&] {
    run_on_deep_stack([&] { piece_ = std::make_shared<Checked>(Checked{source(), classify(make_piece())}); });
  });
}

Engine::~Engine() = default;

const std::string& Engine::source() const { return syntax_->source; }
bool Engine::returns_tuple() const {
  return syntax_->returns_tuple || piece_ || last_derivative(additions_.transforms);
}

std::size_t Engine::result_count() const {
  const Transform* const derivative = last_derivative(additions_.transforms);
  return derivative ? derivative->names.size() : std::max<std::size_t>(1, syntax_->returns.size());
}

std::shared_ptr<Engine> Engine::transformed(Transform::Kind kind, const std::vector<std::string>& names) const {
  Additions additions = additions_;
  additions.transforms.push_back(checked_transform(kind, names));
  return std::make_shared<Engine>(source(), options_, overrides_, std::move(additions));
}

Engine::Typed& Engine::typed_for(std::span<const Argument> arguments, Caller& caller) {
  std::unique_lock lock(mutex_);
  for (const auto& known : typed_) {
    if (known->matches(arguments, caller)) return *known;
  }
  lock.unlock();

  auto typed = std::make_unique<Typed>();
  const std::span<const Transform> transforms = additions_.transforms;
  std::vector<ArgumentType> own;
  std::vector<ArgumentType> added;
  std::map<std::string, std::size_t> positions;
  std::vector<std::size_t> outs;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    ArgumentType type = type_of(arguments, k, caller);
    typed->given.emplace_back(type).name = arguments[k].name;
    type.name = canonical_name(arguments[k].name);
    if (type.name == "out" && takes_out()) {
      outs.push_back(k);
    } else if (!positions.emplace(type.name, k).second) {
      refuse(ErrorKind::type, concat(type.name, " is passed twice"), {});
    } else if (!transforms.empty() && is_added_name(type.name)) {
      added.push_back(std::move(type));
    } else {
      own.push_back(type_before(transforms, std::move(type)));
      typed->positions.push_back(k);
    }
  }
  if (piece_) {
    RICCI_ASSERT(own == piece_->forms.program.arguments);
    typed->checked = piece_;
  } else {
    const Paused paused(caller);
    // Each function can double the size of those before it.
    std::size_t nodes = syntax_->nodes.size();
    for (const syntax::Traced& function : syntax_->traced) nodes += syntax_->nodes.size() * function.steps.size();
    with_stack_for(nodes << std::min<std::size_t>(2 * syntax_->functions.size(), 16), [&] {
      typed->checked = std::make_shared<Checked>(
          Checked{source(), run_typed_passes(*syntax_, std::move(own), transforms, options_)});
    });
  }

  const Program& program = typed->checked->forms.program;
  typed->transforms = apply_transforms(transforms, program, std::move(added));
  for (const Applied& transform : typed->transforms) {
    for (const AddedArgument& argument : transform.derivation.added)
      typed->positions.push_back(positions.at(argument.type.name));
  }
  if (!last_derivative(transforms)) typed->written = written_arguments(program, 0);
  for (const std::size_t out : outs) {
    typed->written.push_back(typed->positions.size());
    typed->positions.push_back(out);
  }
  lock.lock();
  return *typed_.emplace_back(std::move(typed));
}

template <class Work>
void Engine::with_call(std::span<const Argument> arguments, Caller& caller, Work work) {
  reporting(source(), [&] {
    const Device device = device_of(arguments);
    Typed& typed = typed_for(arguments, caller);
    // Taken rather than borrowed: an allocator may run code that makes a call of its own.
    thread_local std::vector<Argument> spare;
    std::vector<Argument> reordered = std::move(spare);
    reordered.clear();
    if (!std::is_sorted(typed.positions.begin(), typed.positions.end())) {
      for (const std::size_t position : typed.positions) reordered.push_back(arguments[position]);
    }
    if (const Program& program = typed.checked->forms.program; !program.call_conditions.empty()) {
      const std::span<const Argument> ordered = reordered.empty() ? arguments : reordered;
      test_call_conditions(program, typed.transforms.empty() ? ordered : arguments_before(typed.transforms, ordered));
    }
    Runtime& runtime = runtime_for(device, arguments, caller.trusts_arrays());
    const Entered entered(runtime);
    work(Call{typed, reordered.empty() ? arguments : reordered, caller, device, runtime,
              options_.deterministic || caller.wants_determinism()});
    spare = std::move(reordered);
  });
}

Engine::Stage Engine::stage_of(const Call& call, bool may_trim) const {
  Stage stage{call.typed.checked, call.arguments, call.typed.transforms};
  const Program& written = call.typed.checked->forms.program;
  if (written.lengths.empty()) return stage;
  const Paused paused(call.caller);
  run_on_deep_stack([&] {
    const bool is_plain = may_trim && call.lengths.empty() && stage.transforms.empty() &&
                          call.arguments.size() == written.arguments.size();
    auto roomy = is_plain ? with_room(written) : std::nullopt;
    Program program = roomy ? std::move(roomy->program) : with_lengths(written, call.lengths);
    if (roomy) {
      stage.trims = std::move(roomy->lengths);
    } else if (call.lengths.size() < written.lengths.size()) {
      stage = {nullptr, call.arguments.first(written.arguments.size()), {}, true};
      Sizes sizes(program, stage.arguments);
      static_cast<void>(bind(program, sizes));
      stage.consulted = sizes.consulted();
      program =
          without_updates(program, {stage.arguments, tuning_for(call.device.kind), options_.regroup, stage.consulted});
    }
    stage.checked = std::make_shared<Checked>(Checked{source(), classify(std::move(program))});
  });
  return stage;
}

template <class Use>
std::shared_ptr<const Checked> Engine::with_request(const Call& call, const Stage& stage, bool deferred,
                                                    StepCounts& counts, Use use, const std::optional<Target>& other,
                                                    bool slides) const {
  const Paused paused(call.caller);
  const Target target = other ? *other : call.runtime.target();
  Tuning tuning = tuning_for(target.kind);
  // A piece has one thread, for which a scan is only more work.
  if (piece_ && call.device.kind == DeviceKind::cpu) tuning.scan_steps = std::numeric_limits<std::int64_t>::max();
  for (const auto& [name, value] : overrides_.tuning) tuning.set(name, value);
  Options options = options_;
  options.deterministic = call.deterministic;

  std::shared_ptr<const Checked> checked = stage.checked;
  with_stack_for(
      stage.transforms.empty() && checked->forms.program.blocks.empty() ? checked->forms.program.exprs.size()
                                                                        : limits::nodes,
      [&] {
        std::set<std::size_t> consulted = stage.consulted;
        const SizedCall sized{
            stage.arguments,
            stage.transforms,
            additions_.is_trusted,
            options,
            tuning,
            counts,
            call.device.kind != DeviceKind::cpu || !overrides_.interpret || !overrides_.tuning.empty(),
            !slides,
            piece_ != nullptr};
        if (auto made = run_sized_passes(checked->forms.program, sized, consulted))
          checked = std::make_shared<Checked>(Checked{source(), std::move(*made)});
        const Forms& forms = checked->forms;
        Sizes sizes(forms.program, stage.arguments);
        sizes.note_consulted(consulted);
        const Binding binding = bind(forms.program, sizes);
        const bool is_derivative = !stage.transforms.empty() && last_derivative(additions_.transforms);
        check_targets(is_derivative ? forms.program : stage.checked->forms.program, stage.arguments, binding.shapes);
        const Request request{forms, binding, sizes, stage.arguments, options, deferred, target, tuning, rewrites()};
        auto chunked = rewrite(rewrites().plan, request, sized.needs_met());
        if (!chunked) return use(request);
        consulted = sizes.consulted();
        checked = std::make_shared<Checked>(Checked{source(), std::move(*chunked)});
        Sizes own(checked->forms.program, stage.arguments);
        own.note_consulted(consulted);
        use(request.with(checked->forms, bind(checked->forms.program, own), own));
      });
  return checked;
}

Program Engine::counter_for(const Stage& stage, StepCounts loops, const Request& request,
                            std::set<std::size_t>& consulted) const {
  const SizedCall call{stage.arguments, stage.transforms, additions_.is_trusted,
                       request.options, request.tuning,   loops};
  return run_counter_passes(stage.checked->forms.program, call, consulted);
}

std::pair<std::shared_ptr<const Checked>, Plan> Engine::plan_counter(const Stage& stage, const StepCounts& loops,
                                                                     const Request& request,
                                                                     std::set<std::size_t>& consulted) const {
  consulted = request.sizes.consulted();
  const Program written = counter_for(stage, loops, request, consulted);
  const std::span<const Argument> arguments = request.arguments.first(written.arguments.size());
  const auto counter = std::make_shared<Checked>(Checked{
      source(), classify(raise(written, {arguments, request.tuning, options_.regroup, consulted}).value_or(written))});
  Sizes sizes(counter->forms.program, arguments);
  return {counter, plan({counter->forms, bind(counter->forms.program, sizes), sizes, arguments, request.options, false,
                         request.target, request.tuning, request.rewrites})};
}

std::shared_ptr<const Engine::Ready> Engine::make_ready(const Call& call, bool deferred, StepCounts counts,
                                                        std::set<std::size_t>& consulted) {
  const bool is_counted = !counts.empty();
  Plan made;
  std::optional<std::string> warning;
  std::shared_ptr<const Checked> counter;
  bool may_interpret = false;
  const Stage stage = stage_of(call);
  deferred = deferred && !stage.counts_length;
  const auto checked = with_request(call, stage, deferred, counts, [&](const Request& request) {
    if (is_counted || counts.empty()) {
      made = plan(request);
      warning = warning_for(request, made, source());
      may_interpret = call.caller.is_interactive() && !is_counted && !piece_ &&
                      call.typed.checked->forms.program.lengths.empty() && is_tiny(request) &&
                      interprets_to_same_bits(request, made);
      return;
    }
    std::tie(counter, made) = plan_counter(stage, counts, request, consulted);
  });
  if (warning && !has_warned_.exchange(true)) call.caller.warn(*warning);
  consulted.insert(made.consulted.begin(), made.consulted.end());
  const Paused paused(call.caller);
  if (may_interpret && start_compiles(made.commands)) return nullptr;
  if (counter)
    return std::make_shared<Ready>(Ready{{std::move(made), call.runtime, counter, false}, std::move(counts)});
  return std::make_shared<Ready>(
      Ready{{std::move(made), call.runtime, checked, deferred}, {}, stage.counts_length, stage.trims});
}

std::shared_ptr<const Engine::Ready> Engine::ready_for(const Call& call, bool deferred, const StepCounts& counts) {
  thread_local std::vector<std::int64_t> key;
  std::unique_lock lock(mutex_);
  call.typed.signature(call, deferred, counts, key);
  if (const auto known = call.typed.ready.find(key); known != call.typed.ready.end()) return known->second;
  lock.unlock();

  std::set<std::size_t> consulted;
  const std::shared_ptr<const Ready> ready = make_ready(call, deferred, counts, consulted);
  if (!ready) return nullptr;
  lock.lock();
  call.typed.make_room(consulted);
  call.typed.signature(call, deferred, counts, key);
  return call.typed.ready[key] = ready;
}

void Engine::call(std::span<const Argument> arguments, Caller& caller) {
  with_call(arguments, caller, [&](Call call) {
    if (call.device.kind == DeviceKind::cpu && (overrides_.interpret || !has_cpu_compiler()))
      return run_interpreter(call, false);
    std::shared_ptr<const Ready> ready = ready_for(call, options_.check == Check::deferred);
    if (!ready) return run_interpreter(call, has_fused_instructions());
    Stream stream = caller.begin(call.device, call.runtime);
    if (const auto& lengths = call.typed.checked->forms.program.lengths;
        !lengths.empty() && call.runtime.is_capturing(stream))
      refuse_length(lengths[0], "a graph cannot capture the host's wait for it");
    while (ready->counts_length) {
      call.lengths.push_back(run_counter(ready->executable, call.arguments, call.runtime, stream, caller)[0]);
      ready = ready_for(call, options_.check == Check::deferred);
    }
    if (!ready->loops.empty()) {
      const auto counts = run_counter(ready->executable, call.arguments, call.runtime, stream, caller);
      ready = ready_for(call, options_.check == Check::deferred, with_counts(ready->loops, counts));
    }
    if (ready->executable.waits() && call.runtime.is_capturing(stream)) ready = ready_for(call, true);
    for (const std::size_t position : call.typed.written) caller.will_write(call.typed.positions[position]);
    if (!ready->trims.empty())
      return run_and_trim(ready->executable, ready->trims, call.arguments, call.typed.positions, call.runtime, stream,
                          caller);
    std::optional<Alone> alone;
    if (piece_) alone.emplace();
    ready->executable.run(call.arguments, call.typed.positions, caller, stream);
  });
}

void Engine::run_interpreter(Call call, bool fuses) const {
  static std::atomic<bool> warned = false;
  if (!overrides_.interpret && !has_cpu_compiler() && !warned.exchange(true)) {
    call.caller.warn(
        "ricci found no C++ compiler, so it interprets programs on the CPU, which is about a hundred times slower: "
        "pip install 'ricci[compiler]', install g++, or name a compiler in RICCI_CXX");
  }
  Table<ArrayId, std::vector<std::int64_t>> shapes;
  StepCounts counts;
  Stage stage = stage_of(call, false);
  for (; stage.counts_length; stage = stage_of(call, false)) {
    with_request(call, stage, false, counts, [&](const Request& request) {
      call.lengths.push_back(interpret_counter(request.forms.program, stage.arguments)[0]);
    });
  }
  std::optional<StepCounts> measured;
  const auto use = [&](const Request& request) {
    shapes = request.binding.shapes;
    std::set<std::size_t> consulted;
    if (!counts.empty() && !measured)
      measured = with_counts(counts, interpret_counter(counter_for(stage, counts, request, consulted), call.arguments));
  };
  auto checked = with_request(call, stage, false, counts, use);
  if (measured) checked = with_request(call, stage, false, *measured, use);
  const Program& program = checked->forms.program;

  call.caller.begin(call.device, call.runtime);
  std::vector<View> results;
  for (const ArrayId id : program.results) {
    const std::size_t out = program.arguments.size() + results.size();
    if (const auto given = out < call.arguments.size() ? out : program.arrays[id].argument) {
      call.caller.add_given_result(call.typed.positions[*given]);
      results.push_back(*view_in(call.arguments[*given]));
    } else {
      const DType type = program.arrays[id].type;
      results.push_back(dense_view(call.caller.add_new_result(type, shapes[id]), type, shapes[id], cpu()));
    }
  }
  for (const std::size_t position : call.typed.written) call.caller.will_write(call.typed.positions[position]);
  const Paused paused(call.caller);
  with_stack_for(program.exprs.size(), [&] {
    interpret(
        program, call.arguments, results,
        [&](const Fault& fault) {
          if (program.is_trusted) return;
          if (options_.check == Check::now) refuse(describe(program, fault));
          defer(to_error(describe(program, fault), source()));
        },
        Interruptible::poll, fuses);
  });
}

std::shared_ptr<const Checked> Engine::checked_for(std::span<const Argument> arguments, Caller& caller) {
  std::shared_ptr<const Checked> checked;
  with_call(arguments, caller, [&](const Call& call) { checked = call.typed.checked; });
  return checked;
}

void Engine::inspect(std::span<const Argument> arguments, Caller& caller,
                     const std::function<void(const Request&)>& use) {
  with_call(arguments, caller, [&](const Call& call) {
    StepCounts counts;
    with_request(call, {call.typed.checked, call.arguments, call.typed.transforms}, false, counts, use, std::nullopt,
                 false);
  });
}

std::vector<ResultType> Engine::results(std::span<const Argument> arguments, Caller& caller) {
  std::vector<ResultType> found;
  with_call(arguments, caller, [&](const Call& call) {
    thread_local std::vector<std::int64_t> key;
    std::unique_lock lock(mutex_);
    call.typed.signature(call, false, {}, key);
    if (const auto known = call.typed.results.find(key); known != call.typed.results.end()) {
      found = known->second;
      return;
    }
    lock.unlock();

    std::set<std::size_t> consulted;
    const auto use = [&](const Program& program, const Binding* binding) {
      for (const ArrayId id : program.results) {
        const ArrayInfo& array = program.arrays[id];
        ResultType& result = found.emplace_back(ResultType{array.type, static_cast<int>(array.shape.size())});
        if (array.argument) result.argument = call.typed.positions[*array.argument];
        result.extents.fill(-1);
        if (binding) std::ranges::copy(binding->shapes[id], result.extents.begin());
      }
    };
    if (const Program& written = call.typed.checked->forms.program; written.lengths.empty()) {
      StepCounts counts;
      const auto with_shapes = [&](const Request& request) {
        use(request.forms.program, &request.binding);
        consulted = request.sizes.consulted();
      };
      with_request(call, {call.typed.checked, call.arguments, call.typed.transforms}, false, counts, with_shapes,
                   std::nullopt, false);
    } else if (call.typed.transforms.empty()) {
      use(written, nullptr);
    } else {
      refuse_length(written.lengths[0], "only a run can find the results of its transform");
    }
    lock.lock();
    call.typed.make_room(consulted);
    call.typed.signature(call, false, {}, key);
    call.typed.results[key] = found;
  });
  return found;
}

std::pair<std::vector<std::string>, std::vector<std::string>> Engine::reads(std::span<const Argument> arguments,
                                                                            Caller& caller) {
  std::vector<std::string> arrays;
  std::vector<std::string> scalars;
  std::span<const Applied> transforms;
  with_call(arguments, caller, [&](const Call& call) { transforms = call.typed.transforms; });
  inspect(arguments, caller, [&](const Request& request) {
    const Program& program = request.forms.program;
    const std::size_t counted = program.counts_steps ? transforms[first_gradient(transforms)].first_argument : 0;
    const std::set<ArrayId> read = arrays_read(program, tree_of(program));
    for (const ArrayId id : program.arrays.ids()) {
      const auto position = program.arrays[id].argument;
      if (position && (*position < counted || read.contains(id))) arrays.push_back(program.arrays[id].name);
    }
    for (const std::size_t position : request.sizes.consulted()) scalars.push_back(program.arguments[position].name);
  });
  return {arrays, scalars};
}

Explanation Engine::explain(std::span<const Argument> arguments, Caller& caller, std::optional<DeviceKind> device) {
  Explanation made;
  with_call(arguments, caller, [&](const Call& call) {
    const auto use = [&](const Request& request) { made = ricci::explain(request, plan(request), source()); };
    StepCounts counts;
    const Stage stage = stage_of(call);
    with_request(call, stage, options_.check == Check::deferred, counts, use, target_for(device, call.device));
    if (stage.counts_length)
      made.text += "\nThis only counts a length. The host waits for it, and then plans the program for that size.\n";
    if (!stage.trims.empty()) made.text += "\nThe host waits for the lengths, and copies that much of each result.\n";
    if (device.value_or(call.device.kind) == DeviceKind::cpu && !has_cpu_compiler())
      made.text += "\nThere is no C++ compiler, so the reference interpreter runs instead.\n";
  });
  return made;
}

bool Engine::compile(std::span<const Argument> arguments, Caller& caller, const std::optional<AbsentGpu>& gpu) {
  if (!gpu && !has_cpu_compiler()) static_cast<void>(describe_cpu_compiler());
  bool is_whole = true;
  with_call(arguments, caller, [&](Call call) {
    call.device = gpu ? cuda(0) : cpu();
    const Target target = gpu ? model_gpu(gpu->capability, gpu->multiprocessors) : cpu_runtime().target();
    const Stage stage = stage_of(call);
    const bool deferred = options_.check == Check::deferred && !stage.counts_length;
    StepCounts counts;
    Plan made;
    const auto use = [&](const Request& request) {
      std::set<std::size_t> consulted;
      made = counts.empty() ? plan(request) : plan_counter(stage, counts, request, consulted).second;
    };
    with_request(call, stage, deferred, counts, use, target);
    is_whole = counts.empty() && !stage.counts_length;
    const Paused paused(caller);
    compile_ahead(made.commands, gpu ? std::optional(gpu->capability) : std::nullopt);
  });
  return is_whole;
}

std::string Engine::listing(std::span<const Argument> arguments, Caller& caller, std::optional<DeviceKind> device) {
  std::string text;
  with_call(arguments, caller, [&](const Call& call) {
    const auto use = [&](const Request& request) { text = ricci::listing(plan(request), request.target.kind); };
    StepCounts counts;
    with_request(call, stage_of(call), options_.check == Check::deferred, counts, use, target_for(device, call.device));
  });
  return text;
}

}  // namespace ricci
