# A call's course: find the kernel for these types, describe the leaves on the stack, and run.

"A program for one list of argument types, as its functions were in one world."
struct Specialization
    types::DataType
    world::UInt
    source::Source
    kernel::Handle
    names::Vector{String}  # of the leaves; empty for one that the text does not use
    watched::Vector{Pair{String,Watch}}  # the numbers that are passed too
    results::Vector{Any}  # a `Result` or `nothing` for each of the program's
    made::Vector{Any}  # the `Result`s among them
    gradients::Dict{Vector{String},Handle}
end

"One use of the macro. `roles` has one for each argument, and the program has `count` results."
mutable struct Site{roles,count}
    const program::Program
    @atomic specializations::Vector{Specialization}  # replaced, and never changed
end

Site(program::Program, roles) = Site{Tuple(roles),length(program.results)}(program, Specialization[])

const SPECIALIZING = ReentrantLock()

world() = ccall(:jl_get_tls_world_age, UInt, ())

function is_current(found::Specialization)
    found.world == world() && found.kernel.pointer != C_NULL || return false
    for (watch, stand_in) in found.source.watches
        now = current(watch)
        (stand_in isa Value ? typeof(now) === stand_in.type : now === watch.value) || return false
    end
    return true
end

@inline function specialization(site::Site{roles}, types::DataType) where {roles}
    for found in @atomic :acquire site.specializations
        found.types === types && is_current(found) && return found
    end
    return specialize(site, roles, types)::Specialization
end

@nospecialize

function translate(program::Program, roles::Tuple, types::DataType)
    return translate(program) do source
        arguments, names = Vector{Any}(undef, length(roles)), String[]
        for name in sort!(filter(name -> name.argument > 0, program.names); by = name -> name.argument)
            T = fieldtype(types, name.argument)
            text = name.kind === :given ? text_of(name) : new_text_name(source, name.label)
            arguments[name.argument] = symbolic(source, names, T, kind_of(T, roles[name.argument]), text, name.label)
        end
        arguments, names
    end
end

@noinline function specialize(site::Site, roles::Tuple, types::DataType)
    source, names, results = translate(site.program, roles, types)
    @lock SPECIALIZING begin
        all = @atomic site.specializations
        earlier = findfirst(all) do found
            found.types === types && found.kernel.pointer != C_NULL && found.source.lines == source.lines &&
                found.source.functions == source.functions
        end
        kernel = earlier === nothing ? create_kernel(join(source.lines, '\n'), site.program.options, source.functions) :
                 all[earlier].kernel
        kernel isa Report && throw(error_of(source, kernel))
        used = names_in(kernel)
        watched = Pair{String,Watch}[name_in(value) => watch for (watch, value) in source.watches
                                     if value isa Value && name_in(value) in used]
        names = String[name in used ? name : "" for name in names]
        gradients = earlier === nothing ? Dict() : all[earlier].gradients
        made = Specialization(types, world(), source, kernel, names, watched, results, filter(!isnothing, results),
                              gradients)
        @atomic :release site.specializations = [made; filter(found -> found.types !== types, all)]
        return made
    end
end

@specialize

# The arguments of the C interface

"Where the next argument goes, and the next of the numbers that arguments point to."
struct Cursor
    argument::Ptr{CArgument}
    data::Ptr{Int64}
end

data_words(::Type{Operand{N}}) where {N} = 2N
data_words(::Type{<:Number}) = 2
const ARGUMENT_WORDS, RESULT_WORDS = sizeof(CArgument) ÷ 8, sizeof(CResult) ÷ 8

@inline function put(at::Cursor, name::String, view::CView, words::Int)
    unsafe_store!(at.argument, CArgument(pointer(name), view))
    return Cursor(at.argument + sizeof(CArgument), at.data + 8 * words)
end

@inline function put(at::Cursor, name::String, x::T) where {T<:Element}
    unsafe_store!(Ptr{T}(at.data), x)
    return put(at, name, CView(at.data, type_code(T), 0, C_NULL, C_NULL, 0, 0, SCALAR), 2)
end

