# Runs a function's lowered code on symbolic values. Methods are chosen by the values' real types, so a function means
# what it does in Julia, and Base's own methods supply promotion and most else. rules.jl has what lies at the bottom.

"What Julia would throw where a kernel's requirement fails."
struct Failure
    type::Type
    detail::Any  # the exception itself, or a message, or the type that a number does not fit
end

"""
A global variable or a mutable field that a trace has read.
A number is passed to each call, and all else must stay as it is.
"""
struct Watch
    holder::Any
    name::Symbol
    value::Any
end

current(watch::Watch) =
    watch.holder isa Module ? getglobal(watch.holder, watch.name) : getfield(watch.holder, watch.name)

"For one call in a program."
mutable struct Tracer
    const watch::Function  # gives what stands for a `Watch`
    const checks::Vector{Pair{Any,Failure}}  # conditions that must hold
    const stack::Vector{Any}  # the functions that are running
    path::Any  # the condition under which this code runs
    steps_left::Int
    branches::Int  # that are open
    is_fast::Bool  # inside `@fastmath`, which checks no domain
end

Tracer(watch::Function, is_fast::Bool) = Tracer(watch, Pair{Any,Failure}[], Any[], true, 200_000, 0, is_fast)

"The result of code that never returns."
struct Thrown end

const DEEPEST_CALLS = 120
const DEEPEST_BRANCHES = 100

@nospecialize

(t::Tracer)(f, arguments...) = trace(t, f, Any[arguments...])

function function_name(f)
    name = f isa Symbolic ? nameof(f.type) : f isa Union{Function,DataType} ? nameof(f) : f
    return startswith(string(name), '#') ? "an anonymous function" : string(name)
end

function unsupported(t::Tracer, reason...)
    calls = unique(map(function_name, t.stack))
    refuse("cannot compile ", join(calls[1:min(end, 4)], ", which calls "), ": ", reason...)
end

function check(t::Tracer, holds, failure::Failure)
    holds === true || (t.is_fast && failure.type === DomainError) ||
        push!(t.checks, either(not(t.path), holds) => failure)
    return
end

fail(t::Tracer, failure::Failure) = (push!(t.checks, not(t.path) => failure); Thrown())

function evaluate_now(t::Tracer, f, arguments::Vector{Any})
    try
        return f(arguments...)
    catch error
        error isa InterruptException && rethrow()
        return fail(t, Failure(typeof(error), error))
    end
end

is_base(method::Method) = Base.moduleroot(method.module) in (Base, Core)

"Whether the call has no effect, and always gives the same."
is_pure(f, types) = Core.Compiler.is_foldable(Base.infer_effects(f, Tuple{types...}))

function trace(t::Tracer, f, arguments::Vector{Any})
    any(argument -> argument isa Thrown, arguments) && return Thrown()
    f isa Union{ArrayName,Value} && refuse("a number or an array is called as if it were a function")
    f isa Core.Builtin && return builtin(t, f, arguments)
    length(t.stack) < DEEPEST_CALLS || unsupported(t, "it calls itself too deeply")
    push!(t.stack, f)
    result = dispatch(t, f, arguments)
    pop!(t.stack)
    return result
end

function dispatch(t::Tracer, f, arguments::Vector{Any})
    for value in Any[f, arguments...]
        value isa Opaque && (value.type <: Number || !isconcretetype(value.type)) && refuse_opaque(t, value)
    end
    types = Any[type_of(argument) for argument in arguments]
    match = Base._which(Tuple{type_of(f),types...}; raise = false)
    if match === nothing
        examples = Tuple(argument isa Value ? zero(argument.type) : argument for argument in arguments)
        return fail(t, Failure(MethodError, MethodError(f, examples)))
    end
    has_rule = is_base(match.method) && (haskey(RULES, f) || is_element(f))
    if !(f isa Symbolic) && !any(argument -> argument isa Symbolic, arguments)
        is_plain = has_rule && all(argument -> argument isa Element || is_element(argument), arguments)
        (is_plain || is_pure(f, types)) && return evaluate_now(t, f, arguments)
    elseif has_rule
        result = is_element(f) ? convert_rule(t, Any[f, arguments...]) : RULES[f](t, arguments)
        result === nothing || return result
    end
    if any(argument -> argument isa ArrayName, arguments)
        unsupported(t, "it takes a whole array\n  give the array its subscripts",
                    Base.isidentifier(function_name(f)) ?
                    ", or have Julia compute this first: \$($(function_name(f))(...))" : "")
    end
    return interpret(t, match, f, arguments)
