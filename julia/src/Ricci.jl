"""
Index notation and plain loops, compiled into CPU and CUDA kernels. See [`@ricci`](@ref).
"""
module Ricci

using Libdl: dlopen, dlsym
using LinearAlgebra: Adjoint, Transpose

export @ricci
VERSION >= v"1.11" && eval(Meta.parse("public Error, Kernel, explain, gradient, pullback"))

include("errors.jl")
include("library.jl")
include("arrays.jl")

# From Julia's syntax and the arguments' types to ricci's text.
include("values.jl")
include("tracer.jl")
include("rules.jl")
include("parse.jl")
include("source.jl")
include("translate.jl")

include("arguments.jl")
include("messages.jl")
include("call.jl")
include("macro.jl")
include("gradients.jl")
include("precompile.jl")

end
