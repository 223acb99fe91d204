# Run by `make test-julia`. Give the names of files to run only those.

using LinearAlgebra, Random, Statistics, Test
using Ricci

# The real packages are out of reach, so the extensions meet stand-ins that have their names.
push!(LOAD_PATH, joinpath(@__DIR__, "standins"))

const ROOT = normpath(@__DIR__, "..", "..")
const FILES = ["jobs", "forms", "meaning", "functions", "random", "arrays", "errors", "threads", "gradients", "cuda",
               "docs", "install"]

"Equal in type and size, and in value up to rounding."
agree(a::AbstractArray, b::AbstractArray) = eltype(a) === eltype(b) && size(a) == size(b) && all(map(agree, a, b))
agree(a::Tuple, b::Tuple) = length(a) == length(b) && all(map(agree, a, b))
agree(a::T, b::T) where {T<:Integer} = a == b
agree(a::T, b::T) where {T<:Number} = isapprox(a, b; nans = true, atol = 50eps(real(T)), rtol = 50eps(real(T)))
agree(a, b) = false

Random.seed!(1)
@testset verbose = true "Ricci" begin
    @testset "$file" for file in (isempty(ARGS) ? FILES : ARGS)
        include("$file.jl")
    end
end