end

function refuse_opaque(t::Tracer, value::Opaque)
    value.type === Core.Box &&
        unsupported(t, "it captures a variable that is assigned again",
                    "\n  capture a copy instead: let a = a; x -> ... end")
    unsupported(t, "it uses a ", value.type, " from outside, where only numbers of fixed size can be passed")
end

"Of a variable that has no value."
struct Unset end

struct Frame
    code::Vector{Any}
    parameters::Core.SimpleVector
    slots::Vector{Any}
    values::Vector{Any}
end

function interpret(t::Tracer, match::Core.MethodMatch, f, arguments::Vector{Any})
    method = match.method
    source = if isdefined(method, :source) && method.source !== nothing
        Base.uncompressed_ir(method)
    else
        Core.Compiler.get_staged(Core.Compiler.specialize_method(match), Base.get_world_counter())
    end
    source isa Core.CodeInfo || unsupported(t, "its code cannot be found")
    slots = Any[f, arguments...]
    method.isva && push!(slots, tuple_of(splice!(slots, Int(method.nargs):length(slots))))
    append!(slots, fill(Unset(), length(source.slotnames) - length(slots)))
    return run_from(t, Frame(source.code, match.sparams, slots, Vector{Any}(undef, length(source.code))), 1)
end

"Runs to the function's end. Where a run would decide, it takes each way to the end, and chooses between the results."
function run_from(t::Tracer, frame::Frame, position::Int)
    has_jumped = true
    while true
        (t.steps_left -= 1) > 0 || refuse_length(t)
        failure = has_jumped ? certain_failure(frame.code, position) : nothing
        failure === nothing || return fail(t, failure)
        statement = frame.code[position]
        has_jumped = statement isa Union{Core.GotoNode,Core.GotoIfNot}
        if statement isa Core.ReturnNode
            return value_of(t, frame, statement.val)
        elseif statement isa Core.GotoNode
            position = statement.label
        elseif statement isa Core.GotoIfNot
            condition = value_of(t, frame, statement.cond)
            type_of(condition) === Bool || unsupported(t, "a condition is a ", type_of(condition), ", and not a Bool")
            condition isa Value && return branch(t, frame, condition, position + 1, statement.dest)
            position = condition ? position + 1 : statement.dest
        else
            (frame.values[position] = value_of(t, frame, statement)) isa Thrown && return Thrown()
            position += 1
        end
    end
end

refuse_length(t::Tracer) =
    unsupported(t, "it has too many branches, or a loop whose steps depend on its arguments",
                "\n  write such a loop in the block of @ricci")

function branch(t::Tracer, frame::Frame, condition::Value, yes::Int, no::Int)
    (t.branches += 1) < DEEPEST_BRANCHES || refuse_length(t)
    path = t.path
    t.path = both(path, condition)
    a = run_from(t, Frame(frame.code, frame.parameters, copy(frame.slots), copy(frame.values)), yes)
    t.path = both(path, not(condition))
    b = run_from(t, frame, no)
    t.path = path
    t.branches -= 1
    return choose(t, condition, a, b)
end

