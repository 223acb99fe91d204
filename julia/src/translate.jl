# From a program's tree and its arguments' types to ricci's text.

"The value of what depends on a name whose type has not been found yet."
struct Unknown end

"Ends the translation of an expression that can only throw."
struct Throws <: Exception
    failure::Failure
end

mutable struct Translator
    const source::Source
    const arguments::Vector{Any}  # symbolic
    const types::Dict{Name,Type}  # of the numbers that each name of the program's own holds, so far
    const fixed::Set{Name}  # arrays whose type was stated
    const ranks::Dict{Name,Int}
    const indices::Dict{Name,Value}
    # A variable that is assigned in its home, under no branch or inner loop, starts a new life with a type of its own.
    const lives::Dict{Name,Name}
    const homes::Dict{Name,Vector{Statement}}
    body::Vector{Statement}
    loop::Vector{Statement}  # the innermost one's body, or the program's
    unknown::Union{Name,Nothing}  # the first whose type was needed too soon
    statement::Union{Statement,Nothing}
    depth::Int
end

@nospecialize

emit(x::Translator, line...) =
    (push!(x.source.lines, string("  "^x.depth, line...)); push!(x.source.statements, x.statement); nothing)

text_of(x::Translator, value) = value isa Unknown ? "?" : text_of(x.source, value)
is_unknown(value) = value isa Unknown

tracer(x::Translator) = Tracer(watched -> watch(x.source, watched), x.statement !== nothing && x.statement.is_fast)

"Traces `work(tracer)`, and writes the result as text."
function traced(work::Function, x::Translator, f, arguments::Vector{Any})
    any(is_unknown, arguments) && return Unknown()
    t = tracer(x)
    push!(t.stack, f)
    result = work(t)
    result isa Thrown && throw(Throws(t.checks[end].second))
    return settled(x.source, function_name(f), result, t.checks, arguments)
end

called(x::Translator, f, arguments...) =
    is_unknown(f) ? f : traced(t -> t(f, arguments...), x, f, Any[arguments...])

function number(value)
    (is_unknown(value) || (type_of(value) <: Number && !(value isa Opaque))) && return value
    value isa ArrayName && refuse("an array stands where a number must: give it its subscripts")
    refuse("a ", type_of(value), " stands where a number must")
end

converted(x::Translator, T, value) =
    is_unknown(value) || type_of(value) === T ? value : called(x, convert, T, number(value))

function condition(x::Translator, tree)
    value = translate(x, tree)
    is_unknown(value) || type_of(value) === Bool || throw(TypeError(:if, "", Bool, zero(type_of(number(value)))))
    return value
end

function integer(value, what::String)
    is_unknown(value) || (is_number(value) && type_of(value) <: Whole) ||
        refuse(what, " must be an integer, and not a ", type_of(value),
               type_of(value) <: Union{Colon,AbstractRange} ? "\n  give each dimension an index: there are no slices" :
               "")
    return value
end

"The type that holds both."
function joined(A, B)
    T = promote_type(A, B)
    T <: Irrational && return Float64
    is_element(T) || refuse("ricci has no numbers of type ", T)
    return T
end

function own_type(x::Translator, name::Name)
    haskey(x.types, name) || (x.unknown = something(x.unknown, name))
    return get(x.types, name, nothing)
end

function translate(x::Translator, tree)
    tree isa Name && return named(x, tree)
    tree isa Expr || return tree
    head, parts = tree.head, tree.args
    head === :call && return called(x, (translate(x, part) for part in parts)...)
    if head === :ref
        holder = named(x, parts[1])
        return type_of(holder) <: Tuple ? called(x, getindex, holder, parts[2:end]...) : element(x, tree)[1]
    end
    head === :get && return with_default(x, parts...)
    head === :if && return chosen(x, parts...)
    head === :&& && return logical(x, "and", parts...)
    head === :|| && return logical(x, "or", parts...)
    head === :reduce && return reduced(x, parts...)
    items = Any[translate(x, part) for part in parts]
    return any(is_unknown, items) ? Unknown() : tuple_of(items)
end

function named(x::Translator, name::Name)
    name.kind === :given && return x.arguments[name.argument]
    name.kind === :index && return get(() -> from_text(text_of(name), Int, true), x.indices, name)
    name = get(x.lives, name, name)
    T = own_type(x, name)
    T === nothing && return Unknown()
    return name.kind === :scalar ? from_text(text_of(name), T) : ArrayName(text_of(name), Array{T,x.ranks[name]})
