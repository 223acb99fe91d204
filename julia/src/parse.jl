# What the macro finds from syntax alone: what each name is, and which values a call must pass. The result is a tree of
# `Expr`s with few heads, whose leaves are `Name`s and constants.

"""
`kind` is `:given` for a value from outside, `:index`, `:scalar` for a number that the program assigns, or `:array` for
an array that it makes.
"""
mutable struct Name
    const kind::Symbol
    const label::String
    const id::Int
    argument::Int  # the position of its value, or for a scalar of the value that it may start from; or 0
    is_guest::Bool  # a scalar that may not be assigned, and so stays inside unless it starts from a value
end

struct Statement
    tree::Expr
    written::String
    line::LineNumberNode
    is_fast::Bool  # under `@fastmath`
end

"`range` is `nothing` where the subscripts give it."
struct Binder
    index::Name
    range::Any
end

struct Program
    body::Vector{Statement}
    names::Vector{Name}
    results::Vector{Name}
    options::Vector{String}  # names and values
    has_order::Bool  # a later statement or step could see what an earlier one writes
end

mutable struct Parser
    const scope::Module
    const names::Vector{Name}
    const arguments::Vector{Any}  # expressions for Julia to evaluate
    const roles::Vector{Symbol}  # of each: one of `ROLES`
    const given::Dict{Any,Name}
    const own::Dict{Symbol,Name}  # the scalars, and the arrays that have been made so far
    const made::Dict{Symbol,Bool}  # the arrays that earlier statements make, and whether one made all of it
    const private::Set{Symbol}
    const called::Set{Symbol}
    const rivals::Dict{Symbol,Bool}  # indices that could be meant as variables, and whether even as global ones
    indices::Vector{Pair{Symbol,Name}}  # in scope
    subscripted::Any  # the array and the dimension that `end` refers to
    line::LineNumberNode
    loops::Int  # around the statement
    branches::Int
    assignments::Int
    is_fast::Bool
end

Parser(scope::Module, line::LineNumberNode) =
    Parser(scope, [], [], [], Dict(), Dict(), Dict(), Set(), Set(), Dict(), [], nothing, line, 0, 0, 0, false)

"What a program does with a value, from least to most. One that is `:picked` has only literal subscripts."
const ROLES = (:value, :picked, :read, :written)

const UPDATES = Dict(Symbol(op, "=") => op for op in (:+, :-, :*, :/, :\, :÷, :%, :^, :&, :|, :⊻, :<<, :>>, :>>>))

"By Julia's names, and by ricci's."
const REDUCERS = Dict(:minimum => :min, :maximum => :max,
                      (name => name for name in (:sum, :prod, :min, :max, :any, :all, :count, :argmin, :argmax, :mean,
                                                 :var, :std, :median, :quantile, :first, :last, :logsumexp,
                                                 :bisect))...)
const SEQUENCES = Dict(:sort => :sort, :sortperm => :argsort, :argsort => :argsort, :filter => :filter)

@nospecialize

using Base.Meta: isexpr

is_call(x, f::Symbol) = isexpr(x, :call) && x.args[1] === f
is_assignment(x) = x isa Expr && (x.head in (:(=), :(:=)) || haskey(UPDATES, x.head))
is_reducer(x) = isexpr(x, :call) && isexpr(x.args[1], :ref)
is_get(x) = is_call(x, :get) && length(x.args) == 4
items_of(x) = isexpr(x, :tuple) ? x.args : Any[x]
lines_of(x) = isexpr(x, :block) ? Any[item for item in x.args if !(item isa LineNumberNode)] : Any[x]
mentions(x, name::Symbol) = x === name || (x isa Expr && any(part -> mentions(part, name), x.args))
shown(x) = string(x isa Expr ? as_written(Base.remove_linenums!(copy(x))) : x)

"Julia would print a choice on five lines, and `sum[j]` in parentheses."
function as_written(x)
    x isa Expr || return x
    parts = Any[as_written(part) for part in x.args]
    is_reducer(x) && return Text(string(parts[1], string(Expr(:call, :f, parts[2:end]...))[2:end]))
    is_choice = isexpr(x, :if, 3) && !isexpr(x.args[2], :block)
    return is_choice ? Text("($(parts[1]) ? $(parts[2]) : $(parts[3]))") : Expr(x.head, parts...)
end

