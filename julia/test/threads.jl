@testset "many tasks share one use of the macro" begin
    @test Threads.nthreads() > 1
    function work(seed)
        T = (Float32, Float64, Int)[seed%3+1]
        x, c, bin = T.(rand(Xoshiro(seed), 1:9, seed % 4 == 0 ? 200_000 : 50 + seed)), zeros(T, 9), v -> Int(v)
        return all(1:20) do step
            @ricci y[i] := step * x[i]
            @ricci c[bin(x[i])] += one(T)
            failed = try (@ricci x[end+1] = 0; false) catch error; error isa BoundsError end
            seed == 1 && step % 10 == 0 && GC.gc(false)
            y == step * x && sum(c) == step * length(x) && failed
        end
    end
    @test all(fetch, [Threads.@spawn work(seed) for seed in 1:24])
end

@testset "a package that uses the macro can be precompiled" begin
    mktempdir() do folder
        write(joinpath(folder, "Squares.jl"), """
            module Squares
            using Ricci
            square(x) = @ricci y[i] := x[i]^2
            const EARLY = square([2])
            end""")
        script = "push!(LOAD_PATH, ARGS[1]); pushfirst!(DEPOT_PATH, ARGS[1]); " *
                 "using Squares; print(Squares.EARLY, Squares.square([3]))"
        @test read(pipeline(`$(Base.julia_cmd()) --project=$(Base.active_project()) -e $script $folder`;
                            stderr = devnull), String) == "[4][9]"
    end
end