end

"Only a negative literal would count from the end."
position_text(x::Translator, value) =
    value isa Integer && value < 0 ? "(0 + $(literal(Int(value))))" : text_of(x, integer(value, "a subscript"))

"The value of `array[subscripts]`, its text, and the subscripts."
function element(x::Translator, tree::Expr)
    name = tree.args[1]
    array = named(x, name)
    subscripts = Any[translate(x, part) for part in tree.args[2:end]]
    if !is_unknown(array)
        array isa ArrayName || refuse(name.label, " is a ", type_of(array),
                                      ", and not an array of numbers that ricci has")
        rank = x.source.ranks[name.id] = ndims(array.type)
        rank == length(subscripts) ||
            refuse(name.label, " has ", rank, rank == 1 ? " dimension" : " dimensions", ", but the subscripts number ",
                   length(subscripts), length(subscripts) == 1 ? "\n  for a linear index, pass vec($(name.label))" : "")
    end
    written = join((position_text(x, subscript) for subscript in reverse(subscripts)), ", ")
    text = isempty(subscripts) ? text_of(name) : "$(text_of(name))[$written]"
    return is_unknown(array) ? array : from_text(text, eltype(array.type)), text, subscripts
end

"Both as numbers of one type. One that is unknown has no say in that."
function unified(x::Translator, a, b)
    T = joined((is_unknown(value) ? Union{} : type_of(number(value)) for value in (a, b))...)
    return T, converted(x, T, a), converted(x, T, b)
end

function with_default(x::Translator, f, read::Expr, default)
    translate(x, f) === get || refuse("get must be Base's")
    value, _, subscripts = element(x, read)
    default = translate(x, default)
    is_unknown(value) && is_unknown(default) && return value
    T, value, default = unified(x, value, default)
    result = from_text("($(text_of(x, value)) ?? $(text_of(x, default)))", T)
    # `??` would also cover a bad read inside a subscript.
    return any(has_effect, subscripts) ? traced(_ -> result, x, get, subscripts) : result
end

function chosen(x::Translator, test, yes, no)
    test = condition(x, test)
    test isa Bool && return translate(x, test ? yes : no)
    a, b = map((yes, no)) do branch
        try
            translate(x, branch)
        catch error
            error isa Throws ? error : rethrow()
        end
    end
    a isa Throws && b isa Throws && throw(a)
    a isa Throws || b isa Throws || return between(x, test, a, b)
    value, thrown = a isa Throws ? (b, a) : (a, b)
    is_unknown(test) && return test
    holds = a isa Throws ? called(x, !, test) : test
    guarded = between(x, holds, value, is_unknown(value) ? value : zero(type_of(number(value))))
    return traced(t -> (check(t, holds, thrown.failure); guarded), x, ifelse, Any[guarded])
end

function between(x::Translator, test, a, b)
    is_unknown(a) && is_unknown(b) && return a
    if type_of(a) <: Tuple && type_of(b) <: Tuple && fieldcount(type_of(a)) == fieldcount(type_of(b))
        return tuple_of(Any[between(x, test, pair...) for pair in zip(fields_of(a), fields_of(b))])
    end
    T, a, b = unified(x, a, b)
    text = "($(text_of(x, a)) if $(text_of(x, test)) else $(text_of(x, b)))"
    return from_text(text, T, is_natural(a) && is_natural(b))
end

function logical(x::Translator, word::String, first, second)
    a = condition(x, first)
    a === (word == "or") && return a
    return from_text("($(text_of(x, a)) $word $(text_of(x, condition(x, second))))", Bool)
end

# Ranges

"The first value, the step and the last, and whether it is reversed."
function range_parts(x::Translator, tree)
    f = isexpr(tree, :call) ? translate(x, tree.args[1]) : nothing
    if (f === reverse || f === Iterators.reverse) && length(tree.args) == 2
        first, step, last, is_reversed = range_parts(x, tree.args[2])
        return first, step, last, !is_reversed
    elseif f === (:) && length(tree.args) in (3, 4)
        bounds = Any[translate(x, part) for part in tree.args[2:end]]
        return bounds[1], length(bounds) == 3 ? bounds[2] : 1, bounds[end], false
    end
    range = translate(x, tree)
    is_unknown(range) && return range, 1, range, false
    type_of(range) <: OrdinalRange && !(range isa ArrayName) ||
        refuse("an index runs over a range of integers, such as 1:n, axes(x, 1) or eachindex(x)")
    return (called(x, f, range) for f in (Base.first, Base.step, Base.last))..., false