"Visits each part of the syntax that is the program's own, and so not inside `\$(...)`."
function walk(visit::Function, x)
    isexpr(x, :$) && return
    visit(x)
    x isa Expr && foreach(part -> walk(visit, part), x.args)
    return
end

"Visits the targets of all assignments, each with its assignment."
function each_target(visit::Function, x)
    if is_assignment(x)
        foreach(target -> visit(target, x), items_of(x.args[1]))
    elseif x isa Expr && x.head in (:block, :if, :elseif, :&&, :||, :local, :macrocall, :for, :while)
        foreach(part -> each_target(visit, part), x.head === :for ? x.args[2:end] : x.args)
    end
    return
end

new_name(p::Parser, kind::Symbol, label) = push!(p.names, Name(kind, shown(label), length(p.names) + 1, 0, false))[end]

function add_argument(p::Parser, name::Name, expression)
    push!(p.arguments, expression)
    push!(p.roles, :value)
    name.argument = length(p.arguments)
    return name
end

is_path(x) = x isa Union{Symbol,GlobalRef,QuoteNode} || (isexpr(x, (:., Symbol("'"), :escape)) && all(is_path, x.args))

"A name has one value wherever it stands, but code that looks alike may give another each time."
function given(p::Parser, x, role::Symbol = :value)
    name = get!(() -> add_argument(p, new_name(p, :given, x), x), p.given, is_path(x) ? x : objectid(x))
    p.roles[name.argument] = ROLES[findlast(in((role, p.roles[name.argument])), ROLES)]
    return name
end

function look_up(p::Parser, symbol::Symbol)
    position = findlast(entry -> entry.first === symbol, p.indices)
    return position === nothing ? get(p.own, symbol, nothing) : p.indices[position].second
end

new_index(p::Parser, symbol::Symbol) = push!(p.indices, symbol => new_name(p, :index, symbol))[end].second

function with_indices(body::Function, p::Parser)
    outer = copy(p.indices)
    result = body()
    p.indices = outer
    return result
end

"A value that Julia finds before the program runs."
function outside(p::Parser, x, role::Symbol = :value)
    isexpr(x, :$) && return given(p, x.args[1], role)
    first = x
    while isexpr(first, (:., Symbol("'")))
        first = first.args[1]
    end
    isexpr(x, :.) && !(x.args[2] isa QuoteNode) && refuse(shown(x), " is a broadcast: write it with indices")
    is_escaped = isexpr(first, :escape) && is_path(first)  # by a macro that uses this one
    (is_escaped || (first isa Symbol && look_up(p, first) === nothing)) && return given(p, x, role)
    return nothing
end

function array_of(p::Parser, x, role::Symbol)
    name = x isa Symbol ? look_up(p, x) : nothing
    name === nothing && (name = outside(p, x, role))
    name === nothing && refuse(shown(x), " is not the name of an array\n  to have Julia compute one first, write \$(",
                               shown(x), ")")
    name.kind in (:given, :array) || refuse(name.label, " is a number, and cannot have subscripts")
    return name
end

function subscripts(p::Parser, array::Name, written::Vector{Any})
    outer = p.subscripted
    parsed = Any[(p.subscripted = (array, d); expression(p, x)) for (d, x) in enumerate(written)]
    p.subscripted = outer
    return parsed
end

# Expressions

function expression(p::Parser, x)
    if x isa Symbol
        if x in (:end, :begin) && p.subscripted !== nothing
            return x === :begin ? 1 : Expr(:call, lastindex, p.subscripted...)
        end
        name = look_up(p, x)
        return name === nothing ? given(p, x) : name
    end
    (x isa GlobalRef || (isexpr(x, :escape) && is_path(x))) && return given(p, x)
    x isa QuoteNode && return x.value
    x isa Expr || return x
    head, parts = x.head, x.args
    head === :call && return call(p, x)
    if head === :ref
        is_reducer(parts[1]) && length(parts) == 2 && return reduction(p, parts[1], expression(p, parts[2]))
        isexpr(parts[1], (:call, :tuple)) && return Expr(:call, getindex, (expression(p, part) for part in parts)...)
        array = array_of(p, parts[1], all(part -> part isa Int, parts[2:end]) ? :picked : :read)
        return Expr(:ref, array, subscripts(p, array, parts[2:end])...)
    elseif head in (:$, :., Symbol("'"))
        name = outside(p, x)
        name === nothing || return name
        inner = expression(p, parts[1])
        return head === :. ? Expr(:call, getproperty, inner, parts[2].value) : Expr(:call, adjoint, inner)
    elseif head in (:if, :elseif) && length(parts) == 3
        return Expr(:if, (expression(p, part) for part in parts)...)
    elseif head in (:&&, :||, :tuple)
        return Expr(head, (expression(p, part) for part in parts)...)
    elseif head === :(::) && length(parts) == 2
        return Expr(:call, typeassert, (expression(p, part) for part in parts)...)
    elseif head === :curly
        return given(p, x)
    elseif head === :comparison
        tests = (Expr(:call, parts[k], parts[k-1], parts[k+1]) for k in 2:2:length(parts))
        return expression(p, foldr((a, b) -> Expr(:&&, a, b), collect(tests)))
    elseif head === :block && length(lines_of(x)) == 1
        return expression(p, lines_of(x)[1])
    elseif head === :macrocall
        return expression(p, parts[1] === Symbol("@inbounds") ? parts[end] : macroexpand(p.scope, x))
    end
    refuse("@ricci has no meaning for ", shown(x), head === :-> ? "\n  give the function a name first" : "")
