# ricci's text, as it is written. It has none of the user's names: the k-th name is `_k`.

mutable struct Source
    const lines::Vector{String}
    const statements::Vector{Union{Statement,Nothing}}  # that each line comes from
    const labels::Vector{String}  # by the number of a name
    const ranks::Dict{Int,Int}  # of the arrays among those
    const functions::Vector{Traced}
    const failures::Vector{Failure}  # by the code of a requirement
    const watches::Vector{Pair{Watch,Any}}  # each with what stands for it
end

Source(program::Program) = Source([], [], [name.label for name in program.names], Dict(), [], [], [])

"The most numbers that functions may read from global variables and mutable fields."
const MOST_WATCHED = 32

const SYMBOLS = Dict(:add => "+", :subtract => "-", :multiply => "*", :divide => "/", :floor_divide => "//",
                     :modulo => "%", :power => "**", :bit_and => "&", :bit_or => "|", :shift_left => "<<",
                     :shift_right => ">>", :equal => "==", :not_equal => "!=", :less => "<", :less_equal => "<=",
                     :negate => "-", :invert => "~")

@nospecialize

text_of(name::Name) = "_$(name.id)"
new_text_name(source::Source, label) = "_$(length(push!(source.labels, string(label))))"

type_name(T) = T <: Complex ? "complex$(8 * sizeof(T))" : lowercase(string(T))
"Whether ricci computes a weak number of this type as Julia does."
is_wide(T) = T in (Bool, Int64, Float64, ComplexF64)
"Whether ricci would compute in more bits than Julia, but for a cast."
is_widened(T) = T === Float16 || (T <: Whole && sizeof(T) < 8)

typed(text::String, T) = is_wide(T) ? text : "$(type_name(T))($text)"

function literal(x::Real)
    x isa Bool && return x ? "True" : "False"
    digits = x isa Integer ? string(x) : isnan(x) ? "nan" : lowercase(repr(Float64(x)))
    return typed(startswith(digits, '-') && is_wide(typeof(x)) ? "($digits)" : digits, typeof(x))
end

"A host scalar."
passed(source::Source, label, T) = from_text(typed(new_text_name(source, label), T), T)
name_in(value::Value) = String(match(r"_\d+", value.text).match)

function watch(source::Source, watched::Watch)
    for (known, value) in source.watches
        known.holder === watched.holder && known.name === watched.name && return value
    end
    is_passed = watched.value isa Element
    is_passed && count(entry -> entry.second isa Value, source.watches) == MOST_WATCHED &&
        refuse("functions read more than ", MOST_WATCHED, " global variables and mutable fields")
    value = is_passed ? passed(source, watched.name, typeof(watched.value)) : watched.value
    return push!(source.watches, watched => value)[end].second
end

"Whether it reads an array or calls a function, and so may fail or give an index its range."
has_effect(x) = x isa Value && occursin(r"_\d+[\[(]|\]\(", x.text)

"""
The value as plain text. That must read each part of the program's text that it has, and read it once, unless it is
short; it is `nothing` otherwise. `seen` collects those parts.
"""
function inline(x, seen::Base.IdSet{Value})
    x isa Value || return x isa Real ? literal(x) : nothing
    if x in seen
        x.operation === :text && length(x.text) < 60 && !occursin("](", x.text) || return nothing
    end
    push!(seen, x)
    x.operation === :text && return x.text
    x.operation === :where && return nothing  # its branches would guard their reads
    parts = String[]
    for operand in x.operands
        push!(parts, @something inline(operand, seen) return nothing)
    end
    x.operation === :cast && return "$(type_name(x.type))($(parts[1]))"
    symbol = get(SYMBOLS, x.operation, nothing)
    text = symbol === nothing ? "$(x.operation === :bit_xor ? :xor : x.operation)($(join(parts, ", ")))" :
           length(parts) == 1 ? "($symbol$(parts[1]))" : "($(parts[1]) $symbol $(parts[2]))"
    return is_widened(x.type) ? typed(text, x.type) : text
end

function collect_texts(x, seen::Base.IdSet{Value}, texts::Vector{Value})
    x isa Value && !(x in seen) || return
    push!(seen, x)
    x.operation === :text ? push!(texts, x) : foreach(operand -> collect_texts(operand, seen, texts), x.operands)
    return
end

"A call of a new traced function, which evaluates `arguments`, makes the checks in order, and gives `result`."
function as_traced(source::Source, label::String, result, checks::Vector{Pair{Any,Failure}}, arguments::Vector{Any})
    parameters = Value[]
    seen = Base.IdSet{Value}()
    foreach(x -> collect_texts(x, seen, parameters),
            Any[filter(has_effect, arguments)..., map(first, checks)..., result])
    positions = IdDict{Any,Int32}(parameter => k - 1 for (k, parameter) in enumerate(parameters))
    steps = Step[]
    add(operation, operands, number = nothing) =
        Int32(length(parameters) + length(push!(steps, Step(string(operation), operands, number))) - 1)
    position(x) = get!(positions, x) do
        T = type_of(x)
        x isa Value || return is_wide(T) ? add("", [], x) : add(type_name(T), [add("", [], x)])
        operands = Int32[position(operand) for operand in x.operands]
        x.operation === :cast && return add(type_name(T), operands)
        is_widened(T) ? add(type_name(T), [add(x.operation, operands)]) : add(x.operation, operands)
    end
    last = position(result)
    for (holds, failure) in checks
        failure in source.failures || push!(source.failures, failure)
        last = add(:require, [position(holds), last], findfirst(==(failure), source.failures))
    end
    name = new_text_name(source, label)
    push!(source.functions, Traced(name, length(parameters), steps, last))
    return "$name($(join((parameter.text for parameter in parameters), ", ")))"
end

"What a trace has given, with each of its numbers as a constant or as text."
function settled(source::Source, label::String, result, checks::Vector{Pair{Any,Failure}}, arguments::Vector{Any})
    if !is_number(result)
        result isa Composite || return isempty(checks) ? result : refuse(label, " may throw, but gives no number")
        settle(field) = field isa Union{Value,Composite} ? settled(source, label, field, checks, arguments) : field
        return Composite(result.type, Any[settle(field) for field in result.fields])
    end
    isempty(checks) && !(result isa Value) && !any(has_effect, arguments) && return result
    seen = Base.IdSet{Value}()
    text = isempty(checks) ? inline(result, seen) : nothing
    if text === nothing || any(argument -> has_effect(argument) && !(argument in seen), arguments)
        text = as_traced(source, label, result, checks, arguments)
    end
    return from_text(text, type_of(result), is_natural(result))
end

"Of a constant, or of a value that is settled."
text_of(source::Source, x) =
    x isa Value ? x.text : x isa Real ? literal(x) : as_traced(source, "complex", x, Pair{Any,Failure}[], Any[])

@specialize