end

function binder_text(x::Translator, binder::Binder)
    name = text_of(binder.index)
    binder.range === nothing && return name
    first, step, last, is_reversed = range_parts(x, binder.range)
    foreach(bound -> integer(bound, "a range's bound"), (first, step, last))
    T = is_unknown(first) || is_unknown(last) ? Int :
        promote_type(type_of(first), type_of(last), step === 1 ? Bool : type_of(step))
    x.indices[binder.index] = from_text(typed(name, T), T, is_natural(first) && is_natural(step))
    first, step, last = (converted(x, Int, bound) for bound in (first, step, last))
    step === 0 && throw(ArgumentError("step cannot be zero"))
    # A loop up to `typemax(Int)` ends by a `break`.
    stop = last === typemax(Int) ? literal(last) :
           "$(text_of(x, last)) + $(step isa Int ? literal(sign(step)) : "sign($(text_of(x, step)))")"
    range = "range($(text_of(x, first)), $stop$(step === 1 ? "" : ", " * text_of(x, step)))"
    return "$name in $(is_reversed ? "reversed($range)" : range)"
end

# Reductions

function reducer_of(f)
    for (known, reducer) in (sum => :sum, prod => :prod, minimum => :min, maximum => :max, any => :any, all => :all,
                             count => :count)
        f === known && return reducer
    end
    refuse("a generator can be reduced by sum, prod, minimum, maximum, any, all or count, but not by ",
           function_name(f),
           "\n  others take their index in brackets, as in argmin[j](x[j])")
end

function reduced(x::Translator, reducer, binders::Vector{Binder}, item, filter, argument)
    reducer isa Symbol || (reducer = reducer_of(translate(x, reducer)))
    indices = join((binder_text(x, binder) for binder in binders), ", ")
    item = reducer in (:any, :all, :count, :bisect) ? condition(x, item) : number(translate(x, item))
    filter, argument = condition(x, filter), translate(x, argument)
    gives_index = reducer in (:argmin, :argmax, :argsort, :bisect)
    is_unknown(item) && return gives_index ? from_text("?", Int) : item

    T = joined(type_of(item), Union{})
    reducer === :count && (reducer = :sum)
    reducer === :prod && T === Bool && (reducer = :all)
    reducer in (:sum, :prod) && T <: Integer && (T = T <: Unsigned ? UInt64 : Int64)
    reducer in (:mean, :var, :std, :median, :quantile, :logsumexp) && (T = float(T))
    text = string(reducer, "[", indices, "](", text_of(x, converted(x, T, item)),
                  filter === true ? "" : " if " * text_of(x, filter),
                  reducer in (:var, :std) ? ", ddof=1" :
                  reducer === :quantile ? ", " * text_of(x, converted(x, Float64, argument)) : "",
                  ")", haskey(SEQUENCES, reducer) ? "[$(position_text(x, argument))]" : "")
    reducer in (:var, :std) && (T = real(T))
    gives_index && return from_text(text, Int)
    is_signless = reducer in (:var, :std) || (T <: Float && reducer in (:sum, :mean, :min, :max) && is_natural(item))
    return from_text(is_widened(T) ? typed(text, T) : text, T, is_signless)
end

# Statements

"The type in which a target stores this value. One of the program's own grows to hold it."
function stored_type(x::Translator, name::Name, value)
    name.kind === :given && return eltype(x.arguments[name.argument].type)
    name in x.fixed || is_unknown(value) ||
        (x.types[name] = joined(get(x.types, name, Union{}), type_of(number(value))))
    return get(x.types, name, nothing)
end

function stored_text(x::Translator, T, value)
    T === nothing && return "?"
    text = text_of(x, converted(x, T, value))
    return is_widened(T) ? typed(text, T) : text
end

"Its name and its text. `is_whole` says that the statement assigns it just once."
function target(x::Translator, tree::Expr, is_whole::Bool)
    name = tree.args[1]
    if tree.head === :scalar
        get!(x.homes, name, x.loop) === x.body && is_whole && (x.lives[name] = tree.args[2])
        name = get(x.lives, name, name)
        return name, text_of(name)
    end
    name.kind === :array && get!(x.ranks, name, length(tree.args) - 1)
    return name, element(x, tree)[2]
end

const UPDATE_SYMBOLS = Dict(:add => "+=", :subtract => "-=", :multiply => "*=", :divide => "/=", :bit_or => "|=",
                            :bit_and => "&=")