end

function call(p::Parser, x::Expr)
    f, arguments = x.args[1], x.args[2:end]
    is_reducer(x) && return reduction(p, x, nothing)
    if any(argument -> isexpr(argument, (:kw, :parameters, :...)), arguments)
        refuse(shown(x), " has keywords or a splat\n  call it from a function of your own")
    elseif f isa Symbol && startswith(string(f), '.')
        refuse(shown(x), " is a broadcast: write it with indices, and no dot")
    elseif length(arguments) == 1 && isexpr(arguments[1], :generator)
        return generator(p, expression(p, f), arguments[1])
    elseif is_get(x)
        array = array_of(p, arguments[1], :read)
        read = Expr(:ref, array, subscripts(p, array, items_of(arguments[2]))...)
        return Expr(:get, expression(p, f), read, expression(p, arguments[3]))
    elseif f === :^ && length(arguments) == 2 && arguments[2] isa Int
        return Expr(:call, Base.literal_pow, expression(p, f), expression(p, arguments[1]), Val(arguments[2]))
    end
    f isa Symbol && look_up(p, f) === nothing && push!(p.called, f)
    return Expr(:call, (expression(p, part) for part in x.args)...)
end

"The name and the range of `j`, `j in 1:n` or `j = 1:n`."
function binder_parts(x)
    has_range = isexpr(x, (:(=), :kw)) || is_call(x, :in) || is_call(x, :∈)
    parts = has_range ? x.args[end-1:end] : Any[x, nothing]
    parts[1] isa Symbol || refuse(shown(x), " is not an index, such as j or j in 1:n")
    return parts
end

function binder(p::Parser, x)
    symbol, range = binder_parts(x)
    parsed = range === nothing ? nothing : expression(p, range)
    return Binder(new_index(p, symbol), parsed)
end

"`Expr(:reduce, reducer, binders, item, filter, argument)`, where the last is a quantile or a sequence's position."
function reduction(p::Parser, x::Expr, position)
    word = x.args[1].args[1]
    reducer = get(position === nothing ? REDUCERS : SEQUENCES, word, nothing)
    if reducer === nothing
        haskey(SEQUENCES, word) && refuse(shown(x), " is a sequence: read it at a position, as in ", shown(x), "[k]")
        refuse(word, position === nothing ? " is no reduction; there are " : " is no sequence; there are ",
               join(sort!(collect(keys(position === nothing ? REDUCERS : SEQUENCES))), ", "))
    end
    is_keyword(part) = isexpr(part, (:kw, :parameters))
    keywords = Any[kw for part in x.args[2:end] if is_keyword(part) for kw in (part.head === :kw ? [part] : part.args)]
    arguments = filter(!is_keyword, x.args[2:end])
    if length(arguments) != (reducer === :quantile ? 2 : 1) || length(x.args[1].args) < 2 || length(keywords) > 1 ||
       !all(kw -> isexpr(kw, :kw) && kw.args[1] === :where, keywords)
        refuse("write ", word, "[j](item", reducer === :quantile ? ", q" : "",
               "), with any filter as `; where = condition`")
    end
    argument = reducer === :quantile ? expression(p, arguments[2]) : position
    return with_indices(p) do
        binders = Binder[binder(p, part) for part in x.args[1].args[2:end]]
        filter = isempty(keywords) ? true : expression(p, keywords[1].args[2])
        Expr(:reduce, reducer, binders, expression(p, arguments[1]), filter, argument)
    end