"Numbers of two types are promoted, as a kernel has no unions."
function choose(t::Tracer, condition, a, b)
    condition isa Bool && return condition ? a : b
    a isa Thrown && return b
    (b isa Thrown || a === b) && return a
    A, B = type_of(a), type_of(b)
    if A <: Number && B <: Number && is_element(promote_type(A, B))
        T = promote_type(A, B)
        path = t.path
        t.path = both(path, condition)
        a = t(convert, T, a)
        t.path = both(path, not(condition))
        b = t(convert, T, b)
        t.path = path
        return a isa Thrown ? b : b isa Thrown ? a : select(condition, a, b)
    end
    are_tuples = A <: Tuple && B <: Tuple && fieldcount(A) == fieldcount(B)
    if are_tuples || (A === B && isstructtype(A) && !ismutabletype(A) && !(a isa Union{Opaque,ArrayName}))
        fields = Any[choose(t, condition, x, y) for (x, y) in zip(fields_of(a), fields_of(b))]
        return are_tuples ? tuple_of(fields) : composite(A, fields)
    end
    unsupported(t, "one branch gives a ", A, ", and the other a ", B)
end

"If the code throws before it can branch. What it would do first, such as making a message, need not be traced."
function certain_failure(code::Vector{Any}, position::Int)
    function named(x)
        x isa Core.SSAValue && (x = code[x.id])
        return x isa GlobalRef && isconst(x.mod, x.name) ? getglobal(x.mod, x.name) : x
    end
    type, message = ErrorException, nothing
    for k in position:length(code)
        statement = code[k]
        statement isa Union{Core.GotoNode,Core.GotoIfNot,Core.ReturnNode} && break
        Meta.isexpr(statement, :call) || continue
        f = named(statement.args[1])
        f isa Type && f <: Exception && (type = f)
        if (f === type || f === error) && length(statement.args) > 1 && statement.args[end] isa String
            message = statement.args[end]
        end
        (f === throw || f === error) && return Failure(type, message)
    end
    return nothing
end

function value_of(t::Tracer, frame::Frame, x)
    x isa Core.SSAValue && return frame.values[x.id]
    if x isa Core.SlotNumber
        frame.slots[x.id] isa Unset && unsupported(t, "it may read a variable that has no value")
        return frame.slots[x.id]
    end
    x isa Core.NewvarNode && return (frame.slots[x.slot.id] = Unset(); nothing)
    x isa GlobalRef && return read_global(t, x.mod, x.name)
    x isa QuoteNode && return x.value
    isdefined(Core, :EnterNode) && x isa Core.EnterNode && unsupported(t, "it has a try block")
    x isa Expr || return x

    head = x.head
    if head === :(=) && x.args[1] isa Core.SlotNumber
        return frame.slots[x.args[1].id] = value_of(t, frame, x.args[2])
    elseif head in (:call, :new, :splatnew)
        parts = Any[value_of(t, frame, part) for part in x.args]
        first = popfirst!(parts)
        return head === :call ? trace(t, first, parts) :
            construct(t, first, head === :new ? parts : fields_of(parts[1]))
    elseif head === :static_parameter
        return frame.parameters[x.args[1]]
    elseif head === :isdefined && x.args[1] isa Core.SlotNumber
        return !(frame.slots[x.args[1].id] isa Unset)
    elseif head === :isdefined && Meta.isexpr(x.args[1], :static_parameter)
        return !(frame.parameters[x.args[1].args[1]] isa TypeVar)
    elseif head === :boundscheck
        return true
    elseif head in (:meta, :inbounds, :inline, :noinline, :loopinfo, :purity, :code_coverage_effect)
        return nothing
    end
    head === :enter && unsupported(t, "it has a try block")
    unsupported(t, head === :foreigncall ? "it calls C" : "it has side effects")
end

function read_global(t::Tracer, scope::Module, name::Symbol)
    isdefined(scope, name) || throw(UndefVarError(name))
    value = getglobal(scope, name)
    return isconst(scope, name) ? value : t.watch(Watch(scope, name, value))
end

function construct(t::Tracer, T, fields::Vector{Any})
    T === Core.Box && refuse_opaque(t, Opaque(T))
    ismutabletype(T) && unsupported(t, "it makes a ", T, ", which is mutable")
    return is_element(T) && any(field -> field isa Value, fields) ? complex_of(T, fields...) : composite(T, fields)
