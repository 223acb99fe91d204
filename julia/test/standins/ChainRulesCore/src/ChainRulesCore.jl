"A stand-in, with no more of the real package's interface than Ricci's extension uses."
module ChainRulesCore

function rrule end

abstract type AbstractZero end
struct ZeroTangent <: AbstractZero end
struct NoTangent <: AbstractZero end

struct Thunk
    compute::Function
end
unthunk(x) = x
unthunk(x::Thunk) = x.compute()

"A tuple's has its items by position, and any other's by name."
struct Tangent{P}
    parts::Union{Tuple,NamedTuple}

    function Tangent{P}(items...; named...) where {P}
        isempty(P <: Tuple ? named : items) || throw(ArgumentError("the wrong parts for a $P"))
        return new{P}(P <: Tuple ? items : NamedTuple(named))
    end
end
Base.getindex(tangent::Tangent, k::Int) = unthunk(getfield(tangent, :parts)[k])
Base.getproperty(tangent::Tangent, name::Symbol) = unthunk(getfield(tangent, :parts)[name])

struct ProjectTo
    primal::Union{Number,AbstractArray}
end
(to::ProjectTo)(x::Number) = convert(typeof(to.primal), x)
(to::ProjectTo)(x::AbstractArray) =
    size(x) == size(to.primal) ? convert(AbstractArray{eltype(to.primal)}, x) : throw(DimensionMismatch())

end