end

function generator_parts(x::Expr)
    is_filtered = isexpr(x.args[2], :filter)
    return is_filtered ? (x.args[2].args[2:end], x.args[2].args[1]) : (x.args[2:end], true)
end

"Only the call can find which reducer `f` is."
function generator(p::Parser, f, x::Expr)
    written, filter = generator_parts(x)
    ranges = Any[expression(p, binder_parts(part)[2]) for part in written]
    return with_indices(p) do
        binders = Binder[Binder(new_index(p, binder_parts(part)[1]), range) for (part, range) in zip(written, ranges)]
        Expr(:reduce, f, reverse(binders), expression(p, x.args[1]), expression(p, filter), nothing)
    end
end

# Indices that no loop gives

"The names that are whole subscripts and have no other meaning, once for each subscript."
function free_indices(p::Parser, x, found::Vector{Symbol} = Symbol[], bound::Vector{Any} = Any[:end, :begin, :(:)])
    x isa Expr && x.head !== :$ || return found
    parts = x.args
    if is_reducer(x) || x.head === :generator
        binders = is_reducer(x) ? parts[1].args[2:end] : generator_parts(x)[1]
        bound = Any[bound..., (binder_parts(part)[1] for part in binders)...]
    end
    for subscript in (x.head === :ref ? parts[2:end] : is_get(x) ? items_of(parts[3]) : ())
        subscript isa Symbol && !(subscript in bound) && look_up(p, subscript) === nothing && push!(found, subscript)
    end
    foreach(part -> free_indices(p, part, found, bound), parts)
    return found
end

function subscripts_holding(x, index::Symbol)
    count = 0
    walk(x) do part
        written = isexpr(part, :ref) ? part.args[2:end] : is_get(part) ? items_of(part.args[3]) : ()
        count += Base.count(subscript -> mentions(subscript, index), written)
    end
    return count
end

function is_product_of_reads(x, index::Symbol)
    is_call(x, :*) && return all(factor -> is_product_of_reads(factor, index), x.args[2:end])
    return !mentions(x, index) || (isexpr(x, :ref) && !is_reducer(x.args[1]))
end

"Einstein's rule, for the indices of `value` that its target lacks."
function summed(value, indices::Vector{Symbol}, filter)
    for index in indices
        is_product_of_reads(value, index) && subscripts_holding(value, index) >= 2 && !mentions(filter, index) &&
            continue
        refuse("the index ", index, " is not on the left, and it is unclear what to do with ", shown(value),
               "\n  to add up over it, write sum[", index, "](...)\n  for a variable of that name, write \$", index)
    end
    return isempty(indices) ? value : Expr(:call, Expr(:ref, :sum, indices...), value)
end

# Statements

"Makes the arrays that `:=` or `zeros` give a first value."
function make_arrays(p::Parser, x)
    each_target(x) do target, assignment
        (isexpr(target, :ref) && assignment.head === :(:=)) || is_fill(assignment) || return
        symbol = is_fill(assignment) ? target : target.args[1]
        symbol isa Symbol || refuse(":= makes an array, and so needs a plain name where it has ", shown(symbol))
        name = get!(() -> new_name(p, :array, symbol), p.own, symbol)
        name.kind === :array || refuse(symbol, " is assigned both as a number and as an array")
    end
end

is_fill(x) = x.head in (:(=), :(:=)) && x.args[1] isa Symbol && any(f -> is_call(x.args[2], f), (:zeros, :ones, :fill))

renamed(x, old::Symbol, new) =
    x === old ? new : x isa Expr && x.head !== :$ ? Expr(x.head, (renamed(part, old, new) for part in x.args)...) : x

"Whether the value reads other elements of the target's array. If not, it can only mean the old array."
function is_recurrence(target::Expr, value)
    array, found = target.args[1], false
    walk(value) do x
        found |= isexpr(x, :ref) ? x.args[1] === array && x != target : is_get(x) && x.args[2] === array
    end
    return found
end

"`x[i] := x[i] + 1` takes the old `x` from outside."
function with_old_target(p::Parser, target, value)
    isexpr(target, :ref) && target.args[1] isa Symbol && !haskey(p.own, target.args[1]) || return value
    return is_recurrence(target, value) ? value : renamed(value, target.args[1], Expr(:$, target.args[1]))
end

