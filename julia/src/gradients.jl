# Reverse mode. ricci differentiates for arrays, so a number that needs a gradient is passed as one with no dimensions.

"The gradient of a struct or a tuple: one for each field, or `nothing`."
struct Fields
    type::DataType
    values::Vector{Any}
end

is_inexact(leaf) = leaf isa Inexact || (leaf isa Operand && ELEMENTS[leaf.type] <: Inexact)

"The gradient of an argument, from those of its leaves, which it takes off the front of the list."
function gathered(gradients::Vector{Any}, @nospecialize(T), kind::Symbol)
    kind in (:constant, :opaque) && return nothing
    if kind === :fields
        values = Any[gathered(gradients, F, field_kind(F)) for F in fieldtypes(T)]
        return all(isnothing, values) ? nothing : Fields(T, values)
    end
    gradient = popfirst!(gradients)
    (gradient === nothing || T <: AbstractArray) && return gradient
    return T <: Number ? only_element(gradient) : Fields(T, T <: Ref ? Any[gradient[]] : Any[gradient...])
end

on_device(like, ::Type{T}, x::Number) where {T} = copyto!(allocate(like, T, ()), fill(convert(T, x)))
function on_device(like, ::Type{T}, x::AbstractArray) where {T}
    ordinal(block) = place(allocate(block, T, (0,)))[2]
    is_there = eltype(x) === T && ordinal(root(x)) == ordinal(like)
    return is_there ? x : copyto!(allocate(like, T, size(x)), convert(Array{T}, Array(x)))
end

"""
The results of a call, and a function. That takes a gradient or `nothing` for each result, and gives the same for each
argument. Only the arguments at the positions `wanted` get one.
"""
function evaluate_with_pullback(site::Site{roles}, arguments::Tuple, wanted) where {roles}
    if :written in roles
        refuse("a program that writes into a given array has no gradient",
               "\n  make a new array with :=, or start from zeros(...)")
    end
    found = specialization(site, typeof(arguments))
    watched = Any[current(watch) for (_, watch) in found.watched]
    results = evaluate_with(found, site, arguments)
    sizes = map(result -> result === nothing ? () : size(result), results)

    function back(seeds)
        names = String[found.names; map(first, found.watched)]
        operands = Any[leaves(Val(roles), arguments)..., watched...]
        like = first_block(names, Tuple(operands))
        owners = Int[k for k in eachindex(roles) for _ in leaves_of(typeof(arguments), roles, k)]
        chosen = [j for (j, k) in enumerate(owners) if k in wanted && !isempty(names[j]) && is_inexact(operands[j])]
        for j in chosen
            operands[j] isa Number && (operands[j] = operand(on_device(like, typeof(operands[j]), operands[j]), false))
        end
        for (result, seed, expected) in zip(found.results, seeds, sizes)
            seed !== nothing && result !== nothing && eltype(result) <: Inexact || continue
            size(seed) == expected ||
                throw(DimensionMismatch("a result has the size $expected, but its gradient $(size(seed))"))
            push!(names, "grad " * result.text)
            push!(operands, operand(on_device(like, eltype(result), seed), false))
        end
        gradients = Vector{Any}(nothing, length(owners))
        if !isempty(chosen) && length(names) > length(owners) + length(watched)
            kernel = @lock SPECIALIZING get!(() -> gradient_kernel(found.kernel, names[chosen]), found.gradients,
                                             names[chosen])
            made = Any[Result{ELEMENTS[operands[j].type],length(operands[j].size)}(names[j], false) for j in chosen]
            arrays = Any[]
            error = launch(kernel, names, Tuple(operands), (), made, arrays, Val(length(made)))
            error == C_NULL || raise(found.source, site.program, take_report(error), arguments)
            gradients[chosen] = arrays
        end
        return Any[gathered(gradients, T, kind_of(T, role)) for (T, role) in zip(fieldtypes(typeof(arguments)), roles)]
    end
    return results, back
end

Base.eltype(::Result{T}) where {T} = T

plain(gradient) = gradient
function plain(gradient::Fields)
    values = Tuple(map(plain, gradient.values))
    return gradient.type <: Tuple ? values : NamedTuple{fieldnames(gradient.type)}(values)
end

"""
    value, back = Ricci.pullback(kernel, arguments...)

The kernel's value, and a function from the gradient of that to a tuple of the arguments' gradients. An argument that
has none, such as an array of integers, gets `nothing`. The arguments must not change before `back` is called.
"""
function pullback(kernel::Kernel, parameters...)
    arguments = kernel.arguments(parameters...)
    if -1 in kernel.parameters
        refuse("Julia computes from argument ", findfirst(==(-1), kernel.parameters),
               " before the program runs, so its gradient is unknown\n  pass that value as an argument of its own")
    end
    results, inner = evaluate_with_pullback(kernel.site, arguments, kernel.parameters)
    0 in kernel.value && refuse("the kernel has no value to differentiate")
    function back(seed)
        seeds = Vector{Any}(nothing, length(results))
        given = kernel.value isa Tuple ? seed : (seed,)
        length(given) == length(kernel.value) ||
            throw(DimensionMismatch("the kernel has $(length(kernel.value)) values"))
        for (k, one) in zip(kernel.value, given)
            one === nothing || (seeds[k] = seeds[k] === nothing ? one : seeds[k] + one)
        end
        gradients = inner(seeds)
        return Tuple(k == 0 ? nothing : plain(gradients[k]) for k in kernel.parameters)
    end
    return map(k -> results[k], kernel.value), back
end

"""
    Ricci.gradient(kernel, arguments...)

A tuple of the arguments' gradients, for a kernel whose value is a real number. See [`Ricci.pullback`](@ref).
"""
function gradient(kernel::Kernel, parameters...)
    value, back = pullback(kernel, parameters...)
    value isa Real || refuse("the kernel gives a ", typeof(value),
                             ", and not a real number\n  sum it, or call Ricci.pullback")
    return back(one(value))
end