end

const PURE_BUILTINS = (:apply_type, :<:, :fieldtype, :sizeof, :nfields, :svec, :_typevar, :_svec_ref, :get_binding_type)

function builtin(t::Tracer, f, arguments::Vector{Any})
    is_constant = !any(argument -> argument isa Symbolic, arguments)
    a = get(arguments, 1, nothing)
    for argument in arguments
        argument isa Opaque && f !== tuple && refuse_opaque(t, argument)
    end
    f === tuple && return tuple_of(arguments)
    f === typeof && return a isa Symbolic ? a.type : typeof(a)
    f === isa && return a isa Symbolic ? a.type <: arguments[2] : a isa arguments[2]
    f === typeassert && return t(isa, arguments...) ? a : fail(t, Failure(TypeError, nothing))
    f === Core.ifelse && type_of(a) === Bool && return choose(t, arguments...)
    f === throw && return fail(t, Failure(type_of(a), a isa Symbolic ? nothing : a))
    (f === getfield || f === getglobal) && return read_field(t, a, arguments[2])
    f === (===) && return is_constant ? a === arguments[2] : are_identical(t, arguments...)
    f === nfields && a isa Composite && return length(a.fields)
    f === Core.sizeof && a isa Value && return sizeof(a.type)
    if f === isdefined && !(a isa Module) && !ismutabletype(type_of(a))
        return arguments[2] in fieldnames(type_of(a)) || arguments[2] in 1:fieldcount(type_of(a))
    end
    if f === Core._apply_iterate
        spread = Any[]
        for items in arguments[3:end]
            type_of(items) <: Union{Tuple,NamedTuple} || unsupported(t, "it splats a ", type_of(items))
            append!(spread, fields_of(items))
        end
        return trace(t, arguments[2], spread)
    end
    name = nameof(f)
    if is_constant && (f isa Core.IntrinsicFunction ? !occursin(r"pointer|atomic|llvmcall|cglobal", string(name)) :
                       name in PURE_BUILTINS)
        return evaluate_now(t, f, arguments)
    end
    result = f isa Core.IntrinsicFunction ? intrinsic_rule(name, arguments) : nothing
    result === nothing || return result
    unsupported(t, f isa Core.IntrinsicFunction ? "ricci has nothing for $name" :
                   "it has side effects, or reads an array\n  a function takes numbers, and gives numbers")
end

function are_identical(t::Tracer, a, b)
    type_of(a) === type_of(b) || return false
    type_of(a) <: Base.BitInteger || type_of(a) === Bool || unsupported(t, "it compares a ", type_of(a), " with ===")
    return apply(:equal, Bool, a, b)
end

function read_field(t::Tracer, holder, field)
    holder isa Module && return read_global(t, holder, field)
    if field isa Value
        type_of(holder) <: Tuple || unsupported(t, "data choose a field of a ", type_of(holder))
        return pick(t, fields_of(holder), field)
    elseif holder isa Symbolic
        position = field isa Symbol ? Base.fieldindex(holder.type, field, false) : field
        position in 1:fieldcount(holder.type) || return fail(t, Failure(BoundsError, nothing))
        return holder isa Composite ? holder.fields[position] :
            apply((:real, :imag)[position], real(holder.type), holder)
    end
    value = evaluate_now(t, getfield, Any[holder, field])
    (value isa Thrown || !ismutable(holder) || holder isa Type || isconst(typeof(holder), field)) && return value
    return t.watch(Watch(holder, field isa Symbol ? field : fieldname(typeof(holder), field), value))
end

function pick(t::Tracer, items::Vector{Any}, position::Value)
    isempty(items) && return fail(t, Failure(BoundsError, nothing))
    check(t, both(t(<=, 1, position), t(<=, position, length(items))), Failure(BoundsError, nothing))
    result = items[end]
    for k in length(items)-1:-1:1
        result = choose(t, t(==, position, k), items[k], result)
    end
    return result
end

@specialize
