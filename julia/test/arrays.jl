const NUMBER = @ricci (Y, X) -> Y[i, j] = X[i, j] + 10i + j
numbered(X) = [X[i, j] + 10i + j for i in axes(X, 1), j in axes(X, 2)]

"An array whose indices start at 0."
struct FromZero <: AbstractVector{Float64}
    parent::Vector{Float64}
end
Base.size(x::FromZero) = size(x.parent)
Base.axes(x::FromZero) = (Base.IdentityUnitRange(0:length(x.parent)-1),)
Base.getindex(x::FromZero, i::Int) = x.parent[i+1]

@testset "strided arrays need no copy" begin
    for make in (M -> view(M, 2:2:6, 4:-1:1, 2), M -> transpose(view(M, 3, :, :)), M -> view(M, :, 1, 1)',
                 M -> PermutedDimsArray(view(M, :, 2, :), (2, 1)), M -> reshape(view(M, 1:2:6, :, :), 6, 4),
                 M -> reshape(view(M, 6:-1:1, 1, 1), 2, 3), M -> view(reshape(M, 12, 4)', 2:3, :),
                 M -> reinterpret(reshape, Float64, reinterpret(ComplexF64, vec(M))), M -> view(M, 1:0, :, 1))
        memory, expected, X = rand(6, 4, 2), zeros(6, 4, 2), make(rand(6, 4, 2))
        make(copyto!(expected, memory)) .= numbered(X)
        NUMBER(make(memory), X)
        @test memory ≈ expected
        @test !Ricci.operand(X, false).is_copy
    end
end

@testset "a layout, if there is one, has each element where Julia has it" begin
    M, found = reshape(collect(1:360), 6, 10, 6), 0
    for _ in 1:300
        part = view(M, (rand([1:1:n, n:-1:1, 1:2:n, 2:1:4, 3:1:3]) for n in size(M))...)
        a = rand([k for k in 1:length(part) if length(part) % k == 0])
        X = reshape(part, a, :)
        layout = Ricci.layout(X)
        layout === nothing && continue
        found += 1
        @test X == [1 + (layout.offset + sum((Tuple(I) .- 1) .* layout.strides)) ÷ 8 for I in CartesianIndices(X)]
    end
    @test 50 < found < 300
end

@testset "other arrays are copied" begin
    M = rand(4, 4)
    for X in (Diagonal(rand(3)), view(M, [3, 1], :), reshape(view(M, 1:3, :), 2, 6), Symmetric(M))
        @test NUMBER(zeros(size(X)), X) ≈ numbered(X)
    end
    Z, target = rand(ComplexF64, 2, 3), zeros(ComplexF64, 2, 3)
    NUMBER(target', Z')
    @test target' ≈ numbered(Z')
    mask, r, t, cell = falses(3), 2:2:6, (1, 2.5, 3), Ref(1.0)
    @ricci mask[i] = r[i] > t[i] + 1
    @ricci cell[] += mask[i] * r[i]
    @test mask == [false, true, true] && cell[] == 11
    bytes = zeros(UInt8, 17)
    unaligned = reinterpret(Float64, view(bytes, 2:17))
    @ricci unaligned[i] = i
    @test unaligned == [1, 2]

    shifted, anything, twice = FromZero([1.0]), Any[1], view([1.0], [1, 1])
    @test_throws "some elements twice" @ricci twice[i] += 1
    @test_throws "count from 1" @ricci y[i] := shifted[i]
    @test_throws "Vector{Any}" @ricci y[i] := anything[i]
end

@testset "empty arrays" begin
    E = zeros(0, 3)
    @test agree((@ricci y[j] := sum[i](E[i, j])), zeros(3))
    @test agree((@ricci Y[j, i] := E[i, j]), zeros(3, 0))
    @test_throws ArgumentError @ricci y[j] := maximum[i](E[i, j])
end

@testset "shared memory" begin
    X = reshape(collect(0.0:8), 3, 3)
    Y, expected = X', X + X'
    @ricci X[i, j] += Y[i, j]
    @test X == expected
    x = [1, 1, 1]
    alias = x
    @test_throws "may share memory" @ricci for t in 2:3
        x[t] += alias[t-1]
    end
    cell = same = Ref(1)
    @test_throws "may share memory" @ricci begin cell[] = 5; same[] end
    top, bottom = view(X, 1, :), view(X, 3, :)
    @ricci for t in 1:3
        top[t] = bottom[t]
    end
    @test X[1, :] == expected[3, :]
end

@testset "results belong to the collector" begin
    x = rand(1000)
    square(x) = @ricci y[i] := x[i]^2
    square(x)
    @test square(x) isa Vector{Float64} && (@allocated square(x)) >= sizeof(x)
    @test push!(square(x), 1)[1:1000] == x .^ 2
end

weight::Float64 = 2.0
weighted(v) = weight * v

@testset "a warm call into a given array allocates nothing" begin
    allocated(f::F, y, x::X) where {F,X} = (f(y, x); @allocated f(y, x))
    allocated(f::F, y, x, g::G) where {F,G} = (f(y, x, g); @allocated f(y, x, g))
    scale!(y, x, g) = (@ricci y[i] *= g * x[i]; nothing)
    apply!(y, A, f) = (@ricci y[i] = f(sum[j](A[i, j])); nothing)
    bin!(c, a) = (@ricci c[a[i]] += Float64(i); nothing)
    function scan!(y, x)
        @ricci begin
            local s = 0.0
            for t in eachindex(x)
                v = x[t]
                s = v + s / 2
                y[t] = s
            end
        end
    end
    y, A, g = rand(10), rand(10, 10), 2
    @test allocated(scale!, y, rand(10), 0.5) == 0
    @test allocated(scale!, view(A, 2, :), reshape(view(A', 1:10, 5:5), 10), 2) == 0
    @test allocated(apply!, y, A', v -> g * v) == 0
    @test allocated(apply!, y, A, weighted) == 0
    @test allocated(bin!, y, [1, 3]) == 0
    @test allocated(scan!, y, rand(10)) == 0
end