"The update and its operand, if ricci has one with the meaning of `old = f(old, value)`. Only such are parallel."
function as_update(x::Translator, f, old::Value, value)
    if type_of(value) === Bool && old.type !== Bool && f in (+, -)
        value = converted(x, old.type, value)
    end
    t = tracer(x)
    new = t(f, old, value)
    new isa Value && haskey(UPDATE_SYMBOLS, new.operation) || return nothing
    first, second = new.operands
    rounds = (old.type <: Float && new.type <: Float) || (old.type <: Complex && new.type <: Complex)
    is_old = first === old || (rounds && first isa Value && first.operation === :cast && first.operands[1] === old)
    parts = Value[]
    foreach(part -> collect_texts(part, Base.IdSet{Value}(), parts), Any[second, map(Base.first, t.checks)...])
    is_old && !any(part -> part === old, parts) || return nothing
    text = text_of(x, settled(x.source, function_name(f), second, t.checks, Any[value]))
    needs_cast = new.type !== old.type || is_widened(old.type)
    return UPDATE_SYMBOLS[new.operation], needs_cast ? "$(type_name(new.type))($text)" : text
end

function assign(x::Translator, targets, value, update, filter, has_other_indices::Bool)
    value, filter = translate(x, value), condition(x, filter)
    clause = filter === true ? "" : " if " * text_of(x, filter)
    if targets isa Vector
        is_unknown(value) || (type_of(value) <: Tuple && fieldcount(type_of(value)) == length(targets)) ||
            refuse(length(targets), " targets need a tuple of as many numbers")
        values = is_unknown(value) ? fill(value, length(targets)) : fields_of(value)
        found = Any[target(x, tree, filter === true) for tree in targets]
        texts = (stored_text(x, stored_type(x, name, one), one) for ((name,), one) in zip(found, values))
        return emit(x, join(map(last, found), ", "), " = ", join(texts, ", "), clause)
    end
    old = update === nothing ? nothing : translate(x, targets.head === :scalar ? targets.args[1] : targets)
    name, left = target(x, targets, filter === true && !has_other_indices)
    update === nothing && return emit(x, left, " = ", stored_text(x, stored_type(x, name, value), value), clause)

    f = translate(x, update)
    new = called(x, f, old, number(value))
    T = stored_type(x, name, new)
    is_unknown(new) && return emit(x, "?")
    plain = T === old.type && left == old.text ? as_update(x, f, old, value) : nothing
    plain === nothing || return emit(x, left, " ", plain[1], " ", plain[2], clause)
    has_other_indices && T === old.type && refuse("this update cannot loop over an index that is not on its left",
                                type_of(new) === T ? "" : ", as it stores a $(type_of(new)) in a $T",
                                "\n  reduce over that index on the right, or write the loop")
    emit(x, left, " = ", stored_text(x, T, new), clause)
end

function fill_array(x::Translator, name::Name, f, arguments...)
    f, arguments = translate(x, f), Any[translate(x, argument) for argument in arguments]
    any(is_unknown, arguments) && return emit(x, "?")
    f in (zeros, ones, fill) && (f !== fill || !isempty(arguments)) || refuse(function_name(f), " must be Base's")
    value = f === fill ? number(popfirst!(arguments)) :
            (f === zeros ? zero : one)(get(arguments, 1, nothing) isa Type ? popfirst!(arguments) : Float64)
    extents = length(arguments) == 1 && type_of(arguments[1]) <: Tuple ? fields_of(arguments[1]) : arguments
    T = joined(type_of(value), Union{})
    push!(x.fixed, name)
    x.types[name] = T
    x.ranks[name] = x.source.ranks[name.id] = length(extents)
    left = text_of(name)
    isempty(extents) && return emit(x, left, " = ", stored_text(x, T, value))
    sizes = String[text_of(x, converted(x, Int, integer(extent, "an extent"))) for extent in reverse(extents)]
    indices = String[new_text_name(x.source, "i$d") for d in length(extents):-1:1]
    emit(x, left, "[", join(indices, ", "), "] = ", stored_text(x, T, value), " for ",
         join(("$index in range(1, $size + 1)" for (index, size) in zip(indices, sizes)), ", "))
end