"Whether a subscript may be a shift of the index, unlike `a[i]` and `mod1(i, n)`."
may_shift(x, index::Symbol) =
    x === index || (x isa Expr && !(x.head in (:ref, :$)) && !any(f -> is_call(x, f), (:mod, :mod1, :%, :clamp)) &&
                    any(part -> may_shift(part, index), x.args))

"Whether a loop's index has a say in the range of one of `indices`."
function is_range_varying(p::Parser, x, indices::Vector{Any})
    x isa Expr && x.head !== :$ || return false
    x.head in (:if, :&&, :||) && return is_range_varying(p, x.args[1], indices)
    has_step(part) = any(entry -> mentions(part, entry.first), p.indices)
    for subscript in (x.head === :ref ? x.args[2:end] : ())
        any(index -> may_shift(subscript, index), indices) || continue
        (has_step(subscript) || (is_reducer(x.args[1]) && has_step(x.args[1].args[1]))) && return true
    end
    return any(part -> is_range_varying(p, part, indices), x.args)
end

"Whether the statement makes all of this target's array, and not a part as `y[1] := 0` does."
function makes_all(p::Parser, target, x::Expr)
    subscripts = is_fill(x) ? Any[] : target.args[2:end]
    allunique(subscripts) && subscripts ⊆ free_indices(p, target) || return false
    extents = is_fill(x) ? x.args[2].args[(is_call(x.args[2], :fill) ? 3 : 2):end] : ()
    if is_range_varying(p, x.args[2], subscripts) || any(mentions(n, index) for n in extents, (index, _) in p.indices)
        refuse(shown(x), " could make an array of another size in each step",
               "\n  make it before the loop, and write into it")
    end
    return true
end

"""
An array that is made again is a new one. In a loop or a branch it is then copied into the old, which must have its
size: `Expr(:remake, statement, old => new...)`.
"""
function making(p::Parser, x::Expr)
    left, value = x.args
    targets, fresh = copy(items_of(left)), Pair{Symbol,Symbol}[]
    for (k, target) in enumerate(targets)
        is_fill(x) || (x.head === :(:=) && isexpr(target, :ref) && target.args[1] isa Symbol) || continue
        symbol, whole = is_fill(x) ? target : target.args[1], makes_all(p, target, x)
        if whole && haskey(p.made, symbol) && (p.made[symbol] || is_fill(x))
            new = push!(fresh, symbol => gensym())[end].second
            p.own[new] = new_name(p, :array, symbol)
            !is_fill(x) && is_recurrence(target, value) && (value = renamed(value, symbol, new))
            targets[k] = renamed(target, symbol, new)
        end
        p.made[symbol] = whole || get(p.made, symbol, false)
    end
    isempty(fresh) && return assignment(p, x)
    tree = assignment(p, Expr(x.head, isexpr(left, :tuple) ? Expr(:tuple, targets...) : targets[1], value))
    p.loops + p.branches > 0 && return Expr(:remake, tree, (p.own[old] => pop!(p.own, new) for (old, new) in fresh)...)
    foreach(((old, new),) -> p.own[old] = pop!(p.own, new), fresh)
    return tree
end

"An element, or `Expr(:scalar, name, successor)`: the second is for a value that begins a new life of the variable."
function target_of(p::Parser, x)
    if x isa Symbol
        name = look_up(p, x)
        name.kind === :scalar || refuse(x, name.kind === :index ? " is an index, and cannot be assigned" :
                                               " is an array: give it subscripts")
        return Expr(:scalar, name, new_name(p, :scalar, x))
    end
    isexpr(x, :ref) || refuse(shown(x), " cannot be assigned")
    array = array_of(p, x.args[1], :written)
    return Expr(:ref, array, subscripts(p, array, x.args[2:end])...)
end

