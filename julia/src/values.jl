# What tracing computes with. Anything that is none of these types is a constant, and stands for itself.

"""
A number that only a run knows: an operation of ricci's, or some of the program's text.

The operands of an operation have one type, and each conversion is written out. A value whose type has under 64 bits is
never weak. So ricci has nothing to promote, and Julia's rules alone decide each type.
"""
mutable struct Value
    const operation::Symbol
    const type::DataType
    const operands::Vector{Any}
    const text::String
    const is_natural::Bool  # it is known not to be less than 0
end

"An immutable struct or a tuple, some of whose fields are not constants."
struct Composite
    type::DataType
    fields::Vector{Any}
end

"An array of the program, of which a function can learn only the type and the size."
struct ArrayName
    text::String
    type::Type
end

"Part of an argument that cannot be passed to a kernel, such as a string or a mutable struct."
struct Opaque
    type::Type
end

@nospecialize

const Symbolic = Union{Value,Composite,ArrayName,Opaque}

type_of(x) = x isa Symbolic ? x.type : Core.Typeof(x)
is_element(T) = T isa DataType && T <: Element
is_number(x) = x isa Value || x isa Element

from_text(text::String, T, is_natural::Bool = false) = Value(:text, T, Any[], text, is_natural)

is_natural(x) = x isa Value ? x.is_natural || x.type <: Union{Bool,Unsigned} : x isa Real && x >= 0
is_same(a, b) = a === b || (a isa Value && b isa Value && a.operation === b.operation === :text && a.text == b.text)

function gives_natural(operation::Symbol, T, operands::Vector{Any})
    operation === :where && return is_natural(operands[2]) && is_natural(operands[3])
    T <: AbstractFloat || return false  # integers wrap
    operation in (:abs, :exp, :exp2, :cosh, :sqrt, :hypot) && return true
    operation === :max && return any(is_natural, operands)
    operation === :multiply && is_same(operands[1], operands[2]) && return true
    operation === :divide && return is_natural(operands[1]) && operands[2] isa Real && operands[2] > 0
    return operation in (:add, :multiply, :min, :cast) && all(is_natural, operands)
end

function apply(operation::Symbol, T, operands...)
    list = Any[operands...]
    return Value(operation, T, list, "", gives_natural(operation, T, list))
end

"Wraps integers, rounds floats, and checks nothing."
cast(T, x) = type_of(x) === T ? x : x isa Value ? apply(:cast, T, x) : x isa Integer && T <: Integer ? x % T : T(x)

not(a) = a isa Bool ? !a : a.operation === :invert ? a.operands[1] : apply(:invert, Bool, a)
both(a, b) = a isa Bool ? a && b : b isa Bool ? b && a : apply(:bit_and, Bool, a, b)
either(a, b) = a isa Bool ? a || b : b isa Bool ? b || a : apply(:bit_or, Bool, a, b)

"The branches have one type."
select(condition, a, b) =
    condition isa Bool ? (condition ? a : b) : a === b ? a : apply(:where, type_of(a), condition, a, b)

"The fields of a struct, whether or not it is a constant."
fields_of(x) = x isa Composite ? x.fields : Any[getfield(x, k) for k in 1:nfields(x)]

function composite(T, fields::Vector{Any})
    any(field -> field isa Symbolic, fields) && return Composite(T, fields)
    return ccall(:jl_new_structv, Any, (Any, Ptr{Any}, UInt32), T, fields, length(fields))
end

function tuple_of(items::Vector{Any})
    types = Any[item isa Symbolic ? item.type : typeof(item) for item in items]
    return composite(Tuple{types...}, items)
end

@specialize