"Its subscripts are whole, so ricci requires one size."
function copy_array(x::Translator, old::Name, new::Name)
    value = own_type(x, new)
    value === nothing && return emit(x, "?")
    T = stored_type(x, old, zero(value))
    old in x.fixed && T !== (new in x.fixed ? value : joined(T, value)) &&
        refuse(old.label, " is made again with another type")
    x.ranks[old] == x.ranks[new] || refuse(old.label, " is made again with another number of dimensions")
    indices = String[new_text_name(x.source, "i$d") for d in x.ranks[new]:-1:1]
    subscripts = isempty(indices) ? "" : "[$(join(indices, ", "))]"
    emit(x, text_of(old), subscripts, " = ", stored_text(x, T, from_text(text_of(new) * subscripts, value)))
end

function loop_block(x::Translator, header::String, body::Vector{Statement})
    outer, x.loop = x.loop, body
    block(x, header, body)
    x.loop = outer
    for (name, home) in collect(x.homes)
        home === body && (delete!(x.homes, name); delete!(x.lives, name))
    end
end

function block(x::Translator, header::String, body::Vector{Statement})
    emit(x, header, ":")
    x.depth += 1
    count = length(x.source.lines)
    translate_all(x, body)
    # A block cannot be empty.
    length(x.source.lines) == count && emit(x, new_text_name(x.source, "nothing"), " = False")
    x.depth -= 1
end

function translate_all(x::Translator, body::Vector{Statement})
    for statement in body
        x.statement, x.body = statement, body
        tree, copies... = isexpr(statement.tree, :remake) ? statement.tree.args : Any[statement.tree]
        head, parts = tree.head, tree.args
        if head === :assign
            assign(x, parts...)
        elseif head === :fill
            fill_array(x, parts...)
        elseif head === :for
            loop_block(x, "for " * binder_text(x, parts[1]), parts[2])
        elseif head === :while
            loop_block(x, "while " * text_of(x, condition(x, parts[1])), parts[2])
        elseif head === :if
            test = condition(x, parts[1])
            test isa Bool && (translate_all(x, parts[test ? 2 : 3]); continue)
            block(x, "if " * text_of(x, test), parts[2])
            isempty(parts[3]) || block(x, "else", parts[3])
        else
            emit(x, head)
        end
        foreach(pair -> copy_array(x, pair...), copies)
    end
end

"What a call gives for one of a program's results."
struct Result{T,N}
    text::String
    is_scalar::Bool
end

"""
The source; the name by which it takes each leaf of the arguments; and a `Result` for each of the program's, or
`nothing` for a variable that stays inside it. `describe(source)` gives the first two's symbolic arguments and names.
"""
function translate(describe::Function, program::Program)
    types, fixed, ranks = Dict{Name,Type}(), Set{Name}(), Dict{Name,Int}()
    # Types only grow, and so soon settle.
    while true
        before = copy(types)
        source = Source(program)
        arguments, leaves = describe(source)
        x = Translator(source, arguments, types, fixed, ranks, Dict(), Dict(), Dict(), program.body, program.body,
                       nothing, nothing, 0)
        starts(name) = name.kind === :scalar && name.argument > 0 && type_of(arguments[name.argument]) <: Number
        for name in program.names
            name.is_guest && name.argument > 0 && arguments[name.argument] isa Union{Nothing,Missing} &&
                refuse(name.label, " starts as ", arguments[name.argument], ", but a variable holds only numbers")
        end
        is_outer(name) = !name.is_guest || starts(name)
        foreach(name -> x.homes[name] = program.body, filter(is_outer, program.names))
        try
            for name in filter(starts, program.names)
                start = arguments[name.argument]
                emit(x, text_of(name), " = ", stored_text(x, stored_type(x, name, start), start))
            end
            translate_all(x, program.body)
        catch error
            error isa Throws && rethrow(exception(error.failure, ""))
            error isa Error && x.statement !== nothing && rethrow(Error(in_statement(error.message, x.statement)))
            rethrow()
        end
        types == before || continue
        if x.unknown !== nothing
            x.unknown.kind === :scalar && throw(UndefVarError(Symbol(x.unknown.label)))
            refuse(x.unknown.label, " is read before it has any value\n  give its first step one, as with get(",
                   x.unknown.label, ", t - 1, 0)\n  for an earlier array of that name, give the new one another")
        end
        results = Any[]
        for name in program.results
            last = get(x.lives, name, name)
            push!(results, haskey(types, last) && is_outer(name) ?
                           Result{types[last],get(ranks, name, 0)}(text_of(last), name.kind === :scalar) : nothing)
        end
        returned = String[result.text for result in results if result !== nothing]
        x.statement = nothing
        isempty(returned) || emit(x, "return ", join(returned, ", "))
        return source, leaves, results
    end
end

@specialize