@inline function put(at::Cursor, name::String, x::Operand{N}) where {N}
    unsafe_store!(Ptr{NTuple{2N,Int64}}(at.data), (reverse(x.size)..., reverse(x.strides)...))
    view = CView(Ptr{Cvoid}(x.address), x.type, N, at.data, at.data + 8N, x.ordinal >= 0, max(x.ordinal, 0),
                 x.is_written ? 0 : READ_ONLY)
    return put(at, name, view, 2N)
end

"The first block among the leaves that are used, or `nothing`."
@generated function first_block(names::Vector{String}, operands::Tuple)
    tests = (:(isempty(names[$k]) || return operands[$k].owner)
             for k in 1:fieldcount(operands) if fieldtype(operands, k) <: Operand)
    return Expr(:block, Expr(:meta, :inline), tests..., nothing)
end

@generated function put_all(at::Cursor, names::Vector{String}, operands::Tuple)
    steps = (:(isempty(names[$k]) || (at = put(at, names[$k], operands[$k]))) for k in 1:fieldcount(operands))
    return Expr(:block, Expr(:meta, :inline), steps..., :at)
end

"With no dynamic call, which would box the cursor."
@generated function put_watched(at::Cursor, name::String, watch::Watch)
    tests = (:(value isa $T && return put(at, name, value)) for T in ELEMENTS if T !== Union{})
    return Expr(:block, :(value = current(watch)), tests...,
                :(refuse(watch.name, " has changed its type during the call")))
end

"Room for the leaves, the watched numbers and `count` results: its words, and those of its arguments."
@generated function room_for(operands::Tuple, ::Val{count}) where {count}
    arguments = ARGUMENT_WORDS * (fieldcount(operands) + MOST_WATCHED + count)
    words = arguments + sum(data_words, fieldtypes(operands); init = 0) + 2 * MOST_WATCHED + RESULT_WORDS * count
    return Expr(:block, Expr(:meta, :inline), :((Ref{NTuple{$words,Int64}}(), $arguments)))
end

"Calls `use(first, at)` with the first argument, and a cursor after the last."
@inline function with_arguments(use::F, names::Vector{String}, operands::Tuple, watched, count::Val) where {F}
    room, argument_words = room_for(operands, count)
    GC.@preserve room names operands watched begin
        first = Ptr{CArgument}(pointer_from_objref(room))
        at = put_all(Cursor(first, first + 8 * argument_words), names, operands)
        for (name, watch) in watched
            at = put_watched(at, name, watch)
        end
        return use(first, at)
    end
end

argument_count(first::Ptr{CArgument}, at::Cursor) = (at.argument - first) ÷ sizeof(CArgument)

is_on_gpu(x) = x isa Operand && x.ordinal >= 0

"Returns the library's error or null, and fills `arrays` with an array for each of `results`."
@inline function launch(kernel::Handle, names::Vector{String}, operands::Tuple, watched, results::Vector{Any},
                        arrays::Union{Vector{Any},Nothing}, count::Val)
    queue = any(is_on_gpu, operands) ? stream(first_block(names, operands))::Ptr{Cvoid} : C_NULL
    return with_arguments(names, operands, watched, count) do first, at
        @inline
        if arrays !== nothing
            return run_for_results(kernel, first, at, queue, first_block(names, operands), results, arrays)
        end
        run_kernel(kernel, first, at, queue, C_NULL, 0)
    end
end

run_kernel(kernel::Handle, first, at::Cursor, queue, results, count) =
    @c long kernel_run(kernel::Ptr{Cvoid}, first::Ptr{CArgument}, argument_count(first, at)::Csize_t, queue::Ptr{Cvoid},
                       results::Ptr{Ptr{Cvoid}}, count::Csize_t)::Ptr{Cvoid}

const OUT = "out"

