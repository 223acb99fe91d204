@testset "index notation" begin
    A, B = rand(Float32, 80_000), rand(Float32, 80_000)
    @ricci C[k] := A[k] * B[k]
    @test C isa Vector{Float32} && C == A .* B
end

@testset "a product in place" begin
    x, y = Int32[1, 2, 4, 8, 16, 32], Int32[2, 5, 10, 20, 40, 50]
    @test (@ricci y[i] *= x[i]) === y
    @test y == [2, 10, 40, 160, 640, 1600]
end

@testset "h(Ax)" begin
    h(d) = d + 5
    A, x = rand(37, 300), rand(300)
    @ricci z[i] := h(sum[j](A[i, j] * x[j]))
    @test agree(z, h.(A * x))
end

@testset "bins" begin
    a, b, c = [2, 3, 4, 2, 3, 4, 3, 2], [0.1, 0.2, 0.1, 0.5, 0.1, 0.2, 0.1, 0.5], zeros(8)
    @ricci c[a[i]] += b[i]
    @test c ≈ [0, 1.1, 0.4, 0.3, 0, 0, 0, 0]
end

@testset "a discounted sum" begin
    function plain(d, g)
        y = similar(d, typeof(g * d[1]))
        for t in axes(d, 2), b in axes(d, 1)
            y[b, t] = d[b, t] + g * get(y, (b, t - 1), 0)
        end
        return y
    end
    d = rand(Float32, 3, 1000)
    @test agree((@ricci y[b, t] := d[b, t] + 0.99 * 0.95 * get(y, (b, t - 1), 0)), plain(d, 0.99 * 0.95))
    @test agree((@ricci y[b, t] := d[b, t] + 0.99f0 * 0.95f0 * get(y, (b, t - 1), 0)), plain(d, 0.99f0 * 0.95f0))
    scan = @ricci d -> y[b, t] := d[b, t] + 0.99 * 0.95 * get(y, (b, t - 1), 0)
    @test occursin("the step is affine", string(Ricci.explain(scan, d)))
end
