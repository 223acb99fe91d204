# The macro: a `Site`, and the Julia code around its call.

"""
A function that `@ricci (x, y) -> ...` has made. Beside being called, it can be given to [`Ricci.gradient`](@ref),
[`Ricci.pullback`](@ref) and [`Ricci.explain`](@ref).
"""
struct Kernel{S<:Site,R,A} <: Function
    site::S
    run::R
    arguments::A  # from the parameters to the site's arguments
    parameters::Vector{Int}  # the position of each among those; 0 if it is not used, and -1 if Julia computes from it
    value::Any  # the position of the result that it gives, or a tuple of those; 0 for what is not a result
end

(kernel::Kernel)(parameters::Vararg{Any,N}) where {N} = kernel.run(parameters...)

Base.show(io::IO, kernel::Kernel) = print(io, "@ricci ", join((s.written for s in kernel.site.program.body), "; "))
Base.show(io::IO, ::MIME"text/plain", kernel::Kernel) = show(io, kernel)
Base.show(io::IO, ::Site) = print(io, "Ricci.Site(…)")

never() = false

@noinline refuse_rival(name::Symbol) =
    refuse(name, " could be an index, or the variable of that name\n  for the variable, write \$", name,
           "; for an index, choose another name, or write a for loop")

@nospecialize

function options_of(written)
    options = ["origin", "1", "strict", "false"]
    for option in written
        isexpr(option, :(=)) && option.args[1] in (:deterministic, :regroup, :tf32) && option.args[2] isa Bool ||
            refuse("@ricci takes deterministic, regroup and tf32, each = true or false, and then one program; but not ",
                   shown(option))
        push!(options, string(option.args[1]), string(option.args[2]))
    end
    return options
end

is_statement(x) = is_assignment(x) || isexpr(x, (:for, :while, :local, :block)) ||
                  (isexpr(x, (:if, :&&, :||, :macrocall)) &&
                   (found = false; each_target((_, _) -> found = true, x); found))

"The lines that are statements, and what gives the value: a name or a target, a tuple of those, or `nothing`."
function split_value(body)
    lines = isexpr(body, :block) ? copy(body.args) : Any[body]
    position = findlast(line -> !(line isa LineNumberNode), lines)
    position === nothing && refuse("@ricci needs a statement")
    last = lines[position]
    if is_statement(last)
        while isexpr(last, (:local, :macrocall))
            last = last.args[end]
        end
        is_assignment(last) || return lines, nothing
        names = Any[isexpr(target, :ref) ? target.args[1] : target for target in items_of(last.args[1])]
        return lines, isexpr(last.args[1], :tuple) ? Expr(:tuple, names...) : names[1]
    end
    value = isexpr(last, :return) ? last.args[1] : last
    resize!(lines, position - 1)
    value in (nothing, :nothing) && return lines, nothing
    assigned = collect(certain_targets(Expr(:block, lines...)))
    each_target(Expr(:block, lines...)) do target, assignment
        isexpr(target, :ref) ? push!(assigned, target.args[1]) : is_fill(assignment) && push!(assigned, target)
    end
    names = Any[item in assigned ? item : Symbol("the value", k == 1 ? "" : " $k")
                for (k, item) in enumerate(items_of(value))]
    append!(lines, Expr(:(:=), name, item) for (name, item) in zip(names, items_of(value)) if name !== item)
    return lines, isexpr(value, :tuple) ? Expr(:tuple, names...) : names[1]
end

"The names that are assigned outside all loops."
function outer_targets(x, found::Set{Any} = Set())
    is_assignment(x) && union!(found, items_of(x.args[1]))
    isexpr(x, (:block, :if, :elseif, :&&, :||, :local, :macrocall)) &&
        foreach(part -> outer_targets(part, found), x.args)
    return found
end

"Those that are assigned on every path."
function certain_targets(x)
    is_assignment(x) && return Set{Any}(items_of(x.args[1]))
    isexpr(x, (:if, :elseif), 3) && return intersect(certain_targets(x.args[2]), certain_targets(x.args[3]))
    return isexpr(x, (:block, :local, :macrocall)) ? union(Set(), map(certain_targets, x.args)...) : Set()