"`Expr(:assign, targets, value, update, filter, has_other_indices)`, or `Expr(:fill, array, f, arguments...)`."
function assignment(p::Parser, x::Expr, filter = true)
    p.assignments += length(items_of(x.args[1]))
    left, value = x.args
    if is_fill(x)
        parts = Any[expression(p, part) for part in value.args]
        make_arrays(p, x)
        return Expr(:fill, p.own[left], parts...)
    end
    x.head === :(:=) && (value = with_old_target(p, left, value))
    make_arrays(p, x)
    is_update = haskey(UPDATES, x.head)
    is_update && isexpr(left, :tuple) && refuse(shown(x), " updates several targets")
    whole = Expr(:tuple, left, value, filter)
    indices = unique(free_indices(p, whole))
    for index in indices
        p.rivals[index] = get(p.rivals, index, false) || p.loops > 0 || subscripts_holding(whole, index) == 1
    end
    others = Symbol[index for index in indices if !mentions(left, index)]
    is_update || (value = summed(value, others, filter))
    return with_indices(p) do
        foreach(index -> new_index(p, index), is_update ? indices : setdiff(indices, others))
        targets = Any[target_of(p, target) for target in items_of(left)]
        update = is_update ? expression(p, UPDATES[x.head]) : nothing
        Expr(:assign, isexpr(left, :tuple) ? targets : targets[1], expression(p, value), update, expression(p, filter),
             is_update && !isempty(others))
    end
end

function one_value(p::Parser, x, what::String)
    indices = free_indices(p, x)
    isempty(indices) && return expression(p, x)
    refuse(what, " is one value, but ", shown(x), " has one for each ", indices[1],
           "\n  reduce it, as with any[", indices[1],
           "](...), or put it in a loop\n  for a variable of that name, write \$",
           indices[1])
end

function branch(p::Parser, condition, yes, no)
    single = no === nothing && length(lines_of(yes)) == 1 ? lines_of(yes)[1] : nothing
    if is_assignment(single) &&
        any(index -> mentions(condition, index), free_indices(p, Expr(:tuple, single, condition)))
        return assignment(p, single, condition)
    end
    p.branches += 1
    tree = Expr(:if, one_value(p, condition, "a condition"), statements(p, yes), statements(p, no))
    p.branches -= 1
    return tree
end

function loop(p::Parser, x::Expr)
    make_arrays(p, x)  # a step may read what a later statement has written in the step before
    p.loops += 1
    p.assignments += 2
    tree = x.head === :while ? Expr(:while, one_value(p, x.args[1], "a condition"), statements(p, x.args[2])) :
           with_indices(p) do
        first, rest... = lines_of(x.args[1])
        symbol, range = binder_parts(first)
        range = one_value(p, range, "a range")
        index = new_index(p, symbol)
        isempty(rest) || !leaves(x.args[2]) || refuse("write a loop with a break as one for in another")
        Expr(:for, Binder(index, range),
             statements(p, isempty(rest) ? x.args[2] : Expr(:for, Expr(:block, rest...), x.args[2])))
    end
    p.loops -= 1
    return tree
end

leaves(x) = isexpr(x, :break) || (x isa Expr && !(x.head in (:for, :while)) && any(leaves, x.args))

function statements(p::Parser, x, found::Vector{Statement} = Statement[])
    if x isa LineNumberNode
        p.line = x
    elseif isexpr(x, :block)
        foreach(item -> statements(p, item, found), x.args)
    elseif isexpr(x, :macrocall) && x.args[1] in (Symbol("@inbounds"), Symbol("@simd"), Symbol("@fastmath"))
        was_fast = p.is_fast
        p.is_fast |= x.args[1] === Symbol("@fastmath")
        statements(p, x.args[end], found)
        p.is_fast = was_fast
    elseif isexpr(x, :local) && length(x.args) == 1 && is_assignment(x.args[1])
        union!(p.private, isexpr(target, :ref) ? target.args[1] : target for target in items_of(x.args[1].args[1]))
        statements(p, x.args[1], found)
    elseif x !== nothing && x !== :nothing
        line = p.line
        written = isexpr(x, (:for, :while, :if, :elseif)) ? "$(x.head) $(join(map(shown, lines_of(x.args[1])), ", "))" :
            shown(x)
        push!(found, Statement(statement(p, x), written, line, p.is_fast))
    end
    return found
end

function statement(p::Parser, x)
    is_assignment(x) && return making(p, x)
    isexpr(x, (:for, :while)) && return loop(p, x)
    isexpr(x, (:if, :elseif)) && return branch(p, x.args[1], x.args[2], get(x.args, 3, nothing))
    if isexpr(x, (:&&, :||))
        condition, action = x.args
        while isexpr(action, x.head)
            condition, action = Expr(x.head, condition, action.args[1]), action.args[2]
        end
        return branch(p, x.head === :&& ? condition : Expr(:call, !, condition), action, nothing)
    end
    isexpr(x, (:break, :continue)) && p.loops > 0 && return x
    refuse("@ricci takes assignments, loops and branches, but not ", shown(x))
end

@specialize
