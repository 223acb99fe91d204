# The extension, beside a stand-in for CUDA.jl, on the emulator that RICCI_EMULATOR names.

ENV["RICCI_CUDA_DRIVER"] = ENV["RICCI_NVRTC"] = ENV["RICCI_CUBLAS"] = ENV["RICCI_EMULATOR"]
using CUDA

@testset "the five jobs" begin
    A, x, a, h = rand(Float32, 5, 40), rand(Float32, 40), rand(1:5, 40), v -> v + 5
    dA, dx, da, dc, dy = CuArray(A), CuArray(x), CuArray(a), CuArray(zeros(Float32, 5)), CuArray(a)
    @ricci C[k] := dx[k] * dx[k]
    @test C isa CuArray{Float32,1} && Array(C) == x .* x
    @test Array(@ricci dy[i] *= da[i]) == a .* a
    @test Array(@ricci z[i] := h(sum[j](dA[i, j] * dx[j]))) ≈ h.(A * x)
    @test Array(@ricci dc[da[i]] += dx[i]) ≈ [sum(x[a.==bin]) for bin in 1:5]
    @ricci y[b, t] := dA[b, t] + 0.99 * 0.95 * get(y, (b, t - 1), 0)
    @test Array(y) ≈ accumulate((s, v) -> v + 0.99 * 0.95 * s, Float64.(A); dims = 2)
end

@testset "views, numbers, lengths, errors and gradients" begin
    A = [1.0 2 3; 4 5 6]
    dA, x, bad = CuArray(A), CuArray([1.0, -2, 3]), CuArray([1, 4])
    part = transpose(view(dA, :, 3:-1:2))
    @test Array(@ricci Y[i, j] := part[i, j]) == A[:, 3:-1:2]'
    @test (@ricci argmin[i](x[i])) === 2
    @test Array(@ricci at[k] := filter[i](i; where = x[i] > 0)[k]) == [1, 3]
    @test_throws BoundsError @ricci x[bad[i]] = 0
    @test_throws DomainError @ricci x[i] = log(x[i])
    @test Array(x) == [1, -2, 3]
    @test_throws "different devices" @ricci y[i] := x[i] + A[1, i]
    of_x, of_g = Ricci.gradient((@ricci (x, g) -> sum[i](g * x[i]^2)), x, 0.5)
    @test of_x isa CuArray && Array(of_x) == [1, -2, 3] && of_g === 14.0
end

@testset "work goes on the task's stream" begin
    x = CuArray([1.0, 2.0])
    double!() = (@ricci x[i] *= 2; nothing)
    # The emulator's memory is the host's, so this sees whether a kernel has run.
    in_memory() = copy(unsafe_wrap(Array, Ptr{Float64}(x.address), 2))
    double!()
    @test Array(x) == [2, 4]
    fetch(@async double!())
    @test in_memory() == [2, 4]
    double!()
    @test in_memory() == [4, 8] && Array(x) == [8, 16]
    @test_throws "CUDA.device!" fetch(@async (CUDA.device!(1); double!()))
end
