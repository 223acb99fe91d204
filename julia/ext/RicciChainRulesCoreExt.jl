"""
A reverse rule for each use of `@ricci` that writes into no given array.
"""
module RicciChainRulesCoreExt

using ChainRulesCore: ChainRulesCore, AbstractZero, NoTangent, ProjectTo, Tangent, ZeroTangent, unthunk
using Ricci: Ricci

seed(gradient) = (value = unthunk(gradient); value isa AbstractZero ? nothing : value)

tangent(primal, ::Nothing) = NoTangent()
tangent(primal, gradient) = ProjectTo(primal)(gradient)

function tangent(primal::P, gradient::Ricci.Fields) where {P}
    fields = Tuple(tangent(getfield(primal, k), value) for (k, value) in enumerate(gradient.values))
    return P <: Tuple ? Tangent{P}(fields...) : Tangent{P}(; NamedTuple{fieldnames(P)}(fields)...)
end

function ChainRulesCore.rrule(::typeof(Ricci.evaluate), site::Ricci.Site, arguments...)
    results, back = Ricci.evaluate_with_pullback(site, arguments, eachindex(arguments))
    function evaluate_pullback(gradients)
        all = seed(gradients)
        all === nothing && return (NoTangent(), NoTangent(), map(_ -> ZeroTangent(), arguments)...)
        found = back([seed(all[k]) for k in eachindex(results)])
        return (NoTangent(), NoTangent(), map(tangent, arguments, Tuple(found))...)
    end
    return results, evaluate_pullback
end

end