end

function local_targets(x)
    found = Any[]
    walk(part -> isexpr(part, :local) && each_target((target, _) -> push!(found, target), part), x)
    return found
end

"Whether the first line that has the name gives it a value, and does not need one."
function is_assigned_first(lines::Vector{Any}, symbol::Symbol)
    line = lines[findfirst(line -> mentions(line, symbol), lines)]
    return isexpr(line, (:(=), :(:=))) && symbol in items_of(line.args[1]) && !mentions(line.args[2], symbol)
end

"`may_start(symbol)` says whether a number that the program assigns can have a value from before it."
function declare_scalars(may_start::Function, p::Parser, lines::Vector{Any}, outer::Set{Any})
    body = Expr(:block, lines...)
    locals, certain = local_targets(body), certain_targets(body)
    walk(body) do x
        hiding = isexpr(x, (:for, :while)) ? intersect(local_targets(x), outer) : ()
        isempty(hiding) || refuse("a loop's local ", first(hiding), " needs a name of its own")
    end
    each_target(body) do target, assignment
        target isa Symbol && !is_fill(assignment) && !haskey(p.own, target) || return
        name = p.own[target] = new_name(p, :scalar, target)
        name.is_guest = !(target in certain)
        may_start(target) && !(target in locals) && !is_assigned_first(lines, target) &&
            add_argument(p, name, :($(Expr(:isdefined, target)) ? $target : $(Unset())))
    end
end

"`parameters` is `nothing`, unless the program is a kernel's."
function parse_program(p::Parser, body, options::Vector{String}, parameters)
    lines, value = split_value(body)
    outer = outer_targets(Expr(:block, lines...))
    declare_scalars(symbol -> parameters === nothing || symbol in parameters, p, lines, outer)
    tree = statements(p, Expr(:block, lines...))
    p.assignments > 0 || refuse("@ricci needs an assignment")

    # As in Julia, what only a loop assigns ends with it. But := is there to make an array.
    each_target(Expr(:block, lines...)) do target, assignment
        assignment.head === :(:=) && isexpr(target, :ref) && push!(outer, target.args[1])
    end
    own = sort!(collect(p.own); by = entry -> entry.second.id)
    exported = parameters !== nothing ? empty(own) : filter(own) do (symbol, name)
        Base.isidentifier(symbol) && !(symbol in p.private) &&
            (name.kind === :array ? symbol in outer : !name.is_guest || name.argument > 0)
    end
    values = Name[get(() -> outside(p, item), p.own, item) for item in (value === nothing ? () : items_of(value))]
    results = unique!(Name[map(last, exported)..., filter(name -> name.kind !== :given, values)...])
    return Program(tree, p.names, results, options, p.assignments > 1), exported, values, isexpr(value, :tuple)
end

function rival_checks(p::Parser)
    code = Expr(:block)
    for (index, even_global) in p.rivals
        is_variable = :($(Expr(:isdefined, index)) && $isa($index, $Integer) && $refuse_rival($(QuoteNode(index))))
        push!(code.args, even_global ? is_variable : :($(Expr(:islocal, index)) && $is_variable))
    end
    return code
end

"The code is not escaped yet, and so names all of this package's by value."
function expansion(p::Parser, site::Site, exported, values::Vector{Name}, is_tuple::Bool)
    code = rival_checks(p)
    # Julia specializes a method on a function that it is given only if it sees a call of that.
    for f in p.called
        push!(code.args, :($never() && $f()))
    end
    arguments = Any[p.arguments...]
    for name in values
        name.kind === :given && !(arguments[name.argument] isa Symbol) || continue
        held = gensym(:array)
        push!(code.args, :(local $held = $(arguments[name.argument])))
        arguments[name.argument] = held
    end
    results = gensym(:results)
    push!(code.args, :(local $results = $evaluate($site, $(passed_arguments(p, arguments)...))))
    result(name) = :($getfield($results, $(findfirst(==(name), site.program.results))))
    for (symbol, name) in exported
        store = :($symbol = $(result(name)))
        push!(code.args, name.is_guest ? :($(Expr(:isdefined, symbol)) && $isa($symbol, $Number) && $store) : store)
    end
    items = Any[name.kind === :given ? arguments[name.argument] : result(name) for name in values]
    push!(code.args, is_tuple ? Expr(:tuple, items...) : get(items, 1, nothing))
    return code
