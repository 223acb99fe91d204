# A call's arguments come apart into leaves: arrays and numbers. Their types alone decide how.

"Puts a type into the type of an argument, where dispatch can see it."
struct Constant{T} end
constant(x) = x
constant(::Type{T}) where {T} = Constant{T}()

function kind_of(@nospecialize(T), role::Symbol)
    T isa DataType || return :opaque
    is_array = T <: AbstractArray ? role !== :value || !(T <: AbstractRange) :
               T <: Base.RefValue ? role !== :value : T <: Tuple && role === :read && fieldcount(T) > 0
    is_array && return is_element(T <: Tuple ? promote_type(fieldtypes(T)...) : eltype(T)) ? :array : :opaque
    T <: Element && return :number
    (Base.issingletontype(T) || Base.isType(T)) && return :constant
    return isconcretetype(T) && isstructtype(T) && !ismutabletype(T) ? :fields : :opaque
end

"An array that a struct holds is out of reach, as a function takes only numbers."
field_kind(@nospecialize T) = (kind = kind_of(T, :value); kind === :array ? :opaque : kind)

function add_leaves(found::Vector{Any}, @nospecialize(T), kind::Symbol, role::Symbol, expression)
    kind === :array && push!(found, :(operand($expression, $(role === :written))))
    kind === :number && push!(found, expression)
    for k in 1:(kind === :fields ? fieldcount(T) : 0)
        add_leaves(found, fieldtype(T, k), field_kind(fieldtype(T, k)), :value, :(getfield($expression, $k)))
    end
    return found
end

function leaves_of(types, roles, k::Int)
    T = fieldtype(types, k)
    return add_leaves(Any[], T, kind_of(T, roles[k]), roles[k], :(arguments[$k]))
end

"A tuple of `Operand`s and numbers."
@generated function leaves(::Val{roles}, arguments::Tuple) where {roles}
    return Expr(:block, Expr(:meta, :inline),
                Expr(:tuple, (leaf for k in eachindex(roles) for leaf in leaves_of(arguments, roles, k))...))
end

"Puts back the targets that had to be copied."
@generated function write_back(::Val{roles}, arguments::Tuple, operands::Tuple) where {roles}
    body, position = Expr(:block, Expr(:meta, :inline)), 0
    for k in eachindex(roles)
        position += length(leaves_of(arguments, roles, k))
        roles[k] === :written && kind_of(fieldtype(arguments, k), :written) === :array &&
            push!(body.args, :(operands[$position].is_copy && copy_back(arguments[$k], operands[$position].owner)))
    end
    return Expr(:block, body, nothing)
end

may_share(a, b) = a === b
may_share(a::AbstractArray, b::AbstractArray) = Base.mightalias(a, b)

"The positions of a target and of another array that may share its memory, or `nothing`."
@generated function aliased(::Val{roles}, arguments::Tuple) where {roles}
    arrays = [k for k in eachindex(roles) if roles[k] !== :value && fieldtype(arguments, k) <: Union{AbstractArray,Ref}]
    tests = (:(may_share(arguments[$a], arguments[$b]) && return ($a, $b))
             for a in arrays, b in arrays if a != b && roles[a] === :written)
    return Expr(:block, Expr(:meta, :inline), tests..., nothing)
end

@nospecialize

"What stands for an argument in a trace. Adds the name of each of its leaves to `names`."
function symbolic(source::Source, names::Vector{String}, T, kind::Symbol, text::String, label::String)
    kind === :opaque && return Opaque(T)
    kind === :constant && return T <: Constant || Base.isType(T) ? T.parameters[1] : T.instance
    if kind === :fields
        fields = Any[]
        for (field, F) in zip(fieldnames(T), fieldtypes(T))
            own = "$label.$field"
            push!(fields, symbolic(source, names, F, field_kind(F), new_text_name(source, own), own))
        end
        return Composite(T, fields)
    end
    push!(names, text)
    kind === :number && return from_text(typed(text, T), T)
    T <: Tuple && return ArrayName(text, Vector{promote_type(fieldtypes(T)...)})
    return ArrayName(text, Array{eltype(T),T <: Ref ? 0 : ndims(T)})
end

@specialize
