#include "api/engine.hpp"

#include "api/call.hpp"
#include "api/code.hpp"
#include "api/counters.hpp"
#include "api/passes.hpp"
#include "api/reports.hpp"
#include "api/tiny_calls.hpp"
#include "ir/memory.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/cpu/toolchain.hpp"
#include "schedule/planner.hpp"
#include "syntax/token.hpp"

namespace ricci {
namespace {

ArgumentType type_of(std::span<const Argument> arguments, std::size_t position, const Caller& caller) {
  const View* const view = view_in(arguments[position]);
  if (view == nullptr) return {{}, dtype_of(std::get<Scalar>(arguments[position].value)), std::nullopt};
  return {{}, view->type, view->rank, caller.is_weak(position)};
}

}  // namespace

void Engine::Typed::make_room(const std::set<std::size_t>& consulted) {
  // Planning again is cheap, and compiled code is kept elsewhere.
  constexpr std::size_t most_plans = 256;
  const std::size_t before = shaping.size();
  shaping.insert(consulted.begin(), consulted.end());
  if (ready.size() == most_plans || shaping.size() > before) ready.clear();
  if (results.size() == most_plans || shaping.size() > before) results.clear();
}

bool Engine::Typed::matches(std::span<const Argument> arguments, const Caller& caller) const {
  if (given.size() != arguments.size()) return false;
  for (std::size_t k = 0; k < given.size(); ++k) {
    const ArgumentType type = type_of(arguments, k, caller);
    if (given[k].type != type.type || given[k].rank != type.rank || given[k].is_weak != type.is_weak ||
        given[k].name != arguments[k].name)
      return false;
  }
  return true;
}

void Engine::Typed::signature(const Call& call, bool deferred, const StepCounts& counts,
                              std::vector<std::int64_t>& key) const {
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
  reporting(source(), [&] { run_on_deep_stack([&] { piece_ = checked_as(classify(make_piece())); }); });
}

Engine::~Engine() = default;

const std::string& Engine::source() const { return syntax_->source; }

std::shared_ptr<const Checked> Engine::checked_as(Forms forms) const {
  return std::make_shared<Checked>(Checked{source(), std::move(forms)});
}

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
      typed->checked = checked_as(run_typed_passes(*syntax_, std::move(own), transforms, options_));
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

}  // namespace ricci