end

passed_arguments(p::Parser, arguments) =
    Any[role === :value ? :($constant($x)) : x for (x, role) in zip(arguments, p.roles)]

function parameter_position(p::Parser, symbol::Symbol)
    own = get(p.own, symbol, nothing)
    own !== nothing && own.argument > 0 && return own.argument
    any(x -> x !== symbol && mentions(x, symbol), p.arguments) && return -1
    return something(findfirst(x -> x === symbol, p.arguments), 0)
end

function expand(scope::Module, line::LineNumberNode, words)
    isempty(words) && refuse("@ricci needs a statement")
    options, body = options_of(words[1:end-1]), words[end]
    head, parameters = nothing, nothing
    if isexpr(body, :->)
        head, body = body.args
        parameters = Any[isexpr(item, :(::)) ? item.args[1] : item for item in items_of(head)]
        all(item -> item isa Symbol, parameters) ||
            refuse("the parameters of a kernel are plain names, unlike ", shown(head))
    end
    p = Parser(scope, line)
    program, exported, values, is_tuple = parse_program(p, body, options, parameters)
    site = Site(program, p.roles)
    code = expansion(p, site, exported, values, is_tuple)
    head === nothing && return code
    positions = map(name -> something(findfirst(==(name), program.results), 0), values)
    arguments = Expr(:block, rival_checks(p), Expr(:tuple, passed_arguments(p, p.arguments)...))
    return :($Kernel($site, $head -> $code, $head -> $arguments,
                     $(Int[parameter_position(p, symbol) for symbol in parameters]),
                     $(is_tuple ? Tuple(positions) : get(positions, 1, 0))))
end

@specialize

"""
    @ricci [options...] statement
    @ricci [options...] begin statements end
    @ricci [options...] (parameters...) -> statements

Runs index notation and plain loops as compiled kernels, on the device of their arrays. `:=` makes an array, and `=` and
updates such as `+=` write into one. The last form gives a [`Ricci.Kernel`](@ref) instead of running.

```julia
@ricci C[k] := A[k] * B[k]
@ricci y[b,t] := d[b,t] + 0.99 * 0.95 * get(y, (b, t-1), 0)
@ricci c[a[i]] += b[i]
@ricci z[i] := h(sum[j](A[i,j] * x[j]))
```

A name that is a whole subscript is an index, and runs over that dimension; write `\$k` for a variable. All other names
come from the surrounding scope, and have Julia's meaning. The options are `deterministic`, `regroup` and `tf32`, as in
`@ricci deterministic=true c[a[i]] += b[i]`. docs/julia.md has the rest.
"""
macro ricci(words...)
    return esc(expand(__module__, __source__, words))
end

"""
    Ricci.explain(kernel, arguments...)

What a call would do: its types and ranges, what would run in parallel, and why the rest would not.
"""
explain(kernel::Kernel, parameters...) = explain(kernel.site, kernel.arguments(parameters...))

function explain(site::Site{roles}, arguments::Tuple) where {roles}
    found, text = specialization(site, typeof(arguments)), Ref(Ptr{UInt8}(C_NULL))
    error = with_arguments(found.names, leaves(Val(roles), arguments), found.watched, Val(0)) do first, at
        @c kernel_explain(found.kernel::Ptr{Cvoid}, first::Ptr{CArgument}, argument_count(first, at)::Csize_t,
                          text::Ptr{Ptr{UInt8}})::Ptr{Cvoid}
    end
    error == C_NULL || raise(found.source, site.program, take_report(error), arguments)
    explanation = unsafe_string(text[])
    @c text_free(text[]::Ptr{UInt8})::Cvoid
    return Text(in_own_words(found.source, explanation))
end