function run_for_results(kernel::Handle, first::Ptr{CArgument}, at::Cursor, queue::Ptr{Cvoid}, @nospecialize(like),
                         results::Vector{Any}, arrays::Vector{Any})
    described = Ptr{CResult}(at.data)
    error = @c long kernel_results(kernel::Ptr{Cvoid}, first::Ptr{CArgument}, argument_count(first, at)::Csize_t,
                                   described::Ptr{CResult}, length(results)::Csize_t)::Ptr{Cvoid}
    error == C_NULL || return error
    if any(k -> unsafe_load(described, k).extents[1] < 0, eachindex(results))
        return run_and_copy(kernel, first, at, queue, like, results, arrays)
    end
    for (k, result) in enumerate(results)
        push!(arrays, put_result(result, like, at, described + (k - 1) * sizeof(CResult)))
        at = Cursor(at.argument + sizeof(CArgument), at.data)
    end
    return GC.@preserve arrays run_kernel(kernel, first, at, queue, C_NULL, 0)
end

function put_result(::Result{T,N}, like, at::Cursor, described::Ptr{CResult}) where {T,N}
    found = unsafe_load(described)
    (found.type, found.rank) == (type_code(T), N) ||
        refuse("ricci has a bug: a result is no $N-dimensional array of $T")
    array = allocate(like, T, ntuple(d -> found.extents[N+1-d], Val(N)))
    address, ordinal = place(array)
    extents = Ptr{Int64}(described + fieldoffset(CResult, 3))
    put(at, OUT, CView(Ptr{Cvoid}(address), found.type, N, extents, C_NULL, ordinal >= 0, max(ordinal, 0), 0), 0)
    return array
end

"For results whose lengths only the run finds, and which so are first in ricci's memory."
function run_and_copy(kernel::Handle, first, at::Cursor, queue, like, results::Vector{Any}, arrays::Vector{Any})
    handles = fill(C_NULL, length(results))
    error = run_kernel(kernel, first, at, queue, handles, length(handles))
    try
        for (result, handle) in zip(results, handles)
            error == C_NULL || break
            error = copy_result(result, like, unsafe_load(@c array_view(handle::Ptr{Cvoid})::Ptr{CView}), arrays)
        end
    finally
        foreach(handle -> @c(array_free(handle::Ptr{Cvoid})::Cvoid), handles)
    end
    return error
end

const COPIER = Ref{Union{Handle,Nothing}}(nothing)

function copy_result(::Result{T,N}, like, view::CView, arrays::Vector{Any}) where {T,N}
    copier = @lock SPECIALIZING COPIER[] = @something COPIER[] create_kernel("y[...] = x[...]", String[], Traced[])
    size, strides = (ntuple(d -> unsafe_load(from, N + 1 - d), Val(N)) for from in (view.extents, view.strides))
    array = push!(arrays, allocate(like, T, size))[end]
    own = Operand{N}(like, UInt(view.data), place(array)[2], view.type, size, strides, false, false)
    return launch(copier, ["y", "x"], (operand(array, true), own), (), Any[], nothing, Val(0))
end

"""
Runs a use of the macro, and gives a tuple of its results. This is the function that has a ChainRules rule.
"""
@inline evaluate(site::Site, arguments::Vararg{Any,N}) where {N} =
    evaluate_with(specialization(site, typeof(arguments)), site, arguments)

@inline function evaluate_with(found::Specialization, site::Site{roles,count}, arguments::Tuple) where {roles,count}
    if site.program.has_order
        pair = aliased(Val(roles), arguments)
        pair === nothing || refuse_alias(site.program, pair)
    end
    operands = leaves(Val(roles), arguments)
    arrays = count == 0 || isempty(found.made) ? nothing : Any[]
    error = launch(found.kernel, found.names, operands, found.watched, found.made, arrays, Val(count))
    error == C_NULL || raise(found.source, site.program, take_report(error), arguments)
    write_back(Val(roles), arguments, operands)
    arrays === nothing && return ntuple(Returns(nothing), Val(count))
    return ntuple(k -> next_result(found.results[k], arrays), Val(count))
end

function next_result(@nospecialize(result), arrays::Vector{Any})
    result === nothing && return nothing
    array = popfirst!(arrays)
    return (result::Result).is_scalar ? only_element(array) : array
end

@noinline function refuse_alias(program::Program, pair::Tuple{Int,Int})
    target, other = (program.names[findfirst(name -> name.argument == k, program.names)].label for k in pair)
    refuse(target, " is written, and may share memory with ", other, "\n  use one name for both, or pass a copy")
end
